"""On a real Slurm cluster, each fault ends with one attempt for each run, or the rest pending."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

from abc_lab import Benchmark, Experiment
from abc_lab.backends import cluster, staging
from abc_lab.backends.slurm import client
from abc_lab.backends.slurm.client import Slurm
from abc_lab.errors import AbcLabWarning, BackendError, DefinitionError
from tests.cluster.support import assert_each_run_once, naps, reach, script, stored_runs
from tests.running import eventually

pytestmark = [pytest.mark.slurm, pytest.mark.usefixtures("slurm")]


def obliging(gate):
    """Its third run waits for the file `open`, and answers a SIGTERM as a solver would."""
    wait = f"echo $PPID >{gate}/reached; until [ -e {gate}/open ]; do sleep 0.2; done"
    lines = ["trap 'echo unknown; echo 0; exit 0' TERM", f'[ "$1" = 3 ] && {{ {wait}; }}']
    script("solver", "\n".join([*lines, 'echo sat; echo "$1"']))
    return Benchmark("{1..5}", "./solver", timeout=200)


def unattended(experiment):
    """Wait without doing anything for the jobs, as if the user had logged out."""
    eventually(lambda: list(experiment.path.glob("work/*/ended.json")), 240)
    return Experiment.open(experiment.path).status()


def said(experiment):
    return "".join(path.read_text() for path in experiment.path.glob("work/*/reports/*"))


def shadow(program, text, monkeypatch):
    """Put a script ahead of one of Slurm's commands."""
    script(f"bin/{program}", f'{text}\nexec {shutil.which(program)} "$@"')
    monkeypatch.setenv("PATH", f"{Path('bin').resolve()}:{os.environ['PATH']}")


@pytest.mark.parametrize("fault", ["requeue", "preemption", "time limit"])
def test_a_job_that_slurm_ends_goes_on_by_itself(slurm, results, workdir, one_job, fault):
    experiment = obliging(workdir).submit(results, "slurm")
    reach(workdir)
    assert experiment.status().jobs == {"idle": 0, "running": 1, "held": 0}
    job, node = slurm.jobs("%i %N")[0].split()
    if fault == "requeue":
        slurm.run("scontrol", "requeue", job)
    elif fault == "preemption":
        slurm.run("sbatch", "-p", "urgent", "-w", node, "-c2", "-o", "/dev/null", "--wrap=true")
    else:
        slurm.run("scontrol", "update", f"JobId={job}", "EndTime=now+1")
    eventually(lambda: fault.upper() in said(experiment) and "abc_lab ended" in said(experiment))
    (workdir / "open").touch()

    status = unattended(experiment)
    assert (status.state, status.problems) == ("finished", [])
    assert_each_run_once(experiment, 5)


def test_the_run_of_a_suspended_job_is_repeated(slurm, results, workdir, one_job):
    experiment = obliging(workdir).submit(results, "slurm")
    worker, (job,) = reach(workdir), slurm.jobs()
    slurm.run("scontrol", "suspend", job)
    eventually(lambda: "stopped" in Path(f"/proc/{worker}/status").read_text())
    (workdir / "reached").unlink()
    (workdir / "open").touch()
    slurm.run("scontrol", "resume", job)

    experiment.wait(120)
    assert (workdir / "reached").exists()
    assert_each_run_once(experiment, 5)


def test_a_job_on_a_dead_node_goes_on_elsewhere_and_its_ghost_stores_nothing(
    slurm, results, workdir, one_job
):
    experiment = obliging(workdir).submit(results, "slurm")
    ghost = reach(workdir)
    (node,) = slurm.jobs("%N")
    slurm.control("stop", node)
    try:
        slurm.run("scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=test")
        eventually(lambda: reach(workdir) != ghost)
        (workdir / "open").touch()
        assert unattended(experiment).state == "finished"
        eventually(lambda: not Path(f"/proc/{ghost}").exists())
    finally:
        slurm.control("start")
    assert_each_run_once(experiment, 5)


