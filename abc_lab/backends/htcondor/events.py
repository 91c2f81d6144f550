"""What became of the jobs, from HTCondor's event log, in sentences that have the remedy.

It reads the text itself, so it works without HTCondor.
"""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from abc_lab.backends.cluster import (
    HELD,
    IDLE,
    RESUBMIT,
    RUNNING,
    Hindrance,
    jobs_that,
    of_failures,
)
from abc_lab.runner import node

ENDED, REMOVED = "ended", "removed"
MOST_RELEASES = 3

# The codes of holds. `description` has the pool release those that `shortage` knows.
OUT_OF_RESOURCES, OUT_OF_DISK = 34, 104
BY_POLICY = (3, 21, 26)  # of the job, the machine and the schedd: only their words tell why
OVER_DURATION = (46, 47)
WORDS = {"memory": "memory", "disk": "disk", "duration": node.TOO_LONG}
_BY_USER = (1, 15)  # with condor_hold, or at submission

_SUBMITTED, _EXECUTING, _EVICTED, _TERMINATED, _ABORTED, _HELD = 0, 1, 4, 5, 9, 12
_SHADOW_FAILED, _RELEASED, _RECONNECT_FAILED = 7, 13, 24
_FACTORY_OPENED, _FACTORY_CLOSED = 35, 36
_STATES = {
    **dict.fromkeys([_SUBMITTED, _EVICTED, _SHADOW_FAILED, _RELEASED, _RECONNECT_FAILED], IDLE),
    _EXECUTING: RUNNING,
    _HELD: HELD,
    _TERMINATED: ENDED,
    _ABORTED: REMOVED,
}
_SIDE_EFFECTS_OF_A_HOLD = (_HELD, _EVICTED, _SHADOW_FAILED, _RECONNECT_FAILED)
_END = b"\n...\n"
_HEAD = re.compile(r"^(\d{3}) \((\d+)\.(-?\d+)\.-?\d+\) (\S+ \S+) .*\n?", re.MULTILINE)
_EXIT = re.compile(r"\(return value (\d+)\)|\(signal (\d+)\)")
_HOLD_CODES = re.compile(r"Code (\d+) Subcode (-?\d+)")
_RELEASE_SECONDS = 600  # the pool looks at held jobs once a minute, and less often under load
_MANY_FAILED_STARTS = 5
_SHORTAGES = {
    "memory": "Set `memory_limit`, so that such a run becomes a memout, or raise request_memory",
    "disk": "Raise request_disk in submit_options, or lower `output_limit`",
    "duration": "Lower `timeout` or `max_job_time`, or ask for more time in submit_options",
}
_UNREACHABLE = (
    "Keep the experiment folder in its place, on a disk with free space that the access point's "
    "schedd can read and write (with shared_filesystem, the nodes too)"
)
_REMEDIES = {
    **dict.fromkeys([6, 7, 8, 9, 10, 12, 13, 14, 22], _UNREACHABLE),
    **dict.fromkeys([32, 33], "Ship less for each job, or set shared_filesystem=True"),
    **dict.fromkeys([35, 45], "Correct the container image in submit_options"),
}


class JobId(NamedTuple):
    cluster: int
    process: int

    def __str__(self) -> str:
        return f"{self.cluster}.{self.process}"


@dataclass
class LoggedJob:
    state: str = IDLE
    since: float = 0.0
    starts: int = 0
    failed_starts: int = 0  # in a row
    exit_code: int | None = None  # the latest; minus the number of a signal
    reason: str = ""  # of a hold, a removal or a failed start
    hold_code: int = 0
    shortage: str | None = None
    holds: int = 0

    @property
    def is_mendable(self) -> bool:
        """Whether it is held for something of which the pool gives it more by itself."""
        return self.state == HELD and self.shortage is not None and self.holds <= MOST_RELEASES


