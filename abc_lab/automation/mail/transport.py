"""Hands a message to an SMTP server or to sendmail."""

import base64
import platform
import smtplib
import ssl
import subprocess
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from abc_lab.automation.mail.message import new_message
from abc_lab.automation.mail.settings import MailSettings, Server, mail_settings, read_addresses
from abc_lab.errors import MailError, UsageError

_TIMEOUT_SECONDS = 60
# RFC 5321, 4.5.3.2.6: a server may take this long to accept a message, and has it meanwhile.
ACCEPTANCE_SECONDS = 600


class Refusal(NamedTuple):
    reason: str
    temporary: bool  # whether trying again in a moment may help


class _Unconfirmed(Exception):
    """Trying again at once would deliver a copy each time."""


class _Connection(smtplib.SMTP):
    def data(self, msg: Any) -> tuple[int, bytes]:
        if self.sock:
            self.sock.settimeout(ACCEPTANCE_SECONDS)
        try:
            return super().data(msg)
        except smtplib.SMTPServerDisconnected as error:
            raise _Unconfirmed from error
        finally:
            if self.sock:
                self.sock.settimeout(_TIMEOUT_SECONDS)


class _SecureConnection(_Connection, smtplib.SMTP_SSL):
    pass


def describe_transport() -> str:
    """How mail would be sent, without the password. Raises MailError if it is not set up."""
    settings = mail_settings()
    return f"{settings.route}, from {settings.sender}"


def send_test_mail(address: str) -> None:
    recipients = read_addresses(address, "The recipient")
    if not recipients:
        raise UsageError("Give an address for the test mail, such as me@example.org.")
    settings = mail_settings()
    text = f"Mail from abc_lab on {platform.node()} reaches you.\n"
    message = new_message(settings.sender, recipients, "test mail", text)
    for recipient, refusal in send(settings, recipients, message.as_bytes()).items():
        raise MailError(f"The test mail to {recipient} was not delivered: {refusal.reason}")


def send(settings: MailSettings, recipients: Sequence[str], content: bytes) -> dict[str, Refusal]:
    """Try once, and return the recipients for whom the message was not taken."""
    route = settings.route
    if isinstance(route, Path):
        refusal = _by_sendmail(route, settings.sender, recipients, content)
        return dict.fromkeys(recipients, refusal) if refusal else {}
    try:
        refused = _by_smtp(route, settings.sender, recipients, content)
    except smtplib.SMTPRecipientsRefused as error:
        # A 421 ends the dialogue before the remaining recipients are named.
        unasked = (421, b"closed the connection")
        refused = {each: error.recipients.get(each, unasked) for each in recipients}
    except _Unconfirmed:
        reason = f"{route} got the message but did not confirm it, so it may have arrived."
        return dict.fromkeys(recipients, Refusal(reason, False))
    except OSError as error:
        return dict.fromkeys(recipients, _explain(route, error))
    return {recipient: _reply(route, *reply) for recipient, reply in refused.items()}


def _by_smtp(
    server: Server, sender: str, recipients: Sequence[str], content: bytes
) -> dict[str, tuple[int, bytes]]:
    # smtplib's own default context verifies nothing.
    context = ssl.create_default_context() if server.scheme != "smtp" else None
    connection = (
        _SecureConnection(server.host, server.port, timeout=_TIMEOUT_SECONDS, context=context)
        if server.scheme == "smtps"
        else _Connection(server.host, server.port, timeout=_TIMEOUT_SECONDS)
    )
    with closing(connection):
        if server.scheme == "smtp+starttls":
            connection.starttls(context=context)
        if server.user and server.password:
            _log_in(connection, server.user, server.password)
        refused = connection.sendmail(sender, recipients, content)
        with suppress(OSError):  # The message is taken, and must not be sent twice.
            connection.quit()
    return refused


def _log_in(connection: smtplib.SMTP, user: str, password: str) -> None:
    if (user + password).isascii():
        connection.login(user, password)
        return
    # RFC 4616 has UTF-8 here, which smtplib cannot encode.
    connection.ehlo_or_helo_if_needed()
    login = base64.b64encode(f"\0{user}\0{password}".encode()).decode()
    code, text = connection.docmd("AUTH", f"PLAIN {login}")
    if code != 235:
        raise smtplib.SMTPAuthenticationError(code, text)


def _explain(server: Server, error: OSError) -> Refusal:
    if isinstance(error, smtplib.SMTPAuthenticationError):
        reason = f"{server} refused the login ({error.smtp_code}). Check the user and the password."
        return Refusal(reason, error.smtp_code < 500)
    if isinstance(error, smtplib.SMTPResponseException):
        return _reply(server, error.smtp_code, error.smtp_error)
    if isinstance(error, ssl.SSLCertVerificationError):
        return Refusal(
            f"The certificate of {server} is not trusted: {error.verify_message.rstrip('.')}. "
            "Check the host name, or name your site's authority in SSL_CERT_FILE.",
            False,
        )
    lasting = isinstance(error, smtplib.SMTPNotSupportedError | ssl.SSLError)
    said = str(error.strerror or error).rstrip(".")
    return Refusal(f"{server}: {said}. Check the scheme, the host and the port.", not lasting)


def _reply(server: Server, code: int, text: bytes | str) -> Refusal:
    said = text.decode(errors="replace") if isinstance(text, bytes) else text
    return Refusal(f"{server} answered {code} {said.rstrip('.')}.", code < 500)


def _by_sendmail(
    program: Path, sender: str, recipients: Sequence[str], content: bytes
) -> Refusal | None:
    command = [str(program), "-i", "-f", sender, "--", *recipients]
    try:
        done = subprocess.run(
            command,
            input=content.replace(b"\r\n", b"\n"),
            capture_output=True,
            timeout=ACCEPTANCE_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return Refusal(f"{program} failed: {error}.", False)
    if not done.returncode:
        return None
    said = done.stderr.decode(errors="replace").strip()[-500:]
    temporary = done.returncode == 75  # EX_TEMPFAIL
    return Refusal(f"{program} ended with exit code {done.returncode}. {said}".strip(), temporary)
