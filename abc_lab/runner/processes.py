"""Finds, measures and ends the processes of a run, without root or cgroups."""

from __future__ import annotations

import os
import resource
import select
import signal
import sys
import time
from collections.abc import Container
from contextlib import suppress

STOP_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
# Linux has ignored this limit since 2.4, yet it is inherited through fork, exec, setsid and
# `env -i`. Set to a random number, it tags every process of an experiment.
_RLIMIT_LOCKS = 10
_SMALLEST_TAG = 1 << 48


FIRST_SAMPLE, LONGEST_SAMPLE_GAP = 0.002, 0.05
TICKS = os.sysconf("SC_CLK_TCK")
_PAGE_KIB = os.sysconf("SC_PAGE_SIZE") // 1024
# The kernel's page counters are batched per core, so two readings of one size differ a little.
_COUNTER_SLACK_KIB = 2048
_SEEN_ENOUGH = 0.9  # of a run's page faults, for its last sample to stand for its peak
# Positions in stat_fields.
_STATE, _PARENT, _TIMES, _START, _EXTENT = 0, 1, slice(11, 15), 19, slice(20, 22)
_MINOR_FAULTS, _MAJOR_FAULTS = (7, 8), (9, 10)  # its own, and its ended children's

Tree = dict[int, list[bytes]]  # the stat_fields of each process


_SECONDS_TO_TIDY = 2  # make deletes a half-written target, and git its lock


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


def read_setting(path: str | os.PathLike[str]) -> str:
    """A file under /sys, or nothing if this machine does not tell it."""
    with suppress(OSError), open(path) as file:
        return file.read().strip()
    return ""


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
    try:
        return resource.prlimit(pid, _RLIMIT_LOCKS)[0]
    except (ProcessLookupError, PermissionError):
        return None


class Usage:
    """Joins samples of living processes with the kernel's exact account of ended ones."""

    def __init__(self) -> None:
        self.sampled_cpu = 0.0
        self.sampled_kib = 0
        self._reaped_cpu = 0.0
        self._reaped_kib = 0
        self._reaped_faults = self._sampled_faults = 0
        self._reaped_major_faults = self.major_faults = 0
        self._own_ticks: dict[tuple[int, bytes], int] = {}
        self._next_share = 0.0
        self._resident_then = 0

    def add_reaped(self, account: resource.struct_rusage) -> None:
        self._reaped_cpu += account.ru_utime + account.ru_stime
        self._reaped_kib = max(self._reaped_kib, account.ru_maxrss)
        self._reaped_faults += account.ru_minflt
        self._reaped_major_faults += account.ru_majflt
        self.major_faults = max(self.major_faults, self._reaped_major_faults)

    def sample(self) -> Tree:
        tree = _snapshot()
        ticks, is_whole = 0, False
        for pid, fields in tree.items():
            times = [int(field) for field in fields[_TIMES]]
            ticks += sum(times)
            self._own_ticks[pid, fields[_START]] = times[0] + times[1]
            peak = _kib(f"/proc/{pid}/status", b"VmHWM:")
            self.sampled_kib = max(self.sampled_kib, peak)
            is_whole = is_whole or peak > 0  # a process that has just ended tells no size
        # A parent that ignores SIGCHLD drops its children's account; their samples remain.
        seen = sum(self._own_ticks.values()) / TICKS
        self.sampled_cpu = max(self.sampled_cpu, self._reaped_cpu + ticks / TICKS, seen)
        if len(tree) > 1:
            self._sample_together(tree)
        if is_whole:
            self._sampled_faults = self._reaped_faults + _total(tree, _MINOR_FAULTS)
        major_faults = self._reaped_major_faults + _total(tree, _MAJOR_FAULTS)
        self.major_faults = max(self.major_faults, major_faults)
        return tree

    def cpu_time(self) -> float:
        return max(self._reaped_cpu, self.sampled_cpu)

    def memory(self, is_final: bool) -> float | None:
        """The peak in MiB, if it is known. `is_final`: the run was stopped at its last sample."""
        # A child's peak starts at its parent's size, so it tells something only above that.
        floor = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss + _COUNTER_SLACK_KIB
        if self._reaped_kib > floor:
            return max(self._reaped_kib, self.sampled_kib) / 1024
        seen_enough = self._sampled_faults >= _SEEN_ENOUGH * self._reaped_faults
        is_known = is_final or seen_enough or self.sampled_kib > floor
        return self.sampled_kib / 1024 if is_known and self.sampled_kib else None

    def _sample_together(self, tree: Tree) -> None:
        resident = sum(int(fields[_EXTENT][1]) for fields in tree.values()) * _PAGE_KIB
        due = time.monotonic() >= self._next_share or resident > 1.25 * self._resident_then
        if resident <= self.sampled_kib or not due:
            return
        begun, self._resident_then = time.process_time(), resident
        total = _proportional_kib(tree)
        if total > self.sampled_kib:
            # A fork or an exit between two readings counts shared pages twice; a repeat does not.
            self.sampled_kib = max(self.sampled_kib, min(total, _proportional_kib(_snapshot())))
        # These readings walk page tables on the run's own core: give them a fiftieth of it.
        self._next_share = time.monotonic() + 50 * (time.process_time() - begun)


def forget_own_peak() -> None:
    """Lower the floor in `Usage.memory` again, after a large output has raised it."""
    with open("/proc/self/clear_refs", "w") as file:
        file.write("5")


def _snapshot() -> Tree:
    stats = {pid: stat_fields(pid) for pid in descendants(os.getpid())}
    return {pid: fields for pid, fields in stats.items() if fields}


def _total(tree: Tree, positions: tuple[int, int]) -> int:
    return sum(int(fields[at]) for fields in tree.values() for at in positions)


def _proportional_kib(tree: Tree) -> int:
    total = 0
    for pid, fields in tree.items():
        parent = tree.get(int(fields[_PARENT]))
        in_vfork = parent and parent[_STATE] == b"D" and parent[_EXTENT] == fields[_EXTENT]
        if not in_vfork:
            total += _kib(f"/proc/{pid}/smaps_rollup", b"\nPss:")
    return total


def _kib(path: str, label: bytes) -> int:
    value = read_proc(path).partition(label)[2]
    return int(value.split(None, 1)[0]) if value else 0


def guard() -> None:
    """Run a command, and end all that it started if it fails or our stdin is closed.

    So a build never outlives the submitter that waits for it, however that ends.
    """
    import subprocess  # on demand: it would add to every worker's size

    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, lambda number, frame: None)  # the submitter decides
    with suppress(OSError):
        adopt_orphans()
    command = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)
    while command.poll() is None and not select.select([sys.stdin], [], [], 0.02)[0]:
        pass
    if command.returncode != 0:
        _end_descendants()
    code = -signal.SIGTERM if command.returncode is None else command.returncode
    sys.exit(128 - code if code < 0 else code)


def _end_descendants() -> None:
    doomed = descendants(os.getpid())
    signal_each(doomed, signal.SIGTERM)
    deadline = time.monotonic() + _SECONDS_TO_TIDY
    while any(map(identity, doomed)) and time.monotonic() < deadline:
        time.sleep(0.02)
    kill_children()
