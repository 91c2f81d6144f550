"""A job's attempt files, which it continues after a checkpoint and reads after an eviction."""

from __future__ import annotations

import json
import os
import signal
import time
from contextlib import suppress
from typing import Any

from .tasks import Recipe
from .wakeups import Interrupted, Wakeups
from .writer import AttemptWriter

_KILLED = 128 + signal.SIGKILL
_KILLING_SECONDS = 2


class Suspended(Exception):
    """The pool paused the job during this run, so its wall time is not the solver's."""


class JobWriter(AttemptWriter):
    """`name` continues that pair of files, so that their number follows stays, not checkpoints."""

    def __init__(self, folder: str, recipe: Recipe, label: str, name: str | None) -> None:
        super().__init__(folder, recipe, label)
        self.wakeups: Wakeups | None = None
        self.suspended = self.has_appended = False
        signal.signal(signal.SIGCONT, self._note_suspension)
        if name and _ends_whole(os.path.join(folder, f"{name}.jsonl")):
            self.name, flags = name, os.O_WRONLY | os.O_APPEND
            self._output = os.open(f"{name}.output", flags, dir_fd=self._folder)
            self._attempts = os.open(f"{name}.jsonl", flags, dir_fd=self._folder)
            self._output_size = os.fstat(self._output).st_size

    @property
    def size(self) -> int:
        return 0 if self._attempts < 0 else self._output_size + os.fstat(self._attempts).st_size

    def append(self, attempt: dict[str, Any], stdout: bytes, stderr: bytes) -> None:
        killed = attempt["signal"] == signal.SIGKILL or attempt["exit_code"] == _KILLED
        if killed and not attempt["stop"]:
            # If the pool is ending this job, our turn comes next, and the solver is blameless.
            time.sleep(_KILLING_SECONDS)
            if self.wakeups and self.wakeups.stop_requested:
                raise Interrupted
        if self.suspended:
            raise Suspended
        super().append(attempt, stdout, stderr)
        self.has_appended = True

    def _note_suspension(self, number: int, frame: object) -> None:
        self.suspended = True


def stored_runs(folder: str, prefix: str) -> set[int]:
    runs = set()
    for name in os.listdir(folder):
        if name.startswith(prefix) and name.endswith(".jsonl"):
            with open(os.path.join(folder, name), "rb") as file:
                for line in file:
                    with suppress(ValueError, KeyError):  # the header, or a torn line
                        if line.endswith(b"\n"):
                            runs.add(json.loads(line)["run"])
    return runs


def _ends_whole(path: str) -> bool:
    with open(path, "rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read() == b"\n"
