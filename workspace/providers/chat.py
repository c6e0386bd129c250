"""Chat Completions, as llama.cpp, vLLM, OpenRouter, Groq, Mistral, Gemini and other compatible servers speak it."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import quote

from paneldeck.workspace.engine.request import Request
from paneldeck.workspace.engine.wire import Message, Reply
from paneldeck.workspace.providers import listings
from paneldeck.workspace.providers.chat_reader import SENT_BACK, ChatReader
from paneldeck.workspace.providers.faults import says
from paneldeck.workspace.providers.model import whole
from paneldeck.workspace.providers.remote import NO_ANSWER, Remote, data_url, legal
from paneldeck.workspace.providers.transport import Json

if TYPE_CHECKING:
    from openai.types.chat import ChatCompletionContentPartParam, ChatCompletionMessageParam
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

    _Spelt = dict[int, tuple[Message, ChatCompletionMessageParam]]  # by the message's identity

_UNSIGNED = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}
_MISTRAL = r"[a-z]stral|mixtral"
_REASONERS = r"claude|gemini|deepseek|gpt-(oss|[5-9])|\bo[134]\b|grok|kimi|glm|qwq|qwen3|magistral|think|reason|minimax"


@functools.cache
def _is_named(pattern: str, *names: str) -> bool:
    return says(pattern, " ".join(names))


class Chat(Remote):
    path, reader = "/chat/completions", ChatReader
    optional = {  # noqa: RUF012
        "usage": r"stream_options|include_usage",
        "max_tokens": r"max_tokens",
        "max_completion_tokens": r"max_completion_tokens",
        "effort": r"reasoning[_. ](effort|value)|does not support thinking|think(ing)? (level|value)",
        "cache": r"cache_control",
        "neighbours": r"must alternate",
        "users after tools": r"role .{1,2}user.{1,2} after role .{1,2}tool|must alternate",
        "long ids": r"tool.call.ids?.{0,80}(length (of )?9|9 char)",
        "bare calls": r"reasoning_content.{0,30}(missing|must be passed|required)|missing.{0,12}reasoning_content",
        "extras": r"extra.{0,20}(not permitted|forbidden)|(unknown|unsupported|unrecognized) (field|property|key)"
        r"|property .{1,40} is unsupported",
    }
    _listed = listings.Listed()
    _spelt: tuple[object, _Spelt] = None, {}

    @property
    def _root(self) -> str:
        return self.endpoint.url.removesuffix("/v1")

    def _named(self, pattern: str) -> bool:
        return _is_named(pattern, *self.names)

    async def _described(self) -> listings.Listed:
        name = self.endpoint.name
        props = {} if self.endpoint.hosted else await self.enquire(f"{self._root}/props")
        if "default_generation_settings" in props or props.get("role") == "router":
            if listings.from_llama(props).window is None:  # a router loads the model that it is asked about
                props = await self.enquire(f"{self._root}/props?model={quote(name, safe='')}", seconds=300)
            return listings.from_llama(props)
        entry = listings.entry_for(name, await self.enquire("/models"))
        if (listed := listings.described(entry)).window or self.endpoint.hosted:
            return listed
        return listings.from_lm_studio(name, await self.enquire(f"{self._root}/api/v1/models")) or listed

    async def learn(self) -> None:
        self._listed = listed = await self._described()
        self.window, self.most_output = listed.window, listed.most_output
        self.prices = self.prices or self.adjusted(listed.prices)
        self.self_hosted |= bool(listed.engine)
        self.counts_cheaply = listed.engine in ("llama.cpp", "vLLM")
        self._learnt &= listed.engine != "LM Studio" or listed.window is not None
        if listed.engine == "llama.cpp":
            self.headers["connection"] = "close"  # it sometimes drops a connection that is reused after a stream
        if not listed.images:
            self.declined.add("images")
        if not listed.tools:
            cause = "This model's chat template drops the tools" if listed.engine else "This model takes no tools"
            self.notices.append(f"{cause}, so it can talk but cannot act.")

    async def count(self, request: Request) -> int | None:
        if self._listed.engine not in ("llama.cpp", "vLLM"):
            return None
        body = {name: value for name, value in self.body(request).items() if name in ("model", "messages", "tools")}
        if self._listed.engine == "vLLM":
            size = whole((await self.enquire(f"{self._root}/tokenize", body)).get("count"))
        else:
            prompt = (await self.enquire(f"{self._root}/apply-template", body)).get("prompt")
            asked = {"model": self.endpoint.name, "content": prompt, "add_special": True}
            tokens = (await self.enquire(f"{self._root}/tokenize", asked)).get("tokens") if prompt else None
            size = len(tokens) if isinstance(tokens, list) else None
        self.counts_cheaply = bool(size)
        return size or None

    def thinks(self, request: Request) -> bool:
        if request.effort:
            return request.effort != "none"
        reasoned = any(message.reply.reasoning for message in request.messages if message.reply)
        return reasoned or self._listed.reasons or self._named(_REASONERS)

    def body(self, request: Request) -> CompletionCreateParamsStreaming:
        system: ChatCompletionMessageParam = {"role": "system", "content": self._marked(request.system, True)}
        messages = self._in_turns([system, *self._messages(request)])
        body: CompletionCreateParamsStreaming = {"model": self.endpoint.name, "messages": messages, "stream": True}
        if request.tools:
            body["tools"] = [
                {
                    "type": "function",
                    "function": {"name": t.name, "description": t.description, "parameters": t.parameters},
                }
                for t in request.tools
            ]
        if "usage" not in self.declined:
            body["stream_options"] = {"include_usage": True}
        if request.max_output and "max_tokens" not in self.declined:
            body["max_tokens"] = request.max_output
        elif request.max_output and "max_completion_tokens" not in self.declined:
            body["max_completion_tokens"] = request.max_output
        if effort := self.effort(request):
            body["reasoning_effort"] = effort
        return body

    def _in_turns(self, given: list[ChatCompletionMessageParam]) -> list[ChatCompletionMessageParam]:
        """For a server that objects to one role after another."""
        joining, bridging = "neighbours" in self.declined, "users after tools" in self.declined or self._named(_MISTRAL)
        if not (joining or bridging):
            return given
        messages = given[:1]
        for message in given[1:]:
            last = messages[-1]
            if joining and last["role"] == "user" and message["role"] == "user":
                last["content"] = [*_as_parts(last["content"]), *_as_parts(message["content"])]
            elif bridging and (last["role"], message["role"]) == ("tool", "user"):
                messages += [{"role": "assistant", "content": "I have the results."}, message]
            else:
                messages.append(message)
        return messages

    def _marked(self, content: Any, marked: bool) -> Any:
        if not (marked and (mark := self.cache_mark)):
            return content
        first, *rest = _as_parts(content)  # gateways look for the mark on text
        return [{**first, "cache_control": mark}, *rest]

    def _messages(self, request: Request) -> Iterator[ChatCompletionMessageParam]:
        waiting: list[ChatCompletionContentPartParam] = []  # a tool message cannot hold an image
        manner = (frozenset(self.declined), *self.names)
        spelt, self._spelt = self._spelt[1] if self._spelt[0] == manner else {}, (manner, {})
        for message in request.messages:
            if waiting and message.role != "tool":
                yield {"role": "user", "content": waiting}
                waiting = []
            marked = bool(request.cache_key) and (message.boundary or message is request.messages[-1])
            if message.role != "user" and not (marked or message.pictures):  # most are as in the last request
                kept = self._spelt[1][id(message)] = spelt.get(id(message)) or (message, self._plainly(message))
                yield kept[1]
                continue
            text, pictures = self.seen(message)
            images: list[ChatCompletionContentPartParam] = [
                {"type": "image_url", "image_url": {"url": data_url(picture)}} for picture in pictures
            ]
            if message.reply:
                yield self.said(message.reply)
            elif message.role == "tool":
                waiting += images
                result = self._result(message.call, text)
                if marked and self.cache_mark:  # OpenRouter and LiteLLM look for a result's mark on the message
                    cast(Json, result)["cache_control"] = self.cache_mark
                yield result
            else:
                yield {"role": "user", "content": self._marked([*_as_parts(text), *images] if images else text, marked)}
        if waiting:
            yield {"role": "user", "content": waiting}

    def _plainly(self, message: Message) -> ChatCompletionMessageParam:
        return self.said(message.reply) if message.reply else self._result(message.call, message.text)

    def _result(self, call: str, text: str) -> ChatCompletionMessageParam:
        return {"role": "tool", "tool_call_id": self._id(call), "content": text}

    def _id(self, id: str) -> str:
        """Another provider's ids may be too long. Kimi reads its own, which hold `.` and `:`."""
        if "long ids" in self.declined or self._named(_MISTRAL):
            sound = len(id) == 9 and id.isalnum()
        else:
            sound = len(id) <= 40 or "__thought__" in id  # LiteLLM keeps Gemini's signature there
        return id if sound and id.isascii() else hashlib.sha256(id.encode()).hexdigest()[:9]

    def said(self, reply: Reply) -> ChatCompletionMessageParam:
        plain = "extras" in self.declined
        native = {} if reply.stripped or plain else self.own(reply) or {}
        padded = "bare calls" in self.declined or (self._named("deepseek|kimi") and not plain)
        message: Json = {"reasoning_content": "" if self._named("deepseek") else " "} if padded else {}
        message |= _known(native.get("message", {}))
        message |= {"role": "assistant", "content": reply.text or (None if reply.calls else NO_ANSWER)}
        unsigned = _UNSIGNED if self._named(r"\bgemini") and not plain else {}
        extras = native.get("calls") or [{}] * len(reply.calls)
        extras = (
            extras if any(extras) or native.get("message", {}).get("reasoning_details") else [unsigned] * len(extras)
        )
        if reply.calls:
            calls = (replace(call, id=self._id(call.id), name=legal(call.name)) for call in reply.calls)
            message["tool_calls"] = [_known(extra) | call.as_chat() for call, extra in zip(calls, extras, strict=True)]
        return cast("ChatCompletionMessageParam", message)


def _known(fields: Json) -> Json:
    """Earlier releases stored every field that a server sent."""
    return {name: value for name, value in fields.items() if name in SENT_BACK}


def _as_parts(content: Any) -> list[ChatCompletionContentPartParam]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)
