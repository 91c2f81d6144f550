"""The `answers` argument, and the vocabulary that it stands for."""

import hashlib
import json
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from abc_lab.definition.answer_presets import PLAIN_TOOLS, PRESETS, Cost, Line
from abc_lab.definition.values import structured
from abc_lab.errors import DefinitionError, unknown_name

NONE = "none"
CODE = "$code"
# Where two match equally much of a line, the more modest claim stands.
_VERDICTS = ("unknown", "unsat", "sat", "optimum")
_CAPTURED = ("cost", "value")
_KEYS = (*_VERDICTS, *_CAPTURED)
_FORMS = (
    f"Give one of {', '.join(PRESETS)} or 'none', a function of a run, or regular expressions "
    "such as {'sat': '^Solved', 'unknown': 'gave up'}."
)

Stored = str | dict[str, str] | None


def read_answers(given: object) -> Stored:
    """Check the argument. A function becomes its name, as code is never stored."""
    given = structured(given)
    if given is None or (isinstance(given, str) and given.strip() in ("", "None", "default")):
        return None
    if isinstance(given, str):
        name = given.strip().lower()
        if name not in (*PRESETS, NONE):
            raise DefinitionError(f"{unknown_name('answers', given, [*PRESETS, NONE])} {_FORMS}")
        return name
    if callable(given):
        return {CODE: getattr(given, "__name__", type(given).__name__)}
    if not isinstance(given, Mapping) or not given:
        raise DefinitionError(f"answers is {given!r}. {_FORMS}")
    return {str(key): _pattern(key, pattern) for key, pattern in given.items()}


def is_code(stored: Stored) -> bool:
    return isinstance(stored, dict) and CODE in stored


@dataclass(frozen=True)
class Vocabulary:
    lines: tuple[Line, ...]
    costs: tuple[Cost, ...]
    values: tuple[str, ...] = ()
    anywhere: bool = False  # a user's patterns match within a line

    @cached_property
    def watch(self) -> dict[str, Any]:
        """What the runner looks for. An attempt with the same `key` need not be read again."""
        sought = {
            "verdicts": [each.pattern for each in self.lines if each.stream == "stdout"],
            "stderr": [each.pattern for each in self.lines if each.stream == "stderr"],
            "costs": [each.pattern for each in self.costs],
            "anywhere": self.anywhere,
            **({"values": self.values} if self.values else {}),
        }
        key = hashlib.sha256(json.dumps(sought).encode()).hexdigest()[:12]
        meanings = [each.meaning for each in self.lines if each.stream == "stdout"]
        return sought | {"key": key, "meanings": meanings}

    @property
    def can_tell_success(self) -> bool:
        return bool(self.values) or any(each.meaning in _VERDICTS[1:] for each in self.lines)


def vocabulary(
    stored: Stored, programs: Collection[str] = (), seen: Collection[str] = ()
) -> Vocabulary:
    """By default the certain lines of all presets, and all lines of those in evidence.

    `programs` are those of the command, and `seen` the presets whose signature was printed.
    """
    if isinstance(stored, dict) and not is_code(stored):
        lines = tuple(Line(key, stored[key]) for key in _VERDICTS if key in stored)
        costs = (Cost(stored["cost"], "optimum" in stored),) if "cost" in stored else ()
        values = (stored["value"],) if "value" in stored else ()
        return Vocabulary(lines, costs, values, anywhere=True)
    if stored == NONE:
        return Vocabulary((), ())
    if isinstance(stored, str) and stored in PRESETS:
        return Vocabulary(PRESETS[stored].lines, PRESETS[stored].costs, PRESETS[stored].values)
    known: dict[Line, None] = {}
    priced: dict[Cost, None] = {}
    for name, preset in PRESETS.items():
        whole = name in seen or any(is_one_of(each, preset.programs) for each in programs)
        known |= dict.fromkeys(each for each in preset.lines if whole or each.certain)
        priced |= dict.fromkeys(each for each in preset.costs if whole or each.certain)
    return Vocabulary(tuple(known), tuple(priced), PRESETS["counting"].values)


def is_one_of(program: str, names: str) -> bool:
    """`names` are patterns, with spaces between them."""
    return any(fnmatchcase(os.path.basename(program), each) for each in names.split())


def is_verdict_due(programs: Collection[str]) -> tuple[bool, bool]:
    """From a command with these programs: on any instance, and on one in a solver's format."""
    solvers = " ".join(preset.programs for preset in PRESETS.values())
    names_a_solver = any(is_one_of(each, solvers) for each in programs)
    return names_a_solver, not all(is_one_of(each, PLAIN_TOOLS) for each in programs)


def watch(stored: Stored, programs: Collection[str] = ()) -> dict[str, Any]:
    return vocabulary(stored, programs).watch


def _pattern(key: object, given: object) -> str:
    if key not in _KEYS:
        raise DefinitionError(unknown_name("key of answers", key, _KEYS))
    if isinstance(given, re.Pattern):
        letters = {re.IGNORECASE: "i", re.VERBOSE: "x", re.ASCII: "a"}
        flags = "".join(letter for flag, letter in letters.items() if given.flags & flag)
        given = f"(?{flags}){given.pattern}" if flags else given.pattern
    if not isinstance(given, str):
        raise DefinitionError(f"answers[{key!r}] is {given!r}. Give a regular expression, as text.")
    try:
        compiled = re.compile(given)
    except re.error as error:
        raise DefinitionError(
            f"answers[{key!r}] is no valid regular expression: {error}. "
            "Put a backslash before a bracket, dot, star or plus that stands for itself."
        ) from None
    if compiled.search("") or "\\n" in given or "\n" in given:
        raise DefinitionError(
            f"answers[{key!r}] is {given!r}. Give a pattern that matches some text in one line."
        )
    if key in _CAPTURED and not compiled.groups:
        raise DefinitionError(
            rf"answers[{key!r}] is {given!r}. Put the number in a group, as in '{key} (-?\d+)'."
        )
    return given


def read_verify(given: object) -> str | dict[str, str]:
    """One command, or a command for each answer."""
    is_mapping = isinstance(given, str) and re.match(r"""\s*\{\s*['"]?\w+['"]?\s*:""", given)
    given = structured(given) if is_mapping else given
    if not isinstance(given, Mapping):
        return given  # type: ignore[return-value]
    for key in given.keys() - _VERDICTS[1:]:
        raise DefinitionError(unknown_name("key of verify", key, _VERDICTS[1:]))
    return dict(given)
