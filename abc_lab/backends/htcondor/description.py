"""The submit commands of a submission's jobs, from the checked arguments of `submit`.

Apart from `submit_options` they hold only our own words and numbers. The experiment folder is
the working directory of the process that submits, and so is never spelt out.
"""

import hashlib
import math
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from abc_lab.backends import cluster
from abc_lab.backends.htcondor import events
from abc_lab.backends.staging import StagedJob
from abc_lab.definition import values
from abc_lab.definition.benchmark import Settings
from abc_lab.definition.files import StrPath, read_text
from abc_lab.errors import DefinitionError, FormatError
from abc_lab.runner import node
from abc_lab.store.files import read_mapping
from abc_lab.store.folder import JobPaths
from abc_lab.store.submissions import Header, Submission

MOST_IDLE = 1000  # jobs in the queue; the schedd makes further ones as these start
_VACATE_SECONDS = 20
_SPARE_DISK, _MOST_OUTPUT = 256 << 20, 1 << 30
_OTHER_MACHINES, _OTHER_MACHINES_FOR_A_CPU = 3, 20
# Each of the two can be too high: HTCondor may count one hold several times, and a start may
# also end in an eviction.
_HOLDS = (
    "min({(NumHolds ?: 0) - (NumHoldsByReason.UserRequest ?: 0), "
    "(NumShadowStarts ?: 0) - (NumJobCompletions ?: 0) + (NumHoldsByReason.JobPolicy ?: 0)})"
)


def memory_request(settings: Settings, options: dict[str, Any], largest_slot: int) -> int | None:
    """In MiB. None if the user gave an expression."""
    given, needed = options["submit_options"].get("request_memory"), cluster.run_memory(settings)
    if given is None:
        return needed if settings.memory_limit else min(needed, largest_slot or needed)
    with suppress(DefinitionError):
        return cluster.given_memory(settings, "request_memory", given)
    return None


