"""ABC users' own scripts, as output builder, aggregation and comparison rule."""

import os
import re
import signal
import subprocess
import tempfile
import weakref
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from shutil import rmtree
from typing import Any

import pandas as pd

from abc_lab.definition.files import StrPath
from abc_lab.errors import BuilderError, UsageError, warn
from abc_lab.notes import Note
from abc_lab.report.tables.abc_stand_ins import STOCK_BUILDERS, write_stand_ins
from abc_lab.report.tables.aggregation import NAMES, aggregate
from abc_lab.report.tables.builders import STOCK
from abc_lab.report.tables.instances import InstanceTable
from abc_lab.report.tables.table import Table, changed
from abc_lab.results.importers.abc import (
    FAILED,
    MEMOUT,
    TIMEOUT,
    UNKNOWN,
    cell_value,
    cells_frame,
    value_names,
)
from abc_lab.results.run import Run
from abc_lab.wording import format_number

_CHANGED = 2
_STOCK = ("aggregateresults.sh", *STOCK_BUILDERS)
_STOCK_BY_PATH = re.compile(f"(?<!bmscripts)/(?:{'|'.join(_STOCK)})".encode())
_TIMED_OUT, _ABORTED, _RUN_FAILED = 124, 134, 2
# ABC's stock builders print a flag after these, and scripts count their columns accordingly.
_FOLLOWED_BY_FLAG = ("grounding", "solving")
_FILLER = ""


def is_script(spec: object) -> bool:
    """Whether a builder or an aggregation is meant as a script's path.

    A path that is plainly one counts even if it is no executable file, so that the error says so.
    A name such as `time` never does, whatever files lie in the working directory.
    """
    if isinstance(spec, os.PathLike):
        return True
    if not isinstance(spec, str) or "(?P<" in spec or not ("/" in spec or "." in spec):
        return isinstance(spec, str) and _is_unreserved_executable(spec)
    return spec.endswith((".sh", ".py")) or os.path.isfile(os.path.expanduser(spec))


def _is_unreserved_executable(word: str) -> bool:
    return word not in (*STOCK, *NAMES) and os.path.isfile(word) and os.access(word, os.X_OK)


def script_builder(path: StrPath) -> Callable[[Run], dict[str, Any]]:
    return ScriptBuilder(path)


def run_comparison_script(path: StrPath, current: Table, reference: Table) -> tuple[bool, str]:
    """Whether the script finds a change, and what it printed."""
    script = Script(path, "comparison script")
    done = script.call(
        script.file("current.dat", current.to_dat()),
        script.file("reference.dat", reference.to_dat()),
    )
    if done.returncode not in (0, _CHANGED):
        raise script.failure(done)
    return done.returncode == _CHANGED, (done.stdout.strip() or done.stderr.strip())


class Script:
    """A script, with a scratch folder that lasts as long as this object."""

    def __init__(self, path: StrPath, role: str) -> None:
        self.path, self.role = path, role
        file = Path(path).expanduser().absolute()
        if not (file.is_file() and os.access(file, os.X_OK)):
            raise UsageError(
                f"The {role} {path} is no executable file. Correct the path, or run chmod +x on it."
            )
        self.scratch = Path(tempfile.mkdtemp(prefix="abc-lab-"))
        weakref.finalize(self, rmtree, self.scratch, ignore_errors=True)
        self._stand_ins = self.scratch / "abc"
        write_stand_ins(self._stand_ins)
        self._folder = Path.cwd()
        with file.open("rb") as stream:
            start = stream.read(1 << 20)
        if _STOCK_BY_PATH.search(start) and b"../" not in start:
            file = self._beside_stand_ins(file)
        # A shell runs a file without a #! line itself, and many ABC scripts count on that.
        self._command = (
            [str(file)] if start.startswith((b"#!", b"\x7fELF")) else ["bash", str(file)]
        )

    def _beside_stand_ins(self, file: Path) -> Path:
        """Make ./aggregateresults.sh and $(dirname $0)/aggregateresults.sh ours."""
        mirrors = {self._folder: self.scratch / "cwd"}
        mirrors.setdefault(file.parent, self.scratch / "folder")
        for folder, mirror in mirrors.items():
            mirror.mkdir()
            entries = {each.name: each for each in folder.iterdir()}
            for name, target in (
                entries | {each: self._stand_ins / each for each in _STOCK}
            ).items():
                (mirror / name).symlink_to(target)
        self._folder = mirrors[self._folder]
        return mirrors[file.parent] / file.name

    def file(self, name: str, text: str) -> str:
        path = self.scratch / name
        path.write_text(text, encoding="utf-8", errors="replace")
        return str(path)

    def call(
        self, *arguments: str, stdin: str = "", variables: Mapping[str, str] | None = None
    ) -> subprocess.CompletedProcess[str]:
        path = f"{self._stand_ins}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
        ours = {"PATH": path, "bmscripts": str(self._stand_ins), **(variables or {})}
        try:
            return subprocess.run(
                [*self._command, *arguments],
                input=stdin,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                cwd=self._folder,
                env=os.environ | ours,
            )
        except OSError as error:
            raise BuilderError(
                f"The {self.role} {self.path} cannot be started: {error.strerror}. Check that its "
                "#! line names an installed program, and that it has Unix line endings."
            ) from None

    def failure(self, done: subprocess.CompletedProcess[str], problem: str = "") -> BuilderError:
        said = (done.stderr.strip() or done.stdout.strip())[-1000:]
        problem = problem or f"exited with {done.returncode}"
        output = f" It printed:\n{said}" if said else ""
        return BuilderError(f"The {self.role} {self.path} {problem}.{output}")


