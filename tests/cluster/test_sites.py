"""HTCondor as sites set it up: FS authentication, its own tools, and other versions."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from abc_lab import Benchmark, Experiment
from abc_lab.backends.htcondor import backend, description
from abc_lab.backends.htcondor.events import shortage
from abc_lab.errors import AbcLabWarning, BackendError
from tests.cluster.conftest import started_pool
from tests.cluster.support import assert_each_run_once, events, gated, naps, reach, script
from tests.cluster.test_doctor import examine
from tests.pool import SCRIPT
from tests.running import eventually
from tests.support import ROOT, missing

pytestmark = [pytest.mark.pool, pytest.mark.usefixtures("pool")]


@pytest.fixture(scope="module")
def fs_pool():
    with started_pool("", POOL_AUTH="FS") as started:
        yield started


@pytest.fixture
def site(fs_pool, monkeypatch):
    monkeypatch.setenv("CONDOR_CONFIG", str(fs_pool.config))
    return fs_pool


@pytest.fixture
def tools(site, tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("tools")
    state = {"POOL_STATE": str(site.config.parent)}
    subprocess.run([SCRIPT, "tools", folder], env=os.environ | state, check=True)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    # As on a machine for which there is no wheel.
    (folder / "htcondor2.py").write_text("raise ImportError")
    monkeypatch.setenv("PYTHONPATH", str(folder))


def test_the_sites_own_tools_submit_with_fs_authentication(tools, workdir, monkeypatch):
    monkeypatch.setattr(description, "MOST_IDLE", 2)
    monkeypatch.setenv("WORD", "sat")
    for folder, shared in (("a pool, #1", False), ("$(x)", True)):
        benchmark = Benchmark("{1..4}", "echo $WORD")
        experiment = benchmark.submit(
            folder, "htcondor", environment="WORD", shared_filesystem=shared
        )
        assert experiment.wait(120).problems == []
        assert_each_run_once(experiment, 4)


def test_the_tools_cancel_and_explain(tools, site, results, workdir, one_job):
    gated(5, workdir).submit(results, "htcondor")
    reach(workdir)
    status = Experiment.open(results).cancel()
    assert (status.state, status.done, site.jobs("true")) == ("cancelled", 2, [])

    with pytest.warns(AbcLabWarning, match="match no machine: a job asks for 4,096 core"):
        assert naps(1, cpus=4096).submit("large", "htcondor").cancel().state == "cancelled"
    with pytest.raises(BackendError, match=r"did not take the jobs.*(?i:requirements)"):
        naps(1).submit("bad", "htcondor", submit_options={"requirements": "Memory >"})


def test_without_tools_the_error_and_doctor_name_the_cause(site, workdir):
    asked = [sys.executable, "-c", "import htcondor2 as h; h.Schedd().query('false')"]
    if not subprocess.run(asked, capture_output=True).returncode:
        pytest.skip("these bindings pass FS authentication with the pool")
    with pytest.raises(BackendError, match=r"FS:1004.*own condor_submit") as raised:
        naps(1).submit("results", "htcondor")
    assert "submit_options" not in str(raised.value)
    code, found = examine("--backend", "htcondor")
    assert code == 1 and "own condor_submit" in found["pool"][1]


def test_the_lowest_bindings_that_are_allowed_submit(site, results, monkeypatch):
    lowest = Path(os.environ.get("LOWEST_BINDINGS", ROOT / ".venv" / "lowest-bindings"))
    if not (lowest / "htcondor2").exists():
        missing(f"needs: pip install --no-deps --target {lowest} htcondor==24.0.20")
    monkeypatch.setenv("PYTHONPATH", str(lowest))
    experiment = naps(3, 0).submit(results, "htcondor")
    experiment.wait(120)
    assert_each_run_once(experiment, 3)
    assert "bindings 24.0.20" in backend.HTCondorBackend.describe().summary


def test_no_checkpoint_parts_an_instances_configurations(results, workdir, one_job):
    # Each checkpoint starts a new worker, and the first is due after 2 s.
    script("solver", "sleep 0.8; echo $PPID")
    configurations = {name: f"./solver {name}" for name in "abcd"}
    experiment = Benchmark([1, 2], configurations, timeout=20).submit(results, "htcondor")
    experiment.wait(120)

    runs = experiment.results(lambda run: {"worker": run.stdout}).runs
    assert list(runs.groupby("instance", observed=True)["worker"].nunique()) == [1, 1]
    assert runs["worker"].nunique() == 2 and len(events(experiment, 0)) == 1


def test_a_large_instance_is_staged_once(hidden, tmp_path):
    Path("large.cnf").write_bytes(os.urandom(5 << 20))
    benchmark = Benchmark("large.cnf", "wc -c", repetitions=4, timeout=600)
    held = {"hold": True}
    with pytest.warns(AbcLabWarning, match="held"):
        experiment = benchmark.submit(tmp_path, "htcondor", max_job_time=700, submit_options=held)
    archives = list(tmp_path.glob("work/*/inputs/*.zip"))
    assert experiment.status().jobs["held"] == 4 and all(map(zipfile.is_zipfile, archives))
    assert sum(path.stat().st_size for path in archives) < 6 << 20
    experiment.cancel()

    benchmark.submit(tmp_path, "htcondor", max_job_time=700).wait(120)
    runs = experiment.results(lambda run: {"size": int(run.stdout.split()[0])}).runs
    assert list(runs["size"]) == [5 << 20] * 4


@pytest.mark.parametrize(
    ("subcode", "reason", "expected"),
    [
        (0, "Job has exceeded its disk request", "disk"),
        (0, "over memory", "memory"),
        (104, "", "disk"),
        (102, "disk cache", "memory"),
    ],
)
def test_a_hold_for_disk_is_known_without_its_subcode(pool, subcode, reason, expected):
    assert shortage(34, subcode, reason) == expected
    ad = f'[HoldReasonCode = 34; HoldReasonSubCode = {subcode}; HoldReason = "{reason}"]'
    expressions = [description.held_for(kind) for kind in ("disk", "memory")]
    said = pool.run("classad_eval", "-quiet", ad, *expressions).split()[-2:]
    assert said == [str(kind == expected).lower() for kind in ("disk", "memory")]


def test_a_local_universe_job_asks_for_memory(pool, results, workdir):

    submission = naps(1, 0).submit(results, "htcondor").submission
    wait = f"until [ -e {workdir}/open ]; do sleep 0.1; done"
    backend.HTCondorBackend(submission).start_beside(["sh", "-c", wait])
    ours = f'AbcLabCoordinator =?= "{submission.header.experiment_id}-1"'
    assert pool.jobs(ours, "RequestMemory") == ["8192"]
    (workdir / "open").touch()
    eventually(lambda: not pool.jobs(ours))
