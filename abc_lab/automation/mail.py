"""What a mail says, and the outbox in which it waits for `transport`.

Start with `send_outcomes`. It mails each piece of news once to each address, and keeps what cannot
be delivered.
"""

import os
import platform
import re
import time
from collections.abc import Container, Sequence
from contextlib import suppress
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate, make_msgid
from pathlib import Path

from abc_lab.automation.outcome import (
    EXIT_CODES,
    FINISHED,
    TEMPLATE,
    Outcome,
    Section,
    as_text,
    by_gravity,
    listing_of,
    with_sections,
)
from abc_lab.automation.summary import digest
from abc_lab.automation.transport import MailSettings, Refusal, mail_settings, read_addresses, send
from abc_lab.errors import FolderError, MailError, UsageError
from abc_lab.overview import macros
from abc_lab.store.files import Lease, Lock, Owner, replace_file
from abc_lab.store.folder import Folder
from abc_lab.wording import printable

PAUSES = (2.0, 8.0)  # seconds before each further try
# Encoded, this stays below the 10 MB at which Postfix refuses a message by default.
ATTACHMENT_BYTES = 6_000_000
_POLICY = SMTP.clone(cte_type="7bit")
_TYPES = {".tex": "x-tex", ".csv": "csv", ".html": "html"}
_LONGEST_NAME = 300
_STYLE = re.compile(r"<style>.*?</style>", re.DOTALL)


def send_outcomes(outcomes: Sequence[Outcome], recipients: Sequence[str], home: Path) -> list[str]:
    """Send one mail about the outcomes, and what was kept earlier. Return who got new mail."""
    if not recipients:
        return []
    settings = mail_settings()
    with Lease(Owner.this_process()) as lease:
        try:
            outbox = _Outbox(Folder.at(home).inside("overnight", "mail"))
            lock = Lock(outbox.home / "sending")
            while lock.take(lease.owner):
                time.sleep(0.2)
            lease.locks.append(lock)
            outbox.post(settings.sender, recipients, outcomes)
        except FolderError:
            # A full disk is when the mail matters most.
            content = _compose(settings.sender, recipients, outcomes).as_bytes()
            if refused := _send_patiently(settings, recipients, content):
                raise MailError(_undelivered(refused)) from None
            return list(recipients)
        return outbox.deliver(settings, recipients)


class _Outbox:
    """Beside a message, a `.due` file stands for each address that it has yet to reach.

    A `.told` file says that an address has been sent some news, or has it waiting. Names hold only
    digests.
    """

    def __init__(self, home: Path) -> None:
        self.home = home

    def post(self, sender: str, recipients: Sequence[str], outcomes: Sequence[Outcome]) -> None:
        keys = [outcome.keys[0] for outcome in outcomes]
        due = [to for to in recipients if not all(self._mark(k, to, "told").exists() for k in keys)]
        if not due:
            return
        news, content = digest([keys, due]), _compose(sender, due, outcomes).as_bytes()
        replace_file(self.home / f"{news}.eml", [content], private=True)
        for recipient in due:
            replace_file(self._mark(news, recipient, "due"), [])
            for key in (key for outcome in outcomes for key in outcome.keys):
                replace_file(self._mark(key, recipient, "told"), [])

    def deliver(self, settings: MailSettings, recipients: Sequence[str]) -> list[str]:
        """Only to today's recipients, so a mistyped address stops mattering once it is mended."""
        reached: list[str] = []
        refused: dict[str, Refusal] = {}
        for path in sorted(self.home.glob("*.eml"), key=lambda path: path.stat().st_mtime):
            due = [each for each in recipients if self._mark(path.stem, each, "due").exists()]
            # Whoever could not be reached a moment ago is not tried again for each kept message.
            due = [each for each in due if not (each in refused and refused[each].temporary)]
            now = _send_patiently(settings, due, path.read_bytes())
            refused |= now
            for recipient in due:
                if recipient not in now:
                    reached.append(recipient)
                    self._mark(path.stem, recipient, "due").unlink()
            if not any(self.home.glob(f"{path.stem}.*.due")):
                path.unlink(missing_ok=True)
        if refused:
            raise MailError(
                f"{_undelivered(refused)} The results are stored. The mail is kept in {self.home}, "
                "and the next run sends it."
            )
        return list(dict.fromkeys(reached))

    def _mark(self, name: str, recipient: str, state: str) -> Path:
        return self.home / f"{name}.{digest(recipient.lower())[:12]}.{state}"


