"""The columns that `spread` and `baseline` add to a table, and their intervals.

Intervals are Student's t on the jackknife's standard error. For a mean or a sum that is the
textbook interval, and it carries over to the other aggregations and to ratios.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from abc_lab.errors import UsageError, unknown_name
from abc_lab.notes import Note
from abc_lab.report.tables.instances import SHIFT, Grouping, How, InstanceTable
from abc_lab.report.tables.layout import GAPS, Marks, Meaning, par_factor
from abc_lab.report.tables.table import Table, changed
from abc_lab.results.arrays import Floats, Ints, Mask
from abc_lab.wording import ADJECTIVES, counted, quoted

LEVEL = 0.95
# An interval over fewer instances can span many orders of magnitude, and says nothing.
_FEWEST_INSTANCES = 6

# From (instances, configurations) to (rows of the table, configurations).
Reduce = Callable[[Floats], Floats]
Bounds = tuple[Floats, Floats]


@dataclass(frozen=True)
class Repeated:
    """One value by instance, configuration and repetition, and how the table aggregates it."""

    values: Floats
    reduce: Reduce
    add: Reduce

    @property
    def used(self) -> Mask:
        """By row, configuration and repetition. None, unless all instances have the same ones."""
        known = ~np.isnan(self.values)
        instances = self.add(known.any(axis=2).astype(float))[..., None]
        counts = self._each(self.add, known.astype(float))
        even = ((counts == 0) | (counts == instances)).all(axis=2)
        return (counts > 0) & (even & ((counts > 0).sum(axis=2) > 1))[..., None]

    def alone(self) -> Floats:
        """The cells as each repetition alone gives them."""
        return np.where(self.used, self._each(self.reduce, self.values), np.nan)

    def without_each(self) -> Floats:
        """The cells as they are without each repetition."""
        others = (~np.isnan(self.values)).sum(axis=2, keepdims=True) - 1
        rest = np.nansum(self.values, axis=2, keepdims=True) - self.values
        means = rest / np.where(others > 0, others, np.nan)
        return np.where(self.used, self._each(self.reduce, means), np.nan)

    @staticmethod
    def _each(reduce: Reduce, values: Floats) -> Floats:
        return np.stack([reduce(values[..., at]) for at in range(values.shape[2])], axis=2)


def spread_of(cells: Floats, repeated: Repeated, spread: str) -> Bounds:
    if spread == "range":
        alone = repeated.alone()
        return np.fmin.reduce(alone, axis=2), np.fmax.reduce(alone, axis=2)
    if spread == "sd":
        squares, count = _squares(repeated.alone())
        margin = np.sqrt(squares / (count - 1))
    else:
        margin = _margin(*_jackknife(repeated.without_each()))
    return cells - margin, cells + margin


def speedup_over_repetitions(speedups: Floats, repeated: Repeated, baseline: int) -> Bounds:
    """Repetitions are paired, as they share their seeds. If their numbers differ, after Welch."""
    logs = _log(repeated.without_each())
    paired = _margin(*_jackknife(logs[:, [baseline]] - logs))
    variance, freedom = _jackknife(logs)
    both = variance + variance[:, [baseline]]
    shares = variance**2 / freedom
    with np.errstate(invalid="ignore"):
        welch = np.where(both > 0, both**2 / (shares + shares[:, [baseline]]), freedom)
    alike = (np.isnan(logs) == np.isnan(logs[:, [baseline]])).all(axis=2)
    return _around(speedups, np.where(alike, paired, _margin(both, welch)))


def speedup_over_instances(
    speedups: Floats, times: Floats, rows: Ints, add: Reduce, how: str, baseline: int
) -> Bounds:
    """`rows` has each instance's row of the table. A median or an extreme has no interval."""
    count = add(np.ones_like(times))
    count = np.where(count >= _FEWEST_INSTANCES, count, np.nan)
    if how == "geomean":
        logs = (add(_log(times))[rows] - _log(times)) / (count[rows] - 1)
    elif how == "sgm":
        shifted = np.log1p(times / SHIFT)
        logs = _log(np.expm1((add(shifted)[rows] - shifted) / (count[rows] - 1)))
    elif how in ("mean", "sum"):
        logs = _log(add(times)[rows] - times)
    else:
        return _around(speedups, np.full_like(speedups, np.nan))
    ratios = logs[:, [baseline]] - logs
    deviations = ratios - (add(ratios) / count)[rows]
    squares = np.where(add(np.isnan(ratios).astype(float)) > 0, np.nan, add(deviations**2))
    freedom = count - 1
    if how != "geomean":
        # A few long runs carry a sum, so it rests on fewer instances than it has (Satterthwaite).
        with np.errstate(divide="ignore", invalid="ignore"):
            unevenness = np.maximum(add(deviations**4) / squares**2 - 1 / count, 0)
            freedom = np.fmin(freedom, 2 / unevenness)
    return _around(speedups, _margin(squares * (count - 1) / count, freedom))


