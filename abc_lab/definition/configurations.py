"""Configurations as users give them, and as they are once checked."""

import math
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from itertools import islice, product
from typing import Any

from abc_lab.definition import values
from abc_lab.definition.commands import fill_braces
from abc_lab.errors import DefinitionError, unknown_name
from abc_lab.limits import OK_EXIT_CODES
from abc_lab.runner.redaction import redact_own

CHECKOUT = "checkout"

OptionValue = str | int | float | bool

_MOST_IN_A_GRID = 10_000
_VARIABLE = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_URL = re.compile(r"[^/]+:")  # as git tells one from a path
_SAYS_NOTHING_ALONE = {"yes", "no", "on", "off", "true", "false", "none", "all", "auto", "default"}


@dataclass(frozen=True)
class Configuration:
    """A configuration that is more than its text.

    Args:
        text: What `CONF` becomes. `{checkout}` is the folder in which `revision` was built.
        cpus: Cores per run, in place of the benchmark's.
        env: Environment variables of its runs. Values are literal, but for `{checkout}`.
        answers: How to read its output, in place of the benchmark's `answers`.
        tolerance: The relative error that its values may have, in place of the benchmark's.
        ok_exit_codes: The exit codes that are no error, in place of the benchmark's.
        repository: The path or URL of a git repository. It is only read.
        revision: A branch, tag or commit of it; by default HEAD. A range such as "v1.0..main"
            makes a configuration of each commit.
        build: A bash command that is run once for each commit, in its checkout.
        options: The values that it stands for, for `results.effects()`. `grid` sets them.

    Examples:
        >>> quiet = Configuration("printenv WORD; true", env={"WORD": "hush"})
        >>> Benchmark([1], {"quiet": quiet}).try_run().stdout.strip()
        'hush'
    """

    text: str = ""
    _: KW_ONLY
    cpus: int | str | None = None
    env: Mapping[str, object] | None = None
    answers: str | Mapping[str, str] | Callable[..., object] | None = None
    tolerance: float | str | None = None
    ok_exit_codes: Sequence[int] | str | None = None
    repository: str | os.PathLike[str] | None = None
    revision: str | None = None
    build: str | None = None
    options: Mapping[str, OptionValue] | None = None

    def __repr__(self) -> str:
        given = [f"{name}={value!r}" for name, value in vars(self).items() if value is not None]
        return f"Configuration({', '.join([repr(self.text), *given[1:]])})"


_PARTS = [each.name for each in fields(Configuration)]


@dataclass(frozen=True)
class Revision:
    repository: str
    name: str
    build: str | None
    commit: str = ""  # this and the checkout are known once it is submitted
    checkout: str = ""
    built_from: str = ""  # a digest of the user's files and variables that the build read


@dataclass(frozen=True)
class CheckedConfiguration:
    text: str
    ok_exit_codes: list[int]
    cpus: int | None = None
    env: dict[str, str] = field(default_factory=dict)
    options: dict[str, OptionValue] = field(default_factory=dict)
    revision: Revision | None = None

    @property
    def checkout(self) -> str:
        return self.revision.checkout if self.revision else ""

    @property
    def environment(self) -> dict[str, str]:
        return {name: self.located(value) for name, value in self.env.items()}

    def located(self, text: str) -> str:
        return fill_braces(text, {CHECKOUT: self.checkout}) if self.checkout else text


class UniqueNames(dict[str, Configuration]):
    """As a plain dict, `|` would silently drop a configuration whose name is taken."""

    def __or__(self, other: Mapping[str, Any]) -> "UniqueNames":  # type: ignore[override]
        return UniqueNames(uniquely([*self.items(), *other.items()]))

    def __ror__(self, other: Mapping[str, Any]) -> "UniqueNames":  # type: ignore[override]
        return UniqueNames(other) | self

    __ior__ = __or__  # type: ignore[assignment]


