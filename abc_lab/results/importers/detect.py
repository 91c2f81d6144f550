"""Tell what kind of results a file or a folder holds, and read them."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

import pandas as pd
from natsort import natsorted

from abc_lab.definition.files import (
    StrPath,
    archive_members,
    check_size,
    decode,
    plain_name,
    read_bytes,
)
from abc_lab.definition.sheets import BINARY, Sheet, open_sheets, parse_json
from abc_lab.errors import FormatError, UsageError, unknown_name
from abc_lab.results.importers import abc, aslib, exports, hyperfine
from abc_lab.results.importers.benchexec import read_benchexec
from abc_lab.results.importers.columns import Columns, ColumnsArgument
from abc_lab.results.importers.downward_lab import read_lab
from abc_lab.results.importers.imported import Imported
from abc_lab.results.importers.layouts import read_laid_out, under_header
from abc_lab.results.importers.potassco import read_potassco
from abc_lab.wording import listed

_NO_RESULTS = re.compile(r"(?i)(?:.*/)?(?:readme|licen[cs]e|copying)[^/]*")

# The files of a folder or an archive, by their path within it.
Files = Mapping[str, Callable[[], bytes]]


def import_results(
    source: StrPath | pd.DataFrame, *, timeout: float | None = None, columns: ColumnsArgument = None
) -> Imported:
    """Read results that are no experiment folder. The content decides the format, not the name."""
    if timeout is not None and not 0 < timeout < math.inf:
        raise UsageError(f"The timeout is {timeout}. Give a positive number of seconds.")
    reader = _Importer(timeout, Columns(columns))
    if isinstance(source, pd.DataFrame):
        return reader.sheet(open_sheets("DataFrame", source))
    path = Path(source).expanduser()
    if path.is_dir():
        return reader.folder(path, _files_in(path.rglob("*"), path))
    if archive := enclosing_file(path):
        return reader.member(archive, path.relative_to(archive).as_posix())
    beside = _files_in([path.with_name(aslib.DESCRIPTION)], path.parent)
    return reader.file(source, read_bytes(source), beside)


def enclosing_file(path: Path) -> Path | None:
    """The archive, in a path such as `results.zip/main.csv`."""
    return next((parent for parent in path.parents if parent.is_file()), None)


def _files_in(paths: Iterator[Path] | list[Path], folder: Path) -> Files:
    files = (path for path in paths if path.is_file())
    return {file.relative_to(folder).as_posix(): partial(read_bytes, file) for file in files}


def _below(files: Files, folder: str) -> Files:
    prefix = f"{folder}/" if folder != "." else ""
    return {
        name.removeprefix(prefix): each for name, each in files.items() if name.startswith(prefix)
    }


@dataclass(frozen=True)
class _Importer:
    timeout: float | None
    columns: Columns

    def file(self, path: StrPath, data: bytes, beside: Files) -> Imported:
        timeout, columns = self.timeout, self.columns
        if (members := archive_members(path, data)) is not None:
            return self.folder(Path(path), members)
        start = data[:4096].removeprefix(b"\xef\xbb\xbf").lstrip()
        if re.match(rb"<[?!A-Za-z]", start):
            columns.allow((), "an XML file")
            if re.search(rb"<run(?:spec|script)\s", data):
                return read_potassco(path, data, timeout)
            return read_benchexec(path, [(path, data)], timeout)
        if start.startswith(b"{") and not re.match(rb'{\s*[^"}\s]', start):
            text = decode(data, path)
            content = parse_json(path, text)
            if {"version", "columns"} <= content.keys():
                columns.allow((), "an aggregated table")
                return exports.read_json_table(path, content, text, timeout)
            if hyperfine.is_json_export(content):
                return hyperfine.read_json(path, content, timeout, columns)
            if content and all(isinstance(entry, dict) for entry in content.values()):
                return read_lab(path, content, timeout, columns)
        if aslib.is_arff(data):
            description = beside.get(aslib.DESCRIPTION, bytes)().decode(errors="replace")
            return aslib.read_aslib(path, decode(data, path), description, timeout, columns)
        text = "" if data.startswith(BINARY) else data[:100_000].decode("utf-8-sig", "replace")
        if not columns and abc.looks_like_abc(text):
            return abc.read_abc(path, [(path, data)], timeout)
        return self.sheet(open_sheets(path, data))

    def sheet(self, sheets: list[Sheet]) -> Imported:
        timeout, columns = self.timeout, self.columns
        names = [sheet.worksheet for sheet in sheets if sheet.worksheet]
        if wanted := columns.given.get("worksheet"):
            if wanted not in names:
                raise FormatError(f"{sheets[0].path}: {unknown_name('worksheet', wanted, names)}")
            sheets = [sheets[names.index(wanted)]]
        if table := None if columns else exports.read_table(sheets, timeout):
            return table
        sheet = under_header(sheets, columns)
        if exports.has_our_runs(sheet):
            return exports.read_our_runs(sheet, timeout, columns)
        return hyperfine.read_csv(sheet, timeout, columns) or read_laid_out(sheet, timeout, columns)

    def member(self, archive: Path, name: str) -> Imported:
        members = archive_members(archive, read_bytes(archive))
        if members is None:
            raise FormatError(f"{archive} is no tar or zip file, so it cannot hold {name}.")
        if inside := _below(members, name):
            return self.folder(archive / name, inside)
        if name not in members:
            raise FormatError(f"{archive}: {unknown_name('file', name, members)}")
        return self._one(archive, members, name)

    def folder(self, folder: Path, files: Files) -> Imported:
        names = natsorted(name for name in files if not _NO_RESULTS.fullmatch(name))
        names = [name for name in names if not re.search(r"(?:^|/)(?:\.|__MACOSX/)", name)]
        top = {name: plain_name(name).name for name in names if "/" not in name}

        def named(pattern: str) -> list[str]:
            return [name for name, plain in top.items() if re.fullmatch(pattern, plain)]

        for wanted in ("properties", r"runs\.csv", r"algorithm_runs\.arff"):
            if found := named(wanted):
                return self._one(folder, files, found[0])
        if found := named(r".*\.results.*\.xml"):
            # A run set's own file comes before those of its blocks, and has the order of the tasks.
            return self._benchexec(folder, files, sorted(found, key=lambda name: name.count(".")))
        if found := named(r"allout\.dat"):
            return self._one(folder, files, found[0])
        if found := [name for name in names if name.endswith(".out")]:
            self.columns.allow((), "ABC's files")
            return abc.read_abc(folder, list(_contents(folder, files, found)), self.timeout)
        if len(names) == 1:
            return self._one(folder, files, names[0])
        if found := named(r".*\.xml"):
            return self._benchexec(folder, files, found)
        # An archive mostly holds one folder.
        if not folder.is_dir() and len(inner := {name.partition("/")[0] for name in names}) == 1:
            return self.folder(folder / min(inner), _below(files, min(inner)))
        raise FormatError(
            f"{folder} holds no results as a whole: it is no experiment folder, and has no *.out "
            "files of ABC, no XML of BenchExec, no `properties` of Downward Lab and no ASlib "
            f"scenario. It has {listed(names) or 'no files'}. Name the file with the results, as "
            f"in {folder / (names[0] if names else 'results.csv')}, or list several."
        )

    def _one(self, folder: Path, files: Files, name: str) -> Imported:
        beside = _below(files, str(PurePosixPath(name).parent))
        return self.file(folder / name, files[name](), beside)

    def _benchexec(self, folder: Path, files: Files, names: list[str]) -> Imported:
        self.columns.allow((), "BenchExec's files")
        return read_benchexec(folder, _contents(folder, files, names), self.timeout)


def _contents(folder: Path, files: Files, names: Sequence[str]) -> Iterator[tuple[StrPath, bytes]]:
    size = 0
    for name in names:
        data = files[name]()
        size += len(data)
        check_size(folder, size)
        yield folder / name, data
