"""Output builders, which turn each run into values.

A builder is a list of parts. Each reads the run frame, what the logs say, or each run. The stock
builders come first, and then how names, patterns and functions are understood.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache, partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from natsort import natsorted

from abc_lab.errors import BuilderError, FolderError, UsageError, unknown_name
from abc_lab.notes import RUNS, Note, as_notes, dump_notes, load_notes
from abc_lab.report.tables.layout import par_factor
from abc_lab.results import endings
from abc_lab.results.arrays import Mask, is_among
from abc_lab.results.costs import parse_cost
from abc_lab.results.importers import as_column
from abc_lab.results.judge import Runs
from abc_lab.results.run import Run, each_run, log_was_used
from abc_lab.results.source import GivenValues
from abc_lab.runner.streams import OVER_THE_DEFAULT
from abc_lab.store import parsing
from abc_lab.wording import NUMBER, by_configuration, counted, name_run, progress_bar, quoted

_NUMERIC_TEXT = re.compile(rf"{NUMBER}|[-+]?(?:inf|nan)", re.IGNORECASE)
_NAMES_OF_A_RUN = ("instance", "group", "configuration", "repetition")

Value = float | str | None
RunFunction = Callable[[Run], Mapping[str, Any] | None]


@dataclass
class Built:
    """Value columns, in the order of the run frame, and what a reader must know about them."""

    columns: dict[str, Any]
    notes: list[Note | str] = field(default_factory=list)


@dataclass(frozen=True)
class LogSearch:
    """What a part looks for in the logs, and in which runs'."""

    key: str
    parser: parsing.Parser
    among: Callable[[pd.DataFrame], Mask]


@dataclass(frozen=True)
class Part:
    name: str
    build: Callable[[pd.DataFrame, "SearchedLogs"], Built]
    aggregation: Mapping[str, str]
    search: LogSearch | None = None


class SearchedLogs:
    """The logs of some runs. Each is read once for all searches, unless the result is cached."""

    def __init__(self, runs: Runs, searches: list[LogSearch]) -> None:
        self._frame, self._source = runs.frame, runs.source
        self.shortened: set[int] = set()
        self._read_a_part = False  # of the current run's log, which the user has not asked for
        wanted = np.zeros(len(runs.frame), bool)
        for search in searches:
            wanted |= search.among(runs.frame)
        self._places = np.cumsum(wanted) - 1
        self._found: dict[str, list[Any]] = {}
        if rows := runs.frame.index[wanted].tolist():
            asked: dict[str, Any] = {"shortened": parsing.is_shortened}
            asked |= {s.key: partial(parsing.on_tails, s.parser) for s in searches}
            self._found = runs.source.parse_logs(rows, asked)
            flags = zip(rows, self._found["shortened"], strict=True)
            self.shortened = {row for row, flag in flags if flag is True}

    def found(self, search: LogSearch, values: tuple[str, ...]) -> Built:
        """The runs that the search is not among get n/a."""
        positions = np.flatnonzero(search.among(self._frame))
        rows = [self._found[search.key][place] for place in self._places[positions].tolist()]
        return self._built(search.key, zip(positions.tolist(), rows, strict=True), values)

    def called(self, name: str, function: RunFunction, chosen: Mask) -> Built:
        rows = []
        with progress_bar("Building values", int(chosen.sum())) as advance:
            for run in each_run(self._frame[chosen], self._read):
                self._read_a_part = False
                rows.append(_call(name, function, run, lambda: self._read_a_part))
                advance(1)
        return self._built(name, zip(np.flatnonzero(chosen).tolist(), rows, strict=True), ())

    def _read(self, row: int) -> tuple[str, str]:
        streams = self._source.read_output(row)
        if parsing.is_shortened(*streams):
            self.shortened.add(row)
            self._read_a_part = any(OVER_THE_DEFAULT in stream for stream in streams)
        return streams

    def _built(
        self,
        name: str,
        rows: Iterable[tuple[int, Mapping[str, Any] | FolderError]],
        values: tuple[str, ...],
    ) -> Built:
        size = len(self._frame)
        columns: dict[str, list[Value]] = {value: [None] * size for value in values}
        damaged = []
        for position, row in rows:
            if isinstance(row, FolderError):
                damaged.append(position)
                continue
            for value, cell in row.items():
                if value not in columns:
                    check_value_name(name, value)
                    columns[value] = [None] * size
                columns[value][position] = as_value(cell)
        built = Built({value: as_column(cells) for value, cells in columns.items()})
        if damaged:
            first = self._frame.iloc[damaged[0]]
            built.notes.append(
                f"The stored output of {counted(len(damaged), 'run')} cannot be read, so the "
                "values parsed from it are n/a. The first is "
                f"{name_run(first['instance'], first['configuration'], first['repetition'])}."
            )
        return built


