"""The models to choose from, each with its window and price."""

from __future__ import annotations

import asyncio
import contextlib

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line
from paneldeck.workspace.config.settings import NO_MODEL, ModelSettings, Settings
from paneldeck.workspace.providers import catalogue, listings
from paneldeck.workspace.providers.access import Access
from paneldeck.workspace.providers.catalogue import CatalogueEntry
from paneldeck.workspace.providers.chat import Chat
from paneldeck.workspace.providers.choice import Choice, kinds_with_keys
from paneldeck.workspace.providers.reading import MALFORMED
from paneldeck.workspace.providers.routes import ROUTES

_MOST_LISTED = 1_000


def line_for(spec: str, listing: CatalogueEntry) -> str:
    """Format a model as one line of a list. The line starts with the model's name, which holds no space."""
    price = ""
    if listing.prices:
        rates = listing.prices[0]
        price = f"${rates.input:.3g} in, ${rates.output:.3g} out"
    return f"{spec:<44}  {_format_window(listing.window):>6}  {price}".rstrip()


def _format_window(window: int | None) -> str:
    if not window:
        return ""
    return f"{window / 1e6:.3g}M" if window >= 10**6 else f"{window // 1000}k"


async def served(kind: str, url: str | None, settings: Settings, access: Access) -> dict[str, CatalogueEntry]:
    """Ask a server for its models, and return those that accept tools, by name."""
    model = Chat(kind, access.endpoint(f"{kind}:any", url, settings))
    try:
        entries = await model.listing()
    finally:
        await model.close()
    found = {}
    for entry in entries[:_MOST_LISTED]:
        with contextlib.suppress(*MALFORMED):
            listed = listings.from_entry(entry)
            if listed.tools:
                name = one_line(entry["id"], 200).removeprefix("models/")
                found[name] = CatalogueEntry(listed.window, listed.prices)
    return found


def _from_catalogue(kind: str) -> dict[str, CatalogueEntry]:
    """Return a provider's models by KIND:NAME, with its usual one first."""
    route = ROUTES[kind]
    if route.cloud and route.cloud.claude_prefix is not None:
        names = [route.cloud.claude_prefix + name for name in catalogue.models_of("anthropic")]
    else:
        names = list(catalogue.models_of(route.catalogue))
    names.sort(reverse=True)
    if route.usual:
        names.insert(0, route.usual)
    return {f"{kind}:{name}": _looked_up(f"{kind}:{name}") for name in names}


def _looked_up(spec: str) -> CatalogueEntry:
    kind, _, name = spec.partition(":")
    route = ROUTES.get(kind)
    if route and (route.hosted or kind == "compat"):
        return catalogue.look_up([name], route.catalogue, "")
    return CatalogueEntry()


async def offers(current: Choice, settings: Settings, access: Access) -> dict[str, CatalogueEntry]:
    """Return the models to offer, by KIND:NAME: those in use or configured, and those of each provider with a key.

    Only the server in use is contacted.
    """
    kind = (current.spec or "").partition(":")[0]
    live: dict[str, CatalogueEntry] = {}
    if kind in ROUTES and issubclass(ROUTES[kind].format, Chat) and kind != "local":
        with contextlib.suppress(Problem):
            by_name = await served(kind, current.url, settings, access)
            live = {f"{kind}:{name}": listing for name, listing in by_name.items()}
    return await asyncio.to_thread(_with_known_models, live, current, settings, access)


def _with_known_models(
    live: dict[str, CatalogueEntry], current: Choice, settings: Settings, access: Access
) -> dict[str, CatalogueEntry]:
    """Add the configured models and the catalogue's to those that the server in use has listed."""
    configured = [spec for spec in (current.spec, settings.model, *settings.models) if spec and spec != NO_MODEL]
    live_kinds = {spec.partition(":")[0] for spec in live}
    catalogue_kinds = [kind for kind in kinds_with_keys(access.stored) if kind not in live_kinds]
    usual = [f"{kind}:{ROUTES[kind].usual}" for kind in catalogue_kinds if ROUTES[kind].usual]
    found = {spec: _looked_up(spec) for spec in (*configured, *usual, *live)}
    for spec, listing in live.items():
        found[spec] = CatalogueEntry(listing.window or found[spec].window, listing.prices or found[spec].prices)
    for kind in catalogue_kinds:
        found |= _from_catalogue(kind)
    return {
        spec: CatalogueEntry(settings.models.get(spec, ModelSettings()).window or listing.window, listing.prices)
        for spec, listing in found.items()
    }
