"""What holds wherever the runs are made: here, on HTCondor and on Slurm."""

import json
import os
import shutil
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

from abc_lab import Benchmark, Configuration, Experiment
from abc_lab.errors import BackendError
from tests.cluster.support import assert_each_run_once, gated, naps, reach, script, stored_runs
from tests.running import eventually
from tests.support import need

FORMULAS = {
    "sat 1, a.cnf": "p cnf 2 1\n1 2 0\n",
    "#unsat 2%j.cnf": "p cnf 1 2\n1 0\n-1 0\n",
    "$(x) 3.cnf": "p cnf 1 1\n1 0\n",
    "broken $$(y) 4.cnf": "p cnf x\n",
}


def output_of(experiment):
    runs = experiment.results(lambda run: {"said": (run.stdout + run.stderr).strip()}).runs
    return list(runs["said"])


@pytest.fixture
def project(backend, request, workdir):
    """The working directory. HTCondor's nodes do not see it, so all must be shipped."""
    return request.getfixturevalue("hidden") if backend == "htcondor" else workdir


def test_a_cluster_gives_the_results_of_a_local_run_whatever_the_names(cluster, request, workdir):
    need("minisat", "picosat")
    if cluster == "htcondor":
        request.getfixturevalue("hidden")
    else:
        Path("project").mkdir()
        os.chdir("project")
    Path("../cnf, #$(x)").mkdir()
    for name, text in FORMULAS.items():
        Path("../cnf, #$(x)", name).write_text(text)
    script("my wrapper, #$(x).sh", 'exec minisat "$1"')
    given = {
        "instances": "../cnf, #$(x)/*.cnf",
        "configurations": "picosat;'./my wrapper, #$(x).sh'",
    }
    folder = workdir / "100% there, #$(x)"
    Benchmark(**given).submit(folder, cluster, job_setup="true").wait(120)

    local = Benchmark(**given).submit(workdir / "local")
    local.wait()
    columns = ["instance", "configuration", "status", "answer", "exit_code"]
    theirs, ours = (each.results().runs for each in (Experiment.open(folder), local))
    pd.testing.assert_frame_equal(theirs[columns], ours[columns])
    assert {"sat", "unsat"} <= set(ours["answer"]) and "error" in set(ours["status"])
    assert theirs[["host", "cpu_model"]].notna().all(axis=None)


def test_submitting_again_attaches_and_cancel_keeps_what_is_measured(
    backend, results, workdir, one_job
):
    workers = 1 if backend == "local" else None
    benchmark = gated(5, workdir)
    experiment = benchmark.submit(results, backend, workers)
    reach(workdir)
    assert benchmark.submit(results, backend, workers).status().state == "running"

    status = Experiment.open(results).cancel()
    assert (status.state, status.done, status.problems) == ("cancelled", 2, [])
    (workdir / "open").touch()
    benchmark.submit(results, backend, workers).wait(120)
    assert_each_run_once(experiment, 5)


def test_a_paused_solver_is_run_again(backend, results, workdir):
    wait = f"echo $$ >{workdir}/reached; until [ -e {workdir}/open ]; do sleep 0.1; done"
    script("solver", f"echo >>{workdir}/starts; {wait}; echo sat $1")
    experiment = Benchmark([1], "./solver").submit(results, backend)
    solver = reach(workdir)
    worker = int(Path(f"/proc/{solver}/stat").read_text().rpartition(")")[2].split()[1])
    for number in (signal.SIGSTOP, signal.SIGCONT):
        os.kill(solver, number)
        os.kill(worker, number)
    (workdir / "open").touch()

    experiment.wait(120)
    assert (workdir / "starts").read_text() == "\n\n"
    assert_each_run_once(experiment, 1)


def test_private_directories_attribute_files_and_kept_files(backend, project, tmp_path):
    for name in ("a.pddl", "b.pddl", "one domain.pddl", "other.pddl"):
        Path(name).write_text(f"<{name}>")
    script("planner", 'test ! -e plan && cat "$1" "$2" | tee plan')
    domains = ["one domain.pddl", str(project / "other.pddl")]
    benchmark = Benchmark(
        ["a.pddl", "b.pddl"],
        {"first": "./planner {domain}", "second": "true | ./planner {domain}"},
        attributes=pd.DataFrame({"instance": ["a.pddl", "b.pddl"], "domain": domains}),
        keep="plan",
        verify="test -s plan",
        answers="none",
    )
    experiment = benchmark.submit(tmp_path / "r", backend)
    experiment.wait(120)

    expected = ["<one domain.pddl><a.pddl>"] * 2 + ["<other.pddl><b.pddl>"] * 2
    assert output_of(experiment) == expected
    assert experiment.results().runs["solved"].all()
    assert experiment.results().run("b.pddl", "second").files == {"plan": expected[-1].encode()}
    assert not Path("plan").exists()


