"""Shows an experiment's progress and its outcome in a notebook."""

import asyncio
import os
import threading
import time
import warnings
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from abc_lab.automation import outcome as outcomes
from abc_lab.automation.outcome import Outcome
from abc_lab.backends.status import ProgressLines, Status, split_counts
from abc_lab.errors import AbcLabError, AbcLabWarning
from abc_lab.experiment import Experiment
from abc_lab.overview import macros
from abc_lab.store.session import current_session, kernel_shell
from abc_lab.ui.notebook.kernel import kernel_of
from abc_lab.ui.notebook.live import COLOURS, LiveOutput, is_attended, show_still
from abc_lab.wording import counted, say, silenced

# Each look is followed by a rest this many times as long, so as to leave the cores to the solvers.
_REST_FACTOR = 30
_LONGEST_REST = 5
_SECONDS_BETWEEN_TABLES = 2
_SECONDS_BETWEEN_PICTURES = 15
_TABLE_ROWS = 40
_INTERRUPTED = (
    "Stopped watching. The runs go on: await experiment.watch() shows them again, "
    "and experiment.cancel() stops them."
)
_LEFT_TO_THE_NIGHT = (
    "You can stop the kernel and close this page. When the last run ends, the tables, the record "
    "and any mail are made from the notebook as it is saved now."
)
_NO_BUTTONS = (
    "To stop the runs, use Cancel in the side panel. Buttons here need ipykernel 7.4 or newer."
)

_parts = macros("ui/notebook/monitor.html")


def load_libraries() -> None:
    """Before local runs start, or the first of them would share their cores with the imports."""
    for module in ("ipywidgets", "abc_lab.result_set", "abc_lab.results.folder_source"):
        import_module(module)


async def follow(experiment: Experiment) -> None:
    # Each thread has a twin, as it may outlast an interrupted cell.
    watched = experiment.twin()
    status = watched.attend()
    live = status.state == "running" and is_attended()
    view = (_Monitor if live else _Log)(experiment.twin(), status)
    current_session().mark(watched=str(experiment.path), found=None)
    begun, cost = time.monotonic(), 0.0
    try:
        while status.state == "running":
            view.show(status)
            usual = min(max((time.monotonic() - begun) / 20, 0.1), 1)
            if await view.rest(max(usual, min(_REST_FACTOR * cost, _LONGEST_REST))):
                status = await view.cancel(watched, status)
                continue
            looked = time.monotonic()
            status = await asyncio.to_thread(watched.attend)
            cost = time.monotonic() - looked
        if live and status.state == "cancelled":
            kernel_of(kernel_shell()).note_cancelling()
        await view.settle(status)
        current_session().mark(watched=str(experiment.path), found=view.outcome.found)
    except (asyncio.CancelledError, KeyboardInterrupt) as interruption:
        view.end(status, _INTERRUPTED)
        # IPython's hook. The exception must go on, or Run All would take half the runs for all.
        vars(interruption)["_render_traceback_"] = lambda: ["Interrupted."]
        raise
    except Exception:
        view.end(status, "Watching failed, so this is the last state seen.")
        raise
    resume = "What was measured is kept. Submitting again makes the remaining runs."
    view.end(status, resume if status.state == "cancelled" else "")
    experiment.conclude(status)


def headline(status: Status, outcome: Outcome, state: str | None = None) -> str:
    return _parts.headline(status, outcome, outcome.colour, state)


def details(status: Status, outcome: Outcome) -> str:
    by_name = status.configurations.items()
    counts = {name: split_counts(each, outcome.doubts, name) for name, each in by_name}
    whole = split_counts(status.counts, outcome.doubts)
    colour = outcome.colour
    return _parts.details(status, outcome, colour, counts, whole, COLOURS)


class _Log:
    """For papermill and scripts: a line now and then, and a summary at the end."""

    def __init__(self, experiment: Experiment, status: Status) -> None:
        self._experiment, self._lines = experiment, ProgressLines()
        self.outcome = Outcome(status.name, "running", is_current=False)

    def show(self, status: Status) -> None:
        self._lines(status)

    async def rest(self, seconds: float) -> bool:
        """Returns whether the user asked to cancel."""
        await asyncio.sleep(seconds)
        return False

    async def cancel(self, experiment: Experiment, status: Status) -> Status:
        return await asyncio.to_thread(experiment.cancel)

    async def settle(self, status: Status) -> None:
        """The runs have ended."""
        self.outcome = replace(outcomes.outcome_of(status, {}), is_current=False)
        await self._assess(status)

    def end(self, status: Status, remark: str) -> None:
        if not is_attended():
            self._lines(self.outcome.applied_to(status))
        if kernel_shell():
            show_still(*self._summary(status, remark))
        elif remark:
            say(remark)

    async def _assess(self, status: Status) -> None:
        # What keeps the results from being read is reported where they are asked for.
        with suppress(AbcLabError):
            self.outcome = await asyncio.to_thread(outcomes.assess, self._experiment, status)

    def _summary(self, status: Status, remark: str) -> tuple[str, str]:
        outcome = self.outcome
        shown = headline(status, outcome, "running when last seen"), details(status, outcome)
        verdict = [f"Outcome: {outcome.word}", *outcome.reasons] if outcome.found else []
        text = "\n".join(filter(None, [repr(outcome.applied_to(status)), *verdict, remark]))
        return _parts.summary(*shown, remark), text


