"""What every reader of results returns, and which time limit its file had."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from abc_lab.definition.files import StrPath
from abc_lab.errors import FormatError
from abc_lab.limits import DEFAULT_TIMEOUT
from abc_lab.wording import counted

VERDICTS = ("sat", "unsat", "optimum")
TIMED_OUT = 124  # the exit code of timeout(1)
ASK_FOR_TIMEOUT = "Pass the limit in seconds: timeout=... in Python, --timeout on the command line."
# A run is stopped late, by a grace period or a hard limit, but not this late.
_LATE_FACTOR, _LATE_SECONDS = 2, 5
JUST_AFTER = 1.05  # times the limit, when an optimiser reports its last cost


@dataclass(frozen=True)
class Aggregated:
    """A table's cells: a row per group, and columns (configuration, value)."""

    frame: pd.DataFrame
    counts: pd.Series | None
    notes: Sequence[str]
    timeout: float | None = None
    """The limit under which it was aggregated, if the file has that field."""
    json: str | None = None
    """The file's text, if `Table.to_json` wrote it."""
    clock: str = ""

    @property
    def has_totals(self) -> bool:
        if len(self.frame) < 2 or not str(self.frame.index[-1]).startswith("total"):
            return False
        return self.counts is None or bool(self.counts.iloc[-1] == self.counts.iloc[:-1].sum())


@dataclass(frozen=True)
class Imported:
    """Results from a file that is no experiment folder.

    `runs` has instance, configuration, repetition, status and wall_time, and those of
    group, answer, solved, wrong, cpu_time, memory (MiB),
    exit_code, host, cpu_model, objective, limit (the run's own) and source_status (the other tool's
    word) that the source gives. `solved`, if there, overrides our rule. Names are shown in the
    order in which they first appear. Four further columns are marks: `needs_no_answer`, if the run
    is solved without one; `answer_sought`, if a run without one is known to have given none;
    `averaged`, if a row stands for all repetitions; and `partly_solved`, if only some timed out.
    `needs_no_proof` marks a run that is solved though its cost is not proven optimal, and
    `maximize` one whose cost is better if higher.
    `disputed` marks a run on which the file's columns disagree, `missing` an empty cell, and
    `absent` a run that the file says was not entered. `division` may explain missing runs.
    """

    runs: pd.DataFrame
    timeout: float
    name: str
    clock: str = "wall_time"
    """The column that `timeout` limits: wall_time or cpu_time."""
    values: pd.DataFrame | None = None
    """The source's own builder columns, indexed like `runs`. They make the default table."""
    further: bool = False
    """Whether `values` come after the default builder's, and not in their place."""
    timed: bool = True
    by_size: bool = False
    """Whether the first number in a name is its size, as in ABC."""
    reading: str = ""
    """One line on how a sheet was read."""
    expected: dict[str, str] | None = None
    notes: Sequence[str] = ()
    table: Aggregated | None = None
    """Set if the source is an aggregated table. `runs` is then empty."""
    limits: dict[str, Any] | None = None
    """Other limits that the source states: memory_limit (MiB) and cpus."""
    aggregation: dict[str, str] | None = None
    """The values in the default table, and how they are aggregated."""
    race: dict[str, float] | None = None
    """The terms of the race that chose which runs were made."""


def as_column(cells: Sequence[float | str | None]) -> Any:
    """Numbers as floats. One cell of text makes the column text, so that none is lost."""
    if not any(isinstance(cell, str) for cell in cells):
        return np.array(cells, dtype=float)
    texts = [f"{cell:.15g}" if isinstance(cell, float) else cell for cell in cells]
    return pd.array(texts, dtype="str")


