"""The table: a row per group, and the same values under each configuration.

Editing gives a new table, in which marks and notes follow their cells.
"""

import copy
import json
import os
import re
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from abc_lab.errors import FormatError, UsageError, unknown_name
from abc_lab.notes import Note, as_notes, notes_on
from abc_lab.report.tables import export
from abc_lab.report.tables.grid import BoldBest
from abc_lab.report.tables.latex import TEXT_WIDTH, default_label, draw_latex, latex_among
from abc_lab.report.tables.layout import COLUMN_LEVELS, Marks, Meaning, bounds_of, lay_out, no_marks
from abc_lab.store.files import save_text
from abc_lab.wording import counted, listed, quoted

TABLE_FORMATS = {**export.DRAWN_FORMATS, ".dat": "dat", ".json": "json", **export.FRAME_FORMATS}

_PREVIEW_ROWS = 200
_LONGEST_VARIANT = 40


class Table:
    """Aggregated results, with notes on what was charged or left out.

    Wherever it is an option, `digits` is the number of decimals: by default two, and more if
    most values are below 0.01. `bold_best` is True for the best of each configuration's first
    value, or names the values, as in "solved,par2" or "answer_sets=max".

    Get one from `Results.aggregate`, or make your own. The arguments are also its attributes.

    Args:
        frame: The numbers, with the index group and the columns (configuration, value).
        counts: Each group's number of instances, if it is known.
        name: The default caption.
        notes: What was charged or left out, a sentence each.
        has_totals: Whether the last group stands for all instances.

    >>> frame = pd.DataFrame({("old", "time"): [2.5], ("new", "time"): [0.355]}, index=["easy"])
    >>> print(Table(frame, counts=[10]).select("new").format_rows("${group}: ${1} s"), end="")
    easy: 0.36 s
    """

    # What the package knows of a table besides. `changed` sets them.
    numbers: pd.DataFrame  # `frame` with a row per group, even if the table is transposed
    counts: pd.Series | None
    timeout: float | None = None
    clock = ""  # wall or cpu
    terms = ""  # a sentence that names the clock and the limit
    heading = "instance"  # what the groups are
    maximize = False  # whether a higher cost is better
    latex: frozenset[str] = frozenset()  # the names that are LaTeX
    variant: tuple[str, ...] = ()  # how it departs from the default table, for its label
    transposed = False

    def __init__(
        self,
        frame: pd.DataFrame,
        *,
        counts: Collection[int] | None = None,
        name: str = "",
        notes: Iterable[Note | str] = (),
        has_totals: bool = False,
    ) -> None:
        if not isinstance(frame, pd.DataFrame) or frame.columns.nlevels != 2:
            raise UsageError("A table needs a DataFrame with columns (configuration, value).")
        if counts is not None and len(counts) != len(frame):
            raise UsageError(
                f"You gave {counted(len(counts), 'count')} for {counted(len(frame), 'group')}."
            )
        if isinstance(counts, pd.Series) and set(counts.index) == set(frame.index):
            counts = counts if counts.index.equals(frame.index) else counts.loc[frame.index]
        self.name, self.has_totals = name, has_totals
        self.numbers = _labelled(frame)
        self._hold(counts, notes)
        self.marks = no_marks(*frame.shape)
        self.meanings = [Meaning(value) for _, value in self.numbers.columns]

    def _hold(self, counts: Any, notes: Iterable[Note | str]) -> None:
        self.counts = counts
        if counts is not None:
            self.counts = pd.Series(np.asarray(counts, int), self.numbers.index, name="count")
        self._known = {note.text: note for note in as_notes(notes)}
        self.notes = list(self._known)

    @property
    def note_data(self) -> list[Note]:
        """`notes`, which users may edit, with what each one is about."""
        return as_notes(self._known.get(text, text) for text in self.notes)

    @property
    def groups(self) -> pd.Index:
        """The groups' names, without the totals."""
        return self.numbers.index[: len(self.numbers) - self.has_totals]

    @property
    def frame(self) -> pd.DataFrame:
        """The unrounded numbers: index group, columns (configuration, value). A copy.

        A transposed table has the index configuration, and the columns (group, value).
        """
        return _as_shown(self).numbers.copy(deep=False)

    def to_latex(
        self,
        style: str = "booktabs",
        *,
        caption: str | None = None,
        label: str | None = None,
        digits: int | None = None,
        bold_best: BoldBest = False,
        notes: bool | str = True,
        width: float = TEXT_WIDTH,
        wide: bool = False,
    ) -> str:
        """A fragment for `\\input`, which shrinks to fit the line that it lands in.

        Args:
            style: "booktabs", "standard" (no package needed) or "body" (the rows alone).
            caption: Text, or `Latex(...)`. By default the table's name.
            label: By default `tab:NAME`, with a suffix for any but the default table.
            digits: The number of decimals.
            bold_best: True, or the values whose best cells are bold, as in "solved,par2".
            notes: True for the short form, "full", "legend" (only what explains the cells), or
                False. Comments have what is left out.
            width: Columns that do not fit into so many points go on in a block below.
            wide: Whether it is a `table*`, which spans two columns. One that is too wide for
                a column does so anyway.
        """
        grid = replace(lay_out(self, digits, bold_best), label=self._label())
        return draw_latex(
            grid, style, caption=caption, label=label, notes=notes, width=width, wide=wide
        )

    def to_html(
        self,
        *,
        caption: str | None = None,
        digits: int | None = None,
        bold_best: BoldBest = False,
        notes: bool | str = True,
    ) -> str:
        """An HTML fragment that takes its colours from the page.

        Args:
            caption: By default the table's name.
            digits: The number of decimals.
            bold_best: True, or the values whose best cells are bold, as in "solved,par2".
            notes: True for three lines at most, "full", "legend" or False.
        """
        return lay_out(self, digits, bold_best).to_html(caption=caption, notes=notes)

    def to_markdown(
        self,
        *,
        caption: str | None = None,
        digits: int | None = None,
        bold_best: BoldBest = False,
        notes: bool | str = True,
    ) -> str:
        """A Markdown table, with the notes below it.

        Args:
            caption: By default the table's name.
            digits: The number of decimals.
            bold_best: True, or the values whose best cells are bold, as in "solved,par2".
            notes: True for three lines at most, "full", "legend" or False.
        """
        return lay_out(self, digits, bold_best).to_markdown(caption=caption, notes=notes)

    def to_text(
        self,
        *,
        caption: str | None = None,
        digits: int | None = None,
        width: int | None = None,
        notes: bool | str = True,
    ) -> str:
        """For a terminal or a mail.

        Args:
            caption: By default the table's name.
            digits: The number of decimals.
            width: Columns that do not fit into so many characters go on below.
            notes: True for three lines at most, "full", "legend" or False.
        """
        return lay_out(self, digits, False).to_text(caption=caption, notes=notes, width=width)

    def to_csv(self, *, digits: int | None = None) -> str:
        """One header row, `group,count,CONFIGURATION:VALUE,...`.

        Args:
            digits: The number of decimals; by default unrounded.
        """
        return export.frame_to_csv(export.flat_frame(_as_shown(self), digits))

    def to_dat(self, *, digits: int | None = None) -> str:
        """ABC's table format, with the notes as comments.

        Args:
            digits: The number of decimals.
        """
        return export.write_dat(_as_shown(self), digits)

    def to_json(self) -> str:
        """The whole table, which `from_json` reads back."""
        return export.write_json(self)

    @classmethod
    def from_json(cls, text: str) -> "Table":
        """The table that `to_json` wrote.

        Args:
            text: The JSON itself, not a file's name.
        """
        try:
            if (content := json.loads(text))["version"] <= export.JSON_VERSION:
                fields = export.read_json(content)
                return changed(cls(fields["numbers"]), **fields)
        except (ValueError, LookupError, TypeError, OverflowError) as error:
            raise FormatError(
                f"This is not a table as Table.to_json writes it ({type(error).__name__}: {error})."
            ) from error
        raise FormatError("This table was stored by a newer abc_lab. Upgrade to read it.")

    def format_rows(self, pattern: str, *, digits: int | None = None, latex: bool = False) -> str:
        """A line per row, from a pattern such as "${group} & ${1} (${2})".

        Args:
            pattern: Text with fields: `${group}`, `${count}`, or a column's number or name.
            digits: The number of decimals.
            latex: Whether to escape the cells for LaTeX.
        """
        return export.write_rows(_as_shown(self), pattern, digits, latex)

    def save(
        self, path: str | os.PathLike[str], *, format: str | None = None, **options: Any
    ) -> None:
        """Write the table in the format of the suffix, with the options of its `to_` method.

        Args:
            path: Ends in .tex, .txt, .md, .html, .csv, .dat, .json, .xlsx or .parquet.
            format: "latex", "text", "markdown", "csv" and so on, whatever the suffix.
            **options: Those of `to_latex`, `to_text` and so on.
        """
        format = format or export.format_of(path, TABLE_FORMATS)
        if format not in TABLE_FORMATS.values():
            raise UsageError(unknown_name("format", format, TABLE_FORMATS.values()))
        if format in ("xlsx", "parquet"):
            frame = export.flat_frame(_as_shown(self), **options)
            export.save_frame(frame, path, format=format, notes=all_notes(self))
        else:
            save_text(getattr(self, f"to_{format}")(**options), path)

    def select(self, *columns: export.Column) -> "Table":
        """Choose, reorder or repeat columns.

        Args:
            *columns: Each is a configuration, a value, "configuration:value", or a number from 1.
        """
        columns = tuple(each for c in columns for each in (c if isinstance(c, list) else [c]))
        if not columns:
            raise UsageError(
                "Name at least one column to select, by its name or its number from 1."
            )
        if self.transposed and not {*map(str, columns)} <= {*self.numbers.columns.unique(0)}:
            return _unflipped(_flipped(self).select(*columns), self)
        found = [export.find_columns(self, column) for column in columns]
        named = {at for each in found for at in each}
        positions = []
        for column, each in zip(columns, found, strict=True):
            for at in each:
                # A value that is chosen by its name brings its spread.
                bounds = [] if str(column).isdigit() else bounds_of(self, at)
                positions += [at, *(bound for bound in bounds if bound not in named)]
        owners = [configuration for configuration, _ in self.numbers.columns]
        if all(len({owners[at] for at in each}) > 1 for each in found):
            # Only values were named, and they stay together under their configurations.
            positions.sort(key=lambda at: owners.index(owners[at]))
        words = [" ".join(each) if isinstance(each, tuple) else str(each) for each in columns]
        chosen = changed(
            self,
            variant=(*self.variant, *words),
            numbers=self.numbers.iloc[:, positions],
            marks=self.marks[:, :, positions],
            meanings=[self.meanings[at] for at in positions],
        )
        return changed(chosen, notes=_notes_left(self, chosen))

    def rename(
        self, names: Mapping[str, str] | None = None, *, groups: Mapping[str, str] | None = None
    ) -> "Table":
        """Give configurations, values or groups new names.

        Args:
            names: From the old name of a configuration or a value to text or `Latex(...)`.
            groups: The same for groups.
        """
        names, groups = names or {}, groups or {}
        latex = self.latex | latex_among([*names.values(), *groups.values()])
        names, groups = ({str(a): str(b) for a, b in each.items()} for each in (names, groups))
        frame = self.numbers
        known = dict.fromkeys(name for level in zip(*frame.columns, strict=True) for name in level)
        for kind, mapping, valid in (("column", names, known), ("group", groups, frame.index)):
            for old in mapping:
                if old not in valid:
                    raise UsageError(unknown_name(kind, old, valid))
        for old, new in names.items():
            if ":" in new and old in frame.columns.unique(1):
                raise UsageError(
                    f"{new!r} has a colon, which in files ends the configuration's name."
                )
        renamed = frame.rename(columns=names, index=groups)
        for before, after in (
            (frame.index, renamed.index),
            (frame.columns.get_level_values(0), renamed.columns.get_level_values(0)),
            (frame.columns, renamed.columns),
        ):
            if len(set(after)) < len(set(before)):
                raise UsageError(
                    "Renaming would give two groups or columns one name. Choose another."
                )
        notes = [note.renamed(groups | names) for note in self.note_data]
        return changed(self, numbers=renamed, notes=notes, latex=latex)

    def join(self, *others: "Table", names: Sequence[str] | None = None) -> "Table":
        """Set tables side by side on their groups.

        Args:
            *others: The tables to the right of this one.
            names: One for each table, this one first, to tell like configurations apart.
        """
        return (_stack if self.transposed else _join)(self._and(others), names)

    def stack(self, *others: "Table", names: Sequence[str] | None = None) -> "Table":
        """Set tables one below the other.

        Args:
            *others: The tables below this one.
            names: One for each table, this one first, to go before their groups.
        """
        return (_join if self.transposed else _stack)(self._and(others), names)

    def transpose(self) -> "Table":
        """A row per configuration and columns per group, which suits many configurations."""
        if self.numbers.columns.has_duplicates or self.numbers.index.has_duplicates:
            raise UsageError("A table with a repeated column or group cannot be transposed.")
        variant = [word for word in self.variant if word != "transposed"]
        variant += [] if self.transposed else ["transposed"]
        return changed(self, transposed=not self.transposed, variant=tuple(variant))

    def __str__(self) -> str:
        return self.to_text().rstrip("\n")

    def __repr__(self) -> str:
        return str(preview(self))

    def _repr_html_(self) -> str:
        return preview(self).to_html()

    def _label(self) -> str:
        variant = " ".join(self.variant)
        if len(variant) > _LONGEST_VARIANT or not re.fullmatch("[A-Za-z0-9 ]*", variant):
            # A slug alone might be another table's.
            variant = f"{variant[:_LONGEST_VARIANT]} {zlib.crc32(ascii(variant).encode()):x}"
        return default_label(self.name, variant)

    def _and(self, others: Sequence["Table"]) -> list["Table"]:
        for other in others:
            if not isinstance(other, Table):
                raise UsageError(
                    f"Only tables can be combined, not a {type(other).__name__}. "
                    "Results become a table with aggregate()."
                )
        if any(other.transposed != self.transposed for other in others):
            raise UsageError("Only some of these tables are transposed. Transpose all or none.")
        return [self, *others]


