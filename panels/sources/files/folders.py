"""Lists and walks folders as git does, with or without git. Links to folders are never followed."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar, cast

from paneldeck.panels.sources.files import disk, ignores
from paneldeck.panels.sources.system.cancellation import Interrupted, stop_signal

T = TypeVar("T")
Lister = Callable[[Path], list[str]]
_LISTING_SECONDS, _WALKING_SECONDS = 1, 20  # after these, our own reading of .gitignore stands in for git
_SLOW_GIT_REST_SECONDS = 300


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
            return {
                e.name + ("/" if e.is_dir(follow_symlinks=False) else "")
                for e in entries
                if e.name not in ignores.VERSION_CONTROL
            }
    except OSError:
        return set()


def _still_holds(sighting: _Sighting) -> bool:
    """Saving a file by rename touches its folder, and leaves the same names in it."""
    if (stamp := disk.stamp(sighting.path)) == sighting.stamp:
        return True
    sighting.stamp = _trusted(stamp)
    return sighting.names is not None and sighting.names == _names_in(sighting.path)


@dataclass
class _Survey:
    """What one look at the folders has consulted, and what git has said of each repository among them."""

    consulted: dict[Path, _Sighting] = field(default_factory=dict)
    ignored: dict[Path, set[str] | None] = field(default_factory=dict)

    def consult(self, path: Path) -> _Sighting:
        return self.consulted.setdefault(path, _Sighting(str(path), _trusted(disk.stamp(path))))


@dataclass
class Files:
    """The files below a folder, as paths from it. Some may be links, or tracked and since deleted."""

    tracked: set[str] = field(default_factory=set)  # the plain files that `git grep` reads from the disk
    others: set[str] = field(default_factory=set)
    untracked: set[str] = field(default_factory=set)  # those of the others that `git grep --untracked` reads
    ignored: list[str] | None = None  # what a walk passed over; git is asked for that separately

    def names(self) -> list[str]:
        return sorted(self.tracked | self.others)


class Folders:
    def __init__(self, root: Path) -> None:
        self._root, self.top = root, ignores.top_of(root) or root
        self._memo: tuple[object, _Survey, object] | None = None
        self._git_rests_until = 0.0

    def listing(self, folder: Path) -> list[str]:
        """The names in a folder, sorted, with a slash after each folder."""
        return self._listing(_Survey(), folder)

    def files(self, start: Path) -> Files:
        listed = ignores.ls_files(start, ["--cached", "--others", "--stage", "-v"], _WALKING_SECONDS)
        if not listed:  # no git, or a folder that is ignored whole and was named all the same
            return self._walk(start)
        found = Files(tracked={line[line.index("\t") + 1 :] for line in listed if line.startswith("H 10")})
        for line in (line for line in listed if not line.startswith("H 10")):
            name = line[2:].rstrip("/") if line[0] == "?" else line.partition("\t")[2]
            if line[-1] != "/" and not line.startswith("H 16"):
                found.others.add(name)
                found.untracked.update([name] if line[0] == "?" else [])
            elif os.path.exists(start / name / ".git"):  # a submodule, or a repository within this one
                found.others.update(os.path.join(name, inner) for inner in self.files(start / name).names())
        return found

    def _walk(self, start: Path) -> Files:
        found, waiting = Files(ignored=[]), [("", ignores.rules_for(start, self.top))]
        assert found.ignored is not None
        stop = stop_signal()
        while waiting:
            if stop.is_set():
                raise Interrupted
            folder, rules = waiting.pop()
            prefix = os.path.join(start, folder)
            for name in _names_in(prefix):
                if ignores.ruled_out(prefix + name, rules):
                    found.ignored.append(folder + name)
                elif name[-1] == "/":
                    waiting.append((folder + name, rules + ignores.rules_in(start / folder / name)))
                else:
                    found.others.add(folder + name)
        return found

    def ignored_below(self, start: Path, fresh: bool) -> list[str] | None:
        """What git ignores there, with a slash after a folder. Unless `fresh`, as the tree last saw it, if it has."""
        known = self._memo[1].ignored.get(self._root) if self._memo else None
        if fresh or known is None or not start.is_relative_to(self._root):
            return ignores.ignored_by_git(start, _WALKING_SECONDS)
        prefix = os.path.join(start, "")
        return sorted(path[len(prefix) :] for path in known if path.startswith(prefix) and path != prefix)

    def remembered(self, question: object, look: Callable[[Lister], T]) -> T:
        """Runs `look` again only when a folder or rule that it consulted has changed, and gives its answer."""
        memo = self._memo
        if not (memo and memo[0] == question and all(map(_still_holds, memo[1].consulted.values()))):
            survey = _Survey()
            above = [folder / ".gitignore" for folder in self._root.parents if folder.is_relative_to(self.top)]
            for path in (*above, self.top / ".git/info/exclude", self.top / ".git/index"):
                survey.consult(path)
            memo = self._memo = question, survey, look(lambda folder: self._listing(survey, folder))
        return cast(T, memo[2])

    def _listing(self, survey: _Survey, folder: Path) -> list[str]:
        survey.consult(folder / ".gitignore")
        sighting = survey.consult(folder)
        names = sighting.names = _names_in(prefix := os.path.join(folder, ""))
        base = max(ignores.top_of(folder) or folder, self._root, key=lambda path: len(path.parts))
        ignored = self._ignored(survey, base) if folder.is_relative_to(base) else None
        if ignored is None or any(os.path.join(each, "") in ignored for each in (folder, *folder.parents)):
            rules = ignores.rules_for(folder, self.top)
            return sorted(name for name in names if not ignores.ruled_out(prefix + name, rules))
        for name in names:  # git also calls a folder ignored while all that it holds is
            if name[-1] == "/" and prefix + name in ignored:
                survey.consult(folder / name).names = _names_in(prefix + name)
        return sorted(name for name in names if prefix + name not in ignored)

    def _ignored(self, survey: _Survey, base: Path) -> set[str] | None:
        if base not in survey.ignored and (asked := time.monotonic()) > self._git_rests_until:
            found = ignores.ignored_by_git(base, _LISTING_SECONDS)
            survey.ignored[base] = None if found is None else {os.path.join(base, name) for name in found}
            if time.monotonic() - asked >= _LISTING_SECONDS:
                self._git_rests_until = asked + _SLOW_GIT_REST_SECONDS
        return survey.ignored.get(base)
