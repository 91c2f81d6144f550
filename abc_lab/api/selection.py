"""Choose a fair, reproducible set of instances."""

import os
import secrets
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from abc_lab.api import record_mode
from abc_lab.api.experiment import Experiment
from abc_lab.api.selected import METADATA_FILE, Selection
from abc_lab.definition.instances import expand_instances
from abc_lab.errors import AbcLabWarning, UsageError
from abc_lab.formats.files import StrPath
from abc_lab.formats.selection_metadata import read_table, scan_files
from abc_lab.selection import report
from abc_lab.selection.example import write_example_library
from abc_lab.selection.generator import SEED_LIMIT
from abc_lab.selection.grouping import checked_grouping
from abc_lab.selection.metadata import Origin, checked_metadata
from abc_lab.selection.refinement import apply_overrides, apply_pilot
from abc_lab.selection.rules import checked_rules

if TYPE_CHECKING:
    from abc_lab.api.results import Results

__all__ = [
    "Selection",
    "example_library",
    "read_metadata",
    "refine_metadata",
    "scan_instances",
    "select_instances",
]


def read_metadata(path: StrPath) -> pd.DataFrame:
    """Read a row per instance from SMT-COMP's listing or a spreadsheet, compressed or not."""
    return read_table(_recorded_metadata() or path)[0].reset_index(drop=True)


def scan_instances(instances: StrPath | Sequence[StrPath]) -> pd.DataFrame:
    """Make a row per file that the globs match, from its SMT-LIB header and its folder."""
    if recorded := _recorded_metadata():
        return read_metadata(recorded)
    groups = expand_instances(instances, os.getcwd())
    return scan_files([instance for group in groups.values() for instance in group])


def refine_metadata(
    metadata: pd.DataFrame | StrPath,
    *,
    overrides: pd.DataFrame | StrPath | None = None,
    pilot: "Results | pd.DataFrame | None" = None,
) -> pd.DataFrame:
    """Return the metadata, corrected by an override table and completed from a pilot.

    The pilot fills in unknown statuses and computes every difficulty that is not overridden.
    Answers that disagree are warned of and listed in the column `disagreement`.
    """
    if recorded := _recorded_metadata():
        return read_metadata(recorded)
    frame = _table(metadata, "metadata")[0].reset_index(drop=True)
    if overrides is not None:
        frame = apply_overrides(frame, *_table(overrides, "overrides"))
    if pilot is not None:
        runs = pilot if isinstance(pilot, pd.DataFrame) else getattr(pilot, "runs", None)
        if not isinstance(runs, pd.DataFrame):
            raise UsageError(
                f"pilot is a {type(pilot).__name__}. Give the pilot's results: "
                "experiment.results(), or read_results(folder)."
            )
        frame = apply_pilot(frame, runs)
    return frame


def select_instances(
    metadata: pd.DataFrame | StrPath,
    *,
    seed: int | None = None,
    size: int = 100,
    shares: Sequence[float] | Mapping[str, float] | str = (85, 10, 5),
    family_cap: int | None = 200,
    easy_threshold: float = 2,
    keep_unknown: bool = False,
    group_by: str | None = None,
) -> Selection:
    """Draw a stratified sample, as SMT-COMP 2007 did.

    Args:
        metadata: A row per instance, or a file for `read_metadata`.
        seed: From 0 to 2**30 - 1. Without one, a seed is picked and kept in the result.
        size: Instances per division, on top of its check benchmarks.
        shares: The percentages of industrial, crafted and random instances.
        family_cap: The most instances of one family that enter the draw, or None.
        easy_threshold: The highest difficulty that is easy.
        keep_unknown: Give instances of unknown status cells of their own, not leave them out.
        group_by: "division" or "family": the groups of a benchmark on this selection.
            The default is "division" if the metadata has any.
    """
    recorded = _recorded_provenance()
    if seed is None:
        seed = recorded["seed"] if recorded else secrets.randbelow(SEED_LIMIT)
    rules = checked_rules(
        seed=seed,
        size=size,
        shares=shares,
        family_cap=family_cap,
        easy_threshold=easy_threshold,
        keep_unknown=keep_unknown,
    )
    frame = _table(_recorded_metadata() or metadata, "metadata")[0].reset_index(drop=True)
    selection = Selection(frame, rules, checked_grouping(group_by, frame))
    for concern in report.concerns(selection._sample, rules):
        warnings.warn(concern, AbcLabWarning, stacklevel=2)
    if recorded and recorded != selection.provenance:
        warnings.warn(
            "This is not the selection that the record's runs were made on: its metadata or its "
            'parameters differ. experiment.provenance["selection"] describes that one.',
            AbcLabWarning,
            stacklevel=2,
        )
    return selection


def example_library(folder: StrPath = "example-library") -> str:
    """Write 40 small SMT-LIB instances to try a selection on, and return their glob."""
    if not record_mode.folder():
        write_example_library(Path(folder))
    return os.path.join(folder, "**", "*.smt2")


def _recorded_metadata() -> Path | None:
    """A record shows the selection that was made, without the library or the pilot."""
    folder = record_mode.folder()
    return folder / METADATA_FILE if folder and (folder / METADATA_FILE).is_file() else None


def _recorded_provenance() -> dict[str, Any] | None:
    folder = record_mode.folder()
    return Experiment.open(folder).provenance.get("selection") if folder else None


def _table(given: object, argument: str) -> tuple[pd.DataFrame, Origin]:
    if isinstance(given, pd.DataFrame):
        origin = Origin(f"The {argument} table")
        return checked_metadata(given, origin), origin
    if isinstance(given, str | os.PathLike):
        return read_table(given)
    raise UsageError(f"{argument} is a {type(given).__name__}. Give a DataFrame or a file's path.")