def time_limit(
    path: StrPath,
    runs: pd.DataFrame,
    clock: str,
    asked: float | None,
    notes: list[str],
    *,
    ask_unit: Callable[[str], FormatError] | None = None,
    knows_unit: bool = True,
) -> float:
    """The lowest `limit` of the runs, else the one `asked` for; if their times fit it.

    Finished runs far above the limit mean another unit or another limit. `ask_unit` makes that
    refusal for a format whose unit is not fixed.
    """
    stated = runs.get("limit", pd.Series(math.nan, runs.index))
    seconds, claimed, lowest = runs[clock], _claimed_solved(runs), float(stated.min())
    if lowest <= 0:
        raise FormatError(f"{path} states a time limit of {lowest:g} s. Correct it.")
    if asked and asked > lowest:
        raise FormatError(
            f"{path} was measured with a limit of {lowest:g} s, so it cannot say what happens "
            f"within {asked:g} s. Leave the timeout out, or give a lower one."
        )
    if lowest > 0:
        limit, late = lowest, claimed & (seconds > _LATE_FACTOR * stated + _LATE_SECONDS)
        if stated.max() > lowest and not asked:
            differ = f"The time limits differ, from {lowest:g} s to {stated.max():g} s"
            notes.append(f"{differ}. All runs are read under the lowest.")
    elif asked:
        limit = float(asked)
        late = _late_under_given_limit(runs, seconds, claimed, limit) & (not knows_unit)
        notes += _doubts_about(limit, seconds[runs["status"] == "timeout"].max(), seconds[claimed])
    elif claimed.all() and not runs.filter(["wrong"]).any(axis=None):
        limit = max(DEFAULT_TIMEOUT, math.floor(seconds.max()) + 1.0)
        notes.append(f"The file states no time limit and no run met one; {limit:g} s stands in.")
        return limit
    else:
        raise FormatError(
            f"{path} does not state its time limit, which decides what is unsolved and what that "
            f"costs. {ASK_FOR_TIMEOUT}"
        )
    if not late.any():
        return limit
    first, whose = runs[late].iloc[0], "its own" if lowest > 0 else "the"
    cause = (
        f"it has {counted(int(late.sum()), 'finished run')} far above {whose} limit of {limit:g} "
        f"s, such as {first['instance']!r} under {first['configuration']!r} with {first[clock]:g}"
    )
    if ask_unit is None:
        raise FormatError(f"Cannot read {path}: {cause}. Correct its limit.")
    raise ask_unit(f"{cause}. The limit is wrong, or these are no times in seconds")


def _doubts_about(limit: float, longest_timeout: float, finished: pd.Series) -> list[str]:
    """Signs that a limit which the user gave is not the one that the runs had."""
    notes = []
    if 0 < longest_timeout < 0.9 * limit:
        notes.append(
            f"The file's timeouts took at most {longest_timeout:g} s, but are charged {limit:g} s. "
            "Check that this is the limit under which they ran."
        )
    if finished.max() > JUST_AFTER * limit:
        notes.append(
            f"{counted(int((finished > limit).sum()), 'run')} that the file calls finished took up "
            f"to {finished.max():g} s. Under the limit of {limit:g} s, each counts as a timeout."
        )
    return notes


def _claimed_solved(runs: pd.DataFrame) -> pd.Series:
    """The runs of which the file says so. A status is missing where only the time can tell."""
    answer = runs.get("answer", pd.Series(None, runs.index))
    answered = answer.isin(VERDICTS)
    claimed = (runs["status"] == "ok") | (runs["status"].isna() & answered)
    if "solved" in runs:
        return claimed & runs["solved"]
    needs_none = runs.get("needs_no_answer", not answered.any())
    return claimed & (answer != "unknown") & (answered | needs_none)


def _late_under_given_limit(
    runs: pd.DataFrame, seconds: pd.Series, claimed: pd.Series, limit: float
) -> pd.Series:
    """A limit that only the user gives may be a lower one, so it takes more to doubt the file."""
    late = seconds > _LATE_FACTOR * limit + _LATE_SECONDS
    stopped_at = seconds[runs["status"] == "timeout"].median() / limit
    # The file's own timeouts show that this was the limit, in seconds or in milliseconds.
    if 0.9 <= stopped_at <= 1.1 or 900 <= stopped_at <= 1100:
        return claimed & late
    # A number alone may be the penalty of an unsolved run, but penalties are few.
    numbers = seconds[runs["status"].isna() & ~claimed].dropna()
    common = numbers.duplicated(keep=False) | (numbers == numbers.max())
    finished = claimed | (~common).reindex(runs.index, fill_value=False)
    times = seconds[finished].dropna()
    are_whole = (times % 1 == 0).all()
    longest = seconds.max()
    shows_its_limit = stopped_at > 1 or ((numbers == longest).sum() > 1 and longest % 10 == 0)
    in_milliseconds = are_whole and longest / limit in (1000, 2000, 10_000)
    far = times.max() > (10 if are_whole else 100) * limit and times.median() > limit
    return finished & late & bool(far and (in_milliseconds or not shows_its_limit))