def test_revisions_are_built_once_and_reach_the_runs(backend, project, tmp_path, monkeypatch):
    need("git", "cc")
    monkeypatch.setenv("XDG_CACHE_HOME", str(project.parent / "cache"))
    git = ["git", "-C", "repo", "-c", "user.name=Test", "-c", "user.email=test@example.org"]
    Path("repo").mkdir()
    subprocess.run([*git, "init", "-q"], check=True)
    for tag in ("v1", "v2"):
        Path("repo/solver.c").write_text(f'#include <stdio.h>\nint main() {{ puts("{tag}"); }}')
        Path("repo/rules").write_text(f"rules of {tag}")
        for command in (["add", "."], ["commit", "-qm", tag], ["tag", tag]):
            subprocess.run([*git, *command], check=True)
    configurations = {
        tag: Configuration(
            '{checkout}/solver; cat "$RULES"; true',
            env={"RULES": "{checkout}/rules"},
            repository="repo",
            revision=tag,
            build="cc -o solver solver.c",
        )
        for tag in ("v1", "v2")
    }
    experiment = Benchmark([1], configurations).submit(tmp_path / "r", backend)
    experiment.wait(120)
    assert output_of(experiment) == ["v1\nrules of v1", "v2\nrules of v2"]


def test_configurations_have_their_own_cores_and_variables(backend, results):
    configurations = {
        "one": Configuration('echo "$MODE" $(nproc); true', env={"MODE": "a 'b'"}),
        "two": Configuration('echo "$MODE" $(nproc); true', env={"MODE": "$(c)"}, cpus=2),
    }
    experiment = Benchmark([1], configurations).submit(results, backend)
    experiment.wait(120)
    narrow, wide = (said.rpartition(" ") for said in output_of(experiment))
    assert (narrow[0], wide[0]) == ("a 'b'", "$(c)")
    if len(os.sched_getaffinity(0)) == 2 and backend != "local":
        assert (narrow[2], wide[2]) == ("1", "2")


def test_costs_come_back_with_their_times(backend, results):
    script("optimiser", "echo o 9; sleep 0.5; echo o 4; echo s SATISFIABLE")
    experiment = Benchmark([1], {"it": "./optimiser"}).submit(results, backend)
    experiment.wait(120)
    (_, first), (late, second) = experiment.results().run("1", "it").trajectory
    assert (first, second) == (9, 4) and late > 0.49


def test_an_input_that_is_overwritten_during_a_run_does_not_count(backend, results, workdir):
    Path("1.cnf").write_text("original")
    wait = f"echo $$ >{workdir}/reached; until [ -e {workdir}/open ]; do sleep 0.1; done"
    linger = f"touch {workdir}/read; until [ -e {workdir}/restored ]; do sleep 0.1; done"
    script("solver", f'{wait}; cat "$1"; {linger}')
    experiment = Benchmark("1.cnf", "./solver").submit(results, backend, shared_filesystem=True)
    reach(workdir)
    Path("1.cnf").write_text("another")
    (workdir / "open").touch()
    eventually((workdir / "read").exists)
    Path("1.cnf").write_text("original")
    (workdir / "restored").touch()

    experiment.wait(120)
    assert output_of(experiment) == ["original"]


def test_files_that_git_takes_away_and_brings_back_lose_no_run(backend, results, workdir, one_job):
    workers = 1 if backend == "local" else None
    experiment = gated(5, workdir).submit(results, backend, workers, shared_filesystem=True)
    reach(workdir)
    for path in results.glob("attempts/*"):
        shutil.copy(path, "stashed")
        os.replace("stashed", path)
    (workdir / "open").touch()

    experiment.wait(120)
    assert_each_run_once(experiment, 5)


@pytest.mark.parametrize(
    ("cluster", "shared"),
    [
        pytest.param("htcondor", False, marks=pytest.mark.pool),
        pytest.param("htcondor", True, marks=pytest.mark.pool),
        pytest.param("slurm", True, marks=pytest.mark.slurm),
    ],
    indirect=["cluster"],
)
def test_a_deleted_folders_jobs_do_not_answer_for_the_next(cluster, results, workdir, shared):
    wait = f"echo $$ >{workdir}/reached; until [ -e {workdir}/open ]; do sleep 0.1; done"
    script("solver", f'[ -e {workdir}/new ] && {{ echo sat "$1"; exit; }}\n{wait}; echo unsat 0')
    benchmark = Benchmark("{1..6}", "./solver")
    benchmark.submit(results, cluster, shared_filesystem=shared)
    old = reach(workdir)
    shutil.rmtree(results)
    (workdir / "new").touch()
    experiment = benchmark.submit(results, cluster, shared_filesystem=shared)
    (workdir / "open").touch()

    assert experiment.wait(120).problems == []
    eventually(lambda: not Path(f"/proc/{old}").exists())
    assert output_of(Experiment.open(results)) == [f"sat {n}" for n in range(1, 7)]


