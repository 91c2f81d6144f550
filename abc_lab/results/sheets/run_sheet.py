"""A sheet with a row per run, whose columns have our names. Every layout is brought to this."""

from dataclasses import replace

import numpy as np
import pandas as pd

from abc_lab.definition import words
from abc_lab.definition.files import plain_name
from abc_lab.definition.sheets import Sheet
from abc_lab.definition.words import BLANK, ROLES, SECONDS_IN, column_key
from abc_lab.results.importers.columns import Columns
from abc_lab.results.importers.imported import (
    DEFAULT_TIMEOUT,
    Imported,
    late_runs_note,
    longest_if_all_solved,
    refuse_implausible_times,
    settle_limit,
)
from abc_lab.results.importers.known import expected_in
from abc_lab.results.sheets.outcomes import OutcomeReader, are_flags, said_in, times_in
from abc_lab.results.sheets.run_names import run_names

CLOCKS = ("wall_time", "cpu_time")
_NEAR_LIMIT = 0.9
_SUMMED = ("timeouts", "proven")
_ONLY_IN_OURS = {"limit", "wrong", "solved", "status", "wall_time", "cpu_time"}
# In our own runs.csv, these are a builder's values.
_NO_FACTS = ("expected", "timeout", "objective")
_OWN_COST, _OWN_DIRECTION = "exact_cost", "higher_cost_is_better"
_OWN_RACE = ("race_k", "race_alpha", "race_seed")
_OWN_TEXTS = ("checked", "answer_value")
_OWN = ("clock", *_OWN_TEXTS, _OWN_COST, _OWN_DIRECTION, *_OWN_RACE)


def is_ours(sheet: Sheet) -> bool:
    return set(sheet.frame) >= _ONLY_IN_OURS


def read_runs(
    sheet: Sheet, timeout: float | None, columns: Columns, units: dict[str, str]
) -> Imported:
    """`units` has the unit of each clock whose column states one."""
    ours = is_ours(sheet)
    further = [name for name in sheet.frame if name not in ROLES or (ours and name in _NO_FACTS)]
    own, sheet = sheet, _own_facts(sheet) if ours else sheet
    further = [name for name in further if not (ours and name in _OWN)]
    cells = sheet.frame
    notes: list[str] = []
    runs = run_names(sheet, own.frame[further], columns, notes).join(_measurements(sheet))
    clock = next((name for name in CLOCKS if name in cells), None)
    if clock is None:
        return _costs_alone(sheet, runs, [] if ours else further, timeout, columns, notes)
    for name in reversed([name for name in CLOCKS if name in cells]):
        numbers, said = times_in(sheet, name, columns)
        runs[name] = numbers * SECONDS_IN[columns.unit or units.get(name, "s")]
    if "timeout" in cells and (cells["timeout"] == "1").all() and (runs[clock] < 1).any():
        # A limit of one second, and no flag on every run.
        sheet = sheet.with_cells("limit", cells.get("limit", "1")).with_cells("timeout", "0")
    outcomes = OutcomeReader(sheet, runs, columns, notes)
    outcomes.read(said, [] if ours else further)
    values = pd.DataFrame({name: own.numbers_or_text(name) for name in further}, runs.index)
    clock = _clock_of_export(values, runs) if ours else clock
    _refuse_missing_times(sheet, runs, clock, columns)
    stated = _stated_limits(sheet)
    longest = None if runs["status"].isna().any() else longest_if_all_solved(runs, clock)
    limit = settle_limit(sheet.path, stated, timeout, notes, longest_if_all_solved=longest)
    if stated.notna().any():
        runs["limit"] = stated
    else:
        notes += _early_timeouts(runs, clock, limit) + late_runs_note(runs, clock, limit)
    outcomes.refuse_empty_statuses(runs[clock] < limit)
    refuse_implausible_times(sheet.path, runs, clock, limit, columns, unit=units.get(clock))
    _settle_statuses(runs, runs[clock] >= limit)
    if ours:
        values, aggregation = _own_values(values, runs, stated, limit)
    else:
        _costs_among_further(sheet, runs, further)
        values = values.drop(columns=["time", "timeouts"], errors="ignore")
        values = values.join(runs[["memory"]]) if "memory" in runs else values
        aggregation = {"time": "mean", "timeouts": "sum"}
    has_values = bool(len(values.columns))
    return Imported(
        runs.reset_index(drop=True),
        limit,
        plain_name(sheet.path).stem,
        clock=clock,
        values=values.reset_index(drop=True) if has_values else None,
        further=not ours,
        aggregation=aggregation if has_values and aggregation else None,
        expected=expected_in(sheet, runs["instance"]) if "expected" in cells else None,
        race=_race(sheet) if ours and set(cells) >= {*_OWN_RACE} else None,
        notes=notes,
    )


