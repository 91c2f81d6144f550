"""A user's git repository, which is only read: its commits, and how to check one out."""

import os
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from abc_lab.definition.configurations import is_url
from abc_lab.errors import DefinitionError, SetupError
from abc_lab.runner.redaction import without_login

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
                f"repository, and one of its branches, tags or commits.\n{found.stderr.strip()}"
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
