"""An ASlib scenario: its runs in `algorithm_runs.arff`, and their limit in `description.txt`."""

import csv
import re
from dataclasses import replace
from pathlib import Path

import pandas as pd

from abc_lab.definition.files import StrPath
from abc_lab.definition.sheets import NUMBER, Sheet
from abc_lab.definition.words import ROLES, column_key
from abc_lab.errors import FormatError
from abc_lab.results.importers.columns import CLOCKS, OPEN, Account, Columns
from abc_lab.results.importers.imported import Imported
from abc_lab.results.importers.layouts import read_laid_out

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
    return replace(
        imported,
        name=_fields(description, "scenario_id")[0] or name,
        limits={"memory_limit": float(memory)} if memory.isdecimal() else None,
    )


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
