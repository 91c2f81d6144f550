"""Benchmark: what to run, and how to read it."""

import copy
import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from abc_lab.backends.protocol import load_backend
from abc_lab.backends.racing import read_race
from abc_lab.backends.setup import turn
from abc_lab.backends.submitting import BACKEND_CHANGES, Request, is_running, submit
from abc_lab.backends.trial import NO_TRIAL, Trial, try_run
from abc_lab.definition import values
from abc_lab.definition.answers import read_answers
from abc_lab.definition.benchmark import USUAL_GRACE, Definition, Settings, check_settings, define
from abc_lab.definition.configurations import (
    Configuration,
    name_configurations,
    read_configurations,
)
from abc_lab.definition.groups import GroupBy
from abc_lab.definition.words import OK_EXIT_CODES
from abc_lab.errors import DefinitionError, UsageError, unknown_name
from abc_lab.experiment import Experiment
from abc_lab.overview import Overview, Shown
from abc_lab.report.plan import plan_overview
from abc_lab.report.tables.defaults import Defaults, OutputBuilder
from abc_lab.results.expected import given_answers
from abc_lab.session import current_session, kernel_shell
from abc_lab.store.folder import Folder
from abc_lab.store.submissions import Reading, Submission
from abc_lab.wording import say

if TYPE_CHECKING:
    import pandas as pd

    from abc_lab.selection import Selection

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
Answers = str | Mapping[str, str] | Callable[..., object]

CLOCKS = ("wall", "cpu")


