"""Whether one configuration is faster than another, in numbers and in words."""

import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from abc_lab.analysis import gehan
from abc_lab.analysis.basis import INVALID_P, check_alpha, is_race_sample, measure_of, p_value
from abc_lab.errors import UsageError, warn
from abc_lab.notes import texts
from abc_lab.overview import Overview, Shown
from abc_lab.results.finished import Finished
from abc_lab.results.judge import Runs
from abc_lab.wording import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_TEST_NAMES = {
    "gehan": "Gehan test",
    "permutation": "permutation form of the Gehan test",
    "sign": "exact sign test",
}
_MOST_STEPS = 50


class Comparison(Shown):
    """The test of `first` against `second`. r > 0 and pi < 1/2 mean that `first` is slower,
    or by `value` cost, that its solutions are worse.

    `test` is gehan, permutation, sign, or none if no instance was kept; `p`, `z`, `r` and `pi`
    are then None. `p` speaks of these instances, `p_across` of others like them. With
    `too_few_runs`, `p` can be too small.
    """

    def __init__(
        self,
        runs: Runs,
        first: str,
        second: str,
        *,
        value: str = "time",
        min_time: float = 0.1,
        alpha: float = 0.05,
    ) -> None:
        check_alpha(alpha)
        if first == second:
            raise UsageError(
                f"Both sides are {first!r}. To test a solver against itself, "
                "run it as two configurations with different names."
            )
        self.first, self.second, self.min_time, self.alpha = first, second, min_time, alpha
        self.value = value
        self._measure = measure_of(runs, runs.finished([first, second]), value, min_time)
        self._runs = self._measure.done
        self._each = each = self._by_instance(self._runs)
        self._outcome = outcome = gehan.combine(each)

        self.test, self.kept = outcome.test, outcome.kept
        self.p, self.z, self.r, self.pi = (
            value if self.kept else None for value in (outcome.p, outcome.z, outcome.r, outcome.pi)
        )
        across = gehan.across_instances(each.r[each.kept], alpha)
        self.p_across = across[0] if across else None
        self._test_across = across[1] if across else ""
        self.significant = outcome.p < alpha
        self.dropped_unsolved = int(each.unsolved.sum())
        self.dropped_fast = int(each.too_fast.sum())
        self.wins = int((each.pi[each.kept] > 0.5).sum())
        self.losses = int((each.pi[each.kept] < 0.5).sum())
        self.too_few_runs = outcome.too_few_runs
        self._warnings = warn_of_few_runs([outcome])

    def _by_instance(self, runs: Finished) -> gehan.ByInstance:
        first, second = gehan.samples(runs)
        return gehan.by_instance(first, second, self._measure.min_time)

    @property
    def winner(self) -> str | None:
        """The faster or better configuration, or None unless p is below alpha."""
        if not self.significant or math.isclose(self._outcome.pi, 0.5):
            return None
        return self.first if self._outcome.pi > 0.5 else self.second

    @cached_property
    def frame(self) -> pd.DataFrame:
        """A row per instance. A median is infinite if half the runs or more are unsolved."""
        each = self._each
        columns: dict[str, object] = {}
        for side, sample in (("first", each.first), ("second", each.second)):
            columns[f"{side}_runs"] = sample.size
            columns[f"{side}_solved"] = np.add.reduceat(np.isfinite(sample.time), sample.first)
            columns[f"{side}_median"] = self._medians(sample)
        columns["pi"] = np.where(each.kept, each.pi, np.nan)
        columns["r"] = np.where(each.kept, each.r, np.nan)
        repeated = np.minimum(each.first.size, each.second.size) > 1
        columns["variance"] = np.where(each.kept & repeated, each.variance, np.nan)
        columns["dropped"] = np.select([each.unsolved, each.too_fast], ["unsolved", "too fast"], "")
        return pd.DataFrame(columns, index=self._runs.instances.rename("instance"))

    def _medians(self, sample: gehan.Sample) -> object:
        if costs := self._measure.costs:
            # The worse of two in the middle, since costs with several levels have no mean.
            places = sample.time[sample.first + sample.size // 2]
            return pd.Series([costs.number(at) for at in places], self._runs.instances, object)
        return sample.median

    def convergence(self) -> pd.DataFrame:
        """The result from the first n repetitions, by n, with a 1 - alpha interval for r."""
        runs = self._runs
        cell = runs.configuration * len(runs.instances) + runs.instance
        nth = pd.Series(runs.repetition).groupby(cell).rank(method="first").to_numpy()
        most = int(nth.max(initial=1))
        rows = []
        for n in np.unique(np.linspace(1, most, _MOST_STEPS).round().astype(int)):
            each = self._by_instance(runs.where(nth <= n))
            outcome = gehan.combine(each)
            margin = math.nan
            if outcome.fewest_runs > 1:
                error = math.sqrt(each.variance[each.kept].sum()) / outcome.kept
                margin = special.ndtri(1 - self.alpha / 2) * error
            low, high = np.clip([outcome.r - margin, outcome.r + margin], -1, 1)
            rows.append(
                (n, outcome.kept, outcome.r, low, high, outcome.pi, outcome.p, outcome.test)
            )
        names = ["repetitions", "kept", "r", "r_low", "r_high", "pi", "p", "test"]
        return pd.DataFrame(rows, columns=names).set_index("repetitions")

    @property
    def summary(self) -> str:
        """One sentence with the direction, the size and p."""
        outcome, first, second = self._outcome, self.first, self.second
        if not self.kept:
            return f"{first} and {second} cannot be compared, since no instance was kept."
        evidence = f"{_TEST_NAMES[self.test]}, {p_value(outcome.p, self.alpha)}"
        if is_race_sample(self._measure.runs):
            evidence += f", but {INVALID_P}"
        subject, other = (second, first) if self.winner == second else (first, second)
        pi, r = (outcome.pi, outcome.r) if subject == first else (1 - outcome.pi, -outcome.r)
        # Neither "always" nor "never" may come of rounding.
        pi = min(max(pi, 0.01), 0.99) if 1e-12 < pi < 1 - 1e-12 else pi
        effect = f"π = {pi:.2f} and r = {r:.2f} for {subject} against {other}"
        if self.test == "sign":
            wins, losses = (self.wins, self.losses)[:: 1 if subject == first else -1]
            size = f"{subject} won on {counted(wins, 'instance')} and lost on {losses} ({effect})"
        else:
            size = f"a run of {subject} beats a run of {other} {pi:.0%} of the time ({effect})"
        if self.winner:
            better = "better in cost" if self._measure.costs else "faster"
            return f"{subject} is significantly {better} than {other} ({evidence}): {size}."
        if self.significant:
            return f"{first} and {second} differ ({evidence}), but in no one direction: {size}."
        return (
            f"No significant difference was found between {first} and {second} "
            f"({evidence}, α = {self.alpha:g}): {size}."
        )

    @property
    def notes(self) -> list[str]:
        """What was kept and dropped, and what p does and does not speak of."""
        dropped = (
            "where neither has a cost"
            if self._measure.costs
            else f"that neither solved and {self.dropped_fast} where every run took less than "
            f"{self.min_time:g} s"
        )
        notes = [
            f"Kept {self.kept} of {counted(len(self._runs.instances), 'instance')}; dropped "
            f"{self.dropped_unsolved} {dropped}."
        ]
        if self.kept:
            notes += filter(None, [self._ratio(), self._scope(), self._signs(), *self._warnings])
        elif self.dropped_fast or self.dropped_unsolved:
            remedy = "lower min_time" if self.dropped_fast else "raise the timeout"
            notes.append(f"Choose other instances, or {remedy}.")
        return notes + texts(self._measure.notes)

    def _ratio(self) -> str | None:
        if costs := self._measure.costs:
            own, other = costs.mean(self._measure.gaps().clip(max=1))
            return (
                f"The mean gap to the better cost is {own:.3g} for {self.first} and {other:.3g} "
                f"for {self.second}."
            )
        x, y = self._each.first.median, self._each.second.median
        both = self._each.kept & np.isfinite(x + y) & (x > 0) & (y > 0)
        if not both.any():
            return None
        ratio = math.exp(np.log(x[both] / y[both]).mean())
        solve = "both solved" if self.test == "sign" else "both solved in most runs"
        times = "times" if self.test == "sign" else "median times"
        return (
            f"On the {counted(both.sum(), 'kept instance')} that {solve}, {self.first} took "
            f"{ratio:#.3g} times as long as {self.second} (geometric mean of the {times})."
        )

    def _scope(self) -> str:
        if self.test == "sign":
            scope = (
                "With one run on each side, p speaks of who wins more often, not of by how much, "
                "and no single instance can be told from luck."
            )
        else:
            scope = "This p speaks of these instances only."
            if self.p_across is not None:
                significant = "" if self.p_across < self.alpha else "not "
                scope += (
                    f" For other instances like them, the difference is {significant}significant "
                    f"({self._test_across} across instances, {p_value(self.p_across, self.alpha)})."
                )
        return scope if self.significant else f"{scope} Finding no difference proves no equality."

    def _signs(self) -> str | None:
        if self._outcome.z * (self._outcome.pi - 0.5) <= 1e-12:
            return None
        return (
            f"z = {self._outcome.z:.2f} points the other way than π, which gives the direction: "
            "the instances disagree, so read the table per instance."
        )

    def plot(
        self, instance: str | None = None, *, ax: "Axes | None" = None, width: float | None = None
    ) -> "Figure":
        """Both distributions of times, or of gaps to the best cost.

        Args:
            instance: The one to show. By default, all kept instances together.
            ax: Axes to draw in, in place of a new figure.
            width: The new figure's width in points.
        """
        from abc_lab.report.plots.statistics import distributions

        return distributions(self, self._measure, self._each, instance, ax, width)

    def plot_instances(self, *, ax: "Axes | None" = None, width: float | None = None) -> "Figure":
        """Every run, with a row for each kept instance.

        Args:
            ax: Axes to draw in, in place of a new figure.
            width: The new figure's width in points.
        """
        from abc_lab.report.plots.statistics import runs_by_instance

        return runs_by_instance(self, self._measure, self._each, ax, width)

    def plot_convergence(self, *, ax: "Axes | None" = None, width: float | None = None) -> "Figure":
        """How r and p settle as repetitions are added.

        Args:
            ax: Axes to draw in, in place of a new figure.
            width: The new figure's width in points.
        """
        from abc_lab.report.plots.statistics import convergence

        return convergence(self, self._measure, ax, width)

    def to_html(self) -> str:
        return self._overview().to_html()

    def _overview(self) -> Overview:
        return Overview(self.summary, notes=self.notes)


def warn_of_few_runs(outcomes: list[gehan.Outcome]) -> list[str]:
    """Returns the warning, if there is one, for the notes."""
    few = [outcome.fewest_runs for outcome in outcomes if outcome.too_few_runs]
    if not few:
        return []
    warning = (
        f"With only {counted(min(few), 'run')} of a configuration on an instance, p can be too "
        f"small. Use {gehan.FEW_RUNS} repetitions or more."
    )
    warn(warning)
    return [warning]
