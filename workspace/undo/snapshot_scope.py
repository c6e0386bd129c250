"""Decides which folders and files a snapshot leaves out.

A snapshot names a file from the project's root, so one in an added folder starts with `..`. Only the git folder of a
subfolder or a worktree has an absolute name.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from paneldeck.panels.sources.files import git_refs, ignores

MAX_IGNORED_FILES = 20_000  # in one ignored folder
_DEPENDENCIES = {*ignores.CLUTTER, "site-packages"}  # left out whether or not the project ignores them
_SECONDS = 30


def is_in_git_folder(name: str) -> bool:
    """Tell whether a snapshot's name is of a `.git` folder or inside one."""
    return name.startswith("/") or "/.git/" in f"/{name}/"


def is_git_object(name: str) -> bool:
    return "/objects/" in name and is_in_git_folder(name)


def path_of(root: Path, name: str) -> Path:
    return Path(os.path.normpath(root / name))


def stored_name(root: Path, name: str) -> str:
    """Return a snapshot's name as the journal has it: absolute if it lies outside the project."""
    return str(path_of(root, name)) if f"{name}/".startswith("../") else name


def snapshot_name(root: Path, stored: str) -> str:
    """Return the name that a snapshot has for a file of the project or of an added folder."""
    return os.path.relpath(stored, root) if os.path.isabs(stored) else stored


class Scope:
    """What is looked at in the project and the added folders. Each leaves out what its own repository calls for."""

    def __init__(self, root: Path, state: Path, excluded: Sequence[str], added: Sequence[Path] = ()) -> None:
        self.excluded = excluded
        self.added = tuple(added)
        self._root = root
        self._project = _FolderScope(root, state, excluded)
        # Each added level above the root starts a scan of its own, so that every file has its shortest name.
        above = [up for up in root.parents if any(map(up.is_relative_to, added))]
        folders = dict.fromkeys([*added, *above])
        self._added = {os.path.relpath(folder, root): _FolderScope(folder, state, excluded) for folder in folders}
        self.tops = ["", *self._added, *self._project.outside_git_folder()]  # where a scan starts
        self._top_paths = {path_of(root, top) for top in self.tops}
        crowded = (f"{top}/{name}" for top, scope in self._added.items() for name in scope.crowded)
        self.crowded = self._project.crowded | {name for name in crowded if os.path.relpath(root / name, root) == name}

    def _holder_of(self, name: str) -> tuple[_FolderScope, str]:
        """Return the scope of the innermost folder that holds a path, and the path's name in it."""
        if not name.startswith("../"):
            return self._project, name
        top = max((top for top in self._added if name.startswith(f"{top}/")), key=len)
        return self._added[top], name.removeprefix(f"{top}/")

    def skips_folder(self, name: str) -> bool:
        if name.startswith("../") and path_of(self._root, name) in self._top_paths:
            return True  # it is scanned under another name
        scope, inner = self._holder_of(name)
        return scope.skips_folder(inner)

    def skips_file(self, name: str) -> bool:
        scope, inner = self._holder_of(name)
        return scope.skips_file(inner)


class _FolderScope:
    def __init__(self, root: Path, state: Path, excluded: Sequence[str]) -> None:
        """Cover `root`, but for `state`, paneldeck's own folder, and the user's `excluded` .gitignore patterns."""
        self._root = root
        self._state = state
        self._top = ignores.top_of(root) or root
        self._passages: set[str] = set()  # build folders that are looked into only for the repositories that they hold
        self._excluded_rules = ignores.rules_of(root, "\n".join(excluded)) if excluded else ()
        tracked = ignores.ls_files(root, ["--cached"], _SECONDS) or []
        self._tracked_folders = _with_parents({name.rpartition("/")[0] for name in tracked})
        ignored = (name[:-1] for name in ignores.ignored_by_git(root, _SECONDS) or () if name.endswith("/"))
        self.crowded: set[str] = set()
        self.crowded.update([name for name in ignored if not self.skips_folder(name) and self._is_crowded(name)])

    def outside_git_folder(self) -> list[str]:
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
