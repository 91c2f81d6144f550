"""`abc-lab run`: runs notebooks to one summary, one mail and an exit code, now or detached.

Start at `Schedule`. `execute` takes one notebook, in a kernel of this Python, to its record.
"""

import asyncio
import json
import logging
import os
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from subprocess import DEVNULL, Popen
from typing import Any

from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError
from nbformat.v4 import new_code_cell

from abc_lab.automation import summary
from abc_lab.automation.jobs import NotebookJob, NotStarted, Pause, run_lock
from abc_lab.automation.mail import send_outcomes
from abc_lab.automation.origin import learn_secrets, read_notebook
from abc_lab.automation.outcome import (
    Outcome,
    Section,
    as_text,
    by_gravity,
    listing_of,
    with_sections,
)
from abc_lab.automation.record import save_record
from abc_lab.automation.summary import Failure, describe_failure, is_in
from abc_lab.automation.transport import URL_VARIABLE, mail_settings
from abc_lab.backends.cluster import load_cluster
from abc_lab.backends.protocol import CLUSTERS
from abc_lab.definition.values import label
from abc_lab.errors import AbcLabError, MailError, UsageError, show_warnings_plainly
from abc_lab.experiment import Experiment
from abc_lab.store.files import Lease, Owner, encode_json, read_json, replace_file, writing
from abc_lab.wording import printable

_CONNECT = "__import__('abc_lab.automation.jobs', fromlist=['']).connect({!r}, {!r})"
_CONCLUDE = "__import__('abc_lab.automation.finishing', fromlist=['']).finish_the_rest()"
_START_SECONDS = 180


class Terminated(BaseException):
    def __init__(self, number: int) -> None:
        super().__init__(f"abc-lab run was stopped by {signal.Signals(number).name}.")
        self.by_hand = number == signal.SIGINT


class Signals:
    """Holds a signal back while a record is saved or a mail sent, and raises it while waiting."""

    def __init__(self) -> None:
        self.received: int | None = None
        self._waiting = False
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, self._receive)

    def check(self) -> None:
        if self.received:
            raise Terminated(self.received)

    @contextmanager
    def waiting(self) -> Iterator[None]:
        self._waiting = True
        try:
            self.check()
            yield
        finally:
            self._waiting = False

    def _receive(self, number: int, frame: object) -> None:
        insisting, self.received = self.received == number == signal.SIGINT, number
        if insisting:
            raise KeyboardInterrupt
        if self._waiting:
            self.check()


def execute(
    job: NotebookJob, lease: Lease, signals: Signals, echo: Callable[[str], None], **orders: Any
) -> None:
    """Run the job's notebook, with the `orders` of a `JobSession`. Unless it pauses, it is done."""
    notebook, failure = read_notebook(job.source, job.path), None
    learn_secrets(notebook, Path(job.cwd))
    orders |= {"owner": vars(lease.owner), "mail_problem": _mail_problem()}
    # Private, and short enough for a socket's path whatever TMPDIR is.
    short = "/tmp" if len(tempfile.gettempdir()) > 60 else None
    job.outcomes, job.error = [], None
    try:
        signals.check()
        with tempfile.TemporaryDirectory(prefix="abc-lab-", dir=short) as scratch:
            try:
                asyncio.run(_Client(notebook, job, Path(scratch), echo).run(orders, signals))
            finally:
                lease.locks += map(run_lock, job.claimed)
    except CellExecutionError as error:
        said = job.error or ["", Failure(f"A cell failed with {error.ename}: {error.evalue}")]
        kind, failure = said[0], Failure._make(said[1])
        if kind == "Paused":
            return
        if kind == "NotStarted":
            raise NotStarted(failure.message) from None
    except Terminated as error:
        _conclude(job, notebook, Failure(str(error)))
        raise
    except AbcLabError as error:
        failure = describe_failure(error)
    except Exception:
        failure = Failure(f"abc-lab run failed.\n{traceback.format_exc()}")
    _conclude(job, notebook, failure)


def fail(job: NotebookJob, failure: Failure) -> None:
    """End the job, with what it has found so far."""
    job.is_done = True
    if job.outcomes:
        job.outcomes[-1] = summary.with_failure(job.outcomes[-1], failure)
    name = job.name or label(Path(job.output_dir or "").name) or job.title
    folder = next(reversed(job.submitted or job.claimed), None)
    failed = summary.failed_outcome(name, failure, job.submitted, folder)  # which it also stores
    job.outcomes = job.outcomes or [failed]


def _conclude(job: NotebookJob, notebook: Any, failure: Failure | None) -> None:
    record, job.is_done = None, True
    failure = failure and failure._replace(cell=_unfinished_cell(notebook))
    held = [text for text, is_printed in job.warnings.items() if not is_printed]
    try:
        saved = save_record(notebook, job.record_folder, Path(job.cwd), failure=failure, held=held)
        record = str(saved.html)
    except Exception as error:  # Whatever it is, the outcome must still be told.
        failure = failure or Failure(f"The record could not be saved: {error}")
    if failure:
        fail(job, failure)
    elif not job.outcomes:
        shown = _shown_results(notebook)
        table = [Section.saying("Table", shown, "results", verbatim=True)] if shown else []
        plain = Outcome(job.name or job.title, "finished", detail="nothing was submitted")
        job.outcomes = [replace(plain, sections=table, table=shown)]
    said = "\n".join(map(repr, job.outcomes))
    if new := "\n".join(text for text in job.warnings if not is_in(text, said)):
        warned = Section.saying("Warnings", new, "warnings")
        job.outcomes[-1] = with_sections(job.outcomes[-1], warned)
    job.outcomes = [replace(each, record=record) for each in job.outcomes]


