"""Appends attempts to a writer's own pair of files. docs/folder.md specifies them."""

from __future__ import annotations

import errno
import json
import os
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from .inputs import Entry
from .processes import read_proc
from .redaction import adopt, look_around, redact, redact_output
from .tasks import Recipe

_SYNC_SECONDS = 2.0
_CHECK_SECONDS = 0.1  # on NFS each look at a file first flushes it
_GZIP = 31
_MOST_LISTS = 200  # that a writer remembers
_BLOCKS = ("stdout", "stderr", "kept")
_encode = json.JSONEncoder(separators=(",", ":")).encode

_Blocks = dict[str, bytes]  # packed, by stream


class FolderIsAway(OSError):
    """The experiment is not where it was. It may come back."""


class AttemptWriter:
    """Creates its files with the first attempt, so that an idle writer leaves none.

    `continued` is the name of an earlier writer, whose files this one extends if they end whole.
    If its files are replaced or removed under it, as git does, it goes on in new ones.
    """

    def __init__(
        self, folder: str, recipe: Recipe, label: str, continued: str | None = None
    ) -> None:
        # By descriptor, so that neither a change of directory nor a moved folder misleads it.
        self._folder = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        self._recipe, self._label = recipe, label
        look_around()  # A job's setup may have added to the environment.
        adopt(recipe.secrets)
        self.name = self._new_name()
        self._pair: _Pair | None = None
        self._displaced: list[_Pair] = []
        self._synced = self._checked = time.monotonic()
        if continued and _ends_whole(os.path.join(folder, f"{continued}.jsonl")):
            self.name, self._pair = continued, _Pair(self._folder, continued, os.O_APPEND)

    @property
    def size(self) -> int:
        """The bytes in both files."""
        return sum(self._pair.sizes) if self._pair else 0

    def append(
        self, attempt: dict[str, Any], stdout: bytes, stderr: bytes, kept: bytes = b""
    ) -> None:
        if time.monotonic() - self._checked > _CHECK_SECONDS:
            self._check()
        for key, value in attempt.items():
            if isinstance(value, str) and key not in ("instance", "configuration"):
                attempt[key] = redact(value)
        contents = zip(_BLOCKS, (stdout, stderr, kept))
        blocks = {name: _packed(redact_output(text)) for name, text in contents if text}
        self._current().append(attempt, blocks)
        if time.monotonic() - self._synced > _SYNC_SECONDS:
            self.sync()

    def sync(self) -> None:
        """Make the attempts survive a power cut, and visible to other NFS clients."""
        if self._pair:
            self._pair.sync()
        self._synced = time.monotonic()

    def close(self) -> None:
        self._check()
        while self._displaced:
            self._find_folder()
            for attempt, blocks in self._displaced[0].missing_from(self._folder):
                self._current().append(attempt, blocks)
            self._displaced.pop(0).close()
        self.sync()
        if self._pair:
            self._pair.close()
        os.close(self._folder)

    def _new_name(self) -> str:
        return f"{self._recipe.submission:06d}-{self._label}-{os.urandom(4).hex()}"

    def _check(self) -> None:
        if self._pair and not self._pair.is_in(self._folder):
            self._displaced.append(self._pair)
            self.name, self._pair = self._new_name(), None
        self._checked = time.monotonic()

    def _current(self) -> _Pair:
        if not self._pair:
            self._find_folder()
            recipe = self._recipe
            watched = {each.name: each.watch["key"] for each in recipe.configurations if each.watch}
            header = {
                "submission": recipe.submission,
                "experiment": recipe.experiment,
                "host": os.uname().nodename,
                "cpu_model": cpu_model(),
                "limits": recipe.limits._asdict(),
                "watched": watched or None,
            }
            self._pair = _Pair(self._folder, self.name, os.O_CREAT | os.O_EXCL)
            self._pair.append(header, {})
        return self._pair

    def _find_folder(self) -> None:
        """If the folder was removed, take the one in its place, but only this experiment's."""
        if os.fstat(self._folder).st_nlink:
            return
        path = os.readlink(f"/proc/self/fd/{self._folder}").removesuffix(" (deleted)")
        submission = f"{os.path.dirname(path)}/submissions/{self._recipe.submission:06d}.jsonl"
        header = b""
        with suppress(FileNotFoundError), open(submission, "rb") as file:
            header = file.readline()
        if not header.endswith(b"\n"):
            raise FolderIsAway(errno.ENOENT, "The experiment folder is gone", path)
        if not self._recipe.experiment or self._recipe.experiment.encode() not in header:
            raise OSError(errno.ENOENT, "Another experiment has taken the folder's place", path)
        os.makedirs(path, exist_ok=True)
        removed, self._folder = self._folder, os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        os.close(removed)


