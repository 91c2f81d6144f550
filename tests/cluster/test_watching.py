"""What the watcher prevents, on every backend: stale results, and overwritten files."""

import os
import subprocess
from pathlib import Path

import pytest

from abc_lab import Benchmark
from abc_lab.backends import staging
from abc_lab.errors import BackendError
from tests.cluster.support import script
from tests.running import eventually
from tests.support import need

pytestmark = pytest.mark.usefixtures("workdir")


def shared(backend, **more):
    """The arguments with which two runs at a time see the working directory."""
    options = {"local": {"workers": 2}, "htcondor": {"shared_filesystem": True}, "slurm": {}}
    return {"backend": backend, **options[backend], **more}


def finished(benchmark, results, **options):
    experiment = benchmark.submit(results, **options)
    experiment.wait(timeout=300, progress=False)
    return experiment.results()


def build(path, source, *flags):
    subprocess.run(["gcc", "-xc", "-", "-o", path, *flags], input=source.encode(), check=True)


def build_solver(path, word):
    build(path, f'int puts(const char *); int main() {{ puts("{word}"); }}', "-static")


def build_library(word):
    build("libword.so", f'const char *word() {{ return "{word}"; }}', "-shared", "-fPIC")


def test_a_change_repeats_exactly_the_runs_that_loaded_the_file(
    backend, results, monkeypatch, capsys
):
    need("gcc", "clingo")
    python = "/usr/bin/python3"
    for folder in ("package", "rules"):
        Path(folder).mkdir()

    def write(word):
        build_solver("binary", word)
        build_library(word)
        Path("helper.py").write_text(f"WORD = {word!r}")
        Path("package/__main__.py").write_text(f"print({word!r})")
        Path("included.lp").write_text(f"{word}.")
        Path("rules/a.txt").write_text(word)
        monkeypatch.setenv("SOLVER_WORD", word)

    write("old")
    linked = "int puts(const char *); const char *word(); int main() { puts(word()); }"
    build("linked", linked, "-L.", "-lword", "-Wl,-rpath,$ORIGIN")
    Path("main.py").write_text("import helper; print(helper.WORD)")
    Path("main.lp").write_text('#include "included.lp".')
    configurations = {
        "binary": f"./{script('wrapper', 'exec ./binary')}",
        "libword.so": "./linked",
        "helper.py": f"{python} main.py",
        "package/__main__.py": f"{python} -m package",
        "included.lp": "clingo -V0 main.lp -c n=INST",
        "rules/a.txt": f"./{script('reader', 'cat $1/*')} rules",
        "$SOLVER_WORD": f"./{script('teller', 'echo $SOLVER_WORD')}",
        "rival": f"./{script('rival', 'echo old')}",
    }
    commands = {
        name: f"{text} INST".replace("INST INST", "INST") for name, text in configurations.items()
    }
    benchmark = Benchmark([1, 2], commands, "CONF", answers="none", ok_exit_codes=[0, 10, 30])
    options = shared(backend, **{} if backend == "local" else {"environment": ["SOLVER_WORD"]})

    def words():
        measured = finished(benchmark, results, **options)
        return {name: measured.run(2, name).stdout.split()[0] for name in configurations}, measured

    said, measured = words()
    assert said == dict.fromkeys(configurations, "old")
    assert {"wrapper", "binary"} <= set(measured.run(1, "binary").inputs)
    assert "binary" not in measured.run(1, "rival").inputs
    capsys.readouterr()
    benchmark.submit(results, **options)
    assert "Nothing to run" in capsys.readouterr().err

    write("newer")
    assert words()[0] == dict.fromkeys(configurations, "newer") | {"rival": "old"}
    announced = capsys.readouterr().err
    assert "Started 14 of 16 runs" in announced
    assert all(f"2: {name} changed" in announced for name in list(configurations)[:-1])


def test_what_job_setup_puts_on_the_path_counts(cluster, results, tmp_path_factory, capsys):
    tools = tmp_path_factory.mktemp("tools")
    for folder in (tools.parent.parent, tools.parent, tools):
        folder.chmod(0o755)
    benchmark = Benchmark([1], {"new": "loaded-solver", "rival": "echo"})

    def said(version):
        setup = f"export PATH={tools}/{version}:$PATH"
        measured = finished(benchmark, results, backend=cluster, job_setup=setup)
        return measured.run(1, "new").stdout

    script(tools / "1/loaded-solver", "echo first")
    assert said(1) == "first\n"
    script(tools / "1/loaded-solver", "echo rebuilt")
    script(tools / "2/loaded-solver", "echo second")
    assert said(1) == "rebuilt\n"
    assert said(2) == "second\n"
    announced = capsys.readouterr().err
    assert f"1: {tools}/1/loaded-solver changed" in announced
    assert "Started 1 of 2 runs (1: job_setup changed" in announced


def test_a_binary_replaced_in_mid_experiment_mixes_no_versions(backend, results, one_job):
    script("solver", "echo old")
    wait = "touch reached; until [ -e go ]; do sleep 0.05; done"
    script("wrapper", f'[ "$1" = 2 ] && {{ {wait}; }}\n./solver')
    benchmark = Benchmark([1, 2, 3], "./wrapper")
    options = shared(backend) | ({"workers": 1} if backend == "local" else {})
    experiment = benchmark.submit(results, **options)
    eventually(Path("reached").exists)
    script("solver", "echo new")
    Path("go").touch()
    with pytest.raises(BackendError, match="solver changed"):
        experiment.wait(timeout=300, progress=False)
    assert experiment.results().runs.status.tolist() == ["ok", "pending", "pending"]
    measured = finished(benchmark, results, **options)
    assert [measured.run(n, "./wrapper").stdout for n in (1, 2, 3)] == ["new\n"] * 3


def test_runs_that_write_one_name_are_kept_apart_and_stay_side_by_side(
    backend, results, monkeypatch
):
    need("minisat")
    monkeypatch.setattr(staging, "_SHORTEST_JOB_SECONDS", 1e-9)
    formulas = {"sat": "p cnf 1 1\n1 0\n", "unsat": "p cnf 1 2\n1 0\n-1 0\n"}
    answers = ["sat", "unsat"] * 2
    for folder in ("cnf", "proofs", "arrived"):
        Path(folder).mkdir()
    for number, answer in enumerate(answers):
        Path(f"cnf/{number}.cnf").write_text(formulas[answer])
    Path("undeclared.txt").write_text("c undeclared\n")
    # No run goes on until two have written tmp.cnf, which they cannot if they take turns.
    script(
        "wrapper",
        "cp $1 tmp.cnf; name=$(basename $1); touch arrived/$name\n"
        "until [ $(ls arrived | wc -l) -gt 1 ]; do sleep 0.2; done\n"
        "cat undeclared.txt; echo $1 >proofs/$name.drat; echo $1 >$name.log; minisat tmp.cnf",
    )
    benchmark = Benchmark("cnf/*.cnf", "./wrapper", timeout=250)
    measured = finished(benchmark, results, **shared(backend))
    assert measured.runs.answer.tolist() == answers
    for number in range(len(answers)):
        name = f"cnf/{number}.cnf"
        assert measured.run(name, "./wrapper").stdout.startswith("c undeclared")
        assert Path(f"proofs/{number}.cnf.drat").read_text() == f"{name}\n"
        assert Path(f"{number}.cnf.log").read_text() == f"{name}\n"
    eventually(lambda: not [name for name in os.listdir() if name.startswith(".")])
    benchmark.submit(results, **shared(backend))
    assert len(os.listdir(results / "submissions")) == 1
