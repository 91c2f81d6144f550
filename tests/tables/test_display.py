import re
import shutil

import mistune
import pandas as pd
from playwright.sync_api import sync_playwright

from abc_lab import Table
from abc_lab.report.tables.frames import NotedFrame
from tests.support import need
from tests.tables.support import run, table_of

MARKUP = ["<b>x</b>&amp;", "$a$ \\(b\\)", "a|b *c* _d_ `e` [f](g)"]


def test_the_terminal_form():
    rows = [run("5-1", "first", 22.814), run("5-1", "all", status="timeout")]
    rows += [run("100-1", "first", status="error"), run("100-1", "all", 3.0)]
    assert str(table_of(rows, name="coloring", totals=True)).splitlines() == [
        "coloring",
        "",
        "     size         first          all",
        "---------   -----------   ----------",
        "    5 (1)     22.81 (0)   300.00 (1)",
        "  100 (1)   *300.00 (0)     3.00 (0)",
        "---------   -----------   ----------",
        "total (2)   *161.41 (0)   151.50 (1)",
        "",
        "* Ended in an error, and charged the time limit of 300 s: 1 run under 'first'.",
        "Timed out, and charged the time limit of 300 s: 1 run under 'all'.",
        "Rows: size (instances). Cells: mean time in seconds (timeouts). Wall time, limit 300 s.",
    ]


def test_names_bring_no_control_character_to_the_terminal():
    name = "a\x1b[2J\r\u202eb"
    table = table_of([run(name, name, status="error")], name=name)
    for text in (str(table), table.to_dat(), table.to_markdown(), table.format_rows("${group}")):
        assert all(line.isprintable() for line in text.split("\n"))
    assert r"a\x1b[2J" in str(table)


def test_wide_characters_line_up():
    lines = str(table_of([run("中文", "a"), run("abcd", "a")])).splitlines()
    assert lines[2:4] == ["中文 (1)   1.00 (0)", "abcd (1)   1.00 (0)"]


def test_a_narrow_terminal_gets_every_column_in_blocks():
    text = table_of([run("i", f"solver{n}", n + 1.0) for n in range(20)]).to_text(width=50)
    assert max(map(len, text.splitlines())) <= 50
    assert re.findall(r"(\d+)\.00", text) == [str(n + 1) for n in range(20)]


def test_a_notebook_stores_only_the_first_rows_of_a_huge_table():
    table = table_of([run(f"g{n}", "a") for n in range(300)], totals=True)
    for text in (repr(table), table._repr_html_()):
        assert "first 200 of 300 groups" in text
        assert "g200" not in text
        assert "total (300)" in text
    assert "g299" in table.to_html()


def test_a_table_from_a_frame_alone():
    columns = pd.MultiIndex.from_product([["a"], ["time", "timeouts"]])
    table = Table(pd.DataFrame([[300.0, 2]], index=[10], columns=columns))
    assert "10   300.00 (2)" in str(table)
    copy = table.frame
    copy.iloc[0, 0] = 1.0
    assert table.frame.iloc[0, 0] == 300


def test_a_browser_shows_names_as_text_in_the_colour_of_the_page():
    need("chromium")
    table = table_of([run("i", name) for name in MARKUP], name=MARKUP[1])
    markdown = mistune.create_markdown(escape=False, plugins=["table", "math"])(table.to_markdown())
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_content(f'<body style="color: rgb(1, 2, 3)">{table._repr_html_()}</body>')
        assert page.locator("thead th").all_inner_texts() == ["instance", *MARKUP]
        colour = page.locator("td").first.evaluate("cell => getComputedStyle(cell).color")
        assert colour == "rgb(1, 2, 3)"
        page.set_content(markdown)
        assert page.locator("thead th").all_inner_texts() == ["instance", *MARKUP]
    assert "$a$" not in table._repr_html_()


def test_plain_frames():
    frame = pd.DataFrame({"name": ["<a>", None], "p": [0.04567, 0.5], "n": [3.0, None]})
    assert repr(NotedFrame.of(frame, [], digits={"p": 3})).splitlines() == [
        "name       p     n",
        "----   -----   ---",
        "<a>    0.046     3",
        "n/a    0.500   n/a",
    ]
    assert "&lt;a&gt;" in NotedFrame(frame)._repr_html_()
    assert repr(NotedFrame(frame.iloc[:0])).split()[:3] == ["name", "p", "n"]


def test_a_value_of_a_plain_frame_has_the_same_decimals_under_every_configuration():
    columns = pd.MultiIndex.from_product([["a", "b"], ["time"]])
    frame = pd.DataFrame([[0.0051, 1.0]], columns=columns)
    assert repr(NotedFrame(frame)).split()[-2:] == ["0.0051", "1.0000"]


def test_labels_are_never_rounded():
    index = pd.MultiIndex.from_product([["decay"], [0.995, 0.999, 1e-7]], names=["option", "value"])
    frame = NotedFrame.of(pd.DataFrame({"par": [1.0, 2.0, 3.0]}, index), [])
    for each in (frame, frame.reset_index(), frame.T):
        for shown in (repr(each), each._repr_html_(), each.to_latex()):
            assert all(label in shown for label in ("0.995", "0.999", "1e-07"))