def test_a_job_killed_for_memory_gets_more_by_itself(results):
    hog = "import sys, time; x = b'x' * (130 << 20); time.sleep(5); print('sat', sys.argv[1])"
    script("hog", f'exec python3 -c "{hog}" "$1"')
    experiment = Benchmark([1], "./hog").submit(results, "slurm", submit_options={"mem": 120})

    assert unattended(experiment).state == "finished"
    assert json.loads((results / "work/000001/round-1.json").read_text())["memory"] == 240
    assert_each_run_once(experiment, 1)


def test_a_job_whose_memory_cannot_grow_is_reported(results):
    script("hog", "exec python3 -c \"import time; x = b'x' * (130 << 20); time.sleep(100)\"")
    options = {"mem-per-cpu": 100}
    experiment = Benchmark([1], "./hog").submit(results, "slurm", submit_options=options)
    with pytest.raises(BackendError, match=r"killed for memory.*Set `memory_limit`"):
        experiment.wait(120)
    assert not stored_runs(experiment)


def test_scancel_from_outside_leaves_the_rest_pending(slurm, results, workdir, one_job):
    benchmark = obliging(workdir)
    experiment = benchmark.submit(results, "slurm")
    reach(workdir)
    slurm.run("scancel", f"--user={os.getuid()}")  # and so the keeper too
    # The panel only looks, and nobody waits.
    eventually(lambda: experiment.status().state != "running")
    status = Experiment.open(results).status()
    assert (status.state, status.seconds_left) == ("stopped", None)
    with pytest.raises(BackendError, match=r"cancelled from outside.*Submit again"):
        experiment.wait(120)
    assert stored_runs(experiment) == Counter([0, 1])
    (workdir / "open").touch()

    benchmark.submit(results, "slurm").wait(120)
    assert_each_run_once(experiment, 5)


def test_a_held_job_is_reported_and_its_removal_noticed(slurm, results):
    with pytest.warns(AbcLabWarning, match=r"held by request.*scontrol release \d+"):
        experiment = naps(1).submit(results, "slurm", submit_options={"hold": True})
    assert (experiment.status().state, experiment.status().jobs["held"]) == ("stuck", 1)
    slurm.run("scancel", f"--user={os.getuid()}")  # which leaves no trace in the folder

    eventually(lambda: experiment.status().state == "stopped")
    assert "without having started: by scancel" in experiment.status().problems[0]


def test_a_deleted_folders_waiting_job_does_not_pass_for_the_next_ones(slurm, results, recwarn):
    naps(1).submit(results, "slurm", submit_options={"hold": True})
    (old,) = slurm.jobs()
    shutil.rmtree(results)
    experiment = naps(1).submit(results, "slurm", submit_options={"hold": True})
    slurm.run("scontrol", "release", old)
    eventually(lambda: old not in slurm.jobs())

    assert "abc_lab ended" in said(experiment)
    assert (experiment.status().jobs["held"], stored_runs(experiment)) == (1, {})


def test_a_job_that_will_never_start_is_reported(slurm, results, monkeypatch):
    sooner = {key: (text, min(seconds, 2)) for key, (text, seconds) in client._REASONS.items()}
    monkeypatch.setattr(client, "_REASONS", sooner)
    options = {"partition": "urgent", "hold": True}
    with pytest.warns(AbcLabWarning):
        experiment = naps(1, timeout=200).submit(results, "slurm", submit_options=options)
    slurm.run("scontrol", "update", "PartitionName=urgent", "MaxTime=1")
    try:
        slurm.run("scontrol", "release", *slurm.jobs())
        eventually(lambda: slurm.jobs("%r") == ["PartitionTimeLimit"])

        def complaint():
            with pytest.raises(BackendError) as raised:
                Experiment.open(results).wait(120)
            return "held" not in str(raised.value) and str(raised.value)

        assert "more time than a job may have. Lower `max_job_time`" in eventually(complaint)
        assert experiment.cancel().state == "cancelled"
    finally:
        slurm.run("scontrol", "update", "PartitionName=urgent", "MaxTime=10")


