import bz2
import gzip
import lzma
import random
import warnings

import pytest

from abc_lab import scan_instances
from abc_lab.definition.smtlib import HEADER_BYTES, read_checks, read_header
from abc_lab.errors import AbcLabWarning, FormatError, UsageError
from tests.selection.libraries import damaged, write_pigeons

VERSION_1 = """; (set-logic X)
(benchmark fischer.smt
  :source { Its :status sat was wrong; see \\} :logic Y }
  :status unsat
  :category { industrial }
  :difficulty { 3 }
  :logic QF_IDL
  :extrafuns ((x Int))
  :formula (< x x))
"""
VERSION_2 = """; (set-info :status sat)
(set-info :smt-lib-version 2.6)
(set-logic QF_IDL)
(set-info :source |It said (set-info :status sat); "then" (check-sat)|)
(set-info :license "a ""(check-sat)"" | b")
(set-info :category "industrial")
( set-info
  :difficulty 3)
(set-info :status unsat)
(declare-fun x () Int)
(assert (< x x))
(check-sat)
"""
BODY = "(assert true)\n" * (HEADER_BYTES // 10)


def read_status(path):
    checks = read_checks(path)
    return checks[0] if checks in (["sat"], ["unsat"]) else None


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize("text", [VERSION_1, VERSION_2], ids=["1", "2"])
@pytest.mark.parametrize(
    ("suffix", "pack"),
    [
        ("", bytes),
        ("", lambda data: b"\xef\xbb\xbf; caf\xe9\r\n" + data.replace(b"\n", b"\r\n")),
        (".gz", gzip.compress),
        (".bz2", bz2.compress),
        (".xz", lzma.compress),
    ],
)
def test_both_versions_are_read_past_comments_and_quotes(workdir, text, suffix, pack):
    path = write(workdir / f"a.smt{suffix}", pack(text.encode()))
    fields = read_header(path).fields
    assert fields == {
        "logic": "QF_IDL",
        "category": "industrial",
        "difficulty": "3",
        "status": "unsat",
    }
    assert read_status(path) == "unsat"


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("(set-info :status sat)" + BODY + "(check-sat)", "sat"),
        ("(set-info :status unknown)(check-sat)", None),
        ("(set-info :status-of-proof sat)(check-sat)", None),
        ("(set-info :status sat)(check-sat)(assert false)(check-sat)", None),
        ("(set-info :status sat)(check-sat)(check-sat-assuming (a))", None),
        ("(set-info :status sat)(set-info :status unsat)(check-sat)", None),
        ("(check-sat)(set-info :status unsat)", None),
        ("(set-info :status sat)(check-sat)" + BODY + "(check-sat)", None),
        ("(set-info :status sat)" + BODY + "(check-sat)" + BODY * 4 + "(check-sat)", None),
        ("(set-info :status sat)" + BODY + "(set-info :status unsat)(check-sat)", None),
        ("(set-info :status sat)(check-sat)".ljust(HEADER_BYTES - 4) + "(check-sat)", None),
        ("c (set-info :status sat)\np cnf 1 1\n1 0\n", None),
        ("", None),
    ],
    ids=range(13),
)
def test_a_status_is_given_only_for_a_single_query(workdir, text, status):
    assert read_status(write(workdir / "a.smt2", text)) == status


def test_a_scan_reads_no_further_than_the_header(workdir):
    packed = gzip.compress((VERSION_2 + "; " + random.Random(1).randbytes(10**6).hex()).encode())
    write(workdir / "cut.smt2.gz", packed[:-1000])
    assert scan_instances("*.gz")["status"].tolist() == ["unsat"]


def test_an_unreadable_file_is_named(workdir):
    path = write(workdir / "a.smt2.xz", VERSION_2)
    assert read_status(path) is None
    with pytest.raises(FormatError, match=r"Cannot read a\.smt2\.xz"):
        scan_instances("*.xz")


def test_a_scan_shows_where_each_value_came_from(workdir):
    write(workdir / "lib/QF_IDL/sal/deep/b10.smt", VERSION_1)
    write(workdir / "lib/QF_IDL/sal/deep/b9.smt", VERSION_2)
    write_pigeons(workdir / "lib/QF_LIA/holes/a.smt2", 2, 2, category="unknown")
    frame = scan_instances("lib/**/*.smt*").astype(object).fillna("")
    assert frame.iloc[:, :6].to_numpy().tolist() == [
        ["lib/QF_IDL/sal/deep/b9.smt", "QF_IDL", "sal", "industrial", 3, "unsat"],
        ["lib/QF_IDL/sal/deep/b10.smt", "QF_IDL", "sal", "industrial", 3, "unsat"],
        ["lib/QF_LIA/holes/a.smt2", "QF_LIA", "holes", "", "", "sat"],
    ]
    assert frame.filter(like="_source").iloc[2].tolist() == ["header", "folder", "", "", "header"]


def test_outside_the_library_layout_each_folder_is_a_family(workdir):
    for name in ("2022/crypto/a.cnf", "2023/crypto/a.cnf", "b.cnf"):
        write(workdir / "sat" / name, "p cnf 1 1\n1 0\n")
    families = scan_instances("sat/**/*.cnf")["family"]
    assert families.tolist() == ["2022/crypto", "2023/crypto", "sat"]


def test_a_bad_header_value_is_named_and_left_empty(workdir):
    write(workdir / "a.smt", VERSION_1.replace("industrial", "academic").replace("3", "9"))
    expected = "a.smt: 'academic' is no category.* '9' is no number from 0 to 5"
    with pytest.warns(AbcLabWarning, match=expected):
        frame = scan_instances("a.smt")
    assert frame[["category", "difficulty"]].isna().all(axis=None)


def test_a_name_that_is_not_text_is_refused(workdir):
    write(workdir / "caf\udce9.smt2", VERSION_2)
    with pytest.raises(FormatError, match="Rename it"):
        scan_instances("*.smt2")


def test_a_glob_without_a_match_is_an_error(workdir):
    with pytest.raises(UsageError, match="nowhere"):
        scan_instances("nowhere/*.smt2")


@pytest.mark.parametrize("text", [VERSION_1, VERSION_2], ids=["1", "2"])
def test_damaged_headers_never_stop_a_scan(workdir, text):
    draw = random.Random(11)
    paths = [write(workdir / f"{n}.smt", damaged(text, draw)) for n in range(600)]
    with warnings.catch_warnings(action="ignore", category=AbcLabWarning):
        frame = scan_instances("*.smt")
    assert len(frame) == 600
    assert 300 < (frame["status"] == "unsat").sum() < 600
    assert {read_status(path) for path in paths} <= {"sat", "unsat", None}
