"""Sheets whose columns are known beforehand: our own exports, and ASlib's scenarios."""

import csv
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from abc_lab.definition.files import StrPath, plain_name
from abc_lab.definition.sheets import NUMBER, Sheet
from abc_lab.definition.words import ROLES, column_key
from abc_lab.errors import FormatError
from abc_lab.limits import DEFAULT_TIMEOUT
from abc_lab.results.importers import Aggregated, Imported, time_limit
from abc_lab.results.importers.columns import CLOCKS, OPEN, Account, Columns
from abc_lab.results.importers.layouts import read_laid_out
from abc_lab.results.importers.run_sheet import read_runs
from abc_lab.results.source import GivenValues
from abc_lab.results.wrong import CHECKED

# Our runs.csv, and our tables, whose columns are named CONFIGURATION:VALUE

_STUBS = ("instance", "group", "count", "notes", "clock", "limit")
_ALWAYS = ("instance", "configuration", "limit", "wrong", "solved", "status", *CLOCKS)
_OTHERS = ("group", "repetition", "answer", "exit_code", "memory", "host", "cpu_model")
_TEXTS = ("checked", "answer_value")
_RACE = ("race_k", "race_alpha", "race_seed")
_NO_VALUES = (*_TEXTS, *_RACE, "clock", "higher_cost_is_better", "relative_tolerance")


def has_our_runs(sheet: Sheet) -> bool:
    """Whole, or with some columns deleted but one left that no other tool writes."""
    frame = sheet.frame
    checked = {*frame.get("checked", ())} - {""}
    is_marked = "exact_cost" in frame or (checked and checked <= {*CHECKED})
    needed = (
        _ALWAYS if not is_marked else ("instance", "configuration", "status", "solved", "wall_time")
    )
    return not frame.empty and {*frame} >= {*needed}


def read_our_runs(sheet: Sheet, timeout: float | None, columns: Columns) -> Imported:
    """The facts have our names, and every other column is a value of the output builder."""
    frame, account = sheet.frame, Account.of(sheet, columns)
    roles = {name: [name] for name in (*_ALWAYS, *_OTHERS, "source_status") if name in frame}
    if "exact_cost" in frame:
        roles["objective"] = ["exact_cost"]
        if (frame.filter(CLOCKS) == "").all(axis=None):
            roles |= {name: [] for name in (*CLOCKS, "solved")}
    account.roles = roles | account.roles
    titles = [title for title in account.free() if title not in _NO_VALUES]
    account.assign("ignore", *account.free())
    values = pd.DataFrame({title: sheet.numbers_or_text(title) for title in titles}, frame.index)
    imported = read_runs(account, timeout, _clock(sheet) or _clock_of_times(sheet, values))
    runs = imported.runs
    for name in frame.columns.intersection(_TEXTS):
        runs[name] = frame[name].mask(frame[name] == "").astype("category")
    if "higher_cost_is_better" in frame:
        runs["maximize"] = frame["higher_cost_is_better"].str.lower() == "true"
    if "relative_tolerance" in frame:
        runs["tolerance"] = sheet.numbers("relative_tolerance")
    if {*frame} >= {*_RACE}:
        k, alpha, seed = (float(sheet.numbers(name).fillna(0).iloc[0]) for name in _RACE)
        imported = replace(imported, race={"k": k, "alpha": alpha, "seed": int(seed)})
    if not (imported.timed and titles):
        return imported
    if titles == ["time"] and "memory" in runs:  # That builder's value is among the facts.
        values["memory"] = runs["memory"]
    numeric = values.select_dtypes("number")
    if "time" in numeric and "limit" in runs:
        values["time"] = values["time"].mask(values["time"] == runs["limit"], imported.timeout)
    how = {name: "sum" if name in ("timeouts", "proven") else "mean" for name in numeric}
    return replace(imported, values=GivenValues(values, how))


