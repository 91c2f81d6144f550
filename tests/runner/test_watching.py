"""What a run is seen to load and to write, and what follows from that."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import pytest

from abc_lab import Benchmark, Configuration, read_results
from abc_lab.errors import DefinitionError
from abc_lab.runner import inputs
from abc_lab.store.inputs import build_inputs, under_the_watcher
from tests.answers import problems
from tests.running import run, script, stored
from tests.support import ROOT, need

pytestmark = pytest.mark.usefixtures("workdir")


@pytest.fixture
def announced(capsys):
    """Runs a benchmark to its end, and gives what the submission said."""

    def submit(*arguments, **more):
        capsys.readouterr()
        run(*arguments, **more)
        return capsys.readouterr().err

    return submit


def outputs(experiment):
    results = experiment.results()
    return [
        results.run(*name).stdout for name in results.runs[["instance", "configuration"]].values
    ]


def test_only_the_runs_that_loaded_a_file_are_repeated_and_going_back_repeats_none(announced):
    script("solver", "cat common.txt data/$1.txt")
    Path("data").mkdir()
    for name in ("common", "data/1", "data/2", "data/3"):
        Path(f"{name}.txt").write_text("old")
    experiment = run([1, 2, 3], "./solver")
    own = [path for path in experiment.results().run(2, "./solver").inputs if path[0] != "/"]
    assert own == ["common.txt", "data/2.txt", "solver"]
    os.utime("common.txt", (0, 0))
    Path("data/2.txt").write_text("new")
    assert "Started 1 of 3 runs (1: data/2.txt changed)" in announced([1, 2, 3], "./solver")
    assert outputs(experiment) == ["oldold", "oldnew", "oldold"]
    Path("data/2.txt").write_text("old")
    assert "Nothing to run" in announced([1, 2, 3], "./solver")
    assert outputs(experiment) == ["oldold"] * 3


def test_a_file_that_appears_or_goes_counts(announced):
    script("solver", "cat rules/*.lp; cat optional.cfg; true")
    script("rules/a.lp", "")
    Path("rules/notes.txt").touch()
    run([1], "./solver")
    Path("rules/more notes.txt").touch()
    assert "Nothing to run" in announced([1], "./solver")
    Path("rules/b.lp").touch()
    assert "rules/*.lp changed" in announced([1], "./solver")
    Path("optional.cfg").touch()
    assert "optional.cfg changed" in announced([1], "./solver")
    Path("rules/a.lp").unlink()
    assert "changed" in announced([1], "./solver")


@pytest.mark.parametrize("private_dir", [False, True])
def test_what_prepare_verify_and_setup_bring_counts(private_dir, workdir, announced):
    for name in ("prepare", "verify", "solver"):
        script(name, f"{workdir}/real-{name}")
        script(f"real-{name}", "true")
    benchmark = [1], {"a": "./solver a", "b": "./solver b"}
    more = {"prepare": "./prepare INST", "verify": "./verify", "private_dir": private_dir}
    run(*benchmark, **more)
    for name in ("prepare", "verify", "solver"):
        said = announced(*benchmark, **more, setup=f"echo : >>real-{name}")
        assert f"2: real-{name} changed" in said


def test_the_temporary_folder_and_the_cache_are_no_inputs_even_in_the_working_directory(
    announced, monkeypatch, workdir
):
    """As for someone who works in the home folder."""
    for folder in ("tmp", "cache"):
        Path(folder).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(workdir / "tmp"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(workdir / "cache"))
    for name in ("a.txt", "cache/index"):
        Path(name).write_text("old")
    script("solver", "echo >>starts; cat $1 cache/index")
    loaded = run("a.txt", "./solver", prepare="cat INST").results().run("a.txt", "./solver").inputs
    assert [path for path in loaded if path[0] != "/"] == ["a.txt", "solver"]
    Path("cache/index").write_text("new")
    assert "Nothing to run" in announced("a.txt", "./solver", prepare="cat INST")
    assert Path("starts").read_text() == "\n"


def test_a_file_that_runs_write_through_a_link_is_no_input(announced):
    Path("elsewhere").mkdir()
    Path("scratch").symlink_to("elsewhere")
    script("solver", "echo $1 >scratch/a; [ -e scratch/b ] || date >scratch/b; cat scratch/*")
    run([1, 2], "./solver")
    shutil.rmtree("elsewhere")
    assert "Nothing to run" in announced([1, 2], "./solver")


def test_a_module_counts_though_python_opens_only_its_cache(announced, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    Path("main.py").write_text("import helper")
    Path("helper.py").write_text("print(1)")
    benchmark = [1, 2], f"{sys.executable} -S main.py"
    run(*benchmark)
    shutil.rmtree("__pycache__")
    Path("rival.py").touch()
    assert "Nothing to run" in announced(*benchmark)
    Path("helper.py").write_text("print(22)")
    assert "2: helper.py changed" in announced(*benchmark)


def test_variables_count_if_the_solver_names_them_and_no_value_is_stored(announced, monkeypatch):
    script("solver", 'test -z "$HEURISTIC$TERM$HOME"; true')
    configurations = {
        "reads": "./solver",
        "sets": Configuration("./solver", env={"HEURISTIC": "own"}),
        "rival": "echo",
    }
    run([1], configurations)
    for name in ("TERM", "HOME", "LANG", "SSH_TTY", "UNRELATED", "HEURISTIC_2"):
        monkeypatch.setenv(name, "/other")
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    assert "Nothing to run" in announced([1], configurations)
    monkeypatch.setenv("HEURISTIC", "plain-to-see")
    assert "1 of 3 runs (1: $HEURISTIC changed)" in announced([1], configurations)
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    assert "3 of 3 runs (3: $OMP_NUM_THREADS changed)" in announced([1], configurations)
    assert not any(
        b"plain-to-see" in p.read_bytes() for p in Path("out").rglob("*.*") if p.is_file()
    )


def test_a_path_that_leads_to_another_program_counts(announced, monkeypatch, workdir):
    script("wrapper", "real-solver")
    for version in "12":
        script(f"{version}/real-solver", f"echo {version}")
        monkeypatch.setenv("PATH", f"{workdir}/{version}:{os.environ['PATH']}")
        said = announced([1], "./wrapper")
    assert "real-solver changed" in said


def test_a_program_that_appears_earlier_on_the_same_path_counts(announced, monkeypatch, workdir):
    script("wrapper", "real-solver", "/bin/sh")
    monkeypatch.setenv("PATH", f"{workdir}/first:{workdir}/second:{os.environ['PATH']}")
    script("second/real-solver", "echo old")
    experiment = run([1], "./wrapper")
    script("first/real-solver", "echo new")
    assert "real-solver changed" in announced([1], "./wrapper")
    assert outputs(experiment) == ["new\n"]
    assert "Nothing to run" in announced([1], "./wrapper")


@pytest.mark.parametrize(("solver", "variable"), [("make", "FLAVOUR"), ("perl -e 1", "PERL5OPT")])
def test_a_variable_of_a_makefile_or_an_interpreter_counts(
    solver, variable, announced, monkeypatch
):
    need(solver.split()[0])
    Path("Makefile").write_text("1:\n\techo $(FLAVOUR)\n")
    run([1], solver)
    monkeypatch.setenv(variable, "-w")
    assert f"${variable} changed" in announced([1], solver)


def test_a_command_may_run_a_program_that_it_has_made(announced):
    need("gcc")
    for number in (1, 2):
        Path(f"{number}.c").write_text(
            f'int puts(const char *); int main() {{ puts("{number}"); }}'
        )
    benchmark = "?.c", "", "gcc INST && ./a.out"
    with pytest.raises(DefinitionError, match="list it in `outputs`"):
        run(*benchmark)
    assert outputs(run(*benchmark, outputs="a.out", workers=2)) == ["1\n", "2\n"]
    assert "Nothing to run" in announced(*benchmark, outputs="a.out")


def test_an_update_of_the_system_repeats_nothing_and_is_said_once(announced, monkeypatch):
    run([1], "echo")
    version_of = inputs.version_of
    updated = (1, 2, 3, 4)
    monkeypatch.setattr(inputs, "version_of", lambda p: updated if "libc" in p else version_of(p))
    said = announced([1], "echo")
    assert "Nothing to run" in said and "libc.so" in said
    assert "libc.so" not in announced([1], "echo")


def test_files_that_runs_write_repeat_nothing(announced):
    script("solver", "[ -e $1.cache ] || date +%N >$1.cache; cat $1.cache; cp $1.cache $2")
    Path("last.txt").write_text("of an earlier experiment")
    benchmark = [1, 2], {"a": "./solver INST last.txt", "b": "./solver INST last.txt b"}, "CONF"
    assert not run(*benchmark, answers="none").results().notes
    Path("1.cache").unlink()
    assert "Nothing to run" in announced(*benchmark)


def test_data_that_changes_in_mid_experiment_is_noted_until_it_is_repeated(announced):
    Path("data").write_text("old")
    script("solver", "cat data")
    os.mkfifo("pipe")
    benchmark = Benchmark(
        [1, 2], "", "[ INST = 1 ] || [ -e go ] || cat pipe; ./solver", answers="none"
    )
    experiment = benchmark.submit("out", workers=1)
    with open("pipe", "w"):
        Path("data").write_text("new")
        Path("go").touch()
    experiment.wait(progress=False)
    assert any("data changed while" in note for note in experiment.results().notes)
    benchmark.submit("out").wait(progress=False)
    assert outputs(experiment) == ["new", "new"] and not experiment.results().notes


def test_a_solver_that_opens_very_many_files_is_measured_unwatched_and_its_list_is_short(announced):
    Path("data").mkdir()
    for number in range(4000):
        Path(f"data/{number}.txt").touch()
    script("solver", "grep -rc . data >/dev/null; grep Seccomp_filters /proc/self/status")
    experiment = run([1], "./solver")
    status = Path("/proc/self/status").read_text()
    assert outputs(experiment)[0] in status
    assert sum(path.stat().st_size for path in Path("out/attempts").iterdir()) < 5000
    Path("data/77.txt").write_text("x")
    assert "data/*.txt changed" in announced([1], "./solver")


def test_runs_share_their_list_and_an_archive_keeps_it():
    experiment = run(range(20), "echo")
    subprocess.run(["abc-lab", "export", "out", "out.zip"], check=True)
    archived = read_results("out.zip")
    assert archived.run(7, "echo").inputs == experiment.results().run(7, "echo").inputs != []
    assert len({attempt["inputs"] for attempt in stored()}) == 1


OVERWRITERS = {
    "an absolute name": "echo INST >$PWD/../shared; sleep 0.1; cat $PWD/../shared",
    "a folder": "mkdir tmp && echo INST >tmp/x && sleep 0.1 && cat tmp/x && rm -r tmp",
    "a renamed file": "echo INST >INST.new; mv INST.new rules/x; sleep 0.1; cat rules/x",
    "a file that grows": "echo INST >>tmp; sleep 0.1; tail -n1 tmp",
    "a search": "echo INST >tmp; sleep 0.1; find rules -name a | grep -q a && cat tmp",
    "a copied folder": "echo >tmp; cp -r rules INST; echo INST >INST/a; sleep 0.1; cat INST/a",
}


@pytest.mark.parametrize("command", OVERWRITERS.values(), ids=OVERWRITERS)
def test_no_run_sees_what_another_has_written(command, monkeypatch):
    rules = script("work/rules/a", "mine").read_text()
    monkeypatch.chdir("work")
    experiment = run(range(1, 5), "", command, workers=2)
    assert outputs(experiment) == ["1\n", "2\n", "3\n", "4\n"]
    assert Path("rules/a").read_text() == rules


@pytest.mark.parametrize("adding", ["echo >>INST.log", "echo 1<>INST.log"])
def test_a_run_that_has_its_log_to_itself_is_made_once(adding):
    for instance in "1234":
        Path(f"{instance}.log").touch()
    run(range(1, 5), "", f"{adding}; cat INST.log; echo INST >>starts", workers=2)
    assert sorted(Path("starts").read_text().split()) == list("1234")


def test_two_experiments_in_one_directory_are_kept_apart():
    command = "echo INST >tmp; sleep 0.2; cat tmp"
    first = Benchmark([1, 2], "", command).submit("first", workers=1)
    second = run([3, 4], "", command)
    first.wait(progress=False)
    assert outputs(first) + outputs(second) == ["1\n", "2\n", "3\n", "4\n"]


def test_fast_downward_runs_on_two_workers_with_no_option():
    if not (found := find_spec("up_fast_downward")):
        pytest.skip("needs up-fast-downward, which is built for x86-64 alone")
    problems.planning()
    driver = Path(found.origin).with_name("downward") / "fast-downward.py"
    command = f"{sys.executable} {driver} domain.txt INST --search 'astar(blind())'"
    runs = run(["yes.pddl", "no.pddl"], "", command, workers=2, repetitions=2).results().runs
    assert sorted(zip(runs.instance, runs.answer, strict=True)) == [
        *[("no.pddl", "unsat")] * 2,
        *[("yes.pddl", "sat")] * 2,
    ]


def test_without_the_watcher_runs_work_and_one_line_says_what_is_not_seen():
    results = run([1, 2], "echo", answers="none", watch=False).results()
    assert results.runs.status.tolist() == ["ok", "ok"]
    assert ["not watched" in note for note in results.notes] == [True]


def test_runs_work_where_the_kernel_refuses_the_watcher():
    """It allows a process one listener, so a run that submits meets a real refusal."""
    inner = "import abc_lab; abc_lab.Benchmark([1], 'echo').submit('inner').wait(progress=False)"
    subprocess.run(under_the_watcher([sys.executable, "-c", inner], Path("list")), check=True)
    (attempt,) = stored("inner")
    assert attempt["exit_code"] == 0 and "the kernel refuses" in attempt["unwatched"]


def as_nobody(code):
    """Runs code beside a copy of the runner, which that user can read, and gives its output."""
    need("/usr/bin/python3")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o777)
        shutil.copytree(ROOT / "abc_lab/runner", f"{folder}/runner")
        os.chmod(shutil.copy("/usr/bin/id", folder), 0o4755)
        user = None if os.getuid() else 65534
        arguments = ["/usr/bin/python3", "-c", WORKER + code]
        subprocess.run(arguments, cwd=folder, user=user, check=True, timeout=200)
        lines = next(Path(folder).glob("*.jsonl")).read_text().splitlines()
        return [json.loads(line) for line in lines[1:]]


WORKER = """
from runner.tasks import *
from runner.worker import Worker
from runner.writer import AttemptWriter

