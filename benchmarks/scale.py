"""Opening a large folder to its default table, beside pandas reading the same runs from CSV.

python benchmarks/scale.py [FOLDER]

The attempts are made up, with seeded times, but planned, written and read by the real code.
Each step runs in a fresh process, and is timed after its imports. FOLDER keeps the experiments.
"""

import glob
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy

from abc_lab import Benchmark, Experiment
from abc_lab.backends.local import LocalBackend
from abc_lab.backends.protocol import Work
from abc_lab.runner.inputs import OWN, Entry, hash_file
from abc_lab.runner.writer import AttemptWriter
from abc_lab.store.files import write_json

ROUNDS = 5
CONFIGURATIONS = 10
TIMED = """import sys, time
import pandas, pyarrow.parquet
import abc_lab.results.folder_source, abc_lab.reading, abc_lab.benchmark
from abc_lab import Benchmark, read_results
folder = sys.argv[1]
begun = time.perf_counter()
{}
print(time.perf_counter() - begun, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def definition(runs: int) -> tuple[str, list[str]]:
    instances = f"inst_{{1..100}}_{{1..{runs // CONFIGURATIONS // 100}}}"
    return instances, [f"true -{number}" for number in range(CONFIGURATIONS)]


def make_up_attempts(backend: LocalBackend, work: Work) -> None:
    choose = random.Random(1)
    backend.folder.attempts.mkdir()
    recipe = work.recipe()
    writers = [AttemptWriter(str(backend.folder.attempts), recipe, f"w{n}") for n in range(16)]
    loaded = [
        Entry(OWN, path, hash_file(path)[:16]) for path in glob.glob(f"{numpy.__path__[0]}/*/*.py")
    ]
    for task in work.tasks(work.pending()):
        wall = round(min(choose.lognormvariate(2, 2), 300.001), 6)
        ended = {"exit_code": 10, "verdict": "SATISFIABLE"}
        attempt = {
            "run": task.run,
            "instance": task.instance,
            "configuration": recipe.configurations[task.configuration].name,
            "repetition": task.repetition,
            "fingerprint": task.fingerprint,
            "started": round(time.time(), 3),
            "executables": "0123456789abcdef",
            **(ended if wall < 300 else {"signal": 15, "stop": "wall"}),
            "wall_time": wall,
            "cpu_time": round(wall * choose.uniform(0.98, 1), 6),
            "memory": round(choose.uniform(5, 900), 3),
            "stdout_lines": choose.randrange(20, 90),
            "stdout_bytes": choose.randrange(1000, 9000),
            "core": task.run % 16,
            "waited": round(wall / 1000, 3),
            "inputs": loaded,
        }
        choose.choice(writers).append(attempt, b"SATISFIABLE\n", b"")
    for writer in writers:
        writer.close()
    write_json(backend.paths.heartbeat, {"state": "finished"})


def measure(statement: str, folder: Path) -> tuple[float, float]:
    """Seconds and peak MiB."""
    command = [sys.executable, "-c", TIMED.format(statement), folder]
    seconds, kib = subprocess.run(command, check=True, capture_output=True).stdout.split()
    return float(seconds), float(kib) / 1024


def command_seconds(*arguments: object) -> float:
    rounds = []
    for _ in range(ROUNDS):
        begun = time.perf_counter()
        subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
        rounds.append(time.perf_counter() - begun)
    return statistics.median(rounds)


def report(runs: int, folder: Path) -> None:
    if not folder.exists():
        with patch.object(LocalBackend, "start", make_up_attempts):
            Benchmark(*definition(runs)).submit(folder).results().save()
    table = "read_results(folder).aggregate()"
    steps = {
        "pandas.read_csv": "pandas.read_csv(folder + '/runs.csv')",
        "default table, no cache": table,
        "default table, warm cache": table,
        "submit, nothing to do": f"Benchmark{definition(runs)}.submit(folder)",
    }
    rounds = []
    for _ in range(ROUNDS):  # The steps take turns, since a shared machine's speed drifts.
        (folder / "cache" / "attempts.parquet").unlink(missing_ok=True)
        rounds.append([measure(statement, folder) for statement in steps.values()])
    medians = numpy.median(rounds, axis=0)
    print(f"{runs:,} runs")
    for name, (seconds, mib) in zip(steps, medians, strict=True):
        print(f"  {name:28} {seconds:6.2f} s {seconds / medians[0, 0]:6.2f} times {mib:6.0f} MiB")
    (folder / "cache" / "progress.json").unlink(missing_ok=True)
    experiment = Experiment.open(folder)
    for name in ("status(), no cache", "status() again"):
        begun = time.perf_counter()
        experiment.status()
        print(f"  {name:28} {time.perf_counter() - begun:6.3f} s")
    bare = command_seconds("-c", "pass")
    for arguments in (["status", folder], ["--help"]):
        seconds = command_seconds("-m", "abc_lab", *arguments)
        print(f"  abc-lab {arguments[0]:20} {seconds:6.2f} s {seconds / bare:6.1f} times Python")


if __name__ == "__main__":
    home = Path(sys.argv[1] if len(sys.argv) > 1 else tempfile.mkdtemp())
    for size in (100_000, 1_000_000):
        report(size, home / str(size))
    if len(sys.argv) == 1:
        shutil.rmtree(home)
