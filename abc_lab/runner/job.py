"""Works through a cluster job's runs, on a node.

The job is started anew each time it gets a node, and on HTCondor after each checkpoint. It goes
on from the attempts that it finds. A task of a Slurm array runs a job for each of its workers.
"""

from __future__ import annotations

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, zip_longest
from typing import Any, NamedTuple

from . import node, processes
from .node import AGAIN, DONE, INCOMPLETE, MORE_MEMORY, UNFIT, Orders
from .observer import Company
from .processes import Interrupted, read_proc
from .tasks import CANCEL, DROPPED, Dropped, Recipe, Task
from .worker import Worker
from .writer import AttemptWriter

_PROGRESS = "progress.json"
_FIRST_CHECKPOINT = 2.0  # seconds; early ones show the user soon whether the runs work
_LONGEST_INTERVAL = 1800.0
_CHECKPOINT_BYTES_PER_SECOND = 200_000  # a checkpoint sends all output again
_MOST_DEATHS = 3
_DIED = -1

# Of the workers' exit codes, the first of these is the task's.
_PRECEDENCE = (MORE_MEMORY, UNFIT, AGAIN, INCOMPLETE, DONE)
_REQUEUE_SECONDS = 30


def main_on_htcondor() -> None:
    """The job on HTCondor. Takes the folder of its files, its number and the token."""
    inputs, number, token = os.path.abspath(sys.argv[1]), int(sys.argv[2]), sys.argv[3]

    def run() -> int:
        orders = Orders.read(inputs)
        if orders.token != token:  # the folder was deleted, and holds another experiment now
            return DONE
        scratch = os.environ["_CONDOR_SCRATCH_DIR"] if orders.shared_filesystem else os.getcwd()
        return Job(inputs, orders, number, scratch).run()

    sys.exit(guarded(run))


class _Progress(NamedTuple):
    """What a job must remember over a checkpoint."""

    leave: float  # by the monotonic clock
    interval: float
    writer: str | None = None
    over: bool = False
    repeats: list[Any] | None = None


