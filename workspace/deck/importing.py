"""Takes a conversation from someone else's loop into the deck: all of it, or nothing and the reason."""

from __future__ import annotations

import base64
import binascii
import json
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from paneldeck.panels.base.deck import SYSTEM
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.output import Output
from paneldeck.panels.base.panel import Picture
from paneldeck.panels.base.paste import MAX_CHARS
from paneldeck.panels.base.text import one_line, without_surrogates
from paneldeck.panels.image import picture_of
from paneldeck.panels.mcp import McpImage
from paneldeck.panels.system import System
from paneldeck.workspace.deck import prepare
from paneldeck.workspace.deck.editor import DeckEditor
from paneldeck.workspace.engine import frames, repack_cost
from paneldeck.workspace.engine.changes import Added, Answered, Sent
from paneldeck.workspace.engine.wire import Call, Reply, Result, Unit
from paneldeck.workspace.providers.model import settled
from paneldeck.workspace.session import Session

_REASONING = ("thinking", "redacted_thinking", "reasoning")


class _Function(msgspec.Struct):
    name: str
    arguments: str | dict[str, Any] = "{}"


class _Call(msgspec.Struct):
    id: str
    function: _Function


class _Message(msgspec.Struct):
    role: str
    content: str | list[str | dict[str, Any]] | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: str = ""
    refusal: str | None = None
    function_call: Any = None
    audio: Any = None

    def parts(self) -> _Content:
        """Refuses what has no place to go."""
        given = [self.content] if isinstance(self.content, str) else self.content or []
        content = _Content.of([*given, *filter(None, [self.refusal])])
        if self.function_call or self.audio:
            raise Problem("audio cannot be taken" if self.audio else "function_call cannot be taken; use tool_calls")
        if content.pictures and self.role not in ("user", "tool"):
            raise Problem("only a user's message or a result can hold an image")
        if (content.calls or self.tool_calls) and self.role != "assistant":
            raise Problem("only the assistant can make a call")
        if content.results and self.role != "user":
            raise Problem("only a user's message can hold a tool_result")
        return content


@dataclass
class _Content:
    texts: list[str] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    results: dict[str, _Content] = field(default_factory=dict)
    failed: bool = False

    @classmethod
    def of(cls, given: Any, failed: bool = False) -> _Content:
        """Of Chat Completions' parts, or Anthropic's blocks."""
        content = cls(failed=failed)
        for part in [given] if isinstance(given, str) else given or ():
            part = {"type": "text", "text": part} if isinstance(part, str) else part
            if (kind := part["type"]) in ("text", "refusal"):
                content.texts.append(msgspec.convert(part[kind], str))
            elif kind in ("image_url", "image"):
                content.pictures.append(_picture(part))
            elif kind == "tool_use":
                content.calls.append(Call(part["id"], part["name"], json.dumps(part["input"], ensure_ascii=False)))
            elif kind == "tool_result":
                content.results[part["tool_use_id"]] = cls.of(part.get("content"), bool(part.get("is_error")))
            elif kind not in _REASONING:  # it is signed against a prefix that packing changes
                raise Problem(f"a part of type {one_line(str(kind), 30)!r} cannot be taken")
        if sum(map(len, content.texts)) > MAX_CHARS:
            raise Problem(f"it is over the limit of {MAX_CHARS:,} characters")
        return content


def _picture(part: Mapping[str, Any]) -> Picture:
    data = part["source"].get("data") if part["type"] == "image" else part["image_url"]["url"].partition(";base64,")[2]
    if not data:
        raise Problem("an image must come as base64 data, not as a link")
    return picture_of(base64.b64decode(data), "its image")


