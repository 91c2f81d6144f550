import bz2
import gzip
import lzma
import random
import warnings

import pandas as pd
import pytest

from abc_lab import read_metadata, select_instances
from abc_lab.errors import AbcLabWarning, FormatError
from tests.selection.libraries import by_category, damaged, listing

LISTING = """3
QF_UF eq industrial 0 sat 007 a.smt2
QF_UF eq check 5 unknown 8 my file.smt2
QF_BV bits random 2.5 unsat 9 a.smt2
END x industrial 0 sat 0 x
"""
SHEET = """id,division,family,category,difficulty,status,path
007,QF_UF,eq,industrial,0,sat,a.smt2
8,QF_UF,eq,check,5,unknown,my file.smt2
9,QF_BV,bits,random,2.5,unsat,a.smt2
"""
ROWS = [
    ["007", "QF_UF", "eq", "industrial", 0, "sat", "a.smt2"],
    ["8", "QF_UF", "eq", "check", 5, "unknown", "my file.smt2"],
    ["9", "QF_BV", "bits", "random", 2.5, "unsat", "a.smt2"],
]


def read(workdir, content, name="m.txt"):
    (workdir / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_metadata(name)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("m.txt", LISTING),
        ("m.txt", "\ufeff\n" + LISTING.replace("\n", " \r\n\r\n").replace(" eq ", "\teq  ")),
        ("m.txt", LISTING.rpartition("END")[0].strip()),
        ("m.txt.gz", gzip.compress(LISTING.encode())),
        ("m.txt.bz2", bz2.compress(LISTING.encode())),
        ("m.xz", lzma.compress(LISTING.encode())),
        ("m.csv", SHEET),
        ("m.csv.gz", gzip.compress(SHEET.encode())),
        ("m.csv", "Our library\n\n" + SHEET.replace(",", ";").replace("2.5", "2,500")),
        ("m.csv", SHEET.replace("division", " Logic").replace("path", "FILE")),
        ("m.csv", SHEET.replace("unsat", "UNSATISFIABLE").replace("random", "Random ")),
    ],
    ids=lambda value: value if len(value) < 12 else "",
)
def test_every_form_of_a_file_gives_the_same_rows(workdir, name, content):
    assert read(workdir, content, name).iloc[:, :7].to_numpy().tolist() == ROWS


def test_a_workbook_is_read(workdir):
    read(workdir, SHEET, "m.csv").to_excel("m.xlsx", index=False)
    assert read_metadata("m.xlsx").iloc[:, :7].to_numpy().tolist() == ROWS


def test_paths_serve_as_ids_and_further_columns_are_kept(workdir):
    frame = read(workdir, "instance,status,owner\na.cnf,SAT,x\nb.cnf,,y\n", "m.csv")
    assert frame["id"].tolist() == ["a.cnf", "b.cnf"]
    assert frame["status_source"].fillna("").tolist() == ["table", ""]
    assert frame["owner"].tolist() == ["x", "y"]


def test_a_misspelt_column_is_not_ignored_in_silence(workdir):
    with pytest.warns(AbcLabWarning, match="'Catagory' is not used.* name it 'category'"):
        read(workdir, SHEET.replace("category", "Catagory"), "m.csv")


@pytest.mark.parametrize("content", [LISTING, SHEET], ids=["listing", "sheet"])
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("random", "randm", "line 4: 'randm' .* is no category.* random"),
        ("unsat", "maybe", "line 4: 'maybe' .* is no status"),
        ("2.5", "6", "line 4: '6' .* 0 to 5"),
        ("2.5", "-1", "line 4: '-1' in column 'difficulty'"),
        ("2.5", "hard", "line 4: 'hard' in column 'difficulty'"),
        ("9", "8", "line 4: '8' .* further up"),
    ],
)
def test_bad_metadata_names_the_line_and_the_cause(workdir, content, old, new, message):
    with pytest.raises(FormatError, match=f"m.txt, {message}"):
        read(workdir, content.replace(old, new))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("4" + LISTING[1:], "line 1: expected the count of the 3 .* found '4'"),
        ("2" + LISTING[1:], "line 1: expected the count of the 3 .* found '2'"),
        ("9" * 5000 + LISTING[1:], "line 1: expected the count"),
        (LISTING[2:], "line 1: expected the count"),
        (LISTING.replace("bits ", ""), "line 4: fields are missing"),
        (LISTING + LISTING, "line 6: fields are missing"),
        ("0\nEND x industrial 0 sat 0 x\n", "lists no instances"),
        (SHEET.replace("\n9,", "\n,"), "line 4: the empty 'id' cell"),
        ("name,size\na,1\n", "needs a header with the columns id, .*path"),
        ("", "is empty"),
    ],
    ids=lambda value: value[:20],
)
def test_a_broken_file_is_refused(workdir, content, message):
    with pytest.raises(FormatError, match=message):
        read(workdir, content)


def test_a_dataframe_is_checked_like_a_file_and_left_unchanged():
    frame = by_category(3, 0, 0).set_index("id")
    assert sorted(select_instances(frame, seed=1).ids) == ["i0", "i1", "i2"]
    frame.loc["i1", "category"] = "academic"
    before = frame.copy()
    with pytest.raises(FormatError, match=r"row i1: 'academic' .* is no category"):
        select_instances(frame)
    pd.testing.assert_frame_equal(frame, before)


def test_the_hash_follows_the_content_and_not_the_format(workdir):
    def digest(content):
        return select_instances(read(workdir, content), seed=1).provenance["input_sha256"]

    assert digest(LISTING) == digest(SHEET) != digest(SHEET.replace("2.5", "2.6"))


def test_saved_metadata_repeats_the_selection(workdir):
    frame = by_category(60, 20, 20)
    frame["id"] = [f"{prefix}{n}" for n in range(20) for prefix in ("=", "'=", "0", 'a,"', "é ")]
    frame["difficulty"] = frame["difficulty"] / 3
    first = select_instances(frame, seed=5, size=30)
    first.save("out")
    again = select_instances("out/metadata.csv", seed=5, size=30)
    assert (again.ids, again.provenance) == (first.ids, first.provenance)
    assert read_metadata("out/selected.csv")["id"].tolist() == first.ids
    assert "\n=" not in (workdir / "out/metadata.csv").read_text()


@pytest.mark.parametrize("content", [LISTING, SHEET], ids=["listing", "sheet"])
def test_a_damaged_file_is_read_or_clearly_refused(workdir, content):
    draw = random.Random(7)
    outcomes = set()
    for _ in range(120):
        try:
            with warnings.catch_warnings(action="ignore", category=AbcLabWarning):
                selection = select_instances(read(workdir, damaged(content, draw)), seed=1)
            outcomes.add("read" if "Seed 1" in selection.to_text() else "odd")
        except FormatError as error:
            outcomes.add("refused" if "m.txt" in str(error) else str(error))
    assert outcomes == {"read", "refused"}


def test_divisions_and_families_need_not_be_contiguous(workdir):
    frame = by_category(40, 0, 0).assign(division=["B", "A"] * 20)
    selection = select_instances(read(workdir, listing(frame)), seed=1, size=3)
    assert selection.frame["division"].tolist() == list("BBBAAA")
