"""Results in JSON: Downward Lab's `properties`, and hyperfine's export with its CSV twin."""

import math
import re
import signal
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from abc_lab.definition.files import StrPath, plain_name
from abc_lab.definition.sheets import Sheet
from abc_lab.definition.words import SECONDS_IN, cost_text
from abc_lab.errors import FormatError, unknown_name
from abc_lab.limits import OK_EXIT_CODES
from abc_lab.results.importers import TIMED_OUT, Imported, time_limit
from abc_lab.results.importers.abc import distinct
from abc_lab.results.importers.columns import OPEN, Columns
from abc_lab.results.importers.layouts import without_summary_rows

# Downward Lab, which has an object for each run

# Lab leaves the names of attributes to each experiment. These are the customary ones, best first.
_CPU_TIMES = ("planner_time", "cpu_time", "total_time")
_WALL_TIMES = ("planner_wall_clock_time", "wall_clock_time", "wall_time", "solve_time", "runtime")
_LIMITS = ("planner_time_limit", "time_limit", "limit_search_time")
_TIMEOUT_FLAGS = ("out_of_time", "timeout", "timed_out", "search_out_of_time")
_MEMOUT_FLAGS = ("out_of_memory", "memout", "search_out_of_memory")
_WRONG_FLAGS = ("wrong", "invalid_plan")
_NO_TIMES = (*_LIMITS, *_TIMEOUT_FLAGS)
_NAMED = ("cpu_time", "wall_time", "limit", "solved", "objective", "unit")
# Lab's Call sends SIGXCPU at the CPU limit, and SIGTERM and then SIGKILL at either limit.
_STOPS = (signal.SIGXCPU, signal.SIGTERM, signal.SIGKILL)
# A parser's time leaves out the start of the process, which the limit counts.
_NEAR_LIMIT = 0.9

Attributes = dict[str, Any]
Entries = dict[str, Attributes]  # by run
Names = dict[str, Sequence[str]]  # by our name, the attributes in which to look


def read_lab(path: StrPath, entries: Entries, timeout: float | None, columns: Columns) -> Imported:
    columns.allow(_NAMED, "Lab's properties")
    names = _attribute_names(path, entries, columns)
    cpu, wall = ("".join(names[clock]) for clock in ("cpu_time", "wall_time"))
    runs = pd.DataFrame([_run(path, key, entry, names) for key, entry in entries.items()])
    runs[["cpu_time", "wall_time"]] *= SECONDS_IN[columns.unit or "s"]
    runs["repetition"] = runs.groupby(["instance", "configuration"]).cumcount() + 1
    clock = "cpu_time" if cpu else "wall_time"
    unit = f", in {columns.unit}" if columns.unit else ""
    notes = [f"Times are Lab's attribute {cpu or wall}{unit}."]
    if (runs["repetition"] > 1).any():
        notes.append("Runs with the same algorithm, domain and problem are read as repetitions.")
    untimed = runs["solved"] & runs[clock].isna()
    if (untimed & runs["wall_time"].isna()).any():
        key = list(entries)[int((untimed & runs["wall_time"].isna()).idxmax())]
        raise FormatError(f"{path}: the solved run {key} has no {cpu or wall}. Parse it again.")
    if untimed.any():
        notes.append(f"{untimed.sum()} of the solved runs have none, so {wall} stands in.")
        runs[clock] = runs[clock].mask(untimed, runs["wall_time"])
    refusal = partial(columns.refusal, path)
    limit = time_limit(path, runs, clock, timeout, notes, refusal, bool(columns.unit))
    _settle_stopped(runs, limit)
    first = next(iter(entries.values()))
    name = first.get("experiment_name") or Path(path).absolute().parent.name.removesuffix("-eval")
    memory = _number(first, "planner_memory_limit", "memory_limit")
    limits = None if math.isnan(memory) else {"memory_limit": memory}
    return Imported(runs, limit, str(name), clock=clock, notes=notes, limits=limits)


def _attribute_names(path: StrPath, entries: Entries, columns: Columns) -> Names:
    found = {name for entry in entries.values() for name in entry}
    for name in columns.names:
        if name not in found:
            raise FormatError(f"{path}: {unknown_name('attribute', name, sorted(found))}")
    cpu = [name for name in _CPU_TIMES if name in found][:1]
    wall = [name for name in (*_WALL_TIMES, "time") if name in found][:1]
    others = sorted(name for name in found if name.endswith("_time") and name not in _NO_TIMES)
    if columns.roles.keys() & {"cpu_time", "wall_time"}:
        cpu = wall = []
    elif not (cpu or wall):
        if len(others) != 1:
            cause = f"it does not say which attribute is a run's time, of {others or sorted(found)}"
            raise columns.refusal(path, cause, cpu_time=OPEN)
        wall = others
    usual = {"limit": _LIMITS, "solved": ("coverage", "solved"), "objective": ("cost",)}
    return {"cpu_time": cpu, "wall_time": wall, **usual, **columns.roles}


