"""Works out which files an undo or a redo must change, and what stands in its way."""

from __future__ import annotations

import os
import stat
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from paneldeck.panels.sources.documents.documents import digest_of
from paneldeck.panels.sources.files import disk
from paneldeck.panels.world import World
from paneldeck.workspace.engine.changes import Saved, Withdrawn
from paneldeck.workspace.store.journal import Journal
from paneldeck.workspace.undo import snapshot_scanner, snapshot_store
from paneldeck.workspace.undo.change_rows import NEW_REPOSITORY, OPERATION
from paneldeck.workspace.undo.snapshot_store import SnapshotStore


class Mark(NamedTuple):
    """Identifies what stands at a path: a file, a link, a folder, or nothing."""

    digest: str = ""  # empty for a folder and for nothing
    mode: int | None = None  # None for nothing, and where an edit did not record it

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode or 0)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode or 0)

    @property
    def exists(self) -> bool:
        return bool(self.digest) or self.is_folder

    def fits(self, other: Mark) -> bool:
        """Compare two marks. A folder counts as nothing, since what is in it has rows of its own."""
        if self.digest != other.digest:
            return False
        if not self.digest:
            return True
        return self.mode == other.mode if self.mode and other.mode else self.is_link == other.is_link


class Content(NamedTuple):
    mark: Mark = Mark()
    data: bytes | memoryview | None = None  # a file's bytes or a link's target; None also if there is no copy


@dataclass
class Restoration:
    wanted: Content
    expected: list[Mark] | None  # what it holds if nobody else has touched it; None if anything will do
    obstacle: str = ""
    lacks_copy: bool = False  # that is the obstacle
    unsure: bool = False  # someone other than the agent may have made the change


class Step(NamedTuple):
    now: Mark
    wanted: Content


@dataclass
class Plan:
    steps: dict[Path, Step] = field(default_factory=dict)
    obstacles: dict[Path, str] = field(default_factory=dict)
    unsure: list[Path] = field(default_factory=list)  # left out of the steps

    def mid_operation(self) -> set[Path]:
        """Return the git folders that the steps put back into a merge, a rebase or the like."""
        arriving = (path for path, (_, wanted) in self.steps.items() if wanted.mark.digest)
        return {
            folder
            for path in arriving
            for folder in path.parents[:2]
            if ".git" in str(folder) and OPERATION.fullmatch(str(path.relative_to(folder)))
        }


def mark_at(path: Path) -> Mark:
    if os.path.realpath(path.parent) != str(path.parent) or not os.path.lexists(path):
        return Mark()
    status = os.lstat(path)
    if stat.S_ISDIR(status.st_mode):
        return Mark("", status.st_mode)
    is_plain = stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)
    if not is_plain or status.st_size > snapshot_scanner.MAX_FILE_BYTES:
        return Mark(snapshot_scanner.digest_unread(str(path) if ".git" in path.parts else "", status), status.st_mode)
    return Mark(digest_of(snapshot_scanner.read(str(path), status.st_mode, status.st_size)), status.st_mode)


def content_at(kept: Path) -> Content:
    """Return a file or a link that undo has kept."""
    mark = mark_at(kept)
    if not mark.digest:
        return Content(mark)
    return Content(mark, os.fsencode(os.readlink(kept)) if mark.is_link else snapshot_store.mapped(kept))


def of_turns(journal: Journal, world: World, after: int = 0, only: Collection[int] = ()) -> dict[Path, Restoration]:
    """Return how each path was before the standing turns from row `after` on, or `only` those, first changed it."""
    standing = only or journal.turns()
    first_root = Path(journal.first_root() or world.root)  # the folder may have been renamed since
    rows = [row for row in journal.originals(after) if row.turn in standing]
    copies = SnapshotStore(world.project_state).read(row.blob for row in rows if row.blob)
    found: dict[Path, Restoration] = {}
    new_repositories: dict[Path, bool] = {}  # and whether each is unsure
    for row in rows:
        path = Path(row.path)
        path = world.root / (path.relative_to(first_root) if path.is_relative_to(first_root) else path)
        if row.after == NEW_REPOSITORY:
            new_repositories[path] = row.unsure
        elif not any(map(path.is_relative_to, new_repositories)):
            _fold(found, path, row, copies)
    for folder, unsure in new_repositories.items():
        for path in {folder, *folder.rglob("*")}:
            restoration = found.setdefault(path, Restoration(Content(), None))
            restoration.expected = None
            restoration.unsure = unsure
    return found


