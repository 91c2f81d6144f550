"""The folder that the server serves, and the search for experiments in it.

The search follows no link, and skips hidden folders and Python environments. Around open notebooks
it runs on every refresh, within `NEARBY`; through the whole root, within `EVERYWHERE`.
"""

import os
import time
from collections import deque
from collections.abc import Container, Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from abc_lab.errors import AbcLabError, FolderError
from abc_lab.store.folder import Folder, is_experiment

_USUAL_PLACE = "results"  # where the templates put experiments
_SKIPPED = {"node_modules", "site-packages", "__pycache__"}
_ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta"}
_EXPERIMENTS_OWN = {"submissions", "attempts", "work", "computed", "cache", "records"}
_MOST_ENTRIES = 5_000  # a longer listing is a library of instances
_SETTLED_SECONDS = 2  # a folder may change again within the tick of its clock


class OutsideRoot(AbcLabError):
    """Jupyter answers such a request with 404."""


class Root:
    """No path leaves it, by `..` or by a link."""

    def __init__(self, path: str | Path, *, allow_hidden: bool = False) -> None:
        self.path = Path(os.path.realpath(path))
        self._allow_hidden = allow_hidden

    def resolve(self, name: str | Path) -> Path:
        """The real path for a name as Jupyter's API writes it."""
        if "\0" not in str(name):
            path = Path(os.path.realpath(self.path / name))
            if path.is_relative_to(self.path) and not self._is_hidden(path):
                return path
        raise OutsideRoot(
            f"{str(name)!r} is hidden or outside the folder that this server serves. Start "
            "JupyterLab in a folder that holds it, or use the command abc-lab."
        )

    def holds(self, path: Path) -> bool:
        try:
            self.resolve(path)
        except OutsideRoot:
            return False
        return True

    def name(self, path: Path) -> str:
        return "/".join(self.resolve(path).relative_to(self.path).parts)

    def _is_hidden(self, path: Path) -> bool:
        parts = path.relative_to(self.path).parts
        return not self._allow_hidden and any(part.startswith(".") for part in parts)


class Budget(NamedTuple):
    folders: int
    depth: int
    seconds: float


EVERYWHERE = Budget(folders=20_000, depth=12, seconds=2)
NEARBY = Budget(folders=300, depth=3, seconds=0.2)


def search(
    starts: Iterable[Path], budget: Budget, known: Container[Path] = ()
) -> tuple[set[Path], bool]:
    """The experiments, even those that ended in their setup, and whether that is all.

    It goes to the nearest first. Those that are `known` use up none of the budget.
    """
    deadline = time.monotonic() + budget.seconds
    queue = deque((start, 0) for start in starts)
    found, visited, complete = set(), set[Path](), True
    while queue and len(visited) < budget.folders and time.monotonic() < deadline:
        path, depth = queue.popleft()
        if path in visited or (depth and path in known):
            continue
        visited.add(path)
        with suppress(OSError, FolderError):  # gone meanwhile, or not ours to read
            changed = path.stat().st_mtime
            is_settled = time.time() - changed > _SETTLED_SECONDS
            names, whole = _subfolders(path, changed if is_settled else time.time())
            # Asked directly if the listing was cut, as our folders may be in the rest.
            may_be_ours = "submissions" in names or "work" in names or not whole
            if may_be_ours and (is_experiment(path) or Folder(path).setup_lock.is_dir()):
                found.add(path)
                names = [name for name in names if name not in _EXPERIMENTS_OWN]
            complete &= not names or (whole and depth < budget.depth)
            for name in names if depth < budget.depth else ():
                if _USUAL_PLACE in (name, path.name):
                    queue.appendleft((path / name, depth + 1))
                elif len(queue) < budget.folders:
                    queue.append((path / name, depth + 1))
                else:
                    complete = False
    return found, complete and not queue


@lru_cache(100_000)
def _subfolders(path: Path, changed: float) -> tuple[list[str], bool]:
    """The most promising first, and whether these are all. Listed anew if it has `changed`."""
    names, whole = set(), True
    with os.scandir(path) as entries:
        for count, entry in enumerate(entries):
            if entry.name in _ENVIRONMENT_MARKS:
                return [], True
            if count == _MOST_ENTRIES:
                whole = False
                break
            if entry.is_dir(follow_symlinks=False) and not entry.name.startswith("."):
                names.add(entry.name)
    if not whole and (path / _USUAL_PLACE).is_dir() and not (path / _USUAL_PLACE).is_symlink():
        names.add(_USUAL_PLACE)
    return sorted(names - _SKIPPED, key=lambda name: (name != _USUAL_PLACE, name)), whole
