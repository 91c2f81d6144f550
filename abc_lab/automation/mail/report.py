"""What became of one benchmark, in a form that passes from the kernel to `abc-lab run`."""

import hashlib
import json
import shlex
import traceback
import uuid
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from abc_lab.backends.status import Status, split_counts, tally
from abc_lab.conclusions import store_failure
from abc_lab.errors import AbcLabError, AbcLabWarning, UsageError
from abc_lab.experiment import Experiment
from abc_lab.outcome import (
    COLOURS,
    EXIT_CODES,
    FAILED,
    FINISHED,
    NOTHING_COMPARED,
    STUCK,
    WRONG,
    Assessment,
    Reasons,
    assess,
    assessment_of,
    doubts_of,
    gravest_first,
    severity_of,
)
from abc_lab.overview import Overview, html_of, render
from abc_lab.store.folder import Folder
from abc_lab.wording import counted, printable

if TYPE_CHECKING:
    from abc_lab.analysis.changes import Changes
    from abc_lab.report.tables.table import Table
    from abc_lab.result_set import Results

_ERRORS_SHOWN = 5
INTERFERENCE = ("disturbed", "threads")  # the kinds of note
_TEXT_WIDTH = 100
_CELL_LINES = 8
_SECTION = "automation/mail/templates/section.html"


@dataclass(frozen=True, repr=False)
class Section:
    title: str
    text: str
    html: str
    kind: str = ""  # "failure" and "warnings" are printed in their own way

    @classmethod
    def verbatim(cls, title: str, text: str, kind: str = "") -> "Section":
        return cls(title, printable(text), render(_SECTION, text=text, verbatim=True), kind)

    @classmethod
    def prose(cls, title: str, text: str, kind: str = "") -> "Section":
        return cls(title, printable(text), render(_SECTION, text=text, verbatim=False), kind)

    @classmethod
    def showing(cls, title: str, value: object) -> "Section":
        return cls(title, repr(value), html_of(value))

    def __repr__(self) -> str:
        return "\n".join(filter(None, [self.title, self.text]))

    def _repr_html_(self) -> str:
        return Overview(self.title).to_html() + self.html


@dataclass(frozen=True, repr=False)
class Banner:
    """A headline in its outcome's colour, and the reasons."""

    headline: str
    severity: str
    reasons: Sequence[str] = ()

    def __repr__(self) -> str:
        return printable("\n".join([self.headline, *self.reasons]))

    def _repr_html_(self) -> str:
        return render(
            "automation/mail/templates/banner.html", banner=self, colour=COLOURS[self.severity]
        )


@dataclass(frozen=True)
class Report:
    name: str
    outcomes: list[str]  # all that apply, the gravest first
    detail: str  # one line
    alarms: list[Section] = field(default_factory=list)  # and what else bears on the outcome
    table: Section | None = None  # shortened, if it is long
    whole_table: str = ""
    quality: Section | None = None
    errors: Section | None = None
    folder: str | None = None
    files: list[str] = field(default_factory=list)  # to attach
    record: str | None = None  # its HTML file
    # The first names this news; the others, lesser news that it makes needless.
    keys: list[str] = field(default_factory=lambda: [uuid.uuid4().hex])
    bad_usage: bool = False

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Report":
        sections: dict[str, Any] = {
            name: data[name] and Section(**data[name]) for name in ("table", "quality", "errors")
        }
        sections["alarms"] = [Section(**each) for each in data["alarms"]]
        return cls(**data | sections)

    @property
    def outcome(self) -> str:
        return self.outcomes[0]

    @property
    def headline(self) -> str:
        return f"{self.name}: {' and '.join(self.outcomes)}"

    @property
    def colour(self) -> str:
        return COLOURS[severity_of(self.outcome)]

    @property
    def exit_code(self) -> int:
        return 2 if self.bad_usage else EXIT_CODES[self.outcome]


def exit_code(reports: Sequence[Report]) -> int:
    return max((report.exit_code for report in reports), default=0)


def summary_line(reports: Sequence[Report]) -> str:
    if len(reports) == 1:
        return reports[0].headline
    names = {outcome: [r.name for r in reports if outcome in r.outcomes] for outcome in EXIT_CODES}
    if len(names.pop(FINISHED)) == len(reports):
        return f"{len(reports)} benchmarks: {FINISHED}"
    parts = [
        f"{outcome} ({', '.join(each[:3])}{', ...' if each[3:] else ''})"
        for outcome, each in names.items()
        if each
    ]
    return f"{len(reports)} benchmarks: {', '.join(parts)}"


def results_report(
    experiment: Experiment,
    results: "Results",
    found: Reasons,
    changes: "Changes | None" = None,
    *,
    reference: str = "",
    remarks: Sequence[str] = (),
    files: Sequence[str] = (),
) -> Report:
    """`found` is what `examine` says of these results and changes."""
    from abc_lab.result_set import runs_of

    status, folder = experiment.status(), experiment.folder
    counts = runs_of(results).frame["status"].value_counts().to_dict()
    if status.state == "finished":  # A decided race leaves runs unmade.
        counts["pending"] = 0
    doubts = doubts_of(results)
    detail = f"{counted(sum(counts.values()), 'run')}: {tally(split_counts(counts, doubts))}"
    outcomes = assessment_of(status, found).outcomes or [FAILED]
    alarms = [Section.showing("Answers", results.answers)] if WRONG in found else []
    if changes is not None:
        alarms.append(Section.showing(f"Changes from {reference}", changes))
    if status.state != "finished":
        alarms.append(
            progress_section(Assessment(status.state, found, doubts=doubts).applied_to(status))
        )
    alarms += [*race_verdict(results, status), *interference(results)]
    if remarks:
        alarms.append(Section.prose("Remarks", "\n".join(remarks)))
    by_status = tally({name: counts.get(name, 0) for name in status.counts})
    measured = [experiment.submission.header.experiment_id, folder.attempt_files(), by_status]
    regressed = changes is not None and changes.regressed and [reference, changes.summary]
    alarming = [[measured, outcomes, regressed]] if EXIT_CODES[outcomes[0]] else []
    return Report(
        results.name,
        outcomes,
        NOTHING_COMPARED if FAILED in found else detail,
        alarms,
        folder=str(folder.root),
        files=list(files),
        keys=[digest(each) for each in (*alarming, measured)],
        **_tables(folder, results),
    )


