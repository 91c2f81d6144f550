"""How often bisection blames the right commit, beside plain bisection with one run a step.

The runs are simulated and seeded: 100 commits, 20 instances in 4 families, and 5% noise.
"""

import math
import random
import sys
from collections.abc import Callable, Collection

from abc_lab.analysis.bisection import Fault, Sample, Samples, Search

Factor = Callable[..., float]

FAMILIES = {f"{family}{n}": family for family in "abcd" for n in range(5)}
SECONDS = {name: 0.2 * 2 ** int(name[1]) for name in FAMILIES}


class Simulated:
    """A line of commits whose times are `factor(commit, instance)` times the usual ones."""

    def __init__(
        self,
        seed: int,
        factor: Factor,
        commits: int = 100,
        noise: float = 0.05,
        luck: Factor | None = None,
        broken: Collection[int] = (),
    ) -> None:
        self.random, self.factor, self.noise = random.Random(seed), factor, noise
        self.luck, self.broken = luck or (lambda *run: 1), broken
        self.line = [str(number) for number in range(commits + 1)]
        self.spent, self.seed = 0.0, 1

    def path(self, good: str, bad: str) -> list[str]:
        return self.line[int(good) : int(bad) + 1]

    def branches(self, parent: str, merge: str) -> list[list[str]]:
        return []

    def builds(self, commit: str) -> bool:
        return int(commit) not in self.broken

    def run(
        self,
        commits: list[str],
        instances: list[str],
        repetitions: int = 1,
        *,
        seed: int | None = None,
        limit: float | None = None,
    ) -> list[Samples]:
        seeds = range(self.seed, self.seed + repetitions)
        self.seed += repetitions
        drift = math.exp(self.random.gauss(0, self.noise))  # of the machine, from step to step
        keys = [(name, seed) for name in instances for seed in seeds]
        return [{key: self.one(int(c), *key, drift, limit) for key in keys} for c in commits]

    def one(
        self, commit: int, name: str, seed: int = 1, drift: float = 1, limit: float | None = None
    ) -> Sample:
        seconds = SECONDS[name] * self.factor(commit, name) * self.luck(commit, name, seed) * drift
        seconds = min(seconds * math.exp(self.random.gauss(0, self.noise)), limit or math.inf)
        self.spent += seconds
        return Sample(seconds, "timeout" if seconds == limit else "ok", seconds != limit)

    def faults(self) -> list[Fault]:
        search = Search(self, self.line, FAMILIES)
        for _ in range(2):  # as `bisect` does, it looks twice before it finds no difference
            if not search.faults:
                search.explain(*self.run([self.line[0], self.line[-1]], list(FAMILIES)))
        return search.faults

    def plain(self) -> list[str]:
        """As `git bisect run` with a script: one run a step, against the middle of the ends."""
        low, high = 0, len(self.line) - 1
        ends = {name: [self.one(at, name).seconds for at in (low, high)] for name in FAMILIES}
        name = max(ends, key=lambda name: ends[name][1] / ends[name][0])
        while high - low > 1:
            middle = (low + high) // 2
            slow = self.one(middle, name).seconds > math.sqrt(math.prod(ends[name]))
            low, high = (low, middle) if slow else (middle, high)
        return [str(high)]


def step(at: int, size: float, family: str = "a") -> Factor:
    return lambda commit, name: size if commit >= at and FAMILIES[name] == family else 1


def rates(size: float, trials: int, method: str) -> tuple[float, float, float]:
    """The shares of trials that blame just the guilty commit, and another; and the time used."""
    right = other = spent = 0
    for trial in range(trials):
        guilty = random.Random(-trial).randint(1, 100)
        lab = Simulated(trial, step(guilty, size))
        blamed = lab.plain() if method == "plain" else [f.commit for f in lab.faults() if f.commit]
        is_right = size > 1 and blamed == [str(guilty)]
        right, other = right + is_right, other + (bool(blamed) and not is_right)
        spent += lab.spent / (100 * sum(SECONDS.values()))
    return right / trials, other / trials, spent / trials


if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 1000
    print("step  method   right  another  solver time, of running all commits")
    for size in (1.2, 1):
        for method in ("abc_lab", "plain"):
            right, other, spent = rates(size, trials, method)
            print(f"{size - 1:4.0%}  {method:7} {right:6.1%} {other:8.1%}  {spent:.1%}")