def changed(table: Table, **fields: Any) -> Table:
    """A copy of the table with other values for these attributes."""
    new = copy.copy(table)
    vars(new).update({"notes": table.note_data} | fields)
    if "numbers" in fields:
        new.numbers = _labelled(new.numbers)
    new._hold(new.counts, new.notes)
    return new


def _labelled(frame: pd.DataFrame) -> pd.DataFrame:
    levels = [frame.columns.get_level_values(level).astype("str") for level in (0, 1)]
    frame = frame.set_axis(pd.MultiIndex.from_arrays(levels, names=COLUMN_LEVELS), axis=1)
    frame.index, frame.attrs = frame.index.astype("str").rename("group"), {}
    return frame


def all_notes(table: Table) -> list[str]:
    """For a format that has no legend: the notes, then the clock and the limit."""
    return [*table.notes, *filter(None, [table.terms])]


def take_rows(table: Table, groups: Iterable[int]) -> Table:
    """The rows at these positions, and the totals, which go on speaking of all rows."""
    rows = [*groups, *[len(table.numbers) - 1] * table.has_totals]
    counts = None if table.counts is None else table.counts.iloc[rows]
    return changed(
        table, numbers=table.numbers.iloc[rows], counts=counts, marks=table.marks[:, rows]
    )


