"""Does the work that can wait while the model thinks, so that it holds up neither the request nor the next step."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator

from paneldeck.workspace.agent import haste
from paneldeck.workspace.context.changes import Sent
from paneldeck.workspace.providers.model import on_sent
from paneldeck.workspace.session import Session


@contextlib.asynccontextmanager
async def sending(session: Session, sent: Sent) -> AsyncIterator[None]:
    """Round a request and its retries. `sent` is committed once, as the request leaves or else when it has failed."""
    due = [sent]

    def has_left() -> None:
        if due:
            session.apply(due.pop())
            _ = session.state.rows  # for the reply's bill
            haste.load_the_rest(session)

    token = on_sent.set(has_left)
    try:
        yield
    finally:
        on_sent.reset(token)
        if due:
            session.apply(*due)
