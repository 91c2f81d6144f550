"""Seeded variants of a DIMACS formula: variables renamed, clauses and literals reordered.

A stored run names its variant by the seed alone, so the bytes written for a seed must never change.
Every draw is `Random.random`, the one method whose sequence Python promises to keep.
"""

from __future__ import annotations

import io
import re
import zlib
from array import array
from collections.abc import Callable, Iterator, MutableSequence
from itertools import compress
from random import Random
from typing import TextIO

from .models import open_plain

_PIECE = 1 << 16
_MAX_VARIABLE = 2**31 - 1
_HEADER = re.compile(r"p\s+cnf\s+(\d{1,18})\s+(\d{1,18})(\s+c.*)?", re.ASCII)
_LITERAL = re.compile(r"-?[0-9]{1,18}")
_ONLY_NUMBERS = re.compile(r"[-0-9\s]*", re.ASCII)
_COMMENT = re.compile(r"(?<!\S)c")
# Model counters read these comments, so they are part of the problem.
_PROJECTION = re.compile(r"(c ind|c p show)((?: [0-9]{1,18})*)( 0)")
_WEIGHT = re.compile(r"(c p weight)( -?[0-9]{1,18})( \S+(?: 0)?)")
_COUNTING_TASK = re.compile(r"(c t p?w?p?mc)()()")
_USE_PREPARE = "shuffle takes plain DIMACS CNF; use prepare for other formats"


class DimacsError(ValueError):
    """A file is not DIMACS CNF, or not all of it."""


def shuffle_dimacs(source: str, target: str, seed: int) -> None:
    """Write variant `seed` of `source`, which may be compressed, to `target` as plain text."""
    formula = _Formula(source)
    draw = Random(seed).random
    rename = _renaming(formula.literals, draw)
    literals = formula.literals
    starts = array("I" if len(literals) < 2**32 else "Q", [0])
    starts.extend(index for index, literal in enumerate(literals, 1) if not literal)
    order = array(starts.typecode, range(len(starts) - 1))
    _permute(order, draw)
    with open(target, "w", encoding="ascii", errors="replace", newline="\n") as out:
        out.write(f"p cnf {formula.variables} {formula.clauses}\n")
        for head, named, tail in formula.counting_comments:
            renamed = "".join(f" {rename(int(each))}" for each in named.split())
            out.write(f"{head}{renamed}{tail}\n")
        for index in order:
            clause = literals[starts[index] : starts[index + 1] - 1]
            _permute(clause, draw)
            for at in range(0, len(clause), _PIECE):
                out.write("".join([f"{rename(each)} " for each in clause[at : at + _PIECE]]))
            out.write("0\n")


def _permute(items: MutableSequence[int], draw: Callable[[], float]) -> None:
    for last in range(len(items) - 1, 0, -1):
        other = int(draw() * (last + 1))
        items[last], items[other] = items[other], items[last]


def _renaming(literals: array[int], draw: Callable[[], float]) -> Callable[[int], int]:
    """Permute the variables that occur. The others keep their numbers, and cost no memory."""
    largest = max(map(abs, literals), default=0)
    dense = largest <= len(literals)
    if dense:
        occurs = bytearray(largest + 1)
        for literal in literals:
            occurs[abs(literal)] = 1
        occurs[0] = 0
        old = array("i", compress(range(largest + 1), occurs))
    else:
        old = array("i", sorted(set(map(abs, literals)) - {0}))
    new = old[:]
    _permute(new, draw)

    table: array[int] | dict[int, int] = array("i", range(largest + 1)) if dense else {}
    for index, variable in enumerate(old):
        table[variable] = new[index]

    def rename(literal: int) -> int:
        try:
            return table[literal] if literal > 0 else -table[-literal]
        except LookupError:
            return literal

    return rename


