"""A quick form of benchmarks/sentences.py, and the nights that must not pass for quiet."""

import runpy
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from abc_lab import read_results
from tests.support import ROOT

simulation = SimpleNamespace(**runpy.run_path(str(ROOT / "benchmarks" / "sentences.py")))
World, Night, LIMIT = simulation.World, simulation.Night, simulation.LIMIT


def results(times, limit=LIMIT):
    """Of times by solver, instance and repetition. Every ten instances are a group."""
    solver, instance, repetition = np.indices(np.shape(times)).reshape(3, -1)
    runs = {
        "instance": [f"i{at}" for at in instance],
        "group": [f"g{at // 10}" for at in instance],
        "configuration": [f"s{at}" for at in solver],
        "repetition": repetition + 1,
        "status": np.where(np.ravel(times) <= limit, "ok", "timeout"),
        "wall_time": np.ravel(times).clip(max=limit),
    }
    return read_results(pd.DataFrame(runs), timeout=limit)


def changes(new, old, limit=LIMIT, **thresholds):
    return results([new], limit).changes_from(results([old], limit), **thresholds)


def test_equal_solvers_are_rarely_told_apart():
    worlds = [
        World(3, 30, "few", "luck"),
        World(2, 3, "many", "noise"),
        World(1, 30, "many", "noise"),
    ]
    found = pd.DataFrame([simulation.claims(world.field()) for world in worlds for _ in range(50)])
    rates = found.mean()
    assert rates.drop(["shuffled", "race"]).max() <= 0.07 and rates["race"] <= 0.11
    # This is why repetitions count for nothing unless they are known to be shuffles.
    assert found["shuffled"][:50].mean() > 0.15


@pytest.mark.parametrize(
    ("repetitions", "instances", "noise"), [(1, 100, 0.05), (1, 3, 0.05), (3, 20, 0.5)]
)
def test_a_night_on_which_nothing_changed_is_quiet(repetitions, instances, noise):
    world = World(repetitions, instances, "few", "noise")
    assert np.mean([Night(*world.runs(2, noise)).regressed for _ in range(60)]) <= 0.07


@pytest.mark.parametrize("repetitions", [2, 5])
def test_repetitions_keep_a_night_quiet_where_times_have_heavy_tails(repetitions):
    world = World(repetitions, 20, "few", "noise")
    unlucky = (np.exp(3 * (world.random.rand(2, 20, repetitions) < 0.1)) for _ in range(60))
    # One run in ten takes 20 times as long, which is far beyond the noise that the tests assume.
    assert np.mean([Night(*world.runs(2, 0.03) * luck).regressed for luck in unlucky]) <= 0.1


@pytest.mark.parametrize("limit", [2, 300])
def test_one_run_finds_a_slower_group_and_a_doubled_instance(limit):
    assert min(simulation.finds_in_one_night(limit, 20).values()) >= 0.95


def test_two_repetitions_see_no_less_than_one():
    new, old = World(2, 100, "few", "noise").runs(2, 0.05)
    typical = np.argsort(old[:, 0])[50]
    new[typical] *= 2
    assert list(np.flatnonzero(Night(new, old).alarms)) == [typical]


@pytest.mark.parametrize("speedup", [1, 1.6, 3])
def test_the_simulation_says_what_the_public_methods_say(speedup):
    times = World(2, 30, "few", "luck").field(speedup)
    claims, field = simulation.claims(times), results(times)
    assert claims["compare"] == field.compare("s0", "s1").significant
    assert claims["race"] == bool(field.select(["s0", "s1"]).race().winner)
    assert claims["rank"] == (field.select(["s0", "s1", "s2", "s3"]).pairwise().p < 0.05).any(
        axis=None
    )
    assert Night(times[0], times[1]).regressed == changes(times[0], times[1]).regressed


def test_quick_runs_that_now_time_out_are_regressions():
    found = changes([[9], [9]], [[0.07], [0.07]], limit=2)
    assert found.summary.startswith("2 regressions (new timeout: 2)")


def test_a_family_of_short_runs_is_named_unless_the_users_threshold_excludes_it():
    new, old = 0.5 * np.random.default_rng(1).lognormal(0, 0.05, (2, 40, 1))
    new[10:20] *= 2
    found = changes(new, old)
    assert "over 10 instances of the group 'g1'" in found.summary
    assert set(found.frame.query("verdict == 'regression'")["instance"]) == {
        f"i{n}" for n in range(10, 20)
    }
    assert found.groups.iloc[0]["percent"] == pytest.approx(100, abs=10)
    assert not changes(new, old, min_seconds=5).regressed
    assert not changes(new, old, min_percent=200).regressed


def test_where_the_noise_is_unknown_the_users_thresholds_decide():
    assert not changes([[55]], [[50]]).regressed
    assert changes([[55]], [[50]], min_percent=10).regressed


def test_a_quiet_night_says_what_it_would_have_found():
    new, old = World(1, 100, "few", "noise").runs(2, 0.05)
    found = changes(new, old)
    assert (
        found.summary.startswith("No regression")
        and "would have found runs slower by 1" in found.summary
    )
    assert changes(new * np.exp(found.visible["slower"][0]), old).regressed
    assert "whatever its size" in changes([[0.07]], [[0.07]], limit=2, min_seconds=5).summary
