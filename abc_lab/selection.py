"""Choose a fair, reproducible set of instances."""

import os
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from abc_lab.analysis.selection import report
from abc_lab.analysis.selection.example import example_instances
from abc_lab.analysis.selection.generator import SEED_LIMIT
from abc_lab.analysis.selection.metadata import Origin, checked_metadata, metadata_hash
from abc_lab.analysis.selection.reading import read_table, scan_files
from abc_lab.analysis.selection.refinement import apply_overrides, apply_pilot
from abc_lab.analysis.selection.rules import Rules, checked_rules
from abc_lab.analysis.selection.sampling import (
    Division,
    Draw,
    checked_grouping,
    draw_sample,
    instance_groups,
)
from abc_lab.definition.files import StrPath
from abc_lab.definition.instances import expand_instances
from abc_lab.errors import UsageError, unknown_name, warn
from abc_lab.overview import Overview, render
from abc_lab.report.tables.export import save_frame
from abc_lab.session import current_session
from abc_lab.store.saving import Content, save_files

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from abc_lab.result_set import Results

METADATA_FILE = "metadata.csv"

_METHOD = "smtcomp-2007"
_MAX_SHOWN_DIVISIONS = 200


class Selection:
    """What `select_instances` chose, and why. It is valid as a benchmark's `instances`."""

    def __init__(self, metadata: pd.DataFrame, rules: Rules, group_by: str, draw: Draw) -> None:
        self._metadata = metadata
        self._rules = rules
        self._group_by = group_by
        self._draw = draw
        self._hash = metadata_hash(metadata)

    @property
    def seed(self) -> int:
        """The seed that gives this selection again."""
        return self._rules.seed

    @property
    def ids(self) -> list[str]:
        """By division: the check benchmarks, then the others in the order they were drawn."""
        return self._metadata["id"].iloc[self._draw.selected].tolist()

    @property
    def frame(self) -> pd.DataFrame:
        """The metadata of the selected instances, in the order of `ids`, with their `cell`."""
        frame = self._metadata.assign(cell=self._draw.cells)
        return frame.iloc[self._draw.selected].reset_index(drop=True)

    @property
    def summary(self) -> pd.DataFrame:
        """By division: how many were listed, left out, available, wanted and selected."""
        return report.summary_frame(self._draw, self._rules)

    @property
    def report(self) -> pd.DataFrame:
        """By division, category and cell: how many were available, wanted and selected."""
        return report.report_frame(self._draw.divisions, list(self._draw.cells.categories))

    @property
    def slack(self) -> pd.DataFrame:
        """The slots that a category or cell could not fill: where they went, and why."""
        return report.slack_frame(self._draw)

    @property
    def left_out(self) -> pd.DataFrame:
        """The metadata of every other instance, with the `reason`."""
        return report.left_out_frame(self._metadata, self._draw)

    @property
    def provenance(self) -> dict[str, Any]:
        """All that is needed to repeat the selection on the same metadata, and to check it."""
        parameters = asdict(self._rules)
        return {
            "method": _METHOD,
            "seed": parameters.pop("seed"),
            "parameters": {**parameters, "group_by": self._group_by},
            "input_sha256": self._hash,
            "listed": len(self._metadata),
            "selected": len(self),
        }

    def instance_groups(self) -> dict[str, list[str]]:
        """The selected paths by group, in the metadata's order."""
        return instance_groups(self._metadata, self._draw.selected, self._group_by)

    def to_text(self, *, division: str | None = None) -> str:
        """The summary, or one division's report, as plain text.

        Args:
            division: The division to report on; by default the summary of all.
        """
        return self._section(division).to_text() + "\n"

    def to_latex(
        self,
        *,
        division: str | None = None,
        style: str = "booktabs",
        caption: str | None = None,
        label: str | None = None,
    ) -> str:
        """The summary, or one division's report, as a fragment for `\\input`.

        Args:
            division: The division to report on; by default the summary of all.
            style: "booktabs", "standard" (no package needed) or "body" (the rows alone).
            caption: The table's caption, as text.
            label: The table's LaTeX label.
        """
        return report.section_latex(self._section(division), style, caption, label)

    def plot(
        self, *, division: str | None = None, ax: "Axes | None" = None, width: float | None = None
    ) -> "Figure":
        """Selected against wanted: by division, or by cell within the given or only division.

        Args:
            division: The one to show.
            ax: Axes to draw in, in place of a new figure.
            width: The new figure's width in points.

        Args:
            division: The division whose cells to show.
        """
        from abc_lab.report.plots.statistics import plot_cells, plot_divisions

        divisions = self._draw.divisions
        if division is None and len(divisions) > 1:
            return plot_divisions(self.summary, ax, width)
        shown = divisions[0] if division is None else self._division(division)
        cells = list(self._draw.cells.categories)
        return plot_cells(report.report_frame([shown], cells), shown.name, ax, width)

    def save(self, folder: StrPath) -> None:
        """Write `metadata.csv` (the input), `selected.csv` and `selection.tex` (the summary).

        A copy of the input, `metadata-HASH.csv`, outlasts later selections for the records' sake.

        Args:
            folder: Where to write them, such as the experiment's folder.
        """
        metadata, lasting = partial(save_frame, self._metadata), f"metadata-{self._hash[:16]}"
        files: dict[str, Content] = {
            METADATA_FILE: metadata,
            "selected.csv": partial(save_frame, self.frame),
            "selection.tex": self.to_latex(),
        }
        save_files(Path(folder), "selection", files)
        # A later selection replaces those, but not what a record of this one needs.
        files, listing = {f"{lasting}.csv": metadata}, current_session().listing
        if listing is not None and len(listing) == len(self._metadata):
            files[f"{lasting}-listed.csv"] = partial(save_frame, listing)
        save_files(Path(folder), lasting, files)

    def __len__(self) -> int:
        return len(self._draw.selected)

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        shown = self._draw.divisions[:_MAX_SHOWN_DIVISIONS]
        details = {
            each.name: report.division_section(self._metadata, self._draw, each) for each in shown
        }
        return render(
            "analysis/selection/templates/report.html",
            summary=self._section(None),
            divisions=details,
        )

    def _section(self, division: str | None) -> Overview:
        if division is None:
            return report.summary_section(self._metadata, self._draw, self._rules, self._hash)
        return report.division_section(self._metadata, self._draw, self._division(division))

    def _division(self, name: str) -> Division:
        divisions = {division.name: division for division in self._draw.divisions}
        if name not in divisions:
            raise UsageError(unknown_name("division", name, divisions))
        return divisions[name]


