"""The XML that potassco's benchmark-tool writes with `btool eval`, formerly `beval`."""

import math
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element

import pandas as pd

from abc_lab.definition.files import StrPath, xml_events
from abc_lab.definition.words import answer_of, cost_text
from abc_lab.errors import FormatError
from abc_lab.results.importers.imported import Imported, time_limit

_FACTS = ("time", "timeout", "timeouts", "memout", "error", "mem", "optimum")


def read_potassco(path: StrPath, data: bytes, timeout: float | None) -> Imported:
    *_, (_, root) = xml_events(path, data)
    if root.tag != "result":
        raise FormatError(
            f"{path} is a <{root.tag}> of benchmark-tool, which has no results. Name the XML that "
            "`btool eval` prints for it."
        )
    try:
        found = list(_runs(root))
    except (LookupError, ValueError) as error:
        raise FormatError(
            f"{path} is not as benchmark-tool writes it ({type(error).__name__}: {error}). "
            "Run `btool eval` again."
        ) from None
    if not found:
        raise FormatError(f"{path} has no runs. Run the benchmark, and `btool eval` again.")
    runs, values = (pd.DataFrame(list(rows)) for rows in zip(*found, strict=True))
    for kind, part in (("instance", "benchmark"), ("configuration", "machine")):
        keys = ["instance", "configuration"]
        if (runs.groupby(keys)[part].nunique() > 1).any():
            runs[kind] = runs[part] + "/" + runs[kind]
    runs["repetition"] = runs.groupby(["instance", "configuration"]).cumcount() + 1
    notes: list[str] = []
    limit = time_limit(path, runs, "wall_time", timeout, notes)
    runs["status"] = runs["status"].mask(runs["wall_time"] == limit, "timeout")
    has_values = bool(len(values.columns))
    return Imported(
        runs.rename(columns={"machine": "host"}).drop(columns=["benchmark", "project"]),
        limit,
        runs["project"].iloc[0],
        values=values if has_values else None,
        further=True,
        aggregation={"time": "mean", "timeouts": "sum"} if has_values else None,
        notes=notes,
    )


def _runs(root: Element) -> Iterator[tuple[dict[str, Any], dict[str, float]]]:
    """Each run's facts, and its other measures."""
    limits = {each.get("name"): each.get("timeout") for each in root if each.tag.endswith("job")}
    instances = {
        (benchmark.attrib["name"], group.attrib["id"], instance.attrib["id"]): (
            group.attrib["name"],
            instance.attrib["name"],
        )
        for benchmark in root.findall("benchmark")
        for group in benchmark.findall("class")
        for instance in group.findall("instance")
    }
    for project in root.findall("project"):
        for spec in project.findall("runspec"):
            about = {
                "configuration": "{system}-{version}/{setting}".format_map(spec.attrib),
                "project": project.attrib["name"],
                "limit": float(limits[project.attrib["job"]] or math.nan),
                **{name: spec.attrib[name] for name in ("benchmark", "machine")},
            }
            for group in spec.findall("class"):
                for instance in group.findall("instance"):
                    key = spec.attrib["benchmark"], group.attrib["id"], instance.attrib["id"]
                    folder, name = instances[key]
                    place = {"instance": name, "group": "all"}
                    if folder not in ("", "."):
                        place = {"instance": f"{folder}/{name}", "group": folder}
                    for run in instance.findall("run"):
                        facts, values = _measures(run)
                        yield about | place | facts, values


def _measures(run: Element) -> tuple[dict[str, Any], dict[str, float]]:
    given = {each.attrib["name"]: each for each in run.findall("measure")}
    texts = {name: each.attrib["val"] for name, each in given.items()}
    numbers = {
        name: float(texts[name]) for name, each in given.items() if each.get("type") == "float"
    }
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
