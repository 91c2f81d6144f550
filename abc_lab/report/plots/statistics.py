"""Plots of statistics: a comparison, all against all, the effects of options and a race."""

import math
from typing import TYPE_CHECKING, Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from abc_lab.analysis.basis import clock_and_limit, clock_name
from abc_lab.analysis.comparison import Measure
from abc_lab.analysis.sampling import POOLS, TOTAL
from abc_lab.analysis.scores import deciding_measure, effects
from abc_lab.analysis.significance import ByInstance
from abc_lab.errors import UsageError, unknown_name
from abc_lab.report.plots.canvas import (
    DOTTED,
    GREY,
    NOTHING_FINISHED,
    SHORTEST_TIME,
    Canvas,
    canvas,
    plain,
    plain_log_ticks,
    series_style,
    text_width,
    whole_ticks,
)
from abc_lab.results.arrays import Floats, Ints, Mask
from abc_lab.results.judge import Runs
from abc_lab.wording import counted, format_number, label

if TYPE_CHECKING:
    from abc_lab.analysis.comparison import Comparison, Pairwise
    from abc_lab.analysis.race import Race

_MOST_ROWS = 30


def distributions(
    comparison: "Comparison",
    measure: Measure,
    each: ByInstance,
    instance: str | None,
    ax: Axes | None,
    width: float | None,
) -> Figure:
    """The share of runs within each time, or each gap."""
    done = measure.done
    if instance is not None and instance not in done.instances:
        raise UsageError(unknown_name("instance", instance, done.instances))
    chosen = each.kept if instance is None else np.asarray(done.instances == instance)
    with canvas(ax, width) as drawn:
        if not chosen.any():
            return drawn.message(comparison.summary)
        axes, values = drawn.axes, _shown(measure)
        # Every instance weighs the same, however many runs it has.
        weights = 100 / done.total()[done.configuration, done.instance] / chosen.sum()
        rows = np.flatnonzero(chosen[done.instance] & np.isfinite(values))
        rows = rows[np.argsort(values[rows])]
        end = _extent(measure, values[chosen[done.instance]])
        for at, name in enumerate(done.configurations):
            own = rows[done.configuration[rows] == at]
            x = [values[rows].min(initial=end / 2), *values[own], end]
            y = [0, *weights[own].cumsum(), weights[own].sum()]
            style = drawn.style(measure.runs, name)
            axes.step(x, y, where="post", color=style["color"], linestyle=style["linestyle"])
        axes.set(ylim=(-2, 102), ylabel=f"runs {measure.achieved} (%)")
        kept = counted(int(chosen.sum()), "kept instance")
        drawn.notes.append(f"On {kept if instance is None else drawn.names([instance], 0.6)[0]}.")
        _finish(drawn, measure, end)
        return drawn.figure


