"""`abc-lab rank`: the ranking, or another view of who is best."""

import warnings
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from abc_lab.errors import AbcLabWarning, UsageError
from abc_lab.ui.cli.compare import Value, echo_csv, given
from abc_lab.ui.cli.options import ReadingFlags, Source, with_reading_flags

if TYPE_CHECKING:
    import pandas as pd


class Format(StrEnum):
    text = "text"
    latex = "latex"
    csv = "csv"


class Matrix(StrEnum):
    pi = "pi"
    r = "r"
    p = "p"


# The views that take each option which not all do.
_TAKEN_BY = {
    "k": ("scores", "effects", "race"),
    "seed": ("scores", "effects", "race"),
    "best_known": ("quality",),
    "value": ("rank", "pairwise"),
}


@with_reading_flags
def rank(
    results: Source,
    reading: ReadingFlags,
    scores: Annotated[
        bool, typer.Option("--scores", help="Print solved, PAR-k and the virtual best instead.")
    ] = False,
    quality: Annotated[
        bool, typer.Option("--quality", help="Print how good the solutions are instead.")
    ] = False,
    effects: Annotated[
        bool, typer.Option("--effects", help="Print what each value of a grid gains instead.")
    ] = False,
    race: Annotated[
        bool, typer.Option("--race", help="Print the verdict of the race, or replay one, instead.")
    ] = False,
    pairwise: Annotated[
        Matrix | None, typer.Option(help="Print this matrix of each against each instead.")
    ] = None,
    value: Annotated[
        Value | None, typer.Option(help="What to rank by.", show_default="time")
    ] = None,
    k: Annotated[float | None, typer.Option("-k", help="The k of PAR-k.", show_default="2")] = None,
    seed: Annotated[
        int | None, typer.Option(help="For the intervals, or a race's order.", show_default="1")
    ] = None,
    best_known: Annotated[
        Path | None, typer.Option(help="A sheet of the best known costs, with --quality.")
    ] = None,
    min_time: Annotated[
        float, typer.Option(help="A test drops instances where all runs are faster.")
    ] = 0.1,
    alpha: Annotated[
        float | None, typer.Option(help="The significance level.", show_default="0.05")
    ] = None,
    format: Annotated[Format, typer.Option(help="What to print.")] = Format.text,
) -> None:
    """Rank the configurations, and mark the neighbours that cannot be told apart.

    Where runs have costs, their quality follows. Exits 3 on a wrong or disputed answer.
    """
    options = given(k=k, seed=seed, best_known=best_known, value=value and value.value)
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
    if pairwise and format is Format.csv:
        echo_csv(getattr(found, pairwise), found.notes)
    elif pairwise:
        draw = found.to_latex if format is Format.latex else found.to_text
        typer.echo(draw(pairwise.value).rstrip("\n"))
    elif race and format is Format.text:
        typer.echo(str(found))
    elif race:
        notes = [found.summary, *found.notes]
        _echo(NotedFrame.of(found.frame, notes, name=read.name, kind="race"), format)
    else:
        _echo(found, format)
    if view == "rank" and format is Format.text and has_costs(runs):
        typer.echo(f"\n{read.quality()}")
    if read.answers.alarm:
        raise typer.Exit(3)


def _view(views: dict[str, bool], options: dict[str, Any]) -> str:
    view, *others = [name for name, wanted in views.items() if wanted] or ["rank"]
    if others:
        raise UsageError(f"--{view} and --{others[0]} print different tables. Give one of them.")
    if stray := next((name for name in options if view not in _TAKEN_BY[name]), None):
        flag = "-k" if stray == "k" else f"--{stray.replace('_', '-')}"
        takers = " or ".join(f"--{each}" for each in _TAKEN_BY[stray])
        takers = takers.replace("--rank", "the ranking")
        raise UsageError(f"{flag} applies only with {takers}. Choose that, or leave it out.")
    return view


def _echo(frame: "pd.DataFrame", format: Format) -> None:
    if format is Format.csv:
        echo_csv(frame, frame.attrs["notes"])
    else:
        typer.echo((frame.to_latex() if format is Format.latex else str(frame)).rstrip("\n"))
