"""Reads results that are no experiment folder: other tools' files, sheets and our own exports.

`abc_lab.reading` picks a reader. Each calls `time_limit`, and returns an `Imported`, which
`imported_source` brings into the shape of an experiment's runs. A sheet goes through `layouts` and
`run_sheet`, which keep the account of its `columns`.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from abc_lab.definition.answers import PRESETS
from abc_lab.definition.attributes import (
    assign_groups,
    describe_groups,
    have_sizes,
    size_of,
)
from abc_lab.definition.files import StrPath
from abc_lab.errors import FormatError
from abc_lab.limits import DEFAULT_TIMEOUT
from abc_lab.notes import Note
from abc_lab.results.arrays import categorical, flag, in_order_of_appearance
from abc_lab.results.endings import exceeds
from abc_lab.results.source import LIMIT_OF, GivenValues, Source
from abc_lab.store.folder import ANSWERS, STATUSES
from abc_lab.wording import counted

VERDICTS = ("sat", "unsat", "optimum")
TIMED_OUT = 124  # the exit code of timeout(1)
ASK_FOR_TIMEOUT = "Pass the limit in seconds: timeout=... in Python, --timeout on the command line."
# A run is stopped late, by a grace period or a hard limit, but not this late.
_LATE_FACTOR, _LATE_SECONDS = 2, 5
_JUST_AFTER = 1.05  # times the limit, when an optimiser reports its last cost
_NUMBERS = ("wall_time", "cpu_time", "memory", "exit_code", "signal", "stdout_lines", "verified")
_TEXTS = ("host", "cpu_model", "objective")
_PAIR = ("instance", "configuration")
# The share of the missing runs that divisions must account for.
_EXPLAINED = 0.9
_MIP_SOLVERS = "gurobi|cplex|xpress|copt|scip|glp|cbc|highs"
_MOST_SIZES = 100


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

    `runs` has instance, configuration, repetition, status and wall_time, with names in the order
    in which they are to be shown. It may have the other facts of a `Source`, and these columns:

    - `limit`, the run's own; `source_status`, the other tool's word; `solved`, which overrides us.
    - `answer_sought`: a run without an answer is known to have given none.
    - `averaged`: the row stands for all repetitions; `partly_solved`: only some of them timed out.
    - `missing`: an empty cell; `absent`: not entered; `division`, which may explain missing runs.
    """

    runs: pd.DataFrame
    timeout: float
    name: str
    clock: str = "wall_time"
    """The column that `timeout` limits: wall_time or cpu_time."""
    values: GivenValues | None = None
    """The source's own builder columns, indexed like `runs`. They make the default table."""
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
    race: dict[str, float] | None = None
    """The terms of the race that chose which runs were made."""


def further_values(frame: pd.DataFrame) -> GivenValues | None:
    """Columns that a table of times leaves out unless it is asked for them."""
    how = {"time": "mean", "timeouts": "sum"}
    return GivenValues(frame, how, further=True) if len(frame.columns) else None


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
    ask_unit: Callable[..., FormatError] | None = None,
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
    raise ask_unit(f"{cause}. The limit is wrong, or these are no times in seconds", unit="?")


def _doubts_about(limit: float, longest_timeout: float, finished: pd.Series) -> list[str]:
    """Signs that a limit which the user gave is not the one that the runs had."""
    notes = []
    if 0 < longest_timeout < 0.9 * limit:
        notes.append(
            f"The file's timeouts took at most {longest_timeout:g} s, but are charged {limit:g} s. "
            "Check that this is the limit under which they ran."
        )
    if finished.max() > _JUST_AFTER * limit:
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


def imported_source(imported: Imported, path: Path | None) -> Source:
    given = imported.runs.reset_index(drop=True)
    for name in _PAIR:
        given[name] = in_order_of_appearance(given[name])
    facts = pd.concat([given, missing_runs(given)], ignore_index=True)
    notes = [Note("file", note) for note in imported.notes]
    notes += [Note("layout", imported.reading, brief="")] if imported.reading else []
    _mark_not_entered(facts, len(given), notes)
    names, groups = facts["instance"].cat.categories.tolist(), _groups(facts, imported.by_size)
    facts["group"] = groups.take(facts["instance"].cat.codes)
    facts["repetition"] = facts["repetition"].astype(np.int64)
    facts["status"] = facts["status"].astype(pd.CategoricalDtype(STATUSES))
    for name in _NUMBERS:
        facts[name] = facts[name].astype(float) if name in facts else np.nan
    for name in (*_TEXTS, "answer"):
        facts[name] = in_order_of_appearance(facts.get(name, pd.Series(None, facts.index, "str")))
    facts["answer"] = facts["answer"].cat.set_categories(ANSWERS)
    if "tolerance" not in facts and (facts["answer"] == "optimum").any():
        facts["tolerance"] = _tolerance(facts)
    facts["cut"] = _beyond_limit(facts, imported)
    facts = facts.drop(columns=["limit", "division", "missing", "absent"], errors="ignore")
    values = imported.values
    if values:
        values = replace(values, frame=values.frame.reset_index(drop=True).reindex(facts.index))
    heading = describe_groups(names, groups.categories, groups.codes, {}) if names else "group"
    return Source(
        name=imported.name,
        facts=facts,
        timeout=imported.timeout,
        limits={**(imported.limits or {}), LIMIT_OF[imported.clock]: imported.timeout},
        path=path,
        clock=imported.clock,
        notes=notes,
        expected=imported.expected,
        declared=dict.fromkeys(facts["instance"][flag(facts, "maximize")].unique(), "maximize"),
        timed=imported.timed,
        race=imported.race,
        grouped_by=heading,
        values=values,
        aggregation=(values and values.aggregation) or None,
        error_reason=lambda row: str(facts.get("source_status", facts["status"])[row]),
    )


