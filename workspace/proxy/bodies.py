"""Parses, changes and serializes a request's body, so that every other value in it survives."""

from __future__ import annotations

import json

from paneldeck.workspace.engine.formats import Json
from paneldeck.workspace.hosts import writing


def parse(data: bytes) -> Json | None:
    """Return the JSON object in a body, or None if it holds anything else."""
    try:
        body = json.loads(data)  # msgspec refuses half a surrogate pair, which an agent leaves where it cuts text
    except (ValueError, RecursionError):
        return None
    return body if isinstance(body, dict) else None


def serialize(body: Json) -> bytes:
    """Return the body as JSON. Raise `ValueError` if it holds a number too large for a float."""
    text = json.dumps(body, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace")  # which is JSON's own escape for a lone surrogate


def without_reasoning(body: Json) -> Json | None:
    """Return the body without signed reasoning, or None if it has none."""
    messages = body.get("messages")
    if not isinstance(messages, list) or not all(isinstance(message, dict) for message in messages):
        return None
    stripped = [writing.without_reasoning(message) for message in messages]
    if stripped == messages:
        return None
    return {
        **body,
        "messages": [new for old, new in zip(messages, stripped, strict=True) if new == old or _has_content(new)],
    }


def _has_content(reply: Json) -> bool:
    return bool(reply.get("content") or reply.get("tool_calls"))
