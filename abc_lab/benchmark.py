"""Benchmark: what to run, and how to read it."""

import copy
import inspect
import math
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from abc_lab.backends.local import default_workers
from abc_lab.backends.protocol import CLUSTERS, load_backend, runner_command
from abc_lab.backends.racing import read_race
from abc_lab.backends.setup import Setup, setup_lock
from abc_lab.definition import values
from abc_lab.definition.answers import read_answers
from abc_lab.definition.arguments import read_arguments, show_arguments
from abc_lab.definition.benchmark import Definition, Settings, check_settings, define
from abc_lab.definition.configurations import (
    Configuration,
    name_configurations,
    read_configurations,
)
from abc_lab.definition.inputs import missing_programs
from abc_lab.errors import DefinitionError, UsageError, unknown_name
from abc_lab.experiment import Experiment, measure_here
from abc_lab.overview import Overview, Shown
from abc_lab.report.tables.defaults import Defaults
from abc_lab.results.expected import given_answers
from abc_lab.runner.redaction import learn, look_around
from abc_lab.store.folder import Folder
from abc_lab.store.session import current_session, kernel_shell
from abc_lab.store.submissions import Reading, Submission
from abc_lab.submitting import BACKEND_CHANGES, Request, is_running, submit
from abc_lab.wording import counted, duration, say

if TYPE_CHECKING:
    from abc_lab.bisection import Bisection
    from abc_lab.selection import Selection

_LINES_SHOWN, _GROUPS_SHOWN = 30, 12


@dataclass(frozen=True, repr=False)
class Trial(Shown):
    command: str
    status: str
    answer: str | None
    exit_code: int | None
    wall_time: float
    cpu_time: float
    memory: float  # NaN if the run was too short to measure it
    stdout: str
    stderr: str

    def _overview(self) -> Overview:
        if self is NO_TRIAL:
            return Overview("No trial run: a record runs nothing, unless its first cell is removed")
        ending = "" if self.exit_code is None else f", exit code {self.exit_code}"
        memory = (
            "too short to measure memory" if math.isnan(self.memory) else f"{self.memory:.1f} MiB"
        )
        facts = {
            "Command": self.command,
            "Status": f"{self.status}{ending}",
            "Answer": self.answer or "none",
            "Used": f"{self.wall_time:.3f} s wall, {self.cpu_time:.3f} s CPU, {memory}",
            "stdout": _abridged(self.stdout),
            "stderr": _abridged(self.stderr),
        }
        return Overview("Trial run", facts, verbatim=("Command", "stdout", "stderr"))


NO_TRIAL = Trial("", "pending", None, None, math.nan, math.nan, math.nan, "", "")


