"""Writes an archive, or an artifact: the folder, its report and a README, in one zip file."""

import hashlib
import io
import json
import re
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from importlib import metadata
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from abc_lab import __version__
from abc_lab.analysis.findings import choose_subset
from abc_lab.automation.artifact import CHECKSUMS, MANIFEST, Contents, respelling
from abc_lab.automation.origin import export_of
from abc_lab.errors import UsageError
from abc_lab.experiment import Experiment
from abc_lab.reading import read_results
from abc_lab.report.page import report_page
from abc_lab.result_set import Results, runs_of
from abc_lab.runner.inputs import interpreter
from abc_lab.runner.redaction import learn, map_texts, redact
from abc_lab.store.anonymity import COMPRESSED, Author, without_metadata
from abc_lab.store.files import is_private, read_json
from abc_lab.store.folder import Folder, is_experiment
from abc_lab.store.packing import Clean, Member, cleaned_file, cleaner, shown_by, write_archive
from abc_lab.store.saving import LIST
from abc_lab.wording import counted, render, say

_BLOCK = 1 << 20
_WHEEL = f"abc_lab-{__version__}-py3-none-any.whl"
_NUMBERS = ["status", "solved", "wrong", "answer", "objective", "wall_time", "cpu_time", "memory"]


def export_archive(folder: Folder, target: Path) -> None:
    """The folder may also hold nothing but records."""
    clean, members = cleaner(folder), _stored(folder, cleaner)
    _say_what_it_shows(folder, members)
    results = Experiment(folder).snapshot() if is_experiment(folder.root) else None
    write_archive(target, members | _front(results, members, clean), folder.root.name)


def export_artifact(
    experiment: Experiment,
    target: Path,
    notebooks: Iterable[Path],
    paper: Path | None,
    author: Author | None,
) -> None:
    """With `author`, it is anonymous."""
    folder, results = experiment.folder, experiment.snapshot()
    with tempfile.TemporaryDirectory(prefix="abc-lab-export-") as scratch:
        contents = Contents(experiment.submission, Path(scratch), anonymous=bool(author))
        hiding = _Hiding(contents, author)
        clean, members = hiding.cleaner(folder), _stored(folder, hiding.cleaner)
        if not author:
            _say_what_it_shows(folder, members)
            say("  your programs and sources, with any names and mail addresses in them")
        # With its parameters from the command line, a notebook does not name the folder.
        submitter = Path(experiment.provenance.get("notebook") or scratch)
        notebooks = [
            path
            for path in (*notebooks, submitter)
            if path.is_file() and not is_private(path, path.parent)
        ]
        shown = {f"{contents.manifest.workdir}/{path.name}": path for path in notebooks}
        shown |= _paper(experiment, paper, compiled=not author)
        members |= {name: partial(cleaned_file, path, clean) for name, path in shown.items()}
        if author:
            members.pop(folder.bisection.name, None)  # It lists commits and their subjects.
            settings = experiment.submission.header.settings
            builds = [each.build or "" for each in settings.revisions.values()]
            texts = [each.text for each in settings.configurations.values()]
            around = [settings.combine, settings.prepare or "", str(settings.verify or "")]
            author.refuse_in_commands(hiding.in_input("\n".join([*builds, *texts, *around])))
            on_disk = {name: folder.root / name for name in members} | shown
            pdfs = (name for name in members if name.endswith(".pdf"))
            members |= {name: _made(without_metadata, on_disk[name]) for name in pdfs}
            members = {author.hide(name): member for name, member in members.items()}
        for name, path in contents.files.items():
            members[hiding.in_input(name)] = hiding.input(path, name in contents.instances)
        size = sum(path.stat().st_size for path in [*contents.files.values(), *shown.values()])
        size += sum(path.stat().st_size for path in folder.attempts.iterdir())
        count = counted(len(contents.instances), "instance file")
        say(f"Packing {size / 2**20:,.1f} MiB of your files, with {count}, and abc_lab itself.")
        if contents.manifest.left_out:
            names = ", ".join(contents.manifest.left_out)
            say(f"Left out, as a licence or as others cannot read it: {names}.")
        manifest = map_texts(asdict(contents.manifest), hiding.in_input)
        members[MANIFEST] = _made(lambda: json.dumps(manifest, indent=1).encode())
        members[_WHEEL] = _made(_wheel)
        members |= _front(results, members, clean, manifest)
        check = partial(_check_anonymous, author, results) if author else None
        top = "artifact" if author else folder.root.name
        when = (1980, 1, 1, 0, 0, 0) if author else time.localtime()[:6]
        write_archive(target, _with_checksums(members), top, manifest["executables"], when, check)


