"""Works through a task file on this machine, detached from whoever submitted it.

It forks the workers, replaces those that are killed, and writes the heartbeat. It works
inside the submission's own folder, by relative paths, so the experiment folder may be moved
under it.
"""

from __future__ import annotations

import json
import mmap
import os
import select
import signal
import socket
import struct
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import islice
from typing import Any

from . import processes
from .observer import Company
from .processes import Interrupted, Wakeups
from .scratch import remove_tree
from .sharing import claim_name
from .tasks import CANCEL, DROPPED, HEARTBEAT, RESERVE, TASKS, Dropped, Recipe, Task
from .worker import MOST_PROBLEMS, Worker
from .writer import AttemptWriter

_TICKET = struct.Struct("qq")  # a task's offset and length
_SEAT = struct.Struct("qqd?")  # a worker's ticket, since when, and whether it has its cores
_MOST_DEATHS_PER_TASK = 3
_FATAL = 3
_QUEUED_SECONDS = 3
_SHORTEST_TURN = 0.05  # seconds; a claim lasts for as many runs as start within it
_FIRST_POLL, _LONGEST_POLL = 0.001, 0.02

Ticket = tuple[int, int]


def main() -> None:
    """Takes Supervisor's arguments as JSON, and closes stdout once it is running."""
    if os.fork():
        os._exit(0)  # leave the submitter's tree, which Jupyter kills with the kernel
    orders = json.loads(sys.argv[1])
    afterwards = orders.pop("afterwards")
    Supervisor(**orders).run()
    if afterwards:
        os.execv(afterwards[0], afterwards)


