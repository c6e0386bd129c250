"""Plans the next request on the thread that ran the last tool, since a second trip to a thread costs more than that.

Nothing is committed here. The plan is used only at once, and only if all that it was made from still stands.
"""

from __future__ import annotations

import contextlib
import time

from paneldeck.panels.errors import Problem
from paneldeck.panels.values import frozen
from paneldeck.workspace.context.repack import Repack
from paneldeck.workspace.deck import prepare
from paneldeck.workspace.deck.editor import DeckEditor
from paneldeck.workspace.session import Session

_FRESH_SECONDS = 0.05


@frozen
class HeadStart:
    editor: DeckEditor
    packed: Repack | None
    surroundings: object
    made: float

    def holds(self, session: Session) -> bool:
        fresh = time.monotonic() - self.made < _FRESH_SECONDS
        return fresh and self.editor.draft.base is session.state and self.surroundings == _surroundings(session)


def _surroundings(session: Session) -> object:
    servers = session.project.servers
    return session.settings, session.agent, session.model, servers.tools(), servers.notes()


def make(session: Session) -> HeadStart | None:
    """Not if a slow answer is due, or if a program may change files on hearing of the tool's result."""
    if session.audience.subscribed or any(card.panel.awaited(session.world) for card in session.state.dynamic()):
        return None
    editor, surroundings = DeckEditor(session), _surroundings(session)
    with contextlib.suppress(Problem):  # it is met again when the request is fitted
        return HeadStart(editor, prepare.plan(session, editor, sending=True), surroundings, time.monotonic())
    return None
