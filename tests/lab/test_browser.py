"""Chromium drives a real JupyterLab that has the built wheel installed."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import ipykernel
import nbformat
import pytest
from nbformat import v4
from playwright.sync_api import expect

from abc_lab import Benchmark, Experiment
from abc_lab.automation.record import save_record
from tests.lab.support import (
    MARKUP,
    chromium,
    enter,
    run_all,
    show_panel,
    wait_until_idle,
    watched_page,
)
from tests.record.notebooks import execute, from_template, record_of
from tests.running import abc_lab, eventually, run, script, stored_attempts
from tests.support import TEMPLATES

pytestmark = [pytest.mark.browser, pytest.mark.timeout(900)]
with_buttons = pytest.mark.skipif(ipykernel.version_info < (7, 4), reason="the monitor has none")

# A run ends only once the test opens its gate, so no step depends on the machine's speed.
GATED = 'until [ -e "gates/$1" ]; do sleep 0.1; done; echo "solved $1"'


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser, project, tmp_path):
    with watched_page(browser) as opened:
        yield opened
        opened.screenshot(path=tmp_path / "end.png")  # to look at, above all after a failure


@pytest.fixture
def project(lab, monkeypatch):
    folder = Path(tempfile.mkdtemp(prefix="project-", dir=lab.root))
    monkeypatch.chdir(folder)
    yield folder
    for submissions in folder.glob("results/*/submissions"):
        Experiment.open(submissions.parent).cancel()
    for kernel in lab.request("api/kernels")[1]:  # which would take cores from later tests
        lab.request(f"api/kernels/{kernel['id']}", method="DELETE")
    shutil.rmtree(folder, ignore_errors=True)


def set_parameters(page, **values):
    cell = page.locator(".jp-NotebookPanel:visible .jp-CodeCell .cm-content").first
    cell.click()
    page.keyboard.press("Control+End")
    page.keyboard.insert_text("".join(f"\n{name} = {value!r}" for name, value in values.items()))


def expect_tab(page, text):
    expect(page.locator("#jp-main-dock-panel .lm-TabBar-tab.jp-mod-current")).to_contain_text(text)


def expect_refusal(page, text):
    """Nobody can give a command-line flag to a dialog."""
    dialog = page.locator(".jp-Dialog")
    expect(dialog).to_contain_text(text)
    expect(dialog).not_to_contain_text(re.compile(r"\s`?--?[a-z]"))
    dialog.get_by_role("button").last.click()


def launch(page, lab, project, title):
    enter(page, lab, project.name)
    cards = page.locator(".jp-LauncherCard[data-category=Benchmarks]")
    expect(cards).to_have_count(len(TEMPLATES))
    cards.filter(has=page.get_by_text(title, exact=True)).click()


def keep_as_record(page):
    return page.locator(".jp-NotebookPanel:visible").get_by_text("Keep as record", exact=True).first


def held_after_one_run(page, lab, project):
    script("solver", GATED)
    Path("gates").mkdir()
    Path("gates/1").touch()
    card = open_benchmark(page, lab, project, instances=[1, 2, 3], configurations="./solver")
    monitor = page.locator(".abc-live .abc-monitor")
    run_all(page)
    expect(monitor).to_contain_text("1 of 3 runs")
    return card, monitor


@with_buttons
def test_from_the_launcher_to_a_log_and_a_record(lab, page, project):
    script("solver", GATED)
    Path("gates").mkdir()
    launch(page, lab, project, "Benchmark")
    instances = ["first", MARKUP, "last"]
    set_parameters(
        page, instances=instances, configurations="./solver", workers=1, group_by="instance"
    )
    run_all(page)

    monitor = page.locator(".abc-live .abc-monitor")
    expect(monitor).to_contain_text("0 of 3 runs")
    Path("gates/first").touch()
    expect(monitor).to_contain_text("1 of 3 runs")
    expect(monitor).to_contain_text(f"{MARKUP} under")

    card = show_panel(page).locator(".abc-lab-card", has_text=f"{project.name}/results/benchmark")
    expect(card).to_contain_text("1 of 3 runs")
    card.get_by_role("button", name="Cancel").click()
    page.get_by_role("button", name="Stop the runs").click()
    expect(card).to_have_attribute("data-state", "cancelled")
    wait_until_idle(page)
    experiment = Experiment.open("results/benchmark")
    assert (experiment.status().state, experiment.status().done) == ("cancelled", 1)

    Path("gates", MARKUP).touch()
    run_all(page)
    expect(monitor).to_contain_text("2 of 3 runs")
    monitor.get_by_role("button", name="Cancel").click()
    wait_until_idle(page)
    assert (experiment.status().state, experiment.status().done) == ("cancelled", 2)

    Path("gates/last").touch()
    run_all(page)
    notice = page.locator(".Toastify__toast", has_text="benchmark: finished, 3 of 3 runs")
    expect(notice).to_be_visible()
    wait_until_idle(page)
    assert stored_attempts("results/benchmark") == 3
    page.evaluate("jupyterapp.shell.currentWidget.context.save()")

    notice.get_by_role("button", name="Explore").click()
    expect_tab(page, "explore.ipynb")
    explorer = page.locator(".abc-live .abc-explorer:visible")
    explorer.locator("tr", has_text=MARKUP).locator(".abc-cell").click()
    explorer.locator(".abc-run", has_text=MARKUP).click()
    expect(explorer.locator(".abc-log .abc-stdout")).to_have_text(f"solved {MARKUP}")

    card.get_by_role("button", name="Open").click()
    expect_tab(page, "benchmark.ipynb")

    # The explorer's notebook is saved with its widget alive.
    card.get_by_role("button", name="Explore").click()
    expect(explorer).to_be_visible()
    wait_until_idle(page)
    page.evaluate("jupyterapp.shell.currentWidget.context.save()")
    assert "widget-view" in Path("results/benchmark/explore.ipynb").read_text()
    for notebook in ("results/benchmark/explore.ipynb", "benchmark.ipynb"):
        done = abc_lab("record", notebook)
        assert (done.returncode, done.stderr) == (0, "")
        enter(page, lab, str(Path(done.stdout.split()[0]).relative_to(lab.root)))
        expect(page.get_by_text("Record of benchmark")).to_be_visible()
        expect(page.locator(".abc-table th:visible", has_text=MARKUP).first).to_be_visible()
        expect(page.locator("[data-mime-type*=widget-view]")).to_have_count(0)
        expect(page.get_by_text("model not found")).to_have_count(0)


def open_benchmark(page, lab, project, **values):
    launch(page, lab, project, "Benchmark")
    set_parameters(page, workers=1, **values)
    return show_panel(page).locator(".abc-lab-card", has_text=f"{project.name}/results/")


def test_a_wrong_answer_shows_everywhere_and_in_the_record(lab, page, project):
    script("honest", 'until [ -e "gates/$1" ]; do sleep 0.1; done; echo s UNSATISFIABLE')
    script("liar", "echo s SATISFIABLE")
    Path("gates").mkdir()
    Path("gates/1").touch()
    known = {"1": "unsat", "2": "unsat"}
    values = {"instances": [1, 2], "configurations": "./liar;./honest", "expected": known}
    card = open_benchmark(page, lab, project, **values)
    run_all(page)

    monitor = page.locator(".abc-monitor:visible")
    expect(monitor.locator(".abc-monitor-outcome")).to_have_text("wrong answer")
    expect(monitor.locator(".abc-monitor-state")).to_have_text("running")
    expect(card.locator(".abc-lab-state")).to_have_text("running, wrong answer")

    Path("gates/2").touch()
    notice = page.locator(".Toastify__toast", has_text="benchmark: wrong answer, in 2 of 4 runs")
    expect(notice).to_have_class(re.compile("error"))
    expect(page.locator(".Toastify__toast")).to_have_count(1)
    expect(card).to_have_attribute("data-severity", "alarm")
    expect(card.locator(".abc-lab-keys")).to_have_text("2 ok2 wrong")
    expect(card.locator(".abc-lab-reasons")).to_be_hidden()
    notice.get_by_role("button", name="Why?").click()
    expect(card.locator(".abc-lab-reasons")).to_be_visible()
    expect(card.locator(".abc-lab-reasons")).to_contain_text("'1' under './liar'")
    wait_until_idle(page)
    expect(monitor.locator("[data-severity=alarm]")).to_contain_text("wrong answer")

    keep_as_record(page).dblclick()
    expect_tab(page, ".html")
    expect(page.get_by_text("Making the record")).to_have_count(0)
    [html] = Path("results/benchmark/records").glob("*.html")
    assert "wrong answer" in html.read_text()
    expect(card.get_by_role("button", name="Record", exact=True)).to_be_visible()
    expect(card.get_by_role("button", name="Keep record")).to_be_hidden()

    card.get_by_role("button", name="Open").click()
    set_parameters(page, timeout=7)
    keep_as_record(page).click()
    expect_refusal(page, "Cell [1] was changed after it ran")


@with_buttons
def test_run_all_twice_cancel_and_a_renamed_notebook_left_to_the_night(lab, page, project):
    card, monitor = held_after_one_run(page, lab, project)
    monitor.evaluate("node => node.classList.add('first')")
    run_all(page)
    expect(monitor.and_(page.locator(":not(.first)"))).to_contain_text("1 of 3 runs")
    monitor.get_by_role("button", name="Cancel").click()
    wait_until_idle(page)
    assert Experiment.open("results/benchmark").status().state == "cancelled"

    run_all(page)
    expect(monitor).to_contain_text("1 of 3 runs")
    page.evaluate("jupyterapp.shell.currentWidget.context.rename('mine.ipynb')")
    monitor.get_by_role("button", name="Finish overnight").click()
    expect(monitor).to_contain_text("You can stop the kernel")
    page.evaluate("jupyterapp.serviceManager.sessions.shutdownAll()")
    for gate in "23":
        Path("gates", gate).touch()
    expect(card.get_by_role("button", name="Record", exact=True)).to_be_visible()
    expect(card).to_have_attribute("data-severity", "ok")
    expect(card.locator(".abc-lab-stale")).to_be_hidden()
    assert len(Path("results/benchmark/runs.csv").read_text().splitlines()) == 4


def save(page):
    """Several times at once, as when the user's save meets ours."""
    page.evaluate("Promise.all([0, 1, 2].map(() => jupyterapp.shell.currentWidget.context.save()))")


