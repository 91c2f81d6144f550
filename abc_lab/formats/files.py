"""Read an input file, compressed or not, up to the import limit."""

import bz2
import gzip
import lzma
import os
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

from abc_lab import limits
from abc_lab.errors import FormatError

StrPath = str | os.PathLike[str]

READ_ERRORS = (OSError, EOFError, lzma.LZMAError, zlib.error)

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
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
    except FileNotFoundError:
        raise FormatError(f"There is no file {path} (looked for {file.absolute()}).") from None
    except (IsADirectoryError, PermissionError) as error:
        raise FormatError(f"Cannot read {path}: {error.strerror}. Name a readable file.") from None
    except READ_ERRORS as error:
        raise FormatError(
            f"Cannot read {path}: {error}. It is damaged, or not what its suffix says; "
            "copy it again or rename it."
        ) from None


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
