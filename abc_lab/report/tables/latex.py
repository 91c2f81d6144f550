"""Tables and any text as ASCII LaTeX, which needs no package but booktabs.

A fragment cannot load packages. So TeX itself measures and shrinks each table, and a count of
characters decides only where one that cannot fit is split.
"""

import re
import textwrap
import unicodedata
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache

from abc_lab.errors import UsageError, unknown_name
from abc_lab.notes import texts
from abc_lab.report.tables.grid import Cell, Grid, Heading
from abc_lab.wording import COLOUR, one_line


def _commands(table: str, form: str = "%s") -> dict[str, str]:
    """Each word of `table` is a character and its command."""
    return {word[0]: form % word[1:] for word in table.split()}


_CHARACTERS = {
    **{each: f"\\{each}" for each in "_%&#${}"},
    **_commands(r"\backslash ~asciitilde ^asciicircum <less >greater |bar", r"\text%s{}"),
    **_commands("–endash —emdash ‘quoteleft ’quoteright", r"\text%s{}"),
    **_commands("“quotedblleft ”quotedblright", r"\text%s{}"),
    **_commands("ßss æae ÆAE œoe ŒOE øo ØO łl ŁL ıi …dots", r"\%s{}"),
    **_commands("×times ±pm ·cdot ≤leq ≥geq ≠neq ≈approx →rightarrow ←leftarrow", r"$\%s$"),
    **_commands("∞infty ¬neg ∧wedge ∨vee ∀forall ∃exists µmu", r"$\%s$"),
    **_commands(r"−- °^\circ ²^2 ³^3", "$%s$"),
    # The default encoding has a straight quote only in its typewriter font.
    '"': r"\texttt{\char34}",
    "`": "{}`",
    "\n": " ",
    "\t": " ",
    "\xa0": "~",
}
for _letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ":
    _name = unicodedata.name(_letter).split()[-1].lower().replace("lamda", "lambda")
    _CHARACTERS[_letter] = f"$\\{_name.title() if _letter.isupper() else _name}$"

_ACCENTS_ABOVE = _commands("\u0300` \u0301' \u0302^ \u0303~ \u0304= \u0306u \u0307.")
_ACCENTS_ABOVE |= _commands('\u0308" \u030ar \u030bH \u030cv')
_ACCENTS = _ACCENTS_ABOVE | _commands("\u0323d \u0326c \u0327c \u0331b")

_PLAIN = re.compile(r"[0-9A-Za-z.() /:=+]*")
_LIGATURE = re.compile(r"([-',])(?=\1)")


class Latex(str):
    r"""Marks a name or a caption as LaTeX, which is then written as it is. All else is text.

    For example `results.rename({"new": Latex(r"\textsc{New}$_2$")})`. Other formats show the
    source.
    """

    __slots__ = ()


def latex_among(names: Iterable[object]) -> frozenset[str]:
    """pandas keeps a name but not its class, so what holds names keeps this beside them."""
    return frozenset(name for name in names if isinstance(name, Latex))


def plain(text: str) -> str:
    """Roughly what the text prints as."""
    if not isinstance(text, Latex):
        return text
    return re.sub(r"\\[A-Za-z]+(?=\{)|\\(?![A-Za-z])|[\\{}$^_]", "", text.replace(r"\_", "-"))


def with_latex(text: str, names: Collection[str], escape: Callable[[str], str]) -> str:
    """`text`, escaped but for these names, where each stands as a word of its own."""
    if isinstance(text, Latex) or not names:
        return escape(text)
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    pieces = re.split(rf"(?<![^\s'‘(])({longest_first})(?![^\s'),.:;])", text)
    return "".join(piece if at % 2 else escape(piece) for at, piece in enumerate(pieces))


def latex_escape(text: str) -> str:
    """Make `text` print as itself. A character that pdflatex lacks prints as [U+4E2D]."""
    if isinstance(text, Latex) or _PLAIN.fullmatch(text):
        return text
    escaped = "".join(map(_character, unicodedata.normalize("NFC", COLOUR.sub("", text))))
    escaped = _LIGATURE.sub(r"\1{}", escaped)
    # The line break that ends the row above would take these as its argument.
    return "{}" + escaped if escaped.lstrip().startswith(("[", "*")) else escaped


