"""Telling a difference from luck: the tests, on arrays.

The first half compares two configurations, after Nikolić. The second confirms the changes
between two nights. docs/methods.md defines both.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from abc_lab.results.arrays import Finished, Floats, Ints, Mask
from abc_lab.results.endings import exceeds

# Of each instance, and solved in all, that each side needs for Nikolić's approximation.
_ENOUGH_RUNS = 5
_NEGLIGIBLE_P = 1e-6
_PERFECT = 1 - 1e-12
_ROUNDING = 1e-24
_STEPS_IN_ONE = 1000
# Beyond so many instances, and solved runs, the normal distribution is as good as the exact one.
_MOST_FLIPPED = 60
_MOST_DEALT = 60


@dataclass(frozen=True, eq=False)
class Sample:
    """One configuration's runs, in order of instance and then of time."""

    key: Ints
    """By run: a number with that order, equal for equal times on one instance."""
    time: Floats
    size: Ints
    """By instance, like `limit` and `censored_key`."""
    limit: Floats
    censored_key: Ints

    def censored_at(self, limit: Floats) -> "Sample":
        if np.array_equal(limit, self.limit):
            return self
        over = exceeds(self.time, np.repeat(limit, self.size))
        key = np.where(over, np.repeat(self.censored_key, self.size), self.key)
        return Sample(key, np.where(over, np.inf, self.time), self.size, limit, self.censored_key)

    @cached_property
    def first(self) -> Ints:
        return np.cumsum(self.size) - self.size

    @cached_property
    def solved(self) -> Ints:
        return np.add.reduceat(np.isfinite(self.time), self.first)

    @property
    def median(self) -> Floats:
        first = self.first
        return (self.time[first + (self.size - 1) // 2] + self.time[first + self.size // 2]) / 2


def samples(runs: Finished) -> list[Sample]:
    times, level = np.unique(np.append(runs.time, np.inf), return_inverse=True)
    key = runs.instance * len(times) + level[:-1]
    censored_key = (np.arange(len(runs.instances)) + 1) * len(times) - 1
    sizes = runs.total().astype(np.int64)
    order = np.lexsort((key, runs.configuration))
    result = []
    for size, rows in zip(sizes, np.split(order, np.cumsum(sizes.sum(axis=1))), strict=False):
        limit = np.minimum.reduceat(runs.limit[rows], np.cumsum(size) - size)
        highest = np.maximum.reduceat(runs.limit[rows], np.cumsum(size) - size)
        sample = Sample(key[rows], runs.time[rows], size, highest, censored_key)
        result.append(sample.censored_at(limit))
    return result


@dataclass(frozen=True, eq=False)
class ByInstance:
    """The statistics of each instance. r > 0 and pi < 1/2 mean that `first` is slower."""

    first: Sample
    second: Sample
    ranks: Floats
    """By run of either side: its midrank on its instance, less their mean."""
    pi: Floats
    r: Floats
    variance: Floats
    all_tied: Mask
    unsolved: Mask
    too_fast: Mask

    @property
    def kept(self) -> Mask:
        return ~(self.unsolved | self.too_fast)


def by_instance(x: Sample, y: Sample, min_time: float) -> ByInstance:
    limit = np.minimum(x.limit, y.limit)
    x, y = x.censored_at(limit), y.censored_at(limit)
    size = x.size + y.size
    start = np.cumsum(size) - size

    def total(by_run: Floats) -> Floats:
        return np.add.reduceat(by_run, start)

    def spread(values: Floats | Ints) -> Floats:
        return np.repeat(values.astype(float), size)

    pooled = np.concatenate([x.key, y.key])
    order = np.argsort(pooled, kind="stable")
    in_x = (order < len(x.key)).astype(float)
    # Midranks less their mean. These are halves, so the sums below are exact.
    rank = _mid_positions(pooled[order]) - spread(start + (size - 1) / 2)
    rank_in_x, square = rank * in_x, rank * rank
    x_sum, squares = total(rank_in_x), total(square)
    pairs = x.size * y.size
    r = _correlation(x_sum, squares * pairs / size)

    # The same correlation with each run left out in turn, from the sums over all of them.
    rest = spread(size - 1)
    x_rest = spread(x.size) - in_x
    r_without = _correlation(
        rest * (spread(x_sum) - rank_in_x) + rank * x_rest,
        (rest * spread(squares) - (rest + 1) * square) * x_rest * (rest - x_rest),
    )
    deviation = r_without - spread(total(r_without) / size)
    variance = total(deviation * deviation) * (size - 1) / size

    x_first, y_first = x.first, y.first
    unsolved = np.isinf(x.time[x_first]) & np.isinf(y.time[y_first])
    largest = np.maximum(x.time[x_first + x.size - 1], y.time[y_first + y.size - 1])
    too_fast = ~unsolved & (np.where(np.isinf(largest), limit, largest) < min_time)
    pi = 0.5 - x_sum / pairs
    return ByInstance(x, y, rank, pi, r, variance, squares == 0, unsolved, too_fast)


def _mid_positions(ordered: Ints) -> Floats:
    is_edge = np.ones(len(ordered) + 1, bool)
    is_edge[1:-1] = ordered[1:] != ordered[:-1]
    edges = np.flatnonzero(is_edge)
    return np.repeat((edges[:-1] + edges[1:] - 1) / 2, np.diff(edges))


def _correlation(covariance: Floats, variances: Floats) -> Floats:
    # A variance of 0 comes with a covariance of 0, which counts as no correlation.
    return covariance / np.sqrt(np.maximum(variances, _ROUNDING))


@dataclass(frozen=True, slots=True)
class Verdict:
    """The test over all kept instances. Its numbers are NaN if there are none."""

    test: str
    kept: int = 0
    fewest_runs: int = 0
    z: float = math.nan
    p: float = math.nan  # of these instances
    r: float = math.nan
    pi: float = math.nan
    deciding_p: float = math.nan  # what a claim rests on
    least_p: float = math.nan  # the lowest that it could have been


def combine(each: ByInstance, alpha: float, *, seeded: bool, among: Mask | None = None) -> Verdict:
    """Unless the repetitions are `seeded`, they may all share one piece of luck.

    The instance is then the unit, and a claim needs the test across instances too.
    """
    kept = each.kept if among is None else each.kept & among
    if not kept.any():
        return Verdict("none")
    r, x_size, y_size = each.r[kept], each.first.size[kept], each.second.size[kept]
    test, z, p = _on_these_instances(each, kept, alpha)
    fewest = int(min(x_size.min(), y_size.min()))
    # The clean sweep is one deal of the runs among all, for each side.
    least = 2 * float((1 / special.binom(x_size + y_size, x_size)).prod())
    means = float(r.mean()), float(each.pi[kept].mean())
    found = Verdict(test, len(r), fewest, z, p, *means, p, least)
    if seeded or test == "sign":
        return found
    across, _ = across_instances(r, alpha) or (1.0, "")
    return replace(found, deciding_p=max(p, across), least_p=2.0 ** (1 - len(r)))


def _on_these_instances(each: ByInstance, kept: Mask, alpha: float) -> tuple[str, float, float]:
    """The name of the test, z and p."""
    sides = each.first, each.second
    r, variance, size = each.r[kept], each.variance[kept], sides[0].size + sides[1].size
    varies = kept & ~each.all_tied
    z = float(r.sum() / math.sqrt((1 / (size[varies] - 1)).sum())) if varies.any() else 0.0
    if (size[kept] == 2).all():
        return "sign", z, _sign_test(int((r < 0).sum()), int((r > 0).sum()))

    solved = [side.solved[varies].sum() for side in sides]
    is_ample = min(*solved, *(side.size[kept].min() for side in sides)) >= _ENOUGH_RUNS
    p = _permutation_test(each, varies) if sum(solved) <= _MOST_DEALT else float(_two_sided(z))
    if is_ample and np.abs(r).max() <= _PERFECT and variance.sum() > _ROUNDING:
        his_z = float(np.arctanh(r).sum() / math.sqrt((variance / (1 - r * r) ** 2).sum()))
        # His p grows too small as some r nears 1, so a small one must be borne out.
        his_p = float(_two_sided(his_z))
        if his_p >= min(p, max(alpha, 0.05)) or p < _NEGLIGIBLE_P:
            return "gehan", his_z, his_p
    return "permutation", z, p


def _permutation_test(each: ByInstance, among: Mask) -> float:
    """The chance of a sum of r as far from 0, if each instance's runs were dealt out anew."""
    size = each.first.size + each.second.size
    ends = np.cumsum(size)
    chances, lowest = np.ones(1), 0
    for at in np.flatnonzero(among):
        ranks = each.ranks[ends[at] - size[at] : ends[at]]
        steps, shares = _null_correlations(tuple(ranks), int(each.first.size[at]))
        wider = np.zeros(len(chances) + steps[-1] - steps[0])
        for start, share in zip(steps - steps[0], shares, strict=True):
            wider[start : start + len(chances)] += share * chances
        chances, lowest = wider, lowest + steps[0]
    # Rounding has moved each r by up to half a step.
    observed = abs(each.r[among].sum()) * _STEPS_IN_ONE - among.sum() / 2 - 1e-6
    return min(1.0, float(chances[np.abs(lowest + np.arange(len(chances))) >= observed].sum()))


@lru_cache(maxsize=4096)
def _null_correlations(ranks: tuple[float, ...], own: int) -> tuple[Ints, Floats]:
    """Each r that `own` of these rising ranks can give, in steps, and its chance."""
    # Counted down from the highest rank, so that the unsolved runs, however many, add nothing.
    below = [round(2 * (ranks[-1] - rank)) for rank in ranks if rank < ranks[-1]]
    ways = np.zeros((min(own, len(below)) + 1, sum(below) + 1))  # by runs taken, and their sum
    ways[0, 0] = 1
    for distance in below:
        ways[1:, distance:] += ways[:-1, :-distance].copy()
    ties = special.binom(len(ranks) - len(below), own - np.arange(len(ways)))
    counts = ties / ties.max() @ ways
    sums = np.flatnonzero(counts)[::-1]
    scale = math.sqrt(np.square(ranks).sum() * own * (len(ranks) - own) / len(ranks))
    steps = np.rint((own * ranks[-1] - sums / 2) / scale * _STEPS_IN_ONE)
    return steps.astype(np.int64), counts[sums] / counts.sum()


def across_instances(r: Floats, alpha: float) -> tuple[float, str] | None:
    """p for a mean r of 0, taking the instances as a sample of their kind, and the test's name.

    t grows as the r come closer together, so worse results can make it significant. Whatever is
    claimed therefore rests on the exact test, as does any p that so few instances cannot give.
    """
    if len(r) < 2:
        return None
    exact, deviation = sign_flip_test(r), r.std(ddof=1)
    if deviation > 1e-12 and exact >= alpha:
        p = float(2 * special.stdtr(len(r) - 1, -abs(r.mean()) * math.sqrt(len(r)) / deviation))
        if p >= max(alpha, 2.0 ** (1 - np.count_nonzero(r))):
            return p, "t-test"
    return exact, "sign-flip test"


def sign_flip_test(r: Floats) -> float:
    """The chance of a sum as far from 0, if each r, between -1 and 1, had its sign from a coin.

    >>> sign_flip_test(np.array([0.5, 0.2, 0.9]))
    0.25
    """
    steps = np.rint(r * _STEPS_IN_ONE).astype(np.int64)
    sizes = np.abs(steps[steps != 0])
    if len(sizes) > _MOST_FLIPPED:
        corrected = max(float(abs(steps.sum()) - sizes.min()), 0)  # for continuity
        return float(_two_sided(corrected / math.sqrt(sizes @ sizes)))
    # The chance of each total of the r that point the other way, up to the one observed.
    chances = np.zeros((sizes.sum() - abs(steps.sum())) // 2 + 1)
    chances[0] = 1
    for size in sizes:
        chances[size:] += chances[:-size].copy()
        chances /= 2
    return min(1.0, 2 * float(chances.sum()))


def _two_sided(z: float | Floats) -> Floats:
    return 2 * special.ndtr(-np.abs(z))


def _sign_test(wins: int, losses: int) -> float:
    if wins == losses:
        return 1.0
    return min(1.0, 2 * float(special.bdtr(min(wins, losses), wins + losses, 0.5)))


# Between two nights, the instances of a `Finished` are pairs of an instance and a configuration,
# and its two configurations are these sides.
NEW, OLD = 0, 1

# A change can be confirmed in three ways, and each may spend a third of alpha over all pairs.
_WAYS = 3
_AMPLE_DEALS = 60
_MOST_DEALS = 1000
_PAIRS_AT_ONCE = 2000
# No two runs agree more closely than this, on a scale of logarithms or of relative gaps.
_LEAST_DEVIATION = 0.003
_ENOUGH_INSTANCES = 10  # to tell how noisy a night is
_SURELY = 2.58  # standard errors past its bar, at which a change would hardly be missed


class Pairs(NamedTuple):
    """What the tests must know of each pair."""

    configuration: Ints
    group: Ints
    repeated: Mask
    at_stake: Mask  # its runs could raise an alarm, so it needs correcting for
    comparable: Mask  # its change belongs in a mean
    uncensored: Mask  # its change also tells of the noise
    least: Floats  # the least change that counts: alone, and with its group


class Confirmed(NamedTuple):
    """The arrays are by pair. Those with two rows have it alone, and with other instances."""

    direction: Floats  # two rows: 1 if the new runs are worse, -1 if better, 0 if it may be luck
    visible: Floats  # two rows: the least rise that would have been confirmed
    p: Floats  # alone, corrected for the other pairs
    sets: dict[str, Any]  # that moved: a `pair` of it, is_group, instances, change, p


def confirm(
    runs: Finished, values: Floats, pairs: Pairs, assumed_noise: float, alpha: float
) -> Confirmed:
    """Test the change in each pair's mean of `values`, which are by run and better if lower.

    `assumed_noise` is the standard deviation of a change, where too few instances can tell.
    """
    level, sizes, repeated = alpha / _WAYS, runs.total(), pairs.repeated
    means = runs.total(values) / sizes
    change = means[NEW] - means[OLD]

    # Against the changes of the other instances.
    noise, freedom, measured = _noise(change, pairs, assumed_noise)
    p = special.stdtr(freedom, -np.abs(change) / noise) * len(change)
    bar = -special.stdtrit(freedom, level / max(len(change), 1)) * noise
    visible = _visible(bar, pairs.least[0], noise, freedom)
    if repeated.any():
        # Repetitions may show heavier tails than the instances do, so the two sides must also be
        # further apart than any two runs of one side.
        low, high = extremes(runs, values)
        widest = (high - low)[:, pairs.comparable].max(initial=0)
        apart = np.maximum(low[NEW] - high[OLD], low[OLD] - high[NEW]) > widest
        p[repeated & ~measured], visible[repeated & ~measured] = np.nan, np.inf
        p[repeated & ~apart], visible[repeated] = np.nan, visible[repeated].clip(2 * widest)

        # Against its own repetitions. Two that agree may both be unlucky, so the same holds there.
        is_ample = sizes.min(axis=0) > 2
        own = _on_each_pair(runs, values, repeated & pairs.at_stake, level)
        p = np.fmin(p, np.where(is_ample | apart, own, np.nan))
        squares = runs.total((values - means[runs.configuration, runs.instance]) ** 2).sum(axis=0)
        own = _visible_in_repetitions(pairs, sizes, squares, level)
        visible = np.fmin(visible, np.where(is_ample, own, own.clip(2 * widest)))

    together, visible_together, sets = _on_each_set(change, pairs, noise, level)
    direction = np.array([np.sign(change) * (p < level), together])
    return Confirmed(direction, np.array([visible, visible_together]), _WAYS * p, sets)


def extremes(runs: Finished, values: Floats) -> tuple[Floats, Floats]:
    """The lowest and the highest of `values`, by side and pair."""
    low, high = (np.full((2, len(runs.instances)), end) for end in (np.inf, -np.inf))
    np.minimum.at(low, (runs.configuration, runs.instance), values)
    np.maximum.at(high, (runs.configuration, runs.instance), values)
    return low, high


def _noise(change: Floats, pairs: Pairs, assumed: float) -> tuple[Floats, Floats, Mask]:
    """By pair: the deviation of a change, its degrees of freedom, and whether it was measured.

    It comes from the median absolute deviation, which a few true changes do not move.
    """

    def median(values: Floats) -> Floats:
        known = pd.Series(np.where(pairs.uncensored, values, np.nan))
        return known.groupby(pairs.configuration).transform("median").to_numpy()

    count = np.bincount(pairs.configuration, pairs.uncensored)[pairs.configuration]
    measured = count >= _ENOUGH_INSTANCES
    noise = np.where(measured, 1.4826 * median(np.abs(change - median(change))), assumed)
    # That median is as steady as the standard deviation of 37% as many.
    return noise.clip(_LEAST_DEVIATION), np.where(measured, 0.37 * count, 1e6), measured


def _on_each_set(
    change: Floats, pairs: Pairs, noise: Floats, level: float
) -> tuple[Floats, Floats, Any]:
    """Student's t on the changes of each configuration, on all instances and on each group."""
    # Each pair is a member of two sets: the whole in the first row, and its group in the second.
    keys = pairs.configuration + len(change) * np.array([0 * pairs.group, pairs.group + 1])
    _, first, member = np.unique(keys, return_index=True, return_inverse=True)
    member, pair = member.reshape(keys.shape), first % max(len(change), 1)

    def total(values: Floats | Mask) -> Floats:
        counting = np.where(pairs.comparable, np.broadcast_to(values, keys.shape), 0)
        return np.bincount(member.ravel(), counting.ravel(), len(first)).astype(float)

    count, is_group = total(pairs.comparable), first >= len(change)
    is_test = (count > 1) & ~(is_group & (count == count[member[0, pair]]))
    count = np.where(is_test, count, np.nan)
    mean, least = total(change) / count, np.full(len(first), np.inf)
    np.minimum.at(least, member, np.broadcast_to(pairs.least[1], keys.shape))
    variance = total((change - mean[member]) ** 2) / (count - 1)
    error = np.sqrt(variance.clip(_LEAST_DEVIATION**2) / count)
    p = special.stdtr(count - 1, -np.abs(mean) / error) * is_test.sum()
    moved = (p < level) & (np.abs(mean) >= least - 1e-9)

    whole, group = np.where(moved, np.sign(mean), 0)[member] * pairs.comparable
    # The whole may have moved by one group alone, which says nothing of the others.
    whole[(whole * mean[member[1]] < least[member[1]] - 1e-9)] = 0
    # A few changes may agree by chance, and then promise more than a rerun would keep.
    error = np.maximum(error, noise[pair] / np.sqrt(count))
    bar = -special.stdtrit(count - 1, level / max(int(is_test.sum()), 1)) * error
    sets = {"pair": pair, "is_group": is_group, "instances": count, "change": mean, "p": _WAYS * p}
    direction = np.asarray(np.where(group != 0, group, whole), float)
    visible = _visible(bar, least, error, count - 1)[member[0]]
    return direction, visible, {name: column[moved] for name, column in sets.items()}


def _visible(bar: Floats, least: Floats, error: Floats, freedom: Floats) -> Floats:
    """The true change that passes a test's bar and a threshold nearly always.

    Both the change and its standard `error` are estimates, the latter the rougher the less
    `freedom` it has.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        by_test = bar + _SURELY * np.sqrt(error**2 + bar**2 / freedom)
    return np.maximum(by_test, least + _SURELY * error)


def _visible_in_repetitions(pairs: Pairs, sizes: Floats, squares: Floats, level: float) -> Floats:
    """About what `_on_each_pair` asks of a pair that is as steady as its configuration."""
    usable = pairs.repeated & pairs.comparable
    freedom = np.where(usable, sizes.sum(axis=0) - 2, np.nan)
    variance = pd.Series(squares / freedom).groupby(pairs.configuration).transform("mean")
    error = np.sqrt(variance.to_numpy().clip(_LEAST_DEVIATION**2) * (1 / sizes).sum(axis=0))
    rivals = (pairs.repeated & pairs.at_stake).sum()
    deals = special.binom(sizes.sum(axis=0), sizes[NEW]).clip(max=_MOST_DEALS)
    luckiest = -special.stdtrit(freedom, 1 / (deals * rivals + 2))
    student = -special.stdtrit(freedom, level / (rivals + 1))
    t = np.maximum(student, luckiest * np.maximum(_AMPLE_DEALS / deals, 1))
    return _visible(t * error, pairs.least[0], error, freedom)


def out_of_reach(runs: Finished, logs: Floats, side: int, at_stake: Mask, alpha: float) -> Mask:
    """By pair: whether the runs of `side` are too far from the other's limit to hit it by luck.

    The limit must lie beyond their prediction interval, and since run times have heavy tails,
    further above them than any two runs of a pair on that side are from each other.
    """
    low, high = (each[side] for each in extremes(runs, logs))
    limit, sizes = np.log(extremes(runs, runs.limit)[0][1 - side]), runs.total()
    means, size = runs.total(logs) / sizes, sizes[side]
    squares = runs.total((logs - means[runs.configuration, runs.instance]) ** 2)[side]
    variance = (squares / np.maximum(size - 1, 1)).clip(_LEAST_DEVIATION**2) * (1 + 1 / size)
    chance = special.stdtr(size - 1, (means[side] - limit) / np.sqrt(variance))
    unlikely = chance * sizes[1 - side] * max(at_stake.sum(), 1) < alpha / _WAYS
    return unlikely & (limit - high > (high - low)[at_stake].max(initial=0))


def _on_each_pair(runs: Finished, values: Floats, among: Mask, level: float) -> Floats:
    """How many pairs luck would be expected to push as far as this one, by Student's t.

    Luck is measured by dealing each pair's runs out to the two sides anew, so it holds for any
    distribution of times. With so few runs that no deal is rare, t's own distribution stands in
    for the pair's, and no other pair may come near: the fewer the deals, the wider that margin.
    """
    t, own, deals = (np.full(len(among), np.nan) for _ in range(3))
    for pairs, dealt in _deals(runs, values, among):
        t[pairs], deals[pairs] = dealt[:, 0], dealt.shape[1]
        own[pairs] = (dealt * np.sign(dealt[:, :1]) >= np.abs(dealt[:, :1]) - 1e-6).mean(axis=1)
    few = 1 / deals >= level
    student = special.stdtr(runs.total().sum(axis=0) - 2, -np.abs(t)) * among.sum()
    p = np.where(few & (own < 1.5 / deals), student, own)
    bar = np.where(few, t * np.minimum(deals / _AMPLE_DEALS, 1), t)
    for _, dealt in _deals(runs, values, among):
        # The actual deal and its mirror image may show a true change.
        luck = np.sort(dealt[~np.isclose(np.abs(dealt), np.abs(dealt[:, :1]))])
        below = np.searchsorted(luck, bar)
        p += np.where(t > 0, len(luck) - below, below) / dealt.shape[1]
    return p


def _deals(runs: Finished, values: Floats, among: Mask) -> Iterator[tuple[Ints, Floats]]:
    """Some pairs, and for each of them t under every deal, the actual one first."""
    sizes = runs.total().astype(np.int64)
    starts = np.cumsum(sizes.sum(axis=0)) - sizes.sum(axis=0)
    ordered = values[np.lexsort((runs.configuration, runs.instance))]
    for new, old in np.unique(sizes[:, among], axis=1).T.tolist():
        size = new + old
        to_new = _hands(new, size)
        alike = np.flatnonzero(among & (sizes[NEW] == new) & (sizes[OLD] == old))
        for pairs in np.split(alike, range(_PAIRS_AT_ONCE, len(alike), _PAIRS_AT_ONCE)):
            table = ordered[starts[pairs, None] + np.arange(size)]
            table -= table.mean(axis=1, keepdims=True)
            between = table @ to_new.T * math.sqrt(size / (new * old))
            within = ((table**2).sum(axis=1, keepdims=True) - between**2) / (size - 2)
            yield pairs, between / np.sqrt(np.maximum(within, _LEAST_DEVIATION**2))


def _hands(new: int, size: int) -> Mask:
    """A row for each choice of `new` among `size` runs, or for a fixed sample of them."""
    if math.comb(size, new) <= _MOST_DEALS:
        chosen = np.array(list(combinations(range(size), new)))
    else:
        chosen = np.random.RandomState(1).rand(_MOST_DEALS, size).argsort(axis=1)[:, :new]
        chosen[0] = range(new)
    hands = np.zeros((len(chosen), size), bool)
    np.put_along_axis(hands, chosen, True, axis=1)
    return hands
