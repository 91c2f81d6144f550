"""The HTML report: one file with the findings, tables, plots and logs, for any browser.

All that it states is judged and formatted here. `page.js` only shows it, with DataTables and
Plotly, which come from their Python packages. Data and libraries are embedded as gzip, and each
part is unpacked when it is first needed, so that a large report opens quickly.
"""

import base64
import gzip
import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from abc_lab.analysis.basis import clock_and_limit, entered_runs, is_race_sample
from abc_lab.analysis.costs import has_costs
from abc_lab.analysis.findings import ANSWERS, findings
from abc_lab.errors import FolderError, UsageError
from abc_lab.notes import texts
from abc_lab.report.plots.canvas import series_style
from abc_lab.report.tables.grid import Grid
from abc_lab.report.tables.layout import lay_out
from abc_lab.results.judge import Runs
from abc_lab.runner.redaction import map_texts, redact
from abc_lab.wording import counted, printable, render

if TYPE_CHECKING:
    from abc_lab.result_set import Results

_LIBRARIES = {
    "tables": ("itables", "html/dt_bundle.js"),
    "plots": ("plotly", "package_data/plotly.min.js"),
}
_LOG_BYTES = 16_000_000  # in the file, of all logs together
_LONGEST_LOG = 200_000  # characters
_CHUNK = 500  # runs whose logs are unpacked together
_MOST_FINDINGS = 4


