"""Pairs each instance and configuration with its like in a reference, and tells how it changed."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from abc_lab.analysis import significance
from abc_lab.analysis.basis import check_at_least
from abc_lab.analysis.costs import deciding_level, gap, ranked_costs
from abc_lab.analysis.significance import NEW, OLD, Sample
from abc_lab.errors import UsageError
from abc_lab.results.arrays import Finished, Floats, Mask, codes, flag, is_among
from abc_lab.results.costs import Cost, parse_value, same_value
from abc_lab.results.endings import censored, penalised

if TYPE_CHECKING:
    pass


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
