"""Tell a change between repeated runs from the luck of their draws.

A change can be confirmed in three ways, and each may spend a third of alpha over all pairs.
Here the instances of a `Finished` are those pairs, and its two configurations the sides.
"""

import math
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from abc_lab.analysis import gehan
from abc_lab.analysis.basis import p_value
from abc_lab.results.arrays import Floats, Ints, Mask
from abc_lab.results.finished import Finished
from abc_lab.wording import counted, quoted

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
    new, old = gehan.samples(runs)
    each = gehan.by_instance(new, old, min_time=0)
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
