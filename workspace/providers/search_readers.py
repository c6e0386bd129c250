"""Reads a search's reply in each wire format: its text, and also its sources, errors and number of searches."""

from __future__ import annotations

import itertools
from dataclasses import replace

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.web import site_of
from paneldeck.panels.web_search import Source
from paneldeck.workspace.engine.formats import Json
from paneldeck.workspace.engine.request import arguments_of
from paneldeck.workspace.engine.wire import Reply
from paneldeck.workspace.providers.chat_reader import ChatReader
from paneldeck.workspace.providers.messages_reader import MessagesReader
from paneldeck.workspace.providers.model import OnDelta, as_count
from paneldeck.workspace.providers.reading import Reader
from paneldeck.workspace.providers.responses_reader import ResponsesReader


class SearchReader(Reader):
    """What the three readers share. Each also extends its format's own reader."""

    def __init__(self, on_delta: OnDelta) -> None:
        super().__init__(on_delta)
        self.sources: list[Source] = []
        self.errors: list[str] = []  # of the searches that failed, in the provider's words
        self._seen = 0  # the searches that were seen to succeed
        self._stated: int | None = None  # the searches that the provider says it bills

    @property
    def searched(self) -> bool:
        return bool(self._seen or self._stated or self.sources)

    @property
    def billed_searches(self) -> int:
        """The provider's own count, or else ours."""
        return max(self._seen, int(self.searched)) if self._stated is None else self._stated

    def _note_count(self, count: object) -> None:
        if as_count(count) is not None:
            self._stated = as_count(count)

    def _note_source(self, page: Json, quote: object = "", cited: bool = False) -> None:
        """Keep a result or a citation, unless it has no web address, as a provider's own weather feed has not."""
        url = "%20".join(str(page.get("url") or "").split())
        try:
            site_of(url)
        except Problem:
            return
        title = str(page.get("title") or "")
        date = str(page.get("page_age") or "")
        self.sources.append(Source(url, title, date, str(quote or ""), cited))


class MessagesSearchReader(SearchReader, MessagesReader):
    """Anthropic sends each search and its result as blocks, and each cited passage as a text block of its own."""

    def add(self, event: Json) -> bool:
        kind = event["type"]
        if kind in ("message_delta", "message"):
            counts = (event.get("usage") or {}).get("server_tool_use") or {}
            self._note_count(counts.get("web_search_requests"))
        if kind == "content_block_start":
            self._note_result(event["content_block"])
        elif kind == "message":  # a reply that was not streamed
            for block in event.get("content") or ():
                self._note_result(block)
        elif kind == "content_block_delta" and event["delta"]["type"] == "citations_delta":
            block = self._blocks[event["index"]]
            block["citations"] = [*(block.get("citations") or ()), event["delta"]["citation"]]
        return super().add(event)

    def _note_result(self, block: Json) -> None:
        if block["type"] != "web_search_tool_result":
            return
        content = block["content"]
        if isinstance(content, dict):
            self.errors.append(str(content.get("error_code")))
            return
        self._seen += 1
        for page in content:
            self._note_source(page)

    def reply(self) -> Reply:
        """Return the reply with whole sentences, and with blocks that can be sent back after a pause."""
        reply = super().reply()
        for block in reply.native:
            if arguments := block.pop("partial_json", ""):
                block["input"] = arguments_of(arguments) or {}
            for citation in block.get("citations") or ():
                self._note_source(citation, citation.get("cited_text"), cited=True)
        runs = itertools.groupby(reply.native, key=lambda block: block["type"])
        paragraphs = ["".join(block["text"] for block in run) for kind, run in runs if kind == "text"]
        return replace(reply, text="\n\n".join(paragraphs))


class ResponsesSearchReader(SearchReader, ResponsesReader):
    """OpenAI sends an item for each search or page that it opens, and citations as annotations on the text."""

    def _add_ending(self, kind: str, response: Json) -> None:
        tool_usage = response.get("tool_usage") or {}
        self._note_count((tool_usage.get("web_search") or {}).get("num_requests"))
        for item in self._items or response.get("output") or ():
            if item["type"] == "web_search_call":
                self._note_call(item)
            elif item["type"] == "message":
                self._note_citations(item)
        super()._add_ending(kind, response)

    def _note_citations(self, message: Json) -> None:
        for part in message.get("content") or ():
            for citation in part.get("annotations") or ():
                self._note_source(citation, cited=True)

    def _note_call(self, call: Json) -> None:
        action = call.get("action") or {}
        kind = action.get("type", "search")
        if call.get("status") in ("failed", "incomplete"):
            self.errors.append(f"{kind} {call['status']}")
            return
        if kind == "search":
            self._seen += 1
        for page in (action, *(action.get("sources") or ()), *(call.get("results") or ())):
            self._note_source(page, page.get("snippet"))


class ChatSearchReader(SearchReader, ChatReader):
    """OpenRouter sends only annotations, and has had two names for its count of searches."""

    def add(self, event: Json) -> bool:
        usage = event.get("usage") or {}
        counts = usage.get("server_tool_use_details") or usage.get("server_tool_use") or {}
        self._note_count(counts.get("web_search_requests"))
        for choice in event.get("choices") or ():
            delta = choice.get("delta") or choice.get("message") or {}
            for annotation in delta.get("annotations") or ():
                citation = annotation.get("url_citation") or annotation
                self._note_source(citation, citation.get("content"), cited=True)
        return super().add(event)
