import re

import pandas as pd
import pytest

from abc_lab.errors import UsageError
from abc_lab.report.tables.frames import frame_to_latex
from abc_lab.report.tables.latex import latex_escape
from tests.tables.support import compile_latex, run, table_of

ODD_NAMES = [
    "a_b%c&d#e",
    r"\input{x}~^+",
    '$x$ "q" <|>',
    "[1]",
    "*",
    "Zoë Łącki ß",
    "α≤中",
    "a\nb\x1b",
]
ROWS = [
    run("5-1", "a", 22.814),
    run("5-1", "b", 3.0),
    run("20-1", "a", status="timeout"),
    run("20-1", "b", status="memout"),
]


def bold_cells(rows, builder="time", best=True):
    return re.findall(r"\\textbf\{(.*?)\}", table_of(rows, builder).to_latex(bold_best=best))


def test_the_styles():
    table = table_of(ROWS, name="Graph colouring")
    booktabs, standard, body = map(table.to_latex, ("booktabs", "standard", "body"))
    row = r"5 (1) & 22.81 (0) & 3.00 (0) \\"
    assert all(row in each for each in (booktabs, standard, body))
    assert r"\toprule" in booktabs
    assert r"\caption{Graph colouring}" in booktabs
    assert r"\label{tab:Graph-colouring}" in booktabs
    assert r"\hline" in standard
    assert "rule" not in standard
    assert [line for line in body.splitlines() if line[0] != "%"] == [
        row,
        r"20 (1) & 300.00 (1) & 300.00 (1) \\",
    ]
    with pytest.raises(UsageError, match="Did you mean 'booktabs'"):
        table.to_latex("booktab")


def test_caption_label_digits_and_notes():
    text = table_of(ROWS).to_latex(caption="50% off", label="tab:my_x", digits=1, notes=False)
    assert r"\caption{50\% off}" in text
    assert r"\label{tab:my_x}" in text
    assert "22.8 (0)" in text
    assert "% Timed out" in text
    assert "parbox" not in text


def test_counts_are_padded_to_line_up():
    rows = [run("g-1", "a"), *(run(f"h-{n}", "a", status="timeout") for n in range(10))]
    assert r"1.00 (0)\phantom{0} \\" in table_of(rows).to_latex()


def test_the_best_is_bold_unless_everything_timed_out():
    assert bold_cells(ROWS) == ["3.00 (0)"]


def test_cells_that_print_alike_are_both_best():
    rows = [run("i", "a", 1.001), run("i", "b", 1.002), run("i", "c", 1.01)]
    assert bold_cells(rows) == ["1.00 (0)", "1.00 (0)"]


def test_a_wrong_answer_or_a_gap_is_never_best():
    rows = [run("g-1", "a", wrong=True), run("g-2", "a", memory=1.0)]
    rows += [run("g-1", "b", 200.0, memory=9.0), run("g-2", "b", 200.0, memory=9.0)]
    assert bold_cells(rows) == ["200.00 (0)"]
    rows[0] = run("g-1", "a")
    assert bold_cells(rows, "memory", "memory") == ["9.00"]


def test_more_can_be_better():
    rows = [run("i", "a", n=3), run("i", "b", n=8)]
    assert bold_cells(rows, "n", "n=max") == ["8"]
    with pytest.raises(UsageError, match="Unknown value"):
        bold_cells(rows, best="cost")


@pytest.mark.parametrize("preamble", ["", r"\usepackage[T1]{fontenc}\usepackage{hyperref}"])
def test_any_name_compiles(tmp_path, preamble):
    rows = [
        run(group, name, status="error" if name == group else "ok", memory=1.0)
        for group in ODD_NAMES
        for name in ODD_NAMES
    ]
    table = table_of(rows, "time,memory", name=" ".join(ODD_NAMES), totals=True)
    fragment = table.to_latex(bold_best=True) + table.select(1).to_latex("standard", label="%#{")
    body = table.select(1).to_latex("body")
    fragment += rf"\par\noindent\begin{{tabular}}{{ll}}{body}\end{{tabular}}"
    assert fragment.isascii()
    page = compile_latex(fragment, tmp_path, preamble)
    if not preamble:
        assert all(text in page for text in ("b%c&d#e", r"\input{x}", "[U+4E2D]", "[1] (1)"))


def test_every_character_up_to_cyrillic_compiles(tmp_path):
    characters = [*map(chr, range(0x500)), *map(chr, range(0x1E00, 0x2300)), "\U0001f600"]
    page = compile_latex(r"\raggedright " + " ".join(map(latex_escape, characters)), tmp_path)
    assert "[U+1F600]" in page


def test_options_keep_both_dashes():
    assert latex_escape("--n=1") == "-{}-n=1"


@pytest.mark.parametrize("style", ["booktabs", "standard"])
def test_a_wide_and_long_table_loses_no_cell_and_stays_on_the_page(tmp_path, style):
    names = [f"solver{n}" for n in range(11)] + ["clingo --heuristic=Vsids " * 4]
    groups = [f"g{n}" for n in range(120)] + ["a/long/path_" * 8]
    rows = [
        run(group, name, 1000 + 12 * row + at + 0.25, limit=5000)
        for row, group in enumerate(groups)
        for at, name in enumerate(names)
    ]
    page = compile_latex(table_of(rows, name="all", totals=True).to_latex(style), tmp_path)
    assert set(re.findall(r"(\d{4})\.25", page)) >= {str(1000 + n) for n in range(len(rows))}
    assert "Table 1 (continued)" in page


def test_a_plain_frame(tmp_path):
    frame = pd.DataFrame({"solved": [3, 4], "par_2": [0.355, None], "best": [True, False]})
    frame.index = pd.Index(["a_1", "VBS"], name="configuration")
    text = frame_to_latex(frame, caption="Scores", label="tab:s", notes=["5% & more"])
    assert r"a\_1 & 3 & 0.36 & yes \\" in text
    assert r"VBS & 4 & n/a & no \\" in text
    assert "5% & more" in compile_latex(text, tmp_path)
