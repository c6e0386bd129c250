"""Calls a server's tool, and shows all of its result in the deck."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.mcp import McpResult
from paneldeck.panels.sources.system.cancellation import ends_before
from paneldeck.tools.context import Context, Permission
from paneldeck.workspace.mcp import conversion
from paneldeck.workspace.mcp.errors import reason_of
from paneldeck.workspace.mcp.server import Server

T = TypeVar("T")
_SMALL_CHARS = 500  # less than this is not worth a panel of its own


def request_from_thread(context: Context, server: Server, work: Callable[[Any], Awaitable[T]]) -> T:
    """Run a request on the server's event loop, and block until it ends or the tool is interrupted."""
    running = asyncio.run_coroutine_threadsafe(server.request(work), server.loop)
    if not ends_before(running, context.stop) or running.cancelled():
        running.cancel()
        raise Problem("Interrupted; the outcome is unknown.")
    return running.result()


def show(context: Context, title: str, text: str, images: list[Any]) -> None:
    if text or not images:
        context.deck.show(McpResult.of(context.world, title, text))
    for image in images:
        context.deck.show(image)


def call(server: Server, tool: str, context: Context, arguments: Mapping[str, Any]) -> None:
    """Ask for permission, call a server's tool, and show its result in the deck."""
    title = f"{server.name} {tool}"
    context.permit(Permission("mcp", title, lambda: json.dumps(arguments, indent=1, ensure_ascii=False)))

    async def checked_call(client: Any) -> tuple[Any, str]:
        result = await client.call_tool(tool, dict(arguments), server.entry.tool_timeout_sec)
        try:
            if not result.is_error:
                await client.session.validate_tool_result(tool, result)
        except Exception as error:  # the tool has run, so it must not seem to have failed
            return result, f"[The call was made, but its result is not as the server declared: {reason_of(error)}.]"
        return result, ""

    result, flaw = request_from_thread(context, server, checked_call)
    text, images = conversion.contents_of(result.content, title)
    text = "\n".join(filter(None, [text, _structured(result), flaw]))
    if result.is_error and not images and len(text) < _SMALL_CHARS:
        raise Problem(f"{title} failed: {text}")
    show(context, title, text, images)
    if result.is_error:
        raise Problem(f"{title} failed, with the result above.")


def _structured(result: Any) -> str:
    """Return a result's structured content, unless that only repeats its text. Hooks then see all of it too."""
    texts = [block.text for block in result.content if block.type == "text"]
    if result.structured_content is None or conversion.repeats(result.structured_content, texts):
        return ""
    return json.dumps(result.structured_content, ensure_ascii=False)
