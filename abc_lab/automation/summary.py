"""Fills an outcome out for the reader of a mail or a record: each fact once, the gravest first."""

import hashlib
import json
import shlex
import traceback
import uuid
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from abc_lab.automation.outcome import (
    FAILED,
    REGRESSION,
    STUCK,
    WRONG,
    Outcome,
    Reasons,
    Section,
    assess,
    known_outcome,
    store_failure,
    with_sections,
)
from abc_lab.backends.status import Status, split_counts, tally
from abc_lab.errors import AbcLabError, AbcLabWarning, UsageError
from abc_lab.experiment import Experiment
from abc_lab.notes import LEGEND
from abc_lab.overview import Overview
from abc_lab.runner.redaction import redact
from abc_lab.store.folder import Folder
from abc_lab.store.submissions import Header
from abc_lab.wording import counted, duration, listed, printable

if TYPE_CHECKING:
    from abc_lab.result_set import Results

_ERRORS_SHOWN = 5
_INTERFERENCE = ("disturbed", "threads")  # the kinds of note
_UNDER_EACH_TABLE = ("charge", *LEGEND)
_TEXT_WIDTH = 100
_CELL_LINES = 8
_IPYTHONS_OWN = ("interactiveshell.py", "compilerop.py")
_ADVICE = {
    "running": "The runs go on. Run the notebook again to wait for them.",
    "stuck": "Nothing waits for these runs now. Once they move, run the notebook again.",
    "cancelled": "What is measured is stored. Running the notebook again makes the rest.",
}


def summarise(
    experiment: Experiment, results: "Results", outcome: Outcome, reference: str = ""
) -> Outcome:
    """Add the tally, the alarms and the tables. `reference` names that of `outcome.changes`."""
    from abc_lab.result_set import runs_of

    runs, status, folder = runs_of(results), experiment.status(), experiment.folder
    counts = runs.frame["status"].value_counts().to_dict()
    if status.state == "finished":  # A decided race leaves runs unmade.
        counts["pending"] = 0
    detail = f"{counted(sum(counts.values()), 'run')}: {tally(split_counts(counts, runs.doubts))}"
    if runs.frame["answer"].notna().any() and (totals := runs.answer_counts.sum())["answers"]:
        detail += f"; {totals['confirmed']:,} of {counted(totals['answers'], 'answer')} confirmed"
    sections = list(_alarms(results, outcome, status, reference))
    said = "\n".join(each.text for each in sections)
    # Above the table, since a disturbed machine may be all there is to a slowdown.
    if busy := [n.text for n in runs.notes if n.kind in _INTERFERENCE and not is_in(n.text, said)]:
        sections.append(Section.saying("Interference", "\n".join(busy)))
    table, tables = _tables(results, folder, "\n".join([said, *busy]))
    by_status = tally({name: counts.get(name, 0) for name in status.counts})
    measured = [experiment.submission.header.experiment_id, folder.attempt_files(), by_status]
    regressed = REGRESSION in outcome.found and [reference, *outcome.found[REGRESSION]]
    alarming = [[measured, outcome.outcomes, regressed]] if outcome.exit_code else []
    caveats = [note for note in runs.notes if note.kind not in _UNDER_EACH_TABLE]
    return replace(
        with_sections(outcome, *sections, *tables),
        detail=detail,
        table=table,
        caveats=[text for n in caveats for text in (n.text, n.short) if text],
        folder=str(folder.root),
        keys=[digest(each) for each in (*alarming, measured)],
    )


def summary_of(experiment: Experiment, known: Reasons | None = None) -> Outcome:
    """As much as the folder can tell, however damaged its runs are, and what is `known` besides."""
    status = experiment.status()
    outcome = known_outcome(experiment, status)
    with suppress(AbcLabError), warnings.catch_warnings(action="ignore", category=AbcLabWarning):
        outcome = assess(experiment, status)
        outcome = replace(outcome, found=outcome.found | (known or {}))
        return summarise(experiment, experiment.snapshot(), outcome)
    outcome = replace(outcome, found=outcome.found | (known or {}))
    return with_sections(outcome, Section.saying("", "\n".join(outcome.reasons), verbatim=True))


def is_in(fact: str, said: str) -> bool:
    return " ".join(fact.split()) in " ".join(said.split())


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:20]


def _alarms(
    results: "Results", outcome: Outcome, status: Status, reference: str
) -> Iterator[Section]:
    found = outcome.found
    if WRONG in found:
        yield Section.showing("Answers", results.answers, WRONG)
    if outcome.changes is not None:
        yield Section.showing(f"Changes from {reference}", outcome.changes, REGRESSION)
    elif REGRESSION in found:
        yield Section.saying("Changes", "\n".join(found[REGRESSION]), REGRESSION)
    if failure := "\n".join(found.get(FAILED, ())):
        yield Section.saying("What happened", failure, FAILED, verbatim=True)
    if status.state != "finished":
        lines = [each for each in status.problems if not is_in(each, failure)]
        lines.append(_ADVICE.get(status.state, _ADVICE["cancelled"]))
        yield Section.saying("Runs", "\n".join(lines), STUCK)
    if status.state == "finished" and status.still_in is not None:
        with suppress(UsageError):  # as for a single configuration
            yield Section.saying("Race", results.race().summary)


