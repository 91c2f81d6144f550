"""The same benchmark gives the same results on the pool, whatever its files are called."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest

from abc_lab import Benchmark, Experiment
from abc_lab.errors import BackendError
from tests.cluster.support import events, jobs_of, naps, script
from tests.running import eventually, succeeding

pytestmark = [pytest.mark.pool, pytest.mark.usefixtures("pool")]


def test_files_are_found_however_the_command_names_them(hidden, tmp_path, monkeypatch):
    home = hidden.parent / "home"
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", f"{home}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("TOOLS", f"{home}/tools")
    monkeypatch.setenv("SECRET", 'it\'s "hunter2", $(x)')
    monkeypatch.setenv("UNNAMED", "here")
    script(home / "bin" / "own-solver", 'cat "$1/part"')
    script(home / "tools" / "show", 'cat "$1/part"')
    script(hidden / "by path", 'cat "${1#--rules=}" "$2/part"')
    script("reads-library", 'cat library/deep/text "$1/part"')
    script("reads-variables", 'echo "${#SECRET}${UNNAMED-}"')
    for path in ("library/deep/text", "rules.lp", "one/part", "one.lp"):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(f"<{Path(path).name}>")
    script("prover", 'echo proved >"${1#*=}" && cat "${1#*=}"')
    Path("proofs").mkdir()
    Path("drats").mkdir()
    benchmark = Benchmark(
        [hidden / "one"],
        {
            "on PATH": "own-solver",
            "tilde": "~/tools/show",
            "variable": "$TOOLS/show",
            "absolute": f"'{hidden}/by path' '--rules={hidden}/rules.lp'",
            "piped": f"true | '{hidden}/by path' '{hidden}/rules.lp'",
            "listed": "./reads-library",
            "companion": "cat INST.lp; true",
            "writes": "echo proved >proofs/out; cat proofs/out; true",
            "proves": "./prover --proof=drats/x.drat",
            "environment": "./reads-variables",
        },
        files="library",
        group_by=None,
    )
    experiment = benchmark.submit(tmp_path / "r", "htcondor", environment="TOOLS,SECRET")
    experiment.wait(120)

    runs = experiment.results(lambda run: {"said": (run.stdout + run.stderr).strip()}).runs
    assert dict(zip(runs["configuration"], runs["said"], strict=True)) == {
        **dict.fromkeys(["on PATH", "tilde", "variable"], "<part>"),
        **dict.fromkeys(["absolute", "piped"], "<rules.lp><part>"),
        "listed": "<text><part>",
        "companion": "<one.lp>",
        **dict.fromkeys(["writes", "proves"], "proved"),
        "environment": str(len(os.environ["SECRET"])),
    }
    stored = (path.read_bytes() for path in experiment.path.rglob("*") if path.is_file())
    assert not any(b"hunter2" in content for content in stored)


def test_what_a_script_names_travels_along_and_repeats_only_its_runs(results, capsys, monkeypatch):
    script("wrapper", '[ -f options ] && . ./options; "$(dirname "$0")/bin/solver" $WEIGHT')
    script("bin/solver", "cat a.txt; echo weight $1")
    Path("py").mkdir()
    Path("a.txt").touch(0o444)  # an instance that a script names too
    Path("py/main.py").write_text("from helper import WORD; print(WORD)")
    Path("py/helper.py").write_text("WORD = 'helped'")
    monkeypatch.setenv("OMP_NUM_THREADS", "4")  # which the jobs do not get

    def said(weight):
        Path("options").write_text(f"WEIGHT={weight}")
        benchmark = Benchmark("a.txt", ["./wrapper", "python3 py/main.py"])
        experiment = benchmark.submit(results, "htcondor", job_setup="true")
        experiment.wait(120)
        return experiment.results(lambda run: {"said": run.stdout.strip()}).runs["said"].tolist()

    assert said(5) == ["weight 5", "helped"]
    assert said(6) == ["weight 6", "helped"]
    assert "Started 1 of 2 runs (1: options changed)" in capsys.readouterr().err
    succeeding("export", results, "artifact.zip", "--artifact")
    assert any(name.endswith("/bin/solver") for name in ZipFile("artifact.zip").namelist())


@pytest.mark.parametrize(
    ("name", "mode"), [("options", 0o600), ("$(echo optio)ns", 0o644)], ids=["private", "computed"]
)
def test_a_run_cannot_quietly_do_without_a_file_that_was_not_shipped(results, name, mode):
    Path("options").write_text("WEIGHT=5")
    Path("options").chmod(mode)
    Path("copy").write_text("left by a local run")
    script("wrapper", f"[ -s {name} ] && . ./{name}; echo weight $WEIGHT >cop''y; cat cop''y")
    experiment = Benchmark([1], "./wrapper").submit(results, "htcondor")
    with pytest.raises(BackendError, match=r"reads options, .* List that in `files`"):
        experiment.wait(120)
    assert experiment.status().pending == 1
    Benchmark([1], "./wrapper", files="options").submit(results, "htcondor").wait(120)
    assert experiment.results().run(1, "./wrapper").stdout == "weight 5\n"


def test_linked_and_hidden_folders_count_and_empty_files_do_not(results, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    for name in (elsewhere / "a", ".config/b", "env/pyvenv.cfg", "env/lib/c"):
        script(name, "")
    Path("linked").symlink_to(elsewhere)
    Path("loop").symlink_to(".")
    Path("1.lock").touch()
    script("wrapper", "flock $1.lock cat lin''ked/a .con''fig/b env/li''b/c")
    with pytest.raises(BackendError, match=r"reads \.config/b, env/lib/c, linked/a, which"):
        Benchmark([1], "./wrapper").submit(results, "htcondor").wait(120)


def test_a_file_that_was_not_shipped_has_its_size(results):
    Path("table").write_text("x" * 500)
    script("wrapper", "stat -c %s ta''ble")
    experiment = Benchmark([1], "./wrapper").submit(results, "htcondor")
    experiment.wait(120)
    assert experiment.results().run(1, "./wrapper").stdout == "500\n"


def test_an_import_brings_the_packages_above_its_module(results):
    script("solver/__init__.py", "WEIGHT = 5")
    script("solver/core.py", "from . import WEIGHT; print(WEIGHT)")
    script("main.py", "import solver.core")
    experiment = Benchmark([1], {"it": "python3 main.py"}).submit(results, "htcondor")
    experiment.wait(120)
    assert experiment.results().run(1, "it").stdout == "5\n"


def test_an_unwatched_run_does_not_take_a_file_that_was_not_shipped_for_blank(results):
    Path("rules").write_text("rule")
    benchmark = Benchmark([1], "", "cat ru$(echo les) && : INST", watch=False)
    assert benchmark.submit(results, "htcondor").wait(120).counts["error"] == 1


def test_limits_shuffling_and_checking_work_on_a_node(hidden, tmp_path):
    Path("1.cnf").write_text("p cnf 3 2\n1 2 0\n-1 3 0\n")
    script("check", 'grep -q SATISFIABLE "$1"')
    script("hog", "exec python3 -c 'import time; x = b\"x\" * (200 << 20); time.sleep(60)'")
    benchmark = Benchmark(
        "1.cnf",
        {"solves": "picosat", "spins": "sh -c 'while :; do :; done'", "hogs": "./hog"},
        timeout=60,
        cpu_timeout=1,
        memory_limit=100,
        shuffle=True,
        verify="./check OUTPUT",
    )
    experiment = benchmark.submit(tmp_path / "r", "htcondor")
    experiment.wait(120)

    runs = experiment.results().runs
    assert list(runs["status"]) == ["ok", "timeout", "memout"]
    assert list(runs["solved"]) == [True, False, False]
    assert not events(experiment, 12)


def test_unwatched_results_show_in_a_copy_without_htcondor(pool, results, tmp_path):
    experiment = naps(4, 0).submit(results, "htcondor")
    eventually(lambda: not pool.jobs(jobs_of(experiment)))
    shutil.copytree(results, tmp_path / "copy")
    before = {path: path.stat().st_mtime_ns for path in (tmp_path / "copy").rglob("*")}
    reader = (
        "import sys, subprocess; from abc_lab import Experiment\n"
        "import abc_lab.result_set; sys.modules['htcondor2'] = subprocess.run = None\n"
        "experiment = Experiment.open(sys.argv[1])\n"
        "print(experiment.wait(progress=False).state, experiment.results().runs['solved'].sum())"
    )
    for folder in (tmp_path / "copy", results):
        said = subprocess.run([sys.executable, "-c", reader, folder], capture_output=True)
        assert said.stdout == b"finished 4\n", said.stderr
    assert before == {path: path.stat().st_mtime_ns for path in (tmp_path / "copy").rglob("*")}


def test_a_thousand_runs_leave_few_files(results):
    benchmark = Benchmark("{1..500}", {"a": "echo", "b": "echo b"}, group_by=None)
    assert benchmark.submit(results, "htcondor").wait(200).counts["ok"] == 1000
    assert len(list(results.rglob("*"))) < 60


@pytest.mark.parametrize(
    ("configuration", "arguments", "expected"),
    [
        ("echo", {"environment": "ABC_LAB_PYTHON"}, "There is no Python 3.9 or newer"),
        ("no-such-solver", {}, "The program 'no-such-solver' was not found"),
        ("./script", {}, "needs /no/such/perl"),
        ("echo", {"cpu_model": "Z80"}, "cpu_model asks for 'Z80'"),
        ("echo", {"shared_filesystem": True}, "Submit with shared_filesystem=False"),
    ],
)
def test_an_unfit_node_gives_one_message_and_no_attempt(
    hidden, tmp_path, monkeypatch, configuration, arguments, expected
):
    monkeypatch.setenv("ABC_LAB_PYTHON", "/no/such/python")
    script("script", "").write_text("#!/no/such/perl\n")
    experiment = Benchmark([1, 2], configuration).submit(tmp_path / "r", "htcondor", **arguments)
    with pytest.raises(BackendError) as raised:
        experiment.wait(120)

    status = Experiment.open(tmp_path / "r").status()
    assert str(raised.value).count(expected) == 1
    assert (status.state, status.pending, len(status.problems)) == ("stopped", 2, 1)


def test_a_cpu_model_that_was_met_becomes_a_requirement(pool, results, tmp_path):
    first = naps(1, 0).submit(tmp_path / "first", "htcondor")
    first.wait(120)
    model = first.results().runs["cpu_model"][0]

    options = {"hold": True, "+Project": '"logic"', "Requirements": "Cpus > 0", "priority": 7}
    with pytest.warns(match="held"):
        second = naps(1, 0).submit(results, "htcondor", cpu_model=model, submit_options=options)
    (ad,) = pool.jobs(jobs_of(second), "Project", "JobPrio", "unparse(Requirements)")
    assert ad.startswith("logic 7 ") and "Cpus > 0" in ad
    assert "CpuModelNumber" in ad or os.uname().machine != "x86_64"
    pool.run("condor_release", "-constraint", jobs_of(second))
    assert second.wait(120).state == "finished"
