"""The base class of the three wire formats: a model behind an HTTP server.

Bodies are typed by the SDKs' own TypedDicts, which only the type checker imports.
"""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar
from urllib.parse import urlsplit

from paneldeck.panels.sources.system.network import server_of
from paneldeck.workspace.engine.formats import Json
from paneldeck.workspace.engine.prices import Prices
from paneldeck.workspace.engine.request import Request
from paneldeck.workspace.engine.wire import Message, Reply
from paneldeck.workspace.providers import prompt_cache
from paneldeck.workspace.providers.error_classification import classify_error
from paneldeck.workspace.providers.faults import ProviderError, Retryable, Unreachable
from paneldeck.workspace.providers.finish_reasons import FinishReasons
from paneldeck.workspace.providers.model import Model, OnDelta, make_storable
from paneldeck.workspace.providers.negotiation import LEAST_OUTPUT, Negotiation
from paneldeck.workspace.providers.reading import MALFORMED, Reader
from paneldeck.workspace.providers.receiving import receive, with_length_limit
from paneldeck.workspace.providers.streams import body_of
from paneldeck.workspace.providers.support import Support
from paneldeck.workspace.providers.text_calls import left_as_text, with_calls
from paneldeck.workspace.providers.think_tags import ThinkTagSplitter, without_thinking
from paneldeck.workspace.providers.transport import Endpoint, Transport, way_to

if TYPE_CHECKING:
    from httpx2 import Response

_SILENCE_SECONDS = 300  # the longest silence in a reply, unless the user has set a timeout
_THINKING_SECONDS = 1_200  # the same for a model that reasons or is self-hosted
_QUERY_SECONDS = 5  # the timeout of a request that is not for a reply
_LONG_OUTPUT = 64_000  # the output cap at the highest efforts, if the model's own is unknown
_KEEP_WARM_OUTPUT = 16
_PASSWORD_ADVICE = "the password in the base URL, which takes any key's place"
_ONE_WORD = Request("Answer in one word.", (Message("user", "Say OK."),), max_output=LEAST_OUTPUT)


