"""The one parser of sheets: CSV, .xlsx, Parquet, JSON records and DataFrames.

Every cell is read as text, so that `007` stays a name, and keeps its line for messages. Most
callers need only `read_sheet`. A reader of results does its steps itself: `open_sheets`,
`find_header`, then `Sheet.under`.
"""

import csv
import io
import json
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from itertools import islice, zip_longest
from typing import Any

import numpy as np
import pandas as pd

from abc_lab.definition.files import StrPath, check_size, decode, read_bytes
from abc_lab.definition.words import NAMES_OF_THINGS, NO_VALUE, column_key, cost_text
from abc_lab.errors import FormatError
from abc_lab.wording import listed, unguard_text

NUMBER = r"[+-]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][+-]?[0-9]+)?"
BINARY = (b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0")  # .xlsx, Parquet and .xls

_HEAD_ROWS = 60  # among which the header must be
_CELL_BYTES = 4  # at least; a sparse sheet is small on disk and huge in memory
_GROUPED = "[+-]?[1-9][0-9]{0,2}(?:%s[0-9]{3})%s"
# A thousands separator, and what must follow for it to be one.
_SEPARATORS = (
    (",", r"+\.[0-9]+"),
    (",", "{2,}"),
    (r"\.", "+,[0-9]+"),
    (r"\.", "{2,}"),
    ("[ '\u2019\u00a0\u202f]", "+(?:[.,][0-9]+)?"),
)
# 1,234 is about one in Vienna and about a thousand in London.
_TWO_READINGS = "[+-]?[1-9][0-9]{0,2}[%s][0-9]{3}"
# From here on, a spreadsheet shows and saves a number rounded, as 1.23457E+11.
_ROUNDED_FROM = 10**11

Rows = Iterator[tuple[int, Sequence[str]]]


@dataclass(frozen=True)
class Sheet:
    """Stripped text, indexed by the file's line numbers. Columns are numbered until `under`."""

    path: StrPath
    frame: pd.DataFrame
    delimiter: str = ""
    worksheet: str = ""
    row_word: str = "line"
    titles: Mapping[str, str] = field(default_factory=dict)  # of the columns that were renamed
    # Where the cell of a row and a column stood, if the rows were rearranged.
    origin: Callable[[Any, str], tuple[int, str]] | None = None

    @cached_property
    def head(self) -> dict[int, list[str]]:
        """The first rows, by line."""
        first = self.frame.head(_HEAD_ROWS)
        return dict(zip(first.index, first.to_numpy().tolist(), strict=True))

    def under(self, line: int, names: Sequence[str]) -> "Sheet":
        """The rows below a line, with these names for the columns."""
        if repeated := [name for name, count in Counter(filter(None, names)).items() if count > 1]:
            raise FormatError(
                f"{self.path}, line {line}: several columns are named {listed(repeated)}. Give "
                "each a name of its own, or each run a row of its own."
            )
        rows = self.frame.loc[line + 1 :]
        if line in self.head:  # Files that were joined repeat their header.
            rows = rows[(rows != self.head[line]).any(axis=1)]
        named = [at for at, name in enumerate(names) if name]
        # Columns before the first name hold row numbers.
        unnamed = [at for at, name in enumerate(names) if not name and at > min(named, default=0)]
        stray = (rows.iloc[:, unnamed] != "").any(axis=1)
        if stray.any():
            raise FormatError(
                f"{self.path}, line {stray.idxmax()}: the row has a cell under no column name. "
                "Name that column, or put quotes around a value that contains the separator, such "
                "as a decimal comma."
            )
        rows = rows.iloc[:, named].set_axis([self._unguarded(names[at]) for at in named], axis=1)
        short = (rows == "").any(axis=1) & (self.delimiter == " ")
        if short.any():
            raise FormatError(
                f"{self.path}, line {short.idxmax()}: the row has fewer cells between spaces than "
                "the header. Write NA for an empty cell, and quote a name that contains a space."
            )
        return replace(self, frame=rows)

    def place(self, row: Any, column: str) -> tuple[str, str]:
        """A cell's line and the name of its column, as the file has them."""
        line, title = self.origin(row, column) if self.origin else (row, column)
        return f"{self.row_word} {line}", self.titles.get(title, title)

    def fault(self, bad: pd.Series, column: str, problem: str) -> str:
        """The line and the value of the first cell where `bad` holds, and the problem."""
        row = bad.idxmax()
        cells = self.frame[column][self.frame.index == row]  # A DataFrame's labels may repeat.
        value, (line, title) = cells.iloc[0][:80], self.place(row, column)
        shown = f"{value!r} in column {title!r}" if value else f"the empty {title!r} cell"
        return f"{line}: {shown} {problem}"

    def refuse(self, bad: pd.Series, column: str, problem: str) -> None:
        if bad.any():
            raise FormatError(f"{self.path}, {self.fault(bad, column, problem)}")

    def with_cells(self, column: str, cells: pd.Series | str) -> "Sheet":
        return replace(self, frame=self.frame.assign(**{column: cells}))

    def texts(self, column: str) -> pd.Series:
        """The column without the apostrophe that keeps a spreadsheet from running `=...`."""
        cells = self.frame[column]
        guarded = cells.str.startswith("'")
        return cells.mask(guarded, cells[guarded].map(self._unguarded)) if guarded.any() else cells

    def names(self, column: str, *, unique: bool = False) -> pd.Series:
        cells = self.frame[column]
        self.refuse(cells == "", column, "needs a name. Fill it, or remove the row.")
        if unique:
            self.refuse(cells.duplicated(), column, "has a row further up too. Remove one.")
        return self.texts(column)

    def numbers(self, column: str) -> pd.Series:
        """The column as floats, NaN where a cell is empty or says NA."""
        cells = self.plain_numbers(column)
        odd = ~cells.str.fullmatch(NUMBER)
        problem = "is not a number. Write a plain one, such as 12.5, without a unit."
        self.refuse(~cells[odd].str.lower().isin(NO_VALUE), column, problem)
        values = cells.mask(odd).str.removeprefix("+").astype("float64[pyarrow]").astype(float)
        self.refuse(np.isinf(values), column, "is too large. Correct it.")
        return values

    def numbers_or_text(self, column: str) -> pd.Series:
        cells = self.frame[column]
        words = cells[~cells.str.fullmatch(NUMBER)].str.lower()
        if not words.isin([*NO_VALUE, "inf", "-inf"]).all():
            return self.texts(column).mask(cells == "")
        endless = words[words.str.endswith("inf")].astype(float)
        finite = self.with_cells(column, cells.mask(cells.index.isin(endless.index), ""))
        return finite.numbers(column).fillna(endless)

    def plain_numbers(self, column: str) -> pd.Series:
        """The cells, with each number as a program writes it: `1.234,5` becomes `1234.5`."""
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
        odd = cells[~cells.str.fullmatch(NUMBER)].str.replace("\u2212", "-")
        for separator, ending in _SEPARATORS:
            grouped = odd.str.fullmatch(_GROUPED % (separator, ending))
            odd = odd.mask(grouped, odd.str.replace(separator, "", regex=True))
        cells = odd.reindex(cells.index).fillna(cells) if len(odd) else cells
        return cells.mask(cells.str.fullmatch(NUMBER), cells.str.replace(",", "."))

    def costs(self, column: str, *, exact: bool = True) -> pd.Series:
        """Each cost as text with all its digits; missing where a cell holds none."""
        cells = self.frame[column]
        # Spaces part the levels of a cost, never its thousands.
        plain = cells.where(cells.str.contains(" "), self.plain_numbers(column))
        costs = plain.map({each: cost_text(each) for each in plain.unique()}).astype(str)
        scientific = plain.str.fullmatch(NUMBER) & plain.str.contains("[eE]")
        # MIP solvers write 1e+20 or more where they have no solution.
        costs = costs.mask(scientific & costs.str.fullmatch("-?10{20,}"))
        self.refuse(
            plain[scientific & costs.notna() & exact].map(_is_rounded).astype(bool),
            column,
            "has lost digits, as a long number does in a spreadsheet or a float. Take the costs "
            "from their source again, and keep the column as text.",
        )
        return costs

    def _unguarded(self, text: str) -> str:
        return unguard_text(text) if self.delimiter or self.worksheet else text

    @cached_property
    def _marks(self) -> set[str]:
        """The whole sheet's decimal marks. A name such as `1,5` is no evidence."""
        columns = [c for name, c in self.frame.items() if column_key(name) not in NAMES_OF_THINGS]
        # Spreadsheets write semicolons where the comma is the decimal mark.
        commas = (cells.str.fullmatch(_TWO_READINGS % ",").any() for cells in columns)
        usual = "," if self.delimiter == ";" and any(commas) else "."
        return set().union(*map(_decimal_marks, columns)) or {usual}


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


def read_sheet(
    path: StrPath,
    *,
    required: Sequence[str],
    optional: Sequence[str] = (),
    aliases: Mapping[str, str] | None = None,
    data: bytes | pd.DataFrame | None = None,
) -> Sheet:
    """A sheet whose known columns have our spelling. `aliases` maps other names to these.

    >>> table = b"Results of May\\n\\nBenchmark;Best Known\\n007;1,5\\n"
    >>> known = {"required": ["instance", "best_known"], "aliases": {"benchmark": "instance"}}
    >>> read_sheet("best.csv", data=table, **known).numbers("best_known").to_dict()
    {4: 1.5}
    """
    known = (*required, *optional)

    def fits(row: list[str]) -> bool:
        names = set(with_known_names(row, known, aliases))
        return names >= set(required) and not names.isdisjoint(known)

    sheet, line = find_header(open_sheets(path, data), fits)
    header, names = sheet.head[line], with_known_names(sheet.head[line], known, aliases)
    if not fits(header):
        raise FormatError(
            f"{path} needs a header with the columns {', '.join(required or optional[:7])}, but "
            f"line {line} has {listed([cell[:40] for cell in header if cell])}. Name the columns, "
            "and separate them by commas, semicolons or tabs."
        )
    return replace(sheet.under(line, names), titles=dict(zip(names, header, strict=True)))


def with_known_names(
    header: list[str], known: Sequence[str], aliases: Mapping[str, str] | None
) -> list[str]:
    """The header with our spelling of the known names. The first alias of an absent one counts."""
    keys, ours = list(map(column_key, header)), {column_key(name): name for name in known}
    names = [ours.get(key, cell) for key, cell in zip(keys, header, strict=True)]
    for alias, name in (aliases or {}).items():
        if name not in names and column_key(alias) in keys:
            names[keys.index(column_key(alias))] = name
    return names


def find_header(sheets: Sequence[Sheet], *tests: Callable[[list[str]], bool]) -> tuple[Sheet, int]:
    """The first line that passes the earliest test, else the first that is as wide as the rows."""
    for fits in (*tests, None):
        found = [(sheet, line) for sheet in sheets for line in _headers(sheet, fits)[:1]]
        if len(found) > 1:
            raise FormatError(
                f"{sheets[0].path} has several worksheets that could be meant: "
                f"{listed([sheet.worksheet for sheet, _ in found])}. Save the right one as a file "
                "of its own or, for results, name it as `worksheet` in `columns`."
            )
        if found:
            return found[0]
    return sheets[0], min(sheets[0].head)


def _headers(sheet: Sheet, fits: Callable[[list[str]], bool] | None) -> list[int]:
    widths = {line: sum(map(bool, row)) for line, row in sheet.head.items()}
    usual = _usual_width(list(widths.values()))[1]
    if fits is None:  # The corner of a table is often empty.
        return [line for line, width in widths.items() if width >= max(usual - 1, 2)]
    # A title may be one of the names, such as "Benchmark".
    lines = [line for line, row in sheet.head.items() if fits(row)]
    return [line for line in lines if widths[line] >= usual] or lines


def _usual_width(widths: list[int]) -> tuple[int, int]:
    """How many rows have the commonest width above one, and that width."""
    return max(((widths.count(width), width) for width in widths if width > 1), default=(0, 1))


def open_sheets(path: StrPath, data: bytes | pd.DataFrame | None = None) -> list[Sheet]:
    """All the cells of a file, or of each worksheet that has any."""
    data = read_bytes(path) if data is None else data
    if isinstance(data, pd.DataFrame):
        sheets = [_from_frame(path, data)]
    elif data.startswith(BINARY):
        try:
            sheets = [_parquet(path, data)] if data.startswith(b"PAR1") else _workbook(path, data)
        except FormatError:
            raise
        except Exception as error:  # The libraries raise a dozen kinds for a damaged file.
            raise FormatError(
                f"Cannot read {path} as .xlsx or Parquet ({error}). Save it again as .xlsx or CSV."
            ) from None
    else:
        text = decode(data, path)
        sheets = [_records(path, text) if re.match(r'\s*(\[\s*)?{\s*"', text) else _csv(path, text)]
    if not (sheets := [sheet for sheet in sheets if not sheet.frame.empty]):
        raise FormatError(f"{path} is empty. Name a file with a header and rows.")
    return sheets


def _cells(path: StrPath, rows: Rows) -> pd.DataFrame:
    """In batches, since a list of Python strings takes many times a column's memory."""
    parts, width = [], 0
    while batch := dict(islice(rows, 5000)):
        width = max(width, *map(len, batch.values()))
        check_size(path, width * max(batch) * _CELL_BYTES)
        columns = dict(enumerate(zip_longest(*batch.values(), fillvalue="")))
        parts.append(pd.DataFrame(columns, list(batch), dtype=str))
    return _tidy(pd.concat(parts or [pd.DataFrame()]))


def _tidy(frame: pd.DataFrame) -> pd.DataFrame:
    frame = frame.astype(str).fillna("").apply(lambda cells: cells.str.strip())
    return frame[(frame != "").any(axis=1)]


def _csv(path: StrPath, text: str) -> Sheet:
    if re.search(r"(?m)^\| ?:?-{3,}:? ?\|", text[:10_000]):
        raise FormatError(f"{path} is a Markdown table. Save its cells as CSV.")
    delimiter = _delimiter(text[:200_000])
    text = re.sub("(?m)^# ", "", text) if delimiter == " " else text

    def rows() -> Rows:
        # An open quote swallows the rest of the file, and so this last line too.
        lines = io.TextIOWrapper(io.BytesIO(f"{text}\n\0".encode()), "utf-8")
        reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1
        with suppress(csv.Error):
            for row in reader:
                if row and row[-1].endswith("\0"):
                    if row == ["\0"]:
                        return
                    break
                yield line, tuple(row)  # which the garbage collector need not visit
                line = reader.line_num + 1
        raise FormatError(f'{path}, line {line}: a quote (") is never closed. Close or remove it.')

    return Sheet(path, _cells(path, rows()), delimiter)


def _delimiter(start: str) -> str:
    """The one that cuts most rows alike. Spaces count only where nothing else separates."""
    lines = [line for line in start.split("\n") if line.strip()][:_HEAD_ROWS]
    bare = [re.sub('"[^"]*"', "x", line) for line in lines]
    fit = {mark: _usual_width([line.count(mark) + 1 for line in bare]) for mark in "\t;,"}
    best = max(fit, key=fit.__getitem__)
    plain = [line for line in bare if not re.search("[;\t]|,(?![0-9])|(?<![0-9]),", line)]
    spaced = _usual_width([len(line.removeprefix("# ").split()) for line in plain])[0]
    return " " if spaced > max(fit[best][0], len(lines) / 2, 1) else best


def _records(path: StrPath, text: str) -> Sheet:
    """A list of objects, alone or as the only list in an object. `{"a": {"b": 1}}` has `a.b`."""
    content = parse_json(path, text, parse_float=str, parse_int=str)  # with every digit
    shared = content if isinstance(content, dict) else {"": content}
    lists = [key for key, value in shared.items() if value and isinstance(value, list)]
    lists = [key for key in lists if all(isinstance(each, dict) for each in shared[key])]
    if len(lists) != 1:
        raise FormatError(f"{path} is JSON, but not one list of records. Save them as a list.")
    records = shared.pop(lists[0])
    table = pd.json_normalize([shared | record for record in records])
    table = table.map(lambda cell: "/".join(map(str, cell)) if isinstance(cell, list) else cell)
    frame = _from_frame(path, table).frame
    return Sheet(path, frame.set_axis(frame.index - 1), row_word="record")


def parse_json(path: StrPath, text: str, **options: Any) -> Any:
    try:
        return json.loads(text, **options)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{path} is damaged JSON ({error}). Copy it again.") from None


def _workbook(path: StrPath, data: bytes) -> list[Sheet]:
    import openpyxl

    def text(cell: Any) -> str:
        if type(cell.value) is int and re.fullmatch("00+", cell.number_format or ""):
            return str(cell.value).zfill(len(cell.number_format))  # The sheet shows 007.
        return "" if cell.value is None else str(cell.value)

    def rows(worksheet: Any) -> Rows:
        worksheet.reset_dimensions()
        for line, cells in enumerate(worksheet.iter_rows(), start=1):
            check_size(path, len(cells) * line * _CELL_BYTES)
            yield line, list(map(text, cells))

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_size(path, sum(member.file_size for member in archive.infolist()))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about styles
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        return [Sheet(path, _cells(path, rows(each)), "", each.title) for each in book.worksheets]


def _parquet(path: StrPath, data: bytes) -> Sheet:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    about = pq.read_metadata(pa.BufferReader(data))
    check_size(path, about.num_rows * about.num_columns * _CELL_BYTES)
    check_size(path, sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups)))
    # A text that repeats is stored once, so measure it before it is written out.
    # Without threads: one that outlives a refusal crashes Python 3.11 if tracemalloc then stops.
    leaves, size = list(range(about.num_columns)), 0
    file = pq.ParquetFile(pa.BufferReader(data), read_dictionary=leaves, pre_buffer=False)
    for chunk in (each for column in file.read(use_threads=False) for each in column.chunks):
        if pa.types.is_dictionary(chunk.type) and not pa.types.is_primitive(chunk.dictionary.type):
            size += pc.sum(pc.binary_length(chunk.dictionary).take(chunk.indices)).as_py() or 0
    check_size(path, size)
    return _from_frame(path, pd.read_parquet(io.BytesIO(data)))


def _from_frame(path: StrPath, table: pd.DataFrame) -> Sheet:
    """A DataFrame as a sheet would hold it, with its header from line 1 on."""
    if any(table.index.names):
        table = table.reset_index(allow_duplicates=True)
    levels = [table.columns.get_level_values(n) for n in range(table.columns.nlevels)]
    header = pd.DataFrame([list(level) for level in levels], dtype=str)
    frame = pd.concat([header, table.set_axis(header.columns, axis=1).astype(str)])
    return Sheet(path, _tidy(frame.set_axis(range(1, len(frame) + 1))))
