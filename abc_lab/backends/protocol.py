"""What the rest of abc_lab asks of a backend."""

from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, Protocol, cast

from abc_lab.backends.work import Work
from abc_lab.definition.benchmark import Settings
from abc_lab.errors import BackendError, DefinitionError, unknown_name
from abc_lab.store.submissions import Submission

_BACKENDS = {
    "local": ("abc_lab.backends.local", "LocalBackend"),
    "htcondor": ("abc_lab.backends.htcondor.backend", "HTCondorBackend"),
    "slurm": ("abc_lab.backends.slurm.backend", "SlurmBackend"),
}
CLUSTERS = tuple(name for name in _BACKENDS if name != "local")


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


class Backend(Protocol):
    """An object serves one Experiment, so it may remember what it has read."""

    def options(self, given: dict[str, Any]) -> dict[str, Any]:
        """Check the arguments of `submit`, and return those that it uses, as storable JSON."""

    def check(self, settings: Settings, options: dict[str, Any]) -> None:
        """Raise if runs could not start. Called before anything is stored."""

    def start(self, submission: Submission, work: Work) -> None:
        """Set the pending runs going, so that they outlive this process."""

    def observe(self, submission: Submission) -> Activity:
        """Look, quickly and without running or submitting anything: it may be a stranger's."""

    def tend(self, submission: Submission) -> None:
        """Repair or tidy up after a fault. Called while the user waits, and before submitting."""

    def cancel(self, submission: Submission) -> None:
        """Stop the runs and keep what was measured. The cancel mark is already written."""


class Site(NamedTuple):
    summary: str
    processors: list[str]  # a line for each kind, with how to ask for it


class NoCluster(BackendError):
    def __init__(self, message: str, *, is_set_up: bool = True) -> None:
        super().__init__(message)
        self.is_set_up = is_set_up  # False if this machine has nothing to do with such a cluster


class Cluster(Backend, Protocol):
    """A backend whose jobs wait in a queue, and need no process of ours meanwhile."""

    def describe(self) -> Site:
        """Raises `NoCluster` within seconds if none answers."""

    def submit_finisher(
        self,
        submission: Submission,
        arguments: list[str],
        *,
        cwd: str,
        environment: dict[str, str],
        log: Path,
    ) -> bool:
        """Have the cluster run the command that ends a detached run. False if it is up to us."""

    def start_beside(self, submission: Submission, arguments: list[str]) -> None:
        """Queue a command that sees the folder, ahead of the runs. It may be started again."""


def load_cluster(name: str) -> Cluster:
    """One of `CLUSTERS`."""
    return cast(Cluster, load_backend(name))


def load_backend(name: object) -> Backend:
    if not isinstance(name, str) or name not in _BACKENDS:
        raise DefinitionError(unknown_name("backend", name, _BACKENDS))
    module, attribute = _BACKENDS[name]
    return getattr(import_module(module), attribute)()
