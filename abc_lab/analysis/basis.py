"""What a statistic or a plot rests on: its runs, its measure, and its level of significance."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from numbers import Real

import numpy as np

from abc_lab.backends.racing import RaceTerms
from abc_lab.errors import UsageError, unknown_name
from abc_lab.notes import Note
from abc_lab.results.arrays import Finished, Floats, Mask, flag, is_among
from abc_lab.results.judge import Runs
from abc_lab.wording import counted

Instances = str | Iterable[object] | Callable[[str], object]
_SUBSETS = {"solved by all": "all", "solved by any": "any"}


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


def on_instances(runs: Runs, which: Instances) -> Runs:
    """Only some instances. A subset that the outcomes chose says so in a note."""
    frame = runs.single("Selecting needs").frame
    names = frame["instance"].cat.categories
    if callable(which):
        chosen = [name for name in names if which(name)]
    elif isinstance(which, str) and which in _SUBSETS:
        solved = frame["solved"].groupby(frame["instance"], observed=True).agg(_SUBSETS[which])
        chosen = solved.index[solved].tolist()
        who = f"{which} of {counted(len(runs.configurations), 'configuration')}"
        note = Note("subset", f"Only the {len(chosen):,} of {len(names):,} instances {who} count.")
        runs = replace(runs, source=replace(runs.source, notes=[*runs.source.notes, note]))
    else:
        given = which if isinstance(which, Iterable) and not isinstance(which, str) else [which]
        chosen = list(dict.fromkeys(map(str, given)))
        if unknown := [name for name in chosen if name not in names]:
            raise UsageError(unknown_name("instance", unknown[0], [*_SUBSETS, *names[:1000]]))
    if not chosen:
        raise UsageError(f"No instance of {runs.name} is left. Give `instances` that keeps some.")
    return runs.narrowed({"instance": chosen})


def shares_no_instance(runs: Runs) -> bool:
    absent = runs.frame["instance"][~flag(runs.frame, "entered", True)]
    return 0 < absent.nunique() == runs.frame["instance"].nunique()


def stored_race(runs: Runs) -> RaceTerms | None:
    return RaceTerms(runs.race["k"], runs.race["alpha"], runs.race["seed"]) if runs.race else None


def is_race_sample(runs: Runs) -> bool:
    """Whether a race chose which runs were made, also if those selected here are all there."""
    return bool(runs.race) and bool(is_among(runs.source.facts["status"], "pending").any())


def is_seeded(runs: Runs) -> bool:
    """Whether each repetition is known to draw its luck anew, from a shuffle or a seed."""
    for part in runs.source.parts or [runs.source]:
        if part.submission is None:
            return False
        settings = part.submission.header.settings
        prepare = settings.prepare_command
        draws_input = settings.shuffle or (prepare and prepare.uses("SEED"))
        if not (draws_input or all(each.uses("SEED") for each in settings.commands.values())):
            return False
    return True


def wrong_answers(runs: Runs) -> dict[str, str]:
    """As in "2 wrong answers", for those that gave any, also on instances that are not selected."""
    found = runs.answers.frame
    counts = found.loc[found["verdict"] == "wrong", "configuration"].value_counts()
    return {str(name): counted(count, "wrong answer") for name, count in counts.items() if count}


def these_instances(count: int, among: int = 0) -> str:
    if count < among:
        return f"the {count:,} of {among:,} instances that could be compared"
    return "this instance" if count == 1 else f"these {count:,} instances"


def fewest_instances(alpha: float) -> int:
    """How many instances a test across them needs, since n coins agree once in 2^(n-1).

    >>> fewest_instances(0.05)
    6
    """
    return math.floor(1 - math.log2(alpha)) + 1


def check_size(runs: Runs, who: str, most: int) -> None:
    if len(runs.configurations) > most:
        raise UsageError(
            f"{who} takes at most {most:,} configurations, and these are "
            f"{len(runs.configurations):,}. Find the best with scores(), and select() those."
        )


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


def tidy(counts: Floats) -> Floats:
    """Counts as whole numbers, unless averaging repetitions left fractions."""
    whole = counts.round()
    return whole.astype(int) if np.allclose(counts, whole, rtol=0, atol=1e-9) else counts
