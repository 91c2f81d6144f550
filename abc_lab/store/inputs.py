"""Tells which stored attempts are stale, and says why each pending run has to be made.

The runner lists a run's files (`runner.inputs`), and attempts with the same files share a list.
A submission finds the lists that are outdated and stores their places, so reading looks at none.
"""

import glob
import hashlib
import json
import os
import re
import stat
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from abc_lab.definition.benchmark import Settings
from abc_lab.definition.inputs import command_environment, locate_program
from abc_lab.definition.plan import Plan, PlannedConfiguration
from abc_lab.errors import DefinitionError, FolderError, warn
from abc_lab.runner import inputs
from abc_lab.runner.inputs import Entry, hash_file
from abc_lab.runner.tasks import Input, python_command
from abc_lab.runner.writer import read_inputs
from abc_lab.store.files import read_json, read_mapping, reading
from abc_lab.store.folder import PENDING, Folder
from abc_lab.store.submissions import Environment, Header, Submission

_CACHE, _SYSTEM_CACHE = "hashes.json", "system.json"
JOB_SETUP = "job_setup"  # stands among the variables, as it sets them and PATH on the nodes

# These steer loaders and runtimes, whoever names them.
STEERING = re.compile(
    r"(LD|OMP|GOMP|KMP|MKL|OPENBLAS|MALLOC|JULIA)_\w+|GLIBC_TUNABLES|PYTHON(PATH|HOME|HASHSEED"
    r"|OPTIMIZE|MALLOC|_GIL)|CLASSPATH|\w*JAVA_\w*OPTIONS|GO(GC|MAXPROCS)|NODE_OPTIONS"
    r"|PERL(5?LIB|5OPT|IO|_HASH_SEED)|AWKPATH"
)
STEERING_BUILDS = re.compile(r"CC|CXX|(C|CXX|CPP|LD|RUST)FLAGS|LDLIBS|PKG_CONFIG_PATH|CMAKE_\w+")
# These describe the login, and differ between a terminal, a kernel and cron.
_OF_THE_SESSION = re.compile(
    r"_|HOME|USER(NAME)?|LOGNAME|SHELL|SHLVL|(OLD)?PWD|TE?MP(DIR)?|HOST(NAME)?|MAIL(TO)?|LANG(UAGE)?"
    r"|TZ|(COLOR)?TERM\w*|COLUMNS|LINES|\w*DISPLAY|XAUTHORITY|EDITOR|VISUAL|\w*PAGER|LESS\w*|PS\d"
    r"|\w*COLOR(S|_FORCE)?|TMUX\w*|STY|WINDOW(ID)?|VIRTUAL_ENV\w*|MPLBACKEND|M(AKE)?(FLAGS|LEVEL)"
    r"|PYTHON(UNBUFFERED|DONTWRITEBYTECODE)|\w*_(proxy|PROXY|CA_BUNDLE)"
    r"|(LC|XDG|SSH|SSL|DBUS|JPY|JUPYTER|CONDA|SLURM|_?CONDOR|ABC_LAB|BASH_FUNC)_.*"
)
# Python itself names hundreds of variables, and data and sources name none that are read.
_PYTHON_ITSELF = re.compile(
    r"/lib\w*/python[\d.t]+/(?!(site|dist)-packages/)|/(lib)?python[\d.]*(so[\d.]*)?$"
)
_COMPILERS_FILES = re.compile(r"^/usr/lib|\.([cho]|cc|[ch](pp|xx)|a|rs|f90)$|(^|/)\.git/")


class Hashes:
    """Hashes the files of a benchmark, and remembers those that have not changed."""

    def __init__(self, folder: Folder, workdir: str) -> None:
        self._folder, self._workdir = folder, workdir
        self._cached: dict[str, str] = read_mapping(folder.cache(_CACHE))
        self._settled: dict[str, str] = {}
        self.seen: dict[str, Input] = {}

    def digest(self, path: str) -> str:
        if path not in self.seen:
            try:
                self.seen[path] = self._read(path)
            except OSError as error:
                raise DefinitionError(
                    f"Cannot read {path} in {self._workdir}: {error.strerror}. "
                    "Restore it, or leave it out of the benchmark."
                ) from error
        return self.seen[path].digest

    def digest_if_there(self, path: str) -> str | None:
        with suppress(DefinitionError):
            return self.digest(path)
        return None

    def save(self) -> None:
        if self._settled != self._cached:
            self._folder.write_cache(_CACHE, [json.dumps(self._settled).encode()])

    def _read(self, path: str) -> Input:
        full = os.path.join(self._workdir, path)
        now, status = time.time_ns(), os.stat(full)
        if not stat.S_ISREG(status.st_mode) and full != os.devnull:
            raise OSError(0, "it is a pipe, socket or device, not a file")
        # The change time cannot be set back, unlike the modification time that `cp -p` keeps.
        key = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {path}"
        digest = self._cached.get(key) or hash_file(full)
        # A write within the same tick of the file system's clock would go unnoticed.
        tick = 2_000_000_000 if status.st_ctime_ns % 1_000_000_000 == 0 else 10_000_000
        if now - status.st_ctime_ns > tick:
            self._settled[key] = digest
        return Input(path, status.st_size, status.st_mtime_ns, digest)


