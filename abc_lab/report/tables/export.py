"""Tables for programs: CSV, .xlsx, Parquet, ABC's .dat, JSON, and rows by a pattern.

Names stay text in a spreadsheet. Marks become words, since cells must be bare numbers.
"""

import json
import math
import os
import re
from collections.abc import Iterable
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from abc_lab.errors import UsageError, unknown_name
from abc_lab.notes import dump_notes, load_notes
from abc_lab.report.tables import layout
from abc_lab.report.tables.grid import Cell, check_digits
from abc_lab.report.tables.latex import Latex, latex_cell
from abc_lab.report.tables.layout import FAULTS, GAPS, RUNS, WORDS, Meaning, no_marks
from abc_lab.store.files import replacing
from abc_lab.wording import (
    FORMULA,
    MISSING,
    format_for_program,
    format_number,
    guard_text,
    one_line,
)

if TYPE_CHECKING:
    from abc_lab.report.tables.table import Table

Column = int | str | tuple[str, str]

FRAME_FORMATS = {".csv": "csv", ".xlsx": "xlsx", ".parquet": "parquet"}
DRAWN_FORMATS = {".txt": "text", ".md": "markdown", ".html": "html", ".tex": "latex"}

_CSV: dict[str, Any] = {"index": False, "lineterminator": "\n"}


def save_frame(
    frame: pd.DataFrame,
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    notes: Iterable[str] = (),
) -> None:
    """Write `frame` in the format of the suffix. An .xlsx or Parquet file keeps the notes too."""
    format = format or format_of(path, FRAME_FORMATS)
    with replacing(path) as temporary:
        if format == "csv":
            _for_csv(frame).to_csv(temporary, **_CSV)
        elif format == "xlsx":
            write_workbook(flatten(frame), temporary, list(notes))
        else:
            _write_parquet(flatten(frame), temporary, list(notes))


def frame_to_csv(frame: pd.DataFrame) -> str:
    return _for_csv(frame).to_csv(**_CSV)


def flatten(frame: pd.DataFrame) -> pd.DataFrame:
    """One header row, `configuration:value`, and the index as the first column."""
    names = [
        ":".join(str(level) for level in name if level != "") if isinstance(name, tuple) else name
        for name in frame.columns
    ]
    flat = frame.set_axis([str(name) for name in names], axis=1)
    return flat.reset_index(drop=not index_is_data(frame), allow_duplicates=True)


def rounded(frame: pd.DataFrame, digits: int | None) -> pd.DataFrame:
    check_digits(digits)
    if digits is None:
        return frame
    frame = frame.copy(deep=False)
    for at, dtype in enumerate(frame.dtypes):
        if pd.api.types.is_float_dtype(dtype):
            cells = frame.iloc[:, at]
            frame.isetitem(
                at, cells.map(lambda x: float(format_number(x, digits)), na_action="ignore")
            )
    return frame


def format_of(path: str | os.PathLike[str], formats: dict[str, str]) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in formats:
        raise UsageError(f"Cannot write {path}. {unknown_name('suffix', suffix, formats)}")
    return formats[suffix]


def _for_csv(frame: pd.DataFrame) -> pd.DataFrame:
    flat = flatten(frame)
    flat.columns = [guard_text(name) for name in flat.columns]
    for at, (_, column) in enumerate(list(flat.items())):
        if not pd.api.types.is_numeric_dtype(column):
            flat.isetitem(at, column.map(_guard_cell, na_action="ignore"))
        elif pd.api.types.is_float_dtype(column) and _is_whole(column.dropna()):
            flat.isetitem(at, column.astype("Int64"))  # 3 timeouts, not 3.0
    return flat


def _is_whole(column: pd.Series) -> bool:
    return bool(((column == column.round()) & (column.abs() < 2**53)).all())


def _guard_cell(cell: Any) -> Any:
    return guard_text(cell) if isinstance(cell, str) else cell


