"""Ranking 40 configurations x 400 instances x 15 shuffles, against pandas reading and pivoting."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from abc_lab import read_results

SHAPE = CONFIGURATIONS, INSTANCES, SHUFFLES = 40, 400, 15
TIMEOUT = 1200
TARGET = 10


def write_runs(path: Path) -> None:
    random = np.random.RandomState(1)
    configuration, instance, repetition = np.indices(SHAPE).reshape(3, -1)
    mean = random.normal(5, 1.5, INSTANCES)[instance] + configuration / CONFIGURATIONS
    seconds = random.lognormal(mean, 1)
    runs = {
        "instance": [f"formula-{each}.cnf" for each in instance],
        "configuration": [f"solver-{each}" for each in configuration],
        "repetition": repetition + 1,
        "wall_time": np.minimum(seconds, TIMEOUT).round(3),
        "status": np.where(seconds < TIMEOUT, "ok", "timeout"),
    }
    pd.DataFrame(runs).to_csv(path, index=False)


def read_and_pivot(path: Path) -> pd.DataFrame:
    return pd.read_csv(path).pivot(
        index=["instance", "repetition"], columns="configuration", values="wall_time"
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "runs.csv")
        write_runs(path)
        results = read_results(path, timeout=TIMEOUT)
        peer, ours = [], []
        for _ in range(5):
            start = time.perf_counter()
            read_and_pivot(path)
            middle = time.perf_counter()
            results.rank()
            peer.append(middle - start)
            ours.append(time.perf_counter() - middle)
    print(f"pandas read_csv and pivot  {min(peer):.3f} s")
    print(f"results.rank()             {min(ours):.3f} s")
    print(f"ratio                      {min(ours) / min(peer):.1f} (target: at most {TARGET})")


if __name__ == "__main__":
    main()
