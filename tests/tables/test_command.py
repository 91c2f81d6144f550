import csv
import io
import re
from collections import namedtuple

import pandas as pd
import pytest

from abc_lab import Benchmark
from tests.running import abc_lab
from tests.support import need, shared_data
from tests.tables.support import compile_latex, dat_rows

OLD = """# Benchmark:demo
# Configuration:"instance";"-n=1";"all"
p_5_1.lp 1 1.00 0 4.00 0
p_5_2.lp 1 2.00 0 --- 1
p_20_1.lp 1 FAIL x 8.00 0
"""


Printed = namedtuple("Printed", "out err")


@pytest.fixture
def table(workdir):
    """Run `abc-lab table` beside old.dat and new.dat, and give stdout and stderr."""
    (workdir / "old.dat").write_text(OLD)
    (workdir / "new.dat").write_text(OLD.replace("p_20", "p_30"))

    def call(*arguments, exits=0):
        done = abc_lab("table", *arguments)
        assert done.returncode == exits, done.stderr
        return Printed(done.stdout, done.stderr)

    return call


def latex_rows(text):
    return [line.strip() for line in text.splitlines() if re.match(r"\s*\d+ \(", line)]


def test_the_table_of_the_original_scripts(table, workdir):
    source = shared_data("abc/allout.dat")
    original = shared_data("abc/coloring.dat").read_text()
    ours = table(source, "--format", "dat").out
    assert dat_rows(ours) == dat_rows(original)
    assert ours.splitlines()[:2] == original.splitlines()[:2]
    latex = table(source, "--style", "standard").out
    assert latex_rows(latex) == latex_rows(shared_data("abc/coloring.tex").read_text())
    assert "228.03 (5)" in compile_latex(latex, workdir)


def test_an_aggregated_table_comes_out_as_it_went_in(table):
    source = shared_data("abc/real-table.dat")
    assert dat_rows(table(source, "--format", "dat").out) == dat_rows(source.read_text())


def test_reading_flags(table):
    flags = ["--timeout", "1m", "--aggregation", "time=max", "--totals", "--format", "dat"]
    assert dat_rows(table("old.dat", *flags).out) == [
        ["5", "2", "2.00", "60.00"],
        ["20", "1", "60.00", "8.00"],
        ["total", "3", "60.00", "60.00"],
    ]
    assert len(dat_rows(table("old.dat", "--on-error", "drop", "--format", "dat").out)) == 1


def test_csv_goes_to_stdout_and_its_notes_to_stderr(table):
    printed = table("old.dat", "--format", "csv")
    assert [row["all:time"] for row in csv.DictReader(io.StringIO(printed.out))] == ["152", "8"]
    assert "Ended in an error" in printed.err


def test_latex_flags(table, workdir):
    flags = ["--caption", "A & B", "--label", "tab:x", "--digits", "1", "--bold-best", "--no-notes"]
    assert table("old.dat", "-o", "out/t.tex", *flags).out == ""
    text = (workdir / "out/t.tex").read_text()
    assert all(each in text for each in (r"{A \& B}", "{tab:x}", r"\textbf{1.5 (0)}", "% Timed"))


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "dat", "json"])
def test_a_saved_table_reads_back(table, suffix):
    table("old.dat", "-o", f"saved.{suffix}")
    again, original = (
        table(name, "--format", "dat").out for name in (f"saved.{suffix}", "old.dat")
    )
    assert dat_rows(again) == dat_rows(original)
    assert again.splitlines()[1] == original.splitlines()[1]


def test_two_nights_are_joined_under_their_file_names(table):
    text = table("old.dat", "new.dat", "--columns", "old / all,new / all").out
    assert text.splitlines()[2].split() == ["size", "old", "/", "all", "new", "/", "all"]
    assert "'old' lacks 1 group that another has: '30'" in text


def test_stack_select_rename_and_pattern(table):
    flags = ["--stack", "--name", "a", "--name", "b", "--columns", "3,1", "--rename=-n=1=first"]
    printed = table("old.dat", "new.dat", *flags, "--row-pattern", "${group};${1};${first}")
    assert printed.out.splitlines()[:3] == [
        "a / 5;152.00;1.50",
        "a / 20;8.00;*300.00",
        "b / 5;152.00;1.50",
    ]


