"""What the session needs of a model, and the smaller protocol that a custom provider implements."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal, Protocol

import msgspec

from paneldeck.panels.base.text import one_line, plain_json
from paneldeck.workspace.engine.prices import Prices, Usage
from paneldeck.workspace.engine.request import Request, arguments_of
from paneldeck.workspace.engine.wire import Call, Reply
from paneldeck.workspace.providers.faults import Fault

MAX_CALLS, MAX_REPLY_CHARS = 1_000, 4_000_000
OnDelta = Callable[[Literal["text", "reasoning"], str], None]


class Provider(Protocol):
    async def complete(self, request: Request, on_delta: OnDelta) -> Reply:
        """Answers one request. It may pass pieces to `on_delta` as they arrive."""

    def get_last_usage(self) -> Mapping[str, Any] | None:
        """`prompt_tokens` and `completion_tokens` of the last reply, and `cached_tokens` if known."""

    def get_context_window_tokens(self) -> int | None: ...


class Model:
    counts_cheaply = False
    self_hosted = False  # so a catalogue's prices for a model of the same name do not apply

    def __init__(self, spec: str) -> None:
        self.spec = spec
        self.names = [spec.partition(":")[2]]  # as it was asked for, and as its server calls it
        self.window: int | None = None
        self.prices: Prices = ()
        self.notices: list[str] = []  # for the person, taken after each call
        self.warmed = 0.0  # when a keep-alive last left
        self.unbilled: list[Usage] = []  # of replies that failed or were stopped, taken likewise

    @property
    def url(self) -> str:
        return ""

    @property
    def cache_seconds(self) -> float:
        """After this long unused, its cache is taken to be gone."""
        return 3_600

    def adjusted(self, prices: Prices) -> Prices:
        """A catalogue's prices, as they apply to these requests."""
        return prices

    async def prepare(self) -> None:
        """Loads what it needs, and learns what the server can tell. Called before each request."""

    async def complete(self, request: Request, on_delta: OnDelta) -> Reply:
        raise NotImplementedError

    async def keep_warm(self, request: Request) -> None:
        """Renews the cache's hold on a request that was sent. What it costs goes into `unbilled`."""

    async def count(self, request: Request) -> int | None:
        """The request's size by the model's own tokenizer."""
        return None

    def get_context_window_tokens(self) -> int | None:
        return self.window

    async def close(self) -> None:
        pass


class Custom(Model):
    def __init__(self, provider: Provider, spec: str | None = None) -> None:
        super().__init__(spec or f"custom:{type(provider).__name__}")
        self._provider = provider

    async def complete(self, request: Request, on_delta: OnDelta) -> Reply:
        try:
            reply = await self._provider.complete(request, on_delta)
            usage = self._provider.get_last_usage() or {}
        except Exception as error:
            raise Fault(f"{self.spec} failed: {type(error).__name__}: {error}") from error
        prompt, output, cached = (whole(usage.get(f"{name}_tokens")) for name in ("prompt", "completion", "cached"))
        try:
            return settled(reply if prompt is None else replace(reply, usage=Usage(prompt, output or 0, cached)))
        except (ValueError, TypeError, AttributeError) as error:
            raise Fault(f"{self.spec} gave a reply that cannot be stored: {error}") from None

    def get_context_window_tokens(self) -> int | None:
        return self._provider.get_context_window_tokens()


def settled(reply: Reply) -> Reply:
    """The reply as it can be stored and sent back: valid text, and calls with an id and an object each."""
    calls = tuple(_sound(reply.calls, reply.stop))
    text, reasoning, native = plain_json([reply.text, reply.reasoning, reply.native])
    reply = replace(reply, text=text, reasoning=reasoning, native=native, calls=calls)
    msgspec.msgpack.decode(msgspec.msgpack.encode(reply), type=Reply)  # raises where a field has the wrong type
    return reply


def _sound(calls: Iterable[Call], stop: str) -> Iterable[Call]:
    taken = set[str]()
    for number, call in enumerate(calls):
        id = call.id if isinstance(call.id, str) and call.id and call.id not in taken else f"call_{os.urandom(8).hex()}"
        taken.add(id)
        text, fault = plain_json(call.arguments).strip() or "{}", call.fault
        if len(text) > MAX_REPLY_CHARS:
            text, fault = "{}", f"Not run: the arguments are over the limit of {MAX_REPLY_CHARS:,} characters."
        elif (arguments := arguments_of(text)) is None:
            text, fault = "{}", f"The arguments are not a JSON object of ordinary values: {one_line(text, 200)}"
        elif "\\ud" in text.lower():
            text = json.dumps(arguments, ensure_ascii=False)
        if stop == "length":
            fault = "Not run: your reply hit the length limit, so this call may be incomplete. Send less at a time."
        elif number >= MAX_CALLS:
            fault = f"Not run: a reply can make at most {MAX_CALLS:,} calls. Send it again."
        elif stop == "refusal":
            fault = "Not run: the provider stopped this reply."
        name = call.name[:200] if isinstance(call.name, str) else ""
        yield Call(plain_json(id), plain_json(name) or "unnamed", text, fault)


def whole(value: object) -> int | None:
    """A count from a server, if it is one."""
    return int(value) if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < 2**53 else None
