"""The protocol's methods. Each session has a project of its own, and so its own mode and servers."""

from __future__ import annotations

import asyncio
import contextlib
import importlib.metadata
import logging
import os
import signal
import sys
from collections.abc import Callable, Iterator
from typing import Any, cast

import acp
from acp import schema

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import without_surrogates
from paneldeck.workspace.acp import sign_in
from paneldeck.workspace.acp.options import BadChoice
from paneldeck.workspace.acp.thread import Thread
from paneldeck.workspace.config.paths import Paths
from paneldeck.workspace.mcp.entries import Entry
from paneldeck.workspace.project import Project
from paneldeck.workspace.store.sessions import Listed, Sessions, every_listing

OpenProject = Callable[[Paths], Project]
_INVALID_PARAMS = -32602  # JSON-RPC error codes
_INTERNAL_ERROR = -32603
_SIGN_IN_NEEDED = -32000
_MAX_MESSAGE_BYTES = 50 * 2**20


@contextlib.contextmanager
def _as_request_errors() -> Iterator[None]:
    """Convert exceptions to protocol errors. The reason goes in the message, since editors seldom show the data."""
    try:
        yield
    except acp.RequestError:
        raise
    except BadChoice as problem:
        raise acp.RequestError(_INVALID_PARAMS, str(problem)) from None
    except (Problem, OSError) as problem:
        code = _SIGN_IN_NEEDED if sign_in.is_needed(str(problem)) else _INTERNAL_ERROR
        raise acp.RequestError(code, sign_in.reworded(str(problem))) from None
    except Exception as error:
        logging.getLogger("paneldeck").debug("A request failed", exc_info=True)
        raise acp.RequestError(_INTERNAL_ERROR, f"Unexpected {type(error).__name__}: {error}") from None


def _entry(server: Any, cwd: str) -> Entry:
    """Convert an MCP server that the editor passes to an `Entry`."""
    if isinstance(server, schema.McpServerStdio):
        return Entry(server.command, tuple(server.args), {each.name: each.value for each in server.env}, folder=cwd)
    if isinstance(server, schema.HttpMcpServer | schema.SseMcpServer):
        return Entry(type=server.type, url=server.url, headers={each.name: each.value for each in server.headers})
    raise Problem(f"The MCP server {server.name} must be reached by stdio, HTTP or SSE.")


def _stored_sessions(cwd: str | None) -> list[tuple[str, Listed]]:
    """Return each session with its folder, the newest first: those of `cwd`, or without it those of every folder."""
    if cwd is None:
        return every_listing(Paths.of(os.sep).state)
    if not os.path.isdir(cwd):
        return [row for row in _stored_sessions(None) if row[0] == os.path.realpath(cwd)]
    return [(cwd, listed) for listed in Sessions(Paths.of(cwd).project).listing()]


