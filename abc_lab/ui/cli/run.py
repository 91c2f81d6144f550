"""The commands on notebooks: `new` and `import` write one, and `run` executes them."""

import json
import keyword
import os
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer
from typer.core import TyperCommand

from abc_lab.definition.arguments import TEXT_PARAMETERS
from abc_lab.definition.values import as_typed, is_unset, label
from abc_lab.errors import UsageError
from abc_lab.limits import DEFAULT_TIMEOUT
from abc_lab.runner.redaction import learn, redact
from abc_lab.ui.cli.options import command, confirm
from abc_lab.wording import say

if TYPE_CHECKING:
    from abc_lab.automation.jobs import NotebookJob
    from abc_lab.ui.cli.migration import Migration

_PAIRS = ("-p", "--parameters", "-r", "--parameters_raw")
_LONG_OPTION = re.compile(r"--(\w[\w-]*)")
_CONSTANTS = {"True": True, "False": False, "None": None}
_SCHEDULE = "0 2 * * *"
_LONGEST_COMMAND = 998  # in Vixie's cron and its heirs
_KEPT = ("CONDOR_CONFIG", "SLURM_CONF", "SSL_CERT_FILE", "XDG_CONFIG_HOME", "LD_LIBRARY_PATH")


class RunCommand(TyperCommand):
    """Typer has no repeatable option with two values, so NAME VALUE becomes NAME=VALUE."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        joined, rest = [], list(args)
        options = {name for each in self.get_params(ctx) for name in each.opts}
        while rest:
            joined.append(rest.pop(0))
            if (found := _LONG_OPTION.match(joined[-1])) and found[0] not in options:
                raise UsageError(
                    f"There is no option {found[0]}; --help lists them. To set a parameter, "
                    f"write -p {found[1].replace('-', '_')} VALUE."
                )
            if joined[-1] in _PAIRS and len(rest) > 1 and "=" not in rest[0]:
                joined.append(f"{rest.pop(0)}={rest.pop(0)}")
        return super().parse_args(ctx, joined)


@command
def run(
    notebooks: list[Path],
    *,
    parameters: list[str] | None = None,
    raw: list[str] | None = None,
    yaml_texts: list[str] | None = None,
    yaml_files: list[Path] | None = None,
    cwd: Path | None = None,
    quiet: bool = False,
    detach: bool = False,
    crontab: bool = False,
) -> None:
    """Execute notebooks, keep their records, print their tables and send the mail.

    Exits 3 on a regression or a wrong answer.

    Args:
        notebooks (NOTEBOOK): Notebooks, or a file of NAME=PATH lines.
        parameters (-p --parameters NAME VALUE): Set a parameter.
        raw (-r --parameters_raw NAME VALUE): Set one to text.
        yaml_texts (-y --parameters_yaml YAML): Set parameters from YAML.
        yaml_files (-f --parameters_file FILE): Likewise, from a file.
        cwd (FOLDER): The notebook's working directory.
        quiet (--quiet -q): Print nothing if all is fine.
        detach: Return once the runs are submitted.
        crontab: Run nothing; print a crontab line for this command.
    """
    values: dict[str, Any] = {}
    for path in yaml_files or []:
        values |= _from_yaml(_read(path), str(path))
    for text in yaml_texts or []:
        values |= _from_yaml(text, "-y")
    values |= {name: _typed(name, value) for name, value in map(_split, parameters or [])}
    values |= dict(map(_split, raw or []))
    _refuse_expanded_pattern(notebooks, [*(parameters or []), *(raw or [])])
    jobs = read_jobs(notebooks, values, cwd)
    if crontab:
        _print_crontab_line(jobs, [word for word in sys.argv[2:] if word != "--crontab"])
        return

    from abc_lab.automation.running import Schedule

    raise typer.Exit(Schedule(jobs, quiet=quiet).run(detach=detach))


def _refuse_expanded_pattern(paths: list[Path], pairs: list[str]) -> None:
    """An unquoted pattern gives its first match to the parameter, and the rest to us."""
    for name, value in map(_split, pairs):
        others = [p for p in paths if p.suffix != ".ipynb" and p.suffix == Path(value).suffix]
        if others and paths[1:] and os.path.isfile(value):
            raise UsageError(
                f"{name} got only {value}, and {others[0]} is no notebook: the shell has expanded "
                f"a pattern. Quote it, as in -p {name} '{Path(value).with_stem('*')}'."
            )


def _split(pair: str) -> tuple[str, str]:
    name, separator, value = pair.partition("=")
    if not separator:
        raise UsageError(f"The parameter {name} has no value. Write -p {name} VALUE.")
    return name, value


def _typed(name: str, value: str) -> Any:
    """As papermill reads -p, but a name such as 1.10 or 007 keeps its digits."""
    for number in (int, float):
        with suppress(ValueError):
            is_name = name in TEXT_PARAMETERS and not re.fullmatch(r"0|-?[1-9]\d*", value)
            return value if is_name else number(value)
    return _CONSTANTS.get(value, value)


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read the parameters in {path}: {error.strerror}.") from None


def _from_yaml(text: str | bytes, origin: str) -> dict[str, Any]:
    import yaml
    from papermill.iorw import NoDatesSafeLoader

    try:
        values, typed = yaml.load(text, NoDatesSafeLoader), as_typed(text)
    except yaml.YAMLError as error:
        raise UsageError(f"{origin} is not valid YAML: {error}") from None
    if not isinstance(values, dict | None):
        raise UsageError(f"{origin} sets no parameters. Write `name: value`, with the space.")
    return {n: typed[n] if n in TEXT_PARAMETERS else each for n, each in (values or {}).items()}


def read_jobs(
    paths: Sequence[Path], parameters: Mapping[str, Any], cwd: Path | None
) -> list["NotebookJob"]:
    """Each path is a notebook, or a list of NAME=PATH lines."""
    from abc_lab.automation.jobs import SEEDS_VARIABLE, NotebookJob
    from abc_lab.automation.origin import read_source

    for name in parameters:
        if not (isinstance(name, str) and name.isidentifier()) or keyword.iskeyword(name):
            raise UsageError(f"{name!r} cannot be the name of a parameter. Write -p NAME VALUE.")
    if cwd and not cwd.is_dir():
        raise UsageError(f"--cwd {cwd} is no folder.")
    entries: list[tuple[str, Path, Path]] = []
    for path in paths:
        if path.suffix == ".ipynb":
            entries.append((path.stem, path, Path.cwd()))
        else:
            entries += [(title, each, each.parent) for title, each in _read_list(path)]
    titles = [title for title, _, _ in entries]
    jobs: list[NotebookJob] = []
    for title, path, home in entries:
        if titles.count(title) > 1 and title == path.stem:
            title = f"{path.absolute().parent.name}-{title}"
        if title in (job.title for job in jobs):
            raise UsageError(f"Two benchmarks are named {title!r}. List them as NAME=PATH lines.")
        own = dict(parameters)
        if len(entries) > 1 and not is_unset(own.get("output_dir")):
            subfolder = re.sub(r"^\.|[^\w.+ -]", "_", title)
            shared = os.path.expanduser(str(own["output_dir"]))
            own["output_dir"] = os.path.abspath(Path(cwd or "", shared, subfolder))
        where = os.path.abspath(cwd or home)
        jobs.append(NotebookJob(label(title), os.path.abspath(path), where, read_source(path), own))
    jobs[0].seeds = json.loads(os.environ.pop(SEEDS_VARIABLE, "{}"))
    return jobs


def _read_list(path: Path) -> list[tuple[str, Path]]:
    from abc_lab.automation.origin import read_source

    if not path.is_file() and os.path.isfile(f"{path}.ipynb"):
        raise UsageError(f"{path} is no notebook. Did you mean {path}.ipynb?")
    if path.is_dir() or path.suffix == ".sh":
        return [(path.absolute().name, _notebook_at(path, str(path)))]
    entries = []
    for number, line in enumerate(read_source(path).splitlines(), start=1):
        if line.strip() and not line.lstrip().startswith("#"):
            title, _, target = (part.strip() for part in line.partition("="))
            found = path.parent / os.path.expanduser((target or title).strip("\"'"))
            notebook = _notebook_at(found, f"{path}, line {number}")
            entries.append((title if target else notebook.stem, notebook))
    if not entries:
        raise UsageError(f"{path} lists nothing. Give a notebook, or a file of NAME=PATH lines.")
    return entries


def _notebook_at(path: Path, origin: str) -> Path:
    """A notebook, or the one that stands in an ABC benchmark's folder."""
    if path.suffix == ".ipynb" and os.path.isfile(path):
        return path
    if not os.path.exists(path):
        raise UsageError(f"{origin}: {str(path)[:200]} does not exist. Write NAME=PATH lines.")
    folder = path if path.is_dir() else path.parent
    beside = path.with_suffix(".ipynb") if path.is_file() else folder / "run.ipynb"
    found = [beside] if beside.is_file() else sorted(folder.glob("*.ipynb"))
    if len(found) == 1 and (path.is_dir() or path.suffix == ".sh"):
        return found[0]
    if len(found) > 1:
        raise UsageError(f"{origin}: {folder} has {len(found)} notebooks. Name one of them.")
    raise UsageError(
        f"{origin}: there is no notebook for {path}. `abc-lab import` makes one from a run.sh."
    )


