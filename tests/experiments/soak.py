"""Kills the submitter, the supervisor and the workers at random moments, and resumes each time.

Before each kill, it also pauses some of them, or the solvers, for a while.

The long form: python -m tests.experiments.soak [KILLS [SEED]]
"""

import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from abc_lab import Experiment
from abc_lab.runner.processes import children, descendants, identity, signal_each
from tests.running import eventually, processes_in

SUBMIT = """
import sys, warnings
from abc_lab import Benchmark
warnings.simplefilter("ignore")
solver = "setsid -f sleep 1000; [ -e hurry ] || sleep 0.04; echo CONF INST"
benchmark = Benchmark(f"{{1..{sys.argv[1]}}}", "a;b", solver)
print(flush=True)
benchmark.submit("out", workers=2).wait(progress=False)
"""
VICTIMS = [["kernel"], ["supervisor"], ["worker"], ["workers"], ["kernel", "supervisor"]]
VICTIMS += [["supervisor", "workers"], ["kernel", "supervisor", "workers"]]

PAUSED = [["solvers"], ["worker"], ["workers", "solvers"], ["supervisor", "workers", "solvers"]]


def soak(folder, kills, seed):
    """Returns the number of runs, having checked each of them."""
    choose, size, seen = random.Random(seed), 40 * kills, {}
    submit = [sys.executable, "-c", SUBMIT, str(size)]
    quietly = {"cwd": folder, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    pauses = []
    for _ in range(kills):
        with subprocess.Popen(submit, **quietly) as kernel:
            kernel.stdout.readline()
            time.sleep(choose.uniform(0, 0.5))
            roles = choose.choice(PAUSED)
            paused = _find(roles, kernel, folder / "out", choose)
            signal_each(paused, signal.SIGSTOP)
            begun = time.time()
            time.sleep(choose.choice([0.01, 0.1, 0.5]))
            if "workers" in roles and len(paused) > 3:  # so both workers were there already
                pauses.append((begun, time.time()))
            signal_each(paused, signal.SIGCONT)
            time.sleep(choose.uniform(0, 0.2))
            victims = _find(choose.choice(VICTIMS), kernel, folder / "out", choose)
            signal_each(victims, signal.SIGSTOP)  # so that none sees another die and tidies up
            signal_each(victims, signal.SIGKILL)
            kernel.kill()
        if list(folder.glob("out/submissions/*.jsonl")):
            seen = _check(folder / "out", seen)
    (folder / "hurry").touch()
    subprocess.run(submit, check=True, **quietly)
    assert len(_check(folder / "out", seen)) == 2 * size
    assert max(Counter(attempt["run"] for attempt in _attempts(folder / "out")).values()) <= 2
    assert not _stored_with_a_pause(folder / "out", pauses)
    eventually(lambda: not processes_in(folder), 30)
    return 2 * size


def _find(roles, kernel, out, choose):
    supervisors = []
    for heartbeat in out.glob("work/*/heartbeat.json"):
        process = json.loads(heartbeat.read_text())["process"]
        if identity(pid := int(process.split("/")[1])) == process:
            supervisors.append(pid)
    workers = [child for pid in supervisors for child in children(pid)]
    by_role = {"kernel": [kernel.pid], "supervisor": supervisors, "workers": workers}
    by_role["worker"] = workers and [choose.choice(workers)]
    by_role["solvers"] = [pid for worker in workers for pid in descendants(worker)]
    return [pid for role in roles for pid in by_role[role]]


def _check(out, seen):
    """The folder opens, each run has one row, and what was measured has not changed."""
    runs = Experiment.open(out).results(lambda run: {"said": run.stdout.strip()}).runs
    assert not runs.duplicated(["instance", "configuration"]).any()
    done = runs[runs.status != "pending"]
    assert (done.status == "ok").all()
    assert done.empty or (done.said == done.configuration + " " + done.instance).all()
    times = dict(zip(done.index, done.wall_time, strict=True))
    assert seen.items() <= times.items()
    return times


def _attempts(out):
    for path in out.glob("attempts/*.jsonl"):
        for line in path.read_text().splitlines()[1:]:
            with suppress(ValueError):
                yield json.loads(line)


def _stored_with_a_pause(out, pauses):
    """The attempts whose time spans a long pause, and which do not say so."""
    return [
        attempt
        for attempt in _attempts(out)
        for begun, ended in pauses
        if attempt["started"] < begun and attempt["wall_time"] > ended - begun > 0.4
        if attempt["started"] + attempt["wall_time"] > ended and not attempt.get("paused")
    ]


if __name__ == "__main__":
    kills, seed = [*map(int, sys.argv[1:]), *(200, 1)[len(sys.argv) - 1 :]]
    with tempfile.TemporaryDirectory() as scratch:
        runs = soak(Path(os.path.realpath(scratch)), kills, seed)
    print(f"{kills} kills, {runs} runs: none lost, none counted twice or paused, no solver left")
