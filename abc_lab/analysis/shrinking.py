"""Makes an instance smaller, for as long as it keeps a property. It runs nothing itself.

This is delta debugging (A. Zeller and R. Hildebrandt), with many removals tried at once.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from operator import or_
from typing import TypeVar

T = TypeVar("T")
# Which of these texts keep the property.
Test = Callable[[Sequence[str]], list[bool]]

_HEADER = re.compile(r"^p\s+(w?cnf)\s+(\d+)\s+\d+(.*)\n?", re.M)
_OPB_HEADER = re.compile(r"(#constraint=\s*)\d+")
_OPB_TERM = re.compile(r"[+-]?\s*\d+(?:\s+~?[a-zA-Z]\w*)+")
_OPB_LINE = re.compile(rf"((?:min:|max:|\[\d+\])?)\s*((?:{_OPB_TERM.pattern}\s*)+)([<>=].*;|;)\s*")


@dataclass(frozen=True)
class InputLine:
    """A constraint, whose literals or terms can go one by one; or any other line, with none."""

    start: str
    terms: tuple[str, ...] = ()
    end: str = ""

    def __str__(self) -> str:
        return " ".join(filter(None, (self.start, *self.terms, self.end))) + "\n"


Writer = Callable[[list[InputLine]], str]


def read_lines(text: str, suffix: str) -> tuple[list[InputLine], Writer]:
    """The parts that can be removed, and what makes a well-formed text of those that remain."""
    header = _HEADER.search(text)
    if header or suffix == ".wcnf":
        return _read_dimacs(text, header)
    if suffix in (".opb", ".wbo"):
        return _read_opb(text)
    return [InputLine(line) for line in text.removesuffix("\n").split("\n")], _joined


def shrink(lines: list[InputLine], write: Writer, test: Test, at_once: int) -> Iterator[str]:
    """Ever smaller texts that pass, until no single line or term can go."""
    earlier = None
    while lines != earlier:
        earlier = lines
        for places, without in ((_all_lines, _without_lines), (_all_terms, _without_terms)):
            for power in reversed(range(len(places(lines)).bit_length())):
                # From the end, so that a removal moves none of the places still to be tried.
                chunks = _parts(places(lines)[::-1], 2**power)
                for batch in _parts(chunks, at_once):
                    passed = test([write(without(lines, set(each))) for each in batch])
                    idle = [set(each) for each, passes in zip(batch, passed, strict=True) if passes]
                    # Each can go alone. Together, the first few often can.
                    smaller = [without(lines, gone) for gone in accumulate(idle, or_)]
                    if smaller:
                        together = [True, *test([write(each) for each in smaller[1:]])]
                        lines = smaller[max(at for at, passes in enumerate(together) if passes)]
                        yield write(lines)


Place = tuple[int, int]  # a line, and one of its terms


def _all_lines(lines: list[InputLine]) -> list[Place]:
    return [(at, 0) for at in range(len(lines))]


def _without_lines(lines: list[InputLine], gone: set[Place]) -> list[InputLine]:
    return [line for at, line in enumerate(lines) if (at, 0) not in gone]


def _all_terms(lines: list[InputLine]) -> list[Place]:
    return [(at, term) for at, line in enumerate(lines) for term in range(len(line.terms))]


def _without_terms(lines: list[InputLine], gone: set[Place]) -> list[InputLine]:
    """A constraint keeps one term, since solvers read an empty one in different ways."""
    kept = (
        [t for n, t in enumerate(line.terms) if (at, n) not in gone]
        for at, line in enumerate(lines)
    )
    return [
        replace(line, terms=tuple(terms) or line.terms[:1])
        for line, terms in zip(lines, kept, strict=True)
    ]


def _parts(items: list[T], size: int) -> list[list[T]]:
    return [items[at : at + size] for at in range(0, len(items), size)]


def _joined(lines: list[InputLine]) -> str:
    return "".join(map(str, lines))


def _read_dimacs(text: str, header: re.Match[str] | None) -> tuple[list[InputLine], Writer]:
    rows = _HEADER.sub("", text).partition("\n%")[0].splitlines()  # SATLIB's files end with %
    lines = [InputLine(row) for row in rows if row.startswith("c")]  # "c p show" is no mere comment
    weighted, clause = not header or header[1] == "wcnf", list[str]()
    for word in (word for row in rows if not row.startswith("c") for word in row.split()):
        if word != "0" or (weighted and not clause):
            clause.append(word)
        else:
            lines.append(InputLine(clause.pop(0) if weighted else "", tuple(clause), "0"))
            clause = []

    def write(kept: list[InputLine]) -> str:
        count = sum(bool(line.end) for line in kept)
        return (f"p {header[1]} {header[2]} {count}{header[3]}\n" if header else "") + _joined(kept)

    return lines, write


def _read_opb(text: str) -> tuple[list[InputLine], Writer]:
    rows = text.splitlines()
    header = rows.pop(0) + "\n" if rows and _OPB_HEADER.search(rows[0]) else ""
    lines = [
        InputLine(found[1], tuple(_OPB_TERM.findall(found[2])), found[3])
        if (found := _OPB_LINE.fullmatch(row))
        else InputLine(row)
        for row in rows
    ]

    def write(kept: list[InputLine]) -> str:
        count = sum("=" in line.end for line in kept)
        return _OPB_HEADER.sub(rf"\g<1>{count}", header) + _joined(kept)

    return lines, write
