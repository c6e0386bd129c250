"""Reads and writes bytes. A read never blocks on a FIFO, and a failed write leaves the old file whole."""

from __future__ import annotations

import contextlib
import operator
import os
import stat
import time
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import folded

STAMP_FIELDS = operator.attrgetter("st_ctime_ns", "st_mtime_ns", "st_size", "st_ino", "st_mode")
MAX_BYTES = 16_000_000
_SAVE_SECONDS = 0.2  # an editor that saves by renaming leaves the name empty for an instant


class Missing(Problem):
    pass


class TooBig(Problem):
    pass


class Stamp(NamedTuple):
    """Differs whenever the file does, once it is `settled`."""

    changed: int
    modified: int
    size: int
    inode: int

    @property
    def settled(self) -> bool:
        """False while another write could still land within the same tick of the file system's clock."""
        tick = 2_000_000_000 if self.changed % 1_000_000_000 == 0 else 20_000_000
        return time.time_ns() - self.changed > tick


def resolve(root: Path, path: str) -> Path:
    """Finds the real file behind any spelling of a path."""
    if not path.strip() or "\0" in path:
        raise Problem(f"{path!r} is not a path.")
    real = os.path.join(os.path.realpath(os.path.join(root, os.path.expanduser(path))), "")
    spelt = inside if real.startswith(inside := os.path.join(root, "")) else "/"
    for name in filter(None, real.removeprefix(spelt).split("/")):
        spelt += f"{as_listed(Path(spelt), name) if _has_other_spellings(spelt, name) else name}/"
    return Path(spelt)


def _has_other_spellings(folder: str, name: str) -> bool:
    """As on a disk that ignores letter case or Unicode form, which `realpath` does not put right."""
    others = {name.swapcase(), unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)} - {name}
    return any(os.path.lexists(folder + other) for other in others) and os.path.lexists(folder + name)


def as_listed(folder: Path, name: str) -> str:
    try:
        listing = os.listdir(folder)
    except OSError:
        return name
    return name if name in listing else next((each for each in listing if folded(each) == folded(name)), name)


def stamp(path: Path | str) -> Stamp | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return Stamp(status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino)


def settled_stamp(status: os.stat_result) -> int:
    """Return a number that differs whenever the file does.

    It is 0 while another write could still land within the same tick of the file system's clock.
    """
    tick = 2_000_000_000 if status.st_ctime_ns % 1_000_000_000 == 0 else 20_000_000
    return hash(STAMP_FIELDS(status)) if time.time_ns() - status.st_ctime_ns > tick else 0


def holds_anything(folder: Path) -> bool:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        return any(entries)
    return False


def reappears(path: Path) -> bool:
    deadline = time.monotonic() + _SAVE_SECONDS
    while not os.path.exists(path):
        folder = stamp(path.parent)
        if time.monotonic() > deadline or not folder or time.time_ns() - folder.changed > _SAVE_SECONDS * 1e9:
            return os.path.exists(path)
        time.sleep(0.01)
    return True


@contextlib.contextmanager
def opened(path: Path, name: str) -> Iterator[BinaryIO]:
    try:
        mode = os.stat(path).st_mode
        if stat.S_ISDIR(mode):
            raise Problem(f"{name} is a folder, not a file.")
        if not stat.S_ISREG(mode):
            raise Problem(f"{name} is a pipe, socket or device, not a file.")
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            yield file
    except (FileNotFoundError, NotADirectoryError):
        raise Missing(f"{name} does not exist.") from None
    except OSError as error:
        raise Problem(f"Cannot read {name}: {error.strerror}.") from None


def read(path: Path, name: str, limit: int = MAX_BYTES) -> bytes:
    with opened(path, name) as file:
        if (size := os.fstat(file.fileno()).st_size) > limit:
            raise TooBig(f"{name} is {size:,} bytes, over the limit of {limit:,}.")
        return file.read() if size else file.read(limit)  # files under /proc report no size


def read_only(path: Path) -> bool:
    return path.exists() and not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK))


def _replaceable(path: Path, status: os.stat_result) -> bool:
    """Whether a new file can take its place with nothing lost. On macOS, Python cannot copy extended attributes."""
    ours = status.st_nlink == 1 and status.st_uid == os.geteuid()
    return ours and os.access(path.parent, os.W_OK) and hasattr(os, "listxattr")


def write(path: Path, data: bytes | memoryview, name: str, mode: int = 0o666) -> None:
    """Writes to a resolved path, keeping its mode, owner, attributes and links. `mode` is for a new file."""
    try:
        status = os.stat(path) if path.exists() else None
        if read_only(path):
            raise Problem(f"{name} is read-only.")
        if status and not _replaceable(path, status):
            _overwrite(path, data)
        else:
            _replace(path, data, status, mode)
    except OSError as error:
        raise Problem(f"Cannot write {name}: {error.strerror}. It is unchanged.") from None


def _replace(path: Path, data: bytes | memoryview, status: os.stat_result | None, mode: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".paneldeck-{os.urandom(4).hex()}")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if status else mode), "wb") as file:
            file.write(data)
        if status:
            with contextlib.suppress(OSError):  # only a member of the group may keep it
                os.chown(draft, status.st_uid, status.st_gid)
            with contextlib.suppress(OSError):  # not every file system has extended attributes
                for attribute in os.listxattr(path):
                    os.setxattr(draft, attribute, os.getxattr(path, attribute))
            os.chmod(draft, stat.S_IMODE(status.st_mode))
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def _overwrite(path: Path, data: bytes | memoryview) -> None:
    """In place. The file grows first, so a full disk strikes before any old byte is touched."""
    with open(path, "r+b", buffering=0) as file:
        old = file.readall()

        def put(content: bytes | memoryview, offset: int) -> None:
            while offset < len(content):
                offset += os.pwrite(file.fileno(), content[offset:], offset)

        try:
            put(data, len(old))
            put(data[: len(old)], 0)
            file.truncate(len(data))
        except OSError:
            file.truncate(len(old))
            put(old, 0)
            raise