def _tolerance(facts: pd.DataFrame) -> np.ndarray:
    """By run. MIP solvers, known by name or by fractional costs, prove an optimum up to a gap."""
    gap, names = PRESETS["mip"].costs[0].tolerance, facts["configuration"].cat
    is_mip = names.categories.str.match(_MIP_SOLVERS, case=False)
    is_mip |= facts["objective"].cat.categories.str.contains(".", regex=False).any()
    return np.where(is_mip[names.codes], gap, 0)


def _beyond_limit(facts: pd.DataFrame, imported: Imported) -> pd.Series:
    """The runs that had more time than the file's limit, and used it."""
    had = facts.get("limit", pd.Series(np.nan, facts.index))
    seconds, unstated = facts[imported.clock], had.isna() & (facts["status"] == "ok")
    # Optimisers report their last cost just after the limit. If none is later, it was theirs.
    unstated &= seconds[unstated].max() > _JUST_AFTER * imported.timeout
    return ((had > imported.timeout) | unstated) & exceeds(seconds, imported.timeout)


def missing_runs(runs: pd.DataFrame) -> pd.DataFrame:
    """A pending run for each instance that a configuration lacks, so that none goes unnoticed."""
    instances, configurations = runs["instance"].cat, runs["configuration"].cat
    present = np.zeros((len(instances.categories), len(configurations.categories)), bool)
    present[instances.codes, configurations.codes] = True
    instance, configuration = np.nonzero(~present)
    missing = pd.DataFrame({"instance": categorical(instance, instances.categories)})
    missing["configuration"] = categorical(configuration, configurations.categories)
    return missing.assign(repetition=1, status="pending")


def _mark_not_entered(facts: pd.DataFrame, given: int, notes: list[Note]) -> None:
    """A configuration that has no run in a whole division did not enter it. Other gaps pend."""
    absent = flag(facts, "absent").copy()
    missing = flag(facts, "missing") | absent
    missing[given:] = True
    if not missing.any():
        return
    present = np.zeros([len(facts[kind].cat.categories) for kind in _PAIR], bool)
    instance, configuration = (facts[kind].cat.codes.to_numpy() for kind in _PAIR)
    present[instance[~missing], configuration[~missing]] = True
    for divisions in _possible_divisions(facts, present):
        stayed_out = _stayed_out(present, divisions)
        if stayed_out.sum() >= _EXPLAINED * (~present).sum() > 0:
            absent |= stayed_out[instance, configuration]
            facts["group"] = facts.get("group", divisions.to_numpy()[instance])
            break
    if absent.any():
        facts["entered"] = ~absent
        wording = (
            "Not every configuration entered every group. Each is judged on the instances that it "
            "entered, and compared only with those that it met."
        )
        notes.append(Note("divisions", wording))


def _possible_divisions(facts: pd.DataFrame, present: np.ndarray) -> Iterator[pd.Series]:
    """By instance: a column's divisions, then ever deeper folders, then who took part."""
    for column in facts.columns.intersection(["group", "division"]):
        yield facts[column].groupby(facts["instance"], observed=False).first().fillna("")
    folders = [name.split("/")[:-1] for name in facts["instance"].cat.categories]
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, zip(*folders, strict=False))))
    for depth in range(shared + 1, max(map(len, folders)) + 1):
        yield pd.Series(["/".join(each[shared:depth]) or "." for each in folders])
    if not present.all(axis=1).any():
        entrants = pd.factorize(pd.Series([row.tobytes() for row in present]))[0]
        yield "division " + pd.Series(entrants + 1).astype(str)


def _stayed_out(present: np.ndarray, divisions: pd.Series) -> np.ndarray:
    codes = pd.factorize(divisions)[0]
    stayed_out = ~pd.DataFrame(present).groupby(codes).transform("any").to_numpy()
    # One instance that lacks a run shows no division, unless none is complete.
    if present.all(axis=1).any():
        stayed_out &= (np.bincount(codes) > 1)[codes, np.newaxis]
    return stayed_out


def _groups(facts: pd.DataFrame, by_size: bool) -> pd.Categorical:
    """By instance."""
    names = facts["instance"].cat.categories
    if "group" in facts:
        given = facts["group"].astype("str").groupby(facts["instance"], observed=False).first()
        return in_order_of_appearance(given.fillna(names.to_series()))
    listed = names.tolist()
    by_size |= len({*map(size_of, listed[:2000])}) <= _MOST_SIZES and have_sizes(listed)
    group_of, groups = assign_groups(listed, "size" if by_size else None)
    return pd.Categorical(group_of, pd.Index(groups, dtype="str"))
