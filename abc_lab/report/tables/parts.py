"""The parts of an output builder: each reads the run frame, what logs say, or each run."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from abc_lab.errors import BuilderError, FolderError, UsageError
from abc_lab.notes import Note
from abc_lab.report.tables import parsers
from abc_lab.results import limits
from abc_lab.results.arrays import Mask
from abc_lab.results.importers.imported import as_column
from abc_lab.results.judge import Runs
from abc_lab.results.run import Run, each_run, log_was_used
from abc_lab.store.parsing import Parser
from abc_lab.wording import NUMBER, counted, name_run, progress_bar, quoted

_NUMERIC_TEXT = re.compile(rf"{NUMBER}|[-+]?(?:inf|nan)", re.IGNORECASE)
_NAMES_OF_A_RUN = ("instance", "group", "configuration", "repetition")

Value = float | str | None
RunFunction = Callable[[Run], Mapping[str, Any] | None]


@dataclass
class Built:
    """Value columns, in the order of the run frame, and what a reader must know about them."""

    columns: dict[str, Any]
    notes: list[Note | str] = field(default_factory=list)


@dataclass(frozen=True)
class Search:
    """What a part looks for in the logs, and in which runs'."""

    key: str
    parser: Parser
    among: Callable[[pd.DataFrame], Mask]


@dataclass(frozen=True)
class Part:
    name: str
    build: Callable[[pd.DataFrame, "Logs"], Built]
    aggregation: Mapping[str, str]
    search: Search | None = None


class Logs:
    """The logs of some runs. Each is read once for all searches, unless the result is cached."""

    def __init__(self, runs: Runs, searches: list[Search]) -> None:
        self._frame, self._source = runs.frame, runs.source
        self.shortened: set[int] = set()
        wanted = np.zeros(len(runs.frame), bool)
        for search in searches:
            wanted |= search.among(runs.frame)
        self._places = np.cumsum(wanted) - 1
        self._found: dict[str, list[Any]] = {}
        if rows := runs.frame.index[wanted].tolist():
            asked = {"shortened": parsers.is_shortened} | {s.key: s.parser for s in searches}
            self._found = runs.source.parse_logs(rows, asked)
            flags = zip(rows, self._found["shortened"], strict=True)
            self.shortened = {row for row, flag in flags if flag is True}

    def found(self, search: Search, values: tuple[str, ...]) -> Built:
        """The runs that the search is not among get n/a."""
        positions = np.flatnonzero(search.among(self._frame))
        rows = [self._found[search.key][place] for place in self._places[positions].tolist()]
        return self._built(search.key, zip(positions.tolist(), rows, strict=True), values)

    def called(self, name: str, function: RunFunction, chosen: Mask) -> Built:
        rows = []
        with progress_bar("Building values", int(chosen.sum())) as advance:
            for run in each_run(self._frame[chosen], self._read):
                rows.append(_call(name, function, run))
                advance(1)
        return self._built(name, zip(np.flatnonzero(chosen).tolist(), rows, strict=True), ())

    def _read(self, row: int) -> tuple[str, str]:
        streams = self._source.read_output(row)
        if parsers.is_shortened(*streams):
            self.shortened.add(row)
        return streams

    def _built(
        self,
        name: str,
        rows: Iterable[tuple[int, Mapping[str, Any] | FolderError]],
        values: tuple[str, ...],
    ) -> Built:
        size = len(self._frame)
        columns: dict[str, list[Value]] = {value: [None] * size for value in values}
        damaged = []
        for position, row in rows:
            if isinstance(row, FolderError):
                damaged.append(position)
                continue
            for value, cell in row.items():
                if value not in columns:
                    check_value_name(name, value)
                    columns[value] = [None] * size
                columns[value][position] = as_value(cell)
        built = Built({value: as_column(cells) for value, cells in columns.items()})
        if damaged:
            first = self._frame.iloc[damaged[0]]
            built.notes.append(
                f"The stored output of {counted(len(damaged), 'run')} cannot be read, so the "
                "values parsed from it are n/a. The first is "
                f"{name_run(first['instance'], first['configuration'], first['repetition'])}."
            )
        return built


def as_value(cell: object) -> Value:
    """A number, text or None. Text that is plainly a number is that number."""
    if cell is None or cell is pd.NA:
        return None
    if isinstance(cell, str):
        text = cell.strip()
        if not _NUMERIC_TEXT.fullmatch(text):
            return text or None
    elif not isinstance(cell, float | int | Real | Decimal | np.bool_):
        raise TypeError(f"a value must be a number, text or None, not {type(cell).__name__}")
    number = float(cell)
    return None if math.isnan(number) else number


def _call(name: str, function: RunFunction, run: Run) -> dict[str, Value] | FolderError:
    try:
        given = function(run)
        if given is not None and not isinstance(given, Mapping | pd.Series):
            raise TypeError(f"it must return a dict of values, not {type(given).__name__}")
        row = {} if given is None else {value: as_value(cell) for value, cell in given.items()}
    except FolderError as error:
        return error
    except UsageError:
        raise  # The output cannot be had, which is not the builder's fault.
    except Exception as error:
        raise BuilderError(
            f"The output builder {quoted(name)} failed on {run} (status {run.status}): "
            f"{type(error).__name__}: {error}\n"
            "Mend the builder and read again; no run is repeated. It may give None for a value "
            "that a run lacks."
        ) from error
    if run.cut and log_was_used(run):
        # The log goes on past the lower limit, and any value may have come from it.
        at_limit = limits.values_at_limit(run.limit)
        return {value: at_limit.get(value) for value in row}
    return row


def check_value_name(name: str, value: object) -> None:
    if not isinstance(value, str) or not value or ":" in value or value in _NAMES_OF_A_RUN:
        raise BuilderError(
            f"The output builder {quoted(name)} gives a value named {value!r}. Name it with text "
            f"that has no colon and is none of {', '.join(_NAMES_OF_A_RUN)}."
        )
