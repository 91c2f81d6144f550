"""The instance table, with a row per instance, and how a group's rows are reduced to one."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from abc_lab.errors import BuilderError, UsageError, unknown_name
from abc_lab.notes import COUNT, Note, as_notes, load_notes, texts
from abc_lab.notes import RUNS as TALLY
from abc_lab.report.tables.builders import Value, as_value
from abc_lab.report.tables.layout import (
    COLUMN_LEVELS,
    FAULTS,
    GAPS,
    RUNS,
    SIGNS,
    CellFault,
    Marks,
    no_marks,
    par_factor,
)
from abc_lab.results import endings
from abc_lab.results.arrays import Floats, Ints, Mask, flag, is_among
from abc_lab.results.importers import as_column
from abc_lab.results.judge import Runs
from abc_lab.results.source import CLOCKS
from abc_lab.wording import by_configuration, counted, listed, quoted

ON_ERROR = ("charge", "drop")

# In full, and as a noun to count.
_CAUSES = {
    CellFault.WRONG: ("Gave a wrong answer", "wrong answer"),
    CellFault.ERROR: ("Ended in an error", "error"),
    CellFault.UNANSWERED: ("Ended without an answer or a proven optimum", "unanswered run"),
}
_DEFINED_FOR_UNSOLVED = ("time", "timeouts", "proven", "solved")


@dataclass(frozen=True, eq=False)
class InstanceTable:
    """`frame` has a row per instance, and the same values under each configuration.

    `notes` hold for any table made from it, and `value_notes` for those that show the value.
    """

    runs: Runs
    frame: pd.DataFrame
    groups: pd.Series
    notes: list[Note]
    marks: Marks
    configurations: list[str]
    values: list[str]
    value_notes: dict[str, list[Note]]
    entered: Mask  # by instance and configuration
    # Of the runs that count: their cell in `entered`, their repetition, and each value.
    cells: Ints
    repetitions: Ints
    numbers: dict[str, Floats]

    def by_repetition(self, value: str) -> Floats:
        """By instance, configuration and repetition."""
        nth, distinct = pd.factorize(self.repetitions)
        values = np.full((self.entered.size, max(len(distinct), 1)), np.nan)
        values[self.cells, nth] = self.numbers[value]
        return values.reshape(*self.entered.shape, values.shape[1])

    @property
    def runs_per_cell(self) -> Ints:
        return np.bincount(self.cells, minlength=self.entered.size)[self.entered.reshape(-1)]


def instance_table(
    judged: Runs, values: pd.DataFrame, *, on_error: str = "charge"
) -> InstanceTable:
    """Average the repetitions, charge what failed, and leave out what cannot be compared."""
    if on_error not in ON_ERROR:
        raise UsageError(unknown_name("on_error", on_error, ON_ERROR))
    runs = judged.frame
    entered = runs["entered"].to_numpy(bool)
    faults = _faults(runs, timed=judged.timed)
    kept, left_out = _keep(runs, entered, faults, on_error)
    instance_codes = runs["instance"].cat.codes.to_numpy()
    inside = kept[instance_codes] & entered
    configurations = runs["configuration"].cat.categories.tolist()
    names = list(values.columns)
    shape = (int(kept.sum()), len(configurations))
    rows = (np.cumsum(kept) - 1)[instance_codes[inside]]
    cells = rows * shape[1] + runs["configuration"].cat.codes.to_numpy()[inside]
    group_codes = np.zeros(shape[0], dtype=np.int64)
    group_codes[rows] = runs["group"].cat.codes.to_numpy()[inside]

    def per_cell(weights: Any = None) -> Any:
        return np.bincount(cells, weights, minlength=shape[0] * shape[1]).reshape(shape)

    repetitions = per_cell()
    missed = _missed(repetitions > 0, group_codes)
    cell_faults = np.zeros(shape, dtype=np.int32)
    faults = np.where(inside, faults, 0)
    np.bitwise_or.at(cell_faults.reshape(-1), cells[faults[inside] > 0], faults[faults > 0])

    marks = no_marks(shape[0], shape[1] * len(names))
    means = np.full(marks.shape[1:], np.nan)
    numbers: dict[str, Floats] = {}
    worded: dict[int, Any] = {}
    value_notes: dict[str, list[Note]] = {}
    for at, name in enumerate(names):
        column = values[name]
        is_number = pd.api.types.is_numeric_dtype(column)
        if is_number and name == "time":
            column = endings.at_least_charged(column, runs)
        known = column.notna().to_numpy()[inside]
        gaps = per_cell(~known).astype(np.int32)
        own = slice(at, None, len(names))
        marks[FAULTS, :, own], marks[GAPS, :, own] = cell_faults, gaps + missed
        marks[RUNS, :, own] = repetitions + missed
        if is_number:
            numbers[name] = column.to_numpy(float, na_value=np.nan)[inside]
            sums = per_cell(np.where(known, numbers[name], 0))
            np.divide(sums, repetitions - gaps, out=means[:, own], where=gaps < repetitions)
        else:
            worded[at] = _join_texts(column[inside], cells, shape)
        value_notes[name] = _notes_on_value(judged, name, column, inside)

    index = runs["instance"].cat.categories[kept].rename("instance")
    columns = pd.MultiIndex.from_product([configurations, names], names=COLUMN_LEVELS)
    frame = pd.DataFrame(means, index=index, columns=columns, copy=False)
    for at, text in worded.items():
        for configuration in range(shape[1]):
            position = configuration * len(names) + at
            frame.isetitem(position, pd.array(text[:, configuration], dtype="str"))
    groups = pd.Categorical.from_codes(group_codes, dtype=runs["group"].dtype)
    charges = _charge_notes(runs, inside, faults, _charging(runs, inside, numbers))
    notes = as_notes([*left_out, *charges, *load_notes(values.attrs)])
    frame.attrs["notes"] = texts(notes)
    return InstanceTable(
        runs=judged,
        frame=frame,
        groups=pd.Series(groups, index=index, name="group"),
        notes=notes,
        marks=marks,
        configurations=configurations,
        values=names,
        value_notes=value_notes,
        entered=repetitions > 0,
        cells=cells,
        repetitions=runs["repetition"].to_numpy()[inside],
        numbers=numbers,
    )


def _faults(runs: pd.DataFrame, *, timed: bool) -> NDArray[np.int32]:
    """A sheet of costs alone does not say which runs are solved."""
    status = runs["status"]
    unanswered = is_among(status, "ok") & ~runs["solved"].to_numpy(bool) & timed
    conditions = [runs["wrong"].to_numpy(bool), is_among(status, "error"), unanswered]
    faults = [CellFault.WRONG.value, CellFault.ERROR.value, CellFault.UNANSWERED.value]
    return np.select(conditions, faults, 0).astype(np.int32)


def _missed(entered: Mask, groups: Ints) -> Mask:
    """By instance and configuration: not entered, although others of its group were."""
    if entered.all():
        return ~entered
    return pd.DataFrame(entered).groupby(groups).transform("any").to_numpy(bool) & ~entered


def _not_by_all_entrants(runs: pd.DataFrame, entered: Mask) -> Mask:
    """Runs on an instance that one of its group's entrants missed, unless that is all of them."""
    if entered.all():
        return ~entered
    met = runs[["group", "instance", "configuration"]][entered]
    entrants = met.groupby("group")["configuration"].transform("nunique")
    whole = met.groupby("instance")["configuration"].transform("nunique") == entrants
    partial = np.zeros(len(runs), bool)
    partial[entered] = ~whole & whole.groupby(met["group"]).transform("any")
    return partial


