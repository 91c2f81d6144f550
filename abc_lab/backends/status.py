"""A snapshot of an experiment's progress, and how a waiting script shows it."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from abc_lab.backends.protocol import RunningRun
from abc_lab.overview import Overview, Shown
from abc_lab.store.folder import STATUSES
from abc_lab.store.session import current_session
from abc_lab.wording import counted, duration, listed, printable, say

_SECONDS_BETWEEN_LINES = 30
_KINDS = ("ok", "unsolved", "disputed", "wrong", *STATUSES[1:])

# By configuration, how many `ok` runs are wrong, unsolved or disputed.
Doubts = dict[str, dict[str, int]]


@dataclass(frozen=True, repr=False)
class Status(Shown):
    name: str
    state: str  # running, stuck, finished, cancelled, or stopped by a fault
    backend: str
    configurations: dict[str, dict[str, int]]  # the number of runs by status
    running: list[RunningRun]
    jobs: dict[str, int]  # on a pool: idle, running and held
    errors: list[dict[str, Any]]  # the latest: instance, configuration, repetition, reason
    problems: list[str]
    seconds_left: float | None
    still_in: list[str] | None = None  # in a race: the configurations that have not dropped out
    spared: int = 0  # the runs that a race has made needless; `counts` has them as pending
    winner: str | None = None  # of a race that is over, and not too close to call
    setting_up: bool = False  # `setup` or a build is running, and the counts are from before it
    _doubts: Doubts = field(default_factory=dict)  # known once the runs are judged

    @property
    def counts(self) -> dict[str, int]:
        return {each: sum(by[each] for by in self.configurations.values()) for each in STATUSES}

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    @property
    def pending(self) -> int:
        return self.counts["pending"] - self.spared

    @property
    def done(self) -> int:
        return self.total - self.counts["pending"]

    @property
    def summary(self) -> str:
        if self.setting_up:
            return f"{self.name}: running its setup"
        text = f"{self.name}: {self.state}, {self.done:,} of {counted(self.total, 'run')}"
        if self.done:
            text += f" ({tally(split_counts(self.counts, self._doubts) | {'pending': 0})})"
        if self.still_in is not None:
            text += f"; {self._race()}"
        if any(self.jobs.values()):
            text += f"; jobs: {tally(self.jobs)}"
        if self.state == "running" and self.seconds_left:
            about = "about" if self.still_in is None else "at most about"
            text += f"; {about} {duration(max(round(self.seconds_left), 1))} left"
        return text

    def _race(self) -> str:
        still_in = self.still_in or []
        if self.state == "finished" and len(still_in) == 1:
            return f"{listed(still_in)} won the race"
        if self.state == "finished":
            return f"the race ran out of instances with {listed(still_in)} still in"
        return f"still in the race: {listed(still_in)}"

    def _runs_of(self, configuration: str) -> str:
        counts = split_counts(self.configurations[configuration], self._doubts, configuration)
        if self.still_in is not None and not (self.pending and configuration in self.still_in):
            counts["not needed"] = counts.pop("pending")
        return f"{configuration}: {tally(counts)}"

    def _overview(self) -> Overview:
        lists = {
            "Runs": list(map(self._runs_of, self.configurations)),
            "Running": [
                f"{run.instance} under {run.configuration}, for {duration(run.seconds)}"
                for run in self.running[:10]
            ],
            "Latest errors": [
                f"{error['instance']} under {error['configuration']}: {error['reason']}"
                for error in self.errors
            ],
            "Problems": self.problems,
        }
        facts = {name: "\n".join(lines) for name, lines in lists.items() if lines}
        return Overview(self.summary, facts, verbatim=tuple(facts))


class ProgressLines:
    """Says each new problem at once, and the progress at intervals and at the end."""

    def __init__(self, write: Callable[[str], None] = say) -> None:
        self._write = write
        self._said: set[str] = set()
        self._last_line = time.monotonic()

    def problems(self, status: Status) -> None:
        for problem in status.problems:
            if problem not in self._said:
                self._said.add(problem)
                self._write(problem)

    def __call__(self, status: Status) -> None:
        if status.state != "running" and current_session().tells_outcome:
            return
        self.problems(status)
        if status.state != "running" or time.monotonic() > self._last_line + _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            self._write(status.summary)


@contextmanager
def progress_display(wanted: bool) -> Iterator[Callable[[Status], None]]:
    """A bar on a terminal, else a line now and then."""
    lines = ProgressLines()
    if not (wanted and sys.stderr.isatty()):
        yield lines if wanted else lambda status: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    columns = BarColumn(bar_width=24), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), auto_refresh=False) as bar:
        task = bar.add_task("")

        def show(status: Status) -> None:
            lines.problems(status)
            summary = printable(status.summary)
            bar.update(
                task,
                total=status.done + status.pending or None,
                completed=status.done,
                description=summary,
                refresh=True,
            )

        yield show


def split_counts(
    counts: Mapping[str, int], doubts: Doubts, configuration: str | None = None
) -> dict[str, int]:
    """A run that ended well is not ok if it is wrong, disputed or unsolved."""
    chosen = (each for name, each in doubts.items() if configuration in (None, name))
    doubted = sum(map(Counter, chosen), Counter[str]())
    split = {kind: counts.get(kind, doubted[kind]) for kind in _KINDS}
    return split | {"ok": max(split["ok"] - doubted.total(), 0)}


def tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
