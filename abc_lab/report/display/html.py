"""Fill the package's Jinja2 templates. HTML takes its colours from the page, to suit any theme."""

from functools import cache
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from abc_lab import wording
from abc_lab.report.display.grid import Grid, printable
from abc_lab.wording import counted

if TYPE_CHECKING:
    import jinja2


def render(template: str, /, **values: Any) -> str:
    """`template` is a path below abc_lab/. Values are escaped if it ends in .html."""
    return _environment().get_template(template).render(values)


def macros(template: str) -> Any:
    """The macros of a template, as functions."""
    return _environment().get_template(template).module


def draw_html(grid: Grid, *, caption: str = "") -> str:
    return render("report/display/templates/grid.html", grid=grid, caption=caption) + "\n"


def html_of(value: Any) -> str:
    """What a notebook shows for `value`."""
    return value._repr_html_()


def html_escape(text: str) -> str:
    """MathJax pairs no delimiters across elements, so each one gets its own."""
    lines = "<br>".join(escape(printable(line)) for line in text.split("\n"))
    return lines.replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")


@cache
def _environment() -> "jinja2.Environment":
    import jinja2
    from markupsafe import Markup

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parents[2]),
        autoescape=jinja2.select_autoescape(["html"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(
        text=lambda text: Markup(html_escape(str(text))),
        verbatim=lambda text: Markup(escape(wording.printable(text))),
        html=lambda value: Markup(html_of(value)),
        line=printable,
        printable=wording.printable,
        counted=counted,
        duration=wording.duration,
        thousands="{:,}".format,
    )
    return environment
