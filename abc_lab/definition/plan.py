"""The runs of a benchmark, and their fingerprints.

A fingerprint is the exclusive or of 52-bit hashes of its parts, so a plan stores a number per
instance and per configuration, not per run. The hashed parts belong to the folder's format:
changing them would repeat every stored run. New parts must be left out while they are unset.
"""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from abc_lab.definition.attributes import Columns
from abc_lab.definition.benchmark import Definition, Settings, cells_of
from abc_lab.definition.commands import cell_name, shown
from abc_lab.definition.inputs import NamedFiles, files_within, listed_files, named_files
from abc_lab.definition.instances import LOOKS_LIKE_A_PATH, Instance
from abc_lab.errors import DefinitionError, warn
from abc_lab.runner.tasks import MARK, fill

FINGERPRINT_VERSION = 1
# These differ between a login and cron, and what they lead to is hashed by content.
_INCIDENTAL_VARIABLES = frozenset(
    ["HOME", "LD_LIBRARY_PATH", "LOGNAME", "OLDPWD", "PATH", "PWD", "SHELL", "TMPDIR", "USER"]
)

# Starts a companion that is a cell's text, as opposed to a file that the cell names.
TEXT_OF = "="

HashFile = Callable[[str], str]


@dataclass(frozen=True)
class PlannedConfiguration:
    name: str
    command: str
    programs: dict[str, dict[str, str] | None]  # word: path and sha256, if this machine has it
    files: dict[str, str]  # path: sha256, of the `files` argument and of its checkout
    inferred_files: dict[str, str]  # the same, of the files that the commands name
    companions: list[str]
    variables: list[str]  # the names of those that were set
    fingerprint: int


@dataclass(frozen=True)
class InstanceColumns:
    """The large part of a plan, by column, which JSON holds compactly."""

    names: list[str]
    arguments: dict[str, str]  # by name, where the two differ
    is_path: list[int]
    groups: list[str]
    group_numbers: list[int]
    fingerprints: list[int]
    companion_fingerprints: dict[str, list[int]]
    digests: list[str] = field(default_factory=list)  # of the content; empty for a plain value

    def argument(self, position: int) -> str:
        return self.arguments.get(self.names[position], self.names[position])


@dataclass(frozen=True)
class Plan:
    """Run number n is in the order instance, repetition, configuration, the last fastest."""

    settings: Settings
    configurations: list[PlannedConfiguration]
    instances: InstanceColumns
    absent: list[str]
    attributes: Columns = field(default_factory=dict)

    @cached_property
    def runs_per_instance(self) -> int:
        return self.settings.repetitions * len(self.configurations)

    @property
    def run_count(self) -> int:
        return len(self.instances.names) * self.runs_per_instance

    def locate(self, run: int) -> tuple[int, int, int]:
        """The positions of the run's instance and configuration, and its repetition."""
        instance, within = divmod(run, self.runs_per_instance)
        repetition, configuration = divmod(within, len(self.configurations))
        return instance, configuration, repetition + 1

    def cells(self, instance: int) -> dict[str, str]:
        return cells_of(self.settings, self.attributes, instance)

    def values(self, instance: int, repetition: int) -> dict[str, str]:
        """What the placeholders become."""
        argument = self.instances.argument(instance)
        seed = self.settings.first_seed + repetition - 1
        return {"INST": argument, "SEED": str(seed), "PROOF": "proof", **self.cells(instance)}

    def own_files(self, run: int) -> list[str]:
        """The paths of the run's instance and companions."""
        instance, configuration, repetition = self.locate(run)
        columns = self.instances
        paths = [columns.argument(instance)] if columns.is_path[instance] else []
        for pattern in self.configurations[configuration].companions:
            is_file = columns.companion_fingerprints[pattern][instance]
            if is_file and not pattern.startswith(TEXT_OF):
                paths.append(fill(pattern, self.values(instance, repetition)))
        return paths

    def fingerprint(self, instance: int, configuration: int) -> int:
        planned = self.configurations[configuration]
        result = planned.fingerprint ^ self.instances.fingerprints[instance]
        for pattern in planned.companions:
            result ^= self.instances.companion_fingerprints[pattern][instance]
        return result

    def has_the_runs_of(self, other: "Plan") -> bool:
        """Whether the two differ at most in how their runs are read."""

        def essence(plan: Plan) -> tuple[object, ...]:
            settings, instances = plan.settings, plan.instances
            return (
                [(each.name, each.fingerprint) for each in plan.configurations],
                (instances.names, instances.fingerprints, instances.companion_fingerprints),
                (settings.timeout, settings.cpu_timeout, settings.memory_limit),
                settings.repetitions,
            )

        return essence(self) == essence(other)

    def definition(self) -> Definition:
        columns = self.instances
        instances = [
            Instance(name, columns.argument(position), bool(columns.is_path[position]))
            for position, name in enumerate(columns.names)
        ]
        group_of = [columns.groups[number] for number in columns.group_numbers]
        return Definition(self.settings, instances, group_of, columns.groups, self.attributes)


