"""Whole files appear under their name only once they are complete."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from abc_lab.errors import AbcLabError, FolderError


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


@contextmanager
def _draft(path: Path, content: Iterable[bytes]) -> Iterator[Path]:
    draft = path.with_name(f".{path.name}.{os.urandom(6).hex()}.tmp")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("xb") as file:
                file.writelines(content)
                file.flush()
                os.fsync(file.fileno())
            yield draft
        finally:
            with suppress(OSError):
                draft.unlink()


def replace_file(path: Path, content: Iterable[bytes]) -> None:
    with _draft(path, content) as draft:
        draft.replace(path)


def claim_file(path: Path, content: Iterable[bytes]) -> bool:
    """Create the file unless it exists. Of any number of racers exactly one gets True."""
    with _draft(path, content) as draft:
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
        target = target.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        with drafting(target) as draft:
            yield draft
    except OSError as error:
        raise AbcLabError(
            f"Cannot write {path}: {error.strerror or error}. Choose another place."
        ) from error


@contextmanager
def drafting(target: Path) -> Iterator[Path]:
    """A file beside `target`, which takes its place unless the block raises."""
    draft = target.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        yield draft
        draft.replace(target)
    finally:
        with suppress(OSError):
            draft.unlink()
