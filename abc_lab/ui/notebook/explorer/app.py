"""Puts the explorer together, and redraws it after each change."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import ipywidgets as widgets
from IPython import get_ipython

from abc_lab.errors import AbcLabError, AbcLabWarning
from abc_lab.overview import html_of
from abc_lab.result_set import Results, runs_of
from abc_lab.ui.notebook.explorer.analysis_panes import ComparePane, PlotsPane, ScoresPane
from abc_lab.ui.notebook.explorer.choices import Choices
from abc_lab.ui.notebook.explorer.pane import Choice, Page, Pane, View, parts
from abc_lab.ui.notebook.explorer.runs_pane import RunsPane
from abc_lab.ui.notebook.explorer.table_pane import TablePane
from abc_lab.ui.notebook.live import LiveOutput, is_attended, show_still

_LANGUAGES = ("Python", "LaTeX")
_LONGEST_STILL_CODE = 2000


def explore(results: Results) -> None:
    variable = _variable_of(results)
    has_runs = runs_of(results).source.table is None
    if has_runs and is_attended():
        Explorer(results, variable).display()
        return
    table = results.aggregate()
    why = "The explorer needs a running notebook."
    if not has_runs:
        why = "These results are only a table, so there are no runs to explore."
    show_still(parts.still(html_of(table), why), f"{table!r}\n{why}")


class Explorer:
    def __init__(self, results: Results, variable: str = "results") -> None:
        self.view = View(results, variable, Choice())
        self.choices = Choices(runs_of(results), self.refresh)
        self.runs = RunsPane(self.refresh, self.view)
        self.panes: list[Pane] = [TablePane(self.refresh), self.runs]
        self.panes += [
            kind(self.refresh, self.view) for kind in (PlotsPane, ComparePane, ScoresPane)
        ]
        self.pane, self.language = self.panes[0], _LANGUAGES[0]
        self.page: Page | None = None
        self._busy = False
        self._clicks: list[str] = []
        self._output: LiveOutput | None = None
        self._still = "", ""

        self.tabs, self.source = widgets.HTML(), widgets.HTML()
        self.body = widgets.HTML().add_class("abc-body")
        self.controls = widgets.HBox().add_class("abc-controls")
        self.channel = widgets.Text().add_class("abc-channel")
        self.channel.observe(self._receive, "value")
        rows = [_title(self.view), self.choices.widget, self.tabs, self.controls, self.body]
        self.widget = widgets.VBox([*rows, self.source, self.channel]).add_class("abc-explorer")
        self.refresh()

    def display(self) -> None:
        self._output = LiveOutput(self.widget, *self._still)

    def refresh(self) -> None:
        # Drawing sets some controls, and each of them calls back.
        if self._busy:
            return
        with self._working():
            titles = [pane.title for pane in self.panes]
            self.tabs.value = parts.clickable(parts.tabs(titles, self.pane.title))
            self.choices.draw()
            try:
                self.view = self.view.under(self.choices.choice())
                page = self.pane.render(self.view)
                source = self._source(page)
                self._keep(page)
            except Exception as error:
                # Raised from a widget, it would go to a log that nobody looks at.
                kind = "" if isinstance(error, AbcLabError) else f"{type(error).__name__}: "
                self.page, self.source.value = None, ""
                self.body.value = parts.problem(f"{kind}{error}")
            else:
                self.page, self.source.value = page, source
                self.body.value = parts.clickable(page.html)
            self.controls.children = self.pane.controls

    @contextmanager
    def _working(self) -> Iterator[None]:
        self._busy = True
        self.widget.add_class("abc-busy")
        try:
            # The notes repeat each warning.
            with warnings.catch_warnings(action="ignore", category=AbcLabWarning):
                yield
        finally:
            self._busy = False
            self.widget.remove_class("abc-busy")

    def _receive(self, change: dict[str, str]) -> None:
        seen, self._clicks = self._clicks, change["new"].split(";")
        self._busy = True
        try:
            for click in self._clicks:
                if click not in seen:
                    _, action, *numbers = click.split()
                    self._act(action, list(map(int, numbers)))
        finally:
            self._busy = False
        self.refresh()

    def _act(self, action: str, numbers: list[int]) -> None:
        if action == "tab":
            self.pane = self.panes[numbers[0]]
        elif action == "language":
            self.language = _LANGUAGES[numbers[0]]
        elif action in self.choices.chips:
            self.choices.chips[action].act(numbers[0])
        elif action in ("cell", "instance"):
            kinds = ("group", "configuration") if action == "cell" else ("instance",)
            self.runs.narrow(**dict(zip(kinds, numbers, strict=True)))
            self.pane = self.runs
        else:
            self.pane.act(action, numbers)

    def _source(self, page: Page) -> str:
        language = self.language if page.latex else _LANGUAGES[0]
        text = page.latex() if page.latex and language == "LaTeX" else page.code
        offered = _LANGUAGES if page.latex else _LANGUAGES[:1]
        return parts.clickable(parts.source(text, offered, language))

    def _keep(self, page: Page) -> None:
        """A saved notebook shows the last table or plot, and the line that made it."""
        if page.still is None or page.code == self._still[1]:
            return
        code = page.code if len(page.code) <= _LONGEST_STILL_CODE else ""
        caption = "The explorer's last view. Run the cell to explore again."
        self._still = parts.still(page.still(), caption, code), page.code
        if self._output:
            self._output.keep(*self._still)


def _title(view: View) -> widgets.HTML:
    runs, instances = len(view.frame), len(view.names("instance"))
    pending = int((view.frame["status"] == "pending").sum())
    return widgets.HTML(parts.title(view.root.name, runs, instances, pending))


def _variable_of(results: Results) -> str:
    """The name that the Python line starts with."""
    namespace = getattr(get_ipython(), "user_ns", {})
    for name, value in namespace.items():
        if value is results and not name.startswith("_"):
            return name
    # Results without a name get one, so that the line runs as it is shown.
    name = "explored"
    while name in namespace:
        name += "_again"
    namespace[name] = results
    return name
