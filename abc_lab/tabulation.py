"""The part of `Results` that builds values and tables."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import pandas as pd

from abc_lab.analysis.basis import is_race_sample
from abc_lab.conclusions import note_saved_tables
from abc_lab.definition import values
from abc_lab.errors import UsageError, unknown_name
from abc_lab.notes import Note, as_notes, texts
from abc_lab.report.display.export import save_frame
from abc_lab.report.display.html import html_of
from abc_lab.report.display.latex_text import draw_macros
from abc_lab.report.display.saving import save_text
from abc_lab.report.macros import quoted_numbers
from abc_lab.report.migration.scripts import is_script, script_aggregation
from abc_lab.report.tables.aggregation import (
    NO_SPREAD_OF_CODE,
    aggregate,
    stored_aggregation,
    terms_of,
)
from abc_lab.report.tables.builders import Builder, resolve_builder
from abc_lab.report.tables.computed import Computed
from abc_lab.report.tables.defaults import Defaults, as_builder, code_name, name_in_words
from abc_lab.report.tables.instances import InstanceTable, instance_table
from abc_lab.report.tables.table import Table, content_of, table_of
from abc_lab.results.arrays import flag
from abc_lab.results.judge import Runs
from abc_lab.results.source import GivenValues, Source
from abc_lab.session import current_session

if TYPE_CHECKING:
    from abc_lab.result_set import Results

_NAMES = ["instance", "group", "configuration"]
_COLUMNS = [*_NAMES, "repetition", "status", "answer", "solved", "exit_code", "wall_time"]
_COLUMNS += ["cpu_time", "memory", "host", "cpu_model", "wrong", "limit", "source_status"]
_OUTCOMES = ("status", "answer", "solved", "wrong", "limit", "wall_time", "cpu_time")


@dataclass(frozen=True)
class OwnTable:
    """How a source is tabulated unless the user says otherwise."""

    reading: tuple[str, str]  # what its groups are, and its clock
    output_builder: Builder
    aggregation: Any = None
    values: GivenValues | None = None
    computed: Computed | None = None
    notes: list[Note] = field(default_factory=list)


def own_table(source: Source, defaults: Defaults | None) -> OwnTable:
    own = partial(OwnTable, (source.grouped_by, source.clock))
    if source.submission is None:
        return own(resolve_builder("time"), source.aggregation, source.values)
    reading = source.submission.header.reading
    stored = reading.output_builder, reading.aggregation
    has_code = any(map(code_name, stored))
    computed = Computed(source.submission, source.identities()) if has_code else None
    if defaults and (defaults.stored_builder, defaults.stored_aggregation) == stored:
        return own(as_builder(defaults.output_builder), defaults.aggregation, None, computed)
    # A stranger's folder may name anything, and only our own aggregations may come of it.
    how = reading.aggregation
    how = how if code_name(how) else stored_aggregation(how)
    if not (computed and computed.builder_name):
        return own(resolve_builder(reading.output_builder), how, None, computed)
    said: list[str] = []
    given = computed.load_values(said)
    notes = [Note("builder", text) for text in said]
    return own(resolve_builder("time"), how if given else None, given, computed, notes)


def run_rows(runs: Runs, given: GivenValues, *, for_file: bool = False) -> pd.DataFrame:
    """In a file, which is read again by its columns' names, no value replaces an outcome."""
    frame, built = runs.frame, given.frame
    facts = frame[[name for name in _COLUMNS if name in frame]]
    as_text = dict.fromkeys(facts.select_dtypes("category"), "str")
    if given.aggregation.get("solved") == "sum":
        built = built.drop(columns="solved")  # the stock builder's, which is the fact itself
    if for_file and frame["objective"].notna().any():
        # As text, since a float holds neither several levels nor more than 15 digits.
        facts = facts.assign(exact_cost=frame["objective"].astype("str"))
        if (higher := flag(frame, "maximize")).any():
            facts = facts.assign(higher_cost_is_better=higher)
    if for_file and is_race_sample(runs):
        facts = facts.assign(**{f"race_{name}": term for name, term in (runs.race or {}).items()})
    if for_file:
        built = built.rename(columns={name: f"{name}_value" for name in _OUTCOMES})
    rows = facts.astype({**as_text, "exit_code": "Int64"}).assign(**built)
    if not frame["entered"].all():
        rows, frame = rows[frame["entered"]], frame[frame["entered"]]
    # In the order of the groups, which a saved file can then give back.
    groups = frame["group"].cat.codes
    if not groups.is_monotonic_increasing:
        rows = rows.take(groups.to_numpy().argsort(kind="stable"))
    return rows.reset_index(drop=True)


