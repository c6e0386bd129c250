"""Takes a turn that the provider has refused out of the context. While it is there, the refusals would go on.

The files stay as the turn left them, and the journal keeps all of it. A stub in its place tells the model what changed.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from paneldeck.panels.base.deck import LOGS, SCRATCHPAD, SYSTEM, TODO, Card
from paneldeck.panels.base.history import History
from paneldeck.panels.base.text import join_first, plural
from paneldeck.panels.system import System
from paneldeck.panels.world import World
from paneldeck.workspace.deck.close import without_turn
from paneldeck.workspace.deck.prepare import Deck
from paneldeck.workspace.engine import frames, packing
from paneldeck.workspace.engine.meter import turns_of
from paneldeck.workspace.engine.planning import RepackRequest
from paneldeck.workspace.engine.state import State
from paneldeck.workspace.engine.wire import Reply, Unit
from paneldeck.workspace.store.journal import Journal

_CAUSE = "refused by the provider"
_GENERAL_ADVICE = "/panels shows what the context holds, and /close removes any of it."
_MAX_NAMED = 30  # files or panels in one sentence
_NO_ANSWER = Reply("[no answer]", stop="refusal")


@dataclass(frozen=True)
class TakenOut:
    messages: tuple[str, ...]  # the user's own, to be handed back
    report: str


def take_out(deck: Deck) -> TakenOut:
    """Remove the latest turn with all that it brought in, and any message or step before it that got no reply."""
    journal = deck.conversation.journal
    editor = deck.editor("person")
    deck.refresh(editor)
    state = editor.draft.state
    starts = journal.turns()
    last_reply, unanswered = _since_last_reply(state)
    turns = [turn for turn in unanswered if turn in starts]
    if not turns:
        return TakenOut((), _GENERAL_ADVICE)
    names = [f"T{turn}" for turn in turns]
    start = starts[turns[0]]
    step = last_reply if last_reply and last_reply.step and last_reply.turn < turns[0] else None
    if step:  # its results were first sent along with the message
        names.insert(0, f"S{step.step}")
        start = journal.start_of_step(step.step)
        state = replace(state, units=tuple(unit for unit in state.units if unit is not step))
    earlier = journal.state_before(start)
    units = [unit for name in names for unit in journal.units(name, after=start - 1)]
    effects = _lasting_effects(journal, start, units)
    leaving, staying = _brought_in(state, earlier, turns[0], step)
    for turn in {each.number for each in turns_of(state)}.intersection(turns):
        state = without_turn(state, turn, _CAUSE)
    state = _with_rules_of(earlier, _with_notes_of(earlier, _without_panels(state, leaving)), deck.world)
    also = ", with your last step before it" if step else ""
    stub = f"[The provider refused this turn, so it was taken out{also}. {effects}".strip() + "]"
    stand_ins = Unit("person", state.turn, parts=(frames.plain(stub),)), Unit.replying(_NO_ANSWER, state.turn)
    state = replace(state, units=(*state.units, *stand_ins))
    deck.prepare(editor, RepackRequest(_CAUSE, tidy=False, state=state))
    messages = tuple(unit.parts[0].text for unit in units if unit.speaker == "person")
    report = _report(names, units[0].turn, effects, leaving, staying)
    return TakenOut(messages, f"{report} {_next_resort(journal, state, last_reply)}")


def way_out(journal: Journal, state: State) -> str:
    """Name the commands that take out all that has had no answer, for an objection whose cause is unknown."""
    start = _first_unanswered(journal)
    if start is None:
        return _GENERAL_ADVICE
    panels, _ = _brought_in(state, journal.state_before(journal.turns()[start]), start)
    turns = [f"T{turn.number}" for turn in turns_of(state) if turn.number >= start]
    return (
        f"If it objects to something that it has not answered, /close {' '.join([*turns, *panels])} removes that. "
        f"Failing that, /rewind T{start} goes back to before it, files included.{_closing_the_kept(state)}"
    )


def _since_last_reply(state: State) -> tuple[Unit | None, list[int]]:
    """Return the last reply, other than this turn's refusal, and the numbers of this turn and the messages since."""
    turns = {state.turn}
    for unit in reversed(state.units):
        if unit.reply and (unit.reply.stop != "refusal" or unit.turn != state.turn):
            return unit, sorted(turns)
        if unit.speaker == "person":
            turns.add(unit.turn)
    return None, sorted(turns)


