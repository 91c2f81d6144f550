"""Makes a run under the watcher, and makes it again until it was alone with its files."""

from __future__ import annotations

import json
import os
import re
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, TypeVar

from . import inputs
from . import watcher as calls
from .inputs import EXECUTE, READ, Digests, Entry, Inventory, Paths, Version, version_of
from .measure import Launcher, Measurement
from .processes import Interrupted, Wakeups
from .scratch import Scratch, remove_tree
from .sharing import Claims, Mirror
from .tasks import CompiledConfiguration, Postponed, Recipe, Task, fill
from .watcher import Observation, Watcher

Made = TypeVar("Made")

_MOST_TRIES = 30  # each finds at least one more file to keep apart
_MOST_HIDDEN = 12
_MOST_CHANGES = 3  # a file that changes in that many tries always does
_MOST_NAMED, _MOST_PINNED, _MOST_REMEMBERED = 20, 1000, 10_000
_TOLERANCE, _TOLERATED_SHARE = 0.001, 0.01  # what the watcher may add to the error of a time
_POLL = 0.02
# They do not enter a linked folder, so a mirror is not the same to them.
_TREE_WALKERS = re.compile(r"find|tar|rsync|cpio|du")


class Company(NamedTuple):
    """The other workers of the submission that see the same files."""

    folder: str  # in which they tell each other what they have loaded, and met on
    on_other_nodes: bool


@dataclass
class _Habits:
    """What the runs of a configuration have shown. The paths are real and absolute."""

    hidden: set[str] = field(default_factory=set)  # the files that it needs a mirror for
    turns: set[str] = field(default_factory=set)  # those that it waits for before it starts
    needs_real_directory: bool = False
    restless: set[str] = field(default_factory=set)  # the inputs that change in every run
    obstacle: str | None = None  # why it cannot be watched


class _Change(NamedTuple):
    action: str  # the first
    before: Version | None
    was_read: bool  # before that
    spelled: str  # the path as the run gave it, which may lead through a link


