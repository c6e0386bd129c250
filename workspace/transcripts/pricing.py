"""Prices a recorded request, and works out the usage that it would have had if packed."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace

from paneldeck.workspace.engine.prices import TYPICAL, Prices, Usage, rates_for
from paneldeck.workspace.providers import catalogue
from paneldeck.workspace.providers.prompt_cache import long_cache_prices
from paneldeck.workspace.transcripts.sizes import Sizes
from paneldeck.workspace.transcripts.transcript import Charge

# The catalogue's ids by pi's names, for the providers whose prices are not the maker's.
_CATALOGUE_IDS = {"amazon-bedrock": "aws", "openrouter": "openrouter"}


@dataclass(frozen=True)
class Bill:
    """What some requests cost."""

    requests: int = 0
    input: int = 0
    cached: int = 0
    output: int = 0
    priced_dollars: float = 0
    unpriced: int = 0  # the requests that `priced_dollars` leaves out
    weighted: float = 0  # all the tokens, each weighted by its typical price against plain input

    @property
    def dollars(self) -> float | None:
        return None if self.unpriced else self.priced_dollars

    def __add__(self, other: Bill) -> Bill:
        return Bill(**{name: value + getattr(other, name) for name, value in vars(self).items()})


@functools.cache
def listing_of(model: str, provider: str) -> catalogue.CatalogueEntry:
    """Look a model up. This is cached, since a search for an unknown name would add a second to 500 requests."""
    if not model:
        return catalogue.CatalogueEntry()
    return catalogue.look_up([model], _CATALOGUE_IDS.get(provider, ""), "")


def hour_share_of(charge: Charge) -> float | None:
    """Return the share of a request's writes that went to the one-hour cache, or None if it wrote nothing."""
    if not charge.usage or not charge.usage.written:
        return None
    return charge.written_for_an_hour / charge.usage.written


def bill_of(usage: Usage, prices: Prices, hour_share: float) -> Bill:
    """Price one request. `hour_share` is the share of its writes that go to the one-hour cache."""
    return Bill(
        requests=1,
        input=usage.input,
        cached=usage.cached or 0,
        output=usage.output,
        priced_dollars=_cost(usage, prices, hour_share),
        unpriced=0 if prices else 1,
        weighted=_cost(usage, (TYPICAL,), hour_share) * 1e6,
    )


def _cost(usage: Usage, prices: Prices, hour_share: float) -> float:
    short = rates_for(prices, usage.input)
    long = rates_for(long_cache_prices(prices), usage.input)
    if not (short and long):
        return 0
    return short.of(usage) * (1 - hour_share) + long.of(usage) * hour_share


def share_sent(recorded: Usage, fixed_tokens: float, host_tokens: float) -> float:
    """Return the share of the transcript's messages that the reported input has room for.

    It is below one where the host cleared old results and its transcript does not say so.
    """
    return min(1, max(0, recorded.input - fixed_tokens) / host_tokens) if host_tokens else 1


def packed_usage(recorded: Usage, fixed_tokens: float, host: Sizes, packed: Sizes, repacked: bool) -> Usage:
    """Return the recorded usage, changed only by the difference that packing made to the messages.

    Packing cannot take away the cache of the system prompt and tools, and gets no hit where the host had none.
    """
    share = share_sent(recorded, fixed_tokens, host.total)
    total = max(0, recorded.input - round((host.total - packed.total) * share))
    host_read = recorded.cached or 0
    fixed_read = min(host_read, round(fixed_tokens))
    more_read = (packed.shared - host.shared) * share
    if more_read > 0:  # what packing added is read back only as far as the host's own messages were
        more_read *= share_sent(Usage(host_read), fixed_tokens, host.shared)
    read = max(fixed_read, host_read + round(more_read))
    if repacked:  # whatever the transcript does not show loses its cache too
        read = min(read, fixed_read + round(packed.shared * share))
    read = min(read, total)
    never_cached = recorded.input - host_read - recorded.written
    written = max(0, total - read - never_cached) if recorded.written else 0
    return replace(recorded, input=total, cached=read, written=written)
