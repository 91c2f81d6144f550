"""A curve per configuration: cactus plot, distribution of times and performance profile."""

from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from abc_lab.analysis.basis import clock_and_limit, clock_name, shares_no_instance
from abc_lab.analysis.scores import solved_and_par, virtual_best_name
from abc_lab.report.display.numbers import format_number
from abc_lab.report.plots.canvas import (
    GREY,
    NOTHING_FINISHED,
    SHORTEST_TIME,
    Canvas,
    canvas,
    every_division,
    plain_log_ticks,
    style_of,
    whole_ticks,
)
from abc_lab.results.arrays import Floats, flag
from abc_lab.results.finished import Finished
from abc_lab.results.judge import Runs

_MARKERS_PER_CURVE = 12


class _Curve(NamedTuple):
    """`reached[i]` instances cost `costs[i]` at most."""

    name: str
    costs: Floats
    reached: Floats

    @property
    def solved(self) -> float:
        return round(float(self.reached.max(initial=0)), 6)


def over_time(
    runs: Runs, ax: Axes | None, width: float | None, *, is_cactus: bool, log: bool, vbs: bool
) -> Figure:
    """The cactus plot, or with the axes swapped the distribution."""
    done = (every_division(runs) if shares_no_instance(runs) else runs.finished()).at_lowest_limit()
    with canvas(ax, width, aspect=0.66) as drawn:
        if done.instances.empty:
            return drawn.message(NOTHING_FINISHED)
        axes, curves = drawn.axes, _by_time(drawn, runs, done, vbs)
        low, high = _time_range(done, log)
        most, scale = max(*(curve.solved for curve in curves), 1), "log" if log else "linear"
        clock, limit = clock_name(runs), f"{runs.timeout:,g} s"
        if is_cactus:
            points = [(curve.reached, curve.costs.clip(low)) for curve in curves]
            axes.set(xlim=(0, 1.03 * most), xlabel=f"instances solved within {limit}")
            axes.set(yscale=scale, ylim=(low, high), ylabel=f"{clock} per instance (s)")
        else:
            high = min(high, runs.timeout)
            points = [_steps(curve, low, high, 1) for curve in curves]
            axes.set(xscale=scale, xlim=(low, high), xlabel=f"{clock} (s); the limit is {limit}")
            axes.set(ylim=(-0.015 * most, 1.04 * most), ylabel="instances solved")
        _draw(drawn, runs, done, curves, points, "default" if is_cactus else "steps-post")
        counts, times = (axes.xaxis, axes.yaxis) if is_cactus else (axes.yaxis, axes.xaxis)
        whole_ticks(counts)
        if log:
            plain_log_ticks(times)
        if runs.timeout < high:
            axes.axhline(runs.timeout, color=GREY, linewidth=0.8, linestyle=":")
        return drawn.figure


def profile(runs: Runs, ax: Axes | None, width: float | None) -> Figure:
    """After Dolan and Moré: the share of instances solved within a factor of the fastest."""
    done = runs.finished().at_lowest_limit()
    with canvas(ax, width, aspect=0.66) as drawn:
        if done.instances.empty:
            return drawn.message(NOTHING_FINISHED)
        drawn.describe(runs, done)
        if (done.total() > 1).any():
            drawn.notes.append("Times are means; an instance is solved if all its repetitions are.")
        share, times = solved_and_par(done, 1)
        solved, times = share == 1, times.clip(SHORTEST_TIME)
        ratios = times / np.where(solved, times, np.inf).min(axis=0)
        curves = [
            _Curve(name, np.sort(row[chosen]), np.arange(1.0, chosen.sum() + 1))
            for name, row, chosen in zip(done.configurations, ratios, solved, strict=True)
        ]
        high = max(ratios[solved].max(initial=1) ** 1.06, 2)
        points = [_steps(curve, 1, high, 100 / len(done.instances)) for curve in curves]
        _draw(drawn, runs, done, curves, points, "steps-post")
        axes = drawn.axes
        axes.set(xscale="log", xlim=(1, high), ylim=(-1.5, 103), ylabel="instances solved (%)")
        axes.set_xlabel(f"multiple of the fastest ({clock_and_limit(runs)})")
        plain_log_ticks(axes.xaxis)
        return drawn.figure


