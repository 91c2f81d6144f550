"""Shares a machine's cores among all the workers on it, of whichever experiment or user.

A claim is the name of an abstract socket, which nothing listens on. It needs no file and no
rights, and it ends with its process.
"""

from __future__ import annotations

import errno
import os
import socket
import time
from contextlib import ExitStack

from .processes import Interrupted, Wakeups

_SHORTEST_TURN = 0.05  # seconds; a claim lasts for as many runs as start within it
_FIRST_POLL, _LONGEST_POLL = 0.001, 0.02


class Cores:
    """`pool` has the CPUs that a worker may use, its favourite first."""

    def __init__(self, pool: list[int], realm: str, wakeups: Wakeups) -> None:
        self._pool, self._realm, self._wakeups = pool, realm, wakeups
        self._held: dict[int, socket.socket] = {}
        self._since = 0.0

    def pin(self, count: int) -> None:
        """Wait until that many cores are ours alone, and move this process onto them."""
        if len(self._held) == count and time.monotonic() - self._since < _SHORTEST_TURN:
            return
        self._pool.sort(key=lambda cpu: cpu not in self._held)
        self._release()
        if not self._take(count, is_next=False):
            self._queue(count)
        self._since = time.monotonic()
        os.sched_setaffinity(0, self._held)

    def _queue(self, count: int) -> None:
        """Become next in line for every core, in one order for all, so that none starves."""
        with ExitStack() as turns:
            for cpu in sorted(self._pool):
                pause = _FIRST_POLL
                while not (turn := self._claim("next", cpu)):
                    pause = self._sleep(pause)
                turns.enter_context(turn)
            pause = _FIRST_POLL
            while not self._take(count, is_next=True):
                pause = self._sleep(pause)

    def _take(self, count: int, is_next: bool) -> bool:
        for cpu in self._pool:
            if not is_next:
                if not (turn := self._claim("next", cpu)):
                    continue
                turn.close()
            if claim := self._claim("core", cpu):
                self._held[cpu] = claim
                if len(self._held) == count:
                    return True
        self._release()
        return False

    def _release(self) -> None:
        while self._held:
            self._held.popitem()[1].close()

    def _claim(self, kind: str, cpu: int) -> socket.socket | None:
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0abc-lab/{self._realm}/{kind}/{cpu}")
        except OSError as error:
            claim.close()
            if error.errno != errno.EADDRINUSE:
                raise
            return None
        return claim

    def _sleep(self, pause: float) -> float:
        if self._wakeups.stop_requested:
            raise Interrupted
        time.sleep(pause)
        return min(2 * pause, _LONGEST_POLL)
