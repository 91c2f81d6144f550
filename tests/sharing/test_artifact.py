"""An author exports an artifact, and a reviewer without the author's folders reproduces it."""

import gzip
import json
import lzma
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from unittest import mock
from zipfile import ZipFile

import pytest
from pypdf import PdfReader

from abc_lab import Benchmark, Configuration, Paper, read_results
from tests.bisection.solvers import SOURCE, faults, formula, git
from tests.running import run, script, succeeding
from tests.support import missing, need
from tests.wheel import installed_wheel

MARKER = "quokka"


def abc_lab(*words, code=0, before=(), **options):
    command = [*before, sys.executable, "-m", "abc_lab", *map(str, words)]
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


def unpacked(archive, folder):
    shutil.unpack_archive(archive, folder)
    return next(Path(folder).iterdir())


def resealed(top):
    """As an author would leave it who had packed other files."""
    names = [line.partition("  ")[2] for line in (top / "SHA256SUMS").read_text().splitlines()]
    (top / "SHA256SUMS").write_bytes(subprocess.check_output(["sha256sum", *names], cwd=top))


MEASURE = """
from abc_lab import Benchmark, Configuration, Paper
source = {"repository": "../solver", "build": "sh make.sh"}
tags = {"old": "v1", "new": "main"}
both = {n: Configuration("./run.sh {checkout}", revision=tags[n], **source) for n in tags}
experiment = Benchmark("../cnf/*/*.cnf", both, timeout=20, clock="cpu").submit("results/sat")
experiment.wait(progress=False)
Paper(experiment.results()).save("paper")
"""


@pytest.fixture(scope="module")
def exported():
    """Two artifacts of an author whose login, host, folders and git name have the marker."""
    need("git", "cc", "pdflatex", "unshare")
    if subprocess.run(["unshare", "--uts", "true"]).returncode:
        missing("needs root, to set a host name and to become another user")
    with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
        Path(scratch).chmod(0o777)
        home = Path(scratch, f"{MARKER}home")
        (project := home / f"{MARKER}-thesis/experiments").mkdir(parents=True)
        patch.chdir(project.parent)
        for name in ("USER", "LOGNAME"):
            patch.setenv(name, f"{MARKER}user")
        patch.setenv("HOME", str(home))
        patch.setenv("MPLCONFIGDIR", str(installed_wheel().prefix / "matplotlib"))
        patch.delenv("XDG_CACHE_HOME", raising=False)
        who = f"[user]\nname = Q. {MARKER.title()}son\nemail = {MARKER}@example.org\n"
        (home / ".gitconfig").write_text(who)
        git("init", "-b", "main", "solver", repository=".")
        Path("solver/main.c").write_text(f"// By Q. {MARKER.title()}son\n{SOURCE}")
        Path("solver/make.sh").write_text("cc -g -o solver main.c\n")
        for slower in (3, 1):
            Path("solver/faults.h").write_text(faults(slower=slower)["faults.h"])
            subprocess.run(
                "git add . && git commit -qm change", shell=True, cwd="solver", check=True
            )
        git("tag", "v1", "main^")
        for number in range(8):
            formula(f"cnf/crafted/{number}.cnf", 0.06 + number / 200)
        (home / "motto.txt").write_text("c steady\n")
        body = f'echo "c $USER@$(uname -n) in $PWD"; cat {home}/motto.txt; exec "$1/solver" "$2"'
        script(project / "run.sh", f"set -e; {body}", "/bin/sh")
        patch.chdir(project)
        on_host = ["unshare", "--uts", "sh", "-c", f'hostname {MARKER}box; exec "$@"', "-"]
        subprocess.run([*on_host, sys.executable, "-c", MEASURE], check=True)
        tex = rf"\documentclass{{article}}\usepackage{{graphicx}}\pdfinfo{{/Author ({MARKER}user)}}"
        tex += rf"\begin{{document}}\includegraphics{{{project}/paper/figures/cactus}}"
        tex += r"\end{document}"
        subprocess.run(["pdflatex", "-jobname=poster", tex], cwd="results/sat", check=True)
        said = abc_lab(
            "export", "results/sat", f"{scratch}/named.zip", "--artifact", before=on_host
        )
        assert re.search(r"Packing [\d.]+ MiB", said)
        abc_lab("export", "results/sat", f"{scratch}/blind.zip", "--anonymous", before=on_host)
        commits = git("rev-list", "main", repository="../solver").split()
        runs = read_results("results/sat").runs
        patch.undo()
        shutil.rmtree(home)
        yield Path(scratch), commits, runs


