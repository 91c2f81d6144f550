"""Curves over time: cactus, distribution, performance profile, and costs."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from abc_lab.analysis.basis import clock_and_limit, clock_name, shares_no_instance
from abc_lab.analysis.costs import Costs, Rating, costs_of, gap, has_costs, score
from abc_lab.analysis.scores import solved_and_par, virtual_best_name
from abc_lab.errors import UsageError, unknown_name
from abc_lab.report.plots.canvas import (
    DOTTED,
    NOTHING_FINISHED,
    SHORTEST_TIME,
    Canvas,
    canvas,
    every_division,
    plain_log_ticks,
    whole_ticks,
)
from abc_lab.results.arrays import Finished, Floats, flag
from abc_lab.results.costs import Cost
from abc_lab.results.judge import Runs
from abc_lab.wording import counted, format_number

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
            axes.axhline(runs.timeout, **DOTTED)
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
        style = drawn.style(runs, name) if name in done.configurations else virtual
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


_RATINGS = {"score": score, "gap": gap}

_Histories = dict[int, list[tuple[float, Cost | None]]]
# By configuration: lines, each with the times at which it steps and its heights from then on.
_Lines = dict[str, list[tuple[Floats, Floats]]]


def anytime(
    runs: Runs,
    ax: Axes | None,
    width: float | None,
    *,
    instance: str | None,
    value: str | None,
    best_known: Mapping[str, str] | None,
    log: bool,
) -> Figure:
    if value is not None and value not in _RATINGS:
        raise UsageError(unknown_name("value", value, _RATINGS))
    if instance is not None and instance not in (names := runs.frame["instance"].cat.categories):
        raise UsageError(unknown_name("instance", instance, names))
    with canvas(ax, width, aspect=0.66) as drawn:
        if not has_costs(runs):
            return drawn.message("No run has a cost.")
        done = runs.finished()
        costs = costs_of(runs, done, best_known)
        chosen = costs.counts if instance is None else np.asarray(done.instances == instance)
        if not chosen.any():
            pending = f"{instance} has not finished under every configuration yet."
            return drawn.message(NOTHING_FINISHED if instance is None else pending)
        members = np.flatnonzero(chosen[done.instance]).tolist()
        histories = {run: history for run in members if (history := costs.history(run))}
        if len(histories) < len(members):
            return drawn.message("These runs do not store when each cost was printed.")
        if instance is None:
            drawn.describe(runs, done)
        else:
            drawn.notes.append(f"On {drawn.names([instance], 0.6)[0]}.")
        if instance is not None and value is None:
            lines = _costs_over_time(drawn, costs, histories)
        else:
            found = (cost for history in histories.values() for _, cost in history if cost)
            negative = any(min(cost) < 0 for cost in (*found, *costs.ordered))
            if negative and value == "score":
                raise UsageError("score is undefined for negative costs. Use value='gap'.")
            value = value or ("gap" if negative else "score")
            lines = _means_over_time(costs, histories, _RATINGS[value], int(chosen.sum()))
            drawn.axes.set(ylim=(-0.02, 1.03), ylabel=f"mean {value}")
            if instance is None:
                drawn.notes.append(f"Over {counted(int(chosen.sum()), 'instance')}.")
        _draw_anytime(drawn, runs, lines, log)
        return drawn.figure


def _means_over_time(costs: Costs, histories: _Histories, rating: Rating, instances: int) -> _Lines:
    done, start = costs.done, rating(None, None)
    sizes = done.total()[done.configuration, done.instance]
    steps: list[list[tuple[float, float]]] = [[(0, start)] for _ in done.configurations]
    for run, history in histories.items():
        best = costs.at(costs.best[run])
        rises = np.diff([rating(cost, best) for _, cost in history]) / (sizes[run] * instances)
        steps[done.configuration[run]] += zip([t for t, _ in history[1:]], rises, strict=True)
    ordered = (np.array(sorted(own, key=lambda step: step[0])).T for own in steps)
    return {
        name: [(times, rises.cumsum())]
        for name, (times, rises) in zip(done.configurations, ordered, strict=True)
    }


def _costs_over_time(drawn: Canvas, costs: Costs, histories: _Histories) -> _Lines:
    found = {cost for history in histories.values() for _, cost in history if cost}
    levels = list(zip(*found, strict=False))
    level = next((at for at, own in enumerate(levels) if len(set(own)) > 1), 0)
    lines: _Lines = {name: [] for name in costs.done.configurations}
    for run, history in histories.items():
        points = np.array([(seconds, cost[level]) for seconds, cost in history if cost], float)
        times, heights = points.reshape(-1, 2).T
        lines[costs.done.configurations[costs.done.configuration[run]]].append((times, heights))
    axes, which = drawn.axes, f" at level {level + 1} of {len(levels)}" if len(levels) > 1 else ""
    any_run = next(iter(histories))
    higher = flag(costs.runs.frame, "maximize")[costs.done.row[any_run]]
    axes.set_ylabel(f"cost{which} ({'higher' if higher else 'lower'} is better)")
    if known := costs.at(costs.known[any_run]):
        axes.axhline(float(known[level]), **DOTTED)
        drawn.notes.append("Dotted: the best known cost.")
    if not found:
        drawn.say("No run found a solution.")
    elif max(levels[level]) > 20 * min(levels[level]) > 0:
        axes.set_yscale("log")
    if len(histories) > len(lines):
        drawn.notes.append("A line per repetition.")
    return lines


def _draw_anytime(drawn: Canvas, runs: Runs, lines: _Lines, log: bool) -> None:
    axes, names = drawn.axes, list(lines)[: drawn.at_most(len(lines), "first")]
    moments = np.concatenate([times for own in lines.values() for times, _ in own])
    first = moments[moments > 0].min(initial=runs.timeout / 4)
    low = max(first, SHORTEST_TIME) / 1.3 if log else 0
    handles, labels = [], drawn.series_names(runs, names)
    for place, name in enumerate(names):
        for times, heights in lines[name]:
            x, y = np.append(times.clip(low), runs.timeout), np.append(heights, heights[-1:])
            marked = [at for at in staggered(len(times), place, len(names)) if times[at] > 0]
            (line,) = axes.step(x[: len(y)], y, where="post", **drawn.style(runs, name))
            line.set_markevery(marked)
        handles.append(line)
        if not any(len(times) for times, _ in lines[name]):
            labels[place] += " (none)"
    axes.set(xscale="log" if log else "linear", xlim=(low, runs.timeout))
    axes.set_xlabel(f"wall time (s); the limit is {runs.timeout:,g} s")
    for axis in (axes.xaxis, axes.yaxis):
        if axis.get_scale() == "log":
            plain_log_ticks(axis)
    drawn.legend(handles, labels)
