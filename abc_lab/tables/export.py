"""Write DataFrames as CSV, .xlsx or Parquet, with names that stay text in a spreadsheet."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from abc_lab.errors import UsageError, unknown_name
from abc_lab.tables.frames import index_is_data
from abc_lab.tables.numbers import check_digits, format_number
from abc_lab.tables.saving import replacing
from abc_lab.tables.workbook import guard_text, write_workbook

FRAME_FORMATS = {".csv": "csv", ".xlsx": "xlsx", ".parquet": "parquet"}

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
