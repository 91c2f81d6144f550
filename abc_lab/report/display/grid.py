"""A table laid out as text cells, which each output format then draws."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate

from abc_lab.notes import Note, as_notes, texts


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

    @property
    def is_prose(self) -> bool:
        """Whether it is so long that it may be broken into lines."""
        return len(self.text) > 60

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
    notes: Sequence[str] = field(default_factory=list)
    brief: Sequence[str] | None = None  # the notes for print, if they are shorter
    latex: frozenset[str] = frozenset()  # the names that are LaTeX

    @property
    def subtitles(self) -> list[str]:
        return [subtitle for heading in self.headings for subtitle in heading.subtitles]

    @property
    def spans(self) -> list[range]:
        """The columns under each heading."""
        ends = list(accumulate(len(heading.subtitles) for heading in self.headings))
        return [range(start, end) for start, end in zip([0, *ends], ends, strict=False)]

    def with_notes(self, notes: Iterable[Note | str]) -> "Grid":
        given = as_notes(notes)
        brief = dict.fromkeys(note.short for note in given if note.short)
        return replace(self, notes=texts(given), brief=list(brief))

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


def printable(text: str) -> str:
    """Spell out control characters, which could move a cursor, end a line or reverse the text."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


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
