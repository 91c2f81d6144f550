"""Which holds the pool mends by itself, once as its expressions and once for reading the log."""

import re

from abc_lab.runner.job.protocol import TOO_LONG

MOST_RELEASES = 3

_BY_USER = (1, 15)  # with condor_hold, or at submission
_OUT_OF_RESOURCES, _OUT_OF_DISK = 34, 104
_BY_POLICY = (3, 21, 26)  # of the job, the machine and the schedd: only their words tell why
_OVER_DURATION = (46, 47)
_WORDS = {"memory": "memory", "disk": "disk", "duration": TOO_LONG}

# Each of the two can be too high: HTCondor may count one hold several times, and a start may
# also end in an eviction.
_COUNT = (
    "min({(NumHolds ?: 0) - (NumHoldsByReason.UserRequest ?: 0), "
    "(NumShadowStarts ?: 0) - (NumJobCompletions ?: 0) + (NumHoldsByReason.JobPolicy ?: 0)})"
)


def shortage(code: int, subcode: int, reason: str) -> str | None:
    """Memory, disk or duration, if the job was held for one of them."""
    if code == _OUT_OF_RESOURCES:
        # Before 24.0.12 there is no subcode.
        disk = subcode == _OUT_OF_DISK or (not subcode and "disk" in reason.lower())
        return "disk" if disk else "memory"
    if code in _OVER_DURATION:
        return "duration"
    named = (kind for kind, words in _WORDS.items() if re.search(words, reason, re.IGNORECASE))
    return next(named, None) if code in _BY_POLICY else None


def is_by_user(code: int) -> bool:
    return code in _BY_USER


def held_for(kind: str, prefix: str = "") -> str:
    """`shortage` as an expression. With the prefix Last it speaks of the hold before a release."""
    code, subcode, reason = (f"{prefix}HoldReason{part}" for part in ("Code", "SubCode", ""))
    named = f'regexp("disk", {reason} ?: "", "i")'
    disk = f"({subcode} =?= {_OUT_OF_DISK} || ({subcode} ?: 0) == 0 && {named})"
    by_code = {
        "memory": f"{code} =?= {_OUT_OF_RESOURCES} && !{disk}",
        "disk": f"{code} =?= {_OUT_OF_RESOURCES} && {disk}",
        "duration": _among(code, _OVER_DURATION),
    }
    by_words = f'({_among(code, _BY_POLICY)}) && regexp("{_WORDS[kind]}", {reason} ?: "", "i")'
    return f"(({by_code[kind]}) || ({by_words}))"


def release_expression() -> str:
    return f"{_COUNT} <= {MOST_RELEASES} && ({' || '.join(map(held_for, _WORDS))})"


def growing(kind: str, amount: object) -> str:
    """A request that doubles with each hold for want of it."""
    doublings = f"min({{{_COUNT}, {MOST_RELEASES}}})"
    return f"ifThenElse({held_for(kind, 'Last')}, {amount} * pow(2, {doublings}), {amount})"


def _among(attribute: str, codes: tuple[int, ...]) -> str:
    return " || ".join(f"{attribute} =?= {code}" for code in codes)
