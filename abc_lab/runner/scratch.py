"""A worker's own folder on the node: prepared inputs, and the private directory of a run.

In the latter, each input stands at its absolute path below one root, so relative paths hold, `..`
included. Between runs only the difference is put right, which costs far less than making it anew.
"""

from __future__ import annotations

import errno
import io
import os
import re
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from typing import NamedTuple

from .inputs import hash_file, version_of
from .measure import Conditions, Measurement, Meter
from .tasks import CompiledConfiguration, Postponed, Recipe, Task, fill, python_command

NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
_COMPLAINTS = [os.strerror(number).encode() for number in NO_ROOM]
_FULL_BELOW = 1 << 16  # bytes

_COMPRESSED = re.compile(r"\.(gz|bz2|xz|lzma|zst)$")
_NOT_DIMACS = 65  # any other failure of the shuffler is ours
_SHUFFLE = f"""
import os
from {{package}}.shuffle import DimacsError, shuffle_dimacs
try:
    shuffle_dimacs(sys.argv[1], sys.argv[2], int(sys.argv[3]))
except (DimacsError, FileNotFoundError, IsADirectoryError) as error:
    print(error, file=sys.stderr)
    sys.exit({_NOT_DIMACS} if os.path.isdir(os.path.dirname(sys.argv[2])) else 1)
"""


class Prepared(NamedTuple):
    """The input that `prepare` or `shuffle` has made."""

    path: str
    digest: str


