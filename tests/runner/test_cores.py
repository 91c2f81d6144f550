"""Which cores the runs get."""

import os
import warnings
from pathlib import Path

import pytest

from abc_lab import AbcLabWarning, Benchmark
from abc_lab.backends import local
from abc_lab.runner.interference import cpu_quotas
from abc_lab.store import submissions
from tests.running import eventually, script, stored
from tests.support import missing

pytestmark = pytest.mark.usefixtures("workdir")


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"{text}\n")


def test_experiments_take_different_cores_or_queue(monkeypatch):
    allowed = sorted(os.sched_getaffinity(0))
    if len(allowed) < 2:
        missing("needs two cores")
    monkeypatch.delenv("ABC_LAB_SHARE_CORES")
    script("solver", "touch began-$1; until [ -e go-$1 ]; do sleep 0.02; done")
    os.sched_setaffinity(0, allowed[:2])
    monkeypatch.setattr(local, "physical_cores", lambda: [[cpu] for cpu in allowed[:2]])
    try:
        experiments = {}
        for name in "abc":
            experiments[name] = Benchmark([name], "./solver").submit(name, workers=1)
            eventually(lambda: Path(f"began-{name}").exists() or name == "c")  # noqa: B023
        assert "Another experiment" in eventually(lambda: experiments["c"].status().problems)[0]
        assert not Path("began-c").exists()
        Path("go-b").touch()
        eventually(Path("began-c").exists)
    finally:
        os.sched_setaffinity(0, allowed)
        write({f"go-{name}": "" for name in "abc"})
    assert [each.wait().problems for each in experiments.values()] == [[]] * 3
    a, b, c = (stored(name)[0]["core"] for name in "abc")
    assert a != b == c


@pytest.mark.parametrize(
    "devices",
    [
        {"cpu_atom/cpus": "0-1"},
        {f"system/cpu/cpu{n}/cpu_capacity": v for n, v in enumerate([400, 400, 1024, 1024])},
        {f"system/cpu/cpu{n}/cpufreq/cpuinfo_max_freq": v for n, v in enumerate([33, 33, 49, 51])},
    ],
    ids=["Intel", "Arm", "AMD"],
)
def test_slow_cores_are_used_only_when_asked_for_and_then_with_a_warning(devices, monkeypatch):
    write(devices)
    monkeypatch.setattr(local, "DEVICES", Path())
    monkeypatch.setattr(local, "cpu_quotas", list)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 1, 2, 3})
    assert local.default_workers(1) == 2
    with warnings.catch_warnings(action="ignore"):
        assert sorted(local.choose_cores(1, 1, 1)) == [2, 3]
    with pytest.warns(AbcLabWarning, match="2 fast and 2 slower.*workers=2"):
        assert len(local.choose_cores(3, 1, 1)) == 3


@pytest.mark.parametrize(("workers", "remedy"), [(1, "Stop them, or use"), (3, "set workers=1,")])
def test_the_warning_of_a_busy_machine_fits_the_workers_and_comes_once(
    workers, remedy, monkeypatch
):
    monkeypatch.setattr(local, "_has_warned_of_load", False)
    monkeypatch.setattr(local, "DEVICES", Path())
    monkeypatch.setattr(local, "cpu_quotas", list)
    monkeypatch.setattr(local, "_load", lambda: {0: 1, 1: 1})
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(workers)))
    with pytest.warns(AbcLabWarning, match=f"busy.*{remedy}") as said:
        local.choose_cores(workers, 1, 1)
        local.choose_cores(workers, 1, 1)
    assert len(said) == 1


def test_a_quota_is_found_at_any_level_of_cgroup_v2(workdir):
    write(
        {
            "self/cgroup": "0::/outer/user/session",
            "self/mountinfo": f"30 24 0:26 /outer {workdir}/groups rw - cgroup2 cgroup2 rw",
            "groups/cpu.max": "800000 100000",
            "groups/user/cpu.max": "250000 100000",
            "groups/user/cpu.stat": "usage_usec 9\nthrottled_usec 1500000",
            "groups/user/session/cpu.max": "max 100000",
        }
    )
    assert [(each.cores, each.throttled()) for each in cpu_quotas("self")] == [(8, 0), (2.5, 1.5)]


def test_the_provenance_has_the_governor_and_turbo(monkeypatch):
    write({"cpufreq/policy0/scaling_governor": "powersave", "intel_pstate/no_turbo": 1})
    monkeypatch.setattr(submissions, "CPUS", Path())
    found = submissions.gather_provenance(".")
    assert (found["governor"], found["turbo"]) == ("powersave", False)
