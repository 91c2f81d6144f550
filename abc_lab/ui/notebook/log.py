"""Shows one run: its facts, its command, what it printed and the files that were kept."""

import re
import warnings

from abc_lab.errors import AbcLabWarning, FolderError, UsageError
from abc_lab.overview import render
from abc_lab.results.run import Run
from abc_lab.ui.notebook.live import COLOURS

_SHOWN_AT_EACH_END = 30_000  # characters of a stream, and of all kept files together
_MOST_FILES = 50
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")


def judged(status: str, solved: bool, wrong: bool) -> tuple[str, str]:
    """What a run counts as, and the colour of that."""
    if wrong:
        return "wrong answer", COLOURS["wrong"]
    if status == "ok":
        return ("solved", COLOURS["ok"]) if solved else ("unsolved", COLOURS["unsolved"])
    return status, COLOURS[status]


def log_html(run: Run) -> str:
    # An output builder's run has no command.
    given = {"command": vars(run).get("command"), "verify": vars(run).get("verify_output")}
    streams = {name: text for name, text in given.items() if text}
    remarks, files, costs = _remarks(run), {}, None
    try:
        if run.status != "pending":
            streams |= {"stdout": run.stdout, "stderr": run.stderr}
            files, costs = run.files, _costs(run)
    except FolderError as error:
        remarks.append(str(error))
    except UsageError:
        remarks.append("These results were read from a file that holds no output.")
    if vars(run).get("disturbed"):
        remarks.append("This run was disturbed, so its time may be too high.")
    if len(files) > _MOST_FILES:
        remarks.append(f"Of {len(files):,} kept files, the first {_MOST_FILES} are shown.")
    outcome, colour = judged(run.status, run.solved, run.wrong)
    return render(
        "ui/notebook/log.html",
        run=run,
        outcome=outcome,
        colour=colour,
        facts=_facts(run),
        remarks=remarks,
        streams={name: _readable(text, f".{name}") for name, text in streams.items()},
        costs=costs,
        files=_files(dict(list(files.items())[:_MOST_FILES])),
    )


def _facts(run: Run) -> dict[str, object]:
    def amount(value: float | None, form: str) -> str | None:
        return None if value is None else form.format(value)

    return {
        "reason": vars(run).get("reason"),
        "answer": run.answer,
        "cost": run.objective,
        "charged": None if run.solved else amount(run.time, "{:,g} s"),
        "wall time": amount(run.wall_time, "{:,.3f} s"),
        "CPU time": amount(run.cpu_time, "{:,.3f} s"),
        "memory": amount(run.memory, "{:,.1f} MiB"),
        "exit code": run.exit_code,
        "signal": run.signal,
        "host": run.host,
    }


def _remarks(run: Run) -> list[str]:
    if run.status == "pending":
        return ["This run has not been made yet."]
    if run.cut:
        return ["This run went on past the lower limit, so it counts as stopped there."]
    if run.status == "ok" and not (run.solved or run.wrong):
        why = {None: "gave no answer", "unknown": "gave up", "sat": "proved no optimum"}
        return [f"This run ended by itself, but {why.get(run.answer, 'solved nothing')}."]
    return []


def _costs(run: Run) -> dict[str, object] | None:
    with warnings.catch_warnings(action="ignore", category=AbcLabWarning):  # of absent times
        points = run.trajectory
    text = "\n".join(f"{seconds:10.3f} s  {cost}" for seconds, cost in points)
    return {"count": len(points), "text": _readable(text, ".trajectory")} if points else None


def _files(files: dict[str, bytes]) -> list[tuple[str, int, str]]:
    def shown(data: bytes) -> str:
        if b"\0" in data:
            return "This is no text. The run's .files has its bytes."
        return _readable(data.decode(errors="replace"), ".files", _SHOWN_AT_EACH_END // len(files))

    return [(name, len(data), shown(data)) for name, data in files.items()]


def _readable(text: str, attribute: str, at_each_end: int = _SHOWN_AT_EACH_END) -> str:
    if (hidden := len(text) - 2 * at_each_end) > 0:
        gap = f"\n[{hidden:,} characters are not shown here; the run's {attribute} has them]\n"
        text = text[:at_each_end] + gap + text[-at_each_end:]
    return _COLOUR_CODE.sub("", text).replace("\r\n", "\n").replace("\r", "\n").rstrip()
