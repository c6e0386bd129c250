"""Each provider's own web search tool: how a request asks for it, and what a search costs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from paneldeck.panels.base.errors import Problem
from paneldeck.tools.search_query import Query
from paneldeck.workspace.engine.formats import Json
from paneldeck.workspace.engine.request import Request
from paneldeck.workspace.providers.chat import Chat
from paneldeck.workspace.providers.messages import Messages
from paneldeck.workspace.providers.model import Model
from paneldeck.workspace.providers.reading import Reader
from paneldeck.workspace.providers.remote import Remote
from paneldeck.workspace.providers.responses import Responses
from paneldeck.workspace.providers.search_readers import (
    ChatSearchReader,
    MessagesSearchReader,
    ResponsesSearchReader,
    SearchReader,
)

if TYPE_CHECKING:
    from anthropic.types import WebSearchTool20250305Param
    from openai.types.responses import WebSearchToolParam

MAX_SEARCHES = 5  # in one request
USE_MCP = "An MCP server can do this: the user can add one that searches, with `paneldeck mcp add`."


class Searcher(Remote):
    """A copy of a model for one query, whose requests have the provider's search tool.

    It shares the model's connections and bill. What it learns from a rejection is its own, since a change to the
    model's requests would lose their cache.
    """

    def __init__(self, model: Remote, tool: SearchTool, query: Query) -> None:
        super().__init__(model.spec, model.endpoint)
        self._share_with(model)
        self.names = list(model.names)
        self.prices = model.prices
        # No later request would read the cache.
        self.support.declined = model.support.declined | {"cache", "breakpoints"}
        self.support.declined.add("updates")  # only the answer is wanted
        self.fee = tool.fee
        self.last = SearchReader(lambda *_: None)  # the reader of the latest reply
        self._finish_reasons = model._finish_reasons
        self._learnt = True
        self._fields = tool.fields(query)

    def target(self, request: Request) -> tuple[str, Mapping[str, object]]:
        path, body = super().target(request)
        return path, {**body, **self._fields}

    async def _read(self, path: str, body: Mapping[str, object], request: Request, reader: Reader) -> None:
        """Add the searches to the usage. Those of a reply that fails are paid for too."""
        assert isinstance(reader, SearchReader)
        self.last = reader
        try:
            await super()._read(path, body, request, reader)
        finally:
            if reader.usage:
                reader.usage = replace(reader.usage, searches=reader.billed_searches, search_fee=self.fee)


class _MessagesSearcher(Searcher, Messages):
    reader = MessagesSearchReader


class _ResponsesSearcher(Searcher, Responses):
    reader = ResponsesSearchReader


class _ChatSearcher(Searcher, Chat):
    reader = ChatSearchReader


def _anthropic_fields(query: Query) -> Json:
    """Ask for the plain version, since the later ones filter by running code. It takes only one list of domains."""
    tool: WebSearchTool20250305Param = {"type": "web_search_20250305", "name": "web_search", "max_uses": MAX_SEARCHES}
    if query.allowed:
        tool["allowed_domains"] = query.allowed
    elif query.blocked:
        tool["blocked_domains"] = query.blocked
    return {"tools": [tool]}


def _openai_fields(query: Query) -> Json:
    """Ask for the sources too. It takes only allowed domains, and those without a path."""
    tool: WebSearchToolParam = {"type": "web_search"}
    if query.allowed:
        tool["filters"] = {"allowed_domains": [domain.partition("/")[0] for domain in query.allowed]}
    return {"tools": [tool], "max_tool_calls": MAX_SEARCHES, "include": ["web_search_call.action.sources"]}


def _openrouter_fields(query: Query) -> Json:
    """Leave the choice of an engine to OpenRouter. Most engines take only one list of domains."""
    parameters: Json = {"max_uses": MAX_SEARCHES}
    if query.allowed:
        parameters["allowed_domains"] = query.allowed
    elif query.blocked:
        parameters["excluded_domains"] = query.blocked
    return {"tools": [{"type": "openrouter:web_search", "parameters": parameters}]}


@dataclass(frozen=True)
class SearchTool:
    searcher: type[Searcher]
    fields: Callable[[Query], Json]  # what the request's body gains
    fee: float | None  # US dollars a search, if that is known


# By the kind of model. OpenRouter's fee depends on the engine, and is part of the cost that it states.
SEARCH_TOOLS = {
    "anthropic": SearchTool(_MessagesSearcher, _anthropic_fields, 0.01),
    "openai": SearchTool(_ResponsesSearcher, _openai_fields, 0.01),
    "openrouter": SearchTool(_ChatSearcher, _openrouter_fields, None),
}


def searcher_for(model: Model | None) -> Callable[[Query], Searcher]:
    """Return what makes the model's searcher for a query. Raise `Problem` if its provider has no search tool."""
    tool = SEARCH_TOOLS.get(model.spec.partition(":")[0]) if model else None
    if tool is None or not isinstance(model, Remote):
        kinds = ", ".join(f"{kind}:" for kind in SEARCH_TOOLS)
        raise Problem(f"Nothing was searched: only models of the kinds {kinds} have a search tool. {USE_MCP}")
    return lambda query: tool.searcher(model, tool, query)
