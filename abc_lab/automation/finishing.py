"""What a notebook asks of the night: checks first, `detach`, and last its files and mail."""

import json
import os
import subprocess
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from abc_lab.automation import outcome as outcomes
from abc_lab.automation import summary
from abc_lab.automation.cells import INJECTED, assigned_names, running_parameters
from abc_lab.automation.jobs import SEEDS_VARIABLE, current_job, run_lock
from abc_lab.automation.mail import send_outcomes
from abc_lab.automation.outcome import FINISHED, REGRESSION, WRONG, Outcome, Section, with_sections
from abc_lab.automation.transport import mail_settings, read_addresses, recipients_of
from abc_lab.definition.values import is_unset
from abc_lab.errors import (
    AbcLabError,
    AbcLabWarning,
    DefinitionError,
    FolderError,
    MailError,
    UsageError,
    warn,
)
from abc_lab.experiment import Experiment
from abc_lab.runner.redaction import look_around
from abc_lab.store.folder import Folder
from abc_lab.store.session import current_session, kernel_shell, seeds_in
from abc_lab.wording import counted, say

if TYPE_CHECKING:
    from abc_lab.analysis.changes import Changes
    from abc_lab.bisection import Bisection
    from abc_lab.result_set import Results

_COMPARING = ("reference", *outcomes.THRESHOLDS, "rule")


class Alarm(AbcLabError):
    """Shown as an error, never raised to the user: papermill then exits 1 after the last cell."""


def finish(
    results: "Results | Bisection",
    *,
    notify: str | Sequence[str] | None = None,
    reference: "Results | str | os.PathLike[str] | None" = None,
    min_percent: float | None = None,
    min_seconds: float | None = None,
    min_cost_percent: float = 5,
    rule: Callable[[float, float], bool] | str | os.PathLike[str] | None = None,
) -> Outcome:
    """Save an experiment's tables, compare it with `reference`, and mail the outcome once.

    Args:
        results: Those of an experiment whose runs have ended, or what `bisect` found.
        notify: Mail addresses: one, a list, or a text with commas.
        reference: Earlier results, or their path, against which to look for regressions.
        min_percent: The least change in time that counts, in percent. As for `changes_from`.
        min_seconds: The least change in time that counts, in seconds. Both must be reached.
        min_cost_percent: The least change in cost that counts, in percent.
        rule: In place of the two on time: a function of the old and the new time, or a script.

    >>> experiment = Benchmark([1, 2], "echo").submit("out")
    >>> _ = experiment.wait(progress=False)
    >>> finish(experiment.results()).outcome
    'finished'
    """
    from abc_lab.bisection import Bisection

    if isinstance(results, Bisection):
        return _conclude_bisection(results, notify)
    thresholds: dict[str, Any] = {"min_percent": min_percent, "min_seconds": min_seconds}
    thresholds |= {"min_cost_percent": min_cost_percent, "rule": rule}
    return conclude(results, notify=notify, reference=reference, **thresholds)


def conclude(
    results: "Results",
    follow_up: Callable[[Outcome], list[Section]] = lambda outcome: [],
    mail_home: Path | None = None,
    *,
    notify: Any = None,
    reference: Any = None,
    **thresholds: Any,
) -> Outcome:
    """`finish`. `follow_up` adds to the outcome before it is stored and mailed."""
    from abc_lab.result_set import runs_of

    experiment, session = experiment_of(results), current_session()
    submission, root = runs_of(results).source.submission or experiment.submission, experiment.path
    if session.read_only:
        changes = None
        with suppress(AbcLabError):  # The record's first cell has named what is absent.
            changes = _changes(results, read_reference(reference, root), thresholds)
        return replace(_as_recorded(experiment), changes=changes)
    _check_complete(experiment, results)
    recipients, saved = read_addresses(notify), results.save()
    old = read_reference(reference, root)
    changes = _changes(results, old, thresholds)
    outcome = outcomes.outcome_of(experiment.status(), *outcomes.examine(results, changes))
    files = [str(path) for end in (".tex", ".csv") for path in saved if path.match(f"table*{end}")]
    outcome = replace(outcome, changes=changes, files=files)
    origin = "" if old is None else str(runs_of(old).source.path or old.name)
    outcome = summary.summarise(experiment, results, outcome, origin)
    outcome = with_sections(outcome, *follow_up(outcome))
    outcomes.store_conclusion(submission, shown := _without_results(outcome))
    session.note_file(experiment.folder.conclusion(submission.header.number))
    lines = [f"Saved in {root}: {', '.join(path.name for path in saved)}."]
    lines += _tell(outcome, recipients, mail_home or root)
    return with_sections(shown, Section.saying("", "\n".join(lines)))


def _conclude_bisection(found: "Bisection", notify: Any = None) -> Outcome:
    """Its last step alone would tell nothing, so it has no table."""
    experiment = Experiment(Folder(found.path))
    kinds = [WRONG if each.kind == WRONG else REGRESSION for each in found.faults]
    reasons = dict.fromkeys(kinds, found.summary.splitlines())
    outcome = Outcome(experiment.name, FINISHED, reasons, folder=str(found.path))
    if current_session().read_only:
        return outcome
    told = with_sections(outcome, Section.showing("", found))
    outcomes.store_conclusion(experiment.submission, told)
    news = summary.digest([experiment.submission.header.experiment_id, found.summary])
    lines = _tell(replace(told, keys=[news]), read_addresses(notify), found.path)
    return with_sections(outcome, Section.saying("", "\n".join(lines)))


