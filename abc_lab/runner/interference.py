"""What the kernel tells of how others got in a run's way, and which runs are then made again.

docs/measuring.md defines the facts.
"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from .processes import LONGEST_SAMPLE_GAP, STOP_SIGNALS, TICKS, Tree, Usage, read_proc
from .tasks import Recipe, Task

SHORTEST_RUN = 0.01  # below it nothing is read, as nothing could be told
_OLDEST_READING = 0.03
_SHORTEST_FREEZE = 0.2
_SHORTEST_FOR_THREADS = 0.1
_MANY_THREADS, _GAP_FOR_MANY_THREADS = 8, 0.25
# Positions in stat_fields, and in a CPU's line of /proc/stat.
_STATE, _FLAGS, _CHILD_FAULTS, _THREADS, _PENDING, _PROCESSOR, _STEAL = 0, 6, 8, 17, 28, 36, 8
_EXITING, _KILL_PENDING = 1 << 2, 1 << 8  # bits of the flags, and of the pending signals

# The seconds that a run has lost, for each unit of a stored fact. Swapping is counted in pages.
LOSSES = {"waited": 1, "stolen": 1, "throttled": 1, "paused": 1, "swapped": 0.0005}
LEAST_LOSS = 0.03  # even an idle machine takes a few milliseconds from a run now and then
_MOST_REPEATS = 2
_BUDGET = 0.25  # of the time of the first attempts
_PROBE_SECONDS, _IDLE_SHARE = 0.05, 0.9
# A shell exits with 128 + N for a child's signal N. Python's `sys.exit(-N)` gives 256 - N.
_KILL_CODES = {str(code) for number in STOP_SIGNALS for code in (128 + number, 256 - number)}
_SHELL_SAW_A_KILL = re.compile(rb"^(.*: line \d+: +\d+ )?(Killed|Terminated)\b", re.MULTILINE)
_LONG_RUN, _TOGETHER = 0.2, 0.01  # seconds
_FLOOD_BYTES = 1 << 20  # which a terminal would slow, and which flushes itself often enough

Facts = dict[str, Any]


class Counters(NamedTuple):
    at: float
    stolen: dict[int, float]  # by CPU
    throttled: list[float]  # by quota
    swapped_in: int
    own_wait: float


class Machine:
    """Reads the machine's counters between runs. One reading serves several short ones."""

    def __init__(self) -> None:
        self.memory_kills = MemoryKills()
        self._quotas = cpu_quotas()
        self._has_swap = read_proc("/proc/swaps").count(b"\n") > 1
        self._latest: Counters | None = None

    def recent(self) -> Counters:
        if self._latest and time.monotonic() - self._latest.at < _OLDEST_READING:
            return self._latest
        return self.read()

    def read(self) -> Counters:
        rows = (line.split() for line in read_proc("/proc/stat").splitlines() if line[:3] == b"cpu")
        stolen = {int(row[0][3:]): int(row[_STEAL]) / TICKS for row in rows if row[0] != b"cpu"}
        paging = read_proc("/proc/vmstat") if self._has_swap else b""
        self._latest = Counters(
            time.monotonic(),
            stolen,
            [quota.throttled() for quota in self._quotas],
            _counter(paging, b"pswpin"),
            _scheduled("/proc/self")[1],
        )
        return self._latest


