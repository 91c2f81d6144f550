"""Turn selected rows into a benchmark's groups of instances."""

import numpy as np
import pandas as pd

from abc_lab.errors import DefinitionError, UsageError, unknown_name
from abc_lab.selection.sampling import Rows, division_names

GROUPINGS = ("division", "family")


def checked_grouping(group_by: str | None, metadata: pd.DataFrame) -> str:
    if group_by is None:
        return "division" if metadata["division"].notna().any() else "family"
    if group_by not in GROUPINGS:
        raise UsageError("group_by: " + unknown_name("grouping", group_by, GROUPINGS))
    return group_by


def instance_groups(metadata: pd.DataFrame, selected: Rows, group_by: str) -> dict[str, list[str]]:
    if not len(selected):
        raise DefinitionError(
            "The selection is empty, because every instance has an unknown status. Fill the "
            "statuses from a pilot, or select with keep_unknown=True."
        )
    labels = division_names(metadata)
    if group_by == "family":
        # Families of two divisions may share a name.
        prefix = labels + "/" if labels.nunique() > 1 else ""
        labels = (prefix + metadata["family"]).fillna(labels)
    rows = np.sort(selected)
    groups: dict[str, list[str]] = {label: [] for label in labels.unique()}
    for label, path in zip(labels.iloc[rows], selected_paths(metadata.iloc[rows]), strict=True):
        groups[label].append(path)
    return {label: paths for label, paths in groups.items() if paths}


def selected_paths(rows: pd.DataFrame) -> list[str]:
    """An instance without a path is named by its id."""
    paths = rows["path"].fillna(rows["id"])
    repeated = paths[paths.duplicated()]
    if len(repeated):
        first, second = rows["id"][paths == repeated.iloc[0]].iloc[:2]
        raise DefinitionError(
            f"The selected ids {first!r} and {second!r} have the same path {repeated.iloc[0]!r}. "
            "Give each instance its own path in the metadata's column 'path'."
        )
    return paths.tolist()
