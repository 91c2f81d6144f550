"""Opens an archive, an experiment folder as one zip file, that anyone may have made."""

import io
import json
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from abc_lab.errors import AbcLabError, FolderError, FormatError
from abc_lab.limits import ARCHIVE_ALLOWANCE_BYTES, MAX_ARCHIVE_INDEX_BYTES, MAX_ARCHIVE_RATIO
from abc_lab.store.folder import Folder
from abc_lab.store.submissions import Submission

# Only these are packed or unpacked. So nothing secret travels by accident, no name leads out of
# the folder, and no code arrives but a record's own. In this order, a snapshot of a running
# experiment has all that its submissions rest on.
CONTENT = (
    r"submissions/\d+\.jsonl",
    r"attempts/\w[\w.-]*\.jsonl",
    r"attempts/\w[\w.-]*\.output",
    r"computed/\w[\w.-]*",
    r"work/\d+/cancel",
    r"bisection\.json",
    r"records/[^./\\][^/\\]*\.(ipynb|html)",
    r"records/files/[0-9a-f]+",
    r"records/experiments/[0-9a-f]+\.zip",
    r"overnight/(outcome-\d+|history|tables)\.json",
    r"metadata-[0-9a-f]+(-listed)?\.csv",
    r"(runs|instances|table|metadata|selected|selection)\.(csv|dat|tex)",
    r"(plots/)?[^./\\][^/\\]*\.(pdf|png|svg)",
)
_SUBMISSION = re.compile(r"(.*/)?submissions/\d{6,}\.jsonl")
_ZIP = b"PK\x03\x04"
_DAMAGE = (BadZipFile, EOFError, NotImplementedError, RuntimeError, UnicodeError, zlib.error)
_BLOCK = 1 << 20

_unpacked: dict[tuple[int, ...], tempfile.TemporaryDirectory[str]] = {}


def is_archive(path: Path) -> bool:
    """A spreadsheet is a zip file too; ours begins with a submission, whatever it is called."""
    if not os.path.isfile(path):
        return False
    with suppress(OSError), path.open("rb") as file:
        start = file.read(400)
        return start.startswith(_ZIP) and (path.suffix == ".zip" or b"/submissions/" in start)
    return False


def holds(place: Path, experiment: str, submission: int) -> bool:
    """Whether a folder or an archive has that submission of that experiment. Unpacks nothing."""
    with suppress(AbcLabError, OSError, KeyError, TypeError, ValueError):
        if not is_archive(place):
            return Submission(Folder(place), submission).header.experiment_id == experiment
        name = f"submissions/{submission:06d}.jsonl"
        with opened(place) as (archive, members), archive.open(members[name]) as file:
            return json.loads(file.readline(MAX_ARCHIVE_INDEX_BYTES))["experiment_id"] == experiment
    return False


def unpack(path: Path) -> Path:
    """The experiment in a private temporary folder, which goes when this process ends."""
    about = path.stat()
    key = about.st_dev, about.st_ino, about.st_size, about.st_mtime_ns
    if key not in _unpacked:
        with opened(path) as (archive, members):
            _check_room(path, sum(member.file_size for member in members.values()))
            place = tempfile.TemporaryDirectory(prefix="abc-lab-archive-")
            try:
                for name, member in members.items():
                    target = Path(place.name, name)
                    target.parent.mkdir(parents=True, exist_ok=True)
                    with archive.open(member) as source, target.open("xb") as copy:
                        shutil.copyfileobj(source, copy, _BLOCK)
            except BaseException:
                place.cleanup()
                raise
        _unpacked[key] = place
    return Path(_unpacked[key].name)


def is_unpacked(folder: Path) -> bool:
    return any(str(folder) == place.name for place in _unpacked.values())


def is_bomb(path: Path, members: list[ZipInfo]) -> bool:
    size = sum(member.file_size for member in members)
    return size > ARCHIVE_ALLOWANCE_BYTES + MAX_ARCHIVE_RATIO * path.stat().st_size


class _BoundedReads(io.BufferedReader):
    """zipfile takes in the whole index at once, before anyone could count its entries."""

    def read(self, size: int | None = -1) -> bytes:
        if size and size > MAX_ARCHIVE_INDEX_BYTES:
            raise BadZipFile(f"its list of files is over {MAX_ARCHIVE_INDEX_BYTES >> 20} MiB")
        return super().read(size)


@contextmanager
def opened(path: Path) -> Iterator[tuple[ZipFile, dict[str, ZipInfo]]]:
    """The archive and its members by name. Raises unless it holds one experiment."""
    try:
        with _BoundedReads(io.FileIO(path)) as file, ZipFile(file) as archive:
            yield archive, _members(path, archive)
    except _DAMAGE as error:
        raise FormatError(
            f"{path} is damaged or cut off, or is no archive of `abc-lab export` ({error}). "
            "Get a new copy."
        ) from error
    except OSError as error:
        raise FormatError(f"Cannot unpack {path}: {error.strerror or error}.") from error


def _members(path: Path, archive: ZipFile) -> dict[str, ZipInfo]:
    """By their name in the folder, wherever that lies: someone may have zipped it again."""
    tops = {match[1] or "" for match in map(_SUBMISSION.fullmatch, archive.namelist()) if match}
    if len(tops) != 1:
        raise FormatError(
            f"{path} holds {len(tops) or 'no'} experiments. Name an archive of `abc-lab export`, "
            "or unpack this one and name the results in it."
        )
    top, wanted = tops.pop(), re.compile("|".join(CONTENT))
    members = {
        each.filename.removeprefix(top): each
        for each in archive.infolist()
        if each.filename.startswith(top) and wanted.fullmatch(each.filename, len(top))
    }
    if is_bomb(path, list(members.values())):
        raise FormatError(
            f"{path} would unpack to over {MAX_ARCHIVE_RATIO} times its size, which no archive of "
            "`abc-lab export` does. If you trust it, unpack it yourself and name the folder."
        )
    # With the other methods zipfile does not bound what a block expands to.
    if any(each.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for each in members.values()):
        raise BadZipFile("it is not compressed with deflate")
    return members


def _check_room(path: Path, size: int) -> None:
    place = tempfile.gettempdir()
    if size > (free := shutil.disk_usage(place).free):
        raise FolderError(
            f"{path} unpacks to {size >> 20:,} MiB, and {place} has {free >> 20:,} MiB free. "
            "Set TMPDIR to a larger place, or unpack it yourself and name the folder."
        )