def preview(table: Table) -> Table:
    """The first rows and the totals, since a notebook stores all that it shows."""
    if (groups := len(table.groups)) <= _PREVIEW_ROWS:
        return table
    shown = f"Only the first {_PREVIEW_ROWS} of {groups} groups are shown; save() writes all."
    notes = [Note("legend", shown), *table.note_data]
    return changed(take_rows(table, range(_PREVIEW_ROWS)), notes=notes)


def _notes_left(table: Table, chosen: Table) -> list[Note]:
    """Those of the table's notes that concern its chosen columns."""
    notes = table.note_data
    gone = set(table.numbers.columns.unique(0)) - set(chosen.numbers.columns.unique(0))
    hidden = {each.value for each in table.meanings} - {each.value for each in chosen.meanings}
    if "speedup" not in hidden:
        gone -= {name for note in notes if note.kind == "speedup" for name in note.runs}
    if not any(each.bound for each in chosen.meanings):
        notes = [note for note in notes if note.kind != "spread"]
    # A function may have made its columns from configurations that have none of their own.
    concerned = {name for note in notes for name in (*note.runs, *note.among)} - gone
    return [note for note in notes_on(notes, concerned) if note.value not in hidden]


def _as_shown(table: Table) -> Table:
    """With the rows that a reader sees."""
    if not table.transposed:
        return table
    shown = _flipped(table)
    shown.numbers = shown.numbers.rename_axis(index="configuration", columns=["group", "value"])
    return shown


