"""`abc-lab run`: runs notebooks to one summary, one mail and an exit code, now or detached."""

import os
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from subprocess import DEVNULL, Popen
from typing import Any

from abc_lab.automation.jobs import NotebookJob, NotStarted, Pause, run_lock
from abc_lab.automation.mail import send_outcomes
from abc_lab.automation.outcome import (
    Outcome,
    as_text,
    by_gravity,
    listing_of,
)
from abc_lab.automation.running import Signals, Terminated, execute, fail
from abc_lab.automation.summary import Failure, describe_failure
from abc_lab.backends.cluster import load_cluster
from abc_lab.backends.protocol import CLUSTERS
from abc_lab.errors import AbcLabError, MailError, UsageError, show_warnings_plainly
from abc_lab.experiment import Experiment
from abc_lab.store.files import Lease, Owner, encode_json, read_json, replace_file, writing
from abc_lab.wording import printable

_FINISHER = [sys.executable, "-P", "-m", "abc_lab.automation.schedule"]
_INTERRUPTED = 130  # as shells report Ctrl-C


class Schedule:
    """Local benchmarks take the workers in turn; those for a pool are all submitted first."""

    def __init__(self, jobs: list[NotebookJob], *, quiet: bool, token: str | None = None) -> None:
        self._jobs, self._quiet = jobs, quiet
        self.terminated = False
        self._signals = Signals()
        self._lease = Lease(Owner.this_process(token))

    def run(self, *, detach: bool = False, resume: bool = False) -> int:
        """Return the exit code. With `resume`, go on where a process that detached has left off."""
        with self._lease:
            try:
                if resume:
                    self._take_over()
                elif not self._prepare():
                    return self._tell()
                elif detach or len(self._jobs) > 1:
                    self._submit("all" if detach else "clusters")
                if detach and self._unfinished():
                    return self._detach()
                self._complete()
            except Terminated as error:
                self.terminated = True
                self._fail_the_rest(Failure(str(error)))
                if error.by_hand:
                    self._print(self._outcomes())
                    return _INTERRUPTED
            except NotStarted:
                raise
            except Exception as error:  # Nobody may be reading this process's output.
                self._fail_the_rest(describe_failure(error))
            return self._tell()

    def _take_over(self) -> None:
        for lock in (run_lock(folder) for job in self._jobs for folder in job.claimed):
            with self._signals.waiting():
                while lock.take(self._lease.owner):
                    time.sleep(1)
            self._lease.locks.append(lock)

    def _prepare(self) -> bool:
        """One mistake starts none of the notebooks."""
        for job in self._jobs:
            try:
                job.prepare()
            except UsageError as error:
                fail(job, describe_failure(error))
        return not any(job.is_done for job in self._jobs)

    def _submit(self, pause_on: Pause) -> None:
        for job in sorted(self._jobs, key=lambda job: not job.for_pool):
            self._execute(job, pause_on)
            if not job.is_done and _is_local(job):
                return

    def _complete(self) -> None:
        # What has yet to start comes first, so that the pool is never left waiting.
        for job in self._unfinished():
            if not job.submitted:
                self._execute(job, "clusters" if len(self._jobs) > 1 else None)
            elif _is_local(job):
                self._await_and_execute(job)
        for job in self._unfinished():
            self._await_and_execute(job)

    def _await_and_execute(self, job: NotebookJob) -> None:
        # No kernel is kept through the night. A fault shows again when the notebook waits.
        with suppress(AbcLabError), self._signals.waiting():
            is_shown = len(self._jobs) > 1 and not self._quiet  # One alone is detached.
            Experiment.open(job.submitted[-1]).wait(progress=is_shown)
        self._execute(job, None)

    def _execute(self, job: NotebookJob, pause_on: Pause) -> None:
        if len(self._jobs) > 1:
            self._say(f"== {job.title}\n")
        taken = {f: other.title for other in self._jobs if other is not job for f in other.claimed}
        try:
            execute(job, self._lease, self._signals, self._say, taken=taken, pause_on=pause_on)
        except NotStarted as error:
            if not job.may_submit or not any(each.submitted for each in self._jobs):
                raise
            fail(job, describe_failure(error))  # What this command has started must be told.

    def _detach(self) -> int:
        log = self._start_finisher()
        recipients = ", ".join(self._recipients())
        then = f", and mail goes to {recipients}" if recipients else "; set notify to get a mail"
        self._say(
            f"Detached. When the last run ends, the tables and the record are saved{then}. "
            f"The log is {log}.\n"
        )
        for folder in (folder for job in self._unfinished() for folder in job.submitted):
            self._say(f"{folder}\n", error=False)
        self._print(failed := [outcome for outcome in self._outcomes() if outcome.exit_code])
        return max((outcome.exit_code for outcome in failed), default=0)

    def _start_finisher(self) -> Path:
        """Start the process that waits for the runs, and return the path of its log."""
        waiting, owner = self._unfinished(), self._lease.owner
        submissions = [Experiment.open(j.submitted[-1]).submission for j in waiting if j.submitted]
        first, cwd = submissions[0], waiting[0].cwd
        orders = first.folder.overnight(f"detached-{owner.token}")
        log, backend = first.folder.inside("overnight", "detached.log"), first.header.backend
        replace_file(orders, encode_json([job.stored() for job in self._jobs]), private=True)
        command = [*_FINISHER, str(orders), owner.token]
        all_queued = [each.header.backend for each in submissions] == [backend] * len(waiting)
        # Until the finisher claims them itself, the folders are held by their heartbeat alone.
        self._pass_locks(Owner("starting", owner.token, "a detached abc-lab run"))
        try:
            cluster = load_cluster(backend)(first) if backend in CLUSTERS and all_queued else None
            place: dict[str, Any] = {"cwd": cwd, "environment": dict(os.environ), "log": log}
            if not (cluster and cluster.submit_finisher(command, **place)):
                with writing(log), log.open("ab") as file:
                    ends: dict[str, Any] = {"stdin": DEVNULL, "stdout": file, "stderr": file}
                    Popen(command, cwd=cwd, start_new_session=True, **ends)
        except BaseException:
            self._pass_locks(owner)
            orders.unlink()
            raise
        return log

    def _pass_locks(self, owner: Owner) -> None:
        for lock in self._lease.locks:
            lock.take(owner)

    def _fail_the_rest(self, failure: Failure) -> None:
        for job in self._unfinished():
            fail(job, failure)

    def _tell(self) -> int:
        outcomes, trouble, reached = self._outcomes(), "", []
        try:
            reached = send_outcomes(outcomes, self._recipients(), _mail_home(self._jobs[0]))
        except MailError as error:
            trouble = str(error)
        self._print(outcomes)
        if reached:
            self._say(f"Mailed to {', '.join(reached)}.\n")
        if trouble not in "".join(map(repr, outcomes)):
            _write(f"abc-lab: {trouble}\n")
        return max([int(bool(trouble)), *(outcome.exit_code for outcome in outcomes)])

    def _print(self, outcomes: list[Outcome]) -> None:
        """The alarms come before the table. Tables go to stdout, and all else to stderr."""
        printed = [text for job in self._jobs for text, was in job.warnings.items() if was]
        for outcome in by_gravity(outcomes):
            if self._quiet and not outcome.exit_code:
                continue
            # Several are listed at the end.
            listed = outcomes[1:] and not self._quiet
            head = f"== {outcome.name}" if listed else repr(replace(outcome, sections=[]))
            sections = [
                each._replace(text=_without(each.text, [] if self._quiet else printed))
                for each in outcome.sections
                if each.title not in ("Table", "Quality")
            ]
            _write(as_text(head, [each for each in sections if each.text]) + "\n\n")
            self._say(outcome.table and f"{outcome.table}\n", error=False)
            _write(f"The record is {outcome.record}\n" if outcome.record else "")
        if outcomes[1:]:
            self._say(f"\n{listing_of(outcomes)}\n", error=False)

    def _outcomes(self) -> list[Outcome]:
        """Several notebooks go by their titles."""
        if len(self._jobs) == 1:
            return self._jobs[0].outcomes
        return [
            replace(each, name=f"{job.title}: {each.name}" if job.outcomes[1:] else job.title)
            for job in self._jobs
            for each in job.outcomes
        ]

    def _recipients(self) -> list[str]:
        named = (each for job in self._jobs for each in job.recipients + job.also_notify)
        return list(dict.fromkeys(named))

    def _unfinished(self) -> list[NotebookJob]:
        return [job for job in self._jobs if not job.is_done]

    def _say(self, text: str, *, error: bool = True) -> None:
        if not self._quiet:
            _write(text, error=error)


def _without(text: str, lines: list[str]) -> str:
    return "\n".join(line for line in text.splitlines() if line not in lines)


def _write(text: str, *, error: bool = True) -> None:
    with suppress(OSError):  # The terminal may have gone.
        print(printable(text), file=sys.stderr if error else sys.stdout, end="", flush=True)


def _mail_home(job: NotebookJob) -> Path:
    """A folder that the next run comes to as well, which a night's is not."""
    if job.claimed and job.output_dir not in job.claimed:
        return Path(job.claimed[0])
    return Path(job.output_dir or job.record_folder)


def _is_local(job: NotebookJob) -> bool:
    return Experiment.open(job.submitted[-1]).submission.header.backend == "local"


if __name__ == "__main__":  # the process that finishes a detached run
    show_warnings_plainly()
    orders, token = Path(sys.argv[1]), sys.argv[2]
    jobs = list(map(NotebookJob.from_stored, read_json(orders)))
    schedule = Schedule(jobs, quiet=False, token=token)
    schedule.run(resume=True)
    if not schedule.terminated:  # A pool that was restarted runs this job again.
        orders.unlink(missing_ok=True)
