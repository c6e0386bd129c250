"""The panels that every session of the agent has."""

from __future__ import annotations

from paneldeck.panels.base import deck
from paneldeck.panels.base.notes import Logs, Scratchpad, Statistics, Tools
from paneldeck.panels.base.panel import Panel
from paneldeck.panels.callbacks import Callbacks
from paneldeck.panels.library import Library
from paneldeck.panels.memories import Memories
from paneldeck.panels.spine import Spine
from paneldeck.panels.system import System
from paneldeck.panels.todo import Todo
from paneldeck.panels.tree import Tree

CORE_PANELS: dict[str, Panel] = {
    deck.SYSTEM: System(),
    deck.TOOLS: Tools(),
    deck.MEMORIES: Memories(),
    deck.CALLBACKS: Callbacks(),
    deck.LIBRARY: Library(),
    deck.SCRATCHPAD: Scratchpad(),
    deck.TREE: Tree(),
    deck.TODO: Todo(),
    deck.LOGS: Logs(),
    deck.SPINE: Spine(),
    deck.STATISTICS: Statistics(),
}
