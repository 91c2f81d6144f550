"""Saves files whose names we choose, without losing a byte of the user's.

Each folder has a hidden list of what we wrote there, with digests. Only a file that is on the
list, and still has that content, is ever replaced or deleted.
"""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path

from abc_lab.errors import UsageError, warn
from abc_lab.store.files import read_mapping, replacing, writable, write_json, writing
from abc_lab.store.session import digest_of

Content = str | Callable[[Path], object]  # the text, or a function that writes it to a path

LIST = ".abc_lab-saved.json"
_REMEMBERED = 5  # digests of each file, so that a save that is cut short or undone does no harm
_BACKUPS = "before-upgrade"
# Release 0.1.0 kept no list. By kind, a file that it wrote in every save, and how that began.
_WITNESSES = {
    "paper": ("numbers.tex", b"% Written by abc_lab."),
    "results": ("table.dat", b"# Benchmark:"),
    "selection": ("metadata-" + "[0-9a-f]" * 16 + ".csv", b""),
}
_SEAL = b"% Written by abc_lab, which replaces this file until you edit it."
_SECONDS_PER_SAVE = 5


def save_files(
    folder: Path, kind: str, files: Mapping[str, Content], data: Container[str] = ()
) -> list[Path]:
    """Write `files`, by their names in `folder`, and return where each one now is.

    Where a file of the user's has the name, or they have edited ours, theirs stays, and ours goes
    to NAME.new.SUFFIX with a warning. What the last save of this `kind` wrote beyond `files` is
    deleted, unless it was edited or a .tex file includes it. The files in `data` hold results, so
    our later files include the new version of one, and never an edited one with old numbers. If
    an edited text includes that, we cannot, and nothing is written.

    >>> folder = Path(tempfile.mkdtemp())
    >>> [path.name for path in save_files(folder, "notes", {"a.txt": "one"})]
    ['a.txt']
    """
    folder = writable(folder.expanduser())
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", suffix=".tmp", dir=folder) as drafts:
            return _Save(folder, kind).run(files, data, Path(drafts))


def is_edited(folder: Path, kind: str, name: str) -> bool:
    """Whether the user has changed a file that `save_files` wrote."""
    return _Save(folder, kind).is_edited(name)


