"""A benchmark's plan, as it is shown before submitting."""

import math
import sys
from collections import Counter
from typing import Any

from abc_lab.backends.local import default_workers
from abc_lab.backends.protocol import CLUSTERS, runner_command
from abc_lab.definition.benchmark import Definition
from abc_lab.definition.inputs import missing_programs
from abc_lab.overview import Overview
from abc_lab.wording import counted, duration

_GROUPS_SHOWN = 12


def plan_overview(
    definition: Definition,
    *,
    check_programs: bool,
    backend: str = "local",
    workers: int | None = None,
    race: dict[str, Any] | None = None,
) -> Overview:
    settings = definition.settings
    sizes = Counter(definition.group_of)
    groups = [f"{group} ({sizes[group]:,})" for group in definition.groups[:_GROUPS_SHOWN]]
    if len(sizes) > _GROUPS_SHOWN:
        groups.append(f"and {len(sizes) - _GROUPS_SHOWN:,} more")
    instances = counted(len(definition.instances), "instance")
    factors = f"{instances} × {counted(len(settings.commands), 'configuration')}"
    if settings.repetitions > 1:
        factors += f" × {settings.repetitions} {'shuffles' if settings.shuffle else 'repetitions'}"
    limits = [f"{duration(settings.timeout)} wall time"]
    if settings.cpu_timeout:
        limits.append(f"{duration(settings.cpu_timeout)} CPU time")
    if settings.memory_limit:
        limits.append(f"{settings.memory_limit:,.0f} MiB")
    first = runner_command(next(iter(settings.commands.values())))
    facts = {
        "Runs": f"{definition.run_count:,} = {factors}",
        "Groups": ", ".join(groups) + "; group_by chooses others",
        "Configurations": ", ".join(settings.commands),
        "Limits": ", ".join(limits) + " per run",
        "Worst case": _worst_case(definition, backend, workers),
        "First command": first.script(definition.values(0) | {"SEED": "1"}),
    }
    if settings.revisions:
        facts["Revisions"] = ", ".join(
            f"{each.name} of {each.repository}"
            for each in dict.fromkeys(settings.revisions.values())
        )
    if definition.attributes:
        facts["Attributes"] = ", ".join(definition.attributes)
    if settings.private_dir:
        kept = f"; {', '.join(settings.keep)} is kept" if settings.keep else ""
        facts["Directory"] = f"a fresh one for each run{kept}"
    if race:
        facts["Race"] = f"ends once the best PAR-{race['k']:g} is known, at α = {race['alpha']:g}"
    if check_programs and backend not in CLUSTERS and (missing := missing_programs(settings)):
        facts["Not on this machine"] = ", ".join(missing)
    return Overview("Plan", facts, verbatim=("First command",))


def _worst_case(definition: Definition, backend: str, workers: int | None) -> str:
    settings = definition.settings
    runs = definition.run_count + definition.run_count // settings.repetitions * settings.warmup
    worst = f"{duration(runs * settings.timeout)} one run at a time"
    if backend in CLUSTERS:
        return f"{worst}, divided by the slots that {backend} gives"
    whose = "" if workers else "this machine's "
    if not workers:
        workers = default_workers(settings.most_cpus) if sys.platform == "linux" else 1
    if workers > 1:
        here = math.ceil(runs / workers) * settings.timeout
        worst += f", {duration(here)} with {whose}{workers} workers"
    return worst
