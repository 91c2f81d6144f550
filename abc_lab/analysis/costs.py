"""The costs that runs reached: their exact order, the best of each instance, and the gap to it."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pandas as pd

from abc_lab.definition.attributes import match_keys
from abc_lab.errors import UsageError
from abc_lab.notes import RUNS, Note
from abc_lab.results.arrays import Floats, Ints, Mask, flag, is_among
from abc_lab.results.costs import Cost, parse_cost, plain_cost
from abc_lab.results.finished import Finished, codes
from abc_lab.results.judge import Runs
from abc_lab.wording import by_configuration, counted, listed

# Of a cost, which is None without a solution, and the best one.
Rating = Callable[[Cost | None, Cost | None], float]


def has_costs(runs: Runs) -> bool:
    return runs.source.table is None and bool(_has_cost(runs.frame).any())


def need_costs(runs: Runs, who_needs: str) -> None:
    if not has_costs(runs.single(who_needs)):
        raise UsageError(
            f"{who_needs} costs, and no run of {runs.name} has one. If the solver prints them, "
            "name its cost line with answers=."
        )


def only_times_note(runs: Runs) -> list[Note]:
    wording = (
        "These runs have costs, and only their times count here. To judge the solutions, use "
        "quality(), or value='cost' in compare() and rank()."
    )
    return [Note("costs ignored", wording, brief="Costs do not count.")] if has_costs(runs) else []


class Ranked(NamedTuple):
    """By run, places in `ordered`: a better cost has a lower one, and no solution infinity.

    Places are exact as floats, which costs beyond 2**53 and costs with several levels are not.
    """

    ordered: list[Cost]  # all costs rising, and then falling for the runs that maximise
    place: Floats
    known: Floats  # of the best known cost of its instance


def ranked_costs(frame: pd.DataFrame, known: Sequence[Cost | None] = ()) -> Ranked:
    """`known` has the best known costs, by instance."""
    parsed = [parse_cost(text) for text in frame["objective"].cat.categories]
    rising = sorted({*filter(None, [*parsed, *known])})
    index: dict[Cost | None, int] = {cost: at for at, cost in enumerate(rising)}

    def places(costs: Sequence[Cost | None], chosen: Ints) -> Floats:
        up = np.array([*(index.get(cost, np.inf) for cost in costs), np.inf])[chosen]
        return np.where(flag(frame, "maximize") & (up < np.inf), 2 * len(rising) - 1 - up, up)

    own = places(parsed, np.where(_has_cost(frame), codes(frame["objective"]), -1))
    theirs = places(known, codes(frame["instance"])) if known else np.full(len(own), np.inf)
    return Ranked(rising + rising[::-1], own, theirs)


def _has_cost(frame: pd.DataFrame) -> Mask:
    if "objective" not in frame:
        return np.zeros(len(frame), bool)
    counts = ~is_among(frame["status"], "pending", "error") & ~frame["wrong"].to_numpy()
    return counts & frame["objective"].notna().to_numpy()


def deciding_level(cost: Cost, other: Cost) -> tuple[Decimal, Decimal]:
    """Both at the first level on which they differ, or at the last."""
    levels = list(zip(cost, other, strict=False))
    return next((level for level in levels if level[0] != level[1]), levels[-1])


def gap(cost: Cost | None, best: Cost | None) -> float:
    """Berthold's primal gap."""
    if cost is None or best is None:
        return 1.0
    own, wanted = deciding_level(cost, best)
    if own == wanted:
        return 0.0
    return 1.0 if own * wanted < 0 else float(abs(own - wanted) / max(abs(own), abs(wanted)))


def score(cost: Cost | None, best: Cost | None) -> float:
    """The MaxSAT Evaluation's, and its mirror image where a higher cost is better."""
    if cost is None or best is None:
        return 0.0
    low, high = sorted(deciding_level(cost, best))
    return math.nan if low < 0 else float((low + 1) / (high + 1))


