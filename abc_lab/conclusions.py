"""What a notebook leaves in the folder about a submission's runs, tied to them by identity."""

import re
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from abc_lab.errors import FolderError
from abc_lab.store.files import read_json, write_json
from abc_lab.store.folder import Folder
from abc_lab.store.submissions import Submission

_TABLE = "table.tex"
_COMPUTED = ("answers.json", "table.json", "values.parquet")
# These, by path within the folder, and the announcement from which an outcome is made.
REPLACEABLE = re.compile(r"computed/.+|overnight/(?:outcome-\d+|failure|comparison)\.json")


def identity_of(submission: Submission) -> list[Any]:
    """It changes with each new submission and each new attempt, and survives copying."""
    header = submission.header
    return [header.experiment_id, header.number, sum(submission.folder.attempt_files().values())]


def computed_files(folder: Folder) -> list[Path]:
    """What a notebook's own functions made of the runs."""
    return [folder.computed(name) for name in _COMPUTED if folder.computed(name).is_file()]


def replaceable_files(submission: Submission) -> list[Path]:
    """Those that bear on what is shown, and that a later notebook overwrites with no new run."""
    own = _conclusion(submission), _failure(submission.folder)
    return [*computed_files(submission.folder), *filter(Path.is_file, own)]


@dataclass(frozen=True)
class Conclusion:
    """What `finish` found."""

    outcome: str
    headline: str
    alarms: list[list[str]]  # title and text
    reasons: dict[str, list[str]] = field(default_factory=dict)  # by outcome
    doubts: dict[str, dict[str, int]] = field(default_factory=dict)
    identity: list[Any] | None = None  # release 0.1.0 stored a list of the first three


def store_conclusion(submission: Submission, conclusion: Conclusion) -> Path:
    write_json(path := _conclusion(submission), asdict(conclusion))
    clear_failure(submission.folder)
    return path


def stored_conclusion(submission: Submission) -> Conclusion | None:
    match read_json(_conclusion(submission)):
        case [str(outcome), str(headline), list(alarms)]:
            return Conclusion(outcome, headline, alarms)
        case {"outcome": str(), "headline": str(), "alarms": list(), "reasons": dict()} as stored:
            return Conclusion(
                **{f.name: stored[f.name] for f in fields(Conclusion) if f.name in stored}
            )
    return None


def store_failure(submission: Submission, message: str) -> None:
    """An unattended notebook failed. That stands until a notebook submits or finishes here."""
    with suppress(FolderError):  # which may be why it failed
        write_json(_failure(submission.folder), [identity_of(submission)[:2], message])


def stored_failure(submission: Submission) -> str | None:
    match read_json(_failure(submission.folder)):
        case [identity, str(message)] if identity == identity_of(submission)[:2]:
            return message
    return None


def clear_failure(folder: Folder) -> None:
    with suppress(OSError):
        _failure(folder).unlink()


def announce_comparison(folder: Folder, arguments: dict[str, Any] | None) -> None:
    """Say what `finish` will compare with, so that a regression shows when the last run ends."""
    with suppress(OSError, FolderError):
        if arguments:
            write_json(_comparison(folder), arguments)
        else:
            _comparison(folder).unlink()


def announced_comparison(folder: Folder) -> dict[str, Any] | None:
    """`reference`, and the thresholds that are set."""
    stored = read_json(_comparison(folder))
    return stored if isinstance(stored, dict) and "reference" in stored else None


def note_saved_tables(submission: Submission, done: int) -> None:
    """The folder's tables now show that many runs of this submission."""
    folder, header = submission.folder, submission.header
    shown = [header.experiment_id, header.number, done]
    write_json(_tables(folder), {"shown": shown})


def stale_tables(submission: Submission, done: int) -> str | None:
    """What is amiss with the folder's tables, given that `done` runs are measured."""
    folder, header = submission.folder, submission.header
    if not (table := folder.inside(_TABLE)).is_file():
        return "The tables are not saved."
    match read_json(_tables(folder)):
        case {"shown": [*identity, int(shown)]}:
            if identity != [header.experiment_id, header.number]:
                return "The saved tables are of an earlier submission."
            return f"The saved tables have {shown:,} of {done:,} runs." if shown != done else None
    # A table that the user's own code saved tells only its age.
    written = [submission.path, *(folder.attempts / name for name in folder.attempt_files())]
    if table.stat().st_mtime < max(path.stat().st_mtime for path in written):
        return "The saved tables are older than the runs."
    return None


def _conclusion(submission: Submission) -> Path:
    return submission.folder.inside("overnight", f"outcome-{submission.header.number:06d}.json")


def _failure(folder: Folder) -> Path:
    return folder.inside("overnight", "failure.json")


def _comparison(folder: Folder) -> Path:
    return folder.inside("overnight", "comparison.json")


def _tables(folder: Folder) -> Path:
    return folder.inside("overnight", "tables.json")
