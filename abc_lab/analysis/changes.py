"""Regressions and improvements against a reference, matched by name.

`find_changes` is the one comparison. An aggregated table goes through it as runs too, one for each
group and configuration.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from abc_lab.analysis.basis import check_alpha
from abc_lab.analysis.matching import VERDICTS, ChangeRule, Matched, match_runs
from abc_lab.analysis.significance import NEW, OLD
from abc_lab.errors import UsageError
from abc_lab.notes import Note
from abc_lab.overview import Overview, Shown
from abc_lab.results.arrays import flag
from abc_lab.wording import counted, listed, p_cell, quoted

if TYPE_CHECKING:
    from abc_lab.report.tables.table import Table
_ROWS_SHOWN = 50
_SCRIPT_LINES = 50
# What a busy machine cannot bring about.
_FAULTS = ["wrong answer", "wrong answer gone", "changed answer", "new error", "error gone"]


@dataclass(frozen=True, eq=False, repr=False)
class Changes(Shown):
    """What changed against a reference.

    Attributes:
        frame: A row per instance and configuration that changed, regressions first.
        unmatched: The names that only one side has.
        compared: How many pairs of an instance (or a group) and a configuration both sides have.
        groups: A row per group that changed as a whole, with `group` n/a for all instances.
        visible: For "slower" and "worse in cost", the logarithms of the least factors that would
            have been found: on all instances, and on a typical one.
        legend: The short form of each note that defines a word.
    """

    frame: pd.DataFrame
    unmatched: pd.DataFrame
    compared: int
    notes: list[str]
    groups: pd.DataFrame
    visible: Mapping[str, tuple[float, float]]
    legend: dict[str, str] = field(default_factory=dict)

    @property
    def regressed(self) -> bool:
        return bool((self.frame["verdict"] == "regression").any())

    @property
    def summary(self) -> str:
        """One sentence. Up to its first semicolon, it is fit for the subject of a mail."""
        if not self.compared and self.frame.empty:
            return "Nothing could be compared with the reference."
        totals = self.frame["verdict"].value_counts()
        parts = ["No regression"]
        if self.regressed:
            kinds = self.frame.loc[self.frame["verdict"] == "regression", "change"]
            detail = ", ".join(f"{k}: {n}" for k, n in kinds.value_counts(sort=False).items())
            parts = [f"{counted(len(kinds), 'regression')} ({detail})"]
        if "improvement" in totals:
            parts.append(counted(totals["improvement"], "improvement"))
        for verdict in filter(totals.get, VERDICTS[2:]):
            parts.append(f"{totals[verdict]} {verdict.replace('noise', 'within noise')}")
        counts = f"{', '.join(parts)} in {counted(self.compared, 'comparison')}"
        worse = _group_clauses(self.groups[self.groups["percent"] > 0])
        more = worse[:1] if self.regressed else self._sensitivity()
        return "; ".join(filter(None, [counts, *more])) + "."

    def _sensitivity(self) -> list[str]:
        unit, seen = self.frame.columns[0], []
        for change, (everywhere, once) in self.visible.items():
            sizes = [f"{_rise(everywhere)} on all {unit}s"] if everywhere < once else []
            sizes += [f"{_rise(once)} on a typical {unit}"] if once < math.inf else []
            seen += [f"runs {change} by {' or by '.join(sizes)}"] if sizes else []
        if seen:
            return [f"it would have found {', and '.join(seen)}"]
        return ["a slowdown could have gone unseen, whatever its size"] if self.visible else []

    def _overview(self) -> Overview:
        rows = self.frame.head(_ROWS_SHOWN)
        shown = rows.iloc[:, :4].assign(
            old=_time_and_outcome(rows, "old"),
            new=_time_and_outcome(rows, "new"),
            percent=rows["percent"].map(lambda each: f"{each:+.0f}%" if pd.notna(each) else ""),
        )
        if rows["p"].notna().any():
            shown["p"] = rows["p"].map(p_cell)
        more = len(self.frame) - len(rows)
        said = [f"Not shown: {counted(more, 'more change')}."] * bool(more) + self.notes
        notes = [Note("legend", n, brief=self.legend[n]) if n in self.legend else n for n in said]
        return Overview(self.summary, table=shown if len(rows) else None, notes=notes)

    def to_html(self) -> str:
        return self._overview().to_html()


def _time_and_outcome(rows: pd.DataFrame, side: str) -> list[str]:
    cells = []
    for row in rows.to_dict("records"):
        time, outcome, cost = (row.get(f"{side}_{part}") for part in ("time", "outcome", "cost"))
        parts = [f"{time:.2f} s" if pd.notna(time) else "", outcome]
        if isinstance(cost, str) and cost and not outcome.endswith(f"optimum {cost}"):
            parts.append(f"cost {cost}")
        cells.append(", ".join(filter(None, parts)))
    return cells


def _group_clauses(groups: pd.DataFrame) -> list[str]:
    clauses = []
    for row in groups.to_dict("records"):
        where = counted(row["instances"], "instance")
        where += f" of the group {quoted(row['group'])}" if pd.notna(row["group"]) else ""
        rise = _rise(math.log1p(row["percent"] / 100))
        clauses.append(f"{quoted(row['configuration'])} is {row['change']} by {rise} over {where}")
    return clauses


def _rise(logarithm: float) -> str:
    """
    >>> _rise(math.log(1.25)), _rise(math.log(1234))
    ('25%', 'a factor of 1,200')
    """
    factor = math.exp(abs(logarithm))
    return f"{factor - 1:.0%}" if factor < 2 else f"a factor of {float(f'{factor:.2g}'):,g}"


def limit_differences(new: Mapping[str, Any], old: Mapping[str, Any]) -> Iterator[str]:
    """A sentence for each limit that both sides state, and that differs."""
    units = {"timeout": " s", "cpu_timeout": " s", "memory_limit": " MiB", "cpus": ""}
    for name, unit in units.items():
        if name in new and name in old and new[name] != old[name]:
            now, then = (f"{each[name]:g}{unit}" if each[name] else "none" for each in (new, old))
            yield f"The limits differ: {name} is {now}, and was {then} in the reference."


def hardware_differences(new: pd.DataFrame, old: pd.DataFrame) -> list[str]:
    """Hosts are compared only for want of CPU models, since a pool's nodes change nightly."""
    for column in ("cpu_model", "host"):
        now, then = (sorted(runs[column].dropna().unique()) for runs in (new, old))
        if now and then:
            finding = f"The hardware differs: {listed(now)} now, {listed(then)} in the reference"
            return [f"{finding}. Times may not be comparable."] if now != then else []
    return []


