"""Notes: what a reader must know of some numbers, as data that follows its configurations."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from abc_lab.wording import counted, quoted, tallied

# Stands in a note's wording for the count of its runs. No name can hold it.
RUNS = "\0"
# The same for its first few runs by name.
EXAMPLES = "\1"
MOST_EXAMPLES = 3


@dataclass(frozen=True)
class Note:
    """Code goes by `kind`, never by the words."""

    kind: str
    wording: str
    # The number of runs concerned, by configuration. Empty if the note is about all of them.
    runs: Mapping[str, int] = field(default_factory=dict)
    # The wording for print, if there is a shorter one. "" leaves the note out there.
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
    def short(self) -> str:
        if self.brief is None:
            return self.text
        many = counted(sum(self.runs.values()), "run")
        return self.brief.replace(RUNS, tallied(self.runs) if len(self.runs) <= 2 else many)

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
    """Each note once. Bare text, such as a file's comment, is a note about all runs."""
    given = (Note("remark", note) if isinstance(note, str) else note for note in notes)
    return list({note.text: note for note in given}.values())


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
