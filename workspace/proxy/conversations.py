"""Finds the deck for each request of a wrapped agent, and packs the request."""

from __future__ import annotations

import hashlib
import hmac
import threading
import time
from collections import Counter
from dataclasses import dataclass

from paneldeck.panels.base.text import one_line
from paneldeck.panels.base.tokens import count
from paneldeck.panels.sources.secrets.masking import Secrets
from paneldeck.workspace.config.paths import Paths
from paneldeck.workspace.engine.changes import Ordered
from paneldeck.workspace.engine.formats import Format, Json, read_message
from paneldeck.workspace.engine.limits import Limits
from paneldeck.workspace.engine.prices import Prices, Usage
from paneldeck.workspace.hosts.cache_terms import policy_for
from paneldeck.workspace.hosts.deck import HostDeck
from paneldeck.workspace.hosts.files import DiskFiles
from paneldeck.workspace.hosts.host import wrapped_host
from paneldeck.workspace.hosts.messages import HostRequest, first_digest
from paneldeck.workspace.hosts.tool_table import typed_part
from paneldeck.workspace.providers import catalogue
from paneldeck.workspace.providers.catalogue import CatalogueEntry
from paneldeck.workspace.proxy.totals import Totals
from paneldeck.workspace.store import wrapped
from paneldeck.workspace.store.branching import BranchingJournal

_OPEN_DECKS = 16  # the others are read from their journals again when they go on
_MAX_REFUSALS = 3  # in a row, after which a conversation goes unpacked for the rest of the run


@dataclass(frozen=True)
class PackedRequest:
    body: Json
    conversation: str
    mark: int
    prices: Prices


def _uses_tools(request: HostRequest) -> bool:
    """Tell whether it is an agent's request. One for a title or a summary has nothing to pack."""
    replies = (message for message in request.conversation if message.get("role") == "assistant")
    return bool(request.tools) or any(read_message(reply)[1].calls for reply in replies)


class Conversations:
    """One run's decks. A conversation is known by its first message, so a sub-agent and a summary each start one."""

    def __init__(
        self, paths: Paths, window: int | None = None, budget: int | None = None, threshold: int | None = None
    ) -> None:
        paths.create()
        self._paths = paths
        self._window = window
        self._budget = budget
        self._threshold = threshold
        self._salt = paths.salt()
        self._secrets = Secrets(paths.root, self._salt)
        self._files = DiskFiles(paths.root, self._secrets)
        self._lock = threading.Lock()
        self._decks: dict[str, HostDeck] = {}  # by id, the one used longest ago first
        self._models: dict[tuple[str, str], CatalogueEntry] = {}
        self._refusals: Counter[str] = Counter()
        self._given_up: set[str] = set()
        self._totals = Totals()

    def warm_up(self) -> None:
        """Do the slow work of a first request while the agent starts."""
        count("xqzvw")
        self._secrets.learn_project()

    def withhold(self, key: str) -> None:
        self._secrets.withhold(key)

    def pack(self, format: Format, body: Json, upstream: str) -> PackedRequest | None:
        """Return the request to send in place of the body, or None if the body should go as it is."""
        messages = body.get("messages")
        if not isinstance(messages, list):
            return None
        request = HostRequest(format, messages, body.get("tools") or (), body.get("system"), body.get("model") or "")
        if not request.conversation or not _uses_tools(request):
            return None
        id = hmac.new(self._salt, first_digest(request).encode(), hashlib.sha256).hexdigest()[:8]
        with self._lock:
            if id in self._given_up:
                return None
            model = self._model(request.model, upstream)
            limits = Limits.of(self._window or model.window, self._budget, self._threshold)
            policy = policy_for(request, model.prices, upstream)
            deck = self._deck(id)
            with deck.journal.locked():
                packed = deck.pack(request, limits, policy, time.time())
                if not deck.journal.title:
                    deck.journal.label(title=_title(deck), root=str(self._paths.root))
        return PackedRequest({**body, "messages": packed.messages}, id, packed.mark, policy.prices)

    def record(self, packed: PackedRequest, usage: Usage | None) -> None:
        """Bill a packed request that the provider has taken."""
        with self._lock:
            deck = self._deck(packed.conversation)
            with deck.journal.locked():
                deck.catch_up()
                before = deck.state.ledger
                deck.record(usage, packed.prices, packed.mark)
            del self._refusals[packed.conversation]
            self._totals.add(usage, before, deck.state.ledger)

    def refused(self, packed: PackedRequest) -> None:
        """Note that the provider refused a packed request, and took the original."""
        with self._lock:
            self._deck(packed.conversation).journal.append([Ordered("restart")])
            self._refusals[packed.conversation] += 1
            if self._refusals[packed.conversation] >= _MAX_REFUSALS:
                self._given_up.add(packed.conversation)

    def summary(self) -> list[str]:
        """Return the lines that say what this run has saved or lost."""
        given_up = (
            f"Conversation {id} was no longer packed after {_MAX_REFUSALS} refusals in a row."
            for id in sorted(self._given_up)
        )
        return [*given_up, *self._totals.summary()]

    def close(self) -> None:
        with self._lock:
            while self._decks:
                _, deck = self._decks.popitem()
                deck.journal.close()

    def _model(self, name: str, upstream: str) -> CatalogueEntry:
        if (name, upstream) not in self._models:
            self._models[name, upstream] = catalogue.listing_of([name], "", upstream, self._paths.cache)
        return self._models[name, upstream]

    def _deck(self, id: str) -> HostDeck:
        deck = self._decks.pop(id, None)
        if deck and not deck.journal.path.exists():  # the user has deleted it
            deck.journal.close()
            deck = None
        if deck is None:
            journal = BranchingJournal(wrapped.path_for(self._paths.project, id), writing=True)
            deck = HostDeck(journal, wrapped_host(self._files, id, self._secrets))
        self._decks[id] = deck
        if len(self._decks) > _OPEN_DECKS:
            self._decks.pop(next(iter(self._decks))).journal.close()
        return deck


def _title(deck: HostDeck) -> str:
    text = next((unit.parts[0].text for unit in deck.state.units if unit.speaker == "person"), "")
    return one_line(typed_part(text), 80) or "(no text)"
