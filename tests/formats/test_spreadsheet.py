import bz2
import gzip
import lzma
import re
from itertools import product

import openpyxl
import pandas as pd
import pytest

from abc_lab import read_results
from abc_lab.backends.htcondor.description import Requirements, read_requirements
from abc_lab.definition.attributes import attributes_for
from abc_lab.definition.sheets import read_sheet
from abc_lab.errors import FormatError, UsageError
from abc_lab.results.expected import (
    normalise_best_known,
    normalise_expected,
    read_best_known,
    read_expected,
)

RUNS = [
    ["instance", "configuration", "wall_time", "status"],
    ["007", "a", 1.5, "ok"],
    ["NA", "a", 60.25, "timeout"],
    ["007", "b, c; d", 12.125, "ok"],
    ["NA", "b, c; d", 3, "error"],
]
SOLVERS = [["instance", "a", "b"], ["007", 1.5, 12.125], ["NA", 120, 3.25]]
EXPECTED = [["instance", "expected"], ["007", "sat"], ["NA", 12], ["x", "unknown"]]
PAIRED = [
    ["name", "a time", "a result", "b time", "b result"],
    ["007", 1.5, "sat", 0.25, "unknown"],
    ["NA", 60.5, "timeout", 3.25, "unsat"],
]
TWO_LINES = [["", "a", "", "b", ""], ["instance", "time", "result", "time", "result"], *PAIRED[1:]]
TURNED = [["solver", "p.1", "p.2"], ["a", 1.5, "timeout"], ["b, c; d", 12.125, 3.25]]
COSTS = [["instance", "solver", "cost"], ["007", "a", "9007199254740993"], ["007", "b", 2.5]]
BEST = [["instance", "best_known"], ["007", "9007199254740993"], ["NA", 2.5]]
ATTRIBUTES = [["instance", "v", "d"], ["007", 2.5, "x, y"], ["NA", 12, "007"]]


def as_text(rows, delimiter=",", mark=".", end="\n", pad=""):
    def cell(value):
        text = value if isinstance(value, str) else str(value).replace(".", mark)
        return f'"{text}"' if delimiter in text else f"{pad}{text}{pad}"

    return "".join(delimiter.join(map(cell, row)) + end for row in rows)


