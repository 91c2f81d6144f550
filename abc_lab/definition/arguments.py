"""The table of `Benchmark`'s arguments. Adding one means a row here, and the code that uses it.

A row holds the default, and the function that reads the argument, as a value or as the text that
papermill's -p delivers. The docstring below it is its help. From the rows come `Benchmark`'s
signature and docstring, the parameters of the templates, the stored fields, the fingerprints and
the reasons for repeating a run. A field's annotation is its type once it is read. A folder that
lacks a field gets the default.
"""

# ruff: noqa: RUF009 (`row` makes a field)

import ast
import inspect
import textwrap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from inspect import Parameter
from itertools import pairwise
from pathlib import Path
from typing import Any

from abc_lab.definition import values
from abc_lab.definition.answers import read_answers, read_verify
from abc_lab.errors import DefinitionError, unknown_name
from abc_lab.limits import DEFAULT_TIMEOUT, OK_EXIT_CODES

Reader = Callable[[str, Any], Any]  # of the argument's name, for messages, and its value


@dataclass(frozen=True)
class Argument:
    """One row.

    Args:
        fingerprint: Set if a change repeats the runs. It gives what is hashed, which belongs to
            the folder's format. At its default an argument is not hashed, so a new row repeats
            no stored run.
        reads_none: Whether None and "none" go to `read`. Otherwise they mean the default.
    """

    default: Any
    read: Reader
    fingerprint: Callable[[Any], Any] | None = None
    reads_none: bool = False

    def value(self, name: str, given: Any) -> Any:
        if self.reads_none or not values.is_unset(given):
            return self.read(name, given)
        return None if self.default is None else self.read(name, self.default)


def row(default: Any, read: Reader, **more: Any) -> Any:
    argument = Argument(default, read, **more)
    return field(default_factory=partial(argument.value, "", default), metadata={"row": argument})


def _as_given(name: str, value: Any) -> Any:
    return value


def _structured(name: str, value: Any) -> Any:
    return values.structured(value)


def _texts(name: str, value: Any) -> list[str]:
    return values.texts(value)


def _bytes(name: str, value: Any) -> int:
    return round(values.mebibytes(name, value) * 1024**2)


def _itself(value: Any) -> Any:
    return value


@dataclass(frozen=True, kw_only=True)
class RunArguments:
    """Those that say how runs are made. A submission stores them as part of its `Settings`.

    The runner gets one as soon as its `Recipe` has a field of that name.
    """

    combine: str = row("CONF INST", _as_given, reads_none=True)
    """The bash command. CONF is the configuration's text, INST the instance, SEED the repetition,
    and {column} the instance's cell of `attributes`."""
    timeout: float = row(DEFAULT_TIMEOUT, values.seconds, reads_none=True)
    """Wall-clock seconds per run, or text such as "5m" or "1h30m". There is always a limit."""
    cpu_timeout: float | None = row(None, values.seconds)
    """CPU seconds of a run's process tree. Without `timeout`, the clock is then 'cpu'."""
    memory_limit: float | None = row(None, values.mebibytes)
    """MiB of a run's process tree, or text such as "8G"."""
    output_limit: int = row("10M", _bytes, reads_none=True)
    """MiB kept of each stream, as head and tail, or text such as "100K"."""
    cpus: int = row(1, values.count)
    """Cores per run, unless a configuration has its own."""
    repetitions: int = row(1, values.count)
    """Runs per instance and configuration."""
    files: list[str] = row((), _texts)
    """Other files, globs or folders that the command reads. A change repeats runs."""
    outputs: list[str] = row((), _texts)
    """Patterns of files that the command names but writes, such as "*.drat"."""
    shuffle: bool = row(False, values.truth, fingerprint=_itself)
    """Run a shuffled variant of each DIMACS file in each repetition."""
    prepare: str | None = row(None, _as_given, fingerprint=_itself)
    """A command that prints the run's input, from INST and SEED. It is not measured."""
    verify: str | dict[str, str] | None = row(
        None, lambda name, value: read_verify(value), fingerprint=_itself
    )
    """A command that checks a run, or one for each answer: {"unsat": "drat-trim INST {proof}"}. It
    may use INST, SEED, CONF and the file OUTPUT. An exit code from 1 to 123 means wrong."""
    private_dir: bool = row(False, values.truth, fingerprint=_itself)
    """Start each run in a fresh directory of its own, where the relative paths of its inputs still
    work."""
    keep: list[str] = row((), _texts, fingerprint=sorted)
    """Patterns of files that a run writes, to store with it. Implies `private_dir`."""
    warmup: int = row(0, partial(values.count, least=0), fingerprint=_itself)
    """Unmeasured runs before an instance's first measured one, under each configuration."""
    grace: float = row(1, values.seconds_or_zero, fingerprint=str)
    """Seconds from SIGTERM to SIGKILL for a run that has reached a limit."""
    terminal: bool = row(False, values.truth, fingerprint=_itself)
    """Give the solver a terminal as stdout, so that it prints each line at once."""
    watch: bool = row(True, values.truth)
    """Observe the files that a run opens."""
    setup_timeout: float | None = row(None, values.seconds)
    """Seconds that `setup`, or the build of one revision, may take."""

    def fingerprinted(self) -> dict[str, Any]:
        """The arguments that enter the fingerprints, as they are hashed."""
        return {
            name: argument.fingerprint(getattr(self, name))
            for name, argument in _rows(RunArguments).items()
            if argument.fingerprint and getattr(self, name) != argument.value(name, None)
        }


