"""The ways in which users write an aggregation, brought to one form."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from abc_lab.errors import UsageError, unknown_name

NAMES = ("mean", "sum", "min", "max", "median", "count", "geomean")

How = str | Callable[..., Any]
Spec = How | dict[str, list[How]] | None

_SYNONYMS = {
    "average": "mean",
    "avg": "mean",
    "geometricmean": "geomean",
    "gmean": "geomean",
    "maximum": "max",
    "minimum": "min",
}
_FORMS = (
    "An aggregation is a name, a mapping from value to name or function, text such as "
    "'time=median,timeouts=sum', or a function of a group's rows."
)


def parse_aggregation(spec: Any) -> Spec:
    if spec is None or (isinstance(spec, str) and not spec.strip()):
        return None
    if isinstance(spec, str) and ("=" in spec or ":" in spec):
        return _parse_text(spec)
    if not isinstance(spec, Mapping):
        return _parse_how(spec)
    parsed = {
        str(value): [
            _parse_how(how) for how in (hows if isinstance(hows, list | tuple) else [hows])
        ]
        for value, hows in spec.items()
    }
    if not parsed or not all(parsed.values()):
        raise UsageError(f"The aggregation {spec!r} is empty. {_FORMS}")
    return parsed


def name_of(how: How) -> str:
    if isinstance(how, str):
        return how
    name = getattr(how, "__name__", "")
    return name if name.isidentifier() else "custom"


def _parse_text(text: str) -> dict[str, list[How]]:
    parsed: dict[str, list[How]] = {}
    for entry in filter(str.strip, re.split("[,;]", text.strip().strip("{}"))):
        words = [word.strip().strip("'\"") for word in re.split("[=:]", entry)]
        if len(words) != 2 or not all(words):
            raise UsageError(f"{entry.strip()!r} in the aggregation is not VALUE=NAME. {_FORMS}")
        parsed.setdefault(words[0], []).append(_parse_how(words[1]))
    return parsed


def _parse_how(how: Any) -> How:
    if callable(how):
        return how
    if not isinstance(how, str):
        raise UsageError(f"{how!r} is no aggregation. {_FORMS}")
    name = re.sub(r"[\s_-]", "", how.lower())
    name = _SYNONYMS.get(name, name)
    if name not in NAMES:
        raise UsageError(f"{unknown_name('aggregation', how, NAMES)} {_FORMS}")
    return name
