"""No secret reaches a file that others can read, an archive, a mail or the terminal."""

import gzip
import io
import re
import subprocess
import threading
import zipfile
import zlib
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import nbformat
import pytest

from abc_lab import AbcLabError, Benchmark, Configuration, Experiment, read_results
from abc_lab.automation.transport import recipients_of
from abc_lab.runner.redaction import adopt, known_secrets, learn, redact_own
from abc_lab.store.files import is_private
from tests.overnight.support import (
    ME,
    abc_lab,
    attachments,
    body,
    start,
    write_notebook,
    write_solver,
)
from tests.pool import pool, slurm  # noqa: F401
from tests.running import stored_attempts
from tests.support import need

NIGHT = """import os
from my_secrets import TOKEN
from abc_lab import Benchmark, Configuration, Nights, read_parameters
!source keys.sh
os.environ["LICENCE_KEY"] = "MARKER-environ"
PASSWORD = "MARKER-cell"
print(TOKEN, PASSWORD)
parameters = read_parameters()
solver = Configuration(
    "./solver {checkout}", env={"API_KEY": "MARKER-env", "AUTH": TOKEN}, repository=repository
)
nights = Nights(output_dir)
benchmark = Benchmark(**parameters.benchmark | {"configurations": {"s": solver}})
experiment = nights.submit(benchmark, **parameters.submit)
experiment.wait()
print(experiment.provenance)
nights.finish(experiment.results(), **parameters.finish)"""


@pytest.fixture
def repository(workdir):
    """The address of a git repository on loopback."""
    need("git")
    commands = """git init -qb main origin && cd origin
        git -c user.name=t -c user.email=t@example.org commit -qm one --allow-empty
        git update-server-info"""
    subprocess.run(commands, shell=True, check=True)
    handler = partial(SimpleHTTPRequestHandler, directory=workdir / "origin")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"127.0.0.1:{server.server_port}/.git"
        server.shutdown()


def unpacked(content):
    """With what each zip file and each packed log in it holds."""
    parts = [content]
    if content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            parts += [unpacked(archive.read(name)) for name in archive.namelist()]
    for at in re.finditer(re.escape(gzip.compress(b"")[:3]), content):
        try:
            parts.append(zlib.decompressobj(31).decompress(content[at.start() :]))
        except zlib.error:
            continue
    return b"\n".join(parts)


def test_a_good_night_and_a_failed_one_pass_on_no_secret(smtp, repository, workdir, monkeypatch):
    (project := workdir / "me/project").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(project.parent))
    monkeypatch.setenv("GITHUB_TOKEN", "MARKER-inherited")
    monkeypatch.chdir(project)
    write_solver("env; env >&2; echo SATISFIABLE")
    own = {"my_secrets.py": "TOKEN = 'MARKER-module'", "keys.sh": "export A_KEY=MARKER-script"}
    for name, text in own.items():
        Path(name).touch(0o600)
        Path(name).write_text(f"{text}\n# MARKER-comment")
    setup = "export DB_PASSWORD=MARKER-setup; source keys.sh; env | grep MARKER; test ! -e broken"
    url = f"http://oauth2:MARKER-url@{repository}"
    write_notebook(cells=[NIGHT], notify=ME, setup=setup, repository=url, instances=[1])

    shown = {}
    for code in (0, 1):
        process = start("run", "b.ipynb", keep=["GITHUB_TOKEN"])
        shown[f"terminal {code}"] = "".join(process.communicate()).encode()
        assert process.returncode == code, shown[f"terminal {code}"].decode()
        Path("broken").touch()
    assert [subject.split(": ")[1] for subject in smtp.subjects] == ["finished", "failed"]
    for at, mail in enumerate(smtp.mails):
        texts = [body(mail).encode(), body(mail, "html").encode(), *attachments(mail).values()]
        shown[f"mail {at}"] = b"".join(texts)
    nights = sorted(Path("out").glob("2*"))
    good, failed = (start("export", each, f"{each.name}.zip").communicate()[1] for each in nights)
    assert re.search("It shows.*notebooks: .*Packed", good, re.DOTALL), good
    assert "Nothing was submitted" in failed
    archive = unpacked(Path(f"{nights[0].name}.zip").read_bytes())
    assert ME.encode() not in archive and bytes(project.parent) not in archive
    for path in project.parent.rglob("*"):
        if path.is_file() and path.name != "b.ipynb" and not is_private(path, project.parent):
            shown[path] = unpacked(path.read_bytes())
    leaks = {where: set(re.findall(rb"MARKER-\w+", text)) for where, text in shown.items()}
    assert {where: markers for where, markers in leaks.items() if markers} == {}

    log = read_results(f"{nights[0].name}.zip").run(1, "s").stdout
    assert "API_KEY=***" in log and "PWD=~/project" in log
    variables = {}
    exec(nbformat.read(next(nights[0].glob("records/*.ipynb")), 4).cells[1].source, variables)
    assert recipients_of(variables) == []  # for a colleague who measures again


