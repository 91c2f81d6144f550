"""Notes: what a reader must know of some numbers, as data that follows its configurations."""

import re
import textwrap
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from abc_lab.wording import counted, quoted, tallied

# Stands in a note's wording for the count of its runs. No name can hold it.
RUNS = "\0"
# The same for its first few runs by name.
EXAMPLES = "\1"
MOST_EXAMPLES = 3
# In a brief wording, a noun between two of these is counted: "3 timeouts".
COUNT = "\2"

# The kinds that change what the numbers mean, the gravest first. Kinds that are named nowhere
# follow them, then the charges, then what is only of interest, and last the legend.
_GRAVE = (
    "wrong", "disputed", "beats a proof", "unchecked cost", "invalid p", "changed", "race",
    "subset", "few runs", "left out", "folder", "pending", "unmatched", "other content",
    "answers unread", "no verdict", "direction", "limits differ", "other clock", "builder",
    "builder differs", "gaps", "partial", "lower bound", "executables", "disturbed", "shared files",
    "cpu models", "backends", "unsolved", "costs ignored",
)  # fmt: skip
_MINOR = ("charge", "repetitions", "layout", "matched", "joined", "attributes")
LEGEND = ("legend", "clock", "spread", "speedup", "bold")
_GRAVITY = {kind: at for at, kind in enumerate((*_GRAVE, "", *_MINOR, *LEGEND))}

MOST_LINES = 3
LINE_LENGTH = 120
_way_to_all: ContextVar[str | None] = ContextVar("way_to_all", default=".notes")


@dataclass(frozen=True)
class Note:
    """Code goes by `kind`, never by the words."""

    kind: str
    wording: str
    # The number of runs concerned, by configuration. Empty if the note is about all of them.
    runs: Mapping[str, int] = field(default_factory=dict)
    # The wording under a table, if there is a shorter one. "" leaves the note out in print.
    brief: str | None = None
    # The output builder's value that it is about. A table without that value omits it.
    value: str | None = None
    # By configuration: how many runs it has in all, and the first of those concerned, in words.
    among: Mapping[str, int] = field(default_factory=dict)
    examples: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @property
    def text(self) -> str:
        named = [f"{run} under {quoted(n)}" for n in self.runs for run in self.examples.get(n, ())]
        if (more := sum(self.runs.values()) - MOST_EXAMPLES) > 0:
            named[MOST_EXAMPLES:] = [f"and {more:,} more"]
        wording = self.wording.replace(RUNS, tallied(self.runs, self.among))
        return wording.replace(EXAMPLES, "; ".join(named))

    @property
    def is_grave(self) -> bool:
        return self.kind in _GRAVE

    @property
    def short(self) -> str:
        if self.brief is None:
            return self.text
        total = sum(self.runs.values())
        brief = re.sub(f"{COUNT}(.*?){COUNT}", lambda noun: counted(total, noun[1]), self.brief)
        many = counted(total, "run")
        return brief.replace(RUNS, tallied(self.runs) if len(self.runs) <= 2 else many)

    def renamed(self, names: Mapping[str, str]) -> "Note":
        """A name that stands in the wording is in quotes, and follows too."""
        if not names:
            return self
        new = {quoted(old): quoted(name) for old, name in names.items()}
        pattern = re.compile("|".join(map(re.escape, new)))

        def keyed(by_name: Mapping[str, Any]) -> dict[str, Any]:
            return {names.get(name, name): each for name, each in by_name.items()}

        return replace(
            self,
            wording=pattern.sub(lambda found: new[found[0]], self.wording),
            brief=self.brief and pattern.sub(lambda found: new[found[0]], self.brief),
            runs=keyed(self.runs),
            among=keyed(self.among),
            examples=keyed(self.examples),
        )


def as_notes(notes: Iterable[Note | str]) -> list[Note]:
    """Each fact once, the gravest first. Bare text is a note about all runs.

    Notes that say the same of different configurations become one.

    >>> wrong = [Note("wrong", f"Wrong: {RUNS}.", {name: 1}) for name in "ab"]
    >>> texts(as_notes(["Read from a sheet.", *wrong, "Read from a sheet."]))
    ["Wrong: 2 runs (1 under 'a', 1 under 'b').", 'Read from a sheet.']
    """
    merged: dict[str, Note] = {}
    for given in notes:
        note = Note("remark", given) if isinstance(given, str) else given
        first = merged.setdefault(note.wording, note)
        if first.runs.keys().isdisjoint(note.runs):
            merged[note.wording] = replace(
                first,
                runs={**first.runs, **note.runs},
                among={**first.among, **note.among},
                examples={**first.examples, **note.examples},
            )
        elif note.text != first.text:
            merged[note.text] = note
    once = {note.text: note for note in merged.values()}
    return sorted(once.values(), key=lambda note: _GRAVITY.get(note.kind, _GRAVITY[""]))


