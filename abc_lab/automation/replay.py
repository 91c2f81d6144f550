"""While a record's cells run again, they read what their author read, or say they cannot."""

import os
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from abc_lab.automation.origin import EarlierFolder, Origin, Use, copy_of, frame_of, unpacked
from abc_lab.automation.outcome import checked_reasons
from abc_lab.backends.status import Status
from abc_lab.errors import FolderError
from abc_lab.experiment import Experiment
from abc_lab.overview import Overview
from abc_lab.store.folder import Folder, is_experiment
from abc_lab.store.session import Session, current_session, digest_of, enter_session

_LARGEST_COPY = 16 << 20
_MOST_NEIGHBOURS = 500
_ONLY_READS = "The cells below only read: they submit nothing and mail nothing."


def open_record(
    folder: str | os.PathLike[str],
    *,
    workdir: str | os.PathLike[str] = ".",
    experiment: str | None = None,
    submission: int | None = None,
    found_at: str | os.PathLike[str] | None = None,
    uses: Sequence[tuple[str, str, str, int]] | None = None,
    files: Mapping[str, str | None] | None = None,
    caveats: Sequence[str] = (),
    found: Mapping[str, list[str]] | None = None,
) -> Overview:
    """Make this kernel only read, and show the outcome. Each record begins with this call.

    Args:
        folder: The record's folder, on the author's machine.
        workdir: Where the author's kernel ran.
        experiment: The id of the record's experiment, by which it is found around the record.
        submission: The number of the submission that the record shows.
        found_at: The experiment's folder or archive, if it lies elsewhere.
        uses: What the notebook submitted to and read, in order: how, the author's folder, the
            experiment's id and the submission.
        files: The scripts and results files that it read, each with the digest of its content.
        caveats: Why its cells may give other numbers than the saved ones.
        found: The grave outcomes of that time, such as "failed", each with its reasons.
    """
    if isinstance(earlier := current_session(), Replay):
        earlier.leave_scratch()
    here, authors, workdir = Path.cwd(), Folder.at(folder).root, Folder.at(workdir).root
    # Entered before the search, so that the next cells submit nothing even if it fails.
    enter_session(Replay(here / "missing-experiment", authors, workdir))
    place = Folder.at(found_at or (here.parent if here.name == "records" else authors)).root
    if experiment and submission:
        places = [place] if found_at else chain([here.parent, here, authors], _neighbours(here))
        if not (holder := Use("read", str(authors), experiment, submission).find(places)):
            where = f"in {found_at}" if found_at else f"in or beside {here}, nor in {authors}"
            raise FolderError(
                f"The experiment of this record is not {where}. Ask its author for the archive "
                "that `abc-lab export` makes, and put it beside this notebook, or add "
                "found_at='PATH' to this call. The saved outputs and the record's HTML file need "
                "neither."
            )
        place = holder
    enter_session(replay := Replay(unpacked(place), authors, workdir, submission))
    # An archive has ~ for the author's home.
    known = None if uses is None else [Use(u[0], str(Folder.at(u[1]).root), *u[2:]) for u in uses]
    origin = Origin(str(authors), str(workdir), experiment, submission, known, dict(files or {}))
    alerts = [*map(_absent, replay.gather(origin)), *caveats]
    facts = {"Reading": _ONLY_READS, "Writing": f"{replay.scratch}, which goes with the kernel"}
    own = RecordedExperiment(replay.own) if submission else None
    if submission:
        facts["Reading"] = f"{place}. {_ONLY_READS}"
        if Folder(replay.folder).submission_numbers()[-1] > submission:
            facts["Reading"] += " What was submitted after this record is left out."
    others = [use.at(at) for use, at in replay.found.items() if at]
    return Overview(parts=frame_of(own, others, checked_reasons(found or {}), alerts, facts))


class RecordedExperiment(Experiment):
    """An experiment as a record's author saw it. Nothing starts, stops or repairs its runs."""

    def attend(self) -> Status:
        status = self.status()  # Runs that are under way now are not this record's to wait for.
        return replace(status, state="stopped") if status.state == "running" else status

    def conclude(self, status: Status) -> Status:
        return status

    def cancel(self) -> Status:
        return self.status()

    def _submit_again(self, retry: Collection[str]) -> Experiment:
        current_session().recorded(self.path, "submit")
        return self