class Benchmark(Shown):
    """Instances, configurations and limits. Each instance runs under each configuration.

    Mistakes raise here or in `submit`, before anything runs. Relative paths mean the working
    directory of this moment, and commands run there. Every argument may be text: "5m", "false",
    "a;b" for a list, JSON for a list or a mapping.

    Args:
        instances: A glob such as "cnf/**/*.cnf", a range such as "{1..50}", a list of these or of
            plain values, a mapping from group to any of those, or a `Selection`.
        configurations: A mapping from name to text or to a `Configuration`, a `grid`, a list of
            these, or "a;b".
        combine: The bash command. CONF is the configuration's text, INST the instance, SEED the
            repetition, and {column} the instance's cell of `attributes`.
        timeout: Wall-clock seconds per run, or text such as "5m" or "1h30m".
        cpu_timeout: CPU seconds of a run's whole process tree.
        memory_limit: MiB of a run's whole process tree, or text such as "8G".
        cpus: Cores per run.
        repetitions: Runs per instance and configuration.
        group_by: What makes the table's rows: "size" (the first number in the file name),
            "folder", "instance", None, a column of `attributes`, a regular expression, or a
            function of the instance's name.
        ok_exit_codes: The exit codes that are no error: a list, or one per configuration.
        output_limit: MiB kept of each stream, as head and tail, or text such as "100K".
        files: Other files, globs or folders that the command reads. A change repeats all runs.
        outputs: Patterns of files that the command names but writes, such as "*.drat".
        shuffle: Run a shuffled variant of each DIMACS file in each repetition.
        prepare: A command that prints the run's input, from INST and SEED. It is not measured.
        verify: A command that checks a run, from INST, SEED, CONF and the file OUTPUT. An exit
            code from 1 to 125 marks the answer as wrong.
        expected: Known answers, as a mapping or a sheet. By default SMT-LIB's `:status`; False
            for none.
        require_answer: Whether a run must print a verdict to count as solved. By default it must
            if any run did.
        setup: A bash command that is run before each submission, such as a build.
        setup_timeout: Seconds that `setup`, or the build of one revision, may take.
        output_builder: The values to make of each run, such as "time", "solved,par2" or a function.
        aggregation: How a group's values become one, such as "median"; by default the builder's.
        name: For captions and mail; by default the folder's name.
        answers: How to read verdicts and costs: a preset's name, "none", a function of a run, or
            a mapping from sat, unsat, optimum, unknown and cost to regular expressions.
        clock: "wall" or "cpu": the time that every number uses. With "cpu" the limit is
            `cpu_timeout`, or else `timeout`.
        maximize: Whether a higher cost is better, unless an instance or its attribute says.
        attributes: A sheet or DataFrame with a row per instance, or a mapping from instance to
            its cells. A file that a cell names in the command is an input of that instance.
        private_dir: Start each run in a fresh directory of its own, where the relative paths of
            its inputs still work.
        keep: Patterns of files that a run writes, to store with it. Implies `private_dir`.
        warmup: Unmeasured runs before an instance's first measured one, under each configuration.
        grace: Seconds from SIGTERM to SIGKILL for a run that has reached a limit.
        terminal: Give the solver a terminal as stdout, so that it prints each line at once.
    """

    def __init__(
        self,
        instances: "str | os.PathLike[str] | Iterable[object] | Selection",
        configurations: str | Configuration | Iterable[object] = "",
        combine: str = "CONF INST",
        timeout: float | str = 300,
        *,
        cpu_timeout: float | str | None = None,
        memory_limit: float | str | None = None,
        cpus: int = 1,
        repetitions: int = 1,
        group_by: GroupBy = "size",
        ok_exit_codes: str | Iterable[int] | Mapping[str, Iterable[int]] = OK_EXIT_CODES,
        output_limit: float | str = "10M",
        files: Paths | None = None,
        outputs: Paths | None = None,
        shuffle: bool = False,
        prepare: str | None = None,
        verify: str | None = None,
        expected: Mapping[str, object] | str | os.PathLike[str] | bool | None = None,
        require_answer: bool | None = None,
        setup: str | None = None,
        setup_timeout: float | str | None = None,
        output_builder: OutputBuilder = "time",
        aggregation: str | Callable[..., object] | Mapping[str, object] | None = None,
        name: str | None = None,
        answers: Answers | None = None,
        clock: str = "wall",
        maximize: bool = False,
        attributes: "pd.DataFrame | str | os.PathLike[str] | Mapping[str, object] | None" = None,
        private_dir: bool = False,
        keep: Paths | None = None,
        warmup: int = 0,
        grace: float | str = 1,
        terminal: bool = False,
    ) -> None:
        named = name_configurations(configurations)
        self._settings = Settings(
            workdir=os.getcwd(),
            configurations=read_configurations(named, ok_exit_codes),
            combine=combine,
            timeout=values.seconds("timeout", timeout),
            cpu_timeout=values.optional(values.seconds, "cpu_timeout", cpu_timeout),
            memory_limit=values.optional(values.mebibytes, "memory_limit", memory_limit),
            output_limit=round(values.mebibytes("output_limit", output_limit) * 1024**2),
            cpus=values.count("cpus", cpus),
            repetitions=values.count("repetitions", repetitions),
            files=values.texts(files),
            outputs=values.texts(outputs),
            shuffle=values.truth("shuffle", shuffle),
            prepare=None if values.is_unset(prepare) else prepare,
            verify=None if values.is_unset(verify) else verify,
            private_dir=values.truth("private_dir", private_dir) or bool(values.texts(keep)),
            keep=values.texts(keep),
            warmup=0 if values.is_unset(warmup) else values.count("warmup", warmup, least=0),
            grace=USUAL_GRACE if values.is_unset(grace) else values.seconds_or_zero("grace", grace),
            terminal=values.truth("terminal", terminal),
            setup_timeout=values.optional(values.seconds, "setup_timeout", setup_timeout),
        )
        self._attributes = None if values.is_unset(attributes) else attributes
        self._clock = "wall" if values.is_unset(clock) else values.choice("clock", clock, CLOCKS)
        check_settings(self._settings, self._clock, has_attributes=self._attributes is not None)
        self._instances: Any = instances
        self._group_by = group_by
        self._selection = getattr(instances, "provenance", None)
        if self._selection and group_by in ("family", "division") and self._attributes is None:
            raise DefinitionError(f"Pass group_by={group_by!r} to select_instances instead.")
        self._given_expected, self._given_defaults = expected, (output_builder, aggregation)
        self._require_answer = values.optional(values.truth, "require_answer", require_answer)
        self._answers = read_answers(answers)
        own = {name: read_answers(each.answers) for name, each in named.items()}
        self._own_answers = {name: stored for name, stored in own.items() if stored}
        in_force = {name: each.answers if own[name] else answers for name, each in named.items()}
        self._functions = {name: each for name, each in in_force.items() if callable(each)}
        self._maximize = values.truth("maximize", maximize)
        self._name = None if values.is_unset(name) else values.label(name)
        self._setup = None if values.is_unset(setup) else str(setup)
        if not current_session().read_only:  # whose reader need not have the author's files
            self._read_files()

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
        """
        session = current_session()
        if session.read_only and (recorded := session.before_submitting(str(output_dir))):
            return Experiment(recorded)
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
        options = load_backend(backend).options(
            _read_submit_options(submit_options, workers)
            | {
                "max_job_time": max_job_time,
                "shared_filesystem": shared_filesystem,
                "environment": environment,
                "cpu_model": cpu_model,
                "job_setup": job_setup,
            }
        )
        folder = Folder.at(str(output_dir) if isinstance(output_dir, int | float) else output_dir)
        if earlier := session.before_submitting(folder.root):
            return Experiment(earlier, self._defaults, self._functions)
        if backend == "local" and kernel_shell():
            from abc_lab.ui.notebook.monitor import load_libraries

            load_libraries()
        has_setup = bool(self._setup or self._settings.revisions)
        with turn(folder, has_setup=has_setup, timeout=self._settings.setup_timeout) as setup:
            if self._setup and not is_running(Submission.latest(folder)):
                say(f"Running setup: {self._setup}")
                setup.run("setup", self._setup, self._settings.workdir, folder.inside("setup.log"))
                vars(self).pop("_definition", None)
            request = Request(
                self._definition,
                self._reading(self._name or values.label(folder.root.name)),
                backend,
                options,
                expected=self._expected,
                selection=self._selection,
                retry=retry,
                on_backend_change=change,
                race=terms,
            )
            submit(request, setup)
        session.after_submitting(folder)
        return Experiment(folder, self._defaults, self._functions)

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
            return plan_overview(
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
        return plan_overview(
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
        """
        if current_session().read_only:
            return NO_TRIAL
        return try_run(
            self._definition,
            self._reading("trial"),
            self._functions,
            instance,
            configuration,
            timeout,
        )

    @cached_property
    def _definition(self) -> Definition:
        instances = self._instances.instance_groups() if self._selection else self._instances
        return define(self._settings, instances, self._group_by, self._attributes)

    @cached_property
    def _defaults(self) -> Defaults:
        return Defaults.checked(*self._given_defaults)

    @cached_property
    def _expected(self) -> dict[str, str] | None:
        return given_answers(self._given_expected)

    def _read_files(self) -> object:
        """Now, so that a mistake raises where it was made. But `setup` may fetch the instances."""
        return self._defaults, self._expected, self._setup or self._definition

    def _reading(self, name: str) -> Reading:
        return Reading(
            name,
            self._defaults.stored_builder,
            self._defaults.stored_aggregation,
            self._require_answer,
            self._answers,
            self._own_answers,
            self._clock,
            self._maximize,
        )

    def _overview(self) -> Overview:
        return self.plan()


def renamed(benchmark: Benchmark, rename: Callable[[str | None], str]) -> Benchmark:
    """A copy, named by a function of its own name, if it has one."""
    twin = copy.copy(benchmark)
    twin._name = rename(benchmark._name)
    return twin


def _read_submit_options(given: Any, workers: int | None) -> dict[str, Any]:
    """`submit_options` as a mapping even if it names a req file, which may also set `workers`."""
    options = None if values.is_unset(given) else values.structured(given)
    if isinstance(options, str | os.PathLike):
        from abc_lab.definition.requirements import read_requirements

        requirements = read_requirements(options)
        options = dict(requirements.submit_options)
        if requirements.sequential:
            options.setdefault("max_materialize", "1")  # one job at a time
            workers = workers or 1
    return {"submit_options": options, "workers": workers}
