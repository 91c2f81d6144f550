"""Any text as ASCII LaTeX that needs no package, and macros that look it up by name."""

import re
import unicodedata
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

from abc_lab.errors import UsageError, unknown_name
from abc_lab.report.tables.grid import Cell, Grid, Heading
from abc_lab.wording import one_line

_CHARACTERS = {
    **{each: f"\\{each}" for each in "_%&#${}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # The default encoding has a straight quote only in its typewriter font.
    '"': r"\texttt{\char34}",
    "`": "{}`",
    "\n": " ",
    "\t": " ",
    "\xa0": "~",
    "ß": r"\ss{}",
    "æ": r"\ae{}",
    "Æ": r"\AE{}",
    "œ": r"\oe{}",
    "Œ": r"\OE{}",
    "ø": r"\o{}",
    "Ø": r"\O{}",
    "ł": r"\l{}",
    "Ł": r"\L{}",
    "ı": r"\i{}",
    "–": r"\textendash{}",
    "—": r"\textemdash{}",
    "‘": r"\textquoteleft{}",
    "’": r"\textquoteright{}",
    "“": r"\textquotedblleft{}",
    "”": r"\textquotedblright{}",
    "…": r"\dots{}",
}
_MATHEMATICS = {
    "×": r"\times",
    "±": r"\pm",
    "−": "-",
    "·": r"\cdot",
    "≤": r"\leq",
    "≥": r"\geq",
    "≠": r"\neq",
    "≈": r"\approx",
    "→": r"\rightarrow",
    "←": r"\leftarrow",
    "∞": r"\infty",
    "¬": r"\neg",
    "∧": r"\wedge",
    "∨": r"\vee",
    "∀": r"\forall",
    "∃": r"\exists",
    "°": r"^\circ",
    "²": "^2",
    "³": "^3",
    "µ": r"\mu",
}
for _letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ":
    _name = unicodedata.name(_letter).split()[-1].lower().replace("lamda", "lambda")
    _MATHEMATICS[_letter] = "\\" + (_name.title() if _letter.isupper() else _name)
_CHARACTERS |= {each: f"${command}$" for each, command in _MATHEMATICS.items()}

_ACCENTS_ABOVE = {
    "\u0300": "`",
    "\u0301": "'",
    "\u0302": "^",
    "\u0303": "~",
    "\u0304": "=",
    "\u0306": "u",
    "\u0307": ".",
    "\u0308": '"',
    "\u030a": "r",
    "\u030b": "H",
    "\u030c": "v",
}
_ACCENTS = _ACCENTS_ABOVE | {"\u0323": "d", "\u0326": "c", "\u0327": "c", "\u0331": "b"}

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
    escaped = "".join(map(_character, unicodedata.normalize("NFC", text)))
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


# The text block of the article class, in points.
TEXT_WIDTH = 345.0
_TEXT_HEIGHT = 500.0
_COLUMN_WIDTH = 229.0

_SHORTEST_TITLE = 16
_LONGEST_LINE = 42
_PIECES = re.compile(rf"[^\s/_]{{1,{_LONGEST_LINE}}}[/_]?\s*|[\s/_]")


@dataclass(frozen=True)
class Font:
    command: str
    digit_width: float
    line_height: float
    column_gap: float = 12.0


_TIGHT = r"\setlength{\tabcolsep}{3pt}"
_SPACED = r"\scriptsize\renewcommand{\arraystretch}{1.25}"
_SMALLEST = Font(r"\scriptsize" + _TIGHT, 4.0, 8.0, 6.0)
FONTS = {
    "booktabs": (
        Font("", 5.0, 12.0),
        Font(r"\footnotesize", 4.25, 9.5),
        Font(r"\footnotesize" + _TIGHT, 4.25, 9.5, 6.0),
        _SMALLEST,
    ),
    "standard": (Font(_SPACED, 4.0, 10.0), Font(_SPACED + _TIGHT, 4.0, 10.0, 6.0)),
}


@dataclass(frozen=True)
class Fit:
    """Each page holds blocks of the grid, which need `least_width` points to stay legible."""

    font: Font
    pages: list[list[Grid]]
    least_width: float


def fit(grid: Grid, width: float, fonts: tuple[Font, ...]) -> Fit:
    """Take the largest font in which the grid fits, on one page if any does. Else split it."""
    lengths = _heading_lengths(grid)

    def widths(font: Font) -> list[float]:
        return [
            length * font.digit_width + len(heading.subtitles) * font.column_gap
            for length, heading in zip(lengths, grid.headings, strict=True)
        ]

    fitting = [each for each in fonts if sum(widths(each)) <= width] or [fonts[-2]]
    note_lines = sum(map(len, grid.notes)) * _SMALLEST.digit_width / min(width, _COLUMN_WIDTH)
    room = _TEXT_HEIGHT - min(note_lines * _SMALLEST.line_height, _TEXT_HEIGHT / 2)
    least_width = min(sum(widths(replace(_SMALLEST, column_gap=5.0))), width)

    def in_font(font: Font) -> Fit:
        blocks = list(grid.blocks(widths(font), width))
        # TeX shrinks what is too wide for the line that it gets, which may be longer than `width`.
        if len(list(_paginate(blocks, room / fonts[0].line_height))) == 1:
            font = fonts[0]
        return Fit(font, list(_paginate(blocks, room / font.line_height)), least_width)

    fits = [in_font(font) for font in fitting]
    return next((each for each in fits if len(each.pages) == 1), fits[0])


def title_lines(grid: Grid) -> list[list[str]]:
    """A configuration may be named by its whole command line, so long titles wrap."""
    lengths = _column_lengths(grid)
    return [
        _wrap(heading.title, max(_SHORTEST_TITLE, sum(lengths[at] for at in span)))
        for heading, span in zip(grid.headings, grid.spans, strict=True)
    ]


def cell_lines(cell: Cell) -> list[str]:
    if isinstance(cell.text, Latex):
        return [plain(cell.text) + cell.tail]
    return _wrap(str(cell), _LONGEST_LINE) if not cell.spread else [str(cell)]


def _wrap(text: str, room: float) -> list[str]:
    """Break after a space, a slash or an underscore, and within a word only if it is endless."""
    if len(text) <= room or isinstance(text, Latex):
        return [text]
    lines = [""]
    for piece in _PIECES.findall(text):
        if lines[-1] and _length((lines[-1] + piece).rstrip()) > room:
            lines.append("")
        lines[-1] += piece
    return [line.strip() for line in lines]


def _length(text: str) -> float:
    """Roughly how many digits wide the text is."""
    text = plain(text)
    narrow = sum(map(text.count, " .,:;()[]-ijlft!'|"))
    wide = len(re.findall(r"[A-Zmw=+±%&#@<>]", text))
    spelt_out = 0 if text.isascii() else 8 * latex_escape(text).count("[U+")
    return len(text) - 0.35 * narrow + 0.5 * wide + spelt_out


def _column_lengths(grid: Grid) -> list[float]:
    lengths = [_length(subtitle) for subtitle in grid.subtitles]
    for row in grid.rows:
        for at, cell in enumerate(row):
            length = max(map(_length, cell_lines(cell))) + cell.padding
            lengths[at] = max(lengths[at], length * (1.15 if cell.bold else 1))
    return lengths


def _heading_lengths(grid: Grid) -> list[float]:
    lengths = _column_lengths(grid)
    return [
        max(sum(lengths[at] for at in span), *map(_length, lines))
        for lines, span in zip(title_lines(grid), grid.spans, strict=True)
    ]


def _paginate(blocks: list[Grid], room: float) -> Iterator[list[Grid]]:
    page: list[Grid] = []
    used = 0
    for block in blocks:
        for piece, height in _pieces(block, room):
            if page and used + height > room:
                yield page
                page, used = [], 0
            page.append(piece)
            used += height
    yield page


def _pieces(block: Grid, room: float) -> Iterator[tuple[Grid, int]]:
    """Runs of rows that fit a page, each with its height in lines."""
    header = max(map(len, title_lines(block)), default=0) + any(block.subtitles) + 2
    start, height = 0, header
    for at, row in enumerate(block.rows):
        lines = max(len(cell_lines(cell)) for cell in row)
        if at > start and height + lines > room and not block.is_totals(at):
            yield replace(block, rows=block.rows[start:at], has_totals=False), height
            start, height = at, header
        height += lines
    yield replace(block, rows=block.rows[start:]), height


STYLES = ("booktabs", "standard", "body")
_RULES = {"booktabs": (r"\toprule", r"\midrule", r"\bottomrule"), "standard": (r"\hline",) * 3}
# LaTeX holds only so many floats that wait for their page.
_FLOATS_AT_ONCE = 10
_NARROWEST_COLUMN = 200
_NEGATIVE = re.compile(r">?-[\d.]+|\[-[\d.]+, -?[\d.]+\]")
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
    *,
    style: str = "booktabs",
    caption: str = "",
    label: str = "",
    notes: bool | str = True,
    width: float = TEXT_WIDTH,
    wide: bool = False,
) -> str:
    """What is wider than `width` points goes on below, and what is too long in further floats."""
    if style not in STYLES:
        raise UsageError(unknown_name("style", style, STYLES))
    if not width > 0:
        raise UsageError(f"width is {width!r}. Give the width of the text in points, such as 345.")
    if isinstance(notes, str) and notes != "full":
        raise UsageError(f"notes is {notes!r}. Give True (short), 'full' or False.")
    printed = grid.notes if notes == "full" or grid.brief is None else grid.brief
    printed = printed if notes and style != "body" else ()
    lines = [] if list(printed) == list(grid.notes) else [_comment(note) for note in grid.notes]
    grid = replace(_with_latex_names(grid), notes=printed)
    if style == "body":
        lines += [_row([latex_cell(cell) for cell in row]) for row in grid.rows]
    else:
        lines += _floats(grid, style, caption, label, width, wide)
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


