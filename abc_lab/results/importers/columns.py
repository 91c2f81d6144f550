"""The argument `columns`, by which a user says what is what in a file, and the advice to use it."""

import json
import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from abc_lab.definition.words import (
    BRACKETED_UNITS,
    ROLES,
    SECONDS_IN,
    WORDS,
    Said,
    word_key,
)
from abc_lab.errors import UsageError, unknown_name

ROW_PER_RUN, COLUMN_PER_SOLVER, ROW_PER_SOLVER = LAYOUTS = (
    "row per run",
    "column per solver",
    "row per solver",
)
_SETTINGS = ("layout", "unit", "cells", "solvers", "ignore", "header", "worksheet", "words")
_SYNONYMS = {"cost": "objective", "time": "wall_time", "solver": "configuration"}
KEYS = (*ROLES, *_SYNONYMS, *_SETTINGS)
_JOINED = ("instance", "configuration", "group")
_OUR_WORDS = "ok solved timeout memout error pending absent wrong sat unsat optimum unknown"

ColumnsArgument = Mapping[str, object] | str | None


@dataclass(frozen=True)
class Columns:
    """What the user said. Whatever is left open is settled on the file's evidence."""

    roles: dict[str, list[str]] = field(default_factory=dict)
    """Ours to the file's columns. An empty list says that the file has none."""
    layout: str | None = None
    unit: str | None = None
    cells: str | None = None
    solvers: Sequence[str] = ()
    ignore: Sequence[str] = ()
    header: bool = True
    worksheet: str | None = None
    words: dict[str, Said] = field(default_factory=dict)
    given: dict[str, Any] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.given)

    @property
    def names(self) -> list[str]:
        """Every column of the file that was named."""
        return [
            *(name for each in self.roles.values() for name in each),
            *self.solvers,
            *self.ignore,
        ]

    def advice(self, **more: Any) -> str:
        """The argument and the flag that say this, and all that was said before."""
        wanted = self.given | more
        flag = ",".join(f"{key}={_flag_value(value)}" for key, value in wanted.items())
        try:
            is_plain = _said(read_columns(flag)) == _said(read_columns(wanted))
        except UsageError:
            is_plain = False
        flag = flag if is_plain else json.dumps(wanted, ensure_ascii=False)
        return f"columns={wanted!r} in Python, or --columns {shlex.quote(flag)}"

    def allow(self, keys: Collection[str], what: str) -> None:
        """Refuse whatever a format has no use for, so that it is not silently without effect."""
        for key in self.given:
            if _SYNONYMS.get(key, key) not in keys:
                takes = f"It takes only {', '.join(keys)}." if keys else "Leave it out."
                raise UsageError(f"columns: {key!r} does not apply to {what}. {takes}")


def read_columns(given: ColumnsArgument) -> Columns:
    """From a mapping, or from its text: `instance=cnf,configuration=tool+version,unit=ms`."""
    if not given:
        return Columns()
    mapping: Any = _parsed(given) if isinstance(given, str) else given
    if not isinstance(mapping, Mapping):
        raise UsageError(
            f"columns is {given!r}. Give a mapping from our names to the file's, such as "
            "{'instance': 'cnf', 'wall_time': 't'}."
        )
    roles = {}
    for key, value in mapping.items():
        role = _SYNONYMS.get(key, key)
        if role in ROLES:
            roles[role] = _names(key, value, several=role in _JOINED)
        elif key not in _SETTINGS:
            is_reversed = isinstance(value, str) and value in ROLES
            order = f" Our name comes first: {value!r}: {key!r}." if is_reversed else ""
            raise UsageError(f"columns: {unknown_name('key', key, KEYS)}{order}")
    layout, unit = mapping.get("layout"), mapping.get("unit")
    header = str(mapping.get("header", True)).lower()
    return Columns(
        roles,
        layout=_one_of("layout", layout and re.sub("[-_]", " ", str(layout)), LAYOUTS),
        unit=_one_of("unit", unit and BRACKETED_UNITS.get(str(unit), unit), SECONDS_IN),
        cells=_one_of("kind of cells", mapping.get("cells"), ("time", "cpu_time", "cost")),
        solvers=_names("solvers", mapping.get("solvers"), several=True),
        ignore=_names("ignore", mapping.get("ignore"), several=True),
        header=_one_of("header", header, ("true", "false", "yes", "no")) in ("true", "yes"),
        worksheet=mapping.get("worksheet"),
        words=_words(mapping.get("words") or {}),
        given=dict(mapping),
    )


def _parsed(text: str) -> Any:
    if text.lstrip().startswith("{"):
        try:
            return json.loads(text)
        except ValueError as error:
            raise UsageError(f"columns is {text!r}, which is not JSON ({error}).") from None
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
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "+".join(map(str, value)) if isinstance(value, list | tuple) else str(value or "")


def _said(columns: Columns) -> dict[str, Any]:
    return vars(columns) | {"given": None}


def _names(key: str, value: object, *, several: bool) -> list[str]:
    names = [] if value is None else value if isinstance(value, list | tuple) else [value]
    if any(type(name) not in (str, int) for name in names) or (len(names) > 1 and not several):
        raise UsageError(
            f"columns: {key} is {value!r}. Give a column's name, or its number from 1."
        )
    return list(map(str, names))


def _one_of(kind: str, value: Any, valid: Collection[str]) -> str | None:
    if value is not None and str(value) not in valid:
        raise UsageError(f"columns: {unknown_name(kind, value, valid)}")
    return value


def _words(given: object) -> dict[str, Said]:
    if not isinstance(given, Mapping):
        raise UsageError(
            f"columns: words is {given!r}. Give a mapping, such as {{'-': 'timeout'}}."
        )
    for ours in given.values():
        _one_of("word", str(ours), _OUR_WORDS.split())
    return {word_key(str(theirs)): WORDS[ours] for theirs, ours in given.items()}