def _tables(results: "Results", folder: Folder, said: str) -> tuple[str, list[Section]]:
    """The whole table as text, and the sections that show the results."""
    from abc_lab.analysis.costs import has_costs
    from abc_lab.report.tables.table import changed, preview
    from abc_lab.result_set import runs_of

    table = results.aggregate()
    table = changed(table, notes=[note for note in table.note_data if not is_in(note.text, said)])
    part = preview(table)
    texts = [each.to_text(width=_TEXT_WIDTH, notes="full").rstrip() for each in (part, table)]
    sections = [Section("Table", texts[0], part.to_html(notes="full"), "results")]
    with suppress(UsageError):  # Costs that cannot be compared must not hold the mail back.
        if has_costs(runs_of(results)):
            quality = results.quality()
            notes = quality.attrs.get("notes", ())
            quality.attrs["notes"] = [note for note in notes if not is_in(note, said + texts[0])]
            sections.append(Section.showing("Quality", quality, "results"))
    if count := len(results.errors(limit=_ERRORS_SHOWN + 1)):
        sections.append(Section.showing("Errors", results.errors(limit=_ERRORS_SHOWN), "results"))
    if count > _ERRORS_SHOWN:
        command = f"abc-lab table {shlex.quote(str(folder.root))} --errors"
        sections.append(Section.saying("", f"There are more. To list all: {command}", "results"))
    return texts[1], sections


class Failure(NamedTuple):
    """Why a notebook did not run to its end."""

    message: str
    bad_usage: bool = False
    cell: str = ""  # which one failed

    @property
    def first_line(self) -> str:
        return printable(self.message).strip().partition("\n")[0]


def name_cell(number: int | None, source: str) -> str:
    lines = redact(source).strip().splitlines()
    return "\n    ".join([f"In cell [{number or ' '}]:", *lines[:_CELL_LINES]])


def describe_failure(error: BaseException) -> Failure:
    if isinstance(error, AbcLabError):
        return Failure(str(error), isinstance(error, UsageError))
    what = traceback.format_exception_only(error)
    frames = traceback.extract_tb(error.__traceback__)
    frames[:] = [each for each in frames if not each.filename.endswith(_IPYTHONS_OWN)]
    where = "".join([*traceback.format_list(frames[-8:]), *what[:-1]])
    return Failure(f"A cell failed with {redact(what[-1].strip())[:4000]}\n{where}".rstrip())


def with_failure(outcome: Outcome, failure: Failure) -> Outcome:
    """The outcome of a notebook that failed once it had come that far."""
    said = "\n".join(filter(None, [failure.message, failure.cell]))
    retold = (FAILED, STUCK) if outcome.state == "stuck" else (FAILED,)
    failed = replace(
        outcome,
        found=outcome.found | ({} if outcome.state == "stuck" else {FAILED: [failure.first_line]}),
        sections=[each for each in outcome.sections if each.kind not in retold],
        keys=[uuid.uuid4().hex],  # Every failure is news.
        bad_usage=failure.bad_usage,
    )
    return with_sections(failed, Section.saying("What happened", said, FAILED, verbatim=True))


def failed_outcome(
    name: str, failure: Failure, submitted: Sequence[str], folder: str | None
) -> Outcome:
    """It also leaves the failure in the experiments' folders, for the panel and `status`."""
    outcome = Outcome(name, "stopped", folder=folder)
    for each in submitted or filter(None, [folder]):
        with suppress(Exception):  # Whatever else is broken, the failure must still be told.
            experiment = Experiment(Folder.at(each))
            if experiment.status().state != "stuck":
                store_failure(experiment.submission, failure.first_line)
            if submitted and not outcome.alarm:  # Else the runs are an earlier notebook's.
                outcome = summary_of(experiment)
    return with_failure(outcome if len(submitted) == 1 else replace(outcome, name=name), failure)


def question_of(experiment: Experiment | None) -> Overview:
    """What the experiment asks, for the top of its record."""
    if experiment is None:
        return Overview()
    header = experiment.submission.header
    names, settings = list(header.settings.configurations), header.settings
    instances = counted(header.run_count // (len(names) * settings.repetitions), "instance")
    asked = f"How do {listed(names)} compare" if names[1:] else f"How does {listed(names)} do"
    return Overview(f"{asked} on {instances}, with {duration(settings.timeout)} for each run?")


def head_of(experiment: Experiment | None, found: Reasons, alerts: Sequence[str]) -> Outcome:
    """A record's outcome. `found` is what its notebook showed, which the runs may not tell."""
    if experiment:
        head = summary_of(experiment, found)
        head = replace(head, name=f"Record of {head.name}")
    else:
        failure = Section.saying("", "\n".join(found.get(FAILED, ())), FAILED, verbatim=True)
        head = Outcome("Record", "finished", found, is_current=False, sections=[failure])
    return with_sections(head, Section.showing("", Overview(alerts=alerts)))


def provenance_of(experiment: Experiment | None, facts: dict[str, str]) -> Overview:
    """Where a record's numbers come from, after its own `facts`."""
    known = {**facts, **dict(_provenance(experiment) if experiment else ())}
    verbatim = ("Overridden", "Command", "Configurations", "Revisions", "SHA-256", "Selection")
    return Overview("Provenance", {name: text for name, text in known.items() if text}, verbatim)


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
