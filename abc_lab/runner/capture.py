"""Keeps a bounded copy of a stream, and its verdict lines wherever they stand."""

from __future__ import annotations

import re
from typing import BinaryIO

_LONGEST_LINE = 256
_MOST_VERDICTS = 8
_LARGEST_COPY = 1 << 30

_NOTABLE_LINE = re.compile(
    rb"""\n(?=[a-zA-Z (])(?:
      ( (?:[sc]\ |\ \ "Result":\ ")?
        (?:SATISFIABLE|UNSATISFIABLE|OPTIMUM\ FOUND|UNKNOWN|INDETERMINATE)"?,?
      | sat | unsat | unknown | timeout | SAT | UNSAT | ANSWER | INCONSISTENT | OPTIMUM
      | (?:[c%]\ )?(?:TIME\ LIMIT|INTERRUPTED)\ *:\ 1
      | \(error\ "out\ of\ memory"\)
      )
    | ( (?:(?:c\ )?Optimization\ *:|o|COST)(?:\ -?[0-9@.]{1,30}){1,20} )
    )[\ \t\r]*(?=\n)""",
    re.VERBOSE,
)
_NOTABLE_COMPLAINT = re.compile(
    rb"std::bad_alloc|MemoryError|[Oo]ut of memory|INTERRUPTED by signal"
)


class Capture:
    """The head and the tail of a stream, with exact line and byte counts."""

    def __init__(self, limit: int) -> None:
        self.size = 0
        self._half = max(limit // 2, 1)
        self._head = bytearray()
        self._tail = bytearray()
        self._newlines = 0

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        self._newlines += chunk.count(b"\n")
        room = self._half - len(self._head)
        self._head += chunk[:room]
        if len(chunk) > room:
            self._tail += chunk[room:]
            del self._tail[: -self._half]

    @property
    def lines(self) -> int:
        end = self._tail or self._head
        return self._newlines + (bool(end) and not end.endswith(b"\n"))

    def kept(self) -> bytes:
        head, tail = self._head, self._tail
        if len(head) + len(tail) == self.size:
            return bytes(head + tail)
        # Half a line could be parsed as a whole one, with half a number in it.
        head = head[: head.rfind(b"\n") + 1] or head + b"\n"
        tail = tail[tail.find(b"\n", 0, -1) + 1 :]
        left_out = self.size - len(head) - len(tail)
        return bytes(head + b"[... about %d bytes left out ...]\n" % left_out + tail)

    def complaints(self) -> list[str]:
        """What the end of an error stream says of memory or of an interrupt."""
        end = (self._head[-4096:] + self._tail[-4096:])[-4096:]
        return sorted({mark.decode() for mark in _NOTABLE_COMPLAINT.findall(bytes(end))})


class VerdictCapture(Capture):
    """Standard output. A verdict can precede a huge model, so it is found as it passes."""

    def __init__(self, limit: int, copy: BinaryIO | None = None) -> None:
        super().__init__(limit)
        self.objective: str | None = None
        self.copy_is_whole = True
        self._copy = copy
        self._verdicts: dict[bytes, None] = {}
        self._open_line = b"\n"

    def add(self, chunk: bytes) -> None:
        super().add(chunk)
        self._scan(chunk)
        if self._copy is not None:
            self.copy_is_whole = self.size <= _LARGEST_COPY
            if self.copy_is_whole:
                self._copy.write(chunk)

    def verdicts(self) -> list[str]:
        """The distinct verdict lines, in the order of their last appearance."""
        if not self.size:
            return []
        self._scan(b"\n")
        return [line.decode() for line in self._verdicts][-_MOST_VERDICTS:]

    def _scan(self, chunk: bytes) -> None:
        text = self._open_line + chunk
        for verdict, objective in _NOTABLE_LINE.findall(text):
            if verdict:
                self._verdicts.pop(verdict, None)
                self._verdicts[verdict[:_LONGEST_LINE]] = None
            else:
                self.objective = objective.decode()
        start = text.rfind(b"\n", -_LONGEST_LINE)
        self._open_line = text[start:] if start >= 0 else b""
