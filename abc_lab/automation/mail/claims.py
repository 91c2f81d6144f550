"""Lets one process at a time do something in a folder, across hosts and without locks."""

import json
import os
import platform
import threading
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from abc_lab.runner.processes import identity
from abc_lab.store.files import claim_file, is_alive, read_json, write_json

_BEAT_SECONDS = 20


@dataclass(frozen=True)
class Owner:
    process: str | None
    token: str  # passes from a process to the one that finishes for it
    description: str
    started: float = 0

    @classmethod
    def this_process(cls, token: str | None = None) -> "Owner":
        where = f"process {os.getpid()} on {platform.node()}"
        return cls(identity(os.getpid()), token or uuid.uuid4().hex, where, time.time())


class Claims:
    """Numbered files, of which the highest counts. Racers to succeed a dead owner link the same
    next number, so one wins."""

    def __init__(self, home: Path) -> None:
        self.home = home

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
        if self._read(number).get("process") == owner.process:
            write_json(self._path(number), {})

    def beat(self) -> None:
        with suppress(OSError):
            os.utime(self._path(self._latest()))

    def _living(self, number: int) -> Owner | None:
        found = self._read(number)
        # A copy of the folder holds the original's claim.
        if found.pop("home", None) == str(self.home.resolve()):
            with suppress(OSError, TypeError):
                return (
                    Owner(**found) if is_alive(found.get("process"), self._path(number)) else None
                )
        return None

    def _read(self, number: int) -> dict[str, Any]:
        found = read_json(self._path(number))
        return found if isinstance(found, dict) else {}

    def _latest(self) -> int:
        return max((int(path.stem) for path in self.home.glob("[0-9]" * 6 + ".json")), default=0)

    def _path(self, number: int) -> Path:
        return self.home / f"{number:06d}.json"


class Holding:
    """Keeps an owner's claims fresh for other hosts, and releases them at the end."""

    def __init__(self, owner: Owner) -> None:
        self.owner = owner
        self.claims: list[Claims] = []
        self._ended = threading.Event()

    def __enter__(self) -> "Holding":
        threading.Thread(target=self._beat, daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self._ended.set()
        for each in self.claims:
            with suppress(Exception):  # A claim lapses with its process anyway.
                each.release(self.owner)

    def _beat(self) -> None:
        while not self._ended.wait(_BEAT_SECONDS):
            for each in self.claims:
                each.beat()
