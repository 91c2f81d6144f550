"""Solution quality: the exact order of costs, the gap to the best, and the table of both."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pandas as pd

from abc_lab.analysis.basis import clock_and_limit, some_finished_runs, tidy
from abc_lab.definition.attributes import match_keys
from abc_lab.errors import UsageError
from abc_lab.notes import RUNS, Note
from abc_lab.overview import noted
from abc_lab.results.arrays import (
    Finished,
    Floats,
    Ints,
    Mask,
    codes,
    confirmed_runs,
    flag,
    is_among,
    note_on_instances,
    note_on_runs,
    rounds,
)
from abc_lab.results.costs import Cost, is_at_the_end, parse_cost, plain_cost, points_in
from abc_lab.results.judge import Runs
from abc_lab.wording import by_configuration, counted, listed

_CHECKABLE = r"\.(?:wcnf|opb)(?:\.(?:gz|bz2|xz))?$"
# Of a cost, which is None without a solution, and the best one.
Rating = Callable[[Cost | None, Cost | None], float]


def has_costs(runs: Runs) -> bool:
    return runs.source.table is None and bool(_has_cost(runs.frame).any())


def need_costs(runs: Runs, who_needs: str) -> None:
    if not has_costs(runs.single(who_needs)):
        remedy = "If the solver prints them, name its cost line with answers="
        if "objective" in runs.frame and runs.frame["objective"].notna().any():
            remedy = "Those that were printed are of failed, wrong or disputed runs"
        raise UsageError(f"{who_needs} costs, and no run of {runs.name} has one. {remedy}.")


def only_times_note(runs: Runs) -> list[Note]:
    wording = (
        "These runs have costs, and only their times count here. To judge the solutions, use "
        "quality(), or value='cost' in compare() and rank()."
    )
    brief = "Only times count here; quality() judges the costs."
    return [Note("costs ignored", wording, brief=brief)] if has_costs(runs) else []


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
    counts &= ~flag(frame, "disputed") | confirmed_runs(frame)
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
        frame, limit = self.runs.frame, self.done.limit[run]
        points = points_in(frame["costs"].iat[self.done.row[run]]) if "costs" in frame else []
        steps = [(min(seconds, limit), parse_cost(cost)) for seconds, cost in points]
        return start + steps if steps else None


def costs_of(runs: Runs, done: Finished, best_known: Mapping[str, str] | None = None) -> Costs:
    frame = runs.frame
    ranked = ranked_costs(frame, _by_instance(best_known, runs) if best_known else ())
    ordered, place, known = ranked.ordered, ranked.place[done.row], ranked.known[done.row]
    notes = _check_levels(done, ordered, place, known)

    problem = done.instance if runs.source.same_problem else rounds(done.instance, done.repetition)
    best = pd.Series(np.minimum(place, known)).groupby(problem).transform("min").to_numpy()

    printed = place.copy()
    tolerance = frame["tolerance"].to_numpy()[done.row] if "tolerance" in frame else 0
    for run in np.flatnonzero((tolerance > 0) & (best < place) & (place < np.inf)):
        if gap(ordered[int(place[run])], ordered[int(best[run])]) <= np.take(tolerance, run):
            place[run] = best[run]

    solved, found = np.isfinite(done.time), done.total(place < np.inf).sum(axis=0) > 0
    counts: Mask = found | (done.total(solved).sum(axis=0) == 0)
    finding = "Left out for being solved with no cost to compare, as when unsatisfiable: {}"
    notes += note_on_instances(done.instances[~counts], "no cost", finding)
    # A run whose only costs came too late has a note of its own.
    claims = is_among(frame["answer"], "sat", "optimum") & ~is_among(frame["status"], "error")
    claims &= ~flag(frame, "disputed")
    claims &= ~frame["wrong"].to_numpy() & frame.reindex(columns=["cost_rule"]).isna().all(axis=1)
    silent = (solved | np.asarray(claims)[done.row]) & (place == np.inf) & found[done.instance]
    finding = f"Counted as no solution: {RUNS} that gave an answer but no cost"
    more = (
        ". If the solver prints one, name that line in `answers`; if it does so only when it ends "
        "by itself, give it a lower limit of its own"
    )
    notes += note_on_runs(frame.iloc[done.row], silent, "cost missing", finding, more)
    notes += _about_unchecked(runs, done, (place == best) & (place < known))
    return Costs(runs, done, ordered, printed, place, known, best, counts, notes)


def _about_unchecked(runs: Runs, done: Finished, is_best: Mask) -> list[Note]:
    """Where models can be checked, a best cost without one is only the solver's word."""
    frame = runs.frame.iloc[done.row]
    is_confirmed = confirmed_runs(frame)
    could_be = done.total(is_confirmed).sum(axis=0) > 0
    if runs.source.read_answers:
        could_be |= done.instances.str.contains(_CHECKABLE)
    is_claimed: Mask = could_be & (done.total(is_best & is_confirmed).sum(axis=0) == 0)
    finding = f"No checked model bears out the best cost, which {RUNS} claimed"
    more = ". Have the solver print its model, also when it is stopped"
    return note_on_runs(frame, is_best & is_claimed[done.instance], "unchecked cost", finding, more)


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
    finding = "Costs have different numbers of levels on {}"
    more = ", so they may not compare. Check that the pattern of a cost captures nothing else"
    return note_on_instances(done.instances[kinds.index[kinds > 1]], "levels", finding, more)


