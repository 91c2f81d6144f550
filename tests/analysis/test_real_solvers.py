import gzip
import re
import sys

import nbformat
import papermill
import pytest

from abc_lab import Benchmark, read_results
from abc_lab.errors import AbcLabWarning
from tests.analysis.test_shuffle import shuffled, three_sat
from tests.support import ROOT, need

SAT, UNSAT = "p cnf 3 3\n1 0\n-2 0\n-1 3 0\n", "p cnf 1 2\n1 0\n-1 0\n"
CHECK_MODEL = """
import sys
formula, output = (open(name).read().splitlines() for name in sys.argv[1:])
model = {word for line in output if line[0] == "v" for word in line.split()[1:]}
clauses = [set(line.split()[:-1]) for line in formula[1:]]
sys.exit("s SATISFIABLE" in output and not all(clause & model for clause in clauses))
"""


def run(folder="results", **definition):
    experiment = Benchmark(**definition).submit(folder, workers=1)
    experiment.wait(progress=False)
    return experiment.results()


def flagged(results):
    columns = ["instance", "configuration", "verdict"]
    return set(results.answers.frame[columns].itertuples(index=False, name=None))


@pytest.fixture
def formulas(workdir):
    need("picosat")
    (workdir / "sat.cnf").write_text(SAT)
    (workdir / "unsat.cnf").write_text(UNSAT)


def test_minisat_equals_itself_and_beats_a_weakened_minisat(workdir):
    need("minisat")
    for size in (180, 185, 190):
        (workdir / f"{size}.cnf").write_bytes(three_sat(size, int(4.6 * size)))
    results = run(
        instances="*.cnf",
        configurations={"minisat": "", "again": "", "weak": "-rnd-freq=0.9"},
        combine="minisat CONF INST",
        cpu_timeout=0.4,
        clock="cpu",
        shuffle=True,
        repetitions=6,
    )
    # Real times are not seeded, so at the usual level this test would fail now and then.
    options = {"min_time": 0, "alpha": 0.001}
    assert results.compare("minisat", "again", **options).winner is None
    assert results.compare("weak", "minisat", **options).winner == "minisat"
    ranking = results.rank(**options)
    assert (ranking.index[-1], list(ranking["tied_with_next"])) == ("weak", [True, False, False])
    assert not results.answers.alarm


def test_every_configuration_gets_the_same_variants_and_none_is_left(workdir):
    formula = three_sat(10, 20)
    (workdir / "f.cnf.gz").write_bytes(gzip.compress(formula))
    results = run(
        instances="*.gz",
        configurations={"a": "", "b": ""},
        combine="cat INST; echo INST >&2",
        shuffle=True,
        repetitions=2,
    )
    for configuration, seed in (("a", 1), ("a", 2), ("b", 1), ("b", 2)):
        each = results.run("f.cnf.gz", configuration, seed)
        assert each.stdout == shuffled(formula, seed).decode()
        assert not (workdir / each.stderr.strip()).exists()


def test_a_file_that_cannot_be_shuffled_is_an_error_with_its_cause(workdir):
    (workdir / "f.cnf").write_text("p cnf 1 2\n1 0\n")
    results = run(instances="f.cnf", configurations="cat", shuffle=True, repetitions=2)
    assert "declares 2 clauses" in results.errors().to_csv()


def test_repetitions_that_vary_nothing_are_warned_of(formulas):
    with pytest.warns(AbcLabWarning, match="vary nothing"):
        run(instances="sat.cnf", configurations="picosat", repetitions=2)


def test_a_liar_is_disputed_until_the_answers_are_known(formulas):
    definition = {
        "instances": "*.cnf",
        "configurations": {"picosat": "picosat -n", "liar": "echo s UNSATISFIABLE; :"},
    }
    disputed = run(**definition)
    assert flagged(disputed) == {("sat.cnf", name, "disputed") for name in ("picosat", "liar")}
    assert "unsolved until that is settled" in " ".join(disputed.scores().notes)
    run(**definition, expected={"sat.cnf": "sat"})
    settled = read_results("results")
    assert flagged(settled) == {("sat.cnf", "liar", "wrong")}
    assert list(settled.scores()["solved"]) == [2, 1, 2]
    assert "'liar' gave 1 wrong answer" in str(settled.aggregate())


def test_verify_checks_the_model_against_the_shuffled_formula(formulas, workdir):
    (workdir / "check.py").write_text(CHECK_MODEL)
    results = run(
        instances="*.cnf",
        configurations={
            "picosat": "picosat",
            "yes": "echo s SATISFIABLE; echo v 1 2 3 0; :",
            "no": "echo s UNSATISFIABLE; :",
        },
        verify=f"{sys.executable} check.py INST OUTPUT",
        shuffle=True,
        repetitions=2,
    )
    assert flagged(results) == {
        ("sat.cnf", "yes", "wrong"),
        ("unsat.cnf", "yes", "wrong"),
        ("sat.cnf", "no", "wrong"),
    }


def test_a_generator_may_make_another_problem_for_each_seed(formulas):
    results = run(
        instances=[1],
        configurations="picosat",
        prepare="if [ SEED = INST ]; then cat sat.cnf; else cat unsat.cnf; fi",
        repetitions=2,
    )
    assert list(results.runs["answer"]) == ["sat", "unsat"]
    assert not results.answers.alarm


def test_the_template_runs(workdir):
    parameters = {
        "instances": [1, 2],
        "configurations": {"1": "true SEED", "2": "sleep 0.05; true"},
        "repetitions": 5,
        "min_time": 0,
        "first": 2,
    }
    papermill.execute_notebook(
        ROOT / "templates/compare.ipynb", "out.ipynb", parameters, progress_bar=False
    )
    cells = nbformat.read("out.ipynb", 4).cells
    shown = [output.get("data", {}) for cell in cells for output in cell.get("outputs", [])]
    assert sum("image/png" in data for data in shown) == 4
    verdict = re.compile("1 was faster than 2 on these 2 instances|between 2 and 1")
    assert any(verdict.search(data.get("text/plain", "")) for data in shown)
    assert (workdir / "results/compare/table.tex").exists()
