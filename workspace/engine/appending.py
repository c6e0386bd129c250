"""What happens between repacks: panels and their corrections join the end, and a panel near the end can be cut."""

from __future__ import annotations

import itertools
from dataclasses import replace

from paneldeck.panels.base.deck import Card
from paneldeck.panels.base.panel import Panel
from paneldeck.workspace.engine import frames
from paneldeck.workspace.engine.changes import Cut, Dealt, Draft, Marked
from paneldeck.workspace.engine.packing import noted, rewritten
from paneldeck.workspace.engine.state import State
from paneldeck.workspace.engine.wire import Part

CHEAP_TOKENS = 2_000


def opened(draft: Draft, card: Card, closed: Panel | None = None, answering: bool = False) -> Part:
    """Deal the card, and return what the wire still lacks of it. `closed` is the last panel of an id that has left."""
    state = draft.state
    old = state.cards.get(card.id)
    panel, again = card.panel, 0
    text, earlier = panel.content, old.panel if old else closed
    if earlier is not None and type(earlier) is type(panel):
        panel, again = panel.succeeding(earlier, still_open=old is not None)
    if old and not old.standing.outdated and type(old.panel) is type(panel):
        panel, text = panel.joined(old.panel)
    card = replace(card.used(state.step, state.turn), panel=panel)
    card = card.marked(closing=False, gone=False, outdated=False, note="")
    if text:
        part = frames.shown(card, text, answering)
    else:
        part = frames.pointer(card.id, frames.label_of(card), frames.UNCHANGED)
    unchanged = old is not None and old.panel == panel
    draft.add(Marked(card.id, card.standing) if unchanged else Dealt(card, min(again, part.tokens)))
    return part


def corrected(draft: Draft, card: Card, fresh: Panel) -> Part | None:
    """Brings a card up to date, and gives what the model must be told."""
    old, text = card.panel, ""
    new = replace(card, panel=fresh)
    if card.standing.outdated:
        new = replace(new, panel=fresh.printed(False))
    elif text := fresh.correction(old) if old.content else fresh.content:
        new = new.marked(changed=True)
        if len(text) > len(fresh.content) + 200 and not fresh.live and old.content:
            if fresh.tokens < CHEAP_TOKENS or card.core:
                new = replace(new, panel=fresh.printed(True))
                text = f"All of it changed. It now reads ({fresh.detail or 'whole'}):\n{fresh.content}"
            else:
                new = replace(new.marked(outdated=True), panel=fresh.printed(False))
                text = "Outdated: most of it changed. Disregard the copy above, and open it again if you need it."
    draft.add(Dealt(new))
    return frames.update(new, text) if text else None


def cut(state: State, card: Card, reason: str) -> Cut | None:
    """The panel's removal, if what follows it is cheap to send again and holds no signed reasoning."""
    in_head = next((n for n, part in enumerate(state.head) if part.owner == card.id), None)
    first = next((n for n, unit in enumerate(state.units) if card.id in unit.size.tokens), len(state.units))
    start = 0 if in_head is not None else first
    later = state.units[start:] if in_head is not None else state.units[start + 1 :]
    after = sum(unit.size.tokens.total() - unit.size.tokens[card.id] for unit in state.units[start:])
    if in_head is None and start < len(state.units):
        unit = state.units[start]
        ahead = itertools.takewhile(lambda part: part.owner != card.id, unit.all_parts())
        after -= unit.reply_tokens + unit.reasoning_tokens + sum(part.tokens for part in ahead)
    after += sum(part.tokens for part in state.head[in_head + 1 :]) if in_head is not None else 0
    if any(unit.signed for unit in later) or after >= max(state.size.tokens[card.id], CHEAP_TOKENS):
        return None

    def remove(part: Part) -> Part | None:
        if part.panel == card.id:
            return frames.pointer(card.id, noted(part.label, card), frames.CLOSED)
        return None if card.id in (part.owner, part.label) else part

    head = None if in_head is None else tuple(part for part in state.head if part.owner != card.id)
    units = tuple(filter(None, (rewritten(old, remove) for old in state.units[start:])))
    return Cut(card.id, reason, state.rows.get(card.id, 0), head, start, units)
