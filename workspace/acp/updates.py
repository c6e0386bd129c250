"""A session's events and state, as the updates that an editor draws. They are sent in order."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import acp
from acp import schema

from paneldeck.panels.base.deck import TODO
from paneldeck.panels.base.diffs import Edit
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.output import excerpt
from paneldeck.panels.base.text import fenced, without_surrogates
from paneldeck.panels.todo import Todo
from paneldeck.workspace import events
from paneldeck.workspace.agent.call_summary import resolve_call
from paneldeck.workspace.approvals.questions import Question
from paneldeck.workspace.engine.wire import Call
from paneldeck.workspace.session import Session

_CALL_KINDS: dict[str | None, Any] = {  # the protocol's kind of call, by a tool's name or else its effect
    "reads": "read",
    "edits": "edit",
    "runs": "execute",
    "reaches out": "fetch",
    "search": "search",
}
_TODO_STATUSES: dict[str, Any] = {"open": "pending", "started": "in_progress", "done": "completed"}
_RESULT_CHARS = 20_000  # the most of a call's result that is sent
_LINE_LIMIT = 2**31  # a line number from here up is not sent


def _text(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(type="text", text=without_surrogates(text))


def text_content(text: str) -> schema.ContentToolCallContent:
    return schema.ContentToolCallContent(type="content", content=_text(text))


def _as_markdown(text: str, syntax: str) -> str:
    """Return Markdown or a single line of plain text unchanged, and anything else in a code block."""
    if syntax == "markdown" or (syntax == "text" and "\n" not in text):
        return text
    return fenced(text, "diff" if syntax == "diff" else "")


def _diff(edit: Edit) -> schema.FileEditToolCallContent:
    return schema.FileEditToolCallContent(type="diff", path=edit.path, old_text=edit.old, new_text=edit.new)


class Updates:
    """The queue of one session's updates. Nothing is sent until `release` or `sent` is called."""

    def __init__(self, client: acp.Client, id: str, session: Session) -> None:
        self._client = client
        self._id = id
        self._session = session
        self._queue: asyncio.Queue[Any] = asyncio.Queue()
        self._released = asyncio.Event()
        self._sender = asyncio.create_task(self._send())
        self._calls: dict[str, schema.ToolCallStart] = {}  # those that have not returned, by the model's id
        # The last update of each type that is sent only when it changes.
        self._latest: dict[type, Any] = {schema.AgentPlanUpdate: schema.AgentPlanUpdate(entries=[])}
        self._streamed = False  # part of the current reply has been sent

    async def _send(self) -> None:
        await self._released.wait()
        while True:
            update = await self._queue.get()
            try:
                with contextlib.suppress(ConnectionError):  # the editor has gone, and the session is about to close
                    await self._client.session_update(session_id=self._id, update=update)
            finally:
                self._queue.task_done()

    def release(self) -> None:
        """Let the updates be sent."""
        self._released.set()

    async def sent(self) -> None:
        """Wait until every queued update has been sent. Raise the sender's error if it has failed."""
        self.release()
        emptied = asyncio.ensure_future(self._queue.join())
        try:
            await asyncio.wait([emptied, self._sender], return_when=asyncio.FIRST_COMPLETED)
        finally:
            emptied.cancel()
        if self._sender.done() and not self._sender.cancelled():
            self._sender.result()

    def close(self) -> None:
        self._sender.cancel()

    def put(self, update: Any) -> None:
        self._queue.put_nowait(update)

    def _put_if_changed(self, update: Any) -> None:
        if self._latest.get(type(update)) != update:
            self._latest[type(update)] = update
            self.put(update)

    def show_state(self) -> None:
        """Queue the todo list and the usage, if they have changed.

        The protocol needs a window's size. Where that is unknown, the size at which the context is repacked is sent.
        """
        state = self._session.conversation.shown
        limits = state.setup.limits
        cost = state.ledger.cost
        items = (item for _, item in state.core(TODO, Todo).in_order())
        plan = [
            schema.PlanEntry(content=item.text, priority="medium", status=_TODO_STATUSES[item.status]) for item in items
        ]
        self._put_if_changed(schema.AgentPlanUpdate(entries=plan))
        if state.system.text:
            spent = None if cost is None else schema.Cost(amount=cost, currency="USD")
            self._put_if_changed(
                schema.UsageUpdate(used=state.estimate, size=limits.budget or limits.threshold, cost=spent)
            )

    def offer(self, commands: Iterable[tuple[str, str, str]]) -> None:
        """Queue the list of slash commands, if it has changed. Each is a name, a hint at its arguments, and help."""
        listed = [
            schema.AvailableCommand(
                name=name,
                description=without_surrogates(help),
                input=schema.AvailableCommandInput(schema.UnstructuredCommandInput(hint=hint)) if hint else None,
            )
            for name, hint, help in commands
        ]
        self._put_if_changed(schema.AvailableCommandsUpdate(available_commands=listed))

    def _say(self, text: str) -> None:
        self.put(schema.AgentMessageChunk(content=_text(text)))

    def _remark(self, text: str) -> None:
        """Queue a message from paneldeck itself, as a quotation, to set it apart from the model's words."""
        self._say("\n\n" + "\n".join(f"> {line}" for line in text.split("\n")) + "\n\n")

    def replay(self, event: events.Event) -> None:
        """Queue the updates for a past event. Unlike `take`, include the user's prompts and skip `Shown` events."""
        if isinstance(event, events.Prompted):
            self.put(schema.UserMessageChunk(content=_text(event.text)))
        elif isinstance(event, events.Returned):
            self.take(replace(event, edits=tuple(partial(self._restored, edit()) for edit in event.edits)))
        elif not isinstance(event, events.Shown):
            self.take(event)

    def _restored(self, stored: Edit) -> Edit:
        """Give a stored edit its full path, and mask what has become known as a secret since."""
        world = self._session.world
        path = world.root / stored.path
        old = stored.old and world.secrets.mask(stored.old, path)
        return Edit(without_surrogates(str(path)), old, world.secrets.mask(stored.new, path))

    def take(self, event: events.Event) -> None:
        """Queue the updates for an event, if an editor shows it."""
        match event:
            case events.Delta(channel, text):
                self._streamed = True
                self._put_chunk(channel, text)
            case events.Replied(text, reasoning):
                self._finish_reply(text, reasoning)
            case events.Called():
                self._begin_call(event.id, event)
            case events.Returned():
                self._end_call(event.id, event)
            case events.FromChild():
                self._take_from_child(event)
            case events.Shown(text, syntax):
                self._say(f"{_as_markdown(text, syntax)}\n\n")
            case _:
                self._take_status(event)

    def _put_chunk(self, channel: str, text: str) -> None:
        chunk_type = schema.AgentMessageChunk if channel == "text" else schema.AgentThoughtChunk
        self.put(chunk_type(content=_text(text)))

    def _finish_reply(self, text: str, reasoning: str) -> None:
        """Queue the whole reply, unless it has been streamed."""
        if not self._streamed:
            if reasoning:
                self._put_chunk("reasoning", reasoning)
            if text:
                self._put_chunk("text", text)
        self._streamed = False

    def _take_from_child(self, event: events.FromChild) -> None:
        """Queue a sub-agent's calls, results and notices."""
        match event:
            case events.FromChild(agent, _, events.Called() as call):
                self._begin_call(f"{agent} {call.id}", call, f"{event.label}: ")
            case events.FromChild(agent, _, events.Returned() as result):
                self._end_call(f"{agent} {result.id}", result)
            case events.FromChild(event=events.Notice(text) | events.Retrying(text) | events.Failed(text)):
                self._remark(f"{event.label}: {text}")

    def _take_status(self, event: events.Event) -> None:
        """Queue a retry, an automatic repack, a notice, a failure or a limit, as a remark."""
        match event:
            case events.Retrying(reason, seconds):
                warning = " Disregard the broken reply above." if self._streamed else ""
                self._remark(f"{reason} Trying again in {seconds:.0f} s.{warning}")
            case events.Repacked(cause, before, after) if not event.asked:
                self._remark(f"Repacked: {before:,} → {after:,} tokens ({cause}){event.price}.")
            case events.Notice(text) | events.Failed(text) | events.Done("limit", reason=text):
                self._remark(text)
        if isinstance(event, events.Retrying | events.Done):
            self._streamed = False

    def _begin_call(self, key: str, called: events.Called, label: str = "") -> None:
        """Queue the start of a call, under a new id: a model's ids may repeat, and the editor's must not."""
        call = Call(called.id, called.name, json.dumps(called.arguments))
        name, arguments = resolve_call(self._session.toolset, call)
        start = schema.ToolCallStart(
            tool_call_id=f"call-{os.urandom(6).hex()}",
            title=label + called.summary,
            kind=_CALL_KINDS.get(name) or _CALL_KINDS.get(self._session.toolset.effect_of(call), "other"),
            status="in_progress",
            locations=self._locations(arguments),
            raw_input=called.arguments,
        )
        self._calls[key] = start
        self.put(start)

    def _locations(self, arguments: Mapping[str, Any]) -> list[schema.ToolCallLocation]:
        """Return the file and line that a call's arguments name, if they name a valid path."""
        path = arguments.get("path")
        if not isinstance(path, str):
            return []
        try:
            resolved = self._session.world.resolve(path)
        except Problem:
            return []
        line = arguments.get("start_line")
        valid_line = line if isinstance(line, int) and 0 < line < _LINE_LIMIT else None
        return [schema.ToolCallLocation(path=without_surrogates(str(resolved)), line=valid_line)]

    def _end_call(self, key: str, result: events.Returned) -> None:
        if key not in self._calls:
            self._begin_call(key, events.Called(result.id, result.name, {}, result.summary))
        diffs = [_diff(edit()) for edit in result.edits]
        self.put(
            schema.ToolCallProgress(
                tool_call_id=self._calls.pop(key).tool_call_id,
                status="failed" if result.ended_badly else "completed",
                content=[*diffs, text_content(fenced(excerpt(result.text, _RESULT_CHARS)))],
            )
        )

    def asking_about(self, question: Question) -> schema.ToolCallUpdate | None:
        """Return the call that a question is about, with what it would do. Return None if no such call is running."""
        call = self._calls.get(question.call)
        if call is None:
            return None
        shown = _diff(question.edit()) if question.edit else text_content(fenced(question.detail))
        return schema.ToolCallUpdate(
            tool_call_id=call.tool_call_id,
            title=call.title,
            kind=call.kind,
            locations=call.locations,
            raw_input=call.raw_input,
            content=[text_content(question.title), shown],
        )
