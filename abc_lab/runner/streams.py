"""Keeps a bounded copy of a run's output, and looks at it only once the clock has stopped.

The runner shares the run's cores. A file as stdout would be cheaper still, but it has no bound,
and `echo >/dev/stdout` would empty it.
"""

from __future__ import annotations

import ctypes
import fcntl
import os
import re
import struct
import zlib
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

from .processes import read_proc
from .tasks import DEFAULT_OUTPUT_LIMIT

Listener = Callable[[bytes, float], object]  # takes a chunk, and the second at which it arrived

_F_SETPIPE_SZ = 1031
_PIPE_BYTES = 1 << 20
_CHUNK_BYTES = 1 << 19
_FLOOD_BYTES = 1 << 16  # up to here a stream waits in memory
_MOST_SPOOLED_BYTES = 128 << 20
_MOST_CHUNKS = 8192
_STDIO_BLOCK = 4096  # what the C library collects for a pipe before it writes
_MOST_WHOLE_BYTES = 256 << 20  # of a log that fits the limit once compressed
# glibc's FILE: its flags, where the unwritten bytes begin and end, and its descriptor.
_FILE, _FILE_MAGIC = struct.Struct("I28xQQ64xi"), re.compile(rb"..\xad\xfb", re.DOTALL)
_LIBRARY_DATA = re.compile(rb"^(\w+)-(\w+) rw-p \S+ \S+ [1-9]", re.MULTILINE)  # in /proc/PID/maps
_splice = ctypes.CDLL(None).splice  # os.splice needs Python 3.10


class Stream:
    """A pipe or a terminal. Without a folder to `spool` in, the listeners hear it at once."""

    def __init__(self, listeners: Sequence[Listener], spool: str | None, terminal: bool) -> None:
        # We keep the write end open too, so it wakes us only when it has data.
        self.read_end, self.write_end = _terminal() if terminal else os.pipe()
        self.is_flooding = False
        self.held_back = False  # whether its writer was seen to buffer
        self._listeners, self._folder, self._is_terminal = listeners, spool, terminal
        self.size = self._last_length = 0
        self._ring: _Ring | None = None
        self._unheard: deque[tuple[bytes | int, float]] = deque()  # a length, if it is in the ring

    def read(self, seconds: float) -> bool:
        """Take what is there. True if that was a mere trickle, which is not worth waking for."""
        if not self.is_flooding and self.size >= _FLOOD_BYTES:
            self._make_room_for_a_flood()
        length = self._spool()
        if length:
            self._unheard.append((length, seconds))
        else:
            chunk = os.read(self.read_end, _FLOOD_BYTES)
            length = len(chunk)
            self.held_back |= length % _STDIO_BLOCK == 0
            self._unheard.append((chunk, seconds))
            if self.is_flooding or not self._folder:
                self.catch_up()
        if len(self._unheard) > _MOST_CHUNKS:
            self._tell_oldest()
        self.size += length
        lately, self._last_length = self._last_length + length, length
        return lately < _FLOOD_BYTES // 2 and not self._is_terminal

    def unflushed(self, pids: list[int]) -> bytes:
        """The whole lines that these processes have printed, but glibc has not written yet."""
        for pid in pids:
            with suppress(OSError, OverflowError):  # it has ended, or may not be looked into
                is_ours = os.path.samestat(os.stat(f"/proc/{pid}/fd/1"), os.fstat(self.write_end))
                # Perl has a buffer of its own, which we cannot read, and dies without a word.
                program = os.path.basename(os.readlink(f"/proc/{pid}/exe"))
                self.held_back |= is_ours and program.startswith("perl")
                if is_ours and (pending := _stdout_buffer(pid)):
                    return pending[: pending.rfind(b"\n") + 1]
        return b""

    def add_unflushed(self, lines: bytes, seconds: float) -> None:
        self.held_back = True
        self._unheard.append((lines, seconds))

    def catch_up(self) -> None:
        while self._unheard:
            self._tell_oldest()

    def close(self) -> None:
        os.close(self.read_end)
        os.close(self.write_end)
        if self._ring:
            self._ring.close()

    def _make_room_for_a_flood(self) -> None:
        self.is_flooding = True
        with suppress(OSError):  # a user's pipes share a quota, and a terminal is none
            fcntl.fcntl(self.read_end, _F_SETPIPE_SZ, _PIPE_BYTES)
        if self._folder and not self._is_terminal:
            with suppress(OSError):
                self._ring = _Ring(self._folder)

    def _spool(self) -> int:
        if not self._ring:
            return 0
        while self._unheard and self._ring.room < _CHUNK_BYTES:
            self._tell_oldest()
        return self._ring.fill(self.read_end)

    def _tell_oldest(self) -> None:
        chunk, seconds = self._unheard.popleft()
        if isinstance(chunk, int):
            assert self._ring
            chunk = self._ring.take(chunk)
        for listener in self._listeners:
            listener(chunk, seconds)


