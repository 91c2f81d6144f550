"""What precedes a submission, one submitter at a time: `setup`, and each commit's build."""

import fcntl
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from abc_lab.definition.benchmark import Settings
from abc_lab.definition.configurations import Revision, is_url
from abc_lab.definition.inputs import command_environment
from abc_lab.errors import DefinitionError, SetupError, warn
from abc_lab.runner.bootstrap import python_command
from abc_lab.store.files import Lease, Lock, Owner, replace_file, writing
from abc_lab.store.folder import Folder
from abc_lab.wording import duration, say

_GUARD = "from abc_lab.backends.guard import main; main()"
_LINES_SHOWN = 40
_SECONDS_TO_CANCEL = 30
_REST = 0.05


@dataclass(frozen=True)
class Setup:
    """A submitter's turn. Its claim is the file that tells others so, if it needs one."""

    folder: Folder
    claim: Path | None = None
    timeout: float | None = None

    def run(self, what: str, command: str, workdir: str, log: Path) -> None:
        # With -e and pipefail, a failed pull or build cannot leave yesterday's solver in place.
        bash = ["bash", "-e", "-o", "pipefail", "-c", command]
        with writing(log):
            output = log.open("wb")
        begun, ending = time.monotonic(), None
        with (
            output,
            subprocess.Popen(
                [*python_command(_GUARD), *bash],
                cwd=workdir,
                env=command_environment(),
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
            raise SetupError(
                f"{what} {ending or f'ended with exit code {guard.returncode}'}, so nothing was "
                f"run. Mend the command {command!r}. Its log is {log}, and ends:\n{end}"
            )

    def rest(self) -> None:
        time.sleep(_REST)
        self.check_wanted()

    def check_wanted(self) -> None:
        """Raise if the experiment was cancelled."""
        if self.claim:
            _check_not_cancelled(self.claim)


@contextmanager
def turn(folder: Folder, *, has_setup: bool, timeout: float | None = None) -> Iterator[Setup]:
    """Wait until no other submitter's setup is under way, and keep others out during our own."""
    lock, owner = _lock(folder), Owner.this_process()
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
    return _lock(folder).holder() is not None


def cancel_setup(folder: Folder) -> bool:
    """Whether there was one."""
    lock = _lock(folder)
    if not (holder := lock.holder()):
        return False
    replace_file(_cancel_mark(lock.claim), [])
    deadline = time.monotonic() + _SECONDS_TO_CANCEL
    while lock.holder() == holder:
        if time.monotonic() > deadline:
            raise SetupError(
                "The setup has not stopped yet. It will once its submitter sees the request; "
                "check with `abc-lab status`."
            )
        time.sleep(_REST)
    return True


def _lock(folder: Folder) -> Lock:
    return Lock(folder.setup_claim(1).parent)


def _cancel_mark(claim: Path) -> Path:
    return claim.with_suffix(".cancel")


def _check_not_cancelled(claim: Path) -> None:
    if _cancel_mark(claim).exists():
        raise SetupError("The experiment was cancelled during its setup, so nothing was run.")


_PLAIN_PATH = re.compile(r"[\w./+@%-]+")


def at_commits(settings: Settings, setup: Setup) -> Settings:
    """The settings with the commit that each revision means now, and the place of its build."""
    repositories = dict.fromkeys(each.repository for each in settings.revisions.values())
    for url in filter(is_url, repositories):
        _fetch(url, setup)
    configurations = {
        name: replace(each, revision=_resolved(each.revision)) if each.revision else each
        for name, each in settings.configurations.items()
    }
    return replace(settings, configurations=configurations)


def build_missing(settings: Settings, setup: Setup) -> None:
    for name, revision in settings.revisions.items():
        checkout = Path(revision.checkout)
        with _alone_with(checkout, setup):
            done = checkout.with_suffix(".built")
            if done.exists() and checkout.exists():
                continue
            say(f"Building {name}: {revision.name} is commit {revision.commit[:10]}.")
            done.unlink(missing_ok=True)
            shutil.rmtree(checkout, ignore_errors=True)
            checkout.mkdir()
            log = checkout.with_suffix(".log")
            setup.run(f"The checkout of {name!r}", _checking_out(revision), revision.checkout, log)
            if revision.build:
                setup.run(f"The build of {name!r}", revision.build, revision.checkout, log)
            done.touch()


def _resolved(revision: Revision) -> Revision:
    source = _source(revision.repository)
    found = _git(source, "rev-parse", "--verify", "--end-of-options", f"{revision.name}^{{commit}}")
    if found.returncode:
        raise DefinitionError(
            f"git finds no revision {revision.name!r} in {revision.repository}. Give a "
            f"repository, and one of its branches, tags or commits.\n{found.stderr.strip()}"
        )
    if revision.name == "HEAD" and _git(source, "status", "--porcelain", "-uno").stdout:
        warn(
            f"{revision.repository} has changes that are not committed, and so are not built. "
            "Commit them, or name a revision."
        )
    commit = found.stdout.strip()
    checkout = _cache() / "builds" / f"{commit[:12]}-{_short_hash(revision.build or '')}"
    return replace(revision, commit=commit, checkout=str(checkout))


def _checking_out(revision: Revision) -> str:
    """A clone and not an export, since builds ask git for their version, and have submodules."""
    source = _source(revision.repository)
    git_folder = _git(source, "rev-parse", "--git-common-dir").stdout.strip()
    steps = [
        ["git", "clone", "-q", "--no-checkout", "--", os.path.join(source, git_folder), "."],
        ["git", "checkout", "-q", "--detach", revision.commit],
        ["git", "remote", "set-url", "--", "origin", revision.repository],
        ["git", "submodule", "-q", "update", "--init", "--recursive"],
    ]
    return " && ".join(map(shlex.join, steps))


def _fetch(url: str, setup: Setup) -> None:
    mirror = Path(_source(url))
    with _alone_with(mirror, setup):
        mirror.mkdir(exist_ok=True)
        fetch = shlex.join(
            ["git", "fetch", "-q", "--prune", "--", url, "+refs/*:refs/*", "+HEAD:refs/default"]
        )
        command = f"git init -q --bare . && {fetch} && git symbolic-ref HEAD refs/default"
        setup.run("Fetching the repository", command, str(mirror), mirror.with_suffix(".log"))


def _source(repository: str) -> str:
    is_remote = is_url(repository)
    return str(_cache() / "repositories" / _short_hash(repository)) if is_remote else repository


def _git(repository: str, *arguments: str) -> subprocess.CompletedProcess[str]:
    if not shutil.which("git"):
        raise SetupError("A configuration has a repository, but git was not found. Install it.")
    command = ["git", "--no-optional-locks", "-C", repository, *arguments]
    return subprocess.run(command, capture_output=True, text=True, errors="replace")


def _cache() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "abc_lab"
    if not _PLAIN_PATH.fullmatch(str(cache)):
        raise SetupError(
            f"Revisions are built in {cache}, and shells and makefiles would misread that path. "
            "Set XDG_CACHE_HOME to a folder without spaces or punctuation."
        )
    return cache


@contextmanager
def _alone_with(folder: Path, setup: Setup) -> Iterator[None]:
    """Other experiments share the cache. The lock ends with the process that holds it."""
    with writing(folder):
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = folder.with_suffix(".lock").open("w")
    with lock:
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                setup.rest()
        yield


def _short_hash(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:12]
