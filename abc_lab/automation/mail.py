"""Mail: who gets it, how it leaves, and what it says.

Start with `send_outcomes`. It mails each piece of news once to each address, and keeps what cannot
be delivered.
"""

import base64
import getpass
import os
import platform
import re
import shutil
import smtplib
import socket
import ssl
import subprocess
import time
import tomllib
from collections.abc import Container, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate, getaddresses, make_msgid
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast
from urllib.parse import unquote, urlsplit

from platformdirs import user_config_path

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
from abc_lab.definition.values import is_unset, structured
from abc_lab.errors import DefinitionError, FolderError, MailError, UsageError, unknown_name
from abc_lab.overview import macros
from abc_lab.store.files import Lease, Lock, Owner, replace_file
from abc_lab.store.folder import Folder
from abc_lab.store.packing import NO_ADDRESS
from abc_lab.wording import printable

# Addresses

# RFC 5322's dot-atom, then an optional domain: sendmail also delivers to a bare user name.
_ATOM = r"[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+"
# To sendmail a leading -, / or | means an option, a file or a program.
_ADDRESS = re.compile(rf"(?![-/|]){_ATOM}(\.{_ATOM})*(@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*)?")
_SEPARATED = re.compile(r'(?:"[^"]*"|[^,;"])+')


def recipients_of(parameters: Mapping[str, Any]) -> list[str]:
    """`notify`; if that is unset, the addresses in an ABC req file."""
    notify, options = parameters.get("notify"), parameters.get("submit_options")
    if is_unset(notify) and isinstance(options, str | os.PathLike):
        path = os.path.expanduser(options)
        if os.path.isfile(path):
            from abc_lab.backends.htcondor.description import read_requirements

            return read_addresses(read_requirements(path).notify, f"ExtendedNotification in {path}")
    return read_addresses(notify)


def read_addresses(value: Any, name: str = "notify") -> list[str]:
    """The bare addresses in a list, or in a text with commas, semicolons or spaces."""
    value = structured(value)
    if is_unset(value) or value is False:
        return []
    texts = value if isinstance(value, list | tuple | set) else [value]
    texts = [text for text in texts if NO_ADDRESS not in str(text)]  # as in a record
    return list(dict.fromkeys(each for text in texts for each in _addresses(text, name)))


def _addresses(text: object, name: str) -> list[str]:
    refusal = DefinitionError(
        f"{name} has {text!r}, which is no mail address. Write it like me@example.org, in ASCII "
        "and on one line, with commas between several."
    )
    if not isinstance(text, str) or not text.strip().isprintable() or text.count('"') % 2:
        raise refusal
    found: list[str] = []
    for part in _SEPARATED.findall(text.strip()):
        words = [address for _, address in getaddresses([part])] if "<" in part else part.split()
        if len(words) > 1 and not all("@" in word for word in words):
            raise refusal
        found += words
    if not all(map(_ADDRESS.fullmatch, found)):
        raise refusal
    return found


# Settings

URL_VARIABLE = "ABC_LAB_SMTP_URL"
FROM_VARIABLE = "ABC_LAB_MAIL_FROM"
_PORTS = {"smtp": 25, "smtp+starttls": 587, "smtps": 465}
_KEYS = ("smtp_url", "from")
_SYSTEM_FOLDERS = ("/usr/sbin", "/usr/lib")  # where sendmail is, and cron's PATH does not reach
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True)
class Server:
    scheme: str
    host: str
    port: int
    user: str | None
    password: str | None = field(repr=False)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}" + (f" as {self.user}" if self.user else "")


class MailSettings(NamedTuple):
    route: Server | Path  # or the sendmail program
    sender: str

    def __str__(self) -> str:
        return f"{self.route}, from {self.sender}"


def config_path() -> Path:
    return user_config_path("abc_lab") / "config.toml"


def mail_settings() -> MailSettings:
    """Raises MailError if mail is not set up. It connects to nothing."""
    url, sender = (os.environ.get(name, "").strip() for name in (URL_VARIABLE, FROM_VARIABLE))
    config = {} if url and sender else _read_config()
    route: Server | Path
    if url:
        route = _server(url, URL_VARIABLE)
    elif config.get("smtp_url"):
        route = _server(config["smtp_url"], f"smtp_url in {config_path()}")
        if route.password and config_path().stat().st_mode & 0o077:
            raise MailError(
                f"{config_path()} holds a password that others can read. Run chmod 600 on it."
            )
    else:
        route = _sendmail()
    return MailSettings(route, _sender(sender or config.get("from", ""), route))


def _read_config() -> dict[str, str]:
    path = config_path()
    try:
        section = tomllib.loads(path.read_text("utf-8-sig")).get("mail")
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise MailError(f"Cannot read {path}: {error}. Mend the file.") from None
    if not (isinstance(section, dict) and all(isinstance(v, str) for v in section.values())):
        raise MailError(f'{path} needs a line [mail], then smtp_url = "..." and from = "...".')
    for key in section.keys() - set(_KEYS):
        raise MailError(f"{path}: {unknown_name('key', key, _KEYS)}")
    return section