def as_value(cell: object) -> Value:
    """A number, text or None. Text that is plainly a number is that number."""
    if cell is None or cell is pd.NA:
        return None
    if isinstance(cell, str):
        text = cell.strip()
        if not _NUMERIC_TEXT.fullmatch(text):
            return text or None
    elif not isinstance(cell, float | int | Real | Decimal | np.bool_):
        raise TypeError(f"a value must be a number, text or None, not {type(cell).__name__}")
    number = float(cell)
    return None if math.isnan(number) else number


def _call(
    name: str, function: RunFunction, run: Run, read_a_part: Callable[[], bool]
) -> dict[str, Value] | FolderError:
    try:
        given = function(run)
        if given is not None and not isinstance(given, Mapping | pd.Series):
            raise TypeError(f"it must return a dict of values, not {type(given).__name__}")
        row = {} if given is None else {value: as_value(cell) for value, cell in given.items()}
    except FolderError as error:
        return error
    except UsageError:
        raise  # The output cannot be had, which is not the builder's fault.
    except Exception as error:
        if read_a_part():
            return {}
        raise BuilderError(
            f"The output builder {quoted(name)} failed on {run} (status {run.status}): "
            f"{type(error).__name__}: {error}\n"
            "Mend the builder and read again; no run is repeated. It may give None for a value "
            "that a run lacks."
        ) from error
    if run.cut and log_was_used(run):
        # The log goes on past the lower limit, and any value may have come from it.
        at_limit = endings.values_at_limit(run.limit)
        return {value: at_limit.get(value) for value in row}
    if read_a_part():
        # Only a value with a stock name, such as time, is known not to come from the log.
        stock = endings.values_at_limit(run.limit)
        return {value: cell if value in stock else None for value, cell in row.items()}
    return row


def check_value_name(name: str, value: object) -> None:
    if not isinstance(value, str) or not value or ":" in value or value in _NAMES_OF_A_RUN:
        raise BuilderError(
            f"The output builder {quoted(name)} gives a value named {value!r}. Name it with text "
            f"that has no colon and is none of {', '.join(_NAMES_OF_A_RUN)}."
        )


_LEVELS = re.compile(rf"\s*{NUMBER}(?:\s+{NUMBER})*\s*")


def _time(runs: pd.DataFrame, _: SearchedLogs) -> Built:
    return Built({"time": runs["time"].to_numpy(float)})


def _timeouts(runs: pd.DataFrame, _: SearchedLogs) -> Built:
    return Built({"timeouts": _flag(runs, is_among(runs["status"], "timeout", "memout"))})


def _solved(runs: pd.DataFrame, _: SearchedLogs) -> Built:
    return Built({"solved": _flag(runs, runs["solved"].to_numpy(bool))})


@cache
def _par(name: str, factor: float) -> Part:
    def build(runs: pd.DataFrame, _: SearchedLogs) -> Built:
        times = np.where(runs["solved"], runs["time"], np.inf)
        par = endings.penalised(times, runs["limit"].to_numpy(float), factor)
        return Built({name: np.where(runs["time"].isna(), np.nan, par)})

    return Part(name, build, {name: "mean"})


def _memory(runs: pd.DataFrame, _: SearchedLogs) -> Built:
    # A solver that crashes at once would look frugal.
    return Built({"memory": np.where(_sound(runs), runs["memory"].to_numpy(float), np.nan)})


def _stdout_lines(runs: pd.DataFrame, _: SearchedLogs) -> Built:
    lines = runs["stdout_lines"].to_numpy(float)
    return Built({"stdout_lines": np.where(_finished(runs), lines, np.nan)})


