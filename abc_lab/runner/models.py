"""Checks a printed model, and its cost, against a CNF, WCNF or OPB instance.

Start at `check_model`. To call an honest solver wrong is worse than to check nothing, so all that
is not certain leaves a model unchecked: a dialect, a damaged file, a variable without a value.

The instance is never held in memory. A block at a time, each literal is replaced by a letter for
its value, and the clauses are then told apart by methods of `bytes`, which is what makes it quick.
"""

from __future__ import annotations

import importlib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import chain, repeat
from operator import itemgetter
from typing import BinaryIO, NamedTuple

_MODULE_BY_MAGIC = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zXZ": "lzma", b"]\x00\x00": "lzma"}
_BLOCK = 1 << 16
_LONGEST_LINE = 8 << 20
_LARGEST_MODEL = 512 << 20  # bytes of text
_TRUE, _FALSE, _OPEN, _END = b"tf?|"

_RESULT_LINE = re.compile(rb"\n[vo][ \t][^\n]*")
_COST = re.compile(rb"\no (-?\d+)(?![^\s])")
_BITS = re.compile(rb"\nv +([01]+)\s*")
_PIECE = re.compile(rb"(?s).{1,65536}\S*")
_DIMACS_COMMENT = re.compile(rb"\n[ \t]*c[^\n]*")
_HEADER = re.compile(rb"\s*p[ \t]+(w?cnf)[ \t]+\d+[ \t]+(\d+)(?:[ \t]+(\d+))?[ \t\r]*\n")
_SATLIB_END = re.compile(rb"\n%\s*0?\s*\Z")
_WEIGHTED = re.compile(rb"(?m)^[ \t]*(h|\d+)(?=[ \t])([-\d \t]*[ \t]0)[ \t\r]*$")
_OPB_COMMENT = re.compile(rb"\n[ \t]*\*[^\n]*")
_OPB_VARIABLE = re.compile(rb"x(-?[1-9]\d*)")
_TERMS = rb"((?:\s*[-+]?\d+(?:\s+[tf?])+)*)\s*"
_OBJECTIVE = re.compile(rb"\s*min:" + _TERMS)
_CONSTRAINT = re.compile(_TERMS + rb"(>=|<=|=)\s*([-+]?\d+)\s*")
_TRUE_TERM = re.compile(rb"([-+]?\d+)(?:\s+t)+(?!\s+[tf])")


class Checked(NamedTuple):
    """A model is true if it has no `fault`."""

    fault: str | None = None
    cost: int | None = None  # by the instance, if that has an objective


class _Uncertain(ValueError):
    pass


class ModelLines:
    """Listens to stdout, and keeps the last model with the `o` lines around it."""

    def __init__(self) -> None:
        self.text = bytearray()  # each line starts with a line break
        self.is_cut = False  # whether the output ends within a line that is kept
        self._open_line = b"\n"  # its first bytes
        self._room = _BLOCK

    def add(self, chunk: bytes, seconds: float = 0) -> None:
        if self._room > 2 * _LARGEST_MODEL:
            return
        text = self._open_line + chunk
        kept = b"".join(_RESULT_LINE.findall(text))[3 * self.is_cut :]
        self.text += kept.replace(b"\r", b"").replace(b"\t", b" ")
        self._open_line = text[text.rfind(b"\n") :][:3]
        self.is_cut = bool(_RESULT_LINE.match(self._open_line))
        if len(self.text) > self._room:
            start = self.span()[0]
            cost = self.text.rfind(b"\no ", 0, start)
            del self.text[: start if cost < 0 else cost]
            self._room = max(2 * len(self.text), _BLOCK)
            if self._room > 2 * _LARGEST_MODEL:
                self.text.clear()

    def span(self) -> tuple[int, int]:
        """Of the last model: the `v` lines since a cost, or since a line that ends in 0."""
        text = self.text
        if (last := text.rfind(b"\nv ")) < 0:
            return len(text), len(text)
        earlier = max(text.rfind(mark, 0, last + 1) for mark in (b"\no ", b" 0\n", b" 0 \n"))
        end = text.find(b"\n", last + 1)
        return text.find(b"\nv ", earlier + 1), len(text) if end < 0 else end


