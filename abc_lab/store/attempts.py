"""Loads attempts into one Arrow table, reading only what is new, with a disposable cache."""

import json
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
import pyarrow.parquet

from .files import new_lines
from .folder import Folder

_CACHE = "attempts.parquet"
_CACHE_VERSION = 1
_WORTH_CACHING = 5000  # attempts
_SEAM = 256  # bytes before the offset, by which a replaced file is noticed

_TEXTS = ["instance", "configuration", "stop", "stages", "verdict", "objective", "executables"]
_TEXTS += ["prepared", "verify_output"]
_STORED = pa.schema(
    [(name, pa.string()) for name in _TEXTS]
    + [(name, pa.float64()) for name in ("wall_time", "cpu_time", "memory")]
    + [(name, pa.int64()) for name in ("fingerprint", "stdout_lines", "stdout_at", "stderr_at")]
    + [(name, pa.int64()) for name in ("stdout_bytes", "stderr_bytes")]
    + [(name, pa.int32()) for name in ("repetition", "stdout_packed", "stderr_packed")]
    + [(name, pa.int16()) for name in ("exit_code", "signal", "verify_exit_code")]
)
_REQUIRED = ("instance", "configuration", "repetition", "fingerprint")
_PARSING = pa.json.ParseOptions(explicit_schema=_STORED, unexpected_field_behavior="ignore")


@dataclass
class Writer:
    """What is known of one attempts file."""

    name: str
    host: str | None = None
    cpu_model: str | None = None
    limits: dict[str, float | None] = field(default_factory=dict)
    offset: int = 0
    seam: int = 0
    lines: int = 0
    damaged_lines: int = 0

    @property
    def submission(self) -> int:
        return int(self.name.partition("-")[0])


@dataclass
class Attempts:
    """The stored fields, with `writer` (a position in `writers`) and `line` (from 0)."""

    folder: Folder
    writers: list[Writer] = field(default_factory=list)
    table: pa.Table = field(default_factory=lambda: _shape(_STORED.empty_table(), 0, 0))
    _uncached: int = 0

    def refresh(self) -> bool:
        """Read what was appended since the last call, and tell whether there was anything."""
        sizes = self.folder.attempt_files()
        before = self.table
        if not self.writers:
            self._load_cache()
        if not all(self._is_intact(writer, sizes) for writer in self.writers):
            self.writers, self.table = [], _shape(_STORED.empty_table(), 0, 0)
        known = {writer.name for writer in self.writers}
        self.writers = self.writers + [Writer(name) for name in sizes if name not in known]
        parts = [
            part
            for position, writer in enumerate(self.writers)
            if sizes[writer.name] > writer.offset
            for part in self._read(writer, position)
        ]
        if parts:
            self.table = pa.concat_tables([self.table, *parts]).unify_dictionaries()
            self.table = self.table.combine_chunks()
            self._uncached += sum(map(len, parts))
        if self._uncached >= max(_WORTH_CACHING, len(self.table) // 10):
            self._save_cache()
        return self.table is not before

    def notes(self) -> list[str]:
        return [
            f"{writer.damaged_lines} damaged line(s) in attempts/{writer.name} were skipped, so "
            "those runs are pending. Submit again to repeat them."
            for writer in self.writers
            if writer.damaged_lines
        ]

    def _read(self, writer: Writer, position: int) -> list[pa.Table]:
        parts = []
        for block in new_lines(self.folder.attempts / writer.name, writer.offset):
            size = len(block)
            if writer.offset == 0 and block:
                first, _, block = block.partition(b"\n")
                header = _object(first)
                writer.host, writer.cpu_model = header.get("host"), header.get("cpu_model")
                writer.limits = header.get("limits", {})
            if block:
                part = _parse(block, writer)
                parts.append(_shape(part, position, writer.lines))
                writer.lines += len(part)
            writer.offset += size
        writer.seam = self._seam(writer)
        return parts

    def _seam(self, writer: Writer) -> int:
        with (self.folder.attempts / writer.name).open("rb") as file:
            file.seek(max(writer.offset - _SEAM, 0))
            return zlib.crc32(file.read(min(writer.offset, _SEAM)))

    def _is_intact(self, writer: Writer, sizes: dict[str, int]) -> bool:
        return sizes.get(writer.name, -1) >= writer.offset and self._seam(writer) == writer.seam

    def _load_cache(self) -> None:
        with suppress(OSError, pa.ArrowException, ValueError, KeyError, TypeError):
            path = self.folder.cache(_CACHE)
            table = pa.parquet.ParquetFile(path, page_checksum_verification=True).read()
            about = json.loads(table.schema.metadata[b"abc_lab"])
            if about["version"] == _CACHE_VERSION and table.schema.equals(self.table.schema):
                self.writers = [Writer(**writer) for writer in about["writers"]]
                self.table = table.unify_dictionaries().combine_chunks()

    def _save_cache(self) -> None:
        self._uncached = 0
        about = {"version": _CACHE_VERSION, "writers": [vars(writer) for writer in self.writers]}
        sink = pa.BufferOutputStream()
        pa.parquet.write_table(
            self.table.replace_schema_metadata({"abc_lab": json.dumps(about)}),
            sink,
            use_dictionary=_TEXTS,
            compression="lz4",
            write_statistics=False,
            write_page_checksum=True,
            row_group_size=len(self.table),
            dictionary_pagesize_limit=1 << 30,
        )
        self.folder.write_cache(_CACHE, [sink.getvalue()])


def _parse(block: bytes, writer: Writer) -> pa.Table:
    with suppress(pa.ArrowException):
        table = pa.json.read_json(pa.BufferReader(block), parse_options=_PARSING)
        table.validate(full=True)
        if not any(table[name].null_count for name in _REQUIRED):
            return table
    if block.count(b"\n") == 1:
        writer.damaged_lines += 1
        return _STORED.empty_table()
    # Halving finds the damaged lines without giving up the fast parser.
    middle = (block.rfind(b"\n", 0, len(block) // 2) + 1) or (block.find(b"\n") + 1)
    return pa.concat_tables([_parse(block[:middle], writer), _parse(block[middle:], writer)])


def _shape(table: pa.Table, writer: int, first_line: int) -> pa.Table:
    columns = {name: table[name].combine_chunks() for name in _STORED.names}
    columns |= {name: pc.dictionary_encode(columns[name]) for name in _TEXTS}
    columns["writer"] = np.full(len(table), writer, np.int32)
    columns["line"] = np.arange(first_line, first_line + len(table), dtype=np.int32)
    return pa.table(columns)


def _object(line: bytes) -> dict[str, Any]:
    with suppress(ValueError, TypeError):
        return dict(json.loads(line))
    return {}
