"""An experiment's one outcome, which the mail, record, monitor, panel and `status` all show."""

import json
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from abc_lab import conclusions
from abc_lab.backends.status import Doubts, Status
from abc_lab.errors import AbcLabError, AbcLabWarning
from abc_lab.experiment import Experiment
from abc_lab.store.files import read_json
from abc_lab.store.folder import Folder
from abc_lab.store.submissions import Submission
from abc_lab.wording import by_configuration, counted, name_run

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
NOTHING_COMPARED = "nothing could be compared with the reference; results are matched by name"
_BY_STATE = {"cancelled": CANCELLED, "stuck": STUCK, "stopped": FAILED}
_EXAMPLES = 3
THRESHOLDS = ("min_percent", "min_seconds", "min_cost_percent")  # of `changes_from`
_CACHE = "outcome.json"

Reasons = dict[str, list[str]]  # a few lines for each outcome that applies


@dataclass(frozen=True)
class Assessment:
    state: str  # of the experiment
    found: Reasons
    is_current: bool = True  # False while there are runs that `assess` has not looked at
    doubts: Doubts = field(default_factory=dict)

    @property
    def outcomes(self) -> list[str]:
        """All that apply, the gravest first. None while the runs go on without an alarm."""
        grave = gravest_first(each for each in self.found if EXIT_CODES[each])
        if grave or self.state != "finished":
            return grave
        return [ERRORS if ERRORS in self.found else FINISHED]

    @property
    def word(self) -> str:
        """As in the mail's subject, or "running"."""
        return " and ".join(self.outcomes) or self.state

    @property
    def severity(self) -> str:
        """A key of COLOURS. "open" is not yet known to be fine."""
        if self.found:
            return severity_of(gravest_first(self.found)[0])
        return "ok" if self.state == "finished" and self.is_current else "open"

    @property
    def reasons(self) -> list[str]:
        return [line for each in gravest_first(self.found) for line in self.found[each]]

    def applied_to(self, status: Status) -> Status:
        """So that its text calls no run ok that is in doubt."""
        return replace(status, _doubts=self.doubts)


def gravest_first(outcomes: Iterable[str]) -> list[str]:
    return sorted(set(outcomes), key=list(EXIT_CODES).index)


def severity_of(outcome: str) -> str:
    if EXIT_CODES[outcome]:
        return "alarm"
    return "ok" if outcome == FINISHED else "warning"


def known_outcome(experiment: Experiment, status: Status) -> Assessment:
    """From what is stored. It reads no run, writes nothing and loads no pandas."""
    if not status.total or status.setting_up:
        return Assessment(status.state, {})
    submission = experiment.submission
    stored = _stored(submission, status)
    found, is_current = stored.found | _remembered(submission), stored.is_current or not status.done
    return replace(assessment_of(status, found), is_current=is_current, doubts=stored.doubts)


def assess(experiment: Experiment, status: Status) -> Assessment:
    """Like `known_outcome`, but it first judges the runs if there are new ones, and stores that."""
    known = known_outcome(experiment, status)
    if known.is_current:
        return known
    submission = experiment.submission
    key = _key(submission, status)  # before reading, so that it claims no later run
    with warnings.catch_warnings(action="ignore", category=AbcLabWarning):
        results = experiment.snapshot()
        found = examine(results, _announced_changes(submission, status, results))
    doubts = doubts_of(results)
    cached = {"key": key, "found": found, "doubts": doubts}
    submission.folder.write_cache(_CACHE, [json.dumps(cached).encode()])
    return replace(assessment_of(status, found | _remembered(submission)), doubts=doubts)


def assessment_of(status: Status, found: Reasons) -> Assessment:
    if ending := _BY_STATE.get(status.state):
        progress = [f"{status.done:,} of {counted(status.total, 'run')} made.", *status.problems]
        found = {ending: progress, **found}
    return Assessment(status.state, found)


def examine(results: "Results", changes: "Changes | None" = None) -> Reasons:
    from abc_lab.result_set import runs_of

    runs, found = runs_of(results), {}
    is_whole = runs.race or not (runs.frame["status"] == "pending").any()
    if runs.answers.alarm:
        found[WRONG] = _examples(_suspects_first(runs.answers.frame), len(runs.answers.frame))
    if changes is not None and changes.regressed:
        found[REGRESSION] = [changes.summary]
    elif changes is not None and not changes.compared and is_whole:
        found[FAILED] = [f"{NOTHING_COMPARED.capitalize()}."]
    if len(errors := results.errors(limit=_EXAMPLES + 1)):
        found[ERRORS] = _examples(errors)
    return found


def doubts_of(results: "Results") -> Doubts:
    from abc_lab.result_set import runs_of

    runs, run = runs_of(results), ["instance", "configuration", "repetition"]
    frame, flagged = runs.frame, runs.answers.frame
    ok = frame["status"] == "ok"
    disputed = flagged.loc[flagged["verdict"] == "disputed", run]
    kinds = {
        "wrong": frame.loc[ok & frame["wrong"], run],
        "unsolved": frame.loc[ok & ~frame["solved"] & ~frame["wrong"], run],
        "disputed": disputed.merge(frame.loc[ok & frame["solved"], run])
        if len(disputed)
        else disputed,
    }
    doubts: Doubts = {}
    for kind, rows in kinds.items():
        for name, count in by_configuration(rows, slice(None)).items():
            doubts.setdefault(str(name), {})[kind] = count
    return doubts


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


def _stored(submission: Submission, status: Status) -> Assessment:
    """What was last found of this submission, and whether no run has ended since."""
    key, conclusion = _key(submission, status), conclusions.stored_conclusion(submission)
    if conclusion and conclusion.identity == conclusions.identity_of(submission):
        return Assessment(status.state, _checked(conclusion.reasons), True, conclusion.doubts)
    match read_json(submission.folder.cache(_CACHE)):
        case {"key": list(stored), "found": dict(found), "doubts": dict(doubts)} if (
            stored[:2] == key[:2]
        ):
            return Assessment(status.state, _checked(found), stored == key, doubts)
    return Assessment(status.state, {}, False)


def _remembered(submission: Submission) -> Reasons:
    """What the runs cannot tell."""
    found, conclusion = {}, conclusions.stored_conclusion(submission)
    if conclusion and conclusion.identity is None and conclusion.outcome == REGRESSION:
        found[REGRESSION] = [conclusion.headline]
    if failure := conclusions.stored_failure(submission):
        found[FAILED] = [failure]
    return found


def _checked(found: Mapping[str, Any]) -> Reasons:
    """The folder may be a stranger's, or of a later release."""
    known = (each for each in EXIT_CODES if isinstance(found.get(each), list))
    return {each: list(map(str, found[each])) for each in known}


def _key(submission: Submission, status: Status) -> list[Any]:
    # What a function made of the answers may be stored after the last run.
    answers = submission.folder.computed("answers.json")
    answered = answers.stat().st_mtime_ns if answers.exists() else None
    return [*conclusions.identity_of(submission), answered, _comparison(submission, status)]


def _comparison(submission: Submission, status: Status) -> dict[str, Any] | None:
    if status.state != "finished" or submission.is_in_a_copy():
        return None
    return conclusions.announced_comparison(submission.folder)


def _announced_changes(
    submission: Submission, status: Status, results: "Results"
) -> "Changes | None":
    if announced := _comparison(submission, status):
        thresholds = {n: announced[n] for n in THRESHOLDS if n in announced}
        with suppress(AbcLabError):  # which `finish` reports
            reference = Experiment(Folder.at(str(announced["reference"]))).snapshot()
            return results.changes_from(reference, **thresholds)
    return None