def run_cell(page, number):
    page.locator(".jp-CodeCell:visible .cm-content").nth(number).click()
    count = "jupyterapp.shell.currentWidget.content.activeCell.model.executionCount"
    before = page.evaluate(count) or 0
    page.keyboard.press("Control+Enter")
    page.wait_for_function(f"{count} > {before}")
    wait_until_idle(page)


def expect_no_record(page):
    keep_as_record(page).click()
    expect_refusal(page, "were made with other parameters")


def test_a_record_holds_what_happened_and_nothing_else(lab, page, project):
    script("solver", GATED)
    Path("gates").mkdir()
    card = open_benchmark(page, lab, project, instances=[1, 2], configurations="./solver")
    run_all(page)
    expect(page.locator(".abc-live .abc-monitor")).to_contain_text("0 of 2 runs")
    eventually(lambda: "abc-still" in Path("benchmark.ipynb").read_text())
    page.evaluate("jupyterapp.serviceManager.sessions.shutdownAll()")
    enter(page, lab, project.name)
    for gate in "12":
        Path("gates", gate).touch()
    show_panel(page)
    expect(card).to_have_attribute("data-state", "finished")
    card.get_by_role("button", name="Keep record").click()
    expect_tab(page, "Z.html")
    [html] = Path("results/benchmark/records").glob("*.html")
    assert "Record of benchmark: finished" in html.read_text() and "0 of 2" not in html.read_text()
    assert stored_attempts("results/benchmark") == 2

    card.get_by_role("button", name="Open").click()
    expect_tab(page, "benchmark.ipynb")
    run_all(page)
    expect(page.locator(".abc-banner:visible")).to_contain_text("benchmark: finished")
    wait_until_idle(page)
    set_parameters(page, timeout=7)
    save(page)
    enter(page, lab, f"{project.name}/benchmark.ipynb")
    expect_no_record(page)
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.ready")
    run_cell(page, 0)
    expect_no_record(page)

    set_parameters(page, configurations="./slover")
    # So slow that the kernel fails before it has got the later cells, and runs them too.
    throttle = page.context.new_cdp_session(page)
    throttle.send("Emulation.setCPUThrottlingRate", {"rate": 4})
    run_all(page)
    cause = page.locator(".jp-OutputArea-output", has_text="'./slover' in")
    throttle.send("Emulation.setCPUThrottlingRate", {"rate": 1})
    expect(cause).to_be_attached()
    wait_until_idle(page)
    expect(cause).to_be_in_viewport()
    run_cell(page, 3)
    expect(page.locator(".jp-CodeCell:visible").nth(3)).to_contain_text("is outdated")
    assert list(Path("results/benchmark/records").glob("*.html")) == [html]


