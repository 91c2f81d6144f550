"""The output builders that have names."""

import re
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from abc_lab.notes import RUNS, Note
from abc_lab.report.display.numbers import NUMBER
from abc_lab.report.tables import parsers
from abc_lab.report.tables.content import par_factor
from abc_lab.report.tables.parts import Built, Logs, Part, Search
from abc_lab.results import limits
from abc_lab.results.arrays import Mask, is_among
from abc_lab.wording import by_configuration

_LEVELS = re.compile(rf"\s*{NUMBER}(?:\s+{NUMBER})*\s*")


def _time(runs: pd.DataFrame, _: Logs) -> Built:
    return Built({"time": runs["time"].to_numpy(float)})


def _timeouts(runs: pd.DataFrame, _: Logs) -> Built:
    return Built({"timeouts": _flag(runs, is_among(runs["status"], "timeout", "memout"))})


def _solved(runs: pd.DataFrame, _: Logs) -> Built:
    return Built({"solved": _flag(runs, runs["solved"].to_numpy(bool))})


@cache
def _par(name: str, factor: float) -> Part:
    def build(runs: pd.DataFrame, _: Logs) -> Built:
        times = np.where(runs["solved"], runs["time"], np.inf)
        par = limits.penalised(times, runs["limit"].to_numpy(float), factor)
        return Built({name: np.where(runs["time"].isna(), np.nan, par)})

    return Part(name, build, {name: "mean"})


def _memory(runs: pd.DataFrame, _: Logs) -> Built:
    # A solver that crashes at once would look frugal.
    return Built({"memory": np.where(_sound(runs), runs["memory"].to_numpy(float), np.nan)})


def _stdout_lines(runs: pd.DataFrame, _: Logs) -> Built:
    lines = runs["stdout_lines"].to_numpy(float)
    return Built({"stdout_lines": np.where(_finished(runs), lines, np.nan)})


def _answer_sets(runs: pd.DataFrame, logs: Logs) -> Built:
    chosen = _finished(runs)
    built = logs.found(_MODELS, ("answer_sets", "more"))
    found = ~np.isnan(built.columns["answer_sets"])
    if (more := built.columns.pop("more") == 1).any():
        built.notes.append(
            Note(
                "lower bound",
                f"'answer_sets' is a lower bound for {RUNS}, where the solver did not "
                "search for all (it printed a count such as 1+).",
                by_configuration(runs, more),
                brief=f"'answer_sets' is a lower bound for {RUNS}.",
                value="answer_sets",
            )
        )
    if (improving := found & runs["objective"].notna().to_numpy()).any():
        built.notes.append(
            Note(
                "models",
                f"'answer_sets' counts the models found while optimising for {RUNS}.",
                by_configuration(runs, improving),
                value="answer_sets",
            )
        )
    if chosen.any() and not found.any():
        built.notes.append(
            "No run printed clingo's 'Models :' line. For a solver that prints one answer set "
            "per line, use the output builder stdout_lines."
        )
    return built


def _grounding(runs: pd.DataFrame, logs: Logs) -> Built:
    chosen = _finished(runs)
    built = logs.found(_GROUNDING, ("grounding", "solving"))
    if chosen.any() and all(np.isnan(column).all() for column in built.columns.values()):
        built.notes.append(
            "No run printed clingo's 'Time :' line on stdout or 'HEX grounder time:' on stderr."
        )
    return built


def _cost(runs: pd.DataFrame, _: Logs) -> Built:
    objective = runs["objective"].cat
    texts: list[str] = objective.categories.tolist()
    costs = [text.split() if _LEVELS.fullmatch(text) else [] for text in texts]
    # A cut run's cost is the one that it had at the limit.
    counts = is_among(runs["status"], "ok", "timeout", "memout") & ~runs["wrong"].to_numpy(bool)
    codes = np.where(counts, objective.codes.to_numpy(), -1)
    depths = np.array([*map(len, costs), 0])[codes]
    deepest = int(depths.max(initial=1))
    built = Built({})
    for level in range(deepest):
        numbers = [float(cost[level]) if level < len(cost) else np.nan for cost in costs]
        name = f"cost_{level + 1}" if level else "cost"
        built.columns[name] = np.array([*numbers, np.nan])[codes]
    built.columns["proven"] = _flag(runs, _finished(runs) & is_among(runs["answer"], "optimum"))
    if deepest > 1:
        built.notes.append(
            f"Costs have up to {deepest} levels: 'cost' is the most important one alone, and "
            "'cost_2' the next."
        )
    if (shallow := (depths > 0) & (depths < deepest)).any():
        built.notes.append(
            Note(
                "levels",
                f"Costs have fewer levels for {RUNS}. clingo omits a level that an "
                "instance does not use, so one column may mix priorities.",
                by_configuration(runs, shallow),
            )
        )
    return built


def _sound(runs: pd.DataFrame) -> Mask:
    """Runs whose facts hold under today's limits, even if they were stopped."""
    spoiled = runs["wrong"].to_numpy(bool) | runs["cut"].to_numpy(bool)
    return is_among(runs["status"], "ok", "timeout", "memout") & ~spoiled


def _finished(runs: pd.DataFrame) -> Mask:
    """Runs whose counts are final: a stopped run's say only how far it got."""
    return _sound(runs) & is_among(runs["status"], "ok") & ~is_among(runs["answer"], "unknown")


def _flag(runs: pd.DataFrame, condition: Mask) -> Any:
    return np.where(is_among(runs["status"], "pending"), np.nan, condition)


_MODELS = Search("clingo models", parsers.models, _finished)
_GROUNDING = Search("grounding", parsers.grounding, _finished)
_TIME = Part("time", _time, {"time": "mean"})
_TIMEOUTS = Part("time", _timeouts, {"timeouts": "sum"})

STOCK: dict[str, tuple[Part, ...]] = {
    "time": (_TIME, _TIMEOUTS),
    "memory": (_TIME, Part("memory", _memory, {"memory": "mean"})),
    "stdout_lines": (
        _TIME,
        _TIMEOUTS,
        Part("stdout_lines", _stdout_lines, {"stdout_lines": "mean"}),
    ),
    "answer_sets": (
        _TIME,
        _TIMEOUTS,
        Part("answer_sets", _answer_sets, {"answer_sets": "mean"}, _MODELS),
    ),
    "grounding": (
        _TIME,
        _TIMEOUTS,
        Part("grounding", _grounding, {"grounding": "mean", "solving": "mean"}, _GROUNDING),
    ),
    "cost": (_TIME, _TIMEOUTS, Part("cost", _cost, {"cost": "mean", "proven": "sum"})),
    "solved": (Part("solved", _solved, {"solved": "sum"}),),
    "par2": (_par("par2", 2),),
}


def stock_parts(name: str) -> tuple[Part, ...] | None:
    """As `STOCK`, with PAR-k for any k from 1."""
    factor = par_factor(name) or 0
    return STOCK.get(name) or ((_par(name, factor),) if factor >= 1 else None)
