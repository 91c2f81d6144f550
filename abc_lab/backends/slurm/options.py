"""What the jobs ask Slurm for: the user's options, and what the definition needs of the site."""

import math
import os
import re
import sys
from typing import Any, NamedTuple

from abc_lab.backends import cluster
from abc_lab.backends.slurm.client import Partition, seconds_of
from abc_lab.definition import values
from abc_lab.definition.benchmark import Settings
from abc_lab.errors import BackendError, DefinitionError
from abc_lab.runner.node import USABLE_SHARE

_NAME = re.compile(r"[a-z][a-z0-9-]+")
_OURS = {
    "array": "To run fewer jobs at once, set `workers`.",
    "wrap": "Put what a job must do first into `job_setup`.",
    **dict.fromkeys(["nodes", "ntasks", "ntasks-per-node"], "Set `cpus`, and `workers`."),
    **dict.fromkeys(["output", "error", "input", "open-mode", "chdir"], "Leave it out."),
    **dict.fromkeys(["wait", "parsable", "test-only", "quiet", "time-min"], "Leave it out."),
}
# sbatch takes any unambiguous start of a name, and these must be recognised.
_READ = ["time", "mem", "exclusive", "exclude", "partition", "job-name", "hold", "export"]
_READ += ["cpus-per-task", "clusters"]
_FROM_VARIABLES = ("account", "partition", "qos", "constraint", "reservation")
_STARTING_SECONDS = 120  # for the prolog and job_setup


def read_options(given: dict[str, Any]) -> dict[str, Any]:
    return {
        "submit_options": _submit_options(given.get("submit_options")),
        "shared_filesystem": True,
        "workers": values.optional(values.count, "workers", given.get("workers")),
        **cluster.common_options(given),
    }


def exports_all(options: dict[str, Any]) -> bool:
    return options["submit_options"].get("export", "ALL").upper().startswith("ALL")


class JobRequest(NamedTuple):
    job_seconds: float  # how long a job may work on a node
    most_minutes: int
    cpus: int
    memory: int | None  # MiB; None leaves it to the user's options or the site, 0 is all there is
    workers: int  # on each node, if jobs take whole ones; else 0
    throttle: int  # the most jobs at once, or 0
    slots: int  # how many runs could be under way at once

    def minutes(self, settings: Settings, runs: int) -> int:
        """No more than that many runs can take, since a short job gets a node sooner."""
        longest = runs * cluster.run_seconds(settings) / USABLE_SHARE
        return min(math.ceil((longest + _STARTING_SECONDS) / 60), self.most_minutes)


def request_for(settings: Settings, options: dict[str, Any], partition: Partition) -> JobRequest:
    """Raises for what no node of the partition could give."""
    if not partition.array_size:
        raise BackendError("This cluster takes no job arrays. Ask its administrators for them.")
    given, most, cpus = options["submit_options"], options["workers"] or 0, settings.most_cpus
    seconds, workers, throttle = _job_seconds(settings, options, partition), 0, most
    if given.get("exclusive") == "":  # `exclusive=user` still shares a node among the user's jobs
        workers, throttle = most or 1, 0
        cpus *= workers
    elif partition.is_exclusive:
        workers = min(_fitting(settings, partition), most or sys.maxsize)
        throttle = most // workers
    cores = [node.cores for node in partition.nodes]
    if cores and cpus > max(cores):
        raise DefinitionError(
            f"A job needs {cpus} physical cores, and the largest node of the partition "
            f"{partition.name} has {max(cores)}. Lower `cpus` or `workers`, or name another."
        )
    places = sum(count >= cpus if workers else count // cpus for count in cores)
    slots = min(places, throttle or places) * (workers or 1)
    minutes = math.ceil(round(seconds / USABLE_SHARE) / 60)
    memory = _memory(settings, given, partition, workers)
    return JobRequest(seconds, minutes, cpus, memory, workers, throttle, slots)


def _job_seconds(settings: Settings, options: dict[str, Any], partition: Partition) -> float:
    given = options["submit_options"]
    limit, of = partition.seconds, f"the partition {partition.name}"
    if "time" in given:
        limit, of = seconds_of(given["time"]), "`time` in submit_options"
    if limit * USABLE_SHARE < cluster.run_seconds(settings):
        raise DefinitionError(
            f"One run can take {settings.timeout:g} s, and {of} allows a job {limit:g} s. Lower "
            "the timeout, or ask for another partition or more time in submit_options."
        )
    asked = options["max_job_time"] or (limit if "time" in given and limit < math.inf else None)
    seconds = cluster.job_seconds(settings, {"max_job_time": asked})
    return min(seconds, limit * USABLE_SHARE)


def _fitting(settings: Settings, partition: Partition) -> int:
    """How many workers the cores and the memory of any node hold."""
    each, nodes = cluster.run_memory(settings), partition.nodes
    counts = [node.cores // settings.most_cpus for node in nodes]
    counts += [max(node.memory // each, 1) for node in nodes if node.memory > 1]  # 1 is unknown
    return min(filter(None, counts), default=1)


def _memory(
    settings: Settings, given: dict[str, str], partition: Partition, workers: int
) -> int | None:
    if given.get("mem") == "0":
        return 0
    if "mem" in given:
        return cluster.given_memory(settings, "mem", given["mem"], workers or 1)
    if not partition.memory or {"mem-per-cpu", "mem-per-gpu"} & given.keys():
        return None
    if workers and not settings.memory_limit:
        return 0
    if (least := (workers or 1) * (settings.memory_limit or 0)) > partition.memory:
        raise DefinitionError(
            f"With this memory_limit a job needs {least:,.0f} MiB, and the partition "
            f"{partition.name} gives at most {partition.memory:,}. Lower "
            f"{'it or `workers`' if workers else 'it'}, or name another partition."
        )
    return min((workers or 1) * cluster.run_memory(settings), partition.memory)


def _submit_options(given: Any) -> dict[str, str]:
    """By long name. A flag's value is empty."""
    # Sites have their users set these. As options they are stored, and hold for later rounds.
    defaults = {name: os.environ.get(f"SBATCH_{name.upper()}") for name in _FROM_VARIABLES}
    defaults["clusters"] = os.environ.get("SBATCH_CLUSTERS") or os.environ.get("SLURM_CLUSTERS")
    options = {name: value for name, value in defaults.items() if value}
    for key, value in values.mapping("submit_options", given).items():
        name, text = _long_name(key), str(value).strip()
        if not text.isprintable() or isinstance(value, list | tuple | dict):
            raise DefinitionError(f"submit_options: {name} is {value!r}. Give one line of text.")
        if name == "job-name" and not re.fullmatch(r"[\w.+-]+", text):
            raise DefinitionError(f"submit_options: job-name is {text!r}. Give one plain word.")
        if value is None or text.lower() == "false":
            options.pop(name, None)
        elif name != "max-materialize":  # from a sequential req file, which also sets `workers`
            options[name] = "" if text.lower() == "true" else text
    return options


def _long_name(key: object) -> str:
    name = str(key).strip().lstrip("-").replace("_", "-")
    if not _NAME.fullmatch(name):
        raise DefinitionError(
            f"submit_options: {key!r} is no option of sbatch. Give a long name such as "
            "'partition', and its value apart."
        )
    if name in _OURS:
        raise DefinitionError(f"submit_options: abc_lab sets {name!r} itself. {_OURS[name]}")
    if name not in _READ and (full := [n for n in (*_READ, *_OURS) if n.startswith(name)]):
        raise DefinitionError(f"submit_options: write {key!r} out in full, such as {full[0]!r}.")
    return name