def _write_parquet(frame: pd.DataFrame, path: Path, notes: list[str]) -> None:
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise UsageError(f"Parquet cannot hold the column {repeated!r} twice. Use .csv or .xlsx.")
    frame.attrs = {"notes": notes} if notes else {}
    frame.to_parquet(path, index=False)


_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH = 1_048_576, 16_384, 32_767
_NOT_IN_A_SHEET = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]")


def write_workbook(frame: pd.DataFrame, path: Path, notes: list[str]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.utils import get_column_letter

    _check_fits_a_sheet(frame)
    workbook = Workbook(write_only=True)

    def cell(sheet: Any, value: Any) -> Any:
        if isinstance(value, float) and math.isinf(value):
            value = str(value)
        if not isinstance(value, str):
            return value
        # The cell's type keeps it text. Only what looks guarded already needs the apostrophe.
        text = WriteOnlyCell(sheet, guard_text(value) if value.startswith("'") else value)
        text.data_type = "s"
        if FORMULA.match(value):
            text.quotePrefix = True
        return text

    sheet = workbook.create_sheet("results")
    sheet.freeze_panes = "B2"
    for at, name in enumerate(frame.columns):
        longest = max(len(str(each)) for each in [name, *frame.iloc[:100, at]])
        sheet.column_dimensions[get_column_letter(at + 1)].width = min(longest + 2, 50)
    sheet.append([cell(sheet, name) for name in frame.columns])
    for row in frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None):
        sheet.append([cell(sheet, value) for value in row])
    if notes:
        sheet = workbook.create_sheet("notes")
        for note in notes:
            sheet.append([cell(sheet, _NOT_IN_A_SHEET.sub(" ", note))])
    workbook.save(path)


def _check_fits_a_sheet(frame: pd.DataFrame) -> None:
    remedy = "Use .csv or .parquet."
    if len(frame) >= _SHEET_ROWS or frame.shape[1] > _SHEET_COLUMNS:
        raise UsageError(
            f"A sheet holds {_SHEET_ROWS - 1} rows of {_SHEET_COLUMNS} columns, and these are "
            f"{len(frame)} rows of {frame.shape[1]}. {remedy}"
        )
    columns = [column.unique() for _, column in frame.select_dtypes(exclude="number").items()]
    for text in (each for column in [frame.columns, *columns] for each in column):
        if isinstance(text, str) and (len(text) >= _CELL_LENGTH or _NOT_IN_A_SHEET.search(text)):
            raise UsageError(
                f"A sheet cannot hold {text[:60]!r}, which is too long or has a control "
                f"character. {remedy}"
            )


JSON_VERSION = 1

# Fields that a stored table may lack.
_OPTIONAL = ("timeout", "clock", "terms", "heading", "maximize", "transposed")
_UNKNOWN = "???"
_FIELD = re.compile(r"\$\{([^{}]*)\}")


def write_dat(table: "Table", digits: int | None) -> str:
    def names(each: list[str]) -> str:
        return ";".join('"' + one_line(name).replace('"', "'") + '"' for name in each)

    labels = list(table.numbers.columns)
    configurations = list(dict.fromkeys(configuration for configuration, _ in labels))
    values = list(dict.fromkeys(value for _, value in labels))
    comments = [f"Benchmark:{one_line(table.name)}"]
    if labels == [(configuration, value) for configuration in configurations for value in values]:
        comments.append(f"Configuration:{names(['instance', *configurations])}")
        comments += [f"Values:{names(values)}"] if values != ["time", "timeouts"] else []
    else:
        comments.append(f"Configuration:{names(['instance', *map(':'.join, labels)])}")
    comments += [f"Timeout:{table.timeout:.10g}"] if table.timeout else []
    comments += [f"Clock:{table.clock}"] if table.clock else []
    comments += [one_line(table.terms)] if table.terms else []
    comments += [one_line(note) for note in table.notes]
    comments += [f"{_word(group)}: {one_line(text)}" for group, text in _row_notes(table).items()]
    columns = [
        [_word(group) for group in table.numbers.index.tolist()],
        [count or _UNKNOWN for count in layout.printed_counts(table)],
        *(
            [_UNKNOWN if text == MISSING else _word(text) for text in column]
            for column in layout.printed_columns(table, digits, format_for_program)
        ),
    ]
    widths = [max(map(len, column), default=0) for column in columns]
    rows = [
        " ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
        for row in zip(*columns, strict=True)
    ]
    return "".join(f"{line}\n" for line in [*(f"# {each}" for each in comments), "#", *rows])


