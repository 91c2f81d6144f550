"""How counts, numbers and names are put for a reader, as text and in HTML. It loads no pandas."""

import math
import re
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import cache
from html import escape
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

from abc_lab.runner.redaction import redact

if TYPE_CHECKING:
    import jinja2
    import pandas as pd

# Aggregations whose names do not read well before a value.
ADJECTIVES = {"sum": "total", "geomean": "geometric mean of", "count": "instances with"}
ADJECTIVES["sgm"] = "shifted geometric mean (shift 10) of"

_LISTED = 5
COLOUR = re.compile(r"\x1b\[[0-9;:]*[mK]")


def counted(number: float, noun: str, plural: str = "") -> str:
    """A number with its noun.

    >>> counted(1, "instance"), counted(1200, "run"), counted(2, "family", "families")
    ('1 instance', '1,200 runs', '2 families')
    """
    return f"1 {noun}" if number == 1 else f"{number:,.15g} {plural or noun + 's'}"


def quoted(name: object) -> str:
    return f"'{name}'"


def listed(names: "Sequence[Any] | pd.Index") -> str:
    """The first few names, and how many follow."""
    rest = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    return ", ".join(quoted(name) for name in names[:_LISTED]) + rest


def by_configuration(frame: "pd.DataFrame", chosen: Any) -> dict[str, int]:
    """How many of the chosen rows of a run frame each configuration has, if any."""
    counts = frame["configuration"][chosen].value_counts(sort=False)
    return {name: int(count) for name, count in counts.items() if count}


def tallied(runs: Mapping[str, int], among: Mapping[str, int] | None = None) -> str:
    """As in "3 runs (2 under 'a', 1 under 'b')", or "3 of 8 runs (...)"."""
    total = counted(sum((among or runs).values()), "run")
    total = f"{sum(runs.values()):,} of {total}" if among else total
    if len(among or runs) == 1:
        return f"{total} under {quoted(*runs)}"
    parts = [f"{count} under {quoted(name)}" for name, count in runs.items()]
    if len(runs) > _LISTED:
        parts[_LISTED:] = [f"{sum(list(runs.values())[_LISTED:])} under others"]
    return f"{total} ({', '.join(parts)})"


def tally(frame: "pd.DataFrame", chosen: Any) -> str:
    return tallied(by_configuration(frame, chosen))


def name_run(instance: object, configuration: object, repetition: int) -> str:
    again = f", repetition {repetition}" if repetition > 1 else ""
    return f"{quoted(instance)} under {quoted(configuration)}{again}"


silent = ContextVar("silent", default=False)
unwarned = ContextVar("unwarned", default=False)


@contextmanager
def silenced(*, warnings: bool = True) -> Iterator[None]:
    """No progress, and no warnings either for runs that the user did not define."""
    tokens = silent.set(True), unwarned.set(warnings or unwarned.get())
    try:
        yield
    finally:
        silent.reset(tokens[0])
        unwarned.reset(tokens[1])


def say(text: str) -> None:
    """Progress goes to stderr, except in a notebook, which would paint it as an error."""
    in_kernel = type(sys.stdout).__module__.startswith("ipykernel")
    if not silent.get():
        print(printable(text), file=sys.stdout if in_kernel else sys.stderr, flush=True)


@contextmanager
def progress_bar(task: str, total: int) -> Iterator[Callable[[int], None]]:
    """Gives a function that counts steps. The bar appears once the work proves slow."""
    begun, done = time.monotonic(), 0
    with ExitStack() as stack:
        bar = None

        def advance(steps: int) -> None:
            nonlocal bar, done
            done += steps
            if not bar and done < total and time.monotonic() > begun + 1 and not silent.get():
                from rich.console import Console
                from rich.progress import Progress

                console = Console(stderr=True)
                shown = console.is_terminal or console.is_jupyter
                bar = stack.enter_context(
                    Progress(console=console, transient=True, disable=not shown)
                )
                bar.add_task(task, total=total)
            if bar:
                bar.update(bar.task_ids[0], completed=done, refresh=True)

        yield advance


