"""Words what has gone wrong with jobs: one sentence for each cause, with its remedy."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

from abc_lab.backends.batch.reports import RESUBMIT, jobs_that, of_failures
from abc_lab.backends.htcondor import holds
from abc_lab.backends.htcondor.events import ENDED, HELD, IDLE, REMOVED, EventLog, Job, JobId
from abc_lab.runner.job import protocol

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


def is_mendable(job: Job) -> bool:
    return job.shortage is not None and job.holds <= holds.MOST_RELEASES


def awaits_release(job: Job, has_own_policy: bool) -> bool:
    """Whether the pool is about to release this held job by itself."""
    expected = is_mendable(job) or (has_own_policy and not holds.is_by_user(job.hold_code))
    return expected and time.time() - job.since < _RELEASE_SECONDS


def of_holds(held: dict[JobId, Job]) -> Iterator[str]:
    for names, job in _by_cause(held, lambda job: (job.hold_code, job.shortage)):
        said = f"{jobs_that(names, 'is', 'are')} held"
        release = f"`condor_release {' '.join(sorted({str(name.cluster) for name in names}))}`"
        if holds.is_by_user(job.hold_code):
            yield f"{said} by request ({job.reason}). Go on with {release}, or cancel."
        elif job.shortage:
            tries = f", after {job.holds} tries" if job.holds > 1 else ""
            remedy = _SHORTAGES[job.shortage]
            yield f"{said} for {job.shortage}{tries}: {job.reason}. {remedy}; then {RESUBMIT}."
        else:
            remedy = _REMEDIES.get(job.hold_code, "Mend that, or ask the pool's administrators")
            yield f"{said}: {job.reason}. {remedy}; then run {release}, or {RESUBMIT}."


def of_history(log: EventLog, reports: Path, cancelled: bool) -> Iterator[str]:
    """The problems that remain when the jobs have gone."""
    waiting = log.having(IDLE, HELD)
    unfit = {name: job for name, job in waiting.items() if job.exit_code == protocol.UNFIT}
    failed = {
        name: job for name, job in log.having(ENDED).items() if job.exit_code != protocol.DONE
    }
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
    for names, job in _by_cause(failing, lambda job: None):
        yield (
            f"{jobs_that(names, 'fails', 'fail')} to start again and again: {job.reason}. "
            "Ask the pool's administrators."
        )


def _by_cause(
    jobs: dict[JobId, Job], cause: Callable[[Job], object]
) -> Iterator[tuple[list[JobId], Job]]:
    groups: dict[object, list[JobId]] = {}
    for name, job in jobs.items():
        groups.setdefault(cause(job), []).append(name)
    return ((names, jobs[names[0]]) for names in groups.values())