class Interference:
    """Follows a run that has lasted `SHORTEST_RUN`. The arguments date from its start."""

    def __init__(self, machine: Machine, before: Counters, started: float, own_cpu: float) -> None:
        self._machine, self._before = machine, before
        self._cores = os.sched_getaffinity(0)
        self._core = pinned_core()
        self._threads: dict[str, tuple[float, float]] = {}  # the seconds each has run and waited
        self._paused = self._waited = self._runnable = 0.0
        self._cpu_at_sample = 0.0
        self._own_wait = self._before.own_wait
        self._own_cpu = self._own_cpu_at_start = self._own_cpu_at_tally = own_cpu
        self._sampled = self._tallied = started

    def sample(self, tree: Tree, cpu_time: float) -> None:
        now = time.monotonic()
        states, ran = {fields[_STATE] for fields in tree.values()}, cpu_time - self._cpu_at_sample
        if b"T" in states and not (ran and b"R" in states):  # else it is a portfolio taking turns
            self._paused += max(min(now - self._sampled, LONGEST_SAMPLE_GAP) - ran, 0)
        self._cpu_at_sample = cpu_time
        self._notice_freeze(now)
        threads = sum(int(fields[_THREADS]) for fields in tree.values())
        if threads <= _MANY_THREADS or now - self._tallied > _GAP_FOR_MANY_THREADS:
            self._tally([path for pid in tree for path in _threads_of(pid, tree[pid])], now)
        if tree and len(self._cores) > 1:
            self._core = int(tree[max(tree)][_PROCESSOR])

    def sample_ended(self, pid: int) -> None:
        """The last look at the command, before it is reaped."""
        now = time.monotonic()
        self._notice_freeze(now)
        self._tally([f"/proc/{pid}/task/{pid}"], now)

    def facts(self, wall_time: float, usage: Usage) -> dict[str, Any]:
        """Call it as the run ends. Whatever is zero is left out."""
        before, after, cores = self._before, self._machine.read(), len(self._cores)
        threads = round(self._runnable / wall_time) if wall_time > _SHORTEST_FOR_THREADS else 0
        used = max(min(threads, cores), 1)
        not_running = wall_time - usage.cpu_time() / used
        # On cores that were busy with the run itself, its threads only waited for each other.
        unserved = cores * wall_time - usage.cpu_time() - (self._own_cpu - self._own_cpu_at_start)
        awake = min(max(self._runnable, usage.cpu_time()) / wall_time, 1)
        stolen = (after.stolen.get(cpu, 0) - before.stolen.get(cpu, 0) for cpu in self._cores)
        throttled = (now - then for now, then in zip(after.throttled, before.throttled))
        lost = {
            "waited": min(self._waited, unserved) / used,
            "stolen": sum(stolen) / cores * awake,
            "throttled": min(max(throttled, default=0), not_running),
            "paused": self._paused,
        }
        return {
            "core": self._core,
            "threads": threads,
            "swapped": min(after.swapped_in - before.swapped_in, usage.major_faults) or None,
            **{kind: round(min(s, wall_time), 3) for kind, s in lost.items() if s >= 0.001},
        }

    def _notice_freeze(self, now: float) -> None:
        """A frozen container or a paused machine gets no signal, but we then wake late."""
        cpu, wait = time.process_time(), _scheduled("/proc/self")[1]
        accounted = LONGEST_SAMPLE_GAP + (cpu - self._own_cpu) + (wait - self._own_wait)
        if (late := now - self._sampled - accounted) > _SHORTEST_FREEZE:
            self._paused += late
        self._sampled, self._own_cpu, self._own_wait = now, cpu, wait

    def _tally(self, threads: list[str], now: float) -> None:
        ran = waited = 0.0
        for thread in threads:
            then, seen = self._threads.get(thread, (0.0, 0.0)), _scheduled(thread)
            if seen >= then:
                ran, waited = ran + seen[0] - then[0], waited + seen[1] - then[1]
                self._threads[thread] = seen
        own = self._own_cpu - self._own_cpu_at_tally
        unserved = len(self._cores) * (now - self._tallied) - ran
        self._waited += max(min(waited, unserved) - own, 0)
        self._runnable += ran + waited
        self._tallied, self._own_cpu_at_tally = now, self._own_cpu


