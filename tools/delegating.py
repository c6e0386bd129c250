"""The tool that passes a task, and some panels, to a sub-agent."""

from __future__ import annotations

import re

from paneldeck.panels.agent_tools import THEIR_AGENTS
from paneldeck.panels.base.deck import CORE, SYSTEM, normal_id
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.history import History
from paneldeck.panels.base.output import Output
from paneldeck.panels.base.panel import Panel
from paneldeck.panels.library import entry_named
from paneldeck.panels.library_entry import LibraryEntry
from paneldeck.panels.system import System
from paneldeck.panels.world import World
from paneldeck.tools import paths, reading
from paneldeck.tools.context import Brief, Context, Permission
from paneldeck.tools.tool import tool

MOST_PANELS = 50
_RANGED = re.compile(r"(.+):(\d{1,9})(?:-(\d{1,9}))?")
_ID = re.compile(r"[PST]?\d+|logs|scratchpad", re.IGNORECASE)


@tool("delegation", "delegates")
def delegate(context: Context, task: str, agent: str = "", panels: list[str] | None = None) -> None:
    """Give a sub-agent a task that takes much reading; get only its answer. It sees just task and panels
    (ids or paths). Up to 4 at once. agent: explorer to find, reviewer to check, default to edit too."""
    if not task.strip():
        raise Problem("The task is empty.")
    names = [name for each in panels or () for name in _split(each)]
    if len(names) > MOST_PANELS:
        raise Problem(f"Give at most {MOST_PANELS} panels.")
    default = "explorer" if context.deck.core(SYSTEM, System).read_only else "default"
    entry = _find_agent(context.world, agent.strip() or default)
    if not entry.for_model:
        raise Problem(f"Only the user can start the agent {entry.name}.")
    context.permit(Permission("agent", entry.name))
    context.delegate(Brief(task, entry, tuple(_hand_over(context, name) for name in dict.fromkeys(names))))


def _find_agent(world: World, name: str) -> LibraryEntry:
    """Return the agent with that name, or else our equivalent of Claude Code's agent with that name."""
    try:
        return entry_named(world, "agents", name)
    except Problem:
        if name.lower() not in THEIR_AGENTS:
            raise
        return entry_named(world, "agents", THEIR_AGENTS[name.lower()])


def _split(text: str) -> list[str]:
    """Split text that holds several ids. Any other text is one path, which may hold a space."""
    words = text.replace(",", " ").split()
    return list(map(normal_id, words)) if all(map(_ID.fullmatch, words)) else [text.strip()]


def _hand_over(context: Context, name: str) -> tuple[str, Panel]:
    """Return the id that a panel keeps, if any, and the panel to pass on. `name` is an id, a path or `path:1-9`.

    A panel with a process behind it, a history and a core panel are passed as snapshots.
    """
    world = context.world
    try:
        ranged = _RANGED.fullmatch(name)
        if ranged and not world.resolve(name).exists():
            path, first, last = ranged.groups()
            return "", reading.open_page(context, path, int(first), int(last or first))
        if not _ID.fullmatch(name):
            return "", reading.open_page(context, name)
        panel = context.deck.panel(name)
        if panel.source:
            paths.readable(context, panel.source)
    except Problem as problem:
        raise Problem(f"No sub-agent was started. {problem}") from None
    id = name if name[0] == "P" and name not in CORE else ""
    if panel.live or panel.acts or isinstance(panel, History) or name in CORE:
        text = (panel if panel.acts else panel.reopened(world)).whole_text()
        return id, Output(f"{panel.title}, as it was when handed over", text, world.size_limits.output_chars)
    return id, panel.reopened(world)
