"""Draw a grid as LaTeX that needs no package but booktabs, however wide or long it is."""

import re
import textwrap
import unicodedata
import zlib
from collections.abc import Iterator
from dataclasses import replace

from abc_lab.errors import UsageError, unknown_name
from abc_lab.tables.grid import Cell, Grid, printable
from abc_lab.tables.latex_text import latex_escape

__all__ = ["STYLES", "TEXT_WIDTH", "default_label", "draw_latex", "latex_cell", "latex_escape"]

STYLES = ("booktabs", "standard", "body")

# The text block of the article class, in points. Few journals have a smaller one.
TEXT_WIDTH = 345.0
_TEXT_HEIGHT = 500.0
# Per font size, the points that a digit is wide and a line is high.
_SIZES = {"": (5.0, 12.0), r"\footnotesize": (4.25, 9.5), r"\scriptsize": (4.0, 8.0)}
_COLUMN_GAP = 12.0
_SHORTEST_TITLE = 16
_LONGEST_LABEL = 36


def draw_latex(
    grid: Grid,
    *,
    style: str = "booktabs",
    caption: str = "",
    label: str = "",
    width: float = TEXT_WIDTH,
) -> str:
    """What is wider than `width` points goes on below, and what is too long in further floats."""
    if style not in STYLES:
        raise UsageError(unknown_name("style", style, STYLES))
    if not width > 0:
        raise UsageError(f"width is {width!r}. Give the width of the text in points, such as 345.")
    if style == "body":
        rows = [" & ".join(map(latex_cell, row)) + r" \\" for row in grid.rows]
        comments = [f"% {latex_escape(printable(note))}" for note in grid.notes]
        return "".join(f"{line}\n" for line in [*comments, *rows])
    size, blocks = _fit(grid, width, [r"\scriptsize"] if style == "standard" else list(_SIZES))
    pages = list(_paginate(blocks, size, reserved=_notes_height(grid, width)))
    lines = []
    for number, page in enumerate(pages):
        body = [size, r"\centering"]
        if style == "booktabs":
            body += _caption(caption, label, number, below=False)
        for at, block in enumerate(page):
            body += [r"\par\medskip"] * (at > 0) + _tabular(block, style)
        if number == len(pages) - 1:
            body += _notes(grid)
        if style == "standard":
            body += _caption(caption, label, number, below=True)
        lines.append(r"\begin{table}[tp]" if len(pages) == 1 else r"\begin{table}[p]")
        lines += [*(f"  {line}" for line in body if line), r"\end{table}"]
        if number % 10 == 9:
            lines.append(r"\clearpage")  # LaTeX holds only so many floats.
    return "\n".join(lines) + "\n"


def latex_cell(cell: Cell, *, left: bool = False) -> str:
    text = latex_escape(f"{cell.text} ({cell.count})" if cell.count else cell.text)
    if cell.bold:
        text = rf"\textbf{{{text}}}"
    if cell.gap:
        text = rf"{{\scriptsize[{cell.gap}]}} {text}"
    if cell.mark:
        text = f"$^{{{cell.mark}}}${text}"
    return text + (rf"\phantom{{{'0' * cell.padding}}}" if cell.padding and not left else "")


def default_label(name: str) -> str:
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    slug = "-".join(re.findall(r"[A-Za-z0-9]+", letters))
    return f"tab:{slug or zlib.crc32(ascii(name).encode())}" if name else ""