class _OwnPython(AsyncKernelManager):
    @property
    def kernel_spec(self) -> KernelSpec:
        # Not by name, since a user's own `python3` may be another environment.
        command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        return KernelSpec(argv=command, language="python")


class _Client(NotebookClient):
    def __init__(
        self, notebook: Any, job: NotebookJob, scratch: Path, echo: Callable[[str], None]
    ) -> None:
        silent = logging.Logger(__name__, logging.CRITICAL)
        files = {"ip": str(scratch / "kernel"), "connection_file": str(scratch / "kernel.json")}
        self._manager = _OwnPython(transport="ipc", log=silent, **files)
        super().__init__(notebook, self._manager, log=silent, startup_timeout=_START_SECONDS)
        self._job, self._echo = job, echo
        self._log_path, self._job_path = scratch / "kernel.log", scratch / "job.json"
        replace_file(self._job_path, encode_json(job.stored()), private=True)
        for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
            cell.outputs, cell.execution_count = [], None
            cell.metadata.pop("execution", None)

    async def run(self, orders: dict[str, Any], signals: Signals) -> None:
        work = asyncio.ensure_future(self._run(orders))
        try:
            while not (work.done() or signals.received):
                await asyncio.wait([work], timeout=0.2)
            work.cancel()
            await asyncio.gather(work, return_exceptions=True)
            # First, as a service manager signals the kernel too, whose death is then not the cause.
            signals.check()
            work.result()
        finally:
            await self._end_kernel(now=bool(signals.received))
            self._read_job()

    async def _run(self, orders: dict[str, Any]) -> None:
        # The kernel sends no mail, so neither cells nor solvers need to see the password.
        environment = {name: v for name, v in os.environ.items() if name != URL_VARIABLE}
        environment.pop("MPLBACKEND", None)  # which would keep plots out of the record
        environment["JPY_SESSION_NAME"] = self._job.path  # as JupyterLab names it
        try:
            with self._log_path.open("wb") as log:
                await self.async_start_new_kernel(
                    cwd=self._job.cwd, env=environment, stdout=log, stderr=log
                )
            await self.async_start_new_kernel_client()
            await self._run_unseen(_CONNECT.format(str(self._job_path), json.dumps(orders)))
            await self._run_cells()
            await self._run_unseen(_CONCLUDE)
        except (DeadKernelError, RuntimeError) as error:
            said = self._log_path.read_text(errors="replace")[-2000:]
            raise AbcLabError(
                "The kernel died. It may have run out of memory, or been killed. "
                f"Jupyter says: {error}.\n{said}".rstrip()
            ) from None

    async def _run_cells(self) -> None:
        count = 0
        for position, cell in enumerate(self.nb.cells):
            count += cell.cell_type == "code" and bool(cell.source.strip())
            try:
                await self.async_execute_cell(cell, position, execution_count=count)
            except CellExecutionError as error:
                if (error.ename, error.evalue) in (("SystemExit", ""), ("SystemExit", "0")):
                    return  # as in papermill
                raise

    async def _run_unseen(self, code: str) -> None:
        self.nb.cells.append(cell := new_code_cell(code))
        try:
            await self.async_execute_cell(cell, len(self.nb.cells) - 1, store_history=False)
        finally:
            self.nb.cells.pop()

    async def _end_kernel(self, *, now: bool) -> None:
        if self.kc is not None:
            self.kc.stop_channels()
        if self._manager.has_kernel:
            with suppress(RuntimeError, OSError):
                await self._manager.shutdown_kernel(now=now or not await self._manager.is_alive())

    def process_message(self, msg: dict[str, Any], cell: Any, cell_index: int) -> Any:
        if msg["msg_type"] == "stream":
            self._read_job()  # for the secrets that the kernel has come upon
            self._echo(msg["content"]["text"])
        return super().process_message(msg, cell, cell_index)

    def _read_job(self) -> None:
        vars(self._job).update(vars(NotebookJob.from_stored(read_json(self._job_path))))


def _unfinished_cell(notebook: Any) -> str:
    """The cell that began last, if it raised or never came to its end."""
    for cell in reversed(notebook.cells):
        if times := cell.metadata.get("execution"):
            raised = any(output.output_type == "error" for output in cell.outputs)
            ended = "shell.execute_reply" in times and not raised
            return "" if ended else summary.name_cell(cell.execution_count, cell.source)
    return ""


def _shown_results(notebook: Any) -> str:
    """What the cells show as text, for a notebook that has no table of its own runs."""
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    texts = [o.data.get("text/plain", "") for o in outputs if o.output_type == "execute_result"]
    return "\n\n".join(text for text in texts if text and not text.startswith("<"))


def _mail_problem() -> str | None:
    try:
        mail_settings()
    except MailError as error:
        return str(error)
    return None


_FINISHER = [sys.executable, "-P", "-m", "abc_lab.automation.running"]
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
