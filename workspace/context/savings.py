"""What tidying has saved against appending everything. It is an estimate, and can be below zero.

Each request is priced again as if all that has left the wire were still there, with the cache hitting wherever a
repack alone made it miss. That request never outgrows the window, and is charged nothing for summaries.
"""

from __future__ import annotations

from paneldeck.panels.values import frozen, replace
from paneldeck.workspace.context.prices import TYPICAL, Rates, Usage


@frozen
class Savings:
    removed: int = 0  # tokens that have left the wire
    cached: int = 0  # of the untidied request, what its cache would hold
    rewritten: bool = False  # since the last request
    tokens: float = 0  # the saving, in input tokens at the base price
    dollars: float | None = None

    def tidied(self, freed: int) -> Savings:
        return replace(self, removed=max(0, self.removed + freed), rewritten=self.cached > 0)

    def _with(self, saved: float, rates: Rates | None) -> Savings:
        """`saved` is at the model's rates, or at typical ones."""
        priced = rates is not None and rates.input > 0
        dollars = (self.dollars or 0) + saved * priced if rates else self.dollars
        return replace(self, tokens=self.tokens + saved * 1e6 / _weights(rates).input, dollars=dollars)

    def summarised(self, usage: Usage, rates: Rates | None) -> Savings:
        return self._with(-_weights(rates).of(usage), rates)

    def billed(self, usage: Usage, rates: Rates | None, window: int | None, caching: bool) -> Savings:
        size = max(usage.input, min(usage.input + self.removed, window or 10**12))
        hit = usage.cached or 0
        if self.rewritten and caching:
            hit = min(size, self.cached)
        elif hit * 2 > min(usage.input, self.cached - self.removed) > 0:
            hit += size - usage.input
        written = round((size - hit) * usage.written / max(1, usage.input - (usage.cached or 0)))
        weights = _weights(rates)
        saved = weights.of_input(Usage(size, 0, hit, written)) - weights.of_input(usage)
        return replace(self._with(saved, rates), cached=size, rewritten=False)


def _weights(rates: Rates | None) -> Rates:
    return rates if rates and rates.input else TYPICAL
