"""The metadata of a selection: a row per instance, read, checked and refined.

It comes from a table (`checked_table`) or from the instances' headers (`scan_files`). An override
table corrects it, and a pilot's runs complete it.
"""

import hashlib
import json
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from abc_lab.definition.files import StrPath, decode, read_bytes
from abc_lab.definition.instances import Instance
from abc_lab.definition.sheets import Sheet, read_sheet, with_known_names
from abc_lab.definition.smtlib import read_header
from abc_lab.definition.values import label
from abc_lab.definition.words import NO_VALUE
from abc_lab.errors import FormatError, UsageError, warn
from abc_lab.wording import counted, listed

SHARED_CATEGORIES = ("industrial", "crafted", "random")
MAX_DIFFICULTY = 5
FACTS = ("division", "family", "category", "difficulty", "status")

_COLUMNS = ("id", *FACTS, "path")
_KNOWN = (*_COLUMNS, *(f"{fact}_source" for fact in FACTS), "disagreement")
_ALIASES = {"file": "path", "instance": "path", "logic": "division"}
_WORDS = {"category": ("check", *SHARED_CATEGORIES), "status": ("sat", "unsat", "unknown")}
_LONG_STATUSES = {"satisfiable": "sat", "unsatisfiable": "unsat"}
_FIELDS = (*FACTS, "id", "path")  # of a line in SMT-COMP's listing
# A listing opens with its count. One that lacks it is recognised too, to say what is missing.
_LISTING = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*+(?:[-+]?\d++[ \t]*+(?:[\r\n]|\Z)"
    rb"|(?:[^\s,;]++ ++){2}(?:check|industrial|crafted|random) ++\d)"
)
_PILOT_COLUMNS = ("instance", "configuration", "status", "answer", "solved")
_CLAIMS = {"sat": "sat", "optimum": "sat", "unsat": "unsat"}


def checked_table(given: Any, argument: str = "metadata") -> Sheet:
    """A DataFrame or a file, with every known column in one spelling, and the others after them.

    What a table does not say stays missing. Rows keep their lines, or the DataFrame's index.
    """
    if isinstance(given, pd.DataFrame):
        if "id" not in given.columns and given.index.name == "id":
            given = given.assign(id=given.index).rename_axis(None)
        names = with_known_names(list(map(str, given.columns)), _KNOWN, _ALIASES)
        table = given.set_axis(names, axis=1)
        return _checked(Sheet(f"The {argument} table", table, row_word="row"))
    if not isinstance(given, str | os.PathLike):
        raise UsageError(f"{argument} is a {type(given).__name__}. Give a DataFrame or a path.")
    data = read_bytes(given)
    if _LISTING.match(data):
        return _checked(_listing(given, decode(data, given)))
    sheet = read_sheet(given, required=(), optional=_KNOWN, aliases=_ALIASES, data=data)
    table = pd.DataFrame({name: sheet.texts(name) for name in sheet.frame})
    for name in table.columns.intersection(["category", "difficulty", "status"]):
        # No difficulty is in the thousands, so a comma can only be a decimal mark.
        table[name] = table[name].str.replace(",", ".").mask(table[name].str.lower().isin(NO_VALUE))
    return _checked(replace(sheet, frame=table))


def _checked(sheet: Sheet) -> Sheet:
    table, where = sheet.frame, sheet.path
    if table.columns.has_duplicates or not {"id", "path"} & {*table}:
        raise FormatError(
            f"{where} has the columns {', '.join(table.columns[:20])}. Name the instances in a "
            "column 'id' or 'path', and give each column a name of its own."
        )
    if table.empty:
        raise FormatError(f"{where} lists no instances. Give a row for each.")
    others = table.columns.difference(_KNOWN, sort=False)
    for name in others:
        for meant in get_close_matches(name.lower(), {*FACTS} - {*table}, n=1, cutoff=0.7):
            warn(f"{where}: the column {name!r} is not used. If it is meant to, name it {meant!r}.")
    frame = table.reindex(columns=_KNOWN).astype("str").apply(lambda cells: cells.str.strip())
    frame["id"] = frame["id" if "id" in table else "path"]
    text = replace(sheet, frame=frame.fillna(""))
    text.refuse(text.names("id", unique=True).str.contains(r"[\r\n]"), "id", "has a line break.")
    frame = frame.mask(frame == "")
    for name in ("category", "difficulty", "status"):
        frame[name], is_bad, problem = _read_fact(name, frame[name])
        text.refuse(is_bad, name, problem)
    for fact in FACTS:
        frame[f"{fact}_source"] = frame[f"{fact}_source"].fillna("table").where(frame[fact].notna())
    return replace(sheet, frame=frame.assign(**{name: table[name].array for name in others}))