def _fold(found: dict[Path, Restoration], path: Path, row: Saved, copies: Mapping[str, memoryview]) -> None:
    """Take one more change of a path into its restoration."""
    data = copies.get(row.blob) if row.blob else row.before
    before = Mark(row.before_digest or ("" if data is None else digest_of(data)), row.mode)
    if path not in found:
        found[path] = Restoration(Content(before, data), [before])
        if row.no_copy or (row.blob and data is None):
            found[path].lacks_copy = True
            found[path].obstacle = f"has no copy, because {row.no_copy}" if row.no_copy else "has no snapshot any more"
    restoration = found[path]
    expected = restoration.expected or [Mark()]
    restoration.unsure |= row.unsure
    if row.before is not None and row.after == expected[0].digest:
        return  # a callback's formatting, which its snapshot has recorded already
    if not (row.unsure or restoration.obstacle or any(map(before.fits, expected))):
        restoration.obstacle = "was changed by someone else between two of the agent's changes"
    wanted = restoration.wanted
    if wanted.mark.digest and wanted.mark.mode is None and row.mode:  # an edit kept the mode
        restoration.wanted = Content(Mark(wanted.mark.digest, row.mode), wanted.data)
    mode = row.after_mode or (expected[0].mode if row.before is not None else None)
    restoration.expected = [Mark(row.after, mode)]
    if row.mode is None and row.after_mode is None:  # an edit is recorded first, and may then have failed
        restoration.expected.append(Mark(before.digest, mode))


def of_undo(world: World, rows: Iterable[Withdrawn]) -> dict[Path, Restoration]:
    """Return how each path was before an undo changed it."""
    found = {}
    for row in rows:
        wanted = Content(Mark("" if row.data is None else digest_of(row.data), row.mode), row.data)
        if row.kept:
            wanted = content_at(world.project_state / row.kept)
        obstacle = "is no longer where undo kept it" if row.kept and not wanted.mark.exists else ""
        is_gits_index = row.path.endswith(".git/index")  # even `git status` rewrites it
        expected = None if is_gits_index else [Mark(row.left, row.left_mode)]
        found[world.root / row.path] = Restoration(wanted, expected, obstacle)
    return found


def plan(restorations: Mapping[Path, Restoration], include_unsure: bool = False) -> Plan:
    """Compare each path with what is wanted, and sort it into a step, an obstacle or an unsure change."""
    made = Plan()
    for path, restoration in restorations.items():
        wanted = restoration.wanted.mark
        try:
            now = mark_at(path)
        except OSError:
            made.obstacles[path] = "has changed since, and cannot be read"
            continue
        is_known = wanted.exists or not restoration.lacks_copy
        if is_known and now.fits(wanted) and now.is_folder == wanted.is_folder:
            continue
        if restoration.unsure and not include_unsure:
            if now.digest or wanted.digest:  # a folder just stays as it is
                made.unsure.append(path)
        elif why := restoration.obstacle or _obstacle(path, now, restoration):
            made.obstacles[path] = why
        else:
            made.steps[path] = Step(now, restoration.wanted)
    for path in sorted(made.steps, key=lambda path: -len(path.parts)):
        if why := _in_the_way(path, made):
            if made.steps.pop(path).wanted.mark.digest:  # a folder that is in use just stays
                made.obstacles[path] = why
    return made


def _obstacle(path: Path, now: Mark, restoration: Restoration) -> str:
    """Say why the path itself cannot be restored, or return "" if it can."""
    wanted = restoration.wanted.mark
    if restoration.expected is not None and not any(map(now.fits, restoration.expected)):
        return "has changed since"
    folder = next(up for up in path.parents if os.path.lexists(up))
    if (now.exists != wanted.exists or now.is_link) and folder.is_dir() and not os.access(folder, os.W_OK):
        return "is in a read-only folder"
    if now.digest and not now.is_link and wanted.exists and not wanted.mode and disk.read_only(path):
        return "is read-only"
    return ""


def _in_the_way(path: Path, made: Plan) -> str:
    """Say what, above or below the path, stays in the way of its step. Return "" if nothing does."""
    now, wanted = made.steps[path]

    def goes(other: Path) -> bool:
        return other in made.steps and not made.steps[other].wanted.mark.digest

    if now.is_folder and any(not goes(inner) or made.steps[inner].wanted.mark.exists for inner in path.iterdir()):
        return "is now a folder that holds other files"
    for up in path.parents if wanted.mark.exists else ():
        if (os.path.islink(up) or os.path.isfile(up)) and not goes(up):
            return f"lies below {up.name}, which is no longer a folder"
    return ""