def _flipped(table: Table) -> Table:
    """Groups and configurations change places in `numbers`. It has no counts and no totals."""
    labels = table.numbers.columns
    rows, values = labels.unique(0), labels.unique(1)
    pairs = pd.MultiIndex.from_product([table.numbers.index, values])
    # For each configuration and value: its column, or -1 for one of gaps.
    places = labels.get_indexer(pd.MultiIndex.from_product([rows, values]))
    shape = (len(table.numbers), len(rows), len(values))
    cells = np.column_stack([table.numbers, np.full(shape[0], np.nan)])[:, places]
    cells = cells.reshape(shape).swapaxes(0, 1).reshape(len(rows), len(pairs))
    marks = _take(table.marks, places, axis=2).reshape(3, *shape).swapaxes(1, 2)
    meanings = dict(zip(labels.get_level_values(1), table.meanings, strict=True))
    return changed(
        table,
        numbers=pd.DataFrame(cells, rows, pairs).infer_objects(),
        marks=marks.reshape(3, *cells.shape),
        meanings=[meanings[value] for _, value in pairs],
        counts=None,
        has_totals=False,
        transposed=False,
    )


def _unflipped(edited: Table, before: Table) -> Table:
    table = _flipped(edited)
    rows = before.numbers.index.get_indexer(table.numbers.index)
    return changed(
        table,
        counts=None if before.counts is None else before.counts.iloc[rows],
        has_totals=before.has_totals and rows[-1] == len(before.groups),
        transposed=True,
    )


