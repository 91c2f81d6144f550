"""Which values `bold_best` names, and which end of each is the best."""

import re
from collections.abc import Collection, Sequence

from abc_lab.errors import UsageError, unknown_name
from abc_lab.notes import Note
from abc_lab.wording import quoted

BoldBest = bool | str | Sequence[str]

_MORE = re.compile(
    "solved|proven|coverage|scores?|speed_?up|sat|unsat|optimum|unique|contribution|best|borda"
    "|weight|wins|accuracy|quality|throughput"
)
_LESS = re.compile(
    r"times?|runtime|seconds|timeouts|par[\d.]*|memory|grounding|solving|cost(_\d+)?|gap"
    "|primal_integral|errors"
)


def better_end(value: str) -> str | None:
    """ "min", "max", or None if the name does not tell. In `cpu_time`, the last word tells."""
    name = value.lower()
    for word in (name, name.rpartition("_")[2]):
        if _MORE.fullmatch(word):
            return "max"
        if _LESS.fullmatch(word):
            return "min"
    return None


def values_to_embolden(bold_best: BoldBest, values: Collection[str]) -> dict[str, str | None]:
    """Each value that is named, with the end that was given for it, if any."""
    if not bold_best or not values:
        return {}
    if isinstance(bold_best, str):
        whole = bold_best.partition("=")[0] in values and "," in bold_best.partition("=")[0]
        bold_best = [bold_best] if whole else bold_best.split(",")
    chosen = {}
    for entry in bold_best if isinstance(bold_best, Sequence) else [next(iter(values))]:
        value, _, end = (entry, "", "") if entry in values else map(str.strip, entry.partition("="))
        if value not in values:
            raise UsageError(unknown_name("value for bold_best", value, values))
        if end not in ("", "min", "max"):
            raise UsageError(unknown_name("direction for bold_best", end, ("min", "max")))
        chosen[value] = end or None
    return chosen


def bold_note(value: str, end: str, *, guessed: bool) -> Note:
    """For a value whose name does not tell a reader which end is bold."""
    said = f"Bold: the {'highest' if end == 'max' else 'lowest'} {quoted(value)}."
    remedy = f" If more is better, ask for {value}=max." if guessed else ""
    return Note("bold", said + remedy, brief=said)
