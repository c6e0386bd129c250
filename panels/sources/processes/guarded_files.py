"""Lists, copies and replaces the files that the guard watches.

A sandboxed command may swap any folder for a link while we work. So each path is opened one name at a time, and no
link is ever followed.
"""

from __future__ import annotations

import contextlib
import hashlib
import io
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

LINK, PROGRAM, PLAIN, OTHER = "120000", "100755", "100644", "other"  # kinds of file, as git names them
_OPEN_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
_HARMLESS = (".sample", "/.DS_Store", "/.claude/worktrees")  # ends of paths that give no rights


def kind_of(mode: int) -> str:
    if stat.S_ISLNK(mode):
        return LINK
    if not stat.S_ISREG(mode):
        return OTHER
    return PROGRAM if mode & stat.S_IXUSR else PLAIN


def scan(places: Iterable[str]) -> dict[str, os.stat_result]:
    """Return the files and folders at and below the places, and any file or link that stands on the way to one."""
    found: dict[str, os.stat_result] = {}
    waiting = [_first_non_folder(place) for place in places]
    for path in waiting:
        if path in found or path.endswith(_HARMLESS):
            continue
        with contextlib.suppress(OSError):
            found[path] = os.lstat(path)
            if stat.S_ISDIR(found[path].st_mode):
                _restore_access(path, os.R_OK | os.X_OK)
                waiting += [f"{path}/{name}" for name in os.listdir(path)]
    return found


def _first_non_folder(place: str) -> str:
    """Return the place, or the path on the way to it at which the folders end."""
    path = ""
    for name in place.split("/")[1:]:
        _restore_access(path or "/", os.X_OK)
        path = f"{path}/{name}"
        if os.path.islink(path) or not os.path.isdir(path):
            break
    return path


def _restore_access(folder: str, access: int) -> None:
    """Restore our own access to a folder, since a command could shut us out to hide what it wrote there."""
    if not os.access(folder, access):
        with contextlib.suppress(OSError, NotImplementedError):
            os.chmod(folder, stat.S_IMODE(os.lstat(folder).st_mode) | stat.S_IRWXU, follow_symlinks=False)


@contextlib.contextmanager
def _folder_of(path: str, make: bool = False) -> Iterator[tuple[int, str]]:
    """Yield a descriptor of the folder that holds the path, and its last name."""
    *folders, name = path.split("/")[1:]
    descriptor = os.open("/", _OPEN_FOLDER)
    try:
        for folder in folders:
            if make:
                with contextlib.suppress(OSError):  # it exists, or opening it says why not
                    os.mkdir(folder, dir_fd=descriptor)
            outer, descriptor = descriptor, os.open(folder, _OPEN_FOLDER, dir_fd=descriptor)
            os.close(outer)
        yield descriptor, name
    finally:
        os.close(descriptor)


def _open(path: str, kind: str) -> BinaryIO:
    with _folder_of(path) as (folder, name):
        if kind == LINK:
            return io.BytesIO(os.fsencode(os.readlink(name, dir_fd=folder)))
        return open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb")


def copy_out(path: str, kind: str, target: Path) -> str:
    """Copy a file's bytes or a link's target, and return their digest."""
    with _open(path, kind) as source, target.open("wb") as copy:
        shutil.copyfileobj(source, copy)
    with target.open("rb") as copy:
        return hashlib.file_digest(copy, "sha256").hexdigest()


def take_out(path: str, target: Path) -> None:
    """Move a file or a link to `target`."""
    target.parent.mkdir(parents=True, exist_ok=True)
    _restore_access(os.path.dirname(path), os.W_OK)
    with _folder_of(path) as (folder, name):
        try:
            os.rename(name, target, src_dir_fd=folder)
        except OSError:  # it lies on another disk
            kind = kind_of(os.lstat(name, dir_fd=folder).st_mode)
            if kind == LINK:
                target.symlink_to(os.readlink(name, dir_fd=folder))
            elif kind != OTHER:
                _restore_access(path, os.R_OK)
                copy_out(path, kind, target)
            os.unlink(name, dir_fd=folder)


def put(path: str, mode: int, content: bytes) -> None:
    """Make a new file or link, in place of any that is there."""
    _restore_access(os.path.dirname(path), os.W_OK)
    with _folder_of(path, make=True) as (folder, name):
        draft = f".paneldeck-{os.urandom(4).hex()}"
        if stat.S_ISLNK(mode):
            os.symlink(os.fsdecode(content), draft, dir_fd=folder)
        else:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb") as file:
                file.write(content)
                os.fchmod(file.fileno(), stat.S_IMODE(mode))
        os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)


def remove_folder(path: str) -> None:
    with _folder_of(path) as (folder, name):
        shutil.rmtree(name, dir_fd=folder)


def remove_if_empty(path: str) -> None:
    with contextlib.suppress(OSError), _folder_of(path) as (folder, name):
        os.rmdir(name, dir_fd=folder)
