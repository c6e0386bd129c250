"""What a repack removes without being asked: spent and idle panels, old steps, and applied edits."""

from __future__ import annotations

from dataclasses import replace

from paneldeck.panels.base.console import Console
from paneldeck.panels.base.deck import CHAT, CLOSED_BY_MODEL, Card, CardStatus
from paneldeck.panels.base.history import History
from paneldeck.panels.base.panel import Rank
from paneldeck.workspace.engine import digest, folding, frames, outdating
from paneldeck.workspace.engine.packing import noted, rewritten
from paneldeck.workspace.engine.ranking import RECENT_STEPS, Ranked, Tier, ranked, taken_by_policy
from paneldeck.workspace.engine.state import State
from paneldeck.workspace.engine.wire import Part, Result


def without_closing(state: State, before: State) -> State:
    """Remove the panels that someone has closed. Only the user can close their own words."""
    for card in [card for card in state.dynamic() if card.standing.closing]:
        reason = card.standing.reason or "closed"
        state = _with_its_note(state, card)
        if isinstance(card.panel, History) and card.panel.has_persons_words and reason == CLOSED_BY_MODEL:
            state = digest.digested(state, card, reason)
        else:
            state = state.without(card.id, reason, before.rows.get(card.id, 0))
    return state


def _with_its_note(state: State, card: Card) -> State:
    """Put the note on a closing card into the labels of its parts, so that the pointers to it keep the note."""

    def leave_note(part: Part) -> Part:
        return replace(part, text="", label=noted(part.label, card)) if part.panel == card.id else part

    if not card.standing.note:
        return state
    return replace(state, units=tuple(rewritten(unit, leave_note) or unit for unit in state.units))


def tidied(state: State, before: State) -> tuple[State, list[Card]]:
    """Return the tidied state, and the files that closed for idleness, which the journal must know as such."""
    idle_files = []
    for layer in taken_by_policy(state):
        card = layer.card
        if layer.keep:
            state = state.with_card(replace(card, panel=card.panel.set_aside(layer.keep)))
        elif rest := layer.remainder(card.panel):
            state = state.with_card(replace(card, panel=rest))
        else:
            state = state.without(card.id, _reason(state, layer), before.rows.get(card.id, 0))
            if card.panel.rank == Rank.FILE:
                idle_files.append(card.marked(idle=True))
    if idle_files:  # an outline is spent once its file has gone
        for layer in ranked(state):
            if layer.tier == Tier.SPENT:
                state = state.without(layer.card.id, _reason(state, layer), before.rows.get(layer.card.id, 0))
    state = folding.folded(state, folding.fold_point(state, RECENT_STEPS))
    return folding.edits_folded(state), idle_files


def _reason(state: State, layer: Ranked) -> str:
    if layer.tier == Tier.SPENT:
        return layer.card.staleness or "its file has closed"
    return f"unused for {state.step - layer.card.standing.step} steps"


def with_failure_as_panel(state: State) -> State:
    """Make a panel of the task's latest failing command, if it was too small for one, so that it outlasts its step."""
    found = _latest_small_failure(state)
    if found is None:
        return state
    number, result, console = found
    unit = state.units[number]
    edited_since = dict.fromkeys(path for later in state.units[number + 1 :] for _, path in later.lines if path)
    card = Card(f"P{state.next_id}", console, CardStatus(unit.step, unit.turn))
    card = outdating.outdated_by_paths(card, edited_since)
    output = next(part for part in result.parts if part.owner == CHAT and not part.panel)
    framed = rewritten(unit, lambda part: frames.shown(card) if part is output else part) or unit
    return replace(state.with_card(card), units=(*state.units[:number], framed, *state.units[number + 1 :]))


def _latest_small_failure(state: State) -> tuple[int, Result, Console] | None:
    """Return the unit's index, the result and the output of the task's latest failing command that was not run again.

    Return None if there is none, or if the latest failure has a panel already.
    """
    this_task = ((number, unit) for number, unit in enumerate(state.units) if unit.turn >= state.task_start)
    run_again: set[str] = set()
    for number, result in reversed([(number, result) for number, unit in this_task for result in unit.results]):
        if any(state.cards[part.panel].panel.failed for part in result.parts if part.panel in state.cards):
            return None
        console = outdating.small_console(result)
        if console and console.failed and console.command not in run_again:
            return number, result, console
        run_again.update(result.commands)
    return None
