"""The search on simulated runs, where the guilty commit is known."""

import math
import random
from collections import Counter

import pytest

from benchmarks.bisection import Simulated, rates, step


def blamed(factor, trials=10, **more):
    found = (Simulated(trial, factor, **more).faults() for trial in range(trials))
    return Counter(
        tuple(sorted("gradual" if each.gradual else " ".join(each.candidates) for each in faults))
        for faults in found
    )


def test_a_step_in_noise_is_found_and_no_step_blames_nobody():
    assert rates(1.2, 60, "abc_lab")[0] >= 0.95
    assert rates(1, 60, "abc_lab")[1] <= 0.05


def test_the_interval_holds_the_true_size():
    faults = [Simulated(trial, step(40, 1.25)).faults()[0] for trial in range(40)]
    assert sum(each.interval[0] < 0.25 < each.interval[1] for each in faults) >= 35


def test_the_plotted_step_is_the_reported_one_though_slow_runs_were_stopped():
    (fault,) = Simulated(1, step(40, 6)).faults()
    assert fault.size == pytest.approx(5, rel=0.1)
    assert fault.levels["40"] == pytest.approx(fault.size, rel=0.2)


def test_a_gradual_slowdown_blames_no_commit():
    assert blamed(lambda commit, name: 1.004**commit) == {("gradual",): 10}


def test_two_slowdowns_are_both_found_in_one_family_or_in_two():
    for family in "ac":
        first, second = step(20, 1.25), step(70, 1.25, family)
        both = blamed(lambda *run, first=first, second=second: first(*run) * second(*run))
        assert both == {("20", "70"): 10}


def test_one_slowdown_of_all_families_is_one_fault():
    assert blamed(lambda commit, name: 1.25 if commit >= 33 else 1) == {("33",): 10}


def test_commits_that_do_not_build_leave_all_candidates():
    assert blamed(step(32, 1.3), broken={31, 32, 50}) == {("31 32 33",): 10}


def test_a_commit_that_only_changes_the_luck_is_not_blamed():
    def luck(commit, name, seed):
        return math.exp(random.Random(f"{commit >= 40} {name} {seed}").gauss(0, 0.5))

    assert blamed(step(1, 1), luck=luck) == {(): 10}
    assert blamed(step(70, 2), luck=luck) == {("70",): 10}
