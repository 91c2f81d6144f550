"""Hands a notebook over to `abc-lab run --detach`, from one of its own cells."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from abc_lab.automation.cells import INJECTED, assigned_names
from abc_lab.automation.jobs import SEEDS_VARIABLE, current_job
from abc_lab.errors import AbcLabError, UsageError
from abc_lab.store.session import current_session, seeds_in
from abc_lab.wording import say


def detach(notebook: str | os.PathLike[str] | None = None, /, **parameters: object) -> None:
    """Submit the saved notebook, by default this one, and return.

    Its tables, record and mail are made when the last run ends, with no need of this kernel.

    Args:
        notebook: The path of the notebook.
        parameters: Values that override the notebook's, like -p: numbers, texts, paths, lists
            and mappings.
    """
    from IPython import get_ipython

    session, running = current_session(), current_job()
    if session.read_only or (
        running and Path(notebook or running.job.path).resolve() == Path(running.job.path).resolve()
    ):
        return
    shell = get_ipython()
    path = Path(notebook or _own_path(shell)).expanduser().absolute()
    if shell:
        parameters = _overrides_in_force(path, shell) | parameters
    with tempfile.NamedTemporaryFile("w", suffix=".yaml", encoding="utf-8") as file:
        _write_parameters(parameters, file)
        command = [sys.executable, "-P", "-m", "abc_lab", "run", "--detach", "-f", file.name]
        environment = os.environ | {SEEDS_VARIABLE: json.dumps(seeds_in(session.marks))}
        done = subprocess.run(
            [*command, path], env=environment, input="", capture_output=True, errors="replace"
        )
    said = done.stderr.strip()
    if done.returncode:
        raise (UsageError if done.returncode == 2 else AbcLabError)(said.replace("abc-lab: ", ""))
    say(said)


def _own_path(shell: Any) -> str:
    path = os.environ.get("JPY_SESSION_NAME", "") if shell else ""
    if not (path.endswith(".ipynb") and os.path.isfile(path)):
        raise UsageError('This notebook\'s file is not known. Name it: detach("benchmark.ipynb").')
    return path


def _overrides_in_force(path: Path, shell: Any) -> dict[str, Any]:
    """Those of papermill, if this kernel executes that notebook; refuse an unsaved change."""
    saved = _saved_parameters(path)
    names = set(assigned_names(saved))
    history = shell.history_manager.input_hist_raw
    versions = [
        cell
        for cell in history
        if not cell.startswith(INJECTED) and 2 * len(names & set(assigned_names(cell))) > len(names)
    ]
    own = os.environ.get("JPY_SESSION_NAME", "")
    if versions and versions[-1].strip() == saved.strip():
        injected = [
            n for cell in history if cell.startswith(INJECTED) for n in assigned_names(cell)
        ]
        return {name: shell.user_ns[name] for name in injected}
    if versions and Path(own).resolve() == path.resolve():
        raise UsageError(
            f"The parameters in {path} are not those that this kernel ran. Save the notebook, "
            "run its parameters cell, and detach again."
        )
    return {}


def _saved_parameters(path: Path) -> str:
    # As plain JSON, since importing nbformat into a kernel can take ten seconds.
    with suppress(OSError, ValueError, LookupError, TypeError):  # which `abc-lab run` reports
        for cell in json.loads(path.read_bytes())["cells"]:
            if "parameters" in cell["metadata"].get("tags", ()):
                return "".join(cell["source"])
    return ""


def _write_parameters(parameters: dict[str, Any], file: Any) -> None:
    import yaml

    try:
        plain = json.loads(json.dumps(parameters, default=os.fspath))
    except TypeError:
        raise UsageError(
            "detach passes on numbers, texts, paths, lists and mappings. Set anything else in the "
            "notebook's parameters cell."
        ) from None
    yaml.safe_dump(plain, file, sort_keys=False)
    file.flush()
