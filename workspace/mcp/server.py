"""One MCP server: its connection, kept in a task of its own, and what it offers."""

from __future__ import annotations

import asyncio
import contextlib
import importlib
import warnings
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line, plural
from paneldeck.panels.sources.secrets.masking import Secrets
from paneldeck.workspace.mcp import transport
from paneldeck.workspace.mcp.entries import Entry

T = TypeVar("T")
MOST_LISTED, CONNECTING = 2_000, "connecting"


@dataclass(frozen=True)
class Host:
    """What a server needs of the project."""

    root: Path
    state: Path
    secrets: Secrets
    notice: Callable[[str], None]
    changed: Callable[[], None]
    ask: Callable[[str, Sequence[str]], Awaitable[str | None]]


def _innermost(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def reason_of(error: BaseException) -> str:
    error = _innermost(error)
    if isinstance(error, ModuleNotFoundError):
        return "install paneldeck with its `mcp` extra"
    words = str(error) or ("no answer in time" if isinstance(error, TimeoutError) else type(error).__name__)
    return one_line(words, 200).rstrip(".")


def _wants_login(error: BaseException) -> bool:
    return type(_innermost(error)).__name__ == "AuthorizationRequiredError"


class Server:
    def __init__(self, name: str, entry: Entry, host: Host) -> None:
        self.name, self.entry, self._host = name, entry, host
        self.status, self.instructions = CONNECTING, ""
        self.tools: list[Any] = []
        self.prompts: list[Any] = []
        self.loop, self._client = asyncio.get_running_loop(), None
        self._task: asyncio.Task[None] | None = None
        self._outdated, self._settled = asyncio.Event(), asyncio.Event()

    @property
    def connected(self) -> bool:
        return self._client is not None

    @property
    def down(self) -> bool:
        return self._task is None or self._task.done()

    def connect(self) -> None:
        self.status, self._client = CONNECTING, None
        self._settled.clear()
        self._task = asyncio.create_task(self._serve(self._task))

    async def settled(self) -> None:
        await self._settled.wait()

    async def close(self) -> None:
        if task := self._task:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

    async def _serve(self, earlier: asyncio.Task[None] | None) -> None:
        complaints, task, host = transport.Complaints(), asyncio.current_task(), self._host
        if earlier:
            earlier.cancel()
            await asyncio.gather(earlier, return_exceptions=True)
        try:
            mcp = await asyncio.to_thread(importlib.import_module, "mcp")
            async with asyncio.timeout(self.entry.startup_timeout_sec) as limit, contextlib.AsyncExitStack() as stack:
                way = await transport.transport_for(
                    self.entry, host.state, host.secrets.environment(), complaints, stack
                )
                with warnings.catch_warnings(action="ignore"):  # roots are on their way out, but servers still ask
                    callbacks = {"list_roots_callback": self._roots, "elicitation_callback": self._elicit}
                    client = mcp.Client(way, message_handler=self._hear, cache=None, **callbacks)
                await stack.enter_async_context(client)
                await self._list(client)
                limit.reschedule(None)
                listening = asyncio.create_task(self._listen(client))
                stack.callback(listening.cancel)
                while await self._outdated.wait():
                    await self._list(client)
        except Exception as error:  # the SDK passes on whatever a server or its transport raises
            if self._task is task:
                self._failed(error, await asyncio.to_thread(complaints.text))

    async def _list(self, client: Any) -> None:
        self._outdated.clear()
        offers = client.server_capabilities
        tools = await every(client.list_tools, "tools") if offers.tools is not None else []
        try:
            self.prompts = await every(client.list_prompts, "prompts") if offers.prompts is not None else []
        except Exception as error:
            self._host.notice(f"MCP server {self.name} did not list its prompts: {reason_of(error)}.")
        named = {*self.entry.disabled_tools, *(self.entry.enabled_tools or ())} - {tool.name for tool in tools}
        if named and self._client is None:
            self._host.notice(f"MCP server {self.name} has no tool {', '.join(sorted(named))}, which its entry names.")
        self.tools, self._client = [tool for tool in tools if self.entry.offers(tool.name)], client
        self.instructions = client.instructions or ""
        more = f", of which only the first {MOST_LISTED:,} are read" if len(tools) >= MOST_LISTED else ""
        self.status = f"connected, {plural(len(self.tools), 'tool')}{more}"
        self.status += f", {plural(len(self.prompts), 'prompt')}" if self.prompts else ""
        self._settled.set()
        self._host.changed()

    async def _hear(self, message: Any) -> None:
        if str(getattr(message, "method", "")).endswith(("tools/list_changed", "prompts/list_changed")):
            self._outdated.set()

    async def _listen(self, client: Any) -> None:
        """Under the newer protocol, changes are told only to those who ask."""
        offers = client.server_capabilities
        wanted = {
            f"{kind}_list_changed": True
            for kind in ("tools", "prompts")
            if getattr(getattr(offers, kind), "list_changed", False)
        }
        with contextlib.suppress(Exception):
            if wanted:
                async with client.listen(**wanted) as changes:
                    async for _ in changes:
                        self._outdated.set()

    async def _roots(self, context: Any) -> Any:
        import mcp_types

        root = self._host.root
        return mcp_types.ListRootsResult.model_validate({"roots": [{"uri": root.as_uri(), "name": root.name}]})

    async def _elicit(self, context: Any, asked: Any) -> Any:
        """Puts the server's form to the person, a field at a time."""
        import mcp_types

        heading, content = f"MCP server {self.name} asks: {asked.message}", dict[str, Any]()
        form = getattr(asked, "requested_schema", None) or {}
        if not (shapes := form.get("properties")):
            agreed = (
                await self._host.ask(f"{heading} {getattr(asked, 'url', '')}".strip(), ["Accept", "Decline"])
                == "Accept"
            )
            return mcp_types.ElicitResult(action="accept" if agreed else "decline")
        for name, shape in shapes.items():
            options = ["true", "false"] if shape.get("type") == "boolean" else list(map(str, shape.get("enum", ())))
            answer = await self._host.ask(
                f"{heading}\n{shape.get('description') or shape.get('title') or name}", options
            )
            if answer is None and name in form.get("required", ()):
                return mcp_types.ElicitResult(action="decline")
            if answer is not None:
                content[name] = _typed(answer, shape.get("type"))
        return mcp_types.ElicitResult(action="accept" if content else "decline", content=content or None)

    def _failed(self, error: Exception, stderr: str) -> None:
        mask = self._host.secrets.mask
        reason = mask(reason_of(error))
        if last_words := one_line(" ".join(mask(stderr).split("\n")[-3:]), 10_000)[-300:]:
            reason += f"; it printed: {last_words}"
        self.tools, self.prompts, self.instructions, self._client = [], [], "", None
        self.status = self._login_needed() if _wants_login(error) else f"failed: {reason}"
        self._settled.set()
        told = self.status if _wants_login(error) else f"failed (/mcp tries again): {reason}"
        self._host.notice(f"MCP server {self.name} {told}")

    def _login_needed(self) -> str:
        return f"needs a login: /mcp login {self.name}, or `paneldeck mcp login {self.name}`"

    async def log_in(self, tell: Callable[[str], None]) -> None:
        if not self.entry.url:
            raise Problem(f"{self.name} is a local program, and has no login.")
        try:
            await transport.log_in(self.entry, self._host.state, tell)
        except Exception as error:
            raise Problem(f"The login to {self.name} failed: {self._host.secrets.mask(reason_of(error))}.") from None
        self.connect()
        await self.settled()

    async def request(self, work: Callable[[Any], Awaitable[T]], renewed: bool = False) -> T:
        """Only a request finds a connection lost, so a server that keeps dying is not restarted for ever."""
        await self.settled()
        if (client := self._client) is None:
            raise Problem(f"MCP server {self.name}: {self.status}")
        from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

        try:
            return await work(client)
        except SessionNotFoundError:  # the server did nothing, so it can be asked again
            if renewed:
                raise Problem(f"MCP server {self.name} keeps forgetting its session.") from None
            self.connect()
            return await self.request(work, renewed=True)
        except ConnectionClosedError:
            self._host.notice(f"MCP server {self.name} was lost, and is connecting again.")
            self.connect()
            raise Problem(f"MCP server {self.name} went away during the call, so its outcome is unknown.") from None
        except Exception as error:
            told = self._login_needed() if _wants_login(error) else f"failed: {reason_of(error)}"
            raise Problem(f"MCP server {self.name} {told}") from None


async def every(listing: Callable[..., Awaitable[Any]], name: str) -> list[Any]:
    found = list(getattr(page := await listing(), name))
    while page.next_cursor and len(found) < MOST_LISTED:
        found += getattr(page := await listing(cursor=page.next_cursor), name)
    return found


def _typed(answer: str, kind: object) -> object:
    if kind == "boolean":
        return answer.strip().lower() in ("true", "yes", "y")
    with contextlib.suppress(ValueError):
        return int(answer) if kind == "integer" else float(answer) if kind == "number" else answer
    return answer