class _Save:
    def __init__(self, folder: Path, kind: str) -> None:
        self._folder = folder
        self._list = read_mapping(folder / LIST)
        self._unlisted_save = None if kind in self._list else _time_of_unlisted_save(folder, kind)
        self._written: dict[str, list[str]] = self._list.setdefault(kind, {})  # the latest last
        self._digests = {digest for digests in self._written.values() for digest in digests}

    def run(self, files: Mapping[str, Content], data: Container[str], drafts: Path) -> list[Path]:
        taken = [name for name in files if not (self.may_replace(name) or self.was_ours(name))]
        places, moves, displaced = [], {}, []
        for name, content in files.items():
            draft = drafts / name
            draft.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, str):
                draft.write_text(self._redirected(content, taken), "utf-8", newline="\n")
            else:
                content(draft)
            digest = digest_of(draft) or ""
            # An edit of what would be written again needs no second version beside it.
            is_current = digest in (
                digest_of(self._folder / name),
                *self._written.get(name, ())[-1:],
            )
            place = name if is_current else self._place_for(name)
            places.append(place)
            if self.may_replace(place):
                moves[place] = draft
                self._written[place] = [*self._written.get(place, ()), digest][-_REMEMBERED:]
            if place != name:
                displaced.append(f"{name} (new version: {place})")
                if name in data and name not in taken:
                    self._refuse_if_included(name, [each for each in files if each not in data])
                    taken.append(name)
        self._back_up(moves)
        write_json(self._folder / LIST, self._list)
        for place, draft in moves.items():
            with replacing(self._folder / place) as target:
                shutil.copyfile(draft, target)
        if displaced:
            warn(
                f"You made or edited these files in {self._folder}, so they stay as they are: "
                f"{', '.join(displaced)}. A text of your own still includes yours. "
                "Delete yours to get the new version under its name."
            )
        self._delete_outdated(places)
        return [self._folder / place for place in places]

    def may_replace(self, name: str) -> bool:
        path = self._folder / name
        if not os.path.lexists(path) or digest_of(path) in self._digests:
            return True
        if self._unlisted_save is None or not path.is_file():
            return False
        if (intact := _has_intact_seal(path)) is not None:
            return intact
        return path.stat().st_mtime <= self._unlisted_save + _SECONDS_PER_SAVE

    def was_ours(self, name: str) -> bool:
        path = self._folder / name
        return path.is_file() and (name in self._written or _has_intact_seal(path) is not None)

    def is_edited(self, name: str) -> bool:
        return self.was_ours(name) and not self.may_replace(name)

    def _refuse_if_included(self, outdated: str, texts: list[str]) -> None:
        for text in filter(self.is_edited, texts):
            if _inclusion(outdated).search((self._folder / text).read_text(errors="replace")):
                raise UsageError(
                    f"You have edited {self._folder / outdated} and {text}, which would show old "
                    "results beside the new ones, so nothing was written. Rename the former, "
                    "save again, and move your edit to the new version."
                )

    def _place_for(self, name: str) -> str:
        return next(filter(self.may_replace, _alternatives(name)))

    def _redirected(self, text: str, taken: list[str]) -> str:
        """Our LaTeX must include our files, and not the user's that have their names."""
        for name in taken:
            place = self._place_for(name)
            text = _inclusion(name).sub(rf"\g<1>{place}}}", text)
        return text

    def _back_up(self, moves: dict[str, Path]) -> None:
        """A file's age suggests that an earlier release wrote it, but does not prove it."""
        doubtful = [
            name
            for name, draft in moves.items()
            if (path := self._folder / name).is_file()
            and digest_of(path) not in (*self._digests, digest_of(draft))
            and not _has_intact_seal(path)
        ]
        for name in doubtful:
            copies = (self._folder / _BACKUPS / each for each in _alternatives(name))
            with replacing(next(each for each in copies if not os.path.lexists(each))) as copy:
                shutil.copy2(self._folder / name, copy)
        if doubtful:
            warn(
                f"An earlier abc_lab saved {self._folder}, and kept no list of its files. In case "
                f"you had edited them, the replaced ones are in {_BACKUPS}/, which you may delete."
            )

    def _delete_outdated(self, current: list[str]) -> None:
        """So that the files of earlier results do not pass for current."""
        for name in sorted(self._written.keys() - set(current)):
            path = self._folder / name
            if digest_of(path) not in self._written[name] or ".." in Path(name).parts:
                continue
            if user := self._includer_of(name):
                warn(f"{path} shows earlier results. It is kept because {user} includes it.")
            elif path.is_relative_to(self._folder):
                writable(path.parent).joinpath(path.name).unlink(missing_ok=True)

    def _includer_of(self, name: str) -> Path | None:
        """A text of the user's, in the folder or just above it."""
        ours = {digest for digests in self._written.values() for digest in digests}
        above = self._folder.absolute().parent.glob("*.tex")
        for path in (*self._folder.glob("*.tex"), *self._folder.glob("*/*.tex"), *above):
            with suppress(OSError):
                is_users = path.is_file() and digest_of(path) not in ours
                if is_users and _inclusion(name).search(path.read_text(errors="replace")):
                    return path
        return None


def _alternatives(name: str) -> Iterator[str]:
    """table.tex, table.new.tex, table.new2.tex and so on."""
    stem, suffix = os.path.splitext(name)
    yield name
    for number in count(1):
        yield f"{stem}.new{number if number > 1 else ''}{suffix}"


def _inclusion(name: str) -> re.Pattern[str]:
    """Finds where LaTeX includes that file. Its group is what comes before the name."""
    stem, suffix = map(re.escape, os.path.splitext(name))
    return re.compile(
        rf"(\\(?:input|include)\w*(?:\[.*?\])?\{{(?:[^{{}}]*[ /])?){stem}({suffix})?\}}"
    )


def _time_of_unlisted_save(folder: Path, kind: str) -> float | None:
    pattern, beginning = _WITNESSES.get(kind, ("", b""))
    paths = filter(Path.is_file, folder.glob(pattern)) if pattern else ()
    times = [path.stat().st_mtime for path in paths if path.read_bytes().startswith(beginning)]
    return max(times, default=None)


def _has_intact_seal(path: Path) -> bool | None:
    """Release 0.1.0 began a paper's texts with their digest. None for any other file."""
    first, _, rest = (path.read_bytes() if path.suffix == ".tex" else b"").partition(b"\n")
    if not first.startswith(_SEAL):
        return None
    return first.endswith(hashlib.sha256(rest).hexdigest()[:8].encode())
