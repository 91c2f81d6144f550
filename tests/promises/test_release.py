"""The tutorial, recipes, templates and examples of the latest release run unchanged.

Its copy is never edited. Where today's code is the same, other tests run it, and this one does not.
"""

import json
import re
import shutil
import subprocess
import sys
from itertools import takewhile
from pathlib import Path

import pytest

from abc_lab import Benchmark, read_results
from tests.pool import slurm  # noqa: F401
from tests.product.following import examples, follow
from tests.product.test_manual import tutorial_folder  # noqa: F401
from tests.support import ROOT, need

RELEASE = Path(__file__).with_name("release-7358282")
NEEDS = {"select": "z3", "smt": "z3", "minizinc": "minizinc", "planning": "pyperplan"}


def code(path):
    if not path.exists():
        return None
    if path.is_dir():
        return {each.name: code(each) for each in path.glob("*.*")}
    if path.suffix == ".ipynb":
        cells = json.loads(path.read_bytes())["cells"]
        return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    return path.read_bytes()


def steps(root, page):
    return list(examples((root / "docs" / page).read_text(), check=False))


def recipes(root):
    sections = re.split(r"^## (.*)\n", (root / "docs/recipes.md").read_text(), flags=re.M)
    pairs = zip(["imports", *sections[1::2]], sections[::2], strict=True)
    return {name: list(examples(text, check=False)) for name, text in pairs}


def changed():
    for path in sorted([*RELEASE.glob("templates/*"), *RELEASE.glob("examples/*")]):
        if code(path) != code(ROOT / path.relative_to(RELEASE)):
            yield pytest.param(run_notebook, path, id=path.stem)
    if steps(RELEASE, "tutorial.md") != steps(ROOT, "tutorial.md"):
        yield pytest.param(follow_tutorial, "tutorial.md", id="tutorial")
    for name, then in recipes(RELEASE).items():
        if name != "imports" and then not in recipes(ROOT).values():
            marks = [pytest.mark.slurm] if name == "A cluster" else []
            yield pytest.param(follow_recipe, name, id=name, marks=marks)


def run_notebook(path):
    need(NEEDS.get(path.stem, "seq"))
    if path.stem in ("explore", "paper"):
        run_notebook(RELEASE / "templates/benchmark.ipynb")
    if path.is_dir():
        shutil.copytree(path, ".", dirs_exist_ok=True)
    else:
        shutil.copy(path, ".")
    subprocess.run(["abc-lab", "run", f"{path.stem}.ipynb"], check=True)


def follow_tutorial(page):
    need("pdflatex")
    follow(steps(RELEASE, page), {})
    assert Path("paper/main.pdf").exists()
    assert len(read_results("sat.zip").runs) == 48


def follow_recipe(name):
    all_recipes, text = recipes(RELEASE), (RELEASE / "docs/recipes.md").read_text()
    tutorial = steps(RELEASE, "tutorial.md")
    follow(takewhile(lambda step: not step.text.startswith("abc-lab run"), tutorial), {})
    if example := {"A planner": "planning", "An optimiser": "touring"}.get(name):
        shutil.copytree(RELEASE / "examples" / example, ".", dirs_exist_ok=True)
        subprocess.run([sys.executable, "generate.py"], check=True)
    elif name == "A colleague's results":
        Benchmark("cnf/random/r150*.cnf", "minisat", timeout=5).submit("results/sat").wait()
    elif name == "A nightly alarm":
        follow(all_recipes["Two git revisions"][:1], {})
        Path("nightly.yaml").write_text(re.search(r"```yaml\n(.*?)```", text, re.S)[1])
    follow([*all_recipes["imports"], *all_recipes[name]], {})


@pytest.mark.parametrize(("run", "what"), list(changed()))
def test_what_the_release_showed_still_runs(run, what, tutorial_folder, request):  # noqa: F811
    need("minisat", "cadical", "picosat")
    if what == "A cluster":
        request.getfixturevalue("slurm")
    run(what)
    folders = [path.parent for path in Path("results").glob("**/submissions")]
    assert folders
    for folder in folders:
        runs = read_results(folder).runs
        assert "error" not in set(runs["status"])
        assert not runs["wrong"].any()
