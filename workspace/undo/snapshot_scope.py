"""Decides which folders and files a snapshot leaves out."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from paneldeck.panels.sources.files import git_refs, ignores

MAX_IGNORED_FILES = 20_000  # in one ignored folder
_DEPENDENCIES = {*ignores.CLUTTER, "site-packages"}  # left out whether or not the project ignores them
_SECONDS = 30


def is_in_git_folder(name: str) -> bool:
    """Tell whether a snapshot's name is of a `.git` folder or inside one. Only those can lie outside the project."""
    return name.startswith("/") or "/.git/" in f"/{name}/"


def is_git_object(name: str) -> bool:
    return "/objects/" in name and is_in_git_folder(name)


class Scope:
    def __init__(self, root: Path, state: Path, excluded: Sequence[str]) -> None:
        """`state` is paneldeck's own folder, and `excluded` the user's patterns, written as in a .gitignore."""
        self.excluded = excluded
        self._root = root
        self._state = state
        self._top = ignores.top_of(root) or root
        self.tops = ["", *self._outside_git_folder()]  # where a scan starts
        self._passages: set[str] = set()  # build folders that are looked into only for the repositories that they hold
        self._excluded_rules = ignores.rules_of(root, "\n".join(excluded)) if excluded else ()
        tracked = ignores.ls_files(root, ["--cached"], _SECONDS) or []
        self._tracked_folders = _with_parents({name.rpartition("/")[0] for name in tracked})
        ignored = (name[:-1] for name in ignores.ignored_by_git(root, _SECONDS) or () if name.endswith("/"))
        self.crowded: set[str] = set()
        self.crowded.update([name for name in ignored if not self.skips_folder(name) and self._is_crowded(name)])

    def _outside_git_folder(self) -> list[str]:
        """Return the git folder of a subfolder or a worktree, which a command in it can write."""
        marker = self._top / ".git"
        if not marker.exists() or (self._top == self._root and marker.is_dir()):
            return []
        found = git_refs.lines(marker, "rev-parse", "--git-common-dir")
        folders = [Path(os.path.realpath(self._top / each)) for each in found]
        return [str(folder) for folder in folders if not folder.is_relative_to(self._root)]

    def skips_folder(self, name: str) -> bool:
        if name in self.crowded or self._is_excluded(f"{name}/") or self._root / name == self._state:
            return True
        if not self._is_generated(name) and name.rpartition("/")[0] not in self._passages:
            return False
        folder = self._root / name
        if os.path.lexists(folder / ".git") or folder.name == ".git":
            return False
        if any(folder.glob("*/.git")) or any(folder.glob("*/*/.git")):
            self._passages.add(name)
            return False
        return True

    def skips_file(self, name: str) -> bool:
        return name.endswith(".DS_Store") or self._is_excluded(name)

    def _is_excluded(self, name: str) -> bool:
        return any(spec.match_file(name) for _, spec in self._excluded_rules)

    def _is_generated(self, name: str) -> bool:
        """Tell whether a folder is one of dependencies, build output or a cache."""
        path = self._root / name
        if name in self._tracked_folders or is_in_git_folder(name):
            return False
        if path.name in _DEPENDENCIES or os.path.lexists(path / "CACHEDIR.TAG"):
            return True
        return (path.name in ignores.GENERATED or os.path.lexists(path / "pyvenv.cfg")) and self._is_ignored(path)

    def _is_ignored(self, folder: Path) -> bool:
        levels = (each for each in (folder, *folder.parents) if self._top in each.parents)
        return any(ignores.ruled_out(f"{each}/", ignores.rules_for(each.parent, self._top)) for each in levels)

    def _is_crowded(self, name: str) -> bool:
        count = 0
        for folder, inner, files in os.walk(self._root / name):
            count += len(files)
            if count > MAX_IGNORED_FILES:
                return True
            here = os.path.relpath(folder, self._root)
            inner[:] = [each for each in inner if not self.skips_folder(f"{here}/{each}")]
        return False


def _with_parents(folders: set[str]) -> set[str]:
    found: set[str] = set()
    while folders := folders - found:
        found |= folders
        folders = {name.rpartition("/")[0] for name in folders}
    return found
