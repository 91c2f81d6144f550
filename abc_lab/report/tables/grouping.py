"""Reduce the rows of each group to one, by a named aggregation or by a user's function."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from abc_lab.errors import BuilderError
from abc_lab.report.tables.layout import FAULTS, GAPS, RUNS, Marks, no_marks
from abc_lab.report.tables.parts import Value, as_value
from abc_lab.results.arrays import Floats
from abc_lab.results.importers.imported import as_column
from abc_lab.wording import quoted

# Of the shifted geometric mean, as MIP papers use it: exp(mean(ln(t + 10))) - 10.
SHIFT = 10.0

How = str | Callable[..., Any]


def name_of(how: How) -> str:
    if isinstance(how, str):
        return how
    name = getattr(how, "__name__", "")
    return name if name.isidentifier() else "custom"


class Grouping:
    """Which row of the table each instance goes to. No row is empty."""

    def __init__(self, codes: NDArray[np.int64], labels: pd.Index) -> None:
        self.codes = codes
        self.labels = labels
        self.counts = np.bincount(codes, minlength=len(labels))

    @cached_property
    def _order(self) -> NDArray[np.int64]:
        return np.argsort(self.codes, kind="stable")

    @cached_property
    def _starts(self) -> NDArray[np.int64]:
        return np.cumsum(self.counts) - self.counts

    def split(self, frame: Any) -> Iterator[tuple[str, Any]]:
        for label, start, count in zip(self.labels, self._starts, self.counts, strict=True):
            yield label, frame.iloc[self._order[start : start + count]]

    def reduce_marks(self, marks: Marks) -> Marks:
        reduced = no_marks(len(self.labels), marks.shape[2])
        if marks[FAULTS].any():
            reduced[FAULTS] = np.bitwise_or.reduceat(marks[FAULTS][self._order], self._starts)
        if marks[GAPS].any():
            for layer in (GAPS, RUNS):
                reduced[layer] = np.add.reduceat(marks[layer][self._order], self._starts)
        return reduced

    def reduce(self, block: pd.DataFrame, how: How) -> pd.DataFrame:
        """Aggregate one value, which has a column under each configuration."""
        if not isinstance(how, str):
            return pd.DataFrame(
                {at: self._apply(block.iloc[:, at], how) for at in range(block.shape[1])}
            )
        numbers = (block.notna() if how == "count" else block).to_numpy(float)
        if how == "geomean":
            with np.errstate(divide="ignore"):
                logarithms = np.log(numbers)
            return np.exp(self._grouped(logarithms).mean())
        if how == "sgm":
            return SHIFT * np.expm1(self._grouped(np.log1p(numbers / SHIFT)).mean())
        if how in ("sum", "count"):
            # Without min_count, a sum of nothing but gaps would be 0.
            return self._grouped(numbers).sum(min_count=1)
        return self._grouped(numbers).agg(how)

    def numbers(self, numbers: Floats, how: str) -> Floats:
        return self.reduce(pd.DataFrame(numbers, copy=False), how).to_numpy(float)

    def add(self, numbers: Floats) -> Floats:
        return self.numbers(numbers, "sum")

    def reduce_rows(self, frame: pd.DataFrame, function: Callable[..., Any]) -> pd.DataFrame:
        """Call `function` with all rows of each group."""
        rows = []
        for label, part in self.split(frame):
            try:
                rows.append(_as_row(function(part), frame.columns, name_of(function)))
            except Exception as error:
                raise _failure(function, f"group {quoted(label)}", error) from error
        keys = dict.fromkeys(key for row in rows for key in row)
        columns = {key: as_column([row.get(key) for row in rows]) for key in keys}
        return pd.DataFrame(columns, index=range(len(rows))) if keys else frame.iloc[:0]

    def _grouped(self, numbers: NDArray[np.float64]) -> Any:
        keys = pd.Categorical.from_codes(self.codes, pd.RangeIndex(len(self.labels)))
        return pd.DataFrame(numbers, copy=False).groupby(keys, observed=False)

    def _apply(self, column: pd.Series, function: Callable[..., Any]) -> Any:
        cells: list[Value] = []
        for label, part in self.split(column):
            known = part.dropna()
            try:
                cells.append(as_value(function(known)) if len(known) else None)
            except Exception as error:
                configuration, value = map(quoted, column.name)
                place = f"{value} under {configuration} in group {quoted(label)}"
                raise _failure(function, place, error) from error
        return as_column(cells)


def _as_row(given: Any, columns: pd.Index, name: str) -> dict[tuple[str, str], Value]:
    if isinstance(given, pd.DataFrame) and len(given) == 1:
        given = given.iloc[0]
    if isinstance(given, list | tuple | np.ndarray):
        if len(given) != len(columns):
            raise ValueError(
                f"it gave {len(given)} cells for {len(columns)} columns; to change the columns, "
                "return a dict from (configuration, value) to cell"
            )
        given = dict(zip(columns, given, strict=True))
    if not isinstance(given, Mapping | pd.Series):
        given = {name: given}
    if len(given) == 0:
        raise ValueError("it gave no cell")
    row = {}
    for key, cell in given.items():
        configuration, value = key if isinstance(key, tuple) else (key, name)
        row[str(configuration), str(value)] = as_value(cell)
    return row


def _failure(function: Callable[..., Any], place: str, error: Exception) -> BuilderError:
    return BuilderError(
        f"The aggregation {quoted(name_of(function))} failed on {place}: "
        f"{type(error).__name__}: {error}\nMend it and aggregate again; no run is repeated."
    )
