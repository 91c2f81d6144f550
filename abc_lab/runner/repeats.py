"""Decides which runs are made again because the machine, and not the solver, shaped them."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from .measure import STOP_SIGNALS
from .tasks import Recipe, Task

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


def seems_killed(facts: Facts, stderr: bytes) -> bool:
    """Whether a signal that we did not send has ended the run, or a process behind its wrapper."""
    if facts.get("stop") not in (None, "prepare"):
        return False
    codes = {str(facts.get("exit_code")), *(facts.get("stages") or "").split()}
    said = _SHELL_SAW_A_KILL.search(stderr[-1000:])
    return facts.get("signal") in STOP_SIGNALS or bool(codes & _KILL_CODES or said)


def has_late_costs(facts: Facts, held_back: bool) -> bool:
    """Whether the run's costs waited in its buffer, so that their times are wrong."""
    if not facts.get("costs") or facts["wall_time"] < _LONG_RUN:
        return False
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
        """0 unless it is disturbed. results/interference.py has the same rule for stored runs."""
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