def variables_of_runs(backend: str, options: Mapping[str, Any]) -> dict[str, str]:
    """Those that the runs get from us. HTCondor passes on only the ones that it is asked to."""
    variables = command_environment()
    if backend == "htcondor":
        variables = {name: variables[name] for name in options["environment"] if name in variables}
    return variables | ({JOB_SETUP: options[JOB_SETUP]} if options.get(JOB_SETUP) else {})


def describe_environment(variables: Mapping[str, str], salt: str | None = None) -> Environment:
    """A digest is so short that many values share it: it tells a change, but not a password."""
    salt = salt or os.urandom(8).hex()
    digests = {
        name: hashlib.sha256(os.fsencode(f"{salt} {name} {value}")).hexdigest()[:6]
        for name, value in variables.items()
        if not _OF_THE_SESSION.fullmatch(name)
    }
    return Environment(salt, time.time_ns(), digests)


def stored_lists(
    folder: Folder, writer: str, places: Iterable[int]
) -> Iterator[tuple[int, str, list[Entry]]]:
    """Of the lists at those places in a writer's output: the place, configuration and entries."""
    path = folder.inside("attempts", f"{writer.removesuffix('.jsonl')}.output")
    shared: dict[int, list[Entry]] = {}
    try:
        with reading(path) as file:
            for place in places:
                yield place, *read_inputs(file.fileno(), place, shared)
    except (FolderError, ValueError):
        warn(f"{path} is lost or damaged, so the files that its runs loaded are not known.")


