"""Whatever a file holds, reading it gives a result or a FormatError, in bounded memory."""

import bz2
import contextlib
import gzip
import lzma
import random
import tracemalloc
import zipfile

import openpyxl
import pandas as pd
import pytest

from abc_lab import limits, read_results
from abc_lab.backends.htcondor.description import read_requirements
from abc_lab.errors import FormatError
from abc_lab.report.tables.abc_stand_ins import aggregate
from abc_lab.result_set import runs_of
from abc_lab.results.expected import read_expected
from tests.support import ROOT

SAMPLES = ROOT / "tests" / "formats" / "samples"
ABC = b'# Configuration:"instance";"a";"b"\ni_1 1 0.5 0 --- 1\ni_2 1 FAIL x === 1\n'
RESULTS = {
    "runs": b"instance,configuration,repetition,status,answer,wall_time,limit,nodes\n"
    b"a,x,1,ok,sat,1.5,60,3\na,y,1,timeout,,60.1,60,\n",
    "solvers": b"hash;x;y;vresult\na;1,5;timeout;sat\nb;120;3;unknown\n",
    "table": b"group,count,x:time,x:timeouts,notes\n1,2,0.5,0,\n2,2,60,2,error\n",
    "instances": b"instance,x:time,x:timeouts\na,0.5,0\nb,60,1\n",
    "paired": b"name;x-time;x-result;y-time;y-cost\na;1,5;sat;2;7\nb;0,5;unknown;TO;-\n",
    "turned": b"solver a.cnf b.cnf\nx 1.5 timeout\ny 0.5 INCORRECT\n",
    "records": b'[{"file": {"name": "a"}, "solver": "x", "time": 1.5, "result": "sat"}]',
    "aslib": (SAMPLES / "cases" / "aslib.arff").read_bytes(),
    "hyperfine": (SAMPLES / "hyperfine.json").read_bytes(),
    "hyperfine-csv": (SAMPLES / "hyperfine-parameters.csv").read_bytes(),
    "potassco": (SAMPLES / "potassco.xml").read_bytes(),
    "abc": ABC,
    "abc-wide": b'#size "a"\ni_1 1 0.5 0 7 ???\ni_2 1 --- 1 0 2\n',
    "abc-table": b'# Configuration:"instance";"a"\n#\n1 2 0.5 0\n2 2 60.00 2\n',
    "benchexec": (SAMPLES / "benchexec" / "pigeons.results.default.pigeons.xml").read_bytes(),
    "lab": b'{"a": {"id": ["x", "p"], "coverage": 1, "planner_time": 2, "time_limit": 60},'
    b'"b": {"algorithm": "x", "domain": "d", "problem": "q", "error": "timeout"}}',
}
PIECES = [
    *(bytes([byte]) for byte in b",;\t\n\r\"' #-.019ex{}[]<>:\0\xff"),
    *(b"---", b"???", b"FAIL", b"1e999", b"inf", b"null", b"9" * 30, "٣²".encode(), b"instance"),
]


def mutations(data, count):
    chance = random.Random(1)
    for _ in range(count):
        changed = data
        for _ in range(chance.randint(1, 3)):
            start = chance.randrange(len(changed) + 1)
            end = start + chance.choice([0, 0, 1, 1, 2, 5, 20, len(data)])
            changed = changed[:start] + chance.choice([b"", *PIECES]) + changed[end:]
        yield changed


@pytest.mark.parametrize("kind", RESULTS)
def test_damaged_results(tmp_path, kind, count=20):
    path = tmp_path / "results"
    for data in [RESULTS[kind], *mutations(RESULTS[kind], count)]:
        path.write_bytes(data)
        try:
            judged = runs_of(read_results(path, timeout=2))
        except FormatError as error:
            assert data != RESULTS[kind] and str(error)
            continue
        runs = judged.frame
        assert judged.source.table is not None or len(runs), data
        assert runs["status"].isin(["ok", "timeout", "memout", "error", "pending"]).all(), data
        assert not runs.duplicated(["instance", "configuration", "repetition"]).any(), data
        assert runs["time"][runs["solved"]].between(0, 2).all() or not judged.timed, data


def test_damaged_expected_answers_and_requirements(tmp_path, count=60):
    path = tmp_path / "file"
    for data in mutations(b"instance,expected\na,sat\nb,3 0 7\nc,unknown\n", count):
        path.write_bytes(data)
        with contextlib.suppress(FormatError):
            assert all(name and answer for name, answer in read_expected(path).items())
    for data in mutations(b"a = 1 \\\n 2\n# ExtendedNotification = a@example.org\n", count):
        path.write_bytes(data)
        with contextlib.suppress(FormatError):
            assert "\n" not in "".join(read_requirements(path).submit_options.values())
    for data in mutations(ABC.replace(b"FAIL x", b"2 0"), count):
        with contextlib.suppress(FormatError):
            assert aggregate(data.decode(errors="replace"), ["60"]).endswith("\n")


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_damaged_binary_sheets(tmp_path, suffix, count=30):
    path = tmp_path / f"expected.{suffix}"
    frame = pd.DataFrame({"instance": ["a"], "expected": ["sat"]})
    (frame.to_excel if suffix == "xlsx" else frame.to_parquet)(path, index=False)
    for data in mutations(path.read_bytes(), count):
        path.write_bytes(data)
        with contextlib.suppress(FormatError):
            assert len(read_expected(path)) <= 1


def refusal_peak(path):
    tracemalloc.start()
    try:
        with pytest.raises(FormatError, match="MiB once unpacked"):
            read_results(path, timeout=1)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_the_limit_counts_unpacked_bytes(tmp_path, monkeypatch, suffix, module):
    monkeypatch.setattr(limits, "MAX_IMPORT_BYTES", 200 << 20)
    path = tmp_path / f"runs.csv.{suffix}"
    path.write_bytes(module.compress(b"0" * (4 << 20)) * 1000)
    assert refusal_peak(path) < 80 << 20


def test_a_huge_plain_file_is_not_read(tmp_path):
    with (tmp_path / "runs.csv").open("wb") as file:
        file.truncate(limits.MAX_IMPORT_BYTES + 1)
    assert refusal_peak(tmp_path / "runs.csv") < 1 << 20


def test_the_limit_holds_for_workbooks_and_parquet(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_IMPORT_BYTES", 8 << 20)
    with zipfile.ZipFile(tmp_path / "packed.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b" " * (9 << 20))
    book = openpyxl.Workbook()
    book.active["XFD100000"] = 1
    book.save(tmp_path / "sparse.xlsx")
    pd.DataFrame({"instance": ["x" * 1000] * 20_000}).to_parquet(tmp_path / "repeats.parquet")
    for name in ("packed.xlsx", "sparse.xlsx", "repeats.parquet"):
        assert refusal_peak(tmp_path / name) < 8 << 20


@pytest.mark.parametrize("entity", ['"ha ha"', 'SYSTEM "entity.txt"'])
def test_xml_entities_are_not_expanded(workdir, entity):
    (workdir / "entity.txt").write_text("text")
    (workdir / "r.xml").write_text(f"<!DOCTYPE result [<!ENTITY a {entity}>]><result>&a;</result>")
    with pytest.raises(FormatError, match="entities"):
        read_results("r.xml")