def _clock(sheet: Sheet) -> str:
    """The column of the clock that the file states, if it does."""
    if "clock" not in sheet.frame:
        return ""
    cells = sheet.frame["clock"].str.lower()
    is_odd = ~cells.isin(["wall", "cpu"]) | (cells != cells.iloc[0])
    sheet.refuse(is_odd, "clock", "is not the clock of all rows. Write wall in each, or cpu.")
    return f"{cells.iloc[0]}_time"


def _clock_of_times(sheet: Sheet, values: pd.DataFrame) -> str:
    """`Results.runs` and older files state no clock, but their `time` was measured on it."""
    solved = sheet.frame["solved"].str.lower() == "true"
    if (
        "time" not in values.select_dtypes("number")
        or "cpu_time" not in sheet.frame
        or not solved.any()
    ):
        return ""
    gaps = {c: (sheet.numbers(c) - values["time"])[solved].abs().sum(skipna=False) for c in CLOCKS}
    return "cpu_time" if gaps["cpu_time"] < np.nan_to_num(gaps["wall_time"], nan=np.inf) else ""


def read_table(sheets: list[Sheet], timeout: float | None) -> Imported | None:
    """A table by group or by instance. None if the file is neither."""
    for whole in sheets:
        for line, row in whole.head.items():
            names = [column_key(cell) if column_key(cell) in _STUBS else cell for cell in row]
            titles = [name for name in names if name and name not in _STUBS]
            ours = titles and all(re.fullmatch(r"(?s).+:[^\W\d][^:]*", name) for name in titles)
            if not (ours and {"instance", "group"} & set(names)):
                continue
            sheet = whole.under(line, names)
            if sheet.frame.empty:
                raise FormatError(f"{sheet.path} has no rows. Save it again when runs have ended.")
            if "instance" in names:
                return _by_instance(sheet, timeout)
            notes = [note for each in sheets if each.worksheet == "notes" for note in each.frame[0]]
            name = plain_name(sheet.path).stem
            return from_table(sheet.path, _by_group(sheet, notes), name, timeout)
    return None


def read_json_table(path: StrPath, content: Any, text: str, timeout: float | None) -> Imported:
    """Only what settles the limit is taken out here. `Table.from_json` reads the whole."""
    notes, limit = content.get("notes"), content.get("timeout")
    if not (isinstance(notes, list) and isinstance(limit, int | float | None)):
        raise FormatError(f"{path} is not as Table.to_json writes it. Save it again, or upgrade.")
    clock = "cpu" if content.get("clock") == "cpu" else ""
    table = Aggregated(pd.DataFrame(), None, list(map(str, notes)), limit, text, clock)
    return from_table(path, table, str(content.get("name", "")), timeout)


def from_table(path: StrPath, table: Aggregated, name: str, timeout: float | None) -> Imported:
    """A table cannot be read under another limit, so its timeout only describes it."""
    # The first release has the limit only in a note, whose words therefore cannot change.
    charged = re.findall(r"charged the time limit of ([0-9]+\.?[0-9]*) s", " ".join(table.notes))
    stated = table.timeout or (float(charged[0]) if len(set(charged)) == 1 else None)
    if stated and timeout not in (None, stated):
        raise FormatError(
            f"{path} is a table, aggregated under a limit of {stated:g} s, and cannot be read "
            f"under {timeout:g} s. Leave the timeout out, or read the runs instead."
        )
    limit = timeout or stated or _full_charge(table)
    notes = [] if limit else [f"The table states no time limit; {DEFAULT_TIMEOUT:g} s stands in."]
    runs = pd.DataFrame(columns=["instance", "configuration", "repetition", "status"], dtype=str)
    runs["wall_time"] = np.nan
    clock = f"{table.clock or 'wall'}_time"
    return Imported(runs, limit or DEFAULT_TIMEOUT, name, clock, table=table, notes=notes)


