"""`abc-lab import`: turn an ABC `run.sh` and its `req` file into the parameters of a notebook.

The script runs in a scratch copy of its folder, with stand-ins that record what it asks of ABC.
Start reading at `read_run_script`.
"""

import contextlib
import os
import posixpath
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from operator import methodcaller
from pathlib import Path
from typing import Any

from abc_lab.backends.htcondor.description import Requirements, read_options, read_requirements
from abc_lab.definition.commands import replace_placeholders
from abc_lab.definition.files import StrPath, read_text
from abc_lab.definition.instances import expand_instances
from abc_lab.definition.values import seconds
from abc_lab.errors import DefinitionError, FormatError
from abc_lab.report.tables.abc_stand_ins import write_script, write_stand_ins
from abc_lab.results.importers.abc import distinct
from abc_lab.wording import listed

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
class ScriptCall:
    """One call of runinsts.sh or runconfigs.sh, with the real paths in place of the copy's."""

    script: str
    arguments: list[str]
    folder: Path
    exported: dict[str, str]
    """The variables that the script set, as shell text."""
    address_space: str
    """What `ulimit -v` says."""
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
        self._variables = os.environ | {
            "PATH": f"{self.stand_ins}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
            "TMPDIR": str(self.root / "tmp"),
        }

    def copy_of(self, path: Path) -> Path:
        return self.root / path.relative_to("/")

    def record(self, wanted: str, script: Path, folder: Path, *arguments: str) -> ScriptCall:
        """Run the script, and give its one call of ABC's `wanted`."""
        shutil.rmtree(self._calls, ignore_errors=True)
        self._calls.mkdir()
        self._date_everything_back()
        copy = self.copy_of(script)
        self.shell([str(copy if copy.exists() else script), *arguments], folder)
        found = [call for call in map(self._call, self._calls.iterdir()) if call.script == wanted]
        if len(found) > 1:
            raise FormatError(
                f"{script} calls {wanted} {len(found)} times, and a notebook holds one benchmark. "
                "Comment out all calls but one, and import each in turn."
            )
        if not found:
            said = "".join(f"\n  {line}" for line in dict.fromkeys(self.complaints))
            raise FormatError(
                f"{script} did not call {wanted}. It must source run_header.sh, and then call "
                "`run`, or $bmscripts/runinsts.sh and $bmscripts/runconfigs.sh. If it starts the "
                f"solver itself, begin with `abc-lab new`.{' It said:' if said else ''}{said}"
            )
        return found[0]

    def shell(self, arguments: list[str], folder: Path) -> str:
        """Run bash in the copy of a folder. What it writes to stderr joins `complaints`."""
        copy, errors = self.copy_of(folder), self._output.with_name("errors")
        copy.mkdir(parents=True, exist_ok=True)
        # Into files, since a pipe would wait for what the script leaves in the background.
        with self._output.open("wb") as stdout, errors.open("wb") as stderr:
            ends: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": stderr}
            process = subprocess.Popen(
                ["bash", *arguments], cwd=copy, env=self._variables, start_new_session=True, **ends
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
        output, said = (self.real(f.read_text(errors="replace")) for f in (self._output, errors))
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

    def _call(self, folder: Path) -> ScriptCall:
        def fields(name: str) -> list[str]:
            return os.fsdecode((folder / name).read_bytes()).split("\0")[:-1]

        script, where, address_space, *arguments = map(self.real, fields("arguments"))
        exported = {}
        for name, _, value in (each.partition("=") for each in fields("environment")):
            before = self._variables.get(name)
            if value != before and name not in _SHELL_VARIABLES and name.isidentifier():
                parts = value.split(before) if before else [value]
                quoted = (shlex.quote(self.real(part)) if part else "" for part in parts)
                exported[name] = f'"${name}"'.join(quoted)
        files = sorted(map(self.real, fields("files")))
        return ScriptCall(script, arguments, Path(where), exported, address_space, files)


def _copy_benchmark(folder: Path, copy: Path, scratch: Path) -> None:
    """Copy what links point to as well, so that nothing is written through them."""
    size, count = 0, 0
    for source, subfolders, names in os.walk(folder, followlinks=True):
        target = copy / Path(source).relative_to(folder)
        target.mkdir(parents=True)
        here = Path(source).resolve()
        # Not ABC's results, and not in a circle.
        kept = [name for name in subfolders if name[0] != "." and not name.endswith(".output")]
        above = (scratch, here, *here.parents)
        subfolders[:] = [name for name in kept if (here / name).resolve() not in above]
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
    runs: Mapping[str, ScriptCall], loop: ScriptCall, folder: Path, problems: list[str]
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
        problems.append("The command has the word SEED, which here is the repetition. Rename it.")
    texts = [text.strip() for text in texts]
    names = distinct([text or "default" for text in texts])
    named = dict(zip(names, texts, strict=True))
    combine = "; ".join(filter(None, [*setup, combine]))
    return combine, texts if len(set(texts)) == len(texts) else named


def _setup(loop: ScriptCall, call: ScriptCall, folder: Path) -> str:
    """What the script did to the shell that ABC would have started the solver from."""
    steps = [f"export {name}={text}" for name, text in (loop.exported | call.exported).items()]
    if call.address_space != "unlimited":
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
        tried = replace_placeholders(f"{word[-20:]}INST{piece}", {"INST": "\0"})
        glued = "\0" not in tried[-len(piece) - 1 :]
        text = '"$instance"' if shell == "INST" and glued else shell
        if text != "INST":
            text = text if text.startswith('"') else f'"{text}"'
            unclosed = next((quote for quote in "'\"" if (before + word).count(quote) % 2), "")
            text = unclosed + text + unclosed
        word += text + piece
    return word


def _mark_input(text: str) -> str:
    """ABC replaces the first INST even between capitals."""
    marked = replace_placeholders(text, {"INST": _INPUT})
    return marked if _INPUT in marked else re.sub("INST(?![A-Z])", _INPUT, text, count=1)


_REQ_SWITCHES = {
    "outputdir": "Set output_dir.",
    "benchmarkname": "Set name.",
    "noexecution": "Run the notebook's cells only up to the one that submits.",
}
_SAMPLES = 6
_STOCK_BUILDERS: dict[str, Any] = {
    "timeoutputbuilder.sh": "time",
    "ansctimeoutputbuilder.sh": "stdout_lines",
    "gstimeoutputbuilder.sh": "grounding",
    "anscgstimeoutputbuilder.sh": ["grounding", "stdout_lines"],
}


@dataclass
class Migration:
    folder: Path
    """Where the notebook must lie for its relative paths to hold."""
    parameters: dict[str, Any] = field(default_factory=dict)
    not_carried_over: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


def carry_requirements(given: str, migration: Migration) -> None:
    path = migration.folder / (given or "req")
    if Path(given).name == "reqseq" and not path.exists():
        migration.parameters |= {"backend": "local", "workers": 1}
        return
    if not path.is_file():
        where = migration.not_carried_over if given else migration.remarks
        where.append(
            f"There is no file {path.name} beside the script, so the runs are local. For a pool, "
            'set backend = "htcondor" and submit_options.'
        )
        return
    requirements = read_requirements(path)
    if requirements.notify:
        migration.parameters["notify"] = ", ".join(requirements.notify)
    if requirements.sequential:
        migration.parameters |= {"backend": "local", "workers": 1}
    else:
        migration.parameters |= {"backend": "htcondor", "shared_filesystem": True}
        migration.remarks.append(
            f"As {path.name} asks, the runs go to HTCondor. Unlike ABC's jobs they get only the "
            'variables named in `environment`. To run here, set backend = "local".'
        )
        if options := _usable(requirements, migration):
            migration.parameters["submit_options"] = options
    text = read_text(path).lower()
    migration.not_carried_over += [
        f"{path.name} mentions {word}, which has no effect here. {remedy}"
        for word, remedy in _REQ_SWITCHES.items()
        if word in text
    ]


def _usable(requirements: Requirements, migration: Migration) -> dict[str, str]:
    usable = {}
    for name, value in requirements.submit_options.items():
        if name.lower() in ("notification", "notify_user"):
            # ABC applied these to the whole benchmark; here they would mean a mail for each job.
            if value.lower() != "never" and not requirements.notify:
                migration.not_carried_over.append(
                    f"{name} = {value} asks for HTCondor's mail. Put your address in `notify`."
                )
            continue
        try:
            read_options({"submit_options": {name: value}, "shared_filesystem": True})
            usable[name] = value
        except DefinitionError as error:
            migration.not_carried_over.append(f"{name} = {value} is refused. {error}")
    return usable


def read_run_script(path: StrPath, *, timeout: float = 300) -> Migration:
    """Run the script in a scratch copy of its folder. No solver is started for it."""
    if b"\r\n" in Path(path).expanduser().read_bytes():
        raise FormatError(f"{path} has Windows line endings, which bash cannot run. Use dos2unix.")
    script = Path(path).expanduser().absolute()
    script = script.parent.resolve() / script.name
    with tempfile.TemporaryDirectory(prefix="abc-lab-", ignore_cleanup_errors=True) as scratch:
        recorder = Recorder(script.parent, Path(scratch).resolve())
        loop = recorder.record("runinsts.sh", script, script.parent, "all", f"{timeout:.10g}")
        migration = Migration(_absolute(loop.argument(3), loop.folder))
        limit = loop.argument(4) or "300"
        instances, samples = _instances(loop, recorder, migration)
        single = _absolute(loop.argument(2) or "run.sh", migration.folder)
        runs = {
            each: recorder.record("runconfigs.sh", single, migration.folder, "single", each, limit)
            for each in samples
        }
    first = next(iter(runs.values()))
    name = loop.argument(6) or migration.folder.name
    combine, configurations = read_command(runs, loop, migration.folder, migration.not_carried_over)
    migration.parameters = {
        "name": name,
        "instances": instances,
        "configurations": configurations,
        "combine": combine,
        "timeout": _timeout(runs, limit, migration),
        "output_builder": _builder(first, migration),
        "output_dir": f"results/{file_name(name)}",
    }
    if Path(aggregation := loop.argument(5)).name not in ("", "aggregateresults.sh"):
        migration.parameters["aggregation"] = _script(aggregation, migration.folder, migration)
    carry_requirements(loop.argument(7), migration)
    migration.not_carried_over += _side_effects(loop, first, recorder)
    return migration


def file_name(name: str) -> str:
    return re.sub(r"[^\w.-]+", "_", name).strip("._") or "benchmark"


def _absolute(path: str, folder: Path) -> Path:
    return Path(os.path.normpath(folder / path))


def _instances(loop: ScriptCall, recorder: Recorder, migration: Migration) -> tuple[Any, list[str]]:
    """The `instances` parameter, and a few instances from its start to its end."""
    text = (loop.argument(1) or "*.hex").replace("\\*", "*")
    words = text.split()
    if re.search(r"""[$`"'\\]|\{[a-zA-Z]\.\.""", text):
        printed = recorder.shell(["-c", f"printf '%s\\0' {text}"], migration.folder)
        words = [word for word in printed.split("\0") if word]
        migration.remarks.append(f"The loop {text} is written out as its instances of today.")
    parameter = words[0] if len(words) == 1 else words
    names = [re.sub(r"[*?]|\[.*?\]", digit, word) for word in words[:1] for digit in "12"]
    for folder in (migration.folder, recorder.copy_of(migration.folder)):
        try:
            names = [each.argument for each in expand_instances(words, str(folder))[None]]
            break
        except DefinitionError as error:
            if "matches nothing" not in str(error):
                raise
    else:
        migration.not_carried_over.append(
            f"The loop {text} matches no file in {migration.folder}. Put the instances there, or "
            "correct `instances`."
        )
    places = sorted({n * (len(names) - 1) // (_SAMPLES - 1) for n in range(_SAMPLES)})
    if len(places) < len(names):
        migration.remarks.append(
            f"The script was tried on {len(places)} of its {len(names)} instances. If it treats "
            "some instance specially, check the notebook."
        )
    return parameter, [names[place] for place in places]


def _timeout(runs: dict[str, ScriptCall], of_loop: str, migration: Migration) -> float:
    limits = {seconds("timeout", call.argument(4) or of_loop) for call in runs.values()}
    if len(limits) > 1:
        migration.not_carried_over.append(
            "The time limit depends on the instance; the notebook has the highest. Make a "
            "notebook for each limit."
        )
    limit = max(limits)
    return int(limit) if limit == int(limit) else limit


def _builder(call: ScriptCall, migration: Migration) -> Any:
    given = call.argument(5) or "timeoutputbuilder.sh"
    if Path(given).name in _STOCK_BUILDERS and not (call.folder / given).exists():
        return _STOCK_BUILDERS[Path(given).name]
    return _script(given, call.folder, migration)


def _script(given: str, called_from: Path, migration: Migration) -> str:
    path = _absolute(given, called_from)
    if not (path.is_file() and os.access(path, os.X_OK)):
        path = path if path.exists() else migration.folder / path.name
        migration.not_carried_over.append(
            f"The script {shlex.quote(path.name)} is missing or not executable. Put it at {path} "
            "and run chmod +x on it."
        )
    relative = os.path.relpath(path, migration.folder)
    return relative if "/" in relative else f"./{relative}"


def _side_effects(loop: ScriptCall, single: ScriptCall, recorder: Recorder) -> Iterator[str]:
    if names := listed([Path(file).name for file in loop.new_files]):
        yield (
            f"Before the benchmark, the script writes files ({names}). Make them once yourself, "
            "or have `prepare` make each run's input."
        )
    if names := listed([Path(file).name for file in single.new_files]):
        yield (
            f"For each instance, the script writes files ({names}). Move those lines to "
            "`prepare`, a command that prints a run's input from INST, and check `combine`."
        )
    if said := "; ".join(list(dict.fromkeys(recorder.complaints))[:5]):
        yield f"The script said: {said}. If that is an error, check the parameters against it."
