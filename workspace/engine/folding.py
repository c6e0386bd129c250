"""Folds older units into history panels, and applied edits into lines. The journal keeps each one whole."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from paneldeck.panels.base.deck import CHAT, Card, CardStatus
from paneldeck.panels.base.history import Entry, History
from paneldeck.workspace.engine import frames
from paneldeck.workspace.engine.ranking import RECENT_STEPS
from paneldeck.workspace.engine.state import State
from paneldeck.workspace.engine.wire import Result, Unit

_ROOMY_TOKENS = 2_000  # a history smaller than this takes the next stretch too


def entries_of(units: Iterable[Unit]) -> Iterator[Entry]:
    for unit in units:
        if unit.reply:
            calls, edited = (tuple(line[column] for line in unit.lines) for column in (0, 1))
            yield Entry("model", unit.turn, unit.reply.text, unit.step, calls, edited=edited)
            yield from (Entry("person", unit.turn, said, unit.step) for each in unit.results for said in each.words)
        elif unit.speaker == "person":
            yield Entry("person", unit.turn, unit.parts[0].text)
        elif told := _told(unit):
            yield Entry("note", unit.turn, f"({told})")


def _told(note: Unit) -> str:
    """Its notifications, and the panels that came with them or from the person."""
    added = {part.label for part in note.parts if not part.panel}
    return " ".join(
        f"{'The person opened' if part.panel in added else 'Opened:'} {part.label}." if part.panel else text
        for part in note.parts
        if (text := frames.notification(part)) or part.panel
    )


def can_fold(state: State, unit: Unit, result: Result) -> bool:
    """Tell whether the call was an edit that can go, because the file's panel shows all that it wrote."""
    card = state.holding(f"file:{result.edited}") if result.edited and not result.words else None
    return card is not None and not card.standing.closing and card.panel.shows_edits_of(unit.step)


def edits_folded(state: State) -> State:
    """Leave only a line of each applied edit that the model has moved on from, and that its panel shows.

    The call goes whole, since a model would copy a mark of omission from shortened arguments into its next edit.
    """

    def fold(unit: Unit) -> Unit:
        folding = [can_fold(state, unit, result) for result in unit.results]
        if not (unit.reply and any(folding)):
            return unit
        applied = [result for result, folds in zip(unit.results, folding, strict=True) if folds]
        calls = tuple(call for call, folds in zip(unit.reply.calls, folding, strict=True) if not folds)
        results = tuple(result for result, folds in zip(unit.results, folding, strict=True) if not folds)
        first = folding.index(False) if results else 0
        lines = (f"[S{unit.step}] {r.line}{' (Before the calls above.)' * (n < first)}" for n, r in enumerate(applied))
        later_parts = (part for result in applied for part in result.parts[1:])
        annexed = (part for part in later_parts if part.owner != CHAT or part.label)
        parts = (frames.note("\n".join(lines), CHAT), *annexed, *unit.parts)
        fresh = Unit.replying(replace(unit.reply, calls=calls, native=None, stripped=True), unit.turn, unit.step)
        return replace(fresh, parts=parts, results=results, record=unit.lines)

    return replace(state, units=(*map(fold, state.units[: state.unseen]), *state.units[state.unseen :]))


def histories(state: State) -> list[tuple[Card, History]]:
    """Return the open histories, the oldest first."""
    found = [(card, card.panel) for card in state.dynamic() if isinstance(card.panel, History)]
    return sorted(found, key=lambda pair: pair[1].start)


def fold_point(state: State, keep: int) -> int:
    """Return where the last `keep` steps start, with the message that led to them."""
    steps = [number for number, unit in enumerate(state.units) if unit.step]
    if keep and len(steps) <= keep and keep >= RECENT_STEPS:
        return 0
    point = steps[-keep] if 0 < keep <= len(steps) else steps[0] if keep and steps else len(state.units)
    return with_its_message(state, min(point, state.unseen) if keep else point)


def with_its_message(state: State, point: int) -> int:
    """Move a cut back over the messages and notes that come just before it."""
    while point and not state.units[point - 1].reply:
        point -= 1
    return point


def with_history(state: State, panel: History) -> State:
    return state.dealt(Card(f"P{state.next_id}", panel, CardStatus(state.step, state.turn)))


def folded(state: State, point: int, keep_latest: bool = True) -> State:
    """Turn the units before `point` into history. The latest message stays, unless its turn is over and goes whole."""
    old, kept = state.units[:point], state.units[point:]
    keep_latest = keep_latest and (state.at_work or any(unit.reply for unit in kept))
    asked = [unit for unit in state.units if unit.speaker == "person"][-1:]
    staying = [unit for unit in old if keep_latest and any(unit is latest for latest in asked)]
    entries = list(entries_of(old))
    if len(entries) <= len(staying):
        return state
    turn = staying[0].turn if staying else None
    for card, panel in histories(state):
        awaited = {entry.turn for entry in panel.entries if entry.below}
        for entry in [entry for entry in entries if entry.is_message and entry.turn in awaited]:
            entries.remove(entry)
            if entry.turn != turn:
                panel = replace(panel, entries=tuple(entry if e.below else e for e in panel.entries))
                state = state.dealt(replace(card, panel=panel))
    entries = [replace(e, below=True) if e.is_message and e.turn == turn else e for e in entries]
    last = [(card, panel) for card, panel in histories(state) if panel.form == "full"][-1:]
    if last and last[0][1].tokens < _ROOMY_TOKENS and _adjacent(last[0][1], entries):
        state = state.dealt(replace(last[0][0], panel=History.of((*last[0][1].entries, *entries))))
    else:
        state = with_history(state, History.of(tuple(entries)))
    if staying:
        gap = frames.note("Your earlier steps on this message were folded into a history; recall finds them.", CHAT)
        staying = [replace(staying[0], parts=(staying[0].parts[0], gap))]
    return replace(state, units=(*staying, *kept))


def _adjacent(earlier: History, entries: list[Entry]) -> bool:
    last = max(entry.step for entry in earlier.entries)
    following = min((entry.step for entry in entries if entry.step), default=0)
    return not entries or (entries[0].turn - earlier.entries[-1].turn in (0, 1) and (not last or following <= last + 1))
