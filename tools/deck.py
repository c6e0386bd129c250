"""The tools with which the model manages its own context."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.output import matching_lines
from paneldeck.panels.base.panel import Panel
from paneldeck.tools import notes, paths
from paneldeck.tools.context import Context
from paneldeck.tools.tool import tool

MAX_IDS = 200


def _for_each_id(context: Context, ids: list[str], action: Callable[[str], str | None]) -> None:
    """Run the action on each id, and add its answer or error to the result. One error stops no other id."""
    names = [name for id in ids for name in id.replace(",", " ").split()]
    if not 0 < len(names) <= MAX_IDS:
        raise Problem(f"Give from 1 to {MAX_IDS} ids, such as P8.")
    for name in names:
        try:
            answer = action(name)
        except Problem as problem:
            answer = str(problem)
        if answer:
            context.deck.say(answer)


def _readable_panel(context: Context, id: str) -> Panel:
    """Return a panel, after getting permission to read the file behind it, if it has one."""
    panel = context.deck.panel(id)
    if panel.source:
        paths.readable(context, panel.source)
    return panel


@tool("core", "arranges", unlisted=("log",))
def close_panel(context: Context, ids: list[str], note: str = "", log: str = "", memory: str = "") -> None:
    """Close panels, ending their processes. note stays in their place, and memory goes to later sessions."""
    if memory:
        name = " ".join(memory.split()[:6])
        context.deck.say(notes.memory(context, name, memory))
    if log:
        notes.note(context, "log", log)
    _for_each_id(context, ids, lambda id: context.deck.close(id, note))


@tool("core", "arranges")
def reopen_panel(context: Context, ids: list[str]) -> None:
    """Bring back closed panels (P8), steps (S12) or turns (T3)."""

    def reopen(id: str) -> None:
        _readable_panel(context, id)
        context.deck.reopen(id)

    _for_each_id(context, ids, reopen)


@tool("core", "reads")
def page_panel(context: Context, id: str, page: int = 1, find: str = "") -> Panel:
    """Page what a panel left out, or show its lines that contain find."""
    panel = _readable_panel(context, id)
    if find:
        return matching_lines(panel.title, panel.searched(context.world), find, context.world)
    return panel.page(page, context.world)


@tool("core", "reads")
def recall(context: Context, words: str) -> str:
    """Search all that this session ever held, closed or folded too."""
    return context.deck.recall(words)


@tool("deck", "arranges")
def deck(
    context: Context, action: Literal["stats", "repack", "pin", "unpin"], ids: list[str] | None = None
) -> str | None:
    """stats: each panel's tokens. repack: drop closed and idle panels now. pin: keep ids open."""
    if action == "stats":
        context.deck.show_statistics()
        return None
    if action == "repack":
        context.deck.ask_for_repack()
        return "A repack was requested."
    _for_each_id(context, ids or [], lambda id: context.deck.pin(id, action == "pin"))
    return None


@tool("core", "reads", lists_groups=True)
def enable_tools(context: Context, group: str) -> str:
    """Get more tools:"""
    return context.enable(group)
