import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from abc_lab import Experiment
from abc_lab.errors import AbcLabError
from tests.pool import SCRIPT, Pool, pool  # noqa: F401

# Two slots that pass for two machines, and a schedd that takes few jobs at a time.
ODD_POOL = """
NUM_SLOTS_TYPE_1 = 2
SLOT_TYPE_1 = cpus=1, memory=4096
SLOT_TYPE_1_PARTITIONABLE = false
STARTD_ATTRS = $(STARTD_ATTRS) Machine
SLOT1_Machine = "first"
SLOT2_Machine = "second"
MAX_JOBS_PER_SUBMISSION = 4
MASTER_BACKOFF_CONSTANT = 1
"""


@contextmanager
def started_pool(settings):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    state = tempfile.mkdtemp(prefix="abc-lab-pool-", dir="/tmp")
    given = {"POOL_STATE": state, "POOL_PORT": str(port), "POOL_SETTINGS": settings}
    try:
        subprocess.run([SCRIPT, "start"], env=os.environ | given, check=True, capture_output=True)
        yield Pool(Path(state, "condor_config"))
    finally:
        subprocess.run([SCRIPT, "stop"], env=os.environ | given, check=True)
        shutil.rmtree(state, ignore_errors=True)


@pytest.fixture
def own_pool(pool, monkeypatch):  # noqa: F811
    """A pool that a test may break while other tests use theirs."""
    with started_pool(ODD_POOL) as own:
        monkeypatch.setenv("CONDOR_CONFIG", str(own.config))
        yield own


@pytest.fixture
def results(pool, workdir):  # noqa: F811
    """The experiment folder. A failed test leaves no job behind."""
    yield workdir / "results"
    try:
        Experiment.open(workdir / "results").cancel()
    except AbcLabError:
        return


@pytest.fixture
def hidden(pool, monkeypatch):  # noqa: F811
    """A working directory that neither the schedd nor the nodes can see."""
    with tempfile.TemporaryDirectory(prefix="abc-lab-", dir="/var/tmp") as top:
        folder = Path(top, "my project, #1 $(x)")
        folder.mkdir()
        monkeypatch.chdir(folder)
        yield folder
