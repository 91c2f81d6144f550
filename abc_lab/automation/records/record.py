"""The record: an executed notebook and its HTML, kept in the experiment folder."""

import copy
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path
from typing import Any

import nbformat
from nbformat import v4

from abc_lab.automation.records.html import to_html
from abc_lab.automation.records.inputs import Inputs, is_mark, keep_files, read_inputs
from abc_lab.automation.records.origin import EarlierFolder, Origin
from abc_lab.automation.records.summary import assignments, summarise
from abc_lab.errors import FolderError
from abc_lab.experiment import Experiment
from abc_lab.overview import Overview
from abc_lab.store.archive import holds
from abc_lab.store.files import claim_file, replace_file
from abc_lab.store.folder import Folder, is_experiment

_TAG = "abc-lab-record"
_PAPERMILL_MARK = "papermill-error-cell-tag"
_WIDGET_TYPE = "application/vnd.jupyter.widget-view+json"
_WITHOUT_WIDGET = "(An interactive view, which needs a running notebook.)"
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
_NOT_ITS_OWN = "It came to no experiment. The runs in its folder are an earlier notebook's."
_MIXED = (
    "Someone else submitted to one of its experiments while it ran, so running its cells again "
    "will not give all of these numbers."
)
_NOT_TIED = (
    "Its outputs do not say which submission they show. The facts here are of the latest; run "
    "all cells and record it again to be sure."
)


@dataclass(frozen=True)
class Record:
    notebook: Path
    html: Path
    failed: bool


def save_record(
    notebook: Any,
    folder: Path,
    *,
    failed: bool = False,
    workdir: Path | None = None,
    submitted: bool = False,
) -> Record:
    """Keep an executed notebook under records/.

    `workdir` is where its kernel ran. `submitted` says that it made the folder's latest
    submission, even if its outputs do not.
    """
    place, now, inputs = Folder.at(folder), datetime.now(UTC), read_inputs(notebook)
    notebook = _without_what_is_dead(notebook)
    alerts = list(_failures(notebook, failed))
    failed = bool(alerts)
    facts = {"Recorded": f"{now:%Y-%m-%d %H:%M:%S} UTC"}
    if overridden := notebook.metadata.get("papermill", {}).get("parameters"):
        facts["Overridden"] = assignments(overridden)
    held = [use for use in inputs.uses if holds(place.root, use.experiment, use.submission)]
    use = inputs.last_use(str(place.root)) or next(reversed(held), None)
    alerts += (caveats := list(_caveats(notebook, inputs)))
    experiment, is_tied = None, bool(use or submitted) or len(place.submission_numbers()) < 2
    try:
        if use:
            experiment = Experiment(EarlierFolder(place.root, lambda: use.submission))
        elif is_experiment(place.root):
            experiment = Experiment(place)
        if experiment and not (use or submitted) and (failed or inputs.uses):
            experiment, is_tied = None, True
            alerts += [_NOT_ITS_OWN] if failed else []
        head = summarise(
            experiment,
            facts,
            alerts if is_tied else [*alerts, _NOT_TIED],
            failed=failed,
            with_table=is_tied,
        )
    except FolderError as damage:  # which may be why the notebook failed
        experiment, head = None, summarise(None, facts, [*alerts, str(damage)], failed=failed)
    header = experiment.submission.header if experiment else None
    workdir = Path(workdir or (header.settings.workdir if header else ".")).absolute()
    origin = Origin(
        use.folder if use else str(place.root),
        inputs.workdir or str(workdir),
        header.experiment_id if header else None,
        header.number if header else None,
        inputs.uses or (None if header else []),
        keep_files(notebook, inputs, workdir, place),
        caveats,
    )
    notebook.cells.insert(0, _first_cell(origin, head.overview))

    path = _claim(place, now, failed, (nbformat.writes(notebook) + "\n").encode())
    replace_file(path.with_suffix(".html"), [to_html(notebook, head.title, workdir).encode()])
    with suppress(OSError):  # else JupyterLab's autosave would change what was recorded
        path.chmod(path.stat().st_mode & ~0o222)
    return Record(path, path.with_suffix(".html"), failed)


def is_record(notebook: Any) -> bool:
    return any(_TAG in cell.metadata.get("tags", ()) for cell in notebook.cells)


def _without_what_is_dead(notebook: Any) -> Any:
    """A copy without widgets, whose models end with their kernel, or an earlier record's head."""
    notebook = v4.upgrade(copy.deepcopy(notebook))
    notebook.metadata.pop("widgets", None)
    notebook.cells = [
        cell
        for cell in notebook.cells
        if not {_TAG, _PAPERMILL_MARK} & set(cell.metadata.get("tags", ()))
    ]
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        cell.outputs = [output for output in cell.outputs if not is_mark(output)]
        for output in cell.outputs:
            data = output.get("data", {})
            if data.pop(_WIDGET_TYPE, None) and data.keys() <= {"text/plain"}:
                data["text/plain"] = _WITHOUT_WIDGET
    return notebook


def _failures(notebook: Any, failed: bool) -> Iterator[str]:
    cells = [cell for cell in notebook.cells if cell.cell_type == "code" and cell.source.strip()]
    errors = [
        (cell.execution_count, output)
        for cell in cells
        if "raises-exception" not in cell.metadata.get("tags", ())
        for output in cell.outputs
        if output.output_type == "error"
    ]
    for count, error in errors[:3]:
        message = _COLOURS.sub("", f"{error.ename}: {error.evalue}".removesuffix(": "))
        yield f"This notebook failed in cell [{count or ' '}]. {message[:1000]}"
    if failed and not errors:
        yield "This notebook failed: it was stopped, or its kernel died, before the end."
    if left := sum(cell.execution_count is None for cell in cells):
        yield f"{left} of its {len(cells)} code cells did not run."


def _caveats(notebook: Any, inputs: Inputs) -> Iterator[str]:
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    early = next((low for high, low in pairwise(filter(None, counts)) if low < high), None)
    if inputs.is_mixed:
        yield _MIXED
    elif early and any(use.submission > 1 for use in inputs.uses):
        yield f"Cell [{early}] ran before a cell above it, so it may show earlier runs."
    for folder in inputs.midway:
        yield (
            f"It read {folder} while runs were under way. Running its cells again also counts "
            "those that ended later, and so gives other numbers."
        )


def _first_cell(origin: Origin, head: Overview) -> Any:
    """One cell holds the call and the provenance, so that deleting it leaves nothing stale."""
    shown = {"text/html": head.to_html(), "text/plain": head.to_text()}
    outputs = [v4.new_output("display_data", shown)]
    return v4.new_code_cell(origin.first_cell(), metadata={"tags": [_TAG]}, outputs=outputs)


def _claim(folder: Folder, time: datetime, failed: bool, content: bytes) -> Path:
    """The names sort by time, and no record replaces another."""
    records = folder.inside("records")
    while True:
        stamp = f"{time:%Y-%m-%dT%H%M%SZ}"
        path = records / f"{stamp}{'-failed' if failed else ''}.ipynb"
        if not any(records.glob(f"{stamp}*")) and claim_file(path, [content]):
            return path
        time += timedelta(seconds=1)
