"""`abc-lab table`: aggregates any results, arranges the table, and writes it in any format."""

import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict

import typer

from abc_lab.errors import AbcLabError, UsageError
from abc_lab.store.files import save_text
from abc_lab.ui.cli.options import Reading, command, read, refuse, tell

if TYPE_CHECKING:
    import pandas as pd

    from abc_lab.report.tables.table import Table


Format = Literal["text", "csv", "dat", "markdown", "html", "latex", "xlsx", "parquet", "json"]
_MEANS = {"best_by": "bold_best", "no_notes": "notes", "full_notes": "notes"}
_NOTES = {"no_notes": False, "full_notes": "full"}
_OPTIONS_OF = {
    "text": ("digits", "caption", "notes"),
    "markdown": ("digits", "caption", "bold_best", "notes"),
    "html": ("digits", "caption", "bold_best", "notes"),
    "latex": ("digits", "caption", "bold_best", "label", "style", "notes", "width", "wide"),
    "json": (),
} | dict.fromkeys(("csv", "dat", "xlsx", "parquet"), ("digits",))


class Look(TypedDict, total=False):
    """The options of a format, as of `Table.to_latex`.

    Args:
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
    """

    style: Literal["booktabs", "standard", "body"]
    digits: int
    caption: str
    label: str
    width: float
    wide: bool
    bold_best: bool
    best_by: str
    no_notes: bool
    full_notes: bool


class Aggregating(TypedDict, total=False):
    """The arguments of `Results.aggregate`.

    Args:
        aggregation (HOW): median, or time=max,timeouts=sum, or a script.
        totals: Add a row for all instances.
        spread: Add each cell's spread over repetitions.
        baseline (NAME): Add speed-ups over this configuration.
        on_error: Charge a failed run the limit (the default), or drop its instance.
    """

    aggregation: str
    totals: bool
    spread: Literal["ci", "sd", "range"]
    baseline: str
    on_error: Literal["charge", "drop"]


class Arranging(TypedDict, total=False):
    """What is done to the tables.

    Args:
        transpose: A row per configuration.
        stack: Set several sources one below the other.
        name (NAME): What to call each source. Give one for each.
        rename (OLD=NEW): OLD=NEW for a configuration or a value. Repeatable.
        row_pattern (PATTERN): Print each row as in '${group} & ${1} (${2})'.
    """

    transpose: bool
    stack: bool
    name: list[str]
    rename: list[str]
    row_pattern: str


class Rows(TypedDict, total=False):
    """What is listed in place of the table.

    Args:
        runs: List the runs instead.
        instances: Give the instance table instead.
        errors: List the runs that ended in an error.
    """

    runs: bool
    instances: bool
    errors: bool


@command
def table(
    sources: list[Path],
    *,
    format: Format | None = None,
    output: Path | None = None,
    output_builder: list[str] | None = None,
    columns: list[str] | None = None,
    look: Look,
    aggregating: Aggregating,
    arranging: Arranging,
    rows: Rows,
    reading: Reading,
) -> None:
    """Print or save the table of an experiment, or of another tool's results.

    Exits 3 on a wrong or disputed answer, and 1 if the table is empty.

    Args:
        sources (SOURCE): Experiment folders or result files. Several are set side by side; --with
            merges.
        format: By default that of the file's suffix, or text.
        output (--output -o FILE): The file to write.
        output_builder (BUILDER): Names such as solved,par2, a regular expression or a script.
            Repeatable.
        columns (COLUMNS): Columns to show, by name or by number from 1, as in 3,4,1,2. Or what a
            sheet's columns hold, as in instance=cnf,wall_time=t. Repeatable.
    """
    from abc_lab.result_set import run_rows, runs_of, values_of

    has_sheet = any(each.is_file() for each in [*sources, *reading.get("merged", ())])
    roles = [text for text in columns or () if has_sheet and _names_roles(text)]
    columns = [text for text in columns or () if text not in roles]
    for view in rows:
        others = {*rows, *aggregating, *arranging, *look.keys() & {"bold_best", "best_by"}}
        others -= {view, "on_error"} if view == "instances" else {view}
        refuse(sorted(others) + ["columns"] * bool(columns), f"does not go with --{view}")
        if sources[1:]:
            raise UsageError(f"--{view} takes one source. --with merges several.")
    if not sources[1:]:
        refuse(arranging.keys() & {"stack", "name"}, "is for several sources. Try --caption")
    destination = _Output(output, format, arranging.get("row_pattern"), dict(look))
    # Only a single text may list names, as in "time,(?P<n>...)".
    builder = output_builder[0] if output_builder and len(output_builder) == 1 else output_builder
    more = {"output_builder": builder or None, "columns": ",".join(roles) or None}
    results, is_empty = [read(each, reading, **more) for each in sources], False
    if "errors" in rows:
        destination.write_errors(results[0].errors())
    elif rows:
        if "runs" in rows:
            frame = run_rows(runs_of(results[0]), values_of(results[0]), for_file=True)
        else:
            frame = results[0].instance_table(on_error=aggregating.get("on_error", "charge"))
        destination.write_frame(frame, [*results[0].notes, *frame.attrs.get("notes", ())])
        is_empty = frame.empty
    else:
        tables = [each.aggregate(**aggregating) for each in results]
        destination.write_table(_arranged(tables, sources, columns, arranging))
        is_empty = any(each.frame.empty for each in tables)
    if any(each.answers.alarm for each in results):
        raise typer.Exit(3)
    if is_empty:
        raise AbcLabError(
            "The table is empty; its notes say why. If runs are pending, wait for them. If a "
            "value is missing, look at the runs with --runs."
        )


