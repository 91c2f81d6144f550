"""The monitor, without a browser."""

import html
import re
from datetime import UTC, datetime, timedelta

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from abc_lab import Experiment
from abc_lab.automation.outcome import Outcome
from abc_lab.backends.status import Status
from abc_lab.errors import UsageError
from abc_lab.store.folder import Folder
from abc_lab.ui.notebook import monitor
from abc_lab.ui.notebook.kernel import Kernel
from abc_lab.ui.notebook.live import COLOURS
from abc_lab.ui.notebook.parameters import Parameters
from tests.notebook.made_up import HOSTILE
from tests.running import run

NONE = dict.fromkeys(("ok", "timeout", "memout", "error", "pending"), 0)
OPEN = Outcome("running", {})


def rows(markup):
    found = re.findall("<tr.*?</tr>", markup, re.S)
    return [" ".join(html.unescape(re.sub("<[^>]*>", " ", row)).split()) for row in found]


def test_jobs_problems_and_a_lone_error_among_many_runs_show():
    counts = {"ok": 10**6, "timeout": 0, "memout": 0, "error": 1, "pending": 5}
    jobs = {"idle": 3, "running": 2, "held": 1}
    status = Status("x", "running", "htcondor", {"a": counts}, [], jobs, [], [HOSTILE], 7200)
    assert "about 2 h left · jobs: 3 idle, 2 running, 1 held" in monitor.headline(status, OPEN)
    details = monitor.details(status, OPEN)
    assert "&lt;img src=x" in details and "<img" not in details
    assert f"background-color:{COLOURS['error']};width:0.98%" in details


def test_a_wrong_or_unsolved_run_is_not_counted_as_ok():
    counts = {"a": NONE | {"ok": 3}, "liar": NONE | {"ok": 3}}
    status = Status("x", "finished", "local", counts, [], {}, [], [], None)
    doubts = {"liar": {"wrong": 2, "unsolved": 1}}
    outcome = Outcome("x", "finished", {"wrong answer": [HOSTILE]}, doubts=doubts)
    assert ">wrong answer<" in monitor.headline(status, outcome)
    details = monitor.details(status, outcome)
    assert rows(details) == ["■ ok ■ unsolved ■ wrong", "a 3 · ·", "liar · 1 2"]
    assert "&lt;img src=x" in details


@pytest.mark.parametrize(
    ("state", "left", "expected"),
    [("running", 5, ["pending", "still in"]), ("finished", 0, ["not needed", "won"])],
)
def test_a_race_shows_who_is_still_in(state, left, expected):
    counts = {name: NONE | {"ok": 4, "pending": 5} for name in "ab"}
    status = Status("x", state, "local", counts, [], {}, [], [], None, ["b"], 10 - left)
    shown = rows(monitor.details(status, Outcome(state, {})))
    assert shown == [f"■ ok ■ {expected[0]}", "a ( dropped out ) 4 5", f"b ( {expected[1]} ) 4 5"]


@pytest.mark.parametrize("skew", [-3600, 0, 3600])
def test_a_cell_that_was_queued_before_cancel_does_not_resume_the_runs(skew):
    def request():
        shell.parent_header = {"header": {"date": datetime.now(UTC) + timedelta(seconds=skew)}}

    shell = InteractiveShell(config=Config(HistoryManager={"hist_file": ":memory:"}))
    shell.restore_sys_module_state()
    request()
    kernel = Kernel(shell)
    kernel.note_cancelling()
    with pytest.raises(UsageError, match="stay cancelled"):
        _ = Parameters({}, kernel).submit
    request()
    assert Parameters({}, kernel).submit == {}


@pytest.mark.parametrize(("version", "buttons"), [((6, 29, 5), 0), ((7, 4, 0), 2)])
def test_it_offers_no_button_that_the_kernel_would_not_hear(workdir, monkeypatch, version, buttons):
    monkeypatch.setattr("ipykernel.version_info", version)
    monkeypatch.setattr(monitor, "LiveOutput", lambda *shown: None)
    run([1], "echo")
    experiment = Experiment(Folder.at("out"))
    view = monitor._Monitor(experiment, experiment.status())
    assert len(view._buttons.children) == buttons
    assert ("side panel" in view._remark) == (not buttons)
