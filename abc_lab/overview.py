"""The one model of what is shown: a headline, facts, a table and notes, as text and as HTML."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any

from abc_lab.notes import Note, as_notes, texts
from abc_lab.wording import html_of, macros, one_line, printable, render

if TYPE_CHECKING:
    import pandas as pd

    from abc_lab.report.tables.frames import Digits, NotedFrame
    from abc_lab.report.tables.grid import Grid

__all__ = ["Overview", "Shown", "html_of", "macros", "noted", "render"]


@dataclass(frozen=True, repr=False, eq=False)
class Overview:
    title: str = ""
    facts: Mapping[str, str] = field(default_factory=dict)
    verbatim: tuple[str, ...] = ()  # the facts that are commands or output
    _: KW_ONLY
    table: "pd.DataFrame | None" = None
    digits: "Digits" = None
    notes: Sequence[Note | str] = ()
    alerts: Sequence[str] = ()  # what must not be missed, shown first
    parts: Sequence[object] = ()  # whatever else shows itself, shown last

    def to_text(self, notes: bool | str = True) -> str:
        grid, width = self._grid(), max(map(len, self.facts), default=0) + 2
        head = [one_line(self.title)] if self.title or self.facts else []
        for name, fact in self.facts.items():
            head.append(printable(f"  {name:{width}}" + fact.replace("\n", "\n  " + " " * width)))
        if grid:
            body = grid.to_text(notes=notes).rstrip("\n")
        else:
            body = "\n".join(map(one_line, texts(as_notes(self.notes))))
        paragraphs = [*map(printable, self.alerts), "\n".join(head), body, *map(repr, self.parts)]
        return "\n\n".join(filter(None, paragraphs))

    def to_html(self) -> str:
        grid = self._grid()
        notes = [] if grid else texts(as_notes(self.notes))
        return str(macros("overview.html").overview(self, grid and grid.to_html(), notes))

    __repr__ = to_text
    _repr_html_ = to_html

    def _grid(self) -> "Grid | None":
        if self.table is None:
            return None
        from abc_lab.report.tables.frames import frame_grid

        return frame_grid(self.table, self.digits, self.notes)


class Shown:
    """Gives a class its text and its HTML. A dataclass needs `repr=False` to inherit them."""

    def _overview(self) -> Overview:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self._overview().to_text()

    def _repr_html_(self) -> str:
        return self._overview().to_html()


def noted(frame: "pd.DataFrame", notes: Iterable[Note | str] = (), **look: Any) -> "NotedFrame":
    """The frame, showing its notes and with `to_latex` and `save`. See `NotedFrame.of`."""
    from abc_lab.report.tables.frames import NotedFrame

    return NotedFrame.of(frame, notes, **look)
