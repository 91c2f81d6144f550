"""Aggregation, which turns each group's rows of the instance table into one row of the table.

The intervals of `spread` and `baseline` are Student's t on the jackknife's standard error. For a
mean or a sum that is the textbook interval, and it carries over to other aggregations and ratios.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from abc_lab.errors import BuilderError, UsageError, unknown_name
from abc_lab.notes import Note
from abc_lab.report.tables.builders import as_value
from abc_lab.report.tables.instances import SHIFT, Grouping, How, InstanceTable, name_of
from abc_lab.report.tables.latex import latex_among
from abc_lab.report.tables.layout import FAULTS, GAPS, RUNS, Marks, Meaning, no_marks, par_factor
from abc_lab.report.tables.table import Table, changed
from abc_lab.results.arrays import Floats, Ints, Mask
from abc_lab.results.judge import Runs
from abc_lab.wording import ADJECTIVES, counted, listed, name_run, quoted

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
    present = (~np.isnan(samples)).sum(axis=2)
    count = np.where(present > 1, present, np.nan)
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


NAMES = ("mean", "sum", "min", "max", "median", "count", "geomean", "sgm")

# In full, and in brief.
SPREADS = {
    "ci": ("± is a 95% confidence interval (Student's t)", "±: 95% interval."),
    "sd": ("± is the standard deviation", "±: standard deviation."),
    "range": ("[a, b] is the range", "[a, b]: range."),
}
_LARGEST_EXACT = 2.0**53

Spec = How | dict[str, list[How]] | None

_SYNONYMS = {
    "average": "mean",
    "avg": "mean",
    "geometricmean": "geomean",
    "gmean": "geomean",
    "shiftedgeometricmean": "sgm",
    "maximum": "max",
    "minimum": "min",
}
NO_SPREAD_OF_CODE = (
    "spread and baseline need an aggregation by name, such as mean or median, and this one is "
    "code. Give aggregation='mean'."
)
_FORMS = (
    "An aggregation is a name, a mapping from value to name or function, text such as "
    "'time=median,timeouts=sum', or a function of a group's rows."
)


def parse_aggregation(spec: Any) -> Spec:
    if spec is None or (isinstance(spec, str) and not spec.strip()):
        return None
    if isinstance(spec, str) and ("=" in spec or ":" in spec):
        return _parse_text(spec)
    if not isinstance(spec, Mapping):
        return _parse_how(spec)
    parsed = {
        str(value): [
            _parse_how(how) for how in (hows if isinstance(hows, list | tuple) else [hows])
        ]
        for value, hows in spec.items()
    }
    if not parsed or not all(parsed.values()):
        raise UsageError(f"The aggregation {spec!r} is empty. {_FORMS}")
    return parsed


def _parse_text(text: str) -> dict[str, list[How]]:
    parsed: dict[str, list[How]] = {}
    for entry in filter(str.strip, re.split("[,;]", text.strip().strip("{}"))):
        words = [word.strip().strip("'\"") for word in re.split("[=:]", entry)]
        if len(words) != 2 or not all(words):
            raise UsageError(f"{entry.strip()!r} in the aggregation is not VALUE=NAME. {_FORMS}")
        parsed.setdefault(words[0], []).append(_parse_how(words[1]))
    return parsed


def _parse_how(how: Any) -> How:
    if callable(how):
        return how
    if not isinstance(how, str):
        raise UsageError(f"{how!r} is no aggregation. {_FORMS}")
    name = re.sub(r"[\s_-]", "", how.lower())
    name = _SYNONYMS.get(name, name)
    if name not in NAMES:
        raise UsageError(f"{unknown_name('aggregation', how, NAMES)} {_FORMS}")
    return name


def stored_aggregation(spec: Any) -> str | dict[str, str | list[str]] | None:
    """A JSON form that `aggregate` takes back. None for the default, and if there is code."""
    parsed = parse_aggregation(spec)
    if not isinstance(parsed, dict):
        return parsed if isinstance(parsed, str) else None
    if any(callable(how) for hows in parsed.values() for how in hows):
        return None
    names = {value: [name_of(how) for how in hows] for value, hows in parsed.items()}
    return {value: hows[0] if len(hows) == 1 else hows for value, hows in names.items()}


def aggregate(
    instances: InstanceTable,
    aggregation: Any = None,
    *,
    default: Mapping[str, str],
    added: Iterable[str] = (),
    totals: bool = False,
    spread: str | None = None,
    baseline: str | None = None,
    name: str = "",
    notes: Iterable[Note | str] = (),
) -> Table:
    """The table, with a row for each group that has an instance, and one for all on request.

    The `added` values are shown even if the aggregation names only others.
    """
    spec = parse_aggregation(aggregation)
    if isinstance(spec, dict):
        added = [value for value in added if value in instances.numbers and value not in spec]
        spec |= {value: [default.get(value, "mean")] for value in added}
    runs, configurations = instances.runs, instances.configurations
    if spread is not None and spread not in SPREADS:
        raise UsageError(unknown_name("spread", spread, SPREADS))
    if baseline is not None and baseline not in configurations:
        raise UsageError(unknown_name("baseline", baseline, configurations))
    rows = _Rows(instances, totals)
    if callable(spec):
        if spread or baseline is not None:
            raise UsageError(NO_SPREAD_OF_CODE)
        table, shown = rows.by_function(spec), instances.values
    else:
        values = [rows.value(*step) for step in rows.plan(spec, default)]
        shown = [value.meaning.value for value in values]
        if len(instances.frame):
            speedups = [] if baseline is None else rows.speedups(values, baseline)
            values = [*(rows.with_spreads(values, spread) if spread else values), *speedups]
        table = rows.side_by_side(values)
    value_notes = [
        note for value in dict.fromkeys(shown) for note in _value_notes(instances, value)
    ]
    return changed(
        table,
        name=name,
        counts=np.concatenate([grouping.counts for grouping in rows.groupings]),
        notes=[*notes, *instances.notes, *rows.notes, *value_notes],
        has_totals=len(rows.groupings) > 1,
        timeout=runs.timeout if runs.timed else None,
        clock=runs.clock.removesuffix("_time") if runs.timed else "",
        terms=terms_of(runs),
        heading=runs.grouped_by,
        maximize=runs.maximize,
        latex=latex_among(runs.order),
    )


def terms_of(runs: Runs) -> str:
    if not runs.timed:
        return ""
    clock = "CPU" if runs.clock == "cpu_time" else "Wall"
    return f"{clock} time, limit {runs.timeout:.10g} s."


@dataclass(frozen=True)
class _Value:
    """A column under each configuration."""

    title: str
    meaning: Meaning
    cells: pd.DataFrame
    marks: Marks
    is_measured: bool = False  # numbers that are aggregated by a name, and so can have a spread

    @property
    def numbers(self) -> Floats:
        return self.cells.to_numpy(float)

    def with_bounds(self, bounds: list[Bounds], spread: str) -> list["_Value"]:
        """`bounds` has those of each grouping."""
        values = [self]
        for bound, ends in zip(("low", "high"), zip(*bounds, strict=True), strict=True):
            cells = pd.DataFrame(np.vstack(ends)).mask(np.isnan(self.numbers))
            meaning = replace(self.meaning, bound=bound, spread=spread)
            values.append(_Value(f"{self.title}_{bound}", meaning, cells, 0 * self.marks))
        return values


class _Rows:
    """The rows of a table: it computes their columns, and gathers the notes on them."""

    def __init__(self, instances: InstanceTable, totals: bool) -> None:
        self.instances = instances
        self.notes: list[Note | str] = []
        codes, labels = (
            instances.groups.cat.codes.to_numpy(np.int64),
            instances.groups.cat.categories,
        )
        present = np.bincount(codes, minlength=len(labels)) > 0
        if present.any() and len(empty := labels[~present]):
            groups = counted(len(empty), "group")
            self.notes.append(f"No instance is left in {groups}: {listed(empty)}.")
        self.groupings = [Grouping((np.cumsum(present) - 1)[codes], labels[present])]
        if totals and len(codes):
            label = "total"
            while label in labels:
                label += " (all)"
            self.groupings.append(Grouping(np.zeros_like(codes), pd.Index([label])))
        self.labels = self.groupings[0].labels.append([each.labels for each in self.groupings[1:]])
        self.marks = np.hstack([each.reduce_marks(instances.marks) for each in self.groupings])
        # By row and configuration.
        absent = np.zeros((present.sum(), len(instances.configurations)), bool)
        if not instances.entered.all():
            absent = self.groupings[0].add(instances.entered.astype(float)) == 0
        self.absent = np.vstack([absent, *(absent.any(axis=0) for _ in self.groupings[1:])])
        if absent.any():
            said = (
                "A configuration is n/a in a group that it has not entered, and then in the totals."
            )
            self.notes.append(Note("entered", said))

    def plan(self, spec: Spec, default: Mapping[str, str]) -> list[tuple[str, str, How]]:
        """For each column under a configuration: its title, its value and its aggregation."""
        instances, steps = self.instances, []
        if isinstance(spec, dict):
            for value, hows in spec.items():
                if value in instances.values:
                    titles = [f"{value}_{name_of(how)}" for how in hows] if hows[1:] else [value]
                    steps += [(title, value, how) for title, how in zip(titles, hows, strict=True)]
                elif len(instances.frame):  # A function's values are unknown until a run has ended.
                    raise UsageError(
                        f"{unknown_name('value', value, instances.values)} The output builder "
                        "decides which values there are."
                    )
            return steps
        for value in instances.values:
            own = default.get(value, "sum" if value == "timeouts" else "mean")
            if text := _text_in(instances, value):
                self.notes.append(f"{quoted(value)} is left out, because it holds text: {text}.")
            else:
                # The median of the timeout flags would print as "no timeouts".
                steps.append((value, value, own if spec is None or own == "sum" else spec))
        return steps

    def value(self, title: str, value: str, how: How) -> _Value:
        block = _block(self.instances, value)
        is_measured = isinstance(how, str) and how != "count"
        if is_measured and (text := _text_in(self.instances, value)):
            raise BuilderError(
                f"{quoted(value)} has no {how}, because it holds text: {text}. Make the "
                "output builder give a number or None, or aggregate with count or a function."
            )
        if how in ("geomean", "sgm") and (block.to_numpy(float) < 0).any():
            raise BuilderError(
                f"{quoted(value)} has no geometric mean, because it holds negative numbers. "
                "Aggregate with mean or median."
            )
        if how == "geomean" and (block.to_numpy(float) == 0).any():
            said = f"{quoted(value)} is 0 for some instances, so their geometric mean is 0."
            self.notes.append(f"{said} Aggregate with sgm.")
        picks = callable(how) or how in ("min", "max", "median")
        if picks and (self.instances.runs_per_cell > 1).any():
            said = "Repetitions are averaged first, and the aggregation is over instances."
            remedy = " For how the repetitions differ, give spread='range', 'sd' or 'ci'."
            self.notes.append(Note("repetitions", said + remedy, brief=said))
        cells = pd.concat([each.reduce(block, how) for each in self.groupings], ignore_index=True)
        marks = self.marks[:, :, _columns_of(self.instances, value)] * ~self.absent
        cells = cells.mask(self.absent) if self.absent.any() else cells
        marks[GAPS] *= how != "count"
        is_measured &= value in self.instances.numbers
        return _Value(title, Meaning(value, name_of(how)), cells, marks, is_measured)

    def side_by_side(self, values: list[_Value]) -> Table:
        titles = [value.title for value in values]
        for value in values:
            is_added = value.meaning.bound or value.meaning == Meaning("speedup")
            if is_added and titles.count(value.title) > 1:
                raise UsageError(
                    f"The output builder gives {quoted(value.title)}, and so would spread or "
                    "baseline. Name the builder's value differently."
                )
        count = len(self.instances.configurations)
        order = np.arange(len(values) * count).reshape(len(values), count).T.reshape(-1)
        nothing = pd.DataFrame(index=range(len(self.labels)))
        frame = pd.concat([nothing, *(value.cells for value in values)], axis=1).iloc[:, order]
        frame.columns = pd.MultiIndex.from_product([self.instances.configurations, titles])
        return changed(
            Table(frame.set_axis(self.labels)),
            marks=np.dstack([self.marks[..., :0], *(value.marks for value in values)])[..., order],
            meanings=[value.meaning for value in values] * count,
        )

    def by_function(self, function: Callable[..., Any]) -> Table:
        """A cell has the marks of the column that it is named after, or its configuration's."""
        given, configurations = self.instances.frame, self.instances.configurations
        parts = [grouping.reduce_rows(given, function) for grouping in self.groupings]
        frame = pd.concat(parts, ignore_index=True).set_axis(self.labels)
        marks = no_marks(*frame.shape)
        for at, column in enumerate(frame.columns):
            if column[0] in configurations:
                owner = configurations.index(column[0])
                marks[FAULTS, :, at] = self.marks[FAULTS, :, owner * len(self.instances.values)]
                if column in given.columns:
                    marks[:, :, at] = self.marks[:, :, given.columns.get_loc(column)]
                frame.isetitem(at, frame.iloc[:, at].mask(self.absent[:, owner]))
                marks[:, self.absent[:, owner], at] = 0
        meanings = [Meaning(value, "custom") for _, value in frame.columns]
        return changed(Table(frame), marks=marks, meanings=meanings)

    def with_spreads(self, given: list[_Value], spread: str) -> list[_Value]:
        counts = self.instances.runs_per_cell
        if (most := int(counts.max())) == 1:
            said = "There is no spread, as each instance ran once. Submit with more repetitions."
            self.notes.append(Note("no spread", said, brief=""))
        else:
            fewest = int(counts[counts > 1].min())
            number = f"{most}" if fewest == most else f"{fewest} to {most}"
            said, brief = SPREADS[spread]
            self.notes.append(Note("spread", f"{said} over {number} repetitions.", brief=brief))
        values = []
        for value in given:
            if not value.is_measured or value.meaning.value == "timeouts":
                values.append(value)
                continue
            parts = self._parts(value.numbers, value.meaning)
            values += value.with_bounds([spread_of(*part, spread) for part in parts], spread)
            if most > 1 and (np.isnan(values[-1].numbers) & ~np.isnan(value.numbers)).any():
                said = "A cell has no spread unless all its instances have the same two or more"
                self.notes.append(Note("spread", f"{said} repetitions.", brief=""))
        return values

    def speedups(self, values: list[_Value], baseline: str) -> list[_Value]:
        measured = [value for value in values if value.is_measured]
        candidates = [value for value in measured if value.meaning.value == "time"]
        candidates += [value for value in measured if par_factor(value.meaning.value)]
        if not candidates:
            raise UsageError(
                "A baseline's speed-ups need the value time or par2, aggregated by a name such as "
                "mean or geomean. Add one to the output builder, as in reread('solved,par2')."
            )
        time, instances = candidates[0], self.instances
        base, how = instances.configurations.index(baseline), time.meaning.aggregation
        # With a gap, the two times would rest on different runs.
        times = np.where((time.marks[GAPS] > 0) | (time.numbers <= 0), np.nan, time.numbers)
        ratios = times[:, [base]] / times
        parts = self._parts(ratios, time.meaning)
        if is_repeated := (instances.runs_per_cell > 1).all():
            bounds = [speedup_over_repetitions(*part, base) for part in parts]
        else:
            means = _block(instances, time.meaning.value).to_numpy(float)
            bounds = [
                speedup_over_instances(cells, means, each.codes, each.add, how, base)
                for (cells, _), each in zip(parts, self.groupings, strict=True)
            ]
        for low, high in bounds:
            low[:, base] = high[:, base] = np.nan
        what = f"{ADJECTIVES.get(how, how)} {time.meaning.value} of {quoted(baseline)}"
        said = f"'speedup' is the {what} divided by each one's, charges included."
        brief = f"Baseline: {quoted(baseline)}."
        if any(np.isfinite(low).any() for low, _ in bounds):
            over = "repetitions" if is_repeated else "instances"
            said += f" [a, b] is its 95% confidence interval over {over}."
            brief += " [a, b]: 95% interval."
        concerned = {baseline: int(instances.entered[:, base].sum())}
        self.notes.append(Note("speedup", said, concerned, brief, "speedup"))
        marks = time.marks.copy()
        marks[GAPS] = 0
        value = _Value("speedup", Meaning("speedup"), pd.DataFrame(ratios), marks)
        return value.with_bounds(bounds, "ratio")

    def _parts(self, cells: Floats, meaning: Meaning) -> list[tuple[Floats, Repeated]]:
        """For the groups and for the totals: their cells, and the repetitions behind these."""
        values = self.instances.by_repetition(meaning.value)
        parts = np.split(cells, [len(self.groupings[0].labels)])
        return [
            (
                part,
                Repeated(values, partial(each.numbers, how=meaning.aggregation), each.add),
            )
            for part, each in zip(parts, self.groupings, strict=False)
        ]


