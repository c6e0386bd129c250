"""Shows what the agent and its commands have changed: in the whole session, or in one turn."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from paneldeck.panels.base.diffs import unified
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import plural, split_lines, without_surrogates
from paneldeck.panels.sources.files import disk
from paneldeck.panels.sources.files.encodings import decode
from paneldeck.panels.world import World
from paneldeck.workspace.store.journal import Journal
from paneldeck.workspace.store.turns import Turn
from paneldeck.workspace.undo import planning
from paneldeck.workspace.undo.planning import Content, Mark, Restoration

_MAX_NAME_COLUMNS = 50  # a longer name pushes only its own counts to the right


@dataclass(frozen=True)
class FileDiff:
    name: str
    lines: tuple[str, ...]  # remarks, and then the unified diff
    fate: str = ""  # such as "new", where the counts do not say it all
    added: int = 0
    removed: int = 0


def changed_files(journal: Journal, world: World, turn: Turn | None, wanted: Callable[[Path], bool]) -> list[FileDiff]:
    """Return the diff of each wanted file that the turn changed, or that any turn did, in order of name."""
    if turn:
        changed = planning.of_turns(journal, world, turn.start, turn.numbers)
        later = planning.of_turns(journal, world, turn.end) if turn.end else {}
    else:
        changed = planning.of_turns(journal, world)
        later = {}
    shown = {path: each for path, each in changed.items() if ".git" not in path.parts and wanted(path)}
    obstacles = planning.plan({path: shown[path] for path in shown.keys() - later}, include_unsure=True).obstacles
    diffs = []
    for path, restoration in sorted(shown.items()):
        next_change = later.get(path)
        remark = _remark_between(restoration, next_change) if next_change else obstacles.get(path, "")
        diffs.append(_of_file(world, path, restoration, next_change, remark))
    return [diff for diff in diffs if diff.lines]


def report(diffs: Sequence[FileDiff], scope: str = "") -> str:
    """Format the files with their counts, and then their diffs. `scope` is words such as " in T3"."""
    added = sum(diff.added for diff in diffs)
    removed = sum(diff.removed for diff in diffs)
    width = min(_MAX_NAME_COLUMNS, max(len(diff.name) for diff in diffs))
    lines = [f"{plural(len(diffs), 'file')} changed{scope}, +{added} -{removed}"]
    lines += [f"  {diff.name:<{width}}  +{diff.added} -{diff.removed}  {diff.fate}".rstrip() for diff in diffs]
    for diff in diffs:
        lines += ["", *diff.lines]
    return "\n".join(lines)


def _lacks_copy(restoration: Restoration | None) -> bool:
    return restoration is not None and restoration.lacks_copy


def _remark_between(restoration: Restoration, next_change: Restoration) -> str:
    """Say why the file, as a later turn found it, may not be as this turn left it. Return "" if it is."""
    if restoration.obstacle or _lacks_copy(next_change):
        return restoration.obstacle or next_change.obstacle
    expected = restoration.expected
    if expected is not None and not any(map(next_change.wanted.mark.fits, expected)):
        return "was changed by someone else after this turn, which is shown too"
    return ""


def _name_of(world: World, path: Path) -> str:
    """Name a file relative to the working folder if it is in the project or an added folder, and otherwise in full."""
    return without_surrogates(os.path.relpath(path, world.root) if world.reach().changes(path) else str(path))


def _of_file(
    world: World, path: Path, restoration: Restoration, next_change: Restoration | None, remark: str
) -> FileDiff:
    """Compare a file from before its first change with what `next_change` found, or else with what is there now."""
    name = _name_of(world, path)
    lines = [f"# {name} {remark}"] if remark else []
    old = restoration.wanted
    if _lacks_copy(restoration) or _lacks_copy(next_change):
        return FileDiff(name, tuple(lines), "not shown")
    exists = next_change.wanted.mark.exists if next_change else os.path.lexists(path)
    try:
        new_mark = next_change.wanted.mark if next_change else planning.mark_at(path)
        if new_mark.fits(old.mark):
            return FileDiff(name, tuple(lines))
        new = next_change.wanted if next_change else _read(path, name, new_mark)
        hunks = unified(_lines_of(world, path, old), _lines_of(world, path, new))
    except (Problem, OSError) as problem:
        fate = "has changed" if old.mark.exists else "is new"
        lines.append(f"# {name} {fate if exists else 'was deleted'}. {problem}")
        return FileDiff(name, tuple(lines), "not shown")
    if restoration.unsure:
        lines.append(f"# {name} changed while a command ran that does not name it")
    if old.mark.mode and new_mark.mode and old.mark.mode != new_mark.mode:
        lines.append(f"# {name}: mode {old.mark.mode:o} → {new_mark.mode:o}")
    if old.mark.is_link or new_mark.is_link:
        lines.append(f"# {name}: a link is shown as its target's name")
    lines.append(f"--- {f'a/{name}' if old.mark.digest else '/dev/null'}")
    lines.append(f"+++ {f'b/{name}' if new_mark.digest else '/dev/null'}\n{hunks}".rstrip())
    signs = [line[:1] for line in hunks.split("\n")]
    return FileDiff(name, tuple(lines), _fate(old.mark, new_mark), signs.count("+"), signs.count("-"))


def _fate(old: Mark, new: Mark) -> str:
    if not old.digest:
        return "new"
    return "" if new.digest else "deleted"


def _read(path: Path, name: str, mark: Mark) -> Content:
    if not mark.digest:
        return Content(mark)
    return Content(mark, os.fsencode(os.readlink(path)) if mark.is_link else disk.read(path, name))


def _lines_of(world: World, path: Path, content: Content) -> list[str]:
    """Decode and mask a file's content."""
    data = content.data or b""
    if len(data) > disk.MAX_BYTES:
        raise Problem("It is too large to show.")
    return split_lines(without_surrogates(world.secrets.mask(decode(bytes(data), world.name(path)).text, path)))
