"""The panes that draw conclusions: plots, a test of two configurations, and scores."""

from collections.abc import Callable

import ipywidgets as widgets
import pandas as pd

from abc_lab.errors import UsageError
from abc_lab.overview import html_of
from abc_lab.report.tables.aggregation import NAMES
from abc_lab.result_set import values_of
from abc_lab.ui.notebook.explorer.pane import (
    Call,
    Column,
    Page,
    Pager,
    Pane,
    View,
    departure,
    dropdown,
    image,
    offer,
    parts,
    reveal,
    texts_of,
)

_ALPHAS = [0.05, 0.01, 0.001, 0.1]
_USUAL_MIN_TIME = 0.1
_DETAILS = {
    "distributions": "plot",
    "runs by instance": "plot_instances",
    "how many repetitions?": "plot_convergence",
    "table of instances": "frame",
}
_AS_GIVEN = "as given"
# The columns to sort by, and whether the best has the lowest value.
_BEST_FIRST = {"par": True, "solved": False, "unique": False, "contribution": False}
_BEST_FIRST |= {"score": False, "gap": True, "primal_integral": True, "best": False, "borda": False}
_TESTS = ("rank", "pairwise")
_PLOTS = {
    "cactus": "plot_cactus",
    "CDF": "plot_cdf",
    "scatter": "plot_scatter",
    "by size or group": "plot_size",
    "performance profile": "plot_profile",
}
_SCALED = ("plot_cactus", "plot_cdf", "plot_size")
_MEANS = {"all instances: mean score": None, "all instances: mean gap": "gap"}
_MOST_OFFERED = 1000  # instances; choosing groups leads to the others


class PlotsPane(Pane):
    title = "Plots"

    def __init__(self, changed: Callable[[], None], root: View) -> None:
        super().__init__(changed)
        plots = dict(_PLOTS)
        if root.has_costs:
            plots["cost over time"] = "plot_anytime"
        if root.has_options:
            plots["effects of the options"] = "plot_effects"
        self.kind = self.add(dropdown("Plot", list(plots.items())), "abc-plot-kind")
        self.course = self.add(dropdown("Of", []), "abc-course")
        self.first = self.add(dropdown("", []), "abc-first")
        self.second = self.add(dropdown("against", []), "abc-second")
        self.value = self.add(dropdown("Value", []), "abc-value")
        scales = [("usual", "usual"), ("linear", False), ("logarithmic", True)]
        self.scale = self.add(dropdown("Scale", scales), "abc-scale")

    def render(self, view: View) -> Page:
        method = self.kind.value
        for widget in (self.first, self.second):
            reveal(widget, method == "plot_scatter")
        reveal(self.value, method == "plot_size")
        reveal(self.course, method == "plot_anytime")
        reveal(self.scale, method in _SCALED)
        call = self._call(view, method)
        picture = image(call.on(view.results), f"Plot: {self.kind.label}")
        hint = "For a paper, add .savefig('plot.pdf') to the Python line; .svg and .png work too."
        return Page(picture + parts.notes([hint]), view.code(call), still=lambda: picture)

    def _call(self, view: View, method: str) -> Call:
        if method == "plot_scatter":
            offer(self.first, view.configurations)
            offer(self.second, view.configurations, but=self.first.value)
            return Call(method, *filter(None, [self.first.value, self.second.value]))
        if method == "plot_size":
            built = values_of(view.results).frame.select_dtypes(["number", "bool"])
            offer(self.value, list(dict.fromkeys(["time", *built])))
            value = self.value.value
            return Call(
                method, value, aggregation=_aggregation_of(view, value), log=departure(self.scale)
            )
        if method == "plot_anytime":
            offer(self.course, [*_MEANS, *view.frame["instance"].cat.categories[:_MOST_OFFERED]])
            if self.course.index >= len(_MEANS):
                return Call(method, self.course.value)
            return Call(method, value=_MEANS[self.course.value])
        return Call(method, log=departure(self.scale) if method in _SCALED else None)


def _aggregation_of(view: View, value: str) -> str | None:
    """The one that the table has for this value. None is the plot's own, the mean."""
    meanings = view.make(view.aggregate()).meanings
    used = (each.aggregation for each in meanings if each.value == value)
    how = next(used, view.choice.aggregation)
    return how if how in NAMES and how != "mean" else None


class _TestingPane(Pane):
    def add_test_options(self, root: View) -> None:
        self.value = self.add(dropdown("By", ["time", "cost"]), "abc-tested-value")
        reveal(self.value, root.has_costs)
        seconds = widgets.FloatText(_USUAL_MIN_TIME, description="Min. time (s)")
        seconds.tooltip = "Instances on which every run is faster are dropped"
        self.min_time = self.add(seconds, "abc-min-time")
        self.alpha = self.add(dropdown("α", _ALPHAS), "abc-alpha")

    def test(self, method: str, *names: str) -> Call:
        value, alpha = departure(self.value), departure(self.alpha)
        reveal(self.min_time, value != "cost")
        is_usual = value == "cost" or self.min_time.value == _USUAL_MIN_TIME
        min_time = None if is_usual else self.min_time.value
        return Call(method, *names, value=value, min_time=min_time, alpha=alpha)


