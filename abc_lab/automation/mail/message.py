"""Composes the mail about one or several reports."""

import os
import platform
import re
from collections.abc import Iterator, Sequence
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate, make_msgid
from pathlib import Path
from typing import NamedTuple

from abc_lab.automation.mail.report import Report, Section, summary_line
from abc_lab.overview import render
from abc_lab.wording import printable

# Encoded, this stays below the 10 MB at which Postfix refuses a message by default.
ATTACHMENT_BYTES = 6_000_000
_POLICY = SMTP.clone(cte_type="7bit")
_TYPES = {".tex": "x-tex", ".csv": "csv", ".html": "html"}
_LONGEST_NAME = 300
_STYLE = re.compile(r"<style>.*?</style>", re.DOTALL)
_PAGE = "automation/mail/templates/message.html"


class _Attachment(NamedTuple):
    name: str
    content: bytes


def new_message(sender: str, recipients: Sequence[str], subject: str, text: str) -> EmailMessage:
    message = EmailMessage(_POLICY)
    message["From"] = f"abc_lab <{sender}>"
    message["To"] = ", ".join(recipients)
    # The email package would decode an encoded word in a name, line breaks and all.
    message["Subject"] = f"[abc_lab] {_one_line(subject)}".replace("=?", "= ?")
    message["Date"] = formatdate(localtime=True)
    message["Message-ID"] = make_msgid(domain=sender.partition("@")[2] or "localhost")
    message["Auto-Submitted"] = "auto-generated"  # RFC 3834: no out-of-office replies
    message.set_content(printable(text))
    return message


def compose(sender: str, recipients: Sequence[str], reports: Sequence[Report]) -> EmailMessage:
    attachments, left_out = _attachments(reports)
    subject = summary_line(reports)
    parts = [(report, _sections(report, left_out)) for report in reports]
    texts = [summary_text(reports)] if len(reports) > 1 else []
    for report, sections in parts:
        texts += [f"{_underlined(report.headline, '=')}\n{report.detail}"]
        texts += [f"{_underlined(each.title, '-')}\n{each.text}" for each in sections]
    message = new_message(sender, recipients, subject, "\n\n".join(texts) + "\n")
    message.add_alternative(_page(subject, parts), subtype="html")
    for name, content in attachments:
        message.add_attachment(
            content, "text", _TYPES[Path(name).suffix], filename=name, params={"charset": "utf-8"}
        )
    return message


def summary_text(reports: Sequence[Report]) -> str:
    rows = [(_one_line(each.name), " and ".join(each.outcomes), each.detail) for each in reports]
    first, second = (max(len(row[column]) for row in rows) for column in (0, 1))
    return "\n".join(f"{name:{first}}  {what:{second}}  {detail}" for name, what, detail in rows)


def _attachments(reports: Sequence[Report]) -> tuple[list[_Attachment], set[str]]:
    attachments: list[_Attachment] = []
    left_out, room = set(), ATTACHMENT_BYTES
    for name, path in _files(reports):
        try:
            content = Path(path).read_bytes() if os.path.getsize(path) <= room else None
        except OSError:
            continue
        if content is None:
            left_out.add(path)
        else:
            attachments.append(_Attachment(name, content))
            room -= len(content)
    return attachments, left_out


def _files(reports: Sequence[Report]) -> Iterator[tuple[str, str]]:
    """The name in the mail and the path; tables first, so that records cannot crowd them out."""
    files = [(report, path) for report in reports for path in report.files]
    files += [(report, report.record) for report in reports if report.record]
    for path, report in {path: report for report, path in files}.items():
        prefix = re.sub(r"[^\w-]+", "_", report.name)[:40] + "-" if len(reports) > 1 else ""
        yield prefix + Path(path).name, path


def _sections(report: Report, left_out: set[str]) -> list[Section]:
    lines = [f"Machine: {platform.node()}"]
    if report.folder:
        lines.append(f"Folder: {report.folder}")
    if report.record:
        lines.append(f"Record: {report.record}")
    large = [Path(p).name for p in (*report.files, report.record) if p and p in left_out]
    if large:
        lines.append(f"Too large to attach: {', '.join(large)}")
    where = Section.prose("Where", "\n".join(lines))
    return [*report.alarms, *filter(None, [report.table, report.quality, report.errors]), where]


def _one_line(text: str) -> str:
    line = " ".join(printable(" ".join(text.split())).split())
    half = _LONGEST_NAME // 2
    return line if len(line) <= _LONGEST_NAME else f"{line[:half]}...{line[-half:]}"


def _underlined(title: str, character: str) -> str:
    title = _one_line(title)
    return f"{title}\n{character * min(len(title), 72)}"


def _page(subject: str, parts: list[tuple[Report, list[Section]]]) -> str:
    page = render(_PAGE, subject=_one_line(subject), parts=parts, one_line=_one_line)
    # Web mail keeps a style sheet only in the head.
    styles = "".join(dict.fromkeys(_STYLE.findall(page)))
    return printable(_STYLE.sub("", page).replace("</head>", f"{styles}</head>", 1))
