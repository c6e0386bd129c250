"""How the guarded files must be while sandboxed commands run, and what brings them back to that."""

from __future__ import annotations

import contextlib
import hashlib
import os
import stat
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from paneldeck.panels.sources.files import disk
from paneldeck.panels.sources.files.copy_folders import new_kept_folder
from paneldeck.panels.sources.files.disk import settled_stamp
from paneldeck.panels.sources.processes import git_versions, guarded_files
from paneldeck.panels.sources.processes.git_versions import GitVersions
from paneldeck.panels.sources.processes.guarded_files import OTHER, kind_of

_MOST_REWRITES = 5
_REWRITING_SECONDS = 60
_KEPT_DAYS = 30  # for a version that is in no baseline any more


class Version(NamedTuple):
    """One guarded file as it was at one time."""

    stamp: int  # 0 if a later write could go unnoticed
    mode: int
    links: int  # a new hard link would let a tool write the file under another name
    copy: str  # its name in the folder of versions; empty if it cannot be read


class Intrusion(NamedTuple):
    """A change that has been taken back."""

    path: str
    kept: str  # where what was written now is; empty if the file had been removed
    time: float


@dataclass
class Baseline:
    """The guarded files as they must stay. It is stored as JSON, and shared by every session in the project."""

    tips: list[str]  # of git's history when the first of those commands began
    places: list[str] = field(default_factory=list)
    files: dict[str, Version] = field(default_factory=dict)
    folders: list[str] = field(default_factory=list)
    intrusions: list[Intrusion] = field(default_factory=list)
    claimed: dict[str, float] = field(default_factory=dict)  # when the user last changed each path through paneldeck

    def is_rewritten_again_and_again(self, since: float) -> bool:
        """Tell whether some file has been taken back so often that a command must be keeping it in place."""
        since = max(since, time.time() - _REWRITING_SECONDS)
        recent = (each.path for each in self.intrusions if each.time > max(since, self.claimed.get(each.path, 0)))
        return max(Counter(recent).values(), default=0) >= _MOST_REWRITES


