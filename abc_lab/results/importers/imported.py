"""What every reader of results returns, and which time limit its file had."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from abc_lab.definition.files import StrPath
from abc_lab.errors import FormatError
from abc_lab.results.importers.columns import Columns
from abc_lab.wording import counted

RUN_COLUMNS = ("instance", "configuration", "repetition", "status", "wall_time")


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

    `runs` has RUN_COLUMNS, and those of group, answer, solved, wrong, cpu_time, memory (MiB),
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


def no_runs() -> pd.DataFrame:
    types = dict(zip(RUN_COLUMNS, (str, str, int, str, float), strict=True))
    return pd.DataFrame({name: pd.Series(dtype=kind) for name, kind in types.items()})


def as_column(cells: Sequence[float | str | None]) -> Any:
    """Numbers as floats. One cell of text makes the column text, so that none is lost."""
    if not any(isinstance(cell, str) for cell in cells):
        return np.array(cells, dtype=float)
    texts = [f"{cell:.15g}" if isinstance(cell, float) else cell for cell in cells]
    return pd.array(texts, dtype="str")


DEFAULT_TIMEOUT = 300.0
ASK_FOR_TIMEOUT = "Pass the limit in seconds: timeout=... in Python, --timeout on the command line."
# A run is stopped late, by a grace period or a hard limit, but not this late.
_LATE_FACTOR, _LATE_SECONDS = 2, 5


def settle_limit(
    path: StrPath,
    stated: pd.Series,
    asked: float | None,
    notes: list[str],
    *,
    longest_if_all_solved: float | None = None,
) -> float:
    """The file's limit, given each run's stated one (NaN if there is none). `asked` fills a gap."""
    limits = sorted(stated.dropna().unique())
    if limits and limits[0] <= 0:
        raise FormatError(f"{path} states a time limit of {limits[0]:g} s. Correct it.")
    if limits and asked is not None and asked > limits[0]:
        raise FormatError(
            f"{path} was measured with a limit of {limits[0]:g} s, so it cannot say what happens "
            f"within {asked:g} s. Leave the timeout out, or give a lower one."
        )
    if len(limits) > 1 and asked is None:
        notes.append(
            f"The time limits differ, from {limits[0]:g} s to {limits[-1]:g} s. "
            "All runs are read under the lowest."
        )
    if limits:
        return float(limits[0])
    if asked is not None:
        return float(asked)
    if longest_if_all_solved is None:
        raise FormatError(
            f"{path} does not state its time limit, which decides what is unsolved and what that "
            f"costs. {ASK_FOR_TIMEOUT}"
        )
    limit = max(DEFAULT_TIMEOUT, math.floor(longest_if_all_solved) + 1.0)
    notes.append(f"The file states no time limit and no run met one; {limit:g} s stands in for it.")
    return limit


def longest_if_all_solved(runs: pd.DataFrame, clock: str) -> float | None:
    unsolved = runs["status"] != "ok"
    if "solved" in runs:
        unsolved |= ~runs["solved"]
    elif "answer" in runs:
        unsolved |= runs["answer"].isna() | (runs["answer"] == "unknown")
    if "wrong" in runs:
        unsolved |= runs["wrong"]
    return None if unsolved.any() else float(runs[clock].max())


def refuse_implausible_times(
    path: StrPath,
    runs: pd.DataFrame,
    clock: str,
    limit: float,
    columns: Columns | None,
    unit: str | None = None,
) -> None:
    """Solved runs far above the limit mean another unit or another limit.

    A limit that only the user gives may be a lower one, so it takes more to doubt the file then.
    `columns` is None for a format whose unit is fixed.
    """
    seconds = runs[clock]
    claimed = _claimed_solved(runs)
    stated = runs.get("limit", pd.Series(math.nan, runs.index))
    late = claimed & (seconds > _LATE_FACTOR * stated + _LATE_SECONDS)
    what = f"its own limit of {stated[late].min():g} s"
    if not late.any() and stated.isna().all() and not (unit or (columns and columns.unit)):
        late, what = _late_under_given_limit(runs, seconds, claimed, limit), f"{limit:g} s"
    if not late.any():
        return
    first = runs[late].iloc[0]
    found = (
        f"{path} has {counted(int(late.sum()), 'finished run')} far above {what}, such as "
        f"{first['instance']!r} under {first['configuration']!r} with {seconds[late].iloc[0]:g}."
    )
    if columns is None:
        raise FormatError(f"{found} The file contradicts itself: correct its limit.")
    if stated.notna().any():
        otherwise = f"If the limit is wrong, give the timeout and {columns.advice(limit=None)}."
    else:
        otherwise = (
            "If they are seconds, give the limit that the runs had, or say unit=s there to read "
            "them under this one. If a solver's cells are costs, say cells=cost."
        )
    raise FormatError(f"{found} If the times are ms, pass {columns.advice(unit='ms')}. {otherwise}")


def _claimed_solved(runs: pd.DataFrame) -> pd.Series:
    claimed = runs["status"] == "ok"
    if "answer" in runs:
        answered = runs["answer"].isin(["sat", "unsat", "optimum"])
        claimed = (claimed | (runs["status"].isna() & answered)) & (runs["answer"] != "unknown")
    return claimed & runs["solved"] if "solved" in runs else claimed


def _late_under_given_limit(
    runs: pd.DataFrame, seconds: pd.Series, claimed: pd.Series, limit: float
) -> pd.Series:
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


def late_runs_note(runs: pd.DataFrame, clock: str, limit: float) -> list[str]:
    """For a file that states no limit, and so cannot tell that this one is lower."""
    late = runs[clock][_claimed_solved(runs) & (runs[clock] > _LATE_FACTOR * limit)]
    note = (
        f"{counted(len(late), 'run')} that the file calls finished took up to {late.max():g} s, "
        f"so the limit of {limit:g} s is lower than theirs. They count as timeouts."
    )
    return [note] if len(late) else []
