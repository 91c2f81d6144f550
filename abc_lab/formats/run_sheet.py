"""A sheet with a row per run: our own runs.csv, or anyone's."""

import numpy as np
import pandas as pd

from abc_lab.errors import FormatError
from abc_lab.formats.answers import ANSWERS, cost_text
from abc_lab.formats.expected import INSTANCE_ALIASES, expected_in
from abc_lab.formats.files import plain_name
from abc_lab.formats.imported import Imported
from abc_lab.formats.outcomes import (
    STATUSES,
    UNSOLVED,
    WRONG,
    are_flags,
    flags_of,
    look_up,
    times_of,
    words_of,
)
from abc_lab.formats.spreadsheet import NO_VALUE, Sheet, SheetFile
from abc_lab.formats.time_limits import longest_if_all_solved, settle_limit, values_under_limit

_OPTIONAL = (
    *("group", "repetition", "status", "answer", "solved", "wrong", "exit_code", "wall_time"),
    *("cpu_time", "memory", "host", "cpu_model", "objective", "source_status", "limit"),
    *("expected", "timeout"),
)


def _aliases(column: str, *names: str, units: tuple[str, ...] = ("",)) -> dict[str, str]:
    return {name + unit: column for name in names for unit in units}


_SECONDS = ("", "(s)", "[s]", "(sec)", "(seconds)", "_s", "_sec", "_seconds")
_ALIASES = (
    INSTANCE_ALIASES
    | _aliases("configuration", "config", "solver", "algorithm", "tool", "system", "method")
    | _aliases("repetition", "rep", "seed", "shuffle", "trial")
    | _aliases("wall_time", "walltime", "wallclock time", "wallclock", "wall", units=_SECONDS)
    | _aliases("wall_time", "time", "runtime", "elapsed", "duration", "seconds", units=_SECONDS)
    | _aliases("cpu_time", "cputime", "cpu", units=_SECONDS)
    | _aliases("limit", "time limit", "cutoff", units=_SECONDS)
    | _aliases("answer", "result", "verdict")
    | _aliases("status", "runstatus", "outcome")
    | _aliases("timeout", "timed out")
    | _aliases("group", "family")
)


def find_runs(file: SheetFile) -> Sheet | None:
    return file.find(("instance", "configuration"), _OPTIONAL, _ALIASES)


def read_runs(sheet: Sheet, timeout: float | None) -> Imported:
    cells = sheet.frame
    clock = next((name for name in ("wall_time", "cpu_time") if name in cells), None)
    if clock is None:
        raise FormatError(
            f"{sheet.path} has a row per run but no time: its columns are {', '.join(cells)}. "
            "Give the seconds in a column named wall_time or cpu_time."
        )
    notes: list[str] = []
    runs = _names(sheet, notes).join(_measurements(sheet))
    runs[clock], said = times_of(sheet, clock)
    runs = runs.join(_outcomes(sheet, said))
    if "solved" in cells:
        runs["solved"] = flags_of(sheet, "solved")
    undecided = runs["status"].isna()
    if "solved" in runs:
        runs["status"] = runs["status"].mask(undecided & runs["solved"], "ok")
        undecided = runs["status"].isna()
    longest = None if undecided.any() else longest_if_all_solved(runs, clock)
    _refuse_missing_times(sheet, runs, clock)
    stated = _stated_limits(sheet)
    limit = settle_limit(sheet.path, stated, timeout, notes, longest_if_all_solved=longest)
    # Where no status says otherwise, a time of exactly the limit is how people write a timeout.
    by_time = np.where(runs[clock] >= limit, "timeout", "ok")
    runs["status"] = runs["status"].mask(undecided, by_time)
    if "solved" in runs:
        runs["solved"] &= runs["status"] == "ok"
    values, aggregation = _values(sheet, runs, clock, stated.fillna(limit), limit)
    return Imported(
        runs.reset_index(drop=True),
        limit,
        plain_name(sheet.path).stem,
        clock=clock,
        values=None if values is None else values.reset_index(drop=True),
        aggregation=aggregation,
        expected=expected_in(sheet, runs["instance"]) if "expected" in cells else None,
        notes=notes,
    )


def _names(sheet: Sheet, notes: list[str]) -> pd.DataFrame:
    names = pd.DataFrame(index=sheet.frame.index)
    for column in ("instance", "configuration", "group"):
        if column in sheet.frame:
            names[column] = sheet.names(column)
    if "group" in names:
        first = names.groupby("instance", sort=False)["group"].transform("first")
        sheet.refuse(
            names["group"] != first,
            "instance",
            "is in another group further up. Give instances of different groups different names.",
        )
    pairs = names.groupby(["instance", "configuration"], sort=False)
    if "repetition" not in sheet.frame:
        names["repetition"] = pairs.cumcount() + 1
        if repeated := int((names["repetition"] > 1).sum()):
            notes.append(
                f"{repeated} of the rows name an instance and a configuration again, "
                "and are read as repetitions."
            )
        return names
    numbers = sheet.numbers("repetition")
    sheet.refuse(numbers % 1 != 0, "repetition", "is no whole number. Count from 1.")
    if not numbers.between(1, len(numbers)).all():  # Seeds, or a count from 0.
        numbers = numbers.rank(method="dense")
    names["repetition"] = numbers.astype(int)
    sheet.refuse(
        names.duplicated(["instance", "configuration", "repetition"]),
        "instance",
        "has this configuration and repetition further up too. Remove or renumber one row.",
    )
    return names


