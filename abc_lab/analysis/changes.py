"""What changed against a reference: when it counts, how it is told, and how tables differ."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from abc_lab.analysis.basis import check_at_least
from abc_lab.analysis.costs import deciding_level
from abc_lab.errors import UsageError
from abc_lab.overview import Overview, Shown
from abc_lab.report.tables.table import Table, content_of, table_of
from abc_lab.results.arrays import Floats, Mask
from abc_lab.results.costs import Cost
from abc_lab.wording import counted, listed, p_cell

TimeRule = Callable[[float, float], bool]

# 8.2 - 3.2 is a hair under 5 in binary.
_SLACK = 1e-9
VERDICTS = ("regression", "improvement", "borderline", "disturbed", "noise")
_ROWS_SHOWN = 50


@dataclass(frozen=True)
class ChangeRule:
    """Both thresholds must be reached, unless `function(old, new)` replaces them."""

    min_percent: float = 10
    min_seconds: float = 5
    function: TimeRule | None = None
    min_cost_percent: float = 5

    def __post_init__(self) -> None:
        check_at_least("min_percent", self.min_percent, 0)
        check_at_least("min_seconds", self.min_seconds, 0)
        check_at_least("min_cost_percent", self.min_cost_percent, 0)

    def counts(self, old: Floats, new: Floats, among: Mask) -> Mask:
        rows = np.flatnonzero(among & (np.abs(new - old) > _SLACK))
        old, new = old[rows], new[rows]
        result = np.zeros(len(among), dtype=bool)
        if self.function is None:
            least = np.maximum(self.min_seconds, old * self.min_percent / 100)
            result[rows] = np.abs(new - old) >= least - _SLACK
        else:
            result[rows] = list(map(self._ask, old.tolist(), new.tolist()))
        return result

    def cost_counts(self, old: Cost | None, new: Cost | None) -> bool:
        if old is None or new is None:
            return old != new
        then, now = deciding_level(old, new)
        return now != then and 100 * abs(now - then) >= Decimal(str(self.min_cost_percent)) * abs(
            then
        )

    @property
    def about_costs(self) -> str:
        return f"A change in the median cost counts when it is at least {self.min_cost_percent:g}%."

    def _ask(self, old: float, new: float) -> bool:
        assert self.function
        remedy = "It must take the old and the new time in seconds, and return True or False."
        try:
            answer = self.function(old, new)
        except Exception as error:
            raise UsageError(f"rule({old:g}, {new:g}) raised {error!r}. {remedy}") from error
        if not isinstance(answer, bool | np.bool_):
            raise UsageError(f"rule({old:g}, {new:g}) returned {answer!r}. {remedy}")
        return bool(answer)

    def __str__(self) -> str:
        if self.function:
            return "A change in time counts when the given rule says so."
        return (
            f"A change in time counts when it is at least {self.min_percent:g}% "
            f"and at least {self.min_seconds:g} s."
        )


@dataclass(frozen=True, eq=False, repr=False)
class Changes(Shown):
    """`frame` has a row per change, regressions first; `unmatched` what only one side has.

    `compared` counts the pairs of an instance (or a group) and a configuration on both sides.
    """

    frame: pd.DataFrame
    unmatched: pd.DataFrame
    compared: int
    notes: list[str]

    @property
    def regressed(self) -> bool:
        return bool((self.frame["verdict"] == "regression").any())

    @property
    def summary(self) -> str:
        """One line, fit for the subject of a mail."""
        if not self.compared and self.frame.empty:
            return "Nothing could be compared with the reference."
        totals = self.frame["verdict"].value_counts()
        parts = ["No regression"]
        if self.regressed:
            kinds = self.frame.loc[self.frame["verdict"] == "regression", "change"]
            detail = ", ".join(
                f"{kind}: {number}" for kind, number in kinds.value_counts(sort=False).items()
            )
            parts = [f"{counted(len(kinds), 'regression')} ({detail})"]
        if totals.get("improvement"):
            parts.append(counted(totals["improvement"], "improvement"))
        parts += [
            f"{totals[each]} {each}" for each in ("borderline", "disturbed") if each in totals
        ]
        if totals.get("noise"):
            parts.append(f"{totals['noise']} within noise")
        return f"{', '.join(parts)} in {counted(self.compared, 'comparison')}."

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
        notes = [f"Not shown: {counted(more, 'more change')}."] if more else []
        return Overview(self.summary, table=shown if len(rows) else None, notes=notes + self.notes)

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


def change_frame(
    names: pd.DataFrame, kinds: list[tuple[str, str, Any]], **columns: Any
) -> pd.DataFrame:
    """A row for each of `names` that some (verdict, change, mask) fits; the first that fits.

    The columns are old_time and new_time, and optionally old_outcome, new_outcome and p.
    The index is the row's position in `names`.
    """
    kind = np.select([mask for _, _, mask in kinds], range(len(kinds)), -1)
    verdicts, changes = np.array([each[:2] for each in kinds])[kind[kind >= 0]].T
    given = {"old_time": 0, "new_time": 0, "old_outcome": "", "new_outcome": "", "p": np.nan}
    frame = names.reset_index(drop=True).assign(**given | columns)[kind >= 0]
    frame.insert(2, "verdict", verdicts)
    frame.insert(3, "change", changes)
    old, new = frame["old_time"], frame["new_time"]
    frame.insert(6, "percent", 100 * (new - old) / old.where(old > 0))
    severity = pd.Index(VERDICTS).get_indexer(verdicts)
    return frame.iloc[np.lexsort((-(new - old).abs(), kind[kind >= 0], severity))]


def names_by_position(new: pd.Index, old: pd.Index) -> tuple[dict[str, str], list[str]]:
    """New names for the configurations of a file without a header, and a note if there are any."""
    numbered = [f"configuration {place}" for place in range(1, len(new) + 1)]
    if len(new) != len(old) or (list(new) == numbered) == (list(old) == numbered):
        return {}, []
    named = list(old if list(new) == numbered else new)
    note = f"One side does not name its configurations; by position they are {listed(named)}."
    return dict(zip(numbered, named, strict=True)), [note]


def unmatched_names(kind: str, new: pd.Index, old: pd.Index) -> pd.DataFrame:
    sides = {"new": new[~new.isin(old)], "reference": old[~old.isin(new)]}
    return pd.concat(
        [
            pd.DataFrame({"kind": kind, "name": names, "only_in": side})
            for side, names in sides.items()
        ],
        ignore_index=True,
    )


def unmatched_notes(unmatched: pd.DataFrame) -> list[str]:
    return [
        f"Only in the {'new results' if side == 'new' else side}: "
        f"{counted(len(rows), kind)} ({listed(list(rows['name']))})."
        for (kind, side), rows in unmatched.groupby(["kind", "only_in"], sort=False)
    ]


def limit_differences(new: Mapping[str, Any], old: Mapping[str, Any]) -> list[str]:
    """A sentence for each limit that both sides state, and that differs."""
    units = {"timeout": " s", "cpu_timeout": " s", "memory_limit": " MiB", "cpus": ""}

    def shown(value: float | None, unit: str) -> str:
        return "none" if value is None else f"{value:g}{unit}"

    return [
        f"The limits differ: {name} is {shown(new[name], unit)}, and was "
        f"{shown(old[name], unit)} in the reference."
        for name, unit in units.items()
        if name in new and name in old and new[name] != old[name]
    ]


def hardware_differences(new: pd.DataFrame, old: pd.DataFrame) -> list[str]:
    """Hosts are compared only for want of CPU models, since a pool's nodes change nightly."""
    for column in ("cpu_model", "host"):
        now, then = (sorted(runs[column].dropna().unique()) for runs in (new, old))
        if now and then:
            sentence = (
                f"The hardware differs: {listed(now)} now, {listed(then)} in the reference. "
                "Times may not be comparable."
            )
            return [sentence] if now != then else []
    return []


