import pytest

from abc_lab.automation import mail, transport
from abc_lab.store.session import Session, enter_session
from tests.overnight.support import MailServer


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    """Shared, so that matplotlib lists the fonts only once."""
    return tmp_path_factory.mktemp("home")


@pytest.fixture
def start_server():
    servers = []

    def start(**options):
        servers.append(MailServer(**options))
        return servers[-1]

    yield start
    for each in servers:
        each.stop()


@pytest.fixture(autouse=True)
def smtp(start_server, workdir, home, monkeypatch):
    """Every test's mail goes to a server of its own, never to the machine's sendmail."""
    server = start_server()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(workdir / "config"))
    monkeypatch.setenv("ABC_LAB_SMTP_URL", f"smtp://127.0.0.1:{server.port}")
    monkeypatch.setenv("ABC_LAB_MAIL_FROM", "lab@example.org")
    monkeypatch.setattr(transport, "_SYSTEM_FOLDERS", ())
    monkeypatch.setattr(mail, "PAUSES", (0, 0))
    yield server
    enter_session(Session())
    (workdir / "go").touch()  # ends the gated runs of a test that failed
