"""Correct metadata from an override table, and complete it from a pilot's runs."""

import os

import numpy as np
import pandas as pd

from abc_lab.analysis.selection.metadata import FACTS, MAX_DIFFICULTY, Origin
from abc_lab.errors import UsageError, warn
from abc_lab.wording import counted

_PILOT_COLUMNS = ("instance", "configuration", "status", "answer", "solved")
_CLAIMS = {"sat": "sat", "optimum": "sat", "unsat": "unsat"}


def apply_overrides(
    metadata: pd.DataFrame, overrides: pd.DataFrame, origin: Origin
) -> pd.DataFrame:
    """Replace the facts that the overrides state. Both tables are checked metadata."""
    if overrides[list(FACTS)].isna().all(axis=None):
        raise UsageError(f"{origin.name} changes nothing. Fill in one of: {', '.join(FACTS)}.")
    names = overrides["id"]
    rows = pd.Series(_find(metadata, names), index=names.index)
    origin.refuse(
        rows < 0,
        lambda position: (
            f"no instance has the id or path {names.iloc[position]!r}. "
            f"Write it as the metadata does, such as {metadata['id'].iloc[0]!r}."
        ),
    )
    origin.refuse(
        rows.duplicated(),
        lambda position: f"{names.iloc[position]!r} is overridden twice. Keep one {origin.unit}.",
    )
    stated = overrides.set_axis(metadata.index[rows]).reindex(metadata.index)
    result = metadata.copy()
    for fact in FACTS:
        _set(result, fact, stated[fact], "override")
    return result


def apply_pilot(metadata: pd.DataFrame, runs: pd.DataFrame) -> pd.DataFrame:
    """Fill in unknown statuses, compute difficulties, and note each disagreement."""
    runs = _finished(_matched(metadata, runs))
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

    notes = _disagreements(metadata, known, claims[claims["row"].isin(disputed)])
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
    by_path: dict[str, list[int]] = {}
    directory = os.getcwd()
    for row, path in enumerate(metadata["path"].fillna("").tolist()):
        if path:
            by_path.setdefault(os.path.normpath(os.path.join(directory, path)), []).append(row)
    for position, name in enumerate(names.tolist()):
        if rows[position] < 0:
            found = by_path.get(os.path.normpath(os.path.join(directory, name)), [-1])
            if len(found) > 1:
                first, second = metadata["id"].iloc[found[:2]]
                raise UsageError(
                    f"{name!r} is the path of both id {first!r} and id {second!r}. "
                    "Name the instance by its id, or give each its own path in the metadata."
                )
            rows[position] = found[0]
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
    status = runs["status"].astype("str").to_numpy()
    # A crashed run's output proves nothing; a stopped one may already have printed a model.
    claim = runs["answer"].astype("str").map(_CLAIMS).astype("str").where(status != "error")
    matched = pd.DataFrame(
        {
            "row": rows[codes],
            "configuration": runs["configuration"].astype("str").array,
            "status": status,
            "pending": status == "pending",
            "claim": claim.array,
            "solved": runs["solved"].fillna(False).to_numpy(bool),
        }
    )
    return matched[matched["row"] >= 0]


def _finished(runs: pd.DataFrame) -> pd.DataFrame:
    unfinished = runs.loc[runs["pending"], "row"].unique()
    if len(unfinished):
        warn(
            f"The pilot has pending runs on {counted(len(unfinished), 'instance')}, whose "
            "metadata is left as it was. Let the pilot finish to rate them."
        )
    return runs[~runs["row"].isin(unfinished)]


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


def _disagreements(
    metadata: pd.DataFrame, known: pd.Series, claims: pd.DataFrame
) -> dict[int, str]:
    voices: dict[int, dict[str, list[str]]] = {}
    for row, claim, name in claims[["row", "claim", "configuration"]].drop_duplicates().to_numpy():
        if row not in voices:
            source = f"the {metadata.at[row, 'status_source']}"
            voices[row] = {} if pd.isna(known[row]) else {known[row]: [source]}
        voices[row].setdefault(claim, []).append(name)
    return {
        row: "; ".join(f"{answer} by {', '.join(names)}" for answer, names in sides.items())
        for row, sides in voices.items()
    }