class Keeper:
    """Keeps the files as a baseline has them. Use it only under the guard's lock."""

    def __init__(self, baseline: Baseline, root: Path, project_state: Path, versions: Path, git: GitVersions) -> None:
        self.baseline = baseline
        self._root = root
        self._project_state = project_state
        self._versions = versions  # a copy of each version that was ever in a baseline
        self._git = git
        self._kept_folder = new_kept_folder(project_state, "sandbox")

    def add_places(self, places: Iterable[str], earlier: Mapping[str, Version]) -> None:
        """Guard more places, as they are now. `earlier` spares reading the files that have not changed."""
        baseline = self.baseline
        covered = guarded_files.scan(baseline.places)
        new_places = [place for place in places if place not in baseline.places]
        baseline.places += new_places
        for path, status in guarded_files.scan(new_places).items():
            if path not in covered and path not in baseline.files:
                self.accept(path, status, earlier.get(path))

    def accept(self, path: str, status: os.stat_result | None, earlier: Version | None = None) -> None:
        """Take a path into the baseline as it is now."""
        self.baseline.files.pop(path, None)
        if status is None:
            return
        if stat.S_ISDIR(status.st_mode):
            self.baseline.folders.append(path)
        elif earlier and _is_unchanged(earlier, status) and (self._versions / earlier.copy).exists():
            self.baseline.files[path] = earlier
        else:
            self._adopt(path, self._read(path, status))

    @property
    def _draft(self) -> Path:
        return self._versions / "draft"

    def _read(self, path: str, status: os.stat_result) -> Version:
        """Copy the file to the draft, so that the bytes that are judged are the bytes that are kept."""
        kind = kind_of(status.st_mode)
        copy = ""
        if kind != OTHER:
            with contextlib.suppress(OSError):
                digest = guarded_files.copy_out(path, kind, self._draft)
                copy = _copy_name(path, kind, digest)
        return Version(settled_stamp(status), status.st_mode, status.st_nlink, copy)

    def _adopt(self, path: str, version: Version) -> None:
        if version.copy:
            self._draft.replace(self._versions / version.copy)
        self.baseline.files[path] = version

    def _content(self, version: Version | None) -> bytes:
        return (self._versions / version.copy).read_bytes() if version and version.copy else b""

    def forbidden_changes(self, found: Mapping[str, os.stat_result]) -> set[str]:
        """Add the allowed changes to the baseline, and return the paths of the others."""
        files = {path: status for path, status in found.items() if not stat.S_ISDIR(status.st_mode)}
        known = self.baseline.files
        written = [path for path in files if path not in known or not _is_unchanged(known[path], files[path])]
        gone = [path for path in known if path not in files]
        bad_writes = {path for path in written if not self._accept_write(path, files[path])}
        return bad_writes | {path for path in gone if not self._accept_removal(path)}

    def _accept_write(self, path: str, status: os.stat_result) -> bool:
        """Accept a written file if a baseline has had that version, or if git wrote it. Tell whether it was."""
        old = self.baseline.files.get(path)
        new = self._read(path, status)
        if new.links > (old.links if old else 1):
            return False
        if not new.copy:
            is_allowed = old is not None and not old.copy and old.stamp == 0
        else:
            is_allowed = (self._versions / new.copy).exists() or self._was_written_by_git(path, old, new)
        if is_allowed:
            self._adopt(path, new)
        return is_allowed

    def _was_written_by_git(self, path: str, old: Version | None, new: Version) -> bool:
        """Tell whether the draft is what git writes: a checkout, a merge or a harmless change to its config."""
        if self._draft.stat().st_size > disk.MAX_BYTES:
            return False
        content = self._draft.read_bytes()
        if ".git/" in path and path.endswith("/config") and stat.S_ISREG(new.mode):
            return git_versions.adds_only_harmless_settings(self._content(old), content)
        kind = kind_of(new.mode)
        if self._git.checked_out(path, kind, content, self.baseline.tips):
            return True

        def is_known(text: bytes) -> bool:
            return (self._versions / _copy_name(path, kind, hashlib.sha256(text).hexdigest())).exists()

        if old is None or kind_of(old.mode) != kind:
            return False
        return self._git.merged(path, self._content(old), content, is_known, self.baseline.tips)

    def _accept_removal(self, path: str) -> bool:
        """Accept a removal if there is no copy to put back, or if git may have made it. Tell whether it was."""
        old = self.baseline.files[path]
        repository_has_gone = "/.git/" in path and not os.path.lexists(f"{path.partition('/.git/')[0]}/.git")
        if not old.copy or repository_has_gone or self._git.removed(path, self._content(old), self.baseline.tips):
            del self.baseline.files[path]
            return True
        return False

    def take_back(self, paths: Set[str], found: Mapping[str, os.stat_result]) -> None:
        """Put aside what was written at these paths, and put back what the baseline has.

        A failure is raised only at the end, so that one file cannot shield another.
        """
        kept = dict.fromkeys(sorted(paths), "")
        failures: list[OSError] = []
        for path in sorted(paths & found.keys(), reverse=True):  # what is in a folder comes before the folder
            try:
                kept[path] = self._put_aside(path, found[path])
            except (FileNotFoundError, NotADirectoryError):
                pass  # the command has just removed it
            except OSError as error:
                failures.append(error)
        for path in paths & self.baseline.files.keys():
            try:
                self._put_back(path)
            except OSError as error:
                failures.append(error)
        self.baseline.intrusions += [Intrusion(path, where, time.time()) for path, where in kept.items()]
        if failures:
            raise failures[0]

    def _put_aside(self, path: str, status: os.stat_result) -> str:
        if stat.S_ISDIR(status.st_mode):
            guarded_files.remove_folder(path)  # it stands where a file was, and its own files have been put aside
            return ""
        self._kept_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        target = self._kept_folder / path.removeprefix(f"{self._root}/").lstrip("/")
        guarded_files.take_out(path, target)
        return str(target)

    def _put_back(self, path: str) -> None:
        old = self.baseline.files[path]
        self.baseline.files[path] = old._replace(stamp=0)
        if old.copy:
            guarded_files.put(path, old.mode, self._content(old))

    def prune_versions(self) -> None:
        """Delete the old copies that the baseline does not use."""
        in_use = {version.copy for version in self.baseline.files.values()}
        for copy in self._versions.iterdir():
            if copy.name not in in_use and time.time() - copy.stat().st_mtime > _KEPT_DAYS * 86_400:
                copy.unlink()

    def remove_new_folders(self, found: Mapping[str, os.stat_result]) -> None:
        """Remove the empty folders that commands made. One called `.mcp.json` would stop the next start."""
        known = set(self.baseline.folders)
        for path in sorted(found, reverse=True):
            if stat.S_ISDIR(found[path].st_mode) and path not in known and "/.git/" not in path:
                guarded_files.remove_if_empty(path)


def _copy_name(path: str, kind: str, digest: str) -> str:
    return hashlib.sha256(os.fsencode(f"{path} {kind} {digest}")).hexdigest()


def _is_unchanged(version: Version, status: os.stat_result) -> bool:
    return version.stamp != 0 and version.stamp == settled_stamp(status)