def _first_unanswered(journal: Journal) -> int | None:
    """Return the first turn with a message or a result that no reply has followed, even if that turn is closed."""
    first = None
    for turn in reversed(journal.turns()):
        replies = [unit for unit in journal.units(f"T{turn}") if unit.reply and unit.reply.stop != "refusal"]
        if replies:
            return turn if replies[-1].step or first is None else first
        first = turn
    return first


def _brought_in(state: State, earlier: State, turn: int, step: Unit | None = None) -> tuple[list[str], list[str]]:
    """Return the panels that were attached, used or changed since that turn or step: those to close, and the rest."""

    def is_recent(card: Card) -> bool:
        attached_for = card.standing.attached_until - card.panel.attached_turns + 1
        used_in_step = step is not None and card.standing.step >= step.step
        return max(card.standing.turn, attached_for) >= turn or used_in_step

    def has_changed(card: Card) -> bool:
        old = earlier.cards.get(card.id)
        return old is not None and card.panel.content not in (old.panel.content, old.panel.after_its_turn().content)

    panels = (card for card in state.dynamic() if not isinstance(card.panel, History))
    cards = [card for card in panels if is_recent(card) or has_changed(card)]
    staying = [card.id for card in cards if _is_kept(card)]
    return [card.id for card in cards if card.id not in staying], staying


def _is_kept(card: Card) -> bool:
    return card.standing.pin == "person" or card.panel.live


def _closing_the_kept(state: State) -> str:
    """Name the command for the panels that only the user closes, after a space. Return "" if there are none."""
    ids = [card.id for card in state.dynamic() if _is_kept(card)]
    return f" /close {' '.join(ids)} closes what is pinned or running." if ids else ""


def _without_panels(state: State, ids: Collection[str]) -> State:
    """Close the panels. The notes that attached them go too, since a pointer would still give their titles."""
    for id in ids:
        state = state.without(id, _CAUSE, state.cards[id].panel.tokens)
    units = (
        packing.rewritten(unit, lambda part: None if part.panel in ids else part) if unit.speaker == "note" else unit
        for unit in state.units
    )
    return replace(state, units=tuple(filter(None, units)))


def _with_notes_of(earlier: State, state: State) -> State:
    """Put back the todos and notes from before the turn, or they would carry the refused task on."""
    for id in (TODO, SCRATCHPAD, LOGS):
        state = state.with_card(earlier.cards[id])
    return state


def _with_rules_of(earlier: State, state: State, world: World) -> State:
    """Unload the rules that came with the turn's paths. They return when such a path is next worked on."""
    old = earlier.core(SYSTEM, System)
    system = replace(state.core(SYSTEM, System), folders=old.folders, matched=old.matched)
    return state.with_card(replace(state.cards[SYSTEM], panel=system.refresh(world).masked(world.secrets.mask)))


def _lasting_effects(journal: Journal, start: int, units: Sequence[Unit]) -> str:
    """Say what the turn has done outside the context. Commands are only counted, as one may be what was refused."""
    saved = (row.path for row in journal.originals(after=start))
    paths = list(dict.fromkeys(path for path in saved if path != "." and ".git" not in path.split("/")))
    actions = sum(bool(result.commands or result.effects) for unit in units for result in unit.results)
    sentences = []
    if paths:
        sentences.append(f"Its changes to these files remain: {join_first(paths, _MAX_NAMED)}.")
    if actions:
        sentences.append(f"It made {plural(actions, 'call')} to commands or services, and any effects remain.")
    return " ".join(sentences)


def _report(names: Sequence[str], first_turn: int, effects: str, closed: Sequence[str], staying: Sequence[str]) -> str:
    gone = join_first([*names, *closed], _MAX_NAMED)
    sentences = [
        f"Removed from the context, so that it is not refused again: {gone}. /show T{first_turn} prints the turn."
    ]
    if effects:
        sentences.append(f"{effects} /rewind T{first_turn} reverts the changes to files.")
    if staying:
        sentences.append(f"Still open, because pinned or running: {join_first(staying, _MAX_NAMED)}.")
    return " ".join(sentences)


def _next_resort(journal: Journal, state: State, last_reply: Unit | None) -> str:
    """Say what to do if the refusals continue. After two in a row, the cause is likely to have outlived its turn."""
    if not (last_reply and last_reply.reply and last_reply.reply.stop == "refusal"):
        return "If the refusals continue, /close an earlier turn or panel, or change the /model."
    return (
        "The turn before was refused too, so the cause may be something that stayed, such as a file's name."
        f"{_closing_the_kept(state)} "
        f"/rewind T{_first_unanswered(journal)} goes back to before the refusals, files included. "
        "Failing that, /new starts afresh and /model tries another model."
    )
