"""Bisection and histories of a real C solver behind a wrapper."""

import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from abc_lab import AbcLabError, Benchmark, Experiment
from tests.bisection.solvers import (
    SOURCE,
    benchmark,
    commit,
    faults,
    formula,
    formulas,
    git,
    repository,
    solver,
)
from tests.pool import pool, slurm  # noqa: F401
from tests.running import abc_lab, eventually


@pytest.fixture(autouse=True)
def own_cache(workdir, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(workdir / "cache"))


def wrong_from(first, count=6):
    formulas(sizes=(0, 0))
    return repository(count, lambda n: {"wrong": int(n >= first)})


def test_a_slowdown_and_a_wrong_answer_among_30_commits_of_which_one_does_not_compile():
    formulas(sizes=(0.05, 0.06))
    commits = repository(
        30, lambda n: {"slower": 1.25 if n >= 11 else 1, "wrong": int(n >= 22), "broken": n == 15}
    )
    Path("solver/main.c").write_text("work in progress")
    found = benchmark().bisect("v1", "main")
    wrong, slower = found.faults
    assert (found.commit, found.instances) == (commits[22], ["cnf/random/1.cnf"])
    assert (slower.commit, slower.size) == (commits[11], pytest.approx(0.25, abs=0.05))
    assert slower.interval[0] < slower.size < slower.interval[1]
    assert all("crafted" in name for name in slower.instances)
    assert found.skipped == [commits[15]]
    assert 0 < found.share < 1
    assert '"Change 22") gives a wrong answer' in found.summary
    assert re.search(r'"Change 11"\) is 2\d% slower', found.summary)
    said = subprocess.run(wrong.command, shell=True, capture_output=True, text=True).stdout
    assert said == "s UNSATISFIABLE\n"
    assert len(found.plot().axes[0].lines) >= 4
    assert Path("solver/main.c").read_text() == "work in progress"
    assert git("status", "--porcelain", "--ignored", "--branch") == "## main\n M main.c"


def test_a_crash_in_a_merged_branch_and_commits_that_hide_the_answer():
    formulas(sizes=(0, 0))
    repository(3, lambda n: {})
    git("checkout", "-b", "side", "main~2")
    hidden = commit("Begin", faults(crash=1, broken=True))
    guilty = commit("End", faults(crash=1))
    commit("Tidy")
    git("checkout", "main")
    git("merge", "--no-ff", "-m", "Merge", "side")
    commit("Later")
    found = benchmark().bisect("v1", "main")
    assert (found.commit, found.candidates) == (None, [hidden, guilty])
    assert re.search('"Begin".*"End".* crashes .*do not build', found.summary)


def test_worse_costs():
    repository(0, None)
    costs = [commit(f"Change {n}", {"cost": str(100 if n < 4 else 130)}) for n in range(6)]
    combine = "printf 'o %s\\ns SATISFIABLE\\n' $(cat CONF/cost); n=INST"
    own = {"text": "{checkout}", "repository": "solver"}
    found = Benchmark([1], {"mine": own}, combine).bisect(costs[0], "main")
    assert (found.commit, found.faults[0].kind) == (costs[4], "worse cost")


def test_a_size_is_stated_only_of_the_instances_on_which_it_was_measured():
    formula("cnf/crafted/0.cnf", 0.05)
    formula("cnf/random/0.cnf", 0.1)
    repository(1, lambda n: {})
    source = SOURCE.replace('if (!strcmp(family, "crafted")) work *= SLOWER;', "work += 0.1;")
    commit("Wait", {"main.c": source})
    found = benchmark().bisect("v1", "main")
    (fault,) = found.faults
    (sized,), (other,) = fault.sized_on, fault.instances[1:]
    assert fault.size == pytest.approx(2 if "crafted" in sized else 1, abs=0.49)
    assert f"slower on '{sized}' (95% " in found.summary
    assert found.summary.endswith(f"and is slower on '{other}' too.")


def test_a_copied_project_is_searched_in_its_own_repository(workdir, monkeypatch):
    (workdir / "first").mkdir()
    monkeypatch.chdir("first")
    formulas(sizes=(0, 0))
    repository(1, lambda n: {})
    benchmark().submit("results/a").wait(progress=False)
    monkeypatch.chdir(shutil.copytree(".", workdir / "copy"))
    guilty = commit("Only here", faults(wrong=1))
    assert guilty[:10] in abc_lab("bisect", "results/a", "--good", "v1", "--bad", "main").stdout


