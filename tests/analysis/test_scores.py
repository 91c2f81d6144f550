from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from abc_lab import read_results
from abc_lab.analysis import scores as module
from abc_lab.errors import UsageError
from tests.analysis.frames import ERROR, T, results_from

TIMES = {"a": [10, 20, T, T], "b": [30, ERROR, 40, T], "c": [50, T, 60, T]}


def test_a_small_competition():
    table = results_from(TIMES, answers={"i1": "unsat"}).scores()
    assert list(table.index) == ["a", "b", "c", "VBS"]
    assert list(table["solved"]) == [2, 2, 2, 3]
    assert (list(table["sat"]), list(table["unsat"])) == ([1, 2, 2, 2], [1, 0, 0, 1])
    assert list(table["par"]) == [107.5, 117.5, 127.5, 67.5]
    assert list(table["unique"][:3]) == [1, 0, 0]
    assert "an error: 1 run under 'b'" in str(table)
    assert results_from(TIMES).scores(10).loc["a", "par"] == 507.5


def test_a_contribution_is_the_rise_of_the_vbs_without_it():
    table = results_from(TIMES).scores()
    for name in TIMES:
        without = results_from({other: TIMES[other] for other in TIMES if other != name}).scores()
        rise = without.loc["VBS", "par"] - table.loc["VBS", "par"]
        assert table.loc[name, "contribution"] == approx(rise)


def test_repetitions_are_averaged_and_bound_the_luck():
    table = results_from(
        {"a": [[10, T], [10, 30], [T, T]], "b": [[90, 90], [T, T], [T, T]]}
    ).scores()
    assert list(table.loc["a", ["solved_worst", "solved", "solved_best"]]) == [1, 1.5, 2]
    assert table.loc["VBS", "par"] == approx((90 + 20 + 200) / 3)


def test_differing_limits_are_judged_at_the_lowest():
    table = results_from({"a": [T], "b": [150]}, limit={"a": 100, "b": 300}).scores()
    assert (list(table["solved"]), list(table["par"])) == ([0, 0, 0], [200, 200, 200])


def test_intervals_are_seeded_and_match_the_normal_ones(monkeypatch):
    frame = results_from({"a": list(np.random.RandomState(1).uniform(1, 99, 300)) + [T] * 100})
    columns = ["solved_low", "solved_high", "par_low", "par_high"]
    first = frame.scores()[columns]
    pd.testing.assert_frame_equal(first, frame.scores()[columns])
    assert not first.equals(frame.scores(seed=2)[columns])
    assert list(first.loc["a"][:2]) == approx([300 - 17, 300 + 17], abs=1.5)
    monkeypatch.setattr(module, "_MOST_RESAMPLED", 10)
    assert list(frame.scores().loc["a", columns]) == approx(list(first.loc["a"]), rel=0.01)


def test_a_configuration_named_vbs_keeps_its_row():
    assert list(results_from({"VBS": [1], "a": [2]}).scores().index) == ["VBS", "a", "VBS*"]


@pytest.mark.parametrize("options", [{"k": 0}, {"k": "2"}, {"seed": -1}, {"alpha": 0}])
def test_bad_arguments(options):
    with pytest.raises(UsageError, match=next(iter(options))):
        results_from(TIMES).scores(**options)


def sheet(times):
    frame = pd.DataFrame(times).rename(index=lambda at: f"i{at}").rename_axis("instance")
    return read_results(frame.reset_index(), timeout=100)


def test_the_shifted_geometric_mean_charges_the_limit():
    table = sheet({"a": [0.5, 30], "b": [1.5, "timeout"]}).scores(shift=10)
    a, b = (10.5 * 40) ** 0.5 - 10, (11.5 * 110) ** 0.5 - 10
    assert list(table["sgm"]) == approx([a, b, a])
    assert list(table["sgm_ratio"]) == approx([1, b / a, 1])


@pytest.mark.parametrize("seed", range(3))
def test_a_portfolio_is_the_best_of_all_subsets(seed):
    times = pd.DataFrame(np.random.default_rng(seed).uniform(1, 99, (12, 8)), columns=[*"abcdefgh"])
    best = [
        min(times[list(subset)].min(axis=1).mean() for subset in combinations(times, size))
        for size in range(1, 9)
    ]
    assert list(sheet(times).portfolios(8)["par"]) == approx(best)
    assert "a, b, c, d, e, f, g, h" in repr(sheet(times).portfolios(8))
    with pytest.raises(UsageError, match="from 1 to 8"):
        sheet(times).portfolios(9)


def test_subsets_of_the_instances():
    results = sheet({"a": [1.5, 2.5, "timeout"], "b": [3.5, "timeout", "timeout"]})

    def kept(*names, instances):
        return list(results.select(names or None, instances=instances).runs["instance"].unique())

    assert kept(instances="solved by all") == ["i0"]
    assert kept(instances="solved by any") == kept("a", instances="solved by all") == ["i0", "i1"]
    assert kept(instances=["i2"]) == kept(instances=lambda name: name > "i1") == ["i2"]
    scores = results.select(instances="solved by all").scores()
    assert list(scores["par"]) == [1.5, 3.5, 1.5]
    assert "1 of 3 instances solved by all" in " ".join(scores.attrs["notes"])
    with pytest.raises(UsageError, match="solved by all"):
        kept(instances="solved by al")
    with pytest.raises(UsageError, match="No instance"):
        kept(instances=[])