@lru_cache(maxsize=4096)
def _character(character: str) -> str:
    if character in _CHARACTERS:
        return _CHARACTERS[character]
    if " " <= character <= "~":
        return character
    base, *accents = list(unicodedata.normalize("NFD", character))
    if base.isascii() and base.isalpha() and len(accents) == 1 and accents[0] in _ACCENTS:
        dotless = base in "ij" and accents[0] in _ACCENTS_ABOVE
        return f"\\{_ACCENTS[accents[0]]}{{" + (f"\\{base}" if dotless else base) + "}"
    if base.isascii() and base.isalpha() and accents == ["\u0328"]:
        # The default encoding has no ogonek, so a small hook is set below the letter.
        return base + r"\llap{\raisebox{-.55ex}{$\scriptscriptstyle c$}}"
    return f"[U+{ord(character):04X}]"


# By group ("" for all instances), configuration ("" for the experiment) and key.
Macros = Mapping[tuple[str, str, str], str]

# Both expand fully, so they work in captions, in mathematics and as arguments.
_HEAD = r"""% Written by abc_lab. \CMD{CONFIGURATION}{KEY}, \CMD{}{KEY} for the experiment,
% and \groupCMD{GROUP}{CONFIGURATION}{KEY}. The lines below list every name.
\newcommand{\CMD}[2]{\groupCMD{}{#1}{#2}}%
\newcommand{\groupCMD}[3]{%
  \ifcsname CMD:\detokenize{{#1}{#2}{#3}}\endcsname
    \csname CMD:\detokenize{{#1}{#2}{#3}}\expandafter\endcsname
  \else\CMDunknown{\detokenize{{#1}{#2}{#3}}}\fi}%
\DeclareRobustCommand{\CMDunknown}[1]{\PackageError{abc_lab}{There is no result #1}%
  {The file of macros lists every name. Write it again if the results have changed.}??}%
\newcommand{\CMDis}[4]{\expandafter\gdef\csname CMD:\detokenize{{#1}{#2}{#3}}\endcsname{#4}}%
"""
# No argument can hold these as they are.
_UNTYPABLE = re.compile(r"[%#\\{}]|\^(?=\^)|[^\S ]|[\x00-\x1f\x7f]")


def draw_macros(macros: Macros, command: str) -> str:
    """Values are LaTeX already."""
    if not re.fullmatch("[A-Za-z]+", command):
        raise UsageError(f"command is {command!r}. Give letters only, such as 'result'.")
    lines: dict[str, str] = {}
    owners: dict[str, tuple[str, ...]] = {}
    for names, value in macros.items():
        group, configuration, key = map(_spellings, names)
        for spelt in (f"{{{g}}}{{{c}}}{{{k}}}" for g in group for c in configuration for k in key):
            if (first := owners.setdefault(re.sub(" +", " ", spelt), names)) != names:
                raise UsageError(
                    f"LaTeX cannot tell {' '.join(first)!r} from {' '.join(names)!r}. Rename one."
                )
            lines[spelt] = f"\\{command}is{spelt}{{{value}}}%\n"
    return _HEAD.replace("CMD", command) + "".join(lines.values())


def spelling(name: str) -> str:
    """The name as it is typed in a look-up: as it is, but with \\% for % and so on."""
    if isinstance(name, Latex):
        return name
    return _UNTYPABLE.sub(lambda found: latex_escape(found[0]), name)


def _spellings(name: str) -> list[str]:
    """A writer may also escape it as in running text."""
    escaped = re.sub("[_&$]", r"\\\g<0>", spelling(name))
    return [name] if isinstance(name, Latex) else list(dict.fromkeys([spelling(name), escaped]))