def flat_frame(table: "Table", digits: int | None = None) -> pd.DataFrame:
    """The frame with the counts, the words for any marks, and the clock and the limit."""
    frame = rounded(table.numbers.copy(deep=False), digits)
    if table.counts is not None:
        frame.insert(0, ("count", ""), table.counts.to_numpy(), allow_duplicates=True)
    if notes := _row_notes(table):
        cells = [notes.get(group) for group in frame.index]
        frame.insert(frame.shape[1], ("notes", ""), cells, allow_duplicates=True)
    for name, stated in (("clock", table.clock), ("limit", table.timeout)):
        if stated:
            frame.insert(frame.shape[1], (name, ""), stated, allow_duplicates=True)
    return frame


def write_rows(table: "Table", pattern: str, digits: int | None, latex: bool) -> str:
    pieces = _FIELD.split(pattern)
    if len(pieces) == 1:
        raise UsageError(
            f"The row pattern {pattern!r} has no field. Write ${{group}}, ${{count}} or a column's "
            "number, as in '${group} & ${1} (${2})'. In a shell, put it in single quotes."
        )
    cells = layout.marked_cells(table, digits)
    stubs = {"group": table.numbers.index.tolist(), "count": layout.printed_counts(table)}
    show = latex_cell if latex else lambda cell: one_line(str(cell))
    columns = []
    marked = set()
    latex_names = {name: Latex(name) for name in table.latex}
    for at, piece in enumerate(pieces):
        if at % 2 == 0:
            columns.append([piece] * len(table.numbers))
        elif piece in stubs:
            columns.append([show(Cell(latex_names.get(text, text))) for text in stubs[piece]])
        else:
            position, *others = find_columns(table, piece)
            if others:
                raise UsageError(
                    f"${{{piece}}} in the row pattern means {len(others) + 1} columns. Give one "
                    "column's number, or write ${CONFIGURATION:VALUE}."
                )
            configuration = table.numbers.columns[position][0]
            for cell in cells[position] if configuration in marked else ():
                cell.mark = ""
            marked.add(configuration)
            columns.append([show(cell) for cell in cells[position]])
    return "".join("".join(row) + "\n" for row in zip(*columns, strict=True))


def write_json(table: "Table") -> str:
    frame, marks = table.numbers, table.marks
    marked = np.argwhere(marks[FAULTS] | marks[GAPS]).tolist()
    columns = [
        {
            "configuration": configuration,
            "value": value,
            "source": meaning.value,
            "aggregation": meaning.aggregation,
            **({"bound": meaning.bound, "spread": meaning.spread} if meaning.bound else {}),
            "type": "number" if pd.api.types.is_numeric_dtype(column) else "text",
            "cells": [_json_cell(cell) for cell in column.tolist()],
        }
        for ((configuration, value), column), meaning in zip(
            frame.items(), table.meanings, strict=True
        )
    ]
    content = {
        "version": JSON_VERSION,
        "name": table.name,
        "groups": frame.index.tolist(),
        "counts": None if table.counts is None else table.counts.tolist(),
        "has_totals": table.has_totals,
        "columns": columns,
        "marks": [[row, at, *marks[:, row, at].tolist()] for row, at in marked],
        **dump_notes(table.note_data),
        **{key: getattr(table, key) for key in _OPTIONAL},
        "latex": sorted(table.latex),
        "variant": table.variant,
    }
    return json.dumps(content, allow_nan=False)


