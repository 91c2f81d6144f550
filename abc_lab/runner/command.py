"""Puts an instance and a seed into a compiled command."""

from __future__ import annotations

import re
import shlex
from typing import NamedTuple

# A compiled command marks each placeholder as NUL, name, NUL, which no real command can hold.
_MARK = re.compile("\0([A-Z]+)\0")
_PLAIN = re.compile(r"[A-Za-z0-9_./+-]+")


class Command(NamedTuple):
    words: list[str] | None  # the argument list, if the command needs no shell
    text: str  # shell text, for values that mean nothing to the shell
    quoted: str  # shell text that reads each value from a variable, ABC_INST for one

    def arguments(self, values: dict[str, str]) -> list[str]:
        return [fill(word, values) if "\0" in word else word for word in self.words or ()]

    def script(self, values: dict[str, str]) -> str:
        """The command as bash takes it, and as a user can paste it."""
        if self.words is not None:
            return shlex.join(self.arguments(values))
        used = {name: value for name, value in values.items() if f"\0{name}\0" in self.text}
        if all(_PLAIN.fullmatch(value) for value in used.values()):
            return fill(self.text, used)
        # Bash never reads a variable's value as code, wherever the reference stands.
        settings = "".join(f"ABC_{name}={shlex.quote(value)}; " for name, value in used.items())
        return settings + self.quoted


def fill(marked: str, values: dict[str, str]) -> str:
    return _MARK.sub(lambda mark: values[mark[1]], marked)
