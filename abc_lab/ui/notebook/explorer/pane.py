"""What the panes share: the user's choices, as steps that are both made and shown as Python."""

import base64
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from operator import attrgetter
from typing import Any

import ipywidgets as widgets
import pandas as pd
from matplotlib.figure import Figure

from abc_lab.analysis.costs import has_costs
from abc_lab.errors import UsageError
from abc_lab.report.plots.canvas import screen_image, screen_width
from abc_lab.report.tables.abc_scripts import is_script
from abc_lab.report.tables.aggregation import stored_aggregation
from abc_lab.report.tables.defaults import code_name
from abc_lab.result_set import Results, aggregation_of, runs_of, values_of
from abc_lab.wording import macros

LONGEST_CHIP = 40  # characters

parts = macros("ui/notebook/explorer/explorer.html")


@dataclass(frozen=True)
class Step:
    """A piece of the Python line, such as `.scores(k=2)`, and what it does."""

    code: str
    on: Callable[[Any], Any] = field(compare=False)


def call(method: str, *arguments: Any, **options: Any) -> Step:
    """Options that are None are left to their defaults."""
    options = {name: value for name, value in options.items() if value is not None}
    words = [*map(repr, arguments), *(f"{name}={value!r}" for name, value in options.items())]
    code = f".{method}({', '.join(words)})"
    return Step(code, lambda target: attrgetter(method)(target)(*arguments, **options))


def attribute(name: str) -> Step:
    return Step(f".{name}", attrgetter(name))


class View:
    """The results under the user's choices. `variable` is their name in the notebook."""

    def __init__(self, root: Results, variable: str) -> None:
        self.root, self.variable, self.runs = root, variable, runs_of(root)
        self.has_costs = has_costs(self.runs)
        self.has_options = any(self.runs.options.values())
        self.steps: list[Step] = []
        self.aggregation: str | None = None
        self.best_known: str | None = None
        # Remembered, so that turning a page computes nothing again.
        self._made: Callable[..., Any] = lru_cache(20)(self._make)

    def make(self, *steps: Step) -> Any:
        return self._made(*self.steps, *steps)

    def _make(self, *steps: Step) -> Any:
        return steps[-1].on(self._made(*steps[:-1])) if steps else self.root

    def code(self, *steps: Step) -> str:
        return self.variable + "".join(step.code for step in [*self.steps, *steps])

    def names(self, kind: str) -> pd.Index:
        """All instances, groups or configurations. A button names one by its place here."""
        return self.runs.frame[kind].cat.categories

    def aggregate(self, **options: Any) -> Step:
        how: Any = self.aggregation
        defined = aggregation_of(self.root)
        if how is None and defined is not None and aggregation_of(self.make()) is None:
            # Another builder would bring its own aggregation, but the menu says "as defined".
            if code_name(defined) or is_script(defined) or not (how := stored_aggregation(defined)):
                raise UsageError(
                    "The defined aggregation is code for other values. Choose another."
                )
            if isinstance(how, dict):
                usual = values_of(self.make()).aggregation
                how = {value: how.get(value, own) for value, own in usual.items()}
        return call("aggregate", *filter(None, [how]), **options)


@dataclass(frozen=True)
class Page:
    html: str
    code: str
    latex: Callable[[], str] | None = None
    still: Callable[[], str] | None = None  # what a saved notebook shows of it


class Pager:
    """The page and the sorted column of a long list."""

    def __init__(self, size: int) -> None:
        self.size, self.page = size, 0
        self.order: tuple[int, bool] | None = None  # the column, and whether it ascends
        self._columns: list[Any] = []

    def act(self, action: str, number: int) -> None:
        self.page = number if action == "page" else 0
        if action == "sort":
            following: dict[Any, Any] = {(number, False): (number, True), (number, True): None}
            self.order = following.get(self.order, (number, False))

    def sorting(self, columns: pd.Index) -> list[Step]:
        if list(columns) != self._columns:
            self._columns, self.order = list(columns), None
        if not self.order:
            return []
        return [call("sort_values", columns[self.order[0]], ascending=self.order[1], kind="stable")]

    def rows(self, count: int) -> slice:
        self.page = min(self.page, max(count - 1, 0) // self.size)
        return slice(self.page * self.size, min((self.page + 1) * self.size, count))


class Controls:
    """A row of widgets. Each calls `changed` when its value does."""

    def __init__(self, changed: Callable[[], None]) -> None:
        self._changed = changed
        self.row = widgets.HBox().add_class("abc-controls")

    def add(self, widget: Any, css: str) -> Any:
        widget.style.description_width = "initial"
        widget.add_class("abc-control").add_class(f"abc-{css}")
        widget.observe(lambda _: self._changed(), "value")
        self.row.children += (widget,)
        return widget

    def menu(self, css: str, title: str = "", options: Any = ()) -> Any:
        return self.add(widgets.Dropdown(description=title, options=options), css)

    def text(self, css: str, title: str, placeholder: str) -> Any:
        box = widgets.Text(description=title, placeholder=placeholder, continuous_update=False)
        return self.add(box, css)


class Pane(Controls):
    title: str

    def __init__(self, changed: Callable[[], None], view: View) -> None:
        super().__init__(changed)
        self.view, self.pager = view, Pager(15)
        self.add_controls()

    def add_controls(self) -> None:
        raise NotImplementedError

    def render(self) -> Page:
        raise NotImplementedError

    def act(self, action: str, *numbers: int) -> None:
        """Follow a click on one of the pane's own buttons."""
        self.pager.act(action, *numbers)


def departure(widget: Any) -> Any:
    """A menu's value, or None for its first option, which is the default."""
    return widget.value if widget.index else None


def reveal(widget: Any, shown: bool) -> None:
    widget.layout.display = None if shown else "none"


def offer(widget: Any, options: Sequence[str]) -> None:
    """Renew a menu's options. Its value stays if it is among them."""
    value = widget.value if widget.value in options else next(iter(options), None)
    if list(widget.options) != list(options):
        widget.options = options
    widget.value = value


def image(figure: Figure, description: str) -> str:
    data = base64.b64encode(screen_image(figure)).decode()
    return parts.image(data, screen_width(figure), description)
