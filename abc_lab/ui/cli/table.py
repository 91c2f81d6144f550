"""`abc-lab table`: print or save the table of any results."""

import shutil
import sys
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import typer

from abc_lab.errors import AbcLabError, UsageError
from abc_lab.store.files import save_text
from abc_lab.ui.cli.options import ReadingFlags, command, flag, given
from abc_lab.wording import one_line

if TYPE_CHECKING:
    import pandas as pd

    from abc_lab.report.tables.table import Table


_OPTIONS_OF = {
    "text": ("digits", "caption", "notes"),
    "markdown": ("digits", "caption", "bold_best", "notes"),
    "html": ("digits", "caption", "bold_best", "notes"),
    "latex": ("digits", "caption", "bold_best", "label", "style", "notes", "width", "wide"),
    "json": (),
} | dict.fromkeys(("csv", "dat", "xlsx", "parquet"), ("digits",))
_FOR_TABLES = ["aggregation", "totals", "spread", "baseline", "transpose", "on_error", "bold_best"]
_FOR_TABLES += ["best_by", "stack", "name", "columns", "rename", "row_pattern"]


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

    has_sheet = any(each.is_file() for each in [*sources, *(reading.merged or ())])
    roles = [text for text in columns or () if has_sheet and _names_roles(text)]
    columns = [text for text in columns or () if text not in roles]
    flags = {flag(option) for option, value in dict(locals()).items() if value}
    views = [each for each in ("--runs", "--instances", "--errors") if each in flags]
    for_tables = [each for each in map(flag, _FOR_TABLES) if each in flags]
    if instances and on_error:
        for_tables.remove("--on-error")
    if views and (clashing := [*views[1:], *for_tables]):
        raise UsageError(f"{views[0]} does not go with {clashing[0]}. Give one of them.")
    if views and len(sources) > 1:
        raise UsageError(
            f"{views[0]} takes one source, and {len(sources)} are given. --with merges them."
        )
    if len(sources) == 1 and (clashing := sorted(flags & {"--stack", "--name"})):
        raise UsageError(f"{clashing[0]} is for several sources. To name one table, use --caption.")
    new_names = dict(map(_old_and_new, rename or ()))
    options = given(
        style=style,
        digits=digits,
        caption=caption,
        label=label,
        width=width,
        bold_best=best_by or bold_best or None,
        notes=False if no_notes else "full" if full_notes else None,
        wide=wide or None,
    )
    destination = _Output(output, _format(output, format, row_pattern, options), options)
    # Only a single text may list names, as in "time,(?P<n>...)".
    builder = output_builder[0] if output_builder and len(output_builder) == 1 else output_builder
    results = [
        reading.read(each, output_builder=builder or None, columns=",".join(roles) or None)
        for each in sources
    ]
    charging = given(on_error=on_error)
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
        how = given(totals=totals, spread=spread, baseline=baseline) | charging
        tables = [each.aggregate(aggregation, **how) for each in results]
        shown = _combine(tables, stack, name or _telling_names(tables, sources))
        if columns:
            shown = shown.select(*_column_names(shown, columns))
        shown = shown.rename(new_names) if new_names else shown
        destination.write_table(shown.transpose() if transpose else shown, row_pattern)
        is_empty = any(each.frame.empty for each in tables)
    if any(each.answers.alarm for each in results):
        raise typer.Exit(3)
    if is_empty:
        raise AbcLabError(
            "The table is empty; its notes say why. If runs are pending, wait for them. If a "
            "value is missing, look at the runs with --runs."
        )


