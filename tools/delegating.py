"""Giving a task, and a hand of panels, to a sub-agent."""

from __future__ import annotations

import re

from paneldeck.panels.agent_tools import THEIR_AGENTS
from paneldeck.panels.base.deck import CORE, SYSTEM, normal_id
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.history import History
from paneldeck.panels.base.output import Output
from paneldeck.panels.base.panel import Panel
from paneldeck.panels.library import entry_named
from paneldeck.panels.system import System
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
    usual = "explorer" if context.deck.core(SYSTEM, System).read_only else "default"
    try:
        entry = entry_named(context.world, "agents", agent.strip() or usual)
    except Problem:
        if (ours := THEIR_AGENTS.get(agent.strip().lower())) is None:
            raise
        entry = entry_named(context.world, "agents", ours)
    if not entry.for_model:
        raise Problem(f"Only the person can start the agent {entry.name}.")
    context.permit(Permission("agent", entry.name))
    context.delegate(Brief(task, entry, tuple(_handed(context, name) for name in dict.fromkeys(names))))


def _split(text: str) -> list[str]:
    """Several ids may come as one text, and a path may hold a space."""
    words = text.replace(",", " ").split()
    return list(map(normal_id, words)) if all(map(_ID.fullmatch, words)) else [text.strip()]


def _handed(context: Context, name: str) -> tuple[str, Panel]:
    """A path is taken too. What runs, or is the parent's own record, goes as a snapshot."""
    try:
        if (ranged := _RANGED.fullmatch(name)) and not context.world.resolve(name).exists():
            return "", reading.open_page(context, ranged[1], int(ranged[2]), int(ranged[3] or ranged[2]))
        if not _ID.fullmatch(name):
            return "", reading.open_page(context, name)
        panel, world = context.deck.panel(name), context.world
        if panel.source:
            paths.readable(context, panel.source)
    except Problem as problem:
        raise Problem(f"No sub-agent was started. {problem}") from None
    id = name if name[0] == "P" and name not in CORE else ""
    if panel.live or panel.acts or isinstance(panel, History) or name in CORE:
        text = (panel if panel.acts else panel.reopened(world)).whole_text()
        return id, Output(f"{panel.title}, as it was when handed over", text, world.size_limits.output_chars)
    return id, panel.reopened(world)
