"""Bounds on what the model can pile up beside its panels' text: images, todos, notes and subfolders' rules."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from paneldeck.panels.base.deck import SYSTEM, Card
from paneldeck.panels.base.panel import Picture
from paneldeck.workspace.engine.state import State

# Both are for one request. Providers refuse one that is not far above them.
MAX_PICTURES = 20
MAX_PICTURE_CHARS = 20_000_000
_CORE_SHARE = 0.6  # of the threshold; past it, the core panels would crowd out the work itself


def _too_many(pictures: Sequence[Picture]) -> bool:
    return len(pictures) > MAX_PICTURES or sum(len(picture.data) for picture in pictures) > MAX_PICTURE_CHARS


def too_many_pictures(state: State) -> bool:
    """Tell whether the wire holds too many images. A closed or changed image stays there until a repack."""
    if state.size.pictures < 2:
        return False
    parts = (*state.head, *(part for unit in state.units for part in unit.all_parts()))
    return _too_many([part.picture for part in parts if part.picture])


def spare_pictures(state: State) -> list[Card]:
    """Return the images that must close: those used longest ago first, and the user's pins last."""
    cards = [card for card in state.dynamic() if card.panel.picture]
    cards.sort(key=lambda card: (card.standing.pin == "person", card.standing.step))
    pictures = [card.panel.picture for card in cards if card.panel.picture]
    closing = next(n for n in range(len(cards) + 1) if not _too_many(pictures[n:]))
    return cards[:closing]


def with_core_capped(state: State, scale: float) -> State:
    """Return the state with the core panels whole if there is room, and otherwise with each cut to its share."""
    whole = {card.id: card.panel.in_full() for card in state.cards.values() if card.core}
    tokens = sum(panel.tokens for panel in whole.values()) + sum(tool.tokens for tool in state.fixture.tools)
    threshold = state.setup.limits.threshold
    for id, panel in whole.items():
        fitted = panel.capped(threshold) if tokens * scale > threshold * _CORE_SHARE else panel
        if fitted != state.cards[id].panel:
            state = state.with_card(replace(state.cards[id], panel=fitted))
    return state


def _is_cut(card: Card | None) -> bool:
    return card is not None and card.panel.content != card.panel.in_full().content


def newly_cut(state: State, before: State) -> list[str]:
    """Return a notice, for the user and the model, of each core panel that is cut and was not cut `before`."""
    return [
        "Some rules were cut to fit. Opening a file shows it whole."
        if card.id == SYSTEM
        else f"{card.panel.title} ({card.id}) was cut to fit. Paging it shows the whole."
        for card in state.cards.values()
        if card.core and _is_cut(card) and not _is_cut(before.cards.get(card.id))
    ]
