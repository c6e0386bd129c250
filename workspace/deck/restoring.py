"""Puts files back as they were: every one or none, and never over a change that someone has made since."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from paneldeck.panels.errors import Problem
from paneldeck.panels.sources import disk
from paneldeck.panels.sources.documents import digest_of
from paneldeck.panels.values import frozen
from paneldeck.panels.world import World
from paneldeck.workspace.context.changes import Withdrawn
from paneldeck.workspace.session import Session

Mark = tuple[str, int | None]  # a digest, which is empty for nothing, and a mode if that is known


@frozen
class Content:
    """What stands at a path: a file's bytes, a link's target, a folder, or nothing."""

    data: bytes | None = None
    mode: int | None = None

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode or 0)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode or 0)

    @property
    def exists(self) -> bool:
        return self.data is not None or self.is_folder

    @property
    def mark(self) -> Mark:
        return "" if self.data is None else digest_of(self.data), self.mode

    def fits(self, mark: Mark) -> bool:
        """A folder counts as nothing: what is in it has rows of its own."""
        digest, mode = mark
        if self.data is None or not digest:
            return self.data is None and not digest
        return digest == self.mark[0] and (
            mode == self.mode if mode and self.mode else self.is_link == stat.S_ISLNK(mode or 0)
        )


@dataclass
class Restoration:
    wanted: Content
    expected: list[Mark] = field(default_factory=list)  # what it holds if nobody else has touched it
    obstacle: str = ""


def content_at(path: Path) -> Content:
    if os.path.realpath(path.parent) != str(path.parent) or not os.path.lexists(path):
        return Content()
    mode = os.lstat(path).st_mode
    if stat.S_ISDIR(mode):
        return Content(None, mode)
    return Content(os.fsencode(os.readlink(path)) if stat.S_ISLNK(mode) else disk.read(path, str(path)), mode)


def of_turns(session: Session, after: int = 0) -> dict[Path, Restoration]:
    """For each path that the standing turns from there on have changed, how it was before the first of them."""
    standing, found, root = session.journal.turns(), dict[Path, Restoration](), session.world.root
    first_root = Path(session.journal.first_root() or root)  # the folder may have been renamed since
    rows = [saved for saved in session.journal.originals(after) if saved.turn in standing]
    blobs = session.world.snapshots.shadow.read(saved.blob for saved in rows if saved.blob)
    for saved in rows:
        path = root / (
            Path(saved.path).relative_to(first_root) if Path(saved.path).is_relative_to(first_root) else saved.path
        )
        before = Content(blobs.get(saved.blob) if saved.blob else saved.before, saved.mode)
        each = found.setdefault(path, Restoration(before, [before.mark]))
        if saved.blob and saved.blob not in blobs:
            each.obstacle = "has no snapshot any more"
        elif saved.after and saved.after == each.expected[0][0] and saved.before is not None:
            continue  # a callback's formatting, which its snapshot has recorded already
        elif not any(map(before.fits, each.expected)):
            each.obstacle = each.obstacle or "was changed by someone else between two of the agent's changes"
        if each.wanted.data is not None and each.wanted.mode is None and saved.mode:  # an edit kept the mode
            each.wanted = Content(each.wanted.data, saved.mode)
        if stat.S_ISDIR(saved.after_mode or saved.mode or 0) and each.wanted.data is not None:
            continue  # it is the file that a folder has replaced
        mode = saved.after_mode or (each.expected[0][1] if saved.before is not None else None)
        own_edit = saved.mode is None and saved.after_mode is None  # is recorded first, and may then have failed
        each.expected = [(saved.after, mode), *([(before.mark[0], mode)] if own_edit else [])]
    return found


def of_undo(world: World, rows: Iterable[Withdrawn]) -> dict[Path, Restoration]:
    return {
        world.root / row.path: Restoration(Content(row.data, row.mode), [(row.left, row.left_mode)]) for row in rows
    }


def _is_as_wanted(now: Content, wanted: Content) -> bool:
    return now.fits(wanted.mark) and now.is_folder == wanted.is_folder


@dataclass
class Plan:
    steps: dict[Path, tuple[Content, Content]]  # what stands there now, and what is wanted
    obstacles: dict[Path, str]


def plan(restorations: Mapping[Path, Restoration]) -> Plan:
    made = Plan({}, {})
    for path, each in restorations.items():
        try:
            now = content_at(path)
        except (Problem, OSError):
            made.obstacles[path] = "has changed since, and cannot be read"
            continue
        if _is_as_wanted(now, each.wanted) and "snapshot" not in each.obstacle:
            continue
        if why := each.obstacle or _obstacle(path, now, each):
            made.obstacles[path] = why
        else:
            made.steps[path] = now, each.wanted
    for path, (now, wanted) in sorted(made.steps.items(), key=lambda step: -len(step[0].parts)):
        if why := _in_the_way(path, now, wanted, made):
            del made.steps[path]
            made.obstacles |= {path: why} if wanted.data is not None else {}  # a folder that is in use just stays
    return made


def _obstacle(path: Path, now: Content, each: Restoration) -> str:
    if not any(map(now.fits, each.expected)):
        return "has changed since"
    folder = next(up for up in path.parents if os.path.lexists(up))
    if (now.exists != each.wanted.exists or now.is_link) and folder.is_dir() and not os.access(folder, os.W_OK):
        return "is in a read-only folder"
    return (
        "is read-only"
        if now.data is not None
        and not each.wanted.mode
        and each.wanted.exists
        and not now.is_link
        and disk.read_only(path)
        else ""
    )


def _in_the_way(path: Path, now: Content, wanted: Content, made: Plan) -> str:
    def goes(each: Path) -> bool:
        return each in made.steps and made.steps[each][1].data is None

    if now.is_folder and any(not goes(each) or made.steps[each][1].exists for each in path.iterdir()):
        return "is now a folder that holds other files"
    blocking = (up for up in path.parents if os.path.islink(up) or os.path.isfile(up))
    return next(
        (f"lies below {up.name}, which is no folder now" for up in blocking if wanted.exists and not goes(up)), ""
    )


def _put(path: Path, content: Content, name: str) -> None:
    now = content_at(path) if os.path.lexists(path) else Content()
    if now.is_folder and not content.is_folder:
        path.rmdir()
    elif now.data is not None and (content.data is None or now.is_link or content.is_link):
        path.unlink()
    elif now.data is not None and content.mode and disk.read_only(path):
        path.chmod(0o600)
    if content.is_folder and not now.is_folder:
        path.mkdir(0o700, parents=True, exist_ok=True)
        path.chmod(stat.S_IMODE(content.mode or 0) | 0o700)  # what it held has yet to be written
    elif content.data is not None and content.is_link:
        path.parent.mkdir(parents=True, exist_ok=True)
        os.symlink(os.fsdecode(content.data), path)
    elif content.data is not None:
        disk.write(path, content.data, name, 0o600 if content.mode else 0o666)
        if content.mode:
            path.chmod(stat.S_IMODE(content.mode))


def _ordered(steps: Mapping[Path, Content]) -> list[Path]:
    """What goes comes first, from the deepest up; then what arrives, from the top down."""
    going = sorted((path for path in steps if not steps[path].exists), key=lambda path: -len(path.parts))
    return [*going, *sorted((path for path in steps if steps[path].exists), key=lambda path: len(path.parts))]


@contextlib.contextmanager
def carried_out(session: Session, made: Plan, verb: str) -> Iterator[None]:
    """Takes the steps, and takes them back if one of them, or the block, fails."""
    name, state, done = session.world.name, session.state, dict[Path, Content]()
    wanted = {path: content for path, (_, content) in made.steps.items()}
    try:
        for path in _ordered(wanted):
            done[path] = made.steps[path][0]
            _put(path, wanted[path], name(path))
        session.world.invalidate_caches()
        yield
    except (Problem, OSError) as problem:
        if session.state is not state:
            raise
        stuck = []
        for path in _ordered(done):
            try:
                if content_at(path) != done[path]:
                    _put(path, done[path], name(path))
            except (Problem, OSError):
                stuck.append(name(path))
        session.world.invalidate_caches()
        if stuck:
            partly = f"The conversation is as it was, but these files have been {verb}: {', '.join(stuck)}."
            raise Problem(f"{problem} {partly} Mend the cause, and try again.") from None
        raise Problem(f"Nothing was {verb}. {problem}") from None
