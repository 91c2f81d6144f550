"""Sees which files the processes of a run open, without privileges.

A seccomp filter holds each system call that names a file, until a thread of ours has read the
name and lets it go on. A filter belongs to a thread and to all that it starts, static programs
too. So one thread wears it and does nothing but start commands, and the rest of the worker is
free of it. If the worker dies, the held calls fail, and nobody is left to store their run.
"""

from __future__ import annotations

import ctypes
import errno
import fcntl
import os
import signal
import stat
import struct
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from .inputs import EXECUTE, LIST, READ, Paths
from .processes import descendants, signal_each

# How a call changes a file. UPDATE opens it for reading and writing, and keeps its content.
WRITE, APPEND, UPDATE = "write", "append", "update"
MOVE, REMOVE, LINK, MAKE_FOLDER = "move", "remove", "link", "make folder"  # these follow no link

_OPEN, _OPEN_HOW = "open", "open how"  # their flags tell
_X86_64, _I386, _ARM64 = _ARCHITECTURES = 0xC000003E, 0x40000003, 0xC00000B7
# Each call's number on those three, what it does, and the positions of its paths. `at` says that
# a folder's descriptor stands before each path.
_CALLS = [
    ((2, 5, None), _OPEN, "", [0]),
    ((257, 295, 56), _OPEN, "at", [1]),
    ((437, 437, 437), _OPEN_HOW, "at", [1]),
    ((59, 11, 221), EXECUTE, "", [0]),
    ((322, 358, 281), EXECUTE, "at", [1]),
    ((85, 8, None), WRITE, "", [0]),  # creat
    ((76, 92, 45), WRITE, "", [0]),  # truncate
    ((133, 14, None), WRITE, "", [0]),  # mknod
    ((259, 297, 33), WRITE, "at", [1]),
    ((86, 9, None), MOVE, "", [1]),  # link
    ((265, 303, 37), MOVE, "at", [3]),
    ((88, 83, None), LINK, "", [1]),  # symlink
    ((266, 304, 36), LINK, "at", [2]),
    ((82, 38, None), MOVE, "", [0, 1]),  # rename
    ((264, 302, 38), MOVE, "at", [1, 3]),
    ((316, 353, 276), MOVE, "at", [1, 3]),
    ((87, 10, None), REMOVE, "", [0]),  # unlink
    ((263, 301, 35), REMOVE, "at", [1]),
    ((83, 39, None), MAKE_FOLDER, "", [0]),
    ((258, 296, 34), MAKE_FOLDER, "at", [1]),
]
_BY_NUMBER = {
    (architecture, number): (action, bool(at), positions)
    for numbers, action, at, positions in _CALLS
    for architecture, number in zip(_ARCHITECTURES, numbers)
    if number is not None
}
_SECCOMP = {"x86_64": 317, "aarch64": 277}
# Without SPEC_ALLOW, a kernel before 5.16 would switch off some of the solver's speculation.
_SET_FILTER, _NEW_LISTENER_AND_SPEC_ALLOW, _NO_NEW_PRIVILEGES = 1, 8 | 4, 38
_RECEIVE, _SEND, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082104
_NOTICE = struct.Struct("QI4xiI8x6Q")  # id, process, call, architecture, arguments
_ANSWER = struct.Struct("QqiI")  # id, value, error, whether to go on
_CURRENT_FOLDER, _USUAL_PATH, _LONGEST_PATH = -100, 256, 4096
_M_ARENA_MAX = -8

# The listener's CPU time is measured. A held call also costs its caller some, for switching and
# for cold caches: about this part of the delay. So the delay is known to within DOUBT of itself.
CALLERS_PART, DOUBT = 0.23, 0.2

_libc = ctypes.CDLL(None, use_errno=True)


