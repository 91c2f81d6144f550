"""Part of a table, for views that page or sort it."""

from collections.abc import Iterable

from abc_lab.tables.table import Table


def take_rows(table: Table, groups: Iterable[int]) -> Table:
    """The rows at these positions, and the totals, which go on speaking of all rows."""
    rows = [*groups, *[len(table.frame) - 1] * table.has_totals]
    return table._with(
        frame=table.frame.iloc[rows],
        counts=None if table.counts is None else table.counts.to_numpy()[rows],
        _marks=table._marks[:, rows],
    )
