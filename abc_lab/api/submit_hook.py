"""Lets `abc-lab run` take part in the submissions of the notebook that it executes."""

from abc_lab.store.folder import Folder


class SubmitHook:
    def before(self, folder: Folder) -> Folder | None:
        """Raise to refuse the submission, or return a folder to open in its place."""
        return None

    def after(self, folder: Folder) -> None:
        """The runs are under way, or none was missing."""


current = SubmitHook()