def _print_crontab_line(jobs: list["NotebookJob"], arguments: list[str]) -> None:
    from abc_lab.automation.transport import FROM_VARIABLE, URL_VARIABLE, config_path, mail_settings

    for job in jobs:
        job.prepare()
    if any(job.recipients for job in jobs):
        mail_settings()
    advice = ["Add this line with `crontab -e`. It runs each night at 02:00."]
    variables = {name: os.environ[name] for name in (FROM_VARIABLE, *_KEPT) if os.environ.get(name)}
    if "@" in (url := os.environ.get(URL_VARIABLE, "")):
        advice.append(
            f"{URL_VARIABLE} holds a password, so the line lacks it. Put it in {config_path()}, "
            'as smtp_url = "..." under [mail].'
        )
    elif url:
        variables[URL_VARIABLE] = url
    path = os.pathsep.join(dict.fromkeys(filter(os.path.isdir, os.get_exec_path())))
    learn(arguments)
    if redact(shlex.join(arguments)) != shlex.join(arguments):
        raise UsageError(
            "A parameter holds a secret. Put it in a private YAML file, and pass that with -f."
        )
    command = _cron_command({"PATH": path, **variables}, arguments)
    if len(os.fsencode(command)) > _LONGEST_COMMAND:
        command = _cron_command(variables, arguments)
        advice.append("Your PATH is too long for cron. Name solvers by their full paths.")
    if len(os.fsencode(command)) > _LONGEST_COMMAND or "\n" in command:
        raise UsageError(
            f"cron takes one line of at most {_LONGEST_COMMAND} bytes. Put the parameters in a "
            "YAML file, and pass it with -f."
        )
    print(f"{_SCHEDULE} {command}")
    print("\n".join(advice), file=sys.stderr)


