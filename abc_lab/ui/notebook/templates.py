"""The notebooks that users start from, and the folders that their copies submit to."""

import ast
import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

from abc_lab.automation.cells import OWN_DEFAULTS, accepted_names, assigned_names
from abc_lab.errors import UsageError, unknown_name
from abc_lab.store.files import claim_file

_PACKAGE = Path(__file__).resolve().parents[2]
_MOST_CANDIDATES = 200
_LARGEST_CANDIDATE = 50 << 20


def template_paths() -> dict[str, Path]:
    # A wheel has them inside the package; a checkout, beside it.
    folder = _PACKAGE / "templates"
    folder = folder if folder.is_dir() else _PACKAGE.parent / "templates"
    return {path.stem: path for path in sorted(folder.glob("*.ipynb"))}


def template_notebook(name: str, parameters: Mapping[str, Any] | None = None) -> Any:
    """The template as an nbformat notebook, with these values in its parameters cell."""
    import nbformat

    paths = template_paths()
    if name not in paths:
        raise UsageError(unknown_name("template", name, paths))
    notebook = nbformat.read(paths[name], as_version=4)
    cell = next(cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ()))
    for each in set(parameters or ()) - set(assigned_names(cell.source)):
        if each not in (valid := parameter_names(name, cell.source)):
            raise UsageError(unknown_name("parameter", each, valid))
    cell.source = _with_values(cell.source, parameters or {})
    return notebook


def parameter_names(template: str, cell: str) -> list[str]:
    """All that the template accepts: what its parameters cell shows, then the rest."""
    hidden = accepted_names(template) if template in OWN_DEFAULTS else []
    return list(dict.fromkeys(assigned_names(cell) + hidden))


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


def notebooks_naming(folder: Path, place: Path, experiment_id: str = "") -> list[Path]:
    """The notebooks in `place` that submit to this folder, by their code or their outputs."""
    paths = islice(place.glob("*.ipynb"), _MOST_CANDIDATES)
    return [path for path in paths if _submits(path, folder.resolve(), experiment_id)]


def code_of(notebook: Any) -> list[str]:
    return ["".join(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] == "code"]


def _submits(path: Path, folder: Path, experiment_id: str) -> bool:
    with suppress(OSError, ValueError, KeyError, TypeError):
        if path.is_file() and path.stat().st_size < _LARGEST_CANDIDATE:
            text = path.read_bytes()
            code = "\n".join(code_of(json.loads(text)))
            if experiment_id and experiment_id.encode() in text and ".submit(" in code:
                return True
            names = re.findall(r"""(?:output_dir\s*=|\.submit\()\s*["'](.+?)["']""", code)
            named = {(path.parent / os.path.expanduser(name)).resolve() for name in names}
            # The output_dir of a nightly notebook holds a folder for each night.
            return folder in named or (folder.parent in named and "Nights(" in code)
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
