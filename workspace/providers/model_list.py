"""The models to choose from, each with its window and price."""

from __future__ import annotations

import asyncio
import contextlib

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line
from paneldeck.workspace.config.settings import NO_MODEL, ModelSettings, Settings
from paneldeck.workspace.providers import catalogue, listings
from paneldeck.workspace.providers.access import Access
from paneldeck.workspace.providers.catalogue import Listing
from paneldeck.workspace.providers.chat import Chat
from paneldeck.workspace.providers.choice import Choice, kinds_with_keys
from paneldeck.workspace.providers.reading import MALFORMED
from paneldeck.workspace.providers.routes import ROUTES

_MOST_LISTED = 1_000
_CLAUDE_ONLY = {"bedrock": "anthropic.", "foundry": "", "vertex": ""}  # with what goes before a name there


def line_for(spec: str, listing: Listing) -> str:
    """It starts with the model's name, which holds no space."""
    window = listing.window or 0
    size = f"{window / 1e6:.3g}M" if window >= 10**6 else f"{window // 1000}k" if window else ""
    price = f"${rates.input:.3g} in, ${rates.output:.3g} out" if (rates := next(iter(listing.prices), None)) else ""
    return f"{spec:<44}  {size:>6}  {price}".rstrip()


async def served(kind: str, url: str | None, settings: Settings, access: Access) -> dict[str, Listing]:
    """The models that a server lists, by name."""
    model, found = Chat(kind, access.endpoint(f"{kind}:any", url, settings)), {}
    try:
        listed = await model.listing()
    finally:
        await model.close()
    for entry in listed[:_MOST_LISTED]:
        with contextlib.suppress(*MALFORMED):
            if (about := listings.described(entry)).tools:
                found[one_line(entry["id"], 200).removeprefix("models/")] = Listing(about.window, about.prices)
    return found


def _from_catalogue(kind: str) -> dict[str, Listing]:
    route = ROUTES[kind]
    if kind in _CLAUDE_ONLY:
        names = [_CLAUDE_ONLY[kind] + name for name in catalogue.models_of("anthropic")]
    else:
        names = list(catalogue.models_of(route.catalogue))
    names = [*filter(None, [route.usual]), *sorted(names, reverse=True)]
    return {f"{kind}:{name}": _looked_up(f"{kind}:{name}") for name in names}


def _looked_up(spec: str) -> Listing:
    kind, _, name = spec.partition(":")
    route = ROUTES.get(kind)
    known = route and (route.hosted or kind == "compat")
    return catalogue.look_up([name], route.catalogue, "") if route and known else Listing()


async def offers(current: Choice, settings: Settings, access: Access) -> dict[str, Listing]:
    """Those in use or in the config, and those of each provider with a key. Only the server in use is contacted."""
    kind, live = (current.spec or "").partition(":")[0], dict[str, Listing]()
    if kind in ROUTES and issubclass(ROUTES[kind].format, Chat) and kind != "local":
        with contextlib.suppress(Problem):
            live = {f"{kind}:{n}": each for n, each in (await served(kind, current.url, settings, access)).items()}

    def gather() -> dict[str, Listing]:
        own = [spec for spec in (current.spec, settings.model, *settings.models) if spec and spec != NO_MODEL]
        kinds = [each for each in kinds_with_keys(access.stored) if not (live and each == kind)]
        usual = [f"{each}:{ROUTES[each].usual}" for each in kinds if ROUTES[each].usual]
        found = {spec: _looked_up(spec) for spec in (*own, *usual, *live)}
        for spec, said in live.items():
            found[spec] = Listing(said.window or found[spec].window, said.prices or found[spec].prices)
        for each in kinds:
            found |= _from_catalogue(each)
        return {
            spec: Listing(settings.models.get(spec, ModelSettings()).window or it.window, it.prices)
            for spec, it in found.items()
        }

    return await asyncio.to_thread(gather)
