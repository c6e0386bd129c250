"""A session at one moment: its deck, what stands on the wire, and its bill. A frozen value, folded from changes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from typing import TypeVar

from paneldeck.panels.base.deck import FIRST_DYNAMIC, FRAMING, SYSTEM, TOOLS, Card
from paneldeck.panels.base.panel import Panel
from paneldeck.workspace.engine.calibration import Calibration
from paneldeck.workspace.engine.ledger import Ledger
from paneldeck.workspace.engine.limits import Limits
from paneldeck.workspace.engine.savings import Savings
from paneldeck.workspace.engine.wire import MESSAGE_TOKENS, Call, Definition, Part, Size, Unit

P = TypeVar("P", bound=Panel)
KEPT_CLOSED = 20  # how many closed panels the state remembers


@dataclass(frozen=True)
class Setup:
    """The choices that a resumed session starts from."""

    model: str | None = None
    base_url: str | None = None
    effort: str | None = None
    limits: Limits = Limits()
    learnt: dict[str, int] = field(default_factory=dict)  # by model, the window that a refusal revealed
    groups: dict[str, bool] = field(default_factory=dict)  # tool groups that were switched, by name
    forbidden: tuple[str, ...] = ()  # the groups that the user switched off
    told: int | None = None  # the window as the user has set it
    chosen: dict[str, int] = field(default_factory=dict)  # the limits that were set for this session, not in a file
    reopening: str = ""  # for a host's model, how to get a closed panel back; `{id}` stands for the panel
    host_limit: int | None = None  # the size at which a host, left alone, would have to shorten its own history
    described: tuple[str, ...] = ()  # tools that a result has defined, so that they need not join the list at once


@dataclass(frozen=True)
class RequestHead:
    """What every request opens with. Changing it is a repack."""

    model: str | None = None
    effort: str | None = None
    agent: str = ""
    tools: tuple[Definition, ...] = ()
    instructions: str = ""  # a digest of what the user has appended to the system prompt


@dataclass(frozen=True)
class ClosedPanel:
    id: str
    kind: str
    title: str
    tokens: int
    reason: str


@dataclass(frozen=True)
class State:
    cards: dict[str, Card] = field(default_factory=dict)
    next_id: int = FIRST_DYNAMIC
    closed: tuple[ClosedPanel, ...] = ()  # the latest, newest last
    fixture: RequestHead = RequestHead()
    tool_tokens: int = 0
    system: Part = Part("", 0, SYSTEM)
    head: tuple[Part, ...] = ()  # the panels, as the last repack laid them out
    stable: int = 0  # how many of them that repack found unchanged
    units: tuple[Unit, ...] = ()
    started: bool = False  # a request has been sent
    frozen: bool = False  # the last unit has been sent
    rewritten: str = ""  # why the next request will not extend the last one
    waste: float = 0  # what removable tokens have cost since the last repack
    noted: int = 0  # the size of the context when the model was last told of it
    turn: int = 0
    step: int = 0
    task_start: int = 1  # the turn that began the current work. A message that interrupts that work does not end it
    setup: Setup = Setup()
    ledger: Ledger = Ledger()
    calibration: Calibration = Calibration()
    guessed: bool = False  # part of the stored format; nothing sets or reads it

    @cached_property
    def size(self) -> Size:
        size = Size()
        size.add(TOOLS, self.tool_tokens, sum(len(tool.text) for tool in self.fixture.tools))
        for part in (self.system, *self.head):
            size.add(part.owner, part.tokens, len(part.text), part.picture is not None)
            size.add(FRAMING, MESSAGE_TOKENS)
        for unit in self.units:
            size.include(unit.size)
        return size

    @cached_property
    def _by_key(self) -> dict[str, Card]:
        """The cards by their panels' keys. Each call of a reply looks up several, and a reply may make a thousand."""
        return {card.key: card for card in self.cards.values()}

    @cached_property
    def estimate(self) -> int:
        """The tokens of the request that stands on the wire, as the model would count them."""
        return self.calibration.estimate(self.size.tokens.total(), self.size.chars.total())

    @cached_property
    def rows(self) -> Mapping[str, int]:
        """Each element's part of the estimate. They add up to it exactly."""
        size = self.size
        fitted = self.calibration.fitted
        weights = {name: fitted(tokens, size.chars[name]) for name, tokens in size.tokens.items() if tokens}
        scale = self.estimate / (sum(weights.values()) or 1)
        rows = {name: round(weight * scale) for name, weight in weights.items()}
        if rows:
            largest = max(rows, key=rows.__getitem__)
            rows[largest] += self.estimate - sum(rows.values())  # it takes the rounding error
        return rows

    @property
    def scale(self) -> float:
        """The model's tokens per o200k token, in this request."""
        return self.estimate / (self.size.tokens.total() or 1) or 1

    @property
    def first_unseen(self) -> int:
        """The index of the first unit whose results or words the model has not yet replied to."""
        last_reply = next((n for n in reversed(range(len(self.units))) if self.units[n].reply), None)
        if last_reply is None:
            return 0
        return last_reply if self.units[last_reply].step else last_reply + 1

    @property
    def unanswered(self) -> tuple[Call, ...]:
        """The last reply's calls that have no result yet."""
        return self.units[-1].unanswered if self.units else ()

    @property
    def at_work(self) -> bool:
        """True while the model has not yet answered the latest message."""
        last = next((unit for unit in reversed(self.units) if unit.speaker != "note"), None)
        return last is not None and (last.reply is None or bool(last.step) or last.reply.stop == "interrupted")

    @property
    def in_signed_round(self) -> bool:
        """True if the model is between two steps, with signed reasoning that any change to the prefix would cut."""
        waiting = self.units[self.first_unseen :]
        if not (waiting and waiting[0].step) or any(unit.speaker == "person" for unit in waiting):
            return False
        return any(unit.signed for unit in takewhile(lambda unit: unit.speaker != "person", reversed(self.units)))

    def core(self, id: str, kind: type[P]) -> P:
        """Return the core panel with that id, which must be of that class."""
        panel = self.cards[id].panel
        assert isinstance(panel, kind)
        return panel

    def dynamic(self) -> Iterator[Card]:
        """Yield the cards that are not core panels."""
        return (card for card in self.cards.values() if not card.core)

    def holding(self, key: str) -> Card | None:
        """Return the card whose panel has that key, if one is open."""
        return self._by_key.get(key) if key else None

    def of_kind(self, kind: type[Panel]) -> list[Card]:
        """Return the cards that are not core and whose panels are of that class, grouped by subclass."""
        groups: dict[type[Panel], list[Card]] = {}
        for card in self.cards.values():
            if isinstance(card.panel, kind) and not card.core:
                groups.setdefault(type(card.panel), []).append(card)
        return [card for group in groups.values() for card in group]

    def with_savings(self, savings: Savings) -> State:
        return replace(self, ledger=replace(self.ledger, savings=savings))

    def with_card(self, card: Card) -> State:
        """Return the state with the card added, or put in place of the one with its id."""
        next_id = self.next_id if card.core else max(self.next_id, int(card.id[1:]) + 1)
        closed = self.closed if card.id in self.cards else tuple(gone for gone in self.closed if gone.id != card.id)
        return replace(self, cards={**self.cards, card.id: card}, next_id=next_id, closed=closed)

    def without(self, id: str, reason: str, tokens: int) -> State:
        """Return the state with a card removed from the deck, and listed as closed."""
        panel = self.cards[id].panel
        closed = (*self.closed, ClosedPanel(id, panel.kind, panel.title, tokens, reason))[-KEPT_CLOSED:]
        return replace(self, cards={key: card for key, card in self.cards.items() if key != id}, closed=closed)