def _number(entry: Attributes, *names: str) -> float:
    for name in names:
        value = entry.get(name)
        if isinstance(value, int | float) and abs(value) < 1e18:
            return float(value)
    return math.nan


def _run(path: StrPath, key: str, entry: Attributes, names: Names) -> dict[str, Any]:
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
    times = {clock: _number(entry, *names[clock]) for clock in ("cpu_time", "wall_time")}
    covered = _number(entry, *names["solved"])
    status = "ok" if covered > 0 else _status(entry, word or "", exit_code)
    if math.isnan(covered):
        timed = not math.isnan(times["cpu_time" if names["cpu_time"] else "wall_time"])
        covered = status == "ok" and timed and word != "unsolved"
    has_plan = covered > 0 and "unsolvable" in entry
    return times | {
        "instance": f"{domain}/{problem}" if domain else str(problem),
        "group": str(domain or "all"),
        "configuration": str(algorithm),
        "status": status,
        "source_status": word,
        "solved": covered > 0,
        "answer": "unsat" if entry.get("unsolvable") else "sat" if has_plan else None,
        "wrong": _number(entry, *_WRONG_FLAGS) > 0,
        "objective": cost_text(str(entry.get("".join(names["objective"])))),
        "exit_code": exit_code,
        "memory": _number(entry, "planner_memory") / 1024,
        "host": str(entry["node"]) if "node" in entry else None,
        "limit": _number(entry, *names["limit"]),
    }


def _status(entry: Attributes, word: str, exit_code: float) -> str:
    """Besides ours: `stopped` and `failed`, which are timeouts if they came at the limit."""
    killed_by = _signal(exit_code)
    word = word.lower().replace("_", "-").replace(" ", "-")
    flagged = [name for name in (*_TIMEOUT_FLAGS, *_MEMOUT_FLAGS) if entry.get(name) in (1, "1")]
    if re.search("out-of-time|and-time|timeout", word) or killed_by == signal.SIGXCPU:
        return "timeout"
    if flagged:
        return "timeout" if flagged[0] in _TIMEOUT_FLAGS else "memout"
    # A C++ program that is refused memory aborts, and Lab reports its last words.
    errors = f"{word} {entry.get('unexplained_errors')}"
    if re.search("out-of-memory|memout|bad.alloc|MemoryError", errors):
        return "memout"
    if re.search("success|unsolvable|incomplete", word):
        return "ok"
    if killed_by:
        # Lab's only other reason for a SIGTERM is too much output, which it reports.
        is_limit = killed_by == signal.SIGTERM and "hard limit" not in str(entry)
        return "stopped" if is_limit else "failed" if killed_by in _STOPS else "error"
    if word and word != "unsolved":
        return "error"
    odd_exit = not math.isnan(exit_code) and exit_code not in OK_EXIT_CODES
    return "failed" if odd_exit or entry.get("unexplained_errors") else "ok"


def _signal(exit_code: float) -> int | None:
    """Python gives -N, a shell 128 + N, and Fast Downward's driver 256 - N."""
    numbers = (-exit_code, exit_code - 128, 256 - exit_code)
    return next((int(number) for number in numbers if 0 < number < 32), None)


def _settle_stopped(runs: pd.DataFrame, limit: float) -> None:
    status, longest = runs["status"], runs[["cpu_time", "wall_time"]].max(axis=1)
    killed = runs["exit_code"].map(_signal).notna()
    at_limit = longest >= limit * killed.map({True: _NEAR_LIMIT, False: 1})
    at_limit |= (status == "stopped") & longest.isna()
    failed = status.isin(["stopped", "failed"])
    is_plain = runs["source_status"].fillna("unsolved") == "unsolved"
    gave_up = (status == "ok") & ~runs["solved"] & is_plain
    runs["status"] = status.mask(failed, "error").mask((failed | gave_up) & at_limit, "timeout")


# hyperfine, whose JSON has each run of a command, and whose CSV has their mean

