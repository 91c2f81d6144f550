"""Each fault ends with one attempt for each run, or with the rest pending."""

import os
import signal
import subprocess
import sys
from collections import Counter

import pytest

from abc_lab import Benchmark, Experiment
from abc_lab.backends.htcondor import backend, description
from abc_lab.errors import AbcLabWarning, BackendError
from tests.cluster.support import (
    assert_each_run_once,
    events,
    gated,
    jobs_of,
    naps,
    reach,
    script,
    stored_runs,
)
from tests.running import eventually
from tests.support import ROOT

pytestmark = [pytest.mark.pool, pytest.mark.usefixtures("pool")]

SUBMITTED, EXECUTING, EVICTED, HELD = 0, 1, 4, 12
SUBMIT = f"import sys; sys.path.append({str(ROOT)!r}); from tests.cluster.support import naps\n"


@pytest.mark.parametrize("shared", [False, True])
def test_a_vacated_job_goes_on_where_it_was(pool, results, workdir, one_job, shared):
    experiment = gated(5, workdir).submit(results, "htcondor", shared_filesystem=shared)
    reach(workdir)
    eventually(lambda: experiment.status().jobs == {"idle": 0, "running": 1, "held": 0})
    pool.run("condor_vacate_job", "-constraint", jobs_of(experiment))
    eventually(lambda: events(experiment, EVICTED))
    assert Experiment.open(results).status().done == 2
    (workdir / "open").touch()

    experiment.wait(120)
    assert_each_run_once(experiment, 5)


def test_a_killed_job_goes_on_from_its_checkpoint(pool, results, workdir, one_job):
    experiment = gated(12, workdir).submit(results, "htcondor")
    reach(workdir)
    saved = eventually(lambda: experiment.status().done)
    pool.run("condor_vacate_job", "-fast", "-constraint", jobs_of(experiment))
    eventually(lambda: events(experiment, EVICTED))
    (workdir / "open").touch()

    experiment.wait(120)
    assert 0 < saved <= 9 and len(events(experiment, EXECUTING)) == 2
    assert_each_run_once(experiment, 12)


def test_a_killed_worker_is_replaced_and_a_paused_run_repeated(results, workdir, one_job):
    experiment = gated(3, workdir).submit(results, "htcondor")
    first = reach(workdir)
    (workdir / "reached").unlink()
    os.kill(first, signal.SIGKILL)
    second = reach(workdir)
    (workdir / "reached").unlink()
    os.kill(second, signal.SIGSTOP)
    os.kill(second, signal.SIGCONT)
    (workdir / "open").touch()

    experiment.wait(120)
    assert (workdir / "reached").exists()
    assert_each_run_once(experiment, 3)


@pytest.mark.parametrize("shared", [False, True])
def test_a_job_leaves_its_node_before_max_job_time(results, one_job, shared):
    # After one run, less than the timeout is left.
    benchmark = naps(2, 0.5, timeout=20)
    experiment = benchmark.submit(results, "htcondor", max_job_time=23, shared_filesystem=shared)
    experiment.wait(120)
    assert [len(events(experiment, kind)) for kind in (SUBMITTED, EXECUTING)] == [1, 2]
    assert_each_run_once(experiment, 2)


def test_a_hold_is_reported_and_a_release_resumes(pool, results, workdir, one_job):
    experiment = gated(4, workdir).submit(results, "htcondor")
    reach(workdir)
    pool.run("condor_hold", "-constraint", jobs_of(experiment), "-reason", "maintenance")
    with pytest.raises(BackendError, match=r"(?s)1 held.*maintenance.*condor_release \d+"):
        experiment.wait(120)
    (workdir / "open").touch()
    pool.run("condor_release", "-constraint", jobs_of(experiment))

    experiment.wait(120)
    assert_each_run_once(experiment, 4)


def test_a_job_held_for_memory_gets_more_with_nobody_watching(pool, results):
    hog = "import sys, time; x = b'x' * (130 << 20); time.sleep(6); print('sat', sys.argv[1])"
    script("hog", f'exec python3 -c "{hog}" "$1"')
    options = {"request_memory": "100M", "job_max_vacate_time": 2}
    experiment = Benchmark([1], "./hog").submit(results, "htcondor", submit_options=options)
    eventually(lambda: not pool.jobs(jobs_of(experiment)))

    assert ["memory" in event for event in events(experiment, HELD)] == [True]
    assert_each_run_once(experiment, 1)


def test_holds_for_duration_are_retried_a_few_times_only(results):
    options = {"allowed_job_duration": 1}
    experiment = naps(1, 100, timeout=200).submit(results, "htcondor", submit_options=options)
    with pytest.raises(BackendError, match=r"held for duration, after 4 tries.*Lower `timeout`"):
        experiment.wait(90)
    assert len(events(experiment, HELD)) == 4
    assert (experiment.cancel().state, stored_runs(experiment)) == ("cancelled", {})


def test_a_waiting_user_releases_what_the_pool_has_overlooked(results, monkeypatch, recwarn):
    monkeypatch.setattr(description, "release_expression", lambda: "false")
    monkeypatch.setattr(backend, "_OVERDUE_SECONDS", 1)
    options = {"on_exit_hold": "NumHolds =?= undefined", "on_exit_hold_reason": '"out of disk"'}
    experiment = naps(1, 0).submit(results, "htcondor", submit_options=options)

    assert experiment.wait(120).state == "finished"
    assert len(events(experiment, HELD)) == 1


def test_a_folder_that_the_schedd_cannot_see_is_reported(hidden, recwarn):
    experiment = naps(1).submit("results", "htcondor")
    with pytest.raises(BackendError, match=r"held.*Keep the experiment folder"):
        experiment.wait(120)
    assert experiment.cancel().state == "cancelled"