def _keep(
    runs: pd.DataFrame, entered: Mask, faults: NDArray[np.int32], on_error: str
) -> tuple[Mask, list[Note]]:
    """Which instances stay, and notes on the others."""
    names = runs["instance"].cat.categories
    codes = runs["instance"].cat.codes.to_numpy()
    kept = np.bincount(codes[entered], minlength=len(names)) > 0
    total = counted(int(kept.sum()), "instance")
    reasons = {
        "a run is pending": is_among(runs["status"], "pending") & entered,
        "one that entered the group has no run": _not_by_all_entrants(runs, entered),
    }
    if on_error == "drop":
        failed = (faults == CellFault.ERROR.value) | (faults == CellFault.WRONG.value)
        reasons["a run ended in an error or gave a wrong answer"] = failed
    notes = []
    for reason, affected in reasons.items():
        gone = kept & (np.bincount(codes[affected], minlength=len(names)) > 0)
        if gone.any():
            said = f"because {reason}: {gone.sum()} of {total}"
            wording = f"Left out for every configuration, {said} ({listed(names[gone])})."
            notes.append(Note("left out", wording, brief=f"Left out {said}."))
        kept &= ~gone
    return kept, notes


def _notes_on_value(judged: Runs, name: str, column: pd.Series, inside: Mask) -> list[Note]:
    """Where a builder's value is not what its name, or the other numbers, lead one to think."""
    runs = judged.frame
    solved, known = runs["solved"].to_numpy(bool), inside & column.notna().to_numpy()
    is_number = pd.api.types.is_numeric_dtype(column)
    given = column.to_numpy(float, na_value=np.nan) if is_number else np.full(len(runs), np.nan)
    if is_number and name in ("time", "solved"):
        differs = known & ~_alike(given, runs[name])
        if not differs.any():
            return []
        remedy = "To change what counts as solved everywhere, give answers=."
        if name == "time":
            remedy = "Give the value another name, or choose the time that counts with clock=."
            for clock, measure in CLOCKS.items():
                if measure != judged.clock and _alike(given, runs[measure])[known & solved].all():
                    remedy = f"To have all of them use {measure}, give clock={clock!r}."
        said = f"{quoted(name)} is the output builder's own, and for {TALLY} differs from what"
        wording = f"{said} scores, tests and plots use. {remedy}"
        brief = f"{said} the other numbers rest on."
        return [Note("builder differs", wording, by_configuration(runs, differs), brief, name)]
    partial = known & ~solved & judged.timed
    if name in _DEFINED_FOR_UNSOLVED or par_factor(name) or not partial.any():
        return []
    if (given[known] == solved[known]).all():
        return []  # It is `solved` under another name, such as coverage.
    wording = f"{quoted(name)} includes unsolved runs, as far as they got: {TALLY}."
    return [Note("partial", wording, by_configuration(runs, partial), wording, name)]


