"""The explorer's panes: the table and the runs, which lead to a log; plots, a test, and scores."""

from dataclasses import replace
from functools import reduce
from operator import and_
from typing import Any

import ipywidgets as widgets
import numpy as np
import pandas as pd

from abc_lab.errors import UsageError
from abc_lab.notes import as_notes, footer
from abc_lab.report.tables.aggregation import NAMES
from abc_lab.report.tables.frames import frame_grid
from abc_lab.report.tables.layout import folds, lay_out
from abc_lab.report.tables.table import Table, take_rows
from abc_lab.result_set import runs_of, values_of
from abc_lab.ui.notebook.explorer import pane
from abc_lab.ui.notebook.explorer.pane import (
    Page,
    Pane,
    Step,
    attribute,
    call,
    departure,
    parts,
    reveal,
)
from abc_lab.ui.notebook.live import COLOURS
from abc_lab.ui.notebook.log import log_html
from abc_lab.wording import html_of, short_names

_MOST_NAMED = 20  # groups, in the Python line
_MOST_RIVALS = 12
_KEY = ["instance", "configuration", "repetition"]
_NAMES = ["instance", "group", "configuration"]
_DIGITS = {"wall_time": 3, "cpu_time": 3, "memory": 1}
_COLOURS = COLOURS | {"solved": COLOURS["ok"], "wrong answer": COLOURS["wrong"]}
_OUTCOMES = ("solved", "wrong answer", "disputed", "timeout", "memout", "error", "pending")
_FILTERS = {"any": None, "unsolved": call("ne", "solved")}
_FILTERS |= {outcome: call("eq", outcome) for outcome in _OUTCOMES}


class TablePane(Pane):
    title = "Table"

    def add_controls(self) -> None:
        self.pager.size = 20
        errors = [("charge the limit", "charge"), ("drop the instance", "drop")]
        self.on_error = self.menu("on-error", "On error", errors)
        self.style = self.menu("latex-style", "LaTeX style", ["booktabs", "standard", "body"])
        self.totals = self.add(widgets.Checkbox(description="Totals", indent=False), "totals")
        self.bold = self.add(widgets.Checkbox(description="Best in bold", indent=False), "bold")

    def render(self) -> Page:
        view, on_error = self.view, departure(self.on_error)
        aggregate = view.aggregate(totals=self.totals.value or None, on_error=on_error)
        table: Table = view.make(aggregate)
        order, code = np.arange(len(table.groups)), view.code(aggregate)
        for sort in self.pager.sorting(table.frame.columns):
            groups = sort.on(table.frame.iloc[order]).index
            order = table.groups.get_indexer(groups)
            # In Python, a table is sorted by selecting its groups in that order.
            without_row = runs_of(view.make()).frame["group"].cat.categories.difference(groups)
            named = repr([*groups, *without_row])
            if without_row.empty and len(groups) > _MOST_NAMED:
                named = view.code(view.aggregate(on_error=on_error)) + f".frame{sort.code}.index"
            code = f"{view.code()}.select(groups={named}){aggregate.code}"
        bold = self.bold.value or None
        latex = call("to_latex", style=departure(self.style), bold_best=bold)
        return Page(
            self._draw(take_rows(table, order[self.pager.rows(len(order))]), len(order)),
            f"print({code}{latex.code})" if bold or self.style.index else code,
            latex=lambda: latex.on(take_rows(table, order)),
            still=lambda: html_of(take_rows(table, order)),
        )

    def _draw(self, page: Table, count: int) -> str:
        owners = page.frame.columns.get_level_values(0)
        is_first = ~owners.duplicated()
        shown = [at for at in range(len(owners)) if is_first[at] or not folds(page, at)]
        configurations = [-1, *self.view.names("configuration").get_indexer(owners[shown])]
        groups = self.view.names("group").get_indexer(page.frame.index)
        grid = lay_out(page, None, self.bold.value)
        return parts.groups(grid, [None, *shown], groups, configurations, self.pager, count)


