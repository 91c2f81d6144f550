"""The cells of a CSV, .xlsx or Parquet file as text, before anything is known of its header."""

import contextlib
import csv
import io
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from abc_lab.errors import FormatError
from abc_lab.results.importers.files import StrPath, check_size, decode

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
