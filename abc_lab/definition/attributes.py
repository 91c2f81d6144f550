"""What is known of each instance besides its file: its attributes, and the group that is its row.

Defining a benchmark uses this, so pandas is loaded only once there is a sheet to read.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, cast
from unicodedata import normalize

from abc_lab.definition.values import is_unset, label, structured
from abc_lab.definition.words import INSTANCE_NAMES, column_key
from abc_lab.errors import DefinitionError, unknown_name
from abc_lab.wording import counted, listed

if TYPE_CHECKING:
    import pandas as pd

# By column, a cell for each instance. Text, so that a command gets 007 as it was typed.
Columns = dict[str, list[str | None]]

_SUFFIX = re.compile(r"\.[A-Za-z]{1,5}\d?$")


class Attributes(NamedTuple):
    columns: Columns
    notes: list[str]  # on rows without an instance, and instances without a row


def attributes_for(given: Any, names: Sequence[str]) -> Attributes:
    """`given` is a DataFrame, a sheet's path, or a mapping from instance to its cells."""
    frame = _read_attributes(structured(given))
    keys = frame.index.tolist()
    key_of = match_keys(keys, names, "The row of attributes")
    if not key_of:
        raise DefinitionError(
            f"No row of attributes matches an instance: the rows are {listed(keys)}, and the "
            f"instances {listed(names)}. Name them in a column `instance`."
        )
    notes = []
    used = set(key_of.values())
    if spare := [key for key in keys if key not in used]:
        notes.append(
            f"attributes has {counted(len(spare), 'row')} for no instance: {listed(spare)}."
        )
    if bare := [name for name in names if name not in key_of]:
        notes.append(f"attributes has no row for {counted(len(bare), 'instance')}: {listed(bare)}.")
    rows = frame.reindex([key_of.get(name) for name in names], fill_value="")
    return Attributes({str(c): [cell or None for cell in rows[c].tolist()] for c in rows}, notes)


def attribute_frame(columns: Columns, names: Sequence[str]) -> "pd.DataFrame":
    """By instance, with the columns that hold only numbers as numbers."""
    import pandas as pd

    frame = pd.DataFrame(columns, pd.Index(names, name="instance", dtype="str"), dtype="str")
    for name, cells in frame.items():
        numbers = pd.to_numeric(cells, errors="coerce")
        if (
            numbers.count() == cells.count() and not cells.str.match("0[0-9]").any()
        ):  # 007 is a name
            frame[name] = numbers
    return frame


def match_keys(keys: Collection[str], names: Sequence[str], what: str) -> dict[str, str]:
    """Each instance's key. One may leave out folders and suffixes, if it means one instance."""
    spare = set(keys).difference(names)
    exact = {name: name for name in set(keys).intersection(names)}
    if not spare:
        return exact
    spelt = {os.path.relpath(key): key for key in spare if key.startswith(("/", "./", "../"))}
    spelt |= {key: key for key in spare}
    # macOS stores an accent apart from its letter, and a web page's spaces may not break.
    spelt = {normalize("NFKC", each): key for each, key in spelt.items()}
    meant: dict[str, list[str]] = defaultdict(list)
    for name in names:
        if name not in exact:
            for key in {spelt[each] for each in _abbreviations(name) if each in spelt}:
                meant[key].append(name)
    matched = dict(exact)
    for key, (name, *others) in sorted(meant.items()):
        if others:
            raise DefinitionError(
                f"{what} for {key!r} could mean {name} or {others[0]}. "
                "Name the instance by its whole path."
            )
        if matched.setdefault(name, key) != key:
            raise DefinitionError(
                f"{what} for {key!r} and that for {matched[name]!r} both mean {name}. Keep one."
            )
    return matched


def _abbreviations(name: str) -> set[str]:
    stems = [normalize("NFKC", name)]
    while (shorter := _SUFFIX.sub("", stems[-1])) != stems[-1]:
        stems.append(shorter)
    return {stem.split("/", cut)[-1] for stem in stems for cut in range(name.count("/") + 1)}