def _squares(samples: Floats) -> tuple[Floats, Floats]:
    """The sum of squared deviations along the last axis, and of how many. NaN below two."""
    count = (~np.isnan(samples)).sum(axis=2)
    count = np.where(count > 1, count, np.nan)
    with np.errstate(invalid="ignore"):
        deviations = samples - (np.nansum(samples, axis=2) / count)[..., None]
    return np.where(np.isnan(count), np.nan, np.nansum(deviations**2, axis=2)), count


def _jackknife(without_each: Floats) -> tuple[Floats, Floats]:
    """The variance of the estimate, and its degrees of freedom."""
    squares, count = _squares(without_each)
    return squares * (count - 1) / count, count - 1


def _margin(variance: Floats, freedom: Floats) -> Floats:
    from scipy import special  # slow to load, and the default table needs none

    return special.stdtrit(freedom, (1 + LEVEL) / 2) * np.sqrt(variance)


def _around(ratios: Floats, log_margin: Floats) -> Bounds:
    return ratios * np.exp(-log_margin), ratios * np.exp(log_margin)


def _log(values: Floats) -> Floats:
    return np.log(np.where(values > 0, values, np.nan))


SPREADS = {
    "ci": "± is a 95% confidence interval (Student's t) over",
    "sd": "± is the standard deviation over",
    "range": "[a, b] is the range over",
}


@dataclass(frozen=True)
class _Value:
    """A column under each configuration."""

    title: str
    meaning: Meaning
    cells: pd.DataFrame
    marks: Marks

    @property
    def numbers(self) -> Floats:
        return self.cells.to_numpy(float)

    def with_bounds(self, bounds: Sequence[Bounds], spread: str) -> list["_Value"]:
        """`bounds` has those of each grouping."""
        ends = (
            np.where(np.isnan(self.numbers), np.nan, np.vstack(end))
            for end in zip(*bounds, strict=True)
        )
        return [self] + [
            _Value(
                f"{self.title}_{bound}",
                replace(self.meaning, bound=bound, spread=spread),
                pd.DataFrame(cells, self.cells.index),
                np.zeros_like(self.marks),
            )
            for bound, cells in zip(("low", "high"), ends, strict=True)
        ]


def check_spread(instances: InstanceTable, spread: str | None, baseline: str | None) -> None:
    if spread is not None and spread not in SPREADS:
        raise UsageError(unknown_name("spread", spread, SPREADS))
    if baseline is not None and baseline not in instances.configurations:
        raise UsageError(unknown_name("baseline", baseline, instances.configurations))


def with_spreads(
    table: Table,
    instances: InstanceTable,
    groupings: list[Grouping],
    hows: list[How],
    spread: str | None,
    baseline: str | None,
) -> Table:
    """`hows` has the aggregation of each column that a configuration has."""
    if table.numbers.empty:
        return table
    step = len(hows)
    given = [
        _Value(
            title, table.meanings[at], table.numbers.iloc[:, at::step], table.marks[..., at::step]
        )
        for at, (_, title) in enumerate(table.numbers.columns[:step])
    ]
    measured = [
        value.title
        for value, how in zip(given, hows, strict=True)
        if isinstance(how, str) and how != "count" and value.meaning.value in instances.numbers
    ]
    values, notes = [], []
    for value in given:
        if spread and value.title in measured and value.meaning.value != "timeouts":
            bounds = [
                spread_of(cells, repeated, spread)
                for cells, repeated in _by_grouping(value.numbers, value, instances, groupings)
            ]
            values += value.with_bounds(bounds, spread)
        else:
            values.append(value)
    if spread:
        notes += _spread_notes(values, instances, spread)
    if baseline is not None:
        time = _time_among([value for value in given if value.title in measured])
        speedups, note = _speedups(time, instances, groupings, baseline)
        values += speedups
        notes.append(note)
    return changed(_assembled(table, values, instances), notes=[*table.note_data, *notes])


