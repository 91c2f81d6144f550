"""The work around a run that is not measured: making its input and checking its output."""

from __future__ import annotations

import os
import re

from .bootstrap import python_command
from .inputs import current_digest
from .measure import Measurement, Meter
from .tasks import Input, Limits, Recipe, Task

_COMPRESSED = re.compile(r"\.(gz|bz2|xz|lzma|zst)$")
_SHUFFLE = """
from {package}.shuffle import DimacsError, shuffle_dimacs
try:
    shuffle_dimacs(sys.argv[1], sys.argv[2], int(sys.argv[3]))
except (DimacsError, OSError) as error:
    sys.exit(str(error))
"""
_REDIRECT = 'file=$1; shift; exec "$@" >"$file"'


class PreparationFailed(Exception):
    def __init__(self, measurement: Measurement) -> None:
        self.measurement = measurement


class Scratch:
    """A private folder on the node, made when it is first needed."""

    def __init__(self, folder: str, recipe: Recipe, meter: Meter) -> None:
        self._folder = folder
        self._recipe = recipe
        self._meter = meter
        self._limits = Limits(max(10 * recipe.limits.timeout, 600), output_limit=1 << 14)
        self._made_for: tuple[str, int] | None = None
        self._made: Input | None = None

    def path(self, name: str) -> str:
        os.makedirs(self._folder, mode=0o700, exist_ok=True)
        return os.path.join(self._folder, name)

    def input_for(self, task: Task) -> Input:
        """The prepared or shuffled instance, kept for the next configuration if it is intact."""
        wanted = (task.argument, task.repetition)
        if self._made and self._made_for == wanted and current_digest(self._made) == self._made:
            return self._made
        self.clear()
        # Solvers choose their parser by the suffix.
        suffix = os.path.splitext(_COMPRESSED.sub("", task.argument))[1]
        suffix = suffix if re.fullmatch(r"\.\w{1,10}", suffix) else ""
        path, seed = task.argument, str(task.repetition)
        if self._recipe.prepare:
            values = {"INST": path, "SEED": seed}
            path = self.path(f"prepared{suffix}")
            arguments = self._meter.launcher.arguments(self._recipe.prepare, values)
            self._make(["bash", "--norc", "-c", _REDIRECT, "bash", path, *arguments])
        if self._recipe.shuffle:
            source, path = path, self.path(f"shuffled{suffix or '.cnf'}")
            self._make([*python_command(_SHUFFLE), source, path, seed])
        made = current_digest(Input(path, -1, -1, ""))
        if made is None:
            raise OSError(f"The prepared input {path} has vanished")
        self._made, self._made_for = made, wanted
        return made

    def verify(self, values: dict[str, str], output: str) -> Measurement:
        assert self._recipe.verify
        arguments = self._meter.launcher.arguments(
            self._recipe.verify, {**values, "OUTPUT": output}
        )
        return self._meter.measure(arguments, self._limits, stdin=output)

    def clear(self) -> None:
        self._made = None
        if os.path.exists(self._folder):
            import shutil  # on demand, to keep the runner small

            shutil.rmtree(self._folder, ignore_errors=True)

    def _make(self, arguments: list[str]) -> None:
        made = self._meter.measure(arguments, self._limits)
        if made.exit_code != 0 or made.stop or made.stages not in (None, "141"):
            raise PreparationFailed(made)