class Scratch:
    """It is made when it is first needed."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._mark = os.path.join(folder, "in-use")
        self._is_marked = False

    def path(self, *parts: str) -> str:
        path = os.path.join(self.folder, *parts)
        os.makedirs(self.folder, mode=0o700, exist_ok=True)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        if not self._is_marked:
            os.close(os.open(self._mark, os.O_CREAT, 0o600))
            self._is_marked = True
        return path

    def was_removed(self) -> bool:
        """Since this was last asked, as by whoever cleans /tmp."""
        was_removed = self._is_marked and not os.path.exists(self._mark)
        self._is_marked &= not was_removed
        return was_removed

    def remove(self, *parts: str) -> None:
        with suppress(OSError):
            remove_tree(os.path.join(self.folder, *parts))

    def require_room(self, measured: Measurement, was_used: bool = False) -> None:
        """Raise if the command says that a disk was full, or it may have found ours so."""
        said = measured.stderr.kept() if measured.stderr.size else b""
        for complaint in _COMPLAINTS:
            if complaint in said:
                raise Postponed(
                    f"A command reported '{complaint.decode()}', so its run stays pending. Free "
                    f"some space where it writes, or in {os.path.dirname(self.folder)}, and submit "
                    "again."
                )
        if was_used:
            disk = os.statvfs(os.path.dirname(self.folder))
            free = disk.f_bavail if os.geteuid() else disk.f_bfree
            if disk.f_blocks and free * disk.f_frsize < _FULL_BELOW:
                raise self.is_full(errno.ENOSPC)

    def is_gone(self) -> Postponed:
        return Postponed(
            f"Something cleared {os.path.dirname(self.folder)} while runs used it, so some stay "
            "pending. Submit again; if it recurs, point TMPDIR elsewhere."
        )

    def is_full(self, number: int) -> Postponed:
        return Postponed(
            f"{os.strerror(number)} in {os.path.dirname(self.folder)}, so some runs stay pending. "
            "Free some space there or point TMPDIR elsewhere, and submit again."
        )


def remove_tree(path: str) -> None:
    """A file, a link or a folder, also one that a solver has made read-only."""
    if not stat.S_ISDIR(os.lstat(path).st_mode):
        os.remove(path)
        return
    os.chmod(path, 0o700)
    for name in os.listdir(path):
        remove_tree(os.path.join(path, name))
    os.rmdir(path)


# By role. What the command merely names may turn out to be something that it writes.
_LARGEST_COPY = {"shared": 16 << 20, "instance": 16 << 20, "guessed": 256 << 20, "linked": -1}
_MOST_KEPT_FILES, _MOST_NAMED = 1000, 20

_Look = tuple[int, int, int, int]  # inode, mode, size, modification time


class _Source(NamedTuple):
    path: str
    digest: str
    role: str  # prepared, or one of _LARGEST_COPY


class Kept(NamedTuple):
    tar: bytes = b""
    left_out: str | None = None


class PrivateDirectory:
    def __init__(self, recipe: Recipe, scratch: Scratch) -> None:
        self._recipe, self._scratch = recipe, scratch
        self._root = os.path.join(scratch.folder, "private")
        self._workdir = self._linked_to = os.getcwd()
        self._way_back = os.open(os.curdir, os.O_PATH)
        self.path = self._place(os.curdir)
        self._layouts: dict[str, tuple[dict[str, _Source], set[str]]] = {}
        self._files: dict[str, tuple[_Source, _Look | None]] = {}

    @contextmanager
    def entered(
        self,
        task: Task,
        configuration: CompiledConfiguration,
        prepared: Prepared | None,
        values: dict[str, str],
    ) -> Iterator[dict[str, str]]:
        """Work in the directory, with nothing in it but the run's inputs. Adds INST to `values`."""
        if os.getcwd() != self._linked_to:  # the user has moved the working directory
            self._linked_to = os.getcwd()
            self.forget()
        files, folders = self._layout_of(configuration)
        own = dict(self._sources_of(task, prepared))
        folders = folders.union(*map(self._folders_above, own))
        argument = task.argument
        if os.path.isdir(argument) and not task.inputs_include(argument):
            folders |= self._folders_above(os.path.join(self._place(argument), "_"))
        if prepared:
            argument = os.path.join(self._root, os.path.basename(prepared.path))
        elif os.path.isabs(argument) and any(p.startswith(self._place(argument)) for p in own):
            argument = self._place(argument)
        self._arrange({**files, **own}, folders)
        os.chdir(self.path)
        try:
            yield {**values, "INST": argument}
        finally:
            os.fchdir(self._way_back)

    def forget(self) -> None:
        self._files = {}
        self._scratch.remove("private")

    def keep(self, values: Mapping[str, str]) -> Kept:
        """Pack the written files that match, the smallest first, as far as the limit allows."""
        import glob
        import tarfile

        literal = {name: glob.escape(value) for name, value in values.items()}
        patterns = [os.path.normpath(fill(pattern, literal)) for pattern in self._recipe.keep]
        beside = os.path.dirname(os.path.normpath(os.path.join(self.path, values["INST"])))
        found = []
        for path, size in self._written():
            name = os.path.relpath(path, self.path)
            if any(_matches(each, path if os.path.isabs(each) else name) for each in patterns):
                is_outside = name.startswith("../") and path.startswith(f"{beside}/")
                found.append((size, os.path.relpath(path, beside) if is_outside else name, path))
        if not found:
            return Kept()
        packed, left_out, room = io.BytesIO(), [], self._recipe.limits.output_limit
        with tarfile.open(fileobj=packed, mode="w") as tar:
            for count, (size, name, path) in enumerate(sorted(found)):
                if size > room or count >= _MOST_KEPT_FILES or not os.access(path, os.R_OK):
                    left_out.append(name)
                    continue
                # Unpacked by anyone, a name must not lead out of their folder.
                member = tarfile.TarInfo(name.replace("../", "up/") if name[:3] == "../" else name)
                member.size, room = size, room - size
                with open(path, "rb") as file:
                    tar.addfile(member, file)
        is_empty = len(left_out) == len(found)
        return Kept(b"" if is_empty else packed.getvalue(), "\n".join(left_out[:_MOST_NAMED]))

    def _place(self, path: str) -> str:
        return self._root + os.path.normpath(os.path.join(self._workdir, path)).rstrip("/")

    def _folders_above(self, path: str) -> set[str]:
        folders = set()
        while path != self._root:
            path = path.rpartition("/")[0]
            folders.add(path)
        return folders

    def _layout_of(self, each: CompiledConfiguration) -> tuple[dict[str, _Source], set[str]]:
        """Its files, and the folders that they need or that its commands may write into."""
        if each.name not in self._layouts:
            files = {
                self._place(known.path): _Source(
                    known.path, known.digest, "linked" if os.path.isabs(known.path) else role
                )
                for role, inputs in (("guessed", each.guessed_inputs), ("shared", each.inputs))
                for known in inputs
            }
            commands = filter(None, (each.command, self._recipe.prepare, self._recipe.verify))
            names = [name for command in commands for name in command.names()]
            names += [*self._recipe.outputs, *self._recipe.keep, "./"]
            named = (os.path.dirname(name.partition("\0")[0]) for name in names)
            within = [f"{self._place(f)}/_" for f in named if os.path.isdir(f) and f[0] != "/"]
            folders = set[str]().union(*map(self._folders_above, [*files, *within]))
            self._layouts[each.name] = files, folders
        return self._layouts[each.name]

    def _sources_of(self, task: Task, prepared: Prepared | None) -> Iterator[tuple[str, _Source]]:
        for known in task.inputs:
            # With a prepared input, the original is there for the odd command that names it.
            role = "linked" if prepared and known.path == task.argument else "instance"
            yield self._place(known.path), _Source(known.path, known.digest, role)
        if prepared:
            path = os.path.join(self._root, os.path.basename(prepared.path))
            yield path, _Source(*prepared, "prepared")
        if not task.inputs_include(task.argument):
            for folder, _, names in os.walk(task.argument):
                for path in (os.path.join(folder, name) for name in names):
                    if os.path.isfile(path):
                        yield self._place(path), _Source(path, "", "instance")

    def _arrange(self, files: dict[str, _Source], folders: set[str]) -> None:
        present: set[str] = set()
        self._sweep(self._root, files, folders, present)
        for folder in sorted(folders - present):
            os.mkdir(self._scratch.path("private") if folder == self._root else folder)
        self._files = {path: self._files[path] for path in files.keys() & present}
        for path in files.keys() - present:
            with suppress(FileNotFoundError):  # the guard reports it
                _provide(files[path], path)
                self._files[path] = files[path], _look(path)

    def _sweep(
        self, path: str, files: dict[str, _Source], folders: set[str], present: set[str]
    ) -> None:
        """Add to `present` what is wanted and as we left it, and remove all else."""
        look = _look(path)
        if look and path in folders and stat.S_ISDIR(look[1]):
            if look[1] & 0o700 != 0o700:
                os.chmod(path, 0o700)
            present.add(path)
            for name in os.listdir(path):
                self._sweep(f"{path}/{name}", files, folders, present)
        elif path in files and self._files.get(path) == (files[path], look):
            present.add(path)
        elif look:
            remove_tree(path)

    def _written(self) -> Iterator[tuple[str, int]]:
        """The regular files that the run made or changed, with their sizes."""
        for folder, _, names in os.walk(self._root):
            for path in (f"{folder}/{name}" for name in names):
                look = _look(path)
                is_input = path in self._files and self._files[path][1] == look
                if look and stat.S_ISREG(look[1]) and not is_input:
                    yield path, look[2]


