"""The tools with which the model of a program that uses `Engine` manages its own context."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import msgspec

from paneldeck.panels.base.deck import normal_id
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.output import Output, page_of
from paneldeck.panels.base.text import one_line
from paneldeck.workspace.engine.changes import Ordered
from paneldeck.workspace.engine.formats import Format, Json
from paneldeck.workspace.hosts.deck import HostDeck
from paneldeck.workspace.hosts.host import Host
from paneldeck.workspace.store import recall

HOST = Host(reopening="reopen_panel {id} brings it back", paging="reopen_panel {id} shows them from page 1")

_ID = {"type": "string", "description": "such as P8"}
_TOOLS: dict[str, tuple[str, Json]] = {  # each one's description and arguments, of which the first is required
    "close_panel": (
        "Close a deck-panel that you no longer need, to keep your context small. It can be reopened.",
        {"id": _ID},
    ),
    "reopen_panel": (
        "Bring back a closed panel (P8), a step (S12) or a turn (T3). With page, show what a long panel leaves out.",
        {"id": _ID, "page": {"type": "integer"}},
    ),
    "recall": ("Search all that this conversation has held, closed or not.", {"query": {"type": "string"}}),
}


class _Arguments(msgspec.Struct):
    id: str = ""
    ids: list[str] = []  # as paneldeck's own agent has it
    page: int | None = None
    query: str = ""


def definitions(format: Format) -> list[Json]:
    tools = []
    for name, (description, arguments) in _TOOLS.items():
        schema = {"type": "object", "properties": msgspec.to_builtins(arguments), "required": list(arguments)[:1]}
        if format == "anthropic":
            tools.append({"name": name, "description": description, "input_schema": schema})
        else:
            function = {"name": name, "description": description, "parameters": schema}
            tools.append({"type": "function", "function": function})
    return tools


def call(deck: HostDeck, name: str, arguments: str | Mapping[str, Any]) -> str:
    """Run a tool, and return its result. An unknown name is the model's mistake too, so it raises nothing."""
    if name not in _TOOLS:
        return f"There is no tool {one_line(str(name), 40)!r}. Check its name in your list of tools."
    try:
        plain = msgspec.json.decode(arguments) if isinstance(arguments, str) else arguments
        given = msgspec.convert(plain, _Arguments, strict=False)
        if name == "recall":
            return "\n".join(recall.listed(deck.recall(given.query), deck.view().cards, "reopen_panel"))
    except (Problem, msgspec.DecodeError) as problem:
        return f"{name} failed: {problem}"
    ids = [normal_id(id) for id in (*given.id.replace(",", " ").split(), *given.ids)]
    return "\n".join(_for_one(deck, name, id, given.page) for id in ids) or f"{name} needs an id, such as P8."


def _for_one(deck: HostDeck, name: str, id: str, page: int | None) -> str:
    try:
        return _close(deck, id) if name == "close_panel" else _reopen(deck, id, page)
    except Problem as problem:
        return str(problem)


def _close(deck: HostDeck, id: str) -> str:
    deck.order(Ordered("close", id, "model"))
    return f"{id} is closed. Its text leaves as soon as that is worth rewriting the prompt cache."


def _reopen(deck: HostDeck, id: str, page: int | None) -> str:
    """Return the panel's text. As the call's result, it then opens in that place."""
    card = deck.reopened(id)
    panel = card.panel
    if page and isinstance(panel, Output):
        left_out = slice(0, len(panel.text)) if panel.whole else panel.left_out()
        span, pages = page_of(panel.text, left_out, page, panel.chars * 9 // 10)
        return f"[page {page} of {pages}]\n{panel.text[span]}"
    if card.id == id:
        deck.order(Ordered("reopen", id, "model"))
    return panel.content