class RunsPane(Pane):
    title = "Runs"

    def add_controls(self) -> None:
        self.search = self.text("search", "Instance", "part of its name")
        self.outcome = self.menu("outcome", "Outcome", list(_FILTERS))
        self._only: dict[str, str] = {}
        self._opened: tuple[str, str, int] | None = None
        self._line = ""

    def narrow(self, *numbers: int) -> None:
        """Show the runs of one instance, group and configuration; -1 is any."""
        named = zip(_NAMES, numbers, strict=True)
        self._only = {kind: self.view.names(kind)[at] for kind, at in named if at >= 0}
        self.search.value, self.outcome.value, self._opened = "", "any", None

    def act(self, action: str, *numbers: int) -> None:
        names = self.view.names
        if action == "open":
            instance, configuration, repetition = numbers
            self._opened = names("instance")[instance], names(_KEY[1])[configuration], repetition
        elif action == "close":
            self._opened = None
        elif action == "widen":
            self._only.pop(_NAMES[numbers[0]], None)
        else:
            super().act(action, *numbers)

    def render(self) -> Page:
        view, steps = self.view, [attribute("outcomes")]
        every = view.make(*steps)
        steps += [*self._filter(), *self.pager.sorting(every.columns)]
        runs, line = view.make(*steps), view.code(*steps)
        if line != self._line:
            self._line, self.pager.page = line, 0
        if self._opened and not self._is_opened(every).any():
            self._opened = None
        pane.reveal(self.row, self._opened is None)
        if self._opened:
            return self._log(*self._opened, runs)
        page = runs.iloc[self.pager.rows(len(runs))]
        # The first column is the button, and the others are shown where they tell runs apart.
        alike = self._only.keys() - {"instance"}
        alike |= set() if every["repetition"].max() > 1 else {"repetition"}
        shown = [at for at, name in enumerate(page) if name not in alike]
        grid = frame_grid(page.iloc[:, shown], _DIGITS, ["Times in seconds, memory in MiB."])
        dots = {list(page.columns[shown]).index("outcome"): page["outcome"].map(_COLOURS).tolist()}
        listed = parts.rows(replace(grid, stubs=1), shown, self.pager, self._openings(page), dots)
        only = [(_NAMES.index(kind), kind, name) for kind, name in self._only.items()]
        return Page(parts.runs(only, listed, self.pager, len(runs)), line)

    def _filter(self) -> list[Step]:
        tests = [(kind, call("eq", name)) for kind, name in self._only.items()]
        if outcome := _FILTERS[self.outcome.value]:
            tests.append(("outcome", outcome))
        if text := self.search.value.strip():
            tests.append(("instance", call("str.contains", text, case=False, regex=False)))

        def matching(runs: pd.DataFrame) -> pd.DataFrame:
            return runs[reduce(and_, (test.on(runs[column]) for column, test in tests))]

        code = " & ".join(f"r[{column!r}]{test.code}" for column, test in tests)
        return [Step(f".loc[lambda r: {code}]", matching)] if tests else []

    def _log(
        self, instance: str, configuration: str, repetition: int, listed: pd.DataFrame
    ) -> Page:
        """`listed` are the runs that the user came from."""
        opening = call("run", instance, configuration, *([repetition] if repetition > 1 else []))
        places, steps = np.flatnonzero(self._is_opened(listed)), {}
        for title, step in (("previous", -1), ("next", 1)):
            there = [to for to in places + step if 0 <= to < len(listed)]
            steps[title] = "".join(self._openings(listed.iloc[there]))
        every, found = self.view.make().outcomes, self.view.make().answers.frame
        same = every[(every["instance"] == instance) & (every["repetition"] == repetition)]
        same = same if 1 < len(same) <= _MOST_RIVALS else same[:0]
        names = same["configuration"].tolist()
        rivals = zip(
            short_names(names, pane.LONGEST_CHIP), names, self._openings(same), strict=True
        )
        doubts = found[self._is_opened(found)].itertuples()
        log = log_html(self.view.make(opening))
        html = parts.log(log, steps, list(rivals), configuration, doubts)
        return Page(html, self.view.code(opening))

    def _openings(self, runs: pd.DataFrame) -> list[str]:
        """For each of these runs, the action that opens its log."""
        numbers = [self.view.names(kind).get_indexer(runs[kind]) for kind in _KEY[:2]]
        return [f"open {a} {b} {c}" for a, b, c in zip(*numbers, runs["repetition"], strict=True)]

    def _is_opened(self, runs: pd.DataFrame) -> pd.Series:
        named = zip(_KEY, self._opened or (), strict=True)
        return reduce(and_, (runs[kind] == name for kind, name in named))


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
