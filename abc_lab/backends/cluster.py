"""What HTCondor and Slurm share: tracking a submission's jobs, and the options of both.

Once they are queued, jobs need no process of ours. Where they stand is read from the folder: from
HTCondor's event log, or from the reports of Slurm's tasks. Only while the folder is silent is the
scheduler asked, ever more rarely. Its answer is stored for all who look, and holds until the
folder has news.
"""

import json
import math
import os
import re
import shutil
import subprocess
import time
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, cast

from abc_lab.backends.protocol import Activity, Backend, Work, load_backend, within
from abc_lab.definition import values
from abc_lab.definition.benchmark import Settings
from abc_lab.definition.inputs import command_environment, missing_programs
from abc_lab.errors import BackendError, DefinitionError, FolderError, warn
from abc_lab.runner import node
from abc_lab.store.files import read_json, read_mapping, replace_file, write_json
from abc_lab.store.submissions import Submission

IDLE, RUNNING, HELD = "idle", "running", "held"
RESUBMIT = "cancel and submit again, which keeps what is measured"
CANCEL_SECONDS = 90
MOST_REPORTS = 200
_SHORTEST_PAUSE, _LONGEST_PAUSE = 3, 300  # seconds between two questions to the scheduler
_LONG_WAIT_SECONDS, _LONG_OUTAGE_SECONDS = 3600, 6 * 3600
_REPORT_BYTES = 1 << 18

# What the scheduler said, as JSON. Under "symptoms" is whatever matters if it lasts.
Answer = dict[str, Any]


_STOPPING_SECONDS = 0.5
_USUAL_JOB_SECONDS, _LONG_JOB_SECONDS = 2 * 3600, 20 * 3600
_USUAL_MEMORY, _RUNNER_MEMORY = 2048, 256  # MiB
_VARIABLE = re.compile(r"[A-Za-z_]\w*", re.ASCII)
# A node has its own of these.
_OF_THE_MACHINE = {"HOME", "LOGNAME", "OLDPWD", "PATH", "PWD", "SHELL", "TMPDIR", "USER"}
_OF_THE_MACHINE |= {"HOSTNAME", "LD_LIBRARY_PATH"}


class Site(NamedTuple):
    summary: str
    processors: list[str]  # a line for each kind, with how to ask for it


class NoCluster(BackendError):
    def __init__(self, message: str, *, is_set_up: bool = True) -> None:
        super().__init__(message)
        self.is_set_up = is_set_up  # False if this machine has nothing to do with such a cluster


class Hindrance(NamedTuple):
    """Why jobs do not start."""

    text: str
    jobs: int = 0
    patience: float = math.inf  # seconds for which it must last before waiting is in vain


class Queue(NamedTuple):
    jobs: Counter[str]  # those that may still make runs, by state
    problems: list[str]  # of those that have ended
    hindrances: list[Hindrance]


