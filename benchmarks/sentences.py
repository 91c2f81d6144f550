"""How often each generated sentence is false, and how often it finds a true difference.

    python benchmarks/sentences.py [TRIALS]

It is seeded, and simulates TRIALS (100) experiments for each mix of repetitions, instances,
timeouts and kind of chance. For speed it calls the functions that decide each sentence, and
tests/analysis/test_false_alarms.py checks that the public methods say the same.
"""

import sys
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
import pandas as pd

from abc_lab.analysis import significance
from abc_lab.analysis.basis import holm
from abc_lab.analysis.changes import ChangeRule, Matched
from abc_lab.analysis.race import Standing, eliminate
from abc_lab.results.arrays import Finished, Floats

ALPHA, LIMIT = 0.05, 300.0
SOLVERS, RANKED = 10, 4
MEDIAN_TIME = {"few": 30.0, "many": 250.0}


@dataclass
class World:
    """Where `chance` is noise, each run varies by 50%. Where it is luck, each solver varies so on
    each instance, and its repetitions by 5% around that.
    """

    repetitions: int
    instances: int
    timeouts: str
    chance: str
    seed: int = 1

    def __post_init__(self) -> None:
        self.random = np.random.RandomState(self.seed)

    def hardness(self) -> Floats:
        return self.random.lognormal(np.log(MEDIAN_TIME[self.timeouts]), 1.2, self.instances)

    def runs(self, solvers: int, noise: float, luck: float = 0) -> Floats:
        """By solver, instance and repetition, before the limit."""
        shape = solvers, self.instances, self.repetitions
        lucky = self.random.lognormal(0, luck, (*shape[:2], 1))
        return self.hardness()[:, None] * lucky * self.random.lognormal(0, noise, shape)

    def field(self, speedup: float = 1) -> Floats:
        """Equal solvers, but for the second one's `speedup`."""
        times = self.runs(SOLVERS, *{"noise": (0.5, 0), "luck": (0.05, 0.5)}[self.chance])
        times[1] /= speedup
        return times


def claims(times: Floats) -> dict[str, bool]:
    """Which sentences name a winner. The first solver is the baseline."""
    solver, instance, repetition = np.indices(times.shape).reshape(3, -1)
    censored = np.where(times > LIMIT, np.inf, times).ravel()
    names = pd.RangeIndex(times.shape[1]), pd.RangeIndex(len(times))
    limits = np.full(times.size, LIMIT)
    samples = significance.samples(
        Finished(*names, instance, solver, repetition, censored, limits, solver, [])
    )
    to_baseline = [(0, other) for other in range(1, len(times))]
    ranked = list(combinations(range(RANKED), 2))
    tests = {
        (a, b): significance.combine(
            significance.by_instance(samples[a], samples[b], 0.1), ALPHA, seeded=False
        )
        for a, b in {*to_baseline, *ranked}
    }
    par = np.where(times > LIMIT, 2 * LIMIT, times).mean(axis=2)
    corrected = holm(np.array([tests[pair].deciding_p for pair in to_baseline]))
    changes = par[1:RANKED] - par[0]
    effects = [significance.sign_flip_test(row / (np.abs(row).max() or 1)) for row in changes]
    return {
        "compare": tests[0, 1].deciding_p < ALPHA,
        "shuffled": tests[0, 1].p < ALPHA,
        "rank": bool((holm(np.array([tests[pair].deciding_p for pair in ranked])) < ALPHA).any()),
        "paper": corrected[par[1:].mean(axis=1).argmin()] < ALPHA,
        "effect": holm(np.array(effects))[np.abs(changes.mean(axis=1)).argmax()] < ALPHA,
        "race": has_winner(par[:2]),
        "race of 4": has_winner(par[:RANKED]),
    }


def has_winner(par: Floats) -> bool:
    charges, names = par.T / (2 * LIMIT), [f"s{at}" for at in range(len(par))]
    drops, used = eliminate(charges, ALPHA)
    return bool(Standing(names, charges, 1, np.zeros(0, int), drops, used, False, ALPHA).winner)


