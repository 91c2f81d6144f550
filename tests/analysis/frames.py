"""Run frames for tests, written as times."""

import numpy as np
import pandas as pd

from abc_lab.results.judge import Runs
from abc_lab.results.source import Source
from abc_lab.results.wrong import find_wrong

T, MEMOUT, ERROR, PENDING = "timeout", "memout", "error", "pending"


def run_frame(times, limit=100.0, answers=None):
    """`times[configuration][instance]` is a time or a status, or a list of them."""
    rows = []
    for configuration, by_instance in times.items():
        if not isinstance(by_instance, dict):
            by_instance = {f"i{index}": each for index, each in enumerate(by_instance)}
        own_limit = limit[configuration] if isinstance(limit, dict) else limit
        for instance, runs in by_instance.items():
            for repetition, run in enumerate(np.atleast_1d(np.array(runs, dtype=object)), 1):
                solved = not isinstance(run, str)
                time = run if solved else np.nan if run == PENDING else own_limit
                answer = (answers or {}).get(instance, "sat") if solved else None
                status = "ok" if solved else run
                rows.append(
                    (instance, configuration, repetition, status, answer, solved, time, own_limit)
                )
    names = "instance configuration repetition status answer solved time limit"
    frame = pd.DataFrame(rows, columns=names.split()).astype({"time": float, "limit": float})
    return complete(frame)


def judged(frame):
    timeout = frame["limit"].max()
    return Runs(Source("made up", frame, timeout, {}), frame, timeout, find_wrong(frame))


def runs_from(times, limit=100.0, answers=None):
    return judged(run_frame(times, limit, answers))


def complete(frame):
    """Add the columns that a test does not care about, and make the categories."""
    defaults = {
        "group": "all", "repetition": 1, "status": "ok", "wrong": False, "cut": False,
        "verified": np.nan, "objective": None, "host": "node", "cpu_model": "cpu",
        "wall_time": frame.get("time"), "cpu_time": frame.get("time"),
    }  # fmt: skip
    frame = frame.assign(**{name: value for name, value in defaults.items() if name not in frame})
    for name in "instance group configuration status answer objective host cpu_model".split():  # noqa: SIM905
        frame[name] = pd.Categorical(frame[name], categories=frame[name].dropna().unique())
    return frame
