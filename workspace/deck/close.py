"""The person's own tidying: closing panels and turns, putting a turn back, and fitting to a size.

It takes effect at once, and can be priced first.
"""

from __future__ import annotations

import re
import time
from collections.abc import Sequence
from dataclasses import replace

from paneldeck.panels.base.deck import normal_id
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.history import Entry
from paneldeck.panels.base.text import plural, some
from paneldeck.workspace.conversation import Conversation
from paneldeck.workspace.deck import obstacles
from paneldeck.workspace.deck.prepare import Deck
from paneldeck.workspace.engine import folding, repack_cost
from paneldeck.workspace.engine.meter import turns_of
from paneldeck.workspace.engine.planning import RepackRequest, cache_expired
from paneldeck.workspace.engine.repack import Repack
from paneldeck.workspace.engine.state import KEPT_CLOSED, ClosedPanel, State

_CLOSED, _NAMED = "(T{} was closed.)", 8


def _without_turn(state: State, turn: int) -> State:
    holding = [pair for pair in folding.histories(state) if any(entry.turn == turn for entry in pair[1].entries)]
    if turn not in (sizes := {each.number: each for each in turns_of(state)}):
        raise Problem(f"T{turn} is not in the context.")
    for card, panel in holding:
        entries = tuple(entry for entry in panel.entries if entry.turn != turn)
        entries = entries or (Entry("note", turn, _CLOSED.format(turn)),)
        state = state.dealt(replace(card, panel=replace(panel, entries=entries)))
    departed = ClosedPanel(f"T{turn}", "turn", sizes[turn].title, sizes[turn].tokens, "closed by the person")
    units = tuple(unit for unit in state.units if unit.turn != turn)
    return replace(state, units=units, closed=(*state.closed, departed)[-KEPT_CLOSED:])


def close(deck: Deck, ids: Sequence[str], really: bool = True) -> tuple[Repack | None, list[str]]:
    """Gives the repack, and why any of the ids could not be closed. Unless `really`, nothing changes."""
    editor, faults = deck.editor("person"), []
    deck.refresh(editor)
    names = list(dict.fromkeys(map(normal_id, ids)))
    turns = [name for name in names if re.fullmatch(r"T[0-9]{1,9}", name)]
    for name in names:
        try:
            if name not in turns:
                editor.close(name, release=really)
        except Problem as problem:
            faults.append(str(problem) + (" Close one turn of it, as in /close T3." if name == "chat" else ""))
    editor.annex()
    state = editor.draft.state
    for name in turns:
        try:
            state = _without_turn(state, int(name[1:]))
        except Problem as problem:
            faults.append(str(problem))
    if len(faults) == len(names):
        return None, faults
    asked = RepackRequest("closed by the person", deck.policy.mode != "threshold", state)
    return (deck.prepare if really else deck.plan)(editor, asked), faults


def price(deck: Deck, ids: Sequence[str]) -> str:
    """What closing them would free and re-bill, and when that pays. The caller holds the session's lock."""
    packed, faults = close(deck, ids, really=False)
    if packed is None:
        return " ".join(faults)
    free = (
        not deck.conversation.state.started
        or cache_expired(deck.conversation.state, deck.policy, time.time())
        or repack_cost.is_cold(deck.conversation.state)
    )
    steps = 0 if free else repack_cost.steps_to_pay(packed, deck.policy.prices)
    when = (
        "never pays" if steps is None else f"pays for itself after {plural(steps, 'step')}" if steps else "pays at once"
    )
    said = [
        f"Closing frees {max(0, packed.freed):,} tokens and re-bills {0 if free else packed.rebilled:,}. It {when}."
    ]
    named = set(map(normal_id, ids))
    if others := [id for id in packed.closed if id not in named]:
        said.append(f"The repack also closes {some(others, _NAMED)}.")
    if running := [card.id for card in deck.conversation.state.dynamic() if card.id in named and card.panel.live]:
        said.append(f"It ends the process of {some(running, _NAMED)}.")
    return " ".join([*said, *faults])


def closed_turns(conversation: Conversation) -> list[str]:
    """Those that stand, but of which nothing is in the context."""
    held = {turn.number for turn in turns_of(conversation.state)}
    return [f"T{number}" for number in conversation.journal.turns() if number not in held]


def restore(deck: Deck, turns: Sequence[str]) -> Repack | None:
    """Puts closed turns back in their places, with pointers where their panels stood."""
    editor = deck.editor("person")
    deck.refresh(editor)
    state, marks = editor.draft.state, {_CLOSED.format(name[1:]) for name in turns}
    for card, panel in folding.histories(state):
        if all(entry.text in marks for entry in panel.entries):
            state = replace(state, cards={id: each for id, each in state.cards.items() if id != card.id})
    back = (unit for name in turns for unit in deck.conversation.journal.units(name))
    units = tuple(sorted((*back, *state.units), key=lambda unit: unit.turn))
    state = replace(state, units=units, closed=tuple(gone for gone in state.closed if gone.id not in turns))
    return deck.prepare(editor, RepackRequest("reopened by the person", tidy=False, state=state))


def clean(deck: Deck, size: int = 0) -> Repack | None:
    """With a size that cannot be reached, nothing changes."""
    asked = RepackRequest("asked by the person", size=size)
    if size and (trial := deck.plan(deck.editor("person"), asked)):
        if trial.state.estimate > size:
            raise Problem(obstacles.explained(trial.state, size))
    return deck.prepare(deck.editor("person"), asked)
