"""A compatible server: Chat Completions, unless it says that it takes a model's requests only as Responses."""

from __future__ import annotations

from typing import TYPE_CHECKING

from paneldeck.workspace.engine.request import Request
from paneldeck.workspace.engine.wire import Reply
from paneldeck.workspace.providers.chat import Chat
from paneldeck.workspace.providers.faults import NeedsResponses, ProviderError
from paneldeck.workspace.providers.model import OnDelta
from paneldeck.workspace.providers.responses import Responses

if TYPE_CHECKING:
    from httpx2 import Response

_NO_SUCH_PATH = (404, 405, 501)


class _AsResponses(Responses):
    """The same model in the Responses format. It shares the connections, the bill and the notices."""

    def __init__(self, model: Chat) -> None:
        super().__init__(model.spec, model.endpoint)
        self._share_with(model)
        self.names = model.names
        self.notices = model.notices
        self.support.declined |= model.support.declined & {"images"}
        self.support.declined.add("custom")  # the tools were chosen for Chat Completions

    def error_for(self, body: object, response: Response) -> ProviderError:
        if response.status_code not in _NO_SUCH_PATH:
            return super().error_for(body, response)
        return ProviderError(
            f"{self.endpoint.server} wants Responses for {self.endpoint.name}, but does not serve that format. "
            "Try /effort none (--effort none), or another model with /model."
        )


class Gateway(Chat):
    """A model behind a gateway. Newer GPT models take tools together with reasoning only as Responses."""

    _as_responses: _AsResponses | None = None  # set once a request has gone through as Responses

    async def complete(self, request: Request, on_delta: OnDelta) -> Reply:
        if self._as_responses:
            return await self._as_responses.complete(request, on_delta)
        try:
            return await super().complete(request, on_delta)
        except NeedsResponses:
            as_responses = _AsResponses(self)
        reply = await as_responses.complete(request, on_delta)
        self._as_responses = as_responses
        self.notices.append(
            f"The server wants Responses for this model, so that is used. openai:{self.endpoint.name} starts with it."
        )
        return reply

    async def keep_warm(self, request: Request) -> None:
        if self._as_responses is None:
            await super().keep_warm(request)
            return
        await self._as_responses.keep_warm(request)
        self.warmed = self._as_responses.warmed
