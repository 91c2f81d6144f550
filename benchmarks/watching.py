"""What watching does to a stored time, to the time of the whole experiment, and to its folder.

python benchmarks/watching.py [RUNS] [MANY_FILES]

Each solver runs with and without the watcher in turn. A stored time should be within 1 ms + 1%.
"""

import os
import statistics
import sys
import tempfile
import time
import warnings
from pathlib import Path

from abc_lab import Benchmark

ROUNDS = 3
PYTHON = f"{sys.executable} -I -S solver.py"
SOLVER = """import sys
for number in range(int(sys.argv[1])):
    open(f"data/{number}.txt").close()
sum(range(int(sys.argv[2])))
"""


def measure(command: str, runs: int, watch: bool) -> tuple[list[float], float, int]:
    """The stored times, the seconds that it all took, and the bytes of the attempts."""
    benchmark = Benchmark(range(runs), "", f"{command} INST", group_by=None, watch=watch)
    begun = time.perf_counter()
    experiment = benchmark.submit(tempfile.mkdtemp(dir="."), workers=1)
    experiment.wait(progress=False)
    took = time.perf_counter() - begun
    size = sum(path.stat().st_size for path in experiment.path.glob("attempts/*"))
    return experiment.results().runs["wall_time"].tolist(), took, size


def main(runs: int = 20, many: int = 100_000) -> None:
    Path("solver.py").write_text(SOLVER)
    Path("wrapper").write_text("#!/bin/sh\ncat data/1.txt | sort\n")
    Path("wrapper").chmod(0o755)
    Path("data").mkdir()
    for number in range(max(many, 300)):
        Path(f"data/{number}.txt").touch()
    solvers = {
        "true": ("true", 20 * runs),
        "a wrapper": ("./wrapper", 5 * runs),
        "Python, 300 files": (f"{PYTHON} 300 0", runs),
        "the same, and work": (f"{PYTHON} 300 10000000", max(runs // 4, 1)),
        f"{many:,} files": (f"{PYTHON} {many} 0", 2),
    }
    print(
        f"{'':20} {'unwatched':>10} {'watched':>10} {'allowed':>9} {'experiment':>11} {'folder':>9}"
    )
    for name, (command, count) in solvers.items():
        rounds = [
            [measure(command, count, watch) for watch in (False, True)] for _ in range(ROUNDS)
        ]
        sides = list(zip(*rounds, strict=True))
        plain, watched = (1000 * statistics.median(t for r in side for t in r[0]) for side in sides)
        without, within = (statistics.median(each[1] for each in side) for side in sides)
        added = (sides[1][0][2] - sides[0][0][2]) / 1000
        print(
            f"{name:20} {plain:7.2f} ms {watched - plain:+7.2f} ms {1 + plain / 100:6.2f} ms "
            f"{within / without:9.2f} × {added:+6.1f} kB"
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main(*map(int, sys.argv[1:]))
