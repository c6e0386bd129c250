"""`Engine`: the context engine as a library, for a program that runs its own loop."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, get_args

from paneldeck.panels.base.deck import normal_id
from paneldeck.panels.base.errors import Problem
from paneldeck.workspace.engine import meter
from paneldeck.workspace.engine.changes import Ordered
from paneldeck.workspace.engine.formats import Format, Json, as_plain_data
from paneldeck.workspace.engine.limits import Limits
from paneldeck.workspace.engine.meter import Element
from paneldeck.workspace.hosts import model_tools
from paneldeck.workspace.hosts.cache_terms import policy_for
from paneldeck.workspace.hosts.deck import HostDeck
from paneldeck.workspace.hosts.host import Host
from paneldeck.workspace.hosts.messages import HostRequest
from paneldeck.workspace.providers import catalogue
from paneldeck.workspace.providers.usage import read_usage
from paneldeck.workspace.store.branching import BranchingJournal


@dataclass(frozen=True)
class Packed:
    """A request as it should be sent."""

    messages: list[Any]
    tokens: int  # the estimate, with the tools and the system prompt
    repacked: bool  # what was sent before has been rewritten


@dataclass(frozen=True)
class Hit:
    """One result of `recall`."""

    id: str
    title: str
    snippet: str


def _as_list(given: object, name: str) -> list[Json]:
    if isinstance(given, Mapping | str | bytes) or not isinstance(given, Iterable):
        raise Problem(f"{name} must be a list.")
    plain = []
    for number, item in enumerate(given):
        try:
            plain.append(as_plain_data(item))
        except Problem as problem:
            raise Problem(f"In {name}[{number}], {problem}.") from None
        if not isinstance(plain[-1], dict):
            raise Problem(f"{name}[{number}] is a {type(item).__name__}, and must be a dict.")
    return plain


def _text(given: object, name: str) -> str:
    if not isinstance(given, str):
        raise Problem(f"{name} must be a string, not {given!r}.")
    return given


def _id(given: object) -> str:
    return normal_id(_text(given, "An id, such as P8,"))


class Engine:
    """Packs one conversation. It writes no file and starts no thread. Use it from one thread at a time."""

    def __init__(
        self,
        window: int | None = None,
        *,
        format: Format = "chat",
        budget: int | None = None,
        threshold: int | None = None,
        model: str | None = None,
    ) -> None:
        """Make an engine. The `model`'s name is looked up for its prices and, unless that is given, its window."""
        if format not in get_args(Format):
            raise Problem(f'format must be "chat" or "anthropic", not {format!r}.')
        for name, size in {"window": window, "budget": budget, "threshold": threshold}.items():
            if size is not None and (type(size) is not int or size <= 0):
                raise Problem(f"{name} must be a whole number of tokens above 0, not {size!r}.")
        model = _text(model or "", "model")
        known = catalogue.look_up([model, model.partition(":")[2]], "", "") if model else catalogue.CatalogueEntry()
        self._format = format
        self._model = model
        self._listed_prices = known.prices
        self._prices = known.prices  # as they hold for the last request
        self._limits = Limits.of(window or known.window, budget, threshold)
        self._deck = HostDeck(BranchingJournal.in_memory())
        self._rewritten_mark: int | None = None  # so that a retry of a repacked request says so too

    def pack(self, messages: Iterable[Any], tools: Iterable[Any] | None = None, system: Any = None) -> Packed:
        """Return the messages to send in place of the caller's whole list. `system` is Anthropic's field."""
        request = HostRequest(
            self._format,
            _as_list(messages, "messages"),
            _as_list(tools or (), "tools"),
            system if isinstance(system, str) else _as_list(system or (), "system"),
            self._model,
        )
        policy = policy_for(request, self._listed_prices)
        self._deck.host = model_tools.HOST if "reopen_panel" in request.tool_names else Host()
        packed = self._deck.pack(request, self._limits, policy, time.time())
        self._prices = policy.prices
        if packed.rewritten:
            self._rewritten_mark = packed.mark
        return Packed(as_plain_data(packed.messages), packed.tokens, packed.mark == self._rewritten_mark)

    def record(self, usage: object) -> None:
        """Bill the last request and calibrate the meter, by the usage that came with its reply. It may be None."""
        if not self._deck.state.started:
            raise Problem("There is no request to record. Call pack() first.")
        plain = as_plain_data(usage)
        counted = read_usage(plain) if isinstance(plain, dict) else None
        if counted is None and usage is not None:
            raise Problem("record() takes a reply's usage, with prompt_tokens or input_tokens.")
        self._deck.record(counted, self._prices)

    def panels(self) -> list[Element]:
        """Return every panel in priority order. Their tokens add up to the request."""
        return meter.elements(self._deck.view())

    def status(self) -> dict[str, object]:
        """Return the meter and the bill, as `paneldeck status --json` prints them."""
        return meter.status(self._deck.view())

    def close(self, id: str) -> None:
        """Take a panel out of the next request."""
        self._deck.order(Ordered("close", _id(id)))

    def reopen(self, id: str) -> str:
        """Put a panel, a step or a turn at the end of the next request. Return the panel's id."""
        card = self._deck.reopened(_id(id))
        self._deck.order(Ordered("reopen", _id(id)))
        return card.id

    def pin(self, id: str) -> None:
        self._deck.order(Ordered("pin", _id(id)))

    def unpin(self, id: str) -> None:
        self._deck.order(Ordered("unpin", _id(id)))

    def recall(self, words: str) -> list[Hit]:
        """Search all that the conversation has held, and return the best hits first."""
        return [Hit(hit.reference, hit.title, hit.snippet) for hit in self._deck.recall(_text(words, "words"))]

    @property
    def tools(self) -> list[Any]:
        """The definitions of close_panel, reopen_panel and recall, in the engine's format."""
        return model_tools.definitions(self._format)

    def call(self, name: str, arguments: str | Mapping[str, Any]) -> str:
        """Run one of `tools` for the caller's model, and return its result. The model's mistake is a result too."""
        return model_tools.call(self._deck, name, arguments)
