"""While a record's cells are run again, they only read the folder that came with the record."""

import os
import warnings
from dataclasses import dataclass
from pathlib import Path

from abc_lab.errors import AbcLabWarning
from abc_lab.store.folder import Folder, is_experiment


@dataclass(frozen=True)
class Mode:
    folder: Path  # where the record's folder is on this machine
    authors_folder: Path
    authors_workdir: Path
    submission: int | None = None  # the latest one when the record was made


@dataclass(frozen=True)
class _EarlierFolder(Folder):
    """A folder without what was submitted after `last`."""

    last: int

    def submission_numbers(self) -> list[int]:
        return [number for number in super().submission_numbers() if number <= self.last]

    def attempt_files(self, submission: int | None = None) -> dict[str, int]:
        files = super().attempt_files(submission).items()
        return {name: size for name, size in files if int(name.partition("-")[0]) <= self.last}

    def write_cache(self, name: str, content: object) -> None:
        """The caches belong to the present."""


_mode: Mode | None = None


def enter(mode: Mode | None) -> None:
    """With None, leave the mode."""
    global _mode
    _mode = mode


def folder() -> Path | None:
    return _mode.folder if _mode else None


def locate(path: str | os.PathLike[str]) -> Path:
    """What a path in the notebook means here.

    Only the author's name for the record's folder leads there. Were any missing path to do so, a
    record would compare its results with themselves, in place of its `reference`.
    """
    given = Path(os.path.expanduser(path))
    if not _mode:
        return given
    meant = Path(os.path.normpath(_mode.authors_workdir / given))
    first, *rest = Path(path).parts or (".",)
    if first == "~" and rest and _mode.authors_folder.parts[-len(rest) :] == tuple(rest):
        return _mode.folder
    if meant.is_relative_to(_mode.authors_folder):
        return _mode.folder / meant.relative_to(_mode.authors_folder)
    return meant if not os.path.exists(given) and os.path.exists(meant) else given


def as_recorded(path: str | os.PathLike[str]) -> Folder:
    """The folder at `path`; the record's own as it stood when the record was made."""
    found = Folder.at(path if _mode and Path(path) == _mode.folder else locate(path))
    if _mode and _mode.submission and found.root == _mode.folder:
        return _EarlierFolder(found.root, _mode.submission)
    return found


def submitted_to(output_dir: str | os.PathLike[str]) -> Folder:
    """The folder that `submit` opens in a record, whose notebook may have had several."""
    found = as_recorded(output_dir)
    if not _mode or is_experiment(found.root) or not is_experiment(_mode.folder):
        return found
    # Not an error, as a pilot's results, or a name made of today's date, need not stop the rest.
    warnings.warn(
        f"{output_dir} did not come with this record, so the record's own experiment stands in "
        "for it. The saved outputs show what the author saw.",
        AbcLabWarning,
        stacklevel=3,
    )
    return as_recorded(_mode.folder)
