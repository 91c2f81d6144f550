"""The part of `Results` that shows something."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

from abc_lab.analysis.basis import shares_no_instance
from abc_lab.statistics import BestKnown, best_known_costs

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from abc_lab.result_set import Results
    from abc_lab.results.judge import Runs
    from abc_lab.results.source import GivenValues


class Views:
    """Plots leave out each instance with a pending run, and say so. Save one with `savefig`."""

    _runs: "Runs"

    if TYPE_CHECKING:

        @property
        def _values(self) -> GivenValues: ...

    def explore(self) -> None:
        """Show the explorer: table, runs and their logs, plots, tests and scores."""
        from abc_lab.ui.notebook.explorer.app import explore

        explore(cast("Results", self))

    def plot_cactus(
        self,
        *,
        log: bool = False,
        vbs: bool = False,
        ax: "Axes | None" = None,
        width: float | None = None,
    ) -> "Figure":
        """The time that each configuration needs for its n quickest instances.

        Args:
            log: Whether the time axis is logarithmic.
            vbs: Whether to add the virtual best solver.
            ax: Axes to draw in, in place of a new figure.
            width: The new figure's width in points.
        """
        from abc_lab.report.plots.curves import over_time

        return self._plot_times(over_time, ax, width, is_cactus=True, log=log, vbs=vbs)

    def plot_cdf(
        self,
        *,
        log: bool = True,
        vbs: bool = False,
        ax: "Axes | None" = None,
        width: float | None = None,
    ) -> "Figure":
        """The number of instances solved within each time.

        Args:
            log: Whether the time axis is logarithmic.
            vbs: Whether to add the virtual best solver.
            ax: Axes to draw in, in place of a new figure.
            width: The new figure's width in points.
        """
        from abc_lab.report.plots.curves import over_time

        return self._plot_times(over_time, ax, width, is_cactus=False, log=log, vbs=vbs)

    def plot_profile(self, *, ax: "Axes | None" = None, width: float | None = None) -> "Figure":
        """The share of instances solved within each factor of the fastest configuration.

        Args:
            ax: Axes to draw in, in place of a new figure.
            width: The new figure's width in points.
        """
        from abc_lab.report.plots.curves import profile

        return self._plot_times(profile, ax, width, of_all=True)

    def plot_scatter(
        self,
        first: str | None = None,
        second: str | None = None,
        *,
        color_by: str = "answer",
        ax: "Axes | None" = None,
        width: float | None = None,
    ) -> "Figure":
        """Each instance's time under two configurations.

        Args:
            first: The configuration on the x axis. By default, the first two are taken.
            second: The one on the y axis.
            color_by: answer, group, or the name of an attribute.
            ax: Axes to draw in, in place of a new figure.
            width: The new figure's width in points.
        """
        from abc_lab.report.plots.scatter import scatter

        return self._plot_times(scatter, ax, width, sides=(first, second), color_by=color_by)

    def plot_size(
        self,
        value: str = "time",
        *,
        aggregation: str = "mean",
        log: bool | None = None,
        ax: "Axes | None" = None,
        width: float | None = None,
    ) -> "Figure":
        """A value by group, as a curve if the groups are sizes.

        Args:
            value: One of the output builder's values.
            aggregation: How a group's instances become one number, such as median.
            log: Whether the value's axis is logarithmic. By default it follows the range.
            ax: Axes to draw in, in place of a new figure.
            width: The new figure's width in points.
        """
        from abc_lab.report.plots.size import size_of_runs, size_of_table

        if (table := self._runs.source.table) is not None:
            return size_of_table(table, ax, width, value=value, log=log)
        values = self._values.frame
        return self._plot_times(
            size_of_runs, ax, width, values=values, value=value, aggregation=aggregation, log=log
        )

    def plot_effects(
        self,
        k: float = 2,
        *,
        alpha: float = 0.05,
        ax: "Axes | None" = None,
        width: float | None = None,
    ) -> "Figure":
        """What each value of a grid's options gains or loses against the option's first.

        Args:
            k: The k of PAR-k.
            alpha: The intervals are at 1 - alpha.
            ax: Axes to draw in, in place of a new figure.
            width: The new figure's width in points.
        """
        from abc_lab.report.plots.statistics import option_effects

        return self._plot_times(option_effects, ax, width, of_all=True, k=k, alpha=alpha)

    def plot_anytime(
        self,
        instance: str | None = None,
        *,
        value: str | None = None,
        best_known: BestKnown | None = None,
        log: bool = True,
        ax: "Axes | None" = None,
        width: float | None = None,
    ) -> "Figure":
        """The cost over time on one instance, or the mean score over time on all.

        Args:
            instance: The one to show.
            value: score or gap. Where a cost is negative, gap is the default.
            best_known: Costs by instance, or a sheet of them, as in `quality`.
            log: Whether the time axis is logarithmic.
            ax: Axes to draw in, in place of a new figure.
            width: The new figure's width in points.
        """
        from abc_lab.report.plots.anytime import anytime

        known = best_known_costs(best_known)
        return self._plot_times(
            anytime,
            ax,
            width,
            of_all=True,
            instance=instance,
            value=value,
            best_known=known,
            log=log,
        )

    def _plot_times(
        self,
        plot: Callable[..., "Figure"],
        ax: "Axes | None",
        width: float | None,
        *,
        of_all: bool = False,
        **options: Any,
    ) -> "Figure":
        """`of_all` says that the plot needs instances that all configurations entered."""
        from abc_lab.report.plots.canvas import canvas

        runs = self._runs
        if runs.source.table is not None:
            reason = "This plot needs single runs, and these results are only a table."
        elif not runs.timed:
            reason = "This plot needs times, and these results have only costs."
        elif of_all and shares_no_instance(runs):
            reason = "No instance was entered by all. Choose one division's solvers with select()."
        else:
            return plot(runs, ax, width, **options)
        with canvas(ax, width) as drawn:
            return drawn.message(reason)