@dataclass
class Today:
    """Tells which stored lists are outdated, and why."""

    folder: Folder
    settings: Settings
    variables: Mapping[str, str]
    hashes: Hashes

    def __post_init__(self) -> None:
        self.updated: dict[str, str] = {}  # the system's files that have changed, and to what
        self._headers: dict[int, Header | None] = {}
        self._variables: dict[int, list[str]] = {}
        self._changes: dict[tuple[int, Entry], bool] = {}
        self._naming: dict[tuple[str, str], bool] = {}

    def planned_digest(self, earlier: Header | None) -> Callable[[str], str]:
        """Hashes for a plan. A named file that runs turned out to write keeps its first one."""
        then: dict[str, str] = {}
        for each in earlier.configurations if earlier else ():
            then |= each.inferred_files

        def digest(path: str) -> str:
            now = self.hashes.digest(path)
            is_output = then.get(path, now) != now and os.path.normpath(path) in self.written
            return then[path] if is_output else now

        return digest

    def outdated(self, writer: str, places: Iterable[int]) -> dict[int, str]:
        """By place, what has changed."""
        if not (then := self._header(int(writer.partition("-")[0]))):
            return {}
        found = {}
        for place, name, entries in stored_lists(self.folder, writer, places):
            if name in self.settings.configurations:
                changed = [each.path for each in entries if self._has_changed(then, each)]
                changed = sorted(changed) + self._changed_variables(then, name, entries)
                changed += self._changed_build(then, name)
                if changed:
                    found[place] = _as_reason(changed)
        return found

    def news_of_the_system(self) -> list[str]:
        """Its updated files, but for those that this has given before."""
        told = read_mapping(self.folder.cache(_SYSTEM_CACHE))
        if news := sorted(path for path, now in self.updated.items() if told.get(path) != now):
            self.folder.write_cache(_SYSTEM_CACHE, [json.dumps(told | self.updated).encode()])
        return news

    def _header(self, number: int) -> Header | None:
        if number not in self._headers:
            self._headers[number] = None
            with suppress(FolderError):
                header = self._headers[number] = Submission(self.folder, number).header
                then = header.environment.digests
                now = describe_environment(self.variables, header.environment.salt).digests
                differing = (name for name in then | now if then.get(name) != now.get(name))
                self._variables[number] = sorted(differing) if header.environment.salt else []
        return self._headers[number]

    def _has_changed(self, then: Header, entry: Entry) -> bool:
        if (then.number, entry) not in self._changes:
            self._changes[then.number, entry] = self._differs(then, entry)
        return self._changes[then.number, entry]

    def _differs(self, then: Header, entry: Entry) -> bool:
        kind, path, digest = entry
        path = os.path.expanduser(path)  # as an archive has it
        workdir, is_pattern = self.settings.workdir, kind in (inputs.NAMES, inputs.MANY)
        if kind == inputs.NAMED:
            return False
        if kind == inputs.COMMAND and self._leads_elsewhere(then, entry):
            return True
        full = os.path.join(glob.escape(workdir) if is_pattern else workdir, path)
        now = inputs.digest_of(kind, full if is_pattern else path, self.hashes.digest_if_there)
        if now == digest:
            return False
        if then.backend != "local" and os.path.isabs(path):
            # A node may have its own file of that name, so ours must also have changed since.
            matches = glob.glob(path) if is_pattern else [path]
            if not any(_changed_since(each, then.environment.time_ns) for each in matches):
                return False
        if kind == inputs.SYSTEM:
            self.updated[path] = now
            return False
        return path not in self.written or bool(digest and inputs.is_code(full))

    def _leads_elsewhere(self, then: Header, entry: Entry) -> bool:
        """Whether PATH now finds another program. Under cron it may find none, or the system's."""
        found = locate_program(os.path.basename(entry.path), self.settings.workdir)
        if not found or inputs.is_system(found) or then.options.get(JOB_SETUP):
            return False
        # A node may have found a program of its own, so here something must have happened since.
        is_new = _changed_since(found, then.environment.time_ns)
        if not (is_new or "PATH" in self._variables[then.number]):
            return False
        return self.hashes.digest(found)[:16] != entry.digest

    def _changed_variables(self, then: Header, name: str, entries: list[Entry]) -> list[str]:
        given = {"PATH", *self.settings.configurations[name].env}
        changed = []
        for variable in self._variables[then.number]:
            if variable == JOB_SETUP:
                if any(e.digest and e.kind != inputs.SYSTEM for e in entries):
                    changed.append(JOB_SETUP)
            elif variable not in given and (
                STEERING.fullmatch(variable) or any(self._names(e, variable) for e in entries)
            ):
                changed.append(f"${variable}")
        return changed

    def _names(self, entry: Entry, variable: str) -> bool:
        if (key := (entry.path, variable)) not in self._naming:
            self._naming[key] = bool(self.named_by(entry, [variable]))
        return self._naming[key]

    def named_by(self, entry: Entry, variables: Iterable[str]) -> set[str]:
        """Those of the variables that the file may read, if it is a solver's script or program."""
        path = os.path.join(self.settings.workdir, entry.path)
        is_own = entry.kind != inputs.SYSTEM and not inputs.is_tool(path)
        is_read = is_own and (inputs.is_code(path) or _is_script(path))
        return _named_in(path, variables) if is_read else set()

    def _changed_build(self, then: Header, name: str) -> list[str]:
        was, now = (each.revisions.get(name) for each in (then.settings, self.settings))
        differs = was and now and was.built_from != now.built_from
        return [f"what {name} is built from"] if differs else []

    @cached_property
    def written(self) -> set[str]:
        """The files that runs have left. They are asked for only once something has changed."""
        names = set()
        for writer in self.folder.attempt_files():
            with reading(self.folder.attempts / writer) as file:
                for line in file:
                    if b'"wrote":' in line:
                        with suppress(ValueError, KeyError):
                            names.update(json.loads(line)["wrote"])
        return names


def _changed_since(path: str, time_ns: int) -> bool:
    """The file, or a link or the name of a folder on the way to it."""
    with suppress(OSError):
        statuses = [os.stat(path), *map(os.lstat, [Path(path), *Path(path).parents])]
        # A folder's change time passes its modification time when it is renamed.
        return any(
            each.st_ctime_ns > max(time_ns, each.st_mtime_ns if stat.S_ISDIR(each.st_mode) else 0)
            for each in statuses
        )
    return False


def _is_script(path: str) -> bool:
    return os.path.isfile(path) and bool(inputs.interpreter(path))


def _named_in(path: str, variables: Iterable[str]) -> set[str]:
    if _PYTHON_ITSELF.search(path) or not os.path.isfile(path) or not os.access(path, os.R_OK):
        return set()
    content = Path(path).read_bytes()
    is_go = b"\xff Go buildinf:" in content  # which packs its texts with nothing between them
    return {
        name
        for name, text in ((name, re.escape(os.fsencode(name))) for name in variables)
        if re.search(text if is_go else rb"%s(?!\w)(?<!\w%s)" % (text, text), content)
    }


