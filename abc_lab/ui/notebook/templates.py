"""The notebooks that users start from, and the folders that their copies submit to."""

import ast
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

from abc_lab.automation import cells
from abc_lab.automation.origin import marks_of
from abc_lab.errors import UsageError, unknown_name
from abc_lab.store.files import claim_file, read_json
from abc_lab.store.session import cell_digest, value_digest
from abc_lab.store.submissions import Submission

_PACKAGE = Path(__file__).resolve().parents[2]
_ORDER = ("benchmark", "race", "explore", "compare", "paper", "nightly", "bisect", "select")
_MOST_CANDIDATES = 200
_LARGEST_CANDIDATE = 50 << 20


def template_paths() -> dict[str, Path]:
    # A wheel has them inside the package; a checkout, beside it.
    folder = _PACKAGE / "templates"
    folder = folder if folder.is_dir() else _PACKAGE.parent / "templates"
    return {path.stem: path for path in sorted(folder.glob("*.ipynb"))}


def describe_templates() -> list[dict[str, str]]:
    """For the launcher. Each is described by its first sentence."""
    described = []
    for name in dict.fromkeys([*_ORDER, *template_paths()]):
        prose = re.sub(r"(?m)^#.*|`", "", template_notebook(name).cells[0].source).strip()
        title = "Is my change better?" if name == "race" else name.capitalize()
        sentence = re.split(r"(?<=\.)\s", prose)[0]
        described.append({"name": name, "title": title, "description": sentence})
    return described


def template_notebook(name: str, parameters: Mapping[str, Any] | None = None) -> Any:
    """The template as an nbformat notebook, with these values in its parameters cell."""
    import nbformat

    paths = template_paths()
    if name not in paths:
        raise UsageError(unknown_name("template", name, paths))
    notebook = nbformat.read(paths[name], as_version=4)
    cell = next(cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ()))
    valid = cells.assigned_names(cell.source) + cells.accepted_names(name) if parameters else []
    for each in set(parameters or ()) - set(valid):
        raise UsageError(unknown_name("parameter", each, dict.fromkeys(valid)))
    cell.source = _with_values(cell.source, parameters or {})
    return notebook


def write_template(
    name: str, target: str | os.PathLike[str], parameters: Mapping[str, Any] | None = None
) -> None:
    import nbformat

    text = nbformat.writes(template_notebook(name, parameters)) + "\n"
    if not claim_file(Path(target), [text.encode()]):
        raise UsageError(f"{target} exists already. Give another name, or remove it first.")


def write_new_notebook(name: str, target: Path) -> None:
    """Its example must not run in the folder of another experiment, or of another notebook."""
    usual = f"results/{name}"
    if f'output_dir = "{usual}"' not in "".join(c.source for c in template_notebook(name).cells):
        return write_template(name, target)
    numbered = (f"results/{target.stem}-{number}" for number in count(2))
    folder = next(
        each
        for each in chain([usual, f"results/{target.stem}"], numbered)
        if not os.path.lexists(target.parent / each)
        and not notebooks_naming(target.parent / each, target.parent)
    )
    return write_template(name, target, {} if folder == usual else {"output_dir": folder})


def create_notebook(template: str, folder: Path) -> Path:
    """Under a name that is free."""
    if not folder.is_dir():
        raise UsageError(f"There is no folder {folder}. Choose another in the file browser.")
    paths = (folder / f"{template}{number or ''}.ipynb" for number in count())
    write_new_notebook(template, path := next(p for p in paths if not os.path.lexists(p)))
    return path


def submitting_notebooks(
    folder: Path, latest: Submission | None, may_read: Callable[[Path], bool]
) -> list[Path]:
    """Those around a folder that submit to it: the one that made its runs, then the newest."""
    header = latest.header if latest else None
    named = Path((header and header.provenance.get("notebook")) or folder)
    # The parents stand in for the working directory once the project has been moved.
    places = {
        named.parent,
        Path(header.settings.workdir if header else folder),
        *folder.parents[:3],
    }
    experiment_id = header.experiment_id if header else ""
    found = [
        path
        for place in filter(may_read, places)
        for path in notebooks_naming(folder, place, experiment_id, named)
    ]
    return sorted(found, key=lambda path: (path.name != named.name, -path.stat().st_mtime))


def notebooks_naming(
    folder: Path, place: Path, experiment_id: str = "", submitter: Path | None = None
) -> list[Path]:
    """The notebooks in `place` that submit to this folder, if they are run as they are now."""
    paths = islice(place.glob("*.ipynb"), _MOST_CANDIDATES)
    return [
        path for path in paths if _submits(path, folder.resolve(), experiment_id, path == submitter)
    ]


def _submits(path: Path, folder: Path, experiment_id: str, did_once: bool) -> bool:
    """Its code tells. Where that computes the folder, its outputs do, unless they are outdated."""
    with suppress(OSError, KeyError, TypeError, AttributeError):
        if not path.is_file() or path.stat().st_size > _LARGEST_CANDIDATE:
            return False
        code = cells.code_of(notebook := read_json(path))
        named = {(path.parent / os.path.expanduser(n)).resolve() for n in cells.output_dirs(code)}
        # The output_dir of a nightly notebook holds a folder for each night.
        if folder in named or (folder.parent in named and "Nights(" in "".join(code)):
            return True
        given = cells.literals(code).get("output_dir")
        for cell in notebook["cells"]:
            marks = marks_of(cell)
            uses = {mark["use"][2] for mark in marks if mark.get("use", [""])[0] == "submit"}
            if experiment_id in uses:
                is_same = marks[0]["history"][-1] == cell_digest("".join(cell["source"]))
                return is_same and (
                    not given or marks[0]["values"]["output_dir"] == value_digest(given)
                )
            did_once &= not uses
        return did_once and not named
    return False


def _with_values(source: str, parameters: Mapping[str, Any]) -> str:
    spans = {
        statement.targets[0].id: ast.get_source_segment(source, statement)
        for statement in ast.parse(source).body
        if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name)
    }
    source = f"\n{source}"
    for name, value in parameters.items():
        line = f"\n{name} = {value!r}"
        source = source.replace(f"\n{spans[name]}", line, 1) if name in spans else source + line
    return source[1:]