def _fit(grid: Grid, width: float, sizes: list[str]) -> tuple[str, list[Grid]]:
    """The largest font that needs the fewest blocks. The tiniest must save the split outright."""
    lengths = _heading_lengths(grid)
    splits = {}
    for size in sizes:
        widths = [
            length * _SIZES[size][0] + len(heading.subtitles) * _COLUMN_GAP
            for length, heading in zip(lengths, grid.headings, strict=True)
        ]
        if sum(widths) <= width:
            return size, [grid]
        splits[size] = widths
    size = sizes[len(sizes) // 2]
    return size, list(grid.blocks(splits[size], width))


def _length(text: str) -> float:
    """Roughly how many digits wide the text is."""
    narrow = sum(map(text.count, " .,:;()[]-ijlft!'|"))
    wide = len(re.findall(r"[A-Zmw=+%&#@<>]", text))
    spelt_out = 0 if text.isascii() else 8 * latex_escape(text).count("[U+")
    return len(text) - 0.35 * narrow + 0.5 * wide + spelt_out


def _column_lengths(grid: Grid) -> list[float]:
    lengths = [_length(subtitle) for subtitle in grid.subtitles]
    for row in grid.rows:
        for at, cell in enumerate(row):
            length = max(map(_length, _label_lines(cell))) + cell.padding
            lengths[at] = max(lengths[at], length * (1.15 if cell.bold else 1))
    return lengths


def _title_lines(grid: Grid) -> list[list[str]]:
    """A configuration may be named by its whole command line, so long titles wrap."""
    lengths = _column_lengths(grid)
    return [
        _wrap(heading.title, max(_SHORTEST_TITLE, int(sum(lengths[at] for at in span))))
        for heading, span in zip(grid.headings, grid.spans, strict=True)
    ]


def _heading_lengths(grid: Grid) -> list[float]:
    lengths = _column_lengths(grid)
    return [
        max(sum(lengths[at] for at in span), *map(_length, lines))
        for lines, span in zip(_title_lines(grid), grid.spans, strict=True)
    ]


def _label_lines(cell: Cell) -> list[str]:
    return _wrap(str(cell), _LONGEST_LABEL)


def _wrap(text: str, length: int) -> list[str]:
    if len(text) <= length:
        return [text]
    # A word is broken only if it is far too long.
    longest_word = max(map(len, text.split()), default=0)
    length = max(length, min(longest_word, _LONGEST_LABEL))
    return textwrap.wrap(text, length, break_on_hyphens=False) or [""]


def _stacked(lines: list[str], alignment: str, anchor: str) -> str:
    if len(lines) == 1:
        return latex_escape(lines[0])
    stack = r"\\ ".join(map(latex_escape, lines))
    return rf"\begin{{tabular}}[{anchor}]{{@{{}}{alignment}@{{}}}}{stack}\end{{tabular}}"


def _notes_height(grid: Grid, width: float) -> float:
    return min(sum(9.5 * (1 + len(note) * 4 // width) for note in grid.notes), _TEXT_HEIGHT / 2)


def _paginate(blocks: list[Grid], size: str, reserved: float) -> Iterator[list[Grid]]:
    room = (_TEXT_HEIGHT - reserved) / _SIZES[size][1]
    page: list[Grid] = []
    used = 0.0
    for block in blocks:
        header = max(map(len, _title_lines(block))) + any(block.subtitles) + 2
        for piece, height in _pieces(block, header, room):
            if page and used + height > room:
                yield page
                page, used = [], 0.0
            page.append(piece)
            used += height
    yield page


def _pieces(block: Grid, header: int, room: float) -> Iterator[tuple[Grid, int]]:
    start, height = 0, header
    for at, row in enumerate(block.rows):
        lines = max(len(_label_lines(cell)) for cell in row)
        if at > start and height + lines > room and not block.is_totals(at):
            yield replace(block, rows=block.rows[start:at], has_totals=False), height
            start, height = at, header
        height += lines
    yield replace(block, rows=block.rows[start:]), height


def _tabular(grid: Grid, style: str) -> list[str]:
    booktabs = style == "booktabs"
    top, middle, bottom = (
        (r"\toprule", r"\midrule", r"\bottomrule") if booktabs else [r"\hline"] * 3
    )
    alignments = ["l" if left else "r" for left in grid.left_aligned]
    titles, underlines = [], []
    for lines, span in zip(_title_lines(grid), grid.spans, strict=True):
        if len(span) == 1:
            titles.append(_stacked(lines, alignments[span[0]], "b"))
        else:
            titles.append(rf"\multicolumn{{{len(span)}}}{{c}}{{{_stacked(lines, 'c', 'b')}}}")
            underlines.append(rf"\cmidrule(lr){{{span[0] + 1}-{span[-1] + 1}}}")
    body = [top, _row(titles)]
    if any(grid.subtitles):
        body += [" ".join(underlines)] if booktabs and underlines else []
        body.append(_row([latex_escape(subtitle) for subtitle in grid.subtitles]))
    body.append(middle)
    for at, row in enumerate(grid.rows):
        body += [middle] * grid.is_totals(at)
        body.append(_row(list(map(_wrapped_cell, row, alignments))))
    columns = "".join(alignments)
    if not booktabs:
        columns = f"{columns[: grid.stubs]}|{columns[grid.stubs :]}"
    indented = [f"  {line}" for line in [*body, bottom]]
    return [rf"\begin{{tabular}}{{{columns}}}", *indented, r"\end{tabular}"]


def _wrapped_cell(cell: Cell, alignment: str) -> str:
    lines = _label_lines(cell)
    if len(lines) == 1 or cell.bold or cell.mark or cell.gap:
        return latex_cell(cell, left=alignment == "l")
    return _stacked(lines, alignment, "t")


def _row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _caption(caption: str, label: str, page: int, *, below: bool) -> list[str]:
    if not caption and not label:
        return []
    text = latex_escape(caption)
    if page:
        lines = [r"\centerline{\tablename~\thetable{} (continued)}"]
    else:
        key = re.sub("[^A-Za-z0-9:._/+-]+", "-", label)
        lines = [rf"\caption{{{text}}}", rf"\label{{{key}}}" if key else ""]
    return [r"\par\smallskip", *lines] if below else [*lines, r"\smallskip"]


def _notes(grid: Grid) -> list[str]:
    if not grid.notes:
        return []
    notes = [f"  {_breakable(note)}\\par" for note in grid.notes]
    return [r"\par\smallskip", r"\parbox{\linewidth}{\scriptsize\centering", *notes, "}"]


def _breakable(note: str) -> str:
    """Quote names as LaTeX does, and let long paths break."""
    note = re.sub(r"(?<![^\s(])'(?=\S)", "‘", note)
    pieces = re.split(r"(?<=\S{30})(?<=[/_.-])(?=\S)", note)
    return r"\allowbreak{}".join(map(latex_escape, pieces)).replace(r"\textquoteleft{}", "`")
