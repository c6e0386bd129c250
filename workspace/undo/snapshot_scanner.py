"""Walks a project, compares each file's stamp with the index, and copies what has changed."""

from __future__ import annotations

import contextlib
import io
import os
import stat
import sys
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import without_surrogates
from paneldeck.panels.sources.documents.documents import digest_of
from paneldeck.panels.sources.files import git_refs
from paneldeck.panels.sources.files.disk import STAMP_FIELDS, settled_stamp
from paneldeck.panels.sources.system.cancellation import Interrupted, stop_signal
from paneldeck.workspace.undo.snapshot_index import Entry, Folder, Index, Refs
from paneldeck.workspace.undo.snapshot_scope import Scope, is_git_object, is_in_git_folder
from paneldeck.workspace.undo.snapshot_store import Pack

SMALL_FILE_BYTES = 10_000_000  # a larger file is copied only before a command, and once in a turn
MAX_FILE_BYTES = 100_000_000
MAX_BYTES = 1_000_000_000
MAX_FILES = 500_000
_MANY_OBJECTS = 100  # git packs its objects long before one of their 256 folders holds so many
_OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_OPEN_FILE = os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW
_READ_AHEAD_BYTES = 131_072


@dataclass
class Differences:
    files: dict[str, tuple[Entry | None, Entry | None]] = field(default_factory=dict)  # before and after
    made_folders: set[str] = field(default_factory=set)
    lost_folders: dict[str, int] = field(default_factory=dict)  # the mode that each had
    lost_skipped: list[str] = field(default_factory=list)  # folders that were not looked into, and have gone
    refs: dict[str, tuple[Refs | None, Refs | None]] = field(default_factory=dict)  # by git folder, before and after


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def read(path: str, mode: int, size: int, folder: int | None = None) -> bytes:
    """Return a file's bytes, or a link's target. `size` is its last known size, and `folder` where `path` starts."""
    if stat.S_ISLNK(mode):
        return os.fsencode(os.readlink(path, dir_fd=folder))
    descriptor = os.open(path, _OPEN_FILE, dir_fd=folder)
    try:
        data = os.read(descriptor, size + 1)  # for 100,000 files, seconds quicker than a file object
        if len(data) != size:
            data += io.FileIO(descriptor, closefd=False).readall() or b""
        return data
    finally:
        os.close(descriptor)


def digest_unread(name: str, status: os.stat_result) -> str:
    """Return what stands for the digest of a file that is too large, or not ours, to read."""
    return f"{status.st_size} bytes" if is_git_object(name) else f"{status.st_size} bytes at {status.st_mtime_ns}"


def why_no_copy(name: str, entry: Entry) -> str:
    if without_surrogates(name) != name:
        return "its name is not UTF-8"
    if entry.size > MAX_FILE_BYTES:
        return f"it is over {MAX_FILE_BYTES // 10**6} MB"
    return "it cannot be read" if " " in entry.digest else f"the project has over {MAX_BYTES // 10**6:,} MB"