def run(command):
    configuration = CompiledConfiguration("c", Command(None, command, command), [], [], [])
    recipe = Recipe(1, ".", Limits(100), [configuration])
    worker = Worker(recipe, AttemptWriter(".", recipe, "w"), "scratch", print)
    worker.run(Task(0, "1", "1", 0, 1, 0, []))
    worker.close()
"""


def test_a_setuid_launcher_still_starts():
    if os.getuid():
        pytest.skip("making a program setuid to another user needs root")
    (attempt,) = as_nobody("run('test $(./id -u) = 0')")
    assert attempt["exit_code"] == 0 and "needs privileges" in attempt["unwatched"]


def test_a_watcher_that_dies_leaves_no_solver_hanging_and_no_false_result():
    dies = "from runner.observer import Observer; Observer._may_write = lambda *_: 1 / 0\n"
    (attempt,) = as_nobody(f"{dies}run('echo sat >file && grep -q sat file')")
    assert attempt["exit_code"] == 0
    assert "the watcher failed" in attempt["unwatched"]


def test_a_build_depends_on_the_users_files_and_variables(workdir, monkeypatch):
    need("make", "gcc")
    Path("checkout").mkdir()
    Path("checkout/Makefile").write_text("solver: solver.c\n# $(FLAVOUR)\n")
    Path("checkout/solver.c").write_text('#include "../tuning.h"\nint main() {}')
    Path("tuning.h").touch()
    listing = workdir / "listing"
    subprocess.run(under_the_watcher(["make"], listing), cwd="checkout", check=True)

    def changed():
        now = build_inputs(listing, "checkout", "make", "salt")
        return {name for name in now | then if now.get(name) != then.get(name)}

    then = build_inputs(listing, "checkout", "make", "salt")
    monkeypatch.setenv("UNRELATED", "1")
    assert not changed()
    Path("tuning.h").write_text("#define FAST")
    monkeypatch.setenv("CFLAGS", "-O3")
    monkeypatch.setenv("FLAVOUR", "sweet")
    assert changed() == {str(workdir / "tuning.h"), "$CFLAGS", "$FLAVOUR"}
