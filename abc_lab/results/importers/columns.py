"""What each column of a sheet is: what the user says in `columns`, our account, and the refusal."""

import json
import re
import shlex
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import pandas as pd

from abc_lab.definition import words
from abc_lab.definition.files import StrPath
from abc_lab.definition.sheets import NUMBER, Sheet, parse_json
from abc_lab.definition.words import BLANK, FLAGS, ROLES, WORDS, Said, column_key, word_key
from abc_lab.errors import FormatError, UsageError, unknown_name
from abc_lab.wording import printable

ROW_PER_RUN, COLUMN_PER_SOLVER, ROW_PER_SOLVER = LAYOUTS = (
    "row per run",
    "column per solver",
    "row per solver",
)
CLOCKS = ("wall_time", "cpu_time")
OPEN = "?"  # in the `columns` of a refusal, what the user is to fill in

_LISTS = ("solvers", "values", "ignore")  # of columns that have no role
_SYNONYMS = {"cost": "objective", "time": "wall_time", "solver": "configuration"}
_MEANINGS = "ok solved timeout memout error pending absent wrong sat unsat optimum unknown"
_CHOICES: dict[str, Collection[str]] = {
    "layout": LAYOUTS,
    "unit": words.BRACKETED_UNITS,
    "cells": ("time", "cpu_time", "cost"),
    "header": ("true", "false", "yes", "no"),
}
KEYS = (*ROLES, *_SYNONYMS, *_LISTS, *_CHOICES, "worksheet", "words")
# What may take the place of a question mark, by its key.
_ANSWERS = {
    OPEN: "As a key, ? may be solved, error, correct, status, answer, repetition, values (keep it),"
    "\nignore, or instance or configuration, with all the columns that make up the name.",
    "words": f"A word may mean {_MEANINGS.replace(' ', ', ')}.",
    "layout": f"The layout may be {' or '.join(map(repr, LAYOUTS))}. Totals cannot be read.",
    "unit": f"The unit may be {', '.join(words.SECONDS_IN)}. For costs, say cells=cost.",
}

ColumnsArgument = Mapping[str, object] | str | None


