import numpy as np
import pytest
from pytest import approx

from abc_lab.analysis.basis import holm
from abc_lab.analysis.comparison import tiers_and_weights
from abc_lab.errors import UsageError
from tests.analysis.frames import PENDING, T, results_from


def rank(times, **options):
    return results_from(times).rank(**options)


def test_the_worked_example():
    chances = [
        [0.5, 0.320, 0.140, 0.141],
        [0.680, 0.5, 0.239, 0.239],
        [0.860, 0.761, 0.5, 0.506],
        [0.859, 0.761, 0.494, 0.5],
    ]
    tiers, weights = tiers_and_weights(np.array(chances))
    assert list(tiers) == [1, 1, 1, 1]
    assert list(weights) == approx([0.125558, 0.196462, 0.340182, 0.337799], abs=5e-7)


def test_holm():
    corrected = holm(np.array([0.01, np.nan, 0.04, 0.03, 0.005, 0.9]))
    assert list(corrected) == approx([0.04, np.nan, 0.09, 0.09, 0.025, 0.9], nan_ok=True)


def test_configurations_that_never_win_form_lower_tiers():
    ranking = rank({"slow": [9, 9, 9], "b": [1, 2, 2], "a": [2, 1, 1], "fails": [T, T, T]})
    assert list(ranking.index) == ["a", "b", "slow", "fails"]
    assert list(ranking["tier"]) == [1, 1, 2, 3]
    assert list(ranking.groupby("tier")["weight"].sum()) == approx([1, 1, 1])


def test_neighbours_that_cannot_be_told_apart_are_marked():
    ranking = rank({"a": [1, 1, 2] * 4, "b": [2, 2, 1] * 4, "c": [5] * 12})
    assert list(ranking["tied_with_next"]) == [True, False, False]
    assert ranking.loc["b", "p_next"] == approx(3 * 2 / 2**12)


@pytest.mark.parametrize(("copies", "verdict"), [(1, "It does not hold"), (30, "It holds")])
def test_a_cycle_is_marked_and_named(copies, verdict):
    times = {"a": [1, 3, 2], "b": [2, 1, 3], "c": [3, 2, 1], "d": [9, 9, 9]}
    ranking = rank({name: each * copies for name, each in times.items()})
    assert list(ranking["cycle"]) == [1, 1, 1, 0]
    assert list(ranking["rank"]) == [1, 1, 1, 4]
    assert f"'a', 'b', 'c', who beat each other in turn. {verdict}" in " ".join(
        ranking.attrs["notes"]
    )


def test_each_pair_is_what_compare_gives():
    times = np.random.RandomState(1).uniform(1, 40, (3, 6, 5)) * [[[1]], [[2]], [[4]]]
    results = results_from(
        {name: list(each) for name, each in zip("cab", times, strict=True)},
        limit={"c": 40, "a": 80, "b": 160},
    )
    pairwise = results.pairwise()
    for first, second in ("ab", "ba", "bc", "ca"):
        alone = results.compare(first, second)
        assert pairwise.pi.loc[first, second] == approx(alone.pi)
        assert pairwise.r.loc[first, second] == approx(alone.r)
        assert 0.999 <= pairwise.p.loc[first, second] / alone.evidence[1] <= 3.001


def test_pairs_with_nothing_kept_are_even():
    ranking = rank({"a": [0.01], "b": [0.02]})
    assert list(ranking["rank"]) == [1, 1]
    assert "Counted as even: 1 pair" in " ".join(ranking.attrs["notes"])


def test_it_says_where_no_lead_can_be_significant():
    ranking = rank({"a": [[1, 2, 3, 4, 5]] * 3, "b": [[6, 7, 8, 9, 10]] * 3})
    assert ranking.loc["a", "tied_with_next"]
    assert "On these 3 instances no lead can be significant" in " ".join(ranking.attrs["notes"])


def test_a_single_configuration():
    assert rank({"a": [1]}).loc["a", "weight"] == 1


def test_a_pending_run_takes_its_instance_from_all():
    ranking = rank({"a": [1, 9], "b": [2, 1], "c": [3, PENDING]})
    assert list(ranking["solved"]) == [1, 1, 1]
    assert "pending run" in ranking._repr_html_()
    with pytest.raises(UsageError, match="No instance has finished"):
        rank({"a": [1], "b": [PENDING]})
