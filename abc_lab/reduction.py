"""Shrinks the instance of a run that crashed or was wrong, while the same fault remains.

`shrink` is delta debugging (A. Zeller and R. Hildebrandt), with many removals tried at once. Each
batch of smaller instances is an experiment of its own in a scratch folder, so that the one runner
and the one judge say whether a fault remains.
"""

import bz2
import glob
import gzip
import lzma
import os
import re
import select
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from importlib.util import find_spec
from itertools import accumulate, count
from operator import or_
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from abc_lab.definition.files import read_bytes
from abc_lab.definition.instances import Instance
from abc_lab.errors import UsageError
from abc_lab.runner.shuffle import shuffle_dimacs
from abc_lab.store.files import replace_file
from abc_lab.store.folder import Folder
from abc_lab.submitting import Request
from abc_lab.wording import counted, duration, say, silenced

if TYPE_CHECKING:
    from abc_lab.result_set import Results
    from abc_lab.results.run import Run

T = TypeVar("T")
# Which of these texts keep the property.
Test = Callable[[Sequence[str]], list[bool]]
# Runs a request here, in that folder, within so many seconds.
Measure = Callable[[Request, Folder, float], "Results"]

_PACKERS: dict[str, Any] = {".gz": gzip, ".xz": lzma, ".lzma": lzma, ".bz2": bz2}
_STATUS = re.compile(r"\(\s*set-info\s+:status\s+\w+\s*\)")  # true only of the whole instance
_SECONDS_PER_BATCH = 0.5
_MOST_AT_ONCE = 48
# ddSMT starts a checker for each candidate. This one asks us, and so loads no Python.
_ASKING = '#!/bin/sh\necho "$1" > {0}/question; read code < {0}/reply; exit "$code"\n'


def reduce(
    request: Request,
    results: "Results",
    instance: str,
    configuration: str,
    measure: Measure,
    folder: Folder,
    budget: float,
) -> Path:
    """The smallest instance found, which is saved in `folder` after each gain."""
    results.run(instance, configuration)  # refuses unknown names
    runs = results.runs.query("instance == @instance")
    failing = runs[
        (runs["configuration"] == configuration) & (runs["wrong"] | (runs["status"] == "error"))
    ]
    if failing.empty:
        raise UsageError(
            f"{configuration!r} neither crashes on {instance} nor is known to be wrong there, so "
            "there is nothing to keep while shrinking. results.errors() and results.answers list "
            "the runs that fail; `verify` or a solver that prints its model settles a dispute."
        )
    run = results.run(instance, configuration, int(failing["repetition"].iloc[0]))
    witnesses = runs[(runs["checked"] == "confirmed") & (runs["configuration"] != configuration)]
    names = [configuration, *witnesses.nsmallest(int(run.wrong), "time")["configuration"]]
    say(f"Shrinking {instance}, for up to {duration(budget)}. Stopping keeps the best so far.")
    with tempfile.TemporaryDirectory(prefix="abc-lab-reduce-") as scratch, silenced():
        tester = _Tester(request, run, names, measure, Path(scratch), time.monotonic() + budget)
        text = best = tester.original()
        if not tester([text])[0]:
            raise UsageError(
                f"On a copy of {instance}, nothing shows that {configuration!r} fails in the same "
                "way. A wrong answer needs a refuted model, `verify`, or another configuration's "
                "confirmed answer: what is expected holds only for the whole instance."
            )
        places = (folder.reduced(number, tester.name) for number in count(1))
        target = next(place for place in places if not place.parent.exists())
        replace_file(target, [tester.packed(text)])
        ending = "No more can be removed"
        try:
            with closing(tester.smaller(text)) as texts:
                for best in texts:
                    replace_file(target, [tester.packed(best)])
        except (TimeoutError, KeyboardInterrupt) as stop:
            ending = "The budget is spent" if isinstance(stop, TimeoutError) else "Stopped"
    if ".smt2" in tester.name and not find_spec("ddsmt"):
        ending += " in whole lines (abc_lab's extra `smt` removes terms too)"
    before, after = (len(each.splitlines()) for each in (text, best))
    say(f"{ending}: {instance} went from {counted(before, 'line')} to {after:,}.")
    return target


