"""The deck: every open element as a card with an id. Ids are never reused, and core cards never leave."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from paneldeck.panels.base.panel import Panel
from paneldeck.panels.base.text import join_first

# The ids of the parts of a request that are measured like panels, but have no card.
CHAT = "chat"
REASONING = "reasoning"
FRAMING = "framing"

# The ids of the core panels.
SYSTEM = "system"
TODO = "P1"
LIBRARY = "P2"
STATISTICS = "P3"
TOOLS = "P4"
TREE = "P5"
MEMORIES = "P6"
SPINE = "P7"
CALLBACKS = "callbacks"
SCRATCHPAD = "scratchpad"
LOGS = "logs"
GUIDE = "guide"  # only a wrapped agent has it
CORE = (SYSTEM, TOOLS, GUIDE, MEMORIES, CALLBACKS, LIBRARY, SCRATCHPAD, TREE, TODO, LOGS, SPINE, STATISTICS)

FIRST_DYNAMIC = 8  # panels that are not core are numbered from P8
CLOSED_BY_MODEL = "closed by the model"
CLOSED_BY_USER = "closed by the user"

Actor = Literal["person", "model"]


@dataclass(frozen=True)
class CardStatus:
    """What the policy records about a card, to decide when to close it or send it again."""

    step: int = 0  # when it was last used
    turn: int = 0
    pin: Actor | None = None
    closing: bool = False  # closed, but still in the request and counted until the next repack
    gone: bool = False  # closing because its subject no longer exists
    reason: str = ""  # why it is closing
    note: str = ""  # what the model wants left in its place
    changed: bool = False  # corrected since it was last sent whole
    outdated: bool = False  # changed by more than a correction could carry; the model has been told so
    leads: int = 0  # how often the model went on to a file that it names
    attached_until: int = 0  # the last turn for which the user attached it
    changed_files: tuple[str, ...] = ()  # files that this snapshot describes, and that have changed since it was taken
    replaced: bool = False  # a later panel answers the same question
    spent: bool = False  # it has not been used since it was first outdated, or since it was replaced
    idle: bool = False  # policy closed it, so it returns as it left. Only the journal's copy has this


@dataclass(frozen=True)
class Card:
    """A panel in the deck, with its id. `panel` is what the model has been sent, corrections included."""

    id: str
    panel: Panel
    standing: CardStatus = CardStatus()

    @cached_property
    def core(self) -> bool:
        return self.id in CORE

    @cached_property
    def key(self) -> str:
        """The panel's key. It is cached because every new state indexes all of its cards by it."""
        return self.panel.key

    @property
    def staleness(self) -> str:
        """The reason why this snapshot is out of date. It is empty if none is known."""
        if self.standing.replaced:
            return "outdated: a later result replaces it"
        if self.standing.changed_files:
            return f"outdated: {join_first(self.standing.changed_files, 3)} changed after it was taken"
        return ""

    def used(self, step: int, turn: int) -> Card:
        """Return the card, marked as used in that step and turn."""
        return self.marked(step=step, turn=turn, spent=False)

    def marked(self, **changes: Any) -> Card:
        """Return the card with those fields of its `CardStatus` changed."""
        return replace(self, standing=replace(self.standing, **changes))


def in_priority_order(cards: Iterable[Card]) -> list[Card]:
    """Sort cards by rank. The sort is stable, so dynamic cards of one rank keep their order."""
    return sorted(cards, key=lambda card: (card.panel.rank, CORE.index(card.id) if card.core else 0))


def normal_id(text: str) -> str:
    """Normalize a panel id as it was typed: `p8` and `8` become `P8`, and `Logs` becomes `logs`."""
    text = text.strip().strip(",")
    if text.isdigit():
        return f"P{text}"
    return text.upper() if text[1:].isdigit() else text.lower()
