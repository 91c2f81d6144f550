"""The kernel's end of the line to `abc-lab run`."""

import json
import os
import shlex
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

from abc_lab.automation.mail.claims import Claims, Owner
from abc_lab.automation.mail.report import Report, describe_failure
from abc_lab.automation.mail.settings import recipients_of
from abc_lab.backends.setup import is_setting_up
from abc_lab.errors import (
    AbcLabError,
    DefinitionError,
    MailError,
    SetupError,
    show_warnings_plainly,
)
from abc_lab.session import Session, current_session, enter_session
from abc_lab.store.folder import Folder
from abc_lab.store.submissions import Submission
from abc_lab.wording import duration

Pause = Literal["all", "clusters"] | None
PATIENCE_SECONDS = 3600
CHANNEL = "abc_lab.run"
_SAVED = ("runs.csv", "instances.csv", "table.csv", "table.dat", "table.tex")


class AlreadyRunning(AbcLabError):
    """Another `abc-lab run` has the folder."""


class Paused(AbcLabError):
    """Ends the execution once the runs are submitted."""


def run_claims(folder: str | os.PathLike[str]) -> Claims:
    return Claims(Folder.at(folder).inside("overnight", "running"))


def connect(orders: str) -> None:
    from IPython import get_ipython

    show_warnings_plainly()
    enter_session(Link(get_ipython(), **json.loads(orders)))


def current_link() -> "Link | None":
    session = current_session()
    return session if isinstance(session, Link) else None


class Link(Session):
    def __init__(
        self,
        shell: Any,
        *,
        notebook: str,
        owner: dict[str, Any],
        mail_problem: str | None,
        submitted: list[str],
        taken: dict[str, str],
        pause_on: Pause,
    ) -> None:
        """The first submissions open the folders `submitted`, made by an earlier execution.

        `taken` has the folders of other notebooks; `pause_on`, the backends not to wait for.
        """
        super().__init__()
        self.submitted, self._notebook = submitted, notebook
        self._shell, self._owner = shell, Owner(**owner)
        self._mail_problem, self._taken, self._pause_on = mail_problem, taken, pause_on
        self._tables: dict[str, dict[str, int]] = {}  # by folder, as they were at submission
        self._reported = False
        shell.events.register("post_run_cell", self._after_cell)

    def executes(self, notebook: str | os.PathLike[str] | None) -> bool:
        return notebook is None or Path(notebook).resolve() == Path(self._notebook).resolve()

    def check_mail(self) -> None:
        if self._mail_problem:
            raise MailError(self._mail_problem)

    def claim(self, folder: Path) -> None:
        if str(folder) in self._taken:
            raise DefinitionError(
                f"{folder} is also the output_dir of {self._taken[str(folder)]}. Give each "
                "notebook its own, or pass -p output_dir FOLDER, in which each gets a subfolder."
            )
        if holder := run_claims(folder).take(self._owner):
            _refuse_hanging_setup(folder, holder)
            self._tell("busy")
            raise AlreadyRunning(
                f"{folder} is already being run by {holder.description}, so nothing was started. "
                "`abc-lab status` shows its progress."
            )
        self._tell("claimed", folder=str(folder))

    def before_submitting(self, folder: Folder) -> Folder | None:
        if self.submitted:
            earlier = Folder.at(self.submitted.pop(0))
            self.note_use(earlier, "submit")
            self._note(earlier)
            return earlier
        if recipients_of(self._shell.user_ns):
            self.check_mail()
        self.claim(folder.root)
        return None

    def after_submitting(self, folder: Folder) -> None:
        super().after_submitting(folder)
        self._note(folder)
        submission = Submission.latest(folder)
        is_local = submission is None or submission.header.backend == "local"
        if self._pause_on == "all" or (self._pause_on == "clusters" and not is_local):
            self._tell("paused")
            raise Paused("The runs are submitted.")

    def report(self, report: Report, recipients: list[str]) -> None:
        self._reported = True
        self._tell("report", report=asdict(report), recipients=recipients)

    def unfinished(self) -> list[tuple[Path, list[Path]]]:
        """If no cell has called `finish`: each folder, and the tables that cells saved in it."""
        return [
            (Path(folder), [Path(p) for p, t in _tables(folder).items() if before.get(p) != t])
            for folder, before in ({} if self._reported else self._tables).items()
        ]

    def _note(self, folder: Folder) -> None:
        self._tables.setdefault(str(folder.root), _tables(folder.root))
        self._tell("submitted", folder=str(folder.root))

    def _after_cell(self, result: Any) -> None:
        namespace = self._shell.user_ns
        with suppress(AbcLabError):  # which the submission reports
            if "notify" in namespace or current_session().read_only:
                self._tell("recipients", recipients=recipients_of(namespace))
        named = {name: namespace.get(name) for name in ("name", "output_dir")}
        texts = {n: str(v) for n, v in named.items() if isinstance(v, str | int | os.PathLike)}
        self._tell("named", **texts)
        if error := result.error_before_exec or result.error_in_exec:
            self._tell("error", **describe_failure(error)._asdict())

    def _tell(self, event: str, **facts: Any) -> None:
        from comm import create_comm

        # As ASCII, since a path need not be UTF-8.
        create_comm(target_name=CHANNEL, data={event: json.dumps(facts)}).close()


def _refuse_hanging_setup(folder: Path, holder: Owner) -> None:
    """As a failure, which is mailed. Else one build that hangs would silence all later nights."""
    waited = time.time() - holder.started
    places = [folder, *folder.glob("*/")]  # A night's setup runs in the night's folder.
    place = next(filter(is_setting_up, map(Folder, places)), None)
    if place and holder.started and waited > PATIENCE_SECONDS:
        raise SetupError(
            f"The setup of an earlier abc-lab run seems to hang, so nothing was started. That "
            f"run ({holder.description}) began {duration(waited)} ago. Stop it with "
            f"`abc-lab cancel {shlex.quote(str(place.root))}`, and set setup_timeout."
        )


def _tables(folder: str | Path) -> dict[str, int]:
    paths = (Path(folder, name) for name in _SAVED)
    return {str(path): path.stat().st_mtime_ns for path in paths if path.exists()}
