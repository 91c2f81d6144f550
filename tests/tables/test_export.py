import csv
import io
import json

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from abc_lab import Table
from abc_lab.errors import AbcLabError, FormatError, UsageError
from abc_lab.report.tables.export import save_frame
from abc_lab.wording import guard_text, unguard_text
from tests.tables.support import dat_rows, run, table_of

NAMES = ["=1+1", "+x", "-n 1", "@a", "'=b", "'c", "-3", "007", "NA", "#N/A", 'é,"\n']
FRAME = pd.DataFrame({"=name": pd.Categorical(NAMES), "cost": -1.5, "gap": float("nan")})
TABLE = table_of(
    [run("5-1", "a", 0.355, memory=2.0), run("5-2", "a", status="error")],
    "time,memory",
    name="demo",
    totals=True,
)


@given(st.text("'=+-@\t\r 1a.", max_size=5))
def test_guarding_is_undone_exactly(text):
    assert unguard_text(guard_text(text)) == text


def test_csv_holds_no_formula_and_numbers_stay_numbers(tmp_path):
    save_frame(FRAME, tmp_path / "runs.csv")
    header, *rows = csv.reader(io.StringIO((tmp_path / "runs.csv").read_text()))
    assert header == ["'=name", "cost", "gap"]
    assert [row[0] for row in rows[:7]] == ["'=1+1", "'+x", "'-n 1", "'@a", "''=b", "'c", "-3"]
    assert [unguard_text(row[0]) for row in rows] == NAMES
    assert rows[0][1:] == ["-1.5", ""]


def test_xlsx_holds_names_as_text(tmp_path):
    save_frame(FRAME, tmp_path / "runs.XLSX")
    header, *rows = openpyxl.load_workbook(io.BytesIO((tmp_path / "runs.XLSX").read_bytes())).active
    assert {row[0].data_type for row in [header, *rows]} == {"s"}
    assert [cell.value for cell in rows[0]] == ["=1+1", -1.5, None]
    assert [unguard_text(row[0].value) for row in rows] == NAMES


def test_parquet_reads_back_unchanged(tmp_path):
    save_frame(FRAME, tmp_path / "runs.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "runs.parquet"), FRAME)


@pytest.mark.parametrize(
    ("frame", "name", "message"),
    [
        (pd.DataFrame({"a": ["x\x1b"]}), "old.xlsx", "control character"),
        (pd.DataFrame({"a": range(1 << 20)}), "old.xlsx", "A sheet holds"),
        (FRAME.iloc[:, [1, 1]], "old.parquet", "twice"),
        (FRAME, "old.xls", "Did you mean '.xlsx'"),
    ],
)
def test_what_a_format_cannot_hold_leaves_the_old_file(tmp_path, frame, name, message):
    (tmp_path / name).write_text("old")
    with pytest.raises(UsageError, match=message):
        save_frame(frame, tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_place_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(AbcLabError, match=r"Cannot write .*table\.tex"):
        TABLE.save(tmp_path / "file" / "table.tex")


def test_saving_writes_through_a_link(tmp_path):
    (tmp_path / "table.tex").symlink_to(tmp_path / "paper.tex")
    TABLE.save(tmp_path / "table.tex", style="body")
    assert (tmp_path / "paper.tex").read_text() == TABLE.to_latex("body")


@pytest.mark.parametrize(
    ("suffix", "method"),
    [("txt", "text"), ("md", "markdown"), ("html", "html"), ("dat", "dat"), ("csv", "csv")],
)
def test_the_suffix_chooses_the_format(tmp_path, suffix, method):
    TABLE.save(tmp_path / "new" / f"table.{suffix}")
    assert (tmp_path / "new" / f"table.{suffix}").read_text() == getattr(TABLE, f"to_{method}")()


def test_csv_is_unrounded_and_says_its_marks_in_words():
    assert TABLE.to_csv().splitlines()[:2] == [
        "group,count,a:time,a:timeouts,a:memory,notes,clock,limit",
        "5,2,150.1775,0,2,error under a; 1 of 2 runs in a:memory,wall,300",
    ]
    assert ",150.178," in TABLE.to_csv(digits=3)


def test_xlsx_and_parquet_keep_the_notes(tmp_path):
    TABLE.save(tmp_path / "t.xlsx")
    TABLE.save(tmp_path / "t.parquet")
    sheets = pd.read_excel(tmp_path / "t.xlsx", sheet_name=None, header=None)
    assert sheets["results"].iloc[1, :3].tolist() == ["5", 2, 150.1775]
    notes = [*TABLE.notes, "Wall time, limit 300 s."]
    assert sheets["notes"][0].tolist() == notes
    assert pd.read_parquet(tmp_path / "t.parquet").attrs["notes"] == notes


def test_dat_keeps_one_field_for_each_name():
    text = table_of([run("#my group", 'say "x"')], name="a\nb").to_dat()
    assert text.splitlines()[:2] == ["# Benchmark:a\\nb", '# Configuration:"instance";"say \'x\'"']
    assert dat_rows(text) == [["_my_group", "1", "1.00", "0"]]


def test_json_keeps_the_whole_table():
    odd = table_of([run("007", "a")], aggregation={"time": [lambda _: "NA", lambda _: "inf"]})
    for table in (TABLE, TABLE.select(3, 1, 1).rename({"time": "t"}), odd):
        again = Table.from_json(table.to_json())
        pd.testing.assert_frame_equal(again.frame, table.frame)
        assert (again.to_latex(), again.to_csv()) == (table.to_latex(), table.to_csv())


def test_version_1_of_the_json_stays_readable():
    stored = """{"version": 1, "name": "n", "groups": ["5"], "counts": [2], "has_totals": false,
      "columns": [{"configuration": "a", "value": "t", "source": "time", "aggregation": "mean",
        "type": "number", "cells": [3.0]}], "marks": [[0, 0, 3, 1, 2]], "notes": ["A note."]}"""
    text = str(Table.from_json(stored))
    assert "5 (2)   *![1 of 2] 3.00" in text
    assert "mean t in seconds." in text and "A note." in text


@pytest.mark.parametrize(
    ("text", "message"), [("{", "not a table"), ("[]", "not a table"), ('{"version": 2}', "newer")]
)
def test_other_json_is_refused(text, message):
    assert json.loads(TABLE.to_json())["version"] == 1
    with pytest.raises(FormatError, match=message):
        Table.from_json(text)