def _join(tables: Sequence[Table], names: Sequence[str] | None) -> Table:
    titles = _titles(tables, names)
    groups = pd.Index(np.concatenate([table.groups for table in tables])).unique()
    if all(_ascends(table.groups) for table in tables):
        groups = pd.Index(sorted(groups, key=int), dtype="str")
    has_totals = all(table.has_totals and len(table.groups) == len(groups) for table in tables)
    index = groups.append(tables[0].numbers.index[-1:]) if has_totals else groups
    notes: list[Note | str] = []
    owners = Counter(name for table in tables for name in table.numbers.columns.unique(0))
    frames, marks, counts = [], [], pd.DataFrame(index=index)
    for table, title in zip(tables, titles, strict=True):
        rows = [*table.groups.get_indexer(groups), *[len(table.groups)] * has_totals]
        frame = table.numbers.reset_index(drop=True).reindex(rows).set_axis(index)
        shared = {name: f"{title} / {name}" for name, number in owners.items() if number > 1}
        frames.append(frame.rename(columns=shared, level=0))
        marks.append(_take(table.marks, rows, axis=1))
        if table.counts is not None:
            counts[title] = np.append(table.counts, np.nan)[rows]
        notes += [_attributed(note.renamed(shared), title, tables) for note in table.note_data]
        if len(lacking := groups.difference(table.groups, sort=False)):
            number = counted(len(lacking), "group")
            said = f"{quoted(title)} lacks {number} that another has: {listed(lacking)}."
            notes.append(Note("unmatched", said))
    if not has_totals and any(table.has_totals for table in tables):
        notes.append("The totals are left out, because not all tables have them for these groups.")
    if len(differing := index[counts.nunique(axis=1) > 1]):
        sizes = counts.loc[differing[0]].dropna()
        numbers = ", ".join(f"{size:.0f} in {quoted(title)}" for title, size in sizes.items())
        said = (
            f"The tables rest on different numbers of instances in {listed(differing)}, and the "
            f"first table's number is shown. {quoted(differing[0])} has {numbers}."
        )
        notes.append(Note("unmatched", said))
    are_known = counts.size and counts.notna().any(axis=1).all()
    return changed(
        _in_common(tables, titles),
        numbers=pd.concat(frames, axis=1),
        counts=counts.bfill(axis=1).iloc[:, 0] if are_known else None,
        notes=notes,
        has_totals=has_totals,
        marks=np.dstack(marks),
        meanings=[meaning for table in tables for meaning in table.meanings],
    )


