"""What tests need from the machine: programs, and the reference data beside the checkout."""

import atexit
import os
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
TEMPLATES = {path.stem: path for path in sorted(ROOT.glob("templates/*.ipynb"))}


def missing(reason):
    """Skip the test, except in CI, which installs everything."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            missing(f"needs the program {program}")


def shared_data(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"needs ../shared/data/{name}, which is not part of the project")
    return path


@cache
def drat_trim():
    """Compile the proof checker, which no registry has, and put it on PATH."""
    need("gcc")
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    source = shared_data("drat-trim/drat-trim.c")
    subprocess.run(["gcc", source, "-o", f"{folder}/drat-trim"], check=True)
    os.environ["PATH"] += os.pathsep + folder
