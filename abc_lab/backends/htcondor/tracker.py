"""Knows where one submission's jobs stand, from the files in its folder."""

import os
import re
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from abc_lab.backends.batch.home import Home
from abc_lab.backends.batch.reports import MOST_REPORTS, RESUBMIT, reported
from abc_lab.backends.htcondor import holds, problems, processors
from abc_lab.backends.htcondor.client import PoolError, ask
from abc_lab.backends.htcondor.events import HELD, IDLE, RUNNING, EventLog, Job, JobId
from abc_lab.backends.liveness import is_starting
from abc_lab.backends.protocol import Activity
from abc_lab.errors import FolderError
from abc_lab.runner.job.protocol import ATTEMPTS, MEASURED, PROCESSOR
from abc_lab.store.files import read_json, write_json
from abc_lab.store.submissions import Submission

# How long jobs may match no machine: from the start, after some did, and if machines come and go.
_UNMATCHED_SECONDS, _UNMATCHED_LATER_SECONDS, _UNMATCHED_GROWING_SECONDS = 5, 900, 6 * 3600
_THROTTLE_SECONDS, _OVERDUE_SECONDS = 30, 90
_LONG_WAIT_SECONDS = 3600
_LONG_OUTAGE_SECONDS = 6 * 3600
# Between two questions to the schedd, which is asked only while the event log is silent.
_SHORTEST_PAUSE, _LONGEST_PAUSE, _PAUSE_WHILE_RUNNING = 5, 300, 900
_SYMPTOMS = ("unmatched", "outage", "gone")
_LOST = (
    "The schedd no longer has this experiment's jobs, and its log does not say why. "
    "Submit again to make the remaining runs."
)


