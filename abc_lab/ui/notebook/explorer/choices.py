"""The bar of choices, which hold for every pane: which runs, and how they are read."""

from collections.abc import Callable
from itertools import compress

import ipywidgets as widgets
import numpy as np
import pandas as pd

from abc_lab.errors import UsageError
from abc_lab.report.tables.aggregation import NAMES
from abc_lab.report.tables.builders import STOCK
from abc_lab.ui.notebook.explorer import pane
from abc_lab.ui.notebook.explorer.pane import Controls, View, call, departure, parts, reveal
from abc_lab.wording import short_names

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
