"""The table: a row per group, and the same values under each configuration."""

import os
import re
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from abc_lab.errors import UsageError, unknown_name
from abc_lab.notes import Note, as_notes, texts
from abc_lab.report.tables import editing, export, serialising
from abc_lab.report.tables.content import COLUMN_LEVELS, Content, Meaning, no_marks
from abc_lab.report.tables.grid import BoldBest, draw_html, draw_markdown, draw_text
from abc_lab.report.tables.latex import TEXT_WIDTH, default_label, draw_latex
from abc_lab.report.tables.layout import lay_out
from abc_lab.store.files import save_text

TABLE_FORMATS = {
    ".txt": "text",
    ".dat": "dat",
    ".md": "markdown",
    ".html": "html",
    ".tex": "latex",
    ".json": "json",
    **export.FRAME_FORMATS,
}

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
    """

    def __init__(
        self,
        frame: pd.DataFrame,
        *,
        counts: Collection[int] | None = None,
        name: str = "",
        notes: Iterable[Note | str] = (),
        has_totals: bool = False,
        _like: Content | None = None,
    ) -> None:
        if not isinstance(frame, pd.DataFrame) or frame.columns.nlevels != 2:
            raise UsageError("A table needs a DataFrame with columns (configuration, value).")
        if counts is not None and len(counts) != len(frame):
            raise UsageError(f"There are {len(counts)} counts for {len(frame)} groups.")
        if isinstance(counts, pd.Series) and set(counts.index) == set(frame.index):
            counts = counts if counts.index.equals(frame.index) else counts.loc[frame.index]
        index = frame.index.astype("str").rename("group")
        levels = [frame.columns.get_level_values(level).astype("str") for level in (0, 1)]
        columns = pd.MultiIndex.from_arrays(levels, names=COLUMN_LEVELS)
        frame = frame.set_axis(index).set_axis(columns, axis=1)
        frame.attrs = {}
        marks = no_marks(*frame.shape)
        plain = _like or Content(frame, marks, [Meaning(value) for value in levels[1]])
        self._held = replace(plain, frame=frame, notes=as_notes(notes))
        self.counts: pd.Series | None = (
            None if counts is None else pd.Series(np.asarray(counts, int), index, name="count")
        )
        self.name = name
        self.notes = texts(self._held.notes)
        self.has_totals = has_totals

    @property
    def frame(self) -> pd.DataFrame:
        """The unrounded numbers: index group, columns (configuration, value). A copy.

        A transposed table has the index configuration, and the columns (group, value).
        """
        return editing.as_shown(self._held).frame.copy(deep=False)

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
            notes: True for the short form, "full", or False. Comments have what is left out.
            width: Columns that do not fit into so many points go on in a block below.
            wide: Whether it is a `table*`, which spans two columns. One that is too wide for
                a column does so anyway.
        """
        return draw_latex(
            lay_out(self._content, digits, bold_best),
            style=style,
            caption=self._caption(caption),
            label=self._label() if label is None else label,
            notes=notes,
            width=width,
            wide=wide,
        )

    def to_html(
        self,
        *,
        caption: str | None = None,
        digits: int | None = None,
        bold_best: BoldBest = False,
    ) -> str:
        """An HTML fragment that takes its colours from the page.

        Args:
            caption: By default the table's name.
            digits: The number of decimals.
            bold_best: True, or the values whose best cells are bold, as in "solved,par2".
        """
        return draw_html(lay_out(self._content, digits, bold_best), caption=self._caption(caption))

    def to_markdown(
        self,
        *,
        caption: str | None = None,
        digits: int | None = None,
        bold_best: BoldBest = False,
    ) -> str:
        """A Markdown table, with the notes below it.

        Args:
            caption: By default the table's name.
            digits: The number of decimals.
            bold_best: True, or the values whose best cells are bold, as in "solved,par2".
        """
        return draw_markdown(
            lay_out(self._content, digits, bold_best), caption=self._caption(caption)
        )

    def to_text(
        self, *, caption: str | None = None, digits: int | None = None, width: int | None = None
    ) -> str:
        """For a terminal or a mail.

        Args:
            caption: By default the table's name.
            digits: The number of decimals.
            width: Columns that do not fit into so many characters go on below.
        """
        return draw_text(
            lay_out(self._content, digits, False), caption=self._caption(caption), width=width
        )

    def to_csv(self, *, digits: int | None = None) -> str:
        """One header row, `group,count,CONFIGURATION:VALUE,...`.

        Args:
            digits: The number of decimals; by default unrounded.
        """
        return export.frame_to_csv(serialising.flat_frame(self._content, digits))

    def to_dat(self, *, digits: int | None = None) -> str:
        """ABC's table format, with the notes as comments.

        Args:
            digits: The number of decimals.
        """
        return serialising.write_dat(self._content, digits)

    def to_json(self) -> str:
        """The whole table, which `from_json` reads back."""
        return serialising.write_json(self._content)

    @classmethod
    def from_json(cls, text: str) -> "Table":
        """The table that `to_json` wrote.

        Args:
            text: The JSON itself, not a file's name.
        """
        return table_of(serialising.read_json(text))

    def format_rows(self, pattern: str, *, digits: int | None = None, latex: bool = False) -> str:
        """A line per row, from a pattern such as "${group} & ${1} (${2})".

        Args:
            pattern: Text with fields: `${group}`, `${count}`, or a column's number or name.
            digits: The number of decimals.
            latex: Whether to escape the cells for LaTeX.
        """
        return serialising.write_rows(self._content, pattern, digits, latex)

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
            frame = serialising.flat_frame(self._content, **options)
            export.save_frame(frame, path, format=format, notes=all_notes(self))
        else:
            save_text(getattr(self, f"to_{format}")(**options), path)

    def select(self, *columns: editing.Column) -> "Table":
        """Choose, reorder or repeat columns.

        Args:
            *columns: Each is a configuration, a value, "configuration:value", or a number from 1.
        """
        listed = [each for c in columns for each in (c if isinstance(c, list) else [c])]
        return table_of(editing.select(self._content, listed))

    def rename(
        self, names: Mapping[str, str] | None = None, *, groups: Mapping[str, str] | None = None
    ) -> "Table":
        """Give configurations, values or groups new names.

        Args:
            names: From the old name of a configuration or a value to text or `Latex(...)`.
            groups: The same for groups.
        """
        return table_of(editing.rename(self._content, names or {}, groups or {}))

    def join(self, *others: "Table", names: Sequence[str] | None = None) -> "Table":
        """Set tables side by side on their groups.

        Args:
            *others: The tables to the right of this one.
            names: One for each table, this one first, to tell like configurations apart.
        """
        combine = editing.stack if self._held.transposed else editing.join
        return table_of(combine(self._and(others), names))

    def stack(self, *others: "Table", names: Sequence[str] | None = None) -> "Table":
        """Set tables one below the other.

        Args:
            *others: The tables below this one.
            names: One for each table, this one first, to go before their groups.
        """
        combine = editing.join if self._held.transposed else editing.stack
        return table_of(combine(self._and(others), names))

    def transpose(self) -> "Table":
        """A row per configuration and columns per group, which suits many configurations."""
        return table_of(editing.transpose(self._content))

    def __str__(self) -> str:
        return self.to_text().rstrip("\n")

    def __repr__(self) -> str:
        return str(preview(self))

    def _repr_html_(self) -> str:
        return preview(self).to_html()

    @property
    def _content(self) -> Content:
        """With what users may have assigned to the public attributes."""
        known = {note.text: note for note in self._held.notes}
        return replace(
            self._held,
            counts=None if self.counts is None else self.counts.to_numpy(),
            name=self.name,
            notes=as_notes(known.get(text, text) for text in self.notes),
            has_totals=self.has_totals,
        )

    def _label(self) -> str:
        variant = " ".join(self._held.variant)
        if len(variant) > _LONGEST_VARIANT or not re.fullmatch("[A-Za-z0-9 ]*", variant):
            # A slug alone might be another table's.
            variant = f"{variant[:_LONGEST_VARIANT]} {zlib.crc32(ascii(variant).encode()):x}"
        return default_label(self.name, variant)

    def _caption(self, caption: str | None) -> str:
        return self.name if caption is None else caption

    def _and(self, others: Sequence["Table"]) -> list[Content]:
        for other in others:
            if not isinstance(other, Table):
                raise UsageError(
                    f"Only tables can be combined, not a {type(other).__name__}. "
                    "Results become a table with aggregate()."
                )
        tables = [content_of(table) for table in (self, *others)]
        if len({table.transposed for table in tables}) > 1:
            raise UsageError("Only some of these tables are transposed. Transpose all or none.")
        return tables


def content_of(table: Table) -> Content:
    return table._content


def table_of(content: Content) -> Table:
    return Table(
        content.frame,
        counts=content.counts,
        name=content.name,
        notes=content.notes,
        has_totals=content.has_totals,
        _like=content,
    )


def all_notes(table: Table) -> list[str]:
    """For a format that has no legend: the notes, then the clock and the limit."""
    return [*table.notes, *filter(None, [content_of(table).terms])]


def with_notes(table: Table, notes: Iterable[Note | str]) -> Table:
    """The table with these notes in place of its own."""
    return table_of(replace(content_of(table), notes=as_notes(notes)))


def take_rows(table: Table, groups: Iterable[int]) -> Table:
    """The rows at these positions, and the totals, which go on speaking of all rows."""
    return table_of(editing.take_rows(content_of(table), groups))


def preview(table: Table) -> Table:
    """The first rows and the totals, since a notebook stores all that it shows."""
    content = content_of(table)
    if (groups := len(content.groups)) <= _PREVIEW_ROWS:
        return table
    shown = f"Only the first {_PREVIEW_ROWS} of {groups} groups are shown; save() writes all."
    return with_notes(take_rows(table, range(_PREVIEW_ROWS)), [shown, *content.notes])