class ComparePane(_TestingPane):
    title = "Compare"

    def __init__(self, changed: Callable[[], None], root: View) -> None:
        super().__init__(changed)
        self.pager = Pager(15)
        self.first = self.add(dropdown("", []), "abc-first")
        self.second = self.add(dropdown("against", []), "abc-second")
        self.detail = self.add(dropdown("Show", list(_DETAILS.items())), "abc-detail")
        self.add_test_options(root)

    def act(self, action: str, numbers: list[int]) -> None:
        self.pager.act(action, numbers)

    def render(self, view: View) -> Page:
        offer(self.first, view.configurations)
        offer(self.second, view.configurations, but=self.first.value)
        if self.second.value is None:
            raise UsageError("A comparison needs two configurations.")
        call = self.test("compare", self.first.value, self.second.value)
        comparison = view.make(call)
        report = parts.verdict(comparison)
        if self.detail.value == "frame":
            html, steps = self._instances(view, comparison.frame)
            return Page(report + html, view.code(call, steps), still=comparison.to_html)
        plot = Call(self.detail.value)
        picture = image(plot.on(comparison), f"Plot: {self.detail.label}")
        code = f"comparison = {view.code(call)}\ndisplay(comparison, comparison{plot})"
        return Page(report + picture, code, still=lambda: comparison.to_html() + str(picture))

    def _instances(self, view: View, frame: pd.DataFrame) -> tuple[str, str]:
        steps = ".frame"
        if self.pager.order:
            by, descending = frame.columns[self.pager.order[0]], self.pager.order[1]
            sort = Call("sort_values", by, ascending=not descending, kind="stable")
            frame, steps = sort.on(frame), f"{steps}{sort}"
        page = frame.iloc[self.pager.rows(len(frame))]
        columns = [Column("instance", -1, page.index.tolist(), left=True)]
        for at, name in enumerate(page):
            columns.append(Column(name.rpartition("_")[2], at, texts_of(page[name])))
        actions = [f"instance {at}" for at in view.names("instance").get_indexer(page.index)]
        width = sum(name.startswith("first_") for name in page)
        sides = [(self.first.value, width), (self.second.value, width)]
        return parts.compared_instances(sides, columns, actions, self.pager, len(frame)), steps


class ScoresPane(_TestingPane):
    title = "Scores"

    def __init__(self, changed: Callable[[], None], root: View) -> None:
        super().__init__(changed)
        kinds = [("solved and PAR", "scores"), ("ranking", "rank"), ("all pairs", "pairwise")]
        if root.has_costs:
            kinds.insert(0, ("quality of the solutions", "quality"))
        if root.has_options:
            kinds.append(("effects of the options", "effects"))
        kinds += [("race", "race"), ("wrong answers", "answers")]
        self.kind = self.add(dropdown("Show", kinds), "abc-score-kind")
        self.k = self.add(
            dropdown("Penalty", [("PAR-2", 2), ("PAR-1", 1), ("PAR-10", 10)]), "abc-k"
        )
        self.order = self.add(dropdown("Sort by", []), "abc-order")
        self.add_test_options(root)

    def render(self, view: View) -> Page:
        kind = self.kind.value
        reveal(self.k, kind == "scores")
        reveal(self.order, kind in ("scores", "quality"))
        reveal(self.value, kind in _TESTS and view.has_costs)
        reveal(self.min_time, False)  # until a test asks for it
        reveal(self.alpha, kind in (*_TESTS, "scores"))
        if kind == "answers":
            html = html_of(view.results.answers)
            return Page(html, view.code(".answers"), still=lambda: html)
        steps = [self._call(kind)]
        made = view.make(steps[0])
        if kind == "pairwise":
            html = image(made.plot(), "Heat map of all pairs") + parts.notes(made.notes)
            return Page(html, view.code(*steps, ".plot()"), made.to_latex, lambda: html)
        if kind == "race":
            plot = image(made.plot(), "The evidence, instance by instance")
            html = html_of(made) + str(
                plot + parts.notes(["Add .plot() to the Python line for this."])
            )
            return Page(html, view.code(*steps), still=lambda: html)
        if kind in ("scores", "quality"):
            offer(self.order, [_AS_GIVEN, *(name for name in _BEST_FIRST if name in made)])
            if by := departure(self.order):
                steps.append(Call("sort_values", by, ascending=_BEST_FIRST[by], kind="stable"))
                made = steps[-1].on(made)
        html = html_of(made)
        return Page(html, view.code(*steps), made.to_latex, lambda: html)

    def _call(self, kind: str) -> Call:
        if kind == "scores":
            return Call(kind, k=self.k.value, alpha=departure(self.alpha))
        return self.test(kind) if kind in _TESTS else Call(kind)
