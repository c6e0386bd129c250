"""A session's events and state, as the updates that an editor draws. They are sent in order."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import re
from collections.abc import Iterable
from typing import Any

import acp
from acp import schema

from paneldeck.panels.base.deck import TODO
from paneldeck.panels.base.diffs import Edit
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.output import excerpt
from paneldeck.panels.base.text import without_surrogates
from paneldeck.panels.todo import Todo
from paneldeck.workspace import events
from paneldeck.workspace.agent.call_summary import as_meant
from paneldeck.workspace.approvals.questions import Question
from paneldeck.workspace.engine.wire import Call
from paneldeck.workspace.session import Session

_KINDS: dict[str | None, Any] = {
    "reads": "read",
    "edits": "edit",
    "runs": "execute",
    "reaches out": "fetch",
    "search": "search",
}
_STATUSES: dict[str, Any] = {"open": "pending", "started": "in_progress", "done": "completed"}
_RESULT_CHARS = 20_000


def fenced(text: str, language: str = "") -> str:
    """Editors draw Markdown, and no text can end this block early."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def _text(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(type="text", text=without_surrogates(text))


def text_content(text: str) -> schema.ContentToolCallContent:
    return schema.ContentToolCallContent(type="content", content=_text(text))


def _diff(first: Edit, last: Edit) -> schema.FileEditToolCallContent:
    return schema.FileEditToolCallContent(type="diff", path=last.path, old_text=first.old, new_text=last.new)


class Updates:
    def __init__(self, client: acp.Client, id: str, session: Session) -> None:
        self._client, self._id, self._session = client, id, session
        self._queue, self._released = asyncio.Queue[Any](), asyncio.Event()
        self._sender = asyncio.create_task(self._send())
        self._calls: dict[str, schema.ToolCallStart] = {}  # that have not returned, by the model's id
        self._latest: dict[type, Any] = {schema.AgentPlanUpdate: schema.AgentPlanUpdate(entries=[])}
        self._streamed = False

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
        self._released.set()

    async def sent(self) -> None:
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
        """The protocol needs a size. Where the window is unknown, that is the size at which it is repacked."""
        state = self._session.conversation.shown
        limits, cost = state.setup.limits, state.ledger.cost
        items = (item for _, item in state.core(TODO, Todo).in_order())
        plan = [schema.PlanEntry(content=item.text, priority="medium", status=_STATUSES[item.status]) for item in items]
        self._put_if_changed(schema.AgentPlanUpdate(entries=plan))
        if state.system.text:
            spent = None if cost is None else schema.Cost(amount=cost, currency="USD")
            self._put_if_changed(
                schema.UsageUpdate(used=state.estimate, size=limits.budget or limits.threshold, cost=spent)
            )

    def offer(self, commands: Iterable[tuple[str, str, str]]) -> None:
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

    def _aside(self, text: str) -> None:
        """paneldeck's own words, set apart from the model's."""
        self._say("\n\n" + "\n".join(f"> {line}" for line in text.split("\n")) + "\n\n")

    def replay(self, event: events.Event) -> None:
        if isinstance(event, events.Prompted):
            self.put(schema.UserMessageChunk(content=_text(event.text)))
        elif not isinstance(event, events.Shown):
            self.take(event)

    def take(self, event: events.Event) -> None:
        match event:
            case events.Delta(channel, text):
                self._streamed = True
                self.put(
                    (schema.AgentMessageChunk if channel == "text" else schema.AgentThoughtChunk)(content=_text(text))
                )
            case events.Replied(text, reasoning):
                for delta in (
                    () if self._streamed else (events.Delta("reasoning", reasoning), events.Delta("text", text))
                ):
                    if delta.text:
                        self.take(delta)
                self._streamed = False
            case events.Called():
                self._begin(event.id, event)
            case events.Returned():
                self._end(event.id, event)
            case events.FromChild(agent, _, events.Called() as call):
                self._begin(f"{agent} {call.id}", call, f"{event.label}: ")
            case events.FromChild(agent, _, events.Returned() as result):
                self._end(f"{agent} {result.id}", result)
            case events.FromChild(event=events.Notice(text) | events.Retrying(text) | events.Failed(text)):
                self._aside(f"{event.label}: {text}")
            case events.Shown(text, syntax):
                plain = syntax == "markdown" or (syntax == "text" and "\n" not in text)
                self._say(f"{text if plain else fenced(text, 'diff' if syntax == 'diff' else '')}\n\n")
            case events.Retrying(reason, seconds):
                void = " Disregard the broken reply above." if self._streamed else ""
                self._aside(f"{reason} Trying again in {seconds:.0f} s.{void}")
                self._streamed = False
            case events.Repacked(cause, before, after) if not event.asked:
                self._aside(f"Repacked: {before:,} → {after:,} tokens ({cause}).")
            case events.Notice(text) | events.Failed(text) | events.Done("limit", reason=text):
                self._aside(text)
        self._streamed &= not isinstance(event, events.Done)

    def _begin(self, key: str, called: events.Called, label: str = "") -> None:
        """A model's ids may repeat from step to step, and the editor's must not."""
        call, places = Call(called.id, called.name, json.dumps(called.arguments)), []
        name, given = as_meant(self._session.toolset, call)
        with contextlib.suppress(Problem):
            if isinstance(path := given.get("path"), str):
                line = given.get("start_line")
                known = line if isinstance(line, int) and 0 < line < 2**31 else None
                places = [
                    schema.ToolCallLocation(path=without_surrogates(str(self._session.world.resolve(path))), line=known)
                ]
        start = self._calls[key] = schema.ToolCallStart(
            tool_call_id=f"call-{os.urandom(6).hex()}",
            title=label + called.summary,
            kind=_KINDS.get(name) or _KINDS.get(self._session.toolset.effect_of(call), "other"),
            status="in_progress",
            locations=places,
            raw_input=called.arguments,
        )
        self.put(start)

    def _end(self, key: str, result: events.Returned) -> None:
        if key not in self._calls:
            self._begin(key, events.Called(result.id, result.name, {}, result.summary))
        diffs = [_diff(result.edits[0](), result.edits[-1]())] if result.edits else []
        self.put(
            schema.ToolCallProgress(
                tool_call_id=self._calls.pop(key).tool_call_id,
                status="failed" if result.ended_badly else "completed",
                content=[*diffs, text_content(fenced(excerpt(result.text, _RESULT_CHARS)))],
            )
        )

    def asking_about(self, question: Question) -> schema.ToolCallUpdate | None:
        """The call that a question is about, with what it would do."""
        if (call := self._calls.get(question.call)) is None:
            return None
        shown = _diff(edit := question.edit(), edit) if question.edit else text_content(fenced(question.detail))
        return schema.ToolCallUpdate(
            tool_call_id=call.tool_call_id,
            title=call.title,
            kind=call.kind,
            locations=call.locations,
            raw_input=call.raw_input,
            content=[text_content(question.title), shown],
        )