class EventLog:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = 0
        self.jobs: dict[JobId, LoggedJob] = {}
        self.factories: dict[int, bool] = {}  # whether a throttled cluster may still make jobs
        self.changed = 0.0
        # The jobs of a deleted folder still write to this path, but were not submitted in this log.
        self._clusters: set[int] = set()
        self._early: dict[int, list[str]] = {}

    def refresh(self) -> None:
        try:
            with self._path.open("rb") as file:
                file.seek(self._offset)
                fresh = file.read()
            self.changed = self._path.stat().st_mtime
        except OSError:
            return
        *events, unfinished = fresh.split(_END)
        self._offset += len(fresh) - len(unfinished)
        for event in events:
            self._apply(event.decode(errors="replace"))

    def having(self, *states: str) -> dict[JobId, LoggedJob]:
        return {name: job for name, job in self.jobs.items() if job.state in states}

    def _apply(self, event: str) -> None:
        # After a full disk, a torn event may precede the whole one.
        heads = list(_HEAD.finditer(event))
        if not heads:
            return
        head = heads[-1]
        kind, name, body = int(head[1]), JobId(int(head[2]), int(head[3])), event[head.end() :]
        if name.cluster not in self._clusters:
            early = self._early.setdefault(name.cluster, [])
            if kind not in (_SUBMITTED, _FACTORY_OPENED):
                early.append(event)
                return
            self._clusters.add(name.cluster)
            for each in (event, *early):
                self._apply(each)
            return
        if kind in (_FACTORY_OPENED, _FACTORY_CLOSED):
            self.factories[name.cluster] = kind == _FACTORY_OPENED
        if name.process < 0 or kind not in _STATES:
            return
        job = self.jobs.setdefault(name, LoggedJob())
        # The shadow and the schedd both write, so these can follow the hold that caused them.
        overtaken = job.state == HELD and kind in _SIDE_EFFECTS_OF_A_HOLD
        if overtaken or job.state in (ENDED, REMOVED):
            return
        if kind == _SUBMITTED and job.since:
            return
        job.state, job.since = _STATES[kind], self._moment(head[4])
        if kind == _EXECUTING:
            job.starts, job.failed_starts = job.starts + 1, 0
        elif kind in (_TERMINATED, _EVICTED) and (ending := _EXIT.search(body)):
            job.exit_code = int(ending[1]) if ending[1] else -int(ending[2])
        elif kind in (_HELD, _ABORTED, _SHADOW_FAILED):
            job.reason = body.strip().partition("\n")[0].strip().rstrip(".")
            job.failed_starts += kind == _SHADOW_FAILED
        if kind == _HELD:
            codes = _HOLD_CODES.search(body)
            job.hold_code, subcode = (int(codes[1]), int(codes[2])) if codes else (0, 0)
            job.shortage = shortage(job.hold_code, subcode, job.reason)
            job.holds += job.hold_code not in _BY_USER

    def _moment(self, stamp: str) -> float:
        """The access point's local time, in the usual form; else when the log last changed."""
        try:
            return min(time.mktime(time.strptime(stamp[:19], "%Y-%m-%d %H:%M:%S")), self.changed)
        except ValueError:
            return self.changed


def shortage(code: int, subcode: int, reason: str) -> str | None:
    """Memory, disk or duration, if the job was held for one of them."""
    if code == OUT_OF_RESOURCES:
        # Before 24.0.12 there is no subcode.
        disk = subcode == OUT_OF_DISK or (not subcode and "disk" in reason.lower())
        return "disk" if disk else "memory"
    if code in OVER_DURATION:
        return "duration"
    named = (kind for kind, words in WORDS.items() if re.search(words, reason, re.IGNORECASE))
    return next(named, None) if code in BY_POLICY else None


def of_holds(jobs: dict[JobId, LoggedJob], has_own_policy: bool) -> Iterator[Hindrance]:
    """Those that the pool is not about to release by itself."""
    by_cause: dict[object, list[JobId]] = {}
    for name, job in jobs.items():
        is_expected = job.is_mendable or (has_own_policy and job.hold_code not in _BY_USER)
        if job.state == HELD and not (is_expected and time.time() - job.since < _RELEASE_SECONDS):
            by_cause.setdefault((job.hold_code, job.shortage), []).append(name)
    for names in by_cause.values():
        job = jobs[names[0]]
        release = f"`condor_release {' '.join(sorted({str(name.cluster) for name in names}))}`"
        if job.hold_code in _BY_USER:
            why = f" by request ({job.reason}). Go on with {release}, or cancel"
        elif job.shortage:
            tries = f", after {job.holds} tries" if job.holds > 1 else ""
            remedy = _SHORTAGES[job.shortage]
            why = f" for {job.shortage}{tries}: {job.reason}. {remedy}; then {RESUBMIT}"
        else:
            remedy = _REMEDIES.get(job.hold_code, "Mend that, or ask the pool's administrators")
            why = f": {job.reason}. {remedy}; then run {release}, or {RESUBMIT}"
        yield Hindrance(f"{jobs_that(names, 'is', 'are')} held{why}.", len(names), 0)


def of_history(log: EventLog, reports: Path, cancelled: bool) -> Iterator[str]:
    """The problems that remain when the jobs have gone."""
    unfit = {n: job for n, job in log.having(IDLE, HELD).items() if job.exit_code == node.UNFIT}
    failed = {n: job for n, job in log.having(ENDED).items() if job.exit_code != node.DONE}
    yield from of_failures(
        {str(n): (job.exit_code or 0, reports / str(n)) for n, job in (failed | unfit).items()}
    )
    removed = log.having(REMOVED)
    if removed and not cancelled:
        reason = next(iter(removed.values())).reason or "no reason given"
        yield (
            f"{jobs_that(list(removed), 'was', 'were')} removed from the queue ({reason}), so runs "
            "stay pending. Submit again to make them."
        )
    failing = {n: j for n, j in log.having(IDLE).items() if j.failed_starts >= _MANY_FAILED_STARTS}
    if failing:
        yield (
            f"{jobs_that(list(failing), 'fails', 'fail')} to start again and again: "
            f"{next(iter(failing.values())).reason}. Ask the pool's administrators."
        )
