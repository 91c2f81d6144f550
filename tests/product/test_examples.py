"""The examples and the template, run as their users run them, with real solvers."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

from abc_lab import read_results
from tests.support import ROOT, missing, need

pytestmark = pytest.mark.usefixtures("workdir")


def run_example(name):
    generated = shutil.ignore_patterns("instances", "results")
    shutil.copytree(ROOT / "examples" / name, ".", dirs_exist_ok=True, ignore=generated)
    subprocess.run([sys.executable, "-m", "abc_lab", "run", f"{name}.ipynb"], check=True)
    assert Path("results/table.tex").exists()
    return read_results("results")


def papermill(*parameters):
    template = ROOT / "templates" / "benchmark.ipynb"
    pairs = zip(parameters[::2], parameters[1::2], strict=True)
    options = [word for name, value in pairs for word in ("-p", name, value)]
    command = [sys.executable, "-m", "papermill", template, "out.ipynb", *options]
    return subprocess.run(command, capture_output=True, text=True)


def test_coloring():
    if subprocess.run([sys.executable, "-c", "import clingo"]).returncode:
        missing("needs the extra `examples`")
    runs = run_example("coloring").runs
    assert set(runs.status) == {"ok", "timeout"}
    assert runs.query("group == '10'").solved.all()
    assert (runs.query("group == '30' and configuration == 'all'").status == "timeout").all()


def test_sat():
    need("minisat", "cadical", "picosat")
    runs = run_example("sat").runs
    assert len(runs) == 36 and runs.solved.all()
    assert set(runs.answer) == {"sat", "unsat"}
    assert (runs.groupby("instance").answer.nunique() == 1).all()


def test_smt():
    need("z3")
    runs = run_example("smt").runs.query("solved")
    assert len(runs) >= 8 and (runs.steps > 0).all()
    assert (
        runs.answer == runs.instance.str.extract(r"_(\w*sat)\.")[0].str.split("_").str[-1]
    ).all()


def test_from_papermill_to_a_compiled_page():
    need("minisat", "picosat", "pdflatex", "pdftotext")
    Path("cnf").mkdir()
    for holes in (4, 13):
        Path(f"cnf/hole_{holes}.cnf").write_text(pigeonhole(holes))
    parameters = ["instances", "cnf/*.cnf", "configurations", "minisat;picosat"]
    ran = papermill(*parameters, "timeout", "1", "output_dir", "out")
    assert ran.returncode == 0, ran.stderr
    for name in ("runs.csv", "instances.csv", "table.csv", "table.dat", "table.tex"):
        assert Path("out", name).stat().st_size
    Path("paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}"
        r"Text.\input{out/table.tex}\end{document}"
    )
    subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], check=True, capture_output=True)
    page = subprocess.check_output(["pdftotext", "-layout", "paper.pdf", "-"], text=True)
    timed_out = r"1\.00+ \(1\)"  # a fast machine's small times bring more decimals
    assert re.search(rf"13 \(1\) {timed_out} {timed_out}", " ".join(page.split()))
    shown = str([cell.get("outputs") for cell in nbformat.read("out.ipynb", 4).cells])
    assert re.search(timed_out, shown) and "minisat cnf/hole_4.cnf" in shown


def test_a_misspelt_parameter_fails_before_anything_runs():
    ran = papermill("timeuot", "1")
    assert ran.returncode == 1 and "Did you mean 'timeout'?" in ran.stderr
    assert not Path("results").exists()


def pigeonhole(holes):
    pigeons = [[p * holes + h + 1 for h in range(holes)] for p in range(holes + 1)]
    clashes = [
        [-one[h], -other[h]]
        for at, one in enumerate(pigeons)
        for other in pigeons[:at]
        for h in range(holes)
    ]
    lines = [" ".join(map(str, [*clause, 0])) for clause in pigeons + clashes]
    return "\n".join([f"p cnf {holes * (holes + 1)} {len(lines)}", *lines, ""])


def test_minizinc():
    need("minizinc")
    results = run_example("minizinc")
    assert set(results.runs.query("group == '60'").status) == {"timeout"}
    assert not results.answers.alarm
    assert results.quality()["gap"].idxmin() == "take first"
