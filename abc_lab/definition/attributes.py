"""Attributes: what the user knows of each instance, matched to the instances by name."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple
from unicodedata import normalize

from abc_lab.definition.values import structured
from abc_lab.definition.words import INSTANCE_NAMES
from abc_lab.errors import DefinitionError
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
