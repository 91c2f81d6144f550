"""read_results: one way to open any results, ours or another tool's, alone or together."""

import os
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, TypeAlias

import pandas as pd
from natsort import natsorted

from abc_lab.definition.attributes import GroupBy
from abc_lab.definition.files import (
    StrPath,
    archive_members,
    check_size,
    decode,
    plain_name,
    read_bytes,
)
from abc_lab.definition.sheets import BINARY, Sheet, open_sheets, parse_json
from abc_lab.definition.values import is_unset, seconds
from abc_lab.errors import FolderError, FormatError, UsageError, unknown_name
from abc_lab.experiment import Experiment
from abc_lab.report.tables.defaults import OutputBuilder, code_name
from abc_lab.report.tables.table import Table, changed
from abc_lab.result_set import Results, results_of, runs_of
from abc_lab.results.importers import Imported, abc, imported_source, json_results, known_sheets
from abc_lab.results.importers.columns import Columns, ColumnsArgument
from abc_lab.results.importers.layouts import read_laid_out, under_header
from abc_lab.results.importers.xml_results import read_benchexec, read_potassco
from abc_lab.results.merging import merge
from abc_lab.results.run import Run
from abc_lab.store.archive import is_archive, unpack
from abc_lab.store.folder import Folder, experiments_within, is_experiment, no_experiment
from abc_lab.store.session import current_session
from abc_lab.wording import listed

Readable: TypeAlias = StrPath | pd.DataFrame | Results | Experiment


def read_results(
    path: Readable | Sequence[Readable] | Mapping[str, Readable],
    timeout: float | str | None = None,
    *,
    output_builder: OutputBuilder | None = None,
    columns: ColumnsArgument = None,
    duplicates: str | None = None,
    answers: str | Mapping[str, str] | Callable[[Run], object] | None = None,
    clock: str | None = None,
    attributes: pd.DataFrame | Mapping[str, object] | StrPath | None = None,
    group_by: GroupBy = None,
    maximize: bool | None = None,
    tolerance: float | str | None = None,
) -> Results:
    """Open an experiment, a sheet or another tool's results, or several of these as one.

    Args:
        path: An experiment folder or its archive; a sheet or a DataFrame; results of ABC,
            BenchExec, Lab, ASlib, benchmark-tool or hyperfine, also inside a tar or zip; or
            `Results`. A list of these is merged, and so is a mapping from a label to each.
        timeout: The limit of a file that does not state it. Otherwise a lower one to read under.
        output_builder: The values of each run, as for `Benchmark`.
        columns: What is what in a sheet, from our name to the file's, such as
            `{"instance": "cnf", "wall_time": "t", "unit": "ms"}`.
        duplicates: What to make of a run that two sources have: "apart" (a configuration for
            each source), "repetitions", "first" or "last". Without it, such a run is refused.
        answers: How to tell each run's answer from its log.
        clock: "wall" or "cpu": the time, and the limit, that every number uses.
        attributes: A DataFrame or sheet with a row per instance.
        group_by: "size", "folder", "instance", a column of the attributes, a regular expression
            or a function of the name.
        maximize: Whether a higher cost is better.
        tolerance: The relative difference up to which two values or optima agree.

    >>> import pandas as pd
    >>> sheet = pd.DataFrame({"cnf": ["a", "b"], "t": [1500, 80_000]})
    >>> read_results(sheet, 60, columns={"wall_time": "t", "unit": "ms"}).runs["status"].tolist()
    ['ok', 'timeout']
    """
    limit = None if is_unset(timeout) else seconds("timeout", timeout)
    given = list(path.values()) if isinstance(path, Mapping) else path
    sources = list(given) if isinstance(given, list | tuple) else [given]
    if not sources:
        raise UsageError("There is nothing to read. Name at least one folder or file.")
    each = [_read(source, limit, columns) for source in sources]
    if columns and all(runs_of(results).source.submission for results in each):
        raise UsageError("columns says what is what in a sheet. Leave it out for an experiment.")
    results = each[0]
    if len(each) > 1:
        labels = list(map(str, path)) if isinstance(path, Mapping) else _labels(each)
        runs = [runs_of(results.reread(clock=clock)) for results in each]
        merged = merge(dict(zip(labels, runs, strict=True)), duplicates or None)
        results = results_of(merged).reread(_shared_builder(each))
    return results.reread(
        output_builder,
        timeout=limit,
        answers=answers,
        clock=clock,
        attributes=attributes,
        group_by=group_by,
        maximize=maximize,
        tolerance=tolerance,
    )


