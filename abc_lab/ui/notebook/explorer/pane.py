"""What the panes share: the user's choices, as calls that are both made and shown."""

import base64
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import ipywidgets as widgets
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from abc_lab.analysis.costs import has_costs
from abc_lab.overview import macros
from abc_lab.report.plots.canvas import screen_image, screen_width
from abc_lab.report.tables.grid import choose_digits
from abc_lab.result_set import Results, runs_of
from abc_lab.wording import MISSING, format_for_reader


class Call:
    """A method call. Options that are None are left to their defaults."""

    def __init__(self, method: str, *arguments: Any, **options: Any) -> None:
        self.method, self.arguments = method, arguments
        self.options = {name: value for name, value in options.items() if value is not None}

    def on(self, target: Any) -> Any:
        return getattr(target, self.method)(*self.arguments, **self.options)

    def __str__(self) -> str:
        options = (f"{name}={value!r}" for name, value in self.options.items())
        return f".{self.method}({', '.join([*map(repr, self.arguments), *options])})"


@dataclass(frozen=True)
class Choice:
    """None is what the results came with."""

    configurations: list[str] | None = None
    groups: list[str] | None = None
    output_builder: str | list[str] | None = None
    timeout: float | str | None = None
    aggregation: str | None = None

    @property
    def calls(self) -> list[Call]:
        calls = [
            Call("select", configurations=self.configurations, groups=self.groups),
            Call("reread", output_builder=self.output_builder, timeout=self.timeout),
        ]
        return [call for call in calls if call.options]


class View:
    """The results under one choice. `variable` is their name in the notebook."""

    def __init__(self, root: Results, variable: str, choice: Choice) -> None:
        self.root, self.variable, self.choice = root, variable, choice
        self._made: dict[str, Any] = {}

    @cached_property
    def results(self) -> Results:
        results = self.root
        for call in self.choice.calls:
            results = call.on(results)
        return results

    @property
    def configurations(self) -> list[str]:
        return self.choice.configurations or self.names("configuration").tolist()

    @property
    def frame(self) -> pd.DataFrame:
        return runs_of(self.results).frame

    @cached_property
    def has_costs(self) -> bool:
        return has_costs(runs_of(self.root))

    @property
    def has_options(self) -> bool:
        return any(runs_of(self.root).options.values())

    def names(self, kind: str) -> pd.Index:
        """All instances, groups or configurations. A button names one by its place here."""
        return runs_of(self.root).frame[kind].cat.categories

    def under(self, choice: Choice) -> "View":
        if choice == self.choice:
            return self
        view = View(self.root, self.variable, choice)
        if replace(choice, aggregation=self.choice.aggregation) == self.choice:
            view.results = self.results  # and with them the values parsed from the logs
        return view

    def make(self, call: Call) -> Any:
        """Remembered, so that turning a page computes nothing again."""
        if str(call) not in self._made:
            self._made[str(call)] = call.on(self.results)
        return self._made[str(call)]

    def aggregate(self, **options: Any) -> Call:
        return Call("aggregate", *filter(None, [self.choice.aggregation]), **options)

    def code(self, *steps: Call | str) -> str:
        return self.variable + "".join(map(str, [*self.choice.calls, *steps]))


LONGEST_CHIP = 40  # characters

parts = macros("ui/notebook/explorer/explorer.html")


@dataclass(frozen=True)
class Page:
    html: str
    code: str
    latex: Callable[[], str] | None = None
    still: Callable[[], str] | None = None  # what a saved notebook shows of it


class Pane:
    title: str

    def __init__(self, changed: Callable[[], None]) -> None:
        self._changed = changed
        self.controls: list[Any] = []

    def render(self, view: View) -> Page:
        raise NotImplementedError

    def act(self, action: str, numbers: list[int]) -> None:
        """Follow a click on one of the pane's own buttons."""

    def add(self, widget: Any, css: str) -> Any:
        self.controls.append(control(widget, css, self._changed))
        return widget


def control(widget: Any, css: str, changed: Callable[[], None]) -> Any:
    widget.style.description_width = "initial"
    widget.add_class("abc-control").add_class(css).observe(lambda _: changed(), "value")
    return widget


def dropdown(description: str, options: Sequence[Any]) -> Any:
    return widgets.Dropdown(description=description, options=options)


def departure(widget: Any) -> Any:
    """A dropdown's value, or None for its first option, which is the default."""
    return widget.value if widget.index else None


def text_field(description: str, placeholder: str) -> Any:
    return widgets.Text(description=description, placeholder=placeholder, continuous_update=False)


def reveal(widget: Any, shown: bool) -> None:
    widget.layout.display = None if shown else "none"


def offer(widget: Any, options: Sequence[str], *, but: str | None = None) -> None:
    """Renew a dropdown's options. Its value stays if it is among them, and is not `but`."""
    wanted = [widget.value, *options]
    value = next((each for each in wanted if each in options and each != but), None)
    if list(widget.options) != list(options):
        widget.options = options
    widget.value = value


def image(figure: Figure, description: str) -> str:
    data = base64.b64encode(screen_image(figure)).decode()
    return parts.image(data, screen_width(figure), description)


@dataclass(frozen=True)
class Column:
    """One page of a list's column. `at` is its number for sorting."""

    title: str
    at: int
    texts: list[str]
    left: bool = False
    colours: list[str] | None = None  # of a dot before each text


def texts_of(column: pd.Series, digits: int | None = None) -> list[str]:
    if not pd.api.types.is_float_dtype(column):
        return [MISSING if pd.isna(each) else str(each) for each in column]
    numbers = column.to_numpy(float, na_value=np.nan)
    places = choose_digits(numbers, digits, measured=digits is not None)
    return [format_for_reader(number, places) for number in numbers.tolist()]


class Pager:
    """The page and the sorted column of a long list."""

    def __init__(self, size: int) -> None:
        self.size, self.page = size, 0
        self.order: tuple[int, bool] | None = None

    def act(self, action: str, numbers: list[int]) -> None:
        if action == "page":
            self.page = numbers[0]
        elif action == "sort":
            column = numbers[0]
            following = {(column, True): (column, False), (column, False): None}
            self.order = following.get(self.order or (-1, False), (column, True))
            self.page = 0

    def rows(self, count: int) -> slice:
        self.page = min(self.page, self._last(count))
        return slice(self.page * self.size, min((self.page + 1) * self.size, count))

    def targets(self, count: int) -> dict[str, int]:
        last = self._last(count)
        previous, following = max(self.page - 1, 0), min(self.page + 1, last)
        return {"first": 0, "previous": previous, "next": following, "last": last}

    def arrow(self, column: int) -> str:
        arrows = {(column, True): " ▾", (column, False): " ▴"}
        return arrows.get(self.order, "") if self.order else ""

    def _last(self, count: int) -> int:
        return max(count - 1, 0) // self.size
