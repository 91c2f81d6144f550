"""Whether a folder's tables and its latest record show its latest runs. It loads no pandas."""

from dataclasses import dataclass
from pathlib import Path

from abc_lab.automation.records.origin import read_origin
from abc_lab.backends.status import Status
from abc_lab.conclusions import stale_tables
from abc_lab.experiment import Experiment


@dataclass(frozen=True)
class Staleness:
    tables: str | None  # what is amiss with them; `abc-lab status --save-tables` mends it
    record: Path | None  # the HTML file of the latest
    record_is_current: bool

    @property
    def remarks(self) -> list[str]:
        remarks = (
            [f"{self.tables} `abc-lab status --save-tables` saves them."] if self.tables else []
        )
        if self.record and not self.record_is_current:
            remarks.append("The latest record is not of the latest submission.")
        return remarks


def staleness(experiment: Experiment, status: Status) -> Staleness:
    if not status.total:  # The first setup is under way.
        return Staleness(None, None, False)
    submission, header = experiment.submission, experiment.submission.header
    has_ended = status.state not in ("running", "stuck") and status.done
    tables = stale_tables(submission, status.done) if has_ended else None
    record = max(experiment.folder.inside("records").glob("*.html"), default=None)
    origin = read_origin(record.with_suffix(".ipynb")) if record else None
    shown = origin and (origin.experiment, origin.submission)
    return Staleness(tables, record, shown == (header.experiment_id, header.number))
