"""What a submission asks of any cluster, and how its runs are packed into jobs.

A job watches the clock itself and goes back to the queue before `max_job_time`, so a wrong
estimate costs only a second wait for a slot.
"""

import heapq
import json
import math
import os
import re
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import groupby
from typing import Any

from abc_lab.definition import values
from abc_lab.definition.benchmark import Settings
from abc_lab.definition.inputs import command_environment, missing_programs
from abc_lab.definition.plan import Plan
from abc_lab.errors import DefinitionError, warn
from abc_lab.store.folder import Folder

Bundle = list[int]  # runs that are to meet the same machine

USABLE_SHARE = 0.95  # of a job's time; the rest is for starting and for moving files
_STOPPING_SECONDS = 0.5
_USUAL_JOB_SECONDS, _LONG_JOB_SECONDS = 2 * 3600, 20 * 3600
_SHORTEST_JOB_SECONDS = 10
_UNSEEN_SHARE = 0.25  # of its limit, for a run of which nothing is known
_JOBS_PER_SLOT = 3  # so that the last ones end at about the same time
_FEW_JOBS, _RUNS_PER_JOB = 80, 12.5  # filling a large pool must not flood the folder with files
_JOB_BYTES = 2 << 30
_USUAL_MEMORY, _RUNNER_MEMORY = 2048, 256  # MiB
_RACE_WAVES, _RACE_SLOTS = 8, 10
_VARIABLE = re.compile(r"[A-Za-z_]\w*", re.ASCII)
# A node has its own of these.
_OF_THE_MACHINE = {"HOME", "LOGNAME", "OLDPWD", "PATH", "PWD", "SHELL", "TMPDIR", "USER"}
_OF_THE_MACHINE |= {"HOSTNAME", "LD_LIBRARY_PATH"}


def common_options(given: dict[str, Any]) -> dict[str, Any]:
    limit, model = given.get("max_job_time"), given.get("cpu_model")
    return {
        "max_job_time": None if values.is_unset(limit) else values.seconds("max_job_time", limit),
        "environment": _names(given.get("environment")),
        "job_setup": _job_setup(given.get("job_setup")),
        "cpu_model": None if values.is_unset(model) else " ".join(str(model).split()),
    }


def check_request(settings: Settings, options: dict[str, Any], *, exports_all: bool) -> None:
    """Raise for what would fail on any node."""
    job_seconds(settings, options)
    names = options["environment"]
    for name in names:
        if name not in os.environ:
            raise DefinitionError(f"environment names {name}, which is not set. Set it first.")
    for name, text in () if exports_all else used_variables(settings, options).items():
        if name not in names:
            raise DefinitionError(
                f"{text!r} uses ${name}, which would be empty on the nodes. "
                f"Submit with environment={[*names, name]!r}."
            )
    # Any other program may be installed on the nodes alone.
    missing = missing_programs(settings).items()
    if own := [text for word, text in missing if re.match(r"-|[^/]+/", word)]:
        raise DefinitionError("\n".join(own))


def used_variables(settings: Settings, options: dict[str, Any]) -> dict[str, str]:
    """Those that a command takes from this process, each with such a command."""
    used = {}
    around = [(None, settings.prepare_command), (None, settings.verify_command)]
    for configuration, command in [*settings.commands.items(), *around]:
        if not command:
            continue
        own = set(settings.configurations[configuration].env if configuration else ())
        texts = f"{command.text}\n{options.get('job_setup') or ''}"
        for name in sorted(command.variables - _OF_THE_MACHINE - own):
            if name in command_environment() and not re.search(rf"\b{name}=", texts):
                used[name] = command.text
    return used


def _job_setup(given: Any) -> str | None:
    if values.is_unset(given):
        return None
    lines = given
    if isinstance(given, str):
        lines = [given]
        with suppress(ValueError):  # a shell's test begins with a bracket too
            lines = json.loads(given) if given.lstrip().startswith("[") else lines
    if not isinstance(lines, list | tuple) or not all(isinstance(each, str) for each in lines):
        raise DefinitionError(f"job_setup is {given!r}. Give shell lines, as 'module load gcc'.")
    text = "\n".join(lines).replace("\r\n", "\n")
    checked = subprocess.run(["bash", "-n"], input=os.fsencode(text), capture_output=True)
    if checked.returncode:
        said = checked.stderr.decode(errors="replace").splitlines()[0].removeprefix("bash: ")
        raise DefinitionError(f"job_setup is no valid shell text ({said}). Correct it.")
    return text or None


def _names(given: Any) -> list[str]:
    names = [] if isinstance(values.structured(given), Mapping) else values.texts(given, r";,\s")
    if isinstance(values.structured(given), Mapping) or not all(map(_VARIABLE.fullmatch, names)):
        # Not echoed, since it may hold a secret.
        raise DefinitionError(
            "environment takes only the names of variables, such as ['LICENSE_SERVER']. "
            "Set their values in os.environ."
        )
    if any(name.lower() in ("true", "false") for name in names):
        raise DefinitionError("environment takes the names of variables. List those you need.")
    return list(dict.fromkeys(names))


def run_memory(settings: Settings) -> int:
    """In MiB, with room for a run to become a memout before the scheduler steps in."""
    if settings.memory_limit:
        return math.ceil(settings.memory_limit * 1.1) + _RUNNER_MEMORY
    return _USUAL_MEMORY * settings.most_cpus