class Columns:
    """The argument `columns`, checked. Whatever it leaves open is settled on the file's evidence.

    >>> Columns("instance=cnf,solver=tool+version,unit=ms").roles
    {'instance': ['cnf'], 'configuration': ['tool', 'version']}
    """

    def __init__(self, given: ColumnsArgument = None) -> None:
        mapping = _parsed(given) if given and isinstance(given, str) else given or {}
        if not isinstance(mapping, Mapping) or not isinstance(mapping.get("words") or {}, Mapping):
            raise UsageError(
                f"columns is {given!r}. Give a mapping from our names to the file's, such as "
                "{'instance': 'cnf', 'wall_time': 't', 'words': {'-': 'timeout'}}."
            )
        self.given: dict[str, Any] = {_SYNONYMS.get(k, k): value for k, value in mapping.items()}
        for key, value in self.given.items():
            if key not in KEYS:
                order = f" Our name comes first: {value!r}: {key!r}." if value in KEYS else ""
                raise UsageError(f"columns: {unknown_name('key', key, KEYS)}{order}")
        # An empty list says that the file has no such column.
        self.roles = {key: self._names(key) for key in self.given if key in (*ROLES, *_LISTS)}
        self.layout, self.cells = self._choice("layout"), self._choice("cells")
        self.unit = words.BRACKETED_UNITS.get(self._choice("unit"))
        self.header = self._choice("header") not in ("false", "no")
        self.words = {}
        for theirs, ours in (self.given.get("words") or {}).items():
            if ours not in _MEANINGS.split():
                raise UsageError(f"columns: {unknown_name('word', ours, _MEANINGS.split())}")
            self.words[word_key(str(theirs))] = WORDS[ours]

    def __bool__(self) -> bool:
        return bool(self.given)

    @property
    def names(self) -> list[str]:
        """Every column of the file that was named."""
        return [name for names in self.roles.values() for name in names]

    def allow(self, keys: Collection[str], what: str) -> None:
        """Refuse whatever a format has no use for, so that it is not silently without effect."""
        if spare := [key for key in self.given if key not in keys]:
            takes = f"It takes only {', '.join(keys)}." if keys else "Leave it out."
            raise UsageError(f"columns: {spare[0]!r} does not apply to {what}. {takes}")

    def refusal(self, path: StrPath, cause: str, shown: str = "", /, **more: Any) -> FormatError:
        """The cause, and the `columns` that would settle it, with ? for all that we do not know."""
        wanted = self.given | more
        pairs = [f"{key}={_flag_value(value)}" for key, value in wanted.items()]
        texts = re.findall("'(.*?)'", repr(wanted))
        flag = json.dumps(wanted) if re.search("[,+:]", "".join(texts)) else ",".join(pairs)
        answers = "".join(f"\n{_ANSWERS[key]}" for key in more if key in _ANSWERS)
        return FormatError(
            f"Cannot read {path}: {cause}.\n{shown}\nFill in each ? and pass this, in Python or on "
            f"the command line:\n  columns={wanted!r}\n  --columns {shlex.quote(flag)}{answers}"
        )

    def _names(self, key: str) -> list[str]:
        value = self.given[key]
        names = [] if value is None else value if isinstance(value, list | tuple) else [value]
        single = key in (*CLOCKS, "repetition", "limit", "expected", "objective", "exit_code")
        if any(type(name) not in (str, int) for name in names) or (single and len(names) > 1):
            raise UsageError(f"columns: {key} is {value!r}. Give a column's name or its number.")
        return list(map(str, names))

    def _choice(self, key: str) -> str:
        if (value := self.given.get(key)) is None:
            return ""
        if (choice := str(value).lower()) not in _CHOICES[key]:
            choice = re.sub("[-_]", " ", choice)
        if choice not in _CHOICES[key]:
            raise UsageError(f"columns: {unknown_name(key, value, _CHOICES[key])}")
        return choice


def _parsed(text: str) -> Any:
    if text.lstrip().startswith("{"):
        return parse_json("columns", text)
    parsed: dict[str, Any] = {}
    for pair in text.split(","):
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not equals:
            raise UsageError(
                f"columns has {pair!r}. Write OURS=THEIRS with commas between, such as "
                "instance=cnf,wall_time=t,unit=ms; or JSON, if a name has a comma or a plus sign."
            )
        parts = [part.strip() for part in value.split("+")]
        if key == "words":
            parsed[key] = {part.rpartition(":")[0]: part.rpartition(":")[2] for part in parts}
        else:
            parsed[key] = parts if len(parts) > 1 else value or None
    return parsed


def _flag_value(value: object) -> str:
    if isinstance(value, Mapping):
        return "+".join(f"{theirs}:{ours}" for theirs, ours in value.items())
    if isinstance(value, list | tuple):
        return "+".join(map(str, value))
    return "" if value is None else str(value)