@with_buttons
def test_a_selection_without_a_seed_keeps_the_one_it_drew_through_the_night(lab, page, project):
    waits = "until [ -e go -o ! -e results/select ]; do sleep 0.1; done"
    script("solver", f"touch started; {waits}; sed -n 's/.*:status \\([a-z]*\\).*/\\1/p' $1")
    values = {"configurations": "./solver", "seed": None, "size": 2, "timeout": 600, "workers": 1}
    nbformat.write(from_template("select", **values), "select.ipynb")
    enter(page, lab, f"{project.name}/select.ipynb")
    run_all(page)
    eventually(Path("results/select/selected.csv").exists)
    seed = Experiment.open("results/select").provenance["selection"]["seed"]
    monitor = page.locator(".abc-live .abc-monitor")
    monitor.get_by_role("button", name="Finish overnight").click()
    expect(monitor).to_contain_text("You can stop the kernel")
    page.evaluate("jupyterapp.serviceManager.sessions.shutdownAll()")
    Path("go").touch()
    eventually(lambda: any(Path("results/select/records").glob("*.html")), 400)
    [html] = Path("results/select/records").glob("*Z.html")
    page.goto(html.absolute().as_uri())
    expect(page.locator("main")).to_contain_text(f"seed = {seed}")
    assert len(list(Path("results/select/submissions").iterdir())) == 1


