"""OpenAI Responses, on OpenAI or Azure. Nothing is stored there, so reasoning is sent back with each request."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any, cast

from paneldeck.workspace.engine.formats import Json
from paneldeck.workspace.engine.request import Request, arguments_of
from paneldeck.workspace.engine.wire import Call, Definition, Message, Reply
from paneldeck.workspace.providers.faults import ProviderError
from paneldeck.workspace.providers.model import as_count
from paneldeck.workspace.providers.remote import Remote
from paneldeck.workspace.providers.responses_reader import CALL_TYPES, ResponsesReader, assistant_message
from paneldeck.workspace.providers.serializing import NO_ANSWER, data_url, sanitize_name

if TYPE_CHECKING:
    from httpx2 import Response
    from openai.types.responses import (
        ResponseInputImageParam,
        ResponseInputItemParam,
        ResponseInputTextParam,
        ToolParam,
    )
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

_COUNT_SECONDS = 20  # the timeout for counting tokens
_CACHES_BY_ITSELF = re.compile(r"gpt-[34]|o\d|gpt-5(\.[0-5])?(-|$)")  # these models need no breakpoints
_TAKES_PATCHES = re.compile(r"(openai/)?gpt-([5-9]|\d\d(?!-turbo))(?!.*-chat)")  # earlier ones have no custom tools


class Responses(Remote):
    """A model that speaks OpenAI Responses."""

    path = "/responses"
    reader = ResponsesReader
    optional = {  # noqa: RUF012
        "breakpoints": r"prompt_cache_(breakpoint|options)",
        "summaries": r"reasoning\.summary|reasoning summar|'reasoning'",
        "cache": r"cache_control",
        "cache key": r"prompt_cache_key",
        "effort": r"reasoning\.effort|'reasoning'",
        "encrypted": r"encrypted.content is not supported",
        "max_tokens": r"max_output_tokens",
        "custom": r"custom.tool|['\"]custom['\"]|grammar|tools\[\d+\]\.(type|format)",
    }

    @property
    def takes_patches(self) -> bool:
        return _TAKES_PATCHES.match(self.endpoint.name) is not None

    def thinks(self, request: Request) -> bool:
        return request.effort != "none" and not re.match("gpt-[34]", self.names[-1])

    def error_for(self, body: object, response: Response) -> ProviderError:
        error = super().error_for(body, response)
        if response.status_code in (404, 405) and not self.endpoint.hosted:
            return ProviderError(f"{error} If the server has only Chat Completions, use compat:{self.endpoint.name}.")
        return error

    async def count(self, request: Request) -> int | None:
        body = {name: value for name, value in self.body(request).items() if name in ("model", "input", "tools")}
        return as_count((await self.fetch_json("/responses/input_tokens", body, _COUNT_SECONDS)).get("input_tokens"))

    def body(self, request: Request) -> ResponseCreateParamsStreaming:
        body: ResponseCreateParamsStreaming = {
            "model": self.endpoint.name,
            "input": self._input_items(request),
            "stream": True,
            "store": False,
        }
        if request.tools:
            body["tools"] = list(map(self._tool, request.tools))
        if request.cache_key and self.support.takes("cache key"):
            body["prompt_cache_key"] = request.cache_key
        if self._uses_breakpoints:
            body["prompt_cache_options"] = {"mode": "explicit"}
        if request.max_output and self.support.takes("max_tokens"):
            body["max_output_tokens"] = request.max_output
        if self.support.takes("encrypted"):
            body["include"] = ["reasoning.encrypted_content"]
        if self.support.takes("summaries"):
            body["reasoning"] = {"summary": "auto"}
        if effort := self.support.effort(request):
            body["reasoning"] = {**(body.get("reasoning") or {}), "effort": effort}
        return body

    def _tool(self, tool: Definition) -> ToolParam:
        if tool.grammar and self.support.takes("custom"):
            return {
                "type": "custom",
                "name": tool.name,
                "description": tool.description,
                "format": {"type": "grammar", "syntax": "lark", "definition": tool.grammar},
            }
        return {
            "type": "function",
            "name": tool.name,
            "description": tool.description,
            "parameters": tool.parameters,
            "strict": False,
        }

    @property
    def _uses_breakpoints(self) -> bool:
        """Whether requests carry OpenAI's explicit cache breakpoints."""
        return self.support.takes("breakpoints") and not (_CACHES_BY_ITSELF.match(self.endpoint.name) or self.is_claude)

    def _cache_fields(self) -> Json:
        """Return the fields that mark a content part as a place to cache up to."""
        if self._uses_breakpoints:
            return {"prompt_cache_breakpoint": {"mode": "explicit"}}
        return {"cache_control": self.cache_mark} if self.cache_mark else {}

    def _request_ends(self, request: Request) -> list[int]:
        """Return the indexes of the messages to mark because a request ends there.

        A hit needs a breakpoint where one was written: in the head, or at the end of the previous request.
        """
        if not request.cache_key:
            return []
        ends = [len(request.messages) - 1]
        if self._uses_breakpoints:
            last_reply = max((number for number, message in enumerate(request.messages) if message.reply), default=0)
            ends.append(last_reply - 1)
        return ends

    def _input_items(self, request: Request) -> list[ResponseInputItemParam]:
        """Serialize the system prompt and the messages, with their cache marks."""
        mark = self._cache_fields()
        ends = self._request_ends(request)
        system = self._content(Message("user", request.system), mark)
        items: list[ResponseInputItemParam] = [{"type": "message", "role": "system", "content": list(system)}]
        call_types: dict[str, str] = {}  # by the call's id, since its result must be of the same type
        for number, message in enumerate(request.messages):
            if message.reply:
                reply_items = self.serialize_reply(message.reply)
                call_types = {item["call_id"]: item["type"] for item in reply_items if item["type"] in CALL_TYPES}
                items += reply_items
                continue
            content = self._content(message, mark if message.boundary or number in ends else {})
            if message.role == "tool":
                id = sanitize_name(message.call)
                items.append(cast(Any, {"type": f"{call_types[id]}_output", "call_id": id, "output": content}))
            else:
                items.append({"type": "message", "role": "user", "content": list(content)})
        return items

    def _content(self, message: Message, mark: Json) -> list[ResponseInputTextParam | ResponseInputImageParam]:
        text, pictures = self.support.visible_content(message)
        parts: list[ResponseInputTextParam | ResponseInputImageParam] = [{"type": "input_text", "text": text}]
        for picture in pictures:
            parts.append({"type": "input_image", "detail": "auto", "image_url": data_url(picture)})
        cast(Json, parts[-1]).update(mark)
        return parts

    def serialize_reply(self, reply: Reply) -> list[Any]:
        items: list[Json] = self.native_of(reply)
        if not items:
            items = [{"type": "function_call"} for _ in reply.calls]
            if reply.text or not reply.calls:
                items.insert(0, assistant_message(reply.text or NO_ANSWER))
        elif reply.stripped:  # an item's id ties it to the reasoning before it
            items = [_without_id(item) for item in items if item["type"] != "reasoning"]
        calls = iter(reply.calls)
        return [self._call_item(item, next(calls)) if item["type"] in CALL_TYPES else item for item in items]

    def _call_item(self, received: Json, call: Call) -> Json:
        """Return a call in the form that its tool is offered in. The item as received is kept if it has that form."""
        is_custom = call.name == "apply_patch" and self.takes_patches and self.support.takes("custom")
        text = (arguments_of(call.arguments) or {}).get("input") if is_custom else None
        if isinstance(text, str):
            item = {"type": "custom_tool_call", "input": text}
        else:
            item = {"type": "function_call", "arguments": call.arguments}
        kept = received if received["type"] == item["type"] else {}
        return {**kept, **item, "call_id": sanitize_name(call.id), "name": sanitize_name(call.name)}


def _without_id(item: Json) -> Json:
    """Return an item without its id. A message is then valid only if its content is a string, so that is joined."""
    if item["type"] != "message" or isinstance(item.get("content"), str):
        return {name: value for name, value in item.items() if name != "id"}
    text = "\n\n".join(part.get("text") or part.get("refusal") or "" for part in item.get("content") or ())
    message = assistant_message(text or NO_ANSWER)
    if item.get("phase"):
        message["phase"] = item["phase"]
    return message