def test_runs_get_the_true_value_and_only_its_owner_can_resume():
    write_solver('[ "$API_KEY" = open-sesame ] && [ -e go ] && echo SATISFIABLE')
    solver = Configuration("./solver", env={"API_KEY": "open-sesame"})
    Benchmark([1], {"s": solver}).submit("out").wait(progress=False)
    Path("go").touch()
    assert Experiment.open("out").retry().wait(progress=False).counts["ok"] == 1
    Benchmark([1], {"s": solver}).submit("out")
    assert stored_attempts() == len(list(Path("out/submissions").iterdir())) == 2
    for path in Path("out/private").glob("*.json"):
        path.unlink()
    assert len(read_results("out").runs) == 1
    with pytest.raises(AbcLabError, match="need a secret"):
        Experiment.open("out").resume()


@pytest.mark.parametrize(
    "code",
    [
        "export MY_TOKEN=SECRET; make",
        "LICENSE_FILE='SECRET' ./solver",
        "./solver --api-key=SECRET",
        "git clone https://SECRET@example.org/a",
        "curl 'https://example.org/a?private_token=SECRET&b=1'",
        'apiKey: str = "SECRET"',
        'env = {"GRB_PASSWORD": "SECRET"}',
        'os.environ.setdefault("A_SECRET", "SECRET")',
        "%env A_TOKEN SECRET",
    ],
)
def test_a_secret_is_found_however_it_is_set(code):
    for secret in ("ab1", "a-longer.Secret"):
        assert redact_own(code.replace("SECRET", secret, 2).replace(f"A_{secret}", "A_SECRET")) == (
            code.replace("SECRET", "***").replace("A_***", "A_SECRET")
        )


@pytest.mark.parametrize(
    "code",
    [
        "sorted(runs, key=len), frame.sort(key='wall_time'), login(token=TOKEN)",
        'configurations = {"token": "minisat", "tokenizer": "./tok"}',
        "KEY_SIZE=large MAX_TOKENS=100 USE_LICENSE=true ./aes --key=0123abcd",
        'f"https://oauth2:{TOKEN}@example.org" + "TOKEN=$OTHER ssh://git@example.org"',
    ],
)
def test_what_only_looks_like_a_secret_stays(code):
    assert redact_own(code) == code


@pytest.mark.parametrize(
    ("backend", "fixture"),
    [
        pytest.param("htcondor", "pool", marks=pytest.mark.pool),
        pytest.param("slurm", "slurm", marks=pytest.mark.slurm),
    ],
)
def test_the_secret_of_a_job_setup_reaches_only_the_runs(request, workdir, backend, fixture):
    request.getfixturevalue(fixture)
    write_solver('env; [ "$A_TOKEN" = "$(echo boj-REKRAM | rev)" ] && echo SATISFIABLE')
    job_setup = "set -x; export A_TOKEN=MARKER-job; set +x"
    experiment = Benchmark([1], "./solver").submit("out", backend, job_setup=job_setup)
    assert experiment.wait(progress=False).counts["ok"] == 1
    assert abc_lab("export", "out").returncode == 0
    public = [
        path for path in Path().rglob("*") if path.is_file() and not is_private(path, workdir)
    ]
    assert [path for path in public if b"MARKER" in unpacked(path.read_bytes())] == []


def test_secrets_do_not_multiply_when_they_are_handed_on():
    learn({"A_TOKEN": "back\\slash&more"})
    known = known_secrets()
    adopt(known)
    assert known_secrets() == known and "back\\slash&amp;more" in known


def test_the_log_of_a_setup_hides_its_secrets(workdir):
    setup = "export A_TOKEN=MARKER-printed; echo using $A_TOKEN"
    Benchmark([1], "echo", setup=setup).submit("out").wait()
    assert Path("out/setup.log").read_text().startswith("using ***")
