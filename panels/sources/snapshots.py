"""Tells what has changed in the project since the last look, and keeps a copy of every file as it was then.

The first look copies all that git would list into the shadow directory, and writes an index. After that git only
compares the disk with that index, and the few files that differ from it are followed here by their stamps.
In a small project every file is followed, and git is asked only when a name or an ignore rule has changed.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import shutil
import stat
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from paneldeck.panels.errors import Problem
from paneldeck.panels.sources import disk, ignores, layouts, shadow
from paneldeck.panels.sources.documents import digest_of
from paneldeck.panels.sources.waiting import in_background, stop_signal
from paneldeck.panels.values import frozen

MAX_FILE_BYTES, MAX_BYTES, MAX_FILES = 10_000_000, 500_000_000, 200_000
_FIRST_SECONDS, _SECONDS, _MOST_FOLLOWED, _MOST_FOLDERS = 120, 30, 2_000, 500
_YOUNG_NS, _TICK_NS = 2_000_000_000, 20_000_000  # git compares times by the second; a disk's clock has a tick
Stamp = tuple[int, int, int, int, int]


@frozen
class Copy:
    blob: str
    mode: int


@frozen
class Difference:
    name: str
    before: Copy | None
    after: Copy | None
    digest: str = ""  # of what it holds now


@dataclass
class Differences:
    files: list[Difference] = field(default_factory=list)
    made_folders: list[str] = field(default_factory=list)
    lost_folders: dict[str, int] = field(default_factory=dict)  # the mode that each had
    uncovered: dict[str, str] = field(default_factory=dict)  # why, by name


def _stamp(status: os.stat_result | None) -> Stamp | None:
    return status and (status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino, status.st_mode)


def _mode(path: Path | str) -> int:
    try:
        return os.lstat(path).st_mode
    except OSError:
        return 0


def _parents(names: Iterable[str]) -> set[str]:
    found, level = set[str](), set(names)
    while level := {name.rpartition("/")[0] for name in level} - found - {""}:
        found |= level
    return found


class Snapshots:
    def __init__(self, root: Path, project_state: Path) -> None:
        self._root, self._state, self.shadow = root, project_state.parent.parent, shadow.Shadow(project_state)
        self._folder: Path | None = None  # None until the first look
        self._index_name, self._env, self._size = f"index-{os.urandom(4).hex()}", dict[str, str](), 0
        self._exclude_file = root / ".git/info/exclude"
        self._outer_rules: list[str] = []  # the ignore files that lie above the root, or in .git
        self._layout: layouts.Layout | None = None  # when git was last asked; None in a large project
        self._real: dict[str, bool] = {}  # within one look, whether a folder is reached through no link
        self.fault = ""  # why there are none in this session
        self._copies: dict[str, Copy] = {}
        self._followed: dict[str, Stamp | None] = {}  # by the stamp of what is known of each
        self._young = set[str]()  # as in the index, but too new for git to see a change
        self._uncopied, self._excludes = set[str](), list[str]()
        self._folder_modes: dict[str, int] = {}  # from before the command
        self._folders, self._looked = set[str](), 0  # those that hold the files
        self._lost = set[str]()  # folders that have gone. If the index knows one, git never says that it is back
        self._outer, self._bare = set[str](), set[str]()  # the folders that the index knows nothing of; the empty ones

    def _git(self, *arguments: str, seconds: float = _SECONDS, names: Iterable[str] = ()) -> list[str]:
        given = b"".join(os.fsencode(name) + b"\0" for name in names)
        return os.fsdecode(shadow.git(arguments, self._root, self._env, seconds, given)).split("\0")[:-1]

    def _status(self, name: str) -> os.stat_result | None:
        """Of a file or a link. What lies beyond a link is not in the project."""
        try:
            status = os.lstat(f"{self._root}/{name}")
        except OSError:
            return None
        plain = stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)
        return status if plain and self._is_real(name.rpartition("/")[0]) else None

    def _is_real(self, folder: str) -> bool:
        if folder not in self._real:
            above = folder.rpartition("/")[0]
            self._real[folder] = not folder or (self._is_real(above) and not os.path.islink(f"{self._root}/{folder}"))
        return self._real[folder]

    def _listing(self) -> tuple[set[str], set[str]]:
        """The files that differ from the index or are not in it, and the folders that it knows nothing of."""
        changed = in_background(lambda: self._git("diff-files", "-z", "--name-only", "--relative"), stop_signal())
        skipped = [*(f"--exclude={name}" for name in ignores.CLUTTER | ignores.VERSION_CONTROL), *self._excludes]
        skipped += [f"--exclude-from={self._exclude_file}"] if self._exclude_file.is_file() else []
        others = ["--literal-pathspecs", "ls-files", "-z", "--others", "--exclude-standard", *skipped]
        names = self._git(*others, "--directory")
        folders = {name[:-1] for name in names if name[-1] == "/"}
        names += changed.result()
        folders |= {name for name in changed.result() if stat.S_ISDIR(_mode(self._root / name))}  # it was a file
        folders |= {name for name in self._lost if stat.S_ISDIR(_mode(self._root / name))}
        if filled := [name for name in folders if disk.holds_anything(self._root / name)]:
            names += self._git(*others, "--", *(filled if len(filled) < 200 else ()))
        return {name for name in names if name[-1] != "/"}, self._with_inner(folders - {"."})

    def _begin(self, fresh: bool = False) -> None:
        if Path(os.path.realpath(os.path.expanduser("~"))).is_relative_to(self._root):
            raise Problem("the project is your home folder")
        if shutil.which("git") is None:
            raise Problem("git is not installed")
        self.close()
        folder, self._size = self.shadow.current(fresh)
        top = ignores.top_of(self._root) if ignores.ignored_by_git(self._root, _SECONDS) is not None else None
        own = self._state.relative_to(top or self._root) if self._state.is_relative_to(self._root) else None
        self._excludes, self._exclude_file = (
            [f"--exclude=/{own}/"] if own else [],
            (top or self._root) / ".git/info/exclude",
        )
        above = (up for up in self._root.parents if top and up.is_relative_to(top))
        self._outer_rules = [str(self._exclude_file), *(f"{up}/.gitignore" for up in above)]
        index = folder / self._index_name
        self._env = shadow.environment(folder, GIT_WORK_TREE=str(top or self._root), GIT_INDEX_FILE=str(index))
        try:
            with contextlib.suppress(FileNotFoundError):
                shutil.copy2(folder / "index", index)
            self._fill(index)
        except BaseException:
            index.unlink(missing_ok=True)
            raise
        self._folder = folder

    def _fill(self, index: Path) -> None:
        """Brings the index up to date, starting from the last session's."""
        self._young, self._looked = set(), time.time_ns()
        self._real.clear()
        self._layout = layouts.layout_of(self._root, self._outer_rules)
        names, self._outer = self._listing()
        self._bare = self._bare_among(self._outer)
        tracked = ignores.ls_files(self._root, ["--cached", "--ignored"], _SECONDS) or ()
        listed = self._git("ls-files", "-z")
        if len(names) + len(listed) > MAX_FILES:
            raise Problem(f"the project has over {MAX_FILES:,} files that are not ignored")
        found = {name: self._status(name) for name in {*names, *tracked, *listed}}
        fit = {n: s for n, s in found.items() if s and s.st_size <= MAX_FILE_BYTES and self._readable(n, s)}
        if (total := sum(status.st_size for status in fit.values())) > MAX_BYTES:
            raise Problem(
                f"the project's files that are not ignored have {total // 10**6:,} MB, over {MAX_BYTES // 10**6}"
            )
        written = index.stat().st_mtime_ns if index.exists() else 0
        stale = {name for name, status in fit.items() if name in names or status.st_ctime_ns > written - _YOUNG_NS}
        stale |= fit.keys() - set(listed)
        if gone := [name for name in listed if name in stale or name not in fit]:
            self._git("update-index", "-z", "--force-remove", "--stdin", names=gone)
        if stale:  # many files go straight into one pack, which is several times quicker
            packed = ["-c", "core.bigFileThreshold=0"] if len(stale) > 200 and self._packs_in_bulk() else []
            self._git(
                *packed,
                "update-index",
                "-z",
                "--add",
                "--replace",
                "--stdin",
                seconds=_FIRST_SECONDS,
                names=sorted(stale),
            )
            self._size += sum(fit[name].st_size for name in stale) // 2
            shutil.copy2(index, draft := index.with_name(f"{index.name}-shared"))
            os.replace(draft, index.with_name("index"))
        entries = (line.partition("\t") for line in self._git("ls-files", "-z", "--stage"))
        self._copies = {name: Copy(about.split()[1], fit[name].st_mode) for about, _, name in entries if name in fit}
        self._uncopied = {name for name, status in found.items() if status and name not in self._copies}
        if self._layout and len(found) <= layouts.MOST_ENTRIES:
            followed = set(found)
        else:
            young = {name for name, status in fit.items() if status.st_ctime_ns > self._looked - _YOUNG_NS}
            self._layout, self._young, followed = None, young, young | self._uncopied
        self._followed = {name: self._settled(found[name]) for name in followed}
        self._folders = _parents(found)

    def _packs_in_bulk(self) -> bool:
        version = shadow.git(["version"], self._root, self._env, _SECONDS).decode().split()[2].split(".")
        return tuple(int(part) for part in version[:2] if part.isdigit()) >= (2, 37)

    def _readable(self, name: str, status: os.stat_result) -> bool:
        return stat.S_ISLNK(status.st_mode) or os.access(f"{self._root}/{name}", os.R_OK)

    def _settled(self, status: os.stat_result | None) -> Stamp | None:
        """One that could hide a later write is made to match nothing."""
        hiding = status and status.st_ctime_ns > self._looked - _TICK_NS and status.st_size <= MAX_FILE_BYTES
        return (0, 0, 0, 0, 0) if hiding else _stamp(status)

    @property
    def quick(self) -> bool:
        return self._folder is not None and self._layout is not None

    def catch_up(self) -> None:
        """Before a command: takes in what others have changed."""
        if self._folder is None or not (self._folder / self._index_name).exists():
            self._begin()
        elif (
            self._size > shadow.MAX_BYTES
            or len(self._followed) - len(self._young) - len(self._uncopied) > _MOST_FOLLOWED
        ):
            self._begin(fresh=self._size > shadow.MAX_BYTES)
        else:
            self.differences()
        top, folders = f"{self._root}/", self._folders | self._outer | _parents(self._outer)
        self._folder_modes = {name: _mode(top + name) for name in folders}

    def differences(self) -> Differences:
        """Since the last look."""
        since, self._looked, found = self._looked, time.time_ns(), Differences()
        self._real.clear()
        layout = self._layout and layouts.layout_of(self._root, self._outer_rules)
        if (same_names := layout and layout == self._layout) and self._all_as_followed():
            return found
        names, outer = (set[str](), self._outer) if same_names else self._listing()
        self._layout, budget = layout, self._size + MAX_BYTES
        arrivals: dict[str, os.stat_result] = {}
        for name in sorted(names | self._followed.keys()):
            if name in names:
                self._young.discard(name)
            status = self._status(name)
            if name in self._followed and self._followed[name] == _stamp(status):
                if name in self._young and status and status.st_ctime_ns < self._looked - _YOUNG_NS:
                    self._young.remove(name)
                    del self._followed[name]
                continue
            self._followed[name] = self._settled(status)
            if status and name not in self._copies:
                arrivals[name] = status
            self._take(name, status, found, self._size > budget)
        if arrivals:
            self._set_aside_what_was_there(found, arrivals, since)
        bare, old = self._bare_among(outer), self._folders | self._outer | _parents(self._outer)
        made = {each.name for each in found.files if each.before is None}
        found.made_folders = sorted((_parents(made | bare) | bare) - old)
        emptied = _parents([*self._bare, *(each.name for each in found.files if each.after is None)]) | self._bare
        lost = sorted(name for name in emptied if not stat.S_ISDIR(_mode(self._root / name)))
        found.lost_folders = {name: stat.S_IFDIR | stat.S_IMODE(self._folder_modes.get(name) or 0o755) for name in lost}
        self._folders = (self._folders | _parents(arrivals)) - set(found.lost_folders)
        self._outer, self._bare, self._lost = outer, bare, self._lost | set(lost)
        return found

    def _all_as_followed(self) -> bool:
        return all(stamp == _stamp(self._status(name)) for name, stamp in self._followed.items())

    def _bare_among(self, folders: set[str]) -> set[str]:
        return {name for name in folders if not disk.holds_anything(self._root / name)}

    def _with_inner(self, folders: set[str]) -> set[str]:
        """git names only the outermost of the folders that it knows nothing of."""
        found = sorted(folders)
        for folder in itertools.islice(found, _MOST_FOLDERS):
            inner = next(os.walk(self._root / folder), ("", [], []))[1]
            if ignores.VERSION_CONTROL.isdisjoint(inner):
                real = (
                    name
                    for name in inner
                    if name not in ignores.CLUTTER and not os.path.islink(self._root / folder / name)
                )
                found += [f"{folder}/{name}" for name in real]
        return set(found)

    def _take(self, name: str, status: os.stat_result | None, found: Differences, full: bool) -> None:
        assert self._folder
        before, after, digest, unknown = self._copies.pop(name, None), None, "", name in self._uncopied
        self._uncopied.discard(name)
        if status:
            try:
                if full or status.st_size > MAX_FILE_BYTES:
                    raise Problem(
                        "there was no room for a copy" if full else f"it is over {MAX_FILE_BYTES // 10**6} MB"
                    )
                path = self._root / name
                data = os.fsencode(os.readlink(path)) if stat.S_ISLNK(status.st_mode) else disk.read(path, name)
            except (Problem, OSError) as problem:
                self._uncopied.add(name)
                found.uncovered[name] = str(problem).rstrip(".")
                return
            blob, size = shadow.store(self._folder, data)
            self._size, digest = self._size + size, digest_of(data)
            self._copies[name] = after = Copy(blob, status.st_mode)
        if before != after:
            self._young.discard(name)
        if unknown:
            found.uncovered[name] = f"it was over {MAX_FILE_BYTES // 10**6} MB, or could not be read"
        elif before != after:
            found.files.append(Difference(name, before, after, digest))

    def _set_aside_what_was_there(self, found: Differences, arrivals: dict[str, os.stat_result], since: int) -> None:
        """A file that has only come into view, from an ignored place, is not new. Undo must never remove it."""
        changed_rules = [each for each in found.files if os.path.basename(each.name) == ".gitignore" and each.before]
        texts = self.shadow.read(each.before.blob for each in changed_rules if each.before) if changed_rules else {}
        old_rules = [
            ignores.rules_of((self._root / each.name).parent, os.fsdecode(texts.get(each.before.blob, b"*")))
            for each in changed_rules
            if each.before
        ]
        originals = {each.before.blob for each in found.files if each.before}

        def doubt(each: Difference) -> str | None:
            """Empty if it has not changed at all."""
            status, path = arrivals[each.name], str(self._root / each.name)
            untouched, old = (moment < since - _TICK_NS for moment in (status.st_ctime_ns, status.st_mtime_ns))
            if any(path.startswith(rules[0][0]) and ignores.ruled_out(path, rules) for rules in old_rules):
                return "" if untouched else "it was ignored"
            known = each.after is not None and each.after.blob in originals
            return "it may have been moved from a place that is not covered" if old and not known else None

        doubts = {each.name: doubt(each) for each in found.files if each.name in arrivals}
        doubted = {name: why for name, why in doubts.items() if why is not None}
        found.files = [each for each in found.files if each.name not in doubted]
        found.uncovered |= {name: why for name, why in doubted.items() if why}

    def close(self) -> None:
        """The next look starts afresh."""
        if self._folder:
            (self._folder / self._index_name).unlink(missing_ok=True)
        self._folder = None
