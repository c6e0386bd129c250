"""The files that a `.cursorignore` keeps from the model.

Each one speaks for its own folder and all below it, as a `.gitignore` does. It is read when a path below it is first
asked about, so no project has to be walked to find them.
"""

from __future__ import annotations

import itertools
import os
import re
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import folded, one_line, plural
from paneldeck.panels.sources.files import disk
from paneldeck.panels.sources.files.setup_files import Found, with_disk_case
from paneldeck.workspace.config.files import text_if_there
from paneldeck.workspace.config.paths import Paths
from paneldeck.workspace.config.policy import SettingsError

NAME = ".cursorignore"
# People list these to keep noise from the model. Commands need them, so the sandbox does not hide them.
_NEEDED_BY_COMMANDS = re.compile(
    r"node_modules|bower_components|vendor|third[_-]party|deps|packages|pods|site-packages|\.?venv.*|env|\.?eggs"
    r"|dist|_?build|target|out|output|bin|obj|lib|generated|coverage|htmlcov|te?mp|logs?|cmake-build-.*"
    r"|\.(git.*|hg|svn|next|nuxt|svelte-kit|output|turbo|yarn|pnpm-store|gradle|tox|nox|terraform|dart_tool|coverage)"
    r"|.*cache_*|.*\.(egg-info|log|lockb?|tsbuildinfo|o|a|so|jar|class|pyc)|.*-lock\.(json|yaml)|go\.sum"
)
_MARKS_OF_TOOLS = ("pyvenv.cfg", "CACHEDIR.TAG")  # in a virtual environment or a cache of any name
_MAX_PLACES = 200  # each is a mount


@dataclass(frozen=True)
class _Pattern:
    glob: str  # from the file's folder
    excludes: bool
    folders_only: bool
    description: str  # how a refusal names it

    @property
    def meaning(self) -> tuple[str, bool]:
        return self.glob, self.folders_only


def _patterns_in(path: Path, text: str) -> Iterator[_Pattern]:
    """Parse gitignore syntax, and also accept a line that is indented, ends in a comment, or has backslashes."""
    for number, line in enumerate(text.split("\n"), 1):
        line = re.sub(r"^\s+|(?<!\\)\s+$", "", line)
        if not line or line.startswith("#"):
            continue
        for variant in dict.fromkeys([line, re.split(r"\s+#", line)[0]]):
            glob = re.sub(r"\\(?=[\w.]|$)", "/", variant.removeprefix("!"))
            anchored = "/" in glob.rstrip("/")
            inside = re.sub(r"(?<=/\*\*)$", "/*", glob.removeprefix("./").strip("/"))
            if inside:
                description = f"the pattern {one_line(variant, 80)} ({path}, line {number})"
                yield _Pattern(inside if anchored else f"**/{inside}", line[0] != "!", glob.endswith("/"), description)


@dataclass(frozen=True)
class _Version:
    """The patterns that one file had at one time."""

    patterns: tuple[_Pattern, ...] = ()

    @cached_property
    def _regexes(self) -> list[tuple[re.Pattern[str], _Pattern]]:
        from wcmatch import glob

        return [
            (re.compile(regex), pattern)
            for pattern in reversed(self.patterns)
            for regex in glob.translate(folded(pattern.glob), flags=glob.GLOBSTAR | glob.DOTGLOB)[0]
        ]

    def last_match(self, inside: str, is_folder: bool) -> _Pattern | None:
        """Return the last pattern that matches a path, which is relative to the file's folder."""
        for regex, pattern in self._regexes:
            if (is_folder or not pattern.folders_only) and regex.match(inside):
                return pattern
        return None

    def loosens(self, old: _Version) -> bool:
        """Tell whether this version has lost an exclusion of the old one, or has gained an exception."""

        def meanings(version: _Version, excludes: bool) -> set[tuple[str, bool]]:
            return {pattern.meaning for pattern in version.patterns if pattern.excludes == excludes}

        return bool(meanings(old, True) - meanings(self, True) or meanings(self, False) - meanings(old, False))


@dataclass(frozen=True)
class _File:
    """One `.cursorignore`, with the versions of it that are still in force."""

    path: Path
    stamp: disk.Stamp | None = None
    current: _Version = _Version()
    earlier: tuple[_Version, ...] = ()  # what these excluded stays excluded until the user lifts it
    fault: str = ""

    def verdict(self, inside: str, is_folder: bool) -> _Pattern | None:
        """Return the pattern that decides about a path. An exclusion in any version beats an exception."""
        matches = [version.last_match(inside, is_folder) for version in (self.current, *self.earlier)]
        return next((pattern for pattern in matches if pattern and pattern.excludes), matches[0])

    @property
    def loosened(self) -> bool:
        return any(map(self.current.loosens, self.earlier))


@dataclass(frozen=True)
class _Folder:
    """The ignore files that apply in a folder, and the pattern that excludes the folder itself, if one does."""

    files: tuple[tuple[int, _File], ...] = ()  # each with the length of its folder's path, the nearest first
    excluded_by: str = ""

    def excluding(self, path: str, is_folder: bool) -> str:
        """Name the pattern that excludes an entry of this folder. Nothing in an excluded folder can be let back in."""
        if self.excluded_by:
            return self.excluded_by
        for start, file in self.files:
            if pattern := file.verdict(folded(path[start:]), is_folder):
                return pattern.description if pattern.excludes else ""
        return ""