def test_ends_that_do_not_differ_blame_nobody():
    formulas(sizes=(0.05,))
    repository(3, lambda n: {})
    found = benchmark().bisect("v1", "main")
    assert (found.commit, found.candidates, found.faults) == (None, [], [])
    assert "no worse" in found.summary


def test_the_command_resumes_after_a_kill():
    commits = wrong_from(5, count=12)
    benchmark().submit("nightly").wait(progress=False)
    command = [
        sys.executable,
        "-m",
        "abc_lab",
        "bisect",
        "nightly",
        "--good",
        "v1",
        "--bad",
        "main",
    ]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as killed:
        eventually(lambda: len(list(Path("nightly/bisect/submissions").glob("*.jsonl"))) > 2)
        killed.send_signal(signal.SIGKILL)
    resumed = subprocess.run(command, capture_output=True, text=True)
    assert resumed.returncode == 3, resumed.stderr
    assert commits[5][:10] in resumed.stdout
    attempts = Path("nightly/bisect/attempts").glob("*.jsonl")
    assert sum(path.read_text().count('"step 1 ') for path in attempts if path.name > "000002") == 0
    assert Experiment.open("nightly/bisect").status().state == "finished"


@pytest.mark.parametrize(
    "backend",
    [
        pytest.param("htcondor", marks=pytest.mark.pool),
        pytest.param("slurm", marks=pytest.mark.slurm),
    ],
)
def test_on_a_cluster(backend, request):
    request.getfixturevalue({"htcondor": "pool", "slurm": "slurm"}[backend])
    commits = wrong_from(1, count=2)
    assert benchmark().bisect("v1", "main", backend=backend).commit == commits[1]


def test_mistakes_are_refused_before_any_run():
    wrong_from(1, count=2)
    git("checkout", "--orphan", "unrelated")
    commit("Another start")
    git("checkout", "-b", "broken", "main")
    commit("Break it", faults(broken=True))
    for good, bad, cause in [
        ("main", "v1", "Swap"),
        ("main", "main", "same commit"),
        ("unrelated", "main", "unrelated"),
        ("v1", "broken", "(?s)build of broken.*unfinished"),
        ("v0", "main", "no revision 'v0'"),
    ]:
        with pytest.raises(AbcLabError, match=cause):
            benchmark().bisect(good, bad)
    with pytest.raises(AbcLabError, match="no configuration has a repository"):
        Benchmark([1], "echo").bisect("v1", "main")
    several = {"a": solver(), "b": solver(env={"X": "1"})}
    with pytest.raises(AbcLabError, match="Name the configuration"):
        Benchmark("cnf/*/*.cnf", several).bisect("v1", "main")
    assert not list(Path("results").rglob("*.jsonl"))
    Benchmark([1], "echo").submit("other").wait(progress=False)
    with pytest.raises(AbcLabError, match="another experiment"):
        benchmark().bisect("v1", "main", "other")


def test_a_history_marks_a_crash_which_is_no_slowdown():
    formulas(sizes=(0, 0))
    repository(2, lambda n: {"crash": int(n == 2)})
    experiment = benchmark("v1..main").submit()
    experiment.wait(progress=False)
    lines = experiment.results().plot_history().axes[0].lines
    assert [list(each.get_xdata()) for each in lines if each.get_marker() == "X"] == [[1]]


def test_a_history_goes_on_without_a_commit_that_does_not_build():
    formulas(sizes=(0.05,))
    commits = repository(4, lambda n: {"slower": 2 if n >= 3 else 1, "broken": n == 2})
    short = [each[:10] for each in commits]
    history = Benchmark("cnf/*/*.cnf", solver("v1..main"), clock="cpu", group_by="folder")
    experiment = history.submit()
    experiment.wait(progress=False)
    results = experiment.resume().results()
    assert list(results.runs["configuration"].unique()) == [short[1], short[3], short[4]]
    assert any(short[2] in note and "not build" in note for note in results.aggregate().notes)
    axes = results.plot_history().axes[0]
    assert sorted(each.get_text() for each in axes.get_xticklabels()) == sorted(short[1:])
    crafted = axes.lines[0].get_ydata()
    assert list(crafted) == pytest.approx([0.05, float("nan"), 0.1, 0.1], abs=0.02, nan_ok=True)
