"""Tells a process that works on an experiment from one that has died, also on another host."""

import time

from abc_lab.store.files import is_alive
from abc_lab.store.submissions import Submission

FAILED_TO_START = "failed-to-start"
_LONGEST_START_SECONDS = 3600  # staging a large library for a pool is slow


def is_starting(submission: Submission) -> bool:
    """Whether the submitter, having claimed the number, may still be setting the runs going."""
    header, folder = submission.header, submission.folder
    if not header.reasons or submission.is_in_a_copy():
        return False
    if (folder.work(header.work) / FAILED_TO_START).exists() or folder.attempt_files(header.work):
        return False
    if time.time() - submission.path.stat().st_mtime > _LONGEST_START_SECONDS:
        return False
    return is_alive(header.submitter["process"], submission.path)
