"""Builds git revisions, each once, in a cache that all of a user's experiments share.

The user's repository is only read.
"""

import fcntl
import hashlib
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from pathlib import Path

from abc_lab.backends.setup import CommandFailed, Setup
from abc_lab.definition.benchmark import Settings
from abc_lab.definition.configurations import CheckedConfiguration, Revision, is_url, uniquely
from abc_lab.errors import DefinitionError, SetupError, warn
from abc_lab.limits import MAX_COMMITS
from abc_lab.runner.inputs import Entry
from abc_lab.runner.redaction import without_login
from abc_lab.store.files import read_json, write_json, writing
from abc_lab.store.inputs import build_inputs
from abc_lab.wording import say

_CREDENTIALS = re.compile(r"https?://[^/]*@[^/]*/")
_REMOTE_SETTINGS = r"^(remote\..*\.(url|promisor|partialclonefilter)|submodule\..*\.url|lfs\.url)$"

# Objects are borrowed, not cloned: a clone loses what only origin/BRANCH of a shallow repository
# reaches. With its owner's remotes, git finds by itself what a partial clone lacks, the files of
# LFS, and submodules at relative addresses. It exits 0 when it cannot, hence the last check.
_CHECKOUT = """
git init -q {format} . && chmod 700 .git
echo {objects} > .git/objects/info/alternates
[ ! -f {shallow} ] || cp {shallow} .git/shallow
git -C {source} for-each-ref --format='create %(refname) %(objectname)' refs/tags |
  git update-ref --stdin
{settings}
git checkout -q --detach {commit}
if git grep -q filter=lfs -- '*.gitattributes'; then
  git lfs install --local || {{ echo 'This repository needs git-lfs. Install it.'; exit 1; }}
  git lfs pull
fi
git -c protocol.file.allow=always submodule -q update --init --recursive
if git ls-files --deleted | grep .; then
  echo 'git could not get these files. Fetch them into the repository, or give its URL.'; exit 1
fi
"""

PUSH_SUBMODULES = "If it has submodules, push their commits"
_PLAIN_PATH = re.compile(r"[\w./+@%-]+")


