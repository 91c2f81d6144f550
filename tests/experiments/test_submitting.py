"""Submitting runs only what is missing or stale, and says why."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from abc_lab import AbcLabWarning, Benchmark, Experiment
from abc_lab.errors import BackendError, DefinitionError, FolderError, SetupError, UsageError
from abc_lab.store import inputs
from tests.running import eventually, processes_in, run, script, stored_attempts, succeeding
from tests.support import need

WAIT_FOR_GO = "[ INST -lt 3 ] || until [ -e go ]; do sleep 0.02; done"

pytestmark = pytest.mark.usefixtures("workdir")


@pytest.fixture
def made(capsys):
    """Submits, and returns how many runs that made and what was said."""

    def submit(*arguments, **more):
        before = stored_attempts()
        capsys.readouterr()
        run(*arguments, **more)
        return stored_attempts() - before, capsys.readouterr().err

    return submit


def test_only_what_a_change_touches_is_run(made):
    solver = script("solver", "cat $@")
    for name in ("a1.in", "a2.in", "rules.lp"):
        Path(name).write_text(name)
    both = {"own": "./solver rules.lp", "cat": "cat"}
    count, said = made("*.in", both)
    assert count == 4 and "Started 4 of 4" in said
    assert made("*.in", both) == (0, "Nothing to run: all 4 runs are measured.\n")
    assert len(os.listdir("out/submissions")) == 1

    def expect(count, reason, configurations=both, **more):
        made_now, said = made("*.in", configurations, **more)
        assert made_now == count and f"{count}: {reason}" in said

    Path("a3.in").write_text("new")
    expect(2, "new instance")
    Path("a1.in").write_text("edited")
    expect(2, "the instance changed")
    script(solver, "cat $@ # rebuilt")
    expect(3, "./solver changed")
    Path("rules.lp").write_text("edited")
    expect(3, "rules.lp changed")
    expect(3, "new configuration twin", {**both, "twin": "cat"})
    expect(3, "the command of cat changed", {**both, "cat": "cat -n"})
    assert made("*.in", both)[0] == 0
    os.utime(solver)
    assert made("*.in", dict(reversed(both.items())), group_by=None, name="other")[0] == 0
    assert "1 earlier instance, a3.in" in made("a[12].in", both)[1]
    run("*.in", both)
    with pytest.warns(AbcLabWarning, match="vary nothing"):
        expect(6, "more repetitions", repetitions=2)


def test_listed_files_companions_and_variables_are_inputs(made, monkeypatch):
    Path("lib").mkdir()
    for name in ("lib/x.so", "g1.lp", "g2.lp"):
        Path(name).write_text(name)
    arguments = "{1..2}", "", "cat gINST.lp; echo $OPTIONS"
    assert made(*arguments, files="lib")[0] == 2
    Path("g2.lp").write_text("edited")
    assert made(*arguments, files="lib")[0] == 1
    Path("lib/x.so").write_text("edited")
    assert made(*arguments, files="lib")[0] == 2
    monkeypatch.setenv("OPTIONS", "--fast")
    assert made(*arguments, files="lib")[0] == 2


def test_what_a_command_writes_does_not_become_an_input(made):
    script("solver", "date +%N >${1#*=}; date +%N >$2")
    arguments = [1, 2], "./solver --proof=out.drat INST.log >>log.txt", "CONF"
    assert [made(*arguments)[0] for _ in range(2)] == [2, 0]


def test_a_left_over_output_repeats_nothing(made):
    script("solver", 'date +%N >"$1"')
    Path("out.drat").touch()
    assert [made([1, 2], "./solver out.drat")[0] for _ in range(3)] == [2, 0, 0]


def test_a_higher_timeout_repeats_the_timeouts_and_a_lower_one_nothing(made):
    def statuses():
        return Experiment.open("out").results().runs.status.tolist()

    assert made([0, 3], "sleep", timeout=2)[0] == 2
    assert statuses() == ["ok", "timeout"]
    count, said = made([0, 3], "sleep", timeout=60)
    assert count == 1 and "a limit was raised" in said and statuses() == ["ok", "ok"]
    assert made([0, 3], "sleep", timeout=2.5)[0] == 0
    assert statuses() == ["ok", "timeout"]
    assert Experiment.open("out").status().counts["timeout"] == 1


def test_exit_codes_are_judged_on_reading(made):
    configurations = {"a": "exit", "b": "exit"}
    assert run([1], configurations).results().runs.status.tolist() == ["error", "error"]
    assert made([1], configurations, ok_exit_codes={"b": [1]})[0] == 0
    assert Experiment.open("out").results().runs.status.tolist() == ["error", "ok"]


@pytest.mark.parametrize("carry", [shutil.copytree, shutil.move])
def test_a_retry_uses_the_files_of_the_project_that_the_results_are_in(carry, workdir, monkeypatch):
    script("first/solver", "exit 3")
    monkeypatch.chdir("first")
    run([1], "./solver", folder="results/a")
    monkeypatch.chdir(workdir)
    carry("first", "second")
    succeeding("export", "second/results/a", "as-measured.zip", "--artifact")
    script("second/solver", "true")
    with pytest.raises(UsageError, match="solver changed"):
        succeeding("export", "second/results/a", "--artifact")
    assert Experiment.open("second/results/a").retry().wait().counts["ok"] == 1


def test_results_that_were_copied_alone_are_retried_in_their_project(workdir, monkeypatch):
    script("first/solver", "exit 3")
    monkeypatch.chdir("first")
    run([1], "./solver", folder="results/a")
    monkeypatch.chdir(workdir)
    shutil.copytree("first/results", "backup/results")
    script("first/solver", "true")
    assert Experiment.open("backup/results/a").retry().wait().counts["ok"] == 1
    shutil.rmtree("first")
    with pytest.raises(FolderError, match="first, which is gone"):
        Experiment.open("backup/results/a").retry()


def test_a_retry_supersedes_the_errors_and_deletes_nothing():
    arguments = [1, 2], "", "[ INST = 1 ] || [ -e mended ]"
    experiment = run(*arguments)
    Path("mended").touch()
    assert run(*arguments).status().counts["error"] == 1
    assert experiment.retry().wait(progress=False).counts["ok"] == 2
    assert run(*arguments).results().runs.status.tolist() == ["ok", "ok"]
    assert stored_attempts() == 3


def test_runs_go_instance_by_instance():
    run([1, 2], "a;b", "echo INSTxSEEDxCONF >>order", repetitions=2)
    expected = [f"{i}x{seed}x{c}" for i in (1, 2) for seed in (1, 2) for c in "ab"]
    assert Path("order").read_text().split() == expected


def test_cancel_keeps_what_is_measured_and_resume_makes_the_rest(workdir):
    experiment = Benchmark("{1..4}", "", WAIT_FOR_GO, answers="none").submit("out", workers=1)
    eventually(lambda: [each for each in experiment.status().running if each.instance == "3"])
    status = Experiment.open("out").cancel()
    assert (status.state, status.done, stored_attempts()) == ("cancelled", 2, 2)
    eventually(lambda: not processes_in(workdir), 30)
    assert "because a run is pending: 2 of 4" in experiment.results().aggregate().notes[0]
    Path("go").touch()
    assert Experiment.open("out").resume().wait(progress=False).state == "finished"
    assert stored_attempts() == 4


def test_a_second_submission_attaches_and_may_change_the_reading(capsys):
    first = Benchmark("{1..4}", "", WAIT_FOR_GO).submit("out")
    second = Benchmark("{1..4}", "", WAIT_FOR_GO, group_by=None, name="renamed").submit("out")
    assert "Attached" in capsys.readouterr().err
    with pytest.raises(BackendError, match="still running another definition"):
        Benchmark("{1..5}", "", WAIT_FOR_GO).submit("out")
    with pytest.raises(TimeoutError):
        second.wait(timeout=0.05, progress=False)
    Path("go").touch()
    assert first.wait(progress=False).name == "renamed"
    assert (stored_attempts(), second.results().aggregate().frame.index.tolist()) == (4, ["all"])


def test_of_racing_submitters_one_wins():
    code = (
        "import os, time\nfrom abc_lab import Benchmark\n"
        "benchmark = Benchmark('{1..20}', 'true'); print(flush=True)\n"
        "while not os.path.exists('go'): time.sleep(0.001)\n"
        "assert benchmark.submit('out').wait().state == 'finished'"
    )
    racers = [subprocess.Popen([sys.executable, "-c", code], stdout=-1) for _ in range(4)]
    assert all(racer.stdout.readline() for racer in racers)
    Path("go").touch()
    assert [racer.wait() for racer in racers] == [0] * 4
    assert (stored_attempts(), len(os.listdir("out/submissions"))) == (20, 1)


def test_an_unchanged_file_is_not_hashed_again(monkeypatch):
    Path("a.in").write_text("a")
    run("a.in", "cat")
    run("a.in", "cat")
    monkeypatch.setattr(inputs, "hash_file", lambda path: pytest.fail(f"hashed {path}"))
    assert run("a.in", "cat").status().done == 1


def test_a_configuration_that_is_left_out_is_reported_and_comes_back(made):
    run([1], "true;echo")
    with pytest.warns(AbcLabWarning, match="No longer in the table: .*'echo'"):
        run([1], "true")
    assert made([1], "true;echo")[0] == 0


def test_changing_the_backend_needs_a_choice():
    run([1], "true")
    path = Path("out/submissions/000001.jsonl")
    path.write_text(path.read_text().replace('"backend": "local"', '"backend": "htcondor"'))
    benchmark = Benchmark([1, 2], "true", answers="none")
    with pytest.raises(DefinitionError, match="'measure_again' or 'mix'"):
        benchmark.submit("out")
    subprocess.run(["cp", "-a", "out", "mixed"], check=True)
    mixed = benchmark.submit("mixed", on_backend_change="mix")
    again = benchmark.submit("out", on_backend_change="measure_again")
    assert mixed.wait().done == again.wait().done == 2
    assert (stored_attempts("mixed"), stored_attempts("out")) == (2, 3)
    assert "are mixed" in mixed.results().notes[0] and not again.results().notes


def test_provenance_has_the_machine_and_the_commit_but_no_secret(monkeypatch):
    need("git")
    monkeypatch.setenv("API_TOKEN", "hunter2-secret")
    solver = script("solver", "true")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for command in (["init", "-q"], ["add", "solver"], ["commit", "-qm", "Add"]):
        subprocess.run([*git, *command], check=True)
    script(solver, "true # edited")
    provenance = run([1], "./solver $API_TOKEN").provenance
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    assert provenance["git"] == {"commit": commit, "dirty": True}
    assert provenance["host"] == os.uname().nodename and provenance["cpu_model"]
    digest = subprocess.check_output(["sha256sum", "solver"], text=True).split()[0]
    assert provenance["executables"]["./solver"]["sha256"] == digest
    attempts = next(Path("out/attempts").glob("*.jsonl")).read_text().splitlines()
    assert json.loads(attempts[1])["executables"] == digest[:16]
    stored = b"".join(path.read_bytes() for path in Path("out").rglob("*") if path.is_file())
    assert b"hunter2" not in stored


def test_setup_runs_first_and_its_failure_shows_the_log():
    assert run("*.in", "./cat", setup="cp /bin/cat .; touch a.in").status().counts["ok"] == 1
    with pytest.raises(SetupError, match=r"(?s)exit code 1.*no compiler"):
        run("*.in", "./cat", setup="echo no compiler; false; true")


def test_a_program_stays_an_input_though_its_name_is_an_argument_elsewhere(made):
    arguments = [1], {"a": "echo --mode=cat", "b": "echo | cat - /dev/null #"}, "n=INST; CONF"
    assert [made(*arguments)[0] for _ in range(2)] == [2, 0]
    assert "cat" in Experiment.open("out").provenance["executables"]


def test_a_program_behind_wrappers_is_an_input_and_one_that_the_run_builds_is_not(made):
    script("solver", "true")
    command = "nice -n 1 setsid ./solver INST; cat solver >built; chmod +x built; ./built"
    assert [made([1], "", command)[0] for _ in range(2)] == [1, 0]
    script("solver", "true # rebuilt")
    assert made([1], "", command)[0] == 1


@pytest.mark.parametrize(
    "command", ["cd build && ./solver INST", "cat $(dirname INST)/build/solver"]
)
def test_an_input_that_only_the_running_command_can_find_counts(made, command):
    for count, body in ((1, "true"), (0, "true"), (1, "true # rebuilt")):
        script("build/solver", body)
        assert made([1], "", command)[0] == count


@pytest.mark.parametrize("around", ["{}", "echo $({})"])
def test_the_patterns_of_a_case_are_neither_programs_nor_files(made, around):
    script("solver", "true")
    Path("notes.txt").write_text("old")
    case = "case INST in 1|2) exec ./solver;; (3) if true; then ./solver; fi;; *) exit 0;; esac"
    assert made([1, 3], "", around.format(case))[0] == 2
    Path("notes.txt").write_text("edited")
    assert made([1, 3], "", around.format(case))[0] == 0
    script("solver", "true # rebuilt")
    assert made([1, 3], "", around.format(case))[0] == 2


def test_runs_that_saw_an_edit_are_repeated_even_after_it_is_undone(made):
    Path("rules.lp").write_text("old")
    script("solver", "cat $1; [ -e undone ] || [ $2 = 1 ] || echo new >$1")
    run([1, 2, 3], "./solver rules.lp")
    Path("rules.lp").write_text("old")
    Path("undone").touch()
    count, said = made([1, 2, 3], "./solver rules.lp", answers="none")
    assert count == 2 and "a file had changed" in said
    assert not Experiment.open("out").results().notes


def test_the_experiment_folder_is_no_input(made):
    Path("rules.lp").touch()
    assert [made([1], "true", files=".")[0] for _ in range(2)] == [1, 0]


def test_resuming_needs_the_commands_variables(monkeypatch):
    monkeypatch.setenv("OPTIONS", "-n")
    experiment = run([1], "echo ${OPTIONS:-}")
    monkeypatch.delenv("OPTIONS")
    with pytest.raises(ValueError, match=r"\$OPTIONS, which is not set"):
        experiment.resume()


def test_provenance_stays_with_the_runs(monkeypatch):
    host = run([1], "true").provenance["host"]
    monkeypatch.setattr("platform.node", lambda: "elsewhere")
    assert run([1], "true", name="renamed").provenance["host"] == host