def _read_fact(name: str, cells: pd.Series) -> tuple[pd.Series, pd.Series, str]:
    """The values, where they are invalid, and what is then wrong with them."""
    if name in _WORDS:
        words = cells.str.lower().replace(_LONG_STATUSES)
        problem = f"is no {name}. Write one of {', '.join(_WORDS[name])}."
        return words, words.notna() & ~words.isin(_WORDS[name]), problem
    # A library has few distinct difficulties, so each is parsed once.
    numbers = cells.map({x: pd.to_numeric(x, errors="coerce") for x in cells.dropna().unique()})
    is_bad = cells.notna() & ~numbers.astype(float).between(0, MAX_DIFFICULTY)
    return numbers.astype(float).abs(), is_bad, f"is no number from 0 to {MAX_DIFFICULTY}."


def _listing(path: StrPath, text: str) -> Sheet:
    """The count, a line for each instance, and perhaps a line that begins with END."""
    lines = pd.Series(pc.split_pattern(pa.scalar(text, pa.large_string()), "\n").values, dtype=str)
    lines = lines.set_axis(lines.index + 1).str.strip()
    lines = lines[lines != ""]
    (first, announced), lines = next(iter(lines.items())), lines.iloc[1:]
    lines = lines[~lines.str.match(r"END(?:\s|$)")]
    parts = pc.utf8_split_whitespace(pa.array(lines, pa.large_string()), max_splits=6)
    is_short = np.asarray(pc.list_value_length(parts)) != len(_FIELDS)
    if is_short.any():
        line = lines.index[is_short][0]
        raise FormatError(f"{path}, line {line}: fields are missing. Write: {' '.join(_FIELDS)}.")
    if announced.lstrip("0") != str(len(lines)).lstrip("0"):
        raise FormatError(
            f"{path}, line {first}: expected the count of the {len(lines)} benchmarks that follow, "
            f"found {announced[:60]!r}. Correct the count, or restore the missing lines."
        )
    columns = {name: pc.list_element(parts, place) for place, name in enumerate(_FIELDS)}
    return Sheet(path, pa.table(columns).to_pandas().set_axis(lines.index))


def metadata_hash(metadata: pd.DataFrame) -> str:
    """SHA-256 of all that decides a selection, whichever file format held it."""
    digest = hashlib.sha256()
    for name in _COLUMNS:
        values = metadata[name].fillna(-1 if name == "difficulty" else "")
        digest.update(json.dumps(values.tolist(), separators=(",", ":")).encode())
    return digest.hexdigest()


def scan_files(instances: Sequence[Instance]) -> pd.DataFrame:
    """Checked metadata from the files' headers and folders."""
    folders = [Path(os.path.abspath(instance.argument)).parent for instance in instances]
    root, rows, faults = Path(os.path.commonpath(set(folders))), [], []
    for instance, folder in zip(instances, folders, strict=True):
        if re.search("[\r\n\udc80-\udcff]", instance.argument):  # the latter are no UTF-8
            raise FormatError(f"A table cannot hold the name {instance.argument!r}. Rename it.")
        facts = read_header(instance.argument).fields
        family = label(_family(folder, root, facts.get("logic")))
        rows.append({"id": instance.name, "path": instance.argument, "family": family, **facts})
    table = pd.DataFrame(rows).rename(columns=_ALIASES).reindex(columns=_COLUMNS).astype("str")
    for name in ("category", "difficulty", "status"):
        # A bad value is no error: an override table may yet correct it.
        cells = table[name].mask(table[name].str.lower().isin(["", "unknown" * (name != "status")]))
        _, is_bad, problem = _read_fact(name, cells)
        for at in cells.index[is_bad]:
            faults.append(f"{table['path'][at]}: {cells[at][:60]!r} {problem}")
        table[name] = cells.mask(is_bad)
    if faults:
        more = f" {len(faults) - 3} more values have a fault." if len(faults) > 3 else ""
        warn(
            f"{' '.join(faults[:3])}{more} Such values are left empty: correct the header, or "
            "give them in an override table."
        )
    sources = {f"{fact}_source": "folder" if fact == "family" else "header" for fact in FACTS}
    return checked_table(table.assign(**sources)).frame


