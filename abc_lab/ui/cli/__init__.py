"""The abc-lab command: its subcommands, and how errors become exit codes.

`options.command` makes a command of a plain function. A command imports the package's heavy parts
in its body, so that `--help` and `status` start at once.
"""

import atexit
import gc
import io
import sys
from typing import Annotated

import typer

from abc_lab import __version__
from abc_lab.errors import AbcLabError, UsageError, show_warnings_plainly
from abc_lab.notes import all_notes_by
from abc_lab.ui.cli import doctor, folder, results, run
from abc_lab.wording import printable

app = typer.Typer(
    help="Benchmark command-line solvers from a Jupyter notebook.",
    epilog="Exit codes: 0 fine, 1 failure, 2 bad usage, 3 an alarm, such as a regression.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("new", short_help="Create a notebook from a template.")(run.new)
app.command("run", short_help="Execute a notebook unattended.", cls=run.RunCommand)(run.run)
app.command("status", short_help="Show an experiment's progress.")(folder.status)
app.command("cancel", short_help="Stop an experiment, and keep what is measured.")(folder.cancel)
app.command("retry", short_help="Repeat the failed or disturbed runs.")(folder.retry)
app.command("table", short_help="Print or save the table of any results.")(results.table)
app.command("record", short_help="Keep a notebook that was run by hand.")(folder.record)
app.command("report", short_help="Write an interactive HTML report.")(folder.report)
app.command("export", short_help="Pack an archive, or an artifact.")(folder.export)
app.command("reproduce", short_help="Measure an artifact again.")(folder.reproduce)
app.command("compare", short_help="Find regressions, or test two configurations.")(results.compare)
app.command("accept", short_help="Make a night the reference for later ones.")(folder.accept)
app.command("bisect", short_help="Find the commit that brought a fault.")(folder.bisect)
app.command("reduce", short_help="Shrink an instance on which a run fails.")(folder.reduce)
app.command("rank", short_help="Rank and score the configurations.")(results.rank)
app.command("select", short_help="Choose a fair set of instances.")(results.select)
app.command("import", short_help="Turn an ABC run.sh into a notebook.")(run.import_script)
app.command("doctor", short_help="Check kernel, solvers, mail and pool.")(doctor.doctor)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"abc-lab {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    show_warnings_plainly()
    flags = {"table": "--full-notes", "rank": "--full-notes", "select": "--report"}
    context.with_resource(all_notes_by(flags.get(context.invoked_subcommand or "")))


def main() -> None:
    # Else nbformat's validator spends a second or more on a grammar for IRIs, which it never uses.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    atexit.register(gc.freeze)  # else Python spends a third of a second collecting pandas
    if isinstance(sys.stdout, io.TextIOWrapper):  # so that a log of both streams is in order
        sys.stdout.reconfigure(line_buffering=True)
    try:
        app(prog_name="abc-lab")
    except AbcLabError as error:
        print(f"abc-lab: {printable(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
