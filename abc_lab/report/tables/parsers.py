"""What the output builders look for in a log. Worker processes import it, so it loads no pandas.

What a parser found is cached under its key, so a parser that changes needs a new key.
"""

import re
from typing import Any

from abc_lab.runner.streams import LEFT_OUT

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


def is_shortened(stdout: str, stderr: str) -> bool:
    return LEFT_OUT in stdout or LEFT_OUT in stderr
