import bz2
import re
import subprocess

import pytest

from abc_lab import Benchmark, select_instances
from tests.selection.libraries import by_category, listing, write_pigeons
from tests.support import need

LIBRARY = by_category(60, 20, 20)


def select(*arguments):
    return subprocess.run(["abc-lab", "select", *arguments], capture_output=True, text=True)


@pytest.fixture(autouse=True)
def library(workdir):
    (workdir / "library.bz2").write_bytes(bz2.compress(listing(LIBRARY).encode()))


def test_ids_go_to_stdout_and_statistics_to_stderr():
    done = select("library.bz2", "--seed", "4", "--size", "20", "--report")
    assert done.stdout.splitlines() == select_instances(LIBRARY, seed=4, size=20).ids
    assert re.search(r"QF_UF +100 +100 +17 +2 +1 +20\n", done.stderr)
    assert re.search(r"industrial, hard-sat +15 +4.25 +[45]\n", done.stderr)
    assert done.returncode == 0


def test_a_picked_seed_is_printed_and_repeats_the_selection():
    rules = ["--size", "9", "--shares", "50,25,25", "--family-cap", "0", "--easy-threshold", "4"]
    first = select("library.bz2", *rules, "--save", "out")
    seed = re.search(r"--seed (\d+)", first.stderr)[1]
    again = select("out/metadata.csv", *rules, "--seed", seed, "--paths")
    assert again.stdout.split() == [f"{name}.smt2" for name in first.stdout.split()]
    assert len(first.stdout.split()) == 9


def test_bad_metadata_exits_2_with_the_line(workdir):
    (workdir / "bad.txt").write_text(listing(LIBRARY).replace(" i3 ", " i2 "))
    done = select("bad.txt")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("abc-lab: bad.txt, line 5: 'i2' in column 'id'")


def test_a_scan_is_refined_by_overrides_and_a_real_pilot(workdir):
    need("z3")
    for name, pigeons in [("a", 2), ("b", 3), ("c", 3)]:
        write_pigeons(workdir / f"lib/{name}.smt2", pigeons, 2, status="unknown")
    (workdir / "fix.csv").write_text("path,category\nlib/c.smt2,check\n")
    solvers = {"z3": "z3", "liar": "sh -c 'echo unsat'"}
    Benchmark("lib/*.smt2", solvers, group_by=None).submit("pilot").wait(progress=False)
    done = select("--scan", "lib/*.smt2", "--pilot", "pilot", "--overrides", "fix.csv", "--seed=1")
    assert done.stdout.split() == ["lib/c.smt2", "lib/b.smt2"]
    assert "lib/a.smt2: sat by z3; unsat by liar." in done.stderr
