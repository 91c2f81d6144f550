"""What a record rests on. Its first cell says so, as the arguments of `open_record`."""

import ast
import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import NamedTuple

from abc_lab.conclusions import REPLACEABLE
from abc_lab.store.files import read_json
from abc_lab.store.folder import Folder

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

    def places_of(self, use: Use, own: Path) -> list[Path]:
        """Where that experiment may be, if the record's folder is now `own`."""
        moved_along = os.path.normpath(own / os.path.relpath(use.folder, self.folder))
        return [Path(moved_along), Path(use.folder), own, own / use.archive]

    def first_cell(self) -> str:
        lines = []
        for name, value in vars(self).items():
            if name == "uses" and value:
                lines += ["uses=[", *(f"    {tuple(use)!r}," for use in value), "],"]
            elif name == "files" and value:
                lines += ["files={", *(f"    {k!r}: {v!r}," for k, v in value.items()), "},"]
            elif value or (name, value) == ("uses", []):
                lines.append(f"{name}={value!r},")
        return _FIRST_CELL.format(arguments="".join(f"    {line}\n" for line in lines))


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