class _Pair:
    """The open file of attempts, and that of their output."""

    def __init__(self, folder: int, name: str, flags: int) -> None:
        self._names = f"{name}.output", f"{name}.jsonl"
        self._files = [os.open(n, os.O_RDWR | flags, 0o666, dir_fd=folder) for n in self._names]
        self.sizes = [os.fstat(file).st_size for file in self._files]
        self._usual: dict[str, frozenset[Entry]] = {}  # by configuration
        self._places: dict[tuple[str, frozenset[Entry], int | None], int] = {}

    def append(self, attempt: dict[str, Any], blocks: _Blocks) -> None:
        known = {key: value for key, value in attempt.items() if value is not None}
        if "inputs" in known:
            known["inputs"] = self._place_of(known["configuration"], frozenset(known["inputs"]))
        for stream, block in blocks.items():
            known[f"{stream}_at"], known[f"{stream}_packed"] = self.sizes[0], len(block)
            self._write(0, block)
        self._write(1, _encode(known).encode() + b"\n")

    def is_in(self, folder: int) -> bool:
        try:
            found = [os.stat(name, dir_fd=folder) for name in self._names]
        except FileNotFoundError:
            return False
        return all(
            status.st_ino == os.fstat(file).st_ino and status.st_size == size
            for status, file, size in zip(found, self._files, self.sizes)
        )

    def missing_from(self, folder: int) -> Iterator[tuple[dict[str, Any], _Blocks]]:
        """The attempts that the file which now has this name does not hold."""
        try:
            held = os.stat(self._names[1], dir_fd=folder).st_size
        except FileNotFoundError:
            held = 0
        with open(self._files[1], "rb", closefd=False) as lines:
            lines.seek(0)
            end = len(lines.readline())
            for line in lines:
                end += len(line)
                if end > held:
                    with suppress(ValueError):  # it was also overwritten in place
                        attempt = json.loads(line)
                        if "inputs" in attempt:
                            _, entries = read_inputs(self._files[0], attempt["inputs"], {})
                            attempt["inputs"] = entries
                        yield attempt, self._blocks_of(attempt)

    def sync(self) -> None:
        for file in self._files:
            os.fdatasync(file)

    def close(self) -> None:
        for file in self._files:
            os.close(file)

    def _place_of(self, configuration: str, entries: frozenset[Entry]) -> int:
        """Runs share a list of inputs. One with files of its own adds those to a shared list."""
        usual = self._usual.setdefault(configuration, entries)
        own = entries - usual
        if len(own) > len(usual):
            self._usual[configuration], own = entries, frozenset()
        shared = self._list(configuration, entries - own, None)
        return self._list(configuration, own, shared) if own else shared

    def _list(self, configuration: str, entries: frozenset[Entry], shared: int | None) -> int:
        if (key := (configuration, entries, shared)) not in self._places:
            if len(self._places) > _MOST_LISTS + 2 * len(self._usual):
                self._places.clear()
            self._places[key] = self.sizes[0]
            content = {"configuration": configuration, "files": sorted(entries), "with": shared}
            self._write(0, _packed(_encode(content).encode()))
        return self._places[key]

    def _blocks_of(self, attempt: dict[str, Any]) -> _Blocks:
        return {
            stream: os.pread(self._files[0], attempt[f"{stream}_packed"], attempt[f"{stream}_at"])
            for stream in _BLOCKS
            if f"{stream}_at" in attempt
        }

    def _write(self, which: int, content: bytes) -> None:
        self.sizes[which] += len(content)
        while content:
            content = content[os.write(self._files[which], content) :]


def read_inputs(file: int, place: int, shared: dict[int, list[Entry]]) -> tuple[str, list[Entry]]:
    """The configuration and the entries of a list in an output file. `shared` is a cache.

    Raises ValueError if it is damaged.
    """
    try:
        stored = json.loads(read_member(file, place)[0])
        entries, other = [Entry(*each) for each in stored["files"]], stored["with"]
        if other is not None and other not in shared and other < place:
            shared[other] = read_inputs(file, other, shared)[1]
        return stored["configuration"], shared.get(other, []) + entries
    except (KeyError, TypeError) as error:
        raise ValueError(error) from error


def read_member(file: int, place: int) -> tuple[bytes, int]:
    """The content of the gzip member that starts there, if it is whole, and its packed size."""
    unpacker, content, at = zlib.decompressobj(_GZIP), b"", place
    with suppress(zlib.error):
        while not unpacker.eof and (block := os.pread(file, 1 << 13, at)):
            content, at = content + unpacker.decompress(block), at + len(block)
    return (content, at - place - len(unpacker.unused_data)) if unpacker.eof else (b"", 0)


def cpu_model() -> str:
    for line in read_proc("/proc/cpuinfo").decode(errors="replace").splitlines():
        if line.startswith(("model name", "CPU part")):
            return " ".join(line.partition(":")[2].split())
    return os.uname().machine


def _packed(content: bytes) -> bytes:
    packer = zlib.compressobj(1, wbits=_GZIP, memLevel=8 if len(content) > 4096 else 2)
    return packer.compress(content) + packer.flush()


def _ends_whole(path: str) -> bool:
    with open(path, "rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read() == b"\n"