class Cluster(Backend):
    """A backend whose jobs wait in a queue."""

    scheduler: str  # as messages name it

    def __init__(self, submission: Submission) -> None:
        super().__init__(submission)
        self._news = 0.0  # when the jobs last wrote to the folder
        self._watching_since = time.time()
        self._looked = self._asked = self._repaired = 0.0
        self._was_active = False

    @staticmethod
    @abstractmethod
    def describe() -> Site:
        """Raises `NoCluster` within seconds if none answers."""

    @abstractmethod
    def start_beside(self, arguments: list[str]) -> None:
        """Queue a command that sees the folder, ahead of the runs. It may be started again."""

    def submit_finisher(
        self, arguments: list[str], *, cwd: str, environment: dict[str, str], log: Path
    ) -> bool:
        """Have the cluster run the command that ends a detached run. False if it is up to us."""
        return False

    @abstractmethod
    def _submit(self, work: Work) -> None:
        """Stage the jobs, store their route, and send them."""

    @abstractmethod
    def _read_news(self) -> float:
        """Read what the jobs have written to the folder, and return when that was."""

    @abstractmethod
    def _queue(self, answer: Answer, lasted: float) -> Queue:
        """By the news, and by an answer whose symptoms have lasted that many seconds."""

    @abstractmethod
    def _ask(self) -> Answer | None:
        """None if this machine is not one of that cluster's. Raises in an outage."""

    @abstractmethod
    def _repair(self, answer: Answer) -> None:
        """Do for the jobs what the cluster has not done by itself."""

    @abstractmethod
    def _stop(self) -> None:
        """End the jobs so that they lose no attempt, and wait until they have gone."""

    @abstractmethod
    def _remove(self) -> None:
        """Take the jobs out of the queue."""

    @abstractmethod
    def _explainer(self) -> str:
        """The scheduler's command that tells why the jobs wait."""

    def start(self, work: Work) -> None:
        try:
            self._submit(work)
        except BaseException:
            with suppress(BackendError):
                if self.paths.route.exists():  # some jobs may have gone through
                    self._remove()
                self._close([])
            raise
        replace_file(self.paths.queued, [])
        if self.paths.cancel_mark.exists():  # written while the files were packed
            self.cancel()
            return
        self.diagnose()
        activity = self.observe()
        for problem in () if activity.jobs.get(RUNNING) else activity.problems:
            warn(problem)

    def observe(self) -> Activity:
        activity = self._activity()
        if self._was_active and not activity.active:
            # Until a file is opened, NFS may show it without the last runs.
            for name in self.folder.attempt_files(self.header.work):
                with suppress(OSError):
                    os.close(without_blocking(self.folder.attempts / name, os.O_RDONLY))
        self._was_active = activity.active
        return activity

    def poll(self) -> None:
        now = time.time()
        if now - self._looked < _SHORTEST_PAUSE / 3 or not self._is_ours():
            return
        self._looked, activity, found = now, self.observe(), self._diagnosis()
        begun = self._watching_since
        if activity.problems and not activity.jobs.get(RUNNING):  # look closely at new trouble
            begun = max(begun, found.get("since", self._news))
        pause = min(max((now - begun) / 3, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        if activity.jobs and now - max(found.get("asked", self._news), self._asked) >= pause:
            self.diagnose()

    def diagnose(self) -> None:
        """Ask the scheduler now."""
        earlier = self._diagnosis()
        try:
            answer = self._ask()
        except BackendError as error:
            answer = {"outage": str(error), "symptoms": ["outage"]}
        self._asked = now = time.time()
        if answer is not None:
            lasts = answer["symptoms"] == earlier.get("symptoms")
            times = {"news": self._news, "asked": now, "since": earlier["since"] if lasts else now}
            with suppress(FolderError):
                write_json(self.paths.diagnosis, answer | times)

    def recover(self) -> None:
        if not self._is_ours():
            return
        self.poll()
        activity, found = self.observe(), self._diagnosis()
        if not activity.active:
            self._close(activity.problems)
        elif found.get("asked", 0) > self._repaired and "outage" not in found:
            self._repaired = found["asked"]
            with suppress(BackendError):
                if self.is_called_off():  # while the scheduler could not be told
                    self._remove()
                self._repair(found)

    def cancel(self) -> None:
        if not within(CANCEL_SECONDS, lambda: (now := self.observe()).jobs or not now.active):
            return  # The submitter is still packing files, and will see the cancel mark.
        try:
            self._stop()
        except BackendError as error:
            raise BackendError(
                f"{self.scheduler} has not stopped the jobs: {error}. Cancel again later, on the "
                "machine from which they were submitted."
            ) from None
        self._read_news()
        self._close(self._queue({}, 0).problems)

    def is_called_off(self) -> bool:
        """Whether the remaining runs are unwanted: cancelled, or of a race that is decided."""
        is_decided = read_mapping(self.paths.dropped).get("decided")
        return self.paths.cancel_mark.exists() or bool(is_decided)

    def _activity(self) -> Activity:
        if isinstance(ended := read_json(self.paths.ended), list):
            return Activity(False, problems=list(map(str, ended)))
        # In this order, jobs that are sent in between are not missed.
        starting = not self.paths.queued.exists() and self.is_starting()
        found = self._diagnosis()
        lasted = found.get("asked", 0) - found.get("since", 0)
        jobs, problems, hindrances = self._queue({} if "outage" in found else found, lasted)
        if not jobs.total() or self.submission.is_in_a_copy():
            return Activity(starting, problems=problems)
        said = [*problems, *(each.text for each in hindrances)]
        blocked = sum(each.jobs for each in hindrances if lasted >= each.patience)
        stuck = blocked >= jobs.total() and not (jobs[RUNNING] or starting)
        if "outage" in found:
            stuck = lasted > _LONG_OUTAGE_SECONDS
            said.append(
                f"{self.scheduler} does not answer ({found['outage']}). The jobs go on when it is "
                "back; if it stays away, tell the administrators."
            )
        elif (
            not (hindrances or jobs[RUNNING]) and 0 < self._news < time.time() - _LONG_WAIT_SECONDS
        ):
            said.append(f"No job has started for over an hour. `{self._explainer()}` tells why.")
        return Activity(True, [], {s: jobs[s] for s in (IDLE, RUNNING, HELD)}, said, stuck)

    def _diagnosis(self) -> Answer:
        """The latest answer, unless something has happened since."""
        self._news, found = self._read_news(), read_mapping(self.paths.diagnosis)
        return found if found.get("news") == self._news else {}

    def _is_ours(self) -> bool:
        """Whether jobs may be left, and are this user's. Repairs submit the folder's script."""
        paths = self.paths
        is_open = paths.inputs.exists() or (paths.route.exists() and not paths.ended.exists())
        if not is_open or self.submission.is_in_a_copy():
            return False
        return self.submission.path.stat().st_uid == os.getuid()

    def _close(self, problems: list[str]) -> None:
        """Keep the problems, and remove what only the jobs needed."""
        with suppress(FolderError, OSError):
            if not self.paths.ended.exists():
                write_json(self.paths.ended, problems)
            for folder in (self.paths.inputs, self.paths.reports):
                shutil.rmtree(folder, ignore_errors=True)
            self.paths.diagnosis.unlink(missing_ok=True)


def load_cluster(name: str) -> type[Cluster]:
    return cast(type[Cluster], load_backend(name))


def without_blocking(path: str | Path, flags: int) -> int:
    """Opens a file of what may be a stranger's folder."""
    return os.open(path, flags | os.O_NONBLOCK | os.O_NOFOLLOW)


def report_lines(path: Path) -> list[str]:
    """The end of a job's stderr, where what matters is."""
    with suppress(OSError), open(path, "rb", opener=without_blocking) as file:
        file.seek(max(os.fstat(file.fileno()).st_size - _REPORT_BYTES, 0))
        return file.read(_REPORT_BYTES).decode(errors="replace").splitlines()
    return []


def reported(path: Path, kind: str) -> Iterator[tuple[str, str]]:
    """The host and the text of each line of that kind on a job's stderr."""
    for line in report_lines(path):
        start, host, text = [*line.split("\t", 2), "", ""][:3]
        if start == kind:
            yield host, text


def of_failures(failed: Mapping[str, tuple[int, Path]]) -> Iterator[str]:
    """Takes each job's exit code and report. A negative code is a signal's number."""
    hosts: dict[str, dict[str, None]] = {}
    unexplained: dict[int, list[str]] = {}
    for name, (code, report) in islice(failed.items(), MOST_REPORTS):
        said = list(reported(report, node.PROBLEM))
        for host, text in said:
            hosts.setdefault(text, {})[host] = None
        if not said:
            unexplained.setdefault(code, []).append(name)
    for text, names in islice(hosts.items(), 20):
        yield f"On {_some(names)}: {text}"
    for code, jobs in unexplained.items():
        how = f"by signal {-code}" if code < 0 else f"with exit code {code}"
        lines = [each for each in report_lines(failed[jobs[0]][1]) if each[:8] != "abc_lab "]
        last = f" ({lines[-1][:300]})" if lines else ""
        ended = jobs_that(jobs, "ended", "ended")
        yield f"{ended} {how}{last}, so runs stay pending. Submit again."


def jobs_that(names: Sequence[object], one: str, several: str) -> str:
    """The start of a sentence, with the verb that fits their number."""
    return f"Job {names[0]} {one}" if len(names) == 1 else f"Jobs {_some(names)} {several}"


def _some(names: Iterable[object]) -> str:
    texts = [str(name) for name in names]
    return ", ".join(texts[:3]) + (f" and {len(texts) - 3:,} more" if len(texts) > 3 else "")


def common_options(given: dict[str, Any]) -> dict[str, Any]:
    limit, model = given.get("max_job_time"), given.get("cpu_model")
    return {
        "max_job_time": None if values.is_unset(limit) else values.seconds("max_job_time", limit),
        "environment": _names(given.get("environment")),
        "job_setup": _job_setup(given.get("job_setup")),
        "cpu_model": None if values.is_unset(model) else " ".join(str(model).split()),
    }


def check_request(settings: Settings, options: dict[str, Any], *, exports_all: bool) -> None:
    """Raise for what would fail on any node."""
    job_seconds(settings, options)
    names = options["environment"]
    for name in names:
        if name not in os.environ:
            raise DefinitionError(f"environment names {name}, which is not set. Set it first.")
    for name, text in () if exports_all else used_variables(settings, options).items():
        if name not in names:
            raise DefinitionError(
                f"{text!r} uses ${name}, which would be empty on the nodes. "
                f"Submit with environment={[*names, name]!r}."
            )
    # Any other program may be installed on the nodes alone.
    missing = missing_programs(settings).items()
    if own := [text for word, text in missing if re.match(r"-|[^/]+/", word)]:
        raise DefinitionError("\n".join(own))


def used_variables(settings: Settings, options: dict[str, Any]) -> dict[str, str]:
    """Those that a command takes from this process, each with such a command."""
    used = {}
    for configuration, own in settings.configurations.items():
        for command in settings.commands_of(configuration):
            texts = f"{command.text}\n{options.get('job_setup') or ''}"
            given = set(own.env) if command is settings.commands[configuration] else set()
            for name in sorted(command.variables - _OF_THE_MACHINE - given):
                if name in command_environment() and not re.search(rf"\b{name}=", texts):
                    used[name] = command.text
    return used


def _job_setup(given: Any) -> str | None:
    if values.is_unset(given):
        return None
    lines = given
    if isinstance(given, str):
        lines = [given]
        with suppress(ValueError):  # a shell's test begins with a bracket too
            lines = json.loads(given) if given.lstrip().startswith("[") else lines
    if not isinstance(lines, list | tuple) or not all(isinstance(each, str) for each in lines):
        raise DefinitionError(f"job_setup is {given!r}. Give shell lines, as 'module load gcc'.")
    text = "\n".join(lines).replace("\r\n", "\n")
    checked = subprocess.run(["bash", "-n"], input=os.fsencode(text), capture_output=True)
    if checked.returncode:
        said = checked.stderr.decode(errors="replace").splitlines()[0].removeprefix("bash: ")
        raise DefinitionError(f"job_setup is no valid shell text ({said}). Correct it.")
    return text or None


def _names(given: Any) -> list[str]:
    names = [] if isinstance(values.structured(given), Mapping) else values.texts(given, r";,\s")
    if isinstance(values.structured(given), Mapping) or not all(map(_VARIABLE.fullmatch, names)):
        # Not echoed, since it may hold a secret.
        raise DefinitionError(
            "environment takes only the names of variables, such as ['LICENSE_SERVER']. "
            "Set their values in os.environ."
        )
    if any(name.lower() in ("true", "false") for name in names):
        raise DefinitionError("environment takes the names of variables. List those you need.")
    return list(dict.fromkeys(names))


def run_memory(settings: Settings) -> int:
    """In MiB, with room for a run to become a memout before the scheduler steps in."""
    if settings.memory_limit:
        return math.ceil(settings.memory_limit * 1.1) + _RUNNER_MEMORY
    return _USUAL_MEMORY * settings.most_cpus


def given_memory(settings: Settings, option: str, text: str, workers: int = 1) -> int:
    """The user's own request in MiB, with a warning if it is too tight."""
    amount = math.ceil(values.mebibytes(option, text))
    if settings.memory_limit and amount < workers * (settings.memory_limit + 64):
        warn(
            f"{option} is {amount:,} MiB, so the cluster may end a job before memory_limit stops "
            f"the run. Leave it out, or raise it to {workers * run_memory(settings):,}."
        )
    return amount


def run_seconds(settings: Settings) -> float:
    """The longest that a run takes, with a guess at the work around it."""
    around = bool(settings.prepare or settings.shuffle) + bool(settings.verify)
    each = settings.timeout + settings.grace + _STOPPING_SECONDS
    return each * (1 + settings.warmup) + settings.timeout * around / 10


def job_seconds(settings: Settings, options: dict[str, Any]) -> float:
    """How long a job may work on one node."""
    run, limit = run_seconds(settings), options["max_job_time"]
    if limit and limit * node.USABLE_SHARE < run:
        raise DefinitionError(
            f"max_job_time is {limit:g} s, and one run can take {settings.timeout:g} s. "
            f"Raise it to {math.ceil(run / node.USABLE_SHARE)} s or more, or lower the timeout."
        )
    if limit:
        return limit * node.USABLE_SHARE
    instance = run * len(settings.configurations)
    return max(_USUAL_JOB_SECONDS * node.USABLE_SHARE, min(2 * instance, _LONG_JOB_SECONDS), run)
