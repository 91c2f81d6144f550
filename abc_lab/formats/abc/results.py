"""ABC's per-instance results: *.out files, or their concatenation allout.dat."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from abc_lab.errors import FormatError
from abc_lab.formats.abc.text import FAILED, MEMOUT, TIMEOUT, AbcText, cell_value, value_names
from abc_lab.formats.files import StrPath
from abc_lab.formats.imported import Imported
from abc_lab.formats.time_limits import (
    ASK_FOR_TIMEOUT,
    DEFAULT_TIMEOUT,
    settle_limit,
    values_under_limit,
)
from abc_lab.tables.parts import as_column, as_value

_FLAGS = ["0", "1", "x"]


def read_instances(path: StrPath, text: AbcText, name: str, timeout: float | None) -> Imported:
    notes: list[str] = []
    configurations = text.configurations(notes)
    runs, cells = _cells_by_run(text, configurations, notes)
    measured = cells[0] != ""
    timed = cells.shape[1] > 1 and bool(cells[1][measured].isin(_FLAGS).all())
    numbers = cells.mask(cells.isin([TIMEOUT, MEMOUT, ""]), "???").map(cell_value)
    seconds = pd.to_numeric(numbers[0], errors="coerce").astype(float)
    flagged = (cells[1] == "1") if timed else pd.Series(False, index=cells.index)
    runs["status"] = np.select(
        [~measured, (cells == FAILED).any(axis=1), cells[0] == MEMOUT],
        ["pending", "error", "memout"],
        np.where(flagged | (cells[0] == TIMEOUT), "timeout", "ok"),
    )
    finished = runs["status"] == "ok"
    untimed = finished & ~seconds.between(0, 1e18)
    if untimed.any():
        row = text.rows[int(untimed.idxmax()) // len(configurations)]
        raise FormatError(
            f"{row.where}: {cells[0][untimed].iloc[0]!r} stands where a configuration's time "
            "belongs. Write the seconds, --- 1 for a timeout, or FAIL x."
        )
    runs["wall_time"] = seconds.where(finished)
    limit = _limit(path, seconds[flagged].dropna(), seconds[finished].max(), timeout, notes)
    if timed and cells.shape[1] == 2:
        return Imported(runs, limit, name, notes=notes)

    charged = numbers.astype(object).mask(cells.isin([TIMEOUT, MEMOUT]), limit)
    names = value_names(cells.shape[1], timed=timed)
    values = pd.DataFrame({name: _column(charged[at]) for at, name in enumerate(names)})
    if timed:
        values["time"] = seconds.where(finished, limit).where(measured)
        values["timeouts"] = runs["status"].isin(["timeout", "memout"]).astype(int)
    else:
        notes.append("Each configuration's first cell, value_1, is taken for its time.")
    values = values_under_limit(values, runs["wall_time"] > limit, limit)
    if not timed:
        values["value_1"] = runs["wall_time"].fillna(limit).clip(upper=limit).where(measured)
    aggregation = {
        column: "sum" if place % 2 and cells[place][measured].isin(_FLAGS).all() else "mean"
        for place, column in enumerate(values)
        if pd.api.types.is_numeric_dtype(values[column])
    }
    return Imported(runs, limit, name, values=values, aggregation=aggregation, notes=notes)


def _column(cells: pd.Series) -> Any:
    return as_column([as_value(cell) for cell in cells])


def _cells_by_run(
    text: AbcText, configurations: list[str], notes: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    full = max(len(row.cells) for row in text.rows)
    width = full // len(configurations)
    seen: Counter[str] = Counter()
    names, cells = [], []
    for row in text.rows:
        seen[row.label] += 1
        for place, configuration in enumerate(configurations):
            own = row.cells[place * width : (place + 1) * width]
            names.append((row.label, configuration, seen[row.label]))
            cells.append(own if len(own) == width else [""] * width)
    if repeated := sum(count > 1 for count in seen.values()):
        notes.append(f"{repeated} of the instances have several rows, read as repetitions.")
    return (
        pd.DataFrame(names, columns=["instance", "configuration", "repetition"]),
        pd.DataFrame(cells, dtype=object),
    )


def _limit(
    path: StrPath, charged: pd.Series, longest: float, asked: float | None, notes: list[str]
) -> float:
    if asked is not None or charged.nunique() == 1:
        return settle_limit(path, charged, asked, notes)
    if longest > DEFAULT_TIMEOUT + 1:
        raise FormatError(
            f"{path} has a run that finished after {longest:g} s, so its limit was not ABC's "
            f"default of {DEFAULT_TIMEOUT:g} s, and the file does not state it. {ASK_FOR_TIMEOUT}"
        )
    notes.append(
        f"ABC's files do not state the time limit, so its default of {DEFAULT_TIMEOUT:g} s is "
        "assumed. Give the timeout if it was another."
    )
    return DEFAULT_TIMEOUT
