"""Starts one command, runs it under limits and reports what happened."""

from __future__ import annotations

import ctypes
import errno
import os
import re
import select
import signal
import struct
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, NamedTuple

from .interference import SHORTEST_RUN, Interference, Machine, OutOfMemory, pinned_core
from .processes import (
    FIRST_SAMPLE,
    LONGEST_SAMPLE_GAP,
    STOP_SIGNALS,
    Interrupted,
    Usage,
    Wakeups,
    adopt_orphans,
    ask_to_stop,
    descendants,
    signal_each,
)
from .streams import Capture, Listener, Stream
from .tasks import Command, Limits
from .watcher import CALLERS_PART, Watcher

STAGES_FD = 217

# Bash forgets how a pipeline's stages ended as soon as the next command runs, and `pipefail`
# shows only the last failure, which a SAT solver's exit 10 hides. So note them all.
_NOTE_STAGES = f'case ${{PIPESTATUS[1]-}} in ?*) echo "${{PIPESTATUS[*]}}" >&{STAGES_FD};; esac'
# The same for `solver <(xzcat x)`, whose status only `wait` tells.
_NOTE_SUBSTITUTION = f'; case ${{!-}} in ?*) wait $! 2>&-; echo "$? 0" >&{STAGES_FD};; esac'
_BACKGROUND = re.compile(r"(?<![&<>|])&(?![&>])")
_IGNORED_BY_PYTHON = struct.pack("Q120x", 1 << signal.SIGPIPE - 1 | 1 << signal.SIGXFSZ - 1)
# The default signals and the mask are given. A group of its own spares us a script's `kill 0`.
_SPAWN_FLAGS = 2 | 4 | 8

_libc = ctypes.CDLL(None)


