"""Finds the secret files below a folder: ignored or not, in nested repositories and behind links.

Each folder is listed once, and again only when it has changed. In 100,000 files that takes a later search from about
100 ms to 5.
"""

from __future__ import annotations

import contextlib
import os
import time
from collections import deque
from pathlib import Path

from paneldeck.panels.sources.files import disk
from paneldeck.panels.sources.files.ignores import VERSION_CONTROL
from paneldeck.panels.sources.secrets.secret_files import holds_secrets, those_with_secrets

_SYSTEM_FOLDERS = ("/dev", "/proc", "/sys")


def secret_files_at(place: Path) -> list[Path]:
    """Return the secret files directly in a folder, or the place itself if it is such a file."""
    try:
        return [place / name for name in those_with_secrets(os.listdir(place))]
    except OSError:
        return [place] if holds_secrets(place.name) else []


class SecretSearch:
    """A search below one folder, which can be paused and which notices later changes."""

    def __init__(self, top: Path) -> None:
        self._top = top
        self._listed: dict[str, disk.Stamp | None] = {}  # None where the listing may already be outdated
        self._waiting = deque([str(top)])
        self._linked: deque[str] = deque()  # folders behind links come last, since they may be vast

    @property
    def finished(self) -> bool:
        return not (self._waiting or self._linked)

    def advance(self, seconds: float) -> list[Path]:
        """Return the secret files in the folders that are new or changed. After `seconds`, leave the rest for later."""
        changed = [folder for folder, stamp in self._listed.items() if _has_changed(folder, stamp)]
        for folder in changed:
            del self._listed[folder]
        self._waiting.extendleft(changed)
        found: list[Path] = []
        deadline = time.monotonic() + seconds
        while not self.finished and time.monotonic() < deadline:
            folder = (self._waiting or self._linked).popleft()
            if folder not in self._listed and folder not in _SYSTEM_FOLDERS:
                found += self._list(folder)
        return found

    def _list(self, folder: str) -> list[Path]:
        """Return the secret files in one folder, and queue its subfolders."""
        stamp = disk.stamp(folder)
        if stamp is None:  # if it comes back, its parent changes
            return []
        self._listed[folder] = stamp if stamp.settled else None
        names: list[str] = []
        links: list[str] = []
        with contextlib.suppress(OSError), os.scandir(folder) as entries:  # a command cannot list it either
            for entry in entries:
                if not entry.is_dir(follow_symlinks=False):
                    names.append(entry.name)
                    if entry.is_symlink():
                        links.append(entry.path)
                elif entry.name not in VERSION_CONTROL:
                    self._waiting.append(entry.path)
        secret_files = [Path(folder, name) for name in those_with_secrets(names)]
        return secret_files + self._follow(links)

    def _follow(self, links: list[str]) -> list[Path]:
        """Queue the folders that the links lead to, and return the secret files."""
        found = []
        for target in map(os.path.realpath, links):
            if os.path.isdir(target):
                if not self._top.is_relative_to(target):  # such a link may lead to the whole disk
                    self._linked.append(target)
            elif holds_secrets(os.path.basename(target)):
                found.append(Path(target))
        return found


def _has_changed(folder: str, stamp: disk.Stamp | None) -> bool:
    try:
        status = os.stat(folder)
    except OSError:
        return True
    return stamp is None or status.st_ctime_ns != stamp.changed or status.st_ino != stamp.inode
