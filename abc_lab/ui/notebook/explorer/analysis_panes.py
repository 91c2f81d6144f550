"""The panes that draw conclusions: plots, a test of two configurations, and scores."""

from typing import Any

import ipywidgets as widgets
import pandas as pd

from abc_lab.errors import UsageError
from abc_lab.notes import as_notes, footer
from abc_lab.report.tables.aggregation import NAMES
from abc_lab.report.tables.frames import frame_grid
from abc_lab.result_set import runs_of, values_of
from abc_lab.ui.notebook.explorer import pane
from abc_lab.ui.notebook.explorer.pane import Page, Pane, Step, call, departure, parts, reveal
from abc_lab.wording import html_of

_USUAL_MIN_TIME = 0.1
_DETAILS = {
    "distributions": "plot",
    "runs by instance": "plot_instances",
    "how many repetitions?": "plot_convergence",
    "table of instances": "frame",
}
# The columns to sort by, and whether the best has the lowest value.
_BEST_FIRST = {"par": True, "solved": False, "unique": False, "contribution": False}
_BEST_FIRST |= {"score": False, "gap": True, "primal_integral": True, "best": False, "borda": False}
_TESTS = ("rank", "pairwise")
_PLOTS = {"cactus": "plot_cactus", "CDF": "plot_cdf", "scatter": "plot_scatter"}
_PLOTS |= {"by size or group": "plot_size", "performance profile": "plot_profile"}
_SCALED = ("plot_cactus", "plot_cdf", "plot_size")
_MEANS = {"all instances: mean score": None, "all instances: mean gap": "gap"}
_MOST_OFFERED = 1000  # instances; choosing groups leads to the others


class _Analysis(Pane):
    def add_pair(self) -> None:
        self.first, self.second = self.menu("first"), self.menu("second", "against")

    def pair(self) -> list[str]:
        """Only configurations that met are offered, as in a competition's divisions."""
        frame = runs_of(self.view.make()).frame
        entered = frame["entered"].groupby([frame["group"], frame["configuration"]]).any()
        entered = entered.unstack(fill_value=False)
        pane.offer(self.first, entered.columns[entered[entered.sum(axis=1) > 1].any()].tolist())
        if (first := self.first.value) is None:
            pane.offer(self.second, [])
            raise UsageError("This needs two configurations that ran the same instances.")
        met = entered.columns[entered[entered[first]].any()]
        pane.offer(self.second, met.drop(first).tolist())
        return [first, self.second.value]

    def add_test_options(self) -> None:
        runs, values = self.view.runs, ["time", "cost"]
        if self.view.has_costs and not (runs.timed and runs.frame["solved"].any()):
            values = ["cost", "time"] if runs.timed else ["cost"]
        self.value = self.menu("tested-value", "By", values)
        reveal(self.value, self.view.has_costs)
        seconds = widgets.FloatText(_USUAL_MIN_TIME, description="Min. time (s)")
        seconds.tooltip = "Instances on which every run is faster are dropped"
        self.min_time = self.add(seconds, "min-time")
        self.alpha = self.menu("alpha", "α", [0.05, 0.01, 0.001, 0.1])

    def test(self, method: str, *names: str) -> Step:
        options: dict[str, Any] = {"alpha": departure(self.alpha)}
        reveal(self.min_time, self.value.value == "time")
        if self.value.value == "cost":
            options["value"] = "cost"
        elif self.min_time.value != _USUAL_MIN_TIME:
            options["min_time"] = self.min_time.value
        return call(method, *names, **options)


class PlotsPane(_Analysis):
    title = "Plots"

    def add_controls(self) -> None:
        plots = _PLOTS | ({"cost over time": "plot_anytime"} if self.view.has_costs else {})
        plots = plots if self.view.runs.timed else {"by group": "plot_size"}
        plots |= {"effects of the options": "plot_effects"} if self.view.has_options else {}
        self.kind = self.menu("plot-kind", "Plot", plots)
        self.course = self.menu("course", "Of")
        self.add_pair()
        self.value = self.menu("value", "Value")
        self.scale = self.menu(
            "scale", "Scale", {"usual": "", "linear": False, "logarithmic": True}
        )

    def render(self) -> Page:
        method = self.kind.value
        for widget in (self.first, self.second):
            reveal(widget, method == "plot_scatter")
        reveal(self.value, method == "plot_size")
        reveal(self.course, method == "plot_anytime")
        reveal(self.scale, method in _SCALED)
        plot = self._plot(method, departure(self.scale) if method in _SCALED else None)
        picture = pane.image(self.view.make(plot), f"Plot: {self.kind.label}")
        hint = "For a paper, add .savefig('plot.pdf') to the Python line; .svg and .png work too."
        return Page(picture + parts.hint(hint), self.view.code(plot), still=lambda: picture)

    def _plot(self, method: str, log: bool | None) -> Step:
        view, results = self.view, self.view.make()
        if method == "plot_size":
            built = values_of(results).frame.select_dtypes(["number", "bool"])
            pane.offer(self.value, list(dict.fromkeys(["time"] * view.runs.timed + [*built])))
            value, meanings = self.value.value, view.make(view.aggregate()).meanings
            # As in the table. The mean is the plot's own.
            how = next((m.aggregation for m in meanings if m.value == value), view.aggregation)
            return call(method, value, aggregation=how if how in NAMES[1:] else None, log=log)
        if method == "plot_anytime":
            instances = runs_of(results).frame["instance"].cat.categories
            pane.offer(self.course, [*_MEANS, *instances[:_MOST_OFFERED]])
            if self.course.index >= len(_MEANS):
                return call(method, self.course.value, best_known=view.best_known)
            return call(method, value=_MEANS[self.course.value], best_known=view.best_known)
        return call(method, *(self.pair() if method == "plot_scatter" else ()), log=log)


