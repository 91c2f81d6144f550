"""Races: the share of SAT Competition 2023 that they need, and the cost of a look at one.

Usage: python benchmarks/race.py [RESULTS.csv] [--small]
"""

import sys
import tempfile
import time
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from abc_lab import read_results

COMPETITION = Path(__file__).parents[2] / "shared/data/sat2023/results_main_detailed.csv"
TARGET_SHARE = 0.35


def replay(path: Path, seeds: range, every: int) -> None:
    results = read_results(path, timeout=5000)
    par = results.scores()["par"].drop("VBS")
    field = [results.race(seed=seed) for seed in seeds]
    pairs = [results.select(pair) for pair in list(combinations(par.index, 2))[::every]]
    races = [[pair.race(seed=seed) for pair in pairs] for seed in seeds]
    median_pair = np.median([np.median([race.share for race in row]) for row in races])
    duels = [(race.winner, par[race.frame.index].idxmin()) for row in races for race in row]
    wrong = [winner not in (None, better) for winner, better in duels]
    shares = [race.share for race in field]
    print(f"share of the solver time, median over {len(seeds)} seeds (target: {TARGET_SHARE:.0%})")
    print(f"  the median of {len(pairs)} pairs  {median_pair:.1%}")
    print(f"  all {len(par)}  {np.median(shares):.1%} ({min(shares):.0%} to {max(shares):.0%})")
    print(f"the worse of a pair won {np.mean(wrong):.2%} of the races")
    print(f"too close to call: {np.mean([winner is None for winner, _ in duels]):.1%}")
    led, won = (sum(getattr(r, how) == par.idxmin() for r in field) for how in ("leader", "winner"))
    print(f"of {len(field)} races of all, the best led in {led} and won {won}")


def look(configurations: int, instances: int) -> None:
    """All are equally good, so nobody drops out early: the most work for a look."""
    configuration, instance = np.indices((configurations, instances)).reshape(2, -1)
    seconds = np.random.RandomState(1).uniform(1, 99, len(instance)).round(3)
    runs = {"instance": instance, "configuration": configuration, "wall_time": seconds}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "runs.csv")
        pd.DataFrame(runs).assign(status="ok").to_csv(path, index=False)
        results = read_results(path, timeout=100)
        peer, ours = [], []
        for _ in range(3):
            start = time.perf_counter()
            pd.read_csv(path).pivot(index="instance", columns="configuration", values="wall_time")
            middle = time.perf_counter()
            results.race()
            peer.append(middle - start)
            ours.append(time.perf_counter() - middle)
    print(f"a look at {configurations} x {instances:,}  {min(ours):.3f} s (target: under 1 s)")
    print(f"pandas read_csv and pivot  {min(peer):.3f} s, ratio {min(ours) / min(peer):.1f}")


def main() -> None:
    small = "--small" in sys.argv
    path = next((Path(each) for each in sys.argv[1:] if each != "--small"), COMPETITION)
    if path.exists():
        replay(path, range(1, 3 if small else 12), 40 if small else 1)
    else:
        print(f"No replay: {path} is absent.")
    look(*((5, 200) if small else (50, 10_000)))


if __name__ == "__main__":
    main()
