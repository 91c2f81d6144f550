"""What only a real front end shows: interrupting, copying, and reopening a saved notebook."""

import nbformat
from playwright.sync_api import expect

from abc_lab import Experiment
from tests.lab.support import chromium, enter, run_all, running_lab, watched_page
from tests.notebook.made_up import HOSTILE

_CELLS = [
    "from abc_lab import Benchmark\n"
    f"benchmark = Benchmark([{HOSTILE!r}, 'x2', 'x3'], {{'a': 'echo INST; test INST != x3 || "
    "sleep 280'}, combine='CONF', group_by='instance')\n"
    "experiment = benchmark.submit('results', workers=1)",
    "await experiment.watch()",
    "experiment.results().explore()",
]
_WIDE = """import pandas as pd
from abc_lab import read_results
times = {f"solver-{n}": [2.5, n + 0.5] for n in range(40)}
read_results(pd.DataFrame({"instance": ["a1", "a2"], **times}), 60).explore()"""


def test_interrupt_explore_save_and_reopen(tmp_path):
    def command(name):
        page.evaluate("name => { jupyterapp.commands.execute(name); }", name)

    with (
        running_lab(tmp_path) as lab,
        chromium() as browser,
        watched_page(browser, permissions=["clipboard-read", "clipboard-write"]) as page,
    ):
        notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, _CELLS)))
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(notebook, lab.root / "look.ipynb")
        enter(page, lab, "look.ipynb")
        expect(page.locator(".jp-Notebook")).to_be_visible()
        run_all(page)
        try:
            expect(page.locator(".abc-monitor-table")).to_contain_text(HOSTILE)
            expect(page.locator(".abc-live")).to_contain_text("2 of 3 runs")
            expect(page.locator(".abc-still")).to_be_hidden()
            command("notebook:interrupt-kernel")
            expect(page.get_by_text("Stopped watching. The runs go on")).to_be_visible()
            expect(page.locator(".abc-live")).to_have_count(0)
            assert Experiment.open(lab.root / "results").status().state == "running"
        finally:
            Experiment.open(lab.root / "results").cancel()

        command("notebook:run-cell")  # Run All has selected the last one
        page.locator(".abc-timeout input").fill("200")
        page.keyboard.press("Enter")
        line = "explored.reread(timeout=200).aggregate()"
        expect(page.locator("pre.abc-python")).to_have_text(line)
        page.locator(".abc-copy").click()
        assert page.evaluate("navigator.clipboard.readText()") == line
        page.locator(".abc-cell").first.press("Enter")
        page.locator(".abc-run").click()
        expect(page.locator(".abc-stdout")).to_have_text(HOSTILE)

        page.evaluate("jupyterapp.shell.currentWidget.context.save()")
        page.evaluate("jupyterapp.serviceManager.sessions.shutdownAll()")
        enter(page, lab, "look.ipynb")
        expect(page.locator(".abc-still")).to_be_visible()
        expect(page.locator(".abc-still")).to_contain_text(line)
        expect(page.get_by_text("model not found")).to_be_attached()
        expect(page.get_by_text("model not found")).to_be_hidden()

        # With the same server, which takes long to start: sorting keeps a wide table in place.
        notebook.cells = [nbformat.v4.new_code_cell(_WIDE)]
        nbformat.write(notebook, lab.root / "wide.ipynb")
        enter(page, lab, "wide.ipynb")
        run_all(page)
        last = page.locator(".abc-explorer .abc-sort").last
        last.click()
        expect(last).to_have_text("solver-39 ▾")
        expect(last).to_be_in_viewport()
        expect(page.locator(".abc-group")).to_have_text(["2 (1)", "1 (1)"])