def under_the_watcher(arguments: list[str], listing: Path) -> list[str]:
    """The command that runs `arguments`, such as a build, and lists the files that it loads."""
    record = python_command("from {package}.observer import record; record()")
    return [*record, str(listing), *arguments]


def build_inputs(listing: Path, checkout: str, command: str, salt: str) -> dict[str, str]:
    """Today's digest of each file outside `checkout` and each `$VARIABLE` that a build depends on.

    It is outdated once this gives something else than it did right after the build.
    """
    entries = [Entry(*each) for each in read_json(listing) or [] if each[0] != inputs.SYSTEM]
    digests = describe_environment(command_environment(), salt).digests
    del digests["PATH"]
    steering = (STEERING, STEERING_BUILDS)
    named = {name for name in digests if any(each.fullmatch(name) for each in steering)}
    named |= digests.keys() & re.findall(r"\w+", command)
    files = {}
    for kind, name, _ in entries:
        if kind == inputs.COMMAND:  # PATH may lead to another compiler now
            found = locate_program(os.path.basename(name), checkout)
            name = found if found and not inputs.is_system(found) else name
        if not _COMPILERS_FILES.search(name):
            named |= _named_in(os.path.join(checkout, name), digests.keys() - named)
        if os.path.isabs(name) and not inputs.is_system(name) and os.path.isfile(name):
            with suppress(OSError):
                files[name] = hash_file(name)[:16]
    return files | {f"${name}": digests[name] for name in sorted(named)}


_MOST_REASONS = 12


def explain(
    plan: Plan, states: bytes, earlier: Plan | None, special: Mapping[str, Collection[int]]
) -> dict[str, int]:
    """The number of pending runs by reason. `special` gives the runs of further reasons."""
    if earlier is None:
        return {"not run yet": states.count(PENDING)} if PENDING in states else {}
    before = {name: position for position, name in enumerate(earlier.instances.names)}
    old_positions = {each.name: position for position, each in enumerate(earlier.configurations)}

    @cache
    def change_of(configuration: int) -> str | None:
        new = plan.configurations[configuration]
        if new.name not in old_positions:
            return f"new configuration {new.name}"
        old = earlier.configurations[old_positions[new.name]]
        if old.fingerprint == new.fingerprint:
            return None
        was, now = (each.settings.revisions.get(new.name) for each in (earlier, plan))
        if was and now and was.commit != now.commit:
            return f"{new.name} is now at commit {now.commit[:10]}"
        if was and now and was.build != now.build:
            return f"the build of {new.name} changed"
        return _change(old, new) or _changed_setting(new.name, earlier.settings, plan.settings)

    def reason(run: int) -> str:
        instance, configuration, repetition = plan.locate(run)
        old_instance = before.get(plan.instances.names[instance])
        if old_instance is None:
            return "new instance"
        if change := change_of(configuration):
            return change
        if repetition > earlier.settings.repetitions:
            return "more repetitions"
        old_configuration = old_positions[plan.configurations[configuration].name]
        old = earlier.fingerprint(old_instance, old_configuration)
        if old != plan.fingerprint(instance, configuration):
            return "the instance changed"
        return reason_of.get(run, "not run yet")

    reason_of = {run: why for why, runs in reversed(list(special.items())) for run in runs}
    counts = Counter(reason(run) for run, state in enumerate(states) if state == PENDING)
    if len(counts) <= _MOST_REASONS:
        return dict(counts)
    chief = dict(counts.most_common(_MOST_REASONS - 1))
    return chief | {"other changes": counts.total() - sum(chief.values())}


def _change(old: PlannedConfiguration, new: PlannedConfiguration) -> str | None:
    if old.command != new.command:
        return f"the command of {new.name} changed"
    was, now = _contents(old), _contents(new)
    changed = [path for path in {**now, **was} if was.get(path) != now.get(path)]
    return _as_reason(changed) if changed else None


def _as_reason(changed: list[str]) -> str:
    more = f" and {len(changed) - 1:,} more" if len(changed) > 1 else ""
    return f"{changed[0]}{more} changed"


def _changed_setting(name: str, old: Settings, new: Settings) -> str:
    def parts(settings: Settings) -> dict[str, object]:
        own = {"cpus": settings.cpus_of(name), "env": settings.configurations[name].env}
        return own | settings.fingerprinted()

    was, now = parts(old), parts(new)
    changed = [part for part in now | was if was.get(part) != now.get(part)]
    return f"{' and '.join(changed) or 'a variable in the command'} changed"


def _contents(configuration: PlannedConfiguration) -> dict[str, str]:
    programs = {word: found["sha256"] for word, found in configuration.programs.items() if found}
    return programs | configuration.files | configuration.inferred_files
