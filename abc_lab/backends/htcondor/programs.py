"""Tells the user's own programs, which travel with the job, from those that nodes have."""

import os
import re
from dataclasses import dataclass, field

from abc_lab.definition.inputs import search_path
from abc_lab.definition.plan import Plan
from abc_lab.runner.node import interpreter

_SYSTEM = ("/usr/", "/bin/", "/sbin/", "/lib/", "/lib64/", "/opt/", "/cvmfs/", "/nix/", "/snap/")
_PYTHON = re.compile(r"python[\d.]*")


@dataclass
class Programs:
    own: set[str] = field(default_factory=set)  # paths, as the plan has them
    needed: list[str] = field(default_factory=list)  # words
    own_folders: list[str] = field(default_factory=list)
    system_folders: list[str] = field(default_factory=list)


def sort_programs(plan: Plan, shared_filesystem: bool) -> Programs:
    settings, programs = plan.settings, Programs()
    files = plan.configurations[0].files
    listed = {os.path.normpath(os.path.join(settings.workdir, path)) for path in files}
    for configuration in plan.configurations:
        command = settings.commands[configuration.name]
        around = filter(None, (settings.prepare_command, settings.verify_command))
        certain = all(each.programs_are_certain for each in (command, *around))
        written = {word.text for word in command.words if word.role != "program"}
        for word, found in configuration.programs.items():
            if certain and (found or not {word, word.removeprefix("./")} & written):
                programs.needed.append(word)
            if not found:
                continue
            path = os.path.normpath(os.path.join(settings.workdir, found["path"]))
            own = path in listed or _is_own(word, path, settings.workdir, shared_filesystem)
            if own:
                programs.own.add(found["path"])
            if "/" not in word and (own or path.startswith(_SYSTEM)):
                folders = programs.own_folders if own else programs.system_folders
                folders.append(os.path.dirname(path))
    order = [os.path.abspath(folder) for folder in search_path().split(os.pathsep)]
    for folders in (programs.own_folders, programs.system_folders):
        folders[:] = dict.fromkeys(each for each in order + folders if each in folders)
    programs.needed = list(dict.fromkeys(programs.needed))
    return programs


def _is_own(word: str, path: str, workdir: str, shared_filesystem: bool) -> bool:
    if "/" in word and not os.path.isabs(word):
        return True
    in_project = workdir.count("/") > 1 and path.startswith(f"{workdir}/")  # such as /opt/project
    if path.startswith(_SYSTEM) and not in_project:
        return False
    if shared_filesystem:
        return True
    # A Python installation, and the commands that pip put into it, do not work as single files.
    needs = interpreter(path) or ""
    installed = "/" not in word and os.path.isabs(needs) and not needs.startswith(_SYSTEM)
    return not (installed or _PYTHON.fullmatch(os.path.basename(path)))
