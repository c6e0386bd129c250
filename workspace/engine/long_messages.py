"""Moves pasted or piped text out of a message that would leave no room for work, and into a paged panel."""

from __future__ import annotations

from dataclasses import replace

from paneldeck.panels.base.deck import Card, CardStatus
from paneldeck.panels.base.paste import Paste
from paneldeck.panels.base.size_limits import SizeLimits
from paneldeck.panels.base.text import escape_frames, unescape_frames
from paneldeck.workspace.engine.state import State
from paneldeck.workspace.engine.wire import Part, Unit


def paged(state: State, ceiling: int, scale: float) -> tuple[State, list[Card]]:
    """Move the longest pastes into panels until each message leaves room for work. Return the state and the new panels.

    The work needs a quarter of the ceiling, or one page if that is less.
    """
    page_tokens = SizeLimits.within(state.setup.limits.budget).page_tokens
    fixed = sum(card.panel.tokens for card in state.cards.values() if card.core)
    fixed += sum(tool.tokens for tool in state.fixture.tools)
    room = (ceiling - min(ceiling // 4, page_tokens)) / scale - fixed
    units = list(state.units)
    cards = []
    for number, unit in enumerate(units):
        while unit.pasted and unit.parts[0].tokens > room:
            start, end = max(unit.pasted, key=lambda span: span[1] - span[0])
            panel = Paste.of(unescape_frames(unit.parts[0].text[start:end]), page_tokens)
            existing = state.holding(panel.key)
            id = existing.id if existing else f"P{state.next_id}"
            standing = CardStatus(state.step, unit.turn, attached_until=unit.turn + panel.attached_turns - 1)
            cards.append(Card(id, panel, standing))
            state = state.with_card(cards[-1])
            unit = _replaced(unit, start, end, escape_frames(panel.stand_in(id)))
            units[number] = unit
    if cards:
        state = replace(state, units=tuple(units))
    return state, cards


def _replaced(message: Unit, start: int, end: int, new: str) -> Unit:
    """Replace one paste in a message with `new`, and move the spans of the later pastes to match."""
    text = message.parts[0].text
    shift = len(new) - (end - start)
    before = (span for span in message.pasted if span[1] <= start)
    after = ((first + shift, last + shift) for first, last in message.pasted if first >= end)
    parts = (Part.of(text[:start] + new + text[end:]), *message.parts[1:])
    return replace(message, parts=parts, pasted=(*before, *after))