def _family(folder: Path, root: Path, logic: str | None) -> str:
    """SMT-LIB keeps a family in LOGIC/FAMILY and its subfolders. Elsewhere each folder is one."""
    above = folder.parts[:-1]
    if logic in above:
        return folder.parts[len(above) - above[::-1].index(logic)]
    return folder.relative_to(root).as_posix() if folder != root else folder.name


def apply_overrides(metadata: pd.DataFrame, overrides: Sheet) -> pd.DataFrame:
    """Replace the facts that the overrides state. Both tables are checked."""
    stated = overrides.frame
    if stated[list(FACTS)].isna().all(axis=None):
        raise UsageError(f"{overrides.path} changes nothing. Fill in one of: {', '.join(FACTS)}.")
    rows = pd.Series(_find(metadata, stated["id"]), index=stated.index)
    example = metadata["id"].iloc[0]
    overrides.refuse(rows < 0, "id", f"is no id or path of the metadata, as {example!r} is.")
    overrides.refuse(rows.duplicated(), "id", "is overridden twice. Keep one.")
    stated, result = stated.set_axis(metadata.index[rows]).reindex(metadata.index), metadata.copy()
    for fact in FACTS:
        _set(result, fact, stated[fact], "override")
    return result


def apply_pilot(metadata: pd.DataFrame, runs: pd.DataFrame) -> pd.DataFrame:
    """Fill in unknown statuses, compute difficulties, and note each disagreement."""
    runs = _matched(metadata, runs)
    if len(unfinished := runs["row"][runs["status"] == "pending"].unique()):
        warn(
            f"The pilot has pending runs on {counted(len(unfinished), 'instance')}, whose "
            "metadata is left as it was. Let the pilot finish to rate them."
        )
    runs = runs[~runs["row"].isin(unfinished)]
    _refuse_unsolved(runs)
    known = metadata["status"].where(metadata["status"] != "unknown")
    stated = known.reindex(runs["row"]).set_axis(runs.index)
    contradicts = runs["claim"].notna() & stated.notna() & (runs["claim"] != stated)
    claims = runs.dropna(subset="claim")
    split = claims.groupby("row")["claim"].nunique() > 1
    disputed = split.index[split].union(runs.loc[contradicts, "row"].unique())

    result = metadata.copy()
    agreed = claims[claims["solved"]].groupby("row")["claim"].first()
    agreed = agreed.drop(disputed, errors="ignore").reindex(metadata.index)
    _set(result, "status", agreed.where(known.isna()), "pilot")
    difficulty = _difficulty(runs.assign(unsolved=~runs["solved"] | contradicts))
    overridden = metadata["difficulty_source"] == "override"
    _set(result, "difficulty", difficulty.reindex(metadata.index).mask(overridden), "pilot")

    notes = _disagreements(metadata, claims[claims["row"].isin(disputed)])
    result.loc[runs["row"].unique(), "disagreement"] = None
    if notes:
        result.loc[list(notes), "disagreement"] = list(notes.values())
        examples = " ".join(f"{metadata.at[row, 'id']}: {notes[row]}." for row in list(notes)[:3])
        warn(
            f"The answers disagree on {counted(len(notes), 'instance')}, whose status is left as "
            f"it was. {examples} The column 'disagreement' lists all; an override can settle them."
        )
    return result


def _set(metadata: pd.DataFrame, fact: str, values: pd.Series, source: str) -> None:
    given = values.notna()
    metadata[fact] = metadata[fact].mask(given, values.astype(metadata[fact].dtype))
    metadata[f"{fact}_source"] = metadata[f"{fact}_source"].mask(given, source)


