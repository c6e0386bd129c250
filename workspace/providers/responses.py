"""OpenAI Responses, on OpenAI or Azure. Nothing is stored there, so reasoning is sent back with each request."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any, Literal, cast

from paneldeck.workspace.engine.prices import Usage
from paneldeck.workspace.engine.request import Request
from paneldeck.workspace.engine.wire import Call, Message, Reply
from paneldeck.workspace.providers.faults import Fault, Reported
from paneldeck.workspace.providers.model import OnDelta, whole
from paneldeck.workspace.providers.reading import Reader, Stop
from paneldeck.workspace.providers.remote import NO_ANSWER, Remote, data_url, legal
from paneldeck.workspace.providers.transport import Json

if TYPE_CHECKING:
    from httpx2 import Response
    from openai.types.responses import ResponseInputImageParam, ResponseInputItemParam, ResponseInputTextParam
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

_CACHES_UNASKED = re.compile(r"gpt-[34]|o\d|gpt-5(\.[0-5])?(-|$)")
_DELTAS: dict[str, Literal["text", "reasoning"]] = {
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


class ResponsesReader(Reader):
    def __init__(self, on_delta: OnDelta) -> None:
        super().__init__(on_delta)
        self._items: list[Json] = []
        self._streamed: list[str] = []

    def add(self, event: Json) -> bool:
        kind = event.get("type") or f"response.{event['status']}"  # the second is a reply that was not streamed
        if kind in _DELTAS:
            piece = self._piece(_DELTAS[kind], event["delta"])
            self._streamed += [piece] * (_DELTAS[kind] == "text")
            return bool(piece)
        if kind == "response.output_item.done":
            self._items.append(event["item"])
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            response = event.get("response", event)
            self.usage, self.model = _usage(response.get("usage") or {}), response.get("model")
            if kind == "response.failed" or response.get("error"):
                raise Reported(response.get("error") or "the response failed")
            status = response.get("status") or kind.removeprefix("response.")
            self.reason = (response.get("incomplete_details") or {}).get("reason") or status
            self._items, self.done = self._items or response.get("output") or [], True
        return kind not in ("keepalive", "ping", "response.keep_alive", "response.in_progress")

    def reply(self) -> Reply:
        stop, items = self._stop_for(self.reason, _STOPS), self._items

        def words(kind: str, *fields: str) -> str:
            parts = (part for item in items if item["type"] == kind for name in fields for part in item.get(name) or [])
            return "\n\n".join(filter(None, (part.get("text") or part.get("refusal") for part in parts)))

        calls = tuple(
            Call(i.get("call_id", ""), i["name"], i.pop("arguments", "")) for i in items if i["type"] == "function_call"
        )
        kept = [item for item in items if item["type"] != "reasoning" or item.get("encrypted_content")]
        while kept and kept[-1]["type"] == "reasoning":  # it is refused without the item that followed it
            kept.pop()
        signed = any(item["type"] == "reasoning" for item in kept)
        reasoning = words("reasoning", "summary", "content")
        if not (text := words("message", "content")) and (text := "".join(self._streamed)):
            kept.insert(len(kept) - len(calls), {"type": "message", "role": "assistant", "content": text})
        return Reply(text, calls, reasoning, stop, kept, signed=signed)


class Responses(Remote):
    path, reader = "/responses", ResponsesReader
    optional = {  # noqa: RUF012
        "breakpoints": r"prompt_cache_(breakpoint|options)",
        "summaries": r"reasoning\.summary|reasoning summar|'reasoning'",
        "cache": r"cache_control",
        "effort": r"reasoning\.effort|'reasoning'",
        "encrypted": r"encrypted.content is not supported",
        "max_tokens": r"max_output_tokens",
    }

    def thinks(self, request: Request) -> bool:
        return request.effort != "none" and not re.match("gpt-[34]", self.names[-1])

    def fault(self, body: object, response: Response) -> Fault:
        fault = super().fault(body, response)
        if response.status_code in (404, 405) and not self.endpoint.hosted:
            return Fault(f"{fault} If the server has only Chat Completions, use compat:{self.endpoint.name}.")
        return fault

    async def count(self, request: Request) -> int | None:
        body = {name: value for name, value in self.body(request).items() if name in ("model", "input", "tools")}
        return whole((await self.enquire("/responses/input_tokens", body, 20)).get("input_tokens"))

    def body(self, request: Request) -> ResponseCreateParamsStreaming:
        """A hit needs a breakpoint where one was written: at the end of the last request, or in the head."""
        marking = "breakpoints" not in self.declined and not _CACHES_UNASKED.match(self.endpoint.name)
        messages, mark = request.messages, {"prompt_cache_breakpoint": {"mode": "explicit"}} if marking else {}
        if self.is_claude:
            marking, mark = False, {"cache_control": self.cache_mark} if self.cache_mark else {}
        last_reply = max((number for number, message in enumerate(messages) if message.reply), default=0)
        ends = (*[last_reply - 1] * marking, len(messages) - 1) if request.cache_key else ()
        items: list[ResponseInputItemParam] = [
            {
                "type": "message",
                "role": "system",
                "content": list(self._content(Message("user", request.system), mark)),
            }
        ]
        for number, message in enumerate(messages):
            if message.reply:
                items += self.said(message.reply)
                continue
            content = self._content(message, mark if message.boundary or number in ends else {})
            if message.role == "tool":
                items.append(
                    {"type": "function_call_output", "call_id": legal(message.call), "output": cast(Any, content)}
                )
            else:
                items.append({"type": "message", "role": "user", "content": list(content)})
        body: ResponseCreateParamsStreaming = {
            "model": self.endpoint.name,
            "input": items,
            "stream": True,
            "store": False,
        }
        if request.tools:
            body["tools"] = [
                {
                    "type": "function",
                    "name": t.name,
                    "description": t.description,
                    "parameters": t.parameters,
                    "strict": False,
                }
                for t in request.tools
            ]
        if request.cache_key:
            body["prompt_cache_key"] = request.cache_key
        if marking:
            body["prompt_cache_options"] = {"mode": "explicit"}
        if request.max_output and "max_tokens" not in self.declined:
            body["max_output_tokens"] = request.max_output
        if "encrypted" not in self.declined:
            body["include"] = ["reasoning.encrypted_content"]
        if "summaries" not in self.declined:
            body["reasoning"] = {"summary": "auto"}
        if effort := self.effort(request):
            body["reasoning"] = {**(body.get("reasoning") or {}), "effort": effort}
        return body

    def _content(self, message: Message, mark: Json) -> list[ResponseInputTextParam | ResponseInputImageParam]:
        text, pictures = self.seen(message)
        parts: list[ResponseInputTextParam | ResponseInputImageParam] = [{"type": "input_text", "text": text}]
        for picture in pictures:
            parts.append({"type": "input_image", "detail": "auto", "image_url": data_url(picture)})
        cast(Json, parts[-1]).update(mark)
        return parts

    def said(self, reply: Reply) -> list[Any]:
        text = reply.text or ("" if reply.calls else NO_ANSWER)
        words = [{"type": "message", "role": "assistant", "content": text}] if text else []
        items: list[Json] = self.own(reply) or [*words, *({"type": "function_call"} for _ in reply.calls)]
        if reply.stripped and self.own(reply):  # an item's id ties it to the reasoning before it
            items = [_without_id(item) for item in items if item["type"] != "reasoning"]
        calls = ({"call_id": legal(c.id), "name": legal(c.name), "arguments": c.arguments} for c in reply.calls)
        return [{**item, **next(calls)} if item["type"] == "function_call" else item for item in items]


def _without_id(item: Json) -> Json:
    """A message without one is valid only with its content as a string."""
    if item["type"] != "message" or isinstance(item.get("content"), str):
        return {name: value for name, value in item.items() if name != "id"}
    text = "\n\n".join(part.get("text") or part.get("refusal") or "" for part in item.get("content") or ())
    phase = {"phase": item["phase"]} if item.get("phase") else {}
    return {"type": "message", "role": "assistant", "content": text or NO_ANSWER, **phase}


def _usage(usage: Json) -> Usage | None:
    if not (prompt := whole(usage.get("input_tokens"))):
        return None
    details = usage.get("input_tokens_details") or {}
    cached, written = whole(details.get("cached_tokens")), whole(details.get("cache_write_tokens")) or 0
    reasoning = whole((usage.get("output_tokens_details") or {}).get("reasoning_tokens")) or 0
    return Usage(prompt, whole(usage.get("output_tokens")) or 0, cached, written, reasoning)
