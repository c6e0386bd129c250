"""The bill so far, what each element has added to it, and the records of compactions."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from paneldeck.workspace.engine.prices import CAUTIOUS, TYPICAL, Rates, Usage, cost_of
from paneldeck.workspace.engine.savings import Savings

KEPT_RECORDS, KEPT_SIZES = 50, 400


@dataclass(frozen=True)
class Record:
    time: str
    cause: str
    before: int
    after: int


@dataclass(frozen=True)
class Ledger:
    requests: int = 0
    reported: int = 0  # how many of them came with usage
    input: int = 0
    cached: int = 0
    output: int = 0
    cost: float | None = None
    last_input: int | None = None
    last_sent: float = 0  # seconds since the epoch
    cold: int = 0  # requests in a row that could have hit the cache, and were reported to have missed
    miss: str = ""  # the cause of the last cache miss
    spent: dict[str, tuple[int, float]] = field(default_factory=dict)  # by element: tokens sent in all, and their cost
    rows: dict[str, int] = field(default_factory=dict)  # by element: the tokens that the next request can read back
    sizes: tuple[int, ...] = ()  # of the latest requests; negative for the first after a repack
    compactions: int = 0
    records: tuple[Record, ...] = ()
    savings: Savings = Savings()
    unpriced: int = 0  # requests that came with usage, and are not in the cost
    presumed_cost: float = 0  # a cautious estimate of all that the cost leaves out, for the cost limit alone

    @property
    def hit_rate(self) -> float | None:
        return self.cached / self.input if self.input else None

    @property
    def uncounted(self) -> int:
        """The requests that the cost leaves out, for want of their usage or of a price."""
        return self.requests - self.reported + self.unpriced

    def compacted(self, record: Record) -> Ledger:
        records = (*self.records, record)[-KEPT_RECORDS:]
        return replace(self, compactions=self.compactions + 1, records=records, last_input=None)

    def charged(self, usage: Usage | None, rates: Rates | None, presumed_cost: float = 0) -> Ledger:
        """Add one model call to the bill. `presumed_cost` stands in for a usage that was not reported."""
        if usage is None:
            return replace(self, requests=self.requests + 1, presumed_cost=self.presumed_cost + presumed_cost)
        cost = cost_of(usage, rates)
        return replace(
            self,
            requests=self.requests + 1,
            reported=self.reported + 1,
            input=self.input + usage.input,
            cached=self.cached + (usage.cached or 0),
            output=self.output + usage.output,
            cost=self.cost if cost is None else (self.cost or 0) + cost,
            unpriced=self.unpriced + (cost is None),
            presumed_cost=self.presumed_cost + (CAUTIOUS.of(usage) if cost is None else 0),
        )

    def attributed(self, rows: Mapping[str, int], usage: Usage | None, rates: Rates | None) -> Ledger:
        """Shares a request's input cost among its elements, by how much of each was new."""
        weigh = rates if rates and rates.cache_write else TYPICAL
        weights = {}
        for name, tokens in rows.items():
            old = min(tokens, self.rows.get(name, 0))
            weights[name] = old * weigh.cache_read + (tokens - old) * weigh.cache_write
        per_weight = rates.of_input(usage) / (sum(weights.values()) or 1) if rates and usage else 0
        spent = {}
        for name, tokens in rows.items():
            sent, cost = self.spent.get(name, (0, 0.0))
            spent[name] = sent + tokens, cost + weights[name] * per_weight
        return replace(self, spent=spent, rows=dict(rows))
