"""A checked benchmark definition. Nothing here reads the content of a file."""

import glob
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from typing import Any

from abc_lab.definition.arguments import RunArguments
from abc_lab.definition.attributes import Columns, GroupBy, assign_groups, attributes_for
from abc_lab.definition.commands import (
    BRACED,
    INST,
    ParsedCommand,
    cell_name,
    parse_command,
    replace_placeholders,
)
from abc_lab.definition.configurations import CHECKOUT, CheckedConfiguration, OptionValue, Revision
from abc_lab.definition.instances import Instance, expand_instances
from abc_lab.errors import DefinitionError, unknown_name, warn
from abc_lab.limits import MAX_COMMAND_BYTES, MAX_OUTPUT_BYTES, MAX_RUNS
from abc_lab.runner.verifying import ANY_ANSWER, PROOF, named_checker

_LONGEST_TIMEOUT = 366 * 86400
_MOST_MEMORY = 1 << 26  # MiB
_NEEDS_QUOTES = re.compile(r"[^\w./+=:,@%-]")
_ALTERNATIVES = re.compile(r"\{(?:[^{},]*(?:,[^{},]*)+|-?\d+\.\.-?\d+(?:\.\.\d+)?)\}")
# A submission holds each part of the configurations as a mapping by name, under this key.
_STORED_PARTS = {
    "text": "configurations",
    "ok_exit_codes": "ok_exit_codes",
    "cpus": "configuration_cpus",
    "env": "env",
    "options": "options",
    "revision": "revisions",
}


@dataclass(frozen=True)
class Settings(RunArguments):
    """All that shapes the runs, but the instances."""

    workdir: str
    configurations: dict[str, CheckedConfiguration]
    columns: list[str] = field(default_factory=list)  # the attributes that the commands name
    # For each range of revisions: by commit, its configuration, or "" if it does not build.
    history: dict[str, dict[str, str]] = field(default_factory=dict)
    first_seed: int = 1  # what SEED is in the first repetition

    def stored(self) -> dict[str, Any]:
        stored = {each.name: getattr(self, each.name) for each in fields(self)}
        parts = {name: asdict(each) for name, each in self.configurations.items()}
        for part, key in _STORED_PARTS.items():
            stored[key] = {n: own[part] for n, own in parts.items() if own[part] not in (None, {})}
        return stored

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "Settings":
        def configuration(name: str) -> CheckedConfiguration:
            held = {part: stored.get(key, {}) for part, key in _STORED_PARTS.items()}
            parts = {part: by_name[name] for part, by_name in held.items() if name in by_name}
            if "revision" in parts:
                parts["revision"] = from_fields(Revision, parts["revision"])
            return CheckedConfiguration(**parts)

        configurations = {name: configuration(name) for name in stored["configurations"]}
        return from_fields(cls, stored | {"configurations": configurations})

    def for_each_commit(self, by_name: Mapping[str, Any]) -> dict[str, Any]:
        """What is given for a range of revisions holds for the configuration of each commit."""
        ranges = self.history.keys() & by_name
        return {own: by_name[n] for n in ranges for own in self.history[n].values()} | dict(by_name)

    def cpus_of(self, configuration: str) -> int:
        return self.configurations[configuration].cpus or self.cpus

    @property
    def most_cpus(self) -> int:
        return max(map(self.cpus_of, self.configurations))

    @cached_property
    def ok_exit_codes(self) -> dict[str, list[int]]:
        return {name: each.ok_exit_codes for name, each in self.configurations.items()}

    @property
    def options(self) -> dict[str, dict[str, OptionValue]]:
        return {name: each.options for name, each in self.configurations.items() if each.options}

    @property
    def revisions(self) -> dict[str, Revision]:
        return {name: each.revision for name, each in self.configurations.items() if each.revision}

    @cached_property
    def commands(self) -> dict[str, ParsedCommand]:
        return {
            name: parse_command(
                "combine",
                each.located(combined(self.combine, each.text)),
                columns=self.columns,
                env=each.environment,
                has_proof=True,
            )
            for name, each in self.configurations.items()
        }

    @cached_property
    def prepare_command(self) -> ParsedCommand | None:
        if self.prepare is None:
            return None
        return parse_command("prepare", self.prepare, columns=self.columns)

    @cached_property
    def checkers(self) -> dict[str, ParsedCommand]:
        """The commands of `verify`, by the answer that each judges."""
        if isinstance(self.verify, dict) or self.verify is None:
            return {key: self._checker(text) for key, text in (self.verify or {}).items()}
        command = self._checker(self.verify)
        # A checker of proofs has nothing to say about a model.
        known = None if command.needs_shell else named_checker(command.text)
        return {known.answer if known else ANY_ANSWER: command}

    @cached_property
    def verify_command(self) -> ParsedCommand | None:
        """All of them in one, for the programs, files and variables that they name."""
        if not self.checkers:
            return None
        texts = self.verify.values() if isinstance(self.verify, dict) else [str(self.verify)]
        return self._checker("\n".join(texts))

    def _checker(self, text: object) -> ParsedCommand:
        placeholders = ("INST", "SEED", "OUTPUT", "CONF")
        return parse_command("verify", text, placeholders, self.columns, has_proof=True)

    def commands_of(self, *configurations: str) -> list[ParsedCommand]:
        """Theirs, and then `prepare` and `verify`."""
        own = (self.commands[name] for name in configurations)
        return list(filter(None, [*own, self.prepare_command, self.verify_command]))

    @property
    def all_commands(self) -> list[ParsedCommand]:
        return self.commands_of(*self.commands)


