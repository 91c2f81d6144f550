"""Folders with every field that format 1 has gained open whole. They are never regenerated."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from abc_lab import Benchmark, Configuration, Experiment, grid, read_results
from tests.running import stored_attempts

FIRST, UNCLOSED = "instances/p1.in", "instances/p3.in"


@pytest.fixture(autouse=True)
def folders(workdir):
    shutil.copytree(Path(__file__).with_name("format-1-more"), workdir, dirs_exist_ok=True)


@pytest.mark.parametrize("folder", ["local", "slurm", "race"])
def test_every_run_and_table_is_as_it_was_saved(folder):
    results = read_results(folder)
    then = pd.read_csv(f"{folder}/runs.csv", dtype={"instance": str})
    shared = [name for name in then if name in results.runs]
    assert {"status", "answer", "solved", "time", "cpu_time"} <= set(shared)
    pd.testing.assert_frame_equal(results.runs[shared].astype(then.dtypes[shared]), then[shared])
    rows = [row.rsplit(",", 2)[0] for row in results.aggregate().to_csv().splitlines()]
    assert rows == Path(folder, "table.csv").read_text().splitlines()  # but for clock and limit
    status = Experiment.open(folder).status()
    assert (status.state, status.problems) == ("finished", [])


@pytest.mark.parametrize("folder", ["local", "slurm"])
def test_costs_kept_files_options_and_attributes(folder):
    results = read_results(folder)
    (early, first), (late, last) = results.run(FIRST, "step=5").trajectory
    assert (first, last) == (101, 106) and early < 0.3 < late
    assert [cost for _, cost in results.run(UNCLOSED, "own words").trajectory] == [203, 206]
    assert results.run(FIRST, "step=5").files == {"solution.txt": b"101 5\n"}
    assert results.quality()["best"].to_dict().items() >= {"step=5": 3, "step=1": 0}.items()
    assert results.reread(timeout=0.3).quality()["score"].eq(1).all()
    assert results.effects().index.get_level_values("option").unique().tolist() == ["step"]
    by_domain = results.reread(group_by="domain").runs["group"]
    assert set(by_domain) == {"domains/road.txt", "domains/rail.txt"}


def test_the_revision():
    provenance = Experiment.open("slurm").provenance
    built = provenance["definition"]["revisions"]["built"]
    assert (provenance["backend"], built["name"], len(built["commit"])) == ("slurm", "main", 40)


def test_the_race_is_decided_as_it_was():
    race = read_results("race").race()
    assert (race.winner, race.decided, race.instances) == ("sure", True, 6)
    assert Experiment.open("race").status().still_in == ["sure"]


def test_the_same_benchmark_still_has_the_same_fingerprints():
    before = stored_attempts("local")
    words = {"sat": "^s SATISFIABLE", "cost": r"^value (\d+)"}
    own = Configuration("./optimiser 3", env={"WORD": "value"}, cpus=2, answers=words)
    benchmark = Benchmark(
        "instances/*.in",
        grid("./optimiser {step}", step=[1, 5]) | {"own words": own},
        "CONF {domain} INST",
        attributes="meta.csv",
        answers="maxsat",
        keep="solution.txt",
        warmup=1,
        grace=0.5,
        terminal=True,
        timeout=2,
    )
    assert benchmark.submit("local").wait().done == 9
    assert stored_attempts("local") == before
