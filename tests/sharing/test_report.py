"""The HTML report, in Chromium with no network."""

from contextlib import contextmanager
from pathlib import Path
from zipfile import ZipFile

import pandas as pd
import pytest
from playwright.sync_api import expect

from abc_lab import read_results
from abc_lab.report import page as module
from tests.lab.support import chromium
from tests.running import abc_lab, export, run, script

HOSTILE = "</script><img src=x onerror=alert(1)><a href='x'>&amp;"
pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@contextmanager
def opened(browser, path, address="", **options):
    with browser.new_context(offline=True, **options) as context:
        page, trouble = context.new_page(), []
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda said: said.type == "error" and trouble.append(said.text))
        page.on("request", lambda to: to.url.startswith("http") and trouble.append(to.url))
        page.goto(Path(path).absolute().as_uri() + address)
        yield page
        assert not trouble and not page.locator("img").count()


def cells(page, table):
    rows = page.locator(f"{table} tbody tr")
    expect(rows.first).to_be_visible()
    return [row.locator("td").all_inner_texts() for row in rows.all()]


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("report"))
        script(
            "solver", 'echo "$2"; [ "$1$2" != ba20 ] || exit 7; sleep 0.0${#2}; echo s SATISFIABLE'
        )
        names = ["a10", "b10", "a20", HOSTILE]
        results = run(names, {"new": "./solver a", HOSTILE: "./solver b"}).results()
        results.save_report("report.html")
    return folder / "report.html", results


def test_it_opens_on_the_finding_and_a_cell_leads_to_the_log(browser, measured):
    path, results = measured
    with opened(browser, path) as page:
        expect(page.locator("main li").first).to_have_text("new solves most, 4 of 4 instances.")
        titles, rows = page.locator("#sort0 th").all_inner_texts(), cells(page, "#sort0")
        scores = results.scores()
        assert [row[0] for row in rows] == list(scores.index)
        assert [float(row[1]) for row in rows] == list(scores["solved"])
        at = next(at for at, title in enumerate(titles) if "PAR" in title)
        shown = [float(row[at].split()[0]) for row in rows]
        assert shown == pytest.approx(list(scores["par"]), abs=0.006)
        page.locator("#sort1 tr", has=page.get_by_role("link", name="20 (1)")).get_by_role(
            "link"
        ).last.focus()
        page.keyboard.press("Enter")
        assert [row[:3] for row in cells(page, "#sort")] == [["a20", HOSTILE, "error"]]
        page.get_by_role("link", name="a20").press("Enter")
        expect(page.locator("dialog pre")).to_contain_text(["./solver b a20", "code 7", "a20"])
        page.keyboard.press("Escape")
        expect(page.locator("dialog")).to_be_hidden()


def test_the_address_holds_the_view(browser, measured):
    with opened(browser, measured[0], "#view=runs") as page:
        page.get_by_text("Configurations").click()
        page.get_by_label(HOSTILE).first.uncheck()
        expect(page.locator("#sort tbody tr")).to_have_count(4)
        page.get_by_label("Search").fill("b10")
        expect(page.locator("#sort tbody tr")).to_have_count(1)
        page.get_by_label("Search").fill("a")
        page.locator("#sort th", has_text="instance").click()
        expect(page.locator("#sort td").first).to_have_text(HOSTILE)
        seen, address = cells(page, "#sort"), page.url.partition("#")[2]
    with opened(browser, measured[0], f"#{address}") as page:
        assert cells(page, "#sort") == seen


def test_a_point_leads_to_its_run_on_a_dark_phone(browser, measured):
    phone = {"viewport": {"width": 390, "height": 800}, "color_scheme": "dark"}
    with opened(browser, measured[0], "#view=plots", **phone) as page:
        for plot, runs in (("#cactus", 1), ("#scatter", 2)):
            point = page.locator(f"{plot} .scatterlayer .point").first
            point.scroll_into_view_if_needed()
            point.click(force=True)
            expect(page.locator("dialog h2")).to_have_count(runs)
            page.get_by_role("button", name="Close").click()
        assert HOSTILE in page.locator("#cactus .legend").text_content()
        assert page.evaluate("getComputedStyle(document.body).color") == "rgb(255, 255, 255)"
        assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_it_says_which_logs_it_shortened(browser, workdir, monkeypatch):
    monkeypatch.setattr(module, "_LOG_BYTES", 4000)
    run([3, 20000], "seq").results().save_report("report.html")
    with opened(browser, "report.html", "#view=runs&search=shortened") as page:
        assert [row[0] for row in cells(page, "#sort")] == ["20000"]
        page.get_by_role("link", name="20000").click()
        expect(page.locator("dialog pre").last).to_contain_text("shortened here")
        assert page.locator("dialog pre").last.inner_text().endswith("\n20000\n")


def test_imported_results_and_archives_have_one(browser, workdir):
    costs = {"instance": list("abab"), "solver": list("xxyy"), "cost": [3, 4, 5, 4]}
    pd.DataFrame(costs).to_csv("costs.csv", index=False)
    Path("report.html").write_text("mine")
    assert abc_lab("report", "costs.csv").stdout.strip() == "report.new.html"
    with opened(browser, "report.new.html") as page:
        expect(page.locator("h2").first).to_have_text("Quality")
    run([1], "echo").results().save()
    read_results("out/table.csv").save_report("table.html")
    with opened(browser, "table.html") as page:
        assert cells(page, "#sort0")
    export("out", "out.zip")
    with ZipFile("out.zip") as archive:
        assert b"report.html" in archive.read("out/README.md")
        with opened(browser, archive.extract("out/report.html"), "#run=0") as page:
            expect(page.locator("dialog pre").first).to_have_text("echo 1")