class _Formula:
    """A parsed file. `literals` holds all clauses in a row, each closed by 0."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.line = 0
        self.variables = self.clauses = -1
        self.literals = array("i")
        self.counting_comments: list[tuple[str, ...]] = []
        with io.TextIOWrapper(open_plain(path), "utf-8-sig", "replace") as stream:
            for text in self._without_comments(stream):
                if self.variables >= 0 and _ONLY_NUMBERS.fullmatch(text):
                    self._add_literals(text)
                elif text.strip() == "%":
                    self._skip_closing(stream)
                elif text.strip():
                    self._read_header(text.strip())
        self._check_complete()

    def _error(self, cause: str) -> DimacsError:
        return DimacsError(f"{self.path}, line {max(self.line, 1)}: {cause}.")

    def _read(self, stream: TextIO, size: int) -> str:
        try:
            return stream.readline(size)
        except Exception as error:
            if isinstance(error, (OSError, EOFError, zlib.error)) or "LZMA" in type(error).__name__:
                raise self._error(f"the file is damaged ({error}); fetch it again") from error
            raise

    def _without_comments(self, stream: TextIO) -> Iterator[str]:
        """Yield lines, the long ones in pieces: some files hold a whole formula in one."""
        line_ended = True
        while text := self._read(stream, _PIECE):
            self.line += line_ended
            for _ in range(20):  # Finish the number that the piece ends in.
                if text[-1].isspace():
                    break
                text += self._read(stream, 1)
            line_ended = text[-1] == "\n"
            may_comment = "c" in text and not text.lstrip().startswith("p")
            if comment := may_comment and _COMMENT.search(text):
                rest = "" if line_ended else self._read(stream, -1)
                self._keep_if_counting(text[comment.start() :] + rest)
                text, line_ended = text[: comment.start()], True
            yield text

    def _keep_if_counting(self, comment: str) -> None:
        if comment[1:].lstrip().startswith(("ind", "p", "t")):
            for pattern in (_PROJECTION, _WEIGHT, _COUNTING_TASK):
                if found := pattern.fullmatch(" ".join(comment.split())):
                    self.counting_comments.append(found.groups())

    def _read_header(self, text: str) -> None:
        header = _HEADER.fullmatch(text)
        if self.variables >= 0:
            declared = header and (int(header[1]), int(header[2]))
            if declared == (self.variables, self.clauses) and not self.literals:
                return  # Tools that add comments to a formula repeat its header.
            if text.startswith("p"):
                raise self._error("a second 'p' line; give each formula a file of its own")
            raise self._not_a_literal(text)
        if not header:
            raise self._error(
                f"expected 'p cnf VARIABLES CLAUSES' and found {text[:40]!r}; {_USE_PREPARE}"
            )
        self.variables, self.clauses = int(header[1]), int(header[2])
        if self.variables > _MAX_VARIABLE:
            raise self._error(f"more than {_MAX_VARIABLE} variables; renumber them from 1")

    def _not_a_literal(self, text: str) -> DimacsError:
        word = next((each for each in text.split() if not _LITERAL.fullmatch(each)), text)
        return self._error(f"{word[:40]!r} is not a literal; {_USE_PREPARE}")

    def _add_literals(self, text: str) -> None:
        try:
            literals = list(map(int, text.split()))
        except ValueError:
            raise self._not_a_literal(text) from None
        if literals and (largest := max(map(abs, literals))) > self.variables:
            raise self._error(
                f"variable {str(largest)[:40]} is above the {self.variables} that the 'p' line "
                "declares; correct that line"
            )
        self.literals.extend(literals)

    def _skip_closing(self, stream: TextIO) -> None:
        """SATLIB's files end with '%' and '0', which is not an empty clause."""
        for text in self._without_comments(stream):
            if text.strip() not in ("", "0"):
                raise self._error("the formula goes on after its closing '%'; remove one of them")

    def _check_complete(self) -> None:
        if self.variables < 0:
            raise self._error(f"there is no 'p cnf VARIABLES CLAUSES' line; {_USE_PREPARE}")
        if self.literals and self.literals[-1]:
            self.literals.append(0)  # The format lets the last clause go without.
        found = self.literals.count(0)
        if found != self.clauses:
            raise self._error(
                f"the 'p' line declares {self.clauses} clauses and the file has {found}; "
                "fetch the file again if it was cut off, or else correct that line"
            )
