"""Plots of a selection: what was drawn against what was wanted."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from abc_lab.analysis.selection.report import TOTAL
from abc_lab.analysis.selection.sampling import POOLS
from abc_lab.errors import UsageError
from abc_lab.report.plots.canvas import Canvas, canvas, plain, series_style

MAX_BARS = 200
_CATEGORIES = (*POOLS, "check")
# Places in the shared palette. Its black is kept for the mark of what was wanted.
_STYLES = (0, 1, 2, 5, 4)


def plot_divisions(
    summary: pd.DataFrame, ax: Axes | None = None, width: float | None = None
) -> Figure:
    """A bar per division, stacked by category."""
    if len(summary) > MAX_BARS:
        raise UsageError(
            f"{len(summary)} divisions do not fit one plot, which holds {MAX_BARS}. "
            "Plot one with division=NAME."
        )
    bars = summary[list(_CATEGORIES)]
    checks = summary["check"]
    with canvas(ax, width) as drawn:
        return _plot(drawn, bars, summary["wanted"] + checks, summary["available"] + checks, "")


def plot_cells(
    report: pd.DataFrame, division: str, ax: Axes | None = None, width: float | None = None
) -> Figure:
    """A bar per cell of one division; a category without cells has one bar."""
    rows = report.reset_index()
    is_total = rows["cell"] == TOTAL
    rows = rows[~is_total | ~rows["category"].duplicated(keep=False)]
    labels = rows["category"].where(is_total, rows["category"] + ", " + rows["cell"])
    rows = rows.set_axis(labels)
    bars = pd.DataFrame(
        {name: rows["selected"].where(rows["category"] == name, 0) for name in _CATEGORIES}
    )
    with canvas(ax, width) as drawn:
        return _plot(drawn, bars, rows["wanted"], rows["available"], division)


def _plot(
    drawn: Canvas, bars: pd.DataFrame, wanted: pd.Series, available: pd.Series, title: str
) -> Figure:
    axes = drawn.axes
    drawn.set_height(drawn.small * (8 + 2 * len(bars)))
    places = np.arange(len(bars))
    ends = np.zeros(len(bars), int)
    for index, name in zip(_STYLES, _CATEGORIES, strict=True):
        if bars[name].any():
            color = series_style(index)["color"]
            axes.barh(places, bars[name], left=ends, height=0.7, color=color, label=name)
            ends += bars[name].to_numpy()
    axes.vlines(wanted, places - 0.5, places + 0.5, color="black", linewidth=1.2, label="wanted")
    _label_rows(
        drawn,
        drawn.names(bars.index, 0.4),
        [f"{a} of {b}" for a, b in zip(ends, available, strict=True)],
    )
    axes.set_xlim(0, 1.04 * max(ends.max(), wanted.max(), 1))
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    axes.set_xlabel("selected instances" + (f" of {title}" if title else ""))
    drawn.legend(*axes.get_legend_handles_labels(), beside=False)
    return drawn.figure


def _label_rows(drawn: Canvas, names: list[str], counts: list[str]) -> None:
    axes, places = drawn.axes, range(len(names))
    axes.set_yticks(places, [plain(name) for name in names])
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.grid(axis="y", visible=False)
    axes.tick_params(axis="y", length=0)
    right = axes.secondary_yaxis("right")
    right.set_yticks(places, counts)
    right.tick_params(length=0, labelsize=drawn.small)
    right.spines["right"].set_visible(False)
    axes.annotate(
        "of available",
        (1, 1),
        xycoords="axes fraction",
        xytext=(3, 2),
        textcoords="offset points",
        fontsize=drawn.small,
        color="0.35",
    )
