"""Runs notebooks to one summary, one mail and an exit code."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from abc_lab.automation.assignments import Assignment
from abc_lab.automation.execution import Execution, failure_of, record_folder
from abc_lab.automation.link import AlreadyRunning, Pause, run_claims
from abc_lab.automation.mail.claims import Holding, Owner
from abc_lab.automation.mail.outbox import mail_reports
from abc_lab.automation.mail.report import Failure, Report, describe_failure, exit_code
from abc_lab.automation.printing import print_reports, write
from abc_lab.automation.signals import Signals, Terminated
from abc_lab.errors import AbcLabError, MailError, UsageError
from abc_lab.experiment import Experiment

Detach = Callable[[list[Assignment], Holding], Path]  # starts a finisher, and gives its log
_INTERRUPTED = 130  # as shells report Ctrl-C


class Schedule:
    """Local benchmarks take the workers in turn; those for a pool are all submitted first."""

    def __init__(
        self, assignments: list[Assignment], *, quiet: bool, token: str | None = None
    ) -> None:
        self._assignments, self._quiet = assignments, quiet
        self.terminated = False
        self._signals = Signals()
        self._holding = Holding(Owner.this_process(token))

    def run(self, detach: Detach | None = None) -> int:
        with self._holding:
            try:
                if not self._check():
                    return self._tell()
                if detach or len(self._assignments) > 1:
                    self._submit(bool(detach))
                if detach and self._unfinished():
                    return self._detach(detach)
                self._complete()
            except Terminated as error:
                return self._stop(error)
            except AlreadyRunning:
                raise
            except AbcLabError as error:
                self._fail_the_rest(describe_failure(error))
            return self._tell()

    def take_over(self) -> int:
        """Go on where the process that detached has left off."""
        with self._holding:
            try:
                for folder in (
                    folder for assignment in self._assignments for folder in assignment.claimed
                ):
                    claims = run_claims(folder)
                    with self._signals.waiting():
                        while claims.take(self._holding.owner):
                            time.sleep(1)
                    self._holding.claims.append(claims)
                self._complete()
            except Terminated as error:
                return self._stop(error)
            except Exception as error:  # Nobody reads this process's output.
                self._fail_the_rest(describe_failure(error))
            return self._tell()

    def _check(self) -> bool:
        """One mistake starts none of the notebooks."""
        for assignment in self._assignments:
            try:
                assignment.check()
            except UsageError as error:
                assignment.reports = [asdict(failure_of(assignment, describe_failure(error)))]
        return len(self._unfinished()) == len(self._assignments)

    def _submit(self, detach: bool) -> None:
        for assignment in sorted(self._assignments, key=lambda assignment: not assignment.for_pool):
            self._execute(assignment, pause_on="all" if detach else "clusters")
            if assignment.reports is None and _backend(assignment) == "local":
                return

    def _complete(self) -> None:
        # What has yet to start comes first, so that the pool is never left waiting.
        for assignment in self._unfinished():
            if assignment.submitted and _backend(assignment) == "local":
                self._await_and_execute(assignment)
            elif not assignment.submitted:
                self._execute(
                    assignment, pause_on="clusters" if len(self._assignments) > 1 else None
                )
        for assignment in self._unfinished():
            self._await_and_execute(assignment)

    def _await_and_execute(self, assignment: Assignment) -> None:
        # No kernel is kept through the night. A fault shows again when the notebook waits.
        with suppress(AbcLabError), self._signals.waiting():
            Experiment.open(assignment.submitted[-1]).wait(progress=not self._quiet)
        self._execute(assignment, pause_on=None)

    def _execute(self, assignment: Assignment, *, pause_on: Pause) -> None:
        if len(self._assignments) > 1:
            self._say(f"== {assignment.title}")
        others = [each for each in self._assignments if each is not assignment]
        taken = {folder: each.title for each in others for folder in each.claimed}
        execution = Execution(assignment, self._holding, self._signals, quiet=self._quiet)
        try:
            execution.run(taken=taken, pause_on=pause_on)
        except AlreadyRunning as error:
            if not any(each.submitted for each in self._assignments):
                raise
            # What this command has already started must still be told.
            assignment.reports = [asdict(failure_of(assignment, describe_failure(error)))]

    def _detach(self, detach: Detach) -> int:
        try:
            log = detach(self._assignments, self._holding)
        except AbcLabError as error:
            self._fail_the_rest(Failure(f"Could not detach. {error}"))
            return self._tell()
        then = f"mail goes to {', '.join(self._recipients())}" if self._recipients() else ""
        self._say(
            "Detached. When the last run ends, the tables and the record are saved"
            + (f", and {then}." if then else "; set notify to get a mail.")
            + f" The log is {log}."
        )
        for folder in (
            folder for assignment in self._unfinished() for folder in assignment.submitted
        ):
            if not self._quiet:
                write(folder)
        failed = [report for report in self._reports() if report.exit_code]
        print_reports(failed, quiet=self._quiet)
        return exit_code(failed)

    def _stop(self, error: Terminated) -> int:
        self.terminated = True
        self._fail_the_rest(Failure(str(error)))
        if not error.by_hand:
            return self._tell()
        print_reports(self._reports(), quiet=self._quiet)
        return _INTERRUPTED

    def _fail_the_rest(self, failure: Failure) -> None:
        for assignment in self._unfinished():
            assignment.reports = [asdict(failure_of(assignment, failure))]

    def _tell(self) -> int:
        reports, trouble, reached = self._reports(), None, []
        home = _mail_home(self._assignments[0])
        try:
            reached = mail_reports(reports, self._recipients(), home)
        except MailError as error:
            trouble = str(error)
        print_reports(reports, quiet=self._quiet)
        if reached:
            self._say(f"Mailed to {', '.join(reached)}.")
        if trouble and not any(trouble in each.text for r in reports for each in r.alarms):
            write(f"abc-lab: {trouble}", error=True)
        return exit_code(reports) or int(bool(trouble))

    def _reports(self) -> list[Report]:
        reports = []
        for assignment in self._assignments:
            own = [Report.from_json(each) for each in assignment.reports or []]
            if len(self._assignments) > 1:
                labels = [
                    assignment.title if len(own) == 1 else f"{assignment.title}: {r.name}"
                    for r in own
                ]
                own = [replace(r, name=label) for r, label in zip(own, labels, strict=True)]
            reports += own
        return reports

    def _recipients(self) -> list[str]:
        return list(
            dict.fromkeys(
                a
                for assignment in self._assignments
                for a in assignment.recipients + assignment.also_notify
            )
        )

    def _unfinished(self) -> list[Assignment]:
        return [assignment for assignment in self._assignments if assignment.reports is None]

    def _say(self, text: str) -> None:
        if not self._quiet:
            write(text, error=True)


def _mail_home(assignment: Assignment) -> Path:
    """A folder that the next run comes to as well, which a night's is not."""
    if assignment.claimed and assignment.output_dir not in assignment.claimed:
        return Path(assignment.claimed[0])
    return Path(assignment.output_dir or record_folder(assignment))


def _backend(assignment: Assignment) -> str:
    return Experiment.open(assignment.submitted[-1]).submission.header.backend
