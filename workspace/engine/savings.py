"""What tidying has saved against not tidying. It is an estimate, and can be below zero.

Each request is priced again for a twin session that closes nothing and repacks only when it reaches the threshold.
The twin still holds all that has left the wire, so it pays nothing to have that sent again. It makes no request that
only tidies, and its cache hits wherever tidying alone made ours miss.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from paneldeck.workspace.engine.prices import TYPICAL, Rates, Usage


@dataclass(frozen=True)
class Savings:
    removed: int = 0  # how many more tokens the twin's request has than ours
    cached: int = 0  # of the twin's request, what its cache would hold
    rewritten: bool = False  # our prefix has been rewritten since the last request
    tokens: float = 0  # the saving, in input tokens at the base price
    dollars: float | None = None
    sent: int = 0  # the size of our last request
    removable: int = 0  # what a repack would have taken out of it

    def tidied(self, freed: int) -> Savings:
        """Account for tokens that have left our request, and that the twin keeps."""
        return replace(self, removed=self.removed + freed, rewritten=self.cached > 0)

    def sent_again(self, tokens: int) -> Savings:
        """Account for text that has come back, which the twin never lost."""
        return replace(self, removed=self.removed - min(tokens, max(self.removed, 0)))

    def missed_by_both(self) -> Savings:
        """Account for a change that costs the twin its cache too, such as another model or a long pause."""
        return replace(self, cached=0, rewritten=False)

    def _with_saving(self, saved: float, rates: Rates | None) -> Savings:
        """Add a saving that was worked out at the model's rates, or at typical ones."""
        dollars = self.dollars
        if rates:
            dollars = (dollars or 0) + (saved if rates.input > 0 else 0.0)  # a free model saves no money
        return replace(self, tokens=self.tokens + saved * 1e6 / _weights(rates).input, dollars=dollars)

    def spent_on_tidying(self, usage: Usage, rates: Rates | None) -> Savings:
        """Count the whole of a request that the twin would not have made."""
        return self._with_saving(-_weights(rates).of(usage), rates)

    def billed(self, usage: Usage, rates: Rates | None, request: RequestFacts) -> Savings:
        """Price a request that both sessions make."""
        size = usage.input + self.removed  # `size`, `hit` and `written` are the twin's
        our_hit = usage.cached or 0
        if self.rewritten:  # what was freed was worked out from the estimate, which the report now corrects
            size += request.estimate - usage.input
        if size >= request.threshold and self.removed > 0:  # it has to repack too, and then holds what we would
            size = max(usage.input - self.removable, 0)
            hit = our_hit if self.rewritten else min(our_hit, request.fixed_tokens)
        elif self.rewritten:
            hit = self.cached if request.caching else our_hit
        elif self.cached and our_hit * 2 > self.sent:
            hit = self.cached - max(0, self.sent - our_hit)  # providers cache in blocks, so the last tokens miss
        else:
            hit = our_hit
        hit = max(0, min(hit, size))
        written = round((size - hit) * usage.written / max(1, usage.input - our_hit))
        weights = _weights(rates)
        saved = weights.of_input(Usage(size, 0, hit, written)) - weights.of_input(usage)
        after = self._with_saving(saved, rates)
        return replace(after, removed=size - usage.input, cached=size, rewritten=False, sent=usage.input)


@dataclass(frozen=True)
class RequestFacts:
    """What `Savings.billed` must know of a request besides its usage."""

    estimate: int
    threshold: int  # the twin's
    fixed_tokens: int  # the system prompt and the tools, which stay cached through a repack
    caching: bool  # the provider is seen to use its cache


def _weights(rates: Rates | None) -> Rates:
    return rates if rates and rates.input else TYPICAL
