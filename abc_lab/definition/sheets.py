"""The one reader for files that may have passed through a spreadsheet."""

import contextlib
import csv
import io
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from abc_lab.definition.files import StrPath, check_size, decode, read_bytes
from abc_lab.definition.words import INSTANCE_NAMES, NO_VALUE, column_key, cost_text
from abc_lab.errors import FormatError, unknown_name
from abc_lab.wording import unguard_text

HEAD_ROWS = 60
_DELIMITERS = ("\t", ";", ",")
# What holding one cell costs at least: a sparse sheet is small on disk and huge in memory.
_CELL_BYTES = 8


@dataclass(frozen=True)
class Grid:
    """One way to see a file: a worksheet, or text split at one delimiter."""

    head: dict[int, list[str]]
    """The first rows that are not empty, by line number."""
    rows_from: Callable[[int], pd.DataFrame]
    """All rows from a line on, indexed by line number."""
    delimiter: str = ""
    worksheet: str = ""


def is_binary_sheet(data: bytes) -> bool:
    return data.startswith((b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0"))


def grids_of(data: bytes, path: StrPath) -> list[Grid]:
    if not is_binary_sheet(data):
        text = decode(data, path)
        if re.search(r"(?m)^\| ?:?-{3,}:? ?\|", text[:10_000]):
            raise FormatError(f"{path} is a Markdown table. Save its cells as CSV.")
        grids = [
            Grid(_text_head(text, each), partial(_text_rows, text, each, path), delimiter=each)
            for each in _DELIMITERS
        ]
        return grids + _spaced_grids(text, path)
    try:
        return [_parquet(data, path)] if data.startswith(b"PAR1") else _worksheets(data, path)
    except FormatError:
        raise
    except Exception as error:  # The libraries raise a dozen kinds for a damaged file.
        raise FormatError(
            f"Cannot read {path} as .xlsx or Parquet ({error}). Save it again as .xlsx or CSV."
        ) from None


def usual_width(head: dict[int, list[str]]) -> tuple[int, int]:
    """The commonest number of filled cells in a row, if above one, and how many rows have it."""
    widths = Counter(sum(map(bool, row)) for row in head.values())
    widths.pop(1, None)
    return max(widths.items(), key=lambda each: each[::-1], default=(1, 0))


def _spaced_grids(text: str, path: StrPath) -> list[Grid]:
    """Spaces separate only where nothing else does: they are common in names and titles."""
    head = _text_head(text, " ")
    width, count = usual_width(head)
    rows = [row for row in head.values() if sum(map(bool, row)) == width]
    if count < 2 or 2 * count <= len(head):
        return []
    cells = [cell for row in rows for cell in row]
    if any(re.search("[,;\t]", cell) for cell in cells if not re.fullmatch("[0-9]+,[0-9]+", cell)):
        return []
    text = re.sub(r'("[^"\n]*")|^(?:# | )+| +$|( +)', _tab_for_spaces, text, flags=re.MULTILINE)
    rows_from = partial(_spaced_rows, text, path)
    return [Grid(_text_head(text, "\t"), rows_from, delimiter=" ")]


def _tab_for_spaces(found: re.Match[str]) -> str:
    return found[1] or ("\t" if found[2] else "")


def _spaced_rows(text: str, path: StrPath, first_line: int) -> pd.DataFrame:
    rows = _text_rows(text, "\t", path, first_line)
    widths = (rows != "").sum(axis=1)
    if (uneven := (widths > 0) & (widths != widths.iloc[0])).any():
        raise FormatError(
            f"{path}, line {uneven.idxmax()}: the row has {widths[uneven].iloc[0]} cells between "
            f"spaces, and the header has {widths.iloc[0]}. Put quotes around a name that contains "
            "a space, and write NA for an empty cell."
        )
    return rows


def _lines(text: str) -> Iterator[str]:
    return (match.group() for match in re.finditer(r".*\n|.+", text))


def _text_head(text: str, delimiter: str) -> dict[int, list[str]]:
    head: dict[int, list[str]] = {}
    reader = csv.reader(_lines(text), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for row in islice(reader, 100 * HEAD_ROWS):
            if any(cells := [cell.strip() for cell in row]):
                head[line] = cells
            line = reader.line_num + 1
            if len(head) == HEAD_ROWS:
                break
    except csv.Error:
        pass  # The wrong delimiter, or an open quote, which reading the rows reports.
    return head


def _text_rows(text: str, delimiter: str, path: StrPath, first_line: int) -> pd.DataFrame:
    body = text.split("\n", first_line - 1)[-1]
    width = max(len(row) for row in _text_head(body, delimiter).values())
    line_count = body.count("\n") + (not body.endswith("\n"))
    check_size(path, width * line_count * _CELL_BYTES // 2)
    if '"' not in body:
        with contextlib.suppress(pa.ArrowInvalid):  # Rows of several lengths.
            return _plain_rows(body, delimiter, width, first_line)
    try:
        rows = pd.read_csv(
            io.BytesIO(body.encode()),
            sep=delimiter,
            names=range(width),
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        if found := re.search(r"Expected \d+ fields in line (\d+)", str(error)):
            raise too_many_cells(path, int(found[1]) + first_line - 1) from None
        found = re.search(r"starting at row (\d+)", str(error))
        where = f", line {int(found[1]) + first_line}" if found else ""
        raise FormatError(
            f'{path}{where}: a quote (") is opened and never closed. Close or remove it.'
        ) from None
    rows.index = pd.RangeIndex(first_line, first_line + len(rows))
    if len(rows) < line_count:  # Some quoted cell spans lines.
        breaks = rows.apply(lambda cells: cells.str.count("\n")).sum(axis=1)
        rows.index = rows.index + (breaks.cumsum() - breaks).to_numpy(dtype=int)
    return rows


def _plain_rows(body: str, delimiter: str, width: int, first_line: int) -> pd.DataFrame:
    """Many times faster than pandas' own parser, which makes a Python string of each cell."""
    names = [str(place) for place in range(width)]
    rows = pyarrow.csv.read_csv(
        pa.BufferReader(body.encode()),
        pyarrow.csv.ReadOptions(column_names=names),
        pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
    ).to_pandas()
    return rows.set_axis(pd.RangeIndex(first_line, first_line + len(rows)))


def too_many_cells(path: StrPath, line: int) -> FormatError:
    return FormatError(
        f"{path}, line {line}: the row has a cell under no column name. Name that column, or "
        "put quotes around a value that contains the separator, such as a decimal comma."
    )


def _worksheets(data: bytes, path: StrPath) -> list[Grid]:
    import openpyxl

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_size(path, sum(member.file_size for member in archive.infolist()))
    grids = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # About styles and extensions.
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        for sheet in book.worksheets:
            sheet.reset_dimensions()
            rows, width = {}, 0
            for line, cells in enumerate(sheet.iter_rows(), start=1):
                width = max(width, len(cells))
                check_size(path, width * line * _CELL_BYTES)
                if any(texts := [_cell_text(cell) for cell in cells]):
                    rows[line] = texts
            padded = [texts + [""] * (width - len(texts)) for texts in rows.values()]
            frame = pd.DataFrame(padded, index=list(rows), dtype=str)
            grids.append(_cell_grid(frame, sheet.title))
    return grids


def _cell_text(cell: Any) -> str:
    if cell.value is None:
        return ""
    if type(cell.value) is int and re.fullmatch("00+", cell.number_format or ""):
        return str(cell.value).zfill(len(cell.number_format))  # The sheet shows 007.
    return str(cell.value)


def _parquet(data: bytes, path: StrPath) -> Grid:
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    about = pq.read_metadata(pa.BufferReader(data))
    check_size(path, about.num_rows * about.num_columns * _CELL_BYTES)
    check_size(path, sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups)))
    # A text that repeats is stored once, so measure it before it is written out.
    # Without threads: one that outlives a refusal crashes Python 3.11 if tracemalloc then stops.
    leaves = list(range(about.num_columns))
    file = pq.ParquetFile(
        pa.BufferReader(data), metadata=about, read_dictionary=leaves, pre_buffer=False
    )
    packed = file.read(use_threads=False)
    texts = [
        chunk
        for column in packed.columns
        for chunk in column.chunks
        if pa.types.is_dictionary(chunk.type) and not pa.types.is_primitive(chunk.dictionary.type)
    ]
    lengths = (pc.binary_length(chunk.dictionary).take(chunk.indices) for chunk in texts)
    check_size(path, sum(pc.sum(each).as_py() or 0 for each in lengths))
    return dataframe_grid(pd.read_parquet(io.BytesIO(data)))


def dataframe_grid(table: pd.DataFrame) -> Grid:
    """A DataFrame as a sheet would hold it, with its header in line 1."""
    if any(table.index.names):
        table = table.reset_index(allow_duplicates=True)
    levels = [table.columns.get_level_values(n) for n in range(table.columns.nlevels)]
    header = pd.DataFrame([list(level) for level in levels], dtype=str)
    cells = table.set_axis(header.columns, axis=1).astype(str)
    frame = pd.concat([header, cells], ignore_index=True)
    return _cell_grid(frame.set_axis(frame.index + 1))


def _cell_grid(frame: pd.DataFrame, worksheet: str = "") -> Grid:
    frame = frame.fillna("")
    head = {line: [cell.strip() for cell in row] for line, *row in frame[:HEAD_ROWS].itertuples()}
    return Grid(head, lambda line: frame.loc[line:], worksheet=worksheet)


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


_NAME = "The attributes"


def read_attributes(given: pd.DataFrame | StrPath) -> pd.DataFrame:
    """Text cells, indexed by instance. A DataFrame may name the instances in its index."""
    aliases = dict.fromkeys(INSTANCE_NAMES, "instance")
    if isinstance(given, pd.DataFrame):
        if not isinstance(given.index, pd.RangeIndex | pd.MultiIndex) and "instance" not in given:
            numbers_rows = given.index.name is None and given.index.dtype.kind == "i"
            given = given if numbers_rows else given.rename_axis("instance")
        file = SheetFile(_NAME, given.convert_dtypes())
    else:
        file = SheetFile(given)
    sheet = file.find(["instance"], aliases=aliases)
    if sheet is None:
        raise file.lacks(["instance"])
    instances = sheet.names("instance")
    sheet.refuse(instances.duplicated(), "instance", "has a row further up too. Remove one.")
    columns = {name: _cells(sheet, name) for name in sheet.frame if name != "instance"}
    if not columns or instances.empty:
        raise FormatError(
            f"{sheet.path}: there is nothing beside the instances' names. Give a row for each "
            "instance and a column for each attribute."
        )
    return pd.DataFrame(columns).set_axis(pd.Index(instances, name="instance"))


def typed_attributes(frame: pd.DataFrame) -> pd.DataFrame:
    """Columns of numbers as numbers, and empty cells as missing. `007` is a name."""
    typed = {}
    for name, cells in frame.fillna("").astype(str).items():
        numbers = pd.to_numeric(cells.mask(cells == ""), errors="coerce")
        is_text = (numbers.isna() & (cells != "")) | cells.str.match("0[0-9]")
        typed[name] = cells.mask(cells == "") if is_text.any() else numbers
    return pd.DataFrame(typed, index=frame.index)


def _cells(sheet: Sheet, name: str) -> pd.Series:
    """A command gets the same number from any sheet. Between commas, "2,5" may be a list."""
    cells = sheet.texts(name)
    are_numbers = cells.str.fullmatch("(?:[+-]?[0-9][0-9.,\u00a0\u202f]*)?").all()
    if not are_numbers or sheet.delimiter in (",", ""):
        return cells
    plain = sheet.plain_numbers(name)
    return plain if plain.str.fullmatch(f"(?:{NUMBER})?").all() else cells