class _Ring:
    """A queue of chunks in a nameless file of bounded size."""

    def __init__(self, folder: str) -> None:
        os.makedirs(folder, mode=0o700, exist_ok=True)
        disk = os.statvfs(folder)
        # Most of what is free stays the solver's.
        self._capacity = min(_MOST_SPOOLED_BYTES, disk.f_bavail * disk.f_frsize // 16)
        path = os.path.join(folder, "spool")
        self._file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o600)
        os.remove(path)
        self._put = self._taken = 0

    @property
    def room(self) -> int:
        return self._capacity - (self._put - self._taken)

    def fill(self, pipe: int) -> int:
        """Move a chunk here, and return its length. What cannot be written stays in the pipe."""
        if self.room < _CHUNK_BYTES:
            return 0
        # A chunk that starts near the end runs past it, and so none has to be cut in two.
        at = ctypes.c_int64(self._put % self._capacity)
        length = max(
            _splice(pipe, None, self._file, ctypes.byref(at), ctypes.c_size_t(_CHUNK_BYTES), 0), 0
        )
        self._put += length
        return int(length)

    def take(self, length: int) -> bytes:
        chunk = os.pread(self._file, length, self._taken % self._capacity)
        self._taken += length
        return chunk

    def close(self) -> None:
        os.close(self._file)


def _stdout_buffer(pid: int) -> bytes:
    """A signal would discard it. Static programs have no symbols, so look for the FILE itself."""
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for span in _LIBRARY_DATA.findall(read_proc(f"/proc/{pid}/maps")):
            start, end = (int(address, 16) for address in span)
            data = os.pread(memory.fileno(), min(end - start, 4 * _PIPE_BYTES), start)
            for found in _FILE_MAGIC.finditer(data, 0, len(data) - _FILE.size):
                _, first, last, descriptor = _FILE.unpack_from(data, found.start())
                if descriptor == 1 and 0 < last - first <= _PIPE_BYTES:
                    return os.pread(memory.fileno(), last - first, first)
    return b""


def _terminal() -> tuple[int, int]:
    import tty

    ours, theirs = os.openpty()
    tty.setraw(theirs)  # or each line would end in a carriage return
    return ours, theirs


LEFT_OUT = " bytes left out ...]\n"
# Precedes that where the user chose no limit, so no value may be built from what is left.
OVER_THE_DEFAULT = "[... over the default output_limit: about "


class Capture:
    """A stream's head, tail and exact counts, and all of it while it compresses to `limit`."""

    def __init__(self, limit: int) -> None:
        self.size = 0
        self._limit = limit
        self._packer: zlib._Compress | None = None
        self._packed = bytearray()
        self._half = max(limit // 2, 1)
        self._head = bytearray()
        self._tail = bytearray()
        self._newlines = 0

    def add(self, chunk: bytes, seconds: float = 0.0) -> None:
        """A `Listener`, which has no use for the time."""
        if self.size <= 2 * self._half < self.size + len(chunk):
            self._packer = zlib.compressobj(1)
            self._packed += self._packer.compress(self._head + self._tail)
        if self._packer:
            self._packed += self._packer.compress(chunk)
            if len(self._packed) > self._limit or self.size > _MOST_WHOLE_BYTES:
                self._packer, self._packed = None, bytearray()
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

    def log(self) -> bytes:
        """What is stored with an attempt. Call it once, after the last chunk."""
        if self._packer:
            self._packed += self._packer.flush()
            if len(self._packed) <= self._limit:
                return zlib.decompress(self._packed, bufsize=self.size)
        return self.kept()

    def kept(self) -> bytes:
        """The head and the tail."""
        head, tail = self._head, self._tail
        if len(head) + len(tail) == self.size:
            return bytes(head + tail)
        # Half a line could be parsed as a whole one, with half a number in it.
        head = head[: head.rfind(b"\n") + 1] or head + b"\n"
        tail = tail[tail.find(b"\n", 0, -1) + 1 :]
        left_out = self.size - len(head) - len(tail)
        mark = OVER_THE_DEFAULT if self._limit == DEFAULT_OUTPUT_LIMIT else "[... about "
        return bytes(head + f"{mark}{left_out}{LEFT_OUT}".encode() + tail)
