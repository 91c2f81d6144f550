"""Runs what precedes a submission, one submitter at a time: `setup`, fetches and builds."""

import subprocess
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from abc_lab.backends.protocol import within
from abc_lab.definition.files import StrPath
from abc_lab.definition.inputs import command_environment
from abc_lab.errors import SetupError
from abc_lab.runner.redaction import redact_output
from abc_lab.runner.tasks import python_command
from abc_lab.store.files import Lease, Lock, Owner, replace_file, writing
from abc_lab.store.folder import Folder
from abc_lab.store.inputs import under_the_watcher
from abc_lab.wording import duration, say

_GUARD = "from {package}.processes import guard; guard()"
_LINES_SHOWN = 40
_SECONDS_TO_CANCEL = 30
_REST = 0.05


class CommandFailed(SetupError):
    """By itself or by its time limit, and not because the user cancelled."""


@dataclass(frozen=True)
class Setup:
    """A submitter's hold on a folder. If it needs one, `claim` is the file that tells others."""

    folder: Folder
    claim: Path | None = None
    timeout: float | None = None

    def run(
        self,
        what: str,
        command: str,
        workdir: StrPath,
        log: Path,
        env: dict[str, str] | None = None,
        listing: Path | None = None,
        remedy: str = "",
    ) -> None:
        """With `listing`, the command is watched, and the files that it reads are listed there.

        A command that the user did not write needs a `remedy` for when it fails.
        """
        # With -e and pipefail, a failed pull or build cannot leave yesterday's solver in place.
        bash = ["bash", "-e", "-o", "pipefail", "-c", command]
        if listing:
            bash = under_the_watcher(bash, listing)
        with writing(log):
            log.touch()
            log.chmod(0o600)  # The command may print its secrets.
            output = log.open("wb")
        begun, ending = time.monotonic(), None
        with (
            _redacted_at_last(log),
            output,
            subprocess.Popen(
                [*python_command(_GUARD), *bash],
                cwd=workdir,
                env=command_environment() | (env or {}),
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
            ) as guard,
        ):
            while guard.poll() is None and not ending:
                self.rest()
                if self.timeout and time.monotonic() - begun > self.timeout:
                    ending = f"took longer than setup_timeout, {duration(self.timeout)}"
        if guard.returncode:
            with log.open(errors="replace") as lines:
                end = "".join(deque(lines, _LINES_SHOWN))[-8000:]
            remedy = remedy or f"Mend the command {command!r}"
            raise CommandFailed(
                f"{what} {ending or f'ended with exit code {guard.returncode}'}, so nothing was "
                f"run. {remedy}. Its log is {log}, and ends:\n{end}"
            )

    def rest(self) -> None:
        time.sleep(_REST)
        self.check_wanted()

    def check_wanted(self) -> None:
        """Raise if the experiment was cancelled."""
        if self.claim:
            _check_not_cancelled(self.claim)


@contextmanager
def _redacted_at_last(log: Path) -> Iterator[None]:
    try:
        yield
    finally:
        with suppress(FileNotFoundError):  # A cancelled build takes its log with it.
            replace_file(log, [redact_output(log.read_bytes())], private=True)


@contextmanager
def setup_lock(folder: Folder, *, has_setup: bool, timeout: float | None = None) -> Iterator[Setup]:
    """Wait until no other submitter's setup is under way, and keep others out during our own."""
    lock, owner = Lock(folder.setup_lock), Owner.this_process()
    while lock.take(owner) if has_setup else lock.holder():
        say(f"Waiting for the setup that another submission to {folder.root} is running.")
        claim = lock.claim
        while lock.holder() and lock.claim == claim:
            time.sleep(_REST)
        _check_not_cancelled(claim)
    with Lease(owner) as lease:
        lease.locks = [lock] if has_setup else []
        yield Setup(folder, lock.claim if has_setup else None, timeout)


def is_setting_up(folder: Folder) -> bool:
    return Lock(folder.setup_lock).holder() is not None


def was_cancelled(folder: Folder) -> bool:
    """Whether the latest setup was."""
    return _cancel_mark(Lock(folder.setup_lock).claim).exists()


def cancel_setup(folder: Folder) -> bool:
    """Whether there was one."""
    lock = Lock(folder.setup_lock)
    if not (holder := lock.holder()):
        return False
    replace_file(_cancel_mark(lock.claim), [])
    if not within(_SECONDS_TO_CANCEL, lambda: lock.holder() != holder):
        raise SetupError(
            "The setup has not stopped yet. It will once its submitter sees the request; "
            "check with `abc-lab status`."
        )
    return True


def _cancel_mark(claim: Path) -> Path:
    return claim.with_suffix(".cancel")


def _check_not_cancelled(claim: Path) -> None:
    if _cancel_mark(claim).exists():
        raise SetupError("The experiment was cancelled during its setup, so nothing was run.")
