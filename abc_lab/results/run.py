"""Single runs as users see them: one for an output builder, or a list of those that failed."""

import os
from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from typing import Any

import pandas as pd

from abc_lab.errors import FolderError, UsageError, unknown_name, warn
from abc_lab.overview import Overview, Shown
from abc_lab.results.costs import Value, parse_value, plain_cost, points_in
from abc_lab.results.source import Source
from abc_lab.wording import name_run, printable

ReadOutput = Callable[[Any], tuple[str, str]]
ReadFiles = Callable[[Any], dict[str, bytes]]

_WHOLE_COLUMNS = ("repetition", "exit_code", "signal", "stdout_lines")
_CHUNK = 10_000
_JUDGES_OWN = ["checks", "cost_rule", "tolerance", "stopped", "is_script", "is_unread", "entered"]
_JUDGES_OWN += ["needs_answer", "needs_no_answer", "needs_no_proof", "maximize", "is_smt_lib"]
_JUDGES_OWN += ["is_stated", "is_certified", "is_undecided", "has_plan"]
_JUDGES_OWN += ["model_holds", "model_fault"]


class Run:
    """The facts of one run, and its output, which is read when it is first asked for.

    Get one from `Results.run`, or as an output builder's argument. An unknown fact is None.

    Attributes:
        instance: The instance's name.
        group: The row of the table that it belongs to.
        configuration: The configuration's name.
        repetition: From 1.
        status: "ok", "timeout", "memout", "error" or "pending".
        answer: "sat", "unsat", "optimum" or "unknown".
        solved: Whether it counts as solved.
        wrong: Whether its answer is known to be wrong.
        disputed: Whether another run contradicts it, and nothing tells who is right.
        checked: "confirmed" or "refuted", if a check or the expected answer could tell.
        answer_value: A model count or the like, as a `Decimal` with every digit.
        time: The seconds that count, which are `limit` if it is unsolved.
        limit: The time limit, in seconds.
        wall_time: Seconds, as measured.
        cpu_time: Seconds, of its whole process tree.
        memory: The peak of its whole process tree, in MiB.
        exit_code: The command's exit code.
        signal: The number of the signal that ended it.
        host: The machine that it ran on.
        cpu_model: That machine's CPU.
        verified: 1 if it passed `verify`, and 0 if it failed.
        cut: Whether it is a timeout only under the limit that it is read under.
        disturbed: Whether the machine got in its way.
        command: What was run. An output builder does not get this, nor the next three.
        inputs: The paths of the programs, libraries and files that it loaded, if it was watched.
        verify_output: The end of what a failing `verify` printed.
        reason: Why it is an error.
    """

    instance: str
    group: str
    configuration: str
    repetition: int
    status: str
    answer: str | None
    solved: bool
    wrong: bool
    disputed: bool
    checked: str | None
    answer_value: Value | None = None
    time: float
    limit: float
    wall_time: float | None
    cpu_time: float | None
    memory: float | None
    exit_code: int | None
    signal: int | None
    host: str | None
    cpu_model: str | None
    verified: float | None
    cut: bool
    disturbed: bool
    # Only from `Results.run`; an output builder does not get these.
    command: str
    inputs: list[str]
    verify_output: str | None
    reason: str | None  # of an error

    def __init__(
        self, facts: dict[str, Any], label: Hashable, read_output: ReadOutput, read_files: ReadFiles
    ) -> None:
        self._costs: str | None = facts.pop("costs", None)
        self._stdout_lines: int | None = facts.pop("stdout_lines", None)
        self._objective: str | None = facts.pop("objective", None)
        self._label, self._read_output, self._read_files = label, read_output, read_files
        self._log_was_used = False
        if value := facts.get("answer_value"):
            facts["answer_value"] = parse_value(value)
        vars(self).update(facts)

    @cached_property
    def _output(self) -> tuple[str, str]:
        self._log_was_used = True
        return self._read_output(self._label)

    @property
    def stdout(self) -> str:
        """What the run printed. Beyond `output_limit`, only its head and its tail."""
        return self._output[0]

    @property
    def stderr(self) -> str:
        """The same for its standard error."""
        return self._output[1]

    @property
    def stdout_lines(self) -> int:
        """The exact number of lines, also when only the head and the tail of stdout were kept."""
        self._log_was_used = True
        return len(self.stdout.splitlines()) if self._stdout_lines is None else self._stdout_lines

    @property
    def objective(self) -> str | None:
        """The last cost within the limit, such as "12" or "3 0 7"."""
        return self._objective

    @property
    def trajectory(self) -> list[tuple[float, int | float | tuple[int | float, ...]]]:
        """Each cost within the limit, after the seconds of wall time at which it was printed."""
        if self._objective and not self._costs:
            warn(
                f"No times are stored for the costs of {self}: it was measured by an earlier "
                "release or with other `answers`, or read from a file."
            )
        return [(seconds, plain_cost(cost)) for seconds, cost in points_in(self._costs)]

    @cached_property
    def files(self) -> dict[str, bytes]:
        """The files that the run wrote and `keep` names, by their path from its directory."""
        self._log_was_used = True
        return self._read_files(self._label)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        facts = [each for each in vars(self) if not each.startswith("_")]
        known = ["stdout", "stderr", "stdout_lines", "objective", "trajectory", "files", *facts]
        raise AttributeError(unknown_name("attribute of a run", name, known))

    def __str__(self) -> str:
        return name_run(self.instance, self.configuration, self.repetition)

    def __repr__(self) -> str:
        return f"<Run {self}: {self.status}>"

    def _repr_html_(self) -> str:
        from abc_lab.ui.notebook.log import log_html

        return log_html(self)


