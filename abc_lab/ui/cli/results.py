"""The commands that analyse: `compare`, `rank` and `select`."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict

import typer

from abc_lab.errors import AbcLabWarning, UsageError
from abc_lab.notes import all_notes_by
from abc_lab.ui.cli.options import Reading, command, flag, read, refuse, tell

if TYPE_CHECKING:
    import pandas as pd


# The views that take each option which not all do.
_TAKEN_BY = {
    "k": ("scores", "effects", "race"),
    "seed": ("scores", "effects", "race"),
    "best_known": ("quality",),
    "value": ("rank", "pairwise"),
}


class Testing(TypedDict, total=False):
    """The arguments of `Results.compare`.

    Args:
        value: What the test compares; time by default.
        min_time: The test drops instances where all runs are faster; 0.1 by default.
    """

    value: Literal["time", "cost"]
    min_time: float


class Thresholds(TypedDict, total=False):
    """The arguments of `Results.changes_from`.

    Args:
        min_percent: The least change that counts; 10 by default.
        min_seconds: The same in seconds; by default 1% of the limit, from 0.05 to 5.
        min_cost_percent: The least change in cost that counts; 5 by default.
        rule: An ABC comparison script, in place of those thresholds.
    """

    min_percent: float
    min_seconds: float
    min_cost_percent: float
    rule: Path


@command
def compare(
    results: Path,
    reference: Path | None = None,
    *,
    configurations: tuple[str, str] | None = None,
    alpha: float = 0.05,
    format: Literal["text", "html", "csv"] = "text",
    testing: Testing,
    thresholds: Thresholds,
    reading: Reading,
) -> None:
    """Look for regressions (compare NEW OLD), or test two configurations.

    Exits 3 on a regression, or on a wrong or disputed answer.

    Args:
        results: An experiment folder or a file of results.
        reference: Earlier results, to look for regressions.
        configurations (A B): Test whether one of these two is faster.
        alpha: The significance level.
        format: csv has a row per change, or per instance.
    """
    if (reference is None) == (configurations is None):
        raise UsageError(
            "Give either a reference (compare NEW OLD) or two configurations "
            "(compare RESULTS --configurations A B)."
        )
    needed = "--configurations" if reference else "a reference"
    refuse(testing if reference else thresholds, f"applies only with {needed}. Leave it out")
    new = read(results, reading)
    old = read(reference, reading, merged=None) if reference else None
    found: Any
    with warnings.catch_warnings(action="ignore", category=AbcLabWarning):  # The notes say it.
        if old is None:
            found = new.compare(*configurations or (), alpha=alpha, **testing)
        else:
            found = new.changes_from(old, alpha=alpha, **thresholds)
    if format == "csv":
        _echo_csv(found.frame, [found.summary, *found.notes])
    else:
        typer.echo(found.to_html() if format == "html" else str(found))
    tell(note for note in new.answers.notes if note not in found.notes)
    if new.answers.alarm or (reference and found.regressed):
        raise typer.Exit(3)
    if reference and not found.compared:
        raise UsageError(
            f"{results} and {reference} have no finished instance and configuration in common. "
            "They are matched by name."
        )


@command
def rank(
    results: Path,
    *,
    reading: Reading,
    scores: bool = False,
    quality: bool = False,
    effects: bool = False,
    race: bool = False,
    pairwise: Literal["pi", "r", "p"] | None = None,
    value: Literal["time", "cost"] | None = None,
    k: float | None = None,
    seed: int | None = None,
    best_known: Path | None = None,
    min_time: float = 0.1,
    alpha: float | None = None,
    format: Literal["text", "latex", "csv"] = "text",
    full_notes: bool = False,
) -> None:
    """Rank the configurations, and mark the neighbours that cannot be told apart.

    Where runs have costs, their quality follows. Exits 3 on a wrong or disputed answer.

    Args:
        results: An experiment folder or a file of results.
        scores: Print solved, PAR-k and the virtual best instead.
        quality: Print how good the solutions are instead.
        effects: Print what each value of a grid gains instead.
        race: Print the verdict of the race, or replay one, instead.
        pairwise: Print this matrix of each against each instead.
        value: What to rank by; time by default.
        k: The k of PAR-k; 2 by default.
        seed: For the intervals, or a race's order; 1 by default.
        best_known: A sheet of the best known costs, with --quality.
        min_time: A test drops instances where all runs are faster.
        alpha: The significance level; 0.05 by default.
        format: What to print.
        full_notes: Every note in full, in place of three lines.
    """
    given = {"k": k, "seed": seed, "best_known": best_known, "value": value, "alpha": alpha}
    options: dict[str, Any] = {name: each for name, each in given.items() if each is not None}
    views = {"scores": scores, "quality": quality, "effects": effects, "race": race}
    views["pairwise"] = bool(pairwise)
    view, *others = [name for name, wanted in views.items() if wanted] or ["rank"]
    refuse(others, f"and --{view} print different tables. Give one of them")
    if quality:
        options.pop("alpha", None)
    for name in options.keys() & _TAKEN_BY:
        if view not in _TAKEN_BY[name]:
            takers = " or ".join(map(flag, _TAKEN_BY[name])).replace("--rank", "the ranking")
            refuse([name], f"applies only with {takers}. Choose that, or leave it out")

    from abc_lab.analysis.costs import has_costs
    from abc_lab.report.tables.frames import NotedFrame
    from abc_lab.result_set import runs_of

    whole = read(results, reading)
    runs = runs_of(whole)
    if view in _TAKEN_BY["value"]:
        options = {"value": "time" if runs.timed else "cost", "min_time": min_time} | options
    with warnings.catch_warnings(action="ignore", category=AbcLabWarning):  # The notes say it.
        found = getattr(whole, view)(**options)
    if pairwise and format == "csv":
        _echo_csv(getattr(found, pairwise), found.notes)
    elif pairwise or (race and format == "text"):
        with all_notes_by(None if full_notes else "--full-notes"):
            shown = getattr(found, f"to_{format}")(pairwise) if pairwise else str(found)
        typer.echo(shown.rstrip("\n"))
    elif race:
        notes = [found.summary, *found.notes]
        _echo(NotedFrame.of(found.frame, notes, name=whole.name, kind="race"), format, full_notes)
    else:
        _echo(found, format, full_notes)
    if view == "rank" and format == "text" and has_costs(runs):
        typer.echo()
        quality_table = whole.quality()
        # What the ranking has said of the runs is not said again.
        quality_table.attrs["notes"] = [n for n in quality_table.notes if n not in found.notes]
        _echo(quality_table, format, full_notes)
    if whole.answers.alarm:
        raise typer.Exit(3)


def _echo(frame: "pd.DataFrame", format: str, full_notes: bool) -> None:
    if format == "csv":
        _echo_csv(frame, frame.attrs["notes"])
    else:
        typer.echo(getattr(frame, f"to_{format}")(notes="full" if full_notes else True), nl=False)


def _echo_csv(frame: "pd.DataFrame", notes: list[str]) -> None:
    from abc_lab.report.tables.export import frame_to_csv

    typer.echo(frame_to_csv(frame), nl=False)
    tell(notes)


class Drawing(TypedDict, total=False):
    """The arguments of `select_instances`.

    Args:
        seed: From 0 to 2^30 - 1. Without it, one is picked and printed.
        size: Instances per division, besides the checks; 100 by default.
        shares: Percentages of industrial, crafted and random instances; 85,10,5 by default.
        family_cap: The most instances of a family in the draw; 200 by default, and 0 for no cap.
        easy_threshold: The highest difficulty that is easy; 2 by default.
        keep_unknown: Draw instances of unknown status too.
    """

    seed: int
    size: int
    shares: str
    family_cap: int | None
    easy_threshold: float
    keep_unknown: bool


@command
def select(
    file: str,
    *,
    drawing: Drawing,
    scan: bool = False,
    overrides: Path | None = None,
    pilot: Path | None = None,
    paths: bool = False,
    report: bool = False,
    save: Path | None = None,
) -> None:
    """Choose a fair, reproducible set of instances, as SMT-COMP does.

    Ids go to stdout, statistics to stderr.

    Args:
        file: Metadata: SMT-COMP's listing or a CSV, compressed or not.
        scan: FILE is a quoted glob: read the instances' own headers.
        overrides: A table that corrects the metadata.
        pilot: An experiment that gives statuses and difficulties.
        paths: Print paths instead of ids.
        report: Add each division's cells and slack to the statistics.
        save: A folder for metadata.csv, selected.csv and selection.tex.
    """
    from abc_lab.selection import refine_metadata, scan_instances, select_instances

    metadata = scan_instances(file) if scan else file
    if overrides or pilot:
        results = read(pilot, {}) if pilot else None
        metadata = refine_metadata(metadata, overrides=overrides, pilot=results)
    if drawing.get("family_cap") == 0:
        drawing["family_cap"] = None
    selection = select_instances(metadata, **drawing)
    if save:
        selection.save(save)
    frame = selection.frame
    names = frame["path"].fillna(frame["id"]) if paths else frame["id"]
    typer.echo("".join(f"{name}\n" for name in names), nl=False)
    typer.echo((selection.to_text() if report else repr(selection)).rstrip(), err=True)
    for division in selection.summary.index if report else ():
        typer.echo("\n" + selection.to_text(division=division).rstrip(), err=True)
    if "seed" not in drawing:
        typer.echo(f"To repeat this selection, add: --seed {selection.seed}", err=True)
