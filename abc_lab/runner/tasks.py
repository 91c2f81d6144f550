"""The task file: all that a runner needs to know, as JSON Lines.

The first line is the `Recipe`, which the runs share. Each further line is one `Task`.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from .command import Command


class Limits(NamedTuple):
    timeout: float
    cpu_timeout: float | None = None
    memory_limit: float | None = None  # MiB
    output_limit: int = 10 << 20  # bytes per stream


class Input(NamedTuple):
    """A file as it was at submission, so that a run never counts for content it did not see."""

    path: str
    size: int
    mtime_ns: int
    digest: str


class Configuration(NamedTuple):
    name: str
    command: Command
    programs: list[str]  # as the command names them; each attempt stores their hashes
    inputs: list[Input]  # a change here leaves the runs pending
    guessed_inputs: list[Input]  # might be outputs after all, so a change is only reported


class Recipe(NamedTuple):
    submission: int
    workdir: str
    limits: Limits
    configurations: list[Configuration]
    shuffle: bool = False
    prepare: Command | None = None
    verify: Command | None = None

    def encode(self) -> bytes:
        return json.dumps(self).encode() + b"\n"

    @classmethod
    def decode(cls, line: bytes) -> Recipe:
        submission, workdir, limits, configurations, shuffle, prepare, verify = json.loads(line)
        return cls(
            submission,
            workdir,
            Limits(*limits),
            [
                Configuration(name, Command(*command), programs, _inputs(known), _inputs(guessed))
                for name, command, programs, known, guessed in configurations
            ],
            shuffle,
            prepare and Command(*prepare),
            verify and Command(*verify),
        )


class Task(NamedTuple):
    run: int  # position in the plan
    instance: str
    argument: str  # what INST becomes
    configuration: int  # position in the recipe
    repetition: int
    fingerprint: int
    inputs: list[Input]

    def encode(self) -> bytes:
        return json.dumps(self).encode() + b"\n"

    @classmethod
    def decode(cls, line: bytes) -> Task:
        fields = json.loads(line)
        fields[-1] = _inputs(fields[-1])
        return cls(*fields)


def encode_tasks(recipe: Recipe, tasks: Iterable[Task]) -> Iterator[bytes]:
    yield recipe.encode()
    yield from map(Task.encode, tasks)


def _inputs(rows: list[list[Any]]) -> list[Input]:
    return [Input(*row) for row in rows]
