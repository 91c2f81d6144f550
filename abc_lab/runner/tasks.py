"""How a runner is started, and its task file, which has all that it needs to know.

That file is JSON Lines. The first line is the `Recipe`, which the runs share, and each further line
is one `Task`. This module imports on any system.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

TASKS, HEARTBEAT, CANCEL = "tasks.jsonl", "heartbeat.json", "cancel"
DROPPED = "dropped.json"
RESERVE = "reserve"  # given up on a full disk, to make room for saying so

# The runner is abc_lab.runner here, and may be a top-level package in a zip file on a node.
_IMPORT_ROOT = os.path.abspath(os.path.join(__file__, *[os.pardir] * (__name__.count(".") + 1)))


def python_command(code: str) -> list[str]:
    """Arguments for a bare Python that runs `code`, in which `{package}` is the runner's."""
    code = "import sys; sys.path.append(sys.argv.pop(1))\n" + code.format(package=__package__)
    return [sys.executable, "-I", "-S", "-c", code, _IMPORT_ROOT]


DEFAULT_OUTPUT_LIMIT = 10 << 20

# A compiled command marks each placeholder as NUL, name, NUL, which no real command can hold.
MARK = re.compile("\0([A-Za-z0-9_]+)\0")
_PLAIN = re.compile(r"[A-Za-z0-9_./+-]+")
_BETWEEN_NAMES = re.compile(r"[\s=,;|&<>()`]+")


class Postponed(Exception):
    """A run has to stay pending, through no fault of the solver. The text has the remedy."""


class Command(NamedTuple):
    words: list[str] | None  # the argument list, if the command needs no shell
    text: str  # shell text, for values that mean nothing to the shell
    quoted: str  # shell text that reads each value from a variable, ABC_INST for one

    def uses(self, placeholder: str) -> bool:
        return f"\0{placeholder}\0" in self.text

    def names(self) -> list[str]:
        """Whatever in it could be a path, with its placeholders still marked."""
        parts = _BETWEEN_NAMES.split(re.sub("['\"]", "", self.text))
        return [name for name in dict.fromkeys([*(self.words or ()), *parts]) if name]

    def arguments(self, values: Mapping[str, str]) -> list[str]:
        return [fill(word, values) if "\0" in word else word for word in self.words or ()]

    def script(self, values: Mapping[str, str]) -> str:
        """The command as bash takes it, and as a user can paste it."""
        if self.words is not None:
            return shlex.join(self.arguments(values))
        used = {name: value for name, value in values.items() if f"\0{name}\0" in self.text}
        if all(_PLAIN.fullmatch(value) for value in used.values()):
            return fill(self.text, used)
        # Bash never reads a variable's value as code, wherever the reference stands.
        settings = "".join(f"ABC_{name}={shlex.quote(value)}; " for name, value in used.items())
        return settings + self.quoted


class Limits(NamedTuple):
    timeout: float
    cpu_timeout: float | None = None
    memory_limit: float | None = None  # MiB
    output_limit: int = DEFAULT_OUTPUT_LIMIT  # bytes per stream


class Input(NamedTuple):
    """A file as it was at submission, so that a run never counts for content it did not see."""

    path: str
    size: int
    mtime_ns: int
    digest: str


class CompiledConfiguration(NamedTuple):
    name: str
    command: Command
    programs: list[str]  # as the command names them; each attempt stores their hashes
    inputs: list[Input]  # a change here leaves the runs pending
    guessed_inputs: list[Input]  # might be outputs after all, so a change is only reported
    cpus: int = 1
    env: Mapping[str, str] = {}
    watch: Any = None  # what the Scanner looks for in stdout
    values: Mapping[str, str] = {}  # of placeholders, such as CONF in verify


class Recipe(NamedTuple):
    submission: int
    workdir: str
    limits: Limits
    configurations: list[CompiledConfiguration]
    shuffle: bool = False
    prepare: Command | None = None
    verify: Command | None = None  # all of `checkers` in one, for what they name
    experiment: str | None = None  # its id
    private_dir: bool = False
    keep: Sequence[str] = ()  # patterns, which may hold placeholders
    outputs: Sequence[str] = ()
    warmup: int = 0
    grace: float = 1.0
    terminal: bool = False
    begun: float | None = None  # when the experiment was first submitted, in Unix time
    check: bool = True  # printed models, against the instance
    watch: bool = True  # the files that a run opens
    disturbed_share: float = float("inf")  # of its time that a run may lose without a repeat
    on_cpu_clock: bool = False
    first_seed: int = 1
    root: str = ""  # below which a node has the files that were shipped to it
    secrets: Sequence[str] = ()  # to hide in what the runs print
    checkers: Mapping[str, Command] = {}  # by the answer that each judges

    def seed(self, task: Task) -> str:
        return str(self.first_seed + task.repetition - 1)

    @classmethod
    def decode(cls, line: bytes) -> Recipe:
        raw = cls(*json.loads(line))
        configurations = [CompiledConfiguration(*fields) for fields in raw.configurations]
        recipe = raw._replace(limits=Limits(*raw.limits), configurations=configurations)
        return recipe.changed(Command._make, Input._make)

    def changed(
        self, command: Callable[[Command], Command], known: Callable[[Input], Input]
    ) -> Recipe:
        """With each of its commands and inputs passed through these."""
        configurations = [
            each._replace(
                command=command(each.command),
                inputs=list(map(known, each.inputs)),
                guessed_inputs=list(map(known, each.guessed_inputs)),
            )
            for each in self.configurations
        ]
        return self._replace(
            configurations=configurations,
            prepare=self.prepare and command(self.prepare),
            verify=self.verify and command(self.verify),
            checkers={key: command(each) for key, each in self.checkers.items()},
        )


class Task(NamedTuple):
    run: int  # position in the plan
    instance: str
    argument: str  # what INST becomes
    configuration: int  # position in the recipe
    repetition: int
    fingerprint: int
    inputs: list[Input]
    values: Mapping[str, str] = {}  # of the placeholders that stand for attributes
    is_path: bool = False  # whether the instance is a file or a folder, and no plain value

    def inputs_include(self, path: str) -> bool:
        return any(known.path == path for known in self.inputs)

    @classmethod
    def of(cls, fields: list[Any]) -> Task:
        """From JSON."""
        raw = cls(*fields)
        return raw._replace(inputs=list(map(Input._make, raw.inputs)))


class Dropped:
    """Who has left a race, by the file that its coordinator replaces. Without one, nobody has."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._version: tuple[int, int, int] | None = None
        self._names: set[str] = set()
        self._decided = False

    @property
    def decided(self) -> bool:
        self._refresh()
        return self._decided

    def skips(self, configuration: str) -> bool:
        return self.decided or configuration in self._names

    def _refresh(self) -> None:
        with suppress(OSError, ValueError):
            status = os.stat(self._path)
            version = (status.st_ino, status.st_size, status.st_mtime_ns)
            if version != self._version:
                with open(self._path, "rb") as file:
                    news = json.load(file)
                self._names, self._decided = set(news["dropped"]), news["decided"]
                self._version = version


def json_line(value: object) -> bytes:
    return json.dumps(value).encode() + b"\n"


def fill(marked: str, values: Mapping[str, str]) -> str:
    return MARK.sub(lambda mark: values[mark[1]], marked)
