"""The size of a large report and its time to open, and the memory that a large artifact needs.

python benchmarks/sharing.py [RUNS] [GIGABYTES]

Each stands beside the same step on a small experiment. The report is opened in Chromium.
"""

import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

from playwright.sync_api import sync_playwright
from scale import definition, make_up_attempts

from abc_lab import Benchmark
from abc_lab.backends.local import LocalBackend
from abc_lab.runner.writer import AttemptWriter


def made_up_report(runs: int) -> Path:
    """Each log has 2 kB that hardly compress."""
    draw, append = random.Random(1), AttemptWriter.append

    def with_a_log(writer: AttemptWriter, attempt: dict, stdout: bytes, stderr: bytes) -> None:
        append(writer, attempt, draw.randbytes(1000).hex().encode() + b"\n" + stdout, stderr)

    with (
        patch.object(LocalBackend, "start", make_up_attempts),
        patch.object(AttemptWriter, "append", with_a_log),
    ):
        experiment = Benchmark(*definition(runs)).submit(f"runs-{runs}")
    experiment.results().save_report(path := Path(f"{runs}.html").absolute())
    return path


def seconds_to_open(report: Path, view: str) -> float:
    rounds = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for _ in range(5):
            with browser.new_context(offline=True) as context:
                page, begun = context.new_page(), time.perf_counter()
                page.goto(f"{report.as_uri()}#view={view}")
                page.wait_for_selector("tbody tr")
                rounds.append(time.perf_counter() - begun)
    return statistics.median(rounds)


def peak_mib(*arguments: str) -> float:
    command = ["/usr/bin/time", "-f", "%M", sys.executable, "-m", "abc_lab", *arguments]
    done = subprocess.run(command, input=b"", capture_output=True, check=True)
    return int(done.stderr.split()[-1]) / 1024


def artifact_memory(gigabytes: float) -> None:
    """The ten instances are sparse files, which pack quickly."""
    Path(folder := f"gb-{gigabytes}").mkdir()
    for number in range(10):
        with open(f"{folder}/{number}.bin", "wb") as file:
            file.write(bytes([number]))
            file.truncate(int(gigabytes * 1e8))
    Benchmark(f"{folder}/*.bin", "head -c 1").submit(f"{folder}/out").wait(progress=False)
    packing = peak_mib("export", f"{folder}/out", f"{folder}.zip", "--artifact")
    unpacking = peak_mib("reproduce", f"{folder}.zip")
    print(f"{gigabytes:g} GB: export needs {packing:.0f} MiB, and reproduce {unpacking:.0f} MiB")


if __name__ == "__main__":
    most_runs, most_gigabytes = map(int, [*sys.argv[1:], *(100_000, 10)[len(sys.argv) - 1 :]])
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for runs in (1000, most_runs):
            report = made_up_report(runs)
            first, table = (seconds_to_open(report, view) for view in ("summary", "runs"))
            size = report.stat().st_size / 1e6
            print(
                f"{runs:,} runs: {size:.1f} MB, opens in {first:.2f} s, its runs in {table:.2f} s"
            )
        for gigabytes in (0.01, most_gigabytes):
            artifact_memory(gigabytes)