DIGITS = {"score": 3, "gap": 3, "primal_integral": 2, "borda": 2}


def quality(runs: Runs, best_known: Mapping[str, str] | None = None) -> pd.DataFrame:
    """A row per configuration."""
    costs = _costs(runs, best_known)
    index = costs.done.configurations.rename("configuration")
    frame = pd.DataFrame(score_gap_and_best(costs), index).assign(borda=_borda(costs))
    frame.insert(2, "primal_integral", costs.mean(_primal_integrals(costs)))
    terms = f"{runs.better_cost} costs are better"
    terms += f"; {clock_and_limit(runs)}" if runs.timed else ""
    instances = counted(int(costs.counts.sum()), "instance")
    scope = f"Over {instances} ({terms}), against the best cost of "
    scope += "the best known and all runs." if best_known else "these runs."
    legend = (
        f"{scope} score is 1 at the best cost and 0 without a solution; gap is the reverse, and "
        "primal_integral is the gap summed over the seconds up to the limit. best counts the "
        "instances with the best cost, and borda the MiniZinc Challenge's points."
    )
    notes = [Note("legend", legend, brief=scope)]
    if frame["score"].isna().any():
        notes.append(Note("negative", "score is undefined for negative costs; read gap."))
    if frame["primal_integral"].isna().any():
        wording = "primal_integral needs the time of each cost, which these runs do not store."
        notes.append(Note("no trajectory", wording, brief=""))
    if best_known:
        notes += _about_best_known(costs)
    notes += _about_final_costs(costs) + costs.notes + costs.done.notes
    return noted(frame, notes, name=runs.name, kind="quality", names=runs.order, digits=DIGITS)


def score_gap_and_best(costs: Costs) -> dict[str, Floats]:
    scores = costs.mean(costs.rated(score))
    reached = (costs.place == costs.best) & (costs.place < np.inf)
    return {
        # One that is undefined leaves nothing to compare the others with.
        "score": scores + 0 * scores.sum(),
        "gap": costs.mean(costs.rated(gap)),
        "best": tidy(costs.mean(reached) * costs.counts.sum()),
    }


def best_costs(runs: Runs, best_known: Mapping[str, str] | None = None) -> pd.DataFrame:
    """A row per instance."""
    costs = _costs(runs, best_known)
    done = costs.done
    by_run = pd.DataFrame({"place": costs.printed, "known": costs.known})
    lowest = by_run.groupby(done.instance).min()
    reached = costs.place <= lowest["place"].to_numpy()[done.instance]
    reached &= costs.place < np.inf

    def numbers(places: pd.Series) -> pd.Series:
        return pd.Series([costs.number(place) for place in places], dtype=object)

    frame = pd.DataFrame({"cost": numbers(lowest["place"])})
    frame["configurations"] = [list(done.configurations[by > 0]) for by in done.total(reached).T]
    frame["best_known"] = numbers(lowest["known"])
    frame["improved"] = (lowest["place"] < lowest["known"]) & (lowest["known"] < np.inf)
    return frame.set_axis(done.instances.rename("instance"))[costs.counts]