def _server(url: str, origin: str) -> Server:
    # No message repeats the URL, or a part that a stray / or # may have cut from the password.
    refusal = MailError(
        f"{origin} is not of the form smtp+starttls://USER:PASSWORD@HOST:PORT, where the scheme "
        "may also be smtps or smtp, and the login and the port are optional. In a password, "
        "write % / ? # [ ] as %25 %2F %3F %23 %5B %5D."
    )
    try:
        parts = urlsplit(url)
        port = parts.port
        (parts.hostname or "").encode("idna")
    except ValueError:
        raise refusal from None
    rest = parts.path.strip("/") or parts.query or parts.fragment
    if parts.scheme not in _PORTS or not parts.hostname or rest:
        raise refusal
    user, password = (unquote(each) if each else None for each in (parts.username, parts.password))
    if bool(user) != bool(password):
        raise MailError(f"{origin} has half a login. Give USER:PASSWORD@, or neither.")
    if password and parts.scheme == "smtp" and parts.hostname not in _LOOPBACK:
        raise MailError(
            f"{origin} would send the password unencrypted. Use smtp+starttls:// or smtps://."
        )
    return Server(parts.scheme, parts.hostname, port or _PORTS[parts.scheme], user, password)


def _sendmail() -> Path:
    found = shutil.which("sendmail", path=os.pathsep.join([*os.get_exec_path(), *_SYSTEM_FOLDERS]))
    if not found:
        raise MailError(
            f"Mail is not set up: this machine has no sendmail. Set {URL_VARIABLE} (such as "
            f"smtp+starttls://USER:PASSWORD@HOST) and {FROM_VARIABLE}, or smtp_url and from under "
            f"[mail] in {config_path()}; or leave notify empty."
        )
    return Path(found)


def _sender(given: str, route: Server | Path) -> str:
    if not given and isinstance(route, Server) and "@" in (route.user or ""):
        given = route.user or ""
    try:
        addresses = read_addresses(given or f"{getpass.getuser()}@{socket.getfqdn()}", "The sender")
    except (DefinitionError, KeyError, OSError) as error:
        raise MailError(f"{error} Set {FROM_VARIABLE}.") from None
    if len(addresses) != 1:
        raise MailError(f"The sender is {given!r}. Set {FROM_VARIABLE} to one address.")
    return addresses[0]


# Sending, by an SMTP server or by sendmail

_TIMEOUT_SECONDS = 60
# RFC 5321, 4.5.3.2.6: a server may take this long to accept a message, and has it meanwhile.
ACCEPTANCE_SECONDS = 600


class Refusal(NamedTuple):
    reason: str
    temporary: bool  # whether trying again in a moment may help


def send(settings: MailSettings, recipients: Sequence[str], content: bytes) -> dict[str, Refusal]:
    """Try once, and return the recipients for whom the message was not taken."""
    route = settings.route
    if isinstance(route, Path):
        refusal = _by_sendmail(route, settings.sender, recipients, content)
        return dict.fromkeys(recipients, refusal) if refusal else {}
    try:
        return _by_smtp(route, settings.sender, recipients, content)
    except OSError as error:
        return dict.fromkeys(recipients, _explain(route, error))


def _by_smtp(
    server: Server, sender: str, recipients: Sequence[str], content: bytes
) -> dict[str, Refusal]:
    # smtplib's own default context verifies nothing.
    context = ssl.create_default_context() if server.scheme != "smtp" else None
    secure = partial(smtplib.SMTP_SSL, context=context)
    connect = secure if server.scheme == "smtps" else smtplib.SMTP
    with closing(connect(server.host, server.port, timeout=_TIMEOUT_SECONDS)) as connection:
        if server.scheme == "smtp+starttls":
            connection.starttls(context=context)
        connection.ehlo_or_helo_if_needed()
        if server.user and server.password:
            _log_in(connection, server.user, server.password)
        cast(socket.socket, connection.sock).settimeout(ACCEPTANCE_SECONDS)
        try:
            refused = connection.sendmail(sender, recipients, content)
        except smtplib.SMTPRecipientsRefused as error:
            # A 421 ends the dialogue before the remaining recipients are named.
            unasked = (421, b"closed the connection")
            refused = {each: error.recipients.get(each, unasked) for each in recipients}
        except smtplib.SMTPServerDisconnected:  # Trying again at once could deliver more copies.
            reason = f"{server} did not confirm the message, so it may have arrived."
            return dict.fromkeys(recipients, Refusal(reason, False))
        with suppress(OSError):  # The message is taken, and must not be sent twice.
            connection.quit()
    return {recipient: _reply(server, *reply) for recipient, reply in refused.items()}


def _log_in(connection: smtplib.SMTP, user: str, password: str) -> None:
    if (user + password).isascii():
        connection.login(user, password)
        return
    # RFC 4616 has UTF-8 here, which smtplib cannot encode.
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
        reason = f"The certificate of {server} is not trusted: {error.verify_message.rstrip('.')}."
        remedy = "Check the host name, or name your site's authority in SSL_CERT_FILE."
        return Refusal(f"{reason} {remedy}", False)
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
    text = content.replace(b"\r\n", b"\n")
    try:
        done = subprocess.run(command, input=text, capture_output=True, timeout=ACCEPTANCE_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        return Refusal(f"{program} failed: {error}.", False)
    if not done.returncode:
        return None
    said = done.stderr.decode(errors="replace").strip()[-500:]
    temporary = done.returncode == 75  # EX_TEMPFAIL
    return Refusal(f"{program} ended with exit code {done.returncode}. {said}".strip(), temporary)


# The outbox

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


# The message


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
