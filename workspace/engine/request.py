"""The one place where state becomes a request. Providers serialize it in their own format."""

from __future__ import annotations

import itertools
import json
from dataclasses import dataclass, replace
from typing import Any

from paneldeck.panels.base.panel import Rank
from paneldeck.panels.base.text import is_plain_json, plain_json
from paneldeck.workspace.engine.limits import PICTURE_TOKENS
from paneldeck.workspace.engine.state import State
from paneldeck.workspace.engine.wire import Definition, Message

_ESTIMATE_MARGIN = 1.2  # the true size of a request may be this much above its estimate


@dataclass(frozen=True)
class Request:
    system: str
    messages: tuple[Message, ...]
    tools: tuple[Definition, ...] = ()
    max_output: int | None = None
    effort: str | None = None
    cache_key: str = ""
    room: int | None = None  # the most output that the budget leaves room for

    def as_chat(self) -> dict[str, Any]:
        """Return `messages` and `tools`, as Chat Completions takes them. Images are left out."""
        messages: list[dict[str, Any]] = [{"role": "system", "content": self.system}]
        for message in self.messages:
            messages.append({"role": message.role, "content": message.text})
            if message.role == "tool":
                messages[-1]["tool_call_id"] = message.call
            elif message.reply and message.reply.calls:
                messages[-1]["tool_calls"] = [call.as_chat() for call in message.reply.calls]
        return {"messages": messages, "tools": [json.loads(tool.text) for tool in self.tools]}

    def as_text(self) -> str:
        blocks = [f"=== system\n{self.system}", "=== tools\n" + "\n".join(tool.text for tool in self.tools)]
        for message in self.messages:
            calls = [f"→ {call.name} {call.arguments}" for call in message.reply.calls] if message.reply else []
            images = [f"[{picture.media_type}]" for picture in message.pictures]
            blocks.append("\n".join(filter(None, [f"=== {message.role}", message.text, *images, *calls])))
        return "\n\n".join(blocks)


def request_of(state: State, cache_key: str = "") -> Request:
    """Build the request that stands on the wire.

    Cache boundaries go after the panels that the last repack left unchanged, and after the file panels.
    """
    head = [part.message for part in state.head]
    ranks = [state.cards[part.owner].panel.rank if part.owner in state.cards else Rank.CHAT for part in state.head]
    for end in (state.stable, sum(rank <= Rank.FILE for rank in ranks)):
        if end:
            head[end - 1] = replace(head[end - 1], boundary=True)
    messages = tuple(itertools.chain(head, *[unit.messages for unit in state.units]))
    setup = state.setup
    limits = setup.limits
    spare = (limits.budget or 0) - int(state.estimate * _ESTIMATE_MARGIN) - PICTURE_TOKENS * state.size.pictures
    room = max(spare, limits.reserve) if limits.reserve else None
    return Request(state.system.text, messages, state.fixture.tools, limits.reserve, setup.effort, cache_key, room)


def arguments_of(text: str) -> dict[str, Any] | None:
    """Parse a call's arguments. Return None unless they are the JSON object that providers demand; NaN is no JSON."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return plain_json(value) if isinstance(value, dict) and is_plain_json(value) else None
