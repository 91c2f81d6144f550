"""Tables of means over the instances: scores, the best portfolios, and the effects of options."""

import math
from collections import defaultdict
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from abc_lab.analysis.basis import (
    check_alpha,
    check_at_least,
    clock_and_limit,
    entered_runs,
    holm,
    some_finished_runs,
    tidy,
)
from abc_lab.analysis.costs import costs_of, gap, has_costs, only_times_note
from abc_lab.analysis.significance import sign_flip_test
from abc_lab.errors import UsageError
from abc_lab.notes import Note
from abc_lab.overview import noted
from abc_lab.results.arrays import Finished, Floats, Ints, confirmed_runs
from abc_lab.results.endings import penalised
from abc_lab.results.judge import Runs
from abc_lab.wording import counted, listed

_RESAMPLES = 2000
# Beyond this, resampling takes long and gives the normal interval anyway.
_MOST_RESAMPLED = 20_000
# Below this, the bootstrap's interval is too narrow.
_FEW_INSTANCES = 50
_MOST_PORTFOLIO_STEPS = 2_000_000_000  # times compared, which takes some seconds


def scores(
    judged: Runs, k: float = 2, *, alpha: float = 0.05, seed: int = 1, shift: float | None = None
) -> pd.DataFrame:
    """A row per configuration, and one for the virtual best solver."""
    check_at_least("k", k, 1)
    check_alpha(alpha)
    runs, entered = entered_runs(judged.with_times())
    frame, runs = judged.frame, runs.at_lowest_limit()
    sizes, is_solved = runs.total(), np.isfinite(runs.time)
    solved, par = solved_and_par(runs, k)
    best = solved.argmax(axis=0), np.arange(len(runs.instances))

    def with_vbs(values: Floats) -> Floats:
        return np.vstack([values, values[best]])

    table: dict[str, object] = {"solved": tidy(with_vbs(solved).sum(axis=1))}
    for answer in ("sat", "unsat", "optimum"):
        given = is_solved & (frame["answer"] == answer).to_numpy()[runs.row]
        if answer != "optimum" or given.any():
            table[answer] = tidy(with_vbs(runs.total(given) / sizes).sum(axis=1))
    # A source without verdicts has not solved 0 satisfiable instances.
    if frame["answer"].isna().all():
        table["sat"] = table["unsat"] = np.nan

    confirmed = is_solved & confirmed_runs(frame)[runs.row]
    if confirmed.any():
        shares = runs.total(confirmed) / sizes
        table["confirmed"] = tidy(np.vstack([shares, shares.max(axis=0)]).sum(axis=1))

    all_par = np.vstack([par, par.min(axis=0)])
    table["par"] = all_par.mean(axis=1)
    alone = (solved > 0) & ((solved > 0).sum(axis=0) == 1)
    table["unique"] = pd.array([*alone.sum(axis=1), None], dtype="Int64")
    table["contribution"] = np.append(_contributions(par, k * runs.lowest_limit()), np.nan)

    size, legend = len(runs.instances), []
    counted_on = np.vstack([entered, entered.any(axis=0)])
    meaning = f"the mean time in seconds, with an unsolved run charged {k:g} times the limit"
    if entered.all():
        low, high = intervals(np.vstack([with_vbs(solved), all_par]), alpha, seed)
        rows, low = len(all_par), low.clip(0)
        high = np.minimum(high, np.repeat([1, k * runs.limit.max()], rows))
        table["solved_low"], table["solved_high"] = low[:rows] * size, high[:rows] * size
        table["par_low"], table["par_high"] = low[rows:], high[rows:]
        scope = f"PAR-{k:g} over {counted(size, 'instance')} ({clock_and_limit(judged)})"
        interval = f"low and high bound a {100 * (1 - alpha):g}% interval over instances."
        wording = f"par is {scope}: {meaning}. {interval}"
        legend.append(Note("legend", wording, brief=f"par is {scope}, in seconds."))
    else:
        table = {"instances": counted_on.sum(axis=1), **table}
        table["par"] = (all_par * counted_on).sum(axis=1) / counted_on.sum(axis=1)
        scope = f"par is PAR-{k:g} ({clock_and_limit(judged)})"
        own = "Each configuration counts on the instances that it entered"
        legend.append(Note("clock", f"{scope}: {meaning}.", brief=f"{scope}."))
        legend.append(Note("legend", f"{own}, so not all rows compare."))
    if shift is not None:
        check_at_least("shift", shift, 0)
        charged = solved_and_par(runs, 1)[1]
        logs = np.log((np.vstack([charged, charged.min(axis=0)]) + shift).clip(1e-300))
        sgm = np.exp((logs * counted_on).sum(axis=1) / counted_on.sum(axis=1)) - shift
        table["sgm"], table["sgm_ratio"] = sgm, sgm / sgm[:-1].min()
        meaning = f"the geometric mean time, shifted by {shift:g} s"
        legend.append(Note("legend", f"sgm is {meaning}, with an unsolved run charged the limit."))
    has_answers = frame["answer"][frame["solved"]].count()
    if judged.source.provenance and has_answers and not confirmed.any():
        legend.append(Note("unconfirmed", "No answer was confirmed independently.", brief=""))
    if (sizes > 1).any():
        table["solved_worst"] = (with_vbs(solved) == 1).sum(axis=1)
        table["solved_best"] = (with_vbs(solved) > 0).sum(axis=1)
        wording = (
            "Repetitions are averaged first. solved_worst counts the instances solved in every "
            "repetition, solved_best those solved in any."
        )
        legend.append(Note("repetitions", wording))
    if (vbs := virtual_best_name(runs.configurations)) != "VBS":
        wording = f"A configuration is named VBS, so the virtual best solver is {vbs}."
        legend.append(Note("legend", wording))
    index = pd.Index([*runs.configurations, vbs], name="configuration")
    notes = legend + only_times_note(judged) + runs.notes
    look = _look(judged, "scores", k) | {"names": judged.order, "apart": [vbs]}
    return noted(pd.DataFrame(table, index), notes, digits={"sgm": 2, "sgm_ratio": 2}, **look)


