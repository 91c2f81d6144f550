"""The table, in which each cell leads to its runs."""

from collections.abc import Callable
from dataclasses import replace

import ipywidgets as widgets
import numpy as np

from abc_lab.overview import html_of
from abc_lab.report.tables.grid import Grid
from abc_lab.report.tables.layout import folds, lay_out
from abc_lab.report.tables.table import Table, take_rows
from abc_lab.ui.notebook.explorer.pane import (
    Call,
    Page,
    Pager,
    Pane,
    View,
    departure,
    dropdown,
    parts,
)

_MOST_NAMED = 20


class TablePane(Pane):
    title = "Table"

    def __init__(self, changed: Callable[[], None]) -> None:
        super().__init__(changed)
        self.pager = Pager(20)
        errors = [("charge the limit", "charge"), ("drop the instance", "drop")]
        self.on_error = self.add(dropdown("On error", errors), "abc-on-error")
        styles = ["booktabs", "standard", "body"]
        self.style = self.add(dropdown("LaTeX style", styles), "abc-latex-style")
        self.totals = self.add(widgets.Checkbox(description="Totals", indent=False), "abc-totals")
        self.bold = self.add(widgets.Checkbox(description="Best in bold", indent=False), "abc-bold")
        self._columns: list[tuple[str, str]] = []

    def act(self, action: str, numbers: list[int]) -> None:
        self.pager.act(action, numbers)

    def render(self, view: View) -> Page:
        call = view.aggregate(totals=self.totals.value or None, on_error=departure(self.on_error))
        table: Table = view.make(call)
        order = self._order(table)
        code = self._code(view, call, table.frame.index[order].tolist())
        page = take_rows(table, order[self.pager.rows(len(order))])
        grid = lay_out(page, None, self.bold.value)
        latex = Call("to_latex", style=departure(self.style), bold_best=self.bold.value or None)
        return Page(
            self._draw(view, page, grid, len(order)),
            f"print({code}{latex})" if latex.options else code,
            latex=lambda: latex.on(take_rows(table, order)),
            still=lambda: html_of(take_rows(table, order)),
        )

    def _code(self, view: View, call: Call, rows: list[str]) -> str:
        """A table is sorted by selecting its groups in that order."""
        if not self.pager.order:
            return view.code(call)
        without_row = view.frame["group"].cat.categories.difference(rows).tolist()
        if without_row or len(rows) <= _MOST_NAMED:
            return view.under(replace(view.choice, groups=rows + without_row)).code(call)
        at, descending = self.pager.order
        sort = Call("sort_values", self._columns[at], ascending=not descending, kind="stable")
        plain = view.aggregate(on_error=departure(self.on_error))
        return view.code(f".select(groups={view.code(plain, '.frame', sort, '.index')})", call)

    def _order(self, table: Table) -> np.ndarray:
        frame = table.frame.iloc[: -1 if table.has_totals else None]
        if list(frame.columns) != self._columns:
            self._columns, self.pager.order = list(frame.columns), None
        if not self.pager.order:
            return np.arange(len(frame))
        at, descending = self.pager.order
        column = frame.iloc[:, at].reset_index(drop=True)
        return column.sort_values(ascending=not descending, kind="stable").index.to_numpy()

    def _draw(self, view: View, page: Table, grid: Grid, count: int) -> str:
        shown = [
            at
            for at, (configuration, _) in enumerate(self._columns)
            if not (at and self._columns[at - 1][0] == configuration and folds(page, at))
        ]
        owners = [self._columns[at][0] for at in shown]
        configurations = [-1, *view.names("configuration").get_indexer(owners)]
        groups = view.names("group").get_indexer(page.frame.index)
        return parts.table(grid, shown, groups, configurations, self.pager, count)
