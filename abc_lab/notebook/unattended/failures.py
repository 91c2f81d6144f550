"""Words the error that stopped a notebook."""

import traceback
from typing import NamedTuple

from abc_lab.errors import AbcLabError, UsageError


class Failure(NamedTuple):
    message: str
    bad_usage: bool = False


def describe_failure(error: BaseException) -> Failure:
    if isinstance(error, AbcLabError):
        return Failure(str(error), isinstance(error, UsageError))
    what = traceback.format_exception_only(error)
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.endswith(("interactiveshell.py", "compilerop.py"))
    ]
    where = "".join([*traceback.format_list(frames[-8:]), *what[:-1]])
    return Failure(f"A cell failed with {what[-1].strip()[:4000]}\n{where}".rstrip())
