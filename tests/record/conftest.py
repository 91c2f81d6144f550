import pytest

from abc_lab.store.session import Session, enter_session


@pytest.fixture(autouse=True)
def leave_the_record(monkeypatch):
    monkeypatch.chdir(".")  # A record leaves the kernel in its scratch folder.
    yield
    enter_session(Session())
