"""Which runs the machine disturbed, by what the runner stored. docs/measuring.md has the rule."""

import os
from functools import reduce

import numpy as np
import pandas as pd

from abc_lab.errors import UsageError
from abc_lab.notes import EXAMPLES, MOST_EXAMPLES, RUNS, Note
from abc_lab.results.arrays import Floats, Mask, flag, is_among
from abc_lab.wording import by_configuration, quoted

_SHARE = 0.05
# Even an idle machine takes a few milliseconds from a run now and then.
_LEAST_SECONDS = 0.03
_SECONDS_PER_SWAPPED_PAGE = 0.0005
_CAUSES = {
    "waited": "waited for a core",
    "stolen": "lost their core to another virtual machine",
    "throttled": "were held back by a CPU quota",
    "paused": "were paused",
    "swapped": "waited for swapped memory",
}


def disturbed(frame: pd.DataFrame, clock: str) -> Mask:
    """For each run, whether it lost enough of its time for that to matter."""
    # The kernel counts some seconds under two causes, so they are not added.
    most = reduce(np.maximum, _lost(frame).values(), np.zeros(len(frame)))
    chosen = (most > _LEAST_SECONDS) & (most / _share() > _column(frame, "wall_time"))
    if clock == "cpu_time" and chosen.any():
        # Waiting adds no CPU time, but it can use up the wall time first.
        chosen &= is_among(frame["status"], "timeout") & (frame[clock] < frame["limit"]).to_numpy()
    return chosen


def notes(frame: pd.DataFrame) -> list[Note]:
    found = []
    if (chosen := flag(frame, "disturbed")).any():
        lost = _lost(frame)
        causes = list(lost)
        largest = np.unique(np.argmax([seconds[chosen] for seconds in lost.values()], axis=0))
        what = " or ".join(_CAUSES[causes[position]] for position in largest)
        finding = f"{RUNS} {what} for over {_share() * 100:g}% of their time"
        found.append(
            Note(
                "disturbed",
                f'{finding}: {EXAMPLES}. They look too slow; experiment.retry("disturbed") '
                "repeats them.",
                by_configuration(frame, chosen),
                f"{finding}.",
                among=by_configuration(frame, frame["wall_time"].notna()),
                examples=_examples(frame[chosen]),
            )
        )
    threads = _column(frame, "threads")
    if threads.any() and np.isfinite(_share()):
        finding = f"{RUNS} kept more threads or processes busy than `cpus` allows"
        wording = (
            f"{finding}, up to {threads.max():.0f}, so these had to share cores. Give such a "
            f"configuration cpus={threads.max():.0f}, or tell the solver to use fewer."
        )
        found.append(Note("threads", wording, by_configuration(frame, threads > 0), f"{finding}."))
    return found


def _lost(frame: pd.DataFrame) -> dict[str, Floats]:
    """Seconds, by cause."""
    lost = {cause: _column(frame, cause) for cause in _CAUSES if cause in frame}
    if "swapped" in lost:
        lost["swapped"] = lost["swapped"] * _SECONDS_PER_SWAPPED_PAGE
    return lost


def _column(frame: pd.DataFrame, name: str) -> Floats:
    if name not in frame:
        return np.zeros(len(frame))
    return np.fmax(frame[name].to_numpy(float, na_value=np.nan), 0)  # 0 where it is missing


def _share() -> float:
    given = os.environ.get("ABC_LAB_DISTURBED_SHARE") or _SHARE
    share = float(pd.to_numeric(given, errors="coerce"))
    if not share > 0:
        raise UsageError(
            f"ABC_LAB_DISTURBED_SHARE is {given!r}. Set it to a share of a run's time, such as 0.1."
        )
    return share


def _examples(runs: pd.DataFrame) -> dict[str, list[str]]:
    named: dict[str, list[str]] = {}
    for run in runs.groupby("configuration", observed=True).head(MOST_EXAMPLES).to_dict("records"):
        again = f" (repetition {run['repetition']})" if run["repetition"] > 1 else ""
        named.setdefault(run["configuration"], []).append(quoted(run["instance"]) + again)
    return named