def runs_by_instance(
    comparison: "Comparison",
    measure: Measure,
    each: ByInstance,
    ax: Axes | None,
    width: float | None,
) -> Figure:
    """A dot per run and a row per instance, the best for the first configuration on top."""
    done, kept = measure.done, np.flatnonzero(each.kept)
    with canvas(ax, width) as drawn:
        if not len(kept):
            return drawn.message(comparison.summary)
        kept = kept[np.argsort(each.r[kept], kind="stable")]
        spacing = 2.3 * drawn.small
        fitting = drawn.axes.bbox.height * 72 / drawn.figure.dpi / spacing
        most = _MOST_ROWS if drawn.is_own else max(int(fitting), 2)
        shown: Ints = kept[np.unique(np.linspace(0, len(kept) - 1, most).round().astype(int))]
        drawn.set_height(5 * drawn.small + spacing * max(len(shown), 2))
        axes, values = drawn.axes, _shown(measure)
        row = np.full(len(done.instances), np.nan)
        row[shown] = np.arange(len(shown))
        heights = row[done.instance] + (done.configuration - 0.5) * 0.44
        margin: dict[str, Any] = {"transform": axes.get_yaxis_transform(), "va": "center"}
        dots: dict[str, Any] = {"s": 0.8 * matplotlib.rcParams["lines.markersize"] ** 2}
        for at, name in enumerate(done.configurations):
            style = drawn.style(measure.runs, name, dashed=False)
            own = (done.configuration == at) & (heights > -1)
            solved: Mask = own & np.isfinite(values)
            dots |= {"color": style["color"], "marker": style["marker"], "linewidths": 0}
            axes.scatter(values[solved], heights[solved], alpha=0.7, **dots)
            for height, count in zip(
                *np.unique(heights[own & ~solved], return_counts=True), strict=True
            ):
                text = f"{count} {measure.failed}"
                axes.text(1.01, height, text, c=style["color"], size=0.9 * drawn.small, **margin)
        names = drawn.names(done.instances[shown], 0.33)
        axes.set_yticks(range(len(shown)), map(plain, names), size=drawn.small)
        axes.set_ylim(len(shown) - 0.5, -0.5)
        axes.grid(False, axis="y")
        for border in np.arange(len(shown) - 1) + 0.5:
            axes.axhline(border, color="0.85", linewidth=0.6)
        if len(shown) < len(kept):
            drawn.notes.append(f"{len(shown)} of {len(kept)} kept instances, evenly spread by r.")
        _finish(drawn, measure, _extent(measure, values[heights > -1]))
        return drawn.figure


def convergence(
    comparison: "Comparison", measure: Measure, ax: Axes | None, width: float | None
) -> Figure:
    """r with its interval, and below it p, from the first n repetitions."""
    steps = comparison.convergence().dropna(subset="r")
    with canvas(ax, width, aspect=0.75) as drawn:
        if steps.empty:
            return drawn.message(comparison.summary)
        above, below = drawn.axes, drawn.panel_below()
        line = {"color": series_style(0)["color"], "marker": "o", "markersize": 3}
        band = steps.index, steps["r_low"], steps["r_high"]
        above.fill_between(*band, color=line["color"], alpha=0.2, linewidth=0)
        above.plot(steps["r"], **line)
        above.axhline(0, color=GREY, linewidth=0.8)
        reach = 1.35 * max(np.nanmax(steps[["r", "r_low", "r_high"]].abs()), 0.1)
        above.set(ylim=(-reach, reach), ylabel="r")
        names = drawn.series_names(measure.runs, [comparison.first, comparison.second])
        words: dict[str, Any] = {"color": GREY, "size": drawn.small, "va": "center"}
        for height, name in zip((0.06, 0.94), names, strict=True):
            text = plain(f"{name} is {measure.better}")
            above.text(0.99, height, text, transform=above.transAxes, ha="right", **words)
        floor = min(1e-6, comparison.alpha / 10)
        below.plot(steps["p"].clip(lower=floor), **line)
        below.axhline(comparison.alpha, **DOTTED)
        below.text(1.01, comparison.alpha, plain("α"), transform=below.get_yaxis_transform())
        below.set(yscale="log", ylabel="p", xlabel="repetitions")
        below.set_ylim(min(max(steps["p"].min(), floor), comparison.alpha / 5) / 2, 1.5)
        plain_log_ticks(below.yaxis)
        whole_ticks(below.xaxis)
        drawn.describe(measure.runs, measure.done)
        drawn.notes.append(
            f"The band is the {100 * (1 - comparison.alpha):g}% interval of r; only p is the "
            f"test. {measure.note.text}"
        )
        if (steps["p"] < floor).any():
            drawn.notes.append(f"p is drawn down to {floor:g}.")
        return drawn.figure