def judged_by_script(changes: Changes, script: str, changed: bool, output: str) -> Changes:
    """Let the script's verdict on the whole table replace those on single times."""
    frame = changes.frame[~changes.frame["change"].isin(["slower", "faster"])]
    if changed:
        row = dict.fromkeys(frame.columns[:2], "(all)") | {"old_outcome": "", "new_outcome": ""}
        row |= {"verdict": "regression", "change": "found by the script"}
        frame = pd.concat([pd.DataFrame([row]), frame])[frame.columns]
    verdict = f"Times are judged by {script}, which found {'a' if changed else 'no'} change."
    said = [line for line in output.splitlines() if line.strip()]
    if len(said) > _SCRIPT_LINES:
        said[_SCRIPT_LINES:] = [f"... and {counted(len(said) - _SCRIPT_LINES, 'more line')}."]
    notes = [verdict, *said, *(n for n in changes.notes if not n.startswith("A change in time"))]
    frame, groups = frame.reset_index(drop=True), changes.groups[:0]
    return replace(changes, frame=frame, notes=notes, groups=groups, visible={})


def table_changes(new: "Table", old: "Table", rule: ChangeRule, alpha: float = 0.05) -> Changes:
    """Compare the time and the timeouts of each group under each configuration."""
    changes = find_changes(_as_runs(new), _as_runs(old), rule, alpha, unit="group")
    changes.notes.append(
        "One side is an aggregated table, so groups are compared: answers, limits and hardware "
        "cannot be, an error shows only in the time, and no timeout is borderline."
    )
    changes.legend[changes.notes[-1]] = "One side is an aggregated table, so groups are compared."
    if new.counts is not None and old.counts is not None:
        growth = new.counts[: len(new.frame) - new.has_totals] - old.counts
        if len(resized := growth.index[growth.abs() > 0]):
            changes.notes.append(
                f"The number of instances differs in {counted(len(resized), 'group')} "
                f"({listed(resized)}), so like is not compared with like there."
            )
    changes.notes.extend(new.notes)
    return changes


def _as_runs(table: "Table") -> pd.DataFrame:
    """A run for each cell, with its number of `timeouts`. One without a time is pending."""
    frame = table.frame.iloc[: len(table.frame) - table.has_totals]
    groups, names, values = frame.index, frame.columns.unique(0), frame.columns.unique(1)
    if groups.has_duplicates:
        raise UsageError(
            f"A table has several rows for the group {groups[groups.duplicated()][0]}, "
            "so they cannot be matched by name. Keep one."
        )
    # ABC's files do not name their values, and the time comes first.
    time = next((name for name in ("time", "time_mean", "value_1") if name in values), "")
    if not (time or frame.empty):
        raise UsageError(
            f"The table of {table.name} has no time to compare, only {listed(values)}. "
            "Read it with the output builder 'time'."
        )
    wanted = pd.MultiIndex.from_product([names, [time, "timeouts"]])
    cells = frame.loc[:, ~frame.columns.duplicated()].reindex(columns=wanted)
    runs = pd.DataFrame(cells.to_numpy(float).reshape(-1, 2), columns=["time", "timeouts"])
    nothing = pd.Categorical([None] * len(runs), [])
    return runs.assign(
        instance=pd.Categorical(groups.repeat(len(names)), groups),
        configuration=pd.Categorical(np.tile(names, len(groups)), names),
        group=pd.Categorical(["all"] * len(runs)),
        status=pd.Categorical(np.where(runs["time"].isna(), "pending", "ok")),
        answer=nothing,
        objective=nothing,
    ).assign(repetition=1, solved=True, wrong=False, limit=np.inf)


