"""Submissions: immutable numbered files that say what was asked for, where and with what.

A file has three lines, so that a reader takes only what it needs: the header, each run's status
at the time of submission, and the plan's instances.
"""

import base64
import json
import os
import platform
import subprocess
import zlib
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from importlib import metadata
from itertools import islice
from pathlib import Path
from typing import Any

from abc_lab import __version__
from abc_lab.definition.arguments import ReadArguments
from abc_lab.definition.attributes import Columns
from abc_lab.definition.benchmark import Settings, from_fields
from abc_lab.definition.plan import InstanceColumns, Plan, PlannedConfiguration
from abc_lab.errors import FolderError, warn
from abc_lab.limits import MAX_RUNS
from abc_lab.runner.interference import cpu_quotas
from abc_lab.runner.processes import identity, read_setting
from abc_lab.runner.redaction import MASK, adopt, is_secret, learn, map_texts, redact, secrets_in
from abc_lab.runner.writer import cpu_model
from abc_lab.store.files import claim_file, encode_json, read_json, replace_file
from abc_lab.store.folder import Folder

FORMAT = 1
_DAMAGE = (ValueError, KeyError, TypeError, AttributeError, StopIteration, zlib.error)


@dataclass(frozen=True)
class Reading(ReadArguments):
    """The defaults for reading. They never affect which runs are made."""

    name: str
    output_builder: list[str] | dict[str, str]  # or {"code": its name}, for what is not stored
    aggregation: Any = None  # likewise
    configuration_answers: dict[str, Any] = field(default_factory=dict)  # of those with their own
    configuration_tolerances: dict[str, float] = field(default_factory=dict)  # likewise

    def answers_of(self, configuration: str) -> Any:
        return self.configuration_answers.get(configuration, self.answers)

    def tolerance_of(self, configuration: str) -> float:
        return self.configuration_tolerances.get(configuration, self.tolerance)


@dataclass(frozen=True)
class Environment:
    """The submitter's variables, by which a later submission tells those that have changed."""

    salt: str = ""  # empty if they are not known
    time_ns: int = 0
    digests: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Header:
    number: int
    work: int  # the submission whose runs are under way: this one, unless only reading changed
    experiment_id: str
    run_count: int
    backend: str
    options: dict[str, Any]  # of the backend
    reading: Reading
    settings: Settings
    configurations: list[PlannedConfiguration]
    absent: list[str]
    reasons: dict[str, int]  # why runs are made, and how many
    counts_from: int  # attempts of earlier submissions do not count
    earlier_bytes: int  # the size of their attempts files, on which the statuses rest
    provenance: dict[str, Any]
    submitter: dict[str, Any]  # process, folder and inode: to tell running from dead or copied
    race: dict[str, Any] | None = None  # k, alpha and seed
    environment: Environment = field(default_factory=Environment)

    def settings_shown(self) -> dict[str, Any]:
        """The settings as they are stored, without secrets. Names stay, as attempts have them."""
        stored, names = self.settings.stored(), self.settings.configurations
        stored["env"] = {
            name: {n: MASK if is_secret(n, value) else value for n, value in env.items()}
            for name, env in stored["env"].items()
        }
        return map_texts(stored, lambda text: text if text in names else redact(text))


@dataclass(frozen=True)
class Body:
    instances: InstanceColumns
    expected: dict[str, str]  # the known answer, by instance
    superseded: list[list[Any]]  # instance, configuration, repetition, first submission that counts
    attributes: Columns = field(default_factory=dict)
    declared: dict[str, str] = field(default_factory=dict)  # by instance: its goal, or its checks
    outdated: dict[str, list[int]] = field(default_factory=dict)  # by writer: its lists of inputs


