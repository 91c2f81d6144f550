"""How good the solutions are, and how soon they came."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from abc_lab.analysis.basis import clock_and_limit, some_finished_runs
from abc_lab.analysis.costs import Costs, costs_of, gap, need_costs, score
from abc_lab.analysis.scores import tidy
from abc_lab.errors import UsageError
from abc_lab.notes import RUNS, Note
from abc_lab.overview import noted
from abc_lab.results.arrays import Floats, Mask, is_among
from abc_lab.results.costs import is_at_the_end, points_in
from abc_lab.results.judge import Runs
from abc_lab.wording import by_configuration, counted, listed

DIGITS = {"score": 3, "gap": 3, "primal_integral": 2, "borda": 2}


def quality(runs: Runs, best_known: Mapping[str, str] | None = None) -> pd.DataFrame:
    """A row per configuration."""
    costs = _costs(runs, best_known)
    table = {
        **score_gap_and_best(costs),
        "primal_integral": costs.mean(_primal_integrals(costs)),
        "borda": _borda(costs),
    }
    frame = pd.DataFrame(table, index=costs.done.configurations.rename("configuration"))
    frame = frame[["score", "gap", "primal_integral", "best", "borda"]]
    instances = counted(costs.counts.sum(), "instance")
    terms = f"{runs.better_cost} costs are better"
    terms += f"; {clock_and_limit(runs)}" if runs.timed else ""
    source = "of the best known and all runs" if best_known else "of these runs"
    notes = [
        Note(
            "legend",
            f"Over {instances} ({terms}), against the best cost {source}. score is 1 at the best "
            "cost and 0 without a solution; gap is the reverse, and primal_integral is the gap "
            "summed over the seconds up to the limit. best counts the instances with the best "
            "cost, and borda the MiniZinc Challenge's points.",
            brief=f"Over {instances} ({terms}), against the best cost {source}.",
        )
    ]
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

    frame = pd.DataFrame(
        {
            "cost": numbers(lowest["place"]),
            "configurations": [list(done.configurations[by > 0]) for by in done.total(reached).T],
            "best_known": numbers(lowest["known"]),
            "improved": (lowest["place"] < lowest["known"]) & (lowest["known"] < np.inf),
        }
    )
    return frame.set_axis(done.instances.rename("instance"))[costs.counts]


def _costs(runs: Runs, best_known: Mapping[str, str] | None) -> Costs:
    need_costs(runs, "Quality needs")
    costs = costs_of(runs, some_finished_runs(runs), best_known)
    if not costs.counts.any():
        raise UsageError("No instance with a cost has finished yet. Wait for the pending runs.")
    return costs


def _about_best_known(costs: Costs) -> list[Note]:
    done, notes = costs.done, []
    beaten = done.total((costs.place < costs.known) & (costs.known < np.inf)).any(axis=0)
    if beaten.any():
        found = f"A run beat the best known cost on {counted(beaten.sum(), 'instance')}"
        wording = f"{found} ({listed(done.instances[beaten])}); best_costs() lists them."
        notes.append(Note("improved", wording, brief=f"{found}."))
    if (refuted := done.total(_proven(costs) & (costs.known < costs.place)).any(axis=0)).any():
        found = (
            f"The best known cost beats a proven optimum on {counted(refuted.sum(), 'instance')}"
        )
        wording = f"{found} ({listed(done.instances[refuted])}), so one of the two is wrong."
        notes.append(Note("beats a proof", wording, brief=f"{found}."))
    if (unknown := costs.counts & ~done.total(costs.known < np.inf).any(axis=0)).any():
        wording = f"No best known cost was given for {counted(unknown.sum(), 'instance')}"
        named = f"{wording} ({listed(done.instances[unknown])})."
        notes.append(Note("no best known", named, brief=f"{wording}."))
    return notes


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
    rounds, round_ = np.unique(
        done.instance * (done.repetition.max() + 1) + done.repetition, return_inverse=True
    )
    instance = rounds // (done.repetition.max() + 1)

    def spread(by_run: object) -> Floats:
        table = np.full((len(done.configurations), len(rounds)), np.nan)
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
