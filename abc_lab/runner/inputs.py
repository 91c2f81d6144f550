"""Hashes files, and notices those that changed since the submission."""

from __future__ import annotations

import os
from collections.abc import Iterable

from .tasks import Input


def hash_file(path: str) -> str:
    import hashlib  # on demand: OpenSSL would add a third to the runner's size

    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(1 << 18):
            digest.update(block)
    return digest.hexdigest()


def current_digest(known: Input) -> Input | None:
    """The file as it is now, hashed only if it looks changed. None if it cannot be read."""
    try:
        status = os.stat(known.path)
        if (status.st_size, status.st_mtime_ns) == (known.size, known.mtime_ns):
            return known
        return Input(known.path, status.st_size, status.st_mtime_ns, hash_file(known.path))
    except OSError:
        return None


class Digests:
    """The present hashes of the few files that many runs share."""

    def __init__(self, known: Iterable[Input]) -> None:
        self._known = {each.path: each for each in known}

    def of(self, path: str) -> str | None:
        now = current_digest(self._known.get(path) or Input(path, -1, -1, ""))
        if now is None:
            return None
        self._known[path] = now
        return now.digest
