"""Whom this process works for, and the marks that tie a notebook's outputs to their origin.

A cell that defines, submits or reads something gets an empty output, whose metadata says what:
the experiment and submission, the files, and the code and values that the kernel had by then.
`automation/origin.py` reads these marks when the notebook becomes a record.
"""

import ast
import hashlib
import json
import os
import re
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from abc_lab.errors import FolderError
from abc_lab.runner.inputs import hash_file
from abc_lab.store.archive import is_unpacked
from abc_lab.store.files import confine_writes, write_json
from abc_lab.store.folder import Folder
from abc_lab.store.submissions import Submission

if TYPE_CHECKING:
    from abc_lab.experiment import Experiment

MARK = "abc_lab"  # the key of a mark in an output's metadata
# By path within a folder: what bears on the numbers, and a later notebook replaces with no new run.
REPLACEABLE = re.compile(r"computed/.+|overnight/(?:outcome-\d+|failure|comparison)\.json")
_LONGEST_PARAMETER = 100_000

Mark = dict[str, Any]


class Session:
    """A user's own. The others are a record's `Replay` and `abc-lab run`'s `JobSession`."""

    read_only = False  # True in a record, which may lack the instances, solvers and reference
    tells_outcome = False  # True under `abc-lab run`, so a wait need not say how it ended
    scratch: Path | None = None  # in a record, the only folder that is written to

    def __init__(self) -> None:
        self.submitted_to: dict[Path, None] = {}  # in order
        self.listing: Any = None  # the instances' metadata as last read or scanned, unrefined
        self.marks: dict[str, list[Mark]] = {}  # of each cell's latest execution, by its digest
        self.given_seeds: dict[str, list[int]] = {}  # what an earlier execution drew, likewise
        self._count = -1  # of the execution that was marked last
        self._said: dict[object, object] = {}  # by that execution, on each topic
        self._since: dict[str, tuple[list[Any], int]] = {}  # when a cell's use last changed

    def locate(self, path: str | os.PathLike[str]) -> Path:
        """What a path to results means here."""
        found = Path(os.path.expanduser(path))
        read = next(filter(os.path.isfile, found.parents), found)  # It may lie in an archive.
        if read.exists() and not (read / "submissions").is_dir():
            self.note_file(read)
        return found

    def open(self, path: str | os.PathLike[str]) -> Folder:
        """The experiment folder that a path means here."""
        self.note_use(folder := Folder.at(path))
        return folder

    def recorded(self, path: str | os.PathLike[str], how: str = "read") -> "Experiment | None":
        """In a record, the experiment that its author got by reading or submitting to the path."""
        return None

    def recorded_plan(self) -> Folder | None:
        """In a record, the folder whose stored definition a benchmark shows as its plan."""
        return None

    def recorded_selection(self) -> dict[str, Any] | None:
        """In a record, the provenance of the selection that its runs were made on."""
        return None

    def recorded_metadata(self, *, listed: bool = False) -> Path | None:
        """In a record, the file that this selection was drawn from, or else its `listing`."""
        return None

    def before_submitting(self, folder: Folder) -> Folder | None:
        """Raise to refuse the submission, or give the folder in which it was already made."""
        return None

    def after_submitting(self, folder: Folder) -> None:
        """The runs are under way, or none was missing."""
        self.submitted_to[folder.root] = None
        self.note_use(folder, "submit")
        with suppress(FolderError):
            if self.marks:  # The page may be closed before the outputs are saved.
                write_json(folder.overnight("marks"), self.marks)
        folder.forget("failure")

    def seed(self, draw: Callable[[], int]) -> int:
        """A new seed, unless this execution of the notebook goes on from an earlier one."""
        given = self.given_seeds.get(_history()[-1])
        self.mark(seed=(seed := given.pop(0) if given else draw()))
        return seed

    def note_use(self, folder: Folder, how: str = "read") -> None:
        """Tie the running cell's outputs to the folder's latest submission."""
        if (
            kernel_shell()
            and not is_unpacked(folder.root)
            and (latest := Submission.latest(folder))
        ):
            use = [how, str(folder.root), latest.header.experiment_id, latest.header.number]
            history = _history()
            if self._since.get(history[-1], [None])[0] != use:
                self._since[history[-1]] = use, len(history) - 1
            self.mark(use=use, since=self._since[history[-1]][1])

    def note_file(self, path: Path) -> None:
        """Tie them to what the file holds now."""
        if kernel_shell():
            self.mark(file=os.path.abspath(path), digest=digest_of(path))

    def mark(self, **facts: object) -> None:
        """As an empty output, since a kernel can put nothing else into a saved notebook."""
        shell = kernel_shell()
        if not shell or self.read_only or threading.current_thread() != threading.main_thread():
            return
        history, mark = _history(), {"workdir": os.getcwd(), **facts}
        if self._count != len(history):
            self._count, self._said, self.marks[history[-1]] = len(history), {}, []
            mark |= {"history": history, "values": _plain_values(shell.user_ns)}
        if self._said.get(topic := (*facts, facts.get("file"))) != facts:  # as in a loop
            self._said[topic] = facts
            self.marks[history[-1]].append(mark)
            shell.display_pub.publish({"text/plain": ""}, {MARK: mark})


def seeds_in(marks: dict[str, list[Mark]]) -> dict[str, list[int]]:
    """For `Session.given_seeds`."""
    seeds = {cell: [m["seed"] for m in own if "seed" in m] for cell, own in marks.items()}
    return {cell: drawn for cell, drawn in seeds.items() if drawn}


@lru_cache(10_000)
def cell_digest(source: str) -> str:
    """The same for cells that differ only in comments and layout."""
    with suppress(SyntaxError, ValueError):
        source = ast.unparse(ast.parse(source))
    return _short_hash(source.strip())


def value_digest(value: object) -> str | None:
    """None for all but numbers, texts, and lists and mappings of these."""
    with suppress(TypeError, ValueError, RecursionError):
        if not isinstance(value, str | list | tuple | dict) or len(value) < _LONGEST_PARAMETER:
            return _short_hash(json.dumps(value))
    return None


def digest_of(path: Path) -> str | None:
    """None for a folder, and for what cannot be read."""
    with suppress(OSError):
        return hash_file(str(path))[:32] if path.is_file() else None
    return None


def kernel_shell() -> Any:
    """IPython's shell, if this process is a notebook's kernel."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return shell if hasattr(shell, "kernel") else None


def _history() -> list[str]:
    """The digests of the cells that this kernel has run, by execution count, up to this one."""
    shell = kernel_shell()
    return list(map(cell_digest, shell.history_manager.input_hist_raw if shell else [""]))


def _plain_values(namespace: dict[str, Any]) -> dict[str, str | None]:
    own = (name for name in list(namespace) if name[0] != "_" and name not in ("In", "Out"))
    return {name: value_digest(namespace[name]) for name in own}


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]


_current = Session()


def current_session() -> Session:
    return _current


def enter_session(session: Session) -> None:
    global _current
    _current = session
    confine_writes(session.scratch)