@dataclass(frozen=True)
class Repository:
    address: str  # a path or URL, as the user gave it
    source: str  # the same path, or our mirror of that URL

    def git(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        if not shutil.which("git"):
            raise SetupError("A configuration has a repository, but git was not found. Install it.")
        command = ["git", "--no-optional-locks", "-C", self.source, *arguments]
        return subprocess.run(command, capture_output=True, text=True, errors="replace")

    def commit(self, revision: str) -> str:
        """The full hash that a branch, tag or commit means now."""
        found = self.git("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        if found.returncode:
            raise DefinitionError(
                f"git finds no revision {revision!r} in {without_login(self.address)}. Give a "
                "repository, and one of its branches, tags or commits. A shallow clone may need "
                f"`git fetch --unshallow`.\n{found.stderr.strip()}"
            )
        return found.stdout.strip()

    def subjects(self, *selection: str) -> dict[str, str]:
        """By commit, of those that `git rev-list` selects, the oldest first."""
        listed = self.git("rev-list", "--reverse", "--format=%s", *selection, "--").stdout
        return dict(re.findall(r"^commit (\w+)\n(?!commit \w{40,}$)(.*)", listed, re.M))

    def parents(self, commit: str) -> list[str]:
        return self.git("rev-parse", f"{commit}^@").stdout.split()

    def fork(self, one: str, other: str) -> str:
        """The latest commit that both descend from; empty if there is none."""
        return self.git("merge-base", one, other).stdout.strip()

    def path(self, first: str, last: str) -> list[str]:
        """A line of commits from an ancestor to `last`, by first parents where it can."""
        listed = self.git("rev-list", "--parents", "--ancestry-path", f"{first}..{last}").stdout
        parents = {words[0]: words[1:] for words in map(str.split, listed.splitlines())}
        line = [last]
        while line[-1] != first:
            line.append(next(c for c in parents[line[-1]] if c in parents or c == first))
        return line[::-1]

    def fetching(self) -> str:
        """The bash command that brings our mirror up to date."""
        refs = ["+refs/*:refs/*", "+HEAD:refs/default"]
        fetch = shlex.join(
            ["git", "fetch", "-q", "--prune", "--", without_login(self.address), *refs]
        )
        return f"git init -q --bare . && {fetch} && git symbolic-ref HEAD refs/default"

    def checking_out(self, commit: str) -> str:
        """The bash command that fills an empty folder. Builds ask git for their version."""
        common = Path(self.source, self.git("rev-parse", "--git-common-dir").stdout.strip())
        settings = (
            ["git", "config", key, without_login(text)] for key, text in self._remotes.items()
        )
        return _CHECKOUT.format(
            format="--object-format=sha256" if len(commit) > 40 else "",
            objects=shlex.quote(str(common / "objects")),
            shallow=shlex.quote(str(common / "shallow")),
            source=shlex.quote(self.source),
            settings="\n".join(map(shlex.join, settings)),
            commit=commit,
        )

    def credentials(self) -> dict[str, str]:
        """Variables that give git the tokens in our URLs, so that no file or command holds one."""
        urls = [self.address] if is_url(self.address) else self._remotes.values()
        found = list(filter(None, map(_CREDENTIALS.match, urls)))
        first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
        variables = {"GIT_CONFIG_COUNT": str(first + len(found))}
        for number, match in enumerate(found, first):
            variables[f"GIT_CONFIG_KEY_{number}"] = f"url.{match[0]}.insteadOf"
            variables[f"GIT_CONFIG_VALUE_{number}"] = without_login(match[0])
        return variables

    @cached_property
    def _remotes(self) -> dict[str, str]:
        listed = self.git("config", "--local", "-z", "--get-regexp", _REMOTE_SETTINGS).stdout
        own = dict(entry.partition("\n")[::2] for entry in listed.split("\0") if entry)
        settings = {"remote.origin.url": self.address, **own}
        return {
            key: os.path.join(self.source, text)
            if key.endswith("url") and not is_url(text)
            else text
            for key, text in settings.items()
        }


class BuildFailed(SetupError):
    """A commit does not build, as opposed to git failing, or the user cancelling."""

    def __init__(self, message: str, log: Path | None = None) -> None:
        super().__init__(message)
        self.log = log


def open_repository(address: str, setup: Setup | None = None) -> Repository:
    """With a `setup` to run it in, a URL is fetched first."""
    if not is_url(address):
        return Repository(address, address)
    mirror = _cache() / "repositories" / _short_hash(without_login(address))
    repository = Repository(address, str(mirror))
    if setup:
        with _alone_with(mirror, setup):
            mirror.mkdir(mode=0o700, exist_ok=True)
            command, log = repository.fetching(), mirror.with_suffix(".log")
            login, remedy = repository.credentials(), "Check its address, and your access to it"
            setup.run("Fetching the repository", command, mirror, log, login, remedy=remedy)
    return repository


def at_commits(settings: Settings, setup: Setup) -> Settings:
    """With the commit that each revision means now, and a configuration for each of a range."""
    loose = {name: each for name, each in settings.revisions.items() if each.name != each.commit}
    for address in dict.fromkeys(each.repository for each in loose.values()):
        open_repository(address, setup)
    configurations, history = list[tuple[str, CheckedConfiguration]](), dict(settings.history)
    for name, own in settings.configurations.items():
        if not (revision := loose.get(name)):
            configurations.append((name, own))
        elif ".." not in revision.name:
            configurations.append((name, replace(own, revision=_pinned(revision))))
        else:
            start = "" if name == revision.name else f"{name} "
            history[name] = {commit: start + commit[:10] for commit in _commits_of(revision)}
            configurations += [
                (own_name, replace(own, revision=replace(revision, name=commit, commit=commit)))
                for commit, own_name in history[name].items()
            ]
    return replace(settings, configurations=uniquely(configurations), history=history)


def with_builds(settings: Settings, build: Callable[[Revision], Revision]) -> Settings:
    """With each revision's checkout. A history goes on without a commit that does not build."""
    configurations, failures = dict(settings.configurations), []
    optional = {name for commits in settings.history.values() for name in commits.values()}
    for name, revision in settings.revisions.items():
        try:
            configurations[name] = replace(configurations[name], revision=build(revision))
        except BuildFailed as failure:
            failures.append(failure)
            if name not in optional or len(failures) == len(optional):
                raise
            del configurations[name]
    history = {
        name: {commit: own if own in configurations else "" for commit, own in commits.items()}
        for name, commits in settings.history.items()
    }
    return replace(settings, configurations=configurations, history=history)


def _pinned(revision: Revision) -> Revision:
    repository = open_repository(revision.repository)
    commit = repository.commit(revision.name)
    if revision.name == "HEAD" and repository.git("status", "--porcelain", "-uno").stdout:
        warn(
            f"{revision.repository} has changes that are not committed, and so are not built. "
            "Commit them, or name a revision."
        )
    return replace(revision, commit=commit)


def _commits_of(revision: Revision) -> list[str]:
    """A range's first-parent commits, the oldest first."""
    repository = open_repository(revision.repository)
    first, last = (repository.commit(end or "HEAD") for end in revision.name.split("..", 1))
    subjects = repository.subjects("--first-parent", f"{first}..{last}")
    if not 0 < len(subjects) <= MAX_COMMITS:
        raise DefinitionError(
            f"{revision.name} has {len(subjects):,} commits, and a history takes 1 to "
            f"{MAX_COMMITS:,}. Give OLD..NEW; to find one commit among many, use bisect."
        )
    return list(subjects)


def cached(revision: Revision) -> Revision | None:
    """With the build of its commit that was made from today's files and variables, if any."""
    for stamp in sorted(_cache().glob(f"builds/{_key(revision)}-*.built")):
        checkout = stamp.with_suffix("")
        if checkout.exists() and read_json(stamp) == (now := _in(checkout, revision)).built_from:
            return now
    return None


def built(revision: Revision, setup: Setup) -> Revision:
    """With its checkout. A new build gets a new folder, as an earlier one may be in use."""
    first = _cache() / "builds" / _key(revision)
    with _alone_with(first, setup):
        if found := cached(revision):
            return found
        places = (first.with_name(f"{first.name}-{number}") for number in count(1))
        checkout = next(each for each in places if not _is_built(each))
        shutil.rmtree(checkout, ignore_errors=True)
        checkout.mkdir()
        log, short = checkout.with_suffix(".log"), revision.commit[:10]
        name = short if revision.commit.startswith(revision.name) else f"{revision.name} ({short})"
        say(f"Building {name}.")
        repository = open_repository(revision.repository)
        command = repository.checking_out(revision.commit)
        login, remedy = repository.credentials(), PUSH_SUBMODULES
        setup.run(f"The checkout of {name}", command, checkout, log, login, remedy=remedy)
        try:
            listing = checkout.with_suffix(".inputs")
            setup.run(f"The build of {name}", revision.build or ":", checkout, log, listing=listing)
        except CommandFailed as error:
            raise BuildFailed(str(error), log) from None
        revision = _in(checkout, revision)
        write_json(checkout.with_suffix(".built"), revision.built_from)
        return revision


def build_entries(revision: Revision) -> list[Entry]:
    """What its build was seen to load, if the cache still has that."""
    listing = Path(revision.checkout).with_suffix(".inputs")
    return [Entry(*each) for each in read_json(listing) or []]


def _in(checkout: Path, revision: Revision) -> Revision:
    """With a digest of what the build in that folder read, as those files and variables are now."""
    listing, command = checkout.with_suffix(".inputs"), revision.build or ""
    inputs = build_inputs(listing, str(checkout), command, revision.commit)
    digest = _short_hash(" ".join(sorted(inputs.values())))
    return replace(revision, checkout=str(checkout), built_from=digest)


def _is_built(checkout: Path) -> bool:
    return checkout.exists() and checkout.with_suffix(".built").exists()


def _key(revision: Revision) -> str:
    return f"{revision.commit[:12]}-{_short_hash(revision.build or '')}"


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
