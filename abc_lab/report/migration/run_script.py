"""Turn an ABC `run.sh` and its `req` file into the parameters of a notebook."""

import os
import re
import shlex
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from abc_lab.backends.htcondor.description import read_options
from abc_lab.definition.instances import expand_instances
from abc_lab.definition.values import seconds
from abc_lab.errors import DefinitionError, FormatError
from abc_lab.report.migration.recording import Call, Recorder, read_command
from abc_lab.results.importers.files import StrPath, read_text
from abc_lab.wording import listed


@dataclass(frozen=True)
class Requirements:
    submit_options: dict[str, str] = field(default_factory=dict)
    sequential: bool = False
    notify: list[str] = field(default_factory=list)


def read_requirements(path: StrPath) -> Requirements:
    options: dict[str, str] = {}
    notify: list[str] = []
    sequential = False
    continued = ""
    for number, raw in enumerate([*read_text(path).split("\n"), ""], start=1):
        line = raw.strip()
        if re.fullmatch(r"#*\s*sequential", line, re.IGNORECASE):
            sequential = True
        elif mail := re.fullmatch(r"#*\s*ExtendedNotification\s*=(.*)", line, re.IGNORECASE):
            notify += re.findall(r"""[^\s,;"']+""", mail[1])
        elif line.startswith("#"):
            continue
        elif line.endswith("\\"):
            continued += line[:-1]
        elif command := (continued + line).strip():
            continued = ""
            found = re.fullmatch(r"(\+?[A-Za-z_][\w.]*)\s*=\s*(.*)", command)
            if not found:
                raise FormatError(
                    f"{path}, line {number}: {command[:80]!r} is no submit command. "
                    "Write NAME = VALUE, or start the line with # to leave it out."
                )
            # HTCondor ignores the case of names, and the last value wins.
            options = {name: v for name, v in options.items() if name.lower() != found[1].lower()}
            options[found[1]] = found[2]
    return Requirements(options, sequential, list(dict.fromkeys(notify)))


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
        calls = recorder.record(script, script.parent, "all", f"{timeout:.10g}")
        loop = _only_call(calls, "runinsts.sh", script, recorder)
        migration = Migration(_absolute(loop.argument(3), loop.folder))
        limit = loop.argument(4) or "300"
        instances, samples = _instances(loop, recorder, migration)
        single = _absolute(loop.argument(2) or "run.sh", migration.folder)
        runs = {
            instance: _only_call(
                recorder.record(single, migration.folder, "single", instance, limit),
                "runconfigs.sh",
                single,
                recorder,
            )
            for instance in samples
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
    _name_side_effects(loop, first, recorder, migration)
    return migration


def file_name(name: str) -> str:
    return re.sub(r"[^\w.-]+", "_", name).strip("._") or "benchmark"


def _absolute(path: str, folder: Path) -> Path:
    return Path(os.path.normpath(folder / path))


def _only_call(calls: list[Call], wanted: str, script: Path, recorder: Recorder) -> Call:
    found = [call for call in calls if call.script == wanted]
    if len(found) > 1:
        raise FormatError(
            f"{script} calls {wanted} {len(found)} times, and a notebook holds one benchmark. "
            "Comment out all calls but one, and import each in turn."
        )
    if not found:
        said = "".join(f"\n  {line}" for line in dict.fromkeys(recorder.complaints))
        raise FormatError(
            f"{script} did not call {wanted}. It must source run_header.sh, and then call `run`, "
            "or $bmscripts/runinsts.sh and $bmscripts/runconfigs.sh. If it starts the solver "
            f"itself, begin with `abc-lab new`.{' It said:' if said else ''}{said}"
        )
    return found[0]


def _instances(loop: Call, recorder: Recorder, migration: Migration) -> tuple[Any, list[str]]:
    """The `instances` parameter, and a few instances from its start to its end."""
    text = (loop.argument(1) or "*.hex").replace("\\*", "*")
    words = text.split()
    if re.search(r"""[$`"'\\]|\{[a-zA-Z]\.\.""", text):
        printed = recorder.shell(["-c", f"printf '%s\\0' {text}"], migration.folder)
        words = [word for word in printed.split("\0") if word]
        migration.remarks.append(
            f"The loop {text} is written out as its {len(words)} instances of today."
        )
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


def _timeout(runs: dict[str, Call], of_loop: str, migration: Migration) -> float:
    limits = {seconds("timeout", call.argument(4) or of_loop) for call in runs.values()}
    if len(limits) > 1:
        migration.not_carried_over.append(
            "The time limit depends on the instance; the notebook has the highest. Make a "
            "notebook for each limit."
        )
    limit = max(limits)
    return int(limit) if limit == int(limit) else limit


def _builder(call: Call, migration: Migration) -> Any:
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


def _name_side_effects(loop: Call, single: Call, recorder: Recorder, migration: Migration) -> None:
    def names(call: Call) -> str:
        return listed([Path(file).name for file in call.new_files])

    if loop.new_files:
        migration.not_carried_over.append(
            f"Before the benchmark, the script writes files ({names(loop)}). Make them once "
            "yourself, or have `prepare` make each run's input."
        )
    if single.new_files:
        migration.not_carried_over.append(
            f"For each instance, the script writes files ({names(single)}). Move those lines to "
            "`prepare`, a command that prints a run's input from INST, and check `combine`."
        )
    if recorder.complaints:
        said = "; ".join(list(dict.fromkeys(recorder.complaints))[:5])
        migration.not_carried_over.append(
            f"In the scratch copy, the script said: {said}. If that is an error, check `combine` "
            "and `configurations` against the script."
        )
