"""Keeps the provider's cache warm through a pause, if the user has asked for that. Each time costs a cache read."""

from __future__ import annotations

import asyncio
import time

from paneldeck.panels.base.errors import Problem
from paneldeck.workspace.engine.request import Request
from paneldeck.workspace.providers.model import Model
from paneldeck.workspace.session import Session

_LIFETIME_SHARE = 0.9  # of the cache's lifetime, after which a keep-alive is sent


def start(session: Session, model: Model, request: Request) -> None:
    if session.settings.keep_alives and not model.self_hosted:
        session.models.start_keep_alive(_keep(session, model, request))


async def _keep(session: Session, model: Model, request: Request) -> None:
    """Renew the provider's cache shortly before each time that it would expire.

    This changes no state, since a step may be under way. The cost is billed at the next chance.
    """
    conversation = session.conversation
    last_sent = conversation.state.ledger.last_sent
    sent = 0
    while sent < session.settings.keep_alives:
        await asyncio.sleep(last_sent + model.cache_seconds * _LIFETIME_SHARE - time.time())
        overslept = time.time() > last_sent + model.cache_seconds  # as a laptop does; the cache would be written anew
        is_outdated = session.models.model is not model or conversation.state.rewritten
        if overslept or is_outdated or not session.settings.keep_alives:
            return
        last_sent = time.time()
        sent += 1
        try:
            await model.keep_warm(request)
        except Problem as problem:
            session.events.notice(f"A keep-alive failed. {session.world.secrets.mask(str(problem))}")
            return
