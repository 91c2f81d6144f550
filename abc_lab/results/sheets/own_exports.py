"""Our own tables, and instances.csv, whose columns are named CONFIGURATION:VALUE."""

import json
import re

import numpy as np
import pandas as pd

from abc_lab.definition.files import StrPath, plain_name
from abc_lab.definition.sheets import Sheet, SheetFile
from abc_lab.definition.words import column_key
from abc_lab.errors import FormatError
from abc_lab.results.importers.abc import split_title
from abc_lab.results.importers.imported import (
    DEFAULT_TIMEOUT,
    Aggregated,
    Imported,
    no_runs,
    settle_limit,
)

_STUBS = ("instance", "group", "count", "notes", "clock", "limit")


def read_export(file: SheetFile, timeout: float | None) -> Imported | None:
    """None if the file is neither."""
    for grid in file.grids:
        for line, row in grid.head.items():
            names = [column_key(cell) if column_key(cell) in _STUBS else cell for cell in row]
            titles = [name for name in names if name and name not in _STUBS]
            ours = titles and all(re.fullmatch(r"(?s).+:[^\W\d][^:]*", name) for name in titles)
            if ours and {"instance", "group"} & set(names):
                sheet = file.sheet(grid, line, names)
                if sheet.frame.empty:
                    raise FormatError(
                        f"{file.path} has no rows. Save it again when runs have ended."
                    )
                if "instance" in names:
                    return _instances(sheet, timeout)
                return from_table(
                    file.path, _table(sheet, file), plain_name(file.path).stem, timeout
                )
    return None


def read_json_table(path: StrPath, text: str, timeout: float | None) -> Imported:
    """Only what settles the limit is taken out here. `Table.from_json` reads the whole."""
    try:
        content = json.loads(text)
        cells = {(c["configuration"], c["value"]): c["cells"] for c in content["columns"]}
        counts = None if content["counts"] is None else pd.Series(content["counts"])
        notes = list(map(str, content["notes"]))
        table = Aggregated(pd.DataFrame(cells), counts, notes, content.get("timeout"), text)
    except (ValueError, LookupError, TypeError) as error:
        raise FormatError(
            f"{path} is not a table as this abc_lab's Table.to_json writes it "
            f"({type(error).__name__}: {error}). Save it again, or upgrade."
        ) from None
    return from_table(path, table, str(content.get("name", "")), timeout)


def from_table(path: StrPath, table: Aggregated, name: str, timeout: float | None) -> Imported:
    """A table cannot be read under another limit, so its timeout only describes it."""
    stated = {table.timeout} if table.timeout else _limits_of_first_release(table)
    if len(stated) == 1 and timeout is not None and timeout not in stated:
        raise FormatError(
            f"{path} is a table, aggregated under a limit of {min(stated):g} s, and cannot be read "
            f"under {timeout:g} s. Leave the timeout out, or read the runs instead."
        )
    limit = timeout or min(stated, default=0) or _full_charge(table) or DEFAULT_TIMEOUT
    return Imported(no_runs(), limit, name, table=table)


def _limits_of_first_release(table: Aggregated) -> set[float]:
    """Its files have no field for the limit. They are written, so these words cannot change."""
    charge = re.compile(r"charged the time limit of ([0-9]+\.?[0-9]*) s")
    return {float(limit) for note in table.notes for limit in charge.findall(note)}


def _full_charge(table: Aggregated) -> float | None:
    """The time of a group in which every instance timed out."""
    frame = table.frame.select_dtypes("number")
    for at, (configuration, value) in enumerate(frame.columns[:-1]):
        if value == "time" and frame.columns[at + 1] == (configuration, "timeouts"):
            charged = frame.iloc[:, at][frame.iloc[:, at + 1] == table.counts]
            if charged.max() > 0:
                return float(charged.max())
    return None


def _columns(sheet: Sheet) -> pd.DataFrame:
    titles = [name for name in sheet.frame if name not in _STUBS]
    frame = pd.concat([sheet.numbers_or_text(title) for title in titles], axis=1)
    # A spreadsheet user may have changed the case of the headings.
    pairs = [split_title(title) for title in titles]
    known = [(c, v.lower() if v.lower() in ("time", "timeouts") else v) for c, v in pairs]
    return frame.set_axis(pd.MultiIndex.from_tuples(known), axis=1)


def _table(sheet: Sheet, file: SheetFile) -> Aggregated:
    groups = sheet.names("group")
    sheet.refuse(groups.duplicated(), "group", "has a row further up too. Remove one.")
    counts = None
    if "count" in sheet.frame:
        numbers = sheet.numbers("count")
        whole = (numbers % 1 == 0) & numbers.between(0, 1e15)
        sheet.refuse(~whole, "count", "is no number of instances. Correct it.")
        counts = numbers.astype(int).set_axis(groups)
    notes = [
        row[0] for grid in file.grids if grid.worksheet == "notes" for row in grid.head.values()
    ]
    if "notes" in sheet.frame:
        marked = zip(groups, sheet.texts("notes"), strict=True)
        notes += [f"{group}: {note}" for group, note in marked if note]
    return Aggregated(_columns(sheet).set_axis(groups), counts, notes)


def _instances(sheet: Sheet, timeout: float | None) -> Imported:
    instances = sheet.names("instance")
    sheet.refuse(instances.duplicated(), "instance", "has a row further up too. Remove one.")
    wide = _columns(sheet)
    configurations = list(wide.columns.unique(0))
    values = pd.concat([wide[each] for each in configurations], ignore_index=True)
    if "time" not in values or values["time"].dtype != float or values["time"].isna().any():
        raise FormatError(
            f"{sheet.path} is an instance table that lacks a time in seconds for some runs. "
            "Read runs.csv or the experiment folder instead."
        )
    time = values["time"]
    flags = pd.to_numeric(values.get("timeouts", time * np.nan), errors="coerce")
    notes = [
        "Read from an instance table, in which repetitions are averaged and a failed run shows "
        "only as the time limit. runs.csv has the single runs."
    ]
    stated = time[flags == 1]
    longest = float(time.max()) if (flags == 0).all() else None
    limit = settle_limit(sheet.path, stated, timeout, notes, longest_if_all_solved=longest)
    failed = (flags == 0) & (time == (stated.min() if len(stated) else limit))
    runs = pd.DataFrame(
        {
            "instance": np.tile(instances.to_numpy(object), len(configurations)),
            "configuration": np.repeat(configurations, len(instances)),
            "repetition": 1,
            "status": np.select([failed, time >= limit], ["error", "timeout"], "ok"),
            "wall_time": time.mask(failed),
            "averaged": True,
            "partly_solved": flags.between(0, 1, inclusive="neither"),
        }
    )
    if "group" in sheet.frame:
        runs["group"] = np.tile(sheet.names("group").to_numpy(object), len(configurations))
    values["time"] = time.mask(failed, limit)
    return Imported(runs, limit, plain_name(sheet.path).stem, values=values, notes=notes)