def _look(runs: Runs, kind: str, k: float) -> dict[str, Any]:
    titles = {"par": f"PAR-{k:g}", "sgm": "SGM", "sgm_ratio": "SGM ratio", "gap_change": "Δ gap"}
    titles |= {"par_change": f"Δ PAR-{k:g}", "solved_change": "Δ solved"}
    return {"name": runs.name, "kind": kind, "titles": titles}


def portfolios(judged: Runs, size: int, k: float = 2) -> pd.DataFrame:
    """A row for each size up to `size`: the configurations whose VBS has the lowest PAR-k."""
    check_at_least("k", k, 1)
    names = judged.configurations
    if isinstance(size, bool) or not (isinstance(size, Integral) and 1 <= size <= len(names)):
        raise UsageError(f"size is {size!r}. Give a whole number from 1 to {len(names)}.")
    runs = some_finished_runs(judged.with_times()).at_lowest_limit()
    solved, par = solved_and_par(runs, k)
    best = [_best_portfolio(par, each) for each in range(1, size + 1)]
    table = {
        "configurations": [[names[at] for at in members] for members in best],
        "solved": tidy(np.array([solved[members].max(axis=0).sum() for members in best])),
        "par": [par[members].min(axis=0).mean() for members in best],
    }
    wording = (
        f"par is the PAR-{k:g} in seconds of taking the portfolio's best on each of "
        f"{counted(len(runs.instances), 'instance')} ({clock_and_limit(judged)})."
    )
    frame = pd.DataFrame(table, pd.RangeIndex(1, size + 1, name="size"))
    notes = [Note("legend", wording), *only_times_note(judged), *runs.notes]
    return noted(frame, notes, **_look(judged, "portfolios", k))