def _by_grouping(
    cells: Floats, value: _Value, instances: InstanceTable, groupings: list[Grouping]
) -> list[tuple[Floats, Repeated]]:
    repeated = instances.by_repetition(value.meaning.value)
    parts = np.split(cells, [len(groupings[0].labels)])
    return [
        (part, Repeated(repeated, partial(each.numbers, how=value.meaning.aggregation), each.add))
        for part, each in zip(parts, groupings, strict=False)
    ]


def _time_among(values: list[_Value]) -> _Value:
    times = [value for value in values if value.meaning.value == "time"]
    times += [value for value in values if par_factor(value.meaning.value)]
    if not times:
        raise UsageError(
            "A baseline's speed-ups need the value time or par2, aggregated by a name such as "
            "mean or geomean. Add one to the output builder, as in reread('solved,par2')."
        )
    return times[0]


def _speedups(
    time: _Value, instances: InstanceTable, groupings: list[Grouping], baseline: str
) -> tuple[list[_Value], Note]:
    base, how = instances.configurations.index(baseline), time.meaning.aggregation
    # With a gap, the two times would rest on different runs.
    times = np.where((time.marks[GAPS] > 0) | (time.numbers <= 0), np.nan, time.numbers)
    ratios = times[:, [base]] / times
    parts = _by_grouping(ratios, time, instances, groupings)
    is_repeated = bool((instances.runs_per_cell > 1).all())
    if is_repeated:
        bounds = [speedup_over_repetitions(*part, base) for part in parts]
    else:
        means = instances.frame.xs(time.meaning.value, axis=1, level="value").to_numpy(float)
        bounds = [
            speedup_over_instances(cells, means, each.codes, each.add, how, base)
            for (cells, _), each in zip(parts, groupings, strict=True)
        ]
    for low, high in bounds:
        low[:, base] = high[:, base] = np.nan
    marks = time.marks.copy()
    marks[GAPS] = 0
    value = _Value("speedup", Meaning("speedup"), pd.DataFrame(ratios, time.cells.index), marks)
    what = f"{ADJECTIVES.get(how, how)} {time.meaning.value}"
    said = f"'speedup' is the {what} of {quoted(baseline)} divided by each one's, charges included."
    brief = f"Speedup over {quoted(baseline)}."
    if any(np.isfinite(low).any() for low, _ in bounds):
        over = "repetitions" if is_repeated else "instances"
        said += f" [a, b] is its 95% confidence interval over {over}."
        brief = f"Speedup over {quoted(baseline)} [95% interval over {over}]."
    concerned = {baseline: int(instances.entered[:, base].sum())}
    return value.with_bounds(bounds, "ratio"), Note("speedup", said, concerned, brief, "speedup")


def _spread_notes(values: list[_Value], instances: InstanceTable, spread: str) -> list[Note]:
    lacking = [
        np.isnan(values[at].numbers) & ~np.isnan(values[at - 1].numbers)
        for at in range(len(values))
        if values[at].meaning.bound == "low"
    ]
    counts = instances.runs_per_cell
    if (most := int(counts.max())) == 1:
        said = "There is no spread, as each instance ran once. Submit with more repetitions."
        return [Note("spread", said, brief="")]
    fewest = int(counts[counts > 1].min())
    number = counted(most, "repetition") if fewest == most else f"{fewest} to {most} repetitions"
    notes = [Note("spread", f"{SPREADS[spread]} {number}.")]
    if any(each.any() for each in lacking):
        said = (
            "A cell has no spread unless all its instances have the same two or more repetitions."
        )
        notes.append(Note("spread", said))
    return notes


def _assembled(table: Table, values: list[_Value], instances: InstanceTable) -> Table:
    titles = pd.Index([value.title for value in values])
    if clashing := set(titles[titles.duplicated()]) & {v.title for v in values if _is_added(v)}:
        raise UsageError(
            f"The output builder gives {quoted(min(clashing))}, and so would spread or baseline. "
            "Name the builder's value differently."
        )
    count = len(instances.configurations)
    order = [index * count + at for at in range(count) for index in range(len(values))]
    frame = pd.concat([value.cells for value in values], axis=1, ignore_index=True).iloc[:, order]
    frame.columns = pd.MultiIndex.from_product([instances.configurations, titles])
    return changed(
        table,
        numbers=frame,
        marks=np.concatenate([value.marks for value in values], axis=2)[..., order],
        meanings=[value.meaning for value in values] * count,
    )


def _is_added(value: _Value) -> bool:
    return bool(value.meaning.bound) or value.meaning == Meaning("speedup")
