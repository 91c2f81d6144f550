"""Experiment: a benchmark submitted to a folder."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

from abc_lab.attendant import AnswerFunctions, Attendant
from abc_lab.backends.status import Status
from abc_lab.definition.values import texts
from abc_lab.errors import BackendError, UsageError, unknown_name
from abc_lab.report.display.html import html_of
from abc_lab.report.tables.defaults import Defaults, OutputBuilder
from abc_lab.session import current_session
from abc_lab.store.folder import Folder
from abc_lab.store.submissions import Submission

if TYPE_CHECKING:
    from abc_lab.result_set import Results

_RETRIABLE = ("error", "timeout", "memout", "disturbed")


class Experiment:
    """Get one from `Benchmark.submit` or `Experiment.open`. All that it knows is in the folder."""

    def __init__(
        self,
        folder: Folder,
        defaults: Defaults | None = None,
        functions: AnswerFunctions | None = None,
    ) -> None:
        self._attendant = Attendant(folder, defaults, functions)

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "Experiment":
        """Open a folder, running or not. This runs nothing and needs no instance or solver.

        Args:
            path: The experiment's folder, which was `output_dir` at submission.
        """
        return cls(current_session().open(path))

    @property
    def path(self) -> Path:
        """The experiment's folder."""
        return self._attendant.folder.root

    @property
    def name(self) -> str:
        """The name in captions and mail."""
        return self._attendant.submission.header.reading.name

    @property
    def provenance(self) -> dict[str, Any]:
        """Where, when and with what the latest submission was made."""
        header = self._attendant.submission.header
        programs = (each.programs.items() for each in header.configurations)
        return {
            **header.provenance,
            "backend": header.backend,
            "executables": {word: found for each in programs for word, found in each if found},
            "definition": header.settings.stored()
            | {"output_limit": header.settings.output_limit / 1024**2},
        }

    def status(self) -> Status:
        """The progress now. It reads only what is new since the last call."""
        return self._attendant.status()

    def wait(self, timeout: float | None = None, *, progress: bool = True) -> Status:
        """Block until the runs end or are cancelled; raise if a fault stops them.

        Args:
            timeout: Seconds after which to raise TimeoutError. The runs go on.
            progress: Whether to show a bar on a terminal, and else a line now and then.
        """
        return self._attendant.wait(timeout, progress=progress)

    async def watch(self) -> None:
        """Like `wait`, with a live monitor in a notebook."""
        from abc_lab.ui.notebook.monitor import follow

        await follow(self._attendant)

    def cancel(self) -> Status:
        """Stop the runs. What is measured stays, and submitting again makes the rest."""
        return self._attendant.cancel()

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

    def results(
        self, output_builder: OutputBuilder | None = None, *, timeout: float | str | None = None
    ) -> "Results":
        """What is measured so far.

        Args:
            output_builder: What to make of each run; by default, the benchmark's own.
            timeout: A lower limit, under which slower runs become timeouts.
        """
        current_session().note_use(self._attendant.folder)
        return self._attendant.results(output_builder, timeout)

    def __repr__(self) -> str:
        return repr(self.status())

    def _repr_html_(self) -> str:
        return html_of(self.status())

    def _submit_again(self, retry: Collection[str]) -> "Experiment":
        from abc_lab.backends.submitting import submit_again

        if not current_session().read_only:
            submit_again(self._attendant.submission, retry)
        current_session().note_use(self._attendant.folder, "submit")
        return self


def attendant_of(experiment: Experiment) -> Attendant:
    return experiment._attendant


def submission_of(experiment: Experiment) -> Submission:
    return attendant_of(experiment).submission
