"""A model's window and prices from the genai-prices catalogue, with a small table for what it lacks.

The catalogue takes a quarter of a second to load, so an answer is kept on disk for the rest of the hour.
"""

from __future__ import annotations

import contextlib
import hashlib
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.sources.files import disk
from paneldeck.workspace.engine.prices import Prices, Rates


@dataclass(frozen=True)
class CatalogueEntry:
    """A model's context window and prices, as far as they are known."""

    window: int | None = None
    prices: Prices = ()


_EXTRA_LISTINGS = {
    "claude-opus-5-6": CatalogueEntry(1_000_000, (Rates(4, 20, 0.20, 5),)),
    "claude-sonnet-5-6": CatalogueEntry(1_000_000, (Rates(2, 10, 0.10, 2.5),)),
}


_EXTRA_WINDOWS = {
    r"gemini-(2\.5|[3-9])": 1_048_576,
    r"mistral-(large|medium|small)-latest": 262_144,
    "qwen3-coder-plus": 1_000_000,
}
_NOT_FOR_CODING = re.compile(
    "embed|tts|image|live|whisper|guard|ocr|audio|realtime|transcribe|search|robot|decision|:|voice"
)
_MIN_CODING_WINDOW = 32_000
_HOUR_SECONDS = 3_600


def listing_of(names: Sequence[str], provider: str, url: str, cache: Path) -> CatalogueEntry:
    """Return what `look_up` finds, from a file in the `cache` folder if that was written in the current hour."""
    digest = hashlib.sha256(repr((names, provider, url)).encode()).hexdigest()[:16]
    path = cache / f"model-{digest}.json"
    with contextlib.suppress(OSError, msgspec.DecodeError):
        if path.stat().st_mtime // _HOUR_SECONDS == time.time() // _HOUR_SECONDS:  # some prices change by the hour
            return msgspec.json.decode(path.read_bytes(), type=CatalogueEntry)
    listing = look_up(names, provider, url)
    with contextlib.suppress(Problem):
        disk.write(path, msgspec.json.encode(listing), path.name, mode=0o600)
    return listing


def _bare_name(name: str) -> str:
    """Strip what clouds and gateways add to a name, as in `bedrock/us.anthropic.NAME-v1:0` or `NAME@20260101`."""
    name = re.sub(r"^([a-z-]+\.)+(?=[a-z])|-v\d+:\d+$|[@:].*|\[1m\]$", "", name.lower().rpartition("/")[2])
    return name.replace(".", "-") if "claude" in name else name


def look_up(names: Sequence[str], provider: str, url: str) -> CatalogueEntry:
    """Return the first window and the first prices that are known for any of a model's names.

    Each name is looked up at the provider with that id or address, and then at the model's maker.
    """
    window = None
    prices: Prices = ()
    for listing in (each for name in names for each in _listings(name, provider, url)):
        window = window or listing.window
        prices = prices or listing.prices
        if window and prices:
            break
    return CatalogueEntry(window, prices)


def _listings(name: str, provider: str, url: str) -> Iterator[CatalogueEntry]:
    """Yield every listing for a name, the best first. The catalogue is loaded only once it is needed."""
    bare = _bare_name(name)
    extra = [listing for prefix, listing in _EXTRA_LISTINGS.items() if bare.startswith(prefix)]
    if provider != "aws":
        yield from extra
    from genai_prices.data_snapshot import get_snapshot

    provider_names = [name, f"regional.{name}"] if provider == "aws" else [name.removeprefix("models/")]
    provider_url = None if provider else url
    queries = [(each, provider or None, provider_url) for each in provider_names]
    queries.append((bare, None, None))
    for model_name, provider_id, address in queries:
        with contextlib.suppress(LookupError):
            _, model = get_snapshot().find_provider_model(model_name, None, provider_id, address)
            yield _listing(model)
    yield from extra
    yield from (CatalogueEntry(window) for pattern, window in _EXTRA_WINDOWS.items() if re.match(pattern, bare))


def models_of(provider: str) -> dict[str, CatalogueEntry]:
    """Return a provider's models that could do a coding agent's work, by name."""
    from genai_prices.data_snapshot import get_snapshot

    known = (model for each in get_snapshot().providers if each.id == provider for model in each.models)
    found = {model.id: _listing(model) for model in known if not (model.deprecated or _NOT_FOR_CODING.search(model.id))}
    if provider == "anthropic":
        found |= _EXTRA_LISTINGS
    return {
        name: listing
        for name, listing in found.items()
        if (listing.window or 0) >= _MIN_CODING_WINDOW and listing.prices
    }


def _listing(model: Any) -> CatalogueEntry:
    """Convert a catalogue's model, with one `Rates` for each prompt size at which some price changes."""
    current = vars(model.get_prices(datetime.now(UTC)))
    input_price = current.get("input_mtok")
    if input_price is None:
        return CatalogueEntry(model.context_window)
    stated = [current.get(f"{kind}_mtok") for kind in ("input", "output", "cache_read", "cache_write")]
    prices = [input_price if price is None else price for price in stated]
    tier_starts = {tier.start for price in prices for tier in getattr(price, "tiers", ())}
    tiers = []
    for start in sorted({0, *tier_starts}):
        fresh, output, cache_read, cache_write = (_price_at(price, start) for price in prices)
        tiers.append(Rates(fresh, output, cache_read, cache_write, above=start))
    return CatalogueEntry(model.context_window, tuple(tiers))


def _price_at(price: Any, start: int) -> float:
    """Return a flat or tiered price as it applies above `start` tokens."""
    reached = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= start]
    return float(reached[-1] if reached else getattr(price, "base", price))