class Launcher:
    """Gives its commands this process's environment, and `variables`."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        environment = {**os.environ, **variables}
        self._environment = _strings([f"{name}={value}" for name, value in environment.items()])
        self._attributes = ctypes.create_string_buffer(512)
        _libc.posix_spawnattr_init(self._attributes)
        _libc.posix_spawnattr_setsigdefault(self._attributes, _IGNORED_BY_PYTHON)
        _libc.posix_spawnattr_setflags(self._attributes, _SPAWN_FLAGS)
        self._located: dict[str, str] = {}

    def locate(self, program: str) -> str:
        """The file that bash would run, or the bare name if there is none."""
        if "/" in program:
            return program
        if program not in self._located:
            paths = (os.path.join(folder, program) for folder in os.get_exec_path())
            found = (path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK))
            self._located[program] = next(found, program)
        return self._located[program]

    def arguments(self, command: Command, values: Mapping[str, str]) -> list[str]:
        if command.words is not None:
            return command.arguments(values)
        at_exit = _NOTE_STAGES
        if "<(" in command.text and not _BACKGROUND.search(command.text):
            at_exit += _NOTE_SUBSTITUTION
        traps = f"trap '{at_exit}' EXIT; "
        if "|" in command.text:
            traps += f"trap '{_NOTE_STAGES}' DEBUG; "
        elif at_exit == _NOTE_STAGES and "setsid" not in command.text:
            traps = ""  # which lets bash become the command, and saves a process
        return ["bash", "--norc", "-c", traps + command.script(values)]

    def start(
        self, arguments: list[str], stdin: str, outputs: dict[int, int], watcher: Watcher | None
    ) -> int:
        """Start the process, with `outputs` mapping its descriptors to ours, and return its id."""
        path = self.locate(arguments[0])
        if "/" not in path:
            raise FileNotFoundError(errno.ENOENT, "command not found")
        # os.posix_spawn would hold the GIL until the program is loaded, and the watcher needs it.
        pid, actions = ctypes.c_int(), ctypes.create_string_buffer(128)
        call = ctypes.byref(pid), os.fsencode(path), actions, self._attributes, _strings(arguments)
        spawn = partial(_libc.posix_spawn, *call, self._environment)
        with open(stdin, "rb", buffering=0) as file:
            _libc.posix_spawn_file_actions_init(actions)
            if watcher:  # or a held call would outlast the watcher's death
                _libc.posix_spawn_file_actions_addclose(actions, watcher.listener)
            for theirs, ours in {0: file.fileno(), **outputs}.items():
                _libc.posix_spawn_file_actions_adddup2(actions, ours, theirs)
            error = watcher.start(spawn) if watcher else spawn()
            _libc.posix_spawn_file_actions_destroy(actions)
        if error == errno.ENOEXEC:  # bash runs a script that has no #! line itself
            return self.start(["bash", path, *arguments[1:]], stdin, outputs, watcher)
        if error:
            raise OSError(error, os.strerror(error), path)
        return pid.value


def _strings(texts: list[str]) -> ctypes.Array[ctypes.c_char_p]:
    return (ctypes.c_char_p * (len(texts) + 1))(*map(os.fsencode, texts))


_TRICKLE_PAUSE = 0.002
_COMMAND_FAULTS = (errno.ENOENT, errno.EACCES, errno.ENOTDIR, errno.E2BIG, errno.ELOOP)


class Conditions(NamedTuple):
    """What a command runs under."""

    launcher: Launcher
    limits: Limits
    grace: float = 1.0  # seconds from SIGTERM to SIGKILL
    terminal: bool = False
    spool: str | None = None  # a folder in which output can wait, so that it costs no time
    watcher: Watcher | None = None  # used while it has somewhere to note what it sees


class Measurement(NamedTuple):
    exit_code: int | None
    signal: int | None
    stop: str | None  # the limit for which we ended it: wall, cpu or memory
    stages: str | None  # the distinct nonzero exit codes of earlier pipeline stages
    wall_time: float
    cpu_time: float
    memory: float | None
    stdout: Capture
    stderr: Capture
    left_running: bool = False  # the command exited while others of its processes went on
    interference: dict[str, Any] = {}  # noqa: RUF012
    was_continued: bool = False  # the runner itself had been stopped by a signal
    out_of_memory: bool = False  # the kernel killed one of its processes
    held_back: bool = False  # it was seen to buffer its stdout
    held: float = 0.0  # seconds that the watcher took, which are in neither time


class Meter:
    """Measures one command at a time. It owns this process's children and signals."""

    def __init__(self) -> None:
        adopt_orphans()
        self.wakeups = Wakeups()
        self._machine = Machine()

    def measure(
        self,
        arguments: list[str],
        conditions: Conditions,
        listeners: Sequence[Listener] = (),
        stderr_listeners: Sequence[Listener] = (),
        stdin: str = os.devnull,
    ) -> Measurement:
        """`listeners` hear the whole of stdout. No process of the command outlives this call."""
        if self.wakeups.stop_requested:
            raise Interrupted
        limits, spool = conditions.limits, conditions.spool
        stdout, stderr = Capture(limits.output_limit), Capture(limits.output_limit)
        streams = {
            1: Stream([stdout.add, *listeners], spool, conditions.terminal),
            2: Stream([stderr.add, *stderr_listeners], spool, terminal=False),
        }
        stages = Capture(1 << 16) if arguments[0] == "bash" else None
        if stages:
            streams[STAGES_FD] = Stream([stages.add], None, terminal=False)
        watcher = conditions.watcher if conditions.watcher and conditions.watcher.seen else None
        run = _Run(self.wakeups, streams, self._machine, watcher)
        try:
            try:
                run.start(conditions.launcher, arguments, stdin)
            except OSError as error:
                if error.errno not in _COMMAND_FAULTS:
                    raise
                stderr.add(os.fsencode(f"{arguments[0]}: {error.strerror}\n"))
                return Measurement(127, None, None, None, 0.0, 0.0, None, stdout, stderr)
            stop, wall_time = run.watch(limits)
            was_continued = self.wakeups.was_continued
            interference = run.interference_facts(wall_time)
            if not stop:  # else it has just been sampled
                run.out_of_memory.sample({})
            left_running = stop is None and not run.childless
            held = run.held()
            cpu_time = run.end(stop, conditions.grace)
            if stop != "cpu":  # which must stay at the limit
                cpu_time = max(cpu_time - held * CALLERS_PART, 0)
            used = wall_time, cpu_time, run.usage.memory(is_final=stop is not None)
            for stream in streams.values():
                stream.catch_up()
        finally:
            run.close()
        code = os.waitstatus_to_exitcode(run.status or 0)
        if stop is None and (-code in STOP_SIGNALS or code - 128 in STOP_SIGNALS):
            time.sleep(0.1)  # a shutdown signals the solver and us, in either order
        if self.wakeups.stop_requested:
            raise Interrupted
        exit_code, number = (code, None) if code >= 0 else (None, -code)
        ending = exit_code, number, stop, _earlier_stages(stages) if stages else None
        signs = left_running, interference, was_continued, run.out_of_memory.struck
        return Measurement(*(*ending, *used, stdout, stderr, *signs, streams[1].held_back, held))


