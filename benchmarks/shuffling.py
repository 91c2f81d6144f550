"""Shuffling a 100 MB formula: peak memory against its size, and time against gzip packing it."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from random import Random

VARIABLES, CLAUSES = 1_000_000, 4_150_000
TARGET = 10
SHUFFLE = "import sys; from abc_lab.runner.shuffle import *; shuffle_dimacs(*sys.argv[1:], 1)"


def write_formula(path: Path) -> None:
    draw = Random(1).random
    with path.open("w") as out:
        out.write(f"p cnf {VARIABLES} {CLAUSES}\n")
        for _ in range(CLAUSES):
            a, b, c = (int((2 * draw() - 1) * VARIABLES) or 1 for _ in range(3))
            out.write(f"{a} {b} {c} 0\n")


def measure(*command: str | Path) -> tuple[float, int]:
    """Seconds and peak bytes."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "formula.cnf"), Path(folder, "shuffled.cnf")
        write_formula(source)
        size = source.stat().st_size
        seconds, peak = measure(sys.executable, "-c", SHUFFLE, source, target)
        peer, _ = measure("gzip", "-c", source)
    print(f"formula      {size / 1e6:.0f} MB")
    print(
        f"peak memory  {peak / 1e6:.0f} MB, {peak / size:.1f} x the file (target: under {TARGET})"
    )
    print(f"time         {seconds:.1f} s, {seconds / peer:.1f} x gzip")


if __name__ == "__main__":
    main()
