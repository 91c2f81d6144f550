"""From a million runs to the default table, beside a plain pandas groupby on the same frame.

The groupby averages repetitions and then groups, as the table does, but charges, marks and leaves
out nothing.
"""

import timeit
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from abc_lab import read_results
from abc_lab.report.tables.aggregation import aggregate
from abc_lab.report.tables.builders import resolve_builder
from abc_lab.report.tables.instances import instance_table
from abc_lab.result_set import runs_of
from abc_lab.results.judge import Runs

RUNS = 1_000_000
LIMIT = 300.0


def run_frame(configurations: int, groups: int) -> pd.DataFrame:
    def named(prefix: str, codes: np.ndarray) -> pd.Categorical:
        return pd.Categorical.from_codes(codes, [f"{prefix}{n}" for n in range(codes.max() + 1)])

    random = np.random.default_rng(1)
    instance, configuration = np.divmod(np.arange(RUNS), configurations)
    status = random.choice(3, RUNS, p=[0.89, 0.1, 0.01])
    return pd.DataFrame(
        {
            "instance": named("instance", instance),
            "group": named("group", instance % groups),
            "configuration": named("solver", configuration),
            "status": pd.Categorical.from_codes(status, ["ok", "timeout", "error"]),
            "time": np.where(status == 0, random.uniform(0, LIMIT, RUNS), LIMIT),
        }
    )


def ours(runs: Runs) -> pd.DataFrame:
    builder = resolve_builder("time")
    instances = instance_table(runs, builder.build(runs))
    return aggregate(instances, default=builder.aggregation).frame


def with_pandas(runs: pd.DataFrame) -> pd.DataFrame:
    values = runs.assign(timeouts=runs["status"] == "timeout")
    instances = values.groupby(["group", "instance", "configuration"])[["time", "timeouts"]].mean()
    groups = instances.groupby(["group", "configuration"]).agg({"time": "mean", "timeouts": "sum"})
    return groups.unstack().swaplevel(axis=1)


def seconds(work: Callable[[], object]) -> float:
    return min(timeit.repeat(work, number=1, repeat=3))


def main() -> None:
    for configurations, groups in ((4, 20), (2, 500_000), (1000, 10)):
        runs = run_frame(configurations, groups)
        sheet = runs[["instance", "group", "configuration", "status", "time"]]
        judged = runs_of(read_results(sheet, LIMIT))
        table = ours(judged)
        np.testing.assert_allclose(table, with_pandas(runs).loc[table.index, table.columns])
        own, peer = seconds(partial(ours, judged)), seconds(partial(with_pandas, runs))
        print(
            f"{configurations:>4} configurations, {groups:>6} groups: {own:.2f} s, "
            f"pandas {peer:.2f} s, ratio {own / peer:.2f}"
        )


if __name__ == "__main__":
    main()