def _answer_sets(runs: pd.DataFrame, logs: SearchedLogs) -> Built:
    chosen = _finished(runs)
    built = logs.found(_MODELS, ("answer_sets", "more"))
    found = ~np.isnan(built.columns["answer_sets"])
    if (more := built.columns.pop("more") == 1).any():
        built.notes.append(
            Note(
                "lower bound",
                f"'answer_sets' is a lower bound for {RUNS}, where the solver did not "
                "search for all (it printed a count such as 1+).",
                by_configuration(runs, more),
                brief=f"'answer_sets' is a lower bound for {RUNS}.",
                value="answer_sets",
            )
        )
    if (improving := found & runs["objective"].notna().to_numpy()).any():
        built.notes.append(
            Note(
                "models",
                f"'answer_sets' counts the models found while optimising for {RUNS}.",
                by_configuration(runs, improving),
                value="answer_sets",
            )
        )
    if chosen.any() and not found.any():
        built.notes.append(
            "No run printed clingo's 'Models :' line. For a solver that prints one answer set "
            "per line, use the output builder stdout_lines."
        )
    return built


def _grounding(runs: pd.DataFrame, logs: SearchedLogs) -> Built:
    chosen = _finished(runs)
    built = logs.found(_GROUNDING, ("grounding", "solving"))
    if chosen.any() and all(np.isnan(column).all() for column in built.columns.values()):
        built.notes.append(
            "No run printed clingo's 'Time :' line on stdout or 'HEX grounder time:' on stderr."
        )
    return built


def _cost(runs: pd.DataFrame, _: SearchedLogs) -> Built:
    objective = runs["objective"].cat
    texts: list[str] = objective.categories.tolist()
    costs = [text.split() if _LEVELS.fullmatch(text) else [] for text in texts]
    # A cut run's cost is the one that it had at the limit.
    counts = is_among(runs["status"], "ok", "timeout", "memout") & ~runs["wrong"].to_numpy(bool)
    codes = np.where(counts, objective.codes.to_numpy(), -1)
    depths = np.array([*map(len, costs), 0])[codes]
    deepest = int(depths.max(initial=1))
    built = Built({})
    for level in range(deepest):
        numbers = [float(cost[level]) if level < len(cost) else np.nan for cost in costs]
        name = f"cost_{level + 1}" if level else "cost"
        built.columns[name] = np.array([*numbers, np.nan])[codes]
    built.columns["proven"] = _flag(runs, _finished(runs) & is_among(runs["answer"], "optimum"))
    if deepest > 1:
        built.notes.append(
            f"Costs have up to {deepest} levels: 'cost' is the most important one alone, and "
            "'cost_2' the next."
        )
    if (shallow := (depths > 0) & (depths < deepest)).any():
        built.notes.append(
            Note(
                "levels",
                f"Costs have fewer levels for {RUNS}. clingo omits a level that an "
                "instance does not use, so one column may mix priorities.",
                by_configuration(runs, shallow),
            )
        )
    return built


def _sound(runs: pd.DataFrame) -> Mask:
    """Runs whose facts hold under today's limits, even if they were stopped."""
    spoiled = runs["wrong"].to_numpy(bool) | runs["cut"].to_numpy(bool)
    return is_among(runs["status"], "ok", "timeout", "memout") & ~spoiled


def _finished(runs: pd.DataFrame) -> Mask:
    """Runs whose counts are final: a stopped run's say only how far it got."""
    return _sound(runs) & is_among(runs["status"], "ok") & ~is_among(runs["answer"], "unknown")


def _flag(runs: pd.DataFrame, condition: Mask) -> Any:
    return np.where(is_among(runs["status"], "pending"), np.nan, condition)


_MODELS = LogSearch("clingo models", parsing.models, _finished)
_GROUNDING = LogSearch("grounding", parsing.grounding, _finished)
_TIME = Part("time", _time, {"time": "mean"})
_TIMEOUTS = Part("time", _timeouts, {"timeouts": "sum"})

STOCK: dict[str, tuple[Part, ...]] = {
    "time": (_TIME, _TIMEOUTS),
    "memory": (_TIME, Part("memory", _memory, {"memory": "mean"})),
    "stdout_lines": (
        _TIME,
        _TIMEOUTS,
        Part("stdout_lines", _stdout_lines, {"stdout_lines": "mean"}),
    ),
    "answer_sets": (
        _TIME,
        _TIMEOUTS,
        Part("answer_sets", _answer_sets, {"answer_sets": "mean"}, _MODELS),
    ),
    "grounding": (
        _TIME,
        _TIMEOUTS,
        Part("grounding", _grounding, {"grounding": "mean", "solving": "mean"}, _GROUNDING),
    ),
    "cost": (_TIME, _TIMEOUTS, Part("cost", _cost, {"cost": "mean", "proven": "sum"})),
    "solved": (Part("solved", _solved, {"solved": "sum"}),),
    "par2": (_par("par2", 2),),
}


