import bz2
import gzip
import hashlib
import itertools
import lzma
import random
import tempfile
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from abc_lab.runner.shuffle import DimacsError, shuffle_dimacs

CLEAN = b"p cnf 5 4\n1 -2 3 0\n-1 4 0\n2 3 -4 5 0\n-5 0\n"


def shuffled(data, seed=1):
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "in.cnf"), Path(folder, "out.cnf")
        source.write_bytes(data)
        shuffle_dimacs(str(source), str(target), seed)
        return target.read_bytes()


def dimacs(variables, clauses):
    lines = [" ".join(map(str, [*clause, 0])) + "\n" for clause in clauses]
    return (f"p cnf {variables} {len(clauses)}\n" + "".join(lines)).encode()


def clauses_of(data):
    lines = [line for line in data.splitlines() if line[:1] not in b"pc"]
    return [[int(word) for word in line.split()[:-1]] for line in lines]


def models(variables, clauses):
    return sum(
        all(any(values[abs(each) - 1] == (each > 0) for each in clause) for clause in clauses)
        for values in itertools.product([False, True], repeat=variables)
    )


def three_sat(variables, size, step=1):
    draw = random.Random(0).random
    literals = [
        (1 + int(draw() * variables)) * (step if draw() < 0.5 else -step) for _ in range(3 * size)
    ]
    return dimacs(variables * step, [literals[at : at + 3] for at in range(0, 3 * size, 3)])


def test_a_seed_means_the_same_variant_in_every_release():
    assert shuffled(CLEAN) == b"p cnf 5 4\n-5 2 3 0\n3 1 -4 5 0\n-1 0\n-2 4 0\n"
    assert hashlib.sha256(shuffled(three_sat(200, 850), 7)).hexdigest()[:16] == "4f46237c603a5f1d"
    assert (
        hashlib.sha256(shuffled(three_sat(200, 850, 1000), 7)).hexdigest()[:16]
        == "43e7aade48c11ea5"
    )


def test_seeds_differ():
    assert len({shuffled(three_sat(20, 50), seed) for seed in range(1, 21)}) == 20


@given(
    st.lists(st.lists(st.integers(-6, 6).filter(bool), max_size=4), max_size=12),
    st.integers(1, 1000),
)
def test_a_shuffle_keeps_the_model_count(clauses, seed):
    after = clauses_of(shuffled(dimacs(7, clauses), seed))
    assert models(7, after) == models(7, clauses)
    assert sorted(map(len, after)) == sorted(map(len, clauses))


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.replace(b"\n", b"\r\n"),
        CLEAN.replace(b"\n", b"\r"),
        CLEAN.replace(b" ", b" \t "),
        b"\xef\xbb\xbf" + CLEAN,
        b"c caf\xe9\n\nc\n" + CLEAN + b"c end",
        b"c " + b"1 " * 100_000 + b"\n" + CLEAN,
        CLEAN + b"%\n0\n\n",
        CLEAN[:-3],
        b"p cnf 5 4 c four\n1 -2\nc inside\n 3 0 -1 4\n0 c beside 1 0\n2 3 -4 5 0 -5 0",
        gzip.compress(CLEAN),
        bz2.compress(CLEAN),
        lzma.compress(CLEAN),
        lzma.compress(CLEAN, lzma.FORMAT_ALONE),
    ],
    ids=itertools.count(),
)
def test_files_as_they_are_written_give_the_clean_result(data):
    assert shuffled(data) == shuffled(CLEAN)


def test_a_formula_in_one_long_line():
    data = three_sat(1000, 12_000)
    assert shuffled(data.replace(b" 0\n", b" 0 ")) == shuffled(data)


def test_the_comments_of_model_counters_follow_the_renaming():
    data = b"c t pwmc\np cnf 9 2\nc p show 1 9 0\nc p weight -1 0.3 0\nc ind is gone\n1 0\n2 3 0\n"
    for seed in range(1, 6):
        after = shuffled(data, seed)
        (unit,) = min(clauses_of(after), key=len)
        comments = [line for line in after.decode().splitlines() if line[0] == "c"]
        assert comments == ["c t pwmc", f"c p show {unit} 9 0", f"c p weight -{unit} 0.3 0"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "line 1: there is no 'p cnf"),
        (b"c x\n1 2 0\n", "line 2: expected 'p cnf"),
        (b"p wcnf 2 1 9\n9 1 0\n", "line 1: .*use prepare"),
        (b"p cnf 2 1\ne 1 2 0\n1 0\n", "line 2: 'e' is not a literal"),
        (b"p cnf 20 1\n1_0 0\n", "line 2: '1_0' is not a literal"),
        (b"p cnf 2 1\n1-2 0\n", "line 2: '1-2' is not a literal"),
        (b"p cnf 2 1\n\n1 -3 0\n", "line 3: variable 3 is above the 2"),
        (b"p cnf 2 2\n1 0\n", "declares 2 clauses and the file has 1"),
        (CLEAN + CLEAN, "line 6: a second 'p' line"),
        (CLEAN + b"%\n1 0\n", "line 7: the formula goes on"),
        (b"p cnf 99999999999 0\n", "more than 2147483647 variables"),
        (gzip.compress(CLEAN)[:-9], "damaged"),
        (lzma.compress(CLEAN)[:20] + b"x" * 40, "damaged"),
        (bz2.compress(CLEAN)[:20] + b"x" * 40, "damaged"),
    ],
    ids=itertools.count(),
)
def test_bad_files_are_refused_with_line_and_cause(data, message):
    with pytest.raises(DimacsError, match=message):
        shuffled(data)


@settings(max_examples=300)
@given(
    st.sampled_from([CLEAN, gzip.compress(CLEAN, mtime=0), lzma.compress(CLEAN)]),
    st.integers(0, 60),
    st.integers(0, 3),
    st.binary(max_size=3) | st.text("0123456789- \n\rcp%", max_size=4).map(str.encode),
)
def test_a_mangled_file_is_refused_or_gives_a_valid_formula(data, at, cut, inserted):
    try:
        after = shuffled(data[:at] + inserted + data[at + cut :])
    except DimacsError as error:
        assert ", line " in str(error)
    else:
        assert len(clauses_of(after)) == int(after.split()[3])


@pytest.mark.parametrize(
    "data",
    [three_sat(5000, 20_000), dimacs(1, [[1]] * 40_000), three_sat(100, 15_000, 10**7)],
    ids=["three-sat", "units", "sparse"],
)
def test_memory_stays_under_ten_times_the_file(data):
    tracemalloc.start()
    shuffled(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * len(data)
