"""Choose a fair, reproducible set of instances."""

import os
import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from abc_lab.analysis import metadata as tables
from abc_lab.analysis import sampling
from abc_lab.analysis.sampling import OVER_CAP, TOTAL, UNCATEGORISED, UNKNOWN_STATUS
from abc_lab.definition.files import StrPath
from abc_lab.definition.instances import expand_instances
from abc_lab.definition.values import choice
from abc_lab.errors import DefinitionError, UsageError, unknown_name, warn
from abc_lab.notes import Note, as_notes, texts
from abc_lab.overview import Overview
from abc_lab.report.tables.export import save_frame
from abc_lab.report.tables.frames import frame_to_latex
from abc_lab.store.saving import Content, save_files
from abc_lab.store.session import current_session
from abc_lab.wording import counted, html_escape, listed

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from abc_lab.result_set import Results

_MAX_SHOWN_DIVISIONS = 200
_HEADINGS = {UNKNOWN_STATUS: "unknown", OVER_CAP: "capped"}
_MEANINGS = {
    "unknown": "left out for an unknown status",
    "capped": "left out by the family cap",
    "check": "always selected, on top of the size",
}
# With these the summary fits the width of a paper.
_ABBREVIATIONS = {"unknown": "unkn.", "available": "avail.", "industrial": "ind."}
_ABBREVIATIONS |= {"crafted": "craft.", "random": "rand.", UNCATEGORISED: "uncat."}