class OutOfMemory:
    """Tells whether the kernel has killed one of a run's processes for memory.

    A wrapper or a pipe hides the signal, and the count of kills includes those of other runs. So
    a kill is this run's if one of its processes ends at the same sample, or at the next.
    """

    def __init__(self, kills: MemoryKills) -> None:
        self.struck = False
        self._kills, self._count = kills, kills.count()
        self._living: set[tuple[int, bytes]] = set()
        self._had_a_kill = False

    def sample(self, tree: Tree) -> None:
        """Call it once more, with no processes, as the run ends."""
        living = {
            (pid, fields[_CHILD_FAULTS])  # which changes when it reaps a child that we never saw
            for pid, fields in tree.items()
            if not (int(fields[_FLAGS]) & _EXITING or int(fields[_PENDING]) & _KILL_PENDING)
        }
        count = self._kills.count()  # which rises before the signal is sent
        has_a_kill, has_a_death = count > self._count, not (living and self._living <= living)
        self.struck |= has_a_death and (has_a_kill or self._had_a_kill)
        self._count, self._living, self._had_a_kill = count, living, has_a_kill


def pinned_core() -> int | None:
    cores = os.sched_getaffinity(0)
    return cores.pop() if len(cores) == 1 else None


def _threads_of(pid: int, fields: list[bytes]) -> list[str]:
    names = [str(pid)]
    if int(fields[_THREADS]) > 1:
        with suppress(OSError):
            names = os.listdir(f"/proc/{pid}/task")
    return [f"/proc/{pid}/task/{name}" for name in names]


def _scheduled(thread: str) -> tuple[float, float]:
    """The seconds for which it has run, and those for which it was ready and did not."""
    ran, waited, *_ = read_proc(f"{thread}/schedstat").split() or (0, 0)
    return int(ran) / 1e9, int(waited) / 1e9


class Quota(NamedTuple):
    cores: float
    folder: str

    def throttled(self) -> float:
        """The seconds for which the group has been held back so far."""
        counts = _words(f"{self.folder}/cpu.stat")
        said = dict(zip(counts[::2], counts[1::2]))
        return int(said.get("throttled_usec", 0)) / 1e6 + int(said.get("throttled_time", 0)) / 1e9


def cpu_quotas(process: str = "/proc/self") -> list[Quota]:
    quotas = []
    for folder in _groups("cpu", process):
        limit = _words(f"{folder}/cpu.max") or [
            *_words(f"{folder}/cpu.cfs_quota_us"),
            *_words(f"{folder}/cpu.cfs_period_us"),
        ]
        if limit and limit[0].isdecimal():  # else "max", or -1
            quotas.append(Quota(int(limit[0]) / int(limit[1]), folder))
    return quotas


class MemoryKills:
    """Counts the processes that the kernel has killed for memory, ours and our neighbours'."""

    def __init__(self, process: str = "/proc/self") -> None:
        # The nearest group that counts them is ours. A group below it is the solver's own limit.
        names = ("memory.events", "memory.events.local", "memory.oom_control")
        files = [f"{group}/{name}" for group in _groups("memory", process) for name in names]
        self._file = next(filter(os.path.exists, reversed(files)), "/proc/vmstat")

    def count(self) -> int:
        return _counter(read_proc(self._file), b"oom_kill")


def _counter(content: bytes, name: bytes) -> int:
    return int(content.partition(b"\n%s " % name)[2].partition(b"\n")[0] or 0)


def _groups(controller: str, process: str) -> Iterator[str]:
    """The folder of each visible control group above the process, down to its own, in v1 and v2."""
    own = {}
    for line in os.fsdecode(read_proc(f"{process}/cgroup")).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own["cgroup" if controllers else "cgroup2"] = path
    for line in os.fsdecode(read_proc(f"{process}/mountinfo")).splitlines():
        place, _, system = line.partition(" - ")
        kind, options = system.partition(" ")[0], system.rpartition(" ")[2].split(",")
        if kind in own and (kind == "cgroup2" or controller in options):
            root, mounted_at = place.split()[3:5]
            below = os.path.relpath(own[kind], root).split("/")
            below = [] if below[0] in (os.curdir, os.pardir) else below
            for depth in range(len(below) + 1):
                yield os.path.join(mounted_at, *below[:depth])


def _words(path: str) -> list[str]:
    return read_proc(path).decode().split()


