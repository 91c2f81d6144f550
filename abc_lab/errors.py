"""The errors and warnings that users meet. Each message names the cause and the remedy."""

import inspect
import traceback
import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from abc_lab.runner.redaction import redact
from abc_lab.wording import unwarned


class AbcLabError(Exception):
    """Something failed that the user can mend; the command line exits 1."""

    def __str__(self) -> str:
        return redact(super().__str__())

    def _render_traceback_(self) -> list[str]:
        # IPython's hook: in a notebook the message helps, and our stack would bury it.
        return [f"{type(self).__name__}: {self}"]


class UsageError(AbcLabError, ValueError):
    """An argument is wrong; the command line exits 2."""


class DefinitionError(UsageError):
    """A benchmark cannot run as it is defined."""


class FormatError(UsageError):
    """An input file cannot be read, or could be read in two ways."""


class FolderError(AbcLabError):
    """An experiment folder is missing, damaged, too new or not writable."""


class BackendError(AbcLabError):
    """Runs cannot be started, or cannot go on."""


class SetupError(BackendError):
    """The `setup` command failed."""


class BuilderError(AbcLabError):
    """An output builder or an aggregation failed."""


class MailError(AbcLabError):
    """Mail is not set up, or cannot be delivered."""


class AbcLabWarning(UserWarning):
    """The work goes on, but its numbers may not mean what the user expects."""


class MachineWarning(AbcLabWarning):
    """Of use only before the runs. Their results tell whether it came true."""


def warn(message: str, kind: type[AbcLabWarning] = AbcLabWarning) -> None:
    """The one way to warn. It points at the user's line, however deep within the package."""
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    packages = (frame.f_globals.get("__name__", "").partition(".")[0] for frame in frames)
    ours = ("abc_lab", "functools", "contextlib")
    level = next((at for at, name in enumerate(packages, 1) if name not in ours), 1)
    if not unwarned.get():
        warnings.warn(redact(message), kind, stacklevel=level)


def unknown_name(kind: str, name: object, valid: Iterable[object]) -> str:
    """Word the message for a name that is not among the valid ones."""
    names = [str(each) for each in valid]
    close = get_close_matches(str(name), names, n=1)
    guess = f" Did you mean {close[0]!r}?" if close else ""
    listed = ", ".join(names[:40]) + (", ..." if len(names) > 40 else "")
    return f"Unknown {kind} {name!r}.{guess} Valid: {listed}."


def show_warnings_plainly() -> None:
    """Print our warnings each time and without a line of our source, which helps no user."""
    usual = warnings.formatwarning

    def plain(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> str:
        if issubclass(category, AbcLabWarning):
            return f"Warning: {message}\n"
        return usual(message, category, *place, **more)

    warnings.formatwarning = plain
    warnings.filterwarnings("always", category=AbcLabWarning, append=True)
