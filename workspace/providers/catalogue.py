"""A model's window and prices from the genai-prices catalogue, with a small table for what it lacks.

The catalogue takes a quarter of a second to load, so an answer is kept on disk for the rest of the hour.
"""

from __future__ import annotations

import contextlib
import hashlib
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from paneldeck.panels.errors import Problem
from paneldeck.panels.sources import disk
from paneldeck.workspace.context.prices import Prices, Rates


@dataclass(frozen=True)
class Listing:
    window: int | None = None
    prices: Prices = ()


_LACKING = {
    "claude-opus-5-6": Listing(1_000_000, (Rates(4, 20, 0.20, 5),)),
    "claude-sonnet-5-6": Listing(1_000_000, (Rates(2, 10, 0.10, 2.5),)),
}


def listing_of(name: str, cache: Path) -> Listing:
    path = cache / f"model-{hashlib.sha256(name.encode()).hexdigest()[:16]}.json"
    with contextlib.suppress(OSError, msgspec.DecodeError):
        if path.stat().st_mtime // 3_600 == time.time() // 3_600:  # some prices follow the hour of the day
            return msgspec.json.decode(path.read_bytes(), type=Listing)
    listing = _look_up(name.rpartition("/")[2])
    with contextlib.suppress(Problem):
        disk.write(path, msgspec.json.encode(listing), path.name, mode=0o600)
    return listing


def _look_up(name: str) -> Listing:
    if lacking := next((listing for known, listing in _LACKING.items() if name.startswith(known)), None):
        return lacking
    from genai_prices.data_snapshot import get_snapshot

    try:
        model = get_snapshot().find_provider_model(name, None, None, None)[1]
    except LookupError:
        return Listing()
    price = vars(model.get_prices(datetime.now(UTC)))
    if price.get("input_mtok") is None:
        return Listing(model.context_window)
    fields = [price.get(f"{field}_mtok") for field in ("input", "output", "cache_read", "cache_write")]
    fields = [fields[0] if field is None else field for field in fields]
    starts = sorted({0, *(tier.start for field in fields for tier in getattr(field, "tiers", ()))})
    tiers = [[_at(field, start) for field in fields] for start in starts]
    return Listing(
        model.context_window, tuple(Rates(a, b, c, d, at) for (a, b, c, d), at in zip(tiers, starts, strict=True))
    )


def _at(price: Any, start: int) -> float:
    reached = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= start]
    return float(reached[-1] if reached else getattr(price, "base", price))
