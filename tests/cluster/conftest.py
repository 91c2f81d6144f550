import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from abc_lab import Experiment
from abc_lab.backends import cluster as tracking
from abc_lab.backends import staging
from abc_lab.errors import AbcLabError
from tests.pool import SCRIPT, Pool, free_port, pool, slurm  # noqa: F401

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


os.environ["SLURM_CONF"] = os.devnull  # only the fixture's own cluster is ever asked


@contextmanager
def started_pool(settings, **variables):
    port = free_port()
    state = tempfile.mkdtemp(prefix="abc-lab-pool-", dir="/tmp")
    given = {"POOL_STATE": state, "POOL_PORT": str(port), "POOL_SETTINGS": settings}
    given |= variables
    try:
        subprocess.run([SCRIPT, "start"], env=os.environ | given, check=True, capture_output=True)
        yield Pool(Path(state, "condor_config"))
    finally:
        subprocess.run([SCRIPT, "stop"], env=os.environ | given, check=True)
        shutil.rmtree(state, ignore_errors=True)


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(tracking, "_SHORTEST_PAUSE", 1)


@pytest.fixture
def own_pool(pool, monkeypatch):  # noqa: F811
    """A pool that a test may break while other tests use theirs."""
    with started_pool(ODD_POOL) as own:
        monkeypatch.setenv("CONDOR_CONFIG", str(own.config))
        yield own


@pytest.fixture
def results(workdir, monkeypatch):
    """The experiment folder. A failed test leaves no job behind, while its variables still hold."""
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


@pytest.fixture(
    params=[
        "local",
        pytest.param("htcondor", marks=pytest.mark.pool),
        pytest.param("slurm", marks=pytest.mark.slurm),
    ]
)
def backend(request):
    if request.param != "local":
        request.getfixturevalue({"htcondor": "pool", "slurm": "slurm"}[request.param])
    return request.param


@pytest.fixture(
    params=[
        pytest.param("htcondor", marks=pytest.mark.pool),
        pytest.param("slurm", marks=pytest.mark.slurm),
    ]
)
def cluster(request):
    request.getfixturevalue({"htcondor": "pool", "slurm": "slurm"}[request.param])
    return request.param


@pytest.fixture
def one_job(monkeypatch):
    monkeypatch.setattr(staging, "_SHORTEST_JOB_SECONDS", 1e6)
    monkeypatch.setattr(staging, "_UNSEEN_SHARE", 1e-6)
