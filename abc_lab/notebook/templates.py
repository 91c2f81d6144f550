"""The notebooks that users start from."""

import ast
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from abc_lab.errors import UsageError, unknown_name
from abc_lab.store.files import claim_file

_PACKAGE = Path(__file__).resolve().parent.parent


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
    cell.source = _with_values(cell.source, parameters or {})
    return notebook


def write_template(
    name: str, target: str | os.PathLike[str], parameters: Mapping[str, Any] | None = None
) -> None:
    import nbformat

    text = nbformat.writes(template_notebook(name, parameters)) + "\n"
    if not claim_file(Path(target), [text.encode()]):
        raise UsageError(f"{target} exists already. Give another name, or remove it first.")


def _with_values(source: str, parameters: Mapping[str, Any]) -> str:
    spans = {
        statement.targets[0].id: ast.get_source_segment(source, statement)
        for statement in ast.parse(source).body
        if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name)
    }
    source = f"\n{source}"
    for name, value in parameters.items():
        if name not in spans:
            raise UsageError(unknown_name("parameter", name, spans))
        source = source.replace(f"\n{spans[name]}", f"\n{name} = {value!r}", 1)
    return source[1:]
