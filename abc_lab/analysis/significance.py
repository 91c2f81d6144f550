"""Nikolić's test of two configurations on censored times, for all instances at once."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from abc_lab.analysis.basis import p_value
from abc_lab.results.arrays import Floats, Ints, Mask
from abc_lab.results.finished import Finished
from abc_lab.results.limits import exceeds
from abc_lab.wording import counted, quoted

FEW_RUNS = 5
_PERFECT = 1 - 1e-12
_ROUNDING = 1e-24
_STEPS_IN_ONE = 1000
_MOST_FLIPPED = 200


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

    @property
    def first(self) -> Ints:
        return np.cumsum(self.size) - self.size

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
    return ByInstance(x, y, 0.5 - x_sum / pairs, r, variance, squares == 0, unsolved, too_fast)


def _mid_positions(ordered: Ints) -> Floats:
    if not len(ordered):
        return np.zeros(0)
    edges = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]))
    return np.repeat((edges[:-1] + edges[1:] - 1) / 2, np.diff(edges))


def _correlation(covariance: Floats, variances: Floats) -> Floats:
    # A variance of 0 comes with a covariance of 0, which counts as no correlation.
    return covariance / np.sqrt(np.maximum(variances, _ROUNDING))


@dataclass(frozen=True)
class Outcome:
    """The test over all kept instances. Its numbers are NaN if there are none."""

    test: str
    kept: int = 0
    fewest_runs: int = 0
    z: float = math.nan
    p: float = math.nan
    r: float = math.nan
    pi: float = math.nan

    @property
    def too_few_runs(self) -> bool:
        return self.test in ("gehan", "permutation") and self.fewest_runs < FEW_RUNS


def combine(each: ByInstance, among: Mask | None = None) -> Outcome:
    kept = each.kept if among is None else each.kept & among
    if not kept.any():
        return Outcome("none")
    r, variance = each.r[kept], each.variance[kept]
    x_size, y_size = each.first.size[kept], each.second.size[kept]
    fewest = int(min(x_size.min(), y_size.min()))
    if fewest > 1 and np.abs(r).max() <= _PERFECT and variance.sum() > _ROUNDING:
        test = "gehan"
        z = np.arctanh(r).sum() / math.sqrt((variance / (1 - r * r) ** 2).sum())
    else:
        test = "sign" if (x_size + y_size == 2).all() else "permutation"
        null_variance = (1 / (x_size + y_size - 1))[~each.all_tied[kept]].sum()
        z = r.sum() / math.sqrt(null_variance) if null_variance else 0.0
    p = _sign_test(int((r < 0).sum()), int((r > 0).sum())) if test == "sign" else _two_sided(z)
    return Outcome(
        test, len(r), fewest, float(z), float(p), float(r.mean()), float(each.pi[kept].mean())
    )


def across_instances(r: Floats, alpha: float) -> tuple[float, str] | None:
    """p for a mean r of 0, taking the instances as a sample of their kind, and the test's name.

    t grows as the r come closer together, so worse results can make it significant. Whatever is
    claimed therefore rests on the exact test, as does any p that so few instances cannot give.
    """
    if len(r) < 2:
        return None
    exact, deviation = _sign_flip_test(r), r.std(ddof=1)
    if deviation > 1e-12 and exact >= alpha:
        p = float(2 * special.stdtr(len(r) - 1, -abs(r.mean()) * math.sqrt(len(r)) / deviation))
        if p >= max(alpha, 2.0 ** (1 - np.count_nonzero(r))):
            return p, "t-test"
    return exact, "sign-flip test"


def _sign_flip_test(r: Floats) -> float:
    """The chance of a sum as far from 0, if each r had its sign from a coin."""
    steps = np.rint(r * _STEPS_IN_ONE).astype(np.int64)
    sizes = np.abs(steps[steps != 0])
    if len(sizes) > _MOST_FLIPPED:
        return float(_two_sided(r.sum() / math.sqrt(r @ r)))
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


NEW, OLD = 0, 1

_WAYS = 3
_AMPLE_DEALS = 60
_MOST_DEALS = 1000
_PAIRS_AT_ONCE = 2000
# No two runs agree more closely than this, on a scale of logarithms or of relative gaps.
_LEAST_DEVIATION = 0.003


class Confirmed(NamedTuple):
    direction: Ints  # by pair: 1 if the new runs are worse, -1 if better, and 0 if it may be luck
    p: Floats  # of the pair alone, corrected for the others
    notes: list[str]


def confirm(
    runs: Finished,
    values: Floats,
    *,
    tested: Mask,
    at_stake: Mask,
    configuration: pd.Series,
    alpha: float,
    words: tuple[str, str],
) -> Confirmed:
    """Test each pair on its `values`, and each configuration on the order of `runs.time`.

    Only the pairs `at_stake` could raise an alarm, so only they need correcting for.
    """
    level = alpha / _WAYS
    t, p = _on_each_pair(runs, values, tested & at_stake, level)
    direction = np.where(p < level, np.sign(t), 0).astype(np.int64)
    new, old = samples(runs)
    each = by_instance(new, old, min_time=0)
    varies = tested & each.kept & ~each.all_tied
    code, names = pd.factorize(configuration)
    notes = []
    for index, name in enumerate(names):
        if not (own := varies & (code == index)).any():
            continue
        z = each.r[own].sum() / math.sqrt((1 / (new.size + old.size - 1))[own].sum())
        if (overall := _WAYS * len(names) * float(special.ndtr(-abs(z)))) < alpha:
            direction[own & (each.r * z > 0) & (direction == 0)] = np.sign(z)
            notes.append(
                f"Over {counted(own.sum(), 'instance')}, {quoted(name)} is significantly "
                f"{words[int(z < 0)]} than it was, by whatever amount "
                f"({p_value(overall, alpha)}, π = {each.pi[own].mean():.2f})."
            )
    return Confirmed(direction, np.minimum(_WAYS * p, 1), notes)


def out_of_reach(runs: Finished, logs: Floats, side: int, at_stake: Mask, alpha: float) -> Mask:
    """By pair: whether the runs of `side` are too far from the other's limit to hit it by luck.

    The limit must lie beyond their prediction interval, and since run times have heavy tails,
    further above them than any two runs of a pair on that side are from each other.
    """
    own, other = runs.configuration == side, runs.configuration != side
    times = pd.Series(logs[own]).groupby(runs.instance[own])
    limit = pd.Series(np.log(runs.limit[other])).groupby(runs.instance[other]).min().to_numpy()
    size, others = runs.total()[side], runs.total()[1 - side]
    deviation = times.std().clip(lower=_LEAST_DEVIATION) * np.sqrt(1 + 1 / size)
    chance = special.stdtr(size - 1, ((times.mean() - limit) / deviation).to_numpy())
    widest = (times.max() - times.min()).to_numpy()[at_stake].max(initial=0)
    unlikely = chance * others * max(at_stake.sum(), 1) < alpha / _WAYS
    return unlikely & (limit - times.max().to_numpy() > widest)


def _on_each_pair(
    runs: Finished, values: Floats, among: Mask, level: float
) -> tuple[Floats, Floats]:
    """Student's t, and how many pairs luck would be expected to push as far in its direction.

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
    return t, p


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
