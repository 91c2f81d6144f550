"""Which runs the machine disturbed, by what the runner stored. docs/measuring.md has the rule."""

from functools import reduce

import numpy as np
import pandas as pd

from abc_lab.backends.protocol import disturbed_share
from abc_lab.notes import EXAMPLES, MOST_EXAMPLES, RUNS, Note
from abc_lab.results.arrays import Floats, Mask, flag, is_among
from abc_lab.runner.interference import LEAST_LOSS, LOSSES
from abc_lab.wording import by_configuration, quoted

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
    chosen = (most > LEAST_LOSS) & (most / disturbed_share() > _column(frame, "wall_time"))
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
        finding = f"{RUNS} {what} for over {disturbed_share() * 100:g}% of their time"
        found.append(
            Note(
                "disturbed",
                f"{finding}: {EXAMPLES}. The machine stayed busy, so they look too slow. Read "
                'them with clock="cpu", or repeat them with `abc-lab retry FOLDER disturbed`.',
                by_configuration(frame, chosen),
                f"{finding}.",
                among=by_configuration(frame, frame["wall_time"].notna()),
                examples=_examples(frame[chosen]),
            )
        )
    threads = _column(frame, "threads")
    if threads.any() and np.isfinite(disturbed_share()):
        finding = f"{RUNS} kept more threads or processes busy than `cpus` allows"
        wording = (
            f"{finding}, up to {threads.max():.0f}, so these had to share cores. Give such a "
            f"configuration cpus={threads.max():.0f}, or tell the solver to use fewer."
        )
        found.append(Note("threads", wording, by_configuration(frame, threads > 0), f"{finding}."))
    return found


def _lost(frame: pd.DataFrame) -> dict[str, Floats]:
    """Seconds, by cause."""
    return {cause: _column(frame, cause) * LOSSES[cause] for cause in LOSSES if cause in frame}


def _column(frame: pd.DataFrame, name: str) -> Floats:
    if name not in frame:
        return np.zeros(len(frame))
    return np.fmax(frame[name].to_numpy(float, na_value=np.nan), 0)  # 0 where it is missing


def _examples(runs: pd.DataFrame) -> dict[str, list[str]]:
    named: dict[str, list[str]] = {}
    for run in runs.groupby("configuration", observed=True).head(MOST_EXAMPLES).to_dict("records"):
        again = f" (repetition {run['repetition']})" if run["repetition"] > 1 else ""
        named.setdefault(run["configuration"], []).append(quoted(run["instance"]) + again)
    return named
