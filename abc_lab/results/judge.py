"""The one judge. Whatever shows or counts runs takes its `Runs`, so no two can disagree."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd

from abc_lab.definition.attributes import attribute_frame
from abc_lab.errors import UsageError, unknown_name, warn
from abc_lab.notes import RUNS, Note, notes_on
from abc_lab.results import costs, interference, limits, solving
from abc_lab.results.arrays import flag, is_among
from abc_lab.results.finished import Finished, finished
from abc_lab.results.run import Run, each_run
from abc_lab.results.source import LIMIT_OF, Source
from abc_lab.results.wrong import Findings, find_wrong
from abc_lab.wording import by_configuration


@dataclass(frozen=True, eq=False)
class Runs:
    """Judged runs.

    `frame` has a row per run, labelled by its row in the source. To the source's facts it adds
    `limit`, `wrong`, `solved`, `disturbed` and `time`: the measured time of a solved run, and the
    limit of any other. `cut` marks a run that went past a limit lower than its own, whose log says
    too much. `objective` is the cost within the limit, and `maximize` says that a higher one is
    better. A run that was not `entered` is pending.
    """

    source: Source
    frame: pd.DataFrame
    timeout: float
    answers: Findings  # over all configurations, whichever are chosen
    chosen: dict[str, list[str]] = field(default_factory=dict)  # names, by their column

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def clock(self) -> str:
        """The column that `time` comes from: wall_time or cpu_time."""
        return self.source.clock

    @property
    def limits(self) -> dict[str, Any]:
        return {**self.source.limits, LIMIT_OF[self.clock]: self.timeout}

    @property
    def maximize(self) -> bool:
        return self.better_cost == "higher"

    @property
    def better_cost(self) -> str:
        if not (higher := costs.maximized(self.frame)).any():
            return "lower"
        return "higher" if higher.all() else "lower or, where maximised, higher"

    @property
    def timed(self) -> bool:
        return self.source.timed

    @property
    def race(self) -> dict[str, Any] | None:
        return self.source.race

    @property
    def grouped_by(self) -> str:
        return self.source.grouped_by

    @property
    def options(self) -> dict[str, dict[str, Any]]:
        """The values of a grid's options, for the configurations that have any."""
        known = self.source.options
        return {name: known[name] for name in self.configurations if known.get(name)}

    @cached_property
    def attributes(self) -> pd.DataFrame:
        """By instance."""
        whole = attribute_frame(self.source.attributes, self.source.instances)
        return whole.loc[self.frame["instance"].cat.categories].rename_axis("instance")

    @property
    def order(self) -> dict[str, int]:
        """Each configuration's position in the source, which selecting and renaming keep."""
        names, labels = self.source.facts["configuration"].cat.categories, self.source.labels
        return {labels.get(name, name): position for position, name in enumerate(names)}

    @property
    def configurations(self) -> list[str]:
        return self.frame["configuration"].cat.categories.tolist()

    @property
    def is_lowered(self) -> bool:
        return self.timeout < self.source.timeout

    @property
    def is_as_measured(self) -> bool:
        return not (self.chosen or self.is_lowered or self.source.is_edited)

    @cached_property
    def notes(self) -> list[Note]:
        source, frame = self.source, self.frame
        notes = notes_on([*source.notes, *self.answers.notes], self.configurations)
        notes += solving.expectation_notes(frame, source)
        notes += costs.notes(frame)
        notes += interference.notes(frame)
        notes += self._notes_on_stopping()
        if self.is_lowered:
            had = f"the runs had {self.source.timeout:g} s"
            notes.append(Note("lowered", f"Read under a timeout of {self.timeout:g} s; {had}."))
        models = self.frame["cpu_model"].dropna().unique()
        if len(models) > 1:
            wording = (
                f"These runs were measured on {len(models)} CPU models ({', '.join(models[:5])}), "
                "so their times are not comparable."
            )
            notes.append(
                Note("cpu models", wording, brief=f"Measured on {len(models)} CPU models.")
            )
            remedy = " Submit with cpu_model= to require one." if self.source.provenance else ""
            warn(wording + remedy)
        return [*notes, *solving.notes(frame, source)]

    def _notes_on_stopping(self) -> Iterator[Note]:
        frame, cpu_limit = self.frame, self.source.limits.get("cpu_timeout")
        if self.race and (frame["status"] == "pending").any():
            finding = "These runs are the sample of a race, which is stopped by its outcome"
            remedy = "so they favour whoever leads. Submit without race to make the rest"
            yield Note("race", f"{finding}, {remedy}.", brief=f"{finding}.")
        if self.clock == "wall_time" and cpu_limit and cpu_limit < self.timeout:
            charged = f"{RUNS} had only {cpu_limit:g} s of CPU time, and an unsolved run is charged"
            charged += f" the {self.timeout:g} s of wall time"
            if runs := by_configuration(frame, ~frame["solved"] & (frame["status"] != "pending")):
                remedy = "To measure and charge CPU time, set clock='cpu'"
                yield Note("other clock", f"{charged}. {remedy}.", runs, f"{charged}.")

    def of(self, source: Source) -> "Runs":
        """The same choice, from an edited source."""
        if source is self.source:
            return self
        chosen = dict(self.chosen)
        if "group" in chosen and not source.facts["group"].equals(self.source.facts["group"]):
            del chosen["group"]
            chosen["instance"] = self.frame["instance"].cat.categories.tolist()
        if "configuration" in chosen:
            old, new = (
                each.facts["configuration"].cat.categories for each in (self.source, source)
            )
            chosen["configuration"] = new[old.get_indexer(chosen["configuration"])].tolist()
        lower = min(self.timeout, source.timeout) if self.is_lowered else None
        return judge(source, lower).narrowed(chosen)

    def renamed(self, names: Mapping[str, str]) -> "Runs":
        known = self.single("Renaming needs").configurations
        if unknown := [name for name in names if name not in known]:
            raise UsageError(unknown_name("configuration", unknown[0], known))
        return self.of(self.source.with_names(names))

    def under(self, timeout: float) -> "Runs":
        """The same runs, as a lower limit would have ended them."""
        if timeout > self.source.timeout:
            raise UsageError(
                f"These runs had {self.source.timeout:g} s, so they cannot be read under "
                f"{timeout:g} s. Submit again with the higher timeout, which repeats only the "
                "timeouts."
            )
        if timeout == self.timeout:
            return self
        self.single("Another output builder or timeout needs").with_times()
        return judge(self.source, timeout).narrowed(self.chosen)

    def select(
        self, configurations: Iterable[str] | None = None, groups: Iterable[object] | None = None
    ) -> "Runs":
        frame = self.single("Selecting needs").frame
        chosen = {}
        for kind, given in (("configuration", configurations), ("group", groups)):
            if given is not None:
                names = [given] if isinstance(given, str) else list(dict.fromkeys(map(str, given)))
                valid = frame[kind].cat.categories
                if unknown := [name for name in names or [""] if name not in valid]:
                    raise UsageError(unknown_name(kind, unknown[0], valid))
                chosen[kind] = names
        return self.narrowed(chosen)

    def narrowed(self, chosen: dict[str, list[str]]) -> "Runs":
        frame = self.frame
        for kind, names in chosen.items():
            frame = frame[frame[kind].isin(names)]
            frame[kind] = frame[kind].cat.set_categories(names)
            frame["instance"] = frame["instance"].cat.remove_unused_categories()
            if kind == "instance":
                frame["group"] = frame["group"].cat.remove_unused_categories()
        return replace(self, frame=frame, chosen=self.chosen | chosen)

    def within_limit(self, values: pd.DataFrame) -> pd.DataFrame:
        """Stored or imported builder columns, for these runs and without what was cut off."""
        values = values.loc[self.frame.index]
        # A folder's values were computed under its limits. A file's may go beyond its own.
        stale = self.is_lowered or (self.source.submission is None and self.frame["cut"].any())
        if stale:
            values = limits.values_under_limit(values, self.frame)
        if self.source.submission is None and self.source.is_edited and "time" in values:
            values = values.assign(time=self.frame["time"])  # the file's may be another clock's
        return values

    def with_times(self) -> "Runs":
        if not self.timed:
            raise UsageError(f"{self.name} has costs but no times. Use quality(), or value='cost'.")
        return self

    def single(self, who_needs: str) -> "Runs":
        """These runs, unless the source has nothing but its aggregated table."""
        if self.source.table is not None:
            raise UsageError(
                f"{who_needs} single runs, and {self.name} is an aggregated table. "
                "Read the per-instance results instead."
            )
        return self

    def finished(self, configurations: Sequence[str] | None = None) -> Finished:
        """What statistics and plots rest on: the instances with no pending run, as arrays."""
        return finished(self.frame, self.notes, configurations)

    def run(self, instance: object, configuration: str, repetition: int = 1) -> Run:
        frame = self.single("Looking at a run needs").frame
        wanted = frame["repetition"] == repetition
        for kind, name in (("instance", str(instance)), ("configuration", configuration)):
            if name not in frame[kind].cat.categories:
                raise UsageError(unknown_name(kind, name, frame[kind].cat.categories[:1000]))
            wanted &= frame[kind] == name
        if not wanted.any():
            raise UsageError(f"{instance} has no repetition {repetition!r}. They count from 1.")
        return self.run_at(wanted.idxmax())

    def run_at(self, row: int) -> Run:
        source = self.source
        facts = self.frame.loc[[row]]
        facts = facts.assign(
            command=source.command(row),
            verify_output=source.verify_output(row),
            reason=source.error_reason(row) if facts["status"][row] == "error" else None,
        )
        return next(each_run(facts, source.read_output, source.read_files))

    def trajectory(self, row: int) -> costs.Points | None:
        """Seconds and cost text, within the limit. None if the run has a cost, but no times."""
        points = costs.points_in(self.frame["costs"][row]) if "costs" in self.frame else []
        return points if points or pd.isna(self.frame["objective"][row]) else None