def _best_portfolio(par: Floats, size: int) -> list[int]:
    """The `size` rows with the least sum of column minima, by branch and bound.

    >>> _best_portfolio(np.array([[4.0, 4], [1, 9], [9, 1]]), 2)
    [1, 2]
    """
    best: tuple[float, list[int]] = (math.inf, [])
    steps = 0

    def extend(chosen: list[int], times: Floats, candidates: Ints) -> None:
        nonlocal best, steps
        # A small step still costs its calls.
        if (steps := steps + max(len(candidates) * len(times), 10_000)) > _MOST_PORTFOLIO_STEPS:
            raise UsageError(
                f"There are too many portfolios of {size} among {len(par):,} configurations. "
                "Give a smaller size, or select() fewer configurations."
            )
        gains = (times - par[candidates]).clip(0).sum(axis=1)
        order, missing = np.argsort(-gains, kind="stable"), size - len(chosen)
        for place, at in enumerate(order[: len(order) - missing + 1]):
            # Several together gain at most the sum of what each gains alone.
            bound = times.sum() - gains[order[place : place + missing]].sum()
            if bound >= best[0] * (1 - 1e-12):
                return
            members = [*chosen, int(candidates[at])]
            if missing == 1:
                best = bound, members
            else:
                extend(members, np.minimum(times, par[members[-1]]), candidates[order[place + 1 :]])

    extend([], par.max(axis=0), np.arange(len(par)))
    return sorted(best[1])


def virtual_best_name(taken: pd.Index) -> str:
    name = "VBS"
    while name in taken:
        name += "*"
    return name


def solved_and_par(runs: Finished, k: float) -> tuple[Floats, Floats]:
    """The share of solved runs and the mean charged time, by configuration and instance."""
    sizes, is_solved = runs.total(), np.isfinite(runs.time)
    charged = penalised(runs.time, runs.limit, k)
    return runs.total(is_solved) / sizes, runs.total(charged) / sizes


def _contributions(par: Floats, unsolved: Floats) -> Floats:
    """How much the virtual best solver's mean rises without each configuration."""
    lowest = np.partition(np.vstack([par, np.maximum(unsolved, par.max(axis=0))]), 1, axis=0)
    return np.bincount(par.argmin(axis=0), lowest[1] - lowest[0], len(par)) / par.shape[1]


def intervals(values: Floats, alpha: float, seed: int) -> tuple[Floats, Floats]:
    """Percentile intervals for the mean of each row, all from the same draws of columns.

    With few columns, they are at least as wide as Student's. One column gives none.
    """
    if not (isinstance(seed, Integral) and 0 <= seed < 2**32):
        raise UsageError(f"seed is {seed!r}. Give a whole number from 0 to {2**32 - 1}.")
    size, mean = values.shape[1], values.mean(axis=1)
    if size == 1:
        return mean * np.nan, mean * np.nan
    margin = special.stdtrit(size - 1, 1 - alpha / 2) * values.std(axis=1, ddof=1) / np.sqrt(size)
    if size > _MOST_RESAMPLED:
        return mean - margin, mean + margin
    # NumPy has frozen this generator, so a seed gives a paper's intervals again.
    random = np.random.RandomState(seed)
    means = [
        values @ np.bincount(random.randint(size, size=size), minlength=size) / size
        for _ in range(_RESAMPLES)
    ]
    low, high = np.quantile(means, [alpha / 2, 1 - alpha / 2], axis=0)
    if size < _FEW_INSTANCES:
        return np.minimum(low, mean - margin), np.maximum(high, mean + margin)
    return low, high


