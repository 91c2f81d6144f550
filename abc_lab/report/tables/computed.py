"""Stores what a benchmark's own code computed, so that readers without the code show it too."""

import io
from contextlib import suppress
from typing import Any

import pandas as pd
import pyarrow as pa

from abc_lab.errors import AbcLabError, FolderError
from abc_lab.notes import dump_notes, load_notes
from abc_lab.report.tables.defaults import code_name
from abc_lab.report.tables.table import Table
from abc_lab.results.source import GivenValues
from abc_lab.store.files import read_json, replace_file, write_json
from abc_lab.store.submissions import Submission
from abc_lab.wording import counted

_VALUES, _TABLE = "values.parquet", "table.json"
_IDENTITY = ["$writer", "$line"]


class Computed:
    def __init__(self, submission: Submission, identities: pd.DataFrame) -> None:
        self._folder, self._header = submission.folder, submission.header
        self._identities = identities.astype({"writer": "str"}).set_axis(_IDENTITY, axis=1)
        self._measured = identities["line"].notna()
        self.builder_name = code_name(self._header.reading.output_builder)
        self.aggregation_name = code_name(self._header.reading.aggregation)

    def save_values(self, values: pd.DataFrame, aggregation: dict[str, str]) -> None:
        stored = pd.concat([self._identities, values], axis=1)[self._measured]
        stored.attrs = {**values.attrs, "key": self._values_key(), "aggregation": aggregation}
        content = io.BytesIO()
        stored.to_parquet(content, index=False)
        with suppress(FolderError):  # the caller has its values, even in a read-only folder
            replace_file(self._folder.computed(_VALUES), [content.getvalue()])

    def load_values(self, notes: list[str]) -> GivenValues | None:
        remedy = "Run the notebook again to compute them."
        with suppress(OSError, pa.ArrowException, KeyError, ValueError):
            stored = pd.read_parquet(self._folder.computed(_VALUES))
            if stored.attrs["key"] == self._values_key():
                merged = self._identities.merge(stored, "left", _IDENTITY, indicator="$found")
                values = merged.drop(columns=[*_IDENTITY, "$found"])
                values.attrs = dump_notes(load_notes(stored.attrs))
                if lacking := (self._measured & (merged["$found"] != "both")).sum():
                    runs = counted(lacking, "run")
                    notes.append(f"{self.builder_name} has no values for {runs}. {remedy}")
                return GivenValues(values, stored.attrs["aggregation"])
        notes.append(
            f"The values of the output builder {self.builder_name} are not stored yet, so this "
            f"shows times. {remedy}"
        )
        return None

    def save_table(self, table: Table) -> None:
        with suppress(FolderError):
            stored = {"key": self._table_key(), "table": table.to_json()}
            write_json(self._folder.computed(_TABLE), stored)

    def load_table(self) -> Table | None:
        with suppress(AbcLabError, KeyError, TypeError, ValueError):
            stored = read_json(self._folder.computed(_TABLE))
            if stored["key"] == self._table_key():
                return Table.from_json(stored["table"])
        return None

    def _values_key(self) -> list[Any]:
        settings = self._header.settings
        limits = [settings.timeout, settings.cpu_timeout, settings.memory_limit]
        return [self._header.reading.output_builder, *limits, settings.ok_exit_codes]

    def _table_key(self) -> list[int]:
        return [self._header.number, int(self._measured.sum())]