def _full_charge(table: Aggregated) -> float | None:
    """The time of a group in which every instance timed out."""
    frame = table.frame.select_dtypes("number")
    for at, (configuration, value) in enumerate(frame.columns[:-1]):
        if value == "time" and frame.columns[at + 1] == (configuration, "timeouts"):
            charged = frame.iloc[:, at][frame.iloc[:, at + 1] == table.counts]
            if charged.max() > 0:
                return float(charged.max())
    return None


def split_title(title: str) -> tuple[str, str]:
    """The configuration and the value. A spreadsheet's user may have changed the case of ours."""
    configuration, _, value = title.rpartition(":")
    return configuration, value.lower() if value.lower() in ("time", "timeouts") else value


def _columns(sheet: Sheet) -> pd.DataFrame:
    titles = [name for name in sheet.frame if name not in _STUBS]
    frame = pd.concat([sheet.numbers_or_text(title) for title in titles], axis=1)
    return frame.set_axis(pd.MultiIndex.from_tuples(map(split_title, titles)), axis=1)


def _limit(sheet: Sheet) -> float | None:
    if "limit" not in sheet.frame:
        return None
    limits = sheet.numbers("limit")
    is_odd = (limits != limits.iloc[0]) | (limits <= 0)
    sheet.refuse(is_odd, "limit", "is not the time limit of all rows. Correct it.")
    return float(limits.iloc[0])


def _by_group(sheet: Sheet, notes: list[str]) -> Aggregated:
    groups, counts = sheet.names("group", unique=True), None
    if "count" in sheet.frame:
        numbers = sheet.numbers("count")
        whole = (numbers % 1 == 0) & numbers.between(0, 1e15)
        sheet.refuse(~whole, "count", "is no number of instances. Correct it.")
        counts = numbers.astype(int).set_axis(groups)
    if "notes" in sheet.frame:
        marked = zip(groups, sheet.texts("notes"), strict=True)
        notes += [f"{group}: {note}" for group, note in marked if note]
    frame, clock = _columns(sheet).set_axis(groups), _clock(sheet).removesuffix("_time")
    return Aggregated(frame, counts, notes, _limit(sheet), clock=clock)


def _by_instance(sheet: Sheet, timeout: float | None) -> Imported:
    wide, clock = _columns(sheet), _clock(sheet) or "wall_time"
    names = pd.DataFrame({"instance": sheet.names("instance", unique=True)})
    names = names.assign(group=sheet.names("group")) if "group" in sheet.frame else names
    configurations = wide.columns.unique(0)
    runs = pd.concat([names.assign(configuration=c) for c in configurations], ignore_index=True)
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
    stated = _limit(sheet) or time.where(flags == 1)
    runs = runs.assign(repetition=1, averaged=True, status=np.where(flags == 0, "ok", "unknown"))
    limit = time_limit(sheet.path, runs.assign(limit=stated, time=time), "time", timeout, notes)
    failed = (flags == 0) & (time == limit)
    runs["status"] = np.select([failed, time >= limit], ["error", "timeout"], "ok")
    runs["partly_solved"] = flags.between(0, 1, inclusive="neither")
    runs[clock] = time.mask(failed)
    return Imported(
        runs, limit, plain_name(sheet.path).stem, clock, GivenValues(values, {}), notes=notes
    )


# ASlib has the runs in `algorithm_runs.arff`, and their limit in `description.txt`

DESCRIPTION = "description.txt"
_ATTRIBUTE = re.compile(r"""(?i)@attribute\s+(?:"(.*?)"|'(.*?)'|(\S+))""")
# The format fixes these places: instance, repetition, algorithm, then measures and the status.
_FIRST_MEASURE = 3


def is_arff(data: bytes) -> bool:
    return bool(re.match(rb"(?i)(?:\xef\xbb\xbf)?(?:\s|%[^\r\n]*+)*+@relation\b", data[:100_000]))


