"""Slurm's own commands, and what they and the reports say of an array's tasks.

No command needs the accounting database, which some sites lack.
"""

import math
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from abc_lab.backends.cluster import (
    HELD,
    IDLE,
    RESUBMIT,
    RUNNING,
    Hindrance,
    NoCluster,
    jobs_that,
    of_failures,
    report_lines,
)
from abc_lab.definition.inputs import command_environment
from abc_lab.errors import BackendError, DefinitionError
from abc_lab.runner import node

_UNCONFIGURED = "configuration source"  # as Slurm says it
_ANSWER_SECONDS, _SUBMIT_SECONDS = 60, 300
# These would filter what squeue shows, or carry the shape of a job that we run in over to ours.
_MISLEADING = re.compile(r"(SBATCH|SQUEUE|SINFO|SCANCEL|SCONTROL|SLURMD|SLURM(?!_CONF|_JWT))_")
_OUTAGE = re.compile(r"(?i)unable to contact|timed out|no answer|connection|zero bytes|socket")
_TOO_MANY = re.compile(r"(?i)submit ?jobs?|temporarily unavailable|unable to accept job")
_TIME = re.compile(r"(?:(\d+)-)?(\d+)(?::(\d+))?(?::(\d+))?")
_OVER = {"COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "NODE_FAIL", "PREEMPTED", "BOOT_FAIL"}
_OVER |= {"DEADLINE", "OUT_OF_MEMORY"}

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


class SlurmError(BackendError):
    """Slurm did not answer, or refused. The text is its own."""

    @property
    def is_outage(self) -> bool:
        return bool(_OUTAGE.search(str(self)))

    @property
    def is_unconfigured(self) -> bool:
        """Whether this machine has nothing to do with Slurm."""
        return _UNCONFIGURED in str(self) or not shutil.which("scontrol")

    @property
    def is_job_limit(self) -> bool:
        # Every refusal by a policy ends in a list of possible causes; the line before tells which.
        return bool(_TOO_MANY.search(re.sub(r"\(job submit limit.*?\)", "", str(self))))


class Node(NamedTuple):
    cores: int  # physical
    memory: int  # MiB
    features: str


class Partition(NamedTuple):
    """The one that jobs go to. Of several, what holds in all of them."""

    name: str
    site: dict[str, str]  # the controller's configuration
    seconds: float
    memory: int | None  # the most that a job can ask for; None if Slurm does not count memory
    nodes: list[Node]
    is_exclusive: bool  # whether each job gets a whole node, whatever it asks for

    @property
    def array_size(self) -> int:
        """Some sites allow high indices, but few tasks."""
        tasks = re.search(r"max_array_tasks=(\d+)", self.site["SchedulerParameters"])
        return min(int(self.site["MaxArraySize"]), int(tasks[1]) if tasks else sys.maxsize)


class Queued(NamedTuple):
    name: str
    job: str  # the array's
    task: str
    state: str
    reason: str

    @property
    def is_live(self) -> bool:
        return self.state not in _OVER


class Slurm:
    def __init__(self, submit_options: Mapping[str, str]) -> None:
        self._cluster, self._partition = map(submit_options.get, ("clusters", "partition"))

    def settings(self) -> dict[str, str]:
        """The controller's configuration."""
        return dict(re.findall(r"(?m)^(\w+) *= (.*)$", self._run("scontrol", "show", "config")))

    def survey(self) -> Partition:
        """The partition that the options name, or else the default one."""
        try:
            settings = self.settings()
            partitions = self._run("scontrol", "--all", "--oneliner", "show", "partition")
            # Sites set a node's CPUs to its cores or to its threads, so take sockets and cores.
            listed = self._run("sinfo", "-h", "-N", "--all", "-o", "%R|%N|%X|%Y|%m|%f")
        except SlurmError as error:
            remedy = "Submit on one of its login nodes"
            if error.is_outage and not error.is_unconfigured:
                remedy = "Submit again when its controller answers; queued jobs are not lost"
            raise NoCluster(
                f"No Slurm cluster can be reached: {error}. {remedy}. "
                'To run on this machine, use backend="local".',
                is_set_up=not error.is_unconfigured,
            ) from None
        rows = (dict(re.findall(r"(\w+)=(\S*)", line)) for line in partitions.splitlines())
        known = {row["PartitionName"]: row for row in rows if "PartitionName" in row}
        default = [name for name, row in known.items() if row.get("Default") == "YES"]
        names = self._partition.split(",") if self._partition else default or list(known)
        if unknown := [name for name in names if name not in known]:
            raise DefinitionError(
                f"submit_options: there is no partition {unknown[0]!r}. "
                f"Give one of {', '.join(known)}."
            )
        nodes = {
            row[1]: Node(_number(row[2]) * _number(row[3]), _number(row[4]), row[5])
            for row in _rows(listed, 6)
            if row[0] in names
        }
        caps = (known[name].get("MaxMemPerNode", "") for name in names)
        largest = max((node.memory for node in nodes.values()), default=0)
        memory = min([largest, *(int(cap) for cap in caps if cap.isdecimal() and int(cap))])
        counted = "MEMORY" in settings.get("SelectTypeParameters", "").upper() and memory > 1
        seconds = min((seconds_of(known[name]["MaxTime"]) for name in names), default=math.inf)
        is_exclusive = settings.get("SelectType") == "select/linear" or all(
            known[name].get("OverSubscribe") == "EXCLUSIVE"
            or known[name].get("Exclusive") == "NODE"
            for name in names
        )
        limits = seconds, memory if counted else None
        return Partition(",".join(names), settings, *limits, list(nodes.values()), is_exclusive)

    def submit(
        self, script: str, options: Mapping[str, object], cwd: Path, output: Path, *arguments: str
    ) -> str:
        """Queue the script's text and return the job's id. `%a` in the output's name expands."""
        # Slurm expands % in the working directory too, so a relative path would not do.
        pattern = f"{str(output.parent.resolve()).replace('%', '%%')}/{output.name}"
        options = {**options, "output": pattern, "open-mode": "append", "parsable": ""}
        flags = [
            f"--{name}={value}" if value != "" else f"--{name}" for name, value in options.items()
        ]
        said = self._run("sbatch", *flags, "/dev/stdin", *arguments, script=script, cwd=cwd)
        if found := re.search(r"(?m)^(\d+)(;\S+)?$", said):
            return found[1]
        raise SlurmError(f"sbatch named no job ({said.strip()[-200:]})")

    def queue(self, names: Iterable[str]) -> list[Queued]:
        """Our jobs and tasks of those names, with those that have ended in the last minutes."""
        said = self._run(
            *("squeue", "-h", "--all", "--array", "--states=all", f"--user={os.getuid()}"),
            *(f"--name={','.join(names)}", "-o", "%j|%F|%K|%T|%r"),
        )
        return [Queued(*row) for row in _rows(said, 5)]

    def cancel(self, *names: str) -> None:
        for name in names:
            self._run("scancel", f"--user={os.getuid()}", f"--name={name}")

    def release(self, jobs: Iterable[str]) -> None:
        self._run("scontrol", "release", ",".join(jobs))

    def requeue(self, job: str) -> None:
        self._run("scontrol", "requeue", job)

    def _run(self, *command: str, script: str = "", cwd: Path | str = os.sep) -> str:
        if os.environ.get("SLURM_CONF") == os.devnull:
            raise SlurmError(f"SLURM_CONF names no {_UNCONFIGURED}")
        inherited = command_environment().items()
        environment = {name: value for name, value in inherited if not _MISLEADING.match(name)}
        if self._cluster:
            environment["SLURM_CLUSTERS"] = self._cluster
        seconds = _SUBMIT_SECONDS if script else _ANSWER_SECONDS
        try:
            done = subprocess.run(
                command,
                input=os.fsencode(script),
                cwd=cwd,
                env=environment,
                capture_output=True,
                timeout=seconds,
            )
        except subprocess.TimeoutExpired:
            raise SlurmError(f"no answer from {command[0]} within {seconds} s") from None
        except OSError as error:
            raise SlurmError(f"{command[0]} cannot be run ({error.strerror})") from None
        if done.returncode:
            said = (done.stderr or done.stdout).decode(errors="replace")
            lines = re.sub(r"(?m)^\w+: (error: |fatal: )?", "", said).splitlines()
            raise SlurmError("; ".join(lines[-3:]).rstrip(".") or f"{command[0]} failed")
        return done.stdout.decode(errors="replace")


def seconds_of(text: str) -> float:
    """A time as Slurm writes it: minutes, M:S, H:M:S, D-H, D-H:M or D-H:M:S."""
    if text.upper() in ("UNLIMITED", "INFINITE", "-1", "0"):
        return math.inf
    found = _TIME.fullmatch(text)
    if not found:
        raise DefinitionError(f"submit_options: time is {text!r}. Give minutes, or [D-]HH:MM:SS.")
    days, first, second, third = (int(part or 0) for part in found.groups())
    if found[1] or found[4]:
        return ((days * 24 + first) * 60 + second) * 60 + third
    return first * 60 + second


def _rows(text: str, width: int) -> list[list[str]]:
    rows = (line.split("|", width - 1) for line in text.splitlines())
    return [row for row in rows if len(row) == width]


def _number(text: str) -> int:
    digits = re.match(r"\d+", text)
    return int(digits[0]) if digits else 1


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
        if self.exit_code in (node.DONE, node.INCOMPLETE):
            return True
        return self.state == OVER and (self.cause == CANCELLED or not (self.host or self.cause))

    def as_reported(self) -> "ArrayTask":
        """By its latest start. An earlier one, on a node that seemed dead, may still be writing."""
        task, start = ArrayTask(self.name, self.report), None
        for line in report_lines(self.report):
            kind, host, text = [*line.split("\t", 2), "", ""][:3]
            if kind == node.STARTED:
                task, start = ArrayTask(self.name, self.report, RUNNING, host), (host, text)
            elif ended := kind == node.ENDED and re.fullmatch(r"(\d+) (\d+)", text):
                if (host, ended[1]) == start:
                    task = replace(task, state=IDLE, exit_code=int(ended[2]))
                    if task.exit_code == node.MORE_MEMORY:
                        task = replace(task, cause=MEMORY)
            elif re.search(node.OUT_OF_MEMORY, line):
                task = replace(task, state=IDLE, cause=MEMORY)
            elif re.search(node.SLURM_ENDS, line) and task.cause != MEMORY:
                causes = (cause for words, cause in _BY_WORDS.items() if words in line)
                task = replace(task, state=IDLE, cause=next(causes, CANCELLED))
        return replace(task, state=OVER) if task.is_settled else task

    def as_queued(self, queued: Queued | None) -> "ArrayTask":
        """None stands for a task that Slurm has forgotten."""
        if self.state == OVER:
            return self
        if queued and queued.state == "COMPLETED":  # NFS may not show its report yet
            return replace(self, state=OVER, exit_code=node.DONE)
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
        if task.exit_code == node.DONE:
            continue
        if task.cause in texts or not task.host:
            cause = task.cause if task.cause in texts else "unstarted"
            by_cause.setdefault(cause, []).append(task.name)
        else:
            exited[task.name] = (task.exit_code or -9, task.report)
    yield from of_failures(exited)
    for cause, names in by_cause.items():
        yield f"{jobs_that(names, 'was', 'were')} {texts[cause]}."
