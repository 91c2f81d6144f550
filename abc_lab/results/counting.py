"""Which attempt counts for each run, with what status, and which of its lines bear on the result.

Start at `count_attempts`. Submitting uses it too, so it loads no pandas.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from abc_lab.definition.answers import PRESETS
from abc_lab.definition.plan import Plan
from abc_lab.errors import FolderError
from abc_lab.results import endings
from abc_lab.results.endings import Interpreter, interpreters
from abc_lab.runner.lines import scan_log
from abc_lab.store.attempts import Attempts, Logs, coded, numbers
from abc_lab.store.folder import OK, PENDING
from abc_lab.store.submissions import Reading

Ints = NDArray[np.int64]
_REPEATS = 8  # more than any run has in one submission


@dataclass(frozen=True)
class Counted:
    """Arrays with an entry for each run of the plan."""

    rows: Ints  # in the table of attempts; -1 if the run is pending
    states: NDArray[np.uint8]
    undecided: NDArray[np.bool_]  # pending, though an attempt was stopped at a lower limit
    printed: "Printed"
    outdated: Ints | None  # the position of the outdated list of an earlier attempt, or -1


def count_attempts(
    plan: Plan,
    attempts: Attempts,
    superseded: list[list[Any]],
    counts_from: int,
    reading: Reading | None = None,
    outdated: Mapping[str, Iterable[int]] | None = None,
) -> Counted:
    """The earliest attempt with today's fingerprint that decides the run under today's limits.

    A worker's repeat of a disturbed run goes before the attempt that it repeats. No attempt counts
    whose list of inputs is among the `outdated`, which are by writer.
    """
    table = attempts.table
    names = [each.name for each in plan.configurations]
    instance = _positions(table["instance"], plan.instances.names)
    configuration = _positions(table["configuration"], names)
    repetition = numbers(table["repetition"], 0).astype(np.int64) - 1
    planned = (instance >= 0) & (configuration >= 0)
    planned &= (repetition >= 0) & (repetition < plan.settings.repetitions)
    run = np.where(planned, instance * plan.runs_per_instance + repetition * len(names), 0)
    run += np.where(planned, configuration, 0)

    writer = numbers(table["writer"], 0)
    submission = np.array([each.submission for each in attempts.writers], np.int64)[writer]
    current = planned & (submission >= _first_submissions(plan, superseded, counts_from)[run])
    current &= numbers(table["fingerprint"], -1) == fingerprints(plan)[instance, configuration]

    stale = None
    if outdated:
        position, stale = attempts.position_in(outdated), np.full(plan.run_count, -1)
        np.maximum.at(stale, run[current], position[current])
        current &= position < 0

    states = _under_limits(table, plan)
    candidates = np.flatnonzero(current & (states != PENDING))
    # Rank by file name and line, not by the clock, which can jump and differs between hosts.
    rank = np.argsort(np.argsort([each.name for each in attempts.writers]))
    precedence = (submission * _REPEATS - numbers(table["repeat"], 0)) * len(rank) + rank[writer]
    candidates = candidates[np.argsort(precedence[candidates], kind="stable")]
    earliest = np.full(plan.run_count, len(candidates))
    np.minimum.at(earliest, run[candidates], np.arange(len(candidates)))
    rows = np.append(candidates, -1)[earliest]

    tried = np.zeros(plan.run_count, bool)
    tried[run[current]] = True
    printed = Printed(plan, attempts, rows, reading)
    run_states = by_run(states.astype(np.uint8), rows, PENDING)
    run_states = np.where(run_states == OK, _own_statuses(table, rows, printed), run_states)
    return Counted(rows, run_states, tried & (rows < 0), printed, stale)


def fingerprints(plan: Plan) -> Ints:
    """`Plan.fingerprint` of all instances (rows) and configurations (columns) at once."""
    columns = plan.instances
    own = np.array([each.fingerprint for each in plan.configurations], np.int64)
    result = np.array(columns.fingerprints, np.int64)[:, None] ^ own
    for position, each in enumerate(plan.configurations):
        for pattern in each.companions:
            result[:, position] ^= np.array(columns.companion_fingerprints[pattern], np.int64)
    return result


def _positions(column: pa.ChunkedArray, names: list[str]) -> Ints:
    codes, texts = coded(column)
    found = pc.index_in(texts, value_set=pa.array(names, pa.string())).fill_null(-1)
    return np.append(found.to_numpy().astype(np.int64), -1)[codes]


def _first_submissions(plan: Plan, superseded: list[list[Any]], counts_from: int) -> Ints:
    first = np.full(plan.run_count, counts_from)
    if superseded:
        instances = {name: position for position, name in enumerate(plan.instances.names)}
        configurations = {each.name: position for position, each in enumerate(plan.configurations)}
        cube = first.reshape(len(instances), plan.settings.repetitions, len(configurations))
        for instance, configuration, repetition, number in superseded:
            planned = instance in instances and configuration in configurations
            if planned and repetition <= plan.settings.repetitions:
                at = instances[instance], repetition - 1, configurations[configuration]
                cube[at] = max(cube[at], number)
    return first


def _under_limits(table: pa.Table, plan: Plan) -> NDArray[np.uint8]:
    """By attempt; OK stands for whatever the way it ended says."""
    stop, stops = coded(table["stop"])
    codes = {reason: code for code, reason in enumerate(stops.to_pylist())}
    return endings.limited_status(
        np.full(len(table), OK, np.uint8),
        lambda reason: stop == codes.get(reason, -2),
        lambda measure: numbers(table[measure], 0),
        plan.settings,
        np.where,
    )


def _own_statuses(table: pa.Table, rows: Ints, printed: "Printed") -> NDArray[np.uint8]:
    def status(run: int) -> int:
        if rows[run] < 0:
            return PENDING
        ended = {name: table[name][rows[run]].as_py() for name in ("stop", "exit_code", "stages")}
        return printed.interpreter(run).own_status(**ended, verdict=printed.text("verdict", run))

    by_attempt = [coded(table["stop"])[0], coded(table["stages"])[0]]
    by_attempt.append(np.clip(numbers(table["exit_code"], -1), -1, 255) + 1)
    configuration = np.arange(len(rows)) % len(printed.interpreters)
    features = (by_run(each, rows, -1) for each in by_attempt)
    statuses, kinds = once_per_kind(status, configuration, printed.codes["verdict"], *features)
    return np.array(statuses, np.uint8)[kinds]


_FIELDS = ("verdict", "objective", "checks", "value", "costs")


class Printed:
    """The verdicts and costs of each run: as stored, or from its log if others are sought now.

    `codes[field]` has, for each run, a position in `texts[field]`. -1 leads to None.
    """

    def __init__(self, plan: Plan, attempts: Attempts, rows: Ints, reading: Reading | None) -> None:
        self._attempts, self._rows = attempts, rows
        self._names = [each.name for each in plan.configurations]
        models = any(".mzn" in n or ".fzn" in n or ".dzn" in n for n in plan.instances.names)
        seen = {name: {"minizinc"} if models else set() for name in self._names}
        self._read(interpreters(plan.configurations, plan.settings, reading, seen))
        # By its own output alone, so that a configuration reads the same in any company.
        signed = self._signatures()
        if any(not presets <= seen[name] for name, presets in signed.items()):
            seen = {name: presets | signed.get(name, set()) for name, presets in seen.items()}
            self._read(interpreters(plan.configurations, plan.settings, reading, seen))

    def text(self, field: str, run: int) -> str | None:
        return self.texts[field][self.codes[field][run]]

    def interpreter(self, run: int) -> Interpreter:
        return self.interpreters[run % len(self._names)]

    def _signatures(self) -> dict[str, set[str]]:
        """By configuration, the presets whose signature it printed."""
        found = defaultdict(set)
        for field, (name, preset) in product(("verdict", "objective"), PRESETS.items()):
            if preset.signature:
                search = re.compile(preset.signature, re.MULTILINE).search
                signs = np.array([bool(text and search(text)) for text in self.texts[field]])
                runs = np.flatnonzero(signs[self.codes[field]] if signs.any() else signs)
                for position in np.unique(runs % len(self._names)):
                    found[self._names[position]].add(name)
        return found

    def _read(self, by_name: dict[str, Interpreter]) -> None:
        self.interpreters = list(by_name.values())
        self.codes: dict[str, NDArray[np.int32]] = {}
        self.texts: dict[str, list[Any]] = {}
        # Runs whose log may have lost the lines that are sought now.
        self.incomplete = np.zeros(len(self._rows), bool)
        none = np.full(len(self._rows), -1, np.int32)
        for field in _FIELDS:
            codes, texts = coded(self._attempts.table[field])
            self.codes[field] = by_run(codes, self._rows, -1) if len(texts) else none.copy()
            self.texts[field] = [*texts.to_pylist(), None]
        unread = self._unread()
        watches = [each.vocabulary.watch for each in self.interpreters]
        keys = np.array([watch["key"] for watch in watches])
        for key, watch in {watch["key"]: watch for watch in watches}.items():
            if len(runs := unread[(keys == key)[unread % len(keys)]]):
                parser = {f"answers {key}": partial(scan_log, watch)}
                (found,) = Logs(self._attempts).parse(self._rows[runs], parser).values()
                for run, facts in zip(runs.tolist(), found, strict=True):
                    self._replace(run, facts)

    def _unread(self) -> NDArray[np.int64]:
        """The runs that were not watched for today's lines."""
        writers, table = self._attempts.writers, self._attempts.table
        rows, pairs = self._rows, list(zip(self._names, self.interpreters, strict=True))
        keys = [(name, each.vocabulary.watch["key"]) for name, each in pairs]
        watched = np.array([[w.watched.get(name) == key for name, key in keys] for w in writers])
        if watched.all():
            return np.zeros(0, np.int64)
        writer = by_run(numbers(table["writer"], 0), rows, 0)
        configuration = np.arange(len(rows)) % len(pairs)
        printed = numbers(table["stdout_packed"], 0) + numbers(table["stderr_packed"], 0) > 0
        unread = by_run(printed, rows, False) & ~watched[writer, configuration]
        # Format 1 was watched for fixed lines. Where they told the whole story, they stand.
        fixed = np.array([[not w.watched and i.answers is None for _, i in pairs] for w in writers])
        exit_code = by_run(numbers(table["exit_code"], 0), rows, 0)
        answered = [bool(self.interpreters[0].answer(text)) for text in self.texts["verdict"]]
        told = np.array(answered)[self.codes["verdict"]] & (exit_code != 1)
        return np.flatnonzero(unread & ~(fixed[writer, configuration] & told))

    def _replace(self, run: int, facts: dict[str, Any] | FolderError) -> None:
        if isinstance(facts, FolderError):
            self.incomplete[run] = True
            return
        if facts["shortened"]:
            self.incomplete[run] = not (facts["verdict"] or facts["value"])
            facts = facts | {name: facts[name] or self.text(name, run) for name in _FIELDS[:-1]}
        # A log has no times. The stored ones hold if they lead to the same cost.
        cost = self.interpreter(run).cost(facts["objective"])
        timed = self.text("costs", run)
        same = timed and cost and timed.rpartition(";")[2].partition(" ")[2] == cost[0]
        facts = facts | {"costs": timed if same else None}
        for field in _FIELDS:
            self.codes[field][run] = len(self.texts[field]) - 1 if facts[field] else -1
            self.texts[field][-1:] = [facts[field], None] if facts[field] else [None]


def by_run(values: NDArray[Any], rows: Ints, missing: float) -> NDArray[Any]:
    """From `values` by attempt. The row -1 of a pending run leads to `missing`."""
    return np.append(values, np.array(missing, values.dtype))[rows]


def once_per_kind(
    function: Callable[[int], Any], *features: NDArray[Any]
) -> tuple[Sequence[Any], NDArray[np.int32]]:
    """Call it on one run of each kind; few runs end in a way of their own.

    Gives the results, and each run's position among them. Features are whole numbers from -1 up.
    """
    kind = np.zeros(len(features[0]), np.int64)
    for feature in features:
        if (largest := int(feature.max(initial=-1))) >= 0:
            kind = kind * (largest + 2) + feature + 1
    kinds = pc.dictionary_encode(pa.array(kind))
    positions = kinds.indices.to_numpy()
    examples = np.zeros(len(kinds.dictionary), np.int64)
    examples[positions] = np.arange(len(positions))
    return [function(run) for run in examples.tolist()], positions