class Benchmark(Shown):
    """Instances, configurations and limits. Each instance runs under each configuration.

    Mistakes raise here or in `submit`, before anything runs. Relative paths mean the working
    directory of this moment, and commands run there. Every argument may be text: "5m", "false",
    "a;b" for a list, JSON for a list or a mapping.

    Examples:
        >>> benchmark = Benchmark([10, 20, 30], {"plain": "seq", "padded": "seq -w"}, timeout="1m")
        >>> print(benchmark.plan())
        Plan
        ... 6 = 3 instances × 2 configurations
        ...

    Args:
        instances: A glob such as "cnf/**/*.cnf", a range such as "{1..50}", a list of these or of
            plain values, a mapping from group to any of those, or a `Selection`.
        configurations: A mapping from name to text or to a `Configuration`, a `grid`, a list of
            these, or "a;b".
    """

    def __init__(
        self,
        instances: "str | os.PathLike[str] | Iterable[object] | Selection",
        configurations: str | Configuration | Iterable[object] = "",
        *more: Any,
        **arguments: Any,
    ) -> None:
        signature = inspect.signature(Benchmark)  # as `show_arguments` has made it
        arguments |= signature.bind(instances, configurations, *more).arguments
        del arguments["instances"], arguments["configurations"]
        look_around()
        learn([arguments.get(name) for name in ("combine", "setup", "prepare", "verify")])
        run, read, other = read_arguments(arguments)
        named = name_configurations(configurations)
        learn([(each.text, each.env, each.repository, each.build) for each in named.values()])
        checked = read_configurations(named, other.ok_exit_codes)
        self._settings = Settings(os.getcwd(), checked, **vars(run))
        check_settings(self._settings, read.clock, has_attributes=other.attributes is not None)
        self._instances: Any = instances
        self._read, self._other = read, other
        self._selection = getattr(instances, "provenance", None)
        by_metadata = other.group_by in ("family", "division") and other.attributes is None
        if self._selection and by_metadata:
            raise DefinitionError(f"Pass group_by={other.group_by!r} to select_instances instead.")
        self._own_answers = {
            name: stored for name, each in named.items() if (stored := read_answers(each.answers))
        }
        self._own_tolerances = {
            name: values.share(f"tolerance of {name!r}", each.tolerance)
            for name, each in named.items()
            if not values.is_unset(each.tolerance)
        }
        in_force = dict.fromkeys(named, arguments.get("answers"))
        in_force |= {name: named[name].answers for name in self._own_answers}
        self._functions = {name: each for name, each in in_force.items() if callable(each)}
        self._name, self._setup = other.name, other.setup
        if not current_session().read_only:  # whose reader need not have the author's files
            self._read_files()
        current_session().mark()  # so that a record knows the values that made this benchmark

    def submit(
        self,
        output_dir: str | os.PathLike[str] = "results",
        backend: str = "local",
        workers: int | None = None,
        *,
        submit_options: Mapping[str, object] | str | os.PathLike[str] | None = None,
        max_job_time: float | str | None = None,
        shared_filesystem: bool = False,
        environment: Sequence[str] | str | None = None,
        cpu_model: str | None = None,
        job_setup: str | Sequence[str] | None = None,
        retry_errors: bool = False,
        on_backend_change: str | None = None,
        race: bool | Mapping[str, float] = False,
    ) -> Experiment:
        """Start the runs that the folder lacks, or attach to those under way, and return at once.

        The runs go on when this process ends.

        Args:
            output_dir: The experiment's folder.
            backend: "local", "htcondor" or "slurm".
            workers: Runs at a time; locally by default the physical cores divided by `cpus`. On
                Slurm with `exclusive` among the options, the runs on each node.
            submit_options: HTCondor's submit commands, sbatch's long options, or an ABC req file.
            max_job_time: On a cluster, the longest that one job may take.
            shared_filesystem: On HTCondor, read the files where they are, and ship none.
            environment: On a cluster, the names of the variables that the runs get from here.
            cpu_model: On a cluster, use only nodes with this processor.
            job_setup: On a cluster, shell lines that each job runs first: "module load gcc".
            retry_errors: Repeat the runs that ended in an error.
            on_backend_change: "measure_again" or "mix", if the folder has another backend's times.
            race: Stop as soon as the configuration with the lowest PAR-k is known. A mapping sets
                k (2), alpha (0.05), and the seed of the instances' order.

        Examples:
            >>> experiment = Benchmark([91, 97], "factor").submit("results/factor")
            >>> experiment.wait().state
            'finished'
        """
        session = current_session()
        if recorded := session.recorded(str(output_dir), "submit"):
            return recorded
        if values.is_unset(output_dir) or not isinstance(
            output_dir, str | os.PathLike | int | float
        ):
            raise DefinitionError(f"output_dir is {output_dir!r}. Name a folder for the runs.")
        change = None if values.is_unset(on_backend_change) else on_backend_change
        if change not in (None, *BACKEND_CHANGES):
            raise DefinitionError(unknown_name("on_backend_change", change, BACKEND_CHANGES))
        retry = ["error"] if values.truth("retry_errors", retry_errors) else []
        terms = read_race(race)
        if terms and self._functions:
            raise DefinitionError(
                "A race is decided outside this process, where a function as `answers` is "
                "unknown. Give a preset or a mapping of regular expressions, or leave out race."
            )
        options = backend_options(
            backend,
            workers,
            submit_options=submit_options,
            max_job_time=max_job_time,
            shared_filesystem=shared_filesystem,
            environment=environment,
            cpu_model=cpu_model,
            job_setup=job_setup,
        )
        folder = Folder.at(str(output_dir) if isinstance(output_dir, int | float) else output_dir)
        if earlier := session.before_submitting(folder):
            return Experiment(earlier, self._defaults, self._functions)
        if backend == "local" and kernel_shell():
            from abc_lab.ui.notebook.monitor import load_libraries

            load_libraries()
        with self._prepared(folder, backend, options) as (request, setup):
            submit(replace(request, retry=retry, on_backend_change=change, race=terms), setup)
        session.after_submitting(folder)
        return Experiment(folder, self._defaults, self._functions)

    def bisect(
        self,
        good: str,
        bad: str,
        output_dir: str | os.PathLike[str] = "results/bisect",
        configuration: str | None = None,
        *,
        backend: str = "local",
        workers: int | None = None,
        **others: Any,
    ) -> "Bisection":
        """Find the first commit with a wrong answer, a crash, a slowdown or worse costs.

        It returns when the search has ended. After an interrupt or a kill, the same call resumes.

        Args:
            good: A branch, tag or commit without the fault.
            bad: A later one with it.
            output_dir: The folder for its runs.
            configuration: The one whose repository is searched, if several differ.
            backend: "local", "htcondor" or "slurm".
            workers: Runs at a time.
            **others: The arguments of `submit` for a cluster, such as `submit_options`.
        """
        from abc_lab import bisection

        session = current_session()
        if recorded := session.recorded(str(output_dir), "submit"):
            return bisection.stored_bisection(recorded.folder)
        inspect.signature(self.submit).bind(**others)
        name = bisection.bisected(self._settings, configuration)
        folder, options = Folder.at(output_dir), backend_options(backend, workers, **others)
        if earlier := session.before_submitting(folder):
            return bisection.stored_bisection(earlier)
        with self._prepared(folder, backend, options) as (request, setup):
            found = bisection.bisect(request, setup, (str(good), str(bad)), name, self._functions)
        session.after_submitting(folder)
        return found

    def plan(
        self,
        output_dir: str | os.PathLike[str] = "results",
        backend: str = "local",
        workers: int | None = None,
        *,
        race: bool | Mapping[str, float] = False,
        **others: object,
    ) -> Overview:
        """What `submit` would run with these arguments. It starts nothing.

        Args:
            output_dir: The experiment's folder, whose stored runs need not be made again.
            backend: "local", "htcondor" or "slurm".
            workers: Local runs at a time.
            race: Whether it is a race, or the race's terms.
            **others: The other arguments of `submit`.
        """
        inspect.signature(self.submit).bind(**others)
        if recorded := current_session().recorded_plan():
            submission = Experiment(recorded).submission
            header, definition = submission.header, submission.plan.definition()
            return _plan_overview(
                definition,
                check_programs=False,
                backend=header.backend,
                workers=header.options.get("workers"),
                race=header.race,
            )
        load_backend(backend)
        workers, terms = values.optional(values.count, "workers", workers), read_race(race)
        try:
            definition = self._definition
        except UsageError as error:
            return Overview("Plan", {"Known after setup": str(error)})
        return _plan_overview(
            definition, check_programs=not self._setup, backend=backend, workers=workers, race=terms
        )

    def try_run(
        self,
        instance: object = None,
        configuration: str | None = None,
        *,
        timeout: float | str | None = None,
    ) -> Trial:
        """Run one instance under one configuration here and now, and store nothing.

        Args:
            instance: Its name; by default the first.
            configuration: Its name; by default the first.
            timeout: In place of the benchmark's.

        Examples:
            >>> trial = Benchmark([91, 97], "factor").try_run(91)
            >>> trial.status, trial.stdout.strip()
            ('ok', '91: 7 13')
        """
        if current_session().read_only:
            return NO_TRIAL
        settings = self._definition.settings
        chosen = _choose("instance", instance, [each.name for each in self._definition.instances])
        name = _choose("configuration", configuration, list(settings.configurations))
        own = settings.configurations[name]
        if own.revision:  # of a range, the latest commit
            latest = own.revision.name.rpartition("..")[2] or "HEAD"
            own = replace(own, revision=replace(own.revision, name=latest))
        limit = settings.timeout if timeout is None else values.seconds("timeout", timeout)
        request = Request(self._definition, self._reading("trial"), "local", {})
        request = request.narrowed([chosen], {name: own}, repetitions=1, timeout=limit)
        with tempfile.TemporaryDirectory(prefix="abc-lab-trial-") as scratch:
            run = measure_here(request, Folder.at(scratch), None, self._functions).run(chosen, name)
            ending = run.status, run.answer, run.exit_code
            used = run.wall_time or 0.0, run.cpu_time or 0.0, run.memory or math.nan
            return Trial(run.command, *ending, *used, run.stdout, run.stderr)

    @contextmanager
    def _prepared(
        self, folder: Folder, backend: str, options: dict[str, Any]
    ) -> Iterator[tuple[Request, Setup]]:
        """Run `setup`, and hold the folder's lock while the caller submits the request."""
        has_setup = bool(self._setup or self._settings.revisions)
        with setup_lock(folder, has_setup=has_setup, timeout=self._settings.setup_timeout) as setup:
            if self._setup and not is_running(Submission.latest(folder)):
                say(f"Running setup: {self._setup}")
                setup.run("setup", self._setup, self._settings.workdir, folder.inside("setup.log"))
                vars(self).pop("_definition", None)
            reading = self._reading(self._name or values.label(folder.root.name))
            known: dict[str, Any] = {"expected": self._expected, "selection": self._selection}
            yield Request(self._definition, reading, backend, options, **known), setup

    @cached_property
    def _definition(self) -> Definition:
        instances = self._instances.instance_groups() if self._selection else self._instances
        return define(self._settings, instances, self._other.group_by, self._other.attributes)

    @cached_property
    def _defaults(self) -> Defaults:
        return Defaults.checked(self._other.output_builder, self._other.aggregation)

    @cached_property
    def _expected(self) -> dict[str, str] | None:
        return given_answers(self._other.expected)

    def _read_files(self) -> object:
        """Now, so that a mistake raises where it was made. But `setup` may fetch the instances."""
        return self._defaults, self._expected, self._setup or self._definition

    def _reading(self, name: str) -> Reading:
        return Reading(
            name,
            self._defaults.stored_builder,
            self._defaults.stored_aggregation,
            self._own_answers,
            self._own_tolerances,
            **vars(self._read),
        )

    def _overview(self) -> Overview:
        return self.plan()


