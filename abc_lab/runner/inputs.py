"""What a run depends on: the files that its command names, and those that it was seen to load.

It imports on any system, as a submission compares the stored entries with today's files.
"""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from .tasks import CompiledConfiguration, Input, Postponed, Task

# Unlike the modification time, the change time cannot be set back.
Version = tuple[int, int, int, int]  # inode, size, modification time, change time

# The watcher's paths, by what was done with them.
Paths = dict[str, dict[str, None]]
READ, LIST, EXECUTE = "read", "list", "execute"

# The kinds of entries.
OWN = "own"  # a file of the user's
COMMAND = "command"  # a program that PATH led to
NAMED = "named"  # in the run's fingerprint already, so it has no digest
SYSTEM = "system"  # the operating system's; its size and date stand for the digest
NAMES = "names"  # a pattern, of whose matches the names count
MANY = "many"  # a pattern, of whose matches the names, sizes and dates count

_SYSTEM = re.compile(
    r"(/usr)?/(s?bin|lib\w*)/|/usr/(share|include)/|/etc/|/run/(?!media)|/var/(cache|db|run|lib/sss)/"
)
# What scripts are made of. Any other program that the system has installed may be the solver.
_TOOLS = re.compile(
    r"(ba|da|k|z)?sh|python[\d.]*|perl|[gm]?awk|[ef]?grep|sed|env|cat|cp|mv|rm|ln|ls|mkdir|rmdir"
    r"|mktemp|touch|chmod|head|tail|cut|tr|tee|wc|uniq|seq|expr|echo|printf|true|false|test|date"
    r"|sleep|basename|dirname|readlink|realpath|pwd|which|uname|id|nproc|find|xargs|nice|nohup"
    r"|timeout|time|stdbuf|setsid|taskset|flock|busybox"
)
_CODE = re.compile(
    r"(\.(so[.\d]*|py|pyc|pth|sh|bash|env|pl|pm|rb|lua|js|jl|R|tcl|awk|jar|class|mk)|[Mm]akefile)$"
)
_CACHE = re.compile(r"/(__pycache__|hsperfdata_[^/]*|\.nv|\.ccache|\.abc-lab-claims)(/|$)")
_COMPILED = re.compile(r"/__pycache__/([^/]+?)\.\w+-\w+(\.opt-\d)?\.pyc$")
_STAND_IN_DATE = 1_000_000  # tells it from a file that a run has written
_MOST_FILES, _LARGE_FAMILY, _DEEPEST_PATTERN = 3000, 20, 8


class Entry(NamedTuple):
    """A line of the list that is stored with an attempt."""

    kind: str
    path: str
    digest: str  # 16 digits of the SHA-256; empty for a file that was looked for in vain

    def was_loaded(self) -> bool:
        return self.kind == NAMED or (bool(self.digest) and self.kind != NAMES)


def hash_file(path: str) -> str:
    import hashlib  # on demand: OpenSSL would add a third to the runner's size

    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(1 << 18):
            digest.update(block)
    return digest.hexdigest()


def version_of(path: str) -> Version | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Sight(NamedTuple):
    """A file as it is now. Both are None if it cannot be read."""

    version: Version | None = None
    digest: str | None = None


class Digests:
    """Hashes a file only when it looks changed."""

    def __init__(self) -> None:
        self._seen: dict[str, Sight] = {}

    def look(self, path: str, known: Input | None = None) -> Sight:
        version, last = version_of(path), self._seen.get(path)
        if version is None or not (last or known or os.path.isfile(path)):  # a pipe would hang
            return Sight()
        if last is None and known and version[1:3] == (known.size, known.mtime_ns):
            self._seen[path] = Sight(version, known.digest)
        elif last is None or last.version != version:
            try:
                self._seen[path] = Sight(version, hash_file(path))
            except OSError:
                return Sight()
        return self._seen[path]


