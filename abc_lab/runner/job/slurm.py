"""One task of a Slurm array: a job for each of its workers, side by side."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import partial
from itertools import chain, zip_longest

from .. import processes
from ..processes import read_proc
from . import node, protocol
from .job import Job, fork, guarded
from .protocol import AGAIN, DONE, INCOMPLETE, MORE_MEMORY, UNFIT, Orders

# Of the workers' exit codes, the first of these is the task's.
_PRECEDENCE = (MORE_MEMORY, UNFIT, AGAIN, INCOMPLETE, DONE)
_REQUEUE_SECONDS = 30


def main() -> None:
    """Takes the folder of the job's files, the number of the array's first task, and the token."""
    number = int(sys.argv[2]) + int(os.environ["SLURM_ARRAY_TASK_ID"])
    task = _ArrayTask(os.path.abspath(sys.argv[1]), number, sys.argv[3])
    code = guarded(task.run)
    node.report(f"{os.getpid()} {code}", protocol.ENDED)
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
                ends = rf"{protocol.SLURM_ENDS}|^{protocol.STARTED}\t|{protocol.OUT_OF_MEMORY}"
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
