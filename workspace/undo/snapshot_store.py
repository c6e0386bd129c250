"""Holds the copies of a project's files that undo needs. They are private, outside the project, and pruned.

Copies go into the newest *generation*, a folder, until it is full or old. Each session appends to a pack file of its
own there, so no lock is needed. A copy's address is `GENERATION/FILE:OFFSET:LENGTH`.
"""

from __future__ import annotations

import contextlib
import functools
import mmap
import os
import shutil
import time
from collections.abc import Iterable
from pathlib import Path

from paneldeck.panels.sources.files.copy_folders import SNAPSHOTS
from paneldeck.panels.sources.system import launcher

MAX_BYTES = 2_000_000_000  # of one generation
KEPT_DAYS = 30
_KEPT_GENERATIONS = 2
_LINKS = "links"
_GIT_SECONDS = 120


class Pack:
    """One session's part of a generation."""

    def __init__(self, generation: Path) -> None:
        self.generation = generation
        self.generation_bytes = _size_of(generation)
        name = f"{os.urandom(6).hex()}.pack"
        self._address = f"{generation.name}/{name}"
        self._path = generation / name
        self._file = self._path.open("xb", buffering=1 << 20)
        self._length = 0

    def add(self, data: bytes) -> str:
        """Append a copy, and return its address. It can be read after the next `flush`."""
        address = f"{self._address}:{self._length}:{len(data)}"
        self._file.write(data)
        self._length += len(data)
        self.generation_bytes += len(data)
        return address

    def link(self, path: Path, size: int) -> str:
        """Keep a file that never changes by a hard link, which takes no room, and return its address."""
        name = f"{_LINKS}/{os.urandom(8).hex()}"
        os.link(path, self.generation / name)
        return f"{self.generation.name}/{name}:0:{size}"

    def flush(self) -> None:
        self._file.flush()

    def close(self) -> None:
        with contextlib.suppress(OSError):  # the disk is full, which the look that failed has reported
            self._file.close()
        if not self._length:
            self._path.unlink(missing_ok=True)


class SnapshotStore:
    def __init__(self, project_state: Path) -> None:
        self._home = project_state / SNAPSHOTS

    def generations(self) -> list[Path]:
        """Return the generations, the newest first."""
        return sorted((each for each in self._home.glob("*") if each.name.isdigit()), reverse=True)

    def open_pack(self) -> Pack:
        """Start a pack in the newest generation, or in a new one if that is full or old. Prune the others."""
        newest = next(iter(self.generations()), None)
        if newest is None or _size_of(newest) > MAX_BYTES or _days_since(int(newest.name) / 1e9) > KEPT_DAYS / 2:
            newest = self._home / f"{time.time_ns():020}"
            for folder in (self._home, newest, newest / _LINKS):
                folder.mkdir(mode=0o700, exist_ok=True)
        pack = Pack(newest)
        for old in (*self.generations()[_KEPT_GENERATIONS:], *self._unused()):
            shutil.rmtree(old, ignore_errors=True)
        return pack

    def _unused(self) -> Iterable[Path]:
        """Look in every project, since one that is never opened again would keep its copies for ever."""
        for generation in self._home.parent.parent.glob(f"*/{SNAPSHOTS}/*"):
            with contextlib.suppress(OSError):
                if _days_since(generation.stat().st_mtime) > KEPT_DAYS:
                    yield generation

    def read(self, addresses: Iterable[str]) -> dict[str, memoryview]:
        """Return the copies that are still there. Their bytes are read from disk only when they are used."""
        wanted = set(addresses)
        found = self._read_git_blobs({address for address in wanted if ":" not in address})
        contents_of = functools.cache(lambda name: mapped(self._home / name))
        for address in (address for address in wanted if ":" in address):
            name, offset, length = address.split(":")
            with contextlib.suppress(OSError):
                data = contents_of(name)[int(offset) : int(offset) + int(length)] if int(length) else memoryview(b"")
                if len(data) == int(length):
                    found[address] = data
        return found

    def _read_git_blobs(self, ids: set[str]) -> dict[str, memoryview]:
        """Read the copies that release 0.2 made, which are git blobs."""
        found: dict[str, memoryview] = {}
        for folder in self._home.glob("*.git") if ids else ():
            command = ["git", f"--git-dir={folder}", "cat-file", "--batch"]
            given = "".join(f"{id}\n" for id in ids - found.keys()).encode()
            with contextlib.suppress(OSError):
                found |= _parse_batch(launcher.run(command, folder, _GIT_SECONDS, MAX_BYTES, given=given).output)
        return found


def mapped(path: Path) -> memoryview:
    """Return a file's bytes without reading them yet."""
    with path.open("rb") as file:
        if os.fstat(file.fileno()).st_size == 0:
            return memoryview(b"")
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def _parse_batch(output: bytes) -> dict[str, memoryview]:
    """Parse what `git cat-file --batch` prints: `ID blob SIZE` and the bytes, or `ID missing`."""
    found: dict[str, memoryview] = {}
    start = 0
    while start < len(output):
        end = output.index(b"\n", start)
        id, *rest = output[start:end].decode().split()
        start = end + 1
        if rest[0] == "blob":
            found[id] = memoryview(output)[start : start + int(rest[1])]
            start += int(rest[1]) + 1
    return found


def _size_of(generation: Path) -> int:
    total = 0
    for path in generation.glob("*.*"):
        with contextlib.suppress(OSError):  # another session has just renamed it
            total += path.stat().st_size
    return total


def _days_since(moment: float) -> float:
    return (time.time() - moment) / 86_400