class Submission:
    def __init__(self, folder: Folder, number: int, *, stands_in: bool = False) -> None:
        self.folder = folder
        self.path = folder.submission(number)
        self.lacks_secrets = False  # True if the header has masks in their place
        self.header = self._header(number)
        self._stands_in = stands_in  # for a later one that is damaged

    @classmethod
    def claim(cls, folder: Folder, header: Header, states: bytes, body: Body) -> bool:
        """Store a submission, unless someone else has taken its number."""
        rest = [pack_states(states), {**vars(body), "instances": vars(body.instances)}]
        encoded = [json.dumps(line, separators=(",", ":")).encode() + b"\n" for line in rest]
        first = {"format": FORMAT, "bytes_after": sum(map(len, encoded)), **asdict(header)}
        first |= _without_secrets(folder, header)
        content = [json.dumps(first).encode() + b"\n", *encoded]
        return claim_file(folder.submission(header.number), content)

    @classmethod
    def latest(cls, folder: Folder) -> "Submission | None":
        """The newest submission that is whole."""
        for passed, number in enumerate(reversed(folder.submission_numbers())):
            try:
                return cls(folder, number, stands_in=passed > 0)
            except DamagedSubmission as damage:
                warn(str(damage))
        return None

    @cached_property
    def states(self) -> bytes:
        """A byte per run: the position of its status in STATUSES."""
        try:
            return unpack_states(self._line(1), self.header.run_count)
        except _DAMAGE as error:
            raise DamagedSubmission(self.path) from error

    @cached_property
    def body(self) -> Body:
        try:
            line = self._line(2)
            return from_fields(
                Body, {**line, "instances": from_fields(InstanceColumns, line["instances"])}
            )
        except _DAMAGE as error:
            raise DamagedSubmission(self.path) from error

    @cached_property
    def plan(self) -> Plan:
        header, body = self.header, self.body
        plan = Plan(
            header.settings, header.configurations, body.instances, header.absent, body.attributes
        )
        if plan.run_count != header.run_count:
            raise DamagedSubmission(self.path)
        return plan

    @cached_property
    def notes(self) -> list[str]:
        """Damage that makes this submission's view of the folder misleading."""
        header, notes = self.header, []
        if self._stands_in:
            notes.append(f"The latest submission is damaged, so this shows number {header.number}.")
        if self.folder.bytes_before(header.work) < header.earlier_bytes:
            notes.append(
                "Attempts were lost after the last submission. Submit again to repeat them."
            )
        return notes

    def settings_here(self) -> Settings:
        """For a project that was moved or copied with this folder: its paths as they are now."""
        settings, workdir = self.header.settings, self._workdir_here()
        configurations = dict(settings.configurations)
        for name, revision in settings.revisions.items():
            if workdir != settings.workdir and os.path.isabs(revision.repository):
                way = os.path.relpath(revision.repository, settings.workdir)
                if os.path.isdir(moved := os.path.normpath(os.path.join(workdir, way))):
                    revision = replace(revision, repository=moved)
                    configurations[name] = replace(configurations[name], revision=revision)
        return replace(settings, workdir=workdir, configurations=configurations)

    def _workdir_here(self) -> str:
        settings, then = self.header.settings, Path(self.header.submitter["folder"])
        now = self.folder.root.resolve()
        if now == then or not then.is_relative_to(settings.workdir):
            return settings.workdir
        depth = len(then.relative_to(settings.workdir).parts)
        moved = Path(*now.parts[: max(len(now.parts) - depth, 1)])
        # The results may also have been copied alone, so look for the files that the runs need.
        named = self.plan.own_files(0)
        for each in self.header.configurations:
            named += [*each.files, *each.inferred_files, *(w for w in each.programs if "/" in w)]
        named = [path for path in named if not os.path.isabs(path)] or [
            os.path.relpath(each.repository, settings.workdir)
            for each in settings.revisions.values()
        ]
        return str(moved) if any((moved / path).exists() for path in named) else settings.workdir

    def is_in_a_copy(self) -> bool:
        """A copy holds the traces of processes and jobs that work for the original."""
        root, submitter = self.folder.root, self.header.submitter
        return str(root.resolve()) != submitter["folder"] and (
            root.stat().st_ino != submitter["inode"]
        )

    def _line(self, position: int) -> Any:
        with self.path.open("rb") as file:
            return json.loads(next(islice(file, position, None)))

    def _header(self, number: int) -> Header:
        try:
            with self.path.open("rb") as file:
                first = file.readline()
            line = json.loads(first)
            if line["format"] > FORMAT:
                raise FolderError(
                    f"{self.folder.root} has format {line['format']}, and this abc_lab reads up "
                    f"to format {FORMAT}. Upgrade abc_lab to open it; nothing was changed."
                )
            if "private" in line:
                kept = read_json(self.folder.private(os.path.basename(line["private"])))
                self.lacks_secrets = not kept
                adopt((kept or {}).get("secrets", ()))
                line |= kept or {}
            _learn_secrets(line)
            line["reading"] = from_fields(Reading, line["reading"])
            line["environment"] = from_fields(Environment, line.get("environment", {}))
            line["settings"] = Settings.from_stored(line["settings"])
            planned = line["configurations"]
            line["configurations"] = [from_fields(PlannedConfiguration, each) for each in planned]
            header = from_fields(Header, line)
            whole = self.path.stat().st_size == len(first) + line["bytes_after"]
            if whole and header.number == number and 0 < header.run_count <= MAX_RUNS:
                return header
        except _DAMAGE:
            pass
        except OSError as error:
            raise FolderError(f"Cannot read {self.path}: {error.strerror}.") from error
        raise DamagedSubmission(self.path)


