"""Anthropic Messages. Signed thinking is sent back untouched until a repack strips it for good."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, cast
from urllib.parse import quote

from paneldeck.workspace.engine.limits import MAX_RESERVE
from paneldeck.workspace.engine.request import Request, arguments_of
from paneldeck.workspace.engine.wire import Message, Reply
from paneldeck.workspace.providers.faults import matches
from paneldeck.workspace.providers.messages_reader import MessagesReader, joined_text
from paneldeck.workspace.providers.model import OnDelta, as_count
from paneldeck.workspace.providers.progress_notes import THINKING, UPDATES_BETA, WRITES_NOTES, Notes
from paneldeck.workspace.providers.reading import Reader
from paneldeck.workspace.providers.remote import Remote
from paneldeck.workspace.providers.serializing import NO_ANSWER, sanitize_name
from paneldeck.workspace.providers.transport import Endpoint

if TYPE_CHECKING:
    from anthropic.types import ImageBlockParam, MessageParam, TextBlockParam, ToolParam, ToolResultBlockParam
    from anthropic.types.message_create_params import MessageCreateParamsStreaming

API_VERSION = "2026-10-21"
_SILENT_THINKING_SECONDS = 3_600  # the longest silence at the highest efforts, where no reasoning is streamed
_COUNT_SECONDS = 20  # the timeout for counting tokens
# Thinking tokens for each effort, on a model without adaptive thinking.
_BUDGETS = {"minimal": 1_024, "low": 2_048, "medium": 8_192, "high": 16_384, "xhigh": 32_000, "max": 48_000}


class Messages(Remote):
    """A model that speaks Anthropic Messages."""

    path = "/v1/messages"
    reader = MessagesReader
    optional = {  # noqa: RUF012
        "updates": r"thinking-display-updates|anthropic.beta|beta flag|thinking\.(adaptive\.)?display",
        "adaptive": r"adaptive|thinking\.(type|display)",
        "budget": r"budget_tokens|thinking\.(type|enabled)|support thinking",
        "effort": r"effort|output_config",
        "eager": r"eager_input_streaming",
        "cache": r"cache_control",
    }

    def __init__(self, spec: str, endpoint: Endpoint) -> None:
        super().__init__(spec, endpoint)
        self.headers["anthropic-version"] = API_VERSION
        self.support.efforts -= {"none", "minimal"}

    @property
    def is_claude(self) -> bool:
        return True  # whatever it is called, a model behind this format takes Claude's cache marks

    @property
    def _notes(self) -> Notes:
        if not matches(WRITES_NOTES, " ".join(self.names)):
            return Notes.NONE
        return Notes.ALL if self.support.takes("updates") and self.support.takes("adaptive") else Notes.AFTER_REASONING

    def headers_for(self, cache_key: str = "") -> dict[str, str]:
        headers = super().headers_for(cache_key)
        return headers | {"anthropic-beta": UPDATES_BETA} if self._notes is Notes.ALL else headers

    def new_reader(self, on_delta: OnDelta) -> Reader:
        reader = super().new_reader(on_delta)
        assert isinstance(reader, MessagesReader)
        reader.notes = self._notes
        return reader

    async def complete(self, request: Request, on_delta: OnDelta) -> Reply:
        asked_for_notes_alone = self._notes is Notes.ALL
        reply = await super().complete(request, on_delta)
        if asked_for_notes_alone and reply.reasoning and reply.stop == "end":
            # The server sends reasoning all the same, which must not pass for notes.
            self.support.declined.add("updates")
        return reply

    async def learn(self) -> None:
        model = await self.fetch_json(f"/v1/models/{quote(self.endpoint.name, safe='')}")
        self.window = as_count(model.get("max_input_tokens")) or None
        self.support.most_output = as_count(model.get("max_tokens")) or None
        abilities = model.get("capabilities") or {}
        if effort := abilities.get("effort"):
            self.support.efforts = {
                level for level in self.support.efforts if (effort.get(level) or {}).get("supported")
            }
        for feature, kind in (("adaptive", "adaptive"), ("budget", "enabled")):
            if not abilities["thinking"]["types"][kind]["supported"]:
                self.support.declined.add(feature)

    def thinks(self, request: Request) -> bool:
        return self._thinking(request) is not None

    def _silence_limit(self, request: Request) -> float:
        if self._notes is Notes.ALL and request.effort in ("xhigh", "max"):
            return _SILENT_THINKING_SECONDS
        return super()._silence_limit(request)

    def _thinking(self, request: Request) -> Any:
        """Return the request's `thinking` parameter, or None to send none.

        An older model thinks within a budget, and only in a tool round that began with thinking.
        """
        if self.support.takes("adaptive"):
            return {"type": "adaptive", "display": "updates" if self._notes is Notes.ALL else "summarized"}
        largest_budget = (request.max_output or MAX_RESERVE) * 3 // 4  # the rest is for the answer
        budget = min(_BUDGETS.get(request.effort or "", 0), largest_budget)
        if (
            budget < _BUDGETS["minimal"]
            or not self.support.takes("budget")
            or self._round_began_without_thinking(request)
        ):
            return None
        return {"type": "enabled", "budget_tokens": budget}

    def _round_began_without_thinking(self, request: Request) -> bool:
        """Tell whether the request continues a tool round whose first reply has no thinking to send back."""
        first_reply = None
        for message in reversed(request.messages):
            if message.reply and not message.reply.calls:
                break
            first_reply = message.reply or first_reply
        if first_reply is None:
            return False
        return not (first_reply.signed and not first_reply.stripped and self.native_of(first_reply))

    async def count(self, request: Request) -> int | None:
        body = {name: value for name, value in self.body(request).items() if name not in ("stream", "max_tokens")}
        return as_count((await self.fetch_json("/v1/messages/count_tokens", body, _COUNT_SECONDS)).get("input_tokens"))

    def body(self, request: Request) -> MessageCreateParamsStreaming:
        """Serialize a request with up to four cache breakpoints.

        They are the system prompt, the two places in the head that a repack may keep, and the end.
        """
        system: TextBlockParam = {"type": "text", "text": request.system}
        if mark := self.cache_mark:
            system["cache_control"] = mark
        body: MessageCreateParamsStreaming = {
            "model": self.endpoint.name,
            "max_tokens": request.max_output or min(MAX_RESERVE, self.support.most_output or MAX_RESERVE),
            "system": [system],
            "messages": self._messages(request),
            "stream": True,
        }
        if request.tools:
            body["tools"] = self._tools(request)
        if thinking := self._thinking(request):
            body["thinking"] = thinking
        if effort := self.support.effort(request):
            body["output_config"] = {"effort": effort}
        return body

    def _messages(self, request: Request) -> list[MessageParam]:
        """Serialize the request's messages, joining neighbours that have the same role."""
        turns: list[tuple[str, list[Any]]] = []
        ids: dict[str, str] = {}
        mark = self.cache_mark
        for number, message in enumerate(request.messages):
            if message.reply:
                role = "assistant"
                blocks = self.serialize_reply(message.reply, ids, number)
            else:
                role = "user"
                blocks = self._user_blocks(message, ids)
                if mark and request.cache_key and (message.boundary or number == len(request.messages) - 1):
                    blocks[-1]["cache_control"] = mark
            if turns and turns[-1][0] == role:
                turns[-1][1].extend(blocks)
            else:
                turns.append((role, blocks))
        return [cast("MessageParam", {"role": role, "content": blocks}) for role, blocks in turns]

    def _tools(self, request: Request) -> list[ToolParam]:
        tools: list[ToolParam] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in request.tools
        ]
        if self.support.takes("eager"):
            for tool in tools:
                tool["eager_input_streaming"] = True  # or a large file would be written in silence
        return tools

    def _user_blocks(self, message: Message, ids: dict[str, str]) -> list[Any]:
        """Serialize a user's message or a tool's result. `ids` is as `serialize_reply` has filled it."""
        text, pictures = self.support.visible_content(message)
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

    def serialize_reply(self, reply: Reply, ids: dict[str, str] | None = None, number: int = 0) -> list[Any]:
        """Serialize an earlier reply, and record in `ids` the id under which each of its calls is sent.

        Another provider's ids may repeat or hold other characters, so they are cleaned and get the message's `number`.
        """
        if ids is None:
            ids = {}
        native = self.native_of(reply)
        ids |= {call.id: sanitize_name(call.id if native else f"{call.id}_{number}") for call in reply.calls}
        call_fields = (
            {"id": ids[call.id], "name": sanitize_name(call.name), "input": arguments_of(call.arguments) or {}}
            for call in reply.calls
        )
        blocks = native or [{"type": "text", "text": reply.text}, *({"type": "tool_use"} for _ in reply.calls)]
        if reply.stripped and joined_text(blocks, "text") != reply.text:  # its notes outlast their thinking blocks
            blocks = [{"type": "text", "text": reply.text}, *(block for block in blocks if block["type"] != "text")]
        kept = []
        for block in blocks:
            is_stripped = reply.stripped and block["type"] in THINKING
            is_blank = block["type"] == "text" and not block["text"].strip()
            if block["type"] == "tool_use":
                kept.append({**block, **next(call_fields)})
            elif not (is_stripped or is_blank):
                kept.append(block)
        if not kept or kept[-1]["type"] in THINKING:
            kept.append({"type": "text", "text": NO_ANSWER})
        return kept


class Cloud(Messages):
    """Messages on Bedrock or Foundry, which have no Models API."""

    async def learn(self) -> None:
        pass


class Vertex(Cloud):
    """Messages on Vertex, where the model's name is in the address and the API version is in the body."""

    def __init__(self, spec: str, endpoint: Endpoint) -> None:
        super().__init__(spec, endpoint)
        del self.headers["anthropic-version"]

    def target(self, request: Request) -> tuple[str, Mapping[str, object]]:
        body = {name: value for name, value in self.body(request).items() if name != "model"}
        path = f"/publishers/anthropic/models/{quote(self.endpoint.name, safe='@')}:streamRawPredict"
        return path, body | {"anthropic_version": API_VERSION}

    async def count(self, request: Request) -> int | None:
        return None
