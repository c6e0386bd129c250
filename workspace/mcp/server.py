"""One MCP server: its connection, kept in a task of its own, and what it offers."""

from __future__ import annotations

import asyncio
import contextlib
import importlib
import warnings
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line, plural
from paneldeck.panels.sources.secrets.masking import Secrets
from paneldeck.workspace.mcp import repair, transport
from paneldeck.workspace.mcp.elicitation import Ask, elicit
from paneldeck.workspace.mcp.entries import Entry
from paneldeck.workspace.mcp.errors import reason_of, wants_login

T = TypeVar("T")
MOST_LISTED = 2_000  # no further page of a list is read after this many items
CONNECTING = "connecting"  # a server's status until it has connected or failed
_STDERR_LINES = 3  # how much of the end of a failed server's stderr is shown
_STDERR_CHARS = 300


@dataclass(frozen=True)
class Host:
    """What a server needs of the project."""

    root: Path
    state: Path
    secrets: Secrets
    notice: Callable[[str], None]
    changed: Callable[[], None]
    ask: Ask


class Server:
    """One server's connection, and the tools and prompts that it last listed."""

    def __init__(self, name: str, entry: Entry, host: Host) -> None:
        self.name = name
        self.entry = entry
        self._host = host
        self.status = CONNECTING
        self.instructions = ""
        self.tools: list[Any] = []
        self.prompts: list[Any] = []
        self.loop = asyncio.get_running_loop()
        self._client: Any = None
        self._task: asyncio.Task[None] | None = None
        self._outdated = asyncio.Event()  # the server has said that its tools or prompts have changed
        self._settled = asyncio.Event()  # it has connected or failed

    @property
    def connected(self) -> bool:
        return self._client is not None

    @property
    def down(self) -> bool:
        """Whether the server is neither connected nor connecting."""
        return self._task is None or self._task.done()

    def connect(self) -> None:
        """Start connecting in the background, replacing any earlier connection."""
        self.status = CONNECTING
        self._client = None
        self._settled.clear()
        self._task = asyncio.create_task(self._serve(self._task))

    async def settled(self) -> None:
        """Wait until the server has connected or failed."""
        await self._settled.wait()

    async def close(self) -> None:
        if task := self._task:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

    async def _serve(self, earlier: asyncio.Task[None] | None) -> None:
        """End the `earlier` connection, make a new one, and keep the lists current until cancelled."""
        stderr = transport.StderrTail()
        task = asyncio.current_task()
        if earlier:
            earlier.cancel()
            await asyncio.gather(earlier, return_exceptions=True)
        try:
            mcp = await asyncio.to_thread(importlib.import_module, "mcp")
            async with asyncio.timeout(self.entry.startup_timeout_sec) as limit, contextlib.AsyncExitStack() as stack:
                environment = self._host.secrets.environment()
                environment |= await asyncio.to_thread(transport.file_variables, self.entry, self._host.secrets)
                connection = await transport.transport_for(self.entry, self._host.state, environment, stderr, stack)
                client = self._new_client(mcp, connection)
                await stack.enter_async_context(client)
                await self._refresh_lists(client)
                limit.reschedule(None)
                listening = asyncio.create_task(self._listen(client))
                stack.callback(listening.cancel)
                while await self._outdated.wait():
                    await self._refresh_lists(client)
        except Exception as error:  # the SDK passes on whatever a server or its transport raises
            if self._task is task:
                self._record_failure(error, await asyncio.to_thread(stderr.text))

    def _new_client(self, mcp: ModuleType, connection: Any) -> Any:
        with warnings.catch_warnings(action="ignore"):  # roots are on their way out, but servers still ask
            return mcp.Client(
                connection,
                message_handler=self._on_message,
                cache=None,
                list_roots_callback=self._roots,
                elicitation_callback=partial(elicit, self.name, self._host.ask),
                middleware=[repair.middleware(self._tell)],
                validate_tool_results=False,
            )

    def _tell(self, words: str) -> None:
        self._host.notice(self._host.secrets.mask(f"MCP server {self.name} {words}"))

    async def _refresh_lists(self, client: Any) -> None:
        """Fetch the server's tools and prompts, and mark it as connected."""
        self._outdated.clear()
        capabilities = client.server_capabilities
        tools = await all_pages(client.list_tools, "tools", self._tell) if capabilities.tools is not None else []
        try:
            self.prompts = await all_pages(client.list_prompts, "prompts") if capabilities.prompts is not None else []
        except Exception as error:
            self._tell(f"did not list its prompts: {reason_of(error)}.")
        missing = {*self.entry.disabled_tools, *(self.entry.enabled_tools or ())} - {tool.name for tool in tools}
        if missing and not self.connected:
            names = ", ".join(sorted(missing))
            self._tell(f"has no tool {names}, which its entry names.")
        by_name = {tool.name: tool for tool in tools}  # if a name is listed twice, the last counts
        self.tools = [tool for tool in by_name.values() if self.entry.offers(tool.name)]
        self._client = client
        self.instructions = client.instructions or ""
        self.status = f"connected, {plural(len(self.tools), 'tool')}"
        if len(tools) >= MOST_LISTED:
            self.status += f", of which only the first {MOST_LISTED:,} are read"
        if self.prompts:
            self.status += f", {plural(len(self.prompts), 'prompt')}"
        self._settled.set()
        self._host.changed()

    async def _on_message(self, message: Any) -> None:
        if str(getattr(message, "method", "")).endswith(("tools/list_changed", "prompts/list_changed")):
            self._outdated.set()

    async def _listen(self, client: Any) -> None:
        """Subscribe to changes of the lists. Under the newer protocol, a server announces them only on request."""
        capabilities = client.server_capabilities
        wanted = {
            f"{kind}_list_changed": True
            for kind in ("tools", "prompts")
            if getattr(getattr(capabilities, kind), "list_changed", False)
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

    def _record_failure(self, error: Exception, stderr: str) -> None:
        """Forget what the server offered, and tell the user why it failed."""
        mask = self._host.secrets.mask
        reason = mask(reason_of(error))
        last_lines = mask(stderr).split("\n")[-_STDERR_LINES:]
        if printed := one_line(" ".join(last_lines), 10_000)[-_STDERR_CHARS:]:
            reason += f"; it printed: {printed}"
        self.tools = []
        self.prompts = []
        self.instructions = ""
        self._client = None
        if wants_login(error):
            self.status = self._login_needed()
            message = self.status
        else:
            self.status = f"failed: {reason}"
            message = f"failed (/mcp tries again): {reason}"
        self._settled.set()
        self._host.notice(f"MCP server {self.name} {message}")

    def _login_needed(self) -> str:
        return f"needs a login: /mcp login {self.name}, or `paneldeck mcp login {self.name}`"

    async def log_in(self, tell: Callable[[str], None]) -> None:
        """Log in through the browser, and connect again. `tell` shows the user where to log in."""
        if not self.entry.url:
            raise Problem(f"{self.name} is a local program, and has no login.")
        try:
            await transport.log_in(self.entry, self._host.state, tell)
        except Exception as error:
            raise Problem(f"The login to {self.name} failed: {self._host.secrets.mask(reason_of(error))}.") from None
        self.connect()
        await self.settled()

    async def request(self, work: Callable[[Any], Awaitable[T]], renewed: bool = False) -> T:
        """Run `work` with the server's client, and raise any failure as a `Problem`.

        A lost connection is made again only here, so a server that keeps dying is not restarted for ever.
        `renewed` marks the second try, after the server has forgotten its session.
        """
        await self.settled()
        client = self._client
        if client is None:
            raise Problem(f"MCP server {self.name}: {self.status}")
        from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError, SessionNotFoundError
        from mcp_types import PARSE_ERROR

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
            if isinstance(error, RequestTimeoutError) or getattr(error, "code", None) == PARSE_ERROR:
                cause = reason_of(error)
                raise Problem(
                    f"MCP server {self.name} gave no answer that could be read ({cause}), so the outcome is unknown."
                ) from None
            message = self._login_needed() if wants_login(error) else f"failed: {reason_of(error)}"
            raise Problem(f"MCP server {self.name} {message}") from None


async def all_pages(
    listing: Callable[..., Awaitable[Any]], name: str, tell: Callable[[str], None] | None = None
) -> list[Any]:
    """Collect the attribute `name` from each page of a listing, until a cursor repeats or there are too many.

    With `tell`, a later page that fails is told of, and costs only itself and those after it.
    """
    page = await listing()
    found = list(getattr(page, name))
    cursors: set[str] = set()
    while page.next_cursor and page.next_cursor not in cursors and max(len(found), len(cursors)) < MOST_LISTED:
        cursors.add(page.next_cursor)
        try:
            page = await listing(cursor=page.next_cursor)
        except Exception as error:
            if tell is None:
                raise
            tell(f"listed only its first {len(found):,} {name}, and then failed: {reason_of(error)}.")
            break
        found += getattr(page, name)
    return list({item.model_dump_json(): item for item in found}.values())  # a server may ignore the cursor