def _own_facts(sheet: Sheet) -> Sheet:
    facts = sheet.frame.drop(columns=list(_NO_FACTS), errors="ignore")
    facts = facts.rename(columns={_OWN_COST: "objective"})
    if "objective" in facts and (facts[list(CLOCKS)] == "").all(axis=None):
        facts = facts.drop(columns=[*CLOCKS, "solved"])
    return replace(sheet, frame=facts)


def _race(sheet: Sheet) -> dict[str, float]:
    k, alpha, seed = (float(sheet.numbers(name).fillna(0).iloc[0]) for name in _OWN_RACE)
    return {"k": k, "alpha": alpha, "seed": int(seed)}


def _measurements(sheet: Sheet) -> pd.DataFrame:
    cells = sheet.frame
    found = pd.DataFrame({"wall_time": np.nan}, index=cells.index)
    for column in cells.columns.intersection(["memory", "exit_code"]):
        found[column] = sheet.with_cells(column, cells[column].replace("-", "")).numbers(column)
    for column in cells.columns.intersection(["host", "cpu_model", "source_status"]):
        found[column] = cells[column].mask(cells[column] == "")
    for column in cells.columns.intersection(_OWN_TEXTS) if is_ours(sheet) else ():
        found[column] = cells[column].mask(cells[column] == "").astype("category")
    if "objective" in cells:
        found["objective"] = sheet.costs("objective", exact=not cells.columns.isin(CLOCKS).any())
    if _OWN_DIRECTION in cells:
        found["maximize"] = cells[_OWN_DIRECTION].str.lower() == "true"
    return found


def _costs_among_further(sheet: Sheet, runs: pd.DataFrame, further: list[str]) -> None:
    """A column `cost` stays a value, and gives the runs' costs too."""
    name = next((name for name in further if column_key(name) in words.COST_NAMES), None)
    if name is None or "objective" in runs:
        return
    runs["objective"] = sheet.costs(name, exact=False)
    # A plan has a cost too. Where no run claims an optimum, none was asked for.
    runs["needs_no_proof"] = "answer" not in runs or not (runs["answer"] == "optimum").any()