class Agent:
    """The handler of an editor's requests. The SDK calls its methods by name."""

    def __init__(self, open_project: OpenProject) -> None:
        self._open_project = open_project
        self._threads: dict[str, Thread] = {}  # by session id
        self._editor = schema.ClientCapabilities()

    def on_connect(self, conn: acp.Client) -> None:
        self._client = conn

    def on_message(self, event: Any) -> None:
        """Release a session's updates once a response has carried its id. An editor drops any that come earlier."""
        result = event.message.get("result")
        if not isinstance(result, dict):
            return
        if thread := self._threads.get(str(result.get("sessionId"))):
            thread.updates.release()

    async def initialize(
        self, client_capabilities: schema.ClientCapabilities | None = None, **_: Any
    ) -> schema.InitializeResponse:
        self._editor = client_capabilities or schema.ClientCapabilities()
        has_terminal = self._editor.auth and self._editor.auth.terminal
        abilities = schema.AgentCapabilities(
            load_session=True,
            prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
            mcp_capabilities=schema.McpCapabilities(http=True, sse=True),
            session_capabilities=schema.SessionCapabilities(
                list=schema.SessionListCapabilities(),
                resume=schema.SessionResumeCapabilities(),
                close=schema.SessionCloseCapabilities(),
            ),
        )
        about = schema.Implementation(name="paneldeck", version=importlib.metadata.version("paneldeck"))
        return schema.InitializeResponse(
            protocol_version=1,
            agent_capabilities=abilities,
            auth_methods=[sign_in.METHOD] if has_terminal else [],
            agent_info=about,
        )

    async def authenticate(self, method_id: str, **_: Any) -> schema.AuthenticateResponse:
        """Accept the terminal's method, though an editor need not send it: each prompt uses what was stored."""
        if method_id != sign_in.METHOD.id:
            message = f"There is no sign-in method {method_id[:40]!r}. Run `paneldeck acp --login` in a terminal."
            raise acp.RequestError(_INVALID_PARAMS, message)
        return schema.AuthenticateResponse()

    async def _open(self, cwd: str, servers: list[Any] | None, resume: str | bool) -> Thread:
        """Open the session whose id is `resume`, closing it first if it is open. If `resume` is False, start one."""
        if not os.path.isabs(cwd) or resume == "":
            raise acp.RequestError(_INVALID_PARAMS, "cwd must be an absolute path, and a session's id cannot be empty.")
        with _as_request_errors():
            if isinstance(resume, str):
                await self.close_session(resume)
            project = self._open_project(Paths.of(cwd))
            project.given_servers = {server.name: _entry(server, cwd) for server in servers or ()}
            has_forms = bool(self._editor.elicitation and self._editor.elicitation.form)
            thread = Thread(self._client, project, resume, has_forms)
        self._threads[thread.id] = thread
        return thread

    async def new_session(self, cwd: str, mcp_servers: list[Any] | None = None, **_: Any) -> schema.NewSessionResponse:
        thread = await self._open(cwd, mcp_servers, False)
        with _as_request_errors():
            await thread.start()
        return schema.NewSessionResponse(session_id=thread.id, **thread.choices())

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: list[Any] | None = None, **_: Any
    ) -> schema.LoadSessionResponse:
        thread = await self._open(cwd, mcp_servers, session_id)
        with _as_request_errors():
            await thread.start(replay=True)
        await thread.updates.sent()
        return schema.LoadSessionResponse(**thread.choices())

    async def resume_session(
        self, cwd: str, session_id: str, mcp_servers: list[Any] | None = None, **_: Any
    ) -> schema.ResumeSessionResponse:
        thread = await self._open(cwd, mcp_servers, session_id)
        with _as_request_errors():
            await thread.start()
        await thread.updates.sent()
        return schema.ResumeSessionResponse(**thread.choices())

    async def list_sessions(
        self, cwd: str | None = None, cursor: str | None = None, **_: Any
    ) -> schema.ListSessionsResponse:
        if cwd is not None and not os.path.isabs(cwd):
            raise acp.RequestError(_INVALID_PARAMS, "cwd must be an absolute path.")
        if cursor:
            raise acp.RequestError(_INVALID_PARAMS, "That cursor is unknown. The list comes whole, without one.")
        with _as_request_errors():
            stored = await asyncio.to_thread(_stored_sessions, cwd)
        rows = [
            schema.SessionInfo(
                session_id=each.id,
                cwd=without_surrogates(folder),
                title=without_surrogates(each.fault or each.title),
                updated_at=each.updated,
            )
            for folder, each in stored
        ]
        return schema.ListSessionsResponse(sessions=rows)

    def _thread(self, session_id: str) -> Thread:
        if session_id not in self._threads:
            raise acp.RequestError(
                _INVALID_PARAMS, f"No session {session_id[:40]!r} is open. Load it, or start a new one."
            )
        return self._threads[session_id]

    async def prompt(self, session_id: str, prompt: list[Any], **_: Any) -> schema.PromptResponse:
        with _as_request_errors():
            return schema.PromptResponse(stop_reason=await self._thread(session_id).prompt(prompt))

    async def cancel(self, session_id: str, **_: Any) -> None:
        if thread := self._threads.get(session_id):
            thread.cancel()

    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> schema.SetSessionModeResponse:
        await self.set_config_option("mode", session_id, mode_id)
        return schema.SetSessionModeResponse()

    async def set_config_option(
        self, config_id: str, session_id: str, value: str | bool, **_: Any
    ) -> schema.SetSessionConfigOptionResponse:
        thread = self._thread(session_id)
        with _as_request_errors():
            await thread.choose(config_id, str(value))
        return schema.SetSessionConfigOptionResponse(config_options=thread.choices()["config_options"])

    async def close_session(self, session_id: str, **_: Any) -> schema.CloseSessionResponse:
        if thread := self._threads.pop(session_id, None):
            await thread.close()
        return schema.CloseSessionResponse()

    async def close(self) -> None:
        await asyncio.gather(*map(self.close_session, list(self._threads)), return_exceptions=True)


async def _serve(open_project: OpenProject) -> None:
    with open(os.dup(1), "w") as protocol_output, contextlib.suppress(asyncio.CancelledError):
        os.dup2(2, 1)  # whatever a library prints goes to stderr
        try:
            with contextlib.redirect_stdout(protocol_output):
                reader, writer = await acp.stdio_streams(_MAX_MESSAGE_BYTES)
        except (ValueError, OSError):
            raise Problem("`paneldeck acp` is for an editor to start, with pipes for its input and output.") from None
        agent = Agent(open_project)
        serving = asyncio.create_task(
            acp.run_agent(cast(acp.Agent, agent), writer, reader, observers=[agent.on_message])
        )
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
        try:
            await serving
        finally:
            await agent.close()


def main(open_project: OpenProject) -> None:
    """Serve an editor over stdin and stdout until it disconnects or a signal arrives."""
    if sys.stdin.isatty():
        raise Problem("`paneldeck acp` is for an editor to start. In a terminal, run `paneldeck`.")
    asyncio.run(_serve(open_project))
