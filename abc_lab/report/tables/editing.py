"""Choose, rename and combine tables' rows and columns. Marks and notes follow their cells."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from abc_lab.errors import UsageError, unknown_name
from abc_lab.notes import Note, as_notes, notes_on
from abc_lab.report.tables.content import Content, Marks, no_marks
from abc_lab.report.tables.latex import latex_among
from abc_lab.wording import counted, listed, quoted

Column = int | str | tuple[str, str]


def find_columns(table: Content, wanted: Column) -> list[int]:
    """The positions that a number, a configuration, a value or a pair of both stands for."""
    labels = list(table.frame.columns)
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


def select(table: Content, columns: Sequence[Column]) -> Content:
    if not columns:
        raise UsageError("Name at least one column to select, by its name or its number from 1.")
    if table.transposed and not {*map(str, columns)} <= {*table.frame.columns.unique(0)}:
        return _unflipped(select(flipped(table), columns), table)
    found = [find_columns(table, column) for column in columns]
    named = {at for each in found for at in each}
    # A value that is chosen by its name brings its spread.
    found = [
        each
        if str(column).isdigit()
        else [at for first in each for at in _with_bounds(table, first, named)]
        for column, each in zip(columns, found, strict=True)
    ]
    positions = [at for each in found for at in each]
    configurations = [configuration for configuration, _ in table.frame.columns]
    if all(len({configurations[at] for at in each}) > 1 for each in found):
        # Only values were named, and they stay together under their configurations.
        positions.sort(key=lambda at: configurations.index(configurations[at]))
    meanings = [table.meanings[at] for at in positions]
    gone = set(configurations) - {configurations[at] for at in positions}
    hidden = {each.value for each in table.meanings} - {each.value for each in meanings}
    if "speedup" not in hidden:
        gone -= {name for note in table.notes if note.kind == "speedup" for name in note.runs}
    # A function may have made its columns from configurations that have none of their own.
    concerned = {name for note in table.notes for name in (*note.runs, *note.among)} - gone
    stale = set() if any(each.bound for each in meanings) else {"spread"}
    notes = [note for note in notes_on(table.notes, concerned) if note.kind not in stale]
    return replace(
        table,
        variant=(
            *table.variant,
            *(" ".join(each) if isinstance(each, tuple) else str(each) for each in columns),
        ),
        frame=table.frame.iloc[:, positions],
        marks=table.marks[:, :, positions],
        meanings=meanings,
        notes=[note for note in notes if note.value not in hidden],
    )


def _with_bounds(table: Content, at: int, named: set[int]) -> list[int]:
    return [at, *(bound for bound in table.bounds_of(at) if bound not in named)]


def transpose(table: Content) -> Content:
    if table.frame.columns.has_duplicates or table.frame.index.has_duplicates:
        raise UsageError("A table with a repeated column or group cannot be transposed.")
    variant = (
        table.variant[:-1]
        if table.variant[-1:] == ("transposed",)
        else (*table.variant, "transposed")
    )
    return replace(table, transposed=not table.transposed, variant=variant)


def as_shown(table: Content) -> Content:
    """With the rows that a reader sees."""
    return flipped(table) if table.transposed else table


def flipped(table: Content) -> Content:
    """Groups and configurations change places in `frame`. It has no counts and no totals."""
    labels = table.frame.columns
    rows, values = labels.unique(0), labels.unique(1)
    columns, marks, meanings = {}, [], []
    for value in values:
        places = labels.get_indexer(pd.MultiIndex.from_product([rows, [value]]))
        block = table.frame.loc[:, labels.get_level_values(1) == value].droplevel(1, axis=1)
        columns[value] = block.T.reindex(rows).infer_objects()
        marks.append(_take(table.marks, places, axis=2))
        meanings.append(table.meanings[places.max()])
    pairs = pd.MultiIndex.from_product([table.frame.index, values], names=["group", "value"])
    if not columns:
        return replace(
            table, frame=pd.DataFrame(index=rows, columns=pairs), counts=None, marks=no_marks(0, 0)
        )
    frame = pd.concat(columns, axis=1).swaplevel(axis=1).reindex(columns=pairs)
    return replace(
        table,
        frame=frame.rename_axis("configuration"),
        marks=np.stack(marks, axis=3).swapaxes(1, 2).reshape(3, *frame.shape),
        meanings=meanings * len(table.frame),
        counts=None,
        has_totals=False,
        transposed=False,
    )


def _unflipped(edited: Content, before: Content) -> Content:
    table = flipped(edited)
    rows = before.frame.index.get_indexer(table.frame.index)
    return replace(
        table,
        counts=None if before.counts is None else before.counts[rows],
        has_totals=before.has_totals and rows[-1] == len(before.groups),
        transposed=True,
    )


def take_rows(table: Content, groups: Iterable[int]) -> Content:
    rows = [*groups, *[len(table.frame) - 1] * table.has_totals]
    return replace(
        table,
        frame=table.frame.iloc[rows],
        counts=None if table.counts is None else table.counts[rows],
        marks=table.marks[:, rows],
    )


def rename(table: Content, names: Mapping[str, str], groups: Mapping[str, str]) -> Content:
    latex = table.latex | latex_among([*names.values(), *groups.values()])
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
    notes = [note.renamed(groups | names) for note in table.notes]
    return replace(table, frame=renamed, notes=notes, latex=latex)


def join(tables: Sequence[Content], names: Sequence[str] | None) -> Content:
    titles = _titles(tables, names)
    bodies = [table.groups for table in tables]
    groups = bodies[0].append(bodies[1:]).unique()
    if all(_ascends(body) for body in bodies):
        groups = pd.Index(sorted(groups, key=int), dtype="str")
    notes = []
    for title, body in zip(titles, bodies, strict=True):
        if len(lacking := groups.difference(body, sort=False)):
            number = counted(len(lacking), "group")
            notes.append(f"{quoted(title)} lacks {number} that another has: {listed(lacking)}.")
    has_totals = all(table.has_totals for table in tables) and all(
        len(body) == len(groups) for body in bodies
    )
    if not has_totals and any(table.has_totals for table in tables):
        notes.append("The totals are left out, because not all tables have them for these groups.")
    index = groups.append(tables[0].frame.index[-1:]) if has_totals else groups
    rows = [
        np.append(body.get_indexer(groups), [len(body)] * has_totals).astype(int) for body in bodies
    ]

    owners = Counter(name for table in tables for name in table.frame.columns.unique(0))
    frames, gathered = [], []
    for table, title, positions in zip(tables, titles, rows, strict=True):
        frame = table.frame.reset_index(drop=True).reindex(positions).set_axis(index)
        shared = {name: f"{title} / {name}" for name, number in owners.items() if number > 1}
        frames.append(frame.rename(columns=shared, level=0))
        gathered += [_attributed(note.renamed(shared), title) for note in table.notes]
    counts, count_notes = _joined_counts(tables, titles, rows, index)
    marks = [_take(table.marks, at, axis=1) for table, at in zip(tables, rows, strict=True)]
    return replace(
        _in_common(tables, titles),
        frame=pd.concat(frames, axis=1),
        counts=counts,
        notes=as_notes([*gathered, *notes, *count_notes]),
        has_totals=has_totals,
        marks=np.concatenate(marks, axis=2),
        meanings=[meaning for table in tables for meaning in table.meanings],
    )


def stack(tables: Sequence[Content], names: Sequence[str] | None) -> Content:
    titles = _titles(tables, names)
    keys = [_column_keys(table) for table in tables]
    meanings: dict[tuple[str, str, int], Any] = {}
    for table, own in zip(tables, keys, strict=True):
        for key, meaning in zip(own, table.meanings, strict=True):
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
    groups = tables[0].frame.index.append([table.frame.index for table in tables[1:]])
    if names or groups.has_duplicates or any(table.has_totals for table in tables):
        pairs = zip(tables, titles, strict=True)
        groups = pd.Index([f"{title} / {group}" for t, title in pairs for group in t.frame.index])
    notes: list[Note | str] = [
        _attributed(note, title)
        for table, title in zip(tables, titles, strict=True)
        for note in table.notes
    ]
    frames, marks = [], []
    for table, title, own in zip(tables, titles, keys, strict=True):
        places = {key: at for at, key in enumerate(own)}
        positions = np.array([places.get(key, -1) for key in columns], dtype=int)
        frames.append(table.frame.set_axis(range(len(own)), axis=1).reindex(columns=positions))
        frames[-1].columns = range(len(columns))
        marks.append(_take(table.marks, positions, axis=2))
        if lacking := [":".join(key[:2]) for key in columns if key not in places]:
            notes.append(f"{quoted(title)} lacks columns that another has: {listed(lacking)}.")
    frame = pd.concat(frames).set_axis(groups)
    frame.columns = pd.MultiIndex.from_arrays([[key[at] for key in columns] for at in (0, 1)])
    counts = [table.counts for table in tables if table.counts is not None]
    return replace(
        _in_common(tables, titles),
        frame=frame,
        counts=np.concatenate(counts) if len(counts) == len(tables) else None,
        notes=as_notes(notes),
        has_totals=False,
        marks=np.concatenate(marks, axis=1),
        meanings=[meanings[key] for key in columns],
    )


def _titles(tables: Sequence[Content], names: Sequence[str] | None) -> list[str]:
    """What tells the tables apart: the names given, else their own, else their positions."""
    if names is not None:
        if isinstance(names, str) or len(names) != len(tables) or len(set(names)) != len(names):
            raise UsageError(f"Give {len(tables)} different names, one for each table.")
        return [name if isinstance(name, str) else str(name) for name in names]
    own = [table.name for table in tables]
    if all(own) and len(set(own)) == len(own):
        return own
    return [f"{name or 'table'} {at}" for at, name in enumerate(own, 1)]


def _in_common(tables: Sequence[Content], titles: list[str]) -> Content:
    first = tables[0]
    terms = first.terms
    if any(table.terms != terms for table in tables):
        pairs = zip(tables, titles, strict=True)
        terms = " ".join(f"In {quoted(title)}: {each.terms}" for each, title in pairs if each.terms)
    return replace(
        first,
        name=", ".join(dict.fromkeys(table.name for table in tables if table.name)),
        timeout=first.timeout if len({table.timeout for table in tables}) == 1 else None,
        clock=first.clock if len({table.clock for table in tables}) == 1 else "",
        terms=terms,
        heading=first.heading if len({table.heading for table in tables}) == 1 else "group",
        latex=latex_among(titles).union(*(table.latex for table in tables)),
    )


def _attributed(note: Note, title: str) -> Note:
    where = f" (In {quoted(title)}.)"
    return replace(note, wording=note.wording + where, brief=note.brief and note.brief + where)


def _joined_counts(
    tables: Sequence[Content], titles: list[str], rows: list[Any], index: pd.Index
) -> tuple[Any, list[str]]:
    counts = pd.DataFrame(
        {
            title: np.append(table.counts, np.nan)[positions]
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


def _column_keys(table: Content) -> list[tuple[str, str, int]]:
    """Labels that tell repeated columns apart."""
    seen: Counter[tuple[str, str]] = Counter()
    keys = []
    for configuration, value in table.frame.columns:
        seen[configuration, value] += 1
        keys.append((configuration, value, seen[configuration, value]))
    return keys


def _ascends(groups: pd.Index) -> bool:
    return all(map(str.isdecimal, groups)) and list(groups) == sorted(groups, key=int)


def _take(marks: Marks, positions: Any, axis: int) -> Marks:
    """Position -1 gives cells without marks."""
    blank = no_marks(1, marks.shape[2]) if axis == 1 else no_marks(marks.shape[1], 1)
    return np.concatenate([marks, blank], axis=axis).take(positions, axis=axis)
