"""What the rest of abc_lab asks of a backend, and the `Work` that it hands to one."""

import os
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from abc_lab.definition.answers import watch
from abc_lab.definition.benchmark import Settings
from abc_lab.definition.commands import ParsedCommand, mark_placeholders
from abc_lab.definition.configurations import CHECKOUT
from abc_lab.definition.inputs import command_environment
from abc_lab.definition.plan import Plan, PlannedConfiguration
from abc_lab.errors import DefinitionError, UsageError, unknown_name
from abc_lab.runner.redaction import secrets_in
from abc_lab.runner.tasks import Command, CompiledConfiguration, Input, Limits, Recipe, Task
from abc_lab.store.files import is_alive, writing
from abc_lab.store.folder import PENDING, JobPaths
from abc_lab.store.submissions import Header, Submission


@dataclass(frozen=True)
class Work:
    header: Header
    plan: Plan
    states: bytes  # by run; the pending ones are to be made
    inputs: Mapping[str, Input]  # every file that the plan hashed, by its path in the plan
    order: Sequence[int] | None = None  # of the instances, in a race
    begun: float | None = None  # when the folder was first submitted to

    def pending(self) -> Iterator[int]:
        """In the order in which they are to be made."""
        runs: Iterable[int] = range(len(self.states))
        if self.order:
            width = self.plan.runs_per_instance
            runs = (run for at in self.order for run in range(at * width, (at + 1) * width))
        return (run for run in runs if self.states[run] == PENDING)

    def recipe(self) -> Recipe:
        settings = self.plan.settings
        prepare, verify = settings.prepare_command, settings.verify_command
        converted: dict[str, Any] = {
            "submission": self.header.number,
            "limits": Limits(*(getattr(settings, name) for name in Limits._fields)),
            "configurations": [
                self._configuration(planned) for planned in self.plan.configurations
            ],
            "prepare": runner_command(prepare) if prepare else None,
            "verify": runner_command(verify) if verify else None,
            "checkers": {key: runner_command(each) for key, each in settings.checkers.items()},
            "experiment": self.header.experiment_id,
            "keep": [mark_placeholders(each, columns=settings.columns) for each in settings.keep],
            "begun": self.begun,
            "secrets": secrets_in([settings, self.header.options]),
            "disturbed_share": disturbed_share(),
            "on_cpu_clock": self.header.reading.clock == "cpu",
            "check": self.header.reading.check,
        }
        same_name = {
            name: value for name, value in vars(settings).items() if name in Recipe._fields
        }
        return Recipe(**same_name | converted)

    def tasks(self, runs: Iterable[int]) -> Iterator[Task]:
        plan = self.plan
        for run in runs:
            instance, configuration, repetition = plan.locate(run)
            argument = plan.instances.argument(instance)
            paths = plan.own_files(run)
            yield Task(
                run,
                plan.instances.names[instance],
                argument,
                configuration,
                repetition,
                plan.fingerprint(instance, configuration),
                [self.inputs[path] for path in paths if path in self.inputs],  # only files
                values=plan.cells(instance) if plan.settings.columns else {},
                is_path=bool(plan.instances.is_path[instance]),
            )

    def _configuration(self, planned: PlannedConfiguration) -> CompiledConfiguration:
        settings, name = self.plan.settings, planned.name
        own = settings.configurations[name]
        programs = [found["path"] for found in planned.programs.values() if found]
        return CompiledConfiguration(
            name,
            runner_command(settings.commands[name]),
            list(planned.programs),
            [self.inputs[path] for path in dict.fromkeys([*programs, *planned.files])],
            [self.inputs[path] for path in planned.inferred_files],
            cpus=settings.cpus_of(name),
            env=own.environment,
            watch=watch(self.header.reading.answers_of(name), planned.programs),
            values={"CONF": own.located(own.text)}
            | ({CHECKOUT: own.checkout} if own.checkout else {}),
        )