def stock_parts(name: str) -> tuple[Part, ...] | None:
    """As `STOCK`, with PAR-k for any k from 1."""
    factor = par_factor(name) or 0
    return STOCK.get(name) or ((_par(name, factor),) if factor >= 1 else None)


_NAMED_GROUP = "(?P<"
_LEADING_NAME = re.compile(rf"\s*({'|'.join(STOCK)}|par[0-9.]+)\s*,\s*")
_INLINE_FLAGS = {re.IGNORECASE: "i", re.DOTALL: "s", re.VERBOSE: "x", re.ASCII: "a"}
_FORMS = (
    "An output builder is a name, a regular expression with named groups such as "
    r"'conflicts *: (?P<conflicts>\d+)', a function from a run to a dict, or a list of these."
)


@dataclass(frozen=True)
class Builder:
    """`stored` is a JSON form that `resolve_builder` takes back, or None if there is code."""

    parts: tuple[Part, ...]
    stored: list[str] | None

    @property
    def aggregation(self) -> dict[str, str]:
        """How the values known in advance are aggregated by default."""
        return {value: how for part in self.parts for value, how in part.aggregation.items()}

    def build(self, runs: Runs) -> pd.DataFrame:
        """The values of each run, with notes for the table in `attrs`."""
        logs = SearchedLogs(runs, [part.search for part in self.parts if part.search])
        columns: dict[str, Any] = {}
        origins: dict[str, str] = {}
        notes: list[Note | str] = []
        for part in self.parts:
            built = part.build(runs.frame, logs)
            for value in built.columns:
                if value in origins:
                    raise BuilderError(_clash(value, origins[value], part.name))
                origins[value] = part.name
            columns |= built.columns
            notes += built.notes
        # The stock builders read only the summary at the end.
        if (shortened := logs.shortened) and not all(map(stock_parts, self.stored or [""])):
            notes.append(
                f"There is only the head and the tail of {counted(len(shortened), 'log')}, so "
                "values from them may be n/a, or partial if you set output_limit. To get them, "
                "measure again in another output_dir with a higher output_limit."
            )
        values = pd.DataFrame(columns, index=runs.frame.index)
        values.attrs = dump_notes(as_notes(notes))
        return values


def with_added(given: GivenValues, builders: Iterable[Builder], runs: Runs) -> GivenValues:
    for builder in builders:
        more = builder.build(runs)
        # Stock builders share their first values, such as the time.
        shared = [value for value in more if value in given.frame]
        if clash := [value for value in shared if not more[value].equals(given.frame[value])]:
            raise BuilderError(f"There is a value {quoted(clash[0])} already. Give another name.")
        frame = given.frame.join(more.drop(columns=shared))
        frame.attrs = dump_notes(as_notes(load_notes(given.frame.attrs) + load_notes(more.attrs)))
        given = GivenValues(frame, builder.aggregation | given.aggregation)
    return given


def outcome_table(runs: Runs, values: pd.DataFrame) -> pd.DataFrame:
    """The columns that say something, of types that sort by what they show."""
    frame = runs.frame[runs.frame["entered"]].sort_values("group", kind="stable")
    kinds = {"wrong answer": "wrong", "disputed": "disputed", "solved": "solved"}
    status = frame["status"].astype("str").replace("ok", "unsolved")
    groups, costs = frame["group"].cat, frame["objective"].cat
    by_value = sorted(costs.categories, key=lambda text: parse_cost(text) or ())
    facts = {
        "instance": frame["instance"].astype("str"),
        "group": groups.reorder_categories(natsorted(groups.categories)),
        "configuration": frame["configuration"].astype("str"),
        "repetition": frame["repetition"],
        "outcome": np.select([frame[each] for each in kinds.values()], list(kinds), status),
        "answer": frame["answer"].astype("str"),
        "cost": costs.reorder_categories(by_value),
        **frame[["wall_time", "cpu_time", "memory"]],
    }
    # `time` and `timeouts` would repeat the measures and the outcome.
    values = values.loc[frame.index].drop(columns=["time", "timeouts"], errors="ignore")
    table = pd.DataFrame(facts).dropna(axis="columns", how="all")
    values = values.rename(columns={"outcome": "outcome_value"})
    return table.assign(**values).reset_index(drop=True)


