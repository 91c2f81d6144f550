"""The commands on any results: `table`, `compare`, `rank` and `select`."""

import shutil
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict

import typer

from abc_lab.errors import AbcLabError, AbcLabWarning, UsageError
from abc_lab.notes import all_notes_by
from abc_lab.store.files import save_text
from abc_lab.ui.cli.options import Reading, command, flag, read, refuse, tell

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
