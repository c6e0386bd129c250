"""The state in which nothing has happened yet."""

from __future__ import annotations

from collections.abc import Mapping

from paneldeck.panels.base.deck import Card
from paneldeck.panels.base.panel import Panel
from paneldeck.workspace.engine.state import State


def blank_state(core_panels: Mapping[str, Panel]) -> State:
    """Return a state with only these panels, by their ids. It needs the system prompt's, and no other."""
    return State({id: Card(id, panel) for id, panel in core_panels.items()})