def write_workbook(path, *sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(path)


def titled(rows):
    return [["Results, 2024; final"], [], *rows]


def spaced(rows):
    return [each for row in rows for each in (row, [""] * len(row), [])]


def shouting(rows):
    ours = re.compile("[a-z_]{2,}")
    return [[ours.sub(lambda word: word[0].upper(), name) for name in rows[0]], *rows[1:]]


FORMS = {
    "bom": lambda rows: "\ufeff" + as_text(rows),
    "crlf": lambda rows: as_text(rows, end="\r\n"),
    "cr": lambda rows: as_text(rows, end="\r"),
    "no-last-newline": lambda rows: as_text(rows).rstrip(),
    "semicolons": lambda rows: as_text(rows, ";"),
    "decimal-commas": lambda rows: as_text(rows, ";", ","),
    "quoted-decimal-commas": lambda rows: as_text(rows, ",", ","),
    "tabs": lambda rows: as_text(rows, "\t"),
    "tabs-decimal-commas": lambda rows: as_text(rows, "\t", ","),
    "letter-case": lambda rows: as_text(shouting(rows)),
    "spaces": lambda rows: as_text(rows, pad=" "),
    "empty-rows": lambda rows: as_text(spaced(rows)),
    "empty-columns": lambda rows: as_text([["", *row, "", ""] for row in rows]),
    "title": lambda rows: as_text(titled(rows)),
    "separator-hint": lambda rows: "sep=;\n" + as_text(rows, ";"),
    "header-repeated": lambda rows: as_text([*rows[:2], rows[0], *rows[2:]]),
    "all-at-once": lambda rows: (
        "\ufeff" + as_text(titled(spaced(shouting(rows))), ";", ",", "\r\n", " ")
    ),
    "xlsx": lambda rows: [rows],
    "xlsx-title": lambda rows: [titled(spaced(shouting(rows)))],
    "xlsx-second-sheet": lambda rows: [[["About"], ["Measured in May"]], rows],
}


def results_in(path):
    return read_results(path, timeout=60).runs.to_csv()


def attributes_in(path):
    return list(attributes_for(path, ["007", "NA"]).columns.values())


KINDS = {
    "runs": (RUNS, results_in),
    "solvers": (SOLVERS, results_in),
    "expected": (EXPECTED, read_expected),
    "paired": (PAIRED, results_in),
    "two-lines": (TWO_LINES, results_in),
    "turned": (TURNED, results_in),
    "costs": (COSTS, results_in),
    "best": (BEST, read_best_known),
    "attributes": (ATTRIBUTES, attributes_in),
}
# All kinds share one parser, so only two of them meet each form alone.
COMBINED = [(kind, form) for kind in KINDS for form in ("all-at-once", "xlsx-title")]


@pytest.mark.parametrize(("kind", "form"), sorted({*COMBINED, *product(["runs", "best"], FORMS)}))
def test_a_file_as_people_save_it_gives_the_clean_result(tmp_path, kind, form):
    rows, read = KINDS[kind]
    clean, saved = tmp_path / "clean.csv", tmp_path / "saved"
    clean.write_text(as_text(rows))
    content = FORMS[form](rows)
    if isinstance(content, str):
        saved.write_bytes(content.encode())
    else:
        write_workbook(saved, *content)
    assert read(saved) == read(clean)


@pytest.fixture
def sheet_of(tmp_path):
    def read(content):
        path = tmp_path / "sheet.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_sheet(path, required=["instance"], optional=["wall_time"])

    return read


def test_names_stay_text_and_rows_keep_their_line_numbers(sheet_of):
    sheet = sheet_of('Title\n\nInstance,Wall Time,Other\n007,1,"a\nb"\n\nNA,2,\n1e3,3,\n')
    assert sheet.frame["instance"].to_dict() == {4: "007", 7: "NA", 8: "1e3"}
    assert list(sheet.frame) == ["instance", "wall_time", "Other"]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1.234", "2"], [1.234, 2]),
        (["1,234", "2"], [1.234, 2]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1.234,5", "1 234,5", "1,5E+02"], [1234.5, 1234.5, 150]),
        (["1,234.5", "1,234,567", "+.5", "7."], [1234.5, 1234567, 0.5, 7]),
    ],
)
def test_numbers(sheet_of, cells, numbers):
    sheet = sheet_of("instance;wall_time\n" + "".join(f"x;{cell}\n" for cell in cells))
    assert sheet.numbers("wall_time").tolist() == numbers


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("instance;wall_time\na;0,5\nb;1.234\n", r"line 3: '1.234'.*two ways"),
        ('instance,wall_time\na,0.5\nb,"1,234"\n', r"line 3: '1,234'.*two ways"),
        ('instance,wall_time\na,"1,234"\n', "two ways"),
        ("instance,wall_time\na,1\nb,1,5\n", "line 3.*decimal comma"),
        ("instance,wall_time\n" + "a,1\n" * 99 + "b,1,5\n", "line 101.*decimal comma"),
        ("instance,wall_time\na,02.May\n", "line 2: '02.May'.*not a number"),
        ("instance,wall_time\na,1e999\n", "too large"),
        ('instance,wall_time\na,1\n"b,2\nc,3\n', "line 3.*quote"),
        ("instance,wall_time,Wall Time\na,1,2\n", "several columns are named 'wall_time'"),
        ("formula|seconds\na|1\n", r"needs a header.*formula\|seconds"),
        ("instance,wall_time\nä,1\n".encode("cp1252"), "line 2.*UTF-8"),
        ("instance,wall_time\na,1\n".encode("utf-16"), "UTF-8"),
        (b"PK\x03\x04 cut short", "as .xlsx"),
        ("\n\n", "is empty"),
    ],
    ids=range(14),
)
def test_what_is_unclear_is_refused_with_its_cause(sheet_of, content, message):
    with pytest.raises(FormatError, match=message):
        sheet_of(content).numbers("wall_time")


def test_two_worksheets_that_fit_are_ambiguous(tmp_path):
    write_workbook(tmp_path / "two.xlsx", EXPECTED, EXPECTED)
    with pytest.raises(FormatError, match="several worksheets"):
        read_expected(tmp_path / "two.xlsx")


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_files(tmp_path, suffix, module):
    path = tmp_path / f"expected.csv.{suffix}"
    packed = module.compress(as_text(EXPECTED).encode())
    path.write_bytes(packed)
    assert read_expected(path) == {"007": "sat", "NA": "12"}
    path.write_bytes(packed[:-12])
    with pytest.raises(FormatError, match="damaged"):
        read_expected(path)


def test_expected_answers_in_any_spelling():
    given = {"a": " SATISFIABLE", 7: "Unsat", "c": 12.0, "d": (3, 0, 7), "e": None, "f": "?"}
    assert normalise_expected(given) == {"a": "sat", "7": "unsat", "c": "12", "d": "3 0 7"}
    with pytest.raises(UsageError, match="'yes', given for a"):
        normalise_expected({"a": "yes"})


