"""Runs a command, and ends all that it started if it fails or our stdin is closed.

So a build never outlives the submitter that waits for it, however that ends.
"""

import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress

from abc_lab.runner import processes

_SECONDS_TO_TIDY = 2  # make deletes a half-written target, and git its lock


def main() -> None:
    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, lambda number, frame: None)  # the submitter decides
    with suppress(OSError):
        processes.adopt_orphans()
    command = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)
    while command.poll() is None and not select.select([sys.stdin], [], [], 0.02)[0]:
        pass
    if command.returncode != 0:
        _end_descendants()
    code = -signal.SIGTERM if command.returncode is None else command.returncode
    sys.exit(128 - code if code < 0 else code)


def _end_descendants() -> None:
    doomed = processes.descendants(os.getpid())
    processes.signal_each(doomed, signal.SIGTERM)
    deadline = time.monotonic() + _SECONDS_TO_TIDY
    while any(map(processes.identity, doomed)) and time.monotonic() < deadline:
        time.sleep(0.02)
    processes.kill_children()
