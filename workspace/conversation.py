"""One conversation's state, and the journal that it is folded from.

State changes only through `commit`, which writes first. Whoever drafts a change holds `lock` until it is committed.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path

from paneldeck.panels.base import deck
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.panel import Panel
from paneldeck.panels.base.text import one_line
from paneldeck.panels.core import CORE_PANELS
from paneldeck.panels.paste_chips import IMAGE_CHIP
from paneldeck.panels.system import System
from paneldeck.workspace.engine.blank import blank_state
from paneldeck.workspace.engine.changes import Change, Checkpoint, Draft, Invoked
from paneldeck.workspace.engine.state import State
from paneldeck.workspace.store import children
from paneldeck.workspace.store.children import Child
from paneldeck.workspace.store.journal import Journal
from paneldeck.workspace.store.recall import Recall

_CHILDREN_SHOWN = 8
_TITLE_CHARS = 80
_NOTES = (deck.TODO, deck.SCRATCHPAD, deck.LOGS, deck.SPINE)


class Conversation:
    def __init__(
        self, path: Path, kinds: Sequence[type[Panel]], on_change: Callable[[], None], lock: asyncio.Lock | None = None
    ) -> None:
        """Open the journal for writing. `kinds` are the kinds of panel that it may hold beside the built-in ones."""
        self.kinds = kinds
        self.lock = lock or asyncio.Lock()
        self.journal = Journal(path, writing=True, kinds=kinds)
        self.recall = Recall(self.journal)
        self.children = {child.id: child for child in children.latest(path, _CHILDREN_SHOWN)}  # its latest sub-agents
        self.agent: str | None = None  # that the user has chosen. The system prompt follows at its next refresh
        self.after_commit: list[Callable[[Sequence[Change]], None]] = []
        self._on_change = on_change
        try:
            self.state = self.journal.state()
            self.shown = self.state  # with the refreshes that no request has needed yet
            self.cache_key = self.journal.about().get("origin", self.journal.id)  # a fork shares its origin's prefix
            self.hooks_to_restore = invoked_in(self.journal)  # by an earlier process
            self._has_title = self.state.turn > 0
            if not self.state.cards:
                self.apply(Checkpoint(blank_state(CORE_PANELS)))
        except Problem:
            self.journal.close()
            raise

    def draft(self) -> Draft:
        return Draft(self.state)

    def commit(self, draft: Draft) -> None:
        if draft.base is not self.state:
            raise Problem("A change was worked out from an older state of the session, so it was not made. Try again.")
        if draft.changes:
            self.journal.append(draft.changes)
        elif self.shown is self.state:
            return
        self.state = draft.state
        self.shown = draft.state
        if not self._has_title and self.worth_resuming:
            self._save_title()
        self._on_change()
        for listener in self.after_commit:
            listener(draft.changes)

    def apply(self, *changes: Change) -> None:
        draft = self.draft()
        for change in changes:
            draft.add(change)
        self.commit(draft)

    def show(self, state: State) -> None:
        """Let front ends draw a state that has not been committed."""
        self.shown = state
        self._on_change()

    @property
    def current_agent(self) -> str:
        return self.agent or self.state.core(deck.SYSTEM, System).agent

    def switch_agent(self, name: str) -> None:
        self.agent = name

    def update_child(self, row: Child) -> None:
        """Add or replace a sub-agent's row, and drop the oldest of those that have ended."""
        rows = {**self.children, row.id: row}
        ended = [id for id, other in rows.items() if not other.at_work and id != row.id]
        dropped = ended[: max(0, len(rows) - _CHILDREN_SHOWN)]
        self.children = {id: other for id, other in rows.items() if id not in dropped}
        self._on_change()

    @property
    def worth_resuming(self) -> bool:
        state = self.state
        has_notes = any(state.cards[id].panel.content for id in _NOTES)
        return bool(state.units) or state.next_id > deck.FIRST_DYNAMIC or has_notes

    @property
    def is_unused(self) -> bool:
        return not self._has_title and not self.journal.about()

    def _save_title(self) -> None:
        """Title the session with the first message that has words. An image's chip is none."""
        messages = [IMAGE_CHIP.sub("", unit.parts[0].text) for unit in self.state.units if unit.speaker == "person"]
        first_message = next(filter(str.strip, messages), "")
        wordless = "(an image)" if messages else self.journal.about().get("title", "(no message yet)")
        title = one_line(first_message, _TITLE_CHARS) or wordless
        self.journal.label(title=title)
        self._has_title = bool(first_message)


def invoked_in(journal: Journal) -> list[Invoked]:
    """Return the skills and commands with hooks that a session has used."""
    return [row for _, row in journal.changes("type = 'Invoked'") if isinstance(row, Invoked)]
