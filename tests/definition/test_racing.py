"""Live races. Every run of `slow` times out, so the instance that decides is known."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from abc_lab import Benchmark, Experiment
from abc_lab.errors import BackendError, DefinitionError

pytestmark = pytest.mark.usefixtures("workdir")

SOLVERS = {"fast": "true", "slow": "sleep 600; true"}
TIMEOUT = 0.5
# The runs beyond those that decide are those of one look's delay, which load makes long.
MOST_RUNS = 120


def benchmark(solvers=SOLVERS, instances=200, timeout=TIMEOUT, **more):
    return Benchmark(f"{{1..{instances}}}", solvers, timeout=timeout, **more)


def check_won(experiment):
    status = experiment.wait(300, progress=False)
    assert (status.state, status.still_in, status.pending) == ("finished", ["fast"], 0)
    assert status.done <= MOST_RUNS
    assert status.spared == 400 - status.done
    assert "'fast' won the race" in status.summary
    assert "pending" not in repr(status)
    race = experiment.results().race()
    assert (race.winner, race.decided) == ("fast", True)
    return status


def submit_and_die():
    code = (
        "import os; from abc_lab import Benchmark\n"
        f"Benchmark('{{1..200}}', {SOLVERS}, timeout={TIMEOUT})"
        ".submit(race=True)\n"
        "os.killpg(0, 9)"
    )
    ended = subprocess.run([sys.executable, "-c", code], start_new_session=True)
    assert ended.returncode == -signal.SIGKILL
    experiment, deadline = Experiment.open("results"), time.monotonic() + 300
    while experiment.status().state == "running":  # which, unlike wait, decides nothing
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return experiment


def test_a_race_ends_early_without_its_submitter_and_follows_from_the_folder(capsys):
    experiment = submit_and_die()
    status = check_won(experiment)
    made = experiment.results().runs.query("status != 'pending'")["instance"]
    assert max(map(int, made)) > 100  # not in the given order

    benchmark().submit(race="true")
    experiment.resume()
    provenance = experiment.provenance
    benchmark(group_by=None).submit(race=True)
    assert capsys.readouterr().err.count("Nothing to run: the race is over") == 3
    assert experiment.provenance == provenance
    shutil.copytree("results", "copy", ignore=shutil.ignore_patterns("work", "cache"))
    assert Experiment.open("copy").status().summary == status.summary

    # A newcomer reopens it, and the runs that the folder has are reused.
    again = benchmark(SOLVERS | {"also slow": "sleep 500; true"}).submit(race=True)
    assert f"at most {600 - status.done} of 600 runs" in capsys.readouterr().err
    assert again.wait(300, progress=False).still_in == ["fast"]
    assert again.status().configurations["also slow"]["timeout"] > 0

    # The timeouts that decided say nothing under a higher limit.
    higher = benchmark(timeout=600).submit(race=True)
    assert (higher.status().state, higher.status().still_in) == ("running", ["fast", "slow"])
    with pytest.raises(BackendError, match="the race"):
        benchmark(timeout=600).submit()
    assert higher.cancel().state == "cancelled"


def test_a_waiting_process_stands_in_for_a_killed_coordinator():
    experiment = benchmark().submit(race={"alpha": "0.1", "seed": 7})
    heartbeat = Path("results/work/000001/coordinator.json")
    while not heartbeat.exists():
        time.sleep(0.02)
    os.kill(int(heartbeat.read_text().split("/")[1]), signal.SIGKILL)
    check_won(experiment)


def test_submitting_without_race_makes_the_remaining_runs(capsys):
    solvers = {"fast": "true", "failing": "sleep 0.02; false"}
    benchmark(solvers, 60, 5).submit(race=True).wait(progress=False)
    benchmark(solvers, 60, 5).submit(race={"k": 10}).wait(progress=False)
    status = benchmark(solvers, 60, 5).submit().wait(progress=False)
    assert (status.done, status.still_in) == (120, None)


def test_a_dispute_suspends_the_race():
    solvers = {"liar": "echo UNSATISFIABLE; true", "honest": "sleep 0.02; echo SATISFIABLE; true"}
    status = benchmark(solvers, 30, 5).submit(race=True).wait(progress=False)
    assert (status.done, status.still_in) == (60, ["liar", "honest"])
    assert "disputed" in status.problems[0]


def test_a_race_whose_instances_run_out_is_finished():
    status = benchmark({"a": "true", "b": "true"}, 2, 60).submit(race=True).wait(progress=False)
    assert (status.state, status.done) == ("finished", 4)


@pytest.mark.parametrize(
    ("more", "race", "message"),
    [
        ({"answers": lambda run: "sat"}, True, "function as `answers`"),
        ({"solvers": "true"}, True, "two configurations"),
        ({"solvers": {f"c{n}": f"true {n}" for n in range(1001)}}, True, "at most 1,000"),
        ({}, {"alfa": 0.1}, "Did you mean 'alpha'"),
        ({}, "perhaps", "Give True or False"),
    ],
)
def test_mistakes(more, race, message):
    with pytest.raises(DefinitionError, match=message):
        benchmark(**more).submit(race=race)
