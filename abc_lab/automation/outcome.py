"""An experiment's one outcome, which the mail, record, monitor, panel and `status` all show."""

import json
import uuid
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from abc_lab.backends.status import Doubts, Status
from abc_lab.errors import AbcLabError, AbcLabWarning, FolderError
from abc_lab.experiment import Experiment
from abc_lab.notes import all_notes_by
from abc_lab.overview import html_of, macros
from abc_lab.store.files import read_json, write_json
from abc_lab.store.folder import Folder
from abc_lab.store.submissions import Submission
from abc_lab.wording import counted, name_run, one_line, printable

if TYPE_CHECKING:
    from abc_lab.analysis.changes import Changes
    from abc_lab.result_set import Results

WRONG = "wrong answer"
REGRESSION = "regression"
FAILED = "failed"
STUCK = "stuck"
CANCELLED = "cancelled"
ERRORS = "finished with errors"
FINISHED = "finished"
# The gravest comes first.
EXIT_CODES = {WRONG: 3, REGRESSION: 3, FAILED: 1, STUCK: 1, CANCELLED: 1, ERRORS: 0, FINISHED: 0}
COLOURS = {"alarm": "#c62828", "warning": "#b26a00", "ok": "#2e7d32", "open": "#757575"}
THRESHOLDS = ("min_percent", "min_seconds", "min_cost_percent")  # of `changes_from`
TEMPLATE = "automation/templates/outcome.html"
_BY_STATE = {"cancelled": CANCELLED, "stuck": STUCK, "stopped": FAILED}
_EXAMPLES, _ERRORS_READ = 3, 50
_CACHE = "outcome.json"

Reasons = dict[str, list[str]]  # a few lines for each outcome that applies


class Section(NamedTuple):
    """A part of what is said about an outcome."""

    title: str
    text: str
    html: str
    kind: str = ""  # the outcome that it explains, or "results" for what a notebook shows itself

    @classmethod
    def saying(cls, title: str, text: str, kind: str = "", *, verbatim: bool = False) -> "Section":
        return cls(title, printable(text), str(macros(TEMPLATE).saying(text, verbatim)), kind)

    @classmethod
    def showing(cls, title: str, value: object, kind: str = "") -> "Section":
        with all_notes_by(None):
            return cls(title, repr(value), html_of(value), kind)


@dataclass(frozen=True, repr=False)
class Outcome:
    """What became of an experiment. `finish` returns it, and it displays the alarms.

    Attributes:
        changes: From the reference, if there is one.
    """

    name: str
    state: str  # of the runs
    found: Reasons = field(default_factory=dict)
    doubts: Doubts = field(default_factory=dict)
    is_current: bool = True  # False while there are runs that `assess` has not looked at
    # The others are for a reader, and `summarise` fills them in.
    detail: str = ""  # one line
    sections: list[Section] = field(default_factory=list)
    table: str = ""  # whole, however long
    caveats: list[str] = field(default_factory=list)  # the notes that the sections give
    changes: "Changes | None" = None
    folder: str | None = None
    files: list[str] = field(default_factory=list)  # to attach
    record: str | None = None  # its HTML file
    # The first names this news; the others, lesser news that it makes needless.
    keys: list[str] = field(default_factory=lambda: [uuid.uuid4().hex], compare=False)
    bad_usage: bool = False

    @property
    def outcome(self) -> str:
        """The gravest, such as "finished", "finished with errors", "regression" or "failed"."""
        return next(iter(self.outcomes), self.state)

    @property
    def alarm(self) -> bool:
        """Whether there is a regression or a wrong answer."""
        return EXIT_CODES.get(self.outcome) == 3

    @property
    def outcomes(self) -> list[str]:
        """All that apply, the gravest first. None while the runs go on without an alarm."""
        grave = [each for each, code in EXIT_CODES.items() if code and each in self.found]
        if grave or self.state != "finished":
            return grave
        return [ERRORS if ERRORS in self.found else FINISHED]

    @property
    def word(self) -> str:
        """As in the mail's subject, or "running"."""
        return " and ".join(self.outcomes) or self.state

    @property
    def headline(self) -> str:
        """The mail's subject."""
        return ": ".join(filter(None, [self.name, self.word]))

    @property
    def exit_code(self) -> int:
        """That of `abc-lab run`."""
        return 2 if self.bad_usage else EXIT_CODES.get(self.outcome, 1)

    @property
    def severity(self) -> str:
        """A key of COLOURS. "open" is not yet known to be fine."""
        if self.found:
            return "alarm" if any(map(EXIT_CODES.get, self.found)) else "warning"
        return "ok" if self.state == "finished" and self.is_current else "open"

    @property
    def colour(self) -> str:
        """Red, amber, green or grey."""
        return COLOURS[self.severity]

    @property
    def reasons(self) -> list[str]:
        """A few lines, the gravest first."""
        return [line for each in EXIT_CODES for line in self.found.get(each, ())]

    def applied_to(self, status: Status) -> Status:
        """The status, with a text that calls no run ok that is in doubt.

        Args:
            status: Of the same runs.
        """
        return replace(status, _doubts=self.doubts)

    def __repr__(self) -> str:
        return as_text(self.headline + (self.detail and f" ({self.detail})"), self.sections)

    def _repr_html_(self) -> str:
        return str(macros(TEMPLATE).shown(self))


