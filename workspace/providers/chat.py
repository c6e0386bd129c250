"""Chat Completions, as llama.cpp, vLLM, OpenRouter, Groq, Mistral, Gemini and other compatible servers speak it."""

from __future__ import annotations

import hashlib
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import quote

from paneldeck.workspace.engine.formats import Json
from paneldeck.workspace.engine.request import Request
from paneldeck.workspace.engine.wire import Message, Reply
from paneldeck.workspace.providers import listings, prompt_cache
from paneldeck.workspace.providers.chat_reader import SENT_BACK, ChatReader
from paneldeck.workspace.providers.faults import matches
from paneldeck.workspace.providers.model import as_count
from paneldeck.workspace.providers.remote import Remote
from paneldeck.workspace.providers.serializing import NO_ANSWER, data_url, sanitize_name

if TYPE_CHECKING:
    from openai.types.chat import ChatCompletionContentPartParam, ChatCompletionMessageParam
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

_LOADING_SECONDS = 300
_MAX_ID_CHARS = 40
_SHORT_ID_CHARS = 9  # Mistral accepts no other length
_SIGNATURE_IN_ID = "__thought__"  # LiteLLM puts Gemini's signature in a call's id, after this
# Gemini wants a signature on each call. This one stands in where there is none.
_UNSIGNED = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}
_MISTRAL = r"[a-z]stral|mixtral"
# The models that are known to refuse a feature of `Chat.optional`, so that no request need find it out.
_REFUSED_BY_NAME = {
    "users after tools": _MISTRAL,
    "long ids": _MISTRAL,
    "bare calls": "deepseek|kimi",
    "unsigned calls": r"\bgemini",
}
_NEED_EXTRAS = ("bare calls", "unsigned calls")  # avoiding these takes a field that a strict server refuses
_REASONERS = r"claude|gemini|deepseek|gpt-(oss|[5-9])|\bo[134]\b|grok|kimi|glm|qwq|qwen3|magistral|think|reason|minimax"