class _Run:
    def __init__(
        self,
        wakeups: Wakeups,
        streams: dict[int, Stream],
        machine: Machine,
        watcher: Watcher | None,
    ) -> None:
        self._watcher, self._held_before = watcher, watcher.delay() if watcher else 0.0
        self.status: int | None = None
        self.usage = Usage()
        self.out_of_memory = OutOfMemory(machine.memory_kills)
        self.childless = False
        self._pid = 0
        self._stdout = streams[1]
        self._wakeups = wakeups
        self._write_ends = {number: stream.write_end for number, stream in streams.items()}
        self._streams = {stream.read_end: stream for stream in streams.values()}
        self._machine, self._counters = machine, machine.recent()
        self._started = self._own_cpu = 0.0
        self._lasted: float | None = None  # known once the command has ended by itself
        self._exited_after = 0.0
        self._trickling = self._yielding = False
        self._everything = select.poll()
        for descriptor in (wakeups.fd, *self._streams):
            self._everything.register(descriptor, select.POLLIN)

    def start(self, launcher: Launcher, arguments: list[str], stdin: str) -> None:
        self._wakeups.was_continued = False
        self._own_cpu, self._started = time.process_time(), time.monotonic()
        self._pid = launcher.start(arguments, stdin, self._write_ends, self._watcher)

    def held(self) -> float:
        return self._watcher.delay() - self._held_before if self._watcher else 0.0

    def watch(self, limits: Limits) -> tuple[str | None, float]:
        """Wait for the command's end or a limit. Return that limit, and the seconds so far."""
        next_sample, now = FIRST_SAMPLE, self._seconds()
        while True:
            self._wait(min(limits.timeout, next_sample) - now)
            if self.status is not None:
                self._lasted = self._exited_after
                return None, self._lasted
            if self._wakeups.stop_requested:
                raise Interrupted
            now = self._seconds()
            if now < min(limits.timeout, next_sample):
                continue
            tree = self.usage.sample()
            self.out_of_memory.sample(tree)
            if now >= SHORTEST_RUN:
                self._interference.sample(tree, self.usage.sampled_cpu)
            next_sample = now + min(max(now / 2, FIRST_SAMPLE), LONGEST_SAMPLE_GAP)
            if now >= limits.timeout:
                return "wall", now
            if limits.cpu_timeout and self.usage.sampled_cpu >= limits.cpu_timeout:
                return "cpu", now
            if limits.memory_limit and self.usage.sampled_kib > limits.memory_limit * 1024:
                return "memory", now

    def interference_facts(self, wall_time: float) -> dict[str, Any]:
        if wall_time < SHORTEST_RUN:
            return {"core": pinned_core()}
        return self._interference.facts(wall_time, self.usage)

    def end(self, stop: str | None, grace: float) -> float:
        """End whatever still runs, collect the last output and return the CPU time."""
        cpu_at_stop, asked = self.usage.sampled_cpu, self._seconds()
        unflushed, printed = b"", 0
        if stop in ("wall", "cpu"):
            self._handle(self._everything.poll(0))
            unflushed, printed = self._stdout.unflushed(descendants(os.getpid())), self._stdout.size
            # Solvers print their statistics and best cost when they are asked to stop.
            interrupted = ask_to_stop(os.getpid())
            self._await_the_end(asked + grace / 2)
            living = descendants(os.getpid())
            signal_each([pid for pid in interrupted if pid in living], signal.SIGTERM)
            self._await_the_end(asked + grace)
        lingered = stop and self._seconds() - asked > LONGEST_SAMPLE_GAP
        self._kill_all()
        while self._handle(self._everything.poll(0)):
            pass
        if unflushed and self._stdout.size == printed:  # else it has flushed after all
            self._stdout.add_unflushed(unflushed, asked)
        return cpu_at_stop if lingered else self.usage.cpu_time()

    def close(self) -> None:
        self._kill_all()
        for stream in self._streams.values():
            stream.close()
        if self._yielding:
            _change_policy(os.SCHED_BATCH, os.SCHED_OTHER)  # which the next run inherits

    @cached_property
    def _interference(self) -> Interference:
        return Interference(self._machine, self._counters, self._started, self._own_cpu)

    def _seconds(self) -> float:
        """The run's own clock, which stands still while the watcher holds it."""
        return max(time.monotonic() - self._started - self.held(), 0.0)

    def _await_the_end(self, second: float) -> None:
        while not self.childless and (left := second - self._seconds()) > 0:
            if self._wakeups.stop_requested:
                raise Interrupted
            self._wait(min(left, LONGEST_SAMPLE_GAP))

    def _wait(self, seconds: float) -> None:
        seconds = max(seconds, 0)
        if self._trickling:
            # Waking for each line would take the core from a solver that flushes often.
            self._trickling = False
            select.select([self._wakeups.fd], [], [], min(seconds, _TRICKLE_PAUSE))
            seconds = 0
        self._handle(self._everything.poll(seconds * 1000))

    def _handle(self, events: list[tuple[int, int]]) -> bool:
        for descriptor, _ in events:
            if descriptor == self._wakeups.fd:
                self._wakeups.clear()
                self._reap()
            else:
                self._read(self._streams[descriptor])
        return bool(events)

    def _read(self, stream: Stream) -> None:
        self._trickling = stream.read(self._lasted or self._seconds())
        if stream.is_flooding and not self._yielding:
            # We then never interrupt the solver, and so take a full pipe at a time.
            self._yielding = _change_policy(os.SCHED_OTHER, os.SCHED_BATCH)

    def _reap(self) -> None:
        while not self.childless:
            ended = None
            try:
                if self._seconds() >= SHORTEST_RUN and self.status is None and self._has_ended():
                    ended = self._seconds()
                    self._interference.sample_ended(self._pid)
                pid, status, account = os.wait4(-1, os.WNOHANG)
            except ChildProcessError:
                self.childless = True
                return
            if pid == 0:
                return
            if pid == self._pid:
                self._exited_after, self.status = ended or self._seconds(), status
            self.usage.add_reaped(account)

    def _has_ended(self) -> bool:
        flags = os.WEXITED | os.WNOHANG | os.WNOWAIT
        return bool(self._pid and os.waitid(os.P_PID, self._pid, flags))

    def _kill_all(self) -> None:
        self._reap()
        if not self.childless:
            self.usage.sample()
        while not self.childless:
            signal_each(descendants(os.getpid()), signal.SIGKILL)
            select.select([self._wakeups.fd], [], [], LONGEST_SAMPLE_GAP)
            self._wakeups.clear()
            self._reap()


def _change_policy(old: int, new: int) -> bool:
    with suppress(OSError):
        if os.sched_getscheduler(0) == old:
            os.sched_setscheduler(0, new, os.sched_param(0))
            return True
    return False


def _earlier_stages(noted: Capture) -> str | None:
    lines = noted.kept().splitlines()
    codes = {int(code) for line in lines for code in line.split()[:-1] if code.isdigit()}
    return " ".join(map(str, sorted(codes - {0}))) or None
