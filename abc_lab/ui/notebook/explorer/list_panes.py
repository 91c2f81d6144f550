"""The panes that lead to a log: the table, whose cells open their runs, and the list of runs."""

from dataclasses import replace
from functools import reduce
from operator import and_

import ipywidgets as widgets
import numpy as np
import pandas as pd

from abc_lab.report.tables.frames import frame_grid
from abc_lab.report.tables.layout import folds, lay_out
from abc_lab.report.tables.table import Table, take_rows
from abc_lab.result_set import runs_of
from abc_lab.ui.notebook.explorer import pane
from abc_lab.ui.notebook.explorer.pane import Page, Pane, Step, attribute, call, departure, parts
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
