"""The statistics that `Results` offers."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

import pandas as pd

from abc_lab.analysis.basis import clock_note, stored_race
from abc_lab.analysis.changes import (
    ChangeRule,
    Changes,
    hardware_differences,
    judged_by_script,
    limit_differences,
    table_changes,
)
from abc_lab.analysis.comparison import Comparison
from abc_lab.analysis.effects import effects
from abc_lab.analysis.quality import best_costs, quality
from abc_lab.analysis.race import Race
from abc_lab.analysis.race_order import RaceTerms
from abc_lab.analysis.ranking import Pairwise
from abc_lab.analysis.run_changes import run_changes
from abc_lab.analysis.scores import scores
from abc_lab.errors import UsageError
from abc_lab.results.importers.attributes import normalise_best_known, read_best_known
from abc_lab.results.importers.files import StrPath
from abc_lab.results.judge import Runs
from abc_lab.session import current_session
from abc_lab.warning import warn
from abc_lab.wording import listed

if TYPE_CHECKING:
    from abc_lab.report.tables.table import Table

BestKnown: TypeAlias = Mapping[str, object] | pd.Series | StrPath


class Statistics:
    """The part of `Results` that scores, tests, ranks and finds regressions."""

    _runs: Runs

    if TYPE_CHECKING:

        def aggregate(self) -> Table: ...

    def scores(self, k: float = 2, *, alpha: float = 0.05, seed: int = 1) -> pd.DataFrame:
        """Solved, PAR-k and more by configuration, with a row for the virtual best solver.

        Args:
            k: An unsolved run is charged k times the limit.
            alpha: The bootstrap intervals over instances are at 1 - alpha.
            seed: What they are drawn from.
        """
        return scores(self._countable_runs("Scores need"), k, alpha=alpha, seed=seed)

    def effects(self, k: float = 2, *, alpha: float = 0.05, seed: int = 1) -> pd.DataFrame:
        """Solved and PAR-k by option and value of a grid, and what each gains or loses.

        Args:
            k: An unsolved run is charged k times the limit.
            alpha: The bootstrap intervals over instances are at 1 - alpha.
            seed: What they are drawn from.
        """
        runs = self._countable_runs("Effects need").with_times()
        return effects(runs, k, alpha=alpha, seed=seed)

    def quality(self, best_known: BestKnown | None = None) -> pd.DataFrame:
        """How good each configuration's solutions are: score, gap, primal_integral, best, borda.

        Args:
            best_known: Costs by instance, or a sheet with the columns instance and best_known.
        """
        return quality(self._runs, best_known_costs(best_known))

    def best_costs(self, best_known: BestKnown | None = None) -> pd.DataFrame:
        """By instance: the best cost of any run, who reached it, and whether it is an improvement.

        Args:
            best_known: Costs by instance, or a sheet with the columns instance and best_known.
        """
        return best_costs(self._runs, best_known_costs(best_known))

    def compare(
        self,
        first: str | None = None,
        second: str | None = None,
        *,
        value: str = "time",
        min_time: float = 0.1,
        alpha: float = 0.05,
    ) -> Comparison:
        """Test whether one of two configurations is faster, or finds better solutions.

        Args:
            first: One configuration. By default, the first two are taken.
            second: The other.
            value: time, or cost, where no solution is worse than any.
            min_time: Instances on which every run takes fewer seconds are dropped. Not for costs.
            alpha: The significance level.
        """
        runs = self._runs.single("A test needs")
        first, second = _two_of(runs.configurations, first, second)
        return Comparison(runs, first, second, value=value, min_time=min_time, alpha=alpha)

    def pairwise(
        self, *, value: str = "time", min_time: float = 0.1, alpha: float = 0.05
    ) -> Pairwise:
        """Compare every two configurations: the matrices behind `rank`.

        Args:
            value: time, or cost, where no solution is worse than any.
            min_time: Instances on which every run takes fewer seconds are dropped. Not for costs.
            alpha: The significance level.
        """
        runs = self._runs.single("Pairwise tests need")
        return Pairwise(runs, value=value, min_time=min_time, alpha=alpha)

    def rank(
        self, *, value: str = "time", min_time: float = 0.1, alpha: float = 0.05
    ) -> pd.DataFrame:
        """The Kendall-Wei ranking, best first, with ties and cycles marked.

        Args:
            value: time, or cost, where no solution is worse than any.
            min_time: Instances on which every run takes fewer seconds are dropped. Not for costs.
            alpha: The significance level.
        """
        runs = self._countable_runs("A ranking needs")
        return Pairwise(runs, value=value, min_time=min_time, alpha=alpha).ranking()

    def race(
        self, k: float | None = None, alpha: float | None = None, seed: int | None = None
    ) -> Race:
        """Who has the lowest PAR-k, from as few instances as it takes. Complete runs are replayed.

        What is not given is taken from the stored race, if there is one.

        Args:
            k: An unsolved run is charged k times the limit. Otherwise 2.
            alpha: The most that the best configuration risks dropping out. Otherwise 0.05.
            seed: What orders the instances. Otherwise 1.
        """
        runs = self._countable_runs("A race needs")
        named: dict[str, Any] = {"k": k, "alpha": alpha, "seed": seed}
        given = {name: value for name, value in named.items() if value is not None}
        return Race(runs, replace(stored_race(runs) or RaceTerms(), **given))

    def changes_from(
        self,
        reference: "Statistics",
        *,
        min_percent: float = 10,
        min_seconds: float = 5,
        min_cost_percent: float = 5,
        rule: Callable[[float, float], bool] | StrPath | None = None,
        alpha: float = 0.05,
    ) -> Changes:
        """Find regressions and improvements against earlier results, matched by name.

        Args:
            reference: The earlier results.
            min_percent: A change in time counts from this share of the earlier time,
            min_seconds: and from this many seconds.
            min_cost_percent: A change in cost counts from this share of the earlier cost.
            rule: In place of the thresholds on time, a function of the old and the new time,
                or the path of an ABC comparison script.
            alpha: With repetitions, the chance that luck alone raises any alarm.
        """
        if not isinstance(reference, Statistics):
            raise UsageError(
                f"The reference is {reference!r}, not results. Pass read_results(path)."
            )
        function = rule if callable(rule) else None
        thresholds = ChangeRule(min_percent, min_seconds, function, min_cost_percent)
        if not (rule is None or callable(rule) or isinstance(rule, str | os.PathLike)):
            raise UsageError(f"rule is {rule!r}. Give a function, or the path of a script.")
        cautions = []
        new, old = self._runs, reference._runs
        if new.source.table is None and old.source.table is None:
            old = old.of(old.source.with_clock(new.clock.removesuffix("_time")))
            changes = run_changes(new.frame, old.frame, thresholds, alpha)
            changes.notes.extend([clock_note(new).text] if new.timed else [])
            cautions += limit_differences(new.limits, old.limits)
            cautions += hardware_differences(new.frame, old.frame)
        else:
            changes = table_changes(self.aggregate(), reference.aggregate(), thresholds)
        if isinstance(rule, str | os.PathLike):
            from abc_lab.report.migration.scripts import run_comparison_script

            verdict = run_comparison_script(rule, self.aggregate(), reference.aggregate())
            changes = judged_by_script(changes, os.fspath(rule), *verdict)
        changes.notes.extend(cautions)
        if not changes.compared:
            cautions.append(f"{changes.summary} Results are matched by name.")
        for caution in cautions:
            warn(caution)
        return changes

    def _countable_runs(self, who_needs: str) -> Runs:
        runs = self._runs.single(who_needs).frame
        if "partly_solved" in runs and len(mixed := runs["instance"][runs["partly_solved"]]):
            raise UsageError(
                f"{who_needs} to count solved runs, and this instance table averages them with "
                f"timeouts, as on {mixed.iloc[0]}. Read runs.csv instead."
            )
        return self._runs


def best_known_costs(given: BestKnown | None) -> dict[str, str] | None:
    if given is None:
        return None
    if isinstance(given, str | os.PathLike):
        return read_best_known(current_session().locate(given))
    if not isinstance(given, Mapping | pd.Series):
        raise UsageError(
            f"best_known is a {type(given).__name__}. Give a mapping from instance to cost, "
            "or the path of a sheet."
        )
    return normalise_best_known(dict(given.items()))


def _two_of(names: list[str], *given: object) -> list[str]:
    """Fill in the sides that were not named. papermill hands over the name "1" as a number."""
    others = (name for name in names if name not in [str(each) for each in given])
    chosen = [next(others, None) if each is None else str(each) for each in given]
    if None in chosen:
        raise UsageError(f"A test needs two configurations, and there is only {listed(names)}.")
    return list(map(str, chosen))
