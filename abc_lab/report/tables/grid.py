"""A table laid out as text cells, and its drawing as text, Markdown and HTML."""

import math
import re
import textwrap
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from numbers import Integral

import numpy as np
from numpy.typing import NDArray
from rich.cells import cell_len

from abc_lab.errors import UsageError, unknown_name
from abc_lab.notes import LEGEND, Note, footer, text_footer, texts
from abc_lab.wording import DEFAULT_DIGITS, counted, macros, one_line, quoted

MAX_DIGITS = 15
_GUTTER = "   "
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|$~&#]|(?<![^\W_])_|_(?![^\W_])")


@dataclass(slots=True)
class Cell:
    """Shown as `MARK[GAP] TEXT SPREAD (COUNT)`. Marks come first, so that the numbers line up."""

    text: str
    count: str = ""
    padding: int = 0
    mark: str = ""
    gap: str = ""
    bold: bool = False
    spread: str = ""
    blank: str = ""  # what the padding stands for, if not for digits

    @property
    def tail(self) -> str:
        return (f" {self.spread}" if self.spread else "") + (
            f" ({self.count})" if self.count else ""
        )

    @property
    def body(self) -> str:
        return self.text + self.tail

    def __str__(self) -> str:
        return self.mark + (f"[{self.gap}] " if self.gap else "") + self.body


@dataclass(frozen=True)
class Heading:
    """A title over one column, or over several that have a subtitle each."""

    title: str
    subtitles: tuple[str, ...] = ("",)


@dataclass(frozen=True)
class Grid:
    """The first `stubs` headings name the rows. The last row is set apart if `has_totals`."""

    headings: Sequence[Heading]
    rows: Sequence[Sequence[Cell]]
    left_aligned: Sequence[bool]
    stubs: int = 1
    has_totals: bool = False
    notes: Sequence[Note] = ()
    latex: frozenset[str] = frozenset()  # the names that are LaTeX
    caption: str = ""
    label: str = ""

    @property
    def subtitles(self) -> list[str]:
        return [subtitle for heading in self.headings for subtitle in heading.subtitles]

    @property
    def spans(self) -> list[range]:
        """The columns under each heading."""
        ends = list(accumulate(len(heading.subtitles) for heading in self.headings))
        return [range(start, end) for start, end in zip([0, *ends], ends, strict=False)]

    def footer(self, notes: bool | str, *, in_print: bool = False) -> tuple[list[str], list[Note]]:
        """The lines below the table, and the notes that these do not give in full."""
        if notes == "full":
            return texts(self.notes), []
        if notes == "legend":
            needed = [note for note in self.notes if note.kind in (*LEGEND, "charge", "gaps")]
            return footer(needed, in_print=in_print)[0], []
        if isinstance(notes, str):
            raise UsageError(f"notes is {notes!r}. Give True (short), 'full', 'legend' or False.")
        return footer(self.notes, in_print=in_print) if notes else ([], [])

    def to_text(
        self, *, caption: str | None = None, notes: bool | str = True, width: int | None = None
    ) -> str:
        """With a `width`, columns that do not fit go on in a block below."""
        lines = text_footer(self.notes) if notes is True else self.footer(notes)[0]
        lines, blocks = list(map(one_line, lines)), [self]
        if width:
            sizes = _column_widths(self, _texts(self))
            widths = [sum(sizes[at] + len(_GUTTER) for at in span) for span in self.spans]
            blocks = list(self.blocks(widths, width + len(_GUTTER)))
            wrapper = textwrap.TextWrapper(width, subsequent_indent="  ", break_on_hyphens=False)
            lines = list(map(wrapper.fill, lines))
        paragraphs = [one_line(self.titled(caption)), *map(_draw_block, blocks), "\n".join(lines)]
        return "\n\n".join(filter(None, paragraphs)) + "\n"

    def to_markdown(self, *, caption: str | None = None, notes: bool | str = True) -> str:
        header = [
            _escape(f"{heading.title}: {subtitle}" if subtitle else heading.title)
            for heading in self.headings
            for subtitle in heading.subtitles
        ]
        rule = [":--" if left else "--:" for left in self.left_aligned]
        rows = [header, rule, *([_markdown_cell(cell) for cell in row] for row in self.rows)]
        title = self.titled(caption).strip()
        lines, rest = self.footer(notes)
        paragraphs = [f"**{_escape(title)}**"] if title else []
        paragraphs += ["\n".join(f"| {' | '.join(row)} |" for row in rows), *map(_escape, lines)]
        if rest:
            summary = f"<details><summary>{counted(len(rest), 'note')} in full</summary>"
            paragraphs += [summary, *map(_escape, texts(rest)), "</details>"]
        return "\n\n".join(paragraphs) + "\n"

    def to_html(self, *, caption: str | None = None, notes: bool | str = True) -> str:
        return str(macros("overview.html").table(self, self.titled(caption), notes))

    def titled(self, caption: str | None) -> str:
        return self.caption if caption is None else caption

    def is_totals(self, row: int) -> bool:
        return self.has_totals and row == len(self.rows) - 1

    def blocks(self, widths: Sequence[float], room: float) -> Iterator["Grid"]:
        """Split into grids that fit `room`, given each heading's width. Each repeats the stubs."""
        stubs = list(range(self.stubs))
        chosen: list[int] = []
        for at in range(self.stubs, len(self.headings)):
            if chosen and sum(widths[each] for each in [*stubs, *chosen, at]) > room:
                yield self._only([*stubs, *chosen])
                chosen = []
            chosen.append(at)
        yield self._only([*stubs, *chosen])

    def _only(self, headings: list[int]) -> "Grid":
        if len(headings) == len(self.headings):
            return self
        spans = self.spans
        columns = [column for at in headings for column in spans[at]]
        return replace(
            self,
            headings=[self.headings[at] for at in headings],
            rows=[[row[column] for column in columns] for row in self.rows],
            left_aligned=[self.left_aligned[column] for column in columns],
        )


