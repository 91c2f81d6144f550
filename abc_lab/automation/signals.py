"""Turns the signals that would end `abc-lab run` silently into an exception."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


class Terminated(BaseException):
    def __init__(self, number: int) -> None:
        super().__init__(f"abc-lab run was stopped by {signal.Signals(number).name}.")
        self.by_hand = number == signal.SIGINT


def ending_signals() -> list[signal.Signals]:
    """Not those that the caller ignores, as nohup does."""
    numbers = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT)
    return [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]


class Signals:
    """Holds a signal back while a record is saved or a mail sent, and raises it while waiting."""

    def __init__(self) -> None:
        self._received: int | None = None
        self._waiting = False
        for number in ending_signals():
            signal.signal(number, self._receive)

    @contextmanager
    def waiting(self) -> Iterator[None]:
        self._waiting = True
        try:
            if self._received:
                raise Terminated(self._received)
            yield
        finally:
            self._waiting = False

    def _receive(self, number: int, frame: object) -> None:
        insisting, self._received = self._received == number == signal.SIGINT, number
        if insisting:
            raise KeyboardInterrupt
        if self._waiting:
            raise Terminated(number)
