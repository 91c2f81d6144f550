"""The experiments that an executed notebook has read, and the archive that carries them along."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from abc_lab.automation.records.origin import Use, copy_of, read_origin
from abc_lab.conclusions import REPLACEABLE, replaceable_files
from abc_lab.session import MARK, digest_of
from abc_lab.store.archive import holds, is_archive
from abc_lab.store.files import replace_file
from abc_lab.store.folder import Folder
from abc_lab.store.packing import cleaned_file, cleaner, members_of, pack, write_archive
from abc_lab.store.submissions import Submission

LARGEST_FILE = 16 << 20
_COMMAND = re.compile(r"^\s*[%!].*", re.MULTILINE)
_SCRIPT = re.compile(r"""["']([^"']+)["']|(\S+)""")
_IMPORT = re.compile(r"^\s*(?:from\s+(\.?)([\w.]*)\s+)?import\s+(\([^)]*|.*)", re.MULTILINE)
_SUFFIXES = (".py", ".ipy", ".sh")


@dataclass(frozen=True)
class Inputs:
    uses: list[Use]
    files: dict[str, str | None]  # the digest of each when it was read
    workdir: str | None  # of the kernel
    is_mixed: bool  # whether a cell read another submission than the cells above it had left
    midway: list[str]  # the folders whose runs were under way when they were read

    def place_of(self, authors: str, workdir: Path) -> Path:
        """Where that path leads, if the notebook and all around it are now in `workdir`."""
        return Path(os.path.normpath(workdir / os.path.relpath(authors, self.workdir)))

    def replaced_files(self, use: Use, place: Path) -> list[str]:
        """Those that its cells had from that experiment, now in `place`, and that have changed."""
        names = {os.path.relpath(path, use.folder): digest for path, digest in self.files.items()}
        return [
            name
            for name, digest in names.items()
            if REPLACEABLE.fullmatch(name) and digest_of(place / name) != digest
        ]

    def last_use(self, folder: str) -> Use | None:
        return next((use for use in reversed(self.uses) if use.folder == folder), None)


def read_inputs(notebook: Any) -> Inputs:
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    marks = [output.metadata[MARK] for output in outputs if is_mark(output)]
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
    return Inputs(uses, files, marks[0]["workdir"] if marks else None, is_mixed, midway)


def is_mark(output: Any) -> bool:
    return MARK in output.get("metadata", ())


def keep_files(
    notebook: Any, inputs: Inputs, workdir: Path, folder: Folder
) -> dict[str, str | None]:
    """Copy what it read and ran, as far as that is unchanged. Returns `Origin.files`."""
    code = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code")
    places = {os.path.relpath(path, workdir): path for path in _scripts(code, workdir, set())}
    for use in inputs.uses:
        candidates = folder.root, inputs.place_of(use.folder, workdir), Path(use.folder)
        for place in (each for each in candidates if holds(each, use.experiment, use.submission)):
            for path in replaceable_files(Submission(Folder(place), use.submission)):
                authors = use.folder / path.relative_to(place)
                places.setdefault(os.path.relpath(authors, inputs.workdir), path)
            break
    files = {name: digest_of(path) for name, path in places.items()}
    files |= {
        os.path.relpath(path, inputs.workdir): as_read for path, as_read in inputs.files.items()
    }
    for name, digest in files.items():
        path = places.get(name, workdir / name)
        with suppress(OSError):
            fits = _is_replaceable(name) or path.stat().st_size <= LARGEST_FILE
            if digest and fits and digest_of(path) == digest:
                replace_file(folder.inside("records", "files", digest), [path.read_bytes()])
    return files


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


class Packed(NamedTuple):
    records: int
    carried: list[str]  # the other experiments, and scripts and results files
    left_behind: list[str]  # what a record read, and the archive lacks


def pack_with_records(folder: Folder, target: Path) -> Packed:
    records = sorted(folder.inside("records").glob("*.ipynb"))
    more: dict[str, Path] = {}
    carried, left_behind = [], []
    with tempfile.TemporaryDirectory(prefix="abc-lab-export-") as scratch:
        for origin in filter(None, map(read_origin, records)):
            for name, digest in origin.files.items():
                if not copy_of(folder, digest):
                    left_behind.append(name)
                elif not _is_replaceable(name):
                    carried.append(name)
            for use in origin.uses or ():
                if use.archive in more or holds(folder.root, use.experiment, use.submission):
                    continue
                places = origin.places_of(use, folder.root)
                place = next((p for p in places if holds(p, use.experiment, use.submission)), None)
                if place is None:
                    left_behind.append(use.folder)
                    continue
                carried.append(use.folder)
                more[use.archive] = place
                if not is_archive(place):
                    more[use.archive] = Path(scratch, f"{len(more)}.zip")
                    pack(Folder(place), more[use.archive])
        clean = cleaner(folder)
        members = members_of(folder, clean)
        members |= {name: partial(cleaned_file, path, clean) for name, path in more.items()}
        write_archive(target, members, folder.root.name)
    return Packed(len(records), list(dict.fromkeys(carried)), list(dict.fromkeys(left_behind)))
