"""The notebooks behind the launcher's cards and the panel's buttons."""

import os
import re
from itertools import count
from pathlib import Path
from typing import Any

from abc_lab.errors import UsageError
from abc_lab.experiment import Experiment
from abc_lab.store.folder import Folder
from abc_lab.ui.jupyterlab.discovery import Root
from abc_lab.ui.notebook.templates import (
    code_of,
    notebooks_naming,
    template_notebook,
    template_paths,
    write_new_notebook,
    write_template,
)

_TITLES = {
    "benchmark": "Benchmark",
    "race": "Is my change better?",
    "explore": "Explore",
    "compare": "Compare",
    "paper": "Paper",
    "nightly": "Nightly",
    "bisect": "Bisect",
    "select": "Select",
}


def describe_templates() -> list[dict[str, str]]:
    """Each is described by its first sentence."""
    known = template_paths()
    described = []
    for name in dict.fromkeys(name for name in [*_TITLES, *known] if name in known):
        prose = re.sub(r"(?m)^#.*|`", "", template_notebook(name).cells[0].source).strip()
        title, sentence = _TITLES.get(name, name.capitalize()), re.split(r"(?<=\.)\s", prose)[0]
        described.append({"name": name, "title": title, "description": sentence})
    return described


def create_notebook(template: str, folder: Path) -> Path:
    if not folder.is_dir():
        raise UsageError(f"There is no folder {folder}. Choose another in the file browser.")
    paths = (folder / f"{template}{number or ''}.ipynb" for number in count())
    path = next(path for path in paths if not os.path.lexists(path))
    write_new_notebook(template, path)
    return path


def explore_notebook(root: Root, folder: Path) -> dict[str, Any]:
    """The folder's explore.ipynb, and the code that it has unless someone changed it."""
    Experiment(Folder(folder))
    path, parameters = root.resolve(folder / "explore.ipynb"), {"source": "."}
    if not path.exists():
        write_template("explore", path, parameters)
    return {"path": root.name(path), "code": code_of(template_notebook("explore", parameters))}


def submitting_notebook(root: Root, folder: Path) -> Path | None:
    """The newest notebook that submits to this folder; failing that, its latest record."""
    header = Experiment(Folder(folder)).submission.header
    named = Path(header.provenance.get("notebook") or folder)
    # The parents stand in for the working directory once the project has been moved.
    for place in dict.fromkeys([named.parent, Path(header.settings.workdir), *folder.parents[:3]]):
        if root.holds(place):
            found = notebooks_naming(folder, place, header.experiment_id)
            if fitting := [path for path in found if root.holds(path)]:
                return root.resolve(max(fitting, key=os.path.getmtime))
    if named.is_file() and root.holds(named):  # whose output_dir is computed, or not yet saved
        return root.resolve(named)
    record = max(Folder(folder).inside("records").glob("*.ipynb"), default=None)
    return record if record and root.holds(record) else None