class Supervisor:
    """Workers claim `cores` against all others in their `realm`. With none, they are not pinned."""

    def __init__(
        self,
        attempts: str,
        workers: int,
        cores: list[int],
        realm: str,
        process_tag: int,
        scratch: str,
    ) -> None:
        self._attempts, self._process_tag, self._scratch = attempts, process_tag, scratch
        self._seat_count, self._cores, self._realm = workers, cores, realm
        self._tasks = os.open(TASKS, os.O_RDONLY)
        self._lines = open(TASKS, "rb")  # noqa: SIM115
        self._recipe = Recipe.decode(self._lines.readline())
        # One pipe of fixed-size tickets hands out the tasks in order, with no round trip.
        self._ticket_out, self._ticket_in = os.pipe()
        self._problem_out, self._problem_in = os.pipe()
        self._seats = mmap.mmap(-1, _SEAT.size * workers)
        self._workers: dict[int, int] = {}
        self._deaths: dict[Ticket, int] = {}
        self._problems: dict[str, None] = {}
        self._outcome: str | None = None
        self._wakeups = Wakeups()

    def run(self) -> None:
        with open(RESERVE, "wb") as reserve:
            reserve.write(os.urandom(1 << 16))
        processes.set_process_tag(self._process_tag)
        processes.adopt_orphans()
        self._beat("running")
        os.dup2(2, 1)
        try:
            for seat in range(self._seat_count):
                self._start_worker(seat, (0, 0))
            self._attend()
        except OSError as error:
            self._problems[_failure(error)] = None
            self._outcome = "failed"
        finally:
            self._stop_workers()
        for name in (RESERVE, TASKS, f"{self._scratch}-seen"):
            with suppress(OSError):
                remove_tree(name)
        try:
            self._beat(self._outcome or "finished")
        except OSError as error:
            sys.exit(_failure(error))  # into the log, which is open already

    def _attend(self) -> None:
        tickets, race = self._tickets(), Dropped(DROPPED)
        next_beat = time.monotonic() + 0.2
        while self._workers and not self._outcome:
            feeding = [self._ticket_in] if self._ticket_in >= 0 else []
            _, ready, _ = select.select([self._wakeups.fd, self._problem_out], feeding, [], 0.2)
            if ready:
                self._feed(tickets)
            self._wakeups.clear()
            self._reap()
            self._collect_problems()
            if os.path.exists(CANCEL):
                self._outcome = "cancelled"
            elif race.decided:
                self._outcome = self._outcome or "finished"
            elif self._wakeups.stop_requested:
                self._outcome = "interrupted"
            elif time.monotonic() >= next_beat:
                self._beat("running")
                next_beat = time.monotonic() + 1

    def _tickets(self) -> Iterator[bytes]:
        offset = self._lines.tell()
        for line in self._lines:
            yield _TICKET.pack(offset, len(line))
            offset += len(line)

    def _feed(self, tickets: Iterator[bytes]) -> None:
        batch = b"".join(islice(tickets, select.PIPE_BUF // _TICKET.size))
        if batch:
            os.write(self._ticket_in, batch)
        else:
            os.close(self._ticket_in)
            self._ticket_in = -1

    def _start_worker(self, seat: int, first: Ticket) -> None:
        parent = os.getpid()
        pid = os.fork()
        if pid:
            self._workers[pid] = seat
            return
        code = _FATAL
        try:
            if self._ticket_in >= 0:
                os.close(self._ticket_in)
            processes.signal_when_parent_dies(signal.SIGTERM)
            self._work(seat, first, parent)
            code = 0
        except Interrupted:
            code = 1
        except Exception as error:
            self._report(_failure(error))
        finally:
            os._exit(code)

    def _work(self, seat: int, ticket: Ticket, parent: int) -> None:
        recipe, at = self._recipe, seat * _SEAT.size
        home = os.open(os.curdir, os.O_PATH)  # the worker leaves it, and it may be moved
        race = Dropped(f"/proc/self/fd/{home}/{DROPPED}") if os.path.exists(DROPPED) else None
        writer = AttemptWriter(self._attempts, recipe, f"w{seat}")
        scratch = f"{self._scratch}-{seat}"
        company = Company(f"{self._scratch}-seen", False) if self._seat_count > 1 else None
        worker = Worker(recipe, writer, scratch, self._report, company)
        first = seat * min(each.cpus for each in recipe.configurations)
        cores = Cores(self._cores[first:] + self._cores[:first], self._realm, worker.meter.wakeups)

        def make(task: Task, ticket: Ticket = (0, 0)) -> None:
            """A repeat has no ticket, so it is neither shown nor tried again after a death."""
            configuration = recipe.configurations[task.configuration]
            if not (race and race.skips(configuration.name)):
                _SEAT.pack_into(self._seats, at, *ticket, time.monotonic(), False)
                if self._cores:
                    cores.pin(configuration.cpus)
                _SEAT.pack_into(self._seats, at, *ticket, time.monotonic(), bool(ticket[1]))
                worker.run(task)
            _SEAT.pack_into(self._seats, at, 0, 0, 0, False)

        try:
            if self._wakeups.stop_requested or os.getppid() != parent:
                raise Interrupted
            while True:
                if ticket[1]:
                    make(self._task(ticket), ticket)
                # A race may be decided at any time, so its repeats cannot wait for the end.
                for task in worker.repeats.due() if race else ():
                    make(task)
                if not (packed := os.read(self._ticket_out, _TICKET.size)):
                    break
                ticket = _TICKET.unpack(packed)
            for task in worker.repeats.due():
                make(task)
        finally:
            worker.close()

    def _task(self, ticket: Ticket) -> Task:
        return Task.of(json.loads(os.pread(self._tasks, ticket[1], ticket[0])))

    def _report(self, problem: str) -> None:
        os.write(self._problem_in, os.fsencode(problem)[: select.PIPE_BUF - 1] + b"\0")

    def _collect_problems(self) -> None:
        if select.select([self._problem_out], [], [], 0)[0]:
            for problem in os.read(self._problem_out, 1 << 16).split(b"\0")[:-1]:
                self._problems[problem.decode(errors="replace")] = None

    def _reap(self) -> None:
        for pid, seat in list(self._workers.items()):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if not ended:
                continue
            del self._workers[pid]
            code = os.waitstatus_to_exitcode(status)
            if code == _FATAL:
                self._outcome = "failed"
            elif code:
                processes.kill_children(sparing=self._workers)
                self._start_worker(seat, self._second_chance(seat))

    def _second_chance(self, seat: int) -> Ticket:
        offset, length, *_ = _SEAT.unpack_from(self._seats, seat * _SEAT.size)
        ticket = (offset, length)
        self._deaths[ticket] = self._deaths.get(ticket, 0) + 1
        if length and self._deaths[ticket] >= _MOST_DEATHS_PER_TASK:
            self._report(
                f"The worker was killed {_MOST_DEATHS_PER_TASK} times while it ran "
                f"{self._task(ticket).instance}, so that run stays pending. If the machine ran "
                "out of memory, set `memory_limit`; then submit again."
            )
            _SEAT.pack_into(self._seats, seat * _SEAT.size, 0, 0, 0, False)
            return (0, 0)
        return ticket

    def _stop_workers(self) -> None:
        if self._ticket_in >= 0:
            os.close(self._ticket_in)
        for number in (signal.SIGTERM, signal.SIGCONT):  # one may have been stopped
            processes.signal_each(list(self._workers), number)
        for pid in self._workers:
            os.waitpid(pid, 0)
        self._workers.clear()
        processes.kill_children(sparing=self._workers)
        self._collect_problems()

    def _beat(self, state: str) -> None:
        heartbeat = {
            "state": state,
            "process": processes.identity(os.getpid()),
            "running": list(self._running()) if state == "running" else [],
            "problems": list(self._problems)[:MOST_PROBLEMS],
            "queued": state == "running" and self._is_queued(),
        }
        with open(f"{HEARTBEAT}.new", "w") as file:
            json.dump(heartbeat, file)
        os.replace(f"{HEARTBEAT}.new", HEARTBEAT)

    def _is_queued(self) -> bool:
        seats = [seat[2:] for seat in _SEAT.iter_unpack(self._seats[:]) if seat[1]]
        long_ago = time.monotonic() - _QUEUED_SECONDS
        return bool(seats) and all(since < long_ago and not runs for since, runs in seats)

    def _running(self) -> Iterator[list[Any]]:
        for offset, length, since, runs in _SEAT.iter_unpack(self._seats[:]):
            if not runs:
                continue
            # A seat can be read while its worker rewrites it; the next beat will be whole.
            with suppress(ValueError):
                task = self._task((offset, length))
                name = self._recipe.configurations[task.configuration].name
                yield [task.instance, name, task.repetition, round(time.monotonic() - since, 1)]


class Cores:
    """Shares a machine's cores among all the workers on it, of whichever experiment or user.

    `pool` has the CPUs to use, the favourite first.
    """

    def __init__(self, pool: list[int], realm: str, wakeups: Wakeups) -> None:
        self._pool, self._realm, self._wakeups = pool, realm, wakeups
        self._held: dict[int, socket.socket] = {}
        self._since = 0.0

    def pin(self, count: int) -> None:
        """Wait until that many cores are ours alone, and move this process onto them."""
        if len(self._held) == count and time.monotonic() - self._since < _SHORTEST_TURN:
            return
        self._pool.sort(key=lambda cpu: cpu not in self._held)
        self._release()
        if not self._take(count, is_next=False):
            self._queue(count)
        self._since = time.monotonic()
        os.sched_setaffinity(0, self._held)

    def _queue(self, count: int) -> None:
        """Become next in line for every core, in one order for all, so that none starves."""
        with ExitStack() as turns:
            for cpu in sorted(self._pool):
                pause = _FIRST_POLL
                while not (turn := self._claim("next", cpu)):
                    pause = self._sleep(pause)
                turns.enter_context(turn)
            pause = _FIRST_POLL
            while not self._take(count, is_next=True):
                pause = self._sleep(pause)

    def _take(self, count: int, is_next: bool) -> bool:
        for cpu in self._pool:
            if not is_next:
                if not (turn := self._claim("next", cpu)):
                    continue
                turn.close()
            if claim := self._claim("core", cpu):
                self._held[cpu] = claim
                if len(self._held) == count:
                    return True
        self._release()
        return False

    def _release(self) -> None:
        while self._held:
            self._held.popitem()[1].close()

    def _claim(self, kind: str, cpu: int) -> socket.socket | None:
        return claim_name(f"{self._realm}/{kind}/{cpu}")

    def _sleep(self, pause: float) -> float:
        if self._wakeups.stop_requested:
            raise Interrupted
        time.sleep(pause)
        return min(2 * pause, _LONGEST_POLL)


def _failure(error: Exception) -> str:
    return (
        f"The runs had to stop: {error}. What was measured is kept. Mend the cause "
        "(a full disk or quota, a folder that is gone or read-only) and submit again."
    )