class Chat(Remote):
    """A model that speaks Chat Completions."""

    path = "/chat/completions"
    reader = ChatReader
    native_type = dict
    optional = {  # noqa: RUF012
        "usage": r"stream_options|include_usage",
        "max_tokens": r"max_tokens",
        "max_completion_tokens": r"max_completion_tokens",
        "effort": r"reasoning[_. ](effort|value)|does not support thinking|think(ing)? (level|value)",
        "cache": r"cache_control",
        "cache key": r"prompt_cache_key",
        "unsigned calls": r"missing.{0,8}thought.signature",
        "neighbours": r"must alternate",
        "users after tools": r"role .{1,2}user.{1,2} after role .{1,2}tool|must alternate",
        "long ids": r"tool.call.ids?.{0,80}(length (of )?9|9 char)",
        "bare calls": r"reasoning_content.{0,30}(missing|must be passed|required)|missing.{0,12}reasoning_content",
        "extras": r"extra.{0,20}(not permitted|forbidden)|(unknown|unsupported|unrecognized) (field|property|key)"
        r"|property .{1,40} is unsupported",
    }
    _listed = listings.ServerModelInfo()

    @property
    def _root(self) -> str:
        return self.endpoint.url.removesuffix("/v1")

    def _name_matches(self, pattern: str) -> bool:
        return matches(pattern, " ".join(self.names))

    def _refuses(self, feature: str) -> bool:
        """Tell whether the server has refused a feature, or the model is known by its name to refuse it."""
        if not self.support.takes(feature):
            return True
        if feature in _NEED_EXTRAS and not self.support.takes("extras"):
            return False
        return self._name_matches(_REFUSED_BY_NAME[feature])

    async def _fetch_description(self) -> listings.ServerModelInfo:
        """Ask the server about the model: as llama.cpp, then through `/models`, then as LM Studio."""
        name = self.endpoint.name
        props = {} if self.endpoint.hosted else await self.fetch_json(f"{self._root}/props")
        if "default_generation_settings" in props or props.get("role") == "router":
            if listings.from_llama(props).window is None:  # a router loads the model that it is asked about
                props = await self.fetch_json(
                    f"{self._root}/props?model={quote(name, safe='')}", seconds=_LOADING_SECONDS
                )
            return listings.from_llama(props)
        entry = listings.entry_for(name, await self.fetch_json("/models"))
        listed = listings.from_entry(entry)
        if listed.window or self.endpoint.hosted:
            return listed
        return listings.from_lm_studio(name, await self.fetch_json(f"{self._root}/api/v1/models")) or listed

    async def learn(self) -> None:
        listed = await self._fetch_description()
        self._listed = listed
        self.window = listed.window
        self.support.most_output = listed.most_output
        self.prices = self.prices or self.adjusted(listed.prices)
        self.self_hosted |= bool(listed.engine)
        self.counts_cheaply = listed.engine in self._counters
        if listed.awaits_loading:
            self._learnt = False  # ask again once a request has loaded the model
        if listed.drops_reused_connections:
            self.headers["connection"] = "close"
        if not listed.images:
            self.support.declined.add("images")
        if not listed.tools:
            cause = "This model's chat template drops the tools" if listed.engine else "This model takes no tools"
            self.notices.append(f"{cause}, so it can talk but cannot act.")

    async def count(self, request: Request) -> int | None:
        counter = self._counters.get(self._listed.engine)
        if counter is None:
            return None
        body = {name: value for name, value in self.body(request).items() if name in ("model", "messages", "tools")}
        size = await counter(body)
        self.counts_cheaply = bool(size)
        return size or None

    @property
    def _counters(self) -> dict[str, Callable[[Json], Awaitable[int | None]]]:
        """The way to count a request's tokens, for each engine that has one."""
        return {"llama.cpp": self._count_on_llama, "vLLM": self._count_on_vllm}

    async def _count_on_llama(self, body: Json) -> int | None:
        prompt = (await self.fetch_json(f"{self._root}/apply-template", body)).get("prompt")
        if not prompt:
            return None
        query = {"model": self.endpoint.name, "content": prompt, "add_special": True}
        tokens = (await self.fetch_json(f"{self._root}/tokenize", query)).get("tokens")
        return len(tokens) if isinstance(tokens, list) else None

    async def _count_on_vllm(self, body: Json) -> int | None:
        return as_count((await self.fetch_json(f"{self._root}/tokenize", body)).get("count"))

    def thinks(self, request: Request) -> bool:
        if request.effort:
            return request.effort != "none"
        reasoned = any(message.reply.reasoning for message in request.messages if message.reply)
        return reasoned or self._listed.reasons or self._name_matches(_REASONERS)

    def body(self, request: Request) -> CompletionCreateParamsStreaming:
        system: ChatCompletionMessageParam = {
            "role": "system",
            "content": self._with_cache_mark(request.system, marked=True),
        }
        messages = self._fix_role_order([system, *self._messages(_without_stripped_signatures(request))])
        body: CompletionCreateParamsStreaming = {"model": self.endpoint.name, "messages": messages, "stream": True}
        if request.tools:
            body["tools"] = [
                {
                    "type": "function",
                    "function": {"name": tool.name, "description": tool.description, "parameters": tool.parameters},
                }
                for tool in request.tools
            ]
        if self.support.takes("usage"):
            body["stream_options"] = {"include_usage": True}
        if request.max_output and self.support.takes("max_tokens"):
            body["max_tokens"] = request.max_output
        elif request.max_output and self.support.takes("max_completion_tokens"):
            body["max_completion_tokens"] = request.max_output
        if effort := self.support.effort(request):
            body["reasoning_effort"] = effort
        if request.cache_key and self.support.takes("cache key") and prompt_cache.takes_key_on_chat(self.route):
            body["prompt_cache_key"] = request.cache_key
        return body

    def _fix_role_order(self, original: list[ChatCompletionMessageParam]) -> list[ChatCompletionMessageParam]:
        """Join consecutive user messages, and put a reply between a tool and a user message, if the server needs it."""
        joining = not self.support.takes("neighbours")
        bridging = self._refuses("users after tools")
        if not (joining or bridging):
            return original
        messages = original[:1]
        for message in original[1:]:
            last = messages[-1]
            if joining and last["role"] == "user" and message["role"] == "user":
                last["content"] = [*_as_parts(last["content"]), *_as_parts(message["content"])]
            elif bridging and (last["role"], message["role"]) == ("tool", "user"):
                messages += [{"role": "assistant", "content": "I have the results."}, message]
            else:
                messages.append(message)
        return messages

    def _with_cache_mark(self, content: Any, marked: bool) -> Any:
        """Return the content with a cache mark if it is `marked` and the model uses such marks."""
        mark = self.cache_mark if marked else None
        if not mark:
            return content
        first, *rest = _as_parts(content)  # gateways look for the mark on text
        return [{**first, "cache_control": mark}, *rest]

    def _messages(self, request: Request) -> Iterator[ChatCompletionMessageParam]:
        """Serialize the request's messages, with their images and cache marks."""
        # A tool message cannot hold an image, so images follow the results in a user message.
        pending_images: list[ChatCompletionContentPartParam] = []
        for message in request.messages:
            if pending_images and message.role != "tool":
                yield {"role": "user", "content": pending_images}
                pending_images = []
            marked = bool(request.cache_key) and (message.boundary or message is request.messages[-1])
            text, pictures = self.support.visible_content(message)
            images: list[ChatCompletionContentPartParam] = [
                {"type": "image_url", "image_url": {"url": data_url(picture)}} for picture in pictures
            ]
            if message.reply:
                yield self.serialize_reply(message.reply)
            elif message.role == "tool":
                pending_images += images
                result: ChatCompletionMessageParam = {
                    "role": "tool",
                    "tool_call_id": self._call_id(message.call),
                    "content": text,
                }
                if marked and self.cache_mark:  # OpenRouter and LiteLLM look for a result's mark on the message
                    cast(Json, result)["cache_control"] = self.cache_mark
                yield result
            else:
                content = [*_as_parts(text), *images] if images else text
                yield {"role": "user", "content": self._with_cache_mark(content, marked)}
        if pending_images:
            yield {"role": "user", "content": pending_images}

    def _call_id(self, call_id: str) -> str:
        """Return the id if this server accepts it, and otherwise a short hash of it.

        Another provider's ids may be too long. Punctuation is kept, since Kimi reads its own ids' `.` and `:`.
        """
        if self._refuses("long ids"):
            accepted = len(call_id) == _SHORT_ID_CHARS and call_id.isalnum()
        else:
            accepted = len(call_id) <= _MAX_ID_CHARS or _SIGNATURE_IN_ID in call_id
        if accepted and call_id.isascii():
            return call_id
        return hashlib.sha256(call_id.encode()).hexdigest()[:_SHORT_ID_CHARS]

    def serialize_reply(self, reply: Reply) -> ChatCompletionMessageParam:
        native: Json = {}
        if self.support.takes("extras") and not reply.stripped:
            native = self.native_of(reply) or {}
        message: Json = {}
        if self._refuses("bare calls"):  # the field is required, and only DeepSeek takes it empty
            message["reasoning_content"] = "" if self._name_matches("deepseek") else " "
        message |= _fields_to_send_back(native.get("message", {}))
        message["role"] = "assistant"
        message["content"] = reply.text or (None if reply.calls else NO_ANSWER)
        if reply.calls:
            message["tool_calls"] = self._tool_calls(reply, native)
        return cast("ChatCompletionMessageParam", message)

    def _tool_calls(self, reply: Reply, native: Json) -> list[Json]:
        """Serialize a reply's calls, each with the extra fields that the server sent with it."""
        extras = native.get("calls") or [{}] * len(reply.calls)
        has_signatures = any(extras) or native.get("message", {}).get("reasoning_details")
        if not has_signatures:
            stand_in = _UNSIGNED if self._refuses("unsigned calls") else {}
            extras = [stand_in] * len(extras)
        calls = (replace(call, id=self._call_id(call.id), name=sanitize_name(call.name)) for call in reply.calls)
        return [_fields_to_send_back(extra) | call.as_chat() for call, extra in zip(calls, extras, strict=True)]


class SelfHosted(Chat):
    """A model on a server that the user runs."""

    self_hosted = True


def _without_stripped_signatures(request: Request) -> Request:
    """Return the request without the signatures that are part of the call ids of stripped replies."""
    stripped = (message.reply for message in request.messages if message.reply and message.reply.stripped)
    signed_ids = (call.id for reply in stripped for call in reply.calls if _SIGNATURE_IN_ID in call.id)
    bare_ids = {id: id.partition(_SIGNATURE_IN_ID)[0] for id in signed_ids}

    def with_bare_ids(message: Message) -> Message:
        if message.reply is None:
            return replace(message, call=bare_ids[message.call]) if message.call in bare_ids else message
        calls = tuple(replace(call, id=bare_ids.get(call.id, call.id)) for call in message.reply.calls)
        return replace(message, reply=replace(message.reply, calls=calls))

    return replace(request, messages=tuple(map(with_bare_ids, request.messages))) if bare_ids else request


def _fields_to_send_back(fields: Json) -> Json:
    """Keep only the fields in `SENT_BACK`. A journal from an earlier release holds every field that a server sent."""
    return {name: value for name, value in fields.items() if name in SENT_BACK}


def _as_parts(content: Any) -> list[ChatCompletionContentPartParam]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)