def _say_what_it_shows(folder: Folder, members: dict[str, Member]) -> None:
    say("The archive hides secrets, mail addresses and your home folder. It shows:")
    for kind, names in shown_by(folder, members).items():
        say(f"  {kind}: {', '.join(names[:10])}{', ...' if names[10:] else ''}")


def _stored(folder: Folder, cleaner: Callable[[Folder], Clean]) -> dict[str, Member]:
    packed = export_of(folder, cleaner)
    if packed.carried:
        say(f"Also packed, as a record reads it: {', '.join(packed.carried)}.")
    if packed.left_behind:
        say(f"Left behind, though a record reads it: {', '.join(packed.left_behind)}.")
    if not any(name.endswith(".ipynb") for name in packed.members):
        say("It has no record. To make one, run `abc-lab record NOTEBOOK` and export again.")
    return packed.members


def _front(
    results: Results | None, members: Collection[str], clean: Clean, manifest: object = None
) -> dict[str, Member]:
    """What a reader opens first."""
    runs = results and runs_of(results)
    readme = render(
        "automation/templates/README.md",
        runs=runs,
        header=runs and runs.source.submission and runs.source.submission.header,
        seconds=runs and manifest and choose_subset(runs, float("inf")).seconds,
        names=list(members),
        manifest=manifest,
        wheel=_WHEEL,
    )
    front = {"README.md": _made(clean(readme).encode)}
    if results and runs:
        front["report.html"] = _made(lambda: report_page(results, runs, clean).encode())
    return front


def _made(make: Callable[..., bytes], *arguments: object) -> Member:
    return lambda: [make(*arguments)]


class _Hiding:
    """What an artifact changes. A file that runs load is changed as little as can be."""

    def __init__(self, contents: Contents, author: Author | None) -> None:
        self._author, self._spellings = author, contents.spellings
        self._folders = respelling(contents.spellings)
        for name, path in contents.files.items():
            is_script = name.endswith((".sh", ".env", ".py")) or interpreter(str(path))
            if is_script and name.startswith("files/") and name not in contents.instances:
                learn(path.read_text(errors="replace"))

    def cleaner(self, folder: Folder) -> Clean:
        usual, hide = cleaner(folder), self._author.hide if self._author else str
        return lambda text: usual(hide(redact(self._moved(text))))

    def in_input(self, text: str) -> str:
        text = redact(self._moved(text))
        return self._author.hide_in_input(text) if self._author else text

    def input(self, path: Path, is_instance: bool) -> Member:
        return partial(self._content, path, is_instance)

    def _moved(self, text: str) -> str:
        return self._folders.sub(lambda found: self._spellings[found[0]], text)

    def _content(self, path: Path, is_instance: bool) -> Iterator[bytes]:
        with path.open("rb") as file:
            is_text = b"\0" not in file.peek(1024) and path.suffix not in COMPRESSED
            is_telling = self._author and self._author.trace_in(path.name, file)
            file.seek(0)
            if is_telling and path.suffix in COMPRESSED:
                with tempfile.TemporaryFile() as draft:
                    with COMPRESSED[path.suffix](draft, "wb") as packer:
                        packer.writelines(_changed(COMPRESSED[path.suffix](file), self.in_input))
                    draft.seek(0)
                    yield from iter(partial(draft.read, _BLOCK), b"")
            elif is_text and (is_telling or not is_instance):
                yield from _changed(file, self.in_input)
            elif is_telling and self._author:  # as a compiler notes the paths of the sources
                yield from _changed(file, partial(self._author.hide_in_input, same_length=True))
            else:
                yield from iter(partial(file.read, _BLOCK), b"")