def _provide(source: _Source, path: str) -> None:
    """A copy, so that neither writing to it nor resolving its path reaches the user's folder."""
    if source.role == "prepared":
        os.link(source.path, path)
        return
    status = os.stat(source.path)
    # A program finds its libraries and modules from where it really is.
    is_program = source.role == "shared" and os.access(source.path, os.X_OK)
    is_program = is_program or (source.role != "instance" and source.path.endswith(".py"))
    if is_program or status.st_size > _LARGEST_COPY[source.role]:
        os.symlink(os.path.join(os.getcwd(), source.path), path)
        return
    with open(source.path, "rb", buffering=0) as original, open(path, "xb") as copy:
        while block := original.read(1 << 16):
            copy.write(block)
    os.chmod(path, stat.S_IMODE(status.st_mode))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def _look(path: str) -> _Look | None:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns


def _matches(pattern: str, path: str) -> bool:
    """A pattern without a slash matches at any depth, and one for a folder all that is in it."""
    pattern = pattern.replace("**/", "*")
    if "/" in pattern:
        return fnmatchcase(path, pattern) or fnmatchcase(path, f"{pattern}/*")
    return any(fnmatchcase(part, pattern) for part in path.split("/"))


class PreparationFailed(Exception):
    def __init__(self, measurement: Measurement) -> None:
        self.measurement = measurement


