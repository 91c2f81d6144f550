"""Atomic writes and locks that hold on NFS, where `flock` and appending do not."""

import json
import os
import platform
import threading
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from abc_lab.errors import AbcLabError, FolderError
from abc_lab.runner import processes

_BEAT_SECONDS = 20
_SILENCE_SECONDS = 120  # well above any heartbeat's period and NFS's attribute cache of a minute

_scratch: Path | None = None


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure to write under `path` into an error with a remedy."""
    try:
        yield
    except OSError as error:
        raise FolderError(
            f"Cannot write {path}: {error.strerror or error}. What was stored is kept. "
            "Free some space or mend the permissions, or use another output_dir."
        ) from error


@contextmanager
def reading(path: Path) -> Iterator[BinaryIO]:
    """Open a file of the folder that cannot be done without."""
    try:
        if not path.is_file():  # opening a FIFO would hang
            raise OSError(0, "it is missing, or no regular file")
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise FolderError(
            f"Cannot read {path}: {error.strerror or error}. Mend its permissions or restore it; "
            "if you remove it, its runs are pending again."
        ) from error


def confine_writes(scratch: Path | None) -> None:
    """From now on, let this process write only below `scratch`. A record's cells run so."""
    global _scratch
    _scratch = scratch


def writable(path: Path) -> Path:
    """Where a write to `path` goes: there, unless that leads out of the confinement."""
    if _scratch is None or (real := path.resolve()).is_relative_to(_scratch):
        return path
    return _scratch / "written" / real.relative_to(real.anchor)


@contextmanager
def _draft(path: Path) -> Iterator[Path]:
    draft = path.with_name(f".{os.urandom(8).hex()}.tmp")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield draft
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """A file beside `path` to write, which takes its place unless the block raises."""
    with _draft(path := writable(path)) as draft:
        yield draft
        draft.replace(path)


def _write(path: Path, content: Iterable[bytes], mode: int = 0o666) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        file.writelines(content)
        file.flush()
        os.fsync(file.fileno())


def replace_file(path: Path, content: Iterable[bytes], *, private: bool = False) -> None:
    """Only its owner can read a `private` file."""
    with writing(path), drafting(path) as draft:
        _write(draft, content, 0o600 if private else 0o666)


def claim_file(path: Path, content: Iterable[bytes]) -> bool:
    """Create the file unless it exists. Of any number of racers exactly one gets True."""
    with writing(path), _draft(path := writable(path)) as draft:
        _write(draft, content)
        try:
            os.link(draft, path)
        except FileExistsError:
            return draft.stat().st_nlink == 2  # NFS may repeat a link that has succeeded
        return True


def write_json(path: Path, value: Any) -> None:
    replace_file(path, encode_json(value))


def encode_json(value: Any) -> list[bytes]:
    return [json.dumps(value).encode()]


def read_json(path: Path) -> Any:
    """The content of a file that can be done without: None if it is missing or damaged."""
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None


def read_mapping(path: Path) -> dict[str, Any]:
    """Empty if the file is missing or damaged."""
    found = read_json(path)
    return found if isinstance(found, dict) else {}


def new_lines(path: Path, offset: int, block_size: int = 1 << 22) -> Iterator[memoryview]:
    """Blocks of whole lines from `offset` on. An unfinished last line is left for later."""
    with reading(path) as file:
        while True:
            file.seek(offset)
            block = file.read(block_size)
            if whole := block.rfind(b"\n") + 1:
                yield memoryview(block)[:whole]
                offset += whole
            elif len(block) < block_size:
                return
            else:
                block_size *= 2


