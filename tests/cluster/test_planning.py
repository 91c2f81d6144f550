"""What is decided before any job is sent. No pool is needed."""

import math
import os
import subprocess
from contextlib import nullcontext

import pytest
from hypothesis import given
from hypothesis import strategies as st

from abc_lab import Benchmark
from abc_lab.backends import cluster, staging
from abc_lab.backends.htcondor.description import read_options
from abc_lab.backends.slurm.client import ArrayTask, hindrances, seconds_of
from abc_lab.backends.staging import write_launcher
from abc_lab.definition.benchmark import Settings
from abc_lab.definition.configurations import name_configurations, read_configurations
from abc_lab.definition.plan import InstanceColumns, Plan
from abc_lab.errors import BackendError, DefinitionError
from abc_lab.runner import node
from abc_lab.runner.job import seat_workers
from abc_lab.store.folder import Folder


def make_plan(instances, configurations=2, repetitions=1, timeout=300):
    names = {str(number): "" for number in range(configurations)}
    settings = Settings(
        "/",
        read_configurations(name_configurations(names), [0]),
        timeout=timeout,
        repetitions=repetitions,
    )
    columns = InstanceColumns(list(map(str, range(instances))), {}, [], [], [], [], {})
    return Plan(settings, list(names), columns, [])


def plan_jobs(plan, slots, seen=None, max_job_time=None):
    seconds = cluster.job_seconds(plan.settings, {"max_job_time": max_job_time})
    return staging.plan_jobs(plan, range(plan.run_count), seconds, slots, seen or {})


@given(
    shape=st.tuples(st.integers(1, 20), st.integers(1, 5), st.integers(1, 4)),
    fitting=st.integers(1, 30),
    slots=st.integers(0, 50),
    draw=st.randoms(),
)
def test_each_run_is_planned_once_beside_its_rivals_if_they_fit(shape, fitting, slots, draw):
    plan = make_plan(*shape)
    runs = sorted(draw.sample(range(plan.run_count), draw.randint(1, plan.run_count)))
    seconds = (fitting + 0.5) * cluster.run_seconds(plan.settings)
    seen = {"0": 0.0, "1": 12.0, "2": math.inf}
    jobs = staging.plan_jobs(plan, runs, seconds, slots, seen)

    bundles = [bundle for job in jobs for bundle in job]
    assert all(jobs) and sorted(run for bundle in bundles for run in bundle) == runs
    assert max(map(len, bundles)) <= fitting
    for width in (plan.runs_per_instance, len(plan.configurations)):
        if width <= fitting:
            rivals = [group for bundle in bundles for group in {run // width for run in bundle}]
            assert len(rivals) == len(set(rivals))


@pytest.mark.parametrize("slots", [0, 2, 50, 10_000])
def test_a_thousand_runs_fill_the_pool_in_fewer_than_ninety_jobs(slots):
    assert min(slots, 80) <= len(plan_jobs(make_plan(500), slots)) < 90


def test_times_seen_size_the_jobs():
    plan = make_plan(5000)
    quick, slow = (dict.fromkeys(plan.instances.names, time) for time in (0.01, math.inf))
    counts = [len(plan_jobs(plan, 2, seen)) for seen in (quick, {}, slow)]
    assert counts[0] == 6 and counts[0] < counts[1] < counts[2]
    longest = max(sum(map(len, job)) for job in plan_jobs(plan, 2, slow, max_job_time=3600))
    assert longest * plan.settings.timeout <= 3600


def test_times_seen_come_from_the_folder(workdir):
    Benchmark(["0", "60"], "sleep", timeout=2).submit("results").wait()
    seen = staging.times_seen(Folder.at("results"))
    assert seen.keys() == {"0", "60"} and seen["60"] == math.inf


def test_options_are_read_as_papermill_gives_them():
    given = {
        "submit_options": '{"Request_Memory": 4096, "+MaxRuntime": 600, "rank": null}',
        "max_job_time": "1h30m",
        "shared_filesystem": "false",
        "environment": "A, B;A",
        "cpu_model": "None",
    }
    assert read_options(given) == {
        "submit_options": {"request_memory": "4096", "MY.MaxRuntime": "600"},
        "max_job_time": 5400,
        "shared_filesystem": False,
        "environment": ["A", "B"],
        "cpu_model": None,
        "job_setup": None,
    }


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"submit_options": {"rank": "1\nqueue 100"}}, "one line of text"),
        ({"submit_options": {"rank": "1 \\"}}, "no backslash"),
        ({"submit_options": {"a = 1\nb": 1}}, "is no submit command"),
        ({"submit_options": {"Executable": "/bin/sh"}}, "sets 'Executable' itself"),
        ({"submit_options": {"+AbcLabToken": '"x"'}}, "itself"),
        ({"submit_options": {"transfer_input_files": "a"}}, "List them in `files`"),
        ({"submit_options": {"universe": "grid"}}, "vanilla, container or docker"),
        ({"environment": {"TOKEN": "hunter2"}}, "only the names"),
        ({"environment": "TOKEN=hunter2"}, "only the names"),
        ({"environment": "NOT_SET_ANYWHERE"}, "which is not set"),
        ({"environment": "TWO_LINES"}, "line break"),
        ({"max_job_time": "4m"}, "Raise it to 318 s"),
        ({}, r"uses \$FLAGS.*environment=\['FLAGS'\]"),
    ],
)
def test_bad_options_are_refused_before_anything_is_stored(
    workdir, monkeypatch, arguments, expected
):
    monkeypatch.setenv("FLAGS", "-n")
    monkeypatch.setenv("TWO_LINES", "a\nb")
    with pytest.raises(DefinitionError, match=expected) as raised:
        Benchmark([1], "echo $FLAGS").submit("results", "htcondor", **arguments)
    assert "hunter2" not in str(raised.value)
    assert not list(workdir.iterdir())