class Selection:
    """What `select_instances` chose, and why. It is valid as a benchmark's `instances`."""

    def __init__(self, metadata: pd.DataFrame, rules: sampling.Rules, group_by: str) -> None:
        self._metadata, self._rules, self._group_by = metadata, rules, group_by
        self._draw, self._hash = sampling.Draw(metadata, rules), tables.metadata_hash(metadata)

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
        return self._draw.summary.copy()

    @property
    def report(self) -> pd.DataFrame:
        """By division, category and cell: how many were available, wanted and selected."""
        return self._draw.report.copy()

    @property
    def slack(self) -> pd.DataFrame:
        """The slots that a category or cell could not fill: where they went, and why."""
        return self._draw.slack.copy()

    @property
    def left_out(self) -> pd.DataFrame:
        """The metadata of every other instance, with the `reason`."""
        frame = self._metadata.assign(cell=self._draw.cells, reason=self._draw.reasons)
        return frame.dropna(subset="reason").reset_index(drop=True)

    @property
    def provenance(self) -> dict[str, Any]:
        """All that is needed to repeat the selection on the same metadata, and to check it."""
        parameters = asdict(self._rules)
        return {
            "method": "smtcomp-2007",
            "seed": parameters.pop("seed"),
            "parameters": {**parameters, "group_by": self._group_by},
            "input_sha256": self._hash,
            "listed": len(self._metadata),
            "selected": len(self),
        }

    def instance_groups(self) -> dict[str, list[str]]:
        """The selected paths by group, in the metadata's order."""
        if not len(self):
            raise DefinitionError(
                "The selection is empty, because every instance has an unknown status. Fill the "
                "statuses from a pilot, or select with keep_unknown=True."
            )
        labels = self._draw.divisions
        if self._group_by == "family":  # Families of two divisions may share a name.
            prefix = labels + "/" if labels.nunique() > 1 else ""
            labels = (prefix + self._metadata["family"]).fillna(labels)
        rows = self._metadata.iloc[sorted(self._draw.selected)]
        paths = rows["path"].fillna(rows["id"])
        for path in paths[paths.duplicated()]:
            first, second, *_ = rows["id"][paths == path]
            raise DefinitionError(
                f"The selected ids {first!r} and {second!r} have the same path {path!r}. "
                "Give each instance its own path in the metadata's column 'path'."
            )
        groups = paths.groupby(labels).agg(list)
        return {label: groups[label] for label in labels.unique() if label in groups}

    def to_text(self, *, division: str | None = None) -> str:
        """The summary, or one division's report, as plain text.

        Args:
            division: The division to report on; by default the summary of all.
        """
        return self._section(division).to_text("full") + "\n"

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
        frame, notes = self._account(division)
        frame = frame.rename(columns=_ABBREVIATIONS) if len(frame.columns) > 6 else frame
        look: dict[str, Any] = {"style": style, "caption": caption, "label": label}
        return frame_to_latex(frame, digits={"wanted": 2}, notes=notes, **look)

    def plot(
        self, *, division: str | None = None, ax: "Axes | None" = None, width: float | None = None
    ) -> "Figure":
        """Selected against wanted: by division, or by cell within the given or only division.

        Args:
            division: The one to show.
            ax: Axes to draw in, in place of a new figure.
            width: The new figure's width in points.
        """
        from abc_lab.report.plots.statistics import plot_cells, plot_divisions

        if division is None and len(self._draw.summary) > 1:
            return plot_divisions(self.summary, ax, width)
        division = self._draw.summary.index[0] if division is None else division
        return plot_cells(self._report_of(division), division, ax, width)

    def save(self, folder: StrPath) -> None:
        """Write `metadata.csv` (the input), `selected.csv` and `selection.tex` (the summary).

        A copy of the input, `metadata-HASH.csv`, outlasts later selections for the records' sake.

        Args:
            folder: Where to write them, such as the experiment's folder.
        """
        metadata, lasting = partial(save_frame, self._metadata), f"metadata-{self._hash[:16]}"
        files: dict[str, Content] = {
            "metadata.csv": metadata,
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

    @property
    def notes(self) -> list[str]:
        """The rules, what the columns mean, and what was left out, the gravest first."""
        return texts(as_notes(self._account(None)[1]))

    def __repr__(self) -> str:
        return self._section(None).to_text()

    def _repr_html_(self) -> str:
        names = self._draw.summary.index
        details = "<details open>" if len(names) == 1 else "<details>"
        return self._section(None).to_html() + "".join(
            f"{details}<summary>{html_escape(name)}</summary>{self._section(name).to_html()}</details>"
            for name in names[:_MAX_SHOWN_DIVISIONS]
        )

    def _section(self, division: str | None) -> Overview:
        frame, notes = self._account(division)
        return Overview(table=frame, digits={"wanted": 2}, notes=notes)

    def _report_of(self, division: str) -> pd.DataFrame:
        if division not in self._draw.summary.index:
            raise UsageError(unknown_name("division", division, self._draw.summary.index))
        return self._draw.report[self._draw.report.index.get_level_values(0) == division]

    def _account(self, division: str | None) -> tuple[pd.DataFrame, list[Note | str]]:
        """A division's cells, with what was left out and where the slack went; or the summary."""
        if division is None:
            return self._summary_with_notes()
        draw, frame = self._draw, self._report_of(division)
        labels = [pool if cell == TOTAL else f"{pool}, {cell}" for _, pool, cell in frame.index]
        notes: list[Note | str] = []
        if unknown := draw.summary.at[division, UNKNOWN_STATUS]:
            notes.append(f"Left out for an unknown status: {unknown}.")
        capped = self._metadata["family"][(draw.reasons == OVER_CAP) & (draw.divisions == division)]
        if losses := [f"{n} of {name}" for name, n in capped.value_counts(sort=False).items()]:
            more = f" and {len(losses) - 12} more" if len(losses) > 12 else ""
            notes.append(f"Left out by the family cap: {', '.join(losses[:12])}{more}.")
        for _, source, to, slots, reason in draw.slack[draw.slack["division"] == division].values:
            fate = "stayed empty" if pd.isna(to) else f"went to {to}"
            notes.append(f"{source}: {reason}, so {slots} {fate}.")
        return frame.set_axis(pd.Index(labels, name=division)), notes

    def _summary_with_notes(self) -> tuple[pd.DataFrame, list[Note | str]]:
        frame, metadata = self._draw.summary, self._metadata
        if len(frame) > 1:
            frame = pd.concat([frame, frame.sum().to_frame("total").T]).rename_axis("division")
        unused = [name for name in (*_HEADINGS, *sampling.POOLS, "check") if not frame[name].any()]
        frame = frame.drop(columns=[*unused, "wanted"]).rename(columns=_HEADINGS)
        source = f"Input: {counted(len(metadata), 'instance')}, SHA-256 {self._hash[:16]}."
        notes: list[Note | str] = [
            Note("legend", each) for each in (self._rules.describe(), source)
        ]
        meant = [f"{name.title()}: {means}." for name, means in _MEANINGS.items() if name in frame]
        notes += [Note("legend", each) for each in meant]
        if hardest := self._hardest_left_out():
            notes.append(f"The hardest are left out: {hardest} that the pilot did not solve.")
        if disputed := metadata["disagreement"].count():
            notes.append(f"Instances on whose answer there is a disagreement: {disputed}.")
        if absent := [f for f in ("category", "difficulty", "status") if metadata[f].isna().all()]:
            notes.append(f"The metadata states no {' or '.join(absent)} to balance.")
        return frame, notes

    def _hardest_left_out(self) -> int:
        """How many have no status because the pilot could not solve them."""
        rated = self._metadata["difficulty"].where(self._metadata["difficulty_source"] == "pilot")
        return int((rated[self._draw.reasons == UNKNOWN_STATUS] == tables.MAX_DIFFICULTY).sum())

    def _concerns(self) -> Iterator[str]:
        """What makes the sample other than its user may think."""
        summary, rules = self._draw.summary, self._rules
        short = summary[summary["selected"] - summary["check"] < rules.size]
        fewer = f"Fewer than {rules.size} instances were drawn in"
        if hardest := self._hardest_left_out():
            yield (
                f"The selection leaves out {counted(hardest, 'instance')} that the pilot could not "
                "solve, for an unknown status. These are the hardest, so the selection is "
                "easier than the library. Keep them with keep_unknown=True, or give the pilot more "
                "time."
            )
        elif len(names := short.index[short[UNKNOWN_STATUS] > 0]):
            yield (
                f"{fewer} {listed(names)}, while those of unknown status were left out. Fill their "
                "statuses from a pilot, or keep them with keep_unknown."
            )
        if len(names := short.index[short[OVER_CAP] > 0]):
            yield (
                f"{fewer} {listed(names)}, where the family cap of {rules.family_cap} left out "
                "others. Raise family_cap to use them."
            )
        spare = self._draw.report.query("category == @UNCATEGORISED and cell == @TOTAL")
        if len(names := spare.query("wanted == 0 and selected < available").index.unique(0)):
            yield (
                f"Only some instances have a category in {listed(names)}. The others are drawn "
                "only for slots that no category can fill. Give them one to give them a share."
            )
        if sampling.NO_DIVISION in summary.index:
            yield (
                f"Only some instances have a division. The others form the division "
                f"{sampling.NO_DIVISION!r}. Give them one to draw them with the rest."
            )


def read_metadata(path: StrPath) -> pd.DataFrame:
    """Read a row per instance from SMT-COMP's listing or a spreadsheet, compressed or not.

    Args:
        path: The file.
    """
    recorded = current_session().recorded_metadata(listed=True)
    return _listed(_table(recorded or path))


def scan_instances(instances: StrPath | Sequence[StrPath]) -> pd.DataFrame:
    """Make a row per file that the globs match, from its SMT-LIB header and its folder.

    Args:
        instances: A glob such as "library/**/*.smt2", or a list of globs or files.
    """
    if recorded := current_session().recorded_metadata(listed=True):
        return read_metadata(recorded)
    groups = expand_instances(instances, os.getcwd())
    return _listed(tables.scan_files([instance for group in groups.values() for instance in group]))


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
        return _table(recorded)
    frame = _table(metadata)
    if overrides is not None:
        frame = tables.apply_overrides(frame, tables.checked_table(overrides, "overrides"))
    if pilot is not None:
        runs = pilot if isinstance(pilot, pd.DataFrame) else getattr(pilot, "runs", None)
        if not isinstance(runs, pd.DataFrame):
            raise UsageError(
                f"pilot is a {type(pilot).__name__}. Give the pilot's results: "
                "experiment.results(), or read_results(folder)."
            )
        frame = tables.apply_pilot(frame, runs)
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

    >>> select_instances(scan_instances(example_library()), seed=2007, size=3).summary["selected"]
    division
    QF_BV     4
    QF_LIA    4
    Name: selected, dtype: int64
    """
    recorded = current_session().recorded_selection()
    if seed is None:
        seed = recorded["seed"] if recorded else current_session().seed(_new_seed)
    rules = sampling.checked_rules(
        seed=seed,
        size=size,
        shares=shares,
        family_cap=family_cap,
        easy_threshold=easy_threshold,
        keep_unknown=keep_unknown,
    )
    frame = _table(current_session().recorded_metadata() or metadata)
    if group_by is None:
        group_by = "division" if frame["division"].notna().any() else "family"
    selection = Selection(frame, rules, choice("group_by", group_by, sampling.GROUPINGS))
    for concern in selection._concerns():  # noqa: SLF001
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
    save_files(Path(folder), "example library", dict(_example_instances()))
    return os.path.join(folder, "**", "*.smt2")


def _new_seed() -> int:
    return secrets.randbelow(sampling.SEED_LIMIT)


def _listed(frame: pd.DataFrame) -> pd.DataFrame:
    """A record shows the metadata as it was before any refinement, too."""
    current_session().listing = frame.copy()
    return frame


def _table(given: object) -> pd.DataFrame:
    return tables.checked_table(given).frame.reset_index(drop=True)


def _example_instances() -> Iterator[tuple[str, str]]:
    """The paths and texts of 40 instances in two logics, the same each time."""
    for logic, sort in (("QF_BV", "(_ BitVec 8)"), ("QF_LIA", "Int")):
        for family, name, category, status, count, bound, assertions in _problems(logic):
            lines = [
                f"(set-logic {logic})",
                f'(set-info :category "{category}")',
                f"(set-info :status {status})",
                *(f"(declare-const x{n} {sort})" for n in range(count)),
                *(f"(assert {_below(logic, f'x{n}', bound)})" for n in range(count)),
                *(f"(assert {assertion})" for assertion in assertions),
                "(check-sat)\n",
            ]
            yield f"{logic}/{family}/{name}.smt2", "\n".join(lines)


def _problems(logic: str) -> Iterator[tuple[str, str, str, str, int, int, list[str]]]:
    """Family, name, category, status, the number of variables, their bound, and assertions."""
    less = "bvult" if logic == "QF_BV" else "<"
    yield "sanity", "empty", "check", "sat", 1, 2, []
    for tasks in (4, 8, 12, 16, 20):
        chain = [f"({less} x{n} x{n + 1})" for n in range(tasks - 1)]
        yield "schedules", f"fits-{tasks}", "industrial", "sat", tasks, tasks, chain
        yield "schedules", f"late-{tasks}", "industrial", "unsat", tasks, tasks - 1, chain
    for holes in (3, 4, 5, 13, 14):
        apart = [f"(distinct x{a} x{b})" for a, b in combinations(range(holes + 1), 2)]
        yield "pigeons", f"holes-{holes}", "crafted", "unsat", holes + 1, holes, apart
    for seed in range(1, 5):
        generator = sampling.Generator(seed)
        edges = ["(distinct x{} x{})".format(*generator.draw(2, 20)) for _ in range(15 * seed)]
        yield "colouring", f"graph-{seed}", "random", "unknown", 20, 3, edges


def _below(logic: str, variable: str, bound: int) -> str:
    if logic == "QF_BV":
        return f"(bvult {variable} (_ bv{bound} 8))"
    return f"(and (<= 0 {variable}) (< {variable} {bound}))"
