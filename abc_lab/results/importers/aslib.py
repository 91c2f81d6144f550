"""An ASlib scenario: its runs in `algorithm_runs.arff`, and their limit in `description.txt`."""

import csv
import re
from dataclasses import replace
from pathlib import Path

import pandas as pd

from abc_lab.definition.files import StrPath
from abc_lab.definition.sheets import NUMBER, Sheet
from abc_lab.definition.words import TIME_NAMES, Said, column_key
from abc_lab.errors import FormatError
from abc_lab.results.importers.columns import Columns
from abc_lab.results.importers.imported import Imported
from abc_lab.results.sheets.layouts import read_laid_out

DESCRIPTION = "description.txt"
_CUTOFF = "algorithm_cutoff_time"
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
        if columns:
            return read_laid_out(sheet, timeout, columns)
        raise FormatError(
            f"{path} is ARFF with the attributes {', '.join(titles[:10])}, not an ASlib scenario's "
            "runs. Name its algorithm_runs.arff, or say what is what in `columns`."
        )
    roles = {"instance": titles[:1]} | columns.roles
    if not roles.keys() & {*TIME_NAMES, "objective"}:
        roles["wall_time"] = [_time_measure(path, titles, description, columns)]
    cutoff = _field(description, _CUTOFF)
    if re.fullmatch(NUMBER, cutoff) and float(cutoff) > 0 and "limit" not in keys:
        sheet = sheet.with_cells(_CUTOFF, cutoff)
        roles.setdefault("limit", [_CUTOFF])
    words = {"other": Said("error")} | columns.words
    imported = read_laid_out(sheet, timeout, replace(columns, roles=roles, words=words))
    memory = _field(description, "algorithm_cutoff_memory")
    is_named_alike = Path(path).name.startswith("algorithm_runs")
    name = Path(path).absolute().parent.name if is_named_alike else imported.name
    return replace(
        imported,
        name=_field(description, "scenario_id") or name,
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
    return Sheet(path, frame.apply(lambda cells: cells.str.strip()).replace("?", ""), verbatim=True)


def _cells(line: str) -> list[str]:
    quote = re.search(r"""(?:^|,)\s*(["'])""", line)
    if not quote:
        return line.split(",")
    return next(csv.reader([line], quotechar=quote[1], escapechar="\\", skipinitialspace=True))


def _field(description: str, key: str) -> str:
    """A value, or the first of a list. Older descriptions are not valid YAML."""
    found = re.search(rf"""(?m)^{key}:[ \t]*(?:\s*-[ \t]+)?["'\[]*([^"'\],\r\n]*)""", description)
    return found[1].strip() if found else ""


def _time_measure(path: StrPath, titles: list[str], description: str, columns: Columns) -> str:
    measures = [title for title in titles[_FIRST_MEASURE:] if column_key(title) != "runstatus"]
    names = (*TIME_NAMES["wall_time"], *TIME_NAMES["cpu_time"])
    timed = [
        each for each in measures if column_key(each) in names or re.fullmatch(r"(?i)par\d*", each)
    ]
    kind = _field(description, "performance_type")
    if kind == "runtime":
        return (timed or measures)[0]
    if timed and not kind:
        return timed[0]
    raise FormatError(
        f"{path} measures {measures[0]!r}, which {'is no' if kind else 'may not be a'} running "
        f"time. To read it as a cost, pass {columns.advice(cost=measures[0], wall_time=None)}; "
        "for a time, name it as wall_time there."
    )
