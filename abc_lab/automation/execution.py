"""One execution of a notebook, in a kernel of this Python, to its record and its reports."""

import asyncio
import json
import logging
import os
import re
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError
from nbformat.v4 import new_code_cell

from abc_lab.automation.assignments import Assignment
from abc_lab.automation.link import CHANNEL, AlreadyRunning, Pause, run_claims
from abc_lab.automation.mail import report
from abc_lab.automation.mail.claims import Holding
from abc_lab.automation.mail.report import (
    Failure,
    Report,
    describe_failure,
    failure_report,
    name_cell,
)
from abc_lab.automation.mail.settings import URL_VARIABLE, mail_settings
from abc_lab.automation.printing import write
from abc_lab.automation.records.record import save_record
from abc_lab.automation.signals import Signals, Terminated, ending_signals
from abc_lab.definition.values import label
from abc_lab.errors import AbcLabError, MailError
from abc_lab.outcome import ERRORS, FINISHED, gravest_first

_CONNECT = "__import__('abc_lab.automation.link', fromlist=['']).connect({!r})"
_CONCLUDE = "__import__('abc_lab.automation.finishing', fromlist=['']).finish_the_rest()"
_START_SECONDS = 180

Listener = Callable[[str, dict[str, Any]], None]


class CellFailed(AbcLabError):
    """The listener has had the details, if the kernel could give them."""


def execute(notebook: Any, cwd: str, orders: dict[str, Any], listen: Listener) -> None:
    """Fill in the notebook's outputs, passing the kernel's events and printed text to `listen`."""
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs, cell.execution_count = [], None
            cell.metadata.pop("execution", None)
    # Private, and short enough for a socket's path whatever TMPDIR is.
    short = "/tmp" if len(tempfile.gettempdir()) > 60 else None
    with tempfile.TemporaryDirectory(prefix="abc-lab-", dir=short) as scratch:
        asyncio.run(_Client(notebook, Path(scratch), listen).run(cwd, orders))


class _OwnPython(AsyncKernelManager):
    @property
    def kernel_spec(self) -> KernelSpec:
        # Not by name, since a user's own `python3` may be another environment.
        command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        return KernelSpec(argv=command, language="python")


class _Client(NotebookClient):
    def __init__(self, notebook: Any, scratch: Path, listen: Listener) -> None:
        silent = logging.Logger(__name__, logging.CRITICAL)
        self._manager = _OwnPython(
            transport="ipc",
            ip=str(scratch / "kernel"),
            connection_file=str(scratch / "kernel.json"),
            log=silent,
        )
        super().__init__(notebook, self._manager, log=silent, startup_timeout=_START_SECONDS)
        self._log_path, self._listen = scratch / "kernel.log", listen
        self.comm_open_handlers[CHANNEL] = self._hear

    async def run(self, cwd: str, orders: dict[str, Any]) -> None:
        loop = asyncio.get_running_loop()
        signalled: asyncio.Future[Any] = loop.create_future()

        def note(number: int) -> None:
            if not signalled.done():
                signalled.set_result(number)

        def on_signal(number: int, frame: object) -> None:
            loop.call_soon_threadsafe(note, number)

        handlers = {number: signal.signal(number, on_signal) for number in ending_signals()}
        work: asyncio.Future[Any] = asyncio.ensure_future(self._run(cwd, orders))
        try:
            await asyncio.wait([work, signalled], return_when=asyncio.FIRST_COMPLETED)
            # A service manager signals the kernel too, whose death is then not the cause.
            if signalled.done():
                work.cancel()
                await asyncio.gather(work, return_exceptions=True)
                raise Terminated(signalled.result())
            work.result()
        finally:
            await self._end_kernel(now=signalled.done())
            for number, handler in handlers.items():
                signal.signal(number, handler)

    async def _run(self, cwd: str, orders: dict[str, Any]) -> None:
        # The kernel sends no mail, so neither cells nor solvers need to see the password.
        environment = {name: v for name, v in os.environ.items() if name != URL_VARIABLE}
        environment.pop("MPLBACKEND", None)  # which would keep plots out of the record
        environment["JPY_SESSION_NAME"] = orders["notebook"]  # as JupyterLab names it
        try:
            with self._log_path.open("wb") as log:
                await self.async_start_new_kernel(cwd=cwd, env=environment, stdout=log, stderr=log)
            await self.async_start_new_kernel_client()
            await self._run_unseen(_CONNECT.format(json.dumps(orders)))
            await self._run_cells()
            await self._run_unseen(_CONCLUDE)
        except CellExecutionError as error:
            raise CellFailed(f"A cell failed with {error.ename}: {error.evalue}") from None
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
            self._listen("printed", {"text": msg["content"]["text"]})
        return super().process_message(msg, cell, cell_index)

    def _hear(self, message: dict[str, Any]) -> None:
        for event, facts in message["content"]["data"].items():
            self._listen(event, json.loads(facts))


_WARNING = re.compile(r"^Warning: (.*)", re.MULTILINE)


