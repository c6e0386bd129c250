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
class Listing:
    window: int | None = None
    prices: Prices = ()


_LACKING = {
    "claude-opus-5-6": Listing(1_000_000, (Rates(4, 20, 0.20, 5),)),
    "claude-sonnet-5-6": Listing(1_000_000, (Rates(2, 10, 0.10, 2.5),)),
}


_LACKING_WINDOWS = {
    r"gemini-(2\.5|[3-9])": 1_048_576,
    r"mistral-(large|medium|small)-latest": 262_144,
    "qwen3-coder-plus": 1_000_000,
}
_NO_CODER = re.compile("embed|tts|image|live|whisper|guard|ocr|audio|realtime|transcribe|search|robot|decision|:|voice")


def listing_of(names: Sequence[str], provider: str, url: str, cache: Path) -> Listing:
    """Of the first name that is known: at the provider with that id or address, or else at the model's maker."""
    path = cache / f"model-{hashlib.sha256(repr((names, provider, url)).encode()).hexdigest()[:16]}.json"
    with contextlib.suppress(OSError, msgspec.DecodeError):
        if path.stat().st_mtime // 3_600 == time.time() // 3_600:  # some prices follow the hour of the day
            return msgspec.json.decode(path.read_bytes(), type=Listing)
    listing = look_up(names, provider, url)
    with contextlib.suppress(Problem):
        disk.write(path, msgspec.json.encode(listing), path.name, mode=0o600)
    return listing


def _bare(name: str) -> str:
    """Without what clouds and gateways put round it, as in `bedrock/us.anthropic.NAME-v1:0` or `NAME@20260101`."""
    name = re.sub(r"^([a-z-]+\.)+(?=[a-z])|-v\d+:\d+$|[@:].*|\[1m\]$", "", name.lower().rpartition("/")[2])
    return name.replace(".", "-") if "claude" in name else name


def look_up(names: Sequence[str], provider: str, url: str) -> Listing:
    window, prices = None, Prices()
    for listing in (each for name in names for each in _listings(name, provider, url)):
        window, prices = window or listing.window, prices or listing.prices
        if window and prices:
            break
    return Listing(window, prices)


def _listings(name: str, provider: str, url: str) -> Iterator[Listing]:
    bare = _bare(name)
    lacking = [listing for known, listing in _LACKING.items() if bare.startswith(known)]
    yield from lacking if provider != "aws" else ()
    from genai_prices.data_snapshot import get_snapshot

    own = [name, f"regional.{name}"] if provider == "aws" else [name.removeprefix("models/")]
    asked = [*((each, provider or None, None if provider else url) for each in own), (bare, None, None)]
    for spelling, provider_id, address in asked:
        with contextlib.suppress(LookupError):
            yield _listing(get_snapshot().find_provider_model(spelling, None, provider_id, address)[1])
    yield from lacking
    yield from (Listing(window) for pattern, window in _LACKING_WINDOWS.items() if re.match(pattern, bare))


def models_of(provider: str) -> dict[str, Listing]:
    """Those that could do a coding agent's work, by name."""
    from genai_prices.data_snapshot import get_snapshot

    known = (model for each in get_snapshot().providers if each.id == provider for model in each.models)
    found = {model.id: _listing(model) for model in known if not (model.deprecated or _NO_CODER.search(model.id))}
    found |= _LACKING if provider == "anthropic" else {}
    return {name: listing for name, listing in found.items() if (listing.window or 0) >= 32_000 and listing.prices}


def _listing(model: Any) -> Listing:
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