def _find(metadata: pd.DataFrame, names: pd.Series) -> np.ndarray:
    """The position of each name, taken as an id or else as a path; -1 if it is neither."""
    rows = pd.Index(metadata["id"]).get_indexer(names)
    if (rows >= 0).all():
        return rows
    ids = metadata["id"].set_axis(metadata["path"].map(os.path.abspath, na_action="ignore"))
    wanted = pd.Index(names[rows < 0].map(os.path.abspath))
    ids = ids[ids.index.isin(wanted)]
    for path in ids.index[ids.index.duplicated()]:
        raise UsageError(
            f"{os.path.relpath(path)!r} is the path of the ids {listed(ids[path].tolist())}. "
            "Name the instance by its id, or give each its own path in the metadata."
        )
    rows[rows < 0] = pd.Index(metadata["id"]).get_indexer(ids.reindex(wanted))
    return rows


def _matched(metadata: pd.DataFrame, runs: pd.DataFrame) -> pd.DataFrame:
    if absent := [name for name in _PILOT_COLUMNS if name not in runs]:
        raise UsageError(f"The pilot's runs lack {', '.join(absent)}. Give a pilot's results.")
    codes, names = pd.factorize(runs["instance"].astype("str"), use_na_sentinel=False)
    rows = _find(metadata, pd.Series(names).fillna(""))
    if not (rows >= 0).any():
        ran = f"It ran {names[0]!r}" if len(names) else "It has no runs"
        raise UsageError(
            f"No instance of the pilot is in the metadata. {ran}, and the metadata lists "
            f"{metadata['id'].iloc[0]!r}. Scan and run from the same working directory."
        )
    if strangers := int((rows < 0).sum()):
        warn(
            f"The metadata lacks {counted(strangers, 'instance')} of the pilot, such as "
            f"{names[rows < 0][0]!r}. Their runs are not used."
        )
    solved = runs["solved"].fillna(False).astype(bool)
    runs = runs[list(_PILOT_COLUMNS[1:-1])].astype("str").assign(row=rows[codes], solved=solved)
    # A crashed run's output proves nothing; a stopped one may already have printed a model.
    runs["claim"] = runs["answer"].map(_CLAIMS).astype("str").where(runs["status"] != "error")
    return runs[runs["row"] >= 0].reset_index(drop=True)


def _refuse_unsolved(runs: pd.DataFrame) -> None:
    """Such a pilot rates all its instances alike, and mostly its command is wrong."""
    if runs["row"].nunique() > 1 and not runs["solved"].any():
        endings = runs["status"].replace("ok", "no answer").value_counts()
        raise UsageError(
            f"The pilot solved none of its {counted(len(runs), 'run')} "
            f"({', '.join(f'{ending}: {count}' for ending, count in endings.items())}), so it can "
            "rate no instance. See errors() of its results, or give it a higher timeout."
        )


def _difficulty(runs: pd.DataFrame) -> pd.Series:
    """Repetitions are averaged first, so that each configuration has the same weight."""
    share = runs.groupby(["row", "configuration"])["unsolved"].mean().groupby("row").mean()
    # The margin keeps a half that floating point puts just below 0.5 from rounding down.
    return np.floor(MAX_DIFFICULTY * share.astype(float) + 0.5 + 1e-9)


def _disagreements(metadata: pd.DataFrame, claims: pd.DataFrame) -> dict[int, str]:
    """By row, who gives which answer, as in "sat by the header; unsat by z3"."""
    stated = metadata.loc[claims["row"].unique()].query("status in ('sat', 'unsat')")
    voices = {r.Index: {r.status: [f"the {r.status_source}"]} for r in stated.itertuples()}
    for row, claim, name in claims[["row", "claim", "configuration"]].drop_duplicates().to_numpy():
        voices.setdefault(row, {}).setdefault(claim, []).append(name)
    return {
        row: "; ".join(f"{answer} by {', '.join(names)}" for answer, names in sides.items())
        for row, sides in voices.items()
    }