def printable(text: str, keep: str = "\n\t") -> str:
    r"""Names and solver output must not steer the terminal. Colours and secrets go.

    >>> print(printable("\x1b[31merror\x1b[0m\a"))
    error\x07
    """
    if (text := redact(text)).isprintable():
        return text
    text = COLOUR.sub("", text)
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in text)


def one_line(text: str) -> str:
    """As `printable`, with line breaks spelt out too."""
    return printable(text, keep="")


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.3g} s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = [(days, "d"), (hours, "h"), (minutes, "min"), (rest, "s")]
    first = next(position for position, (amount, _) in enumerate(parts) if amount)
    return " ".join(f"{amount:,} {unit}" for amount, unit in parts[first : first + 2] if amount)


NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
MISSING = "n/a"
DEFAULT_DIGITS = 2
# A mean that is 0.355 in decimal may fall a few bits short of it in binary.
_NUDGE = 1 + 1e-14
_ANY_FLOAT = Context(prec=400, rounding=ROUND_HALF_UP)


def format_number(value: float | None, digits: int = DEFAULT_DIGITS) -> str:
    """Print `value` with `digits` decimals, so that 0.355 is 0.36 and a missing value is n/a."""
    if value is None or math.isnan(value):
        return MISSING
    if math.isinf(value):
        return str(float(value))
    if abs(value) * 10**digits < 1e11:
        text = f"{value * _NUDGE:.{digits}f}"
    else:
        exact = Decimal(int(value) if isinstance(value, Integral) else str(float(value)))
        text = f"{exact.quantize(Decimal(1).scaleb(-digits), context=_ANY_FLOAT):f}"
    return text.lstrip("-") if _is_zero(text) else text


def format_for_reader(value: float, digits: int) -> str:
    """Like `format_number`, but what is too small to show is never 0.00.

    >>> format_for_reader(0.003, 2), format_for_reader(-0.003, 2)
    ('<0.01', '-0.003')
    """
    text = format_number(value, digits)
    if value == 0 or not _is_zero(text):
        return text
    return f"<{format_number(10.0**-digits, digits)}" if value > 0 else f"{value:.1g}"


def format_for_program(value: float, digits: int) -> str:
    """Like `format_number`, but what is too small to show keeps two significant digits."""
    text = format_number(value, digits)
    return f"{value:.2g}" if value != 0 and _is_zero(text) else text


def label(name: object) -> str:
    """A name, which may be a number, with every digit.

    >>> label(0.995), label(2.0)
    ('0.995', '2')
    """
    return str(name).removesuffix(".0") if isinstance(name, float) else str(name)


def _is_zero(text: str) -> bool:
    return not text.strip("-0.")


def p_cell(p: float) -> str:
    return "" if math.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


FORMULA = re.compile(r"'*(?:[\t\r]| *[=+\-@])")


_NUMBER = re.compile(NUMBER)