def _cron_command(variables: dict[str, str], arguments: list[str]) -> str:
    script = Path(sys.executable).with_name("abc-lab")
    program = [str(script)] if script.exists() else [sys.executable, "-m", "abc_lab"]
    words = [f"{name}={shlex.quote(value)}" for name, value in variables.items()]
    words.append(shlex.join([*program, "run", "--quiet", *arguments]))
    command = f"cd {shlex.quote(os.getcwd())} && {' '.join(words)}"
    # To cron, % ends the command. Crons differ on a backslash before % or another backslash, so
    # empty quotes follow each.
    return command.replace("\\", "\\''").replace("%", "\\%")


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
        say(f"It is made from the template {template}. {other}")
    shown = shlex.quote(str(target))
    say(f"Open it with `jupyter lab {shown}`, or run `abc-lab run {shown}`.")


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
    say(f"{script} will be run with your permissions, in a scratch copy of its folder.")
    if not yes:
        confirm("Run it?")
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
        say(f"Note: {remark}")
    for problem in migration.not_carried_over:
        say(f"Not carried over: {problem}")
    words = ["abc-lab", "run", os.path.relpath(target)]
    if (folder := os.path.relpath(migration.folder)) != ".":
        words += ["--cwd", folder]
    say(f"Open the notebook in JupyterLab, or run: {shlex.join(words)}")
    typer.echo(target)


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