def test_a_page_that_was_reloaded_or_closed_loses_nothing(lab, page, project, tmp_path):
    card, monitor = held_after_one_run(page, lab, project)
    expect(monitor).to_be_in_viewport(ratio=1)
    page.screenshot(path=tmp_path / "monitor.png")

    page.reload()  # Nobody has saved it.
    # At once, while most cells have yet to be drawn.
    page.wait_for_function("window.jupyterapp?.shell.currentWidget?.sessionContext?.isReady")
    page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
    expect(page.locator(".jp-CodeCell .cm-content").first).to_contain_text("./solver")
    expect(page.get_by_text("Attached to the runs")).to_be_visible()
    Path("gates/2").touch()
    expect(monitor).to_contain_text("2 of 3 runs")
    expect(monitor).to_be_in_viewport(ratio=1)
    page.screenshot(path=tmp_path / "attached.png")
    keep_as_record(page).click()
    expect_refusal(page, "still running")

    page.goto("about:blank")
    Path("gates/3").touch()
    eventually(Path("results/benchmark/table.tex").exists)
    assert stored_attempts("results/benchmark") == 3
    enter(page, lab)
    expect(page.locator(".Toastify__toast")).to_contain_text("benchmark: finished, 3 of 3 runs")
    page.screenshot(path=tmp_path / "notice.png")
    enter(page, lab)
    show_panel(page)
    expect(card).to_have_attribute("data-severity", "ok")
    expect(page.locator(".Toastify__toast")).to_have_count(0)


def test_open_follows_the_output_dir_and_not_a_copy(lab, page, project, tmp_path):
    card = open_benchmark(page, lab, project, instances=[1], configurations="echo")
    run_all(page)
    expect(page.locator(".abc-banner")).to_contain_text("benchmark: finished")
    wait_until_idle(page)
    save(page)
    shutil.copy("benchmark.ipynb", "copy.ipynb")
    enter(page, lab, project.name)
    show_panel(page)
    card.get_by_role("button", name="Open").click()
    expect_tab(page, "benchmark.ipynb")

    set_parameters(page, output_dir="results/other")
    run_all(page)
    expect(page.locator(".abc-banner")).to_contain_text("other: finished")
    first, other = (card.filter(has_text=f"results/{name}") for name in ("benchmark", "other"))
    first.get_by_role("button", name="Open").click()
    expect_tab(page, "copy.ipynb")
    other.get_by_role("button", name="Open").click()
    expect_tab(page, "benchmark.ipynb")
    Path("copy.ipynb").unlink()
    first.get_by_role("button", name="Open").click()
    expect(page.get_by_text("No saved notebook submits to")).to_be_visible()


