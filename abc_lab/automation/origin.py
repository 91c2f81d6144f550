"""What a record's outputs rest on: the experiments and files that its notebook read.

The marks in the outputs tell (`Inputs`), and the record's first cell keeps it (`Origin`).
"""

import ast
import hashlib
import os
import re
import shlex
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from abc_lab.automation.cells import code_of
from abc_lab.automation.outcome import Outcome, Reasons, Section, checked_reasons, with_sections
from abc_lab.automation.summary import head_of, provenance_of, question_of, summary_of
from abc_lab.backends.status import Status
from abc_lab.errors import UsageError
from abc_lab.experiment import Experiment
from abc_lab.overview import Overview
from abc_lab.runner.redaction import learn
from abc_lab.store.archive import (
    Clean,
    Member,
    cleaned_file,
    cleaner,
    holds,
    is_archive,
    members_of,
    unpack,
    write_archive,
)
from abc_lab.store.files import is_private, read_json, replace_file
from abc_lab.store.folder import Folder
from abc_lab.store.session import MARK, REPLACEABLE, Mark, digest_of
from abc_lab.store.submissions import Submission

TAG = "abc-lab-record"  # of a record's first cell
_LARGEST_FILE = 16 << 20
_COMMAND = re.compile(r"^\s*[%!].*", re.MULTILINE)
_SCRIPT = re.compile(r"""["']([^"']+)["']|(\S+)""")
_IMPORT = re.compile(r"^\s*(?:from\s+(\.?)([\w.]*)\s+)?import\s+(\([^)]*|.*)", re.MULTILINE)
_SUFFIXES = (".py", ".ipy", ".sh")
_SOURCED = re.compile(r"[\w./~-]*\.(?:sh|env)\b")  # as by `setup`
_FIRST_CELL = """\
# This is a record: its cells only read. They submit nothing and mail nothing.
# To measure again, save a copy beside the instances, delete this cell there,
# and restart the kernel.
from abc_lab import open_record

open_record(
{arguments})"""


class Use(NamedTuple):
    """An experiment that the notebook came upon, and the submission that it then found."""

    how: str  # "submit" or "read"
    folder: str  # on the author's machine
    experiment: str
    submission: int

    def find(self, places: Iterable[Path]) -> Path | None:
        """The first folder or archive that holds it."""
        return next((p for p in places if holds(p, self.experiment, self.submission)), None)

    def at(self, place: Path) -> Experiment:
        """The experiment as it was then."""
        return Experiment(EarlierFolder(place, lambda: self.submission))

    @property
    def archive(self) -> str:
        """Its name within the archive of a record that read it."""
        digest = hashlib.sha256(f"{self.experiment} {self.submission}".encode()).hexdigest()
        return f"records/experiments/{digest[:16]}.zip"


@dataclass(frozen=True)
class EarlierFolder(Folder):
    """A folder without what was submitted after `last()`."""

    last: Callable[[], int]
    kept: Path | None = None  # has the files of that time, in place of those that get replaced

    def inside(self, *parts: str) -> Path:
        if self.kept and REPLACEABLE.fullmatch("/".join(parts)):
            return self.kept.joinpath(*parts)
        return super().inside(*parts)

    def submission_numbers(self) -> list[int]:
        return [number for number in super().submission_numbers() if number <= self.last()]

    def attempt_files(self, submission: int | None = None) -> dict[str, int]:
        files, last = super().attempt_files(submission).items(), self.last()
        return {name: size for name, size in files if int(name.partition("-")[0]) <= last}

    def write_cache(self, name: str, content: object) -> None:
        """The caches belong to the present."""


@dataclass(frozen=True)
class Origin:
    folder: str  # the record's own
    workdir: str
    experiment: str | None = None
    submission: int | None = None
    uses: list[Use] | None = None  # in order; None if the notebook's outputs do not tell
    # By path from workdir: the digest of what was read, which names any copy in records/files/.
    files: dict[str, str | None] = field(default_factory=dict)
    caveats: list[str] = field(default_factory=list)  # why the cells may give other numbers
    found: Reasons = field(default_factory=dict)  # the grave outcomes of that time

    def places_of(self, use: Use, own: Path) -> list[Path]:
        """Where that experiment may be, if the record's folder is now `own`."""
        moved_along = os.path.normpath(own / os.path.relpath(use.folder, self.folder))
        return [Path(moved_along), Path(use.folder), own, own / use.archive]

    def first_cell(self) -> str:
        lines = []
        for name, value in vars(self).items():
            if name == "uses" and value:
                lines += ["uses=[", *(f"    {tuple(use)!r}," for use in value), "],"]
            elif isinstance(value, dict) and value:
                lines += [f"{name}={{", *(f"    {k!r}: {v!r}," for k, v in value.items()), "},"]
            elif value or (name, value) == ("uses", []):
                lines.append(f"{name}={value!r},")
        return _FIRST_CELL.format(arguments="".join(f"    {line}\n" for line in lines))


