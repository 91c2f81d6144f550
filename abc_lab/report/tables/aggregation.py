"""Aggregation, which turns each group's rows of the instance table into one row of the table."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from abc_lab.errors import BuilderError, UsageError, unknown_name
from abc_lab.notes import Note
from abc_lab.report.tables.builders import as_value
from abc_lab.report.tables.instances import Grouping, How, InstanceTable, name_of
from abc_lab.report.tables.latex import latex_among
from abc_lab.report.tables.layout import FAULTS, GAPS, RUNS, Marks, Meaning, no_marks
from abc_lab.report.tables.spreads import check_spread, with_spreads
from abc_lab.report.tables.table import Table, changed
from abc_lab.results.judge import Runs
from abc_lab.wording import counted, listed, name_run, quoted

NAMES = ("mean", "sum", "min", "max", "median", "count", "geomean", "sgm")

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


@dataclass(frozen=True)
class _Step:
    """One column under each configuration: what it is called, and how it comes about."""

    title: str
    value: str
    how: How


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
    totals: bool = False,
    spread: str | None = None,
    baseline: str | None = None,
    name: str = "",
    notes: Iterable[Note | str] = (),
) -> Table:
    """The table, with a row for each group that has an instance, and one for all on request."""
    spec = parse_aggregation(aggregation)
    check_spread(instances, spread, baseline)
    groupings, group_notes = _groupings(instances.groups, totals)
    steps: list[_Step] = []
    step_notes: list[Note | str] = []
    if callable(spec):
        if spread or baseline is not None:
            raise UsageError(NO_SPREAD_OF_CODE)
        frame, marks, meanings = _by_rows(instances, groupings, spec)
        shown = instances.values
    else:
        steps, step_notes = _plan(instances, spec, default)
        frame, marks, meanings = _by_value(instances, groupings, steps)
        shown = list(dict.fromkeys(step.value for step in steps))
    frame.index = groupings[0].labels.append([each.labels for each in groupings[1:]])
    entry_notes = _blank_what_was_not_entered(frame, marks, instances, groupings)
    value_notes = [note for value in shown for note in _value_notes(instances, value)]
    runs = instances.runs
    table = changed(
        Table(frame, name=name, has_totals=len(groupings) > 1),
        marks=marks,
        meanings=meanings,
        counts=np.concatenate([grouping.counts for grouping in groupings]),
        notes=[*notes, *instances.notes, *group_notes, *entry_notes, *step_notes, *value_notes],
        timeout=runs.timeout if runs.timed else None,
        clock=runs.clock.removesuffix("_time") if runs.timed else "",
        terms=terms_of(runs),
        heading=runs.grouped_by,
        maximize=runs.maximize,
        latex=latex_among(runs.order),
    )
    if spread or baseline is not None:
        hows = [step.how for step in steps]
        return with_spreads(table, instances, groupings, hows, spread, baseline)
    return table


def terms_of(runs: Runs) -> str:
    if not runs.timed:
        return ""
    clock = "CPU" if runs.clock == "cpu_time" else "Wall"
    return f"{clock} time, limit {runs.timeout:.10g} s."


def _blank_what_was_not_entered(
    frame: pd.DataFrame, marks: Marks, instances: InstanceTable, groupings: list[Grouping]
) -> list[Note]:
    """A configuration has no cell in a group that it did not enter, and then no total."""
    if instances.entered.all():
        return []
    absent = groupings[0].add(instances.entered.astype(float)) == 0
    absent = np.vstack([absent, *(absent.any(axis=0) for _ in groupings[1:])])
    owners = pd.Index(instances.configurations).get_indexer(frame.columns.get_level_values(0))
    for at in np.flatnonzero(owners >= 0).tolist():
        frame.isetitem(at, frame.iloc[:, at].mask(absent[:, owners[at]]))
        marks[:, absent[:, owners[at]], at] = 0
    said = "A configuration is n/a in a group that it has not entered, and then in the totals."
    return [Note("entered", said)] if absent.any() else []


def _groupings(groups: pd.Series, totals: bool) -> tuple[list[Grouping], list[str]]:
    codes, labels = groups.cat.codes.to_numpy(np.int64), groups.cat.categories
    present = np.bincount(codes, minlength=len(labels)) > 0
    groupings = [Grouping((np.cumsum(present) - 1)[codes], labels[present])]
    if totals and len(codes):
        label = "total"
        while (labels == label).any():
            label += " (all)"
        groupings.append(Grouping(np.zeros_like(codes), pd.Index([label])))
    if present.all() or not present.any():
        return groupings, []
    empty = labels[~present]
    return groupings, [f"No instance is left in {counted(len(empty), 'group')}: {listed(empty)}."]


def _plan(
    instances: InstanceTable, spec: Spec, default: Mapping[str, str]
) -> tuple[list[_Step], list[Note | str]]:
    steps = []
    notes: list[Note | str] = []
    if isinstance(spec, dict):
        for value, hows in spec.items():
            if value not in instances.values:
                if not len(instances.frame):
                    continue  # A function's values are unknown until a run has ended.
                raise UsageError(
                    f"{unknown_name('value', value, instances.values)} The output builder "
                    "decides which values there are."
                )
            for how in hows:
                title = value if len(hows) == 1 else f"{value}_{name_of(how)}"
                steps.append(_Step(title, value, how))
    else:
        for value in instances.values:
            if text := _text_in(instances, value):
                notes.append(f"{quoted(value)} is left out, because it holds text: {text}.")
                continue
            own = default.get(value, "sum" if value == "timeouts" else "mean")
            # The median of the timeout flags would print as "no timeouts".
            steps.append(_Step(value, value, own if spec is None or own == "sum" else spec))
    for step in steps:
        notes += _check_step(instances, step)
    picking = any(step.how not in ("mean", "sum", "count", "geomean", "sgm") for step in steps)
    if picking and (instances.runs_per_cell > 1).any():
        said = "Repetitions are averaged first, and the aggregation is over instances."
        remedy = " For how the repetitions differ, give spread='range', 'sd' or 'ci'."
        notes.append(Note("repetitions", said + remedy, brief=said))
    return steps, notes


def _check_step(instances: InstanceTable, step: _Step) -> list[str]:
    if callable(step.how) or step.how == "count":
        return []
    if text := _text_in(instances, step.value):
        raise BuilderError(
            f"{quoted(step.value)} has no {step.how}, because it holds text: {text}. Make the "
            "output builder give a number or None, or aggregate with count or a function."
        )
    if step.how not in ("geomean", "sgm"):
        return []
    numbers = _block(instances, step.value).to_numpy(float)
    if (numbers < 0).any():
        raise BuilderError(
            f"{quoted(step.value)} has no geometric mean, because it holds negative numbers. "
            "Aggregate with mean or median."
        )
    if step.how == "geomean" and (numbers == 0).any():
        return [f"{quoted(step.value)} is 0 for some instances, so their geometric mean is 0."]
    return []


def _by_value(
    instances: InstanceTable, groupings: list[Grouping], steps: list[_Step]
) -> tuple[pd.DataFrame, Marks, list[Meaning]]:
    configurations = instances.configurations
    blocks = [
        pd.concat(
            [grouping.reduce(_block(instances, step.value), step.how) for grouping in groupings],
            ignore_index=True,
        )
        for step in steps
    ]
    pairs = [(at, index) for at in range(len(configurations)) for index in range(len(steps))]
    rows = range(sum(len(grouping.labels) for grouping in groupings))
    frame = pd.concat(blocks, axis=1, ignore_index=True) if blocks else pd.DataFrame(index=rows)
    frame = frame.iloc[:, [index * len(configurations) + at for at, index in pairs]]
    frame.columns = pd.MultiIndex.from_product([configurations, [step.title for step in steps]])
    offsets = [instances.values.index(step.value) for step in steps]
    sources = [at * len(instances.values) + offsets[index] for at, index in pairs]
    marks = _group_marks(instances, groupings)[:, :, sources]
    marks[GAPS][:, [steps[index].how == "count" for _, index in pairs]] = 0
    return frame, marks, [Meaning(steps[i].value, name_of(steps[i].how)) for _, i in pairs]


def _by_rows(
    instances: InstanceTable, groupings: list[Grouping], function: Callable[..., Any]
) -> tuple[pd.DataFrame, Marks, list[Meaning]]:
    parts = [grouping.reduce_rows(instances.frame, function) for grouping in groupings]
    frame = pd.concat(parts, ignore_index=True)
    source_marks = _group_marks(instances, groupings)
    sources = {column: at for at, column in enumerate(instances.frame.columns)}
    any_source = {configuration: at for (configuration, _), at in sources.items()}
    marks = no_marks(*frame.shape)
    for at, column in enumerate(frame.columns):
        if column in sources:
            marks[:, :, at] = source_marks[:, :, sources[column]]
        elif column[0] in any_source:
            marks[FAULTS, :, at] = source_marks[FAULTS, :, any_source[column[0]]]
    return frame, marks, [Meaning(value, "custom") for _, value in frame.columns]


def _group_marks(instances: InstanceTable, groupings: list[Grouping]) -> Marks:
    return np.concatenate([each.reduce_marks(instances.marks) for each in groupings], axis=1)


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
