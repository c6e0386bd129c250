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
from paneldeck.workspace.engine.prices import TYPICAL, Prices, Rates, rates_for
from paneldeck.workspace.engine.ranking import RECENT_STEPS, taken_by_policy
from paneldeck.workspace.engine.repack import Repack
from paneldeck.workspace.engine.state import State

WORTH_REMOVING = 0.1  # of the request, and no less than:
_LEAST_TOKENS = 1_500
_COLD_REQUESTS = 3
_MARGIN = 1.15  # on the cost of rewriting, since some of what a repack closes is sent again


@dataclass(frozen=True)
class Forecast:
    size: int
    removable: int
    rewritten: int


def forecast(state: State) -> Forecast:
    tokens = state.size.tokens
    remains: dict[str, Panel | None] = {card.id: card.panel for card in state.dynamic() if card.standing.changed}
    for layer in taken_by_policy(state):
        if (rest := layer.remainder(layer.card.panel)) is not layer.card.panel:
            remains[layer.card.id] = rest
    remains.update((card.id, None) for card in state.dynamic() if card.standing.closing)
    removable = 0
    for id, rest in remains.items():
        removable += tokens[id] - (len(rest.content) if rest else 0) * tokens[id] // (state.size.chars[id] or 1)
    point = fold_point(state, RECENT_STEPS)
    for unit in state.units[point : state.unseen]:
        if unit.reply and any(result.edited for result in unit.results):
            calls = zip(unit.reply.calls, unit.results, strict=False)
            chars = sum(len(call.arguments) for call, result in calls if can_fold(state, unit, result))
            removable += unit.size.tokens[CHAT] * chars // (unit.size.chars[CHAT] or 1)
    removable += sum(unit.foldable for unit in state.units[:point])
    history = digest.expendable_tokens(state) + sum(unit.folded_tokens for unit in state.units[:point] if unit.step)
    removable += history - round(digest.size_after_repack(history, digest.cap(state, state.scale)))
    kept = state.tool_tokens + state.system.tokens
    for part in state.head:
        held = state.cards.get(part.owner)
        if held is None or held.id in remains or held.standing.changed or tokens[held.id] != part.tokens:
            break
        kept += part.tokens
    scale = state.scale
    return Forecast(state.estimate, round(removable * scale), round(max(0, tokens.total() - removable - kept) * scale))


def _rates(prices: Prices, tokens: int) -> Rates:
    rates = rates_for(prices, tokens)
    return rates if rates and rates.input else TYPICAL  # a free model still takes time to read a changed prefix


def carrying_cost(ahead: Forecast, prices: Prices) -> float:
    """What one more request costs over what it would after a repack."""
    after = ahead.size - ahead.removable
    return max(0, ahead.size * _rates(prices, ahead.size).cache_read - after * _rates(prices, after).cache_read)


def is_cold(state: State) -> bool:
    """The provider has not been using its cache."""
    return state.ledger.cold >= _COLD_REQUESTS


def pays(state: State, ahead: Forecast, prices: Prices, expired: bool) -> bool:
    if ahead.removable < max(_LEAST_TOKENS, ahead.size * WORTH_REMOVING):
        return False
    waiting = state.units[state.unseen :]
    if any(unit.signed for unit in state.units) and not any(unit.speaker == "person" for unit in waiting):
        return False  # no train of thought is cut to save money
    if expired or is_cold(state):
        return True
    rates = _rates(prices, ahead.size - ahead.removable)
    unsent = sum(unit.size.tokens.total() for unit in waiting)  # they are written whatever happens
    return state.waste >= _MARGIN * (ahead.rewritten - unsent) * (rates.cache_write - rates.cache_read)


def steps_to_pay(packed: Repack, prices: Prices) -> int | None:
    """After how many requests the cheaper reads have made up for the rewriting. None is never."""
    rates = _rates(prices, packed.state.estimate)
    cost, saving = packed.rebilled * max(0, rates.cache_write - rates.cache_read), packed.freed * rates.cache_read
    return 0 if not cost and packed.freed >= 0 else math.ceil(cost / saving) if saving > 0 else None
