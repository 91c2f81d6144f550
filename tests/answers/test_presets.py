"""What takes the instance or a rival to judge, with real solvers. test_endings has the rest."""

from pathlib import Path

import pytest

from abc_lab import Benchmark, read_results
from tests.answers import problems
from tests.support import need

GAVE_UP = ("ok", "unknown")


def measured(instances, command, folder="out", **options):
    options = {"timeout": 120, "group_by": "instance"} | options
    experiment = Benchmark(instances, "", command, **options).submit(folder)
    experiment.wait(progress=False)
    assert experiment.status().counts == {
        status: (experiment.results().runs.status == status).sum()
        for status in experiment.status().counts
    }
    return experiment.results()


def check(results, suffix, answer, cost, hard):
    yes, no, tough = (results.run(f"{name}.{suffix}", "default") for name in ("yes", "no", "hard"))
    assert (yes.status, yes.answer, yes.objective, yes.solved) == ("ok", answer, cost, True)
    assert (no.status, no.answer, no.objective, no.solved) == ("ok", "unsat", None, True)
    assert (tough.status, tough.answer, tough.solved, tough.time) == (*hard, False, 120)
    assert results.notes == []


def test_minizinc_behind_a_wrapper_is_known_by_its_output(workdir):
    need("minizinc")
    problems.minizinc()
    Path("solve").write_text("#!/bin/sh\nexec minizinc --fzn-flags '-node 1000' \"$1\"\n")
    Path("solve").chmod(0o755)
    check(measured("*.mzn", "./solve INST", require_answer=True), "mzn", "sat", None, GAVE_UP)


def test_a_minizinc_solution_without_its_proof_solves_no_optimisation(workdir):
    need("minizinc")
    model = f"array[1..15] of var 1..15: x; {problems.DIFFERENT} solve minimize max(x);"
    problems.write(open_mzn=model, any_mzn="var 1..9: x; % solve minimize x;\nsolve satisfy;")
    runs = measured("*.mzn", "minizinc --fzn-flags '-node 1000' INST").runs
    assert (runs.answer.tolist(), runs.solved.tolist()) == (["sat", "sat"], [True, False])


def test_a_minizinc_maximisation(workdir):
    need("minizinc")
    problems.write(a_mzn="var 1..9: x; var 1..9: y; constraint x + y <= 12; solve maximize x * y;")
    solve = "minizinc --output-objective --output-mode dzn -a CONF INST"
    configurations = {"whole": "", "short": "--fzn-flags '-node 8'"}
    Benchmark("a.mzn", configurations, solve).submit("out").wait(progress=False)
    results = read_results("out")
    whole, short = (results.run("a.mzn", name) for name in configurations)
    assert (whole.answer, whole.trajectory[-1][1], whole.solved) == ("optimum", 36, True)
    assert (short.answer, short.solved) == ("sat", False) and int(short.objective) < 36
    assert not results.answers.alarm
    turned = results.reread(attributes={"a": {"maximize": False}})
    assert "set maximize=True" in turned.answers.notes[0]


def test_an_lp_file_that_maximises_says_so_itself(workdir):
    need("cbc")
    model = (
        "\\ made up\nMaximize\n obj: 3 x + 2 y\nSubject To\n c: x + y <= 4.5\nGeneral\n x y\nEnd\n"
    )
    problems.write(a_lp=model)
    configurations = {"cbc": "cbc INST solve", "poor": "echo 'Objective value: 8'; : INST"}
    Benchmark("a.lp", configurations, "CONF").submit("out").wait(progress=False)
    results = read_results("out")
    assert results.best_costs()["cost"].tolist() == [12] and not results.answers.alarm


def test_each_minizinc_model_has_its_own_direction(workdir):
    need("minizinc")
    model = "var 1..100: x; solve :: int_search([x], input_order, indomain_{}) {} x;"
    problems.write(up_mzn=model.format("min", "maximize"), down_mzn=model.format("max", "minimize"))
    solve = "minizinc --output-objective --output-mode dzn -a --fzn-flags '-node CONF' INST"
    Benchmark("*.mzn", {"good": "180", "poor": "20"}, solve).submit("out").wait(progress=False)
    results = read_results("out")
    assert results.quality()["best"].tolist() == [2, 0]
    assert results.compare(value="cost").wins == 2
    results.save()
    assert read_results("out/runs.csv").quality()["best"].tolist() == [2, 0]
    assert results.best_costs({"up": 50, "down": 1})["improved"].to_dict() == {
        "down.mzn": False,
        "up.mzn": True,
    }
    assert "higher is better" in results.plot_anytime("up.mzn").axes[0].get_ylabel()
    poor, good = (results.select([name]).rename({name: "a"}) for name in ("poor", "good"))
    assert poor.changes_from(good).frame["change"].tolist() == ["worse cost"] * 2


@pytest.mark.parametrize(
    ("printed", "status", "answer"),
    [
        ("echo INCOHERENT", "ok", "unsat"),
        ("echo '% SZS status GaveUp for x'; exit 1", "ok", "unknown"),
        ("echo '% SZS status MemoryOut for x'; exit 1", "memout", None),
        ("echo '% SZS status InputError for x'", "error", None),
        ("echo '% SZS status Theorem for x'; kill -SEGV $$", "error", "unsat"),
        ("echo =====ERROR=====", "error", None),
        ("echo 's SATISFIABLE'; exit 15", "error", "sat"),
        ("echo ----------", "ok", None),
    ],
)
def test_lines_of_tools_that_no_distribution_has(workdir, printed, status, answer):
    run = measured([1], f": INST; {printed}").run(1, "default")
    assert (run.status, run.answer) == (status, answer)


def test_optima_within_a_mip_solvers_tolerance_agree(workdir):
    def said(*costs):
        lines = "echo 'Result - Optimal solution found'; echo 'Objective value:   CONF'; : INST"
        Benchmark([1], list(costs), lines, answers="mip").submit(costs[1]).wait(progress=False)
        return read_results(costs[1]).answers.alarm

    assert not said("1000.00000000", "999.99999871")
    assert said("1000.00000000", "999")
