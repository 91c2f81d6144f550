"""While a record's cells are run again, they only read the folder that came with the record."""

from pathlib import Path

_folder: Path | None = None


def enter(folder: Path | None) -> None:
    """With None, leave the mode."""
    global _folder
    _folder = folder


def folder() -> Path | None:
    return _folder