def as_text(head: str, sections: Iterable[Section]) -> str:
    """For a terminal or a mail."""
    paragraphs = [head]
    for title, text, *_ in sections:
        paragraphs.append(f"{title}\n{'-' * min(len(title), 72)}\n{text}" if title else text)
    return printable("\n\n".join(filter(None, paragraphs)))


def listing_of(outcomes: Iterable[Outcome]) -> str:
    """A line for each of several, the gravest first."""
    rows = [(one_line(each.name), each.word, each.detail) for each in by_gravity(outcomes)]
    first, second = (max(len(row[column]) for row in rows) for column in (0, 1))
    return "\n".join(f"{a:{first}}  {b:{second}}  {c}".rstrip() for a, b, c in rows)


def by_gravity(outcomes: Iterable[Outcome]) -> list[Outcome]:
    order = [*EXIT_CODES, "running", "stopped"]
    return sorted(outcomes, key=lambda each: order.index(each.outcome))


def with_sections(outcome: Outcome, *sections: Section) -> Outcome:
    """The explanations of grave outcomes come first, and the tables after all remarks."""
    order = [WRONG, REGRESSION, FAILED, STUCK, "", "results", "warnings", "end"]
    joined = sorted([*outcome.sections, *sections], key=lambda each: order.index(each.kind))
    return replace(outcome, sections=joined)


def outcome_of(status: Status, found: Reasons, doubts: Doubts | None = None) -> Outcome:
    if ending := _BY_STATE.get(status.state):
        progress = [f"{status.done:,} of {counted(status.total, 'run')} made.", *status.problems]
        found = {ending: progress, **found}
    return Outcome(status.name, status.state, found, doubts or {})


def known_outcome(experiment: Experiment, status: Status) -> Outcome:
    """From what is stored. It reads no run, writes nothing and loads no pandas."""
    if not status.total or status.setting_up:
        return Outcome(status.name, status.state)
    submission = experiment.submission
    key, stored = _key(submission, status), stored_conclusion(submission)
    is_current = stored.get("identity") == key[:3]
    if not is_current:
        match read_json(submission.folder.cache(_CACHE)):
            case {"key": list(cached), "reasons": dict()} as stored if cached[:2] == key[:2]:
                is_current = cached == key
            case _:
                stored = {}
    found = checked_reasons(stored.get("reasons", {})) | _remembered(submission)
    outcome = outcome_of(status, found, stored.get("doubts"))
    return replace(outcome, is_current=is_current or not status.done)


def assess(experiment: Experiment, status: Status) -> Outcome:
    """Like `known_outcome`, but it first judges the runs if there are new ones, and stores that."""
    if (known := known_outcome(experiment, status)).is_current:
        return known
    submission = experiment.submission
    key = _key(submission, status)  # before reading, so that it claims no later run
    with warnings.catch_warnings(action="ignore", category=AbcLabWarning):
        results, changes = experiment.snapshot(), None
        if announced := dict(key[-1] or {}):
            with suppress(AbcLabError):  # which `finish` reports
                reference = Experiment(Folder.at(str(announced["reference"]))).snapshot()
                thresholds = {name: announced[name] for name in THRESHOLDS if name in announced}
                changes = results.changes_from(reference, **thresholds)
        found, doubts = examine(results, changes)
    cached = {"key": key, "reasons": found, "doubts": doubts}
    submission.folder.write_cache(_CACHE, [json.dumps(cached).encode()])
    return outcome_of(status, found | _remembered(submission), doubts)