def find_changes(
    new: pd.DataFrame,
    old: pd.DataFrame,
    rule: ChangeRule,
    alpha: float = 0.05,
    unit: str = "instance",
) -> Changes:
    """Compare each `unit` under each configuration with the same pair in the run frame `old`."""
    check_alpha(alpha)
    new, old, name_notes = _named_alike(new, old)
    pairs = Matched(*match_runs(new, old), rule, alpha)
    frame, groups = pairs.changes, pairs.groups
    test = (
        f"It must also be significant at α = {alpha:g} over all comparisons, on its instance or "
        "with its group; otherwise it is listed as noise."
    )
    time, *cost = rule.notes(has_costs=bool(pairs.costs))
    legend = {time: time, **dict.fromkeys(cost, "")}
    legend[test] = f"It must also be significant at α = {alpha:g}."
    if (frame["verdict"] == "borderline").any():
        legend["Borderline: the solved run was near the limit, so a timeout may be noise."] = ""
    notes = [*legend, *name_notes]
    alarmed = int(pairs.waiting[frame.index].sum())
    if left_out := pairs.unfinished - alarmed:
        cause = "a pending run" if unit == "instance" else "want of a time"
        notes.append(f"Left out for {cause}: {counted(left_out, 'comparison')}.")
    if ((pairs.sizes[NEW] != pairs.sizes[OLD]) & ~pairs.waiting).any():
        notes.append("The numbers of repetitions differ, so the means are over different seeds.")

    new_calm, old_calm = (~flag(runs, "disturbed") for runs in (new, old))
    if len(frame) and not (new_calm.all() and old_calm.all()):
        calm = Matched(*match_runs(new[new_calm], old[old_calm]), rule, alpha)
        frame, groups = _as_far_as_confirmed(frame, calm.changes), calm.groups
        if (frame["verdict"] == "disturbed").any():
            notes.append(
                "Disturbed: the change does not hold without the runs that other work on the "
                'machine held up. experiment.retry("disturbed") repeats those.'
            )
    if unit == "instance":
        notes[:0] = [f"{clause}." for clause in _group_clauses(groups[:_ROWS_SHOWN])]
    else:
        groups = groups[:0]
    unmatched, lacking = _unmatched(new, old, unit)
    frame = frame.reset_index(drop=True).rename(columns={"instance": unit})
    compared = int((~pairs.waiting).sum()) + alarmed
    # What a function counts cannot be known.
    visible = {} if rule.function else pairs.visible
    return Changes(frame, unmatched, compared, notes + lacking, groups, visible, legend)


def _named_alike(
    new: pd.DataFrame, old: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """The configurations of a file without a header get the other side's names, by position."""
    now, then = (list(runs["configuration"].cat.categories) for runs in (new, old))
    numbered = [f"configuration {place}" for place in range(1, len(now) + 1)]
    if len(now) != len(then) or (now == numbered) == (then == numbered):
        return new, old, []
    named = then if now == numbered else now
    names = [runs["configuration"].cat.rename_categories(named) for runs in (new, old)]
    new, old = new.assign(configuration=names[0]), old.assign(configuration=names[1])
    note = f"One side does not name its configurations; by position they are {listed(named)}."
    return new, old, [note]


def _unmatched(new: pd.DataFrame, old: pd.DataFrame, unit: str) -> tuple[pd.DataFrame, list[str]]:
    rows, notes = [], []
    for column, kind in (("configuration", "configuration"), ("instance", unit)):
        now, then = new[column].cat.categories, old[column].cat.categories
        for side, names in (("new", now[~now.isin(then)]), ("reference", then[~then.isin(now)])):
            rows += [(kind, name, side) for name in names]
            if len(names):
                where = "new results" if side == "new" else side
                notes.append(f"Only in the {where}: {counted(len(names), kind)} ({listed(names)}).")
    return pd.DataFrame(rows, columns=["kind", "name", "only_in"]), notes


def _as_far_as_confirmed(frame: pd.DataFrame, calm: pd.DataFrame) -> pd.DataFrame:
    """A regression or an improvement stands only if the undisturbed runs show one too."""
    keys = ["instance", "configuration", "verdict"]
    stands = pd.MultiIndex.from_frame(frame[keys]).isin(pd.MultiIndex.from_frame(calm[keys]))
    doubted = frame["verdict"].isin(VERDICTS[:2]) & ~frame["change"].isin(_FAULTS) & ~stands
    frame = frame.assign(verdict=frame["verdict"].mask(doubted, "disturbed"))
    return frame.sort_values("verdict", key=lambda each: each.map(VERDICTS.index), kind="stable")