def test_a_controller_outage_is_waited_out(slurm, results, workdir, one_job, monkeypatch):
    experiment = obliging(workdir).submit(results, "slurm")
    reach(workdir)
    slurm.control("stop", "slurmctld")
    impatient = workdir / "slurm.conf"
    impatient.write_text(f"{(slurm.state / 'slurm.conf').read_text()}MessageTimeout=2\n")
    monkeypatch.setenv("SLURM_CONF", str(impatient))
    try:

        def problems():
            with pytest.raises(TimeoutError):
                experiment.wait(1, progress=False)
            return experiment.status().problems

        assert "controller does not answer" in eventually(problems)[0]
        assert experiment.status().state == "running"
    finally:
        monkeypatch.setenv("SLURM_CONF", str(slurm.state / "slurm.conf"))
        slurm.control("start")
    (workdir / "open").touch()

    assert experiment.wait(120).problems == []
    assert_each_run_once(experiment, 5)


def test_a_job_requeues_itself_before_its_time_is_up(slurm, results, one_job):
    # After one run, less than the timeout is left.
    experiment = naps(2, 0.5, timeout=20).submit(results, "slurm", max_job_time=23)
    assert unattended(experiment).state == "finished"
    assert len(list(results.glob("attempts/*.jsonl"))) == 2
    assert not list(results.glob("work/*/round-1.json"))
    assert_each_run_once(experiment, 2)


def test_arrays_are_split_and_requests_follow_the_definition(slurm, results, monkeypatch):
    monkeypatch.setattr(staging, "_FEW_JOBS", 1000)
    monkeypatch.setattr(staging, "_JOBS_PER_SLOT", 1000)
    monkeypatch.setenv("SBATCH_CONSTRAINT", "new")
    monkeypatch.setenv("SQUEUE_PARTITION", "short")
    monkeypatch.setenv("SBATCH_WAIT", "1")
    benchmark = naps(150, timeout=7000, cpus=2, memory_limit=1000)
    with pytest.warns(AbcLabWarning, match="held"):
        experiment = benchmark.submit(results, "slurm", submit_options={"--hold": ""})
    monkeypatch.delenv("SQUEUE_PARTITION")

    assert sorted(Counter(slurm.jobs("%F")).values()) == [49, 101]
    assert set(slurm.jobs("%c %m %l %f")) == {"2 1356M 2:05:00 new"}
    assert experiment.status().jobs["held"] == 150
    assert experiment.cancel().state == "cancelled"
    assert not slurm.jobs()


def test_at_a_limit_on_jobs_there_are_fewer_and_no_text_reaches_sbatch(workdir, monkeypatch):
    refusal = "echo sbatch: error: QOSMaxSubmitJobPerUserLimit >&2; exit 1"
    record = f'cat >{workdir}/script; {{ echo "$@"; cat {workdir}/script; }} >>{workdir}/seen'
    limit = f'case "$*" in *--array=0-[012]" "*) ;; *--array=*) {refusal};; esac'
    shadow("sbatch", f"{record}\n{limit}\nexec <{workdir}/script", monkeypatch)
    shadow("squeue", f"echo >>{workdir}/asked", monkeypatch)
    benchmark = naps(12, 0, name="evil\n#SBATCH --hold")
    experiment = benchmark.submit("evil %j $(x)", "slurm", job_setup="#SBATCH --hold\necho evil")

    experiment.wait(120)
    assert len(list(experiment.path.glob("attempts/*.jsonl"))) <= 3
    assert (workdir / "seen").read_text().count("--array") > 1
    # Before 22.05.1 only the option names the report's file.
    reports = f"--output={experiment.path}/".replace("%", "%%")
    assert reports in (workdir / "seen").read_text()
    assert "evil" not in (workdir / "seen").read_text().replace(reports, "")
    assert_each_run_once(experiment, 12)
    asked = (workdir / "asked").read_text()
    Experiment.open(experiment.path).status()
    assert (workdir / "asked").read_text() == asked


