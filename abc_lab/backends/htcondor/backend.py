"""Runs on an HTCondor pool. Once the jobs are queued, the pool needs no process of ours."""

import re
import uuid
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from abc_lab.backends.batch import batching
from abc_lab.backends.batch.home import within
from abc_lab.backends.batch.options import check_request
from abc_lab.backends.batch.staging import Scheduler, stage
from abc_lab.backends.htcondor import finisher, processors
from abc_lab.backends.htcondor.client import PoolError, ask, survey
from abc_lab.backends.htcondor.description import (
    MOST_IDLE,
    check_values,
    job_description,
    job_row,
    memory_request,
    place_mark,
    read_options,
)
from abc_lab.backends.htcondor.events import RUNNING
from abc_lab.backends.htcondor.tracker import Tracker
from abc_lab.backends.protocol import Activity, Site
from abc_lab.backends.work import Work
from abc_lab.definition.benchmark import Settings
from abc_lab.errors import AbcLabWarning, BackendError, DefinitionError
from abc_lab.store.files import replace_file, write_json, writing
from abc_lab.store.submissions import Submission

_SUBMIT_SECONDS, _CANCEL_SECONDS = 600, 30


class HTCondorBackend:
    def __init__(self) -> None:
        self._tracker: Tracker | None = None

    def options(self, given: dict[str, Any]) -> dict[str, Any]:
        return read_options(given)

    def check(self, settings: Settings, options: dict[str, Any]) -> None:
        check_values(options["environment"])
        check_request(settings, options, exports_all=False)
        survey()

    def start(self, submission: Submission, work: Work) -> None:
        root, tracker = submission.folder.root, self._track(submission)
        if re.search(r"[\n\r]|\$\$[(\[]", str(root.resolve())):
            raise DefinitionError(
                f"HTCondor cannot work in {str(root)!r}, because of the line break or the '$$(' in "
                "its path. Use another output_dir."
            )
        try:
            self._queue(tracker, work)
        except BaseException:
            with suppress(PoolError):
                if tracker.home.route.exists():  # some jobs may have gone through
                    tracker.ask("remove")
                tracker.close([])
            raise
        if tracker.home.cancel_mark.exists():  # written while the files were packed
            self.cancel(submission)
            return
        tracker.log.refresh()
        tracker.diagnose()
        activity = tracker.activity()
        for problem in () if activity.jobs.get(RUNNING) else activity.problems:
            warnings.warn(problem, AbcLabWarning, stacklevel=2)

    def observe(self, submission: Submission) -> Activity:
        return self._track(submission).activity()

    def tend(self, submission: Submission) -> None:
        tracker = self._track(submission)
        home = tracker.home
        if not home.is_untidy() or submission.is_in_a_copy():
            return
        activity = tracker.activity()
        if not activity.active:
            tracker.close(activity.problems)
            return
        tracker.release_overdue()
        if tracker.is_time_to_ask(activity):
            if home.is_called_off():  # which the schedd could not be told of
                with suppress(PoolError):
                    tracker.collect()
                    tracker.ask("remove")
            tracker.diagnose()

    def cancel(self, submission: Submission) -> None:
        tracker = self._track(submission)
        if not within(_CANCEL_SECONDS, lambda: (now := tracker.activity()).jobs or not now.active):
            return  # The submitter is still packing files, and will see the cancel mark.
        try:
            _stop(tracker)
        except PoolError as error:
            raise BackendError(
                f"The schedd {tracker.route.get('schedd')} has not stopped the jobs: {error}. "
                "Cancel again later, on the access point from which they were submitted."
            ) from None

    def describe(self) -> Site:
        pool = survey()
        size = f"{pool.machines:,} machine(s) with {pool.places(1, None):,} core(s)"
        summary = f"HTCondor {pool.version}, schedd {pool.schedd} through {pool.through}, {size}"
        return Site(summary, list(processors.kinds(pool)))

    def submit_finisher(
        self,
        submission: Submission,
        arguments: list[str],
        *,
        cwd: str,
        environment: dict[str, str],
        log: Path,
    ) -> bool:
        finisher.submit_finisher(submission, arguments, cwd=cwd, environment=environment, log=log)
        return True

    def start_beside(self, submission: Submission, arguments: list[str]) -> None:
        finisher.submit_coordinator(submission, arguments)

    def _track(self, submission: Submission) -> Tracker:
        if self._tracker is None or self._tracker.submission is not submission:
            self._tracker = Tracker(submission)
        return self._tracker

    def _queue(self, tracker: Tracker, work: Work) -> None:
        submission, home, pool = tracker.submission, tracker.home, survey()
        header, token = submission.header, uuid.uuid4().hex
        largest = max((slot.memory for slot in pool.slots), default=0)
        memory = memory_request(header.settings, header.options, largest)
        scheduler = Scheduler(
            main="job",
            slots=pool.places(header.settings.most_cpus, memory),
            job_seconds=batching.job_seconds(header.settings, header.options),
            elsewhere="`requirements`",
        )
        with writing(home.inputs):
            jobs = stage(submission, work, token, scheduler)
            home.events.touch()
        rows = [job_row(submission, number, job) for number, job in enumerate(jobs)]
        spool = None if header.options["shared_filesystem"] else pool.spool
        route = {"schedd": pool.schedd, "token": token, "jobs": len(rows), "spool": spool}
        write_json(home.route, route)
        # Those of an earlier submission that was taken for ended, or of a folder that was deleted.
        earlier = f'AbcLabExperiment =?= "{header.experiment_id}"'
        earlier += f" || AbcLabPlace =?= {place_mark(submission)}"
        throttled = pool.throttles and len(rows) > MOST_IDLE
        try:
            answer = ask(
                "submit",
                cwd=submission.folder.root,
                seconds=_SUBMIT_SECONDS,
                description=job_description(submission, token, memory, pool.machines, throttled),
                rows=rows,
                most_jobs=pool.most_jobs,
                replaces=earlier,
            )
        except PoolError as error:
            remedy = "Check submit_options and submit again; `abc-lab doctor` checks the pool."
            raise BackendError(
                f"HTCondor did not take the jobs: {error}. {error.remedy or remedy}"
            ) from None
        replace_file(home.queued, [])
        for warning in answer["warnings"]:
            if "'abc_lab_" not in warning:  # a variable of ours that these jobs do not use
                warnings.warn(f"HTCondor says: {warning}", AbcLabWarning, stacklevel=2)


def _stop(tracker: Tracker) -> None:
    """An eviction saves a job's attempts, and a removal would discard them."""
    starts = [(job, job.starts) for job in tracker.log.having(RUNNING).values()]

    def have_left() -> bool:
        tracker.log.refresh()
        return all(job.state != RUNNING or job.starts > before for job, before in starts)

    tracker.ask("vacate")
    within(_CANCEL_SECONDS, have_left)
    tracker.collect()
    tracker.ask("remove")
    if not within(_CANCEL_SECONDS, lambda: not tracker.ask("count")["jobs"]):
        raise PoolError("it is still removing them")
    tracker.close(tracker.history())
