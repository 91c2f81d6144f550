"""Find regressions and improvements between two sets of runs, matched by name."""

import numpy as np
import pandas as pd

from abc_lab.analysis import gehan
from abc_lab.analysis.answers import cost_codes
from abc_lab.analysis.change_rule import ChangeRule
from abc_lab.analysis.changes import (
    Changes,
    change_frame,
    names_by_position,
    unmatched_names,
    unmatched_notes,
)
from abc_lab.analysis.display import p_value
from abc_lab.analysis.runs import Floats, Ints, Mask, Runs, check_alpha, codes
from abc_lab.tables.wording import counted, quoted

_NEW, _OLD = 0, 1
_COLUMNS = ["repetition", "solved", "wrong", "time", "limit"]


def run_changes(
    new: pd.DataFrame, old: pd.DataFrame, rule: ChangeRule, alpha: float = 0.05
) -> Changes:
    """Compare each instance under each configuration with the same pair in `old`."""
    check_alpha(alpha)
    renamed, name_notes = names_by_position(
        new["configuration"].cat.categories, old["configuration"].cat.categories
    )
    new, old = (
        runs.assign(configuration=runs["configuration"].cat.rename_categories(renamed))
        for runs in (new, old)
    )
    names, both, waiting = _matched(new, old)
    runs = Runs(
        instances=names.index,
        configurations=pd.Index(["new", "old"]),
        instance=both["pair"].to_numpy(),
        configuration=both["side"].to_numpy(),
        repetition=both["repetition"].to_numpy(),
        time=np.where(both["solved"], both["time"], np.inf),
        limit=both["limit"].to_numpy(dtype=float),
        row=np.arange(len(both)),
        notes=[],
    )
    samples = gehan.samples(runs)
    each = gehan.by_instance(samples[_NEW], samples[_OLD], min_time=0)
    p = gehan.p_by_instance(each)
    confirmed, test_notes = _confirmed(each, p, names["configuration"], alpha)

    sizes = runs.total()

    def share(mask: pd.Series) -> Floats:
        return runs.total(mask.to_numpy(dtype=bool)) / sizes

    solved, wrong = share(both["solved"]), share(both["wrong"])
    error, memout, timeout = (share(both["status"] == s) for s in ("error", "memout", "timeout"))
    lost, gained = solved[_NEW] < solved[_OLD], solved[_NEW] > solved[_OLD]
    # A pair whose runs gave up or ran out of memory has no time limit to be near to.
    gave_up = (
        1 - solved - timeout - error - memout - share(both["wrong"] & (both["status"] == "ok"))
    )

    def rose(values: Floats) -> Mask:
        return values[_NEW] > values[_OLD] + 1e-9

    def fell(values: Floats) -> Mask:
        return rose(values[::-1])

    lost_clearly = _far_from_limit(samples[_OLD], samples[_NEW], lost & rose(timeout), rule)
    gained_clearly = _far_from_limit(samples[_NEW], samples[_OLD], gained & fell(timeout), rule)
    times = _comparable_times(runs)
    moved = rule.counts(times[_OLD], times[_NEW], solved.min(axis=0) > 0)
    slower, faster = moved & (times[_NEW] > times[_OLD]), moved & (times[_NEW] < times[_OLD])
    untested = np.isnan(p)
    shown_times = np.where(solved > 0, runs.total(both["time"].to_numpy(float)) / sizes, np.nan)

    frame = change_frame(
        names,
        [
            ("regression", "wrong answer", rose(wrong)),
            ("regression", "changed answer", _changed_answers(both, len(names))),
            ("regression", "new error", rose(error)),
            ("regression", "new memout", lost & rose(memout)),
            ("regression", "no longer solved", lost & rose(gave_up)),
            ("regression", "new timeout", lost_clearly),
            ("regression", "slower", slower & (untested | (confirmed > 0))),
            ("improvement", "wrong answer gone", fell(wrong)),
            ("improvement", "error gone", gained & fell(error)),
            ("improvement", "newly solved", gained_clearly | (gained & ~fell(timeout))),
            ("improvement", "faster", faster & (untested | (confirmed < 0))),
            ("borderline", "new timeout", lost),
            ("borderline", "newly solved", gained),
            ("noise", "slower", slower),
            ("noise", "faster", faster),
        ],
        old_time=shown_times[_OLD],
        new_time=shown_times[_NEW],
        p=p,
    )
    for side, column in ((_OLD, "old_outcome"), (_NEW, "new_outcome")):
        rows = both[(both["side"] == side) & both["pair"].isin(frame.index)]
        frame[column] = _outcomes(rows).reindex(frame.index)

    unmatched = pd.concat(
        [
            unmatched_names(kind, new[kind].cat.categories, old[kind].cat.categories)
            for kind in ("configuration", "instance")
        ],
        ignore_index=True,
    )
    notes = [str(rule), *test_notes, *name_notes]
    if (frame["verdict"] == "borderline").any():
        notes.append("Borderline: the solved run was that close to the other's limit, or above it.")
    if waiting:
        notes.append(f"Left out for a pending run: {counted(waiting, 'comparison')}.")
    if (sizes[_NEW] != sizes[_OLD]).any():
        notes.append("The numbers of repetitions differ, so the means are over different seeds.")
    notes += unmatched_notes(unmatched)
    return Changes(frame.reset_index(drop=True), unmatched, len(names), notes)


