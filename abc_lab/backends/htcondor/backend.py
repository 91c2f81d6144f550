"""Queues a submission's jobs on an HTCondor pool, and follows them by the event log."""

import os
import re
import time
import uuid
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from abc_lab.backends import cluster
from abc_lab.backends.cluster import HELD, IDLE, RUNNING, Answer, Hindrance, Queue, Site
from abc_lab.backends.htcondor import UNCONFIGURED, client, description, events
from abc_lab.backends.htcondor.client import PoolError, ask, survey
from abc_lab.backends.htcondor.events import EventLog, JobId, LoggedJob
from abc_lab.backends.protocol import Work, within
from abc_lab.backends.staging import Scheduler, stage
from abc_lab.definition.benchmark import Settings
from abc_lab.definition.inputs import command_environment
from abc_lab.errors import BackendError, DefinitionError, FolderError, warn
from abc_lab.runner.node import ATTEMPTS, MEASURED, PROCESSOR
from abc_lab.store.files import read_mapping, write_json, writing
from abc_lab.store.submissions import Submission
from abc_lab.wording import counted

_SUBMIT_SECONDS, _VACATE_SECONDS = 600, 30
# How long jobs may match no machine: from the start, after some did, and if machines come and go.
_UNMATCHED_SECONDS, _UNMATCHED_LATER_SECONDS, _UNMATCHED_GROWING_SECONDS = 5, 900, 6 * 3600
_THROTTLE_SECONDS, _OVERDUE_SECONDS = 30, 90
_MOST_KINDS = 10
_UNSPEAKABLE = re.compile(r"[\n\r]|\$\$[(\[]")  # in any text that HTCondor is to pass on
_LOST = (
    "The schedd no longer has this experiment's jobs, and its log does not say why. "
    "Submit again to make the remaining runs."
)