def read_aslib(
    path: StrPath, text: str, description: str, timeout: float | None, columns: Columns
) -> Imported:
    sheet = _arff_sheet(path, text)
    titles = list(sheet.frame)
    keys = list(map(column_key, titles))
    if "algorithm" not in keys[:_FIRST_MEASURE] or "runstatus" not in keys or len(keys) < 5:
        return read_laid_out(sheet, timeout, columns)  # some other ARFF file
    known: dict[str, object] = {"instance": titles[0]}
    measures = [title for title in titles[_FIRST_MEASURE:] if column_key(title) != "runstatus"]
    if not columns.roles.keys() & {*CLOCKS, "objective"}:
        names = "|".join((*ROLES["wall_time"], *ROLES["cpu_time"], r"par\d*"))
        timed = [title for title in measures if re.fullmatch(names, column_key(title))]
        kind = _fields(description, "performance_type")[0]
        if kind != "runtime" and (kind or not timed):
            cause = f"it measures {measures[0]!r}, which is not known to be a running time"
            raise Account(sheet, columns).refusal(cause, cost=OPEN, wall_time=None)
        known["wall_time"] = (timed or measures)[0]
    cutoff, memory = (_fields(description, f"algorithm_cutoff_{x}")[0] for x in ("time", "memory"))
    if re.fullmatch(NUMBER, cutoff) and float(cutoff) > 0 and "limit" not in keys:
        sheet, known["limit"] = sheet.with_cells("cutoff", cutoff), "cutoff"
    meanings = {"other": "error", **(columns.given.get("words") or {})}
    given = Columns(known | columns.given | {"words": meanings})
    imported = read_laid_out(sheet, timeout, given)
    # `maximize` has an entry for each of the measures.
    listed = map(column_key, _fields(description, "performance_measures"))
    directions = dict(zip(listed, _fields(description, "maximize"), strict=False))
    for title in Account.of(sheet, given)["objective"] or {*titles} & {*ROLES["objective"]}:
        higher = directions.get(column_key(title), _fields(description, "maximize")[0])
        imported.runs["maximize"] = higher.lower() in ("true", "yes")
    is_named_alike = Path(path).name.startswith("algorithm_runs")
    name = Path(path).absolute().parent.name if is_named_alike else imported.name
    limits = {"memory_limit": float(memory)} if memory.isdecimal() else None
    return replace(imported, name=_fields(description, "scenario_id")[0] or name, limits=limits)


def _arff_sheet(path: StrPath, text: str) -> Sheet:
    titles: list[str] = []
    rows = {}
    for number, line in enumerate(map(str.strip, text.split("\n")), start=1):
        if attribute := _ATTRIBUTE.match(line):
            titles.append("".join(filter(None, attribute.groups())))
        elif line and not line.startswith(("%", "@")):
            rows[number] = _cells(line)
            if len(rows[number]) != len(titles):
                raise FormatError(
                    f"{path}, line {number}: {len(rows[number])} values for {len(titles)} "
                    "attributes. Correct the line, and quote a name that has a comma."
                )
    if len(set(titles)) < len(titles):
        raise FormatError(f"{path} has two attributes of one name. Rename one.")
    frame = pd.DataFrame(list(rows.values()), list(rows), titles, dtype=str)
    return Sheet(path, frame.apply(lambda cells: cells.str.strip()).replace("?", ""))


def _cells(line: str) -> list[str]:
    quote = re.search(r"""(?:^|,)\s*(["'])""", line)
    if not quote:
        return line.split(",")
    return next(csv.reader([line], quotechar=quote[1], escapechar="\\", skipinitialspace=True))


def _fields(description: str, key: str) -> list[str]:
    """A value, or each of a list. Older descriptions are not valid YAML."""
    found = re.search(rf"(?m)^{key}:(.*(?:\n[ \t]*- .*)*)", description)
    values = re.split(r",|\n\s*- ", found[1] if found else "")
    return [text for value in values if (text := value.strip(" \t\r\"'[]"))] or [""]
