"""Runs on this machine's cores, under a detached supervisor."""

import glob
import json
import math
import os
import shutil
import sys
import tempfile
import time
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from abc_lab.backends.protocol import Activity, Backend, RunningRun, Work, start_detached, within
from abc_lab.definition import values
from abc_lab.definition.benchmark import Settings
from abc_lab.definition.inputs import missing_programs
from abc_lab.errors import BackendError, DefinitionError, MachineWarning, warn
from abc_lab.runner import processes
from abc_lab.runner.interference import cpu_quotas
from abc_lab.runner.processes import read_setting
from abc_lab.runner.tasks import HEARTBEAT, RESERVE, json_line, python_command
from abc_lab.store.files import is_alive, read_json, read_mapping, replace_file, write_json, writing
from abc_lab.store.folder import PENDING
from abc_lab.wording import counted

_SUPERVISE = "from {package}.supervisor import main; main()"
_CANCEL_SECONDS = 15
# If nobody watched a large experiment, this fills the cache that keeps the first status quick.
_COUNT_ATTEMPTS = [sys.executable, "-P", "-m", "abc_lab", "status", "../.."]
_MANY_RUNS = 20_000
_QUEUED = (
    "Another experiment is using this machine's cores, so the runs take turns with its runs. "
    "Cancel it, or give both fewer `workers`."
)
DEVICES = Path("/sys/devices")
_BUSY_SHARE = 0.5
_LOOK_SECONDS = 0.1
_MOST_WORKERS = 1024
_SAME_KIND = 0.87  # of the fastest; the favoured cores of one kind are a few percent apart

_has_warned_of_load = False


class LocalBackend(Backend):
    @staticmethod
    def options(given: dict[str, Any]) -> dict[str, Any]:
        return {"workers": values.optional(values.count, "workers", given.get("workers"))}

    @staticmethod
    def check(settings: Settings, options: dict[str, Any]) -> None:
        if sys.platform != "linux":
            raise BackendError("Running needs Linux. Here you can open results and make tables.")
        if (cpus := settings.most_cpus) > (available := len(os.sched_getaffinity(0))):
            raise DefinitionError(
                f"cpus is {cpus}, and this process may use {available}. Lower it, or use a cluster."
            )
        if (workers := options["workers"] or 0) > _MOST_WORKERS:
            raise DefinitionError(f"workers is {workers}; the limit is {_MOST_WORKERS}. Lower it.")
        if missing := missing_programs(settings):
            raise DefinitionError("\n".join(missing.values()))

    def start(self, work: Work) -> None:
        paths, recipe, pending = self.paths, work.recipe(), work.states.count(PENDING)
        cpus = [each.cpus for each in recipe.configurations]
        workers = min(self.header.options["workers"] or default_workers(min(cpus)), pending)
        _warn_of_memory(workers, work.plan.settings, self.header.provenance["memory"])
        tag = processes.new_process_tag()
        # A run that itself submits would wait for its own core.
        stands_apart = os.environ.get("ABC_LAB_SHARE_CORES") == "1" or processes.has_process_tag()
        orders = {
            "attempts": os.path.relpath(self.folder.attempts, paths.root),
            "workers": workers,
            "cores": choose_cores(workers, min(cpus), max(cpus)),
            "realm": str(tag) if stands_apart else "machine",
            "process_tag": tag,
            "scratch": _scratch(tag),
            "afterwards": _COUNT_ATTEMPTS if pending >= _MANY_RUNS else None,
        }
        # So that `git stash` leaves a working supervisor its files.
        own = (paths.gitignore, paths.process_tag, paths.supervisor_log, paths.tasks)
        ignored = [*(path.name for path in own), RESERVE, f"{HEARTBEAT}*\n"]
        replace_file(paths.gitignore, ["\n".join(ignored).encode()])
        write_json(paths.process_tag, tag)
        lines = map(json_line, chain([recipe], work.tasks(work.pending())))
        replace_file(paths.tasks, lines, private=True)
        with writing(paths.root):
            self.folder.attempts.mkdir(exist_ok=True)
        supervisor = [*python_command(_SUPERVISE), json.dumps(orders)]
        start_detached(supervisor, paths.root, paths.supervisor_log)
        if not paths.heartbeat.exists():
            said = self._last_words() or "Is the disk full?"
            raise BackendError(f"The runs could not start. {said}")

    def observe(self) -> Activity:
        if not (heartbeat := read_mapping(self.paths.heartbeat)):
            return Activity(self.is_starting())
        problems = [str(problem) for problem in heartbeat.get("problems", [])]
        if heartbeat.get("state") != "running" or self.submission.is_in_a_copy():
            return Activity(False, problems=problems)
        if is_alive(heartbeat.get("process"), self.paths.heartbeat):
            if heartbeat.get("queued"):
                problems.append(_QUEUED)
            return Activity(True, [RunningRun(*run) for run in heartbeat["running"]], {}, problems)
        # A supervisor that can no longer write its heartbeat says why in its log.
        return Activity(False, problems=[*problems, *filter(None, [self._last_words()])])

    def recover(self) -> None:
        """After a supervisor was killed, end the solvers that it left and remove their files."""
        is_unfinished = self.paths.tasks.exists() and sys.platform == "linux"
        if not is_unfinished or self.submission.is_in_a_copy():
            return
        tag = read_json(self.paths.process_tag)
        if isinstance(tag, int) and not self.observe().active:
            processes.kill_tagged(tag)
            for scratch in glob.glob(f"{glob.escape(_scratch(tag))}-*"):
                shutil.rmtree(scratch, ignore_errors=True)

    def cancel(self) -> None:
        # The supervisor watches for the cancel mark, so this works from any host.
        if not within(_CANCEL_SECONDS, lambda: not self.observe().active):
            raise BackendError(
                f"The runs on {self.header.provenance['host']} have not stopped yet. "
                "They will once that machine sees the request; check with `abc-lab status`."
            )
        self.recover()

    def _last_words(self) -> str:
        with suppress(OSError):
            return self.paths.supervisor_log.read_text(errors="replace").strip().rpartition("\n")[2]
        return ""


