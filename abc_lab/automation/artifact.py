"""Writes an archive, or an artifact: that, a report and what a stranger needs to measure again.

The author's files go below `files/`, laid out so that relative paths between them still hold.
Where a text names one by its absolute path, that becomes /artifact/files/..., and `reproduce` puts
its own folder in for /artifact. `artifact.json` tells it what else to prepare.
"""

import glob
import hashlib
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from importlib import metadata
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

from abc_lab import __version__
from abc_lab.analysis.findings import choose_subset
from abc_lab.automation.origin import export_of
from abc_lab.backends.builds import PUSH_SUBMODULES, build_entries, cached, open_repository
from abc_lab.backends.setup import Setup
from abc_lab.definition.configurations import Revision
from abc_lab.definition.inputs import files_within
from abc_lab.definition.plan import make_plan
from abc_lab.errors import UsageError
from abc_lab.experiment import Experiment
from abc_lab.reading import read_results
from abc_lab.report.page import report_page
from abc_lab.result_set import Results, runs_of
from abc_lab.results.folder_source import Joined
from abc_lab.runner import inputs
from abc_lab.runner.inputs import Entry, interpreter
from abc_lab.runner.redaction import MASK, is_secret, learn, map_texts, redact
from abc_lab.store.anonymity import COMPRESSED, Author, without_metadata
from abc_lab.store.archive import Clean, Member, cleaned_file, cleaner, shown_by, write_archive
from abc_lab.store.attempts import Attempts
from abc_lab.store.files import is_private, read_json
from abc_lab.store.folder import Folder, is_experiment
from abc_lab.store.inputs import (
    STEERING,
    STEERING_BUILDS,
    Hashes,
    Today,
    stored_lists,
    variables_of_runs,
)
from abc_lab.store.saving import LIST
from abc_lab.store.submissions import Submission
from abc_lab.wording import counted, listed, render, say

PLACE = "/artifact"
MANIFEST, CHECKSUMS = "artifact.json", "SHA256SUMS"
_LICENCE = re.compile(r"(?i)\.(lic|pem|key)$|licen[cs]e[^/]*$")
_PLAIN = re.compile(r"(?i)-?[\d.]{0,5}|true|false|yes|no|on|off")


@dataclass
class Manifest:
    """Paths are from the artifact's top."""

    workdir: str = "files"
    sources: dict[str, str] = field(default_factory=dict)  # a folder, by configuration
    programs: dict[str, str] = field(default_factory=dict)  # the system's, with their versions
    packages: list[str] = field(default_factory=list)  # of Python, as pip names them
    variables: dict[str, str] = field(default_factory=dict)
    path: list[str] = field(default_factory=list)  # folders for PATH
    libraries: list[str] = field(default_factory=list)  # and for LD_LIBRARY_PATH
    folders: list[str] = field(default_factory=list)  # that runs write into
    executables: list[str] = field(default_factory=list)
    links: dict[str, str] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)