class Remote(Model):
    """A model behind an HTTP server. Each wire format is a subclass."""

    path: ClassVar[str]
    reader: ClassVar[type[Reader]]
    native_type: ClassVar[type] = list  # of the `native` that the reader makes
    idle_seconds: ClassVar[float] = 86_400  # how long a self-hosted server keeps its cache
    # The features that can be left out of a request, each with a pattern for the errors that reject it.
    optional: ClassVar[dict[str, str]] = {}

    def __init__(self, spec: str, endpoint: Endpoint) -> None:
        super().__init__(spec)
        self.endpoint = endpoint
        self.names = [endpoint.name]
        self.headers: dict[str, str] = {}
        self.support = Support(declined=set() if endpoint.images else {"images"})
        self._transport = Transport()
        self._finish_reasons = FinishReasons()
        self._learnt = False  # while this is false, `prepare` calls `learn`
        self._preparing = asyncio.Lock()

    def _share_with(self, model: Remote) -> None:
        """Use another instance's connections and bill, as the same model with other kinds of request."""
        self._transport = model._transport
        self.unbilled = model.unbilled
        self.support.most_output = model.support.most_output

    def body(self, request: Request) -> Mapping[str, object]:
        """Serialize a request in this wire format."""
        raise NotImplementedError

    def serialize_reply(self, reply: Reply) -> Any:
        """Serialize an earlier reply, to send it back as part of a request."""
        raise NotImplementedError

    def thinks(self, request: Request) -> bool:
        """Tell whether the model is known to reason for this request, perhaps without streaming anything."""
        raise NotImplementedError

    async def learn(self) -> None:
        """Ask the server about the model, and record what it says."""

    def target(self, request: Request) -> tuple[str, Mapping[str, object]]:
        """Return the path to post the request to, and the body to post."""
        return self.path, self.body(request)

    def headers_for(self, cache_key: str = "") -> dict[str, str]:
        """Return the headers of a request, apart from the credentials and the user's own."""
        return self.headers | prompt_cache.key_headers(self.route, cache_key)

    def new_reader(self, on_delta: OnDelta) -> Reader:
        return self.reader(on_delta)

    @property
    def route(self) -> str:
        """The model and its server's host, as the tables in `prompt_cache` match them."""
        return f"{self.spec} {urlsplit(self.url).hostname}"

    @property
    def url(self) -> str:
        return self.endpoint.url

    @property
    def is_claude(self) -> bool:
        return prompt_cache.is_claude(" ".join(self.names))

    @property
    def cache_mark(self) -> Any:
        """The `cache_control` value, or None. Claude caches only where it is asked to, through any gateway."""
        if not self.is_claude or not self.support.takes("cache"):
            return None
        return {"type": "ephemeral", "ttl": "1h"} if self.endpoint.long_cache else {"type": "ephemeral"}

    @property
    def cache_seconds(self) -> float:
        if self.endpoint.cache_seconds:
            return self.endpoint.cache_seconds
        if self.self_hosted:
            return self.idle_seconds
        if self.is_claude:
            return prompt_cache.claude_seconds(self.endpoint.long_cache)
        return prompt_cache.other_seconds(self.names[-1], self.spec + self.url)

    async def keep_warm(self, request: Request) -> None:
        """Send the request again with a tiny output cap, unless that would change what the cache is keyed on."""
        original = self._capped(request)
        brief = replace(request, max_output=_KEEP_WARM_OUTPUT)
        if self.body(original).get("thinking") != self.body(brief).get("thinking"):
            return
        began = time.time()
        await self._exchange_unseen(brief)
        self.warmed = began

    def adjusted(self, prices: Prices) -> Prices:
        return prompt_cache.long_cache_prices(prices) if self.is_claude and self.endpoint.long_cache else prices

    async def prepare(self) -> None:
        async with self._preparing:
            await self._transport.client_for(self.endpoint.url)
            if self._learnt:
                return
            self._learnt = True  # `learn` resets this if it should be called again
            try:
                with contextlib.suppress(*MALFORMED):
                    await self.learn()
            except BaseException:
                self._learnt = False
                raise

    async def _fetch(self, path: str, body: Mapping[str, object] | None, seconds: float) -> tuple[Any, Response]:
        headers = self.headers_for()
        async with asyncio.timeout(seconds), self._transport.open(self.endpoint, path, body, headers) as response:
            return await body_of(response), response

    async def fetch_json(
        self, path: str, body: Mapping[str, object] | None = None, seconds: float = _QUERY_SECONDS
    ) -> Json:
        """Make a side request, and return its JSON object. Return {} if the server refuses it or is unreachable."""
        await self.endpoint.key.ready()
        try:
            answer, response = await self._fetch(path, body, seconds)
        except Unreachable:
            self._learnt = False  # it may come up later
            return {}
        except (ProviderError, TimeoutError):
            return {}
        return answer if response.is_success and isinstance(answer, dict) else {}

    async def listing(self) -> list[Any]:
        """Return the server's list of models. Unlike `fetch_json`, raise an error if the request fails."""
        await self.endpoint.key.ready()
        try:
            answer, response = await self._fetch("/models", None, _QUERY_SECONDS)
        except TimeoutError:
            raise Retryable(f"{self.endpoint.server} did not answer.") from None
        if not response.is_success:
            raise self.error_for(answer, response)
        entries = answer.get("data") if isinstance(answer, dict) else None
        return entries if isinstance(entries, list) else []

    def _capped(self, request: Request) -> Request:
        """Return the request with the output cap that is sent.

        Thinking counts as output, so the highest efforts get more than the reserve where the window has room.
        """
        wanted = request.max_output
        if self.endpoint.max_output:
            wanted = self.endpoint.max_output
        elif request.effort in ("xhigh", "max") and request.cache_key:
            wanted = self.support.most_output or _LONG_OUTPUT
        if not wanted:
            return replace(request, max_output=None)
        limits = (wanted, request.room or request.max_output, self.support.most_output)
        return replace(request, max_output=min(filter(None, limits)))

    async def complete(self, request: Request, on_delta: OnDelta) -> Reply:
        await self.prepare()
        negotiation = Negotiation(
            self.spec, self.support, self.endpoint.key, self.optional, self.body, self.notices.append
        )
        return await negotiation.send(self._capped(request), partial(self.exchange, on_delta=on_delta))

    async def _exchange_unseen(self, request: Request, needs_reason: bool = True) -> None:
        """Send a request whose reply nobody reads, and keep its usage for the bill."""
        reply = await self.exchange(request, lambda *_: None, needs_reason)
        if reply.usage:
            self.unbilled.append(reply.usage)

    async def exchange(self, request: Request, on_delta: OnDelta, needs_reason: bool = True) -> Reply:
        """Send one request, and return its reply as it can be stored."""
        splitter = ThinkTagSplitter(with_length_limit(on_delta))
        reader = self.new_reader(splitter)
        path, body = self.target(request)
        await self.endpoint.key.ready()
        try:
            await self._read(path, body, request, reader)
            splitter.flush()
            reply = await self._checked_reply(reader, request, needs_reason)
        except BaseException as error:
            if reader.usage:
                self.unbilled.append(reader.usage)
            if isinstance(error, Retryable):
                error.unreported = reader.begun and not reader.usage
            if isinstance(error, MALFORMED):
                message = f"{self.endpoint.server} sent a reply that is not in the expected format."
                if reader.begun:
                    raise Retryable(message) from None
                raise ProviderError(f"{message} Check the base URL.") from None
            raise
        if reader.remark:
            self.notices.append(reader.remark)
        del self.names[1:]
        if isinstance(reader.model, str) and reader.model:
            self.names.append(reader.model)
        return reply

    async def _checked_reply(self, reader: Reader, request: Request, needs_reason: bool) -> Reply:
        """Return the reply that the reader has assembled. Raise `Retryable` if it looks incomplete."""
        if reader.reason:
            self._finish_reasons.saw_one()
        reply = replace(reader.reply(), usage=reader.usage, origin=self.spec)
        reply = self._tidied(reply, request)
        if reader.calling and not reply.calls and not left_as_text(reply.text, request.tools):
            raise Retryable("The reply failed: it announced a tool call, and held none.")
        if reader.lacks_reason and needs_reason:
            ask_for_a_word = partial(self._exchange_unseen, _ONE_WORD, needs_reason=False)
            await self._finish_reasons.check_missing(reply, ask_for_a_word)
            self.notices.append(
                f"{self.spec} sends no finish reasons, so an answer that was cut off may look complete."
            )
        return reply

    def _silence_limit(self, request: Request) -> float:
        """Return the seconds of silence to allow in a reply when the user has set no timeout."""
        return _THINKING_SECONDS if self.self_hosted or self.thinks(request) else _SILENCE_SECONDS

    async def _read(self, path: str, body: Mapping[str, object], request: Request, reader: Reader) -> None:
        """Post the request's body, and feed the response to the reader."""
        seconds = self.endpoint.timeout or self._silence_limit(request)
        sending = self._transport.open(self.endpoint, path, body, self.headers_for(request.cache_key))
        try:
            await receive(sending, reader, seconds, self.error_for)
        except TimeoutError:
            raise Retryable(f"{self.endpoint.server} was silent for {seconds:g} s (the timeout setting).") from None

    def _tidied(self, reply: Reply, request: Request) -> Reply:
        """Correct the stop reason, extract reasoning and calls that were left as text, and make the reply storable."""
        reached_cap = reply.usage and request.max_output and reply.usage.output == request.max_output
        if reached_cap and reply.stop == "end":
            reply = replace(reply, stop="length")  # llama.cpp's Responses endpoint does not say so
        if not reply.signed:
            extracted = with_calls(without_thinking(reply), request.tools)
            if extracted is not reply:
                if extracted.calls != reply.calls:
                    self.notices.append("The server leaves tool calls as text, so paneldeck reads them from there.")
                reply = replace(extracted, native=None)
        reply = make_storable(reply)
        self.serialize_reply(reply)  # raises if the reply cannot be sent back, in which case it must not be stored
        return reply

    def error_for(self, body: object, response: Response) -> ProviderError:
        """Return the exception for an error response, or for an error inside a successful stream."""
        url = str(response.url)
        status = 200 if response.is_success else response.status_code
        server = server_of(url) if url.startswith("https:") else way_to(url)  # a proxy cannot answer inside TLS
        advice = _PASSWORD_ADVICE if self.endpoint.password else self.endpoint.key.advice
        return classify_error(status, body, response.headers, server, advice)

    def native_of(self, reply: Reply) -> Any:
        """Return the reply as it was received if this model wrote it in this format, and otherwise None."""
        return reply.native if reply.origin == self.spec and isinstance(reply.native, self.native_type) else None

    async def close(self) -> None:
        await self._transport.close()
