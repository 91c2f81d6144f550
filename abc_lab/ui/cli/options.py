"""Turns a plain function into a command, and has the options of those that read results."""

import inspect
import re
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from abc_lab.result_set import Results

_DESCRIBED = re.compile(r"^    (\w+)(?: \((.*?)\))?: (.*(?:\n {8}.*)*)", re.MULTILINE)


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Positional parameters become arguments, and keyword-only ones options.

    The help comes from the docstring's `Args`, where `output (-o --output FILE): ...` also gives
    an option's spellings and the word for its value. A parameter that is not described there goes
    to typer as it is. One named `reading` stands for all of `ReadingFlags`.
    """
    parameters = {each.name: each for each in _parameters(function)}
    flags = {}
    if parameters.pop("reading", None):
        shared = _parameters(ReadingFlags)
        flags = {each.name: each for each in shared if each.name not in parameters}

    @wraps(function)
    def run(**given: Any) -> None:
        if flags:
            given["reading"] = ReadingFlags(**{name: given.pop(name) for name in flags})
        function(**given)

    parameters |= flags
    run.__doc__ = (inspect.getdoc(function) or "").partition("\nArgs:")[0]
    run.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
    run.__annotations__ = {name: each.annotation for name, each in parameters.items()}
    return run


def _parameters(function: Any) -> Iterator[inspect.Parameter]:
    described = {name: rest for name, *rest in _DESCRIBED.findall(inspect.getdoc(function) or "")}
    for name, parameter in inspect.signature(function).parameters.items():
        if name in described:
            words, text = described[name]
            spellings = re.findall(r"(?<!\S)-\S+", words)
            settings: dict[str, Any] = {
                "help": " ".join(text.split()),
                "metavar": " ".join(words.split()[len(spellings) :]) or None,
                "show_default": parameter.default is not None and parameter.annotation is not bool,
            }
            if parameter.kind is parameter.KEYWORD_ONLY:
                shown = typer.Option(*spellings or [flag(name)], **settings)
            else:
                shown = typer.Argument(**settings)
            parameter = parameter.replace(annotation=Annotated[parameter.annotation, shown])
        yield parameter


def flag(name: str) -> str:
    return f"-{name}" if len(name) == 1 else f"--{name.replace('_', '-')}"


def given(**options: Any) -> dict[str, Any]:
    """The options that the user has set."""
    return {name: value for name, value in options.items() if value is not None}


@dataclass(frozen=True, kw_only=True)
class ReadingFlags:
    """But for `merged`, each is the argument of `read_results` of that name.

    Args:
        timeout (SECONDS): A lower time limit, or the limit of a file that has none.
        answers (PRESET): A preset such as szs, none, or patterns as JSON.
        clock (wall|cpu): The time that counts.
        attributes (FILE): A sheet with a row per instance.
        group_by (HOW): size, folder, instance, an attribute or a regular expression.
        maximize (--maximize/--minimize): Whether a higher cost is better.
        columns (ROLES): What a sheet's columns hold, as in instance=cnf,wall_time=t.
        merged (--with SOURCE): Merge these results in. Repeatable.
        duplicates (HOW): For a run that two sources have: first, last, repetitions or apart.
    """

    timeout: str | None = None
    answers: str | None = None
    clock: str | None = None
    attributes: Path | None = None
    group_by: str | None = None
    maximize: bool | None = None
    columns: str | None = None
    merged: list[Path] | None = None
    duplicates: str | None = None

    def read(self, source: Path, **more: Any) -> "Results":
        """As one with those of --with."""
        from abc_lab.reading import read_results

        arguments = given(**asdict(self) | more)
        merged = arguments.pop("merged", ())
        return read_results([source, *merged] if merged else source, **arguments)
