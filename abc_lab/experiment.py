"""Experiment: a benchmark submitted to a folder."""

import os
import time
import warnings
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from abc_lab.backends.protocol import Backend, backend_of
from abc_lab.backends.racing import RaceState, has_coordinator
from abc_lab.backends.setup import Setup, cancel_setup, is_setting_up, setup_lock
from abc_lab.backends.status import Status, progress_display
from abc_lab.definition.values import label, seconds, texts
from abc_lab.errors import (
    AbcLabError,
    AbcLabWarning,
    BackendError,
    DefinitionError,
    FolderError,
    UsageError,
    unknown_name,
)
from abc_lab.overview import html_of
from abc_lab.report.tables.defaults import Defaults, OutputBuilder, code_name
from abc_lab.results.progress import Progress
from abc_lab.store.files import replace_file
from abc_lab.store.folder import Folder, no_experiment
from abc_lab.store.session import current_session, kernel_shell
from abc_lab.store.submissions import DamagedSubmission, Submission
from abc_lab.submitting import Request, judge_race, race_now, stored_request, submit
from abc_lab.wording import say, silenced

if TYPE_CHECKING:
    from abc_lab.result_set import Results
    from abc_lab.results.judge import Runs
    from abc_lab.store.attempts import Attempts

_DISPUTED = (
    "An answer is disputed, which suspends the race: results.answers names it. Settle it with "
    "`expected` or `verify`, and submit again; that also makes any runs that were passed over."
)
_RETRIABLE = ("error", "timeout", "memout", "disturbed")

AnswerFunctions = Mapping[str, Callable[..., object]]  # by configuration


