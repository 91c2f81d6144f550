"""`abc-lab table`: print or save the table of any results."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import typer

from abc_lab.errors import AbcLabError, UsageError
from abc_lab.ui.cli.options import ReadingFlags, command, flag

if TYPE_CHECKING:
    from abc_lab.report.tables.table import Table


@command
def table(
    sources: list[Path],
    *,
    reading: ReadingFlags,
    format: Literal["text", "csv", "dat", "markdown", "html", "latex", "xlsx", "parquet", "json"]
    | None = None,
    output: Path | None = None,
    style: Literal["booktabs", "standard", "body"] | None = None,
    digits: int | None = None,
    caption: str | None = None,
    label: str | None = None,
    width: float | None = None,
    wide: bool = False,
    bold_best: bool = False,
    best_by: str | None = None,
    no_notes: bool = False,
    full_notes: bool = False,
    output_builder: list[str] | None = None,
    aggregation: str | None = None,
    totals: bool = False,
    spread: Literal["ci", "sd", "range"] | None = None,
    baseline: str | None = None,
    transpose: bool = False,
    on_error: Literal["charge", "drop"] | None = None,
    runs: bool = False,
    instances: bool = False,
    errors: bool = False,
    stack: bool = False,
    name: list[str] | None = None,
    columns: list[str] | None = None,
    rename: list[str] | None = None,
    row_pattern: str | None = None,
) -> None:
    """Print or save the table of an experiment, or of another tool's results.

    Exits 3 on a wrong or disputed answer, and 1 if the table is empty.

    Args:
        sources (SOURCE): Experiment folders or result files. Several are set side by side; --with
            merges.
        format: By default that of the file's suffix, or text.
        output (--output -o FILE): The file to write.
        style: LaTeX style; booktabs by default.
        digits (N): Decimals; usually 2.
        caption (TEXT): By default the benchmark's name.
        label (TEXT): LaTeX label; tab:NAME by default.
        width (POINTS): LaTeX: the text's width; 345 by default.
        wide: LaTeX: a table*, across two columns.
        bold_best: Set the best time of each row in bold.
        best_by (VALUE): Bold by other values, as in solved,par2 or answer_sets=max.
        no_notes: Leave out the notes. LaTeX keeps them as comments.
        full_notes: Every note in full, in place of three lines.
        output_builder (BUILDER): Names such as solved,par2, a regular expression or a script.
            Repeatable.
        aggregation (HOW): median, or time=max,timeouts=sum, or a script.
        totals: Add a row for all instances.
        spread: Add each cell's spread over repetitions.
        baseline (NAME): Add speed-ups over this configuration.
        transpose: A row per configuration.
        on_error: Charge a failed run the limit (the default), or drop its instance.
        runs: List the runs instead.
        instances: Give the instance table instead.
        errors: List the runs that ended in an error.
        stack: Set several sources one below the other.
        name (NAME): What to call each source. Give one for each.
        columns (COLUMNS): Columns to show, by name or by number from 1, as in 3,4,1,2. Or what a
            sheet's columns hold, as in instance=cnf,wall_time=t. Repeatable.
        rename (OLD=NEW): OLD=NEW for a configuration or a value. Repeatable.
        row_pattern (PATTERN): Print each row as in '${group} & ${1} (${2})'.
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
        format,
        row_pattern,
        style=style,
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
    charging = {"on_error": on_error} if on_error else {}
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
        added: dict[str, Any] = {"spread": spread, "baseline": baseline}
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
    return [flag(name) for name, value in flags.items() if value]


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
