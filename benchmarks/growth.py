"""How effects(), race() and rank() grow with the configurations of a grid, on two instances."""

import resource
import time
from dataclasses import replace

import numpy as np
import pandas as pd

from abc_lab import AbcLabError, Results, read_results
from abc_lab.limits import MAX_RACED, MAX_RANKED
from abc_lab.result_set import results_of, runs_of


def sweep(size: int, instances: int = 2) -> Results:
    options = {f"c{at}": {"x": at // 2, "y": at % 2} for at in range(size)}
    names = pd.MultiIndex.from_product([[f"i{at}" for at in range(instances)], options])
    runs = names.to_frame(index=False, name=["instance", "configuration"])
    runs["wall_time"] = np.random.RandomState(1).uniform(1, 99, len(runs))
    return results_of(replace(runs_of(read_results(runs, timeout=100)).source, options=options))


def seconds(results: Results, method: str) -> float:
    start = time.process_time()
    try:
        getattr(results, method)()
    except AbcLabError as refusal:
        print(refusal)
    return time.process_time() - start


def main() -> None:
    few, many = (
        min(seconds(each, "effects") for _ in range(3)) for each in map(sweep, (400, 4000))
    )
    print(f"effects: 4,000 configurations take {many / few:.1f} times as long as 400 (at most 15)")
    sizes = [("race", 4000, 2), ("rank", 4000, 2), ("race", MAX_RACED, 40), ("rank", MAX_RANKED, 2)]
    for method, size, instances in sizes:
        took = seconds(sweep(size, instances), method)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{method}: {size:,} on {instances} instances, {took:.1f} s, {peak:.0f} MiB so far")


if __name__ == "__main__":
    main()
