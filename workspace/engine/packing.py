"""Lays the deck out afresh: each open panel once, in priority order, and pointers where its copies stood."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from paneldeck.panels.base.deck import CHAT, SPINE, STATISTICS, SYSTEM, Card, in_priority_order
from paneldeck.panels.base.history import History
from paneldeck.panels.base.panel import Rank
from paneldeck.workspace.engine import frames
from paneldeck.workspace.engine.state import State
from paneldeck.workspace.engine.wire import Part, Unit

_SEAM = "Repacked here: the lines in the file panels at the top are as they stood at this point."


def noted(label: str, card: Card) -> str:
    note = card.standing.note
    return f"{label}; your note: {note}" if note and note not in label else label


def rewritten(unit: Unit, rewrite: Callable[[Part], Part | None]) -> Unit | None:
    """The unit with each part replaced or dropped. A note with nothing left goes altogether."""

    def each(parts: tuple[Part, ...]) -> tuple[Part, ...]:
        return tuple(new for part in parts if (new := rewrite(part)))

    parts = each(unit.parts)
    results = tuple(replace(r, parts=each(r.parts) or (frames.plain("Done."),)) for r in unit.results)
    if unit.reply is None and not parts:
        return None
    return unit if (parts, results) == (unit.parts, unit.results) else replace(unit, parts=parts, results=results)


def stripped(unit: Unit, model: str | None) -> Unit:
    """Without reasoning that was signed against the old prefix, or that another model wrote."""
    if unit.reply is None or not (unit.signed or (unit.reasoning_tokens and unit.reply.origin != model)):
        return unit
    return replace(unit, reply=replace(unit.reply, stripped=True), reasoning_tokens=0)


def _in_order(state: State) -> list[Card]:
    """Within a rank, what is unlikely to change comes first, so that the cache keeps more of the head."""
    was = {part.owner: place for place, part in enumerate(state.head)}

    def place(card: Card) -> tuple[int, ...]:
        if isinstance(card.panel, History):
            return (card.panel.form == "full", *card.panel.start)
        if card.id in was and not card.standing.changed:
            return 0, was[card.id]
        return 1, card.standing.pin is None, card.standing.changed, int(card.id[1:]) if not card.core else 0

    return in_priority_order(sorted(state.cards.values(), key=place))


def laid_out(state: State, before: State) -> State:
    """`before` is the state whose request was last on the wire."""
    cards = {
        id: Card(id, card.panel.printed(True), replace(card.standing, changed=False, outdated=False))
        for id, card in state.cards.items()
    }
    waiting = state.units[state.unseen :]
    in_place = {part.panel: part for unit in waiting for r in unit.results for part in r.parts if part.panel in cards}

    def rewrite(part: Part, seen: bool) -> Part | None:
        if not part.panel and part.label:
            return part if part.label in cards else None
        if not part.panel:
            return part if part.owner == CHAT or (part.owner == SPINE and not seen) else None
        if in_place.get(part.panel) is part and not seen:
            return frames.shown(cards[part.panel])
        where = frames.whereabouts(cards.get(part.panel), "below" if part.panel in in_place else "above")
        return frames.pointer(part.panel, part.label, where, part)

    units, unseen = [], state.unseen
    for number, old in enumerate(state.units):
        if unit := rewritten(stripped(old, state.fixture.model), partial(rewrite, seen=number < unseen)):
            units.append(unit)
    order = [cards[card.id] for card in _in_order(replace(state, head=before.head))]
    shown = [card for card in order if card.panel.content and card.id not in (SYSTEM, *in_place)]
    head = [frames.shown(card) for card in shown]
    steps = [number for number, unit in enumerate(units) if unit.step]
    if steps and any(card.panel.rank == Rank.FILE for card in shown):
        units[steps[-1]] = units[steps[-1]].annexed((frames.note(_SEAM, STATISTICS),))
    prompt = cards[SYSTEM].panel
    return replace(
        state,
        cards=cards,
        system=Part(prompt.content, prompt.tokens, SYSTEM),
        tool_tokens=sum(tool.tokens for tool in state.fixture.tools),
        head=tuple(head),
        stable=next((n for n, (a, b) in enumerate(zip(head, before.head, strict=False)) if a != b), 0),
        units=tuple(units),
        frozen=False,
    )