def test_a_night_whose_setup_failed_has_a_card(lab, page, project):
    setup = "export API_TOKEN=tk-4711-abc; echo $API_TOKEN; echo a.c:3: error: no semicolon; exit 2"
    nbformat.write(from_template("nightly", setup=setup), "nightly.ipynb")
    enter(page, lab, project.name)
    card = show_panel(page).locator(".abc-lab-card", has_text=f"{project.name}/results/")
    assert subprocess.run(["abc-lab", "run", "nightly.ipynb"]).returncode == 1
    notice = page.locator(".Toastify__toast", has_text="failed, before any run")
    notice.get_by_role("button", name="Why?").click()
    expect(card.locator(".abc-lab-name")).to_contain_text("nightly 20")
    expect(card.locator(".abc-lab-reasons")).to_contain_text("a.c:3: error: no semicolon")
    expect(card).not_to_contain_text("tk-4711-abc")
    expect(card.locator(".abc-lab-buttons button:visible")).to_have_text(["Open", "Failed record"])
    card.get_by_role("button", name="Open").click()
    expect_tab(page, "nightly.ipynb")


def test_a_report_and_an_archive_open_with_the_mouse(lab, page, project, tmp_path):
    run([1, 2], {"short": "echo -n", "long": "echo"}, folder="results/shared")
    Path("results/shared/report.html").write_text("mine")
    abc_lab("export", "results/shared")
    shutil.make_archive("instances", "zip", "results/shared/attempts")
    enter(page, lab, project.name)
    page.locator(".jp-DirListing-item", has_text="instances.zip").dblclick()
    expect_refusal(page, "holds no experiments")
    page.locator(".jp-DirListing-item", has_text="shared.zip").dblclick()
    expect(page.locator(".abc-live .abc-explorer")).to_contain_text("short")
    expect(page.locator(".abc-live .abc-explorer")).to_be_in_viewport()
    assert [path.name for path in Path().glob("*.ipynb")] == ["explore-shared.ipynb"]
    page.screenshot(path=tmp_path / "archive.png")

    card = show_panel(page).locator(".abc-lab-card", has_text="results/shared")
    card.get_by_role("button", name="Report").click()
    expect_tab(page, "Report of shared")
    report = page.frame_locator(".jp-IFrame iframe")
    report.get_by_role("link", name="Runs").click()
    expect(report.locator("main tbody tr")).to_have_count(4)
    report.get_by_role("link", name="Plots").click()
    expect(report.locator("main svg, main canvas").first).to_be_visible()
    assert Path("results/shared/report.html").read_text() == "mine"


def test_a_paper_of_several_sources_is_kept_as_a_record(lab, page, project):
    for name in ("old", "new"):
        run([1, 2], {name: "echo"}, folder=f"results/{name}")
    launch(page, lab, project, "Paper")
    set_parameters(page, sources=["results/old", "results/new"])
    run_all(page)
    expect(page.locator(".jp-OutputArea", has_text="paper/main.tex")).to_be_attached()
    wait_until_idle(page)
    keep_as_record(page).click()
    expect_tab(page, "Z.html")
    [html] = Path("records").glob("*.html")
    page.goto(html.absolute().as_uri())
    ends = page.locator(".celltag_abc-lab-record")
    expect(ends.first).to_contain_text("Record: finished")
    for name in ("old", "new"):
        expect(ends.first).to_contain_text(f"How does '{name}' do on 2 instances")
        expect(ends.last).to_contain_text(f"{name}: echo")


def test_the_bisect_card_names_the_commit(lab, page, project, tmp_path):
    launch(page, lab, project, "Bisect")
    show_panel(page)
    run_all(page)
    expect(page.locator(".abc-banner")).to_contain_text("bisect: regression", timeout=600_000)
    log = ["git", "-C", "example-solver", "log", "--format=%H", "--grep=Change 11"]
    commit = subprocess.check_output(log, text=True)[:7]
    finding = page.locator(".jp-OutputArea-executeResult", has_text=commit).first
    finding.scroll_into_view_if_needed()
    expect(finding).to_contain_text("Change 11")


