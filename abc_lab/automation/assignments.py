"""The notebooks that `abc-lab run` is given, and what is known of each so far."""

import ast
import json
import keyword
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from abc_lab.automation.mail.settings import recipients_of
from abc_lab.automation.records.record import is_record
from abc_lab.cells import assigned_names, check_overrides
from abc_lab.definition.values import is_unset, label
from abc_lab.errors import AbcLabError, UsageError

_NO_PARAMETERS = (
    "{} has no cell tagged `parameters`, so its own values would override those given. "
    "Tag the cell that sets them."
)


@dataclass
class Assignment:
    """Plain data, so that it can pass to the process that finishes a detached run."""

    title: str
    path: str
    cwd: str
    source: str  # read once, so that editing the file cannot change a detached run
    parameters: dict[str, Any]
    for_pool: bool = False  # as far as the parameters say before they run
    name: str | None = None
    output_dir: str | None = None
    recipients: list[str] = field(default_factory=list)
    also_notify: list[str] = field(default_factory=list)  # given to `finish` directly
    warnings: list[str] = field(default_factory=list)
    claimed: list[str] = field(default_factory=list)
    submitted: list[str] = field(default_factory=list)
    reports: list[dict[str, Any]] | None = None  # None until it has run to its end

    def notebook(self) -> Any:
        """With the parameters in a cell of their own, as papermill places it."""
        import nbformat

        try:
            notebook = nbformat.v4.upgrade(nbformat.reads(self.source, as_version=4))
            if not all(isinstance(cell.source, str) for cell in notebook.cells):
                raise ValueError
        except (ValueError, AttributeError, TypeError, nbformat.ValidationError):
            raise UsageError(f"{self.path} is no notebook. `abc-lab new` creates one.") from None
        cells = [c for c in notebook.cells if "papermill-error-cell-tag" not in _tags(c)]
        notebook.cells = cells
        if self.parameters:
            from papermill.translators import PythonTranslator as python

            lines = [f"{name} = {python.translate(v)}" for name, v in self.parameters.items()]
            after = _parameters_position(cells, self.path)
            earlier = [c for c in cells if "injected-parameters" in _tags(c)]
            if earlier:
                earlier[0].source = "\n".join([earlier[0].source.rstrip("\n"), *lines])
            else:
                cell = nbformat.v4.new_code_cell("\n".join(["# Parameters", *lines]))
                cell.metadata.tags = ["injected-parameters"]
                cells.insert(after + 1, cell)
            stated = notebook.metadata.setdefault("papermill", {}).setdefault("parameters", {})
            stated.update(json.loads(json.dumps(self.parameters, default=str, skipkeys=True)))
        return notebook

    def check(self) -> None:
        """Refuse a misspelt parameter, and learn whom to tell even if no cell ever runs."""
        notebook = self.notebook()
        if is_record(notebook):
            raise UsageError(
                f"{self.path} is a record, which only reads its folder. Open it in JupyterLab to "
                "run its cells. To measure again, save a copy beside the instances and delete its "
                "first cell."
            )
        cells = notebook.cells
        given = [c.source for c in cells if {"parameters", "injected-parameters"} & set(_tags(c))]
        known = {name: value for source in given for name, value in _literals(source).items()}
        with suppress(AbcLabError):  # which the submission reports
            self.recipients = recipients_of(known)
        self.learn_names(known)
        self.for_pool = known.get("backend", "local") != "local"
        if self.parameters:
            check_overrides(
                list(self.parameters),
                assigned_names(given[0]),
                [c.source for c in cells if c.cell_type == "code"],
            )

    def learn_names(self, values: Mapping[str, Any]) -> None:
        if not is_unset(values.get("name")):
            self.name = label(values["name"])
        if not is_unset(values.get("output_dir")):
            folder = os.path.join(self.cwd, os.path.expanduser(str(values["output_dir"])))
            self.output_dir = os.path.abspath(folder)


