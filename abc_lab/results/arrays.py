"""Runs as NumPy arrays: columns as masks, notes on them, and the runs that a statistic rests on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from abc_lab.errors import UsageError, unknown_name
from abc_lab.notes import RUNS, Note, notes_on
from abc_lab.results.endings import censored
from abc_lab.wording import by_configuration, counted, listed

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]


def is_among(column: pd.Series, *names: str) -> Mask:
    """`column.isin(names)`, by category code."""
    if not names:
        return np.zeros(len(column), bool)
    wanted, codes = np.append(column.cat.categories.isin(names), False), column.array.codes
    # Comparing is several times as quick as looking up.
    return codes == int(wanted.argmax()) if wanted.sum() == 1 else wanted[codes]


def flag(frame: pd.DataFrame, name: str, default: bool = False) -> Mask:
    """A column that only some sources give."""
    if name not in frame:
        return np.full(len(frame), default)
    if frame[name].dtype == bool:
        return frame[name].to_numpy()
    return frame[name].astype("boolean").to_numpy(bool, na_value=default)


def confirmed_runs(frame: pd.DataFrame) -> Mask:
    return np.broadcast_to(frame.get("checked") == "confirmed", len(frame))


def anywhere(mask: Mask, problem: Ints) -> Mask:
    """By run: whether `mask` holds for some run with the same number in `problem`."""
    return (np.bincount(problem, mask) > 0)[problem] if mask.any() else mask


def set_texts(frame: pd.DataFrame, name: str, rows: pd.Index, cells: Sequence[str | None]) -> None:
    """Replace some cells of a categorical column, which need not exist yet."""
    column = frame.get(name, pd.Series(None, frame.index)).astype("str")
    column.loc[rows] = pd.array(cells, dtype="str")
    frame[name] = column.astype("category")


def note_on_runs(
    frame: pd.DataFrame, chosen: Any, kind: str, finding: str, more: str = ""
) -> list[Note]:
    """A note if any run is chosen. Under a table it has the `finding` without what `more` adds."""
    runs = by_configuration(frame, chosen)
    return [Note(kind, f"{finding}{more}.", runs, f"{finding}." if more else None)] if runs else []


def note_on_instances(names: Any, kind: str, finding: str, more: str = "") -> list[Note]:
    """The same for instances. Their number takes the place of `{}`, and their names follow.

    >>> note_on_instances(["a", "b"], "odd", "Costs are odd on {}", ", so check them")[0].text
    "Costs are odd on 2 instances ('a', 'b'), so check them."
    """
    finding = finding.format(counted(len(names), "instance"))
    note = Note(kind, f"{finding} ({listed(names)}){more}.", brief=f"{finding}.")
    return [note] if len(names) else []


@dataclass(frozen=True, eq=False)
class Finished:
    """Finished runs, at least one for every instance under every configuration.

    The arrays have an entry per run. `time` is infinite for an unsolved one.
    """

    instances: pd.Index
    configurations: pd.Index
    instance: Ints
    configuration: Ints
    repetition: Ints
    time: Floats
    limit: Floats
    row: Ints
    notes: list[Note]

    def where(self, mask: Mask) -> "Finished":
        arrays = ("instance", "configuration", "repetition", "time", "limit", "row")
        return replace(self, **{name: getattr(self, name)[mask] for name in arrays})

    def lowest_limit(self) -> Floats:
        """By instance."""
        lowest = np.full(len(self.instances), np.inf)
        np.minimum.at(lowest, self.instance, self.limit)
        return lowest

    def at_lowest_limit(self) -> "Finished":
        limit = self.lowest_limit()[self.instance]
        return replace(self, time=censored(self.time, limit), limit=limit)

    def total(self, values: Floats | Mask | None = None) -> Floats:
        """The sum of `values`, or the number of runs, by configuration and instance."""
        shape = len(self.configurations), len(self.instances)
        cell = self.configuration * shape[1] + self.instance
        return np.bincount(cell, values, shape[0] * shape[1]).astype(float).reshape(shape)


def finished(
    frame: pd.DataFrame, notes: Sequence[Note], configurations: Sequence[str] | None = None
) -> Finished:
    """Take the instances that have no pending run under any of the configurations."""
    known = frame["configuration"].cat.categories
    for name in configurations or ():
        if name not in known:
            raise UsageError(unknown_name("configuration", name, known))
    names = known if configurations is None else pd.Index(configurations)
    configuration = names.get_indexer(known)[codes(frame["configuration"])]
    instance, instances = codes(frame["instance"]), frame["instance"].cat.categories
    chosen = configuration >= 0
    pending = chosen & (frame["status"] == "pending").to_numpy()

    waiting = np.bincount(instance[pending], minlength=len(instances)) > 0
    ready = (np.bincount(instance[chosen], minlength=len(instances)) > 0) & ~waiting
    used = chosen & ready[instance]
    row = np.flatnonzero(used)
    runs = Finished(
        instances=instances[ready],
        configurations=names,
        instance=(np.cumsum(ready) - 1)[instance[row]],
        configuration=configuration[row].astype(np.int64),
        repetition=frame["repetition"].to_numpy(dtype=np.int64)[row],
        time=np.where(frame["solved"], frame["time"], np.inf)[row],
        limit=frame["limit"].to_numpy(dtype=float)[row],
        row=row,
        notes=notes_on(notes, names),
    )
    absent = np.bincount(instance[chosen & ~flag(frame, "entered", True)], minlength=len(instances))
    causes = {"with a pending run": waiting & (absent == 0), "that not all entered": absent > 0}
    for cause, gone in causes.items():
        finding = f"Left out for every configuration: {{}} {cause}"
        runs.notes.extend(note_on_instances(instances[gone], "pending", finding))
    if (runs.limit != runs.lowest_limit()[runs.instance]).any():
        wording = "Time limits differ, so runs are judged at the lowest one."
        runs.notes.append(Note("limits differ", wording))
    crashed = is_among(frame["status"], "error") & used
    finding = f"Counted as unsolved for an error: {RUNS}"
    runs.notes.extend(note_on_runs(frame, crashed, "unsolved", finding))
    return runs


def codes(column: pd.Series) -> Ints:
    return column.cat.codes.to_numpy().astype(np.int64)


def rounds(instance: Ints, repetition: Ints) -> Ints:
    """By run, a number that it shares with the runs of its instance and repetition."""
    return instance.astype(np.int64) * (repetition.max(initial=0) + 1) + repetition


def categorical(codes: NDArray[Any], names: Any) -> pd.Categorical:
    return pd.Categorical.from_codes(codes, pd.Index(names, dtype="str"), validate=False)


def in_order_of_appearance(column: pd.Series) -> pd.Categorical:
    codes, names = pd.factorize(column)
    return categorical(codes, names.astype(object))


def spread(codes: NDArray[Any], values: Sequence[str | None]) -> pd.Categorical:
    """`values[code]` for each code, where values may repeat or be missing, and -1 is missing."""
    own, distinct = pd.factorize(pd.Index(values, dtype="str"))
    return categorical(np.append(own, -1).astype(np.int32)[codes], distinct)
