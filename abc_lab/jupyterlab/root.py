"""The folder that the server serves. No path leaves it, by `..` or by a link."""

import os
from pathlib import Path

from abc_lab.errors import AbcLabError


class OutsideRoot(AbcLabError):
    """Jupyter answers such a request with 404."""


class Root:
    def __init__(self, path: str | Path, *, allow_hidden: bool = False) -> None:
        self.path = Path(os.path.realpath(path))
        self._allow_hidden = allow_hidden

    def resolve(self, name: str | Path) -> Path:
        """The real path for a name as Jupyter's API writes it."""
        if "\0" not in str(name):
            path = Path(os.path.realpath(self.path / name))
            if path.is_relative_to(self.path) and not self._is_hidden(path):
                return path
        raise OutsideRoot(
            f"{str(name)!r} is hidden or outside the folder that this server serves. Start "
            "JupyterLab in a folder that holds it, or use the command abc-lab."
        )

    def holds(self, path: Path) -> bool:
        try:
            self.resolve(path)
        except OutsideRoot:
            return False
        return True

    def name(self, path: Path) -> str:
        return "/".join(path.relative_to(self.path).parts)

    def _is_hidden(self, path: Path) -> bool:
        parts = path.relative_to(self.path).parts
        return not self._allow_hidden and any(part.startswith(".") for part in parts)