def _stack(tables: Sequence[Table], names: Sequence[str] | None) -> Table:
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
    groups = tables[0].numbers.index.append([table.numbers.index for table in tables[1:]])
    if names or groups.has_duplicates or any(table.has_totals for table in tables):
        pairs = zip(tables, titles, strict=True)
        groups = pd.Index([f"{title} / {group}" for t, title in pairs for group in t.numbers.index])
    notes: list[Note | str] = []
    frames, marks = [], []
    for table, title, own in zip(tables, titles, keys, strict=True):
        notes += [_attributed(note, title, tables) for note in table.note_data]
        places = {key: at for at, key in enumerate(own)}
        positions = np.array([places.get(key, -1) for key in columns], dtype=int)
        frames.append(table.numbers.set_axis(range(len(own)), axis=1).reindex(columns=positions))
        frames[-1].columns = range(len(columns))
        marks.append(_take(table.marks, positions, axis=2))
        if lacking := [":".join(key[:2]) for key in columns if key not in places]:
            notes.append(f"{quoted(title)} lacks columns that another has: {listed(lacking)}.")
    frame = pd.concat(frames).set_axis(groups)
    frame.columns = pd.MultiIndex.from_arrays([[key[at] for key in columns] for at in (0, 1)])
    counts = [table.counts for table in tables if table.counts is not None]
    return changed(
        _in_common(tables, titles),
        numbers=frame,
        counts=np.concatenate(counts) if len(counts) == len(tables) else None,
        notes=notes,
        has_totals=False,
        marks=np.concatenate(marks, axis=1),
        meanings=[meanings[key] for key in columns],
    )


def _titles(tables: Sequence[Table], names: Sequence[str] | None) -> list[str]:
    """What tells the tables apart: the names given, else their own, else their positions."""
    if names is not None:
        if isinstance(names, str) or len(names) != len(tables) or len(set(names)) != len(names):
            raise UsageError(f"Give {len(tables)} different names, one for each table.")
        return [name if isinstance(name, str) else str(name) for name in names]
    own = [table.name for table in tables]
    if all(own) and len(set(own)) == len(own):
        return own
    return [f"{name or 'table'} {at}" for at, name in enumerate(own, 1)]


def _in_common(tables: Sequence[Table], titles: list[str]) -> Table:
    first = tables[0]
    terms = first.terms
    if any(table.terms != terms for table in tables):
        pairs = zip(tables, titles, strict=True)
        terms = " ".join(f"In {quoted(title)}: {each.terms}" for each, title in pairs if each.terms)
    return changed(
        first,
        name=", ".join(dict.fromkeys(table.name for table in tables if table.name)),
        timeout=first.timeout if len({table.timeout for table in tables}) == 1 else None,
        clock=first.clock if len({table.clock for table in tables}) == 1 else "",
        terms=terms,
        heading=first.heading if len({table.heading for table in tables}) == 1 else "group",
        latex=latex_among(titles).union(*(table.latex for table in tables)),
    )


def _attributed(note: Note, title: str, tables: Sequence[Table]) -> Note:
    """A note names its table, unless it holds for all of them."""
    if not note.runs and all(note.text in table.notes for table in tables):
        return note
    where = f" (In {quoted(title)}.)"
    brief = note.brief and f"{note.brief.removesuffix('.')} in {quoted(title)}."
    return replace(note, wording=note.wording + where, brief=brief)


def _column_keys(table: Table) -> list[tuple[str, str, int]]:
    """Labels that tell repeated columns apart."""
    seen: Counter[tuple[str, str]] = Counter()
    keys = []
    for configuration, value in table.numbers.columns:
        seen[configuration, value] += 1
        keys.append((configuration, value, seen[configuration, value]))
    return keys


def _ascends(groups: pd.Index) -> bool:
    return all(map(str.isdecimal, groups)) and list(groups) == sorted(groups, key=int)


def _take(marks: Marks, positions: Any, axis: int) -> Marks:
    """Position -1 gives cells without marks."""
    blank = no_marks(1, marks.shape[2]) if axis == 1 else no_marks(marks.shape[1], 1)
    return np.concatenate([marks, blank], axis=axis).take(np.asarray(positions, int), axis=axis)
