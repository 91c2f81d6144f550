"""What a notebook asks of the night: checks first, and last its files, regressions and mail."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from abc_lab.automation.link import current_link, run_claims
from abc_lab.automation.mail.outbox import mail_reports
from abc_lab.automation.mail.report import (
    Banner,
    Report,
    Section,
    describe_failure,
    failure_report,
    name_cell,
    results_report,
)
from abc_lab.automation.mail.settings import mail_settings, read_addresses, recipients_of
from abc_lab.cells import READ, notebook_parameters
from abc_lab.conclusions import (
    Conclusion,
    announce_comparison,
    identity_of,
    store_conclusion,
    stored_conclusion,
)
from abc_lab.definition.values import is_unset
from abc_lab.errors import (
    AbcLabError,
    AbcLabWarning,
    DefinitionError,
    FolderError,
    MailError,
    UsageError,
)
from abc_lab.experiment import Experiment
from abc_lab.outcome import EXIT_CODES, THRESHOLDS, doubts_of, examine, severity_of
from abc_lab.overview import Overview, Shown
from abc_lab.session import current_session, kernel_shell
from abc_lab.store.folder import Folder
from abc_lab.wording import counted

if TYPE_CHECKING:
    from abc_lab.analysis.changes import Changes
    from abc_lab.result_set import Results
    from abc_lab.results.judge import Runs

Rule = Callable[[float, float], bool] | str | os.PathLike[str] | None
_ATTACHED = ("table.tex", "table.csv")


@dataclass(frozen=True, repr=False)
class Outcome(Shown):
    """What `finish` found. It displays the alarms, the saved files and the mail."""

    outcome: str  # such as "finished", "finished with errors", "regression" or "wrong answer"
    changes: "Changes | None"  # None without a reference
    _headline: str
    _sections: list[Section]

    @property
    def alarm(self) -> bool:
        """Whether there is a regression or a wrong answer."""
        return EXIT_CODES[self.outcome] == 3

    def _overview(self) -> Overview:
        return Overview(parts=[Banner(self._headline, severity_of(self.outcome)), *self._sections])


def finish(
    results: "Results",
    *,
    notify: str | Sequence[str] | None = None,
    reference: "Results | str | os.PathLike[str] | None" = None,
    min_percent: float = 10,
    min_seconds: float = 5,
    min_cost_percent: float = 5,
    rule: Rule = None,
) -> Outcome:
    """Save an experiment's tables, compare it with `reference`, and mail the outcome once.

    Args:
        results: Those of an experiment whose runs have ended.
        notify: Mail addresses: one, a list, or a text with commas.
        reference: Earlier results, or their path, against which to look for regressions.
        min_percent: The least change in time that counts, in percent.
        min_seconds: The least change in time that counts, in seconds. Both must be reached.
        min_cost_percent: The least change in cost that counts, in percent.
        rule: In place of the two on time: a function of the old and the new time, or a script.
    """
    return conclude(
        results,
        notify=notify,
        reference=reference,
        min_percent=min_percent,
        min_seconds=min_seconds,
        min_cost_percent=min_cost_percent,
        rule=rule,
    )


def conclude(
    results: "Results",
    *,
    notify: Any = None,
    reference: Any = None,
    remarks: Callable[["Changes | None"], list[str]] = lambda changes: [],
    mail_home: Path | None = None,
    saved: Sequence[Path] = (),
    **thresholds: Any,
) -> Outcome:
    """Tables that the notebook has `saved` its own way are not replaced."""
    experiment = experiment_of(results)
    submission, root = (
        _runs(results).source.submission or experiment.submission,
        experiment.folder.root,
    )
    if current_session().read_only:
        changes = None
        with suppress(AbcLabError):  # The record's first cell has named what is absent.
            changes = _changes(results, read_reference(reference, root), thresholds)
        return replace(_as_recorded(experiment, results), changes=changes)
    _check_complete(experiment, results)
    recipients, saved = read_addresses(notify), saved or results.save()
    old = read_reference(reference, root)
    changes = _changes(results, old, thresholds)
    found = examine(results, changes)
    report = results_report(
        experiment,
        results,
        found,
        changes,
        reference=str(_runs(old).source.path or old.name) if old is not None else "",
        remarks=remarks(changes),
        files=[str(path) for name in _ATTACHED for path in saved if path.name == name],
    )
    texts = [[each.title, each.text] for each in report.alarms]
    stored = store_conclusion(
        submission,
        Conclusion(
            report.outcome,
            _headline(report),
            texts,
            found,
            doubts_of(results),
            identity_of(submission),
        ),
    )
    current_session().note_file(stored)
    lines = [f"Saved in {root}: {', '.join(path.name for path in saved)}."]
    lines += _mail(report, recipients, mail_home or root)
    sections = [*report.alarms, Section.prose("", "\n".join(lines))]
    return Outcome(report.outcome, changes, _headline(report), sections)


def _changes(
    results: "Results", old: "Results | None", thresholds: Mapping[str, Any]
) -> "Changes | None":
    with warnings.catch_warnings(action="ignore", category=AbcLabWarning):  # Its notes say it.
        return None if old is None else results.changes_from(old, **without_unset(thresholds))


def read_reference(reference: Any, own: Path) -> "Results | None":
    if is_unset(reference):
        return None
    from abc_lab.reading import read_results
    from abc_lab.result_set import Results

    if isinstance(reference, Results):
        return reference
    if Folder.at(str(reference)).root.resolve() == own.resolve():
        raise DefinitionError(
            f"reference and output_dir are both {own}, so no change could ever be found. "
            "Give the new runs another output_dir."
        )
    try:
        return read_results(str(reference))
    except FolderError as error:
        raise DefinitionError(f"The reference cannot be read. {error}") from error


def is_concluded(experiment: Experiment) -> bool:
    return (
        bool(stored_conclusion(experiment.submission)) and experiment.status().state == "finished"
    )


def _mail(report: Report, recipients: list[str], home: Path) -> list[str]:
    if link := current_link():
        link.report(report, recipients)
        return []
    if not recipients:
        return []
    if holder := run_claims(report.folder or home).holder():
        return [f"The mail is left to abc-lab run ({holder.description})."]
    reached = mail_reports([report], recipients, home)
    return [f"Mailed to {', '.join(reached)}." if reached else "This outcome was mailed before."]


def experiment_of(results: "Results") -> Experiment:
    from abc_lab.result_set import Results

    source = _runs(results).source if isinstance(results, Results) else None
    if not (source and source.submission and source.path == source.submission.folder.root):
        raise UsageError("finish takes the results of an experiment: pass experiment.results().")
    return Experiment(source.submission.folder)


def _check_complete(experiment: Experiment, results: "Results") -> None:
    runs, status = _runs(results), experiment.status()
    pending = int((runs.frame["status"] == "pending").sum())
    # A decided race is finished with runs unmade, so the results must only have all that are made.
    has_all = status.done <= (runs.source.facts["status"] != "pending").sum()
    if pending and (status.state == "running" or (status.state == "finished" and not has_all)):
        raise UsageError(
            f"These results lack {counted(pending, 'run')}. Wait for them with watch() or "
            "wait(), and read the results again."
        )


def _runs(results: "Results") -> "Runs":
    from abc_lab.result_set import runs_of  # which loads pandas

    return runs_of(results)


def _as_recorded(experiment: Experiment, results: "Results") -> Outcome:
    """A record may come without its reference, so it repeats what was found at the time."""
    stored = stored_conclusion(experiment.submission)
    if stored and stored.outcome in EXIT_CODES:
        sections = [Section.verbatim(str(title), str(text)) for title, text in stored.alarms]
        return Outcome(stored.outcome, None, stored.headline, sections)
    report = results_report(experiment, results, examine(results))
    return Outcome(report.outcome, None, _headline(report), report.alarms)


def _headline(report: Report) -> str:
    return f"{report.headline} ({report.detail})"


def without_unset(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if not is_unset(value)}


_COMPARING = ("reference", *THRESHOLDS, "rule")


def finish_arguments(parameters: Mapping[str, Any]) -> dict[str, Any]:
    given = {name: parameters.get(name) for name in _COMPARING}
    return {"notify": recipients_of(parameters), **without_unset(given)}


def check_before_submitting(parameters: Mapping[str, Any]) -> None:
    """Raise now what would else be found in the morning."""
    link = current_link()
    if current_session().read_only or (link and link.submitted):
        return
    arguments = finish_arguments(parameters)
    if arguments.pop("notify"):
        check_mail = link.check_mail if link else mail_settings
        check_mail()
    own = Folder.at(str(parameters.get("output_dir", "results"))).root
    read_reference(arguments.pop("reference", None), own)
    if arguments:
        from abc_lab.analysis.changes import ChangeRule
        from abc_lab.report.tables.abc_scripts import is_script

        rule = arguments.pop("rule", None)
        given = {"min_percent": 10, "min_seconds": 5, "min_cost_percent": 5} | arguments
        ChangeRule(given["min_percent"], given["min_seconds"], None, given["min_cost_percent"])
        if not (rule is None or callable(rule) or (is_script(rule) and os.access(rule, os.X_OK))):
            raise DefinitionError(f"rule is {rule!r}. Give a function, or an executable script.")
    announce(own, parameters)


def announce(folder: Path, parameters: Mapping[str, Any], accepted: Path | None = None) -> None:
    """Only a comparison that needs no code of the user's can be made without the notebook."""
    given = without_unset({name: parameters.get(name) for name in _COMPARING})
    reference = given.get("reference", accepted)
    thresholds = {n: v for n, v in given.items() if isinstance(v, int | float)}
    arguments = None
    if isinstance(reference, str | os.PathLike) and given.keys() <= {"reference", *thresholds}:
        arguments = thresholds | {"reference": str(Folder.at(reference).root)}
    announce_comparison(Folder(folder), arguments)