class Tabulation:
    def __init__(self, runs: Runs, own: OwnTable, builder: Builder | None = None) -> None:
        self._runs, self._own, self._builder = runs, own, builder

    @cached_property
    def notes(self) -> list[str]:
        """What a reader must know of these runs. Every table repeats it."""
        return texts(self._notes)

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row per run: its facts, then the output builder's values."""
        return run_rows(self._runs, self._values)

    def instance_table(self, *, on_error: str = "charge") -> pd.DataFrame:
        """A row per instance, with the repetitions averaged.

        Args:
            on_error: "charge" a failed run the limit, or "drop" its instance.
        """
        instances = self._instances(on_error)
        instances.frame.attrs["notes"] = [*self.notes, *texts(instances.notes)]
        return instances.frame

    def aggregate(
        self,
        aggregation: str | Mapping[str, object] | Callable[..., object] | None = None,
        *,
        totals: bool = False,
        on_error: str = "charge",
        spread: str | None = None,
        baseline: str | None = None,
    ) -> Table:
        """The table, with a row per group.

        Args:
            aggregation: A name such as "median", a mapping from value to name or function, a
                function of a group's rows, or an ABC script. By default the benchmark's own.
            totals: Whether to add a row for all instances.
            on_error: "charge" a failed run the limit, or "drop" its instance for all.
            spread: "ci" (95%), "sd" or "range" over repetitions. It adds values such as
                `time_low` and `time_high`, shown as 1.23 ± 0.04.
            baseline: A configuration. It adds the value `speedup`, with a 95% interval.
        """
        given: dict[str, Any] = {"aggregation": aggregation, "spread": spread, "baseline": baseline}
        given = {name: each for name, each in given.items() if not values.is_unset(each)}
        aggregation = values.structured(given.get("aggregation"))
        spread, baseline = given.get("spread"), given.get("baseline")
        source = self._runs.source
        notes: list[Note | str] = [*self._notes]
        as_defined = not given and not totals and on_error == "charge"
        if source.table is not None and as_defined:
            return source.table
        computed = self._computed if as_defined else None
        if aggregation is None and self._builder is None:
            aggregation = self._own.aggregation
        if absent_code := code_name(aggregation):
            if stored := computed and computed.load_table():
                return stored
            aggregation = computed = None
            notes.append(f"The aggregation {absent_code} is code, so the default stands in.")
        instances = self._instances(on_error)
        if is_script(aggregation):
            if given.keys() - {"aggregation"}:
                raise UsageError(NO_SPREAD_OF_CODE)
            table = self._by_script(aggregation, instances)
        else:
            table = aggregate(
                instances,
                aggregation,
                default=self._values.aggregation,
                totals=totals,
                spread=spread,
                baseline=None if baseline is None else str(baseline),
                name=self._runs.name,
            )
        content = content_of(table)
        variant = self._variant(given, on_error)
        table = table_of(
            replace(content, notes=as_notes([*notes, *content.notes]), variant=variant)
        )
        if computed and computed.aggregation_name:
            computed.save_table(table)
        return table

    def save(self, folder: str | os.PathLike[str] | None = None) -> list[Path]:
        """Write runs.csv, instances.csv and table.csv, .dat and .tex; by default in output_dir.

        Args:
            folder: Where to write them. Results that come from a file need one.
        """
        if folder is None and current_session().read_only:
            return []
        if folder is None and not (
            self._runs.source.provenance and os.path.isdir(self._runs.source.path or "")
        ):
            raise UsageError("These results come from a file. Name a folder to save them in.")
        target = Path(folder or self._runs.source.path or "")
        table = self.aggregate()
        save_frame(run_rows(self._runs, self._values, for_file=True), target / "runs.csv")
        instances = self._instances("charge")
        named = instances.frame.set_index(instances.groups.astype("str"), append=True)
        save_frame(named, target / "instances.csv")
        tables = [target / f"table.{suffix}" for suffix in ("csv", "dat", "tex")]
        for path in tables:
            table.save(path)
        source = self._runs.source
        if source.submission and target.absolute() == source.submission.folder.root:
            note_saved_tables(source.submission, int((source.facts["status"] != "pending").sum()))
        return [target / "runs.csv", target / "instances.csv", *tables]

    def save_macros(
        self,
        path: str | os.PathLike[str],
        *,
        baseline: str | None = None,
        best_known: Mapping[str, object] | str | os.PathLike[str] | None = None,
        digits: int | None = None,
        command: str = "result",
    ) -> None:
        r"""Write the numbers that a text quotes as LaTeX macros, such as `\result{new}{solved}`.

        `\result{}{instances}` is about the experiment, and `\groupresult{GROUP}{new}{par2}` about
        a group. A name that is unknown, or whose number is n/a, is a LaTeX error.

        Args:
            path: The .tex file to write, for `\input`.
            baseline: What `speedup`, `p` and `finding` compare with. By default the first.
            best_known: The best known costs, as for `quality`.
            digits: The number of decimals; usually two.
            command: The macro's name, so that one paper can quote several experiments.
        """
        runs = self._runs.single("Macros need")
        baseline = runs.configurations[0] if baseline is None else str(baseline)
        if baseline not in runs.configurations:
            raise UsageError(unknown_name("baseline", baseline, runs.configurations))
        numbers = quoted_numbers(cast("Results", self), runs, baseline, best_known, digits)
        save_text(draw_macros(numbers, command), path)

    def __repr__(self) -> str:
        return repr(self.aggregate())

    def _repr_html_(self) -> str:
        return html_of(self.aggregate())

    @property
    def _notes(self) -> list[Note]:
        return [*self._runs.notes, *self._own.notes]

    @property
    def _computed(self) -> Computed | None:
        """What is stored holds only for the benchmark as it was defined."""
        return self._own.computed if self._runs.is_as_measured and not self._builder else None

    @cached_property
    def _values(self) -> GivenValues:
        own = self._own
        if own.values and self._builder is None:
            given = self._runs.within_limit(own.values.frame)
            if own.values.further:
                given = resolve_builder("time").build(self._runs).join(given)
            return GivenValues(given, own.values.aggregation)
        builder = self._builder or own.output_builder
        built = builder.build(self._runs)
        if self._computed and builder.stored is None:
            self._computed.save_values(built, builder.aggregation)
        return GivenValues(built, builder.aggregation)

    def _instances(self, on_error: str) -> InstanceTable:
        runs = self._runs.single("This table needs")
        return instance_table(runs, self._values.frame, on_error=on_error)

    def _by_script(self, script: Any, instances: InstanceTable) -> Table:
        runs = self._runs
        current_session().note_file(Path(script).expanduser())
        table = script_aggregation(script, instances, timeout=runs.timeout, name=runs.name)
        return table_of(replace(content_of(table), terms=terms_of(runs)))

    def _variant(self, given: dict[str, Any], on_error: str) -> tuple[str, ...]:
        """Words for how a table departs from the default one, so that its label is its own."""
        runs, builder = self._runs, self._builder
        words = []
        if builder and builder != self._own.output_builder:
            words += [part.name for part in builder.parts]
        own = self._own.reading
        words += [each for each in (runs.grouped_by, runs.clock) if each not in own]
        for kind, names in runs.chosen.items():
            if len(names) < len(runs.source.facts[kind].cat.categories):
                words += [f"only {' '.join(sorted(names))}"]
        words += [f"{runs.timeout:g}s"] if runs.is_lowered else []
        words += [
            f"{'vs ' if name == 'baseline' else ''}{name_in_words(each)}"
            for name, each in given.items()
        ]
        words += [] if on_error == "charge" else [on_error]
        return tuple(dict.fromkeys(words))