class _Monitor(_Log):
    def __init__(self, experiment: Experiment, status: Status) -> None:
        import ipykernel
        import ipywidgets as widgets

        super().__init__(experiment, status)
        self._headline = widgets.HTML(layout={"flex": "1 1 auto", "max_width": "640px"})
        self._details = widgets.HTML()
        self._table = widgets.HTML().add_class("abc-monitor-table")
        self._cancel = _button("Cancel", "Stop the runs. What is measured stays.")
        self._night = _button(
            "Finish overnight", "Make tables, record and mail without this kernel"
        )
        # Before it lets a click through, our extension saves the notebook and enters its name.
        self._notebook = widgets.Text(layout={"display": "none"}).add_class("abc-monitor-notebook")
        # JupyterLab may deliver a click on another thread.
        self._cancelling, self._leaving = threading.Event(), threading.Event()
        self._cancel.add_class("abc-monitor-cancel").on_click(lambda _: self._cancelling.set())
        self._night.add_class("abc-monitor-night").on_click(lambda _: self._leaving.set())
        hears_clicks = ipykernel.version_info >= (7, 4)  # type: ignore[attr-defined]
        self._remark = "" if hears_clicks else _NO_BUTTONS
        self._reading: asyncio.Task[None] | None = None
        self._read, self._next_reading = 0, 0.0
        self._next_picture = time.monotonic() + _SECONDS_BETWEEN_PICTURES
        buttons = [self._night, self._cancel] if hears_clicks else []
        self._buttons = widgets.HBox(buttons, layout={"flex": "none"})
        top = widgets.HBox([self._headline, self._buttons, self._notebook])
        box = widgets.VBox([top, self._details, self._table]).add_class("abc-monitor")
        self._output = LiveOutput(box, *self._summary(status, ""))

    def show(self, status: Status) -> None:
        self._headline.value = headline(status, self.outcome)
        self._details.value = details(status, self.outcome) + _parts.remark(self._remark)
        self._output.announce()
        now = time.monotonic()
        idle = self._reading is None or self._reading.done()
        has_news = status.done != self._read and not status.setting_up
        if idle and has_news and now >= self._next_reading:
            self._read = status.done
            self._reading = asyncio.create_task(self._read_results(status))
        if now >= self._next_picture:
            self._next_picture = now + _SECONDS_BETWEEN_PICTURES
            self._output.keep(*self._summary(status, ""))

    async def rest(self, seconds: float) -> bool:
        end = time.monotonic() + seconds
        while not self._cancelling.is_set() and (left := end - time.monotonic()) > 0:
            if self._leaving.is_set():
                await self._leave_to_the_night()
            await asyncio.sleep(min(left, 0.1))
        return self._cancelling.is_set()

    async def cancel(self, experiment: Experiment, status: Status) -> Status:
        self._cancel.disabled = True
        self._headline.value = headline(status, self.outcome, "cancelling")
        try:
            return await super().cancel(experiment, status)
        except AbcLabError as error:
            self._remark = f"Cancelling has not worked yet. {error}"
            return status
        finally:
            self._cancelling.clear()
            self._cancel.disabled = False

    async def settle(self, status: Status) -> None:
        # It may store a builder's values, and must not do so after the final ones.
        if self._reading:
            await self._reading
        await super().settle(status)

    def end(self, status: Status, remark: str) -> None:
        html, text = self._summary(status, remark)
        # A page that was reloaded still follows the widget, but no longer the output.
        self._headline.value, self._details.value, self._table.value = "", html, ""
        self._buttons.children = ()
        if self._reading:
            self._reading.cancel()
        self._output.end(html, text)

    async def _leave_to_the_night(self) -> None:
        from abc_lab.automation.finishing import detach

        self._night.disabled = True
        self._details.value += _parts.remark("Handing the notebook over…")
        name, session = self._notebook.value, os.environ.get("JPY_SESSION_NAME", "")
        try:
            with silenced():
                await asyncio.to_thread(detach, Path(session).parent / name if name else None)
            self._remark = _LEFT_TO_THE_NIGHT
        except AbcLabError as error:
            self._remark, self._night.disabled = f"This was not left to the night. {error}", False
        self._leaving.clear()

    async def _read_results(self, status: Status) -> None:
        await asyncio.to_thread(import_module, "abc_lab.result_set")
        begun = time.monotonic()
        await self._assess(status)
        self._table.value = await asyncio.to_thread(_table_so_far, self._experiment)
        cost = time.monotonic() - begun
        self._next_reading = time.monotonic() + max(_REST_FACTOR * cost, _SECONDS_BETWEEN_TABLES)


def _button(label: str, tooltip: str) -> Any:
    import ipywidgets as widgets

    layout = {"width": "auto", "margin": "2px 0 2px 8px"}
    return widgets.Button(description=label, tooltip=tooltip, layout=layout)


def _table_so_far(experiment: Experiment) -> str:
    from abc_lab.report.tables.table import take_rows
    from abc_lab.result_set import runs_of

    try:
        # The table's notes repeat each warning.
        with warnings.catch_warnings(action="ignore", category=AbcLabWarning):
            results = experiment.snapshot()
            table = results.aggregate()
    except Exception as error:  # a user's builder may raise anything
        return _parts.remark(f"The table cannot be shown, but the runs go on. {error}")
    groups = len(table.frame)
    if not groups:
        return ""
    made = (runs_of(results).frame["status"] != "pending").sum()
    caption = f"The table after {counted(made, 'run')}"
    if groups > _TABLE_ROWS:
        caption += f" (the last {_TABLE_ROWS} of {groups:,} rows)"
    return _parts.table(take_rows(table, range(groups)[-_TABLE_ROWS:]).to_html(caption=caption))
