"""Write .xlsx, and keep names text in a spreadsheet."""

import math
import re
from pathlib import Path
from typing import Any

import pandas as pd

from abc_lab.errors import UsageError
from abc_lab.tables.parts import NUMBER

_FORMULA = re.compile(r"'*(?:[\t\r]| *[=+\-@])")
_NUMBER = re.compile(NUMBER)
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH = 1_048_576, 16_384, 32_767
_NOT_IN_A_SHEET = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]")


def guard_text(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def unguard_text(text: str) -> str:
    """Undo `guard_text`, for any cell or header of a CSV or .xlsx file of ours."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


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
        if _FORMULA.match(value):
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
