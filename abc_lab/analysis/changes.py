"""Regressions and improvements against a reference, matched by name.

Start at `find_changes`, the one comparison; `Matched` tells how each pair changed. An aggregated
table goes through it as runs too, one for each group and configuration.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from abc_lab.analysis import significance
from abc_lab.analysis.basis import check_alpha, check_at_least
from abc_lab.analysis.costs import deciding_level, gap, ranked_costs
from abc_lab.analysis.significance import NEW, OLD, Sample
from abc_lab.errors import UsageError
from abc_lab.notes import Note
from abc_lab.overview import Overview, Shown
from abc_lab.results.arrays import Finished, Floats, Mask, codes, flag, is_among
from abc_lab.results.costs import Cost, parse_value, same_value
from abc_lab.results.endings import censored, penalised
from abc_lab.wording import counted, listed, p_cell, quoted

if TYPE_CHECKING:
    from abc_lab.report.tables.table import Table

TimeRule = Callable[[float, float], bool]

# 8.2 - 3.2 is a hair under 5 in binary.
_SLACK = 1e-9
VERDICTS = ("regression", "improvement", "borderline", "disturbed", "noise")
_COLUMNS = ["repetition", "solved", "wrong", "time", "limit"]
_SHORTEST = 1e-3  # 0 has no logarithm
_MEASURABLE = 0.1  # seconds; quicker runs mostly time the start of a process
_USUAL_NOISE = 0.05 * math.sqrt(2)  # of the ratio of two runs that each vary by 5%
_FALL = {"slower": "faster", "worse in cost": "better in cost"}

# A verdict, the change, and the pairs that show it. The first that fits a pair is its kind.
_Kinds = list[tuple[str, str, Mask]]


@dataclass(frozen=True)
class ChangeRule:
    """Both thresholds must be reached, unless `function(old, new)` replaces them.

    A threshold that is None has its default, which for the seconds follows the `limit`.

    >>> [ChangeRule(limit=limit).seconds for limit in (2, 300, 5000)]
    [0.05, 3.0, 5]
    """

    min_percent: float | None = None
    min_seconds: float | None = None
    function: TimeRule | None = None
    min_cost_percent: float = 5
    limit: float = math.inf

    def __post_init__(self) -> None:
        check_at_least("min_percent", self.percent, 0)
        check_at_least("min_seconds", self.seconds, 0)
        check_at_least("min_cost_percent", self.min_cost_percent, 0)

    @property
    def percent(self) -> float:
        return 10 if self.min_percent is None else self.min_percent

    @property
    def seconds(self) -> float:
        return min(max(self.limit / 100, 0.05), 5) if self.min_seconds is None else self.min_seconds

    @property
    def is_default(self) -> bool:
        return self.min_percent is None and self.min_seconds is None and self.function is None

    @property
    def in_a_group(self) -> "ChangeRule":
        """Many short runs that slow down together matter, unless the user has said otherwise."""
        return replace(self, min_seconds=self.min_seconds or 0)

    def least(self, old: Floats) -> Floats:
        """The least change from `old` that counts, in seconds."""
        if self.function:
            return np.zeros(len(old))
        return np.maximum(self.seconds, old * self.percent / 100)

    def counts(self, old: Floats, new: Floats, among: Mask) -> Mask:
        change = np.abs(new - old)
        result = among & (change > _SLACK) & (change >= self.least(old) - _SLACK)
        if self.function:
            result[result] = list(map(self._ask, old[result].tolist(), new[result].tolist()))
        return result

    def cost_counts(self, old: Cost | None, new: Cost | None) -> bool:
        if old is None or new is None:
            return old != new
        then, now = deciding_level(old, new)
        least = Decimal(str(self.min_cost_percent)) * abs(then)
        return now != then and 100 * abs(now - then) >= least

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

    def notes(self, *, has_costs: bool) -> list[str]:
        least = f"it is at least {self.percent:g}% and at least {self.seconds:g} s"
        time = f"A change in time counts when {'the rule says so' if self.function else least}."
        cost = f"A change in the median cost counts when it is at least {self.min_cost_percent:g}%."
        return [time, cost] if has_costs else [time]


class Matched:
    """Each instance under each configuration, with runs on both sides, and how it changed.

    The arguments are what `match_runs` returns.
    """

    def __init__(
        self, names: pd.DataFrame, both: pd.DataFrame, pending: int, rule: ChangeRule, alpha: float
    ) -> None:
        self.names, self.both, self.unfinished, self.rule = names, both, pending, rule
        self.waiting = names["waiting"].to_numpy()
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
        self.repeated = (self.sizes.min(axis=0) > 1) & ~self.waiting
        self.costs, self.place, _ = ranked_costs(both)
        # Times and costs can each raise an alarm, so they share alpha.
        self.alpha = alpha / 2 if self.costs else alpha
        self.p = np.full(len(self.names), np.nan)
        # By the word for a rise: the tests, and how far each pair's value had room to rise.
        self._found: dict[str, tuple[significance.Confirmed, Floats]] = {}
        self.kinds = self._kinds()

    @property
    def groups(self) -> pd.DataFrame:
        """Those that moved as a whole, and have an instance that passes the thresholds."""
        columns = ["group", "configuration", "verdict", "change", "instances", "percent", "p"]
        changes = self.changes.join(self.names["group"])
        members = set(changes[columns[:3]].itertuples(index=False, name=None))
        members |= {(None, *member[1:]) for member in members}
        rows = []
        for rise, (found, _) in self._found.items():
            for pair, is_group, instances, change, p in zip(*found.sets.values(), strict=True):
                group = self.names["group"][pair] if is_group else None
                verdict, word = (VERDICTS[0], rise) if change > 0 else (VERDICTS[1], _FALL[rise])
                if (key := (group, self.names["configuration"][pair], verdict)) in members:
                    percent = 100 * np.expm1(_logarithm(change, rise))
                    rows.append((*key, word, int(instances), percent, p * len(self._found)))
        return pd.DataFrame(sorted(rows, key=lambda row: -row[5]), columns=columns)

    @property
    def visible(self) -> dict[str, tuple[float, float]]:
        """For the median instance, under the configuration where the least can be seen."""
        visible = {} if self.costs else {"slower": (math.inf, math.inf)}
        for rise, (found, room) in self._found.items():
            if (known := ~np.isnan(room) & ~self.waiting).any():
                sizes = np.where(found.visible < room, _logarithm(found.visible, rise), np.inf)
                configuration = self.names["configuration"][known].to_numpy()
                by_pair = pd.DataFrame(sizes.T[known]).groupby(configuration)
                once, everywhere = by_pair.quantile(0.5, interpolation="higher").max()
                visible[rise] = everywhere, once
        return visible

    def _kinds(self) -> _Kinds:
        both, wrong, error = self.both, self._share(self.both["wrong"]), self._status("error")
        faults: _Kinds = [
            ("regression", "wrong answer", _rose(wrong)),
            ("regression", "changed answer", _changed_answers(both, len(self.names))),
            ("regression", "new error", _rose(error) & ((error[OLD] == 0) | (error[NEW] == 1))),
        ]
        timeouts = self.runs.total(both["timeouts"].to_numpy(float))  # of a table's cells
        kinds = [
            ("regression", "more timeouts", _rose(timeouts)),
            ("improvement", "fewer timeouts", _fell(timeouts)),
            ("improvement", "wrong answer gone", _fell(wrong)),
            *self._in_time(),
        ]
        kinds += self._in_cost() if self.costs else []
        kinds.sort(key=lambda kind: VERDICTS.index(kind[0]) if kind[0] in VERDICTS[:2] else 2)
        return faults + [(verdict, name, mask & ~self.waiting) for verdict, name, mask in kinds]

    @cached_property
    def changes(self) -> pd.DataFrame:
        """A row for each pair that changed, labelled by its position."""
        both, kinds = self.both, self.kinds
        times = self.runs.total(both["time"].to_numpy(float)) / self.sizes
        times[self._share(both["solved"]) == 0] = np.nan
        kind = np.select([mask for _, _, mask in kinds], range(len(kinds)), -1)
        verdict, change = np.array([each[:2] for each in kinds])[kind].T
        with np.errstate(divide="ignore", invalid="ignore"):
            percent = np.where(times[OLD] > 0, 100 * (times[NEW] / times[OLD] - 1), np.nan)
        frame = self.names[["instance", "configuration"]].assign(verdict=verdict, change=change)
        frame = frame.assign(old_time=times[OLD], new_time=times[NEW], percent=percent)
        frame = frame.assign(old_outcome="", new_outcome="", p=self.p)
        severity = pd.Index(VERDICTS).get_indexer(verdict)
        order = np.lexsort((-np.abs(times[NEW] - times[OLD]), kind, severity))
        frame = frame.iloc[order[kind[order] >= 0]]
        for side, name in ((OLD, "old"), (NEW, "new")):
            rows = both[(both["side"] == side) & both["pair"].isin(frame.index)]
            frame[f"{name}_outcome"] = _outcomes(rows).reindex(frame.index)
            if self.costs:
                medians = map(self._cost, self._median_places(side)[frame.index])
                frame[f"{name}_cost"] = [" ".join(map(str, cost or ())) for cost in medians]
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
        allowed = np.where(both["solved"], np.inf, runs.limit)
        cap = significance.extremes(runs, allowed)[0].min(axis=0)
        # No run is charged more than an unsolved run of its pair was allowed.
        capped = penalised(censored(runs.time, cap[runs.instance]), cap[runs.instance])
        times = runs.total(capped) / self.sizes
        both_solved = solved.min(axis=0) > 0
        moved = rule.counts(times[OLD], times[NEW], both_solved)

        low, high = significance.extremes(runs, capped)
        could_move = rule.counts(low.min(axis=0), high.max(axis=0), self.repeated)
        at_stake = moved | lost | gained | could_move
        logs, before = np.log(capped.clip(_SHORTEST)), times[OLD].clip(_SHORTEST)
        shortest = _MEASURABLE if rule.min_seconds is None else min(rule.seconds, _MEASURABLE)
        comparable = (solved + timeout > 1 - _SLACK).all(axis=0) & solved.any(axis=0)
        comparable &= times.max(axis=0) >= shortest
        found = self._confirmed(
            logs,
            "slower",
            # With too few instances to measure the noise, the user's own thresholds decide.
            assumed_noise=_USUAL_NOISE if rule.is_default else 0,
            # A slowdown shows only as far as the limit lets it.
            room=np.where(solved[OLD] > 0, np.log(runs.lowest_limit() / before), np.nan),
            at_stake=at_stake,
            comparable=comparable,
            uncensored=comparable & (solved == 1).all(axis=0),
            least=np.log1p([each.least(before) / before for each in (rule, rule.in_a_group)]),
        )
        worse, better = found.max(axis=0) > 0, found.min(axis=0) < 0
        with_group = found[1] * (times[NEW] - times[OLD]) > 0
        moved |= rule.in_a_group.counts(times[OLD], times[NEW], both_solved & with_group)
        slower, faster = moved & (times[NEW] > times[OLD]), moved & (times[NEW] < times[OLD])
        once = ~self.repeated  # then nothing can tell a failure from luck, and it counts

        def surely(side: int, confirmed: Mask) -> Mask:
            """A run that fails among repetitions needs the test, unless `side` never came near."""
            steady = confirmed & (self.repeated | (timeout[side] == 0))
            far = significance.out_of_reach(runs, logs, side, at_stake, self.alpha)
            return steady | (far & (solved[side] == 1))

        def more_often(shares: Floats) -> Mask:
            """Fewer repetitions raise the share of a failure that was there before."""
            return _rose(shares) & _rose(shares * self.sizes)

        failing, solving = surely(OLD, worse), surely(NEW, better)
        failures = {
            "new error": more_often(error),
            "new memout": lost & more_often(memout),
            "no longer solved": lost & _rose(gave_up),
        }
        counts = once | worse | failing
        return [
            *(("regression", name, mask & counts) for name, mask in failures.items()),
            ("regression", "new timeout", lost_clearly & failing),
            ("regression", "slower", slower & worse),
            ("improvement", "error gone", gained & _fell(error)),
            ("improvement", "newly solved", gained_clearly & solving),
            ("improvement", "newly solved", gained & ~_fell(timeout) & (once | better | solving)),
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
        new, old = self._median_places(NEW), self._median_places(OLD)
        medians = zip(map(self._cost, old), map(self._cost, new), strict=True)
        moved = np.array([self.rule.cost_counts(*each) for each in medians], dtype=bool)
        # A side that solved the pair without naming a cost has not lost its solution.
        silent = self._share(self.both["solved"] & (place == np.inf)).any(axis=0)
        moved &= ~silent

        lowest = pd.Series(place).groupby(pair).transform("min").to_numpy()
        gaps = list(map(gap, map(self._cost, place), map(self._cost, lowest)))
        both_found = (np.maximum(new, old) < np.inf) & ~silent
        found = self._confirmed(
            np.array(gaps),
            "worse in cost",
            assumed_noise=0,
            room=np.where((old < np.inf) & ~silent, 1, np.nan),
            shown=moved,
            at_stake=(self.runs.total(place > lowest).sum(axis=0) > 0) & ~silent,
            comparable=both_found,
            uncensored=both_found,
            least=np.full((2, len(old)), 1 - 100 / (100 + self.rule.min_cost_percent)),
        )
        worse, better = (found > 0).any(axis=0), (found < 0).any(axis=0)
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
        values: Floats,
        rise: str,
        *,
        assumed_noise: float,
        room: Floats,
        shown: Mask | bool = True,
        **facts: Any,
    ) -> Floats:
        """Test the runs' logarithms of time, or their gaps, for `Confirmed.direction`.

        `room` is NaN for a pair that had no value to rise from. The `facts` are of `Pairs`.
        """
        facts |= {name: facts[name] & ~self.waiting for name in ("comparable", "uncensored")}
        facts |= {name: self.names[name].factorize()[0] for name in ("configuration", "group")}
        pairs = significance.Pairs(repeated=self.repeated, **facts)
        found = significance.confirm(self.runs, values, pairs, assumed_noise, self.alpha)
        self._found[rise] = found, room
        self.p = np.where(shown, np.minimum(found.p * (2 if self.costs else 1), 1), self.p)
        return found.direction

    def _share(self, mask: pd.Series | Mask) -> Floats:
        """By side and pair."""
        return self.runs.total(np.asarray(mask, bool)) / self.sizes

    def _status(self, status: str) -> Floats:
        return self._share(is_among(self.both["status"], status))

    def _median_places(self, side: int) -> Floats:
        own = self.runs.configuration == side
        places = self.place[own][np.lexsort((self.place[own], self.runs.instance[own]))]
        sizes = self.sizes[side].astype(int)
        return places[np.cumsum(sizes) - sizes + sizes // 2]

    def _cost(self, place: float) -> Cost | None:
        return self.costs[int(place)] if place < np.inf else None


def _logarithm(change: Any, rise: str) -> Any:
    """Of the factor that a change stands for. That of a time is one already."""
    if rise == "slower":
        return change
    return -np.sign(change) * np.log1p(-np.minimum(np.abs(change), 0.999))


def _rose(shares: Floats) -> Mask:
    return shares[NEW] > shares[OLD] + 1e-9


def _fell(shares: Floats) -> Mask:
    return _rose(shares[::-1])


def match_runs(new: pd.DataFrame, old: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame, int]:
    """The pairs with a finished run on each side, those runs, and how many pairs are unfinished.

    The pairs have `instance`, `configuration`, `group`, and `waiting` if a run is pending.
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
            answer_value=runs.get("answer_value"),
            timeouts=runs.get("timeouts", np.nan),
            pair=instance * len(configurations) + configuration,
            answer_sought=runs.filter(["stdout_lines", "answer_sought"]).notna().any(axis=1),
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
    group = new.drop_duplicates("instance").set_index("instance")["group"].astype(object)
    pairs |= {"group": group.reindex(pairs["instance"]).to_numpy(), "waiting": waiting[begun]}
    return pd.DataFrame(pairs), runs, int(waiting.sum())


