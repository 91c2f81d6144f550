"""Checking a model: 100 MB formulas against gzip packing them, and what a small one adds to a run.

python benchmarks/checking.py [CLAUSES]
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path
from random import Random

from shuffling import measure

from abc_lab.runner.models import Checked, check_model

CLAUSES = int(sys.argv[1]) if len(sys.argv) > 1 else 4_150_000
CHECK = """import sys; from abc_lab.runner.models import check_model
found = check_model(sys.argv[1], open(sys.argv[2], "rb").read())
assert found and not found.fault"""


def write(path: Path, clauses: int) -> bytes:
    """A random formula in the suffix's format. Returns its model, in which all is true."""
    draw, variables, kind = Random(1), clauses // 4, path.suffix
    clauses = {".cnf": clauses, ".wcnf": clauses * 9 // 10, ".opb": clauses * 6 // 10}[kind]
    with path.open("w") as out:
        out.write(f"p cnf {variables} {clauses}\n" if kind == ".cnf" else "")
        for number in range(clauses):
            a, b, c = (1 + int(draw.random() * variables) for _ in range(3))
            if kind == ".opb":
                out.write(f"+1 x{a} +1 ~x{b} +1 x{c} >= 1;\n")
            else:
                weight = "" if kind == ".cnf" else "h " if number % 2 else "7 "
                out.write(f"{weight}{a} -{b} {c} 0\n")
    name, end = ("x", "") if kind == ".opb" else ("", " 0")
    return f"v {' '.join(f'{name}{each + 1}' for each in range(variables))}{end}\n".encode()


with tempfile.TemporaryDirectory() as folder:
    for suffix in ("cnf", "wcnf", "opb"):
        formula, output = Path(folder, f"large.{suffix}"), Path(folder, "output")
        output.write_bytes(write(formula, CLAUSES))
        packing, _ = measure("gzip", "-c", formula)
        seconds, peak = measure(sys.executable, "-c", CHECK, formula, output)
        print(
            f"{suffix:4} {formula.stat().st_size / 1e6:4.0f} MB: {seconds:5.1f} s, "
            f"{seconds / packing:.2f} times gzip (at most 3), {peak / 1e6:.0f} MB (under 200)"
        )
        formula.unlink()
    small, rounds = Path(folder, "small.cnf"), []
    model = write(small, 430)
    for _ in range(200):
        begun = time.process_time()
        assert check_model(str(small), model) == Checked()
        rounds.append(time.process_time() - begun)
    print(f"430 clauses: {statistics.median(rounds) * 1000:.2f} ms a run (under 1)")