def judge(source: Source, timeout: float | None = None) -> Runs:
    timeout = timeout or source.timeout
    frame = source.facts.copy(deep=False)
    frame["entered"] = flag(frame, "entered", True)
    frame["maximize"] = source.maximized()[frame["instance"].cat.codes.to_numpy()]
    checks = solving.checks_of_scripts(frame, source)
    if len(checks):
        unfinished = frame.index.isin(solving.incomplete_scripts(frame, checks))
        frame["answer"] = frame["answer"].mask(unfinished, "unknown")
    claimed = frame["status"]
    limits.apply_timeout(frame, source.clock, timeout, lowered=timeout < source.timeout)
    # A lower limit hides no wrong answer.
    answers = find_wrong(
        frame.assign(status=claimed),
        source.expected,
        same_problem=source.same_problem,
        checks=checks,
    )
    frame["wrong"] = answers.wrong | flag(frame, "wrong")
    answered = flag(frame, "solved") if "solved" in frame else solving.answered(frame, source)
    frame["solved"] = is_among(frame["status"], "ok") & answered & ~frame["wrong"]
    frame["time"] = limits.charged(frame[source.clock], frame)
    frame["disturbed"] = interference.disturbed(frame, source.clock)
    if frame["cut"].any():
        frame["answer"] = frame["answer"].mask(frame["cut"])
    costs.apply_limit(frame, source.clock)
    return Runs(source, frame, timeout, answers)
