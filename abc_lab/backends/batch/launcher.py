"""The script that a job starts with, and the runner that it hands over to.

The script holds only our own words, since Slurm reads options from it.
"""

import os
import shlex
import zipfile
from pathlib import Path

from abc_lab.runner.job import protocol

_SCRIPT = """#!{shell}
# Starts a job of abc_lab. Takes the folder of the job's files, a number and the token.
PATH=${{PATH:+$PATH:}}/usr/local/bin:/usr/bin:/bin
# HTCondor holds a job whose declared outputs are missing, which would hide the real cause.
[ "$1" = . ] && mkdir -p {outputs}
export ABC_LAB_NODE="${{SLURMD_NODENAME:-$(uname -n)}}"
abc_lab_say() {{ printf '%s\\t%s\\t%s\\n' "$1" "$ABC_LAB_NODE" "$2" >&2; }}
abc_lab_fail() {{
  abc_lab_say '{protocol.PROBLEM}' "$*"
  abc_lab_say '{protocol.ENDED}' "$$ {protocol.UNFIT}"
  exit {protocol.UNFIT}
}}
abc_lab_say '{protocol.STARTED}' $$
{setup}
usable='import sys, ctypes, zlib; sys.exit(sys.version_info < (3, 9))'
for python in ${{ABC_LAB_PYTHON:-python3 python3.14 python3.13 python3.12 python3.11 python3.10 \\
    python3.9 python}}; do
  if "$python" -I -S -c "$usable" 2>/dev/null; then
    exec "$(command -v "$python")" -I -S "$1/{protocol.RUNNER}" "$@"
  fi
done
abc_lab_fail 'There is no Python 3.9 or newer, which measures the runs. Load one in `job_setup`,' \\
  'give a container that has one, or exclude such nodes with {elsewhere} in submit_options;' \\
  'or set ABC_LAB_PYTHON to its path on the nodes, and name that variable in `environment`.'
"""
# `module` is a shell function, which a job has only if the submitter's shell exported it.
_SETUP = f"""abc_lab_here=$PWD abc_lab_arguments=("$@") abc_lab_path=$PATH
if grep -qwE 'module|ml' "$1/{protocol.SETUP}" && ! type module >/dev/null 2>&1; then
  . /etc/profile >/dev/null 2>&1
  PATH=$abc_lab_path:$PATH
fi
abc_lab_left() {{
  trap - ERR EXIT
  [ "$1" = 143 ] && exit {protocol.AGAIN}  # SIGTERM: the scheduler has ended it
  abc_lab_fail "job_setup failed with exit code $1 $2. Correct it, and submit again."
}}
trap 'abc_lab_left $? "at: $BASH_COMMAND"' ERR
trap 'abc_lab_left $? "by leaving the shell, as exit does, or set -u at an unset variable"' EXIT
trap 'exit 143' TERM
. "$abc_lab_here/${{abc_lab_arguments[0]}}/{protocol.SETUP}" >&2
trap - ERR EXIT TERM
set +eu -- "${{abc_lab_arguments[@]}}"
cd "$abc_lab_here"
"""


def write_launcher(
    inputs: Path, orders: protocol.Orders, main: str, setup: str | None, workdir: str
) -> None:
    inputs.chmod(0o700)  # The runs' variables and `job_setup` may hold secrets.
    (inputs / protocol.ORDERS).write_bytes(orders.encode())
    (inputs / orders.token).touch()  # tells a running job that the folder is still its own
    script = _SCRIPT.format(
        protocol=protocol,
        shell="/usr/bin/env bash" if setup else "/bin/sh",
        outputs=" ".join([protocol.MEASURED, *protocol.RETURNED.values()]),
        setup=_SETUP if setup else "",
        elsewhere=orders.elsewhere,
    )
    (inputs / protocol.SCRIPT).write_text(script)
    (inputs / protocol.SCRIPT).chmod(0o755)
    if setup:
        arrival = f"cd {shlex.quote(workdir)}\n" if orders.shared_filesystem else ""
        (inputs / protocol.SETUP).write_bytes(os.fsencode(f"{arrival}{setup}\ntrue\n"))
    runner = Path(protocol.__file__).parents[1]
    with zipfile.ZipFile(inputs / protocol.RUNNER, "w") as archive:
        archive.writestr("__main__.py", f"from abc_lab_runner.job.{main} import main\nmain()\n")
        for module in runner.rglob("*.py"):
            archive.writestr(f"abc_lab_runner/{module.relative_to(runner)}", module.read_bytes())
