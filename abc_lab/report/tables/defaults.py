"""A benchmark's own output builder and aggregation, and the form in which a folder holds them."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from types import CodeType
from typing import TYPE_CHECKING, Any

from abc_lab.errors import DefinitionError, unknown_name
from abc_lab.runner.inputs import hash_file
from abc_lab.session import current_session

if TYPE_CHECKING:
    from abc_lab.report.tables.builders import Builder

CODE = "$code"

OutputBuilder = str | Callable[..., object] | Iterable[object]


@dataclass(frozen=True)
class Defaults:
    """Code is never stored or run from a folder: `{CODE: its name}` stands in for it."""

    output_builder: Any
    aggregation: Any
    stored_builder: list[str] | dict[str, str]
    stored_aggregation: Any

    @classmethod
    def checked(cls, output_builder: Any, aggregation: Any) -> "Defaults":
        if output_builder == "time" and aggregation is None:
            return cls("time", None, ["time"], None)  # and pandas need not be loaded to submit
        from abc_lab.report.tables.abc_scripts import is_script
        from abc_lab.report.tables.aggregation import stored_aggregation

        builder = as_builder(output_builder)
        stored = builder.stored or _stand_in(output_builder)
        if aggregation is None:
            return cls(output_builder, None, stored, None)
        how = None if is_script(aggregation) else stored_aggregation(aggregation)
        for value in how if builder.stored and isinstance(how, dict) else ():
            # A cost of several levels gives further values, which only the output tells.
            if re.sub(r"^cost_\d+$", "cost", value) not in builder.aggregation:
                raise DefinitionError(
                    unknown_name("value to aggregate", value, builder.aggregation)
                )
        return cls(output_builder, aggregation, stored, how or _stand_in(aggregation))


def as_builder(spec: Any) -> "Builder":
    """The `Builder` for a spec, in which an executable stands for an ABC builder script."""
    from abc_lab.report.tables.abc_scripts import is_script, script_builder
    from abc_lab.report.tables.builders import resolve_builder

    entries = spec if isinstance(spec, list | tuple) else [spec]
    if not (scripts := list(filter(is_script, entries))):
        return resolve_builder(spec)
    for script in scripts:
        current_session().note_file(Path(script).expanduser())
    return resolve_builder([script_builder(each) if is_script(each) else each for each in entries])


def code_name(stored: Any) -> str | None:
    return stored.get(CODE) if isinstance(stored, dict) else None


def _stand_in(spec: Any) -> dict[str, str]:
    """With a hash, so that what an earlier version of the code computed is not shown as its own."""
    return {
        CODE: name_in_words(spec),
        "hash": hashlib.sha256(repr(_essence(spec)).encode()).hexdigest()[:16],
    }


def _essence(thing: Any) -> Any:
    code = getattr(thing, "__code__", thing)
    if isinstance(code, CodeType):
        inner = [each for each in code.co_consts if isinstance(each, CodeType)]
        literals = [each for each in code.co_consts if isinstance(each, str | int | float | tuple)]
        return code.co_code, code.co_names, literals, _essence(inner)
    if isinstance(thing, dict | list | tuple):
        return [_essence(each) for each in (thing.items() if isinstance(thing, dict) else thing)]
    if isinstance(thing, str | os.PathLike) and os.path.isfile(thing):
        return hash_file(os.fspath(thing))
    return thing if isinstance(thing, str | int | float) else None


def name_in_words(spec: Any) -> str:
    if isinstance(spec, dict):
        return ", ".join(f"{value}={name_in_words(how)}" for value, how in spec.items())
    if isinstance(spec, list | tuple):
        return ", ".join(map(name_in_words, spec))
    if isinstance(spec, str | os.PathLike):
        return str(spec)
    return getattr(spec, "__name__", type(spec).__name__)
