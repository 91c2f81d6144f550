"""Queues a submission's tasks on Slurm, and queues again those that Slurm has cut short.

Each round is some arrays and a keeper: a small job that starts when they have ended, and sends the
next round or tidies up. So the runs need no process on the login node.

`options` decides what the jobs ask for, and `client` calls Slurm's commands.
"""

import math
import os
import re
import shlex
import shutil
import sys
import time
import uuid
from collections import Counter
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from itertools import chain, groupby, repeat
from pathlib import Path
from typing import Any

from abc_lab.backends import cluster
from abc_lab.backends.cluster import IDLE, RUNNING, Answer, Hindrance, Queue, Site
from abc_lab.backends.protocol import Work, within
from abc_lab.backends.slurm import client
from abc_lab.backends.slurm.client import ArrayTask, Queued, Slurm, SlurmError
from abc_lab.backends.slurm.options import exports_all, read_options, request_for
from abc_lab.backends.staging import Scheduler, stage
from abc_lab.definition.benchmark import Settings
from abc_lab.errors import BackendError, DefinitionError
from abc_lab.runner import node
from abc_lab.store.files import claim_file, encode_json, read_json, write_json, writing
from abc_lab.store.folder import Folder
from abc_lab.store.submissions import Submission
from abc_lab.wording import counted

_MOST_KINDS = 10
_MOST_FRUITLESS = 3  # rounds in a row that have added no attempt
_STANDSTILL_SECONDS = 10
_SENDING_SECONDS = 900  # after which whoever claimed a round is taken for dead
_KEEPER_MINUTES, _KEEPER_MEMORY, _BESIDE_MEMORY = 10, 1024, 2048  # MiB
# Without these, a site may refuse even the smallest job.
_OF_SIDE_JOBS = ("account", "partition", "qos", "reservation", "constraint", "wckey", "clusters")
# It goes back to the queue shortly before its time is up.
_BESIDE = """#!/bin/sh
timeout {seconds} {command}
[ $? = 124 ] || exit 0
scontrol requeue "$SLURM_JOB_ID"
"""
_CANCELLED = "Slurm has cancelled jobs, as scancel does."
_ORPHANED = (
    "Slurm has cut the jobs short, and the job that would queue them again is gone. "
    "`abc-lab status --wait` queues them, and so does submitting again."
)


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
    throttle: int = 0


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