def test_runs_and_instances(table):
    table("old.dat", "--runs", "-o", "runs.parquet")
    assert pd.read_parquet("runs.parquet")["status"].value_counts()["ok"] == 4
    printed = table("old.dat", "--instances", "--on-error", "drop", "--format", "csv")
    assert [line.split(",")[0] for line in printed.out.split()] == [
        "instance",
        "p_5_1.lp",
        "p_5_2.lp",
    ]
    assert "Left out" in printed.err
    assert "p_20_1.lp" in table("old.dat", "--instances").out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--format", "xlsx"], "--output FILE"),
        (["-o", "table.doc"], "tells no format"),
        (["--format", "csv", "--bold-best"], "does nothing in the format csv"),
        (["--runs", "--totals"], "--totals does not go with --runs"),
        (["--runs", "--format", "dat"], "holds only the table"),
        (["--errors", "new.dat"], "one source"),
        (["--stack"], "several sources"),
        (["--rename", "all"], "OLD=NEW"),
        (["--columns", "9"], "from 1 to 4"),
        (["--output-builder", "answer_sets"], "no solver output"),
        (["--aggregation", "meen"], "Did you mean 'mean'"),
    ],
)
def test_bad_usage_exits_2_with_the_remedy(table, flags, message):
    printed = table("old.dat", *flags, exits=2)
    assert message in " ".join(printed.err.split())
    assert printed.out == ""


def test_an_experiment_with_real_clingo(table, workdir):
    need("clingo")
    (workdir / "p_1.lp").write_text("{a;b}.")
    (workdir / "p_2.lp").write_text("this is no program")
    benchmark = Benchmark(
        instances="*.lp", configurations={"all": "-n 0"}, combine="clingo CONF INST", timeout=60
    )
    benchmark.submit("out", workers=1).wait()
    builders = ["--output-builder", "answer_sets", "--output-builder", r"Calls *: (?P<calls>\d+)"]
    pattern = ["--row-pattern", "${group} ${answer_sets} ${calls}"]
    assert table("out", *builders, *pattern).out.splitlines()[0] == "1 4 1"
    errors = table("out", "--errors").out
    assert errors.startswith("p_2.lp under all: ")
    assert "clingo -n 0 p_2.lp" in errors
    assert "syntax error" in errors


def test_a_wrong_answer_exits_3_after_the_table(table, workdir):
    rows = "instance,configuration,answer,time,expected\na,A,sat,1,sat\na,B,unsat,2,sat"
    (workdir / "r.csv").write_text(rows)
    assert "!10.00" in table("r.csv", "--timeout", 10, exits=3).out


def test_an_empty_table_never_exits_0(table, workdir):
    (workdir / "r.csv").write_text("instance,configuration,status,time\na,A,error,1\na,B,ok,2")
    for view in ([], ["--instances"]):
        printed = table("r.csv", "--timeout", 10, "--on-error", "drop", *view, exits=1)
        assert "Left out" in printed.out
        assert "empty" in printed.err


def test_the_flags_for_a_paper(table):
    flags = ["--output-builder", "solved,par2", "--baseline", "all", "--transpose", "--totals"]
    latex = table("old.dat", *flags, "--format", "latex", "--wide", "--best-by", "solved,par2").out
    assert r"\begin{table*}" in latex
    assert "-n=1 & \\textbf{2} & \\textbf{1.50} & 201.33" in latex


def test_columns_says_what_a_sheet_holds_and_what_to_show(table, workdir):
    (workdir / "odd.csv").write_text("f,who,x\np1,A,1.5\np1,B,2.5")
    roles = ["--columns", "instance=f,configuration=who,wall_time=x", "--timeout", 10]
    assert dat_rows(table("odd.csv", *roles, "--columns", "B", "--format", "dat").out) == [
        ["1", "1", "2.50", "0"]
    ]


def test_merging_regrouping_and_the_clock(table, workdir):
    header = "instance,configuration,wall_time,cpu_time\n"
    (workdir / "a.csv").write_text(header + "p,A,1,4\nq,A,2,40")
    (workdir / "b.csv").write_text(header + "p,B,3,3\nq,B,5,5")
    (workdir / "meta.csv").write_text("instance,family\np,easy\nq,hard")
    flags = ["--timeout", 10, "--clock", "cpu", "--attributes", "meta.csv", "--group-by", "family"]
    lines = [
        " ".join(line.split())
        for line in table("a.csv", "--with", "b.csv", *flags).out.splitlines()
    ]
    assert {"family A B", "hard (1) 10.00 (1) 5.00 (0)"} <= set(lines)
    assert "CPU time, limit 10 s." in lines[-1]
