"""Turns a plain function into a command, and has the options of those that read results."""

import inspect
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import wraps
from inspect import Parameter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypedDict, is_typeddict

import typer

from abc_lab.errors import AbcLabError, UsageError
from abc_lab.wording import one_line

if TYPE_CHECKING:
    from abc_lab.result_set import Results

_DESCRIBED = re.compile(r"^    (\w+)(?: \((.*?)\))?: (.*(?:\n {8}.*)*)", re.MULTILINE)


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Positional parameters become arguments, and keyword-only ones options.

    The help comes from the docstring's `Args`, where `output (-o --output FILE): ...` also gives
    an option's spellings and the word for its value. A parameter that is not described there goes
    to typer as it is. One whose type is a `TypedDict` stands for an option for each key, and gets
    those that the user has set.
    """
    own = list(inspect.signature(function).parameters.values())
    groups = {each.name: each.annotation for each in own if is_typeddict(each.annotation)}
    parameters = {p.name: p for p in _described(function, own) if p.name not in groups}
    members = {
        name: [key for key in kind.__annotations__ if key not in parameters]
        for name, kind in groups.items()
    }
    for name, kind in groups.items():
        options = (_option(key, kind.__annotations__[key]) for key in members[name])
        parameters |= {each.name: each for each in _described(kind, options)}

    @wraps(function)
    def run(**given: Any) -> None:
        for name, keys in members.items():
            given[name] = {key: value for key in keys if (value := given.pop(key)) is not None}
        function(**given)

    run.__doc__ = (inspect.getdoc(function) or "").partition("\nArgs:")[0]
    run.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
    run.__annotations__ = {name: each.annotation for name, each in parameters.items()}
    return run


def _option(name: str, kind: Any) -> Parameter:
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=kind | None)


def _described(owner: Any, parameters: Iterable[Parameter]) -> Iterator[Parameter]:
    described = {name: rest for name, *rest in _DESCRIBED.findall(inspect.getdoc(owner) or "")}
    for parameter in parameters:
        if (name := parameter.name) in described:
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


def refuse(options: Iterable[str], why: str) -> None:
    """If there are any. An option that was ignored could pass for one that took effect."""
    for name in options:
        raise UsageError(f"{flag(name)} {why}.")


def confirm(question: str) -> None:
    """Before someone's programs are run."""
    with suppress(typer.Abort):  # as at the end of the input
        if typer.confirm(question, err=True):
            return
    raise AbcLabError("Nothing was run. Answer y, or give --yes.")


class Reading(TypedDict, total=False):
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

    timeout: str
    answers: str
    clock: str
    attributes: Path
    group_by: str
    maximize: bool
    columns: str
    merged: list[Path]
    duplicates: str


def read(source: Path, reading: Reading, **more: Any) -> "Results":
    """As one with those of --with."""
    from abc_lab.reading import read_results

    arguments = {name: each for name, each in {**reading, **more}.items() if each is not None}
    merged = arguments.pop("merged", ())
    return read_results([source, *merged] if merged else source, **arguments)


def tell(notes: Iterable[str]) -> None:
    """On stderr, so that stdout holds nothing but the data."""
    for note in notes:
        print(one_line(note), file=sys.stderr)