def grid(
    template: str | Configuration,
    name: str = "",
    /,
    **options: Iterable[OptionValue] | Mapping[str, OptionValue],
) -> dict[str, Configuration]:
    """A configuration for each combination of the options' values, by a short name.

    Args:
        template: Text in which `{option}` stands for each value. In a `Configuration` that also
            works in `cpus`, `env`, `tolerance`, `revision` and `build`.
        name: Starts every name, to tell two grids apart.
        **options: The values of each option: a list, or a mapping from a label to its text.

    Examples:
        >>> template = "minisat {luby} -phase-saving={phase}"
        >>> list(grid(template, luby=["-luby", "-no-luby"], phase=[0, 2]))
        ['luby phase=0', 'luby phase=2', 'no-luby phase=0', 'no-luby phase=2']
    """
    base = _configuration(template)
    choices = {option: _choices(option, given) for option, given in options.items()}
    if not choices:
        raise DefinitionError("grid has no options. Give some: grid('x -a={a}', a=[1, 2]).")
    if math.prod(map(len, choices.values())) > _MOST_IN_A_GRID:
        raise DefinitionError(
            f"This grid has more than {_MOST_IN_A_GRID:,} configurations, which is the limit. "
            "Give fewer values."
        )
    for option in choices:
        if option == CHECKOUT:
            raise DefinitionError("{checkout} is a revision's folder. Rename that option.")
        if f"{{{option}}}" in str(base.revision) and float in map(type, choices[option]):
            raise DefinitionError(
                f"The option {option!r} names revisions by numbers, so 1.10 would be 1.1. "
                "Put them in quotes."
            )
        if _filled(base, {option: "a"}) == _filled(base, {option: "b"}):
            raise DefinitionError(
                f"The option {option!r} would have no effect on {base.text!r}. "
                f"Put {{{option}}} where its value belongs."
            )
    words = _name_words(choices)
    made = UniqueNames()
    for combination in product(*choices.values()):
        chosen = dict(zip(choices, combination, strict=True))
        filled = _filled(base, {option: choices[option][each] for option, each in chosen.items()})
        parts = [name, *(words[option][chosen[option]] for option in words)]
        own_name = " ".join(filter(None, map(str, parts))) or filled.text
        made[own_name] = replace(filled, options={**(base.options or {}), **chosen})
    return made


def _choices(option: str, given: Any) -> dict[OptionValue, str]:
    """Each value's text."""
    given = values.structured(given)
    if isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        several = isinstance(given, Iterable) and not isinstance(given, str)
        pairs = [
            (each, each) for each in (islice(given, _MOST_IN_A_GRID + 1) if several else [given])
        ]
    choices = {_option_value(value): _text(_option_value(text)) for value, text in pairs}
    if not pairs or len(set(map(str, choices))) < len(pairs):
        raise DefinitionError(f"The option {option!r} is {given!r}. Give each value once.")
    return choices


def _option_value(value: Any) -> OptionValue:
    plain = value.item() if hasattr(value, "item") else value  # of NumPy
    return plain if isinstance(plain, OptionValue) else _text(plain)


def _name_words(choices: dict[str, dict[OptionValue, str]]) -> dict[str, dict[OptionValue, str]]:
    """What each value adds to a name. A flag or a word speaks for itself, a number does not."""

    def short(option: str, value: OptionValue) -> str:
        word = str(value).strip().lstrip("-")
        if (
            isinstance(value, str)
            and word[:1].isalpha()
            and word.lower() not in _SAYS_NOTHING_ALONE
        ):
            return word
        return f"no-{option}" if value == "" else f"{option}={value}"

    varied = {option: own for option, own in choices.items() if len(own) > 1}
    uses = Counter(short(option, value) for option, own in varied.items() for value in own)
    return {
        option: {
            value: short(option, value) if uses[short(option, value)] == 1 else f"{option}={value}"
            for value in own
        }
        for option, own in varied.items()
    }


def _filled(base: Configuration, texts: dict[str, str]) -> Configuration:
    def fill(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: fill(each) for key, each in value.items()}
        return fill_braces(value, texts).strip() if isinstance(value, str) else value

    parts = ("text", "cpus", "env", "tolerance", "repository", "revision", "build")
    return replace(base, **{part: fill(getattr(base, part)) for part in parts})


def name_configurations(given: Any) -> dict[str, Configuration]:
    """The `configurations` argument by name, in the order given."""
    given = values.structured(given)
    pairs = _named(given.split(";") if isinstance(given, str) else given)
    if configurations := uniquely((name or "default", each) for name, each in pairs):
        return configurations
    raise DefinitionError("configurations is empty. For a single one with no text, give ''.")


def _named(given: Any) -> Iterator[tuple[str, Configuration]]:
    if _is_grid(given):
        yield from _grid_of(given, "").items()
    elif isinstance(given, Mapping):
        for key, each in given.items():
            name = values.label(key).strip()
            if _is_grid(each):
                yield from _grid_of(each, name).items()
            else:
                yield name, _configuration(each)
    else:
        for item in given if isinstance(given, Iterable) else [given]:
            if isinstance(item, Mapping) and "text" not in item:
                yield from _named(item)
            else:
                each = _configuration(item)
                yield values.label(each.revision or redact_own(each.text)), each


