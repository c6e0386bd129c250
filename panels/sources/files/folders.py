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
# Time limits for git. After them, our own reading of .gitignore stands in for it.
_LISTING_SECONDS = 1
_WALKING_SECONDS = 20
_SKIP_SLOW_GIT_SECONDS = 300  # for how long listings do without git, once it has been too slow
# How lines of `git ls-files --stage -v` start: a tag, and then the first digits of the mode.
_TRACKED_FILE = "H 10"
_SUBMODULE = "H 16"
_UNTRACKED = "?"


@dataclass
class _PathState:
    """A file or folder as it was when it was last looked at."""

    path: str
    stamp: disk.Stamp | None
    names: set[str] | None = None  # what it held, if it is a folder that was listed


def _if_settled(stamp: disk.Stamp | None) -> disk.Stamp | None:
    """Return the stamp if it is settled. Otherwise it may hide a later write, so return one that matches nothing."""
    return stamp._replace(inode=-1) if stamp and not stamp.settled else stamp


def _names_in(folder: str) -> set[str]:
    """Return the names in a folder, with a slash after each folder, and without those of version control."""
    try:
        with os.scandir(folder) as entries:
            return {
                entry.name + ("/" if entry.is_dir(follow_symlinks=False) else "")
                for entry in entries
                if entry.name not in ignores.VERSION_CONTROL
            }
    except OSError:
        return set()


def _is_unchanged(state: _PathState) -> bool:
    """Tell whether a path is as it was, and update its stamp.

    A folder with the same names counts as unchanged, since saving a file by rename touches its folder.
    """
    stamp = disk.stamp(state.path)
    if stamp == state.stamp:
        return True
    state.stamp = _if_settled(stamp)
    return state.names is not None and state.names == _names_in(state.path)


@dataclass
class _Survey:
    """What one look at the folders has consulted, and what git has said of each repository among them."""

    consulted: dict[Path, _PathState] = field(default_factory=dict)
    ignored: dict[Path, set[str] | None] = field(default_factory=dict)

    def consult(self, path: Path) -> _PathState:
        return self.consulted.setdefault(path, _PathState(str(path), _if_settled(disk.stamp(path))))


@dataclass
class _Memo:
    """The latest answer of `Folders.remembered`, and what it depends on."""

    question: object
    survey: _Survey
    answer: object

    def is_current(self) -> bool:
        return all(map(_is_unchanged, self.survey.consulted.values()))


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
    """Lists a project's folders, without what git ignores."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.top = ignores.top_of(root) or root  # of the repository, if there is one
        self._memo: _Memo | None = None
        self._skip_git_until = 0.0

    def listing(self, folder: Path) -> list[str]:
        """Return the names in a folder that are not ignored, sorted, with a slash after each folder."""
        return self._listing(_Survey(), folder)

    def files(self, start: Path) -> Files:
        """Return the files below a folder that are not ignored, those in nested repositories included."""
        lines = ignores.ls_files(start, ["--cached", "--others", "--stage", "-v"], _WALKING_SECONDS)
        if not lines:  # no git, or a folder that is ignored whole and was named all the same
            return self._walk(start)
        found = Files()
        for line in lines:
            if line.startswith(_TRACKED_FILE):
                found.tracked.add(line.partition("\t")[2])
                continue
            is_untracked = line.startswith(_UNTRACKED)
            name = line[2:].rstrip("/") if is_untracked else line.partition("\t")[2]
            if not line.endswith("/") and not line.startswith(_SUBMODULE):
                found.others.add(name)
                if is_untracked:
                    found.untracked.add(name)
            elif os.path.exists(start / name / ".git"):  # a submodule, or a repository within this one
                found.others.update(os.path.join(name, inner) for inner in self.files(start / name).names())
        return found

    def _walk(self, start: Path) -> Files:
        """Find the files below a folder without git, by reading the .gitignore files."""
        files: set[str] = set()
        ignored: list[str] = []
        waiting = [("", ignores.rules_for(start, self.top))]
        stop = stop_signal()
        while waiting:
            if stop.is_set():
                raise Interrupted
            folder, rules = waiting.pop()
            prefix = os.path.join(start, folder)
            for name in _names_in(prefix):
                if ignores.ruled_out(prefix + name, rules):
                    ignored.append(folder + name)
                elif name[-1] == "/":
                    waiting.append((folder + name, rules + ignores.rules_in(start / folder / name)))
                else:
                    files.add(folder + name)
        return Files(others=files, ignored=ignored)

    def ignored_below(self, start: Path, fresh: bool) -> list[str] | None:
        """Return what git ignores below a folder, with a slash after each folder, or None if git cannot say.

        Unless `fresh` is set, reuse what git said for the latest answer of `remembered`, where that covers the folder.
        """
        known = self._memo.survey.ignored.get(self._root) if self._memo else None
        if fresh or known is None or not start.is_relative_to(self._root):
            return ignores.ignored_by_git(start, _WALKING_SECONDS)
        prefix = os.path.join(start, "")
        return sorted(path[len(prefix) :] for path in known if path.startswith(prefix) and path != prefix)

    def remembered(self, question: object, look: Callable[[Lister], T]) -> T:
        """Return the answer of `look`, which is passed a function that lists a folder.

        It runs again only if the question is new, or a folder or rule that it consulted has changed.
        """
        memo = self._memo
        if memo is None or memo.question != question or not memo.is_current():
            survey = _Survey()
            rules_above = [folder / ".gitignore" for folder in self._root.parents if folder.is_relative_to(self.top)]
            for path in (*rules_above, self.top / ".git/info/exclude", self.top / ".git/index"):
                survey.consult(path)
            answer = look(lambda folder: self._listing(survey, folder))
            memo = _Memo(question, survey, answer)
            self._memo = memo
        return cast(T, memo.answer)

    def _listing(self, survey: _Survey, folder: Path) -> list[str]:
        """List a folder, and record in the survey every path that the result depends on."""
        survey.consult(folder / ".gitignore")
        state = survey.consult(folder)
        prefix = os.path.join(folder, "")
        names = _names_in(prefix)
        state.names = names
        # Git is asked in the project's root, or in a nested repository if the folder is in one.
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
        """Return the absolute paths that git ignores below `base`, or None if it cannot say. Ask once in a survey."""
        started = time.monotonic()
        if base not in survey.ignored and started > self._skip_git_until:
            found = ignores.ignored_by_git(base, _LISTING_SECONDS)
            survey.ignored[base] = None if found is None else {os.path.join(base, name) for name in found}
            if time.monotonic() - started >= _LISTING_SECONDS:
                self._skip_git_until = started + _SKIP_SLOW_GIT_SECONDS
        return survey.ignored.get(base)