class Observer:
    """Use it in the working directory, which it leaves only within `placed`."""

    def __init__(
        self,
        recipe: Recipe,
        scratch: Scratch,
        digests: Digests,
        wakeups: Wakeups,
        company: Company | None,
    ) -> None:
        self._recipe, self._scratch, self._wakeups = recipe, scratch, wakeups
        self._company = company
        self._own = os.path.realpath(scratch.folder)
        aliases = [f"{self._own}/private", f"{self._own}/mirror"]
        self._is_private = recipe.private_dir or bool(recipe.keep)
        declared = (aliases[0], recipe.root) if recipe.root else (aliases[0],)
        self._inventory = Inventory(digests, self._own, aliases, declared)
        self._claims = Claims(os.getcwd() if company and company.on_other_nodes else None)
        self._mirror = Mirror(aliases[1], os.getcwd())
        self._habits: dict[str, _Habits] = defaultdict(_Habits)
        self._named: dict[str, set[str]] = {}
        self._first_digests: dict[str, str] = {}
        self.outputs: set[str] = set()  # the names of what this worker's runs have written
        self.watcher: Watcher | None = None
        self._obstacle = None if recipe.watch else "watch is off"
        if recipe.watch:
            try:
                self.watcher = Watcher()
            except OSError as error:
                self._obstacle = f"the kernel refuses the watcher ({error.strerror})"
        self._has_stand_ins = bool(recipe.root)
        self._prepared: Paths = {}
        self._begin(_Habits())

    def run(
        self, task: Task, configuration: CompiledConfiguration, make: Callable[[], Made]
    ) -> tuple[Made, dict[str, Any]]:
        """What `make` gives, and the fields that the attempt gets from watching it."""
        habits, changes = self._habits[configuration.name], 0
        limit = self._recipe.limits.timeout
        longest = (1 + self._recipe.warmup) * (limit + self._recipe.grace) + 60
        longest += max(10 * limit, 600) if self._recipe.verify else 0
        for _ in range(_MOST_TRIES):
            self._claims.begin(f"{self._recipe.experiment}-{task.run}", longest)
            try:
                if obstacle := self._obstacle or habits.obstacle:
                    return self._unwatched(habits, make), {"unwatched": obstacle, "inputs": []}
                self._begin(habits)
                made = self._watched(make)
                if made is None or not self._was_alone():
                    self._undo()
                    continue
                files = self._loaded(task, configuration)
                changed = self._changed_meanwhile(files)
                if changed and (changes := changes + 1) < _MOST_CHANGES:
                    habits.turns.add(os.path.realpath(changed))
                    self._undo()
                    continue
                facts = self._facts(files, changed)
                if self._time_is_in_doubt() and self._undo():
                    made = make()  # unwatched, under the claims that the first try has made
                    facts["held"] = None
                facts["wrote"] = self._conclude()
                if self._claims.release():
                    return made, facts
            finally:
                self._publish()
                self._claims.release()
        raise Postponed(
            f"Runs of {configuration.name!r} keep writing each other's files, so some stay "
            "pending. Set private_dir=True or workers=1, and submit again."
        )

    @contextmanager
    def placed(self, values: dict[str, str]) -> Iterator[dict[str, str]]:
        """Be in the mirror, if this run needs it."""
        if not self._is_mirrored:
            yield values
            return
        way_back = os.open(os.curdir, os.O_PATH)
        self._scratch.path("mirror")
        self._mirror.arrange(self._current.hidden)
        os.chdir(self._mirror.path)
        try:
            yield values
        finally:
            os.fchdir(way_back)
            os.close(way_back)

    def keep_prepared(self) -> None:
        """What `prepare` has just loaded counts for each run that gets its product."""
        if self.watcher and self.watcher.seen:
            self._prepared = {use: dict(paths) for use, paths in self._seen.paths.items()}

    def use_prepared(self) -> None:
        for use, paths in self._prepared.items():
            self._seen.paths[use].update(paths)

    def note_measured(self, measured: Measurement, values: Mapping[str, str]) -> None:
        """What is read from here on, `verify` reads. A file that it names, it may only test for."""
        reads = self._seen.paths[READ]
        self._measured: Measurement | None = measured
        self._solvers_reads = len(reads)
        for name in self._recipe.verify.names() if self._recipe.verify else ():
            if os.path.isfile(path := fill(name, values)):
                reads[os.path.abspath(path)] = None

    def close(self) -> None:
        self._claims.close()

    def _begin(self, habits: _Habits) -> None:
        self._wait_for(habits.turns)
        self._current, self._is_mirrored = habits, bool(habits.hidden)
        self._seen = Observation(self._may_write)
        self._changes: dict[str, _Change] = {}
        self._began_ns = time.time_ns()
        self._measured = None
        self._solvers_reads = 0

    def _wait_for(self, paths: set[str]) -> None:
        while not all(map(self._claims.take, sorted(paths))):
            self._claims.release()
            if self._wakeups.stop_requested:
                raise Interrupted
            time.sleep(_POLL)

    def _unwatched(self, habits: _Habits, make: Callable[[], Made]) -> Made:
        """Only `outputs` can then tell which files runs must take turns with."""
        self._begin(_Habits())
        if self._has_stand_ins:  # which it would take for the real files, unseen
            inputs.remove_stand_ins(self._recipe.root)
            self._has_stand_ins = False
        if not self._is_private:
            fixed = [name for name in self._recipe.outputs if not re.search(r"[*?[]|INST", name)]
            self._wait_for(habits.turns.union(map(os.path.realpath, fixed)))
        return make()

    def _watched(self, make: Callable[[], Made]) -> Made | None:
        """None if the watcher has ended the run, or spoilt it."""
        assert self.watcher
        seen, made = self._seen, None
        self.watcher.seen = seen
        try:
            made = make()
        except OSError:
            if not (seen.was_refused or seen.obstacle or self.watcher.failure):
                raise
        finally:
            self.watcher.seen = None
        self._obstacle, self._current.obstacle = self.watcher.failure, seen.obstacle
        return None if self._obstacle or seen.obstacle or seen.was_refused else made

    def _may_write(self, action: str, path: str) -> bool:
        """The watcher's thread asks, while the run waits."""
        if inputs.is_special(path) or inputs.is_runtime_cache(path):
            return True
        folder, name = os.path.split(path.rstrip("/"))
        follows = action in (calls.WRITE, calls.APPEND, calls.UPDATE)
        real = os.path.realpath(path) if follows else os.path.join(os.path.realpath(folder), name)
        if inputs.is_special(real):
            return True
        if self._is_mirrored and action == calls.LINK and self._has_run(re.compile("cp")):
            return self._keep_apart(None)  # `cp -r` would copy our link, and not what it leads to
        before = version_of(real)
        if real not in self._changes:
            reads = self._seen.paths[READ] if len(self._changes) < _MOST_PINNED else ()
            was_read = action == calls.UPDATE or any(each.endswith(f"/{name}") for each in reads)
            self._changes[real] = _Change(action, before, was_read and before is not None, path)
        # Many runs may add to one log, and Fortran opens its inputs for writing too.
        is_harmless = action == calls.APPEND or (action == calls.UPDATE and before)
        if real.startswith(f"{self._own}/") or (is_harmless and not self._company):
            return True
        assert self.watcher
        if action == calls.MAKE_FOLDER and before:
            is_free = not self._claims.is_anothers(real)
        else:
            is_free = self._claims.take(real)
        self.watcher.waited = self._claims.seconds_waited
        if is_harmless and not is_free:
            with suppress(OSError):
                os.makedirs(self._notice(f"shared {real}"), exist_ok=True)
            return True
        return is_free or self._keep_apart(real)

    def _notice(self, subject: str) -> str:
        """The path by which workers tell each other of it."""
        import hashlib

        assert self._company
        return f"{self._company.folder}/{hashlib.sha256(os.fsencode(subject)).hexdigest()[:32]}"

    def _keep_apart(self, path: str | None) -> bool:
        """Learn what the next try needs for that file, or that no mirror will do. Gives False."""
        habits = self._current
        if path is None:
            habits.hidden, habits.needs_real_directory = set(), True
            return False
        is_relative = path.startswith(f"{self._inventory.workdir}/") and path not in habits.hidden
        can_hide = is_relative and len(habits.hidden) < _MOST_HIDDEN
        is_placed = habits.needs_real_directory or self._is_private
        if can_hide and not is_placed and not self._changes[path].was_read:
            habits.hidden = habits.hidden | {path}
        else:
            habits.hidden, habits.turns = habits.hidden - {path}, habits.turns | {path}
        return False

    def _has_run(self, programs: re.Pattern[str]) -> bool:
        return any(programs.fullmatch(os.path.basename(p)) for p in self._seen.paths[EXECUTE])

    def _was_alone(self) -> bool:
        """What could not be told beforehand. If not, the next try knows better."""
        if self._is_mirrored and (self._has_run(_TREE_WALKERS) or self._missed_a_file()):
            return self._keep_apart(None)
        for path, change in self._changes.items() if self._company else ():
            if path in self._current.turns or path.startswith(f"{self._own}/"):
                continue
            was_fresh = change.was_read and change.before and change.before[3] > self._began_ns
            name = f"/{os.path.basename(path)}"
            was_shared = (
                change.action in (calls.APPEND, calls.UPDATE)
                and version_of(path) != change.before
                and any(each.endswith(name) for each in self._seen.paths[READ])
                and os.path.exists(self._notice(f"shared {path}"))
            )
            if was_fresh or was_shared:
                self._current.turns = self._current.turns | {path}
                return False
        return True

    def _missed_a_file(self) -> bool:
        root, written = self._mirror.root, set(map(self._inventory.name, self._changes))
        sought = (path for paths in self._seen.paths.values() for path in paths)
        return any(
            os.path.exists(name := self._inventory.name(path))
            and name not in written
            and not inputs.is_runtime_cache(path)
            for path in sought
            if path.startswith(root) and not os.path.lexists(path)
        )

    def _written(self) -> set[str]:
        """The names of what the run has changed, or made and removed again."""
        return self._names(
            path
            for path, change in self._changes.items()
            if (now := version_of(path)) != change.before or not now
            if not (change.action == calls.MAKE_FOLDER and change.before)
        )

    def _names(self, changed: Iterable[str]) -> set[str]:
        """Both ways to name each, since what a run reads is known by the path that it gave."""
        paths = (each for path in changed for each in (path, self._changes[path].spelled))
        return set(map(self._inventory.name, paths))

    def _loaded(self, task: Task, configuration: CompiledConfiguration) -> dict[str, Entry]:
        """Without the instance's own files, which the plan knows, so that runs share a list."""
        name_of, files = self._inventory.name, self._inventory.files(self._seen.paths)
        if configuration.name not in self._named:
            given = (*configuration.inputs, *configuration.guessed_inputs)
            self._named[configuration.name] = {name_of(known.path) for known in given}
        named, written = self._named[configuration.name], self._written()
        if len(self.outputs) < _MOST_REMEMBERED:  # what it read first, it needs as an input too
            edited = self._names(p for p, change in self._changes.items() if change.was_read)
            self.outputs.update(written - edited)
        for name in (*written, *(name_of(known.path) for known in task.inputs)):
            files.pop(name, None)
        own = [name for name, entry in files.items() if entry.kind != inputs.SYSTEM]
        for name in own:
            if name in named:
                files[name] = Entry(inputs.NAMED, name, "")
            elif task.is_path and name.startswith(f"{name_of(task.argument)}/"):
                del files[name]
        return files

    def _changed_meanwhile(self, files: dict[str, Entry]) -> str | None:
        begun_ns = (self._recipe.begun or 0) * 1e9
        for name, entry in files.items():
            if entry.kind in (inputs.OWN, inputs.COMMAND) and name not in self._current.restless:
                changed_ns = (version_of(name) or (0, 0, 0, 0))[3]
                if changed_ns > begun_ns and os.path.isfile(name):
                    is_new = self._began_ns < changed_ns < time.time_ns()
                    if is_new or self._claims.is_anothers(os.path.realpath(name)):
                        return name
        return None

    def _facts(self, files: dict[str, Entry], changed: str | None) -> dict[str, Any]:
        recipe = self._recipe
        facts: dict[str, Any] = {"verify_stale": self._leftover(files)}
        if changed:
            self._current.restless.add(changed)
            facts["mixed"] = changed
        for pattern in map(os.path.normpath, recipe.outputs):
            files = {name: each for name, each in files.items() if not fnmatchcase(name, pattern)}
        entries = self._inventory.completed(files, self._seen.paths)
        for entry in entries:
            if entry.kind in (inputs.OWN, inputs.COMMAND) and self._differs_from_first(entry):
                facts["mixed"] = entry.path
        if recipe.root:
            unshipped = sorted(filter(inputs.is_stand_in, files))
            facts["unshipped"] = [path.removeprefix(recipe.root) for path in unshipped] or None
            entries = [each._replace(path=each.path.removeprefix(recipe.root)) for each in entries]
        facts["inputs"] = entries
        if self._measured and self._measured.held > _TOLERANCE:
            facts["held"] = round(self._measured.held, 4)
        if self._seen.is_partial:
            facts["unwatched"] = "a process does not let its memory be read"
        return facts

    def _leftover(self, files: dict[str, Entry]) -> str | None:
        """A file that only `verify` has read, and that another run seems to have left."""
        if not self._measured or not self._recipe.verify:
            return None
        for path in list(self._seen.paths[READ])[self._solvers_reads :]:
            entry, version = files.get(name := self._inventory.name(path)), version_of(path)
            if entry and entry.kind != inputs.SYSTEM and version and os.path.isfile(path):
                is_new = entry.kind == inputs.OWN and version[2] > (self._recipe.begun or 0) * 1e9
                is_listed = any(fnmatchcase(name, each) for each in self._recipe.outputs)
                if (is_new and not inputs.is_code(path)) or is_listed or name in self.outputs:
                    return name
        return None

    def _differs_from_first(self, entry: Entry) -> bool:
        """From the first run of this submission that loaded it. Raises if it is a program."""
        if not entry.digest or entry.path in self.outputs:
            return False
        if entry.path not in self._first_digests:
            if len(self._first_digests) >= _MOST_REMEMBERED:
                return False
            self._first_digests[entry.path] = self._pinned(entry)
        if self._first_digests[entry.path] == entry.digest:
            return False
        if inputs.is_code(entry.path):
            raise Postponed(
                f"{entry.path} changed after the first runs, so the remaining runs that need it "
                "stay pending. Submit again."
            )
        return True

    def _pinned(self, entry: Entry) -> str:
        """The digest that the first of all the workers saw."""
        if not self._company or len(self._first_digests) >= _MOST_PINNED:
            return entry.digest
        folder = self._company.folder
        with suppress(OSError):
            with suppress(FileExistsError):
                os.mkdir(folder)
            # A file on another file system may be this node's own.
            is_shared = os.stat(entry.path).st_dev in (os.stat(p).st_dev for p in (folder, "."))
            pin = self._notice(f"{'' if is_shared else os.uname().nodename} {entry.path}")
            with suppress(FileExistsError):
                os.symlink(entry.digest, pin)
            return os.readlink(pin)
        return entry.digest

    def _time_is_in_doubt(self) -> bool:
        """Or the outcome: a signal can make a held call fail, which few programs expect."""
        if not (run := self._measured):
            return False
        if self._seen.was_interrupted and b"Interrupted system call" in run.stderr.kept():
            return True
        return run.held * calls.DOUBT > _TOLERANCE + _TOLERATED_SHARE * run.wall_time

    def _undo(self) -> bool:
        """Remove what the try has created. False if it has done what a second would not repeat."""
        for path, change in self._changes.items():
            is_spent = change.before and (change.was_read or change.action == calls.MOVE)
            if (is_spent or change.action == calls.APPEND) and version_of(path) != change.before:
                return False
        for path, change in reversed(self._changes.items()):
            if not change.before and self._claims.holds(path):
                with suppress(OSError):
                    os.rmdir(path) if change.action == calls.MAKE_FOLDER else os.unlink(path)
        if self._is_mirrored:
            with suppress(OSError):
                remove_tree(self._mirror.root)
        return True

    def _conclude(self) -> list[str] | None:
        """Forget the precautions that the run did not need, and name the files that it leaves."""
        habits = self._current
        needed = {p.removeprefix(self._mirror.root) for p in self._changes if not os.path.isdir(p)}
        habits.hidden, habits.turns = habits.hidden & needed, habits.turns & needed
        left = self._names(
            path
            for path, change in self._changes.items()
            if os.path.isfile(path) and version_of(path) != change.before and not change.was_read
            if path.startswith(self._mirror.root) or not path.startswith(f"{self._own}/")
        )
        return sorted(left)[:_MOST_NAMED] or None

    def _publish(self) -> None:
        """Also after a fault, as the run may have moved a file of the user's into the mirror."""
        if self._is_mirrored and os.path.isdir(self._mirror.path):
            appended = (path for path, each in self._changes.items() if each.action == calls.APPEND)
            self._mirror.publish(
                self._claims, [p.removeprefix(self._mirror.root) for p in appended]
            )


def record() -> None:
    """Takes a file's name and a command, such as a build. Runs that, and lists what it loads.

    Where the watcher is refused or in the way, it runs without, and the list is empty.
    """
    listing, *arguments = sys.argv[1:]
    written: list[str] = []

    def may_write(action: str, path: str) -> bool:
        if action != calls.UPDATE:
            written.append(path)
        return True

    seen = Observation(may_write)
    inventory, launcher, code = Inventory(Digests()), Launcher({}), None
    with suppress(OSError):
        watcher = Watcher()
        watcher.seen = seen
        pid = launcher.start(arguments, os.devnull, {}, watcher)
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        code = None if seen.obstacle or watcher.failure else code
    files = inventory.files(seen.paths) if code is not None else {}
    for path in written:
        files.pop(inventory.name(path), None)
    with open(listing, "w") as file:
        json.dump(list(files.values()), file)
    if code is None:
        os.execvp(arguments[0], arguments)
    sys.exit(128 - code if code < 0 else code)
