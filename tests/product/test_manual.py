"""Runs each page's examples, in order, in a folder made to suit. `following` says how."""

import bz2
import re
import shutil
import subprocess
import sys
from itertools import takewhile
from pathlib import Path

import pytest

import abc_lab
from abc_lab import Benchmark, example_library
from tests.overnight.support import MailServer
from tests.pool import slurm  # noqa: F401
from tests.product.following import examples, follow, shows
from tests.running import script
from tests.support import ROOT, drat_trim, need

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]


def formulas():
    need("minisat", "cadical", "picosat")
    subprocess.run([sys.executable, ROOT / "examples" / "sat" / "generate.py"], check=True)
    Path("cnf").mkdir()
    for path in sorted(Path("instances").glob("rand_100_[12].cnf")):
        shutil.copy(path, "cnf")
    return Benchmark("cnf/*.cnf", "minisat;cadical")


def finished(folder):
    experiment = formulas().submit(folder)
    experiment.wait()
    return experiment


def two_sources():
    formulas()
    Benchmark("cnf/*.cnf", {"v1.2": "cadical", "new": "minisat"}).submit("results/sweep").wait()
    Benchmark("cnf/*.cnf", "picosat").submit("colleague").wait()
    subprocess.run(["abc-lab", "export", "colleague"], check=True)


def for_tables():
    formulas()
    Benchmark("cnf/*.cnf", {"old": "cadical", "new": "minisat"}).submit("results/coloring").wait()


def for_statistics():
    Path("times.csv").write_bytes(_block("statistics", "instance,old"))


def for_selection():
    need("z3")
    example_library("library")
    Path("benchmarks.txt.bz2").write_bytes(bz2.compress(_block("selection", "2\n")))
    Path("overrides.csv").write_bytes(_block("selection", "id,category"))


def for_importing():
    Path("competition.csv").write_bytes(_block("importing", "instance,minisat"))
    Path("planners.csv").write_text("problem,planner,time,done\np1,lama,2.5,yes\np1,ff,0.1,no\n")
    formulas()
    for folder in ("results/v1", "results/v2"):
        Benchmark("cnf/*.cnf", {"z3": "minisat"}).submit(folder).wait()


def for_migration():
    run = 'source run_header.sh\nrun "cnf/*.cnf" ";-no-pre" "minisat CONF INST" sat\n'
    Path("run.sh").write_text(run)
    script("builder.sh", 'echo "$(cat "$2") 0"')
    script("aggregation.sh", 'aggregateresults.sh "$1" "" "" 3,5 2,4,6 "" ""')
    script("compare.sh", "exit 0")
    experiment = finished("results/sat")
    return {"experiment": experiment, "reference": experiment.results()}


def for_records():
    subprocess.run(["abc-lab", "new"], check=True)
    subprocess.run(["papermill", "benchmark.ipynb", "benchmark.ipynb"], check=True)


def for_answers():
    need("cadical")
    Path("cnf").mkdir()
    Path("cnf/yes.cnf").write_text("p cnf 2 1\n1 2 0\n")
    Path("cnf/no.cnf").write_text("p cnf 1 2\n1 0\n-1 0\n")
    Path("liar.sh").write_text("echo s SATISFIABLE; echo v -1 -2 0")


def for_optimisation():
    for name in "pq":
        Path(name).write_text("o 9\no 5\ns SATISFIABLE\n")
    Benchmark(["p", "q"], {"a": "cat", "b": "cat -u"}).submit("results/strategies").wait()
    Path("best.csv").write_text("instance,best_known\np,4\n")


WORLDS = {
    "answers": for_answers,
    "folder": lambda: {"experiment": finished("results/sat")},
    "README": lambda: {"benchmark": formulas()},
    "exploring": lambda: {"benchmark": formulas()},
    "importing": for_importing,
    "migration": for_migration,
    "optimisation": for_optimisation,
    "paper": two_sources,
    "plots": lambda: {"results": finished("r").results()},
    "records": for_records,
    "selection": for_selection,
    "statistics": for_statistics,
    "tables": for_tables,
    "templates": lambda: {"benchmark": formulas()},
}
# The first three have tests of their own below, and the others beside those of their areas.
ELSEWHERE = {"tutorial", "artifact", "recipes", "cluster", "overnight"}
RECIPES = dict(
    re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", (DOCS / "recipes.md").read_text(), re.M | re.S)
)


def _block(page, beginning):
    text = (DOCS / f"{page}.md").read_text()
    return re.search(rf"^```\w*\n({beginning}.*?)^```", text, re.MULTILINE | re.DOTALL)[1].encode()


