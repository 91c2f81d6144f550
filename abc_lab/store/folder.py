"""The paths of an experiment folder, and its words for a run's end. See docs/folder.md."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from abc_lab.errors import FolderError
from abc_lab.runner import tasks
from abc_lab.store.files import replace_file, writable

# A submission stores a status as its position.
STATUSES = ("ok", "timeout", "memout", "error", "pending")
OK, TIMEOUT, MEMOUT, ERROR, PENDING = range(len(STATUSES))
ANSWERS = ("sat", "unsat", "optimum", "unknown")


# A second night on one date is 2030-01-31_2.
NIGHT = re.compile(r"(\d{4}-\d\d-\d\d)(?:_([1-9]\d{0,5}))?", re.ASCII)
_SUBMISSION = re.compile(r"(\d{6,})\.jsonl")
_ATTEMPTS = re.compile(r"(\d{6,})-.*\.jsonl")


@dataclass(frozen=True)
class Folder:
    root: Path

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> "Folder":
        return cls(Path(os.path.abspath(os.path.expanduser(path))))

    @property
    def attempts(self) -> Path:
        return self.inside("attempts")

    def submission(self, number: int) -> Path:
        return self.inside("submissions", f"{number:06d}.jsonl")

    def work(self, number: int) -> Path:
        """Where a backend keeps what it needs to carry out that submission."""
        return self.inside("work", f"{number:06d}")

    @property
    def setup_lock(self) -> Path:
        return self.inside("work", "setup")

    def overnight(self, name: str) -> Path:
        """What a notebook leaves about the runs, such as their outcome."""
        return self.inside("overnight", f"{name}.json")

    def conclusion(self, number: int) -> Path:
        """What `finish` found of that submission."""
        return self.overnight(f"outcome-{number:06d}")

    def forget(self, name: str) -> None:
        """Remove that `overnight` file, if it is there and may be removed."""
        with suppress(OSError):
            writable(self.overnight(name)).unlink()

    def private(self, name: str) -> Path:
        """A file with secrets, which only its owner can read, and no archive has."""
        return self.inside("private", name)

    @property
    def bisection(self) -> Path:
        """What the bisection in this folder found; empty while it is under way."""
        return self.inside("bisection.json")

    def reduced(self, number: int, name: str) -> Path:
        """A shrunk instance keeps its file name, by which some solvers tell the format."""
        return self.inside("reduced", str(number), name)

    def computed(self, name: str) -> Path:
        return self.inside("computed", name)

    def cache(self, name: str) -> Path:
        """For reading; `write_cache` writes it."""
        return self.root / "cache" / name

    def inside(self, *parts: str) -> Path:
        """A path in the folder. Someone else's folder must not lead us out of it by a link."""
        path = self.root
        for part in parts:
            path /= part
            if path.is_symlink() and not path.resolve().is_relative_to(self.root.resolve()):
                raise FolderError(
                    f"{path} is a link that leads out of the experiment folder. "
                    "Put what it points to in its place, or delete it."
                )
        return path

    def write_cache(self, name: str, content: Iterable[bytes]) -> None:
        """A cache is a convenience, so a folder that is read-only or full goes without."""
        with suppress(FolderError):
            replace_file(self.inside("cache", name), content)

    def submission_numbers(self) -> list[int]:
        matches = map(_SUBMISSION.fullmatch, _names(self.root / "submissions"))
        return sorted(int(match[1]) for match in matches if match)

    def bytes_before(self, number: int) -> int:
        """The size of earlier submissions' attempts. A deleted folder's jobs may bring others."""
        return sum(size for name, size in self.attempt_files().items() if name < f"{number:06d}")

    def attempt_files(self, submission: int | None = None) -> dict[str, int]:
        """The size of each writer's file, by name, in the order in which attempts take rank."""
        folder = self.attempts
        matches = filter(None, map(_ATTEMPTS.fullmatch, sorted(_names(folder))))
        names = [match[0] for match in matches if submission in (None, int(match[1]))]
        return {name: (folder / name).stat().st_size for name in names}


class JobPaths:
    """The files by which a backend carries out one submission, and finds its jobs again."""

    def __init__(self, folder: Folder, number: int) -> None:
        self._folder, self.root = folder, folder.work(number)
        self.cancel_mark = self._file(tasks.CANCEL)
        self.failed_to_start = self._file("failed-to-start")
        # In a race
        self.dropped = self._file(tasks.DROPPED)  # who has left it
        self.coordinator = self._file("coordinator.json")  # the heartbeat of its judge
        self.coordinator_log = self._file("coordinator.log")
        # On this machine
        self.tasks = self._file(tasks.TASKS)
        self.heartbeat = self._file(tasks.HEARTBEAT)
        self.process_tag = self._file("process_tag.json")
        self.supervisor_log = self._file("supervisor.log")
        self.gitignore = self._file(".gitignore")
        # On a cluster
        self.inputs = self._file("inputs")  # what is shipped, until the jobs have ended
        self.reports = self._file("reports")  # each job's stderr, likewise
        self.route = self._file("route.json")  # the cluster and the token, before any job is sent
        self.queued = self._file("queued")  # once all jobs are sent
        self.diagnosis = self._file("diagnosis.json")  # what the scheduler said when last asked
        self.ended = self._file("ended.json")  # the problems, once no job is left
        self.events = self._file("events.log")  # HTCondor's
        self.keeper_log = self._file("keeper.log")  # Slurm's

    def round(self, number: int) -> Path:
        """The tasks that were sent to Slurm together."""
        return self._file(f"round-{number}.json")

    def side_job(self, name: str) -> tuple[Path, Path]:
        """The script and the event log of a job on HTCondor's access point."""
        return self._file(f"{name}.sh"), self._file(f"{name}.log")

    def relative(self, path: Path) -> str:
        """From the experiment folder. It holds no text of the user's, so a scheduler may see it."""
        return str(path.relative_to(self._folder.root))

    def _file(self, name: str) -> Path:
        return self._folder.inside("work", self.root.name, name)


def is_experiment(path: str | os.PathLike[str]) -> bool:
    return bool(Folder.at(path).submission_numbers())


def experiments_within(path: Path) -> list[Path]:
    return sorted(first.parent.parent for first in path.glob("*/submissions/000001.jsonl"))


def no_experiment(path: Path) -> FolderError:
    if within := experiments_within(path):
        remedy = f"Give one of those in it, such as {within[0]}"
    elif path.is_file():
        remedy = "It is a file; `abc-lab table` and read_results open archives and sheets"
    else:
        remedy = "Give the output_dir of a benchmark that was submitted"
    return FolderError(f"There is no experiment in {path}. {remedy}.")


def _names(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise FolderError(f"Cannot read {folder}: {error.strerror}. Ask for access.") from error