def read_assignments(
    paths: Sequence[Path], parameters: Mapping[str, Any], cwd: Path | None
) -> list[Assignment]:
    """Each path is a notebook, or a list of NAME=PATH lines."""
    for name in parameters:
        if not (isinstance(name, str) and name.isidentifier()) or keyword.iskeyword(name):
            raise UsageError(f"{name!r} cannot be the name of a parameter. Write -p NAME VALUE.")
    if cwd and not cwd.is_dir():
        raise UsageError(f"--cwd {cwd} is no folder.")
    entries: list[tuple[str, Path, Path]] = []
    for path in paths:
        if path.suffix == ".ipynb":
            entries.append((path.stem, path, Path.cwd()))
        else:
            entries += [(title, each, each.parent) for title, each in _read_list(path)]
    titles = [title for title, _, _ in entries]
    assignments: list[Assignment] = []
    for title, path, home in entries:
        if titles.count(title) > 1 and title == path.stem:
            title = f"{path.absolute().parent.name}-{title}"
        if title in (assignment.title for assignment in assignments):
            raise UsageError(f"Two benchmarks are named {title!r}. List them as NAME=PATH lines.")
        own = dict(parameters)
        if len(entries) > 1 and not is_unset(own.get("output_dir")):
            subfolder = re.sub(r"^\.|[^\w.+ -]", "_", title)
            shared = os.path.expanduser(str(own["output_dir"]))
            own["output_dir"] = os.path.abspath(Path(cwd or "", shared, subfolder))
        where = os.path.abspath(cwd or home)
        assignments.append(Assignment(label(title), os.path.abspath(path), where, _read(path), own))
    return assignments


def _read_list(path: Path) -> list[tuple[str, Path]]:
    if not path.is_file() and os.path.isfile(f"{path}.ipynb"):
        raise UsageError(f"{path} is no notebook. Did you mean {path}.ipynb?")
    if path.is_dir() or path.suffix == ".sh":
        return [(path.absolute().name, _notebook_at(path, str(path)))]
    entries = []
    for number, line in enumerate(_read(path).splitlines(), start=1):
        if line.strip() and not line.lstrip().startswith("#"):
            title, _, target = (part.strip() for part in line.partition("="))
            found = path.parent / os.path.expanduser((target or title).strip("\"'"))
            notebook = _notebook_at(found, f"{path}, line {number}")
            entries.append((title if target else notebook.stem, notebook))
    if not entries:
        raise UsageError(f"{path} lists nothing. Give a notebook, or a file of NAME=PATH lines.")
    return entries


def _notebook_at(path: Path, origin: str) -> Path:
    """A notebook, or the one that stands in an ABC benchmark's folder."""
    if path.suffix == ".ipynb" and os.path.isfile(path):
        return path
    if not os.path.exists(path):
        raise UsageError(f"{origin}: {str(path)[:200]} does not exist. Write NAME=PATH lines.")
    folder = path if path.is_dir() else path.parent
    beside = path.with_suffix(".ipynb") if path.is_file() else folder / "run.ipynb"
    found = [beside] if beside.is_file() else sorted(folder.glob("*.ipynb"))
    if len(found) == 1 and (path.is_dir() or path.suffix == ".sh"):
        return found[0]
    if len(found) > 1:
        raise UsageError(f"{origin}: {folder} has {len(found)} notebooks. Name one of them.")
    raise UsageError(
        f"{origin}: there is no notebook for {path}. `abc-lab import` makes one from a run.sh."
    )


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except FileNotFoundError:
        raise UsageError(
            f"{path} does not exist; the working directory is {Path.cwd()}. Name only notebooks "
            "to run: the executed one is saved in output_dir."
        ) from None
    except (OSError, UnicodeError) as error:
        raise UsageError(f"Cannot read {path}: {error}.") from None


def _tags(cell: Any) -> list[str]:
    return cell.get("metadata", {}).get("tags", [])


def _parameters_position(cells: list[Any], path: str) -> int:
    for position, cell in enumerate(cells):
        if "parameters" in _tags(cell):
            return position
    raise UsageError(_NO_PARAMETERS.format(path))


def _literals(source: str) -> dict[str, Any]:
    values: dict[str, Any] = {}
    with suppress(SyntaxError, ValueError):
        for statement in ast.parse(source).body:
            if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
                with suppress(ValueError, TypeError):
                    names = assigned_names(ast.unparse(statement))
                    values |= dict.fromkeys(names, ast.literal_eval(statement.value))
    return values
