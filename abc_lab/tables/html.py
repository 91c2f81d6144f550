"""Draw a grid as HTML that takes its colours from the page, so it suits any theme."""

from html import escape

from abc_lab.tables.grid import Cell, Grid, printable

_FIGURE_SPACE = "&#8199;"

# The class is doubled to outrank JupyterLab's own rules for tables.
_STYLE = """<style>
& { margin: .4em 0; }
& .abc-scroll { overflow-x: auto; }
& .abc-caption { font-weight: 600; margin-bottom: .4em; }
& table { border-collapse: collapse; table-layout: auto; margin: 0; color: inherit;
  font-size: inherit; font-variant-numeric: tabular-nums;
  border-top: 2px solid; border-bottom: 2px solid; }
& thead { border-bottom: 1px solid; }
& tbody tr { background: none; }
& tbody tr:hover { background: rgba(128, 128, 128, .15); }
& th, & td { padding: .3em .8em; border: none; text-align: right; vertical-align: baseline; }
& td { white-space: nowrap; }
& thead th { font-weight: 600; vertical-align: bottom; }
& tbody th { font-weight: normal; white-space: nowrap; }
& .abc-left { text-align: left; }
& .abc-prose { white-space: pre-wrap; overflow-wrap: anywhere; min-width: 18em; }
& th.abc-span { text-align: center; background: linear-gradient(gray, gray) bottom /
  calc(100% - 1.6em) 1px no-repeat; }
& .abc-values th { font-weight: normal; }
& .abc-totals { border-top: 1px solid; }
& .abc-mark { color: var(--jp-error-color1, #d32f2f); font-weight: 700; }
& .abc-gap, & .abc-note { font-size: .88em; opacity: .8; }
& .abc-note { margin-top: .3em; max-width: 60em; overflow-wrap: anywhere; }
</style>""".replace("&", "div.abc-table.abc-table")

_LONGEST_UNBROKEN = 60


def draw_html(grid: Grid, *, caption: str = "") -> str:
    lines = ['<div class="abc-table tex2jax_ignore mathjax_ignore">', _STYLE]
    if caption:
        lines.append(f'<div class="abc-caption">{html_escape(caption)}</div>')
    lines += ['<div class="abc-scroll"><table>', "<thead>", *_header(grid), "</thead>", "<tbody>"]
    for at, row in enumerate(grid.rows):
        cells = "".join(
            _cell(cell, column < grid.stubs, grid.left_aligned[column])
            for column, cell in enumerate(row)
        )
        lines.append(f"<tr{_class('abc-totals' if grid.is_totals(at) else '')}>{cells}</tr>")
    lines += ["</tbody>", "</table></div>"]
    lines += [f'<div class="abc-note">{html_escape(note)}</div>' for note in grid.notes]
    return "\n".join([*lines, "</div>"]) + "\n"


def html_escape(text: str) -> str:
    """MathJax pairs no delimiters across elements, so each one gets its own."""
    lines = "<br>".join(escape(printable(line)) for line in text.split("\n"))
    return lines.replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")


def _header(grid: Grid) -> list[str]:
    titles = []
    for heading, span in zip(grid.headings, grid.spans, strict=True):
        if len(span) > 1:
            attributes = f' colspan="{len(span)}" class="abc-span"'
        else:
            attributes = _class("abc-left" if grid.left_aligned[span[0]] else "")
        titles.append(f"<th{attributes}>{html_escape(heading.title)}</th>")
    lines = [f"<tr>{''.join(titles)}</tr>"]
    if any(grid.subtitles):
        subtitles = "".join(
            f"<th{_class('abc-left' if left else '')}>{html_escape(subtitle)}</th>"
            for subtitle, left in zip(grid.subtitles, grid.left_aligned, strict=True)
        )
        lines.append(f'<tr class="abc-values">{subtitles}</tr>')
    return lines


def _cell(cell: Cell, is_stub: bool, left: bool) -> str:
    text = html_escape(f"{cell.text} ({cell.count})" if cell.count else cell.text)
    if cell.bold:
        text = f"<strong>{text}</strong>"
    if cell.gap:
        text = f'<span class="abc-gap">[{cell.gap}]</span> {text}'
    if cell.mark:
        text = f'<span class="abc-mark">{cell.mark}</span>{text}'
    if not left:
        text += _FIGURE_SPACE * cell.padding
    classes = ["abc-left"] * left + ["abc-prose"] * (len(cell.text) > _LONGEST_UNBROKEN)
    tag = "th" if is_stub else "td"
    return f"<{tag}{_class(' '.join(classes))}>{text}</{tag}>"


def _class(names: str) -> str:
    return f' class="{names}"' if names else ""
