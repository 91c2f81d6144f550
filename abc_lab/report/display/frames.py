"""Plain DataFrames in the same dress as tables."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from abc_lab.notes import Note
from abc_lab.report.display.grid import Cell, Grid, Heading
from abc_lab.report.display.html import draw_html
from abc_lab.report.display.latex import TEXT_WIDTH, draw_latex
from abc_lab.report.display.latex_text import latex_among
from abc_lab.report.display.numbers import MISSING, check_digits, choose_digits, format_for_reader
from abc_lab.report.display.text import draw_markdown, draw_text

# One number of decimals for all columns, or one for each column that is named.
Digits = int | Mapping[Any, int] | None


def frame_to_latex(
    frame: pd.DataFrame,
    *,
    style: str = "booktabs",
    caption: str | None = None,
    label: str | None = None,
    digits: Digits = None,
    notes: Iterable[Note | str] = (),
    names: Iterable[object] = (),
    show_notes: bool | str = True,
    width: float = TEXT_WIDTH,
    wide: bool = False,
) -> str:
    """Those of `names` that are `Latex` are written as they are."""
    grid = replace(frame_grid(frame, digits, notes), latex=latex_among(names))
    return draw_latex(
        grid,
        style=style,
        caption=caption or "",
        label=label or "",
        notes=show_notes,
        width=width,
        wide=wide,
    )


def frame_to_html(
    frame: pd.DataFrame,
    *,
    caption: str | None = None,
    digits: Digits = None,
    notes: Iterable[Note | str] = (),
    max_rows: int | None = None,
) -> str:
    return draw_html(frame_grid(frame, digits, notes, max_rows), caption=caption or "")


def frame_to_text(
    frame: pd.DataFrame,
    *,
    caption: str | None = None,
    digits: Digits = None,
    notes: Iterable[Note | str] = (),
    max_rows: int | None = None,
    width: int | None = None,
) -> str:
    return draw_text(frame_grid(frame, digits, notes, max_rows), caption=caption or "", width=width)


def frame_to_markdown(
    frame: pd.DataFrame,
    *,
    caption: str | None = None,
    digits: Digits = None,
    notes: Iterable[Note | str] = (),
) -> str:
    return draw_markdown(frame_grid(frame, digits, notes), caption=caption or "")


def index_is_data(frame: pd.DataFrame) -> bool:
    """Whether the index names the rows, and does not just number them."""
    return any(frame.index.names) or not (frame.empty or pd.api.types.is_integer_dtype(frame.index))


def frame_grid(
    frame: pd.DataFrame, digits: Digits, notes: Iterable[Note | str], max_rows: int | None = None
) -> Grid:
    notes = list(notes)
    if max_rows is not None and len(frame) > max_rows:
        notes.insert(0, f"Only the first {max_rows} of {len(frame)} rows are shown.")
        frame = frame.iloc[:max_rows]
    levels = range(frame.index.nlevels if index_is_data(frame) else 0)
    stubs = [frame.index.get_level_values(level).to_series() for level in levels]
    columns = [frame.iloc[:, at] for at in range(frame.shape[1])]
    cells = [[Cell(_text(label)) for label in stub] for stub in stubs]
    cells += [_cells(column, digits, _quantity(frame, column)) for column in columns]
    return Grid(
        headings=[*(Heading(str(stub.name or "")) for stub in stubs), *_headings(frame.columns)],
        rows=list(zip(*cells, strict=True)),
        left_aligned=[not _is_number(column) for column in [*stubs, *columns]],
        stubs=len(stubs),
    ).with_notes(notes)


def _headings(columns: pd.Index) -> list[Heading]:
    if columns.nlevels == 1:
        return [Heading(str(name)) for name in columns]
    return [
        Heading(str(title), tuple(" ".join(map(str, name[1:])) for name in names))
        for title, names in groupby(columns, key=lambda name: name[0])
    ]


def _quantity(frame: pd.DataFrame, column: pd.Series) -> pd.DataFrame:
    """The columns that share their decimals: one value under every configuration."""
    if frame.columns.nlevels == 1:
        return column.to_frame()
    alike = frame.columns.get_level_values(-1) == column.name[-1]
    return frame.loc[:, alike].select_dtypes("number")


def _cells(column: pd.Series, digits: Digits, quantity: pd.DataFrame) -> list[Cell]:
    wanted = digits.get(column.name) if isinstance(digits, Mapping) else digits
    check_digits(wanted)
    if not pd.api.types.is_float_dtype(column):
        return [Cell(_text(cell, wanted)) for cell in column.astype(object)]
    numbers = column.to_numpy(float, na_value=np.nan)
    name = str(column.name[-1] if isinstance(column.name, tuple) else column.name)
    measured = name.endswith(("time", "par")) or (isinstance(digits, Mapping) and bool(wanted))
    places = choose_digits(quantity.to_numpy(float, na_value=np.nan), wanted, measured=measured)
    return [Cell(format_for_reader(number, places)) for number in numbers.tolist()]


def _is_number(column: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)


def _text(cell: Any, digits: int | None = None) -> str:
    if isinstance(cell, bool | np.bool_):
        return "yes" if cell else "no"
    if pd.isna(cell) is True:
        return MISSING
    if isinstance(cell, float):
        return format_for_reader(cell, choose_digits(np.array([cell]), digits, measured=False))
    return str(cell)