def _without_secrets(folder: Folder, header: Header) -> dict[str, Any]:
    """The parts of a header that may hold secrets. Their true values go to a private file."""
    true = {
        "settings": header.settings.stored(),
        "options": header.options,
        "configurations": [asdict(each) for each in header.configurations],
    }
    _learn_secrets(true)
    names = header.settings.configurations
    shown = map_texts(true, lambda text: text if text in names else redact(text))
    shown["settings"] = header.settings_shown()
    if json.dumps(shown) != json.dumps(true):
        shown["private"] = f"{header.number:06d}-{os.urandom(4).hex()}.json"
        content = encode_json(true | {"secrets": secrets_in(true)})
        replace_file(folder.private(".gitignore"), [b"*\n"])
        replace_file(folder.private(shown["private"]), content, private=True)
    return shown


def _learn_secrets(header: dict[str, Any]) -> None:
    settings = header["settings"]
    texts = [settings.get(name) for name in ("combine", "prepare", "verify")]
    by_name = [settings.get(part, {}) for part in ("configurations", "env", "revisions")]
    learn(header["options"], texts, [list(each.values()) for each in by_name])


class DamagedSubmission(FolderError):
    def __init__(self, path: object) -> None:
        super().__init__(
            f"{path} is damaged or cut off, so what it asked for is unknown. The attempts are "
            "kept: restore the file, or submit the benchmark again, which finds them all."
        )


def pack_states(states: bytes | bytearray) -> str:
    return base64.b64encode(zlib.compress(states, 1)).decode()


def unpack_states(packed: str, run_count: int) -> bytes:
    states = zlib.decompressobj().decompress(base64.b64decode(packed), run_count + 1)
    if len(states) != run_count:
        raise ValueError("the statuses do not fit the plan")
    return states


CPUS = Path("/sys/devices/system/cpu")
_PACKAGES = ("pandas", "papermill", "htcondor", "clingo", "z3-solver")


def gather_provenance(workdir: str) -> dict[str, Any]:
    found = (each for name in _PACKAGES for each in metadata.distributions(name=name))
    versions = {each.name: each.version for each in found}
    notebook = os.environ.get("JPY_SESSION_NAME", "")
    where_known = {
        "governor": _governors(),
        "turbo": _has_turbo(),
        "cpu_quota": min((quota.cores for quota in cpu_quotas()), default=None),
        "notebook": notebook if notebook.endswith(".ipynb") else None,
    }
    return {
        "submitted": datetime.now(UTC).isoformat(timespec="seconds"),
        "host": platform.node(),
        "cpu_model": cpu_model(),
        "logical_cores": os.cpu_count(),
        "memory": round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1024**2),
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        "versions": {"abc_lab": __version__, "python": platform.python_version(), **versions},
        "git": _git(workdir),
        **{name: value for name, value in where_known.items() if value is not None},
    }


def describe_submitter(folder: Folder) -> dict[str, Any]:
    return {
        "process": identity(os.getpid()),
        "folder": str(folder.root.resolve()),
        "inode": folder.root.stat().st_ino,
    }


def _governors() -> str | None:
    paths = CPUS.glob("cpufreq/policy*/scaling_governor")
    return ", ".join(sorted({read_setting(path) for path in paths} - {""})) or None


def _has_turbo() -> bool | None:
    if no_turbo := read_setting(CPUS / "intel_pstate/no_turbo"):
        return no_turbo == "0"
    boost = read_setting(CPUS / "cpufreq/boost")
    return boost == "1" if boost else None


def _git(workdir: str) -> dict[str, Any] | None:
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno"]
    try:
        said = subprocess.run(command, cwd=workdir, capture_output=True, check=True, timeout=60)
    except (OSError, subprocess.SubprocessError):
        return None
    lines = said.stdout.decode(errors="replace").splitlines()
    commit = lines[0].removeprefix("# branch.oid ")
    return {"commit": commit, "dirty": any(not line.startswith("#") for line in lines)}