def test_jobs_that_match_no_machine_do_not_wait_silently(results):
    with pytest.warns(AbcLabWarning, match="match no machine: a job asks for 4,096 core"):
        experiment = naps(1, cpus=4096).submit(results, "htcondor")
    assert "match no machine" in Experiment.open(results).status().problems[0]
    with pytest.raises(BackendError, match=r"(?s)stuck.*match no machine"):
        experiment.wait(120)


def test_removed_jobs_leave_their_runs_pending(pool, results, workdir, one_job):
    benchmark = gated(12, workdir)
    experiment = benchmark.submit(results, "htcondor")
    reach(workdir)
    saved = eventually(lambda: experiment.status().done)
    pool.run("condor_rm", "-constraint", jobs_of(experiment))
    with pytest.raises(BackendError, match=r"removed from the queue.*Submit again"):
        experiment.wait(120)
    assert saved <= experiment.status().done <= 9
    (workdir / "open").touch()

    benchmark.submit(results, "htcondor").wait(120)
    assert_each_run_once(experiment, 12)


def test_cancel_keeps_all_measured_and_spares_others(pool, results, workdir, one_job):
    with pytest.warns(AbcLabWarning, match="held"):
        other = naps(1).submit("other", "htcondor", submit_options={"hold": True})
    experiment = gated(5, workdir).submit(results, "htcondor", shared_filesystem=True)
    reach(workdir)

    status = Experiment.open(results).cancel()
    assert (status.state, status.done, status.problems) == ("cancelled", 2, [])
    assert stored_runs(experiment) == Counter([0, 1])
    assert (len(pool.jobs(jobs_of(experiment))), len(pool.jobs(jobs_of(other)))) == (0, 1)
    assert not list(results.rglob("*.zip"))
    other.cancel()


def test_racing_submitters_send_each_job_once_and_may_be_killed(results):
    code = SUBMIT + "naps(4).submit('results', 'htcondor'); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    submitters = [subprocess.Popen([sys.executable, "-c", code], **pipes) for _ in range(2)]
    assert [each.stdout.readline() for each in submitters] == [b"\n", b"\n"]
    for each in submitters:
        each.kill()
        each.communicate()

    experiment = naps(4).submit(results, "htcondor")
    experiment.wait(120)
    assert len(list(results.glob("submissions/*"))) == 1
    assert len({event.split(".")[0] for event in events(experiment, SUBMITTED)}) == 1
    assert_each_run_once(experiment, 4)


@pytest.mark.parametrize(
    ("step", "submissions"), [("backend.write_json", 2), ("cluster.replace_file", 1)]
)
def test_a_submitter_killed_before_or_after_sending_the_jobs(results, step, submissions):
    code = SUBMIT + (
        "import os; from abc_lab.backends.htcondor import backend\n"
        "from abc_lab.backends import cluster\n"
        f"{step} = lambda *arguments: os.kill(os.getpid(), 9)\n"
        "naps(2).submit('results', 'htcondor')"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == -signal.SIGKILL

    experiment = naps(2).submit(results, "htcondor")
    experiment.wait(120)
    assert len(list(results.glob("submissions/*"))) == submissions
    assert_each_run_once(experiment, 2)


def test_jobs_that_vanish_without_an_event_are_noticed(pool, results, recwarn):
    experiment = naps(1).submit(results, "htcondor", submit_options={"requirements": "false"})
    (log,) = results.glob("work/*/events.log")
    before = log.read_bytes()
    pool.run("condor_rm", "-constraint", jobs_of(experiment))
    eventually(lambda: not pool.jobs(jobs_of(experiment)))
    log.write_bytes(before)

    with pytest.raises(BackendError, match="no longer has this experiment's jobs"):
        experiment.wait(120)


def test_a_refused_submission_says_why_and_can_be_repeated(results):
    with pytest.raises(BackendError, match=r"did not take the jobs.*(?i:requirements)"):
        naps(1).submit(results, "htcondor", submit_options={"requirements": "Memory >"})
    assert not list(results.rglob("*.zip"))
    assert naps(1, 0).submit(results, "htcondor").wait(120).state == "finished"


def test_a_schedd_outage_is_waited_out(own_pool, workdir, one_job):
    experiment = gated(5, workdir).submit("results", "htcondor")
    reach(workdir)
    own_pool.run("condor_off", "-daemon", "schedd")
    eventually(lambda: "EXITING" in (own_pool.config.parent / "log" / "SchedLog").read_text())
    with pytest.raises(BackendError, match="No HTCondor pool can be reached"):
        naps(1).submit("other", "htcondor")
    with pytest.raises(TimeoutError):
        experiment.wait(1)
    assert Experiment.open("results").status().state == "running"
    (workdir / "open").touch()
    own_pool.run("condor_on", "-daemon", "schedd")

    experiment.wait(200)
    assert_each_run_once(experiment, 5)


def test_many_jobs_are_split_throttled_and_avoid_an_unfit_machine(own_pool, workdir, monkeypatch):
    monkeypatch.setattr(description, "MOST_IDLE", 2)
    only_on_first = 'grep -q \'^Machine = "first"\' $_CONDOR_MACHINE_AD && exec python3 "$@"'
    monkeypatch.setenv("ABC_LAB_PYTHON", str(script(workdir / "python", only_on_first)))
    experiment = naps(6, 0, timeout=60).submit("results", "htcondor", environment="ABC_LAB_PYTHON")

    assert experiment.wait(200).problems == []
    assert len(events(experiment, 35)) == 2  # throttled clusters
    assert any("return value 87" in event for event in events(experiment, EVICTED))
    assert_each_run_once(experiment, 6)
