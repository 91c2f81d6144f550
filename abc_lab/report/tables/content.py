"""What a table holds: its numbers, and what it knows about its cells and columns besides."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntFlag

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from abc_lab.notes import Note

COLUMN_LEVELS = ["configuration", "value"]


class Fault(IntFlag):
    """Why a run is unsolved although no limit stopped it. The numbers are stored."""

    ERROR = 1
    WRONG = 2
    UNANSWERED = 4


SIGNS = {Fault.ERROR: "*", Fault.WRONG: "!", Fault.UNANSWERED: "?"}
WORDS = {Fault.ERROR: "error", Fault.WRONG: "wrong answer", Fault.UNANSWERED: "no full answer"}

# Marks have the shape (3, rows, columns): a cell's faults, its number of runs that lack the
# value, and its number of runs.
Marks = NDArray[np.int32]
FAULTS, GAPS, RUNS = range(3)


def no_marks(rows: int, columns: int) -> Marks:
    return np.zeros((3, rows, columns), dtype=np.int32)


def signs(faults: int) -> str:
    return "".join(sign for fault, sign in SIGNS.items() if faults & fault) if faults else ""


@dataclass(frozen=True)
class Meaning:
    """The value that a column came from, whatever it is called now, and its aggregation."""

    value: str
    aggregation: str = ""
    bound: str = ""  # "low" or "high", for an end of that value's spread
    spread: str = ""  # of a bound: "ci", "sd", "range", or "ratio" for a speed-up's interval

    @property
    def central(self) -> "Meaning":
        return Meaning(self.value, self.aggregation)


def par_factor(value: str) -> float | None:
    """The k of a value that is named as PAR-k is."""
    found = re.fullmatch(r"par([0-9]+(?:\.[0-9]+)?)", value)
    return float(found[1]) if found else None


@dataclass(frozen=True, eq=False)
class Content:
    """`frame` has a row per group, and the columns (configuration, value), each with a meaning."""

    frame: pd.DataFrame
    marks: Marks
    meanings: Sequence[Meaning]
    counts: NDArray[np.int64] | None = None  # of the instances in each row
    name: str = ""
    notes: Sequence[Note] = ()
    has_totals: bool = False
    timeout: float | None = None
    clock: str = ""  # wall or cpu
    terms: str = ""  # a sentence that names the clock and the limit
    heading: str = "instance"  # what the groups are
    maximize: bool = False  # whether a higher cost is better
    latex: frozenset[str] = frozenset()  # the names that are LaTeX
    variant: tuple[str, ...] = ()  # how it departs from the default table, for its label
    transposed: bool = False  # shown with a row per configuration; `frame` stays as it is

    @property
    def groups(self) -> pd.Index:
        """The rows but for the totals."""
        return self.frame.index[: len(self.frame) - self.has_totals]

    def bounds_of(self, at: int) -> list[int]:
        """The two columns with this one's spread, if they follow it."""
        labels, central = self.frame.columns, self.meanings[at]
        after = [(each.central, each.bound) for each in self.meanings[at + 1 : at + 3]]
        if after == [(central, "low"), (central, "high")] and labels[at][0] == labels[at + 2][0]:
            return [at + 1, at + 2]
        return []
