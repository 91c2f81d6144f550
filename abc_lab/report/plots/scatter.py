"""The times of two configurations against each other, a dot per instance."""

from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from abc_lab.analysis.basis import clock_name
from abc_lab.analysis.scores import solved_and_par
from abc_lab.errors import UsageError, unknown_name
from abc_lab.report.plots.canvas import (
    GREY,
    MOST_VECTOR_POINTS,
    NOTHING_FINISHED,
    SHORTEST_TIME,
    Canvas,
    canvas,
    plain,
    plain_log_ticks,
    series_style,
)
from abc_lab.results.arrays import Finished, Floats, Mask, flag, is_among
from abc_lab.results.judge import Runs
from abc_lab.wording import label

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
