"""Shrinking instances on which a solver fails."""

import gzip
import subprocess
import sys
from pathlib import Path

import pytest

from abc_lab import AbcLabError, Benchmark
from tests.bisection.solvers import formula, repository, solver
from tests.running import run, script
from tests.support import need

# It crashes on a text that holds both of its arguments.
FRAGILE = 'zgrep -q -e "$1" "$3" && zgrep -q -e "$2" "$3" && kill -SEGV $$; echo s UNKNOWN'


def reduced(name, text, *triggers):
    Path(name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    script("fragile", FRAGILE)
    return run([name], {"new": f"./fragile {' '.join(triggers)}"}).reduce(name, "new")


def test_700_clauses_that_a_commit_gets_wrong_shrink_to_under_20(workdir, monkeypatch):
    need("cadical")
    monkeypatch.setenv("XDG_CACHE_HOME", str(workdir / "cache"))
    repository(1, lambda n: {"wrong": 1})
    formula("big.cnf", clauses=700, long_clause=True)
    experiment = run(["big.cnf"], {"new": solver(), "cadical": "cadical"})
    small = experiment.reduce("big.cnf", "new")
    header, *clauses = small.read_text().splitlines()
    assert header == f"p cnf 30 {len(clauses)}"
    assert len(clauses) < 20
    again = run([small], {"new": solver(), "cadical": "cadical"}, folder="again").results()
    assert list(again.runs["wrong"]) == [True, False]
    with pytest.raises(AbcLabError, match="neither crashes"):
        experiment.reduce("big.cnf", "cadical")


def test_wcnf_keeps_its_weights_its_header_and_its_compression(workdir):
    text = "p wcnf 99 4 50\n50 1 77 0\n3 2\n-3 0\n7 4 88 5 0\n1 6 0\n"
    small = reduced("a.wcnf.gz", text, "77", "88")
    assert small.name == "a.wcnf.gz"
    assert gzip.decompress(small.read_bytes()) == b"p wcnf 99 2 50\n50 77 0\n7 88 0\n"


def test_opb_loses_terms_and_constraints(workdir):
    text = "* #variable= 9 #constraint= 2\nmin: +1 x1 +2 x7 ;\n+1 x2 >= 1 ;\n+3 x3 -2 x8 >= 1 ;\n"
    small = reduced("a.opb", text, "x7", "x8").read_text()
    assert small == "* #variable= 9 #constraint= 1\nmin: +2 x7 ;\n-2 x8 >= 1 ;\n"


def test_other_text_loses_lines_and_the_command_prints_the_path(workdir):
    Path("a.lp").write_text("".join(f"fact({n}).\n" for n in range(10, 40)))
    script("fragile", FRAGILE)
    run(["a.lp"], {"new": "./fragile 13 31"})
    command = [sys.executable, "-m", "abc_lab", "reduce", "out", "a.lp", "new"]
    small = Path(subprocess.check_output(command, text=True).strip())
    assert small.read_text() == "fact(13).\nfact(31).\n"


def test_a_crash_on_an_empty_file_is_not_taken_for_the_same(workdir):
    Path("a.lp").write_text("one\ntwo\nthree\n")
    script("fragile", "[ -s $1 ] && ! grep -q two $1 || kill -SEGV $$")
    assert run(["a.lp"], {"new": "./fragile"}).reduce("a.lp", "new").read_text() == "two\n"


def test_smt_lib_loses_parts_of_a_line(workdir):
    text = "(declare-const x Int)(assert (< (div x 77) 5))\n"
    small = reduced("a.smt2", text, "div", "div").read_text()
    assert "div" in small
    assert small.count("(") == small.count(")") <= 3


def test_a_spent_budget_keeps_the_best_so_far(workdir, capsys):
    Path("a.txt").write_text("".join(f"{n}\n" for n in range(3000)))
    script("picky", '[ $(grep -c 7 "$1") -gt 500 ] && exit 9; exit 0')
    small = run(["a.txt"], {"new": "./picky"}).reduce("a.txt", "new", budget=3)
    assert "budget" in capsys.readouterr().err
    assert subprocess.run(["./picky", small]).returncode == 9


def test_an_answer_that_only_expected_refutes_cannot_be_followed(workdir):
    Path("a.cnf").write_text("p cnf 1 1\n1 0\n")
    script("liar", "echo s UNSATISFIABLE")
    experiment = Benchmark("a.cnf", "./liar", expected={"a.cnf": "sat"}).submit()
    experiment.wait(progress=False)
    with pytest.raises(AbcLabError, match="needs a refuted model"):
        experiment.reduce("a.cnf", "./liar")
