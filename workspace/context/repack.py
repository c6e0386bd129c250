"""A repack: close what is idle, fold what is old, fit the rest, and lay it all out again."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from paneldeck.panels.deck import STATISTICS, Card
from paneldeck.panels.notes import Statistics
from paneldeck.panels.text import one_line, some
from paneldeck.panels.values import frozen
from paneldeck.workspace.context import folding, frames, statistics
from paneldeck.workspace.context.changes import Annexed
from paneldeck.workspace.context.fitting import Fitting, load
from paneldeck.workspace.context.packing import laid_out, noted, rewritten, unseen_panels
from paneldeck.workspace.context.state import State
from paneldeck.workspace.context.wire import Part, Unit

_THOUGHT_CHARS = 1_200
COLLAPSED_TOKENS = 80


@frozen
class Repack:
    state: State
    cause: str
    before: int
    rebilled: int  # the tokens that were cached, or would have been, and are now written again
    closed: tuple[str, ...]
    notices: tuple[str, ...]
    written: tuple[Card, ...]  # the histories that it made or changed, open or not
    paged: tuple[str, ...] = ()  # the panels of which less is now shown, each with what is left

    @property
    def freed(self) -> int:
        return self.before - self.state.estimate

    def report(self, turns: Sequence[str] = ()) -> str:
        """`turns` were closed with it."""
        change = f"freed {self.freed:,}" if self.freed >= 0 else f"added {-self.freed:,}"
        closed = f" Closed {some([*self.closed, *turns], 30)}." if self.closed or turns else ""
        paged = f" Cut down, with the rest to be paged or opened again: {some(self.paged, 10)}." if self.paged else ""
        sizes = f"{self.before:,} → {self.state.estimate:,} tokens"
        return f"Repacked: {sizes}; {change}, re-billed {self.rebilled:,}.{closed}{paged}"


def idle(state: State) -> list[Card]:
    """The cards that policy may take away."""

    def expired(card: Card) -> bool:
        patience = card.panel.patience(card.standing.turn == state.turn)
        return patience is not None and not card.standing.pin and state.step - card.standing.step >= patience

    found = list(filter(expired, state.dynamic()))
    unseen = unseen_panels(state) if found else set()
    return [card for card in found if card.id not in unseen]


def repack(
    state: State, before: State, cause: str, tidy: bool = True, to_threshold: bool = False, size: int = 0
) -> Repack:
    """`state` is `before` with the changes that call for the repack. Without `tidy`, nothing goes unasked.

    With a `size`, it comes as near to that as it can while the pins stay whole.
    """
    rows = before.rows
    for card in [card for card in state.dynamic() if card.standing.closing]:
        state = _closed(state, card, card.standing.reason or "closed", rows.get(card.id, 0))
    if tidy:
        for card in idle(state):
            if card.panel.live:
                state = state.dealt(replace(card, panel=card.panel.shrunk(COLLAPSED_TOKENS)))
            else:
                state = _closed(
                    state, card, f"unused for {state.step - card.standing.step} steps", rows.get(card.id, 0)
                )
        state = folding.edits_folded(folding.folded(state, folding.fold_point(state, folding.RECENT_STEPS)))
    fitting = Fitting(state.dealt(Card(STATISTICS, Statistics())), before)
    fitting.fit(to_threshold)
    if size:
        fitting.fit_to(size)
    state = laid_out(fitting.state, before)
    if any(unit.step for unit in state.units) or folding.histories(state):
        state = laid_out(fitting.state.dealt(Card(STATISTICS, Statistics((statistics.brief(state),)))), before)
    if thought := _thought_in_hand(before, state):
        noted = Annexed((frames.note(thought),)).apply(state)
        state = noted if load(noted) <= (state.setup.limits.ceiling or 10**9) else state
    if fitting.notices and not (state.units and state.units[-1].unanswered):
        state = Annexed(
            (
                frames.note(
                    " ".join(
                        [*fitting.notices[:2], *(["The same goes for others."] if len(fitting.notices) > 2 else [])]
                    )
                ),
            )
        ).apply(state)
    kept = _common_tokens(state, before)
    freed = (before.size.tokens.total() - before.tool_tokens) - (state.size.tokens.total() - state.tool_tokens)
    state = replace(state, rewritten=f"repack ({cause})", waste=0, noted=state.estimate)
    savings = state.ledger.savings.tidied(round(freed * before.scale) if before.started else 0)
    state = replace(state, ledger=replace(state.ledger, last_input=None, savings=savings))
    closed = tuple(card.id for card in before.dynamic() if card.id not in state.cards)
    rebilled = max(0, state.estimate - round(kept * state.scale)) if before.started else 0
    made = (*fitting.digested, *(card for card, _ in folding.histories(state)))
    written = tuple(card for card in made if card.id not in before.cards or before.cards[card.id].panel != card.panel)
    cut = (state.cards[id] for id in fitting.paged if id in state.cards and not state.cards[id].core)
    paged = tuple(f"{card.id} {one_line(card.panel.title, 40)} ({card.panel.extent})" for card in cut)
    return Repack(state, cause, before.estimate, rebilled, closed, tuple(fitting.notices), written, paged)


def _thought_in_hand(before: State, state: State) -> str:
    """A repack in the middle of a task strips the signed reasoning, so the end of its summary is handed back."""
    if not before.in_signed_round or not state.units or state.units[-1].unanswered:
        return ""
    replies = (unit.reply for unit in reversed(before.units) if unit.reply and unit.signed)
    thought = next((reply.reasoning for reply in replies if reply.reasoning), "")
    return thought and f"The repack has removed your reasoning. It last came to this: {thought[-_THOUGHT_CHARS:]}"


def _closed(state: State, card: Card, reason: str, tokens: int) -> State:
    def leave_note(part: Part) -> Part:
        return replace(part, text="", label=noted(part.label, card)) if part.panel == card.id else part

    if card.standing.note:
        state = replace(state, units=tuple(rewritten(unit, leave_note) or unit for unit in state.units))
    return state.without(card.id, reason, tokens)


def _common_tokens(state: State, before: State) -> int:
    if (state.fixture, state.system) != (before.fixture, before.system):
        return 0
    tokens = state.tool_tokens + state.system.tokens
    wire: list[Part | Unit] = [*state.head, *state.units]
    for new, old in zip(wire, (*before.head, *before.units), strict=False):
        if new != old:
            break
        tokens += new.tokens if isinstance(new, Part) else new.size.tokens.total()
    return tokens
