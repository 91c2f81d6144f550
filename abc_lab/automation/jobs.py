"""A notebook that `abc-lab run` is given, and the session in which its kernel works for it.

The two processes share one private file: the kernel writes into it what it learns and does, and
`abc-lab run` reads it, even after the kernel has died.
"""

import json
import os
import shlex
import time
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from abc_lab import errors
from abc_lab.automation.cells import assigned_names, check_overrides, literals
from abc_lab.automation.origin import is_record, read_notebook, tags_of
from abc_lab.automation.outcome import Outcome, Section
from abc_lab.automation.summary import describe_failure
from abc_lab.automation.transport import recipients_of
from abc_lab.backends.setup import is_setting_up
from abc_lab.definition.values import is_unset, label
from abc_lab.errors import AbcLabError, AbcLabWarning, DefinitionError, MailError, UsageError
from abc_lab.runner.redaction import adopt, known_secrets, learn, look_around
from abc_lab.store.files import Lease, Lock, Owner, encode_json, read_json, replace_file
from abc_lab.store.folder import Folder
from abc_lab.store.session import Session, current_session, enter_session, kernel_shell, seeds_in
from abc_lab.store.submissions import Submission
from abc_lab.wording import duration

Pause = Literal["all", "clusters"] | None  # the backends whose runs a kernel does not wait for
SEEDS_VARIABLE = "ABC_LAB_SEEDS"  # by which a kernel that detaches passes on those that it drew
_PATIENCE_SECONDS = 3600
_MOST_WARNINGS = 10


class NotStarted(AbcLabError):
    """Nothing was started, so there is nothing to record or to mail."""


class Paused(AbcLabError):
    """Ends the execution once the runs are submitted."""


@dataclass
class NotebookJob:
    """Plain data, so that it can pass to the kernel, and to the process that finishes a night."""

    title: str
    path: str
    cwd: str
    source: str  # read once, so that editing the file cannot change a detached run
    parameters: dict[str, Any] = field(default_factory=dict)  # until `prepare` puts them in
    for_pool: bool = False  # as far as the parameters say before they run
    may_submit: bool = True
    # What its executions have found out.
    name: str | None = None
    output_dir: str | None = None
    recipients: list[str] = field(default_factory=list)
    also_notify: list[str] = field(default_factory=list)  # given to `finish` directly
    warnings: dict[str, bool] = field(default_factory=dict)  # whether each was printed
    seeds: dict[str, list[int]] = field(default_factory=dict)
    claimed: list[str] = field(default_factory=list)
    submitted: list[str] = field(default_factory=list)
    error: list[Any] | None = None  # the kind of the latest execution's, and its `Failure`
    outcomes: list[Outcome] = field(default_factory=list)
    is_done: bool = False

    def stored(self) -> dict[str, Any]:
        outcomes = [vars(each) | {"changes": None} for each in self.outcomes]
        return vars(self) | {"outcomes": outcomes, "secrets": known_secrets()}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "NotebookJob":
        adopt(stored.pop("secrets"))
        for at, each in enumerate(stored["outcomes"]):
            sections = [Section(*section) for section in each["sections"]]
            stored["outcomes"][at] = Outcome(**each | {"sections": sections})
        return cls(**stored)

    def prepare(self) -> None:
        """Put the parameters in, refuse a misspelt one, and learn whom to tell."""
        import nbformat

        learn(self.parameters)
        notebook = read_notebook(self.source, self.path)
        if is_record(notebook):
            raise UsageError(
                f"{self.path} is a record, which only reads its folder. Open it in JupyterLab to "
                "run its cells. To measure again, save a copy beside the instances and delete its "
                "first cell."
            )
        if self.parameters:
            self._inject(notebook)
        tagged = {"parameters", "injected-parameters"}
        given = [cell.source for cell in notebook.cells if tagged & tags_of(cell)]
        known = literals(given)
        with suppress(AbcLabError):  # which the submission reports
            self.recipients = recipients_of(known)
        self.learn_names(known)
        self.for_pool = known.get("backend", "local") != "local"
        if self.parameters:
            code = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
            check_overrides(list(self.parameters), assigned_names(given[0]), code)
        self.source, self.parameters = nbformat.writes(notebook), {}

    def learn_names(self, values: Mapping[str, Any]) -> None:
        name, output_dir = (values.get(each) for each in ("name", "output_dir"))
        if isinstance(name, str | int) and not is_unset(name):
            self.name = label(name)
        if isinstance(output_dir, str | int | os.PathLike) and not is_unset(output_dir):
            self.output_dir = os.path.abspath(Path(self.cwd, os.path.expanduser(str(output_dir))))

    @property
    def record_folder(self) -> Path:
        """output_dir, unless the runs went elsewhere, as a night's do."""
        folders = [Path(each) for each in self.submitted or self.claimed[-1:]]
        own = Path(self.output_dir) if self.output_dir else None
        if own and (own in folders or not folders):
            return own
        if own and len(folders) > 1 and all(each.is_relative_to(own) for each in folders):
            return own
        return folders[-1] if folders else Path(self.cwd, "results", Path(self.path).stem)

    def _inject(self, notebook: Any) -> None:
        from nbformat.v4 import new_code_cell
        from papermill.translators import PythonTranslator as python

        cells = notebook.cells
        if not (places := [at for at, cell in enumerate(cells) if "parameters" in tags_of(cell)]):
            raise UsageError(
                f"{self.path} has no cell tagged `parameters`, so its own values would override "
                "those given. Tag the cell that sets them."
            )
        cell = next((cell for cell in cells if "injected-parameters" in tags_of(cell)), None)
        if cell is None:
            cell = new_code_cell("# Parameters", metadata={"tags": ["injected-parameters"]})
            cells.insert(places[0] + 1, cell)
        lines = [f"{name} = {python.translate(value)}" for name, value in self.parameters.items()]
        cell.source = "\n".join([cell.source.rstrip("\n"), *lines])
        stated = notebook.metadata.setdefault("papermill", {}).setdefault("parameters", {})
        stated.update(json.loads(json.dumps(self.parameters, default=str, skipkeys=True)))