def _format(
    path: Path | None, format: str | None, pattern: str | None, options: Collection[str]
) -> str:
    """Settle the format, and refuse options that it would ignore."""
    from abc_lab.report.tables.table import TABLE_FORMATS

    if path and not (format := format or TABLE_FORMATS.get(path.suffix.lower())):
        raise UsageError(
            f"The name {path} tells no format. Give --format, or end it in one of "
            f"{', '.join(TABLE_FORMATS)}."
        )
    format = format or ("latex" if "style" in options or "label" in options else "text")
    if format in ("xlsx", "parquet") and (path is None or pattern):
        raise UsageError(f"{format} is no text. Give --output FILE, and no --row-pattern.")
    for name in options:
        shown = "--no-notes or --full-notes" if name == "notes" else flag(name)
        if pattern and name != "digits":
            raise UsageError(f"{shown} does not go with --row-pattern. Give one of them.")
        if name not in _OPTIONS_OF[format]:
            formats = ", ".join(each for each, names in _OPTIONS_OF.items() if name in names)
            raise UsageError(f"{shown} does nothing in the format {format}. It is for {formats}.")
    return format


@dataclass(frozen=True)
class _Output:
    path: Path | None
    format: str
    options: dict[str, Any]

    def write_table(self, table: "Table", row_pattern: str | None) -> None:
        from abc_lab.report.tables.table import all_notes

        if row_pattern:
            latex = self.format == "latex"
            self._write(table.format_rows(row_pattern, latex=latex, **self.options))
        elif self.path:
            table.save(self.path, format=self.format, **self.options)
        else:
            self._write(getattr(table, f"to_{self.format}")(**self.options, **self._width()))
        if row_pattern or self.format in ("csv", "parquet"):
            _tell(all_notes(table))

    def write_frame(self, frame: "pd.DataFrame", notes: list[str]) -> None:
        from abc_lab.report.tables import export, frames, latex

        if self.format in ("dat", "json"):
            raise UsageError(f"The format {self.format} holds only the table. Use csv or parquet.")
        if self.format in export.DRAWN_FORMATS.values():
            options: dict[str, Any] = self.options | self._width()
            grid = frames.frame_grid(frame, options.pop("digits", None), notes)
            draw = (
                latex.draw_latex
                if self.format == "latex"
                else getattr(type(grid), f"to_{self.format}")
            )
            self._write(draw(grid, **options))
            return
        frame = export.rounded(frame, self.options.get("digits"))
        if self.path:
            export.save_frame(frame, self.path, format=self.format, notes=notes)
        else:
            self._write(export.frame_to_csv(frame))
        _tell(notes)

    def write_errors(self, errors: "pd.DataFrame") -> None:
        """As text, a paragraph per run, since commands and stderr fit no column."""
        if self.format != "text":
            self.write_frame(errors, [])
            return
        self._write("\n".join(map(_paragraph, errors.astype(object).fillna("").to_dict("records"))))
        if errors.empty:
            _tell(["No run ended in an error."])

    def _width(self) -> dict[str, int]:
        on_screen = self.format == "text" and self.path is None and sys.stdout.isatty()
        return {"width": shutil.get_terminal_size().columns} if on_screen else {}

    def _write(self, text: str) -> None:
        if self.path:
            save_text(text, self.path)
        else:
            sys.stdout.write(text)


def _paragraph(run: dict[str, Any]) -> str:
    lines = [one_line(f"{run.pop('instance')} under {run.pop('configuration')}")]
    for name, fact in run.items():
        if fact == "":
            continue
        text = f"{fact:g}" if isinstance(fact, float) else str(fact)
        parts = [one_line(part) for part in text.expandtabs().rstrip().split("\n")]
        if len(parts) == 1:
            lines.append(f"  {name}: {parts[0]}")
        else:
            lines += [f"  {name}:", *(f"    {part}" for part in parts)]
    return "".join(f"{line}\n" for line in lines)


def _tell(notes: list[str]) -> None:
    for note in notes:
        print(one_line(note), file=sys.stderr)


def _names_roles(text: str) -> bool:
    """Whether --columns says what a sheet holds, and not what to show."""
    from abc_lab.results.importers.columns import KEYS

    key, equals, _ = text.partition("=")
    return text.startswith("{") or bool(equals and key.strip() in KEYS)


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
