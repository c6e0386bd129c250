"""Lists and walks folders as .gitignore says, with or without git. Links to folders are never followed."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, cast

from paneldeck.panels.errors import Problem
from paneldeck.panels.sources import disk
from paneldeck.panels.sources.encodings import decode
from paneldeck.panels.text import split_lines

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

T = TypeVar("T")
NEVER_LISTED = {".git", ".hg", ".svn", "__pycache__", "node_modules", ".DS_Store"}
_Rules = tuple[tuple[str, "GitIgnoreSpec"], ...]  # each with the folder that it speaks for, the outermost first


@functools.lru_cache(maxsize=256)
def _spec(lines: tuple[str, ...]) -> GitIgnoreSpec:
    from pathspec import GitIgnoreSpec

    def sound(line: str) -> bool:
        try:
            return GitIgnoreSpec.from_lines([line]) is not None
        except (ValueError, re.error):
            return False  # git passes over a malformed pattern too

    try:
        return GitIgnoreSpec.from_lines(lines)
    except (ValueError, re.error):
        return GitIgnoreSpec.from_lines(filter(sound, lines))


def _expanded(glob: str) -> list[str]:
    head, brace, rest = glob.partition("{")
    choices, closed, tail = rest.partition("}")
    if not (brace and closed):
        return [glob]
    return [whole for choice in choices.split(",") for whole in _expanded(head + choice + tail)][:64]


def glob_matcher(glob: str) -> Callable[[str], bool]:
    """Matches paths as .gitignore does, with `{a,b}` too. An empty glob matches everything."""
    return _spec(tuple(_expanded(glob.strip().removeprefix("./")))).match_file if glob.strip() else lambda _: True


@dataclass
class _Sighting:
    path: str
    stamp: disk.Stamp | None
    names: set[str] | None = None  # in a folder


def _trusted(stamp: disk.Stamp | None) -> disk.Stamp | None:
    """One that may hide a later write is made to match nothing."""
    return stamp._replace(inode=-1) if stamp and not stamp.settled else stamp


def _names_in(folder: str) -> set[str]:
    try:
        with os.scandir(folder) as entries:
            return {e.name + "/" * e.is_dir(follow_symlinks=False) for e in entries if e.name not in NEVER_LISTED}
    except OSError:
        return set()


def _still_holds(sighting: _Sighting) -> bool:
    """Saving a file by rename touches its folder, and leaves the same names in it."""
    if (stamp := disk.stamp(sighting.path)) == sighting.stamp:
        return True
    sighting.stamp = _trusted(stamp)
    return sighting.names is not None and sighting.names == _names_in(sighting.path)


class Folders:
    def __init__(self, root: Path) -> None:
        self._root = root
        self.top = next((folder for folder in (root, *root.parents) if os.path.exists(folder / ".git")), root)
        self._consulted: dict[Path, _Sighting] | None = None
        self._memo: tuple[object, dict[Path, _Sighting], object] | None = None

    def listing(self, folder: Path) -> list[str]:
        """The names in a folder, sorted, with a slash after each folder."""
        return self._listing(folder, self._rules(folder))

    def files(self, start: Path) -> Iterator[Path]:
        if not start.is_dir():
            yield start
            return
        waiting = [(start, self._rules(start))]
        while waiting:
            folder, rules = waiting.pop()
            names = self._listing(folder, rules)
            yield from (folder / name for name in names if name[-1] != "/" and not os.path.islink(folder / name))
            inner = [folder / name for name in reversed(names) if name[-1] == "/"]
            waiting += [(path, rules + self._rule(path, ".gitignore")) for path in inner]

    def remembered(self, question: object, survey: Callable[[], T]) -> T:
        """The survey's answer, worked out again only when a folder or rule that it consulted has changed."""
        if self._memo and self._memo[0] == question and all(map(_still_holds, self._memo[1].values())):
            return cast(T, self._memo[2])
        self._consulted = consulted = dict[Path, _Sighting]()
        try:
            answer = survey()
        finally:
            self._consulted = None
        self._memo = question, consulted, answer
        return answer

    def _consult(self, path: Path) -> _Sighting:
        sighting = _Sighting(str(path), _trusted(disk.stamp(path)))
        if self._consulted is not None:
            self._consulted[path] = sighting
        return sighting

    def _rule(self, folder: Path, name: str) -> _Rules:
        if not self._consult(folder / name).stamp:
            return ()
        try:
            lines = split_lines(decode(disk.read(folder / name, name), name).text)
        except Problem:
            return ()
        return ((os.path.join(folder, ""), _spec(tuple(lines))),)

    def _rules(self, folder: Path) -> _Rules:
        chain = [path for path in (*reversed(folder.parents), folder) if path.is_relative_to(self.top)] or [folder]
        rules = self._rule(chain[0], ".git/info/exclude")
        for path in chain:
            rules += self._rule(path, ".gitignore")
        # Someone who names an ignored folder wants to see inside it.
        return self._rule(folder, ".gitignore") if _ignored(os.path.join(folder, ""), rules) else rules

    def _listing(self, folder: Path, rules: _Rules) -> list[str]:
        sighting = self._consult(folder)
        names = sighting.names = _names_in(str(folder))
        prefix = os.path.join(folder, "")
        return sorted(name for name in names if not _ignored(prefix + name, rules))


def _ignored(path: str, rules: _Rules) -> bool:
    for base, spec in reversed(rules):
        if path != base and (verdict := spec.check_file(path[len(base) :]).include) is not None:
            return verdict
    return False
