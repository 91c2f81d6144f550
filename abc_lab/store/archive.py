"""An archive: an experiment folder as one zip file.

Anyone may have made the one that we open. The one that we pack shows no secret, mail address or
home folder. Packing streams: `members_of` names a source of bytes for each file, and
`write_archive` zips them.
"""

import io
import json
import os
import re
import shutil
import tarfile
import tempfile
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from abc_lab.errors import AbcLabError, FolderError, FormatError
from abc_lab.limits import ARCHIVE_ALLOWANCE_BYTES, MAX_ARCHIVE_INDEX_BYTES, MAX_ARCHIVE_RATIO
from abc_lab.runner.redaction import learn, map_texts, redact
from abc_lab.runner.writer import read_member
from abc_lab.store.files import drafting, is_private, new_lines, read_json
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


_PLACES = (
    "submissions",
    "attempts",
    "computed",
    "work/*",
    "records",
    "records/*",
    "overnight",
    "plots",
    ".",
)
_GZIP = 31
_TELLING = ("submit_options", "job_setup", "environment")
_PACKED = (".output", ".parquet", ".png", ".zip", ".gz", ".xz", ".bz2", ".zst")
# But not git@host:path, nor a URL's login.
_ADDRESS = re.compile(
    r"(?<![\w.+%/*-])(?!git@)[\w.+%-]{1,64}@(?:localhost|(?:[A-Za-z0-9-]+\.)+[A-Za-z]{2,})(?![\w-])"
)
NO_ADDRESS = "(address removed)"

Clean = Callable[[str], str]
Member = Callable[[], Iterable[bytes]]  # gives a file's content in pieces, as often as it is asked


def write_archive(
    target: Path,
    members: Mapping[str, Member],
    top: str,
    executables: Collection[str] = (),
    when: tuple[int, int, int, int, int, int] | None = None,
    check: Callable[[Path], None] | None = None,
) -> None:
    """Write a zip file whole or not at all. The members lie in its folder `top`.

    Args:
        check: Gets the draft, and may refuse it by raising.
    """
    modes, ours = dict.fromkeys(executables, 0o100755), re.compile("|".join(CONTENT))

    def write(path: Path, stored: int) -> list[ZipInfo]:
        with ZipFile(path, "w") as archive:
            for name, member in members.items():
                entry = ZipInfo(f"{top or 'experiment'}/{name}", when or time.localtime()[:6])
                compression = stored if ours.fullmatch(name) else ZIP_DEFLATED
                entry.compress_type = ZIP_STORED if name.endswith(_PACKED) else compression
                entry.external_attr = modes.get(name, 0o100644) << 16
                with archive.open(entry, "w", force_zip64=True) as file:
                    file.writelines(member())
        return [
            e for name, e in zip(members, archive.infolist(), strict=True) if ours.fullmatch(name)
        ]

    try:
        with drafting(target) as draft:
            if is_bomb(draft, write(draft, ZIP_DEFLATED)):  # as a reader would say
                write(draft, ZIP_STORED)
            if check:
                check(draft)
    except OSError as error:
        raise FolderError(
            f"Cannot make {target}: {error}. Free some space, mend the permissions or name "
            "another file."
        ) from error


def cleaner(*folders: Folder) -> Clean:
    """What an archive of these does to each text: no secret, no mail address, ~ for the home."""
    names = names_in(*folders)
    for path in (path for folder in folders for path in folder.root.glob("records/*.ipynb")):
        with suppress(LookupError, TypeError):  # Release 0.1.0 left their secrets in.
            learn(["".join(cell["source"]) for cell in read_json(path)["cells"]])
    homes = "|".join(map(re.escape, {str(Path.home()), str(Path.home().resolve())} - {"/"}))
    home = re.compile(rf"(?<!\w\w)(?:{homes or '(?!)'})(?![\w-]|\.\w)")

    def clean(text: str) -> str:
        return without_addresses(home.sub("~", redact(text)), names)

    return clean


def names_in(*folders: Folder) -> set[str]:
    """The names of instances and configurations that look like mail addresses, as a@b.cnf does.

    Reading the submissions also makes their secrets known.
    """
    names: list[str] = []
    for folder in folders:
        for number in folder.submission_numbers():
            with suppress(FolderError):
                submission = Submission(folder, number)
                names += [
                    *submission.header.settings.configurations,
                    *submission.body.instances.names,
                ]
    return {found for name in names if "@" in name for found in _ADDRESS.findall(name)}


