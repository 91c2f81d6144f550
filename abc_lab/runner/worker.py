"""Turns tasks into attempts. The local backend and cluster jobs both measure through this."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

from .inputs import Digests, InputGuard
from .interference import Repeats, has_late_costs, seems_killed
from .lines import Scanner
from .measure import Conditions, Launcher, Measurement, Meter
from .observer import Company, Observer
from .processes import Interrupted, forget_own_peak
from .scratch import NO_ROOM, Kept, PreparationFailed, Prepared, Preparer, PrivateDirectory, Scratch
from .tasks import CompiledConfiguration, Limits, Postponed, Recipe, Task
from .verifying import PROOF, Checks
from .writer import AttemptWriter, FolderIsAway

MOST_PROBLEMS = 20
_LARGE_OUTPUT = 1 << 20
_MOST_TRIES = 3  # what happens that often is the command's own doing, and is stored with it
_TOLERATED_PAUSE = 0.02  # of the wall time
_SECONDS_FOR_THE_FOLDER_TO_RETURN = 60
_PLAIN_TERMINAL = {"TERM": "dumb", "NO_COLOR": "1"}
_OUT_OF_MEMORY = (
    "The kernel killed runs of {!r} for memory again and again, so they stay pending. Set a "
    "`memory_limit` that the machine can give each worker, so that such a run is a memout, or "
    "lower `workers`; then submit again."
)
_FILE_NAMES = ("changed", "verify_stale", "kept_left_out", "mixed", "unwatched")


class _Made(NamedTuple):
    facts: dict[str, Any]
    stdout: bytes
    stderr: bytes
    kept: bytes = b""
    was_paused: bool = False
    out_of_memory: bool = False
    held_back: bool = False


class Worker:
    """Use it in a freshly forked process: it takes over the children, signals and directory.

    `report` receives a sentence for each problem that the user must hear of. Without `company`, no
    other worker has the same working directory. `vet` sees each try, with its stderr and whether
    the kernel killed it for memory, and raises if a cluster's job must not go on.
    """

    def __init__(
        self,
        recipe: Recipe,
        writer: AttemptWriter,
        scratch: str,
        report: Callable[[str], None],
        company: Company | None = None,
        vet: Callable[[dict[str, Any], bytes, bool], None] = lambda *seen: None,
    ) -> None:
        self._recipe, self._writer, self._report = recipe, writer, report
        self.problems: set[str] = set()  # those that were reported
        self._scratch = Scratch(os.path.abspath(scratch))
        os.environ["PWD"] = os.path.abspath(recipe.workdir)
        os.chdir(recipe.workdir)
        self._private = None
        if recipe.private_dir or recipe.keep:
            self._private = PrivateDirectory(recipe, self._scratch)
            os.environ["PWD"] = self._private.path
            os.environ["PATH"] = os.pathsep.join(map(os.path.abspath, os.get_exec_path()))
        self.meter, self._digests = Meter(), Digests()
        self._observer = Observer(recipe, self._scratch, self._digests, self.meter.wakeups, company)
        limits = Limits(max(10 * recipe.limits.timeout, 600), output_limit=1 << 14)
        conditions = Conditions(Launcher({}), limits, watcher=self._observer.watcher)
        around = recipe, self._scratch, self.meter, conditions
        self._preparer = Preparer(*around) if recipe.prepare or recipe.shuffle else None
        self._checks = Checks(*around)
        self._conditions: dict[str, Conditions] = {}
        self._most_cpus = max(each.cpus for each in recipe.configurations)
        self._warm_instance, self._warm = "", set[str]()
        self._touch_their_inputs: set[str] = set()
        self.repeats, self._vet = Repeats(recipe), vet
        self._kill_themselves: set[str] = set()
        self._on_a_terminal: dict[str, bool] = {}  # of those that were seen to buffer their costs

    def run(self, task: Task) -> bool:
        """Measure and store one run; False if it had to stay pending. May raise `Interrupted`."""
        configuration = self._recipe.configurations[task.configuration]
        if not (made := self._make_unkilled(task, configuration)):
            return False
        if self.repeats.note(task, made.facts):
            self._store(made)
        is_untried = not self._recipe.terminal and configuration.name not in self._on_a_terminal
        if is_untried and has_late_costs(made.facts, made.held_back):
            self._try_a_terminal(task, configuration, made.facts.get("repeat", 0) + 1)
        if max(made.facts.get("stdout_bytes") or 0, *map(len, made[1:4])) > _LARGE_OUTPUT:
            if self._on_a_terminal.get(configuration.name):  # which slows a flood
                self._use_a_terminal(configuration.name, False)
            del made
            with suppress(OSError):
                forget_own_peak()
        return True

    def _try_a_terminal(
        self, task: Task, configuration: CompiledConfiguration, repeat: int
    ) -> None:
        """There a solver prints each line at once. It keeps it, unless that hides its costs."""
        self._use_a_terminal(configuration.name, True)
        made = self._make_unkilled(task, configuration)
        if made and made.facts.get("costs"):
            made.facts["repeat"] = repeat
            self.repeats.replace(task, made.facts)
            self._store(made)
        else:
            self._use_a_terminal(configuration.name, False)

    def _use_a_terminal(self, name: str, wanted: bool) -> None:
        self._on_a_terminal[name] = wanted
        self._conditions.pop(name, None)

    def _make_unkilled(self, task: Task, configuration: CompiledConfiguration) -> _Made | None:
        """A run that nobody else has killed. None if it has to stay pending."""
        try:
            for _ in range(_MOST_TRIES):
                with self._confined_to(configuration.cpus):
                    made = self._make_undisturbed(task, configuration)
                self._vet(made.facts, made.stderr, made.out_of_memory)
                is_habit = configuration.name in self._kill_themselves
                was_killed = not is_habit and seems_killed(made.facts, made.stderr)
                if not (made.out_of_memory or was_killed):
                    return made
            if made.out_of_memory:
                raise Postponed(_OUT_OF_MEMORY.format(configuration.name))
            self._kill_themselves.add(configuration.name)
            return made
        except Postponed as cause:
            problem = str(cause)
        except OSError as error:
            if error.errno not in NO_ROOM:
                raise
            problem = str(self._scratch.is_full(error.errno))
        if problem not in self.problems and len(self.problems) < MOST_PROBLEMS:
            self.problems.add(problem)
            self._report(problem)
        self._forget_copies()
        return None

    def _store(self, made: _Made) -> None:
        facts = made.facts
        for name in filter(facts.get, _FILE_NAMES):
            facts[name] = os.fsencode(facts[name]).decode(errors="replace")
        self._patiently(self._writer.append, facts, made.stdout, made.stderr, made.kept)

    def close(self) -> None:
        self._observer.close()
        self._scratch.remove()
        self._patiently(self._writer.close)

    def _forget_copies(self) -> None:
        if self._preparer:
            self._preparer.forget()
        if self._private:
            self._private.forget()

    def _patiently(self, write: Callable[..., None], *what: object) -> None:
        """`git stash -u` takes the folder away, and `git stash pop` brings it back."""
        deadline = time.monotonic() + _SECONDS_FOR_THE_FOLDER_TO_RETURN
        while True:
            try:
                return write(*what)
            except FolderIsAway:
                if self.meter.wakeups.stop_requested:
                    raise Interrupted from None
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.1)

    @contextmanager
    def _confined_to(self, cpus: int) -> Iterator[None]:
        """A job has the cores of its widest configuration, and the others get only their share."""
        given = sorted(os.sched_getaffinity(0)) if cpus < self._most_cpus else []
        if len(given) != self._most_cpus:
            yield
            return
        os.sched_setaffinity(0, given[:cpus])
        try:
            yield
        finally:
            os.sched_setaffinity(0, given)

    def _make_undisturbed(self, task: Task, configuration: CompiledConfiguration) -> _Made:
        writes = 0
        for _ in range(_MOST_TRIES):
            guard = InputGuard(self._digests, configuration, task)
            attempt = {
                "run": task.run,
                "instance": task.instance,
                "configuration": configuration.name,
                "repetition": task.repetition,
                "fingerprint": task.fingerprint,
                "executables": self._executables(configuration),
            }
            try:
                make = partial(self._make, task, configuration)
                made, seen = self._observer.run(task, configuration, make)
            except FileNotFoundError:
                if not self._scratch.was_removed():
                    raise
                raise self._scratch.is_gone() from None
            written = guard.written(self._observer.outputs)
            if was_cleared := self._scratch.was_removed():
                self._forget_copies()
            elif written and configuration.name not in self._touch_their_inputs:
                writes += 1
                self._forget_copies()
            elif not made.was_paused:
                break
        if was_cleared:
            raise self._scratch.is_gone()
        if writes == _MOST_TRIES:
            self._touch_their_inputs.add(configuration.name)
        attempt.update(made.facts, **seen, changed=guard.changed_guess or written)
        if not str(attempt.get("verify_verdict")).startswith("passed"):
            attempt["verify_stale"] = None
        return made._replace(facts=attempt)

    def _make(self, task: Task, configuration: CompiledConfiguration) -> _Made:
        started = round(time.time(), 3)
        try:
            prepared = self._prepared(task, configuration)
        except PreparationFailed as failure:
            failed = failure.measurement
            facts = {"stop": "prepare", "exit_code": failed.exit_code, "signal": failed.signal}
            made = _Made({"started": started, **facts}, b"", failed.stderr.kept())
            return made._replace(out_of_memory=failed.out_of_memory)
        if self._recipe.warmup:
            self._warm_up(task, configuration, prepared)
        with self._placed(task, configuration, prepared) as values:
            made = self._measure(task, configuration, values)
        made.facts.update(started=started, prepared=prepared and prepared.digest[:16])
        return made

    def _placed(
        self, task: Task, configuration: CompiledConfiguration, prepared: Prepared | None
    ) -> AbstractContextManager[dict[str, str]]:
        """Be where the run's commands work. Gives the values of their placeholders."""
        values = {
            "CONF": configuration.name,
            **configuration.values,
            **task.values,
            "SEED": self._recipe.seed(task),
            "OUTPUT": f"{self._scratch.folder}/output",
            PROOF: f"{self._scratch.folder}/proof",
        }
        if self._private:
            return self._private.entered(task, configuration, prepared, values)
        values["INST"] = prepared.path if prepared else task.argument
        return self._observer.placed(values)

    def _prepared(self, task: Task, configuration: CompiledConfiguration) -> Prepared | None:
        if not self._preparer:
            return None
        cells = {**configuration.values, **task.values}
        if not (prepared := self._preparer.ready(task, cells)):
            with self._placed(task, configuration, None) as values:
                prepared = self._preparer.make(task, cells, values["INST"])
            self._observer.keep_prepared()
        self._observer.use_prepared()
        return prepared

    def _warm_up(
        self, task: Task, configuration: CompiledConfiguration, prepared: Prepared | None
    ) -> None:
        if task.instance != self._warm_instance:
            self._warm_instance, self._warm = task.instance, set()
        if configuration.name in self._warm:
            return
        self._warm.add(configuration.name)
        conditions = self._conditions_of(configuration)
        for _ in range(self._recipe.warmup):
            with self._placed(task, configuration, prepared) as values:
                self._scratch.path("proof")
                arguments = conditions.launcher.arguments(configuration.command, values)
                if self.meter.measure(arguments, conditions._replace(spool=None)).stop:
                    return

    def _measure(
        self, task: Task, configuration: CompiledConfiguration, values: dict[str, str]
    ) -> _Made:
        conditions, scanner = self._conditions_of(configuration), Scanner(configuration.watch)
        arguments = conditions.launcher.arguments(configuration.command, values)
        with self._checks.listening(configuration.command) as listeners:
            heard = [scanner.feed, *listeners], [scanner.feed_stderr]
            measured = self.meter.measure(arguments, conditions, *heard)
        self._observer.note_measured(measured, values)
        was_used = self._private or self._preparer or configuration.command.uses(PROOF)
        self._scratch.require_room(measured, was_used=bool(was_used))
        stderr, kept = measured.stderr.log(), Kept()
        facts = _facts(measured, configuration.cpus)
        if stderr or measured.stdout.size:
            facts.update(scanner.facts(stderr))
        if self._private:
            kept = self._private.keep(values) if self._recipe.keep else kept
            facts["kept_left_out"] = kept.left_out or None
        answer = scanner.answer(facts) if self._recipe.checkers else None
        facts.update(self._checks.facts(configuration.command, values, measured, answer))
        was_paused = facts.get("paused", 0) > _TOLERATED_PAUSE * measured.wall_time
        was_paused = was_paused or measured.was_continued
        signs = was_paused, measured.out_of_memory, measured.held_back
        return _Made(facts, measured.stdout.log(), stderr, kept.tar, *signs)

    def _conditions_of(self, configuration: CompiledConfiguration) -> Conditions:
        if configuration.name not in self._conditions:
            recipe = self._recipe
            terminal = self._on_a_terminal.get(configuration.name, recipe.terminal)
            launcher = Launcher({**(_PLAIN_TERMINAL if terminal else {}), **configuration.env})
            helpers = self._scratch.folder, self._observer.watcher
            conditions = Conditions(launcher, recipe.limits, recipe.grace, terminal, *helpers)
            self._conditions[configuration.name] = conditions
        return self._conditions[configuration.name]

    def _executables(self, configuration: CompiledConfiguration) -> str | None:
        paths = map(self._conditions_of(configuration).launcher.locate, configuration.programs)
        return " ".join([(self._digests.look(path).digest or "-")[:16] for path in paths]) or None


def _facts(measured: Measurement, cpus: int) -> dict[str, Any]:
    stdout, stderr = measured.stdout, measured.stderr
    threads = measured.interference.get("threads", 0)
    return {
        "exit_code": measured.exit_code,
        "signal": measured.signal,
        "stop": measured.stop,
        "stages": measured.stages,
        "left_running": measured.left_running or None,
        "wall_time": round(measured.wall_time, 6),
        "cpu_time": round(measured.cpu_time, 6),
        "memory": measured.memory and round(measured.memory, 3),
        "stdout_lines": stdout.lines or None,
        "stdout_bytes": stdout.size or None,
        "stderr_lines": stderr.lines or None,
        "stderr_bytes": stderr.size or None,
        **measured.interference,
        "threads": threads if threads > cpus else None,
    }