@dataclass
class _Tester:
    """Tells which texts still make a configuration fail as it did in `run`."""

    request: Request
    run: "Run"
    names: list[str]  # that configuration, and one whose answers can refute it
    measure: Measure
    scratch: Path
    deadline: float

    def __post_init__(self) -> None:
        definition = self.request.definition
        self._whole = next(each for each in definition.instances if each.name == self.run.instance)
        self._path = Path(definition.settings.workdir, self._whole.argument)
        self._packer = _PACKERS.get(self._path.suffix)
        self.name = self._path.name

    def original(self) -> str:
        """What the solver got: a shuffle would change with each removal, so it is made once."""
        settings, source = self.request.definition.settings, self._path
        if not (self._whole.is_path and source.is_file()):
            raise UsageError(f"{self._whole.name} is no file. Save it as one, and benchmark that.")
        if settings.shuffle:
            source, self._packer = self.scratch / "shuffled", None
            shuffle_dimacs(str(self._path), str(source), self._seed)
            self.name = self._path.stem if self._path.suffix in _PACKERS else self.name
        return _STATUS.sub("", read_bytes(source).decode("latin-1"))

    def packed(self, text: str) -> bytes:
        return (self._packer.compress if self._packer else bytes)(text.encode("latin-1"))

    def smaller(self, text: str) -> Any:
        suffix = Path(self._path.stem if self._path.suffix in _PACKERS else self.name).suffix
        if suffix == ".smt2" and find_spec("ddsmt"):
            return _by_ddsmt(text, self, self.scratch)
        at_once = int(_SECONDS_PER_BATCH / max(self.run.wall_time or 0, 1e-3))
        return shrink(*read_lines(text, suffix), self, min(max(at_once, 1), _MOST_AT_ONCE))

    def __call__(self, texts: Sequence[str]) -> list[bool]:
        if not texts:
            return []
        if (left := self.deadline - time.monotonic()) <= 0:
            raise TimeoutError
        with tempfile.TemporaryDirectory(dir=self.scratch) as place:
            paths = [self._laid_out(text, Path(place, str(at))) for at, text in enumerate(texts)]
            results = self.measure(self._request(paths), Folder.at(f"{place}/results"), left)
            runs = (results.run(path, self.names[0]) for path in paths)
            # Many programs crash on an empty file, for a cause of its own.
            pairs = zip(texts, runs, strict=True)
            return [bool(text.strip()) and _fault(run) == _fault(self.run) for text, run in pairs]

    @property
    def _seed(self) -> int:
        return self.request.definition.settings.first_seed + self.run.repetition - 1

    def _laid_out(self, text: str, folder: Path) -> str:
        replace_file(folder / self.name, [self.packed(text)])
        for companion in glob.glob(f"{glob.escape(str(self._path))}?*"):  # such as INST.lp
            (folder / Path(companion).name).symlink_to(companion)
        return str(folder / self.name)

    def _request(self, paths: list[str]) -> Request:
        settings = self.request.definition.settings
        request = self.request.narrowed(
            [self.run.instance] * len(paths),
            {name: settings.configurations[name] for name in self.names},
            repetitions=1,
            first_seed=self._seed,
            shuffle=False,
            warmup=0,
            timeout=min(settings.timeout, 1 + 3 * max(self.run.wall_time or 0, 1)),
        )
        instances = [Instance(path, path, True) for path in paths]
        definition = replace(request.definition, instances=instances)
        return replace(request, definition=definition, expected={})


def _fault(run: "Run") -> tuple[object, ...]:
    """What must stay the same. A refusal to read an instance is another error than a crash."""
    if run.wrong or run.status != "error":
        return run.wrong, run.answer
    last_line = "".join(run.stderr.strip().splitlines()[-1:])
    return run.signal, run.exit_code, re.sub(r"\S*[/\d]\S*", "", last_line)


def _by_ddsmt(text: str, test: Test, scratch: Path) -> Iterator[str]:
    checker, source, question, reply = (
        scratch / n for n in ("ask", "in.smt2", "question", "reply")
    )
    checker.write_text(_ASKING.format(shlex.quote(str(scratch))))
    checker.chmod(0o700)
    source.write_text(text, "latin-1")
    os.mkfifo(question)
    os.mkfifo(reply)
    command = [sys.executable, "-m", "ddsmt", "--ignore-output", "--jobs", "1", "--timeout", "1e6"]
    command += [str(source), str(scratch / "out.smt2"), str(checker)]
    quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    ddsmt = subprocess.Popen(command, start_new_session=True, **quiet)
    try:
        # Both stay open, or a checker could take our closing for the reply to its own question.
        with question.open("r+b", 0) as questions, reply.open("r+b", 0) as replies:
            while ddsmt.poll() is None:
                if select.select([questions], [], [], 0.1)[0]:
                    candidate = Path(os.fsdecode(questions.readline().strip())).read_text("latin-1")
                    fails = test([candidate])[0]
                    replies.write(b"%d\n" % fails)
                    if fails and len(candidate) < len(text):
                        yield (text := candidate)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(ddsmt.pid, signal.SIGKILL)
        ddsmt.wait()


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