def given_memory(settings: Settings, option: str, text: str, workers: int = 1) -> int:
    """The user's own request in MiB, with a warning if it is too tight."""
    amount = math.ceil(values.mebibytes(option, text))
    if settings.memory_limit and amount < workers * (settings.memory_limit + 64):
        warn(
            f"{option} is {amount:,} MiB, so the cluster may end a job before memory_limit stops "
            f"the run. Leave it out, or raise it to {workers * run_memory(settings):,}."
        )
    return amount


def run_seconds(settings: Settings) -> float:
    """The longest that a run takes, with a guess at the work around it."""
    around = bool(settings.prepare or settings.shuffle) + bool(settings.verify)
    each = settings.timeout + settings.grace + _STOPPING_SECONDS
    return each * (1 + settings.warmup) + settings.timeout * around / 10


def job_seconds(settings: Settings, options: dict[str, Any]) -> float:
    """How long a job may work on one node."""
    run, limit = run_seconds(settings), options["max_job_time"]
    if limit and limit * USABLE_SHARE < run:
        raise DefinitionError(
            f"max_job_time is {limit:g} s, and one run can take {settings.timeout:g} s. "
            f"Raise it to {math.ceil(run / USABLE_SHARE)} s or more, or lower the timeout."
        )
    if limit:
        return limit * USABLE_SHARE
    instance = run * len(settings.configurations)
    return max(_USUAL_JOB_SECONDS * USABLE_SHARE, min(2 * instance, _LONG_JOB_SECONDS), run)


def times_seen(folder: Folder) -> dict[str, float]:
    """The longest time of each instance so far; infinite if it ran into a limit."""
    if not folder.attempt_files():
        return {}
    from abc_lab.store.attempts import Attempts

    attempts = Attempts(folder)
    attempts.refresh()
    grouped = attempts.table.group_by("instance").aggregate(
        [("wall_time", "max"), ("stop", "count")]
    )
    return {
        row["instance"]: math.inf if row["stop_count"] else row["wall_time_max"]
        for row in grouped.to_pylist()
        if row["wall_time_max"] is not None
    }


def plan_jobs(
    plan: Plan,
    runs: Iterable[int],
    seconds: float,
    slots: int,
    seen: Mapping[str, float],
    input_bytes: int = 0,
    *,
    most_jobs: float = math.inf,
    workers: int = 1,
    in_order: bool = False,
) -> list[list[Bundle]]:
    """`seconds` is from `job_seconds`; `slots` is 0 if the cluster does not show its size.

    `workers` jobs start together on a node. `in_order` keeps to the order of the runs.
    """
    longest = run_seconds(plan.settings)
    bundles = list(_bundles(plan, runs, max(int(seconds / longest), 1)))

    def estimate(bundle: Bundle) -> float:
        known = seen.get(plan.instances.names[bundle[0] // plan.runs_per_instance])
        each = longest * _UNSEEN_SHARE if known is None else min(1.5 * known + 0.01, longest)
        return each * len(bundle)

    estimates = [estimate(bundle) for bundle in bundles]
    total = sum(estimates)
    # A job starts a bundle only while all of it could still run into the timeout.
    room = seconds - longest * max(map(len, bundles)) + total / len(bundles)
    filling = min(
        _JOBS_PER_SLOT * slots or math.inf,
        total / _SHORTEST_JOB_SECONDS,
        max(_FEW_JOBS, sum(map(len, bundles)) / _RUNS_PER_JOB),
    )
    if in_order:
        return _in_order(bundles, slots, max(int(room * len(bundles) / total), 1), most_jobs)
    wanted = math.ceil(max(total / room, filling, input_bytes / _JOB_BYTES) / workers) * workers
    count = int(min(wanted, len(bundles), most_jobs))

    # Dealing them out gives each job its share of the large instances, which tend to come last.
    jobs: list[list[Bundle]] = [[] for _ in range(count)]
    loads = [(0.0, job) for job in range(count)]
    for position in sorted(range(len(bundles)), key=estimates.__getitem__, reverse=True):
        load, job = loads[0]
        jobs[job].append(bundles[position])
        heapq.heapreplace(loads, (load + estimates[position], job))
    return [sorted(job) for job in jobs]


def _in_order(
    bundles: list[Bundle], slots: int, fitting: int, most_jobs: float
) -> list[list[Bundle]]:
    """Consecutive pieces, as only a complete prefix decides a race.

    They grow with what precedes them, so the jobs under way are a small share of what is done.
    """
    pieces, start = [], 0
    while start < len(bundles):
        share = start // (_RACE_WAVES * min(slots or _RACE_SLOTS, _RACE_SLOTS))
        size = min(max(share, 1), fitting)
        pieces.append(bundles[start : start + size])
        start += size
    if len(pieces) <= most_jobs:
        return pieces
    return [bundles[first :: int(most_jobs)] for first in range(int(most_jobs))]


def _bundles(plan: Plan, runs: Iterable[int], most: int) -> Iterator[Bundle]:
    """An instance's runs; if they are too many, whole repetitions; else as many as fit."""
    width = len(plan.configurations)
    for _, of_instance in groupby(runs, lambda run: run // plan.runs_per_instance):
        bundle: Bundle = []
        for _, group in groupby(of_instance, lambda run: run // width):
            repetition = list(group)
            if bundle and len(bundle) + len(repetition) > most:
                yield bundle
                bundle = []
            bundle += repetition
            while len(bundle) > most:
                yield bundle[:most]
                bundle = bundle[most:]
        yield bundle