class Contents:
    """The files that the stored runs rest on, as they were then, and the sources of revisions.

    Attributes:
        files: By name in the artifact.
        instances: The names of those that are instances.
        spellings: What becomes of each way to spell one of the author's folders.
    """

    def __init__(self, submission: Submission, scratch: Path, *, anonymous: bool) -> None:
        self._submission, self._settings = submission, submission.settings_here()
        self._checkouts = tuple(f"{each.checkout}/" for each in self._settings.revisions.values())
        self.manifest, self.files = Manifest(), dict[str, Path]()
        self.spellings: dict[str, str] = {}
        self._own: dict[str, str] = {}  # the kind of entry, by absolute path
        folder, workdir = submission.folder, self._settings.workdir
        variables = variables_of_runs(submission.header.backend, submission.header.options)
        today = Today(folder, self._settings, variables, Hashes(folder, workdir))
        entries = {*self._named(today), *self._loaded(today)}
        for entry in entries.union(self._built_from()):
            if entry.path not in today.written or inputs.is_code(self._full(entry.path)):
                self._sort(entry)
        instances = list(self._instances(today))
        read, paths = self._variables_read(today, entries), [*self._own, *instances]
        # Such as $TPTP, from which a prover finds the axioms.
        roots = [
            f"{self._full(value)}/." for value in read.values() if self._leads_to(value, paths)
        ]
        self._places = _places(workdir, [*paths, *roots], anonymous)
        self.instances = {self._take(path) for path in instances}
        self._lay_out(today.written)
        for name, value in read.items():  # Any other text may be a secret.
            is_plain = _PLAIN.fullmatch(value) or self._leads_to(
                value, map(str, self.files.values())
            )
            is_shown = is_plain and not is_secret(name, value)
            self.manifest.variables.setdefault(name, value if is_shown else MASK)
        for name, revision in self._settings.revisions.items():
            self._add_sources(name, revision, scratch)
        self.manifest.executables = [n for n, at in self.files.items() if os.access(at, os.X_OK)]

    def _full(self, path: str) -> str:
        return os.path.normpath(os.path.join(self._settings.workdir, path))

    def _named(self, today: Today) -> Iterator[Entry]:
        """What the commands and `files` name."""
        for each in self._submission.header.configurations:
            found = {own["path"]: own["sha256"] for own in each.programs.values() if own}
            for path, digest in (found | each.files | each.inferred_files).items():
                if path.startswith(self._checkouts) or inputs.is_tool(path):
                    continue
                if today.hashes.digest_if_there(path) != digest and path not in today.written:
                    raise _changed(f"{path} changed or is gone")
                by_path = path in found and path not in each.programs
                yield Entry(inputs.COMMAND if by_path else inputs.OWN, path, digest)

    def _loaded(self, today: Today) -> Iterator[Entry]:
        """What the attempts that count were seen to load."""
        attempts = Attempts(today.folder)
        attempts.refresh()
        joined = Joined(self._submission, attempts, self._submission.header.reading)
        lists = joined.numbers("inputs")
        for number in np.unique(joined.writer[~np.isnan(lists)]):
            own = lists[(joined.writer == number) & ~np.isnan(lists)]
            writer, places = attempts.writers[number].name, np.unique(own).astype(int).tolist()
            for reason in today.outdated(writer, places).values():
                if "is built from" not in reason:
                    raise _changed(reason)
            for *_, entries in stored_lists(today.folder, writer, places):
                yield from (each for each in entries if each.was_loaded())

    def _built_from(self) -> Iterator[Entry]:
        """The compilers, and files such as a patch."""
        for revision in self._settings.revisions.values():
            entries = [each for each in build_entries(revision) if os.path.isabs(each.path)]
            now = cached(revision)
            if (
                entries
                and revision.built_from
                and (not now or now.built_from != revision.built_from)
            ):
                files = [e.path for e in entries if e.digest and not inputs.is_system(e.path)]
                raise _changed(f"a variable or a file that a build read changed ({listed(files)})")
            for each in entries:
                if each.kind == inputs.COMMAND or not inputs.is_system(each.path):
                    yield each

    def _instances(self, today: Today) -> Iterator[str]:
        plan, workdir = self._submission.plan, self._settings.workdir
        digest = today.planned_digest(self._submission.header)
        paths = [
            {
                path
                for run in range(first, first + plan.runs_per_instance)
                for path in plan.own_files(run)
            }
            for first in range(0, plan.run_count, plan.runs_per_instance)
        ]
        for path in (path for own in paths for path in own if not os.path.exists(self._full(path))):
            raise _changed(f"{path} is gone")
        definition = replace(plan.definition(), settings=self._settings)
        then, now = plan.instances, make_plan(definition, digest, plan.absent).instances
        pairs = [(then.fingerprints, now.fingerprints)]
        pairs += [
            (old, now.companion_fingerprints.get(key, old))
            for key, old in then.companion_fingerprints.items()
        ]
        for at, own in enumerate(paths):
            if any(old[at] != new[at] for old, new in pairs):
                raise _changed(f"{' or '.join(sorted(own))} changed")
            yield from (self._full(each) for path in own for each in files_within(path, workdir))

    def _sort(self, entry: Entry) -> None:
        """Into the user's files, and what a reviewer installs."""
        path, manifest = self._full(entry.path), self.manifest
        prefix = _installation(path)
        if entry.kind == inputs.MANY:
            self._own |= dict.fromkeys(filter(os.path.isfile, glob.glob(path)), inputs.OWN)
        elif not (prefix or inputs.is_system(path)):
            if os.path.isfile(path) and not path.startswith(self._checkouts):
                self._own[path] = min(entry.kind, self._own.get(path, inputs.OWN))  # COMMAND wins
        elif os.path.basename(os.path.dirname(path)) in ("bin", "sbin") and os.access(
            path, os.X_OK
        ):
            if not inputs.is_tool(path) or re.search(r"/(python|perl)[\d.]*$", path):
                manifest.programs[os.path.basename(path)] = _version(path)
            for spelled in (
                {prefix, os.path.relpath(prefix, self._settings.workdir)} if prefix else ()
            ):
                for start in ("", "./"):  # The reviewer's PATH leads to it.
                    self.spellings[f"#!{start}{spelled}/bin/"] = "#!/usr/bin/env "
                    self.spellings[f"{start}{spelled}/bin/"] = ""
        elif found := re.fullmatch(r"(.*/site-packages)/([^/]+)/.*(?<!\.pth)", path):
            manifest.packages = sorted({*manifest.packages, *_packages(*found.groups())})

    def _variables_read(self, today: Today, entries: Iterable[Entry]) -> dict[str, str]:
        """Those that the solvers' own scripts and programs name. A library may name any."""
        given = self._submission.header.environment.digests.keys() & os.environ.keys() - {"PATH"}
        return {
            name: os.environ[name]
            for each in sorted(entries)
            if self._full(each.path) in self._own
            or os.path.basename(each.path) in self.manifest.programs
            for name in sorted(today.named_by(each, given))
        }

    def _leads_to(self, value: str, files: Iterable[str]) -> bool:
        place = Path(self._full(value))
        return len(place.parts) > 2 and any(f"{each}/".startswith(f"{place}/") for each in files)

    def _name(self, path: str) -> str:
        above = next(each for each in map(str, [path, *Path(path).parents]) if each in self._places)
        return os.path.normpath(f"{self._places[above]}/{os.path.relpath(path, above)}")

    def _take(self, path: str, *, may_be_licence: bool = False) -> str:
        name = self._name(path)
        if is_private(Path(path), Path(self._settings.workdir)) or (
            may_be_licence and _LICENCE.search(path)
        ):
            self.manifest.left_out.append(name)
        else:
            self.files[name] = Path(path)
        return name

    def _lay_out(self, written: set[str]) -> None:
        manifest, header = self.manifest, self._submission.header
        manifest.workdir = self._name(self._settings.workdir)
        for path, kind in sorted(self._own.items()):
            folder = os.path.dirname(self._take(path, may_be_licence=True))
            if kind == inputs.COMMAND and folder not in manifest.path:
                manifest.path.append(folder)
            if re.search(r"\.so[.\d]*$", path) and folder not in manifest.libraries:
                manifest.libraries.append(folder)
        inside = (os.path.dirname(each) for each in written if not each.startswith(("/", "..")))
        manifest.folders = sorted({self._name(self._full(each)) for each in inside})
        for folder, name in self._places.items():
            for spelled in {folder, os.path.realpath(folder), *_from_home(folder)}:
                self.spellings[spelled] = f"{PLACE}/{name}"
        for spelled in (header.settings.workdir, *_from_home(header.settings.workdir)):
            self.spellings.setdefault(spelled, f"{PLACE}/{manifest.workdir}")  # before a move
        named = {name for each in header.configurations for name in each.variables}
        steering = [STEERING, *([STEERING_BUILDS] if self._checkouts else [])]
        for name in header.environment.digests.keys() & os.environ.keys() | named:
            if name in named or any(each.fullmatch(name) for each in steering):
                value = os.environ.get(name, MASK)
                manifest.variables[name] = MASK if is_secret(name, value) else value

    def _add_sources(self, name: str, revision: Revision, scratch: Path) -> None:
        """From a fresh checkout, which has submodules and large files, and nothing built."""
        checkout = scratch / revision.commit
        if not checkout.exists():
            checkout.mkdir()
            repository = open_repository(revision.repository)
            command = repository.checking_out(repository.commit(revision.commit))
            place = checkout, scratch / "log", repository.credentials()
            Setup(Folder(scratch)).run("The checkout", command, *place, remedy=PUSH_SUBMODULES)
        top = self.manifest.sources[name] = f"sources/{len(self.manifest.sources) + 1}"
        for path in sorted(checkout.rglob("*")):
            own = f"{top}/{path.relative_to(checkout)}"
            if path.suffix == ".lic":
                self.manifest.left_out.append(own)
            elif path.is_symlink():
                self.manifest.links[own] = os.readlink(path)
            elif path.is_file() and not re.search(r"/\.(git(/|$|modules)|mailmap)", own):
                self.files[own] = path


