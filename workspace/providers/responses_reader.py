"""Assembles a reply from the events of OpenAI Responses."""

from __future__ import annotations

import json
from typing import Literal

from paneldeck.workspace.engine.formats import Json
from paneldeck.workspace.engine.wire import Call, Reply
from paneldeck.workspace.providers.faults import Reported
from paneldeck.workspace.providers.model import OnDelta
from paneldeck.workspace.providers.reading import Reader, Stop
from paneldeck.workspace.providers.usage import responses_usage

CALL_TYPES = ("function_call", "custom_tool_call")
_DELTA_CHANNELS: dict[str, Literal["text", "reasoning"]] = {
    "response.output_text.delta": "text",
    "response.refusal.delta": "text",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.reasoning_text.delta": "reasoning",
}
_STOPS: dict[str, Stop] = {
    "completed": "end",
    "max_output_tokens": "length",
    "max_tokens": "length",
    "content_filter": "refusal",
}


def _take_call(item: Json) -> Call:
    """Return the call in an item, and take its arguments out of the item, so that they are stored once."""
    if item["type"] == "custom_tool_call":
        arguments = json.dumps({"input": item.pop("input", "")}, ensure_ascii=False)
    else:
        arguments = item.pop("arguments", "")
    return Call(item.get("call_id", ""), item["name"], arguments)


class ResponsesReader(Reader):
    def __init__(self, on_delta: OnDelta) -> None:
        super().__init__(on_delta)
        self._items: list[Json] = []
        self._streamed_text: list[str] = []

    def add(self, event: Json) -> bool:
        kind = event.get("type") or f"response.{event['status']}"  # the second is a reply that was not streamed
        if kind in _DELTA_CHANNELS:
            channel = _DELTA_CHANNELS[kind]
            piece = self._emit(channel, event["delta"])
            if channel == "text":
                self._streamed_text.append(piece)
            return bool(piece)
        if kind == "response.output_item.done":
            self._items.append(event["item"])
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self._add_ending(kind, event.get("response", event))
        return kind not in ("keepalive", "ping", "response.keep_alive", "response.in_progress")

    def _add_ending(self, kind: str, response: Json) -> None:
        self.usage = responses_usage(response.get("usage") or {})
        self.model = response.get("model") or ""
        if kind == "response.failed" or response.get("error"):
            raise Reported(response.get("error") or "the response failed")
        status = response.get("status") or kind.removeprefix("response.")
        self.reason = (response.get("incomplete_details") or {}).get("reason") or status
        self._items = self._items or response.get("output") or []
        self.done = True

    def _parts(self, kind: str, *fields: str) -> list[Json]:
        """Return the parts in the named fields of every item of one kind."""
        items = (item for item in self._items if item["type"] == kind)
        return [part for item in items for name in fields for part in item.get(name) or []]

    def _joined_text(self, kind: str, *fields: str) -> str:
        parts = self._parts(kind, *fields)
        return "\n\n".join(filter(None, (part.get("text") or part.get("refusal") for part in parts)))

    def reply(self) -> Reply:
        stop = self._stop_for(self.reason, _STOPS)
        if any(part.get("refusal") for part in self._parts("message", "content")):  # its status is "completed"
            stop = "refusal"
        calls = tuple(_take_call(item) for item in self._items if item["type"] in CALL_TYPES)
        kept = [item for item in self._items if item["type"] != "reasoning" or item.get("encrypted_content")]
        while kept and kept[-1]["type"] == "reasoning":  # it is refused without the item that followed it
            kept.pop()
        signed = any(item["type"] == "reasoning" for item in kept)
        reasoning = self._joined_text("reasoning", "summary", "content")
        text = self._joined_text("message", "content")
        if not text:  # it may have come only as deltas
            text = "".join(self._streamed_text)
            if text:
                kept.insert(len(kept) - len(calls), assistant_message(text))
        return Reply(text, calls, reasoning, stop, kept, signed=signed)


def assistant_message(text: str) -> Json:
    return {"type": "message", "role": "assistant", "content": text}
