"""Keeps the state's model, limits, system prompt and tools the same as those of a host's request."""

from __future__ import annotations

import json
from dataclasses import replace

from paneldeck.panels.base.deck import SYSTEM
from paneldeck.panels.base.prompt import PlainPrompt
from paneldeck.workspace.engine.changes import Configured, Draft, Introduced
from paneldeck.workspace.engine.formats import parts_of
from paneldeck.workspace.engine.limits import Limits
from paneldeck.workspace.engine.request import arguments_of
from paneldeck.workspace.engine.state import RequestHead
from paneldeck.workspace.engine.wire import Definition
from paneldeck.workspace.hosts.masking import Masker
from paneldeck.workspace.hosts.messages import HostRequest, name_of

_USUAL_WINDOW = 200_000  # a host may keep to it in a larger one, and a saving must not be overstated


class Introducer:
    """Masks a host's prompt and tools again only when they have changed."""

    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self._given: object = None  # the host's model, prompt and tools, as last seen
        self._introduction: Introduced | None = None

    def update(self, draft: Draft, request: HostRequest, limits: Limits, reopening: str) -> None:
        """Add to the draft whatever differs in the request. `reopening` is as in `Host`."""
        setup = replace(
            draft.state.setup,
            model=request.model or None,
            limits=limits,
            reopening=reopening,
            host_limit=_host_limit(limits),
        )
        if setup != draft.state.setup:
            draft.add(Configured(setup))
        given = request.model, request.system, request.prompt, request.tools
        if self._introduction is None or given != self._given:
            self._masker.learn_project()
            self._introduction = _introduction(request, self._masker)
            self._given = given
        new = self._introduction
        state = draft.state
        if not state.started or (new.head, new.prompt) != (state.fixture, state.cards[SYSTEM].panel):
            draft.add(new)


def _host_limit(limits: Limits) -> int:
    """Return the size at which the host alone is taken to shorten its history."""
    window = min(limits.window or _USUAL_WINDOW, _USUAL_WINDOW)
    return max(Limits.of(window).ceiling or 0, limits.threshold)


def _introduction(request: HostRequest, masker: Masker) -> Introduced:
    """Describe the host's model, prompt and tools. A tool that the provider loads only when asked costs nothing."""
    contents = [request.system, *(message.get("content") for message in request.prompt)]
    blocks = [block for content in contents for block in parts_of(content)]
    prompt = PlainPrompt(masker.mask("\n".join(str(block.get("text", "")) for block in blocks)))
    tools = []
    for tool in request.tools:
        if not tool.get("defer_loading"):
            fields = tool.get("function") or tool
            schema = fields.get("parameters") or fields.get("input_schema") or {}
            description = masker.mask(str(fields.get("description", "")))
            tools.append(Definition(name_of(tool), description, arguments_of(masker.mask(json.dumps(schema))) or {}))
    return Introduced(RequestHead(request.model or None, tools=tuple(tools)), prompt)
