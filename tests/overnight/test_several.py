from pathlib import Path

import pytest

from abc_lab import Experiment
from abc_lab.errors import UsageError
from tests.overnight.support import ME, abc_lab, attachments, body, write_notebook, write_solver
from tests.pool import pool  # noqa: F401
from tests.running import succeeding


def test_a_list_gives_one_summary_and_one_mail(smtp, workdir):
    # With one worker each, two runs overlap only if two benchmarks do.
    alone = f"mkdir {workdir}/busy || exit 1; sleep 0.1; rmdir {workdir}/busy; echo SATISFIABLE"
    write_notebook("broken/b.ipynb", cells=["1 / 0"])
    write_notebook("sat/b.ipynb")
    write_notebook("asp/run.ipynb", expected={"1": "unsat"})
    for folder in ("sat", "asp"):
        write_solver(alone, f"{folder}/solver")
    Path("asp/run.sh").touch()
    listed = "# tonight\r\nBroken=broken\r\n\r\nSAT = sat/b.ipynb\r\nASP=asp/run.sh\r\n"
    Path("all.txt").write_text(listed, "utf-8-sig")
    done = abc_lab("run", "all.txt", "-p", "notify", ME)
    assert done.returncode == 3, done.stderr
    summary = [line.split()[:2] for line in done.stdout.splitlines()[-3:]]
    assert summary == [["ASP", "wrong"], ["Broken", "failed"], ["SAT", "finished"]]
    assert "finished" not in done.stderr and body(smtp.mails[0]).count("finished") == 1
    assert smtp.subjects == ["3 benchmarks: wrong answer (ASP), failed (Broken)"]
    assert {"SAT-table.tex", "ASP-table.csv"} <= set(attachments(smtp.mails[0]))
    assert "ZeroDivisionError" in body(smtp.mails[0], "html")
    assert [Experiment.open(f"{each}/out").status().counts["ok"] for each in ("sat", "asp")] == [
        3,
        3,
    ]


def test_two_notebooks_cannot_share_a_folder():
    write_solver()
    write_notebook("a.ipynb")
    write_notebook("b.ipynb", instances=[9])
    done = abc_lab("run", "a.ipynb", "b.ipynb", "--quiet")
    assert done.returncode == 2 and "also the output_dir of a" in done.stderr
    assert Experiment.open("out").status().total == 3


def test_a_given_output_dir_gets_a_subfolder_for_each(workdir):
    for path in ("x/b.ipynb", "y/b.ipynb"):
        write_notebook(path)
    write_solver()
    succeeding("run", "x/b.ipynb", "y/b.ipynb", "-p", "output_dir", "all")
    assert sorted(path.parent.name for path in workdir.glob("all/*/table.tex")) == ["x-b", "y-b"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "lists nothing"),
        ("a=missing.ipynb", "line 1: missing.ipynb does not exist"),
        ("a=old/run.sh", "abc-lab import"),
        ("a=b.ipynb\na=b.ipynb", "Two benchmarks are named 'a'"),
    ],
)
def test_a_bad_list_is_refused(text, cause):
    write_notebook()
    Path("old").mkdir()
    Path("old/run.sh").touch()
    Path("list").write_text(text)
    with pytest.raises(UsageError, match=cause):
        succeeding("run", "list")


@pytest.mark.pool
def test_benchmarks_for_the_pool_are_all_submitted_before_any_is_awaited(smtp, pool, workdir):  # noqa: F811
    write_solver(
        f"while [ ! -e {workdir}/all/b/submissions ]; do sleep 0.1; done; echo SATISFIABLE"
    )
    for name in "ab":
        write_notebook(
            f"{name}.ipynb", backend="htcondor", workers=None, instances=[1], timeout=120
        )
    arguments = ["a.ipynb", "b.ipynb", "-p", "output_dir", "all", "-p", "notify", ME]
    done = abc_lab("run", *arguments)
    assert done.returncode == 0, done.stderr
    assert smtp.subjects == ["2 benchmarks: finished"]
    assert Experiment.open("all/a").status().counts["ok"] == 1
