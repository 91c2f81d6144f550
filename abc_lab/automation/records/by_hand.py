"""Makes a record of a notebook that was run in JupyterLab, without running any of it."""

import ast
import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import nbformat

from abc_lab.automation.records.inputs import Inputs, read_inputs
from abc_lab.automation.records.record import Record, is_record, save_record
from abc_lab.errors import FormatError, UsageError
from abc_lab.store.archive import holds
from abc_lab.store.folder import Folder, is_experiment
from abc_lab.store.submissions import Submission
from abc_lab.wording import counted

_FOLDER_PARAMETERS = ("output_dir", "source")
_FOLDER_CALLS = ("submit", "open", "read_results")
_CLOCK_SKEW_SECONDS = 60


def record_saved_notebook(path: Path, output_dir: Path | None) -> Record:
    notebook = _read(path)
    if is_record(notebook):
        raise UsageError(f"{path} is a record already. Name the notebook that it was made from.")
    if not any(cell.get("execution_count") for cell in notebook.cells):
        raise UsageError(
            f"{path} has no outputs. Run it and save it first, or use `abc-lab run`, which "
            "keeps a record by itself."
        )
    workdir = Path(os.path.abspath(path)).parent
    inputs = read_inputs(notebook)
    if inputs.is_mixed:
        raise UsageError(
            f"The cells of {path} show different submissions, as only some were run again. Run "
            "all its cells and save it."
        )
    if inputs.uses:
        return save_record(
            notebook, _folder_used(inputs, path, workdir, output_dir), workdir=workdir
        )
    # Outputs that do not name their submission have only the file's age to go by.
    folder = Folder.at(output_dir or _folder_of(notebook, path, workdir))
    if latest := Submission.latest(folder):
        submitted = datetime.fromisoformat(latest.header.provenance["submitted"])
        if submitted.timestamp() > path.stat().st_mtime + _CLOCK_SKEW_SECONDS:
            raise UsageError(
                f"{path} was saved before the latest submission to {folder.root}, so its outputs "
                "are of other runs than the provenance would be. Run all its cells and save it."
            )
    return save_record(notebook, folder.root, workdir=workdir)


def _folder_used(inputs: Inputs, path: Path, workdir: Path, given: Path | None) -> Path:
    """The last that the notebook submitted to, or else the one that it read."""
    submitted = [use for use in inputs.uses if use.how == "submit"]
    uses = inputs.uses if given else submitted[-1:] or inputs.uses
    if not given and len(uses) > 1:
        raise UsageError(
            f"{path} reads {len(uses)} experiments. Name the folder with --output-dir."
        )
    for use in uses:
        moved_along = inputs.place_of(use.folder, workdir)
        for place in [given] if given else [moved_along, Path(use.folder)]:
            if not holds(Folder.at(place).root, use.experiment, use.submission):
                continue
            if replaced := inputs.replaced_files(use, Folder.at(place).root):
                raise UsageError(
                    f"Since {path} ran, {place / replaced[0]} was made anew, so the record would "
                    "show another outcome or other values than its outputs. Run all its cells "
                    "and save it; that repeats no run."
                )
            return place
    if given and not is_experiment(given):
        return given
    raise UsageError(
        f"The outputs of {path} are of an experiment that {given or uses[0].folder} does not hold. "
        "Name its folder with --output-dir, or run all the cells and save the notebook."
    )


def _read(path: Path) -> Any:
    try:
        return nbformat.reads(path.read_text(encoding="utf-8-sig"), as_version=4)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Name a notebook.") from error
    except (ValueError, AttributeError, TypeError, nbformat.ValidationError) as error:
        raise FormatError(f"{path} is no notebook, or is damaged. Name an .ipynb file.") from error


def _folder_of(notebook: Any, path: Path, workdir: Path) -> Path:
    """The experiment that the notebook names; without one, the place for its records."""
    assigned, passed = _named_folders(notebook)
    remedy = "Name the folder with --output-dir."
    if "output_dir" in assigned:
        if assigned["output_dir"] is None:
            raise UsageError(f"{path} computes its output_dir. {remedy}")
        folder = workdir / os.path.expanduser(assigned["output_dir"])
        if not folder.is_dir() and not any(_errors(notebook)):
            raise UsageError(f"The output_dir of {path}, {folder}, does not exist. {remedy}")
        if not is_experiment(folder) and (inner := sorted(folder.glob("*/submissions"))):
            raise UsageError(
                f"The output_dir of {path} holds {counted(len(inner), 'experiment')}. "
                "Name one with "
                f"--output-dir, such as {inner[-1].parent}."
            )
        return folder
    named = (workdir / os.path.expanduser(name) for name in [*assigned.values(), *passed] if name)
    experiments = {Path(os.path.normpath(folder)) for folder in named if is_experiment(folder)}
    if len(experiments) > 1:
        raise UsageError(f"{path} names {len(experiments)} experiments. {remedy}")
    if not experiments and any(".submit(" in source for source in _sources(notebook)):
        raise UsageError(f"{path} does not spell out the folder that it submits to. {remedy}")
    return experiments.pop() if experiments else workdir


def _named_folders(notebook: Any) -> tuple[dict[str, str | None], list[str | None]]:
    """The last value of each parameter, and what calls are passed. None is what is computed."""
    assigned: dict[str, str | None] = {}
    passed: list[str | None] = []
    for node in _nodes(notebook):
        match node:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                if name in _FOLDER_PARAMETERS:
                    assigned[name] = _text(value)
            case ast.Call(ast.Attribute(_, name) | ast.Name(name)) if name in _FOLDER_CALLS:
                keywords = [each.value for each in node.keywords if each.arg == "output_dir"]
                passed += map(_text, [*node.args[:1], *keywords])
    return assigned, passed


def _nodes(notebook: Any) -> Iterator[ast.AST]:
    from IPython.core.inputtransformer2 import TransformerManager

    for source in _sources(notebook):
        with suppress(SyntaxError, ValueError):
            yield from ast.walk(ast.parse(TransformerManager().transform_cell(source)))


def _text(node: ast.expr | None) -> str | None:
    match node:
        case ast.Constant(str(text)) | ast.Call(ast.Name("Path"), [ast.Constant(str(text))]):
            return text
    return None


def _sources(notebook: Any) -> list[str]:
    return [cell.source for cell in notebook.cells if cell.cell_type == "code"]


def _errors(notebook: Any) -> Iterator[bool]:
    for cell in notebook.cells:
        yield from (output.output_type == "error" for output in cell.get("outputs", ()))
