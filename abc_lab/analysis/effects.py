"""What each value of a grid's options gains or loses."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import pandas as pd

from abc_lab.analysis.basis import check_alpha, check_at_least, clock_and_limit, some_finished_runs
from abc_lab.analysis.scores import check_seed, intervals, solved_and_par, tidy
from abc_lab.errors import UsageError
from abc_lab.notes import Note
from abc_lab.overview import noted
from abc_lab.results.arrays import Floats
from abc_lab.results.judge import Runs
from abc_lab.wording import counted, listed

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
