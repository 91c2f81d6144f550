"""Loads attempts into one Arrow table, and values from their logs.

Only what is new is read or parsed; the rest comes from a disposable cache.
"""

import hashlib
import json
import zlib
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cache
from threading import Thread
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
import pyarrow.parquet
from numpy.typing import NDArray

from abc_lab.errors import FolderError
from abc_lab.store.files import new_lines, reading
from abc_lab.store.folder import Folder
from abc_lab.store.parsing import FIELDS, Output, Parser, parse_all
from abc_lab.store.submissions import Submission
from abc_lab.wording import counted, progress_bar

_CACHE = "attempts.parquet"
_CACHE_VERSION = 3
_WORTH_CACHING = 5000  # attempts
_MOST_THREADS = 8
_PIECE = 1 << 18  # bytes; the parser is slower on what does not fit the CPU's cache
_SEAM = 256  # bytes before the offset, by which a replaced file is noticed

_TEXTS = ["instance", "configuration", "stop", "stages", "verdict", "objective", "executables"]
_TEXTS += ["prepared", "changed", "verify_output", "verify_stale", "kept_left_out", "mixed"]
_TEXTS += ["unwatched"]
_TEXTS += ["checks", "costs", "value", "model", "verify_verdict"]
INTERFERENCE = ("waited", "stolen", "throttled", "paused", "swapped", "threads")
_STORED = pa.schema(
    [(name, pa.string()) for name in _TEXTS]
    + [(name, pa.float64()) for name in ("wall_time", "cpu_time", "memory")]
    + [(name, pa.int64()) for name in ("fingerprint", "stdout_lines", "stdout_at", "stderr_at")]
    + [(name, pa.int32()) for name in ("repetition", "stdout_packed", "stderr_packed")]
    + [(name, pa.int16()) for name in ("exit_code", "signal", "verify_exit_code", "repeat")]
    + [(name, pa.float32()) for name in INTERFERENCE]
    + [
        ("inputs", pa.int64()),
        ("kept_at", pa.int64()),
        ("kept_packed", pa.int32()),
        ("left_running", pa.bool_()),
    ]
)
_CODED = pa.dictionary(pa.int32(), pa.string())
_REQUIRED = ("instance", "configuration", "repetition", "fingerprint")
_UNREAD = ("run", "started", "core", "stdout_bytes", "stderr_bytes", "stderr_lines")