@dataclass(frozen=True, eq=False)
class Costs:
    """The arrays have an entry per finished run, and hold places in `ordered`."""

    runs: Runs
    done: Finished
    ordered: list[Cost]
    printed: Floats
    place: Floats  # the same, or the best if it is within the solver's tolerance of that
    known: Floats
    best: Floats
    counts: Mask  # by instance: whether there is anything to optimise
    notes: list[Note]

    def at(self, place: float) -> Cost | None:
        return self.ordered[int(place)] if place < math.inf else None

    def number(self, place: float) -> object:
        """As users get it, or None without a solution."""
        cost = self.at(place)
        return cost and plain_cost(" ".join(map(str, cost)))

    def rated(self, rating: Rating) -> Floats:
        pairs, which = np.unique(np.stack([self.place, self.best]), axis=1, return_inverse=True)
        return np.array([rating(self.at(own), self.at(best)) for own, best in pairs.T])[which]

    def mean(self, by_run: Floats | Mask) -> Floats:
        """By configuration: over the repetitions, and then over the instances that count."""
        return (self.done.total(by_run) / self.done.total())[:, self.counts].mean(axis=1)

    def history(self, run: int) -> list[tuple[float, Cost | None]] | None:
        """When a run reached each cost, from time 0. None if its times are not stored."""
        start: list[tuple[float, Cost | None]] = [(0.0, None)]
        if self.place[run] == math.inf:
            return start
        points = self.runs.trajectory(self.runs.frame.index[self.done.row[run]])
        limit = self.done.limit[run]
        steps = [(min(seconds, limit), parse_cost(cost)) for seconds, cost in points or ()]
        return start + steps if steps else None


def costs_of(runs: Runs, done: Finished, best_known: Mapping[str, str] | None = None) -> Costs:
    frame = runs.frame
    ranked = ranked_costs(frame, _by_instance(best_known, runs) if best_known else ())
    ordered, place, known = ranked.ordered, ranked.place[done.row], ranked.known[done.row]
    notes = _check_levels(done, ordered, place, known)

    problem: Ints = done.instance
    if not runs.source.same_problem:
        problem = done.instance * (done.repetition.max(initial=0) + 1) + done.repetition
    best = pd.Series(np.minimum(place, known)).groupby(problem).transform("min").to_numpy()

    printed = place.copy()
    tolerance = frame["tolerance"].to_numpy()[done.row] if "tolerance" in frame else 0
    for run in np.flatnonzero((tolerance > 0) & (best < place) & (place < np.inf)):
        if gap(ordered[int(place[run])], ordered[int(best[run])]) <= np.take(tolerance, run):
            place[run] = best[run]

    solved, found = np.isfinite(done.time), done.total(place < np.inf).sum(axis=0) > 0
    counts: Mask = found | (done.total(solved).sum(axis=0) == 0)
    if not counts.all():
        wording = (
            f"Left out: {counted((~counts).sum(), 'instance')} solved with no cost to compare, "
            f"such as unsatisfiable ones ({listed(done.instances[~counts])})."
        )
        notes.append(Note("no cost", wording))
    # A run whose only costs came too late has a note of its own.
    claims = is_among(frame["answer"], "sat", "optimum") & ~is_among(frame["status"], "error")
    claims &= ~frame["wrong"].to_numpy() & frame.reindex(columns=["cost_rule"]).isna().all(axis=1)
    silent = (solved | np.asarray(claims)[done.row]) & (place == np.inf) & found[done.instance]
    if mute := by_configuration(frame.iloc[done.row], silent):
        finding = f"Counted as no solution: {RUNS} that gave an answer but no cost"
        remedy = (
            "If the solver prints one, name that line in `answers`; if it does so only when it "
            "ends by itself, give it a lower limit of its own"
        )
        notes.append(Note("cost missing", f"{finding}. {remedy}.", mute, f"{finding}."))
    return Costs(runs, done, ordered, printed, place, known, best, counts, notes)


def _by_instance(best_known: Mapping[str, str], runs: Runs) -> list[Cost | None]:
    key_of = match_keys(best_known, runs.source.instances, "The best known cost")
    if not key_of:
        raise UsageError(
            f"No name among the best known costs ({listed(list(best_known))}) is that of an "
            f"instance ({listed(runs.source.instances)}). Name them as the results do."
        )
    names = runs.frame["instance"].cat.categories
    return [parse_cost(best_known[key_of[name]]) if name in key_of else None for name in names]


def _check_levels(done: Finished, ordered: list[Cost], place: Floats, known: Floats) -> list[Note]:
    levels = np.array([*map(len, ordered), 0])
    own, theirs = (levels[np.nan_to_num(each, posinf=-1).astype(int)] for each in (place, known))
    if (differs := (own != theirs) & (own > 0) & (theirs > 0)).any():
        run = differs.argmax()
        raise UsageError(
            f"The best known cost of {done.instances[done.instance[run]]} has "
            f"{counted(theirs[run], 'level')}, and a run's has {own[run]}. Give a number for each."
        )
    kinds = pd.Series(own[own > 0]).groupby(done.instance[own > 0]).nunique()
    if not len(mixed := done.instances[kinds.index[kinds > 1]]):
        return []
    finding = f"Costs have different numbers of levels on {counted(len(mixed), 'instance')}"
    remedy = "so they may not compare. Check that the pattern of a cost captures nothing else"
    return [Note("levels", f"{finding} ({listed(mixed)}), {remedy}.", brief=f"{finding}.")]