class InputGuard:
    """Stands round one run. Raises `Postponed` if an input is not what was submitted."""

    def __init__(self, shared: Digests, configuration: CompiledConfiguration, task: Task) -> None:
        self._shared, self._own = shared, Digests()
        self._configuration, self._task = configuration, task
        self.changed_guess: str | None = None
        self._before = self._versions()

    def written(self, outputs: Container[str]) -> str | None:
        """An input that was written since the start, though its content is right again.

        `outputs` are those that runs were seen to write, and that are so no inputs after all.
        """
        after = self._versions()
        guessed = (known.path for known in self._configuration.guessed_inputs)
        for path in [path for path in guessed if os.path.normpath(path) in outputs]:
            after.pop(path, None)
            self._before.pop(path, None)
            self.changed_guess = None if self.changed_guess == path else self.changed_guess
        if after == self._before:
            return None
        return next((path for path in after if after[path] != self._before.get(path)), None)

    def _versions(self) -> dict[str, Version | None]:
        """Of the inputs that have the submitted content."""
        versions, self.changed_guess = {}, None
        certain = (self._shared, self._configuration.inputs), (self._own, self._task.inputs)
        for digests, inputs in certain:
            for known in inputs:
                versions[known.path], digest = digests.look(known.path, known)
                if digest != known.digest:
                    raise Postponed(
                        f"{known.path} {'changed' if digest else 'was removed'} after the "
                        "submission, so the remaining runs that need it stay pending. Submit "
                        "again; if the command itself writes that file, list it in `outputs`."
                    )
        for known in self._configuration.guessed_inputs:
            version, digest = self._shared.look(known.path, known)
            if digest == known.digest:
                versions[known.path] = version
            else:
                self.changed_guess = self.changed_guess or known.path
        return versions


def make_stand_in(path: str, mode: int, size: int) -> None:
    """A blank file where one was not shipped. A run that looks for it then opens it, in sight."""
    with suppress(FileExistsError):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "x") as file:
            file.write("\n" * size)
        os.chmod(path, mode | 0o600)
        os.utime(path, (_STAND_IN_DATE, _STAND_IN_DATE))


def is_stand_in(path: str) -> bool:
    """An empty one is as good as shipped."""
    _, size, date, _ = version_of(path) or (0, 0, 0, 0)
    return size > 0 and date == _STAND_IN_DATE * 10**9


def remove_stand_ins(top: str) -> None:
    for folder, _, names in os.walk(top):
        for path in filter(is_stand_in, (os.path.join(folder, name) for name in names)):
            os.unlink(path)


def is_runtime_cache(path: str) -> bool:
    return bool(_CACHE.search(path))


def is_system(path: str) -> bool:
    return bool(_SYSTEM.match(path))


def is_tool(path: str) -> bool:
    return is_system(path) and bool(_TOOLS.fullmatch(os.path.basename(path)))


def is_code(path: str) -> bool:
    return bool(_CODE.search(path)) or (os.access(path, os.X_OK) and os.path.isfile(path))


def digest_of(kind: str, path: str, content: Callable[[str], str | None]) -> str:
    """What an entry's file is now, or nothing if it is absent. `content` hashes a file."""
    if kind == SYSTEM:
        version = version_of(path)
        return f"{version[1]} {version[2] // 10**9}" if version else ""
    if kind not in (NAMES, MANY):
        return (content(path) or "")[:16]
    import hashlib

    digest = hashlib.sha256()
    for match in sorted(glob.glob(path)):
        size_and_date = (version_of(match) or ())[1:3] if kind == MANY else ()
        digest.update(os.fsencode(f"{os.path.basename(match)} {size_and_date}\0"))
    return digest.hexdigest()[:16]


