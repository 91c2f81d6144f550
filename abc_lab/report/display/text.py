"""Draw a grid for a terminal, or as Markdown."""

import re
import textwrap
from dataclasses import replace

from rich.cells import cell_len

from abc_lab.report.display.grid import Cell, Grid, printable

_GUTTER = "   "
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|$~&#]|(?<![^\W_])_|_(?![^\W_])")


def draw_text(grid: Grid, *, caption: str = "", width: int | None = None) -> str:
    """With a `width`, columns that do not fit go on in a block below."""
    blocks = [grid]
    if width:
        sizes = _column_widths(grid, _texts(grid))
        widths = [sum(sizes[at] + len(_GUTTER) for at in span) for span in grid.spans]
        blocks = list(grid.blocks(widths, width + len(_GUTTER)))
    notes = [printable(note) for note in grid.notes]
    if width:
        notes = [
            textwrap.fill(note, width, subsequent_indent="  ", break_on_hyphens=False)
            for note in notes
        ]
    paragraphs = [printable(caption), *map(_draw_block, blocks), "\n".join(notes)]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def draw_markdown(grid: Grid, *, caption: str = "") -> str:
    header = [
        _escape(f"{heading.title}: {subtitle}" if subtitle else heading.title)
        for heading in grid.headings
        for subtitle in heading.subtitles
    ]
    rule = [":--" if left else "--:" for left in grid.left_aligned]
    rows = [header, rule, *([_markdown_cell(cell) for cell in row] for row in grid.rows)]
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    title = f"**{_escape(caption.strip())}**" if caption.strip() else ""
    return "\n\n".join(filter(None, [title, table, *map(_escape, grid.notes)])) + "\n"


def _texts(grid: Grid) -> list[list[str]]:
    return [[printable(str(cell)) + " " * cell.padding for cell in row] for row in grid.rows]


def _column_widths(grid: Grid, texts: list[list[str]]) -> list[int]:
    subtitles = [printable(subtitle) for subtitle in grid.subtitles]
    widths = [max(map(_width, column)) for column in zip(subtitles, *texts, strict=True)]
    for heading, span in zip(grid.headings, grid.spans, strict=True):
        room = sum(widths[at] for at in span) + len(_GUTTER) * (len(span) - 1)
        widths[span[0]] += max(_width(printable(heading.title)) - room, 0)
    return widths


def _draw_block(grid: Grid) -> str:
    texts = _texts(grid)
    widths = _column_widths(grid, texts)

    def line(cells: list[str]) -> str:
        return _GUTTER.join(map(_align, cells, widths, grid.left_aligned)).rstrip()

    rooms = [sum(widths[at] + len(_GUTTER) for at in span) - len(_GUTTER) for span in grid.spans]
    titles = [
        _align(printable(heading.title), room, grid.left_aligned[span[0]] or len(span) > 1)
        for heading, room, span in zip(grid.headings, rooms, grid.spans, strict=True)
    ]
    rule = _GUTTER.join("-" * room for room in rooms)
    lines = [_GUTTER.join(titles).rstrip()]
    if any(grid.subtitles):
        lines.append(line([printable(subtitle) for subtitle in grid.subtitles]))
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
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", printable(text))