def report_page(results: "Results", runs: Runs, clean: Callable[[str], str] = redact) -> str:
    """The page. `clean` changes each text of the user's, as an archive does."""
    frame = runs.frame[runs.frame["entered"]] if runs.source.table is None else runs.frame[:0]
    logs, shortened = _packed_logs(runs, frame, clean)
    data = {
        "title": runs.name,
        "terms": clock_and_limit(runs) if runs.timed else "",
        "findings": _findings(results, runs) if len(frame) else [],
        "tables": list(_tables(results, runs)),
        "names": {kind: list(frame[kind].cat.categories) for kind in ("instance", "group")},
        "configurations": runs.configurations,
    }
    styles = [series_style(at) for at in range(len(runs.configurations))]
    numbers = {"runs": _columns(runs, frame) | {"shortened": shortened}, "chunk": _CHUNK}
    numbers |= {"colours": [each["color"] for each in styles], "limit": runs.timed and runs.timeout}
    parts = {name: _packed(_file_of(*place)) for name, place in _LIBRARIES.items()}
    parts["data"] = _packed(json.dumps(map_texts(data, clean) | numbers))
    script = _file_of("abc_lab", "report/page/page.js")
    return render(
        "report/page/page.html",
        title=clean(runs.name),
        parts=parts | {f"logs-{at}": each for at, each in enumerate(logs)},
        style=_file_of("itables", "html/dt_bundle.css"),
        script=script,
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _findings(results: "Results", runs: Runs) -> list[str]:
    try:
        if is_race_sample(runs):
            return [results.race().summary]
        found = findings(runs)
    except UsageError as refusal:
        return [str(refusal)]
    first = [each.text for each in found if each.kind != ANSWERS]
    if (more := len(first) - _MOST_FINDINGS) > 0:
        first[_MOST_FINDINGS:] = [f"And {counted(more, 'more significant difference')}."]
    return first + [each.text for each in found if each.kind == ANSWERS]


def _tables(results: "Results", runs: Runs) -> Iterator[dict[str, Any]]:
    """Each gives only the notes that those above it have not."""
    said: set[str] = set()

    def shown(title: str, grid: Grid, rows: str, names: list[str]) -> dict[str, Any]:
        notes = [note for note in texts(grid.notes) if note not in said]
        said.update(notes)
        columns = [(each.title, part) for each in grid.headings for part in each.subtitles]
        cells = [list(map(str, row)) for row in grid.rows]
        table = {"title": title, "columns": columns, "cells": cells, "notes": notes}
        return table | {"by": rows, "names": names}

    makers = {"Quality": results.quality} if has_costs(runs) else {}
    for title, make in (makers | ({"Scores": results.scores} if runs.timed else {})).items():
        with suppress(UsageError):  # as for a file with nothing but its table
            frame: Any = make()
            yield shown(title, frame.as_printed(), "configuration", list(frame.index))
    with suppress(UsageError):
        table = results.aggregate()
        yield shown("By group", lay_out(table, None, False), "group", list(table.groups))


def _columns(runs: Runs, frame: pd.DataFrame) -> dict[str, list[Any]]:
    status = frame["status"].astype(str).replace("ok", "unsolved")
    marks = [frame["wrong"], frame["disputed"], frame["solved"]]
    # Seconds; 0 if unsolved; missing if the plots leave its instance out.
    plotted = pd.Series(np.nan, runs.frame.index)
    if runs.timed and len(frame):
        with suppress(UsageError):
            done = entered_runs(runs)[0].at_lowest_limit()
            plotted.iloc[done.row] = np.where(done.time < np.inf, done.time.clip(1e-3), 0)
    columns = pd.DataFrame(
        {
            **{kind: frame[kind].cat.codes for kind in ("instance", "group", "configuration")},
            "repetition": frame["repetition"],
            "outcome": np.select(marks, ["wrong", "disputed", "solved"], status),
            **frame.reindex(columns=["answer", "objective", "answer_value", "checked", "memory"]),
            "time": frame[runs.clock],
            "plotted": plotted[frame.index],
        }
    )
    rows = json.loads(columns.to_json(orient="values", double_precision=4))
    return {name: [row[at] for row in rows] for at, name in enumerate(columns)}


def _packed_logs(
    runs: Runs, frame: pd.DataFrame, clean: Callable[[str], str]
) -> tuple[list[str], list[int]]:
    """By chunk, the commands, checks and logs. Also the runs whose logs lost their middle."""
    source, flagged = runs.source, runs.answers.frame
    names = ["instance", "configuration", "repetition"]
    reasons = {
        tuple(row[:3]): row[3] for row in flagged[[*names, "reason"]].itertuples(index=False)
    }
    room = min(_LONGEST_LOG, 5 * _LOG_BYTES // max(len(frame), 1))
    details: list[list[Any]] = []
    for row, status, *name in frame[["status", *names]].itertuples():
        check = [source.error_reason(row) if status == "error" else reasons.get(tuple(name))]
        try:
            output = source.read_output(row)
        except UsageError:  # imported results have none
            output = "", ""
        except FolderError as loss:
            output = "", str(loss)
        check.append(source.verify_output(row))
        said = source.command(row), "\n".join(filter(None, check))
        # Cleaned before it is cut, or half a secret could stay.
        details.append([*map(clean, said), *(_cut(clean(each), room) for each in output)])
    while True:
        chunks = (details[at : at + _CHUNK] for at in range(0, len(details), _CHUNK))
        packed = [_packed(json.dumps(chunk)) for chunk in chunks]
        if (size := sum(map(len, packed))) <= _LOG_BYTES or not room:
            return packed, [at for at, each in enumerate(details) if each[2][1:] or each[3][1:]]
        room = int(room * min(0.9 * _LOG_BYTES / size, 0.8))
        for each in details:
            each[2:] = (_cut_again(parts, room) for parts in each[2:])


def _cut(log: str, room: int) -> list[str]:
    """The whole log, or its head and its tail."""
    return list(map(printable, _cut_again([log], room)))


def _cut_again(parts: list[str], room: int) -> list[str]:
    if sum(map(len, parts)) <= room:
        return parts
    head, tail = parts[0], parts[-1]
    return [head[: room // 3], tail[max(len(tail) - 2 * room // 3, 0) :]]


def _packed(text: str) -> str:
    return base64.b64encode(gzip.compress(text.encode(), 6, mtime=0)).decode()


def _file_of(package: str, name: str) -> str:
    """Without importing the package."""
    spec: Any = find_spec(package)
    return Path(spec.origin).parent.joinpath(name).read_text("utf-8")
