"""Words an `abc-lab run` command as a line for crontab."""

import os
import shlex
import sys
from pathlib import Path

from abc_lab.automation.assignments import Assignment
from abc_lab.automation.mail.settings import FROM_VARIABLE, URL_VARIABLE, config_path, mail_settings
from abc_lab.errors import UsageError

_SCHEDULE = "0 2 * * *"
_LONGEST_COMMAND = 998  # in Vixie's cron and its heirs
_KEPT = (
    FROM_VARIABLE,
    "CONDOR_CONFIG",
    "SLURM_CONF",
    "SSL_CERT_FILE",
    "XDG_CONFIG_HOME",
    "LD_LIBRARY_PATH",
)


def print_crontab_line(assignments: list[Assignment], arguments: list[str]) -> None:
    for assignment in assignments:
        assignment.check()
    if any(assignment.recipients for assignment in assignments):
        mail_settings()
    advice = ["Add this line with `crontab -e`. It runs each night at 02:00."]
    variables = {name: os.environ[name] for name in _KEPT if os.environ.get(name)}
    if "@" in (url := os.environ.get(URL_VARIABLE, "")):
        advice.append(
            f"{URL_VARIABLE} holds a password, so the line lacks it. Put it in {config_path()}, "
            'as smtp_url = "..." under [mail].'
        )
    elif url:
        variables[URL_VARIABLE] = url
    path = os.pathsep.join(dict.fromkeys(filter(os.path.isdir, os.get_exec_path())))
    command = _command({"PATH": path, **variables}, arguments)
    if len(os.fsencode(command)) > _LONGEST_COMMAND:
        command = _command(variables, arguments)
        advice.append("Your PATH is too long for cron. Name solvers by their full paths.")
    if len(os.fsencode(command)) > _LONGEST_COMMAND or "\n" in command:
        raise UsageError(
            f"cron takes one line of at most {_LONGEST_COMMAND} bytes. Put the parameters in a "
            "YAML file, and pass it with -f."
        )
    print(f"{_SCHEDULE} {command}")
    print("\n".join(advice), file=sys.stderr)


def _command(variables: dict[str, str], arguments: list[str]) -> str:
    script = Path(sys.executable).with_name("abc-lab")
    program = [str(script)] if script.exists() else [sys.executable, "-m", "abc_lab"]
    words = [f"{name}={shlex.quote(value)}" for name, value in variables.items()]
    words.append(shlex.join([*program, "run", "--quiet", *arguments]))
    command = f"cd {shlex.quote(os.getcwd())} && {' '.join(words)}"
    # To cron, % ends the command. Crons differ on a backslash before % or another backslash, so
    # empty quotes follow each.
    return command.replace("\\", "\\''").replace("%", "\\%")
