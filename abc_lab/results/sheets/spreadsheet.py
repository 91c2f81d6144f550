"""The one reader for files that may have passed through a spreadsheet."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from abc_lab.errors import FormatError, unknown_name
from abc_lab.results.importers.files import StrPath, read_bytes
from abc_lab.results.importers.words import NO_VALUE, column_key, cost_text
from abc_lab.results.sheets.grids import Grid, dataframe_grid, grids_of, too_many_cells, usual_width
from abc_lab.wording import unguard_text

NUMBER = r"[+-]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][+-]?[0-9]+)?"
_GROUPED = "[+-]?[1-9][0-9]{0,2}(?:%s[0-9]{3})%s"
_SPACES = "[ '\u2019\u00a0\u202f]"
# 1,234 is about one in Vienna and about a thousand in London.
_TWO_READINGS = "[+-]?[1-9][0-9]{0,2}[%s][0-9]{3}"
# From here on, a spreadsheet shows and saves a number rounded, as 1.23457E+11.
_ROUNDED_FROM = 10**11
_NAMES = ("instance", "group", "configuration", "host")
# MIP solvers write 1e+20 or more where they have no solution.
_INFINITE = "-?10{20,}"


@dataclass(frozen=True)
class Sheet:
    """Stripped text under a header, indexed by the file's line numbers."""

    path: StrPath
    frame: pd.DataFrame
    delimiter: str = ""
    verbatim: bool = False
    """The format is one that no spreadsheet has touched."""
    titles: Mapping[str, str] = field(default_factory=dict)
    """The file's own names of the columns that have ours."""
    origin: Callable[[Any, str], tuple[int, str]] | None = None
    """Where the cell of a row and a column stood, if the rows were rearranged."""

    def title(self, column: str) -> str:
        return self.titles.get(column, column)

    def place(self, row: Any, column: str) -> tuple[int, str]:
        """A cell's line and the name of its column, as the file has them."""
        return self.origin(row, column) if self.origin else (row, self.title(column))

    def refuse(self, bad: pd.Series, column: str, problem: str) -> None:
        """Raise for the first row where `bad` holds, naming its line and its value."""
        if bad.any():
            row = bad.idxmax()
            value, (line, title) = self.frame.at[row, column][:80], self.place(row, column)
            shown = f"{value!r} in column {title!r}" if value else f"the empty {title!r} cell"
            raise FormatError(f"{self.path}, line {line}: {shown} {problem}")

    def with_cells(self, column: str, cells: pd.Series | str) -> "Sheet":
        return replace(self, frame=self.frame.assign(**{column: cells}))

    def texts(self, column: str) -> pd.Series:
        """The column without the apostrophe that keeps a spreadsheet from running `=...`."""
        cells = self.frame[column]
        guarded = cells.str.startswith("'")
        if self.verbatim or not guarded.any():
            return cells
        return cells.mask(guarded, cells[guarded].map(unguard_text))

    def names(self, column: str) -> pd.Series:
        self.refuse(self.frame[column] == "", column, "needs a name. Fill it, or remove the row.")
        return self.texts(column)

    def numbers_or_text(self, column: str) -> pd.Series:
        cells = self.frame[column]
        words = cells.str.lower()
        endless = words.isin(["inf", "-inf"])
        if (cells.str.fullmatch(NUMBER) | endless | words.isin(NO_VALUE)).all():
            finite = self.with_cells(column, cells.mask(endless, ""))
            return finite.numbers(column).fillna(words[endless].astype(float))
        return self.texts(column).mask(cells == "")

    def numbers(self, column: str) -> pd.Series:
        """The column as floats, NaN where a cell is empty or says NA."""
        cells = self.frame[column]
        odd = ~cells.str.fullmatch(NUMBER)
        if odd.any():
            cells = cells.mask(odd, _without_grouping(cells[odd]))
            empty = cells.str.lower().isin(NO_VALUE)
            self.refuse(
                ~empty & ~cells.str.fullmatch(NUMBER),
                column,
                "is not a number. Write a plain one, such as 12.5, without a unit.",
            )
            cells = cells.mask(empty)
        self._refuse_two_readings(column)
        plain = cells.str.replace(",", ".", regex=False).str.removeprefix("+")
        values = plain.astype("float64[pyarrow]").astype(float)
        self.refuse(np.isinf(values), column, "is too large. Correct it.")
        return values

    def plain_numbers(self, column: str) -> pd.Series:
        """The cells, with each number as a program writes it."""
        self._refuse_two_readings(column)
        plain = _without_grouping(self.frame[column])
        return plain.mask(plain.str.fullmatch(NUMBER), plain.str.replace(",", "."))

    def costs(self, column: str, *, exact: bool = True) -> pd.Series:
        """Each cost as text with all its digits; missing where a cell holds none."""
        cells = self.frame[column]
        # Spaces part the levels of a cost, never its thousands.
        plain = cells.where(cells.str.contains(" "), self.plain_numbers(column))
        costs = plain.map({each: cost_text(each) for each in plain.unique()}).astype(str)
        costs = costs.mask(costs.str.fullmatch(_INFINITE) & plain.str.contains("[eE]"))
        scientific = plain[plain.str.fullmatch(NUMBER) & plain.str.contains("[eE]") & costs.notna()]
        self.refuse(
            scientific.map(_is_rounded).astype(bool) & exact,
            column,
            "has lost digits, as a long number does in a spreadsheet or a float. Take the costs "
            "from their source again, and keep the column as text.",
        )
        return costs

    def _refuse_two_readings(self, column: str) -> None:
        cells = self.frame[column]
        for mark in ",.":
            unclear = cells.str.fullmatch(_TWO_READINGS % mark)
            if unclear.any() and (_decimal_marks(cells) or self._marks) != {mark}:
                self.refuse(
                    unclear,
                    column,
                    f"can be read in two ways: {mark!r} may mark decimals or thousands. "
                    "Save the numbers with one decimal mark and no thousands separator.",
                )

    @cached_property
    def _marks(self) -> set[str]:
        # A name such as 1,5 says nothing of how numbers are written.
        frame = self.frame.drop(columns=list(_NAMES), errors="ignore")
        shown = set().union(*(_decimal_marks(cells) for _, cells in frame.items()))
        if shown:
            return shown
        # Spreadsheets write semicolons where the comma is the decimal mark.
        commas = (cells.str.fullmatch(_TWO_READINGS % ",").any() for _, cells in frame.items())
        return {","} if self.delimiter == ";" and any(commas) else {"."}