def without_addresses(text: str, names: set[str]) -> str:
    if "@" not in text:
        return text
    return _ADDRESS.sub(lambda found: found[0] if found[0] in names else NO_ADDRESS, text)


def members_of(folder: Folder, clean: Clean) -> dict[str, Member]:
    """The folder's files by name. `clean` changes each text in them, packed logs included."""
    paths = (path for place in _PLACES for path in folder.root.glob(f"{place}/*"))
    found = sorted(str(path.relative_to(folder.root)) for path in paths)
    is_all_private = is_private(folder.submission(1), folder.root)  # as under umask 077
    members: dict[str, Member] = {}
    for name in (name for kind in CONTENT for name in found if re.fullmatch(kind, name)):
        path = folder.inside(*name.split("/"))
        if (ours := path.with_suffix(f".new{path.suffix}")).exists():  # beside the user's own
            path = folder.inside(*ours.relative_to(folder.root).parts)
        if not path.is_file() or (is_private(path, folder.root) and not is_all_private):
            continue
        if name.startswith("submissions/"):
            members[name] = partial(_submission, path, clean)
        elif not name.startswith("attempts/"):
            members[name] = partial(cleaned_file, path, clean)
        elif path.suffix == ".jsonl":
            pair = _AttemptFiles(path, folder.inside("attempts", f"{path.stem}.output"), clean)
            members |= {name.removesuffix("jsonl") + "output": pair.output, name: pair.attempts}
    _refuse_merged_names(folder, clean)
    return members


def shown_by(folder: Folder, members: Collection[str]) -> dict[str, list[str]]:
    """What the folder's archive tells of its author, by kind."""
    clean, shown = cleaner(folder), defaultdict[str, list[str]](list)
    for number in folder.submission_numbers():
        with suppress(FolderError):
            header = Submission(folder, number).header
            shown["host names"].append(header.provenance["host"])
            shown["working directories"].append(header.settings.workdir)
            shown["commands"] += [each.command for each in header.configurations]
            shown["repositories"] += [
                each.repository for each in header.settings.revisions.values()
            ]
            shown["cluster options"] += [name for name in _TELLING if header.options.get(name)]
            shown["of each run"] = ["its host", "its output", "the paths of its files"]
    shown["notebooks"] = [name for name in members if name.endswith(".ipynb")]
    shown["tables and pictures"] = [n for n in members if "/" not in n.removeprefix("plots/")]
    return {kind: list(dict.fromkeys(map(clean, names))) for kind, names in shown.items() if names}


def cleaned_file(path: Path, clean: Clean) -> Iterator[bytes]:
    """A file's content in pieces. A binary file stays as it is, unless it is a table of ours."""
    with path.open("rb") as file:
        if path.suffix in (".json", ".ipynb"):
            yield _cleaned_json(file.read(), clean)
        elif path.suffix == ".parquet":
            yield _cleaned_parquet(path, clean)
        elif path.suffix in (*_PACKED, ".pdf") or b"\0" in file.peek(1024):
            yield from iter(partial(file.read, _BLOCK), b"")
        else:
            while block := file.read(_BLOCK) + file.readline(_BLOCK):
                yield _cleaned(block, clean)


