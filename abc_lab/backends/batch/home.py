"""The files by which a submission's jobs are found again."""

import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from abc_lab.errors import FolderError
from abc_lab.runner.job.protocol import DROPPED
from abc_lab.store.files import read_json, write_json
from abc_lab.store.submissions import Submission

INPUTS, REPORTS, EVENTS = "inputs", "reports", "events.log"


class Home:
    def __init__(self, submission: Submission) -> None:
        self._folder = submission.folder
        # From the experiment folder. It holds no text of the user's, so submit commands name it.
        self.relative = self._folder.work(submission.header.work).relative_to(self._folder.root)

        self.inputs = self.file(INPUTS)  # what is shipped, until the jobs have ended
        self.reports = self.file(REPORTS)  # each job's stderr, likewise
        self.events = self.file(EVENTS)
        self.route = self.file("route.json")  # the cluster and the token, before any job is sent
        self.queued = self.file("queued")  # once all jobs are sent
        self.diagnosis = self.file("diagnosis.json")  # what the cluster said when it was last asked
        self.ended = self.file("ended.json")  # the problems, once no job is left
        self.dropped = self.file(DROPPED)  # who has left the race
        self.cancel_mark = self._folder.cancel_mark(submission.header.work)

    def is_untidy(self) -> bool:
        return self.inputs.exists() or (self.route.exists() and not self.ended.exists())

    def is_called_off(self) -> bool:
        """Whether the remaining runs are unwanted: cancelled, or of a race that is decided."""
        race = read_json(self.dropped)
        return self.cancel_mark.exists() or (isinstance(race, dict) and bool(race.get("decided")))

    def problems_at_end(self) -> list[str] | None:
        """None until the jobs have ended and were tidied up after."""
        ended = read_json(self.ended)
        return list(map(str, ended)) if isinstance(ended, list) else None

    def close(self, problems: list[str]) -> None:
        """Keep the problems, and remove what only the jobs needed."""
        with suppress(FolderError, OSError):
            if not self.ended.exists():
                write_json(self.ended, problems)
            for folder in (self.inputs, self.reports):
                shutil.rmtree(folder, ignore_errors=True)
            self.diagnosis.unlink(missing_ok=True)

    def file(self, name: str) -> Path:
        return self._folder.inside(*self.relative.parts, name)


def within(seconds: float, condition: Callable[[], object], pause: float = 0.2) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(pause)
    return True
