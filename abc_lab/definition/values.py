"""Reads single arguments, both as Python values and as the text that papermill's -p delivers."""

import math
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from numbers import Real
from typing import Any, TypeVar

from abc_lab.errors import DefinitionError, unknown_name

_Value = TypeVar("_Value")

_SECONDS = {
    **dict.fromkeys(["", "s", "sec", "second", "seconds"], 1.0),
    **dict.fromkeys(["m", "min", "minute", "minutes"], 60.0),
    **dict.fromkeys(["h", "hour", "hours"], 3600.0),
    **dict.fromkeys(["d", "day", "days"], 86400.0),
    "ms": 0.001,
}
_BYTES = {
    prefix + suffix: 1024.0**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix in ("", "b", "ib")
} | {"b": 1.0, "": 1024.0**2}
_AMOUNT = re.compile(r"(\d+\.?\d*(?:e[+-]?\d+)?|\.\d+)\s*([a-z]*)\s*", re.ASCII)
# Not a glob, a range or a shell's test: [ab], [0-9], {1..9}, {a,b}, [ -f x ].
_STRUCTURED = re.compile(r"""\s*(\[\s*(["'\[\]{]|-?[\d.]+\s*[,\]])|\{\s*["'])""")
_NOTHING = ("", "none", "null")
_TRUTH = {"true": True, "yes": True, "on": True, "1": True}
_TRUTH |= {"false": False, "no": False, "off": False, "0": False}


def is_unset(value: object) -> bool:
    return value is None or (isinstance(value, str) and value.strip().lower() in _NOTHING)


def optional(read: Callable[[str, Any], _Value], name: str, value: object) -> _Value | None:
    return None if is_unset(value) else read(name, value)


def seconds(name: str, value: object) -> float:
    return _amount(name, value, _SECONDS, "seconds, or text such as '90s', '5m' or '1h30m'")


def seconds_or_zero(name: str, value: object) -> float:
    return 0.0 if re.fullmatch(r"0+\.?0* ?s?", _brief(value).strip("'")) else seconds(name, value)


def mebibytes(name: str, value: object) -> float:
    return _amount(name, value, _BYTES, "MiB, or text such as '500M' or '8G'") / 1024**2


def count(name: str, value: Any, least: int = 1) -> int:
    with suppress(TypeError, ValueError, OverflowError):
        if not isinstance(value, bool) and float(value) == int(float(value)) >= least:
            return int(float(value))
    raise DefinitionError(f"{name} is {_brief(value)}. Give a whole number, {least} or more.")


def number(name: str, value: Any) -> int | float:
    with suppress(TypeError, ValueError, OverflowError):
        if not isinstance(value, bool):
            return int(value) if str(value).strip().lstrip("-").isdecimal() else float(value)
    raise DefinitionError(f"{name} is {_brief(value)}. Give a number.")


def share(name: str, value: Any) -> float:
    text = str(value).strip()
    with suppress(ValueError):
        amount = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        if 0 <= amount < math.inf:
            return amount
    raise DefinitionError(f"{name} is {_brief(value)}. Give 0 or more, such as 0.01 or '1%'.")


def choice(name: str, value: object, valid: Collection[str]) -> str:
    if not isinstance(value, str) or value.strip().lower() not in valid:
        raise DefinitionError(unknown_name(name, value, valid))
    return value.strip().lower()


def truth(name: str, value: object) -> bool:
    if is_unset(value):
        return False
    try:
        return _TRUTH[str(value).strip().lower()]
    except KeyError:
        raise DefinitionError(f"{name} is {value!r}. Give True or False.") from None


def structured(value: Any) -> Any:
    """A list or mapping that was given as text, since -p has neither.

    >>> structured('{"at": [1.10, 2], "luby": [on, off]}')
    {'at': ['1.10', 2], 'luby': ['on', 'off']}
    >>> structured("[0-9]*.cnf")
    '[0-9]*.cnf'
    """
    if not (isinstance(value, str) and _STRUCTURED.match(value)):
        return value
    import yaml

    try:
        return as_typed(value)
    except (yaml.YAMLError, RecursionError):
        if not re.match(r"""\s*[\[{]\s*["']""", value):
            return value  # such as the glob [12].cnf
    raise DefinitionError(
        f"{value[:200]!r} begins as a list or a mapping, but is neither. "
        "Check its quotes, commas and brackets."
    )


def as_typed(text: str | bytes) -> Any:
    """YAML, and so JSON, in which all but plain whole numbers and null stays the text that it was.

    Otherwise the tag 1.10 would be 1.1, the option `on` True, 010 eight, and 1:30:00 5400.
    """
    import yaml

    def scalar(loader: object, node: Any) -> int | str:
        return int(node.value) if re.fullmatch(r"0|-?[1-9]\d{0,99}", node.value) else node.value

    class Loader(yaml.SafeLoader):
        pass

    for tag in ("int", "float", "bool", "timestamp", "value"):
        Loader.add_constructor(f"tag:yaml.org,2002:{tag}", scalar)
    return yaml.load(text, Loader)


def texts(value: Any, separators: str = ";") -> list[str]:
    """A list of texts, from a list or from one text with separators."""
    value = structured(value)
    if is_unset(value):
        return []
    if isinstance(value, str):
        return [part.strip() for part in re.split(f"[{separators}]", value) if part.strip()]
    items = value if isinstance(value, Iterable) else [value]
    return [os.fspath(item) if isinstance(item, os.PathLike) else str(item) for item in items]


def mapping(name: str, value: object) -> Mapping[Any, Any]:
    read = {} if is_unset(value) else structured(value)
    if not isinstance(read, Mapping):
        raise DefinitionError(f"{name} is {value!r}. Give a mapping, such as {{'name': 'value'}}.")
    return read


def exit_codes(value: Any) -> list[int]:
    words = [] if isinstance(value, Mapping) else texts(value, r";,\s")
    if not words or not all(word.isdecimal() and int(word) < 256 for word in words):
        raise DefinitionError(
            f"ok_exit_codes is {value!r}. Give numbers from 0 to 255, such as [0, 10, 20], "
            "or a mapping from configuration to such a list."
        )
    return sorted({int(word) for word in words})


def label(value: object) -> str:
    """A name as storable text, even if it came from a file name that is not UTF-8."""
    text = str(value)
    if text.isascii():
        return text
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def _amount(name: str, value: object, units: Mapping[str, float], forms: str) -> float:
    total = math.nan
    if hasattr(value, "total_seconds") and units is _SECONDS:
        total = value.total_seconds()
    elif isinstance(value, Real) and not isinstance(value, bool):
        with suppress(OverflowError):
            total = float(value) * units[""]
    elif isinstance(value, str):
        text = value.strip().lower()
        parts = _AMOUNT.findall(text)
        named = [unit for _, unit in parts]
        clear = len(named) == 1 or all(named)
        if parts and clear and not _AMOUNT.sub("", text) and all(unit in units for unit in named):
            total = sum(float(number) * units[unit] for number, unit in parts)
    if not 0 < total < math.inf:
        raise DefinitionError(f"{name} is {_brief(value)}. Give a limit above 0, in {forms}.")
    return total


def _brief(value: object) -> str:
    too_long = isinstance(value, int) and value.bit_length() > 1000
    return "too large" if too_long else repr(value)