@dataclass
class Writer:
    """What is known of one attempts file."""

    name: str
    host: str | None = None
    cpu_model: str | None = None
    limits: dict[str, float | None] = field(default_factory=dict)
    watched: dict[str, str] = field(default_factory=dict)  # by configuration, a watch's key
    is_foreign: bool = False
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
    table: pa.Table = field(default_factory=lambda: _no_attempts())
    _uncached: int = 0
    _experiments: dict[int, str] = field(default_factory=dict)  # by submission
    _in_use: set[str] = field(default_factory=set)  # the fields that some attempt has

    def refresh(self) -> None:
        """Read what was appended since the last call."""
        sizes = self.folder.attempt_files()
        if not self.writers:
            self._load_cache()
        if not all(self._is_intact(writer, sizes) for writer in self.writers):
            self.writers, self.table = [], _no_attempts()
        known = {writer.name for writer in self.writers}
        self.writers = self.writers + [Writer(name) for name in sizes if name not in known]
        grown = [at for at, each in enumerate(self.writers) if sizes[each.name] > each.offset]
        with ThreadPoolExecutor(min(pa.cpu_count(), _MOST_THREADS)) as threads:
            parts = [part for parts in threads.map(self._read, grown) for part in parts]
        if parts:
            new = _coded(pa.concat_tables(parts, promote_options="default"))
            self._uncached += len(new)
            if len(self.table):
                new = pa.concat_tables([self.table, new]).unify_dictionaries().combine_chunks()
            self.table = new
        if self._uncached >= max(_WORTH_CACHING, len(self.table) // 10):
            # Beside the caller's work, which need not wait for it.
            self._uncached, writers = 0, [asdict(writer) for writer in self.writers]
            Thread(target=_save_cache, args=(self.folder, self.table, writers)).start()

    def lists(self) -> dict[str, list[int]]:
        """By writer, the places of its attempts' lists of inputs."""
        places: dict[str, list[int]] = {}
        for key in pc.unique(self._list_keys()).drop_null().sort().to_pylist():
            place, writer = divmod(key, len(self.writers))
            places.setdefault(self.writers[writer].name, []).append(place)
        return places

    def position_in(self, lists: Mapping[str, Iterable[int]]) -> NDArray[np.int64]:
        """For each attempt, which of these lists it has, counted through all writers; or -1."""
        writers = {each.name: at for at, each in enumerate(self.writers)}
        keys = [
            place * len(writers) + writers[name] if name in writers else -1
            for name, places in lists.items()
            for place in places
        ]
        return numbers(pc.index_in(self._list_keys(), pa.array(keys, pa.int64())), -1)

    def _list_keys(self) -> pa.ChunkedArray:
        return pc.add(pc.multiply(self.table["inputs"], len(self.writers)), self.table["writer"])

    def damage(self) -> list[str]:
        return [
            f"{counted(writer.damaged_lines, 'damaged line')} in attempts/{writer.name} had to be "
            "skipped, so those runs are pending. Submit again to repeat them."
            for writer in self.writers
            if writer.damaged_lines
        ]

    def _read(self, position: int) -> list[pa.Table]:
        writer = self.writers[position]
        path = self.folder.attempts / writer.name
        if writer.offset == 0:
            with reading(path) as file:
                first = file.readline()
            if not first.endswith(b"\n"):
                return []
            header, writer.offset = _object(first), len(first)
            writer.host, writer.cpu_model = header.get("host"), header.get("cpu_model")
            writer.limits, writer.watched = header.get("limits", {}), header.get("watched", {})
            writer.is_foreign = self._is_foreign(header.get("experiment"), writer.submission)
        parts = []
        for block in new_lines(path, writer.offset):
            if not writer.is_foreign:
                parts.append(_placed(_parse(block, writer, self._in_use), position, writer.lines))
                writer.lines += len(parts[-1])
            writer.offset += len(block)
        writer.seam = self._seam(writer)
        return parts

    def _is_foreign(self, experiment: str | None, number: int) -> bool:
        """A job of a deleted experiment may bring its file to a new one of the same name."""
        if not experiment:
            return False
        if number not in self._experiments:
            try:
                self._experiments[number] = Submission(self.folder, number).header.experiment_id
            except FolderError:  # what a damaged submission made still counts
                return number > max(self.folder.submission_numbers(), default=0)
        return experiment != self._experiments[number]

    def _seam(self, writer: Writer) -> int:
        with reading(self.folder.attempts / writer.name) as file:
            file.seek(max(writer.offset - _SEAM, 0))
            return zlib.crc32(file.read(min(writer.offset, _SEAM)))

    def _is_intact(self, writer: Writer, sizes: dict[str, int]) -> bool:
        return sizes.get(writer.name, -1) >= writer.offset and self._seam(writer) == writer.seam

    def _load_cache(self) -> None:
        with suppress(OSError, pa.ArrowException, ValueError, KeyError, TypeError):
            file = pa.parquet.ParquetFile(
                self.folder.cache(_CACHE), page_checksum_verification=True
            )
            about = json.loads(zlib.decompress(file.metadata.metadata[b"abc_lab"]))
            stored = file.read().combine_chunks()
            columns = dict(zip(stored.column_names, stored.columns, strict=True))
            for name, texts in about["texts"].items():
                codes = columns[name].chunk(0)
                columns[name] = pa.DictionaryArray.from_arrays(codes, pa.array(texts, pa.string()))
            table = pa.table(columns)
            if about["version"] == _CACHE_VERSION and table.schema.equals(self.table.schema):
                self.writers, self.table = [Writer(**each) for each in about["writers"]], table


def numbers(column: pa.ChunkedArray, missing: float) -> NDArray[Any]:
    return (column.fill_null(missing) if column.null_count else column).to_numpy()


def coded(column: pa.ChunkedArray) -> tuple[NDArray[np.int32], pa.Array]:
    """A text column as codes, -1 where it is missing, and the texts that they stand for."""
    array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return array.indices.fill_null(-1).to_numpy(), array.dictionary


def _save_cache(folder: Folder, attempts: pa.Table, writers: list[dict[str, Any]]) -> None:
    """Texts are stored as their codes, which spares Parquet from hashing them all again."""
    columns = {name: attempts[name].chunk(0) for name in attempts.column_names}
    about = {
        "version": _CACHE_VERSION,
        "writers": writers,
        "texts": {name: columns[name].dictionary.to_pylist() for name in _TEXTS},
    }
    table = pa.table(columns | {name: columns[name].indices for name in _TEXTS})
    sink = pa.BufferOutputStream()
    options = {"use_dictionary": False, "write_statistics": False, "store_schema": False}
    with pa.parquet.ParquetWriter(
        sink, table.schema, compression="lz4", write_page_checksum=True, **options
    ) as file:
        file.write_table(table, row_group_size=len(table))
        file.add_key_value_metadata({"abc_lab": zlib.compress(json.dumps(about).encode(), 1)})
    folder.write_cache(_CACHE, [sink.getvalue()])


def _parse(block: memoryview | bytes, writer: Writer, in_use: set[str]) -> pa.Table:
    """An empty column costs as much as a full one, so it first tries the fields seen so far."""
    usual = [each for each in _STORED if each.name in in_use]
    usual += [pa.field(name, pa.float64()) for name in _UNREAD]
    for fields, others, piece in ((usual, "error", _PIECE), (_STORED, "ignore", len(block))):
        with suppress(pa.ArrowException):
            parsing = pa.json.ParseOptions(pa.schema(fields), unexpected_field_behavior=others)
            pieces = pa.json.ReadOptions(use_threads=False, block_size=piece)
            table = pa.json.read_json(pa.BufferReader(block), pieces, parsing)
            table.validate(full=True)
            if all(n in table.column_names and not table[n].null_count for n in _REQUIRED):
                names = [n for n in table.column_names if table[n].null_count < len(table)]
                in_use.update(names)
                return table.select([name for name in names if name not in _UNREAD])
    block = bytes(block)
    if block.count(b"\n") == 1:
        writer.damaged_lines += 1
        return _STORED.empty_table()
    # Halving finds the damaged lines without giving up the fast parser.
    middle = (block.rfind(b"\n", 0, len(block) // 2) + 1) or (block.find(b"\n") + 1)
    halves = [_parse(half, writer, in_use) for half in (block[:middle], block[middle:])]
    return pa.concat_tables(halves, promote_options="default")


def _placed(table: pa.Table, writer: int, first_line: int) -> pa.Table:
    lines = np.arange(first_line, first_line + len(table), dtype=np.int32)
    return table.append_column("writer", [np.full_like(lines, writer)]).append_column(
        "line", [lines]
    )


def _coded(table: pa.Table) -> pa.Table:
    """In one piece, with every field, and each text stored once."""
    names = [*_STORED.names, "writer", "line"]

    def joined(name: str) -> pa.Array:
        if name not in table.column_names:
            return pa.nulls(len(table), _CODED if name in _TEXTS else _STORED.field(name).type)
        column = table[name].combine_chunks()
        return pc.dictionary_encode(column) if name in _TEXTS else column

    with ThreadPoolExecutor(min(pa.cpu_count(), _MOST_THREADS)) as threads:
        return pa.table(list(threads.map(joined, names)), names)


def _no_attempts() -> pa.Table:
    return _coded(_placed(_STORED.empty_table(), 0, 0))


def _object(line: bytes) -> dict[str, Any]:
    with suppress(ValueError, TypeError):
        return dict(json.loads(line))
    return {}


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