@pytest.mark.parametrize(
    ("rows", "message"),
    [("a,sat\na,unsat", "line 3.*another expected"), ("a,sta", "line 2: 'sta'")],
)
def test_bad_expected_answers(tmp_path, rows, message):
    (tmp_path / "expected.csv").write_text(f"instance,expected\n{rows}\n")
    with pytest.raises(FormatError, match=message):
        read_expected(tmp_path / "expected.csv")


def test_expected_answers_in_a_field_s_own_words():
    words = {
        "sat": [
            "CounterSatisfiable",
            "SATISFIED",
            "solvable",
            "Feasible",
            True,
            "OPTIMAL_SOLUTION",
        ],
        "unsat": ["Theorem", "=====UNSATISFIABLE=====", "unsolvable", "INFEASIBLE", "false", False],
        "1.5": ["1.50", 1.5, "15e-1"],
    }
    for answer, spellings in words.items():
        given = normalise_expected(dict(enumerate(spellings)))
        assert list(given.values()) == [answer] * len(spellings)
    assert normalise_expected({"a": "Open", "b": "starexec-unknown"}) == {}


def test_best_known_costs_keep_every_digit(tmp_path):
    path = tmp_path / "best.csv"
    path.write_text("Instance, Best_Cost\na,9007199254740993\nb,3 0 7\nc,-\nd,UNSAT\ne,-12.0\n")
    costs = {"a": "9007199254740993", "b": "3 0 7", "e": "-12"}
    assert read_best_known(path) == costs
    assert normalise_best_known({"a": 2**53 + 1, "b": (3, 0, 7), "c": None, "e": -12.0}) == costs
    for cell, message in (("1.25227E+16", "lost digits"), ("low", "line 2: 'low' in column 'BKS'")):
        path.write_text(f"instance,BKS\na,{cell}\n")
        with pytest.raises(FormatError, match=message):
            read_best_known(path)


def test_a_name_is_no_evidence_of_a_decimal_comma(sheet_of):
    assert sheet_of('instance,wall_time\n"1,5",1.707\n').numbers("wall_time").tolist() == [1.707]


def test_a_point_among_thousands_is_no_decimal_mark(tmp_path):
    (tmp_path / "a.csv").write_text("instance;best\na;275.563.587\nb;1.417\n")
    for read in (read_best_known, attributes_in):
        with pytest.raises(FormatError, match=r"'1\.417'.*two ways"):
            read(tmp_path / "a.csv")


def test_thousands_among_attributes_are_no_list(tmp_path):
    (tmp_path / "a.csv").write_text('instance,n,pair\n007,"1,234.5","2,5"\nNA,30,"1,200"\n')
    assert attributes_in(tmp_path / "a.csv") == [["1234.5", "30"], ["2,5", "1,200"]]
    (tmp_path / "a.csv").write_text('instance,n\n007,"1,200"\n')
    with pytest.raises(FormatError, match="two ways"):
        attributes_in(tmp_path / "a.csv")


def test_attributes_from_a_dataframe():
    frame = pd.DataFrame({"n": [3, None], "code": ["007", "12"]}, index=["007", "NA"])
    for given in (frame, frame.rename_axis("file").reset_index()):
        assert attributes_in(given) == [["3", None], ["007", "12"]]
    with pytest.raises(FormatError, match="further up"):
        attributes_in(frame.set_axis(["a", "a"]))


def test_requirements(tmp_path):
    path = tmp_path / "req"
    path.write_text(
        '# not sequential\r\nRequirements = machine == "a" \\\n || machine == "b"\n\n'
        "request_memory=1\nRequest_Memory = 8192\n#\tExtendedNotification = a@example.org\n"
    )
    options = {"Requirements": 'machine == "a" || machine == "b"', "Request_Memory": "8192"}
    assert read_requirements(path) == Requirements(options, False, ["a@example.org"])
    path.write_text("# sequential\n")
    assert read_requirements(path).sequential
    path.write_text("\nqueue 5\n")
    with pytest.raises(FormatError, match="line 2: 'queue 5'"):
        read_requirements(path)


@pytest.mark.parametrize("typed", ["mu\u0308ller a", "m\u00fcller\u00a0a.cnf"])
def test_a_name_matches_however_its_accents_and_spaces_are_encoded(typed):
    found = attributes_for({typed: {"k": "3"}}, ["cnf/m\u00fcller a.cnf"])
    assert found == ({"k": ["3"]}, [])