class Preparer:
    """Keeps the last input for the next configuration, as long as it is intact."""

    def __init__(
        self, recipe: Recipe, scratch: Scratch, meter: Meter, conditions: Conditions
    ) -> None:
        self._recipe, self._scratch = recipe, scratch
        self._meter, self._conditions = meter, conditions
        self._made: Prepared | None = None
        self._made_for: object = None

    def ready(self, task: Task, cells: Mapping[str, str]) -> Prepared | None:
        made = self._made
        return made if made and self._made_for == self._key(task, cells, made) else None

    def make(self, task: Task, cells: Mapping[str, str], path: str) -> Prepared:
        """`path` is the instance as seen from here, and `cells` the other placeholders' values."""
        self.forget()
        # Solvers choose their parser by the suffix.
        suffix = os.path.splitext(_COMPRESSED.sub("", task.argument))[1]
        suffix = suffix if re.fullmatch(r"\.\w{1,10}", suffix) else ""
        values = {**cells, "INST": path, "SEED": self._recipe.seed(task)}
        if self._recipe.prepare:
            path = self._scratch.path("input", f"prepared{suffix}")
            self._prepare(self._conditions.launcher.arguments(self._recipe.prepare, values), path)
        if self._recipe.shuffle:
            source, path = path, self._scratch.path("input", f"shuffled{suffix or '.cnf'}")
            self._shuffle(source, path, values["SEED"])
        self._made = Prepared(path, hash_file(path))
        self._made_for = self._key(task, cells, self._made)
        return self._made

    def forget(self) -> None:
        self._made = None
        self._scratch.remove("input")

    def _key(self, task: Task, cells: Mapping[str, str], made: Prepared) -> object:
        command = self._recipe.prepare
        used = {name: cell for name, cell in cells.items() if command and command.uses(name)}
        return task.argument, task.repetition, used, (version_of(made.path) or ())[:3]

    def _prepare(self, arguments: list[str], path: str) -> None:
        # We write the file ourselves, since few programs check whether their printing succeeded.
        with open(path, "wb") as file:
            made = self._meter.measure(arguments, self._conditions, [lambda b, _: file.write(b)])
        self._scratch.require_room(made, was_used=True)
        if made.exit_code != 0 or made.stop or made.stages not in (None, "141"):
            raise PreparationFailed(made)

    def _shuffle(self, source: str, path: str, seed: str) -> None:
        arguments = [*python_command(_SHUFFLE), source, path, seed]
        made = self._meter.measure(arguments, self._conditions._replace(watcher=None))
        self._scratch.require_room(made)
        if made.exit_code == _NOT_DIMACS:
            raise PreparationFailed(made._replace(exit_code=1))
        if made.exit_code != 0:
            said = made.stderr.kept().decode(errors="replace").strip().rpartition("\n")[2]
            raise Postponed(
                f"Shuffling failed ({said or 'it was killed'}), so some runs stay pending. If "
                "abc_lab or Python was moved, or memory ran out, mend that; then submit again."
            )
