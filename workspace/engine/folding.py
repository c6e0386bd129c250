"""Folds older units into history panels, and applied edits into lines. The journal keeps each one whole."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from paneldeck.panels.base.deck import CHAT, Card, CardStatus
from paneldeck.panels.base.history import Entry, History
from paneldeck.workspace.engine import frames
from paneldeck.workspace.engine.ranking import RECENT_STEPS
from paneldeck.workspace.engine.state import State
from paneldeck.workspace.engine.wire import Result, Unit

_ROOMY_TOKENS = 2_000  # a history smaller than this takes the next stretch too


def entries_of(units: Iterable[Unit]) -> Iterator[Entry]:
    """Yield the entries that the units become in a history."""
    for unit in units:
        if unit.reply:
            calls = tuple(line for line, _ in unit.lines)
            edited = tuple(path for _, path in unit.lines)
            yield Entry("model", unit.turn, unit.reply.text, unit.step, calls, edited=edited)
            yield from (Entry("person", unit.turn, said, unit.step) for each in unit.results for said in each.words)
        elif unit.speaker == "person":
            yield Entry("person", unit.turn, unit.parts[0].text)
        elif summary := _summary_of_note(unit):
            yield Entry("note", unit.turn, f"({summary})")


def _summary_of_note(note: Unit) -> str:
    """Return a note's notifications, and the names of the panels that came with them or from the user."""
    added_by_user = {part.label for part in note.parts if not part.panel}
    sentences = []
    for part in note.parts:
        if part.panel:
            opening = "The user opened" if part.panel in added_by_user else "Opened:"
            sentences.append(f"{opening} {part.label}.")
        elif text := frames.notification(part):
            sentences.append(text)
    return " ".join(sentences)


def can_fold(state: State, unit: Unit, result: Result) -> bool:
    """Tell whether the call was an edit that can go, because the file's panel shows all that it wrote."""
    card = state.holding(f"file:{result.edited}") if result.edited and not (result.words or unit.lasting) else None
    return card is not None and not card.standing.closing and card.panel.shows_edits_of(unit.step)


def edits_folded(state: State) -> State:
    """Leave only a line of each applied edit that the model has moved on from, and that its panel shows.

    The call goes whole, since a model would copy a mark of omission from shortened arguments into its next edit.
    """
    seen = (_with_edits_folded(state, unit) for unit in state.units[: state.first_unseen])
    return replace(state, units=(*seen, *state.units[state.first_unseen :]))


def _with_edits_folded(state: State, unit: Unit) -> Unit:
    foldable = [can_fold(state, unit, result) for result in unit.results]
    if not (unit.reply and any(foldable)):
        return unit
    applied = [result for result, folds in zip(unit.results, foldable, strict=True) if folds]
    kept_calls = tuple(call for call, folds in zip(unit.reply.calls, foldable, strict=True) if not folds)
    kept_results = tuple(result for result, folds in zip(unit.results, foldable, strict=True) if not folds)
    first_kept = foldable.index(False) if kept_results else 0
    lines = []
    for number, result in enumerate(applied):
        order = " (Before the calls above.)" if number < first_kept else ""
        lines.append(f"[S{unit.step}] {result.line}{order}")
    later_parts = (part for result in applied for part in result.parts[1:])
    annexed = (part for part in later_parts if part.owner != CHAT or part.label)
    parts = (frames.note("\n".join(lines), CHAT), *annexed, *unit.parts)
    fresh = Unit.replying(replace(unit.reply, calls=kept_calls, native=None, stripped=True), unit.turn, unit.step)
    return replace(fresh, parts=parts, results=kept_results, record=unit.lines, source=unit.source)


def histories(state: State) -> list[tuple[Card, History]]:
    """Return the open histories, the oldest first."""
    found = [(card, card.panel) for card in state.dynamic() if isinstance(card.panel, History)]
    return sorted(found, key=lambda pair: pair[1].start)