def _changed(what: str) -> UsageError:
    return UsageError(
        f"Since the runs were made, {what}. An artifact must have what was measured: restore it, "
        "or submit again, and export then."
    )


def _places(workdir: str, paths: list[str], anonymous: bool) -> dict[str, str]:
    """The name in the artifact of each of the author's folders that gets one of its own."""
    by_top: dict[tuple[str, ...], list[str]] = {Path(workdir).parts[:3]: [workdir]}
    for path in paths:
        top = Path(workdir if path.startswith(f"{workdir}/") else path).parts[:3]
        by_top.setdefault(top, []).append(os.path.dirname(path))
    first, *others = map(os.path.commonpath, by_top.values())
    places = {first: "files"} | {each: f"files/other-{at}" for at, each in enumerate(others, 1)}
    for part in Path(workdir).relative_to(first).parts:
        places[f"{first}/{part}"] = f"{places[first]}/{'work' if anonymous else part}"
        first = f"{first}/{part}"
    return places


def _from_home(folder: str) -> list[str]:
    home = str(Path.home())
    is_within = folder == home or folder.startswith(f"{home}/")
    return [start + folder[len(home) :] for start in ("~", "$HOME", "${HOME}") if is_within]


def _installation(path: str) -> str:
    """The Python or conda environment that the file belongs to, if any."""
    marks = ("pyvenv.cfg", "conda-meta", "lib/python3*/os.py")
    for folder in (
        each.parent for each in Path(path).parents if each.name in ("bin", "lib", "lib64")
    ):
        if not inputs.is_system(path) and any(any(folder.glob(mark)) for mark in marks):
            return str(folder)
    above = os.path.dirname(path)
    return above if os.path.exists(f"{above}/pyvenv.cfg") else ""