def disturbed_share() -> float:
    """The share of its time that a run may lose to the machine."""
    given = os.environ.get("ABC_LAB_DISTURBED_SHARE") or "0.05"
    with suppress(ValueError):
        if float(given) > 0:
            return float(given)
    raise UsageError(
        f"ABC_LAB_DISTURBED_SHARE is {given!r}. Set it to a share of a run's time, such as 0.1."
    )


def runner_command(parsed: ParsedCommand) -> Command:
    words = None if parsed.needs_shell else [word.text for word in parsed.words]
    return Command(words, parsed.marked, parsed.quoted)


_BACKENDS = {
    "local": ("abc_lab.backends.local", "LocalBackend"),
    "htcondor": ("abc_lab.backends.htcondor.backend", "HTCondorBackend"),
    "slurm": ("abc_lab.backends.slurm", "SlurmBackend"),
}
CLUSTERS = tuple(name for name in _BACKENDS if name != "local")
_LONGEST_START_SECONDS = 3600  # staging a large library for a pool is slow


class RunningRun(NamedTuple):
    instance: str
    configuration: str
    repetition: int
    seconds: float


@dataclass(frozen=True)
class Activity:
    active: bool  # whether more attempts may still come
    running: list[RunningRun] = field(default_factory=list)
    jobs: dict[str, int] = field(default_factory=dict)  # by state: idle, running, held
    problems: list[str] = field(default_factory=list)  # sentences, each with its remedy
    stuck: bool = False  # active, but nothing will move until the user acts


class Backend(ABC):
    """Carries out one submission, and remembers what it has read of it."""

    def __init__(self, submission: Submission) -> None:
        self.submission, self.header, self.folder = submission, submission.header, submission.folder
        self.paths = JobPaths(self.folder, self.header.work)

    @staticmethod
    @abstractmethod
    def options(given: dict[str, Any]) -> dict[str, Any]:
        """Check the arguments of `submit`, and return those that it uses, as storable JSON."""

    @staticmethod
    @abstractmethod
    def check(settings: Settings, options: dict[str, Any]) -> None:
        """Raise if runs could not start. Called before anything is stored."""

    @abstractmethod
    def start(self, work: Work) -> None:
        """Set the pending runs going, so that they outlive this process."""

    @abstractmethod
    def observe(self) -> Activity:
        """Look at the folder, and run nothing: it may be a stranger's."""

    def poll(self) -> None:  # noqa: B027 (only a cluster has anyone to ask)
        """Ask for what the folder cannot tell, if that is due. It changes no job."""

    @abstractmethod
    def recover(self) -> None:
        """Repair or tidy up after a fault. Called while the user waits, and before submitting."""

    @abstractmethod
    def cancel(self) -> None:
        """Stop the runs and keep what was measured. The cancel mark is already written."""

    def is_starting(self) -> bool:
        """Whether the submitter, having claimed the number, may still be setting the runs going."""
        header, path = self.header, self.submission.path
        if not header.reasons or self.submission.is_in_a_copy():
            return False
        if self.paths.failed_to_start.exists() or self.folder.attempt_files(header.work):
            return False
        is_recent = time.time() - path.stat().st_mtime < _LONGEST_START_SECONDS
        return is_recent and is_alive(header.submitter["process"], path)


def load_backend(name: object) -> type[Backend]:
    if not isinstance(name, str) or name not in _BACKENDS:
        raise DefinitionError(unknown_name("backend", name, _BACKENDS))
    module, attribute = _BACKENDS[name]
    return getattr(import_module(module), attribute)


def backend_of(submission: Submission) -> Backend:
    return load_backend(submission.header.backend)(submission)


def start_detached(arguments: list[str], cwd: Path, log: Path) -> None:
    """Start a command that outlives this process, and wait until it closes stdout: it is ready."""
    with writing(cwd), log.open("ab") as output:
        subprocess.run(
            arguments,
            cwd=cwd,
            env=command_environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=output,
            start_new_session=True,
        )


def within(seconds: float, condition: Callable[[], object], pause: float = 0.1) -> bool:
    """Wait for the condition; False if it does not come true in time."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(pause)
    return True