class CursorIgnores:
    """All the `.cursorignore` files that have been met. `tell` is called with news of them for the user."""

    def __init__(self, paths: Paths, tell: Callable[[str], None]) -> None:
        self._root = str(paths.root)
        self._top = os.path.join(paths.levels[0], "")
        self._level_files = {str(level): str(with_disk_case(level, NAME)) for level in paths.levels}  # as named on disk
        self.added: tuple[Path, ...] = ()  # the other folders that are worked in
        self._tell = tell
        self._lock = threading.RLock()
        self._files: dict[str, _File] = {}  # by folder
        self._folders: dict[str, _Folder] = {}  # those asked about since `refresh`; a search asks once for each file
        self.edition = 0  # goes up whenever the patterns change

    @property
    def paths(self) -> list[Path]:
        """Return the files that have been met so far."""
        return [file.path for file in self._files.copy().values()]

    @property
    def faults(self) -> list[SettingsError]:
        return [SettingsError(file.path, file.fault) for file in self._files.copy().values() if file.fault]

    @property
    def found(self) -> list[Found]:
        readable = [file for file in self._files.copy().values() if not file.fault]
        return [
            Found("ignores", file.path, "loaded", plural(len(file.current.patterns), "pattern")) for file in readable
        ]

    def refresh(self) -> None:
        """Look again at the files that are known, and at those that speak for the working folder."""
        with self._lock:
            self._folders = {}
            for folder in (self._root, *map(str, self.added), *self._files):
                self._folder(folder)

    def lift(self) -> list[str]:
        """Forget the patterns that are no longer in their files, and name those files."""
        with self._lock:
            lifted = [f"the earlier patterns of {file.path}" for file in self._files.values() if file.loosened]
            self._files = {folder: replace(file, earlier=()) for folder, file in self._files.items() if file.stamp}
            self._folders = {}
            self.edition += 1
        return lifted

    def excluding(self, path: Path) -> str:
        """Name the pattern that keeps a file or folder from the model, or return an empty string."""
        name = str(path)
        parent = self._folder(name.rpartition("/")[0])
        if not parent.files:
            return ""
        if os.path.isdir(name):
            return self._folder(name).excluded_by
        return parent.excluding(name, is_folder=False)

    def places(self) -> list[Path]:
        """Return what can be found without a walk and commands can do without, for the sandbox to hide."""
        found = (place for file in self._files.copy().values() for place in _named_by(file))
        tops = (Path(self._top), *self.added)
        wanted = (place for place in found if any(map(place.is_relative_to, tops)) and self.excluding(place))
        return list(dict.fromkeys(itertools.islice(wanted, _MAX_PLACES)))

    def _folder(self, folder: str) -> _Folder:
        """Return what applies in a folder, after loading each folder on the way down to it."""
        if known := self._folders.get(folder):
            return known
        current = _Folder()
        with self._lock:
            for ancestor in itertools.accumulate(folder.split("/"), "{}/{}".format):
                current = self._folders.get(ancestor) or self._load_folder(ancestor, current)
                self._folders[ancestor] = current
        return current

    def _load_folder(self, folder: str, parent: _Folder) -> _Folder:
        holds_the_project = self._top.startswith(f"{folder}/")
        if not holds_the_project:
            if pattern := parent.excluding(folder, is_folder=True):
                return _Folder(parent.files, pattern)
        own = self._file_in(folder)
        return _Folder(((len(folder) + 1, own), *parent.files)) if own else parent

    def _file_in(self, folder: str) -> _File | None:
        """Return the folder's own ignore file, read again if it has changed. Tell the user if it broke or loosened."""
        path = self._level_files.get(folder) or f"{folder}/{NAME}"
        old = self._files.get(folder)
        if old is None and not os.path.lexists(path):
            return None
        if old and old.stamp == disk.stamp(path) and not old.fault:
            return old
        new = _read(Path(path), old)
        self._files[folder] = new
        if new != old:
            self.edition += 1
        if new.fault and not (old and old.fault):
            meanwhile = "its earlier patterns still apply" if old else "its folder is denied"
            self._tell(f"{new.fault} Until it is fixed, {meanwhile}.")
        elif old and not old.fault and new.loosened and not old.loosened:
            self._tell(f"{path} has {'changed' if new.stamp else 'gone'}. What it hid stays hidden until you /trust.")
        return new


def _read(path: Path, old: _File | None) -> _File:
    """Read an ignore file, and carry over the versions that it had before."""
    stamp = disk.stamp(path)
    try:
        current = _Version(tuple(_patterns_in(path, text_if_there(path) or "")))
    except Problem as problem:
        if old:
            return _File(path, stamp, old.current, old.earlier, str(problem))
        return _File(path, stamp, _everything(path), (), str(problem))
    known = (*old.earlier, old.current) if old else ()
    earlier = (version for version in dict.fromkeys(known) if version not in (current, _everything(path)))
    return _File(path, stamp, current, tuple(earlier))


def _everything(path: Path) -> _Version:
    """Return what stands in for a file that has never been readable."""
    return _Version((_Pattern("*", True, False, f"the unreadable {path}"),))


def _named_by(file: _File) -> Iterator[Path]:
    """Find what the patterns match at their own depth. One that is only wildcards sets a focus, and names nothing."""
    from wcmatch import glob

    folder = file.path.parent
    patterns = [pattern for version in (file.current, *file.earlier) for pattern in version.patterns]
    for pattern in patterns:
        shallow = pattern.glob.replace("**/", "")
        if not (pattern.excludes and re.search(r"\w", shallow)):
            continue
        for name in glob.iglob(shallow, root_dir=folder, flags=glob.DOTGLOB | glob.IGNORECASE):
            place = folder / name
            needed = any(map(_NEEDED_BY_COMMANDS.fullmatch, name.lower().split("/")))
            marked = any(os.path.exists(place / mark) for mark in _MARKS_OF_TOOLS)
            if not (needed or marked or os.path.realpath(place) != str(place)):
                yield place
