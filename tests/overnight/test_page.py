"""The examples of docs/overnight.md, as they are written."""

import os
import re
import subprocess
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from abc_lab import Nights, finish
from abc_lab.automation.jobs import run_lock
from abc_lab.automation.mail import config_path, mail_settings
from tests.overnight.support import ME, measure, until, write_notebook, write_solver
from tests.support import ROOT, need

PAGE = (ROOT / "docs/overnight.md").read_text()
EXAMPLES = {
    section.partition("\n")[0].strip("# "): re.findall(r"^```\w+\n(.*?)^```", section, re.M | re.S)
    for section in re.split(r"^## ", PAGE, flags=re.M)
    if "```" in section
}


def shell(text):
    done = subprocess.run(["bash", "-e", "-c", text], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def first_run(smtp, example):
    need("minisat", "cadical")
    Path("cnf").mkdir()
    Path("cnf/a.cnf").write_text("p cnf 1 1\n1 0\n")
    folder = shell(f"abc-lab new >&2\n{example}").strip()
    until(lambda: not run_lock(folder).holder())
    assert smtp.subjects == ["benchmark: finished"]


def outcome(smtp, example):
    measure("results/benchmark", expected={"1": "unsat"})
    assert "Outcome: wrong answer" in shell(example)
    assert Path("results/benchmark/table.tex").exists()


def last_cell(smtp, example):
    measure("results/last-week")
    eval(example, {"finish": finish, "results": measure(script="exit 1")})
    assert smtp.subjects == ["out: regression"]


def mail(smtp, example):
    config_path().parent.mkdir(parents=True)
    config_path().touch(0o600)
    config_path().write_text(example)
    del os.environ["ABC_LAB_SMTP_URL"], os.environ["ABC_LAB_MAIL_FROM"]
    assert str(mail_settings()) == f"smtp+starttls://mail.example.org:587 as me, from {ME}"


def detaching(smtp, example):
    write_solver()
    write_notebook(notify=ME)
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(example)])
    NotebookClient(notebook).execute(env=os.environ | {"JPY_SESSION_NAME": "b.ipynb"})
    until(lambda: not run_lock("out").holder())
    assert smtp.subjects == ["out: finished"]


def cron(smtp, example):
    write_notebook("nightly.ipynb")
    assert shell(example).startswith("0 2 * * * cd ")


def nightly(smtp, example):
    need("git", "make")
    shell("""git init -q origin && cd origin && echo 'all: ; touch built' > Makefile && git add .
        git -c user.name=t -c user.email=t@example.org commit -qm make
        git clone -q . ../solver""")
    shell(example)
    assert Path("solver/built").exists() and smtp.subjects[0].endswith(": finished")
    # The page accepts it by hand, as it measures only the template's example.
    assert "so it is not accepted" in smtp.mails[0].get_body(("plain",)).get_content()
    assert Nights("results/nightly").accepted


def several(smtp, example):
    write_solver()
    for name in ("sat", "asp"):
        write_notebook(f"{name}.ipynb", output_dir=name, notify=ME)
    Path("benchmarks.txt").write_text("SAT=sat.ipynb\nASP=asp.ipynb\n")
    shell(example)
    until(lambda: len(smtp.mails) == 2 and not run_lock("sat").holder())
    assert smtp.subjects == ["2 benchmarks: finished"] * 2


CHECKS = {
    "Running unattended": first_run,
    "The outcome": outcome,
    "The last cell": last_cell,
    "Mail": mail,
    "Detaching": detaching,
    "Cron": cron,
    "Nightly benchmarks": nightly,
    "Several benchmarks": several,
}


@pytest.mark.parametrize("heading", EXAMPLES)
def test_the_example_does_what_the_page_says(smtp, heading):
    [example] = EXAMPLES[heading]
    CHECKS[heading](smtp, example)
