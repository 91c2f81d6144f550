"""The explorer: a bar of choices that hold for every pane, and a redraw after each change.

`pane` has what the `panes` share.
"""

import warnings
from collections.abc import Callable
from itertools import compress

import ipywidgets as widgets
import numpy as np
import pandas as pd
from IPython import get_ipython

from abc_lab.errors import AbcLabError, AbcLabWarning, UsageError
from abc_lab.report.tables.aggregation import NAMES
from abc_lab.report.tables.builders import STOCK
from abc_lab.result_set import Results, runs_of
from abc_lab.ui.notebook.explorer import pane
from abc_lab.ui.notebook.explorer.pane import (
    Controls,
    Page,
    Pane,
    View,
    call,
    departure,
    parts,
    reveal,
)
from abc_lab.ui.notebook.explorer.panes import (
    ComparePane,
    PlotsPane,
    RunsPane,
    ScoresPane,
    TablePane,
)
from abc_lab.ui.notebook.live import LiveOutput, is_attended, show_still
from abc_lab.wording import html_of, short_names

_MOST_CHIPS = 60
_FEW_CHIPS = 16


class Chips(Controls):
    """Names to switch on and off. Of many, those that match a filter are shown."""

    def __init__(self, changed: Callable[[], None], kind: str, names: pd.Index) -> None:
        super().__init__(changed)
        self.kind, self.names = kind, names
        self._chosen = np.ones(len(names), bool)
        self.filter = self.text("find", "", f"Find {kind}s")
        reveal(self.filter, len(names) > _FEW_CHIPS)
        self.html = widgets.HTML().add_class("abc-chips")
        self.row.children = _label(f"{kind.capitalize()}s"), self.filter, self.html
        self.row.add_class(f"abc-{kind}s")

    def chosen(self) -> list[str] | None:
        if not self._chosen.any():
            raise UsageError(f"Choose at least one {self.kind}.")
        return None if self._chosen.all() else list(compress(self.names, self._chosen))

    def act(self, number: int) -> None:
        """Switch one name, or choose all (-1), none (-2) or those found (-3)."""
        if number >= 0:
            self._chosen[number] ^= True
        else:
            self._chosen[:] = self._found() if number == -3 else number == -1

    def draw(self) -> None:
        found = np.flatnonzero(self._found())
        places = found[:_MOST_CHIPS]
        labels = short_names(self.names[places], pane.LONGEST_CHIP)
        shown = list(zip(places, labels, self.names[places], self._chosen[places], strict=True))
        many = len(self.names) > _FEW_CHIPS
        tally = f"{self._chosen.sum():,} of {len(self.names):,}" if many else ""
        self.html.value = parts.chips(self.kind, shown, len(found), self.filter.value, tally)

    def _found(self) -> np.ndarray:
        return self.names.str.contains(self.filter.value, case=False, regex=False)


class Choices(Controls):
    def __init__(self, changed: Callable[[], None], view: View) -> None:
        super().__init__(changed)
        self._view, runs = view, view.runs
        kinds = ("configuration", "group")
        self.chips = {kind: Chips(changed, kind, view.names(kind)) for kind in kinds}
        self._options = pd.DataFrame(
            [{k: str(v) for k, v in runs.options.get(n, {}).items()} for n in runs.configurations],
            runs.configurations,
        )
        grid, self.options = Controls(changed), {}
        grid.row.children = (_label("Options"),)
        for option, values in self._options.items():
            texts = [(text or "(empty)", text) for text in values.dropna().unique()]
            self.options[option] = grid.menu("option", str(option), [("any", False), *texts])
        reveal(grid.row, view.has_options)
        has_logs = bool(runs.source.provenance)
        builders = STOCK if has_logs else ["time", "memory"]
        self.builder = self.menu("builder", "Output builder", ["as defined", *builders])
        self.aggregation = self.menu("aggregation", "Aggregation", ["as defined", *NAMES])
        self.timeout = self.text("timeout", "Timeout", f"{runs.timeout:g} s")
        self.pattern = self.text("pattern", "Add a value", r"conflicts *: (?P<conflicts>\d+)")
        self.best_known = self.text("best-known", "Best known costs", "best.csv")
        reveal(self.builder, runs.timed)
        reveal(self.timeout, runs.timed)
        reveal(self.pattern, has_logs)
        reveal(self.best_known, view.has_costs)
        rows = [self.chips["configuration"].row, grid.row, self.chips["group"].row, self.row]
        self.widget = widgets.VBox(rows).add_class("abc-choices")

    def apply(self) -> None:
        for chips in self.chips.values():
            chips.draw()
        groups, timeout = self.chips["group"].chosen(), self.timeout.value.strip()
        reading = {"output_builder": departure(self.builder), "add": self.pattern.value or None}
        reading["timeout"] = int(timeout) if timeout.isdecimal() else timeout or None
        steps = [call("select", configurations=self._configurations(groups), groups=groups)]
        steps.append(call("reread", **reading))
        self._view.steps = [step for step in steps if not step.code.endswith("()")]
        self._view.aggregation = departure(self.aggregation)
        self._view.best_known = self.best_known.value.strip() or None

    def _configurations(self, groups: list[str] | None) -> list[str] | None:
        """The chosen ones that have the options and entered the groups. None stands for all."""
        chosen = self.chips["configuration"].chosen()
        wanted = {option: menu.value for option, menu in self.options.items() if menu.index}
        if not (chosen or wanted):
            return None
        fitting = self._options.loc[chosen or self._options.index]
        for option, value in wanted.items():
            fitting = fitting[fitting[option] == value]
        if not len(fitting):
            raise UsageError("No chosen configuration has these options. Set one to “any”.")
        frame = self._view.runs.frame
        entered = frame["entered"] & (frame["group"].isin(groups) if groups else True)
        if (names := fitting.index.intersection(frame["configuration"][entered].unique())).empty:
            raise UsageError("No chosen configuration entered these groups. Choose others.")
        return names.tolist()


def _label(title: str) -> widgets.Label:
    return widgets.Label(title).add_class("abc-label")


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
