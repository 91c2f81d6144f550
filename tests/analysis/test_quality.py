import shutil
import subprocess
import sys

import pandas as pd
import pytest
from pytest import approx

from abc_lab import Benchmark, read_results
from abc_lab.analysis.costs import gap, score
from abc_lab.errors import UsageError
from abc_lab.results.costs import parse_cost
from tests.analysis.frames import altered
from tests.support import ROOT, missing, shared_data

PUBLISHED = {
    "TT-Open-WBO": 0.808,
    "SATLike-cw": 0.802,
    "Open-WBO-Inc-complete": 0.769,
    "Loandra": 0.741,
    "Open-WBO-Inc-satlike": 0.735,
    "SATLike-c": 0.735,
    "Open-WBO-Inc-satlike19": 0.700,
    "sls-mcs2": 0.684,
    "sls-mcs": 0.636,
    "StableResolver": 0.548,
}


def sheet(folder, **costs):
    rows = [(f"i{n}", name, cost) for name, own in costs.items() for n, cost in enumerate(own)]
    frame = pd.DataFrame(rows, columns=["instance", "configuration", "cost"], dtype=object)
    frame.to_csv(folder / "costs.csv", index=False)
    return read_results(folder / "costs.csv")


def test_all_scores_of_the_maxsat_evaluation_2020():
    results = read_results(shared_data("maxsat2020/costs.csv"))
    table = results.quality(shared_data("maxsat2020/best_known.csv"))
    assert table["score"].round(3).to_dict() == PUBLISHED
    assert table["primal_integral"].isna().all()


@pytest.mark.parametrize(
    ("cost", "best", "expected"),
    [("0", "0", 0), ("5", "-5", 1), ("5", "0", 1), ("-8", "-10", 0.2), ("1 20", "1 10", 0.5)],
)
def test_the_gap(cost, best, expected):
    assert gap(parse_cost(cost), parse_cost(best)) == expected
    assert (gap(None, parse_cost(best)), score(None, parse_cost(best))) == (1, 0)


def test_costs_are_exact_and_levels_compare_in_order(tmp_path):
    results = sheet(tmp_path, a=[2**60, "1 900"], b=[2**60 + 1, "2 5"])
    assert list(results.quality()["best"]) == [2, 0]
    assert list(results.best_costs()["cost"]) == [2**60, (1, 900)]
    assert results.compare(value="cost").wins == 2
    assert list(results.reread(maximize=True).quality()["best"]) == [0, 2]


def test_maximising_mirrors_the_score(tmp_path):
    table = sheet(tmp_path, a=[16], b=[10]).reread(maximize=True).quality()
    assert list(table["score"]) == approx([1, 11 / 17]) and list(table["gap"]) == [0, 0.375]


def test_a_negative_cost_leaves_no_score_and_says_so(tmp_path):
    table = sheet(tmp_path, a=[-10, 3], b=[None, 3]).quality()
    assert table["score"].isna().all() and list(table["gap"]) == [0, 0.5]
    assert "undefined for negative costs" in " ".join(table.attrs["notes"])


def test_best_known_costs_and_where_a_run_beat_them(tmp_path):
    results, known = sheet(tmp_path, a=[9, 19, 5], b=[12, 39, 5]), {"i0": 10, "i1": 9}
    table = results.quality(known)
    assert list(table["score"]) == approx([(1 + 0.5 + 1) / 3, (10 / 13 + 0.25 + 1) / 3])
    notes = " ".join(table.attrs["notes"])
    assert "beat the best known cost on 1 instance ('i0')" in notes and "instance ('i2')" in notes
    assert results.best_costs(known).loc["i0"].tolist() == [9, ["a"], 10, True]
    with pytest.raises(UsageError, match="No name among the best known"):
        results.quality({"other": 1})
    with pytest.raises(UsageError, match="has 2 levels"):
        results.quality({"i0": (1, 2)})


def test_no_solution_is_worse_than_any(tmp_path):
    results = sheet(tmp_path, a=[5, *[None] * 9], b=[5, *[10**9] * 9])
    assert list(results.rank(value="cost").index) == ["b", "a"]
    comparison = results.compare("a", "b", value="cost")
    assert comparison.summary.startswith("b is significantly better in cost than a")
    assert comparison.frame.loc["i1", ["first_median", "second_median"]].tolist() == [None, 10**9]
    with pytest.raises(UsageError, match="quality"):
        results.rank()


def test_borda_points_go_by_cost_then_proof_then_whole_seconds(tmp_path):
    (tmp_path / "runs.csv").write_text(
        "instance,configuration,status,answer,wall_time,cost\n"
        "p,a,ok,optimum,1.9,5\np,b,ok,optimum,3.2,5\np,c,timeout,sat,10,5\n"
        "q,a,timeout,,10,\nq,b,timeout,,10,\nq,c,timeout,sat,10,7\n"
        "none,a,ok,unsat,1,\nnone,b,ok,unsat,1,\nnone,c,timeout,,10,\n"
    )
    results = read_results(tmp_path / "runs.csv", timeout=10)
    table = results.quality()
    assert list(table["borda"]) == [1.75, 1.25, 2]
    assert "Left out for being solved with no cost" in " ".join(table.attrs["notes"])
    for timed in (results.rank().attrs["notes"], results.compare().notes):
        assert "only their times count" in " ".join(timed)


@pytest.fixture
def worked_example(workdir):
    """A real run, with its costs moved to exactly the moments of the example."""
    (workdir / "p").write_text("o 40\no 20\no 16\ns SATISFIABLE\n")
    experiment = Benchmark(["p"], {"a": "cat"}, timeout=10).submit("results")
    experiment.wait()

    def at_the_limit(runs):
        runs["status"] = runs["status"].mask([True], "timeout")
        return runs.assign(wall_time=10.0, costs=pd.Categorical(["1 40;2 20;6 16"]))

    return altered(experiment.results(), at_the_limit)


def test_the_worked_example(worked_example):
    row = worked_example.quality({"p": 10}).loc["a"]
    assert list(row[:3]) == approx([11 / 17, 0.375, 5.25])
    lower = worked_example.reread(timeout=5)
    assert lower.best_costs()["cost"].tolist() == [20]
    assert lower.quality({"p": 10}).loc["a", "primal_integral"] == approx(3.25)


def test_the_anytime_plots_step_at_each_cost(worked_example):
    def curve(*instance, **options):
        figure = worked_example.plot_anytime(*instance, best_known={"p": 10}, log=False, **options)
        return figure.axes[0].lines[-1].get_xydata().tolist()

    assert curve("p") == [[1, 40], [2, 20], [6, 16], [10, 16]]
    assert curve(value="gap") == [[0, 1], [1, 0.75], [2, 0.5], [6, 0.375], [10, 0.375]]


def test_the_example_with_clingo(workdir):
    if subprocess.run([sys.executable, "-c", "import clingo"]).returncode:
        missing("needs the extra `examples`")
    generated = shutil.ignore_patterns("instances", "results")
    shutil.copytree(ROOT / "examples/touring", ".", dirs_exist_ok=True, ignore=generated)
    subprocess.run([sys.executable, "-m", "abc_lab", "run", "touring.ipynb"], check=True)
    results = read_results("results")
    table = results.quality()
    assert table.notna().all(axis=None) and 0 < table["score"].max() <= 1
    assert not results.answers.alarm
    costs = [
        cost for _, cost in results.run("instances/tour_8_1.lp", "branch and bound").trajectory
    ]
    assert len(costs) > 1 and costs == sorted(costs, reverse=True)