@pytest.fixture
def pass_time(results, monkeypatch):
    """A held job, for which squeue gives another reason. Lets hours pass while somebody waits."""
    with pytest.warns(AbcLabWarning):
        experiment = naps(1).submit(results, "slurm", submit_options={"hold": True})
    rows = Slurm({}).queue([f"abc_lab-{experiment.submission.header.experiment_id[:13]}-1"])
    now, asked = [time.time()], []
    monkeypatch.setattr(cluster, "time", SimpleNamespace(time=lambda: now[0]))

    def wait(seconds, reason):
        answer = [row._replace(reason=reason) for row in rows]
        with monkeypatch.context() as patched:
            patched.setattr(Slurm, "queue", lambda *_: asked.append(1) or answer)
            for _ in range(0, seconds, 10):
                now[0] += 10
                status = experiment.attend()
        return status, len(asked)

    return wait


def test_squeue_is_asked_ever_more_rarely_and_no_reason_is_final_at_first_sight(pass_time):
    status, asked = pass_time(3000, "Priority")
    assert 10 < asked < 30 and (status.state, status.problems) == ("running", [])
    for reason in ("AssocGrpCPURunMinutesLimit", "InvalidAccount", "AssocGrpCPUMinutesLimit"):
        status, _ = pass_time(1200, reason)
        assert status.state == "running" and reason in status.problems[0]
    status, asked = pass_time(1200, "Priority")
    assert "over an hour" in status.problems[0] and asked < 100
    while "TimeLimit" not in (status := pass_time(10, "PartitionTimeLimit")[0]).problems[0]:
        pass
    assert status.state == "running"
    assert pass_time(300, "PartitionTimeLimit")[0].state == "stuck"


@pytest.fixture
def whole_nodes(slurm):
    slurm.run("scontrol", "create", "PartitionName=whole", "Nodes=ALL", "OverSubscribe=EXCLUSIVE")
    yield {"partition": "whole"}
    slurm.run("scancel", f"--user={os.getuid()}")
    eventually(lambda: not slurm.run("squeue", "-h"))
    slurm.run("scontrol", "delete", "PartitionName=whole")


def test_the_nodes_of_an_exclusive_partition_are_filled(slurm, results, whole_nodes):
    script("where", "echo $SLURM_JOB_ID $(grep Cpus_allowed_list /proc/self/status)")
    benchmark = Benchmark("{1..8}", "./where", timeout=60)
    experiment = benchmark.submit(results, "slurm", submit_options=whole_nodes)
    experiment.wait(120)
    said = experiment.results(lambda run: {"said": run.stdout.strip()}).runs["said"]
    assert set(Counter(line.split()[0] for line in set(said)).values()) == {2}

    # Two runs at once are one node, and a node has memory for only one of the larger runs.
    for folder, more, expected in (("two", {}, "%1"), ("large", {"memory_limit": "3G"}, "%2")):
        with pytest.warns(AbcLabWarning, match="held"):
            options = whole_nodes | {"hold": True}
            held = naps(8, timeout=60, **more).submit(folder, "slurm", 2, submit_options=options)
        assert f"{expected}]" in slurm.run("squeue", "-h", "-o", "%i")
        held.cancel()


def test_cores_are_counted_where_a_site_counts_cores_as_cpus(slurm):
    assert slurm.run("sinfo", "-h", "-n", "n2", "-o", "%c %z").strip() == "2 1:2:2"
    assert [node.cores for node in Slurm({}).survey().nodes] == [2, 2]


def test_whole_nodes_give_each_worker_its_own_core(slurm, results):
    script("where", "sleep 0.3; echo $SLURM_JOB_ID $(grep Cpus_allowed_list /proc/self/status)")
    experiment = Benchmark("{1..8}", "./where", timeout=60).submit(
        results, "slurm", workers=2, submit_options={"exclusive": True}
    )
    assert {*slurm.jobs("%h")} == {"NO"}
    experiment.wait(120)

    runs = experiment.results(lambda run: {"said": run.stdout.strip()}).runs
    cores = {}
    for job, _, core in map(str.split, runs["said"]):
        cores.setdefault(job, set()).add(int(core))
    assert len(runs) == 8 and all(len(each) == 2 for each in cores.values())


def test_a_races_job_gives_way_to_runs_that_need_its_node(results):
    options = {"constraint": "new", "exclusive": True}
    benchmark = Benchmark([1], {"a": "echo sat", "b": "echo sat b"})
    experiment = benchmark.submit(results, "slurm", race=True, submit_options=options)
    assert unattended(experiment).counts["ok"] == 2


