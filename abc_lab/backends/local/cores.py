"""Shares this machine's cores among the workers."""

import math
import os
import time
from contextlib import suppress
from pathlib import Path

from abc_lab.errors import DefinitionError, warn
from abc_lab.runner.interference import cpu_quotas

DEVICES = Path("/sys/devices")
_BUSY_SHARE = 0.5
_LOOK_SECONDS = 0.1
_MOST_WORKERS = 1024
_SAME_KIND = 0.87  # of the fastest; the favoured cores of one kind are a few percent apart


def physical_cores() -> list[list[int]]:
    """The logical CPUs that this process may use, by physical core."""
    cores: dict[str, list[int]] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        siblings = _read(f"system/cpu/cpu{cpu}/topology/thread_siblings_list")
        cores.setdefault(siblings or str(cpu), []).append(cpu)
    return list(cores.values())


def fast_cores() -> list[list[int]]:
    """The physical cores of the fastest kind, which on most CPUs is the only one."""
    cores = physical_cores()
    efficient = _cpu_list(_read("cpu_atom/cpus"))
    cores = [core for core in cores if core[0] not in efficient] or cores
    for measure in ("cpu_capacity", "cpufreq/cpuinfo_max_freq"):
        speeds = [int(_read(f"system/cpu/cpu{core[0]}/{measure}") or 0) for core in cores]
        least = _SAME_KIND * max(speeds)
        cores = [core for core, speed in zip(cores, speeds, strict=True) if speed >= least]
    return cores


def cpu_quota() -> float:
    """How many cores' worth of time the control groups allow."""
    return min((quota.cores for quota in cpu_quotas()), default=math.inf)


def default_workers(cpus: int) -> int:
    return max(int(min(len(fast_cores()), cpu_quota()) // cpus), 1)


def check_cores(workers: int | None, cpus: int) -> None:
    available = len(os.sched_getaffinity(0))
    if cpus > available:
        raise DefinitionError(
            f"cpus is {cpus}, and this process may use {available}. Lower it, or use a cluster."
        )
    if workers and workers > _MOST_WORKERS:
        raise DefinitionError(f"workers is {workers}; the limit is {_MOST_WORKERS}. Lower it.")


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
            f"{workers} workers with {cpus} core(s) each share {len(cores)} physical core(s), so "
            f"runs will slow each other. {remedy}"
        )
    elif needed > len(fast):
        warn(
            f"This CPU has {len(fast)} fast and {len(cores) - len(fast)} slower core(s), and the "
            f"runs need {needed}, so a time will depend on the core that the run got. {remedy}"
        )
    elif needed > (quota := cpu_quota()):
        warn(
            f"A CPU quota allows {quota:g} core(s), and the runs need {needed}, so they will be "
            f"held back. {remedy if quota >= cpus else 'Have it raised.'}"
        )
    elif busy := sum(_is_busy(core, load) for core in cores[:needed]):
        warn(
            f"This machine is busy: other programs use {busy} of the {needed} core(s) that the "
            'runs need, so times will be too long. Stop them, lower `workers`, or set clock="cpu".'
        )
    order = [core[0] for core in cores] + [cpu for core in cores for cpu in core[1:]]
    return order[: max(needed, len(fast))] if needed <= len(order) else []


def _read(name: str) -> str:
    with suppress(OSError):
        return (DEVICES / name).read_text().strip()
    return ""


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