def log_was_used(run: Run) -> bool:
    """No method, as each attribute of a run is a promise to users."""
    return run._log_was_used


def each_run(
    runs: pd.DataFrame, read_output: ReadOutput, read_files: ReadFiles = lambda row: {}
) -> Iterator[Run]:
    """The rows of a run frame as `Run` objects, made a chunk at a time to bound memory."""
    names = [name for name in runs if name not in _JUDGES_OWN]
    for start in range(0, len(runs), _CHUNK):
        chunk = runs.iloc[start : start + _CHUNK]
        columns = [_plain_values(chunk[name]) for name in names]
        for label, *facts in zip(chunk.index.tolist(), *columns, strict=True):
            yield Run(dict(zip(names, facts, strict=True)), label, read_output, read_files)


def _plain_values(column: pd.Series) -> list[Any]:
    if column.name in _WHOLE_COLUMNS:
        column = column.astype("Int64")
    return column.astype(object).where(column.notna(), None).tolist()


_READERS = {".xz": "xzcat", ".lzma": "xzcat", ".gz": "zcat", ".bz2": "bzcat", ".zst": "zstdcat"}
_COLUMNS = ["instance", "configuration", "repetition", "reason", "command", "stderr"]
_SHOWN = 10


class ErrorList(Shown, pd.DataFrame):  # type: ignore[misc, unused-ignore]
    def _overview(self) -> Overview:
        if self.empty:
            return Overview("No run ended in an error.")
        shown = [
            Overview(
                f"{run.instance} under {run.configuration}: {run.reason}"
                + ("" if run.repetition == 1 else f" (repetition {run.repetition})"),
                {"Command": run.command, "End of stderr": run.stderr or "(empty)"},
                verbatim=("Command", "End of stderr"),
            )
            for run in self.head(_SHOWN).itertuples()
        ]
        if (more := len(self) - _SHOWN) > 0:
            shown.append(Overview(f"And {more:,} more, in this DataFrame."))
        return Overview(parts=shown)


def list_errors(frame: pd.DataFrame, source: Source, limit: int | None) -> ErrorList:
    crashed = frame["status"] == "error"
    mute = (frame["status"] == "ok") & frame["answer"].isna() & ~frame["solved"] & ~frame["wrong"]
    rows = []
    for row, *name in frame.loc[crashed | mute, _COLUMNS[:3]].iloc[:limit].itertuples():
        command = source.command(row)
        words = _last_words(source, row)
        quote = printable(words.rpartition("\n")[2].strip()[:200])
        reason = f'gave no answer, and said "{quote}"' if quote else "gave no answer"
        reason = source.error_reason(row) if crashed[row] else reason
        suffix = os.path.splitext(name[0])[1]
        if suffix in _READERS and _READERS[suffix] not in command and not source.prepares:
            reason += f"; if it cannot read {suffix} files, set prepare='{_READERS[suffix]} INST'"
        rows.append([*name, reason, command, words])
    return ErrorList(rows, columns=_COLUMNS)


def _last_words(source: Source, row: int) -> str:
    try:
        stdout, stderr = source.read_output(row)
    except FolderError as error:
        return f"({error})"
    except UsageError:
        return ""  # imported results have no output
    on_stdout = stdout.strip() and not stderr.strip()
    end = "\n".join((stdout if on_stdout else stderr)[-2000:].rstrip().splitlines()[-10:])
    return f"(empty; stdout ends)\n{end}" if on_stdout else end