def seems_killed(facts: Facts, stderr: bytes) -> bool:
    """Whether a signal that we did not send has ended the run, or a process behind its wrapper."""
    if facts.get("stop") not in (None, "prepare"):
        return False
    codes = {str(facts.get("exit_code")), *(facts.get("stages") or "").split()}
    said = _SHELL_SAW_A_KILL.search(stderr[-1000:])
    return facts.get("signal") in STOP_SIGNALS or bool(codes & _KILL_CODES or said)


def has_late_costs(facts: Facts, held_back: bool) -> bool:
    """Whether the run's costs waited in its buffer, and so are late or lost."""
    if facts.get("wall_time", 0) < _LONG_RUN:
        return False
    if not facts.get("costs"):
        return held_back and not facts["stdout_bytes"]
    times = [float(point.partition(" ")[0]) for point in facts["costs"].split(";")]
    all_at_once = len(times) > 1 and times[0] > max(times[-1] - _TOGETHER, _LONG_RUN)
    return (held_back or all_at_once) and (facts["stdout_bytes"] or 0) < _FLOOD_BYTES


class _Due(NamedTuple):
    """A disturbed run's best attempt so far."""

    share_lost: float
    seconds: float
    repeats: int
    task: Task


class Repeats:
    """A worker's disturbed runs. They wait for its end, when the machine may be quiet again."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._due: dict[int, _Due] = {}  # by run
        self._budget = 0.0  # seconds
        self._has_repeated = False

    def note(self, task: Task, facts: Facts) -> bool:
        """Whether this attempt is to be stored: a first one, or one that lost less."""
        seconds, best = facts.get("wall_time", 0), self._due.get(task.run)
        self._budget += -seconds if best else seconds * _BUDGET
        if best:
            facts["repeat"] = best.repeats + 1
        if best and self._share_lost(facts) >= best.share_lost:
            self._due[task.run] = best._replace(repeats=best.repeats + 1)
            return False
        self.replace(task, facts)
        return True

    def replace(self, task: Task, facts: Facts) -> None:
        """Take this for the run's best attempt."""
        self._due.pop(task.run, None)
        if share := self._share_lost(facts):
            self._due[task.run] = _Due(share, facts["wall_time"], facts.get("repeat", 0), task)

    def due(self) -> Iterator[Task]:
        """Those to make now, the most disturbed first, within the budget."""
        for _ in range(_MOST_REPEATS):
            for best in sorted(self._due.values(), key=lambda each: -each.share_lost):
                if best.repeats < _MOST_REPEATS and self._affords(best.seconds):
                    self._has_repeated = True
                    yield best.task

    def saved(self) -> list[Any]:
        """As JSON, to last over a checkpoint."""
        return [self._budget, self._has_repeated, *self._due.values()]

    def restore(self, saved: list[Any]) -> None:
        self._budget, self._has_repeated, *rows = saved
        due = (_Due._make([*row[:-1], Task.of(row[-1])]) for row in rows)
        self._due = {each.task.run: each for each in due}

    def _affords(self, seconds: float) -> bool:
        # A job of one or two runs could never pay for a repeat, though its experiment can.
        return seconds <= self._budget or (not self._has_repeated and _is_core_idle())

    def _share_lost(self, facts: Facts) -> float:
        """0 unless it is disturbed. results/judge.py has the same rule for stored runs."""
        recipe = self._recipe
        # The kernel counts some seconds under two causes, so they are not added.
        lost: float = max((facts.get(cause) or 0) * unit for cause, unit in LOSSES.items())
        if lost <= LEAST_LOSS or (recipe.on_cpu_clock and facts["stop"] != "wall"):
            return 0
        share: float = lost / facts["wall_time"]
        return share if share > recipe.disturbed_share else 0


def _is_core_idle() -> bool:
    begun, used = time.monotonic(), time.process_time()
    while time.process_time() - used < _PROBE_SECONDS * _IDLE_SHARE:
        pass
    return time.monotonic() - begun < _PROBE_SECONDS