def footer(notes: Sequence[Note], *, in_print: bool = False) -> tuple[list[str], list[Note]]:
    """At most three lines for below a table, and the notes that these do not give in full.

    The gravest caveat, the charges and the legend each have a line. A printed table has no click
    for the rest, so there the charges and the legend go on as long as they must.
    """
    legend = [note for note in notes if note.kind in LEGEND]
    charges = [note for note in notes if note.kind == "charge"]
    caveats = [note for note in notes if note.kind not in (*LEGEND, "charge")]
    lines = [*texts(caveats), *texts(charges), *_packed(texts(legend))]
    if not in_print and len(lines) <= MOST_LINES and all(len(s) <= LINE_LENGTH for s in lines):
        return lines, []
    parts = [_short_lines(each, in_print) for each in (caveats, charges, legend)]
    lines, spare = [], MOST_LINES - sum(map(bool, parts))
    for own in filter(None, parts):
        kept, cut = own[: spare + 1], own[spare + 1 :]
        if in_print and own is not parts[0]:
            kept[-1] = " ".join([kept[-1], *cut])
        lines, spare = lines + kept, spare - len(kept[1:])
    shown = "\n".join(lines)
    return lines, [note for note in notes if note.text not in shown]


def text_footer(notes: Sequence[Note]) -> list[str]:
    """As `footer`, with the way to the rest. Where there is none, every note stands in full."""
    lines, rest = footer(notes)
    if not rest:
        return lines
    if (way := _way_to_all.get()) is None:
        return texts(notes)
    hint = f" (All notes: {way})"
    roomy = [at for at, line in enumerate(lines) if len(line + hint) <= LINE_LENGTH]
    lines[roomy[-1] if roomy else lines.index(min(lines, key=len))] += hint
    return lines


@contextmanager
def all_notes_by(way: str | None) -> Iterator[None]:
    """For a reader who has no `.notes`: a command's flag, or None as in a mail."""
    token = _way_to_all.set(way)
    try:
        yield
    finally:
        _way_to_all.reset(token)


def _short_lines(notes: list[Note], in_print: bool) -> list[str]:
    """Sentences of one kind that begin alike, up to a colon, become one."""
    endings: dict[tuple[str, str], dict[str, None]] = {}
    for note in notes:
        short = note.short or ("" if in_print or note.kind in LEGEND else note.text)
        if len(short) > LINE_LENGTH and not (in_print and note.kind in LEGEND):
            short = re.sub(r"(?<=\.) .*", "", short)
        if len(short) > LINE_LENGTH and not in_print:
            short = textwrap.shorten(short, LINE_LENGTH, placeholder=" …", break_on_hyphens=False)
        if short:
            start, colon, ending = short.partition(": ")
            endings.setdefault((note.kind, start + colon), {})[ending] = None
    return _packed(
        start + "".join(f"{each.removesuffix('.')}, " for each in earlier) + last
        for (_, start), (*earlier, last) in endings.items()
    )


def _packed(sentences: Iterable[str]) -> list[str]:
    lines: list[str] = []
    for sentence in sentences:
        if lines and len(lines[-1]) + len(sentence) < LINE_LENGTH:
            lines[-1] += f" {sentence}"
        else:
            lines.append(sentence)
    return lines


def notes_on(notes: Iterable[Note], configurations: Collection[str]) -> list[Note]:
    """The notes as they hold for these configurations alone."""
    kept = []
    for note in notes:
        runs = {name: count for name, count in note.runs.items() if name in configurations}
        if runs or not note.runs:
            among = {name: count for name, count in note.among.items() if name in configurations}
            kept.append(replace(note, runs=runs, among=among))
    return kept


def texts(notes: Iterable[Note]) -> list[str]:
    return [note.text for note in notes]


def dump_notes(notes: Collection[Note]) -> dict[str, Any]:
    """For JSON and a DataFrame's `attrs`, where users read and edit "notes"."""
    return {"notes": texts(notes), "note_data": [asdict(note) for note in notes]}


def load_notes(stored: Mapping[Any, Any]) -> list[Note]:
    known = {note.text: note for note in (Note(**each) for each in stored.get("note_data", ()))}
    return as_notes(known.get(text, text) for text in stored.get("notes", ()))
