"""The examples of docs/overnight.md, as they are written."""

import os
import re
import subprocess
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from abc_lab import Benchmark, Nights, finish
from abc_lab.automation.transport import config_path, mail_settings
from tests.overnight.support import (
    ME,
    abc_lab,
    measure,
    until_the_night_ends,
    write_notebook,
    write_solver,
)
from tests.product.following import examples, follow
from tests.running import eventually
from tests.support import ROOT, need

PAGE = (ROOT / "docs/overnight.md").read_text()
SECTIONS = {
    text.partition("\n")[0].strip("# "): text for text in re.split(r"^## ", PAGE, flags=re.M)
}


def shell(text):
    subprocess.run(["bash", "-e", "-c", text], check=True)


def with_a_liar():
    need("cadical")
    Path("cnf").mkdir()
    Path("cnf/a10.cnf").write_text("p cnf 2 1\n1 2 0\n")
    Path("cnf/b10.cnf").write_text("p cnf 1 2\n1 0\n-1 0\n")
    Path("liar.sh").write_text("echo s UNSATISFIABLE")


def first_run(smtp, text):
    with_a_liar()
    abc_lab("new")
    follow(examples(text), {})
    assert smtp.subjects == ["benchmark: wrong answer"]


def outcome(smtp, text):
    with_a_liar()
    Benchmark("cnf/*.cnf", "cadical;sh liar.sh").submit("results/benchmark").wait()
    follow(examples(text), {})


def last_cell(smtp, text):
    measure("results/last-week")
    follow(examples(text), {"finish": finish, "results": measure("results/new", "exit 1")})
    assert smtp.subjects == ["new: regression"]


def code_in(text):
    return re.search(r"^```\w+\n(.*?)^```", text, re.M | re.S)[1]


def mail(smtp, text):
    config_path().parent.mkdir(parents=True)
    config_path().touch(0o600)
    config_path().write_text(code_in(text))
    del os.environ["ABC_LAB_SMTP_URL"], os.environ["ABC_LAB_MAIL_FROM"]
    assert str(mail_settings()) == f"smtp+starttls://mail.example.org:587 as me, from {ME}"


def detaching(smtp, text):
    write_solver()
    write_notebook(notify=ME)
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code_in(text))])
    NotebookClient(notebook).execute(env=os.environ | {"JPY_SESSION_NAME": "b.ipynb"})
    until_the_night_ends()
    assert smtp.subjects == ["out: finished"]


def cron(smtp, text):
    write_notebook("nightly.ipynb")
    follow(examples(text), {})


def nightly(smtp, text):
    need("git", "make")
    shell("""git init -q origin && cd origin && echo 'all: ; touch built' > Makefile && git add .
        git -c user.name=t -c user.email=t@example.org commit -qm make
        git clone -q . ../solver""")
    follow(examples(text), {})
    assert Path("solver/built").exists() and smtp.subjects[0].endswith(": finished")
    # The page accepts it by hand, as it measures only the template's example.
    assert "so it is not accepted" in smtp.mails[0].get_body(("plain",)).get_content()
    assert Nights("results/nightly").accepted


def several(smtp, text):
    write_solver()
    for name in ("sat", "asp"):
        write_notebook(f"{name}.ipynb", output_dir=name, notify=ME)
    follow(examples(text), {})
    eventually(lambda: smtp.mails)
    until_the_night_ends("results/sat")
    assert smtp.subjects == ["2 benchmarks: finished"]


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


@pytest.mark.parametrize("heading", [name for name, text in SECTIONS.items() if "```" in text])
def test_the_example_does_what_the_page_says(smtp, heading):
    CHECKS[heading](smtp, SECTIONS[heading])