class Job:
    """`is_being_ended` tells whether the scheduler may have had a hand in the last run."""

    def __init__(
        self,
        inputs: str,
        orders: Orders,
        number: int,
        scratch: str,
        is_being_ended: Callable[[], bool] = lambda: False,
    ) -> None:
        self._inputs, self._orders, self._number = inputs, orders, number
        self._scratch, self._is_being_ended = scratch, is_being_ended
        shared = orders.shared_filesystem
        self._attempts = os.path.abspath(node.ATTEMPTS if shared else node.MEASURED)
        self._home = os.path.dirname(inputs) if shared else inputs
        self._dropped = Dropped(os.path.join(self._home, DROPPED))
        self._progress_file = os.path.join(scratch, _PROGRESS)
        self._child = 0
        self._stopping = False

    def run(self) -> int:
        signal.signal(signal.SIGTERM, self._pass_on)
        processes.adopt_orphans()
        code = DONE if os.path.exists(self._progress_file) else self._apart(self._arrive)
        if code == DONE:
            for _ in range(_MOST_DEATHS):
                code = self._apart(self._work)
                if code != _DIED:
                    break
        if code == _DIED:
            node.report(
                "A job's worker was killed again and again, so its remaining runs stay pending. "
                "If the node ran out of memory, set `memory_limit`; then submit again."
            )
            code = INCOMPLETE
        if code != node.CHECKPOINT and not self._orders.shared_filesystem:
            node.hand_back()
        return code

    def _apart(self, step: Callable[[], int]) -> int:
        """Take a step in a fresh process, whose size no run then inherits from an earlier one."""
        if self._stopping:
            return AGAIN
        self._child = fork(step)
        code = os.waitstatus_to_exitcode(os.waitpid(self._child, 0)[1])
        self._child = 0
        processes.kill_children()
        return AGAIN if self._stopping else max(code, _DIED)

    def _pass_on(self, number: int, frame: object) -> None:
        self._stopping = True
        if self._child:
            processes.signal_each([self._child], number)

    def _arrive(self) -> int:
        if not self._orders.shared_filesystem:
            node.take_back()
        leave = time.monotonic() + node.allowed_seconds(self._orders.job_seconds)
        node.check_processor(self._orders)
        node.unpack(self._inputs, self._orders, self._number, self._scratch)
        self._note(_Progress(leave, _FIRST_CHECKPOINT))
        return DONE

    def _work(self) -> int:
        orders = self._orders
        with open(self._progress_file) as file:
            progress = _Progress(*json.load(file))
        if progress.over:
            return AGAIN
        place = node.Place(self._scratch, orders)
        recipe = place.recipe()
        place.set_environment()
        node.check_needs(orders, recipe.workdir, place.programs)
        writer = AttemptWriter(self._attempts, recipe, orders.label(self._number), progress.writer)
        size_at_start = writer.size
        scratch = os.path.join(self._scratch, "worker")
        company = Company(f"{self._inputs}/seen", True) if orders.shared_filesystem else None
        worker = Worker(recipe, writer, scratch, node.report, company, self._vet)
        if progress.repeats:
            worker.repeats.restore(progress.repeats)
        sending = min(writer.size / _CHECKPOINT_BYTES_PER_SECOND, _LONGEST_INTERVAL)
        due = time.monotonic() + max(progress.interval, sending)
        try:
            for task, bundled in self._remaining(place, recipe):
                if self._is_called_off():
                    break
                # Whatever the clock says, each start and each interval makes a run.
                now = time.monotonic()
                needed = max(bundled, 1) * orders.run_seconds
                over = writer.size > 0 and now + needed > progress.leave
                if over and orders.shared_filesystem:
                    return AGAIN
                # A checkpoint can cost the slot, so none is taken within a bundle.
                is_due = bundled and writer.size > size_at_start and now > due
                if over or (is_due and not orders.shared_filesystem):
                    # The next node starts from the last checkpoint, so one precedes leaving.
                    interval = min(2 * progress.interval, orders.checkpoint_seconds)
                    saved = writer.name, over, worker.repeats.saved()
                    self._note(_Progress(progress.leave, interval, *saved))
                    return node.CHECKPOINT
                worker.run(task)
            for task in worker.repeats.due():
                if time.monotonic() + orders.run_seconds > progress.leave or self._is_called_off():
                    break
                worker.run(task)
        except node.Unfit:
            if orders.shared_filesystem or writer.size == size_at_start:
                raise
            # The next node is to start from here. After the checkpoint, that run fails again.
            self._note(progress._replace(writer=writer.name, repeats=worker.repeats.saved()))
            return node.CHECKPOINT
        finally:
            worker.close()
        return INCOMPLETE if worker.problems else DONE

    def _vet(self, attempt: dict[str, Any], stderr: bytes, out_of_memory: bool) -> None:
        """Store no run that the scheduler has ended, or that this node could not start or hold."""
        if out_of_memory:
            raise node.LacksMemory
        if self._is_being_ended():
            raise Interrupted
        node.check_shipped(attempt)
        node.check_started(self._orders, attempt, stderr)

    def _remaining(self, place: node.Place, recipe: Recipe) -> Iterator[tuple[Task, int]]:
        """Each task, with the number of runs in its bundle if it is the first, and else 0."""
        prefix = f"{recipe.submission:06d}-{self._orders.label(self._number)}-"
        stored = _stored_runs(self._attempts, prefix)
        for bundle in place.bundles():
            tasks = [task for task in bundle if task.run not in stored]
            bundled = len(tasks)
            for task in tasks:
                if not self._dropped.skips(recipe.configurations[task.configuration].name):
                    yield task, bundled
                    bundled = 0

    def _is_called_off(self) -> bool:
        if not self._orders.shared_filesystem:
            return False
        if os.path.exists(os.path.join(self._home, CANCEL)):
            return True
        if os.path.exists(os.path.join(self._inputs, self._orders.token)):
            return False
        with suppress(OSError, ValueError):  # the files may be away for a moment
            return Orders.read(self._inputs).token != self._orders.token
        return False

    def _note(self, progress: _Progress) -> None:
        with open(self._progress_file, "w") as file:
            json.dump(progress, file)


def fork(step: Callable[[], int]) -> int:
    """Take the step in a child that ends with us, and return the child's id."""

    def bound_step() -> int:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        processes.signal_when_parent_dies(signal.SIGTERM)
        return step()

    return os.fork() or os._exit(guarded(bound_step))


def guarded(step: Callable[[], int]) -> int:
    """The step's exit code. Why it failed goes into the job's report."""
    try:
        return step()
    except Interrupted:
        return AGAIN
    except node.LacksMemory:
        return MORE_MEMORY
    except node.Unfit as reason:
        node.report(str(reason))
    except Exception as error:
        node.report(
            f"A job had to stop: {error}. What was measured is kept. Mend the cause (a full disk "
            "or quota, a folder that the node cannot see) and submit again."
        )
    return UNFIT


def _stored_runs(folder: str, prefix: str) -> set[int]:
    runs = set()
    for name in os.listdir(folder):
        if name.startswith(prefix) and name.endswith(".jsonl"):
            with open(os.path.join(folder, name), "rb") as file:
                for line in file:
                    with suppress(ValueError, KeyError):  # the header, or a torn line
                        if line.endswith(b"\n"):
                            runs.add(json.loads(line)["run"])
    return runs