def _costs(runs: Runs, best_known: Mapping[str, str] | None) -> Costs:
    need_costs(runs, "Quality needs")
    costs = costs_of(runs, some_finished_runs(runs), best_known)
    if not costs.counts.any():
        raise UsageError("No instance with a cost has finished yet. Wait for the pending runs.")
    return costs


def _about_best_known(costs: Costs) -> Iterator[Note]:
    done, is_known = costs.done, costs.known < np.inf

    def note(chosen: Mask, *words: str) -> list[Note]:
        return note_on_instances(done.instances[done.total(chosen).any(axis=0)], *words)

    finding, more = "A run beat the best known cost on {}", "; best_costs() lists them"
    yield from note(is_known & (costs.place < costs.known), "improved", finding, more)
    finding, more = "The best known cost beats a proven optimum on {}", ", so one of them is wrong"
    yield from note(_proven(costs) & (costs.known < costs.place), "beats a proof", finding, more)
    finding = "No best known cost was given for {}"
    yield from note(costs.counts[done.instance] & ~is_known, "no best known", finding)


def _proven(costs: Costs) -> Mask:
    frame = costs.runs.frame.iloc[costs.done.row]
    solved: Mask = frame["solved"].to_numpy()
    return is_among(frame["answer"], "optimum") & solved & (costs.place < np.inf)


def _about_final_costs(costs: Costs) -> list[Note]:
    """A solver that tells only its final cost seems to have had no solution until then."""
    frame = costs.runs.frame.iloc[costs.done.row]
    if "costs" not in frame:
        return []
    points = map(points_in, frame["costs"])
    lone = np.array([each[0][0] if len(each) == 1 else np.nan for each in points])
    if not (runs := by_configuration(frame, is_at_the_end(lone, frame["wall_time"]))):
        return []
    finding = f"The only cost of {RUNS} came at the end, which primal_integral takes as its time"
    return [Note("final cost", f"{finding}.", runs, brief="")]


def _primal_integrals(costs: Costs) -> Floats:
    integrals = np.full(len(costs.place), np.nan)
    for run, limit in enumerate(costs.done.limit if costs.runs.timed else ()):
        if history := costs.history(run):
            best = costs.at(costs.best[run])
            spans = np.diff([*(seconds for seconds, _ in history), limit])
            integrals[run] = spans @ [gap(cost, best) for _, cost in history]
    return integrals


def _borda(costs: Costs) -> Floats:
    """The MiniZinc Challenge's complete scoring, repetition against repetition."""
    done, frame = costs.done, costs.runs.frame.iloc[costs.done.row]
    keys = rounds(done.instance, done.repetition)
    _, first, round_ = np.unique(keys, return_index=True, return_inverse=True)
    instance = done.instance[first]

    def spread(by_run: object) -> Floats:
        table = np.full((len(done.configurations), len(first)), np.nan)
        table[done.configuration, round_] = by_run
        return table

    # Lower is better: by cost, and then by proof.
    merit = spread(2 * costs.place + ~_proven(costs))
    elapsed = frame[costs.runs.clock].clip(upper=frame["limit"]).where(frame["status"] == "ok")
    seconds = spread(np.floor(elapsed.fillna(frame["limit"])) if costs.runs.timed else 0)
    points = np.zeros(len(merit))
    for at, (own, took) in enumerate(zip(merit, seconds, strict=True)):
        both = took + seconds
        by_time = np.divide(seconds, both, out=np.full(both.shape, 0.5), where=both > 0)
        won = np.where(own == merit, by_time * (own < np.inf), own < merit)
        met = pd.DataFrame(np.where(np.isnan(both), np.nan, won).T).groupby(instance).mean()
        points[at] = met[costs.counts].drop(columns=at).sum().sum()
    return points
