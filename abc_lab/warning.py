"""Warnings that point at the user's line, however deep within the package they arise."""

import inspect
import traceback
import warnings

from abc_lab.errors import AbcLabWarning

_NOT_THE_USERS = ("abc_lab", "functools", "contextlib")


def warn(message: str) -> None:
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    packages = (frame.f_globals.get("__name__", "").partition(".")[0] for frame in frames)
    level = next((at for at, name in enumerate(packages, 1) if name not in _NOT_THE_USERS), 1)
    warnings.warn(message, AbcLabWarning, stacklevel=level)