def _is_rounded(text: str) -> bool:
    number = Decimal(text)
    return abs(number) >= _ROUNDED_FROM and int(number.as_tuple().exponent) > 0


def _decimal_marks(cells: pd.Series) -> set[str]:
    """The decimal marks of the cells that have only one reading."""
    clear = cells[~cells.str.fullmatch(_TWO_READINGS % ".,")]
    return {
        mark
        for mark, other in (",.", ".,")
        if clear.str.fullmatch(f"[+-]?[0-9{other}]*[{mark}][0-9]+(?:[eE][+-]?[0-9]+)?").any()
        or clear.str.fullmatch(_GROUPED % (re.escape(other), "{2,}")).any()
    }


def _without_grouping(cells: pd.Series) -> pd.Series:
    cells = cells.str.replace("\u2212", "-", regex=False)
    for separator, ending in (
        (",", r"+\.[0-9]+"),
        (",", "{2,}"),
        (r"\.", "+,[0-9]+"),
        (r"\.", "{2,}"),
        (_SPACES, "+(?:[.,][0-9]+)?"),
    ):
        grouped = cells.str.fullmatch(_GROUPED % (separator, ending))
        cells = cells.mask(grouped, cells.str.replace(separator, "", regex=True))
    return cells


class SheetFile:
    """A file in which a header can be looked for more than once."""

    def __init__(self, path: StrPath, data: bytes | pd.DataFrame | None = None) -> None:
        self.path = path
        if isinstance(data, pd.DataFrame):
            self.grids = [dataframe_grid(data)]
        else:
            self.grids = grids_of(read_bytes(path) if data is None else data, path)

    def find(
        self,
        required: Sequence[str],
        optional: Sequence[str] = (),
        aliases: Mapping[str, str] | None = None,
    ) -> Sheet | None:
        """The rows under the first line that has all the required names, if there is one."""
        known = {column_key(name): name for name in (*required, *optional)}
        others = {column_key(alias): name for alias, name in (aliases or {}).items()}
        found = self.header(lambda row: set(required) <= set(_canonical(row, known, others)))
        if not found:
            return None
        grid, line = found
        names = _canonical(grid.head[line], known, others)
        titles = dict(zip(names, grid.head[line], strict=True))
        return replace(self.sheet(grid, line, names), titles=titles)

    def lacks(self, required: Sequence[str]) -> FormatError:
        grid, line = self.likely_header()
        seen = ", ".join(repr(cell[:40]) for cell in grid.head[line][:12] if cell)
        return FormatError(
            f"{self.path} needs a header with the columns {', '.join(required)}, but line {line} "
            f"has {seen}. Name the columns, and separate them by commas, semicolons or tabs."
        )

    def header(self, fits: Callable[[list[str]], bool]) -> tuple[Grid, int] | None:
        """The first line that fits."""
        found = []
        for grid in self.grids:
            lines = [line for line, row in grid.head.items() if fits(row)]
            # A title may be one of the names, such as "Benchmark".
            width = usual_width(grid.head)[0]
            wide = [line for line in lines if sum(map(bool, grid.head[line])) >= width]
            found += [(grid, line) for line in (wide or lines)[:1]]
        if len(found) > 1 and found[0][0].worksheet:
            raise self._several_worksheets([grid for grid, _ in found])
        return max(found, key=lambda each: len(each[0].head[each[1]]), default=None)

    def keep_worksheet(self, title: str) -> None:
        titles = [grid.worksheet for grid in self.grids if grid.worksheet]
        if title not in titles:
            raise FormatError(f"{self.path}: {unknown_name('worksheet', title, titles)}")
        self.grids = [self.grids[titles.index(title)]]

    def likely_header(self) -> tuple[Grid, int]:
        """The first line that is as wide as the rows are, for a header of unknown names."""
        filled = [grid for grid in self.grids if grid.head]
        if not filled:
            raise FormatError(f"{self.path} is empty. Name a file with a header and rows.")
        grid = max(filled, key=lambda each: usual_width(each.head)[1])
        width = usual_width(grid.head)[0]
        wide = (line for line, row in grid.head.items() if sum(map(bool, row)) >= max(width - 1, 2))
        return grid, next(wide, min(grid.head))

    def only_table(self) -> tuple[Grid, int]:
        """As `likely_header`, but a workbook must leave no choice."""
        tables = [grid for grid in self.grids if grid.worksheet and usual_width(grid.head)[1] > 1]
        if len(tables) > 1:
            raise self._several_worksheets(tables)
        return self.likely_header()

    def sheet(self, grid: Grid, line: int, names: Sequence[str], *, headed: bool = True) -> Sheet:
        """The rows below a line, or from it on if it is no header, under the given names."""
        rows = grid.rows_from(line).apply(lambda cells: cells.str.strip())
        header, rows = (rows.iloc[0], rows.iloc[1:]) if headed else ("", rows)
        filled = rows != ""
        # Files that were joined repeat their header.
        rows = rows[filled.any(axis=1) & (rows != header).any(axis=1)]
        names = [*names, *[""] * (rows.shape[1] - len(names))]
        named = [place for place, name in enumerate(names) if name]
        # Columns before the first name hold row numbers.
        unnamed = [at for at, name in enumerate(names) if not name and at > min(named, default=0)]
        stray = filled.iloc[:, unnamed].any(axis=1)
        if stray.any():
            raise too_many_cells(self.path, stray.idxmax())
        for name, count in Counter(filter(None, names)).items():
            if count > 1:
                raise FormatError(
                    f"{self.path}, line {line}: {count} columns are named {name!r}. "
                    "Rename or remove all but one."
                )
        verbatim = not grid.delimiter and not grid.worksheet
        titles = [names[place] if verbatim else unguard_text(names[place]) for place in named]
        frame = rows.iloc[:, named].set_axis(titles, axis=1)
        return Sheet(self.path, frame, grid.delimiter, verbatim)

    def _several_worksheets(self, grids: list[Grid]) -> FormatError:
        titles = ", ".join(repr(grid.worksheet) for grid in grids)
        return FormatError(
            f"{self.path} has several worksheets that could be meant: {titles}. "
            "Save the right one as a file of its own."
        )


def _canonical(row: list[str], known: dict[str, str], aliases: dict[str, str]) -> list[str]:
    names = [known.get(column_key(cell), cell) for cell in row]
    keys = [column_key(cell) for cell in row]
    for alias, name in aliases.items():
        if name not in names and alias in keys:
            names[keys.index(alias)] = name
    return names


def read_sheet(
    path: StrPath,
    *,
    required: Sequence[str],
    optional: Sequence[str] = (),
    aliases: Mapping[str, str] | None = None,
) -> Sheet:
    """Read a CSV, TSV, .xlsx or Parquet file. `aliases` maps other names to known columns."""
    file = SheetFile(path)
    if sheet := file.find(required, optional, aliases):
        return sheet
    raise file.lacks(required)