class Execution:
    def __init__(
        self, assignment: Assignment, holding: Holding, signals: Signals, *, quiet: bool
    ) -> None:
        self.assignment = assignment
        self.notebook = assignment.notebook()
        self._holding, self._signals, self._quiet = holding, signals, quiet
        self._reports: list[Report] = []
        self._failure: Failure | None = None
        self._ending = ""  # why a cell was stopped on purpose: busy or paused

    def run(self, *, taken: dict[str, str], pause_on: Pause) -> None:
        """Unless the notebook pauses after submitting, this sets the assignment's reports."""
        assignment = self.assignment
        orders = {
            "notebook": assignment.path,
            "owner": vars(self._holding.owner),
            "mail_problem": _mail_problem(),
            "submitted": list(assignment.submitted),
            "taken": taken,
            "pause_on": pause_on,
        }
        try:
            with self._signals.waiting():
                execute(self.notebook, assignment.cwd, orders, self._hear)
        except CellFailed as error:
            failure = self._failure or describe_failure(error)
            if self._ending == "busy":
                raise AlreadyRunning(failure.message) from None
            if self._ending != "paused":
                self.conclude(failure)
        except Terminated as error:
            self.conclude(Failure(str(error)))
            raise
        except AbcLabError as error:
            self.conclude(describe_failure(error))
        except Exception:
            self.conclude(Failure(f"abc-lab run failed.\n{traceback.format_exc()}"))
        else:
            self.conclude(None)

    def conclude(self, failure: Failure | None) -> None:
        assignment, reports = self.assignment, self._reports
        record = None
        failure = failure and failure._replace(cell=_unfinished_cell(self.notebook))
        try:
            folder = record_folder(assignment)
            saved = save_record(
                self.notebook,
                folder,
                failed=failure is not None,
                workdir=Path(assignment.cwd),
                submitted=str(folder) in assignment.submitted,
            )
            record = str(saved.html)
        except Exception as error:  # Whatever it is, the outcome must still be told.
            failure = failure or Failure(f"The record could not be saved: {error}")
        if failure and reports:
            reports[-1] = _with_failure(reports[-1], failure_of(assignment, failure))
        elif failure:
            reports = [failure_of(assignment, failure)]
        elif not reports:
            name, shown = assignment.name or assignment.title, _shown_results(self.notebook)
            table = report.Section.verbatim("Results", shown) if shown else None
            reports = [Report(name, [FINISHED], "nothing was submitted", [], table, shown)]
        if assignment.warnings:  # A busy machine, say, may be all there is to a regression.
            section = report.Section.prose("Warnings", "\n".join(assignment.warnings), "warnings")
            reports[-1] = replace(reports[-1], alarms=[*reports[-1].alarms, section])
        assignment.reports = [asdict(replace(each, record=record)) for each in reports]

    def _hear(self, event: str, facts: dict[str, Any]) -> None:
        assignment = self.assignment
        match event:
            case "printed":
                assignment.warnings = [
                    *dict.fromkeys(assignment.warnings + _WARNING.findall(facts["text"]))
                ][:10]
                if not self._quiet:
                    write(facts["text"], error=True, end="")
            case "claimed":
                assignment.claimed.append(facts["folder"])
                self._holding.claims.append(run_claims(facts["folder"]))
            case "submitted" if facts["folder"] not in assignment.submitted:
                assignment.submitted.append(facts["folder"])
            case "recipients":
                assignment.recipients = facts["recipients"]
            case "named":
                assignment.learn_names(facts)
            case "report":
                self._reports.append(Report.from_json(facts["report"]))
                assignment.also_notify += facts["recipients"]
            case "error":
                self._failure = Failure(**facts)
            case "busy" | "paused":
                self._ending = event


def failure_of(assignment: Assignment, failure: Failure) -> Report:
    name = assignment.name or label(Path(assignment.output_dir or "").name) or assignment.title
    folder = next(reversed(assignment.submitted or assignment.claimed), None)
    return failure_report(name, failure, submitted=assignment.submitted, folder=folder)


def _with_failure(finished: Report, failed: Report) -> Report:
    """For a cell that fails after `finish`."""
    outcomes = {*finished.outcomes, *failed.outcomes} - {FINISHED, ERRORS}
    return replace(
        finished,
        outcomes=gravest_first(outcomes),
        detail=failed.detail,
        alarms=[failed.alarms[0], *finished.alarms],
        keys=failed.keys,
    )


def record_folder(assignment: Assignment) -> Path:
    """output_dir, unless the runs went elsewhere, as a night's do."""
    folders = [Path(each) for each in assignment.submitted or assignment.claimed[-1:]]
    own = Path(assignment.output_dir) if assignment.output_dir else None
    if own and (own in folders or not folders):
        return own
    if own and len(folders) > 1 and all(each.is_relative_to(own) for each in folders):
        return own
    return folders[-1] if folders else Path(assignment.cwd, "results", Path(assignment.path).stem)


def _unfinished_cell(notebook: Any) -> str:
    """The cell that began last, if it raised or never came to its end."""
    for cell in reversed(notebook.cells):
        if times := cell.metadata.get("execution"):
            raised = any(output.output_type == "error" for output in cell.outputs)
            ended = "shell.execute_reply" in times and not raised
            return "" if ended else name_cell(cell.execution_count, cell.source)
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