def test_attempts_that_an_old_job_brings_before_the_submission_are_no_loss(results):
    Benchmark([1], "echo unsat").submit("deleted").wait(120)
    shutil.copytree("deleted/attempts", results / "attempts")
    experiment = Benchmark([1], "echo unsat").submit(results)
    assert experiment.wait(120).problems == []
    assert stored_runs(experiment) == Counter([0, 0])


def test_one_who_waited_for_a_deleted_folder_follows_the_next(results):
    waiting = Benchmark([1, 2], "echo sat").submit(results)
    waiting.wait(120)
    assert len(waiting.results().runs) == 2
    shutil.rmtree(results)
    naps(1, 1).submit(results)

    assert waiting.wait(120).counts["ok"] == 1
    assert_each_run_once(waiting, 1)


def test_job_setup_prepares_each_job(cluster, results, workdir):
    script("modules/bin/loaded-solver", 'echo "$FLAVOUR" "$1"')
    setup = [f"module() {{ PATH={workdir}/$2/bin:$PATH; }}", "module load modules", "cd /"]
    setup += ["set -eu", "export FLAVOUR=plain"]
    experiment = Benchmark([7], "loaded-solver").submit(results, cluster, job_setup=setup)
    experiment.wait(120)
    assert output_of(experiment) == ["plain 7"]


def test_a_library_that_the_node_lacks_is_not_the_solvers_error(cluster, results):
    need("cc")
    Path("part.c").write_text("int part(void) { return 0; }")
    Path("solver.c").write_text("int part(void); int main(void) { return part(); }")
    build = "cc -shared -o libpart.so part.c && cc -o solver solver.c -L. -lpart"
    subprocess.run(build, shell=True, check=True)
    benchmark = Benchmark([1], {"fit": "echo", "unfit": "./solver"}, files="libpart.so")
    experiment = benchmark.submit(results, cluster)
    with pytest.raises(BackendError, match=r"cannot start \(.*libpart.so.*what it needs in `"):
        experiment.wait(120)
    assert stored_runs(experiment) == Counter([0])

    benchmark.submit(results, cluster, job_setup="export LD_LIBRARY_PATH=.")
    assert experiment.wait(120).counts["ok"] == 2


def test_a_job_setup_that_fails_is_told_and_makes_no_run(cluster, results):
    experiment = naps(1).submit(results, cluster, job_setup="module load nothing\ntrue")
    with pytest.raises(BackendError, match="job_setup failed with exit code 127 at: module load"):
        experiment.wait(120)
    assert not stored_runs(experiment)


def test_a_race_ends_early_with_its_submitter_killed(cluster, results):
    script("solver", 'sleep "$1"; echo sat')
    code = (
        "import os; from abc_lab import Benchmark\n"
        "racers = {'fast': './solver 0', 'slow': './solver 600'}\n"
        f"Benchmark('{{1..200}}', racers, timeout=.5).submit('results', {cluster!r}, race=True)\n"
        "os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == -signal.SIGKILL
    eventually(lambda: (results / "work/000001/ended.json").exists(), 240)

    experiment = Experiment.open(results)
    status = experiment.status()
    assert (status.state, status.problems) == ("finished", [])
    assert json.loads((results / "work/000001/dropped.json").read_text())["decided"]
    assert experiment.results().race().winner == "fast"
    assert "not stopped" not in (results / "work/000001/coordinator.log").read_text()
    stored = stored_runs(experiment)
    assert len(stored) <= 120 and stored == Counter(set(stored))


def test_jobs_skip_a_configuration_that_has_dropped_out(cluster, results, monkeypatch):
    for module, name in (("htcondor.backend", "HTCondorBackend"), ("slurm", "SlurmBackend")):

        def drop(backend, arguments):
            path = backend.paths.dropped
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text('{"dropped": ["b"], "decided": false}')

        monkeypatch.setattr(f"abc_lab.backends.{module}.{name}.start_beside", drop)
    benchmark = Benchmark([1, 2], {name: f"echo sat {name}" for name in "abc"})
    experiment = benchmark.submit(results, cluster, race=True)
    eventually(lambda: not any(experiment.status().jobs.values()))
    assert stored_runs(experiment) == Counter([0, 2, 3, 5])