def _alike(given: Floats, judged: pd.Series) -> Mask:
    """A script gets its times with two decimals."""
    return np.abs(given - judged.to_numpy(float)) <= 0.0051


def _charging(runs: pd.DataFrame, inside: Mask, numbers: dict[str, Floats]) -> dict[str, float]:
    """The values in which an unsolved run is charged, with their multiples of the limit."""
    charging = {"time": 1.0} if "time" in numbers else {}
    for name, given in numbers.items():
        if factor := par_factor(name):
            unsolved = ~runs["solved"].to_numpy(bool)[inside]
            had = runs["limit"].to_numpy(float)[inside][unsolved]
            if np.allclose(
                given[unsolved], endings.penalised(np.full_like(had, np.inf), had, factor)
            ):
                charging[name] = factor
    return charging


def _charge_notes(
    runs: pd.DataFrame, inside: Mask, faults: NDArray[np.int32], charging: dict[str, float]
) -> list[Note]:
    multiples = [f"{k:g} times in {name}" for name, k in charging.items() if name != "time"]

    factors = " or ".join(dict.fromkeys(f"{k:g}" for k in charging.values()))

    def note(chosen: Mask, cause: str, noun: str, sign: str = "") -> Note:
        given = runs["limit"].to_numpy(float)[chosen]
        amount = f"{given[0]:.10g} s" if (given == given[0]).all() else ""
        charge = "Unsolved"
        if charging:
            cause += ", and charged the time limit" + (f" of {amount}" if amount else "")
            cause += f" ({', '.join(multiples)})" if multiples else ""
            charge = f"Charged {'' if factors == '1' else f'{factors} × '}{amount or 'the limit'}"
        wording = f"{sign} {cause}: {TALLY}.".lstrip()
        brief = f"{charge}: {COUNT}{noun}{COUNT}{f' ({sign})' if sign else ''}."
        return Note("charge", wording, by_configuration(runs, chosen), brief)

    stopped = inside & (faults == 0)
    disputed = flag(runs, "disputed") & (faults == CellFault.UNANSWERED.value)
    causes = [
        ((faults == fault.value) & ~disputed, *words, SIGNS[fault])
        for fault, words in _CAUSES.items()
    ]
    causes.append((disputed, "Gave a disputed answer", "disputed run", SIGNS[CellFault.UNANSWERED]))
    causes.append((stopped & is_among(runs["status"], "timeout"), "Timed out", "timeout", ""))
    causes.append((stopped & is_among(runs["status"], "memout"), "Ran out of memory", "memout", ""))
    return [note(*cause) for cause in causes if cause[0].any()]


def _join_texts(column: pd.Series, cells: NDArray[np.int64], shape: tuple[int, int]) -> Any:
    """Text has no mean, so repetitions that differ are listed."""
    pairs = pd.DataFrame({"cell": cells, "text": column.astype("str").to_numpy(object)})
    pairs = pairs.dropna().drop_duplicates()
    joined = np.full(shape[0] * shape[1], None, dtype=object)
    joined[pairs["cell"].to_numpy()] = pairs["text"].to_numpy(object)
    differing = pairs[pairs["cell"].duplicated(keep=False)].groupby("cell")["text"].agg(" / ".join)
    joined[differing.index.to_numpy()] = differing.to_numpy(object)
    return joined.reshape(shape)


# Of the shifted geometric mean, as MIP papers use it: exp(mean(ln(t + 10))) - 10.
SHIFT = 10.0

How = str | Callable[..., Any]


def name_of(how: How) -> str:
    if isinstance(how, str):
        return how
    name = getattr(how, "__name__", "")
    return name if name.isidentifier() else "custom"