def _changed(file: io.BufferedReader, change: Clean) -> Iterator[bytes]:
    while block := file.read(_BLOCK) + file.readline(_BLOCK):
        yield change(block.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def _paper(experiment: Experiment, given: Path | None, *, compiled: bool) -> dict[str, Path]:
    """All of the given file or folder; else what `Paper.save` wrote of this experiment nearby.

    The compiled section shows commits and hosts, which only its sources can lose.
    """
    header = experiment.submission.header
    workdir, paths = Path(header.settings.workdir), list[Path]()
    if given:
        if not given.exists():
            raise UsageError(f"There is no {given}. Give --paper a folder or a PDF.")
        top, paths = (given, list(given.rglob("*"))) if given.is_dir() else (given.parent, [given])
    for pattern in () if given else ("", "*/", "*/*/", "../*/"):
        for numbers in workdir.glob(f"{pattern}numbers.tex"):
            with suppress(OSError, TypeError, KeyError):
                if not paths and header.experiment_id.encode() in numbers.read_bytes():
                    top = numbers.parent
                    paths = [top / name for name in read_json(top / LIST)["paper"]]
                    paths += [top / "main.pdf"] * compiled
    names = {f"paper/{path.relative_to(top)}": path for path in paths if path.is_file()}
    leftovers = re.compile(r"/\.|\.(aux|log|fls|fdb_latexmk|synctex\.gz|blg|out)$")
    return {n: at for n, at in names.items() if not (leftovers.search(n) or is_private(at, top))}


def _wheel() -> bytes:
    """This very abc_lab, from its installed files."""
    package, installed = Path(__file__).parents[1], metadata.distribution("abc-lab")
    stem, lab = f"abc_lab-{__version__}", package / "ui/jupyterlab"
    templates = (
        package / "templates" if (package / "templates").exists() else package.parent / "templates"
    )
    tops = {"abc_lab": package, "abc_lab/templates": templates}
    tops[f"{stem}.data/data/share/jupyter/labextensions/abc-lab"] = lab / "labextension"
    files = {
        f"{name}/{path.relative_to(top)}": path.read_bytes()
        for name, top in tops.items()
        for path in sorted(top.rglob("*"))
        if path.is_file() and path.parent.name != "__pycache__"
    }
    enabling = f"{stem}.data/data/etc/jupyter/jupyter_server_config.d/abc-lab.json"
    files[enabling] = (lab / "enable.json").read_bytes()
    for name in ("METADATA", "WHEEL", "entry_points.txt"):
        files[f"{stem}.dist-info/{name}"] = (installed.read_text(name) or "").encode()
    record = f"{stem}.dist-info/RECORD"
    files[record] = "".join(f"{name},,\n" for name in [*files, record]).encode()
    with ZipFile(content := io.BytesIO(), "w", ZIP_DEFLATED) as wheel:
        for name, data in files.items():
            wheel.writestr(name, data)
    return content.getvalue()


def _with_checksums(members: dict[str, Member]) -> dict[str, Member]:
    """Each file is hashed on its way into the archive, and the list comes last."""
    sums: dict[str, str] = {}

    def hashed(name: str) -> Iterator[bytes]:
        digest = hashlib.sha256()
        for block in members[name]():
            digest.update(block)
            yield block
        sums[name] = digest.hexdigest()

    listing: Member = lambda: (f"{sums[name]}  {name}\n".encode() for name in sums)  # noqa: E731
    return {name: partial(hashed, name) for name in members} | {CHECKSUMS: listing}


def _check_anonymous(author: Author, results: Results, archive: Path) -> None:
    author.refuse_traces(archive, [_WHEEL, CHECKSUMS])
    before, after = (runs_of(each).frame[_NUMBERS] for each in (results, read_results(archive)))
    if not before.astype(str).equals(after.astype(str)):
        raise UsageError(
            "Hiding your login or host would change the results, since the solvers print that word "
            "too. Nothing was written. If it names nobody there, give it to --allow."
        )
