"""`abc-lab table`: print or save the table of any results."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from abc_lab.errors import UsageError

if TYPE_CHECKING:
    from abc_lab.tables.table import Table


class Format(StrEnum):
    text = "text"
    csv = "csv"
    dat = "dat"
    markdown = "markdown"
    html = "html"
    latex = "latex"
    xlsx = "xlsx"
    parquet = "parquet"
    json = "json"


class Style(StrEnum):
    booktabs = "booktabs"
    standard = "standard"
    body = "body"


class OnError(StrEnum):
    charge = "charge"
    drop = "drop"


def _option(panel: str, text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, show_default=False, **settings)


def table(
    sources: Annotated[
        list[Path],
        typer.Argument(help="Experiment folders or result files. Several are set side by side."),
    ],
    format: Annotated[
        Format | None, _option("Output", "By default that of the file's suffix, or text.")
    ] = None,
    output: Annotated[
        Path | None, _option("Output", "The file to write.", "--output", "-o")
    ] = None,
    style: Annotated[Style | None, _option("Output", "LaTeX style; booktabs by default.")] = None,
    digits: Annotated[int | None, _option("Output", "Decimals; usually 2.", min=0)] = None,
    caption: Annotated[str | None, _option("Output", "By default the benchmark's name.")] = None,
    label: Annotated[str | None, _option("Output", "LaTeX label; tab:NAME by default.")] = None,
    bold_best: Annotated[
        bool, _option("Output", "Set the least time of each row in bold.", "--bold-best")
    ] = False,
    best_by: Annotated[
        str | None, _option("Output", "Bold by another value, as in memory or answer_sets=max.")
    ] = None,
    no_notes: Annotated[
        bool, _option("Output", "Keep the notes out of the LaTeX, but for comments.", "--no-notes")
    ] = False,
    timeout: Annotated[
        str | None, _option("Reading", "A lower time limit, or the limit of a file that has none.")
    ] = None,
    output_builder: Annotated[
        list[str] | None,
        _option(
            "Reading", "Names such as time,cost, a regular expression or a script. Repeatable."
        ),
    ] = None,
    aggregation: Annotated[
        str | None, _option("Reading", "median, or time=max,timeouts=sum, or a script.")
    ] = None,
    totals: Annotated[bool, _option("Reading", "Add a row for all instances.", "--totals")] = False,
    on_error: Annotated[
        OnError | None,
        _option("Reading", "Charge a failed run the limit (the default), or drop its instance."),
    ] = None,
    runs: Annotated[bool, _option("Instead of the table", "A row per run.", "--runs")] = False,
    instances: Annotated[
        bool, _option("Instead of the table", "A row per instance.", "--instances")
    ] = False,
    errors: Annotated[
        bool, _option("Instead of the table", "The runs that ended in an error.", "--errors")
    ] = False,
    stack: Annotated[
        bool, _option("Editing", "Set several sources one below the other.", "--stack")
    ] = False,
    name: Annotated[
        list[str] | None, _option("Editing", "What to call each source. Give one for each.")
    ] = None,
    columns: Annotated[
        list[str] | None,
        _option("Editing", "Columns to show, by name or by number from 1, as in 3,4,1,2."),
    ] = None,
    rename: Annotated[
        list[str] | None, _option("Editing", "OLD=NEW for a configuration or a value. Repeatable.")
    ] = None,
    row_pattern: Annotated[
        str | None, _option("Editing", "Print each row as in '${group} & ${1} (${2})'.")
    ] = None,
) -> None:
    """Print or save the table of an experiment, or of another tool's results."""
    from abc_lab.cli.table_output import Output

    views = _given(runs=runs, instances=instances, errors=errors)
    for_tables = _given(
        aggregation=aggregation,
        totals=totals,
        on_error=on_error,
        bold_best=bold_best or best_by,
        stack=stack,
        name=name,
        columns=columns,
        rename=rename,
        row_pattern=row_pattern,
    )
    if instances and on_error:
        for_tables.remove("--on-error")
    if views and (clashing := [*views[1:], *for_tables]):
        raise UsageError(f"{views[0]} does not go with {clashing[0]}. Give one of them.")
    if views and len(sources) > 1:
        raise UsageError(f"{views[0]} takes one source, and {len(sources)} are given.")
    if len(sources) == 1 and (clashing := _given(stack=stack, name=name)):
        raise UsageError(f"{clashing[0]} is for several sources. To name one table, use --caption.")
    new_names = dict(map(_old_and_new, rename or ()))
    destination = Output.choose(
        output,
        format and format.value,
        row_pattern,
        style=style and style.value,
        digits=digits,
        caption=caption,
        label=label,
        bold_best=best_by or bold_best or None,
        notes=False if no_notes else None,
    )
    results = [_read(source, timeout, output_builder) for source in sources]
    charging = {"on_error": on_error.value} if on_error else {}
    if errors:
        destination.write_errors(results[0].errors())
    elif views:
        destination.write_frame(results[0].runs if runs else results[0].instance_table(**charging))
    else:
        tables = [each.aggregate(aggregation, totals=totals, **charging) for each in results]
        shown = _combine(tables, stack, name or _telling_names(tables, sources))
        if columns:
            shown = shown.select(*_column_names(shown, columns))
        destination.write_table(shown.rename(new_names) if new_names else shown)


def _given(**flags: object) -> list[str]:
    return [f"--{name.replace('_', '-')}" for name, value in flags.items() if value]


def _read(source: Path, timeout: str | None, builders: list[str] | None) -> Any:
    from abc_lab.api.reading import read_results

    results = read_results(source, timeout=timeout)
    if not builders:
        return results
    return results.reread(output_builder=builders[0] if len(builders) == 1 else builders)


def _telling_names(tables: list["Table"], sources: list[Path]) -> list[str] | None:
    """Two nights of one benchmark have one name, so their paths must tell them apart."""
    stems, paths = [source.stem for source in sources], [str(source) for source in sources]
    if len({each.name for each in tables} - {""}) == len(tables):
        return None
    return next((names for names in (stems, paths) if len(set(names)) == len(names)), None)


def _combine(tables: list["Table"], stack: bool, names: list[str] | None) -> "Table":
    first, *others = tables
    if not others:
        return first
    return first.stack(*others, names=names) if stack else first.join(*others, names=names)


def _column_names(shown: "Table", given: list[str]) -> list[str]:
    """Split at commas, unless the whole is a name."""
    known = {name for label in shown.frame.columns for name in (*label, ":".join(label))}
    lists = [[text] if text in known else map(str.strip, text.split(",")) for text in given]
    return [name for names in lists for name in names if name]


def _old_and_new(text: str) -> tuple[str, str]:
    # An old name is often a command line such as -n=1, so the last sign divides.
    old, _, new = text.rpartition("=")
    if not old or not new:
        raise UsageError(f"--rename {text!r} is not OLD=NEW, as in --rename 'clingo -n 1=first'.")
    return old, new
