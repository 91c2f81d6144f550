"""Turns signals into something that `poll` can wait for. Unlike a pidfd, every kernel has it."""

from __future__ import annotations

import os
import signal
from contextlib import suppress


class Interrupted(Exception):
    """The runner was told to stop. The run under way is not stored."""


class Wakeups:
    """Readable once a child has ended or a stop was asked for. One per process."""

    def __init__(self) -> None:
        self.stop_requested = False
        self.fd, write_end = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(write_end, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda number, frame: None)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._request_stop)

    def clear(self) -> None:
        with suppress(BlockingIOError):
            os.read(self.fd, 4096)

    def _request_stop(self, number: int, frame: object) -> None:
        self.stop_requested = True
