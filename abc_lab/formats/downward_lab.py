"""Downward Lab's `properties` file: a JSON object with an object for each run."""

import json
import math
import re
from pathlib import Path
from typing import Any

import pandas as pd

from abc_lab.errors import FormatError
from abc_lab.formats.files import StrPath
from abc_lab.formats.imported import Imported
from abc_lab.formats.time_limits import longest_if_all_solved, settle_limit

# Lab leaves the names of attributes to each experiment. These are the customary ones, best first.
_CPU_TIMES = ("planner_time", "cpu_time", "total_time")
_WALL_TIMES = ("planner_wall_clock_time", "wall_clock_time", "wall_time", "solve_time", "runtime")
_LIMITS = ("planner_time_limit", "time_limit", "limit_search_time")
_SIGXCPU = (-24, 232)

Attributes = dict[str, Any]


def read_lab(path: StrPath, text: str, timeout: float | None) -> Imported:
    entries = _entries(path, text)
    cpu, wall = _time_attributes(path, entries)
    runs = pd.DataFrame([_run(path, key, entry, cpu, wall) for key, entry in entries.items()])
    runs["repetition"] = runs.groupby(["instance", "configuration"]).cumcount() + 1
    clock = "cpu_time" if cpu else "wall_time"
    notes = [f"Times are Lab's attribute {cpu or wall}."]
    if (runs["repetition"] > 1).any():
        notes.append("Runs with the same algorithm, domain and problem are read as repetitions.")
    untimed = runs["solved"] & runs[clock].isna()
    if (untimed & runs["wall_time"].isna()).any():
        key = list(entries)[int((untimed & runs["wall_time"].isna()).idxmax())]
        raise FormatError(f"{path}: the solved run {key} has no {cpu or wall}. Parse it again.")
    if untimed.any():
        notes.append(f"{untimed.sum()} of the solved runs have none, so {wall} stands in.")
        runs[clock] = runs[clock].mask(untimed, runs["wall_time"])
    stated = runs.pop("limit")
    longest = longest_if_all_solved(runs, clock)
    limit = settle_limit(path, stated, timeout, notes, longest_if_all_solved=longest)
    unexplained = runs["source_status"].isna() & ~runs["solved"]
    runs.loc[unexplained & (runs[clock].fillna(runs["wall_time"]) >= limit), "status"] = "timeout"
    first = next(iter(entries.values()))
    name = first.get("experiment_name") or Path(path).absolute().parent.name.removesuffix("-eval")
    memory = _number(first, "planner_memory_limit", "memory_limit")
    limits = None if math.isnan(memory) else {"memory_limit": memory}
    return Imported(runs, limit, str(name), clock=clock, notes=notes, limits=limits)


def _entries(path: StrPath, text: str) -> dict[str, Attributes]:
    try:
        entries = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{path} is damaged JSON ({error}). Copy or fetch it again.") from None
    if not entries or not all(isinstance(entry, dict) for entry in entries.values()):
        raise FormatError(
            f"{path} is JSON, but not Downward Lab's collection of runs. Name the file "
            "`properties` that the fetcher writes to the folder NAME-eval."
        )
    return entries


def _time_attributes(path: StrPath, entries: dict[str, Attributes]) -> tuple[str, str]:
    names = {name for entry in entries.values() for name in entry}
    cpu = next((name for name in _CPU_TIMES if name in names), "")
    wall = next((name for name in (*_WALL_TIMES, "time") if name in names), "")
    others = sorted(name for name in names if name.endswith("_time"))
    if cpu or wall:
        return cpu, wall
    if len(others) == 1:
        return "", others[0]
    raise FormatError(
        f"{path} does not say which attribute is a run's time (candidates: "
        f"{', '.join(others) or 'none'}). Have the parser or a fetcher's filter set cpu_time or "
        "wall_time."
    )


def _number(entry: Attributes, *names: str) -> float:
    for name in names:
        value = entry.get(name)
        if isinstance(value, int | float) and abs(value) < 1e18:
            return float(value)
    return math.nan


def _run(path: StrPath, key: str, entry: Attributes, cpu: str, wall: str) -> dict[str, Any]:
    parts = entry["id"] if isinstance(entry.get("id"), list) else []
    algorithm = entry.get("algorithm") or (parts[0] if len(parts) > 1 else None)
    problem = entry.get("problem") or "/".join(map(str, parts[1:]))
    if not algorithm or not problem:
        raise FormatError(
            f"{path}: the run {key} has no algorithm or no problem. Set these properties."
        )
    domain = entry.get("domain") if entry.get("problem") else None
    exit_code = _number(entry, *(name for name in entry if name.endswith("exit_code")))
    word = str(entry["error"]) if entry.get("error") not in (None, "none") else None
    times = {"cpu_time": _number(entry, cpu), "wall_time": _number(entry, wall)}
    covered = _number(entry, "coverage", "solved")
    status = "ok" if covered > 0 else _status(entry, word or "", exit_code)
    if math.isnan(covered):
        covered = status == "ok" and not math.isnan(times["cpu_time" if cpu else "wall_time"])
    return times | {
        "instance": f"{domain}/{problem}" if domain else str(problem),
        "group": str(domain or "all"),
        "configuration": str(algorithm),
        "status": status,
        "source_status": word,
        "solved": covered > 0,
        "answer": "unsat" if entry.get("unsolvable") else None,
        "exit_code": exit_code,
        "memory": _number(entry, "planner_memory") / 1024,
        "host": str(entry["node"]) if "node" in entry else None,
        "limit": _number(entry, *_LIMITS),
    }


def _status(entry: Attributes, word: str, exit_code: float) -> str:
    if re.search("out-of-time|and-time|timeout", word) or exit_code in _SIGXCPU:
        return "timeout"
    if re.search("out-of-memory|memout", word):
        return "memout"
    if re.search("success|unsolvable|incomplete", word):
        return "ok"
    return "error" if word or entry.get("unexplained_errors") else "ok"