def pad_counts(cells: Sequence[Cell]) -> None:
    """Make what follows the numbers equally long, so that they line up."""
    digits = [len(cell.spread) + len(cell.count) for cell in cells]
    longest = max(digits, default=0)
    for cell, length in zip(cells, digits, strict=True):
        cell.padding = longest - length if length else 0
    widest = max((cell.spread for cell in cells), key=len, default="")
    for cell in cells if widest else ():
        if not cell.tail:
            cell.blank, cell.padding = f" {widest}", len(widest) + 1


def choose_digits(values: NDArray[np.float64], digits: int | None, *, measured: bool) -> int:
    """The decimals for one quantity: none for counts, and more than two if most values are tiny.

    A `measured` quantity keeps its decimals when it happens to be whole, as a limit is.
    """
    finite = np.abs(values[np.isfinite(values)])
    if not measured and (finite == np.floor(finite)).all():
        return 0
    if digits is not None:
        return digits
    positive = finite[finite > 0]
    typical = float(np.quantile(positive, 0.5, method="lower")) if positive.size else 1.0
    if typical >= 0.01:
        return DEFAULT_DIGITS
    return min(1 - math.floor(math.log10(typical)), 6)


def check_digits(digits: int | None) -> None:
    if digits is not None and (not isinstance(digits, Integral) or not 0 <= digits <= MAX_DIGITS):
        raise UsageError(f"digits is {digits!r}. Give a whole number from 0 to {MAX_DIGITS}.")


def _texts(grid: Grid) -> list[list[str]]:
    return [[one_line(str(cell)) + " " * cell.padding for cell in row] for row in grid.rows]


def _column_widths(grid: Grid, texts: list[list[str]]) -> list[int]:
    subtitles = [one_line(subtitle) for subtitle in grid.subtitles]
    widths = [max(map(_width, column)) for column in zip(subtitles, *texts, strict=True)]
    for heading, span in zip(grid.headings, grid.spans, strict=True):
        room = sum(widths[at] for at in span) + len(_GUTTER) * (len(span) - 1)
        widths[span[0]] += max(_width(one_line(heading.title)) - room, 0)
    return widths


def _draw_block(grid: Grid) -> str:
    texts = _texts(grid)
    widths = _column_widths(grid, texts)

    def line(cells: list[str]) -> str:
        return _GUTTER.join(map(_align, cells, widths, grid.left_aligned)).rstrip()

    rooms = [sum(widths[at] + len(_GUTTER) for at in span) - len(_GUTTER) for span in grid.spans]
    titles = [
        _align(one_line(heading.title), room, grid.left_aligned[span[0]] or len(span) > 1)
        for heading, room, span in zip(grid.headings, rooms, grid.spans, strict=True)
    ]
    rule = _GUTTER.join("-" * room for room in rooms)
    lines = [_GUTTER.join(titles).rstrip()]
    if any(grid.subtitles):
        lines.append(line([one_line(subtitle) for subtitle in grid.subtitles]))
    lines += [rule, *map(line, texts)]
    if grid.has_totals:
        lines.insert(-1, rule)
    return "\n".join(lines)


def _width(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)


def _align(text: str, width: int, left: bool) -> str:
    space = " " * (width - _width(text))
    return text + space if left else space + text


def _markdown_cell(cell: Cell) -> str:
    if not cell.bold:
        return _escape(str(cell))
    before = str(Cell("", mark=cell.mark, gap=cell.gap))
    return f"{_escape(before)}**{_escape(str(replace(cell, mark='', gap='')))}**"


def _escape(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", one_line(text))


BoldBest = bool | str | Sequence[str]

_MORE = re.compile(
    "solved|proven|coverage|scores?|speed_?up|sat|unsat|optimum|unique|contribution|best|borda"
    "|weight|wins|accuracy|quality|throughput"
)
_LESS = re.compile(
    r"times?|runtime|seconds|timeouts|par[\d.]*|memory|grounding|solving|cost(_\d+)?|gap"
    "|primal_integral|errors"
)


def better_end(value: str) -> str | None:
    """ "min", "max", or None if the name does not tell. In `cpu_time`, the last word tells."""
    name = value.lower()
    for word in (name, name.rpartition("_")[2]):
        if _MORE.fullmatch(word):
            return "max"
        if _LESS.fullmatch(word):
            return "min"
    return None


def values_to_embolden(bold_best: BoldBest, values: Collection[str]) -> dict[str, str | None]:
    """Each value that is named, with the end that was given for it, if any."""
    if not bold_best or not values:
        return {}
    if isinstance(bold_best, str):
        whole = bold_best.partition("=")[0] in values and "," in bold_best.partition("=")[0]
        bold_best = [bold_best] if whole else bold_best.split(",")
    chosen = {}
    for entry in bold_best if isinstance(bold_best, Sequence) else [next(iter(values))]:
        value, _, end = (entry, "", "") if entry in values else map(str.strip, entry.partition("="))
        if value not in values:
            raise UsageError(unknown_name("value for bold_best", value, values))
        if end not in ("", "min", "max"):
            raise UsageError(unknown_name("direction for bold_best", end, ("min", "max")))
        chosen[value] = end or None
    return chosen


def bold_note(value: str, end: str, *, guessed: bool) -> Note:
    """For a value whose name does not tell a reader which end is bold."""
    said = f"Bold: the {'highest' if end == 'max' else 'lowest'} {quoted(value)}."
    remedy = f" If more is better, ask for {value}=max." if guessed else ""
    return Note("bold", said + remedy, brief=said)
