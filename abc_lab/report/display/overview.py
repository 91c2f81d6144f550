"""The one model of what is shown: a headline, facts, a table and notes, as text and as HTML."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING

from abc_lab.report.display.grid import Grid
from abc_lab.report.display.html import draw_html, render

if TYPE_CHECKING:
    import pandas as pd

    from abc_lab.notes import Note
    from abc_lab.report.display.frames import Digits


@dataclass(frozen=True, repr=False, eq=False)
class Overview:
    title: str = ""
    facts: Mapping[str, str] = field(default_factory=dict)
    verbatim: tuple[str, ...] = ()  # the facts that are commands or output
    _: KW_ONLY
    table: "pd.DataFrame | None" = None
    digits: "Digits" = None
    notes: "Sequence[Note | str]" = ()
    alerts: Sequence[str] = ()  # what must not be missed, shown first
    parts: Sequence[object] = ()  # whatever else shows itself, shown last

    def to_text(self) -> str:
        from abc_lab.report.display.text import draw_text

        grid = self._grid()
        return render(
            "report/display/templates/overview.txt",
            shown=self,
            table=grid and draw_text(grid),
            notes=[] if grid else self._notes(),
            parts=map(repr, self.parts),
        ).rstrip("\n")

    def to_html(self) -> str:
        grid = self._grid()
        return render(
            "report/display/templates/overview.html",
            shown=self,
            table=grid and draw_html(grid),
            notes=[] if grid else self._notes(),
        )

    __repr__ = to_text
    _repr_html_ = to_html

    def _notes(self) -> list[str]:
        return [note if isinstance(note, str) else note.text for note in self.notes]

    def _grid(self) -> Grid | None:
        if self.table is None:
            return None
        from abc_lab.report.display.frames import frame_grid

        return frame_grid(self.table, self.digits, self._notes())


class Shown:
    """Gives a class its text and its HTML. A dataclass needs `repr=False` to inherit them."""

    def _overview(self) -> Overview:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self._overview().to_text()

    def _repr_html_(self) -> str:
        return self._overview().to_html()
