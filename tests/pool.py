"""The fixture `pool`: the real HTCondor pool that `.ci/htcondor-pool start` has started.

It sees /tmp, where pytest's folders are, and the folders that it was started with.
"""

import os
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support import ROOT, missing

SCRIPT = ROOT / ".ci" / "htcondor-pool"


@dataclass(frozen=True)
class Pool:
    config: Path

    def run(self, *command):
        """Run one of HTCondor's own tools, and return what it prints."""
        environment = {**os.environ, "POOL_STATE": str(self.config.parent)}
        done = subprocess.run(
            [SCRIPT, "exec", *command], env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def jobs(self, constraint, *attributes):
        """A line for each queued job that meets the constraint."""
        shown = attributes or ("ClusterId", "ProcId")
        return self.run("condor_q", "-all", "-constraint", constraint, "-af", *shown).splitlines()


def until(condition, seconds=120):
    """Wait for a true value, and return it."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the pool did not get there in time"
        time.sleep(0.1)
    return value


@pytest.fixture
def pool(tmp_path_factory, monkeypatch):
    config = Path(os.environ.get("CONDOR_CONFIG", os.devnull))
    # Only the script's own pool will do: tests must never reach somebody's real one.
    if not (config.parent / "shares").exists() or not (config.parent / "master.pid").exists():
        missing('needs a pool: eval "$(.ci/htcondor-pool start DIR...)"')
    user = tmp_path_factory.mktemp("user")
    monkeypatch.setenv("XDG_CACHE_HOME", str(user / "cache"))
    monkeypatch.setenv("XDG_STATE_HOME", str(user / "state"))
    return Pool(config)
