"""Whom this process works for: its user, a record that is run again, or `abc-lab run`."""

import os
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from abc_lab.backends.protocol import load_backend
from abc_lab.conclusions import clear_failure, computed_files
from abc_lab.runner.inputs import hash_file
from abc_lab.store.archive import is_unpacked
from abc_lab.store.folder import Folder
from abc_lab.store.submissions import Submission

MARK = "abc_lab"  # in the metadata of an output that says what its cell has read


class Session:
    """A user's own. `records.replay.Replay` and `overnight.link.Link` are the other two."""

    read_only = False  # True in a record: start, stop, save and mail nothing

    def __init__(self) -> None:
        self.submitted_to: dict[Path, None] = {}  # in order
        self.listing: Any = None  # the instances' metadata as last read or scanned, unrefined
        self._last_mark: object = None

    def locate(self, path: str | os.PathLike[str]) -> Path:
        """What a path to results means here."""
        found = Path(os.path.expanduser(path))
        read = next(filter(os.path.isfile, found.parents), found)  # It may lie in an archive.
        if read.exists() and not (read / "submissions").is_dir():
            self.note_file(read)
        return found

    def open(self, path: str | os.PathLike[str]) -> Folder:
        """The experiment folder that a path means here."""
        self._mark_use(folder := Folder.at(path), "read")
        return folder

    def note_use(self, folder: Folder, how: str = "read") -> None:
        """Tie the running cell's outputs to the folder's latest submission."""
        if (latest := self._mark_use(folder, how)) and how == "read":
            for path in computed_files(folder):
                self.note_file(path)
            if load_backend(latest.header.backend).observe(latest).active:
                self._mark(midway=str(folder.root))

    def note_file(self, path: Path) -> None:
        """Tie them to what the file holds now."""
        if kernel_shell() and not self.read_only:
            self._mark(file=os.path.abspath(path), digest=digest_of(path))

    def before_submitting(self, output_dir: str | os.PathLike[str]) -> Folder | None:
        """Raise to refuse the submission, or give the folder in which it was already made."""
        return None

    def after_submitting(self, folder: Folder) -> None:
        """The runs are under way, or none was missing."""
        self.submitted_to[folder.root] = None
        self.note_use(folder, "submit")
        clear_failure(folder)

    def recorded_plan(self) -> Folder | None:
        """In a record, the folder whose stored definition a benchmark shows as its plan."""
        return None

    def recorded_selection(self) -> dict[str, Any] | None:
        """In a record, the provenance of the selection that its runs were made on."""
        return None

    def recorded_metadata(self, *, listed: bool = False) -> Path | None:
        """In a record, the file that this selection was drawn from, or else its `listing`."""
        return None

    def _mark_use(self, folder: Folder, how: str) -> Submission | None:
        if not kernel_shell() or is_unpacked(folder.root):
            return None
        if latest := Submission.latest(folder):
            header = latest.header
            self._mark(use=[how, str(folder.root), header.experiment_id, header.number])
        return latest

    def _mark(self, **facts: object) -> None:
        """As an empty output, since a kernel can put nothing else into a saved notebook."""
        shell = kernel_shell()
        if shell and threading.current_thread() is threading.main_thread():
            mark = shell.execution_count, facts
            if mark != self._last_mark:
                self._last_mark = mark
                metadata = {MARK: {"workdir": os.getcwd(), **facts}}
                shell.display_pub.publish({"text/plain": ""}, metadata)


def digest_of(path: Path) -> str | None:
    """None for a folder, and for what cannot be read."""
    with suppress(OSError):
        return hash_file(str(path))[:32] if path.is_file() else None
    return None


def kernel_shell() -> Any:
    """IPython's shell, if this process is a notebook's kernel."""
    shell = sys.modules["IPython"].get_ipython() if "ipykernel" in sys.modules else None
    return shell if hasattr(shell, "kernel") else None


_current = Session()


def current_session() -> Session:
    return _current


def enter_session(session: Session) -> None:
    global _current
    _current = session
