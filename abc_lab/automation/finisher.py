"""The process that waits for a detached run, and then makes its tables, record and mail."""

import json
import os
import subprocess
import sys
from dataclasses import asdict, replace
from pathlib import Path

import nbformat

from abc_lab.automation.assignments import Assignment
from abc_lab.automation.mail.claims import Holding, Owner
from abc_lab.automation.running import Schedule
from abc_lab.backends.batch.cluster import load_cluster
from abc_lab.backends.protocol import CLUSTERS
from abc_lab.errors import show_warnings_plainly
from abc_lab.experiment import Experiment
from abc_lab.store.files import write_json, writing

_FINISHER = [sys.executable, "-P", "-m", "abc_lab.automation.finisher"]


def start_finisher(assignments: list[Assignment], holding: Holding) -> Path:
    """Return the path of its log."""
    waiting = [each for each in assignments if each.reports is None]
    submissions = [Experiment.open(w.submitted[-1]).submission for w in waiting if w.submitted]
    first, token = submissions[0], holding.owner.token
    orders = first.folder.inside("overnight", f"detached-{token}.json")
    log = first.folder.inside("overnight", "detached.log")
    frozen = [replace(a, source=nbformat.writes(a.notebook()), parameters={}) for a in assignments]
    write_json(orders, {"token": token, "assignments": list(map(asdict, frozen))})
    command, cwd, backend = [*_FINISHER, str(orders)], waiting[0].cwd, first.header.backend
    all_queued = [each.header.backend for each in submissions] == [backend] * len(waiting)
    # Until the finisher claims them itself, the folders are held by their heartbeat alone.
    _pass_claims(holding, Owner("starting", token, "a detached abc-lab run"))
    try:
        if not (
            backend in CLUSTERS
            and all_queued
            and load_cluster(backend)(first).submit_finisher(
                command, cwd=cwd, environment=dict(os.environ), log=log
            )
        ):
            _start_here(command, cwd, log)
    except BaseException:
        _pass_claims(holding, holding.owner)
        orders.unlink()
        raise
    return log


def _start_here(command: list[str], cwd: str, log: Path) -> None:
    with writing(log), log.open("ab") as file:
        nothing = subprocess.DEVNULL
        subprocess.Popen(
            command, cwd=cwd, stdin=nothing, stdout=file, stderr=file, start_new_session=True
        )


def _pass_claims(holding: Holding, owner: Owner) -> None:
    for claims in holding.claims:
        claims.take(owner)


def main(path: Path) -> None:
    show_warnings_plainly()
    orders = json.loads(path.read_bytes())
    schedule = Schedule(
        [Assignment(**each) for each in orders["assignments"]], quiet=False, token=orders["token"]
    )
    schedule.take_over()
    if not schedule.terminated:  # A pool that was restarted runs this job again.
        path.unlink(missing_ok=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
