"""The commands that test and rank: `compare` and `rank`."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import typer

from abc_lab.errors import AbcLabWarning, UsageError
from abc_lab.ui.cli.options import ReadingFlags, command, flag, given
from abc_lab.wording import one_line

if TYPE_CHECKING:
    import pandas as pd


# The views that take each option which not all do.
_TAKEN_BY = {
    "k": ("scores", "effects", "race"),
    "seed": ("scores", "effects", "race"),
    "best_known": ("quality",),
    "value": ("rank", "pairwise"),
}


@command
def compare(
    results: Path,
    reference: Path | None = None,
    *,
    reading: ReadingFlags,
    configurations: tuple[str, str] | None = None,
    value: Literal["time", "cost"] | None = None,
    min_time: float | None = None,
    min_percent: float | None = None,
    min_seconds: float | None = None,
    min_cost_percent: float | None = None,
    rule: Path | None = None,
    alpha: float = 0.05,
    format: Literal["text", "html", "csv"] = "text",
) -> None:
    """Look for regressions (compare NEW OLD), or test two configurations.

    Exits 3 on a regression, or on a wrong or disputed answer.

    Args:
        results: An experiment folder or a file of results.
        reference: Earlier results, to look for regressions.
        configurations (A B): Test whether one of these two is faster.
        value: What the test compares; time by default.
        min_time: The test drops instances where all runs are faster; 0.1 by default.
        min_percent: The least change that counts; 10 by default.
        min_seconds: The least change that counts; 5 by default.
        min_cost_percent: The least change in cost that counts; 5 by default.
        rule: An ABC comparison script, in place of those thresholds.
        alpha: The significance level.
        format: csv has a row per change, or per instance.
    """
    test = given(min_time=min_time, value=value)
    thresholds = given(
        min_percent=min_percent,
        min_seconds=min_seconds,
        min_cost_percent=min_cost_percent,
        rule=rule,
    )
    if (reference is None) == (configurations is None):
        raise UsageError(
            "Give either a reference (compare NEW OLD) or two configurations "
            "(compare RESULTS --configurations A B)."
        )
    if option := next(iter(test if reference else thresholds), None):
        needed = "--configurations" if reference else "a reference"
        raise UsageError(f"{flag(option)} applies only with {needed}. Leave it out.")

    new = reading.read(results)
    old = replace(reading, merged=None).read(reference) if reference else None
    found: Any
    with warnings.catch_warnings(action="ignore", category=AbcLabWarning):  # The notes say it.
        if old is None:
            found = new.compare(*configurations or (), alpha=alpha, **test)
        else:
            found = new.changes_from(old, alpha=alpha, **thresholds)
    if format == "csv":
        _echo_csv(found.frame, [found.summary, *found.notes])
    else:
        typer.echo(found.to_html() if format == "html" else str(found))
    for note in new.answers.notes:
        if note not in found.notes:
            typer.echo(one_line(note), err=True)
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
    reading: ReadingFlags,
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
    options = given(k=k, seed=seed, best_known=best_known, value=value)
    views = {"scores": scores, "quality": quality, "effects": effects, "race": race}
    view = _view(views | {"pairwise": bool(pairwise)}, options)
    options |= {} if quality else given(alpha=alpha)

    from abc_lab.analysis.costs import has_costs
    from abc_lab.report.tables.frames import NotedFrame
    from abc_lab.result_set import runs_of

    read = reading.read(results)
    runs = runs_of(read)
    if view in _TAKEN_BY["value"]:
        options = {"value": "time" if runs.timed else "cost", "min_time": min_time} | options
    with warnings.catch_warnings(action="ignore", category=AbcLabWarning):  # The notes say it.
        found = getattr(read, view)(**options)
    if pairwise and format == "csv":
        _echo_csv(getattr(found, pairwise), found.notes)
    elif pairwise:
        draw = found.to_latex if format == "latex" else found.to_text
        typer.echo(draw(pairwise).rstrip("\n"))
    elif race and format == "text":
        typer.echo(str(found))
    elif race:
        notes = [found.summary, *found.notes]
        _echo(NotedFrame.of(found.frame, notes, name=read.name, kind="race"), format, full_notes)
    else:
        _echo(found, format, full_notes)
    if view == "rank" and format == "text" and has_costs(runs):
        typer.echo()
        quality_table = read.quality()
        # What the ranking has said of the runs is not said again.
        quality_table.attrs["notes"] = [n for n in quality_table.notes if n not in found.notes]
        _echo(quality_table, format, full_notes)
    if read.answers.alarm:
        raise typer.Exit(3)


def _view(views: dict[str, bool], options: dict[str, Any]) -> str:
    view, *others = [name for name, wanted in views.items() if wanted] or ["rank"]
    if others:
        raise UsageError(f"--{view} and --{others[0]} print different tables. Give one of them.")
    if stray := next((name for name in options if view not in _TAKEN_BY[name]), None):
        takers = " or ".join(f"--{each}" for each in _TAKEN_BY[stray])
        takers = takers.replace("--rank", "the ranking")
        raise UsageError(f"{flag(stray)} applies only with {takers}. Choose that, or leave it out.")
    return view


def _echo(frame: "pd.DataFrame", format: str, full_notes: bool) -> None:
    if format == "csv":
        _echo_csv(frame, frame.attrs["notes"])
    else:
        typer.echo(getattr(frame, f"to_{format}")(notes="full" if full_notes else True), nl=False)


def _echo_csv(frame: "pd.DataFrame", notes: list[str]) -> None:
    from abc_lab.report.tables.export import frame_to_csv

    typer.echo(frame_to_csv(frame), nl=False)
    typer.echo("\n".join(map(one_line, notes)), err=True)
