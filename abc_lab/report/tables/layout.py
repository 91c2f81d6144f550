"""What a table knows of its cells and columns, and how that is laid out for a reader.

Numbers are rounded, timeouts folded into `22.81 (0)`, faults marked and the best set in bold.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntFlag
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from abc_lab.notes import Note, as_notes
from abc_lab.report.tables.grid import (
    BoldBest,
    Cell,
    Grid,
    Heading,
    better_end,
    bold_note,
    check_digits,
    choose_digits,
    pad_counts,
    values_to_embolden,
)
from abc_lab.wording import ADJECTIVES, MISSING, format_for_reader

if TYPE_CHECKING:
    from abc_lab.report.tables.table import Table

COLUMN_LEVELS = ["configuration", "value"]


class CellFault(IntFlag):
    """Why a run is unsolved although no limit stopped it. The numbers are stored."""

    ERROR = 1
    WRONG = 2
    UNANSWERED = 4


SIGNS = {CellFault.ERROR: "*", CellFault.WRONG: "!", CellFault.UNANSWERED: "?"}
WORDS = {
    CellFault.ERROR: "error",
    CellFault.WRONG: "wrong answer",
    CellFault.UNANSWERED: "no full answer",
}

# Marks have the shape (3, rows, columns): a cell's faults, its number of runs that lack the
# value, and its number of runs.
Marks = NDArray[np.int32]
FAULTS, GAPS, RUNS = range(3)


def no_marks(rows: int, columns: int) -> Marks:
    return np.zeros((3, rows, columns), dtype=np.int32)


def signs(faults: int) -> str:
    return "".join(sign for fault, sign in SIGNS.items() if faults & fault) if faults else ""


@dataclass(frozen=True)
class Meaning:
    """The value that a column came from, whatever it is called now, and its aggregation."""

    value: str
    aggregation: str = ""
    bound: str = ""  # "low" or "high", for an end of that value's spread
    spread: str = ""  # of a bound: "ci", "sd", "range", or "ratio" for a speed-up's interval

    @property
    def central(self) -> "Meaning":
        return Meaning(self.value, self.aggregation)


def par_factor(value: str) -> float | None:
    """The k of a value that is named as PAR-k is."""
    found = re.fullmatch(r"par([0-9]+(?:\.[0-9]+)?)", value)
    return float(found[1]) if found else None


_UNITS = dict.fromkeys(("time", "wall_time", "cpu_time", "grounding", "solving"), "seconds")
_UNITS["memory"] = "MiB"
_ADJECTIVES = ADJECTIVES | {"min": "least", "max": "greatest", "custom": ""}
_COUNTS = ("timeouts", "proven", "solved")


@dataclass
class _Column:
    """As it is shown: a value with its spread and its timeouts, and a cell per group."""

    title: str
    description: str
    cells: list[Cell]


def lay_out(table: "Table", digits: int | None, bold_best: BoldBest) -> Grid:
    cells = marked_cells(table, digits)
    bold_notes = _embolden(table, cells, bold_best)
    blocks = _blocks(table, cells, digits)
    legend = _legend(table, [column.description for _, block in blocks for column in block])
    terms = [Note("clock", table.terms)] if table.terms else []
    arrange = _by_configuration if table.transposed else _by_group
    headings, columns = arrange(table, blocks)
    descriptions = {column.description for _, block in blocks for column in block}
    if len(descriptions) == 1 and len(columns) == len(headings):
        headings = [Heading(heading.title) for heading in headings]
    for column in columns:
        pad_counts(column)
    is_named = table.transposed or not all(map(str.isdigit, table.groups))
    return Grid(
        headings=headings,
        rows=list(zip(*columns, strict=True)),
        left_aligned=[is_named, *[False] * (len(columns) - 1)],
        has_totals=table.has_totals and not table.transposed,
        latex=table.latex,
        notes=as_notes([*legend, *terms, *table.note_data, *bold_notes]),
        caption=table.name,
    )


def _blocks(
    table: "Table", cells: list[list[Cell]], digits: int | None
) -> list[tuple[str, list[_Column]]]:
    """Each configuration with its columns."""
    labels = list(table.numbers.columns)
    descriptions = [
        _describe(value, meaning)
        for (_, value), meaning in zip(labels, table.meanings, strict=True)
    ]
    described = {(value, text) for (_, value), text in zip(labels, descriptions, strict=True)}
    ambiguous = len(described) > len({value for _, value in labels})
    titles = descriptions if ambiguous else [value for _, value in labels]
    decimals = _decimals(table, digits)
    blocks = []
    for configuration, positions in groupby(range(len(labels)), key=lambda at: labels[at][0]):
        block: list[_Column] = []
        folded: list[int] = []
        for at in positions:
            if at in folded:
                continue
            if block and folds(table, at):
                for cell, count in zip(block[-1].cells, cells[at], strict=True):
                    if (cell.text, count.text) != (MISSING, MISSING):
                        cell.count = f"{count.text} [{count.gap}]" if count.gap else count.text
                    cell.bold |= count.bold
                block[-1].title += f" ({titles[at]})"
                block[-1].description += f" ({descriptions[at]})"
                continue
            for cell in cells[at] if block else ():
                cell.mark = ""
            if folded := bounds_of(table, at):
                _add_spread(table, cells[at], folded, decimals[table.meanings[at]])
            block.append(_Column(titles[at], descriptions[at], cells[at]))
        blocks.append((configuration, block))
    return blocks


def _add_spread(table: "Table", cells: list[Cell], bounds: list[int], digits: int) -> None:
    symmetric = table.meanings[bounds[0]].spread in ("ci", "sd")
    for cell, (low, high) in zip(cells, table.numbers.iloc[:, bounds].to_numpy(), strict=True):
        if np.isnan(low):
            continue
        if symmetric:
            cell.spread = f"± {format_for_reader((high - low) / 2, digits)}"
        else:
            cell.spread = f"[{format_for_reader(low, digits)}, {format_for_reader(high, digits)}]"


def _by_group(
    table: "Table", blocks: list[tuple[str, list[_Column]]]
) -> tuple[list[Heading], list[list[Cell]]]:
    headings = [Heading(name, tuple(column.title for column in block)) for name, block in blocks]
    columns = [column.cells for _, block in blocks for column in block]
    return [Heading(table.heading), *headings], [_stub(table), *columns]


def _by_configuration(
    table: "Table", blocks: list[tuple[str, list[_Column]]]
) -> tuple[list[Heading], list[list[Cell]]]:
    rows: dict[str, dict[str, list[Cell]]] = {}
    for name, block in blocks:
        rows.setdefault(name, {}).update({column.title: column.cells for column in block})
    titles = tuple(dict.fromkeys(title for row in rows.values() for title in row))
    headings = [Heading(str(group), titles) for group in _stub(table) if titles]
    columns = [
        [row[title][group] if title in row else Cell(MISSING) for row in rows.values()]
        for group in range(len(table.numbers))
        for title in titles
    ]
    return [Heading("configuration"), *headings], [list(map(Cell, rows)), *columns]


def _decimals(table: "Table", digits: int | None) -> dict[Meaning, int]:
    """A value has the same decimals under every configuration, and so has its spread."""
    check_digits(digits)
    is_number = [pd.api.types.is_numeric_dtype(dtype) for dtype in table.numbers.dtypes]
    alike: dict[Meaning, list[int]] = {meaning.central: [] for meaning in table.meanings}
    for at, meaning in enumerate(table.meanings):
        alike[meaning.central] += [at] if is_number[at] else []
    decimals = {}
    for meaning, positions in alike.items():
        numbers = table.numbers.iloc[:, positions].to_numpy(float, na_value=np.nan)
        measured = _unit(meaning) is not None or meaning.value == "speedup"
        measured &= meaning.aggregation != "count"
        decimals[meaning] = choose_digits(numbers.reshape(-1), digits, measured=measured)
    return {meaning: decimals[meaning.central] for meaning in table.meanings}


def printed_columns(
    table: "Table", digits: int | None, show: Callable[[float, int], str] = format_for_reader
) -> list[list[str]]:
    """Each column as text."""
    decimals, printed = _decimals(table, digits), []
    for (_, column), meaning in zip(table.numbers.items(), table.meanings, strict=True):
        if pd.api.types.is_numeric_dtype(column):
            numbers = column.to_numpy(float, na_value=np.nan).tolist()
            printed.append([show(cell, decimals[meaning]) for cell in numbers])
        else:
            printed.append([MISSING if pd.isna(cell) else str(cell) for cell in column])
    return printed


def marked_cells(table: "Table", digits: int | None) -> list[list[Cell]]:
    """A list of cells for each column of the frame."""
    columns = [[Cell(text) for text in column] for column in printed_columns(table, digits)]
    faults, gaps, runs = table.marks[FAULTS], table.marks[GAPS], table.marks[RUNS]
    for row, at in np.argwhere(faults).tolist():
        columns[at][row].mark = signs(int(faults[row, at]))
    for row, at in np.argwhere((gaps > 0) & (gaps < runs)).tolist():
        columns[at][row].gap = f"{runs[row, at] - gaps[row, at]} of {runs[row, at]}"
    return columns


def printed_counts(table: "Table") -> list[str]:
    if table.counts is None:
        return [""] * len(table.numbers)
    return [str(count) for count in table.counts.tolist()]


def _stub(table: "Table") -> list[Cell]:
    labels = table.numbers.index.tolist()
    return [Cell(*pair) for pair in zip(labels, printed_counts(table), strict=True)]


def bounds_of(table: "Table", at: int) -> list[int]:
    """The two columns with this one's spread, if they follow it."""
    labels, central = table.numbers.columns, table.meanings[at]
    after = [(each.central, each.bound) for each in table.meanings[at + 1 : at + 3]]
    if after == [(central, "low"), (central, "high")] and labels[at][0] == labels[at + 2][0]:
        return [at + 1, at + 2]
    return []


