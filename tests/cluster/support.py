import json
from collections import Counter
from pathlib import Path

from abc_lab import Benchmark
from tests.running import eventually

NAP = "sh -c 'sleep {seconds}; echo sat; echo nap $0'"


def naps(count, seconds=0.25, **arguments):
    configuration = {"nap": NAP.format(seconds=seconds)}
    return Benchmark(f"{{1..{count}}}", configuration, **{"timeout": 30, **arguments})


def script(path, text):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def stored_runs(experiment):
    """How often each run is stored."""
    files = (experiment.path / "attempts").glob("*.jsonl")
    lines = (line for path in files for line in path.read_text().splitlines()[1:])
    return Counter(json.loads(line)["run"] for line in lines)


def jobs_of(experiment):
    first = (experiment.path / "submissions" / "000001.jsonl").read_text().splitlines()[0]
    return f'AbcLabExperiment =?= "{json.loads(first)["experiment_id"]}"'


def events(experiment, kind):
    """The events of that number, in all submissions."""
    logs = (path.read_text() for path in sorted(experiment.path.glob("work/*/events.log")))
    return [each for log in logs for each in log.split("...\n") if each.startswith(f"{kind:03d} ")]


def assert_each_run_once(experiment, count):
    assert stored_runs(experiment) == Counter(range(count))
    runs = experiment.results(lambda run: {"said": run.stdout.split()[-1]}).runs
    assert list(runs["status"]) == ["ok"] * count
    assert list(runs["said"].astype(int)) == list(map(int, runs["instance"]))


def gated(count, gate):
    """Its last run but two notes its worker's id and waits for the file `open`."""
    wait = f"echo $PPID >{gate}/reached; until [ -e {gate}/open ]; do sleep 0.05; done"
    script("solver", f'[ "$1" = {count - 2} ] && {{ {wait}; }}\nsleep 0.3; echo sat; echo "$1"')
    return Benchmark(f"{{1..{count}}}", "./solver", timeout=200)


def reach(gate):
    return int(eventually(lambda: (gate / "reached").exists() and (gate / "reached").read_text()))