def _costs_alone(
    sheet: Sheet,
    runs: pd.DataFrame,
    further: list[str],
    timeout: float | None,
    columns: Columns,
    notes: list[str],
) -> Imported:
    """Each run's last cost, without a time. An empty cell is a run that found no solution."""
    cells, found = sheet.frame["objective"], runs["objective"].notna()
    said = said_in(cells.mask(found, "0.00"), columns)
    sheet.refuse(
        ~found & said["status"].isna() & ~cells.str.lower().isin(BLANK),
        "objective",
        "is no cost. Write a number, or leave the cell empty if there is no solution.",
    )
    OutcomeReader(sheet, runs, columns, notes).read(said, further)
    _settle_statuses(runs, pd.Series(False, runs.index))
    implied = pd.Series(np.where(found, "sat", "unknown"), runs.index, dtype=str)
    runs["answer"] = runs["answer"].fillna(implied) if "answer" in runs else implied
    stated = _stated_limits(sheet)
    limit = DEFAULT_TIMEOUT
    if timeout or stated.notna().any():
        limit = settle_limit(sheet.path, stated, timeout, notes)
    levels = runs["objective"].str.contains(" ").any()
    values = pd.DataFrame(
        {"cost": runs["objective"] if levels else runs["objective"].astype(float)}
    )
    values["solutions"] = found.astype(float)
    notes.append("The file has costs but no times. quality() scores them.")
    aggregation = {"solutions": "sum"} if levels else {"cost": "mean", "solutions": "sum"}
    return Imported(
        runs.reset_index(drop=True),
        limit,
        plain_name(sheet.path).stem,
        values=values.reset_index(drop=True),
        aggregation=aggregation,
        expected=expected_in(sheet, runs["instance"]) if "expected" in sheet.frame else None,
        notes=notes,
        timed=False,
    )


def _settle_statuses(runs: pd.DataFrame, at_limit: pd.Series) -> None:
    """Where no status says otherwise, a time of exactly the limit is how people write a timeout."""
    status = runs["status"]
    by_time = np.where(at_limit, "timeout", np.where(status.isna(), "ok", "error"))
    status = status.mask(status.isna() | (status == "stopped"), by_time)
    if (status == "absent").any():
        runs["absent"] = status == "absent"
    runs["status"] = status.replace("absent", "pending")
    if "solved" in runs:
        runs["solved"] &= runs["status"] == "ok"


def _early_timeouts(runs: pd.DataFrame, clock: str, limit: float) -> list[str]:
    longest = runs[clock][runs["status"] == "timeout"].max()
    note = (
        f"The file's timeouts took at most {longest:g} s, but are charged {limit:g} s. "
        "Check that this is the limit under which they ran."
    )
    return [note] if 0 < longest < _NEAR_LIMIT * limit else []


def _refuse_missing_times(sheet: Sheet, runs: pd.DataFrame, clock: str, columns: Columns) -> None:
    finished = (runs["status"].fillna("ok") == "ok") & ~runs["wrong"]
    if "solved" in runs:
        finished &= runs["solved"]
    if "answer" in runs:
        finished &= runs["answer"] != "unknown"
    untimed = finished & runs[clock].isna()
    if untimed.any():
        meant = columns.advice(words={sheet.frame[clock][untimed].iloc[0]: "timeout"})
        sheet.refuse(
            untimed,
            clock,
            "gives no time for a run that did not fail. Write the seconds, or timeout, memout, "
            f"error or pending. If such cells are timeouts, pass {meant}.",
        )


def _stated_limits(sheet: Sheet) -> pd.Series:
    cells = sheet.frame
    if "limit" in cells:
        return sheet.numbers("limit")
    if "timeout" in cells and not are_flags(cells["timeout"]):
        return sheet.numbers("timeout")
    return pd.Series(np.nan, index=cells.index)


def _clock_of_export(values: pd.DataFrame, runs: pd.DataFrame) -> str:
    """Our `time` is on the clock that was limited."""
    if "time" not in values:
        return "wall_time"
    time, solved = values["time"][runs["solved"]], runs[runs["solved"]]
    on_cpu = time.equals(solved["cpu_time"]) and not time.equals(solved["wall_time"])
    return "cpu_time" if on_cpu else "wall_time"


def _own_values(
    values: pd.DataFrame, runs: pd.DataFrame, stated: pd.Series, limit: float
) -> tuple[pd.DataFrame, dict[str, str]]:
    if list(values) == ["time"] and "memory" in runs:  # That builder's value is among the facts.
        values["memory"] = runs["memory"]
    numeric = values.select_dtypes("number")
    if "time" in numeric:
        values["time"] = values["time"].mask(values["time"] == stated, limit)
    return values, {name: "sum" if name in _SUMMED else "mean" for name in numeric}
