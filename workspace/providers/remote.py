"""What the three wire formats share: one exchange, and going on without what a server objects to.

Bodies are typed by the SDKs' own TypedDicts, which only the type checker imports.
"""

from __future__ import annotations

import asyncio
import contextlib
import re
import time
import typing
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from paneldeck.panels.base.panel import Picture
from paneldeck.panels.sources.system.network import server_of
from paneldeck.workspace.config.settings import Effort
from paneldeck.workspace.engine.prices import Prices
from paneldeck.workspace.engine.request import Request
from paneldeck.workspace.engine.wire import Message, Reply
from paneldeck.workspace.providers import faults, images
from paneldeck.workspace.providers.faults import Fault, Rejected, Retryable, says
from paneldeck.workspace.providers.finish_reasons import FinishReasons
from paneldeck.workspace.providers.model import MAX_REPLY_CHARS, Model, OnDelta, settled
from paneldeck.workspace.providers.reading import MALFORMED, Reader
from paneldeck.workspace.providers.streams import body_of, events_of
from paneldeck.workspace.providers.text_calls import left_as_text, with_calls
from paneldeck.workspace.providers.think_tags import Sorter, without_thinking
from paneldeck.workspace.providers.transport import Endpoint, Json, Transport, way_to

if TYPE_CHECKING:
    from httpx2 import Response

NO_ANSWER = "(no answer)"
EFFORTS: tuple[str, ...] = typing.get_args(Effort)
SILENCE_SECONDS, THINKING_SECONDS = 300, 1_200
_LONG_OUTPUT, _LEAST_OUTPUT, _DRAINING_SECONDS = 64_000, 1_000, 1
_LIFETIMES = {"gemini": 300, r"gpt-5(\.[0-5])?(-|$)|gpt-4\.1": 86_400, r"gpt-[34]|\bo\d": 600, r"gpt-\d": 1_800}
_ONE_WORD = Request("Answer in one word.", (Message("user", "Say OK."),), max_output=_LEAST_OUTPUT)
_UNMISSED = {"images": "images", "effort": "effort", "cache": "cache markers, without which each request costs in full"}


