"""Results in XML: BenchExec's, and those of potassco's benchmark-tool."""

import math
import re
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from typing import Any
from xml.etree.ElementTree import Element

import pandas as pd

from abc_lab.definition.files import StrPath, xml_events
from abc_lab.definition.words import answer_of, cost_text
from abc_lab.errors import FormatError
from abc_lab.results.importers import Imported, further_values, time_limit

# BenchExec

_SECONDS = {"": 1.0, "s": 1.0, "min": 60.0, "h": 3600.0}
_BYTES = {"": 1, "B": 1, "kB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12}
_MEBIBYTES = {unit: size / (1 << 20) for unit, size in _BYTES.items()}
# What tells one run set from another, in the order in which it is added to a name.
_RUN_SET = ["run_definition", "benchmark", "tool", "date"]
_ANSWERED = ("correct", "correct-unconfirmed", "wrong", "unknown")
_TASK = ["task", "properties", "options"]


def read_benchexec(
    path: StrPath, files: Iterable[tuple[StrPath, bytes]], timeout: float | None
) -> Imported:
    """Read result files; `path` is the one file, or the folder that holds them."""
    rows = [row for file, data in files for row in _runs_in(file, data)]
    if not rows:
        raise FormatError(f"{path} has no runs. Name a result file of a benchmark that has run.")
    found = pd.DataFrame(rows)
    # BenchExec writes each run twice: with its run set, and with its block of tasks.
    found["repetition"] = found.groupby(["file", *_RUN_SET, *_TASK]).cumcount() + 1
    found = found.drop_duplicates([*_RUN_SET, *_TASK, "repetition"], ignore_index=True)
    # A run that was cut short and made again later is one run.
    awaited = found["status"] == "pending"
    made = (~awaited).groupby([found[each] for each in (*_RUN_SET[:-1], *_TASK)]).transform("any")
    found = found[~(awaited & made)].reset_index(drop=True)
    found["configuration"] = _configuration_names(found)
    found["instance"] = _instance_names(found)
    clock = "cpu_time" if found["limit"].notna().any() else "wall_time"
    untimed = found["solved"] & found[clock].isna()
    if untimed.any():
        run = found[untimed].iloc[0]
        raise FormatError(f"{run.file}: the run {run.task} has no {clock}. Measure it again.")
    notes = ["Times are CPU seconds, which is what BenchExec limited."] * (clock == "cpu_time")
    limit = time_limit(path, found, clock, timeout, notes)
    runs = found.drop(columns=["file", "limit", "memory_limit", "cpus", *_RUN_SET, *_TASK])
    limits = {name: found[name].dropna().unique().tolist() for name in ("memory_limit", "cpus")}
    shared = {name: each[0] for name, each in limits.items() if len(each) == 1}
    return Imported(runs, limit, found.at[0, "benchmark"], clock, notes=notes, limits=shared)


def _runs_in(path: StrPath, data: bytes) -> list[dict[str, Any]]:
    rows, models = [], {}
    events = xml_events(path, data)
    root = next(events)[1]
    if root.tag not in ("result", "test"):
        raise FormatError(
            f"{path} is XML that starts with <{root.tag}>, not with BenchExec's or potassco's "
            "<result>. Name a file such as results/NAME.DATE.results.xml.bz2."
        )
    run_set = _run_set(root, path)
    for event, element in events:
        if event == "end" and element.tag == "systeminfo":
            cpu = element.find("cpu")
            models[element.get("hostname")] = None if cpu is None else cpu.get("model")
        elif event == "end" and element.tag in ("run", "sourcefile"):
            rows.append(run_set | _run(element, path))
            element.clear()
    only_host = next(iter(models)) if len(models) == 1 else None
    for row in rows:
        row["host"] = row["host"] or only_host
        row["cpu_model"] = models.get(row["host"])
    return rows


def _run_set(root: Element, path: StrPath) -> dict[str, Any]:
    benchmark = root.get("benchmarkname") or "benchmark"
    name, block = root.get("name", ""), root.get("block")
    if block is not None:
        name = name.removesuffix(block).removesuffix(".")
    return {
        "file": str(path),
        "run_definition": name or benchmark,
        "benchmark": benchmark,
        "tool": f"{root.get('tool', '')} {root.get('version', '')}".strip(),
        "date": root.get("date", ""),
        "limit": _quantity(root.get("timelimit"), _SECONDS, path),
        "memory_limit": _quantity(root.get("memlimit"), _MEBIBYTES, path),
        "cpus": _quantity(root.get("cpuCores"), {"": 1}, path),
    }


def _run(element: Element, path: StrPath) -> dict[str, Any]:
    cells = {column.get("title"): column.get("value", "") for column in element.iter("column")}
    word, category = cells.get("status", ""), cells.get("category", "")
    # Names are relative to the result file, which lies in a folder beside the tasks.
    task = re.sub(r"^(?:\.\./)+", "", element.get("name", ""))
    if not task:
        raise FormatError(f"{path} has a run without a name. Use the file as BenchExec wrote it.")
    wall_time = _quantity(cells.get("walltime"), _SECONDS, path)
    status = _status(word.lower(), category, measured=not math.isnan(wall_time))
    gave_up = category == "unknown" or word.lower().startswith("unknown")
    return {
        "task": task,
        "properties": element.get("properties", ""),
        "options": element.get("options", ""),
        "group": PurePosixPath(task).parent.name or "all",
        "status": status,
        "source_status": word or None,
        "answer": "unknown" if gave_up else answer_of(word),
        "solved": status == "ok" and not gave_up and category != "wrong",
        "wrong": category == "wrong",
        "wall_time": wall_time,
        "cpu_time": _quantity(cells.get("cputime"), _SECONDS, path),
        "memory": _quantity(cells.get("memory") or cells.get("memUsage"), _MEBIBYTES, path),
        "exit_code": _quantity(cells.get("returnvalue"), {"": 1}, path),
        "host": cells.get("host"),
    }


def _status(word: str, category: str, *, measured: bool) -> str:
    if word.startswith("timeout"):
        return "timeout"
    if re.match(r"out of (\w+ )?memory", word):
        return "memout"
    if not word:
        return "error" if measured else "pending"
    if category in _ANSWERED or word in ("sat", "unsat"):
        return "ok"
    # The category is error also where a validator rejected the witness of a plain verdict.
    finished = category != "error" and re.match("true|false|done|unknown", word)
    return "ok" if finished else "error"


def _quantity(text: str | None, units: dict[str, float], path: StrPath) -> float:
    if text is None or text.strip() in ("", "-", "-1", "None"):
        return math.nan
    found = re.fullmatch(r"\s*([0-9]+\.?[0-9]*(?:[eE]-?[0-9]{1,2})?)\s*([A-Za-z]*)\s*", text)
    if not found or found[2] not in units:
        raise FormatError(
            f"{path}: {text[:80]!r} is no measurement. Use the file as BenchExec wrote it."
        )
    return float(found[1]) * units[found[2]]


def _configuration_names(found: pd.DataFrame) -> pd.Series:
    """The run definition, and what else tells two apart. Parts on different tasks are one."""
    names = found["run_definition"]
    for part in _RUN_SET[1:]:
        keys = [names] if part == "tool" else [names, *(found[each] for each in _TASK[:2])]
        names = _extended(names, found, part, keys)
    return names


def _instance_names(found: pd.DataFrame) -> pd.Series:
    # A task is another instance under each property, even if no run definition has both.
    stated = found.assign(properties=found["properties"].replace("", None))
    names = _extended(found["task"], stated, "properties", [found["task"]])
    for part in _TASK[1:]:
        names = _extended(names, found, part, [names, found["configuration"]])
    return names


def _extended(names: pd.Series, found: pd.DataFrame, part: str, keys: list[pd.Series]) -> pd.Series:
    """With `part` after each name that has several of it under equal keys."""
    clashes = names[found.groupby(keys)[part].transform("nunique") > 1]
    return names.mask(names.isin(clashes), (names + " " + found[part].fillna("")).str.strip())


# benchmark-tool, which writes them with `btool eval`, formerly `beval`

_FACTS = ("time", "timeout", "timeouts", "memout", "error", "mem", "optimum")


def read_potassco(path: StrPath, data: bytes, timeout: float | None) -> Imported:
    *_, (_, root) = xml_events(path, data)
    if root.tag != "result":
        raise FormatError(
            f"{path} is a <{root.tag}> of benchmark-tool, which has no results. Name the XML that "
            "`btool eval` prints for it."
        )
    try:
        found = list(_potassco_runs(root))
    except (LookupError, ValueError) as error:
        raise FormatError(
            f"{path} is not as benchmark-tool writes it ({type(error).__name__}: {error}). "
            "Run `btool eval` again."
        ) from None
    if not found:
        raise FormatError(f"{path} has no runs. Run the benchmark, and `btool eval` again.")
    runs, values = (pd.DataFrame(list(rows)) for rows in zip(*found, strict=True))
    for kind, part in (("instance", "benchmark"), ("configuration", "machine")):
        if (runs.groupby(["instance", "configuration"])[part].nunique() > 1).any():
            runs[kind] = runs[part] + "/" + runs[kind]
    runs["repetition"] = runs.groupby(["instance", "configuration"]).cumcount() + 1
    notes: list[str] = []
    limit = time_limit(path, runs, "wall_time", timeout, notes)
    runs["status"] = runs["status"].mask(runs["wall_time"] == limit, "timeout")
    name = runs["project"].iloc[0]
    runs = runs.rename(columns={"machine": "host"}).drop(columns=["benchmark", "project"])
    return Imported(runs, limit, name, values=further_values(values), notes=notes)


def _potassco_runs(root: Element) -> Iterator[tuple[dict[str, Any], dict[str, float]]]:
    """Each run's facts, and its other measures."""
    limits = {each.get("name"): each.get("timeout") for each in root if each.tag.endswith("job")}
    places = {}
    for benchmark in root.findall("benchmark"):
        for ids, group, instance in _instances_in(benchmark):
            folder, name = group.attrib["name"], instance.attrib["name"]
            place = ("all", name) if folder in ("", ".") else (folder, f"{folder}/{name}")
            places[benchmark.attrib["name"], ids] = {"group": place[0], "instance": place[1]}
    for project in root.findall("project"):
        for spec in project.findall("runspec"):
            about = {
                "configuration": "{system}-{version}/{setting}".format_map(spec.attrib),
                "project": project.attrib["name"],
                "limit": float(limits[project.attrib["job"]] or math.nan),
                **{name: spec.attrib[name] for name in ("benchmark", "machine")},
            }
            for ids, _, instance in _instances_in(spec):
                for facts, values in map(_measures, instance.findall("run")):
                    yield about | places[spec.attrib["benchmark"], ids] | facts, values


def _instances_in(parent: Element) -> Iterator[tuple[tuple[str, str], Element, Element]]:
    for group in parent.findall("class"):
        for instance in group.findall("instance"):
            yield (group.attrib["id"], instance.attrib["id"]), group, instance


def _measures(run: Element) -> tuple[dict[str, Any], dict[str, float]]:
    given = [each.attrib for each in run.findall("measure")]
    texts = {each["name"]: each["val"] for each in given}
    numbers = {each["name"]: float(each["val"]) for each in given if each.get("type") == "float"}
    # The tool sets `timeout` for every unsolved run, and writes the limit in place of its time.
    if not given:
        status = "pending"
    elif numbers.get("memout"):
        status = "memout"
    elif numbers.get("error") and texts.get("rstatus") != "out of time":
        status = "error"
    else:
        status = "timeout" if numbers.get("timeout") or numbers.get("error") else "ok"
    facts = {
        "status": status,
        "source_status": texts.get("rstatus"),
        "answer": answer_of(texts.get("status", "")),
        "objective": cost_text(texts.get("optimum", "")),
        "wall_time": numbers["time"] if status == "ok" else math.nan,
        "memory": numbers.get("mem", math.nan),
    }
    others = [name for name in numbers if name not in _FACTS and not name.startswith("par")]
    return facts, {name: numbers[name] for name in others}