@dataclass(frozen=True, kw_only=True)
class ReadArguments:
    """Those that say what the runs mean, and repeat none. They are stored in `Reading`."""

    answers: Any = row(None, lambda name, value: read_answers(value), reads_none=True)
    """How to read verdicts and costs: a preset's name, "none", a function of a run, or a mapping
    from sat, unsat, optimum, unknown, cost and value to regular expressions."""
    require_answer: bool | None = row(None, values.truth)
    """Whether a run must print a verdict to count as solved. By default it must if any run did, or
    if its solver or its instance's format is a known one."""
    check: bool = row(True, values.truth)
    """Check printed models and their costs against the instance."""
    tolerance: float = row(0, values.share)
    """The relative difference up to which two values agree: 0.01, or "1%"."""
    clock: str = row("wall", partial(values.choice, valid=("wall", "cpu")))
    """The time that every number uses: "wall" or "cpu". With "cpu" the limit is `cpu_timeout`, or
    else `timeout`."""
    maximize: bool = row(False, values.truth)
    """Whether a higher cost is better, unless an instance or its attribute says."""


@dataclass(frozen=True, kw_only=True)
class OtherArguments:
    """Those that may be code or name a file. What is stored is what comes of them."""

    group_by: Any = row("auto", _as_given, reads_none=True)
    """What makes the table's rows: "size" (the first number in the file name), "folder",
    "instance", None, a column of `attributes`, a regular expression, or a function of the
    instance's name. "auto" is the size if the names have sizes, else the folder or the instance."""
    attributes: Any = row(None, _structured)
    """A sheet or DataFrame with a row per instance, or a mapping from instance to its cells. A file
    that a cell names in the command is an input of that instance."""
    expected: Any = row(None, _as_given)
    """Known answers, as a mapping, a sheet or a .solu file. By default SMT-LIB's `:status`; False
    for none."""
    ok_exit_codes: Any = row(OK_EXIT_CODES, _structured)
    """The exit codes that are no error: a list, or one per configuration."""
    setup: str | None = row(None, lambda name, value: str(value))
    """A bash command that is run before each submission, such as a build."""
    output_builder: Any = row("time", _structured)
    """The values to make of each run, such as "time", "solved,par2" or a function."""
    aggregation: Any = row(None, _structured)
    """How a group's values become one, such as "median"; by default the builder's."""
    name: str | None = row(None, lambda name, value: values.label(value))
    """For captions and mail; by default the folder's name."""


def _rows(section: Any) -> dict[str, Argument]:
    return {each.name: each.metadata["row"] for each in fields(section)}


ARGUMENTS = _rows(RunArguments) | _rows(ReadArguments) | _rows(OtherArguments)
# The parameters that hold names, paths and commands, in which 1.10 and `on` are text.
TEXT_PARAMETERS = {"instances", "configurations", "attributes", "expected", "ok_exit_codes", "name"}
TEXT_PARAMETERS |= {"output_dir", "submit_options", "reference", "source", "sources", "folder"}
TEXT_PARAMETERS |= {"names", "first", "second", "baseline", "best_known"}


def read_arguments(given: Mapping[str, Any]) -> tuple[RunArguments, ReadArguments, OtherArguments]:
    """Check and convert the arguments. Behind this edge, none is text for something else.

    >>> run, read, other = read_arguments({"timeout": "5m", "check": "no", "name": "None"})
    >>> run.timeout, read.check, other.name
    (300.0, False, None)
    """
    if unknown := [name for name in given if name not in ARGUMENTS]:
        raise DefinitionError(unknown_name("argument", unknown[0], ARGUMENTS))
    read = {name: ARGUMENTS[name].value(name, value) for name, value in given.items()}
    if read.get("keep"):
        read["private_dir"] = True
    if read.get("cpu_timeout") and "timeout" not in read:
        # The user's only limit must be the one that strikes, and the one that is charged.
        read["timeout"] = float(max(DEFAULT_TIMEOUT, 2 * read["cpu_timeout"]))
        if values.is_unset(given.get("clock")):
            read["clock"] = "cpu"

    def section(kind: Any) -> Any:
        return kind(**{name: read[name] for name in _rows(kind) if name in read})

    return section(RunArguments), section(ReadArguments), section(OtherArguments)


def show_arguments(taker: Any) -> None:
    """Spell out a class's `*more, **arguments`, for Shift-Tab, the API page and the templates."""
    *own, _, _ = inspect.signature(taker.__init__).parameters.values()
    for name, argument in ARGUMENTS.items():
        by_position = name in ("combine", "timeout")
        kind = Parameter.POSITIONAL_OR_KEYWORD if by_position else Parameter.KEYWORD_ONLY
        own.append(Parameter(name, kind, default=argument.default))
    taker.__init__.__signature__ = inspect.Signature(own)
    wrap = partial(textwrap.fill, width=96, initial_indent=" " * 4, subsequent_indent=" " * 8)
    described = (wrap(f"{name}: {' '.join(text.split())}") for name, text in _help())
    taker.__doc__ = "\n".join([inspect.getdoc(taker) or "", *described])


def _help() -> Iterator[tuple[str, str]]:
    """Python keeps no docstring of a field, so they are read from this file."""
    for section in ast.parse(Path(__file__).read_bytes()).body:
        for pair in pairwise(section.body if isinstance(section, ast.ClassDef) else ()):
            match pair:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    yield name, text
