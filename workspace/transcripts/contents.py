"""What filled a request: its tokens by kind, and its largest items."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace

from paneldeck.workspace.engine.prices import Usage
from paneldeck.workspace.hosts.tool_table import Edit, Read, Run, Write, use_of
from paneldeck.workspace.transcripts.blocks import is_reasoning
from paneldeck.workspace.transcripts.pricing import share_sent
from paneldeck.workspace.transcripts.sizes import Scale
from paneldeck.workspace.transcripts.transcript import Block, History, Json

KINDS = {
    "system": "system prompt and tools",
    "user": "the user's words",
    "prose": "the model's prose",
    "reasoning": "the model's reasoning",
    "reads": "file reads",
    "edits": "edits and writes",
    "commands": "commands and their output",
    "tools": "other tools",
    "host": "reminders and summaries",
    "unseen": "not in the transcript",
}
_ITEMS_KEPT = 3


@dataclass(frozen=True)
class Item:
    """A block of a message, or a call with its result."""

    kind: str  # one of `KINDS`
    tokens: float
    step: int  # how many replies the request holds up to this item
    tool: str = ""
    path: str = ""


@dataclass(frozen=True)
class Contents:
    tokens: int
    kinds: dict[str, int]  # the largest first
    largest: list[Item]


def contents_of(history: History, usage: Usage, fixed_tokens: float, scale: Scale, folder: str) -> Contents:
    """Share a request's reported input among the things that it held. Paths are given from `folder`."""
    items = list(_items(history, scale))
    counted = sum(item.tokens for item in items)
    share = share_sent(usage, fixed_tokens, counted)
    items = [replace(item, tokens=item.tokens * share) for item in items]
    kinds = dict.fromkeys(KINDS, 0.0)
    kinds["system"] = min(fixed_tokens, usage.input)
    for item in items:
        kinds[item.kind] += item.tokens
    kinds["unseen"] = usage.input - sum(kinds.values())
    ranked = sorted(kinds.items(), key=lambda pair: -pair[1])
    largest = sorted(items, key=lambda item: -item.tokens)[:_ITEMS_KEPT]
    largest = [replace(item, path=item.path.removeprefix(os.path.join(folder, ""))) for item in largest]
    return Contents(usage.input, {kind: round(tokens) for kind, tokens in ranked if round(tokens) > 0}, largest)


def _items(history: History, scale: Scale) -> Iterator[Item]:
    step = 0
    waiting: dict[str, Item] = {}  # the calls whose results have not come yet
    for link in history.links():
        if link.role == "assistant":
            step += 1
        for block in link.blocks:
            tokens = scale.of_blocks([block.data])
            if block.data["type"] == "tool_use":
                waiting[block.data["id"]] = _call_item(block.data, tokens, step)
            elif block.data["type"] == "tool_result":
                call = waiting.pop(block.data["tool_use_id"], Item("tools", 0, step))
                yield replace(call, tokens=call.tokens + tokens)
            else:
                yield Item(_kind_of(block, link.role), tokens, step)


def _call_item(call: Json, tokens: float, step: int) -> Item:
    match use_of(call["name"], call["input"]):
        case Read(path=path):
            return Item("reads", tokens, step, call["name"], path)
        case Edit(path=path) | Write(path=path):
            return Item("edits", tokens, step, call["name"], path)
        case Run():
            return Item("commands", tokens, step, call["name"])
    return Item("tools", tokens, step, call["name"])


def _kind_of(block: Block, role: str) -> str:
    if role == "assistant":
        return "reasoning" if is_reasoning(block.data) else "prose"
    return "host" if block.from_host else "user"
