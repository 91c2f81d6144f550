"""One look of a race's coordinator, from the folder to its verdict, beside pandas reading a CSV.

python benchmarks/coordinator.py [INSTANCES]

The attempts are those of scale.py. All 50 configurations are alike, so none drops out early,
which is the most that a look can have to do.
"""

import statistics
import sys
import tempfile
import timeit
from pathlib import Path
from unittest.mock import patch

import pandas as pd
from scale import make_up_attempts

from abc_lab import Benchmark
from abc_lab.backends.local import LocalBackend
from abc_lab.submitting import race_now

CONFIGURATIONS = 50


def report(instances: int, folder: Path) -> None:
    benchmark = Benchmark(range(instances), [f"true -{n}" for n in range(CONFIGURATIONS)])
    with (
        patch.object(LocalBackend, "start", make_up_attempts),
        patch("abc_lab.submitting.start_coordinator"),
    ):
        experiment = benchmark.submit(folder, race=True)
    experiment.snapshot().runs.to_csv(folder / "runs.csv")
    look, floor = (
        statistics.median(timeit.repeat(step, number=1, repeat=5))
        for step in (
            lambda: race_now(experiment.submission, experiment._judged, None),  # noqa: SLF001
            lambda: pd.read_csv(folder / "runs.csv"),
        )
    )
    print(f"{instances:,} instances: a look takes {look:.2f} s, {look / floor:.1f} times read_csv")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        report(int(sys.argv[1]) if len(sys.argv) > 1 else 10_000, Path(scratch, "results"))
