"""Settle the time limit of imported results, between what a file states and what was asked."""

import math

import pandas as pd

from abc_lab.errors import FormatError
from abc_lab.formats.files import StrPath

DEFAULT_TIMEOUT = 300.0
ASK_FOR_TIMEOUT = "Pass the limit in seconds: timeout=... in Python, --timeout on the command line."


def settle_limit(
    path: StrPath,
    stated: pd.Series,
    asked: float | None,
    notes: list[str],
    *,
    longest_if_all_solved: float | None = None,
) -> float:
    """The limit to read under, given each run's stated one (NaN if there is none)."""
    limits = sorted(stated.dropna().unique())
    if limits and limits[0] <= 0:
        raise FormatError(f"{path} states a time limit of {limits[0]:g} s. Correct it.")
    if limits and asked is not None and asked > limits[0]:
        raise FormatError(
            f"{path} was measured with a limit of {limits[0]:g} s, so it cannot say what happens "
            f"within {asked:g} s. Leave the timeout out, or give a lower one."
        )
    if asked is not None:
        if limits and asked < limits[0]:
            notes.append(f"Read under a timeout of {asked:g} s; the runs had {limits[0]:g} s.")
        return float(asked)
    if len(limits) > 1:
        notes.append(
            f"The time limits differ, from {limits[0]:g} s to {limits[-1]:g} s. "
            "All runs are read under the lowest."
        )
    if limits:
        return float(limits[0])
    if longest_if_all_solved is None:
        raise FormatError(
            f"{path} does not state its time limit, which decides what is unsolved and what that "
            f"costs. {ASK_FOR_TIMEOUT}"
        )
    limit = max(DEFAULT_TIMEOUT, math.floor(longest_if_all_solved) + 1.0)
    notes.append(f"The file states no time limit and no run met one; {limit:g} s stands in for it.")
    return limit


def longest_if_all_solved(runs: pd.DataFrame, clock: str) -> float | None:
    unsolved = runs["status"] != "ok"
    if "solved" in runs:
        unsolved |= ~runs["solved"]
    elif "answer" in runs:
        unsolved |= runs["answer"].isna() | (runs["answer"] == "unknown")
    if "wrong" in runs:
        unsolved |= runs["wrong"]
    return None if unsolved.any() else float(runs[clock].max())


def values_under_limit(values: pd.DataFrame, too_slow: pd.Series, limit: float) -> pd.DataFrame:
    """Builder columns as they are when the runs that are too slow count as timeouts."""
    if not too_slow.any():
        return values
    values = values.mask(too_slow, axis=0)
    for column, charge in (("time", limit), ("timeouts", 1)):
        if column in values:
            values[column] = values[column].mask(too_slow, charge)
    return values
