import socket
import ssl
from pathlib import Path
from urllib.parse import quote

import pytest
import trustme

from abc_lab.automation.mail import send_test_mail
from abc_lab.automation.transport import config_path, mail_settings, read_addresses
from abc_lab.errors import DefinitionError, MailError
from tests.overnight.support import ME, accepting, write_solver


@pytest.fixture
def certificate(workdir, monkeypatch):
    def issue(name="127.0.0.1", trusted=True):
        authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert(name).configure_cert(context)
        (authority if trusted else trustme.CA()).cert_pem.write_to_path(workdir / "ca.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(workdir / "ca.pem"))
        return context

    return issue


@pytest.fixture
def use(monkeypatch):
    return lambda url: monkeypatch.setenv("ABC_LAB_SMTP_URL", url)


def test_plain_mail_has_the_headers_that_servers_ask_for(smtp):
    send_test_mail(ME)
    [envelope], [mail] = smtp.envelopes, smtp.mails
    assert (envelope.mail_from, envelope.rcpt_tos) == ("lab@example.org", [ME])
    assert mail["Date"].datetime and mail["Message-ID"].endswith("@example.org>")
    assert mail["Auto-Submitted"] == "auto-generated"


@pytest.mark.parametrize("password", ["p@ss/w#rd:%", "pässwört"])
def test_starttls_with_a_login(start_server, certificate, use, password):
    server = start_server(tls_context=certificate(), authenticator=accepting(password))
    use(f"smtp+starttls://me:{quote(password, safe='')}@127.0.0.1:{server.port}")
    send_test_mail(ME)
    assert [(each.encrypted, each.authenticated) for each in server.envelopes] == [(True, True)]
    shown = f"smtp+starttls://127.0.0.1:{server.port} as me, from lab@example.org"
    assert str(mail_settings()) == shown


def test_smtps(start_server, certificate, use):
    server = start_server(ssl_context=certificate())
    use(f"smtps://127.0.0.1:{server.port}")
    send_test_mail(ME)
    assert server.envelopes[0].encrypted


def test_a_wrong_password_is_named_but_not_shown(start_server, certificate, use):
    server = start_server(tls_context=certificate(), authenticator=accepting("right"))
    use(f"smtp+starttls://me:hunter2@127.0.0.1:{server.port}")
    with pytest.raises(MailError, match="refused the login") as raised:
        send_test_mail(ME)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("fault", [{"trusted": False}, {"name": "other.example.org"}])
def test_certificates_are_verified(start_server, certificate, use, fault):
    seen = []
    server = start_server(tls_context=certificate(**fault), authenticator=accepting("pw", seen))
    use(f"smtp+starttls://me:pw@127.0.0.1:{server.port}")
    with pytest.raises(MailError, match="is not trusted"):
        send_test_mail(ME)
    assert not seen and not server.envelopes


def test_a_server_without_starttls_gets_no_password(start_server, use):
    seen = []
    server = start_server(authenticator=accepting("pw", seen), auth_require_tls=False)
    use(f"smtp+starttls://me:pw@127.0.0.1:{server.port}")
    with pytest.raises(MailError, match="STARTTLS"):
        send_test_mail(ME)
    assert not seen
    use(f"smtp://me:pw@127.0.0.1:{server.port}")  # which is allowed on loopback
    send_test_mail(ME)
    assert server.envelopes[0].authenticated


def test_a_server_that_is_down(use):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        use(f"smtp://127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(MailError, match="Connection refused"):
            send_test_mail(ME)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("smtp://me:hunter2@mail.invalid", "unencrypted"),
        ("smtps://me:hunter2/x@mail.invalid", "%2F"),
        ("smtps://me:12#hunter2@mail.invalid", "%23"),
        ("me:hunter2@mail.invalid", "not of the form"),
        ("smtps://me@mail.invalid", "half a login"),
    ],
)
def test_a_bad_url_is_refused_before_connecting(use, url, cause):
    use(url)
    with pytest.raises(MailError, match=cause) as raised:
        mail_settings()
    assert "hunter2" not in str(raised.value)


def test_the_config_file(smtp, monkeypatch):
    monkeypatch.delenv("ABC_LAB_SMTP_URL")
    monkeypatch.delenv("ABC_LAB_MAIL_FROM")
    monkeypatch.setenv("PATH", "/nonexistent")
    with pytest.raises(MailError, match=r"not set up.*config\.toml"):
        mail_settings()
    path = config_path()
    path.parent.mkdir(parents=True)
    text = (
        f'[mail]\r\nsmtp_url = "smtp://127.0.0.1:{smtp.port}"\r\nfrom = "Lab <x@example.org>"\r\n'
    )
    path.write_text(text, "utf-8-sig")
    send_test_mail(ME)
    assert smtp.envelopes[0].mail_from == "x@example.org"
    path.write_text(text.replace("smtp_url", "smtpurl"))
    with pytest.raises(MailError, match="Did you mean 'smtp_url'"):
        mail_settings()
    path.write_text(text.replace("//", "//me:pw@"))
    path.chmod(0o644)
    with pytest.raises(MailError, match="chmod 600"):
        mail_settings()


def test_sendmail(workdir, monkeypatch):
    write_solver('echo "$@" > arguments; /bin/cat > message', "sendmail")
    monkeypatch.delenv("ABC_LAB_SMTP_URL")
    monkeypatch.setenv("PATH", str(workdir))
    send_test_mail(f"{ME}, root")
    assert Path("arguments").read_text() == f"-i -f lab@example.org -- {ME} root\n"
    assert b"\nSubject: [abc_lab] test mail\n" in Path("message").read_bytes()
    write_solver("echo queue full >&2; exit 75", "sendmail")
    with pytest.raises(MailError, match="queue full"):
        send_test_mail(ME)


@pytest.mark.parametrize(
    "text",
    [
        "a@x.org,b@y.org",
        " a@x.org ; b@y.org;\n",
        "a@x.org b@y.org",
        '["a@x.org", "b@y.org"]',
        ["a@x.org", "b@y.org", "a@x.org"],
        '"Müller, A." <a@x.org>, B <b@y.org>',
    ],
)
def test_addresses_as_people_type_them(text):
    assert read_addresses(text) == ["a@x.org", "b@y.org"]


@pytest.mark.parametrize(
    "text",
    [
        "a@x.org\nBcc: b@y.org",
        "a@x.org\r\nb@y.org",
        "A\u2028B <a@x.org>",
        "-oQ/tmp@x.org",
        "|cat",
        "me at example.org",
        "a@@x.org",
        "ä@x.org",
        "a@x.org <b@y.org> c@z.org <",
        True,
    ],
)
def test_what_is_no_address_is_refused(text):
    with pytest.raises(DefinitionError, match="no mail address"):
        read_addresses(text)