def effects(runs: Runs, k: float = 2, *, alpha: float = 0.05, seed: int = 1) -> pd.DataFrame:
    """A row per option and value. Where runs have costs, `p` is that of the gap."""
    check_at_least("k", k, 1)
    check_alpha(alpha)
    options = runs.options
    grid = _Grid([options.get(name, {}) for name in runs.configurations])
    if not grid.rows:
        raise UsageError(
            "No option has two values among these configurations. Effects need configurations "
            "that grid() made, such as grid('minisat -rinc={rinc}', rinc=[1.5, 2])."
        )
    done = some_finished_runs(runs).at_lowest_limit()
    solved, par = solved_and_par(done, k)
    measures = {"par": par}
    if has_costs(runs) and (costs := costs_of(runs, done)).counts.any():
        measures["gap"] = (done.total(costs.rated(gap)) / done.total())[:, costs.counts]

    table: dict[str, object] = {"configurations": [len(each) for each in grid.rows.values()]}
    table["solved"] = tidy(grid.means(solved.sum(axis=1)))
    table |= {name: grid.means(values.mean(axis=1)) for name, values in measures.items()}
    table["solved_change"] = grid.changes(solved.sum(axis=1, keepdims=True))[:, 0]
    for name, values in measures.items():
        changes = grid.changes(values)
        mean = _without_rounding_noise(changes.mean(axis=1), values)
        low, high = intervals(changes, alpha, seed)
        table |= {f"{name}_change": mean, f"{name}_change_low": low, f"{name}_change_high": high}
    frame = pd.DataFrame(table, index=grid.index)
    judged_by = deciding_measure(frame)
    frame["p"] = grid.test(grid.changes(measures[judged_by]))

    level, terms = f"{100 * (1 - alpha):g}%", clock_and_limit(runs)
    quality = ", and gap (0 at the best cost, 1 without a solution)" if "gap" in measures else ""
    wording = (
        f"solved and par (PAR-{k:g} in seconds; {terms}){quality} are means over the "
        f"configurations with that value, on {counted(len(done.instances), 'instance')}. A change "
        "is against the option's first value, between configurations that differ in nothing else, "
        f"with a {level} interval over instances. p is for the change in {judged_by}, "
        "corrected for the number of rows."
    )
    brief = f"Changes are against the option's first value; intervals are {level} ({terms})."
    notes = [Note("legend", wording, brief=brief)]
    if grid.uneven:
        wording = (
            f"The values of {listed(grid.uneven)} do not meet the same other options, so compare "
            "their changes, not their means. A change is n/a where no two differ in it alone."
        )
        notes.append(Note("uneven grid", wording))
    if plain := [name for name in runs.configurations if name not in options]:
        notes.append(Note("no options", f"Left out for having no options: {listed(plain)}."))
    digits = {"par_change": 2, "solved_change": 1, "gap": 3, "gap_change": 3, "p": 3}
    return noted(frame, notes + done.notes, digits=digits, **_look(runs, "effects", k))


def deciding_measure(effects: pd.DataFrame) -> str:
    """gap where there are costs, but par where the options do not change them."""
    return "gap" if "gap_change" in effects and effects["gap_change"].any() else "par"


class _Grid:
    """Who has each value of the options that vary, and which of them differ only in it."""

    def __init__(self, options: list[Mapping[str, object]]) -> None:
        # By option, value and the setting of the other options.
        found: dict[str, dict[object, dict[object, list[int]]]] = defaultdict(dict)
        for at, own in enumerate(options):
            for option, value in own.items():
                rest = frozenset(item for item in own.items() if item[0] != option)
                found[option].setdefault(value, {}).setdefault(rest, []).append(at)
        self._varied = {option: values for option, values in found.items() if len(values) > 1}
        self.rows, self.uneven = {}, []
        for option, values in self._varied.items():
            for value, settings in values.items():
                self.rows[option, value] = [at for members in settings.values() for at in members]
            if len(set(map(frozenset, values.values()))) > 1:
                self.uneven.append(option)

    @property
    def index(self) -> pd.MultiIndex:
        """Of objects, or pandas would print the value 2 as 2.0 beside another option's 0.5."""
        columns = (pd.Series(each, dtype=object) for each in zip(*self.rows, strict=True))
        codes, levels = zip(*(column.factorize() for column in columns), strict=True)
        return pd.MultiIndex(levels, codes, names=["option", "value"])

    def means(self, values: Floats) -> Floats:
        return np.array([values[members].mean() for members in self.rows.values()])

    def changes(self, values: Floats) -> Floats:
        """By row and instance, from `values` by configuration and instance."""
        changes = np.full((len(self.rows), values.shape[1]), np.nan)
        for row, (option, value) in enumerate(self.rows):
            first, own = next(iter(self._varied[option].values())), self._varied[option][value]
            if shared := [rest for rest in own if rest in first]:
                steps = (values[own[at]].mean(0) - values[first[at]].mean(0) for at in shared)
                changes[row] = sum(steps) / len(shared)
        return _without_rounding_noise(changes, values)

    def test(self, changes: Floats) -> Floats:
        """By row: p for a mean change of 0, after Holm's correction. A first value has none."""
        p = np.full(len(changes), np.nan)
        is_later = self.index.get_level_values("option").duplicated()
        for row in np.flatnonzero(is_later & ~np.isnan(changes[:, 0])):
            p[row] = sign_flip_test(changes[row] / (np.abs(changes[row]).max() or 1))
        return holm(p)


def _without_rounding_noise(changes: Floats, values: Floats) -> Floats:
    return np.where(np.abs(changes) <= 1e-12 * np.abs(values).max(), 0.0, changes)
