"""Writes seeded random graphs as instances/col_NODES_NUMBER.lp."""

import random
from itertools import combinations
from pathlib import Path

Path("instances").mkdir(exist_ok=True)
for nodes in (10, 15, 20, 30):
    for number in (1, 2, 3):
        edges = random.Random(f"{nodes} {number}").sample(
            list(combinations(range(1, nodes + 1), 2)), 2 * nodes
        )
        facts = [f"node(1..{nodes}).", *(f"edge({a},{b})." for a, b in edges)]
        Path(f"instances/col_{nodes}_{number}.lp").write_text("\n".join(facts) + "\n")
