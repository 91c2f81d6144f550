"""Lays shipped files out on a node, and points the commands at them.

Each file goes to its absolute path below one folder, so relative paths hold, `..` included.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator

from ..tasks import Command, CompiledConfiguration, Input, Recipe, Task
from . import protocol

_MIRROR, _RECIPE, _ABSOLUTE = "files", "recipe.json", "absolute.json"
_USUAL_PATH = ["/usr/local/bin", "/usr/bin", "/bin"]
_THREAD_COUNT = re.compile(
    r"\w+_(NUM|MAX)_THREADS|OMP_THREAD_LIMIT|GOMAXPROCS|PYTHON_CPU_COUNT|SLURM_CPUS_PER_TASK"
)
_QUOTING = r"""['"\\]*"""


def unpack(inputs: str, job: int, scratch: str) -> None:
    import shutil
    import zipfile

    mirror, archives = os.path.join(scratch, _MIRROR), [protocol.COMMON, f"{job}.zip"]
    listings = {protocol.COMMON: _RECIPE, f"{job}.zip": protocol.TASKS}
    while archives:
        name = archives.pop()
        with zipfile.ZipFile(os.path.join(inputs, name)) as archive:
            if name in listings:
                with open(os.path.join(scratch, listings[name]), "wb") as file:
                    file.write(archive.read(protocol.TASKS))
            manifest = json.loads(archive.read(protocol.MANIFEST))
            archives += manifest.get("archives", [])
            for folder in manifest.get("folders", []):
                os.makedirs(mirror + folder, exist_ok=True)
            for member, (path, mode, mtime_ns) in enumerate(manifest["files"]):
                os.makedirs(os.path.dirname(mirror + path), exist_ok=True)
                with archive.open(str(member)) as source, open(mirror + path, "wb") as target:
                    shutil.copyfileobj(source, target)
                os.chmod(mirror + path, mode | 0o600)
                os.utime(mirror + path, ns=(mtime_ns, mtime_ns))  # the runs' guards know it by this
            if name == protocol.COMMON:
                with open(os.path.join(scratch, _ABSOLUTE), "w") as names:
                    json.dump(manifest["absolute"], names)


def take_back() -> None:
    """Add what an eviction saved. A file only grows, so of two copies the longer is the later."""
    for name in os.listdir(protocol.ATTEMPTS) if os.path.isdir(protocol.ATTEMPTS) else ():
        saved, own = os.path.join(protocol.ATTEMPTS, name), os.path.join(protocol.MEASURED, name)
        if not os.path.exists(own) or os.path.getsize(own) < os.path.getsize(saved):
            os.replace(saved, own)


def hand_back() -> None:
    """Put the attempts where HTCondor fetches them when the job ends."""
    for name in os.listdir(protocol.MEASURED):
        folder = protocol.RETURNED[os.path.splitext(name)[1]]
        os.link(os.path.join(protocol.MEASURED, name), os.path.join(folder, name))


class Place:
    """Translates the submitter's paths to this node's. With a shared file system they are equal."""

    def __init__(self, scratch: str, orders: protocol.Orders) -> None:
        self._scratch, self._orders = scratch, orders
        self._root = "" if orders.shared_filesystem else os.path.join(scratch, _MIRROR)
        with open(os.path.join(scratch, _ABSOLUTE)) as file:
            self._absolute: list[str] = json.load(file)  # shipped, and maybe named in a command
        spellings = "|".join(_QUOTING.join(map(re.escape, path)) for path in self._absolute)
        self._named = re.compile(
            rf"""(^|[\s=,:;|&<>('"`]|(?<!\S)-\w)(?=(?:{spellings or "(?!)"})(?![\w.+-]))"""
        )

    def recipe(self) -> Recipe:
        with open(os.path.join(self._scratch, _RECIPE), "rb") as file:
            recipe = Recipe.decode(file.read())
        return recipe._replace(
            workdir=self._path(recipe.workdir),
            root=self._root,
            configurations=[
                each._replace(
                    command=self._command(each.command),
                    programs=[self._text(word) for word in each.programs],
                    inputs=self._inputs(each.inputs),
                    guessed_inputs=self._inputs(each.guessed_inputs),
                    env=self._environment(each),
                    values={name: self._text(value) for name, value in each.values.items()},
                )
                for each in recipe.configurations
            ],
            prepare=recipe.prepare and self._command(recipe.prepare),
            verify=recipe.verify and self._command(recipe.verify),
            checkers={key: self._command(each) for key, each in recipe.checkers.items()},
        )

    def bundles(self) -> Iterator[list[Task]]:
        with open(os.path.join(self._scratch, protocol.TASKS), "rb") as file:
            for line in file:
                yield [self._task(Task.of(fields)) for fields in json.loads(line)]

    def programs(self) -> list[str]:
        return [self._text(word) for word in self._orders.programs]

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
            inputs=self._inputs(task.inputs),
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
        leads = len(folder) > 1 and any(f"{path}/".startswith(folder) for path in self._absolute)
        return self._path(value) if leads else self._text(value)

    def _inputs(self, inputs: list[Input]) -> list[Input]:
        return [known._replace(path=self._path(known.path)) for known in inputs]

    def _text(self, text: str) -> str:
        return self._named.sub(lambda before: before[0] + self._root, text)

    def _command(self, command: Command) -> Command:
        words = command.words and [self._text(word) for word in command.words]
        return Command(words, self._text(command.text), self._text(command.quoted))