@pytest.mark.parametrize("config", [os.devnull, "missing", "damaged"])
def test_without_a_pool_the_error_says_how_to_run_locally(workdir, monkeypatch, config):
    (workdir / "damaged").write_text("if this is no configuration\n")
    monkeypatch.setenv("CONDOR_CONFIG", str(workdir / config))
    with pytest.raises(BackendError, match=r'No HTCondor pool.*backend="local"'):
        Benchmark([1], "echo").submit("results", "htcondor")
    assert not (workdir / "results").exists()


@pytest.mark.parametrize("most_jobs", [math.inf, 5])
def test_a_races_jobs_keep_its_order_and_start_small(most_jobs):
    plan = make_plan(10_000, timeout=10)
    runs = [2 * ((7 * at) % 10_000) + side for at in range(10_000) for side in (0, 1)]
    jobs = staging.plan_jobs(plan, runs, 7000, 500, {}, most_jobs=most_jobs, in_order=True)

    position = {run: at for at, run in enumerate(runs)}
    pieces = [[position[run] for bundle in job for run in bundle] for job in jobs]
    assert sorted(at for piece in pieces for at in piece) == list(range(len(runs)))
    assert all(piece == sorted(piece) for piece in pieces)
    assert len(jobs) <= min(most_jobs, 600)
    if math.isinf(most_jobs):
        assert all(len(piece) <= max(piece[0] / 80, 2) for piece in pieces)


@pytest.mark.parametrize(
    ("workers", "cpus", "expected"),
    [(4, 1, [[0], [3], [1], [4]]), (2, 2, [[0, 1], [3, 4]]), (3, 2, [[0, 1], [3, 4], [2, 5]])],
)
def test_workers_on_a_whole_node_are_spread_over_its_sockets(workers, cpus, expected):
    assert seat_workers([[0, 1, 2], [3, 4, 5]], workers, cpus) == expected


def test_slurms_times_are_read_in_all_their_forms():
    forms = {"90": 5400, "1:30": 90, "2:00:05": 7205, "1-2": 93600, "1-0:30": 88200}
    forms |= {"1-00:00:01": 86401, "UNLIMITED": math.inf}
    assert {text: seconds_of(text) for text in forms} == forms


@pytest.mark.parametrize(
    ("ending", "stderr", "is_unfit"),
    [
        ({"exit_code": 127}, "./wrapper: 2: exec: kissat: not found", True),
        ({"exit_code": 10, "stages": "127"}, "bash: line 1: xzcat: command not found", True),
        ({"exit_code": 126}, "bash: ./s: cannot execute binary file: Exec format error", True),
        ({"exit_code": 1}, "s: libc.so.6: version `GLIBC_2.38' not found (required by s)", True),
        ({"exit_code": 1}, "s: rules.lp: No such file or directory", False),
        ({"exit_code": 127}, "out of memory", False),
    ],
)
def test_a_program_that_could_not_start_is_told_from_one_that_failed(ending, stderr, is_unfit):
    orders = node.Orders(*[None] * len(node.Orders._fields))
    with pytest.raises(node.Unfit, match="'it' cannot start") if is_unfit else nullcontext():
        node.check_started(orders, {"configuration": "it", **ending}, stderr.encode())


@pytest.mark.parametrize(
    "reason",
    [
        *("QOSMaxMemoryPerUser", "AssocGrpCpuLimit", "InvalidAccount", "AccountingPolicy"),
        *("AssocGrpCPURunMinutesLimit", "QOSGrpMemoryRunMinutes", "AssocGrpBillingRunMinutes"),
    ],
)
def test_a_reason_that_passes_is_told_only_while_no_job_runs(reason):
    waiting = ArrayTask("7_1", None, reason=reason)
    (hindrance,) = hindrances([waiting])
    assert reason in hindrance.text and "budget" not in hindrance.text
    assert hindrance.patience == math.inf
    assert not list(hindrances([waiting, ArrayTask("7_0", None, "running")]))


@pytest.mark.parametrize(
    ("setup", "code", "said"),
    [
        (
            "false || exit 3",
            node.UNFIT,
            "job_setup failed with exit code 3 by leaving the shell",
        ),
        ("exit 0", node.UNFIT, "job_setup failed with exit code 0 by leaving the shell"),
        ("set -u; echo $NO_SUCH_NAME", node.UNFIT, "at an unset variable"),
        ("kill $$; sleep 0.1", node.AGAIN, ""),
        ("sh -c 'kill $$'", node.AGAIN, ""),
    ],
)
def test_a_job_setup_that_exits_is_told_from_one_that_is_evicted(workdir, setup, code, said):
    orders = node.Orders(*[None] * len(node.Orders._fields))._replace(token="token")
    write_launcher(workdir, orders, "htcondor", setup, str(workdir))
    done = subprocess.run([f"./{node.SCRIPT}", "."], capture_output=True, text=True)
    assert done.returncode == code and said in done.stderr
    assert done.stderr.count(node.PROBLEM) == bool(said)
