"""The fixtures `pool` and `slurm`: real daemons of HTCondor and of Slurm.

The pool is the one that `.ci/htcondor-pool start` has started. It sees /tmp, where pytest's folders
are, and the folders that it was started with. The Slurm cluster is started on first use, and is
this pytest process's own, so a test may break it if it mends it again.
"""

import os
import random
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

from tests.support import ROOT, missing, need

SCRIPT = ROOT / ".ci" / "htcondor-pool"
SLURM_SCRIPT = ROOT / ".ci" / "slurm-cluster"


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


@dataclass(frozen=True)
class SlurmCluster:
    state: Path
    port: int

    def control(self, *arguments):
        """Start or stop daemons."""
        given = {"SLURM_STATE": str(self.state), "SLURM_PORT": str(self.port)}
        subprocess.run(
            [SLURM_SCRIPT, *arguments],
            env=os.environ | given,
            check=True,
            stdout=subprocess.DEVNULL,
        )

    def run(self, *command):
        """Run one of Slurm's own commands, and return what it prints."""
        environment = os.environ | {"SLURM_CONF": str(self.state / "slurm.conf")}
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def jobs(self, shown="%i", *selection):
        """A line for each queued task of an array. Keepers are left out."""
        lines = self.run("squeue", "-h", "--array", "-o", f"%K|{shown}", *selection).splitlines()
        return [line.partition("|")[2] for line in lines if not line.startswith("N/A")]


def free_port(count=1):
    """The first of that many in a row."""
    while True:
        with ExitStack() as stack, suppress(OSError):
            first = random.SystemRandom().randrange(20_000, 32_000)  # below the ephemeral ones
            for port in range(first, first + count):
                stack.enter_context(socket.socket()).bind(("127.0.0.1", port))
            return first


@cache
def _started_slurm(config):
    need("slurmctld", "slurmd", "sbatch", "munged")
    if os.getuid():
        missing("starting a Slurm cluster needs root")
    state = Path(tempfile.mkdtemp(prefix="abc-lab-slurm-", dir="/tmp"))
    cluster = SlurmCluster(state, free_port(3))
    config.add_cleanup(lambda: shutil.rmtree(state, ignore_errors=True))
    config.add_cleanup(lambda: cluster.control("stop"))
    cluster.control("start")
    return cluster


@pytest.fixture
def slurm(pytestconfig, monkeypatch):
    cluster = _started_slurm(pytestconfig)
    monkeypatch.setenv("SLURM_CONF", str(cluster.state / "slurm.conf"))
    yield cluster
    cluster.run("scancel", f"--user={os.getuid()}")
