"""Takes a host's new messages into the state."""

from __future__ import annotations

import json
from dataclasses import replace

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line
from paneldeck.panels.base.tokens import count
from paneldeck.workspace.engine.changes import Added, Answered, Draft, Shortened
from paneldeck.workspace.engine.formats import Content, parts_of, read_message
from paneldeck.workspace.engine.wire import Call, Reply, Unit
from paneldeck.workspace.hosts import tool_table
from paneldeck.workspace.hosts.masking import Masker
from paneldeck.workspace.hosts.messages import HostRequest
from paneldeck.workspace.hosts.results import Results, attached, verbatim


class Intake:
    """Adds one request's new messages to a draft.

    Whatever the model has replied to stays as it came, since the provider has cached that and signed against it.
    """

    def __init__(self, draft: Draft, request: HostRequest, results: Results, masker: Masker) -> None:
        self._draft = draft
        self._request = request
        self._results = results
        self._masker = masker

    def take(self, index: int, reasoning_tokens: int = 0) -> None:
        """Add the message with that index. `reasoning_tokens` is what was reported for it, if it is a reply."""
        role, content = self._read(index)
        try:
            for id, result in content.results.items():
                self._take_result(index, id, result)
            if content.results and not (content.texts or content.media or content.unknown):
                return
            if waiting := self._draft.state.unanswered:
                raise Problem(f"the call {one_line(waiting[0].id, 40)} before it has no result")
        except Problem as problem:
            raise self._with_position(index, problem) from None
        if role == "assistant":
            self._take_reply(index, content, reasoning_tokens)
        else:
            self._take_message(index, role, content)

    def expect_edits(self) -> None:
        """Tell the file panels of the edits that the last reply has made."""
        request = self._request
        if request.last_reply < 0:
            return
        calls = {call.id: call for call in self._read(request.last_reply)[1].calls}
        for index in range(request.last_reply + 1, len(request.conversation)):
            for id, result in self._read(index)[1].results.items():
                if id in calls and not result.failed:
                    self._results.expect(calls[id])

    def _read(self, index: int) -> tuple[str, Content]:
        try:
            return read_message(self._request.conversation[index])
        except Problem as problem:
            raise self._with_position(index, problem) from None

    def _with_position(self, index: int, problem: Problem) -> Problem:
        return Problem(f"In messages[{self._request.number_of(index)}], {str(problem).rstrip('.')}.")

    def _take_message(self, index: int, role: str, content: Content) -> None:
        state = self._draft.state
        text = self._masker.mask(content.text)
        unknown = self._masker.mask(json.dumps([value for _, value in content.unknown])) if content.unknown else ""
        if role == "user":
            turn = state.turn + 1
            words = verbatim(text or "(no text)", more_tokens=count(unknown))
            media = attached(self._draft, content, f"in turn {turn}", index, until_turn=turn)
            unit = Unit("person", turn, parts=(words, *media), lasting=bool(unknown))
        else:
            others = {key: value for key, value in self._request.conversation[index].items() if key != "content"}
            is_passing = not unknown and others.keys() == {"role"} and self._is_passing(text, index)
            unit = Unit("note", state.turn, parts=(verbatim(f"{text}{unknown}"),), lasting=not is_passing)
        self._draft.add(Added(replace(unit, source=index)))

    def _is_passing(self, text: str, index: int) -> bool:
        """Tell whether a system message may fold. One that corrects a file in a user's message stays, as that does."""
        if not tool_table.is_passing(text):
            return False
        from_user = (message for message in self._request.conversation[:index] if message["role"] == "user")
        texts = [str(part.get("text", "")) for message in from_user for part in parts_of(message.get("content"))]
        return not any(path in each for path in tool_table.changed_files(text) for each in texts)

    def _take_reply(self, index: int, content: Content, reasoning_tokens: int) -> None:
        state = self._draft.state
        mask = self._masker.mask
        calls = tuple(Call(call.id, mask(call.name), mask(call.arguments)) for call in content.calls)
        reply = Reply(mask(content.text), calls, origin=self._request.model, signed=content.signed)
        unit = Unit.replying(reply, state.turn, state.step + 1 if calls else 0)
        unknown = [value for _, value in content.unknown]
        hidden_reasoning_tokens = reasoning_tokens if content.signed else 0
        unit = replace(
            unit,
            source=index,
            reply_tokens=unit.reply_tokens + (count(json.dumps(unknown)) if unknown else 0),
            reasoning_tokens=count("".join(content.reasoning)) or hidden_reasoning_tokens,
            lasting=bool(unknown) and not all(map(_is_server_tool, unknown)),
        )
        self._draft.add(Added(unit))

    def _take_result(self, index: int, id: str, content: Content) -> None:
        state = self._draft.state
        call = next((call for call in state.unanswered if call.id == id), None)
        if call is None:
            raise Problem(f"no call is waiting for the result {one_line(str(id), 40)!r}")
        result, lasting = self._results.of(call, content, index)
        self._draft.add(Answered(state.step, state.turn, result, lasting))
        if not all(part.verbatim for part in result.parts):
            self._draft.add(Shortened(count(content.text) - sum(part.tokens for part in result.parts)))


def _is_server_tool(part: object) -> bool:
    """Tell whether the part is a call that the provider ran by itself, or its result. Those fold with their step."""
    return isinstance(part, dict) and str(part.get("type")).endswith(("_tool_use", "_tool_result"))
