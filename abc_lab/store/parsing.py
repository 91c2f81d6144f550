"""Reads logs back from their packed files, and parses them: on all cores if they are large.

Worker processes import it, so it loads no pandas. What a parser found is cached under its key, so
a parser that changes needs a new key.
"""

import io
import json
import os
import pickle
import re
import subprocess
import sys
import tarfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from abc_lab.errors import FolderError
from abc_lab.limits import MAX_OUTPUT_BYTES
from abc_lab.runner.streams import LEFT_OUT, OVER_THE_DEFAULT

# From stdout and stderr to anything that JSON holds. It must be picklable.
Parser = Callable[[str, str], Any]
Parsed = dict[str, str] | FolderError  # JSON, by the parser's key

_BATCH_BYTES = 8 << 20  # packed; a worker's start then costs little beside its work
_COST_OF_A_LOG, _COST_OF_A_LINE = 200, 5  # in bytes
_IMPORT_ROOT = str(Path(__file__).parents[2])
FIELDS = ["instance", "configuration", "stdout_lines"]
FIELDS += [f"{part}_{end}" for part in ("stdout", "stderr", "kept") for end in ("at", "packed")]
_GZIP = 31
_ALLOWANCE = 4 << 20  # for the mark in a shortened log, and a tar's headers


class Output(NamedTuple):
    path: str
    attempt: dict[str, Any]  # its FIELDS

    def streams(self) -> tuple[str, str]:
        stdout, stderr = self._unpacked("stdout"), self._unpacked("stderr")
        return stdout.decode(errors="replace"), stderr.decode(errors="replace")

    def files(self) -> dict[str, bytes]:
        if not (packed := self._unpacked("kept")):
            return {}
        try:
            with tarfile.open(fileobj=io.BytesIO(packed), mode="r:") as tar:
                regular = (each for each in tar if each.isreg() and not each.issparse())
                return {m.name: file.read() for m in regular if (file := tar.extractfile(m))}
        except tarfile.TarError:
            raise self._damaged("kept") from None

    def _unpacked(self, part: str) -> bytes:
        if not self.attempt.get(f"{part}_packed"):
            return b""
        unpacker = zlib.decompressobj(_GZIP)
        try:
            with open(self.path, "rb") as file:
                file.seek(self.attempt[f"{part}_at"])
                block = file.read(self.attempt[f"{part}_packed"])
            content = unpacker.decompress(block, MAX_OUTPUT_BYTES + _ALLOWANCE)
        except (OSError, ValueError, TypeError, zlib.error):
            raise self._damaged(part) from None
        if not unpacker.eof:
            raise self._damaged(part)
        return content

    def _damaged(self, part: str) -> FolderError:
        what = "set of kept files" if part == "kept" else part
        return FolderError(
            f"The {what} of {self.attempt['instance']} under {self.attempt['configuration']} is "
            f"damaged or missing in attempts/{self.path.rpartition('/')[2]}. Its measurements "
            "still count; restore that file from a copy to get the output back."
        )


def parse_all(outputs: Sequence[Output], parsers: Mapping[str, Parser]) -> Iterator[list[Parsed]]:
    """In order, a batch at a time."""
    batches: list[list[Output]] = [[]]
    size = 0
    for output in outputs:
        if size >= _BATCH_BYTES:
            batches.append([])
            size = 0
        batches[-1].append(output)
        packed = (output.attempt[f"{stream}_packed"] or 0 for stream in ("stdout", "stderr"))
        size += (
            sum(packed) + _COST_OF_A_LOG + _COST_OF_A_LINE * (output.attempt["stdout_lines"] or 0)
        )
    if len(batches) == 1:
        yield parse_batch(batches[0], parsers)
        return
    threads = ThreadPoolExecutor(_cores())
    try:
        yield from threads.map(lambda batch: _in_a_process(batch, parsers), batches)
    finally:
        threads.shutdown(cancel_futures=True)


def parse_batch(outputs: Sequence[Output], parsers: Mapping[str, Parser]) -> list[Parsed]:
    parsed: list[Parsed] = []
    for output in outputs:
        try:
            streams = output.streams()
        except FolderError as error:
            parsed.append(error)
        else:
            parsed.append({key: json.dumps(parse(*streams)) for key, parse in parsers.items()})
    return parsed


def _cores() -> int | None:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()


def _in_a_process(batch: list[Output], parsers: Mapping[str, Parser]) -> list[Parsed]:
    # multiprocessing would fork a kernel with its threads, or run a user's script a second time.
    code = f"import sys; sys.path.append(sys.argv[1]); from {__name__} import serve; serve()"
    done = subprocess.run(
        [sys.executable, "-P", "-c", code, _IMPORT_ROOT],
        input=pickle.dumps((batch, dict(parsers))),
        capture_output=True,
    )
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise FolderError(f"Reading the logs failed ({said or done.returncode}). Read again.")
    return pickle.loads(done.stdout)


def serve() -> None:
    pickle.dump(parse_batch(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)


_SECONDS = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
# clasp's summary, bare or behind the comment sign of a competition format, or as JSON.
_MODELS = re.compile(
    r"^(?:[c%] )?Models *: *(\d+)(\+?)"
    r'|^ *"Models": \{\s*"Number": (\d+),\s*"More": "(?:no|(yes))"',
    re.MULTILINE,
)
_CLINGO_TIMES = re.compile(
    rf"^(?:[c%] )?Time *: *({_SECONDS})s \(Solving: *({_SECONDS})s"
    rf'|^ *"Time": \{{\s*"Total": ({_SECONDS}),\s*"Solve": ({_SECONDS})',
    re.MULTILINE,
)
_HEX_TIMES = re.compile(rf"HEX (grounder|solver) time: *({_SECONDS}) *s")


def named_groups(pattern: re.Pattern[str], stdout: str, stderr: str) -> dict[str, str]:
    """Group by group, so that alternatives may match on different lines. stdout wins."""
    return {
        value: cell
        for stream in (stderr, stdout)
        for match in pattern.finditer(stream)
        for value, cell in match.groupdict().items()
        if cell is not None
    }


def models(stdout: str, stderr: str) -> dict[str, Any]:
    if not (matches := _MODELS.findall(stdout)):
        return {}
    number, plus, json_number, json_more = matches[-1]
    return {"answer_sets": number or json_number, "more": bool(plus or json_more)}


def grounding(stdout: str, stderr: str) -> dict[str, Any]:
    if hex_times := dict(_HEX_TIMES.findall(stderr)):
        return {"grounding": hex_times.get("grounder"), "solving": hex_times.get("solver")}
    if not (matches := _CLINGO_TIMES.findall(stdout)):
        return {}
    total, solving = (float(text) for text in matches[-1] if text)
    # clingo rounds the solving time to fewer digits, so it can exceed the total.
    return {"grounding": max(round(total - solving, 6), 0.0), "solving": solving}


def on_tails(parser: Parser, *streams: str) -> Any:
    """A parser takes the last match. One in the head of a shortened log may not be the last."""
    return parser(*(s.partition(LEFT_OUT)[2] if OVER_THE_DEFAULT in s else s for s in streams))


def is_shortened(stdout: str, stderr: str) -> bool:
    return LEFT_OUT in stdout or LEFT_OUT in stderr