class Replay(Session):
    """Its scratch folder has the author's absolute paths below it, so that `..` works too."""

    read_only = True

    def __init__(
        self, folder: Path, authors_folder: Path, workdir: Path, submission: int | None = None
    ) -> None:
        """`folder` is where the record's folder is here; `workdir` is the author's."""
        super().__init__()
        self.folder, self._authors_folder, self._workdir = folder, authors_folder, workdir
        self.own = EarlierFolder(folder, lambda: submission) if submission else Folder(folder)
        self._here = Path.cwd()
        self._temporary = tempfile.TemporaryDirectory(prefix="abc-lab-record-")
        self.scratch: Path = Path(self._temporary.name).resolve()
        self.found: dict[Use, Path | None] = {}
        self._now: dict[Path, Use] = {}  # by the author's folder
        self._located: dict[Path, Path] = {}  # the author's name for a place that we gave out
        self._to_submit: list[Use] = []
        self._files: dict[Path, Path] = {}
        self._without_copy: dict[Path, str] = {}  # the digest of what the author read
        self._made_own = True  # whether the notebook got as far as the experiment in its folder

    def gather(self, origin: Origin) -> list[str]:
        """Find all else that the record read, move to a scratch folder, and name what is absent."""
        self._made_own = origin.uses is None or origin.experiment is not None
        for use in origin.uses or ():
            places = chain(origin.places_of(use, self.folder), _neighbours(self._here))
            self.found[use] = (place := use.find(places)) and unpacked(place)
            self._now.setdefault(Path(use.folder), use)
        self._to_submit = [use for use in origin.uses or () if use.how == "submit"]
        for name, digest in origin.files.items():
            authors = Path(os.path.normpath(self._workdir / name))
            if source := copy_of(self.own, digest):
                self._add_file(authors, source)
                self._files[authors] = self._mirror(authors)
            elif digest:
                self._without_copy[authors] = digest
                if digest_of(authors) == digest:  # such as a private module, for its owner
                    self._add_file(authors, authors)
        if origin.uses and isinstance(self.own, EarlierFolder):
            self.own = replace(self.own, kept=self._mirror(self._authors_folder))
        for authors in (self._workdir, self._authors_folder, *self._now):
            self._mirror(authors).mkdir(parents=True, exist_ok=True)
        # A later submission's tables are not this record's.
        if self.own.submission_numbers() == Folder(self.folder).submission_numbers():
            for path in self.folder.glob("*.*"):
                self._add_file(self._authors_folder / path.name, self.own.inside(path.name))
        _link(self._here, self._mirror(self._workdir))  # What lies beside the record can be read.
        os.chdir(self._mirror(self._workdir))
        absent = [use.folder for use, place in self.found.items() if not place]
        absent += [name for name in origin.files if not self._as_read(name)]
        return list(dict.fromkeys(absent))

    def leave_scratch(self) -> None:
        if Path.cwd().is_relative_to(self.scratch):
            os.chdir(self._here)

    def locate(self, path: str | os.PathLike[str]) -> Path:
        if (meant := self._meant(path)) in self._now:
            return self._alias(meant)
        if found := self._as_read(path):
            return found
        for outer in Path(path).parents:  # It may lie in an archive.
            if (found := self._as_read(outer)) and found.is_file():
                return found / Path(path).relative_to(outer)
        raise FolderError(_absent(path))

    def open(self, path: str | os.PathLike[str]) -> Folder:
        if (meant := self._meant(path)) in self._now:
            kept = self._mirror(meant)
            return EarlierFolder(self._alias(meant), lambda: self._now[meant].submission, kept)
        found = Folder.at(self._plain(path))
        if found.root != self.folder:
            return found
        if not self._made_own:
            raise FolderError(f"This record's notebook came to no experiment in {path}.")
        return self.own

    def recorded(self, path: str | os.PathLike[str], how: str = "read") -> Experiment:
        if how == "submit":
            self._advance(path)
        if not (found := self.open(path)).submission_numbers() and how == "submit":
            own = f" Its own is {self._authors_folder}." if is_experiment(self.folder) else ""
            raise FolderError(f"This record has no experiment to submit to. {_absent(path)}{own}")
        return RecordedExperiment(found)

    def recorded_plan(self) -> Folder:
        if not self._to_submit:
            return self.open(self._authors_folder)
        use = self._to_submit[0]
        self._located[place := self._place_of(use)] = Path(use.folder)
        return EarlierFolder(place, lambda: use.submission)

    def recorded_selection(self) -> dict[str, Any] | None:
        if not (self._made_own and is_experiment(self.folder)):
            return None
        return Experiment(self.own).submission.header.provenance.get("selection")

    def recorded_metadata(self, *, listed: bool = False) -> Path | None:
        digest = (self.recorded_selection() or {}).get("input_sha256", "")[:16]
        names = [f"metadata-{digest}-listed.csv"] if listed else []
        paths = (self.folder / name for name in (*names, f"metadata-{digest}.csv", "metadata.csv"))
        return next(filter(os.path.isfile, paths), None)

    def _mirror(self, authors: Path) -> Path:
        return self.scratch / os.path.abspath(authors).lstrip("/")

    def _add_file(self, authors: Path, source: Path) -> None:
        target = self._mirror(authors)
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_file() and not target.exists():
            if source.stat().st_size > _LARGEST_COPY:
                target.symlink_to(source)
            else:
                shutil.copyfile(source, target)
                target.chmod(0o700)  # It may be a script.

    def _advance(self, path: str | os.PathLike[str]) -> None:
        """Show that folder as the notebook's next submission to it left it."""
        meant = self._meant(path)
        if use := next((use for use in self._to_submit if Path(use.folder) == meant), None):
            self._to_submit.remove(use)
            self._now[meant] = use

    def _alias(self, meant: Path) -> Path:
        """A path that `open` knows again, even if one folder here holds two that were read."""
        place = self._place_of(self._now[meant])
        self._located[place] = meant
        return place

    def _place_of(self, use: Use) -> Path:
        if place := self.found[use]:
            return place
        raise FolderError(_absent(use.folder))

    def _meant(self, path: str | os.PathLike[str]) -> Path:
        """The path on the author's machine."""
        given = Path(os.path.normpath(self._workdir / os.path.expanduser(path)))
        if given.is_relative_to(self.scratch):
            given = "/" / given.relative_to(self.scratch)
        first, *rest = Path(path).parts or (".",)
        for authors in (self._authors_folder, *self._now, *self._files):
            if given == authors or (
                first == "~" and rest and list(authors.parts[-len(rest) :]) == rest
            ):
                return authors
        return self._located.get(given, self._authors_folder if given == self.folder else given)

    def _as_read(self, path: str | os.PathLike[str]) -> Path | None:
        """A file of the same name may have changed since."""
        found, digest = self._plain(path), self._without_copy.get(self._meant(path))
        return found if found.exists() and (not digest or digest_of(found) == digest) else None

    def _plain(self, path: str | os.PathLike[str]) -> Path:
        """Only the author's name for the record's folder leads there. Were any missing path to
        do so, a record would compare its results with themselves."""
        meant, given = self._meant(path), self._here / os.path.expanduser(path)
        if kept := self._files.get(meant):
            return kept
        if meant.is_relative_to(self._authors_folder):
            return self.folder / meant.relative_to(self._authors_folder)
        written = [self._mirror(meant)]
        return next(filter(os.path.exists, [given, meant, *written]), given)


def _absent(name: object) -> str:
    return (
        f"{name} did not come with the record, and nothing can stand in for it. Ask the author "
        "for it; the saved outputs show what the author saw."
    )


def _neighbours(here: Path) -> Iterator[Path]:
    with suppress(OSError):
        yield from sorted(islice(here.iterdir(), _MOST_NEIGHBOURS), key=os.path.isfile)


def _link(source: Path, target: Path) -> None:
    with suppress(OSError):
        for entry in source.iterdir():
            if not os.path.lexists(target / entry.name):
                (target / entry.name).symlink_to(entry)
            elif entry.is_dir():
                _link(entry, target / entry.name)
