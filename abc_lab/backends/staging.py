"""Deals a submission's runs into jobs, and packs what they need into archives with fixed names.

So no name of the user's reaches the scheduler, which need not see the user's files. A job watches
the clock itself and goes back to the queue before `max_job_time`, so a wrong estimate of its runs
costs only a second wait for a slot.
"""

import heapq
import json
import math
import os
import re
import shlex
import shutil
import stat
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

from abc_lab.backends.cluster import run_seconds, used_variables
from abc_lab.backends.protocol import Work
from abc_lab.definition.inputs import files_nearby, files_within, mentioned_files, search_path
from abc_lab.definition.plan import Plan
from abc_lab.errors import BackendError
from abc_lab.runner import node
from abc_lab.runner.inputs import interpreter
from abc_lab.runner.tasks import MARK, Input, Recipe, Task, json_line
from abc_lab.store.files import claim_file, is_private
from abc_lab.store.folder import Folder, JobPaths
from abc_lab.store.submissions import Submission

Bundle = list[int]  # runs that are to meet the same machine
_SHORTEST_JOB_SECONDS = 10
_UNSEEN_SHARE = 0.25  # of its limit, for a run of which nothing is known
_JOBS_PER_SLOT = 3  # so that the last ones end at about the same time
_FEW_JOBS, _RUNS_PER_JOB = 80, 12.5  # filling a large pool must not flood the folder with files
_JOB_BYTES = 2 << 30
_RACE_WAVES, _RACE_SLOTS = 8, 10

_SYSTEM = ("/usr/", "/bin/", "/sbin/", "/lib/", "/lib64/", "/opt/", "/cvmfs/", "/nix/", "/snap/")
_PYTHON = re.compile(r"python[\d.]*")
_CHECKPOINT_SECONDS = 60
_CHECKPOINTS_PER_SECOND = 4  # that all jobs together may send to the access point
_LARGEST_MENTIONED = 100 << 20
_MOST_STAND_INS = 3000
_STAND_IN_BYTES = 10 << 20  # for their true sizes, which count as a job's use of the disk
_SHARED_BYTES = 1 << 16  # a larger file that several jobs need is packed once
# What a job starts with. It holds only our own words, since Slurm reads options from it.
_SCRIPT = """#!{shell}
# Starts a job of abc_lab. Takes the folder of the job's files, a number and the token.
PATH=${{PATH:+$PATH:}}/usr/local/bin:/usr/bin:/bin
# HTCondor holds a job whose declared outputs are missing, which would hide the real cause.
[ "$1" = . ] && mkdir -p {outputs}
export ABC_LAB_NODE="${{SLURMD_NODENAME:-$(uname -n)}}"
abc_lab_say() {{ printf '%s\\t%s\\t%s\\n' "$1" "$ABC_LAB_NODE" "$2" >&2; }}
abc_lab_fail() {{
  abc_lab_say '{node.PROBLEM}' "$*"
  abc_lab_say '{node.ENDED}' "$$ {node.UNFIT}"
  exit {node.UNFIT}
}}
abc_lab_say '{node.STARTED}' $$
{setup}
usable='import sys, ctypes, zlib; sys.exit(sys.version_info < (3, 9))'
for python in ${{ABC_LAB_PYTHON:-python3 python3.14 python3.13 python3.12 python3.11 python3.10 \\
    python3.9 python}}; do
  if "$python" -I -S -c "$usable" 2>/dev/null; then
    exec "$(command -v "$python")" -I -S "$1/{node.RUNNER}" "$@"
  fi
done
abc_lab_fail 'There is no Python 3.9 or newer, which measures the runs. Load one in `job_setup`,' \\
  'give a container that has one, or exclude such nodes with {elsewhere} in submit_options;' \\
  'or set ABC_LAB_PYTHON to its path on the nodes, and name that variable in `environment`.'
"""
# `module` is a shell function, which a job has only if the submitter's shell exported it.
_SETUP = f"""abc_lab_here=$PWD abc_lab_arguments=("$@") abc_lab_path=$PATH
if grep -qwE 'module|ml' "$1/{node.SETUP}" && ! type module >/dev/null 2>&1; then
  . /etc/profile >/dev/null 2>&1
  PATH=$abc_lab_path:$PATH
fi
abc_lab_left() {{
  trap - ERR EXIT
  [ "$1" = 143 ] && exit {node.AGAIN}  # SIGTERM: the scheduler has ended it
  abc_lab_fail "job_setup failed with exit code $1 $2. Correct it, and submit again."
}}
trap 'abc_lab_left $? "at: $BASH_COMMAND"' ERR
trap 'abc_lab_left $? "by leaving the shell, as exit does, or set -u at an unset variable"' EXIT
trap 'exit 143' TERM
. "$abc_lab_here/${{abc_lab_arguments[0]}}/{node.SETUP}" >&2
trap - ERR EXIT TERM
set +eu -- "${{abc_lab_arguments[@]}}"
cd "$abc_lab_here"
"""


