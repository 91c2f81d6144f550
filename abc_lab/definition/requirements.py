"""ABC's `req` file: HTCondor submit commands, with switches of ABC's own in comments."""

import re
from dataclasses import dataclass, field

from abc_lab.definition.files import StrPath, read_text
from abc_lab.errors import FormatError


@dataclass(frozen=True)
class Requirements:
    submit_options: dict[str, str] = field(default_factory=dict)
    sequential: bool = False
    notify: list[str] = field(default_factory=list)


def read_requirements(path: StrPath) -> Requirements:
    options: dict[str, str] = {}
    notify: list[str] = []
    sequential = False
    continued = ""
    for number, raw in enumerate([*read_text(path).split("\n"), ""], start=1):
        line = raw.strip()
        if re.fullmatch(r"#*\s*sequential", line, re.IGNORECASE):
            sequential = True
        elif mail := re.fullmatch(r"#*\s*ExtendedNotification\s*=(.*)", line, re.IGNORECASE):
            notify += re.findall(r"""[^\s,;"']+""", mail[1])
        elif line.startswith("#"):
            continue
        elif line.endswith("\\"):
            continued += line[:-1]
        elif command := (continued + line).strip():
            continued = ""
            found = re.fullmatch(r"(\+?[A-Za-z_][\w.]*)\s*=\s*(.*)", command)
            if not found:
                raise FormatError(
                    f"{path}, line {number}: {command[:80]!r} is no submit command. "
                    "Write NAME = VALUE, or start the line with # to leave it out."
                )
            # HTCondor ignores the case of names, and the last value wins.
            options = {name: v for name, v in options.items() if name.lower() != found[1].lower()}
            options[found[1]] = found[2]
    return Requirements(options, sequential, list(dict.fromkeys(notify)))
