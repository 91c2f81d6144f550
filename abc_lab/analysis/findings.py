"""The claims that results support, and whether a second measurement bears them out.

A second measurement may have fewer instances, a lower limit and a slower machine. So it is held
against the author's runs on the same instances, under the limit that means the same there.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations
from typing import NamedTuple

import numpy as np
import pandas as pd

from abc_lab.analysis.basis import (
    entered_runs,
    is_race_sample,
    on_instances,
    p_value,
    wrong_answers,
)
from abc_lab.analysis.comparison import Pairwise
from abc_lab.analysis.costs import has_costs
from abc_lab.limits import MAX_RANKED
from abc_lab.results.judge import Runs
from abc_lab.wording import counted

HOLDS, CONTRADICTED, UNDECIDED = "holds", "contradicted", "cannot tell at this budget"
MOST, ANSWERS = "most", "answers"
ALPHA = 0.05
_BETTER = {"time": "faster than", "cost": "better in cost than"}
_SHORTEST = 0.1  # seconds; the tests drop an instance on which every run is quicker
_START = 0.01  # seconds that a run costs beyond its own time
_ENOUGH = 40  # instances; with so many, a higher limit is worth more than further ones
_LEAST_MARGIN = 1.15


@dataclass(frozen=True)
class Finding:
    """A sentence that a paper could state. `kind` is MOST, ANSWERS, "time" or "cost"."""

    kind: str
    names: tuple[str, ...]  # the leaders, or the better and the worse configuration
    text: str


class Verdict(NamedTuple):
    finding: Finding
    verdict: str
    author: str  # the figures on the same instances
    here: str


class Subset(NamedTuple):
    """What to measure again. Any first part of `instances` is a fair sample."""

    instances: list[str]
    limit: float
    repetitions: int
    seconds: float  # of runs, by the stored times


def findings(runs: Runs) -> list[Finding]:
    """Who solves most, each significant difference from the top down, and the answers."""
    found, wrong = [], wrong_answers(runs)

    def add(kind: str, names: tuple[str, ...], text: str) -> None:
        despite = "".join(f"; {name} gave {wrong[name]}" for name in names if name in wrong)
        found.append(Finding(kind, names, f"{text}{despite}."))

    done, entered = entered_runs(runs)
    solved = _solved(on_instances(runs, list(done.instances)))
    if runs.timed and solved.any() and entered.all() and not is_race_sample(runs):
        leaders = tuple(solved.index[np.isclose(solved, solved.max())])
        who = f"{leaders[0]} solves" if len(leaders) == 1 else f"{' and '.join(leaders)} solve"
        who = "All solve" if len(leaders) == len(solved) > 1 else who
        count = f"{solved.max():g} of {counted(len(done.instances), 'instance')}"
        add(MOST, leaders, f"{who} {'most, ' * (len(leaders) < len(solved))}{count}")
    for value in () if is_race_sample(runs) else _values(runs):
        pairs = Pairwise(runs, value=value, alpha=ALPHA)
        for one, other in permutations(pairs.p.index, 2):
            if (p := pairs.p.at[one, other]) < ALPHA and pairs.pi.at[one, other] > 0.5:
                better = f"{one} is significantly {_BETTER[value]} {other}"
                add(value, (one, other), f"{better} ({p_value(p, ALPHA)})")
    if flagged := len(runs.answers.frame):
        doubts = counted(flagged, "wrong or disputed answer")
        add(ANSWERS, (), f"Apart from {doubts}, the answers agree")
    elif runs.frame["answer"].isin(["sat", "unsat", "optimum"]).any():
        add(ANSWERS, (), "The answers agree")
    return found


def choose_subset(runs: Runs, seconds: float, seed: int = 1) -> Subset:
    """What fits into so many seconds of runs: all, or a random sample under a lower limit."""
    frame = runs.frame[runs.frame["status"] != "pending"]
    names = np.array(frame["instance"].cat.categories)
    at, repetitions = frame["instance"].cat.codes.to_numpy(), int(frame["repetition"].max())
    order = np.random.default_rng(seed).permutation(len(names))
    spent = frame["wall_time"].fillna(frame["time"]).to_numpy(float)
    if (whole := float((spent + _START).sum())) <= seconds:
        return Subset(list(names[order]), runs.timeout, repetitions, whole)
    has_cost, solved = frame["objective"].notna().to_numpy(), frame["solved"].to_numpy()
    is_slow = np.bincount(at, spent >= _SHORTEST, len(names)) > 0
    subsets, limit = list[tuple[tuple[float, ...], Subset]](), runs.timeout
    while limit >= 2 * _SHORTEST or not subsets:
        costs = np.bincount(at, np.minimum(spent, limit) + _START, len(names)) / repetitions
        tells = np.bincount(at, (solved & (spent <= limit)) | has_cost, len(names)) > 0
        # Those that no test would keep come last: they still show an answer.
        ranked = [*order[(tells & is_slow)[order]], *order[(tells & ~is_slow)[order]]]
        chosen = np.array(ranked, int)[costs[ranked].cumsum() <= seconds]
        once = float(costs[chosen].sum())
        times = min(repetitions, int(seconds // once)) if once else 1
        subset = Subset(list(names[chosen]), limit, times, once * times)
        subsets.append(((min(is_slow[chosen].sum(), _ENOUGH), bool(len(chosen)), limit), subset))
        limit = float(f"{limit / 1.5:.2g}")
    return max(subsets, key=lambda each: each[0])[1]


def check_findings(
    author: Runs, here: Runs, *, some_failed: bool = False
) -> tuple[list[Verdict], float]:
    """A verdict on each finding, and how many times as long as the author's this machine takes.

    `here` has no pending run, and its expected answers are the author's. If `some_failed` there
    and were left out, the others cannot confirm a count of solved instances.
    """
    then = on_instances(author, list(here.frame["instance"].cat.categories))
    slowness, margin = _speed(then, here)
    limit = min(here.timeout / slowness, then.timeout)
    if author.timed:
        then, here = then.under(limit), here.under(min(limit * slowness, here.timeout))
    tests = {v: [Pairwise(each, value=v) for each in (then, here)] for v in _values(here)}
    counts = [(_solved(each), _solved(each, margin)) for each in (then, here)]
    verdicts = []
    for finding in findings(author):
        if finding.kind == MOST:
            figures = _most(finding.names, *counts[0], *counts[1])
            if some_failed and figures[0] == HOLDS:
                figures = UNDECIDED, *figures[1:]
        elif finding.kind == ANSWERS:
            figures = _answers(then, here)
        else:
            figures = _difference(finding.names, tests.get(finding.kind, []))
        verdicts.append(Verdict(finding, *figures))
    return verdicts, slowness


def _values(runs: Runs) -> Iterator[str]:
    if 1 < len(runs.configurations) <= MAX_RANKED:
        yield from ["cost"] * has_costs(runs) + ["time"] * runs.timed


def _solved(runs: Runs, margin: float = 1) -> pd.Series:
    """By configuration, the instances solved within the limit divided by `margin`."""
    frame = runs.frame
    within = frame["solved"] & ~(frame["time"] > frame["limit"] / margin)
    shares = within.groupby([frame["configuration"], frame["instance"]], observed=True).mean()
    return shares.groupby(level=0, observed=True).sum()


def _speed(then: Runs, here: Runs) -> tuple[float, float]:
    """The factor between the machines, and the factor by which noise may move a single time."""
    old, new = (
        each.frame[each.frame["solved"]].groupby(["configuration", "instance"])["time"].median()
        for each in (then, here)
    )
    # Starting a program takes about as long on any machine.
    logs = np.log(new / old)[np.minimum(new, old) >= _SHORTEST / 2].dropna()
    if logs.empty:
        return 1, 2
    # Each configuration weighs the same, so that two that changed places are no slower machine.
    typical = logs.groupby(level=0).transform("median")
    spread = 1.48 * (logs - typical).abs().median()
    return math.exp(typical.groupby(level=0).first().mean()), max(math.exp(spread), _LEAST_MARGIN)


def _most(
    leaders: tuple[str, ...],
    then: pd.Series,
    surely_then: pd.Series,
    here: pd.Series,
    surely: pd.Series,
) -> tuple[str, str, str]:
    """A count may change by the runs that ended near the limit, so only the others contradict."""
    overtaken = (
        (leader, other)
        for leader in leaders
        for other in here.index
        if surely_then[leader] >= then[other] and surely[other] > here[leader]
    )
    pair = next(overtaken, None)
    leads = all(set(each.index[each == each.max()]) == set(leaders) for each in (then, here))
    shown = pair or [leaders[0], *here.drop(leaders[0]).nlargest(1).index]
    figures = (", ".join(f"{name} {each[name]:g}" for name in shown) for each in (then, here))
    return CONTRADICTED if pair else HOLDS if leads else UNDECIDED, next(figures), next(figures)


def _difference(names: tuple[str, ...], tests: list[Pairwise]) -> tuple[str, str, str]:
    """The claim was named beforehand, so it needs no correction to hold. To fall, it does."""
    if not tests:
        return UNDECIDED, "", ""
    (one, other), here = names, tests[1]
    wins = [each.pi.at[one, other] for each in tests]
    verdict = UNDECIDED
    if wins[1] > 0.5 and here.p_alone.at[one, other] < ALPHA:
        verdict = HOLDS
    elif wins[1] < 0.5 <= wins[0] and here.p.at[one, other] < ALPHA:
        verdict = CONTRADICTED
    figures = (
        f"wins {share:.0%} on {counted(kept, 'instance')}" if kept else "no instance tells"
        for share, kept in zip(wins, (each.kept.at[one, other] for each in tests), strict=True)
    )
    return verdict, next(figures), next(figures)


def _answers(then: Runs, here: Runs) -> tuple[str, str, str]:
    flagged = [each.frame[each.frame["wrong"] | each.frame["disputed"]] for each in (then, here)]
    is_new = ~flagged[1]["instance"].isin(flagged[0]["instance"].tolist())
    totals = [int(each.answer_counts["answers"].sum()) for each in (then, here)]
    figures = (f"{len(a)} of {b} wrong or disputed" for a, b in zip(flagged, totals, strict=True))
    verdict = CONTRADICTED if is_new.any() else HOLDS if totals[1] else UNDECIDED
    return verdict, next(figures), next(figures)
