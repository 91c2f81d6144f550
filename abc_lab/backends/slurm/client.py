"""Slurm's own commands. None needs the accounting database, which some sites lack."""

import math
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from abc_lab.backends.batch.cluster import NoCluster
from abc_lab.definition.inputs import command_environment
from abc_lab.errors import BackendError, DefinitionError

_UNCONFIGURED = "configuration source"  # as Slurm says it
_ANSWER_SECONDS, _SUBMIT_SECONDS = 60, 300
# These would filter what squeue shows, or carry the shape of a job that we run in over to ours.
_MISLEADING = re.compile(r"(SBATCH|SQUEUE|SINFO|SCANCEL|SCONTROL|SLURMD|SLURM(?!_CONF|_JWT))_")
_OUTAGE = re.compile(r"(?i)unable to contact|timed out|no answer|connection|zero bytes|socket")
_TOO_MANY = re.compile(r"(?i)submit ?jobs?|temporarily unavailable|unable to accept job")
_TIME = re.compile(r"(?:(\d+)-)?(\d+)(?::(\d+))?(?::(\d+))?")
_OVER = {"COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "NODE_FAIL", "PREEMPTED", "BOOT_FAIL"}
_OVER |= {"DEADLINE", "OUT_OF_MEMORY"}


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