def running_parameters() -> Mapping[str, Any]:
    """What `read_parameters` found, if this is a notebook's kernel."""
    shell = kernel_shell()
    return shell.user_ns.get(READ, {}) if shell else {}


def finish_the_rest() -> None:
    """Under `abc-lab run`, an experiment is finished even if no cell asks for it."""
    from IPython import get_ipython

    namespace, link = get_ipython().user_ns, current_link()
    # The notebook's own object knows an output builder that is a function.
    known = {each.path: each for each in namespace.values() if isinstance(each, Experiment)}
    for folder, saved in link.unfinished() if link else []:
        experiment = known.get(folder) or Experiment.open(folder)
        experiment.wait()
        arguments = finish_arguments(notebook_parameters(namespace))
        conclude(experiment.results(), saved=saved, **arguments)


def mail_failures(shell: Any) -> None:
    if not current_link():
        shell.events.register("post_run_cell", _after_cell)  # which IPython lists only once


def _after_cell(result: Any) -> None:
    from IPython import get_ipython

    error, shell = result.error_before_exec or result.error_in_exec, get_ipython()
    if not isinstance(error, Exception) or isinstance(error, MailError) or attended(shell):
        return
    if current_session().read_only:
        return
    namespace = shell.user_ns
    try:
        folder = Folder.at(str(namespace.get("output_dir") or "results")).root
        report = failure_report(
            str(namespace.get("name") or folder.name),
            describe_failure(error)._replace(
                cell=name_cell(result.execution_count, result.info.raw_cell)
            ),
            submitted=[str(each) for each in current_session().submitted_to],
            folder=str(folder) if namespace.get("output_dir") else None,
        )
        mail_reports([report], recipients_of(namespace), folder)
    except AbcLabError as trouble:
        warnings.warn(f"This failure was not mailed. {trouble}", AbcLabWarning, stacklevel=1)


def attended(shell: Any) -> bool:
    """A person's front end can answer input(); a cell that may fail does not stop the rest."""
    request = getattr(shell, "parent_header", {}).get("content", {})
    return request.get("allow_stdin", True) or not request.get("stop_on_error", True)
