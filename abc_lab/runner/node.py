"""A job on its node: what it and its submitter agree on, whether the node is fit, and its files.

Each shipped file goes to its absolute path below one folder, so relative paths hold, `..` included.
The project's other files get blank stand-ins, so that a run that would have read one is noticed.
"""

from __future__ import annotations

import json
import os
import re
import shutil
from collections.abc import Iterator
from typing import Any, NamedTuple

from .inputs import interpreter, make_stand_in
from .processes import read_proc
from .tasks import Command, CompiledConfiguration, Input, Recipe, Task
from .writer import cpu_model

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
SETUP = "setup.sh"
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

_TIME_LIMITS = ("AllowedJobDuration", "AllowedExecuteDuration", "MaxRuntime")
USABLE_SHARE = 0.95  # of a job's time; the rest is for starting and for moving files
# How the loader and the shells say that a program could not be started, and their exit codes.
_NOT_STARTED = re.compile(
    rb"error while loading shared libraries|symbol lookup error|not found|cannot execute"
    rb"|No such file or directory"
)
_NOT_STARTED_CODES = {"126", "127"}
_TOO_OLD = re.compile(rb"version `\S+' not found \(required by")  # with exit code 1
_MIRROR, _RECIPE = "files", "recipe.json"
_USUAL_PATH = ["/usr/local/bin", "/usr/bin", "/bin"]
_THREAD_COUNT = re.compile(
    r"\w+_(NUM|MAX)_THREADS|OMP_THREAD_LIMIT|GOMAXPROCS|PYTHON_CPU_COUNT|SLURM_CPUS_PER_TASK"
)
_QUOTING = r"""['"\\]*"""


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
    folders: list[str]  # to make for the shipped files, as the commands write into them
    absolute: list[str]  # shipped, and maybe named so in a command
    left_behind: list[tuple[str, int, int]]  # the path, mode and size of what gets a stand-in
    elsewhere: str  # the submit options that keep jobs off a node
    jobs: int
    workers: int  # on a whole node, each with a job of its own; else 0
    cpus: int  # of a worker

    @classmethod
    def read(cls, inputs: str) -> Orders:
        with open(os.path.join(inputs, ORDERS), "rb") as file:
            return cls(*json.load(file))

    def label(self, job: int) -> str:
        """In the names of the job's attempt files."""
        return f"{self.token[:8]}j{job}"


class Unfit(Exception):
    """This node cannot make the runs. The text has the remedy."""


class LacksMemory(Unfit):
    """The kernel has killed a run for memory, so the job needs more."""


def report(text: str, kind: str = PROBLEM) -> None:
    host = os.environ.get("ABC_LAB_NODE", os.uname().nodename)  # as the scheduler names it
    line = f"{kind}\t{host}\t{' '.join(text.split())}\n"
    os.write(2, line.encode(errors="replace"))


def check_processor(orders: Orders) -> None:
    """Also tells the numbers by which HTCondor knows this CPU, as it does not know its name."""
    wanted, model = orders.cpu_model, cpu_model()
    facts = read_proc("/proc/cpuinfo").decode(errors="replace")
    numbers = re.search(r"^cpu family\s*: (\d+)\nmodel\s*: (\d+)$", facts, re.MULTILINE)
    if numbers:
        report(f"{numbers[1]} {numbers[2]} {model}", PROCESSOR)
    if wanted and wanted.casefold() not in model.casefold():
        raise Unfit(
            f"The CPU is {model!r}, and cpu_model asks for {wanted!r}. Correct cpu_model, or "
            f"{_elsewhere(orders)}; `abc-lab doctor` lists the kinds of nodes."
        )


def check_needs(orders: Orders, workdir: str, programs: list[str]) -> None:
    """Else each run would fail at once, and be stored as the solver's error."""
    unshared = "Submit with shared_filesystem=False"
    if "_CONDOR_JOB_AD" not in os.environ:  # nothing can be shipped
        unshared = "Use a file system that the nodes share"
    if not os.path.isdir(workdir):
        raise Unfit(f"The folder {workdir} is not visible. {unshared}.")
    os.chdir(workdir)
    for name in orders.variables:
        if name not in os.environ:
            raise Unfit(f"The cluster did not pass on the variable {name}. Set it in the command.")
    for program in programs:
        path = shutil.which(program)
        if not path:
            remedy = f"{unshared}, load it in `job_setup`"
            if not orders.shared_filesystem:
                remedy = "List its path in `files` to ship it, set shared_filesystem=True"
            raise Unfit(
                f"The program {program!r} was not found. {remedy}, or {_elsewhere(orders)}."
            )
        needed = interpreter(path)
        if needed and not shutil.which(needed):
            raise Unfit(
                f"The script {program!r} needs {needed}, which was not found. Change its first "
                f"line to a program that the nodes have, or {_elsewhere(orders)}."
            )