class ScriptBuilder:
    def __init__(self, path: StrPath) -> None:
        self._script = Script(path, "output builder script")
        self.__name__ = Path(path).name
        self._width: int | None = None
        self._warned = False

    def __call__(self, run: Run) -> dict[str, float | str | None]:
        done = self._call(run, _exit_code(run))
        if run.status == "ok" and run.exit_code and _says_failed(done):
            # The script is one of the many that take a solver's 10, 20 or 30 for a failure.
            done = self._call(run, 0)
        if done.returncode not in (0, _RUN_FAILED):
            raise self._script.failure(done)
        cells = done.stdout.split()
        names = value_names(len(cells), timed=self._timed)
        if _says_failed(done):
            self._warn_if_solved(run)
            return {"time": run.limit, "timeouts": 0.0} if self._timed else {}
        self._check_width(run, done)
        return {
            name: run.limit if cell in (TIMEOUT, MEMOUT) else cell_value(cell)
            for name, cell in zip(names, cells, strict=False)
        }

    @cached_property
    def _timed(self) -> bool:
        """Whether the cells start with a time and its flag: what it prints for a timeout tells."""
        files = [self._script.file(name, "") for name in ("stdout", "stderr")]
        variables = dict.fromkeys(("ABC_WALL_TIME", "ABC_CPU_TIME", "ABC_MEMORY"), "0")
        time = self._script.file("time", "0.00\n")
        done = self._script.call(str(_TIMED_OUT), time, *files, variables=variables)
        return done.stdout.split()[:2] == [TIMEOUT, "1"]

    def _call(self, run: Run, exit_code: int) -> subprocess.CompletedProcess[str]:
        # Whatever the script makes of it, a quick crash must not look fast.
        seconds = run.wall_time if run.solved and run.wall_time is not None else run.limit
        # ABC's builders know a memout by this text.
        stderr = run.stderr + ("\nstd::bad_alloc\n" if run.status == "memout" else "")
        facts = {
            "ABC_WALL_TIME": run.wall_time,
            "ABC_CPU_TIME": run.cpu_time,
            "ABC_MEMORY": run.memory,
            "ABC_TIMEOUT": run.limit,
        }
        variables = {name: "???" if x is None else f"{x:.6f}" for name, x in facts.items()} | {
            "ABC_STATUS": run.status,
            "ABC_INSTANCE": run.instance,
            "ABC_CONFIGURATION": run.configuration,
            "ABC_STDOUT_LINES": str(run.stdout_lines),
        }
        if run.stdout_lines > run.stdout.count("\n") + 1:
            self._warn(
                f"Only the head and the tail of the output of {run} were kept, so the script "
                f"{self._script.path} sees no more. To count lines, use $ABC_STDOUT_LINES."
            )
        return self._script.call(
            str(exit_code),
            # Two decimals, as ABC gives them, but a quick run does not take no time.
            self._script.file("time", f"{format_number(seconds, 2 if seconds >= 0.1 else 4)}\n"),
            self._script.file("stdout", run.stdout),
            self._script.file("stderr", stderr),
            variables=variables,
        )

    def _check_width(self, run: Run, done: subprocess.CompletedProcess[str]) -> None:
        if run.status != "ok":
            return
        width = len(done.stdout.split())
        self._width = self._width or width
        if not width or width != self._width:
            raise self._script.failure(
                done,
                f"printed {width} cells, and {self._width or 'one or more'} are expected. "
                "Cells are matched by position: print ??? for an unknown one",
            )

    def _warn_if_solved(self, run: Run) -> None:
        if run.solved:
            self._warn(
                f"The script {self._script.path} says that {run} failed, although it counts as "
                "solved. The table has no values of such runs, and charges any time the limit. "
                "To make them unsolved in scores and rankings too, use `verify`."
            )

    def _warn(self, message: str) -> None:
        if not self._warned:
            self._warned = True
            warn(message)


