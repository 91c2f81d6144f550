"""Checks a run's output with `verify`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, BinaryIO

from .measure import Conditions, Meter
from .scratch import Scratch
from .tasks import CompiledConfiguration, Recipe, Task

_LARGEST_COPY = 1 << 30


class OutputCopy:
    """The whole of stdout as a file, up to a bound."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._size = file, 0

    @property
    def is_whole(self) -> bool:
        return self._size <= _LARGEST_COPY

    def add(self, chunk: bytes, seconds: float) -> None:
        self._size += len(chunk)
        if self.is_whole:
            self._file.write(chunk)


class Verifier:
    def __init__(
        self, recipe: Recipe, scratch: Scratch, meter: Meter, conditions: Conditions
    ) -> None:
        assert recipe.verify
        self._command = recipe.verify
        self._scratch, self._meter, self._conditions = scratch, meter, conditions

    def check(
        self, task: Task, configuration: CompiledConfiguration, values: Mapping[str, str]
    ) -> dict[str, Any]:
        """The attempt's fields."""
        arguments = self._conditions.launcher.arguments(self._command, values)
        checked = self._meter.measure(arguments, self._conditions, stdin=values["OUTPUT"])
        self._scratch.require_room(checked)
        code = -checked.signal if checked.signal else checked.exit_code
        said = (checked.stdout.kept() + checked.stderr.kept())[-300:] if code else b""
        return {
            "verify_exit_code": code,
            "verify_output": said.decode(errors="replace").strip() or None,
        }
