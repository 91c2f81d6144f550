"""Queues a submission's tasks, and queues again those that Slurm has cut short.

Each round is some arrays and a keeper: a small job that starts when they have ended, and sends the
next round or tidies up. So the runs need no process on the login node.
"""

import json
import shlex
import sys
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import Any

from abc_lab.backends.batch.home import Home
from abc_lab.backends.slurm.client import Slurm, SlurmError
from abc_lab.backends.slurm.options import exports_all, workers_per_node
from abc_lab.backends.slurm.tasks import MEMORY, TIME, ArrayTask
from abc_lab.runner.job import protocol
from abc_lab.store.files import claim_file, read_json, write_json
from abc_lab.store.submissions import Submission

_MOST_FRUITLESS = 3  # rounds in a row that have added no attempt
_SIDE_JOB_MEMORY, _KEEPER_MINUTES = 1024, 10
# Without these, a site may refuse even the smallest job.
_OF_SIDE_JOBS = ("account", "partition", "qos", "reservation", "constraint", "wckey", "clusters")


@dataclass(frozen=True)
class Route:
    """What holds in every round."""

    cluster: str
    token: str
    cpus: int
    array_size: int
    most_minutes: int
    most_memory: int
    nodes: int


@dataclass(frozen=True)
class Round:
    number: int
    tasks: list[int]
    minutes: int
    memory: int | None
    excluded: list[str] = field(default_factory=list)  # nodes that proved unfit
    stored: int = 0  # bytes of attempts before it
    fruitless: int = 0
    problems: list[str] = field(default_factory=list)  # of tasks that earlier rounds gave up
    arrays: dict[str, str] | None = None  # job ids by first task, once all are queued