class HTCondorBackend(cluster.Cluster):
    scheduler = "HTCondor's schedd"
    options = staticmethod(description.read_options)

    def __init__(self, submission: Submission) -> None:
        super().__init__(submission)
        self._log = EventLog(self.paths.events)
        self._next_collection = 0.0

    @staticmethod
    def check(settings: Settings, options: dict[str, Any]) -> None:
        for name in options["environment"]:
            if _UNSPEAKABLE.search(os.environ.get(name, "")):
                raise DefinitionError(
                    f"The variable {name} holds a line break or '$$(', which HTCondor cannot pass "
                    "on. Put the text into a file, and list that in `files`."
                )
        cluster.check_request(settings, options, exports_all=False)
        survey()

    @staticmethod
    def describe() -> Site:
        pool, met, kinds = survey(), read_mapping(description.known_cpus()), []
        machines = {slot.machine: (slot.cpu_family, slot.cpu_number) for slot in pool.slots}
        for (family, number), count in Counter(machines.values()).most_common(_MOST_KINDS):
            names = ", ".join(name for name in met if met[name] == [family, number])
            requirement = f"CpuFamily == {family} && CpuModelNumber == {number}"
            if family:
                kinds.append(f"{counted(count, 'machine')}: {requirement}{names and f' ({names})'}")
        size = f"{counted(pool.machines, 'machine')} with {counted(pool.places(1, None), 'core')}"
        summary = f"HTCondor {pool.version}, schedd {pool.schedd} through {pool.through}, {size}"
        return Site(summary, kinds)

    def submit_finisher(
        self, arguments: list[str], *, cwd: str, environment: dict[str, str], log: Path
    ) -> bool:
        mark = str(uuid.UUID(self.header.experiment_id))
        command = client.shell_command(arguments, cwd, environment)
        try:
            client.queue_local(self.submission, "finisher", mark, command, log)
        except PoolError as error:
            raise BackendError(
                f"The pool cannot finish the notebook by itself: {error}. The runs go on. "
                "Run the notebook without detaching, now under nohup or later."
            ) from None
        return True

    def start_beside(self, arguments: list[str]) -> None:
        mark = f"{uuid.UUID(self.header.experiment_id)}-{self.header.work:d}"
        command = client.shell_command(arguments, os.sep, command_environment())
        log = self.paths.coordinator_log
        try:
            client.queue_local(self.submission, "coordinator", mark, command, log)
        except PoolError as error:
            remedy = error.remedy or "Submit without `race`, or ask for the local universe."
            raise BackendError(f"The pool cannot judge the race: {error}. {remedy}") from None

    def _submit(self, work: Work) -> None:
        submission, paths, root = self.submission, self.paths, self.folder.root
        if _UNSPEAKABLE.search(str(root.resolve())):
            raise DefinitionError(
                f"HTCondor cannot work in {str(root)!r}, because of the line break or the '$$(' in "
                "its path. Use another output_dir."
            )
        settings, options = self.header.settings, self.header.options
        pool, token = survey(), uuid.uuid4().hex
        largest = max((slot.memory for slot in pool.slots), default=0)
        memory = description.memory_request(settings, options, largest)
        slots = pool.places(settings.most_cpus, memory)
        scheduler = Scheduler(
            "htcondor", slots, cluster.job_seconds(settings, options), "`requirements`"
        )
        with writing(paths.inputs):
            jobs = stage(submission, work, token, scheduler)
            paths.events.touch()
        rows = [description.job_row(settings, paths, *numbered) for numbered in enumerate(jobs)]
        spool = None if options["shared_filesystem"] else pool.spool
        route = {"schedd": pool.schedd, "token": token, "jobs": len(rows), "spool": spool}
        write_json(paths.route, route)
        # Those of an earlier submission that was taken for ended, or of a folder that was deleted.
        earlier = f'AbcLabExperiment =?= "{self.header.experiment_id}"'
        earlier += f" || AbcLabPlace =?= {description.place_mark(submission)}"
        throttled = pool.throttles and len(rows) > description.MOST_IDLE
        commands = description.job_description(submission, token, memory, pool.machines, throttled)
        sent = {"description": commands, "rows": rows, "most_jobs": pool.most_jobs}
        try:
            answer = ask("submit", cwd=root, seconds=_SUBMIT_SECONDS, replaces=earlier, **sent)
        except PoolError as error:
            remedy = "Check submit_options and submit again; `abc-lab doctor` checks the pool."
            raise BackendError(
                f"HTCondor did not take the jobs: {error}. {error.remedy or remedy}"
            ) from None
        for warning in answer["warnings"]:
            if "'abc_lab_" not in warning:  # a variable of ours that these jobs do not use
                warn(f"HTCondor says: {warning}")

    def _read_news(self) -> float:
        self._log.refresh()
        if time.monotonic() >= self._next_collection and not self.submission.is_in_a_copy():
            self._collect()
        return self._log.changed

    def _queue(self, answer: Answer, lasted: float) -> Queue:
        log, called_off = self._log, self.is_called_off()
        problems = list(events.of_history(log, self.paths.reports, called_off))
        known = log.having(IDLE, RUNNING, HELD)
        # A schedd that cannot write to the folder holds the jobs, and cannot log that either.
        for *number, code, subcode, reason in answer.get("held", []):
            name, text = JobId(*number), str(reason).rstrip(".")
            if log.jobs.get(name, LoggedJob()).state in (IDLE, RUNNING):
                shortage = events.shortage(code, subcode, text)
                known[name] = LoggedJob(
                    HELD, answer["since"], reason=text, hold_code=code, shortage=shortage
                )
        jobs = Counter(job.state for job in known.values())
        jobs[IDLE] += (unmade := self._unmade(len(log.jobs | known)))
        if jobs.total() and answer.get("gone") and lasted:  # twice, as the log may lag behind
            return Queue(Counter(), problems if called_off else [*problems, _LOST], [])
        has_own_policy = "periodic_release" in self.header.options.get("submit_options", ())
        hindrances = list(events.of_holds(known, has_own_policy))
        if hindrances and time.time() - log.changed > _THROTTLE_SECONDS:
            # Held jobs count against a throttle, so it may never let the others through.
            hindrances[0] = hindrances[0]._replace(jobs=hindrances[0].jobs + unmade)
        if answer.get("unmatched"):
            hindrances.append(self._unmatched(answer, jobs[IDLE]))
        return Queue(jobs, problems, hindrances)

    def _unmade(self, known: int) -> int:
        """Jobs that the log does not show yet, such as those that a throttle keeps back."""
        factories = self._log.factories
        expected = any(factories.values()) if factories else self.paths.queued.exists()
        planned = read_mapping(self.paths.route).get("jobs") if expected else 0
        return max(planned - known, 0) if isinstance(planned, int) else 0

    def _unmatched(self, answer: Answer, idle: int) -> Hindrance:
        jobs = self._log.jobs.values()
        some_did = any(job.starts and not job.holds and not job.exit_code for job in jobs)
        patience = _UNMATCHED_LATER_SECONDS if some_did else _UNMATCHED_SECONDS
        text = (
            f"The idle jobs match no machine: {answer['unmatched']}. They stay queued. Change "
            f"`memory_limit`, `cpus`, `cpu_model` or submit_options, then {cluster.RESUBMIT}; "
            f"`{self._explainer()}` tells more."
        )
        return Hindrance(text, idle, _UNMATCHED_GROWING_SECONDS if answer["grows"] else patience)

    def _explainer(self) -> str:
        return f"condor_q -better-analyze {next(iter(self._log.having(IDLE)), 'JOB')}"

    def _ask(self) -> Answer | None:
        try:
            answer = self._request("diagnose")
        except PoolError as error:
            if str(error) == UNCONFIGURED:
                return None
            raise
        return answer | {"symptoms": list(filter(answer.get, ("gone", "held", "unmatched")))}

    def _repair(self, answer: Answer) -> None:
        """The pool releases these by itself, unless it has miscounted their holds."""
        overdue = [
            f"ClusterId == {name.cluster} && ProcId == {name.process}"
            for name, job in self._log.jobs.items()
            if job.is_mendable and time.time() - job.since > _OVERDUE_SECONDS
        ]
        if overdue:
            self._request("act", " || ".join(overdue[:500]), actions=["release"])

    def _stop(self) -> None:
        """An eviction saves a job's attempts, and a removal would discard them."""
        starts = [(job, job.starts) for job in self._log.having(RUNNING).values()]

        def have_left() -> bool:
            self._log.refresh()
            return all(job.state != RUNNING or job.starts > before for job, before in starts)

        self._request("act", actions=["bar", "vacate"])
        within(_VACATE_SECONDS, have_left)
        self._remove()
        if not within(cluster.CANCEL_SECONDS, lambda: not self._request("count")["jobs"]):
            raise PoolError("it is still removing them")

    def _remove(self) -> None:
        self._collect()
        self._request("act", actions=["remove"])

    def _close(self, problems: list[str]) -> None:
        met = read_mapping(description.known_cpus())
        now = dict(met)
        for path in islice(self.paths.reports.glob("*"), cluster.MOST_REPORTS):
            for _, text in cluster.reported(path, PROCESSOR):
                if said := re.fullmatch(r"(\d+) (\d+) (.+)", text):
                    now[said[3]] = [int(said[1]), int(said[2])]
        if now != met:
            with suppress(FolderError):
                write_json(description.known_cpus(), now)
        super()._close(problems)

    def _request(self, request: str, among: str = "true", **more: Any) -> dict[str, Any]:
        """Put a request about these jobs, and no others, to the schedd that has them."""
        route = read_mapping(self.paths.route)
        token = "".join(filter(str.isalnum, str(route.get("token"))))
        jobs = f'AbcLabToken =?= "{token}" && ({among})'
        return ask(request, schedd=route.get("schedd"), jobs=jobs, **more)

    def _collect(self) -> None:
        begun, route = time.monotonic(), read_mapping(self.paths.route)
        if route.get("spool"):
            started = (n for n, job in self._log.having(IDLE, RUNNING, HELD).items() if job.starts)
            prefix = f"{self.header.work:06d}-{str(route.get('token'))[:8]}"
            _collect(route["spool"], started, prefix, self.folder.attempts)
        self._next_collection = time.monotonic() + 20 * (time.monotonic() - begun)


def _collect(spool: str, jobs: Iterable[JobId], prefix: str, attempts: Path) -> None:
    """Copy the attempts of unfinished jobs from the schedd's spool, which a removal empties.

    When a job ends, HTCondor writes the same files again, with the same bytes and more. `prefix`
    starts the names of this submission's files, and no other's with the same job id.
    """
    ours = re.compile(rf"{re.escape(prefix)}j\d+-[0-9a-f]+\.jsonl")
    for job in jobs:
        sandbox = f"cluster{job.cluster}.proc{job.process}.subproc0"
        for part in (MEASURED, ATTEMPTS):  # of a checkpoint, and of an eviction
            saved = Path(spool, str(job.cluster % 10000), str(job.process % 10000), sandbox, part)
            with suppress(OSError):  # nothing yet, another host, or a folder that is read-only
                for name in filter(ours.fullmatch, os.listdir(saved)):
                    _catch_up(saved / name, attempts / name)


def _catch_up(source: Path, target: Path) -> None:
    # The size is taken first, so that a newer checkpoint cannot bring attempts without output.
    size = source.stat().st_size
    if size > (target.stat().st_size if target.exists() else 0):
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
