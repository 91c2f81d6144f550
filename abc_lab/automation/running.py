"""Executes one notebook in a kernel of this Python, to its record and its outcomes."""

import asyncio
import json
import logging
import os
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError
from nbformat.v4 import new_code_cell

from abc_lab.automation import summary
from abc_lab.automation.jobs import NotebookJob, NotStarted, run_lock
from abc_lab.automation.origin import learn_secrets, read_notebook
from abc_lab.automation.outcome import (
    Outcome,
    Section,
    with_sections,
)
from abc_lab.automation.record import save_record
from abc_lab.automation.summary import Failure, describe_failure, is_in
from abc_lab.automation.transport import URL_VARIABLE, mail_settings
from abc_lab.definition.values import label
from abc_lab.errors import AbcLabError, MailError
from abc_lab.store.files import Lease, encode_json, read_json, replace_file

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
