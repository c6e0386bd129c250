"""Keeps the provider's cache warm through a pause, if the person has asked for that. Each time costs a cache read."""

from __future__ import annotations

import asyncio
import time

from paneldeck.panels.base.errors import Problem
from paneldeck.workspace.engine.request import Request
from paneldeck.workspace.providers.model import Model
from paneldeck.workspace.session import Session

_MARGIN = 0.9


def start(session: Session, model: Model, request: Request) -> None:
    if session.settings.keep_alives and not model.self_hosted:
        session.models.start_keep_alive(_keep(session, model, request))


async def _keep(session: Session, model: Model, request: Request) -> None:
    """It changes no state, since a step may be under way. Its cost is billed at the next chance."""
    last, sent = session.conversation.state.ledger.last_sent, 0
    while sent < session.settings.keep_alives:
        await asyncio.sleep(last + model.cache_seconds * _MARGIN - time.time())
        overslept = time.time() > last + model.cache_seconds  # as a laptop does; the cache would be written anew
        if (
            overslept
            or session.models.model is not model
            or session.conversation.state.rewritten
            or not session.settings.keep_alives
        ):
            return
        last, sent = time.time(), sent + 1
        try:
            await model.keep_warm(request)
        except Problem as problem:
            session.events.notice(f"A keep-alive failed. {session.world.secrets.mask(str(problem))}")
            return
