"""Asks a panel for its present content, in a way that a package's faulty panel cannot stop the session."""

from __future__ import annotations

from paneldeck.panels.base.deck import LIBRARY, MEMORIES, SYSTEM, TREE, Card
from paneldeck.panels.base.panel import Gone, Panel
from paneldeck.panels.base.text import one_line
from paneldeck.panels.kinds import is_ours
from paneldeck.panels.sources.system.cancellation import Interrupted
from paneldeck.panels.system import System
from paneldeck.panels.world import World
from paneldeck.workspace.engine.state import State
from paneldeck.workspace.store import codec

_PROJECT_PANELS = (LIBRARY, MEMORIES, TREE)  # they stay empty for a program with a prompt of its own


def fresh_panel(card: Card, state: State, world: World) -> Panel | Gone:
    """Return the card's panel as it is now. One of a third party's kind counts as gone if its refresh fails."""
    kind = type(card.panel)
    if card.id in _PROJECT_PANELS and state.core(SYSTEM, System).given:
        return kind()
    if is_ours(kind):
        return card.panel.refresh(world)
    try:
        fresh = card.panel.refresh(world)
        if fresh is not card.panel and not isinstance(fresh, Gone):
            codec.check(fresh)
    except Interrupted:
        raise
    except Exception as error:
        return Gone(one_line(f"its refresh failed: {type(error).__name__}: {error}", 200))
    return fresh
