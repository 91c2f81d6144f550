"""Results: the runs of an experiment, and all that can be made of them."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import pandas as pd

from abc_lab.analysis import basis, changes
from abc_lab.analysis.changes import ChangeRule, Changes
from abc_lab.analysis.comparison import Comparison, Pairwise
from abc_lab.analysis.costs import best_costs, quality
from abc_lab.analysis.race import Race
from abc_lab.analysis.scores import effects, portfolios, scores
from abc_lab.backends.racing import RaceTerms
from abc_lab.definition import values
from abc_lab.definition.answers import read_answers
from abc_lab.definition.attributes import GroupBy
from abc_lab.definition.files import StrPath
from abc_lab.errors import UsageError, unknown_name, warn
from abc_lab.notes import Note, texts
from abc_lab.overview import html_of
from abc_lab.report.macros import quoted_numbers
from abc_lab.report.tables.abc_scripts import is_script, run_comparison_script, script_aggregation
from abc_lab.report.tables.aggregation import (
    NO_SPREAD_OF_CODE,
    aggregate,
    stored_aggregation,
    terms_of,
)
from abc_lab.report.tables.builders import Builder, outcome_table, resolve_builder, with_added
from abc_lab.report.tables.defaults import (
    Computed,
    Defaults,
    OutputBuilder,
    as_builder,
    code_name,
    name_in_words,
)
from abc_lab.report.tables.export import save_frame
from abc_lab.report.tables.instances import InstanceTable, instance_table
from abc_lab.report.tables.latex import draw_macros
from abc_lab.report.tables.table import Table, changed
from abc_lab.results.arrays import flag
from abc_lab.results.costs import parse_value
from abc_lab.results.expected import normalise_best_known, read_best_known
from abc_lab.results.judge import Runs, judge
from abc_lab.results.run import Run, list_errors
from abc_lab.results.source import GivenValues, Source
from abc_lab.results.wrong import AnswerCheck
from abc_lab.store.files import save_text, write_json
from abc_lab.store.saving import save_files
from abc_lab.store.session import current_session
from abc_lab.wording import listed

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

BestKnown: TypeAlias = Mapping[str, object] | pd.Series | StrPath

_NAMES = ["instance", "group", "configuration"]
_COLUMNS = [*_NAMES, "repetition", "status", "answer", "solved", "exit_code", "wall_time"]
_COLUMNS += ["cpu_time", "memory", "host", "cpu_model", "wrong", "limit", "source_status"]
_COLUMNS += ["checked", "answer_value"]
_OUTCOMES = ("status", "answer", "solved", "wrong", "limit", "wall_time", "cpu_time", "clock")


@dataclass(frozen=True)
class OwnTable:
    """How a source is tabulated unless the user says otherwise."""

    reading: tuple[str, str]  # what its groups are, and its clock
    output_builder: Builder
    aggregation: Any = None
    values: GivenValues | None = None
    computed: Computed | None = None
    notes: list[Note] = field(default_factory=list)
    added: tuple[Builder, ...] = ()  # by `reread(add=...)`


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
    if not runs.timed:  # A file of costs has no limit, as it has no times.
        facts = facts.assign(limit=frame["limit"].where(frame["time"].notna()))
    as_text = dict.fromkeys(facts.select_dtypes("category"), "str")
    if given.aggregation.get("solved") == "sum":
        built = built.drop(columns="solved")  # the stock builder's, which is the fact itself
    if for_file:
        facts = facts.assign(**_for_reading_again(runs))
        built = built.rename(columns={name: f"{name}_value" for name in _OUTCOMES})
    rows = facts.astype({**as_text, "exit_code": "Int64"}).assign(**built)
    if "answer_value" in rows and not for_file:
        rows["answer_value"] = rows["answer_value"].map(parse_value, na_action="ignore")
    if not frame["entered"].all():
        rows, frame = rows[frame["entered"]], frame[frame["entered"]]
    # In the order of the groups, which a saved file can then give back.
    groups = frame["group"].cat.codes
    if not groups.is_monotonic_increasing:
        rows = rows.take(groups.to_numpy().argsort(kind="stable"))
    return rows.reset_index(drop=True)


def _for_reading_again(runs: Runs) -> dict[str, Any]:
    """The columns that a file needs to give the same numbers."""
    frame, columns = runs.frame, {}
    if frame["objective"].notna().any():
        # As text, since a float holds neither several levels nor more than 15 digits.
        columns["exact_cost"] = frame["objective"].astype("str")
        if flag(frame, "maximize").any():
            columns["higher_cost_is_better"] = frame["maximize"]
    if "tolerance" in frame and frame.filter(["objective", "answer_value"]).notna().any(axis=None):
        columns["relative_tolerance"] = frame["tolerance"]
    if runs.race and basis.is_race_sample(runs):
        columns |= {f"race_{name}": term for name, term in runs.race.items()}
    return columns | {"clock": runs.clock.removesuffix("_time")}


class Results:
    """Get them from `Experiment.results` or `read_results`. They are a snapshot.

    Plots leave out each instance with a pending run, and say so. Save one with `savefig`.

    Examples:
        The examples below use these results, of two solvers on four formulas.

        >>> results = read_results("runs.csv", timeout=60)
        >>> results.runs.groupby("configuration", sort=False)["solved"].sum().to_dict()
        {'old': 3, 'new': 4}
    """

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

    @cached_property
    def outcomes(self) -> pd.DataFrame:
        """A row per run, as the explorer lists it: `outcome` is what the run counts as."""
        return outcome_table(self._runs, self._values.frame)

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
        return self._runs.answers

    def reread(
        self,
        output_builder: OutputBuilder | None = None,
        *,
        add: OutputBuilder | None = None,
        timeout: float | str | None = None,
        answers: str | Mapping[str, str] | Callable[[Run], object] | None = None,
        clock: str | None = None,
        attributes: pd.DataFrame | Mapping[str, object] | StrPath | None = None,
        group_by: GroupBy = None,
        maximize: bool | None = None,
        tolerance: float | str | None = None,
    ) -> "Results":
        """The same runs, read in another way. Nothing is run, and what is left out stays as it is.

        Args:
            output_builder: The values of each run, as for `Benchmark`.
            add: A further output builder. The present values and their aggregation stay.
            timeout: A lower limit. Slower runs become timeouts, with the cost that they had then.
            answers: How to tell each run's answer from its log, for all configurations.
            clock: "wall" or "cpu": the time, and the limit, that every number uses.
            attributes: A DataFrame or sheet with a row per instance.
            group_by: "size", "folder", "instance", a column of the attributes, a regular
                expression or a function of the name. "none" makes one group.
            maximize: Whether a higher cost is better, unless an instance or its attribute says.
            tolerance: The relative difference up to which two values or optima agree.

        Examples:
            >>> results.reread(timeout=9).scores()["solved"].to_dict()
            {'old': 2, 'new': 2, 'VBS': 2}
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
            maximize = values.truth("maximize", maximize)
            source = source if maximize == source.maximize else source.edited(maximize=maximize)
        if not values.is_unset(tolerance):
            facts = source.facts.assign(given_tolerance=values.share("tolerance", tolerance))
            source = source.edited(facts=facts)
        if source is not runs.source or builder is not self._builder:
            runs = runs.single("Another output builder or way of reading needs").of(source)
        if not values.is_unset(timeout):
            runs = runs.under(values.seconds("timeout", timeout))
        own = self._own if builder is self._builder else replace(self._own, added=())
        if not values.is_unset(add):
            runs.single("Another output builder needs")
            own = replace(own, added=(*own.added, as_builder(add)), computed=None)
        return Results(runs, own, builder)

    def rename(self, names: Mapping[str, str]) -> "Results":
        """Give configurations new names, which every table, plot and note follows.

        Args:
            names: From the present name to the new one, which may be `Latex(...)`.

        Examples:
            >>> list(results.rename({"new": "Ours"}).scores().index)
            ['old', 'Ours', 'VBS']
        """
        names = values.structured(names)
        if not isinstance(names, Mapping):
            raise UsageError(f"names is {names!r}. Give a mapping from old name to new name.")
        renamed = self._runs.renamed({str(old): new for old, new in names.items()})
        return Results(renamed, self._own, self._builder)

    def select(
        self,
        configurations: Iterable[str] | None = None,
        groups: Iterable[object] | None = None,
        instances: basis.Instances | None = None,
    ) -> "Results":
        """Only these configurations, groups and instances, in this order.

        Args:
            configurations: Their names; by default all.
            groups: Their names; by default all. Unless you name configurations, those go that
                entered none of these groups.
            instances: "solved by all" of those configurations in every repetition, "solved by
                any", a list of names, or a function of the name.
        """
        runs = self._runs.select(configurations, groups)
        if instances is not None:
            runs = basis.on_instances(runs, instances)
        return Results(runs, self._own, self._builder)

    def run(self, instance: object, configuration: str, repetition: int = 1) -> Run:
        """One run, with its command, output, costs and kept files.

        Args:
            instance: Its name, as in `runs`.
            configuration: Its name.
            repetition: Counted from 1.

        Examples:
            >>> results.run("b20.cnf", "old").status
            'timeout'
        """
        return self._runs.run(instance, configuration, repetition)

    def errors(self, *, limit: int | None = None) -> pd.DataFrame:
        """The runs that ended in an error or without an answer, each with what it said last.

        Args:
            limit: The most runs to list; by default all.
        """
        return list_errors(self._runs.frame, self._runs.source, limit)

    # Tables and files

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

        Examples:
            >>> print(results.aggregate("max"))
            runs
            <BLANKLINE>
            ...
            10 (2)    8.00 (0)    3.00 (0)
            20 (2)   60.00 (1)   50.00 (0)
            ...
        """
        given: dict[str, Any] = {"aggregation": aggregation, "spread": spread, "baseline": baseline}
        given = {name: each for name, each in given.items() if not values.is_unset(each)}
        if baseline in self._runs.configurations:  # which may be named "none"
            given["baseline"] = baseline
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
            table = _by_script(aggregation, instances, self._runs)
        else:
            table = aggregate(
                instances,
                aggregation,
                default=self._values.aggregation,
                added=[] if "aggregation" in given else self._added,
                totals=totals,
                spread=spread,
                baseline=None if baseline is None else str(baseline),
                name=self._runs.name,
            )
        variant = self._variant(given, on_error)
        table = changed(table, notes=[*notes, *table.note_data], variant=variant)
        if computed and computed.aggregation_name:
            computed.save_table(table)
        return table

    def save(self, folder: StrPath | None = None) -> list[Path]:
        """Write runs.csv, instances.csv and table.csv, .dat and .tex; by default in output_dir.

        A file that you made or edited stays, and ours goes to a name such as table.new.tex.

        Args:
            folder: Where to write them. Results that come from a file need one.
        """
        source = self._runs.source
        if folder is None and not (source.provenance and os.path.isdir(source.path or "")):
            raise UsageError("These results come from a file. Name a folder to save them in.")
        target = Path(folder or source.path or "")
        table, rows = self.aggregate(), run_rows(self._runs, self._values, for_file=True)
        instances = self._instances("charge")
        named = instances.frame.set_index(instances.groups.astype("str"), append=True)
        named["clock", ""] = self._runs.clock.removesuffix("_time")
        named["limit", ""] = self.timeout
        files: dict[str, Callable[[Path], None]] = {
            "runs.csv": partial(save_frame, rows),
            "instances.csv": partial(save_frame, named),
            **dict.fromkeys(("table.csv", "table.dat", "table.tex"), table.save),
        }
        saved = save_files(target, "results", files)
        if source.submission and target.absolute() == source.submission.folder.root:
            header = source.submission.header
            made = int((source.facts["status"] != "pending").sum())
            shown = {"shown": [header.experiment_id, header.number, made]}  # for `abc-lab status`
            write_json(source.submission.folder.overnight("tables"), shown)
        return saved

    def save_report(self, path: StrPath) -> None:
        """Write one interactive HTML file, with findings, tables, plots and each run's log.

        Args:
            path: The file to write. It needs no server and no network.
        """
        from abc_lab.report.page import report_page

        save_text(report_page(self, self._runs), path)

    def save_macros(
        self,
        path: StrPath,
        *,
        baseline: str | None = None,
        best_known: BestKnown | None = None,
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
        numbers = quoted_numbers(self, runs, baseline, best_known, digits)
        save_text(draw_macros(numbers, command), path)

    # Statistics

    def scores(
        self, k: float = 2, *, alpha: float = 0.05, seed: int = 1, shift: float | None = None
    ) -> pd.DataFrame:
        """Solved, PAR-k and more by configuration, with a row for the virtual best solver.

        Args:
            k: An unsolved run is charged k times the limit.
            alpha: The intervals over instances are at 1 - alpha.
            seed: What they are drawn from.
            shift: Adds the geometric mean time with this shift in seconds, usually 10, as `sgm`,
                and its ratio to the lowest as `sgm_ratio`.

        Examples:
            >>> results.scores()["par"].to_dict()  # old: (4 + 8 + 30 + 2 * 60) / 4
            {'old': 40.5, 'new': 16.0, 'VBS': 16.0}
        """
        return scores(self._countable_runs("Scores need"), k, alpha=alpha, seed=seed, shift=shift)

    def portfolios(self, size: int = 3, k: float = 2) -> pd.DataFrame:
        """By size: the configurations that together have the lowest PAR-k.

        Args:
            size: The largest portfolio.
            k: An unsolved run is charged k times the limit.
        """
        return portfolios(self._countable_runs("Portfolios need"), size, k)

    def effects(self, k: float = 2, *, alpha: float = 0.05, seed: int = 1) -> pd.DataFrame:
        """Solved and PAR-k by option and value of a grid, and what each gains or loses.

        Args:
            k: An unsolved run is charged k times the limit.
            alpha: The intervals over instances are at 1 - alpha.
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
        return Race(runs, replace(basis.stored_race(runs) or RaceTerms(), **given))

    def changes_from(
        self,
        reference: "Results",
        *,
        min_percent: float | None = None,
        min_seconds: float | None = None,
        min_cost_percent: float = 5,
        rule: Callable[[float, float], bool] | StrPath | None = None,
        alpha: float = 0.05,
    ) -> Changes:
        """Find regressions and improvements against earlier results, matched by name.

        Args:
            reference: The earlier results.
            min_percent: A change in time counts from this share of the earlier time, by default 10,
            min_seconds: and from this many seconds: by default 1% of the limit, within 0.05 and 5.
            min_cost_percent: A change in cost counts from this share of the earlier cost.
            rule: In place of the thresholds on time, a function of the old and the new time,
                or the path of an ABC comparison script.
            alpha: The chance that luck alone raises any alarm.
        """
        if not isinstance(reference, Results):
            raise UsageError(f"reference is {reference!r}, not results. Pass read_results(path).")
        function = rule if callable(rule) else None
        bar = ChangeRule(min_percent, min_seconds, function, min_cost_percent, self.timeout)
        if not (rule is None or callable(rule) or isinstance(rule, str | os.PathLike)):
            raise UsageError(f"rule is {rule!r}. Give a function, or the path of a script.")
        cautions: list[str] = []
        new, old = self._runs, reference._runs
        if new.source.table is None and old.source.table is None:
            old = old.of(old.source.with_clock(new.clock.removesuffix("_time")))
            found = changes.find_changes(new.frame, old.frame, bar, alpha)
            found.notes.extend([basis.clock_note(new).text] if new.timed else [])
            cautions += changes.limit_differences(new.limits, old.limits)
            cautions += changes.hardware_differences(new.frame, old.frame)
        else:
            found = changes.table_changes(self.aggregate(), reference.aggregate(), bar, alpha)
        if isinstance(rule, str | os.PathLike):
            verdict = run_comparison_script(rule, self.aggregate(), reference.aggregate())
            found = changes.judged_by_script(found, os.fspath(rule), *verdict)
        found.notes.extend(cautions)
        if not found.compared:
            cautions.append(f"{found.summary} Results are matched by name.")
        for caution in cautions:
            warn(caution)
        return found

    # Plots and the explorer, which load their libraries when they are called

    def explore(self) -> None:
        """Show the explorer: table, runs and their logs, plots, tests and scores."""
        from abc_lab.ui.notebook.explorer import explore

        explore(self)

    def plot_cactus(
        self,
        *,
        log: bool = False,
        vbs: bool = False,
        ax: "Axes | None" = None,
        width: float | None = None,
    ) -> "Figure":
        """The time that each configuration needs for its n quickest instances.

        Args:
            log: Whether the time axis is logarithmic.
            vbs: Whether to add the virtual best solver.
            ax: Axes to draw in, in place of a new figure.
            width: The new figure's width in points.
        """
        from abc_lab.report.plots.curves import over_time

        return self._plot_times(over_time, ax, width, is_cactus=True, log=log, vbs=vbs)

    def plot_cdf(
        self,
        *,
        log: bool = True,
        vbs: bool = False,
        ax: "Axes | None" = None,
        width: float | None = None,
    ) -> "Figure":
        """The number of instances solved within each time.

        Args:
            log: Whether the time axis is logarithmic.
            vbs: Whether to add the virtual best solver.
            ax: Axes to draw in, in place of a new figure.
            width: The new figure's width in points.
        """
        from abc_lab.report.plots.curves import over_time

        return self._plot_times(over_time, ax, width, is_cactus=False, log=log, vbs=vbs)

    def plot_profile(self, *, ax: "Axes | None" = None, width: float | None = None) -> "Figure":
        """The share of instances solved within each factor of the fastest configuration.

        Args:
            ax: Axes to draw in, in place of a new figure.
            width: The new figure's width in points.
        """
        from abc_lab.report.plots.curves import profile

        return self._plot_times(profile, ax, width, of_all=True)

    def plot_scatter(
        self,
        first: str | None = None,
        second: str | None = None,
        *,
        color_by: str = "answer",
        ax: "Axes | None" = None,
        width: float | None = None,
    ) -> "Figure":
        """Each instance's time under two configurations.

        Args:
            first: The configuration on the x axis. By default, the first two are taken.
            second: The one on the y axis.
            color_by: answer, group, or the name of an attribute.
            ax: Axes to draw in, in place of a new figure.
            width: The new figure's width in points.
        """
        from abc_lab.report.plots.scatter import scatter

        return self._plot_times(scatter, ax, width, sides=(first, second), color_by=color_by)

    def plot_size(
        self,
        value: str = "time",
        *,
        aggregation: str = "mean",
        log: bool | None = None,
        ax: "Axes | None" = None,
        width: float | None = None,
    ) -> "Figure":
        """A value by group, as a curve if the groups are sizes.

        Args:
            value: One of the output builder's values.
            aggregation: How a group's instances become one number, such as median.
            log: Whether the value's axis is logarithmic. By default it follows the range.
            ax: Axes to draw in, in place of a new figure.
            width: The new figure's width in points.
        """
        from abc_lab.report.plots.sizes import size_of_runs, size_of_table

        if (table := self._runs.source.table) is not None:
            return size_of_table(table, ax, width, value=value, log=log)
        options = {"values": self._values.frame, "value": value, "aggregation": aggregation}
        if value != "time":
            return size_of_runs(self._runs, ax, width, log=log, **options)
        return self._plot_times(size_of_runs, ax, width, False, log=log, **options)

    def plot_history(self, *, ax: "Axes | None" = None, width: float | None = None) -> "Figure":
        """Each group's mean time, over the commits of a range such as revision="v1.0..main".

        Args:
            ax: Axes to draw in, in place of a new figure.
            width: The new figure's width in points.
        """
        from abc_lab.report.plots.commits import plot_history

        return plot_history(self._runs, ax, width)

    def plot_effects(
        self,
        k: float = 2,
        *,
        alpha: float = 0.05,
        ax: "Axes | None" = None,
        width: float | None = None,
    ) -> "Figure":
        """What each value of a grid's options gains or loses against the option's first.

        Args:
            k: The k of PAR-k.
            alpha: The intervals are at 1 - alpha.
            ax: Axes to draw in, in place of a new figure.
            width: The new figure's width in points.
        """
        from abc_lab.report.plots.statistics import option_effects

        return self._plot_times(option_effects, ax, width, of_all=True, k=k, alpha=alpha)

    def plot_anytime(
        self,
        instance: str | None = None,
        *,
        value: str | None = None,
        best_known: BestKnown | None = None,
        log: bool = True,
        ax: "Axes | None" = None,
        width: float | None = None,
    ) -> "Figure":
        """The cost over time on one instance, or the mean score over time on all.

        Args:
            instance: The one to show.
            value: score or gap. Where a cost is negative, gap is the default.
            best_known: Costs by instance, or a sheet of them, as in `quality`.
            log: Whether the time axis is logarithmic.
            ax: Axes to draw in, in place of a new figure.
            width: The new figure's width in points.
        """
        from abc_lab.report.plots.curves import anytime

        known = best_known_costs(best_known)
        options = {"instance": instance, "value": value, "best_known": known, "log": log}
        return self._plot_times(anytime, ax, width, of_all=True, **options)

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

    @property
    def _added(self) -> list[str]:
        return list(self._values.frame)[self._built.frame.shape[1] :]

    @cached_property
    def _values(self) -> GivenValues:
        return with_added(self._built, self._own.added, self._runs)

    @cached_property
    def _built(self) -> GivenValues:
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

    def _variant(self, given: dict[str, Any], on_error: str) -> tuple[str, ...]:
        """Words for how a table departs from the default one, so that its label is its own."""
        runs, builder = self._runs, self._builder
        words = []
        if builder and builder != self._own.output_builder:
            words += [part.name for part in builder.parts]
        words += self._added
        own = self._own.reading
        words += [each for each in (runs.grouped_by, runs.clock) if each not in own]
        for kind, names in runs.chosen.items():
            if len(names) < len(runs.source.facts[kind].cat.categories):
                words += [f"only {' '.join(sorted(names))}"]
        words += [f"{runs.timeout:g}s"] if runs.is_lowered else []
        words += [("vs " if k == "baseline" else "") + name_in_words(v) for k, v in given.items()]
        words += [] if on_error == "charge" else [on_error]
        return tuple(dict.fromkeys(words))

    def _countable_runs(self, who_needs: str) -> Runs:
        runs = self._runs.single(who_needs).frame
        if "partly_solved" in runs and len(mixed := runs["instance"][runs["partly_solved"]]):
            raise UsageError(
                f"{who_needs} to count solved runs, and this instance table averages them with "
                f"timeouts, as on {mixed.iloc[0]}. Read runs.csv instead."
            )
        return self._runs

    def _plot_times(
        self, plot: Any, ax: Any, width: Any, of_all: bool = False, **options: Any
    ) -> "Figure":
        """`of_all` says that the plot needs instances that all configurations entered."""
        from abc_lab.report.plots.canvas import canvas

        runs = self._runs
        if runs.source.table is not None:
            reason = "This plot needs single runs, and these results are only a table."
        elif not runs.timed:
            reason = "This plot needs times, and these results have only costs."
        elif of_all and basis.shares_no_instance(runs):
            reason = "No instance was entered by all. Choose one division's solvers with select()."
        else:
            return plot(runs, ax, width, **options)
        with canvas(ax, width) as drawn:
            return drawn.message(reason)