STYLES = ("booktabs", "standard", "body")
# In points: the text block of the article class, and a character and a gap in \scriptsize.
TEXT_WIDTH = 345.0
_CHARACTER, _GAP = 3.7, 6.0
# The lines that a float holds, in the normal font and in a small one.
_NORMAL_LINES, _SMALL_LINES = 38, 48
_SHORTEST_TITLE, _LONGEST_LINE = 16, 42
_NARROWEST_COLUMN = 200
# LaTeX holds only so many floats that wait for their page.
_FLOATS_AT_ONCE = 10
_RULES = {"booktabs": (r"\toprule", r"\midrule", r"\bottomrule"), "standard": (r"\hline",) * 3}
_NEGATIVE = re.compile(r"-[\d.]+|\[-[\d.]+, -?[\d.]+\]")
# Only TeX knows the line that a table lands in, and how wide its fonts are.
_FIT = r"""% \abcfit sets a tabular as large as fits the line.
\providecommand{\abctry}[3]{\ifdim\wd0>\linewidth\sbox0{#1\tabcolsep=#2 #3}\fi}%
\providecommand{\abcfit}[1]{\ifdim\tabcolsep<3pt \tabcolsep=6pt \fi
  \sbox0{#1}\abctry{}{4pt}{#1}\abctry\small{3pt}{#1}%
  \abctry\footnotesize{3pt}{#1}\abctry\scriptsize{3pt}{#1}\abctry\scriptsize{1.5pt}{#1}%
  \ifdefined\resizebox\abctry{}{2pt}{\resizebox{\linewidth}{!}{\scriptsize#1}}%
  \else\abctry\tiny{1pt}{#1}\fi
  \edef\abcwidth{\ifdim\wd0>229pt \the\wd0\else\ifdim\linewidth>229pt 229pt\else\linewidth\fi\fi}%
  \leavevmode\box0}%"""
_SPAN_COLUMNS = (
    r"\ifdim\columnwidth<%.0fpt \expandafter\let\expandafter\table\csname table*\endcsname"
    "\n  "
    r"\expandafter\let\expandafter\endtable\csname endtable*\endcsname\fi"
)


def draw_latex(
    grid: Grid,
    style: str = "booktabs",
    *,
    caption: str | None = None,
    label: str | None = None,
    notes: bool | str = True,
    width: float = TEXT_WIDTH,
    wide: bool = False,
) -> str:
    """What is wider than `width` points goes on below, and what is too long in further floats."""
    if style not in STYLES:
        raise UsageError(unknown_name("style", style, STYLES))
    if not width > 0:
        raise UsageError(f"width is {width!r}. Give the width of the text in points, such as 345.")
    printed, _ = grid.footer(notes if style != "body" else False, in_print=True)
    lines = [] if printed == texts(grid.notes) else [_comment(note.text) for note in grid.notes]
    label = grid.label if label is None else label
    grid = replace(_with_latex_names(grid), caption=grid.titled(caption), label=label)
    if style == "body":
        lines += [_row(map(latex_cell, row)) for row in grid.rows]
    else:
        lines += _floats(grid, style, printed, width, wide)
    return "".join(f"{line}\n" for line in lines)


def latex_cell(cell: Cell, *, left: bool = False) -> str:
    text = latex_escape(cell.text) + _after_number(cell.tail)
    if cell.bold:
        text = rf"\textbf{{{text}}}"
    if cell.gap:
        text = rf"{{\scriptsize[{cell.gap}]}} {text}"
    if cell.mark:
        text = f"$^{{{cell.mark}}}${text}"
    blank = _after_number(cell.blank) or "0" * cell.padding
    return text + (rf"\phantom{{{blank}}}" if blank and not left else "")


def _after_number(text: str) -> str:
    """There a bracket needs no guard against the row above."""
    return latex_escape(text).removeprefix("{}")


def default_label(name: str, *variant: str) -> str:
    """`variant` tells the other tables of the same results from the default one."""
    slugs = []
    for part in filter(None, (name, *variant)):
        letters = unicodedata.normalize("NFKD", part).encode("ascii", "ignore").decode()
        slug = "-".join(re.findall(r"[A-Za-z0-9]+", letters))
        slugs.append(slug or str(zlib.crc32(ascii(part).encode())))
    return f"tab:{'-'.join(slugs)}" if name else ""


