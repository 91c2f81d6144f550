"""A real JupyterLab from the built wheel, and Chromium to drive it."""

import json
import secrets
import shutil
import socket
import subprocess
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from tests.running import eventually
from tests.support import need
from tests.wheel import installed_wheel

MARKUP = "<img src=x onerror=alert(1)>"
PATIENCE = 60  # seconds; only a failing test waits that long

_SETTINGS = {
    "@jupyterlab/apputils-extension:notification": {"fetchNews": "false", "checkForUpdates": False},
}
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass
class Lab:
    root: Path
    url: str
    token: str
    pid: int

    def request(self, route, body=None, *, token=True, method=None):
        """The status and the JSON of the reply."""
        headers = {"Authorization": f"token {self.token}"} if token is True else token or {}
        data = None if body is None else json.dumps(body).encode()
        try:
            reply = _DIRECT.open(
                urllib.request.Request(self.url + route, data, headers, method=method)
            )
        except urllib.error.HTTPError as error:
            reply = error
        with reply:
            return reply.status, json.loads(reply.read() or "null")


@contextmanager
def running_lab(scratch):
    installed, token = installed_wheel(), secrets.token_hex()
    root, home, settings = scratch / "root", scratch / "home", scratch / "settings"
    root.mkdir()
    settings.mkdir()
    (settings / "overrides.json").write_text(json.dumps(_SETTINGS))
    # Should the port be taken meanwhile, the server tries others and announces its choice.
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [
        *(installed.python, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1"),
        *(
            f"--port={port}",
            "--ServerApp.base_url=/user/a/",
            f"--LabApp.app_settings_dir={settings}",
        ),
        *("--expose-app-in-browser", "--LabApp.extension_manager=readonly"),
    ]
    environment = installed.environment(home) | {"JUPYTER_TOKEN": token}
    with (scratch / "server.log").open("w") as log:
        server = subprocess.Popen(command, cwd=root, env=environment, stdout=log, stderr=log)

    def answering():
        assert server.poll() is None, (scratch / "server.log").read_text()
        text = "".join(path.read_text() for path in home.glob(".local/**/jpserver-*.json"))
        if not text.rstrip().endswith("}"):
            return None
        lab = Lab(root, json.loads(text)["url"], token, server.pid)
        with suppress(OSError):  # It announces itself before it listens.
            return lab.request("abc-lab/templates")[0] == 200 and lab
        return None

    try:
        yield eventually(answering, PATIENCE)
    finally:
        server.terminate()
        try:
            server.wait(15)
        except subprocess.TimeoutExpired:
            server.kill()
            server.wait()


@contextmanager
def chromium():
    need("chromium")
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--disable-gpu", "--disable-software-rasterizer"],
        )
        yield browser
        browser.close()


@contextmanager
def watched_page(browser, **options):
    """A page on which no markup of a user's may come alive."""
    context = browser.new_context(
        viewport={"width": 1300, "height": 900}, reduced_motion="reduce", **options
    )
    context.set_default_timeout(PATIENCE * 1000)
    page, alerts = context.new_page(), []
    page.on("dialog", lambda dialog: (alerts.append(dialog.type), dialog.accept()))
    try:
        yield page
        assert "alert" not in alerts
        assert page.locator("img[src=x], img[onerror]").count() == 0
    finally:
        context.close()


def enter(page, lab, path=""):
    """Open JupyterLab on a workspace of its own, at a folder or a file."""
    workspace = f"lab/workspaces/w{secrets.token_hex(4)}"
    page.goto(f"{lab.url}{workspace}{'/tree/' * bool(path)}{path}?token={lab.token}")
    page.wait_for_function("window.jupyterapp")
    page.evaluate("jupyterapp.restored.then(() => null)")
    expect(page.locator("#jupyterlab-splash")).to_have_count(0)


def show_panel(page):
    if not page.locator("#abc-lab-panel").is_visible():
        page.locator(".jp-SideBar [title=Experiments]").click()
    return page.locator("#abc-lab-panel")


def wait_until_idle(page):
    """By the model, which also has the cells that are not drawn."""
    page.wait_for_function("""() => {
        const {model, sessionContext} = jupyterapp.shell.currentWidget;
        return sessionContext.session?.kernel?.status === 'idle'
            && ![...model.cells].some(cell => cell.executionState === 'running');
    }""")


def run_all(page):
    page.wait_for_function("jupyterapp.shell.currentWidget?.sessionContext?.isReady")
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.locator(".lm-Menu").get_by_text("Run All Cells", exact=True).click()
