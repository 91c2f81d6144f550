"""A benchmark's own output builder and aggregation, and the form in which a folder holds them."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from abc_lab.definition.values import is_unset, structured

if TYPE_CHECKING:
    from abc_lab.tables.builders import Builder

CODE = "$code"


@dataclass(frozen=True)
class Defaults:
    """Code is never stored or run from a folder: `{CODE: its name}` stands in for it."""

    output_builder: Any
    aggregation: Any
    stored_builder: list[str] | dict[str, str]
    stored_aggregation: Any

    @classmethod
    def checked(cls, output_builder: Any, aggregation: Any) -> "Defaults":
        output_builder = "time" if is_unset(output_builder) else structured(output_builder)
        aggregation = None if is_unset(aggregation) else structured(aggregation)
        if output_builder == "time" and aggregation is None:
            return cls("time", None, ["time"], None)  # and pandas need not be loaded to submit
        from abc_lab.formats.abc_scripts import is_script
        from abc_lab.tables.aggregation import stored_aggregation

        stored = as_builder(output_builder).stored or {CODE: _name(output_builder)}
        if aggregation is None:
            return cls(output_builder, None, stored, None)
        how = None if is_script(aggregation) else stored_aggregation(aggregation)
        return cls(output_builder, aggregation, stored, how or {CODE: _name(aggregation)})


def as_builder(spec: Any) -> "Builder":
    """The `Builder` for a spec, in which an executable stands for an ABC builder script."""
    from abc_lab.formats.abc_scripts import is_script, script_builder
    from abc_lab.tables.builders import resolve_builder

    entries = spec if isinstance(spec, list | tuple) else [spec]
    if not any(map(is_script, entries)):
        return resolve_builder(spec)
    return resolve_builder([script_builder(each) if is_script(each) else each for each in entries])


def code_name(stored: Any) -> str | None:
    return stored.get(CODE) if isinstance(stored, dict) else None


def _name(spec: Any) -> str:
    if isinstance(spec, dict):
        return ", ".join(f"{value}={_name(how)}" for value, how in spec.items())
    if isinstance(spec, list | tuple):
        return ", ".join(map(_name, spec))
    if isinstance(spec, str | os.PathLike):
        return str(spec)
    return getattr(spec, "__name__", type(spec).__name__)
