"""Sends each piece of news once to each address, and keeps what cannot be delivered.

Beside a message, a `.due` file stands for each address that it has yet to reach. A `.told` file
says that an address has been sent some news, or has it waiting. Names hold only digests.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from abc_lab.automation.mail.claims import Claims, Holding, Owner
from abc_lab.automation.mail.message import compose
from abc_lab.automation.mail.report import Report, digest
from abc_lab.automation.mail.settings import MailSettings, mail_settings
from abc_lab.automation.mail.transport import Refusal, send
from abc_lab.errors import FolderError, MailError
from abc_lab.store.files import replace_file
from abc_lab.store.folder import Folder

PAUSES = (2.0, 8.0)  # seconds before each further try


def mail_reports(reports: Sequence[Report], recipients: Sequence[str], home: Path) -> list[str]:
    """Send one mail about the reports, and what was kept earlier. Return who got new mail."""
    if not recipients:
        return []
    settings = mail_settings()
    with Holding(Owner.this_process()) as holding:
        try:
            outbox = _Outbox(Folder.at(home).inside("overnight", "mail"))
            claims = Claims(outbox.home / "sending")
            while claims.take(holding.owner):
                time.sleep(0.2)
            holding.claims.append(claims)
            outbox.post(settings.sender, recipients, reports)
        except FolderError:
            # A full disk is when the mail matters most.
            content = compose(settings.sender, recipients, reports).as_bytes()
            if refused := _send_patiently(settings, recipients, content):
                raise MailError(_undelivered(refused)) from None
            return list(recipients)
        return outbox.deliver(settings, recipients)


class _Outbox:
    def __init__(self, home: Path) -> None:
        self.home = home

    def post(self, sender: str, recipients: Sequence[str], reports: Sequence[Report]) -> None:
        due = [
            recipient
            for recipient in recipients
            if not all(self._knows(recipient, report.keys[0]) for report in reports)
        ]
        if not due:
            return
        news = digest([[report.keys[0] for report in reports], due])
        replace_file(self.home / f"{news}.eml", [compose(sender, due, reports).as_bytes()])
        for recipient in due:
            replace_file(self._mark(news, recipient, "due"), [])
            for key in (key for report in reports for key in report.keys):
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
                with suppress(OSError):
                    path.unlink()
        if refused:
            raise MailError(
                f"{_undelivered(refused)} The results are stored. The mail is kept in {self.home}, "
                "and the next run sends it."
            )
        return list(dict.fromkeys(reached))

    def _knows(self, recipient: str, key: str) -> bool:
        return self._mark(key, recipient, "told").exists()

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
