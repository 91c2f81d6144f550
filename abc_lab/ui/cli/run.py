"""abc-lab run: reads its parameters and its list of notebooks, and words it for cron."""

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
from abc_lab.runner.redaction import learn, redact
from abc_lab.ui.cli.options import command

if TYPE_CHECKING:
    from abc_lab.automation.jobs import NotebookJob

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
        words = [f"./{path}" if str(path).startswith("-") else str(path) for path in notebooks]
        words += [word for path in yaml_files or [] for word in ("-f", str(path))]
        words += [word for text in yaml_texts or [] for word in ("-y", text)]
        words += [word for pair in parameters or [] for word in ("-p", *_split(pair))]
        words += [word for pair in raw or [] for word in ("-r", *_split(pair))]
        words += ["--cwd", str(cwd)] if cwd else []
        words += ["--detach"] if detach else []
        _print_crontab_line(jobs, words)
        return

    from abc_lab.automation.running import Schedule

    raise typer.Exit(Schedule(jobs, quiet=quiet).run(detach=detach))


def _refuse_expanded_pattern(paths: list[Path], pairs: list[str]) -> None:
    """An unquoted pattern gives its first match to the parameter, and the rest to us."""
    if len(paths) < 2:
        return
    for name, value in map(_split, pairs):
        others = [p for p in paths if p.suffix != ".ipynb" and p.suffix == Path(value).suffix]
        if others and os.path.isfile(value):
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
    from abc_lab.automation.mail import FROM_VARIABLE, URL_VARIABLE, config_path, mail_settings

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
