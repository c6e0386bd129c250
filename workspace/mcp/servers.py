"""A project's MCP servers, as tools, prompts and resources. Each connects in the background, and fails alone."""

from __future__ import annotations

import asyncio
import contextlib
import json
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.output import Output
from paneldeck.panels.base.text import one_line, plain_json, typed_words
from paneldeck.panels.mcp import McpResult
from paneldeck.panels.sources.system.cancellation import ends_before
from paneldeck.tools.context import Context, Permission
from paneldeck.tools.tool import Outcome, Tool, tool_of
from paneldeck.workspace.mcp import conversion
from paneldeck.workspace.mcp.entries import Setup
from paneldeck.workspace.mcp.server import CONNECTING, Host, Server, every

T = TypeVar("T")
_GRACE_SECONDS, _INSTRUCTION_CHARS = 4, 2_000


@dataclass(frozen=True)
class Prompt:
    server: str
    names: tuple[str, ...]  # as slash commands
    arguments: str
    help: str
    text: Callable[[str], Awaitable[str]]


class Servers:
    def __init__(self, host: Host) -> None:
        self._host, self._servers, self._idle = host, dict[str, Server](), dict[str, str]()
        self._closing = set[asyncio.Task[None]]()
        self._made: tuple[list[list[Any]], dict[str, dict[str, Tool]]] = [], {}
        self._awaited_until = 0.0
        self._lookup = tool_of(_lookup_in(self), "mcp", "reaches out")

    def start(self, setup: Setup) -> None:
        """Connects to each server that is new, changed or failed. One whose change waits for trust runs on."""
        servers = dict(self._servers)
        for name, old in self._servers.items():
            if setup.entries.get(name) != old.entry and (name in setup.entries or name not in setup.untrusted):
                self._closing.add(asyncio.create_task(servers.pop(name).close()))
        for name, entry in setup.entries.items():
            if servers.setdefault(name, Server(name, entry, self._host)).down:
                servers[name].connect()
                self._awaited_until = time.monotonic() + _GRACE_SECONDS
        self._servers, self._idle = dict(sorted(servers.items())), setup.idle

    def named(self, name: str) -> Server:
        if server := next((each for key, each in self._servers.items() if key.lower() == name.lower()), None):
            return self._servers.get(name, server)
        if name in self._idle:
            raise Problem(f"MCP server {name} is {self._idle[name]}.")
        raise Problem(f"There is no MCP server {name!r}. The servers are: {', '.join(self._servers) or 'none'}.")

    def connecting(self) -> list[str]:
        return [name for name, state in self.states().items() if state == CONNECTING]

    @property
    def awaited(self) -> bool:
        """Whether the next request would wait for some server's tools."""
        return time.monotonic() < self._awaited_until and bool(self.connecting())

    async def settle(self, seconds: float = 0) -> None:
        self._awaited_until = max(self._awaited_until, time.monotonic() + seconds)
        while self.awaited:
            await asyncio.sleep(0.02)

    def states(self) -> dict[str, str]:
        return self._idle | {name: server.status for name, server in self._servers.items()}

    def statuses(self) -> list[str]:
        return [f"MCP server {name}: {status}" for name, status in self.states().items()]

    def notes(self) -> tuple[str, ...]:
        said = ((name, plain_json(server.instructions)) for name, server in self._servers.items())
        return tuple(
            f"MCP server {name} says: {one_line(text, _INSTRUCTION_CHARS)}" for name, text in said if text.strip()
        )

    def _by_server(self) -> dict[str, dict[str, Tool]]:
        """By the server's own name for each. They are made again only when some list has changed."""
        servers = list(self._servers.values())
        lists, made = [server.tools for server in servers], dict[str, dict[str, Tool]]()
        if len(lists) != len(self._made[0]) or any(
            new is not old for new, old in zip(lists, self._made[0], strict=True)
        ):
            taken = set[str]()
            for server, listed in zip(servers, lists, strict=True):
                for each in {each.name: each for each in listed}.values():
                    tool = made.setdefault(server.name, {})[each.name] = _tool(server, each, taken)
                    taken.add(tool.name.lower())
            self._made = lists, made
        return self._made[1]

    def tools(self) -> list[Tool]:
        own = [tool for tools in self._by_server().values() for tool in tools.values()]
        return [self._lookup, *own] if self._servers else []

    def prompts(self) -> list[Prompt]:
        return [_prompt(server, each) for server in self._servers.values() for each in server.prompts]

    def look_up(self, context: Context, name: str, tool: str, arguments: dict[str, Any] | None) -> Outcome:
        if not name:
            return "\n".join(self.statuses())
        if not (server := self.named(name)).connected:
            return f"MCP server {server.name}: {server.status}"
        tools, chars = self._by_server().get(server.name, {}), context.world.size_limits.output_chars
        if tool in tools and arguments is not None:
            context.check_group(tools[tool].group)
            return tools[tool].run(context, arguments)
        if tool in tools:
            return Output(f"{name} {tool}", f"{tools[tool].description}\n{json.dumps(tools[tool].parameters)}", chars)
        if arguments is not None:
            raise Problem(f"{name} has no tool {tool!r}. Give only the server to list its tools.")
        lines = [f"{own}: {one_line(found.description, 80)}" for own, found in tools.items()]
        lines = [line for line in (*lines, *_waited(context, server, _resources)) if tool.lower() in line.lower()]
        return Output(f"tools of {name}", "\n".join(lines) or f"Nothing there matches {tool!r}.", chars // 2)

    def meant(self, arguments: Mapping[str, Any]) -> Tool | None:
        """The tool that a call of the `mcp` tool would run."""
        server = next((key for key in self._servers if key.lower() == str(arguments.get("server")).lower()), "")
        tool = self._by_server().get(server, {}).get(str(arguments.get("tool")))
        return tool if isinstance(arguments.get("arguments"), dict) else None

    def open_resource(self, context: Context, name: str, uri: str) -> None:
        server = self.named(name)
        context.check_group(f"mcp:{server.name}")
        context.permit(Permission("mcp", f"{server.name} resources", lambda: uri))
        read = _waited(context, server, lambda client: client.read_resource(uri))
        _show(context, f"{server.name} {uri}", *conversion.contents_of(read.contents, f"{server.name} {uri}"))

    async def offered_by(self, name: str) -> list[str]:
        server = self.named(name)
        resources = await server.request(_resources)
        tools = [f"tool {each.name}: {one_line(each.description or '', 80)}" for each in server.tools]
        prompts = [_prompt(server, each) for each in server.prompts]
        return [*tools, *(f"prompt /{each.names[0]} {each.arguments}: {each.help}" for each in prompts), *resources]

    async def close(self) -> None:
        await asyncio.gather(*self._closing, *(server.close() for server in self._servers.values()))


def _lookup_in(servers: Servers) -> Callable[..., Outcome]:
    def mcp(
        context: Context, server: str = "", tool: str = "", arguments: dict[str, Any] | None = None, resource: str = ""
    ) -> Outcome:
        """Reach MCP servers. Give nothing to list them, a server to list its tools and resources (tool filters), a
        tool's name for its schema, and arguments to call it."""
        if resource:
            servers.open_resource(context, server, resource)
        return None if resource else servers.look_up(context, server, tool, arguments)

    return mcp


async def _resources(client: Any) -> list[str]:
    if client.server_capabilities.resources is None:
        return []
    lines = [
        f"resource {each.uri}: {one_line(each.description or each.name, 80)}"
        for each in await every(client.list_resources, "resources")
    ]
    with contextlib.suppress(Exception):  # many servers that have resources know no templates
        lines += [
            f"resource {each.uri_template}: {one_line(each.description or each.name, 80)}"
            for each in await every(client.list_resource_templates, "resource_templates")
        ]
    return lines


def _tool(server: Server, listed: Any, taken: set[str]) -> Tool:
    schema, choices = conversion.schema_of(listed.input_schema)
    description = one_line(plain_json(listed.description or ""), 1_000) + choices[:300]
    name, run = conversion.tool_name(server.name, listed.name, taken), partial(_call, server, listed.name)
    return Tool(
        name, description, schema, f"mcp:{server.name}", run, "reaches out", alias=f"mcp__{server.name}__{listed.name}"
    )


def _waited(context: Context, server: Server, work: Callable[[Any], Awaitable[T]]) -> T:
    running = asyncio.run_coroutine_threadsafe(server.request(work), server.loop)
    if not ends_before(running, context.stop) or running.cancelled():
        running.cancel()
        raise Problem("Interrupted; the outcome is unknown.")
    return running.result()


def _show(context: Context, title: str, text: str, images: list[Any]) -> None:
    for panel in (*([McpResult.of(context.world, title, text)] if text or not images else []), *images):
        context.deck.show(panel)


def _call(server: Server, tool: str, context: Context, arguments: Mapping[str, Any]) -> None:
    title, seconds = f"{server.name} {tool}", server.entry.tool_timeout_sec
    context.permit(Permission("mcp", title, lambda: json.dumps(arguments, indent=1, ensure_ascii=False)))
    result = _waited(context, server, lambda client: client.call_tool(tool, dict(arguments), seconds))
    text, images = conversion.contents_of(result.content, title, result.structured_content)
    if result.is_error:
        raise Problem(f"{title} failed: {McpResult.of(context.world, title, text).content}")
    _show(context, title, text, images)


def _prompt(server: Server, listed: Any) -> Prompt:
    wanted = listed.arguments or []
    spelt = (f"{server.name}:{listed.name}", f"mcp__{server.name}__{listed.name}")
    names = tuple(re.sub(r"[^\w:.-]+", "_", each).lower() for each in spelt)
    usage = " ".join(each.name.upper() if each.required else f"[{each.name.upper()}]" for each in wanted)

    async def text(typed: str) -> str:
        """The last argument takes all the words that are left."""
        words = typed_words(typed)
        values = [*words[: len(wanted) - 1], " ".join(words[len(wanted) - 1 :])] if wanted else []
        given = {each.name: value for each, value in zip(wanted, values, strict=False) if value}
        if any(each.required and each.name not in given for each in wanted):
            raise Problem(f"Usage: /{names[0]} {usage}")
        got = await server.request(lambda client: client.get_prompt(listed.name, given))
        said, images = conversion.contents_of((message.content for message in got.messages), listed.name)
        left = ["[The prompt's images are left out.]"] if images else []
        return "\n\n".join(filter(None, [plain_json(said), *left, "" if wanted else typed]))

    return Prompt(server.name, names, usage, one_line(listed.description or "", 200), text)