def job_row(settings: Settings, paths: JobPaths, number: int, job: StagedJob) -> dict[str, str]:
    """What differs between jobs."""
    inputs = paths.relative(paths.inputs)
    runs, input_bytes, archives = job
    output = min(runs * 2 * settings.output_limit, _MOST_OUTPUT)
    # The archive and its content; prepared inputs are often unpacked ones.
    copies = 6 if settings.prepare or settings.shuffle else 2
    # Coarse steps let the negotiator treat the jobs alike.
    steps = math.ceil((copies * input_bytes + output) / _SPARE_DISK) + 1
    return {
        "abc_lab_job": str(number),
        "abc_lab_disk": str(steps * _SPARE_DISK // 1024),
        "abc_lab_exits": str(runs + 10),
        # Last, where its commas do not part it.
        "abc_lab_own": ",".join(f"{inputs}/{name}" for name in archives),
    }


def job_description(
    submission: Submission, token: str, memory: int | None, machines: int, throttled: bool
) -> dict[str, str]:
    header, options = submission.header, submission.header.options
    paths = JobPaths(submission.folder, header.work)
    given = dict(options["submit_options"])
    wanted = options["cpu_model"]
    others = min(max(machines - 1, 0), _OTHER_MACHINES_FOR_A_CPU if wanted else _OTHER_MACHINES)
    exits = "(NumJobCompletions ?: 0)"
    requeued = (
        f"ExitCode =?= {node.AGAIN} && {exits} <= $(abc_lab_exits) || "
        f"ExitCode =?= {node.UNFIT} && {exits} <= {others}"
    )
    requirements = [given.pop("requirements", ""), _cpu_requirement(wanted)]
    releases = [given.pop("periodic_release", ""), release_expression()]
    # Only a hold lets the request grow, and not every pool holds a job whose child is killed.
    lacks_memory = f"ExitCode =?= {node.MORE_MEMORY}"
    reason = given.pop("on_exit_hold_reason", "undefined")
    description = {
        "executable": paths.relative(paths.inputs / node.SCRIPT),
        "log": paths.relative(paths.events),
        "log_xml": "false",
        "error": f"{paths.relative(paths.reports)}/$(ClusterId).$(ProcId)",
        "batch_name": f"abc_lab-{header.experiment_id[:8]}",
        "notification": "never",
        "request_cpus": str(header.settings.most_cpus),
        "request_disk": growing("disk", "$(abc_lab_disk)"),
        "on_exit_remove": f"!({requeued})",
        "periodic_release": _joined(releases, "||"),
        "on_exit_hold": _joined([given.pop("on_exit_hold", ""), lacks_memory], "||"),
        "on_exit_hold_reason": f'{lacks_memory} ? "A run was killed for memory" : ({reason})',
        "MY.AbcLabExperiment": f'"{header.experiment_id}"',
        "MY.AbcLabPlace": place_mark(submission),
        "MY.AbcLabToken": f'"{token}"',
        **_files(header, paths, token),
    }
    if memory:
        given["request_memory"] = growing("memory", memory)
    if others:
        tried = (f"TARGET.Machine =!= MY.MachineAttrMachine{each}" for each in range(others))
        requirements.append(f"MY.ExitCode =!= {node.UNFIT} || {' && '.join(tried)}")
        description["job_machine_attrs"] = "Machine"
        description["job_machine_attrs_history_length"] = str(others)
    if any(requirements):
        description["requirements"] = _joined(requirements, "&&")
    if options["environment"] and given.get("getenv", "").lower() != "true":
        named = given.pop("getenv", "false")
        more = [] if named.lower() == "false" else [named]
        description["getenv"] = ", ".join([*options["environment"], *more])
    # The schedd makes a throttled cluster's jobs from submit text, and would expand the path.
    if throttled and "$" not in str(submission.folder.root.resolve()):
        description["max_idle"] = str(MOST_IDLE)
    return description | given


def place_mark(submission: Submission) -> str:
    """Stands for the folder's path, so that the jobs of one that was deleted can be found."""
    place = os.fsencode(f"{os.getuid()} {submission.folder.root.resolve()}")
    return f'"{hashlib.sha256(place).hexdigest()[:32]}"'


def _files(header: Header, paths: JobPaths, token: str) -> dict[str, str]:
    inputs = paths.relative(paths.inputs)
    if header.options["shared_filesystem"]:
        return {"arguments": f"{inputs} $(abc_lab_job) {token}", "should_transfer_files": "NO"}
    sent = [f"{inputs}/{name}" for name in (node.RUNNER, node.ORDERS, node.COMMON)]
    if header.options.get("job_setup"):
        sent.append(f"{inputs}/{node.SETUP}")
    if header.race is not None:  # as it is when the job starts
        sent.append(paths.relative(paths.dropped))
    return {
        "arguments": f". $(abc_lab_job) {token}",
        "should_transfer_files": "YES",
        "when_to_transfer_output": "ON_EXIT_OR_EVICT",
        # After a machine's hold nobody takes the files, and the slot is blocked for this long.
        "job_max_vacate_time": str(_VACATE_SECONDS),
        "transfer_input_files": ", ".join([*sent, "$(abc_lab_own)"]),
        "transfer_output_files": ", ".join(node.RETURNED.values()),
        "checkpoint_exit_code": str(node.CHECKPOINT),
        "transfer_checkpoint_files": node.MEASURED,
    }


def known_cpus() -> Path:
    """HTCondor knows a CPU by two numbers, and users by name. This has those that jobs have met."""
    from platformdirs import user_cache_path

    return user_cache_path("abc_lab") / "processors.json"


def _cpu_requirement(wanted: str | None) -> str:
    """It only narrows the search, as several models share their numbers. Each node checks too."""
    matching = {
        f"TARGET.CpuFamily =?= {int(family)} && TARGET.CpuModelNumber =?= {int(number)}"
        for name, (family, number) in read_mapping(known_cpus()).items()
        if wanted and wanted.casefold() in name.casefold()
    }
    return " || ".join(sorted(matching))


def held_for(kind: str, prefix: str = "") -> str:
    """`events.shortage` as an expression. The prefix Last means the hold before a release."""
    code, subcode, reason = (f"{prefix}HoldReason{part}" for part in ("Code", "SubCode", ""))
    named = f'regexp("disk", {reason} ?: "", "i")'
    disk = f"({subcode} =?= {events.OUT_OF_DISK} || ({subcode} ?: 0) == 0 && {named})"
    by_code = {
        "memory": f"{code} =?= {events.OUT_OF_RESOURCES} && !{disk}",
        "disk": f"{code} =?= {events.OUT_OF_RESOURCES} && {disk}",
        "duration": _among(code, events.OVER_DURATION),
    }
    words = events.WORDS[kind]
    by_words = f'({_among(code, events.BY_POLICY)}) && regexp("{words}", {reason} ?: "", "i")'
    return f"(({by_code[kind]}) || ({by_words}))"


def release_expression() -> str:
    shortages = " || ".join(map(held_for, events.WORDS))
    return f"{_HOLDS} <= {events.MOST_RELEASES} && ({shortages})"


def growing(kind: str, amount: object) -> str:
    """A request that doubles with each hold for want of it."""
    doublings = f"min({{{_HOLDS}, {events.MOST_RELEASES}}})"
    return f"ifThenElse({held_for(kind, 'Last')}, {amount} * pow(2, {doublings}), {amount})"


def _among(attribute: str, codes: tuple[int, ...]) -> str:
    return " || ".join(f"{attribute} =?= {code}" for code in codes)


def _joined(expressions: list[str], operator: str) -> str:
    return f" {operator} ".join(f"({each})" for each in expressions if each)


_COMMAND = re.compile(r"(\+|my\.)?[a-z_]\w*", re.ASCII | re.IGNORECASE)
_STATEMENTS = ("queue", "include", "use", "if", "elif", "else", "endif", "error", "warning")
_INSTEAD = {
    "transfer_input_files": "List them in `files`.",
    "environment": "Name the variables in the argument `environment`.",
    "should_transfer_files": "Set `shared_filesystem`.",
}
_OURS = {
    *_INSTEAD,
    *("executable", "arguments", "args", "initialdir", "initial_dir", "iwd", "input", "output"),
    *("log", "log_xml", "env", "transfer_executable", "transfer_output_files", "on_exit_remove"),
    *("transfer_output_remaps", "transfer_checkpoint_files", "when_to_transfer_output"),
    *("checkpoint_exit_code", "checkpoint_destination", "output_destination", "max_retries"),
    *("retry_until", "success_exit_code", "preserve_relative_paths", *_STATEMENTS),
}


def read_options(given: dict[str, Any]) -> dict[str, Any]:
    return {
        "submit_options": _submit_options(given.get("submit_options")),
        "shared_filesystem": values.truth("shared_filesystem", given.get("shared_filesystem")),
        **cluster.common_options(given),
    }


def _submit_options(given: Any) -> dict[str, str]:
    options = {}
    for key, value in values.mapping("submit_options", given).items():
        name, text = str(key).strip(), "" if value is None else str(value).strip()
        if not _COMMAND.fullmatch(name):
            raise DefinitionError(
                f"submit_options: {key!r} is no submit command. Give a name such as "
                "'requirements', or '+Name' for an attribute of the job."
            )
        if name.lower() in _OURS or "abclab" in name.lower().replace("_", ""):
            instead = _INSTEAD.get(name.lower(), "Leave it out.")
            raise DefinitionError(f"submit_options: abc_lab sets {name!r} itself. {instead}")
        text = text.replace("\t", " ")
        if not text.isprintable() or text.endswith("\\") or isinstance(value, list | dict):
            raise DefinitionError(
                f"submit_options: {name} is {value!r}. Give one line of text, with no backslash "
                "at its end."
            )
        if name.lower() == "universe" and text.lower() not in ("vanilla", "container", "docker"):
            raise DefinitionError(
                f"submit_options: universe is {text!r}. Give vanilla, container or docker."
            )
        attribute = re.fullmatch(r"(?i)(?:\+|my\.)(.*)", name)
        if text:
            options[f"MY.{attribute[1]}" if attribute else name.lower()] = text
    return options


@dataclass(frozen=True)
class Requirements:
    """ABC's `req` file: submit commands, with switches of ABC's own in comments."""

    submit_options: dict[str, str] = field(default_factory=dict)
    sequential: bool = False
    notify: list[str] = field(default_factory=list)


def read_requirements(path: StrPath) -> Requirements:
    options: dict[str, str] = {}
    notify: list[str] = []
    sequential = False
    continued = ""
    for number, raw in enumerate([*read_text(path).split("\n"), ""], start=1):
        line = raw.strip()
        if re.fullmatch(r"#*\s*sequential", line, re.IGNORECASE):
            sequential = True
        elif mail := re.fullmatch(r"#*\s*ExtendedNotification\s*=(.*)", line, re.IGNORECASE):
            notify += re.findall(r"""[^\s,;"']+""", mail[1])
        elif line.startswith("#"):
            continue
        elif line.endswith("\\"):
            continued += line[:-1]
        elif command := (continued + line).strip():
            continued = ""
            found = re.fullmatch(r"(\+?[A-Za-z_][\w.]*)\s*=\s*(.*)", command)
            if not found:
                raise FormatError(
                    f"{path}, line {number}: {command[:80]!r} is no submit command. "
                    "Write NAME = VALUE, or start the line with # to leave it out."
                )
            # HTCondor ignores the case of names, and the last value wins.
            options = {name: v for name, v in options.items() if name.lower() != found[1].lower()}
            options[found[1]] = found[2]
    return Requirements(options, sequential, list(dict.fromkeys(notify)))