def heat_map(
    pairwise: "Pairwise", measure: Measure, value: str, ax: Axes | None, width: float | None
) -> Figure:
    """Blue where the row is better than the column."""
    if value not in ("pi", "r"):
        raise UsageError(unknown_name("value", value, ["pi", "r"]))
    size = len(pairwise.pi)
    numbers = np.where(np.eye(size), np.nan, getattr(pairwise, value))
    # Unless a width is given, the figure grows to hold the names whole.
    beside = min(max(text_width(name, 8) for name in pairwise.pi.index), 260) + 5
    usual = min(max(170 + 26 * size, 270), max(450, 11 * size)) + max(beside, 90)
    with canvas(ax, width, usual=usual) as drawn:
        axes, small = drawn.axes, drawn.small
        share = beside / usual if drawn.room == usual else 0.32
        given = {name: name for name in measure.runs.order}  # which know whether they are LaTeX
        names = drawn.names(map(given.get, pairwise.pi.index), share)
        cell = (0.76 - share) * drawn.room / size
        drawn.set_height(5 * small + max(size * max(min(cell, 40), 1.15 * small), 14 * small))
        low, colours = (0, "RdBu") if value == "pi" else (-1, "RdBu_r")
        image = axes.imshow(numbers, cmap=colours, vmin=low, vmax=1, aspect="auto")
        meaning = "π: chance that the row is" if value == "pi" else "r: below 0, the row is"
        bar = drawn.figure.colorbar(image, ax=axes, aspect=30, pad=0.03)
        bar.set_label(plain(f"{meaning} {measure.better}"), size=small)
        significant = (pairwise.p < pairwise.alpha).to_numpy()
        strong: Floats = np.abs(2 * np.asarray(image.norm(numbers)) - 1)
        ink = np.where(strong > 0.6, "white", "black")
        if cell > 3 * small:
            centred: dict[str, Any] = {"ha": "center", "va": "center", "size": small}
            for (row, column), number in np.ndenumerate(numbers):
                if row != column:
                    text = "n/a" if math.isnan(number) else f"{number:.2f}"
                    text += "*" if significant[row, column] else ""
                    axes.text(column, row, text, color=ink[row, column], **centred)
        else:
            rows, columns = np.nonzero(significant)
            star = min(0.6 * cell, 6) ** 2
            axes.scatter(columns, rows, marker="*", s=star, c=ink[significant], linewidths=0)
        labels = [plain(f"{name} ({place})") for place, name in enumerate(names, 1)]
        axes.set_yticks(range(size), labels, size=small)
        numbered = range(0, size, math.ceil(1.7 * small / cell))
        axes.set_xticks(numbered, [str(at + 1) for at in numbered], size=small)
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        axes.grid(False)
        drawn.describe(measure.runs, measure.done)
        drawn.notes.append(
            f"* significant at α = {pairwise.alpha:g}, Holm-corrected. {measure.note.text}"
        )
        return drawn.figure


def _shown(measure: Measure) -> Floats:
    """By run: its time, or its gap to the best cost. Infinite for a run that has neither."""
    if measure.costs:
        return measure.gaps()
    return measure.done.at_lowest_limit().time.clip(SHORTEST_TIME)


def _extent(measure: Measure, values: Floats) -> float:
    """The end of the axis: the limit, unless that would squeeze all runs into a corner."""
    known, limit = values[np.isfinite(values)], measure.runs.timeout
    if measure.costs:
        return known.max(initial=0) or 1
    return limit if not len(known) or known.max() > limit / 3 else known.max()


def _finish(drawn: Canvas, measure: Measure, end: float) -> None:
    axes, runs = drawn.axes, measure.runs
    handles = [*axes.collections, *axes.lines][:2]
    if measure.costs:
        axes.set_xlabel("gap to the best cost")
        drawn.notes.append(measure.note.text)
    else:
        axes.set(xscale="log", xlabel=f"{clock_name(runs)} (s); the limit is {runs.timeout:,g} s")
        if end == runs.timeout:
            axes.axvline(end, **DOTTED)
        plain_log_ticks(axes.xaxis)
    drawn.describe(runs, measure.done)
    drawn.legend(handles, drawn.series_names(runs, list(measure.done.configurations)))


