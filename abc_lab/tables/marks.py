"""What a table knows about its cells and columns besides their numbers."""

from dataclasses import dataclass
from enum import IntFlag

import numpy as np
from numpy.typing import NDArray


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