def _measurements(sheet: Sheet) -> pd.DataFrame:
    cells = sheet.frame
    found = pd.DataFrame({"wall_time": np.nan}, index=cells.index)
    if "cpu_time" in cells and "wall_time" in cells:
        found["cpu_time"] = times_of(sheet, "cpu_time")[0]
    for column in cells.columns.intersection(["memory", "exit_code"]):
        found[column] = sheet.numbers(column)
    for column in cells.columns.intersection(["host", "cpu_model", "source_status", "objective"]):
        found[column] = cells[column].mask(cells[column] == "")
    if "objective" in found:
        costs = {each: cost_text(each) or each for each in found["objective"].dropna().unique()}
        found["objective"] = look_up(found["objective"], costs)
    return found


def _outcomes(sheet: Sheet, said: pd.Series) -> pd.DataFrame:
    """Status (missing where only the time can tell), answer and wrong."""
    cells = sheet.frame
    found = pd.DataFrame({"status": said})
    answers = pd.Series(index=cells.index, dtype=str)
    wrong = flags_of(sheet, "wrong") if "wrong" in cells else pd.Series(False, index=cells.index)
    if "timeout" in cells and are_flags(cells["timeout"]):
        found["status"] = said.mask(flags_of(sheet, "timeout"), "timeout")
    for column, valid in (
        ("answer", "sat, unsat, optimum or unknown"),
        ("status", "ok, timeout, memout, error or pending"),
    ):
        if column not in cells:
            continue
        words = words_of(cells[column])
        meanings = look_up(words, STATUSES)
        sheet.refuse(meanings.isna() & ~words.isin(NO_VALUE), column, f"is unknown. Write {valid}.")
        found["status"] = found["status"].fillna(look_up(words, UNSOLVED))
        answers = answers.fillna(look_up(words, ANSWERS))
        wrong |= words.isin(WRONG)
        if column == "status":
            found["status"] = found["status"].fillna(meanings)
    if answers.notna().any():
        found["answer"] = answers
    return found.assign(wrong=wrong)


def _refuse_missing_times(sheet: Sheet, runs: pd.DataFrame, clock: str) -> None:
    finished = runs["status"].fillna("ok") == "ok"
    if "solved" in runs:
        finished &= runs["solved"]
    if "answer" in runs:
        finished &= runs["answer"] != "unknown"
    sheet.refuse(
        finished & runs[clock].isna(),
        clock,
        "gives no time for a run that did not fail. Write the seconds, or timeout, memout, "
        "error or pending.",
    )


def _stated_limits(sheet: Sheet) -> pd.Series:
    cells = sheet.frame
    if "limit" in cells:
        return sheet.numbers("limit")
    if "timeout" in cells and not are_flags(cells["timeout"]):
        return sheet.numbers("timeout")
    return pd.Series(np.nan, index=cells.index)


def _values(
    sheet: Sheet, runs: pd.DataFrame, clock: str, stated: pd.Series, limit: float
) -> tuple[pd.DataFrame | None, dict[str, str] | None]:
    """The builder's columns of our own export; other people's further columns."""
    names = [name for name in sheet.frame if name not in ("instance", "configuration", *_OPTIONAL)]
    ours = {"limit", "wrong", "solved", "status"} <= set(sheet.frame)
    if not names:
        return None, None
    values = pd.DataFrame({name: sheet.numbers_or_text(name) for name in names})
    too_slow = (runs["status"] == "timeout") & (stated > limit) | (runs[clock] > limit) & (
        runs["status"] == "ok"
    )
    if ours:
        if "time" in values and values["time"].dtype == float:
            values["time"] = values["time"].mask(values["time"] == stated, limit)
        return values_under_limit(values, too_slow, limit), None
    solved = runs["solved"] if "solved" in runs else runs["status"] == "ok"
    standard = pd.DataFrame(
        {
            "time": runs[clock].where(solved, limit),
            "timeouts": runs["status"].isin(["timeout", "memout"]).astype(int),
        }
    )
    values = standard.join(values.drop(columns=list(standard), errors="ignore"))
    return values_under_limit(values, too_slow, limit), {"time": "mean", "timeouts": "sum"}