def from_fields(kind: Any, stored: dict[str, Any]) -> Any:
    """A later release may add fields without changing the format."""
    return kind(**{each.name: stored[each.name] for each in fields(kind) if each.name in stored})


@dataclass(frozen=True)
class Definition:
    settings: Settings
    instances: list[Instance]
    group_of: list[str]  # by instance
    groups: list[str]  # in the table's order
    attributes: Columns = field(default_factory=dict)

    @property
    def run_count(self) -> int:
        return len(self.instances) * self.settings.repetitions * len(self.settings.configurations)

    def values(self, instance: int) -> dict[str, str]:
        """What the placeholders of the instance at this position become."""
        cells = cells_of(self.settings, self.attributes, instance)
        return {"INST": self.instances[instance].argument, PROOF: "proof", **cells}


def combined(combine: str, text: str) -> str:
    # A SAT solver takes a second file for its proof, and so would overwrite the instance.
    names_it = combine == "CONF INST" and re.search(r"""(?:^|[\s<])["']?INST["']?(?!\S)""", text)
    return replace_placeholders("CONF" if names_it else combine, {"CONF": text})


def cells_of(settings: Settings, attributes: Columns, instance: int) -> dict[str, str]:
    return {cell_name(each): attributes[each][instance] or "" for each in settings.columns}


def check_settings(settings: Settings, clock: str, *, has_attributes: bool) -> None:
    if not isinstance(settings.combine, str):
        raise DefinitionError(f"combine is {settings.combine!r}. Give a command: 'CONF INST'.")
    _check_limits(settings)
    if clock == "wall" and settings.cpu_timeout and settings.cpu_timeout < settings.timeout:
        warn(
            f"Times are wall times, so a run that cpu_timeout stops after {settings.cpu_timeout:g} "
            f"s is charged timeout, {settings.timeout:g} s. To compare CPU times, set clock='cpu'."
        )
    if not has_attributes:  # else the commands cannot be understood until those are read
        _check_commands(settings, [])


def check_syntax(settings: Settings) -> None:
    """Asks bash, and so is left until something is to run."""
    for command in settings.all_commands:
        if fault := command.syntax_error():
            raise DefinitionError(f"Bash cannot read {command.text!r}. Correct it.\n{fault}")


def define(settings: Settings, instances: Any, group_by: GroupBy, attributes: Any) -> Definition:
    by_group = expand_instances(instances, settings.workdir)
    members = [instance for group in by_group.values() for instance in group]
    runs = len(members) * settings.repetitions * len(settings.configurations)
    if runs > MAX_RUNS:
        raise DefinitionError(
            f"This benchmark has {runs:,} runs, and the limit is {MAX_RUNS:,}. "
            "Use fewer instances or repetitions, or split it into several experiments."
        )
    names = [instance.name for instance in members]
    columns: Columns = {}
    if attributes is not None:
        columns, notes = attributes_for(attributes, names)
        for note in notes:
            warn(note)
        settings = _with_columns(settings, list(columns))
        _check_commands(settings, list(columns))
        _check_cells(settings, columns, names)
    _check_instances(settings, members)
    if None in by_group or group_by not in ("auto", "size"):
        group_of, groups = assign_groups(names, group_by, columns)
    else:
        group_of = [str(group) for group, within in by_group.items() for _ in within]
        groups = [str(group) for group in by_group]
    return Definition(settings, members, group_of, groups, columns)


