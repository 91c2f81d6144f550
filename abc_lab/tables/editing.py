"""Make new tables from old ones. Marks and notes follow their cells."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from abc_lab.errors import UsageError, unknown_name
from abc_lab.tables.marks import Marks, no_marks
from abc_lab.tables.wording import counted, listed, quoted

if TYPE_CHECKING:
    from abc_lab.tables.table import Table

Column = int | str | tuple[str, str]


def find_columns(table: "Table", wanted: Column) -> list[int]:
    """The positions that a number, a configuration, a value or a pair of both stands for."""
    labels = list(table._frame.columns)
    if isinstance(wanted, tuple):
        wanted = ":".join(map(str, wanted))
    if not isinstance(wanted, Integral):
        wanted = str(wanted)
        namings = [[":".join(label) for label in labels], *zip(*labels, strict=True)]
        found = [[at for at, name in enumerate(names) if name == wanted] for names in namings]
        matches = next(filter(None, found), None)
        is_number = wanted.isascii() and wanted.isdigit()
        if matches and is_number and 1 <= int(wanted) <= len(labels):
            raise UsageError(
                f"{wanted!r} is both a name and a column's number. Write CONFIGURATION:VALUE, "
                f"such as {namings[0][matches[0]]!r} or {namings[0][int(wanted) - 1]!r}."
            )
        if matches:
            return matches
        if not is_number:
            valid = dict.fromkeys(name for names in [*namings[1:], namings[0]] for name in names)
            raise UsageError(unknown_name("column", wanted, valid))
    if not 1 <= int(wanted) <= len(labels):
        raise UsageError(
            f"There is no column {wanted}. Columns are numbered from 1 to {len(labels)}, "
            "not counting the group and its number of instances."
        )
    return [int(wanted) - 1]


def select(table: "Table", columns: Sequence[Column]) -> "Table":
    if not columns:
        raise UsageError("Name at least one column to select, by its name or its number from 1.")
    found = [find_columns(table, column) for column in columns]
    positions = [at for each in found for at in each]
    configurations = [configuration for configuration, _ in table._frame.columns]
    if all(len({configurations[at] for at in each}) > 1 for each in found):
        # Only values were named, and they stay together under their configurations.
        positions.sort(key=lambda at: configurations.index(configurations[at]))
    return table._with(
        frame=table._frame.iloc[:, positions],
        _marks=table._marks[:, :, positions],
        _meanings=[table._meanings[at] for at in positions],
    )


def take_rows(table: "Table", groups: Iterable[int]) -> "Table":
    """The rows at these positions, and the totals, which go on speaking of all rows."""
    rows = [*groups, *[len(table._frame) - 1] * table.has_totals]
    return table._with(
        frame=table._frame.iloc[rows],
        counts=None if table.counts is None else table.counts.to_numpy()[rows],
        _marks=table._marks[:, rows],
    )


def rename(table: "Table", names: Mapping[str, str], groups: Mapping[str, str]) -> "Table":
    names, groups = ({str(a): str(b) for a, b in each.items()} for each in (names, groups))
    frame = table.frame
    known = dict.fromkeys(name for level in zip(*frame.columns, strict=True) for name in level)
    for kind, mapping, valid in (("column", names, known), ("group", groups, frame.index)):
        for old in mapping:
            if old not in valid:
                raise UsageError(unknown_name(kind, old, valid))
    for old, new in names.items():
        if ":" in new and old in frame.columns.unique(1):
            raise UsageError(f"{new!r} has a colon, which in files ends the configuration's name.")
    renamed = frame.rename(columns=names, index=groups)
    for before, after in (
        (frame.index, renamed.index),
        (frame.columns.get_level_values(0), renamed.columns.get_level_values(0)),
        (frame.columns, renamed.columns),
    ):
        if len(set(after)) < len(set(before)):
            raise UsageError("Renaming would give two groups or columns one name. Choose another.")
    notes = _renamed_notes(table.notes, groups | names)
    counts = None if table.counts is None else table.counts.to_numpy()
    return table._with(frame=renamed, counts=counts, notes=notes)


def join(tables: Sequence["Table"], names: Sequence[str] | None) -> "Table":
    titles = _titles(tables, names)
    bodies = [table._frame.index[: len(table._frame) - table.has_totals] for table in tables]
    groups = bodies[0].append(bodies[1:]).unique()
    if all(_ascends(body) for body in bodies):
        groups = pd.Index(sorted(groups, key=int), dtype="str")
    notes = _gathered_notes(tables, titles)
    for title, body in zip(titles, bodies, strict=True):
        if len(lacking := groups.difference(body, sort=False)):
            number = counted(len(lacking), "group")
            notes.append(f"{quoted(title)} lacks {number} that another has: {listed(lacking)}.")
    has_totals = all(table.has_totals for table in tables) and all(
        len(body) == len(groups) for body in bodies
    )
    if not has_totals and any(table.has_totals for table in tables):
        notes.append("The totals are left out, because not all tables have them for these groups.")
    index = groups.append(tables[0]._frame.index[-1:]) if has_totals else groups
    rows = [
        np.append(body.get_indexer(groups), [len(body)] * has_totals).astype(int) for body in bodies
    ]

    owners = Counter(name for table in tables for name in table._frame.columns.unique(0))
    frames = []
    for table, title, positions in zip(tables, titles, rows, strict=True):
        frame = table._frame.reset_index(drop=True).reindex(positions).set_axis(index)
        shared = {name: f"{title} / {name}" for name, number in owners.items() if number > 1}
        frames.append(frame.rename(columns=shared, level=0))
    counts, count_notes = _joined_counts(tables, titles, rows, index)
    marks = [_take(table._marks, at, axis=1) for table, at in zip(tables, rows, strict=True)]
    return tables[0]._with(
        frame=pd.concat(frames, axis=1),
        counts=counts,
        name=_joint_name(tables),
        notes=[*notes, *count_notes],
        has_totals=has_totals,
        _marks=np.concatenate(marks, axis=2),
        _meanings=[meaning for table in tables for meaning in table._meanings],
    )


def stack(tables: Sequence["Table"], names: Sequence[str] | None) -> "Table":
    titles = _titles(tables, names)
    keys = [_column_keys(table) for table in tables]
    meanings: dict[tuple[str, str, int], Any] = {}
    for table, own in zip(tables, keys, strict=True):
        for key, meaning in zip(own, table._meanings, strict=True):
            first = meanings.setdefault(key, meaning).aggregation
            if first and meaning.aggregation and first != meaning.aggregation:
                raise UsageError(
                    f"{quoted(key[1])} is aggregated by {first} in one table and by "
                    f"{meaning.aggregation} in another. Aggregate both alike, or rename one."
                )
    configurations = list(dict.fromkeys(key[0] for key in meanings))
    columns = list(meanings)
    if any(own != columns for own in keys):
        columns.sort(key=lambda key: configurations.index(key[0]))
    groups = tables[0]._frame.index.append([table._frame.index for table in tables[1:]])
    if names or groups.has_duplicates or any(table.has_totals for table in tables):
        pairs = zip(tables, titles, strict=True)
        groups = pd.Index([f"{title} / {group}" for t, title in pairs for group in t._frame.index])
    notes, frames, marks = _gathered_notes(tables, titles), [], []
    for table, title, own in zip(tables, titles, keys, strict=True):
        places = {key: at for at, key in enumerate(own)}
        positions = np.array([places.get(key, -1) for key in columns], dtype=int)
        frames.append(table._frame.set_axis(range(len(own)), axis=1).reindex(columns=positions))
        frames[-1].columns = range(len(columns))
        marks.append(_take(table._marks, positions, axis=2))
        if lacking := [":".join(key[:2]) for key in columns if key not in places]:
            notes.append(f"{quoted(title)} lacks columns that another has: {listed(lacking)}.")
    frame = pd.concat(frames).set_axis(groups)
    frame.columns = pd.MultiIndex.from_arrays([[key[at] for key in columns] for at in (0, 1)])
    counts = [table.counts for table in tables if table.counts is not None]
    return tables[0]._with(
        frame=frame,
        counts=np.concatenate(counts) if len(counts) == len(tables) else None,
        name=_joint_name(tables),
        notes=notes,
        has_totals=False,
        _marks=np.concatenate(marks, axis=1),
        _meanings=[meanings[key] for key in columns],
    )


def _titles(tables: Sequence["Table"], names: Sequence[str] | None) -> list[str]:
    """What tells the tables apart: the names given, else their own, else their positions."""
    if names is not None:
        if isinstance(names, str) or len(names) != len(tables) or len(set(names)) != len(names):
            raise UsageError(f"Give {len(tables)} different names, one for each table.")
        return [str(name) for name in names]
    own = [table.name for table in tables]
    if all(own) and len(set(own)) == len(own):
        return own
    return [f"{name or 'table'} {at}" for at, name in enumerate(own, 1)]


def _joint_name(tables: Sequence["Table"]) -> str:
    return ", ".join(dict.fromkeys(table.name for table in tables if table.name))


def _gathered_notes(tables: Sequence["Table"], titles: list[str]) -> list[str]:
    pairs = zip(tables, titles, strict=True)
    return [f"{note} (In {quoted(title)}.)" for table, title in pairs for note in table.notes]


def _renamed_notes(notes: list[str], names: Mapping[str, str]) -> list[str]:
    if not names:
        return notes
    pattern = re.compile("|".join(re.escape(quoted(old)) for old in names))
    return [pattern.sub(lambda match: quoted(names[match[0][1:-1]]), note) for note in notes]


def _joined_counts(
    tables: Sequence["Table"], titles: list[str], rows: list[Any], index: pd.Index
) -> tuple[Any, list[str]]:
    counts = pd.DataFrame(
        {
            title: np.append(table.counts.to_numpy(float), np.nan)[positions]
            for table, title, positions in zip(tables, titles, rows, strict=True)
            if table.counts is not None
        },
        index=index,
    )
    if counts.isna().all(axis=1).any():
        return None, []
    differing = index[counts.min(axis=1) != counts.max(axis=1)]
    notes = []
    if len(differing):
        numbers = ", ".join(
            f"{count:.0f} in {quoted(title)}"
            for title, count in counts.loc[differing[0]].dropna().items()
        )
        notes.append(
            f"The tables rest on different numbers of instances in {listed(differing)}, and the "
            f"first table's number is shown. {quoted(differing[0])} has {numbers}."
        )
    return counts.bfill(axis=1).iloc[:, 0].to_numpy(int) if len(index) else [], notes


def _column_keys(table: "Table") -> list[tuple[str, str, int]]:
    """Labels that tell repeated columns apart."""
    seen: Counter[tuple[str, str]] = Counter()
    keys = []
    for configuration, value in table._frame.columns:
        seen[configuration, value] += 1
        keys.append((configuration, value, seen[configuration, value]))
    return keys


def _ascends(groups: pd.Index) -> bool:
    return all(map(str.isdecimal, groups)) and list(groups) == sorted(groups, key=int)


def _take(marks: Marks, positions: Any, axis: int) -> Marks:
    """Position -1 gives cells without marks."""
    blank = no_marks(1, marks.shape[2]) if axis == 1 else no_marks(marks.shape[1], 1)
    return np.concatenate([marks, blank], axis=axis).take(positions, axis=axis)
