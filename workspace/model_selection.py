"""The model that a session is using, what is known of its window and prices, and the limits that follow."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import replace
from typing import Any

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.size_limits import SizeLimits
from paneldeck.panels.sources.system.network import origin_of
from paneldeck.panels.world import World
from paneldeck.workspace.approvals.questions import Question
from paneldeck.workspace.config.limits import chosen_limits, kept_limits, resolve_limits
from paneldeck.workspace.config.settings import NO_MODEL, Settings
from paneldeck.workspace.conversation import Conversation
from paneldeck.workspace.engine.changes import Billed, Configured
from paneldeck.workspace.engine.prices import Prices, rates_for
from paneldeck.workspace.events import Progress
from paneldeck.workspace.front_end import EventBus
from paneldeck.workspace.project import Project
from paneldeck.workspace.providers.catalogue import CatalogueEntry, listing_of
from paneldeck.workspace.providers.choice import Choice, completed, first_choice, may_hold_secret
from paneldeck.workspace.providers.model import Custom, Model
from paneldeck.workspace.providers.routes import ROUTES

HOW_TO_GET_ONE = (
    "Set a key such as ANTHROPIC_API_KEY, OPENAI_API_KEY or OPENROUTER_API_KEY, paste one with /login, "
    "or use --model ollama:NAME or local:default."
)


class ModelSelection:
    def __init__(
        self,
        project: Project,
        world: World,
        conversation: Conversation,
        events: EventBus,
        settings: Callable[[], Settings],
        follows_settings: bool,
    ) -> None:
        """Start with no model. Unless it `follows_settings`, only `use` and `borrow` give it one."""
        self.choice = Choice()
        self.model: Model | None = None
        self._project = project
        self._world = world
        self._conversation = conversation
        self._events = events
        self._settings = settings
        self._follows_settings = follows_settings
        self._resumed = conversation.state.setup
        self._applied: Settings | None = None
        self._listing: CatalogueEntry | None = None  # None until the catalogue has been asked
        self._looked_up: list[str] = []  # the names that it was asked for
        self._is_borrowed = False
        self._to_close: list[Model] = []  # closing must be awaited, so a replaced model waits here
        self._keep_alive: asyncio.Task[None] | None = None

    @property
    def prices(self) -> Prices:
        return self.model.prices if self.model else ()

    def takes_patches(self) -> bool:
        return self.model is not None and self.model.takes_patches

    def kept_limits(self) -> dict[str, int]:
        """Return the limits that the session was given before it was resumed, and that still hold."""
        return kept_limits(self._resumed, self._project.config, self.choice.spec)

    # Choosing a model

    def set_model(self, choice: Choice, model: Model | None) -> None:
        if self.model and not self._is_borrowed:
            self._to_close.append(self.model)
        self.choice = choice
        self.model = model
        self._listing = None
        self._is_borrowed = False

    def borrow(self, owner: ModelSelection) -> None:
        """Use another session's model, which that session will close."""
        self.set_model(owner.choice, owner.model)
        self._listing = owner._listing
        self._is_borrowed = True

    def take_over(self, old: ModelSelection) -> None:
        """Go on with the model of a session that is about to close, loaded as it is."""
        self.borrow(old)
        self._is_borrowed = False
        old._is_borrowed = True
        setup = old._conversation.state.setup
        self._record_choice(effort=setup.effort, learnt=setup.learnt, told=setup.told)

    async def use(self, spec: str | None, url: str | None = None) -> None:
        """Switch to the model that the user has named, or with None to no model."""
        self.apply_settings(Choice(spec, url))
        await self._close_replaced()

    def apply_settings(self, chosen: Choice | None = None) -> None:
        """Apply the settings of the model that have changed since the last call, or the `chosen` model."""
        settings = self._settings()
        earlier = self._applied
        if settings is earlier and not chosen:
            return
        self._applied = settings
        changes = self._setup_changes(settings, earlier)
        try:
            choice = completed(chosen, self.choice, settings) if chosen else self._choice_due(settings, earlier)
            if choice:
                self._choose(choice, settings)
        except Problem:
            if earlier:  # the other settings hold, with the model that was in use
                self._record_choice(**changes)
            raise
        self._record_choice(**changes)

    def _setup_changes(self, settings: Settings, earlier: Settings | None) -> dict[str, Any]:
        if earlier:
            return {} if settings.effort == earlier.effort else {"effort": settings.effort}
        given = self._project.config.chosen
        changes: dict[str, Any] = {"effort": settings.effort}
        if "effort" not in given and self._resumed.effort:
            changes["effort"] = self._resumed.effort
        if "window" in given:
            changes["learnt"] = {}
        return changes

    def _choice_due(self, settings: Settings, earlier: Settings | None) -> Choice | None:
        """Return the model that the settings call for, or None if the one in use can stay as it is."""
        if isinstance(self.model, Custom) or not self._follows_settings:
            return None
        if earlier is None:
            return first_choice(self._project.config, self._conversation.state.setup, self._project.access.stored)
        if (settings.model, settings.base_url) != (earlier.model, earlier.base_url):
            return Choice(settings.model or self.choice.spec, settings.base_url)
        spec = self.choice.spec or ""
        if settings.models.get(spec) != earlier.models.get(spec) or settings.timeout != earlier.timeout:
            return self.choice
        return None

    def _choose(self, choice: Choice, settings: Settings) -> None:
        if not choice.spec or choice.spec == NO_MODEL:
            self.set_model(Choice(None, choice.url), None)
            return
        front = self._events.front

        async def confirm(question: str) -> bool:
            answer = await front.approve(Question(question, "", "text", ""))
            return answer.verdict != "no"

        def show_progress(text: str) -> None:
            self._events.emit(Progress(text))

        self.set_model(choice, self._project.access.model(choice.spec, choice.url, settings, confirm, show_progress))

    def _record_choice(self, **changes: Any) -> None:
        url = self.choice.url
        if url and may_hold_secret(url):
            url = None
        self.configure(model=self.choice.spec, base_url=url, **changes)

    # Its window and prices

    async def ready(self) -> Model:
        """Wait until the model's window and prices, and the MCP servers' tools, are known."""
        await self._close_replaced()
        model = self.model
        if model is None:
            raise Problem(f"No model is set. {HOW_TO_GET_ONE}")
        await model.prepare()
        await self.look_up()
        await self._project.servers.settle()
        for name in self._project.servers.connecting():
            text = f"MCP server {name} is still connecting, so the model starts without its tools."
            self._events.notice(text, once=True)
        self.pass_on_notices(model)
        users_window = self._settings().window_for(model.spec) or 0
        if model.window and users_window > model.window:
            mismatch = f"The window is set to {users_window:,} tokens, but the server has only {model.window:,}"
            self._events.notice(f"{mismatch}. Past that it will refuse a request, or silently cut it.", once=True)
        return model

    async def look_up(self) -> bool:
        """Ask the catalogue for what is still unknown, and return whether it was asked.

        A deployment's real name is known only from a reply, so a later call may find more.
        """
        model = self.model
        if model is None:
            return False
        if self._listing and (self._listing.prices or model.names == self._looked_up):
            return False
        names = list(model.names)
        route = ROUTES.get(model.spec.partition(":")[0])
        listing = CatalogueEntry()
        if route and not model.self_hosted and not (model.window and model.prices):
            cache = self._project.paths.cache
            listing = await asyncio.to_thread(listing_of, names, route.catalogue, f"{origin_of(model.url)}/", cache)
        model.prices = model.prices or model.adjusted(listing.prices)
        if model is not self.model:
            return False
        self._listing = listing
        self._looked_up = names
        return True

    def configure(self, **changes: Any) -> None:
        """Change these fields of the setup, and work out the limits again."""
        settings = self._settings()
        earlier = self._conversation.state.setup
        chosen = self.kept_limits() | chosen_limits(self._project.config)
        setup = replace(earlier, **changes, chosen=chosen)
        window = self.model.get_context_window_tokens() if self.model else None
        if not window and self._listing:
            window = self._listing.window
        elif not window and setup.model == earlier.model:
            window = earlier.limits.window  # until the server has been asked, what it said last time
        setup = resolve_limits(setup, earlier, settings, window)
        self._world.numbered_every = 1 if settings.number_every_line else 5
        self._world.reruns.seconds = settings.live_seconds
        self._world.size_limits = SizeLimits.within(setup.limits.budget)
        if setup != earlier:
            self._conversation.apply(Configured(setup))

    # Between requests

    def settle_bill(self) -> None:
        """Add what failed replies and keep-alives have cost."""
        model = self.model
        while model and model.unbilled:
            usage = model.unbilled.pop(0)
            self._conversation.apply(Billed(usage, rates_for(model.prices, usage.input), aside=True))

    def pass_on_notices(self, model: Model) -> None:
        while model.notices:
            self._events.notice(model.notices.pop(0), once=True)

    def start_keep_alive(self, work: Coroutine[Any, Any, None]) -> None:
        self._keep_alive = asyncio.create_task(work)

    def stop_keep_alive(self) -> None:
        if self._keep_alive:
            self._keep_alive.cancel()
        self._keep_alive = None

    async def close(self) -> None:
        self.set_model(Choice(), None)
        await self._close_replaced()

    async def _close_replaced(self) -> None:
        while self._to_close:
            await self._to_close.pop().close()
