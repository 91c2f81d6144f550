"""`abc-lab compare`: results against a reference, or one configuration against another."""

import warnings
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from abc_lab.errors import AbcLabWarning, UsageError
from abc_lab.ui.cli.options import Alpha, ReadingFlags, Source, with_reading_flags

if TYPE_CHECKING:
    import pandas as pd


class Value(StrEnum):
    time = "time"
    cost = "cost"


class Format(StrEnum):
    text = "text"
    html = "html"
    csv = "csv"


@with_reading_flags
def compare(
    results: Source,
    reading: ReadingFlags,
    reference: Annotated[
        Path | None,
        typer.Argument(metavar="REFERENCE", help="Earlier results, to look for regressions."),
    ] = None,
    configurations: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="A B", help="Test whether one of these two is faster."),
    ] = None,
    value: Annotated[
        Value | None, typer.Option(help="What the test compares.", show_default="time")
    ] = None,
    min_time: Annotated[
        float | None,
        typer.Option(
            help="The test drops instances where all runs are faster.", show_default="0.1"
        ),
    ] = None,
    min_percent: Annotated[
        float | None, typer.Option(help="The least change that counts.", show_default="10")
    ] = None,
    min_seconds: Annotated[
        float | None, typer.Option(help="The least change that counts.", show_default="5")
    ] = None,
    min_cost_percent: Annotated[
        float | None, typer.Option(help="The least change in cost that counts.", show_default="5")
    ] = None,
    rule: Annotated[
        Path | None, typer.Option(help="An ABC comparison script, in place of those thresholds.")
    ] = None,
    alpha: Alpha = 0.05,
    format: Annotated[
        Format, typer.Option(help="csv has a row per change, or per instance.")
    ] = Format.text,
) -> None:
    """Look for regressions (compare NEW OLD), or test two configurations.

    Exits 3 on a regression, or on a wrong or disputed answer.
    """
    test = given(min_time=min_time, value=value and value.value)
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
        raise UsageError(f"--{option.replace('_', '-')} applies only with {needed}. Leave it out.")

    from abc_lab.analysis.changes import Changes
    from abc_lab.analysis.comparison import Comparison
    from abc_lab.wording import one_line

    new = reading.read(results)
    old = replace(reading, merged=None).read(reference) if reference else None
    found: Changes | Comparison
    with warnings.catch_warnings(action="ignore", category=AbcLabWarning):  # The notes say it.
        if old is None:
            found = new.compare(*configurations or (), alpha=alpha, **test)
        else:
            found = new.changes_from(old, alpha=alpha, **thresholds)
    if format is Format.csv:
        echo_csv(found.frame, [found.summary, *found.notes])
    else:
        typer.echo(found.to_html() if format is Format.html else str(found))
    for note in new.answers.notes:
        if note not in found.notes:
            typer.echo(one_line(note), err=True)
    if new.answers.alarm or (isinstance(found, Changes) and found.regressed):
        raise typer.Exit(3)
    if isinstance(found, Changes) and not found.compared:
        raise UsageError(
            f"{results} and {reference} have no finished instance and configuration in common. "
            "They are matched by name."
        )


def echo_csv(frame: "pd.DataFrame", notes: list[str]) -> None:
    from abc_lab.report.tables.export import frame_to_csv
    from abc_lab.wording import one_line

    typer.echo(frame_to_csv(frame), nl=False)
    typer.echo("\n".join(map(one_line, notes)), err=True)


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
