import shutil

import nbformat
import papermill
import pytest

from abc_lab import (
    AbcLabWarning,
    Experiment,
    example_library,
    read_metadata,
    refine_metadata,
    scan_instances,
    select_instances,
)
from abc_lab.automation.replay import Replay
from abc_lab.store.session import Session, enter_session
from tests.support import ROOT, need


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    need("z3")
    folder = tmp_path_factory.mktemp("select")
    # The hard instances stay in the library, but the pilot is spared most of the wait.
    example_library(folder / "library")
    for path in folder.glob("library/*/pigeons/holes-1*"):
        if path.parts[-3:] != ("QF_LIA", "pigeons", "holes-14.smt2"):
            path.unlink()
    parameters = {"instances": "library/**/*.smt2", "seed": None, "pilot_timeout": 3}
    parameters |= {"size": 12, "shares": [50, 25, 25], "configurations": "smt.relevancy=0"}
    papermill.execute_notebook(
        ROOT / "templates/select.ipynb", folder / "out.ipynb", parameters, cwd=folder
    )
    return folder


def test_the_pilot_completes_the_metadata(folder):
    metadata = read_metadata(folder / "results/select/metadata.csv").set_index("id")
    facts = metadata[["status", "status_source", "difficulty"]]
    assert facts.loc["library/QF_BV/colouring/graph-1.smt2"].tolist() == ["sat", "pilot", 0]
    assert facts.loc["library/QF_BV/colouring/graph-4.smt2"].tolist() == ["unsat", "pilot", 0]
    assert facts.loc["library/QF_LIA/pigeons/holes-14.smt2"].tolist() == ["unsat", "header", 5]
    assert metadata["disagreement"].isna().all()


def test_the_selection_is_run_and_can_be_repeated_from_the_folder(folder):
    experiment = Experiment.open(folder / "results/select")
    stored = experiment.provenance["selection"]
    again = select_instances(
        experiment.path / "metadata.csv", seed=stored["seed"], **stored["parameters"]
    )
    assert again.provenance == stored
    runs = experiment.results().runs
    assert sorted(runs["instance"]) == sorted(again.ids)
    assert runs["group"].value_counts().to_dict() == {"QF_BV": 13, "QF_LIA": 13}
    assert runs["solved"].sum() == 25
    assert r"QF\_LIA" in (experiment.path / "table.tex").read_text()

    shown = nbformat.writes(nbformat.read(folder / "out.ipynb", 4))
    assert f"Seed {stored['seed']}; 12 per division" in shown
    assert stored["input_sha256"][:16] in shown
    assert "image/png" in shown


def test_a_record_shows_the_same_selection_without_the_library(folder, workdir):
    copy = shutil.copytree(folder / "results/select", workdir / "copy")
    enter_session(Replay(copy, folder / "results/select", folder))
    try:
        metadata = refine_metadata(scan_instances(example_library()), overrides="absent.csv")
        selection = select_instances(metadata, size=12, shares=[50, 25, 25])
        selection.save("saved")
        with pytest.warns(AbcLabWarning, match="not the selection"):
            select_instances(metadata, size=5)
    finally:
        enter_session(Session())
    assert selection.provenance == Experiment.open(copy).provenance["selection"]
    assert [path.name for path in workdir.iterdir()] == ["copy"]