def frame_of(
    own: Experiment | None,
    others: list[Experiment],
    found: Reasons,
    alerts: list[str],
    facts: dict[str, str],
) -> tuple[Overview, Outcome, Overview]:
    """A record's question, outcome and provenance.

    One that has no experiment of its own, such as a paper's, shows the `others` that it read.
    """
    head, others = head_of(own, found, alerts), [] if own else others
    for other in others:
        both = Overview(parts=[question_of(other), summary_of(other)])
        head = with_sections(head, Section.showing("", both, "results"))
    provenance = [provenance_of(each, facts) for each in others] or [provenance_of(own, facts)]
    return question_of(own), head, Overview(parts=provenance)


def unpacked(place: Path) -> Path:
    return unpack(place) if is_archive(place) else place


def copy_of(folder: Folder, digest: str | None) -> Path | None:
    """Of a file that one of the folder's records read."""
    path = folder.inside("records", "files", Path(digest or "none").name)
    return path if path.is_file() else None


def read_origin(record: Path) -> Origin | None:
    """None if the notebook is damaged or no record. Nothing in it is run."""
    with suppress(SyntaxError, ValueError, LookupError, TypeError):
        match ast.parse("".join(read_json(record)["cells"][0]["source"])).body[-1]:
            case ast.Expr(ast.Call(ast.Name("open_record"), _, keywords)):
                known = {each.name for each in fields(Origin)}
                given = {str(k.arg): ast.literal_eval(k.value) for k in keywords if k.arg in known}
                if given.get("uses"):
                    given["uses"] = [Use(*each) for each in given["uses"]]
                return Origin(**given)
    return None


@dataclass(frozen=True)
class Inputs:
    uses: list[Use]
    files: dict[str, str | None]  # the digest of each when it was read
    workdir: str | None  # of the kernel
    is_mixed: bool  # whether a cell read another submission than the cells above it had left
    midway: list[str]  # the folders whose runs were under way when they were read
    alarms: dict[str, Reasons]  # what the monitor last showed of each folder
    is_watching: bool  # whether a monitor had yet to see its runs end

    def places_of(self, use: Use, workdir: Path) -> list[Path]:
        """Where that experiment may be, if the notebook is now in `workdir`."""
        moved_along = os.path.normpath(workdir / os.path.relpath(use.folder, self.workdir))
        return [Path(moved_along), Path(use.folder)]

    def replaced_files(self, use: Use, place: Path) -> list[str]:
        """Those that its cells had from that experiment, now in `place`, and that have changed."""
        names = {os.path.relpath(path, use.folder): digest for path, digest in self.files.items()}
        return [
            name
            for name, digest in names.items()
            if REPLACEABLE.fullmatch(name) and digest_of(place / name) != digest
        ]


def read_inputs(notebook: Any) -> Inputs:
    marks = [mark for cell in notebook.cells for mark in marks_of(cell)]
    uses: list[Use] = []
    latest: dict[str, Use] = {}  # by folder
    is_mixed = False
    for use in (Use(*mark["use"]) for mark in marks if "use" in mark):
        earlier = latest.get(use.folder)
        if use.how == "submit" or earlier is None:
            uses.append(use)
            latest[use.folder] = use
        if earlier and use.how == "read":
            is_mixed |= use._replace(how=earlier.how) != earlier
        elif earlier and use.experiment == earlier.experiment:
            is_mixed |= use.submission < earlier.submission
    files = {mark["file"]: mark["digest"] for mark in marks if "file" in mark}
    midway = list(dict.fromkeys(mark["midway"] for mark in marks if "midway" in mark))
    watched = {mark["watched"]: mark["found"] for mark in marks if "watched" in mark}
    alarms = {folder: checked_reasons(found or {}) for folder, found in watched.items()}
    workdir = marks[0]["workdir"] if marks else None
    return Inputs(uses, files, workdir, is_mixed, midway, alarms, None in watched.values())


