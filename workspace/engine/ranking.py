"""What leaves the context first. Policy and fitting both take things in this one order."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum

from paneldeck.panels.base.deck import Card
from paneldeck.panels.base.history import History
from paneldeck.panels.base.panel import Panel, Rank
from paneldeck.panels.base.ranges import Range, Use
from paneldeck.workspace.engine.state import State

RECENT_STEPS = 10  # that stay in the conversation at a repack
IN_USE_STEPS = 3  # a panel that has gone unused for so many is idle, although policy lets it live longer
COLLAPSED_TOKENS = 80  # what stays of a running command's panel, which only an explicit close may end
_LISTS_SHARE = 0.15  # of the threshold, for the lists that the model is working through


class Tier(IntEnum):
    """How much a panel matters. The lowest goes first. Only fitting takes `CURRENT_WORK` or above."""

    SPENT = 1  # snapshots that are replaced or outdated, and outlines of closed files
    IDLE = 2  # results, then files that were only read, then edited ones, then earlier turns' attachments
    OLDER_STEPS = 3  # the prose and call lines in histories
    IN_USE = 4
    CURRENT_WORK = 5  # this task's edits, its latest failure, its attachments and the lists that it works through
    PROTECTED = 6  # pins, skills, summaries, and results that the model has not seen
    WORDS = 7  # the user's


@dataclass(frozen=True)
class Ranked:
    """A panel, or a layer of one: a file's edited lines rank higher than the rest of it."""

    card: Card
    tier: Tier
    keep: tuple[Range, ...] = ()  # the lines that rank higher, and so stay when this is taken
    expired: bool = False  # it has outlived the time that its kind may stand unused

    def remainder(self, panel: Panel) -> Panel | None:
        """Return what stays of the panel when this layer is taken."""
        if panel.live:
            return panel.shrunk(COLLAPSED_TOKENS)
        return panel.cut_down(0, self.keep) if self.keep else None


def unseen_panels(state: State) -> set[str]:
    """Return the panels that the model asked for, or was given, and has not yet replied to."""
    return {part.panel for unit in state.units[state.first_unseen :] for part in unit.all_parts()} & state.cards.keys()


def is_recent(use: Use, state: State) -> bool:
    """Tell whether a use of lines belongs to this task, or to a step that a repack leaves in the conversation."""
    if use.turn >= state.task_start:
        return True
    return use.step > state.step - RECENT_STEPS and any(unit.step == use.step for unit in state.units)


def ranked(state: State, unseen: set[str] | None = None) -> list[Ranked]:
    """Rank every panel that can leave, the first to go first."""
    if unseen is None:
        unseen = unseen_panels(state)
    current_work = _attached(state) | _latest_failures(state) | _lists_in_use(state)
    layers = [
        layer for card in state.dynamic() for layer in _layers(state, card, card.id in unseen, card.id in current_work)
    ]
    return sorted(layers, key=_order)


def taken_by_policy(state: State) -> list[Ranked]:
    """Return what every repack takes: all that is spent, and what has been idle for its whole life."""
    return [each for each in ranked(state) if each.tier == Tier.SPENT or (each.tier == Tier.IDLE and each.expired)]


def is_older_steps(state: State, card: Card) -> bool:
    """Tell whether the card is a history that the cap can take. One that is pinned or just reopened is not."""
    layers = _layers(state, card, card.id in unseen_panels(state), card.id in _attached(state))
    return next(layers).tier == Tier.OLDER_STEPS


def _order(layer: Ranked) -> tuple[int, ...]:
    """Return the sort key: the tier, the kind if it is idle, and how long it has gone unused. Size only breaks ties."""
    panel = layer.card.panel
    standing = layer.card.standing
    kind: tuple[bool, ...] = ()
    if layer.tier == Tier.IDLE:
        kind = (standing.attached_until > 0, getattr(panel, "edited", False), panel.rank == Rank.FILE)
    return layer.tier, *kind, standing.step, -len(panel.content)


def _layers(state: State, card: Card, unseen: bool, is_current_work: bool) -> Iterator[Ranked]:
    """Yield a card's layers, the lowest first: the panel itself, its edited lines, and the lines not yet seen."""
    panel = card.panel
    edited = panel.lines_used(lambda use: use.wrote and is_recent(use, state))
    awaited = panel.lines_used(lambda use: not use.wrote) if unseen else []
    if card.standing.pin or panel.lasting or (unseen and not (edited or awaited)):
        yield Ranked(card, Tier.PROTECTED)
        return
    if is_current_work:
        yield Ranked(card, Tier.CURRENT_WORK, tuple(awaited))
    else:
        ordinary = _ordinary_rank(state, card)
        yield replace(ordinary, keep=(*edited, *awaited))
        if edited:
            yield Ranked(card, Tier.CURRENT_WORK, tuple(awaited), ordinary.expired)
    if awaited:
        yield Ranked(card, Tier.PROTECTED)


def _ordinary_rank(state: State, card: Card) -> Ranked:
    panel = card.panel
    standing = card.standing
    if isinstance(panel, History):
        return Ranked(card, {"full": Tier.OLDER_STEPS, "summary": Tier.PROTECTED, "digest": Tier.WORDS}[panel.form])
    if standing.spent or (panel.companion and not state.holding(panel.companion)):
        return Ranked(card, Tier.SPENT)
    allowed_steps = panel.max_idle_steps(standing.turn >= state.task_start)
    unused_steps = state.step - standing.step
    if allowed_steps is None or unused_steps < min(allowed_steps, IN_USE_STEPS):
        return Ranked(card, Tier.IN_USE)
    return Ranked(card, Tier.IDLE, expired=unused_steps >= allowed_steps)


def _attached(state: State) -> set[str]:
    return {card.id for card in state.dynamic() if card.standing.attached_until >= state.task_start}


def _latest_failures(state: State) -> set[str]:
    """Return the task's latest failing command and its latest failing test run, which a mistyped `ls` must not oust."""
    candidates = (card for card in state.dynamic() if card.standing.turn >= state.task_start)
    failing = [card for card in candidates if card.panel.failed and not card.standing.replaced]
    if not state.at_work:  # the model has answered, so a failure that its edits outdated is behind it
        failing = [card for card in failing if not card.staleness]
    failing.sort(key=lambda card: int(card.id[1:]))
    test_runs = [card for card in failing if getattr(card.panel, "summaries", None)]
    return {card.id for card in (*failing[-1:], *test_runs[-1:])}


def _lists_in_use(state: State) -> set[str]:
    """Return the searches and listings that the model is working through. Without them it would lose its place."""
    followed = [
        card
        for card in state.dynamic()
        if card.standing.leads
        and not card.standing.spent
        and card.standing.turn >= state.task_start
        and state.step - card.standing.step < RECENT_STEPS
    ]
    followed.sort(key=lambda card: (card.standing.leads, card.standing.step), reverse=True)
    sizes = itertools.accumulate(card.panel.tokens * state.scale for card in followed)
    fitting = sum(size <= state.setup.limits.threshold * _LISTS_SHARE for size in sizes)
    return {card.id for card in followed[: max(1, fitting)]}
