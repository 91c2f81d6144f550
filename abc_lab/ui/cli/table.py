"""`abc-lab table`: print or save the table of any results."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from abc_lab.errors import AbcLabError, UsageError
from abc_lab.ui.cli.options import ReadingFlags, with_reading_flags

if TYPE_CHECKING:
    from abc_lab.report.tables.table import Table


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


class Spread(StrEnum):
    ci = "ci"
    sd = "sd"
    range = "range"


def _option(text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=text, show_default=False, **settings)


@with_reading_flags
def table(
    reading: ReadingFlags,
    sources: Annotated[
        list[Path],
        typer.Argument(
            metavar="SOURCE",
            help="Experiment folders or result files. Several are set side by side; --with merges.",
        ),
    ],
    format: Annotated[
        Format | None, _option("By default that of the file's suffix, or text.")
    ] = None,
    output: Annotated[
        Path | None, _option("The file to write.", "--output", "-o", metavar="FILE")
    ] = None,
    style: Annotated[Style | None, _option("LaTeX style; booktabs by default.")] = None,
    digits: Annotated[int | None, _option("Decimals; usually 2.", metavar="N", min=0)] = None,
    caption: Annotated[
        str | None, _option("By default the benchmark's name.", metavar="TEXT")
    ] = None,
    label: Annotated[
        str | None, _option("LaTeX label; tab:NAME by default.", metavar="TEXT")
    ] = None,
    width: Annotated[
        float | None, _option("LaTeX: the text's width; 345 by default.", metavar="POINTS")
    ] = None,
    wide: Annotated[bool, _option("LaTeX: a table*, across two columns.", "--wide")] = False,
    bold_best: Annotated[
        bool, _option("Set the best time of each row in bold.", "--bold-best")
    ] = False,
    best_by: Annotated[
        str | None,
        _option("Bold by other values, as in solved,par2 or answer_sets=max.", metavar="VALUE"),
    ] = None,
    no_notes: Annotated[
        bool, _option("Keep the notes out of the LaTeX, but for comments.", "--no-notes")
    ] = False,
    full_notes: Annotated[
        bool, _option("LaTeX: the notes in full, not in their short form.", "--full-notes")
    ] = False,
    output_builder: Annotated[
        list[str] | None,
        _option(
            "Names such as solved,par2, a regular expression or a script. Repeatable.",
            metavar="BUILDER",
        ),
    ] = None,
    aggregation: Annotated[
        str | None, _option("median, or time=max,timeouts=sum, or a script.", metavar="HOW")
    ] = None,
    totals: Annotated[bool, _option("Add a row for all instances.", "--totals")] = False,
    spread: Annotated[Spread | None, _option("Add each cell's spread over repetitions.")] = None,
    baseline: Annotated[
        str | None, _option("Add speed-ups over this configuration.", metavar="NAME")
    ] = None,
    transpose: Annotated[bool, _option("A row per configuration.", "--transpose")] = False,
    on_error: Annotated[
        OnError | None,
        _option("Charge a failed run the limit (the default), or drop its instance."),
    ] = None,
    runs: Annotated[bool, _option("List the runs instead.", "--runs")] = False,
    instances: Annotated[bool, _option("Give the instance table instead.", "--instances")] = False,
    errors: Annotated[bool, _option("List the runs that ended in an error.", "--errors")] = False,
    stack: Annotated[bool, _option("Set several sources one below the other.", "--stack")] = False,
    name: Annotated[
        list[str] | None, _option("What to call each source. Give one for each.", metavar="NAME")
    ] = None,
    columns: Annotated[
        list[str] | None,
        _option(
            "Columns to show, by name or by number from 1, as in 3,4,1,2. Or what a sheet's "
            "columns hold, as in instance=cnf,wall_time=t. Repeatable.",
            metavar="COLUMNS",
        ),
    ] = None,
    rename: Annotated[
        list[str] | None,
        _option("OLD=NEW for a configuration or a value. Repeatable.", metavar="OLD=NEW"),
    ] = None,
    row_pattern: Annotated[
        str | None, _option("Print each row as in '${group} & ${1} (${2})'.", metavar="PATTERN")
    ] = None,
) -> None:
    """Print or save the table of an experiment, or of another tool's results.

    Exits 3 on a wrong or disputed answer, and 1 if the table is empty.
    """
    from abc_lab.result_set import run_rows, runs_of, values_of
    from abc_lab.ui.cli.table_output import Output

    roles = [
        text for text in columns or () if _names_roles(text, [*sources, *(reading.merged or ())])
    ]
    columns = [text for text in columns or () if text not in roles]
    views = _given(runs=runs, instances=instances, errors=errors)
    for_tables = _given(
        aggregation=aggregation,
        totals=totals,
        spread=spread,
        baseline=baseline,
        transpose=transpose,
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
        raise UsageError(
            f"{views[0]} takes one source, and {len(sources)} are given. --with merges them."
        )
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
        width=width,
        bold_best=best_by or bold_best or None,
        notes=False if no_notes else "full" if full_notes else None,
        wide=wide or None,
    )
    # Only a single text may list names, as in "time,(?P<n>...)".
    builder = output_builder[0] if output_builder and len(output_builder) == 1 else output_builder
    results = [
        reading.read(each, output_builder=builder or None, columns=",".join(roles) or None)
        for each in sources
    ]
    charging = {"on_error": on_error.value} if on_error else {}
    is_empty = False
    if errors:
        destination.write_errors(results[0].errors())
    elif views:
        frame = (
            run_rows(runs_of(results[0]), values_of(results[0]), for_file=True)
            if runs
            else results[0].instance_table(**charging)
        )
        destination.write_frame(frame, [*results[0].notes, *frame.attrs.get("notes", ())])
        is_empty = frame.empty
    else:
        added: dict[str, Any] = {"spread": spread and spread.value, "baseline": baseline}
        tables = [
            each.aggregate(aggregation, totals=totals, **added, **charging) for each in results
        ]
        shown = _combine(tables, stack, name or _telling_names(tables, sources))
        if columns:
            shown = shown.select(*_column_names(shown, columns))
        shown = shown.rename(new_names) if new_names else shown
        destination.write_table(shown.transpose() if transpose else shown)
        is_empty = any(each.frame.empty for each in tables)
    if any(each.answers.alarm for each in results):
        raise typer.Exit(3)
    if is_empty:
        raise AbcLabError(
            "The table is empty; its notes say why. If runs are pending, wait for them. If a "
            "value is missing, look at the runs with --runs."
        )


def _given(**flags: object) -> list[str]:
    return [f"--{name.replace('_', '-')}" for name, value in flags.items() if value]


def _names_roles(text: str, sources: list[Path]) -> bool:
    """Whether --columns says what a sheet holds, and not what to show."""
    from abc_lab.results.importers.columns import KEYS

    key, equals, _ = text.partition("=")
    is_mapping = text.startswith("{") or bool(equals and key.strip() in KEYS)
    return is_mapping and any(source.is_file() for source in sources)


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
