"""A mail server on loopback, a solver that misbehaves on request, and ways to run notebooks."""

import asyncio
import email
import email.policy
import os
import socket
import subprocess
import sys
from pathlib import Path

import nbformat
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from abc_lab import Benchmark
from abc_lab.automation.jobs import run_lock
from tests.running import (
    abc_lab,  # noqa: F401
    eventually,
)

ABC_LAB = Path(sys.executable).with_name("abc-lab")
ME = "me@example.org"
BENCHMARK = """from abc_lab import Benchmark, finish, read_parameters
parameters = read_parameters()
experiment = Benchmark(**parameters.benchmark).submit(**parameters.submit)
experiment.wait()"""
FINISH = "finish(experiment.results(), **parameters.finish)"
# Its runs end once the file `go` exists.
GATED = "while [ ! -e go ]; do sleep 0.05; done; echo SATISFIABLE"


class MailServer:
    def __init__(self, **options):
        self.envelopes, self.replies, self.unknown = [], [], set()
        self.seconds_to_accept = 0
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self._controller = Controller(self, "127.0.0.1", self.port, ready_timeout=60, **options)
        self._controller.start()

    def stop(self):
        self._controller.stop()

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address in self.unknown:
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if self.replies:
            return self.replies.pop(0)
        envelope.encrypted = server.transport.get_extra_info("ssl_object") is not None
        envelope.authenticated = bool(session.authenticated)
        self.envelopes.append(envelope)
        await asyncio.sleep(self.seconds_to_accept)
        return "250 OK"

    @property
    def mails(self):
        policy = email.policy.default
        return [email.message_from_bytes(each.content, policy=policy) for each in self.envelopes]

    @property
    def subjects(self):
        return [mail["Subject"].removeprefix("[abc_lab] ") for mail in self.mails]


def accepting(password, seen=None):
    def check(server, session, envelope, mechanism, data):
        if seen is not None:
            seen.append(data)
        return AuthResult(success=tuple(data) == (b"me", password.encode()), handled=False)

    return check


def body(mail, kind="plain"):
    return mail.get_body((kind,)).get_content()


def attachments(mail):
    return {part.get_filename(): part.get_payload(decode=True) for part in mail.iter_attachments()}


def write_solver(script="echo SATISFIABLE", path="solver"):
    Path(path).write_text(f"#!/bin/sh\n{script}\n")
    Path(path).chmod(0o755)


def measure(folder="out", script="echo SATISFIABLE", instances=(1, 2, 3), **options):
    write_solver(script)
    experiment = Benchmark(list(instances), {"s": "./solver"}, **options).submit(folder, workers=1)
    experiment.wait(progress=False)
    return experiment.results()


def write_notebook(path="b.ipynb", cells=(BENCHMARK, FINISH), **parameters):
    values = {"instances": [1, 2, 3], "configurations": {"s": "./solver"}, "output_dir": "out"}
    values |= {"workers": 1, "notify": None, **parameters}
    first = "\n".join(f"{name} = {value!r}" for name, value in values.items())
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, [first, *cells])))
    notebook.cells[0].metadata.tags = ["parameters"]
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "3", "language": "python"}
    Path(path).parent.mkdir(exist_ok=True)
    nbformat.write(notebook, path)


def cron_environment(*more):
    names = ("ABC_LAB_SHARE_CORES", "ABC_LAB_DISTURBED_SHARE")
    names += ("HOME", "ABC_LAB_SMTP_URL", "ABC_LAB_MAIL_FROM", *more)
    return {"PATH": "/usr/bin:/bin", **{name: os.environ[name] for name in names}}


def start(*arguments, keep=()):
    return subprocess.Popen(
        [ABC_LAB, *map(str, arguments)],
        env=cron_environment(*keep),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def until_the_night_ends(folder="out"):
    """Until the process that finishes a detached run has kept the record and sent the mail."""
    eventually(lambda: not run_lock(folder).holder(), 280)
