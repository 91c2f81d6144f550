"""ABC's aggregated table, NAME.dat, which is also what `Table.to_dat` writes."""

from collections.abc import Sequence

import pandas as pd

from abc_lab.errors import FormatError
from abc_lab.formats.abc.text import FAILED, MEMOUT, TIMEOUT, AbcText, cell_value, value_names
from abc_lab.tables.parts import as_column
from abc_lab.tables.table import Table


def is_aggregated(text: AbcText) -> bool:
    if any(row.count != 1 for row in text.rows):
        return True
    # Every group has one instance. An aggregation ends its comments with a bare #.
    marked = any({TIMEOUT, MEMOUT, FAILED} & set(row.cells) for row in text.rows)
    return "" in text.comments and not marked


def read_abc_table(text: AbcText, name: str) -> Table:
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
    return make_table(
        cells_frame([row.cells for row in text.rows], labels, columns),
        counts if len(counts) == len(labels) else None,
        name,
        notes,
    )


def _value_names(text: AbcText, each: int) -> list[str]:
    timed = each > 1 and all(
        isinstance(flags := cell_value(cell), float)
        and flags <= (row.count or flags)
        and (flags.is_integer() or "" in text.comments)
        for row in text.rows
        for cell in row.cells[1::each]
    )
    return value_names(each, timed=timed)


def split_title(title: str) -> tuple[str, str]:
    configuration, _, value = title.rpartition(":")
    return configuration, value


def cells_frame(
    rows: Sequence[Sequence[str]], labels: Sequence[str], columns: Sequence[tuple[str, str]]
) -> pd.DataFrame:
    cells = [as_column(list(map(cell_value, column))) for column in zip(*rows, strict=True)]
    frame = pd.DataFrame(dict(enumerate(cells)), index=list(labels))
    return frame.set_axis(pd.MultiIndex.from_tuples(columns), axis=1)


def make_table(frame: pd.DataFrame, counts: list[int] | None, name: str, notes: list[str]) -> Table:
    totals = str(frame.index[-1]).startswith("total") and len(frame) > 1
    totals = totals and (counts is None or counts[-1] == sum(counts[:-1]))
    return Table(frame, counts=counts, name=name, notes=notes, has_totals=totals)