_SCRIPT_LINES = 50


def table_changes(new: Table, old: Table, rule: ChangeRule) -> Changes:
    """Compare the time and the timeouts of each group under each configuration."""
    renamed, name_notes = names_by_position(*(t.frame.columns.unique(0) for t in (new, old)))
    new, old = (
        table_of(replace(content_of(t), frame=t.frame.rename(columns=renamed, level=0)))
        for t in (new, old)
    )
    groups = [table.frame.index[: len(table.frame) - table.has_totals] for table in (new, old)]
    configurations = [table.frame.columns.unique(0) for table in (new, old)]
    for names in groups:
        if names.has_duplicates:
            raise UsageError(
                f"A table has several rows for the group {names[names.duplicated()][0]}, "
                "so they cannot be matched by name. Keep one."
            )
    rows, columns = (now[now.isin(then)] for now, then in (groups, configurations))
    (new_time, new_timeouts), (old_time, old_timeouts) = (
        (
            _values(table, _time_value(table), rows, columns),
            _values(table, "timeouts", rows, columns),
        )
        for table in (new, old)
    )
    known = ~np.isnan(new_time + old_time)
    moved = rule.counts(old_time, new_time, known)
    frame = change_frame(
        pd.MultiIndex.from_product([rows, columns], names=["group", "configuration"]).to_frame(),
        [
            ("regression", "more timeouts", new_timeouts > old_timeouts + 1e-9),
            ("regression", "slower", moved & (new_time > old_time)),
            ("improvement", "fewer timeouts", new_timeouts < old_timeouts - 1e-9),
            ("improvement", "faster", moved),
        ],
        old_time=old_time,
        new_time=new_time,
        old_outcome=_timeout_cells(old_timeouts),
        new_outcome=_timeout_cells(new_timeouts),
    )
    unmatched = pd.concat(
        [unmatched_names("configuration", *configurations), unmatched_names("group", *groups)],
        ignore_index=True,
    )
    notes = [
        str(rule),
        "One side is an aggregated table, so groups are compared: answers, limits and hardware "
        "cannot be, an error shows only in the time, and no timeout is borderline.",
        *name_notes,
    ]
    if new.counts is not None and old.counts is not None:
        resized = rows[(new.counts[rows] != old.counts[rows]).to_numpy()]
        if len(resized):
            notes.append(
                f"The number of instances differs in {counted(len(resized), 'group')} "
                f"({listed(resized)}), so like is not compared with like there."
            )
    if not known.all():
        notes.append(f"Left out for want of a time: {counted((~known).sum(), 'comparison')}.")
    notes += unmatched_notes(unmatched) + new.notes
    return Changes(frame.reset_index(drop=True), unmatched, int(known.sum()), notes)