class Scanner:
    def __init__(self, root: Path, scope: Scope, pack: Pack, index: Index) -> None:
        self.scope = scope
        self.pack = pack
        self.index = index
        self._root = root
        self._uncopied: set[str] = set()
        self._copied_bytes = 0
        for folder_name, folder in index.folders.items():
            for name, entry in folder.files.items():
                self._account(join(folder_name, name), None, entry)

    def _account(self, name: str, old: Entry | None, new: Entry | None) -> None:
        """Keep count of the room that copies take, and of the files that have none."""
        if old and old.copy and old.size <= MAX_FILE_BYTES:
            self._copied_bytes -= old.size
        if new and new.copy and new.size <= MAX_FILE_BYTES:
            self._copied_bytes += new.size
        if new and not new.copy:
            self._uncopied.add(name)
        else:
            self._uncopied.discard(name)

    def scan(self, afresh: bool, on_progress: Callable[[int], None]) -> tuple[Differences, dict[str, Folder | None]]:
        """Walk the project, and update the index in memory. With `afresh`, decide again what to leave out."""
        found = Differences()
        changed: dict[str, Folder | None] = {}
        stop = stop_signal()
        waiting = list(self.scope.tops)
        seen: set[str] = set()
        files = 0
        for name in waiting:
            if stop.is_set():
                raise Interrupted
            old = self.index.folders.get(name)
            folder = self._look_at_folder(name, old, afresh, found)
            if folder is None:
                continue
            if folder is not old:
                changed[name] = folder
            seen.add(name)
            waiting += [join(name, inner) for inner in folder.folders]
            files += len(folder.files)
            on_progress(files)
            if files > MAX_FILES:
                raise Problem(f"the project has over {MAX_FILES:,} files; snapshot_exclude can leave some out")
        for name in self.index.folders.keys() - seen:
            old = self.index.folders[name]
            changed[name] = None
            found.lost_folders[name] = old.mode
            self._note_losses(name, old, Folder(0, 0, {}, [], []), found)
        found.made_folders = changed.keys() - self.index.folders.keys()
        found.refs = self._changed_refs(changed)
        self.index.update(changed, {name: after for name, (_, after) in found.refs.items()})
        return found, changed

    def _look_at_folder(self, name: str, old: Folder | None, afresh: bool, found: Differences) -> Folder | None:
        """Return `old` itself if nothing in the folder has changed, and None if there is no such folder now."""
        try:
            descriptor = os.open(name if name.startswith("/") else f"{self._root}/{name}", _OPEN_FOLDER)
        except PermissionError:
            return old or Folder(0, stat.S_IFDIR, {}, [], [])
        except OSError:
            return None
        try:
            status = os.fstat(descriptor)
            if old and not afresh and old.stamp == hash(STAMP_FIELDS(status)) and _files_match(name, old, descriptor):
                return old
            folder = Folder(settled_stamp(status), status.st_mode, {}, [], [])
            self._list(name, descriptor, folder, old, afresh, found)
        except PermissionError:
            return old or Folder(0, stat.S_IFDIR, {}, [], [])
        finally:
            os.close(descriptor)
        if old:
            self._note_losses(name, old, folder, found)
        return folder

    def _list(
        self, name: str, descriptor: int, folder: Folder, old: Folder | None, afresh: bool, found: Differences
    ) -> None:
        """Fill `folder`. A folder in it stays skipped or followed, whatever a command does to the ignore rules."""
        skipped_before = {}
        if old and not afresh:
            skipped_before = dict.fromkeys(old.folders, False) | dict.fromkeys(old.skipped, True)
        if old is None:
            _read_ahead(descriptor)
        with os.scandir(descriptor) as listing:
            for item in listing:
                path = join(name, item.name)
                if item.is_dir(follow_symlinks=False):
                    skipped = skipped_before.get(item.name)
                    if skipped is None:
                        skipped = self.scope.skips_folder(path)
                    (folder.skipped if skipped else folder.folders).append(item.name)
                elif (item.is_symlink() or item.is_file()) and not self.scope.skips_file(path):
                    before = old.files.get(item.name) if old else None
                    with contextlib.suppress(FileNotFoundError):
                        folder.files[item.name] = self._look_at_file(path, item, descriptor, before, found)

    def _look_at_file(
        self, name: str, item: os.DirEntry[str], folder: int, before: Entry | None, found: Differences
    ) -> Entry:
        status = item.stat(follow_symlinks=False)
        if before and before.stamp == hash(STAMP_FIELDS(status)):
            return before
        data = None
        if status.st_size <= MAX_FILE_BYTES:
            with contextlib.suppress(PermissionError):
                data = read(item.name, status.st_mode, status.st_size, folder)
        digest = digest_unread(name, status) if data is None else digest_of(data)
        copy = before.copy if before and before.digest == digest else ""
        if not copy and data is not None and len(data) <= SMALL_FILE_BYTES:
            copy = self._copy(name, data)
        after = Entry(settled_stamp(status), status.st_mode, status.st_size, digest, copy)
        self._account(name, before, after)
        if before is None or (before.digest, before.mode) != (after.digest, after.mode):
            found.files[name] = before, after
        return after

    def _copy(self, name: str, data: bytes) -> str:
        if self._copied_bytes + len(data) > MAX_BYTES or without_surrogates(name) != name:
            return ""
        return self.pack.add(data)

    def _note_losses(self, name: str, old: Folder, new: Folder, found: Differences) -> None:
        for file in old.files.keys() - new.files.keys():
            self._account(join(name, file), old.files[file], None)
            found.files[join(name, file)] = old.files[file], None
        found.lost_skipped += [join(name, inner) for inner in set(old.skipped) - {*new.skipped, *new.folders}]

    def _changed_refs(self, changed: dict[str, Folder | None]) -> dict[str, tuple[Refs | None, Refs | None]]:
        """Read the refs of each git folder in which something has changed."""
        touched = {name for name in changed if is_in_git_folder(name) and not is_git_object(f"{name}/")}
        candidates = touched | {git for git in self.index.refs if any(name.startswith(f"{git}/") for name in touched)}
        refs = {}
        for name in candidates:
            folder = changed.get(name, self.index.folders.get(name))
            is_git = folder is not None and git_refs.HEAD in folder.files and not self._holds_refs(name)
            now = git_refs.read(self._root / name) if is_git else None
            if now != self.index.refs.get(name):
                refs[name] = self.index.refs.get(name), now
        return refs

    def _holds_refs(self, name: str) -> bool:
        """Tell a folder such as `.git/logs`, which also has a file called HEAD, from a git folder."""
        inside = name.removeprefix(self.scope.tops[-1]) if name.startswith("/") else name.rpartition(".git")[2]
        return not {"logs", "refs"}.isdisjoint(inside.split("/"))

    def copy_missing(self, unneeded: Container[str]) -> dict[str, Folder | None]:
        """Copy the files that a scan leaves for later, but for those in `unneeded`. Return the changed folders."""
        changed: dict[str, Folder | None] = {}
        for name, entry in sorted(self.without_copy(unneeded), key=lambda pair: pair[1].size):
            if stop_signal().is_set():
                raise Interrupted
            if copy := self._late_copy(name, entry):
                folder, _, file = name.rpartition("/")
                changed[folder] = self.index.folders[folder]
                self.index.folders[folder].files[file] = entry._replace(copy=copy)
                self._account(name, entry, entry._replace(copy=copy))
        return changed

    def _late_copy(self, name: str, entry: Entry) -> str:
        path = os.path.join(self._root, name)
        if entry.size <= MAX_FILE_BYTES and self._copied_bytes + entry.size <= MAX_BYTES:
            try:
                data = read(path, entry.mode, entry.size)
            except OSError:
                return ""
            return self._copy(name, data) if digest_of(data) == entry.digest else ""
        if is_git_object(name):
            with contextlib.suppress(OSError):  # the store is on another disk
                return self.pack.link(Path(path), entry.size)
        return ""

    def without_copy(self, unneeded: Container[str]) -> Iterator[tuple[str, Entry]]:
        for name in (name for name in self._uncopied if name not in unneeded):
            folder, _, file = name.rpartition("/")
            yield name, self.index.folders[folder].files[file]


def _read_ahead(folder: int) -> None:
    """Ask the disk for a folder's files all at once. From a cold disk, 100,000 files then take 1.6 s and not 6 s."""
    if sys.platform != "linux":
        return
    with os.scandir(folder) as listing:
        names = [item.name for item in listing if item.is_file(follow_symlinks=False)]
    for name in names:
        with contextlib.suppress(OSError):
            descriptor = os.open(name, _OPEN_FILE, dir_fd=folder)
            try:
                os.posix_fadvise(descriptor, 0, _READ_AHEAD_BYTES, os.POSIX_FADV_WILLNEED)
            finally:
                os.close(descriptor)


def _files_match(name: str, folder: Folder, descriptor: int) -> bool:
    """Tell whether each file of a folder has the stamp that the index holds. A look spends its time here."""
    if len(folder.files) > _MANY_OBJECTS and is_git_object(name):
        return True  # they never change, and the folder's own stamp shows one that has gone
    try:
        stamps = [hash(STAMP_FIELDS(os.lstat(file, dir_fd=descriptor))) for file in folder.files]
    except FileNotFoundError:
        return False
    return stamps == [entry.stamp for entry in folder.files.values()]