def make_plan(definition: Definition, hash_file: HashFile, absent_before: list[str]) -> Plan:
    """`hash_file` takes a path from the working directory."""
    settings = definition.settings
    files = {path: hash_file(path) for path in listed_files(settings)}
    absent = dict.fromkeys(absent_before)
    configurations = []
    for name in settings.configurations:
        named = named_files(definition, name, set(absent_before))
        named.companions += [
            f"{TEXT_OF}\0{cell}\0"
            for cell in map(cell_name, settings.columns)
            if any(f"\0{cell}\0" in each.marked for each in settings.commands_of(name))
        ]
        absent |= dict.fromkeys(named.absent)
        configurations.append(_configuration(name, named, settings, files, hash_file))
    patterns = {pattern for each in configurations for pattern in each.companions}
    columns = _instance_columns(definition, sorted(patterns), hash_file)
    return Plan(settings, configurations, columns, list(absent), definition.attributes)


def _configuration(
    name: str, named: NamedFiles, settings: Settings, files: dict[str, str], hash_file: HashFile
) -> PlannedConfiguration:
    programs = {
        word: {"path": path, "sha256": hash_file(path)} if path else None
        for word, path in named.programs.items()
    }
    inferred = {path: hash_file(path) for path in named.files}
    own, command = settings.configurations[name], settings.commands[name]
    inherited = set(os.environ) - _INCIDENTAL_VARIABLES - set(own.env)
    variables = sorted(inherited & {v for c in settings.commands_of(name) for v in c.variables})
    # A checkout is known by its commit and build, so a lost or moved cache repeats nothing.
    built = {path: hash_file(path) for path in _files_of_checkout(own.checkout)}
    parts = {
        "command": command.marked.replace(own.checkout, "\0") if own.checkout else command.marked,
        "cpus": settings.cpus_of(name),
        "programs": [
            each["sha256"] for each in programs.values() if each and each["path"] not in built
        ],
        "files": sorted(files.items()),
        "inferred_files": [digest for path, digest in inferred.items() if path not in built],
        "variables": [(variable, os.environ[variable]) for variable in variables],
        "env": own.env,
        "revision": own.revision and (own.revision.commit, own.revision.build),
        "first_seed": settings.first_seed - 1,
        **settings.fingerprinted(),
    }
    in_use = json.dumps({key: value for key, value in parts.items() if value}, sort_keys=True)
    fingerprint = _hash("configuration", in_use)
    inputs = programs, files | built, inferred, named.companions, variables
    return PlannedConfiguration(name, command.text, *inputs, fingerprint)


def _files_of_checkout(checkout: str) -> Iterator[str]:
    """Hidden ones too, since libtool puts the real programs into `.libs`."""
    for folder, folders, names in os.walk(checkout):
        folders[:] = sorted(set(folders) - {".git", "__pycache__"})
        paths = (os.path.join(folder, name) for name in sorted(names) if name != ".git")
        yield from filter(os.path.isfile, paths)


def _instance_columns(
    definition: Definition, patterns: list[str], hash_file: HashFile
) -> InstanceColumns:
    workdir = definition.settings.workdir

    def content(path: str) -> str:
        if not os.path.isdir(os.path.join(workdir, path)):
            return hash_file(path)
        within = files_within(path, workdir)
        return " ".join(f"{os.path.relpath(each, path)} {hash_file(each)}" for each in within)

    def companions(pattern: str) -> list[int]:
        paths = [fill(pattern, definition.values(at)) for at in range(len(instances))]
        if pattern.startswith(TEXT_OF + "\0"):
            return [_hash("cell", pattern, text) for text in paths]
        absent = {path for path in set(paths) if not os.path.isfile(os.path.join(workdir, path))}
        _check_companions(pattern, paths, absent, workdir)
        return [
            0 if path in absent else _hash("companion", pattern, hash_file(path)) for path in paths
        ]

    instances = definition.instances
    numbers = {group: number for number, group in enumerate(definition.groups)}
    contents = [content(each.argument) if each.is_path else "" for each in instances]
    return InstanceColumns(
        names=[each.name for each in instances],
        arguments={each.name: each.argument for each in instances if each.name != each.argument},
        is_path=[int(each.is_path) for each in instances],
        groups=definition.groups,
        group_numbers=[numbers[group] for group in definition.group_of],
        fingerprints=[
            _hash("instance", each.name, held)
            for each, held in zip(instances, contents, strict=True)
        ],
        companion_fingerprints={pattern: companions(pattern) for pattern in patterns},
        # A folder's content is the list of its files and their hashes.
        digests=[(_sha256(held) if " " in held else held)[:16] for held in contents],
    )


def _check_companions(pattern: str, paths: list[str], absent: set[str], workdir: str) -> None:
    missing = [path for path in paths if path in absent]
    if is_cell := MARK.fullmatch(pattern):  # which need not name a file
        likely = filter(LOOKS_LIKE_A_PATH.search, missing)
        missing = [path for path in likely if not os.path.exists(os.path.join(workdir, path))]
    if not missing:
        return
    if is_cell and absent.issuperset(paths):
        warn(
            f"{shown(pattern)} is {missing[0]!r}, which is no file in {workdir}. If the command "
            "reads it, give its path from there; if it writes it, list it in `outputs`."
        )
    else:
        raise DefinitionError(
            f"The command names the file {shown(pattern)} for each instance, "
            f"but {missing[0]} is missing. Add it; if the command writes it, list it in `outputs`."
        )


def _hash(*parts: str) -> int:
    return int(_sha256("\n".join((str(FINGERPRINT_VERSION), *parts)))[:13], 16)


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
