"""The JupyterLab extension: the routes under /abc-lab, for the front end in `labextension`.

They need Jupyter's authentication, and its permission to read (GET) or write (POST) `contents`.
Paths are relative to the server's root. One that is hidden, or leads out of the root by `..` or
by a link, gets 404. Other mistakes get 400 with a `message`.
"""

import asyncio
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from jupyter_server.auth.decorator import authorized
from jupyter_server.base.handlers import APIHandler
from jupyter_server.serverapp import ServerApp
from jupyter_server.utils import url_path_join
from tornado import web

from abc_lab.automation.cells import code_of
from abc_lab.errors import AbcLabError, UsageError
from abc_lab.experiment import Experiment
from abc_lab.store.archive import is_archive, opened
from abc_lab.store.folder import Folder
from abc_lab.store.saving import save_files
from abc_lab.store.submissions import Submission
from abc_lab.ui.jupyterlab.listing import Listing, OutsideRoot, Root, abc_lab
from abc_lab.ui.notebook import templates

_MOST_NEAR = 20

Reply = dict[str, Any]


class _Routes(APIHandler):
    """`POST /abc-lab/cancel` is the method `post_cancel`, and so on. Each runs in a thread."""

    auth_resource = "contents"

    def initialize(self, root: Root, listing: Listing, lister: Executor) -> None:
        self.root, self.listing, self.lister = root, listing, lister

    @web.authenticated
    @authorized
    async def get(self, route: str) -> None:
        self._track_activity = False  # or an open tab would keep an idle server from being culled
        await self._answer(f"get_{route}", self.lister if route == "experiments" else None)

    @web.authenticated
    @authorized
    async def post(self, route: str) -> None:
        await self._answer(f"post_{route}", None)

    def get_templates(self) -> Reply:
        return {"templates": templates.describe_templates()}

    def get_experiments(self) -> Reply:
        """Takes the arguments of `Listing.refresh`."""
        near, search = self.get_arguments("near", strip=False), self.get_argument("search", "due")
        since = self.get_argument("since", "")
        return self.listing.refresh(
            near[:_MOST_NEAR], search, int(since) if since.isdecimal() else None
        )

    def get_notebook(self) -> Reply:
        """The notebook that submits to `path`; failing that, the latest record, or null."""
        folder = Folder(self.root.resolve(self.get_argument("path", strip=False)))
        records = sorted(folder.inside("records").glob("*.ipynb"), reverse=True)
        found = templates.submitting_notebooks(
            folder.root, Submission.latest(folder), self.root.holds
        )
        path = next(filter(self.root.holds, [*found, *records]), None)
        return {"notebook": path and self.root.name(path)}

    def post_notebooks(self) -> Reply:
        """Makes a notebook of `template` in `folder`."""
        path = templates.create_notebook(self._field("template"), self._path("folder"))
        return {"path": self.root.name(path)}

    def post_explore(self) -> Reply:
        """The notebook that explores a folder or an archive, and its code unless it was changed."""
        if is_archive(source := self._path()):
            with opened(source):  # which refuses any other zip file
                path, values = (
                    source.with_name(f"explore-{source.stem}.ipynb"),
                    {"source": source.name},
                )
        else:
            Experiment(Folder(source))
            path, values = source / "explore.ipynb", {"source": "."}
        if not (path := self.root.resolve(path)).exists():
            templates.write_template("explore", path, values)
        code = code_of(templates.template_notebook("explore", values))
        return {"path": self.root.name(path), "code": code}

    def post_cancel(self) -> Reply:
        return {"state": Experiment(Folder(self._path())).cancel().state}

    def post_tables(self) -> Reply:
        abc_lab("status", "--save-tables", folder := self._path())
        return {"path": self.root.name(folder)}

    def post_report(self) -> Reply:
        folder = Experiment(Folder(self._path())).path
        [path] = save_files(folder, "report", {"report.html": partial(abc_lab, "report", folder)})
        return {"report": self.root.name(path)}

    def post_record(self) -> Reply:
        """Keeps `notebook` as a record, in the experiment `path` if that is given."""
        notebook = self._path("notebook")
        place = [f"--output-dir={self._path()}"] if "path" in (self.get_json_body() or {}) else []
        html = Path(abc_lab("record", *place, notebook).splitlines()[-1])
        if not self.root.holds(html):
            raise UsageError(f"The record is {html}, which this server cannot show.")
        return {"record": self.root.name(html)}

    async def _answer(self, method: str, executor: Executor | None) -> None:
        if method not in vars(_Routes):
            raise web.HTTPError(404)
        try:
            reply = await asyncio.get_running_loop().run_in_executor(
                executor, getattr(self, method)
            )
        except AbcLabError as error:
            self.set_status(404 if isinstance(error, OutsideRoot) else 400)
            reply = {"message": str(error)}
        await self.finish(reply)

    def _field(self, name: str) -> str:
        body = self.get_json_body()
        if not isinstance(body, dict) or not isinstance(body.get(name), str):
            raise UsageError(f"Send a JSON object with the text {name!r}.")
        return body[name]

    def _path(self, name: str = "path") -> Path:
        return self.root.resolve(self._field(name))


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]


def _load_jupyter_server_extension(server: ServerApp) -> None:
    root = Root(server.root_dir, allow_hidden=server.contents_manager.allow_hidden)
    # One thread, so that the listing needs no lock and many tabs cost one core at most.
    shared = {"root": root, "listing": Listing(root), "lister": ThreadPoolExecutor(1, "abc-lab")}
    route = url_path_join(server.web_app.settings["base_url"], "abc-lab", r"(\w+)")
    server.web_app.add_handlers(".*$", [(route, _Routes, shared)])
