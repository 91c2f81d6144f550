"""read_results: one way to open any results, ours or another tool's, alone or together."""

import os
import zipfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from abc_lab.definition.files import StrPath
from abc_lab.definition.groups import GroupBy
from abc_lab.definition.values import is_unset, seconds
from abc_lab.errors import FolderError, UsageError
from abc_lab.experiment import Experiment
from abc_lab.report.tables.defaults import OutputBuilder, code_name
from abc_lab.report.tables.table import Table, changed
from abc_lab.result_set import Results, results_of, runs_of
from abc_lab.results.importers.abc import distinct
from abc_lab.results.importers.columns import ColumnsArgument
from abc_lab.results.importers.detect import enclosing_file, import_results
from abc_lab.results.importers.imported import Imported, imported_source
from abc_lab.results.merging import merge
from abc_lab.results.run import Run
from abc_lab.store.archive import is_archive, unpack
from abc_lab.store.folder import Folder, experiments_within, is_experiment, no_experiment
from abc_lab.store.session import current_session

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
    if isinstance(source, pd.DataFrame):
        return _imported(import_results(source, timeout=limit, columns=columns), None)
    if not isinstance(source, str | os.PathLike):
        raise UsageError(
            f"A {type(source).__name__} holds no results. Give a path, a DataFrame or Results."
        )
    session = current_session()
    path = session.locate(str(source))
    if not (path.exists() or enclosing_file(path)):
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
    return _imported(import_results(path, timeout=limit, columns=columns), path.absolute())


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
    made = Table(
        table.frame,
        counts=table.counts,
        name=imported.name,
        notes=table.notes,
        has_totals=table.has_totals,
    )
    return changed(made, timeout=table.timeout, clock=table.clock)


def _labels(each: list[Results]) -> list[str]:
    """Their names if these differ, else those of their files or of the folders above."""
    paths = [runs_of(results).source.path or Path(results.name) for results in each]
    names = [results.name for results in each]
    for labels in (names, [path.name for path in paths], [path.parent.name for path in paths]):
        if len(set(labels)) == len(labels) and all(labels):
            return labels
    return distinct(names)


def _shared_builder(each: list[Results]) -> Any:
    """The output builder that all were defined with, if they are experiments and it is no code."""
    submissions = [runs_of(results).source.submission for results in each]
    first, *others = [s and s.header.reading.output_builder for s in submissions]
    return first if all(other == first for other in others) and not code_name(first) else None
