"""The one model of what is shown: a headline, facts, a table and notes, as text and as HTML."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cache
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from abc_lab.notes import Note, as_notes, texts
from abc_lab.wording import counted, duration, one_line, printable

if TYPE_CHECKING:
    import jinja2
    import pandas as pd

    from abc_lab.report.tables.frames import Digits, NotedFrame
    from abc_lab.report.tables.grid import Grid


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
    brief: bool = False  # whether text may shorten the table's notes, as its owner has `.notes`

    def to_text(self) -> str:
        grid, width = self._grid(), max(map(len, self.facts), default=0) + 2
        head = [one_line(self.title)] if self.title or self.facts else []
        for name, fact in self.facts.items():
            head.append(printable(f"  {name:{width}}" + fact.replace("\n", "\n  " + " " * width)))
        if grid:
            body = grid.to_text(notes=self.brief or "full").rstrip("\n")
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


def render(template: str, /, **values: Any) -> str:
    """`template` is a path below abc_lab/. Values are escaped if it ends in .html."""
    return _environment().get_template(template).render(values)


def macros(template: str) -> Any:
    """The macros of a template, as functions."""
    return _environment().get_template(template).module


def html_of(value: Any) -> str:
    """What a notebook shows for `value`."""
    return value._repr_html_()


def html_escape(text: str) -> str:
    """MathJax pairs no delimiters across elements, so each one gets its own."""
    lines = "<br>".join(escape(one_line(line)) for line in text.split("\n"))
    return lines.replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")


@cache
def _environment() -> "jinja2.Environment":
    import jinja2
    from markupsafe import Markup

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=jinja2.select_autoescape(["html"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(
        text=lambda text: Markup(html_escape(str(text))),
        verbatim=lambda text: Markup(escape(printable(text))),
        html=lambda value: Markup(html_of(value)),
        line=one_line,
        printable=printable,
        counted=counted,
        duration=duration,
        thousands="{:,}".format,
    )
    return environment
