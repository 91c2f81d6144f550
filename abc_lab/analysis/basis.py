"""What a statistic or a plot rests on: its runs, its measure, and its level of significance."""

import math
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from abc_lab.analysis.costs import Costs, costs_of, gap, need_costs, only_times_note
from abc_lab.analysis.race_order import RaceTerms
from abc_lab.errors import UsageError, unknown_name
from abc_lab.notes import Note
from abc_lab.results.arrays import Floats, Mask, flag, is_among
from abc_lab.results.finished import Finished
from abc_lab.results.judge import Runs


def clock_name(runs: Runs) -> str:
    return "CPU time" if runs.clock == "cpu_time" else "wall time"


def clock_and_limit(runs: Runs) -> str:
    return f"{clock_name(runs)}, limit {runs.timeout:,g} s"


def clock_note(runs: Runs) -> Note:
    return Note("clock", f"Measured in {clock_name(runs)}, with a limit of {runs.timeout:,g} s.")


def some_finished_runs(runs: Runs) -> Finished:
    done = runs.finished()
    if done.instances.empty:
        raise UsageError(
            "No instance has finished under every configuration. Wait for the pending runs."
        )
    return done


def entered_runs(runs: Runs) -> tuple[Finished, Mask]:
    """Also the instances that only some entered, and by configuration and instance who did.

    The runs that were not entered stand in as unsolved, and are for the caller to leave out.
    """
    frame = runs.frame
    entered = flag(frame, "entered", True)
    if not entered.all():
        status = frame["status"].astype(str).where(entered, "timeout").astype("category")
        runs = replace(runs, frame=frame.assign(status=status, entered=True))
    done = some_finished_runs(runs)
    return done, done.total(entered[done.row]) > 0


def shares_no_instance(runs: Runs) -> bool:
    absent = runs.frame["instance"][~flag(runs.frame, "entered", True)]
    return 0 < absent.nunique() == runs.frame["instance"].nunique()


def stored_race(runs: Runs) -> RaceTerms | None:
    return RaceTerms(runs.race["k"], runs.race["alpha"], runs.race["seed"]) if runs.race else None


def is_race_sample(runs: Runs) -> bool:
    """Whether a race chose which runs were made, also if those selected here are all there."""
    return bool(runs.race) and bool(is_among(runs.source.facts["status"], "pending").any())


def check_alpha(alpha: float) -> None:
    if not (isinstance(alpha, Real) and 0 < alpha < 1):
        raise UsageError(f"alpha is {alpha!r}. Give a probability between 0 and 1, such as 0.05.")


def check_at_least(name: str, value: float, least: float) -> None:
    if not (isinstance(value, Real) and math.isfinite(value) and value >= least):
        raise UsageError(f"{name} is {value!r}. Give a number, {least} or more.")


def holm(p: Floats) -> Floats:
    """Holm's step-down correction. A NaN is no test, and stays NaN."""
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    corrected = np.full(len(p), np.nan)
    corrected[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1)


def p_value(p: float, alpha: float) -> str:
    """p with as many digits as it takes to show its side of `alpha`."""
    if p < 0.001 <= alpha:
        return "p < 0.001"
    shown = (f"{p:.{digits}g}" for digits in range(2, 18))
    return "p = " + next(text for text in shown if (float(text) < alpha) == (p < alpha))


INVALID_P = "p is not valid on the runs of a race, which stopped by their outcome"


@dataclass(frozen=True, eq=False)
class Measure:
    """The tests go by order alone, so for costs `done.time` holds each run's place among them."""

    runs: Runs
    done: Finished
    min_time: float
    note: Note
    costs: Costs | None = None
    better: str = "faster"
    achieved: str = "solved"
    failed: str = "unsolved"

    @property
    def notes(self) -> list[Note]:
        notes = [self.note, *([] if self.costs else only_times_note(self.runs))]
        if is_race_sample(self.runs):
            wording = f"{INVALID_P}. Quote race(), or submit without race to make the other runs."
            notes.insert(0, Note("invalid p", wording, brief=f"{INVALID_P}."))
        return notes + self.done.notes

    def gaps(self) -> Floats:
        assert self.costs
        return np.where(self.costs.place < np.inf, self.costs.rated(gap), np.inf)


def measure_of(runs: Runs, done: Finished, value: str, min_time: float) -> Measure:
    check_at_least("min_time", min_time, 0)
    if value == "time":
        return Measure(runs.with_times(), done, min_time, clock_note(runs))
    if value != "cost":
        raise UsageError(unknown_name("value", value, ["time", "cost"]))
    need_costs(runs, "A test of costs needs")
    costs = costs_of(runs, done)
    places = replace(done, time=costs.place, limit=np.full(len(done.time), len(costs.ordered)))
    terms = f" ({clock_and_limit(runs)})" if runs.timed else ""
    wording = f"A {runs.better_cost} cost is better, and none worst{terms}."
    note = Note("clock", wording)
    return Measure(runs, places, 0, note, costs, "better", "with a solution", "without")