class Tracker:
    def __init__(self, submission: Submission) -> None:
        self.submission = submission
        self.home = Home(submission)
        self.log = EventLog(self.home.events)
        self._next_collection = self._next_question = self._next_release = 0.0

    @property
    def route(self) -> dict[str, Any]:
        return _mapping(read_json(self.home.route))

    def activity(self) -> Activity:
        if (ended := self.home.problems_at_end()) is not None:
            return Activity(False, problems=ended)
        # In this order, jobs that are sent in between are not missed.
        queued = self.home.queued.exists()
        starting = not queued and is_starting(self.submission)
        queued = queued or self.home.queued.exists()
        said = self.history()
        if self.submission.is_in_a_copy():
            return Activity(False, problems=said)
        known = self.log.jobs | self._unlogged_holds()
        states = Counter(job.state for job in known.values())
        jobs = {state: states[state] for state in (IDLE, RUNNING, HELD)}
        unmade = self._unmade(queued, len(known))
        if not (unmade or any(jobs.values())):
            return Activity(starting, problems=said)
        if time.monotonic() >= self._next_collection:
            self.collect()
        has_own_policy = "periodic_release" in self.submission.header.options["submit_options"]
        held = ((name, job) for name, job in known.items() if job.state == HELD)
        held_up = {n: job for n, job in held if not problems.awaits_release(job, has_own_policy)}
        hindrance, lasting = self._hindrance(jobs)
        moving = jobs[RUNNING] + jobs[IDLE] + jobs[HELD] - len(held_up)
        # Held jobs count against a throttle, so it may never let the others through.
        if not held_up or time.time() - self.log.changed < _THROTTLE_SECONDS:
            moving += unmade
        jobs[IDLE] += unmade
        said += [*problems.of_holds(held_up), *filter(None, [hindrance])]
        return Activity(True, [], jobs, said, stuck=lasting or not (moving or starting))

    def history(self) -> list[str]:
        self.log.refresh()
        cancelled = self.home.is_called_off()
        return list(problems.of_history(self.log, self.home.reports, cancelled))

    def collect(self) -> None:
        begun, route = time.monotonic(), self.route
        if route.get("spool"):
            live = self.log.having(IDLE, RUNNING, HELD)
            prefix = f"{self.submission.header.work:06d}-{str(route.get('token'))[:8]}"
            started = (name for name, job in live.items() if job.starts)
            _collect(route["spool"], started, prefix, self.submission.folder.attempts)
        self._next_collection = time.monotonic() + 20 * (time.monotonic() - begun)

    def ask(self, request: str, among: str = "true") -> dict[str, Any]:
        """Put a request about these jobs, and no others, to the schedd that has them."""
        route = self.route
        token = "".join(filter(str.isalnum, str(route.get("token"))))
        jobs = f'AbcLabToken =?= "{token}" && ({among})'
        return ask(request, schedd=route.get("schedd"), jobs=jobs)

    def release_overdue(self) -> None:
        """The pool releases these by itself, unless it has miscounted their holds."""
        now = time.time()
        overdue = [
            f"ClusterId == {name.cluster} && ProcId == {name.process}"
            for name, job in self.log.having(HELD).items()
            if problems.is_mendable(job) and now - job.since > _OVERDUE_SECONDS
        ]
        if overdue and now >= self._next_release:
            self._next_release = now + _OVERDUE_SECONDS
            with suppress(PoolError):
                self.ask("release", " || ".join(overdue[:500]))

    def is_time_to_ask(self, activity: Activity) -> bool:
        now, earlier = time.time(), self._diagnosis()
        silence = now - self.log.changed
        pause = min(max(silence / 2, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        if any(map(earlier.get, _SYMPTOMS)) or self._unlogged_holds():
            pause = _SHORTEST_PAUSE if activity.stuck else min(pause, 30)
        elif activity.jobs.get(RUNNING):
            pause = _PAUSE_WHILE_RUNNING
        waited = min(silence, now - earlier.get("asked", 0))
        return bool(activity.jobs) and waited >= pause and now >= self._next_question

    def diagnose(self) -> None:
        """Ask what the log cannot tell: no machine matches, the schedd is down, jobs are lost."""
        earlier = self._diagnosis()
        try:
            found = self.ask("diagnose")
            found["gone"] = not found["jobs"]
        except PoolError as error:
            found = {"outage": str(error)}
        now = time.time()
        self._next_question = now + _SHORTEST_PAUSE
        lasts = any(found.get(key) and earlier.get(key) for key in _SYMPTOMS)
        found |= {"asked": now, "since": earlier["since"] if lasts else now}
        with suppress(FolderError):
            write_json(self.home.diagnosis, found | {"log": self.log.changed})
        if found.get("gone") and lasts:  # twice, as the log may lag behind the queue
            lost = [] if self.home.is_called_off() else [_LOST]
            if self.activity().active and self._diagnosis():
                self.close([*self.history(), *lost])

    def close(self, said: list[str]) -> None:
        reports = islice(self.home.reports.glob("*"), MOST_REPORTS)
        processors.remember(text for path in reports for _, text in reported(path, PROCESSOR))
        self.home.close(said)

    def _unmade(self, queued: bool, known: int) -> int:
        """Jobs that the log does not show yet, such as those that a throttle keeps back."""
        factories = self.log.factories
        expected = any(factories.values()) if factories else queued
        planned = self.route.get("jobs") if expected else 0
        return max(planned - known, 0) if isinstance(planned, int) else 0

    def _diagnosis(self) -> dict[str, Any]:
        """The latest, unless something has happened since."""
        found = _mapping(read_json(self.home.diagnosis))
        return found if found.get("log") == self.log.changed else {}

    def _unlogged_holds(self) -> dict[JobId, Job]:
        """A schedd that cannot write to the folder holds the jobs, and cannot log that either."""
        found, unlogged = self._diagnosis(), {}
        for cluster, process, code, subcode, reason in found.get("held", []):
            name, text = JobId(cluster, process), str(reason).rstrip(".")
            if self.log.jobs.get(name, Job()).state in (IDLE, RUNNING):
                shortage = holds.shortage(code, subcode, text)
                unlogged[name] = Job(
                    HELD, found["asked"], reason=text, hold_code=code, shortage=shortage
                )
        return unlogged

    def _hindrance(self, jobs: dict[str, int]) -> tuple[str | None, bool]:
        """What keeps the jobs back, and whether waiting any longer is in vain."""
        found, now = self._diagnosis(), time.time()
        lasted = now - found.get("since", now)
        if found.get("outage"):
            return (
                f"The schedd {self.route.get('schedd')} does not answer ({found['outage']}). The "
                "jobs go on when it is back; if it stays away, tell the pool's administrators."
            ), lasted > _LONG_OUTAGE_SECONDS
        if found.get("unmatched"):
            patience = _UNMATCHED_SECONDS
            if any(
                job.starts and not job.holds and not job.exit_code for job in self.log.jobs.values()
            ):
                patience = _UNMATCHED_LATER_SECONDS
            if found.get("grows"):
                patience = _UNMATCHED_GROWING_SECONDS
            return (
                f"The idle jobs match no machine: {found['unmatched']}. They stay queued. Change "
                f"`memory_limit`, `cpus`, `cpu_model` or submit_options, then {RESUBMIT}; "
                f"{self._analysis()} tells more."
            ), lasted >= patience and not jobs[RUNNING]
        if jobs[IDLE] and not jobs[RUNNING] and now - self.log.changed > _LONG_WAIT_SECONDS:
            return (
                "No job has started for over an hour. The pool may be busy, or its machines may "
                f"refuse these jobs; {self._analysis()} tells which."
            ), False
        return None, False

    def _analysis(self) -> str:
        return f"`condor_q -better-analyze {next(iter(self.log.having(IDLE)), 'JOB')}`"


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _collect(spool: str, jobs: Iterable[JobId], prefix: str, attempts: Path) -> None:
    """Copy the attempts of unfinished jobs from the schedd's spool, which a removal empties.

    When a job ends, HTCondor writes the same files again, with the same bytes and more. `prefix`
    starts the names of this submission's files, and no other's with the same job id.
    """
    ours = re.compile(rf"{re.escape(prefix)}j\d+-[0-9a-f]+\.jsonl")
    for cluster, process in jobs:
        sandbox = f"cluster{cluster}.proc{process}.subproc0"
        for part in (MEASURED, ATTEMPTS):  # of a checkpoint, and of an eviction
            saved = Path(spool, str(cluster % 10000), str(process % 10000), sandbox, part)
            with suppress(OSError):  # nothing yet, another host, or a folder that is read-only
                for name in filter(ours.fullmatch, os.listdir(saved)):
                    _catch_up(saved / name, attempts / name)


def _catch_up(source: Path, target: Path) -> None:
    # The size is taken first, so that a newer checkpoint cannot bring attempts without output.
    size = source.stat().st_size
    if size > _size(target):
        output = source.with_suffix(".output")
        _extend(output, target.with_suffix(".output"), output.stat().st_size)
        _extend(source, target, size)


def _extend(source: Path, target: Path, size: int) -> None:
    """Writes each byte at its own position, so it does no harm if others do the same meanwhile."""
    descriptor = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o666)
    try:
        with source.open("rb") as file:
            while (position := os.fstat(descriptor).st_size) < size:
                block = os.pread(file.fileno(), min(size - position, 1 << 20), position)
                if not block:
                    raise OSError(f"{source} has shrunk")
                os.pwrite(descriptor, block, position)
    finally:
        os.close(descriptor)


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