_CSV_COLUMNS = {"command", "mean", "stddev", "median", "user", "system", "min", "max"}
_PARAMETER = "parameter_"
_STATUSES = {**dict.fromkeys(OK_EXIT_CODES, "ok"), TIMED_OUT: "timeout"}


def is_hyperfine(content: dict[str, Any]) -> bool:
    first = (content["results"] or [0])[0] if isinstance(content.get("results"), list) else None
    return isinstance(first, dict) and {"command", "times"} <= first.keys()


def read_hyperfine(
    path: StrPath, content: Any, timeout: float | None, columns: Columns
) -> Imported:
    columns.allow(["instance"], "hyperfine's JSON")
    try:
        results = content["results"]
        commands = [(str(each["command"]), dict(each.get("parameters", {}))) for each in results]
        rows = []
        for at, each in enumerate(results):
            codes = each.get("exit_codes", [0] * len(each["times"]))
            for number, (seconds, code) in enumerate(zip(each["times"], codes, strict=True), 1):
                rows.append((at, number, _STATUSES.get(code, "error"), float(seconds), code))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise FormatError(
            f"{path} is not as hyperfine's --export-json writes it ({error!r}). Export it again."
        ) from None
    runs = pd.DataFrame(rows, columns=["at", "repetition", "status", "wall_time", "exit_code"])
    names = _command_names(path, commands, columns)
    return _of_hyperfine(path, names.join(runs.set_index("at")), timeout, "each run of a command")


def read_hyperfine_csv(sheet: Sheet, timeout: float | None, columns: Columns) -> Imported | None:
    """None if the sheet is not hyperfine's, or if the user reads it in a way of their own."""
    sheet = replace(sheet, frame=sheet.frame.rename(columns=str.lower))
    if columns.given.keys() - {"instance"} or not {*sheet.frame} >= _CSV_COLUMNS:
        return None
    sheet = without_summary_rows(sheet, "command", [])
    rows = sheet.frame.filter(regex=f"^{_PARAMETER}").rename(columns=_bare).to_dict("index")
    commands = [(name, rows.get(line, {})) for line, name in sheet.names("command").items()]
    runs = _command_names(sheet.path, commands, columns).set_axis(sheet.frame.index)
    runs = runs.assign(repetition=1, status="ok", averaged=True, wall_time=sheet.numbers("mean"))
    runs["cpu_time"] = sheet.numbers("user") + sheet.numbers("system")
    what = "the mean of each command. Its JSON has the single runs, and shows those that failed"
    return _of_hyperfine(sheet.path, runs, timeout, what)


def _bare(name: str) -> str:
    return name.lower().removeprefix(_PARAMETER)


def _command_names(
    path: StrPath, commands: list[tuple[str, Any]], columns: Columns
) -> pd.DataFrame:
    """The instance and the configuration of each command. A parameter can be the instance."""
    wanted = _bare("".join(columns.roles.get("instance", [])))
    known = {_bare(name): name for _, parameters in commands for name in parameters}
    if wanted and wanted not in known:
        raise FormatError(f"{path}: {unknown_name('parameter', wanted, known.values())}")
    values = [str(parameters.get(known.get(wanted), "")) for _, parameters in commands]
    names = pd.DataFrame({"instance": values, "configuration": [text for text, _ in commands]})
    # A command without the parameter, such as that of --reference, ran on none of its values.
    plain = names["instance"] == ""
    names.loc[plain, "configuration"] = distinct(names["configuration"][plain].tolist())
    if len(by_value := names[~plain].groupby("instance")["configuration"]):
        if by_value.size().nunique() > 1:
            raise FormatError(f"{path} lacks a command for a value of {wanted}. Export it again.")
        # The value may be in a command by chance too, so the longest one names all.
        model = max(names["instance"], key=len)
        general = by_value.get_group(model).str.replace(model, f"{{{known[wanted]}}}").tolist()
        names.loc[~plain, "configuration"] = by_value.cumcount().map(distinct(general).__getitem__)
    return names.replace({"instance": {"": "all"}})


def _of_hyperfine(path: StrPath, runs: pd.DataFrame, timeout: float | None, what: str) -> Imported:
    if not runs["wall_time"].between(0, 1e18).all():
        raise FormatError(f"{path} lacks the time of some command. Export it again.")
    notes: list[str] = []
    limit = time_limit(path, runs, "wall_time", timeout, notes)
    reading = f"Read as hyperfine's export, with {what}."
    name = plain_name(path).stem
    return Imported(runs.reset_index(drop=True), limit, name, notes=notes, reading=reading)