def _says_failed(done: subprocess.CompletedProcess[str]) -> bool:
    return done.returncode == _RUN_FAILED or FAILED in done.stdout.split()


def _exit_code(run: Run) -> int:
    if run.status == "ok":
        return run.exit_code or 0
    if run.status != "error":
        return _TIMED_OUT if run.status == "timeout" else _ABORTED
    code = 128 + run.signal if run.signal else run.exit_code
    # To ABC's builders these would mean that all went well, or that time ran out.
    misleading = (None, 0, 10, 20, 30, _TIMED_OUT, 128 + signal.SIGKILL)
    return 1 if code is None or code in misleading else code


def script_aggregation(
    path: StrPath, instances: InstanceTable, *, timeout: float, name: str
) -> Table:
    script = Script(path, "aggregation script")
    standard = aggregate(instances, default={}, name=name)
    if instances.frame.empty:
        return standard
    columns = [
        (configuration, each)
        for configuration, value in instances.frame.columns
        for each in ([value, _FILLER] if value in _FOLLOWED_BY_FLAG else [value])
    ]
    titles = ";".join(f'"{_line(each)}"' for each in ["instance", *instances.configurations])
    header = [f"# Benchmark:{_line(name)}", f"# Configuration:{titles}"]
    given = "\n".join([*header, *_rows(instances.frame, columns, timeout), ""])
    done = script.call(f"{timeout:.10g}", stdin=given)
    if done.returncode:
        raise script.failure(done)
    lines = [line.strip() for line in done.stdout.splitlines() if line.strip()]
    rows = [line.split() for line in lines if not line.startswith("#")]
    if len({len(row) for row in rows}) != 1 or len(rows[0]) < 2:
        raise script.failure(done, "printed no table. Print rows of equal length: SIZE COUNT CELLS")
    comments = [line.lstrip("# ") for line in lines if line.startswith("#") and line not in header]
    frame, counts = _read_rows(rows, columns, instances.configurations, Path(path).stem)
    same_cells = frame.index.equals(standard.frame.index) and frame.columns.equals(
        standard.frame.columns
    )
    same_groups = standard.counts is not None and counts == standard.counts.tolist()
    value_notes = [note for notes in instances.value_notes.values() for note in notes]
    notes: list[Note | str] = [*instances.notes, *value_notes, *filter(None, comments)]
    table = changed(Table(frame, counts=counts, name=name, notes=notes), timeout=timeout)
    return changed(table, marks=standard.marks) if same_cells and same_groups else table


def _line(text: str) -> str:
    return " ".join(text.splitlines()).strip()


def _word(cell: object) -> str:
    if isinstance(cell, float):
        return UNKNOWN if pd.isna(cell) else f"{cell:.15g}"
    return re.sub(r"\s|#|^$", "_", str(cell))


def _rows(frame: pd.DataFrame, columns: list[tuple[str, str]], timeout: float) -> list[str]:
    texts = [[f"{_word(instance)} 1" for instance in frame.index]]
    for configuration, value in columns:
        cells = pd.Series(0.0, frame.index) if value == _FILLER else frame[configuration, value]
        words = cells.astype(object).map(_word)
        if value == "time" and (configuration, "timeouts") in frame:
            words = words.mask(
                (frame[configuration, "timeouts"] == 1) & (cells == timeout), TIMEOUT
            )
        texts.append(words.tolist())
    return [" ".join(row) for row in zip(*texts, strict=True)]


def _read_rows(
    rows: list[list[str]], given: list[tuple[str, str]], configurations: list[str], script: str
) -> tuple[pd.DataFrame, list[int] | None]:
    """Cells keep their names where there are as many as went in, and are numbered otherwise."""
    width = len(rows[0]) - 1
    counted = width > 1 and all(re.fullmatch(r"[0-9]{1,9}(\.0*)?", row[1]) for row in rows)
    counted = counted and not ((width - 1) % len(configurations) and width == len(given))
    width -= counted
    if width % len(configurations):
        configurations = [script]
    names = value_names(width // len(configurations), timed=False)
    numbered = [(configuration, value) for configuration in configurations for value in names]
    labels = [str(int(row[0])) if row[0].isdecimal() else row[0] for row in rows]
    columns = given if width == len(given) else numbered
    frame = cells_frame([row[1 + counted :] for row in rows], labels, columns)
    counts = [int(float(row[1])) for row in rows] if counted else None
    return frame.loc[:, [value != _FILLER for _, value in columns]], counts
