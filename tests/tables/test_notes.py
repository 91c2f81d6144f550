"""Below a table stand three short lines at most, and every note is one click or one call away."""

import re
import shutil

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from abc_lab import AbcLabWarning, Table, read_results
from abc_lab.wording import counted, printable
from tests.running import abc_lab, run
from tests.support import need
from tests.tables.support import compile_latex

pytestmark = pytest.mark.filterwarnings("ignore:.*CPU models")


@pytest.fixture(scope="module")
def troubled():
    """Eight wrong configurations, every kind of charge, a pending run and two CPU models."""
    rows = [
        {"instance": f"i{at}", "group": f"g{at % 2}", "configuration": f"commit-{name}"}
        | {"status": "ok", "time": 1.0 + at + name, "answer": "sat", "cpu_model": f"cpu{at % 2}"}
        for at in range(16)
        for name in range(9)
    ]
    frame = pd.DataFrame(rows)
    frame.loc[1:8, "answer"] = "unsat"
    frame.loc[[10, 20, 30, 40], "status"] = ["timeout", "memout", "error", "pending"]
    frame.loc[[10, 20, 30, 40], "answer"] = None
    return read_results(frame.assign(wrong=frame["answer"] == "unsat"), 60)


def below(text):
    return text.rstrip("\n").rpartition("\n\n")[2].splitlines()


def test_three_short_lines_have_the_gravest_note_every_mark_and_the_legend(troubled):
    table = troubled.aggregate()
    gravest, charges, legend = below(str(table))
    assert "wrong" in gravest.lower()
    assert charges == "Charged 60 s: 8 wrong answers (!), 1 error (*), 1 timeout, 1 memout."
    assert "limit 60 s" in legend and legend.endswith("(All notes: .notes)")
    assert len(gravest) <= 120
    assert "wrong" in table.notes[0].lower()
    assert set(table.notes) <= set(below(table.to_text(notes="full")))
    assert "limit" not in table.to_text(notes=False)


def test_a_table_of_many_values_has_a_short_legend(troubled):
    runs = troubled.runs
    twice = pd.concat([runs, runs.assign(repetition=2, wall_time=runs["wall_time"] + 1)])
    results = read_results(twice.drop(columns=["time", "timeouts"]), 60).reread("time,par2,solved")
    lines = below(str(results.aggregate(spread="ci", baseline="commit-0")))
    assert len(lines) == 3 and max(map(len, lines)) <= 120
    assert all(each in lines[2] for each in ("mean", "seconds", "limit 60 s", "±", "'commit-0'"))


def test_changes_and_a_comparison_put_the_caveats_first(troubled):
    assert "wrong" in troubled.compare().notes[0]
    with pytest.warns(AbcLabWarning):
        lines = below(repr(troubled.changes_from(troubled.reread(timeout=10))))
    assert len(lines) <= 3 and "The limits differ" in "".join(lines)


@pytest.mark.parametrize("command", [["table"], ["rank"], ["rank", "--race"]])
def test_a_command_names_its_flag_for_all_notes(troubled, tmp_path, command):
    def printed(*flags):
        return abc_lab(*command, tmp_path / "runs.csv", *flags).stdout

    troubled.save(tmp_path)
    assert "(All notes: --full-notes)" in " ".join(printed().split())
    assert "All notes" not in (full := printed("--full-notes")) and "cpu0" in full


@pytest.mark.parametrize("view", ["scores", "rank"])
def test_so_it_is_below_scores_and_rankings(troubled, view):
    frame = getattr(troubled, view)()
    assert len(below(repr(frame))) <= 3 < len(frame.notes) == len(set(frame.notes))
    assert "wrong" in below(repr(frame))[0].lower()
    assert below(frame.to_text(notes="full")) == frame.notes


def test_few_notes_stand_in_full():
    frame = pd.DataFrame({("a", "time"): [1.0]})
    assert below(str(Table(frame, notes=["Mine.", "Mine."]))) == [
        "Mine.",
        "Cells: time in seconds.",
    ]


def test_the_rest_is_one_click_away(troubled):
    need("chromium")
    table = troubled.aggregate()
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_content(table._repr_html_())
        assert page.locator("div.abc-note").count() == 3
        assert "CPU models" not in page.inner_text("body")
        page.click("summary")
        assert [page.inner_text("body").count(note) for note in table.notes] == [1] * len(
            table.notes
        )
    assert "CPU models" in table.to_markdown().partition("<details>")[2]


def test_a_paper_can_leave_the_caveats_to_its_text(troubled, tmp_path):
    table = troubled.aggregate(baseline="commit-0")
    latex = table.to_latex(notes="legend")
    page = re.sub(r"\s+", " ", compile_latex(latex, tmp_path))
    assert "8 wrong answers (!)" in page and "Baseline" in page
    assert "pending" not in page
    assert all(f"% {note}" in latex for note in table.notes if note.isascii())


def test_counts_agree_with_their_nouns():
    assert [counted(n, "instance") for n in (0, 1, 1.0, 1.5, 12_000)] == [
        *("0 instances", "1 instance", "1 instance", "1.5 instances", "12,000 instances")
    ]


def test_a_tiny_loss_is_a_number():
    table = Table(pd.DataFrame({("a", "change"): [-0.003, 0.003, 2.5, 3.5, 4.5]}))
    assert table.format_rows("${1}").split()[:2] == ["-0.003", "<0.01"]


def test_a_solvers_colours_are_not_shown():
    coloured = "\x1b[1;31m\x1b[Kerror\x1b[m: no input"
    table = Table(pd.DataFrame({("a", "said"): [coloured]}), notes=[coloured])
    assert printable(coloured) == "error: no input"
    for shown in (str(table), table.to_html(), table.to_markdown(), table.to_latex()):
        assert shown.count("error: no input") == 2
        assert "31m" not in shown


def test_what_joined_tables_share_is_said_once():
    frame = pd.DataFrame({("a", "time"): [1.0]})
    old, new = Table(frame, notes=["Busy.", "Old."]), Table(frame, notes=["Busy."])
    assert old.join(new, names=["old", "new"]).notes == ["Busy.", "Old. (In 'old'.)"]


def test_instances_that_are_left_out_are_named_before_the_folders_troubles(workdir):
    run([0, 9, 0.1], "sleep", timeout=0.5)
    [path] = workdir.glob("out/attempts/*.jsonl")
    path.write_text(path.read_text().rpartition('"fingerprint"')[0] + "\n")
    assert "1 of 3 instances" in abc_lab("table", "out").stdout