def _send_patiently(
    settings: MailSettings, recipients: Sequence[str], content: bytes
) -> dict[str, Refusal]:
    refused: dict[str, Refusal] = {}
    for pause in (0, *PAUSES):
        if not recipients:
            break
        time.sleep(pause)
        refused = {each: why for each, why in refused.items() if not why.temporary}
        refused |= send(settings, recipients, content)
        recipients = [each for each, why in refused.items() if why.temporary]
    return refused


def _undelivered(refused: dict[str, Refusal]) -> str:
    reasons = dict.fromkeys(refusal.reason for refusal in refused.values())
    return f"Mail to {', '.join(refused)} was not delivered: {' '.join(reasons)}"


def send_test_mail(address: str) -> None:
    recipients = read_addresses(address, "The recipient")
    if not recipients:
        raise UsageError("Give an address for the test mail, such as me@example.org.")
    settings = mail_settings()
    text = f"Mail from abc_lab on {platform.node()} reaches you.\n"
    message = _new_message(settings.sender, recipients, "test mail", text)
    for recipient, refusal in send(settings, recipients, message.as_bytes()).items():
        raise MailError(f"The test mail to {recipient} was not delivered: {refusal.reason}")


def _new_message(sender: str, recipients: Sequence[str], subject: str, text: str) -> EmailMessage:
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


def _compose(sender: str, recipients: Sequence[str], outcomes: Sequence[Outcome]) -> EmailMessage:
    attached, subject = _attachments(outcomes), _subject(outcomes)
    outcomes = [with_sections(each, _where(each, attached)) for each in by_gravity(outcomes)]
    texts = [repr(outcomes[0])]
    if outcomes[1:]:
        texts = [listing_of(outcomes), *(as_text(f"== {e.name}", e.sections) for e in outcomes)]
    message = _new_message(sender, recipients, subject, "\n\n".join(texts) + "\n")
    page = str(macros(TEMPLATE).page(_one_line(subject), outcomes))
    # Web mail keeps a style sheet only in the head.
    styles = "".join(dict.fromkeys(_STYLE.findall(page)))
    page = _STYLE.sub("", page).replace("</head>", f"{styles}</head>", 1)
    message.add_alternative(printable(page), subtype="html")
    for path, (name, content) in attached.items():
        subtype = _TYPES[Path(path).suffix]
        message.add_attachment(content, "text", subtype, filename=name, params={"charset": "utf-8"})
    return message


def _subject(outcomes: Sequence[Outcome]) -> str:
    if len(outcomes) == 1:
        return outcomes[0].headline
    names = {word: [each.name for each in outcomes if word in each.outcomes] for word in EXIT_CODES}
    parts = [
        f"{word} ({', '.join(each[:3])}{', ...' if each[3:] else ''})"
        for word, each in names.items()
        if each and word != FINISHED
    ]
    return f"{len(outcomes)} benchmarks: {', '.join(parts) or FINISHED}"


def _attachments(outcomes: Sequence[Outcome]) -> dict[str, tuple[str, bytes]]:
    """Name and content, by path. Tables come first, so that records cannot crowd them out."""
    owners = {path: each for each in outcomes for path in each.files}
    owners |= {each.record: each for each in outcomes if each.record}
    attached, room = {}, ATTACHMENT_BYTES
    for path, outcome in owners.items():
        prefix = re.sub(r"[^\w-]+", "_", outcome.name)[:40] + "-" if outcomes[1:] else ""
        with suppress(OSError):
            if (size := os.path.getsize(path)) <= room:
                attached[path] = prefix + Path(path).name, Path(path).read_bytes()
                room -= size
    return attached


def _where(outcome: Outcome, attached: Container[str]) -> Section:
    large = [Path(p).name for p in (*outcome.files, outcome.record) if p and p not in attached]
    facts = {"Machine": platform.node(), "Folder": outcome.folder, "Record": outcome.record}
    facts["Too large to attach"] = ", ".join(large)
    return Section.saying("Where", "\n".join(f"{n}: {v}" for n, v in facts.items() if v), "end")


def _one_line(text: str) -> str:
    line = printable(" ".join(text.split()))
    half = _LONGEST_NAME // 2
    return line if len(line) <= _LONGEST_NAME else f"{line[:half]}...{line[-half:]}"