def resolve_builder(spec: Any) -> Builder:
    """Understand a name, a regular expression, a function, a list of these, or "time,cost"."""
    if isinstance(spec, Builder):
        return spec
    entries = list(_entries(_split_text(spec) if isinstance(spec, str) else spec))
    if not entries:
        raise UsageError(f"The output builder is empty. {_FORMS}")
    entries = [entry for at, entry in enumerate(entries) if entry not in entries[:at]]
    parts: list[Part] = []
    for entry in entries:
        parts += [part for part in _parts(entry) if part not in parts]
    origins: dict[str, str] = {}
    for part in parts:
        for value in part.aggregation:
            if origins.setdefault(value, part.name) != part.name:
                raise UsageError(_clash(value, origins[value], part.name))
    texts = [entry for entry in entries if isinstance(entry, str)]
    return Builder(tuple(parts), texts if len(texts) == len(entries) else None)


def _split_text(text: str) -> list[str]:
    """Peel names off the front; the commas of a regular expression are its own."""
    names = []
    while match := _LEADING_NAME.match(text):
        names.append(match[1])
        text = text[match.end() :]
    return [*names, text]


def _entries(spec: Any) -> Iterator[str | RunFunction]:
    if spec is None:
        yield "time"
    elif isinstance(spec, re.Pattern) and isinstance(spec.pattern, str):
        if not spec.groupindex:
            raise UsageError(_no_group(spec.pattern))
        flags = "".join(letter for flag, letter in _INLINE_FLAGS.items() if spec.flags & flag)
        yield f"(?{flags}){spec.pattern}" if flags else spec.pattern
    elif isinstance(spec, str):
        if _NAMED_GROUP in spec:
            yield spec
        elif "(" in spec or "\\" in spec:
            raise UsageError(_no_group(spec))
        else:
            yield from re.findall(r"[^\s,;]+", spec.lower())
    elif callable(spec):
        yield spec
    elif isinstance(spec, list | tuple):
        for each in spec:
            yield from _entries(each)
    else:
        raise UsageError(f"{spec!r} is no output builder. {_FORMS}")


def _parts(entry: str | RunFunction) -> Sequence[Part]:
    if not isinstance(entry, str):
        return [_function_part(entry)]
    if _NAMED_GROUP in entry:
        return [_pattern_part(entry)]
    if not (parts := stock_parts(entry)):
        raise UsageError(f"{unknown_name('output builder', entry, STOCK)} {_FORMS}")
    return parts


def _function_part(function: RunFunction) -> Part:
    name = getattr(function, "__name__", type(function).__name__)

    def build(runs: pd.DataFrame, logs: SearchedLogs) -> Built:
        chosen = ~is_among(runs["status"], "pending")
        built = logs.called(name, function, chosen)
        if chosen.any() and not built.columns:
            built.notes.append(f"The output builder {quoted(name)} gave no value for any run.")
        return built

    return Part(name, build, {})


def _pattern_part(text: str) -> Part:
    try:
        pattern = re.compile(text, re.MULTILINE)
    except re.error as error:
        raise UsageError(
            f"The output builder {quoted(text)} is no valid regular expression: {error}."
        ) from error
    values = tuple(pattern.groupindex)
    if not values:
        raise UsageError(_no_group(text))

    for value in values:
        check_value_name(text, value)
    search = LogSearch(f"pattern {text}", partial(parsing.named_groups, pattern), _within_the_limit)

    def build(runs: pd.DataFrame, logs: SearchedLogs) -> Built:
        built = logs.found(search, values)
        built.notes += [
            f"The regular expression for {quoted(value)} matches the output of no run."
            for value in values
            if _within_the_limit(runs).any() and pd.isna(built.columns[value]).all()
        ]
        return built

    hows = {value: "sum" if value == "timeouts" else "mean" for value in values}
    return Part(text, build, hows, search)


def _within_the_limit(runs: pd.DataFrame) -> Mask:
    return ~is_among(runs["status"], "pending") & ~runs["cut"].to_numpy(bool)


def _no_group(text: str) -> str:
    return (
        f"The output builder {quoted(text)} has no named group. "
        r"Name each value that it captures, as in (?P<conflicts>\d+)."
    )


def _clash(value: str, first: str, second: str) -> str:
    return (
        f"The output builders {quoted(first)} and {quoted(second)} both give the value "
        f"{quoted(value)}. Name one of them differently."
    )