class Remote(Model):
    path: ClassVar[str]
    reader: ClassVar[type[Reader]]
    idle_seconds: ClassVar[float] = 86_400  # for which a server of one's own keeps its cache
    # What can be left out of a request, each with the words by which a server objects to it.
    optional: ClassVar[dict[str, str]] = {}

    def __init__(self, spec: str, endpoint: Endpoint) -> None:
        super().__init__(spec)
        self.endpoint, self.names = endpoint, [endpoint.name]
        self.declined = set[str]() if endpoint.images else {"images"}
        self.headers: dict[str, str] = {}
        self.efforts = set(EFFORTS)  # the levels that it is not known to refuse
        self.most_output: int | None = None
        self._transport, self._images = Transport(), images.Images()
        self._finish_reasons = FinishReasons()
        self._learnt = False
        self._preparing = asyncio.Lock()

    def body(self, request: Request) -> Mapping[str, object]:
        raise NotImplementedError

    def said(self, reply: Reply) -> Any:
        """A reply, as it is sent back."""
        raise NotImplementedError

    def thinks(self, request: Request) -> bool:
        """Whether it is known to reason, perhaps in silence."""
        raise NotImplementedError

    async def learn(self) -> None:
        """Asks the server about the model."""

    def target(self, request: Request) -> tuple[str, Mapping[str, object]]:
        return self.path, self.body(request)

    @property
    def url(self) -> str:
        return self.endpoint.url

    @property
    def is_claude(self) -> bool:
        return says(r"claude|^anthropic/|\b(sonnet|opus|haiku|fable)\b", " ".join(self.names))

    @property
    def cache_mark(self) -> Any:
        """Claude caches only where it is asked to, through whatever gateway."""
        if not self.is_claude or "cache" in self.declined:
            return None
        return {"type": "ephemeral", "ttl": "1h"} if self.endpoint.long_cache else {"type": "ephemeral"}

    @property
    def cache_seconds(self) -> float:
        if self.endpoint.cache_seconds or self.self_hosted:
            return self.endpoint.cache_seconds or self.idle_seconds
        if self.is_claude:
            return 3_600 if self.endpoint.long_cache else 300
        seconds = next((n for pattern, n in _LIFETIMES.items() if re.search(pattern, self.names[-1].lower())), 3_600)
        return min(seconds, 600) if "openrouter" in self.spec + self.url else seconds  # then it may route elsewhere

    async def keep_warm(self, request: Request) -> None:
        """Sends the request again with the least of replies, unless that would change what the cache is keyed on."""
        whole, brief = self._capped(request), replace(request, max_output=16)
        if self.body(whole).get("thinking") == self.body(brief).get("thinking"):
            began, reply = time.time(), await self.exchange(brief, lambda *_: None)
            self.unbilled += filter(None, [reply.usage])
            self.warmed = began

    def adjusted(self, prices: Prices) -> Prices:
        doubled = self.is_claude and self.endpoint.long_cache
        return tuple(replace(rates, cache_write=rates.input * 2) for rates in prices) if doubled else prices

    async def prepare(self) -> None:
        async with self._preparing:
            await self._transport.client_for(self.endpoint.url)
            if not self._learnt:
                self._learnt = True
                with contextlib.suppress(*MALFORMED):
                    await self.learn()

    async def _answer(self, path: str, body: Mapping[str, object] | None, seconds: float) -> tuple[Any, Response]:
        async with asyncio.timeout(seconds), self._transport.open(self.endpoint, path, body, self.headers) as response:
            return await body_of(response), response

    async def enquire(self, path: str, body: Mapping[str, object] | None = None, seconds: float = 5) -> Json:
        """A side question. A server that does not know it, or is not there, gives an empty answer."""
        await self.endpoint.key.ready()
        try:
            answer, response = await self._answer(path, body, seconds)
        except faults.Unreachable:
            self._learnt = False  # it may come up later
            return {}
        except (Fault, TimeoutError):
            return {}
        return answer if response.is_success and isinstance(answer, dict) else {}

    async def listing(self) -> list[Any]:
        """The server's list of models. Unlike `enquire`, it says why there is none."""
        await self.endpoint.key.ready()
        try:
            answer, response = await self._answer("/models", None, 5)
        except TimeoutError:
            raise Retryable(f"{self.endpoint.server} did not answer.") from None
        if not response.is_success:
            raise self.fault(answer, response)
        return entries if isinstance(answer, dict) and isinstance(entries := answer.get("data"), list) else []

    def effort(self, request: Request) -> Any:
        """The level asked for, or the nearest that is taken."""
        if request.effort not in EFFORTS or "effort" in self.declined or not self.efforts:
            return None
        asked, middle = EFFORTS.index(request.effort), EFFORTS.index("medium")
        return min(self.efforts, key=lambda level: (abs((at := EFFORTS.index(level)) - asked), abs(at - middle), at))

    def _capped(self, request: Request) -> Request:
        """Thinking counts as output, so the highest efforts get more than the reserve where the window has room."""
        long = self.most_output or _LONG_OUTPUT if request.effort in ("xhigh", "max") and request.cache_key else None
        wanted = self.endpoint.max_output or long or request.max_output
        limits = (wanted, request.room or request.max_output, self.most_output)
        return replace(request, max_output=min(filter(None, limits)) if wanted else None)

    async def complete(self, request: Request, on_delta: OnDelta) -> Reply:
        await self.prepare()
        request, refused = self._capped(request), dict(self._images.left_out)
        trials: Iterator[list[str]] | None = None
        renewed = False
        try:
            while True:
                try:
                    reply = await self.exchange(request, on_delta)
                    break
                except faults.BadKey:
                    if renewed or not self.endpoint.key.expire():
                        raise
                    renewed = True
                except faults.OverAllowance as fault:  # some count the reply's cap as if it were used
                    if (less := (request.max_output or 0) - fault.excess - 50) < _LEAST_OUTPUT:
                        raise
                    request = replace(request, max_output=less)
                except (Rejected, faults.TooManyBytes) as fault:
                    if isinstance(fault, Rejected) and (other := self._yield_to(fault.detail, request)):
                        request = other
                        continue
                    if isinstance(fault, Rejected) and not says(images.MENTIONED, fault.detail):
                        raise
                    trials = trials or self._images.trials(request, by_size=not isinstance(fault, Rejected))
                    if not (digests := next(trials, None)):
                        raise
                    self._images.left_out = refused | dict.fromkeys(digests, str(fault))
        except BaseException:
            self._images.left_out = refused  # a guess holds only once a request has gone through
            raise
        self._images.taken(request)
        self._tell_of_changes(request, [why for digest, why in self._images.left_out.items() if digest not in refused])
        return reply

    def _tell_of_changes(self, request: Request, left_out: list[str]) -> None:
        if left_out:
            self.notices.append(
                f"{len(left_out)} of the images cannot be sent, and the model is told so. {left_out[0]}"
            )
        if (level := self.effort(request)) and level != request.effort:
            self.notices.append(f"{self.spec} does not take the effort {request.effort}, so {level} is used.")

    def _yield_to(self, detail: str, request: Request) -> Request | None:
        """Lowers or leaves out what the server objects to, if the request had it."""
        sent = self.body(request)
        if cap := faults.output_cap_in(detail, request.max_output or self.most_output or 10**9):
            self.most_output = cap
            if self.body(lowered := replace(request, max_output=cap)) != sent:
                return lowered
        level = self.effort(request)
        if level and says(self.optional["effort"], detail) and says(rf"\b{level}\b|value", detail):
            if len(self.efforts) > 1 and level != "medium":
                self.efforts.remove(level)
                return request
        for feature, words in {**self.optional, "images": images.NONE_TAKEN}.items():
            if feature not in self.declined and says(words, detail):
                self.declined.add(feature)
                if self.body(request) != sent:
                    if feature in _UNMISSED:
                        self.notices.append(f"{self.spec} does not take {_UNMISSED[feature]}, so that is left out.")
                    return request
                self.declined.remove(feature)
        return None

    async def _ask_for_a_word(self) -> None:
        reply = await self.exchange(_ONE_WORD, lambda *_: None, needs_reason=False)
        self.unbilled += filter(None, [reply.usage])

    async def exchange(self, request: Request, on_delta: OnDelta, needs_reason: bool = True) -> Reply:
        """Send one request, and return its reply as it can be stored."""
        length = 0

        def counted(channel: Literal["text", "reasoning"], text: str) -> None:
            nonlocal length
            if (length := length + len(text)) > MAX_REPLY_CHARS:
                raise Fault(f"The reply went past the limit of {MAX_REPLY_CHARS:,} characters, and was stopped.")
            if text:
                on_delta(channel, text)

        reader, target = self.reader(sorter := Sorter(counted)), self.target(request)
        await self.endpoint.key.ready()
        try:
            await self._read(target, reader, self.endpoint.timeout or self._patience(request))
            sorter.flush()
            if reader.reason:
                self._finish_reasons.saw_one()
            reply = self._tidied(replace(reader.reply(), usage=reader.usage, origin=self.spec), request)
            if reader.calling and not reply.calls and not left_as_text(reply.text, request.tools):
                raise Retryable("The reply failed: it announced a tool call, and held none.")
            if reader.lacks_reason and needs_reason:
                await self._finish_reasons.excuse(reply, self._ask_for_a_word)
                self.notices.append(f"{self.spec} gives no finish reasons, so a cut answer may pass for a whole one.")
        except BaseException as error:
            self.unbilled += filter(None, [reader.usage])
            if isinstance(error, Retryable):
                error.unreported = reader.begun and not reader.usage
            if isinstance(error, MALFORMED):
                unsound = f"{self.endpoint.server} sent a reply that is not in the expected format."
                raise (Retryable(unsound) if reader.begun else Fault(f"{unsound} Check the base URL.")) from None
            raise
        self.notices += filter(None, [reader.remark])
        self.names[1:] = [reader.model] if isinstance(reader.model, str) and reader.model else []
        return reply

    def _patience(self, request: Request) -> float:
        return THINKING_SECONDS if self.self_hosted or self.thinks(request) else SILENCE_SECONDS

    async def _read(self, target: tuple[str, Mapping[str, object]], reader: Reader, seconds: float) -> None:
        clock = asyncio.get_running_loop().time
        try:
            async with (
                asyncio.timeout(seconds) as silence,
                self._transport.open(self.endpoint, *target, self.headers) as response,
                contextlib.aclosing(events_of(response)) as events,
            ):
                if not response.is_success:
                    raise self.fault(await body_of(response), response)
                async for event in events:
                    if event is None:
                        reader.done = True
                    elif isinstance(event, str):
                        reader.overhear(event)
                    elif event.get("error") or "error" in (event.get("type"), event.get("object")):
                        raise faults.Reported(event)
                    elif not reader.done and reader.add(event):
                        reader.begun, reader.last_words = True, ""
                        if (silence.when() or 0) < clock() + seconds:  # with some slack, so that few events set a timer
                            silence.reschedule(clock() + seconds * 1.01)
                    if reader.done:  # the rest is read only so that the connection can be used again
                        silence.reschedule(min(silence.when() or 0, clock() + _DRAINING_SECONDS))
        except faults.Reported as error:
            raise self.fault(error.args[0], response) from None
        except TimeoutError:
            if not reader.done:
                raise Retryable(f"{self.endpoint.server} was silent for {seconds:g} s (the timeout setting).") from None
        except Retryable:
            if not reader.done:
                raise

    def _tidied(self, reply: Reply, request: Request) -> Reply:
        if reply.usage and request.max_output and reply.usage.output == request.max_output and reply.stop == "end":
            reply = replace(reply, stop="length")  # llama.cpp's Responses endpoint does not say so
        if not reply.signed and (tidy := with_calls(without_thinking(reply), request.tools)) is not reply:
            if tidy.calls != reply.calls:
                self.notices.append("The server leaves tool calls as text, so paneldeck reads them from there.")
            reply = replace(tidy, native=None)
        self.said(reply := settled(reply))  # what could not be sent back must not be stored
        return reply

    def fault(self, body: object, response: Response) -> Fault:
        url, status = str(response.url), 200 if response.is_success else response.status_code
        server = server_of(url) if url.startswith("https:") else way_to(url)  # a proxy cannot answer inside TLS
        key = "the password in the base URL, which takes any key's place" if self.endpoint.password else None
        return faults.fault_of(status, body, response.headers, server, key or self.endpoint.key.name)

    def seen(self, message: Message) -> tuple[str, tuple[Picture, ...]]:
        """A message's text and images, as far as this model takes them."""
        if not message.pictures:
            return message.text, ()
        if "images" in self.declined:
            return f"{message.text}\n[You cannot see images.]", ()
        reasons = [self._images.left_out.get(picture.data.digest) for picture in message.pictures]
        notes = "".join(f"\n[You cannot see this image. {reason}]" for reason in reasons if reason)
        return message.text + notes, tuple(p for p, reason in zip(message.pictures, reasons, strict=True) if not reason)

    def own(self, reply: Reply) -> Any:
        """The reply as received, if this model wrote it."""
        return reply.native if reply.origin == self.spec else None

    async def close(self) -> None:
        await self._transport.close()


def data_url(picture: Picture) -> str:
    return f"data:{picture.media_type};base64,{picture.data}"


def legal(name: str, most: int = 64) -> str:
    """A name or id from any model, in the characters that every provider takes."""
    return re.sub(r"[^\w-]", "_", name, flags=re.ASCII)[-most:]