class Inventory:
    """Turns the paths that the watcher saw into a list of entries, in the working directory.

    Paths below one of `aliases` stand for the same path without it. `scratch` has no inputs.
    Below one of `declared` there are only declared files, so it says nothing that one is absent.
    """

    def __init__(
        self,
        digests: Digests,
        scratch: str = os.devnull,
        aliases: Sequence[str] = (),
        declared: tuple[str, ...] = (),
    ) -> None:
        self.workdir, self._declared = os.getcwd(), declared
        self._cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        self._compiled = os.environ.get("PYTHONPYCACHEPREFIX", "").rstrip("/")
        self._digests, self._scratch, self._aliases = digests, scratch, aliases
        self._found: dict[tuple[str, bool], Entry | None] = {}

    def name(self, path: str) -> str:
        """From the working directory if it is in there, so that a project can be moved."""
        if "/../" in path:  # which follows links, unlike normpath
            above, _, rest = path.rpartition("/../")
            path = f"{os.path.realpath(f'{above}/..')}/{rest}"
        path = os.path.normpath(os.path.join(self.workdir, path))
        for alias in self._aliases:
            if path.startswith(f"{alias}/"):
                path = path[len(alias) :]
        return path.removeprefix(f"{self.workdir}/")

    def files(self, paths: Paths) -> dict[str, Entry]:
        """By name. Only the system's have their digest yet."""
        if len(self._found) > 10 * _MOST_FILES or self.workdir != os.getcwd():
            self._found, self.workdir = {}, os.getcwd()
        interpreters = [self._interpreter(path) for path in paths[EXECUTE]]
        found = [self._entry(path, False) for path in paths[READ]]
        found += [self._entry(path, True) for path in paths[EXECUTE]]
        return {entry.path: entry for entry in found + interpreters if entry}

    def completed(self, files: Mapping[str, Entry], paths: Paths) -> list[Entry]:
        """With digests, and with patterns for whole folders."""
        entries = [entry for entry in files.values() if entry.kind in (SYSTEM, NAMED)]
        own = [entry for entry in files.values() if entry.kind in (OWN, COMMAND)]
        own = _abridged(own) + self._listings(own, paths[LIST]) if own else []
        for kind, path, _ in own:
            digest = digest_of(kind, path, lambda path: self._digests.look(path).digest)
            if digest or not os.path.exists(path):
                entries.append(Entry(kind, path, digest))
        return entries

    def _entry(self, path: str, is_program: bool) -> Entry | None:
        if path.startswith(self._declared) and not os.path.exists(path):
            return None
        if (path, is_program) not in self._found:
            self._found[path, is_program] = self._classified(path, is_program)
        return self._found[path, is_program]

    def _classified(self, path: str, is_program: bool) -> Entry | None:
        # Python opens a compiled module, and only looks at the date of its source.
        if self._compiled and path.startswith(self._compiled):
            path = "/__pycache__/".join(os.path.split(path[len(self._compiled) :]))
        path = _COMPILED.sub(r"/\1.py", path)
        name = self.name(path)
        if is_special(name) or self._is_in(self._scratch, name) or is_runtime_cache(path):
            return None
        if self._is_in(self._cache, name) and not is_code(name):  # whole installations lie there
            return None
        if is_system(name) and (is_tool(name) or not (is_program and os.path.exists(name))):
            digest = digest_of(SYSTEM, name, str)
            return Entry(SYSTEM, name, digest) if digest and os.path.isfile(name) else None
        found = (f"{folder}/{os.path.basename(name)}" for folder in os.get_exec_path())
        first = next(filter(os.path.isfile, found), "") if is_program else ""
        return Entry(COMMAND if first and self.name(first) == name else OWN, name, "")

    def _is_in(self, folder: str, name: str) -> bool:
        """Both by their names, as the folder may lie in the working directory."""
        return name.startswith(f"{self.name(folder)}/")

    def _interpreter(self, program: str) -> Entry | None:
        """The kernel loads it unseen."""
        entry = self._entry(program, True)
        if not entry or entry.kind == SYSTEM:
            return None
        if (key := (f"#!{program}", True)) not in self._found:
            needed = os.path.isfile(program) and interpreter(program)
            self._found[key] = self._entry(needed, True) if needed and "/" in needed else None
        return self._found[key]

    def _listings(self, own: list[Entry], listed: Iterable[str]) -> list[Entry]:
        """A run that has read all of a folder, or all of one suffix in it, would read one more."""
        read: dict[str, set[str]] = {self.name(folder): set() for folder in listed}
        for entry in own:
            read.get(os.path.dirname(entry.path), set()).add(entry.path)
        entries = []
        for folder, paths in read.items():
            if not any(map(_CODE.search, paths)):  # as Python lists the folders that it searches
                suffixes = {"", *(os.path.splitext(path)[1] for path in paths)}
                for pattern in (f"{glob.escape(folder)}/*{glob.escape(s)}" for s in suffixes):
                    if paths and paths.issuperset(glob.glob(pattern) or [""]):
                        entries.append(Entry(NAMES, pattern, ""))
        return entries


def is_special(path: str) -> bool:
    return path.startswith(("/dev/", "/proc/", "/sys/")) and not path.startswith("/dev/shm/")


def _abridged(entries: list[Entry]) -> list[Entry]:
    """Of too many, put a pattern such as `data/*.txt` for each large family, then `*/*.txt`."""
    for depth in range(1, _DEEPEST_PATTERN):
        if len(entries) <= _MOST_FILES:
            break
        families: dict[str, list[Entry]] = {}
        for entry in entries:
            parts = (entry.path if entry.kind == MANY else glob.escape(entry.path)).split("/")
            pattern = "/".join(parts[:-depth] + ["*"] * len(parts[-depth:]))
            families.setdefault(pattern + os.path.splitext(parts[-1])[1], []).append(entry)
        entries = []
        for pattern, family in families.items():
            entries += [Entry(MANY, pattern, "")] if len(family) >= _LARGE_FAMILY else family
    return entries


def interpreter(path: str) -> str | None:
    """The program that a script's first line names."""
    try:
        with open(path, "rb") as file:
            found = re.match(rb"#![ \t]*(?:/usr/bin/env[ \t]+(?=\w+\s))?(\S+)", file.read(256))
    except PermissionError:
        return None
    return os.fsdecode(found[1]) if found else None
