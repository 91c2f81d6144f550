"""The head of a record: whether the notebook ran to its end, and where its numbers come from."""

import json
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from abc_lab.automation.mail.report import Banner, interference, quality_section, race_verdict
from abc_lab.errors import AbcLabError
from abc_lab.experiment import Experiment
from abc_lab.outcome import FAILED, assess, known_outcome
from abc_lab.overview import Overview
from abc_lab.store.submissions import Header
from abc_lab.wording import counted, duration

_LONGEST_VALUE = 2000


class Head(NamedTuple):
    title: str
    overview: Overview


def summarise(
    experiment: Experiment | None,
    facts: dict[str, str],
    alerts: list[str],
    *,
    failed: bool = False,
    with_table: bool = True,
) -> Head:
    if experiment is None:
        banner = Banner(f"Record: {FAILED}", "alarm") if failed else Banner("Record", "open")
        return _head(banner, facts, alerts, [])
    status = experiment.status()
    parts: list[object] = []
    if status.pending:
        alerts = [
            *alerts,
            f"Incomplete: {status.pending:,} of {counted(status.total, 'run')} pending.",
        ]
    outcome = known_outcome(experiment, status)
    # A reader wants the result first. Its warnings stand in its notes, and in the cells below.
    with suppress(AbcLabError), warnings.catch_warnings(action="ignore"):
        outcome, results = assess(experiment, status), experiment.snapshot()
        parts += interference(results)
        if with_table and not status.pending:
            parts += [*race_verdict(results, status), results.aggregate()]
            parts += filter(None, [quality_section(results)])
    progress = outcome.applied_to(status).summary.removeprefix(f"{status.name}: ")
    facts = {
        "Runs": progress.removeprefix("finished, "),
        **facts,
        **{name: text for name, text in _provenance(experiment) if text},
    }
    if failed:
        outcome = replace(outcome, found={**outcome.found, FAILED: []})
    banner = Banner(f"Record of {status.name}: {outcome.word}", outcome.severity, outcome.reasons)
    return _head(banner, facts, alerts, parts)


def _head(
    banner: Banner, facts: dict[str, str], alerts: list[str], parts: Sequence[object]
) -> Head:
    verbatim = ("Overridden", "Command", "Configurations", "Revisions", "SHA-256", "Selection")
    provenance = Overview("", facts, verbatim)
    return Head(
        banner.headline, Overview(parts=[banner, Overview(alerts=alerts), *parts, provenance])
    )


def assignments(values: dict[str, Any]) -> str:
    lines = (f"{name} = {value!r}" for name, value in values.items())
    return "\n".join(
        f"{line[:_LONGEST_VALUE]} ..." if len(line) > _LONGEST_VALUE else line for line in lines
    )


def _provenance(experiment: Experiment) -> Iterator[tuple[str, str]]:
    known, header = experiment.provenance, experiment.submission.header
    when = str(known["submitted"]).replace("T", " ").replace("+00:00", " UTC")
    yield "Submitted", f"{when} from {known['host']} (submission {header.number})"
    options = [f"{name} = {value}" for name, value in header.options.items() if value]
    yield "Backend", ", ".join([header.backend, *options])
    # On a pool the runs are made elsewhere, and `results.runs` names their hosts.
    yield (
        "Machine" if header.backend == "local" else "Submit host",
        f"{known['cpu_model']}, {known['logical_cores']} logical cores, "
        f"{known['memory']:,} MiB, {known['system']}",
    )
    yield from _definition(header)
    programs = known["executables"].values()
    yield "SHA-256", "\n".join(f"{each['sha256']}  {each['path']}" for each in programs)
    if git := known.get("git"):
        yield "Git commit", git["commit"] + (", with uncommitted changes" if git["dirty"] else "")
    if selection := known.get("selection"):
        yield "Selection", "\n".join(f"{k} = {json.dumps(v)}" for k, v in selection.items())
    yield "Versions", ", ".join(f"{name} {number}" for name, number in known["versions"].items())


def _definition(header: Header) -> Iterator[tuple[str, str]]:
    settings = header.settings
    yield "Directory", settings.workdir
    yield "Command", settings.combine
    yield "Configurations", "\n".join(f"{k}: {v.text}" for k, v in settings.configurations.items())
    revisions = settings.revisions.items()
    yield (
        "Revisions",
        "\n".join(f"{k}: {v.commit} ({v.name} of {v.repository})" for k, v in revisions),
    )
    limits = [f"{duration(settings.timeout)} wall time"]
    if settings.cpu_timeout:
        limits.append(f"{duration(settings.cpu_timeout)} CPU time")
    if settings.memory_limit:
        limits.append(f"{settings.memory_limit:,.0f} MiB")
    limits.append(f"{counted(settings.cpus, 'core')} per run")
    yield "Limits", ", ".join(limits)
    if settings.repetitions > 1 or settings.shuffle:
        yield "Repetitions", f"{settings.repetitions}{', shuffled' if settings.shuffle else ''}"
