"""The metadata table: a row per instance, checked and in one spelling."""

import hashlib
import json
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from difflib import get_close_matches

import pandas as pd

from abc_lab.errors import FormatError, unknown_name, warn

SHARED_CATEGORIES = ("industrial", "crafted", "random")
CATEGORIES = ("check", *SHARED_CATEGORIES)
UNCATEGORISED = "uncategorised"
STATUSES = ("sat", "unsat", "unknown")
MAX_DIFFICULTY = 5

FACTS = ("division", "family", "category", "difficulty", "status")
COLUMNS = ("id", *FACTS, "path")
SOURCES = tuple(f"{fact}_source" for fact in FACTS)
ALIASES = {"file": "path", "instance": "path", "logic": "division"}
KNOWN_COLUMNS = (*COLUMNS, *SOURCES, "disagreement")

_LONG_STATUSES = {"satisfiable": "sat", "unsatisfiable": "unsat"}


@dataclass(frozen=True)
class Origin:
    """Where a table came from, so that an error can point into it."""

    name: str
    unit: str = "row"

    def at(self, label: Hashable) -> str:
        return f"{self.name}, {self.unit} {label}"

    def refuse(self, bad: pd.Series, cause: Callable[[int], str]) -> None:
        """Raise for the first bad row, if there is one; `cause` gets its position."""
        count = int(bad.sum())
        if count:
            first = int(bad.to_numpy().argmax())
            more = f" {count} {self.unit}s have this fault." if count > 1 else ""
            raise FormatError(f"{self.at(bad.index[first])}: {cause(first)}{more}")


def checked_metadata(table: pd.DataFrame, origin: Origin) -> pd.DataFrame:
    """Return the table with every known column, in order, and the caller's others after them.

    What a table does not say stays missing. The index is kept.
    """
    table = _with_known_names(table, origin)
    if table.empty:
        raise FormatError(f"{origin.name} lists no instances. Give a row for each.")
    frame = pd.DataFrame({name: _text(table, name) for name in KNOWN_COLUMNS}, index=table.index)
    if "id" not in table:
        frame["id"] = frame["path"]
    _check_ids(frame["id"], origin)
    frame["category"] = _one_of(frame["category"].str.lower(), "category", CATEGORIES, origin)
    status = frame["status"].str.lower().replace(_LONG_STATUSES)
    frame["status"] = _one_of(status, "status", STATUSES, origin)
    frame["difficulty"] = _difficulties(frame["difficulty"], origin)
    for fact, source in zip(FACTS, SOURCES, strict=True):
        frame[source] = frame[source].fillna("table").where(frame[fact].notna())
    for name in table.columns.difference(KNOWN_COLUMNS, sort=False):
        frame[name] = table[name].array
    return frame


def metadata_hash(metadata: pd.DataFrame) -> str:
    """SHA-256 of all that decides a selection, whichever file format held it."""
    digest = hashlib.sha256()
    for name in COLUMNS:
        values = metadata[name].fillna(-1 if name == "difficulty" else "")
        digest.update(json.dumps(values.tolist(), separators=(",", ":")).encode())
    return digest.hexdigest()


def _with_known_names(table: pd.DataFrame, origin: Origin) -> pd.DataFrame:
    if "id" not in table.columns and table.index.name == "id":
        table = table.assign(id=table.index).rename_axis(None)
    plain = [str(name).strip().lower() for name in table.columns]
    names: list[str] = []
    for name, written in zip(plain, table.columns, strict=True):
        if name in ALIASES and ALIASES[name] not in (*plain, *names):
            name = ALIASES[name]
        names.append(name if name in KNOWN_COLUMNS else str(written))
    for name in names:
        if names.count(name) > 1:
            raise FormatError(f"{origin.name} has two columns named {name!r}. Keep one.")
    if "id" not in names and "path" not in names:
        raise FormatError(
            f"{origin.name} has no column 'id' or 'path' to name the instances. "
            f"Its columns: {', '.join(names[:20]) or 'none'}."
        )
    absent = [name for name in FACTS if name not in names]
    for name in set(names).difference(KNOWN_COLUMNS):
        for meant in get_close_matches(name.lower(), absent, n=1, cutoff=0.7):
            warn(
                f"{origin.name}: the column {name!r} is not used. If it holds the {meant}, "
                f"name it {meant!r}."
            )
    return table.set_axis(names, axis="columns")


def _text(table: pd.DataFrame, name: str) -> pd.Series:
    if name not in table:
        return pd.Series(index=table.index, dtype="str")
    text = table[name].astype("str").str.strip()
    return text.where(text != "")


def _check_ids(ids: pd.Series, origin: Origin) -> None:
    def repeated(position: int) -> str:
        name = ids.iloc[position]
        earlier = ids.index[(ids == name).to_numpy().argmax()]
        return f"duplicate id {name!r}, first used in {origin.unit} {earlier}. Make each unique."

    origin.refuse(ids.isna(), lambda _: "the instance has no id. Give it one, or remove it.")
    origin.refuse(
        ids.str.contains(r"[\r\n]"),
        lambda position: f"the id {ids.iloc[position]!r} has a line break. Remove it.",
    )
    origin.refuse(ids.duplicated(), repeated)


def _one_of(values: pd.Series, kind: str, valid: tuple[str, ...], origin: Origin) -> pd.Series:
    bad = values.notna() & ~values.isin(valid)
    origin.refuse(bad, lambda position: unknown_name(kind, values.iloc[position], valid))
    return values


def _difficulties(text: pd.Series, origin: Origin) -> pd.Series:
    # A library has few distinct difficulties, so each is parsed once.
    parsed = {written: parse_difficulty(written) for written in text.dropna().unique()}
    numbers = text.map(parsed).astype(float)
    origin.refuse(
        text.notna() & numbers.isna(), lambda position: bad_difficulty(text.iloc[position])
    )
    return numbers


def parse_difficulty(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return abs(number) if 0 <= number <= MAX_DIFFICULTY else None


def bad_difficulty(text: str) -> str:
    return f"the difficulty {text!r} is out of range. Give a number from 0 to {MAX_DIFFICULTY}."
