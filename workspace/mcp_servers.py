"""The MCP servers in `.mcp.json`. Each connects in the background, and one that fails costs only itself."""

from __future__ import annotations

import asyncio
import contextlib
import importlib
import json
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from paneldeck.panels.errors import Problem
from paneldeck.panels.mcp import McpResult
from paneldeck.panels.output import Output
from paneldeck.panels.text import all_valid, one_line, plural
from paneldeck.panels.world import World
from paneldeck.tools.context import Context, Permission
from paneldeck.tools.tool import Outcome, Tool, tool_of
from paneldeck.workspace.config import text_of

CONNECT_SECONDS, CALL_SECONDS, MAX_TOOLS = 60, 300, 2_000
_GRACE_SECONDS = 4
_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")


@dataclass(frozen=True)
class Entry:
    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    type: str = ""
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)


def entries_in(path: Path) -> dict[str, object]:
    try:
        servers = json.loads(text_of(path).strip() or "{}").get("mcpServers", {})
    except json.JSONDecodeError as error:
        raise Problem(f"{path}, line {error.lineno}: {error.msg}.") from None
    except (AttributeError, RecursionError):
        servers = None
    if not isinstance(servers, dict):
        raise Problem(f'{path}: expected {{"mcpServers": {{NAME: SERVER}}}}.')
    return servers


