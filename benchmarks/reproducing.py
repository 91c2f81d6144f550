"""How often `abc-lab reproduce` contradicts a true claim, and how often it confirms one.

python benchmarks/reproducing.py [TRIALS]

The author's runs are those of three solvers, drawn from the SAT Competition 2023. The reviewer's
are the same on a machine half as fast, with 10% noise, and stop when the budget is spent.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from abc_lab import read_results
from abc_lab.analysis.findings import CONTRADICTED, HOLDS, check_findings, choose_subset
from abc_lab.result_set import runs_of
from abc_lab.results.judge import Runs

COMPETITION = Path(__file__).parents[2] / "shared/data/sat2023/results_main_detailed.csv"
HOURS = (1, 10, 100, float("inf"))  # of one core
SLOWNESS, NOISE, PLANNED = 2, 0.1, 0.8


def measured_again(author: Runs, seconds: float, random: np.random.Generator) -> Runs:
    subset = choose_subset(author, seconds * PLANNED)
    runs = author.frame.set_index("instance").loc[subset.instances].reset_index()
    time = runs["time"] * SLOWNESS * random.lognormal(0, NOISE, len(runs))
    solved = runs["solved"] & (time < subset.limit)
    sheet = runs[["instance", "configuration"]].astype(str)
    sheet["time"] = time.where(solved, subset.limit)
    sheet["status"] = np.where(solved, "ok", "timeout")
    late = sheet.loc[sheet["time"].cumsum() > seconds, "instance"]
    return runs_of(read_results(sheet[~sheet["instance"].isin(late)], timeout=subset.limit))


def rates(trials: int) -> pd.DataFrame:
    """By budget, in percent: trials with a contradiction, and claims of each kind that hold."""
    results, random = read_results(COMPETITION, timeout=5000), np.random.default_rng(1)
    names, rows = results.runs["configuration"].unique().tolist(), []
    for trial in range(trials):
        author = runs_of(results.select(random.choice(names, 3, replace=False).tolist()))
        for hours in HOURS:
            verdicts, _ = check_findings(author, measured_again(author, hours * 3600, random))
            rows += [(hours, trial, each.finding.kind, each.verdict) for each in verdicts]
    found = pd.DataFrame(rows, columns=["hours", "trial", "kind", "verdict"])
    false = found["verdict"].eq(CONTRADICTED).groupby([found["hours"], found["trial"]]).any()
    holds = found["verdict"].eq(HOLDS).groupby([found["hours"], found["kind"]]).mean().unstack()
    return 100 * holds[["time", "most"]].assign(contradicted=false.groupby("hours").mean())


if __name__ == "__main__":
    print(rates(int(sys.argv[1]) if sys.argv[1:] else 100).round(1))