def option_effects(
    runs: Runs, ax: Axes | None, width: float | None, *, k: float, alpha: float
) -> Figure:
    done = runs.finished()
    with canvas(ax, width) as drawn:
        if done.instances.empty:
            return drawn.message(NOTHING_FINISHED)
        table = effects(runs, k, alpha=alpha)
        axes, rows = drawn.axes, np.arange(len(table))
        drawn.set_height(6 * drawn.small + 1.9 * drawn.small * len(table))
        is_first = ~table.index.get_level_values("option").duplicated()
        by = deciding_measure(table)
        change, colour = table[f"{by}_change"].to_numpy(), series_style(0)["color"]
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.hlines(rows, table[f"{by}_change_low"], table[f"{by}_change_high"], color=colour)
        axes.plot(change[~is_first], rows[~is_first], "o", color=colour)
        axes.plot(change[is_first], rows[is_first], "o", color=GREY, markerfacecolor="white")
        names = drawn.names([f"{option} = {label(value)}" for option, value in table.index], 0.36)
        axes.set_yticks(rows, map(plain, names), size=drawn.small)
        axes.set_ylim(len(table) - 0.5, -0.5)
        axes.tick_params(axis="y", length=0)
        axes.grid(False, axis="y")
        axes.locator_params("x", nbins=4)
        for border in rows[is_first][1:] - 0.5:
            axes.axhline(border, color="0.85", linewidth=0.6)
        margin = axes.get_yaxis_transform()
        for row, solved in zip(rows[~is_first], table["solved_change"][~is_first], strict=True):
            count = format_number(solved, 1).removesuffix(".0")
            count = "±0" if count == "0" else f"+{count}".replace("+-", "-")
            text = "n/a" if np.isnan(solved) else f"{count} solved"
            axes.text(1.02, row, text, color=GREY, transform=margin, va="center", size=drawn.small)
        what = f"PAR-{k:g} (s)" if by == "par" else "the gap to the best cost"
        axes.set_xlabel(f"change in {what}; left is better")
        drawn.describe(runs, done)
        drawn.notes.append(
            f"Against the hollow value, with {100 * (1 - alpha):g}% intervals "
            f"({clock_and_limit(runs)})."
        )
        return drawn.figure


_FLOOR = 0.05


def growing_evidence(
    race: "Race",
    runs: Runs,
    curves: dict[str, Floats],
    bar: float,
    ax: Axes | None,
    width: float | None,
) -> Figure:
    with canvas(ax, width, aspect=0.66) as drawn:
        if not race.instances:
            return drawn.message(NOTHING_FINISHED)
        axes, names = drawn.axes, list(curves)[: drawn.at_most(len(curves), "last")]
        out = race.frame["against"].notna()
        short = dict(zip(out.index, drawn.series_names(runs, list(out.index)), strict=True))
        lines, labels = [], []
        for name in names:
            wealth = np.append(1, curves[name]).clip(_FLOOR, 2 * bar)
            lines += axes.plot(wealth, markevery=[len(wealth) - 1], **drawn.style(runs, name))
            labels.append(short[name] + (f" ({len(curves[name]):,})" if out[name] else ""))
        axes.axhline(bar, **DOTTED)
        lowest = max(min(curves[name].min(initial=1) for name in names), _FLOOR)
        axes.set(yscale="log", ylim=(0.8 * lowest, 2.5 * bar), ylabel="evidence against it")
        axes.set(xlim=(0, 1.03 * race.instances), xlabel="instances, in the race's order")
        plain_log_ticks(axes.yaxis)
        whole_ticks(axes.xaxis)
        if race.winner:
            drawn.notes.append(f"The winner is {short[race.winner]}.")
        certain = (
            ", unless its lag is too great to make up"
            if np.inf in set(race.frame["evidence"])
            else ""
        )
        drawn.notes.append(
            f"Dotted: where one drops out at α = {race.alpha:g}{certain}. "
            f"PAR-{race.k:g}, {clock_and_limit(runs)}."
        )
        drawn.legend(lines, labels, "(dropped out after)" if out.any() else "")
        return drawn.figure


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