class ComparePane(_Analysis):
    title = "Compare"

    def add_controls(self) -> None:
        self.add_pair()
        self.detail = self.menu("detail", "Show", _DETAILS)
        self.add_test_options()

    def render(self) -> Page:
        view, test = self.view, self.test("compare", *self.pair())
        comparison = view.make(test)
        report = parts.verdict(comparison.summary, *footer(as_notes(comparison.notes)))
        if self.detail.value == "frame":
            steps = test, pane.attribute("frame"), *self.pager.sorting(comparison.frame.columns)
            html = report + self._instances(view.make(*steps))
            return Page(html, view.code(*steps), still=comparison.to_html)
        plot = call(self.detail.value)
        picture = pane.image(plot.on(comparison), f"Plot: {self.detail.label}")
        code = f"comparison = {view.code(test)}\ndisplay(comparison, comparison{plot.code})"
        return Page(report + picture, code, still=lambda: comparison.to_html() + str(picture))

    def _instances(self, frame: pd.DataFrame) -> str:
        page = frame.iloc[self.pager.rows(len(frame))]
        sides = {"first": self.first.value, "second": self.second.value}
        titles = [(sides.get(name.partition("_")[0], ""), name.rpartition("_")[2]) for name in page]
        note = "A median is inf if half the runs or more are unsolved."
        grid = frame_grid(page.set_axis(pd.MultiIndex.from_tuples(titles), axis=1), None, [note])
        actions = [f"runs {at} -1 -1" for at in self.view.names("instance").get_indexer(page.index)]
        rows = parts.rows(grid, [None, *range(len(titles))], self.pager, actions)
        return rows + parts.pages(self.pager, len(frame), "Instances", "a row for its runs")


class ScoresPane(_Analysis):
    title = "Scores"

    def add_controls(self) -> None:
        kinds = {"quality of the solutions": "quality"} if self.view.has_costs else {}
        kinds |= {"solved and PAR": "scores", "ranking": "rank", "all pairs": "pairwise"}
        kinds |= {"effects of the options": "effects"} if self.view.has_options else {}
        kinds |= {"race": "race", "wrong answers": ""}
        if not self.view.runs.timed:
            del kinds["solved and PAR"], kinds["race"]
        self.kind = self.menu("score-kind", "Show", kinds)
        self.k = self.menu("k", "Penalty", {"PAR-2": 2, "PAR-1": 1, "PAR-10": 10})
        self.order = self.menu("order", "Sort by")
        self.add_test_options()

    def render(self) -> Page:
        view, kind = self.view, self.kind.value
        reveal(self.k, kind == "scores")
        reveal(self.order, kind in ("scores", "quality"))
        reveal(self.value, kind in _TESTS and view.has_costs)
        reveal(self.min_time, False)  # until a test asks for it
        reveal(self.alpha, kind in (*_TESTS, "scores"))
        steps = [self._step(kind)]
        made = view.make(*steps)
        if kind in ("scores", "quality"):
            pane.offer(self.order, ["as given", *(name for name in _BEST_FIRST if name in made)])
            if by := departure(self.order):
                steps.append(call("sort_values", by, ascending=_BEST_FIRST[by], kind="stable"))
                made = view.make(*steps)
        if kind == "pairwise":
            steps.append(call("plot"))
            notes = parts.notes(*footer(as_notes(made.notes)))
            html = pane.image(made.plot(), "Heat map of all pairs") + notes
        else:
            html = html_of(made)
        if kind == "race":
            plot = pane.image(made.plot(), "The evidence, instance by instance")
            html += str(plot + parts.hint("Add .plot() to the Python line for this."))
        return Page(html, view.code(*steps), getattr(made, "to_latex", None), lambda: html)

    def _step(self, kind: str) -> Step:
        if kind == "scores":
            return call(kind, k=self.k.value, alpha=departure(self.alpha))
        if kind in _TESTS:
            return self.test(kind)
        best_known = self.view.best_known if kind == "quality" else None
        return call(kind, best_known=best_known) if kind else pane.attribute("answers")
