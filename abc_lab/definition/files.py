"""Read an input file, compressed or not, up to the import limit."""

import bz2
import gzip
import io
import lzma
import os
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any, BinaryIO
from xml.etree.ElementTree import Element, ParseError

from abc_lab import limits
from abc_lab.errors import FormatError

StrPath = str | os.PathLike[str]

READ_ERRORS = (OSError, EOFError, lzma.LZMAError, zlib.error)
# RuntimeError: a member that is encrypted, or packed in an unknown way.
_ARCHIVE_ERRORS = (*READ_ERRORS, tarfile.TarError, zipfile.BadZipFile, RuntimeError, ValueError)

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_OPENERS[".tgz"] = gzip.open
# A workbook is a zip file too.
_WORKBOOK_PARTS = ("[Content_Types].xml", "mimetype", "xl/")
_CHUNK_BYTES = 1 << 20
_TRUSTED_BYTES = 4 << 20


def plain_name(path: StrPath) -> Path:
    """The file's name without the suffix of its compression."""
    name = Path(Path(path).name)
    return Path(name.stem) if name.suffix.lower() in _OPENERS else name


def check_size(path: StrPath, size: int) -> None:
    if size > limits.MAX_IMPORT_BYTES:
        raise FormatError(
            f"{path} holds more than {limits.MAX_IMPORT_BYTES / (1 << 20):g} MiB once unpacked, "
            "which is the limit for an imported file. Split it, or leave out columns."
        )


def open_unpacked(path: Path) -> BinaryIO:
    """Unpacks if the name ends in .gz, .bz2 or .xz. Reading may raise any of `READ_ERRORS`."""
    return _OPENERS.get(path.suffix.lower(), open)(path, "rb")


def read_bytes(path: StrPath) -> bytes:
    """The file's content, unpacked."""
    file = Path(path).expanduser()
    try:
        check_size(path, file.stat().st_size)
        with open_unpacked(file) as stream:
            return _within_limit(stream, path)
    except FileNotFoundError:
        raise FormatError(f"There is no file {path} (looked for {file.absolute()}).") from None
    except (IsADirectoryError, PermissionError) as error:
        raise FormatError(f"Cannot read {path}: {error.strerror}. Name a readable file.") from None
    except READ_ERRORS as error:
        raise _damaged(path, error) from None


def _within_limit(stream: IO[bytes], path: StrPath) -> bytes:
    start = stream.read(_TRUSTED_BYTES)
    size = len(start)
    # Measure the rest before keeping it, so that a refusal costs little memory.
    while chunk := stream.read(_CHUNK_BYTES):
        size += len(chunk)
        check_size(path, size)
    check_size(path, size)
    if size == len(start):
        return start
    stream.seek(0)
    return stream.read(size)


def _damaged(path: StrPath, error: Exception) -> FormatError:
    return FormatError(
        f"Cannot read {path}: {error}. It is damaged, or not what its suffix says; "
        "copy it again or rename it."
    )


def archive_members(path: StrPath, data: bytes) -> dict[str, Callable[[], bytes]] | None:
    """The regular files of a tar or zip, each read when called. Nothing is written to disk."""
    openers: dict[str, Callable[[], Any]]
    try:
        if data[257:262] == b"ustar":
            tar = tarfile.TarFile(fileobj=io.BytesIO(data))
            openers = {each.name: partial(tar.extractfile, each) for each in tar if each.isfile()}
        elif data.startswith(b"PK\x03\x04") and Path(path).suffix.lower() != ".xlsx":
            packed = zipfile.ZipFile(io.BytesIO(data))
            files = [each for each in packed.infolist() if not each.is_dir()]
            if any(each.filename.startswith(_WORKBOOK_PARTS) for each in files):
                return None
            openers = {each.filename: partial(packed.open, each) for each in files}
        else:
            return None
    except _ARCHIVE_ERRORS as error:
        raise _damaged(path, error) from None
    return {
        name.removeprefix("./"): partial(_member, f"{path}/{name}", opener)
        for name, opener in openers.items()
    }


def _member(path: str, opener: Callable[[], Any]) -> bytes:
    unpack = _OPENERS.get(Path(path).suffix.lower(), lambda stream: stream)
    try:
        with opener() as packed, unpack(packed) as stream:
            return _within_limit(stream, path)
    except FormatError:
        raise
    except _ARCHIVE_ERRORS as error:
        raise _damaged(path, error) from None


def xml_events(path: StrPath, data: bytes) -> Iterator[tuple[str, Element]]:
    """The start and the end of each element."""
    from defusedxml import DefusedXmlException, ElementTree

    try:
        yield from ElementTree.iterparse(io.BytesIO(data), events=("start", "end"))
    except DefusedXmlException:
        raise FormatError(
            f"{path} declares XML entities, which are not expanded. No benchmarking tool writes "
            "any: use the file as it was written."
        ) from None
    except (ParseError, LookupError, ValueError) as error:
        raise FormatError(f"{path} is damaged XML ({error}). Copy it again.") from None


def decode(data: bytes, path: StrPath) -> str:
    """UTF-8 text without a byte order mark, with every line ending as a newline."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise _not_text(path, data.count(b"\n", 0, error.start) + 1) from None
    if "\0" in text:
        raise _not_text(path, text.count("\n", 0, text.index("\0")) + 1)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: StrPath) -> str:
    return decode(read_bytes(path), path)


def _not_text(path: StrPath, line: int) -> FormatError:
    return FormatError(
        f"{path}, line {line}: this is not UTF-8 text. Save the file with the encoding UTF-8 "
        '(in a spreadsheet: as "CSV UTF-8" or .xlsx).'
    )
