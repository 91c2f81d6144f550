import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from abc_lab import Benchmark, Experiment, finish, read_results
from abc_lab.automation.mail import ATTACHMENT_BYTES, send_outcomes
from abc_lab.automation.outcome import Outcome
from abc_lab.automation.replay import Replay
from abc_lab.errors import DefinitionError, MailError, UsageError
from abc_lab.store.files import Lock, Owner
from abc_lab.store.session import enter_session
from abc_lab.ui.notebook.parameters import Parameters
from tests.overnight.support import GATED, ME, attachments, body, measure, write_solver

CRASH = '[ $1 = 2 ] && { echo "<b>assertion</b> failed" >&2; kill -SEGV $$; }; echo SATISFIABLE'
YOU = "you@example.org"


def test_the_mail_has_the_table_the_errors_and_the_files(smtp):
    results = measure(script=CRASH)
    outcome = finish(results, notify=ME)
    [mail] = smtp.mails
    assert smtp.subjects == ["out: finished with errors"] and not outcome.alarm
    assert results.aggregate().to_text(width=100, notes="full").strip() in body(mail).replace(
        "\r\n", "\n"
    )
    assert "<b>assertion</b> failed" in body(mail) and str(Path("out").absolute()) in body(mail)
    assert "&lt;b&gt;assertion" in body(mail, "html") and "<table" in body(mail, "html")
    assert attachments(mail) == {n: Path("out", n).read_bytes() for n in ("table.tex", "table.csv")}
    assert smtp.envelopes[0].content.isascii()


def test_the_mail_says_when_there_are_more_errors(smtp):
    finish(measure(script="exit 1", instances=range(6)), notify=ME)
    assert body(smtp.mails[0]).count("under s:") == 5 and "--errors" in body(smtp.mails[0])


def test_each_outcome_is_mailed_once_to_each_address(smtp):
    finish(measure(), notify=ME)
    assert "mailed before" in repr(finish(measure(name="renamed"), notify=ME))
    finish(measure(), notify=[ME, YOU])
    finish(measure(instances=[1, 2, 3, 4]), notify=[ME, YOU])
    assert [each.rcpt_tos for each in smtp.envelopes] == [[ME], [YOU], [ME, YOU]]


def test_a_regression_is_news_but_dropping_the_reference_is_not(smtp):
    measure("old")
    results = measure("new", CRASH)
    for _ in range(2):
        outcome = finish(results, notify=ME, reference="old")
    finish(results, notify=ME)
    assert outcome.alarm and outcome.changes.regressed
    assert smtp.subjects == ["new: regression"] and "new error" in body(smtp.mails[0])


def test_a_wrong_answer_alarms_even_if_the_reference_gave_it(smtp):
    measure("old", expected={"2": "unsat"})
    finish(measure("new", expected={"2": "unsat"}), notify=ME, reference="old")
    assert smtp.subjects == ["new: wrong answer"]


def test_a_reference_with_nothing_in_common_is_a_failure(smtp):
    measure("old", instances=[7])
    assert finish(measure("new"), reference="old").outcome == "failed"


def test_a_cancelled_experiment_is_not_called_finished(smtp):
    write_solver(GATED)
    experiment = Benchmark([1, 2], "./solver").submit("out", workers=1)
    with pytest.raises(UsageError, match="lack 2 run"):
        finish(experiment.results(), notify=ME)
    experiment.cancel()
    finish(experiment.results(), notify=ME)
    Path("go").touch()
    experiment.resume().wait(progress=False)
    finish(experiment.results(), notify=ME)
    assert smtp.subjects == ["out: cancelled", "out: finished"]


def test_mail_is_retried_then_kept_then_sent(smtp):
    results = measure()
    smtp.replies = ["451 Later"] * 3
    with pytest.raises(MailError, match=r"451 Later.*next run sends it"):
        finish(results, notify=ME)
    assert Path("out/table.tex").exists() and not smtp.replies and not smtp.mails
    smtp.replies = ["451 Later"] * 2
    for _ in range(2):
        finish(results, notify=ME)
    assert smtp.subjects == ["out: finished"] and not list(Path("out").rglob("*.eml"))


def test_one_unknown_address_does_not_cost_the_others_their_mail(smtp):
    results, smtp.unknown = measure(), {YOU}
    for _ in range(2):
        with pytest.raises(MailError, match=f"Mail to {YOU} .*550"):
            finish(results, notify=[ME, YOU])
    finish(results, notify=ME)
    assert [each.rcpt_tos for each in smtp.envelopes] == [[ME]]


def test_mail_goes_out_when_the_folder_cannot_be_written(smtp):
    Path("file").touch()
    assert send_outcomes([Outcome("b", "stopped", {"failed": []})], [ME], Path("file/out")) == [ME]
    assert smtp.subjects == ["b: failed"]