class SlurmBackend(cluster.Cluster):
    scheduler = "Slurm's controller"
    options = staticmethod(read_options)

    def __init__(self, submission: Submission) -> None:
        super().__init__(submission)
        self._given: dict[str, str] = self.header.options["submit_options"]
        self._slurm = Slurm(self._given)
        # Job ids repeat between clusters and after a reset, so jobs are found by this name.
        own_id = f"{self.header.experiment_id[:13]}-{self.header.work}"
        self._name = f"{self._given.get('job-name', 'abc_lab')}-{own_id}"
        self._keeper, self._beside = f"{self._name}-keeper", f"{self._name}-race"
        self._is_keeper = os.environ.get("SLURM_JOB_NAME") == self._keeper
        self._round: Round | None = None  # the latest
        self._reported: dict[int, ArrayTask] = {}  # its tasks
        self._versions: dict[Path, tuple[int, float]] = {}  # size and time of their reports

    @staticmethod
    def check(settings: Settings, options: dict[str, Any]) -> None:
        if sys.platform != "linux":
            raise BackendError("Submitting to Slurm needs Linux. Here you can open results.")
        cluster.check_request(settings, options, exports_all=exports_all(options))
        request_for(settings, options, Slurm(options["submit_options"]).survey())

    @staticmethod
    def describe() -> Site:
        partition = Slurm({}).survey()
        nodes, site = partition.nodes, partition.site
        limit = "" if math.isinf(partition.seconds) else f", {partition.seconds / 3600:g} h a job"
        summary = (
            f"Slurm {site.get('SLURM_VERSION')}, cluster {site.get('ClusterName')}, "
            f"partition {partition.name}: {counted(len(nodes), 'node')} with "
            f"{counted(sum(node.cores for node in nodes), 'core')}{limit}"
        )
        lines = [
            f"{counted(count, 'node')}: {counted(cores, 'core')}, {memory:,} MiB"
            + ("" if features == "(null)" else f", for `constraint`: {features}")
            for (cores, memory, features), count in Counter(nodes).most_common(_MOST_KINDS)
        ]
        return Site(summary, lines)

    def start_beside(self, arguments: list[str]) -> None:
        partition = self._slurm.survey()
        minutes = request_for(self.header.settings, self.header.options, partition).most_minutes
        script = _BESIDE.format(seconds=max(minutes * 60 - 30, 45), command=shlex.join(arguments))
        asked = {"time": minutes, "mem": min(_BESIDE_MEMORY, partition.memory or 0)}
        try:
            self._send_side_job(self._beside, script, self.paths.coordinator_log, asked)
        except SlurmError as error:
            raise _refusal("the job that judges the race", error) from None

    def keep(self, token: str) -> None:
        """Recover until the round that has just ended is followed by another, or all is over."""
        self._read_news()
        ended, route = self._round, self._route()
        for pause in chain([1, 2, 4, 8], repeat(30, 20)) if route and route.token == token else ():
            if self.observe().active:
                self.diagnose()
            self.recover()
            self._read_news()
            if not (self._is_ours() and self._round and ended) or self._round.number > ended.number:
                return
            time.sleep(pause)

    # Sending

    def _submit(self, work: Work) -> None:
        if "\\" in str(self.folder.root.resolve()):
            raise DefinitionError(
                f"Slurm cannot write to {self.folder.root}, because of the backslash in its path. "
                "Use another output_dir."
            )
        settings, options = self.header.settings, self.header.options
        partition = self._slurm.survey()
        request = request_for(settings, options, partition)
        most_tasks, per_task = max(int(partition.site["MaxJobCount"]) // 2, 1), request.workers or 1
        if request.throttle:  # which holds for one array
            most_tasks = min(most_tasks, partition.array_size)
        while True:
            route = Route(
                cluster=partition.site["ClusterName"],
                token=uuid.uuid4().hex,
                cpus=request.cpus,
                array_size=partition.array_size,
                most_minutes=request.most_minutes,
                most_memory=partition.memory or 0,
                nodes=len(partition.nodes),
                throttle=request.throttle,
            )
            scheduler = Scheduler(
                main="slurm",
                slots=request.slots,
                job_seconds=request.job_seconds,
                elsewhere="`constraint` or `exclude`",
                most_jobs=most_tasks * per_task,
                workers=request.workers,
                exports_all=exports_all(options),
            )
            with writing(self.paths.inputs):
                jobs = stage(self.submission, work, route.token, scheduler)
            minutes = request.minutes(settings, max(job.runs for job in jobs))
            first = Round(0, list(range(math.ceil(len(jobs) / per_task))), minutes, request.memory)
            write_json(self.paths.route, asdict(route))
            write_json(self.paths.round(0), asdict(first))
            try:
                return self._send(route, first)
            except SlurmError as error:
                if not error.is_job_limit or len(first.tasks) == 1:
                    raise _refusal("the jobs", error) from None
            # Only the accounting database knows a user's limit. Fewer jobs come back more often.
            most_tasks = len(first.tasks) // 2
            shutil.rmtree(self.paths.inputs)

    def _send(self, route: Route, planned: Round) -> None:
        """All of it or nothing: the arrays are held until the last one is taken."""
        paths, arrays = self.paths, {}
        script = (paths.inputs / node.SCRIPT).read_text()
        try:
            for block, tasks in groupby(planned.tasks, lambda task: task // route.array_size):
                first = block * route.array_size
                options = self._array_options(route, planned, [task - first for task in tasks])
                places = self.folder.root, self._report(route, planned, first, "%a")
                arguments = paths.relative(paths.inputs), str(first), route.token
                arrays[str(first)] = self._slurm.submit(script, options, *places, *arguments)
            self._send_keeper(route, planned, ":".join(arrays.values()))
            if "hold" not in self._given:
                self._slurm.release(arrays.values())
        except BaseException:
            with suppress(SlurmError):
                self._remove()
            raise
        write_json(paths.round(planned.number), asdict(replace(planned, arrays=arrays)))

    def _send_keeper(self, route: Route, planned: Round, arrays: str) -> None:
        code = f"from {__name__} import keep; keep()"
        command = shlex.join([sys.executable, "-P", "-c", code, route.token])
        asked = {
            "dependency": f"afterany:{arrays}",
            "time": min(_KEEPER_MINUTES, route.most_minutes),
            "mem": min(_KEEPER_MEMORY, route.most_memory),
        }
        try:
            script = f"#!/bin/sh\nexec {command}\n"
            self._send_side_job(self._keeper, script, self.paths.keeper_log, asked)
        except SlurmError as error:
            # Without it the runs are made all the same, and a waiting user does its work.
            if error.is_job_limit and planned.number == 0 and len(planned.tasks) > 1:
                raise

    def _send_side_job(self, name: str, script: str, log: Path, asked: dict[str, Any]) -> None:
        """A job of one core that runs abc_lab itself."""
        given = {key: value for key, value in self._given.items() if key in _OF_SIDE_JOBS}
        ours = {"job-name": name, "nodes": 1, "ntasks": 1, "requeue": "", "propagate": "NONE"}
        ours |= {key: value for key, value in asked.items() if value}
        log.parent.mkdir(parents=True, exist_ok=True)
        self._slurm.submit(script, given | ours, self.folder.root, log)

    def _array_options(self, route: Route, planned: Round, indices: list[int]) -> dict[str, object]:
        given, options = self._given, self.header.options
        # A login node's limits on CPU time and memory are not meant for the runs.
        defaults: dict[str, object] = {"propagate": "NONE", "time": planned.minutes}
        defaults["cpus-per-task"] = route.cpus
        if not {"hint", "threads-per-core", "extra-node-info"} & given.keys():
            defaults["threads-per-core"] = 1
        if "no-requeue" not in given:
            defaults["requeue"] = ""
        array = _ranges(indices) + (f"%{route.throttle}" if route.throttle else "")
        ours = {"job-name": self._name, "array": array, "nodes": 1, "ntasks": 1, "hold": ""}
        if not exports_all(options) and options["environment"]:
            named = [] if given["export"].upper() in ("NONE", "NIL") else [given["export"]]
            ours["export"] = ",".join([*named, *options["environment"]])
        if planned.memory is not None:
            ours["mem"] = planned.memory
        if planned.excluded:
            ours["exclude"] = ",".join(filter(None, [given.get("exclude"), *planned.excluded]))
        return {**defaults, **given, **ours}

    # Following

    def _route(self) -> Route | None:
        with suppress(TypeError):
            return Route(**read_json(self.paths.route))
        return None

    def _report(self, route: Route, sent: Round, first: int, index: int | str) -> Path:
        """With the token, as the jobs of a deleted folder write into the one in its place."""
        return self.paths.reports / f"{route.token[:8]}-{sent.number}-{first}-{index}"

    def _read_news(self) -> float:
        self._read_round()
        if not self._round:
            return 0
        present, sent = set[str](), 0.0
        with suppress(OSError):
            sent = self.paths.round(self._round.number).stat().st_mtime
            present = set(os.listdir(self.paths.reports))
        for number, task in self._reported.items():
            if task.state != client.OVER and task.report.name in present:
                # Opening a file makes NFS look at it anew.
                with suppress(OSError), open(task.report, opener=cluster.without_blocking) as file:
                    status = os.fstat(file.fileno())
                    if self._versions.get(task.report) != (status.st_size, status.st_mtime):
                        self._versions[task.report] = status.st_size, status.st_mtime
                        self._reported[number] = task.as_reported()
        return max([sent, *(written for _, written in self._versions.values())])

    def _read_round(self) -> None:
        known = self._round
        number = known.number if known else 0
        while self.paths.round(number + 1).exists():
            number += 1
        if (known and known.arrays and known.number == number) or not (route := self._route()):
            return
        with suppress(TypeError):
            self._round = latest = Round(**read_json(self.paths.round(number)))
            self._reported, self._versions = {}, {}
            for task in latest.tasks:
                index = task % route.array_size
                name = f"{(latest.arrays or {}).get(str(task - index), '?')}_{index}"
                report = self._report(route, latest, task - index, index)
                self._reported[task] = ArrayTask(name, report)

    def _tasks(self, answer: Answer) -> dict[int, ArrayTask]:
        if not (answer and self._round and self._round.arrays):
            return self._reported
        rows = {f"{row.job}_{row.task}": row for row in _rows(answer) if row.name == self._name}
        return {n: task.as_queued(rows.get(task.name)) for n, task in self._reported.items()}

    def _queue(self, answer: Answer, lasted: float) -> Queue:
        if not self._round or not (self._round.arrays or self._round.number or self._versions):
            return Queue(Counter(), [], [])
        tasks = self._tasks(answer).values()
        left = [task for task in tasks if not task.is_settled]
        jobs = Counter(IDLE if task.state == client.OVER else task.state for task in left)
        hindrances = list(client.hindrances(left))
        if "orphaned" in answer.get("symptoms", ()) and self._round.arrays:
            hindrances.append(Hindrance(_ORPHANED, len(left), _STANDSTILL_SECONDS))
        elif not jobs[RUNNING] and any(task.cause == client.CANCELLED for task in left):
            hindrances.append(Hindrance(_CANCELLED))
        return Queue(jobs, self._problems([task for task in tasks if task.is_settled]), hindrances)

    def _problems(self, ended: list[ArrayTask]) -> list[str]:
        if self.is_called_off() or not self._round:
            return []
        fresh = client.failures(ended, self._round.memory)
        return list(dict.fromkeys([*self._round.problems, *fresh]))

    def _explainer(self) -> str:
        return f"squeue --start --name={self._name}"

    def _ask(self) -> Answer | None:
        try:
            rows = self._slurm.queue([self._name, self._keeper, self._beside])
            if not rows and not self._is_on_its_cluster():
                return None
        except SlurmError as error:
            if error.is_unconfigured:
                return None
            raise
        live = [row for row in rows if row.is_live and row.name != self._beside]
        reasons = sorted({row.reason for row in live if client.explain(row.reason)[0]})
        return {"queue": rows, "symptoms": reasons if live else ["orphaned"]}

    def _is_on_its_cluster(self) -> bool:
        """Several clusters may share a home folder, and each knows only its own jobs."""
        route = self._route()
        return not route or self._slurm.settings().get("ClusterName") == route.cluster

    # Mending

    def _repair(self, answer: Answer) -> None:
        route, last = self._route(), self._round
        live = [row for row in _rows(answer) if row.is_live]
        names = {row.name for row in live}
        if not (route and last):
            return
        if self.is_called_off():
            if self._name not in names:
                self._close([])
        elif not last.arrays:
            if time.time() - self._news > _SENDING_SECONDS:
                self._slurm.cancel(self._name)
                self._send_again(route, replace(last, number=last.number + 1), [])
        elif self._name in names:
            self._give_way(live)
        else:
            tasks = self._tasks(answer)
            cut = {number: task for number, task in tasks.items() if not task.is_settled}
            in_vain = self._problems(list(tasks.values()))
            if not (cut and (following := self._following(route, last, cut))):
                self._close(in_vain)
            # The keeper has the submitter's environment, so it is left to it if there is one.
            elif self._is_keeper or self._keeper not in names:
                given_up = self._problems([task for task in tasks.values() if task.is_settled])
                self._send_again(route, replace(following, problems=given_up), in_vain)

    def _following(self, route: Route, last: Round, cut: dict[int, ArrayTask]) -> Round | None:
        """The round that gives these tasks what they lacked; None if that is in vain."""
        stored = sum(self.folder.attempt_files(self.header.work).values())
        fruitless = 0 if stored > last.stored else last.fruitless + 1
        causes = {task.cause for task in cut.values()}
        unfit = (task.host for task in cut.values() if task.exit_code == node.UNFIT)
        excluded = sorted({*last.excluded, *filter(None, unfit)})
        memory, minutes = last.memory, last.minutes
        if client.MEMORY in causes and memory:
            memory = max(min(2 * memory, route.most_memory or 2 * memory), memory)
        if client.TIME in causes:
            minutes = min(2 * minutes, route.most_minutes)
        as_before = causes == {client.MEMORY} and memory == last.memory
        none_left = len(excluded) >= route.nodes > 0
        if fruitless > _MOST_FRUITLESS or (as_before and fruitless) or none_left:
            return None
        return Round(last.number + 1, sorted(cut), minutes, memory, excluded, stored, fruitless)

    def _send_again(self, route: Route, planned: Round, in_vain: list[str]) -> None:
        """Of the keeper and a waiting user, the one who claims the round sends it."""
        try:
            if claim_file(self.paths.round(planned.number), encode_json(asdict(planned))):
                self._send(route, planned)
        except SlurmError as error:
            if not error.is_outage:
                self._close([*in_vain, f"Slurm did not take those jobs again: {error}."])

    def _give_way(self, live: list[Queued]) -> None:
        """A race's job goes back to the queue if it may hold the place that the runs wait for."""
        judges = [row.job for row in live if row.name == self._beside and row.state == "RUNNING"]
        tasks = [row for row in live if row.name == self._name]
        is_waiting = all(row.state == "PENDING" for row in tasks)
        lacks_room = any(re.search(f"Resources|{client.JOINT_LIMIT}", row.reason) for row in tasks)
        standstill = time.time() - max(self._news, self._watching_since)
        if judges and is_waiting and lacks_room and standstill > _STANDSTILL_SECONDS:
            self._slurm.requeue(judges[0])

    def _stop(self) -> None:
        def have_left() -> bool:
            return not any(row.is_live for row in self._slurm.queue([self._name]))

        if not self._is_on_its_cluster():
            raise SlurmError("this is another cluster's login node")
        self._remove()
        if self.paths.cancel_mark.exists():  # else a race's coordinator is the one who asks
            self._slurm.cancel(self._beside)
        if not within(cluster.CANCEL_SECONDS, have_left, pause=1):
            raise SlurmError("it is still ending them")

    def _remove(self) -> None:
        if not self._is_keeper:
            self._slurm.cancel(self._keeper)
        self._slurm.cancel(self._name)

    def _close(self, problems: list[str]) -> None:
        super()._close(problems)
        with suppress(SlurmError):
            if not self.paths.queued.exists():  # the submitter died among its arrays
                self._remove()
            elif not self._is_keeper:
                self._slurm.cancel(self._keeper)


def _rows(answer: Answer) -> list[Queued]:
    return [Queued(*row) for row in answer["queue"]]


def _ranges(numbers: list[int]) -> str:
    runs = (list(run) for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    return ",".join(f"{run[0][1]}-{run[-1][1]}" for run in runs)


def _refusal(what: str, error: SlurmError) -> BackendError:
    remedy = "Check submit_options and submit again; `abc-lab doctor` checks the cluster"
    if error.is_outage:
        remedy = "Submit again when its controller answers"
    elif error.is_job_limit:
        remedy = "You have as many jobs as the site allows. Submit again when some have ended"
    elif re.search(r"MaxWall|time limit is invalid", str(error)):
        remedy = "Lower `max_job_time`, or `time` in submit_options, and submit again"
    return BackendError(f"Slurm did not take {what}: {error}. {remedy}.")


def keep() -> None:
    """The keeper. It takes the token, in the experiment folder."""
    latest = Submission.latest(Folder.at("."))
    if latest and latest.header.backend == "slurm":
        SlurmBackend(latest).keep(sys.argv[1])
