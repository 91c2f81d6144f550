"""The intervals of `spread` and `baseline`.

Intervals are Student's t on the jackknife's standard error. For a mean or a sum that is the
textbook interval, and it carries over to the other aggregations and to ratios.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from abc_lab.report.tables.instances import SHIFT
from abc_lab.results.arrays import Floats, Ints, Mask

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
    count = (~np.isnan(samples)).sum(axis=2)
    count = np.where(count > 1, count, np.nan)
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