def guard_text(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    return f"'{text}" if FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def unguard_text(text: str) -> str:
    """Undo `guard_text`, for any cell or header of a CSV or .xlsx file of ours."""
    return text[1:] if text.startswith("'") and FORMULA.match(text) else text


_KINSHIP = 8
_WORD = re.compile(r"[^\W\d_]+")
# An option stays with its value, and a version stays whole.
_SEPARATE_WORD = re.compile(r"((?:[^\W_]|[=+]|\.(?=\d))+)")
_PIECE = re.compile(r"[^\W_]+|.")


def short_names(names: Iterable[object], longest: int = 24) -> list[str]:
    """A label for each name, as different from each other as the names are.

    Names of more than `longest` characters lose what they share.

    >>> short_names(["MapleCaDiCaL_LBD-990_275", "MapleCaDiCaL_PPD-990_275", "Kissat"], 14)
    ['Mapl_LBD…', 'Mapl_PPD…', 'Kissat']
    """
    whole = [str(name).replace("\n", " ") for name in names]
    long = list(dict.fromkeys(name for name in whole if len(name) > longest))
    if not long:
        return whole
    # Their shorter siblings go with them, so that all read alike.
    start = long[0][:_KINSHIP]
    if all(name.startswith(start) for name in long):
        long = list(dict.fromkeys(name for name in whole if name.startswith(start)))
    best = long
    for labels in _ever_shorter(long) if len(long) > 1 else ():
        if len((set(whole) - set(long)) | set(labels)) == len(set(whole)):
            best = labels
            if max(map(len, best)) <= longest:
                break
    others = set(whole) - set(long)
    cut = dict(zip(long, _telling_words(best, others, longest), strict=True))
    taken = Counter(cut.get(name, name) for name in set(whole))
    for number, (name, label) in enumerate(zip(long, best, strict=True), 1):
        if taken[cut[name]] > 1:
            cut[name] = f"{_cut(label, longest // 3, longest - len(str(number)) - 2)} #{number}"
    return [cut.get(name, name) for name in whole]


def _telling_words(names: list[str], others: set[str], longest: int) -> Iterator[str]:
    """Long names lose their commonest words, but never one that tells them from another."""
    owners: dict[str, set[str]] = {}
    for name in (*names, *others):
        for word in _SEPARATE_WORD.split(name)[1::2]:
            owners.setdefault(word, set()).add(name)

    def alike(pieces: list[str]) -> int:
        """The number of names that have all these words."""
        words = [owners[word] for word in pieces[1::2] if word != "…"]
        return len(set.intersection(*words)) if words else 0

    for name in names:
        pieces = _SEPARATE_WORD.split(name)
        order = sorted(range(1, len(pieces), 2), key=lambda at: (-len(owners[pieces[at]]), -at))
        # The first word names the solver, so it goes last if it leaves room for more.
        for at in sorted(order, key=lambda at: at == 1 and len(pieces[1]) <= 0.6 * longest):
            fewer = [*pieces[:at], "…", *pieces[at + 1 :]]
            if len(name) > longest and alike(fewer) == alike(pieces):
                pieces, name = fewer, re.sub(r"[\W_]*…[\W_]*", "…", "".join(fewer))
        yield _cut(name, longest // 2, longest)


def _ever_shorter(names: list[str]) -> Iterator[list[str]]:
    shared = set.intersection(*(set(name.split()) for name in names))
    names = [" ".join(w for w in name.split() if w not in shared) or "…" for name in names]
    yield names
    yield (names := _without_shared_ends(names))
    # The names of options: every long name has these.
    counts = Counter(word for name in names for word in set(_WORD.findall(name)))
    common = {word for word, count in counts.items() if count == len(names)}
    for letters in (4, 2, 1):
        yield (shorter := [_abbreviated(name, common, letters) for name in names])
    if common:
        yield [re.sub(r"(?<![=\d])[-_]+|=", "", name) for name in shorter]


def _abbreviated(name: str, words: set[str], letters: int) -> str:
    return _WORD.sub(lambda found: found[0][: letters if found[0] in words else None], name)


def _without_shared_ends(names: list[str]) -> list[str]:
    """For paths and the like. The last shared word stays, since it may name a number."""
    pieces = [_PIECE.findall(name) for name in names]

    def shared(rows: list[list[str]]) -> int:
        columns = enumerate(zip(*rows, strict=False))
        return next((at for at, column in columns if len(set(column)) > 1), min(map(len, rows)))

    head = shared(pieces)
    tail = shared([row[head:][::-1] for row in pieces])
    head = 0 if " " in "".join(names) and head < _KINSHIP else max(head - 2, 0)
    before, after = ("…" if count else "" for count in (head, tail))
    return [before + "".join(row[head : len(row) - tail]) + after for row in pieces]


def _cut(name: str, head: int, longest: int) -> str:
    return (
        name if len(name) <= longest else f"{name[:head]}…{name[len(name) + head + 1 - longest :]}"
    )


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
