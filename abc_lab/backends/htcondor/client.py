"""Asks the pool, through a process of its own that runs `bindings`.

The bindings change os.environ on import, read their configuration once, can block for minutes,
and end the whole process on some errors. None of that may happen to a kernel.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from abc_lab.errors import BackendError

_IMPORT_ROOT = str(Path(__file__).parents[3])
_MAIN = f"import sys; sys.path.append(sys.argv[1]); from {__package__}.bindings import main; main()"


class PoolError(BackendError):
    """The pool did not answer, or refused. The text is HTCondor's own."""


def ask(
    request: str, *, cwd: Path | str = os.sep, seconds: float = 20, **arguments: Any
) -> dict[str, Any]:
    """Call the function of `bindings` that is named `request`."""
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-c", _MAIN, _IMPORT_ROOT],
            input=json.dumps([request, arguments]).encode(),
            cwd=cwd,
            capture_output=True,
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        raise PoolError(f"no answer within {seconds:g} s") from None
    try:
        answer = json.loads(done.stdout.splitlines()[-1])
    except (IndexError, ValueError):
        answer = {"error": done.stderr.decode(errors="replace")[-500:] or "the bindings crashed"}
    if "error" in answer:
        raise PoolError(" ".join(answer["error"].split()).rstrip("."))
    return answer


def survey() -> dict[str, Any]:
    """The schedd and the machines; raises within seconds if there is no pool."""
    remedy = 'To run on this machine, use backend="local". `abc-lab doctor` checks the set-up.'
    if sys.platform != "linux":
        raise BackendError("Submitting to HTCondor needs Linux. Here you can open results.")
    try:
        return ask("survey", seconds=15)
    except PoolError as error:
        raise BackendError(
            f"No HTCondor pool can be reached: {error}. Submit on the pool's access point, or set "
            f"CONDOR_CONFIG. {remedy}"
        ) from None
