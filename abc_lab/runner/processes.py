"""Finds, waits for and ends the processes of a run, without root or cgroups."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Container
from contextlib import suppress

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
# Linux has ignored this limit since 2.4, yet it is inherited through fork, exec, setsid and
# `env -i`. Set to a random number, it tags every process of an experiment.
_RLIMIT_LOCKS = 10
_SMALLEST_TAG = 1 << 48


class Interrupted(Exception):
    """The runner was told to stop. The run under way is not stored."""


class Wakeups:
    """Readable once a child has ended or a stop was asked for. One per process.

    Unlike a pidfd, every kernel has it.
    """

    def __init__(self) -> None:
        self.stop_requested = self.was_continued = False
        self.fd, write_end = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(write_end, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda number, frame: None)
        signal.signal(signal.SIGCONT, self._note_continuation)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._request_stop)

    def clear(self) -> None:
        with suppress(BlockingIOError):
            os.read(self.fd, 4096)

    def _note_continuation(self, number: int, frame: object) -> None:
        self.was_continued = True

    def _request_stop(self, number: int, frame: object) -> None:
        self.stop_requested = True


def read_proc(path: str) -> bytes:
    """The content of a file under /proc, or nothing if its process has gone."""
    content, file = b"", -1
    try:
        file = os.open(path, os.O_RDONLY)  # cheaper than `open`, on the run's own core
        while block := os.read(file, 1 << 14):
            content += block
        return content
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return b""
    finally:
        if file >= 0:
            os.close(file)


def stat_fields(pid: int) -> list[bytes]:
    """The fields of /proc/PID/stat that follow the name; the state is the first."""
    return read_proc(f"/proc/{pid}/stat").rpartition(b") ")[2].split()


def children(pid: int) -> list[int]:
    try:
        threads = os.listdir(f"/proc/{pid}/task")
    except OSError:
        return []
    return [
        int(child)
        for thread in threads
        for child in read_proc(f"/proc/{pid}/task/{thread}/children").split()
    ]


def descendants(root: int) -> list[int]:
    """Parents come before their children."""
    found = children(root)
    for pid in found:
        found.extend(children(pid))
    return list(dict.fromkeys(found))


def signal_each(pids: list[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def ask_to_stop(root: int) -> list[int]:
    """Send its descendants the signal on which they report. Returns those that got SIGINT.

    That is SIGTERM, except for a solver that handles only SIGINT, as Gecode and Python do. Shells
    handle SIGINT too, but would go on with their next command, so whoever has children gets
    SIGTERM. MiniZinc drops its solution on SIGTERM, and passes SIGINT on to its solver.
    """
    by_sigint, by_sigterm, found = [], [], children(root)
    for pid in found:
        status, below = read_proc(f"/proc/{pid}/status"), children(pid)
        mask = int(status.partition(b"\nSigCgt:")[2].partition(b"\n")[0] or b"0", 16)
        handled = [each for each in (signal.SIGINT, signal.SIGTERM) if mask >> (each - 1) & 1]
        if status.startswith(b"Name:\tminizinc\n") or (handled == [signal.SIGINT] and not below):
            by_sigint.append(pid)
        else:
            by_sigterm.append(pid)
            found.extend(below)
    signal_each(by_sigterm, signal.SIGTERM)
    signal_each(by_sigint, signal.SIGINT)
    return by_sigint


def kill_children(sparing: Container[int] = ()) -> None:
    # Each one killed hands its own children to us, so this reaches the whole tree.
    while doomed := [pid for pid in children(os.getpid()) if pid not in sparing]:
        signal_each(doomed, signal.SIGKILL)
        for pid in doomed:
            os.waitpid(pid, 0)


def adopt_orphans() -> None:
    """Keep every descendant in this process's tree, even one that daemonises."""
    if not os.path.exists(f"/proc/self/task/{os.getpid()}/children"):
        raise OSError(
            "This kernel does not list a process's children in /proc, so runs cannot be measured. "
            "Use a Linux built with CONFIG_PROC_CHILDREN, as those of all major distributions are."
        )
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def signal_when_parent_dies(number: int) -> None:
    _prctl(_PR_SET_PDEATHSIG, number)


def _prctl(option: int, value: int) -> None:
    import ctypes

    if ctypes.CDLL(None, use_errno=True).prctl(option, ctypes.c_ulong(value), 0, 0, 0):
        raise OSError(ctypes.get_errno(), "prctl failed")


def identity(pid: int) -> str | None:
    """Names a living process in a way that a reused id or a reboot cannot imitate."""
    fields = stat_fields(pid)
    if not fields or fields[0] in (b"Z", b"X"):
        return None
    return f"{process_table()}/{pid}/{int(fields[19])}"


def process_table() -> str:
    """Equal for two processes exactly when each can look the other up by id."""
    boot = read_proc("/proc/sys/kernel/random/boot_id").decode().strip()
    return boot and f"{boot}.{os.stat('/proc/self/ns/pid').st_ino}"


def new_process_tag() -> int:
    return _SMALLEST_TAG + int.from_bytes(os.urandom(6), "big")


def set_process_tag(tag: int) -> None:
    import resource

    hard = resource.getrlimit(_RLIMIT_LOCKS)[1]
    if hard == resource.RLIM_INFINITY:
        resource.setrlimit(_RLIMIT_LOCKS, (tag, hard))


def has_process_tag() -> bool:
    return _SMALLEST_TAG <= (_tag_of(os.getpid()) or 0) < 2 * _SMALLEST_TAG


def kill_tagged(tag: int) -> None:
    """End what an experiment left running when all that watched over it was killed."""
    if not _SMALLEST_TAG <= tag < 2 * _SMALLEST_TAG:
        return
    deadline = time.monotonic() + 10
    while time.monotonic() < deadline:
        pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
        strays = [pid for pid in pids if _tag_of(pid) == tag and identity(pid)]
        if not strays:
            return
        signal_each(strays, signal.SIGKILL)
        time.sleep(0.01)


def _tag_of(pid: int) -> int | None:
    import resource

    try:
        return resource.prlimit(pid, _RLIMIT_LOCKS)[0]
    except (ProcessLookupError, PermissionError):
        return None
