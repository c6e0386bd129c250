"""A wrapped agent's deck, opened from another process to be read or changed."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

from paneldeck.panels.base.deck import CHAT, FRAMING, REASONING, STATISTICS, TOOLS, Actor, Card, normal_id
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import join_first, one_line
from paneldeck.panels.file import File
from paneldeck.panels.sources.files import disk
from paneldeck.panels.sources.secrets.masking import PLACEHOLDER, Secrets
from paneldeck.workspace.config.paths import Paths
from paneldeck.workspace.engine import statistics
from paneldeck.workspace.engine.changes import Ordered
from paneldeck.workspace.engine.state import State
from paneldeck.workspace.engine.transcript import transcript
from paneldeck.workspace.events import Shown
from paneldeck.workspace.hosts.deck import HostDeck
from paneldeck.workspace.hosts.files import DiskFiles
from paneldeck.workspace.hosts.host import wrapped_host
from paneldeck.workspace.store import recall, wrapped
from paneldeck.workspace.store.branching import BranchingJournal

Verb = Literal["close", "reopen", "pin", "unpin"]
_DONE = {"close": "Closed", "reopen": "Reopened", "pin": "Pinned", "unpin": "Unpinned"}
_MAX_NAMED = 12
_MASKED = "[Each [secret:…] hides a secret. Never write one into a file or a command: get the value from its source.]"


def journals_here(paths: Paths) -> list[Path]:
    """Return the journals of this folder, or else of the nearest one above that has any. The newest comes first."""
    for folder in (paths.root, *paths.root.parents):
        if found := wrapped.of_project(Paths(folder, paths.config, paths.state).project):
            return found
    return []


def find(paths: Paths, id: str | None) -> Path:
    """Return the journal with that id or, without one, the newest here."""
    here = journals_here(paths)
    if id is None:
        if not here:
            raise Problem("No agent has been wrapped in this folder. Start one with `paneldeck wrap COMMAND`.")
        return here[0]
    found = [path for path in here if path.stem == id.lower()] or wrapped.with_id(paths.project.parent, id)
    if not found:
        raise Problem(f"There is no conversation {one_line(id, 30)}. `paneldeck deck /conversations` lists them.")
    return found[0]


class StoredDeck:
    """One conversation. A change is stored as an order, which the wrapper carries out with the next request."""

    def __init__(self, path: Path, paths: Paths, actor: Actor = "person", writing: bool = False) -> None:
        self.journal = BranchingJournal(path, writing)
        self._actor = actor
        self._root = Path(self.journal.about().get("root") or paths.root)
        files = DiskFiles(self._root, Secrets(self._root, paths.salt()))
        self._deck = HostDeck(self.journal, wrapped_host(files, self.journal.id))

    @property
    def name(self) -> str:
        return f"{self.journal.id} ({one_line(self.journal.title, 50)})"

    def view(self) -> State:
        return self._deck.view()

    def show(self, id: str) -> Shown:
        """Return all of a panel's text. A file is shown as it is now."""
        shown = self._shown(normal_id(id))
        if self._actor == "model" and PLACEHOLDER.search(shown.text):  # its host's tools would write one as it is
            return replace(shown, text=f"{shown.text}\n{_MASKED}")
        return shown

    def _shown(self, id: str) -> Shown:
        reports: dict[str, Callable[[State], str]] = {
            STATISTICS: meter_of,
            TOOLS: lambda state: "\n".join(f"{tool.tokens:>7,}  {tool.name}" for tool in state.fixture.tools),
            CHAT: lambda state: transcript(state.units, panels=False),
            REASONING: lambda _: "The model's reasoning is passed on as it came, and is not stored here.",
            FRAMING: lambda _: "The role and delimiters around each message and call.",
        }
        if id in reports:
            return Shown(reports[id](self.view()) or "(empty)")
        panel = self._deck.panel(id)
        if isinstance(panel, File):
            try:
                panel = self._deck.reopened(id).panel
            except Problem:
                return Shown(f"[{panel.title} as it was last seen. It may have changed or gone.]\n{panel.content}")
        return Shown(panel.whole_text() or "(empty)", panel.syntax, panel.title)

    def recall(self, words: str) -> str:
        return "\n".join(recall.listed(self._deck.recall(words), self.view().cards, "/show"))

    def change(self, verb: Verb, what: str) -> tuple[str, list[str]]:
        """Order the change for each panel that `what` names. Return a report, and an error for each that failed."""
        from paneldeck.workspace.deck.selection import Selector  # it takes 0.2 s to import, which /show is spared

        before = self.view()
        cards = self._closed_cards(before) if verb == "reopen" else before.dynamic()
        adjective = "closed" if verb == "reopen" else "open"
        chosen = Selector(self._root, partial(disk.resolve, self._root), list(cards), (), adjective).select(what)
        errors = list(chosen.faults)
        done = []
        for id in chosen.ids:
            try:
                self._deck.order(Ordered(verb, id, self._actor))
            except Problem as problem:
                errors.append(str(problem))
            else:
                done.append(id)
        if not done:
            return "", errors
        return f"{_DONE[verb]} {join_first(done, _MAX_NAMED)}. {self._effect(before)}", errors

    def clean(self) -> str:
        """Order a repack, which closes idle panels and folds old steps."""
        before = self.view()
        self._deck.order(Ordered("clean", actor=self._actor))
        return f"Cleaned. {self._effect(before)}"

    def close(self) -> None:
        self.journal.close()

    def _closed_cards(self, state: State) -> Sequence[Card]:
        closed = (self.journal.card(id) for id in self.journal.card_ids() if id not in state.cards)
        closing = (card for card in state.dynamic() if card.standing.closing)
        return [*(card for card in closed if card and not card.core), *closing]

    def _effect(self, before: State) -> str:
        after = self.view().estimate
        sizes = "" if after == before.estimate else f": {before.estimate:,} → {after:,} tokens"
        return f"That takes effect with the next request{sizes}."


def opened(paths: Paths, id: str | None, actor: Actor, writing: bool) -> contextlib.closing[StoredDeck]:
    return contextlib.closing(StoredDeck(find(paths, id), paths, actor, writing))


def meter_of(state: State) -> str:
    return "\n".join([f"Model: {state.setup.model}", *statistics.readings(state), *statistics.records(state, 5)])
