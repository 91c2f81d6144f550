"""Words what jobs have written to their stderr: one sentence for each cause."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from abc_lab.runner.job import protocol

RESUBMIT = "cancel and submit again, which keeps what is measured"
MOST_REPORTS = 200
_REPORT_BYTES = 1 << 18


def reported(path: Path, kind: str) -> Iterator[tuple[str, str]]:
    """The host and the text of each line of that kind on a job's stderr."""
    for line in report_lines(path):
        start, host, text = [*line.split("\t", 2), "", ""][:3]
        if start == kind:
            yield host, text


def of_failures(failed: Mapping[str, tuple[int, Path]]) -> Iterator[str]:
    """Takes each job's exit code and report. A negative code is a signal's number."""
    hosts: dict[str, dict[str, None]] = {}
    unexplained: dict[int, list[str]] = {}
    for name, (code, report) in islice(failed.items(), MOST_REPORTS):
        said = list(reported(report, protocol.PROBLEM))
        for host, text in said:
            hosts.setdefault(text, {})[host] = None
        if not said:
            unexplained.setdefault(code, []).append(name)
    for text, names in islice(hosts.items(), 20):
        yield f"On {_some(names)}: {text}"
    for code, jobs in unexplained.items():
        how = f"by signal {-code}" if code < 0 else f"with exit code {code}"
        lines = [each for each in report_lines(failed[jobs[0]][1]) if each[:8] != "abc_lab "]
        last = f" ({lines[-1][:300]})" if lines else ""
        ended = jobs_that(jobs, "ended", "ended")
        yield f"{ended} {how}{last}, so runs stay pending. Submit again."


def report_lines(path: Path) -> list[str]:
    """Its end, where what matters is."""
    if path.is_symlink() or not path.is_file():  # in a stranger's folder
        return []
    try:
        with path.open("rb") as file:
            file.seek(max(path.stat().st_size - _REPORT_BYTES, 0))
            return file.read(_REPORT_BYTES).decode(errors="replace").splitlines()
    except OSError:
        return []


def jobs_that(names: Sequence[object], one: str, several: str) -> str:
    """The start of a sentence, with the verb that fits their number."""
    return f"Job {names[0]} {one}" if len(names) == 1 else f"Jobs {_some(names)} {several}"


def _some(names: Iterable[object]) -> str:
    texts = [str(name) for name in names]
    return ", ".join(texts[:3]) + (f" and {len(texts) - 3:,} more" if len(texts) > 3 else "")
