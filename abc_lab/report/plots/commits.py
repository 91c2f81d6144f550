"""Plots over a line of commits: a history, and what a bisection ran."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from abc_lab.analysis.bisection import COSTLIER, SLOWER, Fault
from abc_lab.errors import UsageError
from abc_lab.report.plots.canvas import (
    GREY,
    SHORTEST_TIME,
    Canvas,
    canvas,
    plain,
    plain_log_ticks,
    series_style,
)
from abc_lab.results.judge import Runs

_POINTS_PER_TICK = 14


def plot_history(runs: Runs, ax: Axes | None, width: float | None) -> Figure:
    submission = runs.source.submission
    histories = list(submission.header.settings.history.values()) if submission else []
    # By position, since they may have been renamed.
    stored = submission.header.settings.configurations if submission else ()
    now = dict(zip(stored, runs.order, strict=False))
    names = {commit[:10]: now.get(own) for commit, own in next(iter(histories), {}).items()}
    if len(histories) != 1:
        names = {name: name for name in runs.configurations}
    if len(names) < 2:
        raise UsageError("A history needs several commits. Give a range: revision='v1.0..main'.")
    frame = runs.with_times().frame
    times = frame["time"].where(frame["status"] != "pending")
    cells = [frame["group"], frame["configuration"]]
    means = times.groupby(cells, observed=True).mean(skipna=False)
    with canvas(ax, width) as drawn:
        rows = means.unstack().reindex(columns=list(names.values())).clip(lower=SHORTEST_TIME)
        rows = rows.head(drawn.at_most(len(rows), "first"))
        lines = [
            drawn.axes.plot(row, **series_style(index))[0]
            for index, row in enumerate(rows.to_numpy())
        ]
        clock = "CPU" if runs.clock == "cpu_time" else "wall"
        drawn.axes.set(yscale="log", ylabel=f"mean {clock} time (s)")
        plain_log_ticks(drawn.axes.yaxis)
        if not frame["solved"][frame["status"] != "pending"].all():
            drawn.notes.append("Unsolved runs are charged the limit.")
        unbuilt = [commit for commit, name in names.items() if name is None]
        legend = dict(zip(lines, drawn.names(rows.index), strict=True))
        failed = (frame["wrong"] | (frame["status"] == "error")).groupby(cells, observed=True).any()
        marked = rows.where(failed.unstack().reindex_like(rows).eq(True)).to_numpy()
        if (places := np.nonzero(~np.isnan(marked)))[0].size:
            crosses = drawn.axes.plot(places[1], marked[places], "X", color="red", markersize=9)
            legend[crosses[0]] = "wrong or crashed"
        _finish(drawn, list(names), legend, unbuilt, "does not build")
        return drawn.figure


def plot_bisection(
    faults: Sequence[Fault],
    commits: list[str],
    skipped: Collection[str],
    ax: Axes | None,
    width: float | None,
) -> Figure:
    with canvas(ax, width) as drawn:
        if not faults:
            return drawn.message("The two ends do not differ.")
        legend = {}
        for index, fault in enumerate(faults):
            points = sorted((commits.index(c), v) for c, v in fault.levels.items() if c in commits)
            style = series_style(index)
            (line,) = drawn.axes.plot([x for x, _ in points], [y for _, y in points], **style)
            if fault.commit:
                drawn.axes.axvline(
                    commits.index(fault.commit), color=style["color"], lw=5, alpha=0.2
                )
            legend[line] = f"{fault.kind}: {fault.commit[:10]}" if fault.commit else fault.kind
        said = {SLOWER: "more time", COSTLIER: "worse cost"}
        measures = dict.fromkeys(said.get(fault.kind, "faulty runs") for fault in faults)
        drawn.axes.set(ylabel=", or ".join(measures))
        drawn.axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        labels = [commit[:10] for commit in commits]
        _finish(drawn, labels, legend, [commit[:10] for commit in skipped], "skipped")
        return drawn.figure


def _finish(
    drawn: Canvas, commits: list[str], legend: dict[Any, str], missing: Collection[str], why: str
) -> None:
    """Name the commits, mark those without runs, and add the legend."""
    rules = [drawn.axes.axvline(commits.index(each), color=GREY, ls=":") for each in missing]
    legend |= dict.fromkeys(rules[:1], why)
    ticks = range(len(commits) - 1, -1, -1 - int(len(commits) * _POINTS_PER_TICK / drawn.room))
    drawn.axes.set_xticks(ticks, [plain(commits[at]) for at in ticks], rotation=90)
    drawn.axes.set(xlim=(-0.5, len(commits) - 0.5), xlabel="commit")
    drawn.grow(30)
    drawn.legend(list(legend), list(legend.values()), beside=False)