class Scheduler(NamedTuple):
    """What staging must know of a cluster."""

    main: str  # htcondor or slurm, which have a `main` each in runner.job
    slots: int  # 0 if the cluster does not show its size
    job_seconds: float
    elsewhere: str  # the submit options that keep jobs off a node
    most_jobs: float = math.inf
    workers: int = 0  # on a whole node
    exports_all: bool = False  # whether jobs get all of this process's variables


class StagedJob(NamedTuple):
    runs: int
    input_bytes: int
    archives: list[str]  # besides the common one


def stage(submission: Submission, work: Work, token: str, scheduler: Scheduler) -> list[StagedJob]:
    """Plan the jobs and pack their files."""
    home = JobPaths(submission.folder, submission.header.work)
    settings, options = work.plan.settings, submission.header.options
    shared, is_race = options["shared_filesystem"], submission.header.race is not None
    programs = _sort_programs(work.plan, shared)
    stager = _Stager(home.inputs, work, programs.own, ships=not shared)
    jobs = plan_jobs(
        work.plan,
        work.pending(),
        scheduler.job_seconds,
        scheduler.slots,
        times_seen(submission.folder),
        stager.instance_bytes(),
        most_jobs=scheduler.most_jobs,
        workers=scheduler.workers or 1,
        in_order=is_race,
    )
    at_once = min(len(jobs), scheduler.slots or len(jobs))
    implied = used_variables(settings, options) if scheduler.exports_all else {}
    names_home = any("~" in each.text or "HOME" in each.text for each in settings.all_commands)
    orders = node.Orders(
        token=token,
        shared_filesystem=shared,
        job_seconds=scheduler.job_seconds,
        run_seconds=run_seconds(settings),
        checkpoint_seconds=max(_CHECKPOINT_SECONDS, at_once / _CHECKPOINTS_PER_SECOND),
        cpu_model=options["cpu_model"],
        variables=[*options["environment"], *implied],
        programs=programs.needed,
        own_folders=programs.own_folders,
        system_folders=programs.system_folders,
        home=os.path.expanduser("~") if names_home else None,
        folders=[] if shared else sorted(set(stager.folders())),
        absolute=[] if shared else sorted(stager.absolute()),
        left_behind=[] if shared else stager.left_behind(),
        elsewhere=scheduler.elsewhere,
        jobs=len(jobs),
        workers=scheduler.workers,
        cpus=settings.most_cpus,
    )
    home.inputs.mkdir(parents=True, exist_ok=True)
    write_launcher(home.inputs, orders, scheduler.main, options.get("job_setup"), settings.workdir)
    common, staged = stager.stage_common(), []
    for job in stager.stage_jobs(jobs):
        staged.append(job._replace(input_bytes=common + job.input_bytes))
        submission.path.touch()  # tells other hosts that the submitter lives
    if is_race:
        claim_file(home.dropped, [b'{"dropped": [], "decided": false}'])
    submission.folder.attempts.mkdir(exist_ok=True)
    home.reports.mkdir(mode=0o700, exist_ok=True)  # job_setup may print secrets
    return staged