def test_a_card_names_what_is_stale_and_mends_it(lab, page, project):
    run([1], "echo", folder="results/stale").results().save()
    record_of(project / "results/stale")
    run([1, 2], "echo", folder="results/stale")
    enter(page, lab, project.name)
    card = show_panel(page).locator(".abc-lab-card", has_text="results/stale")
    expect(card.locator(".abc-lab-stale")).to_contain_text("of an earlier submission")
    expect(card.get_by_role("button", name="Older record")).to_be_visible()
    card.get_by_role("button", name="Save tables").click()
    expect(card.locator(".abc-lab-stale")).to_be_hidden()
    assert len(Path("results/stale/runs.csv").read_text().splitlines()) == 3
    card.get_by_role("button", name="Keep record").click()
    expect_refusal(page, "No saved notebook submits to")


def test_a_name_is_text_and_a_strangers_notebook_is_not_run(lab, page, project):
    script("solver", GATED)
    Path("gates").mkdir()
    Benchmark(["a"], "./solver", name=MARKUP).submit("results/named", workers=1)
    notebook = from_template("explore", source=".")
    notebook.cells.insert(0, v4.new_code_cell("open('ran', 'w')"))
    nbformat.write(notebook, "results/named/explore.ipynb")

    enter(page, lab, project.name)
    card = show_panel(page).locator(".abc-lab-card", has_text="results/named")
    expect(card.locator(".abc-lab-name")).to_have_text(MARKUP)
    card.get_by_role("button", name="Cancel").click()
    expect(page.locator(".jp-Dialog")).to_contain_text(f"Cancel {MARKUP}?")
    page.get_by_role("button", name="Keep running").click()
    Path("gates/a").touch()
    expect(page.locator(".Toastify__toast")).to_contain_text(f"{MARKUP}: finished")

    card.get_by_role("button", name="Explore").click()
    expect_tab(page, "explore.ipynb")
    # The kernel answers in order, so a Run All would have come before this.
    page.evaluate("""async () => {
        const context = jupyterapp.shell.currentWidget.sessionContext;
        await context.ready;
        await context.session.kernel.requestExecute({code: '1'}).done;
        await context.session.kernel.requestExecute({code: '2'}).done;
    }""")
    assert not Path("results/named/ran").exists()


def test_the_html_record_shows_every_table_and_plot_offline(browser, lab, workdir):
    values = {"instances": [1, 2, MARKUP], "group_by": "instance", "workers": 1}
    values["configurations"] = {"echo": "echo", MARKUP: "expr 1 +"}
    notebook = from_template("benchmark", **values)
    notebook.cells += [
        v4.new_code_cell("results.plot_cactus()"),
        v4.new_code_cell("results.explore()"),
        v4.new_markdown_cell(f"![ours](dot.svg) ![remote]({lab.url}far.png) $x^2$"),
    ]
    Path("dot.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>')
    executed = execute(notebook, workdir)
    record = save_record(executed, workdir / "results/benchmark")
    bundles = [each.get("data", {}) for cell in executed.cells for each in cell.get("outputs", ())]
    tables = sum(each.get("text/html", "").count("<table") for each in bundles)
    plots = sum(any(kind.startswith("image/") for kind in each) for each in bundles)
    assert tables >= 4 and plots >= 1
    alone = record.html.rename(workdir.with_suffix(".html"))

    with watched_page(browser, offline=True) as page:
        tried = []
        page.route(re.compile("^https?:"), lambda route: (tried.append(route), route.abort()))
        page.goto(alone.as_uri())
        expect(page.locator("table:visible")).to_have_count(3 + tables)  # with its own three
        drawn = page.evaluate("[...document.images].filter(each => each.naturalWidth).length")
        assert drawn == plots + 1
        assert not tried and page.locator("script, link").count() == 0
        expect(page.locator(".abc-table tbody th", has_text=MARKUP).first).to_be_visible()
        expect(page.locator(".abc-note").first).to_be_visible()
        first, last = page.locator(".jp-Cell").first, page.locator(".jp-Cell").last
        assert re.match(
            r"\s*How do 'echo', .* compare on 3 instances.*\s+Record of", first.inner_text()
        )
        expect(first.locator(".abc-table").first).to_be_in_viewport()
        assert last.inner_text().strip().startswith("Provenance")
        expect(last).to_contain_text(f"{MARKUP}: expr 1 +")
        page.screenshot(path=workdir / "record.png", full_page=True)
