"""What a paper needs of a table: solved and PAR-k, transposing, bold, labels, and fitting."""

import re

import numpy as np
import pandas as pd
import pytest

from abc_lab import Latex, Table, read_results
from abc_lab.errors import UsageError
from tests.tables.support import LAYOUTS, compile_latex, run, table_of

ROWS = [
    *(run("g-1", "a", 10.0), run("g-2", "a", status="timeout"), run("h-1", "a", 5.0)),
    *(run("g-1", "b", 20.0), run("g-2", "b", 40.0), run("h-1", "b", status="error")),
]


def bold(latex):
    return re.findall(r"\\textbf\{(.*?)\}", latex)


def printed(latex):
    return "\n".join(line for line in latex.splitlines() if not line.startswith("%"))


@pytest.fixture
def results(tmp_path):
    lines = ["instance,group,configuration,status,wall_time"]
    lines += [",".join(str(row[key]) for key in lines[0].split(",")) for row in ROWS]
    (tmp_path / "my_runs.csv").write_text("\n".join(lines).replace(",a,", ",a_1,"))
    return read_results(tmp_path / "my_runs.csv", 300)


def test_solved_is_summed_and_par_charges_k_limits():
    table = table_of(ROWS, "solved,par2,par10", totals=True)
    assert table.frame["a"].to_numpy().tolist() == [[1, 305, 1505], [1, 5, 5], [2, 205, 1005]]
    assert len(table.notes) == 2
    assert "300 s (2 times in par2, 10 times in par10): 1 run under 'a'" in table.notes[1]
    assert table_of(ROWS, "solved", "median").frame["b", "solved"].tolist() == [2, 0]
    with pytest.raises(UsageError, match="Unknown output builder 'par0'"):
        table_of(ROWS, "par0")


def test_the_totals_are_the_scores(results):
    totals = results.reread("solved,par2").aggregate(totals=True).frame.iloc[-1].unstack()
    scores = results.scores().loc[totals.index]
    assert totals["solved"].tolist() == scores["solved"].tolist()
    assert totals["par2"].tolist() == pytest.approx(scores["par"].tolist())
    assert results.reread("solved").runs["solved"].dtype == bool


@pytest.mark.parametrize("name", ["solved", "coverage"])
def test_a_users_own_flag_stays_averaged_and_gets_no_false_note(name):
    table = table_of(ROWS, lambda each: {name: each.solved})
    assert table.frame["a", name].tolist() == [0.5, 1]
    assert not any("includes unsolved" in note for note in table.notes)


def test_a_builder_that_departs_from_the_judgement_is_told_the_remedy():
    rows = [run("i", "a", 4.0, cpu_time=1.0), run("i", "b", 2.0, cpu_time=2.0)]
    [note] = table_of(rows, lambda each: {"time": each.cpu_time}).notes
    assert "1 run under 'a'" in note
    assert "clock='cpu'" in note
    [note] = table_of(rows, lambda each: {"solved": each.time < 3}).notes
    assert "answers=" in note
    assert table_of(rows, lambda each: {"time": each.wall_time, "solved": True}).notes == []


def test_a_value_named_like_an_outcome_does_not_spoil_the_saved_runs(results, tmp_path):
    own = results.reread(["time", lambda each: {"status": "fine", "solved": 1}])
    own.save(tmp_path / "out")
    again = read_results(tmp_path / "out/runs.csv")
    assert again.scores()["solved"].tolist() == results.scores()["solved"].tolist()


def test_transposing():
    table = table_of(ROWS, "solved,par2", totals=True)
    turned = table.transpose()
    assert turned.frame.loc["b", ("g", "par2")] == 30
    assert [line.split() for line in str(turned).splitlines()[:5:4]] == [
        ["configuration", "g", "(2)", "h", "(1)", "total", "(3)"],
        ["b", "2", "30.00", "*0", "600.00", "*2", "220.00"],
    ]
    assert turned.to_csv().splitlines()[0].startswith("configuration,g:solved,g:par2,h:solved")
    assert turned.format_rows("${group} ${h:solved}") == "a 1\nb *0\n"
    assert str(turned.transpose()) == str(table)
    assert str(Table.from_json(turned.to_json())) == str(turned)
    assert turned.select("total").frame.to_numpy().tolist() == [[2, 205], [2, 220]]
    assert "total (3)" in str(turned.select("total"))
    assert list(turned.select("b").frame.index) == ["b"]
    assert bold(turned.to_latex(bold_best="par2")) == ["5.00", "205.00", "30.00"]
    with pytest.raises(UsageError, match="all or none"):
        table.join(turned)


def test_notes_follow_their_configuration_and_their_value():
    rows = [run("i", "a", status="timeout", n="4"), run("i", "b", n="5")]
    table = table_of(rows, ["time", "n"])
    assert table.select("b").notes == []
    assert len(table.select("time").notes) == 1
    assert Table.from_json(table.rename({"a": "x"}).to_json()).select("b").notes == []
    table.notes.append("Mine.")
    assert table.select("b").notes == ["Mine."]


