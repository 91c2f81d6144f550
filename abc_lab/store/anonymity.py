"""Takes the author out of an artifact for a double-blind review, and searches for what is left."""

import base64
import bz2
import getpass
import gzip
import hashlib
import io
import json
import lzma
import os
import platform
import re
import subprocess
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

from abc_lab.errors import FolderError, UsageError
from abc_lab.store.files import read_mapping
from abc_lab.store.folder import Folder
from abc_lab.store.submissions import Submission
from abc_lab.wording import html_escape

# These name nobody, and programs are full of them.
_GENERIC = re.compile(
    "root|admin|user|guest|test|ubuntu|debian|jovyan|runner|jenkins|vagrant|docker|localhost"
    r"|anonymous|benchmark|solver|python|linux|server|cluster|master|worker|node|login|home|\d*|."
)
# A shorter word may be a name in a program or an instance, such as max, and must stay there.
_SURELY_A_NAME = 6
COMPRESSED: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".xz": lzma.open,
    ".lzma": lzma.open,
    ".bz2": bz2.open,
}
_BLOCK, _OVERLAP = 1 << 22, 1024
_OURS = re.compile(rb"(?s)<(script|style)[^>]* data-library>.*?</\1>")
_PAYLOAD = re.compile(rb"(?<=>)H4sI[\w+/=]+")


class Author:
    """The words that would tell who made an experiment, each with what replaces it."""

    def __init__(self, folder: Folder, allowed: Collection[str] = ()) -> None:
        self._words: dict[str, str] = {}
        self._commits: set[str] = set()
        self._salt, self._allowed = os.urandom(8), set(map(str.lower, allowed))
        self._add("anonymous", getpass.getuser(), Path.home().name)
        hosts = [_host_of(folder.attempts / name) for name in folder.attempt_files()]
        for number in folder.submission_numbers():
            with suppress(FolderError):
                hosts.append(self._learn_from(Submission(folder, number)))
        hosts.append(platform.node())
        for place in (folder.root, *folder.root.glob("bisect*/")):  # A night quotes what it found.
            self._learn_from_bisection(read_mapping(Folder(place).bisection))
        for number, host in enumerate(dict.fromkeys(hosts), 1):
            self._add(f"host{number}", host, host.partition(".")[0])
        # An abbreviated hash has seven digits or more. It needs a letter, or it may be a number.
        starts = (re.match(r"\d{6,}[a-f]|[0-9a-f]{7}", commit) for commit in self._commits)
        self._starts = [found[0] for found in starts if found]
        self._everywhere = self._pattern(self._words)
        self._in_programs = self._pattern(w for w in self._words if len(w) >= _SURELY_A_NAME)

    def hide(self, text: str) -> str:
        """For what is only read: logs, tables and notebooks."""
        return self._everywhere.sub(self._replacement, text)

    def hide_in_input(self, text: str, *, same_length: bool = False) -> str:
        """For what is run or solved. A binary file must keep its length."""
        if same_length:
            return self._in_programs.sub(lambda found: "x" * len(os.fsencode(found[0])), text)
        return self._in_programs.sub(self._replacement, text)

    def refuse_in_commands(self, commands: str) -> None:
        """They are stored with what is only read, where a word such as max would be replaced."""
        if found := self._everywhere.search(self.hide_in_input(commands)):
            raise still_shown("A command", found[0])

    def trace_in(self, name: str, file: IO[bytes]) -> str | None:
        """The first word of the author's in a file, or in its name. Compression hides none."""
        end, hints = "", [*self._words, *self._starts]
        for block in chain([os.fsencode(f"{name} ")], _contents(name, file)):
            text = end + block.decode(errors="replace").lower()
            # The plain search is many times quicker.
            if any(hint in text for hint in hints) and (found := self._everywhere.search(text)):
                return found[0]
            end = text[-_OVERLAP:].partition(" ")[2]
        return None

    def refuse_traces(self, archive: Path, ours: Collection[str]) -> None:
        """Search every file of a zip archive, but those that are abc_lab's own."""
        with ZipFile(archive) as packed:
            for name in packed.namelist():
                with packed.open(name) as file:
                    word = name.partition("/")[2] not in ours and self.trace_in(name, file)
                if word:
                    raise still_shown(name, word)

    def _learn_from(self, submission: Submission) -> str:
        """Gives the host that submitted."""
        header = submission.header
        settings, places = header.settings, [header.settings.workdir]
        for path in (submission.folder.root, Path(settings.workdir), Path.home()):
            self._add("/removed", *(str(each) for each in (path, *path.parents) if each.parts[2:]))
        self._commits |= {commit for each in settings.history.values() for commit in each}
        self._commits.add((header.provenance.get("git") or {}).get("commit", ""))
        for revision in settings.revisions.values():
            self._commits.add(revision.commit)
            places.append(revision.repository)
            self._add("repository", revision.repository, *_spellings(revision.repository))
        for place in places:
            commits = [each.commit for each in settings.revisions.values()]
            people = _git(place, "config", "--get-regexp", r"^user\.(name|email)$")
            self._add("anonymous", *(line.partition(" ")[2] for line in people))
            for commit in ["HEAD", *commits]:
                self._add("anonymous", *_git(place, "log", "-1", "--format=%an%n%ae", commit, "--"))
            for line in _git(place, "config", "--get-regexp", r"^remote\..*\.url$"):
                self._add("repository", *_spellings(line.partition(" ")[2]))
        return str(header.provenance["host"])

    def _learn_from_bisection(self, found: dict[str, Any]) -> None:
        """A search engine finds a commit by its subject. A short one is known by its quotes."""
        subjects = found.get("subjects", {})
        self._commits.update(subjects)
        named = (subjects.get(c, "") for each in found.get("faults", ()) for c in each["line"][1:])
        for subject in named:
            text = subject if len(subject) >= 2 * _SURELY_A_NAME else f'("{subject}")'
            self._add("a change", text, html_escape(text))

    def _add(self, replacement: str, *words: str) -> None:
        for word in (word.strip().lower() for word in words):
            if word not in self._allowed and not _GENERIC.fullmatch(word):
                # JSON spells a letter such as é in another way.
                self._words |= dict.fromkeys([word, json.dumps(word)[1:-1]], replacement)

    def _pattern(self, words: Iterable[str]) -> re.Pattern[str]:
        hashes = [f"{start}[0-9a-f]*" for start in self._starts]
        names = [re.escape(word) for word in sorted(words, key=len, reverse=True)]
        # A newline that JSON spells out ends with a letter, and is no part of the next word.
        whole = [
            rf"{name}(?![a-z0-9])"
            + rf"(?:(?<![a-z0-9]{name})|(?<=\\[nt]{name}))" * (name[0] != "/")
            for name in names
        ]
        return re.compile(f"(?i){'|'.join([*whole, *hashes]) or '(?!)'}")

    def _replacement(self, found: re.Match[str]) -> str:
        word = found[0].lower()
        if word in self._words:
            return self._words[word]
        commit = next((each for each in self._commits if each.startswith(word)), word)
        return hashlib.sha256(self._salt + commit.encode()).hexdigest()[: len(word)]


