"""Finds a project's state again after its folder has been renamed or moved.

Sessions, memories, descriptions, typed history and what undo needs follow the folder. Grants do not: they were given
to a place.
"""

from __future__ import annotations

import contextlib
import itertools
import os
from pathlib import Path

import msgspec

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.sources.files import copy_folders, disk
from paneldeck.workspace.config.paths import Paths
from paneldeck.workspace.store import children
from paneldeck.workspace.store.journal import Journal

_RECORD, _MARKED = "folder.json", 50
_CARRIED = ("sessions", "memories", "descriptions.json", "history", copy_folders.SNAPSHOTS, copy_folders.KEPT)


class _Folder(msgspec.Struct):
    root: bytes
    inode: int
    marks: frozenset[tuple[int, int]]  # inodes with their times, since a new folder can get a deleted one's inode

    @classmethod
    def at(cls, root: Path) -> _Folder:
        with os.scandir(root) as entries:
            found = [root.stat(), *(entry.stat(follow_symlinks=False) for entry in itertools.islice(entries, _MARKED))]
        return cls(os.fsencode(root), found[0].st_ino, frozenset((each.st_ino, each.st_mtime_ns) for each in found))

    @property
    def vacated(self) -> bool:
        return (stamp := disk.stamp(os.fsdecode(self.root))) is None or stamp.inode != self.inode


def _recorded(project: Path) -> _Folder | None:
    try:
        return msgspec.json.decode((project / _RECORD).read_bytes(), type=_Folder)
    except (OSError, msgspec.DecodeError):
        return None


def record(paths: Paths) -> None:
    """Notes what the folder can be known by. Without the note, a session is still found by its id."""
    with contextlib.suppress(OSError, Problem):
        if (folder := _Folder.at(paths.root)) != _recorded(paths.project):
            disk.write(paths.project / _RECORD, msgspec.json.encode(folder), _RECORD, mode=0o600)


def follow(paths: Paths) -> str:
    """Takes over the state that this folder had under another name, and gives what the person must be told."""
    if (paths.project / _RECORD).exists():
        return ""
    try:
        here = _Folder.at(paths.root)
        for other in paths.project.parent.iterdir():
            if (old := _recorded(other)) and old.inode == here.inode and old.marks & here.marks and old.vacated:
                paths.create()
                for name in (name for name in _CARRIED if not (paths.project / name).exists()):
                    with contextlib.suppress(FileNotFoundError):
                        (other / name).rename(paths.project / name)
                (other / _RECORD).unlink()
                was = os.fsdecode(old.root)
                return f"This folder was {was}. Its sessions and memories came along; trust and approvals did not."
    except OSError:
        pass  # there is no state yet, or the rest moves at the next start
    return ""


def fetch(paths: Paths, id: str) -> str:
    """Brings a session here from a folder that is no more, and gives what the person must be told."""
    every = [path for path in paths.project.parent.glob("*/sessions/*.db") if path.stem.startswith(id.lower())]
    if len(every) != 1 or every[0].is_relative_to(paths.project):
        return ""
    path, other = every[0], every[0].parents[1]
    with contextlib.closing(Journal(path, writing=False)) as journal:
        old = _recorded(other)
        was = os.fsdecode(old.root) if old else journal.first_root()
    if os.path.isdir(was) and not (old and old.vacated):
        raise Problem(f"Session {path.stem} belongs to {was}. Resume it there.")
    Journal(path, writing=True).close()  # which empties its write-ahead log, unless someone is reading
    with Journal.claimed(path):
        (folder := paths.project / "sessions").mkdir(exist_ok=True, mode=0o700)
        if (stamp := disk.stamp(path.with_suffix(".db-wal"))) and stamp.size:
            raise Problem(f"Session {path.stem} is being read by another paneldeck. Try again.")
        with contextlib.suppress(FileNotFoundError):
            children.folder_of(path).rename(children.folder_of(folder / path.name))
        path.rename(folder / path.name)
    return f"Session {path.stem} was in {was or 'another folder'}, and is now here. Its memories stay in {other}."