class Importer:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._early: dict[str, _Content] = {}  # results that wait for that of an earlier call
        self.requested = False  # a request has been handed out, so the next reply is to that
        self.used = False

    def add(self, messages: Iterable[object]) -> None:
        editor, before = DeckEditor(self._session), (dict(self._early), self.requested)
        self._session.world.secrets.look_around()
        prompts = list[str]()
        for number, given in enumerate(messages):
            try:
                self._take(editor, msgspec.convert(msgspec.to_builtins(given, enc_hook=_dumped), _Message), prompts)
            except (Problem, msgspec.ValidationError, binascii.Error, KeyError, TypeError, AttributeError) as error:
                self._early, self.requested = before
                why = f"a part lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
                raise Problem(f"Nothing was added: in messages[{number}], {why}.") from None
        if prompts:
            given = (system := editor.core(SYSTEM, System)).given
            new = [text for text in map(self._mask, prompts) if f"\n\n{text}\n\n" not in f"\n\n{given}\n\n"]
            editor.change(SYSTEM, replace(system, given="\n\n".join(filter(None, [given, *new]))), tell=False)
        prepare.commit(self._session, editor)
        self.used = True

    def _mask(self, text: str) -> str:
        return self._session.world.secrets.mask(without_surrogates(text))

    def _take(self, editor: DeckEditor, message: _Message, prompts: list[str]) -> None:
        content, role = message.parts(), message.role
        if role in ("system", "developer"):
            return prompts.extend(content.texts)
        if role not in ("user", "assistant", "tool"):
            raise Problem(f"the role {one_line(role, 30)!r} is none of system, developer, user, assistant and tool")
        results = {message.tool_call_id: content} if role == "tool" else content.results
        for id, result in results.items():
            self._answer(editor, id, result)
        if role == "tool" or (results and not (content.texts or content.pictures)):
            return None
        state, text = editor.draft.state, self._mask("\n".join(content.texts))
        if waiting := state.units[-1].unanswered if state.units else ():
            raise Problem(f"the call {waiting[0].id} before it has no result")
        if role == "user":
            editor.attaching = True
            for picture in content.pictures:
                editor.show(McpImage("image", picture))
            editor.attaching = False
            editor.annex()
            return editor.draft.add(Added(Unit("person", state.turn + 1, parts=(frames.plain(text or "(no text)"),))))
        for call in message.tool_calls or ():
            given = call.function.arguments
            content.calls.append(
                Call(call.id, call.function.name, given if isinstance(given, str) else json.dumps(given))
            )
        if len({call.id for call in content.calls if call.id}) < len(content.calls):
            raise Problem("each call needs an id of its own")
        reply = settled(
            Reply(text, tuple(replace(call, arguments=self._mask(call.arguments)) for call in content.calls))
        )
        if self.requested:
            editor.draft.add(Sent(time.time(), repack_cost.carrying_cost(repack_cost.forecast(state), ()), False))
            self.requested = False
        return editor.draft.add(Added(Unit.replying(reply, state.turn, state.step + 1 if reply.calls else 0)))

    def _answer(self, editor: DeckEditor, id: str, content: _Content) -> None:
        """Results are stored in the order of their calls. A large one becomes a panel, which packing can close."""

        def waiting() -> tuple[Call, ...]:
            return editor.draft.state.units[-1].unanswered if editor.draft.state.units else ()

        if id in self._early or id not in (call.id for call in waiting()):
            raise Problem(f"no call is waiting for the result {one_line(id, 40)!r}")
        self._early[id] = content
        while waiting() and (result := self._early.pop((call := waiting()[0]).id, None)):
            title, text = one_line(f"{call.name} {call.arguments}", 110), self._mask("\n".join(result.texts))
            editor.say("[The call failed.]" if result.failed else "")  # Chat Completions has no flag for it
            panel = editor.show(Output(title, text, self._session.world.size_limits.page_tokens * 3))
            for picture in result.pictures:
                editor.show(McpImage(title, picture))
            outcome, state = panel or one_line(text, 90), editor.draft.state
            made = Result(call.id, tuple(editor.parts), f"{title} → {outcome}", result.failed, outcome)
            editor.parts = []
            editor.draft.add(Answered(state.step, state.turn, made))


def _dumped(value: Any) -> object:
    """The providers' SDKs give messages and blocks as objects."""
    if not (isinstance(value, Mapping) or hasattr(value, "model_dump")):
        raise Problem(f"a {type(value).__name__} is no message or part of one")
    return dict(value) if isinstance(value, Mapping) else value.model_dump()
