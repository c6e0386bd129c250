"""Decides whether the next request extends the last one, or is repacked first.

A request above the *threshold* is repacked to make room, and one above the *ceiling* cannot be sent at all. Below the
threshold a repack is a matter of money: it removes tokens that every request pays for, and loses the prompt cache.
`state.fixture` is the *head* of the last request: its model, agent and tools.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, fields, replace

from paneldeck.panels.base.deck import STATISTICS, Card
from paneldeck.workspace.engine import caps, frames, repack_cost, statistics
from paneldeck.workspace.engine.changes import Annexed, Change, Checkpoint, Dealt, Noted, Sent
from paneldeck.workspace.engine.fitting import tokens_with_images
from paneldeck.workspace.engine.packing import without_reasoning
from paneldeck.workspace.engine.prices import Prices
from paneldeck.workspace.engine.repack import Repack, repack
from paneldeck.workspace.engine.state import RequestHead, State

# The causes of a repack that other modules act on.
THRESHOLD = "threshold"
PAYS = "it pays"
EXPIRED = "cache expired"
BY_MODEL = "asked by the model"


@dataclass(frozen=True)
class RepackPolicy:
    mode: str = "auto"  # the setting `repack`: auto, threshold or always
    prices: Prices = ()  # the model's rates, or none if they are unknown
    cache_seconds: float = math.inf  # how long the provider keeps a prefix
    cache_warmed: float = 0  # when a request that was sent only for that purpose last renewed it


@dataclass(frozen=True)
class RepackRequest:
    """A repack that someone has asked for."""

    cause: str
    tidy: bool = True  # also close idle panels and fold old steps, and not only what must go
    state: State | None = None  # to be packed in place of the present one
    archive: tuple[Card, ...] = ()  # cards that were made and closed on the way to that state
    size: int = 0  # that the request should fit
    strips_all: bool = False  # also strip the reasoning that a changed prefix would leave valid


@dataclass(frozen=True)
class NextHead:
    """The model, agent and tools that requests should now open with."""

    head: RequestHead
    tools_can_wait: bool = False  # a change of tools needs no repack of its own
    only_reworded: bool = False  # the tools differ from the last request's in their wording alone


@dataclass(frozen=True)
class Plan:
    changes: tuple[Change, ...] = ()  # apply them to the state, in order
    repack: Repack | None = None


def plan(
    state: State,
    policy: RepackPolicy,
    now: float,
    head: NextHead | None = None,
    asked: RepackRequest | None = None,
    sending: bool = True,
) -> Plan:
    """Return what must change before the next request. Raise `TooLarge` if no request can fit.

    Unless the request is about to be sent, only a repack that cannot wait is planned.
    """
    head = head or NextHead(state.fixture)
    wanted = asked.state if asked and asked.state else state
    size = tokens_with_images(wanted)
    asked = asked or _forced_repack(wanted, head, policy)
    if head.head != wanted.fixture:
        wanted = replace(wanted, fixture=head.head)
    if asked:
        return _plan_as_asked(wanted, state, asked, size, head.only_reworded)
    packed = _automatic_repack(wanted, state, size, policy, now, sending)
    if packed:
        return _plan_of(packed)
    can_add_note = sending and not wanted.frozen  # nothing may be added to a message that has been sent
    if can_add_note and statistics.worth_noting(wanted):
        return Plan(statistics_note(state, statistics.brief(wanted)))
    return Plan()


def cache_expired(state: State, policy: RepackPolicy, now: float) -> bool:
    last_sent = state.ledger.last_sent
    return bool(last_sent) and now - max(last_sent, policy.cache_warmed) > policy.cache_seconds


def is_uncached(state: State, policy: RepackPolicy, now: float) -> bool:
    """Tell whether the next request would be billed in full anyway, so that a repack costs nothing extra."""
    return not state.started or cache_expired(state, policy, now) or repack_cost.is_cold(state)


def priced(packed: Repack, before: State, policy: RepackPolicy, now: float) -> Repack:
    """Return the repack with its re-billing in money, if the prices are known."""
    dollars = repack_cost.rebilled_usd(packed, policy.prices)
    return replace(packed, rebilled_usd=0.0 if dollars and is_uncached(before, policy, now) else dollars)


def sent(state: State, policy: RepackPolicy, now: float) -> Sent:
    """Return the change that records a request as sent, with the cost of what a repack would have removed."""
    forecast = repack_cost.forecast(state)
    waste = repack_cost.carrying_cost(forecast, policy.prices)
    return Sent(now, waste, cache_expired(state, policy, now), forecast.removable)


def statistics_note(state: State, text: str) -> tuple[Change, ...]:
    """Return the changes that tell the model of its context, or none if there is no room for the note."""
    note = Annexed((frames.note(text, STATISTICS),))
    noted = note.apply(state)
    if _is_over_ceiling(noted, tokens_with_images(noted)):
        return ()
    return note, Noted(noted.estimate)


def _is_over_ceiling(state: State, size: int) -> bool:
    ceiling = state.setup.limits.ceiling
    return ceiling is not None and size > ceiling


def _forced_repack(state: State, head: NextHead, policy: RepackPolicy) -> RepackRequest | None:
    """Return a repack if the next request cannot simply extend the last one."""
    old = state.fixture
    new = head.head
    if head.tools_can_wait:
        old = replace(old, tools=new.tools)
    if new != old or not state.started:
        changed = (field.name for field in fields(new) if getattr(new, field.name) != getattr(old, field.name))
        return RepackRequest(f"change of {next(changed, '')}", tidy=policy.mode != "threshold")
    if caps.too_many_pictures(state):
        return RepackRequest("too many images")
    return None


def _plan_as_asked(wanted: State, before: State, asked: RepackRequest, size: int, only_reworded: bool) -> Plan:
    tidy = asked.tidy or size >= wanted.setup.limits.threshold
    if asked.strips_all:
        wanted = replace(wanted, units=tuple(map(without_reasoning, wanted.units)))
    packed = repack(wanted, before, asked.cause, tidy, size=asked.size)
    if asked.cause != BY_MODEL or _is_over_ceiling(wanted, size) or _is_worth_it(packed, before, only_reworded):
        return _plan_of(packed, asked.archive)
    freed = f"it would free only {max(0, packed.freed):,} of {packed.before:,} tokens"
    return Plan(statistics_note(before, f"Not repacked: {freed}, which is not worth the loss of the prompt cache."))


def _is_worth_it(packed: Repack, before: State, only_reworded: bool) -> bool:
    """Tell whether a repack that the model asked for frees a tenth, or has a cause besides, such as new tools."""
    old = before.fixture
    new = packed.state.fixture
    if only_reworded:
        old = replace(old, tools=new.tools)
    return old != new or caps.too_many_pictures(before) or packed.freed >= packed.before * repack_cost.WORTH_REMOVING


def _automatic_repack(
    wanted: State, before: State, size: int, policy: RepackPolicy, now: float, sending: bool
) -> Repack | None:
    expired = cache_expired(before, policy, now)
    if size >= wanted.setup.limits.threshold:
        return _repack_at_threshold(wanted, before, size, policy, expired)
    if not sending:
        return None
    if policy.mode == "always":
        return repack(wanted, before, "every request")
    if not _pays(wanted, policy, expired):
        return None
    packed = repack(wanted, before, EXPIRED if expired else PAYS)
    return packed if packed.freed > 0 else None


def _repack_at_threshold(wanted: State, before: State, size: int, policy: RepackPolicy, expired: bool) -> Repack | None:
    """Repack, unless the request fits and that would free little. Such a repack would be repeated at every step."""
    packed = repack(wanted, before, THRESHOLD, to_threshold=True)
    if _is_over_ceiling(wanted, size):
        return packed
    is_stuck = packed.state.estimate >= wanted.setup.limits.threshold * 0.9  # pins may hold it up there for good
    least_freed = size // 2 if is_stuck and not _pays(wanted, policy, expired) else size // 10
    return packed if packed.freed >= least_freed else None


def _pays(state: State, policy: RepackPolicy, expired: bool) -> bool:
    return policy.mode == "auto" and repack_cost.pays(state, policy.prices, expired)


def _plan_of(packed: Repack, archive: tuple[Card, ...] = ()) -> Plan:
    cards = (*archive, *packed.written)
    return Plan((*map(Dealt, cards), Checkpoint(packed.state)), packed)