class Rounds:
    def __init__(self, submission: Submission) -> None:
        self._submission, self._home = submission, Home(submission)
        header = submission.header
        self._given: dict[str, str] = header.options["submit_options"]
        self.slurm = Slurm(self._given)
        # Job ids repeat between clusters and after a reset, so jobs are found by this name.
        own_id = f"{header.experiment_id[:13]}-{header.work}"
        self.name = f"{self._given.get('job-name', 'abc_lab')}-{own_id}"
        self.keeper_name, self.beside_name = f"{self.name}-keeper", f"{self.name}-race"

    @property
    def route(self) -> Route | None:
        with suppress(TypeError):
            return Route(**read_json(self._home.route))
        return None

    def path(self, number: int) -> Path:
        return self._home.file(f"round-{number}.json")

    def latest(self, known: Round | None = None) -> Round | None:
        number = known.number if known else 0
        while self.path(number + 1).exists():
            number += 1
        if known and known.number == number and known.arrays is not None:
            return known
        with suppress(TypeError):
            return Round(**read_json(self.path(number)))
        return None

    def tasks(self, route: Route, sent: Round) -> dict[int, ArrayTask]:
        tasks = {}
        for task in sent.tasks:
            index = task % route.array_size
            first = task - index
            name = f"{(sent.arrays or {}).get(str(first), '?')}_{index}"
            tasks[task] = ArrayTask(name, self._report(route, sent, first, index))
        return tasks

    def following(self, route: Route, last: Round, cut: dict[int, ArrayTask]) -> Round | None:
        """The round that gives these tasks what they lacked; None if that is in vain."""
        stored = sum(self._submission.folder.attempt_files(self._submission.header.work).values())
        fruitless = 0 if stored > last.stored else last.fruitless + 1
        causes = {task.cause for task in cut.values()}
        unfit = {
            task.host for task in cut.values() if task.exit_code == protocol.UNFIT and task.host
        }
        excluded = sorted({*last.excluded, *unfit})
        memory, minutes = last.memory, last.minutes
        if MEMORY in causes and memory:
            memory = max(min(2 * memory, route.most_memory or 2 * memory), memory)
        if TIME in causes:
            minutes = min(2 * minutes, route.most_minutes)
        as_before = causes == {MEMORY} and memory == last.memory
        none_left = len(excluded) >= route.nodes > 0
        if fruitless > _MOST_FRUITLESS or (as_before and fruitless) or none_left:
            return None
        return Round(last.number + 1, sorted(cut), minutes, memory, excluded, stored, fruitless)

    def claim(self, planned: Round) -> bool:
        """Of the keeper and a waiting user, one sends the round."""
        return claim_file(self.path(planned.number), [json.dumps(asdict(planned)).encode()])

    def send(self, route: Route, planned: Round) -> None:
        """All of it or nothing: the arrays are held until the last one is taken."""
        home, arrays = self._home, {}
        script = (home.inputs / protocol.SCRIPT).read_text()
        try:
            for block, tasks in groupby(planned.tasks, lambda task: task // route.array_size):
                first = block * route.array_size
                arrays[str(first)] = self.slurm.submit(
                    script,
                    self._options(route, planned, [task - first for task in tasks]),
                    cwd=self._submission.folder.root,
                    output=self._report(route, planned, first, "%a"),
                    arguments=[str(home.relative / home.inputs.name), str(first), route.token],
                )
            self._send_keeper(
                route, list(arrays.values()), needed=planned.number == 0 and len(planned.tasks) > 1
            )
            if "hold" not in self._given:
                self.slurm.release(arrays.values())
        except BaseException:
            with suppress(SlurmError):
                self.slurm.cancel(self.name)
                if planned.number == 0:
                    self.slurm.cancel(self.keeper_name)
            raise
        write_json(self.path(planned.number), asdict(replace(planned, arrays=arrays)))

    def send_side_job(self, name: str, script: str, log: str, **options: Any) -> None:
        """A job of one core that runs abc_lab itself."""
        given = {key: value for key, value in self._given.items() if key in _OF_SIDE_JOBS}
        ours = {"job-name": name, "nodes": 1, "ntasks": 1, "requeue": "", "propagate": "NONE"}
        output = self._home.file(log)
        output.parent.mkdir(parents=True, exist_ok=True)
        chosen = {key: value for key, value in options.items() if value}
        root = self._submission.folder.root
        self.slurm.submit(script, given | ours | chosen, cwd=root, output=output)

    def _report(self, route: Route, sent: Round, first: int, index: int | str) -> Path:
        """With the token, as the jobs of a deleted folder write into the one in its place."""
        return self._home.reports / f"{route.token[:8]}-{sent.number}-{first}-{index}"

    def _send_keeper(self, route: Route, arrays: list[str], needed: bool) -> None:
        command = [sys.executable, "-P", "-m", f"{__package__}.tracker", ".", route.token]
        try:
            self.send_side_job(
                self.keeper_name,
                f"#!/bin/sh\nexec {shlex.join(command)}\n",
                "keeper.log",
                dependency=f"afterany:{':'.join(arrays)}",
                time=min(_KEEPER_MINUTES, route.most_minutes),
                mem=min(_SIDE_JOB_MEMORY, route.most_memory),
            )
        except SlurmError as error:
            # Without it the runs are made all the same, and a waiting user does its work.
            if needed and error.is_job_limit:
                raise

    def _options(self, route: Route, planned: Round, indices: list[int]) -> dict[str, object]:
        given, options = self._given, self._submission.header.options
        # A login node's limits on CPU time and memory are not meant for the runs.
        defaults: dict[str, object] = {"propagate": "NONE", "time": planned.minutes}
        defaults["cpus-per-task"] = route.cpus
        if not {"hint", "threads-per-core", "extra-node-info"} & given.keys():
            defaults["threads-per-core"] = 1
        if "no-requeue" not in given:
            defaults["requeue"] = ""
        throttled = options["workers"] and not workers_per_node(options)
        array = _ranges(indices) + (f"%{options['workers']}" if throttled else "")
        ours = {"job-name": self.name, "array": array, "nodes": 1, "ntasks": 1, "hold": ""}
        if not exports_all(options) and options["environment"]:
            named = [] if given["export"].upper() in ("NONE", "NIL") else [given["export"]]
            ours["export"] = ",".join([*named, *options["environment"]])
        if planned.memory is not None:
            ours["mem"] = planned.memory
        if planned.excluded:
            ours["exclude"] = ",".join(filter(None, [given.get("exclude"), *planned.excluded]))
        return {**defaults, **given, **ours}


def _ranges(numbers: list[int]) -> str:
    runs = (list(run) for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    return ",".join(f"{run[0][1]}-{run[-1][1]}" for run in runs)
