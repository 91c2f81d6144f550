"""Results for tests, written as times."""

from dataclasses import replace

import numpy as np
import pandas as pd

from abc_lab import read_results
from abc_lab.result_set import results_of, runs_of

T, MEMOUT, ERROR, PENDING = "timeout", "memout", "error", "pending"


def sheet_of(times, limit=100.0, answers=None):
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
                rows.append((instance, configuration, repetition, status, answer, time, own_limit))
    names = ["instance", "configuration", "repetition", "status", "answer", "wall_time", "limit"]
    return pd.DataFrame(rows, columns=names).assign(group="all")


def results_from(times, limit=100.0, answers=None):
    return read_results(sheet_of(times, limit, answers))


def altered(results, facts=None, **fields):
    """With what no file can state, such as options. `facts` takes the runs and gives others."""
    source = runs_of(results).source
    return results_of(replace(source, facts=(facts or pd.DataFrame)(source.facts.copy()), **fields))


def raced(results, is_pending):
    """As a live race leaves them, which never made the runs that `is_pending` picks."""

    def stop(runs):
        return runs.assign(status=runs["status"].mask(is_pending(runs), "pending"))

    return altered(results, stop, race={"k": 2, "alpha": 0.05, "seed": 1})
