"""What became of an array's tasks, from their reports and from what squeue last said."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from abc_lab.backends.batch.cluster import (
    HELD,
    IDLE,
    RESUBMIT,
    RUNNING,
    Hindrance,
    jobs_that,
    of_failures,
    report_lines,
)
from abc_lab.backends.slurm.client import Queued
from abc_lab.runner.job import protocol

OVER = "over"
# Why a task was cut short.
MEMORY, TIME, CANCELLED, REQUEUED, LOST = "memory", "time", "cancelled", "requeued", "lost"

_BY_WORDS = {
    "TIME LIMIT": TIME,
    "JOB REQUEUE": REQUEUED,
    "PREEMPTION": LOST,
    "NODE FAILURE": LOST,
    "FAILURE": LOST,
}
_BY_STATE = {"OUT_OF_MEMORY": MEMORY, "TIMEOUT": TIME, "CANCELLED": CANCELLED}
_BY_STATE |= dict.fromkeys(["NODE_FAIL", "PREEMPTED", "BOOT_FAIL"], LOST)
_ASK_FOR_LESS = f"Change `cpus`, `workers`, `memory_limit` or submit_options; then {RESUBMIT}"
# Reasons that a job has while others of the same user, account or QOS run.
JOINT_LIMIT = r"(Max|Grp)(Jobs|C(pu|PU)|Node|Mem|TRES|GRES|Billing)|RunMin"
# Slurm shows the reason of its last look, which may be a minute old. And a budget is reckoned with
# the time that running jobs may still take. So neither is final until it has lasted these seconds.
_STALE, _BUDGET = 180, 6 * 3600
_ASK_AGAIN = f"Correct submit_options; then {RESUBMIT}"
# By Slurm's reason for a pending job: the cause with the remedy, and how long it may last.
_REASONS = {
    r"PartitionTimeLimit|MaxWall|MaxCpuMin.*PerJob|Max\w*MinutesPerJob": (
        f"they ask for more time than a job may have. Lower `max_job_time`; then {RESUBMIT}",
        _STALE,
    ),
    r"Partition(NodeLimit|Config)|BadConstraints|MaxMemPerLimit|Per(Job|Node)|QOSMin": (
        f"no node or rule of the site fits what they ask for. {_ASK_FOR_LESS}",
        _STALE,
    ),
    r"InvalidQOS|(Account|QOS)NotAllowed": (f"the account or QOS is barred. {_ASK_AGAIN}", _STALE),
    # Slurm 23.11 without a database says this of any job that waits.
    r"InvalidAccount": (f"Slurm doubts the account. If it is wrong: {_ASK_AGAIN}", math.inf),
    r"Grp\w*(?<!Run)(Minutes|Wall)": ("the budget is used up. Ask the administrators", _BUDGET),
    r"DependencyNeverSatisfied": (f"a job that they depend on has failed. {_ASK_AGAIN}", _STALE),
    r"JobHeldUser": ("they are held by request. Go on with `scontrol release {}`, or cancel", 0),
    r"JobHeldAdmin": ("an administrator holds them. Ask why, or cancel", _STALE),
    r"(?i)held|HoldMaxRequeue": (
        "Slurm holds them, as they failed to start or were requeued too often. Check that the "
        "nodes see the experiment folder; then run `scontrol release {}`",
        _STALE,
    ),
    r"Partition(Down|Inactive)|ReqNodeNotAvail|Nodes required for job are DOWN": (
        "their partition or nodes are down or reserved, as before a maintenance. They start when "
        "that is over; a lower `max_job_time` may let them in before",
        math.inf,
    ),
    f"{JOINT_LIMIT}|AccountingPolicy": (
        "the site limits what your jobs, or your group's, have together. They start when others "
        f"have ended; if none is running, a single one is above the limit. {_ASK_FOR_LESS}",
        math.inf,
    ),
}


@dataclass(frozen=True)
class ArrayTask:
    name: str  # as Slurm's commands take it
    report: Path
    state: str = IDLE
    host: str | None = None  # of its latest start
    exit_code: int | None = None
    cause: str | None = None
    reason: str = ""  # for which Slurm keeps it pending

    @property
    def is_settled(self) -> bool:
        """Whether it will make no more runs, in this round or a later one."""
        if self.exit_code in (protocol.DONE, protocol.INCOMPLETE):
            return True
        return self.state == OVER and (self.cause == CANCELLED or not (self.host or self.cause))

    def as_reported(self) -> "ArrayTask":
        """By its latest start. An earlier one, on a node that seemed dead, may still be writing."""
        task, start = ArrayTask(self.name, self.report), None
        for line in report_lines(self.report):
            kind, host, text = [*line.split("\t", 2), "", ""][:3]
            if kind == protocol.STARTED:
                task, start = ArrayTask(self.name, self.report, RUNNING, host), (host, text)
            elif ended := kind == protocol.ENDED and re.fullmatch(r"(\d+) (\d+)", text):
                if (host, ended[1]) == start:
                    task = replace(task, state=IDLE, exit_code=int(ended[2]))
                    if task.exit_code == protocol.MORE_MEMORY:
                        task = replace(task, cause=MEMORY)
            elif re.search(protocol.OUT_OF_MEMORY, line):
                task = replace(task, state=IDLE, cause=MEMORY)
            elif re.search(protocol.SLURM_ENDS, line) and task.cause != MEMORY:
                causes = (cause for words, cause in _BY_WORDS.items() if words in line)
                task = replace(task, state=IDLE, cause=next(causes, CANCELLED))
        return replace(task, state=OVER) if task.is_settled else task

    def as_queued(self, queued: Queued | None) -> "ArrayTask":
        """None stands for a task that Slurm has forgotten."""
        if self.state == OVER:
            return self
        if queued and queued.state == "COMPLETED":  # NFS may not show its report yet
            return replace(self, state=OVER, exit_code=protocol.DONE)
        if queued is None or not queued.is_live:
            # One that went back to the queue has left it without starting again.
            cause = CANCELLED if self.cause == REQUEUED else self.cause
            if queued and cause != MEMORY:
                cause = _BY_STATE.get(queued.state, cause)
            return replace(self, state=OVER, cause=cause)
        if queued.state not in ("PENDING", "REQUEUE_HOLD", "SPECIAL_EXIT"):
            return self
        state = HELD if re.search(r"(?i)held|hold", queued.reason + queued.state) else IDLE
        return replace(self, state=state, reason=queued.reason)


def hindrances(tasks: list[ArrayTask]) -> Iterator[Hindrance]:
    """What passes by itself is told only while no task runs."""
    is_moving = any(task.state == RUNNING for task in tasks)
    by_reason: dict[str, list[str]] = {}
    for task in tasks:
        by_reason.setdefault(task.reason, []).append(task.name)
    for reason, names in by_reason.items():
        text, patience = explain(reason)
        if text and (patience < math.inf or not is_moving):
            arrays = ",".join(dict.fromkeys(name.partition("_")[0] for name in names))
            start = f"{jobs_that(names, 'does', 'do')} not start ({reason})"
            yield Hindrance(f"{start}: {text.format(arrays)}.", len(names), patience)


def explain(reason: str) -> tuple[str, float]:
    """No text for the usual wait for a turn."""
    found = (meaning for pattern, meaning in _REASONS.items() if re.search(pattern, reason))
    return next(found, ("", math.inf))


def failures(tasks: Iterable[ArrayTask], memory: int | None) -> Iterator[str]:
    """Why tasks that will not be taken up again have left runs pending."""
    again = "Submit again to make the remaining runs"
    asked = f" ({memory:,} MiB)" if memory else ""
    texts = {
        CANCELLED: f"cancelled from outside, as by scancel, so runs stay pending. {again}",
        MEMORY: f"killed for memory{asked}. Set `memory_limit`, so that such a run becomes a "
        "memout, or raise `mem` in submit_options; then submit again",
        TIME: "ended by the time limit again and again, before a run was finished. Raise "
        "`max_job_time`, or shorten `job_setup` or `prepare`; then submit again",
        LOST: f"preempted, or lost with a node, again and again. {again}",
        "unstarted": "taken from the queue without having started: by scancel, or because the "
        f"nodes cannot write to the experiment folder. {again}",
    }
    by_cause: dict[str, list[str]] = {}
    exited = {}
    for task in tasks:
        if task.exit_code == protocol.DONE:
            continue
        if task.cause in texts or not task.host:
            cause = task.cause if task.cause in texts else "unstarted"
            by_cause.setdefault(cause, []).append(task.name)
        else:
            exited[task.name] = (task.exit_code or -9, task.report)
    yield from of_failures(exited)
    for cause, names in by_cause.items():
        yield f"{jobs_that(names, 'was', 'were')} {texts[cause]}."