def check_shipped(attempt: dict[str, Any]) -> None:
    """A solver may do without its file of options in silence, and so be measured with others."""
    if paths := attempt.get("unshipped"):
        raise Unfit(
            f"{attempt['configuration']!r} reads {', '.join(paths[:5])}, which the job did not "
            "bring. List that in `files`, which takes folders and patterns too, or in `outputs` "
            "if runs make it. Then submit again."
        )


def check_started(orders: Orders, attempt: dict[str, Any], stderr: bytes) -> None:
    """Only a run shows that a library, or a program that a script calls, is missing here."""
    codes = {str(attempt.get("exit_code")), *(attempt.get("stages") or "").split()}
    if codes & _NOT_STARTED_CODES:
        sign = _NOT_STARTED
    elif "1" in codes:
        sign = _TOO_OLD
    else:
        return
    if said := next(filter(sign.search, stderr.splitlines()), None):
        remedy = "Load what it needs in `job_setup`"
        if not orders.shared_filesystem:
            remedy = "List what it needs in `files` (and set LD_LIBRARY_PATH in `job_setup`)"
        # The node's own folder would make one cause look like many.
        text = said.decode(errors="replace").replace(os.getcwd(), ".")[:300]
        raise Unfit(
            f"{attempt['configuration']!r} cannot start ({text}). {remedy}, or "
            f"{_elsewhere(orders)}."
        )


def allowed_seconds(wanted: float) -> float:
    """A site may add a limit to the job. After each hold for its duration, its time is halved."""
    with open(os.environ.get("_CONDOR_JOB_AD", os.devnull), errors="replace") as file:
        ad = dict(re.findall(r"^(\w+) = (.*)$", file.read(), re.MULTILINE))
    limits = [int(ad[name]) for name in _TIME_LIMITS if ad.get(name, "").isdecimal()]
    seconds = min([wanted, *(limit * USABLE_SHARE for limit in limits if limit)])
    code, reason = ad.get("LastHoldReasonCode"), ad.get("LastHoldReason", "")
    if code in ("46", "47") or (code and re.search(TOO_LONG, reason, re.IGNORECASE)):
        lasted = float(ad.get("LastRemoteWallClockTime") or seconds)
        return min(seconds, lasted) / 2
    return seconds


def _elsewhere(orders: Orders) -> str:
    return f"exclude such nodes with {orders.elsewhere} in submit_options"


def unpack(inputs: str, orders: Orders, job: int, scratch: str) -> None:
    import zipfile

    mirror, archives = os.path.join(scratch, _MIRROR), [COMMON, f"{job}.zip"]
    listings = {COMMON: _RECIPE, f"{job}.zip": TASKS}
    for folder in orders.folders:
        os.makedirs(mirror + folder, exist_ok=True)
    while archives:
        name = archives.pop()
        with zipfile.ZipFile(os.path.join(inputs, name)) as archive:
            if name in listings:
                with open(os.path.join(scratch, listings[name]), "wb") as file:
                    file.write(archive.read(TASKS))
            manifest = json.loads(archive.read(MANIFEST))
            archives += manifest["archives"]
            for member, (path, mode, mtime_ns) in enumerate(manifest["files"]):
                os.makedirs(os.path.dirname(mirror + path), exist_ok=True)
                with archive.open(str(member)) as source, open(mirror + path, "wb") as target:
                    shutil.copyfileobj(source, target)
                os.chmod(mirror + path, mode | 0o600)
                os.utime(mirror + path, ns=(mtime_ns, mtime_ns))  # the runs' guards know it by this
    for path, mode, size in orders.left_behind:
        make_stand_in(mirror + path, mode, size)


def take_back() -> None:
    """Add what an eviction saved. A file only grows, so of two copies the longer is the later."""
    for name in os.listdir(ATTEMPTS) if os.path.isdir(ATTEMPTS) else ():
        saved, own = os.path.join(ATTEMPTS, name), os.path.join(MEASURED, name)
        if not os.path.exists(own) or os.path.getsize(own) < os.path.getsize(saved):
            os.replace(saved, own)


