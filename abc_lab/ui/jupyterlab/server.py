"""The server half of the extension: routes under /abc-lab. Files are touched only in threads."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from jupyter_server.auth.decorator import authorized
from jupyter_server.base.handlers import APIHandler
from jupyter_server.serverapp import ServerApp
from jupyter_server.utils import url_path_join
from tornado import web

from abc_lab.errors import AbcLabError, UsageError
from abc_lab.experiment import Experiment
from abc_lab.store.folder import Folder
from abc_lab.ui.jupyterlab import notebooks
from abc_lab.ui.jupyterlab.discovery import OutsideRoot, Root
from abc_lab.ui.jupyterlab.listing import Listing, abc_lab

_MOST_NEAR = 20


class _Route(APIHandler):
    auth_resource = "contents"

    def initialize(self, root: Root, listing: Listing, lister: Executor) -> None:
        self.root, self.listing, self.lister = root, listing, lister

    async def answer(self, work: Callable[[], Any], executor: Executor | None = None) -> None:
        try:
            reply = await asyncio.get_running_loop().run_in_executor(executor, work)
        except AbcLabError as error:
            self.set_status(404 if isinstance(error, OutsideRoot) else 400)
            reply = {"message": str(error)}
        await self.finish(reply)

    def field(self, name: str) -> str:
        body = self.get_json_body()
        if not isinstance(body, dict) or not isinstance(body.get(name), str):
            raise UsageError(f"Send a JSON object with the text {name!r}.")
        return body[name]


class _Templates(_Route):
    @web.authenticated
    @authorized
    async def get(self) -> None:
        await self.answer(lambda: {"templates": notebooks.describe_templates()})


class _Experiments(_Route):
    _track_activity = False  # or an open tab would keep an idle server from being culled

    @web.authenticated
    @authorized
    async def get(self) -> None:
        near, search = self.get_arguments("near", strip=False), self.get_argument("search", "due")
        await self.answer(lambda: self.listing.refresh(near[:_MOST_NEAR], search), self.lister)


class _Notebooks(_Route):
    @web.authenticated
    @authorized
    async def post(self) -> None:
        def create() -> dict[str, str]:
            folder = self.root.resolve(self.field("folder"))
            path = notebooks.create_notebook(self.field("template"), folder)
            return {"path": self.root.name(path)}

        await self.answer(create)


class _Notebook(_Route):
    @web.authenticated
    @authorized
    async def get(self) -> None:
        name = self.get_argument("path", strip=False)

        def find() -> dict[str, str | None]:
            path = notebooks.submitting_notebook(self.root, self.root.resolve(name))
            return {"notebook": self.root.name(path) if path else None}

        await self.answer(find)


class _Explore(_Route):
    @web.authenticated
    @authorized
    async def post(self) -> None:
        root = self.root
        await self.answer(
            lambda: notebooks.explore_notebook(root, root.resolve(self.field("path")))
        )


class _Cancel(_Route):
    @web.authenticated
    @authorized
    async def post(self) -> None:
        def cancel() -> dict[str, str]:
            experiment = Experiment(Folder(self.root.resolve(self.field("path"))))
            return {"state": experiment.cancel().state}

        await self.answer(cancel)


class _Tables(_Route):
    @web.authenticated
    @authorized
    async def post(self) -> None:
        def save() -> dict[str, str]:
            folder = self.root.resolve(self.field("path"))
            abc_lab("status", "--save-tables", folder)
            return {"path": self.root.name(folder)}

        await self.answer(save)


class _Record(_Route):
    @web.authenticated
    @authorized
    async def post(self) -> None:
        def keep() -> dict[str, str]:
            notebook = self.root.resolve(self.field("notebook"))
            is_told_where = "path" in (self.get_json_body() or {})
            place = (
                ["--output-dir", str(self.root.resolve(self.field("path")))]
                if is_told_where
                else []
            )
            html = Path(abc_lab("record", *place, notebook).splitlines()[-1])
            if not self.root.holds(html):
                raise UsageError(f"The record is {html}, which this server cannot show.")
            return {"record": self.root.name(self.root.resolve(html))}

        await self.answer(keep)


_ROUTES = {
    "templates": _Templates,
    "experiments": _Experiments,
    "notebooks": _Notebooks,
    "notebook": _Notebook,
    "explore": _Explore,
    "cancel": _Cancel,
    "tables": _Tables,
    "record": _Record,
}


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]


def _load_jupyter_server_extension(server: ServerApp) -> None:
    root = Root(server.root_dir, allow_hidden=server.contents_manager.allow_hidden)
    # One thread, so that the listing needs no lock and many tabs cost one core at most.
    shared = {"root": root, "listing": Listing(root), "lister": ThreadPoolExecutor(1, "abc-lab")}
    base = server.web_app.settings["base_url"]
    routes = [(url_path_join(base, "abc-lab", name), how, shared) for name, how in _ROUTES.items()]
    server.web_app.add_handlers(".*$", routes)