def _averaged(runs: pd.DataFrame) -> pd.DataFrame:
    """A run per pair, as an instance table has it: the mean time, and the best outcome."""
    names = ["instance", "configuration"]
    pairs = runs.groupby(names, observed=True)
    status = runs["status"]
    order = np.lexsort((status == "error", ~runs["solved"], status != "pending"))
    runs = runs.assign(time=pairs["time"].transform("mean"), wrong=pairs["wrong"].transform("any"))
    return runs.assign(repetition=1).iloc[order].drop_duplicates(names)


def _far_from_limit(better: Sample, worse: Sample, among: Mask, rule: ChangeRule) -> Mask:
    """Whether the fastest run that `worse` fails to match is clearly below its limit."""
    place = np.minimum(worse.solved * better.size // worse.size, better.size - 1)
    time = np.minimum(better.time[better.first + place], worse.limit)
    return rule.counts(time, worse.limit, among)


def _changed_answers(both: pd.DataFrame, size: int) -> Mask:
    """Repetition against repetition, since a generator makes another problem for each seed."""
    if both["answer"].isna().all():
        return np.zeros(size, bool)
    optimum = both["objective"].astype(object).where(both["answer"] == "optimum")
    said = both[["side", "pair", "repetition", "answer_sought", "tolerance"]].assign(
        model=both["answer"].isin(["sat", "optimum"]).astype(int) - (both["answer"] == "unsat"),
        number=optimum.where(optimum.notna(), both["answer_value"].astype(object)),
    )[both["solved"]]
    new, old = (said[said["side"] == side] for side in (NEW, OLD))
    runs = new.merge(old, on=["pair", "repetition"], suffixes=("", "_old"))
    opposite = runs["model"] * runs["model_old"] < 0
    differs = runs["number"].notna() & runs["number_old"].notna()
    differs &= runs["number"] != runs["number_old"]
    for row in runs.index[differs]:
        now, then = (parse_value(runs[name][row]) for name in ("number", "number_old"))
        slack = np.fmax.reduce([0, runs["tolerance"][row], runs["tolerance_old"][row]])
        differs[row] = not same_value(now, then, float(slack))
    # A solver that has stopped answering at all would otherwise look fast.
    silent = (runs["model"] == 0) & (runs["model_old"] != 0) & runs["answer_sought"]
    return np.bincount(runs["pair"][opposite | differs | silent], minlength=size) > 0


def _outcomes(runs: pd.DataFrame) -> pd.Series:
    """By pair: "sat", or "3 sat, 2 timeout"."""
    answer = runs["answer"].astype(str).fillna("ok")
    with_cost = (answer == "optimum") & runs["objective"].notna()
    answer = answer.mask(with_cost, answer + " " + runs["objective"].astype(str))
    word = answer.where(runs["status"] == "ok", runs["status"].astype(str))
    word = word.mask(runs["wrong"], "wrong " + answer)
    for row, number in runs["timeouts"].dropna().items():
        word[row] = f"{number:g} timeout{'s' * (number != 1)}"
    totals = word.groupby([runs["pair"], word], sort=False).size()
    pair, words = (totals.index.get_level_values(level) for level in (0, 1))
    mixed = pair.duplicated(keep=False)
    texts = pd.Series(words, index=pair, dtype=str)
    counted = totals[mixed].set_axis(pair[mixed]).astype(str) + " " + texts[mixed]
    return pd.concat([texts[~mixed], counted.groupby(level=0).agg(", ".join)])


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
