"""Results: the runs of an experiment, read through an output builder."""

import os
from collections.abc import Callable, Iterable, Mapping

import pandas as pd

from abc_lab.analysis.answers import AnswerCheck
from abc_lab.definition import values
from abc_lab.definition.answers import read_answers
from abc_lab.definition.groups import GroupBy
from abc_lab.errors import UsageError
from abc_lab.notes import texts
from abc_lab.report.tables.defaults import Defaults, OutputBuilder, as_builder
from abc_lab.results.error_list import list_errors
from abc_lab.results.judge import Runs, judge
from abc_lab.results.run import Run
from abc_lab.results.source import GivenValues, Source
from abc_lab.session import current_session
from abc_lab.statistics import Statistics
from abc_lab.tabulation import Tabulation, own_table
from abc_lab.views import Views


class Results(Tabulation, Statistics, Views):
    """Get them from `Experiment.results` or `read_results`. They are a snapshot."""

    @property
    def name(self) -> str:
        """The name in captions."""
        return self._runs.name

    @property
    def timeout(self) -> float:
        """The limit in seconds that these results are read under."""
        return self._runs.timeout

    @property
    def answers(self) -> AnswerCheck:
        """Wrong and conflicting answers, over all configurations."""
        found = self._runs.answers
        return AnswerCheck(found.wrong, found.frame, texts(found.notes))

    def reread(
        self,
        output_builder: OutputBuilder | None = None,
        *,
        timeout: float | str | None = None,
        answers: str | Mapping[str, str] | Callable[[Run], object] | None = None,
        clock: str | None = None,
        attributes: pd.DataFrame | Mapping[str, object] | str | os.PathLike[str] | None = None,
        group_by: GroupBy = None,
        maximize: bool | None = None,
    ) -> "Results":
        """The same runs, read in another way. Nothing is run, and what is left out stays as it is.

        Args:
            output_builder: The values of each run, as for `Benchmark`.
            timeout: A lower limit. Slower runs become timeouts, with the cost that they had then.
            answers: How to tell each run's answer from its log, for all configurations.
            clock: "wall" or "cpu": the time, and the limit, that every number uses.
            attributes: A DataFrame or sheet with a row per instance.
            group_by: "size", "folder", "instance", a column of the attributes, a regular
                expression or a function of the name. "none" makes one group.
            maximize: Whether a higher cost is better, unless an instance or its attribute says.
        """
        runs, builder = self._runs, self._builder
        source = runs.source
        if not values.is_unset(output_builder):
            builder = as_builder(values.structured(output_builder))
        if read_answers(answers) is not None:
            source = source.with_answers(answers)
        if not values.is_unset(clock):
            source = source.with_clock(clock)
        if not values.is_unset(attributes):
            attributes = values.structured(attributes)
            if isinstance(attributes, str | os.PathLike):
                attributes = current_session().locate(attributes)
            source = source.with_attributes(attributes)
        if group_by not in (None, "", "None"):
            source = source.with_groups(group_by)
        if not values.is_unset(maximize):
            source = source.with_direction(values.truth("maximize", maximize))
        if source is not runs.source or builder is not self._builder:
            runs = runs.single("Another output builder or way of reading needs").of(source)
        if not values.is_unset(timeout):
            runs = runs.under(values.seconds("timeout", timeout))
        return Results(runs, self._own, builder)

    def rename(self, names: Mapping[str, str]) -> "Results":
        """Give configurations new names, which every table, plot and note follows.

        Args:
            names: From the present name to the new one, which may be `Latex(...)`.
        """
        names = values.structured(names)
        if not isinstance(names, Mapping):
            raise UsageError(f"names is {names!r}. Give a mapping from old name to new name.")
        renamed = self._runs.renamed({str(old): new for old, new in names.items()})
        return Results(renamed, self._own, self._builder)

    def select(
        self, configurations: Iterable[str] | None = None, groups: Iterable[object] | None = None
    ) -> "Results":
        """Only these configurations and groups, in this order.

        Args:
            configurations: Their names; by default all.
            groups: Their names; by default all.
        """
        return Results(self._runs.select(configurations, groups), self._own, self._builder)

    def run(self, instance: object, configuration: str, repetition: int = 1) -> Run:
        """One run, with its command, output, costs and kept files.

        Args:
            instance: Its name, as in `runs`.
            configuration: Its name.
            repetition: Counted from 1.
        """
        return self._runs.run(instance, configuration, repetition)

    def errors(self, *, limit: int | None = None) -> pd.DataFrame:
        """The runs that ended in an error or without an answer, each with what it said last.

        Args:
            limit: The most runs to list; by default all.
        """
        return list_errors(self._runs.frame, self._runs.source, limit)


def results_of(source: Source, defaults: Defaults | None = None) -> Results:
    return Results(judge(source), own_table(source, defaults))


# These are the package's way into `Results`, whose every public name is a promise to users.
def runs_of(results: Results) -> Runs:
    return results._runs


def on_instances(results: Results, names: list[str]) -> Results:
    return Results(results._runs.narrowed({"instance": names}), results._own, results._builder)


def values_of(results: Results) -> GivenValues:
    return results._values
