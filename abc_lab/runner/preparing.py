"""Makes a run's input, by `prepare` and `shuffle`, outside the measured time."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

from .inputs import hash_file, version_of
from .measure import Conditions, Measurement, Meter
from .scratch import Prepared, Scratch
from .tasks import Postponed, Recipe, Task, python_command

_COMPRESSED = re.compile(r"\.(gz|bz2|xz|lzma|zst)$")
_NOT_DIMACS = 65  # any other failure of the shuffler is ours
_SHUFFLE = f"""
import os
from {{package}}.shuffle import DimacsError, shuffle_dimacs
try:
    shuffle_dimacs(sys.argv[1], sys.argv[2], int(sys.argv[3]))
except (DimacsError, FileNotFoundError, IsADirectoryError) as error:
    print(error, file=sys.stderr)
    sys.exit({_NOT_DIMACS} if os.path.isdir(os.path.dirname(sys.argv[2])) else 1)
"""


class PreparationFailed(Exception):
    def __init__(self, measurement: Measurement) -> None:
        self.measurement = measurement


class Preparer:
    """Keeps the last input for the next configuration, as long as it is intact."""

    def __init__(
        self, recipe: Recipe, scratch: Scratch, meter: Meter, conditions: Conditions
    ) -> None:
        self._recipe, self._scratch = recipe, scratch
        self._meter, self._conditions = meter, conditions
        self._made: Prepared | None = None
        self._made_for: object = None

    def ready(self, task: Task, cells: Mapping[str, str]) -> Prepared | None:
        made = self._made
        return made if made and self._made_for == self._key(task, cells, made) else None

    def make(self, task: Task, cells: Mapping[str, str], path: str) -> Prepared:
        """`path` is the instance as seen from here, and `cells` the other placeholders' values."""
        self.forget()
        # Solvers choose their parser by the suffix.
        suffix = os.path.splitext(_COMPRESSED.sub("", task.argument))[1]
        suffix = suffix if re.fullmatch(r"\.\w{1,10}", suffix) else ""
        values = {**cells, "INST": path, "SEED": self._recipe.seed(task)}
        if self._recipe.prepare:
            path = self._scratch.path("input", f"prepared{suffix}")
            self._prepare(self._conditions.launcher.arguments(self._recipe.prepare, values), path)
        if self._recipe.shuffle:
            source, path = path, self._scratch.path("input", f"shuffled{suffix or '.cnf'}")
            self._shuffle(source, path, values["SEED"])
        self._made = Prepared(path, hash_file(path))
        self._made_for = self._key(task, cells, self._made)
        return self._made

    def forget(self) -> None:
        self._made = None
        self._scratch.remove("input")

    def _key(self, task: Task, cells: Mapping[str, str], made: Prepared) -> object:
        command = self._recipe.prepare
        used = {name: cell for name, cell in cells.items() if command and command.uses(name)}
        return task.argument, task.repetition, used, (version_of(made.path) or ())[:3]

    def _prepare(self, arguments: list[str], path: str) -> None:
        # We write the file ourselves, since few programs check whether their printing succeeded.
        with open(path, "wb") as file:
            made = self._meter.measure(arguments, self._conditions, [lambda b, _: file.write(b)])
        self._scratch.require_room(made, was_used=True)
        if made.exit_code != 0 or made.stop or made.stages not in (None, "141"):
            raise PreparationFailed(made)

    def _shuffle(self, source: str, path: str, seed: str) -> None:
        arguments = [*python_command(_SHUFFLE), source, path, seed]
        made = self._meter.measure(arguments, self._conditions._replace(watcher=None))
        self._scratch.require_room(made)
        if made.exit_code == _NOT_DIMACS:
            raise PreparationFailed(made._replace(exit_code=1))
        if made.exit_code != 0:
            said = made.stderr.kept().decode(errors="replace").strip().rpartition("\n")[2]
            raise Postponed(
                f"Shuffling failed ({said or 'it was killed'}), so some runs stay pending. If "
                "abc_lab or Python was moved, or memory ran out, mend that; then submit again."
            )
