"""Anthropic Messages. Signed thinking is sent back untouched until a repack strips it for good."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, cast
from urllib.parse import quote

from paneldeck.panels.base.text import one_line
from paneldeck.workspace.engine.limits import MAX_RESERVE
from paneldeck.workspace.engine.prices import Usage
from paneldeck.workspace.engine.request import Request, arguments_of
from paneldeck.workspace.engine.wire import Call, Message, Reply
from paneldeck.workspace.providers.faults import Retryable
from paneldeck.workspace.providers.model import OnDelta, whole
from paneldeck.workspace.providers.reading import Reader, Stop
from paneldeck.workspace.providers.remote import NO_ANSWER, Remote, legal
from paneldeck.workspace.providers.transport import Endpoint, Json

if TYPE_CHECKING:
    from anthropic.types import ImageBlockParam, MessageParam, TextBlockParam, ToolParam, ToolResultBlockParam
    from anthropic.types.message_create_params import MessageCreateParamsStreaming

API_VERSION = "2026-10-21"
_THINKING = ("thinking", "redacted_thinking")
_BUDGETS = {"minimal": 1_024, "low": 2_048, "medium": 8_192, "high": 16_384, "xhigh": 32_000, "max": 48_000}
_STOPS: dict[str, Stop] = {
    **dict.fromkeys(("end_turn", "stop_sequence", "tool_use", "stop", "tool_calls"), "end"),
    **dict.fromkeys(("max_tokens", "model_context_window_exceeded"), "length"),
    "refusal": "refusal",
    "pause_turn": "paused",
}
_DELTAS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


class MessagesReader(Reader):
    def __init__(self, on_delta: OnDelta) -> None:
        super().__init__(on_delta)
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[tuple[int, str], list[str]] = {}
        self._counts: Json = {}

    def add(self, event: Json) -> bool:
        kind = event["type"]
        message = event["message"] if kind == "message_start" else event
        if usage := message.get("usage"):  # cumulative, never added; a gateway may repeat a figure as 0
            self._counts |= {k: v for k, v in usage.items() if v or (v == 0 and k not in self._counts)}
            self.usage = _usage(self._counts)
        self.model = message.get("model") or self.model
        if kind == "message_start" and self._blocks:
            raise Retryable("The reply started again in the middle.")
        if kind == "content_block_start":
            self._blocks[event["index"]] = dict(event["content_block"])
        elif kind == "content_block_delta" and (field := _DELTAS.get(event["delta"]["type"])):
            self._pieces.setdefault((event["index"], field), []).append(piece := event["delta"][field])
            if field in ("text", "thinking"):
                self._piece("text" if field == "text" else "reasoning", piece)
            return bool(piece)
        elif kind in ("message_delta", "message"):  # the second is a reply that was not streamed
            self._blocks |= dict(enumerate(event.get("content") or ()))
            ending = event.get("delta") or event
            self.reason, details = ending.get("stop_reason") or self.reason, ending.get("stop_details") or {}
            if grounds := ": ".join(filter(None, (details.get("category"), details.get("explanation")))):
                self.remark = f"The provider's grounds: {one_line(grounds, 500)}"
        self.done = kind == "message_stop"
        return bool(kind != "ping")

    def reply(self) -> Reply:
        if self.reason == "schema_enforcement_failed":
            raise Retryable("The model's reply did not follow the tools' schemas.")
        stop, calls, self.calling = self._stop_for(self.reason, _STOPS), [], self.reason == "tool_use"
        for (index, field), pieces in self._pieces.items():
            self._blocks[index][field] = (self._blocks[index].get(field) or "") + "".join(pieces)
        blocks = list(self._blocks.values())
        for block in blocks:
            if block["type"] == "tool_use":
                given, streamed = block.pop("input", None), block.pop("partial_json", "")
                calls.append(Call(block.get("id", ""), block["name"], streamed or json.dumps(given or {})))
        text, reasoning = (
            "\n\n".join(b[kind] for b in blocks if b["type"] == kind and b.get(kind)) for kind in ("text", "thinking")
        )
        sound = [block for block in blocks if block["type"] != "thinking" or block.get("signature")]
        signed = any(block["type"] in _THINKING for block in sound)
        return Reply(text, tuple(calls), reasoning, stop, sound, signed=signed)


class Messages(Remote):
    path, reader = "/v1/messages", MessagesReader
    optional = {  # noqa: RUF012
        "adaptive": r"adaptive|thinking\.(type|display)",
        "budget": r"budget_tokens|thinking\.(type|enabled)|support thinking",
        "effort": r"effort|output_config",
        "eager": r"eager_input_streaming",
        "cache": r"cache_control",
    }

    def __init__(self, spec: str, endpoint: Endpoint) -> None:
        super().__init__(spec, endpoint)
        self.headers["anthropic-version"] = API_VERSION
        self.efforts -= {"none", "minimal"}

    @property
    def is_claude(self) -> bool:
        return True  # whatever it is called, a model behind this format takes Claude's cache marks

    async def learn(self) -> None:
        model = await self.enquire(f"/v1/models/{quote(self.endpoint.name, safe='')}")
        self.window, self.most_output = (whole(model.get(name)) or None for name in ("max_input_tokens", "max_tokens"))
        abilities = model.get("capabilities") or {}
        if effort := abilities.get("effort"):
            self.efforts = {level for level in self.efforts if (effort.get(level) or {}).get("supported")}
        for feature, kind in (("adaptive", "adaptive"), ("budget", "enabled")):
            if not abilities["thinking"]["types"][kind]["supported"]:
                self.declined.add(feature)

    def thinks(self, request: Request) -> bool:
        return self._thinking(request) is not None

    def _thinking(self, request: Request) -> Any:
        """An older model thinks within a budget, and only in a tool round that began with thinking."""
        if "adaptive" not in self.declined:
            return {"type": "adaptive", "display": "summarized"}
        budget = min(_BUDGETS.get(request.effort or "", 0), (request.max_output or MAX_RESERVE) * 3 // 4)
        opener = None
        for message in reversed(request.messages):
            if message.reply and not message.reply.calls:
                break
            opener = message.reply or opener
        begun_without = opener and not (opener.signed and not opener.stripped and self.own(opener))
        if budget < _BUDGETS["minimal"] or "budget" in self.declined or begun_without:
            return None
        return {"type": "enabled", "budget_tokens": budget}

    async def count(self, request: Request) -> int | None:
        body = {name: value for name, value in self.body(request).items() if name not in ("stream", "max_tokens")}
        return whole((await self.enquire("/v1/messages/count_tokens", body, 20)).get("input_tokens"))

    def body(self, request: Request) -> MessageCreateParamsStreaming:
        """Four breakpoints: the system prompt, the two in the head that a repack may keep, and the end."""
        turns: list[tuple[str, list[Any]]] = []
        ids: dict[str, str] = {}
        mark = self.cache_mark
        for number, message in enumerate(request.messages):
            if message.reply:
                role, blocks = "assistant", self.said(message.reply, ids, number)
            else:
                role, blocks = "user", self._user(message, ids)
                if mark and request.cache_key and (message.boundary or number == len(request.messages) - 1):
                    blocks[-1]["cache_control"] = mark
            if turns and turns[-1][0] == role:
                turns[-1][1].extend(blocks)
            else:
                turns.append((role, blocks))
        messages: list[MessageParam] = [
            {"role": "user", "content": blocks} if role == "user" else {"role": "assistant", "content": blocks}
            for role, blocks in turns
        ]
        system: TextBlockParam = {"type": "text", "text": request.system}
        if mark:
            system["cache_control"] = mark
        body: MessageCreateParamsStreaming = {
            "model": self.endpoint.name,
            "max_tokens": request.max_output or min(MAX_RESERVE, self.most_output or MAX_RESERVE),
            "system": [system],
            "messages": messages,
            "stream": True,
        }
        tools: list[ToolParam] = [
            {"name": t.name, "description": t.description, "input_schema": t.parameters} for t in request.tools
        ]
        for tool in tools if "eager" not in self.declined else ():
            tool["eager_input_streaming"] = True  # or a large file would be written in silence
        if tools:
            body["tools"] = tools
        if thinking := self._thinking(request):
            body["thinking"] = thinking
        if effort := self.effort(request):
            body["output_config"] = {"effort": effort}
        return body

    def _user(self, message: Message, ids: dict[str, str]) -> list[Any]:
        text, pictures = self.seen(message)
        blocks: list[TextBlockParam | ImageBlockParam] = [{"type": "text", "text": text}]
        for picture in pictures:
            media_type = cast(Literal["image/png"], picture.media_type)
            blocks.append(
                {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": str(picture.data)}}
            )
        if message.role != "tool":
            return blocks
        result: ToolResultBlockParam = {"type": "tool_result", "tool_use_id": ids[message.call], "content": blocks}
        if message.failed:
            result["is_error"] = True
        return [result]

    def said(self, reply: Reply, ids: dict[str, str] | None = None, number: int = 0) -> list[Any]:
        """Each call's id as it is sent goes into `ids`. Another provider's may repeat, or hold other characters."""
        native, ids = self.own(reply), {} if ids is None else ids
        ids |= {call.id: legal(call.id if native else f"{call.id}_{number}") for call in reply.calls}
        uses = iter(
            {"id": ids[call.id], "name": legal(call.name), "input": arguments_of(call.arguments) or {}}
            for call in reply.calls
        )
        blocks = native or [{"type": "text", "text": reply.text}, *({"type": "tool_use"} for _ in reply.calls)]
        kept = [
            {**block, **next(uses)} if block["type"] == "tool_use" else block
            for block in blocks
            if not (reply.stripped and block["type"] in _THINKING)
            and (block["type"] != "text" or block["text"].strip())
        ]
        return kept if kept and kept[-1]["type"] not in _THINKING else [*kept, {"type": "text", "text": NO_ANSWER}]


class Cloud(Messages):
    """Bedrock and Foundry have no Models API."""

    async def learn(self) -> None:
        pass


class Vertex(Cloud):
    """The model is in the address, and the version in the body."""

    def __init__(self, spec: str, endpoint: Endpoint) -> None:
        super().__init__(spec, endpoint)
        del self.headers["anthropic-version"]

    def target(self, request: Request) -> tuple[str, Mapping[str, object]]:
        body = {name: value for name, value in self.body(request).items() if name != "model"}
        path = f"/publishers/anthropic/models/{quote(self.endpoint.name, safe='@')}:streamRawPredict"
        return path, body | {"anthropic_version": API_VERSION}

    async def count(self, request: Request) -> int | None:
        return None


def _usage(counts: Json) -> Usage | None:
    fresh, cached = whole(counts.get("input_tokens")), whole(counts.get("cache_read_input_tokens"))
    if fresh is None:
        return None
    written = whole(counts.get("cache_creation_input_tokens")) or 0
    thought = whole((counts.get("output_tokens_details") or {}).get("thinking_tokens")) or 0
    return Usage(fresh + (cached or 0) + written, whole(counts.get("output_tokens")) or 0, cached, written, thought)
