"""Values from the logs of attempts. Each is parsed once, and then comes from the cache."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from numpy.typing import NDArray

from abc_lab.errors import FolderError
from abc_lab.store.attempts import Attempts
from abc_lab.store.parsing import FIELDS, Output, Parser, parse_all
from abc_lab.wording import progress_bar


class Logs:
    """Of the attempts as they are now; `rows` are positions in their table."""

    def __init__(self, attempts: Attempts) -> None:
        self._folder, self._table, self._writers = attempts.folder, attempts.table, attempts.writers

    def outputs(self, rows: NDArray[np.int64]) -> list[Output]:
        @cache
        def path(writer: int) -> str:
            name = self._writers[writer].name.removesuffix(".jsonl")
            return str(self._folder.inside("attempts", f"{name}.output"))

        attempts = self._table.select([*FIELDS, "writer"]).take(rows).to_pylist()
        return [Output(path(each["writer"]), each) for each in attempts]

    def parse(self, rows: NDArray[np.int64], parsers: Mapping[str, Parser]) -> dict[str, list[Any]]:
        """What each parser makes of each log, or the `FolderError` that says why it is lost.

        A key must change with its parser's meaning, as the cache goes by it.
        """
        names = self._names(rows)
        known = {key: self._cached(key) for key in parsers}
        lacking = {
            key: [at for at, n in enumerate(names) if n not in known[key]] for key in parsers
        }
        needed = {key: parser for key, parser in parsers.items() if lacking[key]}
        unread = list({names[at]: at for key in needed for at in lacking[key]}.values())
        lost: dict[str, FolderError] = {}
        try:
            with progress_bar("Reading logs", len(unread)) as advance:
                positions = iter(unread)
                for batch in parse_all(self.outputs(rows[unread]), needed):
                    for parsed, at in zip(batch, positions, strict=False):
                        if isinstance(parsed, FolderError):
                            lost[names[at]] = parsed
                        else:
                            for key, value in parsed.items():
                                known[key][names[at]] = value
                    advance(len(batch))
        finally:  # an interrupt loses only the batches under way
            for key in needed:
                self._save(key, known[key])
        decoded = cache(json.loads)
        return {key: [lost.get(n) or decoded(known[key][n]) for n in names] for key in parsers}

    def _names(self, rows: NDArray[np.int64]) -> list[str]:
        """A log's place names it for good, even if a damaged line shifts the attempts."""
        columns = self._table.select(["writer", "stdout_at", "stderr_at"]).take(rows).to_pydict()
        writers = [each.name for each in self._writers]
        return [f"{writers[w]} {out} {err}" for w, out, err in zip(*columns.values(), strict=True)]

    def _cached(self, key: str) -> dict[str, str]:
        with suppress(OSError, pa.ArrowException, KeyError):
            file = pa.parquet.ParquetFile(
                self._folder.cache(_cache_name(key)), page_checksum_verification=True
            )
            columns = file.read().to_pydict()
            return dict(zip(columns["log"], columns["value"], strict=True))
        return {}

    def _save(self, key: str, values: dict[str, str]) -> None:
        sink = pa.BufferOutputStream()
        table = pa.table({"log": list(values), "value": list(values.values())})
        pa.parquet.write_table(table, sink, write_page_checksum=True)
        self._folder.write_cache(_cache_name(key), [sink.getvalue()])


def _cache_name(key: str) -> str:
    return f"logs-{hashlib.sha256(key.encode(errors='replace')).hexdigest()[:16]}.parquet"
