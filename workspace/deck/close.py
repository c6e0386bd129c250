"""The user's own tidying: closing panels and turns, putting a turn back, and fitting to a size.

It takes effect at once, and can be priced first.
"""

from __future__ import annotations

import re
import time
from collections.abc import Sequence
from dataclasses import replace

from paneldeck.panels.base.deck import CLOSED_BY_USER, normal_id
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.history import Entry
from paneldeck.panels.base.text import join_first, plural
from paneldeck.workspace.conversation import Conversation
from paneldeck.workspace.deck import obstacles
from paneldeck.workspace.deck.prepare import Deck
from paneldeck.workspace.engine import folding, repack_cost
from paneldeck.workspace.engine.meter import turns_of
from paneldeck.workspace.engine.planning import RepackRequest, is_uncached
from paneldeck.workspace.engine.repack import Repack
from paneldeck.workspace.engine.state import KEPT_CLOSED, ClosedPanel, State

_CLOSED_NOTE = "(T{} was closed.)"  # all that is left of a history whose only turn was closed
_MAX_NAMED = 8  # ids in one sentence


def without_turn(state: State, turn: int, reason: str = CLOSED_BY_USER) -> State:
    """Return the state without that turn, whether it is in the chat or folded into histories."""
    turns = {each.number: each for each in turns_of(state)}
    if turn not in turns:
        raise Problem(f"T{turn} is not in the context.")
    for card, panel in folding.histories(state):
        if any(entry.turn == turn for entry in panel.entries):
            entries = tuple(entry for entry in panel.entries if entry.turn != turn)
            entries = entries or (Entry("note", turn, _CLOSED_NOTE.format(turn)),)
            state = state.with_card(replace(card, panel=replace(panel, entries=entries)))
    closed = ClosedPanel(f"T{turn}", "turn", turns[turn].title, turns[turn].tokens, reason)
    units = tuple(unit for unit in state.units if unit.turn != turn)
    return replace(state, units=units, closed=(*state.closed, closed)[-KEPT_CLOSED:])


def close(deck: Deck, ids: Sequence[str], preview: bool = False) -> tuple[Repack | None, list[str]]:
    """Close panels and turns. Return the repack, and an error for each id that could not be closed.

    With `preview`, only plan the repack, and change nothing.
    """
    editor = deck.editor("person")
    deck.refresh(editor)
    names = list(dict.fromkeys(map(normal_id, ids)))
    turns = [name for name in names if re.fullmatch(r"T[0-9]{1,9}", name)]
    panels = [name for name in names if name not in turns]
    errors = []
    for name in panels:
        try:
            editor.close(name, release=not preview)
        except Problem as problem:
            hint = " Close one turn of it, as in /close T3." if name == "chat" else ""
            errors.append(f"{problem}{hint}")
    editor.flush_parts()
    state = editor.draft.state
    for name in turns:
        try:
            state = without_turn(state, int(name[1:]))
        except Problem as problem:
            errors.append(str(problem))
    if len(errors) == len(names):
        return None, errors
    asked = RepackRequest(CLOSED_BY_USER, tidy=deck.policy.mode != "threshold", state=state)
    packed = deck.plan(editor, asked) if preview else deck.prepare(editor, asked)
    return packed, errors


def price(deck: Deck, ids: Sequence[str]) -> str:
    """Describe what closing them would free and re-bill, and when that pays. The caller holds the session's lock."""
    packed, errors = close(deck, ids, preview=True)
    if packed is None:
        return " ".join(errors)
    state = deck.conversation.state
    is_free = is_uncached(state, deck.policy, time.time())
    rebilled = 0 if is_free else packed.rebilled
    steps = 0 if is_free else repack_cost.steps_to_pay(packed, deck.policy.prices)
    if steps is None:
        when = "never pays for itself"
    elif steps:
        when = f"pays for itself after {plural(steps, 'step')}"
    else:
        when = "pays for itself at once"
    sentences = [f"Closing frees {max(0, packed.freed):,} tokens and re-bills {rebilled:,}{packed.price}. It {when}."]
    named = set(map(normal_id, ids))
    if others := [id for id in packed.closed if id not in named]:
        sentences.append(f"The repack also closes {join_first(others, _MAX_NAMED)}.")
    if running := [card.id for card in state.dynamic() if card.id in named and card.panel.live]:
        sentences.append(f"It ends the process of {join_first(running, _MAX_NAMED)}.")
    return " ".join([*sentences, *errors])


def closed_turns(conversation: Conversation) -> list[str]:
    """Return the ids of the turns that have not been undone, but of which nothing is in the context."""
    held = {turn.number for turn in turns_of(conversation.state)}
    return [f"T{number}" for number in conversation.journal.turns() if number not in held]


def restore(deck: Deck, turns: Sequence[str]) -> Repack | None:
    """Put closed turns back in their places, with pointers where their panels stood."""
    editor = deck.editor("person")
    deck.refresh(editor)
    state = editor.draft.state
    closed_notes = {_CLOSED_NOTE.format(name[1:]) for name in turns}
    for card, panel in folding.histories(state):
        if all(entry.text in closed_notes for entry in panel.entries):
            state = replace(state, cards={id: each for id, each in state.cards.items() if id != card.id})
    restored_units = (unit for name in turns for unit in deck.conversation.journal.units(name))
    units = tuple(sorted((*restored_units, *state.units), key=lambda unit: unit.turn))
    state = replace(state, units=units, closed=tuple(gone for gone in state.closed if gone.id not in turns))
    return deck.prepare(editor, RepackRequest("reopened by the user", tidy=False, state=state))


def clean(deck: Deck, size: int = 0) -> Repack | None:
    """Repack now, down to `size` tokens if that is given. If it cannot be reached, raise and change nothing."""
    asked = RepackRequest("asked by the user", size=size)
    if size:
        trial = deck.plan(deck.editor("person"), asked)
        if trial and trial.state.estimate > size:
            raise Problem(obstacles.explained(trial.state, size))
    return deck.prepare(deck.editor("person"), asked)