show_arguments(Benchmark)


def renamed(benchmark: Benchmark, rename: Callable[[str | None], str]) -> Benchmark:
    """A copy, named by a function of its own name, if it has one."""
    twin = copy.copy(benchmark)
    twin._name = rename(benchmark._name)
    return twin


def backend_options(
    backend: str, workers: int | None = None, submit_options: Any = None, **others: Any
) -> dict[str, Any]:
    """Checked by the backend. `submit_options` may name a req file, which may also set workers."""
    learn(submit_options, others)
    options = None if values.is_unset(submit_options) else values.structured(submit_options)
    if isinstance(options, str | os.PathLike):
        from abc_lab.backends.htcondor.description import read_requirements

        requirements = read_requirements(options)
        options = dict(requirements.submit_options)
        if requirements.sequential:
            options.setdefault("max_materialize", "1")  # one job at a time
            workers = workers or 1
    return load_backend(backend).options({"submit_options": options, "workers": workers, **others})


def _choose(kind: str, given: object, names: list[str]) -> str:
    if given is None:
        return names[0]
    if str(given) not in names:
        raise DefinitionError(unknown_name(kind, str(given), names[:1000]))
    return str(given)


def _abridged(output: str) -> str:
    lines = [line[:500] for line in output.splitlines()]
    if (left_out := len(lines) - 2 * _LINES_SHOWN) > 0:
        lines[_LINES_SHOWN:-_LINES_SHOWN] = [f"[... {left_out:,} more lines ...]"]
    return "\n".join(lines) or "(empty)"