def test_workers_limit_the_jobs_that_run_at_once(results, workdir):
    script("alone", f"mkdir {workdir}/busy && sleep 0.3 && rmdir {workdir}/busy && echo sat $1")
    experiment = Benchmark("{1..3}", "./alone").submit(results, "slurm", workers=1)
    experiment.wait(120)
    assert_each_run_once(experiment, 3)


def test_a_nodes_full_disk_leaves_the_runs_pending(results, workdir, monkeypatch):
    (workdir / "small").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256k", "none", "small"], check=True)
    try:
        benchmark = Benchmark([1], "wc -c", prepare="head -c 1000000 /dev/zero; true INST")
        experiment = benchmark.submit(results, "slurm", job_setup=f"export TMPDIR={workdir}/small")
        with pytest.raises(BackendError, match=r"On n\d: .*(full|space|room)"):
            experiment.wait(120)
        assert not stored_runs(experiment)
    finally:
        subprocess.run(["umount", "--lazy", "small"], check=True)


def test_an_unfit_node_is_avoided(results):
    setup = '[ "$SLURMD_NODENAME" = n2 ]'
    experiment = naps(4, 0, timeout=60).submit(results, "slurm", job_setup=setup)
    assert experiment.wait(120).problems == []
    assert json.loads((results / "work/000001/round-1.json").read_text())["excluded"] == ["n1"]
    assert_each_run_once(experiment, 4)


def test_a_waiting_user_does_the_work_of_a_lost_keeper(results, monkeypatch):
    shadow("sbatch", 'case "$*" in *-keeper*) echo no >&2; exit 1;; esac', monkeypatch)
    setup = '[ "$SLURMD_NODENAME" = n2 ]'
    experiment = naps(1, 0).submit(results, "slurm", job_setup=setup)
    assert experiment.wait(120).problems == []
    assert_each_run_once(experiment, 1)


def test_a_submitter_killed_among_its_arrays_leaves_no_job(slurm, results):
    code = (
        "import os; from abc_lab import Benchmark\n"
        "from abc_lab.backends.slurm.client import Slurm\n"
        "Slurm.release = lambda *arguments: os.kill(os.getpid(), 9)\n"
        "Benchmark([1], 'echo sat').submit('results', 'slurm')"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == -9

    experiment = Benchmark([1], "echo sat").submit(results, "slurm")
    experiment.wait(120)
    eventually(lambda: not slurm.jobs())
    assert_each_run_once(experiment, 1)


@pytest.mark.parametrize(
    ("definition", "arguments", "expected"),
    [
        ({}, {"submit_options": {"partition": "nope"}}, "Give one of main, short, urgent"),
        ({}, {"submit_options": {"partition": "short"}}, "partition short allows a job 60 s"),
        ({}, {"submit_options": {"p": "short"}}, "Give a long name"),
        ({}, {"submit_options": {"time": "soon"}}, "Give minutes"),
        ({}, {"submit_options": {"array": "1-9"}}, "set `workers`"),
        ({}, {"submit_options": {"out": "x"}}, "in full"),
        ({}, {"submit_options": {"comment": "a\n#SBATCH"}}, "one line"),
        ({}, {"submit_options": {"exclusive": True}, "workers": 3}, "largest node.*has 2"),
        ({}, {"job_setup": "if true"}, "no valid shell text"),
        ({"memory_limit": "1T"}, {}, "gives at most 4,096"),
    ],
)
def test_what_cannot_work_is_refused_at_once(workdir, definition, arguments, expected):
    with pytest.raises(DefinitionError, match=expected):
        Benchmark([1], "echo", **definition).submit("results", "slurm", **arguments)
    assert not list(workdir.iterdir())


def test_a_refused_submission_says_why_and_can_be_repeated(results):
    with pytest.raises(BackendError, match=r"did not take the jobs: .*Invalid feature"):
        naps(1).submit(results, "slurm", submit_options={"constraint": "imaginary"})
    assert naps(1, 0).submit(results, "slurm").wait(120).state == "finished"