def _floats(
    grid: Grid, style: str, caption: str, label: str, width: float, wide: bool
) -> list[str]:
    fitted = fit(grid, width, FONTS[style])
    environment = "table*" if wide else "table"
    lines = []
    for number, page in enumerate(fitted.pages, 1):
        body = [r"\abcfit{%", *_blocks(page, style), "}"]
        if number == len(fitted.pages):
            body += _notes(grid)
        if caption or label:
            title = _caption(caption, label, continued=number > 1)
            above = style == "booktabs"
            body = [*title, r"\medskip", *body] if above else [*body, r"\par", *title]
        lines.append(rf"\begin{{{environment}}}[{'tp' if len(fitted.pages) == 1 else 'p'}]")
        lines += [f"  {line}" for line in [fitted.font.command, r"\centering", *body] if line]
        lines.append(rf"\end{{{environment}}}")
        if number % _FLOATS_AT_ONCE == 0:
            lines.append(r"\clearpage")
    if wide or fitted.least_width < _NARROWEST_COLUMN:
        return [_FIT, *lines]
    span = ["% It spans both columns where one is too narrow.", _SPAN_COLUMNS % fitted.least_width]
    return [_FIT, r"\begingroup", *span, *lines, r"\endgroup"]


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
    for lines, span in zip(title_lines(grid), grid.spans, strict=True):
        if len(span) == 1:
            titles.append(_stacked(lines, alignments[span[0]], "b"))
        else:
            titles.append(rf"\multicolumn{{{len(span)}}}{{c}}{{{_stacked(lines, 'c', 'b')}}}")
            underlines.append(rf"\cmidrule(lr){{{span[0] + 1}-{span[-1] + 1}}}")
    body = [top, _row(titles)]
    if any(grid.subtitles):
        body += [" ".join(underlines)] if style == "booktabs" and underlines else []
        body.append(_row([latex_escape(subtitle) for subtitle in grid.subtitles]))
    body.append(middle)
    for at, row in enumerate(grid.rows):
        body += [middle] * grid.is_totals(at)
        body.append(_row(list(map(_wrapped_cell, row, alignments))))
    columns = "".join(alignments) or "l"
    if style == "standard":
        columns = f"{columns[: grid.stubs]}|{columns[grid.stubs :]}"
    indented = [f"  {line}" for line in [*body, bottom]]
    return [rf"\begin{{tabular}}{{{columns}}}", *indented, r"\end{tabular}"]


