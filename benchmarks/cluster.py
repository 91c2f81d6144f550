"""Short runs on a cluster: our throughput against one job per run, and submitting 100,000 runs.

    eval "$(.ci/htcondor-pool start)"; python benchmarks/cluster.py htcondor
    eval "$(.ci/slurm-cluster start)"; python benchmarks/cluster.py slurm

A second argument scales the sizes, as 0.1 does for a quick look.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

from abc_lab import Benchmark
from abc_lab.wording import silenced

RUNS, SINGLE_JOBS = 10_000, 60
PLANNED_INSTANCES = 50_000
TARGET = 50


def write_instances(folder: str, count: int) -> list[str]:
    os.mkdir(folder)
    paths = [f"{folder}/{number}.cnf" for number in range(1, count + 1)]
    for number, path in enumerate(paths, start=1):
        # Of one size, so that both sides give the solver the same work.
        Path(path).write_text(f"c {number}\np cnf 1 1\n1 0\n")
    return paths


def batched(backend: str, count: int) -> tuple[float, int]:
    """Runs per second, from the definition to the last result, and the files that are left."""
    start = time.perf_counter()
    experiment = Benchmark("cnf/*.cnf", "picosat", timeout=60).submit("batched", backend)
    assert experiment.wait(progress=False).counts["ok"] == count
    rate = count / (time.perf_counter() - start)
    return rate, sum(path.is_file() for path in experiment.path.rglob("*"))


def single_htcondor_jobs(paths: list[str]) -> float:
    """Runs per second. The clock starts with the first job, so matchmaking is free for it."""
    import htcondor2

    jobs = htcondor2.Submit(
        {
            "executable": "/usr/bin/picosat",
            "transfer_executable": "false",
            "arguments": "$BASENAME(path)",
            "transfer_input_files": "$(path)",
            "should_transfer_files": "YES",
            "output": "$(path).out",
            "log": "single.log",
        }
    )
    htcondor2.Schedd().submit(jobs, itemdata=({"path": path} for path in paths))
    start, ended = None, 0
    for event in htcondor2.JobEventLog("single.log").events(600):
        if event.type == htcondor2.JobEventType.EXECUTE:
            start = start or time.perf_counter()
        elif event.type == htcondor2.JobEventType.JOB_TERMINATED:
            assert event["ReturnValue"] == 10
            if (ended := ended + 1) == len(paths) and start:
                return len(paths) / (time.perf_counter() - start)
    sys.exit("The single jobs did not end.")


def single_slurm_jobs(paths: list[str]) -> float:
    """Runs per second, as one array. The clock starts with the first job."""
    command = "date +%s.%N; picosat cnf/$SLURM_ARRAY_TASK_ID.cnf >/dev/null; date +%s.%N"
    array = [f"--array=1-{len(paths)}", "--output=cnf/%a.cnf.out", "--mem=100", "--wrap", command]
    subprocess.run(["sbatch", "--quiet", "--wait", *array], check=True)
    moments = [float(each) for path in paths for each in Path(f"{path}.out").read_text().split()]
    return len(paths) / (max(moments) - min(moments))


def planning(backend: str, instances: int) -> float:
    """Seconds to hash, plan, pack and queue. The jobs are held, and then removed."""
    write_instances("many", instances)
    benchmark = Benchmark("many/*.cnf", {"a": "picosat", "b": "picosat -n"}, group_by=None)
    start = time.perf_counter()
    experiment = benchmark.submit("planned", backend, submit_options={"hold": True})
    seconds = time.perf_counter() - start
    experiment.cancel()
    return seconds


def main(backend: str = "htcondor", scale: str = "1") -> None:
    runs, instances = (int(n * float(scale)) for n in (RUNS, PLANNED_INSTANCES))
    singles = min(SINGLE_JOBS, runs)  # a few would all start at once, and show no rate
    one_job_per_run = {"htcondor": single_htcondor_jobs, "slurm": single_slurm_jobs}[backend]
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, silenced():
        os.chdir(folder)
        paths = write_instances("cnf", runs)
        ours, files = batched(backend, runs)
        single = one_job_per_run(paths[:singles])
        print(f"abc_lab          {ours:7.1f} runs/s ({runs:,} runs, which leave {files} files)")
        print(f"one job per run  {single:7.1f} runs/s ({singles} runs)")
        print(f"ratio            {ours / single:7.1f} (target: at least {TARGET})")
        print(f"submitting {2 * instances:,} runs took {planning(backend, instances):.1f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
