"""Folders that earlier releases wrote open whole. The fixtures are never regenerated."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from abc_lab import Benchmark, Experiment, read_results
from tests.running import stored_attempts

STATUSES = {
    ("instances/size 1_é.in", "plain"): "ok",
    ("instances/size 1_é.in", "odd"): "ok",  # after a retry
    ("instances/size_2.in", "plain"): "ok",
    ("instances/size_2.in", "odd"): "error",
    ("instances/size_10.in", "plain"): "timeout",
    ("instances/size_10.in", "odd"): "memout",
}


@pytest.fixture(autouse=True)
def format_1(workdir):
    shutil.copytree(Path(__file__).with_name("format-1"), workdir, dirs_exist_ok=True)


@pytest.mark.parametrize("source", ["local", "pool", "local.zip"])
def test_every_run_and_table_is_as_it_was_saved(source):
    saved = Path(source).stem
    results = read_results(source)
    runs = results.runs
    statuses = runs.query("repetition == 1").set_index(["instance", "configuration"]).status
    assert statuses.to_dict() == STATUSES
    then = pd.read_csv(f"{saved}/runs.csv", dtype={"group": str})
    pd.testing.assert_frame_equal(runs[list(then)].astype(then.dtypes), then)
    rows = [row.rsplit(",", 2)[0] for row in results.aggregate().to_csv().splitlines()]
    assert rows == Path(saved, "table.csv").read_text().splitlines()  # but for clock and limit
    assert results.run("instances/size_2.in", "plain", 2).stdout == "seed 2\nUNSATISFIABLE\n"
    assert results.errors().stderr.tolist() == ["cannot go on"] * 2


@pytest.mark.parametrize(("folder", "backend"), [("local", "local"), ("pool", "htcondor")])
def test_status_and_provenance(folder, backend):
    experiment = Experiment.open(folder)
    status = experiment.status()
    assert (status.state, status.problems) == ("finished", [])
    assert status.counts == {"ok": 6, "timeout": 2, "memout": 2, "error": 2, "pending": 0}
    assert experiment.provenance["backend"] == backend
    assert experiment.provenance["versions"]["abc_lab"] == "0.1.0"


def test_the_same_benchmark_still_has_the_same_fingerprints():
    before = stored_attempts("local")
    benchmark = Benchmark(
        "instances/*.in",
        {"plain": "plain", "odd": "odd"},
        "./solver CONF INST SEED rules.txt",
        timeout=1,
        memory_limit=50,
        repetitions=2,
    )
    assert benchmark.submit("local").wait().done == 12
    assert stored_attempts("local") == before