def save_text(text: str, path: str | os.PathLike[str]) -> None:
    """Write a file that the user has named."""
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="\n")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A file to write, which replaces `path` only once it is whole."""
    target = Path(path).expanduser()
    try:
        if target.exists() and not target.is_file():
            yield target  # A pipe or a device must not be replaced.
            return
        with drafting(target.resolve()) as draft:
            yield draft
    except OSError as error:
        raise AbcLabError(
            f"Cannot write {path}: {error.strerror or error}. Choose another place."
        ) from error


def is_private(path: Path, base: Path) -> bool:
    """Whether its mode shuts others out, or that of a folder above it that `base` is not in."""
    with suppress(OSError):
        real, base = path.resolve(), base.resolve()
        folders = [each for each in real.parents if not base.is_relative_to(each)]
        return not real.stat().st_mode & 0o004 or any(not f.stat().st_mode & 0o001 for f in folders)
    return False


def is_alive(process: object, heartbeat: Path) -> bool:
    """`process` is from `processes.identity`, and keeps the file `heartbeat` fresh."""
    table, _, rest = str(process).partition("/")
    pid = rest.partition("/")[0]
    if table == processes.process_table() and pid.isdecimal() and not _is_hidden(int(pid)):
        return processes.identity(int(pid)) == process
    return abs(time.time() - heartbeat.stat().st_mtime) < _SILENCE_SECONDS


def _is_hidden(pid: int) -> bool:
    """Under `hidepid`, /proc does not show another user's process, though it is there."""
    try:
        os.kill(pid, 0)
    except PermissionError:
        return not processes.stat_fields(pid)
    except (ProcessLookupError, OverflowError):
        pass
    return False


@dataclass(frozen=True)
class Owner:
    """Who holds a `Lock`."""

    process: str | None
    token: str  # passes from a process to the one that finishes for it
    description: str
    started: float = 0

    @classmethod
    def this_process(cls, token: str | None = None) -> "Owner":
        where = f"process {os.getpid()} on {platform.node()}"
        return cls(processes.identity(os.getpid()), token or uuid.uuid4().hex, where, time.time())


class Lock:
    """Lets one process at a time do something, across hosts. It lapses when its owner dies.

    It is a folder of numbered claims, of which the highest counts. Racers to succeed a dead owner
    link the same next number, so one wins.
    """

    def __init__(self, home: Path) -> None:
        self.home = home

    @property
    def claim(self) -> Path:
        """The file of the latest claim, living or not."""
        return self._path(self._latest())

    def holder(self) -> Owner | None:
        return self._living(self._latest())

    def take(self, owner: Owner) -> Owner | None:
        """Return None on success, and else the living owner who has it."""
        while True:
            number = self._latest()
            holder = self._living(number)
            if holder and holder.token != owner.token:
                return holder
            content = json.dumps({**vars(owner), "home": str(self.home.resolve())})
            won = claim_file(self._path(number + 1), [content.encode()])
            if won and self._latest() == number + 1:  # else that number was used and removed
                self._path(number - 1).unlink(missing_ok=True)
                return None

    def release(self, owner: Owner) -> None:
        number = self._latest()
        if read_mapping(self._path(number)).get("process") == owner.process:
            write_json(self._path(number), {})

    def beat(self) -> None:
        with suppress(OSError):
            os.utime(self.claim)

    def _living(self, number: int) -> Owner | None:
        found = read_mapping(self._path(number))
        # A copy of the folder holds the original's claim.
        if found.pop("home", None) == str(self.home.resolve()):
            with suppress(OSError, TypeError):
                if is_alive(found.get("process"), self._path(number)):
                    return Owner(**found)
        return None

    def _latest(self) -> int:
        return max((int(path.stem) for path in self.home.glob("[0-9]" * 6 + ".json")), default=0)

    def _path(self, number: int) -> Path:
        return self.home / f"{number:06d}.json"


class Lease:
    """Keeps an owner's locks fresh for other hosts, and releases them at the end."""

    def __init__(self, owner: Owner) -> None:
        self.owner = owner
        self.locks: list[Lock] = []
        self._ended = threading.Event()

    def __enter__(self) -> "Lease":
        threading.Thread(target=self._beat, daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self._ended.set()
        for each in self.locks:
            with suppress(Exception):  # A lock lapses with its process anyway.
                each.release(self.owner)

    def _beat(self) -> None:
        while not self._ended.wait(_BEAT_SECONDS):
            for each in self.locks:
                each.beat()