def still_shown(where: str, word: str) -> UsageError:
    return UsageError(
        f"{where} would still show {word!r}, so nothing was written. Take it out of there and "
        f"measure again; if it names nobody there, give --allow {word}."
    )


def without_metadata(pdf: Path) -> bytes:
    """Only the pages, without the paths that pdflatex notes for each included figure."""
    from pypdf import PdfWriter

    def strip(page: Any) -> None:
        for key in [key for key in page if key.startswith(("/PTEX", "/Metadata", "/PieceInfo"))]:
            del page[key]
        for figure in (
            page["/Resources"].get("/XObject", {}).values() if "/Resources" in page else ()
        ):
            strip(figure.get_object())

    source, writer = PdfWriter(clone_from=pdf), PdfWriter()
    for page in source.pages:
        strip(page)
        writer.add_page(page)
    writer.metadata = None
    writer.write(content := io.BytesIO())
    return content.getvalue()


def _contents(name: str, file: Any) -> Iterator[bytes]:
    suffix = os.path.splitext(name)[1].lower()
    try:
        if suffix in COMPRESSED:
            yield from _contents(name[: -len(suffix)], COMPRESSED[suffix](file))
        elif suffix in (".zip", ".jar", ".xlsx", ".whl", ".docx"):
            with ZipFile(file) as packed:
                for inner in packed.namelist():
                    yield os.fsencode(f" {inner} ")
                    yield from _contents(inner, packed.open(inner))
        elif suffix == ".pdf":
            from pypdf import PdfReader

            reader = PdfReader(io.BytesIO(content := file.read()))
            texts = [str(reader.metadata), *(page.extract_text() for page in reader.pages)]
            yield re.sub(rb"(?s)stream\r?\n.*?endstream", b" ", content)
            yield " ".join(texts).encode(errors="replace")
        elif suffix == ".html":
            page = _OURS.sub(b"", file.read())
            yield _PAYLOAD.sub(b"", page)
            yield from (gzip.decompress(base64.b64decode(each)) for each in _PAYLOAD.findall(page))
        elif suffix == ".parquet":
            import pandas as pd

            yield pd.read_parquet(io.BytesIO(file.read())).to_csv().encode()
        elif suffix == ".output" and "attempts/" in name:  # gzip members, with zeros between them
            yield from _contents("logs.gz", _without_leading_zeros(file))
        elif suffix == ".zst":
            raise ValueError("zstd")
        else:
            yield from iter(lambda: file.read(_BLOCK), b"")
    except (OSError, EOFError, ValueError, BadZipFile, lzma.LZMAError, zlib.error) as error:
        raise UsageError(
            f"{name} cannot be searched for your name ({error}), so nothing was written. "
            "Unpack it, or compress it with gzip or xz, and measure again."
        ) from error


def _without_leading_zeros(file: Any) -> IO[bytes]:
    while (ahead := file.peek(_BLOCK)).startswith(b"\0"):
        file.read(len(ahead) - len(ahead.lstrip(b"\0")))
    return file


def _host_of(attempts: Path) -> str:
    with suppress(OSError, ValueError, KeyError), attempts.open("rb") as file:
        return str(json.loads(file.readline())["host"])
    return ""


def _spellings(address: str) -> list[str]:
    """A repository's address, and its host and path as in any other form of it."""
    found = re.fullmatch(r"(?:\w+://)?(?:[^/@]*@)?([^/:]+)[:/]+(.+?)(?:\.git)?/?", address)
    return [address, f"{found[1]}/{found[2]}", f"{found[1]}:{found[2]}"] if found else []


def _git(place: str, *arguments: str) -> list[str]:
    with suppress(OSError):
        command = ["git", "-C", place if os.path.isdir(place) else "/", *arguments]
        return subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
    return []
