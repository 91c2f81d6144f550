"""Our own versions of the ABC scripts that users' scripts call."""

import shlex
import sys
from pathlib import Path

_HEADER = """\
# NAME Version 1.0
bmscripts=FOLDER
mydir=$(cd "$(dirname "$0")" && pwd)
req=
case ${1:-all} in
    single) all=0 instance=$2 to=$3 ;;
    *) all=1 to=${2:-300} ;;
esac
run() {
    if ((all)); then
        "$bmscripts/runinsts.sh" "$1" "$mydir/${0##*/}" "$mydir" "$to" "${5-}" "${4-}" "$req"
    else
        "$bmscripts/runconfigs.sh" "${3-}" "${2-}" "$instance" "$to" "${6-}"
    fi
}
"""

_TIME = """\
verdict=0
case $1 in
    0 | 10 | 20 | 30) printf '%s 0' "$(<"$2")" ;;
    124) printf -- '--- 1' ;;
    *) grep -q std::bad_alloc "$4" && printf '=== 1' || { printf 'FAIL x'; verdict=2; } ;;
esac
"""
_PHASES = """\
for phase in grounder solver; do
    seconds=$(sed -n "s/.*HEX $phase time: *\\([0-9.]*\\)s.*/\\1/p" "$4" | tail -n 1)
    printf ' %s 0' "${seconds:-???}"
done
"""
_LINES = """printf ' %s' "$(wc -l <"$3")"\n"""
STOCK_BUILDERS = {
    "timeoutputbuilder.sh": _TIME,
    "ansctimeoutputbuilder.sh": _TIME + _LINES,
    "gstimeoutputbuilder.sh": _TIME + _PHASES,
    "anscgstimeoutputbuilder.sh": _TIME + _PHASES + _LINES,
}


def write_script(path: Path, body: str) -> None:
    path.write_text(f"#!/usr/bin/env bash\n{body}")
    path.chmod(0o755)


def write_stand_ins(folder: Path) -> None:
    """Fill a folder with the headers, the stock output builders and the aggregation."""
    folder.mkdir(exist_ok=True)
    for name in ("run_header.sh", "dlvhex_run_header.sh"):
        header = _HEADER.replace("NAME", name).replace("FOLDER", shlex.quote(str(folder)))
        write_script(folder / name, header)
    for name, body in STOCK_BUILDERS.items():
        write_script(folder / name, f"{body}exit $verdict\n")
    python = shlex.quote(sys.executable)
    write_script(
        folder / "aggregateresults.sh",
        f'exec {python} -P -m abc_lab.report.migration.stock_aggregation "$@"\n',
    )
