"""Keeps runs from writing each other's files.

A run claims each file just before it writes it, and holds the claim to its end. A run that meets
another's claim is stopped before it does harm, and is made again: in a mirror of the working
directory where the name is its own, or, if that cannot help, once the other has ended.
"""

from __future__ import annotations

import errno
import os
import socket
import time
import zlib
from collections.abc import Collection
from contextlib import suppress

from .processes import identity, process_table
from .scratch import remove_tree

CLAIMS = ".abc-lab-claims"
_OF_THE_NODE = ("/tmp/", "/var/tmp/", "/dev/shm/")
_MOST_CLAIMS = 500  # of one run; each may take a descriptor


def claim_name(name: str) -> socket.socket | None:
    """Hold a name on this machine until the socket is closed. None if another holds it.

    An abstract socket, which nothing listens on, needs no file and no rights, and it ends with
    its process.
    """
    claim = socket.socket(socket.AF_UNIX)
    try:
        claim.bind(f"\0abc-lab/{name}")
    except OSError as error:
        claim.close()
        if error.errno != errno.EADDRINUSE:
            raise
        return None
    return claim


class Claims:
    """On one machine, a claim is made by `claim_name`.

    Between nodes it is a symbolic link in `workdir`, whose creation is atomic on NFS too. That
    says who made it and for how long, in case its node dies.
    """

    def __init__(self, workdir: str | None) -> None:
        self.seconds_waited = 0.0  # for the file server
        self._workdir, self._folder = workdir, f"{workdir}/{CLAIMS}"
        self._held: dict[str, socket.socket | str] = {}
        self._note = ""

    def begin(self, run: str, seconds: float) -> None:
        if self._workdir:
            self._note = f"{run} {identity(os.getpid())} {time.time() + seconds:.0f}"

    def take(self, path: str) -> bool:
        """False if another run has it. `path` has no links in it."""
        if path in self._held or len(self._held) >= _MOST_CLAIMS:
            return True
        try:
            folder = os.stat(os.path.dirname(path))
        except OSError:
            return True  # nothing can be written there
        # By the folder's inode, as nodes may mount it in different places.
        name = f"{folder.st_ino}-{zlib.crc32(os.fsencode(os.path.basename(path))):x}"
        begun, workdir = time.monotonic(), self._workdir
        if workdir and (path.startswith(f"{workdir}/") or not path.startswith(_OF_THE_NODE)):
            try:
                return self._link(path, f"{self._folder}/{name}")
            except OSError:
                pass  # the working directory is read-only, so only this node can be told
            finally:
                self.seconds_waited += time.monotonic() - begun
        if claim := claim_name(f"file/{folder.st_dev}/{name}"):
            self._held[path] = claim
        return bool(claim)

    def holds(self, path: str) -> bool:
        return path in self._held

    def is_anothers(self, path: str) -> bool:
        if self.holds(path):
            return False
        is_free = self.take(path)
        self.release([path])
        return not is_free

    def release(self, paths: Collection[str] | None = None) -> bool:
        """Those, or all. False if one was taken from us meanwhile."""
        were_ours = True
        for path in list(self._held) if paths is None else paths:
            claim = self._held.pop(path, None)
            if isinstance(claim, socket.socket):
                claim.close()
            elif claim and _link_text(claim) == self._note:
                os.unlink(claim)
            elif claim:
                were_ours = False
        return were_ours

    def close(self) -> None:
        self.release()
        if self._workdir:
            with suppress(OSError):  # others still hold some
                os.rmdir(self._folder)

    def _link(self, path: str, link: str) -> bool:
        while True:
            try:
                os.symlink(self._note, link)
            except FileNotFoundError:
                with suppress(FileExistsError):
                    os.mkdir(self._folder)
                continue
            except FileExistsError:
                if (note := _link_text(link)) and not self._is_void(note):
                    return False
                with suppress(FileNotFoundError):
                    if note:
                        os.unlink(link)
                continue
            self._held[path] = link
            return True

    def _is_void(self, note: str) -> bool:
        run, process, until = note.split()
        table, pid, _ = process.split("/")
        if run == self._note.split()[0]:  # an earlier try's, on a node that was taken for dead
            return True
        if table == process_table():
            return identity(int(pid)) != process
        return time.time() > int(until)


class Mirror:
    """The file system as links, in which the `hidden` names of the working directory are free.

    Only the folders that lead to them are real, so all else is read and written where it is.
    """

    def __init__(self, root: str, workdir: str) -> None:
        self.root, self._workdir = root, workdir
        self.path = root + workdir
        self._hidden: Collection[str] = ()
        self._leading: set[str] = set()

    def arrange(self, hidden: Collection[str]) -> None:
        """Bring it up to date. The folders above the working directory are linked only once."""
        is_new = hidden != self._hidden or not os.path.isdir(self.path)
        if is_new:
            with suppress(FileNotFoundError):
                remove_tree(self.root)
            self._hidden, self._leading = set(hidden), set()
            for path in hidden:
                while path := path.rpartition("/")[0]:
                    self._leading.add(path)
        self._link("" if is_new else self._workdir)

    def publish(self, claims: Claims, appended: Collection[str], folder: str = "") -> None:
        """Move what a run has made to where it meant it, unless another is writing there."""
        import shutil

        folder = folder or self._workdir
        for entry in list(os.scandir(self.root + folder)):
            real = f"{folder}/{entry.name}"
            if entry.is_symlink() and os.readlink(entry.path) == real:
                continue
            if entry.is_dir(follow_symlinks=False):
                if real not in self._leading:
                    os.makedirs(real, exist_ok=True)
                self.publish(claims, appended, real)
                if real in self._leading:
                    continue
            elif real in appended and entry.is_file():
                with open(entry.path, "rb") as addition, open(real, "ab") as file:
                    shutil.copyfileobj(addition, file)
            elif (entry.is_file() or entry.is_symlink()) and claims.take(real):
                os.makedirs(folder, exist_ok=True)
                with suppress(FileNotFoundError):
                    os.unlink(real)
                shutil.move(entry.path, real)
                claims.release([real])
            with suppress(FileNotFoundError):
                remove_tree(entry.path)

    def _link(self, folder: str) -> None:
        os.makedirs(self.root + folder, exist_ok=True)
        paths = {path for path in self._leading if path.rpartition("/")[0] == folder}
        paths = set(filter(os.path.isdir, paths))
        with suppress(OSError):  # some folders can only be passed through
            paths.update(f"{folder}/{name}" for name in os.listdir(f"{folder}/"))
        wanted = paths.difference(self._hidden)
        present = {f"{folder}/{name}" for name in os.listdir(self.root + folder)}
        for path in present - wanted:
            remove_tree(self.root + path)
        for path in wanted & self._leading:
            self._link(path)
        for path in wanted - self._leading - present:
            os.symlink(path, self.root + path)


def _link_text(link: str) -> str | None:
    try:
        return os.readlink(link)
    except OSError:
        return None