class Night(Matched):
    """Of times by instance and repetition. Every ten instances are a group."""

    def __init__(self, new: Floats, old: Floats, limit: float = LIMIT) -> None:
        side, pair, repetition = np.indices((2, *new.shape)).reshape(3, -1)
        times = np.ravel([new, old])
        solved, group = times <= limit, np.arange(len(new)) // 10
        runs = {"side": side, "pair": pair, "repetition": repetition, "time": times.clip(max=limit)}
        runs |= {"status": pd.Categorical.from_codes(solved.astype(int), ["timeout", "ok"])}
        runs |= dict.fromkeys(["answer", "objective"], pd.Categorical.from_codes(0 * side - 1, []))
        runs |= {"solved": solved, "wrong": False, "limit": limit, "timeouts": np.nan}
        names = pd.DataFrame({"configuration": 0, "group": group, "waiting": False})
        super().__init__(names, pd.DataFrame(runs), 0, ChangeRule(limit=limit), ALPHA)
        self.alarms = np.any(
            [mask for verdict, _, mask in self.kinds if verdict == "regression"], 0
        )
        self.regressed = self.alarms.any()


def broken_promises(new: Floats, old: Floats, quiet: Night) -> list[bool]:
    """Slow a quiet night down as much as it says it would have found, and see if it does."""
    everywhere, once = quiet.visible["slower"]
    solved = np.flatnonzero((old <= LIMIT).any(axis=1))
    broken = []
    if everywhere < once:
        broken.append(not Night(new * np.exp(everywhere), old).regressed)
    if once < np.inf:
        typical = solved[np.argsort(old[solved].mean(axis=1))[len(solved) // 2]]
        factors = np.where(np.arange(len(new)) == typical, np.exp(once), 1)
        broken.append(not Night(new * factors[:, None], old).regressed)
    return broken


def rates(world: World, trials: int) -> tuple[pd.Series, pd.Series]:
    """False alarms, and the power against a solver twice as fast or a night 25% slower."""
    false = pd.DataFrame([claims(world.field()) for _ in range(trials)]).mean()
    power = pd.DataFrame([claims(world.field(2)) for _ in range(trials // 10)]).mean()
    if world.chance == "luck":  # shuffles leave no luck fixed
        false["shuffled"] = power["shuffled"] = np.nan
    # Both nights run one solver, so they share its luck. A wild machine takes that place.
    name, noise = ("night", 0.05) if world.chance == "noise" else ("wild night", 0.5)
    nights = [(*times, Night(*times)) for times in (world.runs(2, noise) for _ in range(trials))]
    false[name] = np.mean([night.regressed for *_, night in nights])
    slower = (world.runs(2, noise) * [[[1.25]], [[1]]] for _ in range(trials // 10))
    power[name] = np.mean([Night(*times).regressed for times in slower])
    if world.chance == "noise":
        quiet = [each for each in nights[: trials // 2] if not each[2].regressed]
        false["promise"] = pd.Series(
            [one for each in quiet for one in broken_promises(*each)]
        ).mean()
    return false, power


def finds_in_one_night(limit: float, trials: int) -> dict[str, float]:
    """100 instances that take from 5% to 40% of the limit, run once with 5% noise."""
    random = np.random.RandomState(1)
    found = {}
    for name, count, factor in (("group", 10, 1.25), ("instance", 1, 2)):
        alarms = 0
        for _ in range(trials):
            hardness = limit * np.exp(random.uniform(np.log(0.05), np.log(0.4), (100, 1)))
            new, old = hardness * random.lognormal(0, 0.05, (2, 100, 1))
            new[:count] *= factor
            alarms += Night(new, old, limit).alarms[:count].any()
        found[name] = float(alarms / trials)
    return found


def main(trials: int) -> None:
    cells = list(product((1, 2, 3, 10), (1, 3, 30, 300), ("few", "many"), ("noise", "luck")))
    index = pd.MultiIndex.from_tuples(
        cells, names=["repetitions", "instances", "timeouts", "chance"]
    )
    found = [rates(World(*cell, seed), trials) for seed, cell in enumerate(cells)]
    for title, rows in zip(("False alarms", "Power"), zip(*found, strict=True), strict=True):
        table = 100 * pd.DataFrame(list(rows), index)
        for levels in (index.names, ["repetitions", "instances"], ["timeouts", "chance"]):
            print(f"\n{title} in %, by {', '.join(levels)}")
            print(table.groupby(levels).mean().to_string(float_format="{:.1f}".format, na_rep="-"))
    for limit in (2, 300):
        print(f"\nFound under a limit of {limit} s: {finds_in_one_night(limit, trials)}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
