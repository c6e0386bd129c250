"""Opens the connection to a server: a process, or HTTP with the tokens of an earlier login."""

from __future__ import annotations

import asyncio
import contextlib
import io
import os
import re
import sys
import threading
from collections.abc import AsyncIterator, Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import without_codes
from paneldeck.panels.sources.files import disk
from paneldeck.panels.sources.files.encodings import decode
from paneldeck.panels.sources.processes import reaper
from paneldeck.panels.sources.secrets.masking import Secrets
from paneldeck.panels.sources.system.network import options_for
from paneldeck.workspace.mcp.entries import Entry

_KEPT_BYTES = 20_000  # of the end of a server's stderr
_READ_BYTES = 1 << 16
_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")


class StderrTail:
    """The end of a server's stderr, which is the only place where it says why it died."""

    def __init__(self) -> None:
        self._tail = b""
        self._reader: threading.Thread | None = None

    def sink(self) -> TextIO:
        """Return a file for the server's stderr, and start a thread that reads what is written to it."""
        source, sink = os.pipe()
        self._reader = threading.Thread(target=self._read, args=(source,), daemon=True)
        self._reader.start()
        return open(sink, "w")

    def _read(self, source: int) -> None:
        while chunk := os.read(source, _READ_BYTES):
            self._tail = (self._tail + chunk)[-_KEPT_BYTES:]
        os.close(source)

    def text(self) -> str:
        """Return the end of stderr, once the sink is closed. Block for a moment if the server left a child behind."""
        if self._reader:
            self._reader.join(1)
        return without_codes(self._tail.decode(errors="replace")).strip()


def _expanded(entry: Entry, text: str) -> str:
    """Expand `${NAME}`, `${env:NAME}` and `${NAME:-default}` in one of an entry's values."""
    known = {"workspaceFolder": entry.folder, "CLAUDE_PROJECT_DIR": entry.folder, "userHome": os.path.expanduser("~")}

    def value(match: re.Match[str]) -> str:
        name, default = match.groups()
        found = os.environ.get(name) or known.get(name) or default
        if found is None:
            raise Problem(f"the variable {name} is not set")
        return found

    return _VARIABLE.sub(value, text)


def file_variables(entry: Entry, secrets: Secrets) -> dict[str, str]:
    """Read the variables in a local server's `envFile`. Its secrets are masked from then on, whatever its name."""
    if not (entry.command and entry.env_file):
        return {}
    from dotenv.parser import parse_stream

    path = Path(entry.folder, os.path.expanduser(_expanded(entry, entry.env_file)))
    text = decode(disk.read(path, f"its envFile, {path},"), str(path)).text
    settings = list(parse_stream(io.StringIO(text)))
    if broken := next((setting for setting in settings if setting.error), None):
        raise Problem(f"line {broken.original.line} of its envFile, {path}, is not NAME=VALUE")
    variables = {setting.key: setting.value for setting in settings if setting.key and setting.value is not None}
    secrets.learn_variables(variables.items())
    return variables


def _auth(url: str, state: Path, handler: Any = None) -> Any:
    """Return the OAuth authentication for a server.

    Without a handler it only uses and refreshes stored tokens, so that no browser opens by itself.
    """
    import httpx2
    from mcp.client import oauth

    store = oauth.FileOAuthStore(state / "mcp", encryption_key=None)
    client = partial(httpx2.AsyncClient, timeout=30, **options_for(url))
    app = oauth.OAuthApp("paneldeck", store=store, authorization_handler=handler, http_client_factory=client)
    return app.auth(url, user_id="local")


async def log_in(entry: Entry, state: Path, tell: Callable[[str], None]) -> None:
    """Log in to a server through the browser, and store its tokens. `tell` shows the user where to log in."""
    import webbrowser

    from mcp.client import oauth

    async def open_url(url: str) -> None:
        tell(f"Log in at {url} in a browser on this machine. Waiting up to 5 minutes.")
        # Without a display, a text browser would open on our terminal.
        if sys.platform == "darwin" or any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))):
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()

    handler = partial(oauth.authorize_in_browser, open_url=open_url)
    await _auth(_expanded(entry, entry.url), state, handler).authorize()


@contextlib.asynccontextmanager
async def _with_reaper(client: contextlib.AbstractAsyncContextManager[Any]) -> AsyncIterator[Any]:
    """Start a server's process so that it ends if we are killed, even if it does not notice that its stdin closed."""
    earlier = await asyncio.to_thread(reaper.children)
    async with client as streams:
        await asyncio.to_thread(reaper.watch_children_since, earlier)
        yield streams


async def transport_for(
    entry: Entry, state: Path, environment: Mapping[str, str], stderr: StderrTail, stack: contextlib.AsyncExitStack
) -> Any:
    """Return the SDK's transport for a server. What must be closed with the connection goes on `stack`."""
    if entry.command:
        return await _stdio_transport(entry, environment, stderr, stack)
    return await _http_transport(entry, state, stack)


async def _stdio_transport(
    entry: Entry, environment: Mapping[str, str], stderr: StderrTail, stack: contextlib.AsyncExitStack
) -> Any:
    from mcp.client import stdio

    cwd = Path(entry.folder, os.path.expanduser(_expanded(entry, entry.cwd)))
    if not await asyncio.to_thread(os.path.isdir, cwd):
        raise Problem(f"its cwd, {cwd}, is not a folder")
    env = {**environment, **{name: _expanded(entry, value) for name, value in entry.env.items()}}
    command = os.path.expanduser(_expanded(entry, entry.command))
    arguments = [_expanded(entry, argument) for argument in entry.args]
    server = stdio.StdioServerParameters(
        command=command, args=arguments, env=env, cwd=cwd, encoding_error_handler="replace"
    )
    return _with_reaper(stdio.stdio_client(server, stack.enter_context(stderr.sink())))


async def _http_transport(entry: Entry, state: Path, stack: contextlib.AsyncExitStack) -> Any:
    import httpx2
    from mcp.client import sse, streamable_http

    headers = {name: _expanded(entry, value) for name, value in entry.headers.items()}
    headers |= {
        name: os.environ[variable] for name, variable in entry.env_http_headers.items() if variable in os.environ
    }
    if entry.bearer_token_env_var:
        headers["Authorization"] = _expanded(entry, f"Bearer ${{{entry.bearer_token_env_var}}}")
    url = _expanded(entry, entry.url)
    tokens = None if "authorization" in map(str.lower, headers) else _auth(url, state)

    def client(headers: dict[str, str] | None = None, timeout: Any = entry.tool_timeout_sec, auth: Any = None) -> Any:
        return httpx2.AsyncClient(headers=headers, timeout=timeout, auth=tokens, **options_for(url))

    if entry.type.lower() == "sse" or (not entry.type and url.rstrip("/").endswith("/sse")):
        return sse.sse_client(url, headers, httpx_client_factory=client)
    return streamable_http.streamable_http_client(url, http_client=await stack.enter_async_context(client(headers)))