def _read(source: object, limit: float | None, columns: ColumnsArgument) -> Results:
    if isinstance(source, Results):
        return source
    if isinstance(source, Experiment):
        return source.results()
    importer = _Importer(limit, Columns(columns))
    if isinstance(source, pd.DataFrame):
        return _imported(importer.sheet(open_sheets("DataFrame", source)), None)
    if not isinstance(source, str | os.PathLike):
        raise UsageError(
            f"A {type(source).__name__} holds no results. Give a path, a DataFrame or Results."
        )
    session = current_session()
    path = session.locate(str(source))
    if not (path.exists() or _enclosing_file(path)):
        raise FolderError(
            f"{path} does not exist; the working directory is {Path.cwd()}. Name an experiment "
            "that has been run, its archive, or a file of results."
        )
    if is_experiment(path):
        return Experiment(session.open(path)).results()
    if experiments_within(path):
        raise no_experiment(path)
    if is_archive(path) and not _holds_other_files(path):
        unpacked = runs_of(Experiment(Folder(unpack(path))).results()).source
        return results_of(replace(unpacked, path=path.absolute()))
    return _imported(importer.path(path), path.absolute())


def _holds_other_files(archive: Path) -> bool:
    """Any zip file may be an export of ours. One that is damaged is refused as such."""
    with suppress(zipfile.BadZipFile, OSError, ValueError), zipfile.ZipFile(archive) as packed:
        names = [each.filename for each in packed.infolist() if each.file_size]
        return bool(names) and not any("submissions/" in name for name in names)
    return False


def _imported(imported: Imported, path: Path | None) -> Results:
    return results_of(replace(imported_source(imported, path), table=_table(imported)))


def _table(imported: Imported) -> Table | None:
    table = imported.table
    if table is None:
        return None
    if table.json:
        return Table.from_json(table.json)
    made = Table(table.frame, counts=table.counts, name=imported.name, notes=table.notes)
    return changed(made, timeout=table.timeout, clock=table.clock, has_totals=table.has_totals)


def _labels(each: list[Results]) -> list[str]:
    """Their names if these differ, else those of their files or of the folders above."""
    paths = [runs_of(results).source.path or Path(results.name) for results in each]
    names = [results.name for results in each]
    for labels in (names, [path.name for path in paths], [path.parent.name for path in paths]):
        if len(set(labels)) == len(labels) and all(labels):
            return labels
    return abc.distinct(names)


def _shared_builder(each: list[Results]) -> Any:
    """The output builder that all were defined with, if they are experiments and it is no code."""
    submissions = [runs_of(results).source.submission for results in each]
    first, *others = [s and s.header.reading.output_builder for s in submissions]
    return first if all(other == first for other in others) and not code_name(first) else None


# Results that are no experiment folder

_NO_RESULTS = re.compile(r"(?i)(?:.*/)?(?:readme|licen[cs]e|copying)[^/]*")

# The files of a folder or an archive, by their path within it.
Files = Mapping[str, Callable[[], bytes]]


def _enclosing_file(path: Path) -> Path | None:
    """The archive, in a path such as `results.zip/main.csv`."""
    return next((parent for parent in path.parents if parent.is_file()), None)


def _files_in(paths: Iterable[Path], folder: Path) -> Files:
    files = filter(Path.is_file, paths)
    return {file.relative_to(folder).as_posix(): partial(read_bytes, file) for file in files}


def _below(files: Files, folder: str) -> Files:
    prefix = f"{folder}/" if folder != "." else ""
    return {name.removeprefix(prefix): files[name] for name in files if name.startswith(prefix)}


@dataclass(frozen=True)
class _Importer:
    """Picks the reader. The content decides the format, not the name."""

    timeout: float | None
    columns: Columns

    def path(self, path: Path) -> Imported:
        if path.is_dir():
            return self.folder(path, _files_in(path.rglob("*"), path))
        if archive := _enclosing_file(path):
            return self.member(archive, path.relative_to(archive).as_posix())
        beside = _files_in([path.with_name(known_sheets.DESCRIPTION)], path.parent)
        return self.file(path, read_bytes(path), beside)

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
                return known_sheets.read_json_table(path, content, text, timeout)
            if json_results.is_hyperfine(content):
                return json_results.read_hyperfine(path, content, timeout, columns)
            if content and all(isinstance(entry, dict) for entry in content.values()):
                return json_results.read_lab(path, content, timeout, columns)
        if known_sheets.is_arff(data):
            description = beside.get(known_sheets.DESCRIPTION, bytes)().decode(errors="replace")
            return known_sheets.read_aslib(path, decode(data, path), description, timeout, columns)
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
        if table := None if columns else known_sheets.read_table(sheets, timeout):
            return table
        sheet = under_header(sheets, columns)
        if known_sheets.has_our_runs(sheet):
            return known_sheets.read_our_runs(sheet, timeout, columns)
        means = json_results.read_hyperfine_csv(sheet, timeout, columns)
        return means or read_laid_out(sheet, timeout, columns)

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
