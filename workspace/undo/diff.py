"""Shows what the agent and its commands have changed, from before the first change to now."""

from __future__ import annotations

import os
from pathlib import Path

from paneldeck.panels.base.diffs import unified
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import split_lines, without_surrogates
from paneldeck.panels.sources.files import disk
from paneldeck.panels.sources.files.encodings import decode
from paneldeck.panels.world import World
from paneldeck.workspace.store.journal import Journal
from paneldeck.workspace.undo import planning
from paneldeck.workspace.undo.planning import Restoration


def session_diff(journal: Journal, world: World) -> str:
    every = planning.of_turns(journal, world)
    restorations = {path: each for path, each in every.items() if ".git" not in path.parts}
    obstacles = planning.plan(restorations, include_unsure=True).obstacles
    lines = []
    for path, restoration in restorations.items():
        name = world.name(path)
        if path in obstacles:
            lines.append(f"# {name} {obstacles[path]}")
        try:
            lines += _of_file(path, restoration, world)
        except (Problem, OSError) as problem:
            fate = "has changed" if restoration.wanted.mark.exists else "is new"
            lines.append(f"# {name} {fate if os.path.lexists(path) else 'was deleted'}. {problem}")
    return "\n".join(lines)


def _of_file(path: Path, restoration: Restoration, world: World) -> list[str]:
    name = world.name(path)
    old, old_data = restoration.wanted
    now = planning.mark_at(path)
    if now.fits(old) or "has no" in restoration.obstacle:
        return []

    def text_of(data: bytes | memoryview | None) -> list[str]:
        if data and len(data) > disk.MAX_BYTES:
            raise Problem("It is too large to show.")
        return split_lines(without_surrogates(world.secrets.mask(decode(bytes(data or b""), name).text, path)))

    lines = []
    if restoration.unsure:
        lines.append(f"# {name} changed while a command ran that does not name it")
    if old.mode and now.mode and old.mode != now.mode:
        lines.append(f"# {name}: mode {old.mode:o} → {now.mode:o}")
    if old.is_link or now.is_link:
        lines.append(f"# {name}: a link is shown as its target's name")
    data = None
    if now.digest:
        data = os.fsencode(os.readlink(path)) if now.is_link else disk.read(path, name)
    hunks = unified(text_of(old_data), text_of(data))
    lines.append(f"--- {f'a/{name}' if old.digest else '/dev/null'}")
    lines.append(f"+++ {f'b/{name}' if now.digest else '/dev/null'}\n{hunks}".rstrip())
    return lines