def run_lock(folder: str | os.PathLike[str]) -> Lock:
    """Held by the `abc-lab run` that has the folder."""
    return Lock(Folder.at(folder).inside("overnight", "running"))


def connect(path: str, orders: str) -> None:
    """The first thing that a job's kernel runs."""
    enter_session(JobSession(Path(path), **json.loads(orders)))


def current_job() -> "JobSession | None":
    session = current_session()
    return session if isinstance(session, JobSession) else None


class JobSession(Session):
    """The kernel's side. `taken` has the folders of the command's other notebooks."""

    tells_outcome = True

    def __init__(
        self,
        path: Path,
        owner: dict[str, Any],
        mail_problem: str | None,
        taken: dict[str, str],
        pause_on: Pause,
    ) -> None:
        super().__init__()
        self._path, self.job = path, NotebookJob.from_stored(read_json(path))
        self._mail_problem, self._taken, self._pause_on = mail_problem, taken, pause_on
        self._lease = Lease(Owner(**owner)).__enter__()  # `abc-lab run` releases the locks.
        self.to_open = list(self.job.submitted)  # in place of submitting there a second time
        self.given_seeds = {cell: list(seeds) for cell, seeds in self.job.seeds.items()}
        self.has_reported = self._has_results = False
        errors.show_warnings_plainly()
        self._show_warning, warnings.showwarning = warnings.showwarning, self._hear_warning
        kernel_shell().events.register("post_run_cell", self._after_cell)

    def check_mail(self) -> None:
        if self._mail_problem:
            raise MailError(self._mail_problem)

    def claim(self, folder: Path) -> None:
        if not self.job.may_submit:
            raise NotStarted(f"The notebook has yet to measure {folder}. Run all its cells first.")
        if str(folder) in self._taken:
            raise DefinitionError(
                f"{folder} is also the output_dir of {self._taken[str(folder)]}. Give each "
                "notebook its own, or pass -p output_dir FOLDER, in which each gets a subfolder."
            )
        if holder := run_lock(folder).take(self._lease.owner):
            _refuse_hanging_setup(folder, holder)
            raise NotStarted(
                f"{folder} is already being run by {holder.description}, so nothing was started. "
                "`abc-lab status` shows its progress."
            )
        self._lease.locks.append(run_lock(folder))
        self.job.claimed.append(str(folder))
        self._save()

    def before_submitting(self, folder: Folder) -> Folder | None:
        if self.to_open:
            self._note_submission(earlier := Folder.at(self.to_open.pop(0)))
            return earlier
        if recipients_of(kernel_shell().user_ns):
            self.check_mail()
        self._has_results = False
        self.claim(folder.root)
        return None

    def after_submitting(self, folder: Folder) -> None:
        super().after_submitting(folder)
        self._note_submission(folder)
        submission = Submission.latest(folder)
        is_local = submission is None or submission.header.backend == "local"
        if self._pause_on == "all" or (self._pause_on == "clusters" and not is_local):
            raise Paused("The runs are submitted.")

    def report(self, outcome: Outcome, recipients: list[str]) -> None:
        self.has_reported = True
        self.job.outcomes.append(outcome)
        self.job.also_notify += recipients
        self._save()

    def _note_submission(self, folder: Folder) -> None:
        self.note_use(folder, "submit")
        self.submitted_to[folder.root], self._has_results = None, True
        self.job.submitted = list(dict.fromkeys([*self.job.submitted, str(folder.root)]))
        self._save()

    def _hear_warning(
        self, message: Warning | str, category: type[Warning], *place: Any, **more: Any
    ) -> None:
        """One about results waits for the summary, which gives each fact once.

        A `MachineWarning` is only shown.
        """
        is_ours, heard = category is AbcLabWarning, self.job.warnings
        if is_ours and str(message) in heard:
            return
        if is_ours and len(heard) < _MOST_WARNINGS:
            heard[str(message)] = not self._has_results
            self._save()
            if self._has_results:
                return
        self._show_warning(message, category, *place, **more)

    def _after_cell(self, result: Any) -> None:
        namespace = kernel_shell().user_ns
        with suppress(AbcLabError):  # which the submission reports
            if "notify" in namespace:
                self.job.recipients = recipients_of(namespace)
        self.job.learn_names(namespace)
        look_around()
        error = result.error_before_exec or result.error_in_exec
        self.job.error = error and [type(error).__name__, describe_failure(error)]
        self._save()

    def _save(self) -> None:
        self.job.seeds |= seeds_in(self.marks)
        replace_file(self._path, encode_json(self.job.stored()), private=True)


def _refuse_hanging_setup(folder: Path, holder: Owner) -> None:
    """As a failure, which is mailed. Else one build that hangs would silence all later nights."""
    waited = time.time() - holder.started
    places = [folder, *folder.glob("*/")]  # A night's setup runs in the night's folder.
    place = next(filter(is_setting_up, map(Folder, places)), None)
    if place and holder.started and waited > _PATIENCE_SECONDS:
        raise errors.SetupError(
            f"The setup of an earlier abc-lab run seems to hang, so nothing was started. That "
            f"run ({holder.description}) began {duration(waited)} ago. Stop it with "
            f"`abc-lab cancel {shlex.quote(str(place.root))}`, and set setup_timeout."
        )
