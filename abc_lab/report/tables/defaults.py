"""A benchmark's own output builder and aggregation, and the form in which a folder holds them."""

import hashlib
import io
import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import CodeType
from typing import TYPE_CHECKING, Any

from abc_lab.errors import AbcLabError, DefinitionError, FolderError, unknown_name
from abc_lab.notes import dump_notes, load_notes
from abc_lab.runner.inputs import hash_file
from abc_lab.store.files import read_json, replace_file, write_json
from abc_lab.store.session import current_session
from abc_lab.store.submissions import Submission
from abc_lab.wording import counted

if TYPE_CHECKING:
    import pandas as pd

    from abc_lab.report.tables.builders import Builder
    from abc_lab.report.tables.table import Table
    from abc_lab.results.source import GivenValues

CODE = "$code"

OutputBuilder = str | Callable[..., object] | Iterable[object]


@dataclass(frozen=True)
class Defaults:
    """Code is never stored or run from a folder: `{CODE: its name}` stands in for it."""

    output_builder: Any
    aggregation: Any
    stored_builder: list[str] | dict[str, str]
    stored_aggregation: Any

    @classmethod
    def checked(cls, output_builder: Any, aggregation: Any) -> "Defaults":
        if output_builder == "time" and aggregation is None:
            return cls("time", None, ["time"], None)  # and pandas need not be loaded to submit
        from abc_lab.report.tables.abc_scripts import is_script
        from abc_lab.report.tables.aggregation import stored_aggregation

        builder = as_builder(output_builder)
        stored = builder.stored or _stand_in(output_builder)
        if aggregation is None:
            return cls(output_builder, None, stored, None)
        how = None if is_script(aggregation) else stored_aggregation(aggregation)
        for value in how if builder.stored and isinstance(how, dict) else ():
            # A cost of several levels gives further values, which only the output tells.
            if re.sub(r"^cost_\d+$", "cost", value) not in builder.aggregation:
                raise DefinitionError(
                    unknown_name("value to aggregate", value, builder.aggregation)
                )
        return cls(output_builder, aggregation, stored, how or _stand_in(aggregation))


def as_builder(spec: Any) -> "Builder":
    """The `Builder` for a spec, in which an executable stands for an ABC builder script."""
    from abc_lab.report.tables.abc_scripts import is_script, script_builder
    from abc_lab.report.tables.builders import resolve_builder

    entries = spec if isinstance(spec, list | tuple) else [spec]
    if not (scripts := list(filter(is_script, entries))):
        return resolve_builder(spec)
    for script in scripts:
        current_session().note_file(Path(script).expanduser())
    return resolve_builder([script_builder(each) if is_script(each) else each for each in entries])


def code_name(stored: Any) -> str | None:
    return stored.get(CODE) if isinstance(stored, dict) else None


def _stand_in(spec: Any) -> dict[str, str]:
    """With a hash, so that what an earlier version of the code computed is not shown as its own."""
    return {
        CODE: name_in_words(spec),
        "hash": hashlib.sha256(repr(_essence(spec)).encode()).hexdigest()[:16],
    }


def _essence(thing: Any) -> Any:
    code = getattr(thing, "__code__", thing)
    if isinstance(code, CodeType):
        inner = [each for each in code.co_consts if isinstance(each, CodeType)]
        literals = [each for each in code.co_consts if isinstance(each, str | int | float | tuple)]
        return code.co_code, code.co_names, literals, _essence(inner)
    if isinstance(thing, dict | list | tuple):
        return [_essence(each) for each in (thing.items() if isinstance(thing, dict) else thing)]
    if isinstance(thing, str | os.PathLike) and os.path.isfile(thing):
        return hash_file(os.fspath(thing))
    return thing if isinstance(thing, str | int | float) else None


def name_in_words(spec: Any) -> str:
    if isinstance(spec, dict):
        return ", ".join(f"{value}={name_in_words(how)}" for value, how in spec.items())
    if isinstance(spec, list | tuple):
        return ", ".join(map(name_in_words, spec))
    if isinstance(spec, str | os.PathLike):
        return str(spec)
    return getattr(spec, "__name__", type(spec).__name__)


_VALUES, _TABLE = "values.parquet", "table.json"
_IDENTITY = ["$writer", "$line"]


class Computed:
    """Stores what the code computed, so that readers without the code show it too."""

    def __init__(self, submission: Submission, identities: "pd.DataFrame") -> None:
        self._folder, self._header = submission.folder, submission.header
        self._identities = identities.astype({"writer": "str"}).set_axis(_IDENTITY, axis=1)
        self._measured = identities["line"].notna()
        self.builder_name = code_name(self._header.reading.output_builder)
        self.aggregation_name = code_name(self._header.reading.aggregation)

    def save_values(self, values: "pd.DataFrame", aggregation: dict[str, str]) -> None:
        stored = self._identities.join(values)[self._measured]
        stored.attrs = {**values.attrs, "key": self._values_key(), "aggregation": aggregation}
        content = io.BytesIO()
        stored.to_parquet(content, index=False)
        with suppress(FolderError):  # the caller has its values, even in a read-only folder
            replace_file(self._folder.computed(_VALUES), [content.getvalue()])

    def load_values(self, notes: list[str]) -> "GivenValues | None":
        import pandas as pd
        import pyarrow as pa

        from abc_lab.results.source import GivenValues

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

    def save_table(self, table: "Table") -> None:
        with suppress(FolderError):
            stored = {"key": self._table_key(), "table": table.to_json()}
            write_json(self._folder.computed(_TABLE), stored)

    def load_table(self) -> "Table | None":
        from abc_lab.report.tables.table import Table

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
