"""Decides when a repack pays: once carrying the removable tokens has cost as much as rewriting the rest would.

This runs before every request, so it forecasts from counts that are already known, and packs nothing.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from paneldeck.panels.base.deck import CHAT
from paneldeck.panels.base.panel import Panel
from paneldeck.workspace.engine import digest
from paneldeck.workspace.engine.folding import can_fold, fold_point
from paneldeck.workspace.engine.ledger import COLD_REQUESTS
from paneldeck.workspace.engine.prices import TYPICAL, Prices, Rates, rates_for
from paneldeck.workspace.engine.ranking import RECENT_STEPS, taken_by_policy
from paneldeck.workspace.engine.repack import Repack
from paneldeck.workspace.engine.state import State

WORTH_REMOVING = 0.1  # a repack must free this share of the request
_LEAST_TOKENS = 1_500  # and it must free this many tokens
# On the cost of rewriting, since some of what a repack closes is sent again. In the replay, 1.0 raises the bill by
# about 0.01 of the baseline's, and 1.3 gives a larger context for the same bill.
_MARGIN = 1.15


@dataclass(frozen=True)
class Forecast:
    """What a repack would do, in the model's tokens."""

    size: int  # of the request as it stands
    removable: int
    rewritten: int  # what would stay, and have to be written to the cache again


def forecast(state: State) -> Forecast:
    remains = _panels_after_repack(state)
    removable = _removable_from_panels(state, remains) + _removable_from_conversation(state)
    rewritten = max(0, state.size.tokens.total() - removable - _unchanged_prefix(state, remains))
    return Forecast(state.estimate, round(removable * state.scale), round(rewritten * state.scale))


def _panels_after_repack(state: State) -> dict[str, Panel | None]:
    """Return, by id, what would remain of each panel that a repack would change. None means that it would close."""
    remains: dict[str, Panel | None] = {card.id: card.panel for card in state.dynamic() if card.standing.changed}
    for layer in taken_by_policy(state):
        rest = layer.remainder(layer.card.panel)
        if rest is not layer.card.panel:
            remains[layer.card.id] = rest
    remains.update((card.id, None) for card in state.dynamic() if card.standing.closing)
    return remains


def _removable_from_panels(state: State, remains: dict[str, Panel | None]) -> int:
    removable = 0
    for id, rest in remains.items():
        tokens = state.size.tokens[id]
        remaining_chars = len(rest.content) if rest else 0
        removable += tokens - remaining_chars * tokens // (state.size.chars[id] or 1)
    return removable


def _removable_from_conversation(state: State) -> int:
    """Estimate the o200k tokens that folding edits, folding old steps and capping the histories would free."""
    removable = 0
    point = fold_point(state, RECENT_STEPS)
    for unit in state.units[point : state.first_unseen]:
        if unit.reply and any(result.edited for result in unit.results):
            calls = zip(unit.reply.calls, unit.results, strict=False)
            chars = sum(len(call.arguments) for call, result in calls if can_fold(state, unit, result))
            removable += unit.size.tokens[CHAT] * chars // (unit.size.chars[CHAT] or 1)
    removable += sum(unit.foldable for unit in state.units[:point])
    history = digest.expendable_tokens(state) + sum(unit.folded_tokens for unit in state.units[:point] if unit.step)
    return removable + history - round(digest.size_after_repack(history, digest.cap(state, state.scale)))


def _unchanged_prefix(state: State, remains: dict[str, Panel | None]) -> int:
    """Count the o200k tokens at the start of the request that a repack would leave as they are."""
    unchanged = state.tool_tokens + state.system.tokens
    for part in state.head:
        card = state.cards.get(part.owner)
        if card is None or card.id in remains or card.standing.changed or state.size.tokens[card.id] != part.tokens:
            break
        unchanged += part.tokens
    return unchanged


def _rates(prices: Prices, tokens: int) -> Rates:
    rates = rates_for(prices, tokens)
    return rates if rates and rates.input else TYPICAL  # a free model still takes time to read a changed prefix


def carrying_cost(ahead: Forecast, prices: Prices) -> float:
    """Return how much more the next request costs than it would after a repack, in millionths of a dollar."""
    after = ahead.size - ahead.removable
    return max(0, ahead.size * _rates(prices, ahead.size).cache_read - after * _rates(prices, after).cache_read)


def is_cold(state: State) -> bool:
    """Tell whether the provider has not been using its cache."""
    return state.ledger.cold >= COLD_REQUESTS


def pays(state: State, prices: Prices, expired: bool) -> bool:
    """Tell whether it is time to repack in order to save money. `expired` says that the cache has expired."""
    waiting = state.units[state.first_unseen :]
    if any(unit.signed for unit in state.units) and not any(unit.speaker == "person" for unit in waiting):
        return False  # no train of thought is cut to save money
    ahead = forecast(state)
    if ahead.removable < max(_LEAST_TOKENS, ahead.size * WORTH_REMOVING):
        return False
    if expired or is_cold(state):
        return True
    rates = _rates(prices, ahead.size - ahead.removable)
    unsent = sum(unit.size.tokens.total() for unit in waiting)  # they are written whatever happens
    return state.waste >= _MARGIN * (ahead.rewritten - unsent) * (rates.cache_write - rates.cache_read)


def rebilled_usd(packed: Repack, prices: Prices) -> float | None:
    """Return how much more the re-billed tokens cost than reading them from the cache, or None if that is unknown."""
    rates = rates_for(prices, packed.state.estimate)
    return packed.rebilled * max(0, rates.cache_write - rates.cache_read) / 1e6 if rates else None


def steps_to_pay(packed: Repack, prices: Prices) -> int | None:
    """Return after how many requests the cheaper reads have made up for the rewriting, or None if they never do."""
    rates = _rates(prices, packed.state.estimate)
    cost = packed.rebilled * max(0, rates.cache_write - rates.cache_read)
    saving = packed.freed * rates.cache_read
    if not cost and packed.freed >= 0:
        return 0
    return math.ceil(cost / saving) if saving > 0 else None
