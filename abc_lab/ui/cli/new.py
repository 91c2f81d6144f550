"""The commands that write a notebook: `new` from a template, and `import` from an ABC run.sh."""

import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from abc_lab.errors import AbcLabError, UsageError
from abc_lab.limits import DEFAULT_TIMEOUT
from abc_lab.ui.cli.options import command

if TYPE_CHECKING:
    from abc_lab.ui.cli.migration import Migration


@command
def new(notebook: Path | None = None, *, template: str = "benchmark") -> None:
    """Create a notebook from a template.

    Args:
        notebook: The file to create. Default: TEMPLATE.ipynb
        template (--template -t): benchmark, bisect, compare, explore, nightly, paper, race
            or select
    """
    from abc_lab.ui.notebook.templates import template_paths, write_new_notebook

    target = notebook or Path(template)
    if target.suffix != ".ipynb":
        target = target.with_name(f"{target.name}.ipynb")
    write_new_notebook(template, target)
    print(target)
    if target.stem != template and target.stem in template_paths():
        other = f"For the template {target.stem}, give --template {target.stem}."
        typer.echo(f"It is made from the template {template}. {other}", err=True)
    shown = shlex.quote(str(target))
    typer.echo(f"Open it with `jupyter lab {shown}`, or run `abc-lab run {shown}`.", err=True)


@command
def import_script(
    script: Path,
    *,
    output: Path | None = None,
    timeout: str = str(DEFAULT_TIMEOUT),
    yes: bool = False,
) -> None:
    """Write a notebook with the benchmark of an ABC run.sh.

    The script is run, in a scratch copy of its folder, to see what it asks of ABC.

    Args:
        script: A run.sh of ABC.
        output (--output -o): The notebook; by default NAME.ipynb beside SCRIPT.
        timeout: The limit that you passed to run.sh: seconds, or such as 5m.
        yes (--yes -y): Run the script without asking first.
    """
    from abc_lab.definition.values import seconds
    from abc_lab.ui.cli.migration import file_name, read_run_script

    if not script.is_file():
        raise UsageError(f"There is no file {script}. Name the run.sh of an ABC benchmark.")
    limit = seconds("timeout", timeout)
    typer.echo(
        f"{script} will be run with your permissions, in a scratch copy of its folder and with "
        "stand-ins for ABC's scripts, which start no solver and submit no job.",
        err=True,
    )
    if not (yes or _agrees()):
        raise AbcLabError("Nothing was run. Answer y, or give --yes.")
    migration = read_run_script(script, timeout=limit)
    target = output or migration.folder / f"{file_name(migration.parameters['name'])}.ipynb"
    if target.parent.resolve() != migration.folder.resolve():
        raise UsageError(
            f"The benchmark's paths are relative to {migration.folder}, so its notebook belongs "
            f"there. Give --output {migration.folder / target.name}."
        )
    if target.exists():
        raise UsageError(f"{target} exists. Remove it, or name another notebook with --output.")
    _write_notebook(target, script.name, migration)
    for remark in migration.remarks:
        typer.echo(f"Note: {remark}", err=True)
    for problem in migration.not_carried_over:
        typer.echo(f"Not carried over: {problem}", err=True)
    words = ["abc-lab", "run", os.path.relpath(target)]
    if (folder := os.path.relpath(migration.folder)) != ".":
        words += ["--cwd", folder]
    typer.echo(f"Open the notebook in JupyterLab, or run: {shlex.join(words)}", err=True)
    typer.echo(target)


def _agrees() -> bool:
    try:
        return typer.confirm("Run it?", err=True)
    except typer.Abort:
        typer.echo(err=True)
        return False


def _write_notebook(target: Path, origin: str, migration: "Migration") -> None:
    import nbformat

    from abc_lab.ui.notebook.templates import write_template

    write_template("benchmark", target, migration.parameters)
    notebook = nbformat.read(target, as_version=4)
    paragraphs = [
        f"# {_markdown(migration.parameters['name'])}",
        f"Imported from {_markdown(origin)}. Check the parameters, then run all cells.",
        *map(_markdown, migration.remarks),
    ]
    if migration.not_carried_over:
        paragraphs.append("**Not carried over.** Mend this before you run:")
        paragraphs.append("\n".join(f"- {_markdown(each)}" for each in migration.not_carried_over))
    notebook.cells[0].source = "\n\n".join(paragraphs)
    nbformat.write(notebook, target)


def _markdown(text: str) -> str:
    """Shell text stays text; our own `names` stay code."""
    entities = {"$": "\\\\$", "<": "&lt;", "&": "&amp;", "*": "\\*", "[": "\\[", "\n": " "}
    return text.translate(str.maketrans(entities))
