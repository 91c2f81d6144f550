"""The inside of an Experiment, which the monitor, records and mail also work with."""

import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from abc_lab.backends.protocol import Backend, load_backend
from abc_lab.backends.racing import RaceState, has_coordinator
from abc_lab.backends.setup import cancel_setup, is_setting_up
from abc_lab.backends.status import Status, progress_display
from abc_lab.definition.values import label
from abc_lab.errors import BackendError, FolderError
from abc_lab.report.tables.defaults import Defaults, OutputBuilder, code_name
from abc_lab.results.progress import Progress
from abc_lab.session import current_session
from abc_lab.store.files import replace_file
from abc_lab.store.folder import Folder, no_experiment
from abc_lab.store.submissions import DamagedSubmission, Submission
from abc_lab.wording import say

if TYPE_CHECKING:
    from abc_lab.result_set import Results
    from abc_lab.store.attempts import Attempts

_DISPUTED = (
    "An answer is disputed, which suspends the race: results.answers names it. Settle it with "
    "`expected` or `verify`, and submit again; that also makes any runs that were passed over."
)

AnswerFunctions = Mapping[str, Callable[..., object]]  # by configuration


class Attendant:
    """Follows one folder, and remembers what it has read. It serves one thread."""

    def __init__(
        self,
        folder: Folder,
        defaults: Defaults | None = None,
        functions: AnswerFunctions | None = None,
    ) -> None:
        self.folder = folder
        self._defaults = defaults
        self._functions = functions or {}
        self._backends: dict[str, Backend] = {}
        self._progress: Progress | None = None
        self._attempts: Attempts | None = None
        self._race: RaceState | None = None
        self._seen: tuple[list[int], int] = ([], 0)  # the numbers, and when the last was written
        self._latest: Submission | None = None
        if not is_setting_up(folder):
            self.submission  # noqa: B018 (raises if there is none)

    def twin(self) -> "Attendant":
        """For another thread."""
        return Attendant(self.folder, self._defaults, self._functions)

    @property
    def submission(self) -> Submission:
        """The latest one, now."""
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

    def status(self) -> Status:
        # In this order, what ends in between is not taken for something that was abandoned.
        setting_up = is_setting_up(self.folder)
        if setting_up and not self.folder.submission_numbers():
            return self._before_any_submission("running")
        submission = self.submission
        activity = self._backend(submission).observe(submission)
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
        cancelled = self.folder.cancel_mark(submission.header.work).exists()
        return replace(status, state="cancelled" if cancelled else "stopped")

    def attend(self) -> Status:
        """`status`, for a caller that waits, and so may repair what has gone wrong."""
        if not current_session().read_only and self.folder.submission_numbers():
            submission = self.submission
            self._backend(submission).tend(submission)
            if submission.header.race and self._lacks_coordinator(submission):
                with suppress(FolderError):
                    self.judge_race()
        return self.status()

    def judge_race(self) -> RaceState:
        """Look at the evidence, and tell the workers. Any number of processes may do so."""
        submission = self.submission
        stored = RaceState.stored(submission)
        race = RaceState.now(submission, self.results, stored)
        if race != stored:
            race.store(submission)
        return race

    def wait(self, timeout: float | None, *, progress: bool) -> Status:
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
            show(status)
        return self.conclude(status)

    def conclude(self, status: Status) -> Status:
        """End a wait: store what only this process can compute, and raise after a fault."""
        if current_session().read_only:
            return status
        submission = self.submission
        stored = submission.header.reading
        if self._defaults and (code_name(stored.output_builder) or code_name(stored.aggregation)):
            self.results().aggregate()
        elif self._functions:
            self.results()
        if status.state in ("stuck", "stopped"):
            self._backend(submission).tend(submission)
            causes = status.problems or [self._likely_cause(submission)]
            raise BackendError("\n".join([f"{status.summary}.", *causes]))
        return status

    def cancel(self) -> Status:
        if current_session().read_only:
            return self.status()
        if cancel_setup(self.folder) and not self.folder.submission_numbers():
            return self._before_any_submission("cancelled")
        submission = self.submission
        if self._backend(submission).observe(submission).active:
            replace_file(self.folder.cancel_mark(submission.header.work), [])
            self._backend(submission).cancel(submission)
        return self.attend()

    def results(
        self, output_builder: OutputBuilder | None = None, timeout: float | str | None = None
    ) -> "Results":
        from abc_lab.result_set import results_of
        from abc_lab.results.folder_source import folder_source
        from abc_lab.store.attempts import Attempts

        submission = self.submission
        problems = [*submission.notes, *self._backend(submission).observe(submission).problems]
        self._attempts = self._attempts or Attempts(self.folder)
        self._attempts.refresh()
        source = folder_source(submission, self._attempts, problems, self._functions)
        return results_of(source, self._defaults).reread(output_builder, timeout=timeout)

    def _backend(self, submission: Submission) -> Backend:
        name = submission.header.backend
        if name not in self._backends:
            self._backends[name] = load_backend(name)
        return self._backends[name]

    def _before_any_submission(self, state: str) -> Status:
        name = label(self.folder.root.name)
        return Status(name, state, "", {}, [], {}, [], [], None, setting_up=state == "running")

    def _in_the_race(self, status: Status, submission: Submission, *, active: bool) -> Status:
        race = RaceState.stored(submission)
        if not (active and race):  # the last attempts may have changed the verdict
            race = self._race = RaceState.now(submission, self.results, self._race or race)
        counts = status.configurations
        spared = sum(counts[name]["pending"] for name in counts if race.spares(name))
        still_in = [name for name in counts if name not in race.dropped]
        share = 1 - spared / (status.pending or 1)
        left = status.seconds_left and status.seconds_left * share
        problems = [*status.problems, _DISPUTED] if race.disputed else status.problems
        return replace(
            status, problems=problems, still_in=still_in, spared=spared, seconds_left=left
        )

    def _lacks_coordinator(self, submission: Submission) -> bool:
        active = self._backend(submission).observe(submission).active
        return active and not has_coordinator(submission)

    def _nothing_there(self) -> FolderError:
        root = self.folder.root
        if self._latest:
            return FolderError(
                f"{root} was renamed, moved or deleted. If it was moved, open it where it is now, "
                "with Experiment.open: nothing that was measured is lost."
            )
        if self.folder.setup_claims():
            ending = "is still running" if is_setting_up(self.folder) else "failed or was cancelled"
            return FolderError(f"Nothing was submitted to {root} yet, as its setup {ending}.")
        return no_experiment(root)

    def _likely_cause(self, submission: Submission) -> str:
        """For runs that stopped without a word."""
        places = (self.folder.root, self.folder.attempts, self.folder.work(submission.header.work))
        if locked := [each for each in places if each.exists() and not os.access(each, os.W_OK)]:
            return f"{locked[0]} is read-only. Make it writable, and submit again to resume."
        if submission.is_in_a_copy():
            return "This folder was copied or moved before the runs ended. Submit again to resume."
        return "Its processes were killed, or the machine restarted. Submit again to resume."
