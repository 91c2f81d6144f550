"""Whatever stops a notebook, the mail says what, where, and what was measured."""

import os
import re
import signal
from pathlib import Path

import pytest

from abc_lab import Experiment, finish
from abc_lab.automation import transport
from abc_lab.automation.jobs import run_lock
from abc_lab.automation.mail import send_outcomes
from abc_lab.automation.outcome import Outcome
from abc_lab.backends.setup import is_setting_up
from abc_lab.errors import MailError
from abc_lab.store.files import read_json, write_json
from abc_lab.store.folder import Folder
from tests.overnight.support import (
    BENCHMARK,
    FINISH,
    GATED,
    ME,
    abc_lab,
    attachments,
    body,
    measure,
    start,
    write_notebook,
    write_solver,
)
from tests.running import eventually


def test_the_mail_names_the_cell_and_has_the_table_and_status_agrees(smtp):
    write_solver()
    write_notebook(cells=[BENCHMARK, "share = 1 / 0", FINISH], notify=ME, expected={"1": "unsat"})
    assert abc_lab("run", "b.ipynb", "--quiet").returncode == 3
    assert smtp.subjects == ["out: wrong answer and failed"]
    text = body(smtp.mails[0]).replace("\r\n", "\n")
    assert "In cell [3]:\n    share = 1 / 0" in text
    assert Experiment.open("out").results().aggregate().to_text(notes=False).strip() in text
    assert text.index("\nAnswers\n") < text.index("What happened") < text.index("\nTable\n")
    assert "Outcome: wrong answer and failed" in abc_lab("status", "out").stdout
    assert "Record of out: wrong answer and failed" in next(Path("out").rglob("*.html")).read_text()
    finish(Experiment.open("out").results())
    assert "Outcome: wrong answer\n" in abc_lab("status", "out").stdout


def test_a_setup_past_its_limit_is_mailed_without_the_earlier_runs(smtp):
    measure()
    write_notebook(notify=ME, setup="echo linking; sleep 600", setup_timeout=1)
    assert abc_lab("run", "b.ipynb", "--quiet").returncode == 1
    assert smtp.subjects == ["out: failed"] and "setup_timeout" in body(smtp.mails[0])
    [record] = attachments(smtp.mails[0]).values()
    assert b"3 ok" not in record and "3 ok" not in body(smtp.mails[0])


def test_a_setup_that_hangs_without_a_limit_is_mailed_by_the_next_run(smtp):
    write_solver()
    write_notebook(notify=ME, setup=GATED)
    first = start("run", "b.ipynb", "--quiet")
    eventually(lambda: is_setting_up(Folder.at("out")))
    claim = max(run_lock("out").home.glob("*.json"))
    write_json(claim, read_json(claim) | {"started": read_json(claim)["started"] - 24 * 3600})
    assert abc_lab("run", "b.ipynb", "--quiet").returncode == 1
    assert smtp.subjects == ["out: failed"] and "seems to hang" in body(smtp.mails[0])
    Path("go").touch()
    first.communicate()
    assert smtp.subjects[1:] == ["out: finished"]


def test_a_terminated_detached_run_mails_of_no_record(smtp):
    write_solver(GATED)
    write_notebook(notify=ME)
    assert abc_lab("run", "b.ipynb", "--detach").returncode == 0
    eventually(lambda: run_lock("out").holder().process != "starting")
    os.kill(int(re.search(r"\d+", run_lock("out").holder().description)[0]), signal.SIGTERM)
    eventually(lambda: smtp.mails)
    assert "SIGTERM" in body(smtp.mails[0]) and "Record" not in body(smtp.mails[0])


def test_a_server_that_is_slow_to_accept_gets_one_copy(smtp, workdir, monkeypatch):
    monkeypatch.setattr(transport, "_TIMEOUT_SECONDS", 2)
    smtp.seconds_to_accept = 2.5
    assert send_outcomes([Outcome("b", "finished", detail="")], [ME], workdir) == [ME]
    assert len(smtp.mails) == 1


def test_a_message_that_is_never_confirmed_is_not_sent_again_at_once(smtp, workdir, monkeypatch):
    monkeypatch.setattr(transport, "ACCEPTANCE_SECONDS", 2)
    smtp.seconds_to_accept = 600
    with pytest.raises(MailError, match="may have arrived"):
        send_outcomes([Outcome("b", "finished", detail="")], [ME], workdir)
    assert len(smtp.mails) == 1
