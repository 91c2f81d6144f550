"""Makes a record of a notebook that was run in JupyterLab, if its code made its outputs."""

import os
from pathlib import Path
from typing import Any

from nbformat.v4 import new_output

from abc_lab.automation import origin
from abc_lab.automation.cells import assigned_names, literals
from abc_lab.automation.jobs import NotebookJob
from abc_lab.automation.origin import Inputs, Use, marks_of, read_inputs, read_source, tags_of
from abc_lab.automation.record import Record, save_record
from abc_lab.errors import AbcLabError, UsageError
from abc_lab.experiment import Experiment
from abc_lab.store.files import read_json
from abc_lab.store.folder import Folder, is_experiment
from abc_lab.store.session import MARK, Mark, cell_digest, seeds_in, value_digest

_RUN_ALL = "Run all its cells and save it; that repeats no run that is measured."
_INTERRUPTIONS = ("KeyboardInterrupt", "CancelledError")


def record_saved_notebook(path: Path, output_dir: Path | None) -> Record:
    """If its kernel was stopped before the runs ended, it is run again, measuring nothing."""
    notebook, workdir = (
        origin.read_notebook(read_source(path), path),
        Path(os.path.abspath(path)).parent,
    )
    if origin.is_record(notebook):
        raise UsageError(f"{path} is a record already. Name the notebook that it was made from.")
    cells, output_dir = origin.code_cells(notebook), output_dir and Folder.at(output_dir).root
    if output_dir and not any(use.find([output_dir]) for use in read_inputs(notebook).uses):
        _restore_marks(cells, Folder.at(output_dir))
    inputs, errors = read_inputs(notebook), [error.ename for _, error in origin.errors_in(notebook)]
    submits = any(".submit(" in cell.source for cell in cells) and not errors
    if not inputs.uses and (submits or not any(cell.execution_count for cell in cells)):
        raise UsageError(f"{path} has no outputs that say which runs they show. {_RUN_ALL}")
    _check_outputs(cells, path)
    if inputs.is_mixed:
        raise UsageError(f"The cells of {path} show different submissions. {_RUN_ALL}")
    submitted = [use for use in inputs.uses if use.how == "submit"]
    is_cut_short = inputs.is_watching or errors or not all(c.execution_count for c in cells)
    if submitted and is_cut_short and set(errors) <= set(_INTERRUPTIONS):
        folders = [_latest(use, inputs, path, workdir) for use in submitted]
        return _completed(path, workdir, cells, folders)
    return save_record(notebook, _folder_used(inputs, path, workdir, output_dir), workdir)


def _restore_marks(cells: list[Any], folder: Folder) -> None:
    """The page was closed before it saved the outputs, but the kernel left their marks there."""
    stored = read_json(folder.overnight("marks")) or {}
    found = [stored.get(cell_digest(cell.source), []) for cell in cells]
    counts = [len(marks[0]["history"]) if marks else 0 for marks in found]
    for at, (cell, marks) in enumerate(zip(cells, found, strict=True)) if any(counts) else ():
        is_current = at <= counts.index(max(counts))  # Those below are of an earlier Run All.
        cell.execution_count = None
        cell.outputs = [new_output("display_data", metadata={MARK: m}) for m in marks if is_current]


def _check_outputs(cells: list[Any], path: Path) -> None:
    """Refuse outputs that other code, other values or an earlier submission has made."""
    for at, cell in enumerate(cells):
        above = cells[: at + 1]
        for mark in marks_of(cell):
            stale = [
                c for c in cells[at + 1 :] if 0 < (c.execution_count or 0) < mark.get("since", 0)
            ]
            if any(each.outputs for each in stale):
                raise UsageError(f"Some cells of {path} still show earlier runs. {_RUN_ALL}")
            for changed in (c for c in above if "history" in mark and not _ran(c, above, mark)):
                first_line = changed.source.strip().partition("\n")[0]
                raise UsageError(
                    f"The outputs of {path} were made with other parameters or code: the cell "
                    f"that begins with `{first_line[:60]}` was changed since. {_RUN_ALL}"
                )


def _ran(cell: Any, above: list[Any], mark: Mark) -> bool:
    """Whether the kernel was as this cell leaves it, when the last cell `above` left the mark."""
    history, digest, count = mark["history"], cell_digest(cell.source), cell.execution_count
    if cell is above[-1]:
        return history[-1] == digest
    if count and count < len(history):
        return history[count] == digest
    # It ran later, or the notebook does not say when. So its values must tell.
    names, values = assigned_names(cell.source), literals([each.source for each in above[:-1]])
    if digest not in history:
        return not any(name in mark["values"] or "parameters" in tags_of(cell) for name in names)
    if count and "parameters" in tags_of(cell) and not values.keys() >= set(names):
        return False
    return all(value_digest(values[n]) == mark["values"].get(n) for n in names if n in values)


def _latest(use: Use, inputs: Inputs, path: Path, workdir: Path) -> str:
    """The folder of a submission that has ended, and that no other has followed."""
    place = use.find(inputs.places_of(use, workdir))
    if not place or Folder(place).submission_numbers()[-1] != use.submission:
        raise UsageError(f"{use.folder} has other runs than {path} started. {_RUN_ALL}")
    if (status := Experiment(Folder(place)).status()).state in ("running", "stuck"):
        raise UsageError(f"{status.summary}. Keep the record when the runs have ended.")
    return str(place)


def _completed(path: Path, workdir: Path, cells: list[Any], folders: list[str]) -> Record:
    from abc_lab.automation.running import Schedule

    job = NotebookJob(path.stem, os.path.abspath(path), str(workdir), read_source(path))
    job.submitted, job.may_submit = folders, False
    job.seeds = seeds_in({cell_digest(cell.source): marks_of(cell) for cell in cells})
    Schedule([job], quiet=True).run()
    if not (html := job.outcomes[-1].record):
        raise AbcLabError(f"The remaining cells of {path} could not be run. {_RUN_ALL}")
    return Record(Path(html).with_suffix(".ipynb"), Path(html), html.endswith("-failed.html"))


def _folder_used(inputs: Inputs, path: Path, workdir: Path, given: Path | None) -> Path:
    """The last that the notebook submitted to, or the only one that it read, or else its own."""
    submitted = [use for use in inputs.uses if use.how == "submit"]
    uses = inputs.uses if given else submitted[-1:] or inputs.uses
    if not uses or (len(uses) > 1 and not given) or (given and not is_experiment(given)):
        return given or workdir
    for use in uses:
        if place := use.find([given] if given else inputs.places_of(use, workdir)):
            for name in inputs.replaced_files(use, place):
                raise UsageError(
                    f"Since {path} ran, {place / name} was made anew, so the record would show "
                    f"another outcome or other values than its outputs. {_RUN_ALL}"
                )
            return place
    raise UsageError(
        f"The outputs of {path} are of an experiment that {given or uses[0].folder} does not "
        f"hold. {_RUN_ALL}"
    )
