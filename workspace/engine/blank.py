"""A session in which nothing has happened yet."""

from __future__ import annotations

from paneldeck.panels.base import deck
from paneldeck.panels.base.deck import Card
from paneldeck.panels.base.notes import Logs, Scratchpad, Statistics, Tools
from paneldeck.panels.callbacks import Callbacks
from paneldeck.panels.library import Library
from paneldeck.panels.memories import Memories
from paneldeck.panels.spine import Spine
from paneldeck.panels.system import System
from paneldeck.panels.todo import Todo
from paneldeck.panels.tree import Tree
from paneldeck.workspace.engine.state import State

_CORE = {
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


def blank_state() -> State:
    return State({id: Card(id, panel) for id, panel in _CORE.items()})


def worth_keeping(state: State) -> bool:
    notes = (state.cards[id].panel.content for id in (deck.TODO, deck.SCRATCHPAD, deck.LOGS, deck.SPINE))
    return bool(state.units) or state.next_id > deck.FIRST_DYNAMIC or any(notes)
