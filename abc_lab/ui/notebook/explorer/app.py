"""Puts the explorer together, and redraws it after each change."""

import warnings

import ipywidgets as widgets
from IPython import get_ipython

from abc_lab.errors import AbcLabError, AbcLabWarning
from abc_lab.result_set import Results, runs_of
from abc_lab.ui.notebook.explorer.analysis_panes import ComparePane, PlotsPane, ScoresPane
from abc_lab.ui.notebook.explorer.choices import Choices
from abc_lab.ui.notebook.explorer.list_panes import RunsPane, TablePane
from abc_lab.ui.notebook.explorer.pane import Page, Pane, View, parts
from abc_lab.ui.notebook.live import LiveOutput, is_attended, show_still
from abc_lab.wording import html_of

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
        self.view = view = View(results, variable)
        self.choices = Choices(self.refresh, view)
        self.runs = RunsPane(self.refresh, view)
        self.panes: list[Pane] = [TablePane(self.refresh, view), self.runs]
        self.panes += [kind(self.refresh, view) for kind in (PlotsPane, ComparePane, ScoresPane)]
        self.pane, self.shows_latex = self.panes[0], False
        self.page: Page | None = None
        self._busy = False
        self._clicks: list[str] = []
        self._output: LiveOutput | None = None
        self._still = "", ""

        self.tabs, self.source, self.controls = widgets.HTML(), widgets.HTML(), widgets.Box()
        self.body = widgets.HTML().add_class("abc-body")
        self.channel = widgets.Text().add_class("abc-channel")
        self.channel.observe(lambda change: self.refresh(change["new"]), "value")
        frame = view.runs.frame[view.runs.frame["entered"]]
        pending = int((frame["status"] == "pending").sum())
        title = parts.title(results.name, len(frame), len(view.names("instance")), pending)
        rows = [widgets.HTML(title), self.choices.widget, self.tabs, self.controls, self.body]
        self.widget = widgets.VBox([*rows, self.source, self.channel]).add_class("abc-explorer")
        self.refresh()

    def display(self) -> None:
        self._output = LiveOutput(self.widget, *self._still)

    def refresh(self, clicks: str = "") -> None:
        # Drawing sets some controls, and each of them calls back.
        if self._busy:
            return
        self._busy = True
        self.widget.add_class("abc-busy")
        try:
            self._follow(clicks.split(";") if clicks else self._clicks)
            # The notes repeat each warning.
            with warnings.catch_warnings(action="ignore", category=AbcLabWarning):
                self._draw()
        except Exception as error:
            # Raised from a widget, it would go to a log that nobody looks at.
            kind = "" if isinstance(error, AbcLabError) else f"{type(error).__name__}: "
            self.page, self.source.value = None, ""
            self.body.value = parts.problem(f"{kind}{error}")
        finally:
            self._busy = False
            self.controls.children = [self.pane.row]
            self.widget.remove_class("abc-busy")

    def _follow(self, clicks: list[str]) -> None:
        seen, self._clicks = self._clicks, clicks
        for _, action, *words in (click.split() for click in clicks if click not in seen):
            numbers = list(map(int, words))
            if action == "tab":
                self.pane = self.panes[numbers[0]]
            elif action == "language":
                self.shows_latex = bool(numbers[0])
            elif action in self.choices.chips:
                self.choices.chips[action].act(*numbers)
            elif action == "runs":
                self.runs.narrow(*numbers)
                self.pane = self.runs
            else:
                self.pane.act(action, *numbers)

    def _draw(self) -> None:
        self.tabs.value = parts.tabs([pane.title for pane in self.panes], self.pane.title)
        self.choices.apply()
        self.page = page = self.pane.render()
        latex = page.latex() if page.latex and self.shows_latex else ""
        self.source.value = parts.source(page.code, latex, bool(page.latex))
        self.body.value = parts.clickable(page.html)
        # A saved notebook shows the last table or plot, and the line that made it.
        if page.still and page.code != self._still[1]:
            code = page.code if len(page.code) <= _LONGEST_STILL_CODE else ""
            caption = "The explorer's last view. Run the cell to explore again."
            self._still = parts.still(page.still(), caption, code), page.code
            if self._output:
                self._output.keep(*self._still)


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