def examples_of(page):
    return examples(page.read_text())


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(examples(page.read_text())) and page.stem not in ELSEWHERE],
    ids=lambda page: page.stem,
)
def test_the_examples_run(page, workdir, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(workdir / "cache"))
    namespace = {name: getattr(abc_lab, name) for name in abc_lab.__all__}
    namespace |= WORLDS.get(page.stem, dict)() or {}
    follow(examples_of(page), namespace)


@pytest.mark.parametrize(
    ("shown", "measured", "is_true"),
    [
        ("a   0.52 (1)\n-----\nSaved /home/me/x in 3 s", True, True),
        ("solved 12 (All notes: .notes)\n\nSaved /home/me/x in 3 s", True, True),
        ("solved 12\nSaved /home/me/x in 0.2 s", False, False),
        ("a 1.25 (1)\nsolved 12", True, False),
        ("a 0.52 (1)", False, False),
        ("a 1.25 (2)", True, False),
        ("a ...\nSaved ...", False, True),
        ("Saved ... a 1.25", False, False),
        ("solved 1", False, False),
    ],
)
def test_what_counts_as_the_real_output(shown, measured, is_true):
    printed = "solved 12\na 1.25 (1)\n---\nSaved /tmp/y/z in 0.2 s\n"
    assert shows(shown, printed, measured=measured) == is_true


def test_the_tutorial_leads_to_a_paper_and_an_artifact(workdir):
    need("minisat", "cadical", "picosat", "pdflatex", "pdftotext")
    printed = follow(examples_of(DOCS / "tutorial.md"), {})
    assert "Started 32 of 32 runs" in printed
    assert "Started 16 of 48 runs" in printed
    paper = subprocess.check_output(["pdftotext", "paper/main.pdf", "-"], text=True)
    assert "PicoSAT" in paper
    assert "16 instances" in paper
    assert "??" not in paper
    assert len(abc_lab.read_results("sat.zip").runs) == 48
    follow(examples_of(DOCS / "artifact.md"), {})
    assert Path("reproduced/artifact/files/sat.ipynb").exists()


def solver_repository():
    need("git", "make")
    subprocess.run(["bash", "-ec", _block("recipes", "git init")], check=True)


def example_files(name):
    shutil.copytree(ROOT / "examples" / name, ".", dirs_exist_ok=True)
    subprocess.run([sys.executable, "generate.py"], check=True)


def own_results():
    benchmark = Benchmark("cnf/*/*.cnf", "minisat;cadical;picosat", timeout=5, group_by="folder")
    benchmark.submit("results/sat").wait()


def for_nights():
    solver_repository()
    Path("nightly.yaml").write_bytes(_block("recipes", "instances: "))


RECIPE_WORLDS = {
    "Model counters": lambda: need("clasp"),
    "DRAT proofs": drat_trim,
    "Two git revisions": lambda: need("git", "make"),
    "A guilty commit": solver_repository,
    "A planner": lambda: example_files("planning"),
    "An optimiser": lambda: example_files("touring"),
    "A colleague's results": own_results,
    "A nightly alarm": for_nights,
}


def follow_recipe(name):
    """In the tutorial's folder, as it is before its first run."""
    need("minisat", "cadical", "picosat")
    tutorial = examples((DOCS / "tutorial.md").read_text(), check=False)
    follow(takewhile(lambda step: not step[1].startswith("abc-lab run"), tutorial), {})
    RECIPE_WORLDS.get(name, dict)()
    imports = ("python", _block("recipes", "from abc_lab").decode())
    follow([imports, *examples(RECIPES[name])], {})
    folders = [path.parent for path in Path("results").glob("**/submissions")]
    assert folders
    for folder in folders:
        runs = abc_lab.read_results(folder).runs
        assert "error" not in set(runs.status) or name == "A guilty commit"
        assert not runs.wrong.any()


@pytest.fixture
def tutorial_folder(workdir, monkeypatch):
    (workdir / "tutorial").mkdir()
    monkeypatch.chdir("tutorial")
    monkeypatch.setenv("XDG_CACHE_HOME", str(workdir / "cache"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(workdir / "config"))
    server = MailServer()
    monkeypatch.setenv("ABC_LAB_SMTP_URL", f"smtp://127.0.0.1:{server.port}")
    monkeypatch.setenv("ABC_LAB_MAIL_FROM", "lab@example.org")
    yield
    server.stop()


@pytest.mark.parametrize("name", [name for name in RECIPES if name != "A cluster"])
def test_a_recipe_works(name, tutorial_folder):
    follow_recipe(name)


@pytest.mark.slurm
def test_the_cluster_recipe_works(tutorial_folder, slurm):  # noqa: F811
    follow_recipe("A cluster")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / (target or page.name)
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\(docs/(.*?)\)", (ROOT / "README.md").read_text(), re.M)
    assert {*listed, "index.md"} == {page.name for page in DOCS.glob("*.md")}