def main_on_slurm() -> None:
    """Takes the folder of the job's files, the number of the array's first task, and the token."""
    number = int(sys.argv[2]) + int(os.environ["SLURM_ARRAY_TASK_ID"])
    task = _ArrayTask(os.path.abspath(sys.argv[1]), number, sys.argv[3])
    code = guarded(task.run)
    node.report(f"{os.getpid()} {code}", node.ENDED)
    if code == AGAIN and not task.is_being_ended():
        # If the site or an outage forbids this, the next round takes the task up.
        with suppress(OSError, subprocess.TimeoutExpired):
            name = f"{os.environ['SLURM_ARRAY_JOB_ID']}_{os.environ['SLURM_ARRAY_TASK_ID']}"
            subprocess.run(["scontrol", "requeue", name], timeout=_REQUEUE_SECONDS)
    sys.exit(code)


class _ArrayTask:
    def __init__(self, inputs: str, number: int, token: str) -> None:
        self._inputs, self._number, self._token = inputs, number, token
        self._workers: list[int] = []
        self._stopping = False
        self._seen = os.fstat(2).st_size
        signal.signal(signal.SIGTERM, self._pass_on)

    def run(self) -> int:
        orders = Orders.read(self._inputs)
        if orders.token != self._token:  # the folder was deleted, and holds another experiment now
            return DONE
        seats = seat_workers(_cores(), orders.workers, orders.cpus) if orders.workers else [[]]
        jobs, codes = list(range(self._number * (orders.workers or 1), orders.jobs)), {DONE}
        del jobs[orders.workers or 1 :]
        with tempfile.TemporaryDirectory(prefix="abc-lab-", dir=_scratch_root()) as scratch:
            # A node may have fewer physical cores than Slurm was told. Then the jobs take turns.
            while jobs and not self._stopping:
                for seat in seats[: len(jobs)]:
                    work = partial(self._work, orders, jobs.pop(0), seat, scratch)
                    self._workers.append(fork(work))
                if self._stopping:
                    processes.signal_each(self._workers, signal.SIGTERM)
                while self._workers:
                    codes.add(os.waitstatus_to_exitcode(os.waitpid(self._workers[-1], 0)[1]))
                    self._workers.pop()
        codes = {code if code in _PRECEDENCE else AGAIN for code in codes}
        return AGAIN if jobs else min(codes, key=_PRECEDENCE.index)

    def is_being_ended(self) -> bool:
        """Slurm signals the solver and us in any order, but first says so on our stderr.

        A task that was taken for dead and started elsewhere writes to that file too.
        """
        if not self._stopping and os.fstat(2).st_size > self._seen:
            with suppress(OSError), open("/proc/self/fd/2", "rb") as file:
                file.seek(self._seen)
                fresh = file.read().decode(errors="replace")
                self._seen += len(fresh[: fresh.rfind("\n") + 1].encode())
                ends = rf"{node.SLURM_ENDS}|^{node.STARTED}\t|{node.OUT_OF_MEMORY}"
                self._stopping = bool(re.search(ends, fresh, re.MULTILINE))
        return self._stopping

    def _work(self, orders: Orders, job: int, seat: list[int], scratch: str) -> int:
        if seat:
            os.sched_setaffinity(0, seat)
        own = os.path.join(scratch, str(job))
        os.mkdir(own)
        return Job(self._inputs, orders, job, own, self.is_being_ended).run()

    def _pass_on(self, number: int, frame: object) -> None:
        self._stopping = True
        processes.signal_each(self._workers, number)


def seat_workers(sockets: list[list[int]], workers: int, cpus: int) -> list[list[int]]:
    """Takes a CPU of each physical core, by socket. The sockets take turns to seat a worker."""
    whole = [
        [cores[at : at + cpus] for at in range(0, len(cores) - cpus + 1, cpus)] for cores in sockets
    ]
    seats = [seat for seat in chain(*zip_longest(*whole)) if seat]
    spare = [core for cores in sockets for core in cores[len(cores) - len(cores) % cpus :]]
    seats += [spare[at : at + cpus] for at in range(0, len(spare) - cpus + 1, cpus)]
    if not seats:
        raise node.Unfit(f"The node has fewer than {cpus} physical cores. Lower `cpus`.")
    return seats[:workers]


def _cores() -> list[list[int]]:
    sockets: dict[bytes, dict[object, int]] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        topology = f"/sys/devices/system/cpu/cpu{cpu}/topology"
        cores = sockets.setdefault(read_proc(f"{topology}/physical_package_id"), {})
        cores.setdefault(read_proc(f"{topology}/thread_siblings_list") or cpu, cpu)
    return [list(cores.values()) for cores in sockets.values()]


def _scratch_root() -> str | None:
    """Some sites give each job a folder on the node's own disk."""
    folder = os.environ.get("SLURM_TMPDIR", "")
    return folder if os.path.isdir(folder) else None
