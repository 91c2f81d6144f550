"""What needs pandas or nbconvert is left to `abc-lab`, so that the server stays small and quick."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from abc_lab.errors import UsageError


def judge(folder: Path, *, is_awaited: bool) -> dict[str, Any]:
    """The outcome. Unless someone waits for it, it yields the cores to any solver."""
    return json.loads(_abc_lab("status", "--json", folder, nice=not is_awaited))


def save_tables(folder: Path) -> None:
    _abc_lab("status", "--save-tables", folder)


def keep_record(notebook: Path, folder: Path | None) -> Path:
    """Returns the record's HTML file."""
    place = ["--output-dir", str(folder)] if folder else []
    return Path(_abc_lab("record", *place, notebook).splitlines()[-1])


def _abc_lab(*arguments: str | Path, nice: bool = False) -> str:
    command = [sys.executable, "-P", "-m", "abc_lab", *map(str, arguments)]
    done = subprocess.run(
        ["nice", "-n", "10", *command] if nice else command,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
    )
    if done.returncode:
        raise UsageError(done.stderr.strip().removeprefix("abc-lab: "))
    return done.stdout
