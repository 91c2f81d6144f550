"""abc-lab run"""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import typer
from typer.core import TyperCommand

from abc_lab.definition.arguments import TEXT_PARAMETERS
from abc_lab.definition.values import as_typed
from abc_lab.errors import UsageError
from abc_lab.ui.cli.options import command

_PAIRS = ("-p", "--parameters", "-r", "--parameters_raw")
_LONG_OPTION = re.compile(r"--(\w[\w-]*)")
_CONSTANTS = {"True": True, "False": False, "None": None}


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
    from abc_lab.automation.assignments import read_assignments

    values: dict[str, Any] = {}
    for path in yaml_files or []:
        values |= _from_yaml(_read(path), str(path))
    for text in yaml_texts or []:
        values |= _from_yaml(text, "-y")
    values |= {name: _typed(name, value) for name, value in map(_split, parameters or [])}
    values |= dict(map(_split, raw or []))
    _refuse_expanded_pattern(notebooks, [*(parameters or []), *(raw or [])])
    assignments = read_assignments(notebooks, values, cwd)
    if crontab:
        from abc_lab.automation.crontab import print_crontab_line

        words = [f"./{path}" if str(path).startswith("-") else str(path) for path in notebooks]
        words += [word for path in yaml_files or [] for word in ("-f", str(path))]
        words += [word for text in yaml_texts or [] for word in ("-y", text)]
        words += [word for pair in parameters or [] for word in ("-p", *_split(pair))]
        words += [word for pair in raw or [] for word in ("-r", *_split(pair))]
        words += ["--cwd", str(cwd)] if cwd else []
        words += ["--detach"] if detach else []
        print_crontab_line(assignments, words)
        return

    from abc_lab.automation.finisher import start_finisher
    from abc_lab.automation.running import Schedule

    raise typer.Exit(Schedule(assignments, quiet=quiet).run(start_finisher if detach else None))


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