def fold_point(state: State, keep: int) -> int:
    """Return the index of the unit where the last `keep` steps start, with the message that led to them.

    Unless `keep` is 0, the units that the model has not yet replied to are kept too.
    """
    if not keep:
        return with_its_message(state, len(state.units))
    steps = [number for number, unit in enumerate(state.units) if unit.step]
    if len(steps) <= keep and keep >= RECENT_STEPS:
        return 0
    kept_steps = steps[-keep:]
    point = kept_steps[0] if kept_steps else len(state.units)
    return with_its_message(state, min(point, state.first_unseen))


def with_its_message(state: State, point: int) -> int:
    """Move a cut back over the messages and notes that come just before it."""
    while point and not state.units[point - 1].reply:
        point -= 1
    return point


def with_history(state: State, panel: History) -> State:
    """Add a history to the deck, under a new id."""
    return state.with_card(Card(f"P{state.next_id}", panel, CardStatus(state.step, state.turn)))


def folded(state: State, point: int, keep_latest: bool = True) -> State:
    """Turn the units before `point` into history. The latest message stays, unless its turn is over and goes whole."""
    old = [unit for unit in state.units[:point] if not unit.lasting]
    kept = state.units[point:]
    keep_latest = keep_latest and (state.at_work or any(unit.reply for unit in kept))
    latest = next((unit for unit in reversed(state.units) if unit.speaker == "person"), None)
    staying = [unit for unit in old if keep_latest and unit is latest]
    entries = list(entries_of(old))
    if len(entries) <= len(staying):
        return state
    staying_turn = staying[0].turn if staying else None
    state, entries = _fill_placeholders(state, entries, staying_turn)
    entries = [
        replace(entry, below=True) if entry.is_message and entry.turn == staying_turn else entry for entry in entries
    ]
    state = _add_to_histories(state, entries)
    if staying:
        gap = frames.note("Your earlier steps on this message were folded into a history; recall finds them.", CHAT)
        staying = [replace(staying[0], parts=(staying[0].parts[0], gap))]
    if lasting := _lasting(state.units, point):
        staying = sorted((*lasting, *staying), key=lambda unit: unit.source or 0)
    return replace(state, units=(*staying, *kept))


def _lasting(units: Sequence[Unit], point: int) -> list[Unit]:
    """Return the units before `point` that are never folded. Of a note that is repeated, the last one is enough."""
    last_of = {unit.parts[0].text: unit for unit in units if unit.lasting and unit.speaker == "note"}
    lasting = (unit for unit in units[:point] if unit.lasting)
    return [unit for unit in lasting if unit.speaker != "note" or last_of[unit.parts[0].text] is unit]


def _fill_placeholders(state: State, entries: list[Entry], staying_turn: int | None) -> tuple[State, list[Entry]]:
    """Move each message that outstayed an earlier fold into the history that holds its place. Also return the rest.

    The message of `staying_turn` stays in the conversation again, so its placeholder stays too.
    """
    rest = list(entries)
    for card, panel in histories(state):
        awaited_turns = {entry.turn for entry in panel.entries if entry.below}
        for message in [entry for entry in rest if entry.is_message and entry.turn in awaited_turns]:
            rest.remove(message)
            if message.turn != staying_turn:
                panel = replace(panel, entries=tuple(message if entry.below else entry for entry in panel.entries))
                state = state.with_card(replace(card, panel=panel))
    return state, rest


def _add_to_histories(state: State, entries: list[Entry]) -> State:
    """Append the entries to the latest full history, if it is small and they follow on from it, or start a new one."""
    full = [(card, panel) for card, panel in histories(state) if panel.form == "full"]
    if full:
        card, panel = full[-1]
        if panel.tokens < _ROOMY_TOKENS and _adjacent(panel, entries):
            return state.with_card(replace(card, panel=History.of((*panel.entries, *entries))))
    return with_history(state, History.of(tuple(entries)))


def _adjacent(earlier: History, entries: list[Entry]) -> bool:
    """Tell whether the entries follow on from the history, with no turn or step missing between them."""
    if not entries:
        return True
    last_step = max(entry.step for entry in earlier.entries)
    next_step = min((entry.step for entry in entries if entry.step), default=0)
    turns_apart = entries[0].turn - earlier.entries[-1].turn
    return turns_apart in (0, 1) and (not last_step or next_step <= last_step + 1)
