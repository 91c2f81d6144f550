"""Translates a plan into what the runner takes."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from abc_lab.definition.answers import watch
from abc_lab.definition.commands import ParsedCommand, mark_placeholders
from abc_lab.definition.configurations import CHECKOUT
from abc_lab.definition.plan import Plan, PlannedConfiguration
from abc_lab.errors import UsageError
from abc_lab.runner.redaction import secrets_in
from abc_lab.runner.tasks import Command, CompiledConfiguration, Input, Limits, Recipe, Task
from abc_lab.store.outcome import PENDING
from abc_lab.store.submissions import Header


@dataclass(frozen=True)
class Work:
    header: Header
    plan: Plan
    states: bytes  # by run; the pending ones are to be made
    inputs: Mapping[str, Input]  # every file that the plan hashed, by its path in the plan
    order: Sequence[int] | None = None  # of the instances, in a race
    begun: float | None = None  # when the folder was first submitted to

    @property
    def submission(self) -> int:
        return self.header.number

    def pending(self) -> Iterator[int]:
        """In the order in which they are to be made."""
        runs: Iterable[int] = range(len(self.states))
        if self.order:
            width = self.plan.runs_per_instance
            runs = (run for at in self.order for run in range(at * width, (at + 1) * width))
        return (run for run in runs if self.states[run] == PENDING)

    def recipe(self) -> Recipe:
        settings = self.plan.settings
        return Recipe(
            self.submission,
            settings.workdir,
            Limits(
                settings.timeout, settings.cpu_timeout, settings.memory_limit, settings.output_limit
            ),
            [self._configuration(planned) for planned in self.plan.configurations],
            settings.shuffle,
            runner_command(settings.prepare_command) if settings.prepare_command else None,
            runner_command(settings.verify_command) if settings.verify_command else None,
            checkers={key: runner_command(each) for key, each in settings.checkers.items()},
            experiment=self.header.experiment_id,
            private_dir=settings.private_dir,
            keep=[mark_placeholders(each, columns=settings.columns) for each in settings.keep],
            outputs=settings.outputs,
            warmup=settings.warmup,
            grace=settings.grace,
            terminal=settings.terminal,
            begun=self.begun,
            first_seed=settings.first_seed,
            secrets=secrets_in([settings, self.header.options]),
            disturbed_share=disturbed_share(),
            on_cpu_clock=self.header.reading.clock == "cpu",
            check=self.header.reading.check,
            watch=settings.watch,
        )

    def tasks(self, runs: Iterable[int]) -> Iterator[Task]:
        plan = self.plan
        for run in runs:
            instance, configuration, repetition = plan.locate(run)
            argument = plan.instances.argument(instance)
            paths = plan.own_files(run)
            yield Task(
                run,
                plan.instances.names[instance],
                argument,
                configuration,
                repetition,
                plan.fingerprint(instance, configuration),
                [self.inputs[path] for path in paths if path in self.inputs],  # only files
                values=plan.cells(instance) if plan.settings.columns else {},
                is_path=bool(plan.instances.is_path[instance]),
            )

    def _configuration(self, planned: PlannedConfiguration) -> CompiledConfiguration:
        settings, name = self.plan.settings, planned.name
        own = settings.configurations[name]
        programs = [found["path"] for found in planned.programs.values() if found]
        return CompiledConfiguration(
            name,
            runner_command(settings.commands[name]),
            list(planned.programs),
            [self.inputs[path] for path in dict.fromkeys([*programs, *planned.files])],
            [self.inputs[path] for path in planned.inferred_files],
            cpus=settings.cpus_of(name),
            env=own.environment,
            watch=watch(self.header.reading.answers_of(name), planned.programs),
            values={"CONF": own.located(own.text)}
            | ({CHECKOUT: own.checkout} if own.checkout else {}),
        )


def disturbed_share() -> float:
    """The share of its time that a run may lose to the machine."""
    given = os.environ.get("ABC_LAB_DISTURBED_SHARE") or "0.05"
    with suppress(ValueError):
        if float(given) > 0:
            return float(given)
    raise UsageError(
        f"ABC_LAB_DISTURBED_SHARE is {given!r}. Set it to a share of a run's time, such as 0.1."
    )


def runner_command(parsed: ParsedCommand) -> Command:
    return Command(*parsed.compiled())