def folds(table: "Table", at: int) -> bool:
    """Whether this column is shown in parentheses, behind the time to its left."""
    return table.meanings[at].value == "timeouts" and table.meanings[at - 1].value == "time"


def _unit(meaning: Meaning) -> str | None:
    return "seconds" if par_factor(meaning.value) else _UNITS.get(meaning.value)


def _is_plain_count(meaning: Meaning) -> bool:
    return meaning.aggregation == "sum" and meaning.value in _COUNTS


def _describe(title: str, meaning: Meaning) -> str:
    how = meaning.aggregation
    if meaning.bound or _is_plain_count(meaning):
        return title
    name = meaning.value if title == f"{meaning.value}_{how}" else title
    unit = _unit(meaning) if how not in ("count", "custom") else None
    return f"{_ADJECTIVES.get(how, how)} {name}".strip() + (f" in {unit}" if unit else "")


def _legend(table: "Table", descriptions: list[str]) -> list[Note]:
    if not descriptions:
        return []
    line = "column" if table.transposed else "row"
    what = "group" if table.heading == "instance" else table.heading
    groups = "" if table.counts is None else f"{line.title()}s: {what} (instances). "
    wording, brief = f"{groups}Cells: {', '.join(dict.fromkeys(descriptions))}.", None
    # Where the headings name several values, what is left to say is their aggregation and units.
    hows = {m.aggregation for m in table.meanings if m.aggregation and not _is_plain_count(m)}
    if len(set(descriptions)) > 1 and len(hows) == 1 and hows.isdisjoint(("custom", "count")):
        units = {_unit(meaning) for meaning in table.meanings}
        said = [_ADJECTIVES.get(*hows, *hows).removesuffix(" of")]
        said += ["times in seconds"] * ("seconds" in units) + ["memory in MiB"] * ("MiB" in units)
        brief = f"Cells: {'; '.join(said)}."
    return [Note("legend", wording, brief=brief)]


