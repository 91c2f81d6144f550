"""How the solutions improve with time: on one instance, or on average."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from abc_lab.analysis.costs import Costs, Rating, costs_of, gap, has_costs, score
from abc_lab.errors import UsageError, unknown_name
from abc_lab.report.plots.canvas import (
    GREY,
    NOTHING_FINISHED,
    SHORTEST_TIME,
    Canvas,
    canvas,
    plain_log_ticks,
    style_of,
)
from abc_lab.report.plots.curves import staggered
from abc_lab.results.arrays import Floats, flag
from abc_lab.results.costs import Cost
from abc_lab.results.judge import Runs
from abc_lab.wording import counted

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
            lines = _means_over_time(costs, histories, _RATINGS[value], chosen.sum())
            drawn.axes.set(ylim=(-0.02, 1.03), ylabel=f"mean {value}")
            if instance is None:
                drawn.notes.append(f"Over {counted(chosen.sum(), 'instance')}.")
        _draw(drawn, runs, lines, log)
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
        axes.axhline(float(known[level]), color=GREY, linewidth=0.8, linestyle=":")
        drawn.notes.append("Dotted: the best known cost.")
    if not found:
        drawn.say("No run found a solution.")
    elif max(levels[level]) > 20 * min(levels[level]) > 0:
        axes.set_yscale("log")
    if len(histories) > len(lines):
        drawn.notes.append("A line per repetition.")
    return lines


def _draw(drawn: Canvas, runs: Runs, lines: _Lines, log: bool) -> None:
    axes, names = drawn.axes, list(lines)[: drawn.at_most(len(lines), "first")]
    moments = np.concatenate([times for own in lines.values() for times, _ in own])
    first = moments[moments > 0].min(initial=runs.timeout / 4)
    low = max(first, SHORTEST_TIME) / 1.3 if log else 0
    handles, labels = [], drawn.series_names(runs, names)
    for place, name in enumerate(names):
        for times, heights in lines[name]:
            x, y = np.append(times.clip(low), runs.timeout), np.append(heights, heights[-1:])
            marked = [at for at in staggered(len(times), place, len(names)) if times[at] > 0]
            (line,) = axes.step(x[: len(y)], y, where="post", **style_of(runs, name))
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