def _matched(new: pd.DataFrame, old: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame, int]:
    """The pairs finished on both sides, their runs, and how many more wait for a run."""
    instances, configurations = new["instance"].cat.categories, new["configuration"].cat.categories
    sides = []
    for side, runs in ((_NEW, new), (_OLD, old)):
        instance, configuration = (
            known.get_indexer(runs[column].cat.categories)[codes(runs[column])]
            for column, known in (("instance", instances), ("configuration", configurations))
        )
        part = runs[_COLUMNS].assign(
            side=side,
            pair=instance * len(configurations) + configuration,
            output_seen=runs["stdout_lines"].notna() if "stdout_lines" in runs else False,
        )
        for column in ("status", "answer", "objective"):
            known = [set(each[column].cat.categories) for each in (new, old)]
            part[column] = runs[column].cat.set_categories(sorted(known[0] | known[1]))
        sides.append(part[(instance >= 0) & (configuration >= 0)])
    size = len(instances) * len(configurations)
    in_new, in_old = (np.bincount(part["pair"], minlength=size) > 0 for part in sides)
    both = pd.concat(sides, ignore_index=True)
    pending = np.bincount(both["pair"][both["status"] == "pending"], minlength=size) > 0
    ready = in_new & in_old & ~pending
    both = both[ready[both["pair"]]].reset_index(drop=True)
    both["pair"] = (np.cumsum(ready) - 1)[both["pair"]]
    instance, configuration = np.divmod(np.flatnonzero(ready), max(len(configurations), 1))
    names = {"instance": instances[instance], "configuration": configurations[configuration]}
    return pd.DataFrame(names), both, int((in_new & in_old & pending).sum())


def _comparable_times(runs: Runs) -> Floats:
    """Mean times. No run is charged more than an unsolved run of its pair was allowed."""
    cap = np.full(len(runs.instances), np.inf)
    unsolved = np.isinf(runs.time)
    np.minimum.at(cap, runs.instance[unsolved], runs.limit[unsolved])
    return runs.total(np.minimum(runs.time, cap[runs.instance])) / runs.total()


def _far_from_limit(
    better: gehan.Sample, worse: gehan.Sample, among: Mask, rule: ChangeRule
) -> Mask:
    """Whether the fastest run that `worse` fails to match is clearly below its limit."""
    solved = np.add.reduceat(np.isfinite(worse.time), worse.first)
    place = np.minimum(solved * better.size // worse.size, better.size - 1)
    time = np.minimum(better.time[better.first + place], worse.limit)
    return rule.counts(time, worse.limit, among)


def _confirmed(
    each: gehan.ByInstance, p: Floats, configuration: pd.Series, alpha: float
) -> tuple[Ints, list[str]]:
    """By pair: 1 if a test finds the new runs slower, -1 if faster, else 0."""
    repeated = ~np.isnan(p)
    # Two or three runs a side can say no more than that all are slower.
    clear = (p < alpha) | (np.abs(each.pi - 0.5) == 0.5)
    direction = np.sign(each.r).astype(np.int64)
    confirmed = np.where(clear, direction, 0)
    if not repeated.any():
        return confirmed, []
    notes = [
        f"With repetitions it must also be significant at α = {alpha:g}, on its instance or over "
        "its configuration; otherwise it is listed as noise."
    ]
    code, names = pd.factorize(configuration)
    for index, name in enumerate(names):
        outcome = gehan.combine(each, repeated & (code == index))
        if outcome.p < alpha and outcome.pi != 0.5:
            overall = 1 if outcome.pi < 0.5 else -1
            confirmed[(code == index) & (direction == overall)] = overall
            notes.append(
                f"Over {counted(outcome.kept, 'instance')}, {quoted(name)} is significantly "
                f"{'slower' if overall > 0 else 'faster'} than it was, by whatever amount "
                f"({p_value(outcome.p, alpha)}, π = {outcome.pi:.2f})."
            )
    return confirmed, notes


def _changed_answers(both: pd.DataFrame, size: int) -> Mask:
    """Repetition against repetition, since a generator makes another problem for each seed."""
    said = both[["side", "pair", "repetition", "output_seen"]].assign(
        model=both["answer"].isin(["sat", "optimum"]).astype(int) - (both["answer"] == "unsat"),
        cost=np.where(both["answer"] == "optimum", cost_codes(both["objective"]), -1),
    )[both["solved"]]
    runs = said[said["side"] == _NEW].merge(
        said[said["side"] == _OLD], on=["pair", "repetition"], suffixes=("", "_old")
    )
    opposite = runs["model"] * runs["model_old"] < 0
    other_cost = (runs["cost"] != runs["cost_old"]) & (runs["cost"] >= 0) & (runs["cost_old"] >= 0)
    # A solver that has stopped answering at all would otherwise look fast.
    silent = (runs["model"] == 0) & (runs["model_old"] != 0) & runs["output_seen"]
    return np.bincount(runs["pair"][opposite | other_cost | silent], minlength=size) > 0


def _outcomes(runs: pd.DataFrame) -> pd.Series:
    """By pair: "sat", or "3 sat, 2 timeout"."""
    answer = runs["answer"].astype(str).fillna("ok")
    with_cost = (answer == "optimum") & runs["objective"].notna()
    answer = answer.mask(with_cost, answer + " " + runs["objective"].astype(str))
    word = answer.where(runs["status"] == "ok", runs["status"].astype(str))
    word = word.mask(runs["wrong"], "wrong " + answer)
    totals = word.groupby([runs["pair"], word], sort=False).size()
    pair, words = (totals.index.get_level_values(level) for level in (0, 1))
    mixed = pair.duplicated(keep=False)
    texts = pd.Series(words, index=pair, dtype=str)
    counted = totals[mixed].astype(str).to_numpy() + " " + texts[mixed]
    return pd.concat([texts[~mixed], counted.groupby(level=0).agg(", ".join)])
