"""The one judge. Whatever shows or counts runs takes its `Runs`, so no two can disagree."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pandas as pd

from abc_lab.backends.protocol import disturbed_share
from abc_lab.definition.attributes import attribute_frame
from abc_lab.errors import UsageError, unknown_name, warn
from abc_lab.notes import EXAMPLES, MOST_EXAMPLES, RUNS, Note, notes_on
from abc_lab.results import costs, endings
from abc_lab.results.arrays import (
    Finished,
    Floats,
    Mask,
    anywhere,
    categorical,
    finished,
    flag,
    is_among,
    note_on_runs,
)
from abc_lab.results.run import Run, each_run
from abc_lab.results.source import GOALS, LIMIT_OF, Source
from abc_lab.results.wrong import CHECKED, AnswerCheck, answer_notes, find_wrong
from abc_lab.runner.interference import LEAST_LOSS, LOSSES
from abc_lab.runner.lines import CHECK_LETTERS
from abc_lab.runner.redaction import redact
from abc_lab.wording import by_configuration, listed, quoted

_CHECKS = "checks "  # then a letter for each check of a script: s, u or ?
_NAME_ANSWERS = "set `answers` to a preset or to the solver's own words"
_OR_NONE = "or to 'none' if the exit code says it all"


@dataclass(frozen=True, eq=False)
class Runs:
    """Judged runs.

    `frame` has a row per run, labelled by its row in the source. To the source's facts it adds
    `limit`, `wrong`, `disputed`, `checked`, `solved`, `disturbed` and `time`: the measured time of
    a solved run, and the limit of any other. `cut` marks a run that went past a limit lower than
    its own, whose log says too much. `objective` is the cost within the limit, and `maximize`
    says that a higher one is better. A run that was not `entered` is pending.
    """

    source: Source
    frame: pd.DataFrame
    timeout: float
    answers: AnswerCheck  # over all configurations, whichever are chosen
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
    def answer_counts(self) -> pd.DataFrame:
        """By configuration: its `answers`, and how many are `confirmed`, `wrong` and `disputed`."""
        frame = self.frame
        wrong, disputed = flag(frame, "wrong"), flag(frame, "disputed")
        answers = flag(frame, "solved") | wrong | disputed
        confirmed = answers & (frame.get("checked") == "confirmed")
        kinds = {"answers": answers, "confirmed": confirmed, "wrong": wrong, "disputed": disputed}
        table = pd.DataFrame(kinds, frame.index)
        return table.groupby(frame["configuration"], observed=False).sum()

    @cached_property
    def doubts(self) -> dict[str, dict[str, int]]:
        """By configuration, how many runs that ended `ok` are wrong, disputed or else unsolved."""
        frame = self.frame
        doubted = is_among(frame["status"], "ok") & ~flag(frame, "solved")
        wrong, disputed = flag(frame, "wrong"), flag(frame, "disputed")
        kinds = {"wrong": wrong, "disputed": disputed, "unsolved": ~wrong & ~disputed}
        doubts: dict[str, dict[str, int]] = {}
        for kind, chosen in kinds.items():
            for name, count in by_configuration(frame, doubted & chosen).items():
                doubts.setdefault(str(name), {})[kind] = count
        return doubts

    @cached_property
    def idle_expectation(self) -> str | None:
        """Why `expected` could check nothing, although runs ended that it was meant for."""
        frame, given = self.frame, self.source.expected
        if not given or self.source.read_answers is None:
            return None
        if not frame["instance"].cat.categories.isin(list(given)).any() and not self.chosen:
            return f"`expected` names no instance, but {listed(list(given))}. Correct the names."
        ended = is_among(frame["status"], "ok") & ~flag(frame, "is_smt_lib")
        has_number = frame.filter(["objective", "answer_value"]).notna().any(axis=1).to_numpy()
        numbers = is_among(frame["instance"], *filter(lambda n: costs.parse_cost(given[n]), given))
        claims = is_among(frame["answer"], "sat", "optimum") | frame["solved"].to_numpy()
        claims &= ended & ~is_among(frame["answer"], "unsat")
        if (numbers & claims).any() and not (numbers & has_number).any():
            return (
                "`expected` gives numbers, but no run printed a value or a cost to compare them "
                "with. Give `answers` a pattern for one, such as {'value': r'count: (\\d+)'}."
            )
        concerned = is_among(frame["instance"], *given)
        if (concerned & claims).any() and frame["answer"][concerned].isna().all():
            return f"`expected` checks nothing, as no run printed a verdict: {_NAME_ANSWERS}."
        return None

    @cached_property
    def notes(self) -> list[Note]:
        notes = notes_on(self.source.notes, self.configurations)
        notes += answer_notes(self.answers, self.configurations)
        if idle := self.idle_expectation:
            notes.append(Note("unchecked", idle, brief="No expected answer was checked."))
        notes += [*costs.notes(self.frame), *interference_notes(self.frame)]
        return [*notes, *self._notes_on_conditions(), *self._notes_on_verdicts()]

    def _notes_on_verdicts(self) -> Iterator[Note]:
        frame = self.frame
        more = (
            ": `answers` could not read all of a shortened or lost log, or is a function that only "
            "the notebook has. Run the notebook again; for a shortened log, in another output_dir"
        )
        finding = f"The verdict of {RUNS} is unknown"
        yield from note_on_runs(frame, flag(frame, "is_unread"), "answers unread", finding, more)
        ended = is_among(frame["status"], "ok") & ~flag(frame, "needs_no_answer")
        mute = ended & frame["answer"].isna().to_numpy() & ~flag(frame, "is_unread")
        if self.source.read_answers is None or not mute.any():
            return
        finding = "No run printed a verdict, so each that exited normally counts as solved"
        more = f". To change that, {_NAME_ANSWERS}, {_OR_NONE}"
        yield from note_on_runs(frame, mute & frame["solved"], "no verdict", finding, more)
        finding = f"No verdict was recognised in {RUNS}, counted as unsolved"
        more = f". If what results.errors() shows is right, {_NAME_ANSWERS}, {_OR_NONE}"
        yield from note_on_runs(frame, mute & ~frame["solved"], "never a verdict", finding, more)

    def _notes_on_conditions(self) -> Iterator[Note]:
        frame, cpu_limit = self.frame, self.source.limits.get("cpu_timeout")
        if self.race and (frame["status"] == "pending").any():
            finding = "These runs are the sample of a race, which is stopped by its outcome"
            remedy = "so they favour whoever leads. Submit without race to make the rest"
            yield Note("race", f"{finding}, {remedy}.", brief=f"{finding}.")
        if self.clock == "wall_time" and cpu_limit and cpu_limit < self.timeout:
            finding = f"{RUNS} had only {cpu_limit:g} s of CPU time, and an unsolved run is charged"
            finding += f" the {self.timeout:g} s of wall time"
            charged = ~frame["solved"] & (frame["status"] != "pending")
            more = ". To measure and charge CPU time, set clock='cpu'"
            yield from note_on_runs(frame, charged, "other clock", finding, more)
        if self.is_lowered:
            had = f"the runs had {self.source.timeout:g} s"
            yield Note("lowered", f"Read under a timeout of {self.timeout:g} s; {had}.")
        if len(models := frame["cpu_model"].dropna().unique()) > 1:
            finding, some = f"on {len(models)} CPU models", ", ".join(models[:5])
            wording = (
                f"These runs were measured {finding} ({some}), so their times are not comparable."
            )
            warn(wording + " Submit with cpu_model= to require one." * bool(self.source.provenance))
            yield Note("cpu models", wording, brief=f"Measured {finding}.")

    def of(self, source: Source) -> "Runs":
        """The same choice, from an edited source."""
        if source is self.source:
            return self
        chosen = dict(self.chosen)
        if "group" in chosen and not source.facts["group"].equals(self.source.facts["group"]):
            del chosen["group"]
            chosen["instance"] = self.frame["instance"].cat.categories.tolist()
        if "configuration" in chosen:
            old, new = (s.facts["configuration"].cat.categories for s in (self.source, source))
            chosen["configuration"] = new[old.get_indexer(chosen["configuration"])].tolist()
        lower = min(self.timeout, source.timeout) if self.is_lowered else None
        return judge(source, lower).narrowed(chosen)

    def renamed(self, names: Mapping[str, str]) -> "Runs":
        known = self.single("Renaming needs").configurations
        if unknown := [name for name in names if name not in known]:
            raise UsageError(unknown_name("configuration", unknown[0], known))
        # What was not selected still takes part in judging, so it makes way under another name.
        hidden = set(self.source.facts["configuration"].cat.categories) - set(known)
        aside = {name: f"{name} (not selected)" for name in hidden & set(map(str, names.values()))}
        return self.of(self.source.with_names({**aside, **names}))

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
        if configurations is None and groups is not None and not frame["entered"].all():
            met = set(frame["configuration"][frame["entered"] & frame["group"].isin(names)])
            if len(met) < len(self.configurations):
                chosen["configuration"] = [name for name in self.configurations if name in met]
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
        if self.is_lowered or (self.source.submission is None and self.frame["cut"].any()):
            values = values.mask(self.frame["cut"], axis=0)
            if "time" in values:
                values["time"] = endings.charged(values["time"], self.frame)
            if "timeouts" in values:
                values["timeouts"] = values["timeouts"].mask(self.frame["cut"], 1.0)
        if self.source.submission is None and self.source.is_edited and "time" in values:
            values = values.assign(time=self.frame["time"])  # the file's may be another clock's
        return values

    def with_times(self) -> "Runs":
        if not self.timed:
            untimed = [part.name for part in self.source.parts if not part.timed]
            raise UsageError(
                f"{' and '.join(untimed) or self.name} has costs but no times. Use quality(), or "
                f"value='cost'{'; for times, read the others alone' * bool(untimed)}."
            )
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
        notes = self.notes
        if configurations is not None:  # These name reasons and instances, so counts will not do.
            of_all = answer_notes(self.answers, self.configurations)
            notes = [note for note in notes if note not in of_all]
            notes += answer_notes(self.answers, configurations)
        return finished(self.frame, notes, configurations)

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
            command=redact(source.command(row)),
            inputs=[source.inputs(row)],
            verify_output=source.verify_output(row),
            reason=source.error_reason(row) if facts["status"][row] == "error" else None,
        )
        return next(each_run(facts, source.read_output, source.read_files))


def judge(source: Source, timeout: float | None = None) -> Runs:
    """Decide what each run of a source counts as, under its own limit or a lower one."""
    timeout = timeout or source.timeout
    frame = source.facts.copy(deep=False)
    frame["entered"] = flag(frame, "entered", True)
    frame["maximize"] = source.maximized()[frame["instance"].cat.codes.to_numpy()]
    if "given_tolerance" in frame:
        frame["tolerance"] = np.fmax(frame.get("tolerance", 0), frame.pop("given_tolerance"))
    checks = _checks_of_scripts(frame, source)
    if len(checks):
        frame.loc[_incomplete_scripts(frame, checks), "answer"] = "unknown"
    # MiniZinc closes a list of all solutions as it does a proof of the optimum.
    if satisfy := [name for name, goal in source.declared.items() if goal == "satisfy"]:
        listed_all = is_among(frame["instance"], *satisfy) & is_among(frame["answer"], "optimum")
        frame["answer"] = frame["answer"].mask(listed_all, "sat")
    claimed = frame["status"]  # A lower limit hides no wrong answer.
    endings.apply_timeout(frame, source.clock, timeout, lowered=timeout < source.timeout)
    answers = find_wrong(frame.assign(status=claimed), source.expected, source.same_problem, checks)
    frame["wrong"], frame["disputed"] = answers.wrong, answers.disputed
    checked = answers.confirmed.astype(np.int8) + 2 * answers.wrong.astype(np.int8) - 1
    frame["checked"] = categorical(checked, CHECKED)
    answered = _answered(frame, source)  # by all that was printed, whatever the limit
    costs.apply_limit(frame, source.clock)
    _credit_plans(frame, source.clock)
    counts = is_among(frame["status"], "ok") & ~answers.wrong & ~answers.disputed
    frame["solved"] = counts & answered
    frame["time"] = endings.charged(frame[source.clock], frame)
    if not source.timed:  # Nobody has set a limit that could be charged.
        frame["time"] = frame["time"].where(frame[source.clock].notna())
    frame["disturbed"] = disturbed(frame, source.clock)
    for name in frame.columns.intersection(["answer", "answer_value"]):
        if frame["cut"].any():
            frame[name] = frame[name].mask(frame["cut"])
    return Runs(source, frame, timeout, answers)


def _credit_plans(frame: pd.DataFrame, clock: str) -> None:
    """A planner that was stopped while it looked for a better plan has solved its instance."""
    if (has_plan := flag(frame, "has_plan") & frame["objective"].notna().to_numpy()).any():
        stopped = has_plan & is_among(frame["status"], "timeout", "memout")
        frame["status"] = frame["status"].mask(stopped, "ok")
        frame[clock] = frame[clock].mask(stopped, frame[clock].clip(upper=frame["limit"]))
        frame["cut"] &= ~stopped


def _answered(frame: pd.DataFrame, source: Source) -> Mask:
    """Whether what a run printed is all that its instance asks for."""
    answer, instance = frame["answer"], frame["instance"].cat.codes.to_numpy()
    given = answer.notna().to_numpy()
    is_due = (flag(frame, "needs_answer") | given.any()) & ~flag(frame, "needs_no_answer")
    answered = (given | ~is_due) & ~is_among(answer, "unknown")

    # A model solves neither an optimisation problem nor a counting problem.
    is_strict = ~flag(frame, "needs_no_proof")
    has_cost = frame["objective"].notna().to_numpy() & given & is_strict
    goals = [name for name, text in source.declared.items() if text in GOALS]
    optimising = is_among(answer, "optimum") | has_cost | is_among(frame["instance"], *goals)
    asks_for_more = anywhere(optimising & ~frame["wrong"].to_numpy(), instance) | optimising
    if "answer_value" in frame:
        has_value = frame["answer_value"].notna().to_numpy()
        asks_for_more = (asks_for_more | anywhere(has_value, instance)) & ~has_value
    answered &= ~(asks_for_more & is_among(answer, "sat") & is_strict)

    if "solved" not in frame:
        return answered
    return np.where(flag(frame, "is_stated", True), flag(frame, "solved"), answered)


def _checks_of_scripts(frame: pd.DataFrame, source: Source) -> pd.DataFrame:
    """For the runs on scripts with several checks: the letters `said`, and those `wanted`."""
    if not (is_script := flag(frame, "is_script")).any():
        return pd.DataFrame()
    declared = source.declared.items()
    scripts = {name: text.removeprefix(_CHECKS) for name, text in declared if _CHECKS in text}
    said = frame.get("checks", pd.Series(None, frame.index, "category"))
    several = set(frame["instance"][is_script & said.notna()])
    chosen = frame[is_script & is_among(frame["instance"], *several, *scripts)]
    alone = chosen["answer"].astype("str").map(CHECK_LETTERS).astype("str")
    said = said[chosen.index].astype("str").fillna(alone)
    wanted = chosen["instance"].astype("str").map(scripts).astype("str")
    return pd.DataFrame({"said": said, "wanted": wanted}).fillna("")


def _incomplete_scripts(frame: pd.DataFrame, checks: pd.DataFrame) -> pd.Index:
    """The runs that left a check unanswered. Another run shows how many there are."""
    counts = checks["said"].str.len()
    most = counts.groupby(frame["instance"][checks.index], observed=True).transform("max")
    needed = checks["wanted"].str.len().where(checks["wanted"] != "", most)
    lacking = checks["said"].str.contains("?", regex=False) | (counts < needed)
    return checks.index[lacking & (counts > 0)]


# Which runs the machine disturbed, by what the runner stored. docs/measuring.md has the rule.

_CAUSES = {
    "waited": "waited for a core",
    "stolen": "lost their core to another virtual machine",
    "throttled": "were held back by a CPU quota",
    "paused": "were paused",
    "swapped": "waited for swapped memory",
}


def disturbed(frame: pd.DataFrame, clock: str) -> Mask:
    """For each run, whether it lost enough of its time for that to matter."""
    # The kernel counts some seconds under two causes, so they are not added.
    most = reduce(np.maximum, _lost(frame).values(), np.zeros(len(frame)))
    chosen = (most > LEAST_LOSS) & (most / disturbed_share() > _column(frame, "wall_time"))
    if clock == "cpu_time" and chosen.any():
        # Waiting adds no CPU time, but it can use up the wall time first.
        chosen &= is_among(frame["status"], "timeout") & (frame[clock] < frame["limit"]).to_numpy()
    return chosen


def interference_notes(frame: pd.DataFrame) -> list[Note]:
    found = []
    if (chosen := flag(frame, "disturbed")).any():
        causes = pd.DataFrame(_lost(frame))[chosen].idxmax(axis=1).unique()
        what = " or ".join(words for cause, words in _CAUSES.items() if cause in causes)
        finding = f"{RUNS} {what} for over {disturbed_share() * 100:g}% of their time"
        more = (
            f": {EXAMPLES}. The machine stayed busy, so they look too slow. Read them with "
            'clock="cpu", or repeat them with `abc-lab retry FOLDER disturbed`'
        )
        (note,) = note_on_runs(frame, chosen, "disturbed", finding, more)
        among = by_configuration(frame, frame["wall_time"].notna())
        found.append(replace(note, among=among, examples=_examples(frame[chosen])))
    if (threads := _column(frame, "threads")).any() and np.isfinite(disturbed_share()):
        finding = f"{RUNS} kept more threads or processes busy than `cpus` allows"
        more = f", so these shared cores. Set cpus={threads.max():.0f}, or let the solver use fewer"
        found += note_on_runs(frame, threads > 0, "threads", finding, more)
    return found


def _lost(frame: pd.DataFrame) -> dict[str, Floats]:
    """Seconds, by cause."""
    return {cause: _column(frame, cause) * LOSSES[cause] for cause in LOSSES if cause in frame}


def _column(frame: pd.DataFrame, name: str) -> Floats:
    if name not in frame:
        return np.zeros(len(frame))
    return np.fmax(frame[name].to_numpy(float, na_value=np.nan), 0)  # 0 where it is missing


def _examples(runs: pd.DataFrame) -> dict[str, list[str]]:
    named: dict[str, list[str]] = {}
    for run in runs.groupby("configuration", observed=True).head(MOST_EXAMPLES).to_dict("records"):
        again = f" (repetition {run['repetition']})" if run["repetition"] > 1 else ""
        named.setdefault(run["configuration"], []).append(quoted(run["instance"]) + again)
    return named
