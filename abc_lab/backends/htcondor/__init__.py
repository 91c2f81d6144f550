"""Runs on an HTCondor pool. Start with `backend`.

`description` writes the submit commands, and `events` reads what became of the jobs. `client` asks
the pool, through a process that runs `requests`. Here is what the two ways to reach it share.
"""

WHOLE_SLOTS = 'SlotType =!= "Dynamic"'
UNCONFIGURED = "this machine has no HTCondor configuration"
REMOVAL = "cancelled in abc_lab"


class Refused(Exception):
    """The pool did not answer, or refused."""


def is_on_one_host(schedd: str, other: str) -> bool:
    """Tools and bindings may call one schedd `host` and `user@host`."""
    return schedd.rpartition("@")[2] == other.rpartition("@")[2]
