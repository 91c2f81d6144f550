"""Shorthands for tests that run real experiments."""

import json
import os
import time
from pathlib import Path

from abc_lab import Benchmark
from abc_lab.automation.exporting import export_archive
from abc_lab.store.folder import Folder


def run(instances=(1,), configurations="", combine="CONF INST", folder="out", workers=1, **more):
    experiment = Benchmark(instances, configurations, combine, **more).submit(
        folder, workers=workers
    )
    experiment.wait(timeout=200, progress=False)
    return experiment


def export(folder, archive):
    export_archive(Folder.at(folder), Path(archive))


def run_one(command, **limits):
    """The run of one command, which need not mention an instance."""
    return run([1], "", f"n=INST; {command}", **limits).results().run(1, "default")


def instance_names(instances):
    """In their order, as a function for `group_by` is asked about them."""
    names = []
    Benchmark(instances, "cat", group_by=names.append)
    return names


def script(path, body, interpreter="/bin/bash"):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!{interpreter}\n{body}\n")
    path.chmod(0o755)
    return path


def stored_attempts(folder="out"):
    files = Path(folder, "attempts").glob("*.jsonl")
    return sum(max(path.read_bytes().count(b"\n") - 1, 0) for path in files)


def stored(folder="out"):
    """The attempts as they were written, in the order of their runs."""
    files = sorted(Path(folder, "attempts").glob("*.jsonl"))
    lines = (line for path in files for line in path.read_bytes().splitlines()[1:])
    return sorted(map(json.loads, lines), key=lambda attempt: attempt["run"])


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


def processes_in(folder):
    """The living processes that work in this folder or below it, other than the test's own."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            inside = (entry / "cwd").readlink().is_relative_to(Path(folder).resolve())
        except OSError:
            continue
        if inside and int(entry.name) != os.getpid():
            found.append(int(entry.name))
    return found