def examine(results: "Results", changes: "Changes | None" = None) -> tuple[Reasons, Doubts]:
    from abc_lab.result_set import runs_of

    runs, found = runs_of(results), {}
    is_whole = runs.race or not (runs.frame["status"] == "pending").any()
    if runs.answers.alarm:
        found[WRONG] = _examples(_suspects_first(runs.answers.frame), len(runs.answers.frame))
    if changes is not None and changes.regressed:
        found[REGRESSION] = [changes.summary]
    elif changes is not None and not changes.compared and is_whole:
        found[FAILED] = ["Nothing could be compared with the reference: no name is in both."]
    if is_whole and runs.idle_expectation:
        found[FAILED] = [runs.idle_expectation]
    if len(errors := results.errors(limit=_ERRORS_READ)):
        # One of each kind first, or a broken instance would hide a crash.
        found[ERRORS] = _examples(errors.iloc[errors["reason"].duplicated().argsort(kind="stable")])
    return found, runs.doubts


def checked_reasons(found: Mapping[str, Any]) -> Reasons:
    """The folder may be a stranger's, or of a later release."""
    known = (each for each in EXIT_CODES if isinstance(found.get(each), list))
    return {each: list(map(str, found[each])) for each in known}


def store_conclusion(submission: Submission, outcome: Outcome) -> None:
    """Keep what `finish` found. It holds until there is a new attempt or submission."""
    conclusion = {
        "outcome": outcome.outcome,
        "headline": f"{outcome.headline} ({outcome.detail})",
        "alarms": [[each.title, each.text] for each in outcome.sections],
        "reasons": outcome.found,
        "doubts": outcome.doubts,
        "identity": _identity(submission),
    }
    write_json(submission.folder.conclusion(submission.header.number), conclusion)
    submission.folder.forget("failure")


def stored_conclusion(submission: Submission) -> dict[str, Any]:
    """Empty if `finish` has not seen this submission."""
    match read_json(submission.folder.conclusion(submission.header.number)):
        case [str(outcome), str(headline), list(alarms)]:  # as the first release stored it
            return {"reasons": {outcome: [headline]}, "alarms": alarms}
        case {"alarms": list(), "reasons": dict()} as stored:
            return stored
    return {}


def store_failure(submission: Submission, message: str) -> None:
    """An unattended notebook failed. That stands until a notebook submits or finishes here."""
    with suppress(FolderError):  # which may be why it failed
        write_json(submission.folder.overnight("failure"), [_identity(submission)[:2], message])


def announce_comparison(folder: Folder, arguments: dict[str, Any] | None) -> None:
    """Say what `finish` will compare with, so that a regression shows when the last run ends."""
    with suppress(FolderError):
        if arguments != read_json(folder.overnight("comparison")):
            write_json(folder.overnight("comparison"), arguments)
            for number in folder.submission_numbers()[-1:]:  # It answered another question.
                folder.forget(folder.conclusion(number).stem)


def _suspects_first(flagged: Any) -> Any:
    """The wrong before the disputed, and of these first whoever is in the most disputes."""
    disputes = flagged.groupby("configuration", observed=True)["instance"].transform("size")
    keyed = flagged.assign(unproven=flagged["verdict"] == "disputed", fewer=-disputes)
    return keyed.sort_values(["unproven", "fewer"], kind="stable")


def _examples(rows: Any, total: int | None = None) -> list[str]:
    lines = [
        f"{name_run(run.instance, run.configuration, run.repetition)}: {run.reason}"
        for run in rows.head(_EXAMPLES).itertuples()
    ]
    if len(rows) > _EXAMPLES:
        lines.append(f"And {total - _EXAMPLES:,} more." if total else "And more.")
    return lines


def _remembered(submission: Submission) -> Reasons:
    """What the runs cannot tell."""
    found, conclusion = {}, stored_conclusion(submission)
    if not conclusion.get("identity") and REGRESSION in conclusion.get("reasons", ()):
        found[REGRESSION] = checked_reasons(conclusion["reasons"])[REGRESSION]
    match read_json(submission.folder.overnight("failure")):
        case [identity, str(message)] if identity == _identity(submission)[:2]:
            found[FAILED] = [message]
    return found


def _identity(submission: Submission) -> list[Any]:
    """It changes with each new submission and each new attempt, and survives copying."""
    header = submission.header
    return [header.experiment_id, header.number, sum(submission.folder.attempt_files().values())]


def _key(submission: Submission, status: Status) -> list[Any]:
    """All that `assess` goes by. The last part is the announced comparison."""
    # What a function made of the answers may be stored after the last run.
    answers = submission.folder.computed("answers.json")
    answered = answers.stat().st_mtime_ns if answers.exists() else None
    compares = status.state == "finished" and not submission.is_in_a_copy()
    announced = read_json(submission.folder.overnight("comparison")) if compares else None
    is_whole = isinstance(announced, dict) and "reference" in announced
    return [*_identity(submission), answered, announced if is_whole else None]
