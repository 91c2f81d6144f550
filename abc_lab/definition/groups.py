"""Sorts instances into the groups that become the table's rows."""

import os
import re
from collections.abc import Callable, Sequence
from typing import cast

from abc_lab.definition.attributes import Columns
from abc_lab.definition.values import is_unset, label
from abc_lab.definition.words import column_key
from abc_lab.errors import DefinitionError, unknown_name, warn

GroupBy = str | re.Pattern[str] | Callable[[str], object] | None

_NUMBER = re.compile(r"-?\d+(\.\d+)?", re.ASCII)
_DIGITS = re.compile(r"0*(\d+)", re.ASCII)
_SUFFIXES = re.compile(r"(\.[A-Za-z]{1,5}\d?)+$")  # the 2 of .smt2 or .bz2 is no size
_HASH = re.compile(r"(?=\d*[a-f])[0-9a-f]{16}")


def assign_groups(
    names: Sequence[str], group_by: GroupBy, columns: Columns | None = None
) -> tuple[list[str], list[str]]:
    """Each instance's group, and the groups in order: numbers by value, then the rest."""
    if group_by == "size":
        _warn_of_hashes(names)
    alike = [name for name in columns or () if column_key(name) == column_key(str(group_by))]
    if columns and alike and group_by is not None and group_by not in _NAMED:
        column = group_by if group_by in alike else alike[0]
        groups = [cell or f"no {column}" for cell in columns[str(column)]]
    else:
        groups = list(map(_rule(names, group_by, columns or {}), names))
    distinct = list(dict.fromkeys(groups))
    numbers = sorted((group for group in distinct if _NUMBER.fullmatch(group)), key=float)
    return groups, list(dict.fromkeys(numbers + distinct))


def describe_groups(
    names: Sequence[str], groups: Sequence[str], numbers: Sequence[int], columns: Columns
) -> str:
    """The `group_by` that gives these groups, by a sample of the instances; else "group"."""
    sample = range(0, len(names), len(names) // 500 + 1)
    for column, cells in columns.items():
        if all(groups[numbers[at]] == (cells[at] or f"no {column}") for at in sample):
            return column
    for name, rule in _NAMED.items():
        fits = all(groups[numbers[at]] == rule(names[at]) for at in sample)
        if fits and (name != "size" or _NUMBER.fullmatch(groups[0])):
            return name
    return "group"


def size_of(name: str) -> str:
    if "." in name and _NUMBER.fullmatch(name):
        return name
    found = _DIGITS.search(_SUFFIXES.sub("", os.path.basename(name)))
    sign = "-" if name[:1] == "-" and name[1:].isdecimal() else ""
    return sign + found[1] if found else name


_NAMED: dict[str, Callable[[str], str]] = {
    "size": size_of,
    "folder": lambda name: os.path.dirname(name) or ".",
    "instance": str,
}


def _rule(names: Sequence[str], group_by: GroupBy, columns: Columns) -> Callable[[str], str]:
    if is_unset(group_by):
        return lambda name: "all"
    if callable(group_by):
        return lambda name: _call(group_by, name)
    if isinstance(group_by, str) and group_by in _NAMED:
        return _NAMED[group_by]
    try:
        pattern = re.compile(cast(str, group_by))
    except (re.error, TypeError) as error:
        raise DefinitionError(f"group_by {group_by!r} is no regular expression: {error}.") from None
    if not any(pattern.search(name) for name in names):
        raise DefinitionError(
            f"{unknown_name('group_by', pattern.pattern, [*_NAMED, *columns])} As a regular "
            f"expression it matches no instance, {names[0]!r} for one."
        )

    def captured(name: str) -> str:
        found = pattern.search(name)
        if not found:
            return name
        group = " ".join(part for part in found.groups() if part) or found[0]
        return size_of(group) if group.isdecimal() else group

    return captured


def _call(function: Callable[[str], object], name: str) -> str:
    try:
        return label(function(name))
    except Exception as error:
        raise DefinitionError(f"group_by failed on the instance {name!r}: {error!r}.") from error


def first_hash(names: Sequence[str]) -> str | None:
    return next((name for name in names[:100] if _HASH.match(os.path.basename(name))), None)


def _warn_of_hashes(names: Sequence[str]) -> None:
    if hashed := first_hash(names):
        warn(
            f"Names such as {hashed!r} look like hashes, so their first number is no size. "
            "Set group_by to 'folder', 'instance', None or a regular expression."
        )
