import numpy as np
import pytest
from pytest import approx

from abc_lab.analysis.race import eliminate, evidence
from abc_lab.backends.racing import RaceTerms, race_order
from abc_lab.errors import UsageError
from tests.analysis.frames import PENDING, T, results_from

LAGS = np.array([0.9, 0.8, -0.1, 0.95, 0.7, 0.9, 0.85, 0.6])


def test_the_worked_example():
    wealth = [1.502875, 2.256345, 2.130819, 3.500964, 5.336853, 9.141328, 15.739118, 24.430283]
    assert list(evidence(LAGS, 100)) == approx(wealth, abs=5e-7)
    charges = np.full((100, 2), np.nan)
    charges[:8] = np.column_stack([LAGS.clip(0), (-LAGS).clip(0)])
    assert eliminate(charges, 0.05) == ([(0, 1, 8, approx(wealth[-1]))], 8)
    charges[7, 1] = np.nan
    assert eliminate(charges, 0.05) == ([], 7)


def test_a_lag_that_the_rest_cannot_make_up_for_is_certain():
    assert eliminate(np.array([[1.0, 0]] * 5), 1e-9) == ([(0, 1, 3, np.inf)], 3)


@pytest.mark.parametrize("seed", range(5))
def test_skipping_pairs_far_from_the_bar_changes_no_decision(seed):
    random = np.random.default_rng(seed)
    charges = (random.random((300, 6)) < np.linspace(0.2, 0.7, 6)) * random.random((300, 1))
    alive, expected = set(range(6)), {}
    wealth = {(a, b): evidence(charges[:, a] - charges[:, b], 300) for a in alive for b in alive}
    for seen in range(1, 300):
        sums = charges[:seen].sum(axis=0)
        for a in sorted(alive, key=lambda at: -sums[at]):
            if any(wealth[a, b][seen - 1] >= 100 or sums[a] - sums[b] > 300 - seen for b in alive):
                alive.remove(a)
                expected[a] = seen
    drops, _ = eliminate(charges, 0.05)
    assert len(expected) > 2 and {drop.loser: drop.instances for drop in drops} == expected


def near_tie(random):
    """The first is the best by a hair, and all differ widely on each instance."""
    charges = (random.random((200, 1)) < 0.5) * np.ones(4)
    charges = random.permuted(charges, axis=0) * 0.99
    charges[0, 1:] += 0.01
    return charges


def heavy_tail(random):
    """The best loses a little nearly everywhere, and the other times out now and then."""
    return np.column_stack([np.full(200, 0.0499), np.arange(200) < 10])


def quick_runs_mislead(random):
    """The worse side wins every instance that is over quickly."""
    return np.array([[0.12, 0.001]] * 160 + [[0.5, 1.0]] * 40)


@pytest.mark.parametrize("field", [near_tie, heavy_tail, quick_runs_mislead])
def test_the_best_drops_out_at_most_alpha_of_the_time(field):
    random = np.random.default_rng(1)
    charges = field(random)
    assert charges.mean(axis=0).argmin() == 0
    races = [eliminate(random.permutation(charges), 0.1)[0] for _ in range(400)]
    assert np.mean([any(drop.loser == 0 for drop in drops) for drops in races]) <= 0.1


def test_the_order_is_fixed_by_the_seed_and_the_names():
    assert race_order("abcde", 1) == race_order("edcba", 1) != race_order("abcde", 2)
    assert "".join(race_order("abcde", 1)) == "daebc"
    assert race_order("abd", 1) == [name for name in race_order("abcde", 1) if name in "abd"]


def test_only_the_complete_prefix_decides():
    names = race_order([f"i{n}" for n in range(100)], 1)
    times = {"fast": dict.fromkeys(names, 1), "slow": dict.fromkeys(names, T)}
    now = results_from(times).race()
    assert (now.decided, now.winner, now.instances) == (True, "fast", 6)
    assert list(now.frame["status"]) == ["winner", "dropped"]
    times["slow"][names[3]] = PENDING
    now = results_from(times).race()
    assert (now.decided, now.winner, now.instances) == (False, None, 3)
    assert set(now.frame["status"]) == {"still in"}


@pytest.mark.parametrize("terms", [{"k": 0.5}, {"alpha": 1}, {"seed": -1}, {"seed": "1"}])
def test_bad_terms(terms):
    with pytest.raises(UsageError, match=next(iter(terms))):
        RaceTerms(**terms)