class Experiment:
    """Get one from `Benchmark.submit` or `Experiment.open`. All that it knows is in the folder.

    It remembers what it has read, so it serves one thread.

    Examples:
        >>> Benchmark([91, 97], "factor").submit("results/factor").wait().done
        2
        >>> experiment = Experiment.open("results/factor")  # later, in any process
        >>> experiment.results().run(91, "factor").stdout.strip()
        '91: 7 13'
    """

    def __init__(
        self,
        folder: Folder,
        defaults: Defaults | None = None,
        functions: AnswerFunctions | None = None,
    ) -> None:
        self.folder = folder
        self._defaults = defaults
        self.answer_functions = functions or {}
        self._carrier: Backend | None = None
        self._progress: Progress | None = None
        self._attempts: Attempts | None = None
        self._race: RaceState | None = None
        self._seen: tuple[list[int], int] = ([], 0)  # the numbers, and when the last was written
        self._latest: Submission | None = None
        if not is_setting_up(folder):
            self.submission  # noqa: B018 (raises if there is none)

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "Experiment":
        """Open a folder, running or not. This runs nothing and needs no instance or solver.

        Args:
            path: The experiment's folder, which was `output_dir` at submission.
        """
        return current_session().recorded(path) or cls(current_session().open(path))

    @property
    def path(self) -> Path:
        """The experiment's folder."""
        return self.folder.root

    @property
    def name(self) -> str:
        """The name in captions and mail."""
        return self.submission.header.reading.name

    @property
    def provenance(self) -> dict[str, Any]:
        """Where, when and with what the latest submission was made."""
        header = self.submission.header
        programs = (each.programs.items() for each in header.configurations)
        return {
            **header.provenance,
            "backend": header.backend,
            "executables": {word: found for each in programs for word, found in each if found},
            "definition": header.settings_shown()
            | {"output_limit": header.settings.output_limit / 1024**2},
        }

    def status(self) -> Status:
        """The progress now. It reads only what is new since the last call."""
        # In this order, what ends in between is not taken for something that was abandoned.
        setting_up = is_setting_up(self.folder)
        if setting_up and not self.folder.submission_numbers():
            return self._before_any_submission("running")
        submission = self.submission
        backend = self._backend(submission)
        backend.poll()
        activity = backend.observe()
        if self._progress is None or self._progress.submission is not submission:
            self._progress = Progress(submission)
        progress = self._progress
        progress.refresh()
        status = Status(
            name=submission.header.reading.name,
            state="stuck" if activity.stuck else "running",
            backend=submission.header.backend,
            configurations=progress.counts(),
            running=activity.running,
            jobs=activity.jobs,
            errors=progress.latest_errors,
            problems=[*submission.notes, *activity.problems],
            seconds_left=progress.seconds_left() if activity.active else None,
            setting_up=setting_up and not activity.active,
        )
        if submission.header.race:
            status = self._in_the_race(status, submission, active=activity.active)
        if activity.active or setting_up:
            return status
        if not status.pending:
            return replace(status, state="finished")
        cancelled = backend.paths.cancel_mark.exists()
        return replace(status, state="cancelled" if cancelled else "stopped")

    def wait(self, timeout: float | None = None, *, progress: bool = True) -> Status:
        """Block until the runs end or are cancelled; raise if a fault stops them.

        Args:
            timeout: Seconds after which to raise TimeoutError. The runs go on.
            progress: Whether to show a bar on a terminal, and else a line now and then.
        """
        begun = time.monotonic()
        with progress_display(progress) as show:
            try:
                while (status := self.attend()).state == "running":
                    show(status)
                    waited = time.monotonic() - begun
                    if timeout is not None and waited > timeout:
                        raise TimeoutError(f"After {timeout} s: {status.summary}. The runs go on.")
                    # Looking costs a millisecond of a core that a run may be using.
                    time.sleep(min(max(waited / 20, 0.05), 1))
            except KeyboardInterrupt:
                say("Stopped waiting. The runs go on; `abc-lab cancel` stops them.")
                raise
            if status.done:  # A run that ended well is not ok if its answer is wrong.
                with suppress(AbcLabError):  # which reading the results reports
                    status = replace(status, _doubts=self._judged().doubts)
            show(status)
        return self.conclude(status)

    async def watch(self) -> None:
        """Like `wait`, with a live monitor in a notebook."""
        from abc_lab.ui.notebook.monitor import follow

        await follow(self)

    def cancel(self) -> Status:
        """Stop the runs. What is measured stays, and submitting again makes the rest."""
        if cancel_setup(self.folder) and not self.folder.submission_numbers():
            return self._before_any_submission("cancelled")
        backend = self._backend(self.submission)
        if backend.observe().active:
            replace_file(backend.paths.cancel_mark, [])
            backend.cancel()
        return self.attend()

    def resume(self) -> "Experiment":
        """Submit the stored definition again, which makes the runs that are missing or stale."""
        return self._submit_again(())

    def retry(self, status: str | Collection[str] = "error") -> "Experiment":
        """Repeat some runs. Their earlier attempts are kept, but no longer count.

        Args:
            status: "error", "timeout", "memout", or "disturbed" for the runs that the table's
                note on interference names; or a list of these.
        """
        statuses = texts(status, ",;")
        for each in statuses:
            if each not in _RETRIABLE:
                raise UsageError(unknown_name("status to retry", each, _RETRIABLE))
        if self.status().state in ("running", "stuck"):
            raise BackendError(f"{self.name} is still running. Wait or cancel, then retry.")
        return self._submit_again(statuses)

    def reduce(self, instance: object, configuration: str, *, budget: float | str = "5m") -> Path:
        """Shrink an instance on which a run crashes or is wrong, while the same fault remains.

        It runs on this machine, and gives the path of the small file, in the folder's `reduced`.

        Args:
            instance: Its name, as in `results.runs`.
            configuration: The name of the one that fails.
            budget: When to stop, with the smallest instance so far. An interrupt does the same.
        """
        from abc_lab.reduction import reduce

        measure = partial(measure_here, functions=self.answer_functions)
        failing, limit = (str(instance), configuration), seconds("budget", budget)
        request = stored_request(self.submission)
        return reduce(request, self.snapshot(), *failing, measure, self.folder, limit)

    def results(
        self, output_builder: OutputBuilder | None = None, *, timeout: float | str | None = None
    ) -> "Results":
        """What is measured so far.

        Args:
            output_builder: What to make of each run; by default, the benchmark's own.
            timeout: A lower limit, under which slower runs become timeouts.
        """
        session, submission = current_session(), self.submission
        session.note_use(self.folder)
        if kernel_shell() and self._backend(submission).observe().active:
            session.mark(midway=str(self.path))
        results = self.snapshot().reread(output_builder, timeout=timeout)
        for path in self.path.glob("computed/[!.]*"):  # what the benchmark's own functions made
            session.note_file(path)
        return results

    # For the monitor, the coordinator, records and mail

    def twin(self) -> "Experiment":
        """The same experiment, for another thread."""
        return type(self)(self.folder, self._defaults, self.answer_functions)

    @property
    def submission(self) -> Submission:
        """The latest submission, now."""
        numbers = self.folder.submission_numbers()
        if not numbers:
            raise self._nothing_there()
        path, written = self.folder.submission(numbers[-1]), 0
        with suppress(OSError):
            written = path.stat().st_mtime_ns
        if (numbers, written) != self._seen:
            earlier, latest = self._latest, Submission.latest(self.folder)
            # The folder may have been deleted, and submitted to again, since the last look.
            ids = {each and each.header.experiment_id for each in (earlier, latest)}
            if len(ids) > 1:
                self._attempts = self._race = None
            if len(ids) > 1 or numbers != self._seen[0]:
                self._latest = latest
            self._seen = numbers, written
        if self._latest is None:
            raise DamagedSubmission(path)
        return self._latest

    def attend(self) -> Status:
        """`status`, for a caller that waits, and so may repair what has gone wrong."""
        if self.folder.submission_numbers():
            backend = self._backend(self.submission)
            backend.recover()
            if backend.header.race and backend.observe().active and not has_coordinator(backend):
                with suppress(FolderError):
                    self.judge_race()
        return self.status()

    def judge_race(self) -> RaceState:
        """Look at the evidence, and tell the workers. Any number of processes may do so."""
        return judge_race(self._backend(self.submission), self._judged)

    def conclude(self, status: Status) -> Status:
        """End a wait: store what only this process can compute, and raise after a fault.

        Args:
            status: The last one that the caller saw.
        """
        submission = self.submission
        stored = submission.header.reading
        if self._defaults and (code_name(stored.output_builder) or code_name(stored.aggregation)):
            self.snapshot().aggregate()
        elif self.answer_functions:
            self.snapshot()
        if status.state in ("stuck", "stopped"):
            self._backend(submission).recover()
            causes = status.problems or [self._likely_cause(submission)]
            raise BackendError("\n".join([f"{status.summary}.", *causes]))
        has_expectation = status.state == "finished" and submission.body.expected
        if has_expectation and (complaint := self._judged().idle_expectation):
            raise DefinitionError(complaint)
        return status

    def snapshot(self) -> "Results":
        """`results`, without noting in the running cell that it has used them."""
        from abc_lab.result_set import results_of
        from abc_lab.results.folder_source import folder_source
        from abc_lab.store.attempts import Attempts

        submission = self.submission
        problems = [*submission.notes, *self._backend(submission).observe().problems]
        self._attempts = self._attempts or Attempts(self.folder)
        self._attempts.refresh()
        functions = submission.header.settings.for_each_commit(self.answer_functions)
        source = folder_source(submission, self._attempts, problems, functions)
        return results_of(source, self._defaults)

    def __repr__(self) -> str:
        return repr(self.status())

    def _repr_html_(self) -> str:
        return html_of(self.status())

    def _judged(self) -> "Runs":
        from abc_lab.result_set import runs_of

        with warnings.catch_warnings(action="ignore", category=AbcLabWarning):  # `results` warns.
            return runs_of(self.snapshot())

    def _submit_again(self, retry: Collection[str]) -> "Experiment":
        """Submit what the folder holds, with today's files."""
        request = replace(stored_request(self.submission), retry=retry)
        settings = request.definition.settings
        builds = bool(settings.revisions)
        with setup_lock(self.folder, has_setup=builds, timeout=settings.setup_timeout) as setup:
            submit(request, setup)
        current_session().note_use(self.folder, "submit")
        return self

    def _backend(self, submission: Submission) -> Backend:
        if self._carrier is None or self._carrier.submission is not submission:
            self._carrier = backend_of(submission)
        return self._carrier

    def _before_any_submission(self, state: str) -> Status:
        name = label(self.folder.root.name)
        return Status(name, state, "", {}, [], {}, [], [], None, setting_up=state == "running")

    def _in_the_race(self, status: Status, submission: Submission, *, active: bool) -> Status:
        race = RaceState.stored(self._backend(submission))
        if not (active and race):  # the last attempts may have changed the verdict
            race = self._race = race_now(submission, self._judged, self._race or race)
        counts = status.configurations
        spared = sum(counts[name]["pending"] for name in counts if race.spares(name))
        still_in = [name for name in counts if name not in race.dropped]
        share = 1 - spared / (status.pending or 1)
        left = status.seconds_left and status.seconds_left * share
        problems = [*status.problems, _DISPUTED] if race.disputed else status.problems
        status = replace(status, problems=problems, seconds_left=left)
        return replace(status, still_in=still_in, spared=spared, winner=race.winner)

    def _nothing_there(self) -> FolderError:
        root = self.folder.root
        if self._latest:
            return FolderError(
                f"{root} was renamed, moved or deleted. If it was moved, open it where it is now, "
                "with Experiment.open: nothing that was measured is lost."
            )
        if self.folder.setup_lock.exists():
            ending = "is still running" if is_setting_up(self.folder) else "failed or was cancelled"
            return FolderError(f"Nothing was submitted to {root}, as its setup {ending}.")
        return no_experiment(root)

    def _likely_cause(self, submission: Submission) -> str:
        """For runs that stopped without a word."""
        places = (self.folder.root, self.folder.attempts, self.folder.work(submission.header.work))
        if locked := [each for each in places if each.exists() and not os.access(each, os.W_OK)]:
            return f"{locked[0]} is read-only. Make it writable, and submit again to resume."
        if submission.is_in_a_copy():
            return "This folder was copied or moved before the runs ended. Submit again to resume."
        return "Its processes were killed, or the machine restarted. Submit again to resume."


def measure_here(
    request: Request, folder: Folder, seconds: float | None, functions: AnswerFunctions
) -> "Results":
    """Make a few runs on this machine, in a scratch folder, and leave none behind."""
    with silenced(warnings=False):
        setup = Setup(folder, timeout=request.definition.settings.setup_timeout)
        submit(replace(request, backend="local", options={"workers": None}), setup)
        experiment = Experiment(folder, functions=functions)
        try:
            experiment.wait(seconds, progress=False)
        finally:
            experiment.cancel()
        return experiment.snapshot()