def _embolden(table: "Table", cells: list[list[Cell]], bold_best: BoldBest) -> list[Note]:
    values = [value for _, value in table.numbers.columns]
    notes = []
    for value, given in values_to_embolden(bold_best, dict.fromkeys(values)).items():
        rivals = [at for at, each in enumerate(values) if each == value]
        usual = _better_end(table, table.meanings[rivals[0]])
        end = given or usual or "min"
        if end != usual:
            notes.append(bold_note(value, end, guessed=not given))
        _embolden_best(table, cells, rivals, largest=end == "max")
    return notes


def _better_end(table: "Table", meaning: Meaning) -> str | None:
    if meaning.aggregation == "count" or (table.maximize and meaning.value.startswith("cost")):
        return "max"
    return better_end(meaning.value)


def _embolden_best(
    table: "Table", cells: list[list[Cell]], rivals: list[int], *, largest: bool
) -> None:
    """Cells that print alike tie. One with a gap or a wrong answer does not compete."""
    value = table.meanings[rivals[0]].value
    numbers = table.numbers.iloc[:, rivals].apply(pd.to_numeric, errors="coerce").to_numpy(float)
    marks = table.marks[:, :, rivals]
    barred = np.isnan(numbers) | (marks[GAPS] > 0) | (marks[FAULTS] & CellFault.WRONG.value > 0)
    scores = np.where(barred, np.inf, -numbers if largest else numbers)
    hopeless = _all_timed_out(table) if value == "time" else {}
    # These often tie throughout, in a group that all solve or none does.
    needs_a_loser = value in ("solved", "speedup") or par_factor(value)
    for row in np.flatnonzero(~barred.all(axis=1)).tolist():
        best = cells[rivals[int(scores[row].argmin())]][row].text
        tied = [
            at
            for at, out in zip(rivals, barred[row], strict=True)
            if not out and cells[at][row].text == best
        ]
        if needs_a_loser and len(tied) == (~barred[row]).sum() > 1:
            continue
        if not any(at in hopeless and hopeless[at][row] for at in tied):
            for at in tied:
                cells[at][row].bold = True


def _all_timed_out(table: "Table") -> dict[int, list[bool]]:
    """For each column of times, the rows in which no run ended within the limit."""
    if table.counts is None:
        return {}
    return {
        at - (3 if table.meanings[at - 1].bound else 1): list(
            table.numbers.iloc[:, at] == table.counts.to_numpy()
        )
        for at in range(1, len(table.meanings))
        if folds(table, at)
    }
