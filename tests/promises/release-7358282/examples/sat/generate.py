"""Writes seeded random 3-SAT formulas at the threshold, as instances/rand_VARIABLES_NUMBER.cnf."""

import random
from pathlib import Path

Path("instances").mkdir(exist_ok=True)
for variables in (100, 150, 200):
    for number in (1, 2, 3, 4):
        choose = random.Random(f"{variables} {number}")
        clauses = round(4.26 * variables)
        lines = [f"p cnf {variables} {clauses}"]
        for _ in range(clauses):
            literals = (choose.choice((v, -v)) for v in choose.sample(range(1, variables + 1), 3))
            lines.append(" ".join(map(str, literals)) + " 0")
        Path(f"instances/rand_{variables}_{number}.cnf").write_text("\n".join(lines) + "\n")