def interference(results: "Results") -> list[Section]:
    """Above the table, since a disturbed machine may be all there is to a slowdown."""
    from abc_lab.result_set import runs_of

    said = [note.text for note in runs_of(results).notes if note.kind in INTERFERENCE]
    return [Section.prose("Interference", "\n".join(said))] if said else []


def race_verdict(results: "Results", status: Status) -> list[Section]:
    if status.state == "finished" and status.still_in is not None:
        with suppress(UsageError):  # as for a single configuration
            return [Section.prose("Race", results.race().summary)]
    return []


def quality_section(results: "Results") -> Section | None:
    from abc_lab.analysis.costs import has_costs
    from abc_lab.result_set import runs_of

    with suppress(UsageError):  # Costs that cannot be compared must not hold the mail back.
        if has_costs(runs_of(results)):
            return Section.showing("Quality", results.quality())
    return None


def _tables(folder: Folder, results: "Results") -> dict[str, Any]:
    """The fields of a report that show the results."""
    from abc_lab.report.tables.table import preview

    table = results.aggregate()
    return {
        "quality": quality_section(results),
        "table": Section("Table", _as_text(preview(table)), html_of(table)),
        "whole_table": _as_text(table),
        "errors": _errors_section(folder, results),
    }


def _errors_section(folder: Folder, results: "Results") -> Section | None:
    found = len(results.errors(limit=_ERRORS_SHOWN + 1))
    if not found:
        return None
    shown = Section.showing("Errors", results.errors(limit=_ERRORS_SHOWN))
    if found <= _ERRORS_SHOWN:
        return shown
    command = f"abc-lab table {shlex.quote(str(folder.root))} --errors"
    more = Section.prose("", f"There are more. All are listed by: {command}")
    return Section(shown.title, f"{shown.text}\n{more.text}", shown.html + more.html)


def _as_text(table: "Table") -> str:
    return table.to_text(width=_TEXT_WIDTH).rstrip("\n")


def progress_section(status: Status, already_said: str = "") -> Section:
    advice = {
        "running": "The runs go on. Run the notebook again to wait for them.",
        "stuck": "Nothing waits for these runs now. Once they move, run the notebook again.",
        "finished": "All runs are stored. Running the notebook again repeats none.",
    }.get(status.state, "What is measured is stored. Running the notebook again makes the rest.")
    lines = [f"{status.summary}.", *status.problems, advice]
    return Section.prose("Runs", "\n".join(line for line in lines if line not in already_said))


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:20]


class Failure(NamedTuple):
    message: str
    bad_usage: bool = False
    cell: str = ""  # which one failed


def name_cell(number: int | None, source: str) -> str:
    lines = source.strip().splitlines()
    return "\n".join(
        [f"In cell [{number or ' '}]:", *(f"    {line}" for line in lines[:_CELL_LINES])]
    )


def describe_failure(error: BaseException) -> Failure:
    if isinstance(error, AbcLabError):
        return Failure(str(error), isinstance(error, UsageError))
    what = traceback.format_exception_only(error)
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.endswith(("interactiveshell.py", "compilerop.py"))
    ]
    where = "".join([*traceback.format_list(frames[-8:]), *what[:-1]])
    return Failure(f"A cell failed with {what[-1].strip()[:4000]}\n{where}".rstrip())


def failure_report(
    name: str, failure: Failure, *, submitted: Sequence[str], folder: str | None
) -> Report:
    """It also leaves the failure in the experiments' folders, for the panel and `status`."""
    first_line = printable(failure.message).strip().partition("\n")[0]
    said = "\n".join(filter(None, [failure.message, failure.cell]))
    alarms, outcomes = [Section.verbatim("What happened", said, "failure")], {FAILED}
    shown: dict[str, Any] = {}
    for each in submitted or filter(None, [folder]):
        # Whatever else is broken, the failure must still be told.
        with suppress(Exception), warnings.catch_warnings(action="ignore", category=AbcLabWarning):
            experiment = Experiment(Folder.at(each))
            status = experiment.status()
            if status.state != "stuck":
                store_failure(experiment.submission, first_line)
            if not submitted:  # The folder's runs are an earlier notebook's.
                continue
            name = status.name if len(submitted) == 1 else name
            if status.state == "stuck":
                outcomes = outcomes - {FAILED} | {STUCK}
            assessment = assessment_of(status, {})
            with suppress(AbcLabError):
                assessment = assess(experiment, status)
            alarms.append(progress_section(assessment.applied_to(status), failure.message))
            alarming = [word for word in assessment.found if EXIT_CODES[word] == 3]
            outcomes.update(alarming)
            alarms += [
                Section.prose(w.capitalize(), "\n".join(assessment.found[w])) for w in alarming
            ]
            if status.state == "finished":
                shown = _tables(experiment.folder, experiment.snapshot())
    detail = first_line.partition(". ")[0].rstrip(".")[:200]
    return Report(
        name,
        gravest_first(outcomes),
        detail,
        alarms,
        folder=folder,
        bad_usage=failure.bad_usage,
        **shown,
    )
