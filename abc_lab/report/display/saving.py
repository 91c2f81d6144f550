"""Files that users name, which appear only once they are whole."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from abc_lab.errors import AbcLabError


def save_text(text: str, path: str | os.PathLike[str]) -> None:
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
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        yield draft
        draft.replace(target)
    finally:
        with suppress(OSError):
            draft.unlink()