def times_seen(folder: Folder) -> dict[str, float]:
    """The longest time of each instance so far; infinite if it ran into a limit."""
    if not folder.attempt_files():
        return {}
    from abc_lab.store.attempts import Attempts

    attempts = Attempts(folder)
    attempts.refresh()
    grouped = attempts.table.group_by("instance").aggregate(
        [("wall_time", "max"), ("stop", "count")]
    )
    return {
        row["instance"]: math.inf if row["stop_count"] else row["wall_time_max"]
        for row in grouped.to_pylist()
        if row["wall_time_max"] is not None
    }


def plan_jobs(
    plan: Plan,
    runs: Iterable[int],
    seconds: float,
    slots: int,
    seen: Mapping[str, float],
    input_bytes: int = 0,
    *,
    most_jobs: float = math.inf,
    workers: int = 1,
    in_order: bool = False,
) -> list[list[Bundle]]:
    """`seconds` is from `job_seconds`; `slots` is 0 if the cluster does not show its size.

    `workers` jobs start together on a node. `in_order` keeps to the order of the runs.
    """
    longest = run_seconds(plan.settings)
    bundles = list(_bundles(plan, runs, max(int(seconds / longest), 1)))

    def estimate(bundle: Bundle) -> float:
        known = seen.get(plan.instances.names[bundle[0] // plan.runs_per_instance])
        each = longest * _UNSEEN_SHARE if known is None else min(1.5 * known + 0.01, longest)
        return each * len(bundle)

    estimates = [estimate(bundle) for bundle in bundles]
    total = sum(estimates)
    # A job starts a bundle only while all of it could still run into the timeout.
    room = seconds - longest * max(map(len, bundles)) + total / len(bundles)
    filling = min(
        _JOBS_PER_SLOT * slots or math.inf,
        total / _SHORTEST_JOB_SECONDS,
        max(_FEW_JOBS, sum(map(len, bundles)) / _RUNS_PER_JOB),
    )
    if in_order:
        return _in_order(bundles, slots, max(int(room * len(bundles) / total), 1), most_jobs)
    wanted = math.ceil(max(total / room, filling, input_bytes / _JOB_BYTES) / workers) * workers
    count = int(min(wanted, len(bundles), most_jobs))

    # Dealing them out gives each job its share of the large instances, which tend to come last.
    jobs: list[list[Bundle]] = [[] for _ in range(count)]
    loads = [(0.0, job) for job in range(count)]
    for position in sorted(range(len(bundles)), key=estimates.__getitem__, reverse=True):
        load, job = loads[0]
        jobs[job].append(bundles[position])
        heapq.heapreplace(loads, (load + estimates[position], job))
    return [sorted(job) for job in jobs]


def _in_order(
    bundles: list[Bundle], slots: int, fitting: int, most_jobs: float
) -> list[list[Bundle]]:
    """Consecutive pieces, as only a complete prefix decides a race.

    They grow with what precedes them, so the jobs under way are a small share of what is done.
    """
    pieces, start = [], 0
    while start < len(bundles):
        share = start // (_RACE_WAVES * min(slots or _RACE_SLOTS, _RACE_SLOTS))
        size = min(max(share, 1), fitting)
        pieces.append(bundles[start : start + size])
        start += size
    if len(pieces) <= most_jobs:
        return pieces
    return [bundles[first :: int(most_jobs)] for first in range(int(most_jobs))]


def _bundles(plan: Plan, runs: Iterable[int], most: int) -> Iterator[Bundle]:
    """An instance's runs; if they are too many, whole repetitions; else as many as fit."""
    width = len(plan.configurations)
    for _, of_instance in groupby(runs, lambda run: run // plan.runs_per_instance):
        bundle: Bundle = []
        for _, group in groupby(of_instance, lambda run: run // width):
            repetition = list(group)
            if bundle and len(bundle) + len(repetition) > most:
                yield bundle
                bundle = []
            bundle += repetition
            while len(bundle) > most:
                yield bundle[:most]
                bundle = bundle[most:]
        yield bundle


def write_launcher(
    inputs: Path, orders: node.Orders, main: str, setup: str | None, workdir: str
) -> None:
    """The job's script, and the runner that it hands over to."""
    inputs.chmod(0o700)  # The runs' variables and `job_setup` may hold secrets.
    (inputs / node.ORDERS).write_bytes(json_line(orders))
    (inputs / orders.token).touch()  # tells a running job that the folder is still its own
    script = _SCRIPT.format(
        node=node,
        shell="/usr/bin/env bash" if setup else "/bin/sh",
        outputs=" ".join([node.MEASURED, *node.RETURNED.values()]),
        setup=_SETUP if setup else "",
        elsewhere=orders.elsewhere,
    )
    (inputs / node.SCRIPT).write_text(script)
    (inputs / node.SCRIPT).chmod(0o755)
    if setup:
        arrival = f"cd {shlex.quote(workdir)}\n" if orders.shared_filesystem else ""
        (inputs / node.SETUP).write_bytes(os.fsencode(f"{arrival}{setup}\ntrue\n"))
    runner = Path(node.__file__).parent
    with zipfile.ZipFile(inputs / node.RUNNER, "w") as archive:
        archive.writestr("__main__.py", f"from abc_lab_runner import job\njob.main_on_{main}()\n")
        for module in runner.glob("*.py"):
            archive.writestr(f"abc_lab_runner/{module.name}", module.read_bytes())


class _Stager:
    def __init__(self, folder: Path, work: Work, own_programs: set[str], ships: bool) -> None:
        self._folder, self._work, self._ships = folder, work, ships
        self._workdir = work.plan.settings.workdir
        self._recipe = _for_nodes(work, own_programs)
        shared = (
            each
            for configuration in self._recipe.configurations
            for each in configuration.inputs + configuration.guessed_inputs
        )
        self._common = list(dict.fromkeys(shared)) if ships else []
        named = {path for each in work.plan.configurations for path in each.inferred_files}
        texts = sorted(own_programs | named) if ships else []
        mentioned = mentioned_files(texts, self._workdir)
        self._mentioned = [path for path in mentioned if _is_own("", path, self._workdir, False)]
        self._common += list(self._travelling())

    def _travelling(self) -> Iterator[Input]:
        """A script may name a file by chance, so no private or large one travels unasked."""
        known = {self._full(each.path) for each in self._common}
        for path in self._mentioned:
            status = os.stat(path)
            is_wanted = path not in known and status.st_size <= _LARGEST_MENTIONED
            if is_wanted and not is_private(Path(path), Path(self._workdir)):
                name = os.path.relpath(path, self._workdir)
                yield Input(name, status.st_size, status.st_mtime_ns, "")

    def left_behind(self) -> list[tuple[str, int, int]]:
        """The project's files that a run may look for. Some may be shipped."""
        settings = self._work.plan.settings
        outputs = [self._full(each.replace("INST", "*")) for each in settings.outputs]
        found = {}
        nearby = islice(files_nearby(self._workdir, but=self._work.inputs), _MOST_STAND_INS)
        for path in (*self._mentioned, *nearby):
            if not any(fnmatchcase(path, each) for each in outputs):
                with suppress(OSError):
                    found[path] = os.stat(path)
        stand_ins, room = [], _STAND_IN_BYTES
        for path, status in sorted(found.items(), key=lambda each: each[1].st_size):
            room -= status.st_size
            stand_ins.append((path, status.st_mode & 0o777, status.st_size if room >= 0 else 1))
        return stand_ins

    def instance_bytes(self) -> int:
        if not self._ships:
            return 0
        plan, inputs = self._work.plan, self._work.inputs
        pending = {run // plan.runs_per_instance for run in self._work.pending()}
        arguments = map(plan.instances.argument, pending)
        return sum(inputs[argument].size for argument in arguments if argument in inputs)

    def stage_common(self) -> int:
        """Returns the bytes that each job receives of it."""
        return self._pack(node.COMMON, json_line(self._recipe), self._common)

    def stage_jobs(self, jobs: list[list[Bundle]]) -> Iterator[StagedJob]:
        tasks = [[list(self._work.tasks(bundle)) for bundle in job] for job in jobs]
        needed_by: dict[Input, dict[int, None]] = {}
        for number, job in enumerate(tasks if self._ships else ()):
            for known in (each for bundle in job for each in self._inputs_of(bundle)):
                needed_by.setdefault(known, {})[number] = None
        own: list[list[Input]] = [[] for _ in jobs]
        shares: dict[tuple[int, ...], list[Input]] = {}
        for known, numbers in needed_by.items():
            if len(numbers) > 1 and known.size > _SHARED_BYTES:
                shares.setdefault(tuple(numbers), []).append(known)
            else:
                for number in numbers:
                    own[number].append(known)
        archives: list[dict[str, int]] = [{} for _ in jobs]
        for position, (sharing, inputs) in enumerate(shares.items()):
            name = f"shared-{position}.zip"
            size = self._pack(name, b"", inputs)
            for number in sharing:
                archives[number][name] = size
        for number, (job, more) in enumerate(zip(tasks, archives, strict=True)):
            name = f"{number}.zip"
            size = self._pack(name, b"".join(map(json_line, job)), own[number], more)
            yield StagedJob(sum(map(len, job)), size + sum(more.values()), [name, *more])

    def _inputs_of(self, bundle: list[Task]) -> Iterator[Input]:
        plan, first = self._work.plan, bundle[0]
        for task in bundle:
            yield from task.inputs
        is_path = plan.instances.is_path[first.run // plan.runs_per_instance]
        if is_path and first.argument not in self._work.inputs:  # a folder
            yield from (self._work.inputs[p] for p in files_within(first.argument, self._workdir))

    def folders(self) -> Iterator[str]:
        """The working directory, and the folders in it into which the commands write."""
        yield self._workdir
        settings = self._work.plan.settings
        words = (word for command in settings.all_commands for word in command.words)
        names = [part for word in words for part in (word.text, *re.split(r"[\s=>]+", word.text))]
        for name in (*names, *settings.outputs):
            folder = os.path.dirname(name.partition("\0")[0])
            if not os.path.isabs(folder) and os.path.isdir(self._full(folder)):
                yield self._full(folder)

    def absolute(self) -> set[str]:
        """What the commands may name by an absolute path, and will find at another."""
        settings, configurations = self._work.plan.settings, self._work.plan.configurations
        paths = {each.path for each in self._common}
        listed = {self._full(os.path.expanduser(path)) for path in settings.files}
        paths |= {path for path in listed if os.path.exists(path)}
        paths |= {each.checkout for each in settings.configurations.values()}
        for pattern in (pattern for each in configurations for pattern in each.companions):
            paths |= {pattern, MARK.sub(r"${ABC_\1}", pattern)}
        return {path for path in paths if os.path.isabs(path)}

    def _pack(self, name: str, tasks: bytes, inputs: list[Input], more: Iterable[str] = ()) -> int:
        """Returns its size. `more` names further archives that go with it."""
        manifest = []
        with zipfile.ZipFile(self._folder / name, "w") as archive:
            archive.writestr(node.TASKS, tasks, zipfile.ZIP_DEFLATED, 1)
            for member, known in enumerate(inputs):
                mode = self._copy(known, archive, str(member))
                manifest.append([self._full(known.path), mode, known.mtime_ns])
            archive.writestr(node.MANIFEST, json.dumps({"files": manifest, "archives": [*more]}))
        return (self._folder / name).stat().st_size

    def _copy(self, known: Input, archive: zipfile.ZipFile, member: str) -> int:
        changed = BackendError(f"{known.path} changed during the submission. Submit again.")
        try:
            source = open(os.path.join(self._workdir, known.path), "rb")  # noqa: SIM115
        except OSError:
            raise changed from None
        with source, archive.open(member, "w", force_zip64=known.size > 1 << 30) as target:
            shutil.copyfileobj(source, target)
            status = os.fstat(source.fileno())
        if (status.st_size, status.st_mtime_ns) != (known.size, known.mtime_ns):
            raise changed
        return stat.S_IMODE(status.st_mode) & 0o777

    def _full(self, path: str) -> str:
        return os.path.normpath(os.path.join(self._workdir, path))


def _for_nodes(work: Work, own_programs: set[str]) -> Recipe:
    """Without guards on the nodes' programs, whose hashes each attempt stores instead."""
    recipe, configurations = work.recipe(), []
    for each, planned in zip(recipe.configurations, work.plan.configurations, strict=True):
        kept = [p for p in each.inputs if p.path in own_programs or p.path in planned.files]
        configurations.append(each._replace(inputs=kept))
    return recipe._replace(configurations=configurations)


@dataclass
class _Programs:
    """Tells the user's own programs, which travel with the job, from those that nodes have."""

    own: set[str] = field(default_factory=set)  # paths, as the plan has them
    needed: list[str] = field(default_factory=list)  # words
    own_folders: list[str] = field(default_factory=list)
    system_folders: list[str] = field(default_factory=list)


def _sort_programs(plan: Plan, shared_filesystem: bool) -> _Programs:
    settings, programs = plan.settings, _Programs()
    files = {path for each in plan.configurations for path in each.files}
    listed = {os.path.normpath(os.path.join(settings.workdir, path)) for path in files}
    for configuration in plan.configurations:
        commands = settings.commands_of(configuration.name)
        certain = all(each.programs_are_certain for each in commands)
        written = {word.text for word in commands[0].words if word.role != "program"}
        for word, found in configuration.programs.items():
            if certain and (found or not {word, word.removeprefix("./")} & written):
                programs.needed.append(word)
            if not found:
                continue
            path = os.path.normpath(os.path.join(settings.workdir, found["path"]))
            own = path in listed or _is_own(word, path, settings.workdir, shared_filesystem)
            if own:
                programs.own.add(found["path"])
            if "/" not in word and (own or path.startswith(_SYSTEM)):
                folders = programs.own_folders if own else programs.system_folders
                folders.append(os.path.dirname(path))
    order = [os.path.abspath(folder) for folder in search_path().split(os.pathsep)]
    for folders in (programs.own_folders, programs.system_folders):
        folders[:] = dict.fromkeys(each for each in order + folders if each in folders)
    programs.needed = list(dict.fromkeys(programs.needed))
    return programs


def _is_own(word: str, path: str, workdir: str, shared_filesystem: bool) -> bool:
    if "/" in word and not os.path.isabs(word):
        return True
    in_project = workdir.count("/") > 1 and path.startswith(f"{workdir}/")  # such as /opt/project
    if path.startswith(_SYSTEM) and not in_project:
        return False
    if shared_filesystem:
        return True
    # A Python installation, and the commands that pip put into it, do not work as single files.
    needs = interpreter(path) or ""
    installed = "/" not in word and os.path.isabs(needs) and not needs.startswith(_SYSTEM)
    return not (installed or _PYTHON.fullmatch(os.path.basename(path)))