def hand_back() -> None:
    """Put the attempts where HTCondor fetches them when the job ends."""
    for name in os.listdir(MEASURED):
        folder = RETURNED[os.path.splitext(name)[1]]
        os.link(os.path.join(MEASURED, name), os.path.join(folder, name))


class Place:
    """Translates the submitter's paths to this node's. With a shared file system they are equal."""

    def __init__(self, scratch: str, orders: Orders) -> None:
        self._scratch, self._orders = scratch, orders
        self._root = "" if orders.shared_filesystem else os.path.join(scratch, _MIRROR)
        spellings = "|".join(_QUOTING.join(map(re.escape, path)) for path in orders.absolute)
        self._named = re.compile(
            rf"""(^|[\s=,:;|&<>('"`]|(?<!\S)-\w)(?=(?:{spellings or "(?!)"})(?![\w.+-]))"""
        )
        self.programs = [self._text(word) for word in orders.programs]

    def recipe(self) -> Recipe:
        with open(os.path.join(self._scratch, _RECIPE), "rb") as file:
            recipe = Recipe.decode(file.read()).changed(self._command, self._input)
        configurations = [
            each._replace(
                programs=[self._text(word) for word in each.programs],
                env=self._environment(each),
                values={name: self._text(value) for name, value in each.values.items()},
            )
            for each in recipe.configurations
        ]
        workdir = self._path(recipe.workdir)
        return recipe._replace(workdir=workdir, root=self._root, configurations=configurations)

    def bundles(self) -> Iterator[list[Task]]:
        with open(os.path.join(self._scratch, TASKS), "rb") as file:
            for line in file:
                yield [self._task(Task.of(fields)) for fields in json.loads(line)]

    def set_environment(self) -> None:
        orders = self._orders
        for name in orders.variables:
            if name in os.environ and name != "PATH":
                os.environ[name] = self._variable(os.environ[name])
        if orders.home:
            os.environ["HOME"] = self._path(orders.home)
        given = os.environ.get("PATH", "").split(os.pathsep)
        folders = [*map(self._path, orders.own_folders), *given, *orders.system_folders]
        os.environ["PATH"] = os.pathsep.join(filter(None, dict.fromkeys(folders + _USUAL_PATH)))

    def _task(self, task: Task) -> Task:
        argument = task.argument
        # A value such as /a/b is moved too if it stands for files, as in INST.lp.
        if any(argument in known.path for known in task.inputs):
            argument = self._path(argument)
        return task._replace(
            argument=self._if_shipped(argument) if argument == task.argument else argument,
            inputs=list(map(self._input, task.inputs)),
            values={name: self._if_shipped(value) for name, value in task.values.items()},
        )

    def _if_shipped(self, value: str) -> str:
        is_shipped = self._root and value.strip("/") and os.path.exists(self._root + value)
        return self._path(value) if is_shipped else value

    def _environment(self, configuration: CompiledConfiguration) -> dict[str, str]:
        """Schedulers tell solvers the job's cores, of which a configuration may have fewer."""
        orders = self._orders
        of_the_job = str(orders.cpus * (orders.workers or 1))
        counts = [name for name in os.environ if _THREAD_COUNT.fullmatch(name)]
        told = [n for n in counts if os.environ[n] == of_the_job and n not in orders.variables]
        own = {name: self._variable(value) for name, value in configuration.env.items()}
        return {**dict.fromkeys(told, str(configuration.cpus)), **own}

    def _variable(self, value: str) -> str:
        return ":".join(map(self._leading_to_files, value.split(":")))

    def _path(self, path: str) -> str:
        return self._root + path if path.startswith("/") else path

    def _leading_to_files(self, value: str) -> str:
        folder = value.rstrip("/") + "/"
        leads = any(f"{path}/".startswith(folder) for path in self._orders.absolute)
        return self._path(value) if leads and folder != "/" else self._text(value)

    def _input(self, known: Input) -> Input:
        return known._replace(path=self._path(known.path))

    def _text(self, text: str) -> str:
        return self._named.sub(lambda before: before[0] + self._root, text)

    def _command(self, command: Command) -> Command:
        words = command.words and [self._text(word) for word in command.words]
        return Command(words, self._text(command.text), self._text(command.quoted))