def marks_of(cell: Any) -> list[Mark]:
    return [output["metadata"][MARK] for output in cell.get("outputs", ()) if is_mark(output)]


def is_mark(output: Any) -> bool:
    return MARK in output.get("metadata", ())


def keep_files(
    notebook: Any, inputs: Inputs, workdir: Path, folder: Folder, clean: Clean
) -> dict[str, str | None]:
    """Copy what it read and ran, if that is unchanged and not private. Returns `Origin.files`."""
    scripts = {
        os.path.relpath(p, workdir): p
        for p in _scripts("\n".join(code_of(notebook)), workdir, set())
    }
    places = dict(scripts)
    for use in inputs.uses:
        if place := use.find([folder.root, *inputs.places_of(use, workdir)]):
            own = Folder(place).conclusion(use.submission), Folder(place).overnight("failure")
            for path in filter(Path.is_file, [*place.glob("computed/[!.]*"), *own]):
                authors = use.folder / path.relative_to(place)
                places.setdefault(os.path.relpath(authors, inputs.workdir), path)
    files = {name: digest_of(path) for name, path in places.items()}
    files |= {os.path.relpath(path, inputs.workdir): read for path, read in inputs.files.items()}
    for name, digest in files.items():
        path = places.get(name, workdir / name)
        with suppress(OSError):
            may_travel = path.stat().st_size <= _LARGEST_FILE and not is_private(path, workdir)
            if digest and (may_travel or _is_replaceable(name)) and digest_of(path) == digest:
                content = cleaned_file(path, clean) if name in scripts else [path.read_bytes()]
                replace_file(folder.inside("records", "files", digest), content)
    return files


def learn_secrets(notebook: Any, workdir: Path) -> None:
    """Those in its cells and its overridden parameters, and in the scripts that these name."""
    code = "\n".join(code_of(notebook))
    learn(code, notebook.metadata.get("papermill", {}).get("parameters"))
    sourced = (workdir / os.path.expanduser(name) for name in _SOURCED.findall(code))
    for path in {*_scripts(code, workdir, set()), *filter(os.path.isfile, sourced)}:
        with suppress(OSError):
            learn(path.read_text(errors="replace"))


def _is_replaceable(name: str) -> bool:
    return bool(REPLACEABLE.fullmatch("/".join(Path(name).parts[-2:])))


def _scripts(code: str, workdir: Path, seen: set[Path], here: Path | None = None) -> Iterator[Path]:
    """Only code. Any other file that a cell names might be a secret."""
    words = ["".join(word) for line in _COMMAND.findall(code) for word in _SCRIPT.findall(line[1:])]
    named = [workdir / w for w in words if w.endswith(_SUFFIXES) and not os.path.isabs(w)]
    for path in [*named, *_modules(code, workdir, here or workdir)]:
        if path not in seen and os.path.isfile(path) and os.access(path, os.R_OK):
            seen.add(path)
            yield path
            yield from _scripts(path.read_text(errors="replace"), workdir, seen, path.parent)


def _modules(code: str, workdir: Path, here: Path) -> Iterator[Path]:
    """The files that its imports may mean."""
    for is_relative, package, names in _IMPORT.findall(code):
        for name in re.findall(r"[\w.]+|\*", names):
            path, parts = here if is_relative else workdir, re.findall(r"\w+", f"{package}.{name}")
            for part in parts if parts[:1] != ["abc_lab"] else ():
                path /= part
                yield from (path.with_suffix(".py"), path / "__init__.py")


