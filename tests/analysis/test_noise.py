"""Simulated nights of 20 instances, in which any confirmed change counts as an alarm."""

import numpy as np
import pandas as pd
import pytest

from abc_lab.analysis import significance
from abc_lab.results.finished import Finished

INSTANCES, LIMIT = 20, 300.0
LUCK = {
    "log-normal": lambda random, size: 0.5 * random.normal(size=size),
    "heavy tails": lambda random, size: 0.4 * random.standard_t(2, size),
    "lucky or not": lambda random, size: (
        random.normal(0, 0.03, size) + 3 * (random.rand(size) < 0.3)
    ),
}


def alarm_rate(luck, repetitions, nights, slowdown=1.0):
    random = np.random.RandomState(1)
    side, pair, repetition = np.indices((2, INSTANCES, repetitions)).reshape(3, -1)
    names, limit = (pd.RangeIndex(INSTANCES), pd.RangeIndex(2)), np.full(len(side), LIMIT)
    every, configuration = np.ones(INSTANCES, bool), pd.Series(["a"] * INSTANCES)
    alarms = 0
    for _ in range(nights):
        time = np.exp(random.uniform(1, 6, INSTANCES)[pair] + luck(random, len(side)))
        time *= np.where(side == significance.NEW, np.broadcast_to(slowdown, INSTANCES)[pair], 1)
        time[time > LIMIT] = np.inf
        runs = Finished(*names, pair, side, repetition, time, limit, None, [])
        logs = np.log(np.where(time < np.inf, time, 2 * LIMIT))
        terms = {"tested": every, "at_stake": every, "configuration": configuration}
        found = significance.confirm(runs, logs, **terms, alpha=0.05, words=("", ""))
        failed = runs.total(time == np.inf) > 0
        lost = failed[significance.NEW] & ~failed[significance.OLD]
        alarms += (found.direction > 0).any() or (
            lost.any()
            and (lost & significance.out_of_reach(runs, logs, significance.OLD, every, 0.05)).any()
        )
    return alarms / nights


@pytest.mark.parametrize("repetitions", [2, 3, 5])
@pytest.mark.parametrize("luck", LUCK)
def test_luck_alone_raises_an_alarm_on_at_most_alpha_of_the_nights(luck, repetitions):
    assert alarm_rate(LUCK[luck], repetitions, 200) <= 0.05


@pytest.mark.parametrize("repetitions", [3, 5])
def test_a_doubling_is_caught(repetitions):
    assert alarm_rate(LUCK["log-normal"], repetitions, 50, slowdown=2) >= 0.95


def test_a_doubling_on_one_instance_is_caught_where_times_are_steady():
    def steady(random, size):
        return 0.1 * random.normal(size=size) - 2

    assert alarm_rate(steady, 5, 50, slowdown=[2] + [1] * 19) >= 0.95