def _changes(
    results: "Results", old: "Results | None", thresholds: Mapping[str, Any]
) -> "Changes | None":
    with warnings.catch_warnings(action="ignore", category=AbcLabWarning):  # Its notes say it.
        return None if old is None else results.changes_from(old, **_comparing(thresholds))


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


def experiment_of(results: "Results") -> Experiment:
    from abc_lab.result_set import Results, runs_of

    source = runs_of(results).source if isinstance(results, Results) else None
    if not (source and source.submission and source.path == source.submission.folder.root):
        raise UsageError("finish takes the results of an experiment: pass experiment.results().")
    return Experiment(source.submission.folder)


def _check_complete(experiment: Experiment, results: "Results") -> None:
    from abc_lab.result_set import runs_of

    runs, status = runs_of(results), experiment.status()
    pending = int((runs.frame["status"] == "pending").sum())
    # A decided race is finished with runs unmade, so the results must only have all that are made.
    has_all = status.done <= (runs.source.facts["status"] != "pending").sum()
    if pending and (status.state == "running" or (status.state == "finished" and not has_all)):
        raise UsageError(
            f"These results lack {counted(pending, 'run')}. Wait for them with watch() or "
            "wait(), and read the results again."
        )


def _tell(outcome: Outcome, recipients: list[str], home: Path) -> list[str]:
    """Pass the outcome on to whoever waits for it, and say what became of the mail."""
    if job := current_job():
        job.report(outcome, recipients)
        return []
    if outcome.exit_code and (shell := kernel_shell()) and not attended(shell):
        try:
            raise Alarm(outcome.headline)
        except Alarm:
            shell.showtraceback()
    if not recipients:
        return []
    if holder := run_lock(outcome.folder or home).holder():
        return [f"The mail is left to abc-lab run ({holder.description})."]
    reached = send_outcomes([outcome], recipients, home)
    return [f"Mailed to {', '.join(reached)}." if reached else "This outcome was mailed before."]


def _as_recorded(experiment: Experiment) -> Outcome:
    """A record may come without its reference, so it repeats what was found at the time."""
    outcome = _without_results(summary.summary_of(experiment))
    if stored := outcomes.stored_conclusion(experiment.submission):
        alarms = [Section.saying(str(t), str(text), verbatim=True) for t, text in stored["alarms"]]
        found = outcomes.checked_reasons(stored["reasons"])
        found.pop(FINISHED, None)
        return replace(outcome, found=found, sections=alarms)
    return outcome


def _without_results(outcome: Outcome) -> Outcome:
    return replace(outcome, sections=[each for each in outcome.sections if each.kind != "results"])