def _scratch(tag: int) -> str:
    return os.path.join(tempfile.gettempdir(), f"abc-lab-{tag}")


def _warn_of_memory(workers: int, settings: Settings, available: float) -> None:
    if settings.memory_limit and workers * settings.memory_limit > available:
        warn(
            f"{counted(workers, 'worker')} at {settings.memory_limit:,.0f} MiB each can need more "
            f"than this machine's {available:,.0f} MiB. Lower `workers` or `memory_limit`."
        )


def physical_cores() -> list[list[int]]:
    """The logical CPUs that this process may use, by physical core."""
    cores: dict[str, list[int]] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        siblings = read_setting(DEVICES / f"system/cpu/cpu{cpu}/topology/thread_siblings_list")
        cores.setdefault(siblings or str(cpu), []).append(cpu)
    return list(cores.values())


def fast_cores() -> list[list[int]]:
    """The physical cores of the fastest kind, which on most CPUs is the only one."""
    cores = physical_cores()
    efficient = _cpu_list(read_setting(DEVICES / "cpu_atom/cpus"))
    cores = [core for core in cores if core[0] not in efficient] or cores
    for measure in ("cpu_capacity", "cpufreq/cpuinfo_max_freq"):
        files = (DEVICES / f"system/cpu/cpu{core[0]}/{measure}" for core in cores)
        speeds = [int(read_setting(file) or 0) for file in files]
        least = _SAME_KIND * max(speeds)
        cores = [core for core, speed in zip(cores, speeds, strict=True) if speed >= least]
    return cores


def cpu_quota() -> float:
    """How many cores' worth of time the control groups allow."""
    return min((quota.cores for quota in cpu_quotas()), default=math.inf)


def default_workers(cpus: int) -> int:
    return max(int(min(len(fast_cores()), cpu_quota()) // cpus), 1)


def choose_cores(workers: int, cpus: int, most_cpus: int) -> list[int]:
    """The CPUs that the workers take from, idle ones first; none if there are too few.

    `cpus` is what the narrowest configuration asks for, and `most_cpus` what the widest does.
    """
    load, fast = _load(), fast_cores()
    cores = sorted(physical_cores(), key=lambda core: (core not in fast, _is_busy(core, load)))
    needed = max(workers * cpus, most_cpus)
    remedy = f"For times to publish, set workers={default_workers(cpus)}."
    if needed > workers * cpus:
        workers, cpus, remedy = 1, most_cpus, "For times to publish, lower `cpus`."
    if needed > len(cores):
        warn(
            f"The workers need {needed} cores and share {counted(len(cores), 'physical core')}, so "
            f"runs will slow each other. {remedy}"
        )
    elif needed > len(fast):
        warn(
            f"This CPU has {len(fast)} fast and {len(cores) - len(fast)} slower cores, and the "
            f"runs need {needed}, so a time will depend on the core that the run got. {remedy}"
        )
    elif needed > (quota := cpu_quota()):
        warn(
            f"A CPU quota allows {counted(quota, 'core')}, and the runs need {needed}, so they "
            f"will be held back. {remedy if quota >= cpus else 'Have it raised.'}"
        )
    elif busy := sum(_is_busy(core, load) for core in cores[:needed]):
        _warn_of_load(busy, free=(needed - busy) // cpus)
    order = [core[0] for core in cores] + [cpu for core in cores for cpu in core[1:]]
    return order[: max(needed, len(fast))] if needed <= len(order) else []


def _warn_of_load(busy: int, free: int) -> None:
    """Once: a bisection submits many times, and each table names its disturbed runs anyway."""
    global _has_warned_of_load
    if not _has_warned_of_load:
        _has_warned_of_load = True
        fewer = f"set workers={free}, " if free else ""
        warn(
            f"This machine is busy: other programs use {counted(busy, 'core')} that the runs need, "
            f'so wall times will be too long. Stop them, {fewer}or use clock="cpu".',
            MachineWarning,
        )


def _cpu_list(text: str) -> set[int]:
    """From the kernel's form, as in "0-3,8"."""
    spans = (part.split("-") for part in text.split(",") if part)
    return {cpu for span in spans for cpu in range(int(span[0]), int(span[-1]) + 1)}


def _is_busy(core: list[int], load: dict[int, float]) -> bool:
    return sum(load.get(cpu, 0) for cpu in core) > _BUSY_SHARE


def _load() -> dict[int, float]:
    """The share of each CPU in use just now. The load average would still show our last runs."""
    runnable = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0])
    if runnable <= 1:
        return {}
    before = _busy_ticks()
    time.sleep(_LOOK_SECONDS)
    span = _LOOK_SECONDS * os.sysconf("SC_CLK_TCK")
    return {cpu: (ticks - before.get(cpu, ticks)) / span for cpu, ticks in _busy_ticks().items()}


def _busy_ticks() -> dict[int, int]:
    rows = (line.split() for line in Path("/proc/stat").read_text().splitlines())
    return {int(row[0][3:]): sum(map(int, row[1:4])) for row in rows if row[0][3:].isdigit()}