def _with_latex_names(grid: Grid) -> Grid:
    def named(text: str) -> str:
        source = with_latex(text, grid.latex, latex_escape)
        return text if source == latex_escape(text) else Latex(source)

    if not grid.latex:
        return grid
    return replace(
        grid,
        headings=[
            Heading(named(each.title), tuple(map(named, each.subtitles))) for each in grid.headings
        ],
        rows=[
            [replace(cell, text=named(cell.text)) for cell in row[: grid.stubs]]
            + list(row[grid.stubs :])
            for row in grid.rows
        ],
    )


def _floats(grid: Grid, style: str, notes: list[str], width: float, wide: bool) -> list[str]:
    widths = _widths(grid)
    # A table that must be split anyway is set larger than the least that is legible.
    blocks = list(grid.blocks(widths, width if sum(widths) <= width else 0.92 * width))
    note_lines = min(sum(map(len, notes)) // 70, _SMALL_LINES // 2)
    pages, font = list(_pages(blocks, _NORMAL_LINES - note_lines)), ""
    if len(pages) > 1 or style == "standard":
        pages, font = list(_pages(blocks, _SMALL_LINES - note_lines)), r"\footnotesize"
    if style == "standard":
        font = r"\scriptsize\renewcommand{\arraystretch}{1.25}"
    environment = "table*" if wide else "table"
    lines = []
    for number, page in enumerate(pages, 1):
        body = [r"\abcfit{%", *_blocks(page, style), "}"]
        body += _notes(notes, grid.latex) if notes and number == len(pages) else []
        if grid.caption or grid.label:
            title = _caption(grid, continued=number > 1)
            body = [*title, r"\medskip", *body] if style == "booktabs" else [*body, r"\par", *title]
        lines.append(rf"\begin{{{environment}}}[{'tp' if len(pages) == 1 else 'p'}]")
        lines += [f"  {line}" for line in [font, r"\centering", *body] if line]
        lines.append(rf"\end{{{environment}}}")
        if number % _FLOATS_AT_ONCE == 0:
            lines.append(r"\clearpage")
    if wide or (least := min(sum(widths), width)) < _NARROWEST_COLUMN:
        return [_FIT, *lines]
    span = ["% It spans both columns where one is too narrow.", _SPAN_COLUMNS % least]
    return [_FIT, r"\begingroup", *span, *lines, r"\endgroup"]


def _wrap(text: str, room: int = _LONGEST_LINE) -> list[str]:
    if len(text) <= room or isinstance(text, Latex):
        return [text]
    # A name is broken at a space or a hyphen, and within a word only if that is endless.
    lines = textwrap.wrap(text, room, break_long_words=False)
    return [each for line in lines for each in textwrap.wrap(line, max(room, _LONGEST_LINE))] or [
        ""
    ]


def _title_lines(heading: Heading) -> list[str]:
    """A configuration may be named by its whole command line."""
    return _wrap(heading.title, max(_SHORTEST_TITLE, 10 * len(heading.subtitles)))


def _length(text: str) -> int:
    spelt_out = 0 if text.isascii() else latex_escape(text).count("[U+")
    return len(plain(text)) + 9 * spelt_out


def _widths(grid: Grid) -> list[float]:
    """Roughly, the points that each heading's columns need."""
    lengths = list(map(_length, grid.subtitles))
    for row in grid.rows:
        for at, cell in enumerate(row):
            extra = len(str(cell)) - len(cell.text) + cell.padding
            lengths[at] = max(lengths[at], max(map(_length, _wrap(cell.text))) + extra)
    return [
        _CHARACTER * max(sum(lengths[at] for at in span), *map(_length, _title_lines(heading)))
        + _GAP * len(span)
        for heading, span in zip(grid.headings, grid.spans, strict=True)
    ]


def _pages(blocks: list[Grid], room: int) -> Iterator[list[Grid]]:
    """The blocks on each page of `room` lines. Only one that fills a page alone is cut."""
    page: list[Grid] = []
    used = 0
    for block in blocks:
        titles = max((len(_title_lines(heading)) for heading in block.headings), default=0)
        header = titles + any(block.subtitles) + 2
        heights = [max(len(_wrap(cell.text)) for cell in row) for row in block.rows]
        if page and used + header + sum(heights) > room:
            yield page
            page, used = [], 0
        start, used = 0, used + header
        for at, height in enumerate(heights):
            if at > start and used + height > room and not block.is_totals(at):
                yield [replace(block, rows=block.rows[start:at], has_totals=False)]
                start, used = at, header
            used += height
        page.append(replace(block, rows=block.rows[start:]))
    yield page


def _blocks(blocks: list[Grid], style: str) -> list[str]:
    """As one box, so that all get one size."""
    tabulars = [_tabular(block, style) for block in blocks]
    lines = tabulars[0]
    if len(tabulars) > 1:
        lines = [r"\begin{tabular}{@{}l@{}}", *lines]
        for tabular in tabulars[1:]:
            lines += [r"\\ \noalign{\medskip}", *tabular]
        lines.append(r"\end{tabular}")
    return [*lines[:-1], lines[-1] + "%"]


def _tabular(grid: Grid, style: str) -> list[str]:
    top, middle, bottom = _RULES[style]
    alignments = ["l" if left else "r" for left in grid.left_aligned]
    titles, underlines = [], []
    for lines, span in zip(map(_title_lines, grid.headings), grid.spans, strict=True):
        if len(span) == 1:
            titles.append(_stacked(lines, alignments[span[0]], "b"))
        else:
            titles.append(rf"\multicolumn{{{len(span)}}}{{c}}{{{_stacked(lines, 'c', 'b')}}}")
            underlines.append(rf"\cmidrule(lr){{{span[0] + 1}-{span[-1] + 1}}}")
    body = [top, _row(titles)]
    if any(grid.subtitles):
        body += [" ".join(underlines)] if style == "booktabs" and underlines else []
        body.append(_row(map(latex_escape, grid.subtitles)))
    body.append(middle)
    for at, row in enumerate(grid.rows):
        body += [middle] * grid.is_totals(at)
        body.append(_row(map(_wrapped_cell, row, alignments)))
    columns = "".join(alignments) or "l"
    if style == "standard":
        columns = f"{columns[: grid.stubs]}|{columns[grid.stubs :]}"
    indented = [f"  {line}" for line in [*body, bottom]]
    return [rf"\begin{{tabular}}{{{columns}}}", *indented, r"\end{tabular}"]


def _wrapped_cell(cell: Cell, alignment: str) -> str:
    if _NEGATIVE.fullmatch(cell.text):
        cell = replace(cell, text=cell.text.replace("-", "−"))
    *first, last = _wrap(cell.text)
    if not first or cell.bold or cell.mark or cell.gap:
        return latex_cell(cell, left=alignment == "l")
    return _stacked([*first, last + cell.tail], alignment, "t")


def _stacked(lines: list[str], alignment: str, anchor: str) -> str:
    if len(lines) == 1:
        return latex_escape(lines[0])
    stack = r"\\ ".join(map(latex_escape, lines))
    return rf"\begin{{tabular}}[{anchor}]{{@{{}}{alignment}@{{}}}}{stack}\end{{tabular}}"


def _row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _caption(grid: Grid, *, continued: bool) -> list[str]:
    if continued:
        return [r"\smallskip\centerline{\tablename~\thetable{} (continued)}"]
    key = re.sub("[^A-Za-z0-9:._/+-]+", "-", grid.label)
    return [rf"\caption{{{latex_escape(grid.caption)}}}", rf"\label{{{key}}}" if key else ""]


def _notes(notes: list[str], names: Collection[str]) -> list[str]:
    # Quotes open as LaTeX's do.
    notes = [re.sub(r"(?<![^\s(])'(?=\S)", "‘", note) for note in notes]
    lines = [f"  {with_latex(note, names, _breakable)}" for note in notes]
    return [r"\par\smallskip", r"\parbox{\abcwidth}{\scriptsize\raggedright", *lines, r"\par}"]


def _breakable(note: str) -> str:
    """Let long names break."""
    pieces = re.findall(r".*?\S{30}(?=\S)|.+", note, re.DOTALL)
    return r"\allowbreak{}".join(map(latex_escape, pieces)).replace(r"\textquoteleft{}", "`")


def _comment(note: str) -> str:
    return "% " + one_line(note).encode("ascii", "backslashreplace").decode()