class Grouping:
    """Which row of the table each instance goes to. No row is empty."""

    def __init__(self, codes: NDArray[np.int64], labels: pd.Index) -> None:
        self.codes = codes
        self.labels = labels
        self.counts = np.bincount(codes, minlength=len(labels))

    @cached_property
    def _order(self) -> NDArray[np.int64]:
        return np.argsort(self.codes, kind="stable")

    @cached_property
    def _starts(self) -> NDArray[np.int64]:
        return np.cumsum(self.counts) - self.counts

    def split(self, frame: Any) -> Iterator[tuple[str, Any]]:
        for label, start, count in zip(self.labels, self._starts, self.counts, strict=True):
            yield label, frame.iloc[self._order[start : start + count]]

    def reduce_marks(self, marks: Marks) -> Marks:
        reduced = no_marks(len(self.labels), marks.shape[2])
        if marks[FAULTS].any():
            reduced[FAULTS] = np.bitwise_or.reduceat(marks[FAULTS][self._order], self._starts)
        if marks[GAPS].any():
            for layer in (GAPS, RUNS):
                reduced[layer] = np.add.reduceat(marks[layer][self._order], self._starts)
        return reduced

    def reduce(self, block: pd.DataFrame, how: How) -> pd.DataFrame:
        """Aggregate one value, which has a column under each configuration."""
        if not isinstance(how, str):
            return pd.DataFrame(
                {at: self._apply(block.iloc[:, at], how) for at in range(block.shape[1])}
            )
        numbers = (block.notna() if how == "count" else block).to_numpy(float)
        if how == "geomean":
            with np.errstate(divide="ignore"):
                logarithms = np.log(numbers)
            return np.exp(self._grouped(logarithms).mean())
        if how == "sgm":
            return SHIFT * np.expm1(self._grouped(np.log1p(numbers / SHIFT)).mean())
        if how in ("sum", "count"):
            # Without min_count, a sum of nothing but gaps would be 0.
            return self._grouped(numbers).sum(min_count=1)
        return self._grouped(numbers).agg(how)

    def numbers(self, numbers: Floats, how: str) -> Floats:
        return self.reduce(pd.DataFrame(numbers, copy=False), how).to_numpy(float)

    def add(self, numbers: Floats) -> Floats:
        return self.numbers(numbers, "sum")

    def reduce_rows(self, frame: pd.DataFrame, function: Callable[..., Any]) -> pd.DataFrame:
        """Call `function` with all rows of each group."""
        rows = []
        for label, part in self.split(frame):
            try:
                rows.append(_as_row(function(part), frame.columns, name_of(function)))
            except Exception as error:
                raise _failure(function, f"group {quoted(label)}", error) from error
        keys = dict.fromkeys(key for row in rows for key in row)
        columns = {key: as_column([row.get(key) for row in rows]) for key in keys}
        return pd.DataFrame(columns, index=range(len(rows))) if keys else frame.iloc[:0]

    def _grouped(self, numbers: NDArray[np.float64]) -> Any:
        keys = pd.Categorical.from_codes(self.codes, pd.RangeIndex(len(self.labels)))
        return pd.DataFrame(numbers, copy=False).groupby(keys, observed=False)

    def _apply(self, column: pd.Series, function: Callable[..., Any]) -> Any:
        cells: list[Value] = []
        for label, part in self.split(column):
            known = part.dropna()
            try:
                cells.append(as_value(function(known)) if len(known) else None)
            except Exception as error:
                configuration, value = map(quoted, column.name)
                place = f"{value} under {configuration} in group {quoted(label)}"
                raise _failure(function, place, error) from error
        return as_column(cells)


def _as_row(given: Any, columns: pd.Index, name: str) -> dict[tuple[str, str], Value]:
    if isinstance(given, pd.DataFrame) and len(given) == 1:
        given = given.iloc[0]
    if isinstance(given, list | tuple | np.ndarray):
        if len(given) != len(columns):
            raise ValueError(
                f"it gave {counted(len(given), 'cell')} for {counted(len(columns), 'column')}; "
                "to change the columns, return a dict from (configuration, value) to cell"
            )
        given = dict(zip(columns, given, strict=True))
    if not isinstance(given, Mapping | pd.Series):
        given = {name: given}
    if len(given) == 0:
        raise ValueError("it gave no cell")
    row = {}
    for key, cell in given.items():
        configuration, value = key if isinstance(key, tuple) else (key, name)
        row[str(configuration), str(value)] = as_value(cell)
    return row


def _failure(function: Callable[..., Any], place: str, error: Exception) -> BuilderError:
    return BuilderError(
        f"The aggregation {quoted(name_of(function))} failed on {place}: "
        f"{type(error).__name__}: {error}\nMend it and aggregate again; no run is repeated."
    )