class Observation:
    """What a command did. It is seen before the kernel acts, so a file may have been absent."""

    def __init__(self, may_write: Callable[[str, str], bool]) -> None:
        self.may_write = may_write  # is asked first; a refusal ends the command
        self.paths: Paths = {READ: {}, LIST: {}, EXECUTE: {}}
        self.was_refused = False
        self.was_interrupted = False  # by a signal in a held call, which may then have failed
        self.is_partial = False  # some process did not let us read its memory
        self.obstacle: str | None = None  # why it cannot run under the watcher


class Watcher:
    """Raises OSError where the kernel refuses. While `seen` is set, it notes all there."""

    def __init__(self) -> None:
        self.seen: Observation | None = None
        self.failure: str | None = None
        self.waited = 0.0  # seconds for which `may_write` has waited for a file server
        self._orders: SimpleQueue[Callable[[], Any]] = SimpleQueue()
        self._results: SimpleQueue[Any] = SimpleQueue()
        self._buffer = ctypes.create_string_buffer(_LONGEST_PATH)
        self._ours = (ctypes.c_size_t * 2)(ctypes.addressof(self._buffer), _LONGEST_PATH)
        self._theirs = (ctypes.c_size_t * 2)()
        self._cores = os.sched_getaffinity(0)
        with suppress(AttributeError):
            # A thread's own arena can open a file in /proc, while it holds the GIL that we need.
            _libc.mallopt(_M_ARENA_MAX, 1)
        self._threads = [_start_thread(self._obey)]
        self.listener, self._is_confined = self._under_filter(_install_filter)
        with suppress(OSError):  # since Linux 6.6: stay on the caller's core, which is quicker
            fcntl.ioctl(self.listener, _SET_FLAGS, 1)
        self._threads.append(_start_thread(self._listen))
        self._clock = time.pthread_getcpuclockid(self._threads[1].ident or 0)
        with suppress(FileNotFoundError):  # before Linux 5.5 no call goes on, which raises here
            self._under_filter(lambda: os.unlink(""))

    def delay(self) -> float:
        """The seconds for which commands were held so far, which are not theirs."""
        return time.clock_gettime(self._clock) / (1 - CALLERS_PART) + self.waited

    def start(self, spawn: Callable[[], int]) -> int:
        """Make that call under the filter, and on this thread's cores."""
        if (cores := os.sched_getaffinity(0)) != self._cores:
            self._cores = cores
            for thread in self._threads:
                os.sched_setaffinity(thread.native_id or 0, cores)
        return int(self._under_filter(spawn))

    def _under_filter(self, order: Callable[[], Any]) -> Any:
        self._orders.put(order)
        if isinstance(result := self._results.get(), Exception):
            raise result
        return result

    def _obey(self) -> None:
        while True:
            order = self._orders.get()
            try:
                self._results.put(order())
            except Exception as error:
                self._results.put(error)

    def _listen(self) -> None:
        try:
            while True:
                try:
                    self._answer()
                except (FileNotFoundError, InterruptedError):  # the caller has given up
                    if self.seen:
                        self.seen.was_interrupted = True
        except Exception as error:
            self.failure = f"the watcher failed ({error})"
            signal_each(descendants(os.getpid()), signal.SIGKILL)
            os.close(self.listener)  # which ends every held call
            threading.Event().wait()  # `delay` still reads this thread's clock

    def _answer(self) -> None:
        notice = bytearray(_NOTICE.size)
        fcntl.ioctl(self.listener, _RECEIVE, notice)
        key, pid, number, architecture, *arguments = _NOTICE.unpack(notice)
        seen, error = self.seen, 0
        if seen:
            self._note(seen, pid, *_BY_NUMBER[architecture, number], arguments)
            if seen.was_refused or seen.obstacle:
                signal_each(descendants(os.getpid()), signal.SIGKILL)
                error = -errno.EBUSY
        fcntl.ioctl(self.listener, _SEND, _ANSWER.pack(key, 0, error, not error))

    def _note(
        self,
        seen: Observation,
        pid: int,
        action: str,
        at: bool,
        positions: list[int],
        arguments: list[int],
    ) -> None:
        for position in positions:
            try:
                path = self._path(pid, arguments[position], arguments[position - 1] if at else None)
                if action == _OPEN:
                    action = _use_of(arguments[position + 1])
                elif action == _OPEN_HOW:
                    self._text(pid, arguments[2])
                    action = _use_of(struct.unpack_from("Q", self._buffer)[0])
            except OSError as error:  # or the call itself is about to fail
                seen.is_partial |= error.errno in (errno.EPERM, errno.EACCES, errno.ENOSYS)
                return
            if action in seen.paths:
                seen.paths[action][path] = None
            elif not (seen.was_refused or seen.may_write(action, path)):
                seen.was_refused = True
            if action == UPDATE:
                seen.paths[READ][path] = None
            elif action == EXECUTE and self._is_confined and _raises_privileges(path):
                seen.obstacle = f"{path} needs privileges"

    def _path(self, pid: int, address: int, folder: int | None) -> str:
        path = os.fsdecode(self._text(pid, address))
        if path.startswith("/"):
            return path
        folder = _CURRENT_FOLDER if folder is None else ctypes.c_int(folder).value
        link = "cwd" if folder == _CURRENT_FOLDER else f"fd/{folder}"
        return f"{os.readlink(f'/proc/{pid}/{link}')}/{path}"

    def _text(self, pid: int, address: int) -> bytes:
        for size in (_USUAL_PATH, _LONGEST_PATH):
            self._theirs[0], self._theirs[1] = address, size
            if _libc.process_vm_readv(pid, self._ours, 1, self._theirs, 1, 0) < 0:
                raise OSError(ctypes.get_errno(), "cannot read the memory")
            if len(content := self._buffer.value) < size:
                break
        return content


