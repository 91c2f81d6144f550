"""What the rest of abc_lab asks of a backend."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, NamedTuple

from abc_lab.backends.work import Work
from abc_lab.definition.benchmark import Settings
from abc_lab.errors import DefinitionError, unknown_name
from abc_lab.store.files import is_alive
from abc_lab.store.folder import JobPaths
from abc_lab.store.submissions import Submission

_BACKENDS = {
    "local": ("abc_lab.backends.local", "LocalBackend"),
    "htcondor": ("abc_lab.backends.htcondor.backend", "HTCondorBackend"),
    "slurm": ("abc_lab.backends.slurm.backend", "SlurmBackend"),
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


def within(seconds: float, condition: Callable[[], object], pause: float = 0.1) -> bool:
    """Wait for the condition; False if it does not come true in time."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(pause)
    return True
