"""What an SMT-LIB 1 or 2 file says about itself, read without parsing its formulas."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from abc_lab.definition.files import READ_ERRORS, StrPath, open_unpacked
from abc_lab.errors import FormatError
from abc_lab.limits import MAX_IMPORT_BYTES

HEADER_BYTES = 256 * 1024

_OPENING = re.compile(rb"(?:\s|;[^\n]*+)*+\(\s*+(?P<version_1>benchmark\s)?")
# Comments and quoted text are matched too, so that a keyword inside them is passed over.
_VERSION_1 = re.compile(
    rb""" ;[^\n]*+ | "(?:[^"\\]|\\.)*+"? | \{(?:[^}\\]|\\.)*+\}?
        | :(?P<name>status|category|difficulty|logic)(?![\w.'-])\s*+
          (?P<value>\{[^}]*+\}|"[^"]*+"|[^\s();{":]++)
        | :(?P<query>formula)(?![\w.'-]) """,
    re.VERBOSE | re.DOTALL,
)
_VERSION_2 = re.compile(
    rb""" ;[^\n]*+ | "[^"]*+"? | \|[^|]*+\|?
        | set-(?:info\s++:)?(?P<name>status|category|difficulty|logic)(?![\w.-])\s*+
          (?P<value>\|[^|]*+\||"[^"]*+"|[^\s();|"]++)
        | \(\s*+(?:check-(?P<query>sat)|(?P<exit>exit)\s*+\)) """,
    re.VERBOSE,
)


@dataclass(frozen=True)
class SmtHeader:
    """The `status`, `category`, `difficulty` and `logic` that a file states, by name."""

    fields: dict[str, str]
    queries: int = 0


def read_header(path: StrPath) -> SmtHeader:
    """Read the first `HEADER_BYTES` of a file. A file in another language has no fields."""
    with _opened(Path(path)) as stream:
        return _parse(stream.read(HEADER_BYTES))


def read_checks(path: StrPath) -> list[str]:
    """For each query of the file, the answer that it promises: sat, unsat or unknown.

    A solver is judged by these, so the whole file is searched. One that cannot be read has none.
    """
    try:
        with _opened(Path(path)) as stream:
            head = stream.read(HEADER_BYTES)
            header = _parse(head)
            if header.queries <= 1 and not _asks_again(head, stream, header.queries):
                return [_promised(header.fields.get("status", ""))]
        with _opened(Path(path)) as stream:
            return list(_checks(stream.read(MAX_IMPORT_BYTES)))
    except FormatError:
        return []


def _checks(text: bytes) -> Iterator[str]:
    statuses: set[str] = set()
    for match in _VERSION_2.finditer(text):
        if match["exit"]:
            return
        if match["query"]:
            yield statuses.pop() if len(statuses) == 1 else "unknown"
            statuses.clear()
        elif match["name"] == b"status":
            statuses.add(_promised(match["value"].decode(errors="replace").strip('"|')))


def _promised(status: str) -> str:
    return status.lower() if status.lower() in ("sat", "unsat") else "unknown"


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    try:
        with open_unpacked(path) as stream:
            yield stream
    except READ_ERRORS as error:
        cause = getattr(error, "strerror", None) or error
        raise FormatError(f"Cannot read {path}: {cause}. Restore it or leave it out.") from error


def _parse(head: bytes) -> SmtHeader:
    head = head.removeprefix(codecs.BOM_UTF8)
    opening = _OPENING.match(head)
    if opening is None:
        return SmtHeader({})
    fields: dict[str, str] = {}
    queries = statuses = 0
    for match in (_VERSION_1 if opening["version_1"] else _VERSION_2).finditer(head):
        if match["query"]:
            queries += 1
        elif match["name"]:
            name = match["name"].decode()
            statuses += name == "status"
            # In version 2 a status speaks of the next query, never of an earlier one.
            if name not in fields and (opening["version_1"] or name != "status" or not queries):
                fields[name] = match["value"].decode(errors="replace").strip('{}"|').strip()
    if queries > 1 or statuses > 1:
        fields.pop("status", None)
    return SmtHeader(fields, queries)


def _asks_again(head: bytes, rest: BinaryIO, queries: int) -> bool:
    """Search what follows the header; a keyword in a comment counts, and is told apart later."""
    seen = head
    while chunk := rest.read(1 << 20):
        queries += _count(b"check-sat", seen, chunk)
        if queries > 1 or _count(b":status", seen, chunk):
            return True
        seen = chunk
    return False


def _count(word: bytes, before: bytes, chunk: bytes) -> int:
    """Count the occurrences that end in the chunk."""
    return (before[1 - len(word) :] + chunk).count(word)
