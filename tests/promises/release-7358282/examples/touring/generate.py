"""Writes seeded random maps as instances/tour_TOWNS_NUMBER.lp."""

import math
import random
from itertools import permutations
from pathlib import Path

Path("instances").mkdir(exist_ok=True)
for towns in (8, 20, 30):
    for number in (1, 2):
        draw = random.Random(f"{towns} {number}").random
        places = {town: (100 * draw(), 100 * draw()) for town in range(1, towns + 1)}
        facts = [f"town(1..{towns})."] + [
            f"distance({a},{b},{round(math.dist(places[a], places[b]))})."
            for a, b in permutations(places, 2)
        ]
        Path(f"instances/tour_{towns}_{number}.lp").write_text("\n".join(facts) + "\n")
