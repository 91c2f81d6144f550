"""A value by group: a line over sizes, or dots over names."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from abc_lab.analysis.basis import clock_name, clock_note
from abc_lab.errors import UsageError, unknown_name
from abc_lab.report.plots.canvas import (
    MOST_SERIES,
    MOST_VECTOR_POINTS,
    NOTHING_FINISHED,
    Canvas,
    canvas,
    every_division,
    plain,
    plain_log_ticks,
    series_style,
)
from abc_lab.report.tables.aggregation import aggregate
from abc_lab.report.tables.instances import instance_table
from abc_lab.report.tables.table import Table
from abc_lab.results.arrays import flag
from abc_lab.results.judge import Runs
from abc_lab.wording import ADJECTIVES

_MOST_MARKED = 60
_MOST_JOINED = 200
_UNITS = {"time": " (s)", "grounding": " (s)", "solving": " (s)", "memory": " (MiB)"}


def size_of_runs(
    runs: Runs,
    ax: Axes | None,
    width: float | None,
    *,
    values: pd.DataFrame,
    value: str,
    aggregation: str,
    log: bool | None,
) -> Figure:
    if not isinstance(aggregation, str):
        raise UsageError(f"The aggregation of a plot is a name such as 'median': {aggregation!r}.")
    frame, done = runs.frame, every_division(runs)
    numbers = values.select_dtypes(["number", "bool"])
    numbers = numbers if "time" in numbers else numbers.assign(time=frame["time"])
    if value not in numbers:
        raise UsageError(unknown_name("value", value, numbers.columns))
    with canvas(ax, width, aspect=0.66) as drawn:
        if done.instances.empty:
            return drawn.message(NOTHING_FINISHED)
        table = aggregate(instance_table(runs, numbers[[value]]), {value: aggregation}, default={})
        rows = done.row[flag(frame, "entered", True)[done.row]]
        points, shown = table.frame.droplevel("value", axis=1), frame.iloc[rows]
        unsolved = ~shown.groupby(["group", "configuration"])["solved"].all()
        hollow = unsolved.unstack().reindex_like(points).to_numpy(bool, na_value=False)
        hollow = hollow & runs.timed  # A sheet of costs alone does not say which runs are solved.
        drawn.describe(runs, done)
        if (hollow & points.notna().to_numpy()).any():
            charge = ", charged the limit" if value == "time" else ""
            drawn.notes.append(f"Hollow: includes unsolved runs{charge}.")
        if value != "time" and numbers[value].iloc[rows].isna().any():
            drawn.notes.append(f"Runs without {value} are left out; the table counts them.")
        if runs.timed:
            drawn.notes.append(clock_note(runs).text)
        how = table.meanings[0].aggregation
        what = clock_name(runs) if value == "time" else value
        title = (
            f"{ADJECTIVES.get(how, how)} {what}{'' if how == 'count' else _UNITS.get(value, '')}"
        )
        styles = [drawn.style(runs, name) for name in list(points)[:MOST_SERIES]]
        _plot(drawn, points, hollow, title, styles, drawn.series_names(runs, list(points)), log)
        return drawn.figure


def size_of_table(
    table: Table, ax: Axes | None, width: float | None, *, value: str, log: bool | None
) -> Figure:
    """For results that are nothing but a table, whose values may have no known names."""
    frame = table.frame.select_dtypes("number").iloc[: -1 if table.has_totals else None]
    with canvas(ax, width, aspect=0.66) as drawn:
        if frame.empty:
            return drawn.message("This table has no numbers to plot.")
        values = frame.columns.get_level_values("value")
        if value not in values and value != "time":
            raise UsageError(unknown_name("value", value, values.unique()))
        value = value if value in values else values[0]
        points = frame.loc[:, values == value].droplevel("value", axis=1)
        styles = [series_style(at) for at in range(points.shape[1])]
        title, names = value + _UNITS.get(value, ""), drawn.names(points.columns, 0.3)
        _plot(drawn, points, np.zeros(points.shape, bool), title, styles, names, log)
        return drawn.figure


def _plot(
    drawn: Canvas,
    points: pd.DataFrame,
    hollow: NDArray[np.bool_],
    title: str,
    styles: list[dict[str, Any]],
    names: list[str],
    log: bool | None,
) -> None:
    axes, points = drawn.axes, points.iloc[:, : drawn.at_most(points.shape[1], "first")]
    heights = points.to_numpy(float, na_value=np.nan)
    known = heights[np.isfinite(heights)]
    if log is None:
        log = bool(len(known) and known.min() > 0 and known.max() > 50 * known.min())
    if log and (known <= 0).any():
        drawn.notes.append("Values of 0 or less have no place on this axis.")
        heights = np.where(heights > 0, heights, np.nan)
    sizes = pd.to_numeric(points.index, errors="coerce").to_numpy(float)
    are_sizes = bool(np.isfinite(sizes).all())
    places = sizes if are_sizes else np.arange(len(points), dtype=float)
    order = np.argsort(places, kind="stable")
    handles = []
    for at in range(points.shape[1]):
        style = styles[at]
        style["rasterized"] = len(points) > MOST_VECTOR_POINTS
        if len(points) > _MOST_MARKED:
            style["markersize"] = 2.5
        # Only sizes have an order that a line could follow.
        x = places if are_sizes else places + 0.6 * ((at + 0.5) / points.shape[1] - 0.5)
        joined = (
            style if are_sizes and len(points) <= _MOST_JOINED else {**style, "linestyle": "none"}
        )
        handles += axes.plot(x[order], heights[order, at], **joined)
        rings = {**style, "linestyle": "none", "markerfacecolor": "white", "zorder": 2.5}
        axes.plot(x[hollow[:, at]], heights[hollow[:, at], at], **rings)
    if log and (known > 0).any():
        axes.set_yscale("log")
        plain_log_ticks(axes.yaxis)
    elif known.min(initial=0) == 0:
        top = known.max(initial=0) or 1
        axes.set_ylim(-0.02 * top, 1.05 * top)
    axes.set_ylabel(drawn.names([title], 0.8)[0])
    if are_sizes:
        _size_axis(axes, sizes)
    else:
        _name_axis(drawn, points.index.tolist())
    drawn.legend(handles, names[: len(handles)])


def _size_axis(axes: Axes, sizes: NDArray[np.float64]) -> None:
    axes.set_xlabel("size")
    if sizes.min() > 0 and np.median(sizes) < sizes.max() / 8:
        axes.set(xscale="log", xlim=(sizes.min() / 1.25, sizes.max() * 1.25))
        plain_log_ticks(axes.xaxis)
        return
    if np.median(np.abs(sizes)) < sizes.max() / 1000:
        axes.set_xscale("symlog", linthresh=1)
        axes.set_xlim(min(2 * sizes.min(), 0) - 0.3, 2 * sizes.max())
        axes.locator_params("x", numticks=7)
        return
    whole = bool((sizes == sizes.round()).all())
    bins = 6 if np.abs(sizes).max() < 10_000 else 3
    axes.xaxis.set_major_locator(MaxNLocator(bins, integer=whole, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter("{x:,.9g}")
    if len(sizes) == 1:
        axes.set_xticks(sizes)


def _name_axis(drawn: Canvas, names: list[str]) -> None:
    axes, room = drawn.axes, 0.65 * drawn.room
    step = math.ceil(len(names) * 1.3 * drawn.small / room)
    labels = drawn.names(names[::step], min(0.4, 110 / drawn.room))
    axes.set_xticks(range(0, len(names), step), map(plain, labels), size=drawn.small)
    longest = 0.6 * drawn.small * max(map(len, labels))
    if (longest + drawn.small) * len(labels) > room:
        axes.tick_params(axis="x", labelrotation=90)
        drawn.grow(longest)
    axes.set_xlim(-0.5, len(names) - 0.5)
    axes.set_xlabel("group" if step == 1 else f"group (one in {step:,} is named)")
    axes.grid(False, axis="x")
    if step == 1:
        for border in np.arange(len(names) - 1) + 0.5:
            axes.axvline(border, color="0.9", linewidth=0.6, zorder=0)