def judged_by_script(changes: Changes, script: str, changed: bool, output: str) -> Changes:
    """Let the script's verdict on the whole table replace those on single times."""
    frame = changes.frame[~changes.frame["change"].isin(["slower", "faster"])]
    if changed:
        row = dict.fromkeys(frame.columns[:2], "(all)") | {
            "verdict": "regression",
            "change": "found by the script",
            "old_outcome": "",
            "new_outcome": "",
        }
        frame = pd.concat([pd.DataFrame([row]), frame])[frame.columns]
    verdict = f"Times are judged by {script}, which found {'a' if changed else 'no'} change."
    said = [line for line in output.splitlines() if line.strip()]
    if len(said) > _SCRIPT_LINES:
        said[_SCRIPT_LINES:] = [f"... and {counted(len(said) - _SCRIPT_LINES, 'more line')}."]
    notes = [verdict, *said, *changes.notes[1:]]
    return replace(changes, frame=frame.reset_index(drop=True), notes=notes)


def _time_value(table: Table) -> str:
    values = table.frame.columns.unique(1)
    # ABC's files do not name their values, and the time comes first.
    for name in ("time", "time_mean", "value_1"):
        if name in values:
            return name
    if table.frame.empty:
        return "time"
    raise UsageError(
        f"The table of {table.name} has no time to compare, only {listed(values)}. "
        "Read it with the output builder 'time'."
    )


def _values(table: Table, value: str, rows: pd.Index, configurations: pd.Index) -> Floats:
    frame = table.frame.loc[:, ~table.frame.columns.duplicated()]
    wanted = pd.MultiIndex.from_product([configurations, [value]])
    return frame.reindex(index=rows, columns=wanted).to_numpy(float).ravel()


def _timeout_cells(timeouts: Floats) -> list[str]:
    return ["" if np.isnan(n) else f"{n:g} timeout{'s' * (n != 1)}" for n in timeouts.tolist()]
