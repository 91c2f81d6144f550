"""How selection scales, and how it compares with reading the same file in pandas.

The library is generated in the shape of SMT-LIB 2012: 141,859 benchmarks in 24 divisions, with a
third of them in one family, so that the family cap has the most to do.
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from abc_lab.selection import select_instances

LIBRARY_SIZE = 141_859


def write_library(path: Path, count: int) -> None:
    random = np.random.default_rng(1)
    family = np.sort(np.where(random.random(count) < 1 / 3, 0, random.integers(1, 192, count)))
    categories = np.array(["industrial"] * 5 + ["crafted"] * 2 + ["random"])
    frame = pd.DataFrame(
        {
            "division": [f"D{number // 8}" for number in family],
            "family": [f"f{number}" for number in family],
            "category": categories[family % 8],
            "difficulty": random.choice(6, count, p=[0.87, 0.07, 0.01, 0.01, 0.02, 0.02]),
            "status": random.choice(["sat", "unsat"], count, p=[0.25, 0.75]),
            "id": range(count),
            "file": [f"b{number}.smt2" for number in range(count)],
        }
    )
    lines = frame.to_csv(sep=" ", header=False, index=False)
    path.write_text(f"{count}\n{lines}END x industrial 0 sat 0 x\n")


def best_of_three(work: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def measure(count: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "library.txt")
        write_library(path, count)
        ours = best_of_three(lambda: select_instances(path, seed=1))
        peer = best_of_three(lambda: pd.read_csv(path, sep=" ", header=None, skiprows=1))
    print(
        f"{count:>9,} benchmarks: read, check and select {ours:.2f} s, "
        f"{ours / peer:.1f}x pandas.read_csv alone ({peer:.2f} s)"
    )
    return ours


if __name__ == "__main__":
    small, large = measure(LIBRARY_SIZE), measure(10 * LIBRARY_SIZE)
    print(f"Ten times the benchmarks take {large / small:.1f}x as long.")