def test_bold_takes_several_values_and_knows_their_directions():
    latex = table_of(ROWS, "solved,par2").to_latex(bold_best="solved,par2")
    assert bold(latex) == ["2", "30.00", "1", "5.00"]
    assert "Bold" not in latex
    rows = [run("i", "a", n="3"), run("i", "b", n="8")]
    for name in ("coverage", "score", "speedup"):
        table = table_of(rows, lambda each, name=name: {name: {"a": 3, "b": 8}[each.configuration]})
        assert bold(table.to_latex(bold_best=[name]))[0][0] == "8"
    unknown = table_of(rows, "n").rename({"n": "restarts"})
    assert "Bold: the lowest 'restarts'" in unknown.to_markdown(bold_best=True)
    assert "Bold: the highest 'restarts'" in unknown.to_markdown(bold_best="restarts=max")


def test_each_table_has_its_own_label_and_the_default_keeps_its(results):
    default = results.aggregate()
    tables = [default, default.transpose(), default.select("b"), default.select(1, 2)]
    tables += [results.aggregate("median"), results.aggregate(baseline="b"), results.scores()]
    others = [results.reread("solved,par2"), results.reread(timeout=30), results.select(["b"])]
    tables += [each.aggregate() for each in others]
    labels = [re.search(r"\\label\{(.*)\}", each.to_latex())[1] for each in tables]
    assert labels[0] == "tab:my-runs"
    assert len(set(labels)) == len(labels)


def test_the_short_notes_name_every_charge():
    rows = [*ROWS, run("k-1", "a", wrong=True), run("k-1", "b", status="memout")]
    table = table_of(rows, "solved,par2")
    short, full = printed(table.to_latex()), printed(table.to_latex(notes="full"))
    assert r"2 $\times$ 300 s: 1 wrong answer (!), 1 error (*), 1 timeout, 1 memout." in short
    assert len(short) < len(full)


def test_only_what_is_marked_as_latex_is_latex(tmp_path):
    names = {"a": Latex(r"\textsc{Fast}$_2$"), "b": r"\textsc{b}", "time": Latex("$t$")}
    table = table_of(ROWS).rename(names, groups={"g": Latex(r"$G_{n,p}$")})
    for each in (table, Table.from_json(table.to_json()).transpose()):
        latex = each.to_latex(caption=Latex(r"\emph{Mean} times"))
        assert printed(each.to_latex(notes="full")).count(r"\textsc{Fast}$_2$") == 2
        assert r"$G_{n,p}$ (2)" in latex
        page = compile_latex(latex, tmp_path)
        assert r"\textsc{b}" in page
        assert "Mean times" in page


@pytest.mark.parametrize("layout", LAYOUTS)
def test_tables_fit_the_line_that_they_land_in(results, tmp_path, layout):
    rows = [
        run(f"family{group}", f"solver-{at}", 100.25 + at) for group in range(3) for at in range(9)
    ]
    whole = table_of(rows, "time,par2", name="all")
    tables = [whole.select(*range(1, count + 1)) for count in (3, 6, 9, 12, 15, 27)]
    latex = "".join(table.to_latex() for table in tables) + whole.to_latex("standard", wide=True)
    latex += results.scores().sort_values("par").head(2).to_latex(bold_best="solved,par")
    page = compile_latex(latex, tmp_path, layout=layout)
    assert page.count("108.25") == 12
    assert r"\begin{table*}" in latex


def test_scores_take_the_options_of_a_table_and_stay_noted(results, tmp_path):
    scores = results.scores().sort_values("par")[["solved", "par"]]
    latex = scores.to_latex("standard", digits=1, bold_best="par", notes=False, wide=True)
    assert r"a\_1 & 2 & \textbf{205.0}" in latex
    assert "% par is PAR-2" in latex
    scores.save(tmp_path / "scores.csv")
    assert pd.read_csv(tmp_path / "scores.csv")["par"].tolist()[1:] == [205, 220]
    for derived in (results.scores().T, results.scores().describe(), scores.astype(str)):
        assert "par" in repr(derived)


def test_each_group_compares_the_configurations_that_entered_it():
    rows = [run("bv-1", "a", 1.0), run("bv-1", "b", 2.0), run("bv-2", "a", 9.0)]
    rows += [run(f"lia-{number}", "a", 3.0) for number in range(19)]
    table = table_of(rows, totals=True)
    times = table.frame.xs("time", axis=1, level=1).to_numpy()
    np.testing.assert_array_equal(times, [[1, 2], [3, np.nan], [2.9, np.nan]])
    assert [note for note in table.notes if "'bv-2'" in note and "Left out" in note]
    assert [note for note in table.notes if "has not entered" in note]


def test_configurations_that_never_all_met_rest_on_their_own_instances():
    table = table_of([run("g-1", "a"), run("g-2", "b")], "par2")
    assert str(table).count("[1 of 2] 1.00") == 2