def test_racing_senders_send_one_mail(smtp, workdir):
    report = Outcome("b", "finished", detail="")
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda _: send_outcomes([report], [ME], workdir), range(6)))
    assert len(smtp.mails) == 1


def test_a_claim_lapses_with_its_process_and_is_not_copied(workdir):
    claims, me = Lock(workdir / "a"), Owner.this_process()
    table = me.process.partition("/")[0]
    assert claims.take(Owner(f"{table}/1/-1", "dead", "")) is None
    assert claims.take(me) is None
    assert claims.take(Owner.this_process()) == me
    shutil.copytree("a", "b")
    assert Lock(workdir / "b").holder() is None
    claims.release(me)
    assert claims.holder() is None


@pytest.mark.parametrize(
    "name",
    [
        "x\r\nBcc: evil@example.org",
        "x\u2028Bcc: evil@example.org\x85\x00",
        "=?utf-8?q?x=0D=0ABcc:_evil@example.org?=",
        "é" * 2000 + "\nBcc: evil@example.org\udcff",
    ],
    ids=["break", "unicode break", "encoded word", "long"],
)
def test_a_name_cannot_add_a_header(smtp, workdir, name):
    Path("table.csv").write_text("a\n")
    report = Outcome(name, "finished", detail=name, files=["table.csv"])
    send_outcomes([report], [ME], workdir)
    send_outcomes([report, Outcome("other", "stopped", {"failed": []})], [ME], workdir)
    usual = {"From", "To", "Subject", "Date", "Message-ID", "Auto-Submitted", "MIME-Version"}
    assert [set(mail.keys()) for mail in smtp.mails] == [usual | {"Content-Type"}] * 2
    assert not any("Bcc" in part for mail in smtp.mails for part in mail.walk())
    assert smtp.subjects[0].endswith(": finished") and smtp.subjects[0].isprintable()
    assert max(map(len, smtp.envelopes[1].content.splitlines())) <= 998


def test_a_large_record_is_named_instead_of_attached(smtp, workdir):
    Path("record.html").write_bytes(b"x" * (ATTACHMENT_BYTES + 1))
    send_outcomes([Outcome("b", "finished", detail="", record="record.html")], [ME], workdir)
    assert not attachments(smtp.mails[0])
    assert "Too large to attach: record.html" in body(smtp.mails[0])


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"notify": "me at home"}, "no mail address"),
        ({"reference": "missing"}, "reference cannot be read"),
        ({"reference": "./out/"}, "no change could ever be found"),
        ({"min_percent": -1}, "min_percent"),
        ({"rule": "missing.sh"}, "executable script"),
    ],
)
def test_mistakes_are_found_at_submission(values, cause):
    with pytest.raises(UsageError, match=cause):
        _ = Parameters({"output_dir": "out", **values}).submit


def test_a_missing_mail_set_up_is_found_at_submission(monkeypatch):
    monkeypatch.delenv("ABC_LAB_SMTP_URL")
    monkeypatch.setenv("PATH", "/nonexistent")
    assert Parameters({"output_dir": "out", "notify": None}).submit == {"output_dir": "out"}
    with pytest.raises(MailError, match="not set up"):
        _ = Parameters({"output_dir": "out", "notify": ME}).submit


def test_the_address_in_a_req_file_counts_unless_notify_is_set():
    Path("req").write_text(f"request_memory = 1G\n# ExtendedNotification = {YOU}\n")
    assert Parameters({"submit_options": "req", "notify": None}).finish == {"notify": [YOU]}
    assert Parameters({"submit_options": "req", "notify": ME}).finish == {"notify": [ME]}
    assert Parameters({"submit_options": "req", "notify": False}).finish == {"notify": []}


def test_a_record_repeats_the_alarm_and_mails_nothing(smtp, workdir, monkeypatch):
    measure("old")
    finish(measure("new", CRASH), reference="old")
    shutil.rmtree("old")
    Path("new/table.tex").unlink()
    enter_session(Replay(*[workdir / "new"] * 2, workdir))
    assert Parameters({"notify": ME, "reference": "old"}).submit == {}
    outcome = finish(Experiment.open("new").results(), notify=ME, reference="old")
    assert outcome.alarm and "new error" in repr(outcome)
    assert not smtp.mails and not Path("new/table.tex").exists()


def test_only_an_experiment_can_be_finished():
    measure().save()
    with pytest.raises(UsageError, match=r"experiment\.results"):
        finish(read_results("out/runs.csv"))
    with pytest.raises(DefinitionError, match="no mail address"):
        finish(read_results("out"), notify="a b")
