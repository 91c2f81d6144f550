"""Run frames written as a few facts per run, and tables made from them."""

import re
import subprocess

import numpy as np
import pandas as pd
import pytest

from abc_lab.errors import FolderError
from abc_lab.report.tables.aggregation import aggregate
from abc_lab.report.tables.builders import resolve_builder
from abc_lab.report.tables.instances import instance_table
from abc_lab.results.judge import Runs
from abc_lab.results.source import Source
from abc_lab.results.wrong import find_wrong
from tests.support import need

LIMIT = 300.0
LAYOUTS = {"article": "{article}", "two columns": "[twocolumn]{article}", "llncs": "{llncs}"}


def run(instance, configuration, wall_time=1.0, **facts):
    """The instance's group is what stands before its first dash."""
    status = facts.get("status", "ok")
    solved = facts.get("solved", status == "ok" and not facts.get("wrong"))
    time = np.nan if status == "pending" else wall_time if solved else LIMIT
    return {
        "instance": instance,
        "group": instance.split("-")[0],
        "configuration": configuration,
        "repetition": 1,
        "status": status,
        "answer": None,
        "solved": solved,
        "wrong": False,
        "time": time,
        "limit": LIMIT,
        "wall_time": wall_time,
        "cpu_time": wall_time,
        "memory": np.nan,
        "exit_code": 0.0,
        "signal": np.nan,
        "stdout_lines": np.nan,
        "host": None,
        "cpu_model": None,
        "objective": None,
        "verified": np.nan,
        "cut": False,
        "entered": True,
        "stdout": "",
        "stderr": "",
    } | facts


def run_frame(rows):
    frame = pd.DataFrame(rows).drop(columns=["stdout", "stderr"])
    for name in ("instance", "group", "configuration", "status", "answer", "host", "objective"):
        categories = pd.Index(frame[name].dropna().unique(), dtype="str")
        frame[name] = pd.Categorical(frame[name], categories=categories)
    return frame


def judged(rows, read_output=None, labels=None):
    def stored(label):
        return rows[label]["stdout"], rows[label]["stderr"]

    def parsed(label, parser):
        try:
            return parser(*read(label))
        except FolderError as error:
            return error

    def parse_logs(labels, parsers):
        return {key: [parsed(label, each) for label in labels] for key, each in parsers.items()}

    read = read_output or stored
    frame = run_frame(rows).set_axis(labels or range(len(rows)))
    source = Source(
        "", frame, LIMIT, {}, grouped_by="instance", read_output=read, parse_logs=parse_logs
    )
    return Runs(source, frame, LIMIT, find_wrong(frame))


def values_of(rows, builder):
    return resolve_builder(builder).build(judged(rows))


def table_of(rows, builder="time", aggregation=None, *, on_error="charge", **options):
    instances = instance_table(judged(rows), values_of(rows, builder), on_error=on_error)
    default = resolve_builder(builder).aggregation
    return aggregate(instances, aggregation, default=default, **options)


def dat_rows(text):
    return [line.split() for line in text.splitlines() if not line.startswith("#")]


def compile_latex(fragment, folder, preamble="", layout="article"):
    """The text of the pages, once pdflatex has set them with nothing sticking out."""
    need("pdflatex", "pdftotext")
    if (
        layout == "llncs"
        and subprocess.run(["kpsewhich", "llncs.cls"], capture_output=True).returncode
    ):
        pytest.skip("llncs.cls is not installed; it comes with texlive-publishers")
    (folder / "table.tex").write_text(fragment)
    (folder / "paper.tex").write_text(
        rf"\documentclass{LAYOUTS[layout]}\usepackage{{booktabs}}{preamble}"
        r"\begin{document}Text.\input{table}\end{document}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    log = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert log.returncode == 0, log.stdout[-2000:]
    assert not re.findall(r"Overfull.*|Float too large.*", log.stdout)
    command = ["pdftotext", "-layout", "paper.pdf", "-"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