def _use_of(flags: int) -> str:
    if flags & (os.O_DIRECTORY | os.O_PATH):
        return LIST
    if flags & (os.O_TRUNC | os.O_EXCL) and flags & (os.O_ACCMODE | os.O_CREAT):
        return WRITE
    if flags & os.O_RDWR:
        return UPDATE
    if flags & os.O_WRONLY:
        return APPEND if flags & os.O_APPEND else WRITE
    return READ


def _raises_privileges(path: str) -> bool:
    with suppress(OSError):
        is_set_id = os.stat(path).st_mode & (stat.S_ISUID | stat.S_ISGID)
        return bool(is_set_id) or "security.capability" in os.listxattr(path)
    return False


def _install_filter() -> tuple[int, bool]:
    """Gives the listener, and whether setuid programs had to lose their effect for it."""
    if (seccomp := _SECCOMP.get(os.uname().machine)) is None:
        raise OSError(errno.ENOSYS, f"unknown architecture {os.uname().machine}")
    load, jump_if_equal, give, allow, hold = 0x20, 0x15, 0x06, 0x7FFF0000, 0x7FC00000
    steps = []
    for architecture in _ARCHITECTURES:
        numbers = [number for each, number in _BY_NUMBER if each == architecture]
        steps += [(load, 0, 0, 4), (jump_if_equal, 0, len(numbers) + 3, architecture)]
        steps += [(load, 0, 0, 0)]
        steps += [(jump_if_equal, len(numbers) - at, 0, each) for at, each in enumerate(numbers)]
        steps += [(give, 0, 0, allow), (give, 0, 0, hold)]
    steps += [(give, 0, 0, allow)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    for is_confined in (False, True):  # root needs no such promise
        if is_confined:
            _libc.prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        listener = _libc.syscall(seccomp, _SET_FILTER, _NEW_LISTENER_AND_SPEC_ALLOW, program)
        if listener >= 0:
            return listener, is_confined
    raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _start_thread(target: Callable[[], None]) -> threading.Thread:
    """It gets no signals, so that each wakes the main thread."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    thread = threading.Thread(target=target, daemon=True)
    thread.start()
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return thread
