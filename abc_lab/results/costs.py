"""Costs and values: their exact numbers, when two agree, and which costs count at a limit."""

import re
import signal
from collections.abc import Iterator
from dataclasses import replace
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal

import numpy as np
import pandas as pd

from abc_lab.notes import RUNS, Note
from abc_lab.results import endings
from abc_lab.results.arrays import (
    Floats,
    Mask,
    codes,
    flag,
    note_on_instances,
    note_on_runs,
    set_texts,
)

Cost = tuple[Decimal, ...]
Value = Decimal | str  # an answer such as a model count
Points = list[tuple[float, str]]

_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?([eE][-+]?\d{1,3})?")
_VALUE = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,9})?)(?:/([1-9]\d*))?")
_ANY_SIZE = Context(prec=40, Emax=MAX_EMAX, Emin=MIN_EMIN)
_FLOAT_NOISE = 1e-9  # relative; two programs round the same sum of doubles differently
_PRINTF_DIGITS = 6  # a number with fewer was not rounded for printing
_TOGETHER = 0.1  # seconds within which lines are taken for one report
_LONG_RUN = 1.0  # seconds; in a shorter run all costs come near its end anyway
_RULES = {
    "reported": f"The cost of {RUNS} was printed just after the limit, and counts as the report of "
    "what was found by then",
    "ignored": f"Costs found after the limit do not count, in {RUNS}",
    "untimed": f"No times are stored for the costs of {RUNS}, so under this lower limit they have "
    "none. Measure them again in another output_dir",
}


def parse_cost(text: object) -> Cost | None:
    words = str(text).split()
    if words and all(_NUMBER.fullmatch(word) for word in words):
        return tuple(map(Decimal, words))
    return None


def parse_value(text: str) -> Value:
    """A number with every digit, or else the text itself."""
    if not (found := _VALUE.fullmatch(text)):
        return text
    return _ANY_SIZE.divide(Decimal(found[1]), Decimal(found[2])) if found[2] else Decimal(text)


def agree(one: Decimal, other: Decimal, tolerance: float, floor: int = 0) -> bool:
    """Relative to the larger, or to `floor`. With no tolerance, whole numbers must be equal."""
    if one == other:
        return True
    if one != one.to_integral_value() or other != other.to_integral_value():
        tolerance = max(tolerance, _FLOAT_NOISE)
    larger = max(one.copy_abs(), other.copy_abs(), Decimal(floor))
    allowed = _ANY_SIZE.multiply(Decimal(str(tolerance)), larger)
    return _ANY_SIZE.subtract(one, other).copy_abs() <= allowed


def same_value(one: Value, other: Value, tolerance: float) -> bool:
    """As `agree`, and 1.26765e+30 is also any number that would be printed so."""
    if isinstance(one, str) or isinstance(other, str):
        return one == other
    for _, digits, exponent in (one.as_tuple(), other.as_tuple()):
        if exponent and len(digits) >= _PRINTF_DIGITS:
            half_a_digit = 0.5 / int("".join(map(str, digits[:20])))
            tolerance = max(tolerance, half_a_digit, _FLOAT_NOISE)
    return agree(one, other, tolerance)


def plain_cost(text: str) -> int | float | tuple[int | float, ...]:
    """As users get it. A whole number stays exact."""
    levels = [int(each) if each == int(each) else float(each) for each in parse_cost(text) or ()]
    return levels[0] if len(levels) == 1 else tuple(levels)


def points_in(costs: object) -> Points:
    """An attempt's `costs`, as seconds and text."""
    points = (each.partition(" ") for each in costs.split(";")) if isinstance(costs, str) else ()
    return [(float(seconds), cost) for seconds, _, cost in points]


def apply_limit(frame: pd.DataFrame, clock: str) -> None:
    """Set `objective` and `costs` to what was found within the limit; `cost_rule` says how."""
    over = frame["cut"] | flag(frame, "stopped") | endings.exceeds(frame[clock], frame["limit"])
    touched = frame[over & frame["objective"].notna()]
    if touched.empty:
        return
    rows: list[tuple[str | None, str | None, str | None]] = []
    facts = touched.reindex(columns=["costs", "objective", "cut", "signal"])
    facts["end"] = endings.seconds_until_limit(touched, clock)
    for costs, last, cut, number, end in facts.itertuples(index=False):
        if not (points := points_in(costs)):
            rows.append((None if cut else last, None, "untimed" if cut else None))
            continue
        within = [point for point in points if not endings.exceeds(point[0], end) and end >= 0]
        late = [] if cut else points[len(within) :]
        if report := _report(late, end, bool(within), number == signal.SIGKILL):
            within.append((end, report[-1][1]))
        rule = None if not late else "reported" if report == late else "ignored"
        text = ";".join(f"{seconds:.3f} {cost}" for seconds, cost in within)
        rows.append((within[-1][1] if within else None, text or None, rule))
    for at, name in enumerate(("objective", "costs", "cost_rule")):
        set_texts(frame, name, touched.index, [row[at] for row in rows])


def _report(late: Points, end: float, printed_before: bool, had_to_be_killed: bool) -> Points:
    """The costs after the limit that only tell what was found by then; docs/methods.md says why."""
    if not late:
        return []
    begins = end if printed_before or had_to_be_killed else late[0][0]
    return [point for point in late if point[0] <= begins + _TOGETHER]


def maximized(frame: pd.DataFrame) -> Mask:
    """For each run with a cost, whether a higher one is better."""
    higher = flag(frame, "maximize")
    return higher[frame["objective"].notna()] if higher.any() else higher


def is_at_the_end(seconds: Floats, wall_time: pd.Series) -> pd.Series:
    return (wall_time > _LONG_RUN) & (seconds > wall_time - _TOGETHER)


def notes(frame: pd.DataFrame) -> Iterator[Note]:
    for rule, finding in _RULES.items() if "cost_rule" in frame else ():
        yield from note_on_runs(frame, frame["cost_rule"] == rule, f"costs {rule}", finding)
    maximize = flag(frame, "maximize")
    if (priced := maximized(frame)).any() and not priced.all():
        some, more = frame["instance"][maximize].unique(), ", and a lower one on the others"
        (note,) = note_on_instances(some, "directions", "A higher cost is better on {}", more)
        yield replace(note, value="cost")
    if "costs" not in frame or frame["costs"].cat.categories.empty:
        return
    costs = frame["costs"].cat
    ends = [(points_in(each.partition(";")[0])[0], points_in(each.rpartition(";")[2])[0])
            for each in costs.categories]  # fmt: skip
    began = np.array([first[0] if first != last else np.nan for first, last in ends] + [np.nan])
    buffered = is_at_the_end(began[costs.codes], frame["wall_time"])
    finding = f"All costs of {RUNS} arrived at the end"
    more = ": the solver probably buffers its output. For their true times set terminal=True"
    yield from note_on_runs(frame, buffered, "costs buffered", finding, more)

    rising = [(parse_cost(last[1]) or ()) > (parse_cost(first[1]) or ()) for first, last in ends]
    moved, instance = ~np.isnan(began[costs.codes]), codes(frame["instance"])
    worse = moved & (np.array([*rising, False])[costs.codes] != maximize)
    worse &= (np.bincount(instance, worse) > np.bincount(instance, moved) / 2)[instance]
    for higher, way, end in ((False, "rose", "lower"), (True, "fell", "higher")):
        finding = f"The costs {way} during {RUNS}, but a {end} cost counts as better"
        more = f". Set maximize={not higher}, or give `attributes` a column maximize"
        yield from note_on_runs(frame, worse & (maximize == higher), "direction", finding, more)
