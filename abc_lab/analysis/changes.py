"""What changed against a reference: when it counts, how it is told, and how tables differ."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from abc_lab.analysis import significance
from abc_lab.analysis.basis import check_alpha, check_at_least
from abc_lab.analysis.costs import deciding_level, gap, ranked_costs
from abc_lab.analysis.significance import NEW, OLD
from abc_lab.errors import UsageError
from abc_lab.overview import Overview, Shown
from abc_lab.report.tables.table import Table, content_of, table_of
from abc_lab.results.arrays import Floats, Mask, flag
from abc_lab.results.costs import Cost, cost_codes, parse_cost
from abc_lab.results.finished import Finished, codes
from abc_lab.results.limits import censored, penalised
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


_COLUMNS = ["repetition", "solved", "wrong", "time", "limit"]
_SHORTEST = 1e-3  # 0 has no logarithm
# What a busy machine cannot bring about.
_FAULTS = ["wrong answer", "wrong answer gone", "changed answer", "new error", "error gone"]

# A verdict, the change, and the pairs that show it. The first that fits a pair is its kind.
_Kinds = list[tuple[str, str, Mask]]


def run_changes(
    new: pd.DataFrame, old: pd.DataFrame, rule: ChangeRule, alpha: float = 0.05
) -> Changes:
    """Compare each instance under each configuration with the same pair in `old`."""
    check_alpha(alpha)
    renamed, name_notes = names_by_position(
        new["configuration"].cat.categories, old["configuration"].cat.categories
    )
    new, old = (
        runs.assign(configuration=runs["configuration"].cat.rename_categories(renamed))
        for runs in (new, old)
    )
    pairs = _Pairs(new, old, rule, alpha)
    frame, notes = pairs.changes, [str(rule), *pairs.notes, *name_notes]
    if (frame["verdict"] == "borderline").any():
        notes.append("Borderline: the solved run was that close to the other's limit, or above it.")
    alarmed = int(pairs.waiting[frame.index].sum())
    if left_out := pairs.unfinished - alarmed:
        notes.append(f"Left out for a pending run: {counted(left_out, 'comparison')}.")
    if ((pairs.sizes[NEW] != pairs.sizes[OLD]) & ~pairs.waiting).any():
        notes.append("The numbers of repetitions differ, so the means are over different seeds.")

    new_calm, old_calm = (~flag(runs, "disturbed") for runs in (new, old))
    if len(frame) and not (new_calm.all() and old_calm.all()):
        calm = _Pairs(new[new_calm], old[old_calm], rule, alpha)
        frame = _as_far_as_confirmed(frame, calm.changes)
        if (frame["verdict"] == "disturbed").any():
            notes.append(
                "Disturbed: the change does not hold without the runs that other work on the "
                'machine held up. experiment.retry("disturbed") repeats those.'
            )
    unmatched = pd.concat(
        [
            unmatched_names(kind, new[kind].cat.categories, old[kind].cat.categories)
            for kind in ("configuration", "instance")
        ],
        ignore_index=True,
    )
    compared = int((~pairs.waiting).sum()) + alarmed
    notes += unmatched_notes(unmatched)
    return Changes(frame.reset_index(drop=True), unmatched, compared, notes)


class _Pairs:
    """Each instance under each configuration, with runs on both sides, and how it changed."""

    def __init__(
        self, new: pd.DataFrame, old: pd.DataFrame, rule: ChangeRule, alpha: float
    ) -> None:
        self.names, both, self.unfinished = _matched(new, old)
        self.both, self.rule = both, rule
        self.waiting = self.names.pop("waiting").to_numpy()
        self.runs = Finished(
            instances=self.names.index,
            configurations=pd.Index(["new", "old"]),
            instance=both["pair"].to_numpy(),
            configuration=both["side"].to_numpy(),
            repetition=both["repetition"].to_numpy(),
            time=np.where(both["solved"], both["time"], np.inf),
            limit=both["limit"].to_numpy(dtype=float),
            row=np.arange(len(both)),
            notes=[],
        )
        self.sizes = self.runs.total()
        self.tested = (self.sizes.min(axis=0) > 1) & ~self.waiting
        self.costs, self.place, _ = ranked_costs(both)
        # Times and costs can each raise an alarm, so they share alpha.
        self.alpha = alpha / 2 if self.costs else alpha
        self.p = np.full(len(self.names), np.nan)
        self.notes = [rule.about_costs] if self.costs else []
        if self.tested.any():
            self.notes.append(
                f"With repetitions it must also be significant at α = {alpha:g} over all "
                "comparisons, on its instance or over its configuration; otherwise it is listed "
                "as noise."
            )
        self.changes = self._changes()

    def _changes(self) -> pd.DataFrame:
        both, wrong, error = self.both, self._share(self.both["wrong"]), self._status("error")
        faults: _Kinds = [
            ("regression", "wrong answer", _rose(wrong)),
            ("regression", "changed answer", _changed_answers(both, len(self.names))),
            ("regression", "new error", _rose(error) & ((error[OLD] == 0) | (error[NEW] == 1))),
        ]
        kinds = [("improvement", "wrong answer gone", _fell(wrong)), *self._in_time()]
        kinds += self._in_cost() if self.costs else []
        kinds.sort(key=lambda kind: VERDICTS.index(kind[0]) if kind[0] in VERDICTS[:2] else 2)
        times = self.runs.total(both["time"].to_numpy(float)) / self.sizes
        times[self._share(both["solved"]) == 0] = np.nan
        frame = change_frame(
            self.names,
            [
                *faults,
                *((verdict, change, mask & ~self.waiting) for verdict, change, mask in kinds),
            ],
            old_time=times[OLD],
            new_time=times[NEW],
            p=self.p,
        )
        for side, name in ((OLD, "old"), (NEW, "new")):
            rows = both[(both["side"] == side) & both["pair"].isin(frame.index)]
            frame[f"{name}_outcome"] = _outcomes(rows).reindex(frame.index)
            if self.costs:
                medians = self._median_costs(side)
                frame[f"{name}_cost"] = [
                    " ".join(map(str, medians[at] or ())) for at in frame.index
                ]
        return frame

    def _in_time(self) -> _Kinds:
        runs, rule, both = self.runs, self.rule, self.both
        solved = self._share(both["solved"])
        error, memout, timeout = map(self._status, ("error", "memout", "timeout"))
        lost, gained = _fell(solved), _rose(solved)
        # A pair whose runs gave up or ran out of memory has no time limit to be near to.
        gave_up = self._share((both["status"] == "ok") & ~both["solved"] & ~both["wrong"])

        samples = significance.samples(runs)
        lost_clearly = _far_from_limit(samples[OLD], samples[NEW], lost & _rose(timeout), rule)
        gained_clearly = _far_from_limit(samples[NEW], samples[OLD], gained & _fell(timeout), rule)
        cap = np.full(len(self.names), np.inf)
        np.minimum.at(cap, runs.instance[~both["solved"]], runs.limit[~both["solved"]])
        # No run is charged more than an unsolved run of its pair was allowed.
        capped = penalised(censored(runs.time, cap[runs.instance]), cap[runs.instance])
        times = runs.total(capped) / self.sizes
        moved = rule.counts(times[OLD], times[NEW], solved.min(axis=0) > 0)
        slower, faster = moved & (times[NEW] > times[OLD]), moved & (times[NEW] < times[OLD])

        span = pd.Series(capped).groupby(runs.instance).agg(["min", "max"]).to_numpy().T
        at_stake = moved | lost | gained | rule.counts(span[0], span[1], self.tested)
        logs = np.log(np.where(capped < runs.time, 2 * capped, capped).clip(_SHORTEST))
        worse, better = self._confirmed(runs, logs, at_stake, ("slower", "faster"))

        def surely(side: int, confirmed: Mask) -> Mask:
            """A run that fails among repetitions needs the test, unless `side` never came near."""
            far = significance.out_of_reach(runs, logs, side, at_stake, self.alpha) & (
                solved[side] == 1
            )
            return (confirmed & (self.tested | (timeout[side] == 0))) | far

        def more_often(shares: Floats) -> Mask:
            """Fewer repetitions raise the share of a failure that was there before."""
            return _rose(shares) & _rose(shares * self.sizes)

        failing, solving = surely(OLD, worse), surely(NEW, better)
        failures = {
            "new error": more_often(error),
            "new memout": lost & more_often(memout),
            "no longer solved": lost & _rose(gave_up),
        }
        return [
            *(("regression", name, mask & (worse | failing)) for name, mask in failures.items()),
            ("regression", "new timeout", lost_clearly & failing),
            ("regression", "slower", slower & worse),
            ("improvement", "error gone", gained & _fell(error)),
            ("improvement", "newly solved", gained_clearly & solving),
            ("improvement", "newly solved", gained & ~_fell(timeout) & (better | solving)),
            ("improvement", "faster", faster & better),
            *(("noise", name, mask) for name, mask in failures.items()),
            ("noise", "new timeout", lost_clearly),
            ("noise", "newly solved", gained_clearly | (gained & ~_fell(timeout))),
            ("borderline", "new timeout", lost & _rose(timeout)),
            ("borderline", "newly solved", gained),
            ("noise", "slower", slower),
            ("noise", "faster", faster),
        ]

    def _in_cost(self) -> _Kinds:
        place, pair = self.place, self.runs.instance
        runs = replace(self.runs, time=place, limit=np.full(len(place), float(len(self.costs))))
        new, old = self._median_places(NEW), self._median_places(OLD)
        medians = zip(self._median_costs(OLD), self._median_costs(NEW), strict=True)
        moved = np.array([self.rule.cost_counts(*each) for each in medians], dtype=bool)
        # A side that solved the pair without naming a cost has not lost its solution.
        silent = self._share(self.both["solved"] & (place == np.inf)).any(axis=0)
        moved &= ~silent

        lowest = pd.Series(place).groupby(pair).transform("min").to_numpy()
        gaps = [
            gap(self._cost(own), self._cost(best)) for own, best in zip(place, lowest, strict=True)
        ]
        at_stake = (runs.total(place > lowest).sum(axis=0) > 0) & ~silent
        words = ("worse in cost", "better in cost")
        worse, better = self._confirmed(runs, np.array(gaps), at_stake, words, shown=moved)
        kinds = [
            ("regression", "no solution", moved & (new == np.inf), worse),
            ("regression", "worse cost", moved & (new > old), worse),
            ("improvement", "first solution", moved & (old == np.inf), better),
            ("improvement", "better cost", moved & (new < old), better),
        ]
        sure = [(verdict, change, mask & confirmed) for verdict, change, mask, confirmed in kinds]
        return sure + [("noise", change, mask) for _, change, mask, _ in kinds]

    def _confirmed(
        self,
        runs: Finished,
        values: Floats,
        at_stake: Mask,
        words: tuple[str, str],
        shown: Mask | bool = True,
    ) -> tuple[Mask, Mask]:
        """The pairs that may count as worse, and as better: without repetitions, all."""
        found = significance.confirm(
            runs,
            values,
            tested=self.tested,
            at_stake=at_stake,
            configuration=self.names["configuration"],
            alpha=self.alpha,
            words=words,
        )
        self.notes += found.notes
        self.p = np.where(shown, np.minimum(found.p * (2 if self.costs else 1), 1), self.p)
        return ~self.tested | (found.direction > 0), ~self.tested | (found.direction < 0)

    def _share(self, mask: pd.Series) -> Floats:
        """By side and pair."""
        return self.runs.total(mask.to_numpy(dtype=bool)) / self.sizes

    def _status(self, status: str) -> Floats:
        return self._share(self.both["status"] == status)

    def _median_places(self, side: int) -> Floats:
        own = self.runs.configuration == side
        places = self.place[own][np.lexsort((self.place[own], self.runs.instance[own]))]
        sizes = self.sizes[side].astype(int)
        return places[np.cumsum(sizes) - sizes + sizes // 2]

    def _median_costs(self, side: int) -> list[Cost | None]:
        return list(map(self._cost, self._median_places(side)))

    def _cost(self, place: float) -> Cost | None:
        return self.costs[int(place)] if place < np.inf else None


def _rose(shares: Floats) -> Mask:
    return shares[NEW] > shares[OLD] + 1e-9


def _fell(shares: Floats) -> Mask:
    return _rose(shares[::-1])


def _as_far_as_confirmed(frame: pd.DataFrame, calm: pd.DataFrame) -> pd.DataFrame:
    """A regression or an improvement stands only if the undisturbed runs show one too."""
    keys = ["instance", "configuration", "verdict"]
    stands = pd.MultiIndex.from_frame(frame[keys]).isin(pd.MultiIndex.from_frame(calm[keys]))
    doubted = frame["verdict"].isin(VERDICTS[:2]) & ~frame["change"].isin(_FAULTS) & ~stands
    frame = frame.assign(verdict=frame["verdict"].mask(doubted, "disturbed"))
    return frame.sort_values("verdict", key=lambda each: each.map(VERDICTS.index), kind="stable")


def _matched(new: pd.DataFrame, old: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame, int]:
    """The pairs with a finished run on each side, those runs, and how many pairs are unfinished.

    The pairs have `instance`, `configuration` and `waiting`, which is true if a run is pending.
    """
    if "averaged" in new or "averaged" in old:
        new, old = _averaged(new), _averaged(old)
    instances, configurations = new["instance"].cat.categories, new["configuration"].cat.categories
    maximized = np.bincount(codes(new["instance"]), flag(new, "maximize"), len(instances)) > 0
    sides = []
    for side, runs in ((NEW, new), (OLD, old)):
        instance, configuration = (
            known.get_indexer(runs[column].cat.categories)[codes(runs[column])]
            for column, known in (("instance", instances), ("configuration", configurations))
        )
        part = runs[_COLUMNS].assign(
            side=side,
            maximize=np.append(maximized, False)[instance],
            tolerance=runs.get("tolerance", 0.0),
            pair=instance * len(configurations) + configuration,
            answer_sought=runs.reindex(columns=["stdout_lines", "answer_sought"])
            .notna()
            .any(axis=1),
        )
        for column in ("status", "answer", "objective"):
            known = [set(each[column].cat.categories) for each in (new, old)]
            part[column] = runs[column].cat.set_categories(sorted(known[0] | known[1]))
        sides.append(part[(instance >= 0) & (configuration >= 0)])
    both = pd.concat(sides, ignore_index=True)
    is_new, finished = both["side"] == NEW, both["status"] != "pending"

    def has(mask: pd.Series) -> np.ndarray:
        return np.bincount(both["pair"][mask], minlength=len(instances) * len(configurations)) > 0

    waiting = has(~finished) & has(is_new) & has(~is_new)
    begun = has(finished & is_new) & has(finished & ~is_new)
    runs = both[finished & begun[both["pair"]]].reset_index(drop=True)
    runs["pair"] = (np.cumsum(begun) - 1)[runs["pair"]]
    instance, configuration = np.divmod(np.flatnonzero(begun), max(len(configurations), 1))
    pairs = {"instance": instances[instance], "configuration": configurations[configuration]}
    return pd.DataFrame(pairs).assign(waiting=waiting[begun]), runs, int(waiting.sum())


def _averaged(runs: pd.DataFrame) -> pd.DataFrame:
    """A run per pair, as an instance table has it: the mean time, and the best outcome."""
    names = ["instance", "configuration"]
    pairs = runs.groupby(names, observed=True)
    status = runs["status"]
    order = np.lexsort((status == "error", ~runs["solved"], status != "pending"))
    averaged = runs.assign(
        time=pairs["time"].transform("mean"), wrong=pairs["wrong"].transform("any"), repetition=1
    )
    return averaged.iloc[order].drop_duplicates(names)


def _far_from_limit(
    better: significance.Sample, worse: significance.Sample, among: Mask, rule: ChangeRule
) -> Mask:
    """Whether the fastest run that `worse` fails to match is clearly below its limit."""
    solved = np.add.reduceat(np.isfinite(worse.time), worse.first)
    place = np.minimum(solved * better.size // worse.size, better.size - 1)
    time = np.minimum(better.time[better.first + place], worse.limit)
    return rule.counts(time, worse.limit, among)


def _changed_answers(both: pd.DataFrame, size: int) -> Mask:
    """Repetition against repetition, since a generator makes another problem for each seed."""
    said = both[["side", "pair", "repetition", "answer_sought", "objective", "tolerance"]].assign(
        model=both["answer"].isin(["sat", "optimum"]).astype(int) - (both["answer"] == "unsat"),
        cost=np.where(both["answer"] == "optimum", cost_codes(both["objective"]), -1),
    )[both["solved"]]
    runs = said[said["side"] == NEW].merge(
        said[said["side"] == OLD], on=["pair", "repetition"], suffixes=("", "_old")
    )
    opposite = runs["model"] * runs["model_old"] < 0
    other_cost = (runs["cost"] != runs["cost_old"]) & (runs["cost"] >= 0) & (runs["cost_old"] >= 0)
    for row in runs.index[other_cost]:
        now, then = (parse_cost(runs[name][row]) for name in ("objective", "objective_old"))
        slack = np.fmax(runs["tolerance"][row], runs["tolerance_old"][row])
        other_cost[row] = not (slack > 0 and gap(now, then) <= slack)
    # A solver that has stopped answering at all would otherwise look fast.
    silent = (runs["model"] == 0) & (runs["model_old"] != 0) & runs["answer_sought"]
    return np.bincount(runs["pair"][opposite | other_cost | silent], minlength=size) > 0


def _outcomes(runs: pd.DataFrame) -> pd.Series:
    """By pair: "sat", or "3 sat, 2 timeout"."""
    answer = runs["answer"].astype(str).fillna("ok")
    with_cost = (answer == "optimum") & runs["objective"].notna()
    answer = answer.mask(with_cost, answer + " " + runs["objective"].astype(str))
    word = answer.where(runs["status"] == "ok", runs["status"].astype(str))
    word = word.mask(runs["wrong"], "wrong " + answer)
    totals = word.groupby([runs["pair"], word], sort=False).size()
    pair, words = (totals.index.get_level_values(level) for level in (0, 1))
    mixed = pair.duplicated(keep=False)
    texts = pd.Series(words, index=pair, dtype=str)
    counted = totals[mixed].set_axis(pair[mixed]).astype(str) + " " + texts[mixed]
    return pd.concat([texts[~mixed], counted.groupby(level=0).agg(", ".join)])
