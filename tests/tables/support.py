"""Results written as a few facts per run, and tables made from them."""

import re
import subprocess

import pandas as pd
import pytest

from abc_lab import read_results
from tests.support import need

LIMIT = 300.0
LAYOUTS = {"article": "{article}", "two columns": "[twocolumn]{article}", "llncs": "{llncs}"}


def run(instance, configuration, wall_time=1.0, status="ok", **more):
    """A row of a sheet. The instance's group is what stands before its first dash."""
    names = {"instance": instance, "group": instance.split("-")[0], "configuration": configuration}
    wall_time = {"pending": None, "timeout": LIMIT}.get(status, wall_time)
    facts = {"repetition": 1, "status": status, "wall_time": wall_time, "limit": LIMIT}
    return names | facts | more


def results_of(rows, builder="time"):
    """In the builder, "n" stands for a function that gives what a row has under that name."""
    given = {(r["instance"], r["configuration"], r["repetition"]): r.get("n") for r in rows}

    def n(run):
        return {"n": given[run.instance, run.configuration, run.repetition]}

    entries = builder if isinstance(builder, list) else [builder]
    sheet = pd.DataFrame(rows).drop(columns="n", errors="ignore")
    return read_results(sheet, output_builder=[n if each == "n" else each for each in entries])


def table_of(rows, builder="time", aggregation=None, *, name="", **options):
    table = results_of(rows, builder).aggregate(aggregation, **options)
    table.name = name
    return table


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