def _cleaned(content: bytes, clean: Clean) -> bytes:
    return clean(content.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def _cleaned_json(content: bytes, clean: Clean) -> bytes:
    try:
        value = json.loads(content)
    except ValueError:
        return _cleaned(content, clean)
    changed = map_texts(value, clean)
    return content if changed == value else json.dumps(changed, separators=(",", ":")).encode()


def _cleaned_parquet(path: Path, clean: Clean) -> bytes:
    import pandas as pd

    frame = pd.read_parquet(path)
    for name in frame.select_dtypes(["object", "str", "category"]):
        frame[name] = frame[name].map(lambda value: map_texts(value, clean))
    frame.attrs = map_texts(frame.attrs, clean)
    return frame.to_parquet(index=False)


def _submission(path: Path, clean: Clean) -> list[bytes]:
    """Its first line states the size of the others."""
    with suppress(ValueError):  # A damaged one stays damaged.
        first, states, body, _ = path.read_bytes().split(b"\n")
        rest = [states + b"\n", _cleaned_json(body, clean) + b"\n"]
        header = map_texts(json.loads(first), clean) | {"bytes_after": sum(map(len, rest))}
        header.pop("environment", None)  # the names of the user's variables
        return [json.dumps(header).encode() + b"\n", *rest]
    return [_cleaned(path.read_bytes(), clean)]


def _refuse_merged_names(folder: Folder, clean: Clean) -> None:
    if latest := Submission.latest(folder):
        for names in (latest.body.instances.names, latest.header.settings.configurations):
            if len(set(map(clean, names))) < len(names):
                raise FolderError(
                    f"Two names in {folder.root} differ only in what an archive hides, so their "
                    "runs would be confused. Give them other names, and submit again."
                )


class _AttemptFiles:
    """A writer's attempts as they are now, and their logs, with every text cleaned.

    Each line and each packed log keeps its place and size if it fits, since submissions and
    outcomes know the attempts by their size.
    """

    def __init__(self, attempts: Path, output: Path, clean: Clean) -> None:
        self._attempts, self._output, self._clean = attempts, output, clean
        self._size = attempts.stat().st_size
        self._moved: dict[int, tuple[int, int]] = {}  # place and size, by the former place

    def output(self) -> Iterator[bytes]:
        end, grown = 0, []
        with suppress(FileNotFoundError), self._output.open("rb") as file:
            for _, attempt in self._lines():
                lists = _lists(file.fileno(), attempt.get("inputs"), end)
                for at, size, part in [*lists, *_blocks(attempt)]:
                    file.seek(at)
                    if at < end or len(block := file.read(size)) < size:
                        continue
                    if len(block := self._cleaned_block(block, part)) > size:
                        grown += [] if part == "inputs" else [(at, block)]  # a list cannot move
                    else:
                        yield bytes(at - end) + block.ljust(size, b"\0")
                        end = at + size
        for at, block in grown:
            self._moved[at], end = (end, len(block)), end + len(block)
            yield block

    def attempts(self) -> Iterator[bytes]:
        """After `output`."""
        for line, attempt in self._lines():
            moved = [
                (part, self._moved[at]) for at, _, part in _blocks(attempt) if at in self._moved
            ]
            for part, place in moved:
                attempt[f"{part}_at"], attempt[f"{part}_packed"] = place
            text = json.dumps(attempt).encode() if moved else line
            if b"\\" in text or _cleaned(text, self._clean) != text:
                text = _cleaned_json(text, self._clean)
            yield text.ljust(len(line)) + b"\n"

    def _lines(self) -> Iterator[tuple[bytes, dict[str, Any]]]:
        read = 0
        for block in new_lines(self._attempts, 0):
            for line in bytes(block).split(b"\n")[:-1]:
                if (read := read + len(line) + 1) > self._size:
                    return
                try:
                    attempt = dict(json.loads(line))
                except (ValueError, TypeError):
                    attempt = {}
                yield line, attempt

    def _cleaned_block(self, block: bytes, part: str) -> bytes:
        try:
            content = zlib.decompress(block, _GZIP)
            changed = (_cleaned_tar if part == "kept" else _cleaned)(content, self._clean)
        except (zlib.error, tarfile.TarError):
            return b""
        return block if changed == content else zlib.compress(changed, 6, _GZIP)


def _blocks(attempt: dict[str, Any]) -> list[tuple[int, int, str]]:
    """The place, size and name of each of its packed parts."""
    parts = [name.removesuffix("_packed") for name in attempt if name.endswith("_packed")]
    return sorted((attempt[f"{part}_at"], attempt[f"{part}_packed"], part) for part in parts)


def _lists(file: int, place: object, first: int) -> list[tuple[int, int, str]]:
    """The same for its list of inputs and the one that this extends, from the place `first` on."""
    with suppress(ValueError, KeyError, TypeError):
        if isinstance(place, int) and place >= first:
            content, size = read_member(file, place)
            shared = json.loads(content)["with"]
            earlier = _lists(file, shared, first) if shared is not None and shared < place else []
            return [*earlier, (place, size, "inputs")]
    return []


def _cleaned_tar(content: bytes, clean: Clean) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=io.BytesIO(content)) as old, tarfile.open(None, "w", packed) as new:
        for each in old:
            if each.isreg() and (file := old.extractfile(each)):
                data, entry = file.read(), tarfile.TarInfo(clean(each.name))
                data = data if b"\0" in data[:1024] else _cleaned(data, clean)
                entry.size = len(data)
                new.addfile(entry, io.BytesIO(data))
    return packed.getvalue()
