"""Does the work that can wait while the model thinks, so that it holds up neither the request nor the next step."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator
from functools import partial

from paneldeck.workspace.agent import haste
from paneldeck.workspace.context.changes import Sent
from paneldeck.workspace.deck import recording
from paneldeck.workspace.providers.model import on_sent
from paneldeck.workspace.session import Session


@contextlib.asynccontextmanager
async def sending(session: Session, sent: Sent) -> AsyncIterator[None]:
    """Round a request and its retries. `sent` is committed once, as the request leaves or else when it has failed."""
    due, chores = [sent], list[asyncio.Task[None]]()
    edited = any(result.edited for unit in session.state.units[-1:] for result in unit.results)

    def has_left() -> None:
        if due:
            session.apply(due.pop())
            _ = session.state.rows  # for the reply's bill
            haste.load_the_rest(session)
            if edited and session.world.snapshots.quick and not session.parent:  # a sibling may be at work
                chores.append(asyncio.create_task(session.off_loop(partial(recording.look_ahead, session))))

    token = on_sent.set(has_left)
    try:
        yield
    except asyncio.CancelledError:
        for chore in chores:
            chore.cancel()
        raise
    finally:
        on_sent.reset(token)
        if due:
            session.apply(*due)
        for chore in chores:
            await chore
