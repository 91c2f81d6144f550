import json
import subprocess
import sys
from pathlib import Path

import pytest

from abc_lab import Benchmark

pytestmark = pytest.mark.usefixtures("workdir")


def abc_lab(*arguments):
    command = [sys.executable, "-m", "abc_lab", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_new_never_overwrites():
    assert abc_lab("new", "mine").stdout == "mine.ipynb\n"
    Path("mine.ipynb").write_text("my work")
    again = abc_lab("new", "mine.ipynb")
    assert (again.returncode, Path("mine.ipynb").read_text()) == (2, "my work")
    assert "Did you mean 'nightly'" in abc_lab("new", "-t", "nightli").stderr
    assert "give --template paper" in abc_lab("new", "paper").stderr


def test_status_and_cancel():
    Benchmark([100], {"\x1b[31mred": "sleep"}).submit("out")
    assert json.loads(abc_lab("status", "out", "--json").stdout)["state"] == "running"
    assert abc_lab("cancel", "out").stdout == "out: cancelled, 0 of 1 run\n"
    assert "  red: 1 pending" in abc_lab("status", "out").stdout


def test_a_missing_folder_is_one_plain_line():
    ran = abc_lab("status", "nowhere")
    assert (ran.returncode, ran.stdout, ran.stderr.count("\n")) == (1, "", 1)


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "abc_lab", "--help"]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert not loaded & {"pandas", "numpy", "ipywidgets", "htcondor2", "papermill", "nbformat"}


def test_a_table_for_a_narrow_column_is_split():
    Benchmark([1], "a;b;c;d;e;f", "true CONF INST").submit("out").wait()
    latex = ["table", "out", "--format", "latex"]
    blocks = [abc_lab(*latex, *more).stdout.count(r"\toprule") for more in ([], ["--width", "150"])]
    assert blocks[0] == 1 < blocks[1]
