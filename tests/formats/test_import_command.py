"""`abc-lab import`, and the notebooks that it writes, with real solvers."""

import subprocess
from pathlib import Path

import nbformat
import pandas as pd
import pytest

from tests.support import need

PAPER_FORM = """#!/bin/bash
source run_header.sh
run "instances/*.cnf" ";-no-pre" "minisat CONF INST" "sat"
"""
BRANCHING_FORM = """#!/bin/bash
source "$(which run_header.sh)"
if [[ $all -eq 1 ]]; then
    $bmscripts/runinsts.sh "{2..4}" "$mydir/run.sh" "$mydir" "$to" "$mydir/agg.sh" "" "$req"
else
    quiet="--verbose=0"
    $bmscripts/runconfigs.sh "clingo $quiet -c n=INST CONF choice.lp" ";-n 0;-n $instance" \\
        "$instance" "$to" "$mydir/builder.sh"
fi
"""
BUILDER = """#!/bin/bash
if [[ $1 == 124 ]]; then echo -n "--- 1 0"
elif [[ $1 != 0 ]]; then echo -n "FAIL x 0"; exit 2
else echo -n "$(cat $2) 0 $(grep -vc SATISFIABLE $3)"; fi
"""


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True, parents=True)
    Path(name).write_text(text)
    Path(name).chmod(0o755)


def abc_lab(*arguments, answer=""):
    return subprocess.run(["abc-lab", *arguments], input=answer, capture_output=True, text=True)


def imported_table(name):
    imported = abc_lab("import", "bench/run.sh", "--yes", "--timeout", "1m")
    assert (imported.returncode, "Not carried" in imported.stderr) == (0, False), imported.stderr
    ran = abc_lab("run", imported.stdout.strip(), "--cwd", "bench")
    assert ran.returncode == 0, ran.stderr
    return pd.read_csv(f"bench/results/{name}/table.csv")


def test_the_papers_form_runs_to_its_table(workdir):
    need("minisat")
    write("bench/run.sh", PAPER_FORM)
    for name in ("f_1_a", "f_1_b", "f_2_a"):
        write(f"bench/instances/{name}.cnf", "p cnf 2 1\n1 2 0\n")
    table = imported_table("sat")
    assert table[["group", "count"]].to_numpy().tolist() == [[1, 2], [2, 1]]
    assert table[["default:time", "'-no-pre:time"]].lt(60).all(axis=None)


def test_the_branching_form_runs_with_its_builder_and_aggregation(workdir):
    need("clingo")
    write("bench/run.sh", BRANCHING_FORM)
    write("bench/builder.sh", BUILDER)
    write("bench/agg.sh", '#!/bin/bash\naggregateresults.sh $1 "" "" 3,6,9 2,4,7,10 5,8,11\n')
    write("bench/choice.lp", "{ a(1..n) }.")
    write("bench/req", "# sequential\n")
    models = imported_table("bench").filter(like="value_3")
    assert models.to_numpy().tolist() == [[1, 4, 2], [1, 8, 3], [1, 16, 4]]


@pytest.mark.parametrize("answer", ["n\n", ""])
def test_nothing_is_run_without_consent(workdir, answer):
    write("run.sh", f"touch '{workdir}/ran'\n{PAPER_FORM}")
    refused = abc_lab("import", "run.sh", answer=answer)
    assert (refused.returncode, "will be run" in refused.stderr) == (1, True)
    assert [path.name for path in workdir.iterdir()] == ["run.sh"]


def test_what_is_left_stands_in_the_notebook_which_is_never_overwritten(workdir):
    write("run.sh", 'source run_header.sh\n((all)) || touch made.lp\nrun "{1..2}" a "s INST" b')
    imported = abc_lab("import", "run.sh", answer="y\n")
    assert "Not carried over" in imported.stderr
    note = nbformat.read("b.ipynb", as_version=4).cells[0].source
    assert "made.lp" in note and "`prepare`" in note
    again = abc_lab("import", "run.sh", "--yes")
    assert (again.returncode, "exists" in again.stderr) == (2, True)
