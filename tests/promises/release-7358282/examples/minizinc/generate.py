"""Writes knapsack problems of growing size, with the best items first."""

import random
from pathlib import Path

Path("instances").mkdir(exist_ok=True)
for size in (10, 20, 60):
    for number in (1, 2):
        draw = random.Random(100 * size + number)
        items = [(draw.randint(10, 99), draw.randint(10, 99)) for _ in range(size)]
        items.sort(key=lambda item: item[0] / item[1])
        weight, profit = map(list, zip(*items, strict=True))
        Path(f"instances/items_{size}_{number}.dzn").write_text(
            f"n = {size};\ncapacity = {sum(weight) // 2};\nweight = {weight};\nprofit = {profit};\n"
        )