def _columns_of(instances: InstanceTable, value: str) -> slice:
    return slice(instances.values.index(value), None, len(instances.values))


def _block(instances: InstanceTable, value: str) -> pd.DataFrame:
    return instances.frame.iloc[:, _columns_of(instances, value)]


def _text_in(instances: InstanceTable, value: str) -> str:
    """Name a cell of this value that is not a number, if there is one."""
    block = _block(instances, value)
    if all(dtype.kind == "f" for dtype in block.dtypes):
        return ""
    for (configuration, _), column in block.items():
        for instance, cell in column.dropna().items():
            if isinstance(as_value(cell), str):
                return f"{cell[:60]!r} for {name_run(instance, configuration, 1)}"
    return ""


def _value_notes(instances: InstanceTable, value: str) -> list[Note]:
    notes = list(instances.value_notes.get(value, ()))
    marks = instances.marks[:, :, _columns_of(instances, value)]
    if gaps := int(marks[GAPS].sum()):
        runs = int(marks[RUNS].sum())
        wording = (
            f"{quoted(value)} is known for {runs - gaps} of {counted(runs, 'run')}. A cell "
            "marked [k of n] rests on k of its n runs."
        )
        lacking = zip(instances.configurations, marks[GAPS].sum(axis=0).tolist(), strict=True)
        brief = f"[k of n]: {quoted(value)} is known for k of n runs."
        notes.append(Note("gaps", wording, {name: n for name, n in lacking if n}, brief, value))
    sizes = np.abs(_block(instances, value).select_dtypes("number").to_numpy(float))
    if ((sizes > _LARGEST_EXACT) & np.isfinite(sizes)).any():
        wording = f"{quoted(value)} is so large that only its first 15 digits are exact."
        notes.append(Note("inexact", wording, value=value))
    return notes
