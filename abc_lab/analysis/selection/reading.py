"""Read selection metadata: SMT-COMP's listing, a spreadsheet, or the instances' own headers."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from abc_lab.analysis.selection.metadata import (
    ALIASES,
    CATEGORIES,
    KNOWN_COLUMNS,
    STATUSES,
    Origin,
    bad_difficulty,
    checked_metadata,
    parse_difficulty,
)
from abc_lab.definition.files import StrPath, decode, read_bytes
from abc_lab.definition.instances import Instance
from abc_lab.definition.sheets import read_sheet
from abc_lab.definition.values import label
from abc_lab.definition.words import NO_VALUE
from abc_lab.errors import FormatError, unknown_name, warn
from abc_lab.results.importers.smtlib import Field, read_header

_FIELDS = ("division", "family", "category", "difficulty", "status", "id", "path")
_LINE_FORMAT = "division family category difficulty status id file"
# A listing opens with its count. One that lacks it is recognised too, to say what is missing.
_LISTING = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*+(?:[-+]?\d++[ \t]*+(?:[\r\n]|\Z)"
    rb"|(?:[^\s,;]++ ++){2}(?:check|industrial|crafted|random) ++\d)"
)
# Line breaks, and the stand-ins for bytes that are not UTF-8.
_NOT_A_NAME = re.compile("[\r\n\udc80-\udcff]")


def read_table(path: StrPath) -> tuple[pd.DataFrame, Origin]:
    """Checked metadata, indexed by the file's line numbers."""
    data = read_bytes(path)
    origin = Origin(str(path), "line")
    table = _listing(decode(data, path), origin) if _LISTING.match(data) else _sheet(data, path)
    return checked_metadata(table, origin), origin


def _listing(text: str, origin: Origin) -> pd.DataFrame:
    lines = pd.Series(
        pc.split_pattern(pa.scalar(text, pa.large_string()), "\n").values, dtype="str"
    )
    lines = lines.set_axis(lines.index + 1).str.strip()
    lines = lines[lines != ""]
    first, announced = lines.index[0], lines.iloc[0]
    if not re.fullmatch(r"[0-9]{1,18}", announced):
        raise FormatError(
            f"{origin.at(first)}: expected the count of benchmarks, found {announced[:60]!r}. "
            "Start the file with a line that holds only the count."
        )
    lines = lines.iloc[1:]
    is_end = lines.str.match(r"END(?:\s|$)")
    origin.refuse(
        is_end.cummax().shift(fill_value=False),
        lambda _: "this follows the END line. Keep one END line, as the last.",
    )
    lines = lines[~is_end]
    parts = pc.utf8_split_whitespace(pa.array(lines, pa.large_string()), max_splits=6)
    counts = np.asarray(pc.list_value_length(parts))
    origin.refuse(
        pd.Series(counts != len(_FIELDS), index=lines.index),
        lambda position: f"found {counts[position]} of the 7 fields. Write: {_LINE_FORMAT}.",
    )
    if len(lines) != int(announced):
        raise FormatError(
            f"{origin.at(first)}: the count is {announced}, but the file lists {len(lines)} "
            "(END is not counted). Correct the count, or restore the missing lines."
        )
    columns = {name: pc.list_element(parts, place) for place, name in enumerate(_FIELDS)}
    return pa.table(columns).to_pandas().set_axis(lines.index)


def _sheet(data: bytes, path: StrPath) -> pd.DataFrame:
    sheet = read_sheet(path, required=(), optional=KNOWN_COLUMNS, aliases=ALIASES, data=data)
    table = pd.DataFrame({name: sheet.texts(name) for name in sheet.frame})
    for name in table.columns.intersection(["category", "difficulty", "status"]):
        table[name] = table[name].mask(table[name].str.lower().isin(NO_VALUE))
    if "difficulty" in table:
        # No difficulty is in the thousands, so a comma can only be a decimal mark.
        table["difficulty"] = table["difficulty"].str.replace(
            r"^(\d*),(\d+)$", r"\1.\2", regex=True
        )
    return table


def scan_files(instances: Sequence[Instance]) -> pd.DataFrame:
    """Checked metadata from the files' headers and folders."""
    folders = [Path(os.path.abspath(instance.argument)).parent for instance in instances]
    root = Path(os.path.commonpath(set(folders)))
    faults: list[str] = []
    rows = []
    for instance, folder in zip(instances, folders, strict=True):
        if _NOT_A_NAME.search(instance.argument):
            raise FormatError(
                f"The name {instance.argument!r} has a character that a table of metadata cannot "
                "hold. Rename the file."
            )
        facts = _stated_facts(instance.argument, faults)
        family = label(_family(folder, root, facts.get("division")))
        rows.append(
            {"id": instance.name, "path": instance.argument, **facts}
            | {f"{name}_source": "header" for name in facts}
            | {"family": family, "family_source": "folder"}
        )
    if faults:
        more = f" {len(faults) - 3} more values have a fault." if len(faults) > 3 else ""
        warn(
            f"{' '.join(faults[:3])}{more} Such values are left empty: correct the header, or "
            "give them in an override table."
        )
    return checked_metadata(pd.DataFrame(rows), Origin("The scan", "file"))


def _stated_facts(path: str, faults: list[str]) -> dict[str, str]:
    """A bad value is a fault, not an error: an override table may yet correct it."""
    facts = {}
    for name, field in read_header(path).fields.items():
        if name == "logic":
            facts["division"] = field.text
        elif name != "status" and field.text.lower() in ("", "unknown"):
            continue
        elif fault := _fault(name, field):
            faults.append(f"{path}, line {field.line}: {fault}")
        else:
            facts[name] = field.text
    return facts


def _fault(name: str, field: Field) -> str | None:
    if name == "difficulty":
        return bad_difficulty(field.text) if parse_difficulty(field.text) is None else None
    valid = CATEGORIES if name == "category" else STATUSES
    return None if field.text.lower() in valid else unknown_name(name, field.text[:60], valid)


def _family(folder: Path, root: Path, logic: str | None) -> str:
    """SMT-LIB keeps a family in LOGIC/FAMILY and its subfolders. Elsewhere each folder is one."""
    above = folder.parts[:-1]
    if logic in above:
        return folder.parts[len(above) - above[::-1].index(logic)]
    return folder.relative_to(root).as_posix() if folder != root else folder.name
