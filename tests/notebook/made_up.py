"""Results to show, read from a sheet of runs."""

import numpy as np
import pandas as pd

from abc_lab import read_results

HOSTILE = "<img src=x onerror=alert(1)>"


def from_rows(folder, rows, timeout=10):
    """Rows are (instance, configuration, status, time), then perhaps answer and repetition."""
    columns = ["instance", "configuration", "status", "wall_time", "answer", "repetition"]
    pd.DataFrame(rows, columns=columns[: len(rows[0])]).to_csv(folder / "runs.csv", index=False)
    return read_results(folder / "runs.csv", timeout=timeout, group_by="size")


def random_results(folder, names, *, instances=60, groups=6, repetitions=1, timeout=100):
    random = np.random.default_rng(1)
    rows = []
    for number in range(instances):
        size = 10 * (number % groups + 1)
        hardness = 6 * (number % groups) / groups - 1.5 + random.normal()
        for at, name in enumerate(names):
            for repetition in range(1, repetitions + 1):
                time = float(np.exp(hardness + 0.2 * at + 0.6 * random.normal()))
                answer = "unsat" if number % 5 < 2 else "sat"
                outcome = ("ok", time, answer) if time < timeout else ("timeout", timeout, None)
                rows.append((f"n{size}_{number}.cnf", name, *outcome, repetition))
    return from_rows(folder, rows, timeout)
