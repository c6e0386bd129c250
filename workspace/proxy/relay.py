"""Takes one request to the upstream, packed if it can be, and its reply back to the agent."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import httpx2

from paneldeck.workspace.engine.formats import Format, Json
from paneldeck.workspace.providers.error_classification import error_message
from paneldeck.workspace.providers.reading import MALFORMED
from paneldeck.workspace.providers.transport import Transport, way_to
from paneldeck.workspace.proxy import bodies
from paneldeck.workspace.proxy.address import Upstream
from paneldeck.workspace.proxy.exchange import Headers, Reply, Request, end_to_end
from paneldeck.workspace.proxy.packer import PackedBody, Packer
from paneldeck.workspace.proxy.reply_usage import UsageReader
from paneldeck.workspace.proxy.report import Report, describe
from paneldeck.workspace.proxy.upstream import Refusal, cannot_reach, send

_FORMATS: dict[str, Format] = {"/v1/messages": "anthropic", "/chat/completions": "chat"}  # by how the path ends
_REFUSALS = (400, 413, 422)  # the statuses that blame the body, so that another body may be taken
_ORIGINAL = "the original"


@dataclass(frozen=True)
class Relay:
    """One request on its way."""

    request: Request
    reply: Reply
    upstream: Upstream
    prefix: str  # of the proxy's paths that lead to this upstream
    transport: Transport
    packer: Packer
    report: Report

    async def run(self) -> None:
        """Answer the agent, whatever happens."""
        try:
            await self._forward()
        except Exception as error:
            if self.reply.started:
                self.report.note(f"A reply from {way_to(self.upstream.url)} broke off: {describe(error)}")
            elif isinstance(error, httpx2.HTTPError):
                await self.fail(502, cannot_reach(self.upstream, error))
            else:
                await self.fail(502, f"A request could not be forwarded: {describe(error)}")

    async def fail(self, status: int, message: str) -> None:
        """Answer with an error, which is repeated at the end."""
        usual: Format = "anthropic" if self.upstream.provider == "anthropic" else "chat"
        await self.reply.error(status, self._format or usual, self.report.note(message))

    @property
    def _format(self) -> Format | None:
        """The request's format, if it is one that is packed."""
        formats = (format for end, format in _FORMATS.items() if self.request.path.endswith(end))
        return next(formats, None) if self.request.method == "POST" else None

    async def _forward(self) -> None:
        body = bodies.parse(self.request.data) if self._format else None
        if self._format and body is not None:
            packed = await self.packer.pack(self._format, body, self.request.data, self.upstream.url)
            await self._send_until_taken(body, packed)
            return
        if self._format:
            self.report.note("A request was passed through, since its body is compressed or is not a JSON object.")
        elif self.request.path.endswith("/responses"):
            self.report.note("A request was passed through, since OpenAI's Responses format is not packed.")
        async with send(self.transport, self.upstream, self.request, self.request.data) as response:
            await self._stream(response)

    def _attempts(self, body: Json, packed: PackedBody | None) -> Iterator[tuple[str, bytes]]:
        """Yield each body to try, with its name for the user."""
        if packed and packed.data != self.request.data:
            yield "the packed request", packed.data
        yield _ORIGINAL, self.request.data
        # Reasoning that was signed after a packed prefix is not valid after the original one.
        if data := _without_reasoning(body):
            yield "the original without its signed reasoning", data

    async def _send_until_taken(self, body: Json, packed: PackedBody | None) -> None:
        """Pass on the first response that is no refusal, or else the refusal of the agent's own request."""
        refusals: dict[str, Refusal] = {}
        for name, data in self._attempts(body, packed):
            async with send(self.transport, self.upstream, self.request, data) as response:
                if response.status_code in _REFUSALS:
                    refusals[name] = await Refusal.read(response)
                    continue
                if response.is_success and refusals:
                    self._note_fallback(refusals, name, packed)
                await self._stream(response, packed if response.is_success and not refusals else None)
                return
        original = refusals[_ORIGINAL]
        await self.reply.start(original.status, self._headers_for_agent(original.headers))
        await self.reply.end(original.data)

    def _note_fallback(self, refusals: dict[str, Refusal], taken: str, packed: PackedBody | None) -> None:
        first = next(iter(refusals.values()))
        text = self.report.mask(first.text)
        reason = f"HTTP {first.status}: {error_message(bodies.parse(text.encode()) or text)}"
        self.report.note(f"The provider refused {' and '.join(refusals)}, but accepted {taken}. {reason}")
        if packed:
            self.packer.refused(packed)

    async def _stream(self, response: httpx2.Response, packed: PackedBody | None = None) -> None:
        """Pass on a response as it comes. If it answers a packed request, record its usage."""
        await self.reply.start(response.status_code, self._headers_for_agent(response.headers))
        chunks = self.reply.passing_on(response.aiter_raw())
        if packed:
            reader = UsageReader()
            try:
                await reader.read(response.headers, chunks)
            finally:
                self.packer.record(packed, reader.usage)
        async for _ in chunks:
            pass
        await self.reply.end()

    def _headers_for_agent(self, headers: httpx2.Headers) -> Headers:
        """Return a response's headers. A redirect to a bare path gets our prefix, or it would lead nowhere."""

        def adjusted(name: bytes, value: bytes) -> bytes:
            bare_path = name.lower() == b"location" and value.startswith(b"/") and not value.startswith(b"//")
            return self.prefix.encode() + value if bare_path else value

        return [(name, adjusted(name, value)) for name, value in end_to_end(headers.raw)]


def _without_reasoning(body: Json) -> bytes | None:
    """Return the body without its signed reasoning. Return None if it has none, or is too malformed to tell."""
    try:
        stripped = bodies.without_reasoning(body)
        return bodies.serialize(stripped) if stripped else None
    except MALFORMED:
        return None
