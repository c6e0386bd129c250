"""What a request costs, in US dollars, with cache prices and tiers."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Usage:
    """As the provider reported it. `input` is the whole prompt; `cached` and `written` are parts of it."""

    input: int
    output: int = 0
    cached: int | None = None
    written: int = 0
    reasoning: int = 0
    cost: float | None = None  # where the provider states it


@dataclass(frozen=True)
class Rates:
    """Per million tokens, for a prompt of more than `above` tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    above: int = 0

    def of_input(self, usage: Usage) -> float:
        cached = usage.cached or 0
        fresh = max(0, usage.input - cached - usage.written)
        return (fresh * self.input + cached * self.cache_read + usage.written * self.cache_write) / 1e6

    def of(self, usage: Usage) -> float:
        return self.of_input(usage) + usage.output * self.output / 1e6


Prices = tuple[Rates, ...]  # lowest tier first; empty when unknown
TYPICAL = Rates(1, 5, 0.05, 1.25)  # the proportions that policy assumes for a model without prices
CAUTIOUS = Rates(15, 75, 1.5, 18.75)  # what a cost limit assumes for such a model; never in the bill


def rates_for(prices: Prices, tokens: int) -> Rates | None:
    return next((rates for rates in reversed(prices) if tokens > rates.above), prices[0] if prices else None)


def cost_of(usage: Usage, rates: Rates | None) -> float | None:
    """What the provider states, or else what the rates give."""
    return usage.cost if usage.cost is not None else rates.of(usage) if rates else None
