"""A repack: close what is idle, fold what is old, fit the rest, and lay it all out again."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from paneldeck.panels.base.deck import STATISTICS, Card
from paneldeck.panels.base.notes import Statistics
from paneldeck.panels.base.text import join_first, one_line
from paneldeck.workspace.engine import folding, frames, outdating, policy, statistics
from paneldeck.workspace.engine.changes import Annexed
from paneldeck.workspace.engine.fitting import Fitting
from paneldeck.workspace.engine.packing import laid_out
from paneldeck.workspace.engine.savings import Savings
from paneldeck.workspace.engine.state import State
from paneldeck.workspace.engine.wire import Part, Unit


@dataclass(frozen=True)
class Repack:
    """The outcome of a repack."""

    state: State
    cause: str
    before: int  # the tokens of the request before it
    rebilled: int  # the tokens that were cached, or would have been, and are now written again
    closed: tuple[str, ...]
    notices: tuple[str, ...]
    written: tuple[Card, ...]  # what the journal must store: new panels, changed histories and idle files
    paged: tuple[str, ...] = ()  # the panels of which less is shown, each with what is left
    rebilled_usd: float | None = None  # what the re-billing adds to the next request, once priced

    @property
    def freed(self) -> int:
        return self.before - self.state.estimate

    @property
    def price(self) -> str:
        """The money to write after the re-billed tokens, or "" if it is unknown or nothing."""
        return f" (about {statistics.money(self.rebilled_usd)} extra)" if self.rebilled_usd else ""

    def report(self, turns: Sequence[str] = ()) -> str:
        """Describe the repack in a line. `turns` names the turns that were closed with it."""
        change = f"freed {self.freed:,}" if self.freed >= 0 else f"added {-self.freed:,}"
        closed = f" Closed {join_first([*self.closed, *turns], 30)}." if self.closed or turns else ""
        paged = (
            f" Cut down, with the rest to be paged or opened again: {join_first(self.paged, 10)}." if self.paged else ""
        )
        sizes = f"{self.before:,} → {self.state.estimate:,} tokens"
        return f"Repacked: {sizes}; {change}, re-billed {self.rebilled:,}{self.price}.{closed}{paged}"


def repack(
    state: State, before: State, cause: str, tidy: bool = True, to_threshold: bool = False, size: int = 0
) -> Repack:
    """Repack `state`, which is `before` with the changes that call for that. Without `tidy`, only what must go goes.

    With a `size`, it comes as near to that as it can while the pins and the user's words stay whole.
    """
    state = policy.without_closing(state, before)
    state = policy.with_failure_as_panel(state)
    state = outdating.with_marks_in_place(state)
    made = [card for card in state.dynamic() if card.id not in before.cards]
    idle_files: list[Card] = []
    if tidy:
        state, idle_files = policy.tidied(state, before)
    fitting = Fitting(state.with_card(Card(STATISTICS, Statistics())), before)
    fitting.fit(to_threshold)
    if size:
        fitting.fit_to(size)
    notices = fitting.losses.notices
    state = _with_notes(fitting.state, before, notices)
    state = replace(state, rewritten=f"repack ({cause})", waste=0, noted=state.estimate)
    state = replace(state, ledger=replace(state.ledger, last_input=None, savings=_savings(state, before)))
    closed = tuple(card.id for card in before.dynamic() if card.id not in state.cards)
    rebilled = max(0, state.estimate - round(_common_tokens(state, before) * state.scale)) if before.started else 0
    made += [*fitting.pastes, *fitting.closed_histories, *(card for card, _ in folding.histories(state))]
    changed = [card for card in made if card.id not in before.cards or before.cards[card.id].panel != card.panel]
    cut = (state.cards[id] for id in dict.fromkeys(fitting.losses.paged) if id in state.cards)
    paged = tuple(f"{card.id} {one_line(card.panel.title, 40)} ({card.panel.extent})" for card in cut)
    return Repack(state, cause, before.estimate, rebilled, closed, tuple(notices), (*changed, *idle_files), paged)


def _with_notes(fitted: State, before: State, notices: Sequence[str]) -> State:
    """Lay the state out, with its statistics and with what the model must be told of the repack."""
    state = laid_out(fitted, before)
    if any(unit.step for unit in state.units) or folding.histories(state):
        state = laid_out(fitted.with_card(Card(STATISTICS, Statistics((statistics.brief(state),)))), before)
    if notices and not state.unanswered:
        state = Annexed((frames.note(" ".join(notices)),)).apply(state)
    return state


def _savings(state: State, before: State) -> Savings:
    savings = state.ledger.savings
    if not before.started:
        return savings
    other_tools = round((state.tool_tokens - before.tool_tokens) * before.scale)  # the twin gets them too
    savings = savings.tidied(before.estimate - state.estimate + other_tools)
    return savings if state.fixture == before.fixture else savings.missed_by_both()


def _common_tokens(state: State, before: State) -> int:
    """Count the tokens of the prefix that the two requests share."""
    if (state.fixture, state.system) != (before.fixture, before.system):
        return 0
    tokens = state.tool_tokens + state.system.tokens
    wire: list[Part | Unit] = [*state.head, *state.units]
    for new, old in zip(wire, (*before.head, *before.units), strict=False):
        if new != old:
            break
        tokens += new.tokens if isinstance(new, Part) else new.size.tokens.total()
    return tokens