def _read_attributes(given: Any) -> "pd.DataFrame":
    """Text cells, indexed by instance. A DataFrame may name the instances in its index."""
    import pandas as pd

    from abc_lab.definition.sheets import NUMBER, read_sheet

    if isinstance(given, Mapping) and all(isinstance(row, Mapping) for row in given.values()):
        given = [{"instance": name, **row} for name, row in given.items()]
    if isinstance(given, list) and all(isinstance(r, Mapping) for r in given):
        given = pd.DataFrame(given, dtype=object)
    path, data = given, None
    if isinstance(given, pd.DataFrame):
        numbers_rows = given.index.dtype.kind == "i" and given.index.name is None
        is_named = numbers_rows or given.index.nlevels > 1 or "instance" in given
        path = "The attributes"
        data = (given if is_named else given.rename_axis("instance")).convert_dtypes()
    elif not isinstance(given, str | os.PathLike):
        raise DefinitionError(
            f"attributes is {given!r:.200}. Give a sheet's path, a DataFrame, or a mapping such as "
            "{'a.cnf': {'family': 'crafted'}}."
        )
    aliases = dict.fromkeys(INSTANCE_NAMES, "instance")
    sheet = read_sheet(
        path, required=["instance"], optional=["maximize"], aliases=aliases, data=data
    )
    instances = sheet.names("instance", unique=True)
    frame = pd.DataFrame({name: sheet.texts(name) for name in sheet.frame if name != "instance"})
    if frame.empty:
        raise DefinitionError(
            f"{path}: there is nothing beside the instances' names. Give a row for each "
            "instance and a column for each attribute."
        )
    # A command gets the same number from any sheet. Between commas, "2,5" may be a list.
    number = "[0-9][0-9.,\u00a0\u202f]*"
    if sheet.delimiter == ",":
        number = r"[0-9]+(?:,[0-9]{3})*(?:\.[0-9]+)?"
    for name, cells in frame.items() if sheet.delimiter else ():
        if cells.str.fullmatch(f"(?:[+-]?{number})?").all():
            plain = sheet.plain_numbers(name)
            frame[name] = plain if plain.str.fullmatch(f"(?:{NUMBER})?").all() else cells
    return frame.set_axis(instances)


# Groups

GroupBy = str | re.Pattern[str] | Callable[[str], object] | None

_NUMBER = re.compile(r"-?\d+(\.\d+)?", re.ASCII)
_DIGITS = re.compile(r"0*(\d+)", re.ASCII)
_SUFFIXES = re.compile(r"(\.[A-Za-z]{1,5}\d?)+$")  # the 2 of .smt2 or .bz2 is no size
_FEW_INSTANCES = 20
_HASH = re.compile(r"(?=\d*[a-f])[0-9a-f]{16}")


def assign_groups(
    names: Sequence[str], group_by: GroupBy, columns: Columns | None = None
) -> tuple[list[str], list[str]]:
    """Each instance's group, and the groups in order: numbers by value, then the rest."""
    if group_by == "auto":
        group_by = _usual_grouping(names)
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


def have_sizes(names: Sequence[str]) -> bool:
    """Whether the first number in each name is a size, and no serial number, year or chance.

    >>> have_sizes(["uf50-1.cnf", "uf100-1.cnf"]), have_sizes(["air04", "bell5", "p0033"])
    (True, False)
    """
    sample = names[:: len(names) // 2000 + 1]
    if any(_HASH.match(os.path.basename(name)) for name in sample):
        return False
    if not (sizes := [float(size) for size in map(size_of, sample) if _NUMBER.fullmatch(size)]):
        return True  # Each name stands for itself.
    if 0 < max(sizes) - min(sizes) <= min(sizes) / 10:
        return False
    if len({_DIGITS.split(os.path.basename(name))[0] for name in sample}) == 1:
        return True
    # Several families of names must have their sizes in common.
    counts = Counter(map(size_of, names)).values()
    return 2 * sum(count for count in counts if count > 1) >= len(names)


def _usual_grouping(names: Sequence[str]) -> str | None:
    if all(map(_NUMBER.fullmatch, names)) or have_sizes(names):
        return "size"
    if len(set(map(os.path.dirname, names))) > 1:
        return "folder"
    return "instance" if len(names) <= _FEW_INSTANCES else None
