"""Decides which attempt counts for each run, and with what status."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from abc_lab.definition.plan import Plan
from abc_lab.results import limits
from abc_lab.results.printed import Printed, once_per_kind
from abc_lab.store import outcome
from abc_lab.store.attempts import Attempts, coded, numbers
from abc_lab.store.submissions import Reading

Integers = NDArray[np.int64]
_REPEATS = 8  # more than any run has in one submission


@dataclass(frozen=True)
class Counted:
    """Arrays with an entry for each run of the plan."""

    rows: Integers  # in the table of attempts; -1 if the run is pending
    states: NDArray[np.uint8]
    undecided: NDArray[np.bool_]  # pending, though an attempt was stopped at a lower limit
    printed: Printed
    outdated: Integers | None  # the position of the outdated list of an earlier attempt, or -1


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
    candidates = np.flatnonzero(current & (states != outcome.PENDING))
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
    run_states = np.append(states, outcome.PENDING).astype(np.uint8)[rows]
    run_states = np.where(run_states == outcome.OK, _own_statuses(table, rows, printed), run_states)
    return Counted(rows, run_states, tried & (rows < 0), printed, stale)


def fingerprints(plan: Plan) -> Integers:
    """`Plan.fingerprint` of all instances (rows) and configurations (columns) at once."""
    columns = plan.instances
    own = np.array([each.fingerprint for each in plan.configurations], np.int64)
    result = np.array(columns.fingerprints, np.int64)[:, None] ^ own
    for position, each in enumerate(plan.configurations):
        for pattern in each.companions:
            result[:, position] ^= np.array(columns.companion_fingerprints[pattern], np.int64)
    return result


def _positions(column: pa.ChunkedArray, names: list[str]) -> Integers:
    codes, texts = coded(column)
    found = pc.index_in(texts, value_set=pa.array(names, pa.string())).fill_null(-1)
    return np.append(found.to_numpy(), -1).astype(np.int64)[codes]


def _first_submissions(plan: Plan, superseded: list[list[Any]], counts_from: int) -> Integers:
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
    return limits.limited_status(
        np.full(len(table), outcome.OK, np.uint8),
        lambda reason: stop == codes.get(reason, -2),
        lambda measure: numbers(table[measure], 0),
        plan.settings,
        np.where,
    )


def _own_statuses(table: pa.Table, rows: Integers, printed: Printed) -> NDArray[np.uint8]:
    def status(run: int) -> int:
        if rows[run] < 0:
            return outcome.PENDING
        ended = {name: table[name][rows[run]].as_py() for name in ("stop", "exit_code", "stages")}
        return printed.interpreter(run).own_status(**ended, verdict=printed.text("verdict", run))

    by_attempt = [coded(table["stop"])[0], coded(table["stages"])[0]]
    by_attempt.append(np.clip(numbers(table["exit_code"], -1), -1, 255) + 1)
    statuses, kinds = once_per_kind(
        status,
        np.arange(len(rows)) % len(printed.interpreters),
        printed.codes["verdict"],
        *(np.append(each, -1)[rows] for each in by_attempt),
    )
    return np.array(statuses, np.uint8)[kinds]
