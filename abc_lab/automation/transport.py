"""How a mail leaves: its addresses, the user's settings, and one try by SMTP or sendmail."""

import base64
import getpass
import os
import re
import shutil
import smtplib
import socket
import ssl
import subprocess
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from email.utils import getaddresses
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast
from urllib.parse import unquote, urlsplit

from platformdirs import user_config_path

from abc_lab.definition.values import is_unset, structured
from abc_lab.errors import DefinitionError, MailError, unknown_name
from abc_lab.store.archive import NO_ADDRESS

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
