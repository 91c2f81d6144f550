"""Our own versions of the ABC scripts that users' scripts call.

Run as a program, this is `aggregateresults.sh TIMEOUT START LENGTH MEANS SUMS MAXIMA MINIMA`.
"""

import re
import shlex
import sys
from collections.abc import Callable, Sequence
from decimal import Decimal
from pathlib import Path, PurePosixPath

from abc_lab.errors import FormatError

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
        f'exec {python} -P -m abc_lab.report.tables.abc_stand_ins "$@"\n',
    )


Function = Callable[[list[Decimal]], Decimal]


def _sum(values: list[Decimal]) -> Decimal:
    return sum(values, Decimal(0))


def _mean(values: list[Decimal]) -> Decimal:
    return _sum(values) / len(values)


def aggregate(text: str, arguments: Sequence[str]) -> str:
    """Per-instance results to the table. Digits are kept: rounding is left to whoever shows it."""
    if len(arguments) > 7:
        raise FormatError("It takes TIMEOUT START LENGTH MEANS SUMS MAXIMA MINIMA, and no more.")
    timeout, start, length = [*arguments, "", "", ""][:3]
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    output = [line for line in lines if line.startswith("#")]
    rows = [line.split() for line in lines if not line.startswith("#")]
    if failed := sum("FAIL" in row[1:] for row in rows):
        output.append(f"# Warning: {failed} of the instances have a failed run and are left out.")
        rows = [row for row in rows if "FAIL" not in row[1:]]
    if len({len(row) for row in rows}) > 1:
        raise FormatError("The rows differ in length. Give each the same number of cells.")
    if unknown := sum(row.count("???") for row in rows):
        output.append(f"# Warning: {unknown} of the values are unknown and are left out.")
    groups: dict[str, list[list[str]]] = {}
    for row in rows:
        groups.setdefault(_size(row[0], start, length), []).append(row[1:])
    functions = _functions(arguments[3:], len(rows[0])) if rows else []
    for size in sorted(groups, key=lambda size: int(size) if size.isdecimal() else float("inf")):
        cells = [size]
        for function, column in zip(functions, zip(*groups[size], strict=True), strict=True):
            values = [_number(cell, timeout or "300") for cell in column if cell != "???"]
            cells.append(f"{function(values):f}" if values else "???")
        output.append(" ".join(cells))
    return "\n".join(output) + "\n"


def _size(instance: str, start: str, length: str) -> str:
    if not re.fullmatch("[0-9]* [0-9]*", f"{start} {length}") or (start and not length):
        raise FormatError(f"START and LENGTH are {start!r} and {length!r}. Give two numbers.")
    if start and int(length):
        size = instance[int(start) : int(start) + int(length)]
        if not size:
            raise FormatError(f"The name {instance} has no position {start}. Correct START.")
    else:
        found = re.search("[0-9]+", PurePosixPath(instance).name) or re.search("[0-9]+", instance)
        size = found.group() if found else instance
    return str(int(size)) if size.isdecimal() else size


def _functions(lists: Sequence[str], width: int) -> list[Function]:
    """The function of each column from the second on."""
    columns = range(2, width + 1)
    if not lists:
        return [_mean if column % 2 else _sum for column in columns]
    functions: tuple[Function, ...] = (_mean, _sum, max, min)
    chosen: dict[int, Function] = {}
    for function, listed in zip(functions, lists, strict=False):
        for part in filter(None, "".join(listed.split()).split(",")):
            found = re.fullmatch("([0-9]{1,6})(?::([0-9]{1,6}))?", part)
            if not found or int(found[2] or found[1]) > width:
                raise FormatError(f"{part!r} is no column. Give numbers from 1 to {width}.")
            for column in range(max(int(found[1]), 2), int(found[2] or found[1]) + 1):
                if chosen.setdefault(column, function) is not function:
                    raise FormatError(f"Column {column} is in two lists. Name it in one.")
    if missing := [str(column) for column in columns if column not in chosen]:
        raise FormatError(
            f"No function is given for column {', '.join(missing)}. Name each column from 2 to "
            f"{width} under MEANS, SUMS, MAXIMA or MINIMA."
        )
    return [chosen[column] for column in columns]


def _number(cell: str, timeout: str) -> Decimal:
    text = timeout if cell in ("---", "===") else cell
    if not re.fullmatch(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,3})?", text):
        raise FormatError(f"{text!r} is not a number. Have the output builder print numbers.")
    return Decimal(text)


if __name__ == "__main__":
    try:
        sys.stdout.write(aggregate(sys.stdin.read(), sys.argv[1:]))
    except FormatError as error:
        sys.exit(f"aggregateresults.sh: {error}")