def _comparing(values: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are set, and that say what to compare with and how."""
    return {name: values[name] for name in _COMPARING if not is_unset(values.get(name))}


def finish_arguments(parameters: Mapping[str, Any]) -> dict[str, Any]:
    return {"notify": recipients_of(parameters), **_comparing(parameters)}


def check_before_submitting(parameters: Mapping[str, Any]) -> None:
    """Raise now what would else be found in the morning."""
    job = current_job()
    if current_session().read_only or (job and job.to_open):
        return
    arguments = finish_arguments(parameters)
    if arguments.pop("notify"):
        check_mail = job.check_mail if job else mail_settings
        check_mail()
    own = Folder.at(str(parameters.get("output_dir", "results"))).root
    read_reference(arguments.pop("reference", None), own)
    if arguments:
        from abc_lab.analysis.changes import ChangeRule
        from abc_lab.report.tables.abc_scripts import is_script

        rule = arguments.pop("rule", None)
        ChangeRule(**arguments)
        if not (rule is None or callable(rule) or (is_script(rule) and os.access(rule, os.X_OK))):
            raise DefinitionError(f"rule is {rule!r}. Give a function, or an executable script.")
    announce(own, parameters)


def announce(folder: Path, parameters: Mapping[str, Any], accepted: Path | None = None) -> None:
    """Only a comparison that needs no code of the user's can be made without the notebook."""
    given = _comparing(parameters)
    reference = given.get("reference", accepted)
    thresholds = {n: v for n, v in given.items() if isinstance(v, int | float)}
    arguments = None
    if isinstance(reference, str | os.PathLike) and given.keys() <= {"reference", *thresholds}:
        arguments = thresholds | {"reference": str(Folder.at(reference).root)}
    outcomes.announce_comparison(Folder(folder), arguments)


def finish_the_rest() -> None:
    """Under `abc-lab run`, an experiment is finished even if no cell asks for it."""
    from abc_lab.bisection import stored_bisection

    job, variables = current_job(), kernel_shell().user_ns.values()
    # The notebook's own object knows an output builder that is a function.
    known = {each.path: each for each in variables if isinstance(each, Experiment)}
    for folder in list(job.submitted_to) if job and not job.has_reported else []:
        experiment = known.get(folder) or Experiment.open(folder)
        experiment.wait(progress=False)
        is_bisection = experiment.folder.bisection.exists()
        found = stored_bisection(experiment.folder) if is_bisection else experiment.results()
        finish(found, **finish_arguments(running_parameters()))


def mail_failures(shell: Any) -> None:
    """For papermill. `abc-lab run` does so itself."""
    if not (current_job() or current_session().read_only):
        shell.events.register("post_run_cell", _after_cell)  # which IPython lists only once


def _after_cell(result: Any) -> None:
    from IPython import get_ipython

    error, shell = result.error_before_exec or result.error_in_exec, get_ipython()
    if not isinstance(error, Exception) or isinstance(error, MailError) or attended(shell):
        return
    namespace, submitted = shell.user_ns, list(map(str, current_session().submitted_to))
    try:
        look_around()
        folder = Folder.at(str(namespace.get("output_dir") or "results")).root
        cell = summary.name_cell(result.execution_count, result.info.raw_cell)
        failure = summary.describe_failure(error)._replace(cell=cell)
        own = str(folder) if namespace.get("output_dir") else None
        name = str(namespace.get("name") or folder.name)
        outcome = summary.failed_outcome(name, failure, submitted, own)
        send_outcomes([outcome], recipients_of(namespace), folder)
    except AbcLabError as trouble:
        warn(f"This failure was not mailed. {trouble}")


def attended(shell: Any) -> bool:
    """A person's front end can answer input(); a cell that may fail does not stop the rest."""
    request = getattr(shell, "parent_header", {}).get("content", {})
    return request.get("allow_stdin", True) or not request.get("stop_on_error", True)


def detach(notebook: str | os.PathLike[str] | None = None, /, **parameters: object) -> None:
    """Submit the saved notebook, by default this one, and return.

    Its tables, record and mail are made when the last run ends, with no need of this kernel.

    Args:
        notebook: The path of the notebook.
        parameters: Values that override the notebook's, like -p: numbers, texts, paths, lists
            and mappings.
    """
    session, shell = current_session(), kernel_shell()
    if session.read_only or (current_job() and not notebook):
        return
    path = Path(notebook or _own_path(shell)).expanduser().absolute()
    if (running := current_job()) and path.resolve() == Path(running.job.path).resolve():
        return
    if shell:
        parameters = _overrides_in_force(path, shell) | parameters
    command = [sys.executable, "-P", "-m", "abc_lab", "run", str(path), "--detach"]
    command += ["-f", "/dev/stdin"]  # since others can read a command line
    environment = os.environ | {SEEDS_VARIABLE: json.dumps(seeds_in(session.marks))}
    done = subprocess.run(
        command, env=environment, input=_as_yaml(parameters), capture_output=True, errors="replace"
    )
    said = done.stderr.strip()
    if done.returncode:
        raise (UsageError if done.returncode == 2 else AbcLabError)(said.replace("abc-lab: ", ""))
    say(said)


def _own_path(shell: Any) -> str:
    path = os.environ.get("JPY_SESSION_NAME", "") if shell else ""
    if not (path.endswith(".ipynb") and os.path.isfile(path)):
        raise UsageError('This notebook\'s file is not known. Name it: detach("benchmark.ipynb").')
    return path


def _overrides_in_force(path: Path, shell: Any) -> dict[str, Any]:
    """Those of papermill, if this kernel executes that notebook; refuse an unsaved change."""
    saved = _saved_parameters(path)
    names = set(assigned_names(saved))
    history = shell.history_manager.input_hist_raw
    injected = [cell for cell in history if cell.startswith(INJECTED)]
    # A cell that sets most of the saved cell's names is a version of it.
    versions = [cell for cell in history if 2 * len(names & {*assigned_names(cell)}) > len(names)]
    versions = [cell for cell in versions if cell not in injected]
    own = os.environ.get("JPY_SESSION_NAME", "")
    if versions and versions[-1].strip() == saved.strip():
        return {name: shell.user_ns[name] for cell in injected for name in assigned_names(cell)}
    if versions and Path(own).resolve() == path.resolve():
        raise UsageError(
            f"The parameters in {path} are not those that this kernel ran. Save the notebook, "
            "run its parameters cell, and detach again."
        )
    return {}


def _saved_parameters(path: Path) -> str:
    # As plain JSON, since importing nbformat into a kernel can take ten seconds.
    with suppress(OSError, ValueError, LookupError, TypeError):  # which `abc-lab run` reports
        for cell in json.loads(path.read_bytes())["cells"]:
            if "parameters" in cell["metadata"].get("tags", ()):
                return "".join(cell["source"])
    return ""


def _as_yaml(parameters: dict[str, Any]) -> str:
    import yaml

    try:
        plain = json.loads(json.dumps(parameters, default=os.fspath))
    except TypeError:
        raise UsageError(
            "detach passes on numbers, texts, paths, lists and mappings. Set anything else in the "
            "notebook's parameters cell."
        ) from None
    return yaml.safe_dump(plain, sort_keys=False)
