"""Shorthands for tests that run real experiments."""

import contextlib
import io
import json
import os
import signal
import subprocess
import time
import warnings
from pathlib import Path
from unittest import mock

from abc_lab import Benchmark
from abc_lab.errors import AbcLabError, UsageError
from abc_lab.ui.cli import main


def run(instances=(1,), configurations="", combine="CONF INST", folder="out", workers=1, **more):
    experiment = Benchmark(instances, configurations, combine, **more).submit(
        folder, workers=workers
    )
    experiment.wait(timeout=200, progress=False)
    return experiment


def abc_lab(*arguments):
    """The command, in this process, which has the libraries loaded."""
    stdout, stderr, code = io.StringIO(), io.StringIO(), 0
    handlers = {n: signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    with (
        contextlib.redirect_stdout(stdout),
        contextlib.redirect_stderr(stderr),
        warnings.catch_warnings(),
        mock.patch("sys.argv", ["abc-lab", *map(str, arguments)]),
    ):
        try:
            main()
        except SystemExit as end:
            code = end.code
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
    return subprocess.CompletedProcess(arguments, code, stdout.getvalue(), stderr.getvalue())


def succeeding(*arguments):
    """The command's stdout. Its failure is raised, as the error that the exit code stands for."""
    done = abc_lab(*arguments)
    if done.returncode:
        raise (UsageError if done.returncode == 2 else AbcLabError)(done.stderr)
    return done.stdout


def export(folder, archive):
    succeeding("export", folder, archive, "--force")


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


def eventually(condition, seconds=180):
    """Wait for a true value, and return it. Only a failing test waits that long."""
    begun = time.monotonic()
    while not (value := condition()):
        assert time.monotonic() < begun + seconds, "waited in vain"
        time.sleep(min(0.02 + (time.monotonic() - begun) / 20, 0.2))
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
