"""DataFrames in the same dress as tables, such as scores, rankings, effects and quality."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from abc_lab.notes import Note, as_notes, dump_notes, load_notes
from abc_lab.report.tables import export
from abc_lab.report.tables.grid import (
    BoldBest,
    Cell,
    Grid,
    Heading,
    better_end,
    bold_note,
    check_digits,
    choose_digits,
    values_to_embolden,
)
from abc_lab.report.tables.latex import STYLES, default_label, draw_latex, latex_among
from abc_lab.store.files import save_text
from abc_lab.wording import MISSING, format_for_reader, format_number, label, p_cell

# One number of decimals for all columns, or one for each column that is named.
Digits = int | Mapping[Any, int] | None


def frame_to_latex(
    frame: pd.DataFrame, *, digits: Digits = None, notes: Iterable[Note | str] = (), **options: Any
) -> str:
    """For a table whose notes define it, so that all of them are printed."""
    return draw_latex(frame_grid(frame, digits, notes), notes="full", **options)


def frame_grid(frame: pd.DataFrame, digits: Digits, notes: Iterable[Note | str]) -> Grid:
    levels = range(frame.index.nlevels if export.index_is_data(frame) else 0)
    stubs = [frame.index.get_level_values(level).to_series() for level in levels]
    columns = [frame.iloc[:, at] for at in range(frame.shape[1])]
    cells = [[Cell(_text(name, is_label=True)) for name in stub] for stub in stubs]
    cells += [_cells(column, digits, _quantity(frame, column)) for column in columns]
    return Grid(
        headings=[*(Heading(str(stub.name or "")) for stub in stubs), *_headings(frame.columns)],
        rows=list(zip(*cells, strict=True)),
        left_aligned=[not _is_number(column) for column in [*stubs, *columns]],
        stubs=len(stubs),
        notes=as_notes(notes),
    )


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


def _text(cell: Any, digits: int | None = None, *, is_label: bool = False) -> str:
    if isinstance(cell, bool | np.bool_):
        return "yes" if cell else "no"
    if isinstance(cell, list):
        return ", ".join(map(label, cell))
    if pd.isna(cell) is True:
        return MISSING
    if isinstance(cell, float) and not is_label:
        return format_for_reader(cell, choose_digits(np.array([cell]), digits, measured=False))
    return label(cell)


_DIGITS = {"weight": 4, "pi_next": 3, "par": 2, "par2": 2, "contribution": 2}
_PAPER_NAMES = {
    "tied_with_next": "tied",
    "pi_next": "π to next",
    "p_next": "p",
    "solved_worst": "worst",
    "solved_best": "best",
    "primal_integral": "primal integral",
}
_BLANK_IF_EMPTY = ("cycle", "tied_with_next")
_INTERVAL = " low, high"
_LATEX_OPTIONS = {"style", "caption", "label", "digits", "bold_best", "notes", "width", "wide"}


@dataclass(frozen=True)
class _Look:
    name: str = ""
    kind: str = ""
    digits: Mapping[str, int] = field(default_factory=dict)
    latex: frozenset[str] = frozenset()
    apart: tuple[str, ...] = ()
    titles: Mapping[str, str] = field(default_factory=dict)
    labels: tuple[object, ...] = ()  # the index's names, which stay labels as columns too


class NotedFrame(pd.DataFrame):
    """A DataFrame that shows `attrs["notes"]` below itself, also once it is sorted or cut."""

    _metadata = ["_look"]  # noqa: RUF012 (pandas' own protocol)
    _look = _Look()

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        notes: Iterable[Note | str],
        *,
        name: str = "",
        kind: str = "",
        names: Iterable[object] = (),
        digits: Mapping[str, int] | None = None,
        apart: Iterable[str] = (),
        titles: Mapping[str, str] | None = None,
    ) -> "NotedFrame":
        """`names` may hold `Latex`. The rows that are `apart` do not compete for bold.

        `titles` head the columns in print.
        """
        noted = cls(frame)
        noted.attrs.update(dump_notes(as_notes(notes)))
        noted._look = _Look(
            name,
            kind,
            digits or {},
            latex_among(names),
            tuple(apart),
            titles or {},
            tuple(frame.index.names),
        )
        return noted

    @property
    def _constructor(self) -> type["NotedFrame"]:
        return NotedFrame

    @property
    def notes(self) -> list[str]:
        """Every note in full, the gravest first."""
        return list(self.attrs.get("notes", ()))

    def to_latex(self, *args: Any, **options: Any) -> str | None:
        """The table as shown, for `\\input`, with the options of `Table.to_latex`.

        With a file or any of pandas' other options, it is pandas' own, with names escaped.
        """
        if (args and args[0] not in STYLES) or options.keys() - _LATEX_OPTIONS:
            return super().to_latex(*args, **{"escape": True} | options)
        look = self._look
        grid = replace(
            self.as_printed(options.pop("digits", None), options.pop("bold_best", False)),
            caption=f"{look.name}: {look.kind}" if look.name and look.kind else "",
            label=default_label(look.name, look.kind),
        )
        return draw_latex(grid, *args, **options)

    def to_text(self, *, digits: int | None = None, **options: Any) -> str:
        """The table as shown, with the options of `Table.to_text`."""
        return self._grid(digits).to_text(**options)

    def to_html(self, *args: Any, **options: Any) -> Any:
        """With `notes`, the table as in print, with `Table.to_html`'s options. Else pandas'."""
        if "notes" not in options:
            return super().to_html(*args, **options)
        grid = self.as_printed(options.pop("digits", None), options.pop("bold_best", False))
        return grid.to_html(**options)

    def as_printed(self, digits: int | None = None, bold_best: BoldBest = False) -> Grid:
        """Its cells as text, under the titles that a paper gives them."""
        return _for_print(self._grid(digits, bold_best), {**_PAPER_NAMES, **self._look.titles})

    def save(self, path: str | os.PathLike[str], **options: Any) -> None:
        """Write .tex, .txt, .md, .html, .csv, .xlsx or .parquet, with options as `Table.save`."""
        format = export.format_of(path, export.DRAWN_FORMATS | export.FRAME_FORMATS)
        if format == "latex":
            save_text(self.to_latex(**options) or "", path)
        elif format in export.DRAWN_FORMATS.values():
            grid = self._grid(options.pop("digits", None), options.pop("bold_best", False))
            save_text(getattr(grid, f"to_{format}")(**options), path)
        else:
            frame = export.rounded(pd.DataFrame(self), **{"digits": None} | options)
            export.save_frame(frame, path, notes=self.notes)

    def __repr__(self) -> str:
        return self.to_text().rstrip("\n")

    def _repr_html_(self) -> str:
        return self._grid().to_html()

    def _grid(self, digits: int | None = None, bold_best: BoldBest = False) -> Grid:
        decimals = _DIGITS | dict(self._look.digits)
        shown = _tidied(pd.DataFrame(self), decimals, digits)
        for name in set(self._look.labels).intersection(shown.columns):
            shown[name] = shown[name].map(label)
        grid = frame_grid(shown, decimals if digits is None else digits, ())
        notes = load_notes(self.attrs)
        numbers = shown.select_dtypes("number")
        rated = sorted(map(str, numbers), key=lambda name: better_end(name) is None)
        for value, given in values_to_embolden(bold_best, rated).items():
            end = given or better_end(value) or "min"
            if end != better_end(value):
                notes.append(bold_note(value, end, guessed=not given))
            cells = [row[grid.stubs + shown.columns.get_loc(value)] for row in grid.rows]
            rivals = numbers[value].mask(shown.index.isin(self._look.apart))
            rivals = rivals.reset_index(drop=True).dropna()
            for row in rivals.index:
                cells[row].bold = cells[row].text == cells[rivals.agg(f"idx{end}")].text
        return replace(grid, latex=self._look.latex, notes=as_notes(notes))


def _tidied(frame: pd.DataFrame, decimals: Mapping[str, int], digits: int | None) -> pd.DataFrame:
    """Intervals in one cell, and no column that says nothing."""
    if frame.empty or frame.columns.nlevels > 1 or frame.columns.has_duplicates:
        return frame
    shown = frame.dropna(axis="columns", how="all")
    numbers = list(shown.select_dtypes("number"))
    for name in numbers:
        if f"{name}_low" in numbers and f"{name}_high" in numbers:
            places = 0 if name == "solved" else decimals.get(name, 2) if digits is None else digits
            bounds = zip(shown.pop(f"{name}_low"), shown.pop(f"{name}_high"), strict=True)
            cells = [
                f"[{format_number(low, places)}, {format_number(high, places)}]"
                for low, high in bounds
            ]
            shown.insert(shown.columns.get_loc(name) + 1, name + _INTERVAL, cells)
    if "p_next" in numbers:
        shown["p_next"] = shown["p_next"].map(p_cell).replace("", None)
    if "tier" in shown and shown["tier"].nunique() == 1 and shown.shape[1] > 1:
        del shown["tier"]
    if "cycle" in shown and not shown["cycle"].any():
        del shown["cycle"]
    for name in shown.columns.intersection(_BLANK_IF_EMPTY):
        marks = shown[name].astype(str).replace("True", "yes")
        shown[name] = marks.where(shown[name].fillna(0).astype(bool), "")
    return shown


def _for_print(grid: Grid, titles: Mapping[str, str]) -> Grid:
    """Columns get names for a reader in place of those for a program, in the notes too."""

    def title(name: str) -> str:
        return "interval" if name.endswith(_INTERVAL) else titles.get(name, name)

    def reworded(text: str) -> str:
        return re.sub(r"(?<!\S)\w+(?= )", lambda word: _PAPER_NAMES.get(word[0], word[0]), text)

    notes = [
        replace(note, wording=reworded(note.wording), brief=note.brief and reworded(note.brief))
        for note in grid.notes
    ]
    headings = [Heading(title(each.title), each.subtitles) for each in grid.headings]
    return replace(grid, headings=headings, notes=notes)
