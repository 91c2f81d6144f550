"""What every reader of results returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from abc_lab.tables.table import Table

RUN_COLUMNS = ("instance", "configuration", "repetition", "status", "wall_time")


@dataclass(frozen=True)
class Imported:
    """Results from a file that is no experiment folder.

    `runs` has RUN_COLUMNS, and those of group, answer, solved, wrong, cpu_time, memory (MiB),
    exit_code, host, cpu_model, objective and source_status (the other tool's own word) that the
    source gives. `solved`, if there, overrides our rule. Names are shown in the order in which
    they first appear. Four further columns are marks: `needs_no_answer`, if the run is solved
    without one; `answer_sought`, if a run without one is known to have given none; `averaged`, if
    a row stands for all repetitions; and `partly_solved`, if only some of those timed out.
    """

    runs: pd.DataFrame
    timeout: float
    name: str
    clock: str = "wall_time"
    """The column that `timeout` limits: wall_time or cpu_time."""
    values: pd.DataFrame | None = None
    """The source's own builder columns, indexed like `runs`. They make the default table."""
    expected: dict[str, str] | None = None
    notes: Sequence[str] = ()
    table: Table | None = None
    """Set if the source is an aggregated table. `runs` is then empty."""
    limits: dict[str, Any] | None = None
    """Other limits that the source states: memory_limit (MiB) and cpus."""
    aggregation: dict[str, str] | None = None
    """The values in the default table, and how they are aggregated."""


def no_runs() -> pd.DataFrame:
    types = dict(zip(RUN_COLUMNS, (str, str, int, str, float), strict=True))
    return pd.DataFrame({name: pd.Series(dtype=kind) for name, kind in types.items()})
