"""What `abc-lab run` prints: tables on stdout, all else on stderr."""

import sys
from contextlib import suppress

from abc_lab.automation.mail.message import summary_text
from abc_lab.automation.mail.report import Report
from abc_lab.outcome import FINISHED
from abc_lab.wording import printable


def write(text: str, *, error: bool = False, end: str = "\n") -> None:
    with suppress(OSError):  # The terminal may have gone.
        print(printable(text), file=sys.stderr if error else sys.stdout, end=end, flush=True)


def print_reports(reports: list[Report], *, quiet: bool) -> None:
    several = len(reports) > 1
    for report in reports:
        if report.whole_table and not quiet:
            write(report.whole_table, end="\n\n" if several else "\n")
        if report.exit_code or not quiet:
            _print_outcome(report, named=several, quiet=quiet)
    if several and not quiet:
        write(summary_text(reports))


def _print_outcome(report: Report, *, named: bool, quiet: bool) -> None:
    # Unless quiet, the warnings were printed as they came.
    sections = [each for each in report.alarms if quiet or each.kind != "warnings"]
    if sections and sections[0].kind == "failure":
        lines = [f"abc-lab: {f'{report.name}: ' if named else ''}{sections.pop(0).text}"]
    elif report.outcome == FINISHED:  # which the progress has said
        lines = []
    else:
        lines = [f"{report.headline} ({report.detail})"]
    lines += [each.text for each in (*sections, report.errors) if each]
    if report.record:
        lines.append(f"The record is {report.record}")
    write("\n".join(lines), error=True)