def check_model(
    instance: str,
    output: bytes | ModelLines,
    was_stopped: bool = False,
    between_blocks: Callable[[], None] = lambda: None,
) -> Checked | None:
    """Check the last model in a solver's stdout. None if there is none, or no telling.

    `between_blocks` is called now and then, and may raise to give up.
    """
    lines = output if isinstance(output, ModelLines) else ModelLines()
    if isinstance(output, bytes):
        lines.add(output)
    start, end = lines.span()
    if start == end or not os.path.isfile(instance):
        return None
    text = lines.text
    before = [int(each) for each in _COST.findall(text, 0, start)[-1:] if len(each) < 4000]
    after = [int(each) for each in _COST.findall(text, end)[-1:] if len(each) < 4000]
    try:
        with open_plain(instance) as file:
            blocks = _blocks(file, between_blocks)
            found = _check(os.path.basename(instance), blocks, lines, was_stopped, before + after)
    except Exception as error:
        # Besides our own doubts, each decompressor has its own errors for a damaged file.
        kinds = (ValueError, OSError, EOFError, ImportError, MemoryError)
        if isinstance(error, kinds) or type(error).__module__ in ("zlib", "_lzma"):
            return None
        raise
    if found.fault or found.cost is None or found.cost in before + after or not before + after:
        return found
    printed = (before + after)[-1]
    if was_stopped and (found.cost < printed or after):
        return None  # the limit came between a model and its cost
    return Checked(f"its model costs {found.cost}, not {printed}")


def open_plain(path: str) -> BinaryIO:
    """Open a file that may be compressed, whatever its name."""
    with open(path, "rb") as raw:
        start = raw.read(6)
    names = [name for magic, name in _MODULE_BY_MAGIC.items() if start.startswith(magic)]
    # Imported on demand: a node's Python may have been built without one of them.
    opener = importlib.import_module(names[0]).open if names else open
    return opener(path, "rb")


