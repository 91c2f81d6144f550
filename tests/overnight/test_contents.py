"""What the mail, the record and the archive show of costs, races, interference and kept files."""

import html
import re
import shutil
from pathlib import Path

from nbformat import v4

from abc_lab import Benchmark, finish, read_results
from abc_lab.automation.record import save_record
from tests.overnight.support import ME, abc_lab, body, measure
from tests.record.notebooks import ran, record_of
from tests.running import export, run


def test_the_mail_shows_quality_only_when_there_are_costs(smtp):
    finish(measure("plain"), notify=ME)
    results = measure(script="echo o $1; echo s SATISFIABLE")
    finish(results, notify=ME)
    plain, costly = (body(mail).replace("\r\n", "\n") for mail in smtp.mails)
    table = repr(results.quality()).partition("\n\n")[0]
    assert "Quality" not in plain and f"Quality\n-------\n{table}" in costly


def test_interference_is_stated_above_the_table_in_the_mail_and_the_record(smtp, monkeypatch):
    measure()
    [attempts] = Path("out/attempts").glob("*.jsonl")
    text = re.sub(r',"(waited|stolen|throttled)":[^,}]+', "", attempts.read_text())
    text = re.sub(r'"wall_time":[^,}]+', '"wall_time":2', text)
    attempts.write_text(text.replace('"wall_time":2', '"wall_time":2,"waited":1', 1))
    shutil.rmtree("out/cache", ignore_errors=True)
    monkeypatch.delenv("ABC_LAB_DISTURBED_SHARE")
    finish(read_results("out"), notify=ME)
    record = record_of("out").html.read_text().partition("<main>")[2]
    for page in (body(smtp.mails[0], "html"), record):
        assert "waited for a core" in page.partition("<table")[0]


def test_a_decided_race_is_finished(smtp):
    solvers = {"good": "echo s SATISFIABLE", "lost": "echo s UNKNOWN"}
    benchmark = Benchmark("{1..2000}", solvers, combine="sleep 0.01; CONF; : INST")
    experiment = benchmark.submit("out", workers=1, race=True)
    assert experiment.wait(progress=False).spared
    assert finish(experiment.results(), notify=ME).outcome == "finished"
    assert smtp.subjects == ["out: finished"] and "good has a lower PAR-2" in body(smtp.mails[0])
    assert "pending" not in body(smtp.mails[0]).partition("Table")[0]
    assert abc_lab("status", "out").stdout.count("finished") == 1
    assert "Incomplete" not in record_of("out").html.read_text()


def test_kept_files_travel_in_the_archive():
    measure(script="echo step $1 > plan.txt", keep="plan.txt")
    export("out", Path("out.zip"))
    shutil.rmtree("out")
    assert read_results("out.zip").run(2, "s").files == {"plan.txt": b"step 2\n"}


def test_the_mail_and_the_record_count_the_confirmed_answers_and_say_each_fact_once(smtp):
    Path("a.cnf").write_text("p cnf 1 1\n1 0\n")
    says = {"honest": "echo s SATISFIABLE; echo v 1 0", "liar": "echo s SATISFIABLE; echo v -1 0"}
    results = run(["a.cnf"], says, "CONF; : INST").results()
    finish(results, notify=ME)
    table = v4.new_output("display_data", {"text/html": results.aggregate().to_html(notes="full")})
    page = save_record(ran("1", outputs=[table], on="out"), Path("out")).html.read_text()
    [note] = results.answers.notes
    for text in (body(smtp.mails[0]), html.unescape(page)):
        assert "1 ok, 1 wrong; 1 of 2 answers confirmed" in text
        assert " ".join(text.split()).count(note) == 1