def _packages(site: str, top: str) -> Iterator[str]:
    for each in metadata.distributions(path=[site]):
        if re.search(rf"(?m)^{re.escape(top)}/", each.read_text("RECORD") or ""):
            yield f"{each.name}=={each.version}"


def _version(program: str) -> str:
    """What the package manager says. To run it with --version could start a search."""
    real = os.path.realpath(program)
    if os.path.basename(program).startswith("python") and real == os.path.realpath(sys.executable):
        return f"Python {sys.version.split()[0]}"
    owner = _output("dpkg-query", "-S", real, real.removeprefix("/usr")).partition(":")[0]
    said = owner and _output("dpkg-query", "-W", "-f=${Package} ${Version}", owner)
    return said or _output("rpm", "-qf", real).strip() or "version unknown"


def _output(*command: str) -> str:
    if not shutil.which(command[0]):
        return ""
    with suppress(subprocess.TimeoutExpired):
        return subprocess.run(command, capture_output=True, text=True, timeout=60).stdout
    return ""


def respelling(spellings: Mapping[str, str]) -> re.Pattern[str]:
    """Finds each of these folders, but not one whose name only starts or ends alike."""
    ends = {
        name: "" if name.endswith("/") else "(?=/)" if name == "~" else r"(?![\w-]|\.\w)"
        for name in spellings
    }
    either = "|".join(re.escape(name) + ends[name] for name in sorted(ends, key=len, reverse=True))
    return re.compile(rf"(?:(?<![\w./])|(?<=-[A-Za-z])|(?<=://)|(?<=\\n))(?:{either})")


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
        if hidden := [n for n, value in contents.manifest.variables.items() if value == MASK]:
            say(f"A reviewer must set {listed(hidden)}. A configuration's `env` passes a value on.")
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
                        packer.writelines(_rewritten(COMPRESSED[path.suffix](file), self.in_input))
                    draft.seek(0)
                    yield from iter(partial(draft.read, _BLOCK), b"")
            elif is_text and (is_telling or not is_instance):
                yield from _rewritten(file, self.in_input)
            elif is_telling and self._author:  # as a compiler notes the paths of the sources
                yield from _rewritten(file, partial(self._author.hide_in_input, same_length=True))
            else:
                yield from iter(partial(file.read, _BLOCK), b"")


def _rewritten(file: io.BufferedReader, change: Clean) -> Iterator[bytes]:
    while block := file.read(_BLOCK) + file.readline(_BLOCK):
        yield change(block.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def _paper(experiment: Experiment, given: Path | None, *, compiled: bool) -> dict[str, Path]:
    """All of the given file or folder; else what `Paper.save` wrote of this experiment nearby.

    The compiled section shows commits and hosts, which only its sources can lose.
    """
    header = experiment.submission.header
    workdir, paths = Path(experiment.submission.settings_here().workdir), list[Path]()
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