def _plan_overview(
    definition: Definition,
    *,
    check_programs: bool,
    backend: str = "local",
    workers: int | None = None,
    race: dict[str, Any] | None = None,
) -> Overview:
    settings = definition.settings
    sizes = Counter(definition.group_of)
    groups = [f"{group} ({sizes[group]:,})" for group in definition.groups[:_GROUPS_SHOWN]]
    if len(sizes) > _GROUPS_SHOWN:
        groups.append(f"and {len(sizes) - _GROUPS_SHOWN:,} more")
    instances = counted(len(definition.instances), "instance")
    factors = f"{instances} × {counted(len(settings.commands), 'configuration')}"
    if settings.repetitions > 1:
        factors += f" × {settings.repetitions} {'shuffles' if settings.shuffle else 'repetitions'}"
    limits = [f"{duration(settings.timeout)} wall time"]
    if settings.cpu_timeout:
        limits.append(f"{duration(settings.cpu_timeout)} CPU time")
    if settings.memory_limit:
        limits.append(f"{settings.memory_limit:,.0f} MiB")
    first = runner_command(next(iter(settings.commands.values())))
    facts = {
        "Runs": f"{definition.run_count:,} = {factors}",
        "Groups": ", ".join(groups) + "; group_by chooses others",
        "Configurations": ", ".join(settings.commands),
        "Limits": ", ".join(limits) + " per run",
        "Worst case": _worst_case(definition, backend, workers),
        "First command": first.script(definition.values(0) | {"SEED": "1"}),
    }
    if settings.revisions:
        facts["Revisions"] = ", ".join(
            f"{each.name} of {each.repository}"
            for each in dict.fromkeys(settings.revisions.values())
        )
    if definition.attributes:
        facts["Attributes"] = ", ".join(definition.attributes)
    if settings.private_dir:
        kept = f"; {', '.join(settings.keep)} is kept" if settings.keep else ""
        facts["Directory"] = f"a fresh one for each run{kept}"
    if race:
        facts["Race"] = f"ends once the best PAR-{race['k']:g} is known, at α = {race['alpha']:g}"
    if check_programs and backend not in CLUSTERS and (missing := missing_programs(settings)):
        facts["Not on this machine"] = ", ".join(missing)
    return Overview("Plan", facts, verbatim=("First command",))


def _worst_case(definition: Definition, backend: str, workers: int | None) -> str:
    settings = definition.settings
    runs = definition.run_count + definition.run_count // settings.repetitions * settings.warmup
    worst = f"{duration(runs * settings.timeout)} one run at a time"
    if backend in CLUSTERS:
        return f"{worst}, divided by the slots that {backend} gives"
    whose = "" if workers else "this machine's "
    if not workers:
        workers = default_workers(settings.most_cpus) if sys.platform == "linux" else 1
    if workers > 1:
        here = math.ceil(runs / workers) * settings.timeout
        worst += f", {duration(here)} with {whose}{workers} workers"
    return worst