def _wrapped_cell(cell: Cell, alignment: str) -> str:
    if _NEGATIVE.fullmatch(cell.text):
        cell = replace(cell, text=cell.text.replace("-", "−"))
    lines = cell_lines(cell)
    if len(lines) == 1 or cell.bold or cell.mark or cell.gap:
        return latex_cell(cell, left=alignment == "l")
    return _stacked(lines, alignment, "t")


def _stacked(lines: list[str], alignment: str, anchor: str) -> str:
    if len(lines) == 1:
        return latex_escape(lines[0])
    stack = r"\\ ".join(map(latex_escape, lines))
    return rf"\begin{{tabular}}[{anchor}]{{@{{}}{alignment}@{{}}}}{stack}\end{{tabular}}"


def _row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _caption(caption: str, label: str, *, continued: bool) -> list[str]:
    if continued:
        return [r"\smallskip\centerline{\tablename~\thetable{} (continued)}"]
    key = re.sub("[^A-Za-z0-9:._/+-]+", "-", label)
    return [rf"\caption{{{latex_escape(caption)}}}", rf"\label{{{key}}}" if key else ""]


def _notes(grid: Grid) -> list[str]:
    if not grid.notes:
        return []
    # Quotes open as LaTeX's do.
    notes = [re.sub(r"(?<![^\s(])'(?=\S)", "‘", note) for note in grid.notes]
    lines = [f"  {with_latex(note, grid.latex, _breakable)}" for note in notes]
    box = r"\parbox{\abcwidth}{\scriptsize\raggedright"
    return [r"\par\smallskip", box, *lines, r"\par}"]


def _breakable(note: str) -> str:
    """Let long names break."""
    pieces = re.findall(r".*?\S{30}(?=\S)|.+", note, re.DOTALL)
    return r"\allowbreak{}".join(map(latex_escape, pieces)).replace(r"\textquoteleft{}", "`")


def _comment(note: str) -> str:
    return "% " + one_line(note).encode("ascii", "backslashreplace").decode()
