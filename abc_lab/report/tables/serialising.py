"""A table for programs: ABC's .dat, a flat frame for spreadsheets, JSON, and rows by a pattern."""

import json
import re
from typing import Any

import numpy as np
import pandas as pd

from abc_lab.errors import FormatError, UsageError
from abc_lab.notes import dump_notes, load_notes
from abc_lab.report.tables.content import FAULTS, GAPS, RUNS, WORDS, Content, Meaning, no_marks
from abc_lab.report.tables.editing import as_shown, find_columns
from abc_lab.report.tables.export import rounded
from abc_lab.report.tables.grid import Cell
from abc_lab.report.tables.latex import Latex, latex_cell
from abc_lab.report.tables.layout import marked_cells, printed_columns, printed_counts
from abc_lab.wording import MISSING, format_for_program, one_line

JSON_VERSION = 1

# Fields that a stored table may lack.
_OPTIONAL = ("timeout", "clock", "terms", "heading", "maximize", "transposed")
_UNKNOWN = "???"
_FIELD = re.compile(r"\$\{([^{}]*)\}")


def write_dat(table: Content, digits: int | None) -> str:
    def names(each: list[str]) -> str:
        return ";".join('"' + one_line(name).replace('"', "'") + '"' for name in each)

    table = as_shown(table)
    labels = list(table.frame.columns)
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
    comments += [one_line(note.text) for note in table.notes]
    comments += [f"{_word(group)}: {one_line(text)}" for group, text in _row_notes(table).items()]
    columns = [
        [_word(group) for group in table.frame.index.tolist()],
        [count or _UNKNOWN for count in printed_counts(table)],
        *(
            [_UNKNOWN if text == MISSING else _word(text) for text in column]
            for column in printed_columns(table, digits, format_for_program)
        ),
    ]
    widths = [max(map(len, column), default=0) for column in columns]
    rows = [
        " ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
        for row in zip(*columns, strict=True)
    ]
    return "".join(f"{line}\n" for line in [*(f"# {each}" for each in comments), "#", *rows])


def flat_frame(table: Content, digits: int | None = None) -> pd.DataFrame:
    """The frame with the counts, the words for any marks, and the clock and the limit."""
    table = as_shown(table)
    frame = rounded(table.frame.copy(deep=False), digits)
    if table.counts is not None:
        frame.insert(0, ("count", ""), table.counts, allow_duplicates=True)
    if notes := _row_notes(table):
        cells = [notes.get(group) for group in frame.index]
        frame.insert(frame.shape[1], ("notes", ""), cells, allow_duplicates=True)
    for name, stated in (("clock", table.clock), ("limit", table.timeout)):
        if stated:
            frame.insert(frame.shape[1], (name, ""), stated, allow_duplicates=True)
    return frame


def write_rows(table: Content, pattern: str, digits: int | None, latex: bool) -> str:
    pieces = _FIELD.split(pattern)
    if len(pieces) == 1:
        raise UsageError(
            f"The row pattern {pattern!r} has no field. Write ${{group}}, ${{count}} or a column's "
            "number, as in '${group} & ${1} (${2})'. In a shell, put it in single quotes."
        )
    table = as_shown(table)
    cells = marked_cells(table, digits)
    stubs = {"group": table.frame.index.tolist(), "count": printed_counts(table)}
    show = latex_cell if latex else lambda cell: one_line(str(cell))
    columns = []
    marked = set()
    latex_names = {name: Latex(name) for name in table.latex}
    for at, piece in enumerate(pieces):
        if at % 2 == 0:
            columns.append([piece] * len(table.frame))
        elif piece in stubs:
            columns.append([show(Cell(latex_names.get(text, text))) for text in stubs[piece]])
        else:
            position, *others = find_columns(table, piece)
            if others:
                raise UsageError(
                    f"${{{piece}}} in the row pattern means {len(others) + 1} columns. Give one "
                    "column's number, or write ${CONFIGURATION:VALUE}."
                )
            configuration = table.frame.columns[position][0]
            for cell in cells[position] if configuration in marked else ():
                cell.mark = ""
            marked.add(configuration)
            columns.append([show(cell) for cell in cells[position]])
    return "".join("".join(row) + "\n" for row in zip(*columns, strict=True))


def write_json(table: Content) -> str:
    frame, marks = table.frame, table.marks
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
        **dump_notes(table.notes),
        **{key: getattr(table, key) for key in _OPTIONAL},
        "latex": sorted(table.latex),
        "variant": table.variant,
    }
    return json.dumps(content, allow_nan=False)


def read_json(text: str) -> Content:
    try:
        content = json.loads(text)
        if content["version"] > JSON_VERSION:
            raise FormatError("This table was stored by a newer abc_lab. Upgrade to read it.")
        return _from_json(content)
    except FormatError:
        raise
    except (ValueError, LookupError, TypeError, OverflowError) as error:
        raise FormatError(
            f"This is not a table as Table.to_json writes it ({type(error).__name__}: {error})."
        ) from error


def _from_json(content: dict[str, Any]) -> Content:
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
    return Content(
        frame,
        marks,
        [
            Meaning(
                each["source"], each["aggregation"], each.get("bound", ""), each.get("spread", "")
            )
            for each in columns
        ],
        notes=load_notes(content),
        latex=frozenset(content.get("latex", ())),
        variant=tuple(content.get("variant", ())),
        **{key: content[key] for key in _OPTIONAL if key in content},
        **{key: content[key] for key in ("counts", "name", "has_totals")},
    )


def _json_cell(cell: Any) -> Any:
    if pd.isna(cell):
        return None
    return str(cell) if cell in (np.inf, -np.inf) else cell


def _word(text: str) -> str:
    """Text as one field of a row, which is not taken for a comment."""
    return one_line(re.sub(r"\s|^#|^$", "_", text))


def _row_notes(table: Content) -> dict[str, str]:
    """The marks in words, for formats whose cells must be bare numbers."""
    marks, groups, labels = table.marks, table.frame.index, list(table.frame.columns)
    notes: dict[int, dict[str, None]] = {}
    for row, at in np.argwhere(marks[FAULTS] | marks[GAPS]).tolist():
        configuration, value = labels[at]
        faults, gaps, runs = (int(marks[layer, row, at]) for layer in (FAULTS, GAPS, RUNS))
        said = [f"{word} under {configuration}" for fault, word in WORDS.items() if faults & fault]
        said += [f"{runs - gaps} of {runs} runs in {configuration}:{value}"] if gaps else []
        notes.setdefault(row, {}).update(dict.fromkeys(said))
    names = groups[list(notes)].tolist()
    return {name: "; ".join(said) for name, said in zip(names, notes.values(), strict=True)}