class _Model:
    """A letter for each literal. A negative one counts from the table's end."""

    def __init__(self, lines: ModelLines, was_stopped: bool, may_be_bits: bool) -> None:
        start, end = lines.span()
        self.contradiction = 0
        self.is_closed = lines.text.endswith((b" 0", b" 0 "), start, end)
        self._table = bytearray([_END])
        if was_stopped and lines.is_cut and end == len(lines.text):
            raise _Uncertain
        if bits := may_be_bits and _BITS.fullmatch(lines.text, start, end):
            self._table += bits[1].translate(bytes.maketrans(b"10", b"tf"))
            self._table += bits[1][::-1].translate(bytes.maketrans(b"10", b"ft"))
            return
        for piece in _PIECE.finditer(lines.text, start, end - 2 * self.is_closed):
            words = bytes(piece[0]).translate(None, b"vx")
            if b" 0" in words:  # bits, or an end in the middle
                raise _Uncertain
            self._assign(_literals(words), most=(1 << 20) + 16 * (end - start))
        if self.contradiction and not self.is_closed:
            raise _Uncertain  # these may be several models

    def letters(self, literals: list[int]) -> bytes:
        table, largest = self._table, len(self._table) // 2
        if len(literals) > 1 and -largest <= min(literals) and max(literals) <= largest:
            return bytes(itemgetter(*literals)(table))
        return bytes(table[each] if abs(each) <= largest else _OPEN for each in literals)

    def _assign(self, literals: list[int], most: int) -> None:
        table, largest = self._table, max(map(abs, literals), default=0)
        if largest > most or 0 in literals:
            raise _Uncertain
        if (size := len(table) // 2) < largest:
            table[size + 1 : size + 1] = b"??" * (largest + largest // 4 - size)
        for literal in literals:
            if table[literal] == _FALSE:
                self.contradiction = abs(literal)
            table[literal], table[-literal] = _TRUE, _FALSE


def _check(
    name: str, blocks: Iterator[bytes], lines: ModelLines, was_stopped: bool, costs: list[int]
) -> Checked:
    """Tell the format by the first line that is no comment, or else by the name."""
    first = next(blocks, b"").replace(b"\xef\xbb\xbf", b"", 1)
    blocks = chain([first], blocks)
    if ".opb" in name.lower() or first.lstrip().startswith(b"* #variable="):
        model = _Model(lines, was_stopped, may_be_bits=False)
        found = _check_opb((_OPB_COMMENT.sub(b"", block) for block in blocks), model)
    else:
        blocks = (_DIMACS_COMMENT.sub(b"", block) for block in blocks)
        first = next((block for block in blocks if block.strip()), b"")
        header = _HEADER.match(first)
        if not (header or ".wcnf" in name.lower() or first.lstrip().startswith(b"h ")):
            raise _Uncertain
        is_weighted = not header or header[1] == b"wcnf"
        model = _Model(lines, was_stopped, may_be_bits=is_weighted or bool(costs))
        if was_stopped and not (is_weighted or costs or model.is_closed):
            raise _Uncertain
        blocks = chain([first[header.end() :] if header else first], blocks)
        if is_weighted:
            clauses = _weighted_clauses(blocks, model, int(header[3] or 0) if header else 0)
        else:
            # To a MaxSAT solver, which prints costs, every clause of a CNF is soft.
            clauses = zip(repeat(1 if costs else None), _clauses(blocks, model))
        found = _check_clauses(clauses, int(header[2]) if header else None)
        if not is_weighted and found.cost == 0 and 0 not in costs:
            found = Checked()  # a local search for SAT, which printed how far it had come
    if model.contradiction:
        return Checked(f"its model makes variable {model.contradiction} both true and false")
    return found


def _blocks(file: BinaryIO, between_blocks: Callable[[], None]) -> Iterator[bytes]:
    """Whole lines, with a line break before and after."""
    while block := file.read(_BLOCK):
        between_blocks()
        rest = file.readline(_LONGEST_LINE)
        if len(rest) == _LONGEST_LINE:
            raise _Uncertain
        yield b"\n" + block + rest + b"\n"


def _literals(text: bytes) -> list[int]:
    if text.translate(None, b"-0123456789 \t\r\n"):
        raise _Uncertain  # `int` would take 1_0 too
    return list(map(int, text.split()))


def _clauses(blocks: Iterable[bytes], model: _Model) -> Iterator[bytes]:
    """The letters of each clause. It may span lines, and the last may lack its 0."""
    rest, has_ended = b"", False
    for block in blocks:
        if has_ended and block.strip():
            raise _Uncertain
        block, has_ended = _SATLIB_END.subn(b"", block)  # type: ignore[assignment]
        *whole, rest = (rest + model.letters(_literals(block))).split(b"|")
        yield from whole
    if rest:
        yield rest


def _weighted_clauses(
    blocks: Iterable[bytes], model: _Model, top: int
) -> Iterator[tuple[int | None, bytes]]:
    """A hard clause has no weight. It has `h`, or in the format before 2022 at least `top`."""
    for block in blocks:
        parts = _WEIGHTED.split(block)
        clauses = list(_clauses([b" ".join(parts[2::3])], model))
        if b"".join(parts[::3]).strip() or len(clauses) != len(parts) // 3:
            raise _Uncertain
        weights = (
            None if each == b"h" or 0 < top <= int(each) else int(each) for each in parts[1::3]
        )
        yield from zip(weights, clauses)


def _check_clauses(clauses: Iterable[tuple[int | None, bytes]], declared: int | None) -> Checked:
    number, fault, cost, is_open = 0, None, None, False
    for number, (weight, letters) in enumerate(clauses, 1):
        if weight is not None:
            cost = (cost or 0) + (0 if _TRUE in letters else weight)
        if _TRUE in letters:
            continue
        if _OPEN in letters:
            is_open = True
        elif weight is None:
            fault = fault or f"its model falsifies clause {number}"
    if declared not in (None, number) or (is_open and not fault):
        raise _Uncertain
    return Checked(fault, None if fault else cost)


def _check_opb(blocks: Iterable[bytes], model: _Model) -> Checked:
    number, fault, cost, is_open = 0, None, None, False
    for statement in _statements(blocks, model):
        is_open |= _OPEN in statement
        if not number and cost is None and _OBJECTIVE.fullmatch(statement):
            cost = sum(map(int, _TRUE_TERM.findall(statement)))
            continue
        number += 1
        if (_is_short_one_violated if len(statement) < 200 else _is_violated)(statement):
            fault = fault or f"its model violates constraint {number}"
    if is_open and not fault:
        raise _Uncertain
    return Checked(fault, None if fault else cost)


def _is_violated(statement: bytes) -> bool:
    if not (constraint := _CONSTRAINT.fullmatch(statement)):
        raise _Uncertain
    terms, relation, bound = constraint.groups()
    excess = sum(map(int, _TRUE_TERM.findall(terms))) - int(bound)
    is_off = (excess < 0 and relation != b"<=") or (excess > 0 and relation != b">=")
    return is_off and _OPEN not in terms


# Once their literals are letters, most constraints look alike.
_is_short_one_violated = lru_cache(maxsize=2048)(_is_violated)


def _statements(blocks: Iterable[bytes], model: _Model) -> Iterator[bytes]:
    """With a letter in place of each literal, as in "+3 t -2 f t >= 1"."""
    rest = b""
    for block in blocks:
        if block.translate(None, b"0123456789+-~x<>=; \t\r\nmin:") or len(rest) > _LONGEST_LINE:
            raise _Uncertain
        if b"x-" in block:
            raise _Uncertain
        parts = _OPB_VARIABLE.split(block.replace(b"~x", b"x-"))
        letters = model.letters(list(map(int, parts[1::2])))
        *whole, rest = (rest + b"%c".join(parts[::2]) % tuple(letters)).split(b";")
        yield from whole
    if rest.strip():
        raise _Uncertain
