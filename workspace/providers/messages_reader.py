"""Assembles a reply from the events of Anthropic Messages."""

from __future__ import annotations

import json

from paneldeck.panels.base.text import one_line
from paneldeck.workspace.engine.formats import Json
from paneldeck.workspace.engine.wire import Call, Reply
from paneldeck.workspace.providers.faults import Retryable
from paneldeck.workspace.providers.model import OnDelta
from paneldeck.workspace.providers.progress_notes import THINKING, Notes
from paneldeck.workspace.providers.reading import Reader, Stop
from paneldeck.workspace.providers.usage import RunningCounts

_STOPS: dict[str, Stop] = {
    **dict.fromkeys(("end_turn", "stop_sequence", "tool_use", "stop", "tool_calls"), "end"),
    **dict.fromkeys(("max_tokens", "model_context_window_exceeded"), "length"),
    "refusal": "refusal",
    "pause_turn": "paused",
}
_DELTA_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


class MessagesReader(Reader):
    def __init__(self, on_delta: OnDelta) -> None:
        super().__init__(on_delta)
        self._blocks: dict[int, Json] = {}  # by index
        self._pieces: dict[tuple[int, str], list[str]] = {}  # by the block's index and the field that they belong to
        self._counts = RunningCounts()
        self.notes = Notes.NONE  # which thinking blocks are notes to the user
        self._held: list[str] = []  # the latest block's thinking, until the next block shows whether it is a note
        self._has_text = False  # some has been emitted

    def add(self, event: Json) -> bool:
        kind = event["type"]
        message = event["message"] if kind == "message_start" else event
        if usage := message.get("usage"):
            self.usage = self._counts.update(usage)
        self.model = message.get("model") or self.model
        if kind == "message_start" and self._blocks:
            raise Retryable("The reply started again in the middle.")
        if kind == "content_block_start":
            self._blocks[event["index"]] = dict(event["content_block"])
            self._emit_held(as_note=event["content_block"]["type"] == "tool_use")
        elif kind == "content_block_delta" and event["delta"]["type"] in _DELTA_FIELDS:
            return self._add_delta(event["index"], event["delta"])
        elif kind in ("message_delta", "message"):  # the second is a reply that was not streamed
            self._add_ending(event)
        self.done = kind == "message_stop"
        return bool(kind != "ping")

    def _add_delta(self, index: int, delta: Json) -> bool:
        field = _DELTA_FIELDS[delta["type"]]
        piece = delta[field]
        self._pieces.setdefault((index, field), []).append(piece)
        if field == "text":
            self._has_text |= bool(self._emit("text", piece))
        elif field == "thinking" and self.notes.may_follow(self._blocks.get(index - 1)):
            self._held.append(piece)
        elif field == "thinking":
            self._emit("reasoning", piece)
        return bool(piece)

    def _emit_held(self, as_note: bool) -> None:
        text = "".join(self._held)
        self._held = []
        if text and as_note:
            self._emit("text", f"\n\n{text}" if self._has_text else text)
            self._has_text = True
        else:
            self._emit("reasoning", text)

    def _add_ending(self, event: Json) -> None:
        self._emit_held(as_note=False)
        self._blocks |= dict(enumerate(event.get("content") or ()))
        ending = event.get("delta") or event
        self.reason = ending.get("stop_reason") or self.reason
        details = ending.get("stop_details") or {}
        if grounds := ": ".join(filter(None, (details.get("category"), details.get("explanation")))):
            self.remark = f"The provider's reason: {one_line(grounds, 500)}"

    def reply(self) -> Reply:
        if self.reason == "schema_enforcement_failed":
            raise Retryable("The model's reply did not follow the tools' schemas.")
        stop = self._stop_for(self.reason, _STOPS)
        self.calling = self.reason == "tool_use"
        for (index, field), pieces in self._pieces.items():
            self._blocks[index][field] = (self._blocks[index].get(field) or "") + "".join(pieces)
        blocks = list(self._blocks.values())
        calls = tuple(_extract_call(block) for block in blocks if block["type"] == "tool_use")
        readable = self.notes.marked(blocks)
        text = joined_text(readable, "text")
        reasoning = joined_text(readable, "thinking")
        sendable = [block for block in blocks if block["type"] != "thinking" or block.get("signature")]
        signed = any(block["type"] in THINKING for block in sendable)
        return Reply(text, calls, reasoning, stop, sendable, signed=signed, aside=joined_text(readable, "aside"))


def _extract_call(block: Json) -> Call:
    """Return the call in a `tool_use` block, and remove its arguments from the block."""
    complete = block.pop("input", None)
    streamed = block.pop("partial_json", "")
    return Call(block.get("id", ""), block["name"], streamed or json.dumps(complete or {}))


def joined_text(blocks: list[Json], kind: str) -> str:
    return "\n\n".join(block[kind] for block in blocks if block["type"] == kind and block.get(kind))
