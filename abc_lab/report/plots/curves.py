"""Plots of runs: cactus, distribution, profile, costs over time, values by size, and scatter."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from abc_lab.analysis.basis import clock_and_limit, clock_name, clock_note, shares_no_instance
from abc_lab.analysis.costs import Costs, Rating, costs_of, gap, has_costs, score
from abc_lab.analysis.scores import solved_and_par, virtual_best_name
from abc_lab.errors import UsageError, unknown_name
from abc_lab.report.plots.canvas import (
    DOTTED,
    GREY,
    MOST_SERIES,
    MOST_VECTOR_POINTS,
    NOTHING_FINISHED,
    SHORTEST_TIME,
    Canvas,
    canvas,
    every_division,
    plain,
    plain_log_ticks,
    series_style,
    whole_ticks,
)
from abc_lab.report.tables.aggregation import aggregate
from abc_lab.report.tables.instances import instance_table
from abc_lab.report.tables.table import Table
from abc_lab.results.arrays import Finished, Floats, Mask, flag, is_among
from abc_lab.results.costs import Cost
from abc_lab.results.judge import Runs
from abc_lab.wording import ADJECTIVES, counted, format_number, label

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
            lines = _means_over_time(costs, histories, _RATINGS[value], chosen.sum())
            drawn.axes.set(ylim=(-0.02, 1.03), ylabel=f"mean {value}")
            if instance is None:
                drawn.notes.append(f"Over {counted(chosen.sum(), 'instance')}.")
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


# A marker, a place among the colours, and whether it is filled.
_LOOKS = {
    "sat": ("o", 0, False),
    "unsat": ("^", 1, True),
    "optimum": ("s", 2, False),
    "solved": ("D", 3, False),
    "solved by neither": ("+", 3, True),
    "answers differ": ("*", 4, True),
    "error or wrong answer": ("x", 6, True),
}
_MOST_KINDS = 12

_Kinds = list[tuple[str, Mask, dict[str, Any]]]


def scatter(
    runs: Runs,
    ax: Axes | None,
    width: float | None,
    *,
    sides: tuple[str | None, str | None],
    color_by: str,
) -> Figure:
    pair = _pair(runs.configurations, *sides)
    with canvas(ax, width, aspect=0.98, usual=332) as drawn:
        if len(pair) < 2:
            return drawn.message("A scatter plot needs two configurations, and there is one.")
        done = runs.finished(pair).at_lowest_limit()
        values = None if color_by == "answer" else _by_instance(runs, done, color_by)
        if done.instances.empty:
            apart = "These two entered no instance in common. Name two that met."
            has_divisions = not flag(runs.frame, "entered", True).all()
            return drawn.message(apart if has_divisions else NOTHING_FINISHED)
        drawn.describe(runs, done)
        axes, times = drawn.axes, solved_and_par(done, 1)[1]
        shown = times.clip(SHORTEST_TIME)
        x, y = shown
        crowded = len(done.instances) > MOST_VECTOR_POINTS
        size = matplotlib.rcParams["lines.markersize"] ** 2 * (0.3 if crowded else 1.1)
        dots: dict[str, Any] = {"s": size, "alpha": 0.4 if crowded else 0.85, "zorder": 3}
        dots |= {"linewidths": 0.8, "rasterized": crowded}
        if values is not None and values.dtype.kind in "fiu" and values.nunique() > _MOST_KINDS:
            _shade(drawn, shown, values, dots)
        else:
            kinds = _answers(runs, done) if values is None else _categories(drawn, values)
            kinds = [kind for kind in kinds if kind[1].any()]
            handles = [axes.scatter(x[own], y[own], **dots, **look) for _, own, look in kinds]
            labels = [f"{name} ({chosen.sum():,})" for name, chosen, _ in kinds]
            drawn.legend(handles, labels, "" if values is None else color_by)
        _frame_axes(drawn, shown, runs.timeout)
        if (done.total() > 1).any():
            drawn.notes.append("Repetitions are averaged, with the limit for unsolved runs.")
        names = drawn.series_names(runs, pair)
        for at, axis in enumerate((axes.xaxis, axes.yaxis)):
            faster = (times[at] < times[1 - at]).sum()
            axis.set_label_text(f"{names[at]}\n{clock_name(runs)} (s); faster on {faster:,}")
        return drawn.figure


def _pair(names: list[str], first: str | None, second: str | None) -> list[str]:
    for name in (first, second):
        if name is not None and name not in names:
            raise UsageError(unknown_name("configuration", name, names))
    if first is not None and first == second:
        raise UsageError(f"Both sides are {first!r}. Name two configurations.")
    others = (name for name in names if name not in (first, second))
    pair = [next(others, None) if name is None else name for name in (first, second)]
    return [name for name in pair if name is not None]


def _by_instance(runs: Runs, done: Finished, color_by: str) -> pd.Series:
    if color_by == "group":
        groups = runs.frame.drop_duplicates("instance").set_index("instance")["group"]
        return groups.reindex(done.instances)
    if color_by not in (attributes := runs.attributes):
        raise UsageError(unknown_name("color_by", color_by, ["answer", "group", *attributes]))
    values = attributes[color_by].reindex(done.instances)
    numbers = pd.to_numeric(values, errors="coerce")
    return numbers if numbers.count() == values.replace("", None).count() else values


def _look(marker: str, place: int, filled: bool) -> dict[str, Any]:
    colour = series_style(place)["color"]
    hollow = {"edgecolors": colour, "facecolors": "none"}
    return {"marker": marker, **({"color": colour} if filled else hollow)}


def _answers(runs: Runs, done: Finished) -> _Kinds:
    def on_instance(by_run: Mask) -> Mask:
        return done.total(by_run).sum(axis=0) > 0

    frame, solved = runs.frame, np.isfinite(done.time)
    answers = {
        answer: on_instance(solved & is_among(frame["answer"], answer)[done.row])
        for answer in ("optimum", "sat", "unsat")
    }
    faulty = is_among(frame["status"], "error") | frame["wrong"].to_numpy()
    conditions = {
        "error or wrong answer": on_instance(faulty[done.row]),
        "answers differ": answers["unsat"] & (answers["sat"] | answers["optimum"]),
        **answers,
        "solved": on_instance(solved),
    }
    kinds = np.select(list(conditions.values()), list(conditions), "solved by neither")
    return [(kind, kinds == kind, _look(*look)) for kind, look in _LOOKS.items()]


def _categories(drawn: Canvas, values: pd.Series) -> _Kinds:
    """The most frequent values each get a look, and the rest share one."""
    values = values.astype("category").cat.remove_unused_categories()
    frequent = values.value_counts().index[:_MOST_KINDS]
    shown = [each for each in values.cat.categories if each in frequent]
    names = drawn.names(map(label, shown), 0.3)
    kinds = [
        (name, (values == each).to_numpy(), _look(series_style(at)["marker"], at, False))
        for at, (name, each) in enumerate(zip(names, shown, strict=True))
    ]
    others = values.notna() & ~values.isin(shown)
    kinds.append(("others", others.to_numpy(), {"marker": ".", "color": "0.6"}))
    return [*kinds, ("no value", values.isna().to_numpy(), {"marker": "+", "color": "0.6"})]


def _shade(drawn: Canvas, times: Floats, values: pd.Series, dots: dict[str, Any]) -> None:
    known = values.notna().to_numpy()
    norm = "log" if values.max() > 50 * values.min() > 0 else "linear"
    points = drawn.axes.scatter(
        times[0, known], times[1, known], c=values[known], norm=norm, **dots
    )
    bar = drawn.figure.colorbar(points, cax=drawn.axes.inset_axes((1.04, 0, 0.04, 1)))
    bar.set_label(plain(drawn.names([values.name], 0.5)[0]))
    drawn.grow(-0.15 * drawn.room)
    if not known.all():
        drawn.axes.scatter(*times[:, ~known], marker="+", color="0.6", **dots)
        drawn.notes.append("Grey: no value.")


def _frame_axes(drawn: Canvas, times: Floats, limit: float) -> None:
    """Equal axes, the diagonals and the border."""
    axes, margin = drawn.axes, max((times.max() / times.min()) ** 0.04, 1.15)
    low, high = times.min() / margin, times.max() * margin
    axes.set(xscale="log", yscale="log", xlim=(low, high), ylim=(low, high))
    if not drawn.is_own:
        axes.set_box_aspect(1)
    plain_log_ticks(axes.xaxis)
    plain_log_ticks(axes.yaxis)
    end = min(high, limit)
    thin: dict[str, Any] = {"color": GREY, "linewidth": 0.7, "zorder": 4}
    axes.plot([low, end], [low, end], **thin)
    if end > 10 * low:
        axes.plot([low, end / 10], [10 * low, end], linestyle=":", **thin)
        axes.plot([10 * low, end], [low, end / 10], linestyle=":", **thin)
        drawn.notes.append("Dotted: a factor of 10.")
    if limit < high:
        axes.plot([low, limit, limit], [limit, limit, low], linestyle="--", **thin)
        drawn.notes.append(f"Dashed: unsolved, at the limit of {limit:,g} s.")
    else:
        drawn.notes.append(f"The limit is {limit:,g} s.")