def read_source(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except FileNotFoundError:
        raise UsageError(
            f"{path} does not exist; the working directory is {Path.cwd()}. Name only notebooks "
            "to read: a record is saved in output_dir."
        ) from None
    except (OSError, UnicodeError) as error:
        raise UsageError(f"Cannot read {path}: {error}.") from None


def read_notebook(source: str, path: object) -> Any:
    """Without the cells by which papermill points at an error."""
    import nbformat

    try:
        notebook = nbformat.v4.upgrade(nbformat.reads(source, as_version=4))
        if not all(isinstance(cell.source, str) for cell in notebook.cells):
            raise ValueError
    except (ValueError, AttributeError, TypeError, nbformat.ValidationError):
        raise UsageError(f"{path} is no notebook. `abc-lab new` creates one.") from None
    notebook.cells = [c for c in notebook.cells if "papermill-error-cell-tag" not in tags_of(c)]
    return notebook


def tags_of(cell: Any) -> set[str]:
    return set(cell.get("metadata", {}).get("tags", ()))


def is_record(notebook: Any) -> bool:
    return any(TAG in tags_of(cell) for cell in notebook.cells)


def code_cells(notebook: Any) -> list[Any]:
    return [cell for cell in notebook.cells if cell.cell_type == "code" and cell.source.strip()]


def errors_in(notebook: Any) -> list[tuple[int | None, Any]]:
    """The outputs at which it failed, each with its cell's number. An alarm is no failure."""
    return [
        (cell.execution_count, output)
        for cell in code_cells(notebook)
        for output in cell.outputs
        if output.output_type == "error" and output.ename != "Alarm"
        if "raises-exception" not in tags_of(cell)
    ]


class Export(NamedTuple):
    """What the archive of a folder holds, for `write_archive`."""

    members: dict[str, Member]
    carried: list[str]  # the other experiments, and scripts and results files
    left_behind: list[str]  # what a record read, and the archive lacks


def export_of(folder: Folder, cleaner: Callable[[Folder], Clean] = cleaner) -> Export:
    """The folder with its records, and each other experiment that these read."""
    members = members_of(folder, cleaner(folder))
    carried, left_behind = dict[str, None](), dict[str, None]()
    for origin in filter(None, map(read_origin, sorted(folder.root.glob("records/*.ipynb")))):
        for name, digest in origin.files.items():
            if not copy_of(folder, digest):
                left_behind[name] = None
            elif not _is_replaceable(name):
                carried[name] = None
        for use in origin.uses or ():
            if use.find([folder.root]):
                continue
            if place := use.find(origin.places_of(use, folder.root)):
                other = Folder(unpacked(place))
                members[use.archive] = partial(_packed, other, cleaner(other))
            (carried if place else left_behind)[use.folder] = None
    return Export(members, list(carried), list(left_behind))


def _packed(folder: Folder, clean: Clean) -> Iterator[bytes]:
    with tempfile.TemporaryDirectory(prefix="abc-lab-export-") as scratch:
        write_archive(path := Path(scratch, "a.zip"), members_of(folder, clean), "experiment")
        yield from cleaned_file(path, clean)


@dataclass(frozen=True)
class Staleness:
    tables: str | None  # what is amiss with them; `abc-lab status --save-tables` mends it
    record: Path | None  # the HTML file of the latest
    record_is_current: bool

    def remarks(self, folder: Path) -> list[str]:
        command = f"abc-lab status {shlex.quote(str(folder))} --save-tables"
        remarks = [f"{self.tables} `{command}` saves them."] if self.tables else []
        if self.record and not self.record_is_current:
            remarks.append("The latest record is not of the latest submission.")
        return remarks


def staleness(experiment: Experiment, status: Status) -> Staleness:
    if not status.total:  # The first setup is under way.
        return Staleness(None, None, False)
    submission, header = experiment.submission, experiment.submission.header
    has_ended = status.state not in ("running", "stuck") and status.done
    needs_tables = has_ended and not experiment.folder.bisection.exists()
    tables = _stale_tables(submission, status.done) if needs_tables else None
    record, origin = latest_record(experiment.folder)
    shown = origin and (origin.experiment, origin.submission)
    return Staleness(tables, record, shown == (header.experiment_id, header.number))


def latest_record(folder: Folder) -> tuple[Path | None, Origin | None]:
    """Its HTML file, and what its first cell says."""
    record = max(folder.inside("records").glob("*.html"), default=None)
    return record, read_origin(record.with_suffix(".ipynb")) if record else None


def _stale_tables(submission: Submission, done: int) -> str | None:
    """What is amiss with the folder's tables, given that `done` runs are measured."""
    folder, header = submission.folder, submission.header
    if not (table := folder.inside("table.tex")).is_file():
        return "The tables are not saved."
    match read_json(folder.overnight("tables")):
        case {"shown": [*identity, int(shown)]}:
            if identity != [header.experiment_id, header.number]:
                return "The saved tables are of an earlier submission."
            return f"The saved tables have {shown:,} of {done:,} runs." if shown != done else None
    # A table that the user's own code saved tells only its age.
    written = [submission.path, *(folder.attempts / name for name in folder.attempt_files())]
    if table.stat().st_mtime < max(path.stat().st_mtime for path in written):
        return "The saved tables are older than the runs."
    return None