class _Output:
    """Settles the format, and refuses the options that it would ignore."""

    def __init__(
        self, path: Path | None, format: str | None, pattern: str | None, options: dict[str, Any]
    ) -> None:
        from abc_lab.report.tables.table import TABLE_FORMATS

        if path and not (format := format or TABLE_FORMATS.get(path.suffix.lower())):
            endings = ", ".join(TABLE_FORMATS)
            raise UsageError(f"{path} tells no format. Give --format, or end it in {endings}.")
        format = format or ("latex" if "style" in options or "label" in options else "text")
        if format in ("xlsx", "parquet") and (path is None or pattern):
            raise UsageError(f"{format} is no text. Give --output FILE, and no --row-pattern.")
        if pattern:
            refuse(options.keys() - {"digits"}, "does not go with --row-pattern")
        idle = (name for name in options if _MEANS.get(name, name) not in _OPTIONS_OF[format])
        refuse(idle, f"does nothing in the format {format}. Leave it out, or give another --format")
        self.path, self.format, self.pattern = path, format, pattern
        meant = options | {name: value for name, value in _NOTES.items() if name in options}
        self.options: dict[str, Any] = {_MEANS.get(name, name): v for name, v in meant.items()}
        if format == "text" and not (path or pattern) and sys.stdout.isatty():
            self.options["width"] = shutil.get_terminal_size().columns

    def write_table(self, table: "Table") -> None:
        from abc_lab.report.tables.table import all_notes

        if self.pattern:
            latex = self.format == "latex"
            self._write(table.format_rows(self.pattern, latex=latex, **self.options))
        elif self.path:
            table.save(self.path, format=self.format, **self.options)
        else:
            self._write(getattr(table, f"to_{self.format}")(**self.options))
        if self.pattern or self.format in ("csv", "parquet"):
            tell(all_notes(table))

    def write_frame(self, frame: "pd.DataFrame", notes: list[str]) -> None:
        from abc_lab.report.tables import export, frames, latex

        if self.format in ("dat", "json"):
            raise UsageError(f"The format {self.format} holds only the table. Use csv or parquet.")
        if self.format in export.DRAWN_FORMATS.values():
            grid = frames.frame_grid(frame, self.options.pop("digits", None), notes)
            draw = getattr(type(grid), f"to_{self.format}", latex.draw_latex)
            self._write(draw(grid, **self.options))
            return
        frame = export.rounded(frame, self.options.get("digits"))
        if self.path:
            export.save_frame(frame, self.path, format=self.format, notes=notes)
        else:
            self._write(export.frame_to_csv(frame))
        tell(notes)

    def write_errors(self, errors: "pd.DataFrame") -> None:
        """As text, a paragraph per run, since commands and stderr fit no column."""
        if self.format != "text":
            self.write_frame(errors, [])
            return
        singly = (type(errors)(errors[at : at + 1]) for at in range(len(errors)))
        self._write("\n".join(f"{each!r}\n" for each in singly))  # A long list shows only a few.
        if errors.empty:
            tell(["No run ended in an error."])

    def _write(self, text: str) -> None:
        if self.path:
            save_text(text, self.path)
        else:
            sys.stdout.write(text)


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


def _arranged(
    tables: list["Table"], sources: list[Path], columns: list[str], how: Arranging
) -> "Table":
    shown, *others = tables
    if others:
        combine = shown.stack if "stack" in how else shown.join
        shown = combine(*others, names=how.get("name") or _telling_names(tables, sources))
    if columns:
        shown = shown.select(*_column_names(shown, columns))
    if "rename" in how:
        shown = shown.rename(dict(map(_old_and_new, how["rename"])))
    return shown.transpose() if "transpose" in how else shown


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
