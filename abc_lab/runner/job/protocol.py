"""What a cluster job and its submitter agree on. It imports on any system."""

from __future__ import annotations

import json
import os
from typing import NamedTuple

# A job's exit codes.
DONE = 0
CHECKPOINT = 85  # HTCondor saves MEASURED, and starts the job again where it is
AGAIN = 86  # its time on this node is up, so it goes back to the queue
UNFIT = 87  # this node cannot make the runs; another might
INCOMPLETE = 88  # it ended, with something to tell the user
MORE_MEMORY = 89  # the kernel killed a run for memory; the job is queued again with more

# The job's files. Those of its runs are in an archive named by its number.
SCRIPT, RUNNER, COMMON, ORDERS = "job.sh", "runner.zip", "common.zip", "orders.json"
TASKS, MANIFEST = "tasks.jsonl", "manifest.json"  # in the archives
SETUP, DROPPED = "setup.sh", "dropped.json"
MEASURED = "measured"
# When a job ends, both land in the experiment's folder of that name, the output first. When it
# is evicted, they land in the schedd's spool, and reach the next node as ATTEMPTS.
ATTEMPTS = "attempts"
RETURNED = {".output": f"first/{ATTEMPTS}", ".jsonl": f"second/{ATTEMPTS}"}

# Lines on the job's stderr: one of these, the host and a text, with tabs in between.
PROBLEM, PROCESSOR = "abc_lab problem", "abc_lab processor"
STARTED, ENDED = "abc_lab started", "abc_lab ended"  # the process's id; that and its exit code
# What Slurm writes there when it ends a job.
SLURM_ENDS = r"\*\*\* JOB \S+ ON \S+ (CANCELLED|FAILED)"
OUT_OF_MEMORY = r"[Ee]xceeded (its |job )?memory limit|oom[-_]kill event"
# How sites word a hold for a job's duration.
TOO_LONG = "duration|run ?time|wall ?(time|clock)|time limit|too long|to complete in"


class Orders(NamedTuple):
    """What all jobs of a submission share, besides the recipe."""

    token: str
    shared_filesystem: bool
    job_seconds: float  # the longest that it stays on a node
    run_seconds: float  # the longest that a run takes
    checkpoint_seconds: float
    cpu_model: str | None
    variables: list[str]  # their names
    programs: list[str]  # those that the commands certainly need
    own_folders: list[str]  # in which the user's own programs were found by PATH
    system_folders: list[str]  # the same for the nodes' programs
    home: str | None  # if files below it are shipped
    elsewhere: str  # the submit options that keep jobs off a node
    jobs: int
    workers: int  # on a whole node, each with a job of its own; else 0
    cpus: int  # of a worker

    def encode(self) -> bytes:
        return json.dumps(self._asdict()).encode()

    @classmethod
    def read(cls, inputs: str) -> Orders:
        with open(os.path.join(inputs, ORDERS), "rb") as file:
            return cls(**json.load(file))

    def label(self, job: int) -> str:
        """In the names of the job's attempt files."""
        return f"{self.token[:8]}j{job}"
