"""The kernel's time for each step in the explorer on 100,000 runs, beside pandas reading them.

The peer is `read_csv` and `pivot_table`: what one look at the same runs costs without abc_lab.
"""

import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import pandas as pd

from abc_lab import read_results
from abc_lab.ui.notebook.explorer import Explorer

RUNS, CONFIGURATIONS, LIMIT = 100_000, 10, 300
CLICKS = {
    "sort the table": "sort 0",
    "open a cell": "runs -1 3 2",
    "list all runs": "runs -1 -1 -1",
    "sort them": "sort 5",
    "turn the page": "page 1",
    "open a run": "open 77 3 1",
    "cactus plot": "tab 2",
    "compare": "tab 3",
    "scores": "tab 4",
    "back to the table": "tab 0",
    "drop a configuration": "configuration 0",
}


def write_runs(path: Path, groups: int) -> None:
    instance, configuration = np.divmod(np.arange(RUNS), CONFIGURATIONS)
    seconds = np.random.default_rng(1).lognormal(3 + configuration / 10, 2).clip(max=LIMIT)
    runs = {
        "instance": [f"instance-{number}" for number in instance],
        "group": instance % groups,
        "configuration": [f"solver-{number}" for number in configuration],
        "status": np.where(seconds < LIMIT, "ok", "timeout"),
        "wall_time": seconds,
    }
    pd.DataFrame(runs).to_csv(path, index=False)


def measure(path: Path) -> None:
    def with_pandas() -> None:
        pd.read_csv(path).pivot_table("wall_time", "group", "configuration")

    def report(step: str) -> None:
        seconds = time.perf_counter() - begun
        assert explorer.page, explorer.body.value
        size = len(explorer.body.value + explorer.source.value) / 1000
        print(f"  {step:22}{seconds:6.3f} s, ratio {seconds / peer:5.2f}, {size:4.0f} kB sent")

    peer = min(timeit.repeat(with_pandas, number=1, repeat=3))
    print(f"  {'pandas':22}{peer:6.3f} s")
    results = read_results(path, timeout=LIMIT)
    begun = time.perf_counter()
    explorer = Explorer(results)
    report("open")
    for number, (step, click) in enumerate(CLICKS.items()):
        begun = time.perf_counter()
        explorer.channel.value = f"{number} {click}"
        report(step)
    begun = time.perf_counter()
    explorer.choices.timeout.value = "60"
    report("lower the timeout")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for groups in (20, RUNS // CONFIGURATIONS):
            print(f"{RUNS:,} runs in {groups:,} groups")
            write_runs(Path(folder, "runs.csv"), groups)
            measure(Path(folder, "runs.csv"))


if __name__ == "__main__":
    main()
