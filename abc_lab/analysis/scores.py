"""Competition scores: solved, PAR-k, the virtual best solver and what each adds to it."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import special

from abc_lab.analysis.basis import (
    check_alpha,
    check_at_least,
    clock_and_limit,
    entered_runs,
    some_finished_runs,
    tidy,
)
from abc_lab.analysis.costs import only_times_note
from abc_lab.errors import UsageError
from abc_lab.notes import Note
from abc_lab.overview import noted
from abc_lab.results.arrays import Floats
from abc_lab.results.finished import Finished
from abc_lab.results.judge import Runs
from abc_lab.results.limits import penalised
from abc_lab.wording import counted, listed

_RESAMPLES = 2000
# Beyond this, resampling takes long and gives the normal interval anyway.
_MOST_RESAMPLED = 20_000


def scores(judged: Runs, k: float = 2, *, alpha: float = 0.05, seed: int = 1) -> pd.DataFrame:
    """A row per configuration, and one for the virtual best solver."""
    check_at_least("k", k, 1)
    check_alpha(alpha)
    check_seed(seed)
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

    all_par = np.vstack([par, par.min(axis=0)])
    table["par"] = all_par.mean(axis=1)
    alone = (solved > 0) & ((solved > 0).sum(axis=0) == 1)
    table["unique"] = pd.array([*alone.sum(axis=1), None], dtype="Int64")
    table["contribution"] = np.append(_contributions(par, k * runs.lowest_limit()), np.nan)

    size, legend = len(runs.instances), []
    meaning = f"the mean time in seconds, with an unsolved run charged {k:g} times the limit"
    if entered.all():
        low, high = intervals(np.vstack([with_vbs(solved), all_par]), alpha, seed)
        rows = len(all_par)
        table["solved_low"], table["solved_high"] = low[:rows] * size, high[:rows] * size
        table["par_low"], table["par_high"] = low[rows:], high[rows:]
        scope = f"PAR-{k:g} over {counted(size, 'instance')} ({clock_and_limit(judged)})"
        method = "bootstrap" if size <= _MOST_RESAMPLED else "normal"
        interval = f"low and high bound a {100 * (1 - alpha):g}% {method} interval over instances."
        wording = f"par is {scope}: {meaning}. {interval}"
        legend.append(Note("legend", wording, brief=f"par is {scope}, in seconds."))
    else:
        counted_on = np.vstack([entered, entered.any(axis=0)])
        table = {"instances": counted_on.sum(axis=1), **table}
        table["par"] = (all_par * counted_on).sum(axis=1) / counted_on.sum(axis=1)
        wording = (
            f"par is PAR-{k:g} ({clock_and_limit(judged)}): {meaning}. Each configuration counts "
            "on the instances that it entered, so rows with different ones do not compare."
        )
        legend.append(Note("legend", wording))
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
    return noted(
        pd.DataFrame(table, index=index),
        legend + only_times_note(judged) + runs.notes,
        name=judged.name,
        kind="scores",
        titles={"par": f"PAR-{k:g}"},
        names=judged.order,
        apart=[vbs],
    )


def virtual_best_name(taken: pd.Index) -> str:
    name = "VBS"
    while name in taken:
        name += "*"
    return name


def check_seed(seed: int) -> None:
    if not (isinstance(seed, int | np.integer) and 0 <= seed < 2**32):
        raise UsageError(f"seed is {seed!r}. Give a whole number from 0 to {2**32 - 1}.")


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
    """Percentile intervals for the mean of each row, all from the same draws of columns."""
    size = values.shape[1]
    if size > _MOST_RESAMPLED:
        margin = special.ndtri(1 - alpha / 2) * values.std(axis=1) / np.sqrt(size)
        return np.maximum(values.mean(axis=1) - margin, values.min(axis=1)), values.mean(
            axis=1
        ) + margin
    # NumPy has frozen this generator, so a seed gives a paper's intervals again.
    random = np.random.RandomState(seed)
    means = [
        values @ np.bincount(random.randint(size, size=size), minlength=size) / size
        for _ in range(_RESAMPLES)
    ]
    low, high = np.quantile(means, [alpha / 2, 1 - alpha / 2], axis=0)
    return low, high


_Options = list[Mapping[str, object]]


def effects(runs: Runs, k: float = 2, *, alpha: float = 0.05, seed: int = 1) -> pd.DataFrame:
    """A row per option and value."""
    check_at_least("k", k, 1)
    check_alpha(alpha)
    check_seed(seed)
    options: _Options = [runs.options.get(name, {}) for name in runs.configurations]
    values: dict[str, dict[object, list[int]]] = defaultdict(lambda: defaultdict(list))
    for at, own in enumerate(options):
        for option, value in own.items():
            values[option][value].append(at)
    varied = {option: having for option, having in values.items() if len(having) > 1}
    if not varied:
        raise UsageError(
            "No option has two values among these configurations. Effects need configurations "
            "that grid() made, such as grid('minisat -rinc={rinc}', rinc=[1.5, 2])."
        )
    done = some_finished_runs(runs).at_lowest_limit()
    solved, par = solved_and_par(done, k)

    rows = [(option, value) for option, having in varied.items() for value in having]
    members = np.array([np.isin(range(len(options)), varied[o][value]) for o, value in rows])
    means = members / members.sum(axis=1, keepdims=True)
    contrasts = np.array([_contrast(options, o, next(iter(varied[o])), v) for o, v in rows])
    low, high = intervals(contrasts @ par, alpha, seed)
    table = {
        "configurations": members.sum(axis=1),
        "solved": tidy(means @ solved.sum(axis=1)),
        "par": means @ par.mean(axis=1),
        "solved_change": contrasts @ solved.sum(axis=1),
        "par_change": contrasts @ par.mean(axis=1),
        "par_change_low": low,
        "par_change_high": high,
    }
    level = f"{100 * (1 - alpha):g}%"
    notes = [
        Note(
            "legend",
            f"solved and par (PAR-{k:g} in seconds; {clock_and_limit(runs)}) are means over the "
            f"configurations with that value, on {counted(len(done.instances), 'instance')}. "
            "A change is against the option's first value, between configurations that differ "
            f"in nothing else, with a {level} bootstrap interval over instances.",
            brief=f"PAR-{k:g} in seconds ({clock_and_limit(runs)}). Changes are against the "
            f"option's first value, with {level} intervals.",
        )
    ]
    if uneven := [option for option in varied if not _is_even(options, option)]:
        wording = (
            f"The values of {listed(uneven)} do not meet the same other options, so compare "
            "their changes, not their means. A change is n/a where no two differ in it alone."
        )
        notes.append(Note("uneven grid", wording))
    if plain := [name for name in runs.configurations if not runs.options.get(name)]:
        notes.append(Note("no options", f"Left out for having no options: {listed(plain)}."))
    index = pd.MultiIndex.from_tuples(rows, names=["option", "value"])
    frame = pd.DataFrame(table, index=index)
    titles = {"par": f"PAR-{k:g}", "par_change": f"Δ PAR-{k:g}", "solved_change": "Δ solved"}
    digits = {"par_change": 2, "solved_change": 1}
    return noted(
        frame, notes + done.notes, name=runs.name, kind="effects", digits=digits, titles=titles
    )


def _by_rest(options: _Options, option: str) -> list[dict[object, list[int]]]:
    """For each setting of the other options: the configurations, by their value of this one."""
    settings: dict[object, dict[object, list[int]]] = defaultdict(lambda: defaultdict(list))
    for at, own in enumerate(options):
        if option in own:
            rest = frozenset(item for item in own.items() if item[0] != option)
            settings[rest][own[option]].append(at)
    return list(settings.values())


def _is_even(options: _Options, option: str) -> bool:
    return len({frozenset(setting) for setting in _by_rest(options, option)}) == 1


def _contrast(options: _Options, option: str, first: object, value: object) -> Floats:
    """Weights by configuration, which give the mean change from `first` to `value`."""
    matched = [each for each in _by_rest(options, option) if first in each and value in each]
    weights = np.zeros(len(options))
    for setting in matched:
        weights[setting[value]] += 1 / len(setting[value])
        weights[setting[first]] -= 1 / len(setting[first])
    return weights / len(matched) if matched else weights + np.nan