def results_of(source: Source, defaults: Defaults | None = None) -> Results:
    return Results(judge(source), own_table(source, defaults))


# These are the package's way into `Results`, which shows users only what is for them.
def runs_of(results: Results) -> Runs:
    return results._runs


def values_of(results: Results) -> GivenValues:
    return results._values


def aggregation_of(results: Results) -> Any:
    return None if results._builder else results._own.aggregation


def best_known_costs(given: BestKnown | None) -> dict[str, str] | None:
    if given is None:
        return None
    if isinstance(given, str | os.PathLike):
        return read_best_known(current_session().locate(given))
    if not isinstance(given, Mapping | pd.Series):
        raise UsageError(f"best_known is {given!r:.80}. Give costs by instance, or a sheet's path.")
    return normalise_best_known(dict(given.items()))


def _by_script(script: Any, instances: InstanceTable, runs: Runs) -> Table:
    current_session().note_file(Path(script).expanduser())
    table = script_aggregation(script, instances, timeout=runs.timeout, name=runs.name)
    return changed(table, clock=runs.clock.removesuffix("_time"), terms=terms_of(runs))


def _two_of(names: list[str], *given: object) -> list[str]:
    """Fill in the sides that were not named. papermill hands over the name "1" as a number."""
    others = (name for name in names if name not in [str(each) for each in given])
    chosen = [next(others, None) if each is None else str(each) for each in given]
    if None in chosen:
        raise UsageError(f"A test needs two configurations, and there is only {listed(names)}.")
    return list(map(str, chosen))