def test_another_user_follows_the_readme_and_the_claims_hold(exported):
    scratch = exported[0]
    top = unpacked(scratch / "named.zip", scratch / "reviewer")
    readme = (top / "README.md").read_text()
    assert "`cc` (gcc" in readme and "sh make.sh" in readme
    assert (top / "paper/numbers.tex").exists() and (top / "report.html").exists()
    check, _, _, install, smoke_test, _ = re.findall(r"(?m)^    (.*)", readme)
    # The environment borrows this one's packages, so that nothing is downloaded.
    installed = installed_wheel()
    shutil.copytree(installed.prefix, venv := scratch / "reviewer/venv", symlinks=True)
    pip = [venv / "bin/python", "-I", "-m", *install.split(), "--no-deps", "--force-reinstall"]
    subprocess.run(pip, cwd=top, check=True, capture_output=True)
    subprocess.run(["chown", "-hR", "nobody", scratch / "reviewer"], check=True)
    environment = {"HOME": str(top.parent), "PATH": f"{venv}/bin:/usr/bin:/bin"}
    environment |= {name: value for name, value in os.environ.items() if name.startswith("ABC_LAB")}
    # It may read everything, as this Python may lie in root's home. The author's files are gone.
    nobody = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
    nobody += ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    command = [*nobody, "sh", "-ec", f"{check}; {smoke_test}"]
    done = subprocess.run(
        command, cwd=top, env=environment, input="", capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "sh make.sh" in done.stderr and "author's programs" in done.stderr
    assert "holds: new is significantly faster than old" in done.stdout
    assert "holds: 3, contradicted: 0" in done.stdout


def test_swapped_solvers_are_contradicted_and_a_changed_file_is_refused(exported, workdir):
    top = unpacked(exported[0] / "named.zip", "swapped")
    for old, new in ("13", "21", "32"):
        (top / "sources" / old).rename(top / "sources" / new)
    assert "faults.h is not what the author packed" in abc_lab("reproduce", top, code=2)
    resealed(top)
    said = abc_lab("reproduce", top, "--budget", "1m", code=3)
    assert "CONTRADICTED: new is significantly faster than old" in said


def test_an_anonymous_artifact_shows_no_marker_and_reproduces(exported, workdir):
    scratch, commits, runs = exported
    top = unpacked(scratch / "blind.zip", "blind")
    results = read_results(scratch / "blind.zip")
    texts = [str(path).encode() + path.read_bytes() for path in top.rglob("*") if path.is_file()]
    texts += [gzip.decompress(path.read_bytes()) for path in top.glob("attempts/*.output")]
    pdf = PdfReader(top / "poster.pdf")
    texts.append(f"{pdf.metadata} {pdf.pages[0].extract_text()}".encode())
    for word in (MARKER, *(commit[:8] for commit in commits)):
        assert not any(word.encode() in text.lower() for text in texts)
    assert "c anonymous@host1 in /artifact/" in results.run(runs["instance"][0], "new").stdout
    assert results.runs["cpu_time"].equals(runs["cpu_time"])
    assert "holds: 3" in abc_lab("reproduce", scratch / "blind.zip")


def test_a_name_that_must_stay_stops_an_anonymous_export(workdir, monkeypatch):
    monkeypatch.setenv("LOGNAME", "max")
    Path("a.lp.xz").write_bytes(lzma.compress(b"p(X) :- X = #max { 1 }."))
    run(["a.lp.xz"], "xzcat")
    assert "a.lp.xz would still show 'max'" in abc_lab("export", "out", "--anonymous", code=2)
    assert not list(workdir.glob("*.zip"))
    abc_lab("export", "out", "--anonymous", "--allow", "max")
    run([1], "echo --max", folder="flag")
    assert "A command would" in abc_lab("export", "flag", "x", "--anonymous", code=2)


@pytest.mark.parametrize("name", ["a.txt", "solver", "helper.sh"])
@pytest.mark.parametrize("change", [lambda path: path.write_text("other"), Path.unlink])
def test_an_input_that_changed_or_is_gone_stops_the_export(workdir, name, change):
    Path("a.txt").write_text("one")
    script("helper.sh", "true")
    script("solver", '. ./helper.sh; cat "$1"')
    run(["a.txt"], "./solver")
    change(Path(name))
    assert re.search(f"{name} (changed|is gone)", abc_lab("export", "out", "--artifact", code=2))
    assert not list(workdir.glob("*.zip"))


def test_private_files_licences_and_secrets_stay_at_home(workdir):
    for name in ("solver.lic", "private.txt", "shared.txt"):
        Path(name).write_text("content")
    Path("private.txt").chmod(0o600)
    script("solver", "export API_TOKEN=tk-0123456789; cat solver.lic *.txt >/dev/null")
    run([1], Configuration("./solver", env={"MY_KEY": "k-987654321"}, ok_exit_codes=[0, 1]))
    assert "files/private.txt, files/solver.lic" in abc_lab("export", "out", "--artifact")
    with ZipFile("out.zip") as archive:
        names = [name for name in archive.namelist() if name.startswith("out/files/")]
        assert names == ["out/files/shared.txt", "out/files/solver"]
        assert not any(re.search(b"tk-0123|k-9876", archive.read(n)) for n in archive.namelist())
    assert "the variable MY_KEY" in abc_lab("reproduce", "out.zip", code=1)


def test_a_variable_that_the_solver_reads_travels_unless_it_may_be_a_secret(workdir, monkeypatch):
    need("eprover")
    (library := workdir / "library/Axioms").mkdir(parents=True)
    (library / "A.ax").write_text("fof(a,axiom,p).")
    (workdir / "project").mkdir()
    monkeypatch.chdir("project")
    Path("t.p").write_text("include('Axioms/A.ax'). fof(c,conjecture,p).")
    script("solver", "eprover --auto --cpu-limit=$EFFORT $1; : $ACCOUNT")
    given = {"TPTP": str(library.parent), "EFFORT": "60", "ACCOUNT": "q4711x", "UNREAD": "1"}
    with mock.patch.dict(os.environ, given):
        run(["t.p"], {"e": "./solver INST"})
        assert "must set 'ACCOUNT'" in abc_lab("export", "out", "--artifact")
    variables = json.loads(ZipFile("out.zip").read("out/artifact.json"))["variables"]
    assert variables["EFFORT"] == "60" and "UNREAD" not in variables
    assert "q4711x" not in str(variables)
    shutil.rmtree(library.parent)
    said = abc_lab("reproduce", "out.zip", env=os.environ | {"ACCOUNT": "mine"})
    assert "e: ./solver INST\n" in said and "holds: e solves 1 of 1" in said


def test_no_count_of_solved_instances_holds_if_runs_fail_only_for_the_reviewer(workdir):
    script("solver", f"[ $1 = 1 -o -d {workdir}-mark ] && echo s UNSATISFIABLE || exit 3")
    Path(f"{workdir}-mark").mkdir()
    run([1, 2], {"a": "./solver"})
    succeeding("export", "out", "--artifact")
    Path(f"{workdir}-mark").rmdir()
    said = abc_lab("reproduce", "out.zip")
    assert "failed only here" in said and "cannot tell at this budget: a solves 2 of 2" in said


def test_what_is_installed_is_named_and_a_missing_program_stops_before_any_run(workdir):
    need("cadical", "pyperplan")
    formula("a.cnf")
    run(["a.cnf"], {"cadical": "cadical", "python": f"{sys.executable} -c 'import natsort'"})
    abc_lab("export", "out", "--artifact")
    top = unpacked("out.zip", "reviewer")
    manifest = json.loads((top / "artifact.json").read_text())
    assert [path.name for path in (top / "files").iterdir()] == ["a.cnf"]
    assert manifest["programs"]["cadical"].startswith("cadical ")
    assert any(each.startswith("natsort==") for each in manifest["packages"])
    assert "contradicted: 0" in abc_lab("reproduce", top, "--output-dir", "first")
    manifest["programs"]["no-such-solver"] = "1.0"
    (top / "artifact.json").write_text(json.dumps(manifest))
    resealed(top)
    assert "needs the program no-such-solver" in abc_lab("reproduce", top, code=1)
    assert not Path("reproduced").exists()


def test_a_budget_takes_a_sample_and_another_answer_contradicts(workdir):
    script("solver", 'sleep 0.2; echo "s SATISFIABLE"')
    experiment = Benchmark(range(30), "./solver").submit("out", workers=2)
    experiment.wait(progress=False)
    Paper(experiment.results()).save("elsewhere/paper")
    abc_lab("export", "out", "--artifact")
    top = unpacked("out.zip", "reviewer")
    assert (top / "paper/evaluation.tex").exists()
    script(top / "files/solver", 'echo "s UNSATISFIABLE"')
    resealed(top)
    said = abc_lab("reproduce", top, "--budget", "3", "--workers", "1", code=3)
    assert 3 < len(read_results("reproduced").runs) < 13
    assert "CONTRADICTED: The answers agree" in said


def test_an_anonymous_artifact_has_no_list_of_bisected_commits(workdir):
    Benchmark([1], "echo").submit("out").wait()
    Path("out/bisection.json").write_text("{}")
    abc_lab("export", "out", "named.zip", "--artifact")
    abc_lab("export", "out", "blind.zip", "--anonymous")
    assert "out/bisection.json" in zipfile.ZipFile("named.zip").namelist()
    assert "artifact/bisection.json" not in zipfile.ZipFile("blind.zip").namelist()