def _with_columns(settings: Settings, columns: list[str]) -> Settings:
    taken = {option for own in settings.options.values() for option in own}
    if both := sorted(taken.union([CHECKOUT] if settings.revisions else []).intersection(columns)):
        raise DefinitionError(
            f"{{{both[0]}}} could mean a column of attributes, or a configuration's own "
            f"{both[0]}. Rename the column."
        )
    texts = [*(command.text for command in settings.all_commands), *settings.keep]
    named = {name for text in texts for name in BRACED.findall(text)}
    return replace(settings, columns=[column for column in columns if column in named])


def _check_cells(settings: Settings, columns: Columns, names: list[str]) -> None:
    for column in settings.columns:
        mark = f"\0{cell_name(column)}\0"
        as_code = any(command.passes_as_code(mark) for command in settings.all_commands)
        for name, cell in zip(names, columns[column], strict=True):
            if not cell or "\0" in cell or len(cell) > MAX_COMMAND_BYTES:
                raise DefinitionError(
                    f"The command names {{{column}}}, but attributes has no usable {column!r} for "
                    f"the instance {name!r}. Fill in that cell, or leave the instance out."
                )
            if as_code and _NEEDS_QUOTES.search(cell):
                raise DefinitionError(
                    f"A second shell would read the cell {cell!r} as code. Hand it over as an "
                    f"""argument: sh -c 'solver "$0" "$1"' {{{column}}} INST."""
                )


def _check_limits(settings: Settings) -> None:
    if settings.output_limit > MAX_OUTPUT_BYTES:
        raise DefinitionError(
            "output_limit is above 1G, which is the limit. A bare number counts MiB; "
            "for less, give a unit, as in '100K'."
        )
    for name in ("timeout", "grace", "setup_timeout"):
        if (getattr(settings, name) or 0) > _LONGEST_TIMEOUT:
            raise DefinitionError(
                f"{name} is more than a year. Give seconds, or text such as '5m'."
            )
    for pattern in settings.keep:
        if pattern.startswith(("/", "~")) or ".." in pattern.split("/"):
            raise DefinitionError(
                f"keep has {pattern!r}, which is outside the run's own directory. Let the command "
                "write to a relative path, and give that."
            )
    if settings.cpu_timeout and settings.cpu_timeout > settings.timeout * settings.most_cpus:
        warn(
            f"cpu_timeout can never strike, since timeout stops a run after {settings.timeout:g} s "
            "of wall time. Raise timeout too."
        )
    if settings.memory_limit and settings.memory_limit > _MOST_MEMORY:
        raise DefinitionError("memory_limit counts MiB, not bytes. Give a unit, as in '8G'.")


