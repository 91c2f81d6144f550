"""The routes of a real server, installed from the wheel."""

import json
import shutil
import urllib.request
from pathlib import Path
from urllib.parse import quote

import pytest
from nbformat import v4

from abc_lab import Benchmark
from abc_lab.store.session import cell_digest
from tests.running import run

ROUTES = [
    ("templates", None),
    ("experiments", None),
    ("notebook?path=a", None),
    ("notebooks", {"template": "benchmark", "folder": ""}),
    ("explore", {"path": "a"}),
    ("cancel", {"path": "a"}),
    ("tables", {"path": "a"}),
    ("report", {"path": "a"}),
    ("record", {"notebook": "a.ipynb"}),
]


@pytest.mark.parametrize(("route", "body"), ROUTES)
def test_a_request_without_the_token_is_refused(lab, route, body):
    before = sorted(lab.root.iterdir())
    # The second passes the check against cross-site requests, so only authentication stops it.
    forged = {"Cookie": "_xsrf=abcd", "X-XSRFToken": "abcd"}
    for headers in ({}, forged, {"Authorization": "token wrong"}):
        assert lab.request(f"abc-lab/{route}", body, token=headers)[0] == 403
    assert sorted(lab.root.iterdir()) == before


def test_a_path_outside_the_root_is_refused(lab, monkeypatch):
    monkeypatch.chdir(lab.root.parent)
    experiment = Benchmark([600], "sleep").submit("root-beside", workers=1)
    (lab.root / "link").symlink_to(experiment.path)
    try:
        for path in ("../root-beside", str(experiment.path), "link", "link/.", ".hidden"):
            replies = [
                lab.request("abc-lab/cancel", {"path": path}),
                lab.request("abc-lab/explore", {"path": path}),
                lab.request("abc-lab/tables", {"path": path}),
                lab.request("abc-lab/report", {"path": path}),
                lab.request("abc-lab/record", {"notebook": path}),
                lab.request("abc-lab/record", {"notebook": "a.ipynb", "path": path}),
                lab.request("abc-lab/notebooks", {"template": "benchmark", "folder": path}),
                lab.request(f"abc-lab/notebook?path={quote(path)}"),
            ]
            for status, reply in replies:
                assert status == 404 and "outside the folder" in reply["message"]
            listing = lab.request(f"abc-lab/experiments?search=all&near={quote(path)}")[1]
            assert "root-beside" not in json.dumps(listing)
        assert lab.request("abc-lab/cancel", {"path": "a\0b"})[0] == 404
        assert experiment.status().state == "running"
        assert not list(experiment.path.glob("*.ipynb"))
    finally:
        experiment.cancel()


@pytest.mark.parametrize(
    ("route", "body", "cause"),
    [
        ("cancel", {"path": "nothing"}, "no experiment"),
        ("cancel", {"path": 3}, "'path'"),
        ("tables", {"path": "nothing"}, "no experiment"),
        ("report", {"path": "nothing"}, "no experiment"),
        ("record", {"notebook": "nothing.ipynb"}, "does not exist"),
        ("explore", [], "'path'"),
        ("notebooks", {"template": "../x", "folder": ""}, "Unknown template"),
        ("notebooks", {"template": "benchmark", "folder": "nothing"}, "no folder"),
    ],
)
def test_a_bad_request_is_told_why(lab, route, body, cause):
    status, reply = lab.request(f"abc-lab/{route}", body)
    assert status == 400 and cause in reply["message"]


def test_new_notebooks_share_no_name_or_output_dir_and_open_finds_each(lab, monkeypatch):
    (lab.root / "twö s").mkdir()
    monkeypatch.chdir(lab.root / "twö s")
    body = {"template": "benchmark", "folder": "twö s"}
    paths = [lab.request("abc-lab/notebooks", body)[1]["path"] for _ in range(2)]
    assert paths == ["twö s/benchmark.ipynb", "twö s/benchmark1.ipynb"]
    run([1], "echo", folder="results/benchmark")
    shutil.copytree("results/benchmark", "results/benchmark1")
    shutil.copytree("results/benchmark", "results/scripted")
    for name, path in zip(["benchmark", "benchmark1", "scripted"], [*paths, None], strict=True):
        reply = lab.request(f"abc-lab/notebook?path={quote(f'twö s/results/{name}')}")
        assert reply == (200, {"notebook": path})


def test_open_finds_the_notebook_of_a_night(lab, monkeypatch):
    (lab.root / "nights").mkdir()
    monkeypatch.chdir(lab.root / "nights")
    path = lab.request("abc-lab/notebooks", {"template": "nightly", "folder": "nights"})[1]["path"]
    run([1], "echo", folder="results/nightly/2026-03-01")
    reply = lab.request("abc-lab/notebook?path=nights/results/nightly/2026-03-01")
    assert reply == (200, {"notebook": path})


def test_open_finds_a_notebook_that_computes_its_output_dir(lab, monkeypatch):
    (lab.root / "computed").mkdir()
    monkeypatch.chdir(lab.root / "computed")
    monkeypatch.setenv("JPY_SESSION_NAME", str(lab.root / "computed/first.ipynb"))
    cell = v4.new_code_cell("benchmark.submit(f'results/{1 + 1}')")
    Path("first.ipynb").write_text(json.dumps(v4.new_notebook(cells=[cell])))
    experiment = run([1], "echo", folder="results/2")
    route = "abc-lab/notebook?path=computed/results/2"
    assert lab.request(route)[1] == {"notebook": "computed/first.ipynb"}

    Path("first.ipynb").unlink()
    use = ["submit", str(experiment.path), experiment.submission.header.experiment_id, 1]
    mark = {"use": use, "history": [cell_digest(cell.source)], "values": {}}
    cell.outputs = [v4.new_output("display_data", metadata={"abc_lab": mark})]
    Path("renamed.ipynb").write_text(json.dumps(v4.new_notebook(cells=[cell])))
    assert lab.request(route)[1] == {"notebook": "computed/renamed.ipynb"}

    cell.source = cell.source.replace("1 + 1", "1 + 2")
    Path("renamed.ipynb").write_text(json.dumps(v4.new_notebook(cells=[cell])))
    assert lab.request(route)[1] == {"notebook": None}


def test_browsers_fetch_the_front_end_again_after_an_upgrade(lab):
    url = f"{lab.url}lab/extensions/abc-lab/lib/plugin.js?token={lab.token}"
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
        assert reply.headers["Cache-Control"] == "no-cache"