@dataclass
class Account:
    """The role of each column of a sheet, as far as it is known."""

    sheet: Sheet
    given: Columns
    roles: dict[str, list[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    unit: dict[str, str] = field(default_factory=dict)  # by clock, if its column states one
    whole: "Account | None" = None  # of the file as the user sees it, if its rows were rearranged

    @classmethod
    def of(cls, sheet: Sheet, given: Columns) -> "Account":
        """Begin with the columns that the user names, each by its name or its number."""
        titles = list(sheet.frame)

        def meant(name: str) -> str:
            alike = [title for title in titles if column_key(title) == column_key(name)]
            if name in titles or len(alike) == 1:
                return name if name in titles else alike[0]
            if name.isdecimal() and 0 < int(name) <= len(titles):
                return titles[int(name) - 1]
            raise FormatError(f"{sheet.path}: {unknown_name('column', name, titles)}")

        return cls(sheet, given, {r: list(map(meant, each)) for r, each in given.roles.items()})

    def __getitem__(self, role: str) -> list[str]:
        return self.roles.get(role, [])

    def assign(self, role: str, *titles: str) -> None:
        self.roles[role] = [*self[role], *titles]

    def free(self, *keys: str) -> list[str]:
        """The columns without a role; with `keys`, those that have one of these names."""
        taken = {title for titles in self.roles.values() for title in titles}
        free = [title for title in self.sheet.frame if title not in taken]
        return [title for key in keys for title in free if key_of(title) == key] if keys else free

    def said(self, cells: pd.Series) -> pd.DataFrame:
        """The fields of `Said` for each cell. `status` is missing where it is no word of ours."""
        codes, distinct = pd.factorize(cells)
        keys = ["timeout" if re.match("> *[0-9]", text) else word_key(text) for text in distinct]
        found = [self.given.words.get(key) or WORDS.get(key) or Said("") for key in keys]
        frame = pd.DataFrame(found, columns=Said._fields).astype({"status": str, "answer": str})
        frame["status"] = frame["status"].mask(frame["status"] == "")
        return frame.astype({"wrong": bool, "solved": bool}).take(codes).set_axis(cells.index)

    def refusal(self, cause: str, /, **more: Any) -> FormatError:
        """The one refusal of a sheet: each column, what it holds, and what we took it for."""
        if self.whole:
            return self.whole.refusal(cause, **more)
        rows = [("column", "values", "taken for")]
        for title, cells in list(self.sheet.frame.items())[:60]:
            values = ", ".join(cell[:24] or "(empty)" for cell in cells.head(1000).unique()[:3])
            roles = [role for role, titles in self.roles.items() if title in titles]
            rows.append((title[:40], " ".join(values.split()), ", ".join(roles) or OPEN))
        left, middle = (max(len(row[at]) for row in rows) for at in (0, 1))
        shown = "".join(f"\n  {a:{left}}  {b:{middle}}  {c}" for a, b, c in rows)
        return self.given.refusal(self.sheet.path, cause, printable(f"{shown}\n"), **more)

    def refuse_words(self, unknown: pd.Series, title: str, problem: str) -> None:
        """Ask for the meaning of the cells where `unknown` holds."""
        if unknown.any():
            asked = dict.fromkeys(self.sheet.frame[title][unknown].unique()[:5], OPEN)
            meanings = dict(self.given.given.get("words") or {}) | asked
            raise self.refusal(self.sheet.fault(unknown, title, problem), words=meanings)


def split_unit(title: str) -> tuple[str, str | None]:
    """`time (ms)` and `time_ms` are `time` and `ms`."""
    if found := re.fullmatch(r"(.+?)\s*[(\[](\w+)[)\]]", title):
        unit = words.BRACKETED_UNITS.get(found[2].lower())
    elif found := re.fullmatch(r"(.+?)[\s_-]+(?:in[\s_])?([^\W_]+)", title):
        unit = words.UNITS.get(found[2].lower())
    return (found[1], unit) if found and unit else (title, None)


@lru_cache(maxsize=10_000)
def key_of(title: str) -> str:
    """What a column is known by: `Run Time (ms)` by `runtime`, and `file.logic` by `logic`."""
    parent, _, key = column_key(split_unit(title)[0]).rpartition(".")
    is_nested = parent in (*words.INSTANCE_NAMES, "result", "run")
    return key if is_nested and parent + key not in words.INSTANCE_NAMES else parent + key


def are_flags(cells: pd.Series) -> bool:
    return bool(cells.drop_duplicates().str.lower().isin([*FLAGS, *BLANK]).all())


def has_numbers(cells: pd.Series) -> bool:
    return any(some.str.fullmatch(f"(?:{NUMBER}) ?s?").any() for some in (cells.head(), cells))