def _reason(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return one_line(
        str(error) or ("no answer in time" if isinstance(error, TimeoutError) else type(error).__name__), 200
    )


class Servers:
    def __init__(self, world: World, notice: Callable[[str], None], on_change: Callable[[], None]) -> None:
        self._world, self._notice, self._on_change = world, notice, on_change
        self._status: dict[str, str] = {}
        self._tools: dict[str, dict[str, Tool]] = {}  # by server, then by the server's own name for it
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._awaited_until = 0.0
        self._lookup = tool_of(_lookup_in(self), "mcp", writes=True)

    def start(self, *paths: Path) -> None:
        for path in paths:
            try:
                for name, entry in entries_in(path).items():
                    if name not in self._tasks:
                        self._status[name] = "connecting"
                        self._awaited_until = asyncio.get_running_loop().time() + _GRACE_SECONDS
                        self._tasks[name] = asyncio.create_task(self._serve(name, entry))
            except Problem as problem:
                self._notice(f"Skipped: {problem}")

    async def settle(self) -> None:
        """Gives those that are still connecting a moment, so that the first request can have their tools."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout_at(self._awaited_until):
                while "connecting" in self._status.values():
                    await asyncio.sleep(0.02)

    def statuses(self) -> list[str]:
        return [f"MCP server {name}: {status}" for name, status in self._status.items()]

    def tools(self) -> list[Tool]:
        own = [tool for name in sorted(self._tools.copy()) for tool in self._tools.get(name, {}).values()]
        return [self._lookup, *own] if self._status else []

    def _expanded(self, text: str) -> str:
        def value(match: re.Match[str]) -> str:
            if (found := os.environ.get(match[1]) or match[2]) is None:
                raise Problem(f"the variable {match[1]} is not set")
            return found

        return _VARIABLE.sub(value, text)

    async def _transport(self, entry: Entry, stack: contextlib.AsyncExitStack) -> Any:
        import httpx2
        from mcp.client import sse, stdio, streamable_http

        expand = self._expanded
        if entry.command:
            env = {name: expand(value) for name, value in entry.env.items()}
            arguments = [expand(argument) for argument in entry.args]
            server = stdio.StdioServerParameters(
                command=expand(entry.command), args=arguments, env=env, cwd=self._world.root
            )
            return stdio.stdio_client(server, stack.enter_context(open(os.devnull, "w")))
        if not entry.url:
            raise Problem("it has neither a command nor a url")
        headers = {name: expand(value) for name, value in entry.headers.items()}
        if entry.type == "sse":
            return sse.sse_client(expand(entry.url), headers)
        http = await stack.enter_async_context(httpx2.AsyncClient(headers=headers, timeout=CALL_SECONDS))
        return streamable_http.streamable_http_client(expand(entry.url), http_client=http)

    async def _serve(self, name: str, entry: object) -> None:
        try:
            mcp = await asyncio.to_thread(importlib.import_module, "mcp")
            async with asyncio.timeout(CONNECT_SECONDS) as limit, contextlib.AsyncExitStack() as stack:
                transport = await self._transport(msgspec.convert(entry, Entry), stack)
                client = await stack.enter_async_context(mcp.Client(transport))
                listed = (page := await client.list_tools()).tools
                while page.next_cursor and len(listed) < MAX_TOOLS:
                    listed += (page := await client.list_tools(cursor=page.next_cursor)).tools
                limit.reschedule(None)
                self._tools[name] = {tool.name: self._tool(name, client, tool) for tool in listed}
                self._status[name] = f"connected, {plural(len(listed), 'tool')}"
                self._on_change()
                await asyncio.Event().wait()
        except Exception as error:  # the SDK passes on whatever a server or its transport raises
            missing = isinstance(error, ModuleNotFoundError)
            reason = "install paneldeck with its `mcp` extra" if missing else self._world.secrets.mask(_reason(error))
            self._tools.pop(name, None)
            self._status[name] = f"failed: {reason}"
            self._notice(f"MCP server {name} failed: {reason}")

    def _tool(self, server: str, client: Any, listed: Any) -> Tool:
        name = re.sub(r"[^A-Za-z0-9_-]", "_", f"mcp__{server}__{listed.name}")[:64]
        run = partial(_call, asyncio.get_running_loop(), client, server, listed.name)
        schema = all_valid({"properties": {}, **listed.input_schema, "type": "object"})
        return Tool(
            name, one_line(all_valid(listed.description or ""), 1_000), schema, f"mcp:{server}", run, writes=True
        )

    def look_up(self, context: Context, server: str, tool: str, arguments: dict[str, Any] | None) -> Outcome:
        if server not in self._tools:
            return "\n".join(self.statuses())
        tools, chars = self._tools[server], context.world.allowance.output_chars
        if tool in tools and arguments is not None:
            context.check_group(tools[tool].group)
            return tools[tool].run(context, arguments)
        if tool in tools:
            return Output(f"{server} {tool}", f"{tools[tool].description}\n{json.dumps(tools[tool].parameters)}", chars)
        lines = [f"{name}: {one_line(found.description, 80)}" for name, found in tools.items()]
        return Output(
            f"tools of {server}", "\n".join(line for line in lines if tool.lower() in line.lower()), chars // 2
        )

    async def close(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)


def _lookup_in(servers: Servers) -> Callable[..., Outcome]:
    def mcp(context: Context, server: str = "", tool: str = "", arguments: dict[str, Any] | None = None) -> Outcome:
        """Reach MCP servers. Give nothing to list them, a server to list its tools (tool filters), a tool's name
        for its schema, and arguments to call it."""
        return servers.look_up(context, server, tool, arguments)

    return mcp


def _call(
    loop: asyncio.AbstractEventLoop, client: Any, server: str, tool: str, context: Context, arguments: Mapping[str, Any]
) -> Outcome:
    context.permit(Permission("mcp", f"{server} {tool}", lambda: json.dumps(arguments, indent=1, ensure_ascii=False)))
    running = asyncio.run_coroutine_threadsafe(client.call_tool(tool, dict(arguments), CALL_SECONDS), loop)
    while not running.done():
        if context.stop.wait(0.01):
            running.cancel()
            raise Problem("Interrupted; the outcome is unknown.")
    if error := running.exception():
        raise Problem(f"MCP server {server} failed: {_reason(error)}")
    result = running.result()
    blocks = [getattr(getattr(block, "resource", block), "text", None) or f"[{block.type}]" for block in result.content]
    panel = McpResult.of(context.world, f"{server} {tool}", "\n".join(blocks) or json.dumps(result.structured_content))
    if result.is_error:
        raise Problem(f"{server} {tool} failed: {panel.content}")
    return panel
