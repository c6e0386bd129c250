"""A project's MCP servers, as tools, prompts and resources. Each connects in the background, and fails alone."""

from __future__ import annotations

import asyncio
import contextlib
import json
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.output import Output
from paneldeck.panels.base.text import one_line, plain_json
from paneldeck.tools.context import Context, Permission
from paneldeck.tools.tool import Outcome, Tool, tool_of
from paneldeck.workspace.mcp import conversion, results
from paneldeck.workspace.mcp.entries import Setup
from paneldeck.workspace.mcp.errors import reason_of
from paneldeck.workspace.mcp.prompts import Prompt, make_prompt
from paneldeck.workspace.mcp.server import CONNECTING, Host, Server, all_pages

_GRACE_SECONDS = 4  # how long after a server is started a request still waits for it
_POLL_SECONDS = 0.02
# The lengths to which a server's texts are cut.
_INSTRUCTION_CHARS = 2_000
_DESCRIPTION_CHARS = 1_000
_CHOICES_CHARS = 300
_SUMMARY_CHARS = 80  # a description in a list


class Servers:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._servers: dict[str, Server] = {}
        self._idle: dict[str, str] = {}  # why each of the other servers is not started
        self._closing: set[asyncio.Task[None]] = set()
        self._built_tools: dict[str, dict[str, Tool]] = {}
        self._built_from: list[list[Any]] = []  # each server's list of tools when those were built
        self._awaited_until = 0.0
        self._lookup = tool_of(_make_lookup(self), "mcp", "reaches out")

    def start(self, setup: Setup) -> None:
        """Connect to each server that is new, changed or failed, and close those that are gone.

        A server whose changed entry is waiting for trust keeps running as it was.
        """
        servers = dict(self._servers)
        for name, old in self._servers.items():
            changed = setup.entries.get(name) != old.entry
            waits_for_trust = name not in setup.entries and name in setup.untrusted
            if changed and not waits_for_trust:
                self._closing.add(asyncio.create_task(servers.pop(name).close()))
        for name, entry in setup.entries.items():
            server = servers.setdefault(name, Server(name, entry, self._host))
            if server.down:
                server.connect()
                self._awaited_until = time.monotonic() + _GRACE_SECONDS
        self._servers = dict(sorted(servers.items()))
        self._idle = setup.idle

    def _find(self, name: str) -> Server | None:
        """Return the server with this name, preferring an exact match to one in another letter case."""
        in_any_case = (server for key, server in self._servers.items() if key.lower() == name.lower())
        return self._servers.get(name) or next(in_any_case, None)

    def named(self, name: str) -> Server:
        """Return the server with this name. Raise `Problem` if there is none, or it is not started."""
        if server := self._find(name):
            return server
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
        """Wait until no server is connecting, for at most `seconds` or the rest of the grace period if longer."""
        self._awaited_until = max(self._awaited_until, time.monotonic() + seconds)
        while self.awaited:
            await asyncio.sleep(_POLL_SECONDS)

    def states(self) -> dict[str, str]:
        """Return the status of every server, started or not, by name."""
        return self._idle | {name: server.status for name, server in self._servers.items()}

    def statuses(self) -> list[str]:
        """Return one line of status for each server."""
        return [f"MCP server {name}: {status}" for name, status in self.states().items()]

    def notes(self) -> tuple[str, ...]:
        """Return the servers' instructions for the model, one line for each server that has any."""
        instructions = ((name, plain_json(server.instructions)) for name, server in self._servers.items())
        return tuple(
            f"MCP server {name} says: {_start_of(text, _INSTRUCTION_CHARS)}"
            for name, text in instructions
            if text.strip()
        )

    def _by_server(self) -> dict[str, dict[str, Tool]]:
        """Return the tools by server, then by the server's name for each. Rebuild them only if a list has changed."""
        servers = list(self._servers.values())
        lists = [server.tools for server in servers]
        unchanged = len(lists) == len(self._built_from) and all(
            new is old for new, old in zip(lists, self._built_from, strict=True)
        )
        if not unchanged:
            self._built_tools = _build_tools(servers, lists)
            self._built_from = lists
        return self._built_tools

    def tools(self) -> list[Tool]:
        """Return the `mcp` tool and every server's tools, or nothing if there are no servers."""
        server_tools = [tool for tools in self._by_server().values() for tool in tools.values()]
        return [self._lookup, *server_tools] if self._servers else []

    def prompts(self) -> list[Prompt]:
        return [make_prompt(server, each) for server in self._servers.values() for each in server.prompts]

    def look_up(self, context: Context, name: str, tool: str, arguments: dict[str, Any] | None) -> Outcome:
        """Run the `mcp` tool: list the servers, list what one offers, show a tool's schema, or call the tool."""
        if not name:
            return "\n".join(self.statuses())
        server = self.named(name)
        if not server.connected:
            return f"MCP server {server.name}: {server.status}"
        tools = self._by_server().get(server.name, {})
        chars = context.world.size_limits.output_chars
        if tool in tools and arguments is not None:
            context.check_group(tools[tool].group)
            return tools[tool].run(context, arguments)
        if tool in tools:
            listed = next(each for each in server.tools if each.name == tool)
            whole = f"{plain_json(listed.description or '')}\n{json.dumps(listed.input_schema)}"
            return Output(f"{name} {tool}", whole, chars)
        if arguments is not None:
            raise Problem(f"{name} has no tool {tool!r}. Give only the server to list its tools.")
        lines = [f"{tool_name}: {one_line(each.description, _SUMMARY_CHARS)}" for tool_name, each in tools.items()]
        lines += results.request_from_thread(context, server, _resource_lines)
        if len(server.instructions) > _INSTRUCTION_CHARS:
            lines.append(f"Its instructions: {plain_json(server.instructions)}")
        matching = [line for line in lines if tool.lower() in line.lower()]
        return Output(f"tools of {name}", "\n".join(matching) or f"Nothing there matches {tool!r}.", chars // 2)

    def meant(self, arguments: Mapping[str, Any]) -> Tool | None:
        """Return the server's tool that a call of the `mcp` tool would run, or None if it would run none."""
        server = self._find(str(arguments.get("server")))
        if server is None or not isinstance(arguments.get("arguments"), dict):
            return None
        return self._by_server().get(server.name, {}).get(str(arguments.get("tool")))

    def open_resource(self, context: Context, name: str, uri: str) -> None:
        """Read a server's resource, and show it in the deck."""
        server = self.named(name)
        context.check_group(f"mcp:{server.name}")
        context.permit(Permission("mcp", f"{server.name} resources", lambda: uri))
        result = results.request_from_thread(context, server, lambda client: client.read_resource(uri))
        title = f"{server.name} {uri}"
        text, images = conversion.contents_of(result.contents, title)
        results.show(context, title, text, images)

    async def offered_by(self, name: str) -> list[str]:
        """Return a line for each of a server's tools, prompts and resources."""
        server = self.named(name)
        resources = await server.request(_resource_lines)
        tools = [f"tool {each.name}: {one_line(each.description or '', _SUMMARY_CHARS)}" for each in server.tools]
        prompts = [make_prompt(server, each) for each in server.prompts]
        prompt_lines = [f"prompt /{each.names[0]} {each.arguments}: {each.help}" for each in prompts]
        return [*tools, *prompt_lines, *resources]

    async def close(self) -> None:
        await asyncio.gather(*self._closing, *(server.close() for server in self._servers.values()))


def _make_lookup(servers: Servers) -> Callable[..., Outcome]:
    """Return the function behind the `mcp` tool. Its docstring is the description that the model gets."""

    def mcp(
        context: Context, server: str = "", tool: str = "", arguments: dict[str, Any] | None = None, resource: str = ""
    ) -> Outcome:
        """Reach MCP servers. Give nothing to list them, a server to list its tools and resources (tool filters), a
        tool's name for its schema, and arguments to call it."""
        if resource:
            servers.open_resource(context, server, resource)
            return None
        return servers.look_up(context, server, tool, arguments)

    return mcp


async def _resource_lines(client: Any) -> list[str]:
    if client.server_capabilities.resources is None:
        return []
    try:
        resources = await all_pages(client.list_resources, "resources")
    except Exception as error:  # that must not hide its tools
        return [f"It did not list its resources: {reason_of(error)}."]
    lines = [f"resource {each.uri}: {one_line(each.description or each.name, _SUMMARY_CHARS)}" for each in resources]
    with contextlib.suppress(Exception):  # many servers that have resources know no templates
        lines += [
            f"resource {each.uri_template}: {one_line(each.description or each.name, _SUMMARY_CHARS)}"
            for each in await all_pages(client.list_resource_templates, "resource_templates")
        ]
    return lines


def _build_tools(servers: list[Server], lists: list[list[Any]]) -> dict[str, dict[str, Tool]]:
    """Build the tools in each server's list, with names that are unique across all the servers."""
    by_server: dict[str, dict[str, Tool]] = {}
    taken: set[str] = set()
    for server, listed in zip(servers, lists, strict=True):
        for each in listed:
            tool = _make_tool(server, each, taken)
            by_server.setdefault(server.name, {})[each.name] = tool
            taken.add(tool.name.lower())
    return by_server


def _start_of(text: str, chars: int) -> str:
    """Return a server's text on one line. If that cuts it, say where the rest is."""
    whole = " ".join(plain_json(text).split())
    return one_line(whole, chars) + (" (The mcp tool shows the rest.)" if len(whole) > chars else "")


def _make_tool(server: Server, listed: Any, taken: set[str]) -> Tool:
    schema, choices = conversion.schema_of(listed.input_schema)
    description = _start_of(listed.description or "", _DESCRIPTION_CHARS)
    if choices:
        description += f" {_start_of(choices, _CHOICES_CHARS)}"
    name = conversion.tool_name(server.name, listed.name, taken)
    run = partial(results.call, server, listed.name)
    alias = f"mcp__{server.name}__{listed.name}"
    return Tool(name, description, schema, f"mcp:{server.name}", run, "reaches out", alias=alias)
