"""Puts a server's questions to the user."""

from __future__ import annotations

import contextlib
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

Ask = Callable[[str, Sequence[str]], Awaitable[str | None]]  # takes a question and its options


async def elicit(server: str, ask: Ask, context: Any, params: Any) -> Any:
    """Ask the user to fill in the server's form, a field at a time. Without fields, ask only for consent."""
    import mcp_types

    heading = f"MCP server {server} asks: {params.message}"
    form = getattr(params, "requested_schema", None) or {}
    fields = form.get("properties")
    if not fields:
        question = f"{heading} {getattr(params, 'url', '')}".strip()
        answer = await ask(question, ["Accept", "Decline"])
        return mcp_types.ElicitResult(action="accept" if answer == "Accept" else "decline")
    content: dict[str, Any] = {}
    for name, schema in fields.items():
        options = ["true", "false"] if schema.get("type") == "boolean" else list(map(str, schema.get("enum", ())))
        label = schema.get("description") or schema.get("title") or name
        answer = await ask(f"{heading}\n{label}", options)
        if answer is not None:
            content[name] = _convert_answer(answer, schema.get("type"))
        elif name in form.get("required", ()):
            return mcp_types.ElicitResult(action="decline")
    return mcp_types.ElicitResult(action="accept" if content else "decline", content=content or None)


def _convert_answer(answer: str, kind: object) -> object:
    """Convert the user's answer to a field's JSON type. An answer that is no valid number stays a string."""
    if kind == "boolean":
        return answer.strip().lower() in ("true", "yes", "y")
    with contextlib.suppress(ValueError):
        if kind == "integer":
            return int(answer)
        if kind == "number":
            return float(answer)
    return answer
