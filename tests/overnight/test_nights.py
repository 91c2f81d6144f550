import re
import shutil
from datetime import date
from pathlib import Path

import pytest

from abc_lab import Benchmark, Nights, read_results
from abc_lab.automation import nights as module
from abc_lab.automation.replay import Replay
from abc_lab.errors import FolderError, MailError, UsageError
from abc_lab.store.session import enter_session
from tests.overnight.support import GATED, ME, abc_lab, body, write_solver
from tests.support import ROOT, need


def pretend_it_took(folder, seconds):
    """So that no test depends on how busy the machine is."""
    for path in folder.glob("attempts/*.jsonl"):
        path.write_text(re.sub(r'"wall_time":[^,}]+', f'"wall_time":{seconds}', path.read_text()))
    shutil.rmtree(folder / "cache", ignore_errors=True)


@pytest.fixture
def night(monkeypatch):
    """Runs one night of January 2030."""

    def run(day, script=None, benchmark=None, seconds=1, **finishing):
        monkeypatch.setattr(module, "date", type("Date", (), {"today": lambda: date(2030, 1, day)}))
        if script:
            write_solver(script)
        nights = Nights("nightly")
        experiment = nights.submit(benchmark or Benchmark([1], {"s": "./solver"}), workers=1)
        experiment.wait(progress=False)
        if seconds:
            pretend_it_took(experiment.path, seconds)
        return nights.finish(read_results(experiment.path), notify=ME, **finishing)

    return run


def test_a_slowdown_alarms_until_it_is_accepted(smtp, night):
    for day, seconds in ((1, 1), (2, 20), (3, 21)):
        night(day, f"echo version {day}", seconds=seconds)
    assert "2030-01-03" in abc_lab("accept", "nightly").stdout
    night(4, seconds=22)
    assert smtp.subjects == [
        "nightly 2030-01-01: finished",
        "nightly 2030-01-02: regression",
        "nightly 2030-01-03: regression",
        "nightly 2030-01-04: finished",
    ]
    first, _, third, fourth = map(body, smtp.mails)
    assert "This night is accepted" in first
    assert "Changed since 2030-01-02: './solver'" in third and "abc-lab accept /" in third
    assert "Unchanged since 2030-01-03" in fourth
    history = Nights("nightly").history()
    assert history["accepted"].tolist() == [True, False, True, False]
    assert history["time"].tolist() == [1, 20, 21, 22] and history["solved"].eq(1).all()
    drawn = Nights("nightly").plot_history().axes[0].lines[0].get_ydata()
    assert list(drawn) == history["time"].tolist()


def test_the_mail_names_a_solver_that_changed_behind_its_wrapper(night):
    write_solver("echo SATISFIABLE", "inner")
    night(1, "./inner")
    write_solver("echo SATISFIABLE # now faster", "inner")
    assert "Changed since 2030-01-01: 'inner'." in repr(night(2))


def test_a_fine_night_does_not_move_the_reference(night):
    """So that a slow creep adds up."""
    for day in (1, 2):
        night(day, "true")
    assert "Changes from " + str(Path("nightly/2030-01-01").absolute()) in repr(night(3))


def test_an_unchanged_real_solver_gives_no_alarm_in_four_nights(smtp, night):
    need("minisat")
    for holes in (4, 5, 6):
        pigeons = [[p * holes + h + 1 for h in range(holes)] for p in range(holes + 1)]
        apart = [[-a[h], -b[h]] for a in pigeons for b in pigeons if a < b for h in range(holes)]
        lines = [" ".join(map(str, [*clause, 0])) for clause in pigeons + apart]
        header = f"p cnf {holes * (holes + 1)} {len(lines)}"
        Path(f"php{holes}.cnf").write_text("\n".join([header, *lines, ""]))
    for day in range(1, 5):
        night(day, benchmark=Benchmark("*.cnf", "minisat"), seconds=None)
    assert [subject.split(": ")[1] for subject in smtp.subjects] == ["finished"] * 4
    assert Nights("nightly").history()["solved"].tolist() == [3] * 4


def test_a_second_run_on_one_date_leaves_the_accepted_night_alone(night):
    night(1, "true")
    assert night(1, "exit 1").alarm
    assert Nights("nightly").history()["night"].tolist() == ["2030-01-01", "2030-01-01_2"]
    assert Nights("nightly").history()["solved"].tolist() == [1, 0]


def test_a_night_under_way_is_joined_and_cannot_be_accepted():
    write_solver(GATED)
    nights, benchmark = Nights("nightly"), Benchmark([1], "./solver")
    experiment = nights.submit(benchmark)
    assert nights.submit(benchmark).path == experiment.path
    with pytest.raises(UsageError, match="Only a finished night"):
        nights.accept()
    experiment.cancel()
    assert nights.history().empty and nights.plot_history().axes[0].texts


def test_a_broken_or_wrong_night_is_not_accepted_by_itself(night):
    assert "No night is accepted yet" in repr(night(1, "exit 1"))
    write_solver()
    wrong = night(2, benchmark=Benchmark([1], "./solver", expected={"1": "unsat"}))
    assert "abc-lab accept" not in repr(wrong)  # which would refuse
    nights = Nights("nightly")
    assert nights.accepted is None
    with pytest.raises(UsageError, match="--force"):
        nights.accept()
    assert abc_lab("accept", "nightly/2030-01-02", "--force").returncode == 0
    assert nights.accepted.name == "2030-01-02"
    shutil.rmtree(nights.accepted)
    with pytest.raises(FolderError, match="is gone"):
        night(3)


def test_an_undelivered_alarm_arrives_the_next_night(smtp, night):
    night(1, "true")
    smtp.replies = ["451 Later"] * 3
    with pytest.raises(MailError):
        night(2, "exit 1")
    night(3, "true")
    assert [each[-20:] for each in smtp.subjects[1:]] == [
        "30-01-02: regression",
        "2030-01-03: finished",
    ]


def test_a_record_shows_its_history_without_the_other_nights(smtp, night, workdir, monkeypatch):
    night(1, "true")
    night(2, "exit 1")
    shutil.move("nightly/2030-01-02", "copy")
    shutil.rmtree("nightly")
    mode = Replay(workdir / "copy", workdir / "nightly/2030-01-02", workdir)
    enter_session(mode)
    assert night(9).alarm and Nights("nightly").history()["solved"].tolist() == [1, 0]
    assert len(smtp.mails) == 2 and not Path("nightly").exists()


def test_the_template_builds_first_and_mails_a_failed_build(smtp):
    write_solver(path="source")
    command = ["run", ROOT / "templates/nightly.ipynb", "--quiet", "-p", "notify", ME]
    command += ["-y", "{instances: [1, 2], configurations: ./solver}", "-p", "setup"]
    done = abc_lab(*command, "echo solver.c:3: error | rev; false")
    assert done.returncode == 1 and smtp.subjects == ["nightly: failed"]
    assert "rorre :3:c.revlos" in body(smtp.mails[0])
    done = abc_lab(*command, "cp source solver")
    assert (done.returncode, done.stderr) == (0, "")
    night = Nights("results/nightly").accepted
    assert smtp.subjects[1:] == [f"nightly {night.name}: finished"]
    assert (night / "table.tex").exists() and list(night.glob("records/*Z.html"))