def _check_commands(settings: Settings, columns: list[str]) -> None:
    names_conf = replace_placeholders(settings.combine, {"CONF": ""}) != settings.combine
    if any(each.text for each in settings.configurations.values()) and not names_conf:
        raise DefinitionError(
            f"combine is {settings.combine!r}, without CONF, so the configurations would have no "
            "effect. Put CONF where their text belongs, as in 'solver CONF INST'."
        )
    commands = {f"configuration {name!r}": each for name, each in settings.commands.items()}
    if settings.prepare_command:
        commands["prepare"] = settings.prepare_command
    for owner, command in commands.items():
        if not any(map(command.uses, ["INST", *map(cell_name, settings.columns)])):
            raise DefinitionError(
                f"The command of {owner} is {command.text!r}, without INST, so every instance "
                "would run the same. Put INST where the instance belongs: 'solver CONF INST'."
            )
    reads_proof = settings.verify_command and settings.verify_command.uses(PROOF)
    if reads_proof and not any(each.uses(PROOF) for each in settings.commands.values()):
        raise DefinitionError(
            "verify reads {proof}, but no configuration writes it. Pass it to the solver too, as "
            "in 'cadical INST {proof}'."
        )
    if not all(each.words for each in settings.checkers.values()):
        raise DefinitionError("verify holds no command. Give one, or leave it out.")
    around = (settings.prepare or "", str(settings.verify))
    if settings.revisions and any(CHECKOUT in BRACED.findall(text) for text in around):
        raise DefinitionError(
            "prepare and verify are the same for all configurations, so they have no {checkout}. "
            "Build what they need in `setup`."
        )
    for name, revision in settings.revisions.items():
        texts = [settings.commands[name].text, *settings.configurations[name].env.values()]
        if not any(CHECKOUT in BRACED.findall(text) for text in texts):
            raise DefinitionError(
                f"The configuration {name!r} never uses what is built from {revision.name}. "
                "Name the program by its place in the checkout: '{checkout}/solver'."
            )
    for doubt in dict.fromkeys(_doubts_about_braces(settings, columns)):
        warn(doubt)
    varied = settings.shuffle or any(command.uses("SEED") for command in commands.values())
    if settings.repetitions > 1 and not varied:
        warn(
            "The repetitions vary nothing, so they show only this machine's noise, not the luck "
            "of the search. Use SEED in the command or in `prepare`, or shuffle=True for CNF."
        )


def _doubts_about_braces(settings: Settings, columns: list[str]) -> Iterator[str]:
    """Bash takes them without complaint, and the runs are then not what was meant."""
    for name, command in settings.commands.items():
        own = settings.configurations[name]
        if not own.revision and CHECKOUT in BRACED.findall(command.text):
            yield f"{name!r} has no repository, so {{checkout}} stays as it is."
        for word in (word.text for word in command.words if not word.known):
            found = _ALTERNATIVES.search(word)
            as_files = _ALTERNATIVES.sub("?*", word.replace("\0", ""))
            names_files = re.search("[./]", as_files) and glob.glob(
                as_files, root_dir=settings.workdir
            )
            if found and found[0] in own.text and not names_files:
                yield (
                    f"Bash puts all of {found[0]} into one command, so {name!r} is one "
                    "configuration. For one per value, use grid('solver -x={x}', x=[0, 1, 2])."
                )
    known = [*columns, *{option: None for own in settings.options.values() for option in own}]
    words = (word for each in settings.all_commands for word in each.words if not word.known)
    for braced in (name for word in words for name in BRACED.findall(word.text)):
        if braced == CHECKOUT:
            continue
        if braced in known:
            yield f"{{{braced}}} stays as it is. Only a grid's own template takes its options."
        elif known and braced.isidentifier():
            yield f"{{{braced}}} stays as it is. {unknown_name('name', braced, known)}"


def _check_instances(settings: Settings, instances: list[Instance]) -> None:
    longest = max(len(instance.argument) for instance in instances)
    for name, command in settings.commands.items():
        first = instances[0].argument
        runs_instance = any((word.role, word.text) == ("program", INST) for word in command.words)
        if runs_instance and not shutil.which(first):
            raise DefinitionError(
                f"The command of configuration {name!r} is {command.text!r}, so it would run "
                f"{first!r} as a program. Name the solver in the configuration or in combine, "
                "or remove a stray semicolon from configurations."
            )
        if command.passes_as_code(INST) and not (settings.prepare or settings.shuffle):
            for odd in (each for each in instances if _NEEDS_QUOTES.search(each.argument)):
                raise DefinitionError(
                    f"In {command.text!r} a second shell would read the name {odd.name!r} as "
                    """code. Hand it over as an argument: sh -c 'solver "$0"' INST."""
                )
        if len(command.marked) + longest * command.marked.count(INST) > MAX_COMMAND_BYTES:
            raise DefinitionError(
                f"An instance makes the command longer than {MAX_COMMAND_BYTES:,} bytes, which "
                "is the limit. Put the instance into a file, and give its path."
            )
    if settings.shuffle and not settings.prepare:
        value = next((instance for instance in instances if not instance.is_path), None)
        if value:
            raise DefinitionError(
                f"shuffle needs DIMACS files, and {value.name!r} is no file. "
                "Give the files, or a `prepare` command that prints the formula."
            )