def read_metadata(path: StrPath) -> pd.DataFrame:
    """Read a row per instance from SMT-COMP's listing or a spreadsheet, compressed or not.

    Args:
        path: The file.
    """
    recorded = current_session().recorded_metadata(listed=True)
    return _listed(read_table(recorded or path)[0].reset_index(drop=True))


def scan_instances(instances: StrPath | Sequence[StrPath]) -> pd.DataFrame:
    """Make a row per file that the globs match, from its SMT-LIB header and its folder.

    Args:
        instances: A glob such as "library/**/*.smt2", or a list of globs or files.
    """
    if recorded := current_session().recorded_metadata(listed=True):
        return read_metadata(recorded)
    groups = expand_instances(instances, os.getcwd())
    return _listed(scan_files([instance for group in groups.values() for instance in group]))


def refine_metadata(
    metadata: pd.DataFrame | StrPath,
    *,
    overrides: pd.DataFrame | StrPath | None = None,
    pilot: "Results | pd.DataFrame | None" = None,
) -> pd.DataFrame:
    """Return the metadata, corrected by an override table and completed from a pilot.

    The pilot fills in unknown statuses and computes every difficulty that is not overridden.
    Answers that disagree are warned of and listed in the column `disagreement`.

    Args:
        metadata: A row per instance, or a file for `read_metadata`.
        overrides: A table or a file, with an instance's `id` and the cells to replace.
        pilot: The results of a short experiment on the same instances.
    """
    if recorded := current_session().recorded_metadata():
        return read_table(recorded)[0].reset_index(drop=True)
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
    recorded = current_session().recorded_selection()
    if seed is None:
        seed = recorded["seed"] if recorded else current_session().seed(_new_seed)
    rules = checked_rules(
        seed=seed,
        size=size,
        shares=shares,
        family_cap=family_cap,
        easy_threshold=easy_threshold,
        keep_unknown=keep_unknown,
    )
    frame = _table(current_session().recorded_metadata() or metadata, "metadata")[0].reset_index(
        drop=True
    )
    draw = draw_sample(frame, rules)
    selection = Selection(frame, rules, checked_grouping(group_by, frame), draw)
    for concern in report.concerns(draw, rules):
        warn(concern)
    if recorded and recorded != selection.provenance:
        warn(
            "This is not the selection that the record's runs were made on: its metadata or its "
            'parameters differ. experiment.provenance["selection"] describes that one.'
        )
    return selection


def example_library(folder: StrPath = "example-library") -> str:
    """Write 40 small SMT-LIB instances to try a selection on, and return their glob.

    Args:
        folder: Where to write them.
    """
    save_files(Path(folder), "example library", dict(example_instances()))
    return os.path.join(folder, "**", "*.smt2")


def _new_seed() -> int:
    return secrets.randbelow(SEED_LIMIT)


def _listed(frame: pd.DataFrame) -> pd.DataFrame:
    """A record shows the metadata as it was before any refinement, too."""
    current_session().listing = frame.copy()
    return frame


def _table(given: object, argument: str) -> tuple[pd.DataFrame, Origin]:
    if isinstance(given, pd.DataFrame):
        origin = Origin(f"The {argument} table")
        return checked_metadata(given, origin), origin
    if isinstance(given, str | os.PathLike):
        return read_table(given)
    raise UsageError(f"{argument} is a {type(given).__name__}. Give a DataFrame or a file's path.")
