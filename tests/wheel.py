"""The built wheel, installed in a scratch environment as a user would have it.

`installed_wheel()` builds it once per process. Nothing is downloaded: the environment borrows
its dependencies from the running one, but not that one's abc_lab.
"""

import atexit
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import venv
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tests.support import ROOT


@dataclass(frozen=True)
class Installed:
    wheel: Path
    prefix: Path

    @property
    def python(self):
        return self.prefix / "bin" / "python"

    def environment(self, home):
        """Variables for a user with this environment active and an empty home folder."""
        Path(home).mkdir(parents=True, exist_ok=True)
        foreign = ("PYTHON", "JUPYTER", "IPYTHON", "XDG_", "ABC_LAB", "MPLBACKEND", "VIRTUAL_ENV")
        kept = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
        return {
            **kept,
            "HOME": str(home),
            "PATH": f"{self.python.parent}{os.pathsep}{os.environ['PATH']}",
            "MPLCONFIGDIR": str(self.prefix / "matplotlib"),
        }


@cache
def installed_wheel():
    scratch = Path(tempfile.mkdtemp(prefix="abc-lab-wheel-"))
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    # By way of the source distribution, so that a file missing from that shows too.
    _run(sys.executable, "-m", "build", "--no-isolation", "--outdir", scratch, ROOT, cwd=scratch)
    installed = Installed(next(scratch.glob("*.whl")), scratch / "environment")
    venv.create(installed.prefix, symlinks=True)
    _borrow_dependencies(installed.prefix)
    install = ["install", "--no-deps", "--no-index", "--disable-pip-version-check"]
    _run(installed.python, "-I", "-m", "pip", *install, installed.wheel, cwd=scratch)
    where = _run(
        installed.python, "-I", "-c", "import abc_lab; print(abc_lab.__file__)", cwd=scratch
    )
    assert Path(where.strip()).is_relative_to(installed.prefix)
    return installed


def _borrow_dependencies(prefix):
    """Link each package, and copy Jupyter's data files, leaving out what is ours."""
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(prefix)}))
    for source in {sysconfig.get_path("purelib"), sysconfig.get_path("platlib")}:
        for entry in Path(source).iterdir():
            if "abc_lab" not in entry.name and entry.name != "__pycache__":
                (packages / entry.name).symlink_to(entry)
    for data in ("share/jupyter", "etc/jupyter"):  # the server follows no links out of these
        ours = shutil.ignore_patterns("abc-lab*", "*.map")
        shutil.copytree(Path(sys.prefix, data), prefix / data, ignore=ours)


def _run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
