"""The model that a session is using, and what is known of its window and prices."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from pathlib import Path

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.sources.system.network import origin_of
from paneldeck.workspace.config.settings import NO_MODEL, Settings
from paneldeck.workspace.events import Event, Progress
from paneldeck.workspace.providers.access import Access
from paneldeck.workspace.providers.catalogue import Listing, listing_of
from paneldeck.workspace.providers.choice import Choice
from paneldeck.workspace.providers.downloads import Confirm
from paneldeck.workspace.providers.model import Model
from paneldeck.workspace.providers.routes import ROUTES

HOW_TO_GET_ONE = (
    "Set a key such as ANTHROPIC_API_KEY, OPENAI_API_KEY or OPENROUTER_API_KEY, paste one with /login, "
    "or give --model ollama:NAME or local:default."
)


class CurrentModel:
    def __init__(self, confirm: Confirm, emit: Callable[[Event], None]) -> None:
        self._confirm, self.emit = confirm, emit
        self.choice = Choice()
        self.model: Model | None = None
        self.listing: Listing | None = None  # None until the catalogue has been asked
        self._looked_up: list[str] = []
        self._replaced: list[Model] = []

    def choose(self, choice: Choice, settings: Settings, access: Access) -> None:
        if not choice.spec or choice.spec == NO_MODEL:
            self.replace(Choice(None, choice.url), None)
        else:
            model = access.model(
                choice.spec, choice.url, settings, self._confirm, lambda text: self.emit(Progress(text))
            )
            self.replace(choice, model)

    def replace(self, choice: Choice, model: Model | None) -> None:
        """The model before stays open until `close_replaced`, since closing has to be awaited."""
        self._replaced += [self.model] if self.model else []
        self.choice, self.model, self.listing = choice, model, None

    async def close_replaced(self) -> None:
        while self._replaced:
            await self._replaced.pop().close()

    async def prepare(self) -> Model:
        """Loads the model, and learns what its server can tell."""
        await self.close_replaced()
        if (model := self.model) is None:
            raise Problem(f"No model is set. {HOW_TO_GET_ONE}")
        await model.prepare()
        return model

    async def look_up(self, cache: Path) -> None:
        """Asks the catalogue for what is still unknown. A deployment's real name is known only from a reply."""
        model, listing = self.model, self.listing
        if model is None or (listing and (listing.prices or model.names == self._looked_up)):
            return
        names, route = list(model.names), ROUTES.get(model.spec.partition(":")[0])
        if route is None or model.self_hosted or (model.window and model.prices):
            listing = Listing()
        else:
            listing = await asyncio.to_thread(listing_of, names, route.catalogue, f"{origin_of(model.url)}/", cache)
        model.prices = model.prices or model.adjusted(listing.prices)
        if model is self.model:
            self.listing, self._looked_up = listing, names