def _is_grid(given: Any) -> bool:
    """As YAML has it. A configuration may be named `grid` too, but no list can stand beside it."""
    return (
        isinstance(given, Mapping)
        and "grid" in given
        and any(
            isinstance(each, list | tuple | range)
            or (isinstance(each, Mapping) and not each.keys() & _PARTS and "grid" not in each)
            for each in given.values()
        )
    )


def _grid_of(given: Mapping[str, Any], name: str) -> dict[str, Configuration]:
    return grid(given["grid"], name, **{str(k): v for k, v in given.items() if k != "grid"})


def _configuration(given: Any) -> Configuration:
    if isinstance(given, Mapping):
        if unknown := [key for key in given if key not in _PARTS]:
            raise DefinitionError(unknown_name("part of a configuration", unknown[0], _PARTS))
        given = Configuration(**given)
    if isinstance(given, Configuration):
        return replace(given, text=_text(given.text))
    return Configuration(_text(given))


def uniquely(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    named = {}
    for name, each in pairs:
        if name in named:
            raise DefinitionError(
                f"Two configurations are named {name!r}. Remove one, or name them apart: in a "
                "mapping such as {'a': ..., 'b': ...}, or by grid(template, 'a', ...)."
            )
        named[name] = each
    return named


def read_configurations(
    named: Mapping[str, Configuration], ok_exit_codes: Any
) -> dict[str, CheckedConfiguration]:
    codes = _read_exit_codes(ok_exit_codes, list(named))
    return {name: _checked(name, each, codes[name]) for name, each in named.items()}


def _checked(name: str, given: Configuration, codes: list[int]) -> CheckedConfiguration:
    return CheckedConfiguration(
        given.text,
        codes if values.is_unset(given.ok_exit_codes) else values.exit_codes(given.ok_exit_codes),
        values.optional(values.count, f"cpus of {name!r}", given.cpus),
        _read_env(name, given.env),
        {
            str(option): _option_value(value)
            for option, value in values.mapping(f"options of {name!r}", given.options).items()
        },
        _read_revision(name, given),
    )


def _read_env(name: str, given: object) -> dict[str, str]:
    env = values.mapping(f"env of {name!r}", given)
    for variable, value in env.items():
        is_text = isinstance(value, str | int | float | os.PathLike) and "\0" not in str(value)
        if not (_VARIABLE.fullmatch(str(variable)) and is_text) or isinstance(value, bool):
            raise DefinitionError(
                f"env of {name!r} sets {variable!r} to {value!r}. Give a variable's name and its "
                "text, in quotes: {'OMP_NUM_THREADS': '2'}."
            )
        if variable == "PATH":
            raise DefinitionError(
                f"env of {name!r} sets PATH, which would hide what program runs. Name the "
                "program by its path, or start the text with PATH=folder:$PATH."
            )
    return {variable: str(value) for variable, value in env.items()}


def _read_revision(name: str, given: Configuration) -> Revision | None:
    revision = "HEAD" if values.is_unset(given.revision) else given.revision
    build = None if values.is_unset(given.build) else str(given.build)
    if values.is_unset(given.repository):
        if build or not values.is_unset(given.revision):
            raise DefinitionError(
                f"The configuration {name!r} has a revision or a build, but no repository. Name "
                "it; to build what is in the working directory, use `setup`."
            )
        return None
    if not isinstance(revision, str):  # YAML reads 1.10 as 1.1, and 0123 as 83
        raise DefinitionError(f"revision of {name!r} is the number {revision}. Put it in quotes.")
    repository = os.path.expanduser(str(given.repository))
    return Revision(
        repository if is_url(repository) else os.path.abspath(repository), revision, build
    )


def is_url(repository: str) -> bool:
    return bool(_URL.match(repository))


def _read_exit_codes(given: Any, names: list[str]) -> dict[str, list[int]]:
    if not isinstance(given, Mapping):
        return dict.fromkeys(names, values.exit_codes(given))
    given = {values.label(name): codes for name, codes in given.items()}
    for name in given:
        if name not in names:
            raise DefinitionError(f"ok_exit_codes: {unknown_name('configuration', name, names)}")
    return {name: values.exit_codes(given.get(name, OK_EXIT_CODES)) for name in names}


def _text(value: object) -> str:
    if not (value is None or isinstance(value, str | int | float | os.PathLike)):
        raise DefinitionError(
            f"The configuration {value!r} is not text. Write it as on a command line: '-n 1 -q'."
        )
    return "" if value is None else str(value).strip()
