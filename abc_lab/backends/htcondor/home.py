"""The files by which a submission's jobs are found again."""

from pathlib import Path

from abc_lab.store.submissions import Submission

INPUTS, REPORTS, EVENTS = "inputs", "reports", "events.log"


class Home:
    def __init__(self, submission: Submission) -> None:
        self._folder = submission.folder
        # From the experiment folder. It holds no text of the user's, so submit commands name it.
        self.relative = self._folder.work(submission.header.work).relative_to(self._folder.root)

        self.inputs = self._file(INPUTS)  # what is shipped, until the jobs have ended
        self.reports = self._file(REPORTS)  # each job's stderr, likewise
        self.events = self._file(EVENTS)
        self.route = self._file("route.json")  # the schedd and the token, before any job is sent
        self.queued = self._file("queued")  # once all jobs are sent
        self.diagnosis = self._file("diagnosis.json")  # what the pool said when it was last asked
        self.ended = self._file("ended.json")  # the problems, once no job is left
        self.cancel_mark = self._folder.cancel_mark(submission.header.work)

    def _file(self, name: str) -> Path:
        return self._folder.inside(*self.relative.parts, name)
