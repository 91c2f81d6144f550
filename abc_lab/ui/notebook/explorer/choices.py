"""The bar of choices: configurations, options, groups, output builder, aggregation and timeout."""

import math
from collections.abc import Callable
from contextlib import suppress
from itertools import compress

import ipywidgets as widgets
import numpy as np
import pandas as pd

from abc_lab.errors import UsageError
from abc_lab.report.tables.aggregation import NAMES
from abc_lab.report.tables.builders import STOCK
from abc_lab.results.judge import Runs
from abc_lab.ui.notebook.explorer.pane import (
    LONGEST_CHIP,
    Choice,
    control,
    dropdown,
    parts,
    reveal,
    text_field,
)
from abc_lab.wording import short_names

_MOST_CHIPS = 60
_FEW_CHIPS = 16
_ANY = False  # A dropdown shows no label for None.
_OWN = "as defined"
_PATTERN = "regular expression"


class Chips:
    """Names to switch on and off. Of many, those that match a filter are shown."""

    def __init__(self, kind: str, names: list[str], changed: Callable[[], None]) -> None:
        self.kind, self.names = kind, names
        self._chosen = np.ones(len(names), bool)
        self._html = widgets.HTML().add_class("abc-chips")
        self._filter = control(text_field("", f"Find {kind}s"), "abc-find", changed)
        reveal(self._filter, len(names) > _FEW_CHIPS)
        title = widgets.Label(f"{kind.capitalize()}s").add_class("abc-label")
        self.widget = widgets.HBox([title, self._filter, self._html]).add_class(f"abc-{kind}s")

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
        names = [self.names[at] for at in places]
        labels = short_names(names, LONGEST_CHIP)
        shown = list(zip(places, labels, names, self._chosen[places].tolist(), strict=True))
        many = len(self.names) > _FEW_CHIPS
        tally = f"{self._chosen.sum():,} of {len(self.names):,}" if many else ""
        bar = parts.chips(self.kind, shown, len(found), self._filter.value, tally)
        self._html.value = parts.clickable(bar)

    def _found(self) -> np.ndarray:
        if not self._filter.value:
            return np.ones(len(self.names), bool)
        return pd.Index(self.names).str.contains(self._filter.value, case=False, regex=False)


class OptionFilter:
    """A dropdown for each option of a grid."""

    def __init__(self, runs: Runs, changed: Callable[[], None]) -> None:
        self._options = {name: runs.options.get(name, {}) for name in runs.configurations}
        values: dict[str, dict[str, None]] = {}
        for options in self._options.values():
            for option, value in options.items():
                values.setdefault(option, {})[str(value)] = None
        self.dropdowns = {
            option: control(
                dropdown(option, [("any", _ANY), *((text or "(empty)", text) for text in texts)]),
                "abc-option",
                changed,
            )
            for option, texts in values.items()
        }
        title = widgets.Label("Options").add_class("abc-label")
        self.widget = widgets.HBox([title, *self.dropdowns.values()]).add_class("abc-controls")
        reveal(self.widget, bool(values))

    def narrow(self, chosen: list[str] | None) -> list[str] | None:
        """Those of the chosen configurations that have the values. None stands for all."""
        wanted = {option: each.value for option, each in self.dropdowns.items() if each.index}
        if not wanted:
            return chosen
        fitting = [
            name
            for name in chosen or self._options
            if wanted.items() <= {(o, str(value)) for o, value in self._options[name].items()}
        ]
        if not fitting:
            raise UsageError("No chosen configuration has these options. Set one to “any”.")
        return fitting


class Choices:
    def __init__(self, runs: Runs, changed: Callable[[], None]) -> None:
        self.chips = {
            kind: Chips(kind, runs.frame[kind].cat.categories.tolist(), changed)
            for kind in ("configuration", "group")
        }
        self.options = OptionFilter(runs, changed)
        has_logs = bool(runs.source.provenance)
        builders = [*STOCK, _PATTERN] if has_logs else ["time", "memory"]
        example = r"conflicts *: (?P<conflicts>\d+)"
        self.builder = control(
            dropdown("Output builder", [_OWN, *builders]), "abc-builder", changed
        )
        self.pattern = control(text_field("", example), "abc-pattern", changed)
        self.aggregation = control(
            dropdown("Aggregation", [_OWN, *NAMES]), "abc-aggregation", changed
        )
        self.timeout = control(text_field("Timeout", f"{runs.timeout:g} s"), "abc-timeout", changed)
        reading = widgets.HBox([self.builder, self.pattern, self.aggregation, self.timeout])
        rows = [self.chips["configuration"].widget, self.options.widget, self.chips["group"].widget]
        rows.append(reading.add_class("abc-controls"))
        self.widget = widgets.VBox(rows).add_class("abc-choices")

    def draw(self) -> None:
        reveal(self.pattern, self.builder.value == _PATTERN)
        for chips in self.chips.values():
            chips.draw()

    def choice(self) -> Choice:
        builder = self.builder.value
        if builder == _PATTERN:
            builder = ["time", self.pattern.value] if self.pattern.value else _OWN
        return Choice(
            configurations=self.options.narrow(self.chips["configuration"].chosen()),
            groups=self.chips["group"].chosen(),
            output_builder=None if builder == _OWN else builder,
            timeout=_number_or_text(self.timeout.value.strip()),
            aggregation=None if self.aggregation.value == _OWN else self.aggregation.value,
        )


def _number_or_text(text: str) -> float | str | None:
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return int(number) if number.is_integer() else number
    return text or None