def staggered(count: int, place: int, curves: int) -> list[int]:
    """The points to mark, so that curves that coincide still show each one's marker."""
    if count <= 2 * _MARKERS_PER_CURVE:
        return list(range(count))
    shares = (np.arange(_MARKERS_PER_CURVE) + place / curves) / _MARKERS_PER_CURVE
    return (count - 1 - (shares * count).astype(int)).tolist()


def _by_time(drawn: Canvas, runs: Runs, done: Finished, vbs: bool) -> list[_Curve]:
    """Every instance weighs the same, however many runs it has."""
    sizes = done.total()
    drawn.describe(runs, done)
    if (sizes > 1).any():
        drawn.notes.append("Each of an instance's n repetitions counts 1/n.")
    weights = 1 / sizes[done.configuration, done.instance]
    rows = np.flatnonzero(np.isfinite(done.time))
    rows = rows[np.argsort(done.time[rows])]
    chosen = {name: at for at, name in enumerate(done.configurations)}
    if vbs:
        # As in the scores: the most runs solved, and of those the quickest.
        solved, times = solved_and_par(done, 1)
        best = np.lexsort((times, -solved), axis=0)[0]
        chosen[virtual_best_name(done.configurations)] = best[done.instance[rows]]
    configuration = done.configuration[rows]
    owned = {name: rows[configuration == at] for name, at in chosen.items()}
    return [_Curve(name, done.time[own], weights[own].cumsum()) for name, own in owned.items()]


def _time_range(done: Finished, log: bool) -> tuple[float, float]:
    """Up to the limit only if a solved run came near it, or all would lie flat on the axis."""
    limit = float(done.limit.max())
    times = done.time[np.isfinite(done.time)].clip(SHORTEST_TIME)
    slowest = times.max() if len(times) else limit
    low, high = times.min(initial=limit) / 1.3, limit if slowest > limit / 3 else slowest
    return (low, high * (high / low) ** 0.04) if log else (0, high * 1.04)


def _steps(curve: _Curve, low: float, high: float, scale: float) -> tuple[Floats, Floats]:
    x = np.concatenate([[low], curve.costs.clip(low), [high]])
    return x, scale * np.concatenate([[0], curve.reached, [curve.solved]])


def _draw(
    drawn: Canvas,
    runs: Runs,
    done: Finished,
    curves: list[_Curve],
    points: list[tuple[Floats, Floats]],
    drawstyle: str,
) -> None:
    order = sorted(range(len(curves)), key=lambda at: (-curves[at].solved, curves[at].costs.sum()))
    order = order[: drawn.at_most(len(curves), "best")]
    ends = int(drawstyle != "default")  # the two ends of steps are no runs, so get no marker
    virtual: dict[str, Any] = {"color": "0.6", "zorder": 1.9}
    virtual["linewidth"] = 2 * matplotlib.rcParams["lines.linewidth"]
    lines = []
    for place, at in enumerate(order):
        name, marked = curves[at].name, staggered(len(curves[at].costs), place, len(order))
        style = style_of(runs, name) if name in done.configurations else virtual
        marked = [each + ends for each in marked]
        lines += drawn.axes.plot(*points[at], drawstyle=drawstyle, markevery=marked, **style)
    if not curves[order[0]].solved:
        drawn.say("No instance was solved.")
    counts = [format_number(curves[at].solved, 1).removesuffix(".0") for at in order]
    title = f"solved of {len(done.instances):,}"
    if not (entered := done.total(flag(runs.frame, "entered", True)[done.row]) > 0).all():
        sizes = [*entered.sum(axis=1), len(done.instances)]
        counts = [f"{count} of {sizes[at]}" for count, at in zip(counts, order, strict=True)]
        title = "solved of those entered"
        drawn.notes.append("Curves over different instances do not compare.")
    tails = [f" ({count})" for count in counts]
    names = drawn.series_names(runs, [curves[at].name for at in order], max(tails, key=len))
    drawn.legend(lines, [name + tail for name, tail in zip(names, tails, strict=True)], title)
