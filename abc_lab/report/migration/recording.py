"""Run a `run.sh` in a scratch copy, and find the commands behind what it asks of ABC's scripts."""

import contextlib
import os
import posixpath
import re
import shlex
import shutil
import signal
import subprocess
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from operator import methodcaller
from pathlib import Path

from abc_lab.definition.commands import replace_placeholders
from abc_lab.errors import FormatError
from abc_lab.report.migration.stand_ins import write_script, write_stand_ins
from abc_lab.results.importers.abc import distinct

SCRIPT_SECONDS = 60
# Past these sizes a file is copied as an empty one: a run.sh seldom reads its instances.
_FILE_BYTES = 16 << 20
_COPY_BYTES = 256 << 20
_COPY_FILES = 200_000
_ANCESTORS = 3
_SHELL_VARIABLES = ("_", "PWD", "OLDPWD", "SHLVL")

_RECORDER = """\
call=$(printf '%s/%04d' {calls} "$(ls {calls} | wc -l)")
mkdir "$call"
printf '%s\\0' "${{0##*/}}" "$PWD" "$(ulimit -v)" "$@" >"$call/arguments"
env -0 >"$call/environment"
find {root} -type f -newer {stamp} -print0 >"$call/files"
"""


@dataclass(frozen=True)
class Call:
    """One call of runinsts.sh or runconfigs.sh, with the real paths in place of the copy's."""

    script: str
    arguments: list[str]
    folder: Path
    exported: dict[str, str]
    """The variables that the script set, as shell text."""
    address_space: str
    """The argument of `ulimit -v`, if the script set one."""
    new_files: list[str]

    def argument(self, number: int) -> str:
        return self.arguments[number - 1] if number <= len(self.arguments) else ""


