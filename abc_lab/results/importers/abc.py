"""The files of the original ABC system: per-instance results, and the aggregated table."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from os.path import commonprefix
from pathlib import Path

import numpy as np
import pandas as pd

from abc_lab.definition.files import StrPath, decode, plain_name
from abc_lab.definition.sheets import NUMBER
from abc_lab.errors import FormatError
from abc_lab.limits import DEFAULT_TIMEOUT
from abc_lab.results.importers import ASK_FOR_TIMEOUT, Aggregated, Imported, as_column, time_limit
from abc_lab.results.importers.known_sheets import from_table, split_title
from abc_lab.results.source import GivenValues

TIMEOUT, MEMOUT, FAILED, UNKNOWN = "---", "===", "FAIL", "???"
_CELL = re.compile(rf"{NUMBER}|---|===|FAIL|x|\?\?\?|n/a")
_NAME = re.compile(r"#\s*Benchmark\s*:(.*)", re.IGNORECASE)
_HEADER = re.compile(r'#\s*Configuration\s*:\s*(".*")|#\s*(?:size|instance)\s+(".*")', re.I)
_ROW = re.compile(r"^[ \t]*\S+[ \t]+[0-9]+[ \t]+(?:[0-9.,]+|---|===|FAIL|\?\?\?)(?:\s|$)", re.M)
_FLAGS = ["0", "1", "x"]


@dataclass(frozen=True)
class Row:
    where: str
    label: str
    count: int | None
    cells: list[str]
    torn: bool
    """The line has no end, as when ABC was stopped in the middle of an instance."""


@dataclass
class AbcText:
    name: str | None = None
    headers: list[list[str]] = field(default_factory=list)
    values: list[str] = field(default_factory=list)
    """The names of each configuration's cells, which only our own tables give."""
    timeout: float | None = None
    clock: str = ""
    rows: list[Row] = field(default_factory=list)
    comments: list[str] = field(default_factory=list)

    def add(self, text: str, source: object) -> None:
        lines = text.split("\n")
        for number, line in enumerate(lines, start=1):
            # A torn row runs into the comment that starts the next file.
            content, *comment = re.split(r"(?:^|\s)(?=#)|(?=# Configuration:)", line, maxsplit=1)
            if comment:
                self._comment(comment[0].strip())
            if content.strip():
                torn = bool(comment) or number == len(lines)
                self.rows.append(_row(content, f"{source}, line {number}", torn))

    def _comment(self, comment: str) -> None:
        if name := _NAME.fullmatch(comment):
            self.name = self.name or name[1].strip()
        elif header := _HEADER.fullmatch(comment):
            # The first form begins with a name for the instance.
            names = re.split(r'"\s*;\s*"|"\s+"', (header[1] or header[2])[1:-1])
            self.headers.append(names[1:] if header[1] else names)
        elif values := re.fullmatch(r'#\s*Values:"(.*)"', comment):
            self.values = values[1].split('";"')
        elif timeout := re.fullmatch(rf"#\s*Timeout:({NUMBER})", comment):
            self.timeout = float(timeout[1].replace(",", "."))
        elif clock := re.fullmatch(r"#\s*Clock:(wall|cpu)", comment):
            self.clock = clock[1]
        else:
            self.comments.append(comment.lstrip("#").strip())

    def configurations(self, notes: list[str]) -> list[str]:
        """The names, by position. The complete rows must share their cells evenly among them."""
        complete = [row for row in self.rows if not row.torn] or self.rows
        width = Counter(len(row.cells) for row in complete).most_common(1)[0][0]
        if len({len(header) for header in self.headers}) > 1:
            raise FormatError(
                f"{self.rows[0].where}: the headers differ in their number of configurations. "
                "Read each benchmark from a file or a folder of its own."
            )
        if self.headers:
            names = distinct([_common(each) for each in zip(*self.headers, strict=True)])
        else:
            pairs = width % 2 == 0 and all(
                cell.isdecimal() or cell == "x" for row in complete for cell in row.cells[1::2]
            )
            names = [f"configuration {n + 1}" for n in range(width // 2 if pairs else 1)]
            reading = "each pair of cells is" if pairs else "all cells are"
            notes.append(f"No header names the configurations, so {reading} read as one.")
        for row in self.rows:
            uneven = not names or not width or width % len(names)
            if uneven or len(row.cells) > width or (len(row.cells) < width and not row.torn):
                raise FormatError(
                    f"{row.where}: {len(row.cells)} cells, where the header has {len(names)} "
                    f"configurations and most rows have {width} cells. Correct or remove the row."
                )
        return names


def looks_like_abc(text: str) -> bool:
    start = text.replace("\r", "\n")
    lines = [line.strip() for line in start.split("\n") if line.strip()][:60]
    if any(_HEADER.fullmatch(line) for line in lines):
        return True
    rows = [line for line in lines if not line.startswith("#")]
    return bool(rows) and bool(_ROW.match(rows[0])) and 2 * len(_ROW.findall(start)) > len(rows)


def _row(content: str, where: str, torn: bool) -> Row:
    words = content.split()
    # A name may contain spaces: the count is the first whole number with a cell after it.
    for place, word in enumerate(words[1:], start=1):
        following = words[place + 1 : place + 2]
        is_count = re.fullmatch(r"[0-9]{1,9}|\?\?\?", word)
        if is_count and (place == 1 or all(map(_CELL.fullmatch, following))):
            count = None if word == UNKNOWN else int(word)
            return Row(where, " ".join(words[:place]), count, words[place + 1 :], torn)
    raise FormatError(
        f"{where}: {content.strip()[:80]!r} is no row of ABC's, which is a name, a count and "
        "cells, with spaces between them. Correct it, or start the line with #."
    )


def _common(texts: tuple[str, ...]) -> str:
    """A configuration's name, with * where its text differs from instance to instance."""
    if len(set(texts)) == 1:
        return texts[0].strip() or "default"
    start = commonprefix(texts)  # noqa: RUF071
    end = commonprefix([text[len(start) :][::-1] for text in texts])[::-1]  # noqa: RUF071
    return f"{start.rstrip('0123456789')}*{end.lstrip('0123456789')}".strip()


def distinct(names: list[str]) -> list[str]:
    distinct: list[str] = []
    for name in names:
        candidates = (name if n == 1 else f"{name} ({n})" for n in range(1, len(names) + 2))
        distinct.append(next(each for each in candidates if each not in distinct))
    return distinct


def cell_value(cell: str) -> float | str | None:
    if re.fullmatch(NUMBER, cell):
        return float(cell.replace(",", "."))
    return None if cell in (UNKNOWN, "n/a", FAILED, "x") else cell


def value_names(width: int, *, timed: bool) -> list[str]:
    """ABC's cells have no names. `timed` says that the first two are a time and its flag."""
    names = [f"value_{n}" for n in range(1, width + 1)]
    return ["time", "timeouts", *names[2:]] if timed else names


def read_abc(path: StrPath, files: list[tuple[StrPath, bytes]], timeout: float | None) -> Imported:
    """One file of either kind, or the per-instance files of the folder `path`."""
    text = AbcText()
    for file, data in files:
        before = len(text.rows)
        text.add(decode(data, file), file)
        if len(files) > 1 and len(text.rows) == before:  # ABC names the file after its instance.
            text.add(f"{Path(file).relative_to(path).with_suffix('')} 1", file)
    if not text.rows:
        raise FormatError(f"{path} has comments but no rows. Name a file with results.")
    name = text.name or plain_name(Path(path).absolute()).stem
    if len(files) == 1 and _is_aggregated(text):
        return from_table(path, _read_table(text), name, timeout)
    return _read_instances(path, text, name, timeout)


def _read_instances(path: StrPath, text: AbcText, name: str, timeout: float | None) -> Imported:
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
    limit = _limit(path, runs.assign(limit=seconds.where(flagged)), timeout, notes)
    if timed and cells.shape[1] == 2:
        return Imported(runs, limit, name, notes=notes, by_size=True)

    charged = numbers.astype(object).mask(cells.isin([TIMEOUT, MEMOUT]), limit)
    charged = charged.where(charged.notna(), None)
    names = value_names(cells.shape[1], timed=timed)
    values = pd.DataFrame({name: as_column(charged[at].tolist()) for at, name in enumerate(names)})
    if timed:
        values["time"] = seconds.where(finished, limit).where(measured)
        values["timeouts"] = runs["status"].isin(["timeout", "memout"]).astype(int)
    else:
        notes.append("Each configuration's first cell, value_1, is taken for its time.")
        # The judge charges only a value named `time`, so a late run becomes ABC's --- here.
        late = runs["wall_time"] > limit
        runs["status"] = runs["status"].mask(late, "timeout")
        values = values.mask(late, axis=0)
        values["value_1"] = runs["wall_time"].mask(late).fillna(limit).where(measured)
    aggregation = {
        column: "sum" if place % 2 and cells[place][measured].isin(_FLAGS).all() else "mean"
        for place, column in enumerate(values)
        if pd.api.types.is_numeric_dtype(values[column])
    }
    given = GivenValues(values, aggregation)
    return Imported(runs, limit, name, values=given, notes=notes, by_size=True)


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
    runs = pd.DataFrame(names, columns=["instance", "configuration", "repetition"])
    return runs, pd.DataFrame(cells, dtype=object)


def _limit(path: StrPath, runs: pd.DataFrame, asked: float | None, notes: list[str]) -> float:
    """Some builders print the limit for a timeout, and others only ---."""
    if asked is not None or runs["limit"].nunique() == 1:
        return time_limit(path, runs, "wall_time", asked, notes)
    longest = runs["wall_time"].max()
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


def _is_aggregated(text: AbcText) -> bool:
    if any(row.count != 1 for row in text.rows):
        return True
    # Every group has one instance. An aggregation ends its comments with a bare #.
    marked = any({TIMEOUT, MEMOUT, FAILED} & set(row.cells) for row in text.rows)
    return "" in text.comments and not marked


def _read_table(text: AbcText) -> Aggregated:
    notes = [comment for comment in text.comments if comment]
    configurations = text.configurations(notes)
    width = max(len(row.cells) for row in text.rows)
    seen = set()
    for row in text.rows:
        if len(row.cells) < width or row.label in seen or {TIMEOUT, MEMOUT} & set(row.cells):
            raise FormatError(
                f"{row.where}: this row is cut short, repeats a group or holds a single run's "
                "--- or ===. A table has one whole row for each group; in per-instance results, "
                "every count is 1. Correct the file."
            )
        seen.add(row.label)
    labels = [row.label for row in text.rows]
    if "" not in text.comments:
        labels = [str(int(label)) if label.isdecimal() else label for label in labels]
    each = width // len(configurations)
    if each == 1 and not text.values and all(":" in title for title in configurations):
        columns = [split_title(title) for title in configurations]
    else:
        values = text.values if len(text.values) == each else _value_names(text, each)
        columns = [(configuration, value) for configuration in configurations for value in values]
    counts = [row.count for row in text.rows if row.count is not None]
    frame = cells_frame([row.cells for row in text.rows], labels, columns)
    known = pd.Series(counts, labels) if len(counts) == len(labels) else None
    return Aggregated(frame, known, notes, text.timeout, clock=text.clock)


def _value_names(text: AbcText, each: int) -> list[str]:
    timed = each > 1 and all(
        isinstance(flags := cell_value(cell), float)
        and flags <= (row.count or flags)
        and (flags.is_integer() or "" in text.comments)
        for row in text.rows
        for cell in row.cells[1::each]
    )
    return value_names(each, timed=timed)


def cells_frame(
    rows: Sequence[Sequence[str]], labels: Sequence[str], columns: Sequence[tuple[str, str]]
) -> pd.DataFrame:
    cells = [as_column(list(map(cell_value, column))) for column in zip(*rows, strict=True)]
    frame = pd.DataFrame(dict(enumerate(cells)), index=list(labels))
    return frame.set_axis(pd.MultiIndex.from_tuples(columns), axis=1)