def read_json(content: dict[str, Any]) -> dict[str, Any]:
    """The fields of the table that `write_json` wrote."""
    columns = content["columns"]
    cells = {
        at: np.array(column["cells"], dtype=float)
        if column["type"] == "number"
        else pd.array(column["cells"], dtype="str")
        for at, column in enumerate(columns)
    }
    frame = pd.DataFrame(cells, index=content["groups"])
    levels = [[column[level] for column in columns] for level in ("configuration", "value")]
    frame.columns = pd.MultiIndex.from_arrays(levels)
    marks = no_marks(*frame.shape)
    for row, at, *layers in content["marks"]:
        marks[:, row, at] = layers
    meanings = [
        Meaning(each["source"], each["aggregation"], each.get("bound", ""), each.get("spread", ""))
        for each in columns
    ]
    return {
        "numbers": frame,
        "marks": marks,
        "meanings": meanings,
        "notes": load_notes(content),
        "latex": frozenset(content.get("latex", ())),
        "variant": tuple(content.get("variant", ())),
        **{key: content[key] for key in _OPTIONAL if key in content},
        **{key: content[key] for key in ("counts", "name", "has_totals")},
    }


def _json_cell(cell: Any) -> Any:
    if pd.isna(cell):
        return None
    return str(cell) if cell in (np.inf, -np.inf) else cell


def _word(text: str) -> str:
    """Text as one field of a row, which is not taken for a comment."""
    return one_line(re.sub(r"\s|^#|^$", "_", text))


def _row_notes(table: "Table") -> dict[str, str]:
    """The marks in words, for formats whose cells must be bare numbers."""
    marks, groups, labels = table.marks, table.numbers.index, list(table.numbers.columns)
    notes: dict[int, dict[str, None]] = {}
    for row, at in np.argwhere(marks[FAULTS] | marks[GAPS]).tolist():
        configuration, value = labels[at]
        faults, gaps, runs = (int(marks[layer, row, at]) for layer in (FAULTS, GAPS, RUNS))
        said = [f"{word} under {configuration}" for fault, word in WORDS.items() if faults & fault]
        said += [f"{runs - gaps} of {runs} runs in {configuration}:{value}"] if gaps else []
        notes.setdefault(row, {}).update(dict.fromkeys(said))
    names = groups[list(notes)].tolist()
    return {name: "; ".join(said) for name, said in zip(names, notes.values(), strict=True)}


def index_is_data(frame: pd.DataFrame) -> bool:
    """Whether the index names the rows, and does not just number them."""
    return any(frame.index.names) or not (frame.empty or pd.api.types.is_integer_dtype(frame.index))


def find_columns(table: "Table", wanted: Column) -> list[int]:
    """The positions that a number, a configuration, a value or a pair of both stands for."""
    labels = list(table.numbers.columns)
    if isinstance(wanted, tuple):
        wanted = ":".join(map(str, wanted))
    if not isinstance(wanted, Integral):
        wanted = str(wanted)
        namings = [[":".join(label) for label in labels], *zip(*labels, strict=True)]
        found = [[at for at, name in enumerate(names) if name == wanted] for names in namings]
        matches = next(filter(None, found), None)
        is_number = wanted.isascii() and wanted.isdigit()
        if matches and is_number and 1 <= int(wanted) <= len(labels):
            raise UsageError(
                f"{wanted!r} is both a name and a column's number. Write CONFIGURATION:VALUE, "
                f"such as {namings[0][matches[0]]!r} or {namings[0][int(wanted) - 1]!r}."
            )
        if matches:
            return matches
        if not is_number:
            valid = dict.fromkeys(name for names in [*namings[1:], namings[0]] for name in names)
            raise UsageError(unknown_name("column", wanted, valid))
    if not 1 <= int(wanted) <= len(labels):
        raise UsageError(
            f"There is no column {wanted}. Columns are numbered from 1 to {len(labels)}, "
            "not counting the group and its number of instances."
        )
    return [int(wanted) - 1]