class Recorder:
    """A copy of a benchmark's folder, at its own path below a scratch folder."""

    def __init__(self, folder: Path, scratch: Path) -> None:
        self.root, self.stand_ins = scratch / "copy", scratch / "abc"
        self.complaints: list[str] = []
        self._calls, self._stamp = scratch / "calls", scratch / "stamp"
        self._output = scratch / "output"
        _copy_benchmark(folder, self.copy_of(folder), scratch)
        (self.root / "tmp").mkdir(exist_ok=True)
        write_stand_ins(self.stand_ins)
        paths = {"calls": self._calls, "root": self.root, "stamp": self._stamp}
        body = _RECORDER.format_map({name: shlex.quote(str(path)) for name, path in paths.items()})
        for name in ("runinsts.sh", "runconfigs.sh"):
            write_script(self.stand_ins / name, body)
        self._environment = os.environ | {
            "PATH": f"{self.stand_ins}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
            "TMPDIR": str(self.root / "tmp"),
        }

    def copy_of(self, path: Path) -> Path:
        return self.root / path.relative_to("/")

    def record(self, script: Path, folder: Path, *arguments: str) -> list[Call]:
        shutil.rmtree(self._calls, ignore_errors=True)
        self._calls.mkdir()
        self._date_everything_back()
        copy = self.copy_of(script)
        self.shell([str(copy if copy.exists() else script), *arguments], folder)
        return [self._call(each) for each in sorted(self._calls.iterdir())]

    def shell(self, arguments: list[str], folder: Path) -> str:
        """Run bash in the copy of a folder. What it writes to stderr joins `complaints`."""
        copy = self.copy_of(folder)
        copy.mkdir(parents=True, exist_ok=True)
        errors = self._output.with_name("errors")
        with self._output.open("wb") as stdout, errors.open("wb") as stderr:
            process = subprocess.Popen(
                ["bash", *arguments],
                cwd=copy,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        try:
            process.wait(SCRIPT_SECONDS)
        except subprocess.TimeoutExpired:
            raise FormatError(
                f"{self.real(arguments[0])} did not end within {SCRIPT_SECONDS} s, although no "
                "solver is started for it. Comment out its slow steps, and import it again."
            ) from None
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        output = self.real(self._output.read_text(errors="replace"))
        said = self.real(errors.read_text(errors="replace"))
        if process.returncode:
            said += f"{output}\nexit code {process.returncode}"
        self.complaints += [line for line in said.splitlines()[-5:] if line.strip()]
        return output

    def real(self, text: str) -> str:
        return text.replace(str(self.root), "")

    def _date_everything_back(self) -> None:
        # File times are coarse, so only an old date tells a copied file from one just written.
        self._stamp.touch()
        os.utime(self._stamp, (1, 1))
        for folder, _, names in os.walk(self.root):
            for name in names:
                os.utime(Path(folder, name), (0, 0), follow_symlinks=False)

    def _call(self, folder: Path) -> Call:
        def fields(name: str) -> list[str]:
            return os.fsdecode((folder / name).read_bytes()).split("\0")[:-1]

        script, where, address_space, *arguments = map(self.real, fields("arguments"))
        exported = {}
        for name, _, value in (each.partition("=") for each in fields("environment")):
            before = self._environment.get(name)
            if value != before and name not in _SHELL_VARIABLES and name.isidentifier():
                parts = value.split(before) if before else [value]
                quoted = (shlex.quote(self.real(part)) if part else "" for part in parts)
                exported[name] = f'"${name}"'.join(quoted)
        return Call(
            script,
            arguments,
            Path(where),
            exported,
            "" if address_space == "unlimited" else address_space,
            sorted(map(self.real, fields("files"))),
        )


def _copy_benchmark(folder: Path, copy: Path, scratch: Path) -> None:
    """Copy what links point to as well, so that nothing is written through them."""
    size, count = 0, 0
    for source, subfolders, names in os.walk(folder, followlinks=True):
        target = copy / Path(source).relative_to(folder)
        target.mkdir(parents=True)
        here = Path(source).resolve()
        subfolders[:] = [
            name
            for name in subfolders
            if not name.startswith(".")
            and not name.endswith(".output")
            and (real := Path(source, name).resolve()) != scratch
            and not here.is_relative_to(real)
        ]
        count += len(names) + 1
        if count > _COPY_FILES:
            raise FormatError(
                f"{folder} holds more than {_COPY_FILES} files, too many for a scratch copy. "
                "Import the script from a folder that holds only its benchmark."
            )
        for file in (Path(source, name) for name in names):
            if not (file.is_file() and os.access(file, os.R_OK)):
                continue
            file_size = file.stat().st_size
            if file_size <= _FILE_BYTES and (size < _COPY_BYTES or os.access(file, os.X_OK)):
                size += file_size
                shutil.copy(file, target)
            else:
                (target / file.name).touch()
    # Scripts change to ../../src, and source ../common.sh.
    for parent, target in list(zip(folder.parents, copy.parents, strict=False))[:_ANCESTORS]:
        with contextlib.suppress(OSError):
            for entry in parent.iterdir():
                if os.path.isdir(entry):
                    (target / entry.name).mkdir(exist_ok=True)
                elif entry.suffix == ".sh" and entry.is_file():
                    shutil.copy(entry, target)


# What scripts make of an instance's name, and the shell text that does the same.
_DERIVED: dict[str, Callable[[str], str]] = {
    "${instance%.*}": lambda name: name.rpartition(".")[0] or name,
    "${instance%%.*}": lambda name: name.partition(".")[0],
    "${instance##*/}": posixpath.basename,
    "${instance%/*}": posixpath.dirname,
    '$(basename "${instance%.*}")': lambda name: posixpath.basename(name.rpartition(".")[0]),
}
_DERIVED |= {f'$(printf %0{n}d "$instance")': methodcaller("zfill", n) for n in range(6, 1, -1)}

_INPUT = "\1"
_USES_VARIABLE = re.compile(r'\$\{instance[%#]|"\$instance"')


def read_command(
    runs: Mapping[str, Call], loop: Call, folder: Path, problems: list[str]
) -> tuple[str, list[str] | dict[str, str]]:
    """`combine` and `configurations`. What they cannot express is added to `problems`."""
    sample, first = next(iter(runs.items()))

    def general(what: str, texts: list[str], remedy: str) -> str:
        if all(call.folder == folder for call in runs.values()):
            texts = [re.sub(rf"(?<![\w/]){re.escape(str(folder))}/", "./", t) for t in texts]
        text = generalise(dict(zip(runs, texts, strict=True)))
        if text is None:
            problems.append(
                f"{what} depends on the instance in a way that INST cannot express, so the "
                f"notebook has the one for {sample}: {texts[0].replace(_INPUT, 'INST')}. {remedy}"
            )
        return texts[0] if text is None else text

    def arguments(number: int) -> list[str]:
        return [call.argument(number) for call in runs.values()]

    by_hand = "Compute it from INST in `combine`, which is a bash command."
    instance = generalise(dict(zip(runs, arguments(3), strict=True)))
    if instance is None and not first.new_files:
        instance = general("The input", arguments(3), by_hand)
    instance = instance or "INST"
    setup = [general("The environment", [_setup(loop, c, folder) for c in runs.values()], by_hand)]

    def with_input(what: str, number: int) -> str:
        # ABC's INST is what the script passed on, and ours is the loop's word.
        marked = [_mark_input(text) for text in arguments(number)]
        pieces = general(what, marked, by_hand).split(_INPUT)
        return _joined(pieces, "INST", "") if instance == "INST" else instance.join(pieces)

    combine = with_input("The command", 1)
    texts = with_input("The list of configurations", 2).split(";")
    whole = " ".join([*setup, combine, *texts])
    if _USES_VARIABLE.search(whole):
        setup.insert(0, "instance=INST")
    if "\0" in replace_placeholders(whole, {"SEED": "\0"}):
        problems.append(
            "The command has the word SEED, which here becomes the repetition. Rename it."
        )
    texts = [text.strip() for text in texts]
    names = distinct([text or "default" for text in texts])
    named = dict(zip(names, texts, strict=True))
    combine = "; ".join(filter(None, [*setup, combine]))
    return combine, texts if len(set(texts)) == len(texts) else named


def _setup(loop: Call, call: Call, folder: Path) -> str:
    """What the script did to the shell that ABC would have started the solver from."""
    steps = [f"export {name}={text}" for name, text in (loop.exported | call.exported).items()]
    if call.address_space:
        steps.append(f"ulimit -v {call.address_space}")
    if call.folder != folder:
        steps.append(f"cd {shlex.quote(os.path.relpath(call.folder, folder))} || exit")
    return "; ".join(steps)


def generalise(texts: Mapping[str, str]) -> str | None:
    """The text that gives each instance's; None if there is none that we can write."""
    if len(texts) == 1:
        # A number may stand in a command for other reasons; a file's name does not.
        ((instance, text),) = texts.items()
        return text if instance.isdecimal() else text.replace(instance, "INST")
    words = [re.split(r"(\s+|;)", text) for text in texts.values()]
    if len({len(each) for each in words}) > 1:
        return None
    general = ""
    for variants in zip(*words, strict=True):
        word = _word(dict(zip(texts, variants, strict=True)), general.rpartition(";")[2])
        if word is None:
            return None
        general += word
    return general


def _word(variants: dict[str, str], before: str) -> str | None:
    first_instance, first = next(iter(variants.items()))
    if len(set(variants.values())) == 1:
        return first
    for shell, derive in {"INST": str, **_DERIVED}.items():
        part = derive(first_instance)
        places = [found.start() for found in re.finditer(f"(?={re.escape(part)})", first)]
        splits = [[first[:place], first[place + len(part) :]] for place in places]
        for pieces in [*splits, first.split(part)] if part else []:
            if all(derive(instance).join(pieces) == word for instance, word in variants.items()):
                return _joined(pieces, shell, before)
    return None


def _joined(pieces: list[str], shell: str, before: str) -> str:
    word = pieces[0]
    for piece in pieces[1:]:
        # Our INST is not found next to other capitals.
        glued = (
            "\0"
            not in replace_placeholders(f"{word[-20:]}INST{piece}", {"INST": "\0"})[
                -len(piece) - 1 :
            ]
        )
        text = '"$instance"' if shell == "INST" and glued else shell
        if text != "INST":
            text = text if text.startswith('"') else f'"{text}"'
            for quote in "'\"":
                if (before + word).count(quote) % 2:
                    text = quote + text + quote
                    break
        word += text + piece
    return word


def _mark_input(text: str) -> str:
    """ABC replaces the first INST even between capitals."""
    marked = replace_placeholders(text, {"INST": _INPUT})
    return marked if _INPUT in marked else re.sub("INST(?![A-Z])", _INPUT, text, count=1)
