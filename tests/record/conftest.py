import pytest

from abc_lab.api import record_mode


@pytest.fixture(autouse=True)
def leave_record_mode():
    yield
    record_mode.enter(None)
