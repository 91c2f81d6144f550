"""Any text as ASCII LaTeX that needs no package, and macros that look it up by name."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import lru_cache

from abc_lab.errors import UsageError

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
